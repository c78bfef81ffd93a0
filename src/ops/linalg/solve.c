// Solutions, inverses and determinants of square matrices.
//
// Each primitive takes a matrix and its LU factors. Values come from the factors, and derivatives go to the matrix,
// so one factorization serves every order of them.
#include "ops/drivers/lapack.h"
#include "ops/linalg/common.h"

enum { MATRIX, FACTORS, PIVOTS, RIGHT_SIDE };
#define ALL_THREE (RUSH_IN(MATRIX) | RUSH_IN(FACTORS) | RUSH_IN(PIVOTS))
#define SHARED_RULES                                                                               \
    .takes_complex = true, .fixed = RUSH_IN(FACTORS) | RUSH_IN(PIVOTS), .models = RUSH_IN(MATRIX), \
    .batch = rush_batch_of_problems

// Sets the first three inputs, and returns the factorization's info.
static rush_tensor *factorize(rush_tensor **in, rush_tensor *a) {
    rush_list results = rush_require_square(a) ? rush_prim_linalg_lu_factor_ex(rush_detach(a)) : (rush_list){0};
    in[MATRIX] = a;
    in[FACTORS] = rush_at(results, 0);
    in[PIVOTS] = rush_at(results, 1);
    return rush_at(results, 2);
}

static rush_tensor *solved(rush_tensor *const *in, rush_tensor *b, bool adjoint) {
    return rush_prim_linalg_solve(in[MATRIX], in[FACTORS], in[PIVOTS], b, adjoint);
}
static rush_tensor *inverted(rush_tensor *const *in, bool adjoint) {
    return solved(in, rush_identities(in[MATRIX], rush_size(in[MATRIX], -1)), adjoint);
}

// ---- a x = b, or aᴴ x = b

static bool is_adjoint(const void *attrs) { return ((const prim_linalg_solve_attrs *)attrs)->adjoint; }

static bool solution_shape(const rush_call *c) {
    const rush_tensor *b = c->in[RIGHT_SIDE];
    return (rush_is_small(b->dtype, rush_rows_of(b)) || rush_require_lapack(b)) &&
           rush_give(c, rush_new_matrices_like(b));
}

// Inlined for each size of element, which turns the memcpy into a move.
static inline __attribute__((always_inline)) void exchange_as(const rush_problem *p, bool undo, size_t size) {
    const int32_t *pivots = p->data[2];
    char held[16];
    for (char *column = p->data[0], *end = column + size * p->m * p->n; column < end; column += size * p->m) {
        for (int step = 0; step < p->m; step++) {
            char *one = column + (undo ? p->m - 1 - step : step) * size;
            char *other = column + (pivots[undo ? p->m - 1 - step : step] - 1) * size;
            memcpy(held, one, size);
            memmove(one, other, size);
            memcpy(other, held, size);
        }
    }
}
static void exchange_rows(const rush_problem *p, bool undo) {
    int size = rush_dtypes[p->dtype].size;
    if (size == 4) exchange_as(p, undo, 4);
    else if (size == 8) exchange_as(p, undo, 8);
    else exchange_as(p, undo, 16);
}

static void solve(const rush_problem *p) {
    bool adjoint = is_adjoint(p->context);
    rush_matrix factors = {p->data[1], adjoint ? p->m : 1, adjoint ? 1 : p->m};
    if (!adjoint) exchange_rows(p, false);
    rush_solve_triangular_system(
        p->dtype,
        &(rush_triangular_system){
            .n = p->m, .columns = p->n, .t = factors, .upper = false, .unit_diagonal = !adjoint, .b = p->data[0]},
        adjoint);
    rush_solve_triangular_system(
        p->dtype,
        &(rush_triangular_system){
            .n = p->m, .columns = p->n, .t = factors, .upper = true, .unit_diagonal = adjoint, .b = p->data[0]},
        adjoint);
    if (adjoint) exchange_rows(p, true);
}
static void solution_run(const rush_call *c) {
    rush_tensor *x = rush_copy_matrices(c->out[0], c->in[RIGHT_SIDE]), *pivots = c->in[PIVOTS];
    if (pivots->strides[pivots->ndim - 1] != 1) pivots = rush_packed(pivots, RUSH_INT32);
    rush_solve_each(solve, c->attrs, RUSH_LIST(x, rush_column_major(c->in[FACTORS]), pivots), 1, 0);
}

static void solution_vjp(const rush_pullback *p, rush_tensor **grads) {
    rush_tensor *x = p->out[0], *back = grads[RIGHT_SIDE] = solved(p->in, p->grad, !is_adjoint(p->attrs));
    if (p->wanted[MATRIX])
        grads[MATRIX] = rush_neg(is_adjoint(p->attrs) ? rush_times_adjoint(x, back) : rush_times_adjoint(back, x));
}
static rush_tensor *solution_jvp(const rush_call *c, rush_tensor *const *tangents) {
    bool adjoint = is_adjoint(c->attrs);
    rush_tensor *da = tangents[MATRIX], *shift = da ? rush_matmul(adjoint ? rush_adjoint(da) : da, c->out[0]) : NULL;
    return solved(c->in, rush_minus_any(tangents[RIGHT_SIDE], shift), adjoint);
}
RUSH_OP(prim_linalg_solve, "linalg_solve(Tensor a, Tensor factors, Tensor pivots, Tensor b, bool adjoint) [private]",
        SHARED_RULES, .node = "LinalgSolveExBackward0", .shape = solution_shape, .run = solution_run,
        .vjp_all = solution_vjp, .saves = {ALL_THREE | RUSH_OUT(0), [RIGHT_SIDE] = ALL_THREE}, .jvp = solution_jvp);

static rush_tensor *solve_ex(const rush_call *c) {
    const linalg_solve_ex_attrs *a = c->attrs;
    rush_tensor *matrix = c->in[0], *b = c->in[1], *in[3];
    if (!rush_require_square(matrix)) return NULL;
    bool is_vector = rush_is_vector_for(matrix, b);
    if (!RUSH_REQUIRE(a->left || !is_vector, "with left=False, B must be matrices, but has the shape of vectors, %s",
                      RUSH_SHAPE(b)) ||
        !rush_require_system(matrix, b = is_vector ? rush_per_row(b) : b, a->left))
        return NULL;
    c->out[1] = factorize(in, matrix);
    if (a->check_errors) rush_linalg_check_errors(c->out[1], RUSH_SINGULAR);
    if (!rush_align_batches(&in[MATRIX], &b)) return NULL;
    in[FACTORS] = rush_with_batch_dims(in[FACTORS], rush_batch_of(b), 2);
    in[PIVOTS] = rush_with_batch_dims(in[PIVOTS], rush_batch_of(b), 1);
    if (!a->left) return rush_adjoint(solved(in, rush_adjoint(b), true));
    return is_vector ? rush_squeeze_with(solved(in, b, false), RUSH_INTS(-1)) : solved(in, b, false);
}
RUSH_OP(
    linalg_solve_ex,
    "linalg_solve_ex(Tensor A, Tensor B, *, bool left=True, bool check_errors=False) -> (result, info) [functional]",
    .takes_complex = true, .compose = solve_ex, .autocast = rush_autocast_to_float32);

static rush_tensor *linalg_solve(const rush_call *c) {
    return rush_at(rush_linalg_solve_ex_with(c->in[0], c->in[1], ((const linalg_solve_attrs *)c->attrs)->left, true),
                   0);
}
RUSH_OP(linalg_solve, "linalg_solve(Tensor A, Tensor B, *, bool left=True) [functional]", .takes_complex = true,
        .compose = linalg_solve, .autocast = rush_autocast_to_float32);

// ---- Inverses

static rush_tensor *inv_ex(const rush_call *c) {
    rush_tensor *in[3];
    c->out[1] = factorize(in, c->in[0]);
    if (((const linalg_inv_ex_attrs *)c->attrs)->check_errors) rush_linalg_check_errors(c->out[1], RUSH_SINGULAR);
    return rush_pending() ? NULL : inverted(in, false);
}
RUSH_OP(linalg_inv_ex, "linalg_inv_ex(Tensor A, *, bool check_errors=False) -> (inverse, info) [functional]",
        .node = "LinalgInvExBackward0", .takes_complex = true, .compose = inv_ex, .autocast = rush_autocast_to_float32);

static rush_tensor *inv(const rush_call *c) { return rush_at(rush_linalg_inv_ex_with(c->in[0], true), 0); }
RUSH_OP(linalg_inv, "linalg_inv(Tensor A) [functional]", .takes_complex = true, .compose = inv,
        .autocast = rush_autocast_to_float32);
RUSH_OP(inverse, "inverse(Tensor input)", .takes_complex = true, .compose = inv, .autocast = rush_autocast_to_float32);

// ---- Determinants: the product of U's diagonal, negated for each exchange of rows

typedef struct {
    double re, im;
} number;

static number load(rush_dtype dtype, const void *data, int64_t index) {
    if (dtype == RUSH_FLOAT32) return (number){((const float *)data)[index]};
    if (dtype == RUSH_FLOAT64) return (number){((const double *)data)[index]};
    if (dtype == RUSH_COMPLEX128) return ((const number *)data)[index];
    return (number){((const float *)data)[2 * index], ((const float *)data)[2 * index + 1]};
}

static void store(rush_dtype dtype, void *data, number x) {
    for (int part = 0; part <= rush_is_complex(dtype); part++) {
        if (rush_real_dtype(dtype) == RUSH_FLOAT32) ((float *)data)[part] = (float)(part ? x.im : x.re);
        else ((double *)data)[part] = part ? x.im : x.re;
    }
}

// With a `log_size` to add the magnitudes to, only the entries' directions are multiplied.
static number multiply_diagonal(const rush_problem *p, double *log_size) {
    number total = {1};
    for (int i = 0; i < p->n; i++) {
        number u = load(p->dtype, p->data[0], (int64_t)i * (p->n + 1));
        if (log_size) {
            double size = u.im == 0 ? fabs(u.re) : hypot(u.re, u.im);
            *log_size += log(size);
            u = u.im == 0 ? (number){(u.re > 0) - (u.re < 0)} : (number){u.re / size, u.im / size};
        }
        if (((const int32_t *)p->data[1])[i] != i + 1) u = (number){-u.re, -u.im};
        total = rush_is_complex(p->dtype)
                    ? (number){total.re * u.re - total.im * u.im, total.re * u.im + total.im * u.re}
                    : (number){total.re * u.re};
    }
    return total;
}

static void run_on_factors(const rush_call *c, void (*find)(const rush_problem *p)) {
    rush_tensor *operands[] = {rush_column_major(c->in[FACTORS]), rush_packed(c->in[PIVOTS], RUSH_INT32), c->out[0],
                               c->out[c->n_out - 1]};
    rush_solve_each(find, NULL, (rush_list){operands, 2 + c->n_out}, ~3u, 0);
}

static rush_tensor *per_matrix(rush_tensor *t) { return rush_per_row(rush_per_row(t)); }
static rush_tensor *trace_of(rush_tensor *t) { return rush_sum_along(rush_diagonals(t), -1, false); }

static bool linalg_det_shape(const rush_call *c) { return rush_give(c, rush_new_scalars(c->in[0], c->in[0]->dtype)); }
static void find_determinant(const rush_problem *p) { store(p->dtype, p->data[2], multiply_diagonal(p, NULL)); }
static void linalg_det_run(const rush_call *c) { run_on_factors(c, find_determinant); }

// det(a) a⁻ᴴ has a limit at a singular matrix. A zero pivot is moved by a rounding error, which then cancels.
static rush_tensor *cofactors(rush_tensor *const *in) {
    int64_t n = rush_columns_of(in[MATRIX]);
    if (!n) return rush_zeros_like(in[MATRIX]);
    rush_tensor *diagonal = rush_diagonals(in[FACTORS]), *zero = rush_integer(0);
    rush_tensor *largest = rush_amax_with(rush_abs(diagonal), RUSH_INTS(-1), true);
    rush_tensor *nudge =
        rush_scale(rush_prim_where(largest, rush_integer(1), rush_ne(largest, zero)), rush_epsilon(in[MATRIX]->dtype));
    rush_tensor *factors =
        rush_prim_add(in[FACTORS], rush_diag_embed(rush_zero_unless(rush_eq(diagonal, zero), nudge)));
    rush_tensor *nudged[] = {in[MATRIX], factors, in[PIVOTS]};
    return rush_mul(inverted(nudged, true),
                    per_matrix(rush_conj(rush_prim_linalg_det(in[MATRIX], factors, in[PIVOTS]))));
}
static rush_tensor *linalg_det_vjp(const rush_pullback *p, int input) {
    return rush_mul(cofactors(p->in), per_matrix(p->grad));
}
static rush_tensor *linalg_det_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return rush_sum_with(rush_mul(rush_conj(cofactors(c->in)), tangents[MATRIX]), RUSH_INTS(-2, -1), false, RUSH_AUTO);
}
RUSH_OP(prim_linalg_det, "linalg_det(Tensor a, Tensor factors, Tensor pivots) [private]", SHARED_RULES,
        .node = "LinalgDetBackward0", .shape = linalg_det_shape, .run = linalg_det_run, .vjp = linalg_det_vjp,
        .saves = {ALL_THREE}, .jvp = linalg_det_jvp);

static rush_tensor *det(const rush_call *c) {
    rush_tensor *in[3];
    return factorize(in, c->in[0]) ? rush_prim_linalg_det(in[MATRIX], in[FACTORS], in[PIVOTS]) : NULL;
}
RUSH_OP(linalg_det, "linalg_det(Tensor A) [functional]", .takes_complex = true, .compose = det,
        .autocast = rush_autocast_to_float32);
RUSH_OP(det, "det(Tensor input)", .takes_complex = true, .compose = det);

static bool linalg_slogdet_shape(const rush_call *c) {
    c->out[1] = rush_new_scalars(c->in[0], rush_real_dtype(c->in[0]->dtype));
    return linalg_det_shape(c);
}
static void find_log_determinant(const rush_problem *p) {
    number log_size = {0};
    store(p->dtype, p->data[2], multiply_diagonal(p, &log_size.re));
    store(rush_real_dtype(p->dtype), p->data[3], log_size);
}
static void linalg_slogdet_run(const rush_call *c) { run_on_factors(c, find_log_determinant); }

// The complex logarithm changes by trace(a⁻¹ da). Its real part is the second result, and the rest turns the sign.
static rush_tensor *linalg_slogdet_vjp(const rush_pullback *p, int input) {
    rush_tensor *turn =
        p->grads[0] && rush_is_complex(p->grad->dtype) ? rush_imag(rush_mul(p->grads[0], rush_conj(p->out[0]))) : NULL;
    rush_tensor *weight = rush_plus_any(p->grads[1], turn ? rush_mul(turn, rush_complex_number(0, 1)) : NULL);
    return weight ? rush_mul(inverted(p->in, true), per_matrix(weight)) : rush_input_zeros(p, input);
}
static rush_tensor *linalg_slogdet_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *change = trace_of(solved(c->in, tangents[MATRIX], false)), *sign = c->out[0];
    rush_give_other_tangent(c, 1, rush_real(change));
    return rush_is_complex(sign->dtype) ? rush_complex_mul_i(rush_mul(sign, rush_imag(change))) : rush_zeros_like(sign);
}
RUSH_OP(prim_linalg_slogdet, "linalg_slogdet(Tensor a, Tensor factors, Tensor pivots) -> (sign, logabsdet) [private]",
        SHARED_RULES, .node = "LinalgSlogdetBackward0", .shape = linalg_slogdet_shape, .run = linalg_slogdet_run,
        .vjp = linalg_slogdet_vjp, .saves = {ALL_THREE | RUSH_OUT(0)}, .jvp = linalg_slogdet_jvp);

static rush_tensor *slogdet(const rush_call *c) {
    rush_tensor *in[3];
    return factorize(in, c->in[0]) ? rush_give_all(c, rush_prim_linalg_slogdet(in[MATRIX], in[FACTORS], in[PIVOTS]))
                                   : NULL;
}
RUSH_OP(linalg_slogdet, "linalg_slogdet(Tensor A) -> (sign, logabsdet) [functional]", .takes_complex = true,
        .compose = slogdet, .autocast = rush_autocast_to_float32);
RUSH_OP(slogdet, "slogdet(Tensor input) -> (sign, logabsdet)", .takes_complex = true, .compose = slogdet);

static rush_tensor *logdet(const rush_call *c) {
    rush_list parts = rush_slogdet(c->in[0]);
    rush_tensor *sign = rush_at(parts, 0), *size = rush_at(parts, 1);
    if (rush_is_complex(c->in[0]->dtype)) return rush_complex(size, rush_angle(sign));
    return rush_prim_where(rush_number(NAN), size, rush_lt(sign, rush_integer(0)));
}
RUSH_OP(logdet, "logdet(Tensor input)", .takes_complex = true, .compose = logdet);

// ---- Tensors as matrices

static rush_tensor *tensorinv(const rush_call *c) {
    int64_t split = ((const linalg_tensorinv_attrs *)c->attrs)->ind;
    rush_tensor *t = c->in[0];
    if (!RUSH_REQUIRE(split > 0 && split <= t->ndim, "ind must be from 1 to %d, not %" PRId64, t->ndim, split))
        return NULL;
    int64_t m = rush_product(t->shape, (int)split), n = rush_product(t->shape + split, t->ndim - (int)split);
    if (!RUSH_REQUIRE(m == n, "the sizes of %s before and from dimension %" PRId64 " must have the same product",
                      RUSH_SHAPE(t), split))
        return NULL;
    rush_dims shape;
    rush_set_dims(&shape, (rush_ints){t->shape + split, t->ndim - (int)split});
    rush_push_dims(&shape, t->shape, (int)split);
    return rush_reshape(rush_linalg_inv(rush_reshape(t, RUSH_INTS(m, n))), rush_ints_of(&shape));
}
RUSH_OP(linalg_tensorinv, "linalg_tensorinv(Tensor input, int ind=2) [functional]", .takes_complex = true,
        .compose = tensorinv, .autocast = rush_autocast_to_float32);

static rush_tensor *tensorsolve(const rush_call *c) {
    rush_ints moved = ((const linalg_tensorsolve_attrs *)c->attrs)->dims;
    rush_tensor *a = c->in[0], *b = c->in[1];
    rush_dims ends = {0};
    for (int i = 0; i < moved.count; i++) rush_push_dim(&ends, i - moved.count);
    if (moved.count > 0 && !(a = rush_movedim(a, moved, rush_ints_of(&ends)))) return NULL;
    rush_ints shape = {a->shape + rush_smaller(b->ndim, a->ndim), (int)rush_larger(a->ndim - b->ndim, 0)};
    int64_t n = rush_product(shape.items, shape.count);
    if (!RUSH_REQUIRE(n == b->numel && n == rush_product(a->shape, a->ndim - shape.count),
                      "A of shape %s is not a square system for B of shape %s", RUSH_SHAPE(a), RUSH_SHAPE(b)))
        return NULL;
    return rush_reshape(rush_linalg_solve(rush_reshape(a, RUSH_INTS(n, n)), rush_flatten(b)), shape);
}
RUSH_OP(linalg_tensorsolve, "linalg_tensorsolve(Tensor input, Tensor other, int[]? dims=None) [functional]",
        .takes_complex = true, .compose = tensorsolve, .autocast = rush_autocast_to_float32);
