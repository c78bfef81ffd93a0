// Large blocks and mapped files, from POSIX.
#include "base/platform/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE ((size_t)2 << 20)

void *rush_alloc_aligned(size_t bytes) {
    void *block;
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_PAGE) {
        if (posix_memalign(&block, HUGE_PAGE, bytes)) return NULL;
        madvise(block, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
        return block;
    }
#endif
    return posix_memalign(&block, 64, bytes) ? NULL : block;
}

void rush_free_aligned(void *block) { free(block); }

void rush_discard_pages(void *block, size_t bytes) {
    const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)block % page;
    if (bytes >= 8 * page) madvise((char *)block + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
}

static void *map(size_t bytes, int flags, int descriptor) {
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
    return start == MAP_FAILED ? NULL : start;
}

void *rush_reserve_zeros(size_t bytes) { return map(bytes, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1); }

void *rush_map_file(int descriptor, size_t bytes, rush_mapping_kind kind) {
    return map(bytes, kind == RUSH_MAP_SHARED ? MAP_SHARED : MAP_PRIVATE, descriptor);
}

void rush_unmap_file(void *start, size_t bytes) { munmap(start, bytes); }
