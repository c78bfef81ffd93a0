// Integrals and derivatives of a function that is known by its samples.
#include "call/common.h"

static rush_tensor *earlier(rush_tensor *t, int64_t dim) { return rush_slice(t, dim, 0, -1); }
static rush_tensor *later(rush_tensor *t, int64_t dim) { return rush_slice(t, dim, 1, RUSH_NONE); }

// A vector, ready to broadcast along dimension d of t.
static rush_tensor *along(rush_tensor *vector, const rush_tensor *t, int d) {
    for (d++; d < t->ndim; d++) vector = rush_unsqueeze(vector, -1);
    return vector;
}

// ---- The trapezoid rule

// Between each two samples. The dimension is counted from the end, where broadcasting leaves it.
static rush_tensor *areas(const rush_call *c, int64_t *dim) {
    rush_tensor *y = c->in[0], *x = c->in[1], *dx = c->in[2];
    int d = rush_wrap_dim(((const trapezoid_attrs *)c->attrs)->dim, y->ndim);
    if (d < 0 || !RUSH_CHECK(!x || !dx, RUSH_TYPE_ERROR, "give either x or dx, not both") ||
        !RUSH_REQUIRE(y->dtype != RUSH_BOOL, "bool tensors can't be integrated") ||
        !RUSH_REQUIRE(!x || x->ndim != 1 || x->numel == rush_size(y, d),
                      "there must be one x for each sample along dimension %d of %s, not %" PRId64, d, RUSH_SHAPE(y),
                      x->numel))
        return NULL;
    *dim = d - y->ndim;
    if (x) {
        x = x->ndim == 1 ? along(x, y, d) : x;
        while (x && x->ndim < y->ndim) x = rush_unsqueeze(x, 0);
        dx = rush_prim_sub(later(x, *dim), earlier(x, *dim));
    }
    rush_tensor *sums = rush_prim_add(earlier(y, *dim), later(y, *dim));
    return rush_scale(dx ? rush_mul(sums, dx) : sums, 0.5);
}

static rush_tensor *trapezoid(const rush_call *c) {
    int64_t dim = 0;
    rush_tensor *parts = areas(c, &dim);
    return rush_sum_along(parts, dim, false);
}
static bool trapezoid_cut(const rush_call *c, rush_cut *cut) { return !c->in[1] && rush_cut_slices(c, cut); }
RUSH_OP(trapezoid, "trapezoid(Tensor y, Tensor? x=None, *, Scalar? dx=None, int dim=-1) [function alias=trapz]",
        .takes_complex = true, .compose = trapezoid, .cut = trapezoid_cut);

static rush_tensor *cumulative_trapezoid(const rush_call *c) {
    int64_t dim = 0;
    rush_tensor *parts = areas(c, &dim);
    return rush_cumsum(parts, dim);
}
RUSH_OP(cumulative_trapezoid,
        "cumulative_trapezoid(Tensor y, Tensor? x=None, *, Scalar? dx=None, int dim=-1) [function]",
        .takes_complex = true, .compose = cumulative_trapezoid);

// ---- Derivatives

// The slope at one end, from the samples `first`, `first + way` and perhaps the next.
static rush_tensor *end_slope(rush_tensor *y, int64_t dim, int64_t first, int way, int64_t order) {
    rush_tensor *near = rush_narrow(y, dim, first, 1), *next = rush_narrow(y, dim, first + way, 1);
    if (order == 1) return way > 0 ? rush_prim_sub(next, near) : rush_prim_sub(near, next);
    rush_tensor *far = rush_narrow(y, dim, first + 2 * way, 1);
    return rush_prim_add(rush_prim_add(rush_scale(near, -1.5 * way), rush_scale(next, 2 * way)),
                         rush_scale(far, -0.5 * way));
}

// With even steps, a sample has no part in its own slope, and so it may be infinite.
static rush_tensor *even_slopes(rush_tensor *y, rush_tensor *step, int64_t dim, int64_t order) {
    rush_tensor *inside = rush_scale(rush_prim_sub(rush_slice(y, dim, 2, RUSH_NONE), rush_slice(y, dim, 0, -2)), 0.5);
    return rush_true_divide(
        rush_cat_with(RUSH_LIST(end_slope(y, dim, 0, 1, order), inside, end_slope(y, dim, -1, -1, order)), dim), step);
}

// The slope of the parabola through each three samples, from divided differences. `spacing` is a step or coordinates.
static rush_tensor *slopes_along(const rush_call *c) {
    const slopes_along_attrs *a = c->attrs;
    rush_tensor *y = c->in[0], *spacing = c->in[1];
    int d = rush_wrap_dim(a->dim, y->ndim);
    if (d < 0 ||
        !RUSH_REQUIRE(a->edge_order == 1 || a->edge_order == 2, "edge_order must be 1 or 2, not %" PRId64,
                      a->edge_order) ||
        !RUSH_REQUIRE(rush_length(y, d) > a->edge_order, "dimension %d of %s must be longer than edge_order", d,
                      RUSH_SHAPE(y)) ||
        !RUSH_REQUIRE(!spacing->ndim || (spacing->ndim == 1 && spacing->numel == y->shape[d]),
                      "the spacing must be a number, or a coordinate for each of %" PRId64 " samples, but has shape %s",
                      y->shape[d], RUSH_SHAPE(spacing)))
        return NULL;
    const int64_t dim = d - y->ndim;
    if (!spacing->ndim) return even_slopes(y, spacing, dim, a->edge_order);
    rush_tensor *steps = along(rush_diff(spacing), y, d);
    rush_tensor *slopes = rush_true_divide(rush_prim_sub(later(y, dim), earlier(y, dim)), steps);
    rush_tensor *before = earlier(steps, dim), *after = later(steps, dim);
    rush_tensor *bends =
        rush_true_divide(rush_prim_sub(later(slopes, dim), earlier(slopes, dim)), rush_prim_add(before, after));
    rush_tensor *rises = rush_mul(bends, before), *first = rush_slice(slopes, dim, 0, 1),
                *last = rush_slice(slopes, dim, -1, RUSH_NONE);
    if (a->edge_order == 2) {
        first = rush_prim_sub(first, rush_slice(rises, dim, 0, 1));
        last = rush_prim_add(last, rush_slice(rush_mul(bends, after), dim, -1, RUSH_NONE));
    }
    return rush_cat_with(RUSH_LIST(first, rush_prim_add(earlier(slopes, dim), rises), last), dim);
}
RUSH_OP(slopes_along, "slopes_along(Tensor input, Operand spacing, int dim, int edge_order) [functional]",
        .takes_complex = true, .compose = slopes_along);
