// Changing an image between its two layouts.
#pragma once

#include "kernels/convolution/correlation.h"

// Packed [count, rows, columns] becomes [count, columns, rows].
typedef struct {
    const void *from;
    void *to;
    int64_t rows, columns;
} rush_transpose_args;

#ifdef ELEM_BITS
#include "kernels/nn/lanes.h"

static void transpose_planes(const rush_transpose_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t chunks = rush_ceil_div(a->columns, RUSH_PIXEL_CHUNK);
    for (int64_t item = begin; item < end; item++) {
        const int64_t start = item / chunks * a->rows * a->columns, first = item % chunks * RUSH_PIXEL_CHUNK,
                      count = rush_smaller(a->columns - first, RUSH_PIXEL_CHUNK);
        elem *from = (elem *)a->from + start + first, *to = (elem *)a->to + start + first * a->rows;
        for (int64_t row = 0; a->rows >= LANES && row < a->rows; row += LANES) {
            int64_t r = rush_smaller(row, a->rows - LANES);  // a last vector overlaps the one before
            load_lanes(&(lane_view){.block = to + r,
                                    .pitch = a->rows,
                                    .places = NULL,
                                    .data = from + r * a->columns,
                                    .offsets = NULL,
                                    .step = 1,
                                    .lane_stride = a->columns,
                                    .lanes = LANES},
                       count);
        }
        for (int64_t r = 0; a->rows < LANES && r < a->rows; r++) {
            for (int64_t i = 0; i < count; i++) to[i * a->rows + r] = from[r * a->columns + i];
        }
    }
}
RUSH_KERNEL(transpose_planes, ALL);  // an item is RUSH_PIXEL_CHUNK of one matrix's columns
#endif
