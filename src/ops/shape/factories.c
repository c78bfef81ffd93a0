// Tensors made from nothing, or from another's shape.
#include "call/batching.h"
#include "ops/complex/rules.h"
#include "ops/sparse/rules.h"

static rush_dtype or_default(rush_dtype dtype) { return rush_dtype_or(dtype, rush_default_dtype()); }

static bool empty_shape(const rush_call *c) {
    const empty_attrs *a = c->attrs;
    int64_t strides[RUSH_MAX_DIMS];
    return rush_format_strides(strides, a->size, a->memory_format) &&
           rush_give(c, rush_new(a->size, strides, or_default(a->dtype)));
}
RUSH_OP(empty, "empty(int[] size, *, Dtype? dtype=None, Format memory_format=contiguous_format) [factory]",
        .shape = empty_shape, .immediate = true, .run = rush_leave_as_is, .takes_complex = true,
        .on_sparse = rush_sparse_new_zeros_rule);

static rush_tensor *empty_strided(const rush_call *c) {
    const empty_strided_attrs *a = c->attrs;
    if (!RUSH_REQUIRE(a->size.count == a->stride.count, "size %s and stride %s differ in length", RUSH_SHOW(a->size),
                      RUSH_SHOW(a->stride)) ||
        rush_count_elements(a->size) < 0)
        return NULL;
    rush_tensor *memory =
        rush_empty_with(RUSH_INTS(rush_span(a->size, a->stride.items)), a->dtype, RUSH_CONTIGUOUS_FORMAT);
    return rush_detach(rush_as_strided(memory, a->size, a->stride));
}
RUSH_OP(empty_strided, "empty_strided(int[] size, int[] stride, *, Dtype? dtype=None) [factory]", .takes_complex = true,
        .compose = empty_strided);

static bool require_value(const rush_tensor *value, rush_dtype dtype) {
    return rush_require_dims("the value", value, 0) && rush_require_fits(value, dtype);
}

static bool full_shape(const rush_call *c) {
    const full_attrs *a = c->attrs;
    rush_dtype dtype = rush_dtype_or(a->dtype, rush_number_dtype(c->in[0]));
    return require_value(c->in[0], dtype) && rush_give(c, rush_new(a->size, NULL, dtype));
}
RUSH_OP(full, "full(int[] size, Scalar fill_value, *, Dtype? dtype=None) [factory]", .shape = full_shape,
        .run = rush_copy_last_input, .launches = true, .takes_complex = true);

static bool zeros_shape(const rush_call *c) {
    const zeros_attrs *a = c->attrs;
    return rush_give(c, rush_new(a->size, NULL, or_default(a->dtype)));
}
static void zeros_run(const rush_call *c) { rush_zero_data(c->out[0]); }
RUSH_OP(zeros, "zeros(int[] size, *, Dtype? dtype=None) [factory]", .shape = zeros_shape, .run = zeros_run,
        .takes_complex = true, .lowering = RUSH_LOWER_ZEROS, .on_sparse = rush_sparse_new_zeros_rule);

static rush_tensor *ones(const rush_call *c) {
    const ones_attrs *a = c->attrs;
    return rush_full_with(a->size, rush_integer(1), or_default(a->dtype));
}
RUSH_OP(ones, "ones(int[] size, *, Dtype? dtype=None) [factory]", .compose = ones, .takes_complex = true);

// ---- Like another tensor

// A result has every batch that its model has, so that batched values can be written into it.
static rush_tensor *like_batch(const rush_batch *b) {
    const rush_tensor *sample = b->sample_out[0];
    rush_dims room;
    rush_ints shape = rush_batch_shape(&room, b, rush_shape_of(sample));
    if (b->n_in == 1) return rush_new_empty_with(b->in[0], shape, sample->dtype);
    if (!b->batched[1]) return rush_new_full_with(b->in[0], shape, b->in[1], sample->dtype);
    return rush_to_copy(rush_expand(rush_aligned(b, 1, sample->ndim), shape), sample->dtype, RUSH_CONTIGUOUS_FORMAT);
}

static bool empty_like_shape(const rush_call *c) {
    const empty_like_attrs *a = c->attrs;
    return rush_give(c, rush_new_in_format(c->in[0], a->dtype, a->memory_format));
}
RUSH_OP(empty_like, "empty_like(Tensor input, *, Dtype? dtype=None, Format memory_format=preserve_format) [factory]",
        .shape = empty_like_shape, .models = RUSH_IN(0), .immediate = true, .run = rush_leave_as_is,
        .batch = like_batch, .takes_complex = true, .on_sparse = rush_sparse_zeros_like_rule);

static bool full_like_shape(const rush_call *c) {
    const full_like_attrs *a = c->attrs;
    return rush_give(c, rush_new_in_format(c->in[0], a->dtype, a->memory_format)) &&
           require_value(c->in[1], c->out[0]->dtype);
}
RUSH_OP(
    full_like,
    "full_like(Tensor input, Scalar fill_value, *, Dtype? dtype=None, Format memory_format=preserve_format) [factory]",
    .shape = full_like_shape, .models = RUSH_IN(0), .run = rush_copy_last_input, .launches = true, .batch = like_batch,
    .takes_complex = true);

static rush_tensor *zeros_like(const rush_call *c) {
    const zeros_like_attrs *a = c->attrs;
    return rush_full_like_with(c->in[0], rush_integer(0), a->dtype, a->memory_format);
}
RUSH_OP(zeros_like, "zeros_like(Tensor input, *, Dtype? dtype=None, Format memory_format=preserve_format) [factory]",
        .compose = zeros_like, .takes_complex = true, .on_sparse = rush_sparse_zeros_like_rule);

static rush_tensor *ones_like(const rush_call *c) {
    const ones_like_attrs *a = c->attrs;
    return rush_full_like_with(c->in[0], rush_integer(1), a->dtype, a->memory_format);
}
RUSH_OP(ones_like, "ones_like(Tensor input, *, Dtype? dtype=None, Format memory_format=preserve_format) [factory]",
        .compose = ones_like, .takes_complex = true);

// With a batched model, the new_ ops go through a _like op, whose rule gives the result a batch too.
static rush_tensor *filled_like_batch(rush_tensor *model, rush_ints size, rush_tensor *value, rush_dtype dtype) {
    rush_tensor *one = rush_sum(rush_slice(rush_unsqueeze(rush_detach(model), 0), 0, 0, 0));
    return rush_count_elements(size) < 0
               ? NULL
               : rush_full_like_with(rush_expand(one, size), value, rush_dtype_or(dtype, model->dtype),
                                     RUSH_CONTIGUOUS_FORMAT);
}

static rush_tensor *new_empty(const rush_call *c) {
    const new_empty_attrs *a = c->attrs;
    if (c->in[0]->batched) return filled_like_batch(c->in[0], a->size, rush_integer(0), a->dtype);
    return rush_empty_with(a->size, rush_dtype_or(a->dtype, c->in[0]->dtype), RUSH_CONTIGUOUS_FORMAT);
}
RUSH_OP(new_empty, "new_empty(Tensor input, int[] size, *, Dtype? dtype=None) [method factory]", .compose = new_empty,
        .takes_complex = true);

static rush_tensor *new_full(const rush_call *c) {
    const new_full_attrs *a = c->attrs;
    if (c->in[0]->batched) return filled_like_batch(c->in[0], a->size, c->in[1], a->dtype);
    return rush_full_with(a->size, c->in[1], rush_dtype_or(a->dtype, c->in[0]->dtype));
}
RUSH_OP(new_full, "new_full(Tensor input, int[] size, Scalar fill_value, *, Dtype? dtype=None) [method factory]",
        .compose = new_full, .takes_complex = true);

static rush_tensor *new_zeros(const rush_call *c) {
    const new_zeros_attrs *a = c->attrs;
    if (c->in[0]->batched) return filled_like_batch(c->in[0], a->size, rush_integer(0), a->dtype);
    return rush_zeros_with(a->size, rush_dtype_or(a->dtype, c->in[0]->dtype));
}
RUSH_OP(new_zeros, "new_zeros(Tensor input, int[] size, *, Dtype? dtype=None) [method factory]", .compose = new_zeros,
        .takes_complex = true, .on_sparse = rush_sparse_new_zeros_rule);

static rush_tensor *new_ones(const rush_call *c) {
    const new_ones_attrs *a = c->attrs;
    return rush_new_full_with(c->in[0], a->size, rush_integer(1), a->dtype);
}
RUSH_OP(new_ones, "new_ones(Tensor input, int[] size, *, Dtype? dtype=None) [method factory]", .compose = new_ones,
        .takes_complex = true);

// ---- Sequences. They are worked out in int64 or float64, and rounded once.

static bool all_integers(const rush_call *c) {
    bool integers = true;
    for (int i = 0; i < c->n_in; i++) integers &= !c->in[i] || !rush_is_float(c->in[i]->dtype);
    return integers;
}

static bool arange_shape(const rush_call *c) {
    rush_dtype dtype = rush_dtype_or(((const arange_between_attrs *)c->attrs)->dtype,
                                     all_integers(c) ? RUSH_INT64 : rush_default_dtype());
    double start = rush_item(c->in[0]), end = rush_item(c->in[1]), step = c->in[2] ? rush_item(c->in[2]) : 1;
    double steps = (end - start) / step;
    if ((all_integers(c) || dtype == RUSH_INT64) && fabs(step) >= 1 && fabs(end - start) < 0x1p62) {
        int64_t distance = rush_item_int(c->in[1]) - rush_item_int(c->in[0]),
                stride = c->in[2] ? rush_item_int(c->in[2]) : 1;
        steps =
            distance && (distance < 0) != (stride < 0) ? -1 : (double)(distance / stride + (distance % stride != 0));
    }
    return !rush_pending() && RUSH_CHECK(dtype != RUSH_BOOL, RUSH_NOT_IMPLEMENTED, "a range can't be bool") &&
           RUSH_CHECK(dtype != RUSH_INT64 || step == 0 || !(fabs(step) < 1), RUSH_VALUE_ERROR,
                      "the step must be nonzero, but %g is 0 as an integer", step) &&
           RUSH_REQUIRE(step != 0 && steps >= 0 && steps < 0x1p62,
                        "there is no finite range from %g to %g with step %g", start, end, step) &&
           rush_give(c, rush_new(RUSH_INTS((int64_t)ceil(steps)), NULL, dtype));
}
enum { RUN = 1024 };

// Rounds `count` numbers of type `exact` into the result, from element `first` on.
static void store_run(rush_tensor *out, int64_t first, int64_t count, rush_dtype exact, const void *numbers) {
    char *at = (char *)rush_write(out) + first * rush_element_size(out);
    rush_kernels(exact)->scatter(
        &(rush_patch){
            .data = at, .dtype = out->dtype, .rows = 1, .columns = count, .row_stride = 0, .column_stride = 1},
        numbers);
}

static void arange_run(const rush_call *c) {
    rush_tensor *out = c->out[0];
    if (!rush_is_float(out->dtype)) {
        int64_t start = rush_item_int(c->in[0]), step = c->in[2] ? rush_item_int(c->in[2]) : 1, run[RUN];
        for (int64_t first = 0; first < out->numel; first += RUN) {
            const int64_t count = rush_smaller(RUN, out->numel - first);
            int64_t *x = out->dtype == RUSH_INT64 ? (int64_t *)rush_write(out) + first : run;
            for (int64_t i = 0; i < count; i++) x[i] = start + (first + i) * step;
            if (x == run) store_run(out, first, count, RUSH_INT64, run);
        }
        return;
    }
    double start = rush_item(c->in[0]), step = c->in[2] ? rush_item(c->in[2]) : 1, run[RUN];
    for (int64_t first = 0; first < out->numel; first += RUN) {
        const int64_t count = rush_smaller(RUN, out->numel - first);
        for (int64_t i = 0; i < count; i++) run[i] = start + (double)(first + i) * step;
        store_run(out, first, count, RUSH_FLOAT64, run);
    }
}

static rush_tensor *arange(const rush_call *c) {
    return rush_arange_between_with(rush_integer(0), c->in[0], c->in[1], ((const arange_attrs *)c->attrs)->dtype);
}
RUSH_OP(arange, "arange(Scalar end, *, Scalar? step=None, Dtype? dtype=None) [factory]", .compose = arange,
        .takes_complex = true);
RUSH_OP(arange_between, "arange(Scalar start, Scalar end, Scalar? step=None, *, Dtype? dtype=None) [factory]",
        .shape = arange_shape, .run = arange_run,
        .on_complex = RUSH_COMPLEX_RULE(arange_between, rush_real_then_cast_rule, NULL));

static double as_bound(double x, rush_dtype dtype) { return rush_is_float(or_default(dtype)) ? x : trunc(x); }

static bool linspace_shape(const rush_call *c) {
    const linspace_attrs *a = c->attrs;
    return RUSH_REQUIRE(a->steps >= 0, "the number of steps must be non-negative, not %" PRId64, a->steps) &&
           rush_give(c, rush_new(RUSH_INTS(a->steps), NULL, or_default(a->dtype)));
}
// Each half counts from its own end, so both ends are exact.
static void linspace_run(const rush_call *c) {
    const linspace_attrs *a = c->attrs;
    double start = as_bound(a->start, a->dtype), end = as_bound(a->end, a->dtype), run[RUN];
    double step = a->steps > 1 ? (end - start) / (double)(a->steps - 1) : 0;
    for (int64_t first = 0; first < a->steps; first += RUN) {
        const int64_t count = rush_smaller(RUN, a->steps - first);
        for (int64_t i = first; i < first + count; i++)
            run[i - first] =
                i == 0 || i < a->steps / 2 ? start + (double)i * step : end - (double)(a->steps - 1 - i) * step;
        store_run(c->out[0], first, count, RUSH_FLOAT64, run);
    }
}
RUSH_OP(linspace, "linspace(float start, float end, int steps, *, Dtype? dtype=None) [factory]",
        .shape = linspace_shape, .run = linspace_run,
        .on_complex = RUSH_COMPLEX_RULE(linspace, rush_real_then_cast_rule, NULL));

static rush_tensor *logspace(const rush_call *c) {
    const logspace_attrs *a = c->attrs;
    rush_tensor *exponents =
        rush_linspace_with(as_bound(a->start, a->dtype), as_bound(a->end, a->dtype), a->steps, RUSH_FLOAT64);
    return rush_cast(rush_prim_pow(rush_number(a->base), exponents), or_default(a->dtype));
}
RUSH_OP(logspace, "logspace(float start, float end, int steps, float base=10.0, *, Dtype? dtype=None) [factory]",
        .compose = logspace, .on_complex = RUSH_COMPLEX_RULE(logspace, rush_real_then_cast_rule, NULL));

// As in PyTorch, no gradient reaches ends that are tensors.
static double end_value(rush_tensor *t) { return rush_require_dims("an end", t, 0) ? rush_item(rush_detach(t)) : 0; }

static rush_tensor *linspace_between(const rush_call *c) {
    const linspace_between_attrs *a = c->attrs;
    const double start = end_value(c->in[0]), end = end_value(c->in[1]);
    return rush_linspace_with(start, end, a->steps, a->dtype);
}
RUSH_OP(linspace_between, "linspace(Operand start, Operand end, int steps, *, Dtype? dtype=None) [factory]",
        .compose = linspace_between);

static rush_tensor *logspace_between(const rush_call *c) {
    const logspace_between_attrs *a = c->attrs;
    const double start = end_value(c->in[0]), end = end_value(c->in[1]);
    return rush_logspace_with(start, end, a->steps, a->base, a->dtype);
}
RUSH_OP(logspace_between,
        "logspace(Operand start, Operand end, int steps, float base=10.0, *, Dtype? dtype=None) [factory]",
        .compose = logspace_between);

static rush_tensor *eye(const rush_call *c) {
    const eye_attrs *a = c->attrs;
    rush_tensor *columns = rush_positions(a->m == RUSH_NONE ? a->n : a->m);
    return rush_cast(rush_eq(rush_unsqueeze(rush_positions(a->n), 1), columns), or_default(a->dtype));
}
RUSH_OP(eye, "eye(int n, int? m=None, *, Dtype? dtype=None) [factory]", .compose = eye, .takes_complex = true);
