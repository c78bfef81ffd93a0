// What the files that lay out a draft share.
#pragma once

#include "compile/nests/draft.h"

typedef struct {
    const rush_nest_draft *draft;
    rush_nest *nest;
    rush_heap *heap;
    int64_t size;  // of an element
    rush_nest_step **ends[RUSH_MOMENTS];
    rush_buffer locals, numbers;
    int64_t lasting_bytes;  // of the local arrays
    struct rush_packing *packings;
    bool has_failed;
} rush_layouter;

// ---- arrays.c

// An array of the thread's own. The strides are left to the caller.
rush_place rush_new_local(rush_layouter *l, int64_t numel, bool is_lasting);
// With room for that many pointers. NULL after an error.
rush_nest_step *rush_new_step(rush_layouter *l, rush_moment moment, rush_step_kind kind, rush_loops loops,
                              int pointers);
rush_nest_step *rush_add_transfer(rush_layouter *l, rush_moment moment, rush_step_kind kind, rush_loops loops,
                                  const rush_place *near, const rush_place *far);
// A place as a step reaches it: through a new pointer, or through any that will do.
rush_strided rush_own_pointer(rush_layouter *l, rush_nest_step *step, const rush_place *p);
rush_strided rush_shared_pointer(rush_layouter *l, rush_nest_step *step, const rush_place *p);
// Gives the local arrays their offsets, once all the steps are there.
void rush_place_locals(rush_layouter *l);

// ---- packing.c

// Where load i of a sweep is once it has been packed for these loops. `places` has where each load is now.
rush_place rush_pack_load(rush_layouter *l, const rush_sweep_draft *sweep, const rush_loops *loops,
                          const rush_place *places, int i);
