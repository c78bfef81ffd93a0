// Moves blocks between listed places and a packed array, and checks the indices that list them.
#include "ops/drivers/indexed_blocks.h"

#include "base/pool.h"

typedef struct {
    rush_places places;
    char *indexed, *packed;
    int64_t size;
    bool puts;
    const rush_kernel_set *combines;
    rush_reducer how;
} move_job;

// Inlined for each common size of block, which turns the memcpy into a move.
static inline __attribute__((always_inline)) void move_rows(char *indexed, char *packed, const int64_t *rows,
                                                            int64_t count, int64_t size, int64_t bytes, bool puts) {
    for (int64_t i = 0; i < count && puts; i++) memcpy(indexed + rows[i] * size, packed + i * bytes, bytes);
    for (int64_t i = 0; i < count && !puts; i++) memcpy(packed + i * bytes, indexed + rows[i] * size, bytes);
}

static void move_blocks(const move_job *j, int64_t begin, int64_t end) {
    const rush_places *p = &j->places;
    const int64_t bytes = p->block * j->size;
    for (int64_t group = begin / p->n_rows, first = begin % p->n_rows, count; begin < end;
         begin += count, group++, first = 0) {
        count = rush_smaller(p->n_rows - first, end - begin);
        char *indexed = j->indexed + p->groups[group] * j->size, *packed = j->packed + begin * bytes;
        const int64_t *rows = p->rows + group * p->row_step + first;
        if (j->combines) j->combines->combine_rows(j->how, indexed, rows, packed, count, p->block);
        else if (bytes == 1) move_rows(indexed, packed, rows, count, j->size, 1, j->puts);
        else if (bytes == 2) move_rows(indexed, packed, rows, count, j->size, 2, j->puts);
        else if (bytes == 4) move_rows(indexed, packed, rows, count, j->size, 4, j->puts);
        else if (bytes == 8) move_rows(indexed, packed, rows, count, j->size, 8, j->puts);
        else move_rows(indexed, packed, rows, count, j->size, bytes, j->puts);
    }
}

static void move_some_blocks(const void *context, int64_t begin, int64_t end, void *scratch) {
    move_blocks(context, begin, end);
}

// Only different groups are sure to write different places.
static void move_some_groups(const void *context, int64_t begin, int64_t end, void *scratch) {
    const move_job *j = context;
    move_blocks(j, begin * j->places.n_rows, end * j->places.n_rows);
}

void rush_take_blocks(rush_tensor *packed, rush_tensor *indexed, const rush_places *places) {
    if (rush_pending() || !packed->numel) return;
    move_job job = {*places, (char *)rush_read(indexed), rush_write(packed), rush_element_size(indexed)};
    rush_parallel(places->n_groups * places->n_rows, places->block + 6, 0, move_some_blocks, &job);
}

static void write_blocks(rush_tensor *indexed, rush_tensor *packed, const rush_places *places, bool combines,
                         rush_reducer how) {
    if (rush_pending() || !packed->numel) return;
    move_job job = {*places,
                    rush_write(indexed),
                    (char *)rush_read(packed),
                    rush_element_size(indexed),
                    true,
                    combines ? rush_kernels(indexed->dtype) : NULL,
                    how};
    rush_parallel(places->n_groups, places->n_rows * (places->block + 6), 0, move_some_groups, &job);
}

// Sorts the blocks by place, so that each place is widened once, added to in order, and rounded once.
static void add_narrow_blocks(rush_tensor *indexed, rush_tensor *packed, const rush_places *p) {
    if (rush_pending() || !packed->numel) return;
    const rush_dtype wide = rush_dtypes[indexed->dtype].compute;
    const rush_kernel_set *kernels = rush_kernels(wide);
    const int64_t count = p->n_groups * p->n_rows, bytes = p->block * rush_dtypes[wide].size, origin = 0;
    int64_t *places = rush_scratch(count, 6 * sizeof *places), *order = places + count;
    const char *terms = rush_packed_data(packed, wide);
    void *sum = rush_scratch(bytes, 1);
    if (rush_pending()) return;
    for (int64_t i = 0; i < count; i++)
        places[i] = p->groups[i / p->n_rows] + p->rows[i / p->n_rows * p->row_step + i % p->n_rows];
    rush_kernels(RUSH_INT64)->argsort(order, order + count, places, count, false);
    for (int64_t i = 0; i < count;) {
        const int64_t place = places[order[i]];
        const rush_patch block = {
            (char *)rush_write(indexed) + place * rush_element_size(indexed), indexed->dtype, 1, p->block, 0, 1};
        kernels->gather(sum, &block);
        for (; i < count && places[order[i]] == place; i++)
            kernels->combine_rows(RUSH_SUM, sum, &origin, terms + order[i] * bytes, 1, p->block);
        kernels->scatter(&block, sum);
    }
}

void rush_put_blocks(rush_tensor *indexed, rush_tensor *packed, const rush_places *places, bool add) {
    if (add && rush_is_narrow(indexed)) add_narrow_blocks(indexed, packed, places);
    else write_blocks(indexed, packed, places, add, RUSH_SUM);
}

void rush_combine_blocks(rush_reducer how, rush_tensor *indexed, rush_tensor *packed, const rush_places *places) {
    write_blocks(indexed, packed, places, true, how);
}

int64_t *rush_offsets_of(rush_ints shape, const int64_t *strides) {
    int64_t *offsets = rush_scratch(rush_product(shape.items, shape.count), sizeof *offsets);
    if (offsets) rush_list_offsets(offsets, shape, strides);
    return offsets;
}

bool rush_require_index_dtype(const rush_tensor *index, rush_error_kind kind) {
    return RUSH_CHECK(index->dtype == RUSH_INT64 || index->dtype == RUSH_INT32, kind,
                      "indices must be int64 (long) or int32, not %s", RUSH_DTYPE(index));
}

typedef struct {
    const int64_t *values;
    int64_t lowest, highest;
    int dim;
    rush_error_kind kind;
    atomic_bool *strays;
} index_sweep;

static void sweep_indices(const void *context, int64_t begin, int64_t end, void *scratch) {
    const index_sweep s = *(const index_sweep *)context;
    int64_t signs = 0;
    for (int64_t i = begin; i < end; i++) signs |= (s.values[i] - s.lowest) | (s.highest - s.values[i]);
    if (signs < 0) *s.strays = true;
}

// A sweep with no branch clears nearly every call. Only a bad index has to be found.
static bool are_indices(const void *values, int64_t count, void *context) {
    atomic_bool strays = false;
    index_sweep s = *(const index_sweep *)context;
    s.values = values, s.strays = &strays;
    rush_parallel(count, 1, 0, sweep_indices, &s);
    for (int64_t i = 0; strays && i < count; i++) {
        if (!rush_require_index(s.values[i], s.lowest, s.highest + 1, s.dim, s.kind)) return false;
    }
    return true;
}

bool rush_require_indices(rush_tensor *index, int64_t lowest, int64_t size, int dim, rush_error_kind kind) {
    int64_t shape[RUSH_MAX_DIMS];
    for (int d = 0; d < index->ndim; d++) shape[d] = index->strides[d] ? index->shape[d] : index->shape[d] > 0;
    if (!index->contiguous)
        index = rush_relayout(index, (rush_ints){shape, index->ndim}, index->strides, index->offset);
    return rush_visit_runs(index, RUSH_INT64, are_indices, &(index_sweep){NULL, lowest, size - 1, dim, kind});
}
