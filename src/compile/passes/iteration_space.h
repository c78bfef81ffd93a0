// How a pointwise entry or a reduction walks memory.
//
// An entry counts through its elements in the memory order of its result (a reduction, of its input). Each operand
// turns that count into an address by sizes and strides of its own. So entries of different shapes can share a loop
// if they have as many elements, and if one set of dimensions can express all of their operands.
#pragma once

#include "compile/plan.h"

// Innermost first, merged as far as possible. So two operands meet the same addresses exactly if their paths are equal.
typedef struct {
    int ndim;
    int64_t sizes[RUSH_TILE_DIMS], strides[RUSH_TILE_DIMS];
} rush_path;

// The counts at which some operand's dimension ends: each divides the next, and the last is the number of elements.
typedef struct {
    int count;
    int64_t at[RUSH_TILE_DIMS];
} rush_cuts;

typedef struct rush_walk {
    int64_t numel;
    rush_cuts cuts;
    rush_path paths[];  // for each operand that is a slot
} rush_walk;

// NULL if the entry can't be in a group, or after an error.
rush_walk *rush_new_walk(const rush_entry *e, rush_heap *heap);
// False, with `cuts` in any state, if no dimensions can have both.
bool rush_add_cut(rush_cuts *cuts, int64_t at);
bool rush_add_cuts(rush_cuts *cuts, const rush_cuts *more);
// Whether operand j of a and operand k of b, in one slot, are the same element at every count.
bool rush_in_step(const rush_entry *a, int j, const rush_entry *b, int k);
// The path's stride when the count goes up by `step`, which is 1 or a cut.
int64_t rush_stride_at(const rush_path *path, int64_t step);

// For a reduction: whether it folds the outer dimensions and keeps the inner.
static inline bool rush_folds_columns(const rush_entry *e) { return e->walk->paths[1].strides[0] != 0; }
