// What compile did with a function, as text.
#include "compile/running/jit.h"
#include "compile/region.h"
#include "compile/nests/nest.h"

static void print_name(rush_buffer *text, const char *separator, const rush_ir_node *node) {
    rush_buffer_printf(text, "%s%s", separator, rush_ir_is_copy(node) ? "copy" : node->op->schema->name);
}

void rush_print_stage(rush_buffer *text, const rush_plan *plan, const rush_stage *stage) {
    const rush_ir_node *first = stage->call ? stage->call : stage->first;
    if (first->nest) {
        rush_summarize_nest(text, first->nest);
        return;
    }
    const rush_operand *result = first->kind == RUSH_IR_REDUCTION || !first->n_out ? first->in : first->out;
    if (stage->call) print_name(text, "", stage->call);
    if (stage->call && stage->first) rush_buffer_printf(text, ", then");
    for (const rush_ir_node *node = stage->first; node; node = node->next)
        print_name(text, node == first ? "" : " ", node);
    rush_buffer_printf(text, ": %s %s", rush_dtypes[result->dtype].name,
                       RUSH_SHOW(((rush_ints){result->shape, result->ndim})));
    const rush_fusion_group *g = stage->group;
    if (g) rush_buffer_printf(text, ", loads %d, stores %d", g->n_loads, g->tiling.n_accesses - g->n_loads);
}

void rush_print_break(rush_buffer *text, const rush_graph_report *report) {
    rush_buffer_printf(text, "%s%s%s", report->op ? report->op : "", report->op ? ": " : "", report->reason);
}

void rush_print_reports(rush_buffer *text, const rush_graph_report *reports) {
    int graphs = 0;
    for (const rush_graph_report *r = reports; r; r = r->next) {
        const rush_plan *plan = r->plan;
        if (plan)
            rush_buffer_printf(text, "Graph %d: %d ops in %d stages, with %" PRId64 " bytes of temporaries\n", ++graphs,
                               plan->n_calls, plan->n_stages, plan->arena_bytes);
        for (int i = 0, parallel_group_end = -1; plan && i < plan->n_stages; i++) {
            rush_buffer_printf(text, i <= parallel_group_end ? "  & " : "  ");
            if (plan->stages[i].n_parallel) parallel_group_end = i + plan->stages[i].n_parallel;
            rush_print_stage(text, plan, &plan->stages[i]);
            rush_buffer_printf(text, "\n");
        }
        if (!r->reason) continue;
        rush_buffer_printf(text, "Break: ");
        rush_print_break(text, r);
        rush_buffer_printf(text, " (%s)\n", r->where.text);
    }
    graphs = 0;
    for (const rush_graph_report *r = reports; r; r = r->next) {
        graphs += r->plan != NULL;
        if (!r->plan || !r->plan->fused_work) continue;
        rush_buffer_printf(text, "\n// The inner loops of graph %d\n", graphs);
        rush_print_loops(text, r->plan);
    }
}

const char *rush_explain(rush_function *f, void *context, rush_list inputs) {
    rush_graph_report *reports = NULL;
    rush_buffer text = {0};
    if (RUSH_CHECK(f, RUSH_VALUE_ERROR, "explain: the function is NULL") && rush_enter_region(0, &reports)) {
        rush_scope scope = rush_open();
        rush_leave_with_all(scope, f(inputs, context));
        if (rush_leave_region()) rush_print_reports(&text, reports);
    }
    rush_free_reports(reports);
    return rush_finish_text(&text, "");
}
