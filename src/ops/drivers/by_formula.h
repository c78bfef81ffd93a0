// Derivatives for a primitive whose .compose is its own formula, found by transforming that formula. They serve
// forward mode and higher orders, while a kernel serves plain backward.
#pragma once

#include "call/common.h"

// A .jvp rule.
rush_tensor *rush_jvp_by_formula(const rush_call *c, rush_tensor *const *tangents);

// For the .compose of op's backward kernel, which takes the gradient, then op's inputs, and op's attributes first.
// Its results are the gradients of op's leading inputs.
rush_tensor *rush_vjp_by_formula(const rush_call *backward, const rush_op *op);
