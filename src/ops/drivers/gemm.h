// The driver under every matrix product: cuts a batch of them into work for the pool.
#pragma once

#include "call/common.h"

static inline rush_matrix rush_matrix_at(const void *data, int64_t row_stride, int64_t column_stride) {
    return (rush_matrix){.data = data, .row_stride = row_stride, .column_stride = column_stride};
}

// `count` products like `g`, whose c is packed. Number i reads a and b at the listed offsets (NULL for none).
// Those of a half type have no epilogue, and must pass rush_can_multiply_halves.
void rush_multiply(rush_dtype dtype, rush_gemm g, int64_t count, const int64_t *a_offsets, const int64_t *b_offsets);

// If not, the operands are better widened. A very long sum is then cut in depth, for accuracy.
enum { RUSH_LONGEST_HALF_SUM = 1 << 16 };
bool rush_can_multiply_halves(const rush_gemm *g);

// For a product that is run many times. True if it is too small to share out; then `g` needs only its addresses.
bool rush_prepare_small_product(rush_gemm *g, rush_dtype dtype);
void rush_multiply_small(rush_dtype dtype, const rush_gemm *g);
