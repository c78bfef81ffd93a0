// Running a pointwise loop, or a copy, over tensors of any dtypes and strides.
#pragma once

#include "kernels/kernels.h"
#include "tensor/layout.h"

// out = loop(in...), computed as `compute` (float32, float64 or int64) at `cost` per element. The inputs
// broadcast to out, and each is either apart from out or exactly it.
void rush_map(rush_loop *loop, rush_dtype compute, int cost, rush_tensor *out, rush_tensor *const *in, int count);

// Converts and broadcasts. Returns `to`. Accepts NULL for either, as the result of a failure.
rush_tensor *rush_copy_data(rush_tensor *to, rush_tensor *from);
void rush_zero_data(rush_tensor *t);
// rush_copy_data, where either side is complex. A real destination gets the real part.
rush_tensor *rush_copy_complex(rush_tensor *to, rush_tensor *from);
// The same where one is real, and only stored. And the first element of such a tensor, both ways.
rush_tensor *rush_copy_stored(rush_tensor *to, rush_tensor *from);
double rush_first_stored(const rush_tensor *t, int64_t *integer);
// t's values in a tensor without signs: t itself, or a copy.
rush_tensor *rush_resolved_data(rush_tensor *t);
// A complex tensor's memory as real numbers, with a last dimension of 2.
rush_tensor *rush_data_as_pairs(rush_tensor *t);

// t's elements in row-major order as `dtype`: t itself if it already is that, else a copy. NULL stays NULL.
rush_tensor *rush_packed(rush_tensor *t, rush_dtype dtype);
// Likewise, but the address. Test rush_pending() before using it.
const void *rush_packed_data(rush_tensor *t, rush_dtype dtype);
