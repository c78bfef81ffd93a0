// What an op's .on_complex can be: a stand-in that runs a rule in the op's place, on the same arguments.
#pragma once

#include "ops/complex/complex.h"

typedef struct {
    rush_op op;
    const rush_op *original;
    rush_complex_function_id function;
} rush_stand_in;

#define RUSH_STAND_IN(name, id, ...)                                                                     \
    &(const rush_stand_in){                                                                              \
        .op = {.schema = &rush_schema_##name, __VA_ARGS__}, .original = &rush_op_##name, .function = id} \
         .op

// `grad_fn` names the result's node, unless it is NULL.
#define RUSH_COMPLEX_RULE(name, rule, grad_fn) RUSH_STAND_IN(name, 0, .node = grad_fn, .compose = rule)
// For a rule that has temporaries. The op must be pointwise, or have a .cut.
#define RUSH_COMPLEX_RULE_IN_PIECES(name, rule, grad_fn) \
    RUSH_STAND_IN(name, 0, .node = grad_fn, .compose = rule, .cut = rush_cut_like_original)
// For a function of rush_complex_function.
#define RUSH_COMPLEX_FUNCTION(name, id, grad_fn) \
    RUSH_STAND_IN(name, RUSH_COMPLEX_##id, .node = grad_fn, .compose = rush_library_function_rule)

bool rush_cut_like_original(const rush_call *c, rush_cut *cut);

typedef rush_tensor *rush_complex_rule(const rush_call *c);

// Arithmetic
rush_complex_rule rush_plus_rule, rush_minus_rule, rush_negated_rule, rush_add_rule, rush_sub_rule,
    rush_plus_scaled_rule, rush_blend_rule, rush_product_rule, rush_quotient_rule, rush_reciprocal_rule,
    rush_squared_rule, rush_magnitude_rule, rush_direction_rule, rush_power_rule;
// Elementary functions
rush_complex_rule rush_library_function_rule, rush_exponential_rule, rush_power_of_two_rule, rush_binary_log_rule,
    rush_decimal_log_rule, rush_inverse_root_rule, rush_logistic_rule, rush_exponential_minus_one_rule;
rush_complex_rule rush_gated_rule, rush_log_of_sum_rule, rush_running_log_of_sum_rule;
// Comparing and choosing
rush_complex_rule rush_equal_parts_rule, rush_unequal_parts_rule, rush_either_part_rule, rush_finite_parts_rule,
    rush_choose_rule, rush_nonzero_rule;
// Ops that treat the parts as so many real numbers
rush_complex_rule rush_on_pairs_rule, rush_update_pairs_rule, rush_uniform_rule, rush_gaussian_rule,
    rush_real_then_cast_rule;
// Linear ops
rush_complex_rule rush_linear_rule;
// Matrix products
rush_complex_rule rush_matrix_product_rule, rush_affine_rule;
// Reductions
rush_complex_rule rush_total_rule, rush_running_product_rule, rush_prod_rule, rush_variance_rule, rush_deviation_rule,
    rush_of_magnitudes_rule;
