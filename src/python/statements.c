// A Program's placeholders and statements as Python data, from which rushlight.export makes a graph.
//
// Wherever a value may stand, it is a tuple of its number. Anything else is the literal that Python would pass.
#include "python/statements.h"

#include "python/aten/aten.h"
#include "python/symbols.h"

// Takes over the item. On failure the list is dropped, and becomes NULL.
static void append(PyObject **list, PyObject *item) {
    if (!*list || !item || PyList_Append(*list, item) < 0) Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *range(int first, int count) {
    return PyObject_CallFunction((PyObject *)&PyRange_Type, "ii", first, first + count);
}

// ---- Arguments

static PyObject *describe_argument(rush_argument a) {
    return a.value < 0 ? py_wrap_operand(a.number) : Py_BuildValue("(i)", a.value);
}

static PyObject *describe_arguments(const rush_argument *arguments, int count) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < count; i++) append(&list, describe_argument(arguments[i]));
    return list;
}

static PyObject *describe_word(int64_t word) {
    if (rush_is_symbol(word)) return Py_BuildValue("(i)", rush_value_of(word));
    return word == RUSH_NONE ? Py_NewRef(Py_None) : PyLong_FromLongLong(word);
}

static PyObject *describe_words(rush_ints words) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < words.count; i++) append(&list, describe_word(words.items[i]));
    return list;
}

static PyObject *describe_parameter(const rush_statement *s, const rush_parameter *q) {
    const int inputs = s->op->schema->inputs;
    if (q->type == RUSH_TENSORS_PARAMETER) return describe_arguments(s->arguments + inputs, s->n_arguments - inputs);
    if (!rush_is_attribute(q)) return describe_argument(s->arguments[q->place]);
    const void *field = (const char *)s->attrs + q->place;
    if (q->type == RUSH_INTS_PARAMETER && ((const rush_ints *)field)->count >= 0)
        return describe_words(*(const rush_ints *)field);
    int64_t word = 0;
    if (q->type == RUSH_INT_PARAMETER || q->type == RUSH_FLOAT_PARAMETER) memcpy(&word, field, sizeof word);
    return rush_is_symbol(word) ? describe_word(word) : py_attribute_value(q, s->attrs);
}

static PyObject *describe_parameters(const rush_statement *s) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < s->op->schema->count; i++)
        append(&list, describe_parameter(s, &s->op->schema->parameters[i]));
    return list;
}

// ---- Statements. _scopes.py names the fields.

static PyObject *describe_statements(const rush_statement *first);

static PyObject *describe_blocks(const rush_statement *s) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && s->construct && i < s->construct->n_blocks; i++) {
        const rush_block *b = &s->blocks[i];
        append(&list,
               Py_BuildValue("(NNNNz)", range(b->first_parameter, b->n_parameters), describe_statements(b->first),
                             describe_arguments(b->results, b->n_results), describe_words(b->options), b->text));
    }
    return list;
}

static PyObject *describe_statement(const rush_statement *s) {
    const char *name = !s->op                  ? s->construct->name
                       : s->op->schema->c_name ? s->op->schema->c_name
                                               : s->op->schema->name;
    PyObject *location = s->location
                             ? PyUnicode_DecodeUTF8(s->location, strlen(s->location), "replace")  // it may be cut
                             : Py_NewRef(Py_None);
    return Py_BuildValue("(sNNNziNNNzN)", name, PyBool_FromLong(s->op != NULL),
                         s->op ? describe_parameters(s) : describe_arguments(s->arguments, s->n_arguments),
                         describe_words(s->options), s->text, s->dest, PyBool_FromLong(s->resizes_dest),
                         range(s->first_result, s->n_results), describe_blocks(s), s->origin, location);
}

static PyObject *describe_statements(const rush_statement *s) {
    PyObject *list = PyList_New(0);
    for (; list && s; s = s->next) append(&list, describe_statement(s));
    return list;
}

PyObject *py_describe_body(const rush_program *p) {
    return Py_BuildValue("(NN)", describe_statements(p->body.first),
                         describe_arguments(p->body.results, p->body.n_results));
}

// ---- The head and the tail. _recorded.py names the fields.

static PyObject *as_tuple(PyObject *list) {
    PyObject *tuple = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return tuple;
}

static PyObject *describe_placeholder(const rush_placeholder *s) {
    PyObject *rules = PyList_New(0);
    for (int d = 0; d < rush_count_sizes(s); d++) {
        const rush_size_rule *rule = &s->sizes[d];
        if (rule->dim >= 0)
            append(&rules, Py_BuildValue("(iiLL)", d, rule->dim, (long long)rule->scale, (long long)rule->offset));
    }
    const rush_ints shape = {.items = s->example, .count = rush_count_sizes(s)};
    return Py_BuildValue("(isiNONNN)", s->kind, s->name, s->value, py_wrap(s->tensor),
                         s->is_integer ? Py_None : py_values.dtypes[s->dtype], py_ints(shape, NULL),
                         PyBool_FromLong(s->requires_grad), as_tuple(rules));
}

PyObject *py_describe_program(const rush_program *p) {
    int count;
    PyObject *slots = PyList_New(0), *dims = PyList_New(0), *names = PyList_New(0);
    for (const rush_placeholder *placeholder = rush_placeholders(p, &count); slots && count--; placeholder++)
        append(&slots, describe_placeholder(placeholder));
    for (const rush_free_dim *dim = rush_program_dims(p, &count); dims && count--; dim++)
        append(&dims, Py_BuildValue("(sLL)", dim->name, (long long)dim->least, (long long)dim->most));
    for (int i = 0; names && i < p->body.n_results; i++) append(&names, PyUnicode_FromString(p->output_names[i]));
    return Py_BuildValue("(NNNzL)", slots, as_tuple(dims), as_tuple(names), p->host_notes, (long long)p->copies);
}
