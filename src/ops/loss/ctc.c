// The loss of connectionist temporal classification.
#include "kernels/loss/ctc.h"
#include "ops/drivers/by_formula.h"
#include "ops/loss/reduction.h"
#include "tensor/launch.h"

enum {
    LOG_PROBS,
    TARGETS,
    INPUT_LENGTHS,
    TARGET_LENGTHS
};  // [steps, batch, classes], [batch, longest], and [batch] twice

// ---- The formula. A huge number stands for minus infinity, whose derivatives would be NaN.

static const double IMPOSSIBLE = -1e30;

static rush_tensor *shifted(rush_tensor *t, int64_t by, rush_tensor *filler) {
    return rush_slice(rush_pad_with(t, RUSH_INTS(by, 0), "constant", filler), 1, 0, rush_size(t, 1));
}
static rush_tensor *log_sum(rush_list terms) { return rush_logsumexp(rush_stack(terms), RUSH_INTS(0)); }

static rush_tensor *prim_ctc_loss(const rush_call *c) {
    rush_tensor *log_probs = rush_widen(c->in[LOG_PROBS]), *never = rush_number(IMPOSSIBLE),
                *lengths = rush_unsqueeze(c->in[TARGET_LENGTHS], 1);
    rush_tensor *blank = rush_integer(((const prim_ctc_loss_attrs *)c->attrs)->blank);
    int64_t longest = c->in[TARGETS]->shape[1];
    rush_tensor *labels = rush_prim_where(c->in[TARGETS], blank, rush_lt(rush_positions(longest), lengths));
    rush_tensor *states = rush_flatten_with(rush_stack_with(RUSH_LIST(rush_full_like(labels, blank), labels), 2), 1, 2);
    states = rush_pad_with(states, RUSH_INTS(0, 1), "constant", blank);
    rush_tensor *skips = rush_ne(states, shifted(states, 2, blank));
    rush_tensor *emitted = rush_gather(log_probs, 2, rush_expand(states, RUSH_INTS(rush_size(log_probs, 0), -1, -1)));
    rush_tensor *running =
        rush_unsqueeze(rush_lt(rush_unsqueeze(rush_positions(rush_size(log_probs, 0)), 1), c->in[INPUT_LENGTHS]), 2);
    rush_tensor *alpha = rush_pad_with(rush_new_zeros(log_probs, RUSH_INTS(rush_size(states, 0), 1)),
                                       RUSH_INTS(0, 2 * longest), "constant", never);
    rush_list steps = rush_unbind(rush_clamp_min(emitted, never));
    for (int t = 0; t < steps.count; t++) {
        rush_tensor *arrivals = log_sum(
            RUSH_LIST(alpha, shifted(alpha, 1, never), rush_prim_where(shifted(alpha, 2, never), never, skips)));
        alpha = rush_prim_where(rush_prim_add(arrivals, steps.items[t]), alpha, rush_select(running, 0, t));
    }
    rush_tensor *last = rush_prim_add(lengths, lengths);
    rush_tensor *total =
        rush_flatten(log_sum(RUSH_LIST(rush_gather(alpha, 1, last), rush_gather(shifted(alpha, 1, never), 1, last))));
    // This term is zero, and gives the gradient the form that the kernel's has.
    rush_tensor *mass =
        rush_sum_with(rush_zero_unless(running, rush_exp(log_probs)), RUSH_INTS(0, 2), false, RUSH_AUTO);
    rush_tensor *losses = rush_prim_sub(rush_prim_sub(mass, rush_detach(mass)), total);
    return rush_cast(
        rush_prim_where(losses, rush_number(INFINITY), rush_logical_not(rush_lt(total, rush_number(IMPOSSIBLE / 2)))),
        c->in[LOG_PROBS]->dtype);
}

// ---- The kernels

static rush_ctc_args describe(rush_tensor *const *in, const prim_ctc_loss_attrs *attrs) {
    const int64_t *shape = in[LOG_PROBS]->shape, longest = in[TARGETS]->shape[1];
    return (rush_ctc_args){.steps = shape[0],
                           .batch = shape[1],
                           .classes = shape[2],
                           .longest = longest,
                           .blank = attrs->blank,
                           .pitch = rush_round_up(2 * longest + 1, 16) + 16,
                           .targets = rush_packed_data(in[TARGETS], RUSH_INT64),
                           .input_lengths = rush_packed_data(in[INPUT_LENGTHS], RUSH_INT64),
                           .target_lengths = rush_packed_data(in[TARGET_LENGTHS], RUSH_INT64)};
}

static bool require_sequences(rush_tensor *const *in, const prim_ctc_loss_attrs *attrs) {
    rush_ctc_args a = describe(in, attrs);
    for (int64_t i = 0; i < a.batch && !rush_pending(); i++) {
        if (!RUSH_REQUIRE(a.input_lengths[i] >= 0 && a.input_lengths[i] <= a.steps && a.target_lengths[i] >= 0 &&
                              a.target_lengths[i] <= a.longest,
                          "sample %" PRId64 " has input length %" PRId64 " and target length %" PRId64
                          ", which must be from 0 to %" PRId64 " and to %" PRId64,
                          i, a.input_lengths[i], a.target_lengths[i], a.steps, a.longest))
            return false;
        for (int64_t j = 0; j < a.target_lengths[i]; j++)
            rush_require_index(a.targets[i * a.longest + j], 0, a.classes, 2, RUSH_RUNTIME_ERROR);
    }
    return !rush_pending();
}

static void run_samples(rush_ctc_args *a, rush_tensor *log_probs, const rush_kernel *kernel) {
    a->log_probs = rush_packed_data(log_probs, log_probs->dtype);
    rush_launch(kernel, log_probs->dtype, a,
                (rush_work){.items = a->batch,
                            .cost = a->steps * (20 * a->pitch + a->classes),
                            .scratch = (2 * a->steps + 2) * a->pitch * rush_element_size(log_probs)});
}

static bool ctc_loss_shape(const rush_call *c) {
    return rush_give(c, rush_new(RUSH_INTS(c->in[0]->shape[1]), NULL, c->in[0]->dtype));
}
static bool ctc_loss_check(const rush_call *c) { return require_sequences(c->in, c->attrs); }
static void ctc_loss_run(const rush_call *c) {
    rush_ctc_args a = describe(c->in, c->attrs);
    a.losses = rush_write(c->out[0]);
    run_samples(&a, c->in[LOG_PROBS], &rush_kernel_ctc);
}
static rush_tensor *ctc_loss_vjp(const rush_pullback *p, int input) {
    return rush_ctc_loss_backward(p->grad, p->in[0], p->in[1], p->in[2], p->in[3],
                                  ((const prim_ctc_loss_attrs *)p->attrs)->blank);
}
RUSH_OP(prim_ctc_loss,
        "_ctc_loss(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank) [private]",
        .node = "CtcLossBackward0", .compose = prim_ctc_loss, .shape = ctc_loss_shape, .check = ctc_loss_check,
        .run = ctc_loss_run, .widens = true, .vjp = ctc_loss_vjp, .saves = {RUSH_INS_FROM(0)},
        .fixed = RUSH_INS_FROM(1), .jvp = rush_jvp_by_formula);

static bool ctc_loss_backward_shape(const rush_call *c) { return rush_give(c, rush_new_like(c->in[1])); }
static bool ctc_loss_backward_check(const rush_call *c) { return require_sequences(c->in + 1, c->attrs); }
static void ctc_loss_backward_run(const rush_call *c) {
    rush_ctc_args a = describe(c->in + 1, c->attrs);
    a.losses = (void *)rush_packed_data(c->in[0], c->out[0]->dtype);
    a.grad = rush_write(c->out[0]);
    run_samples(&a, c->in[1], &rush_kernel_ctc_backward);
}
static rush_tensor *ctc_loss_backward(const rush_call *c) { return rush_vjp_by_formula(c, &rush_op_prim_ctc_loss); }
RUSH_OP(
    ctc_loss_backward,
    "_ctc_loss_backward(Tensor grad, Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank) [private]",
    .compose = ctc_loss_backward, .shape = ctc_loss_backward_shape, .check = ctc_loss_backward_check,
    .run = ctc_loss_backward_run, .widens = true);

// ---- The public op

// Targets that come one after another, as rows.
static rush_tensor *as_rows(rush_tensor *targets, rush_tensor *lengths) {
    int64_t total = rush_item_int(rush_sum(lengths));
    if (!RUSH_REQUIRE(total == targets->numel,
                      "the target lengths add up to %" PRId64 ", but there are %" PRId64 " targets", total,
                      targets->numel))
        return NULL;
    rush_tensor *starts = rush_unsqueeze(rush_prim_sub(rush_cumsum(lengths, 0), lengths), 1);
    rush_tensor *places =
        rush_prim_add(starts, rush_positions(total ? rush_smaller(rush_item_int(rush_max(lengths)), total) : 0));
    return rush_take(targets, rush_clamp(places, rush_integer(0), rush_integer(total - 1)));
}

static rush_tensor *ctc_loss(const rush_call *c) {
    const ctc_loss_attrs *a = c->attrs;
    rush_tensor *log_probs = c->in[LOG_PROBS], *in[4];
    int reduction = rush_reduction_named(a->reduction);
    bool batched = log_probs->ndim == 3;
    if (!rush_require_float(log_probs) ||
        !RUSH_REQUIRE((batched || log_probs->ndim == 2) && log_probs->numel,
                      "log_probs must be [steps, batch, classes] or [steps, classes] and not empty, but is %s",
                      RUSH_SHAPE(log_probs)) ||
        !RUSH_REQUIRE(a->blank >= 0 && a->blank < rush_size(log_probs, -1),
                      "blank is %" PRId64 ", which is not one of the classes of %s", a->blank, RUSH_SHAPE(log_probs)))
        return NULL;
    int64_t batch = batched ? log_probs->shape[1] : 1;
    for (int i = INPUT_LENGTHS; i <= TARGET_LENGTHS; i++) {
        if (!RUSH_REQUIRE(rush_dtypes[c->in[i]->dtype].category == RUSH_INTEGRAL && c->in[i]->numel == batch,
                          "the lengths must be %" PRId64 " integers, not %s of shape %s", batch, RUSH_DTYPE(c->in[i]),
                          RUSH_SHAPE(c->in[i])))
            return NULL;
        in[i] = rush_cast(rush_flatten(c->in[i]), RUSH_INT64);
    }
    rush_tensor *targets = rush_cast(c->in[TARGETS], RUSH_INT64);
    if (targets && targets->ndim == 1)
        targets = batched ? as_rows(targets, in[TARGET_LENGTHS]) : rush_unsqueeze(targets, 0);
    if (!targets ||
        !RUSH_REQUIRE(targets->ndim == 2 && targets->shape[0] == batch,
                      "the targets must be a row for each of %" PRId64 " samples, or all in one, but are %s", batch,
                      RUSH_SHAPE(targets)))
        return NULL;
    rush_tensor *losses = rush_prim_ctc_loss(batched ? log_probs : rush_unsqueeze(log_probs, 1), targets,
                                             in[INPUT_LENGTHS], in[TARGET_LENGTHS], a->blank);
    if (a->zero_infinity) losses = rush_zero_unless(rush_ne(losses, rush_number(INFINITY)), losses);
    if (reduction == RUSH_MEAN_REDUCTION)
        losses = rush_true_divide(losses, rush_clamp_min(in[TARGET_LENGTHS], rush_integer(1)));
    return rush_reduce_loss(batched ? losses : rush_squeeze(losses), reduction);
}
RUSH_OP(
    ctc_loss,
    "ctc_loss(Tensor log_probs, Tensor targets, Tensor input_lengths, Tensor target_lengths, int blank=0, str reduction='mean', bool zero_infinity=False) [functional]",
    .compose = ctc_loss, .autocast = rush_autocast_to_float32);
