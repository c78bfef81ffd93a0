// A loop nest: many nodes as one job, done a tile of rows at a time, so that what passes between them stays in cache.
//
//   on each thread:                      the starting steps    lay out the operands that all rows share
//     for each of its chunks of rows:    the opening steps     clear the totals
//       for each tile of the chunk:      the tile's steps      sweeps, products and transfers
//                                        the closing steps     hand in the chunk's totals
//   then the chunks' totals are combined
//
// A sweep is a few loops around straight-line code. The innermost loop runs along a vector's lanes, and every access
// has a stride of 1 or 0 there; a transfer lays out whatever has not. It also converts other dtypes, though a sweep
// reads and writes long runs of a half type itself. Chunks and tiles depend on the shapes alone, and a sweep's two
// tiers add in the same order, so results depend neither on the threads nor on whether code has been built.
#pragma once

#include "compile/plan.h"

enum { RUSH_AXES = RUSH_TILE_DIMS };

// Outermost first.
typedef struct {
    int count;
    int rows;         // the loop that goes down the tile, or -1. Its size is that of all rows times `per_row`
    int64_t per_row;  // above 1 if it has taken in the loops inside it
    int64_t sizes[RUSH_AXES];
} rush_loops;

typedef struct {
    unsigned limits;  // the loops, or axes, on which it leaves something out
    int64_t low[RUSH_AXES], high[RUSH_AXES];
} rush_box;

typedef enum {
    RUSH_IN_PLAN,    // a buffer
    RUSH_IN_THREAD,  // the scratch of the thread that has the chunk
    RUSH_IN_NUMBERS,
    RUSH_IN_TOTALS,  // of each chunk
} rush_space;

// In bytes. It moves with the tile's first row, and with the chunk.
typedef struct {
    rush_space space;
    int index;
    rush_dtype dtype;
    int64_t offset, per_row, per_chunk;
} rush_pointer;

// In elements, from one of its step's pointers.
typedef struct {
    int pointer;
    int64_t offset, strides[RUSH_AXES];
} rush_strided;

typedef enum {
    RUSH_LOAD,    // zero outside its box, where memory is not touched
    RUSH_APPLY,   // a formula
    RUSH_CHOOSE,  // the first input inside its box, and the second elsewhere
    RUSH_ROUND,   // to a half type's values
    RUSH_STORE,
    RUSH_FOLD,  // combines its input into memory
} rush_opcode;

// What built code must do for a RUSH_ROUND; see roundings.c.
typedef enum { RUSH_ROUNDS_ALL, RUSH_ROUNDS_NUMBERS, RUSH_ROUNDS_NOTHING } rush_rounding;

// Its value has its own number.
typedef struct {
    rush_opcode code;
    const rush_op *op;
    rush_dtype dtype;
    rush_rounding rounding;
    rush_reducer reducer;
    int count, in[RUSH_MAX_OPERANDS];
    bool varies;  // along the lanes
    rush_box box;
    rush_strided address;
    // For the interpreter.
    rush_loop *loop;
    bool is_single;  // one value serves a whole strip
    unsigned single;
    int64_t slot;  // in its scratch
    int store;     // the instruction whose memory can take the place of the slot, or 0
} rush_sweep_instruction;

typedef void rush_sweep_code(char *const *pointers, int64_t first_row, int64_t rows);

typedef enum { RUSH_SWEEP, RUSH_CLEAR, RUSH_PACK, RUSH_UNPACK, RUSH_MULTIPLY } rush_step_kind;

typedef struct rush_nest_step {
    struct rush_nest_step *next;
    rush_step_kind kind;
    rush_loops loops;
    int n_pointers;
    rush_pointer *pointers;

    // A sweep. The instructions that don't vary come first.
    int n_instructions, n_uniform;
    rush_sweep_instruction *instructions;
    // What is folded along the lanes stays in vectors from this loop inwards. A short body has several for each fold,
    // since it would otherwise wait for each addition.
    int totals_loop;
    bool has_many_totals;
    int64_t strip;  // the most elements that the interpreter takes at once
    bool joins_rounds;
    rush_sweep_code *_Atomic code;

    // Clearing sets loops.sizes[0] elements to the reducer's identity.
    rush_reducer reducer;

    // Packing moves the box from far to near, which is packed along the last loop; unpacking moves it back.
    rush_box box;
    rush_strided near, far;

    // A product's loops are m, n and k, and its pointers a, b, c and perhaps the addend.
    rush_gemm gemm;
} rush_nest_step;

// Where the chunks' totals of one reduction go.
typedef struct rush_nest_total {
    struct rush_nest_total *next;
    rush_reducer reducer;
    int buffer;
    rush_dtype dtype;
    int64_t offset, numel;
} rush_nest_total;

typedef enum { RUSH_STARTING, RUSH_OPENING, RUSH_EACH_TILE, RUSH_CLOSING, RUSH_MOMENTS } rush_moment;

enum { RUSH_MOST_POINTERS = 256 };
// For accuracy: the lanes that go into totals before those go into their cell, and the terms that a cell may take.
enum { RUSH_LANES_A_FOLD = 8192, RUSH_LONGEST_SUM = 4096 };

typedef struct rush_nest {
    rush_dtype compute;
    int64_t rows, chunk_rows, tile_rows, chunks;
    rush_nest_step *steps[RUSH_MOMENTS];
    rush_nest_total *totals;
    int n_numbers;
    rush_operand *numbers;
    int64_t local_bytes, helper_bytes, total_bytes;  // a thread's scratch is its arrays, and then room for any one step
    double work, sweep_work;                         // in vector instructions; the part that built code speeds up
    int n_statements;
} rush_nest;

static inline int rush_lane_loop(const rush_loops *loops) { return loops->count - 1; }
static inline int64_t rush_loop_size(const rush_loops *loops, int l, int64_t rows) {
    return l == loops->rows ? rows * loops->per_row : loops->sizes[l];
}
// The indices of one loop that are in a box, for a tile. There are none if `low` is not below `high`.
static inline void rush_clip_loop(const rush_loops *loops, const rush_box *box, int l, int64_t first_row, int64_t rows,
                                  int64_t *low, int64_t *high) {
    const int64_t origin = l == loops->rows ? first_row : 0;
    const bool limits = box->limits >> l & 1;
    *low = limits ? rush_larger(box->low[l] - origin, 0) : 0;
    *high = rush_smaller(rush_loop_size(loops, l, rows), limits ? box->high[l] - origin : INT64_MAX);
}
static inline rush_dtype rush_dtype_at(const rush_nest_step *step, const rush_strided *a) {
    return step->pointers[a->pointer].dtype;
}
static inline bool rush_has_address(const rush_sweep_instruction *i) {
    return i->code == RUSH_LOAD || i->code == RUSH_STORE || i->code == RUSH_FOLD;
}
static inline bool rush_folds_lanes(const rush_nest_step *sweep, const rush_sweep_instruction *i) {
    return i->code == RUSH_FOLD && !i->address.strides[rush_lane_loop(&sweep->loops)];
}
static inline bool rush_accesses_halves(const rush_nest_step *sweep, const rush_sweep_instruction *i) {
    return rush_has_address(i) && rush_is_half(rush_dtype_at(sweep, &i->address));
}
// Costs are in vector additions.
enum { RUSH_ROUNDING_COST = 5 };
// A copy has no op.
static inline int rush_formula_cost(const rush_op *op) { return op ? 1 + 3 * op->cost : 0; }
const rush_op *rush_combining_op(rush_reducer reducer);

// ---- Running (running/nest.c and running/sweep_interpreter.c)

struct rush_plan_memory;
void rush_run_nest(const struct rush_plan_memory *m, const rush_nest *nest);
// Sets the interpreter's fields, and returns the bytes of scratch that it will need.
int64_t rush_prepare_sweep(const rush_nest *nest, rush_nest_step *sweep, rush_heap *scratch);
void rush_interpret_sweep(const rush_nest_step *sweep, rush_dtype compute, char *const *pointers, int64_t first_row,
                          int64_t rows, char *scratch);

// ---- As text (print.c), and checked (verify.c)

void rush_print_nest(rush_buffer *text, const char *indent, const rush_nest *nest);
void rush_summarize_nest(rush_buffer *text, const rush_nest *nest);
// What is wrong with it, or NULL.
const char *rush_find_nest_fault(const rush_plan *plan, const rush_ir_node *node);
