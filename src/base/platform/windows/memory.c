// Large blocks and mapped files, from Windows.
#include "base/platform/memory.h"

#include <malloc.h>

#include "base/platform/windows/system.h"

void *rush_alloc_aligned(size_t bytes) { return _aligned_malloc(bytes, 64); }
void rush_free_aligned(void *block) { _aligned_free(block); }

// The heap gives a large block pages of its own, and releases them when it is freed.
void rush_discard_pages(void *block, size_t bytes) {}

void *rush_reserve_zeros(size_t bytes) {
    void *start = VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    rush_note_errno(start);
    return start;
}

void *rush_map_file(int descriptor, size_t bytes, rush_mapping_kind kind) {
    const bool is_shared = kind == RUSH_MAP_SHARED;
    const HANDLE section =
        CreateFileMappingW(rush_handle_of(descriptor), NULL, is_shared ? PAGE_READWRITE : PAGE_WRITECOPY, 0, 0, NULL);
    void *start = section ? MapViewOfFile(section, is_shared ? FILE_MAP_WRITE : FILE_MAP_COPY, 0, 0, bytes) : NULL;
    rush_note_errno(start);
    if (section) CloseHandle(section);
    return start;
}

void rush_unmap_file(void *start, size_t bytes) { UnmapViewOfFile(start); }
