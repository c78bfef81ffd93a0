// Finds how much of a trace must have matched before each stage may run early, on a worker; see running/overlap.h.
// Needs: groups. Keeps: the stages and their order. No stage runs early from the first that has an effect or writes an
// input.
#include <limits.h>

#include "compile/passes/passes.h"
#include "compile/running/overlap.h"

typedef struct {
    const rush_plan *plan;
    int calls;
} need;

static void need_call(need *n, int position) { n->calls = (int)rush_larger(n->calls, position + 1); }

static void need_buffer(void *context, const rush_operand *o, bool writes) {
    need *n = context;
    const rush_ir_buffer *buffer = &n->plan->buffers[o->index];
    if (writes && !buffer->fresh) n->calls = INT_MAX;
    else need_call(n, buffer->first_call);
}

void rush_find_early_stages(rush_plan *plan, rush_heap *scratch) {
    need n = {.plan = plan};
    for (rush_stage *s = plan->stages; s < plan->stages + plan->n_stages; s++) {
        if (s->call) need_call(&n, s->call->position);
        if (s->call && rush_has_effect(s->call)) n.calls = INT_MAX;
        for (const rush_ir_node *node = s->first; node; node = node->next) need_call(&n, node->position);
        rush_visit_buffers(s, need_buffer, &n);
        s->calls_needed = n.calls;
    }
    if (plan->n_stages && plan->stages->calls_needed < plan->n_calls) plan->timing.policy = rush_read_overlap_policy();
}
