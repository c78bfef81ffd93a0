// The LU factorization with partial pivoting, and its factors as matrices.
//
// The factors share one matrix, with L's unit diagonal left out. Step i exchanged rows i and pivots[i] - 1.
#include "ops/drivers/lapack.h"
#include "ops/linalg/common.h"

// ---- Pivots as an order of rows: row i of L U is row order[i] of the input

static bool order_shape(const rush_call *c) {
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(c->in[0]));
    shape.items[shape.count - 1] = ((const lu_permutation_attrs *)c->attrs)->rows;
    return rush_give(c, rush_new(rush_ints_of(&shape), NULL, RUSH_INT64));
}
static bool order_check(const rush_call *c) {
    const int64_t *pivots = rush_packed_data(c->in[0], RUSH_INT64), rows = rush_size(c->out[0], -1);
    for (int64_t i = 0; !rush_pending() && i < c->in[0]->numel; i++)
        (void)RUSH_REQUIRE(pivots[i] >= 1 && pivots[i] <= rows,
                           "pivots must be from 1 to %" PRId64 ", but one is %" PRId64, rows, pivots[i]);
    return !rush_pending();
}
static void order_run(const rush_call *c) {
    const int64_t *pivots = rush_packed_data(c->in[0], RUSH_INT64);
    int64_t *order = rush_write(c->out[0]), rows = rush_size(c->out[0], -1), steps = rush_size(c->in[0], -1);
    for (int64_t left = c->out[0]->numel / rows; pivots && left > 0; left--, order += rows, pivots += steps) {
        for (int64_t i = 0; i < rows; i++) order[i] = i;
        for (int64_t i = 0; i < steps; i++) {
            int64_t held = order[i];
            order[i] = order[pivots[i] - 1];
            order[pivots[i] - 1] = held;
        }
    }
}
RUSH_OP(lu_permutation, "lu_permutation(Tensor pivots, int rows) [private]", .shape = order_shape, .check = order_check,
        .run = order_run, .batch = rush_batch_of_problems);

// Pᵀ t or, to `undo` that, P t.
static rush_tensor *exchange_rows(rush_tensor *t, rush_tensor *pivots, bool undo) {
    rush_tensor *order = rush_lu_permutation(pivots, rush_size(t, -2));
    return rush_gather(t, -2, rush_expand_as(rush_per_row(undo ? rush_argsort(order) : order), t));
}

// ---- The factorization

static bool factors_shape(const rush_call *c) {
    const rush_tensor *a = c->in[0];
    if (!rush_require_matrices(a) || !(rush_is_small(a->dtype, rush_order_of(a)) || rush_require_lapack(a)))
        return false;
    c->out[0] = rush_new_matrices_like(a);
    c->out[1] = rush_new_vectors(a, rush_order_of(a), RUSH_INT32);
    c->out[2] = rush_new_scalars(a, RUSH_INT32);
    return !rush_pending();
}

static void factorize(const rush_problem *p) {
    int32_t *info = p->data[2];
    int64_t order = rush_smaller(p->m, p->n);
    if (!order) *info = 0;
    else if (rush_is_small(p->dtype, order)) *info = rush_kernels(p->dtype)->lu(p->data[0], p->data[1], p->m, p->n);
    else RUSH_LAPACK(RUSH_GETRF, p->dtype, &p->m, &p->n, p->data[0], &p->m, p->data[1], info);
}
static void factors_run(const rush_call *c) {
    rush_solve_each(factorize, NULL, RUSH_LIST(rush_copy_matrices(c->out[0], c->in[0]), c->out[1], c->out[2]), 7, 0);
}

// A matrix as its leading square, and what lies right of that or below it, or NULL.
typedef struct {
    rush_tensor *square, *right, *below;
} blocks;

static blocks cut(rush_tensor *t) {
    int64_t m = rush_size(t, -2), n = rush_size(t, -1), k = rush_smaller(m, n);
    return (blocks){rush_some_columns(rush_some_rows(t, 0, k), 0, k), n > k ? rush_some_columns(t, k, n) : NULL,
                    m > k ? rush_some_rows(t, k, m) : NULL};
}
static rush_tensor *joined(blocks b) {
    return b.right   ? rush_cat_with(RUSH_LIST(b.square, b.right), -1)
           : b.below ? rush_cat_with(RUSH_LIST(b.square, b.below), -2)
                     : b.square;
}

static rush_tensor *lower_factor(rush_tensor *lu) {
    int64_t m = rush_size(lu, -2), k = rush_smaller(m, rush_size(lu, -1));
    return rush_prim_add(rush_tril_with(rush_some_columns(lu, 0, k), -1), rush_eye_with(m, k, rush_dtype_of(lu)));
}

// In the square, l⁻¹ da u⁻¹ = l⁻¹ dl + du u⁻¹, whose terms fill separate triangles. The rest is l⁻¹ a, or a u⁻¹.
static rush_tensor *factors_jvp(const rush_call *c, rush_tensor *const *tangents) {
    blocks f = cut(c->out[0]), d = cut(exchange_rows(tangents[0], c->out[1], false));
    rush_tensor *sum =
        rush_over_triangle(rush_triangle_under(f.square, RUSH_UNIT_LOWER, d.square), f.square, RUSH_UPPER);
    rush_tensor *dl = rush_matmul(lower_factor(f.square), rush_tril_with(sum, -1)),
                *du = rush_matmul(rush_triu(sum), rush_triu(f.square));
    if (d.right)
        d.right = rush_triangle_under(f.square, RUSH_UNIT_LOWER, rush_prim_sub(d.right, rush_matmul(dl, f.right)));
    if (d.below) d.below = rush_over_triangle(rush_prim_sub(d.below, rush_matmul(f.below, du)), f.square, RUSH_UPPER);
    d.square = rush_prim_add(dl, du);
    return joined(d);
}
static rush_tensor *factors_vjp(const rush_pullback *p, int input) {
    blocks f = cut(p->out[0]), g = cut(p->grad);
    rush_tensor *back = rush_adjoint(f.square), *gl = g.square, *gu = g.square;
    if (g.right) {
        g.right = rush_triangle_under(back, RUSH_UNIT_UPPER, g.right);
        gl = rush_prim_sub(gl, rush_times_adjoint(g.right, f.right));
    }
    if (g.below) {
        g.below = rush_over_triangle(g.below, back, RUSH_LOWER);
        gu = rush_prim_sub(gu, rush_adjoint_times(f.below, g.below));
    }
    rush_tensor *sum = rush_prim_add(rush_tril_with(rush_adjoint_times(lower_factor(f.square), gl), -1),
                                     rush_triu(rush_times_adjoint(gu, rush_triu(f.square))));
    g.square = rush_over_triangle(rush_triangle_under(back, RUSH_UNIT_UPPER, sum), back, RUSH_LOWER);
    return exchange_rows(joined(g), p->out[1], true);
}
RUSH_OP(prim_linalg_lu_factor_ex, "linalg_lu_factor_ex(Tensor a) -> (LU, pivots, info) [private]",
        .takes_complex = true, .node = "LinalgLuFactorExBackward0", .shape = factors_shape, .run = factors_run,
        .vjp = factors_vjp, .saves = {RUSH_OUT(0) | RUSH_OUT(1)}, .jvp = factors_jvp, .batch = rush_batch_of_problems);

static rush_list factors(rush_tensor *a, bool pivot, bool checked) {
    (void)RUSH_REQUIRE(pivot, "LU without pivoting is not implemented on the CPU");
    rush_list results = rush_prim_linalg_lu_factor_ex(a);
    if (checked) rush_linalg_check_errors(rush_at(results, 2), RUSH_ZERO_PIVOT);
    return results;
}

static rush_tensor *lu_factor_ex(const rush_call *c) {
    const linalg_lu_factor_ex_attrs *a = c->attrs;
    return rush_give_all(c, factors(c->in[0], a->pivot, a->check_errors));
}
RUSH_OP(linalg_lu_factor_ex,
        "linalg_lu_factor_ex(Tensor A, *, bool pivot=True, bool check_errors=False) -> (LU, pivots, info) [functional]",
        .takes_complex = true, .compose = lu_factor_ex, .autocast = rush_autocast_to_float32);

static rush_tensor *lu_factor(const rush_call *c) {
    rush_list results = factors(c->in[0], ((const linalg_lu_factor_attrs *)c->attrs)->pivot, true);
    c->out[1] = rush_at(results, 1);
    return rush_at(results, 0);
}
RUSH_OP(linalg_lu_factor, "linalg_lu_factor(Tensor A, *, bool pivot=True) -> (LU, pivots) [functional]",
        .takes_complex = true, .compose = lu_factor, .autocast = rush_autocast_to_float32);

// ---- Using the factors

static bool require_pivots(const rush_tensor *lu, const rush_tensor *pivots) {
    return RUSH_REQUIRE(pivots->dtype == RUSH_INT32, "the pivots must be int32, not %s", RUSH_DTYPE(pivots)) &&
           RUSH_REQUIRE(pivots->ndim == lu->ndim - 1 && pivots->shape[pivots->ndim - 1] == rush_order_of(lu) &&
                            rush_same_ints((rush_ints){pivots->shape, pivots->ndim - 1}, rush_batch_of(lu)),
                        "pivots of shape %s don't belong to factors of shape %s", RUSH_SHAPE(pivots), RUSH_SHAPE(lu));
}

static rush_tensor *lu_unpack(const rush_call *c) {
    const lu_unpack_attrs *a = c->attrs;
    rush_tensor *lu = c->in[0], *pivots = c->in[1];
    if (!rush_require_matrix_shape(lu) || (a->unpack_pivots && !require_pivots(lu, pivots))) return NULL;
    c->out[1] = a->unpack_data ? rush_contiguous(lower_factor(lu)) : rush_nothing(lu->dtype);
    c->out[2] =
        a->unpack_data ? rush_contiguous(rush_triu(rush_some_rows(lu, 0, rush_order_of(lu)))) : rush_nothing(lu->dtype);
    if (!a->unpack_pivots) return rush_nothing(lu->dtype);
    int64_t m = rush_rows_of(lu);
    return rush_cast(rush_eq(rush_per_row(rush_positions(m)), rush_per_column(rush_lu_permutation(pivots, m))),
                     lu->dtype);
}
RUSH_OP(
    lu_unpack,
    "lu_unpack(Tensor LU_data, Tensor LU_pivots, bool unpack_data=True, bool unpack_pivots=True) -> (P, L, U) [function]",
    .takes_complex = true, .compose = lu_unpack);

static rush_tensor *lu(const rush_call *c) {
    rush_list packed = factors(c->in[0], ((const linalg_lu_attrs *)c->attrs)->pivot, false);
    return rush_give_all(c, rush_lu_unpack(rush_at(packed, 0), rush_at(packed, 1)));
}
RUSH_OP(linalg_lu, "linalg_lu(Tensor A, *, bool pivot=True) -> (P, L, U) [functional]", .takes_complex = true,
        .compose = lu, .autocast = rush_autocast_to_float32);

static rush_tensor *linalg_lu_solve(const rush_call *c) {
    const linalg_lu_solve_attrs *a = c->attrs;
    rush_tensor *f = c->in[0], *pivots = c->in[1], *x = c->in[2];
    if (!rush_require_system(f, x, a->left) || !require_pivots(f, pivots) || !rush_align_batches(&f, &x)) return NULL;
    if (!a->left) x = rush_adjoint(x);  // x a = b is aᴴ xᴴ = bᴴ
    if (a->adjoint == a->left) {
        f = rush_adjoint(f);
        x = exchange_rows(rush_triangle_under(f, RUSH_UNIT_UPPER, rush_triangle_under(f, RUSH_LOWER, x)), pivots, true);
    } else {
        x = rush_triangle_under(f, RUSH_UPPER,
                                rush_triangle_under(f, RUSH_UNIT_LOWER, exchange_rows(x, pivots, false)));
    }
    return a->left ? x : rush_adjoint(x);
}
RUSH_OP(linalg_lu_solve,
        "linalg_lu_solve(Tensor LU, Tensor pivots, Tensor B, *, bool left=True, bool adjoint=False) [functional]",
        .node = "LinalgLuSolveBackward0", .takes_complex = true, .compose = linalg_lu_solve,
        .autocast = rush_autocast_to_float32);

static rush_tensor *lu_solve(const rush_call *c) { return rush_linalg_lu_solve(c->in[1], c->in[2], c->in[0]); }
RUSH_OP(lu_solve, "lu_solve(Tensor input, Tensor LU_data, Tensor LU_pivots)", .takes_complex = true,
        .compose = lu_solve, .autocast = rush_autocast_to_float32);
