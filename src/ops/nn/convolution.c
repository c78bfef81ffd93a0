// Convolution. Three primitives each make one of x, w and y from the other two (see drivers/convolution.h), so every
// derivative of one is another of them. `size` is the result's along its axes, and the padding at the far end of an
// axis is whatever that implies.
#include "ops/drivers/convolution.h"

typedef prim_convolution_attrs attrs;  // all three have the same

static rush_convolution_role role_of_result(const rush_op *op) {
    return op == &rush_op_prim_convolution ? RUSH_Y : op == &rush_op_convolution_backward_input ? RUSH_X : RUSH_W;
}
static rush_convolution_role role_of_input(const rush_op *op, int input) {
    if (op == &rush_op_convolution_backward_weight) return input ? RUSH_Y : RUSH_X;
    return input ? RUSH_W : op == &rush_op_prim_convolution ? RUSH_X : RUSH_Y;
}

static rush_tensor *make(rush_convolution_role role, rush_tensor *const *t, rush_tensor *bias, attrs a) {
    const rush_op *op = role == RUSH_Y   ? &rush_op_prim_convolution
                        : role == RUSH_X ? &rush_op_convolution_backward_input
                                         : &rush_op_convolution_backward_weight;
    rush_tensor *in[] = {t[role_of_input(op, 0)], t[role_of_input(op, 1)], bias};
    return rush_invoke(&(rush_call){.op = op, .in = in, .n_in = op->schema->inputs, .attrs = &a});
}

static bool convolution_shape(const rush_call *c) {
    const attrs *a = c->attrs;
    const rush_tensor *first = c->in[0], *second = c->in[1];
    rush_convolution_role role = role_of_result(c->op);
    rush_dims room;
    rush_ints shape = role == RUSH_W
                          ? rush_image_shape(&room, second->shape[1], first->shape[1] / a->groups, a->size)
                          : rush_image_shape(&room, first->shape[0],
                                             role == RUSH_Y ? second->shape[0] : second->shape[1] * a->groups, a->size);
    return rush_require_same_dtype(first, second) &&
           rush_give(
               c, rush_new_image(shape, first->dtype, rush_is_channels_last(first) || rush_is_channels_last(second)));
}

static void convolution_run(const rush_call *c) {
    const attrs *a = c->attrs;
    rush_tensor *t[3];
    t[role_of_input(c->op, 0)] = c->in[0];
    t[role_of_input(c->op, 1)] = c->in[1];
    t[role_of_result(c->op)] = c->out[0];
    const rush_convolution_geometry geometry = {
        .stride = a->stride, .padding = a->padding, .dilation = a->dilation, .groups = a->groups};
    if (!rush_correlate(role_of_result(c->op), t, c->n_in > 2 ? c->in[2] : NULL, geometry)) rush_run_widened(c);
}

static rush_tensor *convolution_vjp(const rush_pullback *p, int input) {
    if (input == 2)
        return rush_sum_with(p->grad, (rush_ints){(const int64_t[]){0, 2, 3, 4}, p->grad->ndim - 1}, false, RUSH_AUTO);
    attrs a = *(const attrs *)p->attrs;
    rush_tensor *t[3] = {0};
    t[role_of_result(p->op)] = p->grad;
    t[role_of_input(p->op, !input)] = p->in[!input];
    a.size = rush_axes_of(rush_input_shape(p, input));
    return make(role_of_input(p->op, input), t, NULL, a);
}

static rush_tensor *convolution_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *total = c->n_in > 2 ? tangents[2] : NULL;
    while (total && total->ndim < c->out[0]->ndim - 1) total = rush_unsqueeze(total, 1);
    for (int i = 0; i < 2; i++) {
        if (!tangents[i]) continue;
        rush_tensor *in[3] = {c->in[0], c->in[1], NULL};
        in[i] = tangents[i];
        rush_tensor *term = rush_invoke(&(rush_call){.op = c->op, .in = in, .n_in = c->n_in, .attrs = c->attrs});
        total = total ? rush_prim_add(total, term) : term;
    }
    return total;
}

// With shared weights the batch is more samples. Otherwise it is more groups.
static rush_tensor *convolution_batch(const rush_batch *b) {
    attrs a = *(const attrs *)b->attrs;
    rush_convolution_role role = role_of_result(b->op);
    if (role != RUSH_W && !b->batched[1] && !b->batched[2]) {
        b->in[0] = rush_flatten_with(b->in[0], 0, 1);
        return rush_invoke(&(rush_call){.op = b->op, .in = b->in, .n_in = b->n_in, .attrs = &a});
    }
    if (!b->size) return rush_new_zeros(b->in[0], RUSH_INTS(0));
    a.groups *= b->size;
    for (int i = 0; i < b->n_in; i++)
        b->in[i] =
            i == 1 && role != RUSH_W ? rush_flatten_with(rush_with_batch(b, i), 0, 1) : rush_batch_into_channels(b, i);
    rush_tensor *result = rush_invoke(&(rush_call){.op = b->op, .in = b->in, .n_in = b->n_in, .attrs = &a});
    return role == RUSH_W ? result : rush_batch_from_channels(b, result, b->sample_out[0]);
}

#define RULES                                                                                                     \
    .shape = convolution_shape, .run = convolution_run, .launches = true, .widens = true, .vjp = convolution_vjp, \
    .saves = {RUSH_IN(1), RUSH_IN(0)}, .jvp = convolution_jvp, .batch = convolution_batch, .widens_itself = true
RUSH_OP(
    prim_convolution,
    "_convolution(Tensor x, Tensor w, Tensor? bias, int[] stride, int[] padding, int[] dilation, int groups, int[] size) [private]",
    .node = "ConvolutionBackward0", RULES, .lowering = RUSH_LOWER_CONVOLUTION);
RUSH_OP(
    convolution_backward_input,
    "convolution_backward_input(Tensor y, Tensor w, Tensor? bias, int[] stride, int[] padding, int[] dilation, int groups, int[] size) [private]",
    .node = "ConvolutionBackward0", RULES);
RUSH_OP(
    convolution_backward_weight,
    "convolution_backward_weight(Tensor x, Tensor y, int[] stride, int[] padding, int[] dilation, int groups, int[] size) [private]",
    .node = "ConvolutionBackwardBackward0", RULES);

// ---- The public ops

typedef struct {
    int axes;
    bool transposed, same;  // the second pads so that the size stays
    rush_ints stride, padding, dilation, output_padding;
    int64_t groups;
} request;

static bool require_operands(const rush_tensor *x, const rush_tensor *w, const rush_tensor *bias, const request *r) {
    if (!rush_require_dims("the weight", w, r->axes + 2) || !rush_require_same_dtype(x, w) ||
        !rush_require_same_dtype(x, bias) ||
        !RUSH_CHECK(x->dtype != RUSH_BOOL, RUSH_NOT_IMPLEMENTED, "%s tensors can't be convolved", RUSH_DTYPE(x)) ||
        !RUSH_REQUIRE(r->groups > 0 && r->groups <= w->shape[0] && w->shape[0] % r->groups == 0,
                      "groups is %" PRId64 ", but must be positive and divide the first size of the weight, %s",
                      r->groups, RUSH_SHAPE(w)))
        return false;
    int64_t grouped = w->shape[1] * r->groups, in = r->transposed ? w->shape[0] : grouped,
            out = r->transposed ? grouped : w->shape[0];
    return RUSH_REQUIRE(x->shape[1] == in,
                        "with groups=%" PRId64 " and a weight of shape %s, expected the input %s to have %" PRId64
                        " channels, but it has %" PRId64,
                        r->groups, RUSH_SHAPE(w), RUSH_SHAPE(x), in, x->shape[1]) &&
           RUSH_REQUIRE(!bias || (bias->ndim == 1 && bias->numel == out),
                        "the bias must have one element for each of %" PRId64 " channels, but has shape %s", out,
                        RUSH_SHAPE(bias));
}

static rush_tensor *apply(rush_convolution_role role, rush_tensor *x, rush_tensor *w, rush_tensor *bias, attrs a) {
    if (rush_pending()) return NULL;
    if (!rush_is_complex(x->dtype)) return make(role, (rush_tensor *[]){x, w, x}, bias, a);
    rush_tensor *xr = rush_real(x), *xi = rush_imag(x), *wr = rush_real(w), *wi = rush_imag(w);
    return rush_complex(
        rush_prim_sub(apply(role, xr, wr, bias ? rush_real(bias) : NULL, a), apply(role, xi, wi, NULL, a)),
        rush_prim_add(apply(role, xr, wi, bias ? rush_imag(bias) : NULL, a), apply(role, xi, wr, NULL, a)));
}

// PyTorch's result over three axes is channels-last only where it calls oneDNN, and a later view() may rely on that.
static bool keeps_volume_layout(const rush_tensor *x, const rush_tensor *w, const attrs *a,
                                const int64_t *output_padding) {
    for (int d = 0; d < 3; d++) {
        if (output_padding[d] >= a->stride.items[d]) return false;
    }
    return x->dtype != RUSH_FLOAT64 &&
           (a->groups > 1 || x->shape[0] > 1 || x->numel > 20480 || (w->shape[3] > 3 && w->shape[4] > 3));
}

static rush_tensor *convolve_images(const rush_call *c, request r) {
    rush_tensor *x = rush_as_images(c->in[0], r.axes), *w = c->in[1];
    int64_t stride[3], padding[3], dilation[3], extra[3], size[3];
    attrs a = {.groups = r.groups, .size = {size, r.axes}};
    a.stride = rush_per_axis(stride, "stride", r.stride, r.axes, 1);
    a.padding = rush_per_axis(padding, "padding", r.padding, r.axes, 0);
    a.dilation = rush_per_axis(dilation, "dilation", r.dilation, r.axes, 1);
    rush_per_axis(extra, "output_padding", r.output_padding, r.axes, 0);
    if (rush_pending() || !require_operands(x, w, c->in[2], &r)) return NULL;
    for (int d = 0; d < r.axes; d++) {
        int64_t length = x->shape[2 + d], window = w->shape[2 + d], span = (window - 1) * dilation[d];
        if (!RUSH_REQUIRE(window > 0 && window <= INT32_MAX && length <= INT32_MAX &&
                              (length > 0 || !x->shape[0] || !x->shape[1]),
                          "the axes of input %s and weight %s must have sizes from 1 to 2^31", RUSH_SHAPE(x),
                          RUSH_SHAPE(w)) ||
            !RUSH_REQUIRE(!r.same || stride[d] == 1, "padding='same' is not supported for strided convolutions") ||
            !RUSH_REQUIRE(!r.transposed || extra[d] < rush_larger(stride[d], dilation[d]),
                          "output_padding %s must be smaller than either stride or dilation",
                          RUSH_SHOW(r.output_padding)))
            return NULL;
        if (r.same) padding[d] = span / 2;
        int64_t room = length + 2 * padding[d] - span;
        size[d] = r.same         ? length
                  : r.transposed ? (length - 1) * stride[d] - 2 * padding[d] + span + extra[d] + 1
                  : room > 0     ? (room - 1) / stride[d] + 1
                                 : 0;
        if (!RUSH_REQUIRE(
                size[d] > 0 || (r.same && !length),
                "the output would be empty: input %s with padding %s is too small for the kernel of weight %s with dilation %s",
                RUSH_SHAPE(x), RUSH_SHOW(a.padding), RUSH_SHAPE(w), RUSH_SHOW(a.dilation)))
            return NULL;
    }
    rush_tensor *y = apply(r.transposed ? RUSH_X : RUSH_Y, x, w, c->in[2], a);
    return rush_batched_like(r.axes == 3 && !keeps_volume_layout(x, w, &a, extra) ? rush_contiguous(y) : y, c->in[0]);
}

static rush_tensor *conv(const rush_call *c) {
    const conv2d_attrs *a = c->attrs;
    return convolve_images(c, (request){.axes = rush_axes_named(c),
                                        .transposed = false,
                                        .same = false,
                                        .stride = a->stride,
                                        .padding = a->padding,
                                        .dilation = a->dilation,
                                        .output_padding = RUSH_INTS(0),
                                        .groups = a->groups});
}
static rush_tensor *conv_named(const rush_call *c) {
    const conv2d_named_attrs *a = c->attrs;
    bool same = RUSH_CHOICE("padding", a->padding, RUSH_RUNTIME_ERROR, "valid", "same") == 1;
    return convolve_images(c, (request){.axes = rush_axes_named(c),
                                        .transposed = false,
                                        .same = same,
                                        .stride = a->stride,
                                        .padding = RUSH_INTS(0),
                                        .dilation = a->dilation,
                                        .output_padding = RUSH_INTS(0),
                                        .groups = a->groups});
}
static rush_tensor *conv_transpose(const rush_call *c) {
    const conv_transpose2d_attrs *a = c->attrs;
    return convolve_images(c, (request){.axes = rush_axes_named(c),
                                        .transposed = true,
                                        .same = false,
                                        .stride = a->stride,
                                        .padding = a->padding,
                                        .dilation = a->dilation,
                                        .output_padding = a->output_padding,
                                        .groups = a->groups});
}
RUSH_OP(
    conv1d,
    "conv1d(Tensor input, Tensor weight, Tensor? bias=None, |, int[] stride=1, int[] padding=0, int[] dilation=1, int groups=1) [function]",
    .compose = conv, .takes_complex = true, .autocast = rush_autocast_to_half);
RUSH_OP(
    conv1d_named,
    "conv1d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, str padding='valid', |, int[] dilation=1, int groups=1) [function]",
    .compose = conv_named, .takes_complex = true, .autocast = rush_autocast_to_half);
RUSH_OP(
    conv_transpose1d,
    "conv_transpose1d(Tensor input, Tensor weight, Tensor? bias=None, |, int[] stride=1, int[] padding=0, int[] output_padding=0, int groups=1, int[] dilation=1) [function]",
    .compose = conv_transpose, .takes_complex = true, .autocast = rush_autocast_to_half);
RUSH_OP(
    conv2d,
    "conv2d(Tensor input, Tensor weight, Tensor? bias=None, |, int[] stride=1, int[] padding=0, int[] dilation=1, int groups=1) [function]",
    .compose = conv, .takes_complex = true, .autocast = rush_autocast_to_half);
RUSH_OP(
    conv2d_named,
    "conv2d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, str padding='valid', |, int[] dilation=1, int groups=1) [function]",
    .compose = conv_named, .takes_complex = true, .autocast = rush_autocast_to_half);
RUSH_OP(
    conv_transpose2d,
    "conv_transpose2d(Tensor input, Tensor weight, Tensor? bias=None, |, int[] stride=1, int[] padding=0, int[] output_padding=0, int groups=1, int[] dilation=1) [function]",
    .compose = conv_transpose, .takes_complex = true, .autocast = rush_autocast_to_half);
RUSH_OP(
    conv3d,
    "conv3d(Tensor input, Tensor weight, Tensor? bias=None, |, int[] stride=1, int[] padding=0, int[] dilation=1, int groups=1) [function]",
    .compose = conv, .takes_complex = true, .autocast = rush_autocast_to_half);
RUSH_OP(
    conv3d_named,
    "conv3d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=1, str padding='valid', |, int[] dilation=1, int groups=1) [function]",
    .compose = conv_named, .takes_complex = true, .autocast = rush_autocast_to_half);
RUSH_OP(
    conv_transpose3d,
    "conv_transpose3d(Tensor input, Tensor weight, Tensor? bias=None, |, int[] stride=1, int[] padding=0, int[] output_padding=0, int groups=1, int[] dilation=1) [function]",
    .compose = conv_transpose, .takes_complex = true, .autocast = rush_autocast_to_half);

static rush_tensor *convolution(const rush_call *c) {
    const convolution_attrs *a = c->attrs;
    int axes = c->in[1]->ndim - 2;
    if (!RUSH_REQUIRE(axes >= 1 && axes <= 3, "the weight must have 3, 4 or 5 dimensions, but has shape %s",
                      RUSH_SHAPE(c->in[1])) ||
        !rush_require_dims("the input", c->in[0], axes + 2))
        return NULL;
    return convolve_images(c, (request){.axes = axes,
                                        .transposed = a->transposed,
                                        .same = false,
                                        .stride = a->stride,
                                        .padding = a->padding,
                                        .dilation = a->dilation,
                                        .output_padding = a->output_padding,
                                        .groups = a->groups});
}
RUSH_OP(
    convolution,
    "convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding, int[] dilation, bool transposed, int[] output_padding, int groups) [function]",
    .compose = convolution, .takes_complex = true, .autocast = rush_autocast_to_half);
