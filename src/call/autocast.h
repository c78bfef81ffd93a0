// Autocast's part in a call.
#pragma once

#include "call/op.h"

extern RUSH_THREAD_LOCAL rush_dtype rush_autocast_half;  // RUSH_AUTO while it is off
// Converts the inputs as the op's .autocast asks.
bool rush_autocast(rush_call *c);
