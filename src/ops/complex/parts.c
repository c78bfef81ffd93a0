// Going between complex tensors and their real parts.
#include "ops/complex/complex.h"

#include "call/batching.h"
#include "ops/sparse/rules.h"

// ---- The two views

static bool view_as_real_shape(const rush_call *c) {
    return RUSH_REQUIRE(rush_is_complex(c->in[0]->dtype), "the input must be complex, not %s", RUSH_DTYPE(c->in[0])) &&
           rush_give(c, rush_data_as_pairs(c->in[0]));
}
// No real view shows a conjugated one. The compositions that ask for it only read, so they get a copy.
static const rush_op *select_view_as_real(const rush_call *c) {
    if (!(c->in[0]->signs & RUSH_CONJUGATED)) return NULL;
    (void)RUSH_REQUIRE(rush_thread.op_name != c->op->schema->name,
                       "the input is a conjugated view, whose memory has other values; use resolve_conj() first");
    return &rush_op_resolved_pairs;
}
static rush_tensor *resolved_pairs(const rush_call *c) { return rush_view_as_real(rush_clone(c->in[0])); }
RUSH_OP(resolved_pairs, "resolved_pairs(Tensor input) [private]", .takes_complex = true, .compose = resolved_pairs);

static rush_tensor *view_as_real_vjp(const rush_pullback *p, int input) { return rush_from_pairs(p->grad); }
static rush_tensor *view_as_real_batch(const rush_batch *b) { return rush_view_as_real(b->in[0]); }
RUSH_OP(view_as_real, "view_as_real(Tensor input) [function]", .kind = RUSH_VIEW, .select = select_view_as_real,
        .shape = view_as_real_shape, .vjp = view_as_real_vjp, .linear = RUSH_IN(0), .batch = view_as_real_batch);

static bool lies_in_pairs(const rush_tensor *t) {
    bool even = t->offset % 2 == 0;
    for (int d = 0; d < t->ndim - 1; d++) even &= t->strides[d] % 2 == 0 || t->shape[d] == 1;
    return t->ndim && (!t->numel || (even && t->strides[t->ndim - 1] == 1));
}

static bool require_parts(const rush_tensor *t) {
    return RUSH_REQUIRE(t->dtype == RUSH_FLOAT16 || t->dtype == RUSH_FLOAT32 || t->dtype == RUSH_FLOAT64,
                        "complex numbers are made of float16, float32 or float64, not %s", RUSH_DTYPE(t));
}

static bool view_as_complex_shape(const rush_call *c) {
    rush_tensor *t = c->in[0];
    if (!require_parts(t) ||
        !RUSH_REQUIRE(t->ndim && t->shape[t->ndim - 1] == 2,
                      "the input must have a last dimension of size 2, but has shape %s", RUSH_SHAPE(t)) ||
        !RUSH_REQUIRE(lies_in_pairs(t),
                      "the last stride must be 1, and the others and the offset even, not %s and %" PRId64
                      "; use contiguous() or clone() first",
                      RUSH_SHOW(rush_strides_of(t)), t->offset))
        return false;
    int64_t strides[RUSH_MAX_DIMS];
    for (int d = 0; d < t->ndim - 1; d++) strides[d] = t->strides[d] / 2;
    if (!rush_give(c, rush_relayout(t, (rush_ints){t->shape, t->ndim - 1}, strides, t->offset / 2))) return false;
    c->out[0]->dtype = t->dtype == RUSH_FLOAT16 ? RUSH_COMPLEX32 : rush_complex_dtype(t->dtype);
    return true;
}
static rush_tensor *view_as_complex_vjp(const rush_pullback *p, int input) { return rush_view_as_real(p->grad); }
static rush_tensor *view_as_complex_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return rush_from_pairs(tangents[0]);
}
static rush_tensor *view_as_complex_batch(const rush_batch *b) { return rush_view_as_complex(b->in[0]); }
RUSH_OP(view_as_complex, "view_as_complex(Tensor input) [function]", .kind = RUSH_VIEW, .shape = view_as_complex_shape,
        .vjp = view_as_complex_vjp, .jvp = view_as_complex_jvp, .batch = view_as_complex_batch,
        .autocast = rush_autocast_to_float32);

rush_tensor *rush_from_pairs(rush_tensor *pairs) {
    const rush_tensor *whole = pairs;  // under vmap, the batch's stride counts too
    while (whole && whole->inner) whole = whole->inner;
    if (whole && !lies_in_pairs(whole)) return rush_prim_complex(rush_select(pairs, -1, 0), rush_select(pairs, -1, 1));
    return rush_prim_alias(rush_view_as_complex(pairs));
}

// ---- Parts

static rush_tensor *part(rush_tensor *t, int which) {
    if (!(t->signs & RUSH_CONJUGATED)) return rush_select(rush_view_as_real(t), -1, which);
    rush_tensor *stored = rush_select(rush_view_as_real(rush_toggle_signs(t, RUSH_CONJUGATED)), -1, which);
    return which ? rush_toggle_signs(stored, RUSH_NEGATED) : stored;
}

static rush_tensor *real(const rush_call *c) { return rush_is_complex(c->in[0]->dtype) ? part(c->in[0], 0) : c->in[0]; }
RUSH_OP(real, "real(Tensor input) [function]", .takes_complex = true, .compose = real);

static rush_tensor *imag(const rush_call *c) { return part(c->in[0], 1); }
RUSH_OP(imag, "imag(Tensor input) [function]", .takes_complex = true, .compose = imag);

static rush_tensor *angle(const rush_call *c) {
    rush_tensor *t = c->in[0];
    if (rush_is_complex(t->dtype)) return rush_atan2(rush_imag(t), rush_real(t));
    // sign(t) has a derivative of zero, which is the angle's too.
    rush_tensor *x = rush_cast(t, rush_as_float(t->dtype)), *side = rush_sign(x);
    return rush_prim_where(rush_detach(x), rush_scale(rush_prim_sub(rush_abs(side), side), M_PI / 2), rush_isnan(x));
}
RUSH_OP(angle, "angle(Tensor input)", .node = "AngleBackward0", .takes_complex = true, .compose = angle,
        .on_sparse = rush_sparse_pointwise_rule);

static rush_tensor *isreal(const rush_call *c) {
    rush_tensor *t = c->in[0];
    return rush_is_complex(t->dtype) ? rush_eq(rush_imag(t), rush_integer(0))
                                     : rush_ones_like_with(t, RUSH_BOOL, RUSH_PRESERVE_FORMAT);
}
RUSH_OP(isreal, "isreal(Tensor input)", .takes_complex = true, .compose = isreal);

static rush_tensor *from_parts(const rush_call *c) {
    if (!require_parts(c->in[0]) || !rush_require_same_dtype(c->in[0], c->in[1])) return NULL;
    return rush_prim_complex(c->in[0], c->in[1]);
}
RUSH_OP(complex, "complex(Tensor real, Tensor imag) [function]", .node = "ComplexBackward0", .compose = from_parts,
        .out_rules = RUSH_OUT_SAME_DTYPE);

static rush_tensor *polar(const rush_call *c) {
    rush_tensor *radius = c->in[0], *phase = c->in[1];
    if (!require_parts(radius) || !rush_require_same_dtype(radius, phase)) return NULL;
    return rush_complex(rush_mul(radius, rush_cos(phase)), rush_mul(radius, rush_sin(phase)));
}
RUSH_OP(polar, "polar(Tensor abs, Tensor angle) [function]", .node = "PolarBackward0", .compose = polar,
        .cut = rush_cut_pointwise, .out_rules = RUSH_OUT_SAME_DTYPE, .autocast = rush_autocast_to_float32);

// ---- Conjugates. Python's are views with a sign. C's, which the rules use too, are computed at once.

static bool toggle_signs_shape(const rush_call *c) {
    const int64_t signs = ((const toggle_signs_attrs *)c->attrs)->signs;
    const rush_dtype dtype = c->in[0]->dtype;
    const int64_t allowed = rush_is_complex(dtype) ? RUSH_CONJUGATED | RUSH_NEGATED
                            : dtype == RUSH_FLOAT16 || dtype == RUSH_FLOAT32 || dtype == RUSH_FLOAT64 ? RUSH_NEGATED
                                                                                                      : 0;
    if (!RUSH_CHECK(!(signs & ~allowed), RUSH_NOT_IMPLEMENTED, "%s tensors have no such view", RUSH_DTYPE(c->in[0])) ||
        !rush_give(c, rush_alias(c->in[0])))
        return false;
    c->out[0]->signs ^= signs;
    return true;
}
static rush_tensor *toggle_signs_vjp(const rush_pullback *p, int input) {
    return rush_apply_signs(p->grad, (int)((const toggle_signs_attrs *)p->attrs)->signs);
}
static rush_tensor *toggle_signs_batch(const rush_batch *b) {
    return rush_toggle_signs(b->in[0], ((const toggle_signs_attrs *)b->attrs)->signs);
}
RUSH_OP(toggle_signs, "toggle_signs(Tensor input, int signs) [private]", .kind = RUSH_VIEW, .node = "ConjBackward0",
        .shape = toggle_signs_shape, .vjp = toggle_signs_vjp, .linear = RUSH_IN(0), .batch = toggle_signs_batch);

static rush_tensor *conjugate(const rush_call *c) {
    return rush_is_complex(c->in[0]->dtype) ? rush_prim_conj_physical(c->in[0]) : c->in[0];
}
RUSH_OP(conj, "conj(Tensor input) [c]", .takes_complex = true, .compose = conjugate,
        .on_sparse = rush_sparse_pointwise_rule);
RUSH_OP(conj_physical, "conj_physical(Tensor input) [inplace]", .takes_complex = true, .compose = conjugate,
        .on_sparse = rush_sparse_pointwise_rule);

static rush_tensor *conj_view(const rush_call *c) {
    return rush_is_complex(c->in[0]->dtype) ? rush_toggle_signs(c->in[0], RUSH_CONJUGATED) : c->in[0];
}
RUSH_OP(conj_view, "conj(Tensor input)", .takes_complex = true, .compose = conj_view,
        .on_sparse = rush_sparse_pointwise_rule);

static rush_tensor *neg_view(const rush_call *c) { return rush_toggle_signs(c->in[0], RUSH_NEGATED); }
RUSH_OP(neg_view, "_neg_view(Tensor input)", .node = "NegViewBackward0", .takes_complex = true, .compose = neg_view);

static rush_tensor *without_sign(rush_tensor *t, int sign) { return t->signs & sign ? rush_clone(t) : t; }
static rush_tensor *resolve_conj(const rush_call *c) { return without_sign(c->in[0], RUSH_CONJUGATED); }
RUSH_OP(resolve_conj, "resolve_conj(Tensor input)", .takes_complex = true, .compose = resolve_conj);

static rush_tensor *resolve_neg(const rush_call *c) { return without_sign(c->in[0], RUSH_NEGATED); }
RUSH_OP(resolve_neg, "resolve_neg(Tensor input)", .takes_complex = true, .compose = resolve_neg);

static rush_tensor *transposed(rush_tensor *t) {
    if (!t ||
        !RUSH_REQUIRE(t->ndim != 1, "the input must be a matrix or a batch of them, but has shape %s", RUSH_SHAPE(t)))
        return NULL;
    return rush_transpose(t, -1, t->ndim ? -2 : 0);
}

static rush_tensor *adjoint(const rush_call *c) { return transposed(rush_conj(c->in[0])); }
RUSH_OP(adjoint, "adjoint(Tensor input) [c]", .takes_complex = true, .compose = adjoint);

static rush_tensor *adjoint_view(const rush_call *c) { return transposed(rush_conj_view(c->in[0])); }
RUSH_OP(adjoint_view, "adjoint(Tensor input)", .takes_complex = true, .compose = adjoint_view);
