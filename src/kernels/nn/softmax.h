// Softmax over contiguous rows, with its backward pass.
#pragma once

#include "kernels/kernels.h"

typedef struct {
    int64_t width;
    bool logarithm;
    const void *x;
    void *y;
} rush_softmax_args;

typedef struct {
    int64_t width;
    bool logarithm;
    const void *grad, *y;
    void *grad_x;
} rush_softmax_backward_args;

#ifdef ELEM_BITS
#include "kernels/reduction/reduce.h"
#include "kernels/simd/vector_math.h"

// May overlook a NaN, which then shows up in the sum of exponentials.
VECTOR val row_maximum(const elem *x, int64_t n) { return fold_row(v_at_least, -INFINITY, x, n); }

// Returns the sum of exp(x - shift), and stores the terms unless y is NULL.
VECTOR elem sum_exponentials(elem *y, const elem *x, val shift, int64_t n) {
    enum { RUN = 1024 };  // partial sums this long keep a vocabulary-sized row accurate
    val total = v_const(0);
    for (int64_t start = 0; start < n; start += RUN) {
        val part = v_const(0);
        EACH_VECTOR(rush_smaller(n - start, RUN), {
            val gap = v_load_padded(x + start + i, left, v_const(-INFINITY)) - shift,
                e = y ? v_exp_down_gradually(gap) : v_exp_down(gap);
            if (y) v_store_some(y + start + i, e, left);
            part += e;
        });
        total += part;
    }
    return v_sum(total);
}

VECTOR void scale_row(elem *y, elem factor, int64_t n) {
    EACH_VECTOR(n, v_store_some(y + i, v_load_some(y + i, left) * factor, left));
}

VECTOR elem dot_row(const elem *a, const elem *b, int64_t n) {
    val total = v_const(0);
    EACH_VECTOR(n, total = v_accumulate(v_load_some(a + i, left), v_load_some(b + i, left), total));
    return v_sum(total);
}

static void softmax(const rush_softmax_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t n = a->width;
    for (int64_t r = begin; r < end; r++) {
        const elem *x = (const elem *)a->x + r * n;
        elem *y = (elem *)a->y + r * n;
        val largest = row_maximum(x, n);
        if (a->logarithm) {
            elem log_sum = LIBM(log)(sum_exponentials(NULL, x, largest, n));
            EACH_VECTOR(n, v_store_some(y + i, v_load_some(x + i, left) - largest - log_sum, left));
        } else {
            scale_row(y, 1 / sum_exponentials(y, x, largest, n), n);
        }
    }
}
RUSH_KERNEL(softmax, FLOATS);  // an item is a row

static void softmax_backward(const rush_softmax_backward_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t n = a->width;
    for (int64_t r = begin; r < end; r++) {
        const elem *grad = (const elem *)a->grad + r * n, *y = (const elem *)a->y + r * n;
        elem *grad_x = (elem *)a->grad_x + r * n;
        if (a->logarithm) {
            val total = fold_row(v_add, 0, grad, n);
            EACH_VECTOR(
                n, v_store_some(grad_x + i, v_load_some(grad + i, left) - v_exp_down(v_load_some(y + i, left)) * total,
                                left));
        } else {
            elem mean = dot_row(grad, y, n);
            EACH_VECTOR(
                n, v_store_some(grad_x + i, (v_load_some(grad + i, left) - mean) * v_load_some(y + i, left), left));
        }
    }
}
RUSH_KERNEL(softmax_backward, FLOATS);  // an item is a row
#endif
