// Copies of a tensor with a part replaced.
#include "autograd/autograd.h"
#include "call/common.h"

// A copy of the input that can take the source, which under vmap may have a batch that the input lacks.
static rush_tensor *writable_copy(const rush_call *c) {
    rush_tensor *t = c->in[0];
    return c->in[1]->batched ? rush_where(rush_new_ones_with(c->in[1], (rush_ints){0}, RUSH_BOOL), t, t)
                             : rush_clone(t);
}

static rush_tensor *with_part(rush_tensor *whole, rush_tensor *part, rush_tensor *source) {
    return part &&
                   RUSH_CHECK(!rush_is_sparse(whole), RUSH_NOT_IMPLEMENTED,
                              "a part of a sparse tensor can't be replaced") &&
                   RUSH_REQUIRE(rush_same_shape(part, source),
                                "the source %s must have the shape of the part that it replaces, %s",
                                RUSH_SHAPE(source), RUSH_SHAPE(part)) &&
                   rush_copy_(part, source)
               ? whole
               : NULL;
}

static rush_tensor *select_scatter(const rush_call *c) {
    const select_scatter_attrs *a = c->attrs;
    rush_tensor *whole = writable_copy(c);
    return with_part(whole, rush_select(whole, a->dim, a->index), c->in[1]);
}
RUSH_OP(select_scatter, "select_scatter(Tensor input, Tensor src, int dim, int index)", .takes_complex = true,
        .compose = select_scatter);

static rush_tensor *slice_scatter(const rush_call *c) {
    const slice_scatter_attrs *a = c->attrs;
    rush_tensor *whole = writable_copy(c);
    return with_part(whole, rush_slice_with(whole, a->dim, a->start, a->end, a->step), c->in[1]);
}
RUSH_OP(slice_scatter, "slice_scatter(Tensor input, Tensor src, int dim=0, int? start=None, int? end=None, int step=1)",
        .takes_complex = true, .compose = slice_scatter);

static rush_tensor *diagonal_scatter(const rush_call *c) {
    const diagonal_scatter_attrs *a = c->attrs;
    rush_tensor *whole = writable_copy(c);
    return with_part(whole, rush_diagonal_with(whole, a->offset, a->dim1, a->dim2), c->in[1]);
}
RUSH_OP(diagonal_scatter, "diagonal_scatter(Tensor input, Tensor src, int offset=0, int dim1=0, int dim2=1)",
        .takes_complex = true, .compose = diagonal_scatter);

// The window is placed as it would be in the input's storage.
static rush_tensor *as_strided_scatter(const rush_call *c) {
    const as_strided_scatter_attrs *a = c->attrs;
    rush_tensor *t = c->in[0], *source = c->in[1];
    const int64_t offset = a->storage_offset == RUSH_NONE ? t->offset : a->storage_offset;
    if (!rush_as_strided_with(t, a->size, a->stride, offset)) return NULL;  // which checks the bounds
    if (rush_may_repeat(rush_shape_of(t), t->strides)) t = rush_clone(t);
    if (!t) return NULL;
    const int64_t length =
        rush_larger(t->offset + rush_span(rush_shape_of(t), t->strides), offset + rush_span(a->size, a->stride.items));
    rush_tensor *room = rush_new_zeros_with(source->batched ? source : t, RUSH_INTS(length), t->dtype);
    rush_tensor *whole = rush_copy_(rush_as_strided_with(room, rush_shape_of(t), rush_strides_of(t), t->offset), t);
    return with_part(whole, rush_as_strided_with(room, a->size, a->stride, offset), source);
}
RUSH_OP(as_strided_scatter,
        "as_strided_scatter(Tensor input, Tensor src, int[] size, int[] stride, int? storage_offset=None)",
        .takes_complex = true, .compose = as_strided_scatter);

static rush_tensor *filled(const rush_call *c) { return rush_fill_(writable_copy(c), c->in[1]); }
RUSH_OP(filled, "fill(Tensor input, Scalar value) [function]", .takes_complex = true, .compose = filled);

// With `wrap`, a tall matrix starts another diagonal one row after each one ends.
static rush_tensor *fill_diagonal(const rush_call *c) {
    rush_tensor *t = c->in[0];
    bool cube = true, wraps = ((const fill_diagonal_attrs *)c->attrs)->wrap && t->ndim == 2;
    for (int d = 1; d < t->ndim; d++) cube &= t->shape[d] == t->shape[0];
    if (!rush_require_at_least(t, 2) ||
        !RUSH_REQUIRE(t->ndim == 2 || cube, "all dimensions of %s must be of equal length", RUSH_SHAPE(t)))
        return NULL;
    for (int64_t row = 0; row == 0 || (wraps && t->numel && row < t->shape[0]); row += t->shape[1] + 1) {
        rush_tensor *line = rush_slice(t, 0, row, RUSH_NONE);
        while (rush_dim(line) > 1) line = rush_diagonal(line);
        rush_fill_(line, c->in[1]);
    }
    return t;
}
RUSH_OP(fill_diagonal, "fill_diagonal(Tensor input, Scalar fill_value, bool wrap=False) [mutator]",
        .works_inplace = true, .takes_complex = true, .compose = fill_diagonal);

static bool require_enough(const rush_tensor *source, int64_t needed) {
    return RUSH_REQUIRE(needed <= source->numel,
                        "the mask has %" PRId64 " places set, but the source only %" PRId64 " elements", needed,
                        source->numel);
}

// With lists of the places that are set, which are small beside the counts that the other way needs. Autograd gets one
// list, since each write would cost it a copy of the gradient.
static rush_tensor *scatter_by_list(rush_tensor *t, rush_tensor *mask, rush_tensor *source) {
    rush_tensor *result = rush_clone_with(t, RUSH_CONTIGUOUS_FORMAT), *flat = rush_flatten(result);
    const int64_t step = rush_may_differentiate(t) || rush_may_differentiate(source) ? t->numel : RUSH_PIECE;
    int64_t used = 0;
    mask = rush_flatten(mask);
    for (int64_t start = 0; start < t->numel && !rush_pending(); start += step) {
        rush_scope scope = rush_open();
        rush_tensor *places = rush_flatten(rush_nonzero(rush_slice(mask, 0, start, start + step)));
        const int64_t first = used;
        used += places ? places->numel : 0;
        if (used <= source->numel)
            rush_prim_index_put_(step < t->numel ? rush_slice(flat, 0, start, start + step) : flat,
                                 rush_slice(source, 0, first, used), RUSH_LIST(places), 0, false);
        rush_leave(scope);
    }
    return !rush_pending() && require_enough(source, used) ? result : NULL;
}

// The k-th place that is set takes the k-th element of the source. Unless the call is eager, no shape depends on the
// mask.
static rush_tensor *masked_scatter(const rush_call *c) {
    rush_tensor *source = rush_flatten(c->in[2]);
    if (!RUSH_REQUIRE(c->in[1]->dtype == RUSH_BOOL, "the mask must be bool, not %s", RUSH_DTYPE(c->in[1])) ||
        !rush_require_same_dtype(c->in[0], c->in[2]))
        return NULL;
    rush_list both = rush_broadcast_tensors(RUSH_LIST(c->in[0], c->in[1]));
    rush_tensor *t = rush_at(both, 0), *mask = rush_at(both, 1);
    if (t && rush_is_large(t->numel) && rush_is_plain_eager()) return scatter_by_list(t, mask, source);
    rush_tensor *counts = rush_cumsum(rush_flatten(mask), 0);
    if (!counts) return NULL;
    int64_t needed =
        counts->numel && !mask->batched && rush_may_read_values() ? rush_item_int(rush_select(counts, 0, -1)) : 0;
    if (!require_enough(source, needed)) return NULL;
    source = rush_cat(RUSH_LIST(rush_new_zeros(source, RUSH_INTS(1)), source));
    return rush_contiguous(rush_prim_where(rush_view_as(rush_index_select(source, 0, counts), t), t, mask));
}
RUSH_OP(masked_scatter, "masked_scatter(Tensor input, Tensor mask, Tensor source) [inplace]",
        .node = "MaskedScatterBackward0", .takes_complex = true, .compose = masked_scatter);

static rush_tensor *put(const rush_call *c) {
    rush_tensor *t = c->in[0], *index = c->in[1], *source = c->in[2];
    if (!RUSH_CHECK(index->numel == source->numel, RUSH_INDEX_ERROR,
                    "the index %s and the source %s must have as many elements", RUSH_SHAPE(index), RUSH_SHAPE(source)))
        return NULL;
    bool adds = ((const put_attrs *)c->attrs)->accumulate;
    rush_tensor *in[] = {rush_flatten(t), rush_flatten(source), rush_flatten(index)};
    const bool in_place = c->dest == t && t->contiguous && rush_is_plain_eager() && !rush_must_record(c);
    rush_tensor *flat = rush_invoke(&(rush_call){.op = adds ? &rush_op_prim_index_add : &rush_op_prim_index_put,
                                                 .in = in,
                                                 .n_in = 3,
                                                 .attrs = &(prim_index_put_attrs){0, true},
                                                 .dest = in_place ? in[0] : NULL});
    return in_place ? t : rush_ordered_like(rush_view_as(flat, t), t);
}
RUSH_OP(put, "put(Tensor input, Tensor index, Tensor source, bool accumulate=False) [inplace]", .node = "PutBackward0",
        .takes_complex = true, .compose = put, .works_inplace = true);
