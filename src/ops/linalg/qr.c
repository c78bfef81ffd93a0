// The QR factorization, and products of Householder reflections.
//
// Reflection i is 1 - tau[i] v vᴴ, where v is 0 above row i, 1 there, and the matrix's column i below.
#include "autograd/autograd.h"
#include "ops/drivers/lapack.h"
#include "ops/linalg/common.h"

// Room for LAPACK's blocked algorithms, whose blocks are never wider than this.
static int workspace_for(int64_t columns) { return (int)rush_smaller(64 * (columns + 1), INT32_MAX); }

static bool require_routines(const rush_tensor *a) {
    return rush_is_small(a->dtype, rush_rows_of(a)) || rush_require_lapack(a);
}

static void find_reflections(const rush_problem *p) {
    int room = workspace_for(p->n), info;
    if (rush_is_small(p->dtype, p->m)) rush_kernels(p->dtype)->find_reflections(p->data[0], p->data[1], p->m, p->n);
    else if (p->m && p->n)
        RUSH_LAPACK(RUSH_GEQRF, p->dtype, &p->m, &p->n, p->data[0], &p->m, p->data[1], p->work, &room, &info);
}

static void multiply_reflections(const rush_problem *p) {
    int count = (int)*(const int64_t *)p->context, room = workspace_for(p->n), info;
    if (rush_is_small(p->dtype, p->m))
        rush_kernels(p->dtype)->multiply_reflections(p->data[0], p->data[1], p->m, p->n, count);
    else if (p->m && p->n)
        RUSH_LAPACK(RUSH_ORGQR, p->dtype, &p->m, &p->n, &count, p->data[0], &p->m, p->data[1], p->work, &room, &info);
}

static void run(void (*step)(const rush_problem *p), rush_tensor *a, rush_tensor *tau, unsigned written) {
    if (rush_pending()) return;
    rush_solve_each(step, &tau->shape[tau->ndim - 1], RUSH_LIST(a, tau), written,
                    workspace_for(rush_columns_of(a)) * rush_element_size(a));
}

// For .run: the top left corner of each matrix.
static rush_tensor *corner(rush_tensor *t, int64_t rows, int64_t columns) {
    if (!t) return NULL;
    rush_dims shape;
    rush_set_dims(&shape, rush_batch_of(t));
    rush_push_dim(&shape, rows);
    rush_push_dim(&shape, columns);
    return rush_relayout(t, rush_ints_of(&shape), t->strides, t->offset);
}

// ---- The reflections that make a matrix triangular

static bool geqrf_shape(const rush_call *c) {
    const rush_tensor *a = c->in[0];
    if (!rush_require_matrices(a) || !require_routines(a)) return false;
    c->out[0] = rush_new_matrices_like(a);
    c->out[1] = rush_new_vectors(a, rush_order_of(a), a->dtype);
    return !rush_pending();
}
static void geqrf_run(const rush_call *c) {
    run(find_reflections, rush_copy_matrices(c->out[0], c->in[0]), c->out[1], 3);
}
RUSH_OP(prim_geqrf, "geqrf(Tensor a) -> (a, tau) [private]", .takes_complex = true, .shape = geqrf_shape,
        .run = geqrf_run, .batch = rush_batch_of_problems);

static rush_tensor *geqrf(const rush_call *c) {
    return RUSH_CHECK(!rush_tracks_history() || !rush_needs_grad(c->in[0]), RUSH_NOT_IMPLEMENTED,
                      "there is no derivative; use linalg.qr, or detach() the input")
               ? rush_give_all(c, rush_prim_geqrf(c->in[0]))
               : NULL;
}
RUSH_OP(geqrf, "geqrf(Tensor input) -> (a, tau)", .takes_complex = true, .compose = geqrf);

// ---- Their product

static bool require_reflections(const rush_tensor *a, const rush_tensor *tau) {
    return rush_require_matrices(a) && rush_require_same_dtype(a, tau) &&
           RUSH_REQUIRE(tau->ndim == a->ndim - 1 && tau->shape[tau->ndim - 1] <= rush_order_of(a) &&
                            rush_same_ints((rush_ints){tau->shape, tau->ndim - 1}, rush_batch_of(a)),
                        "tau of shape %s doesn't fit reflections of shape %s", RUSH_SHAPE(tau), RUSH_SHAPE(a));
}

// q b or qᴴ b. The reflections together are 1 - v t vᴴ, with t = (1 + diag(tau) triu(vᴴ v, 1))⁻¹ diag(tau).
static rush_tensor *reflect(rush_tensor *a, rush_tensor *tau, rush_tensor *b, bool adjoint) {
    int64_t count = tau->shape[tau->ndim - 1];
    rush_tensor *v = rush_prim_add(rush_tril_with(rush_some_columns(a, 0, count), -1),
                                   rush_eye_with(rush_rows_of(a), count, a->dtype));
    rush_tensor *t = rush_triangle_under(rush_mul(rush_per_row(tau), rush_adjoint_times(v, v)), RUSH_UNIT_UPPER,
                                         rush_diag_embed(tau));
    return rush_prim_sub(b, rush_matmul(v, rush_matmul(adjoint ? rush_adjoint(t) : t, rush_adjoint_times(v, b))));
}

static bool require_tall_reflections(const rush_call *c) {
    const rush_tensor *a = c->in[0];
    return require_reflections(a, c->in[1]) &&
           RUSH_REQUIRE(rush_rows_of(a) >= rush_columns_of(a),
                        "the input can't have more columns than rows, as %s does", RUSH_SHAPE(a));
}

static bool product_shape(const rush_call *c) {
    return require_tall_reflections(c) && require_routines(c->in[0]) && rush_give(c, rush_new_matrices_like(c->in[0]));
}
static void product_run(const rush_call *c) {
    run(multiply_reflections, rush_copy_matrices(c->out[0], c->in[0]), rush_packed(c->in[1], c->in[1]->dtype), 1);
}
static rush_tensor *product(const rush_call *c) {
    rush_tensor *a = c->in[0];
    return require_tall_reflections(c)
               ? reflect(a, c->in[1], rush_eye_with(rush_rows_of(a), rush_columns_of(a), a->dtype), false)
               : NULL;
}
RUSH_OP(linalg_householder_product, "linalg_householder_product(Tensor input, Tensor tau) [functional]",
        .takes_complex = true, .node = "LinalgHouseholderProductBackward0", .shape = product_shape, .run = product_run,
        .compose = product, .batch = rush_batch_of_problems, .autocast = rush_autocast_to_float32);

static rush_tensor *orgqr(const rush_call *c) { return rush_linalg_householder_product(c->in[0], c->in[1]); }
RUSH_OP(orgqr, "orgqr(Tensor input, Tensor input2)", .takes_complex = true, .compose = orgqr);

static rush_tensor *ormqr(const rush_call *c) {
    const ormqr_attrs *a = c->attrs;
    rush_tensor *packed = c->in[0], *tau = c->in[1], *b = c->in[2];
    if (!require_reflections(packed, tau) || !rush_require_matrices(b) || !rush_require_same_dtype(packed, b) ||
        !RUSH_REQUIRE(rush_rows_of(packed) == (a->left ? rush_rows_of(b) : rush_columns_of(b)) &&
                          rush_same_ints(rush_batch_of(packed), rush_batch_of(b)),
                      "reflections of shape %s can't be applied to shape %s", RUSH_SHAPE(packed), RUSH_SHAPE(b)))
        return NULL;
    return a->left ? reflect(packed, tau, b, a->transpose)
                   : rush_adjoint(reflect(packed, tau, rush_adjoint(b), !a->transpose));
}
RUSH_OP(ormqr, "ormqr(Tensor input, Tensor input2, Tensor input3, bool left=True, bool transpose=False)",
        .node = "OrmqrBackward0", .takes_complex = true, .compose = ormqr);

// ---- a = q r

static bool factors_shape(const rush_call *c) {
    const rush_tensor *a = c->in[0];
    if (!rush_require_matrices(a)) return false;
    int64_t inner = ((const prim_linalg_qr_attrs *)c->attrs)->complete ? rush_rows_of(a) : rush_order_of(a);
    c->out[0] = rush_new_matrices(a, rush_rows_of(a), inner, a->dtype);
    c->out[1] = rush_new_matrices(a, inner, rush_columns_of(a), a->dtype);
    return !rush_pending() && require_routines(a) && require_routines(c->out[0]);
}

static void clear_below_diagonal(const rush_problem *p) {
    int64_t size = rush_dtypes[p->dtype].size;
    for (int64_t j = 0; j < p->n && j < p->m; j++)
        memset((char *)p->data[0] + (j * p->m + j + 1) * size, 0, (p->m - j - 1) * size);
}

// The reflections are found in whichever result has the input's shape.
static void factors_run(const rush_call *c) {
    rush_tensor *a = c->in[0], *q = c->out[0], *r = c->out[1];
    int64_t m = rush_rows_of(a), n = rush_columns_of(a), k = rush_order_of(a);
    rush_tensor *tau = rush_allocate(rush_new_vectors(a, k, a->dtype)), *packed = rush_rows_of(r) == m ? r : q;
    run(find_reflections, rush_copy_matrices(packed, a), tau, 3);
    if (packed == q) rush_copy_matrices(r, corner(q, k, n));
    else rush_copy_matrices(corner(q, m, k), corner(r, m, k));
    run(multiply_reflections, q, tau, 1);
    rush_solve_each(clear_below_diagonal, NULL, RUSH_LIST(r), 1, 0);
}

static bool require_unique(const rush_tensor *q, const rush_tensor *r) {
    return RUSH_REQUIRE(rush_columns_of(q) <= rush_columns_of(r),
                        "the QR decomposition of a tall matrix is not differentiable when mode='complete'");
}

// One triangle, plus the other reflected onto it, with a real diagonal.
static rush_tensor *folded(rush_tensor *upper_from, rush_tensor *other) {
    return rush_prim_add(rush_prim_add(rush_triu_with(upper_from, 1), rush_adjoint(other)),
                         rush_diag_embed(rush_real(rush_diagonals(upper_from))));
}

// With r square, qᴴ da r⁻¹ is the skew qᴴ dq plus the triangular dr r⁻¹. Any columns right of the square are qᴴ a.
static rush_tensor *factors_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *q = c->out[0], *r = c->out[1];
    if (!require_unique(q, r)) return NULL;
    int64_t k = rush_rows_of(r), n = rush_columns_of(r);
    rush_tensor *square = rush_some_columns(r, 0, k);
    rush_tensor *scaled = rush_over_triangle(rush_some_columns(tangents[0], 0, k), square, RUSH_UPPER);
    rush_tensor *sum = rush_adjoint_times(q, scaled), *triangular = folded(sum, rush_tril_with(sum, -1));
    rush_tensor *dq = rush_prim_sub(scaled, rush_matmul(q, triangular)), *dr = rush_matmul(triangular, square);
    if (n > k) {
        rush_tensor *rest =
            rush_prim_sub(rush_some_columns(tangents[0], k, n), rush_matmul(dq, rush_some_columns(r, k, n)));
        dr = rush_cat_with(RUSH_LIST(dr, rush_adjoint_times(q, rest)), -1);
    }
    rush_give_other_tangent(c, 1, dr);
    return dq;
}
static rush_tensor *factors_vjp(const rush_pullback *p, int input) {
    rush_tensor *q = p->out[0], *r = p->out[1], *gq = p->grads[0], *gr = p->grads[1], *rest = NULL;
    if (!require_unique(q, r)) return NULL;
    int64_t k = rush_rows_of(r), n = rush_columns_of(r);
    if (n > k) {
        rest = gr ? rush_matmul(q, rush_some_columns(gr, k, n)) : rush_zeros_like(rush_some_columns(r, k, n));
        gq = rush_minus_any(gq, rush_times_adjoint(rest, rush_some_columns(r, k, n)));
    }
    rush_tensor *square = rush_some_columns(r, 0, k);
    rush_tensor *sum = rush_minus_any(gr ? rush_times_adjoint(rush_some_columns(gr, 0, k), square) : NULL,
                                      gq ? rush_adjoint_times(q, gq) : NULL);
    rush_tensor *grad = rush_over_triangle(rush_plus_any(gq, rush_matmul(q, folded(sum, rush_triu_with(sum, 1)))),
                                           rush_adjoint(square), RUSH_LOWER);
    return rest ? rush_cat_with(RUSH_LIST(grad, rest), -1) : grad;
}
RUSH_OP(prim_linalg_qr, "linalg_qr(Tensor a, bool complete) -> (Q, R) [private]", .takes_complex = true,
        .node = "LinalgQrBackward0", .shape = factors_shape, .run = factors_run, .vjp = factors_vjp,
        .saves = {RUSH_OUT(0) | RUSH_OUT(1)}, .jvp = factors_jvp, .batch = rush_batch_of_problems);

static rush_tensor *linalg_qr(const rush_call *c) {
    enum { REDUCED, COMPLETE, ONLY_R };
    int mode =
        RUSH_CHOICE("mode", ((const linalg_qr_attrs *)c->attrs)->mode, RUSH_RUNTIME_ERROR, "reduced", "complete", "r");
    rush_tensor *a = c->in[0];
    if (mode != ONLY_R) return rush_give_all(c, rush_prim_linalg_qr(a, mode == COMPLETE));
    if (!rush_require_matrices(a)) return NULL;
    c->out[1] = rush_may_differentiate(a)
                    ? rush_at(rush_prim_linalg_qr(a, false), 1)
                    : rush_triu(rush_some_rows(rush_at(rush_prim_geqrf(a), 0), 0, rush_order_of(a)));
    return rush_nothing(a->dtype);
}
RUSH_OP(linalg_qr, "linalg_qr(Tensor A, str mode='reduced') -> (Q, R) [functional]", .takes_complex = true,
        .compose = linalg_qr, .autocast = rush_autocast_to_float32);

static rush_tensor *qr(const rush_call *c) {
    return rush_give_all(c, rush_prim_linalg_qr(c->in[0], !((const qr_attrs *)c->attrs)->some));
}
RUSH_OP(qr, "qr(Tensor input, bool some=True) -> (Q, R)", .takes_complex = true, .compose = qr,
        .autocast = rush_autocast_to_float32);
