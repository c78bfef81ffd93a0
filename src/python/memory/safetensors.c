// safetensors files, to and from dicts.
#include "python/binding.h"

#include "io/json.h"

// The bytes that an archive holds for a str.
static PyObject *encode(PyObject *text, const char *complaint) {
    PyObject *utf8 = py_expect(PyUnicode_Check(text), text, complaint) ? PyUnicode_AsUTF8String(text) : NULL;
    PyObject *bytes = utf8 ? PyObject_CallMethod(utf8, "replace", "y#y", "", (Py_ssize_t)1, RUSH_JSON_NUL) : NULL;
    Py_XDECREF(utf8);
    return bytes;
}

static PyObject *decode(const char *held) {
    PyObject *bytes = PyBytes_FromString(held);
    PyObject *utf8 = bytes ? PyObject_CallMethod(bytes, "replace", "yy#", RUSH_JSON_NUL, "", (Py_ssize_t)1) : NULL;
    PyObject *text = utf8 ? PyUnicode_FromEncodedObject(utf8, "utf-8", NULL) : NULL;
    Py_XDECREF(bytes);
    Py_XDECREF(utf8);
    return text;
}

static void put_all(rush_archive *archive, PyObject *items, bool are_tensors) {
    PyObject *key, *value;
    for (Py_ssize_t at = 0; !PyErr_Occurred() && PyDict_Next(items, &at, &key, &value);) {
        PyObject *name = encode(key, "save_file: each name must be a str");
        PyObject *text = name && !are_tensors ? encode(value, "save_file: each metadata value must be a str") : NULL;
        if (text) rush_archive_put_metadata(archive, PyBytes_AS_STRING(name), PyBytes_AS_STRING(text));
        if (name && are_tensors && py_expect(py_is_tensor(value), value, "save_file: each value must be a Tensor"))
            rush_archive_put(archive, PyBytes_AS_STRING(name), py_unwrap(value));
        Py_XDECREF(name);
        Py_XDECREF(text);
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
        PyObject *value =
            are_tensors ? py_wrap(rush_archive_get(archive, name)) : decode(rush_archive_metadata(archive, name));
        PyObject *key = value ? decode(name) : NULL;
        if (!key || PyDict_SetItem(items, key, value)) Py_CLEAR(items);
        Py_XDECREF(key);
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
