// Special functions of one double at a time. They are too rare to be worth a build for each ISA.
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>

#include "kernels/pointwise/bessel_polynomials.h"
#include "kernels/pointwise/zeta.h"

// Horner's rule in x^2, on the even and the odd terms side by side, which halves its latency.
static inline double evaluate(const double *coefficients, int count, double x) {
    double odd = 0, even = count % 2 ? coefficients[0] : 0;
    for (int i = count % 2; i < count; i += 2) {
        odd = odd * (x * x) + coefficients[i];
        even = even * (x * x) + coefficients[i + 1];
    }
    return odd * x + even;
}
#define FIT(name, x) evaluate(name##_polynomial, sizeof name##_polynomial / sizeof(double), x)

// ---- Modified Bessel functions of order 0 or 1. Scaled, I is multiplied by exp(-|x|) and K by exp(x).

static inline double bessel_i(int order, double x, bool scaled) {
    double size = fabs(x), u = 16 / size - 1;
    if (size <= 8) return (order ? x * FIT(near_i1, x * x) : FIT(near_i0, x * x)) * (scaled ? exp(-size) : 1);
    double result = (order ? copysign(FIT(far_i1, u), x) : FIT(far_i0, u)) / sqrt(size);
    return scaled ? result : result * exp(size);
}

static inline double bessel_k(int order, double x, bool scaled) {
    if (x == 0) return INFINITY;
    if (x > 2) return (order ? FIT(far_k1, 4 / x - 1) : FIT(far_k0, 4 / x - 1)) / sqrt(x) * (scaled ? 1 : exp(-x));
    double singular = log(x / 2) * bessel_i(order, x, false);
    return (order ? FIT(near_k1, x * x) / x + singular : FIT(near_k0, x * x) - singular) * (scaled ? exp(x) : 1);
}

// ---- The tails of the normal distribution

// exp(x^2) erfc(x): as written while both factors are in range, and then by the asymptotic series.
static inline double scaled_erfc(double x) {
    if (x < -27) return INFINITY;
    if (x < 25) return exp(x * x) * erfc(x) * (1 + fma(x, x, -(x * x)));
    double sum = 1, z = -0.5 / x / x;
    for (int k = 13; k > 0; k -= 2) sum = 1 + k * z * sum;
    return sum * (M_2_SQRTPI / 2) / x;
}

static inline double log_normal_cdf(double x) {
    double t = x * M_SQRT1_2;
    if (x > 0) return log1p(-erfc(t) / 2);
    return x > -30 ? log(erfc(-t) / 2) : log(scaled_erfc(-t) / 2) - t * t;
}

// Hastings' approximation, which is within 0.00045, and then the inverse's Taylor series about that point.
static inline double normal_quantile(double p) {
    if (!(p > 0 && p < 1)) return p == 0 ? -INFINITY : p == 1 ? INFINITY : NAN;
    double tail = p < 0.5 ? p : 1 - p, t = sqrt(-2 * log(tail));
    double x =
        tail > 0.49
            ? 0
            : (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) - t;
    double gap = tail > 0.25 ? tail - 0.5 - erf(x * M_SQRT1_2) / 2 : tail - erfc(-x * M_SQRT1_2) / 2;
    double z = x * x, root = exp(z / 4), u = gap * root * root * 2.50662827463100050242;
    const double terms[] = {(127 + z * (1740 + z * (2556 + z * 720))) / 5040,
                            x * (127 + z * (326 + z * 120)) / 720,
                            (7 + z * (46 + z * 24)) / 120,
                            x * (7 + z * 6) / 24,
                            (1 + z * 2) / 6,
                            x / 2,
                            1};
    return copysign(x + u * evaluate(terms, 7, u), p - 0.5);
}

// ---- The regularised incomplete gamma functions

// Temme's uniform expansion, for an `a` so large that the series would take thousands of terms.
static inline double huge_incomplete_gamma(double a, double x, bool upper) {
    double excess = (x - a) / a, eta = copysign(sqrt(2 * (excess - log1p(excess))), excess), sign = upper ? 1 : -1;
    if (fabs(eta) > 0.2) return upper == (x < a);
    double series =
        -1.0 / 3 + eta * (1.0 / 12 + eta * (-2.0 / 135 + eta * (1.0 / 864 + eta / 2835))) - (1.0 / 540 + eta / 288) / a;
    return erfc(sign * eta * sqrt(a / 2)) / 2 + sign * exp(-a * eta * eta / 2) / sqrt(2 * M_PI * a) * series;
}

// x^a e^-x / gamma(a). lgamma would write to a global, and only some systems have lgamma_r. Stirling's series lets the
// large terms cancel before they are rounded.
static inline double gamma_factor(double a, double x) {
    if (a < 30) return a / tgamma(a + 1) * exp(a * log(x) - x);
    const double r = 1 / (a * a), series = (1.0 / 12 - r * (1.0 / 360 - r * (1.0 / 1260 - r / 1680))) / a;
    const double log_ratio = x < a / 2 ? log(x) - log(a) : log1p((x - a) / a);
    return sqrt(a / (2 * M_PI)) * exp(a * log_ratio - (x - a) - series);
}

// The lower one has a power series, and the upper one a continued fraction. Each is used where it is the smaller.
static inline double incomplete_gamma(double a, double x, bool upper) {
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a)))) return NAN;
    if (a == 0 || isinf(x)) return !upper;
    if (x == 0 || isinf(a)) return upper;
    if (a > 1e5) return huge_incomplete_gamma(a, x, upper);
    double factor = gamma_factor(a, x);
    if (x < a + 1 + 8 / (1 + a) * !upper) {
        double term = 1 / a, sum = term;
        for (double k = a + 1; term > sum * (DBL_EPSILON / 2); k++) sum += term *= x / k;
        return upper ? 1 - factor * sum : factor * sum;
    }
    // Steed's method: `step` is the difference between successive convergents.
    double b = x + 1 - a, d = 1 / b, step = d, sum = d;
    for (double k = 1; fabs(step) > sum * (DBL_EPSILON / 2); k++) {
        b += 2;
        d = 1 / (b + k * (a - k) * d);
        sum += step *= b * d - 1;
    }
    return upper ? factor * sum : 1 - factor * sum;
}

// ---- Orthogonal polynomials

// Each family starts from P(0) = 1 and P(1) = first.
typedef enum { CHEBYSHEV, HERMITE, HERMITE_E, LAGUERRE, LEGENDRE } recurrence;

static inline double recur(recurrence kind, double x, double first, double degree) {
    double before = 1, last = first;
    for (double k = 1; k < degree && !isnan(last); k++) {
        double next = kind == CHEBYSHEV   ? 2 * x * last - before
                      : kind == HERMITE   ? 2 * x * last - 2 * k * before
                      : kind == HERMITE_E ? x * last - k * before
                      : kind == LAGUERRE  ? ((2 * k + 1 - x) * last - k * before) / (k + 1)
                                          : ((2 * k + 1) * x * last - k * before) / (k + 1);
        before = last;
        last = next;
    }
    return degree < 0 ? 0 : degree == 0 ? 1 : last;
}
