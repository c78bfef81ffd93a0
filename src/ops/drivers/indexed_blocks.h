// The driver under indexing, gather and scatter: blocks moved between listed places and a packed array.
#pragma once

#include "call/common.h"
#include "kernels/indexing/blocks.h"
#include "kernels/indexing/offsets.h"
#include "tensor/launch.h"

void rush_take_blocks(rush_tensor *packed, rush_tensor *indexed, const rush_places *places);
// Where a place repeats, the last block wins, or they add up in order.
void rush_put_blocks(rush_tensor *indexed, rush_tensor *packed, const rush_places *places, bool add);
void rush_combine_blocks(rush_reducer how, rush_tensor *indexed, rush_tensor *packed, const rush_places *places);

// Whether so many elements are better added to a wide copy of all of `indexed` than to the blocks that they reach.
static inline bool rush_should_widen(const rush_tensor *indexed, int64_t added) {
    return rush_is_narrow(indexed) && (added >= indexed->numel / 16 || !rush_can_read_operands());
}

// The offsets of every position of `shape`: into `offsets`, or into workspace.
void rush_list_offsets(int64_t *offsets, rush_ints shape, const int64_t *strides);
int64_t *rush_offsets_of(rush_ints shape, const int64_t *strides);

// Whether `index` is int64 or int32; and whether all its values are in [lowest, size).
bool rush_require_index_dtype(const rush_tensor *index, rush_error_kind kind);
bool rush_require_indices(rush_tensor *index, int64_t lowest, int64_t size, int dim, rush_error_kind kind);
