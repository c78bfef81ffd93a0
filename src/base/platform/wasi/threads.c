// WASI has one thread. The pool starts no workers, and a lock is never contended.
#include "base/platform/threads.h"

#include <errno.h>
#include <time.h>

#include "base/base.h"

void rush_lock_mutex(rush_mutex *mutex) {}
void rush_unlock_mutex(rush_mutex *mutex) {}
void rush_await_condition(rush_condition *condition, rush_mutex *mutex) {}
void rush_wake_all(rush_condition *condition) {}

bool rush_start_thread(rush_thread_handle *thread, rush_thread_function *run, void *argument, size_t stack_bytes) {
    errno = ENOSYS;
    return false;
}

void rush_join_thread(rush_thread_handle thread) {}
void rush_detach_thread(rush_thread_handle thread) {}
void rush_at_thread_exit(void (*clean_up)(void)) {}
void rush_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {}
void rush_yield(void) {}

void rush_sleep(int milliseconds) {
    nanosleep(&(struct timespec){.tv_sec = milliseconds / 1000, .tv_nsec = milliseconds % 1000 * 1000000L}, NULL);
}

int64_t rush_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}

int rush_count_cpus(void) { return 1; }
int rush_idle_cpus(void) { return 0; }
int rush_current_cpu(void) { return -1; }
void rush_leave_cpu(int cpu) {}
