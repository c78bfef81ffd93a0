// The transforms, over flat tuples of tensors; rushlight.func adds the containers.
//
// A function here takes one tuple, and returns its results with either how many of them are aux, or their out_dims.
#include "transforms/transforms.h"

#include "python/callbacks.h"

typedef struct {
    rush_callable callable;
    PyObject *function;
} py_callable;

// A tuple of integers and None, in memory that belongs to the scope.
static int optional_dims(PyObject *o, void *result) {
    int64_t *dims = py_expect(PyTuple_Check(o), o, "expected a tuple of dimensions")
                        ? rush_scratch(PyTuple_GET_SIZE(o), sizeof *dims)
                        : NULL;
    for (Py_ssize_t i = 0; dims && i < PyTuple_GET_SIZE(o); i++) {
        PyObject *dim = PyTuple_GET_ITEM(o, i);
        dims[i] = RUSH_NONE;
        if (dim != Py_None && !py_expect(py_as_int(dim, &dims[i]), dim, "a dimension must be an int or None")) return 0;
    }
    if (!dims) return py_raise() != NULL;
    *(rush_ints *)result = (rush_ints){dims, (int)PyTuple_GET_SIZE(o)};
    return 1;
}

static rush_list call_python(rush_list inputs, void *context) {
    py_callable *f = context;
    PyObject *result = py_call_back(f->function, Py_BuildValue("(N)", py_wrap_all(inputs, NULL))), *extra;
    rush_list outputs = {0};
    bool parsed = result && PyArg_ParseTuple(result, "O&O", py_tensor_list, &outputs, &extra) &&
                  (PyTuple_Check(extra) ? optional_dims(extra, &f->callable.out_dims)
                                        : PyArg_Parse(extra, "i", &f->callable.aux));
    Py_XDECREF(result);
    return parsed ? outputs : (py_callback_failed(), (rush_list){0});
}

static int as_callable(PyObject *function, void *result) {
    *(py_callable *)result = (py_callable){{call_python, result}, function};
    return 1;
}

static PyObject *finish_pair(rush_scope scope, rush_list first, rush_list second) {
    return py_finish_object(scope, rush_pending() || PyErr_Occurred()
                                       ? NULL
                                       : Py_BuildValue("(NN)", py_wrap_all(first, NULL), py_wrap_all(second, NULL)));
}

static PyObject *finish_list(rush_scope scope, rush_list list) {
    return py_finish_object(scope, PyErr_Occurred() ? NULL : py_wrap_all(list, NULL));
}

static PyObject *grad(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    py_callable f;
    rush_list inputs, results = {0}, grads = {0};
    if (PyArg_ParseTuple(args, "O&O&", as_callable, &f, py_tensor_list, &inputs))
        grads = rush_grad_of(&f.callable, inputs, &results);
    return finish_pair(scope, grads, results);
}

static PyObject *record_tape(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    py_callable f;
    rush_list inputs, results;
    rush_tape tape;
    bool recorded = PyArg_ParseTuple(args, "O&O&", as_callable, &f, py_tensor_list, &inputs) &&
                    rush_record_tape(&f.callable, inputs, &tape, &results);
    return py_finish_object(scope, recorded ? Py_BuildValue("((NN)N)", py_wrap_all(tape.inputs, NULL),
                                                            py_wrap_all(tape.outputs, NULL), py_wrap_all(results, NULL))
                                            : NULL);
}

static PyObject *pull_back(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_tape tape;
    rush_list cotangents, grads = {0};
    int retain, create;
    if (PyArg_ParseTuple(args, "(O&O&)O&pp", py_tensor_list, &tape.inputs, py_tensor_list, &tape.outputs,
                         py_tensor_list, &cotangents, &retain, &create))
        grads = rush_pull_back(tape, cotangents, (retain ? RUSH_RETAIN_GRAPH : 0) | (create ? RUSH_CREATE_GRAPH : 0));
    return finish_list(scope, grads);
}

static PyObject *jvp(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    py_callable f;
    rush_list inputs, tangents, results = {0}, pushed = {0};
    int strict;
    if (PyArg_ParseTuple(args, "O&O&O&p", as_callable, &f, py_tensor_list, &inputs, py_tensor_list, &tangents, &strict))
        pushed = rush_jvp_of(&f.callable, inputs, tangents, &results, strict);
    return finish_pair(scope, pushed, results);
}

static PyObject *jacobian(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    py_callable f;
    rush_list inputs, results = {0}, blocks = {0};
    int forward, randomness;
    long long chunk_size;
    if (PyArg_ParseTuple(args, "O&O&piL", as_callable, &f, py_tensor_list, &inputs, &forward, &randomness, &chunk_size))
        blocks = rush_jacobian_of(&f.callable, inputs, forward ? RUSH_FORWARD_MODE : RUSH_REVERSE_MODE,
                                  (rush_vmap_options){.randomness = randomness, .chunk_size = chunk_size}, &results);
    return finish_pair(scope, blocks, results);
}

static PyObject *jacobian_blocks(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_list outputs, inputs, blocks = {0};
    int vectorize, create;
    if (PyArg_ParseTuple(args, "O&O&pp", py_tensor_list, &outputs, py_tensor_list, &inputs, &vectorize, &create))
        blocks =
            rush_jacobian_blocks(outputs, inputs, !vectorize, RUSH_ALLOW_UNUSED | (create ? RUSH_CREATE_GRAPH : 0));
    return finish_list(scope, blocks);
}

static PyObject *vmap(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    py_callable f;
    rush_list inputs, results = {0};
    rush_ints in_dims;
    int randomness;
    long long chunk_size;
    if (PyArg_ParseTuple(args, "O&O&O&iL", as_callable, &f, py_tensor_list, &inputs, optional_dims, &in_dims,
                         &randomness, &chunk_size))
        results = rush_vmap_of(&f.callable, inputs,
                               (rush_vmap_options){in_dims, .randomness = randomness, .chunk_size = chunk_size});
    return finish_list(scope, results);
}

int py_add_transforms(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_grad_of", grad, METH_VARARGS, NULL),
        PY_METHOD("_record_tape", record_tape, METH_VARARGS, NULL),
        PY_METHOD("_pull_back", pull_back, METH_VARARGS, NULL),
        PY_METHOD("_jvp", jvp, METH_VARARGS, NULL),
        PY_METHOD("_jacobian", jacobian, METH_VARARGS, NULL),
        PY_METHOD("_jacobian_blocks", jacobian_blocks, METH_VARARGS, NULL),
        PY_METHOD("_vmap", vmap, METH_VARARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
