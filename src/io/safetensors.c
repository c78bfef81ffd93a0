// The safetensors format:
//
//   8 bytes   the header's length, little-endian
//   header    {"name": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, ..., "__metadata__": {"k": "v"}}
//   data      each tensor row-major and little-endian, with no gaps and nothing after
//
// A file is checked in full, against its real size, before any tensor gets memory. If it is mapped, its large
// tensors stay where they lie, at whatever byte that is.
#include <errno.h>
#include <stdlib.h>

#include "base/platform/atomic_file.h"
#include "base/platform/files.h"
#include "io/archive.h"
#include "io/json.h"
#include "tensor/mapped.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "data is read and written as it lies in memory");

#define LARGEST_HEADER 100000000  // the format's own limit
#define METADATA "__metadata__"
enum { CACHE_LINE = 64 };

static int64_t bytes_of(const rush_tensor *t) { return t->numel * rush_element_size(t); }

// ---- Writing

// Wider elements first, so that every tensor is aligned without padding.
static int compare_for_writing(const void *left, const void *right) {
    const rush_named *a = left, *b = right;
    int wider = (int)rush_element_size(b->tensor) - (int)rush_element_size(a->tensor);
    return wider ? wider : strcmp(a->name, b->name);
}

// The largest power of two, up to a cache line, that divides the tensor's size.
static int alignment_after(const rush_tensor *t) {
    const int64_t bytes = bytes_of(t) | CACHE_LINE;
    return (int)(bytes & -bytes);
}

// Likewise, and each tensor of whole cache lines starts on one.
static int compare_for_mapping(const void *left, const void *right) {
    const rush_named *a = left, *b = right;
    const int rounder = alignment_after(b->tensor) - alignment_after(a->tensor);
    return rounder ? rounder : compare_for_writing(left, right);
}

static rush_named *sorted_copy(const rush_entries *list) {
    rush_named *entries = rush_scratch(rush_named_count(list), sizeof *entries);
    if (!entries || !list->entries.size) return entries;
    const char *twice =
        rush_sort_entries(memcpy(entries, list->entries.data, list->entries.size), rush_named_count(list));
    return RUSH_CHECK(!twice, RUSH_VALUE_ERROR, "the name '%s' is used twice", twice) ? entries : NULL;
}

static void describe_tensor(rush_buffer *header, const rush_named *entry, int64_t *offset) {
    const rush_tensor *t = entry->tensor;
    if (!RUSH_CHECK(strcmp(entry->name, METADATA) != 0, RUSH_VALUE_ERROR, "a tensor can't be named " METADATA)) return;
    // Files with the name C128 are read, but no other program knows it.
    if (!RUSH_CHECK(t->dtype != RUSH_COMPLEX128 && t->dtype != RUSH_COMPLEX32, RUSH_VALUE_ERROR,
                    "'%s' is %s, which the format lacks; save its view_as_real", entry->name, RUSH_DTYPE(t)))
        return;
    rush_json_quote(header, entry->name);
    rush_buffer_printf(header, ":{\"dtype\":\"%s\",\"shape\":[", rush_dtypes[t->dtype].file_name);
    for (int d = 0; d < t->ndim; d++) rush_buffer_printf(header, "%s%" PRId64, d ? "," : "", t->shape[d]);
    rush_buffer_printf(header, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", *offset, *offset + bytes_of(t));
    *offset += bytes_of(t);
}

static void write_header(rush_atomic_file *file, const rush_named *tensors, int64_t count, const rush_named *metadata,
                         int64_t n_metadata, size_t alignment) {
    rush_buffer header = {0};
    rush_buffer_printf(&header, "{%s", n_metadata ? "\"" METADATA "\":{" : "");
    for (int64_t i = 0; i < n_metadata; i++) {
        rush_json_quote(&header, metadata[i].name);
        rush_buffer_printf(&header, ":");
        rush_json_quote(&header, metadata[i].text);
        rush_buffer_printf(&header, "%s", i + 1 < n_metadata ? "," : "}");
    }
    for (int64_t i = 0, offset = 0; i < count; i++) {
        if (i || n_metadata) rush_buffer_printf(&header, ",");
        describe_tensor(&header, &tensors[i], &offset);
    }
    rush_buffer_printf(&header, "}");
    rush_buffer_printf(&header, "%*s", (int)(-(sizeof(uint64_t) + header.size) % alignment), "");
    uint64_t size = header.size;
    (void)RUSH_CHECK(size <= LARGEST_HEADER, RUSH_VALUE_ERROR,
                     "the names and metadata take %" PRIu64 " bytes, and the format allows %d", size, LARGEST_HEADER);
    rush_write_file(file, &size, sizeof size);
    rush_write_file(file, header.data, header.size);
    rush_buffer_free(&header);
}

static void save(const rush_archive *archive, const char *path) {
    int64_t count = rush_named_count(&archive->tensors);
    rush_named *tensors = sorted_copy(&archive->tensors), *metadata = sorted_copy(&archive->metadata);
    if (rush_pending()) return;
    qsort(tensors, count, sizeof *tensors, archive->aligns_lines ? compare_for_mapping : compare_for_writing);
    rush_atomic_file file;
    rush_start_file(&file, path);
    write_header(&file, tensors, count, metadata, rush_named_count(&archive->metadata),
                 archive->aligns_lines ? CACHE_LINE : 8);
    for (int64_t i = 0; i < count; i++) {
        rush_scope scope = rush_open();
        rush_write_file(&file, rush_packed_data(tensors[i].tensor, tensors[i].tensor->dtype),
                        bytes_of(tensors[i].tensor));
        rush_leave(scope);
    }
    rush_finish_file(&file);
}

bool rush_save_safetensors(const rush_archive *archive, const char *path) {
    const char *outer = rush_begin_op("save_safetensors");
    rush_scope scope = rush_open();
    if (RUSH_CHECK(archive && path, RUSH_VALUE_ERROR, "an argument is NULL")) save(archive, path);
    rush_end_op(outer);
    return rush_leave(scope);
}

// ---- Reading

typedef struct {
    int64_t begin, end;
    rush_tensor *tensor;  // the archive holds it
} extent;

typedef struct {
    const char *path;
    FILE *file;
    rush_mapped_file *mapped;  // if it is, nothing is read from `file`
    size_t position;
    rush_json json;
    rush_archive *archive;
    rush_buffer name, key, value, extents;
} reader;

static void read_counts(reader *r, rush_dims *counts) {
    counts->count = 0;
    for (int64_t i = rush_json_expect(&r->json, '[') ? 0 : 1, count;
         rush_json_more(&r->json, ']', i) && rush_json_count(&r->json, &count); i++)
        rush_push_dim(counts, count);
}

static rush_dtype read_dtype(reader *r) {
    if (!rush_json_string(&r->json, &r->value)) return RUSH_AUTO;
    for (rush_dtype dtype = RUSH_BOOL; rush_is_dtype(dtype); dtype++) {
        if (strcmp(r->value.data, rush_dtypes[dtype].file_name) == 0) return dtype;
    }
    rush_fail(RUSH_RUNTIME_ERROR, "tensor '%s' has dtype '%s', which is not supported", r->name.data, r->value.data);
    return RUSH_AUTO;
}

// Reads `"key":` of the next member, if there is one. The object is opened along with the first.
static bool next_member(reader *r, rush_buffer *key, int64_t count) {
    return (count || rush_json_expect(&r->json, '{')) && rush_json_more(&r->json, '}', count) &&
           rush_json_string(&r->json, key) && rush_json_expect(&r->json, ':');
}

static void read_tensor(reader *r) {
    rush_dims shape = {-1}, offsets = {0};
    rush_dtype dtype = RUSH_AUTO;
    for (int64_t i = 0; next_member(r, &r->key, i); i++) {
        if (strcmp(r->key.data, "dtype") == 0) dtype = read_dtype(r);
        else if (strcmp(r->key.data, "shape") == 0) read_counts(r, &shape);
        else if (strcmp(r->key.data, "data_offsets") == 0) read_counts(r, &offsets);
        else rush_json_skip(&r->json);
    }
    if (!RUSH_REQUIRE(dtype && shape.count >= 0 && offsets.count == 2,
                      "tensor '%s' needs a dtype, a shape and two data_offsets", r->name.data))
        return;
    rush_scope scope = rush_open();
    extent e = {offsets.items[0], offsets.items[1], rush_new(rush_ints_of(&shape), NULL, dtype)};
    if (e.tensor &&
        RUSH_REQUIRE(e.end - e.begin == bytes_of(e.tensor), "tensor '%s' is %s %s, which doesn't fit data_offsets %s",
                     r->name.data, RUSH_DTYPE(e.tensor), RUSH_SHAPE(e.tensor), RUSH_SHOW(rush_ints_of(&offsets))) &&
        rush_archive_put(r->archive, r->name.data, e.tensor))
        rush_buffer_append(&r->extents, &e, sizeof e);
    rush_leave(scope);
}

static void index_names(rush_entries *list) {
    const char *twice = rush_sort_entries((rush_named *)list->entries.data, rush_named_count(list));
    list->sorted = RUSH_REQUIRE(!twice, "the name '%s' appears twice", twice);
}

static void read_header(reader *r) {
    for (int64_t i = 0; next_member(r, &r->name, i); i++) {
        if (strcmp(r->name.data, METADATA) != 0) read_tensor(r);
        else if (!rush_json_accept(&r->json, "null"))
            for (int64_t k = 0; next_member(r, &r->key, k) && rush_json_string(&r->json, &r->value); k++)
                rush_archive_put_metadata(r->archive, r->key.data, r->value.data);
    }
    if (!rush_json_finish(&r->json)) return;
    index_names(&r->archive->tensors);
    index_names(&r->archive->metadata);
}

static int compare_extents(const void *left, const void *right) {
    const extent *a = left, *b = right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin) : (a->end > b->end) - (a->end < b->end);
}

// The next bytes of the file.
static bool read_exactly(reader *r, void *data, size_t size) {
    if (rush_pending()) return false;
    const bool has_them = r->mapped ? size <= r->mapped->bytes - r->position : fread(data, 1, size, r->file) == size;
    if (!has_them)
        return ferror(r->file)
                   ? rush_fail_os("can't read", r->path)
                   : rush_fail(RUSH_RUNTIME_ERROR, "%s is truncated, or is not a safetensors file", r->path);
    if (r->mapped) memcpy(data, r->mapped->start + r->position, size);
    r->position += size;
    return true;
}

// A tiny tensor has its memory already.
static void read_values(reader *r, rush_tensor *t) {
    if (r->mapped && !t->storage->data) {
        rush_place_in_file(t->storage, r->mapped, r->position);
        r->position += bytes_of(t);
    } else if (rush_allocate(t)) {
        read_exactly(r, rush_write(t), bytes_of(t));
    }
}

static void read_data(reader *r, int64_t available) {
    const char *path = r->path;
    extent *extents = (extent *)r->extents.data;
    int64_t count = r->extents.size / sizeof *extents, end = 0;
    if (count) qsort(extents, count, sizeof *extents, compare_extents);
    for (int64_t i = 0; i < count; end = extents[i++].end) {
        if (!RUSH_REQUIRE(extents[i].begin == end, "the tensors of %s overlap or leave a gap at data byte %" PRId64,
                          path, end))
            return;
    }
    if (!RUSH_REQUIRE(end == available, "%s is %s: its header describes %" PRId64 " bytes of data, and it has %" PRId64,
                      path, end > available ? "truncated" : "damaged", end, available))
        return;
    for (int64_t i = 0; i < count && !rush_pending(); i++) read_values(r, extents[i].tensor);
}

static void load(reader *r) {
    const char *path = r->path;
    int64_t file_size = rush_file_size(r->file);
    uint64_t size;
    if (file_size < 0) rush_fail_os("can't read", path);
    r->mapped = rush_map_for_loading(rush_descriptor_of(r->file), file_size);
    if (r->mapped) file_size = (int64_t)r->mapped->bytes;
    if (!read_exactly(r, &size, sizeof size) ||
        !RUSH_REQUIRE(size <= LARGEST_HEADER && (int64_t)size <= file_size - 8,
                      "%s is truncated, or is not a safetensors file: it claims a header of %" PRIu64 " bytes", path,
                      size))
        return;
    char *header = rush_scratch(size, 1);
    if (!read_exactly(r, header, size)) return;
    r->json = (rush_json){header, header, header + size};
    read_header(r);
    if (!rush_pending()) read_data(r, file_size - 8 - size);
}

rush_archive *rush_load_safetensors(const char *path) {
    const char *outer = rush_begin_op("load_safetensors");
    rush_scope scope = rush_open();
    reader r = {.path = path,
                .archive = RUSH_CHECK(path, RUSH_VALUE_ERROR, "the path is NULL") ? rush_archive_new() : NULL};
    r.file = r.archive ? rush_open_file(path, "rb") : NULL;
    if (r.file) {
        load(&r);
        rush_release_mapped_file(r.mapped);
        fclose(r.file);
    } else {
        rush_fail_os("can't open", path);
    }
    rush_buffer *buffers[] = {&r.name, &r.key, &r.value, &r.extents};
    for (int i = 0; i < RUSH_LENGTH(buffers); i++) rush_buffer_free(buffers[i]);
    rush_end_op(outer);
    if (rush_leave(scope)) return r.archive;
    rush_archive_free(r.archive);
    return NULL;
}
