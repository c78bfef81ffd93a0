// Moves an optimizer's update of a large parameter up to the backward stages that make its gradient and last read the
// parameter, which leave both in the cache.
// Needs: groups. Keeps: the order of any two uses of a buffer of which one is a write; and every update after whatever
// came before it and may fail, so that a failed step has changed no parameter.
#include "compile/passes/dependences.h"

enum { LARGE_PARAMETER = 1 << 15 };  // smaller ones are better updated together, in one parallel group

static bool is_update(const rush_stage *s) { return s->call && s->call->op == &rush_op_optimizer_step; }

// A driver may ask for as much memory as its operands have. Groups, nests and products need only scratch.
static bool may_fail(const rush_stage *s) {
    return s->call && (rush_has_effect(s->call) || (s->call->kind == RUSH_IR_OPAQUE && !is_update(s)));
}

void rush_join_updates(rush_plan *plan, rush_heap *scratch) {
    const int count = plan->n_stages;
    rush_buffer_history *buffers = RUSH_TAKE(scratch, rush_count_plan_buffers(plan), rush_buffer_history);
    rush_stage *old = RUSH_TAKE(scratch, count, rush_stage);
    int *place = RUSH_TAKE(scratch, count, int);  // the stage whose number each takes
    int *starts = RUSH_TAKE(scratch, count + 2, int);
    if (rush_pending() || !count) return;
    memcpy(old, plan->stages, count * sizeof *old);
    for (int i = 0, barrier = 0; i < count; i++) {
        const bool moves = is_update(&old[i]) && old[i].call->in->numel >= LARGE_PARAMETER;
        place[i] = moves ? (int)rush_larger(rush_last_dependence(buffers, &old[i]), barrier) : i + 1;
        if (may_fail(&old[i])) barrier = i + 1;
        rush_note_stage(buffers, &old[i], place[i]);
        starts[place[i] + 1]++;
    }
    for (int i = 1; i <= count; i++) starts[i] += starts[i - 1];
    for (int i = 0; i < count; i++) plan->stages[starts[place[i]]++] = old[i];
}
