// Arithmetic on complex numbers, stored as pairs. The loops are plain, and the compiler vectorises them.
#pragma once

#include "kernels/kernels.h"
#include "kernels/simd/vector.h"

typedef struct {
    elem re, im;
} pair;

static inline pair pair_times(pair a, pair b) { return (pair){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
static inline pair pair_times_conjugate(pair a, pair b) {
    return (pair){a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im};
}
static inline pair pair_conjugate(pair a, pair b) { return (pair){a.re, -a.im}; }
static inline pair pair_times_i(pair a, pair b) { return (pair){-a.im, a.re}; }

// Smith's method, which squares nothing and so does not overflow early.
static inline pair pair_over(pair a, pair b) {
    if (b.re == 0 && b.im == 0) return (pair){a.re / (elem)0, a.im / (elem)0};
    if (fabs(b.re) < fabs(b.im)) {
        a = (pair){a.im, -a.re};
        b = (pair){b.im, -b.re};
    }
    elem ratio = b.im / b.re, scale = b.re + b.im * ratio;
    return (pair){(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
}

#define PAIR_LOOP(formula)                                                                                 \
    static void formula##_loop(int64_t n, void *to, const void *first, int64_t a_step, const void *second, \
                               int64_t b_step) {                                                           \
        pair *restrict out = to;                                                                           \
        const pair *a = first, *b = second;                                                                \
        if (a_step == 1 && b_step == 1)                                                                    \
            for (int64_t i = 0; i < n; i++) out[i] = formula(a[i], b[i]);                                  \
        else if (a_step == 1 && b_step == 0)                                                               \
            for (int64_t i = 0; i < n; i++) out[i] = formula(a[i], b[0]);                                  \
        else                                                                                               \
            for (int64_t i = 0; i < n; i++) out[i] = formula(a[i * a_step], b[i * b_step]);                \
    }

PAIR_LOOP(pair_times)
PAIR_LOOP(pair_times_conjugate)
PAIR_LOOP(pair_over)
PAIR_LOOP(pair_conjugate)
PAIR_LOOP(pair_times_i)

// The root of a sum of squares is right unless that overflowed or underflowed; those few are done again.
static void pair_magnitude_loop(int64_t n, void *to, const void *first, int64_t step, const void *b, int64_t b_step) {
    const elem lowest = (elem)(ELEM_BITS == 32 ? 0x1p-50 : 0x1p-480);
    elem *restrict out = to;
    const pair *a = first;
    for (int64_t i = 0; i < n; i++) out[i] = a[i * step].re * a[i * step].re + a[i * step].im * a[i * step].im;
    EACH_VECTOR(n, v_store_some(out + i, v_sqrt(v_load_some(out + i, left)), left));
    for (int64_t i = 0; i < n; i++) {
        if (RUSH_UNLIKELY(!(out[i] >= lowest && out[i] < INFINITY)))
            out[i] = (elem)hypot(a[i * step].re, a[i * step].im);
    }
}

static void pair_from_parts_loop(int64_t n, void *to, const void *first, int64_t a_step, const void *second,
                                 int64_t b_step) {
    pair *restrict out = to;
    const elem *re = first, *im = second;
    const mask lanes = v_lane_numbers(), woven = lanes / 2 + (lanes & 1) * LANES;
    int64_t i = 0;
    for (; LANES > 1 && a_step == 1 && b_step <= 1 && i + LANES <= n; i += LANES) {
        val a = v_load(re + i), b = b_step ? v_load(im + i) : v_const(*im);
        v_store(&out[i].re, v_shuffle(a, b, woven));
        v_store(&out[i].re + LANES, v_shuffle(a, b, woven + LANES / 2));
    }
    for (; i < n; i++) out[i] = (pair){re[i * a_step], im[i * b_step]};
}

#define COMPLEX_LOOPS                                    \
    {[RUSH_TIMES] = pair_times_loop,                     \
     [RUSH_TIMES_CONJUGATE] = pair_times_conjugate_loop, \
     [RUSH_OVER] = pair_over_loop,                       \
     [RUSH_CONJUGATE] = pair_conjugate_loop,             \
     [RUSH_TIMES_I] = pair_times_i_loop,                 \
     [RUSH_MAGNITUDE] = pair_magnitude_loop,             \
     [RUSH_FROM_PARTS] = pair_from_parts_loop}
