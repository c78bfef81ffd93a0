// Hurwitz's zeta function, the sum of (q + k)^-s over k >= 0. The polygamma functions are multiples of it.
#pragma once

#include <math.h>

static inline double inverse_power(double base, double s) {
    if (s > 16 || s != (int)s) return pow(base, -s);
    double inverse = 1 / base, result = inverse;
    for (int k = 1; k < s; k++) result *= inverse;
    return result;
}

// For s > 1 and q > 0: the first terms one by one, and the rest by the Euler-Maclaurin formula.
static inline double positive_zeta(double s, double q) {
    // The Bernoulli numbers B(2 k), over (2 k)!.
    static const double weights[] = {8.333333333333333e-2,   -1.388888888888889e-3,   3.306878306878307e-5,
                                     -8.267195767195768e-7,  2.08767569878681e-8,     -5.284190138687493e-10,
                                     1.3382536530684679e-11, -3.3896802963225827e-13, 8.586062056277845e-15};
    double sum = 0, term = inverse_power(q, s);
    for (; q < 8 + s; term = inverse_power(++q, s)) {
        if (sum + term * (1 + q / (s - 1)) == sum || isinf(term)) return sum + term;
        sum += term;
    }
    if (isinf(q)) return 0;
    const double inverse = 1 / q;
    double derivative = s * inverse * term, tail = term / 2;
    for (int k = 0; k < 9; k++) {
        tail += weights[k] * derivative;
        derivative *= (s + 2 * k + 1) * inverse * (s + 2 * k + 2) * inverse;
    }
    return sum + tail + (term > 1e-300 ? term * q : pow(q, 1 - s)) / (s - 1);
}

static inline double hurwitz_zeta(double s, double q) {
    if (s == 1) return INFINITY;
    if (!(s > 1) || isnan(q)) return NAN;
    if (isinf(s) && q > 0) return pow(q, -s);
    if (q > 0) return positive_zeta(s, q);
    if (q == floor(q)) return INFINITY;
    if (s != floor(s) || isinf(s)) return NAN;
    // The terms with a negative base, however many, are the difference of two sums with a positive one.
    double negative = positive_zeta(s, ceil(q) - q) - positive_zeta(s, 1 - q);
    return positive_zeta(s, q - floor(q)) + (floor(s / 2) == s / 2 ? negative : -negative);
}
