// Finding and sorting. Three primitives give positions along the last dimension; values come from a gather, which
// also carries the gradient.
#include "autograd/autograd.h"
#include "base/pool.h"
#include "call/batching.h"
#include "kernels/reduction/reduce.h"
#include "kernels/reduction/sort.h"
#include "tensor/launch.h"

// The float32 kernels sort about twice as fast as the others, but keep positions in 32 bits.
static rush_dtype sorting_dtype(rush_tensor *t) {
    if (rush_length(t, t->ndim - 1) > INT32_MAX) return rush_is_float(t->dtype) ? RUSH_FLOAT64 : RUSH_INT64;
    if (rush_is_float(t->dtype)) return rush_dtypes[t->dtype].compute;
    if (rush_element_size(t) <= 2) return RUSH_FLOAT32;
    if (!rush_can_read_operands()) return RUSH_INT64;
    const int64_t *values = rush_packed_data(t, RUSH_INT64), half = 1 << 23;
    uint64_t reach = 0;
    for (int64_t i = 0, n = values ? t->numel : 0; i < n; i++) reach |= (uint64_t)(values[i] + half);
    return reach < 2 * (uint64_t)half ? RUSH_FLOAT32 : RUSH_INT64;  // which holds such integers exactly
}

static void launch_sort(const rush_call *c, const rush_kernel *kernel, rush_sort_args a, rush_dtype dtype, int cost) {
    rush_tensor *t = c->in[0];
    a.in = rush_packed_data(t, dtype);
    a.out = rush_write(c->out[0]);
    a.length = rush_length(t, t->ndim - 1);
    const int64_t rows = t->numel / a.length;
    a.results = c->out[0]->numel / rows;
    rush_launch(
        kernel, dtype, &a,
        (rush_work){.items = rows, .cost = a.length * cost + 30, .scratch = 4 * a.length * rush_dtypes[dtype].size});
}

static bool argminmax_shape(const rush_call *c) {
    rush_tensor *t = c->in[0];
    return RUSH_CHECK(rush_length(t, t->ndim - 1), RUSH_INDEX_ERROR,
                      "there is no extreme along a dimension of size 0") &&
           rush_give(c, rush_new((rush_ints){t->shape, t->ndim ? t->ndim - 1 : 0}, NULL, RUSH_INT64));
}
// Rows that are too long to copy: each piece offers its extreme, and those are searched in turn.
static void find_in_long_rows(const rush_call *c, rush_dtype dtype, rush_reducer how) {
    rush_tensor *t = c->in[0];
    const int64_t rows = c->out[0]->numel, step = rush_ceil_div(RUSH_PIECE, rows), size = rush_dtypes[dtype].size;
    const int64_t length = t->shape[t->ndim - 1], count = rush_ceil_div(length, step);
    int64_t *positions = rush_scratch(rows * count, sizeof *positions), *out = rush_write(c->out[0]);
    char *offers = rush_scratch(rows * count, size);
    for (int64_t k = 0; k < count && !rush_pending(); k++) {
        rush_scope scope = rush_open();
        const char *row = rush_packed_data(rush_piece(t, t->ndim - 1, k * step, step), dtype);
        const int64_t n = rush_smaller(step, length - k * step);
        for (int64_t r = 0; r < rows && !rush_pending(); r++, row += n * size) {
            const int64_t at = rush_kernels(dtype)->find_extreme(how, row, n);
            positions[r * count + k] = k * step + at;
            memcpy(offers + (r * count + k) * size, row + at * size, size);
        }
        rush_leave(scope);
    }
    for (int64_t r = 0; r < rows && !rush_pending(); r++)
        out[r] = positions[r * count + rush_kernels(dtype)->find_extreme(how, offers + r * count * size, count)];
}
static void argminmax_run(const rush_call *c) {
    rush_tensor *t = c->in[0];
    const rush_dtype dtype = rush_dtypes[t->dtype].compute;
    const rush_reducer how = ((const argminmax_attrs *)c->attrs)->largest ? RUSH_MAXIMUM : RUSH_MINIMUM;
    const int64_t length = rush_length(t, t->ndim - 1);
    if ((t->dtype != dtype || !t->contiguous) && length > RUSH_PIECE && rush_can_read_operands()) {
        find_in_long_rows(c, dtype, how);
        return;
    }
    const rush_argminmax_args a = {
        .how = how, .in = rush_packed_data(t, dtype), .out = rush_write(c->out[0]), .length = length};
    rush_launch(&rush_kernel_argminmax, dtype, &a, (rush_work){.items = t->numel / length, .cost = 2 * length + 30});
}
// Rows that the kernels can read where they lie need no pieces.
static bool cut_copied_rows(const rush_call *c, rush_cut *cut) {
    const rush_tensor *t = c->in[0];
    return !(t->contiguous && t->dtype == rush_dtypes[t->dtype].compute) && rush_cut_rows(c, cut);
}
RUSH_OP(argminmax, "argminmax(Tensor input, bool largest) [private]", .shape = argminmax_shape, .run = argminmax_run,
        .launches = true, .batch = rush_batch_shifting, .cut = cut_copied_rows);

static bool argsort_shape(const rush_call *c) {
    return rush_give(c, rush_new(rush_shape_of(c->in[0]), NULL, RUSH_INT64));
}

enum { BYTE_VALUES = 256 };

typedef struct {
    const uint8_t *in;
    int64_t *out;
    int64_t length;
    uint8_t flip;  // the bits that make a byte its key
} byte_sort_job;

// By counting, which needs no room beside the result.
static void argsort_bytes(const void *context, int64_t begin, int64_t end, void *scratch) {
    const byte_sort_job j = *(const byte_sort_job *)context;
    for (int64_t row = begin; row < end; row++) {
        const uint8_t *x = j.in + row * j.length;
        int64_t *order = j.out + row * j.length, next[BYTE_VALUES + 1] = {0};
        for (int64_t i = 0; i < j.length; i++) next[(x[i] ^ j.flip) + 1]++;
        for (int key = 1; key < BYTE_VALUES; key++) next[key] += next[key - 1];
        for (int64_t i = 0; i < j.length; i++) order[next[x[i] ^ j.flip]++] = i;
    }
}

static void argsort_run(const rush_call *c) {
    rush_tensor *t = c->in[0];
    const bool descending = ((const prim_argsort_attrs *)c->attrs)->descending;
    const int64_t length = rush_length(t, t->ndim - 1);
    if ((t->dtype == RUSH_UINT8 || t->dtype == RUSH_INT8) && length >= BYTE_VALUES && rush_can_read_operands()) {
        const byte_sort_job job = {.in = rush_packed_data(t, t->dtype),
                                   .out = rush_write(c->out[0]),
                                   .length = length,
                                   .flip = (t->dtype == RUSH_INT8 ? 0x80 : 0) ^ (descending ? 0xff : 0)};
        if (!rush_pending()) rush_parallel(t->numel / length, 10 * length, 0, argsort_bytes, &job);
        return;
    }
    // Integers keep their own keys, since few digits of those vary.
    rush_dtype dtype = rush_is_float(t->dtype) ? sorting_dtype(t) : RUSH_INT64;
    launch_sort(c, &rush_kernel_argsort_rows, (rush_sort_args){.descending = descending}, dtype, 60);
}
RUSH_OP(prim_argsort, "argsort(Tensor input, bool descending) [private]", .shape = argsort_shape, .run = argsort_run,
        .launches = true, .batch = rush_batch_shifting, .cut = cut_copied_rows);

static bool topk_shape(const rush_call *c) {
    const prim_topk_attrs *a = c->attrs;
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(c->in[0]));
    if (shape.count) shape.items[shape.count - 1] = a->ranking >= RUSH_KTH ? 1 : a->k;
    return rush_give(c, rush_new(rush_ints_of(&shape), NULL, RUSH_INT64));
}
static void topk_run(const rush_call *c) {
    const prim_topk_attrs *a = c->attrs;
    const rush_sort_args order = {.descending = a->descending, .ranking = a->ranking, .k = rush_larger(a->k, 1)};
    launch_sort(c, &rush_kernel_rank_rows, order, sorting_dtype(c->in[0]), a->ranking == RUSH_SORTED ? 80 : 15);
}
RUSH_OP(prim_topk, "topk(Tensor input, int ranking, int k, bool descending) [private]", .shape = topk_shape,
        .run = topk_run, .launches = true, .batch = rush_batch_shifting, .cut = cut_copied_rows);

// ---- Extremes

static rush_tensor *position_of_extreme(rush_tensor *t, int64_t dim, bool keepdim, bool largest) {
    if (dim == RUSH_NONE) {
        rush_tensor *position = rush_argminmax(rush_flatten(t), largest);
        while (keepdim && position && position->ndim < t->ndim) position = rush_unsqueeze(position, 0);
        return position;
    }
    rush_tensor *positions =
        rush_argminmax(dim == -1 || dim == t->ndim - 1 ? t : rush_movedim(t, RUSH_INTS(dim), RUSH_INTS(-1)), largest);
    return keepdim && t->ndim ? rush_unsqueeze(positions, dim) : positions;
}

static rush_tensor *argmax(const rush_call *c) {
    const argmax_attrs *a = c->attrs;
    return position_of_extreme(c->in[0], a->dim, a->keepdim, true);
}
RUSH_OP(argmax, "argmax(Tensor input, int? dim=None, bool keepdim=False)", .compose = argmax);

static rush_tensor *argmin(const rush_call *c) {
    const argmin_attrs *a = c->attrs;
    return position_of_extreme(c->in[0], a->dim, a->keepdim, false);
}
RUSH_OP(argmin, "argmin(Tensor input, int? dim=None, bool keepdim=False)", .compose = argmin);

// The values at `positions`, and the positions.
static rush_tensor *pick(const rush_call *c, int64_t dim, rush_tensor *positions, bool keepdim) {
    rush_tensor *values = rush_gather(c->in[0], dim, positions);
    c->out[1] = keepdim ? positions : rush_squeeze_with(positions, RUSH_INTS(dim));
    return keepdim ? values : rush_squeeze_with(values, RUSH_INTS(dim));
}

static const rush_op *select_maximum(const rush_call *c) { return &rush_op_maximum; }
static rush_tensor *max(const rush_call *c) { return rush_amax(c->in[0]); }
static rush_tensor *max_dim(const rush_call *c) {
    const max_dim_attrs *a = c->attrs;
    return pick(c, a->dim, position_of_extreme(c->in[0], a->dim, true, true), a->keepdim);
}
RUSH_OP(max, "max(Tensor input) [foreach]", .node = "MaxBackward1", .compose = max);
RUSH_OP(max_other, "max(Tensor input, Tensor other)", .select = select_maximum);
RUSH_OP(max_dim, "max(Tensor input, int dim, bool keepdim=False) -> (values, indices)", .node = "MaxBackward0",
        .compose = max_dim);

static const rush_op *select_minimum(const rush_call *c) { return &rush_op_minimum; }
static rush_tensor *min(const rush_call *c) { return rush_amin(c->in[0]); }
static rush_tensor *min_dim(const rush_call *c) {
    const min_dim_attrs *a = c->attrs;
    return pick(c, a->dim, position_of_extreme(c->in[0], a->dim, true, false), a->keepdim);
}
RUSH_OP(min, "min(Tensor input)", .node = "MinBackward1", .compose = min);
RUSH_OP(min_other, "min(Tensor input, Tensor other)", .select = select_minimum);
RUSH_OP(min_dim, "min(Tensor input, int dim, bool keepdim=False) -> (values, indices)", .node = "MinBackward0",
        .compose = min_dim);

static rush_tensor *aminmax(const rush_call *c) {
    const aminmax_attrs *a = c->attrs;
    rush_ints dims = {&a->dim, a->dim != RUSH_NONE};
    c->out[1] = rush_amax_with(c->in[0], dims, a->keepdim);
    return rush_amin_with(c->in[0], dims, a->keepdim);
}
RUSH_OP(aminmax, "aminmax(Tensor input, *, int? dim=None, bool keepdim=False) -> (min, max)", .compose = aminmax,
        .out_rules = RUSH_OUT_SAME_DTYPE);

// ---- Sorting

static rush_tensor *dim_last(rush_tensor *t, int64_t dim) { return dim == -1 ? t : rush_transpose(t, dim, -1); }

static rush_tensor *ranks_along(rush_tensor *t, int64_t dim, rush_ranking how, int64_t k, bool descending) {
    return dim_last(rush_prim_topk(dim_last(t, dim), how, k, descending), dim);
}

// A long vector of integers goes up by radix whatever was asked, as in PyTorch, and so keeps its ties in order.
static rush_tensor *argsort(const rush_call *c) {
    const argsort_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    int d = rush_wrap_dim(a->dim, t->ndim);
    if (d < 0) return NULL;
    bool by_radix = a->stable || (t->ndim == 1 && t->numel >= 1 << 15 && !a->descending &&
                                  rush_dtypes[t->dtype].category == RUSH_INTEGRAL);
    return rush_ordered_like(by_radix ? dim_last(rush_prim_argsort(dim_last(t, a->dim), a->descending), a->dim)
                                      : ranks_along(t, a->dim, RUSH_SORTED, rush_length(t, d), a->descending),
                             t);
}
RUSH_OP(argsort, "argsort(Tensor input, int dim=-1, bool descending=False, *, bool stable=False)", .compose = argsort,
        .cut = rush_cut_lines);

static rush_tensor *sort(const rush_call *c) {
    const sort_attrs *a = c->attrs;
    return rush_ordered_like(pick(c, a->dim, rush_argsort_with(c->in[0], a->dim, a->descending, a->stable), true),
                             c->in[0]);
}
RUSH_OP(sort, "sort(Tensor input, int dim=-1, bool descending=False, *, bool stable=False) -> (values, indices)",
        .node = "SortBackward0", .compose = sort, .cut = rush_cut_lines);

static rush_tensor *msort(const rush_call *c) { return rush_at(rush_sort_with(c->in[0], 0, false, false), 0); }
RUSH_OP(msort, "msort(Tensor input)", .compose = msort);

// ---- Selecting

static bool require_rank(const rush_tensor *t, int64_t dim, int64_t k, int64_t lowest) {
    int d = rush_wrap_dim(dim, t->ndim);
    return d >= 0 &&
           RUSH_CHECK(lowest == 0 || rush_length(t, d), RUSH_INDEX_ERROR,
                      "there is nothing to select along a dimension of size 0") &&
           RUSH_REQUIRE(k >= lowest && k <= rush_length(t, d),
                        "k = %" PRId64 " is out of range for a dimension of size %" PRId64, k, rush_length(t, d));
}

static rush_tensor *topk(const rush_call *c) {
    const topk_attrs *a = c->attrs;
    if (!require_rank(c->in[0], a->dim, a->k, 0)) return NULL;
    rush_tensor *order =
        ranks_along(c->in[0], a->dim, a->sorted ? RUSH_TOP : RUSH_TOP_UNSORTED, c->in[0]->ndim ? a->k : 1, a->largest);
    return pick(c, a->dim, rush_contiguous(order), true);
}
RUSH_OP(topk, "topk(Tensor input, int k, int dim=-1, bool largest=True, bool sorted=True) -> (values, indices)",
        .node = "TopkBackward0", .compose = topk);

static rush_tensor *pick_one(const rush_call *c, rush_ranking how, int64_t k, int64_t dim, bool keepdim) {
    return require_rank(c->in[0], dim, k, 1)
               ? pick(c, dim, rush_contiguous(ranks_along(c->in[0], dim, how, k, false)), keepdim)
               : NULL;
}

static rush_tensor *kthvalue(const rush_call *c) {
    const kthvalue_attrs *a = c->attrs;
    return pick_one(c, RUSH_KTH, a->k, a->dim, a->keepdim);
}
RUSH_OP(kthvalue, "kthvalue(Tensor input, int k, int dim=-1, bool keepdim=False) -> (values, indices)",
        .node = "KthvalueBackward0", .compose = kthvalue, .out_rules = RUSH_OUT_APART);

// With no position to report, elements that tie share the gradient, as they do in amax.
static rush_tensor *median_of_all(rush_tensor *t, rush_ranking how) {
    if (!t->numel) return rush_cast(rush_mean(rush_cast(t, rush_as_float(t->dtype))), t->dtype);
    rush_tensor *flat = rush_flatten(t), *value = rush_take(flat, rush_squeeze(rush_prim_topk(flat, how, 1, false)));
    if (!rush_may_differentiate(t) || !rush_is_float(t->dtype)) return value;
    rush_tensor *ties = rush_bitwise_or(rush_eq(t, value), rush_bitwise_and(rush_isnan(t), rush_isnan(value)));
    return rush_amax(rush_prim_where(t, rush_number(-INFINITY), ties));
}

static rush_tensor *median(const rush_call *c) { return median_of_all(c->in[0], RUSH_MEDIAN); }
static rush_tensor *median_dim(const rush_call *c) {
    const median_dim_attrs *a = c->attrs;
    return pick_one(c, RUSH_MEDIAN, 1, a->dim, a->keepdim);
}
RUSH_OP(median, "median(Tensor input)", .node = "MedianBackward0", .compose = median);
RUSH_OP(median_dim, "median(Tensor input, int dim, bool keepdim=False) -> (values, indices)", .node = "MedianBackward1",
        .compose = median_dim);

static rush_tensor *nanmedian(const rush_call *c) { return median_of_all(c->in[0], RUSH_MEDIAN_OF_NUMBERS); }
static rush_tensor *nanmedian_dim(const rush_call *c) {
    const nanmedian_dim_attrs *a = c->attrs;
    return pick_one(c, RUSH_MEDIAN_OF_NUMBERS, 1, a->dim, a->keepdim);
}
RUSH_OP(nanmedian, "nanmedian(Tensor input)", .node = "NanmedianBackward0", .compose = nanmedian);
RUSH_OP(nanmedian_dim, "nanmedian(Tensor input, int dim, bool keepdim=False) -> (values, indices)",
        .node = "NanmedianBackward1", .compose = nanmedian_dim);

// In sorted order, the end of the first longest run: the element that is furthest from its run's start.
static rush_tensor *mode(const rush_call *c) {
    const mode_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    if (!require_rank(t, a->dim, 1, 1)) return NULL;
    if (!t->ndim) return pick_one(c, RUSH_KTH, 1, a->dim, a->keepdim);
    int64_t length = rush_size(t, a->dim);
    rush_tensor *rows = dim_last(rush_detach(t), a->dim), *order = rush_prim_topk(rows, RUSH_SORTED, length, false);
    rush_tensor *sorted = rush_gather(rows, -1, order), *places = rush_positions(length);
    rush_tensor *starts = rush_ne(sorted, rush_roll_with(sorted, RUSH_INTS(1), RUSH_INTS(-1)));
    rush_tensor *start = rush_at(rush_cummax(rush_zero_unless(starts, places), -1), 0);
    rush_tensor *end = rush_argmax_with(rush_prim_sub(places, start), -1, true);
    return pick(c, a->dim, rush_contiguous(dim_last(rush_gather(order, -1, end), a->dim)), a->keepdim);
}
// An element has five int64 temporaries. A piece keeps a line for each thread.
static bool mode_cut(const rush_call *c, rush_cut *cut) {
    if (!rush_cut_lines(c, cut)) return false;
    cut->step = rush_larger(cut->step / 4, rush_smaller(cut->step, rush_num_threads()));
    return true;
}
RUSH_OP(mode, "mode(Tensor input, int dim=-1, bool keepdim=False) -> (values, indices)", .node = "ModeBackward0",
        .compose = mode, .cut = mode_cut);
