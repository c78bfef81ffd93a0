// How an emitted file starts: the compiler settings that the kernels rely on, and which ISA the target has.
#pragma once

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#pragma GCC optimize("fp-contract=off", "no-math-errno", "no-trapping-math", "wrapv", "no-strict-aliasing")
#endif
// The kernels come in whole headers, share their signatures, and leave fields zero.
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-const-variable"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Strict C has none of these.
#ifndef M_PI
#define M_PI 3.14159265358979323846
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT1_2 0.70710678118654752440
#endif

#if defined(__AVX512F__) && defined(__AVX512DQ__) && defined(__AVX512BW__) && defined(__AVX512VL__)
#define HAS_AVX512
#include <immintrin.h>
#elif defined(__AVX2__) && defined(__FMA__)
#define HAS_AVX2
#include <immintrin.h>
#elif defined(__aarch64__) && defined(__ARM_NEON)
#define HAS_NEON
#include <arm_neon.h>
#elif defined(__wasm_simd128__)
#define HAS_SIMD128
#include <wasm_simd128.h>
#endif

#if (defined(HAS_AVX512) && defined(__AVX512BF16__)) || \
    (defined(HAS_NEON) && defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC))
enum { HAS_BFLOAT16_DOTS = 1 };
#else
enum { HAS_BFLOAT16_DOTS = 0 };
#endif

#define ALIGNED __attribute__((aligned(64)))
// Stages stay apart, since they use the same memory for different types.
#define STAGE static __attribute__((noinline))
