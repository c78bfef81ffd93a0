// The vector types of one build of the kernels. The ISA's header sets the width; the build sets the element.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#if !ELEM_IS_FLOAT
typedef int64_t elem;
#elif ELEM_BITS == 32
typedef float elem;
#define LIBM(name) name##f
#else
typedef double elem;
#define LIBM(name) name
#endif

#if ELEM_BITS == 32
typedef int32_t word;
typedef uint32_t unsigned_word;
#else
typedef int64_t word;
typedef uint64_t unsigned_word;
#endif

typedef elem val __attribute__((vector_size(VECTOR_BYTES)));
typedef word mask __attribute__((vector_size(VECTOR_BYTES)));  // each lane is all ones or all zeros
typedef unsigned_word bits __attribute__((vector_size(VECTOR_BYTES)));

enum { LANES = VECTOR_BYTES / sizeof(elem) };

#define VECTOR static inline __attribute__((always_inline, unused))
#ifdef __clang__  // given a count, it would make that many copies of a loop whose bound it does not know yet
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

VECTOR mask v_lane_numbers(void) {
    mask m = {0};
    UNROLL for (int i = 1; i < LANES; i++) m[i] = i;
    return m;
}

VECTOR mask v_first_lanes(int64_t n) { return (mask)(v_lane_numbers() < (word)n); }
VECTOR val v_select(mask m, val yes, val no) { return (val)((m & (mask)yes) | (~m & (mask)no)); }
