// The driver under indexing, gather and scatter: blocks moved between listed places and a packed array.
#pragma once

#include "call/common.h"

// Block (g, i) starts at element groups[g] + rows[g * row_step + i] of the indexed tensor, and is number g * n_rows + i
// when packed.
typedef struct {
    const int64_t *groups, *rows;
    int64_t n_groups, n_rows, block;
    int64_t row_step;  // 0 if the groups share their rows
} rush_places;

void rush_take_blocks(rush_tensor *packed, rush_tensor *indexed, const rush_places *places);
// Where a place repeats, the last block wins, or they add up in order.
void rush_put_blocks(rush_tensor *indexed, rush_tensor *packed, const rush_places *places, bool add);
void rush_combine_blocks(rush_reducer how, rush_tensor *indexed, rush_tensor *packed, const rush_places *places);

// Whether so many elements are better added to a wide copy of all of `indexed` than to the blocks that they reach.
static inline bool rush_should_widen(const rush_tensor *indexed, int64_t added) {
    return rush_is_narrow(indexed) && added >= indexed->numel / 16;
}

// The offsets of every position of `shape`, in memory that belongs to the scope.
int64_t *rush_offsets_of(rush_ints shape, const int64_t *strides);

// Whether `index` is int64 or int32; and whether all its values are in [lowest, size).
bool rush_require_index_dtype(const rush_tensor *index, rush_error_kind kind);
bool rush_require_indices(rush_tensor *index, int64_t lowest, int64_t size, int dim, rush_error_kind kind);
