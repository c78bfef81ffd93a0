// What a binding needs from this layer while it answers calls itself, as Python does for dispatch modes and for the
// tensor subclasses that keep their values in attributes.
#pragma once

#include "tensor/tensor.h"

typedef struct {
    // `to` now shows what `from` shows, so it needs whatever the object of `from` keeps. It may fail.
    void (*copy_state)(rush_tensor *to, const rush_tensor *from);
    // What to read for the value of a tensor with one element: a number, or else t. NULL after an error.
    rush_tensor *(*find_item)(rush_tensor *t);
    // Whether this thread runs its calls for their shapes, or for a graph, so that no value should be looked at.
    bool (*hides_values)(void);
} rush_tensor_overrides;

extern const rush_tensor_overrides *rush_overrides;  // NULL while there is nothing to answer

// A layout over a storage that will never have data. NULL strides mean row-major.
rush_tensor *rush_new_hollow(rush_ints shape, const int64_t *strides, int64_t offset, rush_dtype dtype);
