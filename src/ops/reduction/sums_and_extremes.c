// The reduction primitives.
#include "autograd/autograd.h"
#include "call/batching.h"
#include "ops/complex/rules.h"
#include "ops/drivers/reduce.h"
#include "ops/sparse/rules.h"

// Every reduction's attributes begin with these two, so one set of rules serves them all.
typedef amax_attrs reduction_attrs;
#define SHARES_PREFIX(name)                                                                   \
    _Static_assert(offsetof(name##_attrs, dim) == offsetof(reduction_attrs, dim) &&           \
                       offsetof(name##_attrs, keepdim) == offsetof(reduction_attrs, keepdim), \
                   #name)
SHARES_PREFIX(sum);
SHARES_PREFIX(mean);
SHARES_PREFIX(prod);
SHARES_PREFIX(amin);

static reduction_attrs read_attrs(const void *attrs) {
    reduction_attrs a;
    memcpy(&a, attrs, sizeof a);
    return a;
}

static uint64_t reduced_dims(const void *attrs, int ndim) {
    uint64_t set;
    rush_dim_set(read_attrs(attrs).dim, ndim, &set);
    return set;
}

static bool give_reduced(const rush_call *c, rush_dtype dtype) {
    rush_dims shape;
    rush_reduced_shape(&shape, rush_shape_of(c->in[0]), reduced_dims(c->attrs, c->in[0]->ndim),
                       read_attrs(c->attrs).keepdim);
    return rush_give(c, rush_new(rush_ints_of(&shape), NULL, dtype));
}

// With dtype=, the elements are converted before they are combined.
static void run(const rush_call *c, rush_reducer how, rush_tensor *out) {
    rush_tensor *in = c->in[0];
    rush_dtype dtype = c->out[0]->dtype;
    if (in->dtype != dtype && rush_dtypes[dtype].compute != dtype) in = rush_packed(in, dtype);
    if (in && out) rush_reduce(how, out, in, reduced_dims(c->attrs, in->ndim));
}

// A result or its gradient, with the reduced dimensions back as 1, unless broadcasting would put them there.
static rush_tensor *unreduce(const rush_pullback *p, rush_tensor *t) {
    rush_ints input = rush_input_shape(p, 0);
    uint64_t set = reduced_dims(p->attrs, input.count);
    if (read_attrs(p->attrs).keepdim || (set & (set + 1)) == 0) return t;
    rush_dims shape;
    rush_reduced_shape(&shape, input, set, true);
    return rush_reshape(t, rush_ints_of(&shape));
}

// Each element reaches one result, so its partial derivative is its gradient when every result's is 1.
static rush_tensor *reduction_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *ones = rush_ones_like(c->out[0]);
    rush_edge edge = {.dtype = c->in[0]->dtype, .shape = rush_shape_of(c->in[0])};
    rush_tensor *slopes = ones ? c->op->vjp(&(rush_pullback){.op = c->op,
                                                             .attrs = c->attrs,
                                                             .in = c->in,
                                                             .out = c->out,
                                                             .grads = &ones,
                                                             .grad = ones,
                                                             .edges = &edge,
                                                             .wanted = &(bool){true},
                                                             .n_in = 1,
                                                             .n_out = 1},
                                            0)
                               : NULL;
    return rush_sum_with(rush_mul(slopes, tangents[0]), read_attrs(c->attrs).dim, read_attrs(c->attrs).keepdim,
                         RUSH_AUTO);
}

// ---- Sums

static rush_dtype accumulator(const rush_tensor *t, rush_dtype asked) {
    return rush_dtype_or(asked, rush_is_inexact(t->dtype) ? t->dtype : RUSH_INT64);
}

static bool sum_shape(const rush_call *c) {
    return give_reduced(c, accumulator(c->in[0], ((const sum_attrs *)c->attrs)->dtype));
}
static void sum_run(const rush_call *c) { run(c, RUSH_SUM, c->out[0]); }
static rush_tensor *sum_vjp(const rush_pullback *p, int input) {
    return rush_expand(unreduce(p, p->grad), rush_input_shape(p, input));
}
RUSH_OP(sum, "sum(Tensor input, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None)", .shape = sum_shape,
        .run = sum_run, .launches = true, .vjp = sum_vjp, .linear = RUSH_IN(0), .batch = rush_batch_reduction,
        .on_complex = RUSH_COMPLEX_RULE(sum, rush_total_rule, "SumBackward0"), .lowering = RUSH_LOWER_REDUCTION,
        .reducer = RUSH_SUM, .on_sparse = rush_sparse_sum_rule);

static rush_tensor *count_of(const void *attrs, rush_ints shape) {
    return rush_integer(rush_reduced_count(shape, reduced_dims(attrs, shape.count)));
}

static bool mean_shape(const rush_call *c) {
    rush_dtype dtype = rush_dtype_or(((const mean_attrs *)c->attrs)->dtype, c->in[0]->dtype);
    return give_reduced(c, dtype) &&
           RUSH_REQUIRE(
               rush_is_float(dtype),
               "the dtype must be floating point, not %s; convert the input or pass dtype=", rush_dtypes[dtype].name);
}
static void mean_run(const rush_call *c) {
    rush_tensor *out = c->out[0],
                *total = rush_is_half(out->dtype) ? rush_new_buffer(rush_shape_of(out), RUSH_FLOAT32) : out;
    run(c, RUSH_SUM, total);
    rush_compute(&rush_op_true_divide, total, RUSH_LIST(total, count_of(c->attrs, rush_shape_of(c->in[0]))));
    if (total != out) rush_copy_data(out, total);
}
static rush_tensor *mean_vjp(const rush_pullback *p, int input) {
    rush_ints shape = rush_input_shape(p, input);
    return rush_expand(unreduce(p, rush_true_divide(p->grad, count_of(p->attrs, shape))), shape);
}
RUSH_OP(mean, "mean(Tensor input, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None)", .shape = mean_shape,
        .run = mean_run, .launches = true, .vjp = mean_vjp, .linear = RUSH_IN(0), .batch = rush_batch_reduction,
        .on_complex = RUSH_COMPLEX_RULE(mean, rush_total_rule, "MeanBackward0"), .lowering = RUSH_LOWER_MEAN);

static rush_tensor *sum_to_size(const rush_call *c) {
    rush_ints size = ((const sum_to_size_attrs *)c->attrs)->size;
    rush_tensor *t = c->in[0];
    if (!RUSH_REQUIRE(rush_broadcasts_to(size, rush_shape_of(t)), "size %s is not expandable to the input's %s",
                      RUSH_SHOW(size), RUSH_SHAPE(t)))
        return NULL;
    rush_dims dims;
    int leading = t->ndim - size.count;
    dims.count = 0;
    for (int d = 0; d < t->ndim; d++) {
        if (d < leading || (size.items[d - leading] == 1 && t->shape[d] != 1)) rush_push_dim(&dims, d);
    }
    if (!dims.count) return t->ndim ? t : rush_cast(t, accumulator(t, RUSH_AUTO));
    t = rush_sum_with(t, rush_ints_of(&dims), !leading, RUSH_AUTO);
    return t && t->ndim != size.count ? rush_view(t, size) : t;
}
RUSH_OP(sum_to_size, "sum_to_size(Tensor input, int[] size) [method]", .compose = sum_to_size, .takes_complex = true);

// ---- Products

static bool prod_shape(const rush_call *c) {
    return give_reduced(c, accumulator(c->in[0], ((const prod_attrs *)c->attrs)->dtype));
}
static void prod_run(const rush_call *c) { run(c, RUSH_PRODUCT, c->out[0]); }

// The product of the other elements, one dimension at a time. Nothing is divided, so zeros need no special case.
static rush_tensor *prod_vjp(const rush_pullback *p, int input) {
    rush_tensor *x = p->in[0], *grad = unreduce(p, p->grad);
    uint64_t set = reduced_dims(p->attrs, x->ndim);
    for (int d = 0; d < p->in[0]->ndim; d++) {
        if (!(set >> d & 1)) continue;
        rush_tensor *after = rush_flip(rush_exclusive_cumprod(rush_flip(x, RUSH_INTS(d)), d), RUSH_INTS(d));
        grad = rush_mul(grad, rush_mul(rush_exclusive_cumprod(x, d), after));
        x = rush_prod_with(x, RUSH_INTS(d), true, RUSH_AUTO);
    }
    return grad;
}
RUSH_OP(prod, "prod(Tensor input, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None)", .shape = prod_shape,
        .run = prod_run, .launches = true, .vjp = prod_vjp, .saves = {RUSH_IN(0)}, .jvp = reduction_jvp,
        .batch = rush_batch_reduction, .on_complex = RUSH_COMPLEX_RULE(prod, rush_prod_rule, "ProdBackward0"),
        .autocast = rush_autocast_to_float32, .lowering = RUSH_LOWER_REDUCTION, .reducer = RUSH_PRODUCT);

// ---- Extremes

static bool extreme_shape(const rush_call *c) {
    rush_tensor *t = c->in[0];
    return give_reduced(c, t->dtype) &&
           RUSH_CHECK(rush_reduced_count(rush_shape_of(t), reduced_dims(c->attrs, t->ndim)),
                      read_attrs(c->attrs).dim.count > 0 ? RUSH_INDEX_ERROR : RUSH_RUNTIME_ERROR,
                      "there is no extreme of no elements, and shape %s has none along the reduced dimensions",
                      RUSH_SHAPE(t));
}

// Ties share the gradient evenly.
static rush_tensor *extreme_vjp(const rush_pullback *p, int input) {
    rush_tensor *x = p->in[0], *hit = rush_bitwise_or(rush_eq(x, unreduce(p, p->out[0])), rush_isnan(x));
    return rush_zero_unless(
        hit, rush_true_divide(unreduce(p, p->grad), rush_sum_with(hit, read_attrs(p->attrs).dim, true, RUSH_AUTO)));
}

static void amax_run(const rush_call *c) { run(c, RUSH_MAXIMUM, c->out[0]); }
RUSH_OP(amax, "amax(Tensor input, int[]? dim=None, bool keepdim=False)", .shape = extreme_shape, .run = amax_run,
        .launches = true, .vjp = extreme_vjp, .saves = {RUSH_IN(0) | RUSH_OUT(0)}, .jvp = reduction_jvp,
        .batch = rush_batch_reduction, .lowering = RUSH_LOWER_REDUCTION, .reducer = RUSH_MAXIMUM);

static void amin_run(const rush_call *c) { run(c, RUSH_MINIMUM, c->out[0]); }
RUSH_OP(amin, "amin(Tensor input, int[]? dim=None, bool keepdim=False)", .shape = extreme_shape, .run = amin_run,
        .launches = true, .vjp = extreme_vjp, .saves = {RUSH_IN(0) | RUSH_OUT(0)}, .jvp = reduction_jvp,
        .batch = rush_batch_reduction, .lowering = RUSH_LOWER_REDUCTION, .reducer = RUSH_MINIMUM);
