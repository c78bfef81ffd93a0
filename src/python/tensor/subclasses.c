// __torch_function__: a call with an argument that has one goes to rushlight.overrides, and not to the op.
#include "python/binding.h"

bool py_subclasses_exist;

static RUSH_THREAD_LOCAL bool switched_off;
static PyObject *hook_name, *disabled_hook, *dispatch_name;

bool py_has_override(PyTypeObject *type) {
    if (type == py_tensor_type || !(type->tp_flags & Py_TPFLAGS_HEAPTYPE)) return false;
    PyObject *hook = _PyType_Lookup(type, hook_name);
    return hook && hook != disabled_hook;
}

bool py_admit_subclass(PyTypeObject *type) {
    if (_PyType_Lookup(type, dispatch_name)) {
        PyErr_Format(PyExc_NotImplementedError, "%s defines __torch_dispatch__, which Rushlight does not call",
                     type->tp_name);
        return false;
    }
    if (!py_subclasses_exist) py_subclasses_exist = py_has_override(type);
    return true;
}

static bool holds_override(PyObject *o) {
    if (py_has_override(Py_TYPE(o))) return true;
    for (Py_ssize_t i = 0; (PyTuple_Check(o) || PyList_Check(o)) && i < PySequence_Fast_GET_SIZE(o); i++) {
        if (py_has_override(Py_TYPE(PySequence_Fast_GET_ITEM(o, i)))) return true;
    }
    return false;
}

bool py_any_override(PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    for (Py_ssize_t i = 0; !switched_off && i < count + (keywords ? PyTuple_GET_SIZE(keywords) : 0); i++) {
        if (holds_override(args[i])) return true;
    }
    return false;
}

static PyObject *tuple_of(PyObject *const *items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

PyObject *py_call_override(PyObject *function, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    PyObject *module = PyImport_ImportModule("rushlight.overrides");
    PyObject *result = module ? PyObject_CallMethod(module, "_dispatch", "ONO", function,
                                                    tuple_of(args, count + (keywords ? PyTuple_GET_SIZE(keywords) : 0)),
                                                    keywords ? keywords : Py_None)
                              : NULL;
    Py_XDECREF(module);
    return result;
}

PyObject *py_override_member(const char *name, PyObject *const *args, Py_ssize_t count) {
    PyObject *member = PyObject_GetAttrString((PyObject *)py_tensor_type, name);
    if (member && !PyCallable_Check(member)) Py_SETREF(member, PyObject_GetAttrString(member, "__get__"));
    PyObject *result = member ? py_call_override(member, args, count, NULL) : NULL;
    Py_XDECREF(member);
    return result;
}

// ---- The default, which gives the results the class of the arguments

// Takes over the reference. A tensor that nothing else has seen only changes its object; any other gets a view.
static PyObject *recast_tensor(PyTypeObject *type, PyObject *o) {
    rush_scope scope = rush_open();
    rush_tensor *t = py_unwrap(o);
    if (Py_REFCNT(o) == 1 && t->refs == 1 && !((py_tensor *)o)->dict) {
        ((py_tensor *)o)->t = NULL, t->host = NULL;
        t = rush_own(t);
    } else {
        t = rush_view_as(t, t);
    }
    Py_DECREF(o);
    return py_finish_object(scope, t ? py_wrap_as(type, t) : NULL);
}

static PyObject *recast(PyTypeObject *type, PyObject *o) {
    if (!o || PyObject_TypeCheck(o, type)) return o;
    if (py_is_tensor(o)) return recast_tensor(type, o);
    if (!(PyTuple_Check(o) || PyList_Check(o)) || Py_REFCNT(o) > 1) return o;
    PyObject **items = PySequence_Fast_ITEMS(o);
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(o); i++) {
        PyObject *item = items[i];
        items[i] = Py_NewRef(Py_None);  // the collector may look meanwhile
        if (!(item = recast(type, item))) return Py_DECREF(o), NULL;
        Py_SETREF(items[i], item);
    }
    return o;
}

static int subclass_converter(PyObject *o, void *type) {
    *(PyObject **)type = o;
    return py_expect(PyType_Check(o) && PyType_IsSubtype((PyTypeObject *)o, py_tensor_type), o,
                     "expected a class derived from Tensor");
}

static PyObject *call_plainly(PyObject *function, PyObject *args, PyObject *keywords) {
    bool before = switched_off;
    switched_off = true;
    PyObject *result = PyObject_Call(function, args, keywords);
    switched_off = before;
    return result;
}

static PyObject *call_as(PyObject *module, PyObject *arguments) {
    PyTypeObject *type;
    PyObject *function, *args, *keywords;
    return PyArg_ParseTuple(arguments, "O&OO!O!", subclass_converter, &type, &function, &PyTuple_Type, &args,
                            &PyDict_Type, &keywords)
               ? recast(type, call_plainly(function, args, keywords))
               : NULL;
}

static PyObject *as_subclass(PyObject *module, PyObject *args) {
    PyTypeObject *type;
    PyObject *o;
    return PyArg_ParseTuple(args, "O!O&:as_subclass", py_tensor_type, &o, subclass_converter, &type)
               ? recast_tensor(type, Py_NewRef(o))
               : NULL;
}

static PyObject *disabled(PyObject *module, PyObject *arguments) {
    PyObject *function, *types, *args = NULL, *keywords = Py_None;
    if (!PyArg_ParseTuple(arguments, "OO|OO", &function, &types, &args, &keywords)) return NULL;
    args = args ? PySequence_Tuple(args) : PyTuple_New(0);
    PyObject *result = args ? call_plainly(function, args, PyDict_Check(keywords) ? keywords : NULL) : NULL;
    Py_XDECREF(args);
    return result;
}

static PyObject *switch_off(PyObject *module, PyObject *wanted) {
    bool before = switched_off;
    switched_off = wanted == Py_True;
    return PyBool_FromLong(before);
}

static PyObject *overrides(PyObject *module, PyObject *o) {
    return PyBool_FromLong(!switched_off && py_has_override(Py_TYPE(o)));
}

int py_add_subclasses(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_call_as", call_as, METH_VARARGS, NULL),
        PY_METHOD("_as_subclass", as_subclass, METH_VARARGS, NULL),
        PY_METHOD("_disabled_torch_function_impl", disabled, METH_VARARGS, "As a __torch_function__, it means none."),
        PY_METHOD("_switch_off_overrides", switch_off, METH_O, NULL),
        PY_METHOD("_overrides", overrides, METH_O, NULL),
        {NULL},
    };
    bool fine = !PyModule_AddFunctions(module, functions) &&
                (hook_name = PyUnicode_InternFromString("__torch_function__")) &&
                (dispatch_name = PyUnicode_InternFromString("__torch_dispatch__")) &&
                (disabled_hook = PyObject_GetAttrString(module, "_disabled_torch_function_impl"));
    return fine ? 0 : -1;
}
