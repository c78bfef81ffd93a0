// A composition may skip its op calls, and make its result in one pass, where nobody could tell: nothing
// differentiates, defers or watches those calls. The result must have the bits and the strides that they would give it.
#pragma once

#include "autograd/autograd.h"
#include "call/cuts.h"

static inline bool rush_may_compute_directly(const rush_tensor *t) {
    return t->numel && t->ndim && rush_is_plain_eager() && !rush_may_differentiate(t) && !t->signs &&
           !t->host_dispatches && !rush_marks(t->storage);
}

static inline bool rush_is_kernel_float(const rush_tensor *t) {
    return t->dtype == RUSH_FLOAT32 || t->dtype == RUSH_FLOAT64;
}
