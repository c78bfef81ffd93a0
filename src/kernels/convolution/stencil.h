// Convolution at stride 1 with too few channels to fill a vector, such as a stencil: the lanes run along a row.
#pragma once

#include "kernels/nn/window_axis.h"

// From packed x [samples, inputs, pixels] and w [outputs, inputs, taps] to y [samples, outputs, pixels].
typedef struct {
    rush_window_axis axes[3];  // of stride 1
    int64_t inputs, outputs;
    const void *x, *w, *bias;
    void *y;
} rush_stencil_args;

// From packed w [outputs, inputs, window] to [inputs, outputs, window reversed].
typedef struct {
    const void *from;
    void *to;
    int64_t inputs, outputs, window;
} rush_flip_taps_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

// The position in the source that a tap reads for position `at` of the result; it may be outside.
VECTOR int64_t tapped(const rush_window_axis *axis, int64_t at, int64_t tap) {
    return at + tap * axis->dilation - axis->padding;
}

// The source's row for a row of the result and a row of taps, or NULL if that is padding.
VECTOR const elem *tapped_row(const rush_stencil_args *a, int64_t plane, int64_t row, int64_t taps_row) {
    const rush_window_axis *axes = a->axes;
    int64_t layer = 0;
    if (axes[0].size > 1 || axes[0].window > 1 || axes[0].pooled > 1) {
        layer = tapped(&axes[0], row / axes[1].pooled, taps_row / axes[1].window);
        row %= axes[1].pooled;
        taps_row %= axes[1].window;
    }
    const int64_t line = tapped(&axes[1], row, taps_row);
    if (layer < 0 || layer >= axes[0].size || line < 0 || line >= axes[1].size) return NULL;
    return (const elem *)a->x + ((plane * axes[0].size + layer) * axes[1].size + line) * axes[2].size;
}

// The columns of the result, from `*first` on, for which a tap is inside the source; returns how many.
VECTOR int64_t tapped_columns(const rush_window_axis *axis, int64_t tap, int64_t *first) {
    const int64_t shift = tapped(axis, 0, tap);
    *first = rush_larger(-shift, 0);
    return rush_smaller(axis->pooled, axis->size - shift) - *first;
}

static void stencil(const rush_stencil_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_window_axis *across = &a->axes[2];
    const int64_t rows = a->axes[0].pooled * a->axes[1].pooled, taps_rows = a->axes[0].window * a->axes[1].window;
    for (int64_t item = begin; item < end; item++) {
        const int64_t row = item % rows, output = item / rows % a->outputs, sample = item / rows / a->outputs;
        elem *y = (elem *)a->y + item * across->pooled;
        const elem *w = (const elem *)a->w + output * a->inputs * taps_rows * across->window;
        const val start = v_const(a->bias ? ((const elem *)a->bias)[output] : 0);
        EACH_VECTOR(across->pooled, v_store_some(y + i, start, left));
        for (int64_t input = 0; input < a->inputs; input++) {
            for (int64_t taps_row = 0; taps_row < taps_rows; taps_row++, w += across->window) {
                const elem *source = tapped_row(a, sample * a->inputs + input, row, taps_row);
                for (int64_t tap = 0, first; source && tap < across->window; tap++) {
                    const int64_t count = tapped_columns(across, tap, &first);
                    if (count <= 0) continue;
                    const elem *x = source + tapped(across, first, tap);
                    elem *sums = y + first;
                    const val weight = v_const(w[tap]);
                    EACH_VECTOR(
                        count, v_store_some(sums + i,
                                            v_accumulate(v_load_some(x + i, left), weight, v_load_some(sums + i, left)),
                                            left));
                }
            }
        }
    }
}
RUSH_KERNEL(stencil, ALL);  // an item is a row of the result

static void flip_taps(const rush_flip_taps_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t i = begin; i < end; i++) {
        const elem *from = (const elem *)a->from + i * a->window;
        elem *to = (elem *)a->to + (i % a->inputs * a->outputs + i / a->inputs) * a->window;
        for (int64_t t = 0; t < a->window; t++) to[a->window - 1 - t] = from[t];
    }
}
RUSH_KERNEL(flip_taps, ALL);  // an item is a window
#endif
