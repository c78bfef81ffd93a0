// Layer normalisation over contiguous rows. The variance takes a second pass, so a large mean does it no harm.
#pragma once

#include "kernels/kernels.h"

typedef struct {
    int64_t width;
    double eps;
    const void *x, *weight, *bias;  // weight and bias may be NULL
    void *y, *mean, *rstd;
} rush_layer_norm_args;

// The weight's and the bias's gradients are summed a fixed group of rows at a time, so threads don't change them.
enum { RUSH_LAYER_NORM_GROUP = 64 };

typedef struct {
    int64_t rows, width;
    const void *grad, *x, *mean, *rstd, *weight;
    void *grad_x;
    void *weight_sums, *bias_sums;  // [groups, width]: each group's share of those two gradients
} rush_layer_norm_backward_args;

#ifdef ELEM_BITS
#include "kernels/reduction/reduce.h"

// A row is summed in runs of this length, whose sums are added in double precision.
enum { NORM_RUN = 4096 };

VECTOR elem mean_of_row(const elem *x, int64_t n) {
    double total = 0;
    for (int64_t at = 0; at < n; at += NORM_RUN) total += fold_row(v_add, 0, x + at, rush_smaller(n - at, NORM_RUN))[0];
    return (elem)total / (elem)n;
}

VECTOR elem variance_of_row(const elem *x, int64_t n, val mean) {
    double spread = 0;
    for (int64_t at = 0; at < n; at += NORM_RUN) {
        val squares = v_const(0);
        EACH_VECTOR(rush_smaller(n - at, NORM_RUN), {
            val centred = v_load_padded(x + at + i, left, mean) - mean;
            squares += centred * centred;
        });
        spread += v_sum(squares);
    }
    return (elem)spread / (elem)n;
}

// Each pass over a row waits for the one before, so short rows take each pass together.
static void layer_norm(const rush_layer_norm_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t n = a->width, together = n <= 1024 ? 4 : 1;
    const elem *x = a->x, *weight = a->weight, *bias = a->bias;
    elem *y = a->y, *means = a->mean, *rstds = a->rstd;
    for (int64_t first = begin; first < end; first += together) {
        const int64_t last = rush_smaller(first + together, end);
        for (int64_t r = first; r < last; r++) means[r] = mean_of_row(x + r * n, n);
        for (int64_t r = first; r < last; r++)
            rstds[r] = 1 / LIBM(sqrt)(variance_of_row(x + r * n, n, v_const(means[r])) + (elem)a->eps);
        for (int64_t r = first; r < last; r++) {
            const elem mean = means[r], rstd = rstds[r];
            EACH_VECTOR(n, {
                val result = (v_load_some(x + r * n + i, left) - mean) * rstd;
                if (weight) result *= v_load_some(weight + i, left);
                if (bias) result += v_load_some(bias + i, left);
                v_store_some(y + r * n + i, result, left);
            });
        }
    }
}
RUSH_KERNEL(layer_norm, FLOATS);  // an item is a row

static void layer_norm_backward_group(const rush_layer_norm_backward_args *a, int64_t group) {
    const int64_t n = a->width, begin = group * RUSH_LAYER_NORM_GROUP,
                  end = rush_smaller(begin + RUSH_LAYER_NORM_GROUP, a->rows);
    const elem *weight = a->weight;
    elem *grad_weight = (elem *)a->weight_sums + group * n, *grad_bias = (elem *)a->bias_sums + group * n;
    memset(grad_weight, 0, n * sizeof(elem));
    memset(grad_bias, 0, n * sizeof(elem));
    for (int64_t r = begin; r < end; r++) {
        const elem *x = (const elem *)a->x + r * n, *grad = (const elem *)a->grad + r * n;
        const elem mean = ((const elem *)a->mean)[r], rstd = ((const elem *)a->rstd)[r];
        elem *grad_x = (elem *)a->grad_x + r * n;
        double grad_sum = 0, along_x_sum = 0;
        for (int64_t at = 0; at < n; at += NORM_RUN) {
            val total = v_const(0), along_x = v_const(0);
            EACH_VECTOR(rush_smaller(n - at, NORM_RUN), {
                const int64_t k = at + i;
                val g = v_load_some(grad + k, left),
                    normalised = (v_load_padded(x + k, left, v_const(mean)) - mean) * rstd;
                v_store_some(grad_weight + k, v_accumulate(g, normalised, v_load_some(grad_weight + k, left)), left);
                v_store_some(grad_bias + k, g + v_load_some(grad_bias + k, left), left);
                if (weight) g *= v_load_some(weight + k, left);
                total += g;
                along_x += g * normalised;
            });
            grad_sum += v_sum(total);
            along_x_sum += v_sum(along_x);
        }
        const elem shift = (elem)grad_sum / (elem)n, slope = (elem)along_x_sum / (elem)n * rstd;
        EACH_VECTOR(n, {
            val g = v_load_some(grad + i, left);
            if (weight) g *= v_load_some(weight + i, left);
            v_store_some(grad_x + i, (g - shift - (v_load_some(x + i, left) - mean) * slope) * rstd, left);
        });
    }
}

static void layer_norm_backward(const rush_layer_norm_backward_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t group = begin; group < end; group++) layer_norm_backward_group(a, group);
}
RUSH_KERNEL(layer_norm_backward, FLOATS);  // an item is a group of rows
#endif
