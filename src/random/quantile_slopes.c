#include "random/quantile_slopes.h"

#include <math.h>

// ---- The derivative of a gamma variate

// The slope is -(dP/da) / density, for the cumulative P (Figurnov, Mohamed and Mnih, 2018). P's series and the
// continued fraction of 1 - P each have the density as a factor, so each is summed here along with its derivative.
enum { MOST_TERMS = 1000, NEARLY_NORMAL = 2000 };
static const double PRECISION = 1e-10;

static double slope_by_series(double x, double a, double log_ratio) {
    double term = x / a, harmonic = 1 / a, slope = 0;
    for (int k = 1; k < MOST_TERMS; k++) {
        double part = term * (harmonic - log_ratio);
        slope += part;
        if (term * (harmonic + fabs(log_ratio)) <= PRECISION * fabs(slope)) break;
        double inverse = 1 / (a + k);
        term *= x * inverse;
        harmonic += inverse;
    }
    return slope;
}

// Each convergent is `above / below`, by Wallis's recurrence. A value is followed by its derivative.
static double slope_by_fraction(double x, double a, double log_ratio) {
    double above[2] = {1, 0}, below[2] = {x - a + 1, -1}, old_above[2] = {0, 0}, old_below[2] = {1, 0}, slope = 0;
    for (int k = 1; k < MOST_TERMS; k++) {
        double scale = 1 / below[0], last = slope, b = x - a + 2 * k + 1, c = k * (a - k);
        slope = x * scale * (above[0] * (log_ratio - below[1] * scale) + above[1]);
        if (k > 2 && fabs(slope - last) <= PRECISION * slope) break;
        for (int side = 0; side < 2; side++) {
            double *now = side ? below : above, *old = side ? old_below : old_above;
            double next = b * now[0] + c * old[0], derivative = b * now[1] - now[0] + c * old[1] + k * old[0];
            old[0] = now[0] * scale;
            old[1] = now[1] * scale;
            now[0] = next * scale;
            now[1] = derivative * scale;
        }
    }
    return slope;
}

double rush_gamma_quantile_slope(double x, double a, double digamma) {
    if (!(x > 0 && a > 0 && isfinite(x + a))) return x == 0 ? 0 : NAN;
    if (a > NEARLY_NORMAL) {  // its cube root is, by Wilson and Hilferty
        double w = cbrt(x / a);
        return w * w * (w + 1.5 * (1 - w + 1 / (9 * a)));
    }
    return (x < a + 1 + 2 * sqrt(a) ? slope_by_series : slope_by_fraction)(x, a, log(x) - digamma);
}

// ---- The derivative of a beta variate, by the same method

typedef struct {
    double value, slope;
} dual;

// I_y(p, q) is y^p (1 - y)^q / (p B(p, q)) times this continued fraction. The slope is by p, or else by q.
static dual beta_fraction(double y, double p, double q, bool by_p) {
    enum { MOST_BETA_TERMS = 100000 };  // it needs about the square root of the larger parameter
    dual above[2] = {{0, 0}, {1, 0}}, below[2] = {{1, 0}, {1, 0}}, last = {0, 0};  // the older convergent comes first
    for (int k = 1; k < MOST_BETA_TERMS; k++) {
        const double m = k / 2, first = 1 / (p + k - 1), second = 1 / (p + k), common = y * first * second;
        const double term = k % 2 ? -(p + m) * (p + q + m) * common : m * (q - m) * common;
        const double term_slope = by_p ? (k % 2 ? -(2 * p + q + 2 * m) * common : 0) - term * (first + second)
                                       : (k % 2 ? -(p + m) : m) * common;
        const double scale = 1 / (below[1].value + term * below[0].value);
        for (int side = 0; side < 2; side++) {
            dual *pair = side ? below : above;
            const dual next = {pair[1].value + term * pair[0].value,
                               pair[1].slope + term * pair[0].slope + term_slope * pair[0].value};
            pair[0] = (dual){pair[1].value * scale, pair[1].slope * scale};
            pair[1] = (dual){next.value * scale, next.slope * scale};
        }
        if (k % 2) continue;
        const dual now = {above[1].value, above[1].slope - above[1].value * below[1].slope};
        const double change = fabs(now.value - last.value) / p + fabs(now.slope - last.slope);
        last = now;
        if (change <= PRECISION * (now.value / p + fabs(now.slope))) break;
    }
    return last;
}

double rush_beta_quantile_slope(double x, double a, double b, double digammas) {
    if (!(x > 0 && a > 0 && b > 0 && isfinite(a + b))) return x == 0 || b == 0 ? 0 : NAN;
    const double log_ratio = log(x) - digammas;
    if (x < (a + 1) / (a + b + 2)) {
        const dual f = beta_fraction(x, a, b, true);
        return -x / a * (f.value * (log_ratio - 1 / a) + f.slope);
    }
    const dual f = beta_fraction(1 - x, b, a, false);
    return x / b * (f.value * log_ratio + f.slope);
}
