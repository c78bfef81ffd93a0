// From Python's objects to the library's arguments.
#include "export/capture.h"
#include "python/binding.h"

static int made(const void *result) { return result ? 1 : (py_raise(), -1); }

static bool is_numpy_scalar(PyObject *o) {
    PyNumberMethods *number = Py_TYPE(o)->tp_as_number;
    return number && number->nb_float && PyObject_CheckBuffer(o) && py_is_numpy(o, "generic");
}

static int long_value(PyObject *o, int64_t *value, PyObject *too_large) {
    int overflow;
    *value = PyLong_AsLongLongAndOverflow(o, &overflow);
    if (overflow) PyErr_Format(too_large, "the integer %R overflows int64", o);
    return *value == -1 && PyErr_Occurred() ? -1 : 1;
}

int py_as_int(PyObject *o, int64_t *value) {
    if (PyLong_Check(o)) return PyBool_Check(o) ? 0 : long_value(o, value, PyExc_ValueError);
    if (py_is_tensor(o)) {
        rush_tensor *t = py_unwrap(o);
        if (t->numel != 1 || rush_dtypes[t->dtype].category != RUSH_INTEGRAL) return 0;
        if (rush_thread.dispatch.capture && rush_is_traced(t) && py_item_as_symbol(t, value)) return 1;
        *value = rush_item_int(t);
        return made(rush_pending() ? NULL : t);
    }
    if (py_as_symbol(o, value, false)) return 1;
    if (!PyIndex_Check(o)) return 0;
    if (long_value(o, value, PyExc_ValueError) > 0) return 1;
    return PyErr_ExceptionMatches(PyExc_TypeError) ? (PyErr_Clear(), 0) : -1;  // an array that is not one integer
}

int py_as_float(PyObject *o, double *value) {
    int64_t symbol;
    if (!PyFloat_Check(o) && py_as_symbol(o, &symbol, true)) return memcpy(value, &symbol, sizeof symbol), 1;
    bool is_value = py_is_tensor(o) && py_unwrap(o)->ndim == 0 && !py_unwrap(o)->dual &&
                    !(rush_tracks_history() && rush_needs_grad(py_unwrap(o)));
    if (!PyFloat_Check(o) && !PyLong_Check(o) && !is_value && !is_numpy_scalar(o) && !py_number_in_symbol(o)) return 0;
    *value = PyFloat_AsDouble(o);
    return *value == -1 && PyErr_Occurred() ? -1 : 1;
}

int py_as_bool(PyObject *o, bool *value) {
    const rush_tensor *number = PyBool_Check(o) ? NULL : py_number_in_symbol(o);
    if (!PyBool_Check(o) && !py_is_numpy(o, "bool_") && !(number && number->dtype == RUSH_BOOL)) return 0;
    const int truth = PyObject_IsTrue(o);  // of a symbol, it records a guard
    *value = truth;
    return truth < 0 ? -1 : 1;
}

int py_as_number(PyObject *o, rush_tensor **t) {
    int64_t integer;
    if (PyFloat_Check(o)) return made(*t = rush_number(PyFloat_AS_DOUBLE(o)));
    if (PyBool_Check(o)) return made(*t = rush_boolean(o == Py_True));
    if (PyLong_Check(o))
        return long_value(o, &integer, PyExc_OverflowError) < 0 ? -1 : made(*t = rush_integer(integer));
    if (PyComplex_Check(o)) return made(*t = rush_complex_number(PyComplex_RealAsDouble(o), PyComplex_ImagAsDouble(o)));
    if ((*t = py_number_in_symbol(o))) return 1;
    if (!is_numpy_scalar(o)) return 0;
    PyObject *item = PyObject_CallMethod(o, "item", NULL);
    int converted = !item ? -1 : Py_TYPE(item) == Py_TYPE(o) ? 0 : py_as_number(item, t);
    Py_XDECREF(item);
    return converted;
}

int py_as_dtype(PyObject *o, rush_dtype *dtype) {
    *dtype = o == (PyObject *)&PyFloat_Type     ? RUSH_FLOAT64
             : o == (PyObject *)&PyLong_Type    ? RUSH_INT64
             : o == (PyObject *)&PyBool_Type    ? RUSH_BOOL
             : o == (PyObject *)&PyComplex_Type ? RUSH_COMPLEX128
                                                : RUSH_AUTO;
    for (rush_dtype d = RUSH_BOOL; rush_is_dtype(d); d++) {
        if (o == py_values.dtypes[d]) *dtype = d;
    }
    if (*dtype || Py_TYPE(o) != Py_TYPE(py_values.dtypes[RUSH_BOOL])) return *dtype != RUSH_AUTO;
    PyErr_Format(PyExc_TypeError, "Rushlight has no tensors of %R", o);
    return -1;
}

int py_as_format(PyObject *o, rush_memory_format *format) {
    for (int i = 0; i < RUSH_LENGTH(py_values.formats); i++) {
        if (o == py_values.formats[i]) return *format = i, 1;
    }
    return 0;
}

// ---- Sequences

int py_items_as_ints(PyObject *const *items, Py_ssize_t count, int64_t *room, rush_ints *ints) {
    int64_t *values = count <= RUSH_INLINE_DIMS ? room : rush_scratch(count, sizeof *values);
    int converted = made(values);
    for (Py_ssize_t i = 0; converted > 0 && i < count; i++) converted = py_as_int(items[i], &values[i]);
    *ints = (rush_ints){values, (int)count};
    return converted;
}

int py_as_ints(PyObject *o, int64_t *room, rush_ints *ints) {
    if (PyTuple_Check(o)) return py_items_as_ints(&PyTuple_GET_ITEM(o, 0), PyTuple_GET_SIZE(o), room, ints);
    if (!PyList_Check(o) && !PyRange_Check(o)) return py_items_as_ints(&o, 1, room, ints);
    PyObject *tuple = PySequence_Tuple(o);  // an item's __index__ could change a list
    int converted = tuple ? py_as_ints(tuple, room, ints) : -1;
    Py_XDECREF(tuple);
    return converted;
}

// The scope holds each tensor, because another thread may empty the list while a kernel runs.
int py_items_as_tensors(PyObject *const *items, Py_ssize_t count, bool allow_none, rush_list *list) {
    rush_tensor **tensors = rush_scratch(count, sizeof *tensors);
    for (Py_ssize_t i = 0; tensors && i < count; i++) {
        if (!py_is_tensor(items[i]) && !(allow_none && items[i] == Py_None)) return 0;
        tensors[i] = items[i] == Py_None ? NULL : rush_own(rush_hold(py_unwrap(items[i])));
    }
    *list = (rush_list){tensors, (int)count};
    return made(rush_pending() ? NULL : tensors);
}

int py_as_tensors(PyObject *o, bool allow_none, rush_list *list) {
    return PyTuple_Check(o) || PyList_Check(o)
               ? py_items_as_tensors(PySequence_Fast_ITEMS(o), PySequence_Fast_GET_SIZE(o), allow_none, list)
               : 0;
}

// ---- With their own errors

bool py_expect(int converted, PyObject *o, const char *wanted) {
    if (converted == 0) PyErr_Format(PyExc_TypeError, "%s, not %s", wanted, Py_TYPE(o)->tp_name);
    return converted > 0;
}

bool py_optional_dtype(PyObject *o, rush_dtype *dtype) {
    *dtype = RUSH_AUTO;
    return !o || o == Py_None || py_expect(py_as_dtype(o, dtype), o, "dtype must be a torch.dtype");
}

bool py_require_cpu(PyObject *device) {
    if (!device || device == Py_None || device == py_values.cpu) return true;
    if (PyUnicode_Check(device) && PyUnicode_CompareWithASCIIString(device, "cpu") == 0) return true;
    PyObject *result = PyObject_CallMethod(py_values.module, "_require_cpu", "(O)", device);
    Py_XDECREF(result);
    return result != NULL;
}
