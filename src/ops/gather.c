// gather and scatter: each element of the index names a position along `dim`, and keeps its own along the others.
#include "ops/batching.h"
#include "ops/moves.h"

static int dim_of(const rush_call *c) {
    int64_t dim;  // the first attribute of all three primitives
    memcpy(&dim, c->attrs, sizeof dim);
    return rush_wrap_dim(dim, c->in[0]->ndim);
}

// Whether the index is no larger than t, except along dimension `free`.
static bool require_within(const rush_tensor *index, const char *name, const rush_tensor *t, int free) {
    bool fits = rush_larger(index->ndim, 1) == rush_larger(t->ndim, 1);
    for (int d = 0; fits && d < index->ndim; d++) fits = d == free || index->shape[d] <= rush_length(t, d);
    return RUSH_REQUIRE(fits || !index->numel,
                        "an index of shape %s must have the dimensions of the %s, %s, and be no larger",
                        RUSH_SHAPE(index), name, RUSH_SHAPE(t));
}

static bool require_index(const rush_call *c) {
    int d = dim_of(c);
    return d >= 0 && (!c->in[1]->numel || rush_require_index_dtype(c->in[1], RUSH_RUNTIME_ERROR)) &&
           require_within(c->in[1], "input", c->in[0], d);
}

static bool check_index(const rush_call *c) {
    return rush_require_indices(c->in[1], 0, rush_length(c->in[0], dim_of(c)), dim_of(c), RUSH_RUNTIME_ERROR);
}

static bool find_places(rush_places *places, const rush_tensor *t, int dim, rush_tensor *index) {
    static const int64_t origin = 0;
    int64_t strides[RUSH_MAX_DIMS], stride = t->ndim ? t->strides[dim] : 0;
    for (int d = 0; d < index->ndim; d++) strides[d] = d == dim ? 0 : t->strides[d];
    int64_t *rows = rush_offsets_of(rush_shape_of(index), strides);
    const int64_t *values = rush_packed_data(index, RUSH_INT64);
    if (rush_pending()) return false;
    for (int64_t i = 0, n = index->numel; i < n; i++) rows[i] += values[i] * stride;
    *places = (rush_places){&origin, rows, 1, index->numel, 1};
    return true;
}

static bool gather_shape(const rush_call *c) {
    return require_index(c) && rush_give(c, rush_new(rush_shape_of(c->in[1]), NULL, c->in[0]->dtype));
}
static void gather_run(const rush_call *c) {
    rush_places places;
    if (find_places(&places, c->in[0], dim_of(c), c->in[1])) rush_take_blocks(c->out[0], c->in[0], &places);
}
static rush_tensor *gather_vjp(const rush_pullback *p, int input) {
    return (rush_thread.level ? rush_scatter_sum : rush_scatter_sum_)(
        rush_input_zeros(p, input), ((const gather_attrs *)p->attrs)->dim, p->in[1], p->grad);
}
RUSH_OP(gather, "gather(Tensor input, int dim, Tensor index)", .shape = gather_shape, .check = check_index,
        .run = gather_run, .vjp = gather_vjp, .saves = {RUSH_IN(1)}, .linear = RUSH_IN(0),
        .batch = rush_batch_shifting);

// ---- Scattering a source that has the index's shape

static bool scatter_shape(const rush_call *c) {
    return require_index(c) && rush_require_same_dtype(c->in[0], c->in[2]) &&
           rush_give(c, rush_new_in_format(c->in[0], RUSH_AUTO, RUSH_PRESERVE_FORMAT));
}
static void scatter_run(const rush_call *c) {
    rush_tensor *out = rush_copy_data(c->out[0], c->in[0]);
    rush_places places;
    if (out && c->in[1]->numel && find_places(&places, out, dim_of(c), c->in[1]))
        rush_put_blocks(out, rush_packed(c->in[2], out->dtype), &places, c->op == &rush_op_scatter_sum);
}

static rush_tensor *scatter_put_vjp(const rush_pullback *p, int input) {
    int64_t dim = ((const scatter_put_attrs *)p->attrs)->dim;
    return input == 2 ? rush_gather(p->grad, dim, p->in[1])
                      : rush_scatter_value(p->grad, dim, p->in[1], rush_integer(0));
}
RUSH_OP(scatter_put, "scatter_put(Tensor input, int dim, Tensor index, Tensor src) [private]",
        .node = "ScatterBackward0", .shape = scatter_shape, .check = check_index, .run = scatter_run,
        .works_inplace = true, .vjp = scatter_put_vjp, .saves = {RUSH_IN(1), 0, RUSH_IN(1)},
        .linear = RUSH_IN(0) | RUSH_IN(2), .batch = rush_batch_shifting);

static rush_tensor *scatter_sum_vjp(const rush_pullback *p, int input) {
    return input == 2 ? rush_gather(p->grad, ((const scatter_sum_attrs *)p->attrs)->dim, p->in[1]) : p->grad;
}
RUSH_OP(scatter_sum, "scatter_sum(Tensor input, int dim, Tensor index, Tensor src) [private inplace]",
        .node = "ScatterAddBackward0", .shape = scatter_shape, .check = check_index, .run = scatter_run, .widens = true,
        .works_inplace = true, .vjp = scatter_sum_vjp, .saves = {0, 0, RUSH_IN(1)}, .linear = RUSH_IN(0) | RUSH_IN(2),
        .batch = rush_batch_shifting);

// ---- Scattering any source

static rush_tensor *scatter_from(const rush_call *c, const rush_op *op, int64_t dim, rush_tensor *source) {
    rush_tensor *index = c->in[1];
    if (!source || !require_within(index, "source", source, -1)) return NULL;
    if (!index->numel) source = rush_slice(rush_flatten(source), 0, 0, 0);
    for (int d = 0; index->numel && d < rush_dim(source); d++) {
        if (rush_length(index, d) < source->shape[d]) source = rush_slice(source, d, 0, rush_length(index, d));
    }
    if (source && !rush_same_shape(source, index)) source = rush_reshape_as(source, index);
    return rush_finish(c, op, RUSH_LIST(rush_contiguous_start(c), index, source), &(scatter_put_attrs){dim});
}

static rush_tensor *scatter(const rush_call *c) {
    return scatter_from(c, &rush_op_scatter_put, ((const scatter_attrs *)c->attrs)->dim, c->in[2]);
}
RUSH_OP(scatter, "scatter(Tensor input, int dim, Tensor index, Tensor src) [inplace]", .compose = scatter,
        .works_inplace = true);

static rush_tensor *scatter_value(const rush_call *c) {
    if (!rush_require_fits(c->in[2], c->in[0]->dtype)) return NULL;
    rush_tensor *source = rush_expand_as(rush_cast(c->in[2], c->in[0]->dtype), c->in[1]);
    return scatter_from(c, &rush_op_scatter_put, ((const scatter_value_attrs *)c->attrs)->dim, source);
}
RUSH_OP(scatter_value, "scatter(Tensor input, int dim, Tensor index, Scalar value) [inplace]", .compose = scatter_value,
        .works_inplace = true);

static rush_tensor *scatter_add(const rush_call *c) {
    return scatter_from(c, &rush_op_scatter_sum, ((const scatter_add_attrs *)c->attrs)->dim, c->in[2]);
}
RUSH_OP(scatter_add, "scatter_add(Tensor input, int dim, Tensor index, Tensor src) [inplace]", .compose = scatter_add,
        .works_inplace = true);

static rush_tensor *one_hot(const rush_call *c) {
    int64_t classes = ((const one_hot_attrs *)c->attrs)->num_classes;
    rush_tensor *labels = c->in[0];
    if (!RUSH_REQUIRE(labels->dtype == RUSH_INT64, "the labels must be int64, not %s", RUSH_DTYPE(labels))) return NULL;
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(labels));
    rush_push_dim(&shape, classes == -1 ? rush_item_int(rush_amax(labels)) + 1 : classes);
    return rush_scatter_value_(rush_new_zeros(labels, rush_ints_of(&shape)), -1, rush_unsqueeze(labels, -1),
                               rush_integer(1));
}
RUSH_OP(one_hot, "one_hot(Tensor tensor, int num_classes=-1) [functional]", .compose = one_hot);
