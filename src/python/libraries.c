// What the library borrows from Python's packages, through rushlight._libraries: LAPACK's path, and NumPy's FFT.
#include "python/binding.h"

#include "ops/signal/fft.h"
#include "ops/drivers/lapack.h"

PyObject *py_linalg_error;

static PyObject *libraries(void) {
    static PyObject *module;
    return module ? module : (module = PyImport_ImportModule("rushlight._libraries"));
}

static bool locate_lapack(char *path, size_t size) {
    PyObject *found = libraries() ? PyObject_CallMethod(libraries(), "lapack_path", NULL) : NULL;
    if (!found) return rush_fail(RUSH_RUNTIME_ERROR, "looking for LAPACK raised an exception");
    bool usable = PyBytes_Check(found) && snprintf(path, size, "%s", PyBytes_AS_STRING(found)) < (int)size;
    Py_DECREF(found);
    return usable;
}

// The memory is lent for one call, so it does not count as exposed.
static PyObject *describe(const rush_tensor *t, const void *data, int access) {
    int64_t size = rush_element_size(t), strides[RUSH_MAX_DIMS];
    for (int d = 0; d < t->ndim; d++) strides[d] = t->strides[d] * size;
    return Py_BuildValue("(NsNiN)", py_ints(rush_shape_of(t), NULL), RUSH_DTYPE(t),
                         PyMemoryView_FromMemory((char *)data, rush_span(rush_shape_of(t), t->strides) * size, access),
                         0, py_ints((rush_ints){strides, t->ndim}, NULL));
}

static void transform(const rush_fft_request *r) {
    const void *in = rush_read(r->in), *out = rush_write(r->out);
    if (rush_pending()) return;
    PyGILState_STATE state = PyGILState_Ensure();
    py_running_kernels++;
    PyObject *done =
        libraries()
            ? PyObject_CallMethod(libraries(), "transform", "NNiLii", describe(r->in, in, PyBUF_READ),
                                  describe(r->out, out, PyBUF_WRITE), r->dim, (long long)r->n, r->inverse, r->scaling)
            : NULL;
    if (!done) {  // the traceback's frames would outlive the memory that their arrays show
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        PyErr_NormalizeException(&type, &value, &traceback);
        if (value) PyException_SetTraceback(value, Py_None);
        Py_XDECREF(traceback);
        PyErr_Restore(type, value, NULL);
        rush_fail(RUSH_RUNTIME_ERROR, "NumPy's transform raised an exception");
    }
    Py_XDECREF(done);
    py_running_kernels--;
    PyGILState_Release(state);
}

int py_add_libraries(PyObject *module) {
    rush_locate_lapack = locate_lapack;
    rush_fft_host = transform;
    py_linalg_error = PyErr_NewExceptionWithDoc(
        "rushlight._C._LinAlgError", "A matrix is singular, or can't be factorized.", PyExc_RuntimeError, NULL);
    return PyModule_AddObjectRef(module, "_LinAlgError", py_linalg_error);
}
