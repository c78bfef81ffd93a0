// A plan: what a trace's key becomes, and then runs as, for every trace with that key.
//
//   key --decode--> nodes --lower, cse, dce--> nodes --fuse--> stages --build_groups, parallelize, arena--> plan
//
// A node is one primitive on buffers, which stand for storages. A stage is what runs: one node through its op's own
// kernel, or a group of pointwise nodes and their reductions in one pass over memory, perhaps as the epilogue of a
// matrix product. Once made, what a plan runs changes only by gaining compiled inner loops, so threads may share it.
#pragma once

#include "base/heap.h"
#include "kernels/pointwise/tiles.h"
#include "call/op.h"

// ---- The key's words; trace.h has their order

typedef enum {
    RUSH_ABSENT,
    RUSH_MODEL,     // only a layout
    RUSH_NUMBER,    // given to each run
    RUSH_CONSTANT,  // a number in the key
    RUSH_IN_BUFFER,
} rush_operand_kind;

// An operand's first word. `index` is that of its buffer or number.
static inline int64_t rush_operand_head(rush_operand_kind kind, int index, const rush_tensor *t) {
    return (int64_t)index << 32 | t->is_number << 25 | t->contiguous << 24 | t->ndim << 16 | t->dtype << 8 | kind;
}

enum { RUSH_BUFFER_LIVE_OUT = 1, RUSH_BUFFER_FRESH = 2, RUSH_BUFFER_BYTE = 4 };

static inline int64_t rush_call_counts(int inputs, int outputs, bool unchecked) {
    return (int64_t)inputs << 32 | (int64_t)outputs << 1 | unchecked;
}

// ---- Nodes

typedef struct {
    rush_operand_kind kind;
    rush_dtype dtype;
    int index, ndim;
    bool contiguous, is_number;
    int64_t offset;  // in bytes from the buffer's base; or a constant's bits
    int64_t numel;
    const int64_t *shape, *strides;
} rush_operand;

typedef enum {
    RUSH_IR_OPAQUE,     // only its op's .run can compute it
    RUSH_IR_POINTWISE,  // pointwise: a formula or, with none, a copy of its last input
    RUSH_IR_REDUCTION,  // of a dense input
    RUSH_IR_MATMUL,     // one matrix product, of its first two inputs plus its third
    RUSH_IR_NEST,       // many of those, a tile at a time; see nests/nest.h
} rush_ir_kind;

typedef struct rush_ir_node {
    const rush_op *op;
    const void *attrs;
    int n_in, n_out;
    rush_operand *in, *out;  // one array
    int position;            // of the call that it comes from
    bool unchecked;          // the op's .check has yet to run
    bool is_first_write;     // of fresh memory, which nothing has read either
    bool dead;
    rush_ir_kind kind;
    rush_dtype compute;  // unless it is opaque: float32, float64 or int64
    rush_reducer reducer;
    uint64_t reduced;  // the dimensions
    rush_gemm *gemm;   // without its addresses
    bool is_small;     // the kernel takes that as it is; see ops/drivers/gemm.h
    struct rush_nest *nest;
    const struct rush_launch_list *launches;  // what its driver launches, if the plan keeps that
    struct rush_iteration_space *space;       // while fusing
    struct rush_ir_node *next;                // in its stage
} rush_ir_node;

static inline bool rush_ir_writes(const rush_ir_node *node, int k) {
    return node->in[k].kind == RUSH_IN_BUFFER && (k >= node->n_in || node->op->writes & rush_input_bit(k));
}
static inline bool rush_ir_reads(const rush_ir_node *node, int k) {
    return k < node->n_in && node->in[k].kind == RUSH_IN_BUFFER;
}
static inline bool rush_ir_is_copy(const rush_ir_node *node) {
    return node->kind == RUSH_IR_POINTWISE && !node->op->formula;
}
// It must run, and in its turn, whoever uses its results.
static inline bool rush_has_effect(const rush_ir_node *node) { return node->unchecked || node->op->random; }

typedef struct {
    bool fresh, live_out;        // made by a node; and held by the program afterwards
    int64_t bytes;               // if fresh
    int first_call;              // the position of the one that brought it in
    int64_t arena_offset;        // in the arena, or -1
    int64_t tight_arena_offset;  // the same, in the smallest arena, for code that has one thread
} rush_ir_buffer;

// Effects keep their order, and so does a write to an input with each of them.
static inline bool rush_is_ordered_with_effects(const rush_ir_buffer *buffers, const rush_ir_node *node) {
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        if (rush_ir_writes(node, k) && !buffers[node->in[k].index].fresh) return true;
    }
    return rush_has_effect(node);
}
static inline bool rush_is_temporary(const rush_ir_buffer *buffer) { return buffer->fresh && !buffer->live_out; }

// ---- Stages

// Values in a group are numbered: its scalars, its loaded accesses, and then a result for each instruction.
typedef struct {
    const rush_op *op;  // NULL for a copy
    int count, in[RUSH_MAX_OPERANDS];
    // The first tier works on strips of memory, its places: the scalars, all accesses, and then temporaries.
    rush_loop *loop;
    int from[RUSH_MAX_OPERANDS], to;
    unsigned single;
    int n_sources;  // in `from`. 0 if the next instruction's loop does the work of both
} rush_instruction;

typedef struct {
    rush_operand operand;
    int value;                     // that a stored access gets
    int64_t outer, pieces, inner;  // of a reduction's partial results, of which one piece is the result itself
} rush_memref;

enum { RUSH_MOST_FUSED = 64, RUSH_MOST_ACCESSES = RUSH_MOST_FUSED * (RUSH_MAX_OPERANDS + 1) };

typedef struct {
    // The same tiles, for a printed loop and for strips. Those have a cost for each row, so they gather short ones.
    rush_tiling tiling, interpreter_tiling;
    int n_scalars, n_loads, n_instructions;
    int n_interpreted;  // with the copies that the first tier needs at its end
    int n_temporaries, n_paired, cost;
    bool is_one_row;  // a single tile, whose accesses are all packed memory of its own type
    rush_operand *scalars;
    rush_memref *memrefs;  // for each access
    rush_instruction *instructions;
    rush_inner_loop *_Atomic inner;
} rush_fusion_group;

// A single instruction already runs as one loop.
static inline bool rush_is_worth_building(const rush_fusion_group *g) { return g->n_interpreted - g->n_paired > 1; }

typedef struct {
    rush_ir_node *call;   // runs first, if there is one
    rush_ir_node *first;  // of the group's nodes
    rush_fusion_group *group;
    int n_parallel;    // how many of the stages after it run together with it, as a parallel group
    int calls_needed;  // it may run early once this many calls have matched; INT_MAX if never. See overlap.h
} rush_stage;

typedef enum { RUSH_OVERLAP_IF_FASTER, RUSH_OVERLAP_NEVER, RUSH_OVERLAP_IN_STEP } rush_overlap_policy;

// How long a plan's calls take, in nanoseconds, which decides whether they overlap (overlap_timing.c).
typedef struct {
    rush_overlap_policy policy;
    int runs, failures;                // in a row
    bool overlapped;                   // the last call
    int64_t tracing, running, period;  // lately, without overlap
    int64_t last_end;
    int64_t rest;    // the time yet to be spent without overlap
    int64_t credit;  // what overlap has saved, and may lose
} rush_overlap_timing;

typedef struct rush_plan {
    atomic_int refs;
    struct rush_plan *next;
    uint64_t hash, next_hash;  // of its trace, and of the one that last followed it
    rush_heap heap;
    rush_ints key;
    rush_dtype default_dtype;
    int n_calls;  // as they were recorded
    int n_nodes, n_buffers, n_numbers, n_stages;
    int n_added_buffers;  // temporaries that the passes have put after the trace's buffers
    rush_ir_node *nodes;
    rush_ir_buffer *buffers;
    rush_stage *stages;
    int64_t arena_bytes, tight_arena_bytes;
    int64_t fused_work;  // of one run, in the groups and sweeps that compiled code would speed up
    _Atomic int64_t hotness;
    _Atomic uint64_t builds_seen;
    rush_overlap_timing timing;  // belongs to the trace that made the plan
} rush_plan;

static inline int rush_count_plan_buffers(const rush_plan *plan) { return plan->n_buffers + plan->n_added_buffers; }

// A plan that is to be emitted has no loop nests.
typedef enum { RUSH_PLAN_TO_RUN, RUSH_PLAN_TO_EMIT } rush_plan_purpose;
// Runs the passes (passes/pipeline.c). NULL after an error.
rush_plan *rush_make_plan(rush_ints key, int calls, rush_plan_purpose purpose);
void rush_drop_plan(rush_plan *plan);
// The name of the op whose node holds this word of the key, or NULL past the last. `position` counts nodes.
const char *rush_op_at_word(const rush_plan *plan, int word, int *position);

// Gives a node its own copy of its operands.
bool rush_move_operands(rush_ir_node *node, rush_heap *heap);
static inline rush_operand rush_integer_operand(int64_t value) {
    return (rush_operand){
        .kind = RUSH_CONSTANT, .dtype = RUSH_INT64, .contiguous = true, .is_number = true, .offset = value, .numel = 1};
}
// A tensor that only shows an operand's layout, and has no storage.
rush_tensor rush_layout_of(const rush_operand *o);
// Calls `visit` with each of a stage's operands that is in a buffer.
typedef void rush_operand_visitor(void *context, const rush_operand *o, bool writes);
void rush_visit_buffers(const rush_stage *stage, rush_operand_visitor *visit, void *context);
// Roughly what the pool could share out of a stage's call, in its units.
double rush_shared_work(const rush_ir_node *call);
// Whether writing it replaces all of its buffer.
bool rush_covers_buffer(const rush_plan *plan, const rush_operand *o);

// ---- Running (run.c)

// An address for each buffer, with the arena behind them. The caller sets those of the buffers that are not in the
// arena.
char **rush_new_workspace(const rush_plan *plan);
void rush_free_workspace(const rush_plan *plan, char **bases);
bool rush_run_plan(rush_plan *plan, char **bases, const int64_t *numbers);
// Some of the stages, given every address that they use. Neither end may be inside a parallel group.
bool rush_run_stages(const rush_plan *plan, char *const *bases, const int64_t *numbers, int begin, int end);
// Sets a group's tiles and its accesses' modes, given their strides (tiling.c).
void rush_choose_tiles(rush_fusion_group *g, rush_access *accesses, rush_heap *heap);
// The interpreter (interpreter.c).
rush_inner_loop rush_interpret;
void rush_allocate_registers(rush_fusion_group *g);
// Whether a strip has done with one access by the time that it writes another.
bool rush_is_read_before_written(const rush_fusion_group *g, int load, int store);
