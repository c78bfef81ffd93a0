// AVX2 with FMA: sixteen 256-bit registers. See vector.h for what each function means.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 32
#define TILE_VECTORS 2
#include "kernels/simd/types.h"

#if ELEM_BITS == 32
#define X86(name) _mm256_##name##_ps
typedef __m256 native;
typedef float native_elem;
#else
#define X86(name) _mm256_##name##_pd
typedef __m256d native;
typedef double native_elem;
#endif

VECTOR bool v_any(mask m) { return X86(movemask)((native)m) != 0; }
VECTOR val v_load_first(const elem *p, int64_t n) {
    return (val)X86(maskload)((const native_elem *)p, (__m256i)v_first_lanes(n));
}
// AMD's masked store is microcoded, and slower than these pieces.
VECTOR void v_store_first(elem *p, val a, int64_t n) {
    char *to = (char *)p;
    size_t bytes = n * sizeof(elem);
    __m128i part = _mm256_castsi256_si128((__m256i)a);
    if (bytes & 32) _mm256_storeu_si256((__m256i *)to, (__m256i)a);
    if (bytes & 16) {
        _mm_storeu_si128((__m128i *)to, part);
        part = _mm256_extracti128_si256((__m256i)a, 1);
        to += 16;
    }
    if (bytes & 8) {
        __builtin_memcpy(to, &part, 8);
        part = _mm_srli_si128(part, 8);
        to += 8;
    }
    if (bytes & 4) __builtin_memcpy(to, &part, 4);
}

#if ELEM_IS_FLOAT
VECTOR val v_fma(val a, val b, val c) { return X86(fmadd)(a, b, c); }
VECTOR val v_accumulate(val a, val b, val c) { return v_fma(a, b, c); }
VECTOR val v_sqrt(val a) { return X86(sqrt)(a); }
VECTOR val v_round(val a) { return X86(round)(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
VECTOR val v_floor(val a) { return X86(round)(a, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); }
VECTOR val v_ceil(val a) { return X86(round)(a, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC); }
VECTOR val v_trunc(val a) { return X86(round)(a, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC); }
VECTOR val v_at_least(val a, val bound) { return X86(max)(bound, a); }
VECTOR val v_at_most(val a, val bound) { return X86(min)(bound, a); }
#endif
