// What the library borrows from Python's packages.
#include "python/binding.h"

PyObject *py_linalg_error;

int py_add_libraries(PyObject *module) {
    py_linalg_error = PyErr_NewExceptionWithDoc(
        "rushlight._C._LinAlgError", "A matrix is singular, or can't be factorized.", PyExc_RuntimeError, NULL);
    return PyModule_AddObjectRef(module, "_LinAlgError", py_linalg_error);
}
