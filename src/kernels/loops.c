// The loop of every pointwise formula. The build compiles this file for each ISA and element type.
#include "kernels/kernels.h"
#include "kernels/pointwise/stamps.h"
#include "kernels/simd/vector_math.h"

// A single value is read from a vector of copies, with a step of 0, so one loop serves every mix of operands.
VECTOR void run_loop(val (*formula)(const val *), const int count, int64_t n, elem *out, const void *const *in,
                     unsigned single) {
    val copies[RUSH_MAX_OPERANDS], x[RUSH_MAX_OPERANDS];
    const elem *at[RUSH_MAX_OPERANDS];
    int64_t step[RUSH_MAX_OPERANDS];
    UNROLL for (int k = 0; k < count; k++) {
        at[k] = in[k], step[k] = LANES;
        if (single >> k & 1) copies[k] = v_const(*at[k]), at[k] = (const elem *)&copies[k], step[k] = 0;
    }
    for (; n >= LANES; n -= LANES, out += LANES) {
        UNROLL for (int k = 0; k < count; k++) x[k] = v_load(at[k]), at[k] += step[k];
        v_store(out, formula(x));
    }
    if (LANES > 1 && n > 0) {
        UNROLL for (int k = 0; k < count; k++) x[k] = v_load_first(at[k], n);
        v_store_first(out, formula(x), n);
    }
}

// For a formula of one instruction, where the loop's own would take longer. Returns how many elements it has done.
VECTOR int64_t run_unrolled(val (*formula)(const val *), const unsigned single, int64_t n, elem *out,
                            const void *const *in) {
    enum { STEP = 4 * LANES };
    const elem *const at[] = {in[0], in[1]};
    val x[] = {v_const(*at[0]), v_const(*at[1])};
    for (int64_t first = 0; first + STEP <= n; first += STEP) {
        UNROLL for (int i = 0; i < STEP; i += LANES) {
            UNROLL for (int k = 0; k < 2; k++) x[k] = single >> k & 1 ? x[k] : v_load(at[k] + first + i);
            v_store(out + first + i, formula(x));
        }
    }
    return n / STEP * STEP;
}

VECTOR void run_plain_loop(val (*formula)(const val *), int64_t n, elem *out, const void *const *in, unsigned single) {
    const int64_t done = n < 8 * LANES || single == 3 ? 0
                         : single == 2                ? run_unrolled(formula, 2, n, out, in)
                         : single == 1                ? run_unrolled(formula, 1, n, out, in)
                                                      : run_unrolled(formula, 0, n, out, in);
    const void *const rest[] = {(const elem *)in[0] + (single & 1 ? 0 : done),
                                (const elem *)in[1] + (single & 2 ? 0 : done)};
    run_loop(formula, 2, n - done, out + done, rest, single);
}

// The compiler computes once what the two formulas share.
VECTOR void run_paired_loop(val (*value)(val), val (*chain)(val, val), int64_t n, elem *out, const void *const *in) {
    const val d = v_const(*(const elem *)in[0]);
    const elem *const xs = in[1];
    elem *const values = (elem *)in[2];
    EACH_VECTOR(n, {
        const val x = v_load_some(xs + i, left), y = value(x), slope = chain(d, x);
        v_store_some(values + i, y, left), v_store_some(out + i, slope, left);
    });
}

#define STAMP_RUNNER(name, function, count, ...)                                                                   \
    FORMULA name##_applied(const val *x) { return APPLY_##count(function, x); }                                    \
    void INSTANCE(rush_loop_##name)(int64_t n, void *out, const void *const *in, unsigned single) { __VA_ARGS__; } \
    rush_loop INSTANCE(rush_loop_##name)
#define STAMP_LOOP(name, function, count) \
    STAMP_RUNNER(name, function, count, run_loop(name##_applied, count, n, out, in, single))

#define STAMP_OP(name, count, ...) STAMP_LOOP(name, name##_value, count)
#undef STAMP_PLAIN_OP
#define STAMP_PLAIN_OP(name, ...) \
    STAMP_RUNNER(name, name##_value, 2, run_plain_loop(name##_applied, n, out, in, single))

#if ELEM_IS_FLOAT
#define STAMP_CHAIN(function, count, saves, cost) STAMP_LOOP(function, function, count)
#define STAMP_SLOPE(name, function)                                                                          \
    void INSTANCE(rush_loop_##name##_paired)(int64_t n, void *out, const void *const *in, unsigned single) { \
        run_paired_loop(name##_value, function, n, out, in);                                                 \
    }                                                                                                        \
    STAMP_LOOP(function, function, 2)
#define STAMP_NARROW(name, ...) struct name##_narrow
#include "kernels/pointwise/float_formulas.h"
#else
#define STAMP_CHAIN(function, count, saves, cost) struct function
#include "kernels/pointwise/small_integers.h"
#include "kernels/pointwise/integer_formulas.h"
#endif
