// What the rows of linalg.def are written with.
#pragma once

#include "ops/signal/fft.h"

#define Z(real, imag) rush_complex(rush_widen(real), rush_widen(imag))
#define PARTS(z) rush_view_as_real(z)

// Writes through a view whose dtype is not its base's, one way and the other.
static rush_tensor *with_imag_scaled(rush_tensor *z, rush_tensor *factor) {
    z = rush_mul(z, factor);
    rush_tensor *copy = rush_clone(z), *earlier_view = rush_real(copy);
    rush_mul_(rush_imag(copy), factor);
    return rush_mul(copy, earlier_view);
}

static rush_tensor *with_pairs_scaled(rush_tensor *pairs, rush_tensor *factor) {
    pairs = rush_clone_with(rush_mul(pairs, rush_real(factor)), RUSH_CONTIGUOUS_FORMAT);
    rush_tensor *earlier_view = rush_view_as_complex(pairs);
    rush_mul_(rush_view_as_complex(pairs), factor);
    return rush_mul(pairs, rush_imag(earlier_view));
}

// ---- Well-conditioned matrices, from entries between -1 and 1

static rush_tensor *plus_diagonal(rush_tensor *t, double first, double step) {
    rush_tensor *entries =
        rush_prim_add_scaled(rush_number(first), rush_positions(rush_size(t, -1)), rush_number(step));
    return rush_prim_add(rush_widen(t),
                         rush_mul(rush_eye_with(rush_size(t, -2), rush_size(t, -1), RUSH_AUTO), entries));
}
static rush_tensor *plus_adjoint(rush_tensor *t) { return rush_scale(rush_prim_add(t, rush_adjoint(t)), 0.5); }

#define REGULAR(t) plus_diagonal(t, 3, 0)
#define FLIPPED(t) rush_flip(REGULAR(t), RUSH_INTS(-2))  // so that LU must exchange rows
#define SPREAD(t) plus_diagonal(t, 2, 2)                 // with eigenvalues and singular values well apart
#define HERMITIAN(t) plus_adjoint(SPREAD(t))
#define DEFINITE(t) plus_adjoint(REGULAR(t))

static rush_tensor *solved_by_ldl(rush_tensor *a, rush_tensor *b) {
    rush_list factors = rush_linalg_ldl_factor(a);
    return rush_linalg_ldl_solve(rush_at(factors, 0), rush_at(factors, 1), b);
}

// ---- Fourier transforms by their definition, in NumPy's place

static double *number_at(double *data, const rush_tensor *t, int dim, int64_t line, int64_t position) {
    int64_t inner = rush_product(t->shape + dim + 1, t->ndim - dim - 1);
    return data + 2 * ((line / inner * t->shape[dim] + position) * inner + line % inner);
}

static void transform_by_definition(const rush_fft_request *r) {
    double *in = (double *)rush_packed_data((rush_tensor *)r->in, RUSH_COMPLEX128), n = (double)r->n;
    rush_tensor *result = rush_new_buffer(rush_shape_of(r->out), RUSH_COMPLEX128);
    int64_t given = r->in->shape[r->dim], wanted = r->out->shape[r->dim];
    for (int64_t i = 0; result && i < result->numel; i++) {
        double *sum = number_at(rush_write(result), result, r->dim, i / wanted, i % wanted);
        sum[0] = sum[1] = 0;
        for (int64_t j = 0; j < r->n; j++) {
            const double *x = number_at(in, r->in, r->dim, i / wanted, j < given ? j : r->n - j);
            double re = x[0], im = j < given ? x[1] : -x[1], scale = pow(n, -0.5 * r->scaling);
            double phase = (r->inverse ? 2 : -2) * M_PI * (double)(i % wanted * j) / n;
            sum[0] += scale * (re * cos(phase) - im * sin(phase)),
                sum[1] += scale * (re * sin(phase) + im * cos(phase));
        }
    }
    rush_copy_data(r->out, result);
}

__attribute__((constructor)) static void offer_transforms(void) { rush_fft_host = transform_by_definition; }
