// Vector functions for the generated code of sweeps.
#pragma once

#include "kernels/simd/halves.h"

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

#if HAS_HALVES
// For values whose NaNs have zeros in their low halves.
VECTOR val v_round_tame_bfloat16(val a) { return (val)(carried_to_bfloat16(a) & 0xffff0000); }

// For values that the type already has.
VECTOR void v_store_rounded(const rush_dtype dtype, void *p, val a, int64_t n) {
    if (dtype == RUSH_BFLOAT16 && n >= LANES) v_store_halves(p, (bits)a >> 16);
    else v_store_half(dtype, p, a, n);
}
#endif
