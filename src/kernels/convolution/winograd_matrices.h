// The matrices of minimal filtering, for a window of three and a tile of two or four results.
//
// A tile of two takes its polynomials at 0, 1, -1 and infinity. Its matrices hold only 0, 1/2 and 1, so the error is
// that of the direct sum. A tile of four takes them at 0, plus and minus NEAR and FAR, and infinity. Those err about
// twice as much as the direct sum, where the customary 1 and 2 err five times as much.
//
// Each function applies its matrix in place, to vectors that are `n` apart.
#pragma once

#include "kernels/simd/vector.h"

#define NEAR_POINT 0.70710678118654752  // their squares are 1/2 and 2
#define FAR_POINT (2 * NEAR_POINT)

VECTOR val plus_times(val sum, double factor, val x) { return v_accumulate(v_const((elem)factor), x, sum); }

// From tile + 2 inputs to as many points.
VECTOR void times_b(const int tile, val *v, const int n) {
    if (tile == 2) {
        const val first = v[0] - v[2 * n], sum = v[n] + v[2 * n], gap = v[2 * n] - v[n];
        v[3 * n] = v[n] - v[3 * n];
        v[0] = first;
        v[n] = sum;
        v[2 * n] = gap;
        return;
    }
    const val near_even = plus_times(v[4 * n], -2, v[2 * n]), near_odd = plus_times(v[3 * n], -2, v[n]);
    const val far_even = plus_times(v[4 * n], -0.5, v[2 * n]), far_odd = plus_times(v[3 * n], -0.5, v[n]);
    v[0] = plus_times(v[0] + v[4 * n], -2.5, v[2 * n]);
    v[5 * n] = plus_times(v[n] + v[5 * n], -2.5, v[3 * n]);
    v[n] = plus_times(near_even, NEAR_POINT, near_odd);
    v[2 * n] = plus_times(near_even, -NEAR_POINT, near_odd);
    v[3 * n] = plus_times(far_even, FAR_POINT, far_odd);
    v[4 * n] = plus_times(far_even, -FAR_POINT, far_odd);
}

// From three taps to the points.
VECTOR void times_g(const int tile, val *v, const int n) {
    const val middle = v[n], last = v[2 * n];
    v[(tile + 1) * n] = last;
    if (tile == 2) {
        v[n] = (v[0] + last + middle) / 2;
        v[2 * n] = (v[0] + last - middle) / 2;
        return;
    }
    const val near_even = plus_times(v[0], 0.5, last) * (elem)(-2.0 / 3);
    const val far_even = plus_times(v[0], 2, last) * (elem)(1.0 / 6);
    v[n] = plus_times(near_even, NEAR_POINT * -2 / 3, middle);
    v[2 * n] = plus_times(near_even, NEAR_POINT * 2 / 3, middle);
    v[3 * n] = plus_times(far_even, FAR_POINT / 6, middle);
    v[4 * n] = plus_times(far_even, FAR_POINT / -6, middle);
}

VECTOR void times_g_transposed(const int tile, val *v, const int n) {
    const val sum = v[n] + v[2 * n], gap = v[n] - v[2 * n];
    if (tile == 2) {
        v[0] += sum / 2;
        v[n] = gap / 2;
        v[2 * n] = sum / 2 + v[3 * n];
        return;
    }
    const val far_sum = v[3 * n] + v[4 * n], far_gap = v[3 * n] - v[4 * n];
    v[0] = plus_times(plus_times(v[0], -2.0 / 3, sum), 1.0 / 6, far_sum);
    v[n] = plus_times(gap * (elem)(NEAR_POINT * -2 / 3), FAR_POINT / 6, far_gap);
    v[2 * n] = plus_times(v[5 * n], 1.0 / 3, far_sum - sum);
}

// From the points to a tile's results.
VECTOR void times_a_transposed(const int tile, val *v, const int n) {
    const val sum = v[n] + v[2 * n], gap = v[n] - v[2 * n];
    if (tile == 2) {
        v[0] += sum;
        v[n] = gap - v[3 * n];
        return;
    }
    const val far_sum = v[3 * n] + v[4 * n], far_gap = v[3 * n] - v[4 * n];
    v[0] += sum + far_sum;
    v[n] = plus_times(gap * (elem)NEAR_POINT, FAR_POINT, far_gap);
    v[2 * n] = plus_times(sum / 2, 2, far_sum);
    v[3 * n] = plus_times(plus_times(v[5 * n], NEAR_POINT / 2, gap), FAR_POINT * 2, far_gap);
}

VECTOR void times_a(const int tile, val *v, const int n) {
    if (tile == 2) {
        v[3 * n] = -v[n];
        v[2 * n] = v[0] - v[n];
        v[n] += v[0];
        return;
    }
    const val near_even = plus_times(v[0], 0.5, v[2 * n]), near_odd = plus_times(v[n], 0.5, v[3 * n]);
    const val far_even = plus_times(v[0], 2, v[2 * n]), far_odd = plus_times(v[n], 2, v[3 * n]);
    v[5 * n] = v[3 * n];
    v[n] = plus_times(near_even, NEAR_POINT, near_odd);
    v[2 * n] = plus_times(near_even, -NEAR_POINT, near_odd);
    v[3 * n] = plus_times(far_even, FAR_POINT, far_odd);
    v[4 * n] = plus_times(far_even, -FAR_POINT, far_odd);
}

#undef FAR_POINT
#undef NEAR_POINT
