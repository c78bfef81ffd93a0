// Products of vectors, and chains and powers of matrices.
#include "ops/linalg/common.h"

// ---- Vectors

static rush_tensor *linalg_cross(const rush_call *c) {
    return rush_cross_with(c->in[0], c->in[1], ((const linalg_cross_attrs *)c->attrs)->dim);
}
RUSH_OP(linalg_cross, "linalg_cross(Tensor input, Tensor other, *, int dim=-1) [functional]",
        .node = "LinalgCrossBackward0", .takes_complex = true, .compose = linalg_cross);

static rush_tensor *vecdot(const rush_call *c) {
    rush_tensor *x = c->in[0], *y = c->in[1];
    if (!RUSH_REQUIRE(rush_is_inexact(x->dtype), "expected a floating point or complex tensor, not %s",
                      RUSH_DTYPE(x)) ||
        !rush_require_same_dtype(x, y))
        return NULL;
    return rush_sum_along(rush_mul(rush_conj(x), y), ((const linalg_vecdot_attrs *)c->attrs)->dim, false);
}
RUSH_OP(linalg_vecdot, "linalg_vecdot(Tensor x, Tensor y, *, int dim=-1) [functional]", .takes_complex = true,
        .compose = vecdot, .autocast = rush_autocast_to_half);

// Powers 0 to count - 1 of each element, along a new last dimension.
static rush_tensor *powers(rush_tensor *x, int64_t count) {
    rush_tensor *ones = rush_ones_like(x = rush_per_row(x));
    return rush_cumprod(rush_prim_where(ones, x, rush_eq(rush_positions(count), rush_integer(0))), -1);
}

static rush_tensor *linalg_vander(const rush_call *c) {
    rush_tensor *x = c->in[0]->ndim ? c->in[0] : rush_flatten(c->in[0]);
    int64_t asked = ((const linalg_vander_attrs *)c->attrs)->N, count = asked == RUSH_NONE ? rush_size(x, -1) : asked;
    return RUSH_REQUIRE(count > 1, "N must be greater than 1, not %" PRId64, count) ? powers(x, count) : NULL;
}
RUSH_OP(linalg_vander, "linalg_vander(Tensor x, *, int? N=None) [functional]", .takes_complex = true,
        .compose = linalg_vander, .autocast = rush_autocast_to_float32);

static rush_tensor *vander(const rush_call *c) {
    const vander_attrs *a = c->attrs;
    if (!rush_require_dims("x", c->in[0], 1)) return NULL;
    rush_tensor *result = powers(c->in[0], a->N == RUSH_NONE ? c->in[0]->numel : a->N);
    return a->increasing ? result : rush_flip(result, RUSH_INTS(1));
}
RUSH_OP(vander, "vander(Tensor x, int? N=None, bool increasing=False) [function]", .takes_complex = true,
        .compose = vander);

static rush_tensor *diagonal(const rush_call *c) {
    const linalg_diagonal_attrs *a = c->attrs;
    return rush_diagonal_with(c->in[0], a->offset, a->dim1, a->dim2);
}
RUSH_OP(linalg_diagonal, "linalg_diagonal(Tensor A, *, int offset=0, int dim1=-2, int dim2=-1) [functional]",
        .takes_complex = true, .compose = diagonal);

// ---- Chains, multiplied in the order that needs the fewest operations

typedef struct {
    double cost;
    int split;  // the last operand of the left factor
} bracketing;

static rush_tensor *multiply_range(const rush_call *c, const bracketing *best, int first, int last) {
    if (first == last) return c->in[first];
    int split = best[(int64_t)first * c->n_in + last].split;
    rush_tensor *left = multiply_range(c, best, first, split);
    return rush_matmul(left, multiply_range(c, best, split + 1, last));
}

static rush_tensor *multi_dot(const rush_call *c) {
    enum { LONGEST = 4096 };
    int64_t n = c->n_in;
    if (!RUSH_REQUIRE(n >= 2 && n <= LONGEST, "expected from 2 to %d tensors, not %" PRId64, LONGEST, n)) return NULL;
    double *sizes = rush_scratch(n + 1, sizeof *sizes);
    bracketing *best = rush_scratch(n * n, sizeof *best);
    for (int i = 0; best && i < n; i++) {
        const rush_tensor *t = c->in[i];
        if (!RUSH_REQUIRE(t->ndim == 2 || (t->ndim == 1 && (i == 0 || i == n - 1)),
                          "tensor %d has shape %s; all must be matrices, but the first and last may be vectors", i,
                          RUSH_SHAPE(t)))
            return NULL;
        if (i == 0) sizes[0] = t->ndim == 2 ? (double)t->shape[0] : 1;
        sizes[i + 1] = t->ndim == 2 || i == 0 ? (double)t->shape[t->ndim - 1] : 1;
    }
    for (int last = 0; best && last < n; last++) {
        for (int first = last; first >= 0; first--) {
            bracketing *b = &best[first * n + last];
            *b = (bracketing){first == last ? 0 : INFINITY, first};
            for (int split = first; split < last; split++) {
                double cost = best[first * n + split].cost + best[(split + 1) * n + last].cost +
                              sizes[first] * sizes[split + 1] * sizes[last + 1];
                if (cost < b->cost) *b = (bracketing){cost, split};
            }
        }
    }
    return best ? multiply_range(c, best, 0, (int)n - 1) : NULL;
}
RUSH_OP(linalg_multi_dot, "linalg_multi_dot(Tensor[] tensors) [functional]", .takes_complex = true,
        .compose = multi_dot, .autocast = rush_autocast_to_half);

// ---- Powers

static rush_tensor *matrix_power(const rush_call *c) {
    int64_t n;  // the only attribute of both
    memcpy(&n, c->attrs, sizeof n);
    rush_tensor *t = c->in[0], *result = NULL;
    if (!rush_require_matrix_shape(t) ||
        !RUSH_REQUIRE(rush_rows_of(t) == rush_columns_of(t), "expected square matrices, not shape %s", RUSH_SHAPE(t)))
        return NULL;
    if (n == 1) return rush_clone_with(t, RUSH_CONTIGUOUS_FORMAT);
    if (n == 0) return rush_contiguous(rush_prim_where(rush_identities(t, rush_rows_of(t)), t, rush_boolean(true)));
    if (n < 0) t = rush_linalg_inv(t);
    for (uint64_t left = n < 0 ? -(uint64_t)n : (uint64_t)n; left; left /= 2) {
        if (left % 2) result = result ? rush_matmul(result, t) : t;
        if (left > 1) t = rush_matmul(t, t);
    }
    return result;
}
RUSH_OP(linalg_matrix_power, "linalg_matrix_power(Tensor input, int n) [functional]", .takes_complex = true,
        .compose = matrix_power, .autocast = rush_autocast_to_half);
RUSH_OP(matrix_power, "matrix_power(Tensor input, int n)", .takes_complex = true, .compose = matrix_power,
        .autocast = rush_autocast_to_half);
