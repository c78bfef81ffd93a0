// Running sums, products and extremes along a dimension, and differences, their inverse.
#include "call/batching.h"
#include "kernels/reduction/scan.h"
#include "ops/complex/rules.h"
#include "ops/drivers/direct.h"
#include "tensor/launch.h"

// `out` is contiguous, and the inputs are read as `dtype`.
static void launch_scan(const rush_call *c, const rush_kernel *kernel, rush_scan_args a, int64_t dim, rush_tensor *out,
                        rush_dtype dtype, int cost) {
    if (!out) return;
    const int d = rush_wrap_dim(dim, out->ndim);
    const int64_t outer = rush_product(out->shape, d);
    a.in = rush_packed_data(c->in[0], dtype);
    a.factors = c->n_in > 1 ? rush_packed_data(c->in[1], dtype) : NULL;
    a.out = rush_write(out);
    a.length = rush_length(out, d);
    a.inner = out->numel / outer / a.length;
    rush_launch(kernel, dtype, &a, (rush_work){.items = outer, .cost = cost * a.length * a.inner});
}

static void scan_in_float64(const rush_call *c, const rush_kernel *kernel, rush_scan_args a, int64_t dim, int cost) {
    rush_tensor *out = c->out[0],
                *wide = out->dtype == RUSH_FLOAT64 ? out : rush_new_buffer(rush_shape_of(out), RUSH_FLOAT64);
    launch_scan(c, kernel, a, dim, wide, RUSH_FLOAT64, cost);
    if (!rush_pending()) rush_copy_data(out, wide);
}

static void scan(const rush_call *c, rush_reducer how, int64_t dim) {
    launch_scan(c, &rush_kernel_scan, (rush_scan_args){.how = how}, dim, c->out[0], c->out[0]->dtype, 6);
}

static bool scan_shape(const rush_call *c, int64_t dim) {
    return rush_wrap_dim(dim, c->in[0]->ndim) >= 0 && rush_give(c, rush_new_like(c->in[0]));
}

static rush_tensor *as_accumulator(rush_tensor *t, rush_dtype asked) {
    return rush_cast(t, rush_dtype_or(asked, rush_is_inexact(t->dtype) ? t->dtype : RUSH_INT64));
}

// Linear, so reverse mode is the same sum from the far end.
static bool cumsum_shape(const rush_call *c) { return scan_shape(c, ((const prim_cumsum_attrs *)c->attrs)->dim); }
static void cumsum_run(const rush_call *c) { scan(c, RUSH_SUM, ((const prim_cumsum_attrs *)c->attrs)->dim); }
static rush_tensor *cumsum_vjp(const rush_pullback *p, int input) {
    int64_t dim = ((const prim_cumsum_attrs *)p->attrs)->dim;
    return rush_flip(rush_prim_cumsum(rush_flip(p->grad, RUSH_INTS(dim)), dim), RUSH_INTS(dim));
}
RUSH_OP(prim_cumsum, "cumsum(Tensor input, int dim) [private]", .node = "CumsumBackward0", .shape = cumsum_shape,
        .run = cumsum_run, .launches = true, .widens = true, .vjp = cumsum_vjp, .linear = RUSH_IN(0),
        .batch = rush_batch_shifting, .cut = rush_cut_lines,
        .on_complex = RUSH_COMPLEX_RULE(prim_cumsum, rush_linear_rule, "CumsumBackward0"));

static rush_tensor *cumsum(const rush_call *c) {
    const cumsum_attrs *a = c->attrs;
    return rush_prim_cumsum(as_accumulator(c->in[0], a->dtype), a->dim);
}
RUSH_OP(cumsum, "cumsum(Tensor input, int dim, *, Dtype? dtype=None) [inplace]", .compose = cumsum,
        .takes_complex = true);

// t moved `steps` toward the front of `dim` (or the back, if negative), with `value` filling the gap.
static rush_tensor *shifted(rush_tensor *t, int64_t dim, int64_t steps, int64_t value) {
    rush_tensor *gap = rush_full_like(rush_slice(t, dim, 0, steps < 0 ? -steps : steps), rush_integer(value));
    return rush_cat_with(
        steps > 0 ? RUSH_LIST(rush_slice(t, dim, steps, RUSH_NONE), gap) : RUSH_LIST(gap, rush_slice(t, dim, 0, steps)),
        dim);
}

// ---- The s for which s[i] = terms[i] + factors[i] s[i + direction]. The derivatives of the scans below are such.

static bool linear_recurrence_shape(const rush_call *c) {
    return rush_wrap_dim(((const linear_recurrence_attrs *)c->attrs)->dim, c->in[0]->ndim) >= 0 &&
           rush_give(c, rush_new(rush_shape_of(c->in[0]), NULL, rush_result_type(c->in, 2)));
}
static void linear_recurrence_run(const rush_call *c) {
    const linear_recurrence_attrs *a = c->attrs;
    scan_in_float64(c, &rush_kernel_linear_recurrence, (rush_scan_args){.direction = a->direction}, a->dim, 10);
}
static void linear_recurrence_vjp(const rush_pullback *p, rush_tensor **grads) {
    const linear_recurrence_attrs *a = p->attrs;
    grads[0] = rush_linear_recurrence(p->grad, shifted(p->in[1], a->dim, -a->direction, 0), a->dim, -a->direction);
    if (p->wanted[1]) grads[1] = rush_mul(grads[0], shifted(p->out[0], a->dim, a->direction, 0));
}
static rush_tensor *linear_recurrence_jvp(const rush_call *c, rush_tensor *const *tangents) {
    const linear_recurrence_attrs *a = c->attrs;
    rush_tensor *terms = tangents[0];
    if (tangents[1]) {
        rush_tensor *carried = rush_mul(tangents[1], shifted(c->out[0], a->dim, a->direction, 0));
        terms = terms ? rush_prim_add(terms, carried) : carried;
    }
    return rush_linear_recurrence(terms, c->in[1], a->dim, a->direction);
}
RUSH_OP(linear_recurrence, "linear_recurrence(Tensor terms, Tensor factors, int dim, int direction) [private]",
        .shape = linear_recurrence_shape, .run = linear_recurrence_run, .launches = true,
        .vjp_all = linear_recurrence_vjp, .saves = {RUSH_IN(1), RUSH_IN(1) | RUSH_OUT(0)}, .jvp = linear_recurrence_jvp,
        .batch = rush_batch_shifting, .cut = rush_cut_lines);

// ---- Products. Their derivatives divide by nothing, and so are right at zeros, to every order.

static rush_tensor *exclusive_cumprod(const rush_call *c) {
    int64_t dim = ((const exclusive_cumprod_attrs *)c->attrs)->dim;
    return rush_prim_cumprod(shifted(c->in[0], dim, -1, 1), dim);
}
RUSH_OP(exclusive_cumprod, "exclusive_cumprod(Tensor input, int dim) [private]", .compose = exclusive_cumprod);

static bool cumprod_shape(const rush_call *c) { return scan_shape(c, ((const prim_cumprod_attrs *)c->attrs)->dim); }
static void cumprod_run(const rush_call *c) { scan(c, RUSH_PRODUCT, ((const prim_cumprod_attrs *)c->attrs)->dim); }

// The gradient is (the product before i) times s[i], where s[i] = grad[i] + x[i + 1] s[i + 1].
static rush_tensor *cumprod_vjp(const rush_pullback *p, int input) {
    int64_t dim = ((const prim_cumprod_attrs *)p->attrs)->dim;
    rush_tensor *x = p->in[0], *s = p->grad;
    if (x->numel <= 1) return s;
    return rush_mul(rush_exclusive_cumprod(x, dim), rush_linear_recurrence(s, shifted(x, dim, 1, 0), dim, 1));
}
// The tangent obeys t[i] = (the product before i) tangent[i] + x[i] t[i - 1].
static rush_tensor *cumprod_jvp(const rush_call *c, rush_tensor *const *tangents) {
    int64_t dim = ((const prim_cumprod_attrs *)c->attrs)->dim;
    rush_tensor *x = c->in[0];
    return x->numel <= 1 ? tangents[0]
                         : rush_linear_recurrence(rush_mul(rush_exclusive_cumprod(x, dim), tangents[0]), x, dim, -1);
}
RUSH_OP(prim_cumprod, "cumprod(Tensor input, int dim) [private]", .node = "CumprodBackward0", .shape = cumprod_shape,
        .run = cumprod_run, .launches = true, .widens = true, .vjp = cumprod_vjp, .saves = {RUSH_IN(0)},
        .jvp = cumprod_jvp, .batch = rush_batch_shifting, .cut = rush_cut_lines,
        .on_complex = RUSH_COMPLEX_RULE(prim_cumprod, rush_running_product_rule, "CumprodBackward0"));

static rush_tensor *cumprod(const rush_call *c) {
    const cumprod_attrs *a = c->attrs;
    return rush_prim_cumprod(as_accumulator(c->in[0], a->dtype), a->dim);
}
RUSH_OP(cumprod, "cumprod(Tensor input, int dim, *, Dtype? dtype=None) [inplace]", .compose = cumprod,
        .takes_complex = true);

// ---- Logarithms of sums

// exp(part - whole), where nothing has no share even of nothing.
static rush_tensor *share(rush_tensor *part, rush_tensor *whole) {
    return rush_exp(rush_prim_sub(part, rush_prim_where(rush_integer(0), whole, rush_isneginf(whole))));
}

static bool logcumsumexp_shape(const rush_call *c) {
    return rush_require_float(c->in[0]) && scan_shape(c, ((const logcumsumexp_attrs *)c->attrs)->dim);
}
static void logcumsumexp_run(const rush_call *c) {
    scan_in_float64(c, &rush_kernel_logcumsumexp, (rush_scan_args){0}, ((const logcumsumexp_attrs *)c->attrs)->dim, 80);
}
// y[i] = logaddexp(y[i - 1], x[i]), and each of the two has its share of the derivative.
static rush_tensor *earlier_shares(rush_tensor *y, int64_t dim, int direction) {
    rush_tensor *shares = share(rush_slice(y, dim, 0, -1), rush_slice(y, dim, 1, RUSH_NONE)),
                *none = rush_zeros_like(rush_slice(y, dim, 0, 1));
    return rush_cat_with(direction > 0 ? RUSH_LIST(shares, none) : RUSH_LIST(none, shares), dim);
}
static rush_tensor *logcumsumexp_vjp(const rush_pullback *p, int input) {
    int64_t dim = ((const logcumsumexp_attrs *)p->attrs)->dim;
    rush_tensor *x = p->in[0], *y = p->out[0];
    return x->numel <= 1 ? p->grad
                         : rush_mul(share(x, y), rush_linear_recurrence(p->grad, earlier_shares(y, dim, 1), dim, 1));
}
static rush_tensor *logcumsumexp_jvp(const rush_call *c, rush_tensor *const *tangents) {
    int64_t dim = ((const logcumsumexp_attrs *)c->attrs)->dim;
    rush_tensor *x = c->in[0], *y = c->out[0];
    return x->numel <= 1
               ? tangents[0]
               : rush_linear_recurrence(rush_mul(share(x, y), tangents[0]), earlier_shares(y, dim, -1), dim, -1);
}
RUSH_OP(logcumsumexp, "logcumsumexp(Tensor input, int dim)", .shape = logcumsumexp_shape, .run = logcumsumexp_run,
        .launches = true, .vjp = logcumsumexp_vjp, .saves = {RUSH_IN(0) | RUSH_OUT(0)}, .jvp = logcumsumexp_jvp,
        .batch = rush_batch_shifting, .cut = rush_cut_lines,
        .on_complex = RUSH_COMPLEX_RULE(logcumsumexp, rush_running_log_of_sum_rule, "LogcumsumexpBackward0"));

// ---- Extremes

static bool cumulative_argminmax_shape(const rush_call *c) {
    return rush_wrap_dim(((const cumulative_argminmax_attrs *)c->attrs)->dim, c->in[0]->ndim) >= 0 &&
           rush_give(c, rush_new(rush_shape_of(c->in[0]), NULL, RUSH_INT64));
}
static void cumulative_argminmax_run(const rush_call *c) {
    const cumulative_argminmax_attrs *a = c->attrs;
    launch_scan(c, &rush_kernel_scan_argminmax, (rush_scan_args){.how = a->reducer}, a->dim, c->out[0],
                rush_dtypes[c->in[0]->dtype].compute, 8);
}
RUSH_OP(cumulative_argminmax, "cumulative_argminmax(Tensor input, int dim, int reducer) [private]",
        .shape = cumulative_argminmax_shape, .run = cumulative_argminmax_run, .launches = true,
        .batch = rush_batch_shifting);

static rush_tensor *running_extreme(const rush_call *c, rush_reducer how) {
    int64_t dim = ((const cummax_attrs *)c->attrs)->dim;
    rush_tensor *x = c->in[0];
    if (rush_may_compute_directly(x) && x->dtype == rush_dtypes[x->dtype].compute &&
        (dim == -1 || dim == x->ndim - 1)) {
        rush_tensor *extremes = rush_new_buffer(rush_shape_of(x), x->dtype);
        if ((c->out[1] = rush_new_buffer(rush_shape_of(x), RUSH_INT64)))
            launch_scan(c, &rush_kernel_scan_argminmax, (rush_scan_args){.how = how, .extremes = rush_write(extremes)},
                        dim, c->out[1], x->dtype, 8);
        return extremes;
    }
    return rush_gather(x, dim, c->out[1] = rush_cumulative_argminmax(x, dim, how));
}

static rush_tensor *cummax(const rush_call *c) { return running_extreme(c, RUSH_MAXIMUM); }
RUSH_OP(cummax, "cummax(Tensor input, int dim) -> (values, indices)", .node = "CummaxBackward0", .compose = cummax);

static rush_tensor *cummin(const rush_call *c) { return running_extreme(c, RUSH_MINIMUM); }
RUSH_OP(cummin, "cummin(Tensor input, int dim) -> (values, indices)", .node = "CumminBackward0", .compose = cummin);

// ---- Differences

static rush_tensor *diff(const rush_call *c) {
    const diff_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    if (!RUSH_REQUIRE(a->n >= 0 && t->ndim, "there are no differences of order %" PRId64 " for shape %s", a->n,
                      RUSH_SHAPE(t)))
        return NULL;
    if (c->in[1] && a->n) t = rush_cat_with(RUSH_LIST(c->in[1], t), a->dim);
    if (c->in[2] && a->n) t = rush_cat_with(RUSH_LIST(t, c->in[2]), a->dim);
    for (int64_t i = 0; i < a->n && rush_size(t, a->dim); i++)
        t = (t->dtype == RUSH_BOOL ? rush_bitwise_xor : rush_prim_sub)(rush_slice(t, a->dim, 1, RUSH_NONE),
                                                                       rush_slice(t, a->dim, 0, -1));
    return t == c->in[0] ? rush_clone(t) : t;
}
RUSH_OP(diff, "diff(Tensor input, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None)", .compose = diff,
        .takes_complex = true);
