// The largest singular values and their vectors, by Halko, Martinsson and Tropp's randomized subspace iteration.
#include "ops/linalg/common.h"

static rush_tensor *orthonormalized(rush_tensor *t) { return rush_at(rush_linalg_qr(t), 0); }

static rush_tensor *approximate(const rush_call *c, rush_tensor *a, int64_t rank, int64_t iterations) {
    if (!rush_require_matrices(a) ||
        !RUSH_REQUIRE(rank >= 0 && iterations >= 0 && iterations <= 10000,
                      "q must not be negative, and niter must be from 0 to 10000, but they are %" PRId64
                      " and %" PRId64,
                      rank, iterations))
        return NULL;
    bool wide = rush_rows_of(a) < rush_columns_of(a);
    if (wide) a = rush_adjoint(a);
    rush_tensor *start = rush_randn_with(RUSH_INTS(rush_size(a, -1), rank), NULL, rush_dtype_of(a));
    rush_tensor *basis = orthonormalized(rush_matmul(a, start));
    for (int64_t i = 0; i < iterations; i++) {
        rush_scope scope = rush_open();
        basis = rush_leave_with(scope, orthonormalized(rush_matmul(a, orthonormalized(rush_adjoint_times(a, basis)))));
    }
    rush_list small = rush_linalg_svd_with(rush_adjoint_times(basis, a), false, NULL);
    rush_tensor *u = rush_matmul(basis, rush_at(small, 0)), *v = rush_adjoint(rush_at(small, 2));
    c->out[1] = rush_at(small, 1);
    c->out[2] = wide ? u : v;
    return wide ? v : u;
}

static rush_tensor *svd_lowrank(const rush_call *c) {
    const svd_lowrank_attrs *a = c->attrs;
    return approximate(c, c->in[1] ? rush_prim_sub(c->in[0], c->in[1]) : c->in[0], a->q == RUSH_NONE ? 6 : a->q,
                       a->niter == RUSH_NONE ? 2 : a->niter);
}
RUSH_OP(svd_lowrank, "svd_lowrank(Tensor A, int? q=6, int? niter=2, Tensor? M=None) -> (U, S, V) [function]",
        .takes_complex = true, .compose = svd_lowrank);

static rush_tensor *pca_lowrank(const rush_call *c) {
    const pca_lowrank_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    if (!rush_require_matrices(t)) return NULL;
    int64_t rank = a->q == RUSH_NONE ? rush_smaller(6, rush_order_of(t)) : a->q;
    if (!RUSH_CHECK(rank >= 0 && rank <= rush_order_of(t) && a->niter >= 0, RUSH_VALUE_ERROR,
                    "q must be from 0 to %" PRId64 ", and niter not negative", rush_order_of(t)))
        return NULL;
    return approximate(c, a->center ? rush_prim_sub(t, rush_mean_along(t, -2, true)) : t, rank, a->niter);
}
RUSH_OP(pca_lowrank, "pca_lowrank(Tensor A, int? q=None, bool center=True, int niter=2) -> (U, S, V) [function]",
        .takes_complex = true, .compose = pca_lowrank);
