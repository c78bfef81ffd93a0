// Small helpers that many ops' rules share.
#pragma once

#include "call/checks.h"
#include "call/cuts.h"

// The dtype that PyTorch gives a mix of tensors, 0-d tensors and numbers.
rush_dtype rush_result_type(rush_tensor *const *operands, int count);

// The dtype that a number of t's kind gets when nothing else decides.
static inline rush_dtype rush_number_dtype(const rush_tensor *t) {
    if (rush_is_inexact(t->dtype))
        return rush_is_float(t->dtype) ? rush_default_dtype() : rush_complex_dtype(rush_default_dtype());
    return t->dtype == RUSH_BOOL ? RUSH_BOOL : RUSH_INT64;
}

static inline rush_dtype rush_as_float(rush_dtype dtype) {
    return rush_is_inexact(dtype) ? dtype : rush_default_dtype();
}

// For .shape: sets the only result.
static inline bool rush_give(const rush_call *c, rush_tensor *result) { return (c->out[0] = result) != NULL; }
static inline rush_tensor *rush_new_like(const rush_tensor *t) { return rush_new(rush_shape_of(t), NULL, t->dtype); }

// Two kinds of .run that compile knows: a copy of the last input, converted and broadcast; and no values at all.
void rush_copy_last_input(const rush_call *c);
void rush_leave_as_is(const rush_call *c);

// For .run: out = op(in...) by a pointwise primitive's kernel, with no checks and no autograd.
static inline rush_tensor *rush_compute(const rush_op *op, rush_tensor *out, rush_list in) {
    if (!rush_pending())
        op->run(&(rush_call){.op = op, .in = (rush_tensor **)in.items, .n_in = in.count, .out = &out, .n_out = 1});
    return out;
}

// For .compose: sets all results from another op's, and returns the first.
static inline rush_tensor *rush_give_all(const rush_call *c, rush_list results) {
    for (int i = 0; i < results.count; i++) c->out[i] = results.items[i];
    return rush_at(results, 0);
}

// For .compose: the last call, which writes straight to the caller's destination if there is one.
static inline rush_tensor *rush_finish(const rush_call *c, const rush_op *op, rush_list in, const void *attrs) {
    return rush_invoke(&(rush_call){.op = op,
                                    .in = (rush_tensor **)in.items,
                                    .n_in = in.count,
                                    .attrs = attrs,
                                    .dest = c->dest,
                                    .resizes_dest = c->resizes_dest});
}

static inline bool rush_require_float(const rush_tensor *t) {
    return RUSH_CHECK(rush_is_float(t->dtype), RUSH_NOT_IMPLEMENTED, "the input must be floating point, not %s",
                      RUSH_DTYPE(t));
}

// `b` may be NULL.
static inline bool rush_require_same_dtype(const rush_tensor *a, const rush_tensor *b) {
    return RUSH_REQUIRE(!b || a->dtype == b->dtype, "the operands must have the same dtype, but are %s and %s",
                        RUSH_DTYPE(a), RUSH_DTYPE(b));
}

static inline bool rush_require_dims(const char *name, const rush_tensor *t, int ndim) {
    return RUSH_REQUIRE(t->ndim == ndim, "%s must be %d-dimensional, but has shape %s", name, ndim, RUSH_SHAPE(t));
}

static inline bool rush_require_at_least(const rush_tensor *t, int ndim) {
    return RUSH_REQUIRE(t->ndim >= ndim, "the input must have at least %d dimensions, but has shape %s", ndim,
                        RUSH_SHAPE(t));
}

static inline bool rush_require_index(int64_t index, int64_t lowest, int64_t size, int dim, rush_error_kind kind) {
    return RUSH_CHECK(index >= lowest && index < size, kind,
                      "index %" PRId64 " is out of bounds for dimension %d with size %" PRId64, index, dim, size);
}

// For .count.
static inline int rush_result_count(int64_t count) {
    return RUSH_REQUIRE(count >= 0 && count <= INT32_MAX / 8, "an op can't return %" PRId64 " tensors", count)
               ? (int)count
               : -1;
}

// `asked`, with its -1, if any, replaced so that it holds `numel` elements.
bool rush_infer_shape(rush_dims *shape, rush_ints asked, int64_t numel);

// Refuses a number that `dtype` would wrap around or turn infinite.
bool rush_require_fits(const rush_tensor *number, rush_dtype dtype);

// The index of `text` among NULL-terminated `choices`, or -1 after an error of the given kind.
int rush_choice(const char *name, const char *text, const char *const *choices, rush_error_kind kind);
#define RUSH_CHOICE(name, text, kind, ...) rush_choice(name, text, (const char *const[]){__VA_ARGS__, NULL}, kind)

// ---- Shorthands for compositions. Like ops, they accept NULL after a failure.

static inline rush_tensor *rush_cast(rush_tensor *t, rush_dtype dtype) {
    return t && t->dtype == dtype ? t : rush_to_copy(t, dtype, RUSH_PRESERVE_FORMAT);
}
// Half types as float32, so that a composition rounds once, at its end.
static inline rush_tensor *rush_widen(rush_tensor *t) {
    return t && rush_is_half(t->dtype) ? rush_cast(t, RUSH_FLOAT32) : t;
}
static inline rush_tensor *rush_scale(rush_tensor *t, double factor) {
    return factor == 1 ? t : rush_mul(t, rush_number(factor));
}
// t conjugated, negated or both, and computed: no view.
static inline rush_tensor *rush_apply_signs(rush_tensor *t, int signs) {
    if (signs & RUSH_CONJUGATED) t = rush_conj(t);
    return signs & RUSH_NEGATED ? rush_neg(t) : t;
}
static inline rush_tensor *rush_one_minus(rush_tensor *t) { return rush_prim_sub(rush_integer(1), t); }
static inline rush_tensor *rush_zero_unless(rush_tensor *keep, rush_tensor *t) {
    return rush_prim_where(t, rush_boolean(false), keep);
}
static inline rush_tensor *rush_sum_along(rush_tensor *t, int64_t dim, bool keepdim) {
    return rush_sum_with(t, RUSH_INTS(dim), keepdim, RUSH_AUTO);
}
static inline rush_tensor *rush_mean_along(rush_tensor *t, int64_t dim, bool keepdim) {
    return rush_mean_with(t, RUSH_INTS(dim), keepdim, RUSH_AUTO);
}
static inline rush_tensor *rush_matrix_transpose(rush_tensor *t) { return rush_transpose(t, -1, -2); }
static inline rush_tensor *rush_positions(int64_t count) { return rush_arange(rush_integer(count)); }

// t, which has the model's shape, with its dimensions in the model's memory order.
static inline rush_tensor *rush_ordered_like(rush_tensor *t, rush_tensor *model) {
    return model->contiguous ? rush_contiguous(t)
                             : rush_copy_(rush_empty_like_with(model, rush_dtype_of(t), RUSH_PRESERVE_FORMAT), t);
}
// The first input as the start of a result that PyTorch makes contiguous, unless it is written in place.
static inline rush_tensor *rush_contiguous_start(const rush_call *c) {
    return c->dest ? c->in[0] : rush_contiguous(c->in[0]);
}

// Zeros with the shape of a rule's input, for a gradient to be written into.
static inline rush_tensor *rush_input_zeros(const rush_pullback *p, int input) {
    return rush_new_zeros(p->grad, rush_input_shape(p, input));
}
