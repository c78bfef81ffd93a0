// The Airy function Ai, which solves y'' = x y. Far from 0 it is written in z = 2/3 |x|^(3/2).
#pragma once

#include <math.h>

// Follows the equation from 0 by Taylor series, in steps of at most a half. That is stable where Ai oscillates.
static inline double airy_near_zero(double x) {
    double value = 0.35502805388781723926, slope = -0.25881940379280679840;
    const int steps = (int)ceil(2 * fabs(x));
    for (int i = 0; i < steps; i++) {
        const double h = x / steps, at = i * h;
        double before = 0, term = value, next = slope * h, weighted = 0;
        value = 0;
        for (int n = 0; n < 30; n++) {
            const double after = h * h * (at * term + h * before) / ((n + 1) * (n + 2));
            value += term;
            weighted += n * term;
            before = term;
            term = next;
            next = after;
        }
        slope = weighted / h;
    }
    return value;
}

// A Bessel function K of order 1/3, as the integral of exp(-z cosh t) cosh(t / 3) by the trapezoidal rule.
static inline double airy_decaying(double x, double z) {
    const double step = fmin(0.2, 0.5 / sqrt(z));
    double sum = 0.5;
    for (int i = 1; i < 30; i++) sum += exp(-2 * z * pow(sinh(i * step / 2), 2)) * cosh(i * step / 3);
    return sqrt(x / 3) / M_PI * sum * step * exp(-z);
}

// The asymptotic series, whose terms take turns between the cosine and the sine.
static inline double airy_oscillating(double x, double z) {
    double sums[2] = {0, 0}, term = 1;
    for (int k = 0; k < 30; k++) {
        sums[k % 2] += k % 4 < 2 ? term : -term;
        term *= (6 * k + 1) * (6 * k + 5) / (72.0 * (k + 1) * z);
    }
    return (sums[0] * cos(z - M_PI / 4) + sums[1] * sin(z - M_PI / 4)) / sqrt(M_PI * sqrt(-x));
}

static inline double airy(double x) {
    const double z = 2 * fabs(x) * sqrt(fabs(x)) / 3;
    if (!isfinite(x)) return NAN;
    if (x > 1) return x > 110 ? 0 : airy_decaying(x, z);
    return x < -9 ? airy_oscillating(x, z) : airy_near_zero(x);
}
