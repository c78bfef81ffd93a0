// The matrix exponential, by scaling and squaring: exp(a) is a Taylor polynomial of a / 2^s, squared s times.
#include "ops/linalg/common.h"
#include "ops/drivers/gemm.h"

// ---- Values. All the matrices are packed, and go through each step together.

typedef struct {
    rush_dtype dtype;
    int64_t n, count;
    int64_t *offsets;  // of the matrices in hand
} batch;

static rush_tensor *fresh(const batch *b) { return rush_new_buffer(RUSH_INTS(b->count, b->n, b->n), b->dtype); }

// The products for the first `count` offsets, packed.
static rush_tensor *multiply(const batch *b, rush_tensor *out, rush_tensor *x, rush_tensor *y, int64_t count) {
    if (rush_pending()) return NULL;
    int64_t n = b->n;
    rush_multiply(b->dtype,
                  (rush_gemm){.m = n,
                              .n = n,
                              .k = n,
                              .a = {rush_read(x), n, 1},
                              .b = {rush_read(y), n, 1},
                              .c = rush_write(out),
                              .c_stride = n},
                  count, b->offsets, b->offsets);
    return out;
}

static void add_scaled(rush_tensor *total, rush_tensor *term, double factor) {
    rush_compute(&rush_op_prim_add_scaled, total, RUSH_LIST(total, term, rush_number(factor)));
}

// Horner's rule in x⁴, whose coefficients are cubics in x.
static rush_tensor *taylor(const batch *b, rush_tensor *x, int degree) {
    double coefficients[17] = {1};
    for (int i = 1; i <= degree; i++) coefficients[i] = coefficients[i - 1] / i;
    rush_tensor *powers[5] = {NULL, x}, *total = fresh(b), *spare = fresh(b);
    for (int i = 2; i <= 4; i++) powers[i] = multiply(b, fresh(b), powers[i - 1], x, b->count);
    rush_compute(&rush_op_mul, total, RUSH_LIST(powers[4], rush_number(coefficients[degree])));
    for (int first = degree - 4; !rush_pending(); first -= 4) {
        for (int i = 3; i >= 1; i--) add_scaled(total, powers[i], coefficients[first + i]);
        rush_tensor *diagonal = rush_relayout(total, RUSH_INTS(b->count, b->n), (int64_t[]){b->n * b->n, b->n + 1}, 0);
        rush_compute(&rush_op_prim_add, diagonal, RUSH_LIST(diagonal, rush_number(coefficients[first])));
        if (!first) break;
        rush_tensor *next = multiply(b, spare, total, powers[4], b->count);
        spare = total;
        total = next;
    }
    return total;
}

// How often to halve a matrix to bring its largest row sum within `reach`; -1 if it is not finite.
static int halvings_for(const double *a, int64_t n, double reach) {
    double largest = 0;
    for (int64_t i = 0; i < n; i++) {
        double sum = 0;
        for (int64_t j = 0; j < n; j++) sum += fabs(a[i * n + j]);
        if (!isfinite(sum)) return -1;
        largest = fmax(largest, sum);
    }
    return largest > reach ? (int)ceil(log2(largest) - log2(reach)) : 0;
}

static void square_repeatedly(const batch *b, rush_tensor *t, const int *halvings) {
    rush_tensor *squares = fresh(b);
    int64_t area = b->n * b->n, size = rush_dtypes[b->dtype].size;
    for (int step = 0; !rush_pending(); step++) {
        int64_t count = 0;
        for (int64_t i = 0; i < b->count; i++) {
            if (halvings[i] > step) b->offsets[count++] = i * area;
        }
        if (!count || !multiply(b, squares, t, t, count)) return;
        for (int64_t i = 0; i < count; i++)
            memcpy((char *)rush_write(t) + b->offsets[i] * size, (const char *)rush_read(squares) + i * area * size,
                   area * size);
    }
}

static bool exponential_shape(const rush_call *c) { return rush_give(c, rush_new_like(c->in[0])); }

// Within its reach, each polynomial's error is below the dtype's rounding.
static void exponential_run(const rush_call *c) {
    rush_tensor *a = c->in[0], *out = c->out[0];
    bool single = a->dtype == RUSH_FLOAT32;
    int64_t n = rush_rows_of(a), count = a->numel / (n * n);
    batch b = {.dtype = a->dtype, .n = n, .count = count, .offsets = rush_scratch(count, sizeof(int64_t))};
    int *halvings = rush_scratch(count, sizeof *halvings);
    const double *values = rush_packed_data(a, RUSH_FLOAT64);
    rush_tensor *scales = rush_new_buffer(RUSH_INTS(count, 1, 1), RUSH_FLOAT64), *x = fresh(&b);
    if (rush_pending()) return;
    for (int64_t i = 0; i < count; i++) {
        halvings[i] = halvings_for(values + (b.offsets[i] = i * n * n), n, single ? 1.4 : 0.8);
        ((double *)rush_write(scales))[i] = halvings[i] < 0 ? NAN : ldexp(1, -halvings[i]);
    }
    rush_copy_data(rush_relayout(x, rush_shape_of(a), NULL, 0), a);
    rush_tensor *result = taylor(&b, rush_compute(&rush_op_mul, x, RUSH_LIST(x, scales)), single ? 12 : 16);
    square_repeatedly(&b, result, halvings);
    if (result) rush_copy_data(out, rush_relayout(result, rush_shape_of(a), NULL, 0));
}

// ---- Derivatives

static rush_tensor *from_blocks(rush_tensor *a, rush_tensor *b, rush_tensor *c, rush_tensor *d) {
    return rush_cat_with(RUSH_LIST(rush_cat_with(RUSH_LIST(a, b), -1), rush_cat_with(RUSH_LIST(c, d), -1)), -2);
}

// The derivative along e is the top right block of exp([a e; 0 a]). A large e would cost accuracy in extra squarings,
// so it is scaled down by a constant.
static rush_tensor *derivative(rush_tensor *a, rush_tensor *e) {
    int64_t n = rush_size(a, -1);
    rush_tensor *size = rush_sum_with(rush_abs(rush_detach(e)), RUSH_INTS(-2, -1), true, RUSH_AUTO);
    size = rush_clamp_min(size, rush_integer(1));
    rush_tensor *whole = rush_prim_linalg_matrix_exp(from_blocks(a, rush_true_divide(e, size), rush_zeros_like(a), a));
    return rush_mul(rush_some_columns(rush_some_rows(whole, 0, n), n, 2 * n), size);
}
static rush_tensor *exponential_vjp(const rush_pullback *p, int input) {
    return derivative(rush_matrix_transpose(p->in[0]), p->grad);
}
static rush_tensor *exponential_jvp(const rush_call *c, rush_tensor *const *tangents) {
    return derivative(c->in[0], tangents[0]);
}
RUSH_OP(prim_linalg_matrix_exp, "linalg_matrix_exp(Tensor a) [private]", .node = "LinalgMatrixExpBackward0",
        .shape = exponential_shape, .run = exponential_run, .vjp = exponential_vjp, .saves = {RUSH_IN(0)},
        .jvp = exponential_jvp, .batch = rush_batch_of_problems);

// x + iy acts as the real matrix [x -y; y x], and so do their exponentials.
static rush_tensor *matrix_exp(const rush_call *c) {
    rush_tensor *a = rush_widen(c->in[0]);
    if (!rush_require_square(a)) return NULL;
    if (!rush_is_complex(a->dtype)) return rush_cast(rush_prim_linalg_matrix_exp(a), c->in[0]->dtype);
    int64_t n = rush_rows_of(a);
    rush_tensor *x = rush_real(a), *y = rush_imag(a);
    rush_tensor *left = rush_some_columns(rush_prim_linalg_matrix_exp(from_blocks(x, rush_neg(y), y, x)), 0, n);
    return rush_complex(rush_some_rows(left, 0, n), rush_some_rows(left, n, 2 * n));
}
RUSH_OP(linalg_matrix_exp, "linalg_matrix_exp(Tensor input) [functional]", .takes_complex = true, .compose = matrix_exp,
        .autocast = rush_autocast_to_float32);
RUSH_OP(matrix_exp, "matrix_exp(Tensor input)", .takes_complex = true, .compose = matrix_exp);
