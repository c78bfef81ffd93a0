// Deciding whether a plan's calls overlap, by timing them. Results are the same either way.
//
// Overlap loses where the worker has no core to itself, or where operands keep crossing between cores. So it runs on
// credit: what it saves against the plan's time alone. When that is spent, the plan runs alone for many times as long
// as was lost, which bounds the cost of trying again.
#include <stdlib.h>

#include "base/pool.h"
#include "compile/running/overlap.h"

enum { FIRST_RUNS = 4, MEASURING_RUNS = 8, REST_PER_LOSS = 64, MOST_DOUBLINGS = 4 };
// In nanoseconds.
enum {
    LEAST_GAIN = 4000,
    BUSY_POOL = 200000,  // a plan this long likely keeps the workers awake anyway
    TRIAL = 4000000,     // the first credit: a core that was idle takes milliseconds to reach its speed
    MOST_CREDIT = 20000000,
};

rush_overlap_policy rush_read_overlap_policy(void) {
    const char *asked = getenv("RUSHLIGHT_OVERLAP");
    if (asked && strcmp(asked, "off") == 0) return RUSH_OVERLAP_NEVER;
    return asked && strcmp(asked, "sync") == 0 ? RUSH_OVERLAP_IN_STEP : RUSH_OVERLAP_IF_FASTER;
}

// A moving average, which one interrupted call hardly moves.
static void blend(int64_t *mean, int64_t sample, bool restarts) {
    *mean = restarts ? sample : *mean + (rush_smaller(sample, 2 * *mean + 1000) - *mean) / 4;
}

// A worker that waits for async calls keeps a core busy, which a small share of the time doesn't justify.
static bool could_gain(const rush_overlap_timing *p) {
    const int64_t gain = rush_smaller(p->tracing, p->running);
    return gain >= LEAST_GAIN && (p->running >= BUSY_POOL || 16 * gain >= p->period);
}

static int64_t time_alone(const rush_overlap_timing *p) { return p->tracing + p->running; }

static void note_alone(rush_overlap_timing *p, int64_t tracing, int64_t running, int64_t period) {
    const bool is_cold = p->runs < FIRST_RUNS;
    blend(&p->tracing, tracing, is_cold);
    blend(&p->running, running, is_cold);
    blend(&p->period, period, is_cold);
    p->rest = p->runs ? rush_larger(p->rest - period, 0) : TRIAL;
    p->runs += is_cold;
    p->credit = !is_cold && could_gain(p) ? rush_larger(p->credit, TRIAL) : 0;
}

static void add_saving(rush_overlap_timing *p, int64_t saving) {
    p->credit += saving;
    if (p->credit <= 0) {  // a great loss is more likely the program's own pause than the worker's
        p->rest = REST_PER_LOSS * rush_smaller(TRIAL - p->credit, MOST_CREDIT) << p->failures;
        p->failures += p->failures < MOST_DOUBLINGS;
    } else if (p->credit > MOST_CREDIT) {  // the time alone may be out of date
        p->rest = MEASURING_RUNS * time_alone(p);
        p->credit /= 2;
        p->failures = 0;
    }
}

void rush_note_timing(rush_overlap_timing *p, bool overlapped, int64_t began, int64_t flushed, int64_t ended) {
    if (overlapped) add_saving(p, time_alone(p) - (ended - began));
    else note_alone(p, flushed - began, ended - flushed, ended - p->last_end);
    p->last_end = ended;
    p->overlapped = overlapped;
}

void rush_note_misspeculation(rush_overlap_timing *p) {
    add_saving(p, -time_alone(p) / 4);
    p->overlapped = true;
}

// A trial on a busy machine would also slow the other processes, which no credit counts.
bool rush_decide_overlap(rush_overlap_timing *p) {
    if (p->policy == RUSH_OVERLAP_IN_STEP) return true;
    if (rush_wants_overlap(p) && !p->overlapped && !rush_has_cpu_for_async_calls()) p->rest = 4 * TRIAL;
    return rush_wants_overlap(p);
}
