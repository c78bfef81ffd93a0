// Storages in a file that is mapped copy-on-write. They behave as if they had been read: writes stay in the process,
// each may grow, and under a guard (base/platform/guarded_file.h) no change to the file reaches them.
#pragma once

#include "base/platform/guarded_file.h"
#include "tensor/tensor.h"

enum { RUSH_SMALLEST_MAPPED = 1 << 20 };  // a smaller file is not worth a guard's descriptor, and is copied

typedef struct {
    atomic_int refs;
    char *start;
    size_t bytes;
    rush_file_guard *guard;  // or NULL
} rush_mapped_file;

// NULL if the file is better read, as RUSHLIGHT_MAP_FILES decides, or after an error.
rush_mapped_file *rush_map_for_loading(int descriptor, int64_t bytes);
void rush_release_mapped_file(rush_mapped_file *file);  // accepts NULL

// Gives a storage that has no data the file's bytes from `offset` on, which no other storage may be given.
bool rush_place_in_file(rush_storage *s, rush_mapped_file *file, size_t offset);
bool rush_is_in_file(const rush_storage *s);
// For a storage with a .release, before an op writes it.
void rush_detach_from_file(rush_storage *s);
