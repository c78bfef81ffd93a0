// Elementary functions. Integers become the default float. stamps.h explains the form.

FORMULA one_minus_square(val x) { return v_mul(v_sub(v_const(1), x), v_add(v_const(1), x)); }
FORMULA one_plus_square(val x) { return v_add(v_const(1), v_mul(x, x)); }
FORMULA times_y(val d, val y) { return v_mul(d, y); }
FORMULA over_a(val d, val a) { return v_div(d, a); }
FORMULA over_b(val d, val b) { return v_div(d, b); }
RUSH_CHAIN(times_y, Y);
RUSH_CHAIN(over_a, A);
RUSH_CHAIN(over_b, B);

// ---- Quotients and roots

FORMULA true_divide_value(val a, val b) { return v_div(a, b); }
FORMULA divisor_chain(val d, val a, val b) { return v_mul(v_neg(d), v_div(v_div(a, b), b)); }
RUSH_CHAIN(divisor_chain, AB);
RUSH_BINARY(true_divide, TO_FLOAT, over_b, divisor_chain, "inplace", .node = "DivBackward0");

FORMULA reciprocal_value(val x) { return v_div(v_const(1), x); }
FORMULA reciprocal_chain(val d, val y) { return v_mul(v_neg(d), v_mul(y, y)); }
RUSH_CHAIN(reciprocal_chain, Y);
RUSH_UNARY(reciprocal, TO_FLOAT, reciprocal_chain, "inplace");

FORMULA sqrt_value(val x) { return v_sqrt(x); }
FORMULA sqrt_chain(val d, val y) { return v_div(d, v_add(y, y)); }
RUSH_CHAIN(sqrt_chain, Y);
RUSH_UNARY(sqrt, TO_FLOAT, sqrt_chain, "inplace", .cost = 2);

FORMULA rsqrt_value(val x) { return v_div(v_const(1), v_sqrt(x)); }
FORMULA rsqrt_chain(val d, val y) { return v_mul(v_mul(v_const(-0.5), d), v_mul(v_mul(y, y), y)); }
RUSH_CHAIN(rsqrt_chain, Y);
RUSH_UNARY(rsqrt, TO_FLOAT, rsqrt_chain, "inplace", .cost = 2);

FORMULA hypot_value(val a, val b) { return v_hypot(a, b); }
FORMULA hypot_a_chain(val d, val a, val b) { return v_mul(d, v_div(a, v_hypot(a, b))); }
FORMULA hypot_b_chain(val d, val b, val y) { return v_mul(d, v_div(b, y)); }
RUSH_CHAIN(hypot_a_chain, AB);
RUSH_CHAIN(hypot_b_chain, BY);
RUSH_BINARY(hypot, FLOATS, hypot_a_chain, hypot_b_chain, "inplace", .cost = 4);

FORMULA copysign_value(val a, val b) { return v_copysign(a, b); }
FORMULA copysign_chain(val d, val a, val b) { return v_mul(v_mul(d, v_sign(a)), v_copysign(v_const(1), b)); }
RUSH_CHAIN(copysign_chain, AB);
RUSH_BINARY(copysign, TO_FLOAT, copysign_chain, flat, "inplace");

// Exact at both ends: it starts from whichever is nearer.
FORMULA blend_value(val from, val to, val weight) {
    mask near_start = v_lt(v_abs(weight), v_const(0.5));
    return v_fma(v_select(near_start, weight, v_sub(weight, v_const(1))), v_sub(to, from),
                 v_select(near_start, from, to));
}
FORMULA blend_start_chain(val d, val weight) { return v_mul(d, v_sub(v_const(1), weight)); }
FORMULA blend_weight_chain(val d, val from, val to) { return v_mul(d, v_sub(to, from)); }
RUSH_CHAIN(blend_start_chain, C);
RUSH_CHAIN(blend_weight_chain, AB);
RUSH_TERNARY(blend, FLOATS, blend_start_chain, times_c, blend_weight_chain, "private", .node = "LerpBackward0");

// ---- Replacing what is not finite

FORMULA without_nan_value(val x, val other) { return v_select(v_eq(x, x), x, other); }
FORMULA if_number(val d, val x) { return zero_unless(v_eq(x, x), d); }
RUSH_CHAIN(if_number, A);
RUSH_BINARY(without_nan, FLOATS, if_number, fixed, "private");

FORMULA without_infinity_value(val x, val high, val low) {
    return v_select(v_eq(x, v_const(INFINITY)), high, v_select(v_eq(x, v_const(-INFINITY)), low, x));
}
FORMULA unless_infinite(val d, val x) { return zero_unless(v_ne(v_abs(x), v_const(INFINITY)), d); }
RUSH_CHAIN(unless_infinite, A);
RUSH_TERNARY(without_infinity, FLOATS, unless_infinite, fixed, fixed, "private");

// ---- Exponentials and logarithms

FORMULA exp_value(val x) { return v_exp(x); }
RUSH_UNARY(exp, TO_FLOAT, times_y, "inplace", .cost = 4);

FORMULA exp2_value(val x) { return v_exp2(x); }
FORMULA exp2_chain(val d, val y) { return v_mul(d, v_mul(y, v_const(M_LN2))); }
RUSH_CHAIN(exp2_chain, Y);
RUSH_UNARY(exp2, TO_FLOAT, exp2_chain, "inplace", .cost = 6);

FORMULA expm1_value(val x) { return v_expm1(x); }
FORMULA expm1_chain(val d, val y) { return v_mul(d, v_add(y, v_const(1))); }
RUSH_CHAIN(expm1_chain, Y);
RUSH_UNARY(expm1, TO_FLOAT, expm1_chain, "inplace", .cost = 4);

FORMULA log_value(val x) { return v_log(x); }
RUSH_UNARY(log, TO_FLOAT, over_a, "inplace", .cost = 5);

FORMULA log2_value(val x) { return v_log2(x); }
FORMULA log2_chain(val d, val x) { return v_div(d, v_mul(x, v_const(M_LN2))); }
RUSH_CHAIN(log2_chain, A);
RUSH_UNARY(log2, TO_FLOAT, log2_chain, "inplace", .cost = 8);

FORMULA log10_value(val x) { return v_log10(x); }
FORMULA log10_chain(val d, val x) { return v_div(d, v_mul(x, v_const(M_LN10))); }
RUSH_CHAIN(log10_chain, A);
RUSH_UNARY(log10, TO_FLOAT, log10_chain, "inplace", .cost = 8);

FORMULA log1p_value(val x) { return v_log1p(x); }
FORMULA log1p_chain(val d, val x) { return v_div(d, v_add(x, v_const(1))); }
RUSH_CHAIN(log1p_chain, A);
RUSH_UNARY(log1p, TO_FLOAT, log1p_chain, "inplace", .cost = 6);

// Where a is 0, so is the result, unless b is NaN. A b that would spoil that is replaced, in the derivatives too.
FORMULA harmless(val a, val b) {
    return v_select(v_both(v_eq(a, v_const(0)), v_either(v_le(b, v_const(0)), v_eq(b, v_const(INFINITY)))), v_const(1),
                    b);
}
FORMULA xlogy_value(val a, val b) { return v_mul(a, v_log(harmless(a, b))); }
FORMULA xlogy_a_chain(val d, val a, val b) { return v_mul(d, v_log(harmless(a, b))); }
FORMULA xlogy_b_chain(val d, val a, val b) { return v_mul(d, v_div(a, harmless(a, b))); }
RUSH_CHAIN(xlogy_a_chain, AB);
RUSH_CHAIN(xlogy_b_chain, AB);
RUSH_BINARY(xlogy, TO_FLOAT, xlogy_a_chain, xlogy_b_chain, "inplace", .cost = 6);

// Equal arguments are a gap of 0 even when they are infinite.
FORMULA logaddexp_value(val a, val b) {
    val gap = zero_unless(v_ne(a, b), v_abs(v_sub(a, b)));
    return v_add(v_maximum(a, b), v_log1p(v_exp(v_neg(gap))));
}
// Equal infinities share the derivative evenly, like any other tie.
FORMULA logaddexp_share(val a, val b) {
    return v_sigmoid(v_select(v_both(v_eq(a, b), v_eq(v_abs(a), v_const(INFINITY))), v_const(0), v_sub(a, b)));
}
FORMULA logaddexp_a_chain(val d, val a, val b) { return v_mul(d, logaddexp_share(a, b)); }
FORMULA logaddexp_b_chain(val d, val a, val b) { return v_mul(d, logaddexp_share(b, a)); }
RUSH_CHAIN(logaddexp_a_chain, AB);
RUSH_CHAIN(logaddexp_b_chain, AB);
RUSH_BINARY(logaddexp, FLOATS, logaddexp_a_chain, logaddexp_b_chain, "", .cost = 10);

// ---- Circular functions

FORMULA sin_value(val x) { return v_sin(x); }
FORMULA sin_chain(val d, val x) { return v_mul(d, v_cos(x)); }
RUSH_CHAIN(sin_chain, A);
RUSH_UNARY(sin, TO_FLOAT, sin_chain, "inplace", .cost = 5);

FORMULA cos_value(val x) { return v_cos(x); }
FORMULA cos_chain(val d, val x) { return v_mul(d, v_neg(v_sin(x))); }
RUSH_CHAIN(cos_chain, A);
RUSH_UNARY(cos, TO_FLOAT, cos_chain, "inplace", .cost = 5);

FORMULA tan_value(val x) { return v_tan(x); }
FORMULA tan_chain(val d, val y) { return v_mul(d, one_plus_square(y)); }
RUSH_CHAIN(tan_chain, Y);
RUSH_UNARY(tan, TO_FLOAT, tan_chain, "inplace", .cost = 6);

FORMULA asin_value(val x) { return v_asin(x); }
FORMULA asin_chain(val d, val x) { return v_div(d, v_sqrt(one_minus_square(x))); }
RUSH_CHAIN(asin_chain, A);
RUSH_UNARY(asin, TO_FLOAT, asin_chain, "inplace alias=arcsin", .cost = 5);

FORMULA acos_value(val x) { return v_acos(x); }
FORMULA acos_chain(val d, val x) { return v_neg(asin_chain(d, x)); }
RUSH_CHAIN(acos_chain, A);
RUSH_UNARY(acos, TO_FLOAT, acos_chain, "inplace alias=arccos", .cost = 5);

FORMULA atan_value(val x) { return v_atan(x); }
FORMULA atan_chain(val d, val x) { return v_div(d, one_plus_square(x)); }
RUSH_CHAIN(atan_chain, A);
RUSH_UNARY(atan, TO_FLOAT, atan_chain, "inplace alias=arctan", .cost = 6);

FORMULA atan2_value(val a, val b) { return v_atan2(a, b); }
FORMULA atan2_a_chain(val d, val a, val b) {
    val norm = v_add(v_mul(a, a), v_mul(b, b));
    return v_div(v_mul(d, b), v_select(v_eq(norm, v_const(0)), v_const(1), norm));  // 0 at the origin
}
FORMULA atan2_b_chain(val d, val a, val b) { return v_neg(atan2_a_chain(d, b, a)); }
RUSH_CHAIN(atan2_a_chain, AB);
RUSH_CHAIN(atan2_b_chain, AB);
RUSH_BINARY(atan2, TO_FLOAT, atan2_a_chain, atan2_b_chain, "inplace alias=arctan2", .cost = 6);

// ---- Hyperbolic functions

FORMULA sinh_value(val x) { return v_sinh(x); }
FORMULA sinh_chain(val d, val x) { return v_mul(d, v_cosh(x)); }
RUSH_CHAIN(sinh_chain, A);
RUSH_UNARY(sinh, TO_FLOAT, sinh_chain, "inplace", .cost = 5);

FORMULA cosh_value(val x) { return v_cosh(x); }
FORMULA cosh_chain(val d, val x) { return v_mul(d, v_sinh(x)); }
RUSH_CHAIN(cosh_chain, A);
RUSH_UNARY(cosh, TO_FLOAT, cosh_chain, "inplace", .cost = 5);

// The derivative is an op of its own, because PINNs differentiate it twice more.
FORMULA tanh_value(val x) { return v_tanh(x); }
FORMULA tanh_chain(val d, val y) { return v_tanh_slope(d, y); }
RUSH_CHAIN(tanh_chain, Y);
RUSH_UNARY(tanh, TO_FLOAT, tanh_chain, "inplace", .cost = 4);

FORMULA tanh_slope_value(val scale, val y) { return v_tanh_slope(scale, y); }
FORMULA tanh_slope_scale_chain(val d, val y) { return v_tanh_slope(d, y); }
FORMULA tanh_slope_y_chain(val d, val scale, val y) { return v_tanh_bend(d, scale, y); }
RUSH_CHAIN(tanh_slope_scale_chain, B);
RUSH_CHAIN(tanh_slope_y_chain, AB);
RUSH_BINARY(tanh_slope, FLOATS, tanh_slope_scale_chain, tanh_slope_y_chain, "private", .node = "TanhBackwardBackward0");

FORMULA tanh_bend_value(val a, val b, val c) { return v_tanh_bend(a, b, c); }
FORMULA tanh_bend_a_chain(val d, val b, val c) { return v_tanh_bend(d, b, c); }
FORMULA tanh_bend_b_chain(val d, val a, val c) { return v_tanh_bend(d, a, c); }
RUSH_CHAIN(tanh_bend_a_chain, BC);
RUSH_CHAIN(tanh_bend_b_chain, AC);
RUSH_TERNARY(tanh_bend, FLOATS, tanh_bend_a_chain, tanh_bend_b_chain, tanh_slope_y_chain, "private");

FORMULA asinh_value(val x) { return v_asinh(x); }
FORMULA asinh_chain(val d, val x) { return v_div(d, v_sqrt(one_plus_square(x))); }
RUSH_CHAIN(asinh_chain, A);
RUSH_UNARY(asinh, TO_FLOAT, asinh_chain, "inplace alias=arcsinh", .cost = 10);

FORMULA acosh_value(val x) { return v_acosh(x); }
FORMULA acosh_chain(val d, val x) { return v_div(d, v_sqrt(v_mul(v_sub(x, v_const(1)), v_add(x, v_const(1))))); }
RUSH_CHAIN(acosh_chain, A);
RUSH_UNARY(acosh, TO_FLOAT, acosh_chain, "inplace alias=arccosh", .cost = 9);

FORMULA atanh_value(val x) { return v_atanh(x); }
FORMULA atanh_chain(val d, val x) { return v_div(d, one_minus_square(x)); }
RUSH_CHAIN(atanh_chain, A);
RUSH_UNARY(atanh, TO_FLOAT, atanh_chain, "inplace alias=arctanh", .cost = 8);

// ---- The error function

FORMULA erf_value(val x) { return v_erf(x); }
FORMULA erf_chain(val d, val x) { return v_mul(d, v_mul(v_const(M_2_SQRTPI), v_exp(v_neg(v_mul(x, x))))); }
RUSH_CHAIN(erf_chain, A);
RUSH_UNARY(erf, TO_FLOAT, erf_chain, "inplace", .cost = 8);

FORMULA erfc_value(val x) { return v_erfc(x); }
FORMULA erfc_chain(val d, val x) { return v_neg(erf_chain(d, x)); }
RUSH_CHAIN(erfc_chain, A);
RUSH_UNARY(erfc, TO_FLOAT, erfc_chain, "inplace", .cost = 8);

FORMULA erfinv_value(val x) { return v_erfinv(x); }
FORMULA erfinv_chain(val d, val x) {
    val y = v_erfinv(x);
    return v_mul(d, v_mul(v_const(1 / M_2_SQRTPI), v_exp(v_mul(y, y))));
}
RUSH_CHAIN(erfinv_chain, A);
RUSH_UNARY(erfinv, TO_FLOAT, erfinv_chain, "inplace", .cost = 10);

// ---- The logarithm of the gamma function, and its derivatives

FORMULA lgamma_value(val x) { return v_lgamma(x); }
FORMULA lgamma_chain(val d, val x) { return v_mul(d, v_digamma(x)); }
RUSH_CHAIN(lgamma_chain, A);
RUSH_UNARY(lgamma, TO_FLOAT, lgamma_chain, "inplace", .cost = 12);

FORMULA digamma_value(val x) { return v_digamma(x); }
FORMULA digamma_chain(val d, val x) { return v_mul(d, v_polygamma(x, v_const(1))); }
RUSH_CHAIN(digamma_chain, A);
RUSH_UNARY(digamma, TO_FLOAT, digamma_chain, "inplace", .cost = 12);

FORMULA digamma_derivative_value(val x, val order) { return v_polygamma(x, order); }
FORMULA digamma_derivative_chain(val d, val x, val order) { return v_mul(d, v_polygamma(x, v_add(order, v_const(1)))); }
RUSH_CHAIN(digamma_derivative_chain, AB);
RUSH_BINARY(digamma_derivative, TO_FLOAT, digamma_derivative_chain, fixed, "private", .node = "PolygammaBackward0",
            .cost = 20);
