// Pointwise primitives that call a C function for each element, and so are built once and not for each ISA.
#include "kernels/simd/half.h"
#include "kernels/pointwise/special.h"
#include "ops/pointwise/airy.h"
#include "call/batching.h"

// ---- The rules that all of them share

static bool give_broadcast(const rush_call *c, rush_dtype dtype) {
    rush_dims shape = {0};
    int64_t strides[RUSH_MAX_DIMS];
    for (int i = 0; i < c->n_in; i++) {
        if (!rush_broadcast(&shape, rush_shape_of(c->in[i]))) return false;
    }
    rush_strides_like(strides, rush_ints_of(&shape), c->in, c->n_in);
    return rush_give(c, rush_new(rush_ints_of(&shape), strides, dtype));
}

static bool float_shape(const rush_call *c) {
    return give_broadcast(c, rush_as_float(rush_result_type(c->in, c->n_in)));
}

// A rule multiplies by a partial derivative, so it takes a tangent as well as a gradient.
static rush_tensor *diagonal_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *total = NULL;
    for (int i = 0; i < c->n_in; i++) {
        if (!tangents[i]) continue;
        rush_tensor *term = c->op->vjp(
            &(rush_pullback){
                .op = c->op, .attrs = c->attrs, .in = c->in, .out = c->out, .grads = &tangents[i], .grad = tangents[i]},
            i);
        total = total ? rush_prim_add(total, term) : term;
    }
    return total;
}

// Defines NAME_loop, which computes `expression` of x and, with two inputs, of y.
#define LOOP(name, type, inputs, expression)                                                \
    static void name##_loop(int64_t n, void *out, const void *const *in, unsigned single) { \
        const type *first = in[0], *second = in[(inputs) - 1];                              \
        for (int64_t i = 0; i < n; i++) {                                                   \
            const type x = first[single & 1 ? 0 : i];                                       \
            __attribute__((unused)) const type y = second[single & (inputs) ? 0 : i];       \
            ((type *)out)[i] = expression;                                                  \
        }                                                                                   \
    }                                                                                       \
    static rush_loop name##_loop

static void run_loop(const rush_call *c, rush_loop *loop, rush_dtype compute) {
    rush_map(loop, compute, 60, c->out[0], c->in, c->n_in);
}

// Also defines NAME_run.
#define FUNCTION(name, inputs, expression)                                                 \
    LOOP(name, double, inputs, expression);                                                \
    static void name##_run(const rush_call *c) { run_loop(c, name##_loop, RUSH_FLOAT64); } \
    static rush_loop name##_loop

#define RULES(name) .shape = float_shape, .run = name##_run, .batch = rush_batch_pointwise
#define DERIVATIVE(name, saved) .vjp = name##_vjp, .jvp = diagonal_jvp, .saves = {saved, saved}
#define EVERYTHING (RUSH_IN(0) | RUSH_IN(1) | RUSH_OUT(0))

static rush_tensor *refuse_derivative(void) {
    return rush_fail(RUSH_NOT_IMPLEMENTED, "the derivative for the first argument is not implemented");
}

// ---- Relatives of the gamma function

FUNCTION(zeta, 2, hurwitz_zeta(x, y));
static rush_tensor *zeta_vjp(const rush_pullback *p, int input) {
    if (input == 0) return refuse_derivative();
    rush_tensor *s = rush_cast(p->in[0], rush_dtype_of(p->out[0]));
    return rush_mul(rush_mul(p->grad, rush_neg(s)), rush_zeta(rush_prim_add(s, rush_integer(1)), p->in[1]));
}
RUSH_OP(zeta, "zeta(Operand input, Operand other) [functional]", .node = "SpecialZetaBackward0", RULES(zeta),
        DERIVATIVE(zeta, EVERYTHING));

FUNCTION(igamma, 2, incomplete_gamma(x, y, false));
static rush_tensor *igamma_vjp(const rush_pullback *p, int input) {
    if (input == 0) return refuse_derivative();
    rush_tensor *a = rush_cast(p->in[0], rush_dtype_of(p->out[0])), *x = p->in[1];
    rush_tensor *power = rush_xlogy(rush_prim_sub(a, rush_integer(1)), x);
    return rush_mul(p->grad, rush_exp(rush_prim_sub(rush_prim_sub(power, x), rush_lgamma(a))));
}
RUSH_OP(igamma, "igamma(Tensor input, Tensor other) [inplace]", RULES(igamma), DERIVATIVE(igamma, EVERYTHING));

FUNCTION(igammac, 2, incomplete_gamma(x, y, true));
static rush_tensor *igammac_vjp(const rush_pullback *p, int input) { return rush_neg(igamma_vjp(p, input)); }
RUSH_OP(igammac, "igammac(Tensor input, Tensor other) [inplace]", RULES(igammac), DERIVATIVE(igammac, EVERYTHING));

// ---- The normal distribution

#define ROOT_TWO_PI 2.50662827463100050242

FUNCTION(erfcx, 1, scaled_erfc(x));
static rush_tensor *erfcx_vjp(const rush_pullback *p, int input) {
    return rush_mul(p->grad, rush_prim_sub(rush_scale(rush_mul(p->in[0], p->out[0]), 2), rush_number(M_2_SQRTPI)));
}
RUSH_OP(erfcx, "erfcx(Tensor input) [functional]", .node = "SpecialErfcxBackward0", RULES(erfcx),
        DERIVATIVE(erfcx, RUSH_IN(0) | RUSH_OUT(0)));

// The density over the distribution, in a form whose parts neither cancel nor vanish in the far left tail.
FUNCTION(log_ndtr, 1, log_normal_cdf(x));
static rush_tensor *log_ndtr_vjp(const rush_pullback *p, int input) {
    rush_tensor *x = p->in[0], *left = rush_lt(x, rush_integer(0));
    rush_tensor *below =
        rush_true_divide(rush_number(2), rush_erfcx(rush_scale(rush_zero_unless(left, x), -M_SQRT1_2)));
    rush_tensor *exponent = rush_prim_sub(rush_scale(rush_prim_square(x), -0.5), p->out[0]);
    rush_tensor *above = rush_exp(rush_prim_where(rush_integer(0), exponent, left));
    return rush_mul(p->grad, rush_scale(rush_prim_where(below, above, left), 1 / ROOT_TWO_PI));
}
RUSH_OP(log_ndtr, "log_ndtr(Tensor input) [functional]", .node = "SpecialLogNdtrBackward0", RULES(log_ndtr),
        DERIVATIVE(log_ndtr, RUSH_IN(0) | RUSH_OUT(0)));

FUNCTION(ndtri, 1, normal_quantile(x));
static rush_tensor *ndtri_vjp(const rush_pullback *p, int input) {
    return rush_mul(p->grad, rush_scale(rush_exp(rush_scale(rush_prim_square(p->out[0]), 0.5)), ROOT_TWO_PI));
}
RUSH_OP(ndtri, "ndtri(Tensor input) [functional]", .node = "SpecialNdtriBackward0", RULES(ndtri),
        DERIVATIVE(ndtri, RUSH_OUT(0)));

// ---- Bessel functions. As in PyTorch, only those named i0 and i1 have derivatives.

// y / x, where y is a function that starts as x / 2.
static rush_tensor *over_argument(rush_tensor *y, rush_tensor *x) {
    rush_tensor *nonzero = rush_ne(x, rush_integer(0));
    return rush_prim_where(rush_true_divide(y, rush_prim_where(x, rush_integer(1), nonzero)), rush_number(0.5),
                           nonzero);
}

FUNCTION(i0, 1, bessel_i(0, x, false));
static rush_tensor *i0_vjp(const rush_pullback *p, int input) { return rush_mul(p->grad, rush_i1(p->in[0])); }
RUSH_OP(i0, "i0(Tensor input) [inplace]", RULES(i0), DERIVATIVE(i0, RUSH_IN(0)));

FUNCTION(i1, 1, bessel_i(1, x, false));
static rush_tensor *i1_vjp(const rush_pullback *p, int input) {
    return rush_mul(p->grad, rush_prim_sub(rush_i0(p->in[0]), over_argument(p->out[0], p->in[0])));
}
RUSH_OP(i1, "i1(Tensor input) [functional]", .node = "SpecialI1Backward0", RULES(i1),
        DERIVATIVE(i1, RUSH_IN(0) | RUSH_OUT(0)));

// For a function that is scaled by exp(-|x|), given the derivative that it would have with the scale held still.
static rush_tensor *scaled_vjp(const rush_pullback *p, rush_tensor *slope) {
    return rush_mul(p->grad, rush_prim_sub(slope, rush_mul(rush_sign(p->in[0]), p->out[0])));
}

FUNCTION(i0e, 1, bessel_i(0, x, true));
static rush_tensor *i0e_vjp(const rush_pullback *p, int input) { return scaled_vjp(p, rush_i1e(p->in[0])); }
RUSH_OP(i0e, "i0e(Tensor input) [functional]", .node = "SpecialI0EBackward0", RULES(i0e),
        DERIVATIVE(i0e, RUSH_IN(0) | RUSH_OUT(0)));

FUNCTION(i1e, 1, bessel_i(1, x, true));
static rush_tensor *i1e_vjp(const rush_pullback *p, int input) {
    return scaled_vjp(p, rush_prim_sub(rush_i0e(p->in[0]), over_argument(p->out[0], p->in[0])));
}
RUSH_OP(i1e, "i1e(Tensor input) [functional]", .node = "SpecialI1EBackward0", RULES(i1e),
        DERIVATIVE(i1e, RUSH_IN(0) | RUSH_OUT(0)));

FUNCTION(k0, 1, bessel_k(0, x, false));
RUSH_OP(modified_bessel_k0, "modified_bessel_k0(Tensor input) [functional]", RULES(k0));

FUNCTION(k1, 1, bessel_k(1, x, false));
RUSH_OP(modified_bessel_k1, "modified_bessel_k1(Tensor input) [functional]", RULES(k1));

FUNCTION(k0e, 1, bessel_k(0, x, true));
RUSH_OP(scaled_modified_bessel_k0, "scaled_modified_bessel_k0(Tensor input) [functional]", RULES(k0e));

FUNCTION(k1e, 1, bessel_k(1, x, true));
RUSH_OP(scaled_modified_bessel_k1, "scaled_modified_bessel_k1(Tensor input) [functional]", RULES(k1e));

FUNCTION(j0, 1, j0(x));
RUSH_OP(bessel_j0, "bessel_j0(Tensor input) [functional]", RULES(j0));

FUNCTION(j1, 1, j1(x));
RUSH_OP(bessel_j1, "bessel_j1(Tensor input) [functional]", RULES(j1));

FUNCTION(y0, 1, y0(x));
RUSH_OP(bessel_y0, "bessel_y0(Tensor input) [functional]", RULES(y0));

FUNCTION(y1, 1, y1(x));
RUSH_OP(bessel_y1, "bessel_y1(Tensor input) [functional]", RULES(y1));

FUNCTION(spherical_j0, 1, x == 0 ? 1 : isinf(x) ? 0 : sin(x) / x);
RUSH_OP(spherical_bessel_j0, "spherical_bessel_j0(Tensor input) [functional]", RULES(spherical_j0));

FUNCTION(airy_ai, 1, airy(x));
RUSH_OP(airy_ai, "airy_ai(Tensor input) [functional]", RULES(airy_ai));

// ---- Orthogonal polynomials, of x and an integer degree. They have no derivatives either.

LOOP(chebyshev_t, double, 2, recur(CHEBYSHEV, x, x, y));
LOOP(chebyshev_u, double, 2, recur(CHEBYSHEV, x, 2 * x, y));
LOOP(chebyshev_v, double, 2, recur(CHEBYSHEV, x, 2 * x - 1, y));
LOOP(chebyshev_w, double, 2, recur(CHEBYSHEV, x, 2 * x + 1, y));
LOOP(hermite_h, double, 2, recur(HERMITE, x, 2 * x, y));
LOOP(hermite_he, double, 2, recur(HERMITE_E, x, x, y));
LOOP(laguerre, double, 2, recur(LAGUERRE, x, 1 - x, y));
LOOP(legendre, double, 2, recur(LEGENDRE, x, x, y));

enum { T, U, V, W, H, HE, L, P, HIGHEST_DEGREE = 1 << 20 };

static bool orthogonal_polynomial_shape(const rush_call *c) { return give_broadcast(c, c->in[0]->dtype); }
static bool check_degree(const rush_call *c) {
    const int64_t *degrees = rush_packed_data(c->in[1], RUSH_INT64);
    for (int64_t i = 0; degrees && i < c->in[1]->numel; i++) {
        if (!RUSH_CHECK(degrees[i] <= HIGHEST_DEGREE, RUSH_VALUE_ERROR,
                        "the degree %" PRId64 " is over the limit of %d", degrees[i], HIGHEST_DEGREE))
            return false;
    }
    return degrees != NULL;
}
static void orthogonal_polynomial_run(const rush_call *c) {
    static rush_loop *const loops[] = {[T] = chebyshev_t_loop, [U] = chebyshev_u_loop, [V] = chebyshev_v_loop,
                                       [W] = chebyshev_w_loop, [H] = hermite_h_loop,   [HE] = hermite_he_loop,
                                       [L] = laguerre_loop,    [P] = legendre_loop};
    run_loop(c, loops[((const orthogonal_polynomial_attrs *)c->attrs)->family], RUSH_FLOAT64);
}
static rush_tensor *orthogonal_polynomial_batch(const rush_batch *b) {
    int ndim = b->sample_out[0]->ndim;
    return rush_orthogonal_polynomial(rush_aligned(b, 0, ndim), rush_aligned(b, 1, ndim),
                                      ((const orthogonal_polynomial_attrs *)b->attrs)->family);
}
RUSH_OP(orthogonal_polynomial, "orthogonal_polynomial(Tensor x, Tensor degree, int family) [private]",
        .shape = orthogonal_polynomial_shape, .check = check_degree, .run = orthogonal_polynomial_run,
        .batch = orthogonal_polynomial_batch);

// A shifted polynomial is over [0, 1] what the plain one is over [-1, 1].
static rush_tensor *evaluate_family(const rush_call *c, int family, bool shifted) {
    rush_tensor *x = rush_cast(c->in[0], rush_as_float(rush_result_type(c->in, 2)));
    return rush_orthogonal_polynomial(shifted ? rush_prim_add_scaled(rush_integer(-1), x, rush_integer(2)) : x,
                                      rush_cast(c->in[1], RUSH_INT64), family);
}

static rush_tensor *plain_t(const rush_call *c) { return evaluate_family(c, T, false); }
RUSH_OP(chebyshev_polynomial_t, "chebyshev_polynomial_t(Operand x, Operand n) [functional]", .compose = plain_t);

static rush_tensor *plain_u(const rush_call *c) { return evaluate_family(c, U, false); }
RUSH_OP(chebyshev_polynomial_u, "chebyshev_polynomial_u(Operand x, Operand n) [functional]", .compose = plain_u);

static rush_tensor *plain_v(const rush_call *c) { return evaluate_family(c, V, false); }
RUSH_OP(chebyshev_polynomial_v, "chebyshev_polynomial_v(Operand x, Operand n) [functional]", .compose = plain_v);

static rush_tensor *plain_w(const rush_call *c) { return evaluate_family(c, W, false); }
RUSH_OP(chebyshev_polynomial_w, "chebyshev_polynomial_w(Operand x, Operand n) [functional]", .compose = plain_w);

static rush_tensor *shifted_t(const rush_call *c) { return evaluate_family(c, T, true); }
RUSH_OP(shifted_chebyshev_polynomial_t, "shifted_chebyshev_polynomial_t(Operand x, Operand n) [functional]",
        .compose = shifted_t);

static rush_tensor *shifted_u(const rush_call *c) { return evaluate_family(c, U, true); }
RUSH_OP(shifted_chebyshev_polynomial_u, "shifted_chebyshev_polynomial_u(Operand x, Operand n) [functional]",
        .compose = shifted_u);

static rush_tensor *shifted_v(const rush_call *c) { return evaluate_family(c, V, true); }
RUSH_OP(shifted_chebyshev_polynomial_v, "shifted_chebyshev_polynomial_v(Operand x, Operand n) [functional]",
        .compose = shifted_v);

static rush_tensor *shifted_w(const rush_call *c) { return evaluate_family(c, W, true); }
RUSH_OP(shifted_chebyshev_polynomial_w, "shifted_chebyshev_polynomial_w(Operand x, Operand n) [functional]",
        .compose = shifted_w);

static rush_tensor *plain_h(const rush_call *c) { return evaluate_family(c, H, false); }
RUSH_OP(hermite_polynomial_h, "hermite_polynomial_h(Operand x, Operand n) [functional]", .compose = plain_h);

static rush_tensor *plain_he(const rush_call *c) { return evaluate_family(c, HE, false); }
RUSH_OP(hermite_polynomial_he, "hermite_polynomial_he(Operand x, Operand n) [functional]", .compose = plain_he);

static rush_tensor *plain_l(const rush_call *c) { return evaluate_family(c, L, false); }
RUSH_OP(laguerre_polynomial_l, "laguerre_polynomial_l(Operand x, Operand n) [functional]", .compose = plain_l);

static rush_tensor *plain_p(const rush_call *c) { return evaluate_family(c, P, false); }
RUSH_OP(legendre_polynomial_p, "legendre_polynomial_p(Operand x, Operand n) [functional]", .compose = plain_p);

// ---- The digits of numbers

// A number's neighbours have the next bits up and down, except across zero.
#define NEXT(word, to_bits, from_bits)                                                           \
    x == y              ? y                                                                      \
    : isunordered(x, y) ? NAN                                                                    \
                        : from_bits(x == 0 ? (word)((word)(y < 0) << (8 * sizeof(word) - 1) | 1) \
                                           : (word)(to_bits(x) - 1 + 2 * ((x < y) == (x > 0))))

typedef union {
    double value;
    uint64_t bits;
} double_bits;
static uint64_t bits_of_double(double x) { return (double_bits){.value = x}.bits; }
static double double_of_bits(uint64_t bits) { return (double_bits){.bits = bits}.value; }

LOOP(next_float16, float, 2, NEXT(uint16_t, rush_to_float16, rush_from_float16));
LOOP(next_bfloat16, float, 2, NEXT(uint16_t, rush_to_bfloat16, rush_from_bfloat16));
LOOP(next_float32, float, 2, NEXT(uint32_t, rush_float_bits, rush_bits_float));
LOOP(next_float64, double, 2, NEXT(uint64_t, bits_of_double, double_of_bits));

static bool nextafter_shape(const rush_call *c) {
    return give_broadcast(c, rush_result_type(c->in, 2)) && rush_require_float(c->out[0]);
}
static void nextafter_run(const rush_call *c) {
    rush_dtype dtype = c->out[0]->dtype;
    run_loop(c,
             dtype == RUSH_FLOAT16    ? next_float16_loop
             : dtype == RUSH_BFLOAT16 ? next_bfloat16_loop
             : dtype == RUSH_FLOAT32  ? next_float32_loop
                                      : next_float64_loop,
             rush_dtypes[dtype].compute);
}
static rush_tensor *nextafter_vjp(const rush_pullback *p, int input) {
    rush_tensor *moved = rush_ne(p->in[0], p->in[1]);
    return rush_zero_unless(input == 0 ? moved : rush_zeros_like(moved), p->grad);
}
RUSH_OP(nextafter, "nextafter(Tensor input, Tensor other) [inplace]", .shape = nextafter_shape, .run = nextafter_run,
        .batch = rush_batch_pointwise, DERIVATIVE(nextafter, RUSH_IN(0) | RUSH_IN(1)));

static int exponent_of(double x) { return x == 0 || !isfinite(x) ? 0 : ilogb(x) + 1; }
FUNCTION(frexp_exponent, 1, exponent_of(x));
static bool frexp_exponent_shape(const rush_call *c) { return give_broadcast(c, RUSH_INT32); }
RUSH_OP(frexp_exponent, "frexp_exponent(Tensor input) [private]", .shape = frexp_exponent_shape,
        .run = frexp_exponent_run, .batch = rush_batch_pointwise);

// Stein's algorithm, which shifts where Euclid's divides.
static int64_t common_divisor(int64_t x, int64_t y) {
    uint64_t a = x < 0 ? -(uint64_t)x : (uint64_t)x, b = y < 0 ? -(uint64_t)y : (uint64_t)y;
    if (!a || !b) return (int64_t)(a | b);
    int twos = __builtin_ctzll(a | b);
    for (a >>= __builtin_ctzll(a); b;) {
        b >>= __builtin_ctzll(b);
        uint64_t smaller = a < b ? a : b;
        b = a + b - 2 * smaller;
        a = smaller;
    }
    return (int64_t)(a << twos);
}
LOOP(gcd, int64_t, 2, common_divisor(x, y));
static bool gcd_shape(const rush_call *c) {
    rush_dtype dtype = rush_result_type(c->in, 2);
    return RUSH_CHECK(rush_dtypes[dtype].category == RUSH_INTEGRAL, RUSH_NOT_IMPLEMENTED,
                      "the operands must be integers, not %s", rush_dtypes[dtype].name) &&
           give_broadcast(c, dtype);
}
static void gcd_run(const rush_call *c) { run_loop(c, gcd_loop, RUSH_INT64); }
RUSH_OP(gcd, "gcd(Tensor input, Tensor other) [inplace]", .shape = gcd_shape, .run = gcd_run,
        .batch = rush_batch_pointwise);
