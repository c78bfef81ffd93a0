// Pointwise ops on every dtype. stamps.h explains the form.

FORMULA zero_unless(mask keep, val d) { return v_select(keep, d, v_const(0)); }
FORMULA mul_by_a(val d, val a) { return v_mul(d, a); }
FORMULA mul_by_b(val d, val b) { return v_mul(d, b); }
FORMULA mul_by_c(val d, val c) { return v_mul(d, c); }
FORMULA neg_backward(val d) { return v_neg(d); }
RUSH_CHEAP_CHAIN(mul_by_a, A);
RUSH_CHEAP_CHAIN(mul_by_b, B);
RUSH_CHEAP_CHAIN(mul_by_c, C);
RUSH_CHEAP_CHAIN(neg_backward, NOTHING);

// ---- Sums and products

FORMULA prim_add_value(val a, val b) { return v_add(a, b); }
RUSH_NARROW(prim_add, ARITHMETIC, a + b);
RUSH_PLAIN_BINARY(prim_add, PROMOTE, passes, passes, "private", .node = "AddBackward0",
                  .on_complex = RUSH_COMPLEX_RULE(prim_add, rush_plus_rule, "AddBackward0"),
                  .narrow_loops = prim_add_narrow_loops);

FORMULA prim_sub_value(val a, val b) { return v_sub(a, b); }
RUSH_NARROW(prim_sub, ARITHMETIC, a - b);
RUSH_PLAIN_BINARY(prim_sub, NOT_BOOL, passes, neg_backward, "private", .node = "SubBackward0",
                  .on_complex = RUSH_COMPLEX_RULE(prim_sub, rush_minus_rule, "SubBackward0"),
                  .narrow_loops = prim_sub_narrow_loops);

FORMULA prim_add_scaled_value(val a, val b, val alpha) { return v_fma(b, alpha, a); }
RUSH_TERNARY(prim_add_scaled, PROMOTE, passes, mul_by_c, mul_by_b, "private name=add", .node = "AddBackward0",
             .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(prim_add_scaled, rush_plus_scaled_rule, NULL));

FORMULA mul_value(val a, val b) { return v_mul(a, b); }
RUSH_NARROW(mul, ARITHMETIC, (a * b));
RUSH_PLAIN_BINARY(mul, PROMOTE, mul_by_b, mul_by_a, "inplace alias=multiply foreach",
                  .on_complex = RUSH_COMPLEX_RULE(mul, rush_product_rule, "MulBackward0"),
                  .narrow_loops = mul_narrow_loops, .on_sparse = rush_sparse_mul_rule);

FORMULA neg_value(val x) { return v_neg(x); }
RUSH_UNARY(neg, NOT_BOOL, neg_backward, "inplace alias=negative foreach",
           .on_complex = RUSH_COMPLEX_RULE(neg, rush_negated_rule, "NegBackward0"));

FORMULA prim_square_value(val x) { return v_mul(x, x); }
FORMULA square_backward(val d, val x) { return v_mul(d, v_add(x, x)); }
RUSH_CHEAP_CHAIN(square_backward, A);
RUSH_UNARY(prim_square, PROMOTE, square_backward, "private", .node = "PowBackward0",
           .on_complex = RUSH_COMPLEX_RULE(prim_square, rush_squared_rule, "PowBackward0"));

FORMULA prim_cube_value(val x) { return v_mul(v_mul(x, x), x); }
FORMULA cube_backward(val d, val x) { return v_mul(d, v_mul(v_const(3), v_mul(x, x))); }
RUSH_CHEAP_CHAIN(cube_backward, A);
RUSH_UNARY(prim_cube, PROMOTE, cube_backward, "private name=pow", .node = "PowBackward0");

// Where the formulas read 0 * inf, the derivative is 0. The substitutes keep higher orders finite there too.
FORMULA prim_pow_value(val a, val b) { return v_pow(a, b); }
FORMULA pow_base_backward(val d, val a, val b) {
    mask varies = v_ne(b, v_const(0));
    return zero_unless(varies, v_mul(d, v_mul(b, v_pow(a, v_select(varies, v_sub(b, v_const(1)), b)))));
}
FORMULA pow_exponent_backward(val d, val a, val b) {
    val base = v_select(v_both(v_eq(a, v_const(0)), v_ge(b, v_const(0))), v_const(1), a);
    return v_mul(d, v_mul(v_pow(base, b), v_log(base)));
}
RUSH_CHAIN(pow_base_backward, AB);
RUSH_CHAIN(pow_exponent_backward, AB);
RUSH_BINARY(prim_pow, PROMOTE, pow_base_backward, pow_exponent_backward, "private", .node = "PowBackward0", .cost = 15,
            .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(prim_pow, rush_power_rule, "PowBackward0"));

// ---- Division with rounding

FORMULA floor_divide_value(val a, val b) { return v_floor_divide(a, b); }
RUSH_NARROW(floor_divide, ARITHMETIC, floor_quotient(a, b));
RUSH_BINARY(floor_divide, NOT_BOOL, flat, flat, "inplace", .check = check_divisor, .cost = 40,
            .narrow_loops = floor_divide_narrow_loops);

FORMULA prim_div_trunc_value(val a, val b) { return v_trunc_divide(a, b); }
RUSH_NARROW(prim_div_trunc, ARITHMETIC, trunc_quotient(a, b));
RUSH_BINARY(prim_div_trunc, NOT_BOOL, flat, flat, "private name=div", .check = check_divisor, .cost = 4,
            .narrow_loops = prim_div_trunc_narrow_loops);

FORMULA remainder_value(val a, val b) { return v_remainder(a, b); }
FORMULA remainder_backward(val d, val a, val b) { return v_mul(v_neg(d), v_floor_divide(a, b)); }
RUSH_CHAIN(remainder_backward, AB);
RUSH_NARROW(remainder, ARITHMETIC, a - b * floor_quotient(a, b));
RUSH_BINARY(remainder, NOT_BOOL, passes, remainder_backward, "inplace", .check = check_divisor, .cost = 40,
            .narrow_loops = remainder_narrow_loops);

FORMULA fmod_value(val a, val b) { return v_fmod(a, b); }
FORMULA fmod_backward(val d, val a, val b) { return v_mul(v_neg(d), v_trunc_divide(a, b)); }
RUSH_CHAIN(fmod_backward, AB);
RUSH_NARROW(fmod, ARITHMETIC, a - b * trunc_quotient(a, b));
RUSH_BINARY(fmod, NOT_BOOL, passes, fmod_backward, "inplace", .check = check_divisor, .cost = 40,
            .narrow_loops = fmod_narrow_loops);

// ---- Steps

FORMULA floor_value(val x) { return v_floor(x); }
RUSH_UNARY(floor, NOT_BOOL, flat, "inplace foreach");

FORMULA ceil_value(val x) { return v_ceil(x); }
RUSH_UNARY(ceil, NOT_BOOL, flat, "inplace foreach");

FORMULA trunc_value(val x) { return v_trunc(x); }
RUSH_UNARY(trunc, NOT_BOOL, flat, "inplace alias=fix foreach");

FORMULA prim_round_value(val x) { return v_round(x); }
RUSH_UNARY(prim_round, NOT_BOOL, flat, "private", .node = "RoundBackward0");

FORMULA sign_value(val x) { return v_sign(x); }
RUSH_UNARY(sign, PROMOTE, flat, "inplace alias=sgn foreach",
           .on_complex = RUSH_COMPLEX_RULE(sign, rush_direction_rule, "SgnBackward0"));

// ---- Kinks

FORMULA abs_value(val x) { return v_abs(x); }
FORMULA abs_backward(val d, val x) { return v_mul(d, v_sign(x)); }
RUSH_CHEAP_CHAIN(abs_backward, A);
RUSH_UNARY(abs, NOT_BOOL, abs_backward, "inplace alias=absolute foreach",
           .on_complex = RUSH_COMPLEX_RULE(abs, rush_magnitude_rule, NULL));

FORMULA relu_value(val x) { return v_at_least(x, v_const(0)); }
FORMULA relu_backward(val d, val y) { return v_select(v_le(y, v_const(0)), v_const(0), d); }
RUSH_CHEAP_CHAIN(relu_backward, Y);
RUSH_UNARY(relu, NOT_BOOL, relu_backward, "inplace");

// At a tie, maximum and minimum give each side half.
FORMULA share_unless(mask lost, val d, val a, val b) {
    return v_select(lost, v_const(0), v_select(v_eq(a, b), v_div(d, v_const(2)), d));
}
FORMULA unless_a_below(val d, val a, val b) { return share_unless(v_lt(a, b), d, a, b); }
FORMULA unless_a_above(val d, val a, val b) { return share_unless(v_gt(a, b), d, a, b); }
RUSH_CHAIN(unless_a_below, AB);
RUSH_CHAIN(unless_a_above, AB);

FORMULA maximum_value(val a, val b) { return v_maximum(a, b); }
RUSH_NARROW(maximum, ARITHMETIC, a > b ? a : b);
RUSH_BINARY(maximum, PROMOTE, unless_a_below, unless_a_above, "", .narrow_loops = maximum_narrow_loops);

FORMULA minimum_value(val a, val b) { return v_minimum(a, b); }
RUSH_NARROW(minimum, ARITHMETIC, a < b ? a : b);
RUSH_BINARY(minimum, PROMOTE, unless_a_above, unless_a_below, "", .narrow_loops = minimum_narrow_loops);

// At a tie, fmax and fmin give all to the first. Either side beats a NaN.
FORMULA first_unless_beaten(mask holds, val first, val second, val b) {
    return v_select(v_either(holds, v_ne(b, b)), first, second);
}
FORMULA fmax_value(val a, val b) { return first_unless_beaten(v_ge(a, b), a, b, b); }
FORMULA fmax_a_backward(val d, val a, val b) { return first_unless_beaten(v_ge(a, b), d, v_const(0), b); }
FORMULA fmax_b_backward(val d, val a, val b) { return first_unless_beaten(v_ge(a, b), v_const(0), d, b); }
RUSH_CHAIN(fmax_a_backward, AB);
RUSH_CHAIN(fmax_b_backward, AB);
RUSH_BINARY(fmax, PROMOTE, fmax_a_backward, fmax_b_backward, "");

FORMULA fmin_value(val a, val b) { return first_unless_beaten(v_le(a, b), a, b, b); }
FORMULA fmin_a_backward(val d, val a, val b) { return fmax_a_backward(d, v_neg(a), v_neg(b)); }
FORMULA fmin_b_backward(val d, val a, val b) { return fmax_b_backward(d, v_neg(a), v_neg(b)); }
RUSH_CHAIN(fmin_a_backward, AB);
RUSH_CHAIN(fmin_b_backward, AB);
RUSH_BINARY(fmin, PROMOTE, fmin_a_backward, fmin_b_backward, "");

// At a tie, a clamp gives all to its input.
FORMULA if_a_at_least(val d, val a, val b) { return zero_unless(v_ge(a, b), d); }
FORMULA if_a_at_most(val d, val a, val b) { return zero_unless(v_le(a, b), d); }
FORMULA if_a_below(val d, val a, val b) { return zero_unless(v_lt(a, b), d); }
FORMULA if_a_above(val d, val a, val b) { return zero_unless(v_gt(a, b), d); }
RUSH_CHEAP_CHAIN(if_a_at_least, AB);
RUSH_CHEAP_CHAIN(if_a_at_most, AB);
RUSH_CHEAP_CHAIN(if_a_below, AB);
RUSH_CHEAP_CHAIN(if_a_above, AB);

FORMULA clamp_min_value(val x, val low) { return v_maximum(x, low); }
RUSH_BINARY(clamp_min, PROMOTE, if_a_at_least, if_a_below, "inplace other=min foreach foreach=maximum");

FORMULA clamp_max_value(val x, val high) { return v_minimum(x, high); }
RUSH_BINARY(clamp_max, PROMOTE, if_a_at_most, if_a_above, "inplace other=max foreach foreach=minimum");

FORMULA prim_clamp_value(val x, val low, val high) { return v_minimum(v_maximum(x, low), high); }
FORMULA clamp_backward(val d, val x, val low, val high) { return if_a_at_most(if_a_at_least(d, x, low), x, high); }
RUSH_CHAIN(clamp_backward, ABC);
RUSH_TERNARY(prim_clamp, PROMOTE, clamp_backward, fixed, fixed, "private");

// ---- Comparing and choosing

FORMULA eq_value(val a, val b) { return v_one_if(v_eq(a, b)); }
RUSH_NARROW(eq, COMPARISON, a == b);
RUSH_BINARY(eq, COMPARE, fixed, fixed, "inplace", .on_complex = RUSH_COMPLEX_RULE(eq, rush_equal_parts_rule, NULL),
            .narrow_loops = eq_narrow_loops);

FORMULA ne_value(val a, val b) { return v_one_if(v_ne(a, b)); }
RUSH_NARROW(ne, COMPARISON, a != b);
RUSH_BINARY(ne, COMPARE, fixed, fixed, "inplace alias=not_equal",
            .on_complex = RUSH_COMPLEX_RULE(ne, rush_unequal_parts_rule, NULL), .narrow_loops = ne_narrow_loops);

FORMULA lt_value(val a, val b) { return v_one_if(v_lt(a, b)); }
RUSH_NARROW(lt, COMPARISON, a < b);
RUSH_BINARY(lt, COMPARE, fixed, fixed, "inplace alias=less", .narrow_loops = lt_narrow_loops);

FORMULA le_value(val a, val b) { return v_one_if(v_le(a, b)); }
RUSH_NARROW(le, COMPARISON, a <= b);
RUSH_BINARY(le, COMPARE, fixed, fixed, "inplace alias=less_equal", .narrow_loops = le_narrow_loops);

FORMULA gt_value(val a, val b) { return v_one_if(v_gt(a, b)); }
RUSH_NARROW(gt, COMPARISON, a > b);
RUSH_BINARY(gt, COMPARE, fixed, fixed, "inplace alias=greater", .narrow_loops = gt_narrow_loops);

FORMULA ge_value(val a, val b) { return v_one_if(v_ge(a, b)); }
RUSH_NARROW(ge, COMPARISON, a >= b);
RUSH_BINARY(ge, COMPARE, fixed, fixed, "inplace alias=greater_equal", .narrow_loops = ge_narrow_loops);

FORMULA prim_where_value(val yes, val no, val condition) { return v_select(v_ne(condition, v_const(0)), yes, no); }
FORMULA where_a_backward(val d, val condition) { return zero_unless(v_ne(condition, v_const(0)), d); }
FORMULA where_b_backward(val d, val condition) { return zero_unless(v_eq(condition, v_const(0)), d); }
RUSH_CHEAP_CHAIN(where_a_backward, C);
RUSH_CHEAP_CHAIN(where_b_backward, C);
RUSH_TERNARY(prim_where, SELECT, where_a_backward, where_b_backward, fixed, "private", .node = "WhereBackward0",
             .on_complex = RUSH_COMPLEX_RULE(prim_where, rush_choose_rule, "WhereBackward0"));
