// Cutting a kernel's work into a job for the pool, and gathering the jobs of independent steps.
#include "base/jobs.h"

enum { CHUNKS_PER_THREAD = 4, MOST_STACK = 128 << 10 /* for steps that run together */ };
enum { LONG_JOB_GRAINS = 64 };  // from this size on, the host's other threads may run meanwhile

static void run_batch(rush_jobs *b, double grains) {
    if (b->scratch_bytes && !(b->scratch = rush_alloc(b->threads * b->scratch_bytes))) return;
    void *paused =
        grains >= LONG_JOB_GRAINS && !b->caller && rush_host.pause_for_kernel ? rush_host.pause_for_kernel() : NULL;
    if (b->threads == 1 || !rush_share_out(b)) {
        for (const rush_job *j = b->jobs; j < b->jobs + b->count; j++) j->task(j->context, 0, j->count, b->scratch);
    }
    if (paused) rush_host.resume_after_kernel(paused);
    if (b->scratch) rush_free(b->scratch, b->threads * b->scratch_bytes);
}

static void start_batch(rush_jobs *b) {
    b->scratch = NULL;
    b->scratch_bytes = 0;
    b->caller = (short)rush_thread.worker;
    b->threads = 1;
    b->count = 0;
}

// Returns its size in grains.
static double add_job(rush_jobs *b, int64_t count, int64_t cost, size_t scratch_bytes, rush_task *task,
                      const void *context) {
    double grains = (double)count * (double)cost / RUSH_GRAIN;
    rush_job j = {.task = task, .context = context, .count = count, .threads = 1, .chunks = 1};
    if (grains >= 2) {
        int64_t pieces = grains < (double)count ? (int64_t)grains : count;
        j.threads = (int)rush_smaller(rush_usable_threads(), pieces);
        j.chunks = (int)rush_smaller(CHUNKS_PER_THREAD, pieces / j.threads);
    }
    // Jobs that can't be cut go last, for whichever thread is done first.
    int at = b->count++;
    for (; j.threads > 1 && at && b->jobs[at - 1].threads == 1; at--) b->jobs[at] = b->jobs[at - 1];
    b->jobs[at] = j;
    b->threads = (short)rush_larger(b->threads, j.threads);
    b->scratch_bytes = rush_larger(b->scratch_bytes, rush_round_up(scratch_bytes, 2048));
    return grains;
}

// ---- Steps that run together. A step that hands in a job waits inside rush_parallel, with its context alive on the
// stack, and the next step starts from there. After the last, all the jobs run and the steps return in turn.

struct rush_gathering {
    rush_step_function *step;
    const void *context;
    int next, end;
    const char *stack;  // where the first step began
    double grains;
    rush_jobs batch;
};

static void gather_rest(struct rush_gathering *g) {
    const char *op_name = rush_thread.op_name;
    while (g->next < g->end && !rush_pending()) {
        rush_thread.gathering = g;
        g->step(g->context, g->next++);
    }
    rush_thread.gathering = NULL;
    rush_thread.op_name = op_name;
    rush_jobs *b = &g->batch;
    if (!b->count || rush_pending()) return;
    b->threads =
        (short)rush_larger(b->threads, rush_smaller(rush_usable_threads(), (int64_t)fmin(g->grains / 2, b->count)));
    run_batch(b, g->grains);
    b->count = 0;
}

void rush_run_together(int count, rush_step_function *step, const void *context) {
    assert(!rush_thread.gathering);
    struct rush_gathering g;
    g.step = step;
    g.context = context;
    g.next = 0;
    g.stack = __builtin_frame_address(0);
    while (g.next < count && !rush_pending()) {
        g.end = count;
        g.grains = 0;
        start_batch(&g.batch);
        gather_rest(&g);
    }
}

void rush_parallel(int64_t count, int64_t cost, size_t scratch_bytes, rush_task *task, const void *context) {
    if (count <= 0 || rush_pending()) return;
    struct rush_gathering *g = rush_thread.gathering;
    if (RUSH_UNLIKELY(g)) {
        g->grains += add_job(&g->batch, count, cost, scratch_bytes, task, context);
        const intptr_t stack_bytes = (intptr_t)g->stack - (intptr_t)__builtin_frame_address(0);
        if (g->batch.count == RUSH_MOST_JOBS || stack_bytes > MOST_STACK) g->end = g->next;
        gather_rest(g);
        return;
    }
    rush_jobs alone;
    start_batch(&alone);
    run_batch(&alone, add_job(&alone, count, cost, scratch_bytes, task, context));
}
