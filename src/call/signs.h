// A call with a conjugated or negated view among its tensors.
#pragma once

#include "call/op.h"

// A composition may well give a view, so its calls each decide for themselves.
static inline bool rush_must_resolve_signs(const rush_call *c) {
    return c->op->run || (c->dest && c->op->kind != RUSH_VIEW);
}
void rush_dispatch_on_copies(rush_call *c);
