// Random ops that draw element by element, each with its own parameters.
#include <float.h>

#include "autograd/autograd.h"
#include "base/pool.h"
#include "kernels/random/continuous.h"
#include "kernels/random/variates.h"
#include "ops/random/primitives.h"
#include "random/generator.h"
#include "random/quantile_slopes.h"

enum { MODEL, A, B, VALID };

static bool sample_elementwise_shape(const rush_call *c) {
    return rush_give(c, rush_new_in_format(c->in[MODEL], RUSH_AUTO, RUSH_PRESERVE_FORMAT));
}

static bool sample_elementwise_check(const rush_call *c) {
    int64_t outlier;
    return !c->in[VALID] ||
           RUSH_REQUIRE(rush_all_within(c->in[VALID], (rush_bounds){.lowest = 1, .count = 1}, &outlier),
                        "invalid rate: it must be non-negative");
}

// t as doubles, laid out like the result.
static rush_tensor *spread(const rush_call *c, rush_tensor *t) {
    return rush_copy_data(rush_allocate(rush_new_in_format(c->out[0], RUSH_FLOAT64, RUSH_PRESERVE_FORMAT)), t);
}

static double least_normal(rush_dtype dtype) {
    return dtype == RUSH_FLOAT64 ? DBL_MIN : dtype == RUSH_FLOAT16 ? 0x1p-14 : FLT_MIN;
}

static void sample_elementwise_run(const rush_call *c) {
    const sample_elementwise_attrs *a = c->attrs;
    rush_tensor *first = spread(c, c->in[A]), *second = c->in[B] ? spread(c, c->in[B]) : first;
    if (rush_pending()) return;
    rush_variates_args args = {.law = (rush_law)a->law,
                               .x = rush_write(first),
                               .second = rush_read(second),
                               .least = a->law == RUSH_GAMMA_LAW ? least_normal(c->out[0]->dtype) : -INFINITY};
    rush_launch_draws(a->generator, &rush_kernel_draw_variates, RUSH_FLOAT64, &args, first->numel);
    rush_copy_data(c->out[0], first);
}

// Only gamma has a derivative. The others are given parameters without history.
static rush_tensor *slope_of(rush_tensor *sample, rush_tensor *concentration) {
    rush_tensor *digamma = rush_digamma(rush_cast(rush_detach(concentration), RUSH_FLOAT64));
    return rush_implicit_sample_grad(sample, rush_expand_as(concentration, sample), rush_expand_as(digamma, sample),
                                     NULL);
}
static rush_tensor *sample_elementwise_vjp(const rush_pullback *p, int input) {
    return rush_mul(p->grad, slope_of(p->out[0], p->in[A]));
}
static rush_tensor *sample_elementwise_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return tangents[A] ? rush_mul(tangents[A], slope_of(c->out[0], c->in[A])) : rush_zeros_like(c->out[0]);
}
RUSH_OP(sample_elementwise,
        "sample_elementwise(Tensor model, Tensor a, Tensor? b, Tensor? valid, int law, Generator? generator) [private]",
        .shape = sample_elementwise_shape, .models = RUSH_IN(MODEL), .check = sample_elementwise_check,
        .run = sample_elementwise_run, .cut = rush_cut_pointwise, .launches = true, .random = true,
        .batch = rush_batch_random, .vjp = sample_elementwise_vjp, .jvp = sample_elementwise_jvp,
        .saves = {[A] = RUSH_IN(A) | RUSH_OUT(0)}, .fixed = RUSH_INS_FROM(0) & ~RUSH_IN(A));

// ---- The derivative of a gamma variate or, with the `rest` of the concentrations, of a beta variate

typedef struct {
    double *x;
    const double *a, *digamma, *rest;
} slope_job;

static void slopes(const void *context, int64_t begin, int64_t end, void *scratch) {
    const slope_job *j = context;
    for (int64_t i = begin; i < end; i++)
        j->x[i] = j->rest ? rush_beta_quantile_slope(j->x[i], j->a[i], j->rest[i], j->digamma[i])
                          : rush_gamma_quantile_slope(j->x[i], j->a[i], j->digamma[i]);
}

static void implicit_sample_grad_run(const rush_call *c) {
    rush_tensor *x = spread(c, c->in[0]), *a = spread(c, c->in[1]), *digamma = spread(c, c->in[2]);
    rush_tensor *rest = c->in[3] ? spread(c, c->in[3]) : NULL;
    if (rush_pending()) return;
    slope_job job = {
        .x = rush_write(x), .a = rush_read(a), .digamma = rush_read(digamma), .rest = rest ? rush_read(rest) : NULL};
    rush_parallel(x->numel, 1000, 0, slopes, &job);
    rush_copy_data(c->out[0], x);
}

static rush_tensor *implicit_sample_grad_vjp(const rush_pullback *p, int input) {
    return rush_fail(RUSH_NOT_IMPLEMENTED, "a gamma or beta variate has a first derivative only");
}
static rush_tensor *implicit_sample_grad_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return implicit_sample_grad_vjp(NULL, 0);
}
RUSH_OP(implicit_sample_grad,
        "implicit_sample_grad(Tensor sample, Tensor concentration, Tensor digamma, Tensor? rest) [private]",
        .shape = sample_elementwise_shape, .run = implicit_sample_grad_run, .batch = rush_batch_shifting,
        .vjp = implicit_sample_grad_vjp, .jvp = implicit_sample_grad_jvp,
        .fixed = RUSH_IN(0) | RUSH_IN(2) | RUSH_IN(3));

// ---- Zeros, whose derivative is how each share of a Dirichlet variate, over the others' sum, moves with its own
//      concentration. The share's marginal law is a beta (Jankowiak and Obermeyer, 2018).

static rush_tensor *drift_rate(rush_tensor *shares, rush_tensor *concentration) {
    rush_tensor *a = rush_cast(rush_detach(concentration), RUSH_FLOAT64);
    rush_tensor *total = rush_sum_with(a, RUSH_INTS(-1), true, RUSH_AUTO);
    return rush_implicit_sample_grad(shares, concentration, rush_sub(rush_digamma(a), rush_digamma(total)),
                                     rush_sub(total, a));
}
static void dirichlet_path_derivative_run(const rush_call *c) { rush_zero_data(c->out[0]); }
static rush_tensor *dirichlet_path_derivative_vjp(const rush_pullback *p, int input) {
    return rush_mul(p->grad, drift_rate(p->in[0], p->in[1]));
}
static rush_tensor *dirichlet_path_derivative_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return tangents[1] ? rush_mul(tangents[1], drift_rate(c->in[0], c->in[1])) : rush_zeros_like(c->out[0]);
}
RUSH_OP(dirichlet_path_derivative, "dirichlet_path_derivative(Tensor shares, Tensor concentration) [private]",
        .shape = sample_elementwise_shape, .run = dirichlet_path_derivative_run, .batch = rush_batch_shifting,
        .vjp = dirichlet_path_derivative_vjp, .jvp = dirichlet_path_derivative_jvp,
        .saves = {[1] = RUSH_IN(0) | RUSH_IN(1)}, .fixed = RUSH_IN(0));

// ---- With tensors as parameters

static rush_tensor *standard_gamma(const rush_call *c) {
    rush_tensor *a = c->in[0];
    if (!rush_require_float(a)) return NULL;
    return rush_sample_elementwise(rush_contiguous(rush_detach(a)), a, NULL, NULL, RUSH_GAMMA_LAW,
                                   ((const standard_gamma_attrs *)c->attrs)->generator);
}
RUSH_OP(standard_gamma, "_standard_gamma(Tensor input, Generator? generator=None) [function]",
        .compose = standard_gamma);

// Gammas over their sum, kept off the simplex's edges. That clamp does not stop the gradient.
static rush_tensor *sample_dirichlet(const rush_call *c) {
    rush_dtype dtype = c->in[0]->dtype;
    if (!rush_require_float(c->in[0])) return NULL;
    rush_tensor *gammas = rush_standard_gamma_with(rush_cast(rush_detach(c->in[0]), RUSH_FLOAT64),
                                                   ((const sample_dirichlet_attrs *)c->attrs)->generator);
    rush_tensor *shares = rush_cast(rush_softmax(rush_log(gammas), -1), dtype);
    double below_one = 1 - (dtype == RUSH_FLOAT64   ? 0x1p-53
                            : dtype == RUSH_FLOAT32 ? 0x1p-24
                            : dtype == RUSH_FLOAT16 ? 0x1p-11
                                                    : 0x1p-8);
    rush_tensor *inside =
        rush_clamp_max(rush_clamp_min(shares, rush_number(least_normal(dtype))), rush_number(below_one));
    if (!rush_may_differentiate(c->in[0])) return inside;
    rush_tensor *drift = rush_dirichlet_path_derivative(inside, c->in[0]);
    return rush_add(inside, rush_sub(drift, rush_mul(inside, rush_sum_with(drift, RUSH_INTS(-1), true, RUSH_AUTO))));
}
RUSH_OP(sample_dirichlet, "_sample_dirichlet(Tensor input, Generator? generator=None) [function]",
        .compose = sample_dirichlet);

static rush_tensor *poisson(const rush_call *c) {
    if (!rush_require_float(c->in[0])) return NULL;
    rush_tensor *rate = rush_contiguous(rush_detach(c->in[0]));
    return rush_sample_elementwise(rate, rate, NULL, rush_ge(rate, rush_integer(0)), RUSH_POISSON_LAW,
                                   ((const poisson_attrs *)c->attrs)->generator);
}
RUSH_OP(poisson, "poisson(Tensor input, Generator? generator=None) [function]", .compose = poisson);

static rush_tensor *binomial(const rush_call *c) {
    rush_tensor *count = c->in[0], *p = c->in[1];
    if (!RUSH_CHECK(rush_is_float(count->dtype) && rush_is_float(p->dtype), RUSH_VALUE_ERROR,
                    "count and prob must be floating point, not %s and %s", RUSH_DTYPE(count), RUSH_DTYPE(p)) ||
        !rush_require_same_dtype(count, p) ||
        !RUSH_REQUIRE(rush_broadcasts_to(rush_shape_of(p), rush_shape_of(count)),
                      "prob of shape %s doesn't broadcast to count's %s", RUSH_SHAPE(p), RUSH_SHAPE(count)))
        return NULL;
    count = rush_contiguous(rush_detach(count));
    return rush_sample_elementwise(count, count, rush_detach(p), NULL, RUSH_BINOMIAL_LAW,
                                   ((const binomial_attrs *)c->attrs)->generator);
}
RUSH_OP(binomial, "binomial(Tensor count, Tensor prob, Generator? generator=None) [function]", .compose = binomial);

// rrelu's slopes. As in PyTorch, an element that is positive takes no draw.
static void rrelu_noise_run(const rush_call *c) {
    const rrelu_noise_attrs *a = c->attrs;
    rush_tensor *flags = rush_copy_data(rush_new_buffer(rush_shape_of(c->out[0]), RUSH_BOOL), c->in[1]);
    rush_leak_args args = {.out = rush_write(c->out[0]),
                           .leaks = rush_packed_data(flags, RUSH_BOOL),
                           .lower = a->lower,
                           .upper = a->upper};
    rush_launch_draws(a->generator, &rush_kernel_draw_leaks, c->out[0]->dtype, &args, c->out[0]->numel);
}
static bool rrelu_noise_shape(const rush_call *c) {
    return rush_give(c, rush_new(rush_shape_of(c->in[0]), NULL, rush_promote_types(c->in[0]->dtype, RUSH_FLOAT32)));
}
RUSH_OP(rrelu_noise,
        "rrelu_noise(Tensor model, Tensor leaks, float lower, float upper, Generator? generator) [private]",
        .shape = rrelu_noise_shape, .models = RUSH_IN(MODEL), .run = rrelu_noise_run, .launches = true, .random = true,
        .batch = rush_batch_random);

// ---- Filling a tensor

static rush_tensor *filled(const rush_call *c, rush_law law, double a, double b, rush_generator *g) {
    return rush_sample_elementwise(rush_detach(c->in[0]), rush_number(a), rush_number(b), NULL, law, g);
}

static rush_tensor *cauchy(const rush_call *c) {
    const cauchy_attrs *a = c->attrs;
    bool fine = rush_require_float(c->in[0]) && RUSH_REQUIRE(a->sigma > 0, "sigma must be > 0, not %g", a->sigma);
    return fine ? filled(c, RUSH_CAUCHY_LAW, a->median, a->sigma, a->generator) : NULL;
}
RUSH_OP(cauchy, "cauchy(Tensor input, float median=0.0, float sigma=1.0, *, Generator? generator=None) [mutator]",
        .compose = cauchy);

static rush_tensor *log_normal(const rush_call *c) {
    const log_normal_attrs *a = c->attrs;
    bool fine = rush_require_float(c->in[0]) && RUSH_REQUIRE(a->std > 0, "std must be > 0, not %g", a->std);
    return fine ? filled(c, RUSH_LOG_NORMAL_LAW, a->mean, a->std, a->generator) : NULL;
}
RUSH_OP(log_normal, "log_normal(Tensor input, float mean=1.0, float std=2.0, *, Generator? generator=None) [mutator]",
        .compose = log_normal);

static rush_tensor *geometric(const rush_call *c) {
    const geometric_attrs *a = c->attrs;
    return RUSH_REQUIRE(a->p > 0 && a->p < 1, "p must be in (0, 1), not %g", a->p)
               ? filled(c, RUSH_GEOMETRIC_LAW, a->p, 0, a->generator)
               : NULL;
}
RUSH_OP(geometric, "geometric(Tensor input, float p, *, Generator? generator=None) [mutator]", .compose = geometric);
