// rush_optim: an optimizer for C programs, which holds its parameters and their state.
#include "optim/optim.h"

#include "compile/replay/replay.h"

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

// ---- rush_optim

typedef struct {
    rush_tensor *parameter, *state[RUSH_STATE_SIZE];
} member;

struct rush_optim {
    atomic_int refs;  // its maker's, and those of recordings
    rush_group_step group;
    int count;
    member members[];
};

static size_t size_of_optim(int count) { return sizeof(rush_optim) + count * sizeof(member); }

static rush_optim *new_optim(rush_list parameters, rush_group_step group) {
    const char *name = rush_optimizer_kinds[group.rule].name;
    if (!rush_check_options(group.rule, group.options)) return NULL;
    if (!RUSH_CHECK(parameters.count > 0, RUSH_VALUE_ERROR, "%s: the parameter list is empty", name)) return NULL;
    for (int i = 0; i < parameters.count; i++)
        (void)RUSH_CHECK(rush_is_leaf(parameters.items[i]), RUSH_VALUE_ERROR,
                         "%s: parameter %d is NULL or not a leaf tensor", name, i);
    rush_optim *optim = rush_pending() ? NULL : rush_alloc(size_of_optim(parameters.count));
    if (!optim) return NULL;
    *optim = (rush_optim){1, group};
    for (; optim->count < parameters.count; optim->count++)
        optim->members[optim->count] = (member){rush_hold(parameters.items[optim->count])};
    return optim;
}

rush_optim *rush_sgd(rush_list parameters, rush_sgd_options o) {
    return new_optim(parameters, (rush_group_step){RUSH_SGD_RULE,
                                                   {[RUSH_LR] = o.lr,
                                                    [RUSH_MAXIMIZE] = o.maximize,
                                                    [RUSH_WEIGHT_DECAY] = o.weight_decay,
                                                    [RUSH_MOMENTUM] = o.momentum,
                                                    [RUSH_DAMPENING] = o.dampening,
                                                    [RUSH_NESTEROV] = o.nesterov}});
}

rush_optim *rush_adam(rush_list parameters, rush_adam_options o) {
    return new_optim(parameters, (rush_group_step){RUSH_ADAM_RULE,
                                                   {[RUSH_LR] = o.lr,
                                                    [RUSH_MAXIMIZE] = o.maximize,
                                                    [RUSH_WEIGHT_DECAY] = o.weight_decay,
                                                    [RUSH_DECOUPLED] = o.decoupled_weight_decay,
                                                    [RUSH_EPS] = o.eps,
                                                    [RUSH_BETA1] = o.beta1,
                                                    [RUSH_BETA2] = o.beta2,
                                                    [RUSH_VARIANT] = o.amsgrad}});
}

void rush_optim_free(rush_optim *optim) {
    if (!optim || !rush_unref(&optim->refs)) return;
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
    if (usable(optim, "set_lr") &&
        RUSH_CHECK(lr >= 0, RUSH_VALUE_ERROR, "set_lr: invalid learning rate %g; it must be at least 0", lr))
        optim->group.options[RUSH_LR] = lr;
}

void rush_zero_grad(rush_optim *optim) {
    for (int i = 0; usable(optim, "zero_grad") && i < optim->count; i++)
        rush_set_grad(optim->members[i].parameter, NULL);
}

static bool read_options(double *options, void *optim, int unused) {
    return memcpy(options, ((rush_optim *)optim)->group.options, RUSH_UPDATE_OPTIONS * sizeof *options);
}
static void release_optim(void *optim) { rush_optim_free(optim); }

bool rush_step(rush_optim *optim) {
    if (!usable(optim, "step")) return false;
    rush_scope scope = rush_open();
    rush_group_step group = optim->group;
    group.tensor = rush_options_tensor(group.options);
    if (rush_has_key(RUSH_KEY_SEAL)) {
        rush_ref(&optim->refs);
        rush_note_settings(group.tensor, (rush_settings_source){read_options, optim, release_optim});
    }
    for (member *m = optim->members; m < optim->members + optim->count; m++) {
        member next = *m;
        if (!m->parameter->grad || !rush_step_parameter(m->parameter, next.state, &group)) continue;
        for (int k = 0; k < RUSH_STATE_SIZE; k++) {
            if (!m->state[k]) m->state[k] = rush_retain(next.state[k]);
        }
    }
    return rush_leave(scope);
}
