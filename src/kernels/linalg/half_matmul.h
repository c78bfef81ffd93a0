// A batch of matrix products of a half type, each cut into parts for half_gemm.
#pragma once

#include "kernels/linalg/matmul.h"

typedef struct {
    rush_matmul_args parts;  // which are not cut in depth
    rush_dtype dtype;
    bool by_pairs;  // with the CPU's bfloat16 dot products, which need an even k
} rush_half_matmul_args;

#ifdef ELEM_BITS
#include "kernels/linalg/half_gemm.h"

#if HAS_HALVES
static void half_matmul_parts(const rush_half_matmul_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t part = begin; part < end; part++) {
        const rush_gemm g = part_of_product(&a->parts, part, sizeof(uint16_t));
        half_gemm(a->dtype, a->by_pairs, &g, scratch);
    }
}
RUSH_KERNEL(half_matmul_parts, FLOAT32);  // an item is a part
#endif
#endif
