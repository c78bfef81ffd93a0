// A copy of a plan's live nodes, in which more of them can become statements. It replaces the plan's only if a nest
// forms.
#include "call/common.h"
#include "compile/nests/statement.h"

// ---- Means of half types

static bool is_large_half_mean(const rush_ir_node *node) {
    return node->op->lowering == RUSH_LOWER_MEAN && rush_is_half(node->out->dtype) &&
           node->in->dtype == node->out->dtype && node->in->numel >= RUSH_LARGE_STATEMENT && node->out->contiguous;
}

static rush_operand new_float32_like(rush_nesting *n, rush_operand o) {
    rush_ir_buffer *buffer = &n->buffers[n->n_buffers];
    *buffer = n->buffers[o.index];
    buffer->fresh = true;
    buffer->live_out = false;
    buffer->bytes = o.numel * (int64_t)sizeof(float);
    o.index = n->n_buffers++;
    o.dtype = RUSH_FLOAT32;
    o.offset = 0;
    return o;
}

static void add_node(rush_nesting *n, rush_ir_node node) {
    if (rush_move_operands(&node, n->scratch)) n->nodes[n->n_nodes++] = node;
}

static void add_pointwise(rush_nesting *n, const rush_op *op, int position, int n_in, rush_operand *operands) {
    add_node(n, (rush_ir_node){.kind = RUSH_IR_POINTWISE,
                               .compute = RUSH_FLOAT32,
                               .op = op,
                               .attrs = op->schema->defaults,
                               .position = position,
                               .n_in = n_in,
                               .n_out = 1,
                               .in = operands});
}

// As in eager code, the sum and the quotient are float32.
static void add_half_mean(rush_nesting *n, const rush_ir_node *mean) {
    sum_attrs *attrs = RUSH_TAKE(&n->plan->heap, 1, sum_attrs);
    if (!attrs) return;
    memcpy(attrs, mean->attrs, sizeof *attrs);
    attrs->dtype = RUSH_FLOAT32;
    const rush_operand total = new_float32_like(n, *mean->out), quotient = new_float32_like(n, *mean->out);
    rush_ir_node sum = *mean;
    sum.op = &rush_op_sum;
    sum.attrs = attrs;
    sum.in = (rush_operand[]){*mean->in, total};
    add_node(n, sum);
    const rush_operand count = rush_integer_operand(mean->in->numel / mean->out->numel);
    add_pointwise(n, &rush_op_true_divide, mean->position, 2, (rush_operand[]){total, count, quotient});
    add_pointwise(n, &rush_op_clone, mean->position, 1, (rush_operand[]){quotient, *mean->out});
}

static bool copy_live_nodes(rush_nesting *n) {
    const rush_plan *plan = n->plan;
    const rush_ir_node *const end = plan->nodes + plan->n_nodes;
    int most = plan->n_nodes;  // each adds at most one buffer
    for (const rush_ir_node *node = plan->nodes; node < end; node++) most += 2 * is_large_half_mean(node);
    n->nodes = RUSH_TAKE(n->scratch, most, rush_ir_node);
    n->buffers = RUSH_TAKE(n->scratch, plan->n_buffers + most, rush_ir_buffer);
    if (rush_pending()) return false;
    n->n_buffers = plan->n_buffers;
    memcpy(n->buffers, plan->buffers, plan->n_buffers * sizeof *n->buffers);
    for (const rush_ir_node *node = plan->nodes; node < end && !rush_pending(); node++) {
        if (node->dead) continue;
        if (is_large_half_mean(node)) add_half_mean(n, node);
        else add_node(n, *node);
    }
    return !rush_pending();
}

// ---- Buffers that are written once

typedef struct {
    int name, writes;  // that come earlier
    bool is_replaced;  // so what comes earlier needs another name
} version;

static void rename_operand(rush_nesting *n, version *v, rush_operand *o) {
    if (v->is_replaced) {
        v->name = n->n_buffers++;
        n->buffers[v->name] = n->buffers[o->index];
        n->buffers[v->name].live_out = false;
        v->is_replaced = false;
    }
    o->index = v->name;
}

// From the end, so that a buffer's last values keep its name.
static void rename_overwritten_buffers(rush_nesting *n) {
    version *versions = RUSH_TAKE(n->scratch, n->n_buffers, version);
    if (!versions) return;
    for (int i = 0; i < n->n_buffers; i++) versions[i].name = i;
    for (const rush_ir_node *node = n->nodes; node < n->nodes + n->n_nodes; node++) {
        for (int k = 0; k < node->n_out; k++) versions[node->out[k].index].writes++;
    }
    for (int i = n->n_nodes - 1; i >= 0; i--) {
        rush_ir_node *node = &n->nodes[i];
        for (int k = node->n_in + node->n_out - 1; k >= 0; k--) {
            rush_operand *o = &node->in[k];
            if (o->kind != RUSH_IN_BUFFER) continue;
            version *v = &versions[o->index];
            const bool is_result = k >= node->n_in;
            const bool replaces =
                is_result && v->writes > 1 && node->kind == RUSH_IR_POINTWISE && rush_covers_buffer(n->plan, o);
            rename_operand(n, v, o);
            v->writes -= is_result;
            v->is_replaced = replaces;
        }
    }
}

static void find_segments(rush_nesting *n) {
    int *read_in = RUSH_TAKE(n->scratch, n->n_buffers, int);
    n->segments = RUSH_TAKE(n->scratch, n->n_nodes, int);
    for (int i = 0, segment = 1; n->segments && i < n->n_nodes; i++) {
        const rush_ir_node *node = &n->nodes[i];
        for (int k = 0; k < node->n_in + node->n_out; k++)
            segment += rush_ir_writes(node, k) && read_in[node->in[k].index] == segment;
        for (int k = 0; k < node->n_in; k++) {
            if (rush_ir_reads(node, k)) read_in[node->in[k].index] = segment;
        }
        n->segments[i] = segment;
    }
}

bool rush_prepare_nodes(rush_nesting *n) {
    if (!copy_live_nodes(n)) return false;
    rename_overwritten_buffers(n);
    find_segments(n);
    return !rush_pending();
}
