// Sizes and items while exporting: numbers that are values of the Program, inside rushlight.export's symbol classes.
#include "export/capture.h"
#include "python/callbacks.h"

static PyObject *symbol_type;  // their base class, once it has been imported

// A number of the library's as a Python one.
static PyObject *plain_number(rush_tensor *t) {
    if (rush_is_complex(t->dtype)) return PyComplex_FromCComplex(*(const Py_complex *)rush_read(t));
    if (t->dtype == RUSH_FLOAT64) return PyFloat_FromDouble(rush_first_double(t));
    return t->dtype == RUSH_BOOL ? PyBool_FromLong(rush_first_integer(t) != 0)
                                 : PyLong_FromLongLong(rush_first_integer(t));
}

PyObject *py_traced_number(rush_tensor *number, const char *meaning) {
    if (!number || rush_pending()) return py_raise();
    if (!rush_dependence_of(number)) return plain_number(number);
    PyObject *module = PyImport_ImportModule("rushlight.export._symbols");
    if (module && !symbol_type) symbol_type = PyObject_GetAttrString(module, "Symbol");
    PyObject *symbol = module && symbol_type ? PyObject_CallMethod(module, "symbol", "NNs", py_wrap(number),
                                                                   plain_number(number), meaning)
                                             : NULL;
    Py_XDECREF(module);
    return symbol;
}

rush_tensor *py_number_in_symbol(PyObject *o) {
    PyObject *number =
        symbol_type && PyObject_TypeCheck(o, (PyTypeObject *)symbol_type) ? PyObject_GetAttrString(o, "_number") : NULL;
    Py_XDECREF(number);  // the symbol holds it
    return number ? py_unwrap(number) : NULL;
}

bool py_as_symbol(PyObject *o, int64_t *symbol, bool may_be_float) {
    const rush_tensor *number = py_number_in_symbol(o);
    return number && (number->dtype == RUSH_INT64 || (may_be_float && number->dtype == RUSH_FLOAT64)) &&
           rush_symbol_of(number, symbol);
}

bool py_item_as_symbol(rush_tensor *t, int64_t *symbol) {
    rush_tensor *number = rush_at(rush_perform(&rush_item_construct, (rush_construct_call){RUSH_LIST(t)}), 0);
    return number && rush_symbol_of(number, symbol);
}

void py_take_symbols(bool takes) { rush_thread.dispatch.capture->takes_symbols = takes; }

bool py_refuse_in_export(const char *what) {
    return !RUSH_CHECK(!rush_thread.dispatch.capture, RUSH_NOT_IMPLEMENTED, "export can't record %s (%s)", what,
                       rush_locate().text);
}

// ---- Sizes

bool py_has_free_sizes(const rush_tensor *t) { return t->ndim && rush_dependence_of(t); }

// An input's own fixed sizes are plain integers. With a dimension of -1, the number of elements.
PyObject *py_traced_size(rush_tensor *t, int d) {
    int count, value = rush_find_value(rush_thread.dispatch.capture, t);
    char meaning[300];
    snprintf(meaning, sizeof meaning, d < 0 ? "the number of elements of %%%d" : "size %2$d of %%%1$d", value, d);
    for (const rush_placeholder *placeholder = rush_placeholders(rush_thread.dispatch.capture->frame.program, &count);
         count--; placeholder++) {
        if (placeholder->value != value || placeholder->ndim != t->ndim || rush_version(t)) continue;
        if (d >= 0 && placeholder->sizes[d].dim < 0) return PyLong_FromLongLong(t->shape[d]);
        snprintf(meaning, sizeof meaning, d < 0 ? "%.200s.numel()" : "%.200s.shape[%d]", placeholder->name, d);
    }
    rush_scope scope = rush_open();
    rush_list size = rush_perform(&rush_size_construct, (rush_construct_call){RUSH_LIST(t), {&(int64_t){d}, d >= 0}});
    return py_finish_object(scope, py_traced_number(rush_at(size, 0), meaning));
}

PyObject *py_traced_shape(rush_tensor *t) {
    PyObject *shape = py_ints(rush_shape_of(t), py_values.size);
    for (int d = 0; shape && d < t->ndim; d++) {
        PyObject *size = py_traced_size(t, d), *old = PyTuple_GET_ITEM(shape, d);
        if (size) PyTuple_SET_ITEM(shape, d, size), Py_DECREF(old);
        else Py_CLEAR(shape);
    }
    return shape;
}

PyObject *py_traced_item(rush_tensor *t) {
    rush_scope scope = rush_open();
    return py_finish_object(
        scope, py_traced_number(rush_at(rush_perform(&rush_item_construct, (rush_construct_call){RUSH_LIST(t)}), 0),
                                "an item()"));
}

// ---- For the classes

static PyObject *arithmetic(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    const char *how, *meaning;
    PyObject *left, *right;
    rush_tensor *a, *b;
    if (!PyArg_ParseTuple(args, "sOOs", &how, &left, &right, &meaning)) return NULL;
    int converted = py_as_number(left, &a);
    if (converted > 0) converted = py_as_number(right, &b);
    if (converted <= 0) return py_finish_object(scope, converted ? NULL : Py_NewRef(Py_NotImplemented));
    rush_list result = rush_perform(&rush_scalar_construct, (rush_construct_call){RUSH_LIST(a, b), .text = how});
    return py_finish_object(scope, py_traced_number(rush_at(result, 0), meaning));
}

static PyObject *guard(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    PyObject *truth;
    const char *meaning;
    char text[700];
    int even_on_data = false;
    if (!PyArg_ParseTuple(args, "Os|p", &truth, &meaning, &even_on_data)) return NULL;
    snprintf(text, sizeof text, "it assumes that %s (%s)", meaning, rush_locate().text);
    for (char *c = text; *c; c++) *c = *c & 0x80 ? '?' : *c;  // the cuts may have split a character
    rush_tensor *number = py_number_in_symbol(truth);
    if (even_on_data) rush_perform(&rush_guard_construct, (rush_construct_call){RUSH_LIST(number), .text = text});
    else rush_capture_guard(number, text);
    return py_finish_none(scope);
}

int py_add_symbols(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_symbol_arithmetic", arithmetic, METH_VARARGS, NULL),
                                      PY_METHOD("_guard", guard, METH_VARARGS, NULL),
                                      {NULL}};
    return PyModule_AddFunctions(module, functions);
}
