// Eigenvalues and eigenvectors.
#include "autograd/autograd.h"
#include "ops/linalg/spectral.h"

// ---- Shared with the SVD

typedef struct {
    rush_workspace sizes;  // first, so that a problem's context is that too
    void (*decompose)(const rush_problem *p);
    int info;
} decomposition;

static bool is_finite(const rush_problem *p) {
    bool finite = true;
    int64_t count = (int64_t)p->m * p->n << rush_is_complex(p->dtype);
    if (rush_real_dtype(p->dtype) == RUSH_FLOAT32)
        for (int64_t i = 0; i < count; i++) finite &= isfinite(((const float *)p->data[0])[i]) != 0;
    else
        for (int64_t i = 0; i < count; i++) finite &= isfinite(((const double *)p->data[0])[i]) != 0;
    return finite;
}

static void decompose_if_finite(const rush_problem *p) {
    const decomposition *d = p->context;
    int32_t *info = p->data[d->info];
    *info = is_finite(p) ? 0 : RUSH_NOT_FINITE;
    if (!*info && p->m && p->n) d->decompose(p);
}

void rush_decompose_each(void (*decompose)(const rush_problem *p), rush_workspace least, rush_list operands) {
    if (rush_pending()) return;
    const rush_tensor *a = operands.items[0];
    decomposition d = {least, decompose, operands.count - 1};
    if (a->numel) {
        double answers[8] = {0}, unused[2] = {0};
        rush_workspace question = {.elements = -1, .reals = 1, .integers = 1, .attrs = least.attrs};
        decompose(&(rush_problem){.dtype = a->dtype,
                                  .m = (int)rush_rows_of(a),
                                  .n = (int)rush_columns_of(a),
                                  .context = &question,
                                  .data = {unused, unused, unused, unused, unused},
                                  .work = (char *)answers});
        float single;
        memcpy(&single, answers, sizeof single);
        double wanted = rush_real_dtype(a->dtype) == RUSH_FLOAT32 ? single * (1 + 0x1p-22) : answers[0];
        d.sizes.elements = (int)fmin(fmax(wanted + 1, least.elements), INT32_MAX);
    }
    size_t bytes = 16 * ((size_t)d.sizes.elements + 1) + 8 * ((size_t)least.reals + least.integers + 2);
    rush_solve_each(decompose_if_finite, &d, operands, ~0u, bytes);
}

rush_tensor *rush_over_gaps(rush_tensor *t, rush_tensor *values) {
    int64_t n = rush_size(values, -1);
    rush_tensor *apart = rush_ne(rush_per_row(rush_positions(n)), rush_positions(n));
    rush_tensor *gaps =
        rush_prim_where(rush_prim_sub(rush_per_column(values), rush_per_row(values)), rush_integer(1), apart);
    return rush_zero_unless(apart, rush_true_divide(t, gaps));
}

void rush_require_no_phase(rush_tensor *slopes) {
    if (!rush_is_complex(rush_dtype_of(slopes))) return;
    slopes = rush_detach(slopes);
    rush_tensor *allowed = rush_scale(rush_prim_add(rush_abs(slopes), rush_integer(1)), 0.01);
    rush_linalg_check_errors(rush_any_with(rush_gt(rush_abs(rush_imag(slopes)), allowed), RUSH_INTS(-1), false),
                             RUSH_DEPENDS_ON_PHASE);
}

// ---- Hermitian matrices. Without `vectors`, the second result is only the routine's scratch.

static bool hermitian_shape(const rush_call *c) {
    const rush_tensor *a = c->in[0];
    if (!rush_require_square(a) || !rush_require_decomposable(a)) return false;
    c->out[0] = rush_new_vectors(a, rush_rows_of(a), rush_real_dtype(a->dtype));
    c->out[1] = rush_new_matrices_like(a);
    c->out[2] = rush_new_scalars(a, RUSH_INT32);
    return !rush_pending();
}

static void decompose_hermitian(const rush_problem *p) {
    const rush_workspace *w = p->context;
    const prim_linalg_eigh_attrs *a = w->attrs;
    const char *job = a->vectors ? "V" : "N", *triangle = a->upper ? "U" : "L";
    rush_work_arrays work = rush_work_arrays_of(p);
    if (rush_is_complex(p->dtype))
        RUSH_LAPACK(RUSH_SYEVD, p->dtype, job, triangle, &p->n, p->data[0], &p->n, p->data[1], work.elements,
                    &w->elements, work.reals, &w->reals, work.integers, &w->integers, p->data[2]);
    else
        RUSH_LAPACK(RUSH_SYEVD, p->dtype, job, triangle, &p->n, p->data[0], &p->n, p->data[1], work.elements,
                    &w->elements, work.integers, &w->integers, p->data[2]);
}

// The other triangle may hold anything, even NaN.
static void clear_other_triangle(const rush_problem *p) {
    bool upper = ((const prim_linalg_eigh_attrs *)p->context)->upper;
    int64_t size = rush_dtypes[p->dtype].size;
    for (int64_t j = 0; j < p->n; j++)
        memset((char *)p->data[0] + (j * p->n + (upper ? j + 1 : 0)) * size, 0, (upper ? p->n - j - 1 : j) * size);
}

static void hermitian_run(const rush_call *c) {
    rush_tensor *a = rush_copy_matrices(c->out[1], c->in[0]);
    int n = (int)rush_rows_of(c->in[0]), reals = rush_is_complex(c->in[0]->dtype) ? 1 + 5 * n + 2 * n * n : 0;
    rush_solve_each(clear_other_triangle, c->attrs, RUSH_LIST(a), 1, 0);
    rush_decompose_each(decompose_hermitian,
                        (rush_workspace){.elements = 1, .reals = reals, .integers = 3 + 5 * n, .attrs = c->attrs},
                        RUSH_LIST(a, c->out[0], c->out[2]));
}

static rush_tensor *hermitian_vjp(const rush_pullback *p, int input) {
    rush_tensor *values = p->out[0], *v = p->out[1];
    if (!p->grads[1]) return rush_times_adjoint(rush_mul(v, rush_per_column(p->grads[0])), v);
    rush_tensor *turn = rush_adjoint_times(v, p->grads[1]);
    rush_require_no_phase(rush_diagonals(turn));
    rush_tensor *inner = rush_over_gaps(rush_scale(rush_prim_sub(turn, rush_adjoint(turn)), 0.5), values);
    if (p->grads[0]) inner = rush_prim_add(inner, rush_diag_embed(p->grads[0]));
    return rush_matmul(v, rush_times_adjoint(inner, v));
}
static rush_tensor *hermitian_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *v = c->out[1], *inner = rush_adjoint_times(v, rush_matmul(tangents[0], v));
    rush_give_other_tangent(c, 1, rush_matmul(v, rush_over_gaps(inner, c->out[0])));
    return rush_real(rush_diagonals(inner));
}
RUSH_OP(prim_linalg_eigh, "linalg_eigh(Tensor a, bool upper, bool vectors) -> (values, vectors, info) [private]",
        .takes_complex = true, .node = "LinalgEighBackward0", .shape = hermitian_shape, .run = hermitian_run,
        .vjp = hermitian_vjp, .saves = {RUSH_OUT(0) | RUSH_OUT(1)}, .jvp = hermitian_jvp,
        .batch = rush_batch_of_problems);

// Gives the values, and the vectors too if the op has two results.
static rush_tensor *give(const rush_call *c, rush_list results) {
    if (c->n_out > 1) c->out[1] = rush_at(results, 1);
    return rush_confirmed(rush_at(results, 0), rush_at(results, 2), RUSH_NOT_CONVERGED);
}
static bool needs_vectors(const rush_call *c) { return c->n_out > 1 || rush_may_differentiate(c->in[0]); }

static rush_tensor *eigh(const rush_call *c) {
    const char *triangle;  // the only attribute of both
    memcpy(&triangle, c->attrs, sizeof triangle);
    bool upper = RUSH_CHOICE("UPLO", triangle, RUSH_RUNTIME_ERROR, "L", "U", "l", "u") % 2;
    return give(c, rush_prim_linalg_eigh(c->in[0], upper, needs_vectors(c)));
}
RUSH_OP(linalg_eigh, "linalg_eigh(Tensor input, str UPLO='L') -> (eigenvalues, eigenvectors) [functional]",
        .takes_complex = true, .compose = eigh, .autocast = rush_autocast_to_float32);
RUSH_OP(linalg_eigvalsh, "linalg_eigvalsh(Tensor input, str UPLO='L') [functional]", .takes_complex = true,
        .compose = eigh, .autocast = rush_autocast_to_float32);

// ---- Any square matrix. The results are complex, and without `vectors`, the second is empty.

static bool wants_vectors(const void *attrs) { return ((const prim_linalg_eig_attrs *)attrs)->vectors; }

static bool general_shape(const rush_call *c) {
    const rush_tensor *a = c->in[0];
    if (!rush_require_square(a) || !rush_require_decomposable(a)) return false;
    int64_t n = rush_rows_of(a);
    c->out[0] = rush_new_vectors(a, n, rush_complex_dtype(a->dtype));
    c->out[1] = rush_new_matrices(a, n, wants_vectors(c->attrs) ? n : 0, rush_complex_dtype(a->dtype));
    c->out[2] = rush_new_scalars(a, RUSH_INT32);
    return !rush_pending();
}

static double part_at(const rush_problem *p, const void *data, int64_t i) {
    return p->dtype == RUSH_FLOAT32 ? ((const float *)data)[i] : ((const double *)data)[i];
}
static void put_pair(const rush_problem *p, void *data, int64_t i, double re, double im) {
    if (p->dtype == RUSH_FLOAT32) {
        ((float *)data)[2 * i] = (float)re;
        ((float *)data)[2 * i + 1] = (float)im;
    } else {
        ((double *)data)[2 * i] = re;
        ((double *)data)[2 * i + 1] = im;
    }
}

// For a real matrix, two columns hold the real and imaginary parts of a conjugate pair of vectors.
static void make_complex(const rush_problem *p, const void *re, const void *im, const void *vectors) {
    for (int64_t j = 0, n = p->n; j < n; j++) {
        double imaginary = part_at(p, im, j);
        int64_t first = imaginary < 0 ? j - 1 : j;
        put_pair(p, p->data[1], j, part_at(p, re, j), imaginary);
        for (int64_t i = 0; vectors && i < n; i++) {
            double other = imaginary != 0 ? part_at(p, vectors, (first + 1) * n + i) : 0;
            put_pair(p, p->data[2], j * n + i, part_at(p, vectors, first * n + i), imaginary < 0 ? -other : other);
        }
    }
}

static void decompose_general(const rush_problem *p) {
    const rush_workspace *w = p->context;
    const char *job = wants_vectors(w->attrs) ? "V" : "N";
    rush_work_arrays work = rush_work_arrays_of(p);
    double *re = work.reals, *im = w->elements < 0 ? re : re + p->n, *vectors = w->elements < 0 ? re : im + p->n;
    int one = 1, *info = p->data[3];
    if (rush_is_complex(p->dtype)) {
        RUSH_LAPACK(RUSH_GEEV, p->dtype, "N", job, &p->n, p->data[0], &p->n, p->data[1], re, &one, p->data[2], &p->n,
                    work.elements, &w->elements, work.reals, info);
        return;
    }
    RUSH_LAPACK(RUSH_GEEV, p->dtype, "N", job, &p->n, p->data[0], &p->n, re, im, re, &one, vectors, &p->n,
                work.elements, &w->elements, info);
    if (w->elements >= 0 && *info == 0) make_complex(p, re, im, wants_vectors(w->attrs) ? vectors : NULL);
}

static void general_run(const rush_call *c) {
    int n = (int)rush_rows_of(c->in[0]);
    rush_decompose_each(decompose_general,
                        (rush_workspace){.elements = 4 * n, .reals = 2 * n + n * n, .integers = 0, .attrs = c->attrs},
                        RUSH_LIST(rush_column_major_copy(c->in[0]), c->out[0], c->out[1], c->out[2]));
}

static rush_tensor *left_divide(rush_tensor *a, rush_tensor *b) { return rush_at(rush_linalg_solve_ex(a, b), 0); }

// The vectors have length 1, so each one's tangent is at right angles to it.
static rush_tensor *general_vjp(const rush_pullback *p, int input) {
    rush_tensor *v = p->out[1], *inner = p->grads[0] ? rush_diag_embed(p->grads[0]) : NULL;
    if (p->grads[1]) {
        rush_tensor *turn = rush_adjoint_times(v, p->grads[1]), *along = rush_diagonals(turn);
        rush_require_no_phase(along);
        turn = rush_prim_sub(turn, rush_mul(rush_adjoint_times(v, v), rush_per_column(rush_real(along))));
        inner = rush_plus_any(inner, rush_over_gaps(turn, rush_conj(p->out[0])));
    }
    return left_divide(rush_adjoint(v), rush_times_adjoint(inner, v));
}
static rush_tensor *general_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *v = c->out[1], *inner = left_divide(v, rush_matmul(rush_cast(tangents[0], v->dtype), v));
    rush_tensor *dv = rush_matmul(v, rush_over_gaps(inner, c->out[0]));
    rush_tensor *along = rush_real(rush_sum_along(rush_mul(rush_conj(v), dv), -2, true));
    rush_give_other_tangent(c, 1, rush_prim_sub(dv, rush_mul(v, along)));
    return rush_diagonals(inner);
}
RUSH_OP(prim_linalg_eig, "linalg_eig(Tensor a, bool vectors) -> (values, vectors, info) [private]",
        .takes_complex = true, .node = "LinalgEigBackward0", .shape = general_shape, .run = general_run,
        .vjp = general_vjp, .saves = {RUSH_OUT(0) | RUSH_OUT(1)}, .jvp = general_jvp, .batch = rush_batch_of_problems);

static rush_tensor *eig(const rush_call *c) { return give(c, rush_prim_linalg_eig(c->in[0], needs_vectors(c))); }
RUSH_OP(linalg_eig, "linalg_eig(Tensor input) -> (eigenvalues, eigenvectors) [functional]", .takes_complex = true,
        .compose = eig, .autocast = rush_autocast_to_float32);
RUSH_OP(linalg_eigvals, "linalg_eigvals(Tensor input) [functional]", .takes_complex = true, .compose = eig,
        .autocast = rush_autocast_to_float32);
