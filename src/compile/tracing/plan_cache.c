// A trace's plans, and finding the one that its key names.
//
// Most traces repeat an earlier one. So a growing key is compared, a piece at a time, with the plan that it has
// matched so far, and the pieces that match are not kept: a long key then never leaves L1.
#include "compile/tracing/trace.h"

enum { MOST_PLANS = 128 };
#define MOST_PLAN_BYTES ((size_t)32 << 20)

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

// ---- Comparing

static size_t key_bytes(const rush_plan *plan) { return plan->key.count * sizeof(int64_t); }

// Whether the words in the trace's buffer are the plan's next ones.
static bool continues(const rush_thread_trace *trace, const rush_plan *plan) {
    return trace->matched + trace->key.size <= key_bytes(plan) &&
           !memcmp((const char *)plan->key.items + trace->matched, trace->key.data, trace->key.size);
}

// Of the plans that start this way: the one that followed the latest plan before, or else the most recent.
static rush_plan *first_speculation(const rush_thread_trace *trace) {
    rush_plan *speculation = NULL;
    for (rush_plan *plan = trace->plans; plan; plan = plan->next) {
        const bool is_due = plan->hash == trace->plans->next_hash;
        if ((speculation && !is_due) || !continues(trace, plan)) continue;
        if (is_due) return plan;
        speculation = plan;
    }
    return speculation;
}

void rush_shorten_key(rush_thread_trace *trace) {
    rush_plan *plan = !trace->speculation                    ? first_speculation(trace)
                      : continues(trace, trace->speculation) ? trace->speculation
                                                             : NULL;
    if (!plan) {
        trace->is_novel = true;
        rush_cancel_overlap(&trace->overlap);
        return;
    }
    const bool is_new = !trace->speculation;
    if (is_new) {
        trace->speculation = plan;
        rush_ref(&plan->refs);
    }
    trace->matched += trace->key.size;
    trace->key.size = 0;
    if (is_new || trace->overlap.plan) rush_advance_overlap(trace, is_new);
}

void rush_drop_speculation(rush_thread_trace *trace) {
    rush_cancel_overlap(&trace->overlap);
    if (trace->speculation) rush_drop_plan(trace->speculation);
    trace->speculation = NULL;
    trace->matched = 0;
}

static bool restore_key(rush_thread_trace *trace) {
    size_t rest = trace->key.size;
    if (!rush_buffer_extend(&trace->key, trace->matched)) return false;
    memmove(trace->key.data + trace->matched, trace->key.data, rest);
    memcpy(trace->key.data, trace->speculation->key.items, trace->matched);
    rush_drop_speculation(trace);
    return true;
}

// The link to the plan that has the trace's key, or the one at the list's end.
static rush_plan **find_plan(rush_thread_trace *trace) {
    rush_plan **link = &trace->plans;
    for (const rush_plan *plan; (plan = *link); link = &(*link)->next) {
        if ((trace->speculation ? plan == trace->speculation : plan->hash == trace->hash) &&
            key_bytes(plan) == trace->matched + trace->key.size && continues(trace, plan))
            break;
    }
    return link;
}

rush_plan *rush_plan_for(rush_thread_trace *trace) {
    rush_plan **link = find_plan(trace);
    if (!*link && trace->speculation) {
        if (!restore_key(trace)) return NULL;
        link = find_plan(trace);
    }
    if (trace->plans) trace->plans->next_hash = trace->hash;
    rush_plan *plan = *link;
    bool known = plan != NULL;
    rush_ints key = {(const int64_t *)trace->key.data, (int)(trace->key.size / sizeof(int64_t))};
    if (known) *link = plan->next;
    else if (!(plan = rush_make_plan(key, trace->nodes, RUSH_PLAN_TO_RUN))) return NULL;
    plan->hash = trace->hash;
    plan->next = trace->plans;
    trace->plans = plan;
    if (!known) trim_plans(trace);
    return plan;
}
