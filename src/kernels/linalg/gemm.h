// Matrix multiplication on one thread.
//
// The microkernel reads A through its strides, so A is rarely packed: a strip of six rows stays in L1 while a block of
// B streams from L2. B needs unit column stride. It is packed into panels one tile wide, unless it is small or used
// only once. A weight that meets only a few rows is not worth packing: it takes A's place, or goes to few_rows.h. Each
// element of C is summed along k in order, one block of depth at a time, wherever its tile happens to lie and whichever
// of those ways is taken. Only .by_dots, .by_slabs and .strays_by_dots sum in other orders.
#pragma once

#include "kernels/linalg/few_rows.h"
#include "kernels/linalg/packing.h"

enum {
    BLOCK_DEPTH = 256,  // or twice that, where A runs along k and so is never packed
    BLOCK_ROWS = 16 * TILE_ROWS,
    BLOCK_ELEMENTS = (256 << 10) / sizeof(elem),  // of B
    L1_ELEMENTS = (16 << 10) / sizeof(elem),
    EPILOGUE_ELEMENTS = L1_ELEMENTS / 2,
    SLAB_BLOCK = 4 * BLOCK_DEPTH,  // bounds the length of a sum, and so its error
};
_Static_assert((BLOCK_ELEMENTS + (BLOCK_ROWS + LANES) * BLOCK_DEPTH) * sizeof(elem) <= RUSH_GEMM_SCRATCH, "");

// Equal blocks, so that no last sliver pays a whole block's overheads.
static inline int64_t even_share(int64_t length, int64_t most) {
    return length <= most ? length : rush_ceil_div(length, rush_ceil_div(length, most));
}

static inline int64_t block_depth(const rush_gemm *g) {
    return even_share(g->k, g->a.column_stride == 1 ? 2 * BLOCK_DEPTH : BLOCK_DEPTH);
}

static inline int64_t block_width(int64_t n, int64_t depth, int64_t elements) {
    if (rush_round_up(n, TILE_COLUMNS) * depth <= elements) return n;
    return rush_round_up(even_share(n, elements / depth / TILE_COLUMNS * TILE_COLUMNS), TILE_COLUMNS);
}

// ---- Prefetching. What is too large to stay in L2 is fetched while the piece before it is multiplied.

// The block of B that is packed after this one.
static lookahead next_block(const encoding e, const rush_gemm *g, int64_t k0, int64_t depth, int64_t j0,
                            int64_t columns) {
    const int64_t steps = g->m / TILE_ROWS * rush_ceil_div(columns, TILE_COLUMNS) * depth / elements_in_word(e);
    const int64_t k = k0 + depth < g->k ? k0 + depth : 0, j = k ? j0 : j0 + columns, size = encoded_bytes(e);
    if (j >= g->n) return (lookahead){0};
    const uintptr_t start = (uintptr_t)element_at(e, g->b, k, j);
    columns = rush_smaller(columns, g->n - j);
    if (g->b.row_stride == 1) return look_ahead_at(start, columns, depth * size, g->b.column_stride * size, steps);
    return g->b.column_stride == 1 ? look_ahead_at(start, depth, columns * size, g->b.row_stride * size, steps)
                                   : (lookahead){0};
}

typedef enum { FETCH_NOTHING, FETCH_A, FETCH_B } fetching;

static inline fetching what_to_fetch(const rush_gemm *g) {
    if (g->m >= g->n) return g->a.column_stride == 1 && g->m * g->k > BLOCK_ELEMENTS / 2 ? FETCH_A : FETCH_NOTHING;
    return g->n * g->k > BLOCK_ELEMENTS ? FETCH_B : FETCH_NOTHING;
}

// ---- By blocks

// The last few columns, which would leave most of a vector idle, go by dot products: one of a 7x7 image's 49 pixels.
static inline int64_t count_stray_columns(const rush_gemm *g, int64_t columns) {
    return g->strays_by_dots && columns % LANES <= rush_smaller(LANES / 2, 4) ? columns % LANES : 0;
}

// Adds the product over k in [k0, k0 + depth) to columns [j0, j0 + width) of C.
static void multiply_block(const rush_gemm *g, fetching fetches, int64_t k0, int64_t depth, int64_t j0, int64_t width,
                           elem *scratch) {
    const int64_t strays = count_stray_columns(g, width), columns = width - strays;
    const int64_t a_row = g->a.row_stride, a_step = g->a.column_stride, b_row = g->b.row_stride;
    const elem *a = (const elem *)g->a.data + k0 * a_step;
    const elem *b = (const elem *)g->b.data + k0 * b_row + j0 * g->b.column_stride;
    const int64_t whole = columns / TILE_COLUMNS * TILE_COLUMNS;

    lookahead ahead = fetches == FETCH_B ? next_block(PLAIN_WORDS, g, k0, depth, j0, width) : (lookahead){0};
    strip body = {.depth = depth, .b = scratch, .b_step = TILE_COLUMNS, .b_panel = TILE_COLUMNS * depth};
    body.c_row = g->c_stride;
    body.addend_row = k0 ? g->c_stride : g->addend_stride;
    body.ahead = fetches ? &ahead : NULL;
    strip edge = body;
    elem *const packed_edge = scratch + whole * depth, *const stray_lines = scratch + columns * depth;
    const bool reads_in_place = g->b.column_stride == 1 && (g->m <= TILE_ROWS || depth * b_row <= L1_ELEMENTS);
    if (reads_in_place) {
        body.b = b;
        body.b_step = b_row;
        body.b_panel = TILE_COLUMNS;
    } else {
        pack_b(scratch, b, b_row, g->b.column_stride, depth, whole);
    }
    edge.b = b + whole * g->b.column_stride;
    edge.b_step = b_row;
    if (whole < columns && (!reads_in_place || columns % LANES)) {
        edge.b_step = rush_round_up(columns - whole, LANES);
        pack_panel(packed_edge, edge.b_step, edge.b, b_row, g->b.column_stride, depth, columns - whole);
        edge.b = packed_edge;
    }
    if (strays) transpose(stray_lines, depth, b + columns, b_row, strays, depth);

    const elem *addend = k0 ? g->c : g->addend;
    const bool packs_a = a_row == 1 && depth * a_step > 2 * L1_ELEMENTS && columns > 2 * TILE_COLUMNS;
    elem *packed_a = scratch + BLOCK_ELEMENTS;
    edge.a_row = body.a_row = a_row;
    edge.a_step = body.a_step = packs_a ? TILE_ROWS : a_step;
    const bool finishes = g->epilogue.run && k0 + depth == g->k;
    if (finishes && g->epilogue.beside[0]) body.beside = g->epilogue.beside;
    const int64_t start = packs_a ? 0 : g->first_row / TILE_ROWS * TILE_ROWS;
    for (int64_t i = start, end = g->m, finished = i, rows;; i += rows) {
        if (i == g->m) {
            i = finished = 0;
            end = start;
        }
        if (i == end) break;
        rows = packs_a ? rush_smaller(end - i, TILE_ROWS) : rows_of_strip(end - i);
        if (packs_a && i % BLOCK_ROWS == 0)
            pack_a(packed_a, a + i, a_step, rush_smaller(g->m - i, BLOCK_ROWS), depth, depth);
        edge.a = body.a = packs_a ? packed_a + i % BLOCK_ROWS * depth : a + i * a_row;
        if (fetches == FETCH_A)
            ahead = look_ahead_at((uintptr_t)body.a + TILE_ROWS * a_row * sizeof(elem), TILE_ROWS, depth * sizeof(elem),
                                  a_row * sizeof(elem), rush_ceil_div(columns, TILE_COLUMNS) * depth);
        body.c = (elem *)g->c + i * g->c_stride + j0;
        body.addend = addend ? addend + i * body.addend_row + j0 : NULL;
        if (whole) multiply_strip[rows](&body, whole);
        if (whole < columns) {
            edge.c = body.c + whole;
            edge.addend = addend ? body.addend + whole : NULL;
            multiply_strip[rows](&edge, columns - whole);
        }
        if (strays)
            add_strip_dots(&body, rows, stray_lines, strays, body.c + columns, addend ? body.addend + columns : NULL);
        if (!finishes || (i + rows < end && (i + rows - finished) * columns < EPILOGUE_ELEMENTS)) continue;
        g->epilogue.run(g->epilogue.context, (elem *)g->c + finished * g->c_stride + j0, i + rows - finished, width);
        finished = i + rows;
    }
}

// An empty sum still writes C.
static void multiply_by_blocks(const rush_gemm *g, fetching fetches, elem *scratch) {
    const int64_t depth = block_depth(g), width = block_width(g->n, depth, BLOCK_ELEMENTS);
    for (int64_t j = 0; j < g->n; j += width) {
        int64_t k = 0;
        do multiply_block(g, fetches, k, rush_smaller(depth, g->k - k), j, rush_smaller(width, g->n - j), scratch);
        while ((k += depth) < g->k);
    }
}

// ---- With few rows

static inline void finish_columns(const rush_gemm *g, int64_t first, int64_t columns) {
    if (g->epilogue.run) g->epilogue.run(g->epilogue.context, (elem *)g->c + first, g->m, columns);
}

static inline rush_matrix transpose_of(rush_matrix m) {
    return (rush_matrix){.data = m.data, .row_stride = m.column_stride, .column_stride = m.row_stride};
}

// Adds `steps` along k to a strip of C', a block of depth at a time. `block` is the first of those.
static void multiply_weight_strip(const strip *block, int64_t rows, int64_t steps, int64_t columns) {
    for (int64_t k = 0; k < steps; k += block->depth) {
        strip s = *block;
        s.depth = rush_smaller(s.depth, steps - k);
        s.a += k;
        s.b += k * rush_round_up(columns, s.b_step);
        s.b_panel = TILE_COLUMNS * s.depth;
        if (k || s.addend) s.addend = s.c;
        multiply_panels(rows > TILE_ROWS ? multiply_tall_strip : multiply_strip[rows], &s, columns);
    }
}

// The same for `count` lines of the weight. If they are read whole and a strip is soon done, its lines are far apart,
// each in a long stream of its own, as in few_rows.h. Otherwise a strip prefetches the next.
static void multiply_weight_lines(const strip *first, int64_t count, int64_t steps, int64_t columns) {
    const bool streams = steps == first->a_row && columns <= 32 && VECTOR_BYTES < 64;
    const int64_t gap = streams ? stream_length(count, TILE_ROWS) : 0, line_bytes = first->a_row * sizeof(elem);
    strip s = *first;
    s.a_row *= gap;
    s.addend_row = s.c_row *= gap;
    for (int64_t i = 0; i < gap; i++, s.a += first->a_row, s.c += first->c_row)
        multiply_weight_strip(&s, TILE_ROWS, steps, columns);
    s = *first;
    for (int64_t i = TILE_ROWS * gap, rows; i < count; i += rows) {
        rows = columns == LANES && count - i >= TALL_ROWS ? TALL_ROWS : rows_of_strip(count - i);
        s.a = first->a + i * s.a_row;
        s.c = first->c + i * s.c_row;
        lookahead ahead = look_ahead_at((uintptr_t)s.a + TILE_ROWS * line_bytes, TILE_ROWS, steps * sizeof(elem),
                                        line_bytes, rush_ceil_div(columns, TILE_COLUMNS) * steps);
        s.ahead = &ahead;
        multiply_weight_strip(&s, rows, steps, columns);
    }
}

// Starts rows of C' as the addend's columns from `first` on.
static void transpose_addend(elem *to, int64_t pitch, const rush_gemm *g, int64_t first, int64_t count) {
    const elem *addend = (const elem *)g->addend + first;
    if (g->addend_stride) transpose(to, pitch, addend, g->addend_stride, count, g->m);
    for (int64_t j = 0; !g->addend_stride && j < count; j++) {
        for (int64_t i = 0; i < g->m; i += LANES) v_store(to + j * pitch + i, v_const(addend[j]));
    }
}

// Both operands run along k, so C' = B' A' reads B where it lies and packs the few rows. A block of C' is in the half
// of the scratch that packed rows would have.
static void multiply_transposed(const rush_gemm *g, elem *scratch) {
    const int64_t pitch = rush_round_up(g->m, LANES), unit = TILE_ROWS * LANES, depth = block_depth(g);
    const int64_t width = rush_round_up(even_share(g->n, BLOCK_ELEMENTS / pitch / unit * unit), unit);
    const int64_t panel = rush_smaller(pitch, TILE_COLUMNS);  // a wider one would use only some sets of the cache
    const int64_t panels = rush_round_up(g->m, panel), at_once = panels * g->k <= BLOCK_ELEMENTS ? g->k : depth;
    elem *sums = scratch + BLOCK_ELEMENTS;
    for (int64_t j = 0; j < g->n; j += width) {
        const int64_t count = rush_smaller(width, g->n - j);
        if (g->addend) transpose_addend(sums, pitch, g, j, count);
        for (int64_t k = 0; k < g->k; k += at_once) {
            const int64_t steps = rush_smaller(at_once, g->k - k);
            for (int64_t at = 0; (j == 0 || at_once < g->k) && at < steps; at += depth) {
                const elem *rows = (const elem *)g->a.data + k + at;
                const int64_t length = rush_smaller(depth, steps - at);
                if (panel == pitch) pack_panel(scratch + panels * at, panel, rows, 1, g->a.row_stride, length, g->m);
                else pack_b(scratch + panels * at, rows, 1, g->a.row_stride, length, g->m);
            }
            const strip first = {.depth = depth,
                                 .a = (const elem *)element_at(PLAIN_WORDS, g->b, k, j),
                                 .a_row = g->b.column_stride,
                                 .a_step = 1,
                                 .b = scratch,
                                 .b_step = panel,
                                 .c = sums,
                                 .c_row = pitch,
                                 .addend = k || g->addend ? sums : NULL,
                                 .addend_row = pitch};
            multiply_weight_lines(&first, count, steps, pitch);
        }
        for (int64_t i = 0; i < g->m; i += LANES)  // so that C is written along its rows
            transpose((elem *)g->c + i * g->c_stride + j, g->c_stride, sums + i, pitch, rush_smaller(g->m - i, LANES),
                      count);
        finish_columns(g, j, count);
    }
}

// For a product of any encoding, whose a is words already and whose c and addend are plain.
VECTOR void sum_slabs(const encoding e, const rush_gemm *g, elem *scratch) {
    const int64_t width = slab_width(g->m, g->n), words = g->k / elements_in_word(e);
    const int64_t depth = even_share(words, SLAB_BLOCK);
    for (int64_t j = 0; j < g->n; j += width) {
        const int64_t columns = rush_smaller(width, g->n - j);
        for (int64_t k = 0; k < words; k += depth) {
            const slab_product p = {.rows = g->m,
                                    .columns = columns,
                                    .depth = rush_smaller(depth, words - k),
                                    .a = (const elem *)g->a.data + k * g->a.column_stride,
                                    .b = element_at(e, g->b, k * elements_in_word(e), j),
                                    .sums = scratch,
                                    .a_row = g->a.row_stride,
                                    .a_step = g->a.column_stride,
                                    .b_bytes = g->b.row_stride * encoded_bytes(e),
                                    .sums_row = rush_slab_pitch(columns, sizeof(elem))};
            multiply_by_slabs(e, &p);
            for (int64_t r = 0; r < g->m; r++) {
                elem *c = (elem *)g->c + r * g->c_stride + j;
                const elem *addend = k ? c : g->addend ? (const elem *)g->addend + r * g->addend_stride + j : NULL;
                EACH_VECTOR(columns, {
                    const val sum = v_load(scratch + r * p.sums_row + i);
                    v_store_some(c + i, addend ? sum + v_load_some(addend + i, left) : sum, left);
                });
            }
        }
        finish_columns(g, j, columns);
    }
}

// Likewise. Only a plain product can have the many lines in a.
VECTOR void sum_dots(const encoding e, const rush_gemm *g) {
    const bool tall = e == PLAIN_WORDS && g->m >= g->n;
    const dot_products d = {.depth = g->k / elements_in_word(e),
                            .many_count = tall ? g->m : g->n,
                            .few_count = tall ? g->n : g->m,
                            .many = tall ? g->a.data : g->b.data,
                            .few = tall ? g->b.data : g->a.data,
                            .addend = g->addend,
                            .c = g->c,
                            .many_bytes = (tall ? g->a.row_stride : g->b.column_stride) * encoded_bytes(e),
                            .few_stride = tall ? g->b.column_stride : g->a.row_stride,
                            .c_many = tall ? g->c_stride : 1,
                            .c_few = tall ? 1 : g->c_stride,
                            .addend_many = tall ? g->addend_stride : 1,
                            .addend_few = tall ? 1 : g->addend_stride};
    multiply_by_dots(e, &d);
    finish_columns(g, 0, g->n);
}

__attribute__((noinline)) static void plain_slabs(const rush_gemm *g, elem *scratch) {
    sum_slabs(PLAIN_WORDS, g, scratch);
}

__attribute__((noinline)) static void plain_dots(const rush_gemm *g, elem *scratch) {
    elem lines[RUSH_MOST_PACKED_FOR_DOTS];
    rush_gemm packed;
    if (g->b.row_stride != 1) {
        for (int64_t j = 0; j < g->n; j++) {
            for (int64_t k = 0; k < g->k; k++) lines[j * g->k + k] = *(const elem *)element_at(PLAIN_WORDS, g->b, k, j);
        }
        packed = *g;
        packed.b = (rush_matrix){.data = lines, .row_stride = 1, .column_stride = g->k};
        g = &packed;
    }
    sum_dots(PLAIN_WORDS, g);
}

// ---- With few columns, which would leave most lanes idle

enum { MOST_TURNED_COLUMNS = LANES < 8 ? (LANES + 1) / 2 : 4, MOST_TURNED_ROWS = 128 };

static inline bool is_better_turned(const rush_gemm *g) {
    return g->n > 0 && g->n <= MOST_TURNED_COLUMNS && g->a.row_stride == 1 && g->m >= TILE_COLUMNS &&
           g->m <= MOST_TURNED_ROWS && g->k >= 16 && g->k <= BLOCK_DEPTH && !g->epilogue.run;
}

// Makes C' = B' A' as one strip, whose last vector overlaps the one before it, and turns that.
__attribute__((noinline)) static void multiply_turned(const rush_gemm *g) {
    elem sums[MOST_TURNED_COLUMNS * MOST_TURNED_ROWS];
    const int64_t m = g->m, n = g->n, whole = m / TILE_COLUMNS * TILE_COLUMNS, rest = rush_round_up(m - whole, LANES);
    strip s = {.depth = g->k,
               .a = g->b.data,
               .a_row = g->b.column_stride,
               .a_step = g->b.row_stride,
               .b = g->a.data,
               .b_step = g->a.column_stride,
               .b_panel = TILE_COLUMNS,
               .c = sums,
               .c_row = m};
    multiply_strip[n](&s, whole);
    s.b += m - rest;
    s.c += m - rest;
    if (rest) multiply_strip[n](&s, rest);
    for (int64_t j = 0; j < n; j++) {
        elem *c = (elem *)g->c + j;
        const elem *sum = sums + j * m, *addend = g->addend ? (const elem *)g->addend + j : NULL;
        for (int64_t i = 0; i < m; i++) c[i * g->c_stride] = addend ? sum[i] + addend[i * g->addend_stride] : sum[i];
    }
}

// Transposing the rows and the result must cost less than transposing the weight, with what the idle lanes waste.
static inline bool is_better_transposed(const rush_gemm *g) {
    const double idle_lanes = (double)(rush_round_up(g->m, LANES) - g->m),
                 share = (double)g->m / (double)g->n + (double)g->m / (double)g->k;
    return g->a.column_stride == 1 && g->b.row_stride == 1 && g->m <= BLOCK_ELEMENTS / (2 * BLOCK_DEPTH) &&
           1.5 * share + idle_lanes / LANES < 1.1;
}

static void gemm(const rush_gemm *g, void *scratch) {
    if (g->by_dots) plain_dots(g, scratch);
    else if (ELEM_IS_FLOAT && g->by_slabs) plain_slabs(g, scratch);
    else if (ELEM_IS_FLOAT && g->n * g->k > BLOCK_ELEMENTS / 2 && is_better_transposed(g))
        multiply_transposed(g, scratch);
    else if (is_better_turned(g)) multiply_turned(g);
    else multiply_by_blocks(g, what_to_fetch(g), scratch);
}
