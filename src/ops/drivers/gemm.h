// The driver under every matrix product: cuts a batch of them into work for the pool.
#pragma once

#include "call/common.h"

// `count` products like `g`, whose c is packed. Number i reads a and b at the listed offsets (NULL for none).
void rush_multiply(rush_dtype dtype, rush_gemm g, int64_t count, const int64_t *a_offsets, const int64_t *b_offsets);

// Strides along a dimension of size 1 are free, and a transposed matrix times a vector is best done transposed. Makes
// `g` ready for the kernel, and returns whether its operands have changed places.
bool rush_normalise_product(rush_gemm *g, bool has_addend);
// The most that the kernel uses for it, on any ISA.
int64_t rush_product_scratch(const rush_gemm *g, rush_dtype dtype);

// For a product that is run many times. True if it is too small to share out; then `g` needs only its addresses.
bool rush_prepare_small_product(rush_gemm *g, rush_dtype dtype);
void rush_multiply_small(rush_dtype dtype, const rush_gemm *g);

// The same product, of a few rows by narrow columns that are each packed. `g` has the kernel type but for b's data.
// Each thread widens a block of columns at a time, so b is read once.
enum { RUSH_FEW_ROWS = 16 };
void rush_multiply_by_narrow(rush_dtype narrow, rush_gemm g);
