// torch.Size: a tuple of integers whose slices, sums and repeats are Sizes too. Models index one in every layer.
#include "python/binding.h"

static PyObject *traced_marker;  // an attribute of the sizes that export traces, which stay as they are

// A `type` with the items of `tuple`, which it releases.
static PyObject *as_size(PyTypeObject *type, PyObject *tuple) {
    if (!tuple) return NULL;
    PyObject *size = py_new_tuple(type, PyTuple_GET_SIZE(tuple));
    for (Py_ssize_t i = 0; size && i < PyTuple_GET_SIZE(tuple); i++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, i);
        if (PyLong_CheckExact(item) || PyObject_HasAttr(item, traced_marker)) item = Py_NewRef(item);
        else if (PyIndex_Check(item)) item = PyNumber_Index(item);
        else item = PyErr_Format(PyExc_TypeError, "Size: expected integers, not %R", tuple);
        if (item) PyTuple_SET_ITEM(size, i, item);
        else Py_CLEAR(size);
    }
    Py_DECREF(tuple);
    return size;
}

static PyObject *construct(PyObject *unused, PyObject *args, PyObject *keywords) {
    PyTypeObject *type;
    PyObject *sizes = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!|O:Size", PY_KEYWORDS("", "sizes"), &PyType_Type, &type,
                                     &sizes))
        return NULL;
    if (!PyType_IsSubtype(type, py_values.size)) return PyErr_Format(PyExc_TypeError, "Size: %R is not a Size", type);
    return as_size(type, sizes ? PySequence_Tuple(sizes) : PyTuple_New(0));
}

static PyObject *subscript(PyObject *self, PyObject *key) {
    PyObject *found = PyTuple_Type.tp_as_mapping->mp_subscript(self, key);
    return PySlice_Check(key) ? as_size(py_values.size, found) : found;
}

static PyObject *add(PyObject *a, PyObject *b) {
    if (!PyTuple_Check(a) || !PyTuple_Check(b)) Py_RETURN_NOTIMPLEMENTED;
    return as_size(py_values.size, PyTuple_Type.tp_as_sequence->sq_concat(a, b));
}

static PyObject *repeat(PyObject *a, PyObject *b) {
    const bool is_first = PyObject_TypeCheck(a, py_values.size);
    const Py_ssize_t times = PyNumber_AsSsize_t(is_first ? b : a, PyExc_OverflowError);
    if (times == -1 && PyErr_Occurred()) return NULL;
    return as_size(py_values.size, PyTuple_Type.tp_as_sequence->sq_repeat(is_first ? a : b, times));
}

static PyObject *numel(PyObject *self, PyObject *unused) {
    PyObject *count = PyLong_FromLong(1);
    for (Py_ssize_t i = 0; count && i < PyTuple_GET_SIZE(self); i++)
        Py_SETREF(count, PyNumber_Multiply(count, PyTuple_GET_ITEM(self, i)));
    return count;
}

static PyObject *show(PyObject *self) {
    PyObject *list = PySequence_List(self), *text = list ? PyUnicode_FromFormat("torch.Size(%R)", list) : NULL;
    Py_XDECREF(list);
    return text;
}

int py_add_size(PyObject *module) {
    static PyMethodDef methods[] = {PY_METHOD("numel", numel, METH_NOARGS, "The product of the sizes."), {NULL}};
    static PyMethodDef constructor = PY_METHOD("__new__", construct, PY_WITH_KEYWORDS, NULL);
    PyType_Slot slots[] = {{Py_tp_doc, "A shape: a tuple of integers."},
                           {Py_tp_methods, methods},
                           {Py_tp_repr, show},
                           {Py_mp_subscript, subscript},
                           {Py_nb_add, add},
                           {Py_nb_multiply, repeat},
                           {0}};
    PyType_Spec spec = {.name = "rushlight.Size", .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, .slots = slots};
    PyObject *type = PyType_FromSpecWithBases(&spec, (PyObject *)&PyTuple_Type);
    py_values.size = (PyTypeObject *)type;
    traced_marker = type ? PyUnicode_InternFromString("_number") : NULL;
    // Not a slot, or Python would refuse tuple.__new__(Size), which is how the oldest pickle protocols make one.
    PyObject *function = traced_marker ? PyCFunction_New(&constructor, NULL) : NULL;
    const bool is_set = function && PyObject_SetAttrString(type, "__new__", function) == 0;
    Py_XDECREF(function);
    return is_set ? PyModule_AddObjectRef(module, "Size", type) : -1;
}
