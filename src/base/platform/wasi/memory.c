// WebAssembly's memory is one array that only grows. It has no pages to give back, and maps no files.
#include "base/platform/memory.h"

#include <errno.h>
#include <stdlib.h>

void *rush_alloc_aligned(size_t bytes) {
    void *block;
    return posix_memalign(&block, 64, bytes) ? NULL : block;
}

void rush_free_aligned(void *block) { free(block); }
void rush_discard_pages(void *block, size_t bytes) {}
void *rush_reserve_zeros(size_t bytes) { return calloc(bytes, 1); }

void *rush_map_file(int descriptor, size_t bytes, rush_mapping_kind kind) {
    errno = ENOSYS;
    return NULL;
}

void rush_unmap_file(void *start, size_t bytes) {}
