// The thread's autocast setting.
#include "python/binding.h"
#include "call/autocast.h"
#include "call/kept_casts.h"

static PyObject *set_autocast(PyObject *module, PyObject *asked) {
    if (!py_optional_dtype(asked, &rush_autocast_half)) return NULL;
    if (!rush_autocast_half) rush_forget_casts();
    Py_RETURN_NONE;
}

static PyObject *pause_autocast(PyObject *module, PyObject *unused) {
    rush_autocast_half = RUSH_AUTO;
    Py_RETURN_NONE;
}

static PyObject *clear_cache(PyObject *module, PyObject *unused) {
    rush_forget_casts();
    Py_RETURN_NONE;
}

static PyObject *set_cache_enabled(PyObject *module, PyObject *asked) {
    if (!PyBool_Check(asked))
        return PyErr_Format(PyExc_TypeError, "set_autocast_cache_enabled: expected a bool, not %s",
                            Py_TYPE(asked)->tp_name);
    rush_keeps_no_casts = asked == Py_False;
    Py_RETURN_NONE;
}

static PyObject *is_cache_enabled(PyObject *module, PyObject *unused) { return PyBool_FromLong(!rush_keeps_no_casts); }

static PyObject *get_autocast(PyObject *module, PyObject *unused) {
    return Py_NewRef(rush_autocast_half ? py_values.dtypes[rush_autocast_half] : Py_None);
}

int py_add_autocast(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_set_autocast", set_autocast, METH_O, "A half type, or None."),
        PY_METHOD("_get_autocast", get_autocast, METH_NOARGS, NULL),
        PY_METHOD("_pause_autocast", pause_autocast, METH_NOARGS, "Turns it off inside a region, which goes on."),
        PY_METHOD("_clear_autocast_cache", clear_cache, METH_NOARGS, NULL),
        PY_METHOD("_set_autocast_cache_enabled", set_cache_enabled, METH_O, NULL),
        PY_METHOD("_is_autocast_cache_enabled", is_cache_enabled, METH_NOARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
