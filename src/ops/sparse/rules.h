// The .on_sparse rules of the ops that are also dense ones. An op without one takes sparse tensors if it is pointwise
// and keeps zeros, or as its composition does; see dispatch.c.
#pragma once

#include "call/op.h"

typedef rush_tensor *rush_sparse_rule(const rush_call *c);

// arithmetic.c
rush_sparse_rule rush_sparse_add_rule, rush_sparse_sub_rule, rush_sparse_mul_rule, rush_sparse_pointwise_rule;
// copies.c
rush_sparse_rule rush_sparse_clone_rule, rush_sparse_to_copy_rule, rush_sparse_copy_rule, rush_sparse_zeros_like_rule,
    rush_sparse_new_zeros_rule;
// shape.c
rush_sparse_rule rush_sparse_permute_rule, rush_sparse_transpose_rule, rush_sparse_unsqueeze_rule,
    rush_sparse_select_rule, rush_sparse_slice_rule, rush_sparse_index_select_rule, rush_sparse_cat_rule,
    rush_sparse_unbind_rule;
// reductions.c
rush_sparse_rule rush_sparse_sum_rule, rush_sparse_any_rule, rush_sparse_norm_rule, rush_sparse_equal_rule;
// products.c
rush_sparse_rule rush_sparse_matmul_rule, rush_sparse_mm_rule, rush_sparse_mv_rule, rush_sparse_bmm_rule,
    rush_sparse_addmm_rule, rush_sparse_linear_rule;
// gradients.c
rush_sparse_rule rush_sparse_optimizer_rule;

// gather, whose gradient for a leaf is sparse.
rush_tensor *rush_gather_sparsely(rush_tensor *t, int64_t dim, rush_tensor *index);
