// Tests that give bool, and the logic on them.
#include "call/common.h"
#include "ops/complex/rules.h"
#include "ops/sparse/rules.h"

static rush_tensor *truth(rush_tensor *t) { return rush_cast(t, RUSH_BOOL); }

static rush_tensor *logical_not(const rush_call *c) {
    return c->in[0]->dtype == RUSH_BOOL ? rush_bitwise_not(c->in[0]) : rush_eq(c->in[0], rush_boolean(false));
}
RUSH_OP(logical_not, "logical_not(Tensor input) [inplace]", .compose = logical_not, .takes_complex = true);

static rush_tensor *logical_and(const rush_call *c) { return rush_bitwise_and(truth(c->in[0]), truth(c->in[1])); }
RUSH_OP(logical_and, "logical_and(Tensor input, Tensor other) [inplace]", .compose = logical_and,
        .cut = rush_cut_pointwise, .takes_complex = true);

static rush_tensor *logical_or(const rush_call *c) { return rush_bitwise_or(truth(c->in[0]), truth(c->in[1])); }
RUSH_OP(logical_or, "logical_or(Tensor input, Tensor other) [inplace]", .compose = logical_or,
        .cut = rush_cut_pointwise, .takes_complex = true);

static rush_tensor *logical_xor(const rush_call *c) { return rush_bitwise_xor(truth(c->in[0]), truth(c->in[1])); }
RUSH_OP(logical_xor, "logical_xor(Tensor input, Tensor other) [inplace]", .compose = logical_xor,
        .cut = rush_cut_pointwise, .takes_complex = true);

static rush_tensor *bitwise_not(const rush_call *c) {
    return rush_bitwise_xor(c->in[0], c->in[0]->dtype == RUSH_BOOL ? rush_boolean(true) : rush_integer(-1));
}
RUSH_OP(bitwise_not, "bitwise_not(Tensor input) [inplace]", .compose = bitwise_not);

static rush_tensor *test_nan(const rush_call *c) { return rush_ne(c->in[0], c->in[0]); }
RUSH_OP(isnan, "isnan(Tensor input)", .compose = test_nan, .takes_complex = true);

static rush_tensor *magnitude(rush_tensor *t) { return rush_abs(rush_cast(rush_detach(t), rush_as_float(t->dtype))); }

static rush_tensor *test_inf(const rush_call *c) { return rush_eq(magnitude(c->in[0]), rush_number(INFINITY)); }
RUSH_OP(isinf, "isinf(Tensor input)", .compose = test_inf, .cut = rush_cut_pointwise,
        .on_complex = RUSH_COMPLEX_RULE(isinf, rush_either_part_rule, NULL));

static rush_tensor *test_finite(const rush_call *c) { return rush_lt(magnitude(c->in[0]), rush_number(INFINITY)); }
RUSH_OP(isfinite, "isfinite(Tensor input)", .compose = test_finite, .cut = rush_cut_pointwise,
        .on_complex = RUSH_COMPLEX_RULE(isfinite, rush_finite_parts_rule, NULL));

static rush_tensor *join_all(const rush_call *c, rush_tensor *parts, rush_tensor *shares) {
    return rush_amin_with(parts, RUSH_INTS(0), false);
}
static rush_tensor *join_any(const rush_call *c, rush_tensor *parts, rush_tensor *shares) {
    return rush_amax_with(parts, RUSH_INTS(0), false);
}
// An empty list of dimensions reduces none here, and then the result has the input's shape.
static bool cut_quantifier(const rush_call *c, rush_cut *cut) {
    return c->out[0]->numel < c->in[0]->numel && rush_cut_reduction(c, cut, RUSH_INS_FROM(0), rush_dims_named(c),
                                                                    c->op == &rush_op_any ? join_any : join_all);
}
static bool cut_equal(const rush_call *c, rush_cut *cut) {
    return rush_same_shape(c->in[0], c->in[1]) && cut_quantifier(c, cut);
}

static rush_tensor *isclose(const rush_call *c) {
    const isclose_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *y = c->in[1];
    if (!rush_require_same_dtype(x, y) ||
        !RUSH_REQUIRE(a->rtol >= 0 && a->atol >= 0, "rtol %g and atol %g must not be negative", a->rtol, a->atol))
        return NULL;
    rush_dtype real = rush_as_float(x->dtype);
    rush_tensor *gap = rush_abs(rush_prim_sub(rush_cast(rush_detach(x), real), rush_cast(rush_detach(y), real)));
    rush_tensor *allowed = rush_prim_add_scaled(rush_number(a->atol), magnitude(y), rush_number(a->rtol));
    rush_tensor *close = rush_bitwise_or(rush_eq(x, y), rush_bitwise_and(rush_isfinite(gap), rush_le(gap, allowed)));
    return a->equal_nan ? rush_bitwise_or(close, rush_bitwise_and(rush_isnan(x), rush_isnan(y))) : close;
}
RUSH_OP(isclose, "isclose(Tensor input, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False)",
        .compose = isclose, .cut = rush_cut_pointwise, .takes_complex = true);

static rush_tensor *allclose(const rush_call *c) {
    const allclose_attrs *a = c->attrs;
    return rush_all(rush_isclose_with(c->in[0], c->in[1], a->rtol, a->atol, a->equal_nan));
}
RUSH_OP(allclose,
        "allclose(Tensor input, Tensor other, float rtol=1e-05, float atol=1e-08, bool equal_nan=False) [verdict]",
        .compose = allclose, .cut = cut_quantifier, .takes_complex = true);

static rush_tensor *equal(const rush_call *c) {
    return rush_same_shape(c->in[0], c->in[1]) ? rush_all(rush_eq(c->in[0], c->in[1]))
                                               : rush_zeros_with((rush_ints){0}, RUSH_BOOL);
}
RUSH_OP(equal, "equal(Tensor input, Tensor other) [verdict]", .compose = equal, .cut = cut_equal, .takes_complex = true,
        .on_sparse = rush_sparse_equal_rule);

// all is the minimum of the truth values, and any their maximum. An empty set of them gives `vacuous`.
static rush_tensor *quantify(const rush_call *c, bool vacuous, rush_ints dims, bool keepdim) {
    rush_tensor *t = c->in[0], *values = truth(t);
    rush_dtype dtype = t->dtype == RUSH_UINT8 ? RUSH_UINT8 : RUSH_BOOL;
    if (dims.count == 0) return rush_to_copy(values, dtype, RUSH_PRESERVE_FORMAT);
    if (!t->numel)
        return rush_full_like_with(rush_sum_with(values, dims, keepdim, RUSH_AUTO), rush_boolean(vacuous), dtype,
                                   RUSH_CONTIGUOUS_FORMAT);
    return rush_cast((vacuous ? rush_amin_with : rush_amax_with)(values, dims, keepdim), dtype);
}

static rush_tensor *all(const rush_call *c) {
    const all_attrs *a = c->attrs;
    return quantify(c, true, a->dim, a->keepdim);
}
RUSH_OP(all, "all(Tensor input, int[]? dim=None, bool keepdim=False)", .compose = all, .cut = cut_quantifier,
        .takes_complex = true);

static rush_tensor *any(const rush_call *c) {
    const any_attrs *a = c->attrs;
    return quantify(c, false, a->dim, a->keepdim);
}
RUSH_OP(any, "any(Tensor input, int[]? dim=None, bool keepdim=False)", .compose = any, .cut = cut_quantifier,
        .takes_complex = true, .on_sparse = rush_sparse_any_rule);

static rush_tensor *count_nonzero(const rush_call *c) {
    return rush_sum_with(truth(c->in[0]), ((const count_nonzero_attrs *)c->attrs)->dim, false, RUSH_AUTO);
}
RUSH_OP(count_nonzero, "count_nonzero(Tensor input, int[]? dim=None)", .compose = count_nonzero, .cut = rush_cut_sum,
        .takes_complex = true);
