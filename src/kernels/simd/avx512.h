// AVX-512 (F, DQ, BW, VL): thirty-two 512-bit registers. See vector.h for what each function means.
#pragma once

#include <immintrin.h>

#define VECTOR_BYTES 64
#define TILE_VECTORS 4
#include "kernels/simd/types.h"

#if ELEM_BITS == 32
#define X86(name) _mm512_##name##_ps
typedef __m512 native;
#else
#define X86(name) _mm512_##name##_pd
typedef __m512d native;
#endif

VECTOR bool v_any(mask m) { return _mm512_test_epi32_mask((__m512i)m, (__m512i)m) != 0; }
VECTOR val v_load_first(const elem *p, int64_t n) { return (val)X86(maskz_loadu)((1u << n) - 1, p); }
VECTOR void v_store_first(elem *p, val a, int64_t n) { X86(mask_storeu)(p, (1u << n) - 1, (native)a); }

#if ELEM_IS_FLOAT
VECTOR val v_fma(val a, val b, val c) { return X86(fmadd)(a, b, c); }
VECTOR val v_accumulate(val a, val b, val c) { return v_fma(a, b, c); }
VECTOR val v_sqrt(val a) { return X86(sqrt)(a); }
VECTOR val v_round(val a) { return X86(roundscale)(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
VECTOR val v_floor(val a) { return X86(roundscale)(a, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); }
VECTOR val v_ceil(val a) { return X86(roundscale)(a, _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC); }
VECTOR val v_trunc(val a) { return X86(roundscale)(a, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC); }
VECTOR val v_at_least(val a, val bound) { return X86(max)(bound, a); }
VECTOR val v_at_most(val a, val bound) { return X86(min)(bound, a); }
#endif
