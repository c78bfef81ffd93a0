// The derivatives of samples that no formula of their parameters gives.
#pragma once

#include "base/base.h"

// How a gamma variate x moves with its concentration a if its quantile is held. `digamma` is of a.
double rush_gamma_quantile_slope(double x, double a, double digamma);
// The same for a Beta(a, b) variate, divided by 1 - x. `digammas` is that of a less that of a + b.
double rush_beta_quantile_slope(double x, double a, double b, double digammas);
