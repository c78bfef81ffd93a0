// Losses that compare an input with a target, element by element.
#include "ops/loss/reduction.h"

static rush_tensor *reduce(rush_tensor *losses, const char *reduction) {
    return rush_reduce_loss(losses, rush_reduction_named(reduction));
}

// False for a reduction that is no plain sum or mean of the elements' losses.
static bool choose_join(const rush_call *c, rush_cut *cut) {
    const rush_parameter *p = c->op->schema->parameters;
    while (strcmp(p->name, "reduction") != 0) p++;
    const char *name = *(const char *const *)((const char *)c->attrs + p->place);
    cut->join = !strcmp(name, "mean") ? rush_join_means : !strcmp(name, "sum") ? rush_join_sums : NULL;
    return cut->join || !strcmp(name, "none");
}
bool rush_cut_loss(const rush_call *c, rush_cut *cut) {
    return choose_join(c, cut) && rush_cut_across(c, cut, RUSH_INS_FROM(0), 0);
}
bool rush_cut_loss_by_rows(const rush_call *c, rush_cut *cut) {
    return c->in[0]->ndim == 2 && choose_join(c, cut) && rush_cut_first_dim(c, cut, RUSH_IN(0) | RUSH_IN(1));
}

static rush_tensor *distance(const rush_call *c) { return rush_abs(rush_sub(c->in[0], c->in[1])); }

static rush_tensor *mse_loss(const rush_call *c) {
    return reduce(rush_prim_mse_loss(c->in[0], c->in[1]), ((const mse_loss_attrs *)c->attrs)->reduction);
}
RUSH_OP(mse_loss, "mse_loss(Tensor input, Tensor target, str reduction='mean') [functional]",
        .node = "MseLossBackward0", .compose = mse_loss, .cut = rush_cut_loss, .autocast = rush_autocast_to_float32);

static rush_tensor *l1_loss(const rush_call *c) {
    return reduce(distance(c), ((const l1_loss_attrs *)c->attrs)->reduction);
}
RUSH_OP(l1_loss, "l1_loss(Tensor input, Tensor target, str reduction='mean') [functional]", .compose = l1_loss,
        .cut = rush_cut_loss, .takes_complex = true, .autocast = rush_autocast_to_float32);

static rush_tensor *huber(const rush_call *c, double delta) {
    return rush_prim_huber_loss(c->in[0], c->in[1], rush_number(delta));
}

static rush_tensor *huber_loss(const rush_call *c) {
    const huber_loss_attrs *a = c->attrs;
    return RUSH_REQUIRE(a->delta > 0, "delta must be positive, not %g", a->delta)
               ? reduce(huber(c, a->delta), a->reduction)
               : NULL;
}
RUSH_OP(huber_loss, "huber_loss(Tensor input, Tensor target, str reduction='mean', float delta=1.0) [functional]",
        .node = "HuberLossBackward0", .compose = huber_loss, .cut = rush_cut_loss,
        .autocast = rush_autocast_to_float32);

static rush_tensor *smooth_l1_loss(const rush_call *c) {
    const smooth_l1_loss_attrs *a = c->attrs;
    if (!RUSH_REQUIRE(a->beta >= 0, "beta must not be negative, but is %g", a->beta)) return NULL;
    rush_tensor *losses = a->beta > 0 ? huber(c, a->beta) : distance(c);
    return reduce(a->beta > 0 && a->beta != 1 ? rush_scale(losses, 1 / a->beta) : losses, a->reduction);
}
RUSH_OP(smooth_l1_loss,
        "smooth_l1_loss(Tensor input, Tensor target, str reduction='mean', float beta=1.0) [functional]",
        .node = "SmoothL1LossBackward0", .compose = smooth_l1_loss, .cut = rush_cut_loss,
        .autocast = rush_autocast_to_float32);

static bool require_same_size(const rush_call *c) {
    return RUSH_CHECK(rush_same_shape(c->in[0], c->in[1]), RUSH_VALUE_ERROR,
                      "the target size %s must be the same as the input size %s", RUSH_SHAPE(c->in[1]),
                      RUSH_SHAPE(c->in[0]));
}
static rush_tensor *weighted(rush_tensor *losses, rush_tensor *weight) {
    return weight ? rush_mul(losses, rush_expand_as(weight, losses)) : losses;
}

static rush_tensor *binary_cross_entropy(const rush_call *c) {
    if (!require_same_size(c) || !rush_require_same_dtype(c->in[0], c->in[1])) return NULL;
    return reduce(weighted(rush_prim_binary_cross_entropy(c->in[0], c->in[1]), c->in[2]),
                  ((const binary_cross_entropy_attrs *)c->attrs)->reduction);
}
RUSH_OP(binary_cross_entropy,
        "binary_cross_entropy(Tensor input, Tensor target, Tensor? weight=None, str reduction='mean') [functional]",
        .node = "BinaryCrossEntropyBackward0", .compose = binary_cross_entropy, .cut = rush_cut_loss,
        .autocast = rush_autocast_to_float32);

static rush_tensor *binary_cross_entropy_with_logits(const rush_call *c) {
    rush_tensor *x = c->in[0], *target = c->in[1], *positive = c->in[3];
    if (!require_same_size(c)) return NULL;
    rush_tensor *log_p = rush_logsigmoid(x);
    if (positive)
        log_p =
            rush_mul(log_p, rush_prim_add_scaled(rush_integer(1), rush_prim_sub(positive, rush_integer(1)), target));
    return reduce(weighted(rush_prim_sub(rush_mul(rush_one_minus(target), x), log_p), c->in[2]),
                  ((const binary_cross_entropy_with_logits_attrs *)c->attrs)->reduction);
}
RUSH_OP(
    binary_cross_entropy_with_logits,
    "binary_cross_entropy_with_logits(Tensor input, Tensor target, Tensor? weight=None, str reduction='mean', Tensor? pos_weight=None) [functional]",
    .node = "BinaryCrossEntropyWithLogitsBackward0", .compose = binary_cross_entropy_with_logits, .cut = rush_cut_loss,
    .autocast = rush_autocast_to_float32);

static rush_tensor *kl_div(const rush_call *c) {
    const kl_div_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *target = c->in[1];
    rush_tensor *terms = a->log_target ? rush_mul(rush_exp(target), rush_prim_sub(target, x))
                                       : rush_prim_sub(rush_xlogy(target, target), rush_mul(target, x));
    if (strcmp(a->reduction, "batchmean") != 0) return reduce(terms, a->reduction);
    return rush_true_divide(rush_sum(terms), rush_integer(rush_length(x, 0)));
}
RUSH_OP(kl_div, "kl_div(Tensor input, Tensor target, str reduction='mean', bool log_target=False) [functional]",
        .compose = kl_div, .cut = rush_cut_loss, .autocast = rush_autocast_to_float32);

// With `full`, Stirling's approximation of log(target!) is added for targets above 1.
static rush_tensor *poisson_nll_loss(const rush_call *c) {
    const poisson_nll_loss_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *target = c->in[1];
    rush_tensor *losses = a->log_input
                              ? rush_prim_sub(rush_exp(x), rush_mul(target, x))
                              : rush_prim_sub(x, rush_mul(target, rush_log(rush_prim_add(x, rush_number(a->eps)))));
    if (!a->full) return reduce(losses, a->reduction);
    rush_tensor *n = rush_clamp_min(target, rush_integer(1));
    rush_tensor *stirling =
        rush_prim_add(rush_prim_sub(rush_mul(n, rush_log(n)), n), rush_scale(rush_log(rush_scale(n, 2 * M_PI)), 0.5));
    return reduce(rush_prim_add(losses, rush_zero_unless(rush_gt(target, rush_integer(1)), stirling)), a->reduction);
}
RUSH_OP(
    poisson_nll_loss,
    "poisson_nll_loss(Tensor input, Tensor target, bool log_input=True, bool full=False, float eps=1e-08, str reduction='mean') [functional]",
    .compose = poisson_nll_loss, .cut = rush_cut_loss, .autocast = rush_autocast_to_float32);

// A variance below eps counts as eps, though the gradient still reaches it.
static rush_tensor *gaussian_nll_loss(const rush_call *c) {
    const gaussian_nll_loss_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *variance = c->in[2]->is_number ? rush_full_like(x, c->in[2]) : c->in[2];
    if (!variance) return NULL;
    if (x->ndim && rush_same_ints(rush_shape_of(variance), (rush_ints){x->shape, x->ndim - 1}))
        variance = rush_unsqueeze(variance, -1);
    if (!variance ||
        !RUSH_CHECK(variance->ndim == x->ndim && rush_broadcasts_to(rush_shape_of(variance), rush_shape_of(x)),
                    RUSH_VALUE_ERROR, "var %s is of incorrect size for an input of shape %s", RUSH_SHAPE(c->in[2]),
                    RUSH_SHAPE(x)) ||
        !RUSH_CHECK(variance->batched || rush_is_meta(variance) || !rush_may_read_values() ||
                        !rush_item(rush_any(rush_lt(variance, rush_integer(0)))),
                    RUSH_VALUE_ERROR, "var has negative entries"))
        return NULL;
    rush_tensor *plain = rush_detach(variance);
    variance = rush_prim_add(variance, rush_prim_sub(rush_clamp_min(plain, rush_number(a->eps)), plain));
    rush_tensor *losses = rush_scale(
        rush_prim_add(rush_log(variance), rush_true_divide(rush_prim_square(rush_prim_sub(x, c->in[1])), variance)),
        0.5);
    return reduce(a->full ? rush_prim_add(losses, rush_number(log(2 * M_PI) / 2)) : losses, a->reduction);
}
static bool gaussian_nll_loss_cut(const rush_call *c, rush_cut *cut) {
    return (c->in[2]->is_number || c->in[2]->ndim == c->in[0]->ndim) && rush_cut_loss(c, cut);
}
RUSH_OP(
    gaussian_nll_loss,
    "gaussian_nll_loss(Tensor input, Tensor target, Operand var, bool full=False, float eps=1e-06, str reduction='mean') [functional]",
    .compose = gaussian_nll_loss, .cut = gaussian_nll_loss_cut, .autocast = rush_autocast_to_float32);
