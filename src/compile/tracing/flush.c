// Flushing a trace: finding its plan, giving memory to the results that the program still holds, and running it.
#include "compile/tracing/trace.h"
#include "call/profile.h"

static size_t end_bytes(const rush_thread_trace *trace) { return (rush_count_buffers(trace) + 2) * sizeof(int64_t); }

static bool end_key(rush_thread_trace *trace) {
    int count = rush_count_buffers(trace);
    int64_t *words = rush_buffer_extend(&trace->key, end_bytes(trace));
    if (!words) return false;
    for (int i = 0; i < count; i++) {
        const rush_traced_buffer *buffer = &rush_traced_buffers(trace)[i];
        words[i] = rush_buffer_word(buffer, buffer->storage->refs > 1);
    }
    words[count] = count;
    words[count + 1] = rush_default_dtype();
    return true;
}

// Lets go of every storage.
static void clear_trace(rush_thread_trace *trace) {
    rush_drop_speculation(trace);
    for (rush_traced_buffer *buffer = rush_traced_buffers(trace), *end = buffer + rush_count_buffers(trace);
         buffer < end; buffer++) {
        rush_storage *s = buffer->storage;
        if (s->refs > 1) s->marks -= RUSH_HELD + (buffer->written ? RUSH_UNWRITTEN : 0);
        rush_release_storage(s);
    }
    trace->key.size = trace->buffers.size = trace->numbers.size = trace->taken_bytes = 0;
    trace->nodes = 0;
    trace->hash = 0;
    trace->is_novel = false;
    trace->flushes++;
}

// False if the plan gets no memory, and so does not begin.
static bool run_here(rush_thread_trace *trace, rush_plan *plan, rush_flush_watcher *watcher, void *context) {
    char **bases = rush_new_workspace(plan);
    if (!bases) return false;
    int bound = 0;
    while (bound < plan->n_buffers &&
           rush_bind_buffer(&rush_traced_buffers(trace)[bound], &plan->buffers[bound], &bases[bound]))
        bound++;
    if (bound == plan->n_buffers) {
        if (watcher) watcher(trace, plan, context);
        rush_run_plan(plan, bases, (const int64_t *)trace->numbers.data);
    }
    rush_free_workspace(plan, bases);
    return bound == plan->n_buffers;
}

static bool flush(rush_thread_trace *trace, rush_flush_watcher *watcher, void *context) {
    rush_overlap *overlap = &trace->overlap;
    if (overlap->is_lost) rush_cancel_overlap(overlap);
    const int64_t flushed = overlap->began ? rush_clock() : 0;
    if (!end_key(trace)) return false;
    rush_plan *plan = rush_plan_for(trace);
    trace->key.size -= end_bytes(trace);
    if (!plan) return false;
    const int64_t began = overlap->began;  // a wrong speculation has cleared both
    const bool overlapped = overlap->plan && rush_confirm_overlap(trace);
    if (overlapped && watcher) watcher(trace, plan, context);
    if (overlapped) rush_finish_overlap(overlap);
    const bool has_begun = overlapped || run_here(trace, plan, watcher, context);
    if (rush_pending()) rush_fall_back(trace, plan, has_begun);
    clear_trace(trace);
    if (began) rush_note_timing(&plan->timing, overlapped, began, flushed, rush_clock());
    return !rush_pending();
}

rush_plan *rush_plan_trace(rush_thread_trace *trace) {
    assert(!trace->speculation);
    if (!end_key(trace)) return NULL;
    const rush_ints key = {(const int64_t *)trace->key.data, (int)(trace->key.size / sizeof(int64_t))};
    trace->key.size -= end_bytes(trace);
    return rush_make_plan(key, trace->nodes, RUSH_PLAN_TO_EMIT);
}

void rush_discard_trace(rush_thread_trace *trace) {
    clear_trace(trace);
    trace->is_novel = true;  // so the next is not matched with a plan, and no worker starts on it
}

bool rush_flush_trace(rush_thread_trace *trace, rush_flush_watcher *watcher, void *context) {
    if (!trace->buffers.size) return true;
    // Writes that came before an error must still happen.
    rush_error_kind earlier = rush_thread.error;
    rush_thread.error = RUSH_OK;
    int64_t began = rush_begin_span();
    const bool is_own = trace == rush_thread.trace;
    if (is_own) trace->is_running = true;
    bool ran = flush(trace, watcher, context);
    if (is_own) trace->is_running = false;
    if (began) rush_end_span(began, (const char *[]){"compiled plan", NULL}, NULL, 0);
    if (ran) rush_thread.error = earlier;
    return ran;
}
