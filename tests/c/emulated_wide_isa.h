// An ISA with AVX-512's width and a dot product of quads, in plain C. It has what the quantized kernels use.
#pragma once

#define VECTOR_BYTES 64
#define HAS_QUAD_DOTS 1
#include "kernels/simd/types.h"

#define LANE_BY_LANE(expression)                              \
    val result = {0};                                         \
    for (int i = 0; i < LANES; i++) result[i] = (expression); \
    return result

VECTOR bool v_any(mask m) {
    bool any = false;
    for (int i = 0; i < LANES; i++) any |= m[i] != 0;
    return any;
}
VECTOR val v_load_first(const elem *p, int64_t n) { LANE_BY_LANE(i < n ? p[i] : 0); }
VECTOR void v_store_first(elem *p, val a, int64_t n) { memcpy(p, &a, n * sizeof(elem)); }
VECTOR val v_accumulate(val a, val b, val c) { LANE_BY_LANE(fmaf(a[i], b[i], c[i])); }
VECTOR val v_round(val a) { LANE_BY_LANE(rintf(a[i])); }
VECTOR val v_at_least(val a, val bound) { LANE_BY_LANE(bound[i] > a[i] ? bound[i] : a[i]); }
VECTOR val v_at_most(val a, val bound) { LANE_BY_LANE(bound[i] < a[i] ? bound[i] : a[i]); }
