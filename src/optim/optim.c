// The optimizers: their options and state. The arithmetic is in ops/updates.c.
#include "optim/optim.h"

// ---- Options

rush_sgd_options rush_sgd_defaults(void) { return (rush_sgd_options){.lr = 1e-3}; }
rush_adam_options rush_adam_defaults(void) {
    return (rush_adam_options){.lr = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8};
}

rush_adam_options rush_adamw_defaults(void) {
    rush_adam_options options = rush_adam_defaults();
    options.weight_decay = 1e-2;
    options.decoupled_weight_decay = true;
    return options;
}

static bool in_range(const char *optimizer, const char *name, double value, double end) {
    return RUSH_CHECK(value >= 0 && (value < end || isinf(end)), RUSH_VALUE_ERROR,
                      "%s: invalid %s %g; it must be in [0, %g)", optimizer, name, value, end);
}

bool rush_check_sgd_options(const rush_sgd_options *o) {
    return in_range("SGD", "learning rate", o->lr, INFINITY) && in_range("SGD", "momentum", o->momentum, INFINITY) &&
           in_range("SGD", "weight_decay", o->weight_decay, INFINITY) &&
           RUSH_CHECK(!o->nesterov || (o->momentum > 0 && o->dampening == 0), RUSH_VALUE_ERROR,
                      "SGD: Nesterov momentum needs a momentum and zero dampening");
}

bool rush_check_adam_options(const rush_adam_options *o) {
    return in_range("Adam", "learning rate", o->lr, INFINITY) && in_range("Adam", "eps", o->eps, INFINITY) &&
           in_range("Adam", "beta1", o->beta1, 1) && in_range("Adam", "beta2", o->beta2, 1) &&
           in_range("Adam", "weight_decay", o->weight_decay, INFINITY);
}

// ---- One parameter

// State is made as ordinary tensors even in inference mode, since later steps may be outside it.
static void make_state(rush_tensor **slot, rush_tensor *model) {
    if (*slot) return;
    bool inference = rush_set_inference_mode(false);
    *slot = model ? rush_zeros_like(model)
                  : rush_zeros_with((rush_ints){0}, rush_promote_types(RUSH_FLOAT32, rush_default_dtype()));
    rush_set_inference_mode(inference);
}

bool rush_sgd_step(rush_tensor *p, rush_tensor **state, const rush_sgd_options *o) {
    bool first = !state[RUSH_VELOCITY], grad_mode = rush_set_grad_enabled(false);
    if (o->momentum != 0) make_state(&state[RUSH_VELOCITY], p);
    rush_sgd_update(p, p->grad, o->momentum != 0 ? state[RUSH_VELOCITY] : NULL, first, o->lr, o->momentum, o->dampening,
                    o->weight_decay, o->nesterov, o->maximize);
    rush_set_grad_enabled(grad_mode);
    return !rush_pending();
}

bool rush_adam_step(rush_tensor *p, rush_tensor **state, const rush_adam_options *o) {
    bool grad_mode = rush_set_grad_enabled(false);
    for (int i = 0; i < RUSH_STATE_SIZE - !o->amsgrad; i++) make_state(&state[i], i == RUSH_STEP_COUNT ? NULL : p);
    rush_adam_update(p, p->grad, state[RUSH_EXP_AVG], state[RUSH_EXP_AVG_SQ],
                     o->amsgrad ? state[RUSH_MAX_EXP_AVG_SQ] : NULL, state[RUSH_STEP_COUNT], o->lr, o->beta1, o->beta2,
                     o->eps, o->weight_decay, o->maximize, o->decoupled_weight_decay);
    rush_set_grad_enabled(grad_mode);
    return !rush_pending();
}

// ---- rush_optim

typedef struct {
    rush_tensor *parameter, *state[RUSH_STATE_SIZE];
} member;

struct rush_optim {
    bool is_adam;
    rush_sgd_options sgd;
    rush_adam_options adam;
    int count;
    member members[];
};

static size_t size_of_optim(int count) { return sizeof(rush_optim) + count * sizeof(member); }

static rush_optim *new_optim(const char *name, rush_list parameters, rush_optim settings) {
    if (!RUSH_CHECK(parameters.count > 0, RUSH_VALUE_ERROR, "%s: the parameter list is empty", name)) return NULL;
    for (int i = 0; i < parameters.count; i++)
        (void)RUSH_CHECK(rush_is_leaf(parameters.items[i]), RUSH_VALUE_ERROR,
                         "%s: parameter %d is NULL or not a leaf tensor", name, i);
    rush_optim *optim = rush_pending() ? NULL : rush_alloc(size_of_optim(parameters.count));
    if (!optim) return NULL;
    *optim = settings;
    for (; optim->count < parameters.count; optim->count++)
        optim->members[optim->count] = (member){rush_hold(parameters.items[optim->count])};
    return optim;
}

rush_optim *rush_sgd(rush_list parameters, rush_sgd_options options) {
    return rush_check_sgd_options(&options) ? new_optim("SGD", parameters, (rush_optim){.sgd = options}) : NULL;
}

rush_optim *rush_adam(rush_list parameters, rush_adam_options options) {
    return rush_check_adam_options(&options)
               ? new_optim("Adam", parameters, (rush_optim){.is_adam = true, .adam = options})
               : NULL;
}

void rush_optim_free(rush_optim *optim) {
    if (!optim) return;
    for (member *m = optim->members; m < optim->members + optim->count; m++) {
        rush_drop(m->parameter);
        for (int i = 0; i < RUSH_STATE_SIZE; i++) rush_release(m->state[i]);
    }
    rush_free(optim, size_of_optim(optim->count));
}

static bool usable(const rush_optim *optim, const char *op) {
    return !rush_pending() && RUSH_CHECK(optim, RUSH_VALUE_ERROR, "%s: the optimizer is NULL", op);
}

void rush_set_lr(rush_optim *optim, double lr) {
    if (usable(optim, "set_lr") && in_range("set_lr", "learning rate", lr, INFINITY))
        optim->sgd.lr = optim->adam.lr = lr;
}

void rush_zero_grad(rush_optim *optim) {
    for (int i = 0; usable(optim, "zero_grad") && i < optim->count; i++)
        rush_set_grad(optim->members[i].parameter, NULL);
}

bool rush_step(rush_optim *optim) {
    for (int i = 0; usable(optim, "step") && i < optim->count; i++) {
        member *m = &optim->members[i], next = *m;
        if (!m->parameter->grad) continue;
        rush_scope scope = rush_open();
        bool stepped = optim->is_adam ? rush_adam_step(m->parameter, next.state, &optim->adam)
                                      : rush_sgd_step(m->parameter, next.state, &optim->sgd);
        for (int k = 0; stepped && k < RUSH_STATE_SIZE; k++) {
            if (!m->state[k]) m->state[k] = rush_retain(next.state[k]);
        }
        rush_leave(scope);
    }
    return !rush_pending();
}
