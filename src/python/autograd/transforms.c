// The transforms, over flat tuples of tensors; rushlight.func adds the containers.
//
// A function here takes one tuple, and returns its results with either how many of them are aux, or their out_dims.
#include "export/capture.h"
#include "python/replay/replay.h"
#include "python/symbols.h"

typedef struct {
    rush_callable callable;
    PyObject *function;
    py_witness witness;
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
    PyObject *result = py_call_witnessed(&f->witness, f->function, Py_BuildValue("(N)", py_wrap_all(inputs, NULL))),
             *extra;
    rush_list outputs = {0};
    bool parsed = result && PyArg_ParseTuple(result, "O&O", py_tensor_list, &outputs, &extra) &&
                  (PyTuple_Check(extra) ? optional_dims(extra, &f->callable.out_dims)
                                        : PyArg_Parse(extra, "i", &f->callable.aux));
    Py_XDECREF(result);
    if (parsed) return outputs;
    py_callback_failed();
    return (rush_list){0};
}

static int as_callable(PyObject *function, void *result) {
    py_callable *f = result;
    *f = (py_callable){.callable = {.f = call_python, .context = f}, .function = function};
    return 1;
}

// A function that a construct may call for turn after turn has a witness meanwhile.
static rush_list perform_witnessed(const rush_construct *construct, rush_construct_call call, py_callable *functions) {
    const bool loops = construct == &rush_scan_construct || construct == &rush_map_construct ||
                       construct == &rush_while_loop_construct;
    const bool was_sealed = rush_has_key(RUSH_KEY_SEAL);
    rush_callable bodies[2];
    for (int i = 0; i < construct->n_blocks; i++) {
        if (loops) functions[i].callable.witness = py_begin_witness(&functions[i].witness);
        bodies[i] = functions[i].callable;
    }
    call.bodies = construct->n_blocks > 1 ? bodies : &functions->callable;
    const rush_list results = rush_perform(construct, call);
    for (int i = 0; loops && i < construct->n_blocks; i++)
        py_end_witness(&functions[i].witness, construct == &rush_while_loop_construct && !was_sealed);
    return results;
}

// The first `count` of the list, and the rest.
static PyObject *finish_pair(rush_scope scope, rush_list all, int64_t count) {
    return py_finish_object(
        scope, rush_pending() || PyErr_Occurred()
                   ? NULL
                   : Py_BuildValue("(NN)", py_wrap_all((rush_list){all.items, (int)count}, NULL),
                                   py_wrap_all((rush_list){all.items + count, all.count - (int)count}, NULL)));
}

static PyObject *finish_list(rush_scope scope, rush_list list) {
    return py_finish_object(scope, PyErr_Occurred() ? NULL : py_wrap_all(list, NULL));
}

static rush_list transform(const rush_construct *construct, py_callable *f, rush_list inputs, rush_ints options) {
    return rush_perform(construct, (rush_construct_call){.in = inputs, .options = options, .bodies = &f->callable});
}

static PyObject *grad(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    py_callable f;
    rush_list inputs = {0}, all = {0};
    if (PyArg_ParseTuple(args, "O&O&", as_callable, &f, py_tensor_list, &inputs))
        all = transform(&rush_grad_construct, &f, inputs, (rush_ints){0});
    return finish_pair(scope, all, inputs.count);
}

// The tape's inputs and outputs, and then what the function returned.
static PyObject *record_tape(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    py_callable f;
    rush_list inputs;
    if (!PyArg_ParseTuple(args, "O&O&", as_callable, &f, py_tensor_list, &inputs)) return py_finish_object(scope, NULL);
    rush_list all = transform(&rush_tape_construct, &f, inputs, (rush_ints){0});
    if (rush_pending()) return py_finish_object(scope, NULL);
    rush_list outputs = {all.items + inputs.count, (all.count - inputs.count - f.callable.aux) / 2};
    rush_list results = {outputs.items + outputs.count, outputs.count + f.callable.aux};
    return py_finish_object(scope, Py_BuildValue("((NN)N)", py_wrap_all((rush_list){all.items, inputs.count}, NULL),
                                                 py_wrap_all(outputs, NULL), py_wrap_all(results, NULL)));
}

static PyObject *pull_back(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_tape tape;
    rush_list cotangents, grads = {0};
    int retain, create;
    if (PyArg_ParseTuple(args, "(O&O&)O&pp", py_tensor_list, &tape.inputs, py_tensor_list, &tape.outputs,
                         py_tensor_list, &cotangents, &retain, &create))
        grads = rush_perform(
            &rush_pull_back_construct,
            (rush_construct_call){rush_joined(rush_joined(tape.outputs, cotangents), tape.inputs),
                                  RUSH_INTS(tape.outputs.count, cotangents.count,
                                            (retain ? RUSH_RETAIN_GRAPH : 0) | (create ? RUSH_CREATE_GRAPH : 0))});
    return finish_list(scope, grads);
}

static PyObject *jvp(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    py_callable f = {{NULL}};
    rush_list inputs, tangents, all = {0};
    int strict;
    if (PyArg_ParseTuple(args, "O&O&O&p", as_callable, &f, py_tensor_list, &inputs, py_tensor_list, &tangents, &strict))
        all = transform(&rush_jvp_construct, &f, rush_joined(inputs, tangents), RUSH_INTS(inputs.count, strict));
    return finish_pair(scope, all, (all.count - f.callable.aux) / 2);
}

// A block for each output and input, and then the outputs with what is aux.
static PyObject *jacobian(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    py_callable f = {{NULL}};
    rush_list inputs = {0}, all = {0};
    int forward, randomness;
    long long chunk_size;
    if (PyArg_ParseTuple(args, "O&O&piL", as_callable, &f, py_tensor_list, &inputs, &forward, &randomness, &chunk_size))
        all = transform(&rush_jacobian_construct, &f, inputs, RUSH_INTS(randomness, chunk_size, forward));
    return finish_pair(scope, all, (all.count - f.callable.aux) / (inputs.count + 1) * inputs.count);
}

static PyObject *jacobian_blocks(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_list outputs, inputs, blocks = {0};
    int vectorize, create;
    if (PyArg_ParseTuple(args, "O&O&pp", py_tensor_list, &outputs, py_tensor_list, &inputs, &vectorize, &create))
        blocks = rush_perform(&rush_jacobian_blocks_construct,
                              (rush_construct_call){rush_joined(outputs, inputs),
                                                    RUSH_INTS(outputs.count, !vectorize,
                                                              RUSH_ALLOW_UNUSED | (create ? RUSH_CREATE_GRAPH : 0))});
    return finish_list(scope, blocks);
}

static PyObject *vmap(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    py_callable f;
    rush_list inputs;
    rush_ints in_dims;
    int randomness;
    long long chunk_size;
    int64_t *options = PyArg_ParseTuple(args, "O&O&O&iL", as_callable, &f, py_tensor_list, &inputs, optional_dims,
                                        &in_dims, &randomness, &chunk_size)
                           ? rush_scratch(2 + in_dims.count, sizeof *options)
                           : NULL;
    if (!options) return py_finish_object(scope, NULL);
    options[0] = randomness;
    options[1] = chunk_size;
    memcpy(options + 2, in_dims.items, in_dims.count * sizeof *options);
    return finish_list(scope, transform(&rush_vmap_construct, &f, inputs, (rush_ints){options, 2 + in_dims.count}));
}

// cond takes its predicate as the first tensor.
static PyObject *control(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    py_callable functions[2];
    rush_list inputs, results = {0};
    int loops;
    if (PyArg_ParseTuple(args, "pO&O&O&", &loops, as_callable, &functions[0], as_callable, &functions[1],
                         py_tensor_list, &inputs))
        results = perform_witnessed(loops ? &rush_while_loop_construct : &rush_cond_construct,
                                    (rush_construct_call){.in = inputs}, functions);
    return finish_list(scope, results);
}

static PyObject *loop(PyObject *module, PyObject *args) {
    static const rush_construct *const loops[] = {&rush_scan_construct, &rush_map_construct,
                                                  &rush_associative_scan_construct};
    rush_scope scope = rush_open();
    const char *name;
    py_callable turn;
    rush_list inputs;
    rush_ints options;
    if (!PyArg_ParseTuple(args, "sO&O&O&", &name, as_callable, &turn, py_tensor_list, &inputs, optional_dims, &options))
        return py_finish_object(scope, NULL);
    for (int i = 0; i < RUSH_LENGTH(loops); i++) {
        if (!strcmp(loops[i]->name, name) && options.count == loops[i]->least_options)
            return finish_list(
                scope, perform_witnessed(loops[i], (rush_construct_call){.in = inputs, .options = options}, &turn));
    }
    return py_finish_object(scope, PyErr_Format(PyExc_ValueError, "there is no loop %s with those options", name));
}

// Any construct with at most one block, by its name, as the node of an exported graph calls it.
static PyObject *perform(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    const char *name;
    py_callable body;
    rush_construct_call call = {0};
    if (!PyArg_ParseTuple(args, "sO&O&zO&", &name, py_operand_list, &call.in, optional_dims, &call.options, &call.text,
                          as_callable, &body))
        return py_finish_object(scope, NULL);
    const rush_construct *const *found = rush_constructs;
    while (*found && strcmp((*found)->name, name)) found++;
    const rush_construct *construct = *found;
    if (!construct || construct->is_mode_block || construct->n_blocks != (body.function != Py_None) ||
        call.in.count < construct->least_arguments || call.options.count < construct->least_options)
        return py_finish_object(scope, PyErr_Format(PyExc_ValueError, "%s does not take these arguments", name));
    return finish_list(scope, perform_witnessed(construct, call, &body));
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
        PY_METHOD("_perform", perform, METH_VARARGS, NULL),
        PY_METHOD("_control", control, METH_VARARGS, NULL),
        PY_METHOD("_loop", loop, METH_VARARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
