// Max pooling, with a channel in each lane. The first largest element of a window wins, or its last NaN.
#pragma once

#include "kernels/nn/window_axis.h"

// x and y are packed [outer, pixels, channels] if `interleaved`, else [channels, pixels].
typedef struct {
    int64_t channels;
    bool interleaved;
    rush_window_axis axes[3];
    void *x, *y, *positions;  // positions are integers as wide as an element; unless interleaved, they may be NULL
    int64_t band;             // how many results of the outermost axis max_pool takes at a time; 0 for all
} rush_max_pool_args;

static inline int rush_outermost_pooled_axis(const rush_max_pool_args *a) {
    return a->axes[0].size * a->axes[0].pooled > 1 ? 0 : a->axes[1].size * a->axes[1].pooled > 1 ? 1 : 2;
}

#ifdef ELEM_BITS
#include "kernels/nn/lanes.h"

// The positions first, first + dilation, ... below `end` that a window has inside the input.
typedef struct {
    int64_t first, end;
} window_span;

static window_span span_of(const rush_window_axis *axis, int64_t i) {
    if (!axis->window)
        return (window_span){i * axis->size / axis->pooled, rush_ceil_div((i + 1) * axis->size, axis->pooled)};
    int64_t first = i * axis->stride - axis->padding, end = first + (axis->window - 1) * axis->dilation + 1;
    if (first < 0) first += rush_round_up(-first, axis->dilation);
    return (window_span){first, rush_smaller(end, axis->size)};
}

#if ELEM_IS_FLOAT
#define POOL_LOWEST (-INFINITY)
#else
#define POOL_LOWEST INT64_MIN
#endif

VECTOR val as_position(int64_t pixel) { return (val)((mask){0} + (word)pixel); }

VECTOR void compete(val *top, val *position, val x, int64_t pixel) {
    mask wins = v_gt(x, *top) | v_ne(x, x);
    *top = v_select(wins, x, *top);
    *position = v_select(wins, as_position(pixel), *position);
}

// Lets one row of the input compete for a row of results. The image lacks its first `skipped` pixels.
VECTOR void pool_row(elem *best, elem *where, const elem *image, int64_t skipped, int64_t row, const window_span *spans,
                     int64_t count, const int64_t dilation) {
    for (int64_t i = 0; i < count; i++) {
        val top = v_load(best + i * LANES), position = v_load(where + i * LANES);
        for (int64_t at = row + spans[i].first, end = row + spans[i].end; at < end; at += dilation)
            compete(&top, &position, v_load(image + (at - skipped) * LANES), at);
        v_store(best + i * LANES, top);
        v_store(where + i * LANES, position);
    }
}

// Pools a vector of channels from `c` on, for `count` results of the outermost axis from `first` on. Scratch: the spans
// of those results on all three axes, after a vector for each input pixel that they reach and two for each of them.
static void pool_band(const rush_max_pool_args *a, int64_t c, int64_t first, int64_t count, void *scratch) {
    const int outermost = rush_outermost_pooled_axis(a);
    const rush_window_axis depth = a->axes[0], height = a->axes[1], width = a->axes[2], cut = a->axes[outermost];
    const int64_t inputs = depth.size * height.size * width.size, results = depth.pooled * height.pooled * width.pooled;
    const int64_t lowest = cut.window ? rush_larger(first * cut.stride - cut.padding, 0) : span_of(&cut, first).first;
    const int64_t skipped = lowest * (inputs / cut.size), made = count * (results / cut.pooled);
    const int64_t reached = rush_larger(span_of(&cut, first + count - 1).end - lowest, 0) * (inputs / cut.size);
    elem *image = scratch, *best = image + reached * LANES, *where = best + made * LANES;
    window_span *spans[3], *next = (window_span *)(image + rush_round_up((reached + 2 * made) * LANES, 2));
    int64_t counts[3];
    for (int d = 0; d < 3; d++) {
        spans[d] = next;
        counts[d] = d == outermost ? count : a->axes[d].pooled;
        for (int64_t i = 0; i < counts[d]; i++) *next++ = span_of(&a->axes[d], d == outermost ? first + i : i);
    }
    const window_span *planes = spans[0], *rows = spans[1], *columns = spans[2];
    load_lanes(&(lane_view){.block = image,
                            .pitch = LANES,
                            .places = NULL,
                            .data = (elem *)a->x + c * inputs + skipped,
                            .offsets = NULL,
                            .step = 1,
                            .lane_stride = inputs,
                            .lanes = a->channels - c},
               reached);
    for (int64_t i = 0, at = 0; i < counts[0]; i++) {
        for (int64_t j = 0; j < counts[1]; j++, at += counts[2] * LANES) {
            // A dilated window may miss the input altogether, and its position must still lie inside.
            const int64_t corner = (planes[i].first * height.size + rows[j].first) * width.size;
            for (int64_t k = 0; k < counts[2]; k++) {
                v_store(best + at + k * LANES, v_const(POOL_LOWEST));
                v_store(where + at + k * LANES, as_position(rush_smaller(corner + columns[k].first, inputs - 1)));
            }
            for (int64_t d = planes[i].first; d < planes[i].end; d += depth.dilation) {
                for (int64_t h = rows[j].first; h < rows[j].end; h += height.dilation)
                    pool_row(best + at, where + at, image, skipped, (d * height.size + h) * width.size, columns,
                             counts[2], width.dilation);
            }
        }
    }
    const int64_t start = c * results + first * (results / cut.pooled);
    store_lanes(&(lane_view){.block = best,
                             .pitch = LANES,
                             .places = NULL,
                             .data = (elem *)a->y + start,
                             .offsets = NULL,
                             .step = 1,
                             .lane_stride = results,
                             .lanes = a->channels - c},
                made);
    if (a->positions)
        store_lanes(&(lane_view){.block = where,
                                 .pitch = LANES,
                                 .places = NULL,
                                 .data = (elem *)a->positions + start,
                                 .offsets = NULL,
                                 .step = 1,
                                 .lane_stride = results,
                                 .lanes = a->channels - c},
                    made);
}

static void max_pool(const rush_max_pool_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t length = a->axes[rush_outermost_pooled_axis(a)].pooled, band = a->band ? a->band : length,
                  bands = rush_ceil_div(length, band);
    for (int64_t item = begin; item < end; item++) {
        const int64_t first = item % bands * band;
        pool_band(a, item / bands * LANES, first, rush_smaller(band, length - first), scratch);
    }
}
RUSH_KERNEL(max_pool, ALL);  // an item is a band of a vector of channels

// Windows of 2x2 that tile the planes, whose neighbours along a row fill the lanes.
VECTOR void pool_squares(const elem *x, int64_t width, int64_t pixel, int64_t count, elem *y, elem *positions) {
    const mask evens = 2 * v_lane_numbers();
    val top = v_const(POOL_LOWEST);
    mask offset = {0};
    UNROLL for (int row = 0; row < 2; row++, x += width) {
        const val first = v_load_some(x, 2 * count);
        const val second = 2 * count > LANES ? v_load_some(x + LANES, 2 * count - LANES) : first;
        UNROLL for (int column = 0; column < 2; column++) {
            const val value = v_shuffle(first, second, evens + column);
            const mask wins = v_gt(value, top) | v_ne(value, value);
            top = v_select(wins, value, top);
            offset = (mask)v_select(wins, as_position(row * width + column), (val)offset);
        }
    }
    v_store_some(y, top, count);
    if (positions) v_store_some(positions, (val)(evens + offset + (word)pixel), count);
}

// Rows are taken in whole vectors where they can be: what runs past a row's end is written again by the next row.
static void max_pool_squares(const rush_max_pool_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_window_axis height = a->axes[1], width = a->axes[2];
    const int64_t inputs = height.size * width.size, results = height.pooled * width.pooled;
    for (int64_t channel = begin; channel < end; channel++) {
        for (int64_t row = 0; row < height.pooled; row++) {
            for (int64_t i = 0; i < width.pooled; i += LANES) {
                const int64_t pixel = 2 * (row * width.size + i), at = channel * results + row * width.pooled + i;
                const elem *x = (const elem *)a->x + channel * inputs + pixel;
                elem *y = (elem *)a->y + at, *positions = a->positions ? (elem *)a->positions + at : NULL;
                if (at + LANES <= end * results && channel * inputs + pixel + width.size + 2 * LANES <= end * inputs)
                    pool_squares(x, width.size, pixel, LANES, y, positions);
                else pool_squares(x, width.size, pixel, rush_smaller(width.pooled - i, LANES), y, positions);
            }
        }
    }
}
RUSH_KERNEL(max_pool_squares, FLOATS);  // an item is a channel

// For too few channels to fill a vector, or windows too large to be copied into lanes.
static void max_pool_directly(const rush_max_pool_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_window_axis depth = a->axes[0], height = a->axes[1], width = a->axes[2];
    const int64_t inputs = depth.size * height.size * width.size;
    for (int64_t row = begin / width.pooled, at = begin; at < end; row++) {
        const window_span planes = span_of(&depth, row / height.pooled % depth.pooled),
                          rows = span_of(&height, row % height.pooled);
        const elem *image = (const elem *)a->x + row / height.pooled / depth.pooled * inputs;
        for (; at < rush_smaller(end, (row + 1) * width.pooled); at++) {
            const window_span columns = span_of(&width, at - row * width.pooled);
            int64_t position =
                rush_smaller((planes.first * height.size + rows.first) * width.size + columns.first, inputs - 1);
            elem top = POOL_LOWEST;
            for (int64_t d = planes.first; d < planes.end; d += depth.dilation) {
                for (int64_t h = rows.first; h < rows.end; h += height.dilation) {
                    const int64_t start = (d * height.size + h) * width.size;
                    for (int64_t i = start + columns.first; i < start + columns.end; i += width.dilation) {
                        const elem x = image[i];
                        const int64_t wins =
                            -(int64_t)((x > top) | (isnan((double)x) != 0));  // a branch would be a toss-up
                        position ^= (position ^ i) & wins;
                        top = x > top ? x : top;
                        if (__builtin_expect(isnan((double)x), 0)) top = x;
                    }
                }
            }
            ((elem *)a->y)[at] = top;
            if (a->positions) ((word *)a->positions)[at] = (word)position;
        }
    }
}
RUSH_KERNEL(max_pool_directly, ALL);  // an item is a result

// Reads y and writes x.
static void max_pool_backward(const rush_max_pool_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t inputs = a->axes[0].size * a->axes[1].size * a->axes[2].size, n = a->interleaved ? a->channels : 1,
                  results = a->axes[0].pooled * a->axes[1].pooled * a->axes[2].pooled;
    for (int64_t item = begin; item < end; item++) {
        const elem *y = (const elem *)a->y + item * results * n;
        const word *positions = (const word *)a->positions + item * results * n;
        elem *x = (elem *)a->x + item * inputs * n;
        memset(x, 0, inputs * n * sizeof(elem));
        for (int64_t i = 0; n == 1 && i < results; i++) x[positions[i]] += y[i];
        for (int64_t i = 0; n > 1 && i < results * n; i += n) {
            for (int64_t c = 0; c < n; c++) x[positions[i + c] * n + c] += y[i + c];
        }
    }
}
RUSH_KERNEL(max_pool_backward, ALL);  // an item is one `outer` if interleaved, else a channel
#endif
