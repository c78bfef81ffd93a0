// Where a call with complex tensors goes: to its op, or to that op's .on_complex.
#include "call/op.h"

static bool runs_as_it_is(const rush_op *op) { return op->kind == RUSH_VIEW || op->takes_complex; }

static bool only_destination_is_complex(const rush_call *c) {
    bool real = !rush_is_complex(rush_asked_dtype(c));
    for (int i = 0; i < c->n_in; i++) real &= !c->in[i] || !rush_is_complex(c->in[i]->dtype);
    return real;
}

bool rush_route_complex(rush_call *c) {
    // A real result is computed apart, and then copied.
    for (bool real = only_destination_is_complex(c); real || runs_as_it_is(c->op);) {
        const rush_op *chosen = c->op->select ? c->op->select(c) : NULL;
        if (!chosen || rush_pending()) return !rush_pending();
        c->op = chosen;
        c->n_in = chosen->schema->inputs;
    }
    if (!c->op->on_complex)
        return rush_fail(RUSH_NOT_IMPLEMENTED,
                         "complex tensors are not supported; use real, imag, abs or view_as_real");
    c->op = c->op->on_complex;
    return true;
}
