// Printing what a driver launches: each kernel as a call, with its arguments as an initializer.
#include "emit/emit.h"

typedef struct {
    rush_emitter *e;
    const rush_launch_list *list;
    const rush_operand *operands;
    rush_operand workspace, *tables;
} printer;

// ---- Addresses

static rush_operand moved(rush_operand o, int64_t bytes) {
    if (o.kind == RUSH_IN_BUFFER) o.offset += bytes;
    return o;
}

// A table is printed when it is first needed.
static rush_operand operand_at(const printer *p, const char *address) {
    if (rush_is_relative(address)) {
        const int operand = rush_relative_operand(address);
        return moved(operand == RUSH_WORKSPACE ? p->workspace : p->operands[operand], rush_relative_offset(address));
    }
    const rush_table *table = p->list->tables;
    rush_operand *printed = p->tables;
    while ((uintptr_t)address - (uintptr_t)table->data > table->bytes) {
        table = table->next;
        printed++;
    }
    if (printed->kind == RUSH_ABSENT) *printed = rush_c_constant(p->e, RUSH_INT64, table->data, table->bytes);
    return moved(*printed, address - table->data);
}

// ---- A map

static void print_map(const printer *p, const rush_listed_launch *l) {
    rush_operand sides[RUSH_MAX_OPERANDS + 1];
    for (int k = 0; k < l->n_sides; k++) {
        const rush_map_side *side = &l->sides[k];
        rush_operand o = {.kind = RUSH_CONSTANT};
        if (side->shape.count || rush_is_relative(side->data)) o = operand_at(p, side->data);
        else memcpy(&o.offset, side->data, rush_dtypes[side->dtype].size);
        o.dtype = side->dtype;
        sides[k] = rush_c_relayout(o, side->shape, side->strides);
    }
    rush_c_map(p->e, l->op, l->dtype, sides[l->n_sides - 1], sides, l->n_sides - 1);
}

// ---- A kernel

// NULL for a zero, which an initializer can leave out.
static const char *field_value(const printer *p, const char *arguments, const rush_field *field) {
    const void *value = arguments + field->offset;
    switch (field->kind) {
        case RUSH_POINTER_FIELD: {
            const void *address = rush_field_address(arguments, field);
            return address ? rush_c_address(p->e, operand_at(p, address)) : NULL;
        }
        case RUSH_ALARM_FIELD: return "&alarm";
        case RUSH_INT64_FIELD: return *(const int64_t *)value ? rush_c_integer(*(const int64_t *)value) : NULL;
        case RUSH_INT_FIELD: return *(const int *)value ? rush_c_integer(*(const int *)value) : NULL;
        case RUSH_BOOL_FIELD: return *(const bool *)value ? "true" : NULL;
        case RUSH_DOUBLE_FIELD: return rush_c_double(*(const double *)value);
        case RUSH_INTS_FIELD: {
            const rush_ints *ints = value;
            return rush_c_format("{(const int64_t[])%s, %d}", rush_c_ints(ints->items, ints->count), ints->count);
        }
        case RUSH_EPILOGUE_FIELD: return ((const rush_epilogue *)value)->run ? "{run_epilogue, &epilogue}" : NULL;
    }
    return NULL;
}

static void print_kernel(const printer *p, const rush_listed_launch *l) {
    rush_emitter *e = p->e;
    const rush_kernel *kernel = l->kernel;
    const rush_dtype build = kernel->is_untyped ? RUSH_INT64 : rush_dtypes[l->dtype].compute;
    bool has_alarm = false;
    for (int i = 0; i < kernel->n_addresses; i++) has_alarm |= kernel->fields[i].kind == RUSH_ALARM_FIELD;
    RUSH_SAY(e, "{");
    if (has_alarm) RUSH_SAY(e, "    _Atomic bool alarm = false;");
    RUSH_SAY(e, "    const %s arguments = {", rush_c_kernel(e, kernel->header, kernel->argument_type, build));
    for (const rush_field *field = kernel->fields; field < kernel->fields + kernel->n_fields; field++) {
        const char *value = field_value(p, l->arguments, field);
        if (value) RUSH_SAY(e, "        .%s = %s,", field->name, value);
    }
    RUSH_SAY(e, "    };");
    RUSH_SAY(e, "    %s(&arguments, 0, %" PRId64 ", %s);", rush_c_kernel(e, kernel->header, kernel->name, build),
             l->work.items * rush_larger(l->work.rounds, 1), rush_c_room(e, l->work.scratch));
    if (has_alarm) RUSH_SAY(e, "    if (alarm) return 1;");
    RUSH_SAY(e, "}");
}

// ---- A list

static void print_list(rush_emitter *e, const rush_launch_list *list, const rush_operand *operands) {
    int n_tables = 0;
    for (const rush_table *table = list->tables; table; table = table->next) n_tables++;
    const int64_t before = e->scratch_end;
    const printer p = {.e = e,
                       .list = list,
                       .operands = operands,
                       .workspace = rush_c_scratch(e, RUSH_UINT8, RUSH_INTS(list->workspace_bytes)),
                       .tables = RUSH_TAKE(list->heap, n_tables + 1, rush_operand)};
    const int64_t after_workspace = e->scratch_end;
    for (const rush_listed_launch *l = list->first; l && !rush_pending(); l = l->next) {
        rush_scope scope = rush_open();
        e->scratch_end = after_workspace;
        if (l->kernel) print_kernel(&p, l);
        else print_map(&p, l);
        rush_leave(scope);
    }
    e->scratch_end = before;
}

// The C compiler's target picks the ISA. If the driver asks about that, each ISA gets a list of its own.
void rush_print_launches(rush_emitter *e, rush_driver *driver, const void *context, const rush_operand *operands) {
    rush_heap heap = {0};
    for (int i = 0; i < RUSH_EMITTED_ISAS; i++) {
        const rush_target target = {.vectors = rush_emitted_isas[i].vectors, .threads = 1};
        const rush_launch_list *list = rush_list_launches(&heap, target, driver, context);
        if (!list) break;
        if (list->depends_on_isa) RUSH_PUT(&e->stages, "%s\n", rush_emitted_isas[i].condition);
        print_list(e, list, operands);
        if (!list->depends_on_isa) break;
        if (i == RUSH_EMITTED_ISAS - 1) RUSH_PUT(&e->stages, "#endif\n");
    }
    rush_free_heap(&heap);
}
