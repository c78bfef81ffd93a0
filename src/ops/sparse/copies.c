// Copies of sparse tensors, and conversions between layouts.
#include "ops/sparse/sparse.h"

// ---- Copies

static rush_tensor *copy_of_part(rush_tensor *t) { return t ? rush_bare_alias(rush_clone(t)) : NULL; }

// It keeps the entries as they are stored, repeats and all.
static rush_tensor *copy_as(rush_tensor *t, rush_dtype dtype, rush_memory_format format) {
    rush_contents s = rush_contents_of(t);
    if (!s.values || !RUSH_REQUIRE(format == RUSH_PRESERVE_FORMAT, "a sparse tensor has no memory format")) return NULL;
    if (rush_may_differentiate(t) || (!s.is_coalesced && !rush_can_cast(t->dtype, dtype))) {
        const rush_entries e = rush_entries_of(t);
        return rush_with_values(e, rush_to_copy(e.values, dtype, RUSH_CONTIGUOUS_FORMAT));
    }
    if (s.pattern) s = rush_contents_with_pattern(t);
    s.values = rush_bare_alias(rush_to_copy(s.values, dtype, RUSH_CONTIGUOUS_FORMAT));
    s.indices = copy_of_part(s.indices);
    s.offsets = copy_of_part(s.offsets);
    s.version = 0;
    return rush_new_sparse(rush_shape_of(t), &s);
}

rush_tensor *rush_sparse_clone_rule(const rush_call *c) {
    rush_tensor *t = c->in[0];
    return rush_is_sparse(t) ? copy_as(t, t->dtype, ((const clone_attrs *)c->attrs)->memory_format) : t;
}

rush_tensor *rush_sparse_to_copy_rule(const rush_call *c) {
    const to_copy_attrs *a = c->attrs;
    return copy_as(c->in[0], a->dtype, a->memory_format);
}

rush_tensor *rush_sparse_copy_rule(const rush_call *c) {
    rush_tensor *dest = c->dest, *source = c->in[1];
    if (!rush_is_sparse(dest)) return rush_copy_(dest, rush_to_dense(source));
    return rush_assign_sparse(dest,
                              rush_is_sparse(source) ? copy_as(source, dest->dtype, RUSH_PRESERVE_FORMAT) : source);
}

// ---- Zeros

static rush_tensor *zeros_of(rush_ints shape, int dense_dims, rush_dtype dtype, rush_entries like) {
    const int sparse_dims = shape.count - dense_dims;
    rush_dims stored = {.count = 1};
    if (rush_count_elements(shape) < 0) return NULL;
    rush_push_dims(&stored, shape.items + sparse_dims, dense_dims);
    like.pattern =
        rush_group_keys(rush_new_buffer(RUSH_INTS(0), RUSH_INT64), (rush_ints){shape.items, sparse_dims}).pattern;
    return rush_with_values(like, rush_zeros_with(rush_ints_of(&stored), dtype));
}

static rush_tensor *zeros_like(const rush_tensor *t, rush_ints shape, int dense_dims, rush_dtype dtype) {
    const rush_contents s = rush_contents_of(t);
    const rush_entries like = {.layout = s.layout, .index_dtype = s.index_dtype};
    return s.values ? zeros_of(shape, dense_dims, rush_dtype_or(dtype, t->dtype), like) : NULL;
}

rush_tensor *rush_sparse_zeros(rush_ints shape, rush_dtype dtype, rush_layout layout) {
    if (!RUSH_CHECK(layout >= RUSH_SPARSE_COO && layout <= RUSH_SPARSE_CSC, RUSH_VALUE_ERROR,
                    "sparse_zeros: %d is not a sparse layout", (int)layout))
        return NULL;
    return zeros_of(shape, 0, dtype, (rush_entries){.layout = layout, .index_dtype = RUSH_INT64});
}

rush_tensor *rush_sparse_zeros_like_rule(const rush_call *c) {
    const rush_tensor *t = c->in[0];
    return zeros_like(t, rush_shape_of(t), rush_dense_dim(t), rush_asked_dtype(c));
}

// The attributes of zeros and empty begin as those of new_zeros do.
rush_tensor *rush_sparse_new_zeros_rule(const rush_call *c) {
    const rush_ints size = ((const new_zeros_attrs *)c->attrs)->size;
    return zeros_like(c->n_in ? c->in[0] : c->dest, size, 0, rush_asked_dtype(c));
}

// ---- To dense

static rush_tensor *to_dense(const rush_call *c) {
    rush_tensor *t = c->in[0];
    const to_dense_attrs *a = c->attrs;
    if (!rush_is_sparse(t)) return rush_to(t, a->dtype);
    if (!RUSH_CHECK(a->masked_grad || !rush_may_differentiate(t), RUSH_NOT_IMPLEMENTED,
                    "a sparse tensor's gradient always has its pattern, so masked_grad must be True"))
        return NULL;
    const rush_entries e = rush_entries_of(t);
    if (!e.pattern) return NULL;
    rush_dims room;
    const int64_t rows = rush_product(t->shape, e.pattern->shape.count);
    rush_tensor *zeros = rush_new_zeros(e.values, rush_rows_like(&room, rows, e.values, 1));
    rush_tensor *flat = (rush_thread.level ? rush_index_copy : rush_index_copy_)(zeros, 0, e.pattern->keys, e.values);
    return rush_to(rush_reshape(flat, rush_shape_of(t)), a->dtype);
}
RUSH_OP(to_dense, "to_dense(Tensor input, Dtype? dtype=None, *, bool masked_grad=True) [method]", .compose = to_dense,
        .takes_complex = true);

// ---- To sparse

static rush_entries nonzero_entries(rush_tensor *t, int sparse_dims) {
    rush_dims room;
    rush_tensor *rows = rush_reshape(t, rush_rows_like(&room, rush_product(t->shape, sparse_dims), t, sparse_dims));
    rush_tensor *is_stored = rush_ne(rush_detach(rows), rush_integer(0));
    if (sparse_dims < t->ndim) is_stored = rush_any_with(rush_flatten_with(is_stored, 1, -1), RUSH_INTS(1), false);
    rush_tensor *keys = rush_flatten(rush_nonzero(is_stored));
    const rush_entries e = {.index_dtype = RUSH_INT64,
                            .pattern = rush_group_keys(keys, (rush_ints){t->shape, sparse_dims}).pattern,
                            .values = rush_index_select(rows, 0, keys)};
    return rush_pending() ? (rush_entries){0} : e;
}

// `dense_dims` may be RUSH_NONE.
static rush_tensor *convert(rush_tensor *t, rush_layout layout, int64_t dense_dims) {
    const int least = layout == RUSH_SPARSE_COO ? t->ndim > 0 : 2;
    if (dense_dims == RUSH_NONE) dense_dims = rush_is_sparse(t) ? rush_dense_dim(t) : 0;
    if (rush_get_layout(t) == layout && rush_dense_dim(t) == dense_dims) return t;
    if (!RUSH_REQUIRE(dense_dims >= 0 && dense_dims <= t->ndim - least,
                      "a tensor of shape %s can't have %" PRId64 " dense dimensions and %d or more sparse ones",
                      RUSH_SHAPE(t), dense_dims, least))
        return NULL;
    const int sparse_dims = t->ndim - (int)dense_dims;
    rush_entries e =
        rush_is_sparse(t) ? rush_with_sparse_dims(rush_entries_of(t), sparse_dims) : nonzero_entries(t, sparse_dims);
    e.layout = layout;
    return rush_with_values(e, rush_is_sparse(t) ? rush_clone(e.values) : e.values);
}

rush_tensor *rush_to_layout(rush_tensor *t, rush_layout layout) {
    switch (layout) {
        case RUSH_STRIDED: return rush_to_dense(t);
        case RUSH_SPARSE_COO: return rush_to_sparse_coo(t);
        case RUSH_SPARSE_CSR: return rush_to_sparse_csr(t);
        case RUSH_SPARSE_CSC: return rush_to_sparse_csc(t);
    }
    return rush_fail(RUSH_VALUE_ERROR, "to_layout: %d is not a layout", (int)layout);
}

static rush_tensor *to_sparse_coo(const rush_call *c) {
    return convert(c->in[0], RUSH_SPARSE_COO, ((const to_sparse_coo_attrs *)c->attrs)->dense_dim);
}
static rush_tensor *to_sparse_csr(const rush_call *c) {
    return convert(c->in[0], RUSH_SPARSE_CSR, ((const to_sparse_csr_attrs *)c->attrs)->dense_dim);
}
static rush_tensor *to_sparse_csc(const rush_call *c) {
    return convert(c->in[0], RUSH_SPARSE_CSC, ((const to_sparse_csc_attrs *)c->attrs)->dense_dim);
}
RUSH_OP(to_sparse_coo, "to_sparse_coo(Tensor input, int? dense_dim=None) [method]", .compose = to_sparse_coo,
        .takes_complex = true);
RUSH_OP(to_sparse_csr, "to_sparse_csr(Tensor input, int? dense_dim=None) [method]", .compose = to_sparse_csr,
        .takes_complex = true);
RUSH_OP(to_sparse_csc, "to_sparse_csc(Tensor input, int? dense_dim=None) [method]", .compose = to_sparse_csc,
        .takes_complex = true);

static rush_tensor *coalesce(const rush_call *c) {
    rush_tensor *t = c->in[0];
    if (!RUSH_REQUIRE(rush_get_layout(t) == RUSH_SPARSE_COO, "the layout must be sparse_coo")) return NULL;
    if (rush_is_coalesced(t)) return t;
    const rush_entries e = rush_entries_of(t);
    const bool is_shared = e.values && e.values->storage == rush_contents_of(t).values->storage;
    return rush_with_values(e, is_shared ? rush_clone(e.values) : e.values);
}
RUSH_OP(coalesce, "coalesce(Tensor input) [method]", .compose = coalesce, .takes_complex = true);

static rush_tensor *sparse_mask(const rush_call *c) {
    rush_tensor *t = c->in[0], *mask = c->in[1];
    if (!rush_require_sparse("the mask", mask) ||
        !RUSH_REQUIRE(rush_same_shape(t, mask), "the input has shape %s, but the mask %s", RUSH_SHAPE(t),
                      RUSH_SHAPE(mask)))
        return NULL;
    const rush_entries e = rush_union_of(RUSH_LIST(mask));
    rush_tensor *values = rush_values_at(t, e.pattern);
    return rush_with_values(e, rush_is_sparse(t) || !t->ndim ? rush_clone(values) : values);
}
RUSH_OP(sparse_mask, "sparse_mask(Tensor input, Tensor mask) [method]", .compose = sparse_mask, .takes_complex = true);
