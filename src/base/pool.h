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
enum { RUSH_MOST_TOGETHER = 24 };  // the steps are on the stack at once
void rush_run_together(int count, rush_step_function *step, const void *context);

// While a process of our own needs a CPU, jobs leave it one. A worker that shared a CPU would hold up the others.
void rush_lend_cpu(bool lent);

// How many CPUs this process should use: OMP_NUM_THREADS, else its affinity mask within its cgroup's quota.
int rush_available_cpus(void);
