// Flushing a trace: finding its plan, giving memory to the results that the program still holds, and running it.
#include "compile/trace.h"
#include "call/profile.h"

static size_t end_bytes(const rush_thread_trace *trace) { return (rush_count_slots(trace) + 2) * sizeof(int64_t); }

static bool end_key(rush_thread_trace *trace) {
    int count = rush_count_slots(trace);
    int64_t *words = rush_buffer_extend(&trace->key, end_bytes(trace));
    if (!words) return false;
    for (int i = 0; i < count; i++) {
        const rush_slot *slot = &rush_slots(trace)[i];
        words[i] = (slot->storage->refs > 1 ? RUSH_SLOT_LIVE : 0) |
                   (slot->fresh ? RUSH_SLOT_FRESH | (int64_t)slot->storage->bytes * RUSH_SLOT_BYTE : 0);
    }
    words[count] = count, words[count + 1] = rush_default_dtype();
    return true;
}

static bool bind_slots(const rush_thread_trace *trace, const rush_plan *plan, char **bases) {
    for (int i = 0; i < plan->n_slots; i++) {
        const rush_slot *slot = &rush_slots(trace)[i];
        if (slot->fresh && plan->slots[i].live && !rush_allocate_storage(slot->storage)) return false;
        bases[i] = slot->storage->data ? slot->storage->data + slot->base : NULL;
    }
    return true;
}

void rush_clear_trace(rush_thread_trace *trace, bool ran) {
    for (rush_slot *slot = rush_slots(trace), *end = slot + rush_count_slots(trace); slot < end; slot++) {
        rush_storage *s = slot->storage;
        if (s->refs > 1 && slot->fresh && !ran) s->marks |= RUSH_LOST;
        if (s->refs > 1) s->marks -= RUSH_HELD + (slot->written ? RUSH_UNWRITTEN : 0);
        rush_release_storage(s);
    }
    trace->key.size = trace->slots.size = trace->numbers.size = trace->taken_bytes = 0;
    trace->entries = 0, trace->hash = 0, trace->is_novel = false;
    rush_drop_guess(trace);
    trace->flushes++;
}

static bool flush(rush_thread_trace *trace, rush_flush_watcher *watcher, void *context) {
    if (!end_key(trace)) return false;
    rush_plan *plan = rush_plan_for(trace);
    trace->key.size -= end_bytes(trace);
    char **bases = plan ? rush_new_workspace(plan) : NULL;
    if (!bases) return false;
    if (bind_slots(trace, plan, bases)) {
        if (watcher) watcher(trace, plan, context);
        rush_clear_trace(trace, rush_run_plan(plan, bases, (const int64_t *)trace->numbers.data));
    }
    rush_free_workspace(plan, bases);
    return !rush_pending();
}

bool rush_flush_trace(rush_thread_trace *trace, rush_flush_watcher *watcher, void *context) {
    if (!trace->slots.size) return true;
    // Writes that came before an error must still happen.
    rush_error_kind earlier = rush_thread.error;
    rush_thread.error = RUSH_OK;
    int64_t began = rush_begin_span();
    bool ran = flush(trace, watcher, context);
    if (began) rush_end_span(began, (const char *[]){"compiled plan", NULL}, NULL, 0);
    if (ran) rush_thread.error = earlier;
    return ran;
}
