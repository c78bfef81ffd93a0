// What the passes, and the code that runs a plan, ask about it.
#include "compile/plan.h"

#include "base/pool.h"

void rush_drop_plan(rush_plan *plan) {
    if (!rush_unref(&plan->refs)) return;
    rush_heap heap = plan->heap;  // which holds the plan too
    rush_free_heap(&heap);
}

bool rush_move_operands(rush_ir_node *node, rush_heap *heap) {
    rush_operand *operands = RUSH_TAKE(heap, node->n_in + node->n_out, rush_operand);
    if (!operands) return false;
    node->in = memcpy(operands, node->in, (node->n_in + node->n_out) * sizeof *operands);
    node->out = operands + node->n_in;
    return true;
}

rush_tensor rush_layout_of(const rush_operand *o) {
    return (rush_tensor){.dtype = o->dtype,
                         .ndim = o->ndim,
                         .contiguous = o->contiguous,
                         .is_number = o->is_number,
                         .numel = o->numel,
                         .shape = (int64_t *)o->shape,
                         .strides = (int64_t *)o->strides};
}

void rush_visit_buffers(const rush_stage *stage, rush_operand_visitor *visit, void *context) {
    const rush_ir_node *node = stage->call;
    const rush_fusion_group *g = stage->group;
    for (int k = 0; node && k < node->n_in + node->n_out; k++) {
        if (node->in[k].kind == RUSH_IN_BUFFER) visit(context, &node->in[k], rush_ir_writes(node, k));
    }
    for (int k = 0; g && k < g->n_scalars; k++) {
        if (g->scalars[k].kind == RUSH_IN_BUFFER) visit(context, &g->scalars[k], false);
    }
    for (int k = 0; g && k < g->tiling.n_accesses; k++) visit(context, &g->memrefs[k].operand, k >= g->n_loads);
}

double rush_shared_work(const rush_ir_node *call) {
    if (!call || !call->n_out || call->is_small || call->nest) return 0;
    if (call->gemm) return (double)call->out->numel * (double)call->gemm->k / 8;
    return call->out->numel >= RUSH_GRAIN ? 8 * (double)call->out->numel : 0;
}

bool rush_covers_buffer(const rush_plan *plan, const rush_operand *o) {
    const rush_ir_buffer *buffer = &plan->buffers[o->index];
    if (!buffer->fresh || o->numel * rush_dtypes[o->dtype].size != buffer->bytes) return false;
    rush_tensor layout = rush_layout_of(o);
    return rush_is_dense(&layout);
}
