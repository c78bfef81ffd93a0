// Marks parallel groups: neighbouring stages that don't depend on one another, such as a layer's three gradients or an
// optimizer's updates. A parallel group is one job for the pool, so the threads wait once, and its small stages fill
// the gaps.
// Needs: groups. Keeps: the stages and their order, so code that has one thread can ignore the parallel groups.
#include "base/pool.h"
#include "compile/passes/dependences.h"
#include "compile/passes/iteration_space.h"

enum { LONGEST_PARALLEL_GROUP = 32 };  // all its temporaries need room at once

static double work_of(const rush_stage *stage) {
    return rush_shared_work(stage->call) + (stage->group ? (double)stage->first->space->numel * stage->group->cost : 0);
}

// An op that is otherwise run at its call may run the host's code.
static bool runs_alone(const rush_stage *s) {
    return s->call && (rush_has_effect(s->call) || s->call->op->immediate || s->call->nest);
}

void rush_parallelize(rush_plan *plan, rush_heap *scratch) {
    rush_buffer_history *buffers = RUSH_TAKE(scratch, rush_count_plan_buffers(plan), rush_buffer_history);
    double work = 0;
    for (int i = 0, first = 0; buffers && i < plan->n_stages; i++) {
        const rush_stage *stage = &plan->stages[i];
        const int needs = rush_last_dependence(buffers, stage);
        rush_note_stage(buffers, stage, i + 1);
        if (needs > first || i - first == LONGEST_PARALLEL_GROUP || runs_alone(stage) ||
            runs_alone(&plan->stages[first])) {
            first = i;
            work = 0;
        }
        work += work_of(stage);
        // Small stages by themselves are quickest on the core that has their operands.
        if (work >= 4 * RUSH_GRAIN) plan->stages[first].n_parallel = i - first;
    }
}
