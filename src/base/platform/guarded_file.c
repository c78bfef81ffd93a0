// Guarded mappings, from Linux's read leases.
//
// To open a leased file for writing, or to truncate it, waits until the lease is given up. The kernel meanwhile signals
// the lease's owner, which is one thread that does nothing else. It has the signal blocked and takes it with
// sigwaitinfo, so the process needs no handler.
#include "base/platform/guarded_file.h"

#ifdef __linux__
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/base.h"
#include "base/platform/memory.h"
#include "base/platform/threads.h"

enum {
    LEASE_SIGNAL = SIGURG,  // ignored by default, so it harms no other thread that gets it
    MOST_GUARDS = 64,       // each keeps a descriptor, of which a program may have as few as 1,024
    GRANULE = 64 << 10,     // no page is larger
    LONGEST_RUN = 1024,     // granules that are copied at once
    WATCHER_STACK = 256 << 10,
};

struct rush_file_guard {
    rush_file_guard *next;
    char *start;
    size_t bytes, n_granules;
    int lease;        // the descriptor that holds it, or -1 once no page is the file's
    int child_lease;  // during a fork
    bool detached[];  // for each granule
};

static rush_mutex lock = RUSH_MUTEX_INIT;  // for all of this file's state
static rush_file_guard *guards;
static bool has_watcher;
static pid_t watcher;  // 0 until that thread has begun

// ---- Leases

static pid_t this_thread(void) { return (pid_t)syscall(SYS_gettid); }

static bool direct_signals(int descriptor) {
    const struct f_owner_ex owner = {.type = F_OWNER_TID, .pid = watcher ? watcher : this_thread()};
    return !fcntl(descriptor, F_SETSIG, LEASE_SIGNAL) && !fcntl(descriptor, F_SETOWN_EX, &owner);
}

// Takes over the descriptor, and returns it or -1.
static int take_lease(int descriptor) {
    if (descriptor < 0 || (direct_signals(descriptor) && !fcntl(descriptor, F_SETLEASE, F_RDLCK))) return descriptor;
    close(descriptor);
    return -1;
}

static void end_lease(rush_file_guard *g) {
    if (g->lease < 0) return;
    fcntl(g->lease, F_SETLEASE, F_UNLCK);
    close(g->lease);
    g->lease = -1;
}

// ---- Leaving the file

// The swap is atomic, so other threads may go on reading.
static bool replace_pages(char *start, size_t bytes, bool keeps_values) {
    void *own = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (own == MAP_FAILED) return false;
    if (keeps_values) memcpy(own, start, bytes);
    if (mremap(own, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) != MAP_FAILED) return true;
    munmap(own, bytes);
    return false;
}

static bool replace_granules(rush_file_guard *g, size_t first, size_t end, bool keeps_values) {
    const size_t stop = end * GRANULE < g->bytes ? end * GRANULE : g->bytes;
    if (!replace_pages(g->start + first * GRANULE, stop - first * GRANULE, keeps_values)) return false;
    memset(g->detached + first, true, end - first);
    return true;
}

static bool detach(rush_file_guard *g, size_t first, size_t end) {
    while (first < end) {
        size_t stop = first;
        while (stop < end && stop - first < LONGEST_RUN && !g->detached[stop]) stop++;
        if (stop > first && !replace_granules(g, first, stop, true)) return false;
        first = stop > first ? stop : first + 1;
    }
    return true;
}

// With no memory for the copy, the lease stays, and so the writer waits as long as the kernel lets it.
static void leave_file(rush_file_guard *g) {
    if (detach(g, 0, g->n_granules)) end_lease(g);
}

static void *watch(void *unused) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, LEASE_SIGNAL);
    rush_lock_mutex(&lock);
    watcher = this_thread();
    for (rush_file_guard *g = guards; g; g = g->next) {
        if (g->lease >= 0) direct_signals(g->lease);
    }
    while (true) {
        for (rush_file_guard *g = guards; g; g = g->next) {
            if (g->lease >= 0 && fcntl(g->lease, F_GETLEASE) != F_RDLCK) leave_file(g);
        }
        rush_unlock_mutex(&lock);
        sigwaitinfo(&awaited, NULL);
        rush_lock_mutex(&lock);
    }
    return NULL;
}

static bool start_watcher(void) {
    rush_thread_handle thread;
    if (!has_watcher && (has_watcher = rush_start_thread(&thread, watch, NULL, WATCHER_STACK)))
        rush_detach_thread(thread);
    return has_watcher;
}

// ---- Forks. A child needs leases of its own, which are taken while the parent's still hold.

static void before_fork(void) {
    rush_lock_mutex(&lock);
    for (rush_file_guard *g = guards; g; g = g->next) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", g->lease);
        g->child_lease = g->lease < 0 ? -1 : take_lease(open(path, O_RDONLY | O_CLOEXEC));
        if (g->child_lease < 0) leave_file(g);
    }
}

static void after_fork_in_parent(void) {
    for (rush_file_guard *g = guards; g; g = g->next) {
        if (g->child_lease >= 0) close(g->child_lease);
    }
    rush_unlock_mutex(&lock);
}

static void after_fork_in_child(void) {
    has_watcher = false;
    watcher = 0;
    for (rush_file_guard *g = guards; g; g = g->next) {
        if (g->lease >= 0) close(g->lease);
        g->lease = g->child_lease;
        if (g->lease >= 0 && !start_watcher()) leave_file(g);
    }
    rush_unlock_mutex(&lock);
}

static void watch_forks(void) { rush_on_fork(before_fork, after_fork_in_parent, after_fork_in_child); }

// ---- Guards

static int count_leases(void) {
    int count = 0;
    for (const rush_file_guard *g = guards; g; g = g->next) count += g->lease >= 0;
    return count;
}

// The size is read under the lease, when it can no longer change.
static rush_file_guard *map_leased(int lease) {
    struct stat status;
    if (fstat(lease, &status) || status.st_size <= 0 || (uint64_t)status.st_size > SIZE_MAX / 2) return NULL;
    const size_t bytes = (size_t)status.st_size, n_granules = (bytes + GRANULE - 1) / GRANULE;
    rush_file_guard *g = calloc(1, sizeof *g + n_granules);
    char *start = g ? rush_map_file(lease, bytes, RUSH_MAP_COPY_ON_WRITE) : NULL;
    if (!start) {
        free(g);
        return NULL;
    }
    *g = (rush_file_guard){.next = guards, .start = start, .bytes = bytes, .n_granules = n_granules, .lease = lease};
    return guards = g;
}

rush_file_guard *rush_map_guarded(int descriptor, char **start, size_t *bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    rush_lock_mutex(&lock);
    const int lease = count_leases() < MOST_GUARDS ? take_lease(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) : -1;
    rush_file_guard *g = lease >= 0 && start_watcher() ? map_leased(lease) : NULL;
    if (g) {
        *start = g->start;
        *bytes = g->bytes;
    } else {
        end_lease(&(rush_file_guard){.lease = lease});
    }
    rush_unlock_mutex(&lock);
    return g;
}

void rush_unmap_guarded(rush_file_guard *g) {
    rush_lock_mutex(&lock);
    rush_file_guard **link = &guards;
    while (*link != g) link = &(*link)->next;
    *link = g->next;
    end_lease(g);
    rush_unlock_mutex(&lock);
    rush_unmap_file(g->start, g->bytes);
    free(g);
}

void rush_detach_guarded(rush_file_guard *g, const char *start, size_t bytes) {
    const size_t offset = start - g->start;
    rush_lock_mutex(&lock);
    if (bytes == g->bytes) leave_file(g);
    else detach(g, offset / GRANULE, (offset + bytes + GRANULE - 1) / GRANULE);
    rush_unlock_mutex(&lock);
}

void rush_abandon_guarded(rush_file_guard *g, const char *start, size_t bytes) {
    const size_t offset = start - g->start, first = (offset + GRANULE - 1) / GRANULE, end = (offset + bytes) / GRANULE;
    if (first >= end) return;
    rush_lock_mutex(&lock);
    replace_granules(g, first, end, false);
    rush_unlock_mutex(&lock);
}

bool rush_is_guard_descriptor(int descriptor) {
    bool found = false;
    rush_lock_mutex(&lock);
    for (const rush_file_guard *g = guards; g; g = g->next) found |= g->lease == descriptor;
    rush_unlock_mutex(&lock);
    return found;
}

#else

rush_file_guard *rush_map_guarded(int descriptor, char **start, size_t *bytes) { return NULL; }
void rush_unmap_guarded(rush_file_guard *g) {}
void rush_detach_guarded(rush_file_guard *g, const char *start, size_t bytes) {}
void rush_abandon_guarded(rush_file_guard *g, const char *start, size_t bytes) {}
bool rush_is_guard_descriptor(int descriptor) { return false; }

#endif
