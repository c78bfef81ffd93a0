// The initialisers that take more than one draw.
#include "call/common.h"

// ---- A normal distribution cut to [a, b], by rejection

static double normal_mass_below(double z) { return erfc(-z * M_SQRT1_2) / 2; }

// Robert's method (1995) for a long tail that starts `distance` deviations from the mean: exponential candidates.
static rush_tensor *propose_in_tail(rush_tensor *like, const trunc_normal_attrs *a, double distance,
                                    rush_tensor **refused) {
    const double rate = distance / 2 + hypot(distance, 2) / 2;
    const bool above = a->mean < a->a;
    rush_tensor *draws = rush_exponential_with(like, 1, a->generator);
    rush_tensor *x =
        rush_prim_add_scaled(rush_number(above ? a->a : a->b), draws, rush_number((above ? a->std : -a->std) / rate));
    rush_tensor *log_share = rush_scale(rush_prim_square(rush_prim_sub(draws, rush_number(1))), -0.5 / rate / rate);
    *refused = rush_gt(rush_log(rush_uniform_with(like, 0, 1, a->generator)), log_share);
    *refused = rush_bitwise_or(*refused, above ? rush_gt(x, rush_number(a->b)) : rush_lt(x, rush_number(a->a)));
    return x;
}

// One candidate for each element, and which of them are refused. Where the interval holds little of the mass,
// candidates are uniform on it, and pass in proportion to the density; unless fewer than about 1 in 30 would.
static rush_tensor *propose(rush_tensor *like, const trunc_normal_attrs *a, rush_tensor **refused) {
    if (normal_mass_below((a->b - a->mean) / a->std) - normal_mass_below((a->a - a->mean) / a->std) > 0.3) {
        rush_tensor *x = rush_gaussian_with(like, a->mean, a->std, a->generator);
        *refused = rush_bitwise_or(rush_lt(x, rush_number(a->a)), rush_gt(x, rush_number(a->b)));
        return x;
    }
    double peak = (fmin(fmax(a->mean, a->a), a->b) - a->mean) / a->std;
    if (peak && (a->b - a->a) / a->std * fmax(fabs(peak), 1) > 30) return propose_in_tail(like, a, fabs(peak), refused);
    rush_tensor *x = rush_uniform_with(like, a->a, a->b, a->generator);
    rush_tensor *z = rush_div(rush_prim_sub(x, rush_number(a->mean)), rush_number(a->std));
    rush_tensor *log_share = rush_prim_add_scaled(rush_number(peak * peak / 2), rush_prim_square(z), rush_number(-0.5));
    *refused = rush_gt(rush_log(rush_uniform_with(like, 0, 1, a->generator)), log_share);
    return x;
}

static rush_tensor *trunc_normal(const rush_call *c) {
    enum { MOST_ROUNDS = 2000 };
    const trunc_normal_attrs *a = c->attrs;
    if (!RUSH_REQUIRE(a->a <= a->b && a->std > 0, "a %g must not exceed b %g, and std %g must be positive", a->a, a->b,
                      a->std))
        return NULL;
    rush_tensor *pending, *result = propose(c->in[0], a, &pending);
    for (int round = 0; rush_item_int(rush_any(pending)); round++) {
        if (!RUSH_REQUIRE(round < MOST_ROUNDS, "%s can't resolve [%g, %g] around the mean %g", RUSH_DTYPE(result), a->a,
                          a->b, a->mean))
            return NULL;
        rush_scope scope = rush_open();
        rush_tensor *refused, *candidates = propose(result, a, &refused);
        rush_copy_(result, rush_prim_where(candidates, result, pending));
        rush_bitwise_and_(pending, refused);
        rush_leave(scope);
    }
    return result;
}
RUSH_OP(
    trunc_normal,
    "trunc_normal(Tensor input, float mean, float std, float a, float b, Generator? generator=None) [functional mutator]",
    .compose = trunc_normal);

// ---- A random orthogonal matrix: the Q of a normal matrix's QR, with R's diagonal positive

// Gram-Schmidt on the rows. Projecting twice leaves them orthogonal to working precision.
static rush_tensor *orthonormalise(rush_tensor *rows) {
    for (int64_t i = 0; i < rush_size(rows, 0) && !rush_pending(); i++) {
        rush_scope scope = rush_open();
        rush_tensor *row = rush_select(rows, 0, i), *done = rush_slice(rows, 0, 0, i);
        for (int pass = 0; pass < 2; pass++) rush_sub_(row, rush_matmul(rush_matmul(done, row), done));
        rush_div_(row, rush_norm(row));
        rush_leave(scope);
    }
    return rows;
}

static rush_tensor *orthogonal(const rush_call *c) {
    const orthogonal_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    if (!RUSH_CHECK(t->ndim >= 2, RUSH_VALUE_ERROR, "the tensor needs at least 2 dimensions, but has shape %s",
                    RUSH_SHAPE(t)))
        return NULL;
    rush_tensor *matrix =
        rush_randn_with(RUSH_INTS(t->shape[0], rush_product(t->shape + 1, t->ndim - 1)), a->generator, t->dtype);
    bool tall = rush_size(matrix, 0) >= rush_size(matrix, 1);
    matrix = orthonormalise(rush_to_copy(tall ? rush_t(matrix) : matrix, RUSH_FLOAT64, RUSH_CONTIGUOUS_FORMAT));
    return rush_reshape_as(rush_scale(tall ? rush_t(matrix) : matrix, a->gain), t);
}
RUSH_OP(orthogonal, "orthogonal(Tensor input, float gain=1.0, Generator? generator=None) [functional mutator]",
        .compose = orthogonal);
