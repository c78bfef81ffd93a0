// The two devices. A tensor on `meta` has a shape and no data.
#include "call/common.h"
#include "python/binding.h"

RUSH_THREAD_LOCAL bool py_defaults_to_meta;

bool py_as_device(PyObject *o, py_device *device) {
    *device = !o || o == Py_None ? PY_UNSTATED : PY_CPU;
    if (!*device || o == py_values.cpu || (PyUnicode_Check(o) && PyUnicode_CompareWithASCIIString(o, "cpu") == 0))
        return true;
    PyObject *is_meta = PyObject_CallMethod(py_values.module, "_is_meta", "(O)", o);
    if (is_meta == Py_True) *device = PY_META;
    Py_XDECREF(is_meta);
    return is_meta != NULL;
}

rush_tensor *py_move(rush_tensor *t, py_device device) {
    if (!t || !device || rush_is_meta(t) == (device == PY_META)) return t;
    if (device == PY_CPU)
        return rush_fail(RUSH_NOT_IMPLEMENTED,
                         "can't copy out of a meta tensor: it has no data; a module leaves meta with to_empty()");
    return rush_copy_(rush_empty_like(rush_to_meta(t)), t);  // the copy carries the history
}

rush_tensor *py_run_factory(rush_call *c, py_device device) {
    if (c->op->schema->parameters[0].type == RUSH_TENSOR_PARAMETER) {  // it follows a model, which it doesn't read
        if (device && rush_is_meta(c->in[0]) != (device == PY_META))
            c->in[0] = device == PY_META ? rush_to_meta(c->in[0]) : rush_allocate(rush_new_like(c->in[0]));
        return rush_invoke(c);
    }
    bool before = rush_set_meta_mode(rush_has_key(RUSH_KEY_META) || py_or_default(device) == PY_META);
    rush_tensor *made = rush_invoke(c);
    rush_set_meta_mode(before);
    return made;
}

static PyObject *default_to_meta(PyObject *module, PyObject *wanted) {
    bool before = py_defaults_to_meta;
    if (wanted != Py_None) py_defaults_to_meta = wanted == Py_True;
    return PyBool_FromLong(before);
}

int py_add_devices(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_default_to_meta", default_to_meta, METH_O, "Returns the setting before. None leaves it as it is."),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
