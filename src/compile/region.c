// Entering and leaving compiled regions, and graph breaks.
#include "compile/region.h"

#include "compile/replay/replay.h"
#include "compile/tracing/trace.h"

_Atomic uint64_t rush_compiler_epoch;

bool rush_is_compiling(void) { return rush_thread.region && !(rush_thread.region->flags & RUSH_DISABLED); }

static bool is_unbroken(void) { return rush_thread.region && rush_thread.region->flags & RUSH_UNBROKEN; }

static bool forbids_breaks(void) {
    const rush_guarded_call *guarded = rush_has_key(RUSH_KEY_SEAL) ? rush_current_recording()->guarded : NULL;
    return is_unbroken() || (rush_has_key(RUSH_KEY_SEAL) && (!guarded || guarded->skips_optional_checks));
}

bool rush_allow_break(const char *what) {
    if (!RUSH_CHECK(!is_unbroken(), RUSH_GRAPH_BREAK, "%s would break the graph, which fullgraph=True forbids (%s)",
                    what, rush_locate().text))
        return false;
    return !rush_has_key(RUSH_KEY_SEAL) || rush_give_up_recording(what);
}

// ---- Reports

void rush_report_graph(rush_thread_trace *trace, rush_plan *plan, void *reason) {
    rush_region *region = rush_thread.region;
    while (region && !region->reports) region = region->outer;
    rush_graph_report *report = region ? rush_alloc(sizeof *report) : NULL;
    if (!report) return;
    *report = (rush_graph_report){.op = rush_thread.op_name, .reason = reason, .where = rush_locate(), .plan = plan};
    if (plan) rush_ref(&plan->refs);
    *region->reports = report;
    region->reports = &report->next;
}

void rush_free_reports(rush_graph_report *report) {
    for (rush_graph_report *next; report; report = next) {
        next = report->next;
        if (report->plan) rush_drop_plan(report->plan);
        rush_free(report, sizeof *report);
    }
}

// ---- Breaks and regions

static bool break_graph(const char *reason) {
    if (rush_pending() || !rush_allow_break(reason)) return false;
    uint64_t flushes = rush_thread.trace ? rush_thread.trace->flushes : 0;
    if (!rush_flush(reason)) return false;
    if (!rush_thread.trace || rush_thread.trace->flushes == flushes) rush_report_graph(NULL, NULL, (void *)reason);
    return true;
}

bool rush_graph_break(void) { return rush_is_compiling() ? break_graph("a call of graph_break") : !rush_pending(); }

bool rush_enter_region(unsigned flags, rush_graph_report **reports) {
    if (flags & RUSH_DISABLED && rush_has_key(RUSH_KEY_DEFER) && !break_graph("a call of a disabled function"))
        return false;
    rush_region *region = rush_pending() ? NULL : rush_alloc(sizeof *region);
    if (!region) return false;
    *region = (rush_region){.outer = rush_thread.region,
                            .flags = flags | (is_unbroken() ? RUSH_UNBROKEN : 0),
                            .outer_defers = rush_set_key(RUSH_KEY_DEFER, !(flags & RUSH_DISABLED)),
                            .reports = reports};
    rush_thread.region = region;
    return true;
}

bool rush_leave_region(void) {
    rush_region *region = rush_thread.region;
    if (!RUSH_REQUIRE(region, "end_compiled: no compiled region is open")) return false;
    if (!region->outer_defers || (region->reports && !rush_has_key(RUSH_KEY_SEAL))) rush_flush(NULL);
    rush_thread.region = region->outer;
    rush_set_key(RUSH_KEY_DEFER, region->outer_defers);
    rush_free(region, sizeof *region);
    return !rush_pending();
}

bool rush_begin_compiled(void) { return rush_enter_region(0, NULL); }
bool rush_end_compiled(void) { return rush_leave_region(); }

const struct rush_compile_upcalls rush_compile_upcalls = {
    .defer = rush_defer,
    .flush = rush_flush,
    .flush_holders = rush_flush_holders,
    .flush_all = rush_flush_every_trace,
    .end_thread = rush_disown_trace,
    .forbids_breaks = forbids_breaks,
    .give_up = rush_give_up_recording,
    .note_gradient = rush_note_gradient,
    .select = rush_select_while_sealed,
};
