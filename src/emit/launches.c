// Printing what a driver launches: each kernel as a call, with its arguments as an initializer.
#include "emit/emit.h"

typedef struct {
    rush_emitter *e;
    const rush_launch_list *list;
    const rush_launcher *launcher;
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
        p->e->draws |= operand == RUSH_TWISTER;
        if (operand == RUSH_TWISTER) return rush_c_operand_at((rush_place){.slot = RUSH_TWISTER_SLOT}, RUSH_UINT8);
        return moved(operand == RUSH_WORKSPACE ? p->workspace : p->launcher->operands[operand],
                     rush_relative_offset(address));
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

static void print_field(const printer *p, const char *arguments, const rush_field *field) {
    rush_emitter *e = p->e;
    const void *value = arguments + field->offset;
    const char *name = field->name;
    switch (field->kind) {
        case RUSH_POINTER_FIELD: {
            const void *address = rush_field_address(arguments, field);
            if (address) rush_c_say(e, "        .%s = %a,\n", name, operand_at(p, address));
            break;
        }
        case RUSH_ALARM_FIELD: rush_c_say(e, "        .%s = &alarm,\n", name); break;
        case RUSH_INT64_FIELD: rush_c_say(e, "        .%s = %n,\n", name, *(const int64_t *)value); break;
        case RUSH_INT_FIELD: rush_c_say(e, "        .%s = %n,\n", name, (int64_t)*(const int *)value); break;
        case RUSH_BOOL_FIELD: rush_c_say(e, "        .%s = %n,\n", name, (int64_t)*(const bool *)value); break;
        case RUSH_DOUBLE_FIELD: rush_c_say(e, "        .%s = %r,\n", name, *(const double *)value); break;
        case RUSH_INTS_FIELD: {
            const rush_ints ints = *(const rush_ints *)value;
            rush_c_say(e, "        .%s = {(const int64_t[])%l, %d},\n", name, ints, ints.count);
            break;
        }
        case RUSH_EPILOGUE_FIELD:
            if (((const rush_epilogue *)value)->run) rush_c_say(e, "        .%s = {run_epilogue, &epilogue},\n", name);
    }
}

static void print_kernel(const printer *p, const rush_listed_launch *l) {
    rush_emitter *e = p->e;
    const rush_kernel *kernel = l->kernel;
    const rush_field *end = kernel->fields + kernel->n_fields;
    const char *suffix =
        rush_c_use_header(e, kernel->header, kernel->is_untyped ? RUSH_INT64 : rush_dtypes[l->dtype].compute);
    bool has_alarm = false, has_epilogue = false;
    for (const rush_field *field = kernel->fields; field < end; field++) {
        has_alarm |= field->kind == RUSH_ALARM_FIELD;
        has_epilogue |=
            field->kind == RUSH_EPILOGUE_FIELD && ((const rush_epilogue *)(l->arguments + field->offset))->run;
    }
    if (has_epilogue) rush_c_epilogue(e, p->launcher->epilogue, *p->launcher->product);
    if (has_alarm) rush_c_say(e, "    _Atomic bool alarm = false;\n");
    rush_c_say(e, "    const %s_%s arguments = {\n", kernel->argument_type, suffix);
    for (const rush_field *field = kernel->fields; field < end; field++) print_field(p, l->arguments, field);
    rush_c_say(e, "    };\n    %s_%s(&arguments, 0, %n, %a);\n    return %s;\n", kernel->name, suffix,
               l->work.items * rush_larger(l->work.rounds, 1), rush_c_room(e, l->work.scratch),
               has_alarm ? "alarm ? RUSH_STATUS_BAD_VALUE : 0" : "0");
    rush_c_call(e);
}

// ---- A list

static void print_list(rush_emitter *e, const rush_launch_list *list, const rush_launcher *launcher) {
    int n_tables = 0;
    for (const rush_table *table = list->tables; table; table = table->next) n_tables++;
    const int64_t before = e->scratch_end;
    const printer p = {.e = e,
                       .list = list,
                       .launcher = launcher,
                       .workspace = rush_c_room(e, list->workspace_bytes),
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

// A list that other targets jump over. The stage at hand returns whether this is one of them.
static void print_guarded_list(rush_emitter *e, const rush_launch_list *list, const rush_launcher *launcher) {
    const int skip = rush_c_call(e);
    print_list(e, list, launcher);
    rush_c_aim(e, skip, rush_c_next_call(e));
}

// The C compiler's target picks the ISA, and whether that has dot products of bfloat16. If the driver asks about
// either, each such target gets a list of its own. Integer dot products need none, since they change no result and
// their kernels see the target for themselves.
void rush_print_launches(rush_emitter *e, rush_launcher launcher) {
    rush_heap heap = {0};
    for (int i = 0; i < RUSH_EMITTED_ISAS; i++) {
        rush_target target = {.vectors = rush_emitted_isas[i].vectors, .threads = 1};
        const rush_launch_list *list = rush_list_launches(&heap, target, launcher.driver, launcher.context);
        if (!list) break;
        const bool wants_dots = list->wanted_extensions & RUSH_BFLOAT16_DOTS;
        if (!list->depends_on_isa && !wants_dots) {
            print_list(e, list, &launcher);
            break;
        }
        const bool has_two = wants_dots && rush_emitted_isas[i].may_have_bfloat16_dots;
        rush_c_say(e, "    return ISA_NUMBER != %n%s;\n", (int64_t)i, has_two ? " || HAS_BFLOAT16_DOTS" : "");
        print_guarded_list(e, list, &launcher);
        if (!has_two) continue;

        target.extensions = RUSH_BFLOAT16_DOTS;
        list = rush_list_launches(&heap, target, launcher.driver, launcher.context);
        if (!list) break;
        rush_c_say(e, "    return ISA_NUMBER != %n || !HAS_BFLOAT16_DOTS;\n", (int64_t)i);
        print_guarded_list(e, list, &launcher);
    }
    rush_free_heap(&heap);
}
