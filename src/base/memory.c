// Memory that the thread's free lists (base.h) could not serve.
//
// Blocks over 1 KB are kept for reuse in size classes, eight to a doubling, because touching fresh pages costs
// far more than most kernels. The cache is shared by all threads. Its bound follows the peak of live bytes,
// and the class that has been idle longest is given up first.
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/base.h"

#define SMALL_BYTES ((size_t)RUSH_SMALL_STEP * RUSH_SMALL_CLASSES)
#define HUGE_PAGE ((size_t)2 << 20)
#define SPARE_BYTES ((size_t)16 << 20)

#ifdef RUSH_CHECKED
#define LARGEST_CACHED ((size_t)0)
_Atomic int64_t rush_live_blocks, rush_allocations_until_fault;
#else
#define LARGEST_CACHED ((size_t)1 << 30)
#endif

enum { STEPS = 8, CLASSES = 21 * STEPS };

static struct {
    atomic_flag busy;
    size_t live, peak, kept;
    uint64_t clock;
    struct size_class {
        void *blocks;  // linked through their first word
        size_t size;
        uint64_t last_used;
    } classes[CLASSES];
} cache = {.busy = ATOMIC_FLAG_INIT};

static void lock(void) {
    while (atomic_flag_test_and_set_explicit(&cache.busy, memory_order_acquire)) sched_yield();
}
static void unlock(void) { atomic_flag_clear_explicit(&cache.busy, memory_order_release); }

__attribute__((constructor)) static void survive_fork(void) { pthread_atfork(lock, unlock, unlock); }

// Rounds *size up to its class.
static struct size_class *class_of(size_t *size) {
    int octave = 63 - __builtin_clzll(*size - 1), shift = octave - 3;
    size_t step = (*size - 1) >> shift;
    *size = (step + 1) << shift;
    return &cache.classes[(octave - 10) * STEPS + (step - STEPS)];
}

static void *pop(struct size_class *class) {
    void **block = class->blocks;
    class->blocks = *block;
    cache.kept -= class->size;
    return block;
}

static void trim_to(size_t limit) {
    while (cache.kept > limit) {
        struct size_class *idlest = NULL;
        for (struct size_class *c = cache.classes; c < cache.classes + CLASSES; c++)
            if (c->blocks && (!idlest || c->last_used < idlest->last_used)) idlest = c;
        free(pop(idlest));
    }
}

static void *from_system(size_t size) {
    if (size <= SMALL_BYTES) return malloc(RUSH_SMALL_LIMIT ? (size_t)rush_round_up(size, RUSH_SMALL_STEP) : size);
    void *block;
    if (size > PTRDIFF_MAX / 2 || posix_memalign(&block, size >= HUGE_PAGE ? HUGE_PAGE : 64, size)) return NULL;
#ifdef MADV_HUGEPAGE
    if (size >= HUGE_PAGE) madvise(block, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return block;
}

static bool is_cached(size_t size) { return size > SMALL_BYTES && size <= LARGEST_CACHED; }

static void *from_cache(size_t size) {
    struct size_class *class = class_of(&size);
    lock();
    class->size = size;
    class->last_used = ++cache.clock;
    void *block = class->blocks ? pop(class) : NULL;
    cache.live += size;
    if (cache.live > cache.peak) cache.peak = cache.live;
    if (!block) trim_to(cache.peak + cache.peak / 2 + SPARE_BYTES - cache.live);
    unlock();
    if (block || (block = from_system(size))) return block;
    lock();
    cache.live -= size;
    unlock();
    return NULL;
}

void *rush_alloc_uncached(size_t size) {
    rush_register_thread();
    void *block = NULL;
    int attempts = 2;
#ifdef RUSH_CHECKED
    if (--rush_allocations_until_fault == 0) attempts = 0;
#endif
    while (attempts-- && !(block = is_cached(size) ? from_cache(size) : from_system(size))) rush_empty_cache();
    if (!block) return rush_fail(RUSH_OUT_OF_MEMORY, "out of memory: can't allocate %zu bytes", size);
#ifdef RUSH_CHECKED
    rush_live_blocks++;
#endif
    return block;
}

void rush_free_uncached(void *block, size_t size) {
#ifdef RUSH_CHECKED
    rush_live_blocks--;
#endif
    if (!is_cached(size)) {
        free(block);
        return;
    }
    struct size_class *class = class_of(&size);
    lock();
    *(void **)block = class->blocks;
    class->blocks = block;
    cache.live -= size;
    cache.kept += size;
    unlock();
}

void rush_drop_free_blocks(void) {
    for (int i = 0; i < RUSH_SMALL_CLASSES; i++) {
        for (void **block; (block = rush_thread.free_blocks[i]); free(block)) rush_thread.free_blocks[i] = *block;
    }
    rush_thread.free_bytes = 0;
}

void rush_empty_cache(void) {
    rush_drop_free_blocks();
    lock();
    trim_to(0);
    cache.peak = cache.live;
    unlock();
}
