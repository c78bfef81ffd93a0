// Reducing runs of consecutive elements, as a graph network does the edges of each row of a CSR matrix.
#include "call/common.h"

// [leading dimensions..., segments + 1]
static rush_tensor *segment_offsets(const rush_call *c, int axis) {
    rush_tensor *data = c->in[0], *lengths = c->in[1], *given = lengths ? lengths : c->in[3];
    if (!RUSH_CHECK(!c->in[2], RUSH_NOT_IMPLEMENTED, "indices are not supported; use scatter_reduce") ||
        !RUSH_REQUIRE(given && !(lengths && c->in[3]), "give either lengths or offsets") ||
        !RUSH_REQUIRE(!rush_is_inexact(given->dtype) && given->ndim == axis + 1 &&
                          rush_same_ints((rush_ints){given->shape, axis}, (rush_ints){data->shape, axis}) &&
                          (lengths || given->shape[axis]),
                      "the lengths or offsets must be integers that end at axis %d of the data %s, but are %s %s", axis,
                      RUSH_SHAPE(data), RUSH_DTYPE(given), RUSH_SHAPE(given)))
        return NULL;
    rush_tensor *offsets = rush_cast(given, RUSH_INT64);
    if (lengths) offsets = rush_pad(rush_cumsum(offsets, axis), RUSH_INTS(1, 0));
    if (((const segment_reduce_attrs *)c->attrs)->unsafe || !rush_may_read_values()) return offsets;
    rush_tensor *size = rush_integer(data->shape[axis]), *last = rush_select(offsets, axis, -1);
    return RUSH_REQUIRE(!rush_item(rush_any(rush_lt(rush_diff(offsets), rush_integer(0)))), "a length is negative") &&
                   RUSH_REQUIRE(!rush_item(rush_any((lengths ? rush_ne : rush_gt)(last, size))),
                                "the segments must end with the %" PRId64 " elements of the data", data->shape[axis])
               ? offsets
               : NULL;
}

static rush_tensor *with_ndim(rush_tensor *t, int ndim) {
    while (t && t->ndim < ndim) t = rush_unsqueeze(t, -1);
    return t;
}

// The elements before the first segment and after the last go to two more, which are dropped.
static rush_tensor *segment_reduce(const rush_call *c) {
    enum { SUM, MEAN, PROD, MAX, MIN, AMAX, AMIN };
    static const char *const scatters[] = {"sum", "sum", "prod", "amax", "amin", "amax", "amin"};
    static const double identities[] = {0, 0, 1, -INFINITY, INFINITY, -INFINITY, INFINITY};
    const segment_reduce_attrs *a = c->attrs;
    rush_tensor *data = c->in[0], *initial = c->in[4];
    const int axis = rush_wrap_dim(a->axis, data->ndim);
    const int reduce =
        RUSH_CHOICE("reduce", a->reduce, RUSH_RUNTIME_ERROR, "sum", "mean", "prod", "max", "min", "amax", "amin");
    if (rush_pending() || !rush_require_float(data) || !rush_require_at_least(data, 1)) return NULL;
    rush_tensor *offsets = segment_offsets(c, axis);
    if (!offsets) return NULL;

    rush_tensor *positions = rush_expand(rush_positions(data->shape[axis]), (rush_ints){data->shape, axis + 1});
    rush_tensor *segments = rush_searchsorted_with(offsets, positions, false, true, NULL, NULL);
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(data));
    shape.items[axis] = offsets->shape[axis] + 1;
    rush_tensor *wide = rush_widen(data);
    rush_tensor *start = rush_new_full(wide, rush_ints_of(&shape), initial ? initial : rush_number(identities[reduce]));
    rush_tensor *all =
        rush_scatter_reduce(start, axis, rush_expand_as(with_ndim(segments, data->ndim), data), wide, scatters[reduce]);
    rush_tensor *result = rush_slice(all, axis, 1, offsets->shape[axis]);
    if (reduce == MEAN)
        result =
            rush_div(result, with_ndim(rush_clamp_min(rush_diff(offsets), rush_integer(initial != NULL)), data->ndim));
    return rush_contiguous(rush_cast(result, data->dtype));
}
RUSH_OP(
    segment_reduce,
    "segment_reduce(Tensor data, str reduce, *, Tensor? lengths=None, Tensor? indices=None, Tensor? offsets=None, int axis=0, bool unsafe=False, Scalar? initial=None) [function]",
    .compose = segment_reduce);
