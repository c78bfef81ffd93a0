// What the ops on [batch, channels, ...] share: the two layouts, arguments given per axis, and batching by channels.
#pragma once

#include "call/batching.h"
#include "kernels/nn/patches.h"
#include "tensor/launch.h"

// Whether an image of 4 or 5 dimensions has its channels innermost, so that results should too.
bool rush_is_channels_last(const rush_tensor *t);
rush_tensor *rush_new_image(rush_ints shape, rush_dtype dtype, bool channels_last);
rush_ints rush_image_shape(rush_dims *room, int64_t batch, int64_t channels, rush_ints size);
static inline rush_ints rush_axes_of(rush_ints shape) { return (rush_ints){shape.items + 2, shape.count - 2}; }

// For .run: the address of t's elements, packed in one of the layouts.
// Test rush_pending() before using it.
void *rush_image_data(rush_tensor *t, bool channels_last);
// For .compose: t in the model's layout.
rush_tensor *rush_in_layout_of(rush_tensor *t, const rush_tensor *model);

// Kernels always see three axes. This is the value for one of those: `absent` for an axis that is not there.
static inline int64_t rush_on_axis(rush_ints values, int axis, int64_t absent) {
    return axis < 3 - values.count ? absent : values.items[axis - (3 - values.count)];
}

// Expands an argument that is one number, or one for each axis, into `room`. The count is 0 after an error.
rush_ints rush_per_axis(int64_t *room, const char *name, rush_ints given, int axes, int64_t least);

// The ops for one, two and three axes share their rules, and differ in the digit in their names.
static inline int rush_axes_named(const rush_call *c) { return *strpbrk(c->op->schema->name, "123") - '0'; }

// The input with a batch dimension, which it may lack; and the result without it again.
rush_tensor *rush_as_images(rush_tensor *input, int axes);
static inline rush_tensor *rush_batched_like(rush_tensor *result, const rush_tensor *input) {
    return result && result->ndim > input->ndim ? rush_squeeze_with(result, RUSH_INTS(0)) : result;
}

// For .batch: input i with the batch joined to its channels, and a result with the batch taken out of them.
rush_tensor *rush_batch_into_channels(const rush_batch *b, int i);
rush_tensor *rush_batch_from_channels(const rush_batch *b, rush_tensor *result, const rush_tensor *sample);

// pad's kernel, for an image that only grows. NULL without an error means that this case is not one of those.
rush_tensor *rush_pad_borders(rush_tensor *t, rush_ints pad, rush_border_mode mode);
