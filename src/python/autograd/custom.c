// autograd.Function, as a rush_custom. The data is a _Call, and after setup the ctx; see autograd/function.py.
#include "autograd/level.h"
#include "export/capture.h"
#include "python/callbacks.h"

static PyObject *flags(const bool *values, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) PyTuple_SET_ITEM(tuple, i, PyBool_FromLong(values[i]));
    return tuple;
}

static rush_list call(rush_context *context, const char *method, PyObject *arguments) {
    return py_take_tensors(py_call_method(context->data, method, arguments), "a Function must return Tensors or None");
}

static rush_list forward(rush_context *context, rush_list inputs) {
    return call(context, "forward",
                Py_BuildValue("(NN)", py_wrap_all(inputs, NULL), flags(context->needs_grad, inputs.count)));
}

static void setup(rush_context *context, rush_list inputs, rush_list outputs) {
    PyObject *arguments = Py_BuildValue("(NNN)", py_wrap_all(inputs, NULL), py_wrap_all(outputs, NULL),
                                        flags(context->needs_grad, inputs.count));
    PyObject *result = py_call_method(context->data, "setup", arguments), *ctx;
    int materialize;
    if (!result || !PyArg_ParseTuple(result, "OO&O&O&O&ps", &ctx, py_tensor_list, &context->saved, py_tensor_list,
                                     &context->saved_for_jvp, py_tensor_list, &context->dirty, py_tensor_list,
                                     &context->non_differentiable, &materialize, &context->name)) {
        py_callback_failed();
    } else {
        context->data = py_hold_object(ctx);
        context->release = py_release_object;
        context->materialize_grads = materialize;
    }
    Py_XDECREF(result);  // the name is the class's, which the ctx holds
}

static rush_list backward(rush_context *context, rush_list grads) {
    return call(context, "_backward",
                Py_BuildValue("(NN)", py_wrap_all(context->saved, NULL), py_wrap_all(grads, NULL)));
}

static rush_list jvp(rush_context *context, rush_list tangents) {
    return call(context, "_jvp",
                Py_BuildValue("(NN)", py_wrap_all(context->saved_for_jvp, NULL), py_wrap_all(tangents, NULL)));
}

static rush_list vmap(rush_context *context, rush_list inputs, const bool *batched, int64_t size,
                      rush_randomness randomness) {
    return call(
        context, "vmap",
        Py_BuildValue("(NNLi)", py_wrap_all(inputs, NULL), flags(batched, inputs.count), (long long)size, randomness));
}

static PyObject *apply(PyObject *module, PyObject *args) {
    static const rush_custom function = {
        .name = "Function", .forward = forward, .setup = setup, .backward = backward, .jvp = jvp, .vmap = vmap};
    rush_scope scope = rush_open();
    PyObject *record;
    rush_list inputs;
    return py_finish_object(scope, PyArg_ParseTuple(args, "OO&", &record, py_tensor_list, &inputs)
                                       ? py_wrap_all((rush_thread.dispatch.capture ? rush_capture_custom : rush_apply)(
                                                         &function, inputs, record),
                                                     NULL)
                                       : NULL);
}

static PyObject *in_transform(PyObject *module, PyObject *unused) { return PyBool_FromLong(rush_thread.level != NULL); }

// Export follows only what an op has made, and a subclass would lose its class to a bare wrapper.
static PyObject *at_this_level(PyObject *module, PyObject *o) {
    if (!py_expect(py_is_tensor(o), o, "expected a Tensor")) return NULL;
    if (rush_thread.dispatch.capture || py_holds_override(&o, 1)) return PyObject_CallMethod(o, "view_as", "O", o);
    rush_scope scope = rush_open();
    return py_finish(scope, rush_at_this_level(py_unwrap(o)));
}

static PyObject *increment_version(PyObject *module, PyObject *o) {
    if (!py_expect(py_is_tensor(o), o, "increment_version: expected a Tensor")) return NULL;
    if (py_unwrap(o)->is_inference) Py_RETURN_NONE;
    rush_counter *counter = rush_counter_of(py_unwrap(o));
    if (!counter) return py_raise();
    atomic_fetch_add_explicit(&counter->value, 1, memory_order_relaxed);
    Py_RETURN_NONE;
}

int py_add_custom(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_apply", apply, METH_VARARGS, NULL),
                                      PY_METHOD("_in_transform", in_transform, METH_NOARGS, NULL),
                                      PY_METHOD("_at_this_level", at_this_level, METH_O, NULL),
                                      PY_METHOD("_increment_version", increment_version, METH_O, NULL),
                                      {NULL}};
    return PyModule_AddFunctions(module, functions);
}
