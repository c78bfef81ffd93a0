// Named tensors and string metadata, in memory.
#include "io/archive.h"

#include <stdlib.h>

static char *copy_text(const char *text) {
    char *copy = text ? rush_alloc(strlen(text) + 1) : NULL;
    return copy ? strcpy(copy, text) : NULL;
}

static void free_entry(rush_named *entry) {
    if (entry->name) rush_free(entry->name, strlen(entry->name) + 1);
    if (entry->text) rush_free(entry->text, strlen(entry->text) + 1);
    rush_release(entry->tensor);
}

static bool add(rush_entries *list, const char *name, const char *text, rush_tensor *t) {
    rush_named entry = {copy_text(name), copy_text(text), rush_retain(t)};
    if (!rush_pending()) rush_buffer_append(&list->entries, &entry, sizeof entry);
    if (rush_pending()) free_entry(&entry);
    list->sorted = false;
    return !rush_pending();
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const rush_named *)a)->name, ((const rush_named *)b)->name);
}

const char *rush_sort_entries(rush_named *entries, int64_t count) {
    if (count) qsort(entries, count, sizeof *entries, compare_names);
    for (int64_t i = 1; i < count; i++) {
        if (compare_names(&entries[i - 1], &entries[i]) == 0) return entries[i].name;
    }
    return NULL;
}

static const rush_named *find(const rush_entries *list, const char *name) {
    rush_named key = {(char *)name};
    if (!name || !rush_named_count(list)) return NULL;
    if (list->sorted) return bsearch(&key, list->entries.data, rush_named_count(list), sizeof key, compare_names);
    for (int64_t i = 0; i < rush_named_count(list); i++) {
        if (compare_names(&key, rush_named_at(list, i)) == 0) return rush_named_at(list, i);
    }
    return NULL;
}

static const char *name_at(const rush_entries *list, int64_t i) {
    return i >= 0 && i < rush_named_count(list) ? rush_named_at(list, i)->name : NULL;
}

static void free_entries(rush_entries *list) {
    for (int64_t i = 0; i < rush_named_count(list); i++) free_entry(rush_named_at(list, i));
    rush_buffer_free(&list->entries);
}

rush_archive *rush_archive_new(void) {
    rush_archive *archive = rush_pending() ? NULL : rush_alloc(sizeof *archive);
    return archive ? memset(archive, 0, sizeof *archive) : NULL;
}

void rush_archive_free(rush_archive *archive) {
    if (!archive) return;
    free_entries(&archive->tensors);
    free_entries(&archive->metadata);
    rush_free(archive, sizeof *archive);
}

bool rush_archive_put(rush_archive *archive, const char *name, rush_tensor *t) {
    return RUSH_CHECK(archive && name && t, RUSH_VALUE_ERROR, "archive_put: an argument is NULL") &&
           rush_require_unbatched("archive_put", t) && add(&archive->tensors, name, NULL, t);
}

bool rush_archive_put_metadata(rush_archive *archive, const char *key, const char *value) {
    return RUSH_CHECK(archive && key && value, RUSH_VALUE_ERROR, "archive_put_metadata: an argument is NULL") &&
           add(&archive->metadata, key, value, NULL);
}

rush_tensor *rush_archive_get(const rush_archive *archive, const char *name) {
    const rush_named *entry = archive ? find(&archive->tensors, name) : NULL;
    if (rush_pending() ||
        !RUSH_CHECK(entry, RUSH_VALUE_ERROR, "archive_get: there is no tensor named '%s'", name ? name : "NULL"))
        return NULL;
    return rush_own(rush_hold(entry->tensor));
}

const char *rush_archive_metadata(const rush_archive *archive, const char *key) {
    const rush_named *entry = archive ? find(&archive->metadata, key) : NULL;
    return entry ? entry->text : NULL;
}

const char *rush_archive_name(const rush_archive *archive, int64_t position) {
    return archive ? name_at(&archive->tensors, position) : NULL;
}
const char *rush_archive_metadata_key(const rush_archive *archive, int64_t position) {
    return archive ? name_at(&archive->metadata, position) : NULL;
}
