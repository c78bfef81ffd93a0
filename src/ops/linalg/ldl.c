// The factorization P L D Lᵀ Pᵀ of a symmetric matrix, or with Lᴴ of a Hermitian one, by Bunch and Kaufman's pivoting.
//
// L and the blocks of D share a lower triangle. Two equal, negative pivots in a row mark a block of order 2.
#include "autograd/autograd.h"
#include "ops/drivers/lapack.h"
#include "ops/linalg/common.h"

static bool refuse_derivative(const rush_call *c) {
    bool wanted = false;
    for (int i = 0; i < c->n_in; i++) wanted |= rush_tracks_history() && rush_needs_grad(c->in[i]);
    return RUSH_CHECK(!wanted, RUSH_NOT_IMPLEMENTED,
                      "there is no derivative; use linalg.solve, or detach() the inputs");
}

// ---- Factoring

enum { BLOCK = 64 };  // LAPACK's panels are never wider

static bool factor_shape(const rush_call *c) {
    const rush_tensor *a = c->in[0];
    if (!rush_require_square(a) || !rush_require_lapack(a)) return false;
    c->out[0] = rush_new_matrices_like(a);
    c->out[1] = rush_new_vectors(a, rush_order_of(a), RUSH_INT32);
    c->out[2] = rush_new_scalars(a, RUSH_INT32);
    return !rush_pending();
}

static void factor_one(const rush_problem *p) {
    const prim_linalg_ldl_factor_ex_attrs *a = p->context;
    int room = BLOCK * p->n;
    int32_t *info = p->data[2];
    *info = 0;
    if (p->n)
        RUSH_LAPACK(a->hermitian ? RUSH_HETRF : RUSH_SYTRF, p->dtype, "L", &p->n, p->data[0], &p->n, p->data[1],
                    p->work, &room, info);
}

static void factor_run(const rush_call *c) {
    rush_tensor *a = c->in[0];
    rush_solve_each(factor_one, c->attrs, RUSH_LIST(rush_copy_matrices(c->out[0], a), c->out[1], c->out[2]), 7,
                    BLOCK * rush_order_of(a) * rush_element_size(a));
}
RUSH_OP(prim_linalg_ldl_factor_ex, "linalg_ldl_factor_ex(Tensor a, bool hermitian) -> (LD, pivots, info) [private]",
        .takes_complex = true, .shape = factor_shape, .run = factor_run, .batch = rush_batch_of_problems);

static rush_list factors(const rush_call *c, bool hermitian, bool checked) {
    if (!refuse_derivative(c) || !rush_require_square(c->in[0])) return (rush_list){0};
    rush_list results = rush_prim_linalg_ldl_factor_ex(rush_tril(c->in[0]), hermitian);
    if (checked) rush_linalg_check_errors(rush_at(results, 2), RUSH_ZERO_PIVOT);
    return results;
}

static rush_tensor *ldl_factor_ex(const rush_call *c) {
    const linalg_ldl_factor_ex_attrs *a = c->attrs;
    return rush_give_all(c, factors(c, a->hermitian, a->check_errors));
}
RUSH_OP(
    linalg_ldl_factor_ex,
    "linalg_ldl_factor_ex(Tensor input, *, bool hermitian=False, bool check_errors=False) -> (LD, pivots, info) [functional]",
    .takes_complex = true, .compose = ldl_factor_ex);

static rush_tensor *ldl_factor(const rush_call *c) {
    rush_list results = factors(c, ((const linalg_ldl_factor_attrs *)c->attrs)->hermitian, true);
    c->out[1] = rush_at(results, 1);
    return rush_at(results, 0);
}
RUSH_OP(linalg_ldl_factor, "linalg_ldl_factor(Tensor input, *, bool hermitian=False) -> (LD, pivots) [functional]",
        .takes_complex = true, .compose = ldl_factor);

// ---- Solving

static bool solve_shape(const rush_call *c) {
    return rush_require_lapack(c->in[0]) && rush_require_lapack(c->in[2]) &&
           rush_give(c, rush_new_matrices_like(c->in[2]));
}

// LAPACK would follow a bad pivot out of the matrix.
static bool solve_check(const rush_call *c) {
    const int64_t *pivots = rush_packed_data(c->in[1], RUSH_INT64), n = rush_order_of(c->in[0]);
    for (int64_t i = 0; !rush_pending() && i < c->in[1]->numel; i += pivots[i] < 0 ? 2 : 1) {
        bool paired = i % n + 1 < n && pivots[i + 1] == pivots[i];
        (void)RUSH_REQUIRE(pivots[i] > 0 ? pivots[i] <= n : pivots[i] < 0 && pivots[i] >= -n && paired,
                           "the pivot %" PRId64 " is not one that ldl_factor gives for order %" PRId64, pivots[i], n);
    }
    return !rush_pending();
}

static void solve_one(const rush_problem *p) {
    const prim_linalg_ldl_solve_attrs *a = p->context;
    int info;
    if (p->m && p->n)
        RUSH_LAPACK(a->hermitian ? RUSH_HETRS : RUSH_SYTRS, p->dtype, "L", &p->m, &p->n, p->data[1], &p->m, p->data[2],
                    p->data[0], &p->m, &info);
}

static void solve_run(const rush_call *c) {
    rush_tensor *pivots = rush_copy_data(rush_allocate(rush_new(rush_shape_of(c->in[1]), NULL, RUSH_INT32)), c->in[1]);
    rush_solve_each(solve_one, c->attrs,
                    RUSH_LIST(rush_copy_matrices(c->out[0], c->in[2]), rush_column_major(c->in[0]), pivots), 1, 0);
}
RUSH_OP(prim_linalg_ldl_solve, "linalg_ldl_solve(Tensor factors, Tensor pivots, Tensor b, bool hermitian) [private]",
        .takes_complex = true, .shape = solve_shape, .check = solve_check, .run = solve_run,
        .batch = rush_batch_of_problems);

static rush_tensor *ldl_solve(const rush_call *c) {
    rush_tensor *ld = c->in[0], *pivots = c->in[1], *b = c->in[2];
    if (!refuse_derivative(c) || !rush_require_system(ld, b, true) ||
        !RUSH_REQUIRE(rush_dtypes[pivots->dtype].category == RUSH_INTEGRAL &&
                          rush_same_ints(rush_shape_of(pivots), (rush_ints){ld->shape, ld->ndim - 1}),
                      "%s pivots of shape %s don't belong to factors of shape %s", RUSH_DTYPE(pivots),
                      RUSH_SHAPE(pivots), RUSH_SHAPE(ld)) ||
        !rush_align_batches(&ld, &b))
        return NULL;
    return rush_prim_linalg_ldl_solve(ld, rush_with_batch_dims(pivots, rush_batch_of(ld), 1), b,
                                      ((const linalg_ldl_solve_attrs *)c->attrs)->hermitian);
}
RUSH_OP(linalg_ldl_solve, "linalg_ldl_solve(Tensor LD, Tensor pivots, Tensor B, *, bool hermitian=False) [functional]",
        .takes_complex = true, .compose = ldl_solve);
