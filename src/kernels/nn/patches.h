// Copying each window of a plane out as a column, and adding the columns back up; and padding a plane's borders.
#pragma once

#include "kernels/nn/window_axis.h"

// Between packed x [planes, pixels] and columns [planes, taps, results].
typedef struct {
    rush_window_axis axes[3];
    void *x, *columns;
    const void *bias;  // what the sums start from, for each of `channels` planes in turn; or NULL
    int64_t channels;
} rush_patch_args;

typedef enum { RUSH_ZERO_FILL, RUSH_REFLECT, RUSH_REPLICATE, RUSH_CIRCULAR } rush_border_mode;

// Between packed x [planes, size..., inner] and y [planes, padded..., inner].
typedef struct {
    rush_border_mode mode;
    int64_t inner, size[3], padded[3], before[3];
    void *x, *y;
} rush_border_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

// The results [first, end) along an axis whose tap lands inside the input, where result 0's is at `start`.
typedef struct {
    int64_t start, first, end;
} tap_range;

static tap_range range_of_tap(const rush_window_axis *a, int64_t tap) {
    int64_t start = tap * a->dilation - a->padding;
    return (tap_range){start, start < 0 ? rush_ceil_div(-start, a->stride) : 0,
                       rush_smaller(rush_ceil_div(rush_larger(a->size - start, 0), a->stride), a->pooled)};
}

VECTOR void move_patch_row(const bool sums, elem *x, int64_t step, elem *column, int64_t n) {
    if (n == 1) step = 0;  // too short for vectors
    if (step == 1 && sums)
        EACH_VECTOR(n, v_store_some(x + i, v_load_some(x + i, left) + v_load_some(column + i, left), left));
    else if (step == 1) EACH_VECTOR(n, v_store_some(column + i, v_load_some(x + i, left), left));
    for (int64_t i = 0; step != 1 && i < n; i++) {
        if (sums) x[i * step] += column[i];
        else column[i] = x[i * step];
    }
}

VECTOR void move_patches(const bool sums, const rush_patch_args *a, int64_t begin, int64_t end) {
    const rush_window_axis depth = a->axes[0], height = a->axes[1], width = a->axes[2];
    const int64_t pixels = depth.size * height.size * width.size, results = depth.pooled * height.pooled * width.pooled,
                  taps = depth.window * height.window * width.window;
    for (int64_t plane = begin; plane < end; plane++) {
        elem *x = (elem *)a->x + plane * pixels, *column = (elem *)a->columns + plane * taps * results;
        const val bias = v_const(a->bias ? ((const elem *)a->bias)[plane % a->channels] : 0);
        if (sums) EACH_VECTOR(pixels, v_store_some(x + i, bias, left));
        else if (depth.padding || height.padding || width.padding) memset(column, 0, taps * results * sizeof(elem));
        for (int64_t t = 0; t < taps; t++, column += results) {
            const tap_range d = range_of_tap(&depth, t / width.window / height.window),
                            h = range_of_tap(&height, t / width.window % height.window),
                            w = range_of_tap(&width, t % width.window);
            for (int64_t j = d.first; j < d.end && w.first < w.end; j++) {
                for (int64_t k = h.first; k < h.end; k++) {
                    int64_t row = (d.start + j * depth.stride) * height.size + h.start + k * height.stride;
                    move_patch_row(sums, x + row * width.size + (w.start + w.first * width.stride), width.stride,
                                   column + (j * height.pooled + k) * width.pooled + w.first, w.end - w.first);
                }
            }
        }
    }
}

static void copy_patches(const rush_patch_args *arguments, int64_t begin, int64_t end, void *scratch) {
    move_patches(false, arguments, begin, end);
}
RUSH_KERNEL(copy_patches, ALL);  // an item is a plane
static void sum_patches(const rush_patch_args *arguments, int64_t begin, int64_t end, void *scratch) {
    move_patches(true, arguments, begin, end);
}
RUSH_KERNEL(sum_patches, ALL);  // an item is a plane

// The position in the input that position i of a padded axis shows, or -1.
static inline int64_t inside_of(const rush_border_args *a, int axis, int64_t i) {
    int64_t last = a->size[axis] - 1;
    i -= a->before[axis];
    if (i >= 0 && i <= last) return i;
    if (a->mode == RUSH_ZERO_FILL) return -1;
    return a->mode == RUSH_REFLECT     ? (i < 0 ? -i : 2 * last - i)
           : a->mode == RUSH_REPLICATE ? (i < 0 ? 0 : last)
           : i < 0                     ? i + last + 1
                                       : i - last - 1;
}

// `count` positions of a padded row from `first` on, which lie outside the input's, and the one that the first shows.
typedef struct {
    int64_t first, count, inside;
} row_margin;

static inline row_margin margin_from(const rush_border_args *a, int64_t first, int64_t end) {
    return (row_margin){
        .first = first, .count = a->mode == RUSH_ZERO_FILL ? 0 : end - first, .inside = inside_of(a, 2, first)};
}

VECTOR void move_margin(const bool sums, const int64_t n, row_margin m, int64_t step, elem *x, elem *y) {
    for (int64_t w = m.first; w < m.first + m.count; w++, m.inside += step) {
        if (n > 1) move_patch_row(sums, x + m.inside * n, 1, y + w * n, n);
        else if (sums) x[m.inside] += y[w];
        else y[w] = x[m.inside];
    }
}

// `n` is a->inner.
VECTOR void move_borders(const bool sums, const int64_t n, const rush_border_args *arguments, int64_t begin,
                         int64_t end) {
    const rush_border_args own = *arguments, *a = &own;
    const int64_t row = a->size[2] * n, plane = a->size[0] * a->size[1] * row;
    const int64_t padded = a->padded[0] * a->padded[1] * a->padded[2] * n;
    const int64_t step = a->mode == RUSH_REFLECT ? -1 : a->mode == RUSH_CIRCULAR;
    const row_margin before = margin_from(a, 0, a->before[2]),
                     after = margin_from(a, a->before[2] + a->size[2], a->padded[2]);
    elem *y = (elem *)a->y + begin * padded;
    for (int64_t item = begin; item < end; item++) {
        if (sums) memset((elem *)a->x + item * plane, 0, plane * sizeof(elem));
        else if (a->mode == RUSH_ZERO_FILL) memset(y, 0, padded * sizeof(elem));
        for (int64_t d = 0; d < a->padded[0]; d++) {
            const int64_t layer = inside_of(a, 0, d);
            for (int64_t h = 0; h < a->padded[1]; h++, y += a->padded[2] * n) {
                const int64_t line = inside_of(a, 1, h);
                if (layer < 0 || line < 0) continue;
                elem *x = (elem *)a->x + item * plane + (layer * a->size[1] + line) * row;
                move_margin(sums, n, before, step, x, y);
                if (sums) move_patch_row(true, x, 1, y + a->before[2] * n, row);
                else memcpy(y + a->before[2] * n, x, row * sizeof(elem));
                move_margin(sums, n, after, step, x, y);
            }
        }
    }
}

static void copy_borders(const rush_border_args *arguments, int64_t begin, int64_t end, void *scratch) {
    if (arguments->inner == 1) move_borders(false, 1, arguments, begin, end);
    else move_borders(false, arguments->inner, arguments, begin, end);
}
RUSH_KERNEL(copy_borders, ALL);  // an item is a plane
static void sum_borders(const rush_border_args *arguments, int64_t begin, int64_t end, void *scratch) {
    move_borders(true, arguments->inner, arguments, begin, end);
}
RUSH_KERNEL(sum_borders, ALL);  // an item is a plane
#endif
