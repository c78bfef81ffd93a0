// Autocast converts an op's inputs before the call, so autograd, transforms, compile and export see ordinary casts.
#include "call/autocast.h"

#include "call/kept_casts.h"

RUSH_THREAD_LOCAL rush_dtype rush_autocast_half;

rush_dtype rush_set_autocast(rush_dtype half) {
    const rush_dtype before = rush_autocast_half;
    if (RUSH_CHECK(half == RUSH_AUTO || half == RUSH_BFLOAT16 || half == RUSH_FLOAT16, RUSH_VALUE_ERROR,
                   "set_autocast: the dtype must be RUSH_BFLOAT16, RUSH_FLOAT16 or RUSH_AUTO"))
        rush_autocast_half = half;
    if (!rush_autocast_half) rush_forget_casts();
    return before;
}

rush_dtype rush_autocast_to_half(const rush_call *c) { return rush_autocast_half; }
rush_dtype rush_autocast_to_float32(const rush_call *c) { return RUSH_FLOAT32; }

bool rush_autocast(rush_call *c) {
    rush_dtype dtype = c->op->autocast ? c->op->autocast(c) : RUSH_AUTO;
    const bool may_share = rush_is_half(dtype) && !c->op->custom;  // which could write to its inputs
    for (int i = 0; dtype && i < c->n_in; i++) {
        rush_tensor *t = c->in[i];
        if (t && rush_is_float(t->dtype) && t->dtype != RUSH_FLOAT64 && t->dtype != dtype && !t->is_number)
            c->in[i] = may_share ? rush_cast_weight(t, dtype) : rush_to(t, dtype);
    }
    return !rush_pending();
}
