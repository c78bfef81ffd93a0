// Products of a sparse matrix and dense ones. An item is a row of the sparse matrix.
#pragma once

#include "kernels/kernels.h"

// Row r has the entries from offsets[r] to offsets[r + 1]. Entry e lies in column columns[e], and its value is
// values[order[e]], or values[e] with no order. The dense matrices are packed, with `width` columns.
typedef struct {
    int64_t width, count;
    const int64_t *offsets, *columns, *order;
    const void *values, *x;
    const void *left;  // for the sampled product
    bool least;        // for the extreme: the least, not the greatest
    void *y;
} rush_sparse_product_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

// The rows of x come in no order that the CPU could foresee, so each is asked for this many entries early.
enum { SPARSE_LOOKAHEAD = 12, SPARSE_VECTORS = 8 };

VECTOR void prefetch_row(const rush_sparse_product_args *a, const elem *x, int64_t entry, int64_t length) {
    if (entry + SPARSE_LOOKAHEAD >= a->count) return;
    const char *row = (const char *)(x + a->columns[entry + SPARSE_LOOKAHEAD] * a->width);
    for (int64_t at = 0; at < length * (int64_t)sizeof(elem); at += 64) __builtin_prefetch(row + at);
}

VECTOR elem value_of_entry(const rush_sparse_product_args *a, int64_t entry) {
    const elem *values = a->values;
    if (!a->order) return values[entry];
    if (entry + SPARSE_LOOKAHEAD < a->count) __builtin_prefetch(values + a->order[entry + SPARSE_LOOKAHEAD]);
    return values[a->order[entry]];
}

// `vectors` of a row of y from column `first`, summed in registers. The last has `left` elements.
VECTOR void sum_strip(const int vectors, const rush_sparse_product_args *a, int64_t row, int64_t first, int64_t left) {
    const elem *x = (const elem *)a->x + first;
    val sums[SPARSE_VECTORS];
    UNROLL for (int k = 0; k < vectors; k++) sums[k] = v_const(0);
    for (int64_t entry = a->offsets[row], end = a->offsets[row + 1]; entry < end; entry++) {
        prefetch_row(a, x, entry, vectors * LANES);
        const val factor = v_const(value_of_entry(a, entry));
        const elem *from = x + a->columns[entry] * a->width;
        UNROLL for (int k = 0; k < vectors; k++) sums[k] =
            v_accumulate(factor, v_load_some(from + k * LANES, k + 1 < vectors ? LANES : left), sums[k]);
    }
    elem *y = (elem *)a->y + row * a->width + first;
    UNROLL for (int k = 0; k < vectors; k++) v_store_some(y + k * LANES, sums[k], k + 1 < vectors ? LANES : left);
}

static inline elem sum_one_column(const rush_sparse_product_args *a, int64_t row) {
    elem sum = 0;
    for (int64_t entry = a->offsets[row], end = a->offsets[row + 1]; entry < end; entry++)
        sum += value_of_entry(a, entry) * ((const elem *)a->x)[a->columns[entry]];
    return sum;
}

// y = sparse @ x
static void sparse_product(const rush_sparse_product_args *args, int64_t begin, int64_t end, void *scratch) {
    const rush_sparse_product_args a = *args;
    for (int64_t row = begin; a.width == 1 && row < end; row++) ((elem *)a.y)[row] = sum_one_column(&a, row);
    for (int64_t row = begin; a.width > 1 && row < end; row++) {
        int64_t first = 0;
        for (; first + SPARSE_VECTORS * LANES <= a.width; first += SPARSE_VECTORS * LANES)
            sum_strip(SPARSE_VECTORS, &a, row, first, LANES);
        for (; first + 4 * LANES <= a.width; first += 4 * LANES) sum_strip(4, &a, row, first, LANES);
        for (; first + 2 * LANES <= a.width; first += 2 * LANES) sum_strip(2, &a, row, first, LANES);
        for (; first < a.width; first += LANES) sum_strip(1, &a, row, first, a.width - first);
    }
}
RUSH_KERNEL(sparse_product, ALL);

// y[e] = left[row of e] . x[column of e]
static void sampled_product(const rush_sparse_product_args *args, int64_t begin, int64_t end, void *scratch) {
    const rush_sparse_product_args a = *args;
    for (int64_t row = begin; row < end; row++) {
        const elem *u = (const elem *)a.left + row * a.width;
        for (int64_t entry = a.offsets[row], last = a.offsets[row + 1]; entry < last; entry++) {
            prefetch_row(&a, a.x, entry, rush_smaller(a.width, SPARSE_VECTORS * LANES));
            const elem *v = (const elem *)a.x + a.columns[entry] * a.width;
            val sum = v_const(0);
            EACH_VECTOR(a.width, sum = v_accumulate(v_load_some(u + i, left), v_load_some(v + i, left), sum));
            ((elem *)a.y)[entry] = v_sum(sum);
        }
    }
}
RUSH_KERNEL(sampled_product, ALL);

// y[r, j], an int64, is the first entry of row r whose term of the product is the greatest or a NaN; `count` for none.
static void sparse_extreme(const rush_sparse_product_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t row = begin; row < end; row++) {
        const int64_t start = a->offsets[row], length = a->offsets[row + 1] - start;
        for (int64_t first = 0; first < a->width; first += LANES) {
            const int64_t left = rush_smaller(a->width - first, LANES);
            val best = v_const(0);
            mask winner = {0};
            for (int64_t k = 0; k < length; k++) {
                const elem *from = (const elem *)a->x + a->columns[start + k] * a->width + first;
                const elem factor = value_of_entry(a, start + k);
                const val term = v_load_some(from, left) * (a->least ? -factor : factor);
                const mask wins = k ? ~v_le(term, best) & v_eq(best, best) : ~(mask){0};
                best = v_select(wins, term, best);
                winner = (winner & ~wins) | (wins & (word)k);
            }
            int64_t *y = (int64_t *)a->y + row * a->width + first;
            for (int64_t j = 0; j < left; j++) y[j] = length ? start + winner[j] : a->count;
        }
    }
}
RUSH_KERNEL(sparse_extreme, FLOATS);
#endif
