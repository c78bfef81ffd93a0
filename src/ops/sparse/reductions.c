// Sums, norms and softmax of sparse tensors.
#include "ops/sparse/sparse.h"

// The entries that agree in every sparse dimension outside the set make a group.
static rush_grouping group_across(rush_pattern *p, uint64_t set, bool keepdim) {
    if (rush_pending()) return (rush_grouping){0};
    rush_tensor *keys = rush_zeros_with(RUSH_INTS(p->count), RUSH_INT64);
    rush_dims shape = {0};
    for (int d = 0; d < p->shape.count; d++) {
        const int64_t size = p->shape.items[d];
        if (!(set >> d & 1)) keys = rush_add_with(rush_select(rush_coordinates_of(p), 0, d), keys, rush_integer(size));
        if (!(set >> d & 1) || keepdim) rush_push_dim(&shape, set >> d & 1 ? 1 : size);
    }
    return rush_group_keys(keys, rush_ints_of(&shape));
}

static bool has_all(uint64_t set, int count) {
    return (int)__builtin_popcountll(count < 64 ? set & ~(~0ull << count) : set) == count;
}

// ---- Sums

// The result is dense if no sparse dimension is left, unless `stays_sparse`.
static rush_tensor *sum_of(rush_tensor *t, uint64_t set, bool keepdim, rush_dtype dtype, bool stays_sparse) {
    rush_entries e = rush_entries_of(t);
    if (!e.pattern) return NULL;
    const int sparse_dims = e.pattern->shape.count;
    const bool is_dense = has_all(set, sparse_dims) && !stays_sparse;
    rush_dims dims = {.count = is_dense};
    for (int d = sparse_dims; d < t->ndim; d++) {
        if (set >> d & 1) rush_push_dim(&dims, d - sparse_dims + 1);
    }
    dtype = rush_dtype_or(dtype, rush_is_inexact(t->dtype) ? t->dtype : RUSH_INT64);
    rush_tensor *values = dims.count ? rush_sum_with(e.values, rush_ints_of(&dims), keepdim, dtype)
                                     : rush_to_copy(e.values, dtype, RUSH_CONTIGUOUS_FORMAT);
    if (is_dense) {
        if (keepdim) values = rush_select(values, 0, 0);
        for (int d = 0; keepdim && d < sparse_dims; d++) values = rush_unsqueeze(values, 0);
        return values;
    }
    if (!keepdim) e.layout = RUSH_SPARSE_COO;
    return rush_assemble_groups(e, group_across(e.pattern, set, keepdim), values);
}

// As in PyTorch, the total has a derivative at the zeros of a leaf too.
static rush_list total_forward(rush_context *context, rush_list inputs) {
    return rush_keep(RUSH_LIST(sum_of(inputs.items[0], ~0ull, false, *(rush_dtype *)context->data, false)));
}
static void total_setup(rush_context *context, rush_list inputs, rush_list outputs) {
    const rush_tensor *t = inputs.items[0];
    context->saved = rush_keep(RUSH_LIST(rush_from_data(t->shape, RUSH_INTS(t->ndim), RUSH_INT64)));
}
static rush_list total_backward(rush_context *context, rush_list grads) {
    const rush_tensor *shape = context->saved.items[0];
    return rush_keep(RUSH_LIST(rush_expand(grads.items[0], (rush_ints){rush_read(shape), (int)shape->numel})));
}

rush_tensor *rush_sparse_sum_rule(const rush_call *c) {
    static const rush_custom total = {
        .name = "Sum", .forward = total_forward, .setup = total_setup, .backward = total_backward};
    sum_attrs a = *(const sum_attrs *)c->attrs;
    rush_tensor *t = c->in[0];
    uint64_t set;
    if (!rush_require_sparse("the input", t) || !rush_dim_set(a.dim, t->ndim, &set)) return NULL;
    if (t->wants_grad && !t->dual && has_all(set, t->ndim) && !a.keepdim && a.dim.count)
        return rush_at(rush_apply(&total, RUSH_LIST(t), &a.dtype), 0);
    const bool is_compressed = rush_get_layout(t) != RUSH_SPARSE_COO;
    if (!a.dim.count && !is_compressed) set = 0;  // which is how PyTorch reads an empty list here
    return sum_of(t, set, a.keepdim, a.dtype, is_compressed ? a.keepdim : !a.dim.count);
}

static rush_tensor *sparse_sum(const rush_call *c) {
    const sparse_sum_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    uint64_t set;
    return rush_require_sparse("the input", t) && rush_dim_set(a->dim, t->ndim, &set)
               ? sum_of(t, set, false, a->dtype, false)
               : NULL;
}
RUSH_OP(sparse_sum, "sparse_sum(Tensor input, int[]? dim=None, Dtype? dtype=None) [functional]", .compose = sparse_sum,
        .takes_complex = true);

// ---- Questions about the whole tensor

static rush_tensor *all_values(rush_tensor *t, rush_ints dims, bool keepdim) {
    uint64_t set;
    return rush_require_sparse("the input", t) && rush_dim_set(dims, t->ndim, &set) &&
                   RUSH_CHECK(has_all(set, t->ndim) && !keepdim, RUSH_NOT_IMPLEMENTED,
                              "a sparse tensor can be reduced only as a whole here, without keepdim")
               ? rush_entries_of(t).values
               : NULL;
}

rush_tensor *rush_sparse_any_rule(const rush_call *c) {
    const any_attrs *a = c->attrs;
    return rush_any(all_values(c->in[0], a->dim, a->keepdim));
}

rush_tensor *rush_sparse_norm_rule(const rush_call *c) {
    const norm_attrs *a = c->attrs;
    rush_tensor *values = rush_flatten(all_values(c->in[0], a->dim, a->keepdim));
    if (values && values->numel < c->in[0]->numel) values = rush_pad(values, RUSH_INTS(0, 1));  // for an order below 0
    return rush_norm_with(values, a->p, RUSH_NO_INTS, false, a->dtype);
}

rush_tensor *rush_sparse_equal_rule(const rush_call *c) {
    rush_tensor *a = c->in[0], *b = c->in[1];
    if (!rush_same_shape(a, b)) return rush_zeros_with((rush_ints){0}, RUSH_BOOL);
    if (!rush_is_sparse(a) || !rush_is_sparse(b)) return rush_equal(rush_to_dense(a), rush_to_dense(b));
    rush_pattern *p = rush_union_of(RUSH_LIST(a, b)).pattern;
    return rush_equal(rush_values_at(a, p), rush_values_at(b, p));
}

// ---- Softmax, in which what is not stored counts as minus infinity

static rush_tensor *softmax_of(const rush_call *c, bool logarithm) {
    const sparse_softmax_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    const int dim = rush_wrap_dim(a->dim, t->ndim);
    const rush_dtype dtype = rush_dtype_or(a->dtype, t->dtype);
    const rush_entries e = rush_require_sparse("the input", t) ? rush_entries_of(t) : (rush_entries){0};
    rush_tensor *x = rush_widen(rush_cast(e.values, dtype));
    if (!x || !rush_require_float(x)) return NULL;
    if (t->ndim && dim >= e.pattern->shape.count) {
        x = (logarithm ? rush_log_softmax : rush_softmax)(x, dim - e.pattern->shape.count + 1);
        return rush_with_values(e, rush_cast(x, dtype));
    }
    rush_grouping g = group_across(e.pattern, 1ull << dim, false);
    if (rush_pending()) return NULL;
    if (!g.places) g.places = rush_positions(e.pattern->count);
    rush_dims room;
    rush_tensor *lowest =
        rush_full_with(rush_rows_like(&room, g.pattern->count, x, 1), rush_number(-INFINITY), x->dtype);
    x = rush_sub(x, rush_index_select(rush_index_reduce(lowest, 0, g.places, rush_detach(x), "amax"), 0, g.places));
    rush_tensor *powers = rush_exp(x), *totals = rush_sum_groups(g, powers);
    x = logarithm ? rush_sub(x, rush_index_select(rush_log(totals), 0, g.places))
                  : rush_div(powers, rush_index_select(totals, 0, g.places));
    return rush_with_values(e, rush_cast(x, dtype));
}
static rush_tensor *sparse_softmax(const rush_call *c) { return softmax_of(c, false); }
static rush_tensor *sparse_log_softmax(const rush_call *c) { return softmax_of(c, true); }
RUSH_OP(sparse_softmax, "sparse_softmax(Tensor input, int dim, *, Dtype? dtype=None) [functional]",
        .compose = sparse_softmax);
RUSH_OP(sparse_log_softmax, "sparse_log_softmax(Tensor input, int dim, *, Dtype? dtype=None) [functional]",
        .compose = sparse_log_softmax);
