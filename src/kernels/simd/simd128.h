// WebAssembly's 128-bit vectors, which a runtime keeps in as few as sixteen registers. See vector.h for what each
// function means.
#pragma once

#include <wasm_simd128.h>

#define VECTOR_BYTES 16
#define TILE_VECTORS 2
#include "kernels/simd/types.h"

#if ELEM_BITS == 32
#define WASM(name) wasm_f32x4_##name
#else
#define WASM(name) wasm_f64x2_##name
#endif

VECTOR bool v_any(mask m) { return wasm_v128_any_true((v128_t)m); }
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
// There is no instruction for a * b + c rounded once, and libm's takes a hundred cycles for each lane.
#if ELEM_BITS == 32
// The product of two floats is exact as a double. The sum is then rounded to odd: if it is inexact, it takes whichever
// of the two doubles around it has its last bit set. Rounding that to a float gives what rounding the exact sum would.
VECTOR v128_t fma_of_low_pair(v128_t a, v128_t b, v128_t c) {
    typedef double pair __attribute__((vector_size(16)));
    typedef int64_t pair_bits __attribute__((vector_size(16)));
    const pair product = (pair)wasm_f64x2_promote_low_f32x4(a) * (pair)wasm_f64x2_promote_low_f32x4(b);
    const pair addend = (pair)wasm_f64x2_promote_low_f32x4(c);
    const pair sum = product + addend, taken = sum - product;
    const pair error = (product - (sum - taken)) + (addend - taken);  // NaN if the sum is not finite
    const pair_bits is_inexact = (pair_bits)((pair)wasm_f64x2_abs((v128_t)error) > 0);
    const pair_bits toward_zero = (pair_bits)sum + ((((pair_bits)sum ^ (pair_bits)error) >> 63) & is_inexact);
    return wasm_f32x4_demote_f64x2_zero((v128_t)(toward_zero | (is_inexact & 1)));
}
VECTOR v128_t high_pair(val a) { return wasm_i64x2_shuffle((v128_t)a, (v128_t)a, 1, 1); }
VECTOR val v_fma(val a, val b, val c) {
    const v128_t low = fma_of_low_pair((v128_t)a, (v128_t)b, (v128_t)c);
    return (val)wasm_i64x2_shuffle(low, fma_of_low_pair(high_pair(a), high_pair(b), high_pair(c)), 0, 2);
}
#else
VECTOR val v_fma(val a, val b, val c) { return (val){fma(a[0], b[0], c[0]), fma(a[1], b[1], c[1])}; }
#endif
VECTOR val v_accumulate(val a, val b, val c) { return a * b + c; }
VECTOR val v_sqrt(val a) { return (val)WASM(sqrt)((v128_t)a); }
VECTOR val v_round(val a) { return (val)WASM(nearest)((v128_t)a); }
VECTOR val v_floor(val a) { return (val)WASM(floor)((v128_t)a); }
VECTOR val v_ceil(val a) { return (val)WASM(ceil)((v128_t)a); }
VECTOR val v_trunc(val a) { return (val)WASM(trunc)((v128_t)a); }
VECTOR val v_at_least(val a, val bound) { return (val)WASM(pmax)((v128_t)a, (v128_t)bound); }
VECTOR val v_at_most(val a, val bound) { return (val)WASM(pmin)((v128_t)a, (v128_t)bound); }
#endif
