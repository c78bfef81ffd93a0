// Transforms form a stack of levels on each thread, above level 0, which is plain autograd.
//
// A tensor at a level wraps one from below. An op call visits the levels from the innermost down:
//
//   an autograd level   (grad, vjp, jvp) treats its wrappers as level 0 treats any tensor, and wraps every result
//   a batch level       (vmap) runs the op's batching rule on the wrapped tensors, which have the batch in front
//
// Ids grow and are never reused. So a wrapper whose id is above the innermost level's has outlived its own level:
// an autograd level's is peeled off, and a batch level's has escaped, which is an error.
#pragma once

#include "autograd/autograd.h"

typedef struct rush_level {
    uint64_t id;
    struct rush_level *below;
    bool batches;
    int64_t size;  // of the batch
    rush_randomness randomness;
    bool stops_tracking;  // a reverse-mode level that was entered with grad mode off
    bool in_inference;    // or with inference mode on
    rush_forward_state forward;
} rush_level;

// The level lives in the caller's frame until it is popped. It gets a new id unless it has one.
void rush_push_level(rush_level *level);
void rush_pop_level(rush_level *level);

// Steps below the innermost level and back.
typedef struct {
    rush_level *level;
    bool no_grad, inference;
} rush_descent;

static inline rush_descent rush_descend(void) {
    rush_descent from = {rush_thread.level, rush_thread.no_grad, rush_thread.inference};
    rush_thread.level = from.level->below;
    rush_thread.no_grad |= from.level->stops_tracking;
    rush_thread.inference |= from.level->in_inference;
    return from;
}
static inline void rush_ascend(rush_descent to) {
    rush_thread.level = to.level;
    rush_thread.no_grad = to.no_grad;
    rush_thread.inference = to.inference;
}

// Whether it is a batch level's wrapper.
static inline bool rush_is_sample(const rush_tensor *t) { return t->inner && t->inner->ndim != t->ndim; }

// All three accept NULL. A batch level wraps a tensor that has the batch in front.
rush_tensor *rush_wrap(const rush_level *level, rush_tensor *inner);
static inline rush_tensor *rush_unwrap(const rush_level *level, rush_tensor *t) {
    return t && t->level == level->id ? t->inner : t;
}
// t as the innermost level should see it: without finished levels, and wrapped if that is an autograd level.
rush_tensor *rush_at_this_level(rush_tensor *t);
