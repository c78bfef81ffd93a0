// _overridable: a function that is not an op, with the test for overrides in front of it. In everything but its calls
// it passes for the function.
//
// The extension's other functions get such a wrapper too, which only a recorder sees: they read tensors and change
// settings without being ops, so the calls that it has put off must be made first.
#include "python/binding.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc call;
    PyObject *function;
    PyObject *shortcut;  // an op that does the same when it is given just one argument; or NULL
    PyObject *weak_references;
} wrapper;

static PyTypeObject wrapper_type;

// ---- Calling

// Gives a function that is written in Python its arguments as PyTorch's would pass them on.
static bool respell(py_call *call) {
    PyObject *module = PyImport_ImportModule("rushlight.overrides");
    PyObject *pair =
        module ? PyObject_CallMethod(module, "_spell", "OOO", call->function, call->args, call->kwargs) : NULL;
    PyObject *args, *kwargs;
    const bool spelled = pair && PyArg_ParseTuple(pair, "O!O!", &PyTuple_Type, &args, &PyDict_Type, &kwargs);
    if (spelled) {
        Py_SETREF(call->args, Py_NewRef(args));
        Py_SETREF(call->kwargs, Py_NewRef(kwargs));
    }
    Py_XDECREF(pair);
    Py_XDECREF(module);
    return spelled;
}

static PyObject * override(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    py_call call;
    if (!py_pack_call(&call, self, args, count, keywords)) return NULL;
    const Py_ssize_t given = count + PyDict_GET_SIZE(call.kwargs);
    const bool is_as_written = !PyFunction_Check(((wrapper *)self)->function) || py_only_records(args, given);
    PyObject *result = is_as_written || respell(&call) ? py_dispatch_override(&call, args, given) : NULL;
    py_release_call(&call);
    return result;
}

// It always looks at the arguments, since a class that is no Tensor gives no notice that it exists.
static PyObject *call_public(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *keywords) {
    const wrapper *w = (wrapper *)self;
    const Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    if (RUSH_UNLIKELY(py_any_override(args, count, keywords))) return override(self, args, count, keywords);
    return PyObject_Vectorcall(w->shortcut && count == 1 && !keywords ? w->shortcut : w->function, args, flagged_count,
                               keywords);
}

// A constructor's data can be a long list, which is not searched unless some override is known to exist.
static PyObject *call_builtin(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *keywords) {
    if (RUSH_UNLIKELY(py_possible_overrides)) return call_public(self, args, flagged_count, keywords);
    const Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    if (count && py_has_override(Py_TYPE(args[0]))) return call_public(self, args, flagged_count, keywords);
    return PyObject_Vectorcall(((wrapper *)self)->function, args, flagged_count, keywords);
}

static PyObject *call_private(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *keywords) {
    PyObject *function = ((wrapper *)self)->function;
    if (!RUSH_UNLIKELY(py_possible_overrides && py_recorder))
        return PyObject_Vectorcall(function, args, flagged_count, keywords);
    py_call call;
    if (!py_pack_call(&call, function, args, PyVectorcall_NARGS(flagged_count), keywords)) return NULL;
    PyObject *result = py_ask_recorder("interrupt", &call);
    py_release_call(&call);
    return result;
}

// ---- The type

static PyObject *wrap(vectorcallfunc call, PyObject *function, PyObject *shortcut) {
    wrapper *w = (wrapper *)wrapper_type.tp_alloc(&wrapper_type, 0);
    if (!w) return NULL;
    w->call = call;
    w->function = Py_NewRef(function);
    w->shortcut = Py_XNewRef(shortcut);
    return (PyObject *)w;
}

static PyObject *construct(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *function, *shortcut = NULL;
    return PyArg_ParseTupleAndKeywords(args, keywords, "O|O:overridable", PY_KEYWORDS("function", "shortcut"),
                                       &function, &shortcut)
               ? wrap(call_public, function, shortcut)
               : NULL;
}

static int traverse(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(((wrapper *)self)->function);
    Py_VISIT(((wrapper *)self)->shortcut);
    return 0;
}

static void deallocate(PyObject *self) {
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs(self);
    Py_XDECREF(((wrapper *)self)->function);
    Py_XDECREF(((wrapper *)self)->shortcut);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *get_attribute(PyObject *self, PyObject *name) {
    static const char *const own[] = {"__call__", "__get__", "__reduce__", "__reduce_ex__", "__wrapped__"};
    for (int i = 0; i < RUSH_LENGTH(own); i++) {
        if (PyUnicode_CompareWithASCIIString(name, own[i]) == 0) return PyObject_GenericGetAttr(self, name);
    }
    return PyObject_GetAttr(((wrapper *)self)->function, name);
}

static int set_attribute(PyObject *self, PyObject *name, PyObject *value) {
    return PyObject_SetAttr(((wrapper *)self)->function, name, value);
}

static PyObject *bind(PyObject *self, PyObject *instance, PyObject *type) {
    const bool binds = instance && instance != Py_None && PyFunction_Check(((wrapper *)self)->function);
    return binds ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *repr(PyObject *self) { return PyObject_Repr(((wrapper *)self)->function); }
static PyObject *get_wrapped(PyObject *self, void *unused) { return Py_NewRef(((wrapper *)self)->function); }
static PyObject *reduce(PyObject *self, PyObject *unused) { return PyObject_GetAttrString(self, "__qualname__"); }

static PyTypeObject wrapper_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "rushlight._C._overridable",
    .tp_doc = "The decorator that lets a __torch_function__ or a function mode take over a function's calls.",
    .tp_basicsize = sizeof(wrapper),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_HAVE_GC,
    .tp_vectorcall_offset = offsetof(wrapper, call),
    .tp_weaklistoffset = offsetof(wrapper, weak_references),
    .tp_call = PyVectorcall_Call,
    .tp_new = construct,
    .tp_traverse = traverse,
    .tp_dealloc = deallocate,
    .tp_getattro = get_attribute,
    .tp_setattro = set_attribute,
    .tp_descr_get = bind,
    .tp_repr = repr,
    .tp_getset = (PyGetSetDef[]){{"__wrapped__", get_wrapped}, {NULL}},
    .tp_methods = (PyMethodDef[]){PY_METHOD("__reduce__", reduce, METH_NOARGS, NULL),
                                  PY_METHOD("__reduce_ex__", reduce, METH_O, NULL),
                                  {NULL}},
};

// NULL for one that only asks about a setting.
static vectorcallfunc call_for(const char *name) {
    static const char *const public[] = {"tensor", "as_tensor", "_grad", "_backward"};
    for (int i = 0; i < RUSH_LENGTH(public); i++) {
        if (strcmp(name, public[i]) == 0) return call_builtin;
    }
    return strncmp(name, "is_", 3) == 0 || strncmp(name, "get_", 4) == 0 ? NULL : call_private;
}

int py_wrap_functions(PyObject *module) {
    if (PyModule_AddType(module, &wrapper_type)) return -1;
    PyObject *members = PyModule_GetDict(module), *name, *function;
    for (Py_ssize_t position = 0; PyDict_Next(members, &position, &name, &function);) {
        vectorcallfunc call = PyCFunction_Check(function) ? call_for(PyUnicode_AsUTF8(name)) : NULL;
        if (!call) continue;
        PyObject *wrapped = wrap(call, function, NULL);
        const int status = wrapped ? PyDict_SetItem(members, name, wrapped) : -1;
        Py_XDECREF(wrapped);
        if (status) return -1;
    }
    return 0;
}
