// The driver under every reduction.
#pragma once

#include "call/common.h"

// Reduces the dimensions in `set` into `out`, which is contiguous. The order of the arithmetic depends on the
// input's shape and strides alone, and is a tree, so the error grows with the logarithm of the count.
void rush_reduce(rush_reducer how, rush_tensor *out, rush_tensor *in, uint64_t set);

// Reduces the middle of a packed [outer, length, inner] block. Returns the result, which is in `out` unless that is
// NULL.
const void *rush_reduce_run(rush_reducer how, rush_dtype dtype, void *out, const void *in, int64_t outer,
                            int64_t length, int64_t inner);

// A sum over the last dimensions, with no temporary. NULL, and perhaps no error, if that can't be; see direct.h.
typedef enum { RUSH_SQUARES, RUSH_ALL_BUT_NAN } rush_term;
rush_tensor *rush_sum_terms_directly(rush_term term, rush_tensor *t, rush_ints dims, bool keepdim);

// `shape` without the dimensions in `set`, or with 1 in their place.
void rush_reduced_shape(rush_dims *result, rush_ints shape, uint64_t set, bool keepdim);
