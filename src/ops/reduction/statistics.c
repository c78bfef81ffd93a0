// Reductions that are composed from others: moments, norms, distances and logsumexp.
#include "autograd/autograd.h"
#include "ops/complex/rules.h"
#include "ops/drivers/reduce.h"
#include "ops/sparse/rules.h"

// t^(1/p), with the derivative at 0 taken as 0 and not infinity.
static rush_tensor *root(rush_tensor *t, double p) {
    rush_tensor *power = rush_number(1 / p);
    if (!rush_may_differentiate(t)) return rush_pow(t, power);
    rush_tensor *nonzero = rush_ne(t, rush_integer(0));
    return rush_zero_unless(nonzero, rush_pow(rush_prim_where(t, rush_integer(1), nonzero), power));
}

static bool require_real(const rush_tensor *t) {
    return RUSH_REQUIRE(rush_is_float(t->dtype), "the input must be floating point, not %s", RUSH_DTYPE(t));
}

// ---- Moments

static rush_tensor *sum_of_squared_errors(const rush_call *c) {
    const sum_of_squared_errors_attrs *a = c->attrs;
    return rush_sum_with(rush_prim_mse_loss(c->in[0], c->in[1]), a->dim, a->keepdim, RUSH_AUTO);
}
RUSH_OP(sum_of_squared_errors, "sum_of_squared_errors(Tensor input, Tensor centre, int[]? dim, bool keepdim) [private]",
        .compose = sum_of_squared_errors, .cut = rush_cut_sum);

// A wide mean widens a half input too, but its gradient must not be rounded once for each use.
static rush_tensor *variance(rush_tensor *t, rush_ints dims, double correction, bool keepdim, bool as_deviation) {
    uint64_t set;
    if (!require_real(t) || !rush_dim_set(dims, t->ndim, &set)) return NULL;
    rush_tensor *x = rush_may_differentiate(t) ? rush_widen(t) : t;
    rush_tensor *squares =
        rush_sum_of_squared_errors(x, rush_mean_with(x, dims, true, rush_dtypes[t->dtype].compute), dims, keepdim);
    double freedom = fmax((double)rush_reduced_count(rush_shape_of(t), set) - correction, 0);
    rush_tensor *result = rush_true_divide(squares, rush_number(freedom));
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
        .node = "VarBackward0", .compose = var,
        .on_complex = RUSH_COMPLEX_RULE(var, rush_variance_rule, "VarBackward0"));
RUSH_OP(var_unbiased, "var(Tensor input, bool unbiased)", .node = "VarBackward0", .compose = var_unbiased,
        .on_complex = RUSH_COMPLEX_RULE(var_unbiased, rush_variance_rule, "VarBackward0"));

static rush_tensor *std_unbiased(const rush_call *c) {
    return variance(c->in[0], RUSH_NO_INTS, ((const std_unbiased_attrs *)c->attrs)->unbiased, false, true);
}
static rush_tensor *std(const rush_call *c) {
    const std_attrs *a = c->attrs;
    return variance(c->in[0], a->dim, isnan(a->correction) ? a->unbiased : a->correction, a->keepdim, true);
}
RUSH_OP(std, "std(Tensor input, int[]? dim=None, bool unbiased=True, bool keepdim=False, *, float? correction=None)",
        .node = "StdBackward0", .compose = std,
        .on_complex = RUSH_COMPLEX_RULE(std, rush_deviation_rule, "StdBackward0"));
RUSH_OP(std_unbiased, "std(Tensor input, bool unbiased)", .node = "StdBackward0", .compose = std_unbiased,
        .on_complex = RUSH_COMPLEX_RULE(std_unbiased, rush_deviation_rule, "StdBackward0"));

// The two overloads of var_mean and of std_mean. The attributes are those of the first, or just `unbiased`.
static rush_tensor *with_mean(const rush_call *c, bool only_unbiased, bool as_deviation) {
    var_mean_attrs a = only_unbiased ? (var_mean_attrs){.dim = RUSH_NO_INTS,
                                                        .unbiased = *(const bool *)c->attrs,
                                                        .keepdim = false,
                                                        .correction = NAN}
                                     : *(const var_mean_attrs *)c->attrs;
    rush_tensor *spread =
        (as_deviation ? rush_std_with : rush_var_with)(c->in[0], a.dim, a.unbiased, a.keepdim, a.correction);
    c->out[1] = rush_mean_with(c->in[0], a.dim, a.keepdim, RUSH_AUTO);
    return spread;
}

static rush_tensor *var_mean(const rush_call *c) { return with_mean(c, false, false); }
static rush_tensor *var_mean_unbiased(const rush_call *c) { return with_mean(c, true, false); }
RUSH_OP(
    var_mean,
    "var_mean(Tensor input, int[]? dim=None, bool unbiased=True, bool keepdim=False, *, float? correction=None) -> (var, mean) [function]",
    .takes_complex = true, .compose = var_mean);
RUSH_OP(var_mean_unbiased, "var_mean(Tensor input, bool unbiased) -> (var, mean) [function]", .takes_complex = true,
        .compose = var_mean_unbiased);

static rush_tensor *std_mean(const rush_call *c) { return with_mean(c, false, true); }
static rush_tensor *std_mean_unbiased(const rush_call *c) { return with_mean(c, true, true); }
RUSH_OP(
    std_mean,
    "std_mean(Tensor input, int[]? dim=None, bool unbiased=True, bool keepdim=False, *, float? correction=None) -> (std, mean) [function]",
    .takes_complex = true, .compose = std_mean);
RUSH_OP(std_mean_unbiased, "std_mean(Tensor input, bool unbiased) -> (std, mean) [function]", .takes_complex = true,
        .compose = std_mean_unbiased);

static rush_tensor *nansum(const rush_call *c) {
    const nansum_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    rush_tensor *direct = a->dtype ? NULL : rush_sum_terms_directly(RUSH_ALL_BUT_NAN, t, a->dim, a->keepdim);
    if (direct) return direct;
    return rush_sum_with(rush_is_float(t->dtype) ? rush_replace_nan(t, rush_integer(0)) : t, a->dim, a->keepdim,
                         a->dtype);
}
RUSH_OP(nansum, "nansum(Tensor input, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None)",
        .node = "NansumBackward0", .compose = nansum, .cut = rush_cut_sum);

static rush_tensor *nanmean(const rush_call *c) {
    const nanmean_attrs *a = c->attrs;
    rush_tensor *t = rush_to(c->in[0], a->dtype);
    if (!t || !rush_require_float(c->in[0]) || !rush_require_float(t)) return NULL;
    rush_tensor *count = rush_sum_with(rush_eq(t, t), a->dim, a->keepdim, RUSH_AUTO);
    return rush_cast(rush_true_divide(rush_nansum_with(rush_widen(t), a->dim, a->keepdim, RUSH_AUTO), count), t->dtype);
}
RUSH_OP(nanmean, "nanmean(Tensor input, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None)", .compose = nanmean,
        .cut = rush_cut_slices);

// ---- Covariance

static bool require_weights(const char *name, rush_tensor *w, rush_category category, int64_t count) {
    return !w || (RUSH_REQUIRE(w->ndim <= 1 && w->numel == count && rush_dtypes[w->dtype].category == category,
                               "%s must be %s, one for each of %" PRId64 " observations, but are %s of shape %s", name,
                               category == RUSH_INTEGRAL ? "integers" : "floating point", count, RUSH_DTYPE(w),
                               RUSH_SHAPE(w)) &&
                  RUSH_REQUIRE(!count || w->batched || !rush_may_read_values() ||
                                   (rush_item(rush_amin(w)) >= 0 && rush_item(rush_amax(w)) > 0),
                               "%s must not be negative, nor all zero", name));
}

static rush_tensor *cov(const rush_call *c) {
    rush_tensor *t = c->in[0], *repeats = c->in[1], *trust = c->in[2];
    if (!RUSH_REQUIRE(t->ndim <= 2 && t->dtype != RUSH_BOOL,
                      "the input must be numbers in at most 2 dimensions, but is %s of shape %s", RUSH_DTYPE(t),
                      RUSH_SHAPE(t)))
        return NULL;
    int64_t count = rush_length(t, t->ndim - 1);
    if (!require_weights("fweights", repeats, RUSH_INTEGRAL, count) ||
        !require_weights("aweights", trust, RUSH_FLOATING, count))
        return NULL;
    rush_tensor *x = rush_cast(rush_atleast_2d(t), rush_as_float(t->dtype)), *weights = repeats && trust
                                                                                            ? rush_mul(repeats, trust)
                                                                                        : repeats ? repeats
                                                                                                  : trust;
    rush_tensor *total = weights ? rush_sum(weights) : rush_number((double)count),
                *lost = rush_integer(((const cov_attrs *)c->attrs)->correction);
    x = rush_prim_sub(x, rush_true_divide(rush_sum_along(weights ? rush_mul(x, weights) : x, 1, true), total));
    if (trust) lost = rush_true_divide(rush_mul(lost, rush_sum(rush_mul(weights, trust))), total);
    rush_tensor *products = rush_matmul(x, rush_adjoint(weights ? rush_mul(x, weights) : x));
    return rush_squeeze(rush_true_divide(products, weights ? rush_clamp_min(rush_prim_sub(total, lost), rush_integer(0))
                                                           : rush_number(fmax((double)count - rush_item(lost), 0))));
}
RUSH_OP(cov, "cov(Tensor input, *, int correction=1, Tensor? fweights=None, Tensor? aweights=None)",
        .takes_complex = true, .compose = cov);

static rush_tensor *corrcoef(const rush_call *c) {
    rush_tensor *covariance = rush_cov(c->in[0]);
    if (!rush_dim(covariance)) return rush_true_divide(covariance, covariance);
    rush_tensor *deviations = rush_sqrt(rush_diagonal(covariance));
    rush_tensor *r = rush_true_divide(rush_true_divide(covariance, rush_unsqueeze(deviations, 1)), deviations);
    const bool is_complex = rush_is_complex(rush_dtype_of(r));
    rush_tensor *bounded = rush_clamp(is_complex ? rush_view_as_real(r) : r, rush_integer(-1), rush_integer(1));
    return is_complex ? rush_view_as_complex(bounded) : bounded;
}
RUSH_OP(corrcoef, "corrcoef(Tensor input)", .compose = corrcoef, .takes_complex = true);

// ---- Norms

static rush_tensor *norm(const rush_call *c) {
    const norm_attrs *a = c->attrs;
    rush_tensor *t = rush_to(c->in[0], a->dtype);
    if (!t || !require_real(t)) return NULL;
    double p = isnan(a->p) ? 2 : a->p;
    rush_tensor *x = rush_widen(t), *result;
    if (p == 0)
        result = rush_sum_with(rush_prim_where(rush_integer(1), rush_abs(rush_sign(x)), rush_isnan(x)), a->dim,
                               a->keepdim, RUSH_AUTO);
    else if (isinf(p) && t->numel) result = (p > 0 ? rush_amax_with : rush_amin_with)(rush_abs(x), a->dim, a->keepdim);
    else if (p == 2 && x && (result = rush_sum_terms_directly(RUSH_SQUARES, x, a->dim, a->keepdim)))
        result = root(result, p);
    else if (p == 1 || p == INFINITY) result = rush_sum_with(rush_abs(x), a->dim, a->keepdim, RUSH_AUTO);
    else
        result = root(
            rush_sum_with(p == 2 ? rush_prim_square(x) : root(rush_abs(x), 1 / p), a->dim, a->keepdim, RUSH_AUTO), p);
    return rush_cast(result, t->dtype);
}
// The norm of the pieces' norms. Both ops have p first.
static rush_tensor *join_norms(const rush_call *c, rush_tensor *parts, rush_tensor *shares) {
    const double p = *(const double *)c->attrs;
    return rush_norm_with(parts, p == 0 ? 1 : p, RUSH_INTS(0), false, RUSH_AUTO);
}
static bool cut_norm(const rush_call *c, rush_cut *cut) {
    return rush_cut_reduction(c, cut, RUSH_INS_FROM(0), rush_dims_named(c), join_norms);
}
RUSH_OP(norm, "norm(Tensor input, float? p=None, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None) [foreach]",
        .node = "LinalgVectorNormBackward0", .compose = norm, .cut = cut_norm,
        .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(norm, rush_of_magnitudes_rule, NULL),
        .on_sparse = rush_sparse_norm_rule);

static rush_tensor *norm_named(const rush_call *c) {
    const norm_named_attrs *a = c->attrs;
    if (RUSH_CHOICE("p", a->p, RUSH_RUNTIME_ERROR, "fro", "nuc") == 0)
        return rush_norm_with(c->in[0], 2, a->dim, a->keepdim, a->dtype);
    return rush_linalg_norm_named_with(c->in[0], a->p, a->dim, a->keepdim, a->dtype);
}
RUSH_OP(norm_named, "norm(Tensor input, str p, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None)",
        .compose = norm_named, .takes_complex = true);

static rush_tensor *normalize(const rush_call *c) {
    const normalize_attrs *a = c->attrs;
    return rush_true_divide(
        c->in[0], rush_clamp_min(rush_norm_with(c->in[0], a->p, a->dim, true, RUSH_AUTO), rush_number(a->eps)));
}
RUSH_OP(normalize, "normalize(Tensor input, float p=2.0, int[] dim=1, float eps=1e-12) [functional]",
        .compose = normalize, .cut = rush_cut_slices, .takes_complex = true);

static rush_tensor *renorm(const rush_call *c) {
    const renorm_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    int kept = rush_wrap_dim(a->dim, t->ndim);
    if (kept < 0 ||
        !RUSH_REQUIRE(a->p > 0 && a->maxnorm >= 0, "p must be positive and maxnorm non-negative, not %g and %g", a->p,
                      a->maxnorm) ||
        !RUSH_REQUIRE(t->ndim > 1, "the input needs at least 2 dimensions, but has shape %s", RUSH_SHAPE(t)))
        return NULL;
    rush_dims dims = {0};
    for (int d = 0; d < t->ndim; d++) {
        if (d != kept) rush_push_dim(&dims, d);
    }
    rush_tensor *norms = rush_norm_with(rush_widen(t), a->p, rush_ints_of(&dims), true, RUSH_AUTO),
                *limit = rush_number(a->maxnorm);
    rush_tensor *factors = rush_prim_where(rush_true_divide(limit, rush_prim_add(norms, rush_number(1e-7))),
                                           rush_integer(1), rush_gt(norms, limit));
    return rush_contiguous(rush_cast(rush_mul(t, factors), t->dtype));
}
RUSH_OP(renorm, "renorm(Tensor input, float p, int dim, float maxnorm) [inplace]", .node = "RenormBackward0",
        .takes_complex = true, .compose = renorm);

// ---- Distances

static rush_tensor *dist(const rush_call *c) {
    return rush_norm_with(rush_prim_sub(c->in[0], c->in[1]), ((const dist_attrs *)c->attrs)->p, RUSH_NO_INTS, false,
                          RUSH_AUTO);
}
RUSH_OP(dist, "dist(Tensor input, Tensor other, float p=2.0)", .node = "DistBackward0", .takes_complex = true,
        .compose = dist, .cut = cut_norm);

static rush_tensor *squared_lengths(rush_tensor *rows) {
    rush_scope scope = rush_open();
    return rush_leave_with(scope, rush_sum_along(rush_prim_square(rows), -1, true));
}

// |a - b|^2 = (-2 a, |a|^2, 1) . (b, 1, |b|^2), which is one matrix product.
static rush_tensor *distances_by_product(rush_tensor *a, rush_tensor *b) {
    rush_scope scope = rush_open();
    rush_tensor *a_norms = squared_lengths(a), *b_norms = squared_lengths(b);
    rush_tensor *left = rush_cat_with(RUSH_LIST(rush_scale(a, -2), a_norms, rush_ones_like(a_norms)), -1);
    rush_tensor *right = rush_cat_with(RUSH_LIST(b, rush_ones_like(b_norms), b_norms), -1);
    return root(rush_leave_with(scope, rush_relu(rush_matmul(left, rush_matrix_transpose(right)))), 2);
}

// A few rows of `a` at a time, so that their differences stay in the cache.
static rush_tensor *distances_by_rows(rush_tensor *a, rush_tensor *b, double p) {
    enum { ROOM = 1 << 17, MOST_PARTS = 1 << 12 };
    int64_t rows = rush_size(a, -2), step = rush_larger(ROOM / (b->numel + 1), rows / MOST_PARTS + 1),
            count = rush_larger(rush_ceil_div(rows, step), 1);
    rush_list some = rush_split_with(rush_unsqueeze(a, -2), step, -3);
    rush_tensor **parts = rush_scratch(count, sizeof *parts), *others = rush_unsqueeze(b, -3);
    for (int i = 0; parts && i < count; i++) {
        rush_scope scope = rush_open();
        parts[i] = rush_leave_with(
            scope, rush_norm_with(rush_prim_sub(rush_at(some, i), others), p, RUSH_INTS(-1), false, RUSH_AUTO));
    }
    return rush_cat_with((rush_list){parts, (int)count}, -2);
}

static rush_tensor *cdist(const rush_call *c) {
    const cdist_attrs *attrs = c->attrs;
    rush_tensor *a = c->in[0], *b = c->in[1];
    enum { IF_LARGE, ALWAYS, NEVER };
    int by_product =
        RUSH_CHOICE("compute_mode", attrs->compute_mode, RUSH_VALUE_ERROR, "use_mm_for_euclid_dist_if_necessary",
                    "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist");
    if (by_product < 0 || !require_real(a) || !rush_require_same_dtype(a, b) ||
        !RUSH_REQUIRE(attrs->p >= 0, "p must be non-negative, not %g", attrs->p) ||
        !RUSH_REQUIRE(a->ndim >= 2 && b->ndim >= 2 && rush_size(a, -1) == rush_size(b, -1),
                      "shapes %s and %s must be matrices with the same number of columns", RUSH_SHAPE(a),
                      RUSH_SHAPE(b)))
        return NULL;
    if (attrs->p == 2 &&
        (by_product == ALWAYS || (by_product == IF_LARGE && rush_larger(rush_size(a, -2), rush_size(b, -2)) > 25)))
        return rush_cast(distances_by_product(rush_widen(a), rush_widen(b)), a->dtype);
    return distances_by_rows(a, b, attrs->p);
}
RUSH_OP(cdist,
        "cdist(Tensor x1, Tensor x2, float p=2.0, str compute_mode='use_mm_for_euclid_dist_if_necessary') [function]",
        .node = "CdistBackward0", .compose = cdist, .autocast = rush_autocast_to_float32);

// ---- Others

static rush_tensor *logsumexp(const rush_call *c) {
    const logsumexp_attrs *a = c->attrs;
    rush_dtype dtype = rush_as_float(c->in[0]->dtype);
    rush_tensor *x = rush_widen(rush_cast(c->in[0], dtype));
    if (!c->in[0]->numel) return rush_cast(rush_log(rush_sum_with(x, a->dim, a->keepdim, RUSH_AUTO)), dtype);
    rush_tensor *shift = rush_amax_with(rush_real(rush_detach(x)), a->dim, true);
    shift = rush_zero_unless(rush_isfinite(shift), shift);
    rush_tensor *total = rush_sum_with(rush_exp(rush_prim_sub(x, shift)), a->dim, a->keepdim, RUSH_AUTO);
    return rush_cast(rush_prim_add(rush_log(total), rush_reshape_as(shift, total)), dtype);
}
static rush_tensor *join_logsumexps(const rush_call *c, rush_tensor *parts, rush_tensor *shares) {
    return rush_logsumexp(parts, RUSH_INTS(0));
}
static bool cut_logsumexp(const rush_call *c, rush_cut *cut) {
    return rush_cut_reduction(c, cut, RUSH_IN(0), rush_dims_named(c), join_logsumexps);
}
RUSH_OP(logsumexp, "logsumexp(Tensor input, int[] dim, bool keepdim=False)", .node = "LogsumexpBackward0",
        .compose = logsumexp, .cut = cut_logsumexp, .takes_complex = true);

static rush_tensor *trace(const rush_call *c) {
    return rush_require_dims("the input", c->in[0], 2) ? rush_sum(rush_diagonal(c->in[0])) : NULL;
}
RUSH_OP(trace, "trace(Tensor input)", .node = "TraceBackward0", .compose = trace, .takes_complex = true,
        .autocast = rush_autocast_to_float32);
