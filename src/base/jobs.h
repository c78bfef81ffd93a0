// What jobs.c, which cuts work up, hands to the threads of pool.c.
#pragma once

#include "base/pool.h"

enum { RUSH_MOST_JOBS = 32 };

typedef struct {
    rush_task *task;
    const void *context;
    int64_t count;
    int threads, chunks;  // chunks per thread
} rush_job;

// Jobs that run together, with the most threads and scratch that any needs.
typedef struct {
    char *scratch;
    size_t scratch_bytes;
    short caller, threads;
    int count;
    rush_job jobs[RUSH_MOST_JOBS];
} rush_jobs;

int rush_usable_threads(void);
// Runs the jobs on the pool. False, with nothing done, if that has another caller.
bool rush_share_out(const rush_jobs *b);
