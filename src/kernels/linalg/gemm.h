// Matrix multiplication on one thread.
//
// The microkernel keeps a tile of C, six rows by a few vectors, in registers. It reads A an element at a time
// through its strides, so A is rarely packed: a strip of six rows stays in L1 while a block of B streams from L2.
// B needs unit column stride. It is packed into panels one tile wide, unless it is small or used only once.
// Each element of C is summed along k in order, one block of depth at a time, wherever its tile happens to lie.
#pragma once

#include "kernels/simd/convert.h"

enum {
    TILE_ROWS = RUSH_TILE_ROWS,
    TILE_COLUMNS = TILE_VECTORS * LANES,
    BLOCK_DEPTH = 256,  // or twice that, where A runs along k and so is never packed
    BLOCK_ROWS = 16 * TILE_ROWS,
    BLOCK_ELEMENTS = (256 << 10) / sizeof(elem),  // of B
    L1_ELEMENTS = (16 << 10) / sizeof(elem),
    EPILOGUE_ELEMENTS = L1_ELEMENTS / 2,
};
_Static_assert((BLOCK_ELEMENTS + (BLOCK_ROWS + LANES) * BLOCK_DEPTH) * sizeof(elem) <= RUSH_GEMM_SCRATCH, "");

// A strip of C's tiles, and what it is made from.
typedef struct {
    int64_t depth, a_row, a_step, b_step, b_panel, c_row, addend_row;
    const elem *a, *b, *addend;
    elem *c;
    const intptr_t *beside;  // as for an epilogue; or NULL
} strip;

// The tile `column` columns into the strip. Its last vector has `last` columns of C, but B has all its lanes.
VECTOR void multiply_tile(const int rows, const int vectors, const strip *s, const elem *b, int64_t column,
                          int64_t last) {
    val sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = v_const(0);
    }
    const int64_t a_row = s->a_row, a_step = s->a_step, b_step = s->b_step;
    const elem *upper = s->a, *lower = rows > 3 ? upper + 3 * a_row : upper;  // two bases keep the addresses short
    _Pragma("GCC unroll 4") for (int64_t k = s->depth; k > 0; k--, upper += a_step, lower += a_step, b += b_step) {
        val across[TILE_VECTORS];
        UNROLL for (int j = 0; j < vectors; j++) across[j] = v_load(b + j * LANES);
        UNROLL for (int i = 0; i < rows; i++) {
            val factor = v_const((i < 3 ? upper : lower)[i % 3 * a_row]);
            UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = v_accumulate(factor, across[j], sums[i][j]);
        }
    }
    if (s->addend) {
        UNROLL for (int i = 0; i < rows; i++) {
            const elem *addend = s->addend + i * s->addend_row + column;
            UNROLL for (int j = 0; j < vectors; j++)
                sums[i][j] += v_load_some(addend + j * LANES, j < vectors - 1 ? LANES : last);
        }
    }
    elem *c = s->c + column;
    const int64_t c_row = s->c_row;
    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int j = 0; j < vectors; j++)
            v_store_some(c + i * c_row + j * LANES, sums[i][j], j < vectors - 1 ? LANES : last);
    }
}

// Either whole tiles, or a single narrower one.
VECTOR void multiply_rows(const int rows, const strip *s, int64_t columns) {
    const elem *b = s->b;
    for (int64_t j = 0; j + TILE_COLUMNS <= columns; j += TILE_COLUMNS, b += s->b_panel)
        multiply_tile(rows, TILE_VECTORS, s, b, j, LANES);
    UNROLL for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        int64_t last = columns - (vectors - 1) * LANES;
        if (columns < TILE_COLUMNS && last > 0 && last <= LANES) multiply_tile(rows, vectors, s, b, 0, last);
    }
}

#define FOR_ROWS(rows) \
    static void multiply_##rows(const strip *s, int64_t columns) { multiply_rows(rows, s, columns); }
FOR_ROWS(1)
FOR_ROWS(2)
FOR_ROWS(3)
FOR_ROWS(4)
FOR_ROWS(5)
FOR_ROWS(6)

VECTOR void prefetch_beside(const strip *s, int64_t column) {
    UNROLL for (int i = 0; i < TILE_ROWS; i++) {
        for (int line = 0; line < TILE_COLUMNS; line += 64 / sizeof(elem)) {
            const uintptr_t at = (uintptr_t)(s->c + i * s->c_row + column + line);
            UNROLL for (int k = 0; k < 2; k++) __builtin_prefetch((const void *)(at + s->beside[k]), 0, 2);
        }
    }
}

// The two layouts that large products use. With their steps known, the loop has an eighth fewer instructions.
VECTOR void multiply_packed(const strip *s, int64_t columns, int64_t a_row, const int64_t a_step) {
    strip known = *s;
    known.a_row = a_row;
 known.a_step = a_step;
 known.b_step = TILE_COLUMNS;
    for (int64_t j = 0; j < columns; j += TILE_COLUMNS, known.b += known.b_panel) {
        UNROLL for (int i = 0; i < TILE_ROWS; i++) {
            for (int line = 0; line < TILE_COLUMNS; line += 64 / sizeof(elem)) __builtin_prefetch(known.c + i * known.c_row + j + line, 1);
        }
        if (known.beside) prefetch_beside(&known, j);
        multiply_tile(TILE_ROWS, TILE_VECTORS, &known, known.b, j, LANES);
    }
}

static void multiply_whole_strip(const strip *s, int64_t columns) {
    bool packed_b = s->b_step == TILE_COLUMNS && columns >= TILE_COLUMNS;
    if (packed_b && s->a_step == 1) multiply_packed(s, columns, s->a_row, 1);
    else if (packed_b && s->a_step == TILE_ROWS && s->a_row == 1) multiply_packed(s, columns, 1, TILE_ROWS);
    else multiply_6(s, columns);
}

static void (*const multiply_strip[TILE_ROWS + 1])(const strip *, int64_t) = {
    NULL, multiply_1, multiply_2, multiply_3, multiply_4, multiply_5, multiply_whole_strip};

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

// Packs a transposed A into strips of [depth, TILE_ROWS], since each step along k would touch a new cache line.
static void pack_a(elem *to, const elem *a, int64_t step, int64_t rows, int64_t depth) {
    for (int64_t k = 0; k < depth; k++, a += step) {
        elem *out = to + k * TILE_ROWS;
        int64_t i = 0;
        for (; i + TILE_ROWS <= rows; i += TILE_ROWS) __builtin_memcpy(out + i * depth, a + i, TILE_ROWS * sizeof(elem));
        for (int64_t j = 0; i + j < rows; j++) out[i * depth + j] = a[i + j];
    }
}

// Adds the product over k in [k0, k0 + depth) to columns [j0, j0 + columns) of C.
static void multiply_block(const rush_gemm *g, int64_t k0, int64_t depth, int64_t j0, int64_t columns, elem *scratch) {
    const int64_t a_row = g->a.row_stride, a_step = g->a.column_stride, b_row = g->b.row_stride;
    const elem *a = (const elem *)g->a.data + k0 * a_step;
    const elem *b = (const elem *)g->b.data + k0 * b_row + j0 * g->b.column_stride;
    const int64_t whole = columns / TILE_COLUMNS * TILE_COLUMNS;

    strip body = {.depth = depth, .b = scratch, .b_step = TILE_COLUMNS, .b_panel = TILE_COLUMNS * depth};
    body.c_row = g->c_stride;
    body.addend_row = k0 ? g->c_stride : g->addend_stride;
    strip edge = body;
    edge.b = scratch + whole * depth;
    if (g->b.column_stride == 1 && (g->m <= TILE_ROWS || depth * b_row <= L1_ELEMENTS)) {
        body.b = b;
 body.b_step = b_row;
 body.b_panel = TILE_COLUMNS;
        if (columns % LANES) {
pack_b(scratch + whole * depth, b + whole, b_row, 1, depth, columns - whole);
}
        else {
edge.b = b + whole;
 edge.b_step = b_row;
}
    } else {
        pack_b(scratch, b, b_row, g->b.column_stride, depth, columns);
    }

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
        // Seven or eight last rows go as four and the rest: a tile of one or two rows can't keep the FMA units busy.
        rows = !packs_a && end - i > TILE_ROWS && end - i <= 8 ? 4 : rush_smaller(end - i, TILE_ROWS);
        if (packs_a && i % BLOCK_ROWS == 0) pack_a(packed_a, a + i, a_step, rush_smaller(g->m - i, BLOCK_ROWS), depth);
        edge.a = body.a = packs_a ? packed_a + i % BLOCK_ROWS * depth : a + i * a_row;
        body.c = (elem *)g->c + i * g->c_stride + j0;
        body.addend = addend ? addend + i * body.addend_row + j0 : NULL;
        if (whole) multiply_strip[rows](&body, whole);
        if (whole < columns) {
            edge.c = body.c + whole;
            edge.addend = addend ? body.addend + whole : NULL;
            multiply_strip[rows](&edge, columns - whole);
        }
        if (!finishes || (i + rows < end && (i + rows - finished) * columns < EPILOGUE_ELEMENTS)) continue;
        g->epilogue.run(g->epilogue.context, (elem *)g->c + finished * g->c_stride + j0, i + rows - finished, columns);
        finished = i + rows;
    }
}

// out[i * out_step] = rows[i] . x for a few rows at once, plus an addend if there is one.
VECTOR void dot_rows(const int count, elem *out, int64_t out_step, const elem *addend, int64_t addend_step,
                     const elem *rows, int64_t stride, const elem *x, int64_t n) {
    val sums[8];
    UNROLL for (int r = 0; r < count; r++) sums[r] = v_const(0);
    EACH_VECTOR(n, {
        val factor = v_load_some(x + i, left);
        for (int r = 0; r < count; r++) sums[r] = v_accumulate(v_load_some(rows + r * stride + i, left), factor, sums[r]);
    });
    UNROLL for (int r = 0; r < count; r++) out[r * out_step] = v_sum(sums[r]) + (addend ? addend[r * addend_step] : 0);
}

// With very few rows or columns, and both operands running along k, C is a list of dot products.
static void multiply_by_dots(const rush_gemm *g) {
    bool tall = g->m >= g->n;
    const elem *many = tall ? g->a.data : g->b.data, *few = tall ? g->b.data : g->a.data;
    int64_t many_count = tall ? g->m : g->n, many_stride = tall ? g->a.row_stride : g->b.column_stride;
    int64_t few_count = tall ? g->n : g->m, few_stride = tall ? g->b.column_stride : g->a.row_stride;
    int64_t c_step = tall ? g->c_stride : 1, addend_step = tall ? g->addend_stride : 1;
    for (int64_t i = 0, count; i < many_count; i += count) {
        count = many_count - i >= 8 ? 8 : 1;
        for (int64_t j = 0; j < few_count; j++) {
            int64_t row = tall ? i : j, column = tall ? j : i;
            elem *c = (elem *)g->c + row * g->c_stride + column;
            const elem *addend = g->addend ? (const elem *)g->addend + row * g->addend_stride + column : NULL;
            const elem *rows = many + i * many_stride, *x = few + j * few_stride;
            if (count == 8) dot_rows(8, c, c_step, addend, addend_step, rows, many_stride, x, g->k);
            else dot_rows(1, c, c_step, addend, addend_step, rows, many_stride, x, g->k);
        }
    }
}

static void gemm(const rush_gemm *g, void *scratch) {
    if (g->by_dots) {
        multiply_by_dots(g);
        return;
    }
    // Equal blocks, so that no last sliver pays a whole block's overheads. An empty sum still writes C.
    int64_t deepest = g->a.column_stride == 1 ? 2 * BLOCK_DEPTH : BLOCK_DEPTH;
    int64_t depth = g->k <= deepest ? g->k : rush_ceil_div(g->k, rush_ceil_div(g->k, deepest));
    int64_t width = g->n;
    if (rush_round_up(g->n, TILE_COLUMNS) * depth > BLOCK_ELEMENTS) {
        int64_t blocks = rush_ceil_div(g->n, BLOCK_ELEMENTS / depth / TILE_COLUMNS * TILE_COLUMNS);
        width = rush_round_up(rush_ceil_div(g->n, blocks), TILE_COLUMNS);
    }
    for (int64_t j = 0; j < g->n; j += width) {
        int64_t k = 0;
        do multiply_block(g, k, rush_smaller(depth, g->k - k), j, rush_smaller(width, g->n - j), scratch);
        while ((k += depth) < g->k);
    }
}
