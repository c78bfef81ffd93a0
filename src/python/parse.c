// Matching a Python call against one op's signature.
#include "python/parse.h"

static int mismatch(py_parsed *parsed, const char *problem, const char *subject, const char *found) {
    parsed->problem = problem;
    parsed->subject = subject;
    parsed->found = found;
    return 0;
}

static int convert(py_parsed *parsed, const rush_parameter *p, int position, PyObject *o) {
    void *attr = parsed->attrs + p->place;
    switch (p->type) {
        case RUSH_TENSOR_PARAMETER: return py_is_tensor(o) && (parsed->inputs[p->place] = py_unwrap(o));
        case RUSH_OPERAND_PARAMETER: return py_as_operand(o, &parsed->inputs[p->place]);
        case RUSH_SCALAR_PARAMETER:
            return py_is_tensor(o) && py_unwrap(o)->ndim ? 0 : py_as_operand(o, &parsed->inputs[p->place]);
        case RUSH_TENSORS_PARAMETER: return py_as_tensors(o, false, &parsed->input_list);
        case RUSH_INT_PARAMETER: return py_as_int(o, attr);
        case RUSH_FLOAT_PARAMETER: return py_as_float(o, attr);
        case RUSH_BOOL_PARAMETER: return py_as_bool(o, attr);
        case RUSH_INTS_PARAMETER: return py_as_ints(o, parsed->ints[position], attr);
        case RUSH_DTYPE_PARAMETER: return py_as_dtype(o, attr);
        case RUSH_FORMAT_PARAMETER: return o == Py_None || py_as_format(o, attr);
        case RUSH_GENERATOR_PARAMETER: return py_as_generator(o, attr);
        case RUSH_STR_PARAMETER: return !PyUnicode_Check(o) ? 0 : (*(const char **)attr = PyUnicode_AsUTF8(o)) ? 1 : -1;
    }
    return 0;
}

static int wrong_type(py_parsed *parsed, const rush_parameter *p, PyObject *o) {
#define MUST_BE(what) "argument '%s' must be " what ", not %s"
    static const char *const problems[] = {
        [RUSH_TENSOR_PARAMETER] = MUST_BE("a Tensor"),
        [RUSH_OPERAND_PARAMETER] = MUST_BE("a Tensor or a number"),
        [RUSH_SCALAR_PARAMETER] = MUST_BE("a number or a 0-d Tensor"),
        [RUSH_TENSORS_PARAMETER] = MUST_BE("a tuple or list of Tensors only"),
        [RUSH_INT_PARAMETER] = MUST_BE("an int"),
        [RUSH_FLOAT_PARAMETER] = MUST_BE("a float"),
        [RUSH_BOOL_PARAMETER] = MUST_BE("a bool"),
        [RUSH_INTS_PARAMETER] = MUST_BE("ints only"),
        [RUSH_DTYPE_PARAMETER] = MUST_BE("a torch.dtype"),
        [RUSH_FORMAT_PARAMETER] = MUST_BE("a torch.memory_format"),
        [RUSH_GENERATOR_PARAMETER] = MUST_BE("a torch.Generator"),
        [RUSH_STR_PARAMETER] = MUST_BE("a str"),
    };
    return mismatch(parsed, problems[p->type], p->name, Py_TYPE(o)->tp_name);
}

// The keywords that are no op's own.
static int common_keyword(py_parsed *parsed, const rush_op_entry *entry, bool as_method, const char *name,
                          PyObject *value) {
    const rush_op *op = entry->op;
    if (strcmp(name, "out") == 0 && !as_method && op->schema->outputs == 1 &&
        !(entry->forms & (RUSH_AS_INPLACE | RUSH_AS_VERDICT))) {
        if (value == Py_None) return 1;
        if (!py_is_tensor(value)) return mismatch(parsed, MUST_BE("a Tensor"), name, Py_TYPE(value)->tp_name);
        parsed->call.dest = py_unwrap(value);
        parsed->call.resizes_dest = true;
        return 1;
    }
    if (strcmp(name, "out") == 0 && !as_method && op->schema->outputs != 1) {
        int converted = value == Py_None ? 1 : py_as_tensors(value, false, &parsed->destinations);
        const int count = parsed->destinations.count;
        if (converted < 0 || value == Py_None || (converted && (count == op->schema->outputs || !op->schema->outputs)))
            return converted;
        return mismatch(parsed, "argument '%s' must be a tuple with a Tensor for each result", name, NULL);
    }
    if (entry->forms & RUSH_AS_FACTORY) {
        if (strcmp(name, "device") == 0) return py_as_device(value, &parsed->device) ? 1 : -1;
        if (strcmp(name, "requires_grad") == 0)
            return value == Py_None || py_as_bool(value, &parsed->requires_grad) > 0 ||
                   mismatch(parsed, MUST_BE("a bool"), name, Py_TYPE(value)->tp_name);
        if (strcmp(name, "layout") == 0)
            return value == Py_None || (parsed->has_layout = py_as_layout(value, &parsed->layout)) ||
                   mismatch(parsed, "%s must be torch.strided, sparse_coo, sparse_csr or sparse_csc", name, NULL);
        if (strcmp(name, "pin_memory") == 0)
            return value == Py_None || value == Py_False ||
                   mismatch(parsed, "%s needs an accelerator, and there is none", name, NULL);
    }
    return mismatch(parsed, "got an unexpected keyword argument '%s'", name, NULL);
}

static int place_keywords(py_parsed *parsed, const rush_op_entry *entry, bool as_method, PyObject **given,
                          PyObject *const *values, PyObject *keywords) {
    const rush_schema *s = entry->op->schema;
    for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(keywords); k++) {
        const char *name = PyUnicode_AsUTF8(PyTuple_GET_ITEM(keywords, k));
        if (!name) return -1;
        const char *meaning = strcmp(name, "axis") == 0       ? "dim"
                              : strcmp(name, "keepdims") == 0 ? "keepdim"
                                                              : name;  // NumPy's spellings
        int i = 0, placed = 1;
        while (i < s->count && strcmp(meaning, s->parameters[i].name) != 0 &&
               (meaning == name || strcmp(name, s->parameters[i].name) != 0))
            i++;
        if (i == s->count) placed = common_keyword(parsed, entry, as_method, name, values[k]);
        else if (given[i]) placed = mismatch(parsed, "got multiple values for argument '%s'", name, NULL);
        else given[i] = values[k];
        if (placed <= 0) return placed;
    }
    return 1;
}

// As in x.view(2, 3) and meshgrid(x, y): the only positional parameter is a list, and its items come one by one.
static bool takes_spread(const rush_op_entry *entry, bool as_method, PyObject *const *args, Py_ssize_t count) {
    const rush_schema *s = entry->op->schema;
    if (s->positional != 1 + as_method) return false;
    if (entry->forms & RUSH_AS_VARIADIC) return count != 1 || py_is_tensor(args[0]);
    return s->parameters[as_method].type == RUSH_INTS_PARAMETER && count > s->positional;
}

// A factory takes its dtype from out=.
static void inherit_dtype(py_parsed *parsed, const rush_schema *s) {
    for (const rush_parameter *p = s->parameters; p < s->parameters + s->count; p++) {
        rush_dtype *dtype = p->type == RUSH_DTYPE_PARAMETER ? (rush_dtype *)(parsed->attrs + p->place) : NULL;
        if (dtype && !*dtype) *dtype = parsed->call.dest->dtype;
    }
}

int py_parse(py_parsed *parsed, const rush_op_entry *entry, bool as_method, PyObject *const *args, Py_ssize_t count,
             PyObject *keywords) {
    const rush_schema *s = entry->op->schema;
    parsed->call = (rush_call){.op = entry->op, .in = parsed->inputs, .n_in = s->inputs, .attrs = parsed->attrs};
    parsed->requires_grad = parsed->has_layout = false;
    parsed->device = PY_UNSTATED;
    parsed->input_list.count = parsed->destinations.count = 0;
    bool spread = takes_spread(entry, as_method, args, count);
    if (count > s->positional && !spread) return mismatch(parsed, "got too many positional arguments", NULL, NULL);

    PyObject *given[RUSH_MAX_PARAMETERS];
    for (int i = 0; i < s->count; i++) given[i] = i < count && i < s->positional ? args[i] : NULL;
    int converted = keywords ? place_keywords(parsed, entry, as_method, given, args + count, keywords) : 1;
    if (converted <= 0) return converted;

    if (s->attrs_size) memcpy(parsed->attrs, s->defaults, s->attrs_size);
    for (int i = 0; i < s->count; i++) {
        const rush_parameter *p = &s->parameters[i];
        if (spread && i == as_method) {
            converted =
                p->type == RUSH_INTS_PARAMETER
                    ? py_items_as_ints(args + i, count - i, parsed->ints[i], (rush_ints *)(parsed->attrs + p->place))
                    : py_items_as_tensors(args + i, count - i, false, &parsed->input_list);
        } else if (given[i] && !(p->optional && given[i] == Py_None)) {
            converted = convert(parsed, p, i, given[i]);
        } else if (!given[i] && !p->has_default) {
            return mismatch(parsed, "missing required argument '%s'", p->name, NULL);
        } else if (p->type <= RUSH_SCALAR_PARAMETER) {
            parsed->inputs[p->place] = NULL;
        }
        if (converted <= 0) return converted ? -1 : wrong_type(parsed, p, given[i]);
    }
    if (entry->forms & RUSH_AS_INPLACE) parsed->call.dest = parsed->inputs[0];
    if (parsed->call.resizes_dest) inherit_dtype(parsed, s);
    if (parsed->input_list.count) {
        parsed->call.in = s->inputs ? rush_join_inputs((rush_list){parsed->inputs, s->inputs}, parsed->input_list)
                                    : (rush_tensor **)parsed->input_list.items;
        parsed->call.n_in += parsed->input_list.count;
    }
    return 1;
}
