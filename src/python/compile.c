// What torch.compile and torch.compiler are made of.
#include "python/binding.h"

static PyObject *may_read_values(PyObject *module, PyObject *unused) { return PyBool_FromLong(rush_may_read_values()); }

int py_add_compile(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_may_read_values", may_read_values, METH_NOARGS, NULL), {NULL}};
    return PyModule_AddFunctions(module, functions);
}
