// The activations that take parameters, on top of kernels/pointwise/activations.h.
#include "call/common.h"

static const rush_op *select_gelu(const rush_call *c) {
    return RUSH_CHOICE("approximate", ((const gelu_attrs *)c->attrs)->approximate, RUSH_RUNTIME_ERROR, "none", "tanh")
               ? &rush_op_prim_gelu_tanh
               : &rush_op_prim_gelu;
}
RUSH_OP(gelu, "gelu(Tensor input, str approximate='none') [functional]", .select = select_gelu);

// A parameter must not promote an integer input behind the check's back.
static rush_tensor *real_input(const rush_call *c) { return rush_require_float(c->in[0]) ? c->in[0] : NULL; }

static rush_tensor *leaky_relu(const rush_call *c) {
    return rush_prim_leaky_relu(real_input(c), rush_number(((const leaky_relu_attrs *)c->attrs)->negative_slope));
}
RUSH_OP(leaky_relu, "leaky_relu(Tensor input, float negative_slope=0.01) [functional inplace]", .compose = leaky_relu,
        .cut = rush_cut_writes);

static rush_tensor *elu(const rush_call *c) {
    return rush_prim_elu(real_input(c), rush_number(((const elu_attrs *)c->attrs)->alpha));
}
RUSH_OP(elu, "elu(Tensor input, float alpha=1.0) [functional inplace]", .compose = elu, .cut = rush_cut_writes);

static rush_tensor *selu(const rush_call *c) {
    return rush_cast(rush_scale(rush_elu_with(rush_widen(c->in[0]), 1.6732632423543772848), 1.0507009873554804934),
                     c->in[0]->dtype);
}
RUSH_OP(selu, "selu(Tensor input) [function inplace]", .node = "EluBackward0", .compose = selu,
        .cut = rush_cut_pointwise);

static rush_tensor *hardtanh(const rush_call *c) {
    const hardtanh_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *low = rush_number(a->min_val), *high = rush_number(a->max_val);
    if (!RUSH_CHECK(a->min_val <= a->max_val, RUSH_VALUE_ERROR, "min_val %g is greater than max_val %g", a->min_val,
                    a->max_val))
        return NULL;
    return rush_is_float(x->dtype) ? rush_prim_hardtanh(x, low, high)
                                   : rush_clamp(x, rush_cast(low, x->dtype), rush_cast(high, x->dtype));
}
RUSH_OP(hardtanh, "hardtanh(Tensor input, float min_val=-1.0, float max_val=1.0) [functional inplace]",
        .compose = hardtanh, .cut = rush_cut_writes);

static rush_tensor *softplus(const rush_call *c) {
    const softplus_attrs *a = c->attrs;
    return rush_prim_softplus(real_input(c), rush_number(a->beta), rush_number(a->threshold));
}
RUSH_OP(softplus, "softplus(Tensor input, float beta=1.0, float threshold=20.0) [functional]", .compose = softplus);

static rush_tensor *glu(const rush_call *c) {
    int64_t dim = ((const glu_attrs *)c->attrs)->dim, size = rush_size(c->in[0], dim);
    if (!RUSH_REQUIRE(size % 2 == 0, "the halved dimension must have an even size, not %" PRId64, size)) return NULL;
    rush_list halves = rush_split_with_sizes_with(real_input(c), RUSH_INTS(size / 2, size / 2), dim);
    return rush_cast(rush_mul(rush_at(halves, 0), rush_sigmoid(rush_widen(rush_at(halves, 1)))), c->in[0]->dtype);
}
RUSH_OP(glu, "glu(Tensor input, int dim=-1) [functional]", .node = "GluBackward0", .compose = glu,
        .cut = rush_cut_slices);

static rush_tensor *celu(const rush_call *c) {
    double alpha = ((const celu_attrs *)c->attrs)->alpha;
    rush_tensor *x = real_input(c), *zero = rush_integer(0);
    if (!RUSH_REQUIRE(alpha != 0, "alpha can't be 0")) return NULL;
    if (alpha == 1) return rush_elu(x);
    x = rush_widen(x);
    return rush_cast(rush_prim_where(x, rush_scale(rush_expm1(rush_scale(rush_clamp_max(x, zero), 1 / alpha)), alpha),
                                     rush_gt(x, zero)),
                     c->in[0]->dtype);
}
RUSH_OP(celu, "celu(Tensor input, float alpha=1.0) [function inplace]", .node = "CeluBackward0", .compose = celu,
        .cut = rush_cut_pointwise);

static rush_tensor *prelu(const rush_call *c) {
    rush_tensor *x = real_input(c), *slopes = c->in[1];
    if (!x || !rush_require_same_dtype(x, slopes) ||
        !RUSH_REQUIRE(slopes->ndim <= 1 && (slopes->numel == 1 || (x->ndim > 1 && slopes->numel == x->shape[1])),
                      "the weight must be one number, or one for each channel of the input %s, but has shape %s",
                      RUSH_SHAPE(x), RUSH_SHAPE(slopes)))
        return NULL;
    if (slopes->numel == 1) return rush_prim_leaky_relu(x, rush_squeeze(slopes));
    for (int d = 2; d < x->ndim; d++) slopes = rush_unsqueeze(slopes, 1);
    return rush_prim_leaky_relu(x, slopes);
}
RUSH_OP(prelu, "prelu(Tensor input, Tensor weight)", .node = "PreluKernelBackward0", .compose = prelu,
        .autocast = rush_autocast_to_half);

static rush_tensor *rrelu(const rush_call *c) {
    const rrelu_attrs *a = c->attrs;
    rush_tensor *x = real_input(c);
    if (!RUSH_REQUIRE(a->lower <= a->upper, "the lower bound %g is above the upper, %g", a->lower, a->upper))
        return NULL;
    if (!a->training) return rush_prim_leaky_relu(x, rush_number((a->lower + a->upper) / 2));
    if (!x) return NULL;
    // The samples of a batch may share their slopes, so each element needs one.
    rush_tensor *leaks = x->batched ? rush_ones_with((rush_ints){0}, RUSH_BOOL) : rush_le(x, rush_integer(0));
    rush_tensor *slopes = rush_rrelu_noise(rush_detach(x), leaks, a->lower, a->upper, a->generator);
    return rush_prim_leaky_relu(x, rush_cast(slopes, x->dtype));
}
RUSH_OP(
    rrelu,
    "rrelu(Tensor input, float lower=0.125, float upper=0.3333333333333333, bool training=False, Generator? generator=None) [function inplace]",
    .compose = rrelu);

static rush_tensor *threshold(const rush_call *c) {
    rush_tensor *x = c->in[0];
    return rush_prim_where(rush_cast(c->in[2], x->dtype), x, rush_le(x, rush_cast(c->in[1], x->dtype)));
}
RUSH_OP(threshold, "threshold(Tensor input, Scalar threshold, Scalar value) [function inplace]",
        .node = "ThresholdBackward0", .compose = threshold, .cut = rush_cut_pointwise);

static rush_tensor *zero_within(rush_tensor *t, rush_tensor *x, double bound) {
    return rush_prim_where(rush_integer(0), t, rush_le(rush_abs(x), rush_number(bound)));
}

static rush_tensor *hardshrink(const rush_call *c) {
    return zero_within(real_input(c), c->in[0], ((const hardshrink_attrs *)c->attrs)->lambd);
}
RUSH_OP(hardshrink, "hardshrink(Tensor input, float lambd=0.5)", .node = "HardshrinkBackward0", .compose = hardshrink,
        .cut = rush_cut_pointwise);

static rush_tensor *softshrink(const rush_call *c) {
    double bound = ((const softshrink_attrs *)c->attrs)->lambd;
    rush_tensor *x = real_input(c);
    return RUSH_REQUIRE(bound >= 0, "lambd must not be negative, but is %g", bound)
               ? rush_prim_sub(x, rush_clamp(x, rush_number(-bound), rush_number(bound)))
               : NULL;
}
RUSH_OP(softshrink, "softshrink(Tensor input, float lambd=0.5) [functional]", .node = "SoftshrinkBackward0",
        .compose = softshrink, .cut = rush_cut_pointwise);

static rush_tensor *softsign(const rush_call *c) {
    return rush_true_divide(c->in[0], rush_prim_add(rush_abs(c->in[0]), rush_integer(1)));
}
RUSH_OP(softsign, "softsign(Tensor input) [functional]", .compose = softsign, .cut = rush_cut_pointwise,
        .takes_complex = true);

static rush_tensor *tanhshrink(const rush_call *c) { return rush_prim_sub(c->in[0], rush_tanh(c->in[0])); }
RUSH_OP(tanhshrink, "tanhshrink(Tensor input) [functional]", .compose = tanhshrink, .cut = rush_cut_pointwise,
        .takes_complex = true);
