// Spreading a kernel over the thread pool.
#pragma once

#include "base/base.h"

// Handles items [begin, end). It may run on any thread, so it must not allocate, fail or touch a tensor.
typedef void rush_task(const void *context, int64_t begin, int64_t end, void *scratch);

// Roughly the work worth handing to another core, in units of one float added to another through L2.
#define RUSH_GRAIN 16384

// Runs `task` over [0, count), where an item costs `cost` of those units. Each thread gets its own
// `scratch_bytes`, 64-byte aligned. Results must not depend on how the range is cut.
void rush_parallel(int64_t count, int64_t cost, size_t scratch_bytes, rush_task *task, const void *context);

// Calls `step` with each index below `count`, on this thread. The steps must be independent of one another: the first
// job that each gives to rush_parallel joins those of the others, so that the threads wait once for them all.
typedef void rush_step_function(const void *context, int index);
void rush_run_together(int count, rush_step_function *step, const void *context);

// An async call is one that a worker makes while its sender goes on. It may do all that any thread may, but must leave
// no error. False if there is no worker to spare; else it must be awaited, and may or may not have run by then.
typedef void rush_async_call(void *context);
bool rush_offer_async_call(rush_async_call *async_call, void *context);
// Whether that worker would have a CPU to itself. This takes some microseconds.
bool rush_has_cpu_for_async_calls(void);
// Returns once no worker is in it, and helps with its jobs until then. If `lengthy`, the host's threads run meanwhile.
void rush_await_async_call(bool lengthy);

// One round of waiting for another thread. False once that has gone on for long enough to sleep or give up.
typedef struct {
    int rounds;
    int64_t deadline;
} rush_patience;
bool rush_linger(rush_patience *patience);

// While a process of our own needs a CPU, jobs leave it one. A worker that shared a CPU would hold up the others.
void rush_lend_cpu(bool lent);
