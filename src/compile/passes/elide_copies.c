// Drops a copy whose source is a temporary that nothing else reads, by having that made in the copy's place.
// Needs: lowered nodes; a reader that is not marked dead keeps a copy.
// Keeps: every bit of every live-out buffer. The writes move earlier, so the place must be one that nothing has touched
// yet.
#include "compile/passes/passes.h"

typedef struct writer {
    struct writer *next;
    rush_ir_node *node;
    rush_operand *out, moved;
} writer;

typedef struct {
    int reads;
    writer *writers;  // the last first
} buffer_uses;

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
    w->moved.index = to->index;
    w->moved.offset = to->offset;
    w->moved.strides = strides;
    w->moved.contiguous = true;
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
        reach[d] += (o->shape[i] - 1) * step;
        if (reach[d] >= from->shape[d]) return false;
        strides[i] = step * to->strides[d];
        w->moved.contiguous &= strides[i] == packed;
    }
    return rush_ir_is_copy(w->node) || (w->node->op->writes_rows && strides[o->ndim - 1] == 1);
}

static void try_to_drop(rush_plan *plan, rush_ir_node *copy, const buffer_uses *buffers) {
    const rush_operand *from = &copy->out[-1], *to = copy->out;
    if (from->kind != RUSH_IN_BUFFER || plan->buffers[from->index].live_out || buffers[from->index].reads != 1 ||
        !rush_covers_buffer(plan, from) || from->dtype != to->dtype ||
        !rush_same_ints((rush_ints){from->shape, from->ndim}, (rush_ints){to->shape, to->ndim}))
        return;
    for (writer *w = buffers[from->index].writers; w; w = w->next) {
        bool can_move = w->node < copy && (rush_ir_is_copy(w->node) || w->node->op->writes_rows);
        if (!can_move || !follow_copy(w, from, to, &plan->heap)) return;
    }
    for (writer *w = buffers[from->index].writers; w; w = w->next) *w->out = w->moved;
    copy->dead = true;
}

void rush_elide_copies(rush_plan *plan, rush_heap *scratch) {
    buffer_uses *buffers = RUSH_TAKE(scratch, plan->n_buffers, buffer_uses);
    for (rush_ir_node *node = plan->nodes; buffers && node < plan->nodes + plan->n_nodes; node++) {
        for (int k = 0; !node->dead && k < node->n_in; k++) {
            if (rush_ir_reads(node, k)) buffers[node->in[k].index].reads++;
        }
        for (rush_operand *out = node->out; !node->dead && out < node->out + node->n_out; out++) {
            buffer_uses *s = &buffers[out->index];
            writer *w = RUSH_TAKE(scratch, 1, writer);
            if (!w) return;
            node->is_first_write |= rush_ir_is_copy(node) && !s->writers && !s->reads && rush_covers_buffer(plan, out);
            *w = (writer){.next = s->writers, .node = node, .out = out};
            s->writers = w;
        }
    }
    // From the last, so that a chain of copies goes link by link.
    for (int i = plan->n_nodes - 1; i >= 0 && !rush_pending(); i--) {
        rush_ir_node *node = &plan->nodes[i];
        if (!node->dead && node->is_first_write && rush_ir_is_copy(node)) try_to_drop(plan, node, buffers);
    }
}
