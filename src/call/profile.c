// Spans are appended under one lock. Nesting and totals are left to the reader.
#include "call/profile.h"

#include "base/platform/threads.h"

atomic_bool rush_profiling;

static rush_mutex lock = RUSH_MUTEX_INIT;
static rush_profile profile;
static bool keeps_shapes;
static int threads;
static _Thread_local int this_thread;

// A forked worker has no one to report to, and may have inherited the lock while it was held.
static void forget_in_child(void) {
    rush_profiling = false;
    lock = (rush_mutex)RUSH_MUTEX_INIT;
    profile = (rush_profile){0};
}
__attribute__((constructor)) static void survive_fork(void) { rush_on_fork(NULL, NULL, forget_in_child); }

bool rush_start_profile(bool with_shapes) {
    rush_lock_mutex(&lock);
    bool was_idle = !atomic_exchange(&rush_profiling, true);
    if (was_idle) keeps_shapes = with_shapes;
    rush_unlock_mutex(&lock);
    return was_idle;
}

rush_profile rush_stop_profile(void) {
    rush_lock_mutex(&lock);
    rush_profile taken = profile;
    profile = (rush_profile){0};
    rush_profiling = false;
    rush_unlock_mutex(&lock);
    return taken;
}

static void add_shape(const rush_tensor *t) {
    int64_t ndim = t ? t->ndim : 0;
    rush_buffer_append(&profile.sizes, &ndim, sizeof ndim);
    if (ndim) rush_buffer_append(&profile.sizes, t->shape, ndim * sizeof *t->shape);
}

void rush_end_span(int64_t start, const char *const *name, rush_tensor *const *inputs, int count) {
    rush_timed_span span = {.start = start, .end = rush_clock()};
    for (; *name; name++) strncat(span.name, *name, sizeof span.name - 1 - strlen(span.name));
    rush_lock_mutex(&lock);
    if (rush_profiling && !rush_pending()) {
        span.thread = this_thread ? this_thread : (this_thread = ++threads);
        span.inputs = keeps_shapes ? count : 0;
        span.first_size = profile.sizes.size / sizeof(int64_t);
        for (int i = 0; i < span.inputs; i++) add_shape(inputs[i]);
        if (!rush_pending()) rush_buffer_append(&profile.spans, &span, sizeof span);
    }
    rush_unlock_mutex(&lock);
}
