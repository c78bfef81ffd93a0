// Which values there are, where they belong and how often they occur: searching, unique and histograms.
#include "autograd/autograd.h"
#include "call/batching.h"
#include "kernels/reduction/sort.h"
#include "ops/drivers/direct.h"
#include "tensor/launch.h"

// ---- Searching

// The values have the leading dimensions of the sorted rows, and then any others.
static bool searchsorted_shape(const rush_call *c) {
    return rush_give(c, rush_new(rush_shape_of(c->in[1]), NULL, RUSH_INT64));
}
static void searchsorted_run(const rush_call *c) {
    rush_tensor *sorted = c->in[0], *out = c->out[0];
    rush_dtype dtype = rush_dtypes[sorted->dtype].compute;
    const rush_search_args a = {.sorted = rush_packed_data(sorted, dtype),
                                .values = rush_packed_data(c->in[1], dtype),
                                .out = rush_write(out),
                                .length = sorted->shape[sorted->ndim - 1],
                                .values_per_row = out->numel / rush_product(sorted->shape, sorted->ndim - 1),
                                .right = ((const prim_searchsorted_attrs *)c->attrs)->right};
    rush_launch(&rush_kernel_searchsorted, dtype, &a, (rush_work){.items = out->numel, .cost = 40});
}
static rush_tensor *searchsorted_batch(const rush_batch *b) {
    bool shared = !b->batched[0] && b->in[0]->ndim == 1;
    return rush_prim_searchsorted(shared ? b->in[0] : rush_with_batch(b, 0), rush_with_batch(b, 1),
                                  ((const prim_searchsorted_attrs *)b->attrs)->right);
}
RUSH_OP(prim_searchsorted, "searchsorted(Tensor sorted, Tensor values, bool right) [private]",
        .shape = searchsorted_shape, .run = searchsorted_run, .launches = true, .batch = searchsorted_batch);

static rush_tensor *search(rush_tensor *sorted, rush_tensor *values, bool right) {
    if (rush_pending()) return NULL;
    rush_dtype dtype = rush_result_type((rush_tensor *[]){sorted, values}, 2);
    return rush_prim_searchsorted(rush_cast(sorted, dtype), rush_cast(values, dtype), right);
}

static rush_tensor *searchsorted(const rush_call *c) {
    const searchsorted_attrs *a = c->attrs;
    rush_tensor *sorted = c->in[0], *values = c->in[1], *sorter = c->in[2];
    bool right = a->side ? RUSH_CHOICE("side", a->side, RUSH_RUNTIME_ERROR, "left", "right") : a->right;
    if (!RUSH_REQUIRE(right || !a->right, "side='left' contradicts right=True") ||
        !RUSH_REQUIRE(sorted->ndim == 1 || (sorted->ndim && sorted->ndim == values->ndim &&
                                            rush_same_ints((rush_ints){sorted->shape, sorted->ndim - 1},
                                                           (rush_ints){values->shape, values->ndim - 1})),
                      "the sorted sequence %s must be a vector, or match the values %s in all but the last dimension",
                      RUSH_SHAPE(sorted), RUSH_SHAPE(values)) ||
        !RUSH_REQUIRE(!sorter || rush_same_shape(sorter, sorted),
                      "the sorter %s must have the shape of the sequence, %s", RUSH_SHAPE(sorter), RUSH_SHAPE(sorted)))
        return NULL;
    return rush_cast(search(sorter ? rush_gather(sorted, -1, sorter) : sorted, values, right),
                     a->out_int32 ? RUSH_INT32 : RUSH_INT64);
}
RUSH_OP(
    searchsorted,
    "searchsorted(Tensor sorted_sequence, Operand input, *, bool out_int32=False, bool right=False, str? side=None, Tensor? sorter=None) [function]",
    .compose = searchsorted);

static rush_tensor *bucketize(const rush_call *c) {
    const bucketize_attrs *a = c->attrs;
    return rush_require_dims("the boundaries", c->in[1], 1)
               ? rush_searchsorted_with(c->in[1], c->in[0], a->out_int32, a->right, NULL, NULL)
               : NULL;
}
RUSH_OP(bucketize, "bucketize(Operand input, Tensor boundaries, *, bool out_int32=False, bool right=False) [function]",
        .compose = bucketize);

// A search needs no promise that the elements are unique, and gives the same answer either way.
static rush_tensor *isin(const rush_call *c) {
    rush_dtype dtype = rush_result_type(c->in, 2);
    rush_tensor *x = rush_cast(rush_detach(c->in[0]), dtype),
                *set = rush_flatten(rush_cast(rush_detach(c->in[1]), dtype));
    int64_t count = c->in[1]->numel;
    bool invert = ((const isin_attrs *)c->attrs)->invert;
    if (!count) return rush_full_like_with(x, rush_boolean(invert), RUSH_BOOL, RUSH_CONTIGUOUS_FORMAT);
    if (count == 1) return (invert ? rush_ne : rush_eq)(x, rush_squeeze(set));
    set = rush_msort(set);
    return (invert ? rush_ne : rush_eq)(rush_take(set, search(rush_slice(set, 0, 0, -1), x, false)), x);
}
// Each piece sorts the set again.
static bool isin_cut(const rush_call *c, rush_cut *cut) {
    return c->in[1]->numel <= RUSH_PIECE / 16 && rush_cut_across(c, cut, RUSH_IN(0), 0);
}
RUSH_OP(isin,
        "isin(Operand elements, Operand test_elements, *, bool assume_unique=False, bool invert=False) [function]",
        .compose = isin, .cut = isin_cut);

// ---- A result that depends on `source`, with no derivative. It stays in the graph, so that backward can say so.

static bool non_differentiable_shape(const rush_call *c) { return rush_give(c, rush_alias(c->in[0])); }
static rush_tensor *refuse_derivative(void) {
    return rush_fail(RUSH_NOT_IMPLEMENTED, "unique and histograms have no derivative; detach() their input");
}
static rush_tensor *non_differentiable_vjp(const rush_pullback *p, int input) { return refuse_derivative(); }
static rush_tensor *non_differentiable_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return refuse_derivative();
}
static rush_tensor *non_differentiable_batch(const rush_batch *b) {
    return rush_non_differentiable(rush_with_batch(b, 0), b->in[1]);
}
RUSH_OP(non_differentiable, "non_differentiable(Tensor input, Tensor source) [private]", .node = "NotImplemented",
        .shape = non_differentiable_shape, .vjp = non_differentiable_vjp, .jvp = non_differentiable_jvp,
        .batch = non_differentiable_batch);

static rush_tensor *without_derivative(rush_tensor *t, rush_tensor *source) {
    return rush_may_differentiate(source) && rush_is_inexact(source->dtype) ? rush_non_differentiable(t, source) : t;
}

// ---- Distinct values

// Along each line, numbers from 0 up to its length that order as its elements do.
static rush_tensor *dense_ranks(rush_tensor *lines) {
    rush_tensor *order = rush_prim_argsort(lines, false), *sorted = rush_gather(lines, 1, order);
    rush_tensor *rises = rush_ne(sorted, rush_roll_with(sorted, RUSH_INTS(1), RUSH_INTS(1)));
    return rush_scatter(order, 1, order, rush_cumsum(rises, 1));
}

// The ranks in two neighbouring columns make one number, which halves the columns, so wide rows take few rounds.
static rush_tensor *lexical_order(rush_tensor *rows) {
    rush_tensor *lines = rush_t(rows), *base = rush_integer(rush_size(rows, 0) + 1);
    for (int64_t count; (count = rush_size(lines, 0)) > 1;) {
        rush_scope scope = rush_open();
        rush_tensor *ranks = dense_ranks(lines);
        rush_tensor *pairs = rush_prim_add_scaled(rush_slice_with(ranks, 0, 1, count, 2),
                                                  rush_slice_with(ranks, 0, 0, count - 1, 2), base);
        lines = rush_leave_with(scope, rush_cat(RUSH_LIST(pairs, rush_slice(ranks, 0, count - count % 2, count))));
    }
    return rush_prim_argsort(rush_select(lines, 0, 0), false);
}

// The first of each run of equal elements, or of equal slices along `dim`, after sorting if that is asked for.
static rush_tensor *distinct(const rush_call *c) {
    const distinct_attrs *a = c->attrs;
    rush_tensor *t = rush_detach(c->in[0]);
    bool whole = a->dim == RUSH_NONE;
    rush_tensor *items = whole ? rush_flatten(t) : rush_movedim(t, RUSH_INTS(a->dim), RUSH_INTS(0));
    int64_t count = rush_size(items, 0);
    if (!items || !RUSH_REQUIRE(items->numel || !count,
                                "the slices of shape %s along dimension %" PRId64 " have no elements to compare",
                                RUSH_SHAPE(t), a->dim))
        return NULL;
    rush_tensor *rows = rush_reshape(items, RUSH_INTS(count, count ? items->numel / count : 1));
    rush_tensor *order = a->sorts ? lexical_order(rows) : NULL;
    if (order) rows = rush_index_select(rows, 0, order);
    rush_tensor *differs = rush_ne(rush_slice(rows, 0, 1, count), rush_slice(rows, 0, 0, -1));
    differs = rush_size(rows, 1) == 1 ? rush_flatten(differs) : rush_any_with(differs, RUSH_INTS(1), false);
    rush_tensor *is_first = rush_cat(RUSH_LIST(rush_ones_with(RUSH_INTS(count > 0), RUSH_BOOL), differs));
    rush_tensor *firsts = rush_flatten(rush_nonzero(is_first)), *nothing = rush_positions(0);
    rush_tensor *inverse = a->return_inverse ? rush_prim_sub(rush_cumsum(is_first, 0), rush_integer(1)) : nothing;
    if (a->return_inverse && order) inverse = rush_scatter(order, 0, order, inverse);
    c->out[1] = a->return_inverse && whole ? rush_view_as(inverse, t) : inverse;
    c->out[2] = a->return_counts ? rush_diff_with(firsts, 1, 0, NULL, rush_full(RUSH_INTS(1), rush_integer(count)))
                                 : rush_clone(nothing);
    return without_derivative(
        rush_index_select(whole ? items : t, whole ? 0 : a->dim, order ? rush_take(order, firsts) : firsts), c->in[0]);
}
RUSH_OP(
    distinct,
    "distinct(Tensor input, bool sorts, bool return_inverse, bool return_counts, int? dim) -> (values, inverse, counts) [functional]",
    .compose = distinct);

// ---- Counts

// The weights, or else ones, added up for each bin. The sums are as wide as the weights' kernel type.
static rush_tensor *prim_bincount(const rush_call *c) {
    rush_tensor *weights = c->in[1] ? rush_widen(c->in[1]) : rush_ones_with((rush_ints){0}, RUSH_INT64);
    rush_tensor *totals =
        rush_zeros_with(RUSH_INTS(((const prim_bincount_attrs *)c->attrs)->size), rush_dtype_of(weights));
    return rush_prim_index_add(totals, weights, RUSH_LIST(rush_cast(c->in[0], RUSH_INT64)), 0, false);
}
static bool bincount_cut(const rush_call *c, rush_cut *cut) {
    return rush_cut_reduction(c, cut, RUSH_INS_FROM(0), ~0ull, rush_join_sums);
}
RUSH_OP(prim_bincount, "bincount(Tensor bins, Tensor? weights, int size) [private]", .compose = prim_bincount,
        .cut = bincount_cut);

static bool gather_bits(const void *data, int64_t count, void *bits) {
    uint64_t found = 0;
    for (int64_t i = 0; i < count; i++) found |= ((const uint64_t *)data)[i];
    *(uint64_t *)bits |= found;
    return true;
}

static bool count_run(const void *data, int64_t count, void *table) {
    const int64_t *restrict bins = data;
    int64_t *restrict counts = table;
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < count; i++) counts[bins[i]]++;
    return true;
}

// The values' bits together bound them all, and are far quicker to find than their extremes. NULL, and perhaps no
// error, if a value is large or negative.
static rush_tensor *count_directly(rush_tensor *t, int64_t least_size) {
    uint64_t bits = 0;
    if (!rush_may_compute_directly(t) || !rush_visit_runs(t, RUSH_INT64, gather_bits, &bits) ||
        bits > (uint64_t)rush_larger(t->numel, 1024) || least_size < 0 || least_size > rush_larger(t->numel, 1024))
        return NULL;
    int64_t size = rush_larger((int64_t)bits + 1, least_size), *counts = rush_scratch(size, sizeof *counts);
    if (!counts || !rush_visit_runs(t, RUSH_INT64, count_run, memset(counts, 0, size * sizeof *counts))) return NULL;
    while (size > least_size && !counts[size - 1]) size--;
    return rush_from_data(counts, RUSH_INTS(size), RUSH_INT64);
}

static rush_tensor *bincount(const rush_call *c) {
    int64_t size = ((const bincount_attrs *)c->attrs)->minlength;
    rush_tensor *t = c->in[0], *weights = c->in[1];
    if (!RUSH_REQUIRE(t->ndim == 1 && (rush_dtypes[t->dtype].category == RUSH_INTEGRAL || !t->numel),
                      "the input must be a vector of integers, but is %s of shape %s", RUSH_DTYPE(t), RUSH_SHAPE(t)) ||
        !RUSH_REQUIRE(!weights || rush_same_shape(t, weights), "the weights %s must have the input's shape, %s",
                      RUSH_SHAPE(weights), RUSH_SHAPE(t)))
        return NULL;
    rush_tensor *direct = weights ? NULL : count_directly(t, size);
    if (direct) return direct;
    if (!RUSH_REQUIRE(size >= 0 && (!t->numel || rush_item_int(rush_amin(t)) >= 0),
                      "the input and minlength must be non-negative"))
        return NULL;
    if (!t->numel) return rush_zeros_with(RUSH_INTS(size), RUSH_INT64);
    size = rush_larger(size, rush_smaller(rush_item_int(rush_amax(t)), INT64_MAX - 1) + 1);
    return rush_prim_bincount(t, weights && weights->dtype != RUSH_FLOAT32 ? rush_cast(weights, RUSH_FLOAT64) : weights,
                              size);
}
RUSH_OP(bincount, "bincount(Tensor input, Tensor? weights=None, int minlength=0)", .compose = bincount);

// ---- Histograms

// A range that is not given is that of the values, and one of no width is widened by `margin`.
static bool settle_range(double *range, rush_tensor *t, int64_t bins, bool given, double margin) {
    if (!given && t->numel) {
        range[0] = rush_item(rush_amin(t));
        range[1] = rush_item(rush_amax(t));
    }
    if (range[0] == range[1]) {
        range[0] -= margin;
        range[1] += margin;
    }
    return rush_require_float(t) &&
           RUSH_REQUIRE(bins > 0 && bins < INT64_MAX, "bins must be positive, not %" PRId64, bins) &&
           RUSH_REQUIRE(isfinite(range[0]) && isfinite(range[1]) && range[0] <= range[1],
                        "the range [%g, %g] must be finite and increasing", range[0], range[1]);
}

// The last bin includes its upper edge. Whatever is outside goes to one more bin, which is dropped.
static rush_tensor *prim_histc(const rush_call *c) {
    const prim_histc_attrs *a = c->attrs;
    rush_tensor *x = rush_widen(c->in[0]);
    const double range[] = {a->low, a->high};
    if (!x) return NULL;
    rush_tensor *low = rush_cast(rush_number(range[0]), x->dtype), *high = rush_cast(rush_number(range[1]), x->dtype);
    rush_tensor *places =
        rush_true_divide(rush_mul(rush_prim_sub(x, low), rush_integer(a->bins)), rush_prim_sub(high, low));
    rush_tensor *inside = rush_bitwise_and(rush_ge(x, low), rush_le(x, high));
    rush_tensor *bins = rush_clamp(rush_cast(places, RUSH_INT64), rush_integer(0), rush_integer(a->bins - 1));
    return rush_slice(rush_prim_bincount(rush_prim_where(bins, rush_integer(a->bins), inside), NULL, a->bins + 1), 0, 0,
                      -1);
}
// An element's bin takes several int64 temporaries. Each piece leaves its counts behind, so those must be few.
static void shrink_if_few_bins(const rush_call *c, rush_cut *cut) {
    if (c->out[0]->numel <= cut->step / 256) rush_shrink_cut(cut, 4);
}
static bool histc_cut(const rush_call *c, rush_cut *cut) {
    if (!bincount_cut(c, cut)) return false;
    shrink_if_few_bins(c, cut);
    return true;
}
RUSH_OP(prim_histc, "histc(Tensor input, int bins, float low, float high) [private]", .compose = prim_histc,
        .cut = histc_cut);

static rush_tensor *histc(const rush_call *c) {
    const histc_attrs *a = c->attrs;
    rush_tensor *x = rush_detach(c->in[0]);
    double range[] = {a->min, a->max};
    if (!x || !settle_range(range, x, a->bins, a->min != a->max, 1)) return NULL;
    return rush_cast(rush_prim_histc(x, a->bins, range[0], range[1]), x->dtype);
}
RUSH_OP(histc, "histc(Tensor input, int bins=100, float min=0.0, float max=0.0)", .compose = histc);

static rush_tensor *even_edges(const rush_call *c) {
    const even_edges_attrs *a = c->attrs;
    bool given = !isnan(a->low) || !isnan(a->high);
    double range[] = {given ? a->low : 0, given ? a->high : 1};
    return settle_range(range, c->in[0], a->bins, given, 0.5)
               ? without_derivative(rush_linspace_with(range[0], range[1], a->bins + 1, c->in[0]->dtype), c->in[0])
               : NULL;
}
RUSH_OP(even_edges, "even_edges(Tensor input, int bins, float? low=None, float? high=None) [functional]",
        .compose = even_edges);

// Points are rows, with a coordinate for each vector of edges.
static rush_tensor *prim_histogramdd(const rush_call *c) {
    rush_tensor *cell = rush_integer(0), *inside = rush_boolean(true);
    rush_dims shape = {0};
    for (int d = 0; d < c->n_in - 2; d++) {
        rush_tensor *edges = c->in[2 + d], *x = rush_select(c->in[0], 1, d);
        rush_push_dim(&shape, edges->numel - 1);
        cell = rush_prim_add_scaled(search(rush_slice(edges, 0, 1, -1), x, true), cell, rush_integer(edges->numel - 1));
        inside = rush_bitwise_and(
            inside, rush_bitwise_and(rush_ge(x, rush_select(edges, 0, 0)), rush_le(x, rush_select(edges, 0, -1))));
    }
    const int64_t cells = rush_count_elements(rush_ints_of(&shape));
    rush_tensor *counts = rush_prim_bincount(rush_prim_where(cell, rush_integer(cells), inside), c->in[1], cells + 1);
    return rush_view(rush_slice(counts, 0, 0, -1), rush_ints_of(&shape));
}
static bool histogramdd_cut(const rush_call *c, rush_cut *cut) {
    cut->join = rush_join_sums;
    if (c->out[0]->numel > RUSH_PIECE / 16 || !rush_cut_first_dim(c, cut, RUSH_IN(0) | RUSH_IN(1))) return false;
    if (!c->in[1]) shrink_if_few_bins(c, cut);
    return true;
}
RUSH_OP(prim_histogramdd, "histogramdd(Tensor points, Tensor? weights, Tensor[] edges) [private]",
        .compose = prim_histogramdd, .cut = histogramdd_cut);

static rush_tensor *count_in_cells(const rush_call *c) {
    rush_tensor *points = rush_detach(c->in[0]), *weights = c->in[1], *volumes = rush_integer(1);
    if (!points || !rush_require_float(points) || !rush_require_same_dtype(points, weights) ||
        !RUSH_REQUIRE(points->ndim && c->n_in > 2 && rush_size(points, -1) == c->n_in - 2,
                      "points of shape %s can't be sorted into bins in %d dimensions", RUSH_SHAPE(points),
                      c->n_in - 2) ||
        !RUSH_REQUIRE(!weights || rush_same_ints(rush_shape_of(weights), (rush_ints){points->shape, points->ndim - 1}),
                      "there must be a weight for each point, but they have shape %s", RUSH_SHAPE(weights)))
        return NULL;
    for (int d = 0; d < c->n_in - 2; d++) {
        rush_tensor *edges = c->in[2 + d];
        if (!rush_require_same_dtype(points, edges) ||
            !RUSH_REQUIRE(edges->ndim == 1 && edges->numel > 1,
                          "the edges must be a vector of two or more, but have shape %s", RUSH_SHAPE(edges)))
            return NULL;
        volumes = rush_mul(rush_unsqueeze(volumes, -1), rush_diff(rush_detach(edges)));
    }
    rush_tensor *counts =
        rush_prim_histogramdd(rush_reshape(points, RUSH_INTS(-1, c->n_in - 2)),
                              weights ? rush_flatten(rush_detach(weights)) : NULL, (rush_list){c->in + 2, c->n_in - 2});
    counts = rush_cast(counts, points->dtype);
    if (((const count_in_cells_attrs *)c->attrs)->density)
        counts = rush_true_divide(rush_true_divide(counts, rush_sum(counts)), volumes);
    return without_derivative(without_derivative(counts, c->in[0]), weights);
}
RUSH_OP(count_in_cells, "count_in_cells(Tensor points, Tensor? weight, Tensor[] edges, bool density) [functional]",
        .compose = count_in_cells);
