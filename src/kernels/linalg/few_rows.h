// Products with so few rows that they take as long as reading the matrix does. It is read once, where it lies, and
// converted in registers. The few rows are always words in memory; see encoding.h.
//
// One core gets half as much again from memory with four long streams as with one. So the lines that a step reads are
// not neighbours: each is in its own quarter of the matrix, and the next step reads the line after it.
#pragma once

#include "kernels/linalg/microkernel.h"

// Or x86's compilers would load it again as an operand of each product.
#if defined(__AVX2__) && VECTOR_BYTES >= 32
#define IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define IN_REGISTER(vector) (void)(vector)
#endif

// A vector is a whole line of the cache. Such CPUs read fastest if asked for each line early, and all the way into L1.
enum { STREAMS = 4, IS_WIDE = VECTOR_BYTES == LINE_BYTES };
#define PREFETCH_STREAM(address) __builtin_prefetch((const void *)(address), 0, IS_WIDE ? 3 : 2)

// Odd if it is long, so that the streams don't meet in one set of the cache.
static inline int64_t stream_length(int64_t lines, int streams) {
    const int64_t length = lines / streams;
    return length >= 32 && length % 2 == 0 ? length - 1 : length;
}

// ---- The matrix runs along k: dot products. A lane sums its words in order, and then the lanes are summed.

// c[i * c_many + j * c_few] = many[i] . few[j], plus the addend if there is one.
typedef struct {
    int64_t depth, many_count, few_count;
    const char *many;
    const elem *few, *addend;
    elem *c;
    int64_t many_bytes, few_stride, c_many, c_few, addend_many, addend_few;
} dot_products;

enum { DOT_FEW = IS_WIDE ? 4 : 3, DOT_LEAD_BYTES = IS_WIDE ? 1024 : 512 };
// A step prefetches in this many streams, by turns. A lone row of a narrow ISA leaves that to the CPU, with more
// streams.
enum { FETCHED_STREAMS = IS_WIDE ? STREAMS : 2, LONE_LINES = IS_WIDE ? STREAMS : 2 * STREAMS };

// The lanes of a with those `apart` from them, and likewise of b, which get the places that have that bit.
VECTOR val fold_two(val a, val b, const int apart) {
    const mask lanes = v_lane_numbers(), low = lanes + (((lanes & apart) != 0) & (LANES - apart));
    return v_shuffle(a, b, low) + v_shuffle(a, b, low + apart);
}

// As v_sum of each, in half the instructions.
VECTOR void sum_each_of_four(elem *totals, const val *v) {
    if (LANES < 4) {
        UNROLL for (int r = 0; r < 4; r++) totals[r] = v_sum(v[r]);
        return;
    }
    val all = fold_two(fold_two(v[0], v[2], LANES / 2), fold_two(v[1], v[3], LANES / 2), LANES / 4);
    UNROLL for (int apart = 2; apart >= 1; apart--) {
        if (apart < LANES / 4) all += v_shuffle(all, all, v_lane_numbers() ^ apart);
    }
    UNROLL for (int r = 0; r < 4; r++) totals[r] = all[r * LANES / 4];
}

// The last `bytes` of each line, followed by zeros.
__attribute__((noinline)) static void copy_ends(val *ends, const char *from, int64_t stride, int lines, int64_t bytes) {
    memset(ends, 0, lines * sizeof *ends);
    for (int r = 0; r < lines; r++) memcpy(ends + r, from + r * stride, bytes);
}

VECTOR void add_dots(const encoding e, const int lines, const int few, val (*sums)[2 * STREAMS], const char *many,
                     int64_t stride, const elem *x, int64_t x_stride, int64_t left) {
    val factors[DOT_FEW];
    UNROLL for (int j = 0; j < few; j++) factors[j] = v_load_some(x + j * x_stride, left);
    UNROLL for (int r = 0; r < lines; r++) {
        val words = load_along(e, many + r * stride, e == PLAIN_WORDS ? left : LANES);
        if (few > 1) IN_REGISTER(words);
        UNROLL for (int j = 0; j < few; j++) sums[j][r] = accumulate_words(e, words, factors[j], sums[j][r]);
    }
}

// Which lines a tile has: `first`, and those at each `gap` after it. A tile of four also prefetches, in each
// stream, `step` bytes at a turn, from `ahead` bytes past its line's start.
typedef struct {
    int64_t first, gap, first_few, ahead, step;
} dot_place;

VECTOR void dot_tile(const encoding e, const int lines, const int few, const dot_products *d, const dot_place *at) {
    const int64_t stride = at->gap * d->many_bytes, few_stride = d->few_stride, whole = d->depth / LANES * LANES;
    const char *many = d->many + at->first * d->many_bytes;
    const elem *x = d->few + at->first_few * few_stride;
    val sums[DOT_FEW][2 * STREAMS], ends[2 * STREAMS];
    if (e != PLAIN_WORDS && whole < d->depth)
        copy_ends(ends, many + whole * word_bytes(e), stride, lines, (d->depth - whole) * word_bytes(e));
    UNROLL for (int j = 0; j < few; j++) { UNROLL for (int r = 0; r < lines; r++) sums[j][r] = v_const(0); }
    uintptr_t ahead = (uintptr_t)many + at->ahead, other = ahead + 2 * stride;
    const int64_t step = at->step;
    for (const elem *end = x + whole; x < end; x += LANES, many += LANES * word_bytes(e)) {
        if (lines == STREAMS) {
            UNROLL for (int r = 0; r < FETCHED_STREAMS; r++) PREFETCH_STREAM(ahead + (uintptr_t)(r * stride));
            const uintptr_t later = ahead + step;
            ahead = IS_WIDE ? later : other;
            other = later;
        }
        add_dots(e, lines, few, sums, many, stride, x, few_stride, LANES);
    }
    if (LANES > 1 && whole < d->depth)
        add_dots(e, lines, few, sums, e == PLAIN_WORDS ? many : (const char *)ends,
                 e == PLAIN_WORDS ? stride : (int64_t)sizeof(val), x, few_stride, d->depth % LANES);
    UNROLL for (int j = 0; j < few; j++) {
        elem totals[2 * STREAMS], *c = d->c + at->first * d->c_many + (at->first_few + j) * d->c_few;
        if (lines == 1) totals[0] = v_sum(sums[j][0]);
        UNROLL for (int r = 0; r + 4 <= lines; r += 4) sum_each_of_four(totals + r, sums[j] + r);
        if (d->addend) {
            const elem *addend = d->addend + at->first * d->addend_many + (at->first_few + j) * d->addend_few;
            UNROLL for (int r = 0; r < lines; r++) totals[r] += addend[r * at->gap * d->addend_many];
        }
        UNROLL for (int r = 0; r < lines; r++) c[r * at->gap * d->c_many] = totals[r];
    }
}

// A line comes from memory in the first pass over it, and all the passes share in prefetching the next.
VECTOR void multiply_by_dots(const encoding e, const dot_products *d) {
    const int64_t passes = rush_ceil_div(d->few_count, DOT_FEW), share = d->depth * word_bytes(e) / passes;
    const int lines = d->few_count == 1 ? LONE_LINES : STREAMS;
    dot_place at = {.step = rush_ceil_div(STREAMS / FETCHED_STREAMS * LANES * word_bytes(e), passes)};
    while ((at.gap = stream_length(d->many_count - at.first, lines))) {
        for (const int64_t end = at.first + at.gap; at.first < end; at.first++) {
            at.ahead = passes == 1 ? DOT_LEAD_BYTES : d->many_bytes;
            for (int64_t j = 0, few; j < d->few_count; j += few, at.ahead += share) {
                few = d->few_count - j == DOT_FEW + 1 ? DOT_FEW - 1 : rush_smaller(d->few_count - j, DOT_FEW);
                at.first_few = j;
                if (few == 1) dot_tile(e, LONE_LINES, 1, d, &at);
                else if (few == 2) dot_tile(e, STREAMS, 2, d, &at);
                else if (few == 3) dot_tile(e, STREAMS, 3, d, &at);
                else dot_tile(e, STREAMS, DOT_FEW, d, &at);
            }
        }
        at.first += (lines - 1) * at.gap;
    }
    for (; at.first < d->many_count; at.first++) {
        for (at.first_few = 0; at.first_few < d->few_count; at.first_few++) dot_tile(e, 1, 1, d, &at);
    }
}

// Adds up to six rows of a strip's A, which runs along k, times each of some lines, to columns of C from `c` on.
static void add_strip_dots(const strip *s, int64_t rows, const elem *lines, int64_t count, elem *c,
                           const elem *addend) {
    const elem *a[TILE_ROWS];
    UNROLL for (int i = 0; i < TILE_ROWS; i++) a[i] = s->a + rush_smaller(i, rows - 1) * s->a_row;
    for (int64_t j = 0; j < count; j++, lines += s->depth) {
        val sums[8] = {{0}};
        elem totals[8];
        EACH_VECTOR(s->depth, {
            const val b = v_load_some(lines + i, left);
            UNROLL for (int r = 0; r < TILE_ROWS; r++) sums[r] = v_accumulate(v_load_some(a[r] + i, left), b, sums[r]);
        });
        UNROLL for (int r = 0; r < 8; r += 4) sum_each_of_four(totals + r, sums + r);
        for (int64_t r = 0; r < rows; r++)
            c[r * s->c_row + j] = addend ? totals[r] + addend[r * s->addend_row + j] : totals[r];
    }
}

// ---- The matrix runs across k: slabs of one line from each stream, which are added to every row of sums in turn

// sums[rows, columns] = a[rows, depth] b[depth, columns]. The sums are padded to whole vectors.
typedef struct {
    int64_t rows, columns, depth;
    const elem *a;
    const char *b;
    elem *sums;
    int64_t a_row, a_step, b_bytes, sums_row;  // b_bytes is from one element to the next along k
} slab_product;

enum { SLAB_VECTORS = TILE_VECTORS == 2 ? 3 : 4, SLAB_COLUMNS = SLAB_VECTORS * LANES };

// Some columns of the lines k, k + gap and so on. They stay in registers, so each is loaded and converted once.
VECTOR void add_slab_piece(const encoding e, const int lines, const int vectors, const slab_product *p,
                           const elem *factors, int64_t k, int64_t gap, int64_t column, int64_t left) {
    const int64_t word_step = p->b_bytes * elements_in_word(e), stride = gap * word_step;
    const char *b = p->b + k * word_step + column * encoded_bytes(e);
    // It prefetches a little further along the line, or from the end of that at the start of the next.
    const int64_t width = p->columns * encoded_bytes(e), lead = rush_smaller(width, IS_WIDE ? 1280 : 768);
    const int64_t ahead = column * encoded_bytes(e) + lead < width ? lead : word_step - width + lead;
    val piece[STREAMS][SLAB_VECTORS];
    UNROLL for (int s = 0; s < lines; s++) {
        UNROLL for (int j = 0; j < vectors; j++) piece[s][j] =
            load_across(e, b + s * stride + j * LANES * encoded_bytes(e), p->b_bytes, left);
        UNROLL for (int half = 0; half < elements_in_word(e); half++) {
            const uintptr_t next = (uintptr_t)b + s * stride + ahead + half * p->b_bytes;
            UNROLL for (int at = 0; at < vectors * LANES * encoded_bytes(e); at += LINE_BYTES)
                PREFETCH_STREAM(next + at);
        }
    }
    elem *row = p->sums + column;
    for (int64_t i = 0; i < p->rows; i++, factors += lines, row += p->sums_row) {
        val sums[SLAB_VECTORS];
        UNROLL for (int j = 0; j < vectors; j++) sums[j] = v_load(row + j * LANES);
        UNROLL for (int s = 0; s < lines; s++) {
            const val factor = spread_word(e, factors + s);
            UNROLL for (int j = 0; j < vectors; j++) sums[j] = accumulate_words(e, factor, piece[s][j], sums[j]);
        }
        UNROLL for (int j = 0; j < vectors; j++) v_store(row + j * LANES, sums[j]);
    }
}

VECTOR void add_slab(const encoding e, const int lines, const slab_product *p, int64_t k, int64_t gap) {
    elem factors[RUSH_MOST_SLAB_ROWS * STREAMS];  // where they lie, they could all be in one set of the cache
    for (int64_t i = 0; i < p->rows; i++) {
        UNROLL for (int s = 0; s < lines; s++)
            memcpy(factors + i * lines + s, p->a + i * p->a_row + (k + s * gap) * p->a_step, sizeof(elem));
    }
    int64_t j = 0;
    for (; lines > 1 && j + SLAB_COLUMNS <= p->columns; j += SLAB_COLUMNS)
        add_slab_piece(e, lines, SLAB_VECTORS, p, factors, k, gap, j, LANES);
    for (; j < p->columns; j += LANES) add_slab_piece(e, lines, 1, p, factors, k, gap, j, p->columns - j);
}

VECTOR void multiply_by_slabs(const encoding e, const slab_product *product) {
    const slab_product p = *product;
    const int64_t gap = stream_length(p.depth, STREAMS);
    for (int64_t i = 0; i < p.rows; i++)
        memset(p.sums + i * p.sums_row, 0, rush_round_up(p.columns, LANES) * sizeof(elem));
    for (int64_t k = 0; k < gap; k++) add_slab(e, STREAMS, &p, k, gap);
    for (int64_t k = STREAMS * gap; k < p.depth; k++) add_slab(e, 1, &p, k, 0);
}

// Equal blocks of n columns, whose sums stay in L2.
static inline int64_t slab_width(int64_t rows, int64_t n) {
    const int64_t most = rush_larger(RUSH_SLAB_BYTES / sizeof(elem) / rows, SLAB_COLUMNS);
    return rush_round_up(rush_ceil_div(n, rush_ceil_div(n, most)), SLAB_COLUMNS);
}
