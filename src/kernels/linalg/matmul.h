// A batch of matrix products, each cut into parts for gemm.
#pragma once

#include "kernels/kernels.h"

typedef struct {
    rush_gemm g;                           // the first product. Each one's c follows the last one's
    const int64_t *a_offsets, *b_offsets;  // for each product, or NULL
    int64_t rows, columns, depth;          // of a part
    int64_t down, across, deep;            // how many parts each way. Each depth has a c of its own
} rush_matmul_args;

// g.b holds packed columns of `dtype`, a narrower type.
typedef struct {
    rush_gemm g;
    rush_dtype dtype;
    int64_t columns;  // of a block
} rush_narrow_matmul_args;

#ifdef ELEM_BITS
#include "kernels/linalg/gemm.h"

static const elem *moved_on(const void *data, int64_t elements) { return data ? (const elem *)data + elements : NULL; }

static void matmul_parts(const rush_matmul_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t part = begin; part < end; part++) {
        const int64_t layer = part / (a->down * a->across), item = layer / a->deep, k = layer % a->deep * a->depth;
        const int64_t row = part / a->across % a->down * a->rows, column = part % a->across * a->columns;
        rush_gemm g = a->g;
        g.a.data =
            moved_on(g.a.data, (a->a_offsets ? a->a_offsets[item] : 0) + row * g.a.row_stride + k * g.a.column_stride);
        g.b.data = moved_on(g.b.data,
                            (a->b_offsets ? a->b_offsets[item] : 0) + k * g.b.row_stride + column * g.b.column_stride);
        g.c = (void *)moved_on(g.c, (layer * g.m + row) * g.c_stride + column);
        g.addend = k ? NULL : moved_on(g.addend, row * g.addend_stride + column);
        g.m = rush_smaller(a->rows, g.m - row);
        g.n = rush_smaller(a->columns, g.n - column);
        g.k = rush_smaller(a->depth, g.k - k);
        // Neighbours keep to different rows, or each one's prefetcher would take lines that the other is writing.
        g.first_row = part % a->across % 2 * g.m / 2;
        gemm(&g, scratch);
    }
}
RUSH_KERNEL(matmul_parts, ALL);  // an item is a part

// Scratch: gemm's, and then a block of widened columns.
static void matmul_narrow(const rush_narrow_matmul_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t size = a->dtype == RUSH_INT32 ? 4 : a->dtype <= RUSH_INT8 ? 1 : 2;
    elem *block = (elem *)((char *)scratch + RUSH_GEMM_SCRATCH);
    for (int64_t first = begin * a->columns; first < end * a->columns; first += a->columns) {
        rush_gemm g = a->g;
        g.n = rush_smaller(a->columns, g.n - first);
        gather(block, &(rush_patch){.data = (char *)g.b.data + first * g.b.column_stride * size,
                                    .dtype = a->dtype,
                                    .rows = g.n,
                                    .columns = g.k,
                                    .row_stride = g.b.column_stride,
                                    .column_stride = 1});
        g.b = (rush_matrix){.data = block, .row_stride = 1, .column_stride = g.k};
        g.c = (elem *)g.c + first;
        g.addend = moved_on(g.addend, first);
        g.by_dots = rush_suits_dots(&g);
        gemm(&g, scratch);
    }
}
RUSH_KERNEL(matmul_narrow, ALL);  // an item is a block of columns
#endif
