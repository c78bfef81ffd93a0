// The ops as Python callables: torch.NAME, Tensor.NAME and those behind nn.functional, all from rush_op_table.
#include "python/parse.h"
#include "call/autocast.h"
#include "python/aten/aten.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    const rush_op_entry *first, *end;  // its overloads are those with `place` among their forms
    unsigned place;
    PyTypeObject *named_results;  // of the overload that was last used
    const rush_schema *named_by;
    PyObject *dict;  // libraries hang notes on functions, which last as long as the module
} op_function;

// ---- Calling

static PyObject *return_types;  // by the names of the op and of its results

// A primitive may have the name of a public op, and more results.
static PyObject *key_of_results(const rush_schema *s) {
    PyObject *key = PyUnicode_FromString(s->name);
    for (int i = 0; key && i < s->outputs; i++)
        PyUnicode_AppendAndDel(&key, PyUnicode_FromFormat(" %s", s->output_names[i]));
    return key;
}

// A borrowed reference.
static PyObject *return_type(const rush_schema *s) {
    PyObject *key = key_of_results(s), *type = key ? PyDict_GetItem(return_types, key) : NULL;
    if (type || !key) {
        Py_XDECREF(key);
        return type;
    }
    PyStructSequence_Field fields[RUSH_MAX_INPUTS + 1] = {{NULL}};
    for (int i = 0; i < s->outputs; i++) fields[i].name = s->output_names[i];
    PyObject *name = PyBytes_FromFormat("torch.return_types.%s", s->name);  // the type points into it, so it is kept
    PyObject *home = name ? PyUnicode_FromString("rushlight.return_types") : NULL;
    type = home ? (PyObject *)PyStructSequence_NewType(
                      &(PyStructSequence_Desc){PyBytes_AS_STRING(name), NULL, fields, s->outputs})
                : NULL;
    bool failed = !type || PyObject_SetAttrString(type, "__module__", home) || PyDict_SetItem(return_types, key, type);
    Py_DECREF(key);
    Py_XDECREF(home);
    Py_XDECREF(type);
    return failed ? NULL : type;
}

static PyObject *find_return_type(PyObject *module, PyObject *name) {
    for (const rush_op_entry *entry = rush_op_table; PyUnicode_Check(name) && entry->name; entry++) {
        const rush_schema *s = entry->op->schema;
        if (s->output_names && PyUnicode_CompareWithASCIIString(name, s->name) == 0) return Py_XNewRef(return_type(s));
    }
    Py_RETURN_NONE;
}

static PyTypeObject *results_type(op_function *f, const rush_schema *s) {
    if (s->output_names && (f->named_by != s || !f->named_results)) {
        f->named_results = (PyTypeObject *)return_type(s);
        f->named_by = s;
    }
    return s->output_names ? f->named_results : NULL;
}

// Several results are computed apart, and then each is stored as out= stores one.
static rush_list invoke_many(py_parsed *parsed) {
    rush_call *c = &parsed->call;
    const rush_list to = parsed->destinations;
    if (!to.count) return rush_invoke_many(c);
    const rush_op *op = c->op;
    const char *outer = rush_begin_op(op->schema->name);
    for (int i = 0; i < to.count; i++) rush_prepare_out(c, to.items[i]);
    const rush_list results = rush_invoke_many(c);
    (void)RUSH_REQUIRE(results.count == to.count, "out= has %d tensors for %d results", to.count, results.count);
    for (int i = 0; i < results.count && !rush_pending(); i++) {
        rush_tensor *result = results.items[i];
        if (RUSH_REQUIRE(!(op->out_rules & RUSH_OUT_SAME_DTYPE) || result->dtype == to.items[i]->dtype,
                         "result %d is %s, but its out= is %s", i, RUSH_DTYPE(result), RUSH_DTYPE(to.items[i])))
            rush_invoke(&(rush_call){.op = &rush_op_clone,
                                     .in = &result,
                                     .n_in = 1,
                                     .attrs = rush_schema_clone.defaults,
                                     .dest = to.items[i],
                                     .resizes_dest = true});
    }
    rush_end_op(outer);
    return to;
}

static PyObject *run(op_function *f, const rush_op_entry *entry, py_parsed *parsed, rush_scope scope) {
    const rush_schema *s = entry->op->schema;
    if (RUSH_UNLIKELY(rush_autocast_half) && !parsed->call.dest && !rush_autocast(&parsed->call))
        return py_finish_object(scope, NULL);
    if (s->outputs != 1) {
        PyTypeObject *type = results_type(f, s);
        return py_finish_object(scope, PyErr_Occurred() ? NULL : py_wrap_all(invoke_many(parsed), type));
    }
    rush_tensor *result = !(entry->forms & RUSH_AS_FACTORY) ? rush_invoke(&parsed->call)
                          : parsed->has_layout ? py_run_factory_in(&parsed->call, parsed->device, parsed->layout)
                                               : py_run_factory(&parsed->call, parsed->device);
    if (entry->forms & RUSH_AS_VERDICT)
        return py_finish_object(scope, PyBool_FromLong(py_allow_branch() && rush_item_int(result) != 0));
    return py_finish(scope, parsed->requires_grad ? py_set_requires_grad(result, true) : result);
}

// Says why each overload refused the arguments.
static PyObject *explain(op_function *f, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    PyObject *message = PyUnicode_FromFormat("%s():", f->first->name);
    for (const rush_op_entry *entry = f->first; message && entry < f->end; entry++) {
        py_parsed parsed;
        if (!(entry->forms & f->place) ||
            py_parse(&parsed, entry, f->place == RUSH_AS_METHOD, args, count, keywords) != 0)
            continue;
        const char *signature = entry->op->signature, *end = strchr(signature, ')');
        PyUnicode_AppendAndDel(&message, PyUnicode_FromString(f->end - f->first > 1 && end ? "\n  as " : ""));
        if (f->end - f->first > 1 && end)
            PyUnicode_AppendAndDel(&message, PyUnicode_FromStringAndSize(signature, end + 1 - signature));
        PyUnicode_AppendAndDel(&message, PyUnicode_FromString(" "));
        PyUnicode_AppendAndDel(&message, PyUnicode_FromFormat(parsed.problem, parsed.subject, parsed.found));
    }
    if (message) PyErr_SetObject(PyExc_TypeError, message);
    Py_XDECREF(message);
    return NULL;
}

static PyObject *call(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *keywords) {
    op_function *f = (op_function *)self;
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    if (RUSH_UNLIKELY(py_possible_overrides) && py_any_override(args, count, keywords))
        return py_call_override(self, args, count, keywords);
    rush_scope scope = rush_open();
    py_parsed parsed;
    for (const rush_op_entry *entry = f->first; entry < f->end; entry++) {
        if (RUSH_UNLIKELY(rush_thread.dispatch.capture)) py_take_symbols(true);
        int matched =
            entry->forms & f->place ? py_parse(&parsed, entry, f->place == RUSH_AS_METHOD, args, count, keywords) : 0;
        if (RUSH_UNLIKELY(rush_thread.dispatch.capture)) py_take_symbols(false);
        if (matched) return matched > 0 ? run(f, entry, &parsed, scope) : py_finish_object(scope, NULL);
    }
    bool is_foreign =
        !py_possible_overrides && py_any_override(args, count, keywords);  // a class that is no Tensor may have one too
    return py_finish_object(
        scope, is_foreign ? py_call_override(self, args, count, keywords) : explain(f, args, count, keywords));
}

// ---- The types. A method binds to its tensor; a function stored on a class must not bind.

static PyObject *bind(PyObject *self, PyObject *instance, PyObject *type) {
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *get_name(PyObject *self, void *unused) {
    return PyUnicode_FromString(((op_function *)self)->first->name);
}
static PyObject *get_module(PyObject *self, void *unused) { return PyUnicode_FromString("rushlight._C"); }

static PyObject *get_qualified_name(PyObject *self, void *unused) {
    op_function *f = (op_function *)self;
    return PyUnicode_FromFormat("%s%s",
                                f->place == RUSH_AS_METHOD       ? "Tensor."
                                : f->place == RUSH_AS_FUNCTIONAL ? "_functional."
                                                                 : "",
                                f->first->name);
}

static PyObject *get_doc(PyObject *self, void *unused) {
    op_function *f = (op_function *)self;
    PyObject *doc = PyUnicode_FromString("");
    for (const rush_op_entry *entry = f->first; entry < f->end; entry++) {
        const rush_schema *s = entry->op->schema;
        if (!(entry->forms & f->place)) continue;
        for (int i = 0; i < s->count; i++)
            PyUnicode_AppendAndDel(&doc, PyUnicode_FromFormat("%s%s%s%s%s", i ? "" : entry->name, i ? ", " : "(",
                                                              i == s->positional ? "*, " : "", s->parameters[i].name,
                                                              s->parameters[i].has_default ? "=..." : ""));
        PyUnicode_AppendAndDel(&doc, PyUnicode_FromString(")\n"));
    }
    PyObject *module = doc ? PyImport_ImportModule("rushlight._op_docs") : NULL;
    PyObject *described = module ? PyObject_CallMethod(module, "docstring", "Os", doc, f->first->name) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(doc);
    return described;
}

// As a function written in Python has. Libraries look there for an option that they need.
static PyObject *get_keyword_defaults(PyObject *self, void *unused) {
    PyObject *module = PyImport_ImportModule("rushlight._op_docs");
    const char *signature = ((op_function *)self)->first->op->signature;
    PyObject *defaults = module ? PyObject_CallMethod(module, "keyword_defaults", "z", signature) : NULL;
    Py_XDECREF(module);
    return defaults;
}

static PyObject *repr(PyObject *self) {
    return PyUnicode_FromFormat("<built-in op %s>", ((op_function *)self)->first->name);
}
static PyObject *reduce(PyObject *self, PyObject *unused) { return get_qualified_name(self, NULL); }

static PyGetSetDef properties[] = {
    {"__name__", get_name}, {"__qualname__", get_qualified_name},     {"__module__", get_module},
    {"__doc__", get_doc},   {"__kwdefaults__", get_keyword_defaults}, {NULL}};
static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS}, {NULL}};

#define CALLABLE(name, flags)                                                                                      \
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = name, .tp_basicsize = sizeof(op_function), .tp_repr = repr,           \
                                .tp_call = PyVectorcall_Call, .tp_vectorcall_offset = offsetof(op_function, call), \
                                .tp_dictoffset = offsetof(op_function, dict), .tp_getset = properties,             \
                                .tp_methods = methods,                                                             \
                                .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | (flags)

static PyTypeObject function_type = {CALLABLE("rushlight._C._Function", 0)};
static PyTypeObject method_type = {.ob_base = CALLABLE("rushlight._C._Method", Py_TPFLAGS_METHOD_DESCRIPTOR),
                                   .tp_descr_get = bind};

static op_function *new_function(unsigned place, const rush_op_entry *first, const rush_op_entry *end) {
    op_function *f = PyObject_New(op_function, place == RUSH_AS_METHOD ? &method_type : &function_type);
    if (!f) return NULL;
    f->call = call;
    f->first = first;
    f->end = end;
    f->place = place;
    f->named_results = NULL;
    f->named_by = NULL;
    f->dict = NULL;
    return f;
}

static int offer(PyObject *owner, unsigned place, const rush_op_entry *first, const rush_op_entry *end) {
    op_function *f = new_function(place, first, end);
    if (!f) return -1;
    int status = PyObject_SetAttrString(owner, first->name, (PyObject *)f);
    Py_DECREF(f);
    return status;
}

PyObject *py_function_of(const rush_op_entry *entry) {
    return (PyObject *)new_function(RUSH_AS_FUNCTION, entry, entry + 1);
}

static PyObject *find_foreach_op(PyObject *module, PyObject *name) {
    for (const rush_op_entry *entry = rush_foreach_table; PyUnicode_Check(name) && entry->name; entry++) {
        if (PyUnicode_CompareWithASCIIString(name, entry->name) == 0)
            return PyUnicode_FromFormat("%s%s", entry->op->schema->name, entry->forms & RUSH_AS_INPLACE ? "_" : "");
    }
    Py_RETURN_NONE;
}

int py_add_ops(PyObject *module) {
    PyObject *functional = PyModule_New("rushlight._C._functional");
    static PyMethodDef functions[] = {
        PY_METHOD("_return_type", find_return_type, METH_O, NULL),
        PY_METHOD("_foreach_op", find_foreach_op, METH_O, "The method that _foreach_NAME calls, or None."),
        {NULL},
    };
    int status = !(return_types = PyDict_New()) || PyModule_AddFunctions(module, functions) ||
                 PyType_Ready(&function_type) || PyType_Ready(&method_type) ||
                 PyModule_AddObjectRef(module, "_functional", functional);
    for (const rush_op_entry *first = rush_op_table, *end; !status && first->name; first = end) {
        unsigned forms = 0;
        for (end = first; end->name && strcmp(end->name, first->name) == 0; end++) forms |= end->forms;
        status = (forms & RUSH_AS_FUNCTION && offer(module, RUSH_AS_FUNCTION, first, end)) ||
                 (forms & RUSH_AS_METHOD && offer((PyObject *)py_tensor_type, RUSH_AS_METHOD, first, end)) ||
                 (forms & RUSH_AS_FUNCTIONAL && offer(functional, RUSH_AS_FUNCTIONAL, first, end));
    }
    Py_XDECREF(functional);
    return -status;
}
