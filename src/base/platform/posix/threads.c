// Threads and time, from POSIX.
#include "base/platform/threads.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "base/base.h"

enum { LEAST_STACK = 2 << 20 };  // macOS gives a new thread 512 KB, and musl 128 KB

void rush_lock_mutex(rush_mutex *mutex) { pthread_mutex_lock(mutex); }
void rush_unlock_mutex(rush_mutex *mutex) { pthread_mutex_unlock(mutex); }
void rush_await_condition(rush_condition *condition, rush_mutex *mutex) { pthread_cond_wait(condition, mutex); }
void rush_wake_all(rush_condition *condition) { pthread_cond_broadcast(condition); }

bool rush_start_thread(rush_thread_handle *thread, rush_thread_function *run, void *argument, size_t stack_bytes) {
    pthread_attr_t attributes;
    size_t usual = 0;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_getstacksize(&attributes, &usual);
    if (!stack_bytes && usual < LEAST_STACK) stack_bytes = LEAST_STACK;
    if (stack_bytes) pthread_attr_setstacksize(&attributes, stack_bytes);

    sigset_t all, before;  // a thread starts with its maker's mask
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int refusal = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (refusal) errno = refusal;
    return !refusal;
}

void rush_join_thread(rush_thread_handle thread) { pthread_join(thread, NULL); }
void rush_detach_thread(rush_thread_handle thread) { pthread_detach(thread); }

static pthread_key_t exit_key;
static bool have_exit_key;

static void end_thread(void *clean_up) { ((void (*)(void))clean_up)(); }
static void create_exit_key(void) { have_exit_key = pthread_key_create(&exit_key, end_thread) == 0; }

void rush_at_thread_exit(void (*clean_up)(void)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_exit_key);
    if (have_exit_key) pthread_setspecific(exit_key, (void *)clean_up);
}

void rush_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}

void rush_yield(void) { sched_yield(); }

void rush_sleep(int milliseconds) {
    nanosleep(&(struct timespec){.tv_sec = milliseconds / 1000, .tv_nsec = milliseconds % 1000 * 1000000L}, NULL);
}

// Python's perf_counter reads the same clock.
int64_t rush_clock(void) {
    struct timespec now;
#ifdef __APPLE__
    clock_gettime(CLOCK_UPTIME_RAW, &now);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}
