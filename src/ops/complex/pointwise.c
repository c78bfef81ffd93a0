// The pointwise primitives on complex tensors. An op's operands have one dtype, and broadcast.
#include <complex.h>
#undef complex

#include "base/pool.h"
#include "call/batching.h"
#include "ops/complex/complex.h"
#include "ops/drivers/indexed_blocks.h"

// ---- The driver: the result is cut into rows, along which each operand has a single stride.

typedef double _Complex wide_function(double _Complex a, double _Complex b);

typedef struct {
    rush_complex_loop *loop;
    wide_function *function;  // in place of a loop: one element at a time, in double precision
    char *out;
    const char *in[2];
    const int64_t *rows[2];
    int64_t steps[2], length, pieces, size, out_size;
} job;

enum { PIECE = 2048 };

static double _Complex read_wide(const char *at, int64_t size) {
    return size == sizeof(float _Complex) ? *(const float _Complex *)at : *(const double _Complex *)at;
}

static void run_pieces(const void *context, int64_t begin, int64_t end, void *scratch) {
    const job *j = context;
    for (int64_t piece = begin; piece < end; piece++) {
        int64_t row = j->pieces == 1 ? piece : piece / j->pieces, first = (piece - row * j->pieces) * PIECE;
        int64_t n = rush_smaller(PIECE, j->length - first);
        char *out = j->out + (row * j->length + first) * j->out_size;
        const char *a = j->in[0] + (j->rows[0][row] + first * j->steps[0]) * j->size,
                   *b = j->in[1] + (j->rows[1][row] + first * j->steps[1]) * j->size;
        if (j->loop) j->loop(n, out, a, j->steps[0], b, j->steps[1]);
        for (int64_t i = 0; !j->loop && i < n; i++, a += j->steps[0] * j->size, b += j->steps[1] * j->size) {
            double _Complex value = j->function(read_wide(a, j->size), read_wide(b, j->size));
            if (j->size == sizeof value) ((double _Complex *)out)[i] = value;
            else ((float _Complex *)out)[i] = (float _Complex)value;
        }
    }
}

static void run(const rush_call *c, rush_complex_loop *loop, wide_function *function) {
    rush_tensor *out = c->out[0], *in[2] = {c->in[0], c->in[c->n_in - 1]};
    job j = {loop, function, rush_write(out), .length = 1, .size = rush_element_size(in[0]), rush_element_size(out)};
    int order[RUSH_MAX_DIMS], inner = 0;
    rush_order_by_stride(order, rush_strides_of(out));
    for (; inner < out->ndim; j.length *= out->shape[order[inner++]]) {
        bool continues = true;
        for (int k = 0; k < 2 && out->shape[order[inner]] > 1; k++) {
            int64_t stride = rush_broadcast_stride(in[k], order[inner], out->ndim);
            if (j.length == 1) j.steps[k] = stride;
            continues &= stride == j.steps[k] * j.length;
        }
        if (!continues) break;
    }
    for (int k = 0; k < 2; k++) {
        rush_dims shape = {0}, strides = {0};
        for (int i = out->ndim - 1; i >= inner; i--) {
            rush_push_dim(&shape, out->shape[order[i]]);
            rush_push_dim(&strides, rush_broadcast_stride(in[k], order[i], out->ndim));
        }
        j.in[k] = rush_read(in[k]);
        j.rows[k] = rush_offsets_of(rush_ints_of(&shape), strides.items);
    }
    j.pieces = rush_ceil_div(j.length, PIECE);
    rush_parallel(out->numel / j.length * j.pieces, rush_smaller(j.length, PIECE) * (loop ? 3 : 100), 0, run_pieces,
                  &j);
}

static void run_loop(const rush_call *c, rush_complex_formula formula) {
    run(c, rush_kernels(rush_real_dtype(c->in[0]->dtype))->complex_loops[formula], NULL);
}

static bool give_broadcast(const rush_call *c, rush_dtype dtype) {
    rush_dims shape;
    int64_t strides[RUSH_MAX_DIMS];
    assert(c->in[0]->dtype == c->in[c->n_in - 1]->dtype);
    rush_set_dims(&shape, rush_shape_of(c->in[0]));
    if (!rush_broadcast(&shape, rush_shape_of(c->in[c->n_in - 1]))) return false;
    rush_strides_like(strides, rush_ints_of(&shape), c->in, c->n_in);
    return rush_give(c, rush_new(rush_ints_of(&shape), strides, dtype));
}
static bool broadcast_shape(const rush_call *c) { return give_broadcast(c, c->in[0]->dtype); }

static rush_tensor *broadcast_batch(const rush_batch *b) {
    for (int i = 0; i < b->n_in; i++) b->in[i] = rush_aligned(b, i, b->sample_out[0]->ndim);
    return rush_invoke(&(rush_call){.op = b->op, .in = b->in, .n_in = b->n_in, .attrs = b->attrs});
}

#define SHARED_RULES .takes_complex = true, .batch = broadcast_batch

static rush_tensor *sum_of_present(rush_tensor *a, rush_tensor *b) { return a && b ? rush_prim_add(a, b) : a ? a : b; }

// ---- Arithmetic

static bool join_shape(const rush_call *c) { return give_broadcast(c, rush_complex_dtype(c->in[0]->dtype)); }
static void join_run(const rush_call *c) { run_loop(c, RUSH_FROM_PARTS); }
static rush_tensor *join_vjp(const rush_pullback *p, int input) {
    return input ? rush_imag(p->grad) : rush_real(p->grad);
}
// No kernel makes a complex32.
static rush_tensor *complex_of_halves(const rush_call *c) {
    return rush_cast(rush_prim_complex(rush_widen(c->in[0]), rush_widen(c->in[1])), RUSH_COMPLEX32);
}
RUSH_OP(complex_of_halves, "complex_of_halves(Tensor real, Tensor imag) [private]", .compose = complex_of_halves);
static const rush_op *select_complex(const rush_call *c) {
    return c->in[0]->dtype == RUSH_FLOAT16 ? &rush_op_complex_of_halves : NULL;
}
RUSH_OP(prim_complex, "complex(Tensor real, Tensor imag) [private]", SHARED_RULES, .node = "ComplexBackward0",
        .shape = join_shape, .run = join_run, .vjp = join_vjp, .linear = RUSH_IN(0) | RUSH_IN(1),
        .select = select_complex);

static void conjugate_run(const rush_call *c) { run_loop(c, RUSH_CONJUGATE); }
static rush_tensor *conjugate_vjp(const rush_pullback *p, int input) { return rush_prim_conj_physical(p->grad); }
RUSH_OP(prim_conj_physical, "conj_physical(Tensor input) [private]", SHARED_RULES, .node = "ConjBackward0",
        .shape = broadcast_shape, .run = conjugate_run, .vjp = conjugate_vjp, .linear = RUSH_IN(0));

static void complex_mul_i_run(const rush_call *c) { run_loop(c, RUSH_TIMES_I); }
static rush_tensor *complex_mul_i_vjp(const rush_pullback *p, int input) {
    return rush_neg(rush_complex_mul_i(p->grad));
}
RUSH_OP(complex_mul_i, "complex_mul_i(Tensor input) [private]", SHARED_RULES, .shape = broadcast_shape,
        .run = complex_mul_i_run, .vjp = complex_mul_i_vjp, .linear = RUSH_IN(0));

// a b or, if it `conjugates`, a conj(b), which is what every gradient needs.
static bool conjugates(const void *attrs) { return ((const complex_mul_attrs *)attrs)->conjugates; }
static void product_run(const rush_call *c) { run_loop(c, conjugates(c->attrs) ? RUSH_TIMES_CONJUGATE : RUSH_TIMES); }
static rush_tensor *product_vjp(const rush_pullback *p, int input) {
    if (input == 0) return rush_complex_mul(p->grad, p->in[1], !conjugates(p->attrs));
    return conjugates(p->attrs) ? rush_complex_mul(p->in[0], p->grad, true) : rush_complex_mul(p->grad, p->in[0], true);
}
static rush_tensor *product_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return sum_of_present(tangents[0] ? rush_complex_mul(tangents[0], c->in[1], conjugates(c->attrs)) : NULL,
                          tangents[1] ? rush_complex_mul(c->in[0], tangents[1], conjugates(c->attrs)) : NULL);
}
RUSH_OP(complex_mul, "mul(Tensor a, Tensor b, bool conjugates) [private]", SHARED_RULES, .node = "MulBackward0",
        .shape = broadcast_shape, .run = product_run, .vjp = product_vjp, .saves = {RUSH_IN(1), RUSH_IN(0)},
        .jvp = product_jvp);

static void quotient_run(const rush_call *c) { run_loop(c, RUSH_OVER); }
static rush_tensor *quotient_vjp(const rush_pullback *p, int input) {
    rush_tensor *share = rush_complex_div(p->grad, rush_conj(p->in[1]));
    return input == 0 ? share : rush_neg(rush_complex_mul(share, rush_complex_div(p->in[0], p->in[1]), true));
}
static rush_tensor *quotient_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *loss = tangents[1] ? rush_neg(rush_mul(c->out[0], tangents[1])) : NULL;
    return rush_complex_div(sum_of_present(tangents[0], loss), c->in[1]);
}
RUSH_OP(complex_div, "div(Tensor a, Tensor b) [private]", SHARED_RULES, .node = "DivBackward0",
        .shape = broadcast_shape, .run = quotient_run, .vjp = quotient_vjp,
        .saves = {RUSH_IN(1), RUSH_IN(0) | RUSH_IN(1)}, .jvp = quotient_jvp);

static bool magnitude_shape(const rush_call *c) { return give_broadcast(c, rush_real_dtype(c->in[0]->dtype)); }
static void magnitude_run(const rush_call *c) { run_loop(c, RUSH_MAGNITUDE); }
static rush_tensor *magnitude_vjp(const rush_pullback *p, int input) { return rush_mul(rush_sign(p->in[0]), p->grad); }
static rush_tensor *magnitude_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return rush_real(rush_complex_mul(tangents[0], rush_sign(c->in[0]), true));
}
RUSH_OP(complex_abs, "abs(Tensor input) [private]", SHARED_RULES, .node = "AbsBackward0", .shape = magnitude_shape,
        .run = magnitude_run, .vjp = magnitude_vjp, .saves = {RUSH_IN(0)}, .jvp = magnitude_jvp);

// ---- Powers

// clog works out |z|² - 1 exactly, which is slow, and needed only close to the unit circle.
static double _Complex logarithm(double _Complex z) {
    double large = fmax(fabs(creal(z)), fabs(cimag(z))), small = fmin(fabs(creal(z)), fabs(cimag(z)));
    double squared = creal(z) * creal(z) + cimag(z) * cimag(z);
    if (!(squared > 0x1p-900 && squared < INFINITY) || fabs(squared - 1) < 0x1p-4) return clog(z);
    return __builtin_complex(
        (squared > 0.5 && squared < 2 ? log1p((large - 1) * (large + 1) + small * small) : log(squared)) / 2, carg(z));
}

static double _Complex power(double _Complex a, double _Complex b) {
    return b == 0 ? 1 : a == 0 && creal(b) > 0 ? 0 : cexp(b * logarithm(a));
}
static void power_run(const rush_call *c) { run(c, NULL, power); }

// Where the formulas read 0 * inf, the derivative is 0.
static rush_tensor *power_slope(rush_tensor *a, rush_tensor *b, int input) {
    rush_tensor *zero = rush_integer(0), *one = rush_integer(1);
    if (input == 0)
        return rush_mul(b, rush_complex_pow(a, rush_prim_where(rush_prim_sub(b, one), b, rush_ne(b, zero))));
    rush_tensor *base = rush_prim_where(one, a, rush_bitwise_and(rush_eq(a, zero), rush_ge(rush_real(b), zero)));
    return rush_mul(rush_complex_pow(base, b), rush_log(base));
}
static rush_tensor *power_vjp(const rush_pullback *p, int input) {
    return rush_complex_mul(p->grad, power_slope(p->in[0], p->in[1], input), true);
}
static rush_tensor *power_jvp(const rush_call *c, rush_tensor *const *tangents) {
    rush_tensor *total = NULL;
    for (int i = 0; i < 2; i++) {
        if (tangents[i]) total = sum_of_present(total, rush_mul(tangents[i], power_slope(c->in[0], c->in[1], i)));
    }
    return total;
}
RUSH_OP(complex_pow, "pow(Tensor a, Tensor b) [private]", SHARED_RULES, .node = "PowBackward0",
        .shape = broadcast_shape, .run = power_run, .vjp = power_vjp,
        .saves = {RUSH_IN(0) | RUSH_IN(1), RUSH_IN(0) | RUSH_IN(1)}, .jvp = power_jvp);

// ---- The C library's functions, with its branch cuts and special values

// Near 0, the real part is log(1 + 2x + x² + y²) / 2.
static double _Complex clog1p(double _Complex z) {
    double x = creal(z), y = cimag(z);
    double _Complex far = logarithm(1 + z);
    return fabs(x) + fabs(y) < 0.5 ? __builtin_complex(log1p(x * (2 + x) + y * y) / 2, cimag(far)) : far;
}

// clang-format off
#define EACH_FUNCTION(X) \
    X(SQRT, csqrt) X(LOG, logarithm) X(LOG1P, clog1p) X(SIN, csin) X(COS, ccos) X(TAN, ctan) X(ASIN, casin) \
    X(ACOS, cacos) X(ATAN, catan) X(SINH, csinh) X(COSH, ccosh) X(TANH, ctanh) X(ASINH, casinh) X(ACOSH, cacosh) \
    X(ATANH, catanh)
// clang-format on
#define DEFINE(id, name) \
    static double _Complex apply_##name(double _Complex z, double _Complex unused) { return name(z); }
#define LIST(id, name) [RUSH_COMPLEX_##id] = apply_##name,
EACH_FUNCTION(DEFINE)
static wide_function *const functions[] = {EACH_FUNCTION(LIST)};

static rush_complex_function_id function_of(const void *attrs) {
    return (rush_complex_function_id)((const complex_function_attrs *)attrs)->function;
}
static void function_run(const rush_call *c) { run(c, NULL, functions[function_of(c->attrs)]); }

static rush_tensor *slope(rush_complex_function_id function, rush_tensor *z) {
    rush_tensor *one = rush_integer(1);
    switch (function) {
        case RUSH_COMPLEX_SQRT: return rush_scale(rush_rsqrt(z), 0.5);
        case RUSH_COMPLEX_LOG: return rush_reciprocal(z);
        case RUSH_COMPLEX_LOG1P: return rush_reciprocal(rush_prim_add(z, one));
        case RUSH_COMPLEX_SIN: return rush_cos(z);
        case RUSH_COMPLEX_COS: return rush_neg(rush_sin(z));
        case RUSH_COMPLEX_TAN: return rush_prim_add(rush_prim_square(rush_tan(z)), one);
        case RUSH_COMPLEX_ASIN: return rush_rsqrt(rush_one_minus(rush_prim_square(z)));
        case RUSH_COMPLEX_ACOS: return rush_neg(slope(RUSH_COMPLEX_ASIN, z));
        case RUSH_COMPLEX_ATAN: return rush_reciprocal(rush_prim_add(rush_prim_square(z), one));
        case RUSH_COMPLEX_SINH: return rush_cosh(z);
        case RUSH_COMPLEX_COSH: return rush_sinh(z);
        case RUSH_COMPLEX_TANH: return rush_one_minus(rush_prim_square(rush_tanh(z)));
        case RUSH_COMPLEX_ASINH: return rush_rsqrt(rush_prim_add(rush_prim_square(z), one));
        case RUSH_COMPLEX_ACOSH: return rush_mul(rush_rsqrt(rush_prim_add(z, one)), rush_rsqrt(rush_prim_sub(z, one)));
        case RUSH_COMPLEX_ATANH: break;
    }
    return rush_reciprocal(rush_one_minus(rush_prim_square(z)));
}
static rush_tensor *function_vjp(const rush_pullback *p, int input) {
    return rush_complex_mul(p->grad, slope(function_of(p->attrs), p->in[0]), true);
}
static rush_tensor *function_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return rush_mul(tangents[0], slope(function_of(c->attrs), c->in[0]));
}
RUSH_OP(complex_function, "complex_function(Tensor input, int function) [private]", SHARED_RULES,
        .shape = broadcast_shape, .run = function_run, .vjp = function_vjp, .saves = {RUSH_IN(0)}, .jvp = function_jvp);
