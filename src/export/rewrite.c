// Copying statements from one Program to another.
#include "export/program.h"

typedef struct {
    rush_program *to;
    rush_statement **end;
    int *map;
} copier;

static void map_value(int *value, void *map) { *value = ((int *)map)[*value]; }

rush_argument *rush_copy_arguments(rush_program *to, const rush_argument *arguments, int count, const int *map) {
    rush_argument *copy = RUSH_TAKE(&to->heap, count, rush_argument);
    for (int i = 0; copy && i < count; i++) {
        int value = arguments[i].value;
        copy[i] = (rush_argument){value >= 0 && map ? map[value] : value, rush_keep_tensor(to, arguments[i].number)};
    }
    return copy;
}

static int map_new_values(copier *c, int first, int count) {
    int start = rush_new_values(c->to, count);
    for (int i = 0; i < count; i++) c->map[first + i] = start + i;
    return start;
}

static void copy_block(copier *c, rush_block *to, const rush_block *from) {
    *to = (rush_block){.first_parameter = map_new_values(c, from->first_parameter, from->n_parameters),
                       .n_parameters = from->n_parameters,
                       .first = NULL,
                       .n_results = from->n_results,
                       .options = rush_keep_ints(c->to, from->options),
                       .text = rush_keep_text(c->to, from->text)};
    rush_statement **end = &to->first;
    rush_copy_statements(c->to, &end, from->first, NULL, c->map);
    to->results = rush_copy_arguments(c->to, from->results, from->n_results, c->map);
}

static void copy_statement(copier *c, const rush_statement *from) {
    rush_program *p = c->to;
    int n_blocks = from->construct ? from->construct->n_blocks : 0;
    rush_statement *s = RUSH_TAKE(&p->heap, 1, rush_statement);
    if (!s) return;
    *s = *from;
    s->next = NULL;
    s->deaths = NULL;
    s->attrs = s->op ? rush_keep_attributes(p, s->op->schema, s->attrs) : NULL;
    s->options = rush_keep_ints(p, s->options);
    s->text = rush_keep_text(p, s->text);
    s->remark = rush_keep_text(p, s->remark);
    s->origin = rush_keep_text(p, s->origin);
    s->location = rush_keep_text(p, s->location);
    s->arguments = rush_copy_arguments(p, s->arguments, s->n_arguments, NULL);
    s->blocks = RUSH_TAKE(&p->heap, n_blocks, rush_block);
    if (rush_pending()) return;
    rush_visit_uses(s, map_value, c->map);
    for (int i = 0; i < n_blocks; i++) copy_block(c, &s->blocks[i], &from->blocks[i]);
    s->first_result = map_new_values(c, from->first_result, from->n_results);
    *c->end = s;
    c->end = &s->next;
}

void rush_copy_statements(rush_program *to, rush_statement ***end, const rush_statement *first,
                          const rush_statement *stop, int *map) {
    copier c = {.to = to, .end = *end, .map = map};
    for (const rush_statement *s = first; s != stop && !rush_pending(); s = s->next) copy_statement(&c, s);
    *end = c.end;
}

rush_placeholder *rush_copy_placeholder(rush_program *to, const rush_placeholder *from, int *map) {
    rush_placeholder placeholder = *from;
    const int n_sizes = rush_count_sizes(from);
    placeholder.name = rush_keep_text(to, from->name);
    placeholder.tensor = rush_keep_tensor(to, from->tensor);
    placeholder.example = (int64_t *)rush_keep_ints(to, (rush_ints){from->example, n_sizes}).items;
    placeholder.strides =
        from->strides ? (int64_t *)rush_keep_ints(to, (rush_ints){from->strides, from->ndim}).items : NULL;
    placeholder.sizes = RUSH_TAKE(&to->heap, n_sizes, rush_size_rule);
    rush_placeholder *added = placeholder.sizes ? rush_buffer_extend(&to->placeholders, sizeof placeholder) : NULL;
    if (!added) return NULL;
    memcpy(placeholder.sizes, from->sizes, n_sizes * sizeof *placeholder.sizes);
    map[from->value] = placeholder.value = rush_new_values(to, 1);
    to->n_inputs += placeholder.kind == RUSH_INPUT_PLACEHOLDER;
    *added = placeholder;
    return added;
}

rush_program *rush_copy_program(const rush_program *p) {
    rush_scope scope = rush_open();
    int count, *map = rush_scratch(p->n_values, sizeof *map);
    rush_program *copy = rush_new_program();
    if (!copy) return rush_leave(scope), NULL;
    memset(map, -1, p->n_values * sizeof *map);
    for (const rush_free_dim *dim = rush_program_dims(p, &count); count--; dim++)
        rush_buffer_append(&copy->dims, &(rush_free_dim){rush_keep_text(copy, dim->name), dim->least, dim->most},
                           sizeof *dim);
    for (const rush_placeholder *placeholder = rush_placeholders(p, &count); count--; placeholder++)
        rush_copy_placeholder(copy, placeholder, map);
    copy_block(&(copier){.to = copy, .map = map}, &copy->body, &p->body);
    copy->host_notes = rush_keep_text(copy, p->host_notes);
    copy->output_names = RUSH_TAKE(&copy->heap, p->body.n_results, const char *);
    for (int i = 0; copy->output_names && i < p->body.n_results; i++)
        copy->output_names[i] = rush_keep_text(copy, p->output_names[i]);
    if (rush_leave(scope) && rush_finish_program(copy)) return copy;
    rush_program_free(copy);
    return NULL;
}
