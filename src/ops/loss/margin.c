// Distances between vectors, and the losses that keep a margin.
#include "ops/loss/reduction.h"

static rush_tensor *reduce(rush_tensor *losses, const char *reduction) {
    return rush_reduce_loss(losses, rush_reduction_named(reduction));
}
static rush_tensor *hinge(rush_tensor *t) { return rush_clamp_min(t, rush_integer(0)); }
static rush_tensor *as_float(rush_tensor *t) {
    return t && rush_dtypes[t->dtype].category < RUSH_FLOATING ? rush_cast(t, rush_default_dtype()) : t;
}
static rush_tensor *length_along(rush_tensor *t, double p, int64_t dim, bool keepdim) {
    return rush_norm_with(t, p, RUSH_INTS(dim), keepdim, RUSH_AUTO);
}

// ---- Distances

// A length below eps counts as eps, though the gradient still goes through it.
static rush_tensor *direction(rush_tensor *t, int64_t dim, double eps) {
    rush_tensor *length = length_along(t, 2, dim, true), *plain = rush_detach(length);
    return rush_true_divide(t, rush_prim_add(length, rush_prim_sub(rush_clamp_min(plain, rush_number(eps)), plain)));
}
static rush_tensor *cosine_similarity(const rush_call *c) {
    const cosine_similarity_attrs *a = c->attrs;
    rush_dtype dtype = rush_result_type(c->in, 2);
    if (!RUSH_REQUIRE(rush_is_float(dtype) && a->eps >= 0,
                      "expected floating point inputs and eps of at least 0, not %s and %g", rush_dtypes[dtype].name,
                      a->eps))
        return NULL;
    rush_list both = rush_broadcast_tensors(
        RUSH_LIST(rush_widen(rush_cast(c->in[0], dtype)), rush_widen(rush_cast(c->in[1], dtype))));
    return rush_cast(rush_sum_along(rush_mul(direction(rush_at(both, 0), a->dim, a->eps),
                                             direction(rush_at(both, 1), a->dim, a->eps)),
                                    a->dim, false),
                     dtype);
}
RUSH_OP(cosine_similarity, "cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) [function]",
        .compose = cosine_similarity, .cut = rush_cut_slices);

static rush_tensor *pairwise_distance(const rush_call *c) {
    const pairwise_distance_attrs *a = c->attrs;
    return length_along(rush_prim_add(rush_prim_sub(c->in[0], c->in[1]), rush_number(a->eps)), a->p, -1, a->keepdim);
}
RUSH_OP(pairwise_distance,
        "pairwise_distance(Tensor x1, Tensor x2, float p=2.0, float eps=1e-06, bool keepdim=False) [function]",
        .compose = pairwise_distance, .takes_complex = true);

// ---- Pairs and triplets

static rush_tensor *margin_ranking_loss(const rush_call *c) {
    const margin_ranking_loss_attrs *a = c->attrs;
    if (!RUSH_REQUIRE(c->in[0]->ndim == c->in[2]->ndim && c->in[1]->ndim == c->in[2]->ndim,
                      "inputs %s and %s and target %s must have the same number of dimensions", RUSH_SHAPE(c->in[0]),
                      RUSH_SHAPE(c->in[1]), RUSH_SHAPE(c->in[2])))
        return NULL;
    return reduce(hinge(rush_prim_sub(rush_number(a->margin), rush_mul(c->in[2], rush_prim_sub(c->in[0], c->in[1])))),
                  a->reduction);
}
RUSH_OP(
    margin_ranking_loss,
    "margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, str reduction='mean') [functional]",
    .compose = margin_ranking_loss, .cut = rush_cut_loss, .autocast = rush_autocast_to_float32);

static rush_tensor *hinge_embedding_loss(const rush_call *c) {
    const hinge_embedding_loss_attrs *a = c->attrs;
    rush_tensor *apart =
        rush_zero_unless(rush_ne(c->in[1], rush_integer(1)), hinge(rush_prim_sub(rush_number(a->margin), c->in[0])));
    return reduce(rush_prim_add(apart, rush_zero_unless(rush_ne(c->in[1], rush_integer(-1)), c->in[0])), a->reduction);
}
RUSH_OP(hinge_embedding_loss,
        "hinge_embedding_loss(Tensor input, Tensor target, float margin=1.0, str reduction='mean') [functional]",
        .compose = hinge_embedding_loss, .cut = rush_cut_loss, .autocast = rush_autocast_to_float32);

static rush_tensor *inner_product(rush_tensor *a, rush_tensor *b) { return rush_sum_along(rush_mul(a, b), -1, false); }

static rush_tensor *cosine_embedding_loss(const rush_call *c) {
    const cosine_embedding_loss_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *y = c->in[1], *target = c->in[2], *tiny = rush_number(1e-12);
    if (!RUSH_REQUIRE(target->ndim <= 1 && x->ndim == target->ndim + 1 && y->ndim == x->ndim,
                      "inputs %s and %s and target %s must be [N, D] and [N], or [D] and []", RUSH_SHAPE(x),
                      RUSH_SHAPE(y), RUSH_SHAPE(target)))
        return NULL;
    rush_tensor *cosine = rush_true_divide(
        inner_product(x, y),
        rush_sqrt(rush_mul(rush_prim_add(inner_product(x, x), tiny), rush_prim_add(inner_product(y, y), tiny))));
    rush_tensor *apart =
        rush_zero_unless(rush_eq(target, rush_integer(-1)), hinge(rush_prim_sub(cosine, rush_number(a->margin))));
    return reduce(rush_prim_add(apart, rush_zero_unless(rush_eq(target, rush_integer(1)), rush_one_minus(cosine))),
                  a->reduction);
}
RUSH_OP(
    cosine_embedding_loss,
    "cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, str reduction='mean') [functional]",
    .compose = cosine_embedding_loss, .autocast = rush_autocast_to_float32);

static rush_tensor *triplet_hinge(const rush_call *c) {
    const triplet_hinge_attrs *a = c->attrs;
    if (!RUSH_CHECK(a->margin > 0, RUSH_VALUE_ERROR, "the margin must be greater than 0, not %g", a->margin))
        return NULL;
    rush_tensor *far = c->in[2] ? rush_minimum(c->in[1], c->in[2]) : c->in[1];
    return reduce(hinge(rush_prim_sub(rush_prim_add(c->in[0], rush_number(a->margin)), far)), a->reduction);
}
RUSH_OP(triplet_hinge,
        "triplet_hinge(Tensor near, Tensor far, Tensor? swapped, float margin, str reduction) [private functional]",
        .compose = triplet_hinge);

static rush_tensor *triplet_margin_loss(const rush_call *c) {
    const triplet_margin_loss_attrs *a = c->attrs;
    rush_tensor *distances[3] = {0};
    if (!RUSH_REQUIRE(c->in[0]->ndim == c->in[1]->ndim && c->in[0]->ndim == c->in[2]->ndim,
                      "anchor %s, positive %s and negative %s must have the same number of dimensions",
                      RUSH_SHAPE(c->in[0]), RUSH_SHAPE(c->in[1]), RUSH_SHAPE(c->in[2])))
        return NULL;
    for (int i = 0; i < 2 + a->swap; i++)
        distances[i] = rush_pairwise_distance_with(c->in[i == 2], c->in[i ? 2 : 1], a->p, a->eps, false);
    return rush_triplet_hinge(distances[0], distances[1], distances[2], a->margin, a->reduction);
}
RUSH_OP(
    triplet_margin_loss,
    "triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, float p=2.0, float eps=1e-06, bool swap=False, str reduction='mean') [functional]",
    .compose = triplet_margin_loss, .autocast = rush_autocast_to_float32, .takes_complex = true);

// ---- Classes

static rush_tensor *soft_margin_loss(const rush_call *c) {
    rush_tensor *agreement = rush_mul(c->in[0], rush_expand_as(c->in[1], c->in[0]));
    return reduce(rush_cast(rush_neg(rush_logsigmoid(agreement)), c->in[0]->dtype),
                  ((const soft_margin_loss_attrs *)c->attrs)->reduction);
}
RUSH_OP(soft_margin_loss, "soft_margin_loss(Tensor input, Tensor target, str reduction='mean') [functional]",
        .compose = soft_margin_loss, .cut = rush_cut_loss, .autocast = rush_autocast_to_float32);

static rush_tensor *multilabel_soft_margin_loss(const rush_call *c) {
    rush_tensor *x = c->in[0], *target = as_float(c->in[1]);
    rush_tensor *losses = rush_neg(rush_prim_add_scaled(rush_mul(target, rush_logsigmoid(x)), rush_one_minus(target),
                                                        rush_logsigmoid(rush_neg(x))));
    return reduce(rush_mean_along(c->in[2] ? rush_mul(losses, c->in[2]) : losses, -1, false),
                  ((const multilabel_soft_margin_loss_attrs *)c->attrs)->reduction);
}
RUSH_OP(
    multilabel_soft_margin_loss,
    "multilabel_soft_margin_loss(Tensor input, Tensor target, Tensor? weight=None, str reduction='mean') [functional]",
    .compose = multilabel_soft_margin_loss, .autocast = rush_autocast_to_float32);

// The scores as [batch, classes].
static rush_tensor *scores_of(rush_tensor *x, const rush_tensor *target) {
    if (!rush_require_float(x) ||
        !RUSH_REQUIRE(x->ndim <= 2 && rush_length(x, x->ndim - 1) > 0,
                      "the input must be [batch, classes] or [classes], with some classes, but is %s", RUSH_SHAPE(x)) ||
        !RUSH_REQUIRE(target->dtype == RUSH_INT64, "class indices must be int64 (Long), not %s", RUSH_DTYPE(target)))
        return NULL;
    return x->ndim == 2 ? x : rush_reshape(x, RUSH_INTS(1, -1));
}

static rush_tensor *multi_margin_loss(const rush_call *c) {
    const multi_margin_loss_attrs *a = c->attrs;
    if (rush_reduction_named(a->reduction) < 0 ||
        !RUSH_CHECK(a->p == 1 || a->p == 2, RUSH_VALUE_ERROR, "p must be 1 or 2, not %g", a->p) ||
        !RUSH_CHECK(!c->in[2] || c->in[2]->ndim == 1, RUSH_VALUE_ERROR, "the weight must be a vector, but has shape %s",
                    RUSH_SHAPE(c->in[2])))
        return NULL;
    rush_tensor *x = scores_of(c->in[0], c->in[1]), *target = c->in[1], *weight = c->in[2];
    if (!x ||
        !RUSH_REQUIRE(target->ndim <= 1 && target->numel == x->shape[0] && (!weight || weight->numel == x->shape[1]),
                      "an input of shape %s needs a target for each row and a weight, if any, for each class",
                      RUSH_SHAPE(c->in[0])))
        return NULL;
    rush_tensor *labels = rush_reshape(target, RUSH_INTS(x->shape[0], 1));
    rush_tensor *excess = rush_relu(rush_prim_add(rush_prim_sub(rush_number(a->margin), rush_gather(x, 1, labels)), x));
    excess =
        rush_zero_unless(rush_ne(labels, rush_positions(x->shape[1])), a->p == 2 ? rush_prim_square(excess) : excess);
    rush_tensor *losses = rush_mean_along(weight ? rush_mul(excess, rush_take(weight, labels)) : excess, 1, false);
    return reduce(rush_reshape_as(losses, target), a->reduction);
}
RUSH_OP(
    multi_margin_loss,
    "multi_margin_loss(Tensor input, Tensor target, float p=1.0, float margin=1.0, Tensor? weight=None, str reduction='mean') [functional]",
    .compose = multi_margin_loss, .cut = rush_cut_loss_by_rows, .autocast = rush_autocast_to_float32);

// A row's labels end at its first -1.
static rush_tensor *multilabel_margin_loss(const rush_call *c) {
    if (rush_reduction_named(((const multilabel_margin_loss_attrs *)c->attrs)->reduction) < 0) return NULL;
    rush_tensor *x = scores_of(c->in[0], c->in[1]);
    if (!x ||
        !RUSH_REQUIRE(c->in[1]->numel == x->numel && (c->in[0]->ndim < 2 || rush_same_shape(x, c->in[1])),
                      "the target must have the input's shape %s, not %s", RUSH_SHAPE(c->in[0]), RUSH_SHAPE(c->in[1])))
        return NULL;
    rush_tensor *target = rush_reshape_as(c->in[1], x), *zero = rush_integer(0);
    rush_tensor *listed = rush_eq(rush_cumsum(rush_eq(target, rush_integer(-1)), 1), zero),
                *labels = rush_zero_unless(listed, target);
    rush_tensor *unlisted =
        rush_eq(rush_scatter_add(rush_zeros_like(labels), 1, labels, rush_cast(listed, RUSH_INT64)), zero);
    rush_tensor *excess =
        rush_relu(rush_prim_add(rush_unsqueeze(rush_one_minus(rush_gather(x, 1, labels)), 2), rush_unsqueeze(x, 1)));
    excess = rush_zero_unless(rush_logical_and(rush_unsqueeze(listed, 2), rush_unsqueeze(unlisted, 1)), excess);
    rush_tensor *losses = rush_mean_along(rush_sum_along(excess, 1, false), 1, false);
    return reduce(c->in[0]->ndim == 2 ? losses : rush_squeeze(losses),
                  ((const multilabel_margin_loss_attrs *)c->attrs)->reduction);
}
// Each label meets each class.
static bool multilabel_margin_loss_cut(const rush_call *c, rush_cut *cut) {
    if (!rush_cut_loss_by_rows(c, cut)) return false;
    rush_shrink_cut(cut, c->in[0]->shape[1]);
    return true;
}
RUSH_OP(multilabel_margin_loss,
        "multilabel_margin_loss(Tensor input, Tensor target, str reduction='mean') [functional]",
        .compose = multilabel_margin_loss, .cut = multilabel_margin_loss_cut, .autocast = rush_autocast_to_float32);
