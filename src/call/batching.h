// Batching rules that many primitives share, and the pieces that the others are made from.
#pragma once

#include "call/common.h"

// Input i with the batch in front, repeated if it has none.
rush_tensor *rush_with_batch(const rush_batch *b, int i);
// Input i, ready to broadcast against a batch of samples with `ndim` dimensions.
rush_tensor *rush_aligned(const rush_batch *b, int i, int ndim);
// The shape of a batch of samples of this shape, stored in `room`.
rush_ints rush_batch_shape(rush_dims *room, const rush_batch *b, rush_ints shape);
// t expanded, or reshaped, to a batch of samples of this shape.
rush_tensor *rush_expand_batch(const rush_batch *b, rush_tensor *t, rush_ints shape);
rush_tensor *rush_as_batch_of(const rush_batch *b, rush_tensor *t, const rush_tensor *sample);

rush_tensor *rush_batch_pointwise(const rush_batch *b);
// The same op on whole batches, with each attribute named dim... moved past the batch dimension.
rush_tensor *rush_batch_shifting(const rush_batch *b);
// Likewise, where an empty list of dimensions means all of them.
rush_tensor *rush_batch_reduction(const rush_batch *b);
// For an op whose inputs and results all share a first dimension, along which nothing mixes: the batch joins it.
rush_tensor *rush_batch_folding(const rush_batch *b);
