// A tensor's values as Python objects: item, tolist, the number conversions, len, iteration and repr.
#include "export/capture.h"
#include "python/symbols.h"

static PyObject *number_of(rush_dtype dtype, const void *value) {
    if (rush_is_float(dtype)) return PyFloat_FromDouble(*(const double *)value);
    if (dtype == RUSH_UINT64) return PyLong_FromUnsignedLongLong(*(const uint64_t *)value);
    return dtype == RUSH_BOOL ? PyBool_FromLong(*(const int64_t *)value != 0)
                              : PyLong_FromLongLong(*(const int64_t *)value);
}

static PyObject *complex_item(rush_tensor *t) {
    rush_scope scope = rush_open();
    double real = rush_item(rush_real(t)), imaginary = rush_item(rush_imag(t));
    return py_finish_object(scope, PyComplex_FromDoubles(real, imaginary));
}

PyObject *py_tensor_item(PyObject *self, PyObject *unused) {
    rush_tensor *t = py_unwrap(self);
    if (rush_is_complex(t->dtype)) return complex_item(t);
    if (rush_thread.dispatch.capture && rush_is_traced(t)) return py_traced_item(t);
    double real = rush_is_float(t->dtype) ? rush_item(t) : 0;
    int64_t integer = rush_is_float(t->dtype) ? 0 : rush_item_int(t);
    return rush_pending() ? py_raise()
                          : py_mark_read(number_of(t->dtype, rush_is_float(t->dtype) ? (void *)&real : &integer));
}

// `values` walks through packed int64s, doubles or pairs of doubles.
static PyObject *nested_list(const rush_tensor *t, rush_dtype dtype, int dim, const char **values) {
    if (dim == t->ndim) {
        const void *value = *values;
        *values += rush_element_size(t);
        return rush_is_complex(dtype) ? PyComplex_FromCComplex(*(const Py_complex *)value) : number_of(dtype, value);
    }
    PyObject *list = PyList_New(t->shape[dim]);
    for (Py_ssize_t i = 0; list && i < t->shape[dim]; i++) {
        PyObject *item = nested_list(t, dtype, dim + 1, values);
        if (item) PyList_SET_ITEM(list, i, item);
        else Py_CLEAR(list);
    }
    return list;
}

PyObject *py_tensor_tolist(PyObject *self, PyObject *unused) {
    if (rush_thread.dispatch.capture && rush_is_traced(py_unwrap(self))) return py_traced_list(self);
    rush_scope scope = rush_open();
    rush_tensor *t = py_unwrap(self),
                *wide =
                    rush_packed(rush_require_unbatched("tolist", t) ? rush_alias(t) : NULL,
                                rush_is_inexact(t->dtype) ? rush_promote_types(t->dtype, RUSH_FLOAT64) : RUSH_INT64);
    const char *values = wide ? rush_read(wide) : NULL;
    return py_finish_object(scope, wide ? nested_list(wide, t->dtype, 0, &values) : NULL);
}

static PyObject *converted_item(PyObject *self, PyObject *(*convert)(PyObject *)) {
    rush_tensor *t = py_unwrap(self);
    if (t->numel != 1)
        return PyErr_Format(PyExc_ValueError,
                            "only one element tensors can be converted to Python scalars, and this has shape %s",
                            RUSH_SHAPE(t));
    PyObject *item = py_tensor_item(self, NULL), *result = item ? convert(item) : NULL;
    Py_XDECREF(item);
    return result;
}

static PyObject *as_int(PyObject *self) {
    return py_is_overridden(&self, 1) ? py_override_member("__int__", &self, 1) : converted_item(self, PyNumber_Long);
}

static PyObject *as_float(PyObject *self) {
    return py_is_overridden(&self, 1) ? py_override_member("__float__", &self, 1)
                                      : converted_item(self, PyNumber_Float);
}

static PyObject *as_index(PyObject *self) {
    if (py_is_overridden(&self, 1)) return py_override_member("__index__", &self, 1);
    rush_tensor *t = py_unwrap(self);
    if (t->numel == 1 && !rush_is_inexact(t->dtype)) return converted_item(self, PyNumber_Long);
    return PyErr_Format(PyExc_TypeError, "only integer tensors of a single element can be an index, not %s %s",
                        RUSH_DTYPE(t), RUSH_SHAPE(t));
}

// For a slot that returns a number: -1 with an exception.
static Py_ssize_t overridden_number(const char *name, PyObject *self) {
    PyObject *answer = py_override_member(name, &self, 1);
    const Py_ssize_t number = answer ? PyNumber_AsSsize_t(answer, PyExc_OverflowError) : -1;
    Py_XDECREF(answer);
    if (number < 0 && !PyErr_Occurred())
        PyErr_Format(PyExc_ValueError, "an override of %s gave a negative number", name);
    return number < 0 ? -1 : number;
}

static int as_bool(PyObject *self) {
    if (py_is_overridden(&self, 1)) return (int)rush_smaller(overridden_number("__bool__", self), 1);
    rush_tensor *t = py_unwrap(self);
    if (!py_allow_branch()) return py_raise(), -1;
    if (rush_is_complex(t->dtype) && t->numel == 1) {
        PyObject *item = complex_item(t);
        int truth = item ? PyObject_IsTrue(item) : -1;
        Py_XDECREF(item);
        return truth;
    }
    bool truth =
        RUSH_REQUIRE(t->numel == 1, "the Boolean value of a tensor of shape %s is ambiguous; use any() or all()",
                     RUSH_SHAPE(t)) &&
        rush_item(t) != 0;
    return rush_pending() ? (py_raise(), -1) : truth;
}

static Py_ssize_t length(PyObject *self) {
    if (py_is_overridden(&self, 1)) return overridden_number("__len__", self);
    if (rush_thread.dispatch.capture && py_has_free_sizes(py_unwrap(self))) {  // which this pins
        PyObject *size = py_traced_size(py_unwrap(self), 0);
        Py_ssize_t pinned = size ? PyNumber_AsSsize_t(size, NULL) : -1;
        Py_XDECREF(size);
        return pinned;
    }
    if (py_unwrap(self)->ndim) return py_unwrap(self)->shape[0];
    PyErr_SetString(PyExc_TypeError, "a 0-d tensor has no len() and can't be iterated over");
    return -1;
}

static PyObject *iterate(PyObject *self) {
    rush_scope scope = rush_open();
    PyObject *rows = length(self) < 0             ? NULL
                     : py_is_overridden(&self, 1) ? py_override_member("unbind", &self, 1)
                                                  : py_wrap_all(rush_unbind(py_unwrap(self)), NULL),
             *iterator = rows ? PyObject_GetIter(rows) : NULL;
    Py_XDECREF(rows);
    return py_finish_object(scope, iterator);
}

static PyObject *repr(PyObject *self) {
    if (py_is_overridden(&self, 1)) return py_override_member("__repr__", &self, 1);
    rush_scope scope = rush_open();
    rush_tensor *t = py_unwrap(self);
    const bool lacks_data = rush_is_meta(t) || t->storage->is_hollow || rush_is_sparse(t);
    PyObject *text = lacks_data ? Py_NewRef(Py_None) : PyUnicode_FromString(rush_repr(t));
    if (text && !rush_pending() && (lacks_data || t->host_dispatches || py_has_override(Py_TYPE(self))))
        Py_SETREF(text, PyObject_CallMethod(self, "_describe", "O", text));
    return py_finish_object(scope, text);
}

const PyType_Slot py_value_slots[] = {
    {Py_nb_int, as_int},    {Py_nb_float, as_float}, {Py_nb_index, as_index}, {Py_nb_bool, as_bool},
    {Py_mp_length, length}, {Py_tp_iter, iterate},   {Py_tp_repr, repr},      {0},
};
