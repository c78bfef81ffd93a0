// How a pointwise node or a reduction walks memory.
//
// A node counts through its elements in the memory order of its result (a reduction, of its input). Each operand
// turns that count into an address by sizes and strides of its own. So nodes of different shapes can share a loop
// if they have as many elements, and if one set of dimensions can express all of their operands.
#pragma once

#include "compile/passes/passes.h"

// Innermost first, merged as far as possible. So two operands meet the same addresses exactly if their maps are equal.
typedef struct {
    int ndim;
    int64_t sizes[RUSH_TILE_DIMS], strides[RUSH_TILE_DIMS];
} rush_index_map;

// The counts at which some operand's dimension ends: each divides the next, and the last is the number of elements.
typedef struct {
    int count;
    int64_t at[RUSH_TILE_DIMS];
} rush_splits;

typedef struct rush_iteration_space {
    int64_t numel;
    rush_splits splits;
    rush_index_map maps[];  // for each operand that is a buffer
} rush_iteration_space;

// NULL if the node can't be in a group, or after an error.
rush_iteration_space *rush_new_iteration_space(const rush_ir_node *node, rush_heap *heap);
// False, with `splits` in any state, if no dimensions can have both.
bool rush_add_split(rush_splits *splits, int64_t at);
bool rush_add_splits(rush_splits *splits, const rush_splits *more);
// Whether operand j of a and operand k of b, in one buffer, are the same element at every count.
bool rush_same_elements(const rush_ir_node *a, int j, const rush_ir_node *b, int k);
// The map's stride when the count goes up by `step`, which is 1 or a split.
int64_t rush_stride_at(const rush_index_map *map, int64_t step);

// For a reduction: whether it folds the outer dimensions and keeps the inner.
static inline bool rush_folds_columns(const rush_ir_node *node) { return node->space->maps[1].strides[0] != 0; }
