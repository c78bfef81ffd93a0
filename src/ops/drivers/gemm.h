// The driver under every matrix product: cuts a batch of them into work for the pool.
#pragma once

#include "call/common.h"

static inline rush_matrix rush_matrix_at(const void *data, int64_t row_stride, int64_t column_stride) {
    return (rush_matrix){.data = data, .row_stride = row_stride, .column_stride = column_stride};
}

// `count` products like `g`, whose c is packed. Number i reads a and b at the listed offsets (NULL for none).
void rush_multiply(rush_dtype dtype, rush_gemm g, int64_t count, const int64_t *a_offsets, const int64_t *b_offsets);

// For a product that is run many times. True if it is too small to share out; then `g` needs only its addresses.
bool rush_prepare_small_product(rush_gemm *g, rush_dtype dtype);
void rush_multiply_small(rush_dtype dtype, const rush_gemm *g);

// The same product, of a few rows by narrow columns that are each packed. `g` has the kernel type but for b's data.
// Each thread widens a block of columns at a time, so b is read once.
enum { RUSH_FEW_ROWS = 16 };
void rush_multiply_by_narrow(rush_dtype narrow, rush_gemm g);
