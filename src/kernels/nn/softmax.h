// Softmax and cross-entropy over contiguous rows, with their backward passes.
#pragma once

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

static void softmax(void *out, const void *in, int64_t rows, int64_t n, bool logarithm) {
    const elem *x = in;
    for (elem *y = out; rows > 0; rows--, x += n, y += n) {
        val largest = row_maximum(x, n);
        if (logarithm) {
            elem log_sum = LIBM(log)(sum_exponentials(NULL, x, largest, n));
            EACH_VECTOR(n, v_store_some(y + i, v_load_some(x + i, left) - largest - log_sum, left));
        } else {
            scale_row(y, 1 / sum_exponentials(y, x, largest, n), n);
        }
    }
}

static void softmax_backward(void *out, const void *grads, const void *results, int64_t rows, int64_t n,
                             bool logarithm) {
    const elem *grad = grads, *y = results;
    for (elem *grad_x = out; rows > 0; rows--, grad += n, y += n, grad_x += n) {
        if (logarithm) {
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

// Keeps each row's maximum and log-sum apart, since their sum would lose the digits of a small loss.
static void cross_entropy(const rush_cross_entropy_rows *a, int64_t begin, int64_t end) {
    elem *loss = a->loss, *lse = a->lse;
    for (int64_t r = begin, n = a->classes; r < end; r++) {
        const elem *x = (const elem *)a->logits + r * n;
        val largest = row_maximum(x, n);
        lse[2 * r] = largest[0];
        lse[2 * r + 1] = LIBM(log)(sum_exponentials(NULL, x, largest, n));
        loss[r] = a->target[r] == a->ignore_index ? 0 : lse[2 * r + 1] - (x[a->target[r]] - largest[0]);
    }
}

static void cross_entropy_backward(const rush_cross_entropy_rows *a, int64_t begin, int64_t end) {
    const elem *lse = a->lse;
    for (int64_t r = begin, n = a->classes; r < end; r++) {
        const elem *x = (const elem *)a->logits + r * n, largest = lse[2 * r], log_sum = lse[2 * r + 1];
        elem *grad_x = (elem *)a->grad_logits + r * n;
        bool ignored = a->target[r] == a->ignore_index;
        elem grad = ignored ? 0 : ((const elem *)a->loss)[r];
        EACH_VECTOR(n, v_store_some(grad_x + i, v_exp_down(v_load_some(x + i, left) - largest - log_sum) * grad, left));
        if (!ignored) grad_x[a->target[r]] -= grad;
    }
}
