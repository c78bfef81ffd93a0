// Triangular systems, and the Cholesky factorization.
#include "ops/drivers/lapack.h"
#include "ops/linalg/common.h"

// ---- t x = b

static bool is_upper(rush_triangle triangle) { return triangle >= RUSH_UPPER; }
static bool is_unit(rush_triangle triangle) { return triangle == RUSH_UNIT_LOWER || triangle == RUSH_UNIT_UPPER; }
static rush_triangle triangle_of(bool upper, bool unit) { return (rush_triangle)(2 * upper + unit); }
static rush_triangle flipped(rush_triangle triangle) { return triangle_of(!is_upper(triangle), is_unit(triangle)); }
static rush_triangle triangle_in(const void *attrs) {
    return (rush_triangle)((const prim_linalg_solve_triangular_attrs *)attrs)->triangle;
}

// The entries that a solve reads.
static rush_tensor *within(rush_tensor *t, rush_triangle triangle) {
    return is_upper(triangle) ? rush_triu_with(t, is_unit(triangle)) : rush_tril_with(t, -is_unit(triangle));
}

static bool solution_shape(const rush_call *c) {
    return (rush_is_small(c->in[0]->dtype, rush_rows_of(c->in[0])) || rush_require_lapack(c->in[1])) &&
           rush_give(c, rush_new_matrices_like(c->in[1]));
}

static void solve(const rush_problem *p) {
    rush_triangular_system s = *(const rush_triangular_system *)p->context;
    s.b = p->data[0];
    s.t.data = p->data[1];
    rush_solve_triangular_system(p->dtype, &s, false);
}
static void solution_run(const rush_call *c) {
    rush_tensor *t = c->in[0], *x = rush_copy_matrices(c->out[0], c->in[1]);
    int64_t n = rush_rows_of(t);
    bool row_major = t->strides[t->ndim - 1] == 1 && t->strides[t->ndim - 2] == n;
    if (!x || !(row_major || rush_is_small(t->dtype, n) || (t = rush_column_major(t)))) return;
    rush_triangular_system s = {.n = n,
                                .columns = rush_columns_of(x),
                                .t = {NULL, t->strides[t->ndim - 2], t->strides[t->ndim - 1]},
                                .upper = is_upper(triangle_in(c->attrs)),
                                .unit_diagonal = is_unit(triangle_in(c->attrs))};
    rush_solve_each(solve, &s, RUSH_LIST(x, t), 1, 0);
}

static void solution_vjp(const rush_pullback *p, rush_tensor **grads) {
    rush_triangle triangle = triangle_in(p->attrs);
    grads[1] = rush_triangle_under(rush_adjoint(p->in[0]), flipped(triangle), p->grad);
    if (p->wanted[0]) grads[0] = within(rush_neg(rush_times_adjoint(grads[1], p->out[0])), triangle);
}
static rush_tensor *solution_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_triangle triangle = triangle_in(c->attrs);
    rush_tensor *shift = tangents[0] ? rush_matmul(within(tangents[0], triangle), c->out[0]) : NULL;
    return rush_triangle_under(c->in[0], triangle, rush_minus_any(tangents[1], shift));
}
RUSH_OP(prim_linalg_solve_triangular, "linalg_solve_triangular(Tensor t, Tensor b, int triangle) [private]",
        .takes_complex = true, .node = "LinalgSolveTriangularBackward0", .shape = solution_shape, .run = solution_run,
        .vjp_all = solution_vjp, .saves = {RUSH_IN(0) | RUSH_OUT(0), RUSH_IN(0)}, .jvp = solution_jvp,
        .batch = rush_batch_of_problems);

rush_tensor *rush_triangle_under(rush_tensor *t, rush_triangle triangle, rush_tensor *b) {
    return rush_align_batches(&t, &b) ? rush_prim_linalg_solve_triangular(t, b, triangle) : NULL;
}

rush_tensor *rush_over_triangle(rush_tensor *b, rush_tensor *t, rush_triangle triangle) {
    return rush_matrix_transpose(
        rush_triangle_under(rush_matrix_transpose(t), flipped(triangle), rush_matrix_transpose(b)));
}

static rush_tensor *solve_triangular(const rush_call *c) {
    const linalg_solve_triangular_attrs *a = c->attrs;
    rush_tensor *t = c->in[0], *b = rush_is_complex(c->in[1]->dtype) ? c->in[1] : rush_cast(c->in[1], t->dtype);
    if (!rush_require_system(t, b, a->left)) return NULL;
    rush_triangle triangle = triangle_of(a->upper, a->unitriangular);
    return a->left ? rush_triangle_under(t, triangle, b) : rush_over_triangle(b, t, triangle);
}
RUSH_OP(
    linalg_solve_triangular,
    "linalg_solve_triangular(Tensor input, Tensor B, *, bool upper, bool left=True, bool unitriangular=False) [functional]",
    .takes_complex = true, .compose = solve_triangular, .autocast = rush_autocast_to_float32);

static rush_tensor *triangular_solve(const rush_call *c) {
    const triangular_solve_attrs *a = c->attrs;
    rush_tensor *b = c->in[0], *t = c->in[1];
    if (!rush_require_system(t, b, true) || !rush_align_batches(&t, &b)) return NULL;
    c->out[1] = rush_clone(t);
    return rush_triangle_under(a->transpose ? rush_matrix_transpose(t) : t,
                               triangle_of(a->upper != a->transpose, a->unitriangular), b);
}
RUSH_OP(
    triangular_solve,
    "triangular_solve(Tensor input, Tensor A, bool upper=True, bool transpose=False, bool unitriangular=False) -> (solution, cloned_coefficient)",
    .takes_complex = true, .compose = triangular_solve);

// ---- a = l lᴴ, from a's lower triangle

static bool factor_shape(const rush_call *c) {
    const rush_tensor *a = c->in[0];
    if (!rush_require_square(a) || !(rush_is_small(a->dtype, rush_rows_of(a)) || rush_require_lapack(a))) return false;
    c->out[0] = rush_new_matrices_like(a);
    c->out[1] = rush_new_scalars(a, RUSH_INT32);
    return !rush_pending();
}

static void factorize(const rush_problem *p) {
    char *l = p->data[0];
    int32_t *info = p->data[1];
    int64_t size = rush_dtypes[p->dtype].size;
    if (rush_is_small(p->dtype, p->n)) {
        *info = rush_kernels(p->dtype)->cholesky(l, p->n);
        return;
    }
    RUSH_LAPACK(RUSH_POTRF, p->dtype, "L", &p->n, l, &(int){p->n + !p->n}, info);
    for (int64_t j = 0; j < p->n; j++) {
        // OpenBLAS lets a NaN through.
        const char *diagonal = l + j * (p->n + 1) * size;
        bool single = rush_real_dtype(p->dtype) == RUSH_FLOAT32;
        if (!*info && isnan(single ? *(const float *)diagonal : *(const double *)diagonal)) *info = (int32_t)j + 1;
        memset(l + j * p->n * size, 0, j * size);
    }
}
static void factor_run(const rush_call *c) {
    rush_solve_each(factorize, NULL, RUSH_LIST(rush_copy_matrices(c->out[0], c->in[0]), c->out[1]), 3, 0);
}

// Both modes follow from l⁻¹ da l⁻ᴴ = x + xᴴ, where x = l⁻¹ dl is lower triangular.
static rush_tensor *factor_vjp(const rush_pullback *p, int input) {
    rush_tensor *l = p->out[0], *x = rush_tril(rush_adjoint_times(l, p->grad));
    x = rush_scale(rush_prim_add(x, rush_adjoint(rush_tril_with(x, -1))), 0.5);
    return rush_over_triangle(rush_triangle_under(rush_adjoint(l), RUSH_UPPER, x), l, RUSH_LOWER);
}
static rush_tensor *factor_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *l = c->out[0];
    rush_tensor *sum = rush_over_triangle(rush_triangle_under(l, RUSH_LOWER, tangents[0]), rush_adjoint(l), RUSH_UPPER);
    return rush_matmul(l, rush_scale(rush_prim_add(rush_tril(sum), rush_tril_with(sum, -1)), 0.5));
}
RUSH_OP(prim_linalg_cholesky_ex, "linalg_cholesky_ex(Tensor a) -> (L, info) [private]", .takes_complex = true,
        .node = "LinalgCholeskyExBackward0", .shape = factor_shape, .run = factor_run, .vjp = factor_vjp,
        .saves = {RUSH_OUT(0)}, .jvp = factor_jvp, .batch = rush_batch_of_problems);

static rush_tensor *cholesky_ex(const rush_call *c) {
    const linalg_cholesky_ex_attrs *a = c->attrs;
    if (!rush_require_square(c->in[0])) return NULL;
    rush_tensor *l =
        rush_give_all(c, rush_prim_linalg_cholesky_ex(a->upper ? rush_matrix_transpose(c->in[0]) : c->in[0]));
    if (a->check_errors) rush_linalg_check_errors(c->out[1], RUSH_NOT_POSITIVE_DEFINITE);
    return a->upper ? rush_matrix_transpose(l) : l;
}
RUSH_OP(linalg_cholesky_ex,
        "linalg_cholesky_ex(Tensor input, *, bool upper=False, bool check_errors=False) -> (L, info) [functional]",
        .takes_complex = true, .compose = cholesky_ex, .autocast = rush_autocast_to_float32);

static rush_tensor *cholesky(const rush_call *c) {
    bool upper;  // the only attribute of both
    memcpy(&upper, c->attrs, sizeof upper);
    return rush_at(rush_linalg_cholesky_ex_with(c->in[0], upper, true), 0);
}
RUSH_OP(linalg_cholesky, "linalg_cholesky(Tensor input, *, bool upper=False) [functional]", .takes_complex = true,
        .compose = cholesky, .autocast = rush_autocast_to_float32);
RUSH_OP(cholesky, "cholesky(Tensor input, bool upper=False)", .takes_complex = true, .compose = cholesky,
        .autocast = rush_autocast_to_float32);

// ---- l lᴴ x = b. Only l's lower triangle is read but, as in PyTorch, the derivatives are for a full l.

static void solve_twice(const rush_problem *p) {
    rush_solve_triangular_system(p->dtype,
                                 &(rush_triangular_system){.n = p->m,
                                                           .columns = p->n,
                                                           .t = {p->data[1], 1, p->m},
                                                           .upper = false,
                                                           .unit_diagonal = false,
                                                           .b = p->data[0]},
                                 false);
    rush_solve_triangular_system(p->dtype,
                                 &(rush_triangular_system){.n = p->m,
                                                           .columns = p->n,
                                                           .t = {p->data[1], p->m, 1},
                                                           .upper = true,
                                                           .unit_diagonal = false,
                                                           .b = p->data[0]},
                                 true);
}
static void definite_run(const rush_call *c) {
    rush_solve_each(solve_twice, NULL, RUSH_LIST(rush_copy_matrices(c->out[0], c->in[1]), rush_column_major(c->in[0])),
                    1, 0);
}

static rush_tensor *plus_adjoint(rush_tensor *t) { return rush_prim_add(t, rush_adjoint(t)); }

static void definite_vjp(const rush_pullback *p, rush_tensor **grads) {
    grads[1] = rush_prim_cholesky_solve(p->in[0], p->grad);
    if (p->wanted[0]) grads[0] = rush_neg(rush_matmul(plus_adjoint(rush_times_adjoint(grads[1], p->out[0])), p->in[0]));
}
static rush_tensor *definite_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *shift =
        tangents[0] ? rush_matmul(plus_adjoint(rush_times_adjoint(tangents[0], c->in[0])), c->out[0]) : NULL;
    return rush_prim_cholesky_solve(c->in[0], rush_minus_any(tangents[1], shift));
}
RUSH_OP(prim_cholesky_solve, "cholesky_solve(Tensor l, Tensor b) [private]", .takes_complex = true,
        .node = "CholeskySolveBackward0", .shape = solution_shape, .run = definite_run, .vjp_all = definite_vjp,
        .saves = {RUSH_IN(0) | RUSH_OUT(0), RUSH_IN(0)}, .jvp = definite_jvp, .batch = rush_batch_of_problems);

static rush_tensor *solve_with(rush_tensor *factor, bool upper, rush_tensor *b) {
    rush_tensor *l = upper ? rush_adjoint(factor) : factor;
    return rush_align_batches(&l, &b) ? rush_prim_cholesky_solve(l, b) : NULL;
}

static rush_tensor *cholesky_solve(const rush_call *c) {
    return rush_require_system(c->in[1], c->in[0], true)
               ? solve_with(c->in[1], ((const cholesky_solve_attrs *)c->attrs)->upper, c->in[0])
               : NULL;
}
RUSH_OP(cholesky_solve, "cholesky_solve(Tensor input, Tensor input2, bool upper=False)", .takes_complex = true,
        .compose = cholesky_solve, .autocast = rush_autocast_to_float32);

static rush_tensor *cholesky_inverse(const rush_call *c) {
    rush_tensor *factor = c->in[0];
    if (!rush_require_square(factor)) return NULL;
    int64_t n = rush_rows_of(factor);
    rush_tensor *zeros = rush_eq(rush_diagonals(factor), rush_integer(0));
    if (n)
        rush_linalg_check_errors(
            rush_amax_with(rush_mul(zeros, rush_prim_add(rush_positions(n), rush_integer(1))), RUSH_INTS(-1), false),
            RUSH_SINGULAR);
    return solve_with(factor, ((const cholesky_inverse_attrs *)c->attrs)->upper, rush_identities(factor, n));
}
RUSH_OP(cholesky_inverse, "cholesky_inverse(Tensor input, bool upper=False)", .node = "CholeskyInverseBackward0",
        .takes_complex = true, .compose = cholesky_inverse, .autocast = rush_autocast_to_float32);
