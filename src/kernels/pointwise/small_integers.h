// The loops of RUSH_NARROW, in plain C for the compiler to vectorise. `out` may be one of the operands.
#pragma once

#include "kernels/kernels.h"

// A double holds these quotients well enough to round them rightly, and vectors can divide doubles. A divisor of 0 has
// been refused, and one of -1 may give a quotient that only wraps around.
static inline int32_t trunc_quotient(int32_t a, int32_t b) {
    const int32_t quotient = (int32_t)((double)a / (double)((uint32_t)b + 1 <= 1 ? 1 : b));
    return b == -1 ? -quotient : quotient;
}

static inline int32_t floor_quotient(int32_t a, int32_t b) {
    const int32_t quotient = trunc_quotient(a, b);
    return quotient - ((quotient * b != a) & ((a ^ b) < 0));
}

#define NARROW_LOOP(name, type, result, read, expression)                                     \
    static void name(int64_t n, void *out, const void *first, const void *second) {           \
        for (int64_t i = 0; i < n; i++) {                                                     \
            const type a = ((const type *)first)[i] read, b = ((const type *)second)[i] read; \
            const int32_t value = expression;                                                 \
            ((result *)out)[i] = (result)value;                                               \
        }                                                                                     \
    }

#define RESULT_ARITHMETIC(type) type
#define RESULT_COMPARISON(type) bool

#define STAMP_NARROW(name, kind, expression)                                            \
    NARROW_LOOP(name##_bool, uint8_t, bool, != 0, expression)                           \
    NARROW_LOOP(name##_uint8, uint8_t, RESULT_##kind(uint8_t), , expression)            \
    NARROW_LOOP(name##_int8, int8_t, RESULT_##kind(int8_t), , expression)               \
    NARROW_LOOP(name##_int16, int16_t, RESULT_##kind(int16_t), , expression)            \
    NARROW_LOOP(name##_int32, int32_t, RESULT_##kind(int32_t), , expression)            \
    rush_narrow_loop *const INSTANCE(rush_loop_##name##_narrow)[RUSH_NARROW_DTYPES] = { \
        name##_bool, name##_uint8, name##_int8, name##_int16, name##_int32}
