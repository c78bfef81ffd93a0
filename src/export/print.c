// A Program as text, which is also what its file holds; and as a Graphviz graph.
#include <stdio.h>
#include <stdlib.h>

#include "export/program.h"
#include "export/words.h"
#include "io/json.h"

typedef struct {
    rush_buffer *text;
    bool to_store;
    const char *origin;  // of the last statement
} printer;

#define PUT(...) rush_buffer_printf(p->text, __VA_ARGS__)

// ---- Literals

// The shortest digits that read back as x, and that don't look like an integer. A locale's comma is no business of
// ours.
static void print_double(rush_buffer *text, double x) {
    char digits[40];
    for (int precision = 1; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, x);
        if (strtod(digits, NULL) == x && (precision > 6 || !strchr(digits, 'e') || fabs(x) < 1 || fabs(x) >= 1e6))
            break;
    }
    for (char *c = digits; *c; c++) *c = *c == ',' ? '.' : *c;
    rush_buffer_printf(text, "%s%s", isnan(x) ? "nan" : digits, isfinite(x) && !strpbrk(digits, ".e") ? ".0" : "");
}

static void print_word(rush_buffer *text, int64_t word) {
    if (rush_is_symbol(word)) rush_buffer_printf(text, "%%%d", rush_value_of(word));
    else if (word == RUSH_NONE) rush_buffer_printf(text, "None");
    else rush_buffer_printf(text, "%" PRId64, word);
}

static void print_words(printer *p, const char *open, rush_ints ints, const char *close) {
    PUT("%s", open);
    for (int i = 0; i < ints.count; i++) {
        PUT("%s", i ? ", " : "");
        print_word(p->text, ints.items[i]);
    }
    PUT("%s", close);
}

void rush_print_argument(rush_buffer *text, rush_argument a) {
    const rush_tensor *t = a.number;
    if (!t && a.value < 0) rush_buffer_printf(text, "None");
    else if (!t) rush_buffer_printf(text, "%%%d", a.value);
    else if (t->dtype == RUSH_BOOL) rush_buffer_printf(text, rush_first_integer(t) ? "True" : "False");
    else if (t->dtype == RUSH_INT64) rush_buffer_printf(text, "%" PRId64, rush_first_integer(t));
    else if (t->dtype == RUSH_FLOAT64) print_double(text, rush_first_double(t));
    else {
        const double *parts = rush_read(t);
        rush_buffer_printf(text, "complex(");
        print_double(text, parts[0]);
        rush_buffer_printf(text, ", ");
        print_double(text, parts[1]);
        rush_buffer_printf(text, ")");
    }
}

static void print_arguments(printer *p, const rush_argument *arguments, int count) {
    for (int i = 0; i < count; i++) {
        PUT("%s", i ? ", " : "");
        rush_print_argument(p->text, arguments[i]);
    }
}

static void print_values(printer *p, int first, int count) {
    for (int i = 0; i < count; i++) PUT("%s%%%d", i ? ", " : "", first + i);
}

// ---- Statements

static void print_attribute(printer *p, const rush_parameter *q, const void *field) {
    int64_t word = 0;
    if (q->type != RUSH_INTS_PARAMETER) memcpy(&word, field, rush_attribute_size(q));
    PUT("%s=", q->name);
    switch (q->type) {
        case RUSH_BOOL_PARAMETER: PUT(word ? "True" : "False"); break;
        case RUSH_DTYPE_PARAMETER: PUT("%s", word ? rush_dtypes[word].name : "None"); break;
        case RUSH_FORMAT_PARAMETER: PUT("%s", rush_format_words[word]); break;
        case RUSH_STR_PARAMETER: word ? rush_json_quote(p->text, *(const char *const *)field) : PUT("None"); break;
        case RUSH_INTS_PARAMETER:
            ((const rush_ints *)field)->count < 0 ? PUT("None") : print_words(p, "[", *(const rush_ints *)field, "]");
            break;
        case RUSH_FLOAT_PARAMETER:
            rush_is_symbol(word) ? print_word(p->text, word) : print_double(p->text, *(const double *)field);
            break;
        default: print_word(p->text, word);
    }
}

static const char *name_of(const rush_statement *s) {
    return s->construct ? s->construct->name : s->op->schema->c_name ? s->op->schema->c_name : s->op->schema->name;
}

// Attributes at their defaults are left out, so an op may gain more.
static void print_call(printer *p, const rush_statement *s) {
    const rush_schema *schema = s->op->schema;
    (void)RUSH_CHECK(!p->to_store || schema->is_public, RUSH_NOT_IMPLEMENTED,
                     "this Program calls %s, an internal op that may change, so it can't be saved", schema->name);
    int printed = s->n_arguments;
    while (printed && s->n_arguments == schema->inputs && s->arguments[printed - 1].value < 0 &&
           !s->arguments[printed - 1].number)
        printed--;
    print_arguments(p, s->arguments, printed);
    for (const rush_parameter *q = schema->parameters; s->attrs && q < schema->parameters + schema->count; q++) {
        if (!rush_is_attribute(q) || q->type == RUSH_GENERATOR_PARAMETER) continue;
        const char *field = (const char *)s->attrs + q->place;
        if (q->has_default && rush_same_attribute(q, field, (const char *)schema->defaults + q->place)) continue;
        PUT("%s", printed++ ? ", " : "");
        print_attribute(p, q, field);
    }
    PUT(")");
    if (s->dest >= 0) PUT(" %s %%%d", s->resizes_dest ? "out" : "into", s->dest);
}

static void print_extras(printer *p, rush_ints options, const char *text) {
    if (options.count) print_words(p, " [", options, "]");
    if (text) {
        PUT(" ");
        rush_json_quote(p->text, text);
    }
}

static void print_statements(printer *p, const rush_statement *first, int depth);

static void print_block(printer *p, const rush_block *b, int depth) {
    PUT(" {");
    if (b->n_parameters) {
        PUT(" takes ");
        print_values(p, b->first_parameter, b->n_parameters);
    }
    PUT("\n");
    print_statements(p, b->first, depth + 1);
    if (b->n_results || b->options.count || b->text) {
        PUT("%*sreturn (", 2 * depth + 2, "");
        print_arguments(p, b->results, b->n_results);
        PUT(")");
        print_extras(p, b->options, b->text);
        PUT("\n");
    }
    PUT("%*s}", 2 * depth, "");
}

// A file says where its statements come from, wherever that changes.
static void print_origin(printer *p, const rush_statement *s, int depth) {
    const char *origin = s->origin ? s->origin : "";
    if (!p->to_store || !strcmp(origin, p->origin)) return;
    p->origin = origin;
    PUT("%*s@in ", 2 * depth, "");
    rush_json_quote(p->text, origin);
    PUT("\n");
}

static void print_statements(printer *p, const rush_statement *s, int depth) {
    for (; s && !rush_pending(); s = s->next) {
        print_origin(p, s, depth);
        PUT("%*s", 2 * depth, "");
        print_values(p, s->first_result, s->n_results);
        PUT("%s%s%s(", s->n_results ? " = " : "", s->construct ? "@" : "", name_of(s));
        if (s->op) {
            print_call(p, s);
        } else if (rush_sets_mode(s->construct)) {
            PUT("%s)", s->options.items[0] ? "True" : "False");
        } else {
            print_arguments(p, s->arguments, s->n_arguments);
            PUT(")");
            print_extras(p, s->options, s->text);
        }
        for (int i = 0; s->construct && i < s->construct->n_blocks; i++) print_block(p, &s->blocks[i], depth);
        PUT("%s%s\n", s->remark ? "  # " : "", s->remark ? s->remark : "");
    }
}

// ---- The whole

static void print_placeholder(printer *p, const rush_placeholder *placeholder) {
    PUT("%s %%%d ", rush_slot_words[placeholder->kind], placeholder->value);
    rush_json_quote(p->text, placeholder->name);
    PUT(" %s[", placeholder->is_integer ? "int" : rush_dtypes[placeholder->dtype].name);
    for (int d = 0; d < rush_count_sizes(placeholder); d++) {
        const rush_size_rule *rule = &placeholder->sizes[d];
        PUT("%s%" PRId64, d ? ", " : "", placeholder->example[d]);
        if (rule->dim >= 0) PUT(" as $%d", rule->dim);
        if (rule->dim >= 0 && (rule->scale != 1 || rule->offset))
            PUT(" times %" PRId64 " plus %" PRId64, rule->scale, rule->offset);
    }
    PUT("]");
    const rush_tensor *t = placeholder->tensor;
    const int64_t *strides = t && !t->contiguous && rush_is_dense(t) ? t->strides : t ? NULL : placeholder->strides;
    if (strides) print_words(p, " strides [", (rush_ints){strides, placeholder->ndim}, "]");
    PUT("%s\n", (t ? t->wants_grad : placeholder->requires_grad) ? " requires_grad" : "");
}

void rush_print_program(rush_buffer *text, const rush_program *program, bool to_store) {
    printer *p = &(printer){.text = text, .to_store = to_store, .origin = ""};
    int count;
    const rush_free_dim *dims = rush_program_dims(program, &count);
    for (int i = 0; i < count; i++) {
        PUT("dim $%d ", i);
        rush_json_quote(text, dims[i].name);
        PUT(" from %" PRId64, dims[i].least);
        PUT(dims[i].most == INT64_MAX ? "\n" : " to %" PRId64 "\n", dims[i].most);
    }
    for (const rush_placeholder *placeholder = rush_placeholders(program, &count); count--; placeholder++)
        print_placeholder(p, placeholder);
    print_statements(p, program->body.first, 0);
    for (int i = 0; i < program->body.n_results; i++) {
        PUT("output ");
        rush_json_quote(text, program->output_names[i]);
        PUT(" ");
        rush_print_argument(text, program->body.results[i]);
        PUT("\n");
    }
}

const char *rush_program_text(const rush_program *p) {
    rush_buffer text = {0};
    if (!rush_pending() && RUSH_CHECK(p, RUSH_VALUE_ERROR, "program_text: the Program is NULL"))
        rush_print_program(&text, p, false);
    return rush_finish_text(&text, "");
}

// ---- Graphviz. A statement is a node, and a block is a cluster.

typedef struct {
    rush_buffer *text, edges;
    int *node_of;  // each value
    int nodes, current;
} drawing;

static void print_label(rush_buffer *text, const char *label) {
    for (const unsigned char *c = (const unsigned char *)label; *c; c++) {
        if (*c < ' ' || *c == 0x7f || strchr("\"\\&<>", *c))
            rush_buffer_printf(text, "&#%d;", *c < ' ' || *c == 0x7f ? '?' : *c);
        else rush_buffer_append(text, c, 1);
    }
}

static void draw_node(drawing *d, const char *shape, const char *title, const char *detail, int first_value,
                      int count) {
    rush_buffer_printf(d->text, "  n%d [shape=%s, label=\"", d->current = ++d->nodes, shape);
    print_label(d->text, title);
    if (detail) {
        rush_buffer_printf(d->text, "\\n");
        print_label(d->text, detail);
    }
    rush_buffer_printf(d->text, "\"];\n");
    for (int i = 0; i < count; i++) d->node_of[first_value + i] = d->current;
}

static void draw_edge(int *value, void *context) {
    drawing *d = context;
    if (d->node_of[*value] && d->node_of[*value] != d->current)
        rush_buffer_printf(&d->edges, "  n%d -> n%d;\n", d->node_of[*value], d->current);
}

static void draw_statements(drawing *d, rush_statement *s) {
    for (; s; s = s->next) {
        int n_blocks = s->construct ? s->construct->n_blocks : 0;
        bool is_mode_block = n_blocks && rush_sets_mode(s->construct);
        for (int i = 0; i < n_blocks; i++) {
            const rush_block *b = &s->blocks[i];
            rush_buffer_printf(d->text, "  subgraph cluster_%d {\n  label=\"%s%s\";\n", ++d->nodes, name_of(s),
                               !is_mode_block        ? ""
                               : s->options.items[0] ? "(True)"
                                                     : "(False)");
            if (b->n_parameters) {
                draw_node(d, "ellipse", "takes", NULL, b->first_parameter, b->n_parameters);
                rush_visit_uses(s, draw_edge, d);
            }
            draw_statements(d, b->first);
            rush_buffer_printf(d->text, "  }\n");
        }
        if (n_blocks && s->construct->is_mode_block) continue;
        draw_node(d, "box", name_of(s), s->remark, s->first_result, s->n_results);
        if (!n_blocks) rush_visit_uses(s, draw_edge, d);
        for (int i = 0; i < n_blocks; i++)
            rush_visit_block(&(rush_block){.n_results = s->blocks[i].n_results, s->blocks[i].results}, draw_edge, d);
    }
}

const char *rush_program_dot(const rush_program *p) {
    if (rush_pending() || !RUSH_CHECK(p, RUSH_VALUE_ERROR, "program_dot: the Program is NULL")) return "";
    rush_buffer text = {0};
    drawing d = {.text = &text, .node_of = rush_scratch(p->n_values, sizeof(int))};
    int count;
    if (!d.node_of) return "";
    memset(d.node_of, 0, p->n_values * sizeof(int));
    rush_buffer_printf(&text, "digraph program {\n  node [fontname=monospace];\n");
    for (const rush_placeholder *placeholder = rush_placeholders(p, &count); count--; placeholder++)
        draw_node(&d, placeholder->kind == RUSH_INPUT_PLACEHOLDER ? "invhouse" : "ellipse", placeholder->name,
                  RUSH_SHOW(((rush_ints){placeholder->example, placeholder->ndim})), placeholder->value, 1);
    draw_statements(&d, p->body.first);
    for (int i = 0; i < p->body.n_results; i++) {
        draw_node(&d, "house", p->output_names[i], NULL, 0, 0);
        if (p->body.results[i].value >= 0) draw_edge(&p->body.results[i].value, &d);
    }
    if (d.edges.size) rush_buffer_append(&text, d.edges.data, d.edges.size);
    rush_buffer_printf(&text, "}\n");
    rush_buffer_free(&d.edges);
    return rush_finish_text(&text, "");
}
