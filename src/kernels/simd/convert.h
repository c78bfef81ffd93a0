// Moving patches of any dtype and strides to and from packed blocks of `elem`.
#pragma once

#include "kernels/kernels.h"
#include "kernels/simd/halves.h"

// C leaves an out-of-range conversion undefined. Here it gives the lowest int64, as on x86.
static inline int64_t float_to_integer(double x) { return fabs(x) < 0x1p63 ? (int64_t)x : INT64_MIN; }

#if ELEM_IS_FLOAT
#define FROM_FLOAT(x) (elem)(x)
#define TO_INTEGER(x) float_to_integer(x)
#else
#define FROM_FLOAT(x) float_to_integer(x)
#define TO_INTEGER(x) (x)
#endif

// A row for each dtype: how it is stored, and the expressions that read and write one element, x.
#define EACH_DTYPE(X)                                                                         \
    X(RUSH_BOOL, uint8_t, x != 0, x != 0)                                                     \
    X(RUSH_UINT8, uint8_t, x, TO_INTEGER(x))                                                  \
    X(RUSH_INT8, int8_t, x, TO_INTEGER(x))                                                    \
    X(RUSH_INT16, int16_t, x, TO_INTEGER(x))                                                  \
    X(RUSH_INT32, int32_t, x, TO_INTEGER(x))                                                  \
    X(RUSH_INT64, int64_t, x, TO_INTEGER(x))                                                  \
    X(RUSH_FLOAT16, uint16_t, FROM_FLOAT(rush_from_float16(x)), rush_to_float16((float)x))    \
    X(RUSH_BFLOAT16, uint16_t, FROM_FLOAT(rush_from_bfloat16(x)), rush_to_bfloat16((float)x)) \
    X(RUSH_FLOAT32, float, FROM_FLOAT(x), x)                                                  \
    X(RUSH_FLOAT64, double, FROM_FLOAT(x), x)

// Unit stride gets a loop of its own, which the compiler vectorises.
#define EACH_ELEMENT(type, p, block, statement)                                                  \
    for (int64_t r = 0, n = p->columns, step = p->column_stride; r < p->rows; r++, block += n) { \
        type *restrict row = (type *)p->data + r * p->row_stride;                                \
        if (step == 1 && n >= 8) {                                                               \
            for (int64_t j = 0, at = 0; j < n; j++, at++) statement                              \
        } else {                                                                                 \
            for (int64_t j = 0, at = 0; j < n; j++, at += step) statement                        \
        }                                                                                        \
    }

// to[r * to_stride + c] = from[c * from_stride + r], a square of vectors at a time.
static inline void transpose(elem *to, int64_t to_stride, const elem *from, int64_t from_stride, int64_t rows,
                             int64_t columns) {
    int64_t square_rows = rows / LANES * LANES, c = 0;
    for (; c + LANES <= columns; c += LANES) {
        for (int64_t r = 0; r < square_rows; r += LANES) {
            val square[LANES];
            UNROLL for (int i = 0; i < LANES; i++) square[i] = v_load(from + (c + i) * from_stride + r);
            v_transpose(square);
            UNROLL for (int i = 0; i < LANES; i++) v_store(to + (r + i) * to_stride + c, square[i]);
        }
    }
    // Each edge is walked along its length.
    for (; c < columns; c++) {
        _Pragma("GCC unroll 4") for (int64_t r = 0; r < square_rows; r++) to[r * to_stride + c] =
            from[c * from_stride + r];
    }
    for (int64_t r = square_rows; r < rows; r++) {
        _Pragma("GCC unroll 4") for (int64_t j = 0; j < columns; j++) to[r * to_stride + j] = from[j * from_stride + r];
    }
}

// Rows that follow one another are one long row.
static inline rush_patch joined_rows(const rush_patch *p) {
    bool joins = p->row_stride == p->columns * p->column_stride;
    return joins ? (rush_patch){.data = p->data,
                                .dtype = p->dtype,
                                .rows = 1,
                                .columns = p->rows * p->columns,
                                .row_stride = 0,
                                .column_stride = p->column_stride}
                 : *p;
}

// Vectors convert floats only to 32 bits, which is nearly always enough. False if it is not.
static inline bool gather_small_floats(elem *restrict block, const float *x, int64_t n) {
    int32_t is_large = 0;
    for (int64_t j = 0; j < n; j++) {
        const bool fits = fabsf(x[j]) < 0x1p31f;
        is_large |= !fits;
        block[j] = (elem)(int32_t)(fits ? x[j] : 0);
    }
    return !is_large;
}

static inline bool holds_elements(const rush_patch *p) {
    return p->dtype == (!ELEM_IS_FLOAT ? RUSH_INT64 : ELEM_BITS == 32 ? RUSH_FLOAT32 : RUSH_FLOAT64);
}

// For at least a vector. A last one overlaps the one before it.
VECTOR void copy_vectors(elem *to, const elem *from, int64_t n) {
    for (int64_t i = 0; i < n - LANES; i += LANES) v_store(to + i, v_load(from + i));
    v_store(to + n - LANES, v_load(from + n - LANES));
}

#if CONVERTS_FLOAT16
static inline bool has_rows_of_float16(const rush_patch *p) {
    return p->dtype == RUSH_FLOAT16 && p->column_stride == 1 && p->columns >= LANES;
}

// A row's last vector overlaps the one before it.
VECTOR void move_float16(const bool stores, const rush_patch *p, elem *block) {
    for (int64_t r = 0, n = p->columns; r < p->rows; r++, block += n) {
        uint16_t *row = (uint16_t *)p->data + r * p->row_stride;
        for (int64_t next = 0; next < n; next += LANES) {
            const int64_t j = rush_smaller(next, n - LANES);
            if (stores) v_store_float16(row + j, v_load(block + j));
            else v_store(block + j, v_load_float16(row + j));
        }
    }
}
#endif

static void gather(void *packed, const rush_patch *patch) {
    const rush_patch joined = joined_rows(patch), *from = &joined;
    elem *restrict block = packed;
    const bool same_type = holds_elements(from);
    if (same_type && from->row_stride == 1 && from->column_stride > 1) {
        transpose(block, from->columns, from->data, from->column_stride, from->rows, from->columns);
        return;
    }
    if (from->row_stride == 0 && from->rows > 1 && from->columns < LANES) {
        gather(block, &(rush_patch){.data = from->data,
                                    .dtype = from->dtype,
                                    .rows = 1,
                                    .columns = from->columns,
                                    .row_stride = 0,
                                    .column_stride = from->column_stride});
        for (int64_t done = from->columns, all = from->rows * done; done < all; done *= 2)
            memcpy(block + done, block, rush_smaller(done, all - done) * sizeof(elem));
        return;
    }
    if (same_type && from->column_stride <= 1 && from->column_stride >= 0 && from->columns >= LANES) {
        const int64_t n = from->columns, rows = from->rows, row_stride = from->row_stride;
        const bool repeats = !from->column_stride;
        const elem *row = from->data;
        for (int64_t r = 0; r < rows; r++, row += row_stride, block += n) {
            // A last vector overlaps the one before it.
            for (int64_t j = 0; j < n - LANES; j += LANES)
                v_store(block + j, repeats ? v_const(*row) : v_load(row + j));
            v_store(block + n - LANES, repeats ? v_const(*row) : v_load(row + n - LANES));
        }
        return;
    }
    if (!ELEM_IS_FLOAT && from->dtype == RUSH_FLOAT32 && from->rows == 1 && from->column_stride == 1 &&
        gather_small_floats(block, from->data, from->columns))
        return;
#if CONVERTS_FLOAT16
    if (has_rows_of_float16(from)) {
        move_float16(false, from, block);
        return;
    }
#endif
#define GATHER(dtype, type, read, write)  \
    case dtype:                           \
        EACH_ELEMENT(type, from, block, { \
            type x = row[at];             \
            block[j] = (elem)(read);      \
        })                                \
        break;
    switch (from->dtype) {
        EACH_DTYPE(GATHER)
        default: break;
    }
}

static void scatter(const rush_patch *patch, const void *packed) {
    const rush_patch joined = joined_rows(patch), *to = &joined;
    const elem *restrict block = packed;
    if (holds_elements(to) && to->row_stride == 1 && to->column_stride >= to->rows && to->rows >= LANES) {
        transpose(to->data, to->column_stride, block, to->columns, to->columns, to->rows);
        return;
    }
    if (holds_elements(to) && to->column_stride == 1 && to->columns >= LANES) {
        for (int64_t r = 0; r < to->rows; r++)
            copy_vectors((elem *)to->data + r * to->row_stride, block + r * to->columns, to->columns);
        return;
    }
#if CONVERTS_FLOAT16
    if (has_rows_of_float16(to)) {
        move_float16(true, to, (elem *)block);
        return;
    }
#endif
#define SCATTER(dtype, type, read, write) \
    case dtype:                           \
        EACH_ELEMENT(type, to, block, {   \
            elem x = block[j];            \
            row[at] = (type)(write);      \
        })                                \
        break;
    switch (to->dtype) {
        EACH_DTYPE(SCATTER)
        default: break;
    }
}

static void fill(void *out, const void *value, int64_t n) {
    elem x;
    memcpy(&x, value, sizeof x);
    EACH_VECTOR(n, v_store_some((elem *)out + i, v_const(x), left));
}
