// Marks as dead the nodes whose results nothing reads.
// Needs: nodes in the order in which they run.
// Keeps: every effect, every write that a live-out buffer shows, and the order of the nodes that stay.
#include "compile/passes/passes.h"

bool rush_is_needed(const rush_ir_node *node, const bool *needed) {
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        if (rush_ir_writes(node, k) && needed[node->in[k].index]) return true;
    }
    return rush_has_effect(node);
}

void rush_need_inputs(const rush_ir_node *node, bool *needed) {
    for (int k = 0; k < node->n_in; k++) {
        if (rush_ir_reads(node, k)) needed[node->in[k].index] = true;
    }
}

void rush_eliminate_dead_nodes(rush_plan *plan, rush_heap *scratch) {
    bool *needed = RUSH_TAKE(scratch, plan->n_buffers, bool);
    if (!needed) return;
    for (int i = 0; i < plan->n_buffers; i++) needed[i] = plan->buffers[i].live_out;
    for (int i = plan->n_nodes - 1; i >= 0; i--) {  // readers come first
        rush_ir_node *node = &plan->nodes[i];
        node->dead |= !rush_is_needed(node, needed);
        if (node->dead) continue;
        for (int k = 0; k < node->n_out; k++) {
            if (rush_covers_buffer(plan, &node->out[k])) needed[node->out[k].index] = false;
        }
        rush_need_inputs(node, needed);
    }
}
