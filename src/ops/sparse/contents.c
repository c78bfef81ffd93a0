// What a sparse tensor holds, and keeping its two descriptions in step: the user's indices, and the pattern.

#include "base/platform/threads.h"
#include "call/interceptor.h"
#include "ops/sparse/sparse.h"
#include "tensor/overrides.h"

// Even a read may add a description, so all contents are copied and replaced under this.
static rush_mutex lock = RUSH_MUTEX_INIT;

enum { PARTS = 5 };

static void list_parts(rush_tensor **parts, const rush_contents *s) {
    memcpy(parts, (rush_tensor *[PARTS]){s->values, s->indices, s->offsets, s->pattern, s->places},
           PARTS * sizeof *parts);
}

static void retain_parts(const rush_contents *s) {
    rush_tensor *parts[PARTS];
    list_parts(parts, s);
    for (int i = 0; i < PARTS; i++) rush_retain(parts[i]);
}

static void release_parts(const rush_contents *s) {
    rush_tensor *parts[PARTS];
    list_parts(parts, s);
    for (int i = 0; i < PARTS; i++) rush_release(parts[i]);
}

static void free_contents(void *contents) {
    release_parts(contents);
    rush_free(contents, sizeof(rush_contents));
}

rush_tensor *rush_bare_alias(rush_tensor *t) {
    if (!t || rush_pending() ||
        !RUSH_CHECK(!t->batched, RUSH_NOT_IMPLEMENTED, "inside vmap, a sparse tensor can't differ between samples") ||
        !RUSH_CHECK(!rush_is_meta(t), RUSH_NOT_IMPLEMENTED, "a sparse tensor can't be on the meta device"))
        return NULL;
    while (t->inner) t = t->inner;
    rush_tensor *alias = rush_alias(t);
    if (alias) alias->is_inference = false;
    return alias;
}

// No guard sees into a sparse tensor, so a call that looks at one is not replayed.
static bool prevent_replay(void) {
    return !rush_has_key(RUSH_KEY_SEAL) || rush_compile_upcalls.give_up("a sparse tensor");
}

// A graph would show none of the work on patterns, and would take its results for constants.
bool rush_allow_sparse(void) {
    return prevent_replay() &&
           RUSH_CHECK(!rush_will_rerun_primitives() && !(rush_overrides && rush_overrides->hides_values()),
                      RUSH_NOT_IMPLEMENTED, "sparse tensors can't be traced into a graph");
}

rush_tensor *rush_new_sparse(rush_ints shape, const rush_contents *contents) {
    static const int64_t no_strides[RUSH_MAX_DIMS];
    if (rush_pending() || !rush_allow_sparse() || rush_count_elements(shape) < 0) return NULL;
    rush_tensor *t = rush_new_over(rush_new_storage(0, false), shape, no_strides, contents->values->dtype);
    rush_contents *own = t ? rush_alloc(sizeof *own) : NULL;
    if (!own) return NULL;
    *own = *contents;
    retain_parts(own);
    t->signs = RUSH_SPARSE;
    t->storage->marks = RUSH_LOST;
    t->storage->context = own;
    t->storage->release = free_contents;
    return t;
}

static bool has_contents(const rush_tensor *t) { return rush_is_sparse(t) && t->storage->release == free_contents; }
static rush_contents *contents_in(const rush_tensor *t) { return t->storage->context; }

void rush_set_contents(const rush_tensor *t, const rush_contents *contents) {
    if (rush_pending()) return;
    retain_parts(contents);
    rush_lock_mutex(&lock);
    const rush_contents old = *contents_in(t);
    *contents_in(t) = *contents;
    rush_unlock_mutex(&lock);
    release_parts(&old);
}

rush_contents rush_contents_of(const rush_tensor *t) {
    if (rush_pending() || !rush_allow_sparse() ||
        !RUSH_REQUIRE(has_contents(t) && !t->batched, "a sparse tensor can't be mapped over, or be fake"))
        return (rush_contents){0};
    rush_lock_mutex(&lock);
    const rush_contents copy = *contents_in(t);
    retain_parts(&copy);
    rush_unlock_mutex(&lock);
    rush_tensor *parts[PARTS];
    list_parts(parts, &copy);
    for (int i = 0; i < PARTS; i++) {
        if (parts[i]) rush_own(parts[i]);
    }
    return rush_pending() ? (rush_contents){0} : copy;
}

// ---- Questions

rush_layout rush_get_layout(const rush_tensor *t) {
    return has_contents(t) && prevent_replay() ? contents_in(t)->layout : RUSH_STRIDED;
}

int rush_dense_dim(const rush_tensor *t) {
    return rush_get_layout(t) != RUSH_STRIDED ? contents_in(t)->dense_dims : rush_dim(t);
}

int rush_sparse_dim(const rush_tensor *t) {
    return rush_get_layout(t) > RUSH_SPARSE_COO ? 2 : rush_dim(t) - rush_dense_dim(t);
}

int64_t rush_nnz(const rush_tensor *t) {
    const rush_scope scope = rush_open();
    const rush_contents s =
        RUSH_REQUIRE(rush_is_sparse(t), "_nnz: the tensor is not sparse") ? rush_contents_of(t) : (rush_contents){0};
    const int64_t count = rush_size(s.values, -1 - s.dense_dims);
    rush_leave(scope);
    return count;
}

bool rush_is_coalesced(const rush_tensor *t) {
    return RUSH_REQUIRE(rush_get_layout(t) == RUSH_SPARSE_COO, "is_coalesced: the layout must be sparse_coo") &&
           contents_in(t)->is_coalesced;
}

// ---- From indices to a pattern

static uint32_t version_of(const rush_contents *s) {
    return rush_version(s->indices) + (s->offsets ? rush_version(s->offsets) : 0);
}

static rush_tensor *keys_of_compressed(const rush_contents *s, rush_ints shape) {
    const bool by_row = s->layout == RUSH_SPARSE_CSR;
    const int64_t height = shape.items[shape.count - 2], width = shape.items[shape.count - 1];
    const int64_t lines = by_row ? height : width, length = by_row ? width : height, count = rush_size(s->indices, -1);
    const int64_t line_step = by_row ? width : 1, step = by_row ? 1 : width;
    const int64_t *offsets = rush_packed_data(s->offsets, RUSH_INT64),
                  *indices = rush_packed_data(s->indices, RUSH_INT64);
    rush_tensor *keys = rush_new_buffer(RUSH_INTS(s->indices->numel), RUSH_INT64);
    if (rush_pending()) return NULL;
    int64_t *key = rush_write(keys);
    for (int64_t matrix = 0; matrix < rush_product(shape.items, shape.count - 2); matrix++) {
        bool fits = offsets[0] == 0 && offsets[lines] == count;
        for (int64_t line = 0; line < lines; line++) fits &= offsets[line] <= offsets[line + 1];
        if (!RUSH_REQUIRE(
                fits, "the compressed indices must start at 0, never fall, and end at the %" PRId64 " entries", count))
            return NULL;
        for (int64_t line = 0; line < lines; line++) {
            const int64_t start = matrix * height * width + line * line_step;
            for (int64_t i = offsets[line], end = offsets[line + 1]; i < end; i++) {
                if (!rush_require_index(indices[i], 0, length, shape.count - 2 + by_row, RUSH_RUNTIME_ERROR))
                    return NULL;
                key[i] = start + indices[i] * step;
            }
        }
        offsets += lines + 1;
        indices += count;
        key += count;
    }
    return keys;
}

rush_contents rush_contents_with_pattern(const rush_tensor *t) {
    rush_contents s = rush_contents_of(t);
    if (!s.values || (s.pattern && (!s.indices || s.version == version_of(&s)))) return s;
    const rush_ints shape = {t->shape, t->ndim - s.dense_dims};
    s.version = version_of(&s);
    const rush_grouping g = s.layout == RUSH_SPARSE_COO ? rush_group_coordinates(s.indices, shape)
                                                        : rush_group_keys(keys_of_compressed(&s, shape), shape);
    if (rush_pending()) return (rush_contents){0};
    s.pattern = g.pattern->handle;
    s.places = g.places;
    rush_set_contents(t, &s);
    return s;
}

// ---- From a pattern to indices

static void compress(rush_contents *s, rush_pattern *p) {
    const bool by_row = s->layout == RUSH_SPARSE_CSR;
    const rush_lines all = by_row ? rush_rows_of(p) : rush_columns_of(p);
    const int batch_dims = p->shape.count - 2;
    const int64_t lines = p->shape.items[batch_dims + !by_row], length = p->shape.items[batch_dims + by_row];
    const int64_t count = s->values->shape[batch_dims];
    rush_dims shape = p->shape;
    shape.count = batch_dims + 1;
    shape.items[batch_dims] = lines + 1;
    s->offsets = rush_new_buffer(rush_ints_of(&shape), RUSH_INT64);
    shape.items[batch_dims] = count;
    s->indices = rush_new_buffer(rush_ints_of(&shape), RUSH_INT64);
    if (rush_pending()) return;
    const int64_t *starts = rush_read(all.offsets), *crossing = rush_read(all.crossing);
    int64_t *offsets = rush_write(s->offsets), *indices = rush_write(s->indices);
    for (int64_t matrix = 0; matrix < rush_product(shape.items, batch_dims); matrix++) {
        for (int64_t line = 0; line <= lines; line++) *offsets++ = starts[matrix * lines + line] - matrix * count;
        for (int64_t i = 0; i < count; i++) *indices++ = *crossing++ - matrix * length;
    }
    s->offsets = rush_bare_alias(rush_packed(s->offsets, s->index_dtype));
    s->indices = rush_bare_alias(rush_packed(s->indices, s->index_dtype));
}

rush_contents rush_contents_with_indices(const rush_tensor *t) {
    rush_contents s = rush_contents_of(t);
    if (!s.values || s.indices) return s;
    rush_pattern *p = rush_pattern_in(s.pattern);
    if (s.layout == RUSH_SPARSE_COO) {
        rush_tensor *copy = rush_new_buffer(RUSH_INTS(p->shape.count, p->count), RUSH_INT64);
        s.indices = rush_bare_alias(rush_copy_data(copy, rush_coordinates_of(p)));
    } else {
        compress(&s, p);
    }
    if (rush_pending()) return (rush_contents){0};
    s.version = version_of(&s);
    rush_set_contents(t, &s);
    return s;
}
