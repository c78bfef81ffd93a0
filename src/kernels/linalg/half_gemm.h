// Matrix multiplication of float16 or bfloat16 on one thread. Sums are float32, and a result is rounded once.
//
// No operand is widened as a whole. With few rows the weight is converted in registers. Otherwise the conversion is
// part of packing: of a block of B into L2, and of a strip of A into L1. Pairs need none, so A is read where it lies.
#pragma once

#include "kernels/linalg/word_routines.h"

#if HAS_HALVES
enum { STRIP_PITCH = 2 * BLOCK_DEPTH + 16 };

// As pack_a.
static void pack_half_a(const word_routines *h, elem *to, rush_matrix a, int64_t rows, int64_t words) {
    _Alignas(64) elem steps[PACKING_STEPS * BLOCK_ROWS];
    for (int64_t k = 0; k < words; k += PACKING_STEPS) {
        const int64_t count = rush_smaller(words - k, PACKING_STEPS);
        h->across(steps, BLOCK_ROWS, element_at(h->encoding, a, 0, k * elements_in_word(h->encoding)),
                  2 * a.column_stride, rows, count);
        pack_a(to + k * TILE_ROWS, steps, BLOCK_ROWS, rows, count, words);
    }
}

// ---- Sums: c is float32, and there is no addend

// Sums all of k into columns [j0, j0 + columns), which c starts with.
static void sum_half_blocks(const word_routines *h, const rush_gemm *g, fetching fetches, int64_t depth, int64_t j0,
                            int64_t columns, elem *scratch) {
    const encoding e = h->encoding;
    const int64_t span = elements_in_word(e);
    const bool a_runs_along = g->a.column_stride == 1;
    const bool a_is_words =
        a_runs_along && e == PAIRED_WORDS && g->a.row_stride % span == 0 && (uintptr_t)g->a.data % sizeof(elem) == 0;
    elem *packed_a = scratch + BLOCK_ELEMENTS;
    for (int64_t k = 0; k < g->k; k += depth * span) {
        const int64_t words = rush_smaller(depth, (g->k - k) / span);
        pack_half_b(h, scratch, matrix_from(e, g->b, k, j0), words, columns);
        lookahead ahead = fetches == FETCH_B ? next_block(e, g, k, words * span, j0, columns) : (lookahead){0};
        strip s = {.depth = words,
                   .a_row = 1,
                   .a_step = a_runs_along ? 1 : TILE_ROWS,
                   .b_step = TILE_COLUMNS,
                   .b_panel = TILE_COLUMNS * words,
                   .c_row = g->c_stride,
                   .addend_row = g->c_stride,
                   .ahead = fetches ? &ahead : NULL};
        for (int64_t i = 0, rows; i < g->m; i += rows) {
            const rush_matrix a = matrix_from(e, g->a, i, k);
            rows = a_runs_along && e != PAIRED_WORDS ? rows_of_strip(g->m - i) : rush_smaller(g->m - i, TILE_ROWS);
            if (a_is_words && columns <= LANES && g->m - i >= TALL_ROWS) rows = TALL_ROWS;
            if (a_is_words && rows >= TILE_ROWS) {
                s.a = a.data;
                s.a_row = a.row_stride / span;
            } else if (a_runs_along) {
                h->along(packed_a, STRIP_PITCH, a.data, 2 * a.row_stride, rows, words);
                s.a = packed_a;
                s.a_row = STRIP_PITCH;
            } else {
                if (i % BLOCK_ROWS == 0) pack_half_a(h, packed_a, a, rush_smaller(g->m - i, BLOCK_ROWS), words);
                s.a = packed_a + i % BLOCK_ROWS * words;
            }
            if (fetches == FETCH_A)
                ahead =
                    look_ahead_at((uintptr_t)a.data + TILE_ROWS * 2 * a.row_stride, TILE_ROWS, words * word_bytes(e),
                                  2 * a.row_stride, rush_ceil_div(columns, TILE_COLUMNS) * words);
            s.b = scratch;
            s.c = (elem *)g->c + i * g->c_stride;
            s.addend = k ? s.c : NULL;
            multiply_panels(rows == TALL_ROWS ? multiply_tall_by_pairs : h->strips[rows], &s, columns);
        }
    }
}

// ---- Results

VECTOR void round_rows_to(const rush_dtype dtype, const rush_gemm *g, int64_t row, int64_t column, const elem *sums,
                          int64_t pitch, int64_t rows, int64_t columns) {
    for (int64_t r = row; r < row + rows; r++, sums += pitch) {
        uint16_t *c = (uint16_t *)g->c + r * g->c_stride + column;
        const uint16_t *addend = g->addend ? (const uint16_t *)g->addend + r * g->addend_stride + column : NULL;
        EACH_VECTOR(columns, {
            const val sum = v_load_some(sums + i, left);
            v_store_half(dtype, c + i, addend ? sum + v_load_half(dtype, addend + i, left) : sum, left);
        });
    }
}

VECTOR void keep_rows(const rush_gemm *g, int64_t row, int64_t column, const elem *sums, int64_t pitch, int64_t rows,
                      int64_t columns) {
    for (int64_t r = row; r < row + rows; r++, sums += pitch) {
        elem *c = (elem *)g->c + r * g->c_stride + column;
        const elem *addend = g->addend ? (const elem *)g->addend + r * g->addend_stride + column : NULL;
        EACH_VECTOR(columns, {
            const val sum = v_load_some(sums + i, left);
            v_store_some(c + i, addend ? sum + v_load_some(addend + i, left) : sum, left);
        });
    }
}

// Adds the addend to a rectangle of sums, and rounds it into C.
static void round_rows(rush_dtype dtype, const rush_gemm *g, int64_t row, int64_t column, const elem *sums,
                       int64_t pitch, int64_t rows, int64_t columns) {
    if (g->keeps_sums) keep_rows(g, row, column, sums, pitch, rows, columns);
    else if (dtype == RUSH_FLOAT16) round_rows_to(RUSH_FLOAT16, g, row, column, sums, pitch, rows, columns);
    else round_rows_to(RUSH_BFLOAT16, g, row, column, sums, pitch, rows, columns);
}

// The same, for sums that are [columns, pitch].
static void round_columns(rush_dtype dtype, const rush_gemm *g, int64_t row, int64_t column, const elem *sums,
                          int64_t pitch, int64_t rows, int64_t columns) {
    enum { CHUNK = 64 };
    _Alignas(64) elem lines[LANES * CHUNK];
    for (int64_t j = 0; j < columns; j += CHUNK) {
        for (int64_t i = 0; i < rows; i += LANES) {
            const int64_t height = rush_smaller(rows - i, LANES), width = rush_smaller(columns - j, CHUNK);
            transpose(lines, CHUNK, sums + j * pitch + i, pitch, height, width);
            round_rows(dtype, g, row + i, column + j, lines, CHUNK, height, width);
        }
    }
}

// ---- The product

enum { HALF_SUMS = RUSH_HALF_SUMS_BYTES / sizeof(elem) };

static inline rush_gemm exchanged(const rush_gemm *g) {
    return (rush_gemm){.m = g->n, .n = g->m, .k = g->k, .a = transpose_of(g->b), .b = transpose_of(g->a)};
}

static void multiply_halves_by_blocks(const word_routines *h, rush_dtype dtype, const rush_gemm *g, elem *scratch) {
    const bool exchanges = is_better_transposed(g);
    const rush_gemm all = exchanges ? exchanged(g) : *g;
    const fetching fetches = exchanges ? FETCH_A : what_to_fetch(g);
    const int64_t depth =
        even_share(g->k / elements_in_word(h->encoding), all.a.column_stride == 1 ? 2 * BLOCK_DEPTH : BLOCK_DEPTH);
    const int64_t width = rush_smaller(block_width(all.n, depth, BLOCK_ELEMENTS), 512),
                  pitch = rush_round_up(width, LANES);
    const int64_t height = rush_round_up(even_share(all.m, HALF_SUMS / pitch / BLOCK_ROWS * BLOCK_ROWS), TILE_ROWS);
    for (int64_t i = 0; i < all.m; i += height) {
        rush_gemm part = all;
        part.m = rush_smaller(height, all.m - i);
        part.a = matrix_from(h->encoding, all.a, i, 0);
        part.c = scratch + RUSH_GEMM_SCRATCH / sizeof(elem);
        part.c_stride = pitch;
        for (int64_t j = 0; j < all.n; j += width) {
            const int64_t columns = rush_smaller(width, all.n - j);
            sum_half_blocks(h, &part, fetches, depth, j, columns, scratch);
            if (exchanges) round_columns(dtype, g, j, i, part.c, pitch, columns, part.m);
            else round_rows(dtype, g, i, j, part.c, pitch, part.m, columns);
        }
    }
}

static void multiply_few_half_rows(const word_routines *h, rush_dtype dtype, const rush_gemm *g, elem *scratch) {
    const bool exchanges = g->by_dots && g->m > g->n;
    const rush_gemm all = exchanges ? exchanged(g) : *g;
    const int64_t words = g->k / elements_in_word(h->encoding), pitch = rush_half_row_pitch(words);
    const int64_t width = g->by_dots ? 512 : slab_width(all.m, all.n);
    elem *sums = scratch + RUSH_GEMM_SCRATCH / sizeof(elem), *rows = sums + HALF_SUMS;
    h->along(rows, pitch, all.a.data, 2 * all.a.row_stride, all.m, words);
    rush_gemm part = {.m = all.m,
                      .k = all.k,
                      .a = {.data = rows, .row_stride = pitch, .column_stride = 1},
                      .c = sums,
                      .c_stride = width};
    for (int64_t j = 0; j < all.n; j += width) {
        part.n = rush_smaller(width, all.n - j);
        part.b = matrix_from(h->encoding, all.b, 0, j);
        (g->by_dots ? h->dots : h->slabs)(&part, scratch);
        if (exchanges) round_columns(dtype, g, j, 0, sums, width, part.n, all.m);
        else round_rows(dtype, g, 0, j, sums, width, all.m, part.n);
    }
}

// The operands of `g` are of that dtype, and k is positive. With .by_slabs, a must run along k.
// Scratch: gemm's, the sums, and the few rows if there are few.
static void half_gemm(rush_dtype dtype, bool by_pairs, const rush_gemm *g, void *scratch) {
    const word_routines *h = routines_for(dtype, by_pairs);
    if (g->by_dots || g->by_slabs) multiply_few_half_rows(h, dtype, g, scratch);
    else multiply_halves_by_blocks(h, dtype, g, scratch);
}
#endif
