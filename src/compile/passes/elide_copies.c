// Drops a copy whose source is a temporary that nothing else reads, by having that made in the copy's place.
// Needs: dead entries marked. Keeps: every bit of every live slot. The writes move earlier, so the place must be one
// that nothing has touched yet.
#include "compile/plan.h"

typedef struct writer {
    struct writer *next;
    rush_entry *entry;
    rush_operand *out, moved;
} writer;

typedef struct {
    int reads;
    writer *writers;  // the last first
} slot_uses;

static bool is_copy(const rush_entry *e) { return e->form == RUSH_MAP && !e->op->formula; }

// The dimension of a dense layout along which a step of `stride` elements goes, or -1.
static int dimension_with(const rush_operand *dense, int64_t stride) {
    for (int d = 0; d < dense->ndim; d++) {
        const int64_t unit = dense->strides[d];
        if (dense->shape[d] > 1 && stride >= unit && stride % unit == 0 && stride / unit < dense->shape[d]) return d;
    }
    return -1;
}

// Sets w->moved to where the copy would put the elements that w writes. False if no strides can say that.
static bool follow_copy(writer *w, const rush_operand *from, const rush_operand *to, rush_heap *heap) {
    const rush_operand *o = w->out;
    const int64_t size = rush_dtypes[to->dtype].size;
    int64_t reach[RUSH_MAX_DIMS], *strides = RUSH_TAKE(heap, o->ndim, int64_t);
    if (!strides || o->dtype != to->dtype) return false;
    w->moved = *o;
    w->moved.index = to->index, w->moved.offset = to->offset, w->moved.strides = strides, w->moved.contiguous = true;
    for (int d = 0; d < from->ndim; d++) {
        reach[d] = from->shape[d] > 1 ? o->offset / size / from->strides[d] % from->shape[d] : 0;
        w->moved.offset += reach[d] * to->strides[d] * size;
    }
    for (int64_t i = o->ndim - 1, packed = 1; i >= 0; packed *= o->shape[i--]) {
        strides[i] = packed;
        if (o->shape[i] == 1) continue;
        const int d = dimension_with(from, o->strides[i]);
        if (d < 0) return false;
        const int64_t step = o->strides[i] / from->strides[d];
        if ((reach[d] += (o->shape[i] - 1) * step) >= from->shape[d]) return false;
        strides[i] = step * to->strides[d];
        w->moved.contiguous &= strides[i] == packed;
    }
    return is_copy(w->entry) || (w->entry->op->writes_rows && strides[o->ndim - 1] == 1);
}

static void try_to_drop(rush_plan *plan, rush_entry *copy, const slot_uses *slots) {
    const rush_operand *from = &copy->out[-1], *to = copy->out;
    if (from->kind != RUSH_SLOT || plan->slots[from->index].live || slots[from->index].reads != 1 ||
        !rush_covers_slot(plan, from) || from->dtype != to->dtype ||
        !rush_same_ints((rush_ints){from->shape, from->ndim}, (rush_ints){to->shape, to->ndim}))
        return;
    for (writer *w = slots[from->index].writers; w; w = w->next) {
        bool can_move = w->entry < copy && (is_copy(w->entry) || w->entry->op->writes_rows);
        if (!can_move || !follow_copy(w, from, to, &plan->heap)) return;
    }
    for (writer *w = slots[from->index].writers; w; w = w->next) *w->out = w->moved;
    copy->dead = true;
}

void rush_drop_copies(rush_plan *plan, rush_heap *scratch) {
    slot_uses *slots = RUSH_TAKE(scratch, plan->n_slots, slot_uses);
    for (rush_entry *e = plan->entries; slots && e < plan->entries + plan->n_entries; e++) {
        for (int k = 0; !e->dead && k < e->n_in; k++) {
            if (rush_entry_reads(e, k)) slots[e->in[k].index].reads++;
        }
        for (rush_operand *out = e->out; !e->dead && out < e->out + e->n_out; out++) {
            slot_uses *s = &slots[out->index];
            writer *w = RUSH_TAKE(scratch, 1, writer);
            if (!w) return;
            e->is_first_write |= is_copy(e) && !s->writers && !s->reads && rush_covers_slot(plan, out);
            *w = (writer){s->writers, e, out}, s->writers = w;
        }
    }
    // From the last, so that a chain of copies goes link by link.
    for (int i = plan->n_entries - 1; i >= 0 && !rush_pending(); i--) {
        rush_entry *e = &plan->entries[i];
        if (!e->dead && e->is_first_write && is_copy(e)) try_to_drop(plan, e, slots);
    }
}
