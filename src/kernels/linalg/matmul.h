// A batch of matrix products, each cut into parts for gemm.
#pragma once

#include "kernels/kernels.h"

typedef struct {
    rush_gemm g;                           // the first product. Each one's c follows the last one's
    const int64_t *a_offsets, *b_offsets;  // for each product, or NULL
    int64_t rows, columns, depth;          // of a part
    int64_t down, across, deep;            // how many parts each way. Each depth has a c of its own
} rush_matmul_args;

#ifdef ELEM_BITS
#include "kernels/linalg/gemm.h"

static const void *moved_on(const void *data, int64_t bytes) { return data ? (const char *)data + bytes : NULL; }

// Its elements have `size` bytes.
static inline rush_gemm part_of_product(const rush_matmul_args *a, int64_t part, int64_t size) {
    const int64_t layer = part / (a->down * a->across), item = layer / a->deep, k = layer % a->deep * a->depth;
    const int64_t row = part / a->across % a->down * a->rows, column = part % a->across * a->columns;
    const int64_t a_start = a->a_offsets ? a->a_offsets[item] : 0, b_start = a->b_offsets ? a->b_offsets[item] : 0;
    const int64_t c_size = a->g.keeps_sums ? (int64_t)sizeof(elem) : size;
    rush_gemm g = a->g;
    g.a.data = moved_on(g.a.data, (a_start + row * g.a.row_stride + k * g.a.column_stride) * size);
    g.b.data = moved_on(g.b.data, (b_start + k * g.b.row_stride + column * g.b.column_stride) * size);
    g.c = (void *)moved_on(g.c, ((layer * g.m + row) * g.c_stride + column) * c_size);
    g.addend = k ? NULL : moved_on(g.addend, (row * g.addend_stride + column) * c_size);
    g.m = rush_smaller(a->rows, g.m - row);
    g.n = rush_smaller(a->columns, g.n - column);
    g.k = rush_smaller(a->depth, g.k - k);
    // Neighbours keep to different rows, or each one's prefetcher would take lines that the other is writing.
    g.first_row = part % a->across % 2 * g.m / 2;
    return g;
}

static void matmul_parts(const rush_matmul_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t part = begin; part < end; part++) {
        const rush_gemm g = part_of_product(a, part, sizeof(elem));
        gemm(&g, scratch);
    }
}
RUSH_KERNEL(matmul_parts, ALL);  // an item is a part
#endif
