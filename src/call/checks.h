// Checks on a tensor's values, for .check. They are launches, so a plan and emitted code make them too.
#pragma once

#include "kernels/reduction/checks.h"
#include "tensor/tensor.h"

// Whether all of t's integers are allowed. If not, and no error is pending, *outlier is the first that is not.
bool rush_all_within(rush_tensor *t, rush_bounds bounds, int64_t *outlier);

bool rush_require_probabilities(const char *name, rush_tensor *t);
