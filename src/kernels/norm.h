// Layer normalisation over contiguous rows. The variance takes a second pass, so a large mean does it no harm.
#pragma once

#include "kernels/reduce.h"

static void layer_norm(const rush_norm_rows *a, int64_t begin, int64_t end) {
    const int64_t n = a->width;
    const elem *weight = a->weight, *bias = a->bias;
    for (int64_t r = begin; r < end; r++) {
        const elem *x = (const elem *)a->x + r * n;
        elem *y = (elem *)a->y + r * n;
        val mean = fold_row(v_add, 0, x, n) / (elem)n, squares = v_const(0);
        EACH_VECTOR(n, {
            val centred = v_load_padded(x + i, left, mean) - mean;
            squares += centred * centred;
        });
        elem rstd = 1 / LIBM(sqrt)(v_sum(squares) / (elem)n + (elem)a->eps);
        EACH_VECTOR(n, {
            val result = (v_load_some(x + i, left) - mean) * rstd;
            if (weight) result *= v_load_some(weight + i, left);
            if (bias) result += v_load_some(bias + i, left);
            v_store_some(y + i, result, left);
        });
        ((elem *)a->mean)[r] = mean[0];
        ((elem *)a->rstd)[r] = rstd;
    }
}

static void layer_norm_backward(const rush_norm_backward_rows *a, int64_t begin, int64_t end, void *sums) {
    const int64_t n = a->width;
    const elem *weight = a->weight;
    elem *grad_weight = sums, *grad_bias = grad_weight + n;
    memset(sums, 0, 2 * n * sizeof(elem));
    for (int64_t r = begin; r < end; r++) {
        const elem *x = (const elem *)a->x + r * n, *grad = (const elem *)a->grad + r * n;
        const elem mean = ((const elem *)a->mean)[r], rstd = ((const elem *)a->rstd)[r];
        elem *grad_x = (elem *)a->grad_x + r * n;
        val total = v_const(0), along_x = v_const(0);
        EACH_VECTOR(n, {
            val g = v_load_some(grad + i, left), normalised = (v_load_padded(x + i, left, v_const(mean)) - mean) * rstd;
            v_store_some(grad_weight + i, v_accumulate(g, normalised, v_load_some(grad_weight + i, left)), left);
            v_store_some(grad_bias + i, g + v_load_some(grad_bias + i, left), left);
            if (weight) g *= v_load_some(weight + i, left);
            total += g;
            along_x += g * normalised;
        });
        const elem shift = v_sum(total) / (elem)n, slope = v_sum(along_x) / (elem)n * rstd;
        EACH_VECTOR(n, {
            val g = v_load_some(grad + i, left);
            if (weight) g *= v_load_some(weight + i, left);
            v_store_some(grad_x + i, (g - shift - (v_load_some(x + i, left) - mean) * slope) * rstd, left);
        });
    }
}
