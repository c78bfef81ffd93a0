// Samplers that take a varying number of draws, by the published methods that PyTorch uses too, so that the streams
// agree.
#include "random/variates.h"

#include <math.h>

static double uniform(rush_generator *g) {
    double u;
    rush_draw_doubles(g, &u, 1);
    return u;
}

double rush_draw_geometric(rush_generator *g, double p, double unused) {
    return fmax(ceil(log(uniform(g)) / log1p(-p)), 1);
}
double rush_draw_cauchy(rush_generator *g, double median, double width) {
    return median + width * tan(M_PI * (uniform(g) - 0.5));
}
double rush_draw_log_normal(rush_generator *g, double mean, double std) {
    return exp(rush_draw_normal(g) * std + mean);
}

// ---- Counts, by Hormann's transformed rejection (1993) once the mean reaches 10

// log(k!) less Stirling's formula at k + 1. Unlike lgamma, this is safe on any thread.
static double stirling_error(double k) {
    double n = k + 1, square = n * n;
    if (k < 10) return log(tgamma(n)) - ((k + 0.5) * log(n) - n + 0.5 * log(2 * M_PI));
    return (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / square) / square) / n;
}

// The log of a Poisson probability, arranged so that nothing large cancels.
static double log_poisson(double k, double rate) {
    double n = k + 1;
    return k * log1p((rate - n) / n) + (n - rate) - 0.5 * log(2 * M_PI * n) - stirling_error(k);
}

double rush_draw_poisson(rush_generator *g, double rate, double unused) {
    if (!(rate > 0) || rate > 0x1p100) return rate < 0 ? NAN : rate;  // the spread of a huge one is below rounding
    if (rate < 10) {
        double count = 0;
        for (double product = uniform(g), least = exp(-rate); product > least; product *= uniform(g)) count++;
        return count;
    }
    const double b = 0.931 + 2.53 * sqrt(rate), a = -0.059 + 0.02483 * b, hat = 1.1239 + 1.1328 / (b - 3.4),
                 squeeze = 0.9277 - 3.6224 / (b - 2);
    for (;;) {
        double u = uniform(g) - 0.5, v = uniform(g), edge = 0.5 - fabs(u),
               k = floor((2 * a / edge + b) * u + rate + 0.43);
        if (edge >= 0.07 && v <= squeeze) return k;
        if (k >= 0 && (edge >= 0.013 || v <= edge) && log(v * hat / (a / (edge * edge) + b)) <= log_poisson(k, rate))
            return k;
    }
}

double rush_draw_binomial(rush_generator *g, double n, double p) {
    if (n <= 0 || p <= 0) return 0;
    if (isnan(n * p)) return NAN;
    if (p >= 1 || n * p > 0x1p100) return n * fmin(p, 1);
    if (p > 0.5) return n - rush_draw_binomial(g, n, 1 - p);
    if (n * p < 10) {  // add up the waits between successes
        double count = 0;
        for (double trials = 0; (trials += rush_draw_geometric(g, p, 0)) <= n;) count++;
        return count;
    }
    const double std = sqrt(n * p * (1 - p)), b = 1.15 + 2.53 * std, a = -0.0873 + 0.0248 * b + 0.01 * p,
                 hat = (2.83 + 5.1 / b) * std, squeeze = 0.92 - 4.2 / b, mode = floor((n + 1) * p);
    // Two Poisson counts, given their sum, are binomial.
    const double peak = log_poisson(mode, n * p) + log_poisson(n - mode, n * (1 - p));
    for (;;) {
        double u = uniform(g) - 0.5, v = uniform(g), edge = 0.5 - fabs(u),
               k = floor((2 * a / edge + b) * u + n * p + 0.5);
        if (k < 0 || k > n) continue;
        if (edge >= 0.07 && v <= squeeze) return k;
        if (log(v * hat / (a / (edge * edge) + b)) <= log_poisson(k, n * p) + log_poisson(n - k, n * (1 - p)) - peak)
            return k;
    }
}

// ---- Gamma, by Marsaglia and Tsang (2000)

double rush_draw_gamma(rush_generator *g, double a, double unused) {
    if (!(a > 0) || isinf(a)) return a < 0 ? NAN : a;
    if (a < 1) {
        double shrink = pow(1 - uniform(g), 1 / a);
        return shrink * rush_draw_gamma(g, a + 1, 0);
    }
    const double d = a - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (;;) {
        double z = rush_draw_normal(g), root = 1 + c * z, v = root * root * root;
        if (root <= 0) continue;
        double u = 1 - uniform(g);
        if (u < 1 - 0.0331 * (z * z) * (z * z) || log(u) < 0.5 * z * z + d * (1 - v + log(v))) return d * v;
    }
}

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
