// Overlap: a worker runs the plan that a trace seems to be repeating, while the program is still tracing it.
//
//   program   | forward | backward | optimizer | flush ...waits... |
//   worker       | forward stages | backward stages    | updates   |
//
// Until the flush has compared the whole key, the plan is only a speculation. So a stage runs early only if its own
// calls have matched, and if all that it writes is the trace's own results, which nobody reads before the flush. What
// it reads is held by the trace, so nobody writes that before the flush either. A wrong speculation has then changed
// nothing, and the right plan starts from its beginning. After a right speculation the worker, whose cache has the
// data, runs the rest.
#pragma once

#include "compile/plan.h"

struct rush_thread_trace;

// One for each trace, and under its lock.
typedef struct {
    rush_plan *plan;  // the trace's speculation, while a worker has it; else NULL
    int64_t began;    // when the speculation was made, if this call is being timed
    int bound_buffers, bound_numbers;
    bool is_lost;  // in a fork, with its worker
    struct rush_shared_run *run;
} rush_overlap;

// ---- overlap.c

// More of the trace has matched its speculation, which may be a new one.
void rush_advance_overlap(struct rush_thread_trace *trace, bool is_new_speculation);
// The speculation was wrong, or is dropped. Returns when the worker has stopped.
void rush_cancel_overlap(rush_overlap *o);
// The speculation was right: gives the last results their memory. False if there is none, and the overlap is over.
bool rush_confirm_overlap(struct rush_thread_trace *trace);
// Has the rest of the plan run, as by rush_run_plan.
bool rush_finish_overlap(rush_overlap *o);

// ---- Whether it pays (overlap_timing.c)

rush_overlap_policy rush_read_overlap_policy(void);
static inline bool rush_wants_overlap(const rush_overlap_timing *p) { return p->rest <= 0 && p->credit > 0; }
// The same for this call, given also the policy and the machine's load.
bool rush_decide_overlap(rush_overlap_timing *p);
// Takes in one call, from the speculation through the start of the flush to its end.
void rush_note_timing(rush_overlap_timing *p, bool overlapped, int64_t began, int64_t flushed, int64_t ended);
void rush_note_misspeculation(rush_overlap_timing *p);
