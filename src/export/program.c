// A Program's memory, the last pass over a new one, and what the public API tells of it.
#include "export/program.h"

#include <stdio.h>

// ---- Memory

rush_program *rush_new_program(void) {
    rush_heap heap = {0};
    rush_program *p = RUSH_TAKE(&heap, 1, rush_program);
    if (!p) return NULL;
    p->refs = 1;
    p->heap = heap;
    return p;
}

void rush_program_free(rush_program *p) {
    if (!p || !rush_unref(&p->refs)) return;
    rush_compiled_free(p->kept.calls);
    for (size_t at = 0; at < p->held.size; at += sizeof(rush_tensor *)) rush_drop(*(rush_tensor **)(p->held.data + at));
    rush_buffer_free(&p->dims);
    rush_buffer_free(&p->placeholders);
    rush_buffer_free(&p->held);
    rush_heap heap = p->heap;  // which holds the Program too
    rush_free_heap(&heap);
}

const char *rush_keep_text(rush_program *p, const char *text) {
    char *copy = text ? RUSH_TAKE(&p->heap, strlen(text) + 1, char) : NULL;
    return copy ? strcpy(copy, text) : NULL;
}

rush_ints rush_keep_ints(rush_program *p, rush_ints ints) {
    if (ints.count <= 0) return (rush_ints){NULL, ints.count};
    int64_t *copy = RUSH_TAKE(&p->heap, ints.count, int64_t);
    return copy ? (rush_ints){memcpy(copy, ints.items, ints.count * sizeof *copy), ints.count} : (rush_ints){0};
}

rush_tensor *rush_keep_tensor(rush_program *p, rush_tensor *t) {
    rush_tensor **place = t ? rush_buffer_extend(&p->held, sizeof t) : NULL;
    return place ? *place = rush_hold(t) : NULL;
}

void *rush_keep_attributes(rush_program *p, const rush_schema *s, const void *attrs) {
    char *copy = s->attrs_size ? RUSH_TAKE(&p->heap, s->attrs_size, char) : NULL;
    if (!copy) return NULL;
    memcpy(copy, attrs ? attrs : s->defaults, s->attrs_size);
    for (const rush_parameter *q = s->parameters; q < s->parameters + s->count; q++) {
        void *field = copy + q->place;
        if (q->type == RUSH_INTS_PARAMETER) *(rush_ints *)field = rush_keep_ints(p, *(rush_ints *)field);
        if (q->type == RUSH_STR_PARAMETER) *(const char **)field = rush_keep_text(p, *(const char **)field);
    }
    return copy;
}

int rush_new_values(rush_program *p, int count) {
    if (!RUSH_REQUIRE(count <= RUSH_MOST_VALUES - p->n_values, "a Program can't have more than %d values",
                      RUSH_MOST_VALUES))
        return 0;
    return (p->n_values += count) - count;
}

rush_placeholder *rush_add_placeholder(rush_program *p, rush_placeholder_kind kind, const char *name, rush_tensor *t) {
    if (rush_pending()) return NULL;
    const int64_t number = t->is_number ? rush_first_integer(t) : 0;
    const rush_ints sizes = t->is_number ? (rush_ints){.items = &number, .count = 1} : rush_shape_of(t);
    rush_placeholder placeholder = {.kind = kind,
                                    .name = rush_keep_text(p, name),
                                    .value = rush_new_values(p, 1),
                                    .ndim = t->ndim,
                                    .dtype = t->dtype,
                                    .requires_grad = rush_needs_grad(t),
                                    .is_integer = t->is_number,
                                    .sizes = RUSH_TAKE(&p->heap, sizes.count, rush_size_rule),
                                    .example = (int64_t *)rush_keep_ints(p, sizes).items};
    if (kind != RUSH_INPUT_PLACEHOLDER) placeholder.tensor = rush_keep_tensor(p, t);
    rush_placeholder *added = rush_pending() ? NULL : rush_buffer_extend(&p->placeholders, sizeof placeholder);
    if (!added) return NULL;
    for (int d = 0; d < sizes.count; d++) placeholder.sizes[d] = (rush_size_rule){.dim = -1, .offset = sizes.items[d]};
    p->n_inputs += kind == RUSH_INPUT_PLACEHOLDER;
    *added = placeholder;
    return added;
}

void rush_name_outputs(rush_program *p) {
    p->output_names = RUSH_TAKE(&p->heap, p->body.n_results, const char *);
    for (int i = 0; p->output_names && i < p->body.n_results; i++) {
        char name[32];
        snprintf(name, sizeof name, p->body.n_results == 1 ? "output" : "output_%d", i);
        p->output_names[i] = rush_keep_text(p, name);
    }
}

// ---- Uses

static void visit_word(void *place, rush_value_visitor *visit, void *context) {
    int64_t word;
    memcpy(&word, place, sizeof word);
    if (!rush_is_symbol(word)) return;
    int value = rush_value_of(word);
    visit(&value, context);
    if (value != rush_value_of(word)) memcpy(place, &(int64_t){rush_symbol_for(value)}, sizeof word);
}

static void visit_ints(rush_ints ints, rush_value_visitor *visit, void *context) {
    for (int i = 0; i < ints.count; i++) visit_word((int64_t *)ints.items + i, visit, context);
}

static void visit_arguments(rush_argument *arguments, int count, rush_value_visitor *visit, void *context) {
    for (int i = 0; i < count; i++) {
        if (arguments[i].value >= 0) visit(&arguments[i].value, context);
    }
}

void rush_visit_uses(rush_statement *s, rush_value_visitor *visit, void *context) {
    visit_arguments(s->arguments, s->n_arguments, visit, context);
    if (s->dest >= 0) visit(&s->dest, context);
    if (!s->has_symbols) return;
    visit_ints(s->options, visit, context);
    for (int i = 0; s->attrs && i < s->op->schema->count; i++) {
        const rush_parameter *q = &s->op->schema->parameters[i];
        void *field = (char *)s->attrs + q->place;
        if (q->type == RUSH_INT_PARAMETER || q->type == RUSH_FLOAT_PARAMETER) visit_word(field, visit, context);
        if (q->type == RUSH_INTS_PARAMETER) visit_ints(*(rush_ints *)field, visit, context);
    }
}

void rush_visit_block(rush_block *b, rush_value_visitor *visit, void *context) {
    for (rush_statement *s = b->first; s; s = s->next) {
        rush_visit_uses(s, visit, context);
        for (int i = 0; s->construct && i < s->construct->n_blocks; i++)
            rush_visit_block(&s->blocks[i], visit, context);
    }
    visit_arguments(b->results, b->n_results, visit, context);
}

// ---- The last pass. It goes backward, so the first use of a value that it meets is the last one.

typedef struct {
    rush_program *program;
    bool *used;
    rush_statement
        *owner;  // after which values die: no block but a mode block's may end a value's life, as it may run again
} sweep;

static void note_use(int *value, void *context) {
    sweep *w = context;
    rush_death *death = w->used[*value] || !w->owner ? NULL : RUSH_TAKE(&w->program->heap, 1, rush_death);
    if (death) {
        *death = (rush_death){w->owner->deaths, *value};
        w->owner->deaths = death;
    }
    w->used[*value] = true;
}

static rush_statement *reversed(rush_statement *s) {
    rush_statement *first = NULL;
    for (rush_statement *next; s; s = next) {
        next = s->next;
        s->next = first;
        first = s;
    }
    return first;
}

// The block's results last until the end of w->owner.
static void sweep_block(sweep *w, rush_block *b, rush_statement *enclosing) {
    visit_arguments(b->results, b->n_results, note_use, w);
    rush_statement *kept = NULL;
    for (rush_statement *s = reversed(b->first), *earlier; s; s = earlier) {
        const rush_construct *construct = s->construct;
        bool needed = !construct || !construct->is_pure;
        earlier = s->next;
        s->deaths = NULL;
        for (int i = 0; i < s->n_results; i++) needed |= w->used[s->first_result + i];
        if (!needed) continue;
        for (int i = construct ? construct->n_blocks - 1 : -1; i >= 0; i--) {
            w->owner = enclosing ? enclosing : s;
            sweep_block(w, &s->blocks[i], construct->is_mode_block ? enclosing : w->owner);
        }
        if (construct && construct->is_mode_block && !s->blocks->first) continue;
        w->owner = enclosing ? enclosing : s;
        for (int value = s->first_result; value < s->first_result + s->n_results; value++) note_use(&value, w);
        rush_visit_uses(s, note_use, w);
        s->next = kept;
        kept = s;
    }
    b->first = kept;
}

bool rush_finish_program(rush_program *p) {
    rush_scope scope = rush_open();
    bool *used = rush_scratch(p->n_values, sizeof *used);
    if (used) sweep_block(&(sweep){p, memset(used, 0, p->n_values)}, &p->body, NULL);
    return rush_leave(scope);
}

// ---- The public view

static const rush_placeholder *input_at(const rush_program *p, int position) {
    int count;
    for (const rush_placeholder *placeholder = p ? rush_placeholders(p, &count) : NULL; placeholder && count--;
         placeholder++) {
        if (placeholder->kind == RUSH_INPUT_PLACEHOLDER && !position--) return placeholder;
    }
    return NULL;
}

const char *rush_program_input_name(const rush_program *p, int position) {
    const rush_placeholder *placeholder = input_at(p, position);
    return placeholder ? placeholder->name : NULL;
}

const char *rush_program_output_name(const rush_program *p, int position) {
    return p && position >= 0 && position < p->body.n_results ? p->output_names[position] : NULL;
}

rush_tensor *rush_program_example(const rush_program *p, int position) {
    const rush_placeholder *placeholder = input_at(p, position);
    if (!RUSH_CHECK(placeholder, RUSH_INDEX_ERROR, "program_example: there is no input %d", position)) return NULL;
    if (placeholder->is_integer) return rush_integer(placeholder->example[0]);
    return rush_set_requires_grad(
        rush_zeros_with((rush_ints){placeholder->example, placeholder->ndim}, placeholder->dtype),
        placeholder->requires_grad);
}

rush_list rush_program_parameters(const rush_program *p) {
    int count = 0, found = 0;
    const rush_placeholder *placeholders =
        RUSH_CHECK(p, RUSH_VALUE_ERROR, "the Program is NULL") ? rush_placeholders(p, &count) : NULL;
    rush_tensor **items = rush_new_items(count);
    for (int i = 0; items && i < count; i++) {
        if (placeholders[i].kind == RUSH_PARAMETER_PLACEHOLDER) items[found++] = placeholders[i].tensor;
    }
    return rush_keep(rush_list_of(items, found));
}

rush_tensor *rush_program_tensor(const rush_program *p, const char *name) {
    int count;
    for (const rush_placeholder *placeholder = p && name ? rush_placeholders(p, &count) : NULL; placeholder && count--;
         placeholder++) {
        if (placeholder->tensor && strcmp(placeholder->name, name) == 0)
            return rush_pending() ? NULL : rush_own(rush_hold(placeholder->tensor));
    }
    return rush_fail(RUSH_VALUE_ERROR, "program_tensor: there is no parameter or buffer named '%s'", name ? name : "");
}
