// Views given by raw strides. Any view is such a window on its base, which is how autograd follows a write
// through one. The derivatives lay a gradient out in a flat buffer just as the storage is laid out.
#include "call/batching.h"
#include "ops/complex/complex.h"

typedef struct {
    rush_ints shape, strides;
    int64_t offset;
    int64_t signs;
    bool paired;  // of complex values, laid out as their parts
} geometry;

// Between a complex tensor and a real one on the same storage, everything is measured in real numbers.
static void measure_alike(geometry *a, rush_dtype a_dtype, geometry *b, rush_dtype b_dtype) {
    geometry *g = rush_is_complex(a_dtype) == rush_is_complex(b_dtype) ? NULL : rush_is_complex(a_dtype) ? a : b;
    int count = g ? g->shape.count + 1 : 0;
    int64_t *dims = g ? rush_scratch(2 * count, sizeof *dims) : NULL;
    if (!dims) return;
    for (int d = 0; d < count - 1; d++) {
        dims[d] = g->shape.items[d];
        dims[count + d] = 2 * g->strides.items[d];
    }
    dims[count - 1] = 2;
    dims[2 * count - 1] = 1;
    *g = (geometry){.shape = {dims, count},
                    .strides = {dims + count, count},
                    .offset = 2 * g->offset,
                    .signs = g->signs,
                    .paired = true};
}
// From a tensor's values to those in the buffer, and back.
static rush_tensor *measured(rush_tensor *values, geometry g) {
    values = rush_apply_signs(values, (int)g.signs);
    return g.paired ? rush_view_as_real(values) : values;
}
static rush_tensor *restored(rush_tensor *values, geometry g) {
    return rush_apply_signs(g.paired ? rush_from_pairs(values) : values, (int)g.signs);
}

static int64_t end_of(geometry g) { return g.offset + rush_span(g.shape, g.strides.items); }
static bool repeats(geometry g) { return rush_may_repeat(g.shape, g.strides.items); }

// Moves both to the start of a buffer that just holds them, and returns its length.
static int64_t rebase(geometry *a, geometry *b) {
    int64_t first = rush_smaller(a->offset, b->offset);
    a->offset -= first;
    b->offset -= first;
    return rush_larger(end_of(*a), end_of(*b));
}

static rush_tensor *look(rush_tensor *flat, geometry g) {
    return rush_prim_as_strided(flat, g.shape, g.strides, g.offset, RUSH_INTS(1), 0, 0, 0);
}

// A flat buffer in which each element holds the sum of the values that `g` puts there.
static rush_tensor *spread(rush_tensor *values, geometry g, int64_t length) {
    rush_tensor *flat = rush_new_zeros(values, RUSH_INTS(length));
    if (repeats(g)) return rush_prim_index_add(flat, values, RUSH_LIST(look(rush_positions(length), g)), 0, false);
    return rush_copy_(look(flat, g), values) ? flat : NULL;
}

// The inverse: positions that share an element split its value evenly.
static rush_tensor *collect(rush_tensor *flat, geometry g, int64_t length) {
    rush_tensor *values = look(flat, g);
    return repeats(g) ? rush_div(values, look(spread(rush_ones_like(values), g, length), g)) : values;
}

// A flat buffer that `g` shows as these values, which agree wherever positions share an element.
static rush_tensor *lay_out(rush_tensor *values, geometry g, int64_t length) {
    if (repeats(g)) values = rush_div(values, look(spread(rush_ones_like(values), g, length), g));
    return spread(values, g, length);
}

// The signs are for the derivatives, where the window stands for a view that has others than its base.
static bool as_strided_shape(const rush_call *c) {
    const prim_as_strided_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    if (!RUSH_REQUIRE(a->size.count == a->stride.count, "size %s and stride %s differ in length", RUSH_SHOW(a->size),
                      RUSH_SHOW(a->stride)) ||
        rush_count_elements(a->size) < 0)
        return false;
    int64_t span = rush_span(a->size, a->stride.items), room = t->storage->bytes / rush_element_size(t);
    return span >= 0 &&
           RUSH_REQUIRE(a->offset >= 0 && (span ? a->offset <= room - span : a->offset <= INT64_MAX / 16),
                        "size %s, stride %s and offset %" PRId64 " are out of bounds for a storage of %" PRId64
                        " elements",
                        RUSH_SHOW(a->size), RUSH_SHOW(a->stride), a->offset, room) &&
           rush_give(c, rush_relayout(t, a->size, a->stride.items, a->offset));
}
static rush_tensor *as_strided_vjp(const rush_pullback *p, int input) {
    const prim_as_strided_attrs *a = p->attrs;
    if (!p->grad->numel) return rush_input_zeros(p, input);
    geometry part = {.shape = a->size, .strides = a->stride, .offset = a->offset, .signs = a->signs},
             whole = {.shape = rush_input_shape(p, input),
                      .strides = a->input_stride,
                      .offset = a->input_offset,
                      .signs = a->input_signs};
    measure_alike(&part, p->grad->dtype, &whole, rush_input_dtype(p, input));
    int64_t length = rebase(&part, &whole);
    return restored(collect(spread(measured(p->grad, part), part, length), whole, length), whole);
}
static rush_tensor *as_strided_jvp(const rush_call *c, rush_tensor *const *tangents) {
    const prim_as_strided_attrs *a = c->attrs;
    geometry part = {.shape = a->size, .strides = a->stride, .offset = a->offset, .signs = a->signs},
             whole = {.shape = rush_shape_of(c->in[0]),
                      .strides = a->input_stride,
                      .offset = a->input_offset,
                      .signs = a->input_signs};
    measure_alike(&part, c->out[0]->dtype, &whole, c->in[0]->dtype);
    int64_t length = rebase(&part, &whole);
    return restored(look(lay_out(measured(tangents[0], whole), whole, length), part), part);
}
static rush_tensor *as_strided_batch(const rush_batch *b) {
    const prim_as_strided_attrs *a = b->attrs;
    rush_tensor *t = b->in[0];
    rush_dims size, stride = {1, {t->strides[0]}};
    rush_push_dims(&stride, a->stride.items, a->stride.count);
    return rush_as_strided_with(t, rush_batch_shape(&size, b, a->size), rush_ints_of(&stride), a->offset);
}
RUSH_OP(prim_as_strided,
        "as_strided(Tensor input, int[] size, int[] stride, int offset, int[] input_stride, int input_offset, "
        "int signs, int input_signs) [private]",
        .kind = RUSH_VIEW, .node = "AsStridedBackward0", .shape = as_strided_shape, .vjp = as_strided_vjp,
        .jvp = as_strided_jvp, .batch = as_strided_batch);

// `base` with the window replaced by `part`. The write itself has happened by the time autograd makes this node.
static void as_strided_scatter_vjp(const rush_pullback *p, rush_tensor **grads) {
    const prim_as_strided_scatter_attrs *a = p->attrs;
    geometry part = {.shape = rush_input_shape(p, 1), .strides = a->stride, .offset = a->offset, .signs = a->signs},
             whole = {.shape = rush_input_shape(p, 0),
                      .strides = a->base_stride,
                      .offset = a->base_offset,
                      .signs = a->base_signs};
    measure_alike(&part, rush_input_dtype(p, 1), &whole, rush_input_dtype(p, 0));
    int64_t length = rebase(&part, &whole);
    bool as_it_is = !p->wanted[0] && !whole.paired && !whole.signs && p->grad->contiguous &&
                    rush_same_strides(p->grad, whole.strides.items) && p->grad->offset == 0 && length == p->grad->numel;
    rush_tensor *flat =
        as_it_is ? rush_view(p->grad, RUSH_INTS(length)) : spread(measured(p->grad, whole), whole, length);
    grads[1] = restored(collect(flat, part, length), part);
    if (!p->wanted[0]) return;
    grads[1] = rush_clone(grads[1]);
    rush_zero_(look(flat, part));
    grads[0] = restored(collect(flat, whole, length), whole);
}
static rush_tensor *as_strided_scatter_jvp(const rush_call *c, rush_tensor *const *tangents) {
    const prim_as_strided_scatter_attrs *a = c->attrs;
    geometry part = {.shape = rush_shape_of(c->in[1]), .strides = a->stride, .offset = a->offset, .signs = a->signs},
             whole = {.shape = rush_shape_of(c->in[0]),
                      .strides = a->base_stride,
                      .offset = a->base_offset,
                      .signs = a->base_signs};
    measure_alike(&part, c->in[1]->dtype, &whole, c->in[0]->dtype);
    int64_t length = rebase(&part, &whole);
    rush_tensor *flat = lay_out(measured(tangents[1], part), part, length);
    if (tangents[0]) {
        rush_tensor *inside = lay_out(rush_ones_like(measured(c->in[1], part)), part, length);
        flat = rush_prim_where(flat, lay_out(measured(tangents[0], whole), whole, length),
                               rush_ne(inside, rush_integer(0)));
    }
    return restored(look(flat, whole), whole);
}
RUSH_OP(prim_as_strided_scatter,
        "as_strided_scatter(Tensor base, Tensor part, int[] stride, int offset, int[] base_stride, int base_offset, "
        "int signs, int base_signs) [private]",
        .node = "CopySlices", .vjp_all = as_strided_scatter_vjp, .jvp = as_strided_scatter_jvp);

static rush_tensor *as_strided(const rush_call *c) {
    const as_strided_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    return rush_prim_as_strided(t, a->size, a->stride, a->storage_offset == RUSH_NONE ? t->offset : a->storage_offset,
                                rush_strides_of(t), t->offset, 0, 0);
}
RUSH_OP(as_strided, "as_strided(Tensor input, int[] size, int[] stride, int? storage_offset=None)",
        .compose = as_strided, .takes_complex = true);

static rush_tensor *unfold(const rush_call *c) {
    const unfold_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    int d = rush_wrap_dim(a->dimension, t->ndim);
    if (d < 0 ||
        !RUSH_REQUIRE(a->size >= 0 && a->size <= rush_length(t, d) && a->step > 0,
                      "windows of size %" PRId64 " and step %" PRId64 " don't fit a dimension of size %" PRId64,
                      a->size, a->step, rush_length(t, d)))
        return NULL;
    rush_dims shape, strides;
    rush_set_dims(&shape, rush_shape_of(t));
    rush_set_dims(&strides, rush_strides_of(t));
    rush_push_dim(&shape, a->size);
    rush_push_dim(&strides, t->ndim ? t->strides[d] : 1);
    if (t->ndim) {
        shape.items[d] = (t->shape[d] - a->size) / a->step + 1;
        strides.items[d] *= a->step;
    }
    return rush_as_strided(t, rush_ints_of(&shape), rush_ints_of(&strides));
}
RUSH_OP(unfold, "unfold(Tensor input, int dimension, int size, int step) [method]", .node = "UnfoldBackward0",
        .compose = unfold, .takes_complex = true);
