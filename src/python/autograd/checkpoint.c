// What utils.checkpoint is made of; see autograd/recompute.h.
#include "autograd/recompute.h"
#include "python/autograd/nodes.h"

static void free_levels(PyObject *capsule) { rush_free_levels(PyCapsule_GetPointer(capsule, "rush_level_stack")); }

static PyObject *copy_levels(PyObject *module, PyObject *unused) {
    rush_level_stack *stack = rush_copy_levels();
    PyObject *capsule = stack ? PyCapsule_New(stack, "rush_level_stack", free_levels) : py_raise();
    if (stack && !capsule) rush_free_levels(stack);
    return capsule;
}

static PyObject *call_at_levels(PyObject *module, PyObject *args) {
    PyObject *capsule, *function;
    const rush_level_stack *stack =
        PyArg_ParseTuple(args, "OO", &capsule, &function) ? PyCapsule_GetPointer(capsule, "rush_level_stack") : NULL;
    if (!stack) return NULL;
    rush_scope scope = rush_open();
    rush_level *now = rush_thread.level;
    PyObject *result = rush_revive_levels(stack) ? PyObject_CallNoArgs(function) : NULL;
    rush_thread.level = now;
    return py_finish_object(scope, result);
}

static PyObject *records_tangents(PyObject *module, PyObject *unused) {
    const rush_level *level = rush_recording_level();
    return PyBool_FromLong((level ? level->forward : rush_thread.forward).on);
}

static PyObject *push_hooks_for_level(PyObject *module, PyObject *pair) {
    rush_scope scope = rush_open();
    if (PyArg_UnpackTuple(pair, "hooks", 2, 2, &(PyObject *){NULL}, &(PyObject *){NULL}))
        rush_push_hooks_for_level(py_saved_hooks(pair));
    return py_finish_none(scope);
}

static PyObject *without_history(PyObject *module, PyObject *t) {
    rush_scope scope = rush_open();
    return py_finish(scope, py_expect(py_is_tensor(t), t, "expected a Tensor") ? rush_alias(py_unwrap(t)) : NULL);
}

static PyObject *is_of_recording_level(PyObject *module, PyObject *t) {
    const rush_level *level = rush_recording_level();
    return PyBool_FromLong(py_is_tensor(t) && py_unwrap(t)->level == (level ? level->id : 0));
}

int py_add_checkpoint(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_copy_levels", copy_levels, METH_NOARGS, NULL),
        PY_METHOD("_call_at_levels", call_at_levels, METH_VARARGS, NULL),
        PY_METHOD("_records_tangents", records_tangents, METH_NOARGS,
                  "Whether the recording level is in forward mode."),
        PY_METHOD("_push_hooks_for_level", push_hooks_for_level, METH_VARARGS, NULL),
        PY_METHOD("_without_history", without_history, METH_O, "As detach, but the levels below keep theirs."),
        PY_METHOD("_is_of_recording_level", is_of_recording_level, METH_O, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
