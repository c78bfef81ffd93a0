// The optimizer update. It changes a parameter and its state in one pass, and returns the parameter.
#include "call/common.h"
#include "kernels/nn/optimizer_step.h"
#include "ops/complex/rules.h"
#include "ops/sparse/rules.h"
#include "tensor/launch.h"

// The inputs before STEP go element by element with the parameter.
enum { PARAMETER, GRAD, STATE, STEP = STATE + RUSH_UPDATE_ARRAYS, PRODUCT, OPTIONS };

static bool optimizer_step_shape(const rush_call *c) {
    const rush_tensor *p = c->in[PARAMETER];
    for (int i = GRAD; i < STEP; i++) {
        const rush_tensor *t = c->in[i];
        if (t &&
            !RUSH_REQUIRE(t->dtype == p->dtype && rush_same_shape(t, p), "a parameter is %s %s, but its %s is %s %s",
                          RUSH_DTYPE(p), RUSH_SHAPE(p), i == GRAD ? "gradient" : "state", RUSH_DTYPE(t), RUSH_SHAPE(t)))
            return false;
    }
    for (int i = STEP; i < OPTIONS; i++) {
        const rush_tensor *t = c->in[i];
        if (t && !RUSH_REQUIRE(t->numel == 1, "%s must be one number, but has shape %s",
                               i == STEP ? "the step count" : "mu_product", RUSH_SHAPE(t)))
            return false;
    }
    return rush_require_float(p) &&
           RUSH_REQUIRE(p->contiguous || !rush_may_repeat(rush_shape_of(p), p->strides),
                        "a parameter's elements overlap in memory; clone() it") &&
           rush_give(c, c->in[PARAMETER]);
}

// The kernel walks flat arrays. An operand that is not laid out like the parameter goes through a copy that is.
static rush_tensor *laid_out_like(rush_tensor *p, rush_tensor *t) {
    if (!t || (rush_is_dense(p) && rush_same_strides(t, p->strides))) return t;
    return rush_copy_data(rush_allocate(rush_new_in_format(p, RUSH_AUTO, RUSH_PRESERVE_FORMAT)), t);
}

// The kernels keep a count in float32 or float64.
static rush_tensor *as_count(rush_tensor *t) {
    return t && t->dtype == RUSH_FLOAT32 ? t : rush_packed(t, RUSH_FLOAT64);
}

static rush_stored_count stored_in(rush_tensor *t) {
    return (rush_stored_count){.data = t ? rush_write(t) : NULL, .is_float64 = t && t->dtype == RUSH_FLOAT64};
}

static const rush_kernel *const kernels[RUSH_UPDATE_RULES] = {
    [RUSH_SGD_RULE] = &rush_kernel_sgd_step,           [RUSH_ADAM_RULE] = &rush_kernel_adam_step,
    [RUSH_RMSPROP_RULE] = &rush_kernel_rmsprop_step,   [RUSH_ADAGRAD_RULE] = &rush_kernel_adagrad_step,
    [RUSH_ADADELTA_RULE] = &rush_kernel_adadelta_step, [RUSH_ADAMAX_RULE] = &rush_kernel_adamax_step,
    [RUSH_RADAM_RULE] = &rush_kernel_radam_step,       [RUSH_NADAM_RULE] = &rush_kernel_nadam_step,
    [RUSH_RPROP_RULE] = &rush_kernel_rprop_step,
};

static void optimizer_step_run(const rush_call *c) {
    const optimizer_step_attrs *attrs = c->attrs;
    rush_tensor *p = c->in[PARAMETER], *given[OPTIONS];
    for (int i = 0; i < OPTIONS; i++) given[i] = i < STEP ? laid_out_like(p, c->in[i]) : as_count(c->in[i]);
    if (rush_pending()) return;
    rush_optimizer_step_args a = {.rule = attrs->rule,
                                  .dtype = p->dtype,
                                  .first = attrs->first,
                                  .numel = p->numel,
                                  .options = rush_read(c->in[OPTIONS]),
                                  .step = stored_in(given[STEP]),
                                  .product = stored_in(given[PRODUCT]),
                                  .parameter = rush_write(given[PARAMETER]),
                                  .grad = rush_read(given[GRAD])};
    for (int i = STATE; i < STEP; i++) a.state[i - STATE] = given[i] ? rush_write(given[i]) : NULL;
    rush_launch(kernels[a.rule], p->dtype, &a,
                (rush_work){.items = rush_ceil_div(p->numel, RUSH_UPDATE_PIECE),
                            .cost = RUSH_UPDATE_PIECE * (a.rule == RUSH_SGD_RULE ? 2 : 4),
                            .scratch = rush_is_half(p->dtype) ? STEP * RUSH_UPDATE_PIECE * sizeof(float) : 0});
    rush_launch(&rush_kernel_count_step, p->dtype, &a, (rush_work){.items = a.step.data || a.product.data});
    for (int i = 0; i < OPTIONS; i++) {
        if (i != GRAD && given[i] != c->in[i]) rush_copy_data(c->in[i], given[i]);
    }
}

// `options` is contiguous float64, laid out as in kernels/nn/optimizer_rules.h.
RUSH_OP(
    optimizer_step,
    "optimizer_step(Tensor parameter, Tensor grad, Tensor? state0, Tensor? state1, Tensor? state2, Tensor? step, Tensor? product, Tensor options, int rule, "
    "bool first) [private]",
    .shape = optimizer_step_shape, .run = optimizer_step_run, .launches = true, .widens = true,
    .writes = RUSH_INS_FROM(0) & ~(RUSH_IN(GRAD) | RUSH_IN(OPTIONS)), .widens_itself = true,
    .on_complex = RUSH_COMPLEX_RULE(optimizer_step, rush_update_pairs_rule, NULL),
    .on_sparse = rush_sparse_optimizer_rule);
