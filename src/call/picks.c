// Keeping a gathered copy from standing for a view where that would show; see picks.h.
#include "call/picks.h"

typedef struct {
    rush_storage *source, *copy, *index;
    const rush_storage *behind;  // the one of the first two that has missed a write to the other; or NULL
} pick;

static pick *end_of(const rush_picks *picks) { return (pick *)(picks->items.data + picks->items.size); }
#define EACH_PICK(p, picks) for (pick *p = (pick *)(picks)->items.data; p && p < end_of(picks); p++)

rush_tensor *rush_pick_copy(rush_picks *picks, rush_tensor *t, int dim, rush_tensor *index) {
    rush_tensor *copy = rush_prim_index(t, RUSH_LIST(index), dim, true);
    pick *p = copy ? rush_buffer_extend(&picks->items, sizeof *p) : NULL;
    if (!p) return NULL;
    *p = (pick){.source = t->storage, .copy = copy->storage, .index = index->storage};
    rush_ref(&p->source->refs);
    rush_ref(&p->copy->refs);
    rush_ref(&p->index->refs);
    return copy;
}

static bool refuse(void) {
    return rush_fail(RUSH_NOT_IMPLEMENTED,
                     "indexing with a 0-d tensor gives a copy in recorded code, so a write to the result, or to the "
                     "indexed tensor, would not reach the other; assign with x[i] = ..., or clone() the result (%s)",
                     rush_locate().text);
}

static bool uses(const rush_call *c, const rush_storage *s, bool for_writing) {
    for (int i = 0; i < c->n_in; i++) {
        const unsigned counted = for_writing ? c->op->writes : ~c->op->models;
        if (c->in[i] && c->in[i]->storage == s && counted & rush_input_bit(i)) return true;
    }
    return c->dest && c->dest->storage == s;
}

// As `x[i] += 1` ends.
static bool puts_back(const rush_call *c, const pick *p) {
    return c->op == &rush_op_prim_index_put && c->dest && c->dest->storage == p->source &&
           c->in[1]->storage == p->copy && uses(c, p->index, false);
}

bool rush_check_picks(rush_picks *picks, const rush_call *c) {
    EACH_PICK(p, picks) {
        if (p->behind != p->copy && puts_back(c, p)) p->behind = NULL;
        else if (p->behind && uses(c, p->behind, false)) return refuse();
        else if (uses(c, p->source, true)) p->behind = p->copy;
        else if (uses(c, p->copy, true)) p->behind = p->source;
    }
    return true;
}

bool rush_check_last_picks(const rush_picks *picks, rush_list outputs) {
    EACH_PICK(p, picks) {
        if (p->behind == p->source) return refuse();
        for (int i = 0; i < outputs.count; i++) {
            if (outputs.items[i] && outputs.items[i]->storage == p->behind) return refuse();
        }
    }
    return true;
}

void rush_free_picks(rush_picks *picks) {
    EACH_PICK(p, picks) {
        rush_release_storage(p->source);
        rush_release_storage(p->copy);
        rush_release_storage(p->index);
    }
    rush_buffer_free(&picks->items);
}
