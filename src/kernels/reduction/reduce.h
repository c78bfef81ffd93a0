// Reductions and scans along one dimension. The caller keeps each run short enough to sum accurately.
#pragma once

#include "kernels/kernels.h"
#include "kernels/simd/vector.h"

#if ELEM_IS_FLOAT
#define LOWEST (-INFINITY)
#define HIGHEST INFINITY
typedef double wide;
#else
#define LOWEST INT64_MIN
#define HIGHEST INT64_MAX
typedef int64_t wide;
#endif

// Calls function(combine, identity, ...) with the reducer's own two, as constants.
#define WITH_REDUCER(how, function, ...)                                     \
    switch (how) {                                                           \
        case RUSH_SUM: function(v_add, 0, __VA_ARGS__); break;               \
        case RUSH_PRODUCT: function(v_mul, 1, __VA_ARGS__); break;           \
        case RUSH_MAXIMUM: function(v_maximum, LOWEST, __VA_ARGS__); break;  \
        case RUSH_MINIMUM: function(v_minimum, HIGHEST, __VA_ARGS__); break; \
    }

// The result is in every lane.
VECTOR val fold_row(val (*combine)(val, val), elem identity, const elem *x, int64_t n) {
    val empty = v_const(identity), total = empty;
    if (n >= 4 * LANES) {
        val parts[4] = {empty, empty, empty, empty};
        for (; n >= 4 * LANES; n -= 4 * LANES, x += 4 * LANES) {
    UNROLL for (int j = 0; j < 4; j++) parts[j] = combine(parts[j], v_load(x + j * LANES));
        }
        total = combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
    }
    EACH_VECTOR(n, total = combine(total, v_load_padded(x + i, left, empty)));
    return v_fold(combine, total);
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

// Takes rows eight at a time, in memory order, so each total is loaded and stored once per eight.
VECTOR void fold_columns(val (*combine)(val, val), elem identity, elem *out, const elem *x, int64_t rows, int64_t n,
                         int64_t stride) {
    EACH_VECTOR(n, v_store_some(out + i, v_const(identity), left));
    for (; rows >= 8; rows -= 8, x += 8 * stride) {
        EACH_VECTOR(n, {
            // Eight short streams defeat the hardware's prefetcher, so the next rows are fetched here, in order.
            for (size_t line = 0; n == stride && line < 8 * sizeof(val); line += 64) __builtin_prefetch((const char *)(x + 8 * (stride + i)) + line);
            val pairs[4];
            for (int j = 0; j < 4; j++)
                pairs[j] = combine(v_load_some(x + 2 * j * stride + i, left), v_load_some(x + (2 * j + 1) * stride + i, left));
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
    while (i + LANES < n && !v_any(v_eq(v_load(x + i), v_const(extreme)) | v_ne(v_load(x + i), v_load(x + i)))) i += LANES;
    while (i + 1 < n && x[i] != extreme && !isnan((double)x[i])) i++;
    return i;
}

// Runs in double, so that a long float32 scan does not drift.
static void scan(rush_reducer how, void *to, const void *from, int64_t rows, int64_t n) {
    enum { WIDTH = 64 };
    elem *out = to;
    const elem *x = from;
    if (n == 1) {
        wide total = how == RUSH_PRODUCT;
        for (int64_t r = 0; r < rows; r++) out[r] = (elem)(total = how == RUSH_SUM ? total + x[r] : total * x[r]);
        return;
    }
    for (int64_t start = 0; start < n; start += WIDTH) {
        int64_t width = rush_smaller(n - start, WIDTH);
        wide totals[WIDTH];
        for (int64_t j = 0; j < width; j++) totals[j] = how == RUSH_PRODUCT;
        for (int64_t at = start; at < rows * n; at += n) {
            for (int64_t j = 0; j < width; j++)
                out[at + j] = (elem)(totals[j] = how == RUSH_SUM ? totals[j] + x[at + j] : totals[j] * x[at + j]);
        }
    }
}

VECTOR bool takes_the_lead(const rush_reducer how, elem next, elem best) {
    return (how == RUSH_MAXIMUM ? next >= best : next <= best) || isnan((double)next);
}

VECTOR void track_columns(const rush_reducer how, int64_t *out, const elem *x, int64_t rows, const int64_t n) {
    if (n == 1) {
        elem best = x[0];
        for (int64_t r = 0, leader = 0; r < rows; out[r++] = leader) {
            if (__builtin_expect(takes_the_lead(how, x[r], best), 0)) best = x[r], leader = r;
        }
        return;
    }
    enum { WIDTH = 64 };
    for (int64_t start = 0; start < n; start += WIDTH) {
        int64_t width = rush_smaller(n - start, WIDTH), leaders[WIDTH];
        elem best[WIDTH];
        for (int64_t j = 0; j < width; j++) best[j] = x[start + j], leaders[j] = 0;
        for (int64_t r = 0, at = start; r < rows; r++, at += n) {
            for (int64_t j = 0; j < width; j++) {
                const elem next = x[at + j];
                const bool leads = takes_the_lead(how, next, best[j]);
                best[j] = leads ? next : best[j];
                out[at + j] = leaders[j] = leads ? r : leaders[j];
            }
        }
    }
}

static void track_extreme(rush_reducer how, int64_t *out, const void *x, int64_t rows, int64_t n) {
    if (how == RUSH_MAXIMUM) track_columns(RUSH_MAXIMUM, out, x, rows, n);
    else track_columns(RUSH_MINIMUM, out, x, rows, n);
}

VECTOR void fold_into(val (*combine)(val, val), elem identity, elem *to, const int64_t *offsets, const elem *x, int64_t count, int64_t n) {
    for (int64_t r = 0; r < count && n == 1; r++) to[offsets[r]] = combine(v_const(to[offsets[r]]), v_const(x[r]))[0];
    for (int64_t r = 0; r < count && n > 1; r++, x += n) {
        elem *row = to + offsets[r];
        EACH_VECTOR(n, v_store_some(row + i, combine(v_load_some(row + i, left), v_load_some(x + i, left)), left));
    }
}

static void combine_rows(rush_reducer how, void *to, const int64_t *offsets, const void *from, int64_t count, int64_t n) {
    WITH_REDUCER(how, fold_into, to, offsets, from, count, n)
}
