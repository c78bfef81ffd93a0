// The transforms' wrappers, for libraries that batch containers of their own under vmap.
#include "autograd/level.h"

#include "python/binding.h"

static PyObject *current_level(PyObject *module, PyObject *unused) {
    const rush_level *level = rush_thread.level;
    return level ? PyLong_FromUnsignedLongLong(level->id) : Py_NewRef(Py_None);
}

// For each open level, the outermost first: (its id, whether it batches, whether forward mode is on there)
static PyObject *open_levels(PyObject *module, PyObject *unused) {
    PyObject *list = PyList_New(0);
    for (const rush_level *level = rush_thread.level; list && level; level = level->below) {
        PyObject *entry = Py_BuildValue("(KNN)", (unsigned long long)level->id, PyBool_FromLong(level->batches),
                                        PyBool_FromLong(level->forward.on));
        if (!entry || PyList_Insert(list, 0, entry)) Py_CLEAR(list);
        Py_XDECREF(entry);
    }
    return list;
}

// (the level's id or 0, whether that level batches, the tensor inside or None)
static PyObject *look_inside(PyObject *module, PyObject *tensor) {
    if (!py_expect(py_is_tensor(tensor), tensor, "expected a Tensor")) return NULL;
    const rush_tensor *t = py_unwrap(tensor);
    return Py_BuildValue("(KNN)", (unsigned long long)t->level, PyBool_FromLong(t->inner && t->inner->ndim > t->ndim),
                         py_wrap(t->inner));
}

// Of (tensor, id): the level, which must be an open vmap that no level of the tensor is above.
static const rush_level *parse_batch_level(PyObject *args, rush_tensor **t) {
    PyObject *tensor;
    unsigned long long id;
    if (!PyArg_ParseTuple(args, "O!K", py_tensor_type, &tensor, &id)) return NULL;
    const rush_level *level = rush_thread.level;
    while (level && level->id != id) level = level->below;
    *t = py_unwrap(tensor);
    return RUSH_REQUIRE(level && level->batches && (*t)->level <= id,
                        "vmap: level %llu is not a running vmap that can hold this tensor", id)
               ? level
               : NULL;
}

// The batch is the tensor's first dimension.
static PyObject *wrap_batch(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_tensor *t;
    const rush_level *level = parse_batch_level(args, &t);
    bool fits =
        level && RUSH_CHECK(t->level < level->id && t->ndim > 0 && t->shape[0] == level->size, RUSH_VALUE_ERROR,
                            "vmap: a tensor of shape %s is not a batch of %" PRId64, RUSH_SHAPE(t), level->size);
    return py_finish(scope, fits ? rush_wrap(level, t) : NULL);
}

int py_add_levels(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_current_level", current_level, METH_NOARGS, NULL),
        PY_METHOD("_open_levels", open_levels, METH_NOARGS, NULL),
        PY_METHOD("_look_inside", look_inside, METH_O, NULL),
        PY_METHOD("_wrap_batch", wrap_batch, METH_VARARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
