// The activations that take parameters, on top of kernels/pointwise/activations.h.
#include "ops/common.h"

static const rush_op *select_gelu(const rush_call *c) {
    return RUSH_CHOICE("approximate", ((const gelu_attrs *)c->attrs)->approximate, RUSH_RUNTIME_ERROR, "none", "tanh")
               ? &rush_op_gelu_tanh
               : &rush_op_gelu_exact;
}
RUSH_OP(gelu, "gelu(Tensor input, str approximate='none') [functional]", .select = select_gelu);

// A parameter must not promote an integer input behind the check's back.
static rush_tensor *real_input(const rush_call *c) { return rush_require_float(c->in[0]) ? c->in[0] : NULL; }

static rush_tensor *leaky_relu(const rush_call *c) {
    return rush_leaky(real_input(c), rush_number(((const leaky_relu_attrs *)c->attrs)->negative_slope));
}
RUSH_OP(leaky_relu, "leaky_relu(Tensor input, float negative_slope=0.01) [functional inplace]", .compose = leaky_relu);

static rush_tensor *elu(const rush_call *c) {
    return rush_exponential_unit(real_input(c), rush_number(((const elu_attrs *)c->attrs)->alpha));
}
RUSH_OP(elu, "elu(Tensor input, float alpha=1.0) [functional inplace]", .compose = elu);

static rush_tensor *selu(const rush_call *c) {
    return rush_scale(rush_elu_with(c->in[0], 1.6732632423543772848), 1.0507009873554804934);
}
RUSH_OP(selu, "selu(Tensor input) [function inplace]", .node = "EluBackward0", .compose = selu);

static rush_tensor *hardtanh(const rush_call *c) {
    const hardtanh_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *low = rush_number(a->min_val), *high = rush_number(a->max_val);
    if (!RUSH_CHECK(a->min_val <= a->max_val, RUSH_VALUE_ERROR, "min_val %g is greater than max_val %g", a->min_val,
                    a->max_val))
        return NULL;
    return rush_is_float(x->dtype) ? rush_saturate(x, low, high)
                                   : rush_clamp(x, rush_cast(low, x->dtype), rush_cast(high, x->dtype));
}
RUSH_OP(hardtanh, "hardtanh(Tensor input, float min_val=-1.0, float max_val=1.0) [functional inplace]",
        .compose = hardtanh);

static rush_tensor *softplus(const rush_call *c) {
    const softplus_attrs *a = c->attrs;
    return rush_smooth_ramp(real_input(c), rush_number(a->beta), rush_number(a->threshold));
}
RUSH_OP(softplus, "softplus(Tensor input, float beta=1.0, float threshold=20.0) [functional]", .compose = softplus);

static rush_tensor *mish(const rush_call *c) { return rush_mul(c->in[0], rush_tanh(rush_softplus(c->in[0]))); }
RUSH_OP(mish, "mish(Tensor input) [functional inplace]", .node = "MishBackward0", .compose = mish);

static rush_tensor *glu(const rush_call *c) {
    int64_t dim = ((const glu_attrs *)c->attrs)->dim, size = rush_size(c->in[0], dim);
    if (!RUSH_REQUIRE(size % 2 == 0, "the halved dimension must have an even size, not %" PRId64, size)) return NULL;
    rush_list halves = rush_split_with_sizes_with(real_input(c), RUSH_INTS(size / 2, size / 2), dim);
    return rush_mul(rush_at(halves, 0), rush_sigmoid(rush_at(halves, 1)));
}
RUSH_OP(glu, "glu(Tensor input, int dim=-1) [functional]", .node = "GluBackward0", .compose = glu);
