// Calls of Tensor's methods, properties and operators, as a __torch_function__ is told of them.
#include "python/binding.h"

PyObject *py_override_method(const char *name, PyObject *self, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
    const Py_ssize_t given = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    PyObject **all = PyMem_New(PyObject *, given + 1);
    if (!all) return PyErr_NoMemory();
    all[0] = self;
    for (Py_ssize_t i = 0; i < given; i++) all[i + 1] = args[i];
    PyObject *method = PyObject_GetAttrString((PyObject *)py_tensor_type, name);
    PyObject *result = method ? py_call_override(method, all, count + 1, keywords) : NULL;
    Py_XDECREF(method);
    PyMem_Free(all);
    return result;
}

PyObject *py_override_member(const char *name, PyObject *const *args, Py_ssize_t count) {
    return py_override_method(name, args[0], args + 1, count - 1, NULL);
}

PyObject *py_override_with_dict(const char *name, PyObject *self, PyObject *args, PyObject *kwargs) {
    PyObject *method = PyObject_GetAttrString((PyObject *)py_tensor_type, name);
    PyObject *first = PyTuple_Pack(1, self);
    py_call call = {.function = method,
                    .args = first ? PySequence_Concat(first, args) : NULL,
                    .kwargs = kwargs ? PyDict_Copy(kwargs) : PyDict_New()};
    PyObject *result = NULL;
    if (method && call.args && call.kwargs)
        result = py_dispatch_override(&call, PySequence_Fast_ITEMS(call.args), PyTuple_GET_SIZE(call.args));
    py_release_call(&call);
    Py_XDECREF(first);
    Py_XDECREF(method);
    return result;
}

PyObject *py_record_operator(const char *name, PyObject *const *operands, Py_ssize_t count) {
    PyObject *module = PyImport_ImportModule("operator");
    PyObject *function = module ? PyObject_GetAttrString(module, name) : NULL;
    PyObject *result = function ? py_call_override(function, operands, count, NULL) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(module);
    return result;
}

// ---- Properties. The closure is the plain definition, and the function that is told is its descriptor's method.

static PyObject *override_property(const PyGetSetDef *plain, const char *action, PyObject *const *args, int count) {
    PyObject *descriptor = PyObject_GetAttrString((PyObject *)py_tensor_type, plain->name);
    PyObject *function = descriptor ? PyObject_GetAttrString(descriptor, action) : NULL;
    PyObject *result = function ? py_call_override(function, args, count, NULL) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(descriptor);
    return result;
}

static PyObject *get_property(PyObject *self, void *closure) {
    const PyGetSetDef *plain = closure;
    if (py_is_overridden(&self, 1)) return override_property(plain, "__get__", &self, 1);
    return plain->get(self, plain->closure);
}

static int set_property(PyObject *self, PyObject *value, void *closure) {
    const PyGetSetDef *plain = closure;
    if (!py_is_overridden(&self, 1)) return plain->set(self, value, plain->closure);
    PyObject *none =
        override_property(plain, value ? "__set__" : "__delete__", (PyObject *[]){self, value}, value ? 2 : 1);
    Py_XDECREF(none);
    return none ? 0 : -1;
}

void py_make_overridable(PyGetSetDef *overridable, PyGetSetDef *plain) {
    for (; plain->name; plain++, overridable++) {
        *overridable = *plain;
        if (strncmp(plain->name, "__", 2) == 0) continue;  // it is about the object
        overridable->get = get_property;
        overridable->set = plain->set ? set_property : NULL;
        overridable->closure = plain;
    }
}
