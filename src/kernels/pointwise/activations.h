// Activations and elementwise losses. stamps.h explains the form.

FORMULA sigmoid_value(val x) { return v_sigmoid(x); }
FORMULA sigmoid_backward(val d, val y) { return v_mul(d, v_mul(y, v_sub(v_const(1), y))); }
RUSH_CHEAP_CHAIN(sigmoid_backward, Y);
RUSH_UNARY(sigmoid, TO_FLOAT, sigmoid_backward, "inplace foreach", .cost = 5,
           .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(sigmoid, rush_logistic_rule, "SigmoidBackward0"));

FORMULA silu_value(val x) { return v_mul(x, v_sigmoid(x)); }
FORMULA silu_backward(val d, val x) {
    val gate = v_sigmoid(x);
    return v_mul(d, v_mul(gate, v_fma(x, v_sub(v_const(1), gate), v_const(1))));
}
RUSH_SLOPE(silu, silu_backward);
RUSH_UNARY(silu, FLOATS, silu_backward, "functional inplace", .cost = 5,
           .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(silu, rush_gated_rule, "SiluBackward0"));

FORMULA prim_gelu_value(val x) { return v_mul(x, v_normal_cdf(x)); }
FORMULA gelu_backward(val d, val x) {
    return v_mul(d, v_fma(v_mul(x, v_const(M_2_SQRTPI * M_SQRT1_2 / 2)), v_bell(x), v_normal_cdf(x)));
}
RUSH_SLOPE(prim_gelu, gelu_backward);
RUSH_UNARY(prim_gelu, FLOATS, gelu_backward, "private", .node = "GeluBackward0", .cost = 7);

// (1 + tanh u) / 2 is sigmoid(2 u), and 2 u is x times this, with `cubic` as 1. With 3, this is its derivative.
FORMULA gelu_tanh_rate(val x, double cubic) {
    const double rate = 2 * M_2_SQRTPI * M_SQRT1_2;
    return v_fma(v_mul(x, x), v_const(cubic * 0.044715 * rate), v_const(rate));
}
FORMULA prim_gelu_tanh_value(val x) { return v_mul(x, v_sigmoid(v_mul(x, gelu_tanh_rate(x, 1)))); }
FORMULA gelu_tanh_backward(val d, val x) {
    val gate = v_sigmoid(v_mul(x, gelu_tanh_rate(x, 1)));
    return v_mul(d, v_fma(v_mul(x, sigmoid_backward(v_const(1), gate)), gelu_tanh_rate(x, 3), gate));
}
RUSH_SLOPE(prim_gelu_tanh, gelu_tanh_backward);
RUSH_UNARY(prim_gelu_tanh, FLOATS, gelu_tanh_backward, "private name=gelu", .node = "GeluBackward0", .cost = 6);

FORMULA prim_leaky_relu_value(val x, val slope) { return v_select(v_gt(x, v_const(0)), x, v_mul(x, slope)); }
FORMULA leaky_relu_backward(val d, val x, val slope) { return v_select(v_gt(x, v_const(0)), d, v_mul(d, slope)); }
RUSH_CHEAP_CHAIN(leaky_relu_backward, AB);
FORMULA leaky_relu_slope_backward(val d, val x) { return v_select(v_gt(x, v_const(0)), v_const(0), v_mul(d, x)); }
RUSH_CHEAP_CHAIN(leaky_relu_slope_backward, A);
RUSH_BINARY(prim_leaky_relu, FLOATS, leaky_relu_backward, leaky_relu_slope_backward, "private",
            .node = "LeakyReluBackward0");

FORMULA prim_elu_value(val x, val alpha) { return v_select(v_gt(x, v_const(0)), x, v_mul(alpha, v_expm1(x))); }
FORMULA elu_backward(val d, val x, val alpha) {
    return v_select(v_gt(x, v_const(0)), d, v_mul(v_mul(d, alpha), v_exp(v_at_most(x, v_const(0)))));
}
RUSH_CHAIN(elu_backward, AB);
RUSH_BINARY(prim_elu, FLOATS, elu_backward, fixed, "private", .node = "EluBackward0", .cost = 5);

// Unlike a clamp, it passes no gradient at the bounds themselves.
FORMULA prim_hardtanh_value(val x, val low, val high) { return v_at_most(v_at_least(x, low), high); }
FORMULA hardtanh_backward(val d, val x, val low, val high) {
    return v_select(v_either(v_le(x, low), v_ge(x, high)), v_const(0), d);
}
RUSH_CHAIN(hardtanh_backward, ABC);
RUSH_TERNARY(prim_hardtanh, FLOATS, hardtanh_backward, fixed, fixed, "private", .node = "HardtanhBackward0");

FORMULA hardsigmoid_value(val x) {
    return v_div(prim_hardtanh_value(v_add(x, v_const(3)), v_const(0), v_const(6)), v_const(6));
}
FORMULA hardsigmoid_backward(val d, val x) {
    return v_select(v_lt(v_abs(x), v_const(3)), v_div(d, v_const(6)), v_const(0));
}
RUSH_CHAIN(hardsigmoid_backward, A);
RUSH_UNARY(hardsigmoid, FLOATS, hardsigmoid_backward, "functional inplace");

FORMULA hardswish_value(val x) { return v_mul(x, hardsigmoid_value(x)); }
FORMULA hardswish_backward(val d, val x) {
    val ramp = v_mul(d, v_fma(x, v_const(1.0 / 3), v_const(0.5)));
    return v_select(v_le(x, v_const(-3)), v_const(0), v_select(v_lt(x, v_const(3)), ramp, d));
}
RUSH_CHAIN(hardswish_backward, A);
RUSH_UNARY(hardswish, FLOATS, hardswish_backward, "functional inplace");

FORMULA log_one_plus_exp(val x) { return v_add(v_at_least(x, v_const(0)), v_log1p(v_exp(v_neg(v_abs(x))))); }

FORMULA prim_softplus_value(val x, val beta, val threshold) {
    val scaled = v_mul(x, beta);
    return v_select(v_gt(scaled, threshold), x, v_div(log_one_plus_exp(scaled), beta));
}
FORMULA softplus_backward(val d, val x, val beta, val threshold) {
    val scaled = v_mul(x, beta);
    return v_select(v_gt(scaled, threshold), d, v_mul(d, v_sigmoid(scaled)));
}
RUSH_CHAIN(softplus_backward, ABC);
RUSH_TERNARY(prim_softplus, FLOATS, softplus_backward, fixed, fixed, "private", .node = "SoftplusBackward0",
             .cost = 10);

// tanh(softplus(x)) is n / (n + 2), for this n. Past 20 that is 1 in any precision.
FORMULA mish_numerator(val e) { return v_mul(e, v_add(e, v_const(2))); }
FORMULA mish_value(val x) {
    val n = mish_numerator(v_exp(v_at_most(x, v_const(20))));
    return v_mul(x, v_div(n, v_add(n, v_const(2))));
}
FORMULA mish_backward(val d, val x) {
    val bounded = v_at_most(x, v_const(20)), e = v_exp(bounded), n = mish_numerator(e), divisor = v_add(n, v_const(2));
    val bend = v_div(v_mul(v_mul(bounded, v_const(4)), v_mul(e, v_add(e, v_const(1)))), divisor);
    return v_mul(d, v_div(v_add(n, bend), divisor));
}
RUSH_CHAIN(mish_backward, A);
RUSH_UNARY(mish, FLOATS, mish_backward, "functional inplace", .cost = 6);

FORMULA logsigmoid_value(val x) { return v_neg(log_one_plus_exp(v_neg(x))); }
FORMULA logsigmoid_backward(val d, val x) { return v_mul(d, v_sigmoid(v_neg(x))); }
RUSH_CHAIN(logsigmoid_backward, A);
RUSH_UNARY(logsigmoid, FLOATS, logsigmoid_backward, "functional", .node = "LogSigmoidBackward0", .cost = 10);

FORMULA prim_mse_loss_value(val a, val b) { return prim_square_value(v_sub(a, b)); }
FORMULA mse_loss_a_backward(val d, val a, val b) { return square_backward(d, v_sub(a, b)); }
FORMULA mse_loss_b_backward(val d, val a, val b) { return square_backward(d, v_sub(b, a)); }
RUSH_CHEAP_CHAIN(mse_loss_a_backward, AB);
RUSH_CHEAP_CHAIN(mse_loss_b_backward, AB);
RUSH_BINARY(prim_mse_loss, FLOATS, mse_loss_a_backward, mse_loss_b_backward, "private");

// Half the squared distance up to `delta`, and a straight line from there.
FORMULA huber_slope(val gap, val delta) {
    return v_select(v_gt(gap, delta), delta, v_select(v_lt(gap, v_neg(delta)), v_neg(delta), gap));
}
FORMULA prim_huber_loss_value(val a, val b, val delta) {
    val gap = v_sub(a, b), slope = huber_slope(gap, delta);
    return v_mul(slope, v_sub(gap, v_mul(slope, v_const(0.5))));
}
FORMULA huber_loss_a_backward(val d, val a, val b, val delta) { return v_mul(d, huber_slope(v_sub(a, b), delta)); }
FORMULA huber_loss_b_backward(val d, val a, val b, val delta) { return v_mul(d, huber_slope(v_sub(b, a), delta)); }
RUSH_CHAIN(huber_loss_a_backward, ABC);
RUSH_CHAIN(huber_loss_b_backward, ABC);
RUSH_TERNARY(prim_huber_loss, TO_FLOAT, huber_loss_a_backward, huber_loss_b_backward, fixed, "private");

// The logarithms stop at -100 and the derivative's divisor at 1e-12, so a saturated probability stays finite.
FORMULA bounded_log(val x) { return v_at_least(v_log(x), v_const(-100)); }
FORMULA bounded_log_complement(val x) { return v_at_least(v_log1p(v_neg(x)), v_const(-100)); }
FORMULA prim_binary_cross_entropy_value(val p, val target) {
    return v_sub(v_mul(v_sub(target, v_const(1)), bounded_log_complement(p)), v_mul(target, bounded_log(p)));
}
FORMULA binary_cross_entropy_p_backward(val d, val p, val target) {
    return v_div(v_mul(d, v_sub(p, target)), v_at_least(sigmoid_backward(v_const(1), p), v_const(1e-12)));
}
FORMULA binary_cross_entropy_target_backward(val d, val p) {
    return v_mul(d, v_sub(bounded_log_complement(p), bounded_log(p)));
}
RUSH_CHAIN(binary_cross_entropy_p_backward, AB);
RUSH_CHAIN(binary_cross_entropy_target_backward, A);
RUSH_BINARY(prim_binary_cross_entropy, FLOATS, binary_cross_entropy_p_backward, binary_cross_entropy_target_backward,
            "private", .check = check_probabilities, .cost = 12);
