// Making a plan: the order of the passes.
#include "compile/plan.h"

#include "base/pool.h"

rush_plan *rush_make_plan(rush_ints key, int entries) {
    static void (*const passes[])(rush_plan *, rush_heap *) = {
        rush_decode, rush_lower_entries, rush_share_values, rush_drop_dead,         rush_drop_copies,
        rush_fuse,   rush_build_groups,  rush_form_waves,   rush_find_early_stages, rush_place_temporaries};
    rush_heap heap = {0}, scratch = {0};
    rush_plan *plan = RUSH_TAKE(&heap, 1, rush_plan);
    if (!plan) return NULL;
    plan->refs = 1;
    plan->heap = heap, plan->n_calls = entries;
    int64_t *words = RUSH_TAKE(&plan->heap, key.count, int64_t);
    if (words) plan->key = (rush_ints){memcpy(words, key.items, key.count * sizeof *words), key.count};
    for (int i = 0; i < RUSH_LENGTH(passes) && !rush_pending(); i++) passes[i](plan, &scratch);
    rush_free_heap(&scratch);
    if (!rush_pending()) return plan;
    rush_drop_plan(plan);
    return NULL;
}

void rush_drop_plan(rush_plan *plan) {
    if (!rush_unref(&plan->refs)) return;
    rush_heap heap = plan->heap;  // which holds the plan too
    rush_free_heap(&heap);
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

void rush_visit_slots(const rush_stage *stage, rush_slot_visitor *visit, void *context) {
    const rush_entry *e = stage->call;
    const rush_group *g = stage->group;
    for (int k = 0; e && k < e->n_in + e->n_out; k++) {
        if (e->in[k].kind == RUSH_SLOT) visit(context, &e->in[k], rush_entry_writes(e, k));
    }
    for (int k = 0; g && k < g->n_scalars; k++) {
        if (g->scalars[k].kind == RUSH_SLOT) visit(context, &g->scalars[k], false);
    }
    for (int k = 0; g && k < g->tiling.n_ports; k++) visit(context, &g->bindings[k].operand, k >= g->n_loads);
}

double rush_shared_work(const rush_entry *call) {
    if (!call || !call->n_out || call->is_small) return 0;
    if (call->gemm) return (double)call->out->numel * (double)call->gemm->k / 8;
    return call->out->numel >= RUSH_GRAIN ? 8 * (double)call->out->numel : 0;
}

bool rush_covers_slot(const rush_plan *plan, const rush_operand *o) {
    const rush_slot_facts *slot = &plan->slots[o->index];
    if (!slot->fresh || o->numel * rush_dtypes[o->dtype].size != slot->bytes) return false;
    rush_tensor layout = rush_layout_of(o);
    return rush_is_dense(&layout);
}
