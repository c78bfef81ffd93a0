// Running sums, products and extremes along the middle of a packed [outer, length, inner]. An item is one `outer`.
#pragma once

#include "kernels/kernels.h"

typedef struct {
    const void *in, *factors;  // only linear_recurrence has the second
    void *out, *extremes;      // scan_argminmax may have the second, if `inner` is 1
    int64_t length, inner;
    rush_reducer how;
    int64_t direction;  // of linear_recurrence: 1 or -1
} rush_scan_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

#if ELEM_IS_FLOAT
typedef double wide;
#else
typedef int64_t wide;
#endif

// Runs in double, so that a long float32 scan does not drift.
static void scan_block(rush_reducer how, void *to, const void *from, int64_t rows, int64_t n) {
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

// The lead seldom changes, so most vectors only repeat it.
VECTOR void track_line(const rush_reducer how, int64_t *out, elem *extremes, const elem *x, int64_t length) {
    elem best = x[0];
    for (int64_t r = 0, leader = 0; r < length;) {
        for (const val lead = v_const(best); r + LANES <= length; r += LANES) {
            const val next = v_load(x + r);
            if (v_any((how == RUSH_MAXIMUM ? v_le(lead, next) : v_le(next, lead)) | v_ne(next, next))) break;
            for (int i = 0; i < LANES; i++) out[r + i] = leader;
            if (extremes) v_store(extremes + r, lead);
        }
        for (const int64_t end = rush_smaller(r + LANES, length); r < end; r++) {
            if (takes_the_lead(how, x[r], best)) {
                best = x[r];
                leader = r;
            }
            out[r] = leader;
            if (extremes) extremes[r] = best;
        }
    }
}

VECTOR void track_columns(const rush_reducer how, int64_t *out, elem *extremes, const elem *x, int64_t rows,
                          const int64_t n) {
    if (n == 1) {
        track_line(how, out, extremes, x, rows);
        return;
    }
    enum { WIDTH = 64 };
    for (int64_t start = 0; start < n; start += WIDTH) {
        int64_t width = rush_smaller(n - start, WIDTH), leaders[WIDTH];
        elem best[WIDTH];
        for (int64_t j = 0; j < width; j++) {
            best[j] = x[start + j];
            leaders[j] = 0;
        }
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

static void scan(const rush_scan_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t size = a->length * a->inner;
    for (int64_t i = begin; i < end; i++)
        scan_block(a->how, (elem *)a->out + i * size, (const elem *)a->in + i * size, a->length, a->inner);
}
RUSH_KERNEL(scan, ALL);

// The position of the last largest or smallest so far, or of the last NaN.
static void scan_argminmax(const rush_scan_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t size = a->length * a->inner;
    for (int64_t i = begin; i < end; i++) {
        int64_t *out = (int64_t *)a->out + i * size;
        const elem *x = (const elem *)a->in + i * size;
        elem *extremes = a->extremes ? (elem *)a->extremes + i * size : NULL;
        if (a->how == RUSH_MAXIMUM) track_columns(RUSH_MAXIMUM, out, extremes, x, a->length, a->inner);
        else track_columns(RUSH_MINIMUM, out, extremes, x, a->length, a->inner);
    }
}
RUSH_KERNEL(scan_argminmax, ALL);

// In float64, the s for which s[i] = in[i] + factors[i] s[i + direction].
static void linear_recurrence(const rush_scan_args *a, int64_t begin, int64_t end, void *scratch) {
    const double *terms = a->in, *factors = a->factors;
    double *s = a->out;
    const int64_t size = a->length * a->inner, step = -a->direction, back = a->direction * a->inner;
    for (int64_t block = begin; block < end; block++) {
        int64_t i = back < 0 ? block * size : (block + 1) * size - 1, done = 0;
        for (; done < a->inner; done++, i += step) s[i] = terms[i];
        for (; done < size; done++, i += step) s[i] = terms[i] + factors[i] * s[i + back];
    }
}
RUSH_KERNEL(linear_recurrence, UNTYPED);

// In float64. It keeps the largest element so far, and the sum of the others' exponentials relative to it.
static void logcumsumexp(const rush_scan_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t line = begin * a->inner; line < end * a->inner; line++) {
        const int64_t start = line / a->inner * a->length * a->inner + line % a->inner;
        const double *x = (const double *)a->in + start;
        double *out = (double *)a->out + start, largest = -INFINITY, others = 0;
        for (int64_t i = 0; i < a->length * a->inner; i += a->inner) {
            if (x[i] > largest) {
                others = (others + 1) * exp(largest - x[i]);
                largest = x[i];
            } else {
                others += x[i] == largest ? 1 : exp(x[i] - largest);
            }
            out[i] = largest + (others < 1 ? log1p(others) : log(1 + others));
        }
    }
}
RUSH_KERNEL(logcumsumexp, UNTYPED);
#endif
