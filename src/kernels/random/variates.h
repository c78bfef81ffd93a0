// Samplers that take a varying number of draws, by the published methods that PyTorch uses too, so that the streams
// agree. Parameters that are out of range give NaN.
#pragma once

#include "kernels/kernels.h"
#include "kernels/random/twister.h"

// Beside each, its parameters.
typedef enum {
    RUSH_GAMMA_LAW,       // concentration; the rate is 1
    RUSH_POISSON_LAW,     // rate
    RUSH_BINOMIAL_LAW,    // count, probability
    RUSH_GEOMETRIC_LAW,   // probability; the trial of the first success
    RUSH_CAUCHY_LAW,      // median, half width
    RUSH_LOG_NORMAL_LAW,  // mean and standard deviation of the logarithm
} rush_law;

typedef struct {
    rush_twister *twister;
    rush_law law;
    double *x;  // the first parameters, which the draws replace
    const double *second;
    double least;
} rush_variates_args;

#ifdef ELEM_BITS
static double draw_geometric(rush_twister *t, double p) { return fmax(ceil(log(rush_draw_double(t)) / log1p(-p)), 1); }
static double draw_cauchy(rush_twister *t, double median, double width) {
    return median + width * tan(M_PI * (rush_draw_double(t) - 0.5));
}
static double draw_log_normal(rush_twister *t, double mean, double std) {
    return exp(rush_draw_normal(t) * std + mean);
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

static double draw_poisson(rush_twister *t, double rate) {
    if (!(rate > 0) || rate > 0x1p100) return rate < 0 ? NAN : rate;  // the spread of a huge one is below rounding
    if (rate < 10) {
        double count = 0;
        for (double product = rush_draw_double(t), least = exp(-rate); product > least; product *= rush_draw_double(t))
            count++;
        return count;
    }
    const double b = 0.931 + 2.53 * sqrt(rate), a = -0.059 + 0.02483 * b, hat = 1.1239 + 1.1328 / (b - 3.4),
                 squeeze = 0.9277 - 3.6224 / (b - 2);
    for (;;) {
        double u = rush_draw_double(t) - 0.5, v = rush_draw_double(t), edge = 0.5 - fabs(u),
               k = floor((2 * a / edge + b) * u + rate + 0.43);
        if (edge >= 0.07 && v <= squeeze) return k;
        if (k >= 0 && (edge >= 0.013 || v <= edge) && log(v * hat / (a / (edge * edge) + b)) <= log_poisson(k, rate))
            return k;
    }
}

static double draw_binomial(rush_twister *t, double n, double p) {
    if (n <= 0 || p <= 0) return 0;
    if (isnan(n * p)) return NAN;
    if (p >= 1 || n * p > 0x1p100) return n * fmin(p, 1);
    if (p > 0.5) return n - draw_binomial(t, n, 1 - p);
    if (n * p < 10) {  // add up the waits between successes
        double count = 0;
        for (double trials = 0; (trials += draw_geometric(t, p)) <= n;) count++;
        return count;
    }
    const double std = sqrt(n * p * (1 - p)), b = 1.15 + 2.53 * std, a = -0.0873 + 0.0248 * b + 0.01 * p,
                 hat = (2.83 + 5.1 / b) * std, squeeze = 0.92 - 4.2 / b, mode = floor((n + 1) * p);
    // Two Poisson counts, given their sum, are binomial.
    const double peak = log_poisson(mode, n * p) + log_poisson(n - mode, n * (1 - p));
    for (;;) {
        double u = rush_draw_double(t) - 0.5, v = rush_draw_double(t), edge = 0.5 - fabs(u),
               k = floor((2 * a / edge + b) * u + n * p + 0.5);
        if (k < 0 || k > n) continue;
        if (edge >= 0.07 && v <= squeeze) return k;
        if (log(v * hat / (a / (edge * edge) + b)) <= log_poisson(k, n * p) + log_poisson(n - k, n * (1 - p)) - peak)
            return k;
    }
}

// ---- Gamma, by Marsaglia and Tsang (2000)

static double draw_gamma(rush_twister *t, double a) {
    if (!(a > 0) || isinf(a)) return a < 0 ? NAN : a;
    if (a < 1) {
        double shrink = pow(1 - rush_draw_double(t), 1 / a);
        return shrink * draw_gamma(t, a + 1);
    }
    const double d = a - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (;;) {
        double z = rush_draw_normal(t), root = 1 + c * z, v = root * root * root;
        if (root <= 0) continue;
        double u = 1 - rush_draw_double(t);
        if (u < 1 - 0.0331 * (z * z) * (z * z) || log(u) < 0.5 * z * z + d * (1 - v + log(v))) return d * v;
    }
}

// ---- Any of them

static double draw_variate(rush_twister *t, rush_law law, double a, double b) {
    switch (law) {
        case RUSH_GAMMA_LAW: return draw_gamma(t, a);
        case RUSH_POISSON_LAW: return draw_poisson(t, a);
        case RUSH_BINOMIAL_LAW: return draw_binomial(t, a, b);
        case RUSH_GEOMETRIC_LAW: return draw_geometric(t, a);
        case RUSH_CAUCHY_LAW: return draw_cauchy(t, a, b);
        case RUSH_LOG_NORMAL_LAW: return draw_log_normal(t, a, b);
    }
    return NAN;
}

static void draw_variates(const rush_variates_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t i = begin; i < end; i++) {
        const double draw = draw_variate(a->twister, a->law, a->x[i], a->second[i]);
        a->x[i] = draw < a->least ? a->least : draw;
    }
}
RUSH_KERNEL(draw_variates, UNTYPED);
#endif
