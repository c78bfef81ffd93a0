// The loops around fusion groups in emitted code: one thread, and scratch from the caller.
#pragma once

#include "emit/runtime/statuses.h"
#include "kernels/simd/half.h"
#include "kernels/pointwise/tiles.h"

#define DRIVER static __attribute__((noinline))

typedef struct {
    int (*run)(char *const *a, const int64_t *n);
    int n_operands;
} stage_entry;

typedef struct {
    int64_t least, most, step;
} size_range;

typedef struct {
    int element_size, ndim, first_dim;
    int64_t most_elements;
} array_facts;

static inline double real_from_bits(int64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// The offset of position i, counted in row-major order.
static inline int64_t offset_at(int64_t i, int ndim, const int64_t *shape, const int64_t *strides) {
    int64_t offset = 0;
    for (int d = ndim - 1; d >= 0; i /= shape[d--]) offset += i % shape[d] * strides[d];
    return offset;
}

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
