// The per-thread state, and its cleanup when a thread exits.
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "base/upcalls.h"

RUSH_THREAD_LOCAL rush_thread_state rush_thread;
rush_host_hooks rush_host;

static pthread_key_t exit_key;
static bool have_exit_key;

static void clean_up(void *unused) {
    (void)unused;
    rush_tensor_upcalls.end_thread();
    if (rush_thread.trace) rush_compile_upcalls.end_thread();
    rush_drop_free_blocks();
    free(rush_thread.owned);
    free(rush_thread.message);
    rush_thread = (rush_thread_state){0};
}

static void create_exit_key(void) { have_exit_key = pthread_key_create(&exit_key, clean_up) == 0; }

void rush_register_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (rush_thread.registered) return;
    pthread_once(&once, create_exit_key);
    if (have_exit_key) pthread_setspecific(exit_key, &rush_thread);
    rush_thread.registered = true;
}

uint32_t rush_new_era(void) {
    static _Atomic uint32_t last;
    uint32_t era = ++last;
    return era ? era : ++last;
}

int64_t rush_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}
