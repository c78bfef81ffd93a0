// Rearranging a sparse tensor: new coordinates for its entries or, along a dense dimension, the same op on its values.
// The results are not views.
#include "ops/sparse/sparse.h"

static int sparse_dims_of(const rush_entries *e) { return e->pattern->shape.count; }
static int dim_in_values(const rush_entries *e, int dim) { return dim - sparse_dims_of(e) + 1; }
static rush_tensor *coordinate(const rush_entries *e, int dim) {
    return rush_select(rush_coordinates_of(e->pattern), 0, dim);
}

// A sparse dimension, as the size that it has and each entry's coordinate along it.
typedef struct {
    int count;
    rush_dims sizes;
    rush_tensor *coordinates[RUSH_MAX_DIMS + 1];
} axes;

static void add_axis(axes *a, int64_t size, rush_tensor *coordinates) {
    a->coordinates[a->count++] = coordinates;
    rush_push_dim(&a->sizes, size);
}

// Copies the axes from `first` to before `end`, for the chosen entries or, with NULL, for all.
static void copy_axes(axes *a, const rush_entries *e, int first, int end, rush_tensor *chosen) {
    for (int d = first; d < end; d++) {
        rush_tensor *all = coordinate(e, d);
        add_axis(a, e->pattern->shape.items[d], chosen ? rush_index_select(all, 0, chosen) : all);
    }
}

static rush_tensor *assemble_on(const axes *a, rush_entries like, rush_tensor *values) {
    if (!values) return NULL;
    rush_tensor *coordinates = a->count ? rush_stack((rush_list){a->coordinates, a->count})
                                        : rush_new(RUSH_INTS(0, values->shape[0]), NULL, RUSH_INT64);
    return rush_assemble_groups(like, rush_group_coordinates(coordinates, rush_ints_of(&a->sizes)), values);
}

// ---- Permuting

static bool exchanges_last_two(const int *order, int count) {
    bool exchanges = count >= 2 && order[count - 2] == count - 1 && order[count - 1] == count - 2;
    for (int d = 0; d < count - 2; d++) exchanges &= order[d] == d;
    return exchanges;
}

static rush_tensor *permuted(rush_tensor *t, const int *order) {
    rush_entries e = rush_entries_of(t);
    if (!e.pattern) return NULL;
    const int sparse_dims = sparse_dims_of(&e);
    rush_dims dense_order = {.count = 1};
    for (int d = sparse_dims; d < t->ndim; d++) {
        if (!RUSH_REQUIRE(order[d] >= sparse_dims, "a sparse and a dense dimension can't change places")) return NULL;
        rush_push_dim(&dense_order, dim_in_values(&e, order[d]));
    }
    if (dense_order.count > 2) e.values = rush_permute(e.values, rush_ints_of(&dense_order));
    const bool is_transpose = exchanges_last_two(order, sparse_dims);
    if (is_transpose && e.layout != RUSH_SPARSE_COO)
        e.layout = e.layout == RUSH_SPARSE_CSR ? RUSH_SPARSE_CSC : RUSH_SPARSE_CSR;
    // The pattern keeps its transpose, unless listing its lines would cost far more than its entries do.
    const int64_t *matrix = t->shape + sparse_dims - 2;
    if (is_transpose &&
        rush_product(t->shape, sparse_dims - 2) * rush_larger(matrix[0], matrix[1]) / 16 <= e.pattern->count) {
        e.values = rush_index_select(e.values, 0, rush_columns_of(e.pattern).order);
        e.pattern = rush_transposed_pattern(e.pattern);
        return rush_assemble(e);
    }
    axes a = {0};
    for (int d = 0; d < sparse_dims; d++) copy_axes(&a, &e, order[d], order[d] + 1, NULL);
    return assemble_on(&a, e, e.values);
}

rush_tensor *rush_sparse_permute_rule(const rush_call *c) {
    const rush_ints dims = ((const permute_attrs *)c->attrs)->dims;
    rush_tensor *t = c->in[0];
    uint64_t set;
    int order[RUSH_MAX_DIMS];
    if (!RUSH_REQUIRE(dims.count == t->ndim, "%s is no order of %d dimensions", RUSH_SHOW(dims), t->ndim) ||
        !rush_dim_set(dims, t->ndim, &set))
        return NULL;
    for (int d = 0; d < t->ndim; d++) order[d] = rush_wrap_dim(dims.items[d], t->ndim);
    return permuted(t, order);
}

rush_tensor *rush_sparse_transpose_rule(const rush_call *c) {
    const transpose_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    const int first = rush_wrap_dim(a->dim0, t->ndim), second = rush_wrap_dim(a->dim1, t->ndim);
    int order[RUSH_MAX_DIMS];
    for (int d = 0; d < t->ndim; d++) order[d] = d == first ? second : d == second ? first : d;
    return rush_pending() ? NULL : permuted(t, order);
}

rush_tensor *rush_sparse_unsqueeze_rule(const rush_call *c) {
    const int dim = rush_wrap_dim(((const unsqueeze_attrs *)c->attrs)->dim, c->in[0]->ndim + 1);
    rush_entries e = rush_entries_of(c->in[0]);
    if (!e.pattern) return NULL;
    if (dim > sparse_dims_of(&e)) return rush_with_values(e, rush_unsqueeze(e.values, dim_in_values(&e, dim)));
    rush_dims shape;
    rush_set_dims(&shape, (rush_ints){e.pattern->shape.items, dim});
    rush_push_dim(&shape, 1);
    rush_push_dims(&shape, e.pattern->shape.items + dim, sparse_dims_of(&e) - dim);
    if (dim > sparse_dims_of(&e) - 2) e.layout = RUSH_SPARSE_COO;
    return rush_assemble_groups(e, rush_group_keys(e.pattern->keys, rush_ints_of(&shape)), e.values);
}

// ---- Selecting

static int require_dim(const rush_tensor *t, int64_t dim) {
    return RUSH_CHECK(t->ndim, RUSH_INDEX_ERROR, "a 0-d tensor has no dimension to select from")
               ? rush_wrap_dim(dim, t->ndim)
               : -1;
}

// Whoever writes to what would be a view means to change the whole.
static rush_tensor *refusing_writes(rush_tensor *part) {
    if (rush_is_sparse(part)) part->storage->read_only = true;
    return part;
}

static rush_tensor *select_one(const rush_call *c) {
    const select_attrs *attrs = c->attrs;
    rush_tensor *t = c->in[0];
    const int dim = require_dim(t, attrs->dim);
    if (dim < 0 || !rush_require_index(attrs->index, -t->shape[dim], t->shape[dim], dim, RUSH_INDEX_ERROR)) return NULL;
    const int64_t index = attrs->index < 0 ? attrs->index + t->shape[dim] : attrs->index;
    rush_entries e = rush_entries_of(t);
    if (!e.pattern) return NULL;
    const int sparse_dims = sparse_dims_of(&e);
    if (dim >= sparse_dims) return rush_with_values(e, rush_select(e.values, dim_in_values(&e, dim), index));
    rush_tensor *chosen = rush_flatten(rush_nonzero(rush_eq(coordinate(&e, dim), rush_integer(index))));
    rush_tensor *values = rush_index_select(e.values, 0, chosen);
    if (sparse_dims == 1) return rush_sum_with(values, RUSH_INTS(0), false, t->dtype);
    axes a = {0};
    copy_axes(&a, &e, 0, dim, chosen);
    copy_axes(&a, &e, dim + 1, sparse_dims, chosen);
    if (dim >= sparse_dims - 2) e.layout = RUSH_SPARSE_COO;
    return assemble_on(&a, e, values);
}

rush_tensor *rush_sparse_select_rule(const rush_call *c) { return refusing_writes(select_one(c)); }

rush_tensor *rush_sparse_unbind_rule(const rush_call *c) {
    for (int i = 0; i < c->n_out; i++) c->out[i] = rush_select(c->in[0], ((const unbind_attrs *)c->attrs)->dim, i);
    return c->n_out ? c->out[0] : NULL;
}

// Each entry goes to every place in the index that names its coordinate.
static rush_tensor *selected(rush_tensor *t, int dim, rush_tensor *index) {
    const rush_entries e = rush_entries_of(t);
    if (!e.pattern) return NULL;
    if (dim >= sparse_dims_of(&e))
        return rush_with_values(e, rush_index_select(e.values, dim_in_values(&e, dim), index));
    const rush_list sorted = rush_sort(index);
    rush_tensor *along = coordinate(&e, dim);
    rush_tensor *first = rush_searchsorted(rush_at(sorted, 0), along);
    rush_tensor *ends = rush_searchsorted_with(rush_at(sorted, 0), along, false, true, NULL, NULL);
    const rush_list runs = rush_spread_runs(first, ends);
    rush_tensor *chosen = rush_at(runs, 0);
    if (!chosen) return NULL;
    axes a = {0};
    copy_axes(&a, &e, 0, dim, chosen);
    add_axis(&a, index->numel, rush_index_select(rush_at(sorted, 1), 0, rush_at(runs, 1)));
    copy_axes(&a, &e, dim + 1, sparse_dims_of(&e), chosen);
    return assemble_on(&a, e, rush_index_select(e.values, 0, chosen));
}

rush_list rush_spread_runs(rush_tensor *starts, rush_tensor *ends) {
    rush_tensor *lengths = rush_sub(ends, starts), *runs = rush_repeated_indices(lengths);
    rush_tensor *shifts = rush_index_select(rush_sub(ends, rush_cumsum(lengths, 0)), 0, runs);
    return rush_keep(RUSH_LIST(runs, rush_add(rush_positions(rush_numel(runs)), shifts)));
}

rush_tensor *rush_sparse_index_select_rule(const rush_call *c) {
    rush_tensor *t = c->in[0], *index = c->in[1];
    const int dim = require_dim(t, ((const index_select_attrs *)c->attrs)->dim);
    if (dim < 0 || !rush_require_sparse("the input", t) ||
        !RUSH_CHECK(
            !rush_is_sparse(index) && index->ndim <= 1 && (index->dtype == RUSH_INT64 || index->dtype == RUSH_INT32),
            RUSH_INDEX_ERROR, "the index must be a strided vector of int64 or int32"))
        return NULL;
    index = rush_cast(rush_flatten(index), RUSH_INT64);
    const int64_t size = t->shape[dim];
    if (rush_numel(index) &&
        (!rush_require_index(rush_item_int(rush_amin(index)), -size, size, dim, RUSH_INDEX_ERROR) ||
         !rush_require_index(rush_item_int(rush_amax(index)), -size, size, dim, RUSH_INDEX_ERROR)))
        return NULL;
    index = rush_remainder(index, rush_integer(rush_larger(size, 1)));
    return index ? selected(t, dim, index) : NULL;
}

rush_tensor *rush_sparse_slice_rule(const rush_call *c) {
    const slice_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    const int dim = require_dim(t, a->dim);
    rush_tensor *index = dim < 0 ? NULL : rush_slice_with(rush_positions(t->shape[dim]), 0, a->start, a->end, a->step);
    return index ? refusing_writes(selected(t, dim, index)) : NULL;
}

static rush_tensor *sparse_broadcast_to(const rush_call *c) {
    const rush_ints size = ((const sparse_broadcast_to_attrs *)c->attrs)->size;
    rush_tensor *t = c->in[0];
    if (!rush_require_sparse("the input", t) || rush_count_elements(size) < 0 ||
        !RUSH_REQUIRE(rush_broadcasts_to(rush_shape_of(t), size), "shape %s doesn't broadcast to %s", RUSH_SHAPE(t),
                      RUSH_SHOW(size)))
        return NULL;
    while (t && t->ndim < size.count) t = rush_unsqueeze(t, 0);
    for (int d = 0; t && d < size.count; d++) {
        if (t->shape[d] != size.items[d])
            t = rush_index_select(t, d, rush_zeros_with(RUSH_INTS(size.items[d]), RUSH_INT64));
    }
    return t;
}
RUSH_OP(sparse_broadcast_to, "_sparse_broadcast_to(Tensor input, int[] size) [function]",
        .compose = sparse_broadcast_to, .takes_complex = true);

// ---- Joining

static bool require_joinable(const rush_call *c, int dim) {
    const rush_tensor *first = c->in[0];
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = c->in[i];
        bool fits = t->ndim == first->ndim;
        for (int d = 0; fits && d < t->ndim; d++) fits = d == dim || t->shape[d] == first->shape[d];
        if (!RUSH_REQUIRE(rush_is_sparse(t), "sparse tensors can be joined only with others, but tensor %d is strided",
                          i) ||
            !RUSH_REQUIRE(fits, "the shapes %s and %s may differ only in dimension %d", RUSH_SHAPE(first),
                          RUSH_SHAPE(t), dim))
            return false;
    }
    return true;
}

// Along a dense dimension, each tensor's values get zeros in the others' places.
static rush_tensor *padded(rush_tensor *values, int dim, int64_t before, int64_t total) {
    rush_dims widths = {0};
    for (int d = values->ndim - 1; d >= dim; d--) {
        rush_push_dim(&widths, d == dim ? before : 0);
        rush_push_dim(&widths, d == dim ? total - before - values->shape[dim] : 0);
    }
    return rush_pad(values, rush_ints_of(&widths));
}

rush_tensor *rush_sparse_cat_rule(const rush_call *c) {
    const int dim = c->n_in ? require_dim(c->in[0], ((const cat_attrs *)c->attrs)->dim) : -1;
    if (!RUSH_REQUIRE(dim >= 0, "there is nothing to join") || !require_joinable(c, dim)) return NULL;
    const int sparse_dims = c->in[0]->ndim - rush_dense_dim(c->in[0]);
    rush_tensor **coordinates = rush_scratch(2 * (int64_t)c->n_in, sizeof *coordinates);
    if (!coordinates) return NULL;
    rush_tensor **values = coordinates + c->n_in;
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(c->in[0]));
    for (int i = 1; i < c->n_in; i++) shape.items[dim] += c->in[i]->shape[dim];
    rush_entries e = {0};
    for (int64_t i = c->n_in - 1, start = shape.items[dim]; i >= 0; i--) {
        start -= c->in[i]->shape[dim];
        e = rush_with_sparse_dims(rush_entries_of(c->in[i]), sparse_dims);
        if (!e.pattern) return NULL;
        rush_dims shift = {.count = sparse_dims};
        shift.items[dim] = start;
        coordinates[i] = rush_add(rush_coordinates_of(e.pattern),
                                  rush_from_data(shift.items, RUSH_INTS(sparse_dims, 1), RUSH_INT64));
        values[i] = dim < sparse_dims ? e.values : padded(e.values, dim_in_values(&e, dim), start, shape.items[dim]);
    }
    const rush_grouping g = rush_group_coordinates(rush_cat_with((rush_list){coordinates, c->n_in}, 1),
                                                   (rush_ints){shape.items, sparse_dims});
    return rush_assemble_groups(e, g, rush_cat((rush_list){values, c->n_in}));
}
