// The pointwise ops that pick a primitive by their arguments, or combine a few.
#include "autograd/autograd.h"
#include "call/common.h"
#include "kernels/pointwise/nan_to_num.h"
#include "ops/complex/rules.h"
#include "ops/drivers/direct.h"
#include "ops/sparse/rules.h"
#include "tensor/launch.h"

static bool is_number(const rush_tensor *t, double value) { return t->is_number && rush_first_double(t) == value; }

// ---- Sums

static bool require_alpha(const rush_call *c) {
    rush_dtype dtype = rush_result_type(c->in, 2);
    return rush_require_dims("alpha", c->in[2], 0) &&
           RUSH_REQUIRE(rush_is_float(dtype) || !rush_is_float(c->in[2]->dtype),
                        "alpha must not be a floating point number for %s tensors", rush_dtypes[dtype].name);
}

static const rush_op *select_add(const rush_call *c) {
    if (!c->in[2] || !require_alpha(c)) return &rush_op_prim_add;
    return rush_result_type(c->in, 2) == RUSH_BOOL ? NULL : &rush_op_prim_add_scaled;
}
static rush_tensor *add_bools(const rush_call *c) {
    return rush_prim_add(c->in[0], rush_mul(c->in[1], rush_cast(c->in[2], RUSH_BOOL)));
}
RUSH_OP(add, "add(Operand input, Operand other, *, Scalar? alpha=None) [inplace foreach]", .select = select_add,
        .compose = add_bools, .on_complex = RUSH_COMPLEX_RULE(add, rush_add_rule, NULL),
        .on_sparse = rush_sparse_add_rule);

static const rush_op *select_sub(const rush_call *c) {
    (void)RUSH_CHECK(c->in[0]->dtype != RUSH_BOOL && c->in[1]->dtype != RUSH_BOOL, RUSH_NOT_IMPLEMENTED,
                     "bool operands can't be subtracted; use ~ to invert a mask, or ^ for a difference");
    return c->in[2] && require_alpha(c) ? NULL : &rush_op_prim_sub;
}
static rush_tensor *sub(const rush_call *c) {
    rush_tensor *alpha = c->in[2];
    alpha = !alpha->is_number             ? rush_neg(alpha)
            : rush_is_float(alpha->dtype) ? rush_number(-rush_item(alpha))
                                          : rush_integer(-rush_item_int(alpha));
    return rush_finish(c, &rush_op_prim_add_scaled, RUSH_LIST(c->in[0], c->in[1], alpha), NULL);
}
RUSH_OP(sub, "sub(Operand input, Operand other, *, Scalar? alpha=None) [inplace alias=subtract foreach]",
        .node = "SubBackward0", .select = select_sub, .compose = sub, .works_inplace = true,
        .on_complex = RUSH_COMPLEX_RULE(sub, rush_sub_rule, NULL), .on_sparse = rush_sparse_sub_rule);

// input + term * factor, where a term of half types has been widened. It is rounded once, at the end.
static rush_tensor *add_term(const rush_call *c, rush_tensor *term, const rush_op *op, rush_tensor *factor) {
    rush_tensor *in[] = {c->in[0], term, factor};
    const rush_dtype dtype = rush_result_type(c->in, 3);
    if (c->dest || !rush_is_half(dtype)) return rush_finish(c, op, (rush_list){in, 3}, NULL);
    return rush_cast(rush_invoke(&(rush_call){op, in, 3}), dtype);
}

// The value scales a factor first, which keeps a product that is out of range from overflowing.
static rush_tensor *addcmul(const rush_call *c) {
    rush_tensor *first = c->in[1], *value = c->in[3];
    const rush_dtype dtype = rush_result_type(c->in, 3);
    if (!value) return rush_finish(c, &rush_op_prim_add_scaled, (rush_list){c->in, 3}, NULL);
    if (!rush_is_inexact(dtype) || !first->ndim)
        return add_term(c, rush_mul(rush_widen(first), rush_widen(c->in[2])), &rush_op_add, value);
    return add_term(c, rush_mul(rush_widen(rush_cast(first, dtype)), value), &rush_op_prim_add_scaled, c->in[2]);
}
static bool addcmul_cut(const rush_call *c, rush_cut *cut) { return c->in[3] && rush_cut_pointwise(c, cut); }
RUSH_OP(addcmul, "addcmul(Tensor input, Tensor tensor1, Tensor tensor2, *, Scalar? value=None) [inplace foreach]",
        .node = "AddcmulBackward0", .compose = addcmul, .works_inplace = true, .cut = addcmul_cut,
        .takes_complex = true);

static rush_tensor *addcdiv(const rush_call *c) {
    if (!RUSH_REQUIRE(rush_is_inexact(c->in[1]->dtype) || rush_is_inexact(c->in[2]->dtype),
                      "integers are not divided here, since they could be meant to round; convert one, or use div()"))
        return NULL;
    return add_term(c, rush_true_divide(rush_widen(c->in[1]), rush_widen(c->in[2])), &rush_op_add, c->in[3]);
}
RUSH_OP(addcdiv, "addcdiv(Tensor input, Tensor tensor1, Tensor tensor2, *, Scalar? value=None) [inplace foreach]",
        .node = "AddcdivBackward0", .compose = addcdiv, .works_inplace = true, .cut = rush_cut_pointwise,
        .takes_complex = true);

// PyTorch's older order of arguments, which optimizers in the wild still use.
static rush_tensor *value_first(const rush_call *c) {
    return rush_finish(c, c->op == &rush_op_addcmul_value_first ? &rush_op_addcmul : &rush_op_addcdiv,
                       RUSH_LIST(c->in[0], c->in[2], c->in[3], c->in[1]), NULL);
}
RUSH_OP(addcmul_value_first, "addcmul(Tensor input, Scalar value, Tensor tensor1, Tensor tensor2) [inplace]",
        .takes_complex = true, .compose = value_first, .works_inplace = true);
RUSH_OP(addcdiv_value_first, "addcdiv(Tensor input, Scalar value, Tensor tensor1, Tensor tensor2) [inplace]",
        .takes_complex = true, .compose = value_first, .works_inplace = true);

static const rush_op *select_lerp(const rush_call *c) {
    return rush_require_same_dtype(c->in[0], c->in[1]) ? &rush_op_prim_lerp : NULL;
}
RUSH_OP(lerp, "lerp(Tensor input, Tensor end, Operand weight) [inplace foreach]", .select = select_lerp,
        .takes_complex = true);

// ---- Quotients and powers

static const rush_op *select_div(const rush_call *c) {
    const char *mode = ((const div_attrs *)c->attrs)->rounding_mode;
    if (!mode) return &rush_op_true_divide;
    return RUSH_CHOICE("rounding_mode", mode, RUSH_RUNTIME_ERROR, "floor", "trunc") == 0 ? &rush_op_floor_divide
                                                                                         : &rush_op_prim_div_trunc;
}
RUSH_OP(div, "div(Operand input, Operand other, *, str? rounding_mode=None) [inplace alias=divide foreach]",
        .select = select_div, .takes_complex = true);

static const rush_op *select_pow(const rush_call *c) {
    const rush_tensor *base = c->in[0], *exponent = c->in[1];
    if (!exponent->is_number) return &rush_op_prim_pow;
    double power = rush_first_double(exponent);
    if (!rush_is_float(base->dtype) && !rush_is_float(exponent->dtype))
        (void)RUSH_REQUIRE(power >= 0, "integers can't be raised to the negative integer power %g", power);
    if (rush_result_type(c->in, 2) != base->dtype) return &rush_op_prim_pow;
    return power == 2                                                                  ? &rush_op_prim_square
           : power == 3                                                                ? &rush_op_prim_cube
           : power == 0.5 || power == -0.5 || power == -1 || power == -2 || power == 1 ? NULL
                                                                                       : &rush_op_prim_pow;
}
static rush_tensor *pow_by_name(const rush_call *c) {
    rush_tensor *x = c->in[0], *power = c->in[1];
    if (is_number(power, 1)) return rush_clone(x);
    if (is_number(power, 0.5)) return rush_sqrt(x);
    if (is_number(power, -0.5)) return rush_rsqrt(x);
    return rush_reciprocal(is_number(power, -1) ? x : rush_prim_square(x));
}
static bool pow_cut(const rush_call *c, rush_cut *cut) {
    return (c->dest || is_number(c->in[1], -2) || rush_is_complex(c->out[0]->dtype)) && rush_cut_pointwise(c, cut);
}
RUSH_OP(pow, "pow(Operand input, Operand exponent) [inplace foreach]", .node = "PowBackward0", .select = select_pow,
        .compose = pow_by_name, .cut = pow_cut,
        .on_complex = RUSH_COMPLEX_RULE_IN_PIECES(pow, rush_power_rule, "PowBackward0"),
        .on_sparse = rush_sparse_pointwise_rule);

static rush_tensor *square(const rush_call *c) {
    return rush_finish(c, &rush_op_pow, RUSH_LIST(c->in[0], rush_integer(2)), NULL);
}
RUSH_OP(square, "square(Tensor input) [inplace]", .compose = square, .works_inplace = true, .takes_complex = true);

static const rush_op *select_round(const rush_call *c) {
    return ((const round_attrs *)c->attrs)->decimals ? NULL : &rush_op_prim_round;
}
static rush_tensor *round_to_decimals(const rush_call *c) {
    int64_t decimals = ((const round_attrs *)c->attrs)->decimals;
    rush_tensor *x = c->in[0], *unit = rush_number(pow(10, fabs((double)decimals)));
    if (!rush_require_float(x)) return NULL;
    return decimals > 0 ? rush_true_divide(rush_prim_round(rush_mul(x, unit)), unit)
                        : rush_mul(rush_prim_round(rush_true_divide(x, unit)), unit);
}
RUSH_OP(round, "round(Tensor input, *, int decimals=0) [inplace foreach]", .select = select_round,
        .compose = round_to_decimals, .cut = rush_cut_pointwise);

static rush_tensor *frac(const rush_call *c) {
    return rush_require_float(c->in[0]) ? rush_prim_sub(c->in[0], rush_trunc(c->in[0])) : NULL;
}
RUSH_OP(frac, "frac(Tensor input) [inplace foreach]", .node = "FracBackward0", .compose = frac,
        .cut = rush_cut_pointwise);

static rush_tensor *logit(const rush_call *c) {
    double eps = ((const logit_attrs *)c->attrs)->eps;
    const rush_dtype dtype = rush_as_float(c->in[0]->dtype);
    rush_tensor *p = rush_widen(rush_cast(c->in[0], dtype));
    if (!isnan(eps)) p = rush_clamp(p, rush_number(eps), rush_number(1 - eps));
    return rush_cast(rush_log(rush_true_divide(p, rush_one_minus(p))), dtype);
}
RUSH_OP(logit, "logit(Tensor input, float? eps=None) [inplace]", .node = "LogitBackward0", .compose = logit,
        .cut = rush_cut_pointwise);

// ---- Choosing

static rush_tensor *clamp(const rush_call *c) {
    rush_tensor *x = c->in[0], *low = c->in[1], *high = c->in[2];
    if (!RUSH_REQUIRE(low || high, "at least one of min and max must be given")) return NULL;
    if (!high) return rush_finish(c, &rush_op_clamp_min, RUSH_LIST(x, low), NULL);
    if (low && low->is_number && high->is_number)
        return rush_finish(c, &rush_op_prim_clamp, RUSH_LIST(x, low, high), NULL);
    if (low) x = rush_clamp_min(c->dest && rush_must_record(c) ? rush_clone(x) : x, low);
    return rush_finish(c, &rush_op_clamp_max, RUSH_LIST(x, high), NULL);
}
static bool clamp_cut(const rush_call *c, rush_cut *cut) {
    return c->in[1] && c->in[2] && !(c->in[1]->is_number && c->in[2]->is_number) && rush_cut_pointwise(c, cut);
}
RUSH_OP(clamp, "clamp(Tensor input, Operand? min=None, Operand? max=None, |) [inplace alias=clip]",
        .node = "ClampBackward1", .compose = clamp, .works_inplace = true, .cut = clamp_cut);

static bool require_mask(const char *name, const rush_tensor *t) {
    return RUSH_REQUIRE(t->dtype == RUSH_BOOL, "%s must be a boolean tensor, not %s", name, RUSH_DTYPE(t));
}

static rush_tensor *where(const rush_call *c) {
    // Masks were once bytes, and PyTorch still takes them here.
    rush_tensor *condition = c->in[0]->dtype == RUSH_UINT8 ? rush_cast(c->in[0], RUSH_BOOL) : c->in[0];
    if (!condition || !require_mask("the condition", condition)) return NULL;
    return rush_prim_where(c->in[1], c->in[2], condition);
}
RUSH_OP(where, "where(Tensor condition, Operand input, Operand other) [function]", .compose = where,
        .takes_complex = true);

static rush_tensor *where_self(const rush_call *c) { return rush_where(c->in[1], c->in[0], c->in[2]); }
RUSH_OP(where_self, "where(Tensor input, Tensor condition, Operand other) [method]", .compose = where_self,
        .takes_complex = true);

static int one_per_dim(const rush_call *c) { return (int)rush_larger(c->in[0]->ndim, 1); }
static rush_tensor *nonzero_tuple(const rush_call *c) {
    return rush_give_all(c, rush_unbind_with(rush_nonzero(c->in[0]->ndim ? c->in[0] : rush_flatten(c->in[0])), 1));
}
RUSH_OP(nonzero_tuple, "where(Tensor condition) -> Tensor[] [function]", .count = one_per_dim, .compose = nonzero_tuple,
        .takes_complex = true);

static rush_tensor *masked_fill(const rush_call *c) {
    rush_tensor *x = c->in[0], *mask = c->in[1], *value = c->in[2];
    if (!require_mask("the mask", mask) || !rush_require_dims("the value", value, 0) ||
        !rush_require_fits(value, x->dtype))
        return NULL;
    rush_tensor *result = rush_finish(c, &rush_op_prim_where, RUSH_LIST(rush_cast(value, x->dtype), x, mask), NULL);
    return c->dest ? result : rush_contiguous(result);
}
RUSH_OP(masked_fill, "masked_fill(Tensor input, Tensor mask, Operand value) [inplace]", .node = "MaskedFillBackward0",
        .compose = masked_fill, .works_inplace = true, .takes_complex = true);

static rush_tensor *nan_to_num(const rush_call *c) {
    const nan_to_num_attrs *a = c->attrs;
    rush_tensor *x = c->in[0];
    if (!rush_is_float(x->dtype)) return rush_clone(x);
    const rush_dtype_info *info = &rush_dtypes[x->dtype];
    const double highest = isnan(a->posinf) ? info->highest : a->posinf;
    const double lowest = isnan(a->neginf) ? info->lowest : a->neginf;
    const bool has_number = !c->in[1] || (c->in[1]->is_number && c->in[1]->dtype == RUSH_FLOAT64);
    if (rush_may_compute_directly(x) && rush_is_kernel_float(x) && x->contiguous && has_number) {
        rush_tensor *out = rush_allocate(rush_new(rush_shape_of(x), x->strides, x->dtype));
        if (!out) return NULL;
        const rush_nan_to_num_args args = {.x = rush_read(x),
                                           .y = rush_write(out),
                                           .for_nan = c->in[1] ? rush_first_double(c->in[1]) : 0,
                                           .highest = highest,
                                           .lowest = lowest};
        rush_launch(&rush_kernel_replace_non_finite, x->dtype, &args, (rush_work){.items = x->numel, .cost = 1});
        return out;
    }
    rush_tensor *y = rush_replace_infinity(x, rush_number(highest), rush_number(lowest));
    return rush_replace_nan(y, c->in[1] ? rush_cast(c->in[1], x->dtype) : rush_integer(0));
}
RUSH_OP(nan_to_num, "nan_to_num(Tensor input, Scalar? nan=None, float? posinf=None, float? neginf=None) [inplace]",
        .node = "NanToNumBackward0", .compose = nan_to_num, .cut = rush_cut_pointwise,
        .on_complex = RUSH_COMPLEX_RULE(nan_to_num, rush_on_pairs_rule, "NanToNumBackward0"));
