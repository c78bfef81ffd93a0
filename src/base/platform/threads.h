// Threads, locks and CPUs.
//
// This folder is all that the library knows of an operating system. Its headers say what every system gives, and the
// build adds one of the folders beside them. A function that fails sets errno, and leaves no error pending.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) || defined(__wasi__)
typedef void *rush_mutex, *rush_condition, *rush_thread_handle;
#define RUSH_MUTEX_INIT NULL
#define RUSH_CONDITION_INIT NULL
#else
#include <pthread.h>
typedef pthread_mutex_t rush_mutex;
typedef pthread_cond_t rush_condition;
typedef pthread_t rush_thread_handle;
#define RUSH_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define RUSH_CONDITION_INIT PTHREAD_COND_INITIALIZER
#endif

void rush_lock_mutex(rush_mutex *mutex);
void rush_unlock_mutex(rush_mutex *mutex);
void rush_await_condition(rush_condition *condition, rush_mutex *mutex);
void rush_wake_all(rush_condition *condition);

// False if there is no thread to be had, as on WASI. The thread handles no signals, and must be joined or detached.
// With 0 for `stack_bytes`, it gets what a new thread gets on Linux, or at least 2 MB.
typedef void *rush_thread_function(void *argument);
bool rush_start_thread(rush_thread_handle *thread, rush_thread_function *run, void *argument, size_t stack_bytes);
void rush_join_thread(rush_thread_handle thread);
void rush_detach_thread(rush_thread_handle thread);

// Has this thread call `clean_up` when it ends, unless the process ends with it. All threads pass the same function.
void rush_at_thread_exit(void (*clean_up)(void));
// Any of these may be NULL. Where there is no fork, none is ever called.
void rush_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

void rush_yield(void);
void rush_sleep(int milliseconds);

// ---- CPUs

// Those that this process may use: on Linux, its affinity mask within its cgroup's quota. At least 1.
int rush_count_cpus(void);
// `cpus`, or fewer if that is the quota of a cgroup in the file `list`. The cgroups are mounted under `root`.
long rush_cpus_within_cgroups(long cpus, const char *list, const char *root);
// The machine's CPUs less its runnable threads, as far as it says.
int rush_idle_cpus(void);
int rush_current_cpu(void);  // or -1
// Moves this thread to another of its CPUs if it is on that one, unless all are busy. Its affinity stays as it was.
void rush_leave_cpu(int cpu);
