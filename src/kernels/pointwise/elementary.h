// Elementary functions. Integers become the default float. stamps.h explains the form.

FORMULA one_minus_square(val x) { return v_mul(v_sub(v_const(1), x), v_add(v_const(1), x)); }
FORMULA one_plus_square(val x) { return v_add(v_const(1), v_mul(x, x)); }
FORMULA mul_by_y(val d, val y) { return v_mul(d, y); }
FORMULA div_by_a(val d, val a) { return v_div(d, a); }
FORMULA div_by_b(val d, val b) { return v_div(d, b); }
RUSH_CHEAP_CHAIN(mul_by_y, Y);
RUSH_CHAIN(div_by_a, A);
RUSH_CHAIN(div_by_b, B);

// ---- Quotients and roots

FORMULA true_divide_value(val a, val b) { return v_div(a, b); }
FORMULA divisor_backward(val d, val a, val b) { return v_mul(v_neg(d), v_div(v_div(a, b), b)); }
RUSH_CHAIN(divisor_backward, AB);
RUSH_BINARY(true_divide, TO_FLOAT, div_by_b, divisor_backward, "inplace", .node = "DivBackward0", .cost = 1,
            .on_complex = RUSH_COMPLEX_RULE(true_divide, rush_quotient_rule, "DivBackward0"));

FORMULA reciprocal_value(val x) { return v_div(v_const(1), x); }
FORMULA reciprocal_backward(val d, val y) { return v_mul(v_neg(d), v_mul(y, y)); }
RUSH_CHEAP_CHAIN(reciprocal_backward, Y);
RUSH_UNARY(reciprocal, TO_FLOAT, reciprocal_backward, "inplace foreach",
           .on_complex = RUSH_COMPLEX_RULE(reciprocal, rush_reciprocal_rule, "ReciprocalBackward0"));

FORMULA sqrt_value(val x) { return v_sqrt(x); }
FORMULA sqrt_backward(val d, val y) { return v_div(d, v_add(y, y)); }
RUSH_CHAIN(sqrt_backward, Y);
RUSH_UNARY(sqrt, TO_FLOAT, sqrt_backward, "inplace foreach", .cost = 2,
           .on_complex = RUSH_COMPLEX_FUNCTION(sqrt, SQRT, "SqrtBackward0"));

FORMULA rsqrt_value(val x) { return v_div(v_const(1), v_sqrt(x)); }
FORMULA rsqrt_backward(val d, val y) { return v_mul(v_mul(v_const(-0.5), d), v_mul(v_mul(y, y), y)); }
RUSH_CHAIN(rsqrt_backward, Y);
RUSH_UNARY(rsqrt, TO_FLOAT, rsqrt_backward, "inplace foreach", .cost = 2,
           .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(rsqrt, rush_inverse_root_rule, "RsqrtBackward0"));

FORMULA hypot_value(val a, val b) { return v_hypot(a, b); }
FORMULA hypot_a_backward(val d, val a, val b) { return v_mul(d, v_div(a, v_hypot(a, b))); }
FORMULA hypot_b_backward(val d, val b, val y) { return v_mul(d, v_div(b, y)); }
RUSH_CHAIN(hypot_a_backward, AB);
RUSH_CHAIN(hypot_b_backward, BY);
RUSH_BINARY(hypot, FLOATS, hypot_a_backward, hypot_b_backward, "inplace", .cost = 4);

FORMULA copysign_value(val a, val b) { return v_copysign(a, b); }
FORMULA copysign_backward(val d, val a, val b) { return v_mul(v_mul(d, v_sign(a)), v_copysign(v_const(1), b)); }
RUSH_CHAIN(copysign_backward, AB);
RUSH_BINARY(copysign, TO_FLOAT, copysign_backward, flat, "inplace");

// Exact at both ends: it starts from whichever is nearer.
FORMULA prim_lerp_value(val from, val to, val weight) {
    mask near_start = v_lt(v_abs(weight), v_const(0.5));
    return v_fma(v_select(near_start, weight, v_sub(weight, v_const(1))), v_sub(to, from),
                 v_select(near_start, from, to));
}
FORMULA lerp_start_backward(val d, val weight) { return v_mul(d, v_sub(v_const(1), weight)); }
FORMULA lerp_weight_backward(val d, val from, val to) { return v_mul(d, v_sub(to, from)); }
RUSH_CHEAP_CHAIN(lerp_start_backward, C);
RUSH_CHEAP_CHAIN(lerp_weight_backward, AB);
RUSH_TERNARY(prim_lerp, FLOATS, lerp_start_backward, mul_by_c, lerp_weight_backward, "private", .node = "LerpBackward0",
             .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(prim_lerp, rush_blend_rule, "LerpBackward0"));

// ---- Replacing what is not finite

FORMULA replace_nan_value(val x, val other) { return v_select(v_eq(x, x), x, other); }
FORMULA if_number(val d, val x) { return zero_unless(v_eq(x, x), d); }
RUSH_CHEAP_CHAIN(if_number, A);
RUSH_BINARY(replace_nan, FLOATS, if_number, fixed, "private name=nan_to_num");

FORMULA replace_infinity_value(val x, val high, val low) {
    return v_select(v_eq(x, v_const(INFINITY)), high, v_select(v_eq(x, v_const(-INFINITY)), low, x));
}
FORMULA unless_infinite(val d, val x) { return zero_unless(v_ne(v_abs(x), v_const(INFINITY)), d); }
RUSH_CHEAP_CHAIN(unless_infinite, A);
RUSH_TERNARY(replace_infinity, FLOATS, unless_infinite, fixed, fixed, "private name=nan_to_num");

// ---- Exponentials and logarithms

FORMULA exp_value(val x) { return v_exp(x); }
RUSH_UNARY(exp, TO_FLOAT, mul_by_y, "inplace foreach", .cost = 4,
           .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(exp, rush_exponential_rule, "ExpBackward0"));

FORMULA exp2_value(val x) { return v_exp2(x); }
FORMULA exp2_backward(val d, val y) { return v_mul(d, v_mul(y, v_const(M_LN2))); }
RUSH_CHEAP_CHAIN(exp2_backward, Y);
RUSH_UNARY(exp2, TO_FLOAT, exp2_backward, "inplace", .cost = 6,
           .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(exp2, rush_power_of_two_rule, "Exp2Backward0"));

FORMULA expm1_value(val x) { return v_expm1(x); }
FORMULA expm1_backward(val d, val y) { return v_mul(d, v_add(y, v_const(1))); }
RUSH_CHEAP_CHAIN(expm1_backward, Y);
RUSH_UNARY(expm1, TO_FLOAT, expm1_backward, "inplace foreach", .cost = 4,
           .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(expm1, rush_exponential_minus_one_rule, "Expm1Backward0"));

FORMULA log_value(val x) { return v_log(x); }
RUSH_UNARY(log, TO_FLOAT, div_by_a, "inplace foreach", .cost = 5,
           .on_complex = RUSH_COMPLEX_FUNCTION(log, LOG, "LogBackward0"));

FORMULA log2_value(val x) { return v_log2(x); }
FORMULA log2_backward(val d, val x) { return v_div(d, v_mul(x, v_const(M_LN2))); }
RUSH_CHAIN(log2_backward, A);
RUSH_UNARY(log2, TO_FLOAT, log2_backward, "inplace foreach", .cost = 8,
           .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(log2, rush_binary_log_rule, "Log2Backward0"));

FORMULA log10_value(val x) { return v_log10(x); }
FORMULA log10_backward(val d, val x) { return v_div(d, v_mul(x, v_const(M_LN10))); }
RUSH_CHAIN(log10_backward, A);
RUSH_UNARY(log10, TO_FLOAT, log10_backward, "inplace foreach", .cost = 8,
           .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(log10, rush_decimal_log_rule, "Log10Backward0"));

FORMULA log1p_value(val x) { return v_log1p(x); }
FORMULA log1p_backward(val d, val x) { return v_div(d, v_add(x, v_const(1))); }
RUSH_CHAIN(log1p_backward, A);
RUSH_UNARY(log1p, TO_FLOAT, log1p_backward, "inplace foreach", .cost = 6,
           .on_complex = RUSH_COMPLEX_FUNCTION(log1p, LOG1P, "Log1PBackward0"));

// Where a is 0, so is the result, unless b is NaN. A b that would spoil that is replaced, in the derivatives too.
FORMULA harmless(val a, val b) {
    return v_select(v_both(v_eq(a, v_const(0)), v_either(v_le(b, v_const(0)), v_eq(b, v_const(INFINITY)))), v_const(1),
                    b);
}
FORMULA xlogy_value(val a, val b) { return v_mul(a, v_log(harmless(a, b))); }
FORMULA xlogy_a_backward(val d, val a, val b) { return v_mul(d, v_log(harmless(a, b))); }
FORMULA xlogy_b_backward(val d, val a, val b) { return v_mul(d, v_div(a, harmless(a, b))); }
RUSH_CHAIN(xlogy_a_backward, AB);
RUSH_CHAIN(xlogy_b_backward, AB);
RUSH_BINARY(xlogy, TO_FLOAT, xlogy_a_backward, xlogy_b_backward, "inplace", .cost = 6);

// Equal arguments are a gap of 0 even when they are infinite.
FORMULA logaddexp_value(val a, val b) {
    val gap = zero_unless(v_ne(a, b), v_abs(v_sub(a, b)));
    return v_add(v_maximum(a, b), v_log1p(v_exp(v_neg(gap))));
}
// Equal infinities share the derivative evenly, like any other tie.
FORMULA logaddexp_share(val a, val b) {
    return v_sigmoid(v_select(v_both(v_eq(a, b), v_eq(v_abs(a), v_const(INFINITY))), v_const(0), v_sub(a, b)));
}
FORMULA logaddexp_a_backward(val d, val a, val b) { return v_mul(d, logaddexp_share(a, b)); }
FORMULA logaddexp_b_backward(val d, val a, val b) { return v_mul(d, logaddexp_share(b, a)); }
RUSH_CHAIN(logaddexp_a_backward, AB);
RUSH_CHAIN(logaddexp_b_backward, AB);
RUSH_BINARY(logaddexp, FLOATS, logaddexp_a_backward, logaddexp_b_backward, "", .cost = 10,
            .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(logaddexp, rush_log_of_sum_rule, "LogaddexpBackward0"));

// ---- Circular functions

FORMULA sin_value(val x) { return v_sin(x); }
FORMULA sin_backward(val d, val x) { return v_mul(d, v_cos(x)); }
RUSH_CHAIN(sin_backward, A);
RUSH_UNARY(sin, TO_FLOAT, sin_backward, "inplace foreach", .cost = 5,
           .on_complex = RUSH_COMPLEX_FUNCTION(sin, SIN, "SinBackward0"));

FORMULA cos_value(val x) { return v_cos(x); }
FORMULA cos_backward(val d, val x) { return v_mul(d, v_neg(v_sin(x))); }
RUSH_CHAIN(cos_backward, A);
RUSH_UNARY(cos, TO_FLOAT, cos_backward, "inplace foreach", .cost = 5,
           .on_complex = RUSH_COMPLEX_FUNCTION(cos, COS, "CosBackward0"));

FORMULA tan_value(val x) { return v_tan(x); }
FORMULA tan_backward(val d, val y) { return v_mul(d, one_plus_square(y)); }
RUSH_CHEAP_CHAIN(tan_backward, Y);
RUSH_UNARY(tan, TO_FLOAT, tan_backward, "inplace foreach", .cost = 6,
           .on_complex = RUSH_COMPLEX_FUNCTION(tan, TAN, "TanBackward0"));

FORMULA asin_value(val x) { return v_asin(x); }
FORMULA asin_backward(val d, val x) { return v_div(d, v_sqrt(one_minus_square(x))); }
RUSH_CHAIN(asin_backward, A);
RUSH_UNARY(asin, TO_FLOAT, asin_backward, "inplace alias=arcsin foreach", .cost = 5,
           .on_complex = RUSH_COMPLEX_FUNCTION(asin, ASIN, "AsinBackward0"));

FORMULA acos_value(val x) { return v_acos(x); }
FORMULA acos_backward(val d, val x) { return v_neg(asin_backward(d, x)); }
RUSH_CHAIN(acos_backward, A);
RUSH_UNARY(acos, TO_FLOAT, acos_backward, "inplace alias=arccos foreach", .cost = 5,
           .on_complex = RUSH_COMPLEX_FUNCTION(acos, ACOS, "AcosBackward0"));

FORMULA atan_value(val x) { return v_atan(x); }
FORMULA atan_backward(val d, val x) { return v_div(d, one_plus_square(x)); }
RUSH_CHAIN(atan_backward, A);
RUSH_UNARY(atan, TO_FLOAT, atan_backward, "inplace alias=arctan foreach", .cost = 6,
           .on_complex = RUSH_COMPLEX_FUNCTION(atan, ATAN, "AtanBackward0"));

FORMULA atan2_value(val a, val b) { return v_atan2(a, b); }
FORMULA atan2_a_backward(val d, val a, val b) {
    val norm = v_add(v_mul(a, a), v_mul(b, b));
    return v_div(v_mul(d, b), v_select(v_eq(norm, v_const(0)), v_const(1), norm));  // 0 at the origin
}
FORMULA atan2_b_backward(val d, val a, val b) { return v_neg(atan2_a_backward(d, b, a)); }
RUSH_CHAIN(atan2_a_backward, AB);
RUSH_CHAIN(atan2_b_backward, AB);
RUSH_BINARY(atan2, TO_FLOAT, atan2_a_backward, atan2_b_backward, "inplace alias=arctan2", .cost = 6);

// ---- Hyperbolic functions

FORMULA sinh_value(val x) { return v_sinh(x); }
FORMULA sinh_backward(val d, val x) { return v_mul(d, v_cosh(x)); }
RUSH_CHAIN(sinh_backward, A);
RUSH_UNARY(sinh, TO_FLOAT, sinh_backward, "inplace foreach", .cost = 5,
           .on_complex = RUSH_COMPLEX_FUNCTION(sinh, SINH, "SinhBackward0"));

FORMULA cosh_value(val x) { return v_cosh(x); }
FORMULA cosh_backward(val d, val x) { return v_mul(d, v_sinh(x)); }
RUSH_CHAIN(cosh_backward, A);
RUSH_UNARY(cosh, TO_FLOAT, cosh_backward, "inplace foreach", .cost = 5,
           .on_complex = RUSH_COMPLEX_FUNCTION(cosh, COSH, "CoshBackward0"));

// The derivative is an op of its own, because PINNs differentiate it twice more.
FORMULA tanh_value(val x) { return v_tanh(x); }
FORMULA tanh_backward(val d, val y) { return v_tanh_derivative(d, y); }
RUSH_CHAIN(tanh_backward, Y);
RUSH_UNARY(tanh, TO_FLOAT, tanh_backward, "inplace foreach", .cost = 4,
           .on_complex = RUSH_COMPLEX_FUNCTION(tanh, TANH, "TanhBackward0"));

FORMULA tanh_derivative_value(val scale, val y) { return v_tanh_derivative(scale, y); }
FORMULA tanh_derivative_scale_backward(val d, val y) { return v_tanh_derivative(d, y); }
FORMULA tanh_derivative_y_backward(val d, val scale, val y) { return v_tanh_second_derivative(d, scale, y); }
RUSH_CHAIN(tanh_derivative_scale_backward, B);
RUSH_CHAIN(tanh_derivative_y_backward, AB);
RUSH_BINARY(tanh_derivative, FLOATS, tanh_derivative_scale_backward, tanh_derivative_y_backward, "private",
            .node = "TanhBackwardBackward0");

FORMULA tanh_second_derivative_value(val a, val b, val c) { return v_tanh_second_derivative(a, b, c); }
FORMULA tanh_second_derivative_a_backward(val d, val b, val c) { return v_tanh_second_derivative(d, b, c); }
FORMULA tanh_second_derivative_b_backward(val d, val a, val c) { return v_tanh_second_derivative(d, a, c); }
RUSH_CHAIN(tanh_second_derivative_a_backward, BC);
RUSH_CHAIN(tanh_second_derivative_b_backward, AC);
RUSH_TERNARY(tanh_second_derivative, FLOATS, tanh_second_derivative_a_backward, tanh_second_derivative_b_backward,
             tanh_derivative_y_backward, "private");

FORMULA asinh_value(val x) { return v_asinh(x); }
FORMULA asinh_backward(val d, val x) { return v_div(d, v_sqrt(one_plus_square(x))); }
RUSH_CHAIN(asinh_backward, A);
RUSH_UNARY(asinh, TO_FLOAT, asinh_backward, "inplace alias=arcsinh", .cost = 10,
           .on_complex = RUSH_COMPLEX_FUNCTION(asinh, ASINH, "AsinhBackward0"));

FORMULA acosh_value(val x) { return v_acosh(x); }
FORMULA acosh_backward(val d, val x) { return v_div(d, v_sqrt(v_mul(v_sub(x, v_const(1)), v_add(x, v_const(1))))); }
RUSH_CHAIN(acosh_backward, A);
RUSH_UNARY(acosh, TO_FLOAT, acosh_backward, "inplace alias=arccosh", .cost = 9,
           .on_complex = RUSH_COMPLEX_FUNCTION(acosh, ACOSH, "AcoshBackward0"));

FORMULA atanh_value(val x) { return v_atanh(x); }
FORMULA atanh_backward(val d, val x) { return v_div(d, one_minus_square(x)); }
RUSH_CHAIN(atanh_backward, A);
RUSH_UNARY(atanh, TO_FLOAT, atanh_backward, "inplace alias=arctanh", .cost = 8,
           .on_complex = RUSH_COMPLEX_FUNCTION(atanh, ATANH, "AtanhBackward0"));

// ---- The error function

FORMULA erf_value(val x) { return v_erf(x); }
FORMULA erf_backward(val d, val x) { return v_mul(d, v_mul(v_const(M_2_SQRTPI), v_exp(v_neg(v_mul(x, x))))); }
RUSH_CHAIN(erf_backward, A);
RUSH_UNARY(erf, TO_FLOAT, erf_backward, "inplace foreach", .cost = 8);

FORMULA erfc_value(val x) { return v_erfc(x); }
FORMULA erfc_backward(val d, val x) { return v_neg(erf_backward(d, x)); }
RUSH_CHAIN(erfc_backward, A);
RUSH_UNARY(erfc, TO_FLOAT, erfc_backward, "inplace foreach", .cost = 8);

FORMULA erfinv_value(val x) { return v_erfinv(x); }
FORMULA erfinv_backward(val d, val x) {
    val y = v_erfinv(x);
    return v_mul(d, v_mul(v_const(1 / M_2_SQRTPI), v_exp(v_mul(y, y))));
}
RUSH_CHAIN(erfinv_backward, A);
RUSH_UNARY(erfinv, TO_FLOAT, erfinv_backward, "inplace", .cost = 10);

// ---- The logarithm of the gamma function, and its derivatives

FORMULA lgamma_value(val x) { return v_lgamma(x); }
FORMULA lgamma_backward(val d, val x) { return v_mul(d, v_digamma(x)); }
RUSH_CHAIN(lgamma_backward, A);
RUSH_UNARY(lgamma, TO_FLOAT, lgamma_backward, "inplace foreach", .cost = 12);

FORMULA digamma_value(val x) { return v_digamma(x); }
FORMULA digamma_backward(val d, val x) { return v_mul(d, v_polygamma(x, v_const(1))); }
RUSH_CHAIN(digamma_backward, A);
RUSH_UNARY(digamma, TO_FLOAT, digamma_backward, "inplace", .cost = 12);

FORMULA prim_polygamma_value(val x, val order) { return v_polygamma(x, order); }
FORMULA polygamma_backward(val d, val x, val order) { return v_mul(d, v_polygamma(x, v_add(order, v_const(1)))); }
RUSH_CHAIN(polygamma_backward, AB);
RUSH_BINARY(prim_polygamma, TO_FLOAT, polygamma_backward, fixed, "private", .node = "PolygammaBackward0", .cost = 20);
