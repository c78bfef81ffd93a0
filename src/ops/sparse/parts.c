// Making a sparse tensor from its indices and values, and getting them back.
#include "ops/sparse/sparse.h"

// ---- Making one. Its indices are checked when an op first needs them, or at once if that is asked for.

static int64_t one_past_the_greatest(rush_tensor *indices) {
    return indices && indices->numel ? rush_item_int(rush_amax(indices)) + 1 : 0;
}

static bool check_invariants(const rush_tensor *t) {
    const rush_contents s = rush_contents_with_pattern(t);
    if (!s.values || !s.places || (s.layout == RUSH_SPARSE_COO && !s.is_coalesced)) return s.values;
    rush_tensor *order = s.layout == RUSH_SPARSE_CSC ? rush_columns_of(rush_pattern_in(s.pattern)).order : NULL;
    return RUSH_REQUIRE(order && rush_item(rush_equal(order, s.places)), "the indices must be sorted, with no repeats");
}

// The result shows the parts as they were given. A derivative goes through their sums.
static rush_tensor *make(rush_contents s, rush_tensor *values, rush_ints shape, bool checks) {
    s.indices = rush_bare_alias(s.indices);
    s.offsets = rush_bare_alias(s.offsets);
    s.values = rush_bare_alias(values->signs ? rush_clone(rush_detach(values)) : values);
    rush_tensor *t = rush_new_sparse(shape, &s);
    if (!t || (checks && !check_invariants(t))) return NULL;
    if (!rush_may_differentiate(values)) return t;

    s = rush_contents_with_pattern(t);
    const rush_entries like = {.layout = RUSH_SPARSE_COO, .index_dtype = s.index_dtype};
    const rush_grouping g = {.pattern = rush_pattern_in(s.pattern), .places = s.places};
    t = rush_assemble_groups(like, g, rush_flatten_with(values, 0, values->ndim - 1 - s.dense_dims));
    if (t) rush_set_contents(t, &s);
    return t;
}

static bool require_plain(const char *name, const rush_tensor *t) {
    return RUSH_REQUIRE(!rush_is_sparse(t), "%s must be strided, not sparse", name);
}

static bool require_indices(const char *name, const rush_tensor *t) {
    return require_plain(name, t) && RUSH_REQUIRE(t->dtype == RUSH_INT64 || t->dtype == RUSH_INT32,
                                                  "%s must be int64 or int32, not %s", name, RUSH_DTYPE(t));
}

static rush_tensor *sparse_coo_tensor(const rush_call *c) {
    const sparse_coo_tensor_attrs *a = c->attrs;
    rush_tensor *indices = c->in[0], *values = c->in[1]->ndim ? c->in[1] : rush_unsqueeze(c->in[1], 0);
    if (!values || !require_indices("the indices", indices) || !require_plain("the values", values) ||
        !RUSH_REQUIRE(indices->ndim == 2 && indices->shape[0] <= RUSH_MAX_DIMS && indices->shape[1] == values->shape[0],
                      "the indices must be [sparse dimensions, nnz] and the values [nnz, ...], but are %s and %s",
                      RUSH_SHAPE(indices), RUSH_SHAPE(values)))
        return NULL;
    const int sparse_dims = (int)indices->shape[0];
    const bool has_size = a->size.count == sparse_dims + values->ndim - 1;
    rush_dims shape = {0};
    for (int d = 0; d < sparse_dims; d++)
        rush_push_dim(&shape, has_size ? a->size.items[d] : one_past_the_greatest(rush_select(indices, 0, d)));
    rush_push_dims(&shape, values->shape + 1, values->ndim - 1);
    if (!RUSH_REQUIRE(a->size.count < 0 || rush_same_ints(a->size, rush_ints_of(&shape)),
                      "the size %s doesn't fit indices %s and values %s", RUSH_SHOW(a->size), RUSH_SHAPE(indices),
                      RUSH_SHAPE(values)))
        return NULL;
    const rush_contents s = {.layout = RUSH_SPARSE_COO,
                             .index_dtype = RUSH_INT64,
                             .dense_dims = values->ndim - 1,
                             .is_coalesced = a->is_coalesced || values->shape[0] < 2,
                             .indices = rush_cast(indices, RUSH_INT64)};
    return make(s, values, rush_ints_of(&shape), a->check_invariants || !has_size);
}
RUSH_OP(
    sparse_coo_tensor,
    "sparse_coo_tensor(Tensor indices, Tensor values, int[]? size=None, |, bool check_invariants=False, bool is_coalesced=False) [functional]",
    .compose = sparse_coo_tensor, .takes_complex = true);

static rush_tensor *compressed_tensor(const rush_call *c, rush_layout layout) {
    const sparse_csr_tensor_attrs *a = c->attrs;
    rush_tensor *offsets = c->in[0], *indices = c->in[1], *values = c->in[2];
    const int batch_dims = offsets->ndim - 1;
    if (!require_indices("the compressed indices", offsets) || !require_indices("the plain indices", indices) ||
        !rush_require_same_dtype(offsets, indices) || !require_plain("the values", values) ||
        !RUSH_REQUIRE(
            offsets->ndim && offsets->shape[batch_dims] && indices->ndim == offsets->ndim &&
                values->ndim >= indices->ndim &&
                rush_same_ints((rush_ints){offsets->shape, batch_dims}, (rush_ints){indices->shape, batch_dims}) &&
                rush_same_ints((rush_ints){values->shape, indices->ndim}, rush_shape_of(indices)),
            "the parts must be [batch..., lines + 1], [batch..., nnz] and [batch..., nnz, ...], but are %s, %s and %s",
            RUSH_SHAPE(offsets), RUSH_SHAPE(indices), RUSH_SHAPE(values)))
        return NULL;
    const bool by_row = layout == RUSH_SPARSE_CSR, has_size = a->size.count == values->ndim + 1;
    const int64_t lines = offsets->shape[batch_dims] - 1;
    const int64_t length = has_size ? a->size.items[batch_dims + by_row] : one_past_the_greatest(indices);
    rush_dims shape;
    rush_set_dims(&shape, (rush_ints){offsets->shape, batch_dims});
    rush_push_dim(&shape, by_row ? lines : length);
    rush_push_dim(&shape, by_row ? length : lines);
    rush_push_dims(&shape, values->shape + indices->ndim, values->ndim - indices->ndim);
    if (!RUSH_REQUIRE(a->size.count < 0 || rush_same_ints(a->size, rush_ints_of(&shape)),
                      "the size %s doesn't fit compressed indices %s and values %s", RUSH_SHOW(a->size),
                      RUSH_SHAPE(offsets), RUSH_SHAPE(values)))
        return NULL;
    const rush_contents s = {.layout = layout,
                             .index_dtype = indices->dtype,
                             .dense_dims = values->ndim - indices->ndim,
                             .is_coalesced = true,
                             .indices = indices,
                             .offsets = offsets};
    return make(s, values, rush_ints_of(&shape), a->check_invariants);
}
static rush_tensor *sparse_csr_tensor(const rush_call *c) { return compressed_tensor(c, RUSH_SPARSE_CSR); }
static rush_tensor *sparse_csc_tensor(const rush_call *c) { return compressed_tensor(c, RUSH_SPARSE_CSC); }
RUSH_OP(
    sparse_csr_tensor,
    "sparse_csr_tensor(Tensor crow_indices, Tensor col_indices, Tensor values, int[]? size=None, |, bool check_invariants=False) [functional]",
    .compose = sparse_csr_tensor, .takes_complex = true);
RUSH_OP(
    sparse_csc_tensor,
    "sparse_csc_tensor(Tensor ccol_indices, Tensor row_indices, Tensor values, int[]? size=None, |, bool check_invariants=False) [functional]",
    .compose = sparse_csc_tensor, .takes_complex = true);

static rush_tensor *mark_coalesced(const rush_call *c) {
    rush_tensor *t = c->in[0];
    if (!RUSH_REQUIRE(rush_get_layout(t) == RUSH_SPARSE_COO, "the layout must be sparse_coo")) return NULL;
    rush_contents s = rush_contents_of(t);
    s.is_coalesced = ((const mark_coalesced_attrs *)c->attrs)->coalesced;
    rush_set_contents(t, &s);
    return t;
}
RUSH_OP(mark_coalesced, "_coalesced(Tensor input, bool coalesced) [mutator private method]", .compose = mark_coalesced,
        .works_inplace = true, .takes_complex = true);

// ---- Its parts. They are its own memory, so a write to one changes it.

static rush_contents parts_of(const rush_tensor *t, rush_layout layout) {
    static const char *const names[] = {"strided", "sparse_coo", "sparse_csr", "sparse_csc"};
    const rush_layout found = rush_get_layout(t);
    return RUSH_REQUIRE(found == layout, "the layout must be %s, not %s", names[layout], names[found])
               ? rush_contents_with_indices(t)
               : (rush_contents){0};
}

static rush_tensor *shown(rush_tensor *part) { return part ? rush_alias(part) : NULL; }

static bool require_coalesced(const rush_tensor *t) {
    return RUSH_REQUIRE(rush_get_layout(t) != RUSH_SPARSE_COO || rush_is_coalesced(t),
                        "the tensor is uncoalesced, so a position may be stored twice; call coalesce() first");
}

static rush_tensor *stored_indices(const rush_call *c) { return shown(parts_of(c->in[0], RUSH_SPARSE_COO).indices); }
static rush_tensor *sparse_indices(const rush_call *c) {
    return require_coalesced(c->in[0]) ? stored_indices(c) : NULL;
}
static rush_tensor *crow_indices(const rush_call *c) { return shown(parts_of(c->in[0], RUSH_SPARSE_CSR).offsets); }
static rush_tensor *col_indices(const rush_call *c) { return shown(parts_of(c->in[0], RUSH_SPARSE_CSR).indices); }
static rush_tensor *ccol_indices(const rush_call *c) { return shown(parts_of(c->in[0], RUSH_SPARSE_CSC).offsets); }
static rush_tensor *row_indices(const rush_call *c) { return shown(parts_of(c->in[0], RUSH_SPARSE_CSC).indices); }
RUSH_OP(stored_indices, "_indices(Tensor input) [method]", .compose = stored_indices, .takes_complex = true);
RUSH_OP(sparse_indices, "indices(Tensor input) [method]", .compose = sparse_indices, .takes_complex = true);
RUSH_OP(crow_indices, "crow_indices(Tensor input) [method]", .compose = crow_indices, .takes_complex = true);
RUSH_OP(col_indices, "col_indices(Tensor input) [method]", .compose = col_indices, .takes_complex = true);
RUSH_OP(ccol_indices, "ccol_indices(Tensor input) [method]", .compose = ccol_indices, .takes_complex = true);
RUSH_OP(row_indices, "row_indices(Tensor input) [method]", .compose = row_indices, .takes_complex = true);

static rush_tensor *stored_values(const rush_call *c) {
    return rush_require_sparse("the input", c->in[0]) ? shown(rush_contents_of(c->in[0]).values) : NULL;
}
RUSH_OP(stored_values, "_values(Tensor input) [method]", .compose = stored_values, .takes_complex = true);

static rush_tensor *sparse_values(const rush_call *c) {
    rush_tensor *t = c->in[0];
    if (!rush_require_sparse("the input", t) || !require_coalesced(t)) return NULL;
    if (!rush_may_differentiate(t)) return stored_values(c);
    rush_tensor *values = rush_entries_of(t).values;
    const rush_contents s = rush_contents_with_pattern(t);
    if (!s.values || !RUSH_REQUIRE(!s.places || s.places->numel == values->shape[0],
                                   "a position is stored twice, so its values have no derivative of their own"))
        return NULL;
    if (s.places) values = rush_index_select(values, 0, s.places);
    return s.values->ndim > s.dense_dims + 1 ? rush_reshape(values, rush_shape_of(s.values)) : values;
}
RUSH_OP(sparse_values, "values(Tensor input) [method]", .compose = sparse_values, .takes_complex = true);

// ---- Indices by themselves

static rush_tensor *coo_to_csr_indices(const rush_call *c) {
    const coo_to_csr_indices_attrs *a = c->attrs;
    rush_tensor *rows = c->in[0];
    if (!RUSH_REQUIRE(rows->ndim <= 1 && !rush_is_inexact(rows->dtype), "the input must be a vector of integers") ||
        !RUSH_REQUIRE(a->size >= 0 && a->size < INT64_MAX, "the size must not be negative"))
        return NULL;
    return rush_searchsorted_with(rush_cast(rush_flatten(rows), RUSH_INT64), rush_positions(a->size + 1), a->out_int32,
                                  false, NULL, NULL);
}
RUSH_OP(coo_to_csr_indices,
        "_convert_indices_from_coo_to_csr(Tensor input, int size, *, bool out_int32=False) [function]",
        .compose = coo_to_csr_indices);

static rush_tensor *csr_to_coo_indices(const rush_call *c) {
    const csr_to_coo_indices_attrs *a = c->attrs;
    rush_tensor *offsets = c->in[0], *columns = c->in[1];
    if (!rush_require_dims("crow_indices", offsets, 1) || !rush_require_dims("col_indices", columns, 1)) return NULL;
    const rush_dtype dtype = a->out_int32 ? RUSH_INT32 : RUSH_INT64;
    rush_tensor *rows = rush_repeated_indices_with(rush_diff(rush_cast(offsets, RUSH_INT64)), columns->numel);
    rows = rush_cast(rows, dtype);
    columns = rush_cast(columns, dtype);
    return rush_stack(a->transpose ? RUSH_LIST(columns, rows) : RUSH_LIST(rows, columns));
}
RUSH_OP(
    csr_to_coo_indices,
    "_convert_indices_from_csr_to_coo(Tensor crow_indices, Tensor col_indices, *, bool out_int32=False, bool transpose=False) [function]",
    .compose = csr_to_coo_indices);

// Column j of a diagonal's row goes to column j of the matrix.
static rush_tensor *spdiags(const rush_call *c) {
    const rush_ints shape = ((const spdiags_attrs *)c->attrs)->shape;
    rush_tensor *diagonals = c->in[0]->ndim == 1 ? rush_unsqueeze(c->in[0], 0) : c->in[0];
    rush_tensor *offsets = rush_reshape(c->in[1], RUSH_INTS(c->in[1]->numel, 1));
    if (rush_pending() || !rush_require_dims("the diagonals", diagonals, 2) ||
        !RUSH_REQUIRE(shape.count == 2 && rush_count_elements(shape) >= 0, "the shape must have two sizes") ||
        !RUSH_REQUIRE(c->in[1]->ndim <= 1 && offsets->dtype == RUSH_INT64 && offsets->numel == diagonals->shape[0],
                      "the offsets must be one int64 for each of the %" PRId64 " diagonals", diagonals->shape[0]) ||
        !RUSH_REQUIRE(rush_item(rush_sum(rush_eq(offsets, c->in[1]))) == offsets->numel, "an offset is repeated"))
        return NULL;
    const int64_t length = rush_smaller(diagonals->shape[1], shape.items[1]);
    rush_tensor *columns = rush_positions(length), *rows = rush_sub(columns, offsets);
    rush_tensor *is_inside =
        rush_logical_and(rush_ge(rows, rush_integer(0)), rush_lt(rows, rush_integer(shape.items[0])));
    rush_tensor *keys = rush_masked_select(rush_add(rush_mul(rows, rush_integer(shape.items[1])), columns), is_inside);
    rush_tensor *values = rush_masked_select(rush_slice(diagonals, 1, 0, length), is_inside);
    const rush_entries like = {.layout = RUSH_SPARSE_COO, .index_dtype = RUSH_INT64};
    return rush_assemble_groups(like, rush_group_keys(keys, shape), values);
}
RUSH_OP(spdiags, "spdiags(Tensor diagonals, Tensor offsets, int[] shape) [functional]", .compose = spdiags,
        .takes_complex = true);
