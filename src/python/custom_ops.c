// Custom ops whose rules are Python's. The rules' context is an Operator of rushlight/_library/operators.py.
#include "python/callbacks.h"
#include "transforms/custom_op.h"

// ---- Values: tensors, numbers and None

static PyObject *wrap_values(rush_list values) {
    PyObject *tuple = rush_pending() ? NULL : PyTuple_New(values.count);
    for (int i = 0; tuple && i < values.count; i++) {
        rush_tensor *t = values.items[i];
        PyObject *item = t && t->is_number ? py_traced_number(t, "a custom op's result") : py_wrap(t);
        if (item) PyTuple_SET_ITEM(tuple, i, item);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

// A converter for PyArg_Parse.
static int value_list(PyObject *o, void *list) {
    if (!py_expect(PyList_Check(o), o, "expected a list")) return 0;
    const int count = (int)PyList_GET_SIZE(o);
    rush_tensor **items = rush_new_items(count);
    for (int i = 0; items && i < count; i++) {
        PyObject *item = PyList_GET_ITEM(o, i);
        if (item != Py_None && !py_expect(py_as_operand(item, &items[i]), item, "expected a Tensor or a number"))
            return 0;
    }
    *(rush_list *)list = rush_keep(rush_list_of(items, count));
    if (rush_pending()) py_raise();
    return !PyErr_Occurred();
}

// Takes over `result`, which may be NULL.
static rush_list take_values(PyObject *result) {
    rush_list values = {0};
    if (result && !value_list(result, &values)) py_callback_failed();
    Py_XDECREF(result);
    return rush_pending() ? (rush_list){0} : values;
}

static PyObject *wrap_flags(const bool *flags, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) PyTuple_SET_ITEM(tuple, i, PyBool_FromLong(flags[i]));
    return tuple;
}

static PyObject *wrap_call(const rush_op_call *call) {
    const rush_ints lengths = call->lengths.count > 0 ? call->lengths : (rush_ints){0};
    return Py_BuildValue("(NNz)", wrap_values(call->inputs), py_ints(lengths, NULL), call->text);
}

// ---- The rules

static rush_list run_rule(const rush_op_call *call, const char *method) {
    return take_values(py_call_method(call->context, method, Py_BuildValue("(N)", wrap_call(call))));
}

static rush_list kernel(const rush_op_call *call) { return run_rule(call, "run_kernel"); }
static rush_list compose(const rush_op_call *call) { return run_rule(call, "run_composition"); }

// Export tries a fake, and goes on if that fails. So its exception waits here, and is raised only if the call fails.
static _Thread_local PyObject *fake_exception;

static rush_list fake(const rush_op_call *call) {
    const rush_list results = run_rule(call, "run_fake");
    if (!PyErr_Occurred()) return results;
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (traceback) PyException_SetTraceback(exception, traceback);
    Py_XDECREF(traceback);
    Py_DECREF(type);
    rush_take_error();
    PyObject *text = PyObject_Repr(exception);
    const char *message = text ? PyUnicode_AsUTF8(text) : NULL;
    PyErr_Clear();
    Py_XSETREF(fake_exception, exception);
    rush_fail(RUSH_RUNTIME_ERROR, "the fake of a custom op raised %.300s", message ? message : "an exception");
    Py_XDECREF(text);
    return (rush_list){0};
}

static void setup(rush_context *context, const rush_op_call *call, rush_list outputs) {
    PyObject *arguments = Py_BuildValue("(NNN)", wrap_call(call), wrap_values(outputs),
                                        wrap_flags(context->needs_grad, call->inputs.count));
    PyObject *result = py_call_method(call->context, "run_setup", arguments), *ctx;
    int materialize;
    if (result && PyArg_ParseTuple(result, "OO&O&p", &ctx, py_tensor_list, &context->saved, py_tensor_list,
                                   &context->non_differentiable, &materialize)) {
        context->data = py_hold_object(ctx);
        context->release = py_release_object;
        context->materialize_grads = materialize;
    } else {
        py_callback_failed();
    }
    Py_XDECREF(result);
}

static rush_list backward(rush_context *context, rush_list grads) {
    PyObject *arguments = Py_BuildValue("(NN)", py_wrap_all(context->saved, NULL), py_wrap_all(grads, NULL));
    return py_take_tensors(py_call_method(context->data, "_backward", arguments),
                           "a custom op's backward must return Tensors or None");
}

static rush_list vmap(const rush_op_call *call, const bool *batched, int64_t size, rush_randomness randomness) {
    PyObject *arguments =
        Py_BuildValue("(NNLi)", wrap_call(call), wrap_flags(batched, call->inputs.count), (long long)size, randomness);
    return take_values(py_call_method(call->context, "run_vmap", arguments));
}

// ---- For dispatch modes

static PyObject *ask_operator(const rush_call *c, const char *method, PyObject *argument) {
    PyObject *owner = c->op->custom->rules.context;
    return PyObject_CallMethod(owner, method, "(N)", argument);
}

PyObject *py_custom_op_call(const rush_call *c) {
    const rush_op_call call = rush_op_call_of(c);
    return ask_operator(c, "spell", wrap_call(&call));
}

bool py_custom_op_results(rush_call *c, PyObject *answer) {
    PyObject *flat = ask_operator(c, "flatten_results", Py_NewRef(answer));
    const rush_list results = flat ? take_values(flat) : (py_callback_failed(), (rush_list){0});
    if (!c->out) {
        c->out = (rush_tensor **)results.items;
        c->n_out = results.count;
    }
    if (!RUSH_REQUIRE(results.count == c->n_out, "__torch_dispatch__ gave %d results, not %d", results.count, c->n_out))
        return false;
    for (int i = 0; i < c->n_out; i++) c->out[i] = results.items[i];
    return !rush_pending();
}

// ---- The module's functions

static PyObject *describe_slots(const rush_slot *slots, int count) {
    static const char *const types[] = {[RUSH_TENSOR_SLOT] = "Tensor", [RUSH_INT_SLOT] = "int",
                                        [RUSH_FLOAT_SLOT] = "float",   [RUSH_BOOL_SLOT] = "bool",
                                        [RUSH_SCALAR_SLOT] = "Scalar", [RUSH_TEXT_SLOT] = "text"};
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        const rush_slot *slot = &slots[i];
        PyObject *item = Py_BuildValue("(ssNN)", slot->name, types[slot->type], PyBool_FromLong(slot->is_list),
                                       PyBool_FromLong(slot->is_optional));
        if (item) PyTuple_SET_ITEM(tuple, i, item);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *define_op(PyObject *module, PyObject *args, PyObject *keywords) {
    const char *schema;
    PyObject *owner, *autocast = NULL;
    int has_kernel = false, has_fake = false, composes = false, has_backward = false, has_vmap = false;
    int may_alias = false;
    rush_dtype dtype = RUSH_AUTO;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "sO|$ppppppO",
            PY_KEYWORDS("schema", "operator", "kernel", "fake", "compose", "backward", "vmap", "may_alias", "autocast"),
            &schema, &owner, &has_kernel, &has_fake, &composes, &has_backward, &has_vmap, &may_alias, &autocast) ||
        !py_optional_dtype(autocast, &dtype))
        return NULL;
    const rush_custom_op *op = rush_define_op(schema, (rush_op_rules){.kernel = has_kernel ? kernel : NULL,
                                                                      .fake = has_fake ? fake : NULL,
                                                                      .compose = composes ? compose : NULL,
                                                                      .setup = setup,
                                                                      .backward = has_backward ? backward : NULL,
                                                                      .vmap = has_vmap ? vmap : NULL,
                                                                      .autocast = dtype,
                                                                      .may_alias = may_alias,
                                                                      .context = owner});
    if (!op) return py_raise();
    Py_INCREF(owner);  // a definition never dies
    return Py_BuildValue("(NNN)", PyCapsule_New((void *)op, "rush_custom_op", NULL),
                         describe_slots(op->schema.parameters, op->schema.n_parameters),
                         describe_slots(op->schema.results, op->schema.n_results));
}

static PyObject *call_op(PyObject *module, PyObject *args) {
    const rush_scope scope = rush_open();
    PyObject *handle, *lengths;
    rush_op_call call = {0};
    int64_t room[RUSH_INLINE_DIMS];
    const rush_custom_op *op = NULL;
    if (PyArg_ParseTuple(args, "OO&Oz", &handle, value_list, &call.inputs, &lengths, &call.text) &&
        py_expect(py_as_ints(lengths, room, &call.lengths), lengths, "expected a list of lengths"))
        op = PyCapsule_GetPointer(handle, "rush_custom_op");
    Py_CLEAR(fake_exception);
    PyObject *results = op ? wrap_values(rush_call_op(op, call)) : NULL;
    if (!results && fake_exception && !PyErr_Occurred() && !rush_thread.dispatch.capture)
        PyErr_SetObject((PyObject *)Py_TYPE(fake_exception), fake_exception);
    results = py_finish_object(scope, results);
    Py_CLEAR(fake_exception);
    return results;
}

static PyObject *is_alias_of(PyObject *module, PyObject *args) {
    PyObject *a, *b;
    if (!PyArg_ParseTuple(args, "O!O!", py_tensor_type, &a, py_tensor_type, &b)) return NULL;
    return PyBool_FromLong(py_unwrap(a)->storage == py_unwrap(b)->storage);
}

int py_add_custom_ops(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_define_op", define_op, PY_WITH_KEYWORDS, "Returns its handle, its parameters and its results."),
        PY_METHOD("_call_op", call_op, METH_VARARGS, NULL),
        PY_METHOD("_is_alias_of", is_alias_of, METH_VARARGS, "Whether two tensors have one storage."),
        {NULL},
    };
    // A kernel for the Autograd key calls its op again inside this, to reach the CPU's kernel.
    PyObject *no_grad = PyObject_GetAttrString(module, "no_grad");
    const int status = PyModule_AddObjectRef(module, "_AutoDispatchBelowAutograd", no_grad);
    Py_XDECREF(no_grad);
    return status ? status : PyModule_AddFunctions(module, functions);
}
