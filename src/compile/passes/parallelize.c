// Marks parallel groups: neighbouring stages that don't depend on one another, such as a layer's three gradients or an
// optimizer's updates. A parallel group is one job for the pool, so the threads wait once, and its small stages fill
// the gaps.
// Needs: groups. Keeps: the stages and their order, so code that has one thread can ignore the parallel groups.
#include "base/pool.h"
#include "compile/passes/iteration_space.h"

enum { LONGEST_PARALLEL_GROUP = 32 };  // all its temporaries need room at once

typedef struct {
    int write, use;  // the last stage that wrote the buffer, and that read or wrote it; counted from 1
} buffer_history;

typedef struct {
    buffer_history *buffers;
    int stage, needs;  // this stage, and the last that it depends on
} sweep;

static void find_need(void *context, const rush_operand *o, bool writes) {
    sweep *s = context;
    s->needs = (int)rush_larger(s->needs, writes ? s->buffers[o->index].use : s->buffers[o->index].write);
}

static void note_use(void *context, const rush_operand *o, bool writes) {
    sweep *s = context;
    s->buffers[o->index].use = s->stage;
    if (writes) s->buffers[o->index].write = s->stage;
}

static double work_of(const rush_stage *stage) {
    return rush_shared_work(stage->call) + (stage->group ? (double)stage->first->space->numel * stage->group->cost : 0);
}

// An op that is otherwise run at its call may run the host's code.
static bool runs_alone(const rush_stage *s) {
    return s->call && (rush_has_effect(s->call) || s->call->op->immediate || s->call->nest);
}

void rush_parallelize(rush_plan *plan, rush_heap *scratch) {
    sweep s = {.buffers = RUSH_TAKE(scratch, rush_count_plan_buffers(plan), buffer_history)};
    double work = 0;
    for (int i = 0, first = 0; s.buffers && i < plan->n_stages; i++) {
        const rush_stage *stage = &plan->stages[i];
        s.stage = i + 1;
        s.needs = 0;
        rush_visit_buffers(stage, find_need, &s);
        rush_visit_buffers(stage, note_use, &s);
        if (s.needs > first || i - first == LONGEST_PARALLEL_GROUP || runs_alone(stage) ||
            runs_alone(&plan->stages[first])) {
            first = i;
            work = 0;
        }
        work += work_of(stage);
        // Small stages by themselves are quickest on the core that has their operands.
        if (work >= 4 * RUSH_GRAIN) plan->stages[first].n_parallel = i - first;
    }
}
