// The thread's autocast setting.
#include "python/binding.h"
#include "call/autocast.h"

static PyObject *set_autocast(PyObject *module, PyObject *asked) {
    if (!py_optional_dtype(asked, &rush_autocast_half)) return NULL;
    Py_RETURN_NONE;
}

static PyObject *get_autocast(PyObject *module, PyObject *unused) {
    return Py_NewRef(rush_autocast_half ? py_values.dtypes[rush_autocast_half] : Py_None);
}

int py_add_autocast(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_set_autocast", set_autocast, METH_O, "A half type, or None."),
        PY_METHOD("_get_autocast", get_autocast, METH_NOARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
