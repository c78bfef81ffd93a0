// Pointwise functions that are short formulas in the primitives.
#include "autograd/autograd.h"
#include "call/common.h"
#include "ops/sparse/rules.h"

// Integers as the default float, and half types widened, so that a formula rounds once: in `rounded`.
static rush_tensor *as_real(rush_tensor *t) { return rush_widen(rush_cast(t, rush_as_float(t->dtype))); }
static rush_tensor *rounded(const rush_call *c, rush_tensor *t) { return rush_cast(t, rush_as_float(c->in[0]->dtype)); }
static rush_tensor *is_zero(rush_tensor *t) { return rush_eq(t, rush_integer(0)); }

// ---- Signs and steps

static rush_tensor *positive(const rush_call *c) {
    return RUSH_REQUIRE(c->in[0]->dtype != RUSH_BOOL, "bool tensors have no sign") ? c->in[0] : NULL;
}
RUSH_OP(positive, "positive(Tensor input)", .takes_complex = true, .compose = positive);

static rush_tensor *test_sign(const rush_call *c) {
    rush_tensor *t = rush_detach(c->in[0]);
    return rush_lt(rush_is_float(c->in[0]->dtype) ? rush_copysign(rush_integer(1), t) : t, rush_integer(0));
}
RUSH_OP(signbit, "signbit(Tensor input)", .compose = test_sign, .cut = rush_cut_pointwise);

static rush_tensor *isposinf(const rush_call *c) { return rush_eq(c->in[0], rush_number(INFINITY)); }
RUSH_OP(isposinf, "isposinf(Tensor input)", .compose = isposinf, .on_sparse = rush_sparse_pointwise_rule);

static rush_tensor *isneginf(const rush_call *c) { return rush_eq(c->in[0], rush_number(-INFINITY)); }
RUSH_OP(isneginf, "isneginf(Tensor input)", .compose = isneginf, .on_sparse = rush_sparse_pointwise_rule);

static rush_tensor *heaviside(const rush_call *c) {
    rush_tensor *x = c->in[0];
    if (!rush_require_same_dtype(x, c->in[1])) return NULL;
    return rush_prim_where(c->in[1], rush_cast(rush_gt(x, rush_integer(0)), x->dtype), is_zero(x));
}
RUSH_OP(heaviside, "heaviside(Tensor input, Tensor values) [inplace]", .compose = heaviside, .cut = rush_cut_pointwise);

// ---- Arithmetic

static rush_tensor *rsub(const rush_call *c) { return rush_sub_with(c->in[1], c->in[0], c->in[2]); }
RUSH_OP(rsub, "rsub(Tensor input, Operand other, *, Scalar? alpha=None) [function]", .node = "RsubBackward1",
        .takes_complex = true, .compose = rsub);

static rush_tensor *as_double(rush_tensor *t) {
    if (rush_is_complex(t->dtype)) return rush_cast(t, RUSH_COMPLEX128);
    return t->is_number && !rush_is_float(t->dtype) ? rush_number(rush_item(t)) : rush_cast(t, RUSH_FLOAT64);
}
static rush_tensor *float_power(const rush_call *c) { return rush_pow(as_double(c->in[0]), as_double(c->in[1])); }
RUSH_OP(float_power, "float_power(Operand input, Operand exponent) [inplace]", .compose = float_power,
        .cut = rush_cut_pointwise, .takes_complex = true);

static rush_tensor *lcm(const rush_call *c) {
    rush_tensor *divisor = rush_gcd(c->in[0], c->in[1]);
    return rush_abs(
        rush_mul(rush_prim_div_trunc(c->in[0], rush_prim_where(rush_integer(1), divisor, is_zero(divisor))), c->in[1]));
}
RUSH_OP(lcm, "lcm(Tensor input, Tensor other) [inplace]", .compose = lcm, .cut = rush_cut_pointwise);

// An integer power comes in two factors, since the result may be in range where the power is not.
static rush_tensor *times_power_of_two(const rush_call *c) {
    rush_dtype dtype = rush_as_float(rush_result_type(c->in, 2));
    rush_tensor *x = rush_cast(c->in[0], dtype), *exponent = rush_widen(rush_cast(c->in[1], dtype));
    if (rush_is_inexact(c->in[1]->dtype) || rush_is_complex(dtype))
        return rush_cast(rush_mul(x, rush_exp2(rush_contiguous(exponent))), dtype);
    rush_tensor *half = rush_trunc(rush_scale(exponent, 0.5));
    return rush_cast(rush_mul(rush_mul(rush_widen(x), rush_exp2(half)), rush_exp2(rush_prim_sub(exponent, half))),
                     dtype);
}
RUSH_OP(ldexp, "ldexp(Tensor input, Tensor other) [inplace]", .compose = times_power_of_two, .cut = rush_cut_pointwise,
        .takes_complex = true);

static rush_tensor *split_exponent(const rush_call *c) {
    if (!rush_require_float(c->in[0])) return NULL;
    return rush_ldexp(c->in[0], rush_neg(c->out[1] = rush_frexp_exponent(c->in[0])));
}
RUSH_OP(frexp, "frexp(Tensor input) -> (mantissa, exponent)", .node = "FrexpBackward0", .compose = split_exponent,
        .cut = rush_cut_pointwise);

// ---- Angles

static rush_tensor *deg2rad(const rush_call *c) { return rush_scale(c->in[0], M_PI / 180); }
RUSH_OP(deg2rad, "deg2rad(Tensor input) [inplace]", .node = "Deg2RadBackward0", .compose = deg2rad,
        .on_sparse = rush_sparse_pointwise_rule);

static rush_tensor *rad2deg(const rush_call *c) { return rush_scale(c->in[0], 180 / M_PI); }
RUSH_OP(rad2deg, "rad2deg(Tensor input) [inplace]", .node = "Rad2DegBackward0", .compose = rad2deg,
        .on_sparse = rush_sparse_pointwise_rule);

// Near 0 the quotient's derivatives cancel to nothing, so a few terms of its series stand in.
static rush_tensor *sinc(const rush_call *c) {
    rush_tensor *x = rush_scale(as_real(c->in[0]), M_PI), *one = rush_integer(1);
    if (!rush_may_differentiate(x))
        return rounded(c, rush_prim_where(one, rush_true_divide(rush_sin(x), x), is_zero(x)));
    rush_tensor *near = rush_lt(rush_abs(rush_detach(x)), rush_number(0.1)), *far = rush_prim_where(one, x, near);
    rush_tensor *square = rush_prim_square(rush_zero_unless(near, x)), *series = one;
    for (int k = 8; k > 0; k -= 2) series = rush_prim_add_scaled(one, rush_scale(square, -1.0 / (k * (k + 1))), series);
    return rounded(c, rush_prim_where(series, rush_true_divide(rush_sin(far), far), near));
}
RUSH_OP(sinc, "sinc(Tensor input) [inplace]", .node = "SincBackward0", .compose = sinc, .cut = rush_cut_pointwise,
        .takes_complex = true);

// ---- Logarithms

static rush_tensor *logaddexp2(const rush_call *c) {
    if (!rush_require_float(rush_is_float(c->in[0]->dtype) ? c->in[0] : c->in[1])) return NULL;
    return rush_scale(rush_logaddexp(rush_scale(c->in[0], M_LN2), rush_scale(c->in[1], M_LN2)), M_LOG2E);
}
RUSH_OP(logaddexp2, "logaddexp2(Tensor input, Tensor other)", .node = "Logaddexp2Backward0", .compose = logaddexp2,
        .cut = rush_cut_pointwise);

static rush_tensor *xlog1py(const rush_call *c) {
    rush_dtype dtype = rush_as_float(rush_result_type(c->in, 2));
    rush_tensor *x = rush_cast(c->in[0], dtype), *y = rush_cast(c->in[1], dtype);
    rush_tensor *vanishes =
        rush_bitwise_and(is_zero(x), rush_bitwise_or(rush_le(y, rush_integer(-1)), rush_isposinf(y)));
    return rush_mul(x, rush_log1p(rush_prim_where(rush_integer(0), y, vanishes)));
}
RUSH_OP(xlog1py, "xlog1py(Operand input, Operand other) [functional]", .node = "SpecialXlog1PyBackward0",
        .compose = xlog1py, .cut = rush_cut_pointwise);

static rush_tensor *entr(const rush_call *c) {
    rush_tensor *x = as_real(c->in[0]);
    return rounded(c, rush_prim_where(rush_number(-INFINITY), rush_neg(rush_xlogy(x, x)), rush_lt(x, rush_integer(0))));
}
RUSH_OP(entr, "entr(Tensor input) [functional]", .node = "SpecialEntrBackward0", .compose = entr,
        .cut = rush_cut_pointwise);

// ---- Distributions

static rush_tensor *ndtr(const rush_call *c) {
    return rounded(c, rush_scale(rush_erfc(rush_scale(as_real(c->in[0]), -M_SQRT1_2)), 0.5));
}
RUSH_OP(ndtr, "ndtr(Tensor input) [functional]", .compose = ndtr, .cut = rush_cut_pointwise);

static rush_tensor *polygamma(const rush_call *c) {
    int64_t n = ((const polygamma_attrs *)c->attrs)->n;
    if (!RUSH_REQUIRE(n >= 0, "the order n must not be negative, but is %" PRId64, n)) return NULL;
    return n ? rounded(c, rush_prim_polygamma(as_real(c->in[0]), rush_integer(n))) : rush_digamma(c->in[0]);
}
RUSH_OP(polygamma, "polygamma(int n, Tensor input) [function]", .compose = polygamma, .cut = rush_cut_pointwise);
RUSH_OP(polygamma_of, "polygamma(Tensor input, int n) [method inplace]", .compose = polygamma,
        .cut = rush_cut_pointwise);

static rush_tensor *mvlgamma(const rush_call *c) {
    int64_t p = ((const mvlgamma_attrs *)c->attrs)->p;
    if (!RUSH_REQUIRE(p >= 1, "p must be at least 1, not %" PRId64, p)) return NULL;
    rush_tensor *x = as_real(c->in[0]), *halves = rush_scale(rush_cast(rush_positions(p), rush_dtype_of(x)), 0.5);
    rush_tensor *total = rush_sum_along(rush_lgamma(rush_prim_sub(rush_unsqueeze(x, -1), halves)), -1, false);
    return rounded(c, rush_prim_add(total, rush_number((double)p * (double)(p - 1) / 4 * log(M_PI))));
}
RUSH_OP(mvlgamma, "mvlgamma(Tensor input, int p) [inplace]", .node = "MvlgammaBackward0", .compose = mvlgamma,
        .cut = rush_cut_pointwise);
