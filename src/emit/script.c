// Parting code from numbers. runtime/script.h reads the tables that are made here.
//
// A launch is printed with holes for its numbers, and equal texts are one stage. Cases that call the same stages in the
// same order share a routine. At the end each hole turns out to be one of three things:
//
//   the same in all calls of its stage        a literal in the stage's text
//   the same in all cases of one call         an operand in the script, which points into `numbers`
//   different from case to case               an operand that points into the case's row
#include <stdarg.h>

#include "emit/emit.h"

enum { INTEGER_HOLE = 1, REAL_HOLE = 2 };  // as characters in a stage's text

typedef struct {
    int routine;  // or -1, if the model refuses the case
    int row, shapes_row;
} case_record;

// ---- Printing

static void add_hole(rush_script *s, char kind, int64_t bits) {
    rush_buffer_append(&s->text, &kind, 1);
    rush_buffer_append(&s->numbers, &bits, sizeof bits);
}

static void add_text(rush_script *s, const char *text) { rush_buffer_append(&s->text, text, strlen(text)); }

static void add_digits(rush_script *s, unsigned value) {
    if (value >= 10) add_digits(s, value / 10);
    rush_buffer_append(&s->text, &(char){(char)('0' + value % 10)}, 1);
}

static void add_real(rush_script *s, double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    add_hole(s, REAL_HOLE, bits);
}

static void add_list(rush_script *s, rush_ints list) {
    add_text(s, list.count ? "{" : "{0");
    for (int i = 0; i < list.count; i++) {
        if (i) add_text(s, ", ");
        add_hole(s, INTEGER_HOLE, list.items[i]);
    }
    add_text(s, "}");
}

static void add_address(rush_emitter *e, rush_operand o) {
    if (o.kind == RUSH_ABSENT || o.kind == RUSH_MODEL) {
        add_text(&e->script, "NULL");
        return;
    }
    const rush_place place = rush_c_place_of(e, o);
    rush_c_say(e, "(void *)(a[%n] + %n)", (int64_t)place.slot, place.offset);
}

void rush_c_say(rush_emitter *e, const char *format, ...) {
    rush_script *s = &e->script;
    va_list arguments;
    va_start(arguments, format);
    for (const char *sign; (sign = strchr(format, '%')); format = sign + 2) {
        if (sign > format) rush_buffer_append(&s->text, format, sign - format);
        switch (sign[1]) {
            case 's': add_text(s, va_arg(arguments, const char *)); break;
            case 'd': add_digits(s, (unsigned)va_arg(arguments, int)); break;
            case 'n': add_hole(s, INTEGER_HOLE, va_arg(arguments, int64_t)); break;
            case 'r': add_real(s, va_arg(arguments, double)); break;
            case 'l': add_list(s, va_arg(arguments, rush_ints)); break;
            default: add_address(e, va_arg(arguments, rush_operand));
        }
    }
    add_text(s, format);
    va_end(arguments);
}

// ---- Calls and cases

int rush_c_call(rush_emitter *e) {
    rush_script *s = &e->script;
    const int position = rush_c_next_call(e);
    if (s->silence || rush_pending()) {
        rush_c_take_back(e, position, s->called_numbers);
        return -1;
    }
    const rush_stage_call call = {.stage = rush_intern(&s->stages, s->text.data, s->text.size), .target = -1};
    rush_buffer_append(&s->calls, &call, sizeof call);
    s->text.size = 0;
    s->called_numbers = s->numbers.size;
    return rush_pending() ? -1 : position;
}

void rush_c_aim(rush_emitter *e, int call, int target) {
    if (call >= 0 && !rush_pending()) RUSH_ITEMS(e->script.calls, rush_stage_call)[call].target = target;
}

void rush_c_take_back(rush_emitter *e, int call, size_t numbers) {
    e->script.text.size = 0;
    e->script.calls.size = call * sizeof(rush_stage_call);
    e->script.numbers.size = e->script.called_numbers = numbers;
}

static bool has_own_shape(const rush_emitted_argument *a) { return a->is_present && a->like == a; }

static void add_shapes(rush_emitter *e) {
    rush_buffer dims = {0};
    for (const rush_emitted_argument *a = e->arguments; a < e->arguments + e->n_arguments; a++) {
        if (!has_own_shape(a)) continue;
        (void)RUSH_CHECK(a->has_shape, RUSH_NOT_IMPLEMENTED, "can't emit C for '%s': for some sizes it is None",
                         a->name);
        if (a->ndim) rush_buffer_append(&dims, a->shape, a->ndim * sizeof *a->shape);
    }
    rush_columns *shapes = &e->script.shapes;
    if (RUSH_CHECK(!rush_count_rows(shapes) || RUSH_COUNT(shapes->column_of, int) == RUSH_COUNT(dims, int64_t),
                   RUSH_NOT_IMPLEMENTED, "can't emit C for an output that is None for some sizes"))
        rush_add_row(shapes, RUSH_ITEMS(dims, int64_t), RUSH_COUNT(dims, int64_t));
    rush_buffer_free(&dims);
}

static case_record keep_case(rush_emitter *e) {
    rush_script *s = &e->script;
    case_record record = {.routine = rush_intern(&s->routines, s->calls.data, s->calls.size),
                          .shapes_row = rush_count_rows(&s->shapes)};
    if (record.routine == RUSH_COUNT(s->operands, rush_columns))
        rush_buffer_append(&s->operands, &(rush_columns){{0}}, sizeof(rush_columns));
    if (rush_pending()) return record;
    rush_columns *operands = &RUSH_ITEMS(s->operands, rush_columns)[record.routine];
    record.row = rush_count_rows(operands);
    rush_add_row(operands, RUSH_ITEMS(s->numbers, int64_t), RUSH_COUNT(s->numbers, int64_t));
    add_shapes(e);
    return record;
}

void rush_end_case(rush_emitter *e, bool is_taken) {
    if (rush_pending()) return;
    const case_record record = is_taken ? keep_case(e) : (case_record){.routine = -1};
    rush_buffer_append(&e->script.cases, &record, sizeof record);
    e->script.n_refused += !is_taken;
    rush_c_take_back(e, 0, 0);
}

// They were traced from the last.
static const case_record *case_at(const rush_script *s, int64_t number) {
    return &RUSH_ITEMS(s->cases, case_record)[RUSH_COUNT(s->cases, case_record) - 1 - number];
}

// ---- Finding the holes that need operands

typedef struct {
    int64_t value;
    bool varies;
} hole;

typedef struct {
    int number;  // among those that are called, or -1
    int n_holes, n_operands;
    hole *holes;
} stage;

// The columns of a table that a case's row must hold.
typedef struct {
    const rush_columns *table;
    int *place_of;  // for each column: its position in the row, or -1 if it is constant
    int end;        // of their positions
} row_part;

typedef struct {
    const rush_stage_call *calls;
    int n_calls;
    row_part part;
    int start;  // in the script
} routine;

typedef struct {
    rush_emitter *e;
    stage *stages;
    routine *routines;
    int n_stages, n_routines, n_called;
    row_part shapes;
} linker;

static row_part place_columns(rush_heap *heap, const rush_columns *table, int start) {
    row_part part = {.table = table, .place_of = RUSH_TAKE(heap, rush_count_columns(table) + 1, int), .end = start};
    for (int column = 0; part.place_of && column < rush_count_columns(table); column++)
        part.place_of[column] = rush_column_varies(table, column) ? part.end++ : -1;
    return part;
}

static void list_stages(linker *l) {
    const rush_interner *texts = &l->e->script.stages;
    for (int i = 0; i < l->n_stages && !rush_pending(); i++) {
        stage *s = &l->stages[i];
        s->number = -1;
        for (size_t at = 0; at < rush_entry(texts, i).size; at++)
            s->n_holes += (unsigned char)rush_interned_at(texts, i)[at] <= REAL_HOLE;
        s->holes = RUSH_TAKE(&l->e->heap, s->n_holes + 1, hole);
    }
}

static void compare_holes(linker *l, const routine *r) {
    for (int i = 0, field = 0; i < r->n_calls; i++) {
        stage *s = &l->stages[r->calls[i].stage];
        const bool is_first = s->number < 0;
        if (is_first) s->number = l->n_called++;
        for (hole *h = s->holes; h < s->holes + s->n_holes; h++) {
            const int column = rush_column_of(r->part.table, field++);
            const int64_t value = rush_cell_at(r->part.table, 0, column);
            if (is_first) h->value = value;
            if (h->varies || (h->value == value && r->part.place_of[column] < 0)) continue;
            h->varies = true;
            s->n_operands++;
        }
    }
}

static void list_routines(linker *l) {
    rush_script *s = &l->e->script;
    s->longest_row = l->shapes.end;
    for (int i = 0; i < l->n_routines && !rush_pending(); i++) {
        routine *r = &l->routines[i];
        r->calls = (const rush_stage_call *)rush_interned_at(&s->routines, i);
        r->n_calls = (int)(rush_entry(&s->routines, i).size / sizeof *r->calls);
        r->part = place_columns(&l->e->heap, &RUSH_ITEMS(s->operands, rush_columns)[i], l->shapes.end);
        s->longest_row = (int)rush_larger(s->longest_row, r->part.end);
        if (!rush_pending()) compare_holes(l, r);
    }
}

// ---- The stages' functions

// An initializer can leave out a field that is always zero.
static void drop_zero_field(rush_buffer *text, size_t line) {
    static const char ending[] = " = 0,\n";
    const size_t length = sizeof ending - 1;
    if (text->size - line > length && text->data[line + strspn(text->data + line, " ")] == '.' &&
        !memcmp(text->data + text->size - length, ending, length))
        text->size = line;
}

static void print_stage(rush_buffer *text, const stage *s, const char *body, size_t size) {
    RUSH_PUT(text, "\nSTAGE int stage_%d(char *const *a, const int64_t *n) {\n", s->number);
    const hole *h = s->holes;
    int operand = 0;
    for (size_t at = 0, line = text->size; at < size && !rush_pending(); at++) {
        if ((unsigned char)body[at] > REAL_HOLE) rush_buffer_append(text, &body[at], 1);
        else if (h++->varies) RUSH_PUT(text, body[at] == REAL_HOLE ? "real_from_bits(n[%d])" : "n[%d]", operand++);
        else rush_c_number(text, &h[-1].value, body[at] == REAL_HOLE ? RUSH_FLOAT64 : RUSH_INT64);
        if (body[at] != '\n' || rush_pending()) continue;
        drop_zero_field(text, line);
        line = text->size;
    }
    RUSH_PUT(text, "}\n");
}

static void print_stages(const linker *l) {
    rush_script *s = &l->e->script;
    int most_operands = 1;
    for (int i = 0; i < l->n_stages; i++) {
        if (l->stages[i].number < 0) continue;
        print_stage(&s->functions, &l->stages[i], rush_interned_at(&s->stages, i), rush_entry(&s->stages, i).size);
        most_operands = (int)rush_larger(most_operands, l->stages[i].n_operands);
    }
    RUSH_PUT(&s->functions, "\nenum { MOST_OPERANDS = %d };\nstatic const stage_entry stages[] = {\n", most_operands);
    for (const stage *each = l->stages; each < l->stages + l->n_stages; each++) {
        if (each->number >= 0)
            RUSH_PUT(&s->functions, "    [%d] = {stage_%d, %d},\n", each->number, each->number, each->n_operands);
    }
    RUSH_PUT(&s->functions, "    [%d] = {NULL, 0},\n};\n", l->n_called);
}

// ---- The tables

static void add_word(rush_buffer *script, int32_t word) { rush_buffer_append(script, &word, sizeof word); }

static void write_routine(const linker *l, routine *r, rush_buffer *script, rush_interner *numbers) {
    rush_scope scope = rush_open();
    int *starts = rush_scratch(r->n_calls + 1, sizeof *starts);
    r->start = RUSH_COUNT(*script, int32_t);
    for (int i = 0; starts && i <= r->n_calls; i++)
        starts[i] = i ? starts[i - 1] + 2 + l->stages[r->calls[i - 1].stage].n_operands : r->start;
    for (int i = 0, field = 0; i < r->n_calls && !rush_pending(); i++) {
        const stage *s = &l->stages[r->calls[i].stage];
        add_word(script, s->number);
        add_word(script, r->calls[i].target < 0 ? -1 : starts[r->calls[i].target]);
        for (const hole *h = s->holes; h < s->holes + s->n_holes; h++) {
            const int column = rush_column_of(r->part.table, field++);
            const int place = r->part.place_of[column];
            const int64_t value = rush_cell_at(r->part.table, 0, column);
            if (h->varies) add_word(script, place >= 0 ? ~place : rush_intern(numbers, &value, sizeof value));
        }
    }
    add_word(script, -1);
    rush_leave(scope);
}

static void add_varint(rush_buffer *rows, uint64_t value) {
    for (; value >= 128; value >>= 7) rush_buffer_append(rows, &(uint8_t){value | 128}, 1);
    rush_buffer_append(rows, &(uint8_t){value}, 1);
}

static void add_cells(rush_buffer *rows, row_part part, int row) {
    for (int column = 0; column < rush_count_columns(part.table); column++) {
        if (part.place_of[column] >= 0) add_varint(rows, rush_cell_at(part.table, row, column));
    }
}

// The first row is empty, and is that of every refused case.
static void write_rows(const linker *l, rush_buffer *rows, rush_buffer *starts) {
    const rush_script *s = &l->e->script;
    add_varint(rows, 0);
    for (int number = 0; number < RUSH_COUNT(s->cases, case_record) && !rush_pending(); number++) {
        const case_record *c = case_at(s, number);
        add_word(starts, c->routine < 0 ? 0 : (int32_t)rows->size);
        if (c->routine < 0) continue;
        const routine *r = &l->routines[c->routine];
        add_varint(rows, r->part.end);
        add_varint(rows, r->start);
        add_cells(rows, l->shapes, c->shapes_row);
        add_cells(rows, r->part, c->row);
        (void)RUSH_CHECK(rows->size < INT32_MAX, RUSH_NOT_IMPLEMENTED, "the tables would pass 2 GiB; give fewer sizes");
    }
}

static void keep_table(rush_emitter *e, int table, const char *name, rush_dtype dtype, const rush_buffer *bytes) {
    char *values = rush_heap_take(&e->heap, bytes->size + 1, 1);
    if (values && bytes->size) memcpy(values, bytes->data, bytes->size);
    e->arrays[table] =
        (rush_emitted_array){.name = name, .dtype = dtype, .values = values, .bytes = bytes->size, .is_used = true};
}

static void write_tables(const linker *l) {
    rush_buffer script = {0}, rows = {0}, starts = {0};
    rush_interner numbers = {0};
    for (int i = 0; i < l->n_routines; i++) write_routine(l, &l->routines[i], &script, &numbers);
    write_rows(l, &rows, &starts);
    keep_table(l->e, RUSH_CONSTANTS, "constants", RUSH_INT64, &l->e->constants.bytes);
    keep_table(l->e, RUSH_SCRIPT, "script", RUSH_INT32, &script);
    keep_table(l->e, RUSH_NUMBERS, "script_numbers", RUSH_INT64, &numbers.bytes);
    keep_table(l->e, RUSH_ROWS, "case_rows", RUSH_UINT8, &rows);
    keep_table(l->e, RUSH_ROW_STARTS, "case_row_starts", RUSH_INT32, &starts);
    rush_free_interner(&numbers);
    rush_buffer_free(&script);
    rush_buffer_free(&rows);
    rush_buffer_free(&starts);
}

static void list_dims(const linker *l) {
    rush_emitter *e = l->e;
    rush_script *s = &e->script;
    const int count = RUSH_COUNT(s->shapes.column_of, int);
    if (!(s->dims = RUSH_TAKE(&e->heap, count + 1, int64_t))) return;
    for (rush_emitted_argument *a = e->arguments; a < e->arguments + e->n_arguments; a++) {
        a->first_dim = s->n_dims;
        if (has_own_shape(a)) s->n_dims += a->ndim;
    }
    for (int dim = 0; dim < count; dim++) {
        const int column = rush_column_of(&s->shapes, dim);
        s->dims[dim] =
            l->shapes.place_of[column] < 0 ? rush_cell_at(&s->shapes, 0, column) : ~l->shapes.place_of[column];
    }
}

void rush_finish_script(rush_emitter *e) {
    linker l = {.e = e,
                .n_stages = rush_count_interned(&e->script.stages),
                .n_routines = rush_count_interned(&e->script.routines)};
    if (rush_pending()) return;
    l.stages = RUSH_TAKE(&e->heap, l.n_stages + 1, stage);
    l.routines = RUSH_TAKE(&e->heap, l.n_routines, routine);
    l.shapes = place_columns(&e->heap, &e->script.shapes, 1);  // after the routine's start
    list_stages(&l);
    list_routines(&l);
    if (rush_pending()) return;
    print_stages(&l);
    write_tables(&l);
    list_dims(&l);
}

int64_t rush_dim_in_case(const rush_emitter *e, int dim, int64_t number) {
    const rush_columns *shapes = &e->script.shapes;
    const case_record *c = case_at(&e->script, number);
    return c->routine < 0 ? -1 : rush_cell_at(shapes, c->shapes_row, rush_column_of(shapes, dim));
}

void rush_free_script(rush_script *s) {
    for (int i = 0; i < RUSH_COUNT(s->operands, rush_columns); i++)
        rush_free_columns(&RUSH_ITEMS(s->operands, rush_columns)[i]);
    rush_buffer *buffers[] = {&s->text, &s->calls, &s->numbers, &s->operands, &s->cases, &s->functions};
    for (int i = 0; i < RUSH_LENGTH(buffers); i++) rush_buffer_free(buffers[i]);
    rush_free_interner(&s->stages);
    rush_free_interner(&s->routines);
    rush_free_columns(&s->shapes);
}
