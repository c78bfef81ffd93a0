// The pointwise formulas for int64. pointwise/stamps.h says what must be defined first.
// clang-format off
#include "kernels/pointwise/arithmetic.h"
#include "kernels/pointwise/bitwise.h"
