// Running a guessed plan on a worker; see overlap.h.
#include <limits.h>

#include "base/pool.h"
#include "compile/running/jit.h"
#include "compile/tracing/trace.h"

// ---- The worker's side

enum { CANCELLED = -1, CONFIRMED = INT_MAX, CACHE_LINE = 64 };

// Each thread writes its own cache lines of this.
typedef struct rush_shared_run {
    const rush_plan *plan;
    char **bases;
    atomic_int matched;  // calls; the buffers and numbers that they brought are bound
    char apart[2 * CACHE_LINE];
    atomic_int done;  // stages
    rush_kept_error error;
    int64_t numbers[];
} shared_run;

static bool is_in_step(const shared_run *r) { return r->plan->timing.policy == RUSH_OVERLAP_IN_STEP; }

// The end of the parallel group that starts at this stage, if it can run; else the stage.
static int next_stop(const shared_run *r, int stage, int matched) {
    if (stage == r->plan->n_stages) return stage;
    const int end = stage + 1 + r->plan->stages[stage].n_parallel;
    return r->plan->stages[end - 1].calls_needed <= matched ? end : stage;
}

// If the program is long in coming with its next calls, this leaves the remaining stages to the flush.
static void run_early(void *context) {
    shared_run *r = context;
    rush_patience patience = {0};
    for (int done = 0; done < r->plan->n_stages;) {
        const int matched = atomic_load_explicit(&r->matched, memory_order_acquire);
        const int stop = next_stop(r, done, matched);
        if (stop == done) {
            if (matched == CANCELLED || (!rush_linger(&patience) && !is_in_step(r))) return;
            continue;
        }
        if (!rush_run_stages(r->plan, r->bases, r->numbers, done, stop)) rush_keep_error(&r->error);
        done = r->error.kind ? r->plan->n_stages : stop;
        patience = (rush_patience){0};
        atomic_store_explicit(&r->done, done, memory_order_release);
    }
}

// ---- The program's side

static size_t run_bytes(const rush_plan *plan) { return sizeof(shared_run) + plan->n_numbers * sizeof(int64_t); }

static void free_run(rush_overlap *o) {
    if (o->run && o->run->bases) rush_free_workspace(o->plan, o->run->bases);
    if (o->run) rush_free(o->run, run_bytes(o->plan));
    o->plan = NULL;
    o->run = NULL;
    o->is_lost = false;
}

static void start(rush_overlap *o, rush_plan *plan) {
    o->plan = plan;
    o->bound_buffers = o->bound_numbers = 0;
    shared_run *r = o->run = rush_alloc(run_bytes(plan));
    if (r) {
        r->plan = plan;
        r->bases = rush_new_workspace(plan);
        r->error.kind = RUSH_OK;
        atomic_init(&r->matched, 0);
        atomic_init(&r->done, 0);
    }
    if (rush_pending() || !rush_offer_async_call(run_early, r)) free_run(o);
}

// What the key says only at its end is compared here. False if that differs, or after an error.
static bool bind_new_operands(rush_thread_trace *trace) {
    rush_overlap *o = &trace->overlap;
    const int buffers = rush_count_buffers(trace), numbers = (int)(trace->numbers.size / sizeof(int64_t));
    if (buffers > o->plan->n_buffers || numbers > o->plan->n_numbers) return false;
    for (int i = o->bound_buffers; i < buffers; o->bound_buffers = ++i) {
        const rush_traced_buffer *buffer = &rush_traced_buffers(trace)[i];
        const rush_ir_buffer *facts = &o->plan->buffers[i];
        if (buffer->fresh != facts->fresh || (buffer->fresh && (int64_t)buffer->storage->bytes != facts->bytes))
            return false;
        if (!rush_bind_buffer(buffer, facts, &o->run->bases[i])) return false;
    }
    for (; o->bound_numbers < numbers; o->bound_numbers++)
        o->run->numbers[o->bound_numbers] = ((const int64_t *)trace->numbers.data)[o->bound_numbers];
    return true;
}

static void publish(shared_run *r, int matched) {
    atomic_store_explicit(&r->matched, matched, memory_order_release);
    if (matched == CANCELLED || !is_in_step(r)) return;
    rush_patience patience = {0};
    for (int done; done = r->done, next_stop(r, done, matched) != done;) rush_linger(&patience);
}

static void recall(const rush_overlap *o) {
    enum { LENGTHY_NANOSECONDS = 100000 };
    rush_await_async_call(o->plan->timing.running > LENGTHY_NANOSECONDS);
}

void rush_advance_overlap(rush_thread_trace *trace, bool is_new_speculation) {
    rush_overlap *o = &trace->overlap;
    rush_plan *plan = trace->speculation;
    if (is_new_speculation && !rush_has_key(RUSH_KEY_SEAL) && rush_num_threads() > 1) {
        if (plan->timing.policy == RUSH_OVERLAP_IF_FASTER) o->began = rush_clock();
        if (rush_decide_overlap(&plan->timing)) start(o, plan);
    }
    if (o->plan && !o->is_lost && bind_new_operands(trace)) publish(o->run, trace->nodes);
    else if (o->plan) rush_cancel_overlap(o);
    rush_take_error();  // with no memory for this, the flush will do
}

void rush_cancel_overlap(rush_overlap *o) {
    if (o->plan) {
        if (!o->is_lost) {
            publish(o->run, CANCELLED);
            recall(o);
        }
        if (o->began) rush_note_misspeculation(&o->plan->timing);
        free_run(o);
    }
    o->began = 0;
}

bool rush_confirm_overlap(rush_thread_trace *trace) {
    if (!bind_new_operands(trace)) rush_cancel_overlap(&trace->overlap);
    rush_take_error();  // the flush meets it again, and knows what to do
    return trace->overlap.plan;
}

bool rush_finish_overlap(rush_overlap *o) {
    shared_run *r = o->run;
    publish(r, CONFIRMED);
    if (o->plan->fused_work) rush_tier_up(o->plan);
    recall(o);
    if (r->error.kind) rush_raise_kept(&r->error);
    else rush_run_stages(o->plan, r->bases, r->numbers, r->done, o->plan->n_stages);
    free_run(o);
    return !rush_pending();
}
