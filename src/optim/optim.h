// One parameter's optimizer step, for rush_optim and for bindings that keep the state themselves.
#pragma once

#include "autograd/autograd.h"

enum { RUSH_STEP_COUNT, RUSH_EXP_AVG, RUSH_EXP_AVG_SQ, RUSH_MAX_EXP_AVG_SQ, RUSH_STATE_SIZE, RUSH_VELOCITY = 0 };

bool rush_check_sgd_options(const rush_sgd_options *options);
bool rush_check_adam_options(const rush_adam_options *options);

// The parameter must have a gradient. State that is needed but NULL is made, and belongs to the innermost scope.
bool rush_sgd_step(rush_tensor *parameter, rush_tensor **state, const rush_sgd_options *options);
bool rush_adam_step(rush_tensor *parameter, rush_tensor **state, const rush_adam_options *options);

// The joint norm of the parameters' gradients.
rush_tensor *rush_grad_norm(rush_list parameters, double norm_type);
