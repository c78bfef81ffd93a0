// Autocast converts an op's inputs before the call, so autograd, transforms, compile and export see ordinary casts.
#include "call/common.h"
#include "python/binding.h"

RUSH_THREAD_LOCAL rush_dtype py_autocast_dtype;

// From an op's name and its first string argument, to True (narrow its inputs), False (widen them) or None.
static PyObject *choose;

static const char *first_string(const rush_call *c) {
    const rush_schema *s = c->op->schema;
    for (const rush_parameter *p = s->parameters; p < s->parameters + s->count; p++) {
        if (p->type == RUSH_STR_PARAMETER) return *(const char *const *)((const char *)c->attrs + p->place);
    }
    return NULL;
}

bool py_autocast(rush_call *c) {
    PyObject *narrows = PyObject_CallFunction(choose, "sz", c->op->schema->name, first_string(c));
    if (!narrows) return false;
    rush_dtype dtype = narrows == Py_True ? py_autocast_dtype : narrows == Py_False ? RUSH_FLOAT32 : RUSH_AUTO;
    Py_DECREF(narrows);
    for (int i = 0; dtype && i < c->n_in; i++) {
        rush_tensor *t = c->in[i];
        if (t && rush_is_float(t->dtype) && t->dtype != RUSH_FLOAT64 && t->dtype != dtype && !t->is_number)
            c->in[i] = rush_to(t, dtype);
    }
    return !rush_pending();
}

static PyObject *set_autocast(PyObject *module, PyObject *args) {
    PyObject *asked, *policy;
    rush_dtype dtype;
    if (!PyArg_ParseTuple(args, "OO", &asked, &policy) || !py_optional_dtype(asked, &dtype)) return NULL;
    Py_XSETREF(choose, Py_NewRef(policy));
    py_autocast_dtype = dtype;
    Py_RETURN_NONE;
}

static PyObject *get_autocast(PyObject *module, PyObject *unused) {
    return Py_NewRef(py_autocast_dtype ? py_values.dtypes[py_autocast_dtype] : Py_None);
}

int py_add_autocast(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_set_autocast", set_autocast, METH_VARARGS, "A dtype or None, and the policy."),
        PY_METHOD("_get_autocast", get_autocast, METH_NOARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
