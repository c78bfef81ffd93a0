// Elementary functions on `val`: reduce the argument, evaluate a polynomial, undo the reduction.
// docs/kernels.md states each one's worst error, and tests/c/test_math.c measures it.
#pragma once

#include "kernels/vector.h"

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

#include "kernels/polynomials.h"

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

VECTOR val v_exp(val x) {
    val rounded, limit = v_const(BY_WIDTH(110, 760));
    val p = v_exp_reduce(v_at_most(v_at_least(x, -limit), limit), &rounded);
    // 2^n comes in two factors, so that overflow and subnormal results round as they should.
    bits twice_biased = (bits)rounded + EXPONENT_BIAS - (bits)v_const(ROUNDER), half = twice_biased >> 1;
    val first = (val)(half << FRACTION_BITS), second = (val)((twice_biased - half) << FRACTION_BITS);
    return v_fma(p, first, first) * second;
}

// exp for x <= 0 or a little above, flushing to zero near the subnormal range: all that a softmax needs.
VECTOR val v_exp_down(val x) {
    val rounded, p = v_exp_reduce(v_at_least(x, v_const(-EXPONENT_BIAS / LOG2_E)), &rounded);
    val scale = v_power_of_two(rounded);
    return v_fma(p, scale, scale);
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
VECTOR val v_tanh_slope(val d, val y) { return d * v_fma(-y, y, v_const(1)); }
VECTOR val v_tanh_bend(val a, val b, val c) { return -2 * a * b * c; }

// Far below zero, exp overflows and 1/inf is the 0 we want: no branch needed.
VECTOR val v_sigmoid(val x) { return 1 / (1 + v_exp(-x)); }

// ---- log

// log(x) + correction, for a correction below an ulp of 1.
VECTOR val v_log_plus(val x, val correction) {
    mask subnormal = v_lt(x, v_const(BY_WIDTH(0x1p-126, 0x1p-1022)));
    val normal = v_select(subnormal, x * (elem)0x1p54, x);
    // Write it as 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2.
    bits biased = ((bits)normal + ((bits)v_const(1) - (bits)v_const(SQRT_HALF))) >> FRACTION_BITS;
    val f = (val)((bits)normal - (biased << FRACTION_BITS) + (bits)v_const(1)) - 1;
    val n = (val)(biased + (bits)v_const(ROUNDER)) -
            v_select(subnormal, v_const(ROUNDER + EXPONENT_BIAS + 54), v_const(ROUNDER + EXPONENT_BIAS));

    val s = f / (2 + f), z = s * s, half_square = (elem)0.5 * f * f;
    val small = v_fma(s, v_fma(POLYNOMIAL(log, z), z, half_square), v_fma(n, v_const(LN2_LOW), correction));
    val result = v_fma(n, v_const(LN2_HIGH), f + (small - half_square));

    mask special = ~(v_gt(x, v_const(0)) & v_lt(x, v_const(INFINITY)));
    if (!v_any(special)) return result;
    return v_select(special, v_select(v_eq(x, v_const(0)), v_const(-INFINITY), v_sqrt(x)), result);
}

VECTOR val v_log(val x) { return v_log_plus(x, v_const(0)); }

VECTOR val v_log1p(val x) {
    val sum = 1 + x, lost = x - (sum - 1);
    return v_select(v_eq(sum, v_const(1)), x, v_log_plus(sum, lost / sum));
}

// ---- sin and cos

// sin(x + quarter_turns * pi / 2). Three terms of pi / 2 reduce x up to a limit; libm takes the rest.
VECTOR val v_shifted_sin(val x, int quarter_turns, elem (*exact)(elem)) {
    val rounded = v_fma(x, v_const(0.63661977236758134308), v_const(ROUNDER)), n = rounded - (elem)ROUNDER;
    val r = v_fma(n, v_const(-BY_WIDTH(0x1.921fb6p0, 0x1.921fb54442d18p0)), x);
    r = v_fma(n, v_const(-BY_WIDTH(-0x1.777a5cp-25, 0x1.1a62633145c07p-54)), r);
    r = v_fma(n, v_const(-BY_WIDTH(-0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110)), r);

    val z = r * r, sine = v_fma(POLYNOMIAL(sin, z) * z, r, r);
    val cosine = v_fma(v_fma(POLYNOMIAL(cos, z), z, v_const(-0.5)), z, v_const(1));
    bits quadrant = (bits)rounded + (unsigned_word)quarter_turns;
    val result = v_select((mask)((quadrant & 1) == 0), sine, cosine);
    result = (val)((bits)result ^ ((quadrant & 2) << (ELEM_BITS - 2)));

    mask far = v_gt(v_abs(x), v_const(BY_WIDTH(0x1p15, 0x1p30)));
    return v_any(far) ? v_select(far, v_each(exact, x), result) : result;
}

VECTOR val v_sin(val x) { return v_select(v_eq(x, v_const(0)), x, v_shifted_sin(x, 0, LIBM(sin))); }
VECTOR val v_cos(val x) { return v_shifted_sin(x, 1, LIBM(cos)); }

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

// ---- Lane by lane, through libm

#define FROM_LIBM(name) \
    VECTOR val v_##name(val x) { return v_each(LIBM(name), x); }
FROM_LIBM(exp2)
FROM_LIBM(log2)
FROM_LIBM(log10)
FROM_LIBM(tan)
FROM_LIBM(asin)
FROM_LIBM(acos)
FROM_LIBM(atan)
FROM_LIBM(sinh)
FROM_LIBM(cosh)
FROM_LIBM(asinh)
FROM_LIBM(acosh)
FROM_LIBM(atanh)

VECTOR val v_atan2(val a, val b) { return v_each2(LIBM(atan2), a, b); }
VECTOR val v_hypot(val a, val b) { return v_each2(LIBM(hypot), a, b); }
VECTOR val v_fmod(val a, val b) { return v_each2(LIBM(fmod), a, b); }
VECTOR val v_pow(val a, val b) { return v_each2(LIBM(pow), a, b); }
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
    val r = v_fmod(a, b), step_down = v_one_if(v_overshot(r, b));
#if ELEM_IS_FLOAT
    val quotient = v_copysign(v_round((a - r) / b) - step_down, a / b);
    return v_select(v_eq(b, v_const(0)), a / b, quotient);
#else
    return v_trunc_divide(a, b) - step_down;
#endif
}
