// gather and scatter: each element of the index names a position along `dim`, and keeps its own along the others.
#include "call/batching.h"
#include "ops/complex/rules.h"
#include "ops/drivers/indexed_blocks.h"
#include "ops/sparse/rules.h"

static int dim_of(const rush_call *c) {
    int64_t dim;  // the first attribute of every primitive here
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

// The dimensions before `dim` are the groups. Those at the end over which the index is only broadcast make a block.
static bool find_places(rush_places *places, const rush_tensor *t, int dim, rush_tensor *index) {
    int end = index->ndim, after = (int)rush_smaller(dim + 1, end);
    int64_t block = 1, stride = t->ndim ? t->strides[dim] : 0;
    for (; end > after && (index->shape[end - 1] == 1 || (!index->strides[end - 1] && t->strides[end - 1] == block));
         end--)
        block *= index->shape[end - 1];
    const int64_t count = index->numel / block, n_groups = rush_product(index->shape, dim);
    const int64_t *groups = rush_offsets_of((rush_ints){index->shape, dim}, t->strides);
    const int64_t *rows = rush_packed_data(
        block == 1 ? index : rush_relayout(index, (rush_ints){index->shape, end}, index->strides, index->offset),
        RUSH_INT64);
    if (stride != 1 || end > after) {
        // The index is lines along `dim`, each with a position for every place in the dimensions after it.
        const rush_line_offsets_args a = {
            .index = rows,
            .within = rush_offsets_of((rush_ints){index->shape + after, end - after}, t->strides + after),
            .out = rush_workspace(count, sizeof *rows),
            .width = rush_product(index->shape + after, end - after),
            .stride = stride};
        rush_launch(&rush_kernel_line_offsets, RUSH_INT64, &a,
                    (rush_work){.items = count / a.width, .cost = 2 * a.width});
        rows = a.out;
    }
    *places = (rush_places){.groups = groups,
                            .rows = rows,
                            .n_groups = n_groups,
                            .n_rows = count / n_groups,
                            .block = block,
                            .row_step = count / n_groups};
    return !rush_pending();
}

static bool gather_shape(const rush_call *c) {
    return require_index(c) && rush_give(c, rush_new(rush_shape_of(c->in[1]), NULL, c->in[0]->dtype));
}
static void gather_run(const rush_call *c) {
    rush_places places;
    if (find_places(&places, c->in[0], dim_of(c), c->in[1])) rush_take_blocks(c->out[0], c->in[0], &places);
}
static rush_tensor *gather_vjp(const rush_pullback *p, int input) {
    return (rush_thread.level ? rush_prim_scatter_add : rush_prim_scatter_add_)(
        rush_input_zeros(p, input), ((const gather_attrs *)p->attrs)->dim, p->in[1], p->grad);
}
RUSH_OP(gather, "gather(Tensor input, int dim, Tensor index)", .shape = gather_shape, .check = check_index,
        .fixed = RUSH_IN(1), .run = gather_run, .launches = true, .vjp = gather_vjp, .saves = {RUSH_IN(1)},
        .linear = RUSH_IN(0), .batch = rush_batch_shifting, .out_rules = RUSH_OUT_APART | RUSH_OUT_SAME_DTYPE,
        .takes_complex = true);

static rush_tensor *gather_dense(const rush_call *c) {
    const gather_dense_attrs *a = c->attrs;
    return (a->sparse_grad ? rush_gather_sparsely : rush_gather)(c->in[0], a->dim, c->in[1]);
}
RUSH_OP(gather_dense, "gather(Tensor input, int dim, Tensor index, *, bool sparse_grad, |)", .takes_complex = true,
        .compose = gather_dense);

// ---- Scattering a source that has the index's shape

static bool scatter_shape(const rush_call *c) {
    return require_index(c) && rush_require_same_dtype(c->in[0], c->in[2]) &&
           rush_give(c, rush_new_in_format(c->in[0], RUSH_AUTO, RUSH_PRESERVE_FORMAT));
}
static void scatter_into(const rush_call *c, rush_tensor *out, rush_tensor *index, rush_tensor *source) {
    rush_places places;
    if (rush_pending() || !find_places(&places, out, dim_of(c), index)) return;
    source = rush_packed(source, out->dtype);
    if (c->op == &rush_op_prim_scatter_reduce)
        rush_combine_blocks((rush_reducer)((const prim_scatter_reduce_attrs *)c->attrs)->reducer, out, source, &places);
    else rush_put_blocks(out, source, &places, c->op == &rush_op_prim_scatter_add);
}
// For a source that must be packed first. What meets at one place still arrives in the same order. A piece is large
// enough for the threads to share its blocks.
static void scatter_in_pieces(const rush_call *c, rush_tensor *out) {
    rush_tensor *index = c->in[1];
    const int dim = dim_of(c);
    int d = 0;
    while (index->shape[d] == 1) d++;
    const int64_t step =
        rush_larger(rush_ceil_div(4 * RUSH_PIECE, index->numel / index->shape[d]), d < dim ? rush_launch_threads() : 1);
    for (int64_t start = 0; start < index->shape[d] && !rush_pending(); start += step) {
        rush_scope scope = rush_open();
        scatter_into(c, d == dim ? out : rush_piece(out, d, start, step), rush_piece(index, d, start, step),
                     rush_piece(c->in[2], d, start, step));
        rush_leave(scope);
    }
}
static void scatter_run(const rush_call *c) {
    rush_tensor *out = c->out[0], *index = c->in[1], *source = c->in[2];
    const bool adds = c->op == &rush_op_prim_scatter_add, widens = adds && rush_should_widen(out, index->numel);
    if (widens) out = rush_allocate(rush_new_in_format(out, rush_dtypes[out->dtype].compute, RUSH_PRESERVE_FORMAT));
    if (!rush_copy_data(out, c->in[0])) return;
    const bool is_packed = source->contiguous && source->dtype == out->dtype, rounds = adds && rush_is_narrow(out);
    if (rush_is_large(index->numel) && !is_packed && !rounds) scatter_in_pieces(c, out);
    else if (index->numel) scatter_into(c, out, index, source);
    if (widens) rush_copy_data(c->out[0], out);
}

static rush_tensor *scatter_vjp(const rush_pullback *p, int input) {
    int64_t dim = ((const prim_scatter_attrs *)p->attrs)->dim;
    return input == 2 ? rush_gather(p->grad, dim, p->in[1])
                      : rush_scatter_value(p->grad, dim, p->in[1], rush_integer(0));
}
RUSH_OP(prim_scatter, "scatter(Tensor input, int dim, Tensor index, Tensor src) [private]", .node = "ScatterBackward0",
        .shape = scatter_shape, .check = check_index, .fixed = RUSH_IN(1), .run = scatter_run, .launches = true,
        .works_inplace = true, .vjp = scatter_vjp, .saves = {RUSH_IN(1), 0, RUSH_IN(1)},
        .linear = RUSH_IN(0) | RUSH_IN(2), .batch = rush_batch_shifting, .takes_complex = true);

static rush_tensor *scatter_add_vjp(const rush_pullback *p, int input) {
    return input == 2 ? rush_gather(p->grad, ((const prim_scatter_add_attrs *)p->attrs)->dim, p->in[1]) : p->grad;
}
RUSH_OP(prim_scatter_add, "scatter_add(Tensor input, int dim, Tensor index, Tensor src) [private inplace]",
        .node = "ScatterAddBackward0", .shape = scatter_shape, .check = check_index, .fixed = RUSH_IN(1),
        .run = scatter_run, .launches = true, .widens = true, .works_inplace = true, .vjp = scatter_add_vjp,
        .saves = {0, 0, RUSH_IN(1)}, .linear = RUSH_IN(0) | RUSH_IN(2), .batch = rush_batch_shifting,
        .widens_itself = true,
        .on_complex = RUSH_COMPLEX_RULE(prim_scatter_add, rush_linear_rule, "ScatterAddBackward0"));

// Whatever ties for an extreme shares its derivative evenly.
static void extreme_slopes(rush_tensor *const *in, rush_tensor *out, int64_t dim, rush_tensor **slopes) {
    rush_dtype dtype = in[0]->dtype;
    rush_tensor *kept = rush_cast(rush_eq(in[0], out), dtype),
                *won = rush_cast(rush_eq(in[2], rush_gather(out, dim, in[1])), dtype);
    rush_tensor *ties = rush_clamp_min(rush_prim_scatter_add(kept, dim, in[1], won), rush_integer(1));
    slopes[0] = rush_true_divide(kept, ties);
    slopes[2] = rush_true_divide(won, rush_gather(ties, dim, in[1]));
}

// The product of the other factors. A zero can't be divided out, so zeros are counted apart; where just one other is
// left it multiplies the rest, which keeps the second derivative right.
static void product_slopes(rush_tensor *const *in, int64_t dim, rush_tensor **slopes) {
    rush_tensor *index = in[1], *one = rush_integer(1), *is_zero = rush_eq(in[2], rush_integer(0));
    rush_tensor *nonzero = rush_prim_where(one, in[2], is_zero), *zeros = rush_zero_unless(is_zero, in[2]);
    rush_tensor *own = rush_cast(is_zero, RUSH_INT64), *none = rush_zeros_like(in[0]);
    rush_tensor *other_count = rush_prim_sub(
        rush_gather(rush_prim_scatter_add(rush_cast(none, RUSH_INT64), dim, index, own), dim, index), own);
    rush_tensor *other_zero =
        rush_prim_sub(rush_gather(rush_prim_scatter_add(none, dim, index, zeros), dim, index), zeros);
    rush_tensor *rest = rush_true_divide(
        rush_gather(rush_prim_scatter_reduce(in[0], dim, index, nonzero, RUSH_PRODUCT), dim, index), nonzero);
    slopes[0] = rush_prim_scatter_reduce(rush_ones_like(in[0]), dim, index, in[2], RUSH_PRODUCT);
    slopes[2] = rush_mul(
        rest, rush_prim_where(one, rush_zero_unless(rush_eq(other_count, one), other_zero), rush_lt(other_count, one)));
}

static void find_slopes(const prim_scatter_reduce_attrs *a, rush_tensor *const *in, rush_tensor *out,
                        rush_tensor **slopes) {
    if (a->reducer == RUSH_PRODUCT) product_slopes(in, a->dim, slopes);
    else extreme_slopes(in, out, a->dim, slopes);
}
static void scatter_reduce_vjp(const rush_pullback *p, rush_tensor **grads) {
    const prim_scatter_reduce_attrs *a = p->attrs;
    rush_tensor *slopes[3];
    find_slopes(a, p->in, p->out[0], slopes);
    if (p->wanted[0]) grads[0] = rush_mul(p->grad, slopes[0]);
    if (p->wanted[2]) grads[2] = rush_mul(rush_gather(p->grad, a->dim, p->in[1]), slopes[2]);
}
static rush_tensor *scatter_reduce_jvp(const rush_call *c, rush_tensor *const *tangents) {
    const prim_scatter_reduce_attrs *a = c->attrs;
    rush_tensor *slopes[3];
    find_slopes(a, c->in, c->out[0], slopes);
    rush_tensor *start = tangents[0] ? rush_mul(tangents[0], slopes[0]) : rush_zeros_like(c->in[0]);
    return tangents[2] ? rush_prim_scatter_add(start, a->dim, c->in[1], rush_mul(tangents[2], slopes[2])) : start;
}
#define EVERYTHING (RUSH_IN(0) | RUSH_IN(1) | RUSH_IN(2) | RUSH_OUT(0))
RUSH_OP(prim_scatter_reduce, "scatter_reduce(Tensor input, int dim, Tensor index, Tensor src, int reducer) [private]",
        .node = "ScatterReduceBackward0", .shape = scatter_shape, .check = check_index, .fixed = RUSH_IN(1),
        .run = scatter_run, .launches = true, .widens = true, .vjp_all = scatter_reduce_vjp,
        .saves = {EVERYTHING, 0, EVERYTHING}, .jvp = scatter_reduce_jvp, .batch = rush_batch_shifting);

// ---- Scattering any source

// The corner of the source that has the index's shape.
static rush_tensor *fitted(rush_tensor *source, rush_tensor *index) {
    if (!source || !require_within(index, "source", source, -1)) return NULL;
    if (!index->numel) source = rush_slice(rush_flatten(source), 0, 0, 0);
    for (int d = 0; index->numel && d < rush_dim(source); d++) {
        if (rush_length(index, d) < source->shape[d]) source = rush_slice(source, d, 0, rush_length(index, d));
    }
    return source && !rush_same_shape(source, index) ? rush_reshape_as(source, index) : source;
}

static rush_tensor *scatter_from(const rush_call *c, const rush_op *op, int64_t dim, rush_tensor *source) {
    return rush_finish(c, op, RUSH_LIST(rush_contiguous_start(c), c->in[1], fitted(source, c->in[1])),
                       &(prim_scatter_attrs){dim});
}

// The value, for every place of the index.
static rush_tensor *spread_value(const rush_call *c) {
    return rush_require_fits(c->in[2], c->in[0]->dtype) ? rush_expand_as(rush_cast(c->in[2], c->in[0]->dtype), c->in[1])
                                                        : NULL;
}

static rush_tensor *scatter(const rush_call *c) {
    return scatter_from(c, &rush_op_prim_scatter, ((const scatter_attrs *)c->attrs)->dim, c->in[2]);
}
RUSH_OP(scatter, "scatter(Tensor input, int dim, Tensor index, Tensor src) [inplace]", .compose = scatter,
        .works_inplace = true, .takes_complex = true);

static rush_tensor *scatter_value(const rush_call *c) {
    return scatter_from(c, &rush_op_prim_scatter, ((const scatter_value_attrs *)c->attrs)->dim, spread_value(c));
}
RUSH_OP(scatter_value, "scatter(Tensor input, int dim, Tensor index, Scalar value) [inplace]", .compose = scatter_value,
        .works_inplace = true, .takes_complex = true);

static rush_tensor *scatter_add(const rush_call *c) {
    return scatter_from(c, &rush_op_prim_scatter_add, ((const scatter_add_attrs *)c->attrs)->dim, c->in[2]);
}
RUSH_OP(scatter_add, "scatter_add(Tensor input, int dim, Tensor index, Tensor src) [inplace]", .compose = scatter_add,
        .works_inplace = true, .takes_complex = true);

// ---- Scattering with a reduction

enum { MEAN = RUSH_MINIMUM + 1 };

static rush_tensor *identity_of(int reducer, rush_dtype dtype) {
    if (reducer != RUSH_MAXIMUM && reducer != RUSH_MINIMUM) return rush_integer(reducer == RUSH_PRODUCT);
    if (rush_is_float(dtype)) return rush_number(reducer == RUSH_MAXIMUM ? -INFINITY : INFINITY);
    return rush_integer(reducer == RUSH_MAXIMUM ? (int64_t)rush_dtypes[dtype].lowest
                        : dtype == RUSH_INT64   ? INT64_MAX
                                                : (int64_t)rush_dtypes[dtype].highest);
}

// The index without the dimensions, other than `dim`, over which it is only broadcast and covers all of t. How often
// it names a place does not vary along those, so `shape` is t's with 1 there.
static rush_tensor *without_repeats(rush_tensor *index, const rush_tensor *t, int dim, rush_dims *shape) {
    rush_set_dims(shape, rush_shape_of(t));
    for (int d = 0; index && index->numel && d < rush_smaller(index->ndim, t->ndim); d++) {
        if (d != dim && !index->strides[d] && index->shape[d] == t->shape[d]) {
            index = rush_slice(index, d, 0, 1);
            shape->items[d] = 1;
        }
    }
    return index;
}

static rush_tensor *scatter_reduce(const rush_call *c) {
    const scatter_reduce_attrs *a = c->attrs;
    rush_tensor *t = rush_contiguous(c->in[0]), *index = c->in[1], *source = fitted(c->in[2], index), *counts = NULL;
    int reducer =
        RUSH_CHOICE("reduce", a->reduce, RUSH_RUNTIME_ERROR, "sum", "prod", "amax", "amin", "mean", "max", "min");
    if (reducer > MEAN) reducer += RUSH_MAXIMUM - (MEAN + 1);
    if (rush_pending() || !require_index(c)) return NULL;
    if (reducer == MEAN || !a->include_self) {
        rush_dims shape;
        rush_tensor *distinct = without_repeats(index, t, dim_of(c), &shape);
        rush_tensor *own = rush_full_with((rush_ints){0}, rush_integer(a->include_self), RUSH_INT64);
        counts = rush_prim_scatter_add(rush_expand(own, rush_ints_of(&shape)), a->dim, distinct,
                                       rush_expand_as(rush_ones_with((rush_ints){0}, RUSH_INT64), distinct));
    }
    if (!a->include_self) t = rush_masked_fill(t, rush_gt(counts, rush_integer(0)), identity_of(reducer, t->dtype));
    if (reducer != RUSH_SUM && reducer != MEAN) return rush_prim_scatter_reduce(t, a->dim, index, source, reducer);
    t = rush_prim_scatter_add(t, a->dim, index, source);
    if (reducer == RUSH_SUM) return t;
    if (!a->include_self) counts = rush_clamp_min(counts, rush_integer(1));
    return rush_cast((rush_is_inexact(c->in[0]->dtype) ? rush_true_divide : rush_floor_divide)(t, counts),
                     c->in[0]->dtype);
}
RUSH_OP(
    scatter_reduce,
    "scatter_reduce(Tensor input, int dim, Tensor index, Tensor src, str reduce, *, bool include_self=True) [inplace]",
    .node = "ScatterReduceBackward0", .compose = scatter_reduce);

static rush_tensor *scatter_and(const rush_call *c, rush_tensor *source) {
    const scatter_combining_attrs *a = c->attrs;
    bool multiplies = RUSH_CHOICE("reduce", a->reduce, RUSH_RUNTIME_ERROR, "add", "multiply");
    rush_tensor *x = c->in[0], *index = c->in[1];
    if (!rush_is_complex(x->dtype)) return rush_scatter_reduce(x, a->dim, index, source, multiplies ? "prod" : "sum");
    if (!multiplies) return rush_scatter_add(x, a->dim, index, source);
    // The factors that meet at a place multiply their magnitudes and add their angles.
    rush_tensor *ones = rush_ones_like(rush_real(x));
    rush_tensor *size = rush_scatter_reduce(ones, a->dim, index, rush_abs(source), "prod");
    rush_tensor *angle = rush_scatter_add(rush_zeros_like(ones), a->dim, index, rush_angle(source));
    return rush_mul(x, rush_polar(size, angle));
}
static rush_tensor *scatter_combining(const rush_call *c) { return scatter_and(c, c->in[2]); }
RUSH_OP(scatter_combining, "scatter(Tensor input, int dim, Tensor index, Tensor src, *, str reduce, |) [inplace]",
        .compose = scatter_combining, .takes_complex = true);

static rush_tensor *scatter_value_combining(const rush_call *c) { return scatter_and(c, spread_value(c)); }
RUSH_OP(scatter_value_combining,
        "scatter(Tensor input, int dim, Tensor index, Scalar value, *, str reduce, |) [inplace]",
        .compose = scatter_value_combining, .takes_complex = true);

static rush_tensor *index_reduce(const rush_call *c) {
    const index_reduce_attrs *a = c->attrs;
    rush_tensor *t = c->in[0], *index = c->in[1], *source = c->in[2];
    int d = rush_wrap_dim(a->dim, t->ndim);
    if (d < 0 || RUSH_CHOICE("reduce", a->reduce, RUSH_RUNTIME_ERROR, "prod", "mean", "amax", "amin") < 0 ||
        !RUSH_CHECK(index->ndim <= 1, RUSH_INDEX_ERROR, "the index must be a vector, but has shape %s",
                    RUSH_SHAPE(index)))
        return NULL;
    rush_dims shape;
    rush_set_dims(&shape, t->ndim ? rush_shape_of(t) : RUSH_INTS(1));
    shape.items[d] = index->numel;
    source = source->ndim ? source : rush_flatten(source);
    if (!source ||
        !RUSH_REQUIRE(rush_same_ints(rush_ints_of(&shape), rush_shape_of(source)),
                      "the source must have shape %s, not %s", RUSH_SHOW(rush_ints_of(&shape)), RUSH_SHAPE(source)))
        return NULL;
    for (int after = d + 1; after < t->ndim; after++) index = rush_unsqueeze(index, -1);
    return rush_scatter_reduce_with(t, d, rush_expand_as(index, source), source, a->reduce, a->include_self);
}
RUSH_OP(
    index_reduce,
    "index_reduce(Tensor input, int dim, Tensor index, Tensor source, str reduce, *, bool include_self=True) [inplace]",
    .node = "IndexReduceBackward0", .compose = index_reduce);

// ---- Others

static rush_tensor *take_along_dim(const rush_call *c) {
    int64_t dim = ((const take_along_dim_attrs *)c->attrs)->dim;
    rush_tensor *t = c->in[0], *index = c->in[1];
    if (dim == RUSH_NONE) return rush_take(t, rush_flatten(index));
    int d = rush_wrap_dim(dim, t->ndim);
    if (d < 0 || !rush_require_dims("the indices", index, t->ndim) ||
        !rush_require_index_dtype(index, RUSH_RUNTIME_ERROR))
        return NULL;
    rush_dims shape, other;
    rush_set_dims(&shape, rush_shape_of(t));
    rush_set_dims(&other, rush_shape_of(index));
    shape.items[d] = other.items[d] = 1;
    if (!rush_broadcast(&shape, rush_ints_of(&other))) return NULL;
    shape.items[d] = -1;
    index =
        rush_prim_where(rush_prim_add(index, rush_integer(rush_length(t, d))), index, rush_lt(index, rush_integer(0)));
    return rush_gather(rush_expand(t, rush_ints_of(&shape)), d, rush_expand(index, rush_ints_of(&shape)));
}
static bool take_along_dim_cut(const rush_call *c, rush_cut *cut) {
    return ((const take_along_dim_attrs *)c->attrs)->dim != RUSH_NONE && rush_cut_slices(c, cut);
}
RUSH_OP(take_along_dim, "take_along_dim(Tensor input, Tensor indices, int? dim=None)", .takes_complex = true,
        .compose = take_along_dim, .cut = take_along_dim_cut);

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
