// The pointwise formulas for float32 and float64. pointwise/stamps.h says what must be defined first.
// clang-format off
#include "kernels/pointwise/arithmetic.h"
#include "kernels/pointwise/elementary.h"
#include "kernels/pointwise/activations.h"
