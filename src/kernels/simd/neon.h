// AArch64 NEON: thirty-two 128-bit registers. See vector.h for what each function means.
#pragma once

#include <arm_neon.h>

#define VECTOR_BYTES 16
#define TILE_VECTORS 4
#include "kernels/simd/types.h"

#if ELEM_BITS == 32
#define ARM(name) name##_f32
typedef float32x4_t native;
#else
#define ARM(name) name##_f64
typedef float64x2_t native;
#endif

VECTOR bool v_any(mask m) { return vmaxvq_u32((uint32x4_t)m) != 0; }
VECTOR val v_load_first(const elem *p, int64_t n) {
    val a = {0};
    UNROLL for (int i = 0; i < LANES; i++) {
        if (i < n) a[i] = p[i];
    }
    return a;
}
VECTOR void v_store_first(elem *p, val a, int64_t n) {
    UNROLL for (int i = 0; i < LANES; i++) {
        if (i < n) p[i] = a[i];
    }
}

#if ELEM_IS_FLOAT
VECTOR val v_fma(val a, val b, val c) { return (val)ARM(vfmaq)((native)c, (native)a, (native)b); }
VECTOR val v_accumulate(val a, val b, val c) { return v_fma(a, b, c); }
VECTOR val v_sqrt(val a) { return (val)ARM(vsqrtq)((native)a); }
VECTOR val v_round(val a) { return (val)ARM(vrndnq)((native)a); }
VECTOR val v_floor(val a) { return (val)ARM(vrndmq)((native)a); }
VECTOR val v_ceil(val a) { return (val)ARM(vrndpq)((native)a); }
VECTOR val v_trunc(val a) { return (val)ARM(vrndq)((native)a); }
// Not fmax and fmin, which treat NaN and the zeros differently from the other ISAs.
VECTOR val v_at_least(val a, val bound) { return v_select((mask)(bound > a), bound, a); }
VECTOR val v_at_most(val a, val bound) { return v_select((mask)(bound < a), bound, a); }
#endif
