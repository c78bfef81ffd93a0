// Depthwise convolution and max pooling of channels-last images, in place: a result's window is listed once, and
// then serves all its channels. An item is a row of results.
#pragma once

#include "kernels/nn/window_axis.h"

// Between packed channels-last x and y, with weights [taps, channels].
typedef struct {
    rush_window_axis axes[3];
    int64_t channels, rows, slices;
    bool transposed;
    void *x, *y, *weights;
    const void *bias;
} rush_depthwise_args;

#ifdef ELEM_BITS
#include "kernels/nn/patches.h"
#include "kernels/nn/pooling.h"

// The source that a tap brings to position i, or -1.
static int64_t source_of(const rush_window_axis *a, bool transposed, int64_t i, int64_t tap) {
    int64_t shift = tap * a->dilation - a->padding, at = !transposed               ? i * a->stride + shift
                                                         : (i - shift) % a->stride ? -1
                                                                                   : (i - shift) / a->stride;
    return at >= 0 && at < (transposed ? a->pooled : a->size) ? at : -1;
}

// Where a tap's pixel and its weights start.
typedef struct {
    int64_t pixel, weights;
} tap_place;

// The rows of taps that reach row `item` of the result, which is y, or if `transposed` is x.
static int64_t list_tap_rows(tap_place *rows, const rush_depthwise_args *a, int64_t item) {
    int64_t from[3], to[3], count = 0;
    for (int d = 0; d < 3; d++) {
        from[d] = a->transposed ? a->axes[d].pooled : a->axes[d].size;
        to[d] = a->transposed ? a->axes[d].size : a->axes[d].pooled;
    }
    for (int64_t i = 0; i < a->axes[0].window; i++) {
        for (int64_t j = 0, d = source_of(&a->axes[0], a->transposed, item / to[1] % to[0], i);
             d >= 0 && j < a->axes[1].window; j++) {
            int64_t h = source_of(&a->axes[1], a->transposed, item % to[1], j),
                    row = (item / to[1] / to[0] * from[0] + d) * from[1] + h;
            if (h >= 0)
                rows[count++] = (tap_place){row * from[2] * a->channels,
                                            (i * a->axes[1].window + j) * a->axes[2].window * a->channels};
        }
    }
    return count;
}

VECTOR void filter_channels(const int vectors, int64_t lanes, elem *out, const elem *in, const elem *weights,
                            const elem *bias, const tap_place *taps, int64_t count) {
    val sums[4];
    UNROLL for (int j = 0; j < vectors; j++) sums[j] = bias ? v_load_some(bias + j * LANES, lanes) : v_const(0);
    for (const tap_place *t = taps; t < taps + count; t++) {
        UNROLL for (int j = 0; j < vectors; j++) sums[j] =
            v_accumulate(v_load_some(in + t->pixel + j * LANES, lanes),
                         v_load_some(weights + t->weights + j * LANES, lanes), sums[j]);
    }
    UNROLL for (int j = 0; j < vectors; j++) v_store_some(out + j * LANES, sums[j], lanes);
}

// Scratch: two lists of taps, then the source of each tap for each position in a row.
static void depthwise_interleaved(const rush_depthwise_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t n = a->channels, window = a->axes[2].window,
                  width = a->transposed ? a->axes[2].size : a->axes[2].pooled;
    const elem *in = a->transposed ? a->y : a->x, *weights = a->weights, *bias = a->bias;
    elem *out = (elem *)(a->transposed ? a->x : a->y) + begin * width * n;
    tap_place *rows = scratch, *taps = rows + a->axes[0].window * a->axes[1].window;
    int64_t *columns = (int64_t *)(taps + a->axes[0].window * a->axes[1].window * window);
    for (int64_t i = 0; i < width * window; i++)
        columns[i] = source_of(&a->axes[2], a->transposed, i / window, i % window) * n;
    for (int64_t item = begin; item < end; item++) {
        const int64_t row_count = list_tap_rows(rows, a, item);
        for (int64_t w = 0; w < width; w++, out += n) {
            int64_t count = 0, c = 0;
            for (int64_t k = 0; k < window; k++) {
                for (int64_t r = 0, column = columns[w * window + k]; column >= 0 && r < row_count; r++)
                    taps[count++] = (tap_place){rows[r].pixel + column, rows[r].weights + k * n};
            }
            for (; c + 4 * LANES <= n; c += 4 * LANES)
                filter_channels(4, LANES, out + c, in + c, weights + c, bias ? bias + c : NULL, taps, count);
            EACH_VECTOR(n - c, filter_channels(1, left, out + c + i, in + c + i, weights + c + i,
                                               bias ? bias + c + i : NULL, taps, count));
        }
    }
}
RUSH_KERNEL(depthwise_interleaved, ALL);  // an item is a row of the result

VECTOR void sum_channel_products(const int vectors, int64_t lanes, elem *totals, const elem *x, int64_t x_step,
                                 const elem *y, int64_t y_step, int64_t count) {
    val sums[4];
    UNROLL for (int j = 0; j < vectors; j++) sums[j] = v_const(0);
    for (int64_t w = 0; w < count; w++) {
        UNROLL for (int j = 0; j < vectors; j++) sums[j] = v_accumulate(
            v_load_some(x + w * x_step + j * LANES, lanes), v_load_some(y + w * y_step + j * LANES, lanes), sums[j]);
    }
    UNROLL for (int j = 0; j < vectors; j++)
        v_store_some(totals + j * LANES, v_load_some(totals + j * LANES, lanes) + sums[j], lanes);
}

// Here an item is a slice of y's rows, and `weights` has a share for each. Scratch: a list of taps.
static void depthwise_interleaved_weights(const rush_depthwise_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_window_axis *width = &a->axes[2];
    const int64_t n = a->channels, share = a->axes[0].window * a->axes[1].window * width->window * n,
                  step = width->stride * n;
    tap_place *rows = scratch;
    for (int64_t slice = begin; slice < end; slice++) {
        elem *totals = memset((elem *)a->weights + slice * share, 0, share * sizeof(elem));
        for (int64_t row = a->rows * slice / a->slices; row < a->rows * (slice + 1) / a->slices; row++) {
            const int64_t row_count = list_tap_rows(rows, a, row);
            for (int64_t r = 0; r < row_count; r++) {
                for (int64_t k = 0, c = 0; k < width->window; k++, c = 0) {
                    const tap_range w = range_of_tap(width, k);
                    if (w.first >= w.end) continue;
                    const elem *x = (const elem *)a->x + rows[r].pixel + (w.start * n + w.first * step),
                               *y = (const elem *)a->y + (row * width->pooled + w.first) * n;
                    elem *total = totals + rows[r].weights + k * n;
                    for (; c + 4 * LANES <= n; c += 4 * LANES)
                        sum_channel_products(4, LANES, total + c, x + c, step, y + c, n, w.end - w.first);
                    EACH_VECTOR(n - c, sum_channel_products(1, left, total + c + i, x + c + i, step, y + c + i, n,
                                                            w.end - w.first));
                }
            }
        }
    }
}
RUSH_KERNEL(depthwise_interleaved_weights, ALL);  // an item is a slice

VECTOR void pool_channels(const int vectors, int64_t lanes, elem *best, elem *where, const elem *x, int64_t n,
                          const int64_t *pixels, int64_t count) {
    val top[4], position[4];
    UNROLL for (int j = 0; j < vectors; j++) top[j] = v_const(POOL_LOWEST), position[j] = as_position(pixels[0]);
    for (int64_t k = 0; k < count; k++) {
        UNROLL for (int j = 0; j < vectors; j++)
            compete(&top[j], &position[j], v_load_some(x + pixels[k] * n + j * LANES, lanes), pixels[k]);
    }
    UNROLL for (int j = 0; j < vectors; j++) v_store_some(best + j * LANES, top[j], lanes),
        v_store_some(where + j * LANES, position[j], lanes);
}

// Scratch: room to list every pixel.
static void max_pool_interleaved(const rush_max_pool_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_window_axis depth = a->axes[0], height = a->axes[1], width = a->axes[2];
    const int64_t n = a->channels, inputs = depth.size * height.size * width.size;
    int64_t *pixels = scratch;
    for (int64_t item = begin; item < end; item++) {
        const window_span planes = span_of(&depth, item / height.pooled % depth.pooled),
                          rows = span_of(&height, item % height.pooled);
        const elem *x = (const elem *)a->x + item / height.pooled / depth.pooled * inputs * n;
        for (int64_t k = 0; k < width.pooled; k++) {
            const window_span columns = span_of(&width, k);
            int64_t count = 0, c = 0;
            pixels[0] = inputs - 1;
            for (int64_t d = planes.first; d < planes.end; d += depth.dilation) {
                for (int64_t h = rows.first; h < rows.end; h += height.dilation) {
                    for (int64_t w = columns.first; w < columns.end; w += width.dilation)
                        pixels[count++] = (d * height.size + h) * width.size + w;
                }
            }
            elem *best = (elem *)a->y + (item * width.pooled + k) * n,
                 *where = (elem *)a->positions + (item * width.pooled + k) * n;
            for (; c + 4 * LANES <= n; c += 4 * LANES)
                pool_channels(4, LANES, best + c, where + c, x + c, n, pixels, count);
            EACH_VECTOR(n - c, pool_channels(1, left, best + c + i, where + c + i, x + c + i, n, pixels, count));
        }
    }
}
RUSH_KERNEL(max_pool_interleaved, ALL);  // an item is a row of the result
#endif
