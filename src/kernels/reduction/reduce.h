// Reductions along one dimension. The caller keeps each run short enough to sum accurately.
#pragma once

#include "kernels/kernels.h"

// From packed [outer, length, inner] to [outer, pieces, inner], where a piece is `piece` long.
typedef struct {
    rush_reducer how;
    const void *in;
    void *out;
    int64_t length, inner, piece, pieces;
} rush_reduce_args;

// The same for sums along rows, of the elements' squares, or else of those that are numbers.
typedef struct {
    const void *in;
    void *out;
    int64_t length, piece, pieces;
    bool squares;
} rush_sum_terms_args;

enum { RUSH_REDUCE_COLUMNS = 1024 };  // in an item

typedef struct {
    rush_reducer how;
    const void *in;  // packed rows
    int64_t *out;
    int64_t length;
} rush_argminmax_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

#if ELEM_IS_FLOAT
#define LOWEST (-INFINITY)
#define HIGHEST INFINITY
#else
#define LOWEST INT64_MIN
#define HIGHEST INT64_MAX
#endif

// Calls function(combine, identity, ...) with the reducer's own two, as constants.
#define WITH_REDUCER(how, function, ...)                                     \
    switch (how) {                                                           \
        case RUSH_SUM: function(v_add, 0, __VA_ARGS__); break;               \
        case RUSH_PRODUCT: function(v_mul, 1, __VA_ARGS__); break;           \
        case RUSH_MAXIMUM: function(v_maximum, LOWEST, __VA_ARGS__); break;  \
        case RUSH_MINIMUM: function(v_minimum, HIGHEST, __VA_ARGS__); break; \
    }

VECTOR val same_term(val x) { return x; }

// The result is in every lane. `term` must leave the identity as it is.
VECTOR val fold_terms(val (*combine)(val, val), elem identity, val (*term)(val), const elem *x, int64_t n) {
    val empty = v_const(identity), total = empty;
    if (n >= 4 * LANES) {
        val parts[4] = {empty, empty, empty, empty};
        for (; n >= 4 * LANES; n -= 4 * LANES, x += 4 * LANES) {
            UNROLL for (int j = 0; j < 4; j++) parts[j] = combine(parts[j], term(v_load(x + j * LANES)));
        }
        total = combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
    }
    EACH_VECTOR(n, total = combine(total, term(v_load_padded(x + i, left, empty))));
    return v_fold(combine, total);
}

VECTOR val fold_row(val (*combine)(val, val), elem identity, const elem *x, int64_t n) {
    return fold_terms(combine, identity, same_term, x, n);
}

VECTOR void fold_rows(val (*combine)(val, val), elem identity, elem *out, const elem *x, int64_t rows, int64_t n,
                      int64_t stride) {
    for (int64_t r = 0; n <= 4 && r < rows; r++) {  // so few are quicker one by one than through a mask and a fold
        val total = v_const(identity);
        for (int64_t i = 0; i < n; i++) total = combine(total, v_const(x[r * stride + i]));
        out[r] = total[0];
    }
    for (int64_t r = 0; n > 4 && r < rows; r++) out[r] = fold_row(combine, identity, x + r * stride, n)[0];
}

// Packed rows of two, such as complex numbers, are one long row whose lanes belong to the two columns in turn.
VECTOR void fold_pairs(val (*combine)(val, val), elem identity, elem *out, const elem *x, int64_t n) {
    const val empty = v_const(identity);
    val parts[4] = {empty, empty, empty, empty};
    for (; n >= 4 * LANES; n -= 4 * LANES, x += 4 * LANES) {
        UNROLL for (int j = 0; j < 4; j++) parts[j] = combine(parts[j], v_load(x + j * LANES));
    }
    val total = combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
    EACH_VECTOR(n, total = combine(total, v_load_padded(x + i, left, empty)));
    for (int column = 0; column < 2; column++) {
        val result = empty;
        for (int lane = column; lane < LANES; lane += 2) result = combine(result, v_const(total[lane]));
        out[column] = result[0];
    }
}

// Takes rows eight at a time, in memory order, so each total is loaded and stored once per eight.
VECTOR void fold_columns(val (*combine)(val, val), elem identity, elem *out, const elem *x, int64_t rows, int64_t n,
                         int64_t stride) {
    if (LANES > 1 && n == 2 && stride == 2 && rows >= 16) {
        fold_pairs(combine, identity, out, x, 2 * rows);
        return;
    }
    EACH_VECTOR(n, v_store_some(out + i, v_const(identity), left));
    for (; rows >= 8; rows -= 8, x += 8 * stride) {
        EACH_VECTOR(n, {
            // Eight short streams defeat the hardware's prefetcher, so the next rows are fetched here, in order.
            for (size_t line = 0; n == stride && line < 8 * sizeof(val); line += 64)
                __builtin_prefetch((const char *)(x + 8 * (stride + i)) + line);
            val pairs[4];
            for (int j = 0; j < 4; j++)
                pairs[j] =
                    combine(v_load_some(x + 2 * j * stride + i, left), v_load_some(x + (2 * j + 1) * stride + i, left));
            val eight = combine(combine(pairs[0], pairs[1]), combine(pairs[2], pairs[3]));
            v_store_some(out + i, combine(v_load_some(out + i, left), eight), left);
        });
    }
    if (rows == 0) return;
    EACH_VECTOR(n, {
        val total = v_load_some(out + i, left);
        for (int64_t r = 0; r < rows; r++) total = combine(total, v_load_some(x + r * stride + i, left));
        v_store_some(out + i, total, left);
    });
}

static void reduce_rows(rush_reducer how, void *out, const void *x, int64_t rows, int64_t n, int64_t stride) {
    WITH_REDUCER(how, fold_rows, out, x, rows, n, stride)
}

static void reduce_columns(rush_reducer how, void *out, const void *x, int64_t rows, int64_t n, int64_t stride) {
    WITH_REDUCER(how, fold_columns, out, x, rows, n, stride)
}

static int64_t find_extreme(rush_reducer how, const void *data, int64_t n) {
    const elem *x = data;
    elem extreme = 0;
    reduce_rows(how, &extreme, x, 1, n, 0);
    int64_t i = 0;
    while (i + LANES < n && !v_any(v_eq(v_load(x + i), v_const(extreme)) | v_ne(v_load(x + i), v_load(x + i))))
        i += LANES;
    while (i + 1 < n && x[i] != extreme && !isnan((double)x[i])) i++;
    return i;
}

VECTOR void fold_into(val (*combine)(val, val), elem identity, elem *to, const int64_t *offsets, const elem *x,
                      int64_t count, int64_t n) {
    for (int64_t r = 0; r < count && n == 1; r++) to[offsets[r]] = combine(v_const(to[offsets[r]]), v_const(x[r]))[0];
    for (int64_t r = 0; r < count && n > 1; r++, x += n) {
        elem *row = to + offsets[r];
        EACH_VECTOR(n, v_store_some(row + i, combine(v_load_some(row + i, left), v_load_some(x + i, left)), left));
    }
}

static void combine_rows(rush_reducer how, void *to, const int64_t *offsets, const void *from, int64_t count,
                         int64_t n) {
    if (ELEM_IS_FLOAT && n == 1 && how == RUSH_SUM) {
        _Pragma("GCC unroll 4") for (int64_t r = 0; r < count; r++)((elem *)to)[offsets[r]] += ((const elem *)from)[r];
        return;
    }
    WITH_REDUCER(how, fold_into, to, offsets, from, count, n)
}

static void reduce_pieces(const rush_reduce_args *a, int64_t begin, int64_t end, void *scratch) {
    const elem *in = a->in;
    elem *out = a->out;
    if (a->inner == 1 && a->pieces == 1) {
        reduce_rows(a->how, out + begin, in + begin * a->length, end - begin, a->length, a->length);
        return;
    }
    const int64_t across = rush_ceil_div(a->inner, RUSH_REDUCE_COLUMNS);
    for (int64_t i = begin; i < end; i++) {
        const int64_t column = i % across * RUSH_REDUCE_COLUMNS, piece = i / across;
        const int64_t first = piece % a->pieces * a->piece, length = rush_smaller(a->piece, a->length - first);
        const elem *from = in + (piece / a->pieces * a->length + first) * a->inner + column;
        elem *to = out + piece * a->inner + column;
        if (a->inner == 1) reduce_rows(a->how, to, from, 1, length, 0);
        else reduce_columns(a->how, to, from, length, rush_smaller(RUSH_REDUCE_COLUMNS, a->inner - column), a->inner);
    }
}
RUSH_KERNEL(reduce_pieces, ALL);  // an item is some columns of a piece

VECTOR val squared_term(val x) { return v_mul(x, x); }
VECTOR val term_unless_nan(val x) { return v_select(v_eq(x, x), x, v_const(0)); }

static void sum_terms(const rush_sum_terms_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t i = begin; i < end; i++) {
        const int64_t row = a->pieces == 1 ? i : i / a->pieces, first = (i - row * a->pieces) * a->piece;
        const int64_t n = rush_smaller(a->piece, a->length - first);
        const elem *x = (const elem *)a->in + row * a->length + first;
        const val sum =
            a->squares ? fold_terms(v_add, 0, squared_term, x, n) : fold_terms(v_add, 0, term_unless_nan, x, n);
        ((elem *)a->out)[i] = sum[0];
    }
}
RUSH_KERNEL(sum_terms, FLOATS);  // an item is a piece

static void argminmax(const rush_argminmax_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t r = begin; r < end; r++)
        a->out[r] = find_extreme(a->how, (const elem *)a->in + r * a->length, a->length);
}
RUSH_KERNEL(argminmax, ALL);  // an item is a row
#endif
