// Autocast converts an op's inputs before the call, so autograd, transforms, compile and export see ordinary casts.
#include "call/autocast.h"

RUSH_THREAD_LOCAL rush_dtype rush_autocast_half;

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
