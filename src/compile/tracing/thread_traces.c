// The list of all threads' traces, and flushing them from any thread.
#include <stdlib.h>

#include "base/platform/threads.h"
#include "compile/running/jit.h"
#include "compile/region.h"
#include "compile/rolling/loop.h"
#include "compile/tracing/trace.h"

static rush_thread_trace *_Atomic traces;
atomic_int rush_trace_count;

rush_thread_trace *rush_own_trace(void) {
    if (rush_thread.trace) return rush_thread.trace;
    rush_register_thread();
    for (rush_thread_trace *trace = traces; trace; trace = trace->next) {
        if (!trace->abandoned && !atomic_exchange(&trace->owned, true)) return rush_thread.trace = trace;
    }
    rush_thread_trace *trace = calloc(1, sizeof *trace);
    if (!trace) return rush_fail(RUSH_OUT_OF_MEMORY, "out of memory: can't allocate a trace");
    trace->owned = true;
    trace->next = traces;
    rush_trace_count++;
    while (!atomic_compare_exchange_weak(&traces, &trace->next, trace)) continue;
    return rush_thread.trace = trace;
}

void rush_disown_trace(void) { rush_thread.trace->owned = false; }

// The holder may itself be waiting for the host's lock, at the end of a long kernel. That may be the only time when it
// lets others have the host's lock, so the trace is taken without it.
void rush_wait_for_trace(rush_thread_trace *trace) {
    void *paused = rush_host.pause ? rush_host.pause() : NULL;
    trace->waiters++;
    do rush_yield();
    while (atomic_flag_test_and_set_explicit(&trace->busy, memory_order_acquire));
    trace->waiters--;
    if (paused) rush_host.resume(paused);
}

// A child has only the thread that forked. It can still flush the others' traces, unless they were in use.
static void after_fork(void) {
    for (rush_thread_trace *trace = traces; trace; trace = trace->next) {
        trace->waiters = 0;
        trace->overlap.is_lost = trace->overlap.plan;
        if (trace == rush_thread.trace) continue;
        trace->abandoned |= atomic_flag_test_and_set(&trace->busy);
        trace->owned = false;
        rush_unlock_trace(trace);
    }
}
__attribute__((constructor)) static void survive_fork(void) { rush_on_fork(NULL, NULL, after_fork); }

// Those that hold `s`, or all for NULL.
static void flush_traces(const rush_storage *s, const char *reason) {
    for (rush_thread_trace *trace = traces; trace; trace = trace->next) {
        if (trace->abandoned || (trace == rush_thread.trace && trace->is_running)) continue;
        rush_lock_trace(trace);
        if (!s || rush_find_buffer(trace, s) >= 0)
            rush_flush_trace(trace, trace == rush_thread.trace ? rush_report_graph : NULL, (void *)reason);
        rush_unlock_trace(trace);
    }
}

void rush_flush_holders(rush_storage *s) { flush_traces(s, "a tensor's values are needed"); }
void rush_flush_every_trace(void) { flush_traces(NULL, "a setting of the process changes"); }

bool rush_flush(const char *reason) {
    rush_thread_trace *trace = rush_thread.trace;
    if (!trace) return true;
    rush_lock_trace(trace);
    bool ran = rush_flush_trace(trace, rush_report_graph, (void *)reason);
    rush_unlock_trace(trace);
    return ran;
}

void rush_reset_compiler(void) {
    for (rush_thread_trace *trace = traces; trace; trace = trace->next) {
        if (trace->abandoned) continue;
        rush_lock_trace(trace);
        rush_forget_plans(trace);
        if (!trace->buffers.size) {
            rush_buffer_free(&trace->key);
            rush_buffer_free(&trace->buffers);
            rush_buffer_free(&trace->numbers);
        }
        rush_unlock_trace(trace);
    }
    rush_forget_loop_bodies();
    rush_compiler_epoch++;
}
