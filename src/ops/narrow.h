// The common logic on bool tensors, a byte at a time. The pointwise loops would widen each byte to an int64.
#pragma once

#include "ops/common.h"

// Runs the pointwise call and returns true, if it is &, | or ^ and its rows are contiguous.
bool rush_combine_masks(const rush_call *c);
