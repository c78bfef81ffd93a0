// One number from a distribution with up to two parameters. The generator must be locked. Parameters that are out of
// range give NaN.
#pragma once

#include "random/generator.h"

typedef double rush_variate(rush_generator *g, double a, double b);

rush_variate rush_draw_gamma;       // concentration; the rate is 1
rush_variate rush_draw_poisson;     // rate
rush_variate rush_draw_binomial;    // count, probability
rush_variate rush_draw_geometric;   // probability; the trial of the first success
rush_variate rush_draw_cauchy;      // median, half width
rush_variate rush_draw_log_normal;  // mean and standard deviation of the logarithm

// How a gamma variate x moves with its concentration a if its quantile is held. `digamma` is of a.
double rush_gamma_quantile_slope(double x, double a, double digamma);
// The same for a Beta(a, b) variate, divided by 1 - x. `digammas` is that of a less that of a + b.
double rush_beta_quantile_slope(double x, double a, double b, double digammas);
