// no_grad, enable_grad, set_grad_enabled and inference_mode: context managers that are also decorators.
#include "export/capture.h"
#include "python/binding.h"

typedef enum { NO_GRAD, ENABLE_GRAD, SET_GRAD_ENABLED, INFERENCE_MODE, KINDS } mode_kind;

typedef struct {
    PyObject_HEAD
    mode_kind kind;
    bool setting;  // grad mode or, for inference_mode, that
    bool grad_before, inference_before;
    signed char bare_before;  // what export had recorded, before set_grad_enabled was called
} manager;

static PyTypeObject types[KINDS];

static PyObject *new_manager(PyTypeObject *type, mode_kind kind, bool setting) {
    manager *m = type == &types[kind] ? PyObject_New(manager, type) : (manager *)type->tp_alloc(type, 0);
    if (!m) return NULL;
    m->kind = kind;
    m->setting = setting;
    m->grad_before = rush_is_grad_enabled();
    m->inference_before = rush_is_inference_mode();
    if (kind == SET_GRAD_ENABLED) rush_set_grad_enabled(setting);  // it acts when called, entered or not
    m->bare_before =
        kind == SET_GRAD_ENABLED && rush_thread.dispatch.capture ? (signed char)rush_capture_bare_mode(setting) : -1;
    return (PyObject *)m;
}

// The call has turned out to be for a block or a function.
static void take_back_bare_mode(const manager *m) {
    if (m->kind == SET_GRAD_ENABLED && rush_thread.dispatch.capture) rush_capture_bare_mode(m->bare_before);
}

static PyObject *enter(PyObject *self, PyObject *unused) {
    manager *m = (manager *)self;
    bool before = rush_set_grad_enabled(m->kind == INFERENCE_MODE ? !m->setting : m->setting);
    if (m->kind != SET_GRAD_ENABLED) m->grad_before = before;
    if (m->kind == INFERENCE_MODE) m->inference_before = rush_set_inference_mode(m->setting);
    if (!RUSH_UNLIKELY(rush_thread.dispatch.capture)) Py_RETURN_NONE;
    take_back_bare_mode(m);
    rush_capture_mode_block(m->kind == INFERENCE_MODE ? &rush_inference_mode_construct : &rush_grad_mode_construct,
                            m->setting);
    return py_finish_none(rush_open());
}

static PyObject *leave(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    manager *m = (manager *)self;
    rush_set_grad_enabled(m->grad_before);
    if (m->kind == INFERENCE_MODE) rush_set_inference_mode(m->inference_before);
    if (!RUSH_UNLIKELY(rush_thread.dispatch.capture)) Py_RETURN_NONE;
    rush_capture_end_of_mode_block();
    return py_finish_none(rush_open());
}

static PyObject *clone_manager(PyObject *self, PyObject *unused) {
    return new_manager(Py_TYPE(self), ((manager *)self)->kind, ((manager *)self)->setting);
}

static PyObject *decorate(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *function;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:__call__", PY_KEYWORDS("func"), &function)) return NULL;
    if (((manager *)self)->kind == SET_GRAD_ENABLED) rush_set_grad_enabled(((manager *)self)->grad_before);
    take_back_bare_mode((manager *)self);
    PyObject *module = PyImport_ImportModule("rushlight._decorate");
    PyObject *decorated = module ? PyObject_CallMethod(module, "decorate", "OO", self, function) : NULL;
    Py_XDECREF(module);
    return decorated;
}

// `argument` is NULL, the setting, or the function under a decorator that has no parentheses.
static PyObject *create(PyTypeObject *type, mode_kind kind, PyObject *argument) {
    if (!argument && kind != SET_GRAD_ENABLED) return new_manager(type, kind, kind != NO_GRAD);
    if (argument && kind >= SET_GRAD_ENABLED && PyBool_Check(argument))
        return new_manager(type, kind, argument == Py_True);
    if (kind == SET_GRAD_ENABLED || !PyCallable_Check(argument))
        return PyErr_Format(PyExc_TypeError, "%s() takes %s, not %R", type->tp_name,
                            kind >= SET_GRAD_ENABLED ? "a bool" : "a function or nothing",
                            argument ? argument : Py_None);
    PyObject *m = create(type, kind, NULL), *decorated = m ? PyObject_CallOneArg(m, argument) : NULL;
    Py_XDECREF(m);
    return decorated;
}

static PyObject *construct(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    mode_kind kind = 0;
    PyObject *argument = NULL;
    while (!PyType_IsSubtype(type, &types[kind])) kind++;
    return PyArg_ParseTupleAndKeywords(args, keywords, "|O",
                                       PY_KEYWORDS(kind >= SET_GRAD_ENABLED ? "mode" : "orig_func"), &argument)
               ? create(type, kind, argument)
               : NULL;
}

static PyObject *construct_quickly(PyObject *callable, PyObject *const *args, size_t flagged_count,
                                   PyObject *keywords) {
    PyTypeObject *type = (PyTypeObject *)callable;
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count), named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    if (count + named > 1 || (named && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "mode") != 0))
        return PyErr_Format(PyExc_TypeError, "%s() takes one argument at most, 'mode'", type->tp_name);
    return create(type, (mode_kind)(type - types), count + named ? args[0] : NULL);
}

static PyObject *set_grad_enabled(PyObject *module, PyObject *mode) {
    PyObject *m = create(&types[SET_GRAD_ENABLED], SET_GRAD_ENABLED, mode);
    Py_XDECREF(m);
    return m ? Py_NewRef(Py_None) : NULL;
}

static PyObject *is_grad_enabled(PyObject *module, PyObject *unused) { return PyBool_FromLong(rush_is_grad_enabled()); }
static PyObject *is_inference_mode_enabled(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(rush_is_inference_mode());
}

int py_add_modes(PyObject *module) {
    static const char *const names[KINDS][2] = {
        {"rushlight.no_grad", "Record nothing for reverse-mode autograd on this thread."},
        {"rushlight.enable_grad", "Record for reverse-mode autograd on this thread."},
        {"rushlight.set_grad_enabled",
         "Switch recording on or off: at once, for a block, or for each call of a function."},
        {"rushlight.inference_mode", "Record nothing, and make tensors that can never join a graph as saved values."},
    };
    static PyMethodDef methods[] = {
        PY_METHOD("__enter__", enter, METH_NOARGS, NULL),
        PY_METHOD("__exit__", leave, METH_FASTCALL, NULL),
        PY_METHOD("clone", clone_manager, METH_NOARGS, "Another block with the same setting."),
        {NULL}};
    static PyMethodDef functions[] = {
        PY_METHOD("_set_grad_enabled", set_grad_enabled, METH_O, NULL),
        PY_METHOD("is_grad_enabled", is_grad_enabled, METH_NOARGS, "Whether autograd records this thread's ops."),
        PY_METHOD("is_inference_mode_enabled", is_inference_mode_enabled, METH_NOARGS,
                  "Whether this thread is in inference mode."),
        {NULL}};
    for (int kind = 0; kind < KINDS; kind++) {
        types[kind] = (PyTypeObject){.ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = names[kind][0],
                                     .tp_doc = names[kind][1],
                                     .tp_basicsize = sizeof(manager),
                                     .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                                     .tp_methods = methods,
                                     .tp_call = decorate,
                                     .tp_new = construct,
                                     .tp_vectorcall = construct_quickly};
        if (PyModule_AddType(module, &types[kind])) return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
