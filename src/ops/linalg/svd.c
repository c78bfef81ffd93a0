// The singular value decomposition, and what rests on it: ranks, pseudoinverses and least squares.
#include "autograd/autograd.h"
#include "ops/linalg/spectral.h"

// ---- a = u diag(s) vh

typedef enum { NO_VECTORS, THIN, FULL } extent;
static extent extent_in(const void *attrs) { return (extent)((const prim_linalg_svd_attrs *)attrs)->extent; }

static bool factors_shape(const rush_call *c) {
    const rush_tensor *a = c->in[0];
    if (!rush_require_matrices(a) || !rush_require_decomposable(a)) return false;
    extent kept = extent_in(c->attrs);
    int64_t m = rush_rows_of(a), n = rush_columns_of(a), k = kept == NO_VECTORS ? 0 : rush_order_of(a);
    c->out[0] = rush_new_matrices(a, m, kept == FULL ? m : k, a->dtype);
    c->out[1] = rush_new_vectors(a, rush_order_of(a), rush_real_dtype(a->dtype));
    c->out[2] = rush_new_matrices(a, kept == FULL ? n : k, n, a->dtype);
    c->out[3] = rush_new_scalars(a, RUSH_INT32);
    return !rush_pending() && rush_require_lapack(c->out[0]) && rush_require_lapack(c->out[2]);
}

static void decompose(const rush_problem *p) {
    const rush_workspace *w = p->context;
    extent kept = extent_in(w->attrs);
    const char *job = kept == FULL ? "A" : kept == THIN ? "S" : "N";
    int stride = kept == FULL ? p->n : (int)rush_smaller(p->m, p->n);
    rush_work_arrays work = rush_work_arrays_of(p);
    if (rush_is_complex(p->dtype))
        RUSH_LAPACK(RUSH_GESDD, p->dtype, job, &p->m, &p->n, p->data[0], &p->m, p->data[2], p->data[1], &p->m,
                    p->data[3], &stride, work.elements, &w->elements, work.reals, work.integers, p->data[4]);
    else
        RUSH_LAPACK(RUSH_GESDD, p->dtype, job, &p->m, &p->n, p->data[0], &p->m, p->data[2], p->data[1], &p->m,
                    p->data[3], &stride, work.elements, &w->elements, work.integers, p->data[4]);
}

// For the full vectors of a matrix with no entries.
static void write_identity(rush_tensor *t) {
    int64_t strides[RUSH_MAX_DIMS];
    memcpy(strides, t->strides, t->ndim * sizeof *strides);
    strides[t->ndim - 2] += strides[t->ndim - 1];
    rush_zero_data(t);
    rush_copy_data(rush_relayout(t, (rush_ints){t->shape, t->ndim - 1}, strides, t->offset), rush_integer(1));
}

static void factors_run(const rush_call *c) {
    rush_tensor *a = c->in[0];
    int64_t k = rush_order_of(a), longer = rush_larger(rush_rows_of(a), rush_columns_of(a));
    int64_t reals = !rush_is_complex(a->dtype)          ? 0
                    : extent_in(c->attrs) == NO_VECTORS ? 7 * k
                                                        : k * rush_larger(5 * k + 7, 2 * longer + 2 * k + 1);
    if (!k && extent_in(c->attrs) == FULL) {
        write_identity(c->out[0]);
        write_identity(c->out[2]);
    }
    if (RUSH_CHECK(reals <= INT32_MAX, RUSH_OUT_OF_MEMORY, "the workspace for shape %s is too large", RUSH_SHAPE(a)))
        rush_decompose_each(
            decompose, (rush_workspace){.elements = 1, .reals = (int)reals, .integers = 8 * (int)k, .attrs = c->attrs},
            RUSH_LIST(rush_column_major_copy(a), c->out[0], c->out[1], c->out[2], c->out[3]));
}

// The part of t that is at right angles to the columns of q.
static rush_tensor *outside(rush_tensor *q, rush_tensor *t) {
    return rush_prim_sub(t, rush_matmul(q, rush_adjoint_times(q, t)));
}
static rush_tensor *skew(rush_tensor *t) { return rush_prim_sub(t, rush_adjoint(t)); }

// In the complex case, u and v share the turn of a phase equally.
static rush_tensor *half_turn(rush_tensor *inner, rush_tensor *s) {
    if (!rush_is_complex(rush_dtype_of(inner))) return NULL;
    return rush_diag_embed(
        rush_mul(rush_true_divide(rush_imag(rush_diagonals(inner)), s), rush_complex_number(0, 0.5)));
}

// The entries of t over s[j]² - s[i]², in two steps, since the squares may be out of range.
static rush_tensor *over_squared_gaps(rush_tensor *t, rush_tensor *s) {
    rush_tensor *places = rush_positions(rush_size(s, -1));
    rush_tensor *sums = rush_prim_where(rush_prim_add(rush_per_column(s), rush_per_row(s)), rush_integer(1),
                                        rush_ne(rush_per_row(places), places));
    return rush_over_gaps(rush_true_divide(t, sums), s);
}

// The vectors past the first min(m, n) are arbitrary. As in PyTorch, they are taken to be constant.
static rush_tensor *factors_vjp(const rush_pullback *p, int input) {
    rush_tensor *s = p->out[1];
    int64_t k = rush_size(s, -1), m = rush_rows_of(p->out[0]), n = rush_columns_of(p->out[2]);
    rush_tensor *u = rush_some_columns(p->out[0], 0, k), *vh = rush_some_rows(p->out[2], 0, k);
    if (!p->grads[0] && !p->grads[2]) return rush_matmul(rush_mul(u, rush_per_column(p->grads[1])), vh);

    rush_tensor *gu = p->grads[0] ? rush_some_columns(p->grads[0], 0, k) : NULL;
    rush_tensor *gv = p->grads[2] ? rush_adjoint(rush_some_rows(p->grads[2], 0, k)) : NULL;
    rush_tensor *left = gu ? rush_adjoint_times(u, gu) : NULL, *right = gv ? rush_matmul(vh, gv) : NULL;
    rush_require_no_phase(rush_diagonals(rush_plus_any(left, right)));
    rush_tensor *inner = over_squared_gaps(rush_plus_any(gu ? rush_mul(skew(left), rush_per_column(s)) : NULL,
                                                         gv ? rush_mul(rush_per_row(s), skew(right)) : NULL),
                                           s);
    inner = rush_plus_any(inner, half_turn(rush_minus_any(left, right), s));
    if (p->grads[1]) inner = rush_prim_add(inner, rush_diag_embed(p->grads[1]));

    if (n > k && gv) {
        rush_tensor *rest = outside(rush_adjoint(vh), rush_true_divide(gv, rush_per_column(s)));
        return rush_matmul(u, rush_prim_add(rush_matmul(inner, vh), rush_adjoint(rest)));
    }
    rush_tensor *rest = m > k && gu ? outside(u, rush_true_divide(gu, rush_per_column(s))) : NULL;
    return rush_matmul(rush_plus_any(rush_matmul(u, inner), rest), vh);
}

// The tangent of q, the left or right vectors. `image` is da, or its adjoint, times those of the other side.
static rush_tensor *vectors_tangent(rush_tensor *q, rush_tensor *s, rush_tensor *image, int64_t columns) {
    rush_tensor *inner = rush_adjoint_times(q, image), *scaled = rush_mul(inner, rush_per_column(s));
    rush_tensor *turn = over_squared_gaps(rush_prim_add(scaled, rush_adjoint(scaled)), s);
    rush_tensor *dq = rush_matmul(q, rush_plus_any(turn, half_turn(inner, s)));
    int64_t k = rush_size(s, -1);
    if (rush_size(q, -2) > k) dq = rush_prim_add(dq, rush_true_divide(outside(q, image), rush_per_column(s)));
    return columns > k ? rush_pad(dq, RUSH_INTS(0, columns - k)) : dq;
}
static rush_tensor *factors_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *s = c->out[1];
    int64_t k = rush_size(s, -1);
    rush_tensor *u = rush_some_columns(c->out[0], 0, k), *v = rush_adjoint(rush_some_rows(c->out[2], 0, k));
    rush_tensor *image = rush_matmul(tangents[0], v);
    rush_give_other_tangent(c, 1, rush_real(rush_sum_along(rush_mul(rush_conj(u), image), -2, false)));
    rush_give_other_tangent(
        c, 2, rush_adjoint(vectors_tangent(v, s, rush_adjoint_times(tangents[0], u), rush_rows_of(c->out[2]))));
    return vectors_tangent(u, s, image, rush_columns_of(c->out[0]));
}
RUSH_OP(prim_linalg_svd, "linalg_svd(Tensor a, int extent) -> (U, S, Vh, info) [private]", .takes_complex = true,
        .node = "LinalgSvdBackward0", .shape = factors_shape, .run = factors_run, .vjp = factors_vjp,
        .saves = {RUSH_OUT(0) | RUSH_OUT(1) | RUSH_OUT(2)}, .jvp = factors_jvp, .batch = rush_batch_of_problems);

static rush_list decomposed(rush_tensor *a, extent kept, const char *driver) {
    (void)RUSH_REQUIRE(!driver, "driver= chooses among cuSOLVER's methods, so it can't be used on the CPU");
    rush_list results = rush_prim_linalg_svd(a, kept);
    return rush_linalg_check_errors(rush_at(results, 3), RUSH_NOT_CONVERGED) ? (rush_list){results.items, 3}
                                                                             : (rush_list){0};
}

static rush_tensor *linalg_svd(const rush_call *c) {
    const linalg_svd_attrs *a = c->attrs;
    return rush_give_all(c, decomposed(c->in[0], a->full_matrices ? FULL : THIN, a->driver));
}
RUSH_OP(linalg_svd, "linalg_svd(Tensor A, bool full_matrices=True, *, str? driver=None) -> (U, S, Vh) [functional]",
        .takes_complex = true, .compose = linalg_svd, .autocast = rush_autocast_to_float32);

static rush_tensor *svdvals(const rush_call *c) {
    const char *driver = ((const linalg_svdvals_attrs *)c->attrs)->driver;
    return rush_at(decomposed(c->in[0], rush_may_differentiate(c->in[0]) ? THIN : NO_VECTORS, driver), 1);
}
RUSH_OP(linalg_svdvals, "linalg_svdvals(Tensor A, *, str? driver=None) [functional]", .takes_complex = true,
        .compose = svdvals, .autocast = rush_autocast_to_float32);

static rush_tensor *square_zeros(rush_tensor *model, int64_t n) {
    return rush_zeros_like_with(rush_identities(model, n), RUSH_AUTO, RUSH_CONTIGUOUS_FORMAT);
}
static rush_tensor *svd(const rush_call *c) {
    const svd_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    if (a->compute_uv) {
        rush_tensor *u = rush_give_all(c, decomposed(t, a->some ? THIN : FULL, NULL));
        c->out[2] = rush_adjoint(c->out[2]);
        return u;
    }
    if (!(c->out[1] = rush_linalg_svdvals(t))) return NULL;
    c->out[2] = square_zeros(t, rush_columns_of(t));
    return square_zeros(t, rush_rows_of(t));
}
RUSH_OP(svd, "svd(Tensor input, bool some=True, bool compute_uv=True) -> (U, S, V)", .takes_complex = true,
        .compose = svd, .autocast = rush_autocast_to_float32);

// ---- Ranks

// Which of the singular values, or eigenvalues, count as nonzero. Either tolerance may be NULL.
static rush_tensor *significant(rush_tensor *values, const rush_tensor *a, rush_tensor *absolute,
                                rush_tensor *relative) {
    rush_tensor *sizes = rush_cast(rush_abs(values), RUSH_FLOAT64), *zero = rush_integer(0);
    if (!rush_size(sizes, -1)) return rush_gt(sizes, zero);
    rush_tensor *usual = rush_number(rush_epsilon(a->dtype) * (double)rush_larger(rush_rows_of(a), rush_columns_of(a)));
    if (!relative)
        relative = absolute ? rush_zero_unless(rush_le(absolute, zero), rush_to(usual, RUSH_FLOAT64)) : usual;
    rush_tensor *bound = rush_mul(rush_amax_with(sizes, RUSH_INTS(-1), false), rush_detach(relative));
    return rush_gt(sizes, rush_per_row(absolute ? rush_maximum(bound, rush_detach(absolute)) : bound));
}

static rush_tensor *rank_of(rush_tensor *a, rush_tensor *absolute, rush_tensor *relative, bool hermitian) {
    rush_tensor *values = hermitian ? rush_linalg_eigvalsh(rush_detach(a)) : rush_linalg_svdvals(rush_detach(a));
    return values ? rush_sum_along(significant(values, a, absolute, relative), -1, false) : NULL;
}

static rush_tensor *matrix_rank(const rush_call *c) {
    return rank_of(c->in[0], c->in[1], c->in[2], ((const linalg_matrix_rank_attrs *)c->attrs)->hermitian);
}
RUSH_OP(
    linalg_matrix_rank,
    "linalg_matrix_rank(Tensor input, *, Operand? atol=None, Operand? rtol=None, bool hermitian=False) [functional]",
    .takes_complex = true, .compose = matrix_rank, .autocast = rush_autocast_to_float32);

static rush_tensor *matrix_rank_above(const rush_call *c) {
    return rank_of(c->in[0], c->in[1], rush_integer(0), ((const linalg_matrix_rank_above_attrs *)c->attrs)->hermitian);
}
RUSH_OP(linalg_matrix_rank_above, "linalg_matrix_rank(Tensor input, Operand tol, bool hermitian=False) [functional]",
        .takes_complex = true, .compose = matrix_rank_above, .autocast = rush_autocast_to_float32);

// ---- Pseudoinverses

// p, as the pseudoinverse of a. Its derivative holds wherever the rank is constant, even where the SVD has none.
// The products are ordered for an `a` with no more columns than rows.
static bool linalg_pinv_shape(const rush_call *c) { return rush_give(c, rush_new_like(c->in[1])); }
static void linalg_pinv_run(const rush_call *c) { rush_copy_data(c->out[0], c->in[1]); }

// dp = -p da p + p pᴴ daᴴ (1 - a p) + (1 - p a) daᴴ pᴴ p
static rush_tensor *linalg_pinv_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *a = c->in[0], *p = c->out[0], *k = rush_matmul(p, tangents[0]);
    rush_tensor *x = rush_times_adjoint(rush_times_adjoint(p, p), tangents[0]);
    rush_tensor *taken = rush_prim_add(rush_prim_add(k, rush_matmul(x, a)), rush_times_adjoint(rush_matmul(p, a), k));
    return rush_prim_add(x, rush_matmul(rush_prim_sub(rush_adjoint(k), taken), p));
}
static rush_tensor *linalg_pinv_vjp(const rush_pullback *pullback, int input) {
    rush_tensor *a = pullback->in[0], *p = pullback->out[0], *k = rush_times_adjoint(p, pullback->grad);
    rush_tensor *y = rush_adjoint_times(pullback->grad, rush_times_adjoint(p, p));
    rush_tensor *inner = rush_prim_sub(k, rush_prim_add(rush_adjoint(k), rush_matmul(k, rush_matmul(p, a))));
    return rush_prim_add(rush_prim_sub(y, rush_matmul(a, rush_matmul(p, y))), rush_adjoint_times(p, inner));
}
RUSH_OP(prim_linalg_pinv, "linalg_pinv(Tensor a, Tensor p) [private]", .takes_complex = true,
        .node = "LinalgPinvBackward0", .shape = linalg_pinv_shape, .run = linalg_pinv_run, .vjp = linalg_pinv_vjp,
        .saves = {RUSH_IN(0) | RUSH_OUT(0)}, .fixed = RUSH_IN(1), .models = RUSH_IN(0), .jvp = linalg_pinv_jvp,
        .batch = rush_batch_of_problems);

typedef struct {
    rush_tensor *inverse, *values, *kept;
} inversion;

static inversion invert(rush_tensor *a, rush_tensor *absolute, rush_tensor *relative, bool hermitian) {
    rush_list parts = hermitian ? rush_linalg_eigh(rush_detach(a)) : decomposed(rush_detach(a), THIN, NULL);
    if (rush_pending()) return (inversion){0};
    rush_tensor *u = parts.items[hermitian], *s = parts.items[!hermitian],
                *kept = significant(s, a, absolute, relative);
    rush_tensor *v = hermitian ? u : rush_adjoint(parts.items[2]);
    rush_tensor *p = rush_times_adjoint(rush_mul(v, rush_per_column(rush_zero_unless(kept, rush_reciprocal(s)))), u);
    if (rush_may_differentiate(a) && rush_align_batches(&a, &p))
        p = rush_rows_of(a) >= rush_columns_of(a)
                ? rush_prim_linalg_pinv(a, p)
                : rush_contiguous(rush_adjoint(rush_prim_linalg_pinv(rush_adjoint(a), rush_adjoint(p))));
    return (inversion){p, s, kept};
}

static rush_tensor *pinv(const rush_call *c) {
    return invert(c->in[0], c->in[1], c->in[2], ((const linalg_pinv_attrs *)c->attrs)->hermitian).inverse;
}
RUSH_OP(linalg_pinv,
        "linalg_pinv(Tensor input, *, Operand? atol=None, Operand? rtol=None, bool hermitian=False) [functional]",
        .takes_complex = true, .compose = pinv, .autocast = rush_autocast_to_float32);

static rush_tensor *pinv_above(const rush_call *c) {
    return invert(c->in[0], NULL, c->in[1], ((const linalg_pinv_above_attrs *)c->attrs)->hermitian).inverse;
}
RUSH_OP(linalg_pinv_above, "linalg_pinv(Tensor input, Operand rcond, bool hermitian=False) [functional]",
        .takes_complex = true, .compose = pinv_above, .autocast = rush_autocast_to_float32);

static rush_tensor *pinverse(const rush_call *c) {
    return invert(c->in[0], NULL, rush_number(((const pinverse_attrs *)c->attrs)->rcond), false).inverse;
}
RUSH_OP(pinverse, "pinverse(Tensor input, float rcond=1e-15)", .takes_complex = true, .compose = pinverse,
        .autocast = rush_autocast_to_float32);

// ---- Least squares. Every driver gets the solution of least norm, and decides only which other results are filled.

static rush_tensor *lstsq(const rush_call *c) {
    enum { GELS, GELSY, GELSD, GELSS };
    const linalg_lstsq_attrs *options = c->attrs;
    int driver = RUSH_CHOICE("driver", options->driver ? options->driver : "gelsy", RUSH_RUNTIME_ERROR, "gels", "gelsy",
                             "gelsd", "gelss");
    rush_tensor *a = c->in[0], *b = c->in[1];
    if (!rush_require_matrices(a) || !rush_require_same_dtype(a, b)) return NULL;
    bool is_vector = rush_is_vector_for(a, b);
    if (!RUSH_REQUIRE(b->ndim == a->ndim - is_vector && b->shape[a->ndim - 2] == rush_rows_of(a),
                      "B of shape %s must have the rows of A, of shape %s, and as many batch dimensions", RUSH_SHAPE(b),
                      RUSH_SHAPE(a)) ||
        !(b = is_vector ? rush_per_row(b) : b))
        return NULL;
    rush_tensor *relative = driver == GELS ? rush_integer(0)
                            : isnan(options->rcond)
                                ? NULL
                                : rush_number(options->rcond < 0 ? rush_epsilon(a->dtype) : options->rcond);
    inversion found = invert(a, NULL, relative, false);
    rush_tensor *x = rush_matmul(found.inverse, b);
    if (!x) return NULL;
    bool has_residuals = driver != GELSY && rush_rows_of(a) > rush_columns_of(a) &&
                         (driver == GELS || rush_item_int(rush_all(found.kept)));
    rush_dtype real = rush_real_dtype(a->dtype);
    c->out[1] = has_residuals ? rush_sum_along(rush_squared_magnitude(rush_prim_sub(rush_matmul(a, x), b)), -2, false)
                              : rush_nothing(real);
    c->out[2] = driver == GELS ? rush_nothing(RUSH_INT64)
                               : rush_sum_along(rush_with_batch_dims(found.kept, rush_batch_of(x), 1), -1, false);
    c->out[3] =
        driver >= GELSD ? rush_contiguous(rush_with_batch_dims(found.values, rush_batch_of(x), 1)) : rush_nothing(real);
    return is_vector ? rush_squeeze_with(x, RUSH_INTS(-1)) : x;
}
RUSH_OP(
    linalg_lstsq,
    "linalg_lstsq(Tensor input, Tensor b, float? rcond=None, *, str? driver=None) -> (solution, residuals, rank, singular_values) [functional]",
    .takes_complex = true, .compose = lstsq, .autocast = rush_autocast_to_float32);
