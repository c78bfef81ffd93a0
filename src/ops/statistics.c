// Reductions that are composed from others: moments, norms and logsumexp.
#include "autograd/autograd.h"
#include "ops/reduce.h"

// t^(1/p), with the derivative at 0 taken as 0 and not infinity.
static rush_tensor *root(rush_tensor *t, double p) {
    rush_tensor *power = rush_number(1 / p);
    if (!rush_may_differentiate(t)) return rush_pow(t, power);
    rush_tensor *nonzero = rush_ne(t, rush_integer(0));
    return rush_zero_unless(nonzero, rush_pow(rush_choose(t, rush_integer(1), nonzero), power));
}

static bool require_real(const rush_tensor *t) {
    return RUSH_REQUIRE(rush_is_float(t->dtype), "the input must be floating point, not %s", RUSH_DTYPE(t));
}

// ---- Moments

static rush_tensor *variance(rush_tensor *t, rush_ints dims, double correction, bool keepdim, bool as_deviation) {
    uint64_t set;
    if (!require_real(t) || !rush_dim_set(dims, t->ndim, &set)) return NULL;
    rush_tensor *x = rush_widen(t), *squares = rush_squared_error(x, rush_mean_with(x, dims, true, RUSH_AUTO));
    double freedom = fmax((double)rush_reduced_count(rush_shape_of(t), set) - correction, 0);
    rush_tensor *result = rush_true_divide(rush_sum_with(squares, dims, keepdim, RUSH_AUTO), rush_number(freedom));
    return rush_cast(as_deviation ? root(result, 2) : result, t->dtype);
}

static rush_tensor *var_unbiased(const rush_call *c) {
    return variance(c->in[0], RUSH_NO_INTS, ((const var_unbiased_attrs *)c->attrs)->unbiased, false, false);
}
static rush_tensor *var(const rush_call *c) {
    const var_attrs *a = c->attrs;
    return variance(c->in[0], a->dim, isnan(a->correction) ? a->unbiased : a->correction, a->keepdim, false);
}
RUSH_OP(var, "var(Tensor input, int[]? dim=None, bool unbiased=True, bool keepdim=False, *, float? correction=None)",
        .node = "VarBackward0", .compose = var);
RUSH_OP(var_unbiased, "var(Tensor input, bool unbiased)", .node = "VarBackward0", .compose = var_unbiased);

static rush_tensor *std_unbiased(const rush_call *c) {
    return variance(c->in[0], RUSH_NO_INTS, ((const std_unbiased_attrs *)c->attrs)->unbiased, false, true);
}
static rush_tensor *std(const rush_call *c) {
    const std_attrs *a = c->attrs;
    return variance(c->in[0], a->dim, isnan(a->correction) ? a->unbiased : a->correction, a->keepdim, true);
}
RUSH_OP(std, "std(Tensor input, int[]? dim=None, bool unbiased=True, bool keepdim=False, *, float? correction=None)",
        .node = "StdBackward0", .compose = std);
RUSH_OP(std_unbiased, "std(Tensor input, bool unbiased)", .node = "StdBackward0", .compose = std_unbiased);

// ---- Norms

static rush_tensor *norm(const rush_call *c) {
    const norm_attrs *a = c->attrs;
    rush_tensor *t = rush_to(c->in[0], a->dtype);
    if (!t || !require_real(t)) return NULL;
    double p = isnan(a->p) ? 2 : a->p;
    rush_tensor *x = rush_widen(t), *result;
    if (p == 0) result = rush_sum_with(rush_abs(rush_sign(x)), a->dim, a->keepdim, RUSH_AUTO);
    else if (isinf(p) && t->numel) result = (p > 0 ? rush_amax_with : rush_amin_with)(rush_abs(x), a->dim, a->keepdim);
    else if (p == 1 || p == INFINITY) result = rush_sum_with(rush_abs(x), a->dim, a->keepdim, RUSH_AUTO);
    else
        result =
            root(rush_sum_with(p == 2 ? rush_squared(x) : root(rush_abs(x), 1 / p), a->dim, a->keepdim, RUSH_AUTO), p);
    return rush_cast(result, t->dtype);
}
RUSH_OP(norm, "norm(Tensor input, float? p=None, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None)",
        .node = "LinalgVectorNormBackward0", .compose = norm);

static rush_tensor *norm_named(const rush_call *c) {
    const norm_named_attrs *a = c->attrs;
    return RUSH_CHOICE("p", a->p, RUSH_NOT_IMPLEMENTED, "fro") < 0
               ? NULL
               : rush_norm_with(c->in[0], 2, a->dim, a->keepdim, a->dtype);
}
RUSH_OP(norm_named, "norm(Tensor input, str p, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None)",
        .compose = norm_named);

static rush_tensor *normalize(const rush_call *c) {
    const normalize_attrs *a = c->attrs;
    return rush_true_divide(
        c->in[0], rush_clamp_min(rush_norm_with(c->in[0], a->p, a->dim, true, RUSH_AUTO), rush_number(a->eps)));
}
RUSH_OP(normalize, "normalize(Tensor input, float p=2.0, int[] dim=1, float eps=1e-12) [functional]",
        .compose = normalize);

// ---- Others

static rush_tensor *logsumexp(const rush_call *c) {
    const logsumexp_attrs *a = c->attrs;
    rush_dtype dtype = rush_as_float(c->in[0]->dtype);
    rush_tensor *x = rush_widen(rush_cast(c->in[0], dtype));
    if (!c->in[0]->numel) return rush_cast(rush_log(rush_sum_with(x, a->dim, a->keepdim, RUSH_AUTO)), dtype);
    rush_tensor *shift = rush_amax_with(rush_detach(x), a->dim, true);
    shift = rush_zero_unless(rush_isfinite(shift), shift);
    rush_tensor *total = rush_sum_with(rush_exp(rush_minus(x, shift)), a->dim, a->keepdim, RUSH_AUTO);
    return rush_cast(rush_plus(rush_log(total), rush_reshape_as(shift, total)), dtype);
}
RUSH_OP(logsumexp, "logsumexp(Tensor input, int[] dim, bool keepdim=False)", .node = "LogsumexpBackward0",
        .compose = logsumexp);

static rush_tensor *trace(const rush_call *c) {
    return rush_require_dims("the input", c->in[0], 2) ? rush_sum(rush_diagonal(c->in[0])) : NULL;
}
RUSH_OP(trace, "trace(Tensor input)", .node = "TraceBackward0", .compose = trace);
