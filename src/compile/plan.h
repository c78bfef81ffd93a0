// A plan: what a trace's key becomes, and then runs as, for every trace with that key.
//
//   key --decode--> entries --lower, simplify--> entries --fuse--> stages --groups, waves, arena--> plan
//
// An entry is one primitive on slots, which stand for storages. A stage is what runs: one entry through its op's own
// kernel, or a group of pointwise entries and their reductions in one pass over memory, perhaps as the epilogue of a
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
    RUSH_SLOT,
} rush_operand_kind;

// An operand's first word. `index` is that of its slot or number.
static inline int64_t rush_operand_head(rush_operand_kind kind, int index, const rush_tensor *t) {
    return (int64_t)index << 32 | t->is_number << 25 | t->contiguous << 24 | t->ndim << 16 | t->dtype << 8 | kind;
}

enum { RUSH_SLOT_LIVE = 1, RUSH_SLOT_FRESH = 2, RUSH_SLOT_BYTE = 4 };

static inline int64_t rush_entry_counts(int inputs, int outputs, bool unchecked) {
    return (int64_t)inputs << 32 | (int64_t)outputs << 1 | unchecked;
}

// ---- Entries

typedef struct {
    rush_operand_kind kind;
    rush_dtype dtype;
    int index, ndim;
    bool contiguous, is_number;
    int64_t offset;  // in bytes from the slot's base; or a constant's bits
    int64_t numel;
    const int64_t *shape, *strides;
} rush_operand;

typedef enum {
    RUSH_CALL,       // only its op's .run can compute it
    RUSH_MAP,        // pointwise: a formula or, with none, a copy of its last input
    RUSH_REDUCTION,  // of a dense input
    RUSH_MULTIPLY,   // one matrix product, of its first two inputs plus its third
} rush_form;

typedef struct rush_entry {
    const rush_op *op;
    const void *attrs;
    int n_in, n_out;
    rush_operand *in, *out;  // one array
    int position;            // of the call that it comes from
    bool unchecked;          // the op's .check has yet to run
    bool is_first_write;     // of fresh memory, which nothing has read either
    bool dead;
    rush_form form;
    rush_dtype compute;  // unless it is a call: float32, float64 or int64
    rush_reducer reducer;
    uint64_t reduced;         // the dimensions
    rush_gemm *gemm;          // without its addresses
    bool is_small;            // the kernel takes that as it is; see ops/drivers/gemm.h
    struct rush_walk *walk;   // while fusing
    struct rush_entry *next;  // in its stage
} rush_entry;

static inline bool rush_entry_writes(const rush_entry *e, int k) {
    return e->in[k].kind == RUSH_SLOT && (k >= e->n_in || e->op->writes & rush_input_bit(k));
}
static inline bool rush_entry_reads(const rush_entry *e, int k) { return k < e->n_in && e->in[k].kind == RUSH_SLOT; }
// It must run, and in its turn, whoever uses its results.
static inline bool rush_has_effect(const rush_entry *e) { return e->unchecked || e->op->random; }

typedef struct {
    bool fresh, live;     // made by an entry; and held by the program afterwards
    int64_t bytes;        // if fresh
    int first_call;       // the position of the one that brought it in
    int64_t place;        // in the arena, or -1
    int64_t tight_place;  // the same, in the smallest arena, for code that has one thread
} rush_slot_facts;

// ---- Stages

// Values in a group are numbered: its scalars, its loaded ports, and then a result for each instruction.
typedef struct {
    const rush_op *op;  // NULL for a copy
    int count, in[RUSH_MAX_OPERANDS];
    // The first tier works on strips of memory, its places: the scalars, all ports, and then temporaries.
    rush_loop *loop;
    int from[RUSH_MAX_OPERANDS], to;
    unsigned single;
    int n_places;  // in `from`. 0 if the next instruction's loop does the work of both
} rush_instruction;

typedef struct {
    rush_operand operand;
    int value;                     // that a stored port gets
    int64_t outer, pieces, inner;  // of a reduction's partial results, of which one piece is the result itself
} rush_binding;

enum { RUSH_MOST_FUSED = 64, RUSH_MOST_PORTS = RUSH_MOST_FUSED * (RUSH_MAX_OPERANDS + 1) };

typedef struct {
    // The same tiles, for a printed loop and for strips. Those have a cost for each row, so they gather short ones.
    rush_tiling tiling, strip_tiling;
    int n_scalars, n_loads, n_instructions;
    int n_strip_instructions;  // with the copies that the first tier needs at its end
    int n_temporaries, n_paired, cost;
    bool is_one_row;  // a single tile, whose ports are all packed memory of its own type
    rush_operand *scalars;
    rush_binding *bindings;  // for each port
    rush_instruction *instructions;
    rush_inner_loop *_Atomic inner;
} rush_group;

// A single instruction already runs as one loop.
static inline bool rush_is_worth_building(const rush_group *g) { return g->n_strip_instructions - g->n_paired > 1; }

typedef struct {
    rush_entry *call;   // runs first, if there is one
    rush_entry *first;  // of the group's entries
    rush_group *group;
    int companions;    // how many of the stages after it run together with it, as a wave
    int calls_needed;  // it may run early once this many calls have matched; INT_MAX if never. See overlap.h
} rush_stage;

typedef enum { RUSH_OVERLAP_IF_FASTER, RUSH_OVERLAP_NEVER, RUSH_OVERLAP_IN_STEP } rush_overlap_policy;

// How long a plan's calls take, in nanoseconds, which decides whether they overlap (pacing.c).
typedef struct {
    rush_overlap_policy policy;
    int runs, failures;                // in a row
    bool overlapped;                   // the last call
    int64_t tracing, running, period;  // lately, without overlap
    int64_t last_end;
    int64_t rest;    // the time yet to be spent without overlap
    int64_t credit;  // what overlap has saved, and may lose
} rush_pace;

typedef struct rush_plan {
    atomic_int refs;
    struct rush_plan *next;
    uint64_t hash, next_hash;  // of its trace, and of the one that last followed it
    rush_heap heap;
    rush_ints key;
    rush_dtype default_dtype;
    int n_calls;  // as they were recorded
    int n_entries, n_slots, n_numbers, n_stages;
    rush_entry *entries;
    rush_slot_facts *slots;
    rush_stage *stages;
    int64_t arena_bytes, tight_arena_bytes;
    int64_t fused_work;  // of one run, in the groups that compiled code would speed up
    _Atomic int64_t heat;
    _Atomic uint64_t builds_seen;
    rush_pace pace;  // belongs to the trace that made the plan
} rush_plan;

rush_plan *rush_make_plan(rush_ints key, int entries);
void rush_drop_plan(rush_plan *plan);
// The name of the op whose entry holds this word of the key, or NULL past the last. `position` counts entries.
const char *rush_op_at_word(const rush_plan *plan, int word, int *position);

// ---- The passes, in order. Each does nothing while an error is pending. `scratch` lasts until the plan is made.

void rush_decode(rush_plan *plan, rush_heap *scratch);
void rush_lower_entries(rush_plan *plan, rush_heap *scratch);
void rush_share_values(rush_plan *plan, rush_heap *scratch);
void rush_drop_dead(rush_plan *plan, rush_heap *scratch);
void rush_drop_copies(rush_plan *plan, rush_heap *scratch);
void rush_fuse(rush_plan *plan, rush_heap *scratch);
void rush_build_groups(rush_plan *plan, rush_heap *scratch);
void rush_form_waves(rush_plan *plan, rush_heap *scratch);
void rush_find_early_stages(rush_plan *plan, rush_heap *scratch);
void rush_place_temporaries(rush_plan *plan, rush_heap *scratch);

// A tensor that only shows an operand's layout, and has no storage.
rush_tensor rush_layout_of(const rush_operand *o);
// Calls `visit` with each of a stage's operands that is in a slot.
typedef void rush_slot_visitor(void *context, const rush_operand *o, bool writes);
void rush_visit_slots(const rush_stage *stage, rush_slot_visitor *visit, void *context);
// Roughly what the pool could share out of a stage's call, in its units.
double rush_shared_work(const rush_entry *call);
// Whether writing it replaces all of its slot.
bool rush_covers_slot(const rush_plan *plan, const rush_operand *o);

// ---- Running (run.c)

// An address for each slot, with the arena behind them. The caller sets those of the slots that are not in the arena.
char **rush_new_workspace(const rush_plan *plan);
void rush_free_workspace(const rush_plan *plan, char **bases);
bool rush_run_plan(rush_plan *plan, char **bases, const int64_t *numbers);
// Some of the stages, given every address that they use. Neither end may be inside a wave.
bool rush_run_stages(const rush_plan *plan, char *const *bases, const int64_t *numbers, int begin, int end);
// Sets a group's tiles and its ports' modes, given their strides (tiling.c).
void rush_choose_tiles(rush_group *g, rush_port *ports, rush_heap *heap);
// The first tier (strips.c).
rush_inner_loop rush_run_strips;
void rush_assign_places(rush_group *g);
// Whether a strip has done with one port by the time that it writes another.
bool rush_is_read_before_written(const rush_group *g, int load, int store);
