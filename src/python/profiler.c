// What rushlight.profiler is made of.
#include "call/profile.h"

#include "python/binding.h"

static PyObject *start(PyObject *module, PyObject *with_shapes) {
    return PyBool_FromLong(rush_start_profile(with_shapes == Py_True));
}

static PyObject *shapes_of(const rush_timed_span *span, const int64_t *sizes) {
    PyObject *shapes = PyTuple_New(span->inputs);
    size_t at = span->first_size;
    for (int i = 0; shapes && i < span->inputs; i++, at += 1 + sizes[at]) {
        PyObject *shape = py_ints((rush_ints){sizes + at + 1, (int)sizes[at]}, NULL);
        if (shape) PyTuple_SET_ITEM(shapes, i, shape);
        else Py_CLEAR(shapes);
    }
    return shapes;
}

// A list of (name, start, end, thread, shapes).
static PyObject *stop(PyObject *module, PyObject *unused) {
    rush_profile profile = rush_stop_profile();
    Py_ssize_t count = profile.spans.size / sizeof(rush_timed_span);
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        const rush_timed_span *span = (const rush_timed_span *)profile.spans.data + i;
        PyObject *item = Py_BuildValue("NLLiN", PyUnicode_DecodeUTF8(span->name, strlen(span->name), "ignore"),
                                       (long long)span->start, (long long)span->end, span->thread,
                                       shapes_of(span, (const int64_t *)profile.sizes.data));
        if (item) PyList_SET_ITEM(list, i, item);
        else Py_CLEAR(list);
    }
    rush_buffer_free(&profile.spans);
    rush_buffer_free(&profile.sizes);
    return list;
}

static PyObject *begin_span(PyObject *module, PyObject *unused) { return PyLong_FromLongLong(rush_begin_span()); }

static PyObject *end_span(PyObject *module, PyObject *args) {
    long long began;
    const char *name;
    if (!PyArg_ParseTuple(args, "Ls", &began, &name)) return NULL;
    if (began) rush_end_span(began, (const char *[]){name, NULL}, NULL, 0);
    return rush_pending() ? py_raise() : Py_NewRef(Py_None);
}

int py_add_profile(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_start_profile", start, METH_O, NULL),
        PY_METHOD("_stop_profile", stop, METH_NOARGS, NULL),
        PY_METHOD("_begin_span", begin_span, METH_NOARGS, NULL),
        PY_METHOD("_end_span", end_span, METH_VARARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
