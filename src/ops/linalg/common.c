// The checks, layouts and errors that the linear algebra ops share.
#include "ops/linalg/common.h"

#include <stdio.h>

#include "autograd/forward.h"
#include "ops/drivers/indexed_blocks.h"

// ---- Arguments

bool rush_require_matrix_shape(const rush_tensor *t) {
    return t &&
           RUSH_REQUIRE(t->ndim >= 2, "a matrix, or a batch of them, must have at least 2 dimensions, not shape %s",
                        RUSH_SHAPE(t));
}

bool rush_require_matrices(const rush_tensor *t) {
    return rush_require_matrix_shape(t) &&
           RUSH_REQUIRE(rush_is_inexact(t->dtype) && rush_alignment_of(t->dtype) >= (int)sizeof(float),
                        "expected a floating point or complex tensor of single or double precision, not %s",
                        RUSH_DTYPE(t)) &&
           RUSH_REQUIRE(rush_larger(rush_rows_of(t), rush_columns_of(t)) <= INT32_MAX,
                        "matrices of shape %s are too large", RUSH_SHAPE(t));
}

bool rush_require_square(const rush_tensor *t) {
    return rush_require_matrices(t) &&
           RUSH_REQUIRE(rush_rows_of(t) == rush_columns_of(t), "expected square matrices, not shape %s", RUSH_SHAPE(t));
}

bool rush_require_system(const rush_tensor *a, const rush_tensor *b, bool left) {
    return rush_require_square(a) && rush_require_matrices(b) && rush_require_same_dtype(a, b) &&
           RUSH_REQUIRE(rush_rows_of(a) == (left ? rush_rows_of(b) : rush_columns_of(b)),
                        "incompatible shapes for the equation %s = B: A is %s and B is %s", left ? "AX" : "XA",
                        RUSH_SHAPE(a), RUSH_SHAPE(b));
}

bool rush_is_vector_for(const rush_tensor *a, const rush_tensor *b) {
    return b->ndim == 1 || rush_same_ints(rush_shape_of(b), (rush_ints){a->shape, a->ndim - 1});
}

rush_tensor *rush_with_batch_dims(rush_tensor *t, rush_ints batch, int inner) {
    if (!t || rush_same_ints((rush_ints){t->shape, t->ndim - inner}, batch)) return t;
    rush_dims shape;
    rush_set_dims(&shape, batch);
    rush_push_dims(&shape, t->shape + t->ndim - inner, inner);
    return rush_expand(t, rush_ints_of(&shape));
}

bool rush_align_batches(rush_tensor **a, rush_tensor **b) {
    if (rush_pending()) return false;
    rush_dims batch;
    rush_set_dims(&batch, rush_batch_of(*a));
    if (!rush_broadcast(&batch, rush_batch_of(*b))) return false;
    *a = rush_with_batch_dims(*a, rush_ints_of(&batch), 2);
    *b = rush_with_batch_dims(*b, rush_ints_of(&batch), 2);
    return !rush_pending();
}

rush_tensor *rush_identities(rush_tensor *model, int64_t n) {
    return model ? rush_with_batch_dims(rush_eye_with(n, n, model->dtype), rush_batch_of(model), 2) : NULL;
}

// ---- For primitives

rush_tensor *rush_new_matrices(const rush_tensor *model, int64_t rows, int64_t columns, rush_dtype dtype) {
    rush_dims shape;
    int64_t strides[RUSH_MAX_DIMS], reach = rush_larger(rows, 1) * rush_larger(columns, 1);
    rush_set_dims(&shape, rush_batch_of(model));
    strides[shape.count] = 1;
    strides[shape.count + 1] = rush_larger(rows, 1);
    for (int d = shape.count - 1; d >= 0; reach *= rush_larger(shape.items[d--], 1)) strides[d] = reach;
    rush_push_dim(&shape, rows);
    rush_push_dim(&shape, columns);
    return rush_new(rush_ints_of(&shape), strides, dtype);
}

rush_tensor *rush_new_vectors(const rush_tensor *model, int64_t length, rush_dtype dtype) {
    rush_dims shape;
    rush_set_dims(&shape, rush_batch_of(model));
    rush_push_dim(&shape, length);
    return rush_new(rush_ints_of(&shape), NULL, dtype);
}

rush_tensor *rush_new_scalars(const rush_tensor *model, rush_dtype dtype) {
    return rush_new(rush_batch_of(model), NULL, dtype);
}

static bool is_packed_by_columns(const rush_tensor *t) {
    int64_t reach = rush_rows_of(t) * rush_columns_of(t);
    bool packed = t->strides[t->ndim - 2] == 1 && t->strides[t->ndim - 1] == rush_rows_of(t);
    for (int d = t->ndim - 3; d >= 0; reach *= t->shape[d--]) packed &= t->strides[d] == reach;
    return packed;
}

// Every matrix has its entries at the same offsets, so they are listed once.
rush_tensor *rush_copy_matrices(rush_tensor *to, rush_tensor *from) {
    enum { TINY_AREA = 49 };
    if (!to || !from) return NULL;
    int64_t m = rush_rows_of(to), n = rush_columns_of(to), entries[TINY_AREA];
    if (m * n > TINY_AREA || !to->numel || !is_packed_by_columns(to)) return rush_copy_data(to, from);
    const int64_t *last = from->strides + from->ndim - 2, count = to->numel / (m * n);
    rush_list_offsets(entries, RUSH_INTS(n, m), (int64_t[]){last[1], last[0]});
    const int64_t *starts = count > 1 ? rush_offsets_of(rush_batch_of(from), from->strides) : &(const int64_t){0};
    rush_take_blocks(to, from,
                     &(rush_places){.groups = starts, .rows = entries, .n_groups = count, .n_rows = m * n, .block = 1});
    return rush_pending() ? NULL : to;
}

rush_tensor *rush_column_major_copy(rush_tensor *t) {
    return rush_copy_matrices(rush_allocate(rush_new_matrices_like(t)), t);
}

rush_tensor *rush_column_major(rush_tensor *t) {
    bool is_so = t->strides[t->ndim - 2] == 1 && t->strides[t->ndim - 1] == rush_rows_of(t);
    return is_so ? t : rush_column_major_copy(t);
}

rush_tensor *rush_batch_of_problems(const rush_batch *b) {
    for (int i = 0; i < b->n_in; i++) b->in[i] = rush_with_batch(b, i);
    rush_call call = {.op = b->op, .in = b->in, .n_in = b->n_in, .attrs = b->attrs};
    return b->n_out == 1 ? rush_invoke(&call) : rush_give_all(&(rush_call){.out = b->out}, rush_invoke_many(&call));
}

void rush_give_other_tangent(const rush_call *c, int result, rush_tensor *tangent) {
    rush_set_tangent(c->out[result], tangent);
}

// ---- Raising what a factorization found

static bool refuse(rush_failure failure, const char *where, int64_t info) {
    if (info == RUSH_NOT_FINITE) return rush_fail(RUSH_LINALG_ERROR, "%sthe input contains non-finite values", where);
    switch (failure) {
        case RUSH_NOT_POSITIVE_DEFINITE:
            return rush_fail(RUSH_LINALG_ERROR,
                             "%sthe input is not positive-definite; its leading minor of order %" PRId64 " is not",
                             where, info);
        case RUSH_SINGULAR:
            return rush_fail(RUSH_LINALG_ERROR,
                             "%sthe input matrix is singular; diagonal element %" PRId64 " of its factor is zero",
                             where, info);
        case RUSH_ZERO_PIVOT:
            return rush_fail(
                RUSH_RUNTIME_ERROR,
                "%sthe input matrix is singular, so solving with its factors would divide by zero (at pivot %" PRId64
                "); linalg.lu and lu_factor_ex accept that",
                where, info);
        case RUSH_NOT_CONVERGED:
            return rush_fail(RUSH_LINALG_ERROR, "%sthe algorithm failed to converge (LAPACK's code %" PRId64 ")", where,
                             info);
        case RUSH_DEPENDS_ON_PHASE: break;
    }
    return rush_fail(RUSH_RUNTIME_ERROR,
                     "%sthe loss depends on the phases of complex eigenvectors or singular vectors, which are "
                     "arbitrary, so it has no gradient",
                     where);
}

static bool linalg_check_errors_shape(const rush_call *c) { return rush_give(c, rush_new_like(c->in[0])); }
static bool linalg_check_errors_check(const rush_call *c) {
    const int64_t *info = rush_packed_data(c->in[0], RUSH_INT64);
    for (int64_t i = 0; !rush_pending() && i < c->in[0]->numel; i++) {
        if (!info[i]) continue;
        char where[48] = "";
        if (c->in[0]->ndim) snprintf(where, sizeof where, "(batch element %" PRId64 ") ", i);
        return refuse((rush_failure)((const linalg_check_errors_attrs *)c->attrs)->failure, where, info[i]);
    }
    return !rush_pending();
}
static void linalg_check_errors_run(const rush_call *c) { rush_zero_data(c->out[0]); }
RUSH_OP(linalg_check_errors, "_linalg_check_errors(Tensor info, int failure) [private]",
        .shape = linalg_check_errors_shape, .check = linalg_check_errors_check, .run = linalg_check_errors_run,
        .batch = rush_batch_of_problems);
