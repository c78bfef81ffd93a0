// The microkernel of a matrix product, which keeps a tile of C, six rows by a few vectors, in registers.
//
// It reads A an element at a time through its strides, and B by vectors. As it goes it can prefetch whatever is to be
// multiplied next, so that a weight comes from memory while the FMA units are busy.
#pragma once

#include "kernels/linalg/encoding.h"
#include "kernels/simd/convert.h"

enum {
    TILE_ROWS = RUSH_TILE_ROWS,
    TALL_ROWS = 2 * TILE_ROWS,
    TILE_COLUMNS = TILE_VECTORS * LANES,
    LINE_BYTES = 64,
    LOOKAHEAD_STEPS = 16,
};

// Rows of memory to prefetch in order, `quota` cache lines in each LOOKAHEAD_STEPS steps along k.
typedef struct {
    uintptr_t at, row_end;
    int64_t row_bytes, stride, lines_left, quota;
} lookahead;

// For work that takes `steps` steps of a tile in all. The rows need not exist.
static inline lookahead look_ahead_at(uintptr_t start, int64_t rows, int64_t row_bytes, int64_t stride, int64_t steps) {
    enum { MOST = 12 };
    const bool is_aligned = (start | (uintptr_t)stride) % LINE_BYTES == 0;
    const int64_t lines = rows * (rush_ceil_div(row_bytes, LINE_BYTES) + !is_aligned);
    return (lookahead){.at = start & -(uintptr_t)LINE_BYTES,
                       .row_end = start + row_bytes,
                       .row_bytes = row_bytes,
                       .stride = stride,
                       .lines_left = lines,
                       .quota = rush_smaller(rush_ceil_div(lines, rush_larger(steps / LOOKAHEAD_STEPS, 1)), MOST)};
}

VECTOR void prefetch_quota(lookahead *l) {
    for (int64_t line = l->quota; line > 0; line--) {
        __builtin_prefetch((const void *)l->at, 0, 2);
        l->at += LINE_BYTES;
        if (RUSH_UNLIKELY(l->at >= l->row_end)) {
            l->row_end += l->stride;
            l->at = (l->row_end - l->row_bytes) & -(uintptr_t)LINE_BYTES;
        }
    }
}

// A strip of C's tiles, and what it is made from.
typedef struct {
    int64_t depth, a_row, a_step, b_step, b_panel, c_row, addend_row;
    const elem *a, *b, *addend;
    elem *c;
    const intptr_t *beside;  // as for an epilogue; or NULL
    lookahead *ahead;        // or NULL
} strip;

// Two bases keep A's addresses short.
VECTOR void multiply_step(const encoding e, const int rows, const int vectors, val (*sums)[TILE_VECTORS],
                          const elem *upper, const elem *lower, int64_t a_row, const elem *b) {
    val across[TILE_VECTORS];
    UNROLL for (int j = 0; j < vectors; j++) across[j] = v_load(b + j * LANES);
    UNROLL for (int i = 0; i < rows; i++) {
        const val factor = spread_word(e, (i < 3 ? upper : lower) + i % 3 * a_row);
        UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = accumulate_words(e, factor, across[j], sums[i][j]);
    }
}

// The tile `column` columns into the strip. Its last vector has `last` columns of C, but B has all its lanes.
VECTOR void multiply_tile(const encoding e, const int rows, const int vectors, const strip *s, const elem *b,
                          int64_t column, int64_t last) {
    val sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int i = 0; i < rows; i++) { UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = v_const(0); }
    const int64_t a_row = s->a_row, a_step = s->a_step, b_step = s->b_step;
    const elem *upper = s->a, *lower = rows > 3 ? upper + 3 * a_row : upper;
    int64_t k = s->depth;
    if (rows == TILE_ROWS && s->ahead && s->ahead->lines_left > 0) {
        lookahead ahead = *s->ahead;
        s->ahead->lines_left -= k / LOOKAHEAD_STEPS * ahead.quota;
        for (; k >= LOOKAHEAD_STEPS; k -= LOOKAHEAD_STEPS) {
            prefetch_quota(&ahead);
            _Pragma("GCC unroll 4") for (int step = 0; step < LOOKAHEAD_STEPS;
                                         step++, upper += a_step, lower += a_step, b += b_step)
                multiply_step(e, rows, vectors, sums, upper, lower, a_row, b);
        }
        s->ahead->at = ahead.at;
        s->ahead->row_end = ahead.row_end;
    }
    _Pragma("GCC unroll 4") for (; k > 0; k--, upper += a_step, lower += a_step, b += b_step)
        multiply_step(e, rows, vectors, sums, upper, lower, a_row, b);
    if (s->addend) {
        UNROLL for (int i = 0; i < rows; i++) {
            const elem *addend = s->addend + i * s->addend_row + column;
            UNROLL for (int j = 0; j < vectors; j++) sums[i][j] +=
                v_load_some(addend + j * LANES, j < vectors - 1 ? LANES : last);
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
VECTOR void multiply_rows(const encoding e, const int rows, const strip *s, int64_t columns) {
    const elem *b = s->b;
    for (int64_t j = 0; j + TILE_COLUMNS <= columns; j += TILE_COLUMNS, b += s->b_panel)
        multiply_tile(e, rows, TILE_VECTORS, s, b, j, LANES);
    UNROLL for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        int64_t last = columns - (vectors - 1) * LANES;
        if (columns < TILE_COLUMNS && last > 0 && last <= LANES) multiply_tile(e, rows, vectors, s, b, 0, last);
    }
}

#define FOR_ROWS(rows) \
    static void multiply_##rows(const strip *s, int64_t columns) { multiply_rows(PLAIN_WORDS, rows, s, columns); }
FOR_ROWS(1)
FOR_ROWS(2)
FOR_ROWS(3)
FOR_ROWS(4)
FOR_ROWS(5)
FOR_ROWS(6)

VECTOR void prefetch_beside(const strip *s, int64_t column) {
    UNROLL for (int i = 0; i < TILE_ROWS; i++) {
        for (int line = 0; line < TILE_COLUMNS; line += LINE_BYTES / sizeof(elem)) {
            const uintptr_t at = (uintptr_t)(s->c + i * s->c_row + column + line);
            UNROLL for (int k = 0; k < 2; k++) __builtin_prefetch((const void *)(at + s->beside[k]), 0, 2);
        }
    }
}

// The two layouts that large products use. With their steps known, the loop has an eighth fewer instructions.
VECTOR void multiply_packed(const encoding e, const strip *s, int64_t columns, int64_t a_row, const int64_t a_step) {
    strip known = *s;
    known.a_row = a_row;
    known.a_step = a_step;
    known.b_step = TILE_COLUMNS;
    for (int64_t j = 0; j < columns; j += TILE_COLUMNS, known.b += known.b_panel) {
        UNROLL for (int i = 0; i < TILE_ROWS; i++) {
            for (int line = 0; line < TILE_COLUMNS; line += LINE_BYTES / sizeof(elem))
                __builtin_prefetch(known.c + i * known.c_row + j + line, 1);
        }
        if (known.beside) prefetch_beside(&known, j);
        multiply_tile(e, TILE_ROWS, TILE_VECTORS, &known, known.b, j, LANES);
    }
}

static void multiply_whole_strip(const strip *s, int64_t columns) {
    bool packed_b = s->b_step == TILE_COLUMNS && columns >= TILE_COLUMNS;
    if (packed_b && s->a_step == 1) multiply_packed(PLAIN_WORDS, s, columns, s->a_row, 1);
    else if (packed_b && s->a_step == TILE_ROWS && s->a_row == 1)
        multiply_packed(PLAIN_WORDS, s, columns, 1, TILE_ROWS);
    else multiply_6(s, columns);
}

typedef void strip_multiplier(const strip *s, int64_t columns);
static strip_multiplier *const multiply_strip[TILE_ROWS + 1] = {NULL,       multiply_1, multiply_2,          multiply_3,
                                                                multiply_4, multiply_5, multiply_whole_strip};

// With one vector across, six sums are too few to hide the latency of each, so this tile has twelve. Its A runs along
// k, and it prefetches the rows below its own. Its rows of C are whole vectors.
VECTOR void multiply_tall_tile(const encoding e, const strip *s) {
    enum { LINE_STEPS = LINE_BYTES / sizeof(elem) };
    const int64_t a_row = s->a_row, b_step = s->b_step, depth = s->depth;
    const elem *a[TALL_ROWS / 3], *b = s->b;
    val sums[TALL_ROWS];
    UNROLL for (int i = 0; i < TALL_ROWS; i++) sums[i] = v_const(0);
    UNROLL for (int i = 0; i < TALL_ROWS / 3; i++) a[i] = s->a + 3 * i * a_row;
    for (int64_t k = 0; k < depth;) {
        uintptr_t below = (uintptr_t)(s->a + k) + TALL_ROWS * a_row * sizeof(elem);
        UNROLL for (int i = 0; i < TALL_ROWS; i++, below += a_row * sizeof(elem))
            __builtin_prefetch((const void *)below);
        _Pragma("GCC unroll 4") for (const int64_t end = rush_smaller(k + LINE_STEPS, depth); k < end; k++) {
            const val across = v_load(b + k * b_step);
            UNROLL for (int i = 0; i < TALL_ROWS; i++) sums[i] =
                accumulate_words(e, spread_word(e, a[i / 3] + i % 3 * a_row + k), across, sums[i]);
        }
    }
    UNROLL for (int i = 0; i < TALL_ROWS; i++)
        v_store(s->c + i * s->c_row, s->addend ? sums[i] + v_load(s->addend + i * s->addend_row) : sums[i]);
}
static void multiply_tall_strip(const strip *s, int64_t columns) { multiply_tall_tile(PLAIN_WORDS, s); }

// For a packed B of any number of columns. It moves `s` on.
static inline void multiply_panels(strip_multiplier *multiply, strip *s, int64_t columns) {
    const int64_t whole = columns / TILE_COLUMNS * TILE_COLUMNS;
    if (whole) multiply(s, whole);
    if (whole == columns) return;
    s->b += whole / TILE_COLUMNS * s->b_panel;
    s->c += whole;
    if (s->addend) s->addend += whole;
    multiply(s, columns - whole);
}

// How many of the rows that are left go in the next strip. Seven or eight go as four and the rest: a tile of one or two
// rows can't keep the FMA units busy.
static inline int64_t rows_of_strip(int64_t left) {
    return left > TILE_ROWS && left <= 8 ? 4 : rush_smaller(left, TILE_ROWS);
}
