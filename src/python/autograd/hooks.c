// Hooks on tensors, on nodes and on saved tensors; anomaly mode; and forward mode's level.
#include "autograd/hooks.h"

#include "autograd/forward.h"
#include "autograd/recompute.h"
#include "python/autograd/nodes.h"

#include <frameobject.h>

// ---- Handles

typedef struct {
    PyObject_HEAD
    rush_hook *hook;
} handle;

static PyObject *remove_hook(PyObject *self, PyObject *unused) {
    rush_remove_hook(((handle *)self)->hook);
    Py_RETURN_NONE;
}

static PyObject *enter_handle(PyObject *self, PyObject *unused) { return Py_NewRef(self); }

static void free_handle(PyObject *self) {
    rush_free_hook(((handle *)self)->hook);
    PyObject_Free(self);
}

static PyTypeObject handle_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "rushlight._C._HookHandle",
    .tp_basicsize = sizeof(handle),
    .tp_dealloc = free_handle,
    .tp_methods = (PyMethodDef[]){PY_METHOD("remove", remove_hook, METH_NOARGS, NULL),
                                  PY_METHOD("__enter__", enter_handle, METH_NOARGS, NULL),
                                  PY_METHOD("__exit__", remove_hook, METH_VARARGS, NULL),
                                  {NULL}},
};

PyObject *py_wrap_hook(rush_hook *hook) {
    handle *object = hook ? PyObject_New(handle, &handle_type) : NULL;
    if (object) object->hook = hook;
    else rush_free_hook(hook);
    return rush_pending() ? py_raise() : (PyObject *)object;
}

// ---- Tensors and nodes

static rush_tensor *take_tensor(PyObject *result, const char *wanted) {
    rush_tensor *t = result && py_is_tensor(result) ? rush_own(rush_hold(py_unwrap(result))) : NULL;
    if (result && result != Py_None && !py_expect(py_is_tensor(result), result, wanted)) py_callback_failed();
    Py_XDECREF(result);
    return t;
}

static rush_tensor *run_tensor_hook(rush_tensor *t, void *hook) {
    return take_tensor(py_call_back(hook, Py_BuildValue("(N)", py_wrap(t))), "a hook must return a Tensor or None");
}

static rush_list changed_grads(PyObject *result) {
    if (result != Py_None) return py_take_tensors(result, "a node's hook must return a tuple of Tensors, or None");
    Py_DECREF(result);
    return (rush_list){0};
}

rush_list py_run_node_prehook(rush_list grads, rush_list incoming, void *hook) {
    return changed_grads(py_call_back(hook, Py_BuildValue("(N)", py_wrap_all(grads, NULL))));
}

rush_list py_run_node_hook(rush_list grads, rush_list incoming, void *hook) {
    return changed_grads(
        py_call_back(hook, Py_BuildValue("(NN)", py_wrap_all(grads, NULL), py_wrap_all(incoming, NULL))));
}

PyObject *py_tensor_register_hook(PyObject *self, PyObject *hook) {
    if (py_refuse_in_export("a hook on a tensor; use an autograd.Function")) return py_raise();
    return py_wrap_hook(rush_register_hook(py_unwrap(self), run_tensor_hook, py_hold_object(hook), py_release_object));
}

PyObject *py_tensor_register_accumulated_hook(PyObject *self, PyObject *hook) {
    if (py_refuse_in_export("a hook on a tensor")) return py_raise();
    return py_wrap_hook(
        rush_register_post_accumulate_hook(py_unwrap(self), run_tensor_hook, py_hold_object(hook), py_release_object));
}

// ---- Saved tensors. The context is the pair of functions.

static void *pack(rush_tensor *t, void *pair) {
    PyObject *packed = py_call_back(PyTuple_GET_ITEM(pair, 0), Py_BuildValue("(N)", py_wrap(t)));
    // A hook that keeps a computed tensor as it is would tie the graph into a cycle.
    if (packed && packed == t->host && t->grad_fn && Py_IS_TYPE(packed, py_tensor_type) && !((py_tensor *)packed)->dict)
        Py_SETREF(packed, py_wrap(rush_alias(t)));
    void *held = packed ? py_hold_object(packed) : NULL;
    Py_XDECREF(packed);
    return held;
}

static rush_tensor *unpack(void *packed, void *pair) {
    return take_tensor(py_call_back(PyTuple_GET_ITEM(pair, 1), PyTuple_Pack(1, packed)),
                       "an unpack hook must return a Tensor");
}

rush_saved_hooks py_saved_hooks(PyObject *pair) {
    return (rush_saved_hooks){.pack = pack,
                              .unpack = unpack,
                              .discard = py_release_object,
                              .context = py_hold_object(pair),
                              .release = py_release_object};
}

static PyObject *push_saved_hooks(PyObject *module, PyObject *pair) {
    rush_scope scope = rush_open();
    if (PyArg_ParseTuple(pair, "OO", &(PyObject *){NULL}, &(PyObject *){NULL}))
        rush_push_saved_hooks(py_saved_hooks(pair));
    return py_finish_none(scope);
}

static PyObject *saved_hooks(PyObject *module, PyObject *unused) {
    const rush_packer *packer = rush_current_packer();
    return Py_NewRef(packer && packer->hooks.pack == pack ? packer->hooks.context : Py_None);
}

static PyObject *pop_saved_hooks(PyObject *module, PyObject *unused) {
    rush_scope scope = rush_open();
    rush_pop_saved_hooks();
    return py_finish_none(scope);
}

// The library borrows the text, and a generator could leave its block out of order; so each message is kept for good.
static PyObject *disable_saved_hooks(PyObject *module, PyObject *message) {
    static PyObject *messages;
    PyObject *kept = message == Py_None                      ? NULL
                     : messages || (messages = PyDict_New()) ? PyDict_SetDefault(messages, message, message)
                                                             : NULL;
    const char *text = kept ? PyUnicode_AsUTF8(kept) : NULL;
    if (PyErr_Occurred()) return NULL;
    const char *before = rush_disable_saved_hooks(text);
    return rush_pending() ? py_raise() : Py_BuildValue("z", before);
}

// ---- Anomaly mode

// The innermost frame that is not Rushlight's own.
static void locate(char *text, size_t size) {
    snprintf(text, size, "an unknown line");
    for (PyFrameObject *frame = (PyFrameObject *)Py_XNewRef((PyObject *)PyEval_GetFrame()), *back; frame;
         frame = back) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        PyObject *globals = PyObject_GetAttrString((PyObject *)frame, "f_globals"),
                 *package = globals ? PyDict_GetItemString(globals, "__package__") : NULL;
        const char *owner = package && PyUnicode_Check(package) ? PyUnicode_AsUTF8(package) : NULL,
                   *file = PyUnicode_AsUTF8(code->co_filename);
        bool ours = owner && strncmp(owner, "rushlight", 9) == 0;
        if (!ours && file) snprintf(text, size, "File \"%s\", line %d", file, PyFrame_GetLineNumber(frame));
        back = ours ? PyFrame_GetBack(frame) : NULL;
        PyErr_Clear();
        Py_XDECREF(globals);
        Py_DECREF(code);
        Py_DECREF(frame);
    }
}

static PyObject *set_anomaly_mode(PyObject *module, PyObject *enabled) {
    return PyBool_FromLong(rush_set_anomaly_mode(enabled == Py_True));
}
static PyObject *is_anomaly_enabled(PyObject *module, PyObject *unused) { return PyBool_FromLong(rush_thread.anomaly); }

static PyObject *graph_dot(PyObject *module, PyObject *t) {
    rush_scope scope = rush_open();
    return py_finish_object(scope, py_expect(py_is_tensor(t), t, "expected a Tensor")
                                       ? PyUnicode_FromString(rush_graph_dot(py_unwrap(t)))
                                       : NULL);
}

// ---- forward_ad, which belongs to level 0

static bool outside_transforms(void) {
    return !py_refuse_in_export("forward_ad; use func.jvp") &&
           RUSH_REQUIRE(!rush_thread.level, "forward_ad can't be used inside a transform; use func.jvp there");
}

static PyObject *set_dual_level(PyObject *module, PyObject *open) {
    rush_scope scope = rush_open();
    if (outside_transforms()) open == Py_True ? (void)rush_begin_forward() : rush_end_forward();
    return py_finish_none(scope);
}

static PyObject *make_dual(PyObject *module, PyObject *args) {
    PyObject *primal, *tangent;
    if (!PyArg_ParseTuple(args, "O!O!:make_dual", py_tensor_type, &primal, py_tensor_type, &tangent)) return NULL;
    rush_scope scope = rush_open();
    bool allowed = outside_transforms() && RUSH_REQUIRE(rush_forward()->duals, "make_dual: it needs a dual_level") &&
                   RUSH_REQUIRE(!rush_tangent(py_unwrap(primal)) && !rush_tangent(py_unwrap(tangent)),
                                "make_dual: an argument already has a tangent");
    return py_finish(scope, allowed ? rush_make_dual(py_unwrap(primal), rush_at_this_level(py_unwrap(tangent))) : NULL);
}

static PyObject *unpack_dual(PyObject *module, PyObject *dual) {
    rush_scope scope = rush_open();
    rush_tensor *t = py_expect(py_is_tensor(dual), dual, "unpack_dual: expected a Tensor")
                         ? rush_at_this_level(py_unwrap(dual))
                         : NULL;
    rush_tensor *tangent = rush_forward()->duals ? rush_tangent(t) : NULL;
    return py_finish_object(
        scope, t ? py_wrap_all(RUSH_LIST(tangent ? rush_make_dual(t, NULL) : py_unwrap(dual), tangent), NULL) : NULL);
}

int py_add_hooks(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_push_saved_hooks", push_saved_hooks, METH_VARARGS, NULL),
        PY_METHOD("_saved_hooks", saved_hooks, METH_NOARGS, "The innermost pair, or None."),
        PY_METHOD("_pop_saved_hooks", pop_saved_hooks, METH_NOARGS, NULL),
        PY_METHOD("_disable_saved_hooks", disable_saved_hooks, METH_O, NULL),
        PY_METHOD("_set_anomaly_mode", set_anomaly_mode, METH_O, NULL),
        PY_METHOD("is_anomaly_enabled", is_anomaly_enabled, METH_NOARGS, "Whether backward checks for NaN."),
        PY_METHOD("_graph_dot", graph_dot, METH_O, NULL),
        PY_METHOD("_set_dual_level", set_dual_level, METH_O, NULL),
        PY_METHOD("_make_dual", make_dual, METH_VARARGS, NULL),
        PY_METHOD("_unpack_dual", unpack_dual, METH_O, NULL),
        {NULL},
    };
    rush_host.locate = locate;
    return PyType_Ready(&handle_type) ? -1 : PyModule_AddFunctions(module, functions);
}
