// A call with a dtype that is only stored, such as uint16 or a float8. No kernel knows those, so a primitive runs on
// wider copies, and its results are converted back. Autograd and the transforms see the conversions as ops.
#pragma once

#include "call/common.h"

// Views and copies take any dtype, and a composition's calls each decide for themselves.
static inline bool rush_must_widen_stored(const rush_op *op) {
    return op->run && op->kind != RUSH_VIEW && op->run != rush_copy_last_input && op->run != rush_leave_as_is &&
           op->lowering != RUSH_LOWER_ZEROS;
}
void rush_dispatch_widened(rush_call *c);
