// Large blocks, and mapped files.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// At least 64-byte aligned, and on huge pages where it fills one and the system has them.
void *rush_alloc_aligned(size_t bytes);
void rush_free_aligned(void *block);
// Before a block is freed: free() alone may leave its pages resident, in the middle of malloc's heap.
void rush_discard_pages(void *block, size_t bytes);

// Zeros that are never freed, and that cost as little as the system allows until they are touched.
void *rush_reserve_zeros(size_t bytes);

typedef enum {
    RUSH_MAP_COPY_ON_WRITE,  // writes stay in this process
    RUSH_MAP_SHARED,         // writes reach the file, and whoever else maps it
} rush_mapping_kind;

// The first `bytes` of a file, which must have that many, readable and writable. The mapping outlives the descriptor.
// NULL if it can't be made; errno is ENOSYS where the system maps nothing.
void *rush_map_file(int descriptor, size_t bytes, rush_mapping_kind kind);
void rush_unmap_file(void *start, size_t bytes);
