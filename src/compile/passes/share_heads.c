// Has attention read its keys and values where they lie, if it is given copies that repeat each head for a group of
// the query's. A model that spells grouped-query attention so would otherwise copy its whole cache for each token.
// Needs: lowered nodes. dce then drops the copies.
// Keeps: every result, within the rounding of sums.
#include "call/common.h"
#include "compile/passes/passes.h"

enum { KEYS = 1, VALUES = 2 };

// `written` has the last node, so far, that writes each buffer.
static const rush_ir_node *repeating_copy(const rush_plan *plan, const rush_operand *heads,
                                          const rush_ir_node *const *written) {
    const rush_ir_node *copy = heads->kind == RUSH_IN_BUFFER ? written[heads->index] : NULL;
    // A copy of a half type is no pointwise node.
    if (!copy || copy->op->run != rush_copy_last_input || !heads->contiguous || heads->offset) return NULL;
    // Both are [batch, heads, group, rows, depth].
    const rush_operand *from = &copy->out[-1], *to = copy->out;
    if (from->kind != RUSH_IN_BUFFER || from->dtype != heads->dtype || to->dtype != heads->dtype || from->ndim != 5 ||
        to->ndim != 5 || from->strides[2] || !to->contiguous || !rush_covers_buffer(plan, to))
        return NULL;
    const int64_t *size = from->shape, merged[] = {size[0], size[1] * size[2], size[3], size[4]};
    const bool fits = rush_same_ints((rush_ints){size, 5}, (rush_ints){to->shape, 5}) &&
                      rush_same_ints((rush_ints){merged, 4}, (rush_ints){heads->shape, heads->ndim});
    const bool is_unchanged = !written[from->index] || written[from->index] < copy;
    return fits && is_unchanged ? copy : NULL;
}

static rush_operand without_group(const rush_operand *from, rush_heap *heap) {
    int64_t *dims = RUSH_TAKE(heap, 8, int64_t);
    rush_operand o = *from;
    if (!dims) return o;
    o.ndim = 4;
    o.shape = dims;
    o.strides = dims + 4;
    o.numel = 1;
    o.contiguous = true;
    for (int d = 3; d >= 0; d--) {
        dims[d] = from->shape[d + (d >= 2)];
        dims[4 + d] = from->strides[d + (d >= 2)];
        o.contiguous &= dims[d] == 1 || dims[4 + d] == o.numel;
        o.numel *= dims[d];
    }
    return o;
}

static void read_in_place(rush_plan *plan, rush_ir_node *attention, const rush_ir_node *const *written) {
    const rush_ir_node *keys = repeating_copy(plan, &attention->in[KEYS], written);
    const rush_ir_node *values = repeating_copy(plan, &attention->in[VALUES], written);
    if (!keys || !values || keys->out->shape[1] != values->out->shape[1]) return;
    attention->in[KEYS] = without_group(&keys->out[-1], &plan->heap);
    attention->in[VALUES] = without_group(&values->out[-1], &plan->heap);
}

void rush_share_heads(rush_plan *plan, rush_heap *scratch) {
    const rush_ir_node **written = RUSH_TAKE(scratch, plan->n_buffers, const rush_ir_node *);
    for (rush_ir_node *node = plan->nodes; written && node < plan->nodes + plan->n_nodes; node++) {
        if (node->dead) continue;
        if (node->op == &rush_op_flash_attention) read_in_place(plan, node, written);
        for (int k = 0; k < node->n_in + node->n_out; k++) {
            if (rush_ir_writes(node, k)) written[node->in[k].index] = node;
        }
    }
}
