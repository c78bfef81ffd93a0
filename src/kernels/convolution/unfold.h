// Copies what each tap of a window meets into a matrix, so that a convolution is one product with its weight.
#pragma once

#include "kernels/nn/window_axis.h"

// x is packed. With its channels first, the matrix is [channels, taps; samples, pixels]. With them last, it is
// [samples, pixels; taps, channels]. An element has 2, 4 or 8 bytes.
typedef struct {
    rush_window_axis axes[3];
    int64_t samples, channels, size;
    const void *x;
    void *matrix;
} rush_unfold_args;

#ifdef ELEM_BITS
// Where the window at `position` has that tap, or -1 if it is in the padding.
static inline int64_t place_of_tap(const rush_window_axis *axis, int64_t position, int64_t tap) {
    const int64_t place = position * axis->stride - axis->padding + tap * axis->dilation;
    return place >= 0 && place < axis->size ? place : -1;
}

// The number of x's row that holds the taps in row `tap_row` of the windows in row `row`; or -1.
static inline int64_t row_of_taps(const rush_window_axis *axes, int64_t row, int64_t tap_row) {
    if (axes[0].pooled == 1 && axes[0].window == 1 && !axes[0].padding) return place_of_tap(&axes[1], row, tap_row);
    const int64_t d = place_of_tap(&axes[0], row / axes[1].pooled, tap_row / axes[1].window);
    const int64_t h = place_of_tap(&axes[1], row % axes[1].pooled, tap_row % axes[1].window);
    return d < 0 || h < 0 ? -1 : d * axes[1].size + h;
}

// Of elements of four bytes. Four at a time come from two loads that overlap, so as not to read past the last.
static inline void copy_every_other(char *to, const char *from, int64_t count) {
    typedef uint32_t four __attribute__((vector_size(16), aligned(1), may_alias));
    for (int64_t next = 0; count >= 4 && next < count; next += 4) {
        const int64_t i = rush_smaller(next, count - 4);
        const four first = *(const four *)(from + 8 * i), second = *(const four *)(from + 8 * i + 12);
        *(four *)(to + 4 * i) = (four){first[0], first[2], second[1], second[3]};
    }
    for (int64_t i = 0; count < 4 && i < count; i++) memcpy(to + 4 * i, from + 8 * i, 4);
}

static inline __attribute__((always_inline)) void unfold_taps(const int64_t size, const rush_unfold_args *a,
                                                              int64_t begin, int64_t end) {
    const rush_window_axis w = a->axes[2];
    const int64_t rows = a->axes[0].pooled * a->axes[1].pooled, tap_rows = a->axes[0].window * a->axes[1].window;
    const int64_t plane = a->axes[0].size * a->axes[1].size * w.size, line = a->samples * rows * w.pooled * size;
    if (w.padding || a->axes[1].padding || a->axes[0].padding)
        memset((char *)a->matrix + begin * tap_rows * w.window * line, 0, (end - begin) * tap_rows * w.window * line);
    for (int64_t tap = 0; tap < tap_rows * w.window; tap++) {
        const int64_t tap_row = tap / w.window, start = tap % w.window * w.dilation - w.padding;
        const int64_t first = start < 0 ? rush_ceil_div(-start, w.stride) : 0;
        const int64_t count =
            start < w.size ? rush_smaller(rush_ceil_div(w.size - start, w.stride), w.pooled) - first : 0;
        for (int64_t row = 0; row < a->samples * rows && count > 0; row++) {
            const int64_t source = row_of_taps(a->axes, row % rows, tap_row), sample = row / rows;
            for (int64_t c = begin; c < end && source >= 0; c++) {
                const char *from =
                    (const char *)a->x +
                    ((sample * a->channels + c) * plane + source * w.size + start + first * w.stride) * size;
                char *to = (char *)a->matrix + (c * tap_rows * w.window + tap) * line + (row * w.pooled + first) * size;
                if (w.stride == 1) memcpy(to, from, count * size);
                else if (w.stride == 2 && size == 4) copy_every_other(to, from, count);
                else
                    for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from + i * w.stride * size, size);
            }
        }
    }
}

// A few channels at a time share the arithmetic of each row, and stay in the cache.
static void unfold_planes(const rush_unfold_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t first = begin; first < end; first += 4) {
        const int64_t last = rush_smaller(first + 4, end);
        if (a->size == 2) unfold_taps(2, a, first, last);
        else if (a->size == 4) unfold_taps(4, a, first, last);
        else unfold_taps(8, a, first, last);
    }
}
RUSH_KERNEL(unfold_planes, UNTYPED);  // an item is a channel

static void unfold_pixels(const rush_unfold_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_window_axis w = a->axes[2];
    const int64_t rows = a->axes[0].pooled * a->axes[1].pooled, tap_rows = a->axes[0].window * a->axes[1].window;
    const int64_t bytes = a->channels * a->size, plane = a->axes[0].size * a->axes[1].size * w.size;
    for (int64_t item = begin; item < end; item++) {
        const char *image = (const char *)a->x + item / rows * plane * bytes;
        for (int64_t tap_row = 0; tap_row < tap_rows; tap_row++) {
            const int64_t source = row_of_taps(a->axes, item % rows, tap_row);
            for (int64_t pixel = 0; pixel < w.pooled; pixel++) {
                char *to = (char *)a->matrix + ((item * w.pooled + pixel) * tap_rows + tap_row) * w.window * bytes;
                for (int64_t tap = 0; tap < w.window; tap++, to += bytes) {
                    const int64_t place = source < 0 ? -1 : place_of_tap(&w, pixel, tap);
                    if (place < 0) memset(to, 0, bytes);
                    else memcpy(to, image + (source * w.size + place) * bytes, bytes);
                }
            }
        }
    }
}
RUSH_KERNEL(unfold_pixels, UNTYPED);  // an item is a row of a sample's result
#endif
