// Common pointwise ops on bools and on integers of under 64 bits, at their own width. The general loops widen each
// element to an int64 and back.
#pragma once

#include "call/common.h"

// For operands of this dtype; NULL if there is none.
rush_narrow_loop *rush_find_narrow_loop(const rush_op *op, rush_dtype dtype);
// Runs the op and returns true, if it has such a loop and each operand is contiguous, or is repeated whole.
bool rush_map_narrow(const rush_op *op, rush_tensor *out, rush_tensor *const *in);
