// The optimizers: the options and state of each, under PyTorch's names, and the step of one parameter.
#include "optim/optim.h"

// clang-format off
#define COMMON {"lr", RUSH_LR, RUSH_NOT_NEGATIVE}, {"maximize", RUSH_MAXIMIZE, RUSH_FLAG}
#define WEIGHT_DECAY {"weight_decay", RUSH_WEIGHT_DECAY, RUSH_NOT_NEGATIVE}
#define DECOUPLED {"decoupled_weight_decay", RUSH_DECOUPLED, RUSH_FLAG}
#define EPS {"eps", RUSH_EPS, RUSH_NOT_NEGATIVE}
#define BETAS {"betas", RUSH_BETA1, RUSH_BELOW_ONE, .more = 1}
#define MOMENTUM {"momentum", RUSH_MOMENTUM, RUSH_NOT_NEGATIVE}
#define STEP [RUSH_STEP_COUNT] = {"step", .shape = RUSH_ONE_NUMBER}

const rush_optimizer_kind rush_optimizer_kinds[RUSH_OPTIMIZER_KINDS] = {
    [RUSH_SGD_RULE] = {"SGD",
        {COMMON, WEIGHT_DECAY, MOMENTUM, {"dampening", RUSH_DAMPENING}, {"nesterov", RUSH_NESTEROV, RUSH_FLAG}},
        {{"momentum_buffer", .only_with = RUSH_MOMENTUM}}},
    [RUSH_ADAM_RULE] = {"Adam",
        {COMMON, WEIGHT_DECAY, DECOUPLED, EPS, BETAS, {"amsgrad", RUSH_VARIANT, RUSH_FLAG}},
        {{"exp_avg"}, {"exp_avg_sq"}, {"max_exp_avg_sq", .only_with = RUSH_VARIANT}, STEP}},
    [RUSH_RMSPROP_RULE] = {"RMSprop",
        {COMMON, WEIGHT_DECAY, EPS, MOMENTUM, {"alpha", RUSH_BETA2, RUSH_NOT_NEGATIVE},
         {"centered", RUSH_VARIANT, RUSH_FLAG}},
        {{"square_avg"}, {"momentum_buffer", .only_with = RUSH_MOMENTUM}, {"grad_avg", .only_with = RUSH_VARIANT}, STEP}},
    [RUSH_ADAGRAD_RULE] = {"Adagrad",
        {COMMON, WEIGHT_DECAY, EPS, {"lr_decay", RUSH_DECAY, RUSH_NOT_NEGATIVE},
         {"initial_accumulator_value", RUSH_LEAST, RUSH_NOT_NEGATIVE}},
        {{"sum", .starts_as = RUSH_LEAST}, STEP}},
    [RUSH_ADADELTA_RULE] = {"Adadelta",
        {COMMON, WEIGHT_DECAY, EPS, {"rho", RUSH_BETA2, RUSH_UP_TO_ONE}},
        {{"square_avg"}, {"acc_delta"}, STEP}},
    [RUSH_ADAMAX_RULE] = {"Adamax",
        {COMMON, WEIGHT_DECAY, EPS, BETAS},
        {{"exp_avg"}, {"exp_inf"}, STEP}},
    [RUSH_RADAM_RULE] = {"RAdam",
        {COMMON, WEIGHT_DECAY, DECOUPLED, EPS, BETAS},
        {{"exp_avg"}, {"exp_avg_sq"}, STEP}},
    [RUSH_NADAM_RULE] = {"NAdam",
        {COMMON, WEIGHT_DECAY, DECOUPLED, EPS, BETAS, {"momentum_decay", RUSH_DECAY, RUSH_NOT_NEGATIVE}},
        {{"exp_avg"}, {"exp_avg_sq"}, STEP, [RUSH_MOMENTUM_PRODUCT] = {.name = "mu_product", .shape = RUSH_ONE_NUMBER}}},
    [RUSH_RPROP_RULE] = {"Rprop",
        {COMMON, {"etas", RUSH_BETA1, .more = 1}, {"step_sizes", RUSH_LEAST, .more = 1}},
        {{"prev"}, {"step_size", .starts_as = RUSH_LR}, STEP}},
    [RUSH_ASGD_RULE] = {"ASGD",
        {COMMON, WEIGHT_DECAY, {"lambd", RUSH_DECAY}, {"alpha", RUSH_POWER}, {"t0", RUSH_AVERAGING_START}},
        {{"ax"}, {"eta", .starts_as = RUSH_LR, .shape = RUSH_ONE_NUMBER}, STEP,
         [RUSH_MOMENTUM_PRODUCT] = {.name = "mu", .shape = RUSH_ONE_NUMBER}}},
    [RUSH_ADAFACTOR_RULE] = {"Adafactor",
        {COMMON, WEIGHT_DECAY, {"beta2_decay", RUSH_DECAY}, {"d", RUSH_CLIPPING},
         {"eps", RUSH_LEAST, RUSH_NOT_NEGATIVE, .more = 1, .optional = true}},
        {{"row_var", .shape = RUSH_PER_ROW}, {"col_var", .shape = RUSH_PER_COLUMN},
         {"variance", .shape = RUSH_UNLESS_MATRIX}, STEP}},
    [RUSH_MUON_RULE] = {"Muon",
        {{"lr", RUSH_LR, RUSH_NOT_NEGATIVE}, WEIGHT_DECAY, MOMENTUM, EPS, {"nesterov", RUSH_NESTEROV, RUSH_FLAG},
         {"ns_coefficients", RUSH_COEFFICIENTS, .more = 2}, {"ns_steps", RUSH_ITERATIONS, RUSH_NOT_NEGATIVE},
         {"adjust_lr_fn", RUSH_VARIANT, .choices = {"original", "match_rms_adamw"}}},
        {{"momentum_buffer"}}},
    [RUSH_SPARSE_ADAM_RULE] = {"SparseAdam",
        {COMMON, EPS, BETAS},
        {{"exp_avg"}, {"exp_avg_sq"}, STEP}},
};
// clang-format on

static bool in_range(const char *optimizer, const rush_option *option, double value) {
    rush_option_range range = option->range;
    bool low_enough = range == RUSH_BELOW_ONE ? value < 1 : range != RUSH_UP_TO_ONE || value <= 1;
    const char *wanted = range == RUSH_BELOW_ONE ? "in [0, 1)" : range == RUSH_UP_TO_ONE ? "in [0, 1]" : "at least 0";
    return RUSH_CHECK(range == RUSH_ANY_VALUE || (value >= 0 && low_enough), RUSH_VALUE_ERROR,
                      "%s: invalid %s %g; it must be %s", optimizer,
                      option->place == RUSH_LR ? "learning rate" : option->name, value, wanted);
}

bool rush_check_options(int rule, const double *o) {
    const rush_optimizer_kind *kind = &rush_optimizer_kinds[rule];
    for (const rush_option *option = kind->options; option->name; option++) {
        for (int i = 0; i <= option->more; i++) {
            if (option->optional && i == 0 && isnan(o[option->place])) continue;
            if (!in_range(kind->name, option, o[option->place + i])) return false;
        }
    }
    return RUSH_CHECK(rule != RUSH_ADAFACTOR_RULE || (o[RUSH_DECAY] <= 0 && o[RUSH_CLIPPING] >= 1), RUSH_VALUE_ERROR,
                      "Adafactor: beta2_decay must be at most 0, and d at least 1, but they are %g and %g",
                      o[RUSH_DECAY], o[RUSH_CLIPPING]) &&
           RUSH_CHECK(rule != RUSH_MUON_RULE || o[RUSH_ITERATIONS] < 100, RUSH_VALUE_ERROR,
                      "Muon: ns_steps must be below 100, not %g", o[RUSH_ITERATIONS]) &&
           RUSH_CHECK(rule != RUSH_SGD_RULE || !o[RUSH_NESTEROV] || (o[RUSH_MOMENTUM] > 0 && o[RUSH_DAMPENING] == 0),
                      RUSH_VALUE_ERROR, "SGD: Nesterov momentum needs a momentum and zero dampening") &&
           RUSH_CHECK(rule != RUSH_RPROP_RULE || (0 < o[RUSH_BETA1] && o[RUSH_BETA1] < 1 && 1 < o[RUSH_BETA2]),
                      RUSH_VALUE_ERROR, "Rprop: invalid etas %g and %g; they must be in (0, 1) and above 1",
                      o[RUSH_BETA1], o[RUSH_BETA2]);
}

// The two parts of a complex element are optimized as two real ones.
static rush_tensor *as_real(rush_tensor *t) { return t && rush_is_complex(t->dtype) ? rush_view_as_real(t) : t; }

static bool suits(rush_state_shape shape, const rush_tensor *p) {
    return shape == RUSH_PER_ROW || shape == RUSH_PER_COLUMN ? p->ndim > 1 : shape != RUSH_UNLESS_MATRIX || p->ndim < 2;
}

static rush_tensor *zero_state(rush_tensor *p, rush_state_shape kind) {
    if (kind == RUSH_ONE_NUMBER)
        return rush_zeros_with((rush_ints){0}, rush_promote_types(RUSH_FLOAT32, rush_default_dtype()));
    if (kind != RUSH_PER_ROW && kind != RUSH_PER_COLUMN) return rush_zeros_like(p);
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(p));
    shape.items[p->ndim - (kind == RUSH_PER_ROW ? 1 : 2)] = 1;
    return rush_new_zeros(p, rush_ints_of(&shape));
}

// State is made as ordinary tensors even in inference mode, since later steps may be outside it.
static rush_tensor *new_state(rush_tensor *parameter, const rush_group_step *group, int slot) {
    bool inference = rush_set_inference_mode(false);
    const rush_state_slot *s = &rush_optimizer_kinds[group->rule].state[slot];
    rush_tensor *t = zero_state(parameter, s->shape);
    if (slot == RUSH_MOMENTUM_PRODUCT) rush_fill_(t, rush_integer(1));
    if (s->starts_as != RUSH_NO_OPTION) rush_copy_(as_real(t), rush_select(group->tensor, 0, s->starts_as));
    rush_set_inference_mode(inference);
    return t;
}

bool rush_step_parameter(rush_tensor *p, rush_tensor **state, const rush_group_step *group) {
    const rush_optimizer_kind *kind = &rush_optimizer_kinds[group->rule];
    const char *outer = rush_begin_op(kind->name);
    bool first = !state[0], grad_mode = rush_set_grad_enabled(group->differentiable);
    (void)RUSH_REQUIRE(
        !rush_is_complex(p->dtype) || (group->rule != RUSH_ADAFACTOR_RULE && group->rule != RUSH_MUON_RULE),
        "a parameter can't be complex");
    rush_tensor *used[RUSH_STATE_SIZE] = {NULL};
    for (int i = 0; i < RUSH_STATE_SIZE; i++) {
        if (!rush_uses_state(group, i) || !suits(kind->state[i].shape, p)) continue;
        if (!state[i]) state[i] = new_state(p, group, i);
        if (state[i] && !RUSH_REQUIRE(!(state[i]->signs & ~RUSH_SPARSE),
                                      "its state is a conjugated view; use resolve_conj() first"))
            break;
        used[i] = as_real(state[i]);
    }
    rush_tensor *plain = p->signs & ~RUSH_SPARSE ? rush_clone(p) : p;  // no real view shows a conjugated one
    if (group->differentiable || group->rule >= RUSH_UPDATE_RULES)
        rush_step_by_formula(as_real(plain), as_real(p->grad), used, group, first);
    else
        rush_optimizer_step(as_real(plain), as_real(p->grad), used[0], used[1], used[2], used[RUSH_STEP_COUNT],
                            used[RUSH_MOMENTUM_PRODUCT], group->tensor, group->rule, first);
    if (plain != p) rush_copy_(p, plain);
    rush_set_grad_enabled(grad_mode);
    rush_end_op(outer);
    return !rush_pending();
}
