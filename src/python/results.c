// From the library's results and errors to Python's.
#include "python/aten/aten.h"

// compile's errors are loaded with it.
static PyObject *find_unsupported(void) {
    PyObject *module = PyImport_ImportModule("rushlight.compiler._errors");
    PyObject *type = module ? PyObject_GetAttrString(module, "Unsupported") : NULL;
    Py_XDECREF(module);
    return type;
}

static PyObject *exception_for(rush_error_kind kind) {
    switch (kind) {
        case RUSH_VALUE_ERROR: return Py_NewRef(PyExc_ValueError);
        case RUSH_TYPE_ERROR: return Py_NewRef(PyExc_TypeError);
        case RUSH_INDEX_ERROR: return Py_NewRef(PyExc_IndexError);
        case RUSH_LINALG_ERROR: return Py_NewRef(py_linalg_error);
        case RUSH_NOT_IMPLEMENTED: return Py_NewRef(PyExc_NotImplementedError);
        case RUSH_OS_ERROR: return Py_NewRef(PyExc_OSError);
        case RUSH_GRAPH_BREAK: return find_unsupported();
        default: return Py_NewRef(PyExc_RuntimeError);
    }
}

PyObject *py_raise(void) {
    rush_error error = rush_take_error();
    if (PyErr_Occurred()) return NULL;
    PyObject *value = PyUnicode_DecodeUTF8(error.message, strlen(error.message), "replace");
    if (value && error.kind == RUSH_OS_ERROR) value = Py_BuildValue("(iN)", error.os_code, value);
    PyObject *type = value ? exception_for(error.kind) : NULL;
    if (type) PyErr_SetObject(type, value);
    Py_XDECREF(type);
    Py_XDECREF(value);
    return NULL;
}

// Takes over one reference to t, unless it fails.
static PyObject *adopt(PyTypeObject *type, rush_tensor *t) {
    py_tensor *object;
    if (type != py_tensor_type) {
        object = (py_tensor *)type->tp_alloc(type, 0);
    } else if ((object = PyObject_GC_New(py_tensor, type))) {
        object->dict = object->weak_references = NULL;
        PyObject_GC_Track(object);
    }
    if (!object) return NULL;
    object->t = t;
    if (t->host) {  // the allocation ran a collection, and some finalizer got here first
        PyObject *first = Py_NewRef(t->host);
        object->t = NULL;
        Py_DECREF(object);
        rush_drop(t);
        return first;
    }
    t->host = object;
    if (t->refs > 1) Py_INCREF(object);
    return (PyObject *)object;
}

PyObject *py_wrap_as(PyTypeObject *type, rush_tensor *t) {
    if (t->host_dispatches && !PyObject_TypeCheck(t->host, type))
        return PyErr_Format(PyExc_RuntimeError, "a %s, which has a __torch_dispatch__, can't become a %s",
                            Py_TYPE(t->host)->tp_name, type->tp_name);
    PyObject *object = adopt(type, rush_hold(t));
    if (!object) rush_drop(t);
    return object && type != py_tensor_type ? py_note_dispatcher(object) : object;
}

PyObject *py_wrap(rush_tensor *t) {
    return !t ? Py_NewRef(Py_None) : t->host ? Py_NewRef(t->host) : py_wrap_as(py_tensor_type, t);
}

PyObject *py_wrap_all(rush_list tensors, PyTypeObject *struct_sequence) {
    if (rush_pending()) return NULL;
    PyObject *tuple = struct_sequence ? PyStructSequence_New(struct_sequence) : PyTuple_New(tensors.count);
    for (int i = 0; tuple && i < tensors.count; i++) {
        PyObject *item = py_wrap(tensors.items[i]);
        if (item) PyTuple_SET_ITEM(tuple, i, item);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *py_new_tuple(PyTypeObject *type, Py_ssize_t count) {
    assert(type != &PyTuple_Type);  // Python counts on there being only one empty tuple
    PyObject *tuple = type ? type->tp_alloc(type, count) : PyTuple_New(count);
#if PY_VERSION_HEX >= 0x030e0000
    if (tuple && type) ((PyTupleObject *)tuple)->ob_hash = -1;
#endif
    return tuple;
}

PyObject *py_ints(rush_ints ints, PyTypeObject *tuple_type) {
    PyObject *tuple = py_new_tuple(tuple_type, ints.count);
    for (int i = 0; tuple && i < ints.count; i++) {
        PyObject *item = PyLong_FromLongLong(ints.items[i]);
        if (item) PyTuple_SET_ITEM(tuple, i, item);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *py_finish_object(rush_scope scope, PyObject *result) {
    // The error is taken first: releasing the scope may run Python code, which may call in again.
    if (rush_pending()) {
        py_raise();
        Py_CLEAR(result);
    }
    rush_leave(scope);
    return result;
}

PyObject *py_finish(rush_scope scope, rush_tensor *result) {
    if (!result || rush_pending()) return py_finish_object(scope, NULL);
    if (result->host || rush_thread.owned_count == scope.height_ ||
        rush_thread.owned[rush_thread.owned_count - 1] != result)
        return py_finish_object(scope, py_wrap(result));
    rush_thread.owned_count--;  // the scope's reference becomes the object's
    PyObject *object = adopt(py_tensor_type, result);
    if (!object) rush_drop(result);
    rush_leave(scope);
    return object;
}
