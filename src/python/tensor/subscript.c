// x[key] and x[key] = value: from Python's keys to rush_key.
#include "export/capture.h"
#include "python/binding.h"

enum { USUAL_ITEMS = 8 };

static bool slice_part(PyObject *o, int64_t *value, int64_t otherwise) {
    if (RUSH_UNLIKELY(rush_thread.dispatch.capture) &&
        (py_is_tensor(o) ? rush_is_traced(py_unwrap(o)) && py_item_as_symbol(py_unwrap(o), value)
                         : py_as_symbol(o, value, false)))
        return true;
    *value = o == Py_None ? otherwise : rush_larger(PyNumber_AsSsize_t(o, NULL), -INT64_MAX);  // clipped, as for a list
    return *value != -1 || !PyErr_Occurred();
}

static bool read_item(PyObject *o, rush_key_item *item) {
    *item = (rush_key_item){o == Py_None ? RUSH_KEY_NEW_AXIS : o == Py_Ellipsis ? RUSH_KEY_ELLIPSIS : RUSH_KEY_PICK};
    if (item->kind != RUSH_KEY_PICK) return true;
    if (PySlice_Check(o)) {
        PySliceObject *slice = (PySliceObject *)o;
        item->kind = RUSH_KEY_SLICE;
        return slice_part(slice->start, &item->start, RUSH_NONE) && slice_part(slice->stop, &item->stop, RUSH_NONE) &&
               slice_part(slice->step, &item->step, 1);
    }
    if (py_is_tensor(o)) return (item->tensor = py_unwrap(o));
    if (RUSH_UNLIKELY(rush_thread.dispatch.capture) && py_as_symbol(o, &item->start, false))
        return item->kind = RUSH_KEY_AT, true;
    if (PyLong_CheckExact(o) ||
        (!PyBool_Check(o) && !PySequence_Check(o) && PyIndex_Check(o) && !py_is_numpy(o, "bool_"))) {
        item->kind = RUSH_KEY_AT;
        item->start = PyNumber_AsSsize_t(o, PyExc_ValueError);
        return item->start != -1 || !PyErr_Occurred();
    }
    if (!PyBool_Check(o) && !py_is_numpy(o, "bool_") && !PySequence_Check(o))
        return PyErr_Format(
            PyExc_IndexError,
            "an index must be an integer, a slice, ..., None, or integers or bools in a tensor or list, not %s",
            Py_TYPE(o)->tp_name);
    item->tensor = py_copy_index(o);
    if (item->tensor && !item->tensor->numel && rush_is_float(item->tensor->dtype))
        item->tensor = rush_to(item->tensor, RUSH_INT64);  // []
    return item->tensor;
}

// As in old NumPy, a short list that holds anything but plain integers stands for a tuple.
static bool means_tuple(PyObject *list) {
    for (Py_ssize_t i = 0; PyList_GET_SIZE(list) < 32 && i < PyList_GET_SIZE(list); i++) {
        PyObject *o = PyList_GET_ITEM(list, i);
        if (py_is_tensor(o) || PySequence_Check(o) || PySlice_Check(o) || o == Py_Ellipsis || o == Py_None) return true;
    }
    return false;
}

// Reads if `value` is NULL, and otherwise writes and returns the tensor itself.
static rush_tensor *apply(rush_tensor *t, PyObject *key, rush_tensor *value) {
    if (PyList_Check(key) && means_tuple(key)) {
        PyObject *tuple = PyList_AsTuple(key);
        rush_tensor *result = tuple ? apply(t, tuple, value) : NULL;
        Py_XDECREF(tuple);
        return result;
    }
    Py_ssize_t count = PyTuple_Check(key) ? PyTuple_GET_SIZE(key) : 1;
    rush_key_item room[USUAL_ITEMS], *items = count <= USUAL_ITEMS ? room : rush_scratch(count, sizeof *items);
    bool read = items != NULL;
    if (RUSH_UNLIKELY(rush_thread.dispatch.capture)) py_take_symbols(true);
    for (Py_ssize_t i = 0; read && i < count; i++)
        read = read_item(PyTuple_Check(key) ? PyTuple_GET_ITEM(key, i) : key, &items[i]);
    if (RUSH_UNLIKELY(rush_thread.dispatch.capture)) py_take_symbols(false);
    if (!read) return NULL;
    if (RUSH_UNLIKELY(rush_thread.dispatch.capture)) {
        rush_construct_call call =
            rush_key_call((rush_list){(rush_tensor *[]){t, value}, value ? 2 : 1}, (rush_key){items, (int)count});
        return rush_at(rush_perform(value ? &rush_assign_construct : &rush_index_construct, call), 0);
    }
    return !value                                                 ? rush_index(t, (rush_key){items, (int)count})
           : rush_assign(t, (rush_key){items, (int)count}, value) ? t
                                                                  : NULL;
}

PyObject *py_subscript(PyObject *self, PyObject *key) {
    PyObject *const args[] = {self, key};
    if (py_is_overridden(args, 2)) return py_override_member("__getitem__", args, 2);
    rush_scope scope = rush_open();
    PyObject *result = py_finish(scope, apply(py_unwrap(self), key, NULL));
    if (result || py_possible_overrides || !py_holds_override(&key, 1)) return result;
    PyErr_Clear();  // a class that is no Tensor may have an override too
    return py_override_member("__getitem__", args, 2);
}

int py_assign_subscript(PyObject *self, PyObject *key, PyObject *value) {
    PyObject *const args[] = {self, key, value};
    if (value && py_is_overridden(args, 3)) {
        PyObject *none = py_override_member("__setitem__", args, 3);
        Py_XDECREF(none);
        return none ? 0 : -1;
    }
    rush_scope scope = rush_open();
    rush_tensor *source;
    if (RUSH_CHECK(value, RUSH_TYPE_ERROR, "a tensor's items can't be deleted") &&
        py_expect(py_as_operand(value, &source), value, "index assignment: the value must be a Tensor or a number"))
        apply(py_unwrap(self), key, source);
    return py_finish_status(scope);
}
