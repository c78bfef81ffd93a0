// One Program from two recordings of a model: one on the example, and one with some dims at 1.
//
// Code often asks whether a length is 1, and then does the same either way. The first recording's guards would still
// refuse that length. If the two differ only in guards and in arithmetic on sizes, the merged Program has their common
// statements, and goes on for as long as all the guards of either one have held. So it accepts just what one of the two
// accepts, and does what that one does.
#include "export/program.h"

enum { USUAL, AT_ONE, SIDES };

typedef struct {
    rush_program *to;
    int *maps[SIDES];  // the merged value for each of a side's
    int holds[SIDES];  // the value that says whether its own guards so far have held; -1 until it has had one
} merger;

static bool is_arithmetic(const rush_statement *s) {
    return s->construct == &rush_size_construct || s->construct == &rush_scalar_construct;
}
static bool is_bookkeeping(const rush_statement *s) {
    return s && (is_arithmetic(s) || (s->construct == &rush_guard_construct && s->arguments->value >= 0));
}

// ---- Comparing

static bool same_text(const char *a, const char *b) { return a && b ? !strcmp(a, b) : a == b; }

static bool same_values(rush_tensor *a, rush_tensor *b) {
    if (!a || !b || a == b) return a == b;
    if (a->dtype != b->dtype || !rush_same_shape(a, b) || !rush_same_strides(a, b->strides)) return false;
    return !a->numel || !memcmp(rush_read(a), rush_read(b), a->numel * rush_element_size(a));
}

static bool same_arguments(const rush_argument *a, const rush_argument *b, int count) {
    for (int i = 0; i < count; i++) {
        if (a[i].value != b[i].value || !same_values(a[i].number, b[i].number)) return false;
    }
    return true;
}

// Of two copies, leaving their blocks aside.
static bool same_statement(const rush_statement *a, const rush_statement *b) {
    return a->op == b->op && a->construct == b->construct && a->dest == b->dest && a->resizes_dest == b->resizes_dest &&
           a->n_results == b->n_results && a->n_arguments == b->n_arguments &&
           same_arguments(a->arguments, b->arguments, a->n_arguments) && rush_same_ints(a->options, b->options) &&
           same_text(a->text, b->text) && (!a->attrs || rush_same_attributes(a->op->schema, a->attrs, b->attrs));
}

// ---- Making statements

// A copy with merged values and empty blocks, in no list yet.
static rush_statement *copy_head(merger *m, int side, const rush_statement *s) {
    rush_statement head = *s, *copy = NULL, **end = &copy;
    head.blocks = RUSH_TAKE(&m->to->heap, s->construct ? s->construct->n_blocks : 0, rush_block);
    rush_copy_statements(m->to, &end, &head, head.next, m->maps[side]);
    return rush_pending() ? NULL : copy;
}

static void append(rush_statement ***end, rush_statement *s) {
    **end = s;
    *end = &s->next;
}

// Appends arithmetic on a value and another or, for -1, zero. Returns the result.
static int add_operation(merger *m, rush_statement ***end, const char *name, int left, int right) {
    rush_statement *s = RUSH_TAKE(&m->to->heap, 1, rush_statement);
    const rush_argument operands[] = {{.value = left}, {.value = right, .number = right < 0 ? rush_integer(0) : NULL}};
    if (!s) return -1;
    *s = (rush_statement){.dest = -1,
                          .construct = &rush_scalar_construct,
                          .text = name,
                          .n_arguments = 2,
                          .arguments = rush_copy_arguments(m->to, operands, 2, NULL),
                          .first_result = rush_new_values(m->to, 1),
                          .n_results = 1};
    append(end, s);
    return s->first_result;
}

// ---- The guards and the arithmetic between two other statements

// It will also run at sizes for which it was not recorded.
static bool may_fail(const rush_statement *s) {
    const bool divides = same_text(s->text, "floordiv") || same_text(s->text, "mod") || same_text(s->text, "truediv");
    return divides && s->n_arguments > 1 && !s->arguments[1].number;
}

// A number that has been worked out since `first` is not worked out again.
static bool merge_arithmetic(merger *m, int side, const rush_statement *s, rush_statement **first,
                             rush_statement ***end) {
    for (; is_bookkeeping(s); s = s->next) {
        if (!is_arithmetic(s)) continue;
        rush_statement *copy = copy_head(m, side, s);
        if (!copy) return false;
        const rush_statement *known = *first;
        while (known && !same_statement(known, copy)) known = known->next;
        if (known) m->maps[side][s->first_result] = known->first_result;
        else if (side == AT_ONE && may_fail(copy)) return false;
        else append(end, copy);
    }
    return true;
}

static bool is_guarded(const merger *m, int side, const rush_statement *s, int truth) {
    for (; is_bookkeeping(s); s = s->next) {
        if (!is_arithmetic(s) && m->maps[side][s->arguments->value] == truth) return true;
    }
    return false;
}

static void note_truth(merger *m, int side, int truth, rush_statement ***end) {
    const int holds = add_operation(m, end, "ne", truth, -1);
    m->holds[side] = m->holds[side] < 0 ? holds : add_operation(m, end, "min", m->holds[side], holds);
}

// Appends the guard, made to ask only that one side's have held.
static void require_either(merger *m, rush_statement *guard, rush_statement ***end) {
    if (m->holds[USUAL] < 0 || m->holds[AT_ONE] < 0) return;
    const int either = add_operation(m, end, "max", m->holds[USUAL], m->holds[AT_ONE]);
    *guard->arguments = (rush_argument){.value = add_operation(m, end, "ne", either, -1)};
    append(end, guard);
}

// The usual recording's guards come last, so that an error names one of those if it can.
static void merge_guards(merger *m, const rush_statement *a, const rush_statement *b, rush_statement ***end) {
    rush_statement *unchecked = NULL;
    for (const rush_statement *s = b; is_bookkeeping(s); s = s->next) {
        rush_statement *guard = is_arithmetic(s) ? NULL : copy_head(m, AT_ONE, s);
        if (!guard || is_guarded(m, USUAL, a, guard->arguments->value)) continue;
        note_truth(m, AT_ONE, guard->arguments->value, end);
        unchecked = guard;
    }
    for (const rush_statement *s = a; is_bookkeeping(s); s = s->next) {
        rush_statement *guard = is_arithmetic(s) ? NULL : copy_head(m, USUAL, s);
        if (!guard) continue;
        if (is_guarded(m, AT_ONE, b, guard->arguments->value)) {
            append(end, guard);
            continue;
        }
        note_truth(m, USUAL, guard->arguments->value, end);
        require_either(m, guard, end);
        unchecked = NULL;
    }
    if (unchecked) require_either(m, unchecked, end);
}

static bool merge_bookkeeping(merger *m, const rush_statement *a, const rush_statement *b, rush_statement ***end) {
    rush_statement **first = *end;
    if (!merge_arithmetic(m, USUAL, a, first, end) || !merge_arithmetic(m, AT_ONE, b, first, end)) return false;
    merge_guards(m, a, b, end);
    return !rush_pending();
}

// ---- Blocks

static bool merge_block(merger *m, rush_block *to, const rush_block *a, const rush_block *b);

static bool merge_statement(merger *m, const rush_statement *a, const rush_statement *b, rush_statement ***end) {
    rush_statement *copy = copy_head(m, USUAL, a), *twin = copy_head(m, AT_ONE, b);
    if (!copy || !twin || !same_statement(copy, twin)) return false;
    for (int i = 0; i < b->n_results; i++) m->maps[AT_ONE][b->first_result + i] = copy->first_result + i;
    const merger before = *m;
    for (int i = 0; a->construct && i < a->construct->n_blocks; i++) {
        if (!merge_block(m, &copy->blocks[i], &a->blocks[i], &b->blocks[i])) return false;
    }
    append(end, copy);
    // Only a mode block's values outlast it, so any other must have the same guards on both sides.
    return !memcmp(before.holds, m->holds, sizeof m->holds) || a->construct->is_mode_block;
}

static bool merge_block(merger *m, rush_block *to, const rush_block *a, const rush_block *b) {
    if (a->n_parameters != b->n_parameters || a->n_results != b->n_results || !rush_same_ints(a->options, b->options) ||
        !same_text(a->text, b->text))
        return false;
    to->n_parameters = a->n_parameters;
    to->first_parameter = rush_new_values(m->to, a->n_parameters);
    for (int i = 0; i < a->n_parameters; i++)
        m->maps[USUAL][a->first_parameter + i] = m->maps[AT_ONE][b->first_parameter + i] = to->first_parameter + i;

    rush_statement **end = &to->first;
    const rush_statement *s = a->first, *t = b->first;
    while (s || t) {
        if (!merge_bookkeeping(m, s, t, &end)) return false;
        while (is_bookkeeping(s)) s = s->next;
        while (is_bookkeeping(t)) t = t->next;
        if (!s && !t) break;
        if (!s || !t || !merge_statement(m, s, t, &end)) return false;
        s = s->next;
        t = t->next;
    }

    to->options = rush_keep_ints(m->to, a->options);
    to->text = rush_keep_text(m->to, a->text);
    to->n_results = a->n_results;
    to->results = rush_copy_arguments(m->to, a->results, a->n_results, m->maps[USUAL]);
    const rush_argument *twins = rush_copy_arguments(m->to, b->results, b->n_results, m->maps[AT_ONE]);
    return !rush_pending() && same_arguments(to->results, twins, a->n_results);
}

// ---- The whole

static bool merge_placeholders(merger *m, const rush_program *usual, const rush_program *at_one) {
    int count, other_count;
    const rush_placeholder *a = rush_placeholders(usual, &count), *b = rush_placeholders(at_one, &other_count);
    for (int i = 0; i < count && count == other_count; i++) {
        const bool is_constant = a[i].kind == RUSH_CONSTANT_PLACEHOLDER;
        if (a[i].kind != b[i].kind ||
            !(is_constant ? same_values(a[i].tensor, b[i].tensor) : same_text(a[i].name, b[i].name)) ||
            !rush_copy_placeholder(m->to, &a[i], m->maps[USUAL]))
            return false;
        m->maps[AT_ONE][b[i].value] = m->maps[USUAL][a[i].value];
    }
    return count == other_count;
}

rush_program *rush_merge_programs(const rush_program *usual, const rush_program *at_one) {
    const rush_scope scope = rush_open();
    merger m = {.to = rush_new_program(),
                .maps = {rush_scratch(usual->n_values, sizeof(int)), rush_scratch(at_one->n_values, sizeof(int))},
                .holds = {-1, -1}};
    rush_program *merged = NULL;
    if (!rush_pending() && same_text(usual->host_notes, at_one->host_notes) && merge_placeholders(&m, usual, at_one) &&
        merge_block(&m, &m.to->body, &usual->body, &at_one->body)) {
        // These are only borrowed, for the copy, which also numbers the values in order.
        rush_buffer_append(&m.to->dims, usual->dims.data, usual->dims.size);
        m.to->host_notes = usual->host_notes;
        m.to->output_names = usual->output_names;
        merged = rush_copy_program(m.to);
    }
    rush_program_free(m.to);
    rush_leave(scope);
    return merged;
}
