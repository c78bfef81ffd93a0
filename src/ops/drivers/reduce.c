// A dense input, in memory order, is runs of kept and of reduced dimensions. Each reduced run is one step over an
// [outer, length, inner] block. A long run is cut into pieces whose results are reduced in turn.
#include "ops/drivers/reduce.h"

#include "kernels/reduction/reduce.h"
#include "ops/drivers/direct.h"
#include "tensor/launch.h"

enum { ROW_PIECE = 4096, COLUMN_PIECE = 128 };

const void *rush_reduce_run(rush_reducer how, rush_dtype dtype, void *out, const void *in, int64_t outer,
                            int64_t length, int64_t inner) {
    rush_reduce_args a = {
        .how = how, .in = in, .length = length, .inner = inner, .piece = inner == 1 ? ROW_PIECE : COLUMN_PIECE};
    const int64_t across = rush_ceil_div(inner, RUSH_REDUCE_COLUMNS);
    const int64_t columns = inner <= 2 ? inner : rush_smaller(rush_round_up(inner, 8), RUSH_REDUCE_COLUMNS);
    do {
        a.pieces = rush_larger(rush_ceil_div(a.length, a.piece), 1);
        a.out = a.pieces == 1 && out ? out : rush_workspace(outer * a.pieces * inner, rush_dtypes[dtype].size);
        rush_launch(&rush_kernel_reduce_pieces, dtype, &a,
                    (rush_work){.items = outer * a.pieces * across,
                                .cost = rush_smaller(a.piece, a.length) * columns * 2 / 3 + 8});
        a.in = a.out;
        a.length = a.pieces;
    } while (a.pieces > 1);
    return a.out;
}

// For a large input that must first be converted or packed. Along a reduced dimension the pieces' results are reduced
// in turn, unless they would be large themselves.
static void reduce_in_pieces(rush_reducer how, rush_tensor *out, rush_tensor *in, uint64_t set) {
    int d = rush_outermost_dim(in, 0);
    if (set >> d & 1 && out->numel > 1 + RUSH_PIECE / 64) d = rush_outermost_dim(in, set);
    const bool is_reduced = set >> d & 1;
    const int64_t step = rush_larger(RUSH_PIECE / (in->numel / in->shape[d]), 1),
                  count = rush_ceil_div(in->shape[d], step);
    rush_dims shape;
    rush_reduced_shape(&shape, rush_shape_of(in), set, true);
    if (is_reduced) shape.items[d] = count;
    rush_tensor *parts = is_reduced ? rush_new_buffer(rush_ints_of(&shape), rush_dtypes[out->dtype].compute)
                                    : rush_relayout(out, rush_ints_of(&shape), NULL, out->offset);
    for (int64_t k = 0; k < count && !rush_pending(); k++) {
        rush_scope scope = rush_open();
        rush_tensor *piece = rush_piece(in, d, k * step, step);
        rush_tensor *place = is_reduced ? rush_piece(parts, d, k, 1) : rush_piece(parts, d, k * step, step);
        rush_tensor *part = !place || place->contiguous ? place : rush_new_buffer(rush_shape_of(place), place->dtype);
        if (!rush_pending()) rush_reduce(how, part, piece, set);
        rush_copy_data(place, part);
        rush_leave(scope);
    }
    if (is_reduced && !rush_pending()) rush_reduce(how, out, parts, set);
}

void rush_reduce(rush_reducer how, rush_tensor *out, rush_tensor *in, uint64_t set) {
    rush_dtype dtype = rush_dtypes[out->dtype].compute;
    if (in->dtype != dtype || !rush_is_dense(in)) {
        if (rush_is_large(in->numel)) {
            reduce_in_pieces(how, out, in, set);
            return;
        }
        in = rush_copy_data(rush_allocate(rush_new_in_format(in, dtype, RUSH_PRESERVE_FORMAT)), in);
    }
    if (!in) return;

    // The result comes out with the kept dimensions in the input's memory order, which `strides` describes.
    int order[RUSH_MAX_DIMS], last_reduced = -1;
    int64_t strides[RUSH_MAX_DIMS], kept = 1;
    rush_order_by_stride(order, rush_strides_of(in));
    for (int i = 0; i < in->ndim; i++) {
        strides[order[i]] = kept;
        if (!(set >> order[i] & 1)) kept *= in->shape[order[i]];
        else if (in->shape[order[i]] != 1) last_reduced = i;
    }
    bool direct = out->dtype == dtype && in->contiguous && last_reduced >= 0;

    const void *data = rush_read(in);
    for (int64_t i = 0, inner = 1; i <= last_reduced && !rush_pending();) {
        int64_t length = 1, outer = 1;
        for (; !(set >> order[i] & 1); i++) inner *= in->shape[order[i]];
        for (; i <= last_reduced && (set >> order[i] & 1 || in->shape[order[i]] == 1); i++)
            length *= in->shape[order[i]];
        for (int k = (int)i; k < in->ndim; k++) outer *= in->shape[order[k]];
        if (length != 1)
            data = rush_reduce_run(how, dtype, direct && i > last_reduced ? rush_write(out) : NULL, data, outer, length,
                                   inner);
    }
    if (direct || rush_pending()) return;
    rush_dims shape;
    rush_reduced_shape(&shape, rush_shape_of(in), set, true);
    rush_copy_data(rush_relayout(out, rush_ints_of(&shape), NULL, out->offset),
                   rush_from_memory((void *)data, rush_ints_of(&shape), strides, dtype, NULL, NULL));
}

rush_tensor *rush_sum_terms_directly(rush_term term, rush_tensor *t, rush_ints dims, bool keepdim) {
    enum { LEAST_LENGTH = 16 };
    uint64_t set;
    if (!rush_may_compute_directly(t) || !rush_is_kernel_float(t) || !t->contiguous ||
        !rush_dim_set(dims, t->ndim, &set))
        return NULL;
    int kept = 0;
    while (kept < t->ndim && !(set >> kept & 1)) kept++;
    const int64_t length = rush_product(t->shape + kept, t->ndim - kept), rows = t->numel / length;
    if (length < LEAST_LENGTH || length != rush_reduced_count(rush_shape_of(t), set)) return NULL;
    rush_dims shape;
    rush_reduced_shape(&shape, rush_shape_of(t), set, keepdim);
    rush_tensor *out = rush_new_buffer(rush_ints_of(&shape), t->dtype);
    if (!out) return NULL;
    const int64_t pieces = rush_ceil_div(length, ROW_PIECE);
    const rush_sum_terms_args a = {
        .in = rush_read(t),
        .out = pieces == 1 ? rush_write(out) : rush_workspace(rows * pieces, rush_element_size(t)),
        .length = length,
        .piece = ROW_PIECE,
        .pieces = pieces,
        .squares = term == RUSH_SQUARES};
    rush_launch(&rush_kernel_sum_terms, t->dtype, &a,
                (rush_work){.items = rows * pieces, .cost = rush_smaller(length, ROW_PIECE) * 2 / 3 + 8});
    if (pieces > 1) rush_reduce_run(RUSH_SUM, t->dtype, rush_write(out), a.out, rows, pieces, 1);
    return rush_pending() ? NULL : out;
}

void rush_reduced_shape(rush_dims *result, rush_ints shape, uint64_t set, bool keepdim) {
    result->count = 0;
    for (int d = 0; d < shape.count; d++) {
        if (!(set >> d & 1)) rush_push_dim(result, shape.items[d]);
        else if (keepdim) rush_push_dim(result, 1);
    }
}
