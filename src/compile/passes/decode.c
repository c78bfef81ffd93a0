// From a key's words back to entries, which point into them.
#include <limits.h>

#include "compile/plan.h"

// Each reader returns the word after what it has read. `attrs` may be NULL.
static const int64_t *read_attributes(const int64_t *at, const rush_schema *s, char *attrs) {
    for (const rush_parameter *p = s->parameters; s->attrs_size && p < s->parameters + s->count; p++) {
        if (!rush_is_attribute(p)) continue;
        int64_t word = *at++;
        if (p->type == RUSH_INTS_PARAMETER) {
            if (attrs) *(rush_ints *)(attrs + p->place) = (rush_ints){word < 0 ? NULL : at, (int)word};
            at += rush_larger(word, 0);
        } else if (p->type == RUSH_STR_PARAMETER) {
            if (attrs) *(const char **)(attrs + p->place) = word ? (const char *)at : NULL;
            at += (word + 7) / 8;
        } else if (attrs) {
            memcpy(attrs + p->place, &word, rush_attribute_size(p));
        }
    }
    return at;
}

static const int64_t *read_operand(const int64_t *at, rush_operand *o) {
    const int64_t head = at[0], *shape = at + 2;
    const int ndim = head >> 16 & 255;
    *o = (rush_operand){head & 255,     head >> 8 & 255, (int)(head >> 32),         ndim,  head >> 24 & 1,
                        head >> 25 & 1, at[1],           rush_product(shape, ndim), shape, shape + ndim};
    return shape + 2 * ndim;
}

static const int64_t *read_head(const int64_t *at, rush_entry *e) {
    *e = (rush_entry){.op = (const rush_op *)(intptr_t)at[0],
                      .n_in = (int)(at[1] >> 32),
                      .n_out = (int)((uint32_t)at[1] >> 1),
                      .unchecked = at[1] & 1};
    return at + 2;
}

static void note_operand(rush_plan *plan, const rush_entry *e, const rush_operand *o) {
    if (o->kind == RUSH_NUMBER) plan->n_numbers = o->index + 1;
    if (o->kind == RUSH_SLOT && plan->slots[o->index].first_call == INT_MAX)
        plan->slots[o->index].first_call = e->position;
}

void rush_decode(rush_plan *plan, rush_heap *scratch) {
    const int64_t *at = plan->key.items, *end = at + plan->key.count;
    plan->default_dtype = (rush_dtype)end[-1], plan->n_slots = (int)end[-2], plan->n_entries = plan->n_calls;
    plan->slots = RUSH_TAKE(&plan->heap, plan->n_slots, rush_slot_facts);
    plan->entries = RUSH_TAKE(scratch, plan->n_entries, rush_entry);  // lowering moves them
    if (!plan->entries) return;
    for (int i = 0; i < plan->n_slots; i++) {
        int64_t word = end[i - plan->n_slots - 2];
        plan->slots[i] =
            (rush_slot_facts){word & RUSH_SLOT_FRESH, word & RUSH_SLOT_LIVE, word / RUSH_SLOT_BYTE, INT_MAX, -1};
    }
    for (rush_entry *e = plan->entries; e < plan->entries + plan->n_entries; e++) {
        at = read_head(at, e);
        char *attrs = e->op->schema->attrs_size ? RUSH_TAKE(&plan->heap, e->op->schema->attrs_size, char) : NULL;
        if (!(e->in = RUSH_TAKE(&plan->heap, e->n_in + e->n_out, rush_operand))) return;
        e->attrs = attrs, e->out = e->in + e->n_in, e->position = (int)(e - plan->entries);
        at = read_attributes(at, e->op->schema, attrs);
        for (int k = 0; k < e->n_in + e->n_out; k++) at = read_operand(at, &e->in[k]), note_operand(plan, e, &e->in[k]);
    }
}

const char *rush_op_at_word(const rush_plan *plan, int word, int *position) {
    const int64_t *at = plan->key.items;
    for (*position = 0; *position < plan->n_calls; ++*position) {
        rush_entry e;
        at = read_head(at, &e);
        at = read_attributes(at, e.op->schema, NULL);
        for (int k = 0; k < e.n_in + e.n_out; k++) at = read_operand(at, &(rush_operand){0});
        if (at - plan->key.items > word) return e.op->schema->name;
    }
    return NULL;
}
