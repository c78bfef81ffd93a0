// Sizes and items while exporting: numbers that are values of the Program, inside the classes of _capture/symbols.py.
#include "python/symbols.h"

#include "export/capture.h"

static PyObject *symbol_type;  // their base class, once it has been imported

// A number of the library's as a Python one.
static PyObject *plain_number(rush_tensor *t) {
    if (rush_is_complex(t->dtype)) return PyComplex_FromCComplex(*(const Py_complex *)rush_read(t));
    if (t->dtype == RUSH_FLOAT64) return PyFloat_FromDouble(rush_first_double(t));
    return t->dtype == RUSH_BOOL ? PyBool_FromLong(rush_first_integer(t) != 0)
                                 : PyLong_FromLongLong(rush_first_integer(t));
}

// Takes over `arguments`.
static PyObject *call_symbols(const char *function, PyObject *arguments) {
    PyObject *module = arguments ? PyImport_ImportModule("rushlight._capture.symbols") : NULL;
    if (module && !symbol_type) symbol_type = PyObject_GetAttrString(module, "Symbol");
    PyObject *callable = module && symbol_type ? PyObject_GetAttrString(module, function) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, arguments) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(module);
    Py_XDECREF(arguments);
    return result;
}

static PyObject *traced_number(rush_tensor *number, const char *meaning, bool is_size) {
    if (!number || rush_pending()) return py_raise();
    if (!rush_dependence_of(number)) return plain_number(number);
    return call_symbols("symbol", Py_BuildValue("(NNsi)", py_wrap(number), plain_number(number), meaning, is_size));
}

PyObject *py_traced_number(rush_tensor *number, const char *meaning) { return traced_number(number, meaning, false); }

PyObject *py_wrap_operand(rush_tensor *t) {
    if (!t || !t->is_number) return py_wrap(t);
    char meaning[32] = "";
    if (rush_dependence_of(t))
        snprintf(meaning, sizeof meaning, "%%%d", rush_find_value(rush_thread.dispatch.capture, t));
    return py_traced_number(t, meaning);
}

int py_operand_list(PyObject *o, void *list) {
    if (!py_expect(PyTuple_Check(o) || PyList_Check(o), o, "expected a tuple of tensors and numbers")) return 0;
    const int count = (int)PySequence_Fast_GET_SIZE(o);
    rush_tensor **items = rush_new_items(count);
    if (!items) return py_raise() != NULL;
    for (int i = 0; i < count && i < PySequence_Fast_GET_SIZE(o); i++) {
        PyObject *item = PySequence_Fast_GET_ITEM(o, i);
        if (item == Py_None) continue;
        if (!py_expect(py_as_operand(item, &items[i]), item, "expected a tensor or a number")) return 0;
        rush_own(rush_hold(items[i]));  // it must outlast the sequence
    }
    *(rush_list *)list = (rush_list){.items = items, .count = count};
    return 1;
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
    return py_finish_object(scope, traced_number(rush_at(size, 0), meaning, true));
}

PyObject *py_traced_shape(rush_tensor *t) {
    PyObject *shape = py_ints(rush_shape_of(t), py_values.size);
    for (int d = 0; shape && d < t->ndim; d++) {
        PyObject *size = py_traced_size(t, d), *old = PyTuple_GET_ITEM(shape, d);
        if (size) {
            PyTuple_SET_ITEM(shape, d, size);
            Py_DECREF(old);
        } else {
            Py_CLEAR(shape);
        }
    }
    return shape;
}

PyObject *py_traced_item(rush_tensor *t) {
    rush_scope scope = rush_open();
    rush_list item = rush_perform(&rush_item_construct, (rush_construct_call){RUSH_LIST(t)});
    // Facts are known by their meanings, so two reads have the same one only if nothing was written between them.
    char meaning[80];
    snprintf(meaning, sizeof meaning, rush_version(t) ? "%%%d.item() after %" PRId64 " writes" : "%%%d.item()",
             rush_find_value(rush_thread.dispatch.capture, t), (int64_t)rush_version(t));
    return py_finish_object(scope, py_traced_number(rush_at(item, 0), meaning));
}

PyObject *py_traced_list(PyObject *t) { return call_symbols("list_of", Py_BuildValue("(O)", t)); }

rush_tensor *py_traced_tensor(PyObject *data, rush_dtype dtype) {
    rush_capture *c = rush_thread.dispatch.capture;
    const bool takes_symbols = c->takes_symbols;  // as when this is a part of a key
    PyObject *result = call_symbols("tensor_of", Py_BuildValue("(OO)", data, py_values.dtypes[dtype]));
    c->takes_symbols = takes_symbols;
    rush_tensor *t = result ? rush_own(rush_hold(py_unwrap(result))) : NULL;
    Py_XDECREF(result);
    return t;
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
    rush_list result = rush_perform(&rush_scalar_construct, (rush_construct_call){.in = RUSH_LIST(a, b), .text = how});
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
    if (even_on_data) rush_perform(&rush_guard_construct, (rush_construct_call){.in = RUSH_LIST(number), .text = text});
    else rush_capture_guard(number, text);
    return py_finish_none(scope);
}

static PyObject *number_tensor(PyObject *module, PyObject *o) {
    rush_scope scope = rush_open();
    rush_tensor *number;
    return py_finish(scope, py_expect(py_as_number(o, &number), o, "expected a number") ? number : NULL);
}

static PyObject *depends_on_data(PyObject *module, PyObject *symbol) {
    const rush_tensor *number = py_number_in_symbol(symbol);
    return PyBool_FromLong(number && rush_dependence_of(number) == RUSH_BY_DATA);
}

int py_add_symbols(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_symbol_arithmetic", arithmetic, METH_VARARGS, NULL),
                                      PY_METHOD("_guard", guard, METH_VARARGS, NULL),
                                      PY_METHOD("_number_tensor", number_tensor, METH_O, "What a symbol holds."),
                                      PY_METHOD("_depends_on_data", depends_on_data, METH_O, NULL),
                                      {NULL}};
    return PyModule_AddFunctions(module, functions);
}
