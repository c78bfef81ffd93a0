// Dot products of bytes, for the float32 builds. Each 32-bit lane of a `mask` holds a quad: four bytes, lowest first.
//
// Of the two operands, x86 takes the first as unsigned and the second as signed. Arm takes both as signed, which
// BOTH_BYTES_SIGNED says. Each ISA gives:
//
//   v_dot_bytes(a, b)              each half of a lane is the sum of two products. It must fit 16 bits: x86 saturates
//   v_dot_in_halves(sum, a, b)     that, added to the same half of sum
//   v_add_halves(sum, h)           sum, plus the two signed halves of h's lane
//   v_dot_in_lanes(sum, a, b)      v_add_halves(sum, v_dot_bytes(a, b))
//   v_dot_quads(sum, a, b)         the same in one instruction, VNNI's or Arm's SDOT, if HAS_QUAD_DOTS. Only a CPU with
//                                  that extension may run it
//
// The extensions are written as assembly, so that the code around them needs no flags. So are x86's sums, which the
// compiler would regroup, and copy from register to register.
#pragma once

#include <string.h>

#include "kernels/simd/vector.h"

typedef int16_t signed_halves __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t unsigned_halves __attribute__((vector_size(VECTOR_BYTES)));
typedef int8_t lane_bytes __attribute__((vector_size(VECTOR_BYTES / 4)));
typedef uint16_t lane_halves __attribute__((vector_size(VECTOR_BYTES / 2)));

#if (VECTOR_BYTES == 64 && defined(__AVX512BW__)) || (VECTOR_BYTES == 32 && defined(__AVX2__))
#define HAS_QUAD_DOTS 1
#define BOTH_BYTES_SIGNED 0
#if VECTOR_BYTES == 64
#define QUAD_DOT "vpdpbusd"
#define IN_VECTOR "v"
VECTOR mask v_add_halves(mask sum, mask h) { return sum + (mask)_mm512_madd_epi16((__m512i)h, _mm512_set1_epi16(1)); }
#else
#define QUAD_DOT "%{vex%} vpdpbusd"
#define IN_VECTOR "x"
VECTOR mask v_add_halves(mask sum, mask h) { return sum + (mask)_mm256_madd_epi16((__m256i)h, _mm256_set1_epi16(1)); }
#endif
VECTOR mask v_dot_bytes(mask a, mask b) {
    mask pairs;
    __asm__ volatile("vpmaddubsw %2, %1, %0" : "=" IN_VECTOR(pairs) : IN_VECTOR(a), IN_VECTOR(b));
    return pairs;
}
VECTOR mask v_dot_in_halves(mask sum, mask a, mask b) {
    mask pairs;
    __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
                     : "+" IN_VECTOR(sum), "=" IN_VECTOR(pairs)
                     : IN_VECTOR(a), IN_VECTOR(b));
    return sum;
}
VECTOR mask v_dot_in_lanes(mask sum, mask a, mask b) {
    mask pairs;
    __asm__ volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                     : "+" IN_VECTOR(sum), "=&" IN_VECTOR(pairs)
                     : IN_VECTOR(a), IN_VECTOR(b), IN_VECTOR(0x10001 - (mask){0}));
    return sum;
}
VECTOR mask v_dot_quads(mask sum, mask a, mask b) {
#if VECTOR_BYTES == 64 || __GNUC__ >= 11 || (defined(__clang__) && __clang_major__ >= 12)  // AVX-VNNI is recent
    __asm__(QUAD_DOT " %2, %1, %0" : "+" IN_VECTOR(sum) : IN_VECTOR(a), IN_VECTOR(b));
    return sum;
#else
    return v_dot_in_lanes(sum, a, b);
#endif
}

#else
#if VECTOR_BYTES == 16 && defined(__aarch64__)
#define HAS_QUAD_DOTS 1
#define BOTH_BYTES_SIGNED 1
VECTOR mask v_dot_bytes(mask a, mask b) {
    const int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)a), vget_low_s8((int8x16_t)b));
    return (mask)vpaddq_s16(low, vmull_high_s8((int8x16_t)a, (int8x16_t)b));
}
VECTOR mask v_add_halves(mask sum, mask h) { return (mask)vpadalq_s16((int32x4_t)sum, (int16x8_t)h); }
VECTOR mask v_dot_quads(mask sum, mask a, mask b) {
#ifdef __clang__
    __asm__(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#else  // GNU as wants a later architecture for it, so it is given the encoding, with a symbol for each register's
       // number
    __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31; "
            ".set .Lv\\n, \\n; .endr; .inst 0x4e809400 | .L%0 | (.L%1 << 5) | (.L%2 << 16)"
            : "+w"(sum)
            : "w"(a), "w"(b));
#endif
    return sum;
}
#else
#ifndef HAS_QUAD_DOTS  // as a test may have it
#define HAS_QUAD_DOTS 0
#endif
#define BOTH_BYTES_SIGNED 0
VECTOR mask v_dot_bytes(mask a, mask b) {
    const signed_halves even =
        (signed_halves)((unsigned_halves)a & 255) * ((signed_halves)((unsigned_halves)b << 8) >> 8);
    return (mask)(even + (signed_halves)((unsigned_halves)a >> 8) * ((signed_halves)b >> 8));
}
VECTOR mask v_add_halves(mask sum, mask h) { return sum + ((mask)((bits)h << 16) >> 16) + (h >> 16); }
VECTOR mask v_dot_quads(mask sum, mask a, mask b) { return v_add_halves(sum, v_dot_bytes(a, b)); }
#endif
VECTOR mask v_dot_in_halves(mask sum, mask a, mask b) {
    return (mask)((unsigned_halves)sum + (unsigned_halves)v_dot_bytes(a, b));
}
VECTOR mask v_dot_in_lanes(mask sum, mask a, mask b) { return v_add_halves(sum, v_dot_bytes(a, b)); }
#endif

// Stores the 32 lanes from v[0] on, each of which fits an int8.
VECTOR void v_store_bytes(void *to, const mask *v) {
#if VECTOR_BYTES == 32 && defined(__AVX2__)
    const __m256i mixed = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)v[0], (__m256i)v[1]),
                                             _mm256_packs_epi32((__m256i)v[2], (__m256i)v[3]));
    _mm256_storeu_si256((__m256i *)to, _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
#else
    UNROLL for (int i = 0; i < 32 / LANES; i++) {
        const lane_bytes narrow = __builtin_convertvector(v[i], lane_bytes);
        memcpy((char *)to + i * LANES, &narrow, LANES);
    }
#endif
}

// These take any address.
VECTOR mask v_load_quads(const void *p) {
    mask quads;
    memcpy(&quads, p, sizeof quads);
    return quads;
}
VECTOR mask v_spread_quad(const void *p) {
    word quad;
    memcpy(&quad, p, sizeof quad);
    return quad - (mask){0};
}
VECTOR val v_load_upper_halves(const void *p) {
    lane_halves narrow;
    memcpy(&narrow, p, sizeof narrow);
#if VECTOR_BYTES == 32 && defined(__AVX2__)  // gcc would widen a half of the vector at a time
    return (val)((bits)_mm256_cvtepu16_epi32((__m128i)narrow) << 16);
#elif VECTOR_BYTES == 64 && defined(__AVX512BW__)
    return (val)((bits)_mm512_cvtepu16_epi32((__m256i)narrow) << 16);
#else
    return (val)(__builtin_convertvector(narrow, bits) << 16);
#endif
}

// The nearest integers, ties to even, of values below 2^22; and some integer for any other. The sum has no fraction.
VECTOR mask v_nearest_integers(val a) { return (mask)((bits)(a + 0x1.8p23f) - (bits)v_const(0x1.8p23f)); }
VECTOR val v_from_integers(mask a) { return __builtin_convertvector(a, val); }
