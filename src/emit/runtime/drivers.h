// The loops around the kernels in emitted code: one thread, and scratch from the caller.
#pragma once

#include "kernels/simd/half.h"
#include "kernels/layers.h"
#include "kernels/pointwise/tiles.h"

#define DRIVER static __attribute__((noinline))

// The offset of position i, counted in row-major order.
static inline int64_t offset_at(int64_t i, int ndim, const int64_t *shape, const int64_t *strides) {
    int64_t offset = 0;
    for (int d = ndim - 1; d >= 0; i /= shape[d--]) offset += i % shape[d] * strides[d];
    return offset;
}

// ---- Groups

DRIVER void read_scalar(const rush_kernel_set *kernels, void *to, void *from, rush_dtype dtype) {
    kernels->gather(to, &(rush_patch){from, dtype, 1, 1, 0, 0});
}

DRIVER void run_tiles(const rush_tile_job *job, char *scratch) { rush_run_tiles(job, 0, job->tiling->tiles, scratch); }

typedef struct {
    const rush_tile_job *tiles;
    const char *matrix;
    char *scratch;
} epilogue_job;

DRIVER void run_epilogue(const void *context, const void *corner, int64_t rows, int64_t columns) {
    const epilogue_job *job = context;
    const rush_tiling *t = job->tiles->tiling;
    const int64_t start = ((const char *)corner - job->matrix) / t->size;
    rush_run_rectangle(job->tiles, start / t->shape[0], rows, start % t->shape[0], columns, job->scratch);
}

// From `shape`, [outer, length, inner], to [outer, pieces, inner].
DRIVER void reduce_in_pieces(const rush_kernel_set *kernels, rush_reducer how, char *out, const char *in, int64_t size,
                             const int64_t *shape, int64_t piece) {
    const int64_t outer = shape[0], length = shape[1], inner = shape[2];
    if (inner == 1 && length <= piece) {
        kernels->reduce_rows(how, out, in, outer, length, length);
        return;
    }
    for (int64_t i = 0; i < outer; i++) {
        for (int64_t first = 0; first < length || !first; first += piece, out += inner * size) {
            const char *start = in + (i * length + first) * inner * size;
            const int64_t count = rush_smaller(piece, length - first);
            if (inner == 1) kernels->reduce_rows(how, out, start, 1, count, 0);
            else kernels->reduce_columns(how, out, start, count, inner, inner);
        }
    }
}

// ---- Indexing

// `limits` has the lowest index, the size, and one more value that is allowed.
DRIVER bool indices_fit(const int64_t *indices, int64_t count, const int64_t *limits) {
    for (int64_t i = 0; i < count; i++) {
        if ((indices[i] < limits[0] || indices[i] >= limits[1]) && indices[i] != limits[2]) return false;
    }
    return true;
}

typedef struct {
    const int64_t *values, *strides;
    int64_t size, stride;  // of the dimension that it indexes
} index_list;

// A block of elements for each position of `shape`.
typedef struct {
    enum { TAKES, PUTS, COMBINES } action;
    void (*combine)(rush_reducer how, void *to, const int64_t *offsets, const void *from, int64_t count, int64_t n);
    rush_reducer how;
    char *indexed, *listed;
    int64_t size, block;
    int ndim, n_indices;
    const index_list *indices;
    const int64_t *shape, *indexed_strides, *listed_strides;
} block_move;

static inline void copy_block(char *to, const char *from, size_t bytes) {
    if (bytes == 4) memcpy(to, from, 4);
    else memcpy(to, from, bytes);
}

DRIVER void move_blocks(const block_move *m) {
    enum { RUN = 32 };
    const int last = m->ndim ? m->ndim - 1 : 0;
    const int64_t width = m->ndim ? m->shape[last] : 1, step = m->listed_strides[last] * m->size;
    int64_t rows = 1, offsets[RUN];
    for (int d = 0; d < last; d++) rows *= m->shape[d];
    for (int64_t row = 0; row < rows; row++) {
        char *listed = m->listed + offset_at(row, last, m->shape, m->listed_strides) * m->size;
        const int64_t start = offset_at(row, last, m->shape, m->indexed_strides);
        for (int64_t first = 0; first < width; first += RUN) {
            const int64_t count = rush_smaller(RUN, width - first);
            for (int64_t i = 0; i < count; i++) offsets[i] = start + (first + i) * m->indexed_strides[last];
            for (const index_list *x = m->indices; x < m->indices + m->n_indices; x++) {
                const int64_t *values = x->values + offset_at(row, last, m->shape, x->strides);
                for (int64_t i = 0; i < count; i++) {
                    const int64_t index = values[(first + i) * x->strides[last]];
                    offsets[i] += (index < 0 ? index + x->size : index) * x->stride;
                }
            }
            for (int64_t i = 0; i < count; i++, listed += step) {
                char *indexed = m->indexed + offsets[i] * m->size;
                if (m->action == TAKES) copy_block(listed, indexed, m->block * m->size);
                else if (m->action == PUTS) copy_block(indexed, listed, m->block * m->size);
                else m->combine(m->how, m->indexed, &offsets[i], listed, 1, m->block);
            }
        }
    }
}
