// Running sums and products along a dimension, and differences, their inverse.
#include "base/pool.h"
#include "ops/batching.h"

typedef struct {
    rush_reducer how;
    rush_dtype dtype;
    const char *in;
    char *out;
    int64_t length, inner;
} scan_job;

static void scan_blocks(const void *context, int64_t begin, int64_t end, void *scratch) {
    const scan_job *j = context;
    int64_t bytes = j->length * j->inner * rush_dtypes[j->dtype].size;
    for (int64_t i = begin; i < end; i++)
        rush_kernels(j->dtype)->scan(j->how, j->out + i * bytes, j->in + i * bytes, j->length, j->inner);
}

static void scan(const rush_call *c, rush_reducer how, int64_t dim) {
    rush_tensor *out = c->out[0];
    int d = rush_wrap_dim(dim, out->ndim);
    int64_t outer = rush_product(out->shape, d), length = rush_length(out, d);
    scan_job job = {
        how, out->dtype, rush_packed_data(c->in[0], out->dtype), rush_write(out), length, out->numel / outer / length};
    rush_parallel(outer, 6 * length * job.inner, 0, scan_blocks, &job);
}

static bool scan_shape(const rush_call *c, int64_t dim) {
    return rush_wrap_dim(dim, c->in[0]->ndim) >= 0 && rush_give(c, rush_new_like(c->in[0]));
}

static rush_tensor *as_accumulator(rush_tensor *t, rush_dtype asked) {
    return rush_cast(t, rush_dtype_or(asked, rush_is_inexact(t->dtype) ? t->dtype : RUSH_INT64));
}

// Linear, so reverse mode is the same sum from the far end.
static bool running_sum_shape(const rush_call *c) { return scan_shape(c, ((const running_sum_attrs *)c->attrs)->dim); }
static void running_sum_run(const rush_call *c) { scan(c, RUSH_SUM, ((const running_sum_attrs *)c->attrs)->dim); }
static rush_tensor *running_sum_vjp(const rush_pullback *p, int input) {
    int64_t dim = ((const running_sum_attrs *)p->attrs)->dim;
    return rush_flip(rush_running_sum(rush_flip(p->grad, RUSH_INTS(dim)), dim), RUSH_INTS(dim));
}
RUSH_OP(running_sum, "running_sum(Tensor input, int dim) [private]", .node = "CumsumBackward0",
        .shape = running_sum_shape, .run = running_sum_run, .widens = true, .vjp = running_sum_vjp,
        .linear = RUSH_IN(0), .batch = rush_batch_shifting);

static rush_tensor *cumsum(const rush_call *c) {
    const cumsum_attrs *a = c->attrs;
    return rush_running_sum(as_accumulator(c->in[0], a->dtype), a->dim);
}
RUSH_OP(cumsum, "cumsum(Tensor input, int dim, *, Dtype? dtype=None) [inplace]", .compose = cumsum);

// t moved `steps` toward the front of `dim` (or the back, if negative), with `value` filling the gap.
static rush_tensor *shifted(rush_tensor *t, int64_t dim, int64_t steps, int64_t value) {
    rush_tensor *gap = rush_full_like(rush_slice(t, dim, 0, steps < 0 ? -steps : steps), rush_integer(value));
    return rush_cat_with(
        steps > 0 ? RUSH_LIST(rush_slice(t, dim, steps, RUSH_NONE), gap) : RUSH_LIST(gap, rush_slice(t, dim, 0, steps)),
        dim);
}

static rush_tensor *products_before(const rush_call *c) {
    int64_t dim = ((const products_before_attrs *)c->attrs)->dim;
    return rush_running_product(shifted(c->in[0], dim, -1, 1), dim);
}
RUSH_OP(products_before, "products_before(Tensor input, int dim) [private]", .compose = products_before);

static bool running_product_shape(const rush_call *c) {
    return scan_shape(c, ((const running_product_attrs *)c->attrs)->dim);
}
static void running_product_run(const rush_call *c) {
    scan(c, RUSH_PRODUCT, ((const running_product_attrs *)c->attrs)->dim);
}

// The s for which s[i] = terms[i] + factors[i] s[i + direction]. Doubling its reach divides by nothing, and so is
// right at zeros, to every order.
static rush_tensor *solve_recurrence(rush_tensor *terms, rush_tensor *factors, int64_t dim, int direction) {
    for (int64_t reach = 1; reach < rush_size(terms, dim); reach *= 2) {
        terms = rush_plus_scaled(terms, factors, shifted(terms, dim, direction * reach, 0));
        factors = rush_mul(factors, shifted(factors, dim, direction * reach, 0));
    }
    return terms;
}

// The gradient is (the product before i) times s[i], where s[i] = grad[i] + x[i + 1] s[i + 1].
static rush_tensor *running_product_vjp(const rush_pullback *p, int input) {
    int64_t dim = ((const running_product_attrs *)p->attrs)->dim;
    rush_tensor *x = p->in[0], *s = p->grad;
    if (x->numel <= 1) return s;
    return rush_mul(rush_products_before(x, dim), solve_recurrence(s, shifted(x, dim, 1, 0), dim, 1));
}
// The tangent obeys t[i] = (the product before i) tangent[i] + x[i] t[i - 1], which doubling solves too.
static rush_tensor *running_product_jvp(const rush_call *c, rush_tensor *const *tangents) {
    int64_t dim = ((const running_product_attrs *)c->attrs)->dim;
    rush_tensor *x = c->in[0];
    return x->numel <= 1 ? tangents[0]
                         : solve_recurrence(rush_mul(rush_products_before(x, dim), tangents[0]), x, dim, -1);
}
RUSH_OP(running_product, "running_product(Tensor input, int dim) [private]", .node = "CumprodBackward0",
        .shape = running_product_shape, .run = running_product_run, .widens = true, .vjp = running_product_vjp,
        .saves = {RUSH_IN(0)}, .jvp = running_product_jvp, .batch = rush_batch_shifting);

static rush_tensor *cumprod(const rush_call *c) {
    const cumprod_attrs *a = c->attrs;
    return rush_running_product(as_accumulator(c->in[0], a->dtype), a->dim);
}
RUSH_OP(cumprod, "cumprod(Tensor input, int dim, *, Dtype? dtype=None) [inplace]", .compose = cumprod);

static rush_tensor *diff(const rush_call *c) {
    const diff_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    if (!RUSH_REQUIRE(a->n >= 0 && t->ndim, "there are no differences of order %" PRId64 " for shape %s", a->n,
                      RUSH_SHAPE(t)))
        return NULL;
    if (c->in[1] && a->n) t = rush_cat_with(RUSH_LIST(c->in[1], t), a->dim);
    if (c->in[2] && a->n) t = rush_cat_with(RUSH_LIST(t, c->in[2]), a->dim);
    for (int64_t i = 0; i < a->n && rush_size(t, a->dim); i++)
        t = (t->dtype == RUSH_BOOL ? rush_bitwise_xor : rush_minus)(rush_slice(t, a->dim, 1, RUSH_NONE),
                                                                    rush_slice(t, a->dim, 0, -1));
    return t == c->in[0] ? rush_clone(t) : t;
}
RUSH_OP(diff, "diff(Tensor input, int n=1, int dim=-1, Tensor? prepend=None, Tensor? append=None)", .compose = diff);
