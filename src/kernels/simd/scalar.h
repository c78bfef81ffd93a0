// One lane: the reference build, and the fallback for any CPU. See vector.h for what each function means.
#pragma once

#define VECTOR_BYTES (ELEM_BITS / 8)
#define TILE_VECTORS 2
#include "kernels/simd/types.h"

VECTOR bool v_any(mask m) { return m[0] != 0; }
VECTOR val v_load_first(const elem *p, int64_t n) { return (val){n ? *p : 0}; }
VECTOR void v_store_first(elem *p, val a, int64_t n) {
    if (n) *p = a[0];
}

#if ELEM_IS_FLOAT
VECTOR val v_fma(val a, val b, val c) { return (val){LIBM(fma)(a[0], b[0], c[0])}; }
VECTOR val v_accumulate(val a, val b, val c) { return a * b + c; }  // this CPU may have to emulate an FMA
VECTOR val v_sqrt(val a) { return (val){LIBM(sqrt)(a[0])}; }
VECTOR val v_round(val a) { return (val){LIBM(rint)(a[0])}; }
VECTOR val v_floor(val a) { return (val){LIBM(floor)(a[0])}; }
VECTOR val v_ceil(val a) { return (val){LIBM(ceil)(a[0])}; }
VECTOR val v_trunc(val a) { return (val){LIBM(trunc)(a[0])}; }
VECTOR val v_at_least(val a, val bound) { return bound[0] > a[0] ? bound : a; }
VECTOR val v_at_most(val a, val bound) { return bound[0] < a[0] ? bound : a; }
#endif
