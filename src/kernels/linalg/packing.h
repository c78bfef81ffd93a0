// Copying a product's operands into the order in which the microkernel reads them.
#pragma once

#include "kernels/linalg/microkernel.h"

// Packs b[depth, columns] into panels of [depth, TILE_COLUMNS]. A last, narrower panel is padded with zeros.
static void pack_b(elem *to, const elem *b, int64_t row, int64_t column, int64_t depth, int64_t columns) {
    int64_t whole = columns / TILE_COLUMNS * TILE_COLUMNS;
    if (column == 1) {
        for (int64_t k = 0; k < depth; k++) {
            for (int64_t j = 0; j < whole; j += TILE_COLUMNS) {
    UNROLL for (int i = 0; i < TILE_COLUMNS; i += LANES)
                    v_store(to + j * depth + k * TILE_COLUMNS + i, v_load(b + k * row + j + i));
            }
        }
    }
    for (int64_t j = column == 1 ? whole : 0; j < columns; j += TILE_COLUMNS) {
        int64_t width = rush_smaller(columns - j, TILE_COLUMNS);
        elem *panel = to + j * depth;
        if (width % LANES) {
            for (int64_t k = 0; k < depth; k++) v_store(panel + k * TILE_COLUMNS + width / LANES * LANES, v_const(0));
        }
        if (row == 1) {
            transpose(panel, TILE_COLUMNS, b + j * column, column, depth, width);
        } else if (column == 1) {
            for (int64_t k = 0; k < depth; k++)
                EACH_VECTOR(width, v_store(panel + k * TILE_COLUMNS + i, v_load_some(b + k * row + j + i, left)));
        } else {
            for (int64_t k = 0; k < depth; k++) {
                for (int64_t i = 0; i < width; i++) panel[k * TILE_COLUMNS + i] = b[k * row + (j + i) * column];
            }
        }
    }
}

// Packs a transposed A into strips of [depth, TILE_ROWS], since each step along k would touch a new cache line. It
// does `steps` of the depth.
static void pack_a(elem *to, const elem *a, int64_t step, int64_t rows, int64_t steps, int64_t depth) {
    for (int64_t k = 0; k < steps; k++, a += step) {
        elem *out = to + k * TILE_ROWS;
        int64_t i = 0;
        for (; i + TILE_ROWS <= rows; i += TILE_ROWS) __builtin_memcpy(out + i * depth, a + i, TILE_ROWS * sizeof(elem));
        for (int64_t j = 0; i + j < rows; j++) out[i * depth + j] = a[i + j];
    }
}
