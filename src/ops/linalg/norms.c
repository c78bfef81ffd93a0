// Norms of vectors and matrices, and condition numbers.
#include "ops/linalg/common.h"

// The input as `dtype`, which may only widen it.
static rush_tensor *widened(rush_tensor *t, rush_dtype dtype) {
    bool fine =
        RUSH_REQUIRE(rush_is_inexact(t->dtype), "expected a floating point or complex tensor, not %s", RUSH_DTYPE(t)) &&
        RUSH_REQUIRE(!dtype || (rush_is_complex(dtype) == rush_is_complex(t->dtype) &&
                                rush_promote_types(t->dtype, dtype) == dtype),
                     "dtype=%s must be of the same kind as the input's %s, and no narrower", rush_dtype_name(dtype),
                     RUSH_DTYPE(t));
    return fine ? rush_cast(t, rush_dtype_or(dtype, t->dtype)) : NULL;
}

static rush_tensor *vector_norm(const rush_call *c) {
    const linalg_vector_norm_attrs *a = c->attrs;
    rush_tensor *t = widened(c->in[0], a->dtype);
    uint64_t set;
    if (!t || !rush_dim_set(a->dim, t->ndim, &set)) return NULL;
    for (int d = 0; d < t->ndim && (a->ord < 0 || isinf(a->ord)); d++) {
        if (!RUSH_REQUIRE(t->shape[d] || !(set >> d & 1), "there is no %g norm of the empty dimension %d", a->ord, d))
            return NULL;
    }
    return rush_norm_with(t, a->ord, a->dim, a->keepdim, RUSH_AUTO);
}
RUSH_OP(
    linalg_vector_norm,
    "linalg_vector_norm(Tensor input, float ord=2.0, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None) [functional]",
    .takes_complex = true, .compose = vector_norm);

// ---- Matrices

// The order of a matrix norm: a number, or else a name.
typedef struct {
    double p;
    const char *name;
} order;

static bool is_frobenius(order o) { return o.name && strcmp(o.name, "fro") == 0; }

static bool require_order(order o) {
    if (o.name) return RUSH_CHOICE("the order", o.name, RUSH_RUNTIME_ERROR, "fro", "nuc") >= 0;
    return RUSH_REQUIRE(fabs(o.p) == 1 || fabs(o.p) == 2 || isinf(o.p),
                        "order %g is not supported for matrices; use 1, 2, inf, their negatives, 'fro' or 'nuc'", o.p);
}

static rush_tensor *extreme(rush_tensor *sizes, bool largest) {
    if (largest && !rush_size(sizes, -1)) return rush_sum_along(sizes, -1, false);
    return (largest ? rush_amax_with : rush_amin_with)(sizes, RUSH_INTS(-1), false);
}

static rush_tensor *norm_of_matrices(rush_tensor *t, order o) {
    if (is_frobenius(o)) return rush_norm_with(t, 2, RUSH_INTS(-2, -1), false, RUSH_AUTO);
    if (o.name) return rush_sum_along(rush_linalg_svdvals(t), -1, false);
    return extreme(fabs(o.p) == 2 ? rush_linalg_svdvals(t) : rush_sum_along(rush_abs(t), isinf(o.p) ? -1 : -2, false),
                   o.p > 0);
}

static rush_tensor *matrix_norm_along(rush_tensor *input, order o, rush_ints dims, bool keepdim, rush_dtype dtype) {
    rush_tensor *t = widened(input, dtype);
    rush_ints last = RUSH_INTS(-2, -1);
    if (dims.count < 0) dims = last;
    uint64_t set;
    if (!rush_require_matrix_shape(t) || !require_order(o) ||
        !RUSH_REQUIRE(dims.count == 2, "dim must be 2 dimensions, not %s", RUSH_SHOW(dims)) ||
        !rush_dim_set(dims, t->ndim, &set))
        return NULL;
    if (is_frobenius(o)) return rush_norm_with(t, 2, dims, keepdim, RUSH_AUTO);
    rush_tensor *result = norm_of_matrices(rush_movedim(t, dims, last), o);
    for (int d = 0; keepdim && d < t->ndim; d++) result = set >> d & 1 ? rush_unsqueeze(result, d) : result;
    return result;
}

static rush_tensor *matrix_norm(const rush_call *c) {
    const linalg_matrix_norm_attrs *a = c->attrs;
    return matrix_norm_along(c->in[0], (order){.name = a->ord}, a->dim, a->keepdim, a->dtype);
}
RUSH_OP(
    linalg_matrix_norm,
    "linalg_matrix_norm(Tensor input, str ord='fro', int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None) [functional]",
    .takes_complex = true, .compose = matrix_norm);

static rush_tensor *matrix_p_norm(const rush_call *c) {
    const linalg_matrix_p_norm_attrs *a = c->attrs;
    return matrix_norm_along(c->in[0], (order){a->ord}, a->dim, a->keepdim, a->dtype);
}
RUSH_OP(
    linalg_matrix_p_norm,
    "linalg_matrix_norm(Tensor input, float ord, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None) [functional]",
    .takes_complex = true, .compose = matrix_p_norm);

// ---- Either, by the number of dimensions

static rush_tensor *either_norm(rush_tensor *t, order o, rush_ints dims, bool keepdim, rush_dtype dtype) {
    bool has_order = o.name || !isnan(o.p);
    int count = dims.count < 0 ? t->ndim : dims.count;
    if (!RUSH_REQUIRE(count == 1 || count == 2 || (dims.count < 0 && !has_order),
                      "a norm is taken over 1 or 2 dimensions, not %d", count))
        return NULL;
    if (!o.name && (count != 2 || !has_order))
        return rush_linalg_vector_norm_with(t, has_order ? o.p : 2, dims, keepdim, dtype);
    return matrix_norm_along(t, o, dims, keepdim, dtype);
}

static rush_tensor *norm(const rush_call *c) {
    const linalg_norm_attrs *a = c->attrs;
    return either_norm(c->in[0], (order){a->ord}, a->dim, a->keepdim, a->dtype);
}
RUSH_OP(
    linalg_norm,
    "linalg_norm(Tensor input, float? ord=None, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None) [functional]",
    .takes_complex = true, .compose = norm);

static rush_tensor *named_norm(const rush_call *c) {
    const linalg_norm_named_attrs *a = c->attrs;
    return either_norm(c->in[0], (order){.name = a->ord}, a->dim, a->keepdim, a->dtype);
}
RUSH_OP(linalg_norm_named,
        "linalg_norm(Tensor input, str ord, int[]? dim=None, bool keepdim=False, *, Dtype? dtype=None) [functional]",
        .takes_complex = true, .compose = named_norm);

// ---- Condition numbers

static rush_tensor *condition(rush_tensor *t, order o) {
    if (!rush_require_matrices(t) || !require_order(o)) return NULL;
    if (!t->numel) return rush_sum_with(rush_abs(t), RUSH_INTS(-2, -1), false, RUSH_AUTO);
    if (!o.name && fabs(o.p) == 2) {
        rush_tensor *s = rush_linalg_svdvals(t), *largest = rush_select(s, -1, 0), *smallest = rush_select(s, -1, -1);
        return o.p > 0 ? rush_true_divide(largest, smallest) : rush_true_divide(smallest, largest);
    }
    if (o.name && !is_frobenius(o) && rush_require_square(t)) {
        rush_tensor *s = rush_linalg_svdvals(t);
        return rush_mul(rush_sum_along(s, -1, false), rush_sum_along(rush_reciprocal(s), -1, false));
    }
    rush_list inverse = rush_linalg_inv_ex(t);
    rush_tensor *product = rush_mul(norm_of_matrices(t, o), norm_of_matrices(rush_at(inverse, 0), o));
    return rush_prim_where(product, rush_number(INFINITY), rush_eq(rush_at(inverse, 1), rush_integer(0)));
}

static rush_tensor *cond(const rush_call *c) {
    double p = ((const linalg_cond_attrs *)c->attrs)->p;
    return condition(c->in[0], (order){isnan(p) ? 2 : p});
}
RUSH_OP(linalg_cond, "linalg_cond(Tensor input, float? p=None) [functional]", .takes_complex = true, .compose = cond,
        .autocast = rush_autocast_to_float32);

static rush_tensor *named_cond(const rush_call *c) {
    return condition(c->in[0], (order){.name = ((const linalg_cond_named_attrs *)c->attrs)->p});
}
RUSH_OP(linalg_cond_named, "linalg_cond(Tensor input, str p) [functional]", .takes_complex = true,
        .compose = named_cond, .autocast = rush_autocast_to_float32);
