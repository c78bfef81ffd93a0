// The transforms in the form that bindings need, where a function also returns values that are only passed along.
#pragma once

#include "autograd/level.h"

typedef enum { RUSH_UNDECIDED, RUSH_STEADY, RUSH_UNSTEADY } rush_verdict;

// What a binding has found out about a function of the user's. A steady one has no effects, and makes the same calls
// whenever its tensors have the same layouts, so a loop need not call it on each turn.
typedef struct {
    bool is_on;     // its calls are being watched, until there is a verdict. The loop sets this
    bool is_cheap;  // the call around the loop is being watched anyway, so that it may be replayed
    rush_verdict verdict;
    bool may_catch, sees_arrays;  // the error of a check; and memory that it could change without an op
    bool (*forgive)(void);        // drops the host's own error; false if that must not be lost
} rush_witness;

typedef struct {
    rush_function *f;
    void *context;
    // Read after each call of f, which may set them.
    int aux;                // how many of its last results are not differentiated
    rush_ints out_dims;     // for vmap
    rush_witness *witness;  // NULL if f is steady by its nature, as a Program's block is
} rush_callable;

// One run of a function at a reverse-mode level: the level's own inputs and outputs, whose graph outlives it.
typedef struct {
    rush_list inputs, outputs;
} rush_tape;

// Each of these returns lists that belong to the innermost scope, and puts all that f returned in `results`.
bool rush_record_tape(rush_callable *f, rush_list inputs, rush_tape *tape, rush_list *results);
rush_list rush_pull_back(rush_tape tape, rush_list cotangents, unsigned flags);
rush_list rush_grad_of(rush_callable *f, rush_list inputs, rush_list *results);
rush_list rush_jvp_of(rush_callable *f, rush_list inputs, rush_list tangents, rush_list *results, bool strict);
rush_list rush_jacobian_of(rush_callable *f, rush_list inputs, rush_strategy strategy, rush_vmap_options options,
                           rush_list *results);
rush_list rush_vmap_of(rush_callable *f, rush_list inputs, rush_vmap_options options);

// The Jacobian's blocks from a graph, `chunk_size` rows at a time (0 for all; 1 needs no batching rule). `flags`
// are those of rush_gradients, and a block is NULL where that gives NULL.
rush_list rush_jacobian_blocks(rush_list outputs, rush_list inputs, int64_t chunk_size, unsigned flags);

static inline rush_tensor **rush_new_items(int64_t count) {
    rush_tensor **items = rush_scratch(count, sizeof *items);
    return items ? memset(items, 0, count * sizeof *items) : NULL;
}
static inline rush_list rush_list_of(rush_tensor **items, int count) {
    return rush_pending() ? (rush_list){0} : (rush_list){items, count};
}

static inline rush_list rush_joined(rush_list a, rush_list b) {
    return rush_list_of(rush_join_inputs(a, b), a.count + b.count);
}

// Calls f as the user's own code: errors in it name their own op.
static inline rush_list rush_call_back(const rush_callable *f, rush_list inputs) {
    const char *op_name = rush_thread.op_name;
    rush_thread.op_name = NULL;
    rush_list results = RUSH_CHECK(f->f, RUSH_VALUE_ERROR, "a transform's function is NULL") && !rush_pending()
                            ? f->f(inputs, f->context)
                            : (rush_list){0};
    rush_thread.op_name = op_name;
    return rush_keep(results);
}

// A batch level's part of the op call.
void rush_batch_dispatch(rush_call *c);
