// The matrix products that take sparse tensors.
#include "ops/sparse/sparse.h"

static rush_entries matrix_entries(rush_tensor *t) { return rush_with_sparse_dims(rush_entries_of(t), rush_dim(t)); }

static bool require_inner_sizes(const rush_tensor *a, const rush_tensor *b) {
    return RUSH_REQUIRE(rush_size(a, -1) == rush_size(b, -2), "shapes %s and %s can't be multiplied", RUSH_SHAPE(a),
                        RUSH_SHAPE(b));
}

// ---- A sparse and a dense factor, each of two or more dimensions

// sparse @ x or, if `transposed`, sparse.mT @ x.
static rush_tensor *times_dense(rush_tensor *sparse, rush_tensor *x, bool transposed) {
    if (rush_pending()) return NULL;
    const int64_t height = rush_size(sparse, transposed ? -1 : -2), inner = rush_size(x, -2), width = rush_size(x, -1);
    rush_dims shape;
    rush_set_dims(&shape, (rush_ints){sparse->shape, sparse->ndim - 2});
    if (!rush_broadcast(&shape, (rush_ints){x->shape, x->ndim - 2})) return NULL;
    const int batch_dims = shape.count;
    const int64_t batch = rush_product(shape.items, batch_dims);
    if (!batch_dims) return rush_multiply_entries(matrix_entries(sparse), x, transposed);

    rush_tensor *y;
    if (sparse->ndim == 2) {
        rush_tensor *wide = rush_transpose(rush_reshape(x, RUSH_INTS(batch, inner, width)), 0, 1);
        y = rush_multiply_entries(matrix_entries(sparse), rush_flatten_with(wide, 1, 2), transposed);
        y = rush_transpose(rush_unflatten(y, 1, RUSH_INTS(batch, width)), 0, 1);
    } else {
        rush_push_dims(&shape, sparse->shape + sparse->ndim - 2, 2);
        const rush_entries e = matrix_entries(rush_sparse_broadcast_to(sparse, rush_ints_of(&shape)));
        shape.count = batch_dims;
        rush_push_dims(&shape, x->shape + x->ndim - 2, 2);
        y = rush_multiply_entries(e, rush_flatten_with(rush_expand(x, rush_ints_of(&shape)), 0, -2), transposed);
    }
    shape.count = batch_dims;
    rush_push_dim(&shape, height);
    rush_push_dim(&shape, width);
    return rush_contiguous(rush_reshape(y, rush_ints_of(&shape)));
}

// ---- Two sparse matrices: a term for each entry of the first and each entry in the matching row of the second

static rush_tensor *times_sparse(rush_tensor *a, rush_tensor *b) {
    if (!RUSH_CHECK(a->ndim == 2 && b->ndim == 2, RUSH_NOT_IMPLEMENTED, "two sparse factors must both be matrices") ||
        !rush_require_same_dtype(a, b))
        return NULL;
    rush_entries left = matrix_entries(a);
    const rush_entries right = matrix_entries(b);
    if (rush_pending()) return NULL;
    const rush_list left_at = rush_unbind(rush_coordinates_of(left.pattern));
    const rush_list right_at = rush_unbind(rush_coordinates_of(right.pattern));
    rush_tensor *inner = rush_at(left_at, 1), *rows = rush_at(right_at, 0);
    const rush_list terms =
        rush_spread_runs(rush_searchsorted(rows, inner), rush_searchsorted_with(rows, inner, false, true, NULL, NULL));
    rush_tensor *i = rush_at(terms, 0), *j = rush_at(terms, 1);
    rush_tensor *keys = rush_add_with(rush_index_select(rush_at(right_at, 1), 0, j),
                                      rush_index_select(rush_at(left_at, 0), 0, i), rush_integer(b->shape[1]));
    rush_tensor *values = rush_mul(rush_index_select(left.values, 0, i), rush_index_select(right.values, 0, j));
    if (left.layout == RUSH_SPARSE_CSC) left.layout = RUSH_SPARSE_CSR;
    return rush_assemble_groups(left, rush_group_keys(keys, RUSH_INTS(a->shape[0], b->shape[1])), values);
}

// ---- Any factors

static rush_tensor *product(rush_tensor *a, rush_tensor *b) {
    if (rush_pending() || !RUSH_REQUIRE(a->ndim && b->ndim, "both factors must have a dimension")) return NULL;
    if (!rush_is_sparse(a) && !rush_is_sparse(b)) return rush_matmul(a, b);
    if (b->ndim == 1) return rush_select(product(a, rush_unsqueeze(b, 1)), -1, 0);
    if (a->ndim == 1) return rush_select(product(rush_unsqueeze(a, 0), b), -2, 0);
    if (!require_inner_sizes(a, b)) return NULL;
    if (rush_is_sparse(a)) return rush_is_sparse(b) ? times_sparse(a, b) : times_dense(a, b, false);
    return rush_contiguous(rush_matrix_transpose(times_dense(b, rush_matrix_transpose(a), true)));
}

// As in PyTorch, the ordinary products give a sparse leaf the gradient that a dense one would get.
static rush_list unmasked_forward(rush_context *context, rush_list inputs) {
    return rush_keep(RUSH_LIST(product(inputs.items[0], inputs.items[1])));
}
static void unmasked_setup(rush_context *context, rush_list inputs, rush_list outputs) { context->saved = inputs; }
static rush_list unmasked_backward(rush_context *context, rush_list grads) {
    rush_tensor *a = context->saved.items[0], *b = context->saved.items[1], *grad = grads.items[0];
    return rush_keep(RUSH_LIST(context->needs_grad[0] ? product(grad, rush_conj(rush_matrix_transpose(b))) : NULL,
                               context->needs_grad[1] ? product(rush_conj(rush_matrix_transpose(a)), grad) : NULL));
}

static rush_tensor *ordinary_product(rush_tensor *a, rush_tensor *b) {
    static const rush_custom unmasked = {
        .name = "Mm", .forward = unmasked_forward, .setup = unmasked_setup, .backward = unmasked_backward};
    if (rush_pending()) return NULL;
    const rush_tensor *sparse = rush_is_sparse(a) ? a : b;
    if (rush_is_sparse(a) == rush_is_sparse(b) || !sparse->wants_grad || rush_thread.level || rush_thread.forward.on ||
        a->ndim != 2 || b->ndim > 2 || !b->ndim)
        return product(a, b);
    if (b->ndim == 2) return rush_at(rush_apply(&unmasked, RUSH_LIST(a, b), NULL), 0);
    return rush_select(ordinary_product(a, rush_unsqueeze(b, 1)), 1, 0);
}

static bool require_ranks(rush_tensor *const *factors, int first, int second) {
    return rush_require_dims("the first factor", factors[0], first) &&
           rush_require_dims("the second factor", factors[1], second);
}

rush_tensor *rush_sparse_matmul_rule(const rush_call *c) { return ordinary_product(c->in[0], c->in[1]); }
rush_tensor *rush_sparse_mm_rule(const rush_call *c) {
    return require_ranks(c->in, 2, 2) ? rush_sparse_matmul_rule(c) : NULL;
}
rush_tensor *rush_sparse_mv_rule(const rush_call *c) {
    return require_ranks(c->in, 2, 1) ? rush_sparse_matmul_rule(c) : NULL;
}

rush_tensor *rush_sparse_bmm_rule(const rush_call *c) {
    return require_ranks(c->in, 3, 3) &&
                   RUSH_REQUIRE(c->in[0]->shape[0] == c->in[1]->shape[0], "the batches of %s and %s differ",
                                RUSH_SHAPE(c->in[0]), RUSH_SHAPE(c->in[1]))
               ? product(c->in[0], c->in[1])
               : NULL;
}

rush_tensor *rush_sparse_linear_rule(const rush_call *c) {
    rush_tensor *x = c->in[0], *weight = c->in[1], *bias = c->in[2], *y;
    if (!rush_require_dims("the weight", weight, 2) || !rush_require_at_least(x, 1)) return NULL;
    if (rush_is_sparse(x) || x->ndim == 1) y = rush_is_sparse(x) ? product(x, rush_t(weight)) : product(weight, x);
    else y = rush_contiguous(rush_matrix_transpose(product(weight, rush_matrix_transpose(x))));
    return bias ? rush_add(y, bias) : y;
}

// ---- With a term to add. The inputs are that term, the factors, beta and alpha.

static bool is_zero(rush_tensor *scalar) { return scalar && !rush_item(rush_ne(scalar, rush_integer(0))); }

static rush_tensor *plus_scaled_input(const rush_call *c, rush_tensor *input, rush_tensor *y) {
    rush_tensor *beta = c->in[3], *alpha = c->in[4];
    if (rush_pending() || !rush_require_same_dtype(input, y) ||
        !RUSH_REQUIRE(rush_broadcasts_to(rush_shape_of(input), rush_shape_of(y)),
                      "the input's shape %s doesn't broadcast to the product's %s", RUSH_SHAPE(input), RUSH_SHAPE(y)))
        return NULL;
    if (alpha) y = rush_mul(y, alpha);
    if (is_zero(beta)) return rush_is_sparse(input) ? y : rush_to_dense(y);
    return rush_add_with(rush_is_sparse(input) || !rush_is_sparse(y) ? y : rush_to_dense(y), input, beta);
}

rush_tensor *rush_sparse_addmm_rule(const rush_call *c) {
    return require_ranks(c->in + 1, 2, 2) ? plus_scaled_input(c, c->in[0], ordinary_product(c->in[1], c->in[2])) : NULL;
}

static rush_tensor *sparse_addmm(const rush_call *c) {
    return require_ranks(c->in + 1, 2, 2) ? plus_scaled_input(c, c->in[0], product(c->in[1], c->in[2])) : NULL;
}
RUSH_OP(sparse_addmm,
        "sparse_addmm(Tensor mat, Tensor mat1, Tensor mat2, *, Scalar? beta=None, Scalar? alpha=None) [functional]",
        .compose = sparse_addmm, .takes_complex = true);

static rush_tensor *sampled_addmm(const rush_call *c) {
    rush_tensor *a = c->in[1], *b = c->in[2];
    if (!rush_require_sparse("the input", c->in[0]) || !rush_require_at_least(a, 2) ||
        !rush_require_dims("mat2", b, a->ndim) || !require_inner_sizes(a, b) ||
        !RUSH_REQUIRE(!rush_is_sparse(a) && !rush_is_sparse(b), "the factors must be strided") ||
        !RUSH_REQUIRE(rush_same_ints((rush_ints){a->shape, a->ndim - 2}, (rush_ints){b->shape, b->ndim - 2}),
                      "the batches of %s and %s differ", RUSH_SHAPE(a), RUSH_SHAPE(b)) ||
        !RUSH_REQUIRE(c->in[0]->ndim >= 2 && rush_size(c->in[0], -2) == rush_size(a, -2) &&
                          rush_size(c->in[0], -1) == rush_size(b, -1),
                      "the input's shape %s is not that of the product of %s and %s", RUSH_SHAPE(c->in[0]),
                      RUSH_SHAPE(a), RUSH_SHAPE(b)))
        return NULL;
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(a));
    shape.items[a->ndim - 1] = rush_size(b, -1);
    const rush_entries e = matrix_entries(rush_sparse_broadcast_to(c->in[0], rush_ints_of(&shape)));
    rush_tensor *dots =
        rush_sample_product(e.pattern, rush_flatten_with(a, 0, -2), rush_flatten_with(rush_matrix_transpose(b), 0, -2));
    return rush_with_values(e, plus_scaled_input(c, e.values, dots));
}
RUSH_OP(sampled_addmm,
        "sampled_addmm(Tensor input, Tensor mat1, Tensor mat2, *, Scalar? beta=None, Scalar? alpha=None) [functional]",
        .compose = sampled_addmm, .takes_complex = true);

// ---- torch.sparse.mm

static rush_tensor *sparse_mm(const rush_call *c) {
    enum { SUM, MEAN, AMAX, AMIN, MAX, MIN };
    rush_tensor *a = c->in[0], *b = c->in[1];
    const int reduce = RUSH_CHOICE("reduce", ((const sparse_mm_attrs *)c->attrs)->reduce, RUSH_RUNTIME_ERROR, "sum",
                                   "mean", "amax", "amin", "max", "min");
    if (reduce < 0 || reduce == SUM) return product(a, b);
    if (!rush_require_sparse("the first factor", a) || !require_ranks(c->in, 2, 2) || !require_inner_sizes(a, b) ||
        !RUSH_REQUIRE(!rush_is_sparse(b), "with reduce, the second factor must be strided") || !rush_require_float(b))
        return NULL;
    const rush_entries e = matrix_entries(a);
    if (reduce != MEAN) return rush_extreme_terms(e, b, reduce == AMIN || reduce == MIN);
    rush_tensor *counts = rush_clamp_min(rush_diff(rush_rows_of(e.pattern).offsets), rush_integer(1));
    return rush_div(rush_multiply_entries(e, b, false), rush_unsqueeze(counts, 1));
}
RUSH_OP(sparse_mm, "sparse_mm(Tensor mat1, Tensor mat2, str reduce='sum') [functional]", .compose = sparse_mm,
        .takes_complex = true);

// ---- Products that store only the rows in which the sparse factor has entries

static rush_tensor *stored_rows(rush_tensor *a, rush_tensor *b) {
    if (!rush_require_sparse("the first factor", a) || !require_ranks((rush_tensor *[]){a, b}, 2, 2) ||
        !require_inner_sizes(a, b) || !RUSH_REQUIRE(!rush_is_sparse(b), "the second factor must be strided"))
        return NULL;
    rush_entries e = matrix_entries(a);
    if (!e.pattern) return NULL;
    const rush_list at = rush_unbind(rush_coordinates_of(e.pattern));
    const rush_grouping rows = rush_group_keys(rush_at(at, 0), RUSH_INTS(a->shape[0]));
    if (rush_pending()) return NULL;
    rush_tensor *keys = rush_add_with(rush_at(at, 1), rows.places ? rows.places : rush_positions(e.pattern->count),
                                      rush_integer(a->shape[1]));
    e.pattern = rush_group_keys(keys, RUSH_INTS(rows.pattern->count, a->shape[1])).pattern;
    return rush_assemble((rush_entries){
        .layout = RUSH_SPARSE_COO, .pattern = rows.pattern, .values = rush_multiply_entries(e, b, false)});
}

static rush_tensor *hspmm(const rush_call *c) { return stored_rows(c->in[0], c->in[1]); }
RUSH_OP(hspmm, "hspmm(Tensor mat1, Tensor mat2) [function]", .compose = hspmm, .takes_complex = true);

static rush_tensor *smm(const rush_call *c) { return rush_to_sparse_coo_with(stored_rows(c->in[0], c->in[1]), 0); }
RUSH_OP(smm, "smm(Tensor input, Tensor mat2)", .compose = smm, .takes_complex = true);

static rush_tensor *sspaddmm(const rush_call *c) {
    return rush_require_sparse("the input", c->in[0]) ? plus_scaled_input(c, c->in[0], rush_smm(c->in[1], c->in[2]))
                                                      : NULL;
}
RUSH_OP(sspaddmm, "sspaddmm(Tensor input, Tensor mat1, Tensor mat2, *, Scalar? beta=None, Scalar? alpha=None)",
        .compose = sspaddmm, .takes_complex = true);
