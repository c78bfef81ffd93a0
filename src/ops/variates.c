// Random ops that draw element by element, each with its own parameters. The samplers are in random/variates.c.
#include "random/variates.h"

#include <float.h>

#include "base/pool.h"
#include "ops/random.h"

typedef enum { GAMMA, POISSON, BINOMIAL, GEOMETRIC, CAUCHY, LOG_NORMAL } law;

enum { MODEL, A, B, VALID };

static bool variates_shape(const rush_call *c) {
    return rush_give(c, rush_new_in_format(c->in[MODEL], RUSH_AUTO, RUSH_PRESERVE_FORMAT));
}

static bool variates_check(const rush_call *c) {
    const bool *valid = rush_packed_data(c->in[VALID], RUSH_BOOL);
    return !valid || RUSH_REQUIRE(!memchr(valid, false, c->in[VALID]->numel), "invalid rate: it must be non-negative");
}

// t as doubles, laid out like the result.
static rush_tensor *spread(const rush_call *c, rush_tensor *t) {
    return rush_copy_data(rush_allocate(rush_new_in_format(c->out[0], RUSH_FLOAT64, RUSH_PRESERVE_FORMAT)), t);
}

static double least_normal(rush_dtype dtype) {
    return dtype == RUSH_FLOAT64 ? DBL_MIN : dtype == RUSH_FLOAT16 ? 0x1p-14 : FLT_MIN;
}

static void variates_run(const rush_call *c) {
    static rush_variate *const samplers[] = {[GAMMA] = rush_draw_gamma,       [POISSON] = rush_draw_poisson,
                                             [BINOMIAL] = rush_draw_binomial, [GEOMETRIC] = rush_draw_geometric,
                                             [CAUCHY] = rush_draw_cauchy,     [LOG_NORMAL] = rush_draw_log_normal};
    const variates_attrs *a = c->attrs;
    rush_tensor *first = spread(c, c->in[A]), *second = c->in[B] ? spread(c, c->in[B]) : first;
    if (rush_pending()) return;
    double *x = rush_write(first), least = a->law == GAMMA ? least_normal(c->out[0]->dtype) : -INFINITY;
    const double *b = rush_read(second);
    rush_generator *g = rush_lock_generator(a->generator);
    for (int64_t i = 0; i < first->numel; i++) {
        double draw = samplers[a->law](g, x[i], b[i]);
        x[i] = draw < least ? least : draw;
    }
    rush_unlock_generator(g);
    rush_copy_data(c->out[0], first);
}

// Only gamma has a derivative. The others are given parameters without history.
static rush_tensor *slope_of(rush_tensor *sample, rush_tensor *concentration) {
    rush_tensor *digamma = rush_digamma(rush_cast(rush_detach(concentration), RUSH_FLOAT64));
    return rush_gamma_slope(sample, rush_expand_as(concentration, sample), rush_expand_as(digamma, sample));
}
static rush_tensor *variates_vjp(const rush_pullback *p, int input) {
    return rush_mul(p->grad, slope_of(p->out[0], p->in[A]));
}
static rush_tensor *variates_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return tangents[A] ? rush_mul(tangents[A], slope_of(c->out[0], c->in[A])) : rush_zeros_like(c->out[0]);
}
RUSH_OP(variates, "variates(Tensor model, Tensor a, Tensor? b, Tensor? valid, int law, Generator? generator) [private]",
        .shape = variates_shape, .models = RUSH_IN(MODEL), .check = variates_check, .run = variates_run, .random = true,
        .batch = rush_batch_random, .vjp = variates_vjp, .jvp = variates_jvp, .saves = {[A] = RUSH_IN(A) | RUSH_OUT(0)},
        .fixed = RUSH_INS_FROM(0) & ~RUSH_IN(A));

// ---- The derivative of a gamma variate

typedef struct {
    double *x;
    const double *a, *digamma;
} slope_job;

static void slopes(const void *context, int64_t begin, int64_t end, void *scratch) {
    const slope_job *j = context;
    for (int64_t i = begin; i < end; i++) j->x[i] = rush_gamma_quantile_slope(j->x[i], j->a[i], j->digamma[i]);
}

static void gamma_slope_run(const rush_call *c) {
    rush_tensor *x = spread(c, c->in[0]), *a = spread(c, c->in[1]), *digamma = spread(c, c->in[2]);
    if (rush_pending()) return;
    rush_parallel(x->numel, 1000, 0, slopes, &(slope_job){rush_write(x), rush_read(a), rush_read(digamma)});
    rush_copy_data(c->out[0], x);
}

static rush_tensor *gamma_slope_vjp(const rush_pullback *p, int input) {
    return rush_fail(RUSH_NOT_IMPLEMENTED, "a gamma variate has a first derivative only");
}
static rush_tensor *gamma_slope_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return gamma_slope_vjp(NULL, 0);
}
RUSH_OP(gamma_slope, "gamma_slope(Tensor sample, Tensor concentration, Tensor digamma) [private]",
        .shape = variates_shape, .run = gamma_slope_run, .batch = rush_batch_shifting, .vjp = gamma_slope_vjp,
        .jvp = gamma_slope_jvp, .fixed = RUSH_IN(0) | RUSH_IN(2));

// ---- With tensors as parameters

static rush_tensor *standard_gamma(const rush_call *c) {
    rush_tensor *a = c->in[0];
    if (!rush_require_float(a)) return NULL;
    return rush_variates(rush_contiguous(rush_detach(a)), a, NULL, NULL, GAMMA,
                         ((const standard_gamma_attrs *)c->attrs)->generator);
}
RUSH_OP(standard_gamma, "_standard_gamma(Tensor input, Generator? generator=None) [function]",
        .compose = standard_gamma);

// Gammas over their sum, kept off the simplex's edges. That clamp does not stop the gradient.
static rush_tensor *sample_dirichlet(const rush_call *c) {
    rush_dtype dtype = c->in[0]->dtype;
    if (!rush_require_float(c->in[0])) return NULL;
    rush_tensor *gammas = rush_standard_gamma_with(rush_cast(c->in[0], RUSH_FLOAT64),
                                                   ((const sample_dirichlet_attrs *)c->attrs)->generator);
    rush_tensor *shares = rush_cast(rush_softmax(rush_log(gammas), -1), dtype), *plain = rush_detach(shares);
    double below_one = 1 - (dtype == RUSH_FLOAT64   ? 0x1p-53
                            : dtype == RUSH_FLOAT32 ? 0x1p-24
                            : dtype == RUSH_FLOAT16 ? 0x1p-11
                                                    : 0x1p-8);
    rush_tensor *inside =
        rush_clamp_max(rush_clamp_min(plain, rush_number(least_normal(dtype))), rush_number(below_one));
    return rush_add(inside, rush_sub(shares, plain));
}
RUSH_OP(sample_dirichlet, "_sample_dirichlet(Tensor input, Generator? generator=None) [function]",
        .compose = sample_dirichlet);

static rush_tensor *poisson(const rush_call *c) {
    if (!rush_require_float(c->in[0])) return NULL;
    rush_tensor *rate = rush_contiguous(rush_detach(c->in[0]));
    return rush_variates(rate, rate, NULL, rush_ge(rate, rush_integer(0)), POISSON,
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
    return rush_variates(count, count, rush_detach(p), NULL, BINOMIAL, ((const binomial_attrs *)c->attrs)->generator);
}
RUSH_OP(binomial, "binomial(Tensor count, Tensor prob, Generator? generator=None) [function]", .compose = binomial);

// ---- Filling a tensor

static rush_tensor *filled(const rush_call *c, law law, double a, double b, rush_generator *g) {
    return rush_variates(rush_detach(c->in[0]), rush_number(a), rush_number(b), NULL, law, g);
}

static rush_tensor *cauchy(const rush_call *c) {
    const cauchy_attrs *a = c->attrs;
    bool fine = rush_require_float(c->in[0]) && RUSH_REQUIRE(a->sigma > 0, "sigma must be > 0, not %g", a->sigma);
    return fine ? filled(c, CAUCHY, a->median, a->sigma, a->generator) : NULL;
}
RUSH_OP(cauchy, "cauchy(Tensor input, float median=0.0, float sigma=1.0, *, Generator? generator=None) [mutator]",
        .compose = cauchy);

static rush_tensor *log_normal(const rush_call *c) {
    const log_normal_attrs *a = c->attrs;
    bool fine = rush_require_float(c->in[0]) && RUSH_REQUIRE(a->std > 0, "std must be > 0, not %g", a->std);
    return fine ? filled(c, LOG_NORMAL, a->mean, a->std, a->generator) : NULL;
}
RUSH_OP(log_normal, "log_normal(Tensor input, float mean=1.0, float std=2.0, *, Generator? generator=None) [mutator]",
        .compose = log_normal);

static rush_tensor *geometric(const rush_call *c) {
    const geometric_attrs *a = c->attrs;
    return RUSH_REQUIRE(a->p > 0 && a->p < 1, "p must be in (0, 1), not %g", a->p)
               ? filled(c, GEOMETRIC, a->p, 0, a->generator)
               : NULL;
}
RUSH_OP(geometric, "geometric(Tensor input, float p, *, Generator? generator=None) [mutator]", .compose = geometric);
