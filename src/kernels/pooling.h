// Max pooling, with a channel in each lane. The first largest element of a window wins, or its last NaN.
#pragma once

#include "kernels/lanes.h"

// The positions first, first + dilation, ... below `end` that a window has inside the input.
typedef struct {
    int64_t first, end;
} window_span;

static window_span span_of(const rush_pooled_axis *axis, int64_t i) {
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
    *top = v_select(wins, x, *top), *position = v_select(wins, as_position(pixel), *position);
}

// Lets one row of the input compete for a row of results.
VECTOR void pool_row(elem *best, elem *where, const elem *image, int64_t row, const window_span *spans, int64_t count,
                     const int64_t dilation) {
    for (int64_t i = 0; i < count; i++) {
        val top = v_load(best + i * LANES), position = v_load(where + i * LANES);
        for (int64_t at = row + spans[i].first, end = row + spans[i].end; at < end; at += dilation)
            compete(&top, &position, v_load(image + at * LANES), at);
        v_store(best + i * LANES, top), v_store(where + i * LANES, position);
    }
}

// Scratch: the spans of all three axes, after a vector for each input pixel and two for each result.
static void max_pool(const void *arguments, int64_t begin, int64_t end, void *scratch) {
    const rush_max_pool_args *a = arguments;
    const rush_pooled_axis depth = a->axes[0], height = a->axes[1], width = a->axes[2];
    const int64_t inputs = depth.size * height.size * width.size, results = depth.pooled * height.pooled * width.pooled;
    elem *image = scratch, *best = image + inputs * LANES, *where = best + results * LANES;
    window_span *planes = (window_span *)(image + rush_round_up((inputs + 2 * results) * LANES, 2)),
                *rows = planes + depth.pooled, *columns = rows + height.pooled, *next = planes;
    for (int d = 0; d < 3; d++) {
        for (int64_t i = 0; i < a->axes[d].pooled; i++) *next++ = span_of(&a->axes[d], i);
    }
    for (int64_t item = begin; item < end; item++) {
        const int64_t c = item * LANES;
        load_lanes(&(lane_view){image, LANES, NULL, (elem *)a->x + c * inputs, NULL, 1, inputs, a->channels - c},
                   inputs);
        for (int64_t i = 0, at = 0; i < depth.pooled; i++) {
            for (int64_t j = 0; j < height.pooled; j++, at += width.pooled * LANES) {
                // A dilated window may miss the input altogether, and its position must still lie inside.
                const int64_t corner = (planes[i].first * height.size + rows[j].first) * width.size;
                for (int64_t k = 0; k < width.pooled; k++) {
                    v_store(best + at + k * LANES, v_const(POOL_LOWEST));
                    v_store(where + at + k * LANES, as_position(rush_smaller(corner + columns[k].first, inputs - 1)));
                }
                for (int64_t d = planes[i].first; d < planes[i].end; d += depth.dilation) {
                    for (int64_t h = rows[j].first; h < rows[j].end; h += height.dilation)
                        pool_row(best + at, where + at, image, (d * height.size + h) * width.size, columns,
                                 width.pooled, width.dilation);
                }
            }
        }
        store_lanes(&(lane_view){best, LANES, NULL, (elem *)a->y + c * results, NULL, 1, results, a->channels - c},
                    results);
        store_lanes(
            &(lane_view){where, LANES, NULL, (elem *)a->positions + c * results, NULL, 1, results, a->channels - c},
            results);
    }
}

// Reads y and writes x.
static void max_pool_backward(const void *arguments, int64_t begin, int64_t end, void *scratch) {
    const rush_max_pool_args *a = arguments;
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
