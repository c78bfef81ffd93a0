// Finding and sorting. Two primitives give positions along the last dimension; values come from a gather, which
// also carries the gradient.
#include "base/pool.h"
#include "ops/batching.h"

typedef struct {
    const rush_kernel_set *kernels;
    const char *in;
    int64_t *out;
    int64_t length, row_bytes;
    bool largest;
} row_job;

static void run_on_rows(const rush_call *c, bool largest, int cost, size_t scratch, rush_task *task) {
    rush_tensor *t = c->in[0];
    rush_dtype dtype = rush_dtypes[t->dtype].compute;
    int64_t length = rush_length(t, t->ndim - 1);
    row_job job = {rush_kernels(dtype),
                   rush_packed_data(t, dtype),
                   rush_write(c->out[0]),
                   length,
                   length * rush_dtypes[dtype].size,
                   largest};
    rush_parallel(t->numel / length, length * cost + 30, length * scratch, task, &job);
}

static bool extreme_position_shape(const rush_call *c) {
    rush_tensor *t = c->in[0];
    return RUSH_CHECK(rush_length(t, t->ndim - 1), RUSH_INDEX_ERROR,
                      "there is no extreme along a dimension of size 0") &&
           rush_give(c, rush_new((rush_ints){t->shape, t->ndim ? t->ndim - 1 : 0}, NULL, RUSH_INT64));
}
static void find_in_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
    const row_job *j = context;
    for (int64_t r = begin; r < end; r++)
        j->out[r] =
            j->kernels->find_extreme(j->largest ? RUSH_MAXIMUM : RUSH_MINIMUM, j->in + r * j->row_bytes, j->length);
}
static void extreme_position_run(const rush_call *c) {
    run_on_rows(c, ((const extreme_position_attrs *)c->attrs)->largest, 2, 0, find_in_rows);
}
RUSH_OP(extreme_position, "extreme_position(Tensor input, bool largest) [private]", .shape = extreme_position_shape,
        .run = extreme_position_run, .batch = rush_batch_shifting);

static bool row_order_shape(const rush_call *c) {
    return rush_give(c, rush_new(rush_shape_of(c->in[0]), NULL, RUSH_INT64));
}
static void sort_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
    const row_job *j = context;
    for (int64_t r = begin; r < end; r++)
        j->kernels->argsort(j->out + r * j->length, scratch, j->in + r * j->row_bytes, j->length, j->largest);
}
static void row_order_run(const rush_call *c) {
    run_on_rows(c, ((const row_order_attrs *)c->attrs)->descending, 80, 4 * sizeof(int64_t), sort_rows);
}
RUSH_OP(row_order, "row_order(Tensor input, bool descending) [private]", .shape = row_order_shape, .run = row_order_run,
        .batch = rush_batch_shifting);

// ---- Extremes

static rush_tensor *position_of_extreme(rush_tensor *t, int64_t dim, bool keepdim, bool largest) {
    if (dim == RUSH_NONE) {
        rush_tensor *position = rush_extreme_position(rush_flatten(t), largest);
        while (keepdim && position && position->ndim < t->ndim) position = rush_unsqueeze(position, 0);
        return position;
    }
    rush_tensor *positions = rush_extreme_position(
        dim == -1 || dim == t->ndim - 1 ? t : rush_movedim(t, RUSH_INTS(dim), RUSH_INTS(-1)), largest);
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
RUSH_OP(max, "max(Tensor input)", .node = "MaxBackward1", .compose = max);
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

// ---- Sorting. Every sort is stable and every top k is sorted, which `stable=False` and `sorted=False` also allow.

static rush_tensor *order_along(rush_tensor *t, int64_t dim, bool descending) {
    return rush_transpose(rush_row_order(rush_transpose(t, dim, -1), descending), dim, -1);
}

static rush_tensor *argsort(const rush_call *c) {
    const argsort_attrs *a = c->attrs;
    return rush_ordered_like(order_along(c->in[0], a->dim, a->descending), c->in[0]);
}
RUSH_OP(argsort, "argsort(Tensor input, int dim=-1, bool descending=False, *, bool stable=False)", .compose = argsort);

static rush_tensor *sort(const rush_call *c) {
    const sort_attrs *a = c->attrs;
    return rush_ordered_like(pick(c, a->dim, rush_argsort_with(c->in[0], a->dim, a->descending, true), true), c->in[0]);
}
RUSH_OP(sort, "sort(Tensor input, int dim=-1, bool descending=False, *, bool stable=False) -> (values, indices)",
        .node = "SortBackward0", .compose = sort);

static rush_tensor *topk(const rush_call *c) {
    const topk_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    int d = rush_wrap_dim(a->dim, t->ndim);
    if (d < 0 ||
        !RUSH_REQUIRE(a->k >= 0 && a->k <= rush_length(t, d),
                      "k = %" PRId64 " is out of range for a dimension of size %" PRId64, a->k, rush_length(t, d)))
        return NULL;
    rush_tensor *order = order_along(t, d, a->largest);
    return pick(c, d, t->ndim ? rush_clone_with(rush_slice(order, d, 0, a->k), RUSH_CONTIGUOUS_FORMAT) : order, true);
}
RUSH_OP(topk, "topk(Tensor input, int k, int dim=-1, bool largest=True, bool sorted=True) -> (values, indices)",
        .node = "TopkBackward0", .compose = topk);
