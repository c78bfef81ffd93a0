// The driver under a fused group: it cuts the elements into tiles, and hands each to the group's inner loop.
//
// The inner loop sees rows of packed elements of one type. An access that is not like that in memory passes through a
// block of scratch, and so does a value on its way to a reduction. The tiles depend on the shapes alone, so the results
// don't depend on which inner loop runs, or on how many threads.
#pragma once

#include "kernels/kernels.h"

enum { RUSH_TILE_DIMS = 6, RUSH_TILE_SCRATCH = 64 << 10 };

// `data` and `row_bytes` have an item for each access.
typedef void rush_inner_loop(const void *program, int64_t rows, int64_t columns, char *const *data,
                             const int64_t *row_bytes, const void *scalars);

typedef enum {
    RUSH_DIRECT,
    RUSH_REPEATED,  // one element for each row
    RUSH_GATHERED,
    RUSH_SCATTERED,
    RUSH_FOLDS_ROWS,     // to [all rows, across]
    RUSH_FOLDS_TILES,    // to [tiles]
    RUSH_FOLDS_COLUMNS,  // to [tiles / across, all columns]
} rush_access_mode;

typedef struct {
    rush_access_mode mode;
    rush_dtype dtype;
    rush_reducer reducer;
    int64_t size, strides[RUSH_TILE_DIMS];
    int twin;  // a fold of what an earlier, direct access stores reads it there: this is that access, plus one
} rush_access;

static inline bool rush_uses_scratch(const rush_access *p) { return p->mode > RUSH_REPEATED && !p->twin; }

typedef struct {
    rush_dtype compute;
    int size, ndim, n_accesses;
    bool joins_rows;                // whole rows follow one another in every access
    int64_t shape[RUSH_TILE_DIMS];  // columns, rows, and then the outer dimensions
    int64_t tile_columns, tile_rows, across, down, tiles;
    const rush_access *accesses;
} rush_tiling;

typedef struct {
    const rush_tiling *tiling;
    const rush_kernel_set *kernels;
    rush_inner_loop *inner;
    const void *program, *scalars;
    char *const *bases;
} rush_tile_job;

static inline int64_t rush_block_bytes(const rush_tiling *t) {
    return rush_round_up(t->tile_columns * t->tile_rows * t->size, 64);
}
// After the blocks come a pointer and a step for each access.
static inline int64_t rush_access_table_bytes(int accesses) {
    return rush_round_up(2 * accesses * (int64_t)sizeof(int64_t), 64);
}

static inline rush_patch rush_tile_patch(const rush_tile_job *j, int k, const int64_t *at, int64_t rows,
                                         int64_t columns) {
    const rush_access *p = &j->tiling->accesses[k];
    int64_t offset = 0;
    for (int d = 0; d < j->tiling->ndim; d++) offset += at[d] * p->strides[d];
    return (rush_patch){.data = j->bases[k] + offset * p->size,
                        .dtype = p->dtype,
                        .rows = rows,
                        .columns = columns,
                        .row_stride = p->strides[1],
                        .column_stride = p->strides[0]};
}

static inline void rush_fold_block(const rush_tile_job *j, int k, int64_t tile, int64_t row, int64_t rows,
                                   int64_t columns, const char *block, int64_t stride) {
    const rush_tiling *t = j->tiling;
    const rush_access *p = &t->accesses[k];
    int64_t band = t->across == 1 ? tile : tile / t->across, piece = tile - band * t->across;
    int64_t first_row = p->mode == RUSH_FOLDS_ROWS ? (t->down == 1 ? band : band / t->down) * t->shape[1] + row : 0;
    char *to = j->bases[k];
    if (p->mode == RUSH_FOLDS_TILES) {
        j->kernels->reduce_rows(p->reducer, to + tile * t->size, block, 1, rows * columns, 0);
    } else if (p->mode == RUSH_FOLDS_COLUMNS) {
        to += (band * t->shape[0] + piece * t->tile_columns) * t->size;
        j->kernels->reduce_columns(p->reducer, to, block, rows, columns, stride);
    } else if (t->across == 1) {
        j->kernels->reduce_rows(p->reducer, to + first_row * t->size, block, rows, columns, stride);
    } else {
        for (int64_t r = 0; r < rows; r++)
            j->kernels->reduce_rows(p->reducer, to + ((first_row + r) * t->across + piece) * t->size,
                                    block + r * stride * t->size, 1, columns, 0);
    }
}

// The rectangle that starts `at` these positions, and is no larger than a tile. Only reductions need its number.
static inline void rush_run_tile(const rush_tile_job *j, int64_t tile, const int64_t *at, int64_t rows, int64_t columns,
                                 char *scratch) {
    const rush_tiling *t = j->tiling;
    int64_t *row_bytes = (int64_t *)scratch;
    char **data = (char **)(row_bytes + t->n_accesses), *block = scratch + rush_access_table_bytes(t->n_accesses);
    for (int k = 0; k < t->n_accesses; k++) {
        const rush_access *p = &t->accesses[k];
        if (p->twin) {
            data[k] = data[p->twin - 1];
            row_bytes[k] = row_bytes[p->twin - 1];
            continue;
        }
        if (p->mode <= RUSH_REPEATED) {
            data[k] = rush_tile_patch(j, k, at, rows, columns).data;
            row_bytes[k] = p->strides[1] * p->size;
            continue;
        }
        data[k] = block;
        row_bytes[k] = columns * t->size;
        block += rush_block_bytes(t);
        if (p->mode != RUSH_GATHERED) continue;
        rush_patch patch = rush_tile_patch(j, k, at, rows, columns);
        j->kernels->gather(data[k], &patch);
    }
    bool joined = t->joins_rows && columns == t->shape[0];
    j->inner(j->program, joined ? 1 : rows, joined ? rows * columns : columns, data, row_bytes, j->scalars);
    for (int k = 0; k < t->n_accesses; k++) {
        const rush_access *p = &t->accesses[k];
        if (p->mode > RUSH_SCATTERED)
            rush_fold_block(j, k, tile, at[1], rows, columns, data[k],
                            p->twin ? t->accesses[p->twin - 1].strides[1] : columns);
        if (p->mode != RUSH_SCATTERED) continue;
        rush_patch patch = rush_tile_patch(j, k, at, rows, columns);
        j->kernels->scatter(&patch, data[k]);
    }
}

static inline void rush_run_tiles(const rush_tile_job *j, int64_t begin, int64_t end, char *scratch) {
    const rush_tiling *t = j->tiling;
    int64_t at[RUSH_TILE_DIMS] = {0};
    for (int64_t d = 0, rest = begin; rest; d++) {
        int64_t count = d == 0 ? t->across : d == 1 ? t->down : t->shape[d];
        at[d] = rest % count;
        rest /= count;
    }
    at[0] *= t->tile_columns;
    at[1] *= t->tile_rows;
    for (int64_t tile = begin; tile < end; tile++) {
        rush_run_tile(j, tile, at, rush_smaller(t->tile_rows, t->shape[1] - at[1]),
                      rush_smaller(t->tile_columns, t->shape[0] - at[0]), scratch);
        for (int d = 0; d < t->ndim && (at[d] += d == 0   ? t->tile_columns
                                                 : d == 1 ? t->tile_rows
                                                          : 1) >= t->shape[d];
             d++)
            at[d] = 0;
    }
}

// Any rectangle of a group that has two dimensions and no reduction: how a matrix product runs its epilogue.
static inline void rush_run_rectangle(const rush_tile_job *j, int64_t row, int64_t rows, int64_t column,
                                      int64_t columns, char *scratch) {
    const rush_tiling *t = j->tiling;
    for (int64_t r = 0; r < rows; r += t->tile_rows) {
        for (int64_t c = 0; c < columns; c += t->tile_columns)
            rush_run_tile(j, 0, (int64_t[RUSH_TILE_DIMS]){column + c, row + r}, rush_smaller(t->tile_rows, rows - r),
                          rush_smaller(t->tile_columns, columns - c), scratch);
    }
}
