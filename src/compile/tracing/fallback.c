// What becomes of a trace whose plan gets no memory, or fails on its way.
//
// Its calls run one at a time, as eager code would run them. From the first that fails, eager code would have done
// nothing more, so the program's own tensors are not written again. But the program has gone on, and may hold later
// results, such as an optimizer's new state. Those are still computed if their inputs are there, and are otherwise
// lost.
#include "compile/tracing/trace.h"

typedef struct {
    rush_plan plan;  // of the calls as they were recorded, each a stage
    const rush_slot *slots;
    char **bases;
    int *last_use;
    bool *missing;  // the slot's values are not what the next call expects
    rush_kept_error error;
} salvage;

static size_t room_for(const rush_slot_facts *facts) { return (size_t)rush_larger(facts->bytes, 2048); }

static bool give_memory(salvage *s, int index) {
    const rush_slot_facts *facts = &s->plan.slots[index];
    if (s->bases[index]) return true;
    if (facts->fresh && !facts->live) return (s->bases[index] = rush_alloc(room_for(facts)));
    return rush_bind_slot(&s->slots[index], facts, &s->bases[index]);
}

static bool may_run(const salvage *s, const rush_entry *e) {
    if (!s->error.kind) return true;
    for (int k = 0; k < e->n_in + e->n_out; k++) {
        const rush_operand *o = &e->in[k];
        if (o->kind != RUSH_SLOT) continue;
        if (s->missing[o->index] || (rush_entry_writes(e, k) && !s->plan.slots[o->index].fresh)) return false;
    }
    return !e->op->random;
}

static void run_call(salvage *s, int position, const int64_t *numbers) {
    const rush_entry *e = &s->plan.entries[position];
    bool runs = may_run(s, e);
    for (int k = 0; runs && k < e->n_in + e->n_out; k++)
        runs = e->in[k].kind != RUSH_SLOT || give_memory(s, e->in[k].index);
    runs = runs && rush_run_stages(&s->plan, s->bases, numbers, position, position + 1);
    rush_keep_error(&s->error);
    // State that an op updates beside its results stays as it was, which is still good.
    for (int k = 0; !runs && k < e->n_out; k++) s->missing[e->out[k].index] = true;
}

static void free_temporaries(salvage *s, int position) {
    const rush_entry *e = &s->plan.entries[position];
    for (const rush_operand *o = e->in; o < e->out + e->n_out; o++) {
        if (o->kind != RUSH_SLOT || s->last_use[o->index] != position || !s->bases[o->index]) continue;
        const rush_slot_facts *facts = &s->plan.slots[o->index];
        if (facts->fresh && !facts->live) rush_free(s->bases[o->index], room_for(facts));
        s->bases[o->index] = NULL;
    }
}

static bool prepare(salvage *s, rush_heap *heap) {
    rush_plan *plan = &s->plan;
    rush_decode(plan, heap);
    if (!rush_pending()) rush_drop_dead(plan, heap);
    plan->stages = RUSH_TAKE(heap, plan->n_calls, rush_stage);
    s->bases = RUSH_TAKE(heap, plan->n_slots, char *);
    s->last_use = RUSH_TAKE(heap, plan->n_slots, int);
    s->missing = RUSH_TAKE(heap, plan->n_slots, bool);
    if (rush_pending()) return false;
    for (rush_entry *e = plan->entries; e < plan->entries + plan->n_entries; e++) {
        plan->stages[plan->n_stages++].call = e;
        for (const rush_operand *o = e->in; o < e->out + e->n_out; o++) {
            if (o->kind == RUSH_SLOT) s->last_use[o->index] = e->position;
        }
    }
    return true;
}

void rush_salvage(rush_thread_trace *trace, const rush_plan *failed, bool has_begun) {
    salvage s = {.plan = {.key = failed->key, .n_calls = failed->n_calls}, .slots = rush_slots(trace)};
    if (has_begun) rush_keep_error(&s.error);
    else rush_take_error();  // call by call, there may be enough
    rush_heap heap = {0};
    const bool ready = prepare(&s, &heap);
    rush_keep_error(&s.error);
    // A plan that has begun may have written any of the program's tensors.
    for (int i = 0; ready && has_begun && i < failed->n_slots; i++) s.missing[i] = !s.slots[i].fresh;
    for (int i = 0; ready && i < failed->n_calls; i++) {
        if (!s.plan.entries[i].dead) run_call(&s, i, (const int64_t *)trace->numbers.data);
        free_temporaries(&s, i);
    }
    for (int i = 0; i < failed->n_slots; i++) {
        if (s.slots[i].fresh && (!ready || s.missing[i])) s.slots[i].storage->marks |= RUSH_LOST;
    }
    rush_free_heap(&heap);
    rush_free_heap(&s.plan.heap);
    rush_raise_kept(&s.error);
}
