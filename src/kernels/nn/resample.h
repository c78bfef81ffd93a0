// A banded matrix along each of three axes: average pooling, interpolation, and the transpose of either.
// A row of the result is made in two steps: whole input rows are blended into one, and then that is resampled.
#pragma once

#include "kernels/kernels.h"

// A banded matrix: result i is the sum over j < count[i] of weights[i * width + j] input[first[i] + j].
typedef struct {
    int64_t from, to, width;
    const int64_t *first, *count;
    const void *weights;
    // Results that have the same `width` weights, each `step` inputs after the one before, as in the middle of a pool's
    // row.
    int64_t even_begin, even_end, step;
} rush_band;

// x and y are packed [outer, depth, height, width, inner].
typedef struct {
    int64_t inner;
    rush_band bands[3];
    const void *x;
    void *y;
} rush_resample_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

static void resample_pixels(elem *y, const elem *row, const rush_band *band, int64_t inner) {
    const rush_band b = *band;
    const elem *weights = b.weights;
    for (int64_t k = 0; k < b.to; k++, weights += b.width, y += inner) {
        const elem *x = row + b.first[k] * inner;
        const int64_t count = b.count[k];
        EACH_VECTOR(inner, {
            val sum = count ? v_load_some(x + i, left) * weights[0] : v_const(0);
            for (int64_t j = 1; j < count; j++) sum += v_load_some(x + j * inner + i, left) * weights[j];
            v_store_some(y + i, sum, left);
        });
    }
}

// A constant `width` unrolls the sum for the results that use the whole band.
VECTOR void resample_elements(elem *restrict y, const elem *row, const rush_band b, const int64_t width, int64_t begin,
                              int64_t end) {
    const elem *weights = (const elem *)b.weights + begin * width;
    for (int64_t k = begin; k < end; k++, weights += width) {
        const elem *x = row + b.first[k];
        elem sum = 0;
        if (__builtin_expect(b.count[k] == width && width > 0, 1)) {
            sum = x[0] * weights[0];
            _Pragma("GCC unroll 4") for (int64_t j = 1; j < width; j++) sum += x[j] * weights[j];
        } else {
            for (int64_t j = 0; j < b.count[k]; j++) sum += x[j] * weights[j];
        }
        y[k] = sum;
    }
}

__attribute__((noinline)) static void resample_singly(elem *y, const elem *row, const rush_band *b, int64_t begin,
                                                      int64_t end) {
    if (b->width == 1) resample_elements(y, row, *b, 1, begin, end);
    else if (b->width == 2) resample_elements(y, row, *b, 2, begin, end);
    else if (b->width == 4) resample_elements(y, row, *b, 4, begin, end);
    else resample_elements(y, row, *b, b->width, begin, end);
}

// It reads nothing past the last element that it takes.
VECTOR val v_load_stepping(const elem *x, const int64_t step) {
    if (step == 1) return v_load(x);
    const mask lanes = v_lane_numbers();
    return v_shuffle(v_load(x), v_load(x + LANES - 1), 2 * lanes - (mask)(2 * lanes >= LANES));
}

// The last vector overlaps the one before it.
VECTOR void resample_evenly(elem *restrict y, const elem *row, const rush_band b, const int64_t step) {
    const elem *weights = (const elem *)b.weights + b.even_begin * b.width;
    for (int64_t next = b.even_begin; next < b.even_end; next += LANES) {
        const int64_t k = rush_smaller(next, b.even_end - LANES);
        const elem *x = row + b.first[k];
        val sum = v_load_stepping(x, step) * weights[0];
        for (int64_t j = 1; j < b.width; j++) sum += v_load_stepping(x + j, step) * weights[j];
        v_store(y + k, sum);
    }
}

__attribute__((noinline)) static void resample_along_row(elem *y, const elem *row, const rush_band *b, int64_t inner) {
    if (inner > 1) {
        resample_pixels(y, row, b, inner);
    } else if (LANES == 1 || b->even_end - b->even_begin < LANES || (b->step != 1 && b->step != 2)) {
        resample_singly(y, row, b, 0, b->to);
    } else {
        if (b->even_begin) resample_singly(y, row, b, 0, b->even_begin);
        if (b->step == 1) resample_evenly(y, row, *b, 1);
        else resample_evenly(y, row, *b, 2);
        if (b->even_end < b->to) resample_singly(y, row, b, b->even_end, b->to);
    }
}

// Whether results i - 1 and i are the same, as when enlarging by nearest neighbours.
static bool repeats_previous(const rush_band *b, int64_t i) {
    const elem *weights = (const elem *)b->weights + i * b->width;
    return i > 0 && b->count[i] == 1 && b->count[i - 1] == 1 && b->first[i] == b->first[i - 1] &&
           weights[0] == weights[-b->width];
}

// Scratch: one row of the input.
static void resample(const rush_resample_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_band *depth = &a->bands[0], *height = &a->bands[1], *width = &a->bands[2];
    const int64_t n = width->from * a->inner, out_n = width->to * a->inner;
    int64_t h = begin % height->to, d = begin / height->to % depth->to, outer = begin / height->to / depth->to;
    elem *row = scratch, *y = (elem *)a->y + begin * out_n;
    for (int64_t item = begin; item < end; item++, y += out_n) {
        if (item > begin && repeats_previous(height, h)) {
            memcpy(y, y - out_n, out_n * sizeof(elem));
        } else {
            if (!depth->count[d] || !height->count[h]) memset(row, 0, n * sizeof(elem));
            for (int64_t j = 0; j < depth->count[d]; j++) {
                const elem *x = (const elem *)a->x +
                                ((outer * depth->from + depth->first[d] + j) * height->from + height->first[h]) * n;
                for (int64_t k = 0; k < height->count[h]; k++, x += n) {
                    elem weight = ((const elem *)depth->weights)[d * depth->width + j] *
                                  ((const elem *)height->weights)[h * height->width + k];
                    if (j + k == 0) EACH_VECTOR(n, v_store_some(row + i, v_load_some(x + i, left) * weight, left));
                    else
                        EACH_VECTOR(
                            n, v_store_some(row + i, v_load_some(row + i, left) + v_load_some(x + i, left) * weight,
                                            left));
                }
            }
            resample_along_row(y, row, width, a->inner);
        }
        if (++h < height->to) continue;
        h = 0;
        if (++d == depth->to) {
            d = 0;
            outer++;
        }
    }
}
RUSH_KERNEL(resample, FLOATS);  // an item is a row of the result
#endif
