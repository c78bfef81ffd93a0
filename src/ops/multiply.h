// The driver under every matrix product: cuts a batch of them into work for the pool.
#pragma once

#include "ops/common.h"

// `count` products like `g`, whose c is packed. Number i reads a and b at the listed offsets (NULL for none).
void rush_multiply(rush_dtype dtype, rush_gemm g, int64_t count, const int64_t *a_offsets, const int64_t *b_offsets);
