// What compile needs in order to put calls off until a graph break, for a user's back end.
//
// The recorder is a Python object, since it keeps the calls for an FX graph: see compiler/_recorder.py. It is offered
// whatever no function mode or class has taken, and is set aside while it answers.
#include "call/autocast.h"
#include "python/binding.h"

RUSH_THREAD_LOCAL PyObject *py_recorder;

// Takes over one reference, and returns another. Either may be NULL.
static PyObject *exchange_recorder(PyObject *next) {
    PyObject *before = py_recorder;
    py_possible_overrides += (next != NULL) - (before != NULL);
    py_recorder = next;
    return before;
}

PyObject *py_ask_recorder(const char *method, const py_call *call) {
    PyObject *recorder = exchange_recorder(NULL);
    PyObject *result = call ? PyObject_CallMethod(recorder, method, "OOO", call->function, call->args, call->kwargs)
                            : PyObject_CallMethod(recorder, method, NULL);
    Py_XDECREF(exchange_recorder(recorder));
    return result;
}

bool py_run_recorded_calls(void) {
    if (!py_recorder) return true;
    PyObject *none = py_ask_recorder("flush", NULL);
    Py_XDECREF(none);
    return none != NULL;
}

static PyObject *set_recorder(PyObject *module, PyObject *next) {
    PyObject *before = exchange_recorder(next == Py_None ? NULL : Py_NewRef(next));
    return before ? before : Py_NewRef(Py_None);
}

static PyObject *is_recording(PyObject *module, PyObject *unused) { return PyBool_FromLong(py_recorder != NULL); }

// (grad mode, autocast's dtype, why saved-tensor hooks are disabled, inference mode, the identity of the hooks); or
// None where calls don't go straight to autograd and the CPU.
static PyObject *call_settings(PyObject *module, PyObject *unused) {
    const rush_dispatch_state *d = &rush_thread.dispatch;
    if (rush_thread.level || d->capture || d->interceptor || py_defaults_to_meta || rush_has_key(RUSH_KEY_META))
        Py_RETURN_NONE;
    return Py_BuildValue("(NOzNN)", PyBool_FromLong(rush_is_grad_enabled()),
                         rush_autocast_half ? py_values.dtypes[rush_autocast_half] : Py_None,
                         rush_thread.packing_refusal, PyBool_FromLong(rush_is_inference_mode()),
                         PyLong_FromVoidPtr(rush_thread.packer));
}

// No hook or override hears of the call, and the tensors that it makes from nothing have no data.
static PyObject *call_on_meta(PyObject *module, PyObject *arguments) {
    py_call call;
    if (!PyArg_ParseTuple(arguments, "OO!O!", &call.function, &PyTuple_Type, &call.args, &PyDict_Type, &call.kwargs))
        return NULL;
    const rush_dispatch_state dispatch = rush_thread.dispatch;
    struct rush_packer *const packer = rush_thread.packer;
    rush_thread.dispatch = (rush_dispatch_state){.keys = RUSH_KEY_META};
    rush_thread.packer = NULL;
    PyObject *result = py_call_without_overrides(&call);
    rush_thread.packer = packer;
    rush_thread.dispatch = dispatch;
    return result;
}

static bool expect_tensor(PyObject *o) { return py_expect(py_is_tensor(o), o, "expected a Tensor"); }

static PyObject *is_exposed(PyObject *module, PyObject *o) {
    return expect_tensor(o) ? PyBool_FromLong(py_unwrap(o)->storage->exposed) : NULL;
}

// Gives the object another tensor, which takes over keeping it alive if others hold that tensor.
static void rehost(py_tensor *object, rush_tensor *t) {
    object->t = t;
    t->host = object;
    if (t->refs > 1) Py_INCREF(object);
}

// fill(empty, results, i): the object `empty` exchanges tensors with results[i], unless something else knows that one.
static PyObject *fill(PyObject *module, PyObject *arguments) {
    PyObject *empty, *results;
    Py_ssize_t i;
    if (!PyArg_ParseTuple(arguments, "O!O!n", py_tensor_type, &empty, &PyList_Type, &results, &i)) return NULL;
    PyObject *result = PyList_GetItem(results, i);
    if (!result || !expect_tensor(result)) return NULL;
    rush_tensor *none = py_unwrap(empty), *made = py_unwrap(result);
    const bool empty_was_kept = none->refs > 1, result_was_kept = made->refs > 1;
    if (Py_REFCNT(result) > 1 + result_was_kept || !Py_IS_TYPE(result, py_tensor_type)) Py_RETURN_FALSE;
    rehost((py_tensor *)empty, made);
    rehost((py_tensor *)result, none);
    if (empty_was_kept) Py_DECREF(empty);
    if (result_was_kept) Py_DECREF(result);
    Py_RETURN_TRUE;
}

int py_add_recorder(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_set_recorder", set_recorder, METH_O, "Returns the one before, or None."),
        PY_METHOD("_is_recording", is_recording, METH_NOARGS, NULL),
        PY_METHOD("_call_settings", call_settings, METH_NOARGS, NULL),
        PY_METHOD("_call_on_meta", call_on_meta, METH_VARARGS, NULL),
        PY_METHOD("_is_exposed", is_exposed, METH_O, "Whether code outside the library knows the tensor's address."),
        PY_METHOD("_fill", fill, METH_VARARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
