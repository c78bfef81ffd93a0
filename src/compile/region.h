// Compiled regions: where a thread defers, and what it may do there.
#pragma once

#include "compile/plan.h"

enum {
    RUSH_UNBROKEN = 1,  // a graph break is an error
    RUSH_DISABLED = 2,  // the opposite of a compiled region: nothing is deferred in it
};

// One flush, or one break that found nothing to flush.
typedef struct rush_graph_report {
    struct rush_graph_report *next;
    const char *op, *reason;  // NULL at the end of the compiled code
    rush_short_text where;
    rush_plan *plan;  // or NULL
} rush_graph_report;

typedef struct rush_region {
    struct rush_region *outer;
    unsigned flags;
    bool outer_defers;
    rush_graph_report **reports;  // the end of explain's list, if this is its region
} rush_region;

// Each successful entry needs its rush_leave_region, which works while an error is pending.
bool rush_enter_region(unsigned flags, rush_graph_report **reports);
bool rush_leave_region(void);

// Fails if the innermost region allows no break. `what` starts the message.
bool rush_allow_break(const char *what);
// The flush watcher that gives explain its reports; the context is the reason.
void rush_report_graph(struct rush_thread_trace *trace, rush_plan *plan, void *reason);
void rush_free_reports(rush_graph_report *reports);

// A plan's stages as text, and a whole explanation (explain.c).
void rush_print_stage(rush_buffer *text, const rush_plan *plan, const rush_stage *stage);
void rush_print_break(rush_buffer *text, const rush_graph_report *report);
void rush_print_reports(rush_buffer *text, const rush_graph_report *reports);

// Counts the calls of rush_reset_compiler, so that compiled functions forget their recordings.
extern _Atomic uint64_t rush_compiler_epoch;
