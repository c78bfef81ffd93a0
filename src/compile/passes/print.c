// A plan as text, at any point between the passes. docs/compiler.md explains the notation.
#include <limits.h>

#include "compile/passes/passes.h"
#include "tensor/launch_list.h"
#include "compile/nests/nest.h"

// ---- Nodes

static void print_constant(rush_buffer *text, const rush_operand *o) {
    double real;
    memcpy(&real, &o->offset, sizeof real);
    if (rush_is_float(o->dtype)) rush_buffer_printf(text, "%g", real);
    else rush_buffer_printf(text, "%" PRId64, o->offset);
}

static void print_operand(rush_buffer *text, const rush_operand *o) {
    switch (o->kind) {
        case RUSH_ABSENT: rush_buffer_printf(text, "None"); return;
        case RUSH_NUMBER: rush_buffer_printf(text, "$%d", o->index); return;
        case RUSH_CONSTANT: print_constant(text, o); return;
        case RUSH_MODEL: rush_buffer_printf(text, "like"); break;
        case RUSH_IN_BUFFER: rush_buffer_printf(text, "%%%d", o->index); break;
    }
    if (o->offset) rush_buffer_printf(text, "%+" PRId64, o->offset);
    rush_buffer_printf(text, "%s", RUSH_SHOW(((rush_ints){o->shape, o->ndim})));
    if (!o->contiguous) rush_buffer_printf(text, "by%s", RUSH_SHOW(((rush_ints){o->strides, o->ndim})));
}

static void print_operands(rush_buffer *text, const rush_operand *operands, int count) {
    for (int k = 0; k < count; k++) {
        if (k) rush_buffer_printf(text, ", ");
        print_operand(text, &operands[k]);
    }
}

static void print_attribute(rush_buffer *text, const rush_parameter *p, const void *field) {
    rush_buffer_printf(text, " %s=", p->name);
    switch (p->type) {
        case RUSH_INT_PARAMETER: rush_buffer_printf(text, "%" PRId64, *(const int64_t *)field); break;
        case RUSH_FLOAT_PARAMETER: rush_buffer_printf(text, "%g", *(const double *)field); break;
        case RUSH_BOOL_PARAMETER: rush_buffer_printf(text, *(const bool *)field ? "True" : "False"); break;
        case RUSH_INTS_PARAMETER: rush_buffer_printf(text, "%s", RUSH_SHOW(*(const rush_ints *)field)); break;
        case RUSH_DTYPE_PARAMETER: rush_buffer_printf(text, "%s", rush_dtype_name(*(const rush_dtype *)field)); break;
        default: rush_buffer_printf(text, "..."); break;
    }
}

static void print_nest(rush_buffer *text, const char *indent, const rush_ir_node *node) {
    for (int k = 0; k < node->n_out; k++) rush_buffer_printf(text, "%s%%%d", k ? ", " : "", node->out[k].index);
    rush_buffer_printf(text, " = nest");
    rush_print_nest(text, indent, node->nest);
}

static void print_node(rush_buffer *text, const char *indent, const rush_ir_node *node) {
    static const char *const kinds[] = {[RUSH_IR_OPAQUE] = "",
                                        [RUSH_IR_POINTWISE] = "pointwise ",
                                        [RUSH_IR_REDUCTION] = "reduction ",
                                        [RUSH_IR_MATMUL] = "matmul "};
    const rush_schema *s = node->op->schema;
    rush_buffer_printf(text, "%s", indent);
    if (node->nest) {
        print_nest(text, indent, node);
        return;
    }
    print_operands(text, node->out, node->n_out);
    rush_buffer_printf(text, "%s%s%s(", node->n_out ? " = " : "", kinds[node->kind], s->name);
    print_operands(text, node->in, node->n_in);
    rush_buffer_printf(text, ")");
    for (const rush_parameter *p = s->parameters; s->attrs_size && p < s->parameters + s->count; p++) {
        if (!rush_is_attribute(p)) continue;
        const char *field = (const char *)node->attrs + p->place;
        if (!p->has_default || !rush_same_attribute(p, field, (const char *)s->defaults + p->place))
            print_attribute(text, p, field);
    }
    for (const rush_listed_launch *l = node->launches ? node->launches->first : NULL; l; l = l->next)
        rush_buffer_printf(text, "%s %s", l == node->launches->first ? " launches" : ",", l->kernel->name);
    rush_buffer_printf(text, "\n");
}

// ---- Stages

static void print_accesses(rush_buffer *text, const char *verb, const rush_fusion_group *g, int begin, int end) {
    if (begin < end) rush_buffer_printf(text, ", %s", verb);
    for (int k = begin; k < end; k++) rush_buffer_printf(text, " %%%d", g->memrefs[k].operand.index);
}

static void print_stage(rush_buffer *text, const rush_plan *plan, int index) {
    const rush_stage *stage = &plan->stages[index];
    const rush_fusion_group *g = stage->group;
    rush_buffer_printf(text, "  stage %d", index);
    if (g) {
        print_accesses(text, "loads", g, 0, g->n_loads);
        print_accesses(text, "stores", g, g->n_loads, g->tiling.n_accesses);
    }
    if (stage->n_parallel) rush_buffer_printf(text, ", in parallel with the next %d", stage->n_parallel);
    if (stage->calls_needed && stage->calls_needed < INT_MAX)
        rush_buffer_printf(text, ", may start after call %d", stage->calls_needed);
    rush_buffer_printf(text, "\n");
    if (stage->call) print_node(text, "    ", stage->call);
    for (const rush_ir_node *node = stage->first; node; node = node->next) print_node(text, "    ", node);
}

// ---- Buffers

static void print_buffers(rush_buffer *text, const rush_plan *plan, const char *title, bool fresh) {
    rush_buffer_printf(text, "  %s", title);
    for (int i = 0; i < rush_count_plan_buffers(plan); i++) {
        const rush_ir_buffer *buffer = &plan->buffers[i];
        if (fresh ? buffer->fresh && buffer->live_out : !buffer->fresh) rush_buffer_printf(text, " %%%d", i);
    }
    rush_buffer_printf(text, "\n");
}

static void print_arena(rush_buffer *text, const rush_plan *plan) {
    rush_buffer_printf(text, "  arena of %" PRId64 " bytes", plan->arena_bytes);
    for (int i = 0; i < rush_count_plan_buffers(plan); i++) {
        const int64_t offset = plan->buffers[i].arena_offset;
        if (offset >= 0) rush_buffer_printf(text, ", %%%d at %" PRId64, i, offset);
    }
    rush_buffer_printf(text, "\n");
}

void rush_print_plan(rush_buffer *text, const rush_plan *plan, rush_plan_form form) {
    print_buffers(text, plan, "inputs", false);
    for (int i = 0; form == RUSH_HAS_NODES && i < plan->n_nodes; i++) {
        if (!plan->nodes[i].dead) print_node(text, "  ", &plan->nodes[i]);
    }
    for (int i = 0; i < plan->n_stages; i++) print_stage(text, plan, i);
    print_buffers(text, plan, "results", true);
    if (form == RUSH_HAS_ARENA) print_arena(text, plan);
}
