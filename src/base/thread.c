// The per-thread state, and its cleanup when a thread exits.
#include <stdlib.h>

#include "base/platform/threads.h"
#include "base/upcalls.h"

RUSH_THREAD_LOCAL rush_thread_state rush_thread;
rush_host_hooks rush_host;

static void clean_up(void) {
    rush_tensor_upcalls.end_thread();
    if (rush_thread.trace) rush_compile_upcalls.end_thread();
    rush_drop_free_blocks();
    free(rush_thread.owned);
    free(rush_thread.message);
    rush_thread = (rush_thread_state){0};
}

void rush_register_thread(void) {
    if (rush_thread.registered) return;
    rush_at_thread_exit(clean_up);
    rush_thread.registered = true;
}

uint32_t rush_new_era(void) {
    static _Atomic uint32_t last;
    uint32_t era = ++last;
    return era ? era : ++last;
}
