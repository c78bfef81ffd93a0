// Products of many pairs of matrices of unequal sizes, as a mixture of experts needs.
//
// An operand of three dimensions has a matrix for each group. One of two is cut where `offs` says that each group
// ends: a's rows, or b's columns, or if both are cut, the dimension that they share.
#include "ops/linalg/common.h"

static rush_tensor *part(rush_tensor *t, int64_t group, int dim, const int64_t *ends) {
    return t->ndim == 3 ? rush_select(t, 0, group) : rush_slice(t, dim, group ? ends[group - 1] : 0, ends[group]);
}

static const int64_t *read_ends(rush_tensor *offs, int64_t length) {
    int64_t *ends = rush_scratch(offs->numel, sizeof *ends);
    if (!ends || !rush_to_data(offs, ends, offs->numel, RUSH_INT64)) return NULL;
    for (int64_t i = 0; i < offs->numel; i++) {
        if (!RUSH_REQUIRE(ends[i] >= (i ? ends[i - 1] : 0) && ends[i] <= length,
                          "offs must rise from 0 to at most %" PRId64 ", but one is %" PRId64, length, ends[i]))
            return NULL;
    }
    return ends;
}

// Rows or columns that belong to no group are zero.
static rush_tensor *jagged_products(rush_tensor *a, rush_tensor *b, rush_tensor *offs) {
    const bool cuts_inner = a->ndim == 2 && b->ndim == 2, cuts_rows = b->ndim == 3;
    const int64_t length = cuts_rows ? a->shape[0] : cuts_inner ? a->shape[1] : b->shape[1];
    if (!RUSH_REQUIRE(offs->ndim == 1 && offs->numel > 0 && offs->dtype == RUSH_INT32 &&
                          (cuts_inner || offs->numel == (cuts_rows ? b : a)->shape[0]),
                      "offs must have an int32 for each group, but is %s %s", RUSH_DTYPE(offs), RUSH_SHAPE(offs)))
        return NULL;
    const int count = rush_result_count(offs->numel);
    const int64_t *ends = count < 0 ? NULL : read_ends(offs, length);
    rush_tensor **products = ends ? rush_scratch(count, sizeof *products) : NULL;
    if (!products) return NULL;
    for (int i = 0; i < count; i++) products[i] = rush_mm(part(a, i, cuts_inner, ends), part(b, i, !cuts_inner, ends));
    if (cuts_inner) return rush_stack((rush_list){products, count});
    const int64_t rest = length - ends[count - 1];
    rush_tensor *joined = rush_cat_with((rush_list){products, count}, cuts_rows ? 0 : 1);
    return rest ? rush_constant_pad_nd(joined, RUSH_INTS(0, cuts_rows ? 0 : rest, 0, cuts_rows ? rest : 0)) : joined;
}

static rush_tensor *grouped_mm(const rush_call *c) {
    rush_tensor *a = c->in[0], *b = c->in[1], *offs = c->in[2];
    const rush_dtype dtype = rush_dtype_or(((const grouped_mm_attrs *)c->attrs)->out_dtype, a->dtype);
    if (!RUSH_REQUIRE(
            a->ndim >= 2 && a->ndim <= 3 && b->ndim >= 2 && b->ndim <= 3 && rush_columns_of(a) == rush_rows_of(b),
            "shapes %s and %s are not those of matrices, or stacks of them, that can be multiplied", RUSH_SHAPE(a),
            RUSH_SHAPE(b)) ||
        !RUSH_REQUIRE(!offs == (a->ndim == 3 && b->ndim == 3),
                      "offs must be given exactly if an operand is a matrix") ||
        !RUSH_REQUIRE(!c->in[3], "a bias is not supported") ||
        !RUSH_REQUIRE(dtype == a->dtype, "out_dtype must be that of the operands, %s", RUSH_DTYPE(a)))
        return NULL;
    return offs ? jagged_products(a, b, offs) : rush_bmm(a, b);
}
RUSH_OP(
    grouped_mm,
    "grouped_mm(Tensor mat_a, Tensor mat_b, Tensor? offs=None, Tensor? bias=None, Dtype? out_dtype=None) [functional]",
    .compose = grouped_mm);
