// The optimizer updates. Each changes a parameter and its state in one pass, and returns the parameter.
#include "base/pool.h"
#include "ops/common.h"

enum { PARAMETER, GRAD, STATE };

// Inputs before `count` go element by element with the parameter.
static bool update_shape(const rush_call *c, int count) {
    const rush_tensor *p = c->in[PARAMETER];
    for (int i = GRAD; i < count; i++) {
        const rush_tensor *t = c->in[i];
        if (t &&
            !RUSH_REQUIRE(t->dtype == p->dtype && rush_same_shape(t, p), "a parameter is %s %s, but its %s is %s %s",
                          RUSH_DTYPE(p), RUSH_SHAPE(p), i == GRAD ? "gradient" : "state", RUSH_DTYPE(t), RUSH_SHAPE(t)))
            return false;
    }
    return rush_require_float(p) &&
           RUSH_REQUIRE(p->contiguous || !rush_may_repeat(rush_shape_of(p), p->strides),
                        "a parameter's elements overlap in memory; clone() it") &&
           rush_give(c, c->in[PARAMETER]);
}

// The kernel walks flat arrays. An operand that is not laid out like the parameter goes through a copy that is.
static void flatten(const rush_call *c, int count, rush_tensor **flat, void **data) {
    rush_tensor *p = c->in[PARAMETER];
    bool dense = rush_is_dense(p);
    for (int i = 0; i < count; i++) {
        rush_tensor *t = flat[i] = c->in[i];
        if (t && !(dense && rush_same_strides(t, p->strides)))
            flat[i] = rush_copy_data(rush_allocate(rush_new_in_format(p, RUSH_AUTO, RUSH_PRESERVE_FORMAT)), t);
        data[i] = !flat[i] ? NULL : i == GRAD ? (void *)rush_read(flat[i]) : rush_write(flat[i]);
    }
}

static void write_back(const rush_call *c, int count, rush_tensor **flat) {
    for (int i = 0; i < count; i++) {
        if (i != GRAD && flat[i] != c->in[i]) rush_copy_data(c->in[i], flat[i]);
    }
}

// Work is shared out in pieces of whole cache lines.
enum { PIECE = 256 };

typedef struct {
    const rush_kernel_set *kernels;
    int64_t numel;
    const rush_sgd_update_args *sgd;
    const rush_adam_update_args *adam;
} update_job;

static void update_pieces(const void *context, int64_t begin, int64_t end, void *scratch) {
    const update_job *j = context;
    if (j->sgd) j->kernels->sgd(j->sgd, begin * PIECE, rush_smaller(end * PIECE, j->numel));
    else j->kernels->adam(j->adam, begin * PIECE, rush_smaller(end * PIECE, j->numel));
}

static void update(const rush_tensor *p, const rush_sgd_update_args *sgd, const rush_adam_update_args *adam) {
    rush_parallel(rush_ceil_div(p->numel, PIECE), PIECE * (sgd ? 2 : 4), 0, update_pieces,
                  &(update_job){rush_kernels(p->dtype), p->numel, sgd, adam});
}

static bool sgd_shape(const rush_call *c) { return update_shape(c, 3); }
static void sgd_run(const rush_call *c) {
    const sgd_update_attrs *a = c->attrs;
    rush_tensor *flat[3];
    void *data[3];
    flatten(c, 3, flat, data);
    rush_sgd_options options = {a->lr, a->momentum, a->dampening, a->weight_decay, a->nesterov, a->maximize};
    update(c->in[PARAMETER], &(rush_sgd_update_args){options, a->first, data[PARAMETER], data[STATE], data[GRAD]},
           NULL);
    write_back(c, 3, flat);
}
RUSH_OP(
    sgd_update,
    "sgd_update(Tensor parameter, Tensor grad, Tensor? velocity, bool first, float lr, float momentum, float dampening, float weight_decay, bool nesterov, "
    "bool maximize) [private]",
    .shape = sgd_shape, .run = sgd_run, .widens = true, .writes = RUSH_IN(PARAMETER) | RUSH_IN(STATE));

enum { ADAM_STEP = 5 };

static bool adam_shape(const rush_call *c) {
    const rush_tensor *step = c->in[ADAM_STEP];
    return RUSH_REQUIRE(step->numel == 1, "the step count must be one number, but has shape %s", RUSH_SHAPE(step)) &&
           update_shape(c, ADAM_STEP);
}
static void adam_run(const rush_call *c) {
    const adam_update_attrs *a = c->attrs;
    rush_tensor *flat[ADAM_STEP];
    void *data[ADAM_STEP];
    flatten(c, ADAM_STEP, flat, data);
    double step = rush_first_double(c->in[ADAM_STEP]) + 1;
    rush_tensor *next = rush_number(step);
    rush_adam_options options = {a->lr,           a->beta1,
                                 a->beta2,        a->eps,
                                 a->weight_decay, data[STATE + 2] != NULL,
                                 a->maximize,     a->decoupled_weight_decay};
    update(c->in[PARAMETER], NULL,
           &(rush_adam_update_args){options, a->lr / (1 - pow(a->beta1, step)), sqrt(1 - pow(a->beta2, step)),
                                    data[PARAMETER], data[STATE], data[STATE + 1], data[STATE + 2], data[GRAD]});
    write_back(c, ADAM_STEP, flat);
    rush_copy_data(c->in[ADAM_STEP], next);
}
RUSH_OP(
    adam_update,
    "adam_update(Tensor parameter, Tensor grad, Tensor exp_avg, Tensor exp_avg_sq, Tensor? max_exp_avg_sq, Tensor step, float lr, float beta1, float beta2, "
    "float eps, float weight_decay, bool maximize, bool decoupled_weight_decay) [private]",
    .shape = adam_shape, .run = adam_run, .widens = true, .writes = RUSH_INS_FROM(0) & ~RUSH_IN(GRAD));
