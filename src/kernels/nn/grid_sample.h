// Sampling an image at the points of a grid, with a point in each lane.
#pragma once

#include "kernels/kernels.h"

typedef enum { RUSH_GRID_ZEROS, RUSH_GRID_BORDER, RUSH_GRID_REFLECTION } rush_grid_padding;

// x is packed [batch, channels, pixels], and the grid [batch, points, axes].
typedef struct {
    int axes, taps;  // along an axis: 1 for the nearest, 2 for linear and 4 for cubic
    rush_grid_padding padding;
    bool corners;
    int64_t channels, pixels, points, size[3];
    const void *x, *grid;
    void *y, *grad_x, *grad_grid;
} rush_grid_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

// Brings a position inside the image as the padding says, and multiplies `slope` by the derivative of that.
VECTOR val pad_position(const rush_grid_args *a, val x, elem size, val *slope) {
    if (a->padding == RUSH_GRID_ZEROS) return x;
    const elem low = a->corners ? 0 : (elem)-0.5, span = a->corners ? size - 1 : size;
    if (a->padding == RUSH_GRID_REFLECTION && span > 0) {
        val distance = v_abs(x - low), phase = distance - v_floor(distance / (2 * span)) * (2 * span);
        mask returns = v_ge(phase, v_const(span));
        *slope = v_select(returns ^ v_lt(x, v_const(low)), -*slope, *slope);
        x = v_select(returns, 2 * span - phase, phase) + low;
    }
    *slope = v_select(v_le(x, v_const(0)) | v_ge(x, v_const(size - 1)), v_const(0), *slope);
    return v_at_most(v_at_least(x, v_const(0)), v_const(size - 1));
}

// One of the pixels that a point blends: where it is, its weight, and the weight's derivative along each axis.
typedef struct {
    mask offset, inside;
    val weight, slopes[3];
} grid_tap;

static void taps_along(const rush_grid_args *a, int axis, val g, grid_tap *taps) {
    const elem size = (elem)a->size[axis], scale = (a->corners ? size - 1 : size) / 2;
    val slope = v_const(scale), x = a->corners ? (g + 1) * scale : ((g + 1) * size - 1) / 2;
    if (a->taps < 4) x = pad_position(a, x, size, &slope);
    const val below = a->taps == 1 ? v_round(x) : v_floor(x), t = x - below;
    for (int k = 0; k < a->taps; k++) {
        val at = below + (elem)k,
            weight = a->taps == 1 ? v_const(1)
                     : k          ? t
                                  : 1 - t,
            rate = v_const(a->taps == 1 ? 0
                           : k          ? 1
                                        : -1);
        if (a->taps == 4) {  // Keys' cubic, with a = -3/4
            val u = v_abs(t + (elem)(1 - k)), unused = slope;
            at = pad_position(a, at - 1, size, &unused);
            weight = k % 3 ? ((elem)1.25 * u - (elem)2.25) * u * u + 1 : (elem)-0.75 * (u - 1) * (u - 2) * (u - 2);
            rate = (k % 3 ? ((elem)3.75 * u - (elem)4.5) * u : (elem)-0.75 * (u - 2) * (3 * u - 4)) *
                   (elem)(k < 2 ? 1 : -1);
        }
        mask inside = v_ge(at, v_const(0)) & v_lt(at, v_const(size));
        mask offset = __builtin_convertvector(v_select(inside, at, v_const(0)), mask);
        taps[k] = (grid_tap){.offset = offset, .inside = inside, .weight = weight, .slopes = {rate * slope}};
    }
}

// Returns how many taps there are for the `lanes` points that start at `grid`. Its last coordinate is the first axis's.
VECTOR int grid_taps(const bool slopes, const rush_grid_args *a, const elem *grid, int64_t lanes, grid_tap *taps) {
    int count = 1;
    taps[0] = (grid_tap){{0}, ~(mask){0}, v_const(1)};
    for (int axis = 0; axis < a->axes; axis++, count *= a->taps) {
        grid_tap along[4];
        val g = v_const(0);
        UNROLL for (int j = 0; j < LANES; j++) g[j] = grid[(j < lanes ? j : 0) * a->axes + a->axes - 1 - axis];
        taps_along(a, axis, g, along);
        for (int i = count - 1; i >= 0; i--) {
            for (int k = a->taps - 1; k >= 0; k--) {
                const grid_tap *from = &taps[i];
                grid_tap *to = &taps[i * a->taps + k];
                for (int d = 0; slopes && d <= axis; d++)
                    to->slopes[d] = d < axis ? from->slopes[d] * along[k].weight : from->weight * along[k].slopes[0];
                to->offset = from->offset * (word)a->size[axis] + along[k].offset;
                to->inside = from->inside & along[k].inside;
                to->weight = from->weight * along[k].weight;
            }
        }
    }
    return count;
}

VECTOR val read_tap(const elem *plane, const grid_tap *tap) {
    val x = v_const(0);
    UNROLL for (int j = 0; j < LANES; j++) x[j] = plane[tap->offset[j]];
    return (val)((mask)x & tap->inside);
}

static void grid_sample(const rush_grid_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t vectors = rush_ceil_div(a->points, LANES);
    grid_tap taps[16];
    for (int64_t item = begin; item < end; item++) {
        const int64_t sample = item / vectors, point = item % vectors * LANES, lanes = a->points - point;
        const int count =
            grid_taps(false, a, (const elem *)a->grid + (sample * a->points + point) * a->axes, lanes, taps);
        for (int64_t c = sample * a->channels; c < (sample + 1) * a->channels; c++) {
            val sum = v_const(0);
            for (int k = 0; k < count; k++)
                sum += read_tap((const elem *)a->x + c * a->pixels, &taps[k]) * taps[k].weight;
            v_store_some((elem *)a->y + c * a->points + point, sum, lanes);
        }
    }
}
RUSH_KERNEL(grid_sample, FLOATS);  // an item is a vector of points of a sample

// Reads the gradient from y.
static void grid_sample_backward(const rush_grid_args *a, int64_t begin, int64_t end, void *scratch) {
    grid_tap taps[16];
    for (int64_t sample = begin; sample < end; sample++) {
        memset((elem *)a->grad_x + sample * a->channels * a->pixels, 0, a->channels * a->pixels * sizeof(elem));
        for (int64_t point = 0; point < a->points; point += LANES) {
            const int64_t lanes = rush_smaller(a->points - point, LANES), at = (sample * a->points + point) * a->axes;
            const int count = grid_taps(true, a, (const elem *)a->grid + at, lanes, taps);
            val totals[3] = {v_const(0), v_const(0), v_const(0)};
            for (int k = 0; k < count; k++) {
                val along = v_const(0);
                for (int64_t c = sample * a->channels; c < (sample + 1) * a->channels; c++) {
                    const val grad = v_load_some((const elem *)a->y + c * a->points + point, lanes),
                              share = (val)((mask)(grad * taps[k].weight) & taps[k].inside & v_first_lanes(lanes));
                    along += grad * read_tap((const elem *)a->x + c * a->pixels, &taps[k]);
                    UNROLL for (int j = 0; j < LANES; j++)((elem *)a->grad_x)[c * a->pixels + taps[k].offset[j]] +=
                        share[j];
                }
                for (int d = 0; a->taps > 1 && d < a->axes; d++) totals[d] += along * taps[k].slopes[d];
            }
            for (int64_t j = 0; j < lanes; j++) {
                for (int d = 0; d < a->axes; d++)
                    ((elem *)a->grad_grid)[at + j * a->axes + a->axes - 1 - d] = totals[d][j];
            }
        }
    }
}
RUSH_KERNEL(grid_sample_backward, FLOATS);  // an item is a sample
#endif
