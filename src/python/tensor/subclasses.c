// Subclasses of Tensor: their first instance, and the default __torch_function__.
#include "python/aten/aten.h"

void py_admit_subclass(PyTypeObject *type) {
    static bool any_overrides;
    if (!any_overrides && py_has_override(type)) {
        any_overrides = true;
        py_possible_overrides++;
    }
}

// ---- The default, which gives the results the class of the arguments

// Takes over the reference. A tensor that nothing else has seen only changes its object; any other gets a view.
static PyObject *recast_tensor(PyTypeObject *type, PyObject *o) {
    if (!py_run_recorded_calls()) {
        Py_DECREF(o);
        return NULL;
    }
    rush_scope scope = rush_open();
    rush_tensor *t = py_unwrap(o);
    if (Py_REFCNT(o) == 1 && t->refs == 1 && !((py_tensor *)o)->dict && !t->host_dispatches) {
        ((py_tensor *)o)->t = NULL;
        t->host = NULL;
        t = rush_own(t);
    } else {
        t = py_unseen_view(t);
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

static PyObject *call_as(PyObject *module, PyObject *arguments) {
    PyTypeObject *type;
    py_call call;
    return PyArg_ParseTuple(arguments, "O&OO!O!", subclass_converter, &type, &call.function, &PyTuple_Type, &call.args,
                            &PyDict_Type, &call.kwargs)
               ? recast(type, py_call_without_classes(&call))
               : NULL;
}

static PyObject *as_subclass(PyObject *module, PyObject *args) {
    PyTypeObject *type;
    PyObject *o;
    return PyArg_ParseTuple(args, "O!O&:as_subclass", py_tensor_type, &o, subclass_converter, &type)
               ? recast_tensor(type, Py_NewRef(o))
               : NULL;
}

int py_add_subclasses(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_call_as", call_as, METH_VARARGS, NULL),
        PY_METHOD("_as_subclass", as_subclass, METH_VARARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
