// Losses over classes: cross-entropy, with a kernel for hard labels, and the negative log-likelihood.
#include "call/batching.h"
#include "kernels/loss/cross_entropy.h"
#include "ops/loss/reduction.h"
#include "tensor/launch.h"

// ---- The loss of each row of [rows, classes]

static void launch_rows(const rush_kernel *kernel, rush_cross_entropy_args a, rush_tensor *logits,
                        rush_tensor *target) {
    a.classes = logits->shape[1];
    a.logits = rush_packed_data(logits, logits->dtype);
    a.target = rush_packed_data(target, RUSH_INT64);
    if (a.classes)
        rush_launch(kernel, logits->dtype, &a, (rush_work){.items = logits->shape[0], .cost = 4 * a.classes + 150});
}

static bool require_classes(rush_tensor *target, int64_t classes, int64_t ignored) {
    int64_t label;
    if (rush_all_within(target, (rush_bounds){.count = classes, .exempt = ignored, .has_exempt = true}, &label))
        return true;
    rush_fail(RUSH_INDEX_ERROR, "target %" PRId64 " is out of bounds for %" PRId64 " classes", label, classes);
    return false;
}

static bool cut_rows(const rush_call *c, rush_cut *cut) { return rush_cut_first_dim(c, cut, RUSH_INS_FROM(0)); }

static bool cross_entropy_shape(const rush_call *c) {
    rush_tensor *logits = c->in[0];
    c->out[1] = rush_new(RUSH_INTS(logits->shape[0], 2), NULL, rush_dtypes[logits->dtype].compute);
    return RUSH_CHECK(logits->shape[1] || !logits->shape[0], RUSH_INDEX_ERROR, "there are no classes") &&
           rush_give(c, rush_new(RUSH_INTS(logits->shape[0]), NULL, logits->dtype));
}
static bool cross_entropy_check(const rush_call *c) {
    return require_classes(c->in[1], c->in[0]->shape[1], ((const prim_cross_entropy_attrs *)c->attrs)->ignore_index);
}
static void cross_entropy_run(const rush_call *c) {
    const rush_cross_entropy_args a = {.ignore_index = ((const prim_cross_entropy_attrs *)c->attrs)->ignore_index,
                                       .loss = rush_write(c->out[0]),
                                       .lse = rush_write(c->out[1])};
    launch_rows(&rush_kernel_cross_entropy, a, c->in[0], c->in[1]);
}
static rush_tensor *cross_entropy_vjp(const rush_pullback *p, int input) {
    return rush_cross_entropy_backward(p->grad, p->in[0], p->in[1], p->out[1],
                                       ((const prim_cross_entropy_attrs *)p->attrs)->ignore_index);
}
static rush_tensor *cross_entropy_jvp(const rush_call *c, rush_tensor *const *tangents) {
    int64_t ignored = ((const prim_cross_entropy_attrs *)c->attrs)->ignore_index;
    return rush_sum_along(
        rush_mul(rush_cross_entropy_backward(rush_ones_like(c->out[0]), c->in[0], c->in[1], c->out[1], ignored),
                 tangents[0]),
        1, false);
}
RUSH_OP(prim_cross_entropy,
        "cross_entropy_loss(Tensor logits, Tensor target, int ignore_index) -> (loss, lse) [private]",
        .shape = cross_entropy_shape, .check = cross_entropy_check, .run = cross_entropy_run, .launches = true,
        .widens = true, .vjp = cross_entropy_vjp, .saves = {RUSH_IN(0) | RUSH_IN(1) | RUSH_OUT(1)},
        .fixed = RUSH_OUT(1), .jvp = cross_entropy_jvp, .batch = rush_batch_folding, .cut = cut_rows);

static bool cross_entropy_backward_shape(const rush_call *c) { return rush_give(c, rush_new_like(c->in[1])); }
// The targets are checked again, since a write through .data or NumPy may have changed them unseen.
static bool cross_entropy_backward_check(const rush_call *c) {
    return require_classes(c->in[2], c->in[1]->shape[1],
                           ((const cross_entropy_backward_attrs *)c->attrs)->ignore_index);
}
static void cross_entropy_backward_run(const rush_call *c) {
    rush_dtype dtype = c->out[0]->dtype;
    const rush_cross_entropy_args a = {.ignore_index = ((const cross_entropy_backward_attrs *)c->attrs)->ignore_index,
                                       .loss = (void *)rush_packed_data(c->in[0], dtype),
                                       .lse = (void *)rush_packed_data(c->in[3], dtype),
                                       .grad_logits = rush_write(c->out[0])};
    launch_rows(&rush_kernel_cross_entropy_backward, a, c->in[1], c->in[2]);
}
static rush_tensor *cross_entropy_backward(const rush_call *c) {
    rush_tensor *logits = c->in[1], *target = rush_unsqueeze(c->in[2], 1);
    rush_tensor *counts = rush_ne(target, rush_integer(((const cross_entropy_backward_attrs *)c->attrs)->ignore_index));
    rush_tensor *wanted = rush_cast(rush_eq(target, rush_positions(logits->shape[1])), logits->dtype);
    return rush_mul(rush_prim_sub(rush_prim_softmax(logits, false), wanted),
                    rush_zero_unless(counts, rush_unsqueeze(c->in[0], 1)));
}
RUSH_OP(
    cross_entropy_backward,
    "cross_entropy_loss_backward(Tensor grad, Tensor logits, Tensor target, Tensor lse, int ignore_index) [private]",
    .shape = cross_entropy_backward_shape, .check = cross_entropy_backward_check, .run = cross_entropy_backward_run,
    .launches = true, .widens = true, .compose = cross_entropy_backward, .batch = rush_batch_folding, .cut = cut_rows);

// The labels, with 0 for the ignored ones. It is a primitive so that a bad label is an IndexError that names it.
static bool checked_labels_shape(const rush_call *c) {
    return rush_give(c, rush_new(rush_shape_of(c->in[0]), NULL, RUSH_INT64));
}
static bool checked_labels_check(const rush_call *c) {
    const checked_labels_attrs *a = c->attrs;
    return require_classes(c->in[0], a->classes, a->ignore_index);
}
static void checked_labels_run(const rush_call *c) {
    const rush_label_args a = {.ignore_index = ((const checked_labels_attrs *)c->attrs)->ignore_index,
                               .labels = rush_packed_data(c->in[0], RUSH_INT64),
                               .out = rush_write(c->out[0])};
    rush_launch(&rush_kernel_zero_ignored_labels, RUSH_FLOAT32, &a, (rush_work){.items = c->in[0]->numel});
}
RUSH_OP(checked_labels, "checked_labels(Tensor target, int classes, int ignore_index) [private]",
        .shape = checked_labels_shape, .check = checked_labels_check, .run = checked_labels_run, .launches = true,
        .batch = rush_batch_shifting);

// ---- Any layout: [classes], [batch, classes] or [batch, classes, ...]

typedef struct {
    rush_tensor *rows, *weight;  // [n, classes], and [classes] or NULL
    rush_dims shape;             // of the unreduced loss
    int reduction;
} problem;

static rush_tensor *classes_last(rush_tensor *t) {
    if (t->ndim <= 2) return t->ndim == 2 ? t : rush_unsqueeze(t, 0);
    return rush_flatten_with(rush_movedim(t, RUSH_INTS(1), RUSH_INTS(-1)), 0, -2);
}

static bool set_up(problem *p, const rush_call *c, const char *reduction) {
    rush_tensor *input = c->in[0];
    p->weight = c->in[2];
    p->reduction = rush_reduction_named(reduction);
    if (!rush_require_float(input) ||
        !RUSH_CHECK(input->ndim, RUSH_VALUE_ERROR, "the input needs a dimension of classes") ||
        !(p->rows = classes_last(input)))
        return false;
    rush_set_dims(&p->shape, (rush_ints){input->shape, input->ndim > 1});
    rush_push_dims(&p->shape, input->shape + 2 * (input->ndim > 1), input->ndim - 2);
    return rush_require_same_dtype(input, p->weight) &&
           RUSH_REQUIRE(!p->weight || (p->weight->ndim == 1 && p->weight->numel == p->rows->shape[1]),
                        "the weight must have one entry for each of %" PRId64 " classes, but has shape %s",
                        p->rows->shape[1], RUSH_SHAPE(p->weight));
}

static rush_tensor *flat_labels(const problem *p, rush_tensor *input, rush_tensor *target) {
    bool batch_differs = input->ndim > 1 && (!target->ndim || target->shape[0] != input->shape[0]);
    if (!RUSH_CHECK(
            rush_same_ints(rush_shape_of(target), rush_ints_of(&p->shape)) || (input->ndim == 1 && target->numel == 1),
            batch_differs ? RUSH_VALUE_ERROR : RUSH_RUNTIME_ERROR,
            "for an input of shape %s, the target's batch_size and shape must be %s, not %s", RUSH_SHAPE(input),
            RUSH_SHOW(rush_ints_of(&p->shape)), RUSH_SHAPE(target)) ||
        !RUSH_REQUIRE(target->dtype == RUSH_INT64 || target->dtype == RUSH_UINT8,
                      "class indices must be int64 (Long), not %s", RUSH_DTYPE(target)))
        return NULL;
    return rush_cast(rush_flatten(target), RUSH_INT64);
}

// `losses` are already weighted. A mean divides by the weights of the rows that count.
static rush_tensor *reduce_labelled(const problem *p, rush_tensor *losses, rush_tensor *row_weights) {
    if (p->reduction == RUSH_NO_REDUCTION) return rush_reshape(losses, rush_ints_of(&p->shape));
    rush_tensor *total = rush_sum(rush_widen(losses));
    if (p->reduction == RUSH_MEAN_REDUCTION) total = rush_true_divide(total, rush_sum(rush_widen(row_weights)));
    return rush_cast(total, p->rows->dtype);
}

static rush_tensor *weights_of_rows(const problem *p, rush_tensor *labels, int64_t ignored) {
    rush_tensor *counts = rush_ne(labels, rush_integer(ignored));
    return p->weight
               ? rush_zero_unless(counts, rush_take(p->weight, rush_checked_labels(labels, p->rows->shape[1], ignored)))
               : counts;
}

static rush_tensor *weighted_log_probabilities(const problem *p) {
    rush_tensor *logs = rush_prim_softmax(p->rows, true);
    return p->weight ? rush_mul(logs, p->weight) : logs;
}

static rush_tensor *against_probabilities(const problem *p, rush_tensor *target, double smoothing) {
    if (!RUSH_REQUIRE(rush_is_float(target->dtype),
                      "a target of the input's shape holds probabilities and must be floating point, not %s",
                      RUSH_DTYPE(target)))
        return NULL;
    target = classes_last(target);
    if (smoothing > 0)
        target = rush_prim_add_scaled(rush_number(smoothing / (double)p->rows->shape[1]), target,
                                      rush_number(1 - smoothing));
    rush_tensor *losses = rush_neg(rush_sum_along(rush_mul(weighted_log_probabilities(p), target), 1, false));
    return rush_reduce_loss(rush_reshape(losses, rush_ints_of(&p->shape)), p->reduction);
}

static rush_tensor *cross_entropy(const rush_call *c) {
    const cross_entropy_attrs *a = c->attrs;
    problem p;
    if (!set_up(&p, c, a->reduction) ||
        !RUSH_REQUIRE(a->label_smoothing >= 0 && a->label_smoothing <= 1,
                      "label_smoothing must be between 0 and 1, not %g", a->label_smoothing))
        return NULL;
    if (rush_same_shape(c->in[0], c->in[1]) &&
        (c->in[0]->ndim > 1 || c->in[0]->numel > 1 || rush_is_float(c->in[1]->dtype)))
        return RUSH_REQUIRE(a->ignore_index < 0, "ignore_index can't be used with probabilities as the target")
                   ? against_probabilities(&p, c->in[1], a->label_smoothing)
                   : NULL;

    rush_tensor *labels = flat_labels(&p, c->in[0], c->in[1]);
    rush_tensor *losses = rush_at(rush_prim_cross_entropy(p.rows, labels, a->ignore_index), 0),
                *row_weights = weights_of_rows(&p, labels, a->ignore_index);
    if (p.weight) losses = rush_mul(losses, row_weights);
    if (a->label_smoothing > 0) {
        rush_tensor *uniform = rush_neg(rush_mean_along(weighted_log_probabilities(&p), 1, false));
        losses = rush_prim_lerp(losses, rush_zero_unless(rush_ne(labels, rush_integer(a->ignore_index)), uniform),
                                rush_number(a->label_smoothing));
    }
    return reduce_labelled(&p, losses, row_weights);
}
RUSH_OP(
    cross_entropy,
    "cross_entropy(Tensor input, Tensor target, Tensor? weight=None, int ignore_index=-100, str reduction='mean', float label_smoothing=0.0) [functional]",
    .node = "NllLossBackward0", .compose = cross_entropy, .autocast = rush_autocast_to_float32);

static rush_tensor *nll_loss(const rush_call *c) {
    const nll_loss_attrs *a = c->attrs;
    problem p;
    if (!set_up(&p, c, a->reduction)) return NULL;
    rush_tensor *labels = flat_labels(&p, c->in[0], c->in[1]),
                *row_weights = weights_of_rows(&p, labels, a->ignore_index);
    rush_tensor *picked =
        rush_gather(p.rows, 1, rush_unsqueeze(rush_checked_labels(labels, p.rows->shape[1], a->ignore_index), 1));
    rush_tensor *losses =
        rush_zero_unless(rush_ne(labels, rush_integer(a->ignore_index)), rush_neg(rush_flatten(picked)));
    return reduce_labelled(&p, p.weight ? rush_mul(losses, row_weights) : losses, row_weights);
}
RUSH_OP(
    nll_loss,
    "nll_loss(Tensor input, Tensor target, Tensor? weight=None, int ignore_index=-100, str reduction='mean') [functional]",
    .node = "NllLossBackward0", .compose = nll_loss, .autocast = rush_autocast_to_float32);
