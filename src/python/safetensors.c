// safetensors files, to and from dicts.
#include "python/binding.h"

static void put_all(rush_archive *archive, PyObject *items, bool are_tensors) {
    PyObject *key, *value;
    const char *name, *text;
    for (Py_ssize_t at = 0; PyDict_Next(items, &at, &key, &value) && !PyErr_Occurred() &&
                            PyArg_Parse(key, "s;names must be str", &name);) {
        if (!are_tensors && PyArg_Parse(value, "s;metadata values must be str", &text))
            rush_archive_put_metadata(archive, name, text);
        if (are_tensors && py_expect(py_is_tensor(value), value, "save_file: each value must be a Tensor"))
            rush_archive_put(archive, name, py_unwrap(value));
    }
}

static PyObject *save(PyObject *module, PyObject *args) {
    PyObject *tensors, *metadata, *path;
    if (!PyArg_ParseTuple(args, "O!O!O&", &PyDict_Type, &tensors, &PyDict_Type, &metadata, PyUnicode_FSConverter,
                          &path))
        return NULL;
    rush_scope scope = rush_open();
    rush_archive *archive = rush_archive_new();
    put_all(archive, tensors, true);
    put_all(archive, metadata, false);
    if (!PyErr_Occurred()) rush_save_safetensors(archive, PyBytes_AS_STRING(path));
    PyObject *result = py_finish_none(scope);
    rush_archive_free(archive);
    Py_DECREF(path);
    return result;
}

static PyObject *take_all(const rush_archive *archive, bool are_tensors) {
    PyObject *items = PyDict_New();
    const char *name;
    for (int64_t i = 0; items && (name = (are_tensors ? rush_archive_name : rush_archive_metadata_key)(archive, i));
         i++) {
        PyObject *value = are_tensors ? py_wrap(rush_archive_get(archive, name))
                                      : PyUnicode_FromString(rush_archive_metadata(archive, name));
        if (!value || PyDict_SetItemString(items, name, value)) Py_CLEAR(items);
        Py_XDECREF(value);
    }
    return items;
}

static PyObject *load(PyObject *module, PyObject *filename) {
    PyObject *path;
    if (!PyUnicode_FSConverter(filename, &path)) return NULL;
    rush_scope scope = rush_open();
    rush_archive *archive = rush_load_safetensors(PyBytes_AS_STRING(path));
    PyObject *tensors = archive ? take_all(archive, true) : NULL;
    PyObject *result = tensors ? Py_BuildValue("NN", tensors, take_all(archive, false)) : NULL;
    rush_archive_free(archive);
    Py_DECREF(path);
    return py_finish_object(scope, result);
}

int py_add_safetensors(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_save_safetensors", save, METH_VARARGS, NULL),
                                      PY_METHOD("_load_safetensors", load, METH_O, NULL),
                                      {NULL}};
    return PyModule_AddFunctions(module, functions);
}
