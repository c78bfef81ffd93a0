// Flushing a trace: finding its plan, giving memory to the results that the program still holds, and running it.
#include "compile/trace.h"
#include "io/profile.h"

enum { MOST_PLANS = 128 };
#define MOST_PLAN_BYTES ((size_t)32 << 20)

// ---- The trace's plans

static void drop_plans_from(rush_plan **link) {
    for (rush_plan *plan; (plan = *link); rush_drop_plan(plan)) *link = plan->next;
}

void rush_forget_plans(rush_thread_trace *trace) { drop_plans_from(&trace->plans); }

static void trim_plans(rush_thread_trace *trace) {
    rush_plan **link = &trace->plans->next;
    size_t bytes = 0;
    for (int count = 1; *link && count < MOST_PLANS && (bytes += (*link)->heap.bytes) <= MOST_PLAN_BYTES; count++)
        link = &(*link)->next;
    drop_plans_from(link);
}

static rush_plan *plan_for(rush_thread_trace *trace) {
    rush_ints key = {(const int64_t *)trace->key.data, (int)(trace->key.size / sizeof(int64_t))};
    rush_plan **link = &trace->plans, *plan;
    for (; (plan = *link); link = &plan->next) {
        if (plan->hash == trace->hash && plan->key.count == key.count &&
            !memcmp(plan->key.items, key.items, trace->key.size))
            break;
    }
    bool known = plan != NULL;
    if (known) *link = plan->next;
    else if (!(plan = rush_make_plan(key, trace->entries))) return NULL;
    plan->hash = trace->hash, plan->next = trace->plans, trace->plans = plan;
    if (!known) trim_plans(trace);
    return plan;
}

// ---- The flush

static bool end_key(rush_thread_trace *trace) {
    int count = rush_count_slots(trace);
    int64_t *words = rush_buffer_extend(&trace->key, (count + 2) * sizeof *words);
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
    trace->entries = 0, trace->hash = 0;
    trace->flushes++;
}

static bool flush(rush_thread_trace *trace, rush_flush_watcher *watcher, void *context) {
    size_t key_size = trace->key.size;
    rush_plan *plan = end_key(trace) ? plan_for(trace) : NULL;
    trace->key.size = key_size;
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
