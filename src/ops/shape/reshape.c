// Changes of shape that are made from the view primitives, copying only where no view will do.
#include "call/common.h"

static rush_tensor *contiguous(const rush_call *c) {
    rush_memory_format format = ((const contiguous_attrs *)c->attrs)->memory_format;
    if (rush_has_format(c->in[0], format)) return c->in[0];
    return RUSH_REQUIRE(format != RUSH_PRESERVE_FORMAT, "preserve_format does not say which layout to make")
               ? rush_clone_with(c->in[0], format)
               : NULL;
}
RUSH_OP(contiguous, "contiguous(Tensor input, *, Format memory_format=contiguous_format) [method]",
        .compose = contiguous, .takes_complex = true);

static rush_tensor *reshape(const rush_call *c) {
    rush_ints asked = ((const reshape_attrs *)c->attrs)->shape;
    rush_tensor *t = c->in[0];
    rush_dims shape;
    int64_t strides[RUSH_MAX_DIMS];
    if (!t->contiguous && rush_infer_shape(&shape, asked, t->numel) &&
        !rush_strides_for_view(strides, t, rush_ints_of(&shape)))
        return rush_prim_alias(rush_view(rush_contiguous(t), asked));  // the copy is no one's base
    return rush_view(t, asked);
}
RUSH_OP(reshape, "reshape(Tensor input, int[] shape)", .compose = reshape, .takes_complex = true);

static rush_tensor *reshape_as(const rush_call *c) { return rush_reshape(c->in[0], rush_shape_of(c->in[1])); }
RUSH_OP(reshape_as, "reshape_as(Tensor input, Tensor other) [method]", .models = RUSH_IN(1), .compose = reshape_as,
        .takes_complex = true);

static rush_tensor *view_as(const rush_call *c) { return rush_view(c->in[0], rush_shape_of(c->in[1])); }
RUSH_OP(view_as, "view_as(Tensor input, Tensor other) [method]", .models = RUSH_IN(1), .compose = view_as,
        .takes_complex = true);

static rush_tensor *expand_as(const rush_call *c) { return rush_expand(c->in[0], rush_shape_of(c->in[1])); }
RUSH_OP(expand_as, "expand_as(Tensor input, Tensor other) [method]", .models = RUSH_IN(1), .compose = expand_as,
        .takes_complex = true);

static rush_tensor *broadcast_to(const rush_call *c) {
    return rush_expand(c->in[0], ((const broadcast_to_attrs *)c->attrs)->size);
}
RUSH_OP(broadcast_to, "broadcast_to(Tensor input, int[] size)", .compose = broadcast_to, .takes_complex = true);

static rush_tensor *ravel(const rush_call *c) {
    return rush_view(rush_contiguous(c->in[0]), RUSH_INTS(c->in[0]->numel));
}
RUSH_OP(ravel, "ravel(Tensor input)", .compose = ravel, .takes_complex = true);

// t's shape with dimensions [first, last] replaced.
static rush_tensor *replace_dims(rush_tensor *t, int first, int last, rush_ints sizes) {
    rush_dims shape;
    rush_set_dims(&shape, (rush_ints){t->shape, first});
    rush_push_dims(&shape, sizes.items, sizes.count);
    rush_push_dims(&shape, t->shape + last + 1, t->ndim - last - 1);
    return rush_reshape(t, rush_ints_of(&shape));
}

static rush_tensor *flatten(const rush_call *c) {
    const flatten_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    int first = rush_wrap_dim(a->start_dim, t->ndim), last = rush_wrap_dim(a->end_dim, t->ndim);
    if (first < 0 || last < 0 || !RUSH_REQUIRE(first <= last, "start_dim %d comes after end_dim %d", first, last))
        return NULL;
    if (t->ndim == 0) return rush_view(t, RUSH_INTS(1));
    return first == last ? t
                         : replace_dims(t, first, last, RUSH_INTS(rush_product(t->shape + first, last - first + 1)));
}
RUSH_OP(flatten, "flatten(Tensor input, int start_dim=0, int end_dim=-1)", .compose = flatten, .takes_complex = true);

static rush_tensor *unflatten(const rush_call *c) {
    const unflatten_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    rush_dims sizes;
    int d = rush_wrap_dim(a->dim, t->ndim);
    if (d < 0 ||
        !RUSH_REQUIRE(t->ndim && a->sizes.count > 0, "a tensor of shape %s can't be split into sizes %s", RUSH_SHAPE(t),
                      RUSH_SHOW(a->sizes)) ||
        !rush_infer_shape(&sizes, a->sizes, t->shape[d]))
        return NULL;
    return replace_dims(t, d, d, rush_ints_of(&sizes));
}
RUSH_OP(unflatten, "unflatten(Tensor input, int dim, int[] sizes)", .compose = unflatten, .takes_complex = true);

static rush_tensor *t_(const rush_call *c) {
    rush_tensor *t = c->in[0];
    return RUSH_REQUIRE(t->ndim <= 2, "the input must have at most 2 dimensions, but has shape %s", RUSH_SHAPE(t))
               ? rush_transpose(t, 0, -1)
               : NULL;
}
RUSH_OP(t, "t(Tensor input) [inplace]", .kind = RUSH_VIEW, .node = "TBackward0", .compose = t_);

static rush_tensor *movedim(const rush_call *c) {
    const movedim_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    uint64_t moved = 0, filled = 0;
    if (!RUSH_REQUIRE(a->source.count == a->destination.count, "source %s and destination %s differ in length",
                      RUSH_SHOW(a->source), RUSH_SHOW(a->destination)) ||
        (a->source.count &&
         (!rush_dim_set(a->source, t->ndim, &moved) || !rush_dim_set(a->destination, t->ndim, &filled))))
        return NULL;
    int64_t order[RUSH_MAX_DIMS];
    for (int i = 0; i < a->source.count; i++)
        order[rush_wrap_dim(a->destination.items[i], t->ndim)] = rush_wrap_dim(a->source.items[i], t->ndim);
    for (int d = 0, next = 0; d < t->ndim; d++) {
        if (filled >> d & 1) continue;
        while (moved >> next & 1) next++;
        order[d] = next++;
    }
    return rush_permute(t, (rush_ints){order, t->ndim});
}
RUSH_OP(movedim, "movedim(Tensor input, int[] source, int[] destination) [alias=moveaxis]", .compose = movedim,
        .takes_complex = true);

// ---- Cutting

static int cuttable_dim(const rush_tensor *t, int64_t dim) {
    return RUSH_REQUIRE(t->ndim, "the input must have at least 1 dimension") ? rush_wrap_dim(dim, t->ndim) : -1;
}

static rush_tensor *narrow(const rush_call *c) {
    const narrow_attrs *a = c->attrs;
    int d = cuttable_dim(c->in[0], a->dim);
    if (d < 0) return NULL;
    int64_t size = c->in[0]->shape[d], start = a->start < 0 ? a->start + size : a->start;
    if (!RUSH_CHECK(start >= 0 && start <= size, RUSH_INDEX_ERROR,
                    "start %" PRId64 " is out of range for size %" PRId64, a->start, size) ||
        !RUSH_REQUIRE(a->length >= 0 && a->length <= size - start,
                      "start %" PRId64 " and length %" PRId64 " exceed size %" PRId64, start, a->length, size))
        return NULL;
    return rush_slice(c->in[0], d, start, start + a->length);
}
RUSH_OP(narrow, "narrow(Tensor input, int dim, int start, int length)", .compose = narrow, .takes_complex = true);

// An integer tensor of one element is taken for an int by the overload above, so only a wrong one gets here from
// Python.
static rush_tensor *narrow_from(const rush_call *c) {
    const narrow_from_attrs *a = c->attrs;
    rush_tensor *start = c->in[1];
    return RUSH_REQUIRE(!start->ndim && rush_dtypes[start->dtype].category == RUSH_INTEGRAL,
                        "start must be a 0-d tensor of an integer, not %s of shape %s", RUSH_DTYPE(start),
                        RUSH_SHAPE(start))
               ? rush_narrow(c->in[0], a->dim, rush_item_int(start), a->length)
               : NULL;
}
RUSH_OP(narrow_from, "narrow(Tensor input, int dim, Tensor start, int length)", .takes_complex = true,
        .compose = narrow_from);

// Pieces of `piece` elements each, as far as they go.
static rush_tensor *split_evenly(const rush_call *c, int64_t dim, int64_t piece) {
    int64_t left = rush_size(c->in[0], dim), *sizes = rush_scratch(c->n_out, sizeof *sizes);
    for (int i = 0; sizes && i < c->n_out; i++) left -= sizes[i] = rush_smaller(piece, left);
    return rush_give_all(c, rush_split_with_sizes_with(c->in[0], (rush_ints){sizes, c->n_out}, dim));
}

static int split_count(const rush_call *c) {
    const split_attrs *a = c->attrs;
    int d = cuttable_dim(c->in[0], a->dim);
    int64_t size = d < 0 ? 0 : c->in[0]->shape[d];
    if (!RUSH_REQUIRE(a->split_size > 0 || (a->split_size == 0 && size == 0),
                      "the size of a piece must be positive, not %" PRId64, a->split_size))
        return -1;
    return size ? rush_result_count(rush_ceil_div(size, a->split_size)) : 1;
}
static rush_tensor *split(const rush_call *c) {
    const split_attrs *a = c->attrs;
    return split_evenly(c, a->dim, a->split_size);
}
RUSH_OP(split, "split(Tensor input, int split_size, int dim=0) -> Tensor[]", .node = "SplitBackward0",
        .count = split_count, .compose = split, .takes_complex = true);

static int split_sizes_count(const rush_call *c) {
    return rush_result_count(((const split_sizes_attrs *)c->attrs)->split_size.count);
}
static rush_tensor *split_sizes(const rush_call *c) {
    const split_sizes_attrs *a = c->attrs;
    return rush_give_all(c, rush_split_with_sizes_with(c->in[0], a->split_size, a->dim));
}
RUSH_OP(split_sizes, "split(Tensor input, int[] split_size, int dim=0) -> Tensor[]", .count = split_sizes_count,
        .compose = split_sizes, .takes_complex = true);

static int chunk_count(const rush_call *c) {
    const chunk_attrs *a = c->attrs;
    int d = cuttable_dim(c->in[0], a->dim);
    if (d < 0 || !RUSH_REQUIRE(a->chunks > 0, "chunks must be greater than 0, not %" PRId64, a->chunks)) return -1;
    int64_t size = c->in[0]->shape[d];
    return rush_result_count(size ? rush_ceil_div(size, rush_ceil_div(size, a->chunks)) : a->chunks);
}
static rush_tensor *chunk(const rush_call *c) {
    const chunk_attrs *a = c->attrs;
    return split_evenly(c, a->dim, rush_ceil_div(rush_size(c->in[0], a->dim), a->chunks));
}
RUSH_OP(chunk, "chunk(Tensor input, int chunks, int dim=0) -> Tensor[]", .count = chunk_count, .compose = chunk,
        .takes_complex = true);

// The pieces of these two are ordinary views, which may be written.
static rush_tensor *slice_evenly(const rush_call *c, int64_t dim, int64_t piece) {
    for (int i = 0; i < c->n_out; i++) c->out[i] = rush_slice(c->in[0], dim, i * piece, (i + 1) * piece);
    return c->out[0];
}
static rush_tensor *unsafe_split(const rush_call *c) {
    const split_attrs *a = c->attrs;
    return slice_evenly(c, a->dim, a->split_size);
}
RUSH_OP(unsafe_split, "unsafe_split(Tensor input, int split_size, int dim=0) -> Tensor[]", .count = split_count,
        .takes_complex = true, .compose = unsafe_split);

static rush_tensor *unsafe_chunk(const rush_call *c) {
    const chunk_attrs *a = c->attrs;
    return slice_evenly(c, a->dim, rush_ceil_div(rush_size(c->in[0], a->dim), a->chunks));
}
RUSH_OP(unsafe_chunk, "unsafe_chunk(Tensor input, int chunks, int dim=0) -> Tensor[]", .count = chunk_count,
        .takes_complex = true, .compose = unsafe_chunk);

// ---- Several tensors at once

static int one_per_input(const rush_call *c) { return c->n_in; }

static rush_tensor *broadcast_tensors(const rush_call *c) {
    rush_dims shape = {0};
    for (int i = 0; i < c->n_in; i++) rush_broadcast(&shape, rush_shape_of(c->in[i]));
    for (int i = 0; i < c->n_in; i++) c->out[i] = rush_expand(c->in[i], rush_ints_of(&shape));
    return c->n_in ? c->out[0] : NULL;
}
RUSH_OP(broadcast_tensors, "broadcast_tensors(Tensor[] tensors) -> Tensor[] [function variadic]",
        .count = one_per_input, .compose = broadcast_tensors, .takes_complex = true);

static rush_tensor *meshgrid(const rush_call *c) {
    const char *indexing = ((const meshgrid_attrs *)c->attrs)->indexing;
    bool swapped = indexing && RUSH_CHOICE("indexing", indexing, RUSH_RUNTIME_ERROR, "ij", "xy") == 1 && c->n_in > 1;
    if (!RUSH_REQUIRE(c->n_in > 0 && c->n_in <= RUSH_MAX_DIMS, "a grid can't be made from %d tensors", c->n_in))
        return NULL;
    int64_t grid[RUSH_MAX_DIMS], line[RUSH_MAX_DIMS];
    for (int i = 0; i < c->n_in; i++) {
        if (!RUSH_REQUIRE(c->in[i]->ndim <= 1, "tensor %d must be 0-d or 1-d, but has shape %s", i,
                          RUSH_SHAPE(c->in[i])) ||
            !rush_require_same_dtype(c->in[0], c->in[i]))
            return NULL;
        grid[swapped && i < 2 ? 1 - i : i] = c->in[i]->numel;
    }
    for (int i = 0; i < c->n_in; i++) {
        for (int d = 0; d < c->n_in; d++) line[d] = d == (swapped && i < 2 ? 1 - i : i) ? grid[d] : 1;
        c->out[i] = rush_expand(rush_view(c->in[i], (rush_ints){line, c->n_in}), (rush_ints){grid, c->n_in});
    }
    return c->out[0];
}
RUSH_OP(meshgrid, "meshgrid(Tensor[] tensors, *, str? indexing=None) -> Tensor[] [function variadic]",
        .count = one_per_input, .compose = meshgrid, .takes_complex = true);
