// Layer, RMS, local response and weight normalisation.
#include <float.h>

#include "call/batching.h"
#include "kernels/nn/layer_norm.h"
#include "ops/drivers/images.h"
#include "ops/drivers/reduce.h"
#include "ops/complex/complex.h"

// ---- Over the last dimension

static bool layer_norm_shape(const rush_call *c) {
    rush_tensor *x = c->in[0];
    rush_ints rows = {x->shape, x->ndim - 1};
    c->out[1] = rush_new(rows, NULL, rush_dtypes[x->dtype].compute);
    c->out[2] = rush_new(rows, NULL, rush_dtypes[x->dtype].compute);
    return rush_give(c, rush_new_like(x));
}
static void layer_norm_run(const rush_call *c) {
    const rush_dtype dtype = c->out[0]->dtype;
    const rush_layer_norm_args a = {.width = rush_size(c->in[0], -1),
                                    .eps = ((const prim_layer_norm_attrs *)c->attrs)->eps,
                                    .x = rush_packed_data(c->in[0], dtype),
                                    .weight = rush_packed_data(c->in[1], dtype),
                                    .bias = rush_packed_data(c->in[2], dtype),
                                    .y = rush_write(c->out[0]),
                                    .mean = rush_write(c->out[1]),
                                    .rstd = rush_write(c->out[2])};
    rush_launch(&rush_kernel_layer_norm, dtype, &a, (rush_work){.items = c->out[1]->numel, .cost = 2 * a.width + 100});
}
static void layer_norm_vjp(const rush_pullback *p, rush_tensor **grads) {
    rush_list all = rush_layer_norm_backward(p->grad, p->in[0], p->in[1], p->out[1], p->out[2],
                                             ((const prim_layer_norm_attrs *)p->attrs)->eps);
    for (int i = 0; i < 3; i++) grads[i] = rush_at(all, i);
}
// Without the weight, the Jacobian is symmetric, so backward serves here too.
static rush_tensor *layer_norm_jvp(const rush_call *c, rush_tensor *const *tangents) {
    double eps = ((const prim_layer_norm_attrs *)c->attrs)->eps;
    rush_tensor *total =
        tangents[0] ? rush_at(rush_layer_norm_backward(tangents[0], c->in[0], NULL, c->out[1], c->out[2], eps), 0)
                    : rush_integer(0);
    if (c->in[1]) total = rush_mul(total, c->in[1]);
    if (tangents[1])
        total = rush_prim_add_scaled(total, rush_at(rush_prim_layer_norm(c->in[0], NULL, NULL, eps), 0), tangents[1]);
    return tangents[2] ? rush_prim_add(total, tangents[2]) : total;
}
static rush_tensor *layer_norm_batch(const rush_batch *b) {
    bool shared = !b->batched[1] && !b->batched[2];
    rush_list all = rush_prim_layer_norm(rush_with_batch(b, 0), shared ? b->in[1] : NULL, shared ? b->in[2] : NULL,
                                         ((const prim_layer_norm_attrs *)b->attrs)->eps);
    rush_tensor *y = rush_at(all, 0);
    b->out[1] = rush_at(all, 1);
    b->out[2] = rush_at(all, 2);
    if (!shared && b->in[1]) y = rush_mul(y, rush_aligned(b, 1, b->sample_in[0]->ndim));
    return !shared && b->in[2] ? rush_prim_add(y, rush_aligned(b, 2, b->sample_in[0]->ndim)) : y;
}
enum { NORM_SAVES = RUSH_IN(0) | RUSH_IN(1) | RUSH_OUT(1) | RUSH_OUT(2) };
RUSH_OP(prim_layer_norm,
        "native_layer_norm(Tensor input, Tensor? weight, Tensor? bias, float eps) -> (output, mean, rstd) [private]",
        .node = "NativeLayerNormBackward0", .shape = layer_norm_shape, .run = layer_norm_run, .launches = true,
        .widens = true, .vjp_all = layer_norm_vjp, .saves = {NORM_SAVES, NORM_SAVES, NORM_SAVES},
        .fixed = RUSH_OUT(1) | RUSH_OUT(2), .jvp = layer_norm_jvp, .batch = layer_norm_batch, .cut = rush_cut_rows);

static bool layer_norm_backward_shape(const rush_call *c) {
    rush_tensor *x = c->in[1];
    for (int i = 1; i < 3; i++) c->out[i] = rush_new(RUSH_INTS(rush_size(x, -1)), NULL, rush_dtypes[x->dtype].compute);
    return rush_give(c, rush_new_like(x));
}
static void layer_norm_backward_run(const rush_call *c) {
    const rush_dtype dtype = c->out[0]->dtype;
    const int64_t width = c->out[1]->numel, rows = c->in[3]->numel, groups = rush_ceil_div(rows, RUSH_LAYER_NORM_GROUP);
    const int64_t half = groups * width * rush_dtypes[dtype].size;
    char *sums = rush_workspace(2, half);
    if (!sums) return;
    const rush_layer_norm_backward_args a = {.rows = rows,
                                             .width = width,
                                             .grad = rush_packed_data(c->in[0], dtype),
                                             .x = rush_packed_data(c->in[1], dtype),
                                             .mean = rush_packed_data(c->in[3], dtype),
                                             .rstd = rush_packed_data(c->in[4], dtype),
                                             .weight = rush_packed_data(c->in[2], dtype),
                                             .grad_x = rush_write(c->out[0]),
                                             .weight_sums = sums,
                                             .bias_sums = sums + half};
    rush_launch(&rush_kernel_layer_norm_backward, dtype, &a,
                (rush_work){.items = groups, .cost = rush_smaller(rows, RUSH_LAYER_NORM_GROUP) * (4 * width + 100)});
    rush_reduce_run(RUSH_SUM, dtype, rush_write(c->out[1]), a.weight_sums, 1, groups, width);
    rush_reduce_run(RUSH_SUM, dtype, rush_write(c->out[2]), a.bias_sums, 1, groups, width);
}
// The saved mean and rstd carry no history, so the formula derives them from the input again.
static rush_tensor *layer_norm_backward(const rush_call *c) {
    rush_tensor *grad = c->in[0], *x = c->in[1], *weight = c->in[2],
                *centred = rush_prim_sub(x, rush_mean_along(x, -1, true));
    rush_tensor *eps = rush_number(((const layer_norm_backward_attrs *)c->attrs)->eps);
    rush_tensor *rstd = rush_rsqrt(rush_prim_add(rush_mean_along(rush_prim_square(centred), -1, true), eps)),
                *normalised = rush_mul(centred, rstd);
    rush_ints row = {x->shape + x->ndim - 1, 1};
    c->out[1] = rush_sum_to_size(rush_mul(grad, normalised), row);
    c->out[2] = rush_sum_to_size(grad, row);
    if (weight) grad = rush_mul(grad, weight);
    rush_tensor *along_x = rush_mul(normalised, rush_mean_along(rush_mul(grad, normalised), -1, true));
    return rush_mul(rush_prim_sub(rush_prim_sub(grad, rush_mean_along(grad, -1, true)), along_x), rstd);
}
RUSH_OP(
    layer_norm_backward,
    "native_layer_norm_backward(Tensor grad, Tensor input, Tensor? weight, Tensor mean, Tensor rstd, float eps) -> (input, weight, bias) [private]",
    .shape = layer_norm_backward_shape, .run = layer_norm_backward_run, .launches = true, .widens = true,
    .compose = layer_norm_backward);

// ---- Over any trailing dimensions

static bool require_normalisable(const rush_call *c, rush_ints shape) {
    rush_tensor *x = c->in[0];
    if ((!rush_is_complex(x->dtype) && !rush_require_float(x)) ||
        !RUSH_REQUIRE(shape.count > 0 && shape.count <= x->ndim &&
                          rush_same_ints(shape, (rush_ints){x->shape + x->ndim - shape.count, shape.count}),
                      "the input's shape %s must end with normalized_shape %s", RUSH_SHAPE(x), RUSH_SHOW(shape)))
        return false;
    for (int i = 1; i < c->n_in; i++) {
        const rush_tensor *t = c->in[i];
        if (t && (!RUSH_REQUIRE(rush_same_ints(shape, rush_shape_of(t)), "the %s has shape %s, not normalized_shape %s",
                                i == 1 ? "weight" : "bias", RUSH_SHAPE(t), RUSH_SHOW(shape)) ||
                  (t->dtype != rush_dtypes[x->dtype].compute && !rush_require_same_dtype(x, t))))
            return false;
    }
    return true;
}

static rush_tensor *layer_norm(const rush_call *c) {
    const layer_norm_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *weight = c->in[1], *bias = c->in[2];
    if (!require_normalisable(c, a->normalized_shape)) return NULL;
    rush_tensor *rows = rush_flatten_with(x, -a->normalized_shape.count, -1);
    rush_tensor *y = rush_at(
        rush_prim_layer_norm(rows, weight ? rush_flatten(weight) : NULL, bias ? rush_flatten(bias) : NULL, a->eps), 0);
    return rows == x ? y : rush_view_as(y, x);
}
RUSH_OP(
    layer_norm,
    "layer_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None, |, float eps=1e-05) [function]",
    .compose = layer_norm);

static rush_tensor *rms_norm(const rush_call *c) {
    const rms_norm_attrs *a = c->attrs;
    if (!require_normalisable(c, a->normalized_shape)) return NULL;
    rush_dims dims = {0};
    while (dims.count < a->normalized_shape.count) rush_push_dim(&dims, -1 - dims.count);
    double eps = !isnan(a->eps) ? a->eps : rush_real_dtype(c->in[0]->dtype) == RUSH_FLOAT64 ? DBL_EPSILON : FLT_EPSILON;
    rush_tensor *x = rush_widen(c->in[0]),
                *mean_square = rush_mean_with(rush_prim_square(x), rush_ints_of(&dims), true, RUSH_AUTO);
    rush_tensor *y = rush_mul(x, rush_rsqrt(rush_prim_add(mean_square, rush_number(eps))));
    return rush_in_layout_of(rush_cast(c->in[1] ? rush_mul(y, c->in[1]) : y, c->in[0]->dtype), c->in[0]);
}
static bool rms_norm_cut(const rush_call *c, rush_cut *cut) {
    const int leading = c->in[0]->ndim - ((const rms_norm_attrs *)c->attrs)->normalized_shape.count;
    return rush_cut_across(c, cut, RUSH_IN(0), ~0ull << leading);
}
RUSH_OP(rms_norm, "rms_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, |, float? eps=None) [function]",
        .compose = rms_norm, .cut = rms_norm_cut, .takes_complex = true);

static rush_tensor *native_layer_norm(const rush_call *c) {
    const native_layer_norm_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *weight = c->in[1], *bias = c->in[2];
    if (!require_normalisable(c, a->normalized_shape)) return NULL;
    rush_list all =
        rush_prim_layer_norm(rush_flatten_with(x, -a->normalized_shape.count, -1), weight ? rush_flatten(weight) : NULL,
                             bias ? rush_flatten(bias) : NULL, a->eps);
    rush_dims shape;
    rush_set_dims(&shape, (rush_ints){x->shape, x->ndim - a->normalized_shape.count});
    while (shape.count < x->ndim) rush_push_dim(&shape, 1);
    const rush_dtype dtype = (weight ? weight : bias ? bias : x)->dtype;
    for (int i = 1; i < 3; i++) c->out[i] = rush_cast(rush_view(rush_at(all, i), rush_ints_of(&shape)), dtype);
    return rush_view_as(rush_at(all, 0), x);
}
RUSH_OP(
    native_layer_norm,
    "native_layer_norm(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, float eps) -> (output, mean, rstd) [function]",
    .compose = native_layer_norm);

// ---- Over neighbouring channels

static rush_tensor *local_response_norm(const rush_call *c) {
    const local_response_norm_attrs *a = c->attrs;
    rush_tensor *x = c->in[0];
    if (!RUSH_CHECK(x->ndim >= 3 && a->size > 0 && a->size <= INT32_MAX, RUSH_VALUE_ERROR,
                    "expected 3 or more dimensions and a positive size, not shape %s and %" PRId64, RUSH_SHAPE(x),
                    a->size))
        return NULL;
    if (!x->numel) return rush_clone(x);
    rush_tensor *squares = rush_reshape(rush_prim_square(x), RUSH_INTS(x->shape[0], 1, x->shape[1], -1));
    rush_tensor *means = rush_avg_pool2d_with(squares, RUSH_INTS(a->size, 1), RUSH_INTS(1), RUSH_INTS(a->size / 2, 0),
                                              false, true, RUSH_NONE);
    means = rush_reshape_as(rush_slice(means, 2, 0, x->shape[1]), x);
    return rush_true_divide(
        x, rush_pow(rush_prim_add(rush_mul(means, rush_number(a->alpha)), rush_number(a->k)), rush_number(a->beta)));
}
static bool cut_samples(const rush_call *c, rush_cut *cut) { return rush_cut_first_dim(c, cut, RUSH_IN(0)); }
RUSH_OP(local_response_norm,
        "local_response_norm(Tensor input, int size, float alpha=0.0001, float beta=0.75, float k=1.0) [functional]",
        .compose = local_response_norm, .cut = cut_samples);

// ---- Of weights

// The dimensions that remain have size 1. A `dim` of -1 excepts none, and gives a 0-d result.
static rush_tensor *norm_except_dim(const rush_call *c) {
    const norm_except_dim_attrs *a = c->attrs;
    rush_tensor *v = c->in[0];
    if (a->dim == -1) return rush_norm_with(v, (double)a->pow, (rush_ints){NULL, -1}, false, RUSH_AUTO);
    int kept = rush_wrap_dim(a->dim, v->ndim);
    rush_dims dims = {0};
    for (int d = 0; d <= v->ndim; d++) {
        if (d != kept) rush_push_dim(&dims, d);
    }
    return rush_squeeze_with(
        rush_norm_with(rush_unsqueeze(v, -1), (double)a->pow, rush_ints_of(&dims), true, RUSH_AUTO), RUSH_INTS(-1));
}
RUSH_OP(norm_except_dim, "norm_except_dim(Tensor v, int pow=2, int dim=0) [function]", .compose = norm_except_dim);
