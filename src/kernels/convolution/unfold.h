// Copies what each tap of a window meets into a matrix, so that a convolution is one product with its weight.
#pragma once

#include "kernels/nn/window_axis.h"

// x is packed. With its channels first, the matrix is [channels, taps; samples, pixels]. With them last, it is
// [samples, pixels; taps, channels]. An element has 2, 4 or 8 bytes.
typedef struct {
    rush_window_axis axes[3];
    int64_t samples, channels, size;
    void *x, *matrix;
} rush_unfold_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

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

// The windows along an axis that have a tap outside the padding, and where the first has it.
typedef struct {
    int64_t first, count, place;
} tap_run;

static inline tap_run run_of_tap(const rush_window_axis *axis, int64_t tap) {
    const int64_t start = tap * axis->dilation - axis->padding;
    const int64_t first = start < 0 ? rush_ceil_div(-start, axis->stride) : 0;
    const int64_t end =
        start < axis->size ? rush_smaller(rush_ceil_div(axis->size - start, axis->stride), axis->pooled) : 0;
    return (tap_run){.first = first, .count = end - first, .place = start + first * axis->stride};
}

// Sixteen bytes at a time come from two loads that overlap, so as not to read past the last element.
VECTOR void copy_every_other(const int64_t size, char *to, const char *from, int64_t count) {
    typedef uint32_t four __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint16_t eight __attribute__((vector_size(16), aligned(1), may_alias));
    for (int64_t next = 0; next < count * size; next += 16) {
        const int64_t at = rush_smaller(next, count * size - 16);
        const four a = *(const four *)(from + 2 * at), b = *(const four *)(from + 2 * at + 16 - size);
        const eight c = (eight)a, d = (eight)b;
        if (size == 4) *(four *)(to + at) = (four){a[0], a[2], b[1], b[3]};
        else *(eight *)(to + at) = (eight){c[0], c[2], c[4], c[6], d[1], d[3], d[5], d[7]};
    }
}

// From an image to a tap's line of the matrix, whose elements in the padding are zeros and stay so.
VECTOR void unfold_image(const int64_t size, char *to, const char *from, const rush_window_axis *axes, tap_run down,
                         tap_run across) {
    const rush_window_axis h = axes[1], w = axes[2];
    to += (down.first * w.pooled + across.first) * size;
    from += (down.place * w.size + across.place) * size;
    if (h.stride == 1 && w.stride == 1 && w.pooled == w.size) {  // the rows join, and then what is between them goes
        memcpy(to, from, ((down.count - 1) * w.size + across.count) * size);
        for (int64_t i = across.count; i < w.size; i++) {
            for (int64_t row = 0; row < down.count - 1; row++) memset(to + (row * w.size + i) * size, 0, size);
        }
        return;
    }
    for (int64_t row = 0; row < down.count; row++) {
        char *line = to + row * w.pooled * size;
        const char *source = from + row * h.stride * w.size * size;
        if (w.stride == 1) memcpy(line, source, across.count * size);
        else if (w.stride == 2 && size <= 4 && across.count * size >= 16)
            copy_every_other(size, line, source, across.count);
        else
            for (int64_t i = 0; i < across.count; i++) memcpy(line + i * size, source + i * w.stride * size, size);
    }
}

VECTOR void unfold_taps(const int64_t size, const rush_unfold_args *a, int64_t begin, int64_t end) {
    const rush_window_axis d = a->axes[0], h = a->axes[1], w = a->axes[2];
    const int64_t taps = d.window * h.window * w.window, image = h.size * w.size * size;
    const int64_t result = h.pooled * w.pooled * size, line = a->samples * d.pooled * result;
    if (d.padding || h.padding || w.padding)
        memset((char *)a->matrix + begin * taps * line, 0, (end - begin) * taps * line);
    for (int64_t tap = 0; tap < taps; tap++) {
        const tap_run deep = run_of_tap(&d, tap / w.window / h.window), across = run_of_tap(&w, tap % w.window);
        const tap_run down = run_of_tap(&h, tap / w.window % h.window);
        for (int64_t c = begin; c < end && down.count > 0 && across.count > 0; c++) {
            for (int64_t sample = 0; sample < a->samples; sample++) {
                char *to = (char *)a->matrix + (c * taps + tap) * line + sample * d.pooled * result;
                const char *from = (const char *)a->x + (sample * a->channels + c) * d.size * image;
                for (int64_t i = 0; i < deep.count; i++)
                    unfold_image(size, to + (deep.first + i) * result, from + (deep.place + i * d.stride) * image,
                                 a->axes, down, across);
            }
        }
    }
}

// A few channels at a time share the arithmetic of each tap, and stay in the cache.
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

#if ELEM_IS_FLOAT && ELEM_BITS == 32
// The window along an axis whose tap meets that place, or -1.
static inline int64_t window_of_tap(const rush_window_axis *axis, int64_t place, int64_t tap) {
    const int64_t start = place + axis->padding - tap * axis->dilation;
    return start >= 0 && start % axis->stride == 0 && start / axis->stride < axis->pooled ? start / axis->stride : -1;
}

// The adjoint of unfold_pixels: each element of x is the sum of its copies in the matrix.
static void fold_pixels(const rush_unfold_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_window_axis d = a->axes[0], h = a->axes[1], w = a->axes[2];
    const int64_t n = a->channels, taps = d.window * h.window * w.window;
    for (int64_t item = begin; item < end; item++) {
        elem *row = memset((elem *)a->x + item * w.size * n, 0, w.size * n * sizeof(elem));
        for (int64_t tap_row = 0; tap_row < d.window * h.window; tap_row++) {
            const int64_t deep = window_of_tap(&d, item / h.size % d.size, tap_row / h.window);
            const int64_t down = window_of_tap(&h, item % h.size, tap_row % h.window);
            const int64_t first_pixel = ((item / h.size / d.size * d.pooled + deep) * h.pooled + down) * w.pooled;
            for (int64_t tap = 0; tap < w.window && deep >= 0 && down >= 0; tap++) {
                const tap_run across = run_of_tap(&w, tap);
                for (int64_t k = 0; k < across.count; k++) {
                    const int64_t line = (first_pixel + across.first + k) * taps + tap_row * w.window + tap;
                    const elem *from = (const elem *)a->matrix + line * n;
                    elem *to = row + (across.place + k * w.stride) * n;
                    EACH_VECTOR(n, v_store_some(to + i, v_load_some(to + i, left) + v_load_some(from + i, left), left));
                }
            }
        }
    }
}
RUSH_KERNEL(fold_pixels, FLOAT32);  // an item is a row of a sample of x
#endif
#endif
