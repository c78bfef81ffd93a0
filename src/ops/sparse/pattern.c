// Patterns: making one from a list of positions, and the forms of it that are kept for products.
#include "base/pool.h"
#include "ops/sparse/sparse.h"

// It serves later calls too, which may be outside inference mode.
static rush_tensor *new_indices(rush_ints shape) {
    rush_tensor *t = rush_new_buffer(shape, RUSH_INT64);
    if (t) t->is_inference = false;
    return t;
}

static rush_tensor *part_of(rush_tensor *vector, int64_t start, int64_t length) {
    return vector ? rush_relayout(vector, RUSH_INTS(length), NULL, vector->offset + start) : NULL;
}

// The first thread to make it wins.
static rush_tensor *remember(rush_tensor *_Atomic *place, rush_tensor *made) {
    rush_tensor *known = NULL;
    if (!made || rush_pending()) return NULL;
    if (atomic_compare_exchange_strong(place, &known, rush_hold(made))) return made;
    rush_drop(made);
    return known;
}

// ---- Making one

static void free_pattern(void *context) {
    rush_pattern *p = context;
    rush_release(p->keys);
    rush_release(p->coordinates);
    rush_release(p->by_row);
    rush_release(p->by_column);
    rush_release(p->transposed);
    rush_free(p, sizeof *p);
}

static rush_pattern *new_pattern(rush_tensor *keys, rush_ints shape) {
    keys = rush_bare_alias(keys);
    rush_pattern *p = keys ? rush_alloc(sizeof *p) : NULL;
    if (!p) return NULL;
    *p = (rush_pattern){.count = keys->numel, .keys = rush_hold(keys)};
    rush_set_dims(&p->shape, shape);
    rush_tensor *handle = rush_from_memory(p, RUSH_INTS(0), NULL, RUSH_UINT8, free_pattern, p);
    if (handle) p->handle = handle;
    return rush_pattern_in(handle);
}

static bool is_ascending(const int64_t *keys, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        if (keys[i] <= keys[i - 1]) return false;
    }
    return true;
}

rush_grouping rush_group_keys(rush_tensor *keys, rush_ints shape) {
    keys = rush_pending() || rush_count_elements(shape) < 0 ? NULL : rush_packed(keys, RUSH_INT64);
    const int64_t *given = keys && rush_require_unbatched("sparse", keys) ? rush_read(keys) : NULL;
    if (!given || rush_pending()) return (rush_grouping){0};
    const int64_t count = keys->numel;
    if (is_ascending(given, count)) return (rush_grouping){.pattern = new_pattern(keys, shape)};

    rush_tensor *unique = new_indices(RUSH_INTS(count)), *places = new_indices(RUSH_INTS(count));
    int64_t *order = rush_scratch(count, sizeof *order);
    if (rush_pending()) return (rush_grouping){0};
    int64_t *sorted = rush_write(unique), *place = rush_write(places), found = 0;
    if (!rush_sort_keys(sorted, order, given, count, rush_product(shape.items, shape.count))) return (rush_grouping){0};
    for (int64_t i = 0; i < count; i++) {
        if (i + 16 < count) __builtin_prefetch(place + order[i + 16], 1);
        found += !found || sorted[i] != sorted[found - 1];
        sorted[found - 1] = sorted[i];
        place[order[i]] = found - 1;
    }
    unique = part_of(unique, 0, found);
    if (found < count / 2) unique = rush_copy_data(new_indices(RUSH_INTS(found)), unique);
    return (rush_grouping){.pattern = new_pattern(unique, shape), .places = places};
}

typedef struct {
    rush_ints shape;
    int64_t count;
    int64_t *coordinates, *keys;
    atomic_bool *is_outside;
} conversion;

static void find_keys(const void *context, int64_t begin, int64_t end, void *scratch) {
    const conversion *c = context;
    int64_t *keys = c->keys;
    bool is_outside = false;
    memset(keys + begin, 0, (end - begin) * sizeof *keys);
    for (int d = 0; d < c->shape.count; d++) {
        const int64_t size = c->shape.items[d], *along = c->coordinates + d * c->count;
        for (int64_t i = begin; i < end; i++) {
            is_outside |= (uint64_t)along[i] >= (uint64_t)size;
            keys[i] = keys[i] * size + along[i];
        }
    }
    if (is_outside) *c->is_outside = true;
}

static void find_coordinates(const void *context, int64_t begin, int64_t end, void *scratch) {
    const conversion *c = context;
    for (int64_t i = begin; i < end; i++) {
        uint64_t key = c->keys[i];
        for (int d = c->shape.count - 1; d > 0; d--) {
            const uint64_t size = c->shape.items[d], rest = key / size;
            c->coordinates[d * c->count + i] = key - rest * size;
            key = rest;
        }
        if (c->shape.count) c->coordinates[i] = key;
    }
}

rush_grouping rush_group_coordinates(rush_tensor *coordinates, rush_ints shape) {
    if (rush_pending() || !rush_require_unbatched("sparse", coordinates)) return (rush_grouping){0};
    rush_tensor *keys = new_indices(RUSH_INTS(coordinates->shape[1]));
    atomic_bool is_outside = false;
    const conversion c = {.shape = shape,
                          .count = coordinates->shape[1],
                          .coordinates = (int64_t *)rush_packed_data(coordinates, RUSH_INT64),
                          .keys = keys ? rush_write(keys) : NULL,
                          .is_outside = &is_outside};
    if (!rush_pending()) rush_parallel(c.count, 4 * shape.count + 1, 0, find_keys, &c);
    for (int64_t i = 0; is_outside && i < shape.count * c.count && !rush_pending(); i++) {
        const int d = (int)(i / c.count);
        rush_require_index(c.coordinates[i], 0, shape.items[d], d, RUSH_RUNTIME_ERROR);
    }
    return rush_group_keys(keys, shape);
}

rush_tensor *rush_sum_groups(rush_grouping g, rush_tensor *values) {
    if (rush_pending()) return NULL;
    if (!g.places) return values;
    rush_dims room;
    rush_tensor *wide = rush_widen(values);
    rush_tensor *zeros = rush_new_zeros(wide, rush_rows_like(&room, g.pattern->count, values, 1));
    return rush_cast((rush_thread.level ? rush_index_add : rush_index_add_)(zeros, 0, g.places, wide), values->dtype);
}

// ---- Other forms

rush_tensor *rush_coordinates_of(rush_pattern *p) {
    if (rush_pending() || p->coordinates) return rush_pending() ? NULL : p->coordinates;
    rush_tensor *coordinates = new_indices(RUSH_INTS(p->shape.count, p->count));
    if (!coordinates) return NULL;
    const conversion c = {.shape = rush_ints_of(&p->shape),
                          .count = p->count,
                          .coordinates = rush_write(coordinates),
                          .keys = (int64_t *)rush_read(p->keys)};
    if (!rush_pending()) rush_parallel(p->count, 16 * p->shape.count + 1, 0, find_coordinates, &c);
    return remember(&p->coordinates, coordinates);
}

bool rush_same_pattern(const rush_pattern *a, const rush_pattern *b) {
    return a == b || (a->count == b->count && rush_same_ints(rush_ints_of(&a->shape), rush_ints_of(&b->shape)) &&
                      !memcmp(rush_read(a->keys), rush_read(b->keys), a->count * sizeof(int64_t)));
}

static int64_t height_of(const rush_pattern *p) { return p->shape.items[p->shape.count - 2]; }
static int64_t width_of(const rush_pattern *p) { return p->shape.items[p->shape.count - 1]; }
static int64_t batch_of(const rush_pattern *p) { return rush_product(p->shape.items, p->shape.count - 2); }

// The arrays of a rush_lines lie one after another in one tensor.
static rush_lines lines_in(rush_tensor *all, const rush_pattern *p, int64_t count, bool has_order) {
    const rush_lines lines = {.count = count,
                              .offsets = part_of(all, 0, count + 1),
                              .crossing = part_of(all, count + 1, p->count),
                              .order = has_order ? part_of(all, count + 1 + p->count, p->count) : NULL};
    return rush_pending() ? (rush_lines){0} : lines;
}

static rush_tensor *list_rows(const rush_pattern *p, int64_t rows) {
    rush_tensor *all = new_indices(RUSH_INTS(rows + 1 + p->count));
    const int64_t *keys = rush_read(p->keys), height = height_of(p), width = width_of(p);
    if (rush_pending()) return NULL;
    int64_t *offsets = rush_write(all), *columns = offsets + rows + 1, entry = 0;
    for (int64_t row = 0; row < rows; row++) {
        const int64_t end = (row + 1) * width, shift = (row / height - row) * width, count = p->count;
        offsets[row] = entry;
        for (; entry < count && keys[entry] < end; entry++) columns[entry] = keys[entry] + shift;
    }
    offsets[rows] = entry;
    return all;
}

rush_lines rush_rows_of(rush_pattern *p) {
    if (rush_pending()) return (rush_lines){0};
    const int64_t rows = batch_of(p) * height_of(p);
    return lines_in(p->by_row ? p->by_row : remember(&p->by_row, list_rows(p, rows)), p, rows, false);
}

typedef struct {
    const int64_t *order, *rows;
    int64_t *crossing;
} reordering;

static void reorder_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
    const reordering *r = context;
    for (int64_t i = begin; i < end; i++) r->crossing[i] = r->rows[r->order[i]];
}

static rush_tensor *list_columns(rush_pattern *p, int64_t columns) {
    const rush_lines rows = rush_rows_of(p);
    const int64_t count = p->count;
    rush_tensor *all = rush_pending() ? NULL : new_indices(RUSH_INTS(columns + 1 + 2 * count));
    int64_t *spare = rush_scratch(count, sizeof *spare);
    if (rush_pending()) return NULL;
    int64_t *offsets = rush_write(all), *crossing = offsets + columns + 1, *order = crossing + count;
    if (!rush_sort_keys(spare, order, rush_read(rows.crossing), count, columns)) return NULL;
    for (int64_t column = 0, entry = 0; column <= columns; column++) {
        while (entry < count && spare[entry] < column) entry++;
        offsets[column] = entry;
    }
    const int64_t *starts = rush_read(rows.offsets);
    for (int64_t row = 0; row < rows.count; row++) {
        for (int64_t entry = starts[row], end = starts[row + 1]; entry < end; entry++) spare[entry] = row;
    }
    rush_parallel(count, 8, 0, reorder_rows, &(reordering){.order = order, .rows = spare, .crossing = crossing});
    return all;
}

rush_lines rush_columns_of(rush_pattern *p) {
    if (rush_pending()) return (rush_lines){0};
    const int64_t columns = batch_of(p) * width_of(p);
    return lines_in(p->by_column ? p->by_column : remember(&p->by_column, list_columns(p, columns)), p, columns, true);
}

static rush_pattern *transpose_pattern(rush_pattern *p) {
    const rush_lines columns = rush_columns_of(p);
    rush_tensor *keys = rush_pending() ? NULL : new_indices(RUSH_INTS(p->count));
    if (!keys) return NULL;
    const int64_t *offsets = rush_read(columns.offsets), *rows = rush_read(columns.crossing);
    const int64_t height = height_of(p), width = width_of(p);
    int64_t *key = rush_write(keys);
    for (int64_t column = 0; column < columns.count; column++) {
        const int64_t shift = (column - column / width) * height;
        for (int64_t entry = offsets[column], end = offsets[column + 1]; entry < end; entry++)
            key[entry] = rows[entry] + shift;
    }
    rush_dims shape = p->shape;
    shape.items[shape.count - 2] = width;
    shape.items[shape.count - 1] = height;
    return new_pattern(keys, rush_ints_of(&shape));
}

rush_pattern *rush_transposed_pattern(rush_pattern *p) {
    const rush_pattern *made = rush_pending() || p->transposed ? NULL : transpose_pattern(p);
    if (made) remember(&p->transposed, made->handle);
    return rush_pending() ? NULL : rush_pattern_in(p->transposed);
}
