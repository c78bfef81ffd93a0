// Batch, instance and group normalisation. All three normalise groups of channels over every other dimension; the
// last two first make each sample's channels into channels of their own.
#include "autograd/autograd.h"
#include "kernels/nn/batch_norm.h"
#include "ops/drivers/images.h"

// ---- The kernels' stages

static rush_batch_norm_args describe(rush_tensor *x, bool channels_last, int64_t group) {
    int64_t pixels = rush_product(x->shape + 2, x->ndim - 2);
    rush_batch_norm_args a = {.outer = x->shape[0] * (channels_last ? pixels : 1),
                              .channels = x->shape[1],
                              .inner = channels_last ? 1 : pixels,
                              .group = group};
    a.block_rows = a.inner == 1 ? 256 : rush_ceil_div(4096, rush_larger(a.inner, 1));
    a.x = rush_image_data(x, channels_last);
    return a;
}

static void sum_blocks(rush_batch_norm_args *a, rush_dtype dtype) {
    enum { MOST_LANES = 16 };
    const int64_t blocks = rush_ceil_div(a->outer, a->block_rows),
                  items = a->inner == 1 ? blocks : blocks * a->channels;
    a->sums = rush_workspace(3 * blocks * a->channels, sizeof(double));
    if (!items) return;
    rush_launch(&rush_kernel_batch_norm_sums, dtype, a,
                (rush_work){.items = items,
                            .cost = a->outer * a->channels * a->inner / items + 50,
                            .scratch = a->inner == 1 ? 3 * (a->channels + MOST_LANES) * sizeof(double) : 0});
}

static void transform(rush_batch_norm_args *a, rush_tensor *out) {
    const int64_t row = a->inner == 1 ? a->channels : a->inner;
    a->y = rush_write(out);
    a->factors = rush_workspace(3 * a->channels, rush_element_size(out));
    rush_launch(&rush_kernel_batch_norm_factors, out->dtype, a,
                (rush_work){.items = a->channels / a->group, .cost = 100 * a->group});
    if (out->numel)
        rush_launch(&rush_kernel_batch_norm_affine, out->dtype, a,
                    (rush_work){.items = out->numel / row, .cost = row + 20});
}

static rush_tensor *new_per_channel(const rush_tensor *x) {
    return rush_new(RUSH_INTS(x->shape[1]), NULL, rush_dtypes[x->dtype].compute);
}
static rush_tensor *new_normalised(const rush_tensor *x) {
    return rush_new_image(rush_shape_of(x), x->dtype, rush_is_channels_last(x));
}

static rush_tensor *batch_by_channels(const rush_batch *b) {
    for (int i = 0; i < b->n_in; i++) b->in[i] = rush_batch_into_channels(b, i);
    rush_call call = {.op = b->op, .in = b->in, .n_in = b->n_in, .attrs = b->attrs};
    rush_tensor *first =
        b->n_out == 1 ? rush_invoke(&call) : rush_give_all(&(rush_call){.out = b->out}, rush_invoke_many(&call));
    return rush_batch_from_channels(b, first, b->sample_out[0]);
}

// ---- The mean and the biased variance of each channel's group, with no derivative

// Between groups of channels. Only the first input is an image, and the others have one value for each channel.
static bool cut_groups(const rush_call *c, rush_cut *cut) {
    const int64_t group = *(const int64_t *)c->attrs;  // the first attribute of both ops
    if (!rush_cut_across(c, cut, RUSH_IN(0), ~2ull)) return false;
    for (int i = 1; i < c->n_in; i++) cut->in[i] = 0;
    for (int i = 0; i < c->n_out; i++) cut->out[i] = c->out[i]->ndim > 1;
    cut->step = rush_round_up(cut->step, group);
    return c->in[0]->contiguous && rush_product(c->in[0]->shape + 2, c->in[0]->ndim - 2) >= 64;
}

static bool batch_norm_stats_shape(const rush_call *c) {
    c->out[1] = new_per_channel(c->in[0]);
    return rush_give(c, new_per_channel(c->in[0]));
}
static void batch_norm_stats_run(const rush_call *c) {
    const rush_dtype dtype = c->in[0]->dtype;
    rush_batch_norm_args a =
        describe(c->in[0], rush_is_channels_last(c->in[0]), ((const batch_norm_stats_attrs *)c->attrs)->group);
    a.mean = rush_write(c->out[0]);
    a.variance = rush_write(c->out[1]);
    sum_blocks(&a, dtype);
    rush_launch(&rush_kernel_batch_norm_stats, dtype, &a,
                (rush_work){.items = a.channels / a.group, .cost = 20 * a.group * (1 + a.outer / a.block_rows)});
}
RUSH_OP(batch_norm_stats, "batch_norm_stats(Tensor input, int group) -> (mean, variance) [private]",
        .shape = batch_norm_stats_shape, .run = batch_norm_stats_run, .launches = true, .widens = true,
        .batch = batch_by_channels, .cut = cut_groups);

// ---- Normalising. With `own`, the statistics are the input's, and derivatives go through them.

static rush_tensor *along_channels(rush_tensor *t, const rush_tensor *x) {
    while (t && t->ndim < x->ndim - 1) t = rush_unsqueeze(t, 1);
    return t;
}

static bool batch_norm_shape(const rush_call *c) { return rush_give(c, new_normalised(c->in[0])); }
static void batch_norm_run(const rush_call *c) {
    const prim_batch_norm_attrs *attrs = c->attrs;
    rush_dtype dtype = c->out[0]->dtype;
    rush_batch_norm_args a = describe(c->in[0], !c->out[0]->contiguous, attrs->group);
    a.eps = attrs->eps;
    a.weight = rush_packed_data(c->in[1], dtype);
    a.bias = rush_packed_data(c->in[2], dtype);
    a.mean = (void *)rush_packed_data(c->in[3], dtype);
    a.variance = (void *)rush_packed_data(c->in[4], dtype);
    transform(&a, c->out[0]);
}
static void batch_norm_vjp(const rush_pullback *p, rush_tensor **grads) {
    const prim_batch_norm_attrs *a = p->attrs;
    rush_list all = rush_batch_norm_backward(p->grad, p->in[0], p->in[1], p->in[3], p->in[4], a->group, a->eps, a->own);
    for (int i = 0; i < 3; i++) grads[i] = rush_at(all, i);
}
// Without the weight, the Jacobian is symmetric, so backward serves here too.
static rush_tensor *batch_norm_jvp(const rush_call *c, rush_tensor *const *tangents) {
    const prim_batch_norm_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *mean = c->in[3], *variance = c->in[4], *total = rush_integer(0);
    if (tangents[0])
        total = rush_at(rush_batch_norm_backward(tangents[0], x, NULL, mean, variance, a->group, a->eps, a->own), 0);
    if (c->in[1]) total = rush_mul(total, along_channels(c->in[1], x));
    if (tangents[1])
        total =
            rush_prim_add_scaled(total, rush_prim_batch_norm(x, NULL, NULL, mean, variance, a->group, a->eps, a->own),
                                 along_channels(tangents[1], x));
    return tangents[2] ? rush_prim_add(total, along_channels(tangents[2], x)) : total;
}
enum { SAVES = RUSH_IN(0) | RUSH_IN(1) | RUSH_IN(3) | RUSH_IN(4) };
RUSH_OP(
    prim_batch_norm,
    "native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor mean, Tensor variance, int group, float eps, bool own) [private]",
    .node = "NativeBatchNormBackward0", .shape = batch_norm_shape, .run = batch_norm_run, .launches = true,
    .widens = true, .vjp_all = batch_norm_vjp, .saves = {SAVES, SAVES, SAVES}, .fixed = RUSH_IN(3) | RUSH_IN(4),
    .jvp = batch_norm_jvp, .batch = batch_by_channels, .cut = cut_groups);

static bool batch_norm_backward_shape(const rush_call *c) {
    for (int i = 1; i < 3; i++) c->out[i] = new_per_channel(c->in[1]);
    return rush_give(c, new_normalised(c->in[1]));
}
static void batch_norm_backward_run(const rush_call *c) {
    const batch_norm_backward_attrs *attrs = c->attrs;
    rush_dtype dtype = c->out[0]->dtype;
    rush_batch_norm_args a = describe(c->in[1], !c->out[0]->contiguous, attrs->group);
    if (!c->out[0]->numel) {
        rush_zero_data(c->out[1]);
        rush_zero_data(c->out[2]);
        return;
    }
    a.eps = attrs->eps;
    a.own_statistics = attrs->own;
    a.grad = rush_image_data(c->in[0], !c->out[0]->contiguous);
    a.weight = rush_packed_data(c->in[2], dtype);
    a.mean = (void *)rush_packed_data(c->in[3], dtype);
    a.variance = (void *)rush_packed_data(c->in[4], dtype);
    a.grad_weight = rush_write(c->out[1]);
    a.grad_bias = rush_write(c->out[2]);
    sum_blocks(&a, dtype);
    transform(&a, c->out[0]);
}
// The saved statistics carry no history, so the formula derives the input's own again.
static rush_tensor *batch_norm_backward(const rush_call *c) {
    const batch_norm_backward_attrs *a = c->attrs;
    rush_tensor *input = c->in[1];
    int64_t groups = input->shape[1] / a->group;
    rush_ints shape = RUSH_INTS(input->shape[0], groups, a->group, rush_product(input->shape + 2, input->ndim - 2)),
              column = RUSH_INTS(groups, a->group, 1), within = RUSH_INTS(0, 2, 3), others = RUSH_INTS(0, 3);
    rush_tensor *grad = rush_reshape(rush_widen(c->in[0]), shape), *x = rush_reshape(rush_widen(input), shape);
    rush_tensor *centred =
        rush_prim_sub(x, a->own ? rush_mean_with(x, within, true, RUSH_AUTO) : rush_reshape(c->in[3], column));
    rush_tensor *variance =
        a->own ? rush_mean_with(rush_prim_square(centred), within, true, RUSH_AUTO) : rush_reshape(c->in[4], column);
    rush_tensor *rstd = rush_rsqrt(rush_prim_add(variance, rush_number(a->eps))), *normalised = rush_mul(centred, rstd);
    c->out[1] = rush_flatten(rush_sum_with(rush_mul(grad, normalised), others, false, RUSH_AUTO));
    c->out[2] = rush_flatten(rush_sum_with(grad, others, false, RUSH_AUTO));
    if (c->in[2]) grad = rush_mul(grad, rush_reshape(c->in[2], column));
    if (a->own) {
        rush_tensor *along_x =
            rush_mul(normalised, rush_mean_with(rush_mul(grad, normalised), within, true, RUSH_AUTO));
        grad = rush_prim_sub(rush_prim_sub(grad, rush_mean_with(grad, within, true, RUSH_AUTO)), along_x);
    }
    return rush_cast(rush_reshape_as(rush_mul(grad, rstd), input), input->dtype);
}
RUSH_OP(
    batch_norm_backward,
    "native_batch_norm_backward(Tensor grad, Tensor input, Tensor? weight, Tensor mean, Tensor variance, int group, float eps, bool own) -> (input, weight, bias) [private]",
    .shape = batch_norm_backward_shape, .run = batch_norm_backward_run, .launches = true, .widens = true,
    .compose = batch_norm_backward, .batch = batch_by_channels);

// ---- Normalising by fixed statistics as pointwise ops, with the kernel's bits. A plan fuses those with the activation
// and the residual that follow, where the kernel would be a pass over memory of its own.

static bool batch_norm_slopes_shape(const rush_call *c) {
    return rush_give(c, rush_new(rush_shape_of(c->in[0]), NULL, c->in[0]->dtype));
}
static void batch_norm_slopes_run(const rush_call *c) {
    rush_tensor *out = c->out[0];
    const rush_batch_norm_args a = {.eps = ((const batch_norm_slopes_attrs *)c->attrs)->eps,
                                    .weight = rush_packed_data(c->in[1], out->dtype),
                                    .variance = (void *)rush_packed_data(c->in[0], out->dtype),
                                    .factors = rush_write(out)};
    rush_launch(&rush_kernel_batch_norm_slopes, out->dtype, &a, (rush_work){.items = out->numel, .cost = 20});
}
static rush_tensor *batch_norm_slopes(const rush_call *c) {
    rush_tensor *rstd =
        rush_rsqrt(rush_prim_add(c->in[0], rush_number(((const batch_norm_slopes_attrs *)c->attrs)->eps)));
    return c->in[1] ? rush_mul(c->in[1], rstd) : rstd;
}
RUSH_OP(batch_norm_slopes, "batch_norm_slopes(Tensor variance, Tensor? weight, float eps) [private]",
        .shape = batch_norm_slopes_shape, .run = batch_norm_slopes_run, .launches = true, .widens = true,
        .compose = batch_norm_slopes);

// Whether the call is deferred, with nothing that could tell one op from several.
static bool may_fuse(const rush_call *c) {
    const rush_tensor *x = c->in[0];
    bool may = rush_has_key(RUSH_KEY_DEFER) && !rush_thread.level && !rush_thread.dispatch.interceptor &&
               x->numel >= 4096 && x->shape[1] > 1 && (x->contiguous || (rush_is_channels_last(x) && rush_is_dense(x)));
    for (int d = 2; d < x->ndim; d++) may &= x->shape[d] > 1;
    for (int i = 0; i < c->n_in; i++) may &= !rush_may_differentiate(c->in[i]);
    return may;
}

static rush_tensor *normalise_pointwise(rush_tensor *x, rush_tensor *weight, rush_tensor *bias, rush_tensor *mean,
                                        rush_tensor *variance, double eps) {
    rush_tensor *slopes = rush_batch_norm_slopes(rush_widen(variance), weight ? rush_widen(weight) : NULL, eps);
    rush_tensor *centred = rush_prim_sub(rush_widen(x), along_channels(rush_widen(mean), x));
    rush_tensor *shift = bias ? along_channels(rush_widen(bias), x) : rush_integer(0);
    return rush_cast(rush_prim_add_scaled(shift, centred, along_channels(slopes, x)), x->dtype);
}

// ---- The public ops. Their inputs are these, or the first three.

enum { INPUT, WEIGHT, BIAS, RUNNING_MEAN, RUNNING_VAR };

static bool require_per_channel(const rush_call *c) {
    static const char *const names[] = {"input", "weight", "bias", "running_mean", "running_var"};
    const rush_tensor *x = c->in[INPUT];
    if (!rush_require_float(x) ||
        !RUSH_REQUIRE(x->ndim >= 2, "the input must be [batch, channels, ...], but has shape %s", RUSH_SHAPE(x)))
        return false;
    for (int i = WEIGHT; i < c->n_in; i++) {
        rush_tensor *t = c->in[i];
        if (t && (!RUSH_REQUIRE(t->ndim == 1 && t->numel == x->shape[1],
                                "%s should contain %" PRId64 " elements for an input of shape %s, but has shape %s",
                                names[i], x->shape[1], RUSH_SHAPE(x), RUSH_SHAPE(t)) ||
                  (t->dtype != rush_dtypes[x->dtype].compute && !rush_require_same_dtype(x, t)) ||
                  !RUSH_REQUIRE(i < RUNNING_MEAN || !rush_tracks_history() || !rush_needs_grad(t),
                                "%s is not differentiable, so it can't require grad", names[i])))
            return false;
    }
    return c->n_in <= RUNNING_MEAN || RUSH_CHECK(!c->in[RUNNING_MEAN] == !c->in[RUNNING_VAR], RUSH_VALUE_ERROR,
                                                 "running_mean and running_var must be given together");
}

// `count` is how many values each of the variances was taken over.
static void update_running(const rush_call *c, rush_tensor *mean, rush_tensor *variance, int64_t count,
                           double momentum) {
    rush_lerp_(c->in[RUNNING_MEAN], rush_cast(mean, c->in[RUNNING_MEAN]->dtype), rush_number(momentum));
    variance = rush_scale(variance, (double)count / (double)(count - 1));
    rush_lerp_(c->in[RUNNING_VAR], rush_cast(variance, c->in[RUNNING_VAR]->dtype), rush_number(momentum));
}

// A training step may update the running statistics before this call's backward, so that saves copies.
static rush_tensor *by_running_statistics(const rush_call *c, double eps) {
    rush_tensor *mean = c->in[RUNNING_MEAN], *variance = c->in[RUNNING_VAR];
    if (!RUSH_REQUIRE(mean, "running_mean and running_var must be given in evaluation mode")) return NULL;
    if (may_fuse(c)) return normalise_pointwise(c->in[INPUT], c->in[WEIGHT], c->in[BIAS], mean, variance, eps);
    if (rush_tracks_history()) {
        mean = rush_clone(mean);
        variance = rush_clone(variance);
    }
    return rush_prim_batch_norm(c->in[INPUT], c->in[WEIGHT], c->in[BIAS], mean, variance, 1, eps, false);
}

static rush_tensor *normalise_batch(const rush_call *c, bool training, double momentum, double eps,
                                    rush_list *moments) {
    rush_tensor *x = c->in[INPUT];
    if (x->ndim == 1 && !x->numel && c->op == &rush_op_batch_norm) return rush_clone(x);
    if (!require_per_channel(c)) return NULL;
    if (!training) return by_running_statistics(c, eps);
    *moments = rush_batch_norm_stats(rush_detach(x), 1);
    rush_tensor *mean = rush_at(*moments, 0), *variance = rush_at(*moments, 1);
    rush_tensor *y = rush_prim_batch_norm(x, c->in[WEIGHT], c->in[BIAS], mean, variance, 1, eps, true);
    if (c->in[RUNNING_MEAN] && x->numel) update_running(c, mean, variance, x->numel / x->shape[1], momentum);
    return y;
}

static rush_tensor *batch_norm(const rush_call *c) {
    const batch_norm_attrs *a = c->attrs;
    return normalise_batch(c, a->training, a->momentum, a->eps, &(rush_list){0});
}
RUSH_OP(
    batch_norm,
    "batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool training, float momentum, float eps, bool cudnn_enabled=False) [function]",
    .compose = batch_norm);

static rush_tensor *inverse_deviation(rush_tensor *variance, double eps) {
    return rush_rsqrt(rush_prim_add(variance, rush_number(eps)));
}

// That of the parameters, which may be wider than the input's.
static rush_dtype dtype_of_statistics(const rush_call *c) {
    for (int i = 1; i < c->n_in; i++) {
        if (c->in[i]) return c->in[i]->dtype;
    }
    return c->in[INPUT]->dtype;
}

static rush_tensor *native_batch_norm(const rush_call *c) {
    const native_batch_norm_attrs *a = c->attrs;
    rush_list moments = {0};
    rush_tensor *y = normalise_batch(c, a->training, a->momentum, a->eps, &moments);
    const rush_dtype dtype = dtype_of_statistics(c);
    c->out[1] = rush_cast(a->training ? rush_at(moments, 0) : rush_new_zeros(y, RUSH_INTS(0)), dtype);
    c->out[2] = rush_cast(
        a->training ? inverse_deviation(rush_at(moments, 1), a->eps) : rush_new_zeros(y, RUSH_INTS(0)), dtype);
    return y;
}
RUSH_OP(
    native_batch_norm,
    "native_batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool training, float momentum, float eps) -> (output, mean, rstd) [function]",
    .compose = native_batch_norm);

// The moments are [batch * channels].
static rush_tensor *normalise_samples(const rush_call *c, int64_t group, double eps, rush_list *moments) {
    rush_tensor *input = c->in[INPUT], *affine[2];
    int64_t batch = input->shape[0];
    rush_tensor *x =
        rush_reshape(input, RUSH_INTS(1, batch * input->shape[1], rush_product(input->shape + 2, input->ndim - 2)));
    for (int i = 0; i < 2; i++) affine[i] = c->in[WEIGHT + i] ? rush_repeat(c->in[WEIGHT + i], RUSH_INTS(batch)) : NULL;
    *moments = rush_batch_norm_stats(rush_detach(x), group);
    return rush_view_as(
        rush_prim_batch_norm(x, affine[0], affine[1], rush_at(*moments, 0), rush_at(*moments, 1), group, eps, true),
        input);
}

static rush_tensor *instance_norm(const rush_call *c) {
    const instance_norm_attrs *a = c->attrs;
    rush_tensor *x = c->in[INPUT];
    rush_list moments;
    if (!require_per_channel(c)) return NULL;
    if (!a->use_input_stats) return rush_contiguous(by_running_statistics(c, a->eps));
    rush_tensor *y = normalise_samples(c, 1, a->eps, &moments), *averages[2];
    if (!c->in[RUNNING_MEAN] || !x->numel) return y;
    for (int i = 0; i < 2; i++)
        averages[i] = rush_mean_along(rush_view(rush_at(moments, i), (rush_ints){x->shape, 2}), 0, false);
    update_running(c, averages[0], averages[1], rush_product(x->shape + 2, x->ndim - 2), a->momentum);
    return y;
}
RUSH_OP(
    instance_norm,
    "instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, bool use_input_stats, float momentum, float eps, bool cudnn_enabled=False) [function]",
    .compose = instance_norm);

// Joining the samples of a channels-last batch would take two transposes, so large ones go one by one.
static rush_tensor *normalise_each_sample(const rush_call *c, int64_t group, double eps) {
    rush_list samples = rush_split(c->in[INPUT], 1);
    rush_tensor **results = rush_scratch(samples.count, sizeof *results);
    for (int i = 0; results && i < samples.count; i++) {
        rush_list moments = rush_batch_norm_stats(rush_detach(samples.items[i]), group);
        results[i] = rush_prim_batch_norm(samples.items[i], c->in[WEIGHT], c->in[BIAS], rush_at(moments, 0),
                                          rush_at(moments, 1), group, eps, true);
    }
    return results ? rush_cat((rush_list){results, samples.count}) : NULL;
}

static rush_tensor *normalise_groups(const rush_call *c, int64_t groups, double eps) {
    rush_tensor *x = c->in[INPUT];
    if (!require_per_channel(c) ||
        !RUSH_REQUIRE(groups > 0 && x->shape[1] % groups == 0,
                      "the channels of an input of shape %s must be divisible by num_groups, %" PRId64, RUSH_SHAPE(x),
                      groups))
        return NULL;
    int64_t group = rush_larger(x->shape[1] / groups, 1);
    bool apart = rush_is_channels_last(x) && x->numel / x->shape[0] >= 8192;
    return rush_in_layout_of(
        apart ? normalise_each_sample(c, group, eps) : normalise_samples(c, group, eps, &(rush_list){0}), x);
}

static rush_tensor *group_norm(const rush_call *c) {
    const group_norm_attrs *a = c->attrs;
    return normalise_groups(c, a->num_groups, a->eps);
}
RUSH_OP(
    group_norm,
    "group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, |, float eps=1e-05, bool cudnn_enabled=True) [function]",
    .node = "NativeGroupNormBackward0", .compose = group_norm);

static rush_tensor *native_group_norm(const rush_call *c) {
    const native_group_norm_attrs *a = c->attrs;
    rush_tensor *x = c->in[INPUT];
    rush_tensor *y = normalise_groups(c, a->group, a->eps);
    if (!y ||
        !RUSH_REQUIRE(a->N == x->shape[0] && a->C == x->shape[1] && a->HxW == rush_product(x->shape + 2, x->ndim - 2),
                      "N, C and HxW don't describe an input of shape %s", RUSH_SHAPE(x)))
        return NULL;
    rush_tensor *groups = rush_reshape(rush_widen(x), RUSH_INTS(a->N, a->group, a->C / a->group * a->HxW));
    c->out[1] = rush_cast(rush_mean_along(groups, 2, false), dtype_of_statistics(c));
    c->out[2] = rush_cast(inverse_deviation(rush_var_with(groups, RUSH_INTS(2), false, false, NAN), a->eps),
                          dtype_of_statistics(c));
    return y;
}
RUSH_OP(
    native_group_norm,
    "native_group_norm(Tensor input, Tensor? weight, Tensor? bias, int N, int C, int HxW, int group, float eps) -> (output, mean, rstd) [function]",
    .compose = native_group_norm);
