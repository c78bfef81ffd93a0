// The optimizer update. It changes a parameter and its state in one pass, and returns the parameter.
#include "base/pool.h"
#include "call/common.h"
#include "ops/complex/rules.h"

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

static void store_number(rush_tensor *t, double value) {
    rush_kernels(RUSH_FLOAT64)->scatter(&(rush_patch){rush_write(t), t->dtype, 1, 1, 0, 0}, &value);
}

// Work is shared out in pieces of whole cache lines.
enum { PIECE = 256 };

typedef struct {
    const rush_kernel_set *kernels;
    rush_dtype dtype;
    int64_t numel;
    rush_update_args args;
} update_job;

static void update_pieces(const void *context, int64_t begin, int64_t end, void *scratch) {
    const update_job *j = context;
    j->kernels->update(&j->args, begin * PIECE, rush_smaller(end * PIECE, j->numel));
}

// Half types pass through the stack as float32.
static void update_narrow_pieces(const void *context, int64_t begin, int64_t end, void *scratch) {
    const update_job *j = context;
    _Alignas(64) float wide[STEP][PIECE];
    void *arrays[STEP] = {j->args.parameter, (void *)j->args.grad};
    rush_update_args args = j->args;
    args.parameter = wide[PARAMETER], args.grad = wide[GRAD];
    for (int i = STATE; i < STEP; i++)
        arrays[i] = j->args.state[i - STATE], args.state[i - STATE] = arrays[i] ? wide[i] : NULL;
    for (int64_t at = begin * PIECE; at < end * PIECE; at += PIECE) {
        rush_patch patches[STEP];
        for (int i = 0; i < STEP; i++) {
            if (!arrays[i]) continue;
            patches[i] =
                (rush_patch){(uint16_t *)arrays[i] + at, j->dtype, 1, rush_smaller(PIECE, j->numel - at), 0, 1};
            j->kernels->gather(wide[i], &patches[i]);
        }
        j->kernels->update(&args, 0, rush_smaller(PIECE, j->numel - at));
        for (int i = 0; i < STEP; i++) {
            if (arrays[i] && i != GRAD) j->kernels->scatter(&patches[i], wide[i]);
        }
    }
}

static void optimizer_step_run(const rush_call *c) {
    const optimizer_step_attrs *a = c->attrs;
    rush_tensor *p = c->in[PARAMETER], *step = c->in[STEP], *product = c->in[PRODUCT], *flat[STEP];
    for (int i = 0; i < STEP; i++) flat[i] = laid_out_like(p, c->in[i]);
    if (rush_pending()) return;
    update_job job = {rush_kernels(rush_dtypes[p->dtype].compute),
                      p->dtype,
                      p->numel,
                      {a->rule, a->first, rush_read(c->in[OPTIONS]), step ? rush_first_double(step) : 0,
                       product ? rush_first_double(product) : 1, rush_write(flat[PARAMETER]), rush_read(flat[GRAD])}};
    for (int i = STATE; i < STEP; i++) job.args.state[i - STATE] = flat[i] ? rush_write(flat[i]) : NULL;
    rush_advance_update(&job.args);
    rush_parallel(rush_ceil_div(p->numel, PIECE), PIECE * (a->rule == RUSH_SGD_RULE ? 2 : 4), 0,
                  rush_is_half(p->dtype) ? update_narrow_pieces : update_pieces, &job);
    for (int i = 0; i < STEP; i++) {
        if (i != GRAD && flat[i] != c->in[i]) rush_copy_data(c->in[i], flat[i]);
    }
    if (step) store_number(step, job.args.step);
    if (product) store_number(product, job.args.product);
}

// `options` is contiguous float64, laid out as in kernels/nn/optimizer_rules.h.
RUSH_OP(
    optimizer_step,
    "optimizer_step(Tensor parameter, Tensor grad, Tensor? state0, Tensor? state1, Tensor? state2, Tensor? step, Tensor? product, Tensor options, int rule, "
    "bool first) [private]",
    .shape = optimizer_step_shape, .run = optimizer_step_run, .widens = true,
    .writes = RUSH_INS_FROM(0) & ~(RUSH_IN(GRAD) | RUSH_IN(OPTIONS)), .widens_itself = true,
    .on_complex = RUSH_COMPLEX_RULE(optimizer_step, rush_update_pairs_rule, NULL));
