// Autocast's part in a call.
#pragma once

#include "call/op.h"

extern RUSH_THREAD_LOCAL rush_dtype rush_autocast_half;  // RUSH_AUTO while it is off
// Converts the inputs as the op's .autocast asks.
bool rush_autocast(rush_call *c);

// For the ops' C functions. What another op calls has its dtypes already. Returns c.
static inline rush_call *rush_autocast_if_outermost(rush_call *c) {
    if (RUSH_UNLIKELY(rush_autocast_half) && !rush_thread.op_name && !rush_pending()) rush_autocast(c);
    return c;
}
