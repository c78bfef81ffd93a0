// Lists of positions: those of a triangle, of flat indices, and of what is not zero.
#include "call/common.h"

// Row by row, each as a run of columns, so that the work is that of the result and not of the matrix.
static int64_t row_length(const triangle_indices_attrs *a, int64_t row) {
    int64_t below = rush_larger(rush_smaller(row + a->offset + a->lower, a->columns), 0);
    return a->lower ? below : a->columns - below;
}
static bool triangle_indices_shape(const rush_call *c) {
    const triangle_indices_attrs *a = c->attrs;
    int64_t count = 0;
    for (int64_t row = 0; row < a->rows; row++) count += row_length(a, row);
    return rush_give(c, rush_new(RUSH_INTS(2, count), NULL, RUSH_INT64));
}
static void triangle_indices_run(const rush_call *c) {
    const triangle_indices_attrs *a = c->attrs;
    int64_t *rows = rush_write(c->out[0]), *columns = rows + c->out[0]->shape[1];
    for (int64_t row = 0; row < a->rows; row++) {
        const int64_t length = row_length(a, row), first = a->lower ? 0 : a->columns - length;
        for (int64_t j = 0; j < length; j++) {
            *rows++ = row;
            *columns++ = first + j;
        }
    }
}
RUSH_OP(triangle_indices, "triangle_indices(int rows, int columns, int offset, bool lower) [private]",
        .shape = triangle_indices_shape, .run = triangle_indices_run);

static rush_tensor *triangle_indices(const rush_call *c, bool lower) {
    const tril_indices_attrs *a = c->attrs;
    if (!RUSH_REQUIRE(a->row >= 0 && a->col >= 0 && a->row <= INT32_MAX && a->col <= INT32_MAX,
                      "row and col must be non-negative and below 2^31, not %" PRId64 " and %" PRId64, a->row, a->col))
        return NULL;
    int64_t offset = rush_larger(rush_smaller(a->offset, a->col), -a->row);
    return rush_to(rush_triangle_indices(a->row, a->col, offset, lower), a->dtype);
}

static rush_tensor *tril_indices(const rush_call *c) { return triangle_indices(c, true); }
RUSH_OP(tril_indices, "tril_indices(int row, int col, int offset=0, *, Dtype? dtype=None) [factory]",
        .compose = tril_indices);

static rush_tensor *triu_indices(const rush_call *c) { return triangle_indices(c, false); }
RUSH_OP(triu_indices, "triu_indices(int row, int col, int offset=0, *, Dtype? dtype=None) [factory]",
        .compose = triu_indices);

static int one_per_size(const rush_call *c) {
    return rush_result_count(((const unravel_index_attrs *)c->attrs)->shape.count);
}
static rush_tensor *unravel_index(const rush_call *c) {
    rush_ints shape = ((const unravel_index_attrs *)c->attrs)->shape;
    if (!RUSH_CHECK(rush_dtypes[c->in[0]->dtype].category == RUSH_INTEGRAL, RUSH_TYPE_ERROR,
                    "the indices must be integers, not %s", RUSH_DTYPE(c->in[0])) ||
        rush_count_elements(shape) < 0)
        return NULL;
    rush_tensor *rest = rush_cast(c->in[0], RUSH_INT64);
    for (int d = shape.count - 1; d >= 0; d--) {
        c->out[d] = rush_remainder(rest, rush_integer(shape.items[d]));
        if (d) rest = rush_floor_divide(rest, rush_integer(shape.items[d]));
    }
    return shape.count ? c->out[0] : NULL;
}
RUSH_OP(unravel_index, "unravel_index(Tensor indices, int[] shape) -> Tensor[] [function]", .count = one_per_size,
        .compose = unravel_index);

// The k-th element that is set is where the running count first reaches k. No shape depends on the values.
static rush_tensor *nonzero_static(const rush_call *c) {
    const nonzero_static_attrs *a = c->attrs;
    rush_tensor *t = c->in[0], *filler = rush_integer(a->fill_value);
    if (!t->numel || !t->ndim) return rush_full(RUSH_INTS(a->size, t->ndim), filler);
    rush_tensor *places =
        rush_prim_searchsorted(rush_cumsum(rush_flatten(rush_cast(t, RUSH_BOOL)), 0), rush_positions(a->size), true);
    rush_tensor *found = rush_unsqueeze(rush_lt(places, rush_integer(t->numel)), 1);
    return rush_prim_where(rush_stack_with(rush_unravel_index(places, rush_shape_of(t)), 1), filler, found);
}
RUSH_OP(nonzero_static, "nonzero_static(Tensor input, *, int size, int fill_value=-1, |)", .takes_complex = true,
        .compose = nonzero_static);
