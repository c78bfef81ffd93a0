// Named tensors and string metadata, in memory.
#pragma once

#include "tensor/map.h"

typedef struct {
    char *name;
    char *text;           // of a metadata entry
    rush_tensor *tensor;  // of any other
} rush_named;

typedef struct {
    rush_buffer entries;
    bool sorted;  // by name, so that a lookup can bisect
} rush_entries;

struct rush_archive {
    rush_entries tensors, metadata;
    bool aligns_lines;  // in its file, which kernels will read in place; else that is laid out as other writers do
};

static inline int64_t rush_named_count(const rush_entries *list) { return list->entries.size / sizeof(rush_named); }
static inline rush_named *rush_named_at(const rush_entries *list, int64_t i) {
    return (rush_named *)list->entries.data + i;
}

// Sorts by name. Returns a name that appears twice, if there is one.
const char *rush_sort_entries(rush_named *entries, int64_t count);
