// Cutting a large call into smaller calls of the same op.
//
// A composition makes temporaries as large as its operands, and a kernel that widens makes copies of them. Cut along
// a dimension whose positions don't depend on one another, a call needs those for one piece only. An op's .cut rule
// names the dimension. It sees a valid call, whose results have their layouts and no data.
//
// The pieces' results either lie side by side or are joined, as partial sums are. Wherever the size of a piece could
// change a rounding it depends on the layout alone, so the number of threads never changes a result.
#pragma once

#include "call/op.h"
#include "tensor/pieces.h"

enum { RUSH_MOST_CUT_RESULTS = 3 };

// The result, from those of the pieces, which are stacked. `shares` is each one's part of the length, in that shape.
typedef rush_tensor *rush_join(const rush_call *c, rush_tensor *parts, rush_tensor *shares);

typedef struct rush_cut {
    int in[RUSH_MAX_INPUTS];         // each one's dimension, or -1 if a piece gets all of it
    int out[RUSH_MOST_CUT_RESULTS];  // unless they are joined
    int64_t length, step;            // along that dimension, of the call and of a piece
    rush_join *join;                 // or NULL
} rush_cut;

// ---- For rules

// Cuts these inputs, which broadcast together, and leaves the dimensions in `whole` alone. Results that have fewer
// dimensions lack those.
bool rush_cut_across(const rush_call *c, rush_cut *cut, unsigned inputs, uint64_t whole);
// The same, for a kernel that gives each line, which spans `whole`, to one thread and works it out by itself. A piece
// then has a line for each thread.
bool rush_cut_between_lines(const rush_call *c, rush_cut *cut, unsigned inputs, uint64_t whole);
// The same, for a call that reduces the dimensions in `reduced`. It may be cut along those too.
bool rush_cut_reduction(const rush_call *c, rush_cut *cut, unsigned inputs, uint64_t reduced, rush_join *join);
// Cuts these inputs and all results along their first dimension.
bool rush_cut_first_dim(const rush_call *c, rush_cut *cut, unsigned inputs);
// The set that the op's `dim` attribute names among the first input's; all of them if it has none.
uint64_t rush_dims_named(const rush_call *c);
// For a piece that works on `factor` times as many elements as it has.
static inline void rush_shrink_cut(rush_cut *cut, int64_t factor) {
    cut->step = rush_larger(cut->step / rush_larger(factor, 1), 1);
}

rush_join rush_join_sums, rush_join_means;

// ---- Rules that many ops share

bool rush_cut_pointwise(const rush_call *c, rush_cut *cut);
bool rush_cut_writes(const rush_call *c,
                     rush_cut *cut);  // the same, for an op whose one temporary is a result that it copies
bool rush_cut_rows(const rush_call *c, rush_cut *cut);    // the first input, whose last dimension stays whole
bool rush_cut_lines(const rush_call *c, rush_cut *cut);   // all inputs, which stay whole along `dim`
bool rush_cut_slices(const rush_call *c, rush_cut *cut);  // the same, where there is no such kernel
bool rush_cut_sum(const rush_call *c, rush_cut *cut);     // all inputs, of a sum over `dim`

// ---- For the callers of rules

static inline bool rush_has_large_input(const rush_call *c) {
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i] && rush_is_large(c->in[i]->numel)) return true;
    }
    return false;
}
// False if the call is to stay in one piece.
bool rush_find_cut(const rush_call *c, rush_cut *cut);
// The inputs of the piece that begins at `start`.
void rush_cut_inputs(rush_tensor **in, const rush_call *c, const rush_cut *cut, int64_t start);

// Whether calls run as they are made, and nothing looks at them: no transform, compiler, exporter or meta mode.
static inline bool rush_is_plain_eager(void) {
    const rush_thread_state *t = &rush_thread;
    return !t->level && !t->forward.on && !t->dispatch.interceptor && !rush_has_key(RUSH_KEY_DEFER | RUSH_KEY_META);
}
