// Memory that the thread's free lists (base.h) could not serve.
//
// Blocks over 1 KB are kept for reuse in size classes, eight to a doubling, because touching fresh pages costs
// far more than most kernels. The cache is shared by all threads, and the class that has been idle longest is given up
// first. Three rules bound it:
//   - Live and kept bytes together follow the peak of live bytes, so changing shapes don't pile up. The margin grows a
//     little if what this rule took away is wanted again, as where a network's layers have many sizes.
//   - The kept bytes follow the live ones, so a large result goes back to the system as soon as it is dropped. A loop
//     that keeps asking for what this rule took away earns the right to keep it.
//   - A block that lies unused for a whole period goes back. A thread sees to that, for as long as much is kept. The
//     period grows if what it gave back is soon wanted again, as the gradients of a slow training step are.
#include <stdlib.h>

#include "base/base.h"
#include "base/platform/memory.h"
#include "base/platform/threads.h"

#define SMALL_BYTES ((size_t)RUSH_SMALL_STEP * RUSH_SMALL_CLASSES)
#define SPARE_BYTES ((size_t)16 << 20)
#define UNEARNED_BYTES ((size_t)128 << 20)
#define LARGEST_EARNED ((size_t)64 << 20)

#ifdef RUSH_CHECKED
#define LARGEST_CACHED ((size_t)0)
_Atomic int64_t rush_live_blocks, rush_allocations_until_fault;
#else
#define LARGEST_CACHED ((size_t)1 << 30)
#endif

enum { STEPS = 8, CLASSES = 21 * STEPS, LONGEST_PERIOD_SECONDS = 8 };

static struct {
    atomic_flag busy;
    bool has_sweeper;
    uint64_t live, peak, kept, earned, margin;
    uint64_t clock;
    atomic_int period_seconds;
    int64_t swept_at;  // when a sweep last gave something back
    struct size_class {
        void *blocks;  // linked through their first word
        size_t size;
        uint64_t last_used;
        size_t count, unused;  // the blocks, and the fewest there have been in this period
        size_t taken_away;     // blocks that the second rule took, and that have not been missed yet
        bool was_swept;        // of much, at swept_at
        bool was_crowded_out;  // by the first rule
    } classes[CLASSES];
} cache = {.busy = ATOMIC_FLAG_INIT, .period_seconds = 1};

static void lock(void) {
    while (atomic_flag_test_and_set_explicit(&cache.busy, memory_order_acquire)) rush_yield();
}
static void unlock(void) { atomic_flag_clear_explicit(&cache.busy, memory_order_release); }

static void forget_sweeper(void) {
    cache.has_sweeper = false;
    unlock();
}
__attribute__((constructor)) static void survive_fork(void) { rush_on_fork(lock, unlock, forget_sweeper); }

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
    if (--class->count < class->unused) class->unused = class->count;
    return block;
}

// ---- Giving back. These need the lock.

static struct size_class *idlest_class(void) {
    struct size_class *idlest = NULL;
    for (struct size_class *c = cache.classes; c < cache.classes + CLASSES; c++) {
        if (c->blocks && (!idlest || c->last_used < idlest->last_used)) idlest = c;
    }
    return idlest;
}

static void give_back(struct size_class *class) {
    void *block = pop(class);
    rush_discard_pages(block, class->size);
    rush_free_aligned(block);
}

static void give_back_unused(void) {
    bool has_unused = false;
    for (struct size_class *c = cache.classes; c < cache.classes + CLASSES; c++) has_unused |= c->unused > 0;
    if (has_unused) cache.swept_at = rush_clock();
    for (struct size_class *c = cache.classes; c < cache.classes + CLASSES; c++) {
        cache.earned -= rush_smaller(cache.earned, c->unused * c->size);
        if (has_unused) c->was_swept = c->unused * c->size > SPARE_BYTES;
        while (c->unused) {
            c->unused--;
            give_back(c);
        }
        c->unused = c->count;
    }
}

static void *sweep(void *unused) {
    for (bool goes_on = true; goes_on;) {
        rush_sleep(1000 * cache.period_seconds);
        lock();
        give_back_unused();
        goes_on = cache.has_sweeper = cache.kept > SPARE_BYTES;
        unlock();
    }
    return NULL;
}

static void regret_sweep(void) {
    if (rush_clock() - cache.swept_at < cache.period_seconds * (int64_t)2000000000)
        cache.period_seconds = (int)rush_smaller(2 * cache.period_seconds, LONGEST_PERIOD_SECONDS);
    for (struct size_class *c = cache.classes; c < cache.classes + CLASSES; c++) c->was_swept = false;
}

// One that can't be started is not tried again; the other two rules still hold.
static void start_sweeper(void) {
    rush_thread_handle thread;
    cache.has_sweeper = true;
    if (rush_start_thread(&thread, sweep, NULL, 0)) rush_detach_thread(thread);
}

static void follow_live_bytes(struct size_class *latest) {
    const uint64_t limit = UNEARNED_BYTES + cache.live + cache.earned;
    while (cache.kept > limit) {
        struct size_class *class = latest->size > limit && latest->blocks ? latest : idlest_class();
        class->taken_away += class->size <= LARGEST_EARNED;
        give_back(class);
    }
    if (cache.kept > 4 * SPARE_BYTES && !cache.has_sweeper) start_sweeper();
}

// Makes room for a new block of that class. The C library may keep what goes, to make that block from.
static void follow_peak(struct size_class *wanted) {
    if (wanted->was_crowded_out) cache.margin = rush_smaller(cache.margin + wanted->size, 4 * SPARE_BYTES);
    wanted->was_crowded_out = false;
    while (cache.kept + cache.live > cache.peak + cache.peak / 2 + SPARE_BYTES + cache.margin) {
        struct size_class *class = idlest_class();
        class->was_crowded_out = true;
        rush_free_aligned(pop(class));
    }
}

// ---- Taking

static void *from_system(size_t size) {
    if (size <= SMALL_BYTES) return malloc(RUSH_SMALL_LIMIT ? (size_t)rush_round_up(size, RUSH_SMALL_STEP) : size);
    return size > PTRDIFF_MAX ? NULL : rush_alloc_aligned(size);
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
    if (!block && class->was_swept) regret_sweep();
    if (!block && class->taken_away) {
        class->taken_away--;
        cache.earned += size;
    }
    if (!block) follow_peak(class);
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
        if (size <= SMALL_BYTES) free(block);
        else rush_free_aligned(block);
        return;
    }
    struct size_class *class = class_of(&size);
    lock();
    *(void **)block = class->blocks;
    class->blocks = block;
    cache.live -= size;
    cache.kept += size;
    class->count++;
    follow_live_bytes(class);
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
    while (cache.kept) give_back(idlest_class());
    cache.peak = cache.live;
    cache.earned = cache.margin = 0;
    cache.period_seconds = 1;
    unlock();
}
