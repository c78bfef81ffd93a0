// Moves blocks between listed places and a packed array, and checks the indices that list them.
#include "ops/drivers/indexed_blocks.h"

void rush_take_blocks(rush_tensor *packed, rush_tensor *indexed, const rush_places *places) {
    if (rush_pending() || !packed->numel) return;
    const rush_blocks_args a = {.places = *places,
                                .indexed = (void *)rush_read(indexed),
                                .packed = rush_write(packed),
                                .element_bytes = rush_element_size(indexed)};
    rush_launch(&rush_kernel_take_blocks, indexed->dtype, &a,
                (rush_work){.items = places->n_groups * places->n_rows, .cost = places->block + 6});
}

static void write_blocks(const rush_kernel *kernel, rush_tensor *indexed, rush_tensor *packed,
                         const rush_places *places, rush_reducer how) {
    if (rush_pending() || !packed->numel) return;
    const rush_blocks_args a = {.places = *places,
                                .indexed = rush_write(indexed),
                                .packed = (void *)rush_read(packed),
                                .element_bytes = rush_element_size(indexed),
                                .how = how,
                                .shares = rush_launch_threads()};
    const int64_t cost = places->n_rows * (places->block + 6);
    const bool is_shared = kernel == &rush_kernel_combine_blocks && places->n_groups == 1 && places->block >= 16 &&
                           cost >= 64 * RUSH_GRAIN;
    if (is_shared)
        rush_launch(&rush_kernel_combine_share, indexed->dtype, &a,
                    (rush_work){.items = a.shares, .cost = cost / a.shares});
    else rush_launch(kernel, indexed->dtype, &a, (rush_work){.items = places->n_groups, .cost = cost});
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
        const rush_patch block = {.data = (char *)rush_write(indexed) + place * rush_element_size(indexed),
                                  .dtype = indexed->dtype,
                                  .rows = 1,
                                  .columns = p->block,
                                  .row_stride = 0,
                                  .column_stride = 1};
        kernels->gather(sum, &block);
        for (; i < count && places[order[i]] == place; i++)
            kernels->combine_rows(RUSH_SUM, sum, &origin, terms + order[i] * bytes, 1, p->block);
        kernels->scatter(&block, sum);
    }
}

void rush_put_blocks(rush_tensor *indexed, rush_tensor *packed, const rush_places *places, bool add) {
    if (add && rush_is_narrow(indexed)) add_narrow_blocks(indexed, packed, places);
    else write_blocks(add ? &rush_kernel_combine_blocks : &rush_kernel_put_blocks, indexed, packed, places, RUSH_SUM);
}

void rush_combine_blocks(rush_reducer how, rush_tensor *indexed, rush_tensor *packed, const rush_places *places) {
    write_blocks(&rush_kernel_combine_blocks, indexed, packed, places, how);
}

void rush_list_offsets(int64_t *offsets, rush_ints shape, const int64_t *strides) {
    const rush_layout_offsets_args a = {.shape = shape, .strides = {strides, shape.count}, .out = offsets};
    rush_launch(&rush_kernel_layout_offsets, RUSH_INT64, &a,
                (rush_work){.items = rush_product(shape.items, shape.count) > 0});
}

int64_t *rush_offsets_of(rush_ints shape, const int64_t *strides) {
    int64_t *offsets = rush_workspace(rush_product(shape.items, shape.count), sizeof *offsets);
    rush_list_offsets(offsets, shape, strides);
    return offsets;
}

bool rush_require_index_dtype(const rush_tensor *index, rush_error_kind kind) {
    return RUSH_CHECK(index->dtype == RUSH_INT64 || index->dtype == RUSH_INT32, kind,
                      "indices must be int64 (long) or int32, not %s", RUSH_DTYPE(index));
}

bool rush_require_indices(rush_tensor *index, int64_t lowest, int64_t size, int dim, rush_error_kind kind) {
    int64_t shape[RUSH_MAX_DIMS];
    for (int d = 0; d < index->ndim; d++) shape[d] = index->strides[d] ? index->shape[d] : index->shape[d] > 0;
    if (!index->contiguous)
        index = rush_relayout(index, (rush_ints){shape, index->ndim}, index->strides, index->offset);
    int64_t outlier;
    if (rush_all_within(index, (rush_bounds){.lowest = lowest, .count = size - lowest}, &outlier)) return true;
    return !rush_pending() && rush_require_index(outlier, lowest, size, dim, kind);
}
