// The view primitives: new layouts over the same storage. Their derivatives are views too, or the view's inverse.
#include "call/batching.h"
#include "ops/sparse/rules.h"

typedef struct {
    rush_dims shape, strides;
    int64_t offset;
} layout;

static void start(layout *l, const rush_tensor *t) {
    l->shape.count = l->strides.count = 0;
    l->offset = t->offset;
}
static void add_dim(layout *l, int64_t size, int64_t stride) {
    rush_push_dim(&l->shape, size);
    rush_push_dim(&l->strides, stride);
}
static void keep_dims(layout *l, const rush_tensor *t, int begin, int end) {
    for (int d = begin; d < end; d++) add_dim(l, t->shape[d], t->strides[d]);
}
static rush_tensor *finish(const layout *l, rush_tensor *t) {
    return rush_relayout(t, rush_ints_of(&l->shape), l->strides.items, l->offset);
}

static int sliceable_dim(const rush_tensor *t, int64_t dim) {
    return RUSH_CHECK(t->ndim, RUSH_INDEX_ERROR, "a 0-dim tensor has no dimension to cut") ? rush_wrap_dim(dim, t->ndim)
                                                                                           : -1;
}

// For a view that only rearranges: the gradient in the input's shape.
static rush_tensor *reshape_vjp(const rush_pullback *p, int input) {
    return rush_reshape(p->grad, rush_input_shape(p, input));
}

// For a view of part of its input: zeros, with the gradient written through the same view.
static rush_tensor *embed_vjp(const rush_pullback *p, int input) {
    rush_tensor *whole = rush_input_zeros(p, input);
    rush_copy_(rush_invoke(&(rush_call){.op = p->op, .in = (rush_tensor *[]){whole}, .n_in = 1, .attrs = p->attrs}),
               p->grad);
    return whole;
}

// ---- Rearranging

static bool detach_shape(const rush_call *c) { return rush_give(c, rush_alias(c->in[0])); }
RUSH_OP(detach, "detach(Tensor input)", .kind = RUSH_VIEW, .shape = detach_shape, .batch = rush_batch_shifting,
        .takes_sparse = true);

static bool view_shape(const rush_call *c) {
    const view_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    layout l;
    start(&l, t);
    return rush_infer_shape(&l.shape, a->size, t->numel) &&
           RUSH_REQUIRE(
               rush_strides_for_view(l.strides.items, t, rush_ints_of(&l.shape)),
               "shape %s is not compatible with the input's size %s and stride %s; use reshape(), which may copy",
               RUSH_SHOW(a->size), RUSH_SHAPE(t), RUSH_SHOW(rush_strides_of(t))) &&
           rush_give(c, finish(&l, t));
}
static rush_tensor *view_batch(const rush_batch *b) { return rush_as_batch_of(b, b->in[0], b->sample_out[0]); }
RUSH_OP(view, "view(Tensor input, int[] size) [method]", .kind = RUSH_VIEW, .shape = view_shape, .vjp = reshape_vjp,
        .linear = RUSH_IN(0), .batch = view_batch);

static bool view_dtype_shape(const rush_call *c) {
    rush_tensor *t = c->in[0];
    rush_dtype dtype = ((const view_dtype_attrs *)c->attrs)->dtype;
    int64_t from = rush_element_size(t), to = rush_dtype_size(dtype);
    if (!RUSH_REQUIRE(!t->signs || dtype == t->dtype,
                      "a conjugated or negated view can't be seen as another dtype; use resolve_conj().resolve_neg()"))
        return false;
    layout l;
    start(&l, t);
    keep_dims(&l, t, 0, t->ndim);
    if (from != to) {
        // The last dimension changes its size; every other step must stay a whole number of elements.
        int last = t->ndim - 1;
        bool whole =
            last >= 0 && t->strides[last] == 1 && t->shape[last] * from % to == 0 && t->offset * from % to == 0;
        for (int d = 0; d < last; d++) {
            whole &= t->strides[d] * from % to == 0;
            l.strides.items[d] = t->strides[d] * from / to;
        }
        if (!RUSH_REQUIRE(whole, "%s of shape %s and strides %s doesn't divide into whole, aligned %s elements",
                          RUSH_DTYPE(t), RUSH_SHAPE(t), RUSH_SHOW(rush_strides_of(t)), rush_dtypes[dtype].name))
            return false;
        l.shape.items[last] = t->shape[last] * from / to;
        l.offset = t->offset * from / to;
    }
    if (!rush_give(c, finish(&l, t))) return false;
    c->out[0]->dtype = dtype;
    return true;
}
RUSH_OP(view_dtype, "view(Tensor input, Dtype dtype) [method]", .kind = RUSH_VIEW, .shape = view_dtype_shape,
        .batch = rush_batch_shifting);

static bool expand_shape(const rush_call *c) {
    rush_ints size = ((const expand_attrs *)c->attrs)->size;
    rush_tensor *t = c->in[0];
    if (!RUSH_REQUIRE(size.count >= t->ndim, "size %s has fewer dimensions than the input's %s", RUSH_SHOW(size),
                      RUSH_SHAPE(t)))
        return false;
    if (size.count > RUSH_MAX_DIMS) return rush_refuse_shape(size) >= 0;
    int64_t shape[RUSH_MAX_DIMS], strides[RUSH_MAX_DIMS], inner_reach = t->ndim > 0;
    for (int d = size.count - 1; d >= 0; d--) {
        int own = d - (size.count - t->ndim);
        int64_t had = own < 0 ? 1 : t->shape[own];
        shape[d] = size.items[d] == -1 && own >= 0 ? had : size.items[d];
        if (!RUSH_REQUIRE(shape[d] == had || had == 1,
                          "the expanded size %s must match the input's %s, except where that is 1", RUSH_SHOW(size),
                          RUSH_SHAPE(t)))
            return false;
        strides[d] = shape[d] != had ? 0 : own < 0 ? inner_reach : t->strides[own];
        inner_reach = shape[d] * strides[d];
    }
    return rush_give(c, rush_relayout(t, (rush_ints){shape, size.count}, strides, t->offset));
}
static rush_tensor *expand_vjp(const rush_pullback *p, int input) {
    return rush_sum_to_size(p->grad, rush_input_shape(p, input));
}
static rush_tensor *expand_batch(const rush_batch *b) {
    return rush_expand_batch(b, rush_aligned(b, 0, b->sample_out[0]->ndim), rush_shape_of(b->sample_out[0]));
}
RUSH_OP(expand, "expand(Tensor input, int[] size) [method]", .kind = RUSH_VIEW, .shape = expand_shape,
        .vjp = expand_vjp, .linear = RUSH_IN(0), .batch = expand_batch);

static bool permute_shape(const rush_call *c) {
    rush_ints dims = ((const permute_attrs *)c->attrs)->dims;
    rush_tensor *t = c->in[0];
    uint64_t seen;
    if (!RUSH_REQUIRE(dims.count == t->ndim, "the order %s must name each dimension of shape %s", RUSH_SHOW(dims),
                      RUSH_SHAPE(t)) ||
        !rush_dim_set(dims, t->ndim, &seen))
        return false;
    layout l;
    start(&l, t);
    for (int i = 0; i < dims.count; i++) {
        int d = rush_wrap_dim(dims.items[i], t->ndim);
        keep_dims(&l, t, d, d + 1);
    }
    return rush_give(c, finish(&l, t));
}
static rush_tensor *permute_vjp(const rush_pullback *p, int input) {
    rush_ints dims = ((const permute_attrs *)p->attrs)->dims;
    int64_t inverse[RUSH_MAX_DIMS];
    for (int i = 0; i < dims.count; i++) inverse[rush_wrap_dim(dims.items[i], dims.count)] = i;
    return rush_permute(p->grad, (rush_ints){inverse, dims.count});
}
static rush_tensor *permute_batch(const rush_batch *b) {
    rush_ints dims = ((const permute_attrs *)b->attrs)->dims;
    rush_dims order = {1, {0}};
    for (int i = 0; i < dims.count; i++) rush_push_dim(&order, 1 + rush_wrap_dim(dims.items[i], dims.count));
    return rush_permute(b->in[0], rush_ints_of(&order));
}
RUSH_OP(permute, "permute(Tensor input, int[] dims)", .kind = RUSH_VIEW, .shape = permute_shape, .vjp = permute_vjp,
        .linear = RUSH_IN(0), .batch = permute_batch, .on_sparse = rush_sparse_permute_rule);

static bool transpose_shape(const rush_call *c) {
    const transpose_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    int first = rush_wrap_dim(a->dim0, t->ndim), second = rush_wrap_dim(a->dim1, t->ndim);
    if (first < 0 || second < 0) return false;
    layout l;
    start(&l, t);
    for (int i = 0; i < t->ndim; i++) {
        int d = i == first ? second : i == second ? first : i;
        keep_dims(&l, t, d, d + 1);
    }
    return rush_give(c, finish(&l, t));
}
static rush_tensor *transpose_vjp(const rush_pullback *p, int input) {
    const transpose_attrs *a = p->attrs;
    return rush_transpose(p->grad, a->dim0, a->dim1);
}
RUSH_OP(transpose, "transpose(Tensor input, int dim0, int dim1) [inplace alias=swapaxes alias=swapdims]",
        .kind = RUSH_VIEW, .shape = transpose_shape, .vjp = transpose_vjp, .linear = RUSH_IN(0),
        .batch = rush_batch_shifting, .on_sparse = rush_sparse_transpose_rule);

static bool unsqueeze_shape(const rush_call *c) {
    rush_tensor *t = c->in[0];
    int d = rush_wrap_dim(((const unsqueeze_attrs *)c->attrs)->dim, t->ndim + 1);
    if (d < 0) return false;
    layout l;
    start(&l, t);
    keep_dims(&l, t, 0, d);
    add_dim(&l, 1, d < t->ndim ? t->shape[d] * t->strides[d] : 1);
    keep_dims(&l, t, d, t->ndim);
    return rush_give(c, finish(&l, t));
}
RUSH_OP(unsqueeze, "unsqueeze(Tensor input, int dim) [inplace]", .kind = RUSH_VIEW, .shape = unsqueeze_shape,
        .vjp = reshape_vjp, .linear = RUSH_IN(0), .batch = rush_batch_shifting,
        .on_sparse = rush_sparse_unsqueeze_rule);

static bool squeeze_shape(const rush_call *c) {
    rush_ints dims = ((const squeeze_attrs *)c->attrs)->dim;
    rush_tensor *t = c->in[0];
    uint64_t set = 0;
    if (dims.count && !rush_dim_set(dims, t->ndim, &set)) return false;
    layout l;
    start(&l, t);
    for (int d = 0; d < t->ndim; d++) {
        if (t->shape[d] != 1 || !(set >> d & 1)) keep_dims(&l, t, d, d + 1);
    }
    return rush_give(c, finish(&l, t));
}
RUSH_OP(squeeze, "squeeze(Tensor input, int[]? dim=None) [inplace]", .kind = RUSH_VIEW, .shape = squeeze_shape,
        .vjp = reshape_vjp, .linear = RUSH_IN(0), .batch = rush_batch_shifting);

// ---- Parts

static rush_tensor *cut(rush_tensor *t, int d, int64_t first, int64_t length, int64_t step) {
    layout l;
    start(&l, t);
    keep_dims(&l, t, 0, t->ndim);
    l.offset += first * t->strides[d];
    l.shape.items[d] = length;
    if (__builtin_mul_overflow(t->strides[d], step, &l.strides.items[d]))
        l.strides.items[d] = t->strides[d];  // then length < 2
    return finish(&l, t);
}

static rush_tensor *layer(rush_tensor *t, int d, int64_t index) {
    layout l;
    start(&l, t);
    keep_dims(&l, t, 0, d);
    keep_dims(&l, t, d + 1, t->ndim);
    l.offset += index * t->strides[d];
    return finish(&l, t);
}

static int64_t slice_bound(int64_t bound, int64_t size, int64_t otherwise) {
    return bound == RUSH_NONE ? otherwise : bound < 0 ? rush_larger(bound + size, 0) : rush_smaller(bound, size);
}

static bool slice_shape(const rush_call *c) {
    const slice_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    int d = sliceable_dim(t, a->dim);
    if (d < 0 || !RUSH_CHECK(a->step > 0, RUSH_VALUE_ERROR, "step must be greater than zero, not %" PRId64, a->step))
        return false;
    int64_t first = slice_bound(a->start, t->shape[d], 0), end = slice_bound(a->end, t->shape[d], t->shape[d]);
    int64_t length = end <= first ? 0 : a->step == 1 ? end - first : rush_ceil_div(end - first, a->step);
    return rush_give(c, cut(t, d, first, length, a->step));
}
RUSH_OP(slice, "slice(Tensor input, int dim, int? start, int? end, int step=1) [c]", .kind = RUSH_VIEW,
        .shape = slice_shape, .vjp = embed_vjp, .linear = RUSH_IN(0), .batch = rush_batch_shifting,
        .on_sparse = rush_sparse_slice_rule);

static bool select_shape(const rush_call *c) {
    const select_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    int d = sliceable_dim(t, a->dim);
    return d >= 0 && rush_require_index(a->index, -t->shape[d], t->shape[d], d, RUSH_INDEX_ERROR) &&
           rush_give(c, layer(t, d, a->index < 0 ? a->index + t->shape[d] : a->index));
}
RUSH_OP(select, "select(Tensor input, int dim, int index)", .kind = RUSH_VIEW, .shape = select_shape, .vjp = embed_vjp,
        .linear = RUSH_IN(0), .batch = rush_batch_shifting, .on_sparse = rush_sparse_select_rule);

static bool diagonal_shape(const rush_call *c) {
    const diagonal_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    int rows = rush_wrap_dim(a->dim1, t->ndim), columns = rush_wrap_dim(a->dim2, t->ndim);
    if (rows < 0 || columns < 0 ||
        !RUSH_REQUIRE(rows != columns, "the two dimensions must differ, but both are %d", rows))
        return false;
    int64_t down = a->offset < 0 ? -rush_larger(a->offset, -t->shape[rows]) : 0, right = rush_larger(a->offset, 0);
    int64_t length = rush_larger(rush_smaller(t->shape[rows] - down, t->shape[columns] - right), 0);
    layout l;
    start(&l, t);
    for (int d = 0; d < t->ndim; d++) {
        if (d != rows && d != columns) keep_dims(&l, t, d, d + 1);
    }
    add_dim(&l, length, t->strides[rows] + t->strides[columns]);
    if (length) l.offset += down * t->strides[rows] + right * t->strides[columns];
    return rush_give(c, finish(&l, t));
}
RUSH_OP(diagonal, "diagonal(Tensor input, int offset=0, int dim1=0, int dim2=1)", .kind = RUSH_VIEW,
        .shape = diagonal_shape, .vjp = embed_vjp, .linear = RUSH_IN(0), .batch = rush_batch_shifting);

// ---- All the parts at once. One node joins their gradients, where a slice each would add up n tensors of zeros.

static int unbind_count(const rush_call *c) {
    int d = sliceable_dim(c->in[0], ((const unbind_attrs *)c->attrs)->dim);
    return d < 0 ? -1 : rush_result_count(c->in[0]->shape[d]);
}
static bool unbind_shape(const rush_call *c) {
    int d = sliceable_dim(c->in[0], ((const unbind_attrs *)c->attrs)->dim);
    for (int i = 0; i < c->n_out; i++) c->out[i] = layer(c->in[0], d, i);
    return !rush_pending();
}
static rush_tensor *unbind_vjp(const rush_pullback *p, int input) {
    rush_tensor **parts = rush_scratch(p->n_out, sizeof *parts),
                *zeros = rush_expand_as(rush_new_zeros(p->grad, (rush_ints){0}), p->grad);
    for (int i = 0; parts && i < p->n_out; i++) parts[i] = p->grads[i] ? p->grads[i] : zeros;
    return rush_stack_with((rush_list){parts, p->n_out}, ((const unbind_attrs *)p->attrs)->dim);
}
RUSH_OP(unbind, "unbind(Tensor input, int dim=0) -> Tensor[]", .kind = RUSH_VIEW, .count = unbind_count,
        .shape = unbind_shape, .vjp = unbind_vjp, .linear = RUSH_IN(0), .batch = rush_batch_shifting,
        .on_sparse = rush_sparse_unbind_rule);

static int split_count(const rush_call *c) {
    return rush_result_count(((const split_with_sizes_attrs *)c->attrs)->split_sizes.count);
}
static bool split_shape(const rush_call *c) {
    const split_with_sizes_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    int d = sliceable_dim(t, a->dim), i = 0;
    if (d < 0) return false;
    int64_t first = 0;
    for (; i < c->n_out && a->split_sizes.items[i] >= 0 && a->split_sizes.items[i] <= t->shape[d] - first;
         first += a->split_sizes.items[i++])
        c->out[i] = cut(t, d, first, a->split_sizes.items[i], 1);
    return RUSH_REQUIRE(i == c->n_out && first == t->shape[d],
                        "the sizes %s must be non-negative and sum exactly to %" PRId64, RUSH_SHOW(a->split_sizes),
                        t->shape[d]);
}
static rush_tensor *split_vjp(const rush_pullback *p, int input) {
    const split_with_sizes_attrs *a = p->attrs;
    rush_dims shape;
    rush_set_dims(&shape, rush_input_shape(p, input));
    rush_tensor **parts = rush_scratch(p->n_out, sizeof *parts), *zero = rush_new_zeros(p->grad, (rush_ints){0});
    for (int i = 0; parts && i < p->n_out; i++) {
        shape.items[rush_wrap_dim(a->dim, shape.count)] = a->split_sizes.items[i];
        parts[i] = p->grads[i] ? p->grads[i] : rush_expand(zero, rush_ints_of(&shape));
    }
    return rush_cat_with((rush_list){parts, p->n_out}, a->dim);
}
RUSH_OP(split_with_sizes, "split_with_sizes(Tensor input, int[] split_sizes, int dim=0) -> Tensor[]", .kind = RUSH_VIEW,
        .count = split_count, .shape = split_shape, .vjp = split_vjp, .linear = RUSH_IN(0),
        .batch = rush_batch_shifting);
