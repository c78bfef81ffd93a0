// Dropping repeated and dead work.
// Keeps: every bit of every live slot, and which of them share memory. No algebra is used, since floats obey little.
#include "compile/plan.h"

// ---- Repeated work

typedef struct {
    int writes, version;       // in the whole trace, and so far
    int twin;                  // the slot that holds the same values, or itself
    const rush_operand *fill;  // the number that all of it holds now, if any, as this dtype:
    rush_dtype fill_dtype;
} slot_state;

typedef struct {
    const rush_entry *entry;
    uint64_t hash;
    int64_t versions;  // of its inputs, summed; they only grow, so an equal sum means that none was written
} known_result;

static bool same_operand(const rush_operand *a, const rush_operand *b, bool anywhere) {
    size_t bytes = a->ndim * sizeof *a->shape;
    return a->kind == b->kind && a->dtype == b->dtype && a->ndim == b->ndim && a->offset == b->offset &&
           (anywhere || a->index == b->index) &&
           (!bytes || (!memcmp(a->shape, b->shape, bytes) && !memcmp(a->strides, b->strides, bytes)));
}

static bool same_work(const rush_entry *a, const rush_entry *b) {
    if (a->op != b->op || a->n_in != b->n_in || a->n_out != b->n_out ||
        !rush_same_attributes(a->op->schema, a->attrs, b->attrs))
        return false;
    for (int k = 0; k < a->n_in + a->n_out; k++) {
        if (!same_operand(&a->in[k], &b->in[k], k >= a->n_in)) return false;
    }
    return true;
}

// Whether the entry's results are slots of their own, which nothing else writes.
static bool is_pure(const rush_plan *plan, const rush_entry *e, const slot_state *slots) {
    bool pure = !e->op->random && !e->op->writes;
    for (const rush_operand *out = e->out; out < e->out + e->n_out; out++)
        pure &= plan->slots[out->index].fresh && slots[out->index].writes == 1;
    return pure;
}

static void reuse_earlier(const rush_plan *plan, rush_entry *e, slot_state *slots, known_result *table, size_t mask) {
    known_result now = {e, (uintptr_t)e->op};
    for (const rush_operand *in = e->in; in < e->out; in++) {
        if (in->kind == RUSH_NUMBER) return;  // no other entry has this number
        now.hash = (now.hash + (uint64_t)in->index + ((uint64_t)in->offset << 20)) * 0x9e3779b97f4a7c15u;
        now.versions += in->kind == RUSH_SLOT ? slots[in->index].version : 0;
    }
    // One candidate a bucket keeps the pass linear, whatever collides.
    known_result *known = &table[((now.hash + (uint64_t)e->out->numel) * 0x9e3779b97f4a7c15u >> 32) & mask];
    bool repeats =
        known->entry && known->hash == now.hash && known->versions == now.versions && same_work(known->entry, e);
    for (int i = 0; i < e->n_out; i++) repeats &= !plan->slots[e->out[i].index].live;
    for (int i = 0; repeats && i < e->n_out; i++) slots[e->out[i].index].twin = known->entry->out[i].index;
    if (repeats) e->dead = true;
    else *known = now;
}

// A pointwise entry that reads a filled slot reads the number instead.
void rush_share_values(rush_plan *plan, rush_heap *scratch) {
    size_t buckets = 16;
    while (buckets < 4 * (size_t)plan->n_entries) buckets *= 2;
    slot_state *slots = RUSH_TAKE(scratch, plan->n_slots, slot_state);
    known_result *table = RUSH_TAKE(scratch, buckets, known_result);
    if (!table) return;
    rush_entry *const end = plan->entries + plan->n_entries;
    for (int i = 0; i < plan->n_slots; i++) slots[i].twin = i;
    for (const rush_entry *e = plan->entries; e < end; e++) {
        for (int k = 0; k < e->n_in + e->n_out; k++) {
            if (rush_entry_writes(e, k)) slots[e->in[k].index].writes++;
        }
    }
    for (rush_entry *e = plan->entries; e < end; e++) {
        for (rush_operand *in = e->in; in < e->out; in++) {
            if (in->kind != RUSH_SLOT) continue;
            const slot_state *s = &slots[in->index = slots[in->index].twin];
            // Not a comparison, though, which takes its type from its operands.
            if (s->fill && e->form == RUSH_MAP && e->op->promotion != RUSH_COMPARE && in->dtype == s->fill_dtype &&
                in->dtype == e->compute && e->out->dtype == e->compute)
                *in = *s->fill;
        }
        if (e->n_out && is_pure(plan, e, slots)) reuse_earlier(plan, e, slots, table, buckets - 1);
        for (int k = 0; !e->dead && k < e->n_in + e->n_out; k++) {
            if (rush_entry_writes(e, k)) slots[e->in[k].index].version++, slots[e->in[k].index].fill = NULL;
        }
        if (!e->dead && e->form == RUSH_MAP && !e->op->formula && e->out[-1].kind != RUSH_SLOT &&
            rush_covers_slot(plan, e->out))
            slots[e->out->index].fill = &e->out[-1], slots[e->out->index].fill_dtype = e->out->dtype;
    }
}

// ---- Dead work

void rush_drop_dead(rush_plan *plan, rush_heap *scratch) {
    bool *needed = RUSH_TAKE(scratch, plan->n_slots, bool);
    if (!needed) return;
    for (int i = 0; i < plan->n_slots; i++) needed[i] = plan->slots[i].live;
    for (int i = plan->n_entries - 1; i >= 0; i--) {
        rush_entry *e = &plan->entries[i];
        bool useful = rush_has_effect(e);
        for (int k = 0; k < e->n_in + e->n_out; k++) useful |= rush_entry_writes(e, k) && needed[e->in[k].index];
        if ((e->dead |= !useful)) continue;
        for (int k = 0; k < e->n_out; k++) needed[e->out[k].index] &= !rush_covers_slot(plan, &e->out[k]);
        for (int k = 0; k < e->n_in; k++) {
            if (rush_entry_reads(e, k)) needed[e->in[k].index] = true;
        }
    }
}
