// What the linear algebra ops share.
//
// A primitive here takes operands that all have the same batch dimensions, and gives column-major matrices, as
// LAPACK and PyTorch do. If it can fail, its last result is an int32 `info` for each matrix: 0, or what went wrong.
// The public op then passes that to rush_linalg_check_errors, which raises the error.
#pragma once

#include "call/batching.h"
#include "ops/complex/complex.h"

// What a nonzero `info` means.
typedef enum {
    RUSH_NOT_POSITIVE_DEFINITE,
    RUSH_SINGULAR,
    RUSH_ZERO_PIVOT,
    RUSH_NOT_CONVERGED,
    RUSH_DEPENDS_ON_PHASE,
} rush_failure;

enum { RUSH_NOT_FINITE = -1 };  // an `info`

// `result`, if every `info` is 0.
static inline rush_tensor *rush_confirmed(rush_tensor *result, rush_tensor *info, rush_failure failure) {
    return rush_linalg_check_errors(info, failure) ? result : NULL;
}

// ---- Arguments

static inline int64_t rush_rows_of(const rush_tensor *t) { return t->shape[t->ndim - 2]; }
static inline int64_t rush_columns_of(const rush_tensor *t) { return t->shape[t->ndim - 1]; }
static inline int64_t rush_order_of(const rush_tensor *t) { return rush_smaller(rush_rows_of(t), rush_columns_of(t)); }
static inline rush_ints rush_batch_of(const rush_tensor *t) { return (rush_ints){t->shape, t->ndim - 2}; }

// Each accepts NULL, after a failure. The last two also want a dtype that LAPACK has.
bool rush_require_matrix_shape(const rush_tensor *t);
bool rush_require_matrices(const rush_tensor *t);
bool rush_require_square(const rush_tensor *t);
// Whether a x = b or, if not `left`, x a = b is a system of equations.
bool rush_require_system(const rush_tensor *a, const rush_tensor *b, bool left);

// Whether b is a vector for each of a's matrices.
bool rush_is_vector_for(const rush_tensor *a, const rush_tensor *b);

// t with these batch dimensions in front of its last `inner` ones.
rush_tensor *rush_with_batch_dims(rush_tensor *t, rush_ints batch, int inner);
// Gives two batches of matrices the same batch dimensions.
bool rush_align_batches(rush_tensor **a, rush_tensor **b);

// ---- For primitives

// Results with no data yet, and the batch dimensions of `model`, a batch of matrices.
rush_tensor *rush_new_matrices(const rush_tensor *model, int64_t rows, int64_t columns, rush_dtype dtype);
rush_tensor *rush_new_vectors(const rush_tensor *model, int64_t length, rush_dtype dtype);
rush_tensor *rush_new_scalars(const rush_tensor *model, rush_dtype dtype);
static inline rush_tensor *rush_new_matrices_like(const rush_tensor *t) {
    return rush_new_matrices(t, rush_rows_of(t), rush_columns_of(t), t->dtype);
}

// For .run: rush_copy_data between batches of one shape and dtype, which is faster when the matrices are tiny.
rush_tensor *rush_copy_matrices(rush_tensor *to, rush_tensor *from);
// For .run: a packed column-major copy; and t itself if its matrices already are that.
rush_tensor *rush_column_major_copy(rush_tensor *t);
rush_tensor *rush_column_major(rush_tensor *t);

rush_tensor *rush_batch_of_problems(const rush_batch *b);

// For .jvp: the tangent of a result other than the first.
void rush_give_other_tangent(const rush_call *c, int result, rush_tensor *tangent);

// ---- For formulas. A sum skips a term that is NULL.

static inline rush_tensor *rush_plus_any(rush_tensor *a, rush_tensor *b) {
    return a && b ? rush_prim_add(a, b) : a ? a : b;
}
static inline rush_tensor *rush_minus_any(rush_tensor *a, rush_tensor *b) {
    return !b ? a : a ? rush_prim_sub(a, b) : rush_neg(b);
}
static inline rush_tensor *rush_adjoint_times(rush_tensor *a, rush_tensor *b) {
    return rush_matmul(rush_adjoint(a), b);
}
static inline rush_tensor *rush_times_adjoint(rush_tensor *a, rush_tensor *b) {
    return rush_matmul(a, rush_adjoint(b));
}
static inline rush_tensor *rush_diagonals(rush_tensor *t) { return rush_diagonal_with(t, 0, -2, -1); }
// A batch of vectors, ready to scale each row of a matrix, or each column.
static inline rush_tensor *rush_per_row(rush_tensor *t) { return rush_unsqueeze(t, -1); }
static inline rush_tensor *rush_per_column(rush_tensor *t) { return rush_unsqueeze(t, -2); }
static inline rush_tensor *rush_some_rows(rush_tensor *t, int64_t begin, int64_t end) {
    return t && begin == 0 && end == rush_rows_of(t) ? t : rush_slice(t, -2, begin, end);
}
static inline rush_tensor *rush_some_columns(rush_tensor *t, int64_t begin, int64_t end) {
    return t && begin == 0 && end == rush_columns_of(t) ? t : rush_slice(t, -1, begin, end);
}
// An identity matrix of order n for each matrix of `model`, all in the same memory.
rush_tensor *rush_identities(rush_tensor *model, int64_t n);
static inline rush_tensor *rush_nothing(rush_dtype dtype) { return rush_zeros_with(RUSH_INTS(0), dtype); }

static inline double rush_epsilon(rush_dtype dtype) {
    return rush_real_dtype(dtype) == RUSH_FLOAT32 ? 0x1p-23 : 0x1p-52;
}

typedef enum { RUSH_LOWER, RUSH_UNIT_LOWER, RUSH_UPPER, RUSH_UNIT_UPPER } rush_triangle;

// t⁻¹ b and b t⁻¹, where only a triangle of t is read.
rush_tensor *rush_triangle_under(rush_tensor *t, rush_triangle triangle, rush_tensor *b);
rush_tensor *rush_over_triangle(rush_tensor *b, rush_tensor *t, rush_triangle triangle);
