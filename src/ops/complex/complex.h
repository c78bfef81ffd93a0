// What the ops on complex tensors share.
//
// The gradient of a real loss L at z = x + iy is dL/dx + i dL/dy, as in PyTorch. So view_as_real passes gradients
// through unchanged, and a holomorphic f multiplies a tangent by f'(z) and a gradient by its conjugate.
#pragma once

#include "call/common.h"

// A complex tensor from real pairs that nothing else uses. It is no view, and copies only if the strides force it.
rush_tensor *rush_from_pairs(rush_tensor *pairs);

// The functions of rush_complex_function.
typedef enum {
    RUSH_COMPLEX_SQRT,
    RUSH_COMPLEX_LOG,
    RUSH_COMPLEX_LOG1P,
    RUSH_COMPLEX_SIN,
    RUSH_COMPLEX_COS,
    RUSH_COMPLEX_TAN,
    RUSH_COMPLEX_ASIN,
    RUSH_COMPLEX_ACOS,
    RUSH_COMPLEX_ATAN,
    RUSH_COMPLEX_SINH,
    RUSH_COMPLEX_COSH,
    RUSH_COMPLEX_TANH,
    RUSH_COMPLEX_ASINH,
    RUSH_COMPLEX_ACOSH,
    RUSH_COMPLEX_ATANH,
} rush_complex_function_id;

// |t|², which is real.
static inline rush_tensor *rush_squared_magnitude(rush_tensor *t) {
    return rush_is_complex(rush_dtype_of(t))
               ? rush_prim_add(rush_prim_square(rush_real(t)), rush_prim_square(rush_imag(t)))
               : rush_prim_square(t);
}
