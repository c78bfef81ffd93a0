// Marks as dead a node that repeats an earlier one, whose results its readers then get. A pointwise node that reads a
// buffer filled with one number gets the number.
// Needs: no node dead yet.
// Keeps: every bit of every live-out buffer, and which of them share memory. No algebra is used, since floats obey
// little.
#include "compile/passes/passes.h"

typedef struct {
    int writes, version;       // in the whole trace, and so far
    int twin;                  // the buffer that holds the same values, or itself
    const rush_operand *fill;  // the number that all of it holds now, if any, as this dtype:
    rush_dtype fill_dtype;
} buffer_state;

typedef struct {
    const rush_ir_node *node;
    uint64_t hash;
    int64_t versions;  // of its inputs, summed; they only grow, so an equal sum means that none was written
} known_result;

static bool same_operand(const rush_operand *a, const rush_operand *b, bool anywhere) {
    size_t bytes = a->ndim * sizeof *a->shape;
    return a->kind == b->kind && a->dtype == b->dtype && a->ndim == b->ndim && a->offset == b->offset &&
           (anywhere || a->index == b->index) &&
           (!bytes || (!memcmp(a->shape, b->shape, bytes) && !memcmp(a->strides, b->strides, bytes)));
}

static bool same_work(const rush_ir_node *a, const rush_ir_node *b) {
    if (a->op != b->op || a->n_in != b->n_in || a->n_out != b->n_out ||
        !rush_same_attributes(a->op->schema, a->attrs, b->attrs))
        return false;
    for (int k = 0; k < a->n_in + a->n_out; k++) {
        if (!same_operand(&a->in[k], &b->in[k], k >= a->n_in)) return false;
    }
    return true;
}

// Whether the node's results are buffers of their own, which nothing else writes.
static bool is_pure(const rush_plan *plan, const rush_ir_node *node, const buffer_state *buffers) {
    bool pure = !node->op->random && !node->op->writes;
    for (const rush_operand *out = node->out; out < node->out + node->n_out; out++)
        pure &= plan->buffers[out->index].fresh && buffers[out->index].writes == 1;
    return pure;
}

static void reuse_earlier(const rush_plan *plan, rush_ir_node *node, buffer_state *buffers, known_result *table,
                          size_t mask) {
    known_result now = {.node = node, .hash = (uintptr_t)node->op};
    for (const rush_operand *in = node->in; in < node->out; in++) {
        if (in->kind == RUSH_NUMBER) return;  // no other node has this number
        now.hash = (now.hash + (uint64_t)in->index + ((uint64_t)in->offset << 20)) * 0x9e3779b97f4a7c15u;
        now.versions += in->kind == RUSH_IN_BUFFER ? buffers[in->index].version : 0;
    }
    // One candidate a bucket keeps the pass linear, whatever collides.
    known_result *known = &table[((now.hash + (uint64_t)node->out->numel) * 0x9e3779b97f4a7c15u >> 32) & mask];
    bool repeats =
        known->node && known->hash == now.hash && known->versions == now.versions && same_work(known->node, node);
    for (int i = 0; i < node->n_out; i++) repeats &= !plan->buffers[node->out[i].index].live_out;
    for (int i = 0; repeats && i < node->n_out; i++) buffers[node->out[i].index].twin = known->node->out[i].index;
    if (repeats) node->dead = true;
    else *known = now;
}

static void replace_inputs(rush_ir_node *node, const buffer_state *buffers) {
    // A comparison takes its type from its operands, so it keeps them.
    const bool takes_numbers =
        node->kind == RUSH_IR_POINTWISE && node->op->promotion != RUSH_COMPARE && node->out->dtype == node->compute;
    for (rush_operand *in = node->in; in < node->out; in++) {
        if (in->kind != RUSH_IN_BUFFER) continue;
        in->index = buffers[in->index].twin;
        const buffer_state *s = &buffers[in->index];
        if (takes_numbers && s->fill && in->dtype == s->fill_dtype && in->dtype == node->compute) *in = *s->fill;
    }
}

static void note_writes(const rush_plan *plan, const rush_ir_node *node, buffer_state *buffers) {
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        if (!rush_ir_writes(node, k)) continue;
        buffers[node->in[k].index].version++;
        buffers[node->in[k].index].fill = NULL;
    }
    if (rush_ir_is_copy(node) && node->out[-1].kind != RUSH_IN_BUFFER && rush_covers_buffer(plan, node->out)) {
        buffers[node->out->index].fill = &node->out[-1];
        buffers[node->out->index].fill_dtype = node->out->dtype;
    }
}

void rush_eliminate_common_subexpressions(rush_plan *plan, rush_heap *scratch) {
    size_t buckets = 16;
    while (buckets < 4 * (size_t)plan->n_nodes) buckets *= 2;
    buffer_state *buffers = RUSH_TAKE(scratch, plan->n_buffers, buffer_state);
    known_result *table = RUSH_TAKE(scratch, buckets, known_result);
    if (!table) return;
    rush_ir_node *const end = plan->nodes + plan->n_nodes;
    for (int i = 0; i < plan->n_buffers; i++) buffers[i].twin = i;
    for (const rush_ir_node *node = plan->nodes; node < end; node++) {
        for (int k = 0; k < node->n_in + node->n_out; k++) {
            if (rush_ir_writes(node, k)) buffers[node->in[k].index].writes++;
        }
    }
    for (rush_ir_node *node = plan->nodes; node < end; node++) {
        replace_inputs(node, buffers);
        if (node->n_out && is_pure(plan, node, buffers)) reuse_earlier(plan, node, buffers, table, buckets - 1);
        if (!node->dead) note_writes(plan, node, buffers);
    }
}
