// The vector math against a wider type's libm. The bounds here are the ones that docs/kernels.md states.
// RUSHLIGHT_MATH_SAMPLES sets how many points each function gets.
#include <float.h>

#include "check.h"
#include "kernels/simd/half.h"
#include "random/generator.h"

static long double sigmoidl(long double x) { return 1 / (1 + expl(-x)); }

static const struct function {
    const char *name;
    rush_tensor *(*op)(rush_tensor *);
    long double (*exact)(long double);
    double reach;     // half the points are uniform within this; the rest are any bits at all
    double worst[2];  // ULP, in float32 and float64
} functions[] = {
    {"exp", rush_exp, expl, 90, {1.1, 1.1}},      {"expm1", rush_expm1, expm1l, 3, {2, 2}},
    {"log", rush_log, logl, 3, {1, 1}},           {"log1p", rush_log1p, log1pl, 2, {1, 1}},
    {"sin", rush_sin, sinl, 100, {1.7, 1.7}},     {"cos", rush_cos, cosl, 100, {1.7, 1.7}},
    {"tanh", rush_tanh, tanhl, 4, {3, 3}},        {"sigmoid", rush_sigmoid, sigmoidl, 20, {2.6, 2.6}},
    {"erf", rush_erf, erfl, 3, {1.6, 1.6}},       {"erfc", rush_erfc, erfcl, 10, {6, 6}},
    {"exp2", rush_exp2, exp2l, 130, {1, 1}},      {"log2", rush_log2, log2l, 3, {0.6, 0.6}},
    {"log10", rush_log10, log10l, 3, {0.6, 0.6}}, {"tan", rush_tan, tanl, 100, {4, 4}},
    {"asin", rush_asin, asinl, 1, {2.5, 2.5}},    {"acos", rush_acos, acosl, 1, {1.6, 1.6}},
    {"atan", rush_atan, atanl, 4, {2, 2}},        {"sinh", rush_sinh, sinhl, 4, {3, 3}},
    {"cosh", rush_cosh, coshl, 4, {3, 3}},        {"asinh", rush_asinh, asinhl, 4, {2.5, 2.5}},
    {"acosh", rush_acosh, acoshl, 4, {2.5, 2.5}}, {"atanh", rush_atanh, atanhl, 1, {2.5, 2.5}},
};

static rush_tensor *sample(int64_t count, double reach, rush_dtype dtype) {
    static const double special[] = {0.0,          -0.0,         1,       -1,   INFINITY, -INFINITY, NAN, FLT_MIN,
                                     FLT_TRUE_MIN, DBL_TRUE_MIN, FLT_MAX, 88.7, -103.9,   709.7,     -745};
    rush_tensor *any = rush_empty_with(RUSH_INTS(count / 2), dtype, RUSH_CONTIGUOUS_FORMAT);
    rush_generator *g = rush_lock_generator(NULL);
    rush_draw_words(&g->twister, rush_data(any), any->numel * rush_element_size(any) / 4);
    rush_unlock_generator(g);
    rush_tensor *unit =
        rush_uniform_with_(rush_empty_with(rush_shape(any), RUSH_FLOAT64, RUSH_CONTIGUOUS_FORMAT), -reach, reach, NULL);
    return rush_cat(RUSH_LIST(rush_to(rush_from_data(special, RUSH_INTS(RUSH_LENGTH(special)), RUSH_FLOAT64), dtype),
                              any, rush_to(unit, dtype)));
}

static double ulps(double got, long double exact, bool single) {
    double rounded = single ? (float)exact : (double)exact;
    if (isnan(rounded) || isinf(rounded) || exact == 0)
        return (isnan(got) && isnan(rounded)) || (got == rounded && signbit(got) == signbit(rounded)) ? 0 : INFINITY;
    int exponent = ilogbl(exact), lowest = single ? FLT_MIN_EXP - 1 : DBL_MIN_EXP - 1;
    long double error = fabsl(got - exact) / ldexpl(1, (exponent > lowest ? exponent : lowest) - (single ? 23 : 52));
    return isnan(error) ? INFINITY : (double)error;
}

static double worst_error(const struct function *f, int64_t count, bool single) {
    rush_scope scope = rush_enter();
    rush_tensor *input = sample(count, f->reach, single ? RUSH_FLOAT32 : RUSH_FLOAT64);
    const double *x = doubles_of(input), *y = doubles_of(f->op(input));
    double worst = 0;
    for (int64_t i = 0; i < input->numel; i++) {
        if (f->op == rush_sigmoid && y[i] < (single ? FLT_MIN : DBL_MIN) && x[i] < -80)
            continue;  // it flushes subnormals
        worst = fmax(worst, ulps(y[i], f->exact(x[i]), single));
    }
    rush_leave(scope);
    return worst;
}

// On WASI and on Apple's processors, the functions of a long double are those of a double, and so no reference.
static bool has_wider_libm(void) {
    volatile long double just_over_one = 1 + 0x1p-60L;
    return log2l(just_over_one) > 0;
}

TEST(errors_are_within_their_stated_bounds) {
    if (!REQUIRES(has_wider_libm())) return;
    const char *asked = getenv("RUSHLIGHT_MATH_SAMPLES");
    for (const struct function *f = functions; f < functions + RUSH_LENGTH(functions); f++) {
        double worst[2] = {0, 0};
        for (int64_t left = asked ? atoll(asked) : 100000; left > 0; left -= 100000) {
            for (int i = 0; i < 2; i++) worst[i] = fmax(worst[i], worst_error(f, rush_smaller(left, 100000), i == 0));
        }
        printf("%-8s float32 %.2f  float64 %.2f\n", f->name, worst[0], worst[1]);
        CHECK_THAT(worst[0] <= f->worst[0] && worst[1] <= f->worst[1], "%s is less accurate than stated", f->name);
    }
}

static const struct {
    const char *name;
    rush_tensor *(*op)(rush_tensor *, rush_tensor *);
    long double (*exact)(long double, long double);
    double reach[2], worst;
} pairwise[] = {
    {"pow", rush_prim_pow, powl, {2, 2000}, 1.3}, {"pow", rush_prim_pow, powl, {100, 20}, 1.3},
    {"atan2", rush_atan2, atan2l, {4, 4}, 2.5},   {"hypot", rush_hypot, hypotl, {4, 4}, 1.3},
    {"fmod", rush_fmod, fmodl, {1e7, 4}, 0},
};

// MinGW's is 10 ULP of a double off for a large whole exponent.
static bool has_exact_powl(void) {
    volatile long double x = 1.00001;
    return fabsl(powl(x, 1e7) / expl(1e7 * logl(x)) - 1) < 0x1p-53;
}

// A grid, so that every pair of special values meets. Some of the second arguments are integers.
TEST(errors_with_two_arguments_are_within_their_stated_bounds) {
    for (int f = 0; f < RUSH_LENGTH(pairwise); f++) {
        if (pairwise[f].op == rush_prim_pow && !REQUIRES(has_exact_powl())) continue;
        for (rush_dtype dtype = RUSH_FLOAT32; dtype <= RUSH_FLOAT64; dtype++) {
            rush_tensor *a = sample(400, pairwise[f].reach[0], dtype), *b = sample(200, pairwise[f].reach[1], dtype);
            b = rush_cat(RUSH_LIST(b, rush_round(b)));
            const double *x = doubles_of(a), *y = doubles_of(b),
                         *z = doubles_of(pairwise[f].op(rush_unsqueeze(a, 1), b));
            double worst = 0;
            for (int64_t i = 0; i < a->numel * b->numel; i++)
                worst =
                    fmax(worst, ulps(z[i], pairwise[f].exact(x[i / b->numel], y[i % b->numel]), dtype == RUSH_FLOAT32));
            CHECK_THAT(worst <= pairwise[f].worst, "%s is off by %g ULP in %s", pairwise[f].name, worst,
                       rush_dtype_name(dtype));
        }
    }
}

TEST(powers_and_logarithms_that_can_be_exact_are) {
    for (rush_dtype dtype = RUSH_FLOAT32; dtype <= RUSH_FLOAT64; dtype++) {
        for (int base = 2; base < 200; base++) {
            for (double n = 0, power = 1; power < (dtype == RUSH_FLOAT32 ? 0x1p24 : 0x1p53); n++, power *= base) {
                rush_tensor *exponent = rush_to(DOUBLES(n), dtype), *result = rush_to(DOUBLES(power), dtype);
                CHECK_EQUAL(rush_pow(rush_number(base), exponent), result);
                if (base == 2) CHECK_EQUAL(rush_exp2(exponent), result);
                if (base == 2 || base == 10) CHECK_EQUAL((base == 2 ? rush_log2 : rush_log10)(result), exponent);
            }
        }
    }
}

// So the bounds above hold on every ISA.
TEST_ON_EACH_ISA(pointwise_results_are_the_scalar_build_s_bits) {
    const char *isa = rush_isa();
    for (rush_dtype dtype = RUSH_FLOAT32; dtype <= RUSH_FLOAT64; dtype++) {
        for (const rush_op_entry *e = rush_op_table; e->name; e++) {
            if (!e->op->loops || e->op->check || e->op->promotion == RUSH_INTEGERS || e->forms & RUSH_AS_INPLACE)
                continue;
            rush_scope scope = rush_enter();
            rush_tensor *x = sample(1002, 5, dtype),
                        *in[] = {x, rush_roll(x, RUSH_INTS(1)), rush_flip(x, RUSH_INTS(0))}, *results[2];
            for (int i = 0; i < 2; i++) {
                rush_use_isa(i ? isa : "scalar");
                results[i] = rush_invoke(&(rush_call){e->op, in, e->op->schema->inputs});
            }
            const double *a = doubles_of(results[0]), *b = doubles_of(results[1]);
            for (int64_t i = 0; i < x->numel; i++)
                CHECK_THAT(memcmp(&a[i], &b[i], sizeof *a) == 0 || (isnan(a[i]) && isnan(b[i])), "%s gives %a, not %a",
                           e->name, b[i], a[i]);
            rush_leave(scope);
        }
    }
}

TEST_ON_EACH_ISA(gelu_is_accurate_in_both_tails) {
    rush_tensor *x = rush_linspace_with(-12, 12, 4001, RUSH_FLOAT32);
    const double *at = doubles_of(x), *y = doubles_of(rush_gelu(x));
    for (int64_t i = 0; i < x->numel; i++) {
        double exact = at[i] * erfc(-at[i] * M_SQRT1_2) / 2;
        CHECK_THAT(fabs(y[i] - exact) <= fabs(exact) * FLT_EPSILON * (4 + at[i] * at[i] / 2), "gelu(%g) is %g, not %g",
                   at[i], y[i], exact);
    }
}

// Every value comes back, and a point halfway to the next one goes to whichever is even.
TEST(half_types_round_to_nearest_even) {
    for (uint16_t h = 0; h < 0x7c00; h++) {
        float x = rush_from_float16(h), half = (x + (h == 0x7bff ? 65536 : rush_from_float16(h + 1))) / 2;
        CHECK(x == ldexpf(h < 0x400 ? 2 * h : 0x400 + h % 0x400, (h >> 10) - 25) &&
              rush_to_float16(-x) == (h | 0x8000));
        CHECK(rush_to_float16(half) == h + h % 2 && rush_to_float16(nextafterf(half, 0)) == h &&
              rush_to_float16(nextafterf(half, INFINITY)) == h + 1);
    }
    for (uint16_t h = 0; h < 0x7f80; h++)
        CHECK(rush_to_bfloat16(rush_bits_float((uint32_t)h << 16 | 0x8000)) == h + h % 2);
    CHECK(isnan(rush_from_float16(rush_to_float16(NAN))) && isnan(rush_from_bfloat16(rush_to_bfloat16(NAN))));
    CHECK(rush_from_float16(rush_to_float16(-1e10f)) == -INFINITY);
}
