// Vectors of float16 and bfloat16, converted in registers. Only the float32 builds have them.
//
//   v_load_halves, v_store_halves      LANES patterns of 16 bits, each at the bottom of its lane
//   v_load_float16, v_store_float16    with the roundings of half.h
//   v_round_float16, v_round_bfloat16  the nearest values that the type has, still as float32
//   v_dot_pairs(a, b, c)               c plus both products of the two bfloat16 that a lane of a and of b holds
#pragma once

#include "base/dtype.h"
#include "kernels/simd/half.h"
#include "kernels/simd/vector.h"

#define HAS_HALVES (ELEM_IS_FLOAT && ELEM_BITS == 32)
#if HAS_HALVES

#if (VECTOR_BYTES == 64 && defined(__AVX512F__)) || (VECTOR_BYTES == 32 && defined(__F16C__)) || \
    (VECTOR_BYTES == 16 && defined(__aarch64__))
#define CONVERTS_FLOAT16 1  // in one instruction
#endif

#if VECTOR_BYTES == 64 && defined(__AVX512F__)
VECTOR bits v_load_halves(const void *p) { return (bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256(p)); }
VECTOR void v_store_halves(void *p, bits a) { _mm256_storeu_si256(p, _mm512_cvtepi32_epi16((__m512i)a)); }
#elif VECTOR_BYTES == 32 && defined(__AVX2__)
VECTOR bits v_load_halves(const void *p) { return (bits)_mm256_cvtepu16_epi32(_mm_loadu_si128(p)); }
VECTOR void v_store_halves(void *p, bits a) {
    _mm_storeu_si128(p, _mm_packus_epi32(_mm256_castsi256_si128((__m256i)a), _mm256_extracti128_si256((__m256i)a, 1)));
}
#else
typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2), aligned(1), may_alias));
VECTOR bits v_load_halves(const void *p) { return __builtin_convertvector(*(const halves *)p, bits); }
VECTOR void v_store_halves(void *p, bits a) { *(halves *)p = __builtin_convertvector(a, halves); }
#endif

#if VECTOR_BYTES == 32 && defined(__AVX2__)
// The load fills both halves of the register for nothing, so one shuffle does what would take a move and a shift.
VECTOR val v_load_bfloat16(const void *p) {
    const bits places = (bits)v_lane_numbers() * 0x02020000 + 0x01008080;
    return (val)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(p)), (__m256i)places);
}
#else
VECTOR val v_load_bfloat16(const void *p) { return (val)(v_load_halves(p) << 16); }
#endif

// Its upper half is the rounded one, unless it is a NaN. The lowest bit that stays decides a tie.
VECTOR bits carried_to_bfloat16(val a) { return ((bits)a | ((bits)a >> 16 & 1)) + 0x7fff; }

VECTOR val v_round_bfloat16(val a) {
    const bits upper = (bits){0} + 0xffff0000;
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
    return (val)_mm512_mask_and_epi32((__m512i)v_const(NAN), _mm512_cmp_ps_mask(a, a, _CMP_ORD_Q),
                                      (__m512i)carried_to_bfloat16(a), (__m512i)upper);
#else
    return v_select(v_ne(a, a), v_const(NAN), (val)(carried_to_bfloat16(a) & upper));
#endif
}

VECTOR bits v_to_bfloat16(val a) {
    return (bits)v_select(v_ne(a, a), (val)((bits){0} + 0x7fc0), (val)(carried_to_bfloat16(a) >> 16));
}
VECTOR void v_store_bfloat16(void *p, val a) { v_store_halves(p, v_to_bfloat16(a)); }

#if VECTOR_BYTES == 64 && defined(__AVX512F__)
VECTOR val v_load_float16(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256(p)); }
VECTOR void v_store_float16(void *p, val a) { _mm256_storeu_si256(p, _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT)); }
#elif VECTOR_BYTES == 32 && defined(__F16C__)
VECTOR val v_load_float16(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }
VECTOR void v_store_float16(void *p, val a) { _mm_storeu_si128(p, _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT)); }
#elif VECTOR_BYTES == 16 && defined(__aarch64__)
VECTOR val v_load_float16(const void *p) { return (val)vcvt_f32_f16((float16x4_t) * (const halves *)p); }
VECTOR void v_store_float16(void *p, val a) { *(halves *)p = (halves)vcvt_f16_f32((native)a); }
#else
VECTOR val v_load_float16(const void *p) {
    const bits h = v_load_halves(p), size = h & 0x7fff;
    const bits normal = (size << 13) + ((127u - 15) << 23) + ((bits)(size >= 0x7c00) & (112u << 23));
    const val subnormal = __builtin_convertvector((mask)size, val) * 0x1p-24f;
    return (val)((bits)v_select((mask)(size < 0x400), subnormal, (val)normal) | (h & 0x8000) << 16);
}
VECTOR void v_store_float16(void *p, val a) {
    bits h = {0};
    UNROLL for (int i = 0; i < LANES; i++) h[i] = rush_to_float16(a[i]);
    v_store_halves(p, h);
}
#endif

VECTOR val v_round_float16(val a) {
#if CONVERTS_FLOAT16
    uint16_t narrow[LANES];  // which stays in a register
    v_store_float16(narrow, a);
    return v_load_float16(narrow);
#else
    const val size = v_abs(a), normal = (val)(((bits)size + 0xfff + ((bits)size >> 13 & 1)) >> 13 << 13);
    const val finite = v_select(v_lt(size, v_const(0x1p-14)), size + v_const(0.5) - v_const(0.5), normal);
    const val rounded = v_select(v_lt(size, v_const(65520)), finite, v_const(INFINITY));
    return v_copysign(v_select(v_ne(a, a), v_const(NAN), rounded), a);
#endif
}

// The instructions are written out, so that no compiler needs a flag for them. Call them only with RUSH_BFLOAT16_DOTS.
VECTOR val v_dot_pairs(val a, val b, val c) {
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
    return c;
#elif VECTOR_BYTES == 16 && defined(__aarch64__)
    // BFDOT, as a number, since an assembler takes its name only for a later architecture.
    __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
            ".set .Lnumber_of_v\\n, \\n\n"
            ".endr\n"
            ".inst 0x6e40fc00 | .Lnumber_of_%0 | (.Lnumber_of_%1 << 5) | (.Lnumber_of_%2 << 16)"
            : "+w"(c)
            : "w"(a), "w"(b));
    return c;
#else
    c = v_accumulate((val)((bits)a & 0xffff0000), (val)((bits)b & 0xffff0000), c);
    return v_accumulate((val)((bits)a << 16), (val)((bits)b << 16), c);
#endif
}

// ---- For either type, and for the end of a row

// Out of line, since a compiler would spell out every length.
__attribute__((noinline, unused)) static void *copy_halves(void *to, const void *from, int64_t n) {
    return memcpy(to, from, 2 * n);
}

VECTOR val v_load_half(const rush_dtype dtype, const void *p, int64_t n) {
    uint16_t some[LANES];
    if (n < LANES) p = copy_halves(memset(some, 0, sizeof some), p, n);
    return dtype == RUSH_FLOAT16 ? v_load_float16(p) : v_load_bfloat16(p);
}

VECTOR void v_store_half(const rush_dtype dtype, void *p, val a, int64_t n) {
    uint16_t some[LANES];
    if (dtype == RUSH_FLOAT16) v_store_float16(n < LANES ? some : p, a);
    else v_store_bfloat16(n < LANES ? some : p, a);
    if (n < LANES) copy_halves(p, some, n);
}
#endif
