// Elementary functions on `val`: reduce the argument, evaluate a polynomial, undo the reduction.
// docs/kernels.md states each one's worst error, and tests/c/test_math.c measures it.
#pragma once

#include "kernels/simd/vector.h"

#if !ELEM_IS_FLOAT

static inline elem quotient_toward_zero(elem a, elem b) { return b == 0 ? 0 : b == -1 ? -a : a / b; }
static inline elem integer_power(elem base, elem exponent) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
    elem result = 1;
    for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
    return result;
}

VECTOR val v_trunc_divide(val a, val b) { return v_each2(quotient_toward_zero, a, b); }
VECTOR val v_fmod(val a, val b) { return a - v_trunc_divide(a, b) * b; }
VECTOR val v_pow(val a, val b) { return v_each2(integer_power, a, b); }
VECTOR val v_log(val a) { return a; }  // named by pow's derivative, which integers never take

#else

#include "kernels/simd/polynomials.h"
#include "kernels/pointwise/zeta.h"

#if ELEM_BITS == 32
#define BY_WIDTH(for_float32, for_float64) (for_float32)
#else
#define BY_WIDTH(for_float32, for_float64) (for_float64)
#endif

enum { FRACTION_BITS = BY_WIDTH(23, 52), EXPONENT_BIAS = BY_WIDTH(127, 1023) };

// Adding this to a small number rounds it to an integer, which then sits in the low bits.
#define ROUNDER BY_WIDTH(0x1.8p23, 0x1.8p52)
#define LN2_HIGH BY_WIDTH(0x1.62e4p-1, 0x1.62e42feep-1)
#define LN2_LOW BY_WIDTH(0x1.7f7d1cp-20, 0x1.a39ef35793c76p-33)
#define LOG2_E 1.4426950408889634074
#define SQRT_HALF 0.70710678118654752440
#define HALF_TURN 3.14159265358979323846
#define HALF_TURN_LOW BY_WIDTH(-0x1.777a5cp-24, 0x1.1a62633145c07p-53)  // what rounding takes from it
#define EXP_LIMIT BY_WIDTH(110, 760)                                    // beyond which exp is 0 or infinite

VECTOR val v_horner(val x, const elem *coefficients, int count) {
    val sum = v_const(coefficients[0]);
    UNROLL for (int i = 1; i < count; i++) sum = v_fma(sum, x, v_const(coefficients[i]));
    return sum;
}
#define POLYNOMIAL(name, x) v_horner(x, name##_polynomial, sizeof name##_polynomial / sizeof(elem))

// ---- exp and its relatives

// 2^n, where `rounded` is n + ROUNDER + EXPONENT_BIAS.
VECTOR val v_power_of_two(val rounded) { return (val)((bits)rounded << FRACTION_BITS); }

// Splits x into n ln 2 + r. Returns exp(r) - 1, and n in the form that v_power_of_two takes.
VECTOR val v_exp_reduce(val x, val *rounded) {
    *rounded = v_fma(x, v_const(LOG2_E), v_const(ROUNDER + EXPONENT_BIAS));
    val n = *rounded - v_const(ROUNDER + EXPONENT_BIAS);
    val r = v_fma(n, v_const(-LN2_LOW), v_fma(n, v_const(-LN2_HIGH), x));
    return v_fma(POLYNOMIAL(exp, r), r * r, r);
}

// 2^n as the result times `second`, so that overflow and subnormal results round as they should.
VECTOR val v_split_power_of_two(val rounded, val *second) {
    bits twice_biased = (bits)rounded + EXPONENT_BIAS - (bits)v_const(ROUNDER), half = twice_biased >> 1;
    *second = (val)((twice_biased - half) << FRACTION_BITS);
    return (val)(half << FRACTION_BITS);
}

VECTOR val v_exp(val x) {
    val rounded, second, limit = v_const(EXP_LIMIT);
    val p = v_exp_reduce(v_at_most(v_at_least(x, -limit), limit), &rounded);
    val first = v_split_power_of_two(rounded, &second);
    return v_fma(p, first, first) * second;
}

// exp for x <= 0 or a little above, flushing to zero near the subnormal range: all that a sum with 1 in it needs.
VECTOR val v_exp_down(val x) {
    val rounded, p = v_exp_reduce(v_at_least(x, v_const(-EXPONENT_BIAS / LOG2_E)), &rounded);
    val scale = v_power_of_two(rounded);
    return v_fma(p, scale, scale);
}

// The same without the flush. A masked score lies beyond the subnormal range, and so keeps to the quick way.
VECTOR val v_exp_down_gradually(val x) {
    const val middle = v_const(-(EXPONENT_BIAS + FRACTION_BITS / 2.0) / LOG2_E),
              reach = v_const((FRACTION_BITS / 2.0 + 1) / LOG2_E);
    const mask subnormal = v_lt(v_abs(x - middle), reach);
    return __builtin_expect(v_any(subnormal), 0) ? v_select(subnormal, v_exp(x), v_exp_down(x)) : v_exp_down(x);
}

// expm1 for |x| below half the log of the largest number.
VECTOR val v_expm1_moderate(val x) {
    val rounded, p = v_exp_reduce(x, &rounded), scale = v_power_of_two(rounded);
    return v_fma(p, scale, scale - 1);
}

VECTOR val v_expm1(val x) {
    val result = v_copysign(v_expm1_moderate(v_at_least(x, v_const(-40))), x);
    mask large = v_gt(x, v_const(40));
    return v_any(large) ? v_select(large, v_exp(x), result) : result;
}

VECTOR val v_tanh(val x) {
    val size = v_at_most(v_abs(x), v_const(20)), e = v_expm1_moderate(size + size);
    return (val)((mask)(e / (e + 2)) | v_sign_bit(x));
}

// d (1 - y^2), the derivative of tanh in terms of its result, and -2 a b c, which every later derivative is.
VECTOR val v_tanh_derivative(val d, val y) { return d * v_fma(-y, y, v_const(1)); }
VECTOR val v_tanh_second_derivative(val a, val b, val c) { return -2 * a * b * c; }

// Far below zero, exp overflows and 1/inf is the 0 we want: no branch needed.
VECTOR val v_sigmoid(val x) { return 1 / (1 + v_exp(-x)); }

// ---- log

// Writes a positive, finite x as 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2. Returns f.
VECTOR val v_log_reduce(val x, val *n) {
    mask subnormal = v_lt(x, v_const(BY_WIDTH(0x1p-126, 0x1p-1022)));
    val normal = v_select(subnormal, x * (elem)0x1p54, x);
    bits biased = ((bits)normal + ((bits)v_const(1) - (bits)v_const(SQRT_HALF))) >> FRACTION_BITS;
    *n = (val)(biased + (bits)v_const(ROUNDER)) -
         v_select(subnormal, v_const(ROUNDER + EXPONENT_BIAS + 54), v_const(ROUNDER + EXPONENT_BIAS));
    return (val)((bits)normal - (biased << FRACTION_BITS) + (bits)v_const(1)) - 1;
}

// `result`, except where x is one that v_log_reduce can't take. Those have the same logarithm to every base.
VECTOR val v_log_finish(val x, val result) {
    mask special = ~(v_gt(x, v_const(0)) & v_lt(x, v_const(INFINITY)));
    if (!v_any(special)) return result;
    return v_select(special, v_select(v_eq(x, v_const(0)), v_const(-INFINITY), v_sqrt(x)), result);
}

// log(x) + correction, for a correction below an ulp of 1.
VECTOR val v_log_plus(val x, val correction) {
    val n, f = v_log_reduce(x, &n);
    val s = f / (2 + f), z = s * s, half_square = (elem)0.5 * f * f;
    val small = v_fma(s, v_fma(POLYNOMIAL(log, z), z, half_square), v_fma(n, v_const(LN2_LOW), correction));
    return v_log_finish(x, v_fma(n, v_const(LN2_HIGH), f + (small - half_square)));
}

VECTOR val v_log(val x) { return v_log_plus(x, v_const(0)); }

VECTOR val v_log1p(val x) {
    val sum = 1 + x, lost = x - (sum - 1);
    return v_select(v_eq(sum, v_const(1)), x, v_log_plus(sum, lost / sum));
}

// ---- pow, and other bases. They carry extra digits, so a result that can be exact, such as 10^3, is.

// The number high + low, where low holds what high had no room for.
typedef struct {
    val high, low;
} val_pair;

#define PAIR(high, float32_low, float64_low) ((val_pair){v_const(high), v_const(BY_WIDTH(float32_low, float64_low))})

// a + b without rounding, where a is the larger or 0.
VECTOR val_pair v_exact_sum(val a, val b) { return (val_pair){a + b, b - (a + b - a)}; }

VECTOR val_pair v_pair_times(val_pair a, val b) {
    return (val_pair){a.high * b, v_fma(a.low, b, v_fma(a.high, b, -(a.high * b)))};
}
VECTOR val_pair v_pair_product(val_pair a, val_pair b) {
    val_pair p = v_pair_times(a, b.high);
    return (val_pair){p.high, v_fma(a.high, b.low, p.low)};
}

// For a positive, finite x.
VECTOR val_pair v_fine_log(val x) {
    val n, f = v_log_reduce(x, &n);
    val_pair divisor = v_exact_sum(v_const(2), f);
    val inverse = 1 / divisor.high, s = f * inverse, z = s * s;
    val s_low = v_fma(-s, divisor.low, v_fma(-s, divisor.high, f)) * inverse;
    val_pair cube = v_pair_times((val_pair){z, v_fma(s, s, -z)}, s);
    val_pair cubic = v_pair_product(cube, PAIR(2.0 / 3, -0x1.555556p-26, 0x1.5555555555555p-55));
    val_pair series = v_exact_sum(s + s, cubic.high), total = v_exact_sum(n * (elem)LN2_HIGH, series.high);
    val low = v_fma(s_low, v_fma(z, v_const(2), v_const(2)), cubic.low + series.low + total.low);
    return v_exact_sum(total.high, v_fma(cube.high * z, POLYNOMIAL(fine_log, z), v_fma(n, v_const(LN2_LOW), low)));
}

VECTOR val v_fine_exp(val_pair x) {
    val limit = v_const(EXP_LIMIT), high = v_at_most(v_at_least(x.high, -limit), limit), second;
    val low = v_select(v_eq(high, x.high), x.low, v_const(0));
    val rounded = v_fma(high, v_const(LOG2_E), v_const(ROUNDER + EXPONENT_BIAS));
    val n = rounded - v_const(ROUNDER + EXPONENT_BIAS), first = v_split_power_of_two(rounded, &second);
    val_pair r = v_exact_sum(v_fma(n, v_const(-LN2_HIGH), high), v_fma(n, v_const(-LN2_LOW), low));
    val_pair start = v_exact_sum(v_const(1), r.high);
    val rest = v_fma(POLYNOMIAL(exp, r.high), r.high * r.high, v_fma(r.low, start.high, start.low));
    return (start.high + rest) * first * second;
}

VECTOR val v_exp2(val x) {
    return v_fine_exp(v_pair_times(PAIR(0.69314718055994530942, -0x1.05c61p-29, 0x1.abc9e3b39803fp-56), x));
}

VECTOR val v_scaled_log(val x, val_pair factor) {
    val_pair result = v_pair_product(v_fine_log(x), factor);
    return v_log_finish(x, result.high + result.low);
}
VECTOR val v_log2(val x) { return v_scaled_log(x, PAIR(LOG2_E, 0x1.4ae0cp-26, 0x1.777d0ffda0d24p-56)); }
VECTOR val v_log10(val x) {
    return v_scaled_log(x, PAIR(0.43429448190325182765, -0x1.5b235ep-27, 0x1.95355baaafad3p-57));
}

VECTOR val v_pow(val x, val y) {
    val size = v_abs(x), half = y * (elem)0.5, one = v_const(1);
    val_pair logarithm = v_fine_log(size);
    logarithm.high = v_log_finish(size, logarithm.high);
    val result = v_fine_exp(v_pair_times(logarithm, y));
    mask whole = v_eq(v_round(y), y), odd = whole & v_ne(v_round(half), half);
    result = v_select(v_eq(y, v_const(0)) | v_eq(x, one) | (v_eq(size, one) & whole), one, result);
    mask imaginary = v_lt(x, v_const(0)) & v_gt(x, v_const(-INFINITY)) & ~whole;
    return v_select(imaginary, v_const(NAN), (val)((mask)result | (v_sign_bit(x) & odd)));
}

// ---- Circular functions

// Splits x into quarter turns, which it returns in the low bits, and a rest, whose sine and cosine it stores.
VECTOR bits v_turn_reduce(val x, val *sine, val *cosine) {
    val rounded = v_fma(x, v_const(2 / HALF_TURN), v_const(ROUNDER)), n = rounded - (elem)ROUNDER;
    val r = v_fma(n, v_const(-HALF_TURN_LOW / 2), v_fma(n, v_const(-HALF_TURN / 2), x));
    r = v_fma(n, v_const(-BY_WIDTH(-0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110)), r);
    val z = r * r;
    *sine = v_fma(POLYNOMIAL(sin, z) * z, r, r);
    *cosine = v_fma(v_fma(POLYNOMIAL(cos, z), z, v_const(-0.5)), z, v_const(1));
    return (bits)rounded;
}

// Three terms of pi / 2 reduce x up to a limit; libm takes the rest.
VECTOR val v_turn_finish(val x, val result, elem (*exact)(elem)) {
    mask far = v_gt(v_abs(x), v_const(BY_WIDTH(0x1p15, 0x1p30)));
    return v_any(far) ? v_select(far, v_each(exact, x), result) : result;
}

// sin(x + quarter_turns * pi / 2).
VECTOR val v_shifted_sin(val x, int quarter_turns, elem (*exact)(elem)) {
    val sine, cosine;
    bits quadrant = v_turn_reduce(x, &sine, &cosine) + (unsigned_word)quarter_turns;
    val result = v_select((mask)((quadrant & 1) == 0), sine, cosine);
    return v_turn_finish(x, (val)((bits)result ^ ((quadrant & 2) << (ELEM_BITS - 2))), exact);
}

VECTOR val v_sin(val x) { return v_select(v_eq(x, v_const(0)), x, v_shifted_sin(x, 0, LIBM(sin))); }
VECTOR val v_cos(val x) { return v_shifted_sin(x, 1, LIBM(cos)); }

VECTOR val v_tan(val x) {
    val sine, cosine;
    mask even = (mask)((v_turn_reduce(x, &sine, &cosine) & 1) == 0);
    val result = v_select(even, sine, -cosine) / v_select(even, cosine, sine);
    return v_select(v_eq(x, v_const(0)), x, v_turn_finish(x, result, LIBM(tan)));
}

// half_turns * pi + angle, for 0, 1/2 or 1 of them.
VECTOR val v_turned(val half_turns, val angle) {
    return v_fma(half_turns, v_const(HALF_TURN), v_fma(half_turns, v_const(HALF_TURN_LOW), angle));
}

// The angle from the nearest axis is added to that axis's, or taken from it.
VECTOR val v_atan2(val y, val x) {
    val up = v_abs(y), across = v_abs(x);
    mask steep = v_gt(up, across), behind = v_lt(v_copysign(v_const(1), x), v_const(0));
    val slope = v_select(steep, across, up) / v_select(steep, up, across);
    slope = v_select(v_eq(up, across), v_one_if(v_ne(up, v_const(0))), slope);  // for 0 / 0 and inf / inf
    val z = slope * slope, angle = v_fma(POLYNOMIAL(atan, z) * z, slope, slope);
    return v_copysign(
        v_turned(v_select(steep, v_const(0.5), v_one_if(behind)), v_select(steep ^ behind, -angle, angle)), y);
}
VECTOR val v_atan(val x) { return v_atan2(x, v_const(1)); }

// asin(size) up to 1/2. Where it is `high`, above that, acos(size), by the formula for half an angle.
VECTOR val v_small_arc(val size, mask high) {
    val z = v_select(high, v_fma(size, v_const(-0.5), v_const(0.5)), size * size);
    val sine = v_select(high, 2 * v_sqrt(z), size);
    return v_fma(POLYNOMIAL(asin, z) * z, sine, sine);
}

VECTOR val v_asin(val x) {
    mask high = v_gt(v_abs(x), v_const(0.5));
    val arc = v_small_arc(v_abs(x), high);
    return v_copysign(v_select(high, v_turned(v_const(0.5), -arc), arc), x);
}

VECTOR val v_acos(val x) {
    mask high = v_gt(v_abs(x), v_const(0.5));
    val arc = v_copysign(v_small_arc(v_abs(x), high), x);
    return v_turned(v_select(high, v_one_if(v_lt(x, v_const(0))), v_const(0.5)), v_select(high, arc, -arc));
}

// Scaling by a power of two keeps the squares in range, and costs no digits.
VECTOR val v_hypot(val a, val b) {
    const elem far = BY_WIDTH(0x1p40, 0x1p400), step = BY_WIDTH(0x1p90, 0x1p700);
    val large = v_maximum(v_abs(a), v_abs(b)), small = v_minimum(v_abs(a), v_abs(b));
    mask huge = v_gt(large, v_const(far)), tiny = v_lt(large, v_const(1 / far));
    val scale = v_select(huge, v_const(1 / step), v_select(tiny, v_const(step), v_const(1)));
    large *= scale;
    small *= scale;
    val result = v_sqrt(v_fma(large, large, small * small)) / scale, infinity = v_const(INFINITY);
    return v_select(v_eq(v_abs(a), infinity) | v_eq(v_abs(b), infinity), infinity, result);
}

// ---- Hyperbolic functions

// Beyond 40, sinh and cosh are both exp(size) / 2, which is finite a little longer than exp is.
VECTOR val v_hyperbolic_finish(val size, val result) {
    mask large = v_gt(size, v_const(40));
    if (!v_any(large)) return result;
    val root = v_exp(size * (elem)0.5);
    return v_select(large, root * (elem)0.5 * root, result);
}

VECTOR val v_sinh(val x) {
    val e = v_expm1_moderate(v_abs(x));
    return v_copysign(v_hyperbolic_finish(v_abs(x), (e + e / (e + 1)) * (elem)0.5), x);
}

VECTOR val v_cosh(val x) {
    val e = v_exp_down(v_abs(x));
    return v_hyperbolic_finish(v_abs(x), v_fma(e, v_const(0.5), (elem)0.5 / e));
}

// log(1 + excess), or log(2 size) where the squares that `excess` was made from could overflow.
VECTOR val v_hyperbolic_area(val size, val excess) {
    mask large = v_gt(size, v_const(0x1p60));
    return v_log1p(v_select(large, size, excess)) + v_select(large, v_const(1 / LOG2_E), v_const(0));
}

VECTOR val v_asinh(val x) {
    val size = v_abs(x);
    return v_copysign(v_hyperbolic_area(size, v_fma(size, size / (1 + v_sqrt(v_fma(x, x, v_const(1)))), size)), x);
}

VECTOR val v_acosh(val x) {
    val t = x - 1;
    return v_select(v_lt(t, v_const(0)), v_const(NAN), v_hyperbolic_area(x, t + v_sqrt(v_fma(t, t, t + t))));
}

VECTOR val v_atanh(val x) {
    val size = v_abs(x), result = (elem)0.5 * v_log1p((size + size) / (1 - size));
    return v_select(v_gt(size, v_const(1)), v_const(NAN), v_copysign(result, x));
}

// ---- The error function

// erfc(x) exp(x^2), given 2 + x for x >= 0.
VECTOR val v_erfc_scaled(val two_plus_x) {
    val t = 2 / two_plus_x;
    return t * POLYNOMIAL(erfc, v_fma(t, v_const(2), v_const(-1)));
}

VECTOR val v_erfc(val x) {
    val size = v_at_most(v_abs(x), v_const(28)), square = size * size, lost = v_fma(size, size, -square);
    val scaled = v_erfc_scaled(2 + size), tail = v_fma(-lost, scaled, scaled) * v_exp(-square);
    return v_select(v_lt(x, v_const(0)), 2 - tail, tail);
}

VECTOR val v_erf(val x) {
    val size = v_abs(x), square = x * x, near_zero = v_fma(POLYNOMIAL(erf, square), x, x);
    val further = 1 - v_erfc_scaled(2 + size) * v_exp_down(-square);
    return v_select(v_lt(size, v_const(1)), near_zero, v_copysign(further, x));
}

// exp(-x^2 / 2). GELU's derivative needs it beside v_normal_cdf, and the compiler computes it once.
VECTOR val v_bell(val x) { return v_exp_down((elem)-0.5 * x * x); }

VECTOR val v_normal_cdf(val x) {
    val tail = (elem)0.5 * v_erfc_scaled(v_fma(v_abs(x), v_const(SQRT_HALF), v_const(2))) * v_bell(x);
    return v_select(v_lt(x, v_const(0)), tail, 1 - tail);
}

VECTOR val v_erfinv(val x) {
    val size = v_abs(x), w = -v_log((1 - size) * (1 + size)), ratio = POLYNOMIAL(erfinv, w - (elem)3.125);
    mask far = v_gt(w, v_const(6.25));
    if (v_any(far)) ratio = v_select(far, POLYNOMIAL(far_erfinv, v_sqrt(w) - (elem)4.25), ratio);
    return x * v_select(v_eq(size, v_const(1)), v_const(INFINITY), ratio);
}

// ---- The gamma function: asymptotic series from 8 up, recurrences below, and reflection for negative arguments

VECTOR val v_lgamma(val x) {
    mask reflected = v_lt(x, v_const(-0.5));
    val a = v_select(reflected, -x, x), n = v_round(a), t = a - n;
    mask low = v_lt(n, v_const(2)), large = v_ge(a, v_const(8));
    // The factors between gamma(2 + t) and gamma(n + t).
    val factors = v_select(v_lt(n, v_const(1)), v_abs(v_fma(t, t, t)), v_select(low, a, v_const(1)));
    UNROLL for (int k = 2; k < 8; k++) factors *= v_select(v_gt(n, v_const(k)), t + (elem)k, v_const(1));
    val logarithm = v_log(v_select(large, a, factors)), inverse = 1 / a;
    val tail = v_fma(POLYNOMIAL(stirling, inverse * inverse), inverse, v_const(0.41893853320467274178));
    val result = v_select(large, v_fma(a - (elem)0.5, logarithm - 1, tail),
                          v_fma(t, POLYNOMIAL(lgamma, t), v_select(low, -logarithm, logarithm)));
    if (!v_any(reflected)) return result;
    val mirror = -v_log(v_abs(a * v_sin(t * (elem)HALF_TURN)) * (elem)(1 / HALF_TURN)) - result;
    return v_select(reflected, v_select(v_gt(v_abs(t), v_const(0)), mirror, v_const(INFINITY)), result);
}

VECTOR val v_digamma(val x) {
    mask reflected = v_lt(x, v_const(0));
    val a = v_select(reflected, 1 - x, x), above = v_const(1), below = a;  // 1 / a + ... + 1 / (a + 7), as a fraction
    UNROLL for (int k = 1; k < 8; k++) above = v_fma(above, a + (elem)k, below), below *= a + (elem)k;
    mask small = v_lt(a, v_const(8));
    val shifted = v_select(small, a + 8, a), inverse = 1 / shifted;
    val tail = v_fma(POLYNOMIAL(digamma, inverse * inverse), inverse, v_const(-0.5));
    val result = v_fma(tail, inverse, v_log(shifted) - v_select(small, above / below, v_const(0)));
    if (!v_any(reflected)) return result;
    val t = x - v_round(x), mirror = result - (elem)HALF_TURN / v_tan(t * (elem)HALF_TURN);
    return v_select(reflected, v_select(v_eq(t, v_const(0)), v_const(NAN), mirror), result);
}

VECTOR val v_trigamma(val x) {
    mask reflected = v_lt(x, v_const(0));
    val a = v_select(reflected, 1 - x, x), above = v_const(0), below = v_const(1);
    UNROLL for (int k = 0; k < 8; k++) {
        val square = (a + (elem)k) * (a + (elem)k);
        above = v_fma(above, square, below), below *= square;
    }
    mask small = v_lt(a, v_const(8));
    val inverse = 1 / v_select(small, a + 8, a), z = inverse * inverse;
    val tail = v_fma(v_fma(POLYNOMIAL(trigamma, z), inverse, v_const(0.5)), z, inverse);
    val result = tail + v_select(small, above / below, v_const(0));
    if (!v_any(reflected)) return result;
    val root = (elem)HALF_TURN / v_sin((x - v_round(x)) * (elem)HALF_TURN);
    return v_select(reflected, v_fma(root, root, -result), result);
}

// The n-th derivative of digamma, for n >= 1.
static inline elem polygamma_of(elem x, elem n) {
    double factor = 1;
    for (int k = 2; k <= n && k <= 171; k++) factor *= k;  // which is infinite by then
    return (elem)((floor(n / 2) == n / 2 ? -factor : factor) * hurwitz_zeta(n + 1.0, x));
}
VECTOR val v_polygamma(val x, val n) {
    mask higher = v_gt(n, v_const(1));
    return v_any(higher) ? v_select(higher, v_each2(polygamma_of, x, n), v_trigamma(x)) : v_trigamma(x);
}

// ---- Division that rounds toward zero

// While the quotient is a small integer, one FMA gives the exact remainder. libm takes the rest.
VECTOR val v_fmod(val a, val b) {
    val divisor = v_abs(b), quotient = v_trunc(v_abs(a) / divisor), rest = v_fma(-quotient, divisor, v_abs(a));
    val result = v_copysign(v_select(v_lt(rest, v_const(0)), rest + divisor, rest), a);
    mask hard = ~(v_lt(quotient, v_const(ROUNDER)) & v_lt(divisor, v_const(INFINITY)));
    return v_any(hard) ? v_select(hard, v_each2(LIBM(fmod), a, b), result) : result;
}
VECTOR val v_trunc_divide(val a, val b) { return v_trunc(a / b); }

#endif

// ---- Division that rounds down

// Whether a remainder from v_fmod has the wrong sign for division that rounds down.
VECTOR mask v_overshot(val remainder, val b) {
    return v_ne(remainder, v_const(0)) & (v_lt(remainder, v_const(0)) ^ v_lt(b, v_const(0)));
}

VECTOR val v_remainder(val a, val b) {
    val r = v_fmod(a, b);
    return v_select(v_overshot(r, b), r + b, r);
}

// Goes through the exact remainder, since floor(a / b) is wrong where the quotient rounds up to an integer.
VECTOR val v_floor_divide(val a, val b) {
#if ELEM_IS_FLOAT
    val r = v_fmod(a, b), quotient = v_copysign(v_round((a - r) / b) - v_one_if(v_overshot(r, b)), a / b);
    return v_select(v_eq(b, v_const(0)), a / b, quotient);
#else
    val quotient = v_trunc_divide(a, b);
    return quotient - v_one_if(v_overshot(a - quotient * b, b));
#endif
}
