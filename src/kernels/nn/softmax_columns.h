// Softmax down the columns of packed matrices, as over an image's channels, with its backward pass.
// An item is a block of one matrix's columns.
#pragma once

#include "kernels/kernels.h"

enum { RUSH_SOFTMAX_BLOCK = 128 };

typedef struct {
    int64_t height, width;
    bool logarithm;
    const void *x;
    void *y;
} rush_softmax_columns_args;

typedef struct {
    int64_t height, width;
    bool logarithm;
    const void *grad, *y;
    void *grad_x;
} rush_softmax_columns_backward_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector_math.h"

// Returns where an item starts, and gives its number of columns.
VECTOR int64_t find_column_block(int64_t item, int64_t height, int64_t width, int64_t *count) {
    const int64_t blocks = rush_ceil_div(width, RUSH_SOFTMAX_BLOCK), first = item % blocks * RUSH_SOFTMAX_BLOCK;
    *count = rush_smaller(width - first, RUSH_SOFTMAX_BLOCK);
    return item / blocks * height * width + first;
}

// Runs the statements for each vector of a block, which is `at` that element, and is the `nth` of its row.
#define EACH_OF_BLOCK(a, count, ...)                                  \
    for (int64_t row = 0; row < (a)->height; row++) {                 \
        EACH_VECTOR(count, {                                          \
            const int64_t at = row * (a)->width + i, nth = i / LANES; \
            __VA_ARGS__;                                              \
        });                                                           \
    }

static void softmax_columns(const rush_softmax_columns_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_softmax_columns_args own = *a;
    for (int64_t item = begin, n; item < end; item++) {
        const int64_t start = find_column_block(item, own.height, own.width, &n), vectors = rush_ceil_div(n, LANES);
        const elem *x = (const elem *)own.x + start;
        elem *y = (elem *)own.y + start;
        val largest[RUSH_SOFTMAX_BLOCK / LANES], total[RUSH_SOFTMAX_BLOCK / LANES];
        for (int64_t k = 0; k < vectors; k++) {
            largest[k] = v_const(-INFINITY);
            total[k] = v_const(0);
        }
        // This may overlook a NaN, which then shows up in the total.
        EACH_OF_BLOCK(&own, n, largest[nth] = v_at_least(largest[nth], v_load_some(x + at, left)));
        if (own.logarithm) {
            EACH_OF_BLOCK(&own, n, total[nth] += v_exp_down(v_load_some(x + at, left) - largest[nth]));
            for (int64_t k = 0; k < vectors; k++) total[k] = v_log(total[k]);
            EACH_OF_BLOCK(&own, n, v_store_some(y + at, v_load_some(x + at, left) - largest[nth] - total[nth], left));
        } else {
            EACH_OF_BLOCK(&own, n, {
                const val term = v_exp_down_gradually(v_load_some(x + at, left) - largest[nth]);
                v_store_some(y + at, term, left);
                total[nth] += term;
            });
            for (int64_t k = 0; k < vectors; k++) total[k] = 1 / total[k];
            EACH_OF_BLOCK(&own, n, v_store_some(y + at, v_load_some(y + at, left) * total[nth], left));
        }
    }
}
RUSH_KERNEL(softmax_columns, FLOATS);

static void softmax_columns_backward(const rush_softmax_columns_backward_args *a, int64_t begin, int64_t end,
                                     void *scratch) {
    const rush_softmax_columns_backward_args own = *a;
    for (int64_t item = begin, n; item < end; item++) {
        const int64_t start = find_column_block(item, own.height, own.width, &n);
        const elem *grad = (const elem *)own.grad + start, *y = (const elem *)own.y + start;
        elem *grad_x = (elem *)own.grad_x + start;
        val total[RUSH_SOFTMAX_BLOCK / LANES];
        for (int64_t k = 0; k < rush_ceil_div(n, LANES); k++) total[k] = v_const(0);
        EACH_OF_BLOCK(&own, n, {
            const val d = v_load_some(grad + at, left);
            total[nth] += own.logarithm ? d : d * v_load_some(y + at, left);
        });
        EACH_OF_BLOCK(&own, n, {
            const val d = v_load_some(grad + at, left), result = v_load_some(y + at, left);
            v_store_some(grad_x + at, own.logarithm ? d - v_exp_down(result) * total[nth] : (d - total[nth]) * result,
                         left);
        });
    }
}
RUSH_KERNEL(softmax_columns_backward, FLOATS);
#endif
