// Autocast converts an op's inputs before the call, so autograd, transforms, compile and export see ordinary casts.
#include "call/autocast.h"

RUSH_THREAD_LOCAL rush_dtype rush_autocast_half;

rush_dtype rush_set_autocast(rush_dtype half) {
    const rush_dtype before = rush_autocast_half;
    if (RUSH_CHECK(half == RUSH_AUTO || half == RUSH_BFLOAT16 || half == RUSH_FLOAT16, RUSH_VALUE_ERROR,
                   "set_autocast: the dtype must be RUSH_BFLOAT16, RUSH_FLOAT16 or RUSH_AUTO"))
        rush_autocast_half = half;
    return before;
}

rush_dtype rush_autocast_to_half(const rush_call *c) { return rush_autocast_half; }
rush_dtype rush_autocast_to_float32(const rush_call *c) { return RUSH_FLOAT32; }

bool rush_autocast(rush_call *c) {
    rush_dtype dtype = c->op->autocast ? c->op->autocast(c) : RUSH_AUTO;
    for (int i = 0; dtype && i < c->n_in; i++) {
        rush_tensor *t = c->in[i];
        if (t && rush_is_float(t->dtype) && t->dtype != RUSH_FLOAT64 && t->dtype != dtype && !t->is_number)
            c->in[i] = rush_to(t, dtype);
    }
    return !rush_pending();
}
