// Cholesky, LU, QR and triangular solves for matrices so small that calling LAPACK would cost more than the arithmetic.
// Matrices are packed in column-major order: entry (i, j) is a[i + j * rows].
#pragma once

#include "kernels/kernels.h"
#include "kernels/simd/vector.h"

// Gives the tiniest orders a copy of the code each, which unrolls.
#define BY_ORDER(n, call) (n == 2 ? call(2) : n == 3 ? call(3) : n == 4 ? call(4) : call(n))

// y -= factor x. Partial vectors would stall the next column's loads, so the ragged end goes one at a time.
VECTOR void subtract_multiple(elem *restrict y, const elem *restrict x, elem factor, int64_t n) {
    int64_t i = 0;
    for (; i + LANES <= n; i += LANES) v_store(y + i, v_load(y + i) - v_load(x + i) * v_const(factor));
    for (int left = 0; left < LANES - 1 && i < n; left++, i++) y[i] -= x[i] * factor;
}

VECTOR int cholesky_of(elem *a, const int64_t n) {
    for (int64_t j = 1; j < n; j++) {
        for (int64_t i = 0; i < j; i++) a[j * n + i] = 0;
    }
    for (int64_t j = 0; j < n; j++) {
        elem *column = a + j * n;
        for (int64_t k = 0; k < j; k++) subtract_multiple(column + j, a + k * n + j, a[k * n + j], n - j);
        if (!(column[j] > 0)) return (int)j + 1;
        elem root = column[j] = (elem)sqrt(column[j]);
        for (int64_t i = j + 1; i < n; i++) column[i] /= root;
    }
    return 0;
}

static int cholesky(void *a, int64_t n) {
#define CHOLESKY(order) cholesky_of(a, order)
    return BY_ORDER(n, CHOLESKY);
}

VECTOR int lu_of(elem *a, int32_t *pivots, const int64_t m, const int64_t n) {
    int info = 0;
    for (int64_t j = 0; j < m && j < n; j++) {
        elem *column = a + j * m;
        int64_t best = j;
        for (int64_t i = j + 1; i < m; i++) best = fabs(column[i]) > fabs(column[best]) ? i : best;
        pivots[j] = (int32_t)best + 1;
        for (elem *other = a; other < a + n * m; other += m) {
            elem held = other[j];
            other[j] = other[best];
            other[best] = held;
        }
        const elem pivot = column[j];
        if (pivot == 0 && !info) info = (int)j + 1;
        for (int64_t i = j + 1; pivot != 0 && i < m; i++) column[i] /= pivot;
        for (int64_t k = j + 1; k < n; k++)
            subtract_multiple(a + k * m + j + 1, column + j + 1, a[k * m + j], m - j - 1);
    }
    return info;
}

static int lu(void *a, int32_t *pivots, int64_t m, int64_t n) {
#define LU(order) lu_of(a, pivots, order, order)
    return m == n ? BY_ORDER(n, LU) : lu_of(a, pivots, m, n);
}

VECTOR void substitute(const rush_triangular_system *s, const int64_t n) {
    // An upper triangle is a lower one with both orders reversed.
    const int64_t way = s->upper ? -1 : 1, last = s->upper ? n - 1 : 0;
    const int64_t down = way * s->t.row_stride, across = way * s->t.column_stride;
    const elem *t = (const elem *)s->t.data + last * (s->t.row_stride + s->t.column_stride);
    for (int64_t column = 0; column < s->columns; column++) {
        elem x[RUSH_SMALL_ORDER], *b = (elem *)s->b + column * n + last;
        for (int64_t i = 0; i < n; i++) {
            elem rest = b[i * way];
            for (int64_t j = 0; j < i; j++) rest -= x[j] * t[i * down + j * across];
            b[i * way] = x[i] = s->unit_diagonal ? rest : rest / t[i * (down + across)];
        }
    }
}

// Each lane solves for a column of its own, so the triangle's strides don't matter.
static void substitute_in_lanes(const rush_triangular_system *s) {
    const elem *t = s->t.data;
    const int64_t n = s->n, down = s->t.row_stride, across = s->t.column_stride;
    val x[RUSH_SMALL_ORDER];
    for (int64_t first = 0; first < s->columns; first += LANES) {
        elem *b = (elem *)s->b + first * n;
        const int64_t lanes = rush_smaller(LANES, s->columns - first);
        for (int64_t i = 0; i < n; i++) x[i] = v_const(0);
        for (int64_t lane = 0; lane < lanes; lane++) {
            for (int64_t i = 0; i < n; i++) x[i][lane] = b[lane * n + i];
        }
        for (int64_t step = 0; step < n; step++) {
            const int64_t j = s->upper ? n - 1 - step : step;
            const val known = x[j] = s->unit_diagonal ? x[j] : x[j] / v_const(t[j * (down + across)]);
            for (int64_t i = s->upper ? 0 : j + 1, end = s->upper ? j : n; i < end; i++)
                x[i] -= known * v_const(t[i * down + j * across]);
        }
        for (int64_t lane = 0; lane < lanes; lane++) {
            for (int64_t i = 0; i < n; i++) b[lane * n + i] = x[i][lane];
        }
    }
}

static void solve_triangular(const rush_triangular_system *s) {
#define SUBSTITUTE(order) substitute(s, order)
    if (s->n <= 4 || s->columns == 1) BY_ORDER(s->n, SUBSTITUTE);
    else substitute_in_lanes(s);
}

// ---- Householder reflections, with LAPACK's signs and layout

// Applies 1 - tau v vᵀ to columns of `length` entries. v's first entry is taken to be 1.
VECTOR void reflect_columns(elem *column, int64_t stride, int64_t count, const elem *v, elem tau, int64_t length) {
    for (int64_t k = 0; k < count && tau != 0; k++, column += stride) {
        elem along = column[0];
        for (int64_t i = 1; i < length; i++) along += v[i] * column[i];
        column[0] -= tau * along;
        subtract_multiple(column + 1, v + 1, tau * along, length - 1);
    }
}

// Scaling by the largest entry keeps the squares in range. A NaN counts as the largest.
VECTOR elem length_of(const elem *x, int64_t n) {
    elem largest = 0, sum = 0;
    for (int64_t i = 0; i < n; i++) largest = fabs(x[i]) > largest || x[i] != x[i] ? (elem)fabs(x[i]) : largest;
    for (int64_t i = 0; i < n && largest != 0; i++) sum += (x[i] / largest) * (x[i] / largest);
    return largest * (elem)sqrt(sum);
}

static void find_reflections(void *matrix, void *factors, int64_t m, int64_t n) {
    elem *tau = factors;
    for (int64_t j = 0; j < m && j < n; j++) {
        elem *v = (elem *)matrix + j * m + j;
        bool cleared = true;
        for (int64_t i = 1; i < m - j; i++) cleared &= v[i] == 0;
        tau[j] = 0;
        if (cleared) continue;
        const elem image = (elem)-copysign(length_of(v, m - j), v[0]), gap = v[0] - image;
        for (int64_t i = 1; i < m - j; i++) v[i] /= gap;
        tau[j] = -gap / image;
        v[0] = image;
        reflect_columns(v + m, m, n - j - 1, v, tau[j], m - j);
    }
}

// From the last reflection to the first, so that each column is free by the time that it is needed.
static void multiply_reflections(void *matrix, const void *factors, int64_t m, int64_t n, int64_t count) {
    for (int64_t j = n - 1; j >= 0; j--) {
        elem *column = (elem *)matrix + j * m, tau = j < count ? ((const elem *)factors)[j] : 0;
        reflect_columns(column + m + j, m, n - j - 1, column + j, tau, m - j);
        for (int64_t i = 0; i < m; i++) column[i] = i == j ? 1 - tau : i > j && j < count ? -tau * column[i] : 0;
    }
}
