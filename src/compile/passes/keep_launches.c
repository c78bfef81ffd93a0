// Keeps what each opaque node's driver launches, so that a run need not work it out again.
// Needs: the stages.
// Keeps: the nodes, and every result's bits, since a list holds the launches that eager code makes.
#include "compile/passes/passes.h"
#include "compile/running/opaque_nodes.h"

// Beyond these, the driver's own time is nothing beside its kernels', and the plan would only grow.
enum { MOST_LAUNCHES = 16, MOST_TABLE_BYTES = 4096, MOST_ELEMENTS = 1 << 20 };

static bool is_candidate(const rush_ir_node *node) {
    const int count = node->n_in + node->n_out;
    if (node->kind != RUSH_IR_OPAQUE || count > RUSH_USUAL_OPERANDS || !rush_can_list_node(node)) return false;
    for (int k = 0; k < count; k++) {
        if (node->in[k].kind != RUSH_ABSENT && node->in[k].numel > MOST_ELEMENTS) return false;
    }
    return true;
}

static bool is_worth_keeping(const rush_launch_list *list) {
    int launches = 0;
    size_t table_bytes = 0;
    for (const rush_listed_launch *l = list->first; l; l = l->next) launches++;
    for (const rush_table *table = list->tables; table; table = table->next) table_bytes += table->bytes;
    return !list->has_maps && !list->wanted_values && launches <= MOST_LAUNCHES && table_bytes <= MOST_TABLE_BYTES;
}

void rush_keep_launches(rush_plan *plan, rush_heap *scratch) {
    if (!RUSH_HAS_RELATIVE_ADDRESSES) return;
    for (int i = 0; i < plan->n_stages && !rush_pending(); i++) {
        rush_ir_node *node = plan->stages[i].call;
        if (!node || !is_candidate(node)) continue;
        rush_heap trial = {0};
        const rush_launch_list *list = rush_list_launches(&trial, rush_this_machine(), rush_drive_node, node);
        if (list && is_worth_keeping(list))
            node->launches = rush_list_launches(&plan->heap, rush_this_machine(), rush_drive_node, node);
        rush_free_heap(&trial);
    }
}
