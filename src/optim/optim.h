// What each optimizer's options and state are, and one parameter's step: for rush_optim, and for bindings that keep
// the state themselves. The arithmetic is in kernels/nn/optimizer_step.h, and in formulas.c.
#pragma once

#include "autograd/autograd.h"
#include "kernels/nn/optimizer_rules.h"

// The optimizers that have no kernel follow those that do, and give their own names to some places for options.
enum {
    RUSH_ASGD_RULE = RUSH_UPDATE_RULES,
    RUSH_ADAFACTOR_RULE,
    RUSH_MUON_RULE,
    RUSH_SPARSE_ADAM_RULE,
    RUSH_OPTIMIZER_KINDS
};
enum {
    RUSH_POWER = RUSH_BETA1,
    RUSH_AVERAGING_START = RUSH_MOST,
    RUSH_CLIPPING = RUSH_BETA1,
    RUSH_ITERATIONS = RUSH_BETA1,
    RUSH_COEFFICIENTS = RUSH_DECAY,  // three
};

// The values that an option may take.
typedef enum { RUSH_ANY_VALUE, RUSH_FLAG, RUSH_NOT_NEGATIVE, RUSH_BELOW_ONE, RUSH_UP_TO_ONE } rush_option_range;

typedef struct {
    const char *name;  // its key in a group of torch.optim
    int place;         // in the array of options
    rush_option_range range;
    int more;                // numbers after its first, which take the next places
    bool optional;           // its first number may be None, which is stored as NaN
    const char *choices[2];  // it is one of these words, and is stored as 0 or 1. None stands for the first.
} rush_option;

// A parameter's state is RUSH_UPDATE_ARRAYS tensors like it, and then two numbers.
enum { RUSH_STEP_COUNT = RUSH_UPDATE_ARRAYS, RUSH_MOMENTUM_PRODUCT, RUSH_STATE_SIZE, RUSH_MAX_NAMED_OPTIONS = 9 };

// Some state is smaller than the parameter. Means of rows and columns are kept for a matrix, or a stack of them, and
// then what is RUSH_UNLESS_MATRIX is not.
typedef enum {
    RUSH_LIKE_PARAMETER,
    RUSH_ONE_NUMBER,
    RUSH_PER_ROW,
    RUSH_PER_COLUMN,
    RUSH_UNLESS_MATRIX
} rush_state_shape;

typedef struct {
    const char *name;  // its key in torch.optim's state
    int only_with;     // an option that must not be 0
    int starts_as;     // an option; with none it starts as 0, or 1 if it is a product
    rush_state_shape shape;
} rush_state_slot;

typedef struct {
    const char *name;
    rush_option options[RUSH_MAX_NAMED_OPTIONS];  // up to the first without a name
    rush_state_slot state[RUSH_STATE_SIZE];       // those without a name are not used
} rush_optimizer_kind;

extern const rush_optimizer_kind rush_optimizer_kinds[RUSH_OPTIMIZER_KINDS];

bool rush_check_options(int rule, const double *options);

// One group's step.
typedef struct {
    int rule;
    double options[RUSH_UPDATE_OPTIONS];
    rush_tensor *tensor;  // the options as the update op's input, which all of the group's parameters share
    bool differentiable;  // autograd records the step
} rush_group_step;

static inline rush_tensor *rush_options_tensor(const double *options) {
    return rush_from_data(options, RUSH_INTS(RUSH_UPDATE_OPTIONS), RUSH_FLOAT64);
}

static inline bool rush_uses_state(const rush_group_step *group, int slot) {
    const rush_state_slot *s = &rush_optimizer_kinds[group->rule].state[slot];
    return s->name && (s->only_with == RUSH_NO_OPTION || group->options[s->only_with] != 0);
}

// The parameter must have a gradient. State that is used but NULL is made, and belongs to the innermost scope.
bool rush_step_parameter(rush_tensor *parameter, rush_tensor **state, const rush_group_step *group);

// Its arithmetic by op calls, on real tensors. State that is not used is NULL.
void rush_step_by_formula(rush_tensor *p, rush_tensor *grad, rush_tensor *const *state, const rush_group_step *group,
                          bool first);

// The joint norm of the parameters' gradients.
rush_tensor *rush_grad_norm(rush_list parameters, double norm_type);
