// Cross-entropy of contiguous rows against hard labels, with its backward pass.
#pragma once

#include "kernels/kernels.h"

typedef struct {
    int64_t classes, ignore_index;
    const void *logits;
    const int64_t *target;
    void *loss;  // per row; backward reads its gradient from here
    void *lse;   // per row: the maximum, and the log of the sum of exponentials below it
    void *grad_logits;
} rush_cross_entropy_args;

typedef struct {
    int64_t ignore_index;
    const int64_t *labels;
    int64_t *out;
} rush_label_args;

#ifdef ELEM_BITS
#include "kernels/nn/softmax.h"

// Keeps each row's maximum and log-sum apart, since their sum would lose the digits of a small loss.
static void cross_entropy(const rush_cross_entropy_args *a, int64_t begin, int64_t end, void *scratch) {
    elem *loss = a->loss, *lse = a->lse;
    for (int64_t r = begin, n = a->classes; r < end; r++) {
        const elem *x = (const elem *)a->logits + r * n;
        val largest = row_maximum(x, n);
        lse[2 * r] = largest[0];
        lse[2 * r + 1] = LIBM(log)(sum_exponentials(NULL, x, largest, n));
        loss[r] = a->target[r] == a->ignore_index ? 0 : lse[2 * r + 1] - (x[a->target[r]] - largest[0]);
    }
}
RUSH_KERNEL(cross_entropy, FLOATS);  // an item is a row

static void cross_entropy_backward(const rush_cross_entropy_args *a, int64_t begin, int64_t end, void *scratch) {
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
RUSH_KERNEL(cross_entropy_backward, FLOATS);  // an item is a row

static void zero_ignored_labels(const rush_label_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t i = begin; i < end; i++) a->out[i] = a->labels[i] == a->ignore_index ? 0 : a->labels[i];
}
RUSH_KERNEL(zero_ignored_labels, FLOATS);  // an item is a label
#endif
