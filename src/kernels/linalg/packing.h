// Copying a product's operands into the order in which the microkernel reads them.
#pragma once

#include "kernels/linalg/microkernel.h"

// A whole panel of lines that run along k. It prefetches the next one, since such short streams are slow to start.
static void transpose_panel(elem *to, const elem *b, int64_t column, int64_t depth) {
    const int64_t whole = depth / LANES * LANES;
    for (int64_t k = 0; k < whole; k += LANES) {
        for (int64_t j = 0; j < TILE_COLUMNS; j += LANES) {
            val square[LANES];
            UNROLL for (int i = 0; i < LANES; i++) square[i] = v_load(b + (j + i) * column + k);
            v_transpose(square);
            UNROLL for (int i = 0; i < LANES; i++) v_store(to + (k + i) * TILE_COLUMNS + j, square[i]);
        }
        const uintptr_t next = (uintptr_t)b + (TILE_COLUMNS * column + k) * sizeof(elem);
        for (int i = 0; k * sizeof(elem) % LINE_BYTES == 0 && i < TILE_COLUMNS; i++)
            __builtin_prefetch((const void *)(next + (uintptr_t)(i * column) * sizeof(elem)), 0, 2);
    }
    if (whole < depth)
        transpose(to + whole * TILE_COLUMNS, TILE_COLUMNS, b + whole, column, depth - whole, TILE_COLUMNS);
}

// Packs b[depth, width] into a panel of [depth, pitch], padded with zeros to whole vectors.
static void pack_panel(elem *panel, int64_t pitch, const elem *b, int64_t row, int64_t column, int64_t depth,
                       int64_t width) {
    for (int64_t k = 0; width % LANES && k < depth; k++) v_store(panel + k * pitch + width / LANES * LANES, v_const(0));
    if (row == 1) {
        transpose(panel, pitch, b, column, depth, width);
    } else if (column == 1) {
        for (int64_t k = 0; k < depth; k++)
            EACH_VECTOR(width, v_store(panel + k * pitch + i, v_load_some(b + k * row + i, left)));
    } else {
        for (int64_t k = 0; k < depth; k++) {
            for (int64_t i = 0; i < width; i++) panel[k * pitch + i] = b[k * row + i * column];
        }
    }
}

// Packs b[depth, columns] into panels of [depth, TILE_COLUMNS]. The last may be narrower.
static void pack_b(elem *to, const elem *b, int64_t row, int64_t column, int64_t depth, int64_t columns) {
    enum { STEPS = 8 };  // at a time, since the panels may all start in one set of the cache
    const int64_t whole = row == 1 || column == 1 ? columns / TILE_COLUMNS * TILE_COLUMNS : 0;
    for (int64_t first = 0; column == 1 && first < depth; first += STEPS) {
        for (int64_t j = 0; j < whole; j += TILE_COLUMNS) {
            for (int64_t k = first; k < rush_smaller(first + STEPS, depth); k++) {
                UNROLL for (int i = 0; i < TILE_COLUMNS; i += LANES)
                    v_store(to + j * depth + k * TILE_COLUMNS + i, v_load(b + k * row + j + i));
            }
        }
    }
    for (int64_t j = 0; column != 1 && j < whole; j += TILE_COLUMNS)
        transpose_panel(to + j * depth, b + j * column, column, depth);
    for (int64_t j = whole; j < columns; j += TILE_COLUMNS)
        pack_panel(to + j * depth, TILE_COLUMNS, b + j * column, row, column, depth,
                   rush_smaller(columns - j, TILE_COLUMNS));
}

// Packs a transposed A into strips of [depth, TILE_ROWS], since each step along k would touch a new cache line. It
// does `steps` of the depth.
static void pack_a(elem *to, const elem *a, int64_t step, int64_t rows, int64_t steps, int64_t depth) {
    for (int64_t k = 0; k < steps; k++, a += step) {
        elem *out = to + k * TILE_ROWS;
        int64_t i = 0;
        for (; i + TILE_ROWS <= rows; i += TILE_ROWS)
            __builtin_memcpy(out + i * depth, a + i, TILE_ROWS * sizeof(elem));
        for (int64_t j = 0; i + j < rows; j++) out[i * depth + j] = a[i + j];
    }
}
