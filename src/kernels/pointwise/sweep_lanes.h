// Vector functions for the generated code of sweeps.
#pragma once

#include "kernels/simd/vector.h"

VECTOR int64_t within_vector(int64_t lane) { return lane < 0 ? 0 : lane > LANES ? LANES : lane; }

VECTOR mask v_lanes_between(int64_t low, int64_t high) {
    return v_first_lanes(within_vector(high)) & ~v_first_lanes(within_vector(low));
}

// Those lanes of the vector at p[at]. The others are zero, and their memory is not touched.
VECTOR val v_load_between(const elem *p, int64_t at, int64_t low, int64_t high) {
    low = within_vector(low);
    high = within_vector(high);
    if (low >= high) return v_const(0);
    const val first = v_load_some(p + (at + low), high - low);
    return low ? v_shuffle(first, first, (v_lane_numbers() - (word)low) & (LANES - 1)) : first;
}

// The nearest values that a half type has, as half.h finds them. Only float32 is ever rounded so.
VECTOR val v_to_bfloat16_values(val x) {
    const bits pattern = (bits)x, rounded = (pattern + 0x7fff + (pattern >> 16 & 1)) >> 16 << 16;
    return v_select(v_ne(x, x), v_const(NAN), (val)rounded);
}

VECTOR val v_to_float16_values(val x) {
    const val size = v_abs(x), normal = (val)(((bits)size + 0xfff + ((bits)size >> 13 & 1)) >> 13 << 13);
    const val finite = v_select(v_lt(size, v_const(0x1p-14)), size + v_const(0.5) - v_const(0.5), normal);
    const val rounded = v_select(v_lt(size, v_const(65520)), finite, v_const(INFINITY));
    return v_copysign(v_select(v_ne(x, x), v_const(NAN), rounded), x);
}
