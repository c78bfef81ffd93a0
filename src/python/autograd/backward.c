// backward and grad.
#include "export/capture.h"
#include "python/autograd/nodes.h"

// A tensor, None, or any iterable of those.
static bool gradients_in(PyObject *o, rush_list *list) {
    *list = (rush_list){0};
    if (o == Py_None) return true;
    PyObject *items = py_is_tensor(o) ? PyTuple_Pack(1, o) : PySequence_Tuple(o);
    bool converted =
        items && py_expect(py_as_tensors(items, true, list), o, "the gradients must be Tensors or None only");
    Py_XDECREF(items);
    return converted;
}

// None, a tensor or a gradient edge, an iterable of them, or a dict of them.
static bool tensors_or_edges_in(PyObject *o, bool needs_shapes, const char *wanted, rush_list *list) {
    *list = (rush_list){0};
    if (o == Py_None) return true;
    PyObject *items = py_is_tensor(o) || py_is_edge(o) ? PyTuple_Pack(1, o)
                      : PyDict_Check(o)                ? PyMapping_Values(o)
                                                       : PySequence_Tuple(o);
    const int count = items ? (int)PySequence_Fast_GET_SIZE(items) : 0;
    rush_tensor **tensors = items ? rush_new_items(count) : NULL;
    bool converted = tensors != NULL;
    for (int i = 0; converted && i < count; i++) {
        PyObject *item = PySequence_Fast_GET_ITEM(items, i);
        if (py_is_edge(item)) tensors[i] = py_tensor_at_edge(item, needs_shapes);
        else if (py_expect(py_is_tensor(item), item, wanted)) tensors[i] = rush_own(rush_hold(py_unwrap(item)));
        converted = tensors[i] != NULL;
    }
    Py_XDECREF(items);
    if (converted) *list = (rush_list){tensors, count};
    return converted;
}

typedef struct {
    rush_list outputs, grads, inputs;
    unsigned flags;
} request;

static bool read_request(request *r, PyObject *outputs, PyObject *grads, PyObject *inputs, PyObject *retain_graph,
                         int create_graph) {
    int retain = retain_graph == Py_None ? create_graph : PyObject_IsTrue(retain_graph);
    r->flags |= (retain ? RUSH_RETAIN_GRAPH : 0) | (create_graph ? RUSH_CREATE_GRAPH : 0);
    return retain >= 0 &&
           tensors_or_edges_in(outputs, true, "the outputs must be Tensors or GradientEdges", &r->outputs) &&
           gradients_in(grads, &r->grads) &&
           tensors_or_edges_in(inputs, r->flags & RUSH_MATERIALIZE_GRADS, "the inputs must be Tensors or GradientEdges",
                               &r->inputs) &&
           RUSH_REQUIRE(inputs == Py_None || r->inputs.count, "the `inputs` argument can't be empty");
}

static rush_list perform(const rush_construct *pass, const request *r) {
    rush_list all = rush_joined(rush_joined(r->outputs, r->grads), r->inputs);
    return rush_perform(pass, (rush_construct_call){all, RUSH_INTS(r->outputs.count, r->grads.count, r->flags)});
}

// ---- Work that must wait until every gradient is complete

static _Thread_local int open_passes;
static _Thread_local PyObject *afterwards;  // a list, or NULL

static PyObject *after_backward(PyObject *module, PyObject *function) {
    if (!open_passes) return PyErr_Format(PyExc_RuntimeError, "a callback can be queued only during backward()");
    if (!afterwards && !(afterwards = PyList_New(0))) return NULL;
    return PyList_Append(afterwards, function) ? NULL : Py_NewRef(Py_None);
}

// Passes may nest, as in a reentrant checkpoint. The callbacks run when the outermost ends, unless it has failed.
static PyObject *close_pass(PyObject *result) {
    if (--open_passes || !afterwards) return result;
    PyObject *functions = afterwards;
    afterwards = NULL;
    for (Py_ssize_t i = 0; result && i < PyList_GET_SIZE(functions); i++) {
        PyObject *ignored = PyObject_CallNoArgs(PyList_GET_ITEM(functions, i));
        if (!ignored) Py_CLEAR(result);
        Py_XDECREF(ignored);
    }
    Py_DECREF(functions);
    return result;
}

// ---- The passes

static PyObject *run_backward(PyObject *outputs, PyObject *grads, PyObject *retain_graph, int create_graph,
                              PyObject *inputs) {
    rush_scope scope = rush_open();
    request r = {0};
    open_passes++;
    if (read_request(&r, outputs, grads, inputs, retain_graph, create_graph)) perform(&rush_backward_construct, &r);
    return close_pass(py_finish_none(scope));
}

PyObject *py_tensor_backward(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *gradient = Py_None, *retain_graph = Py_None, *inputs = Py_None;
    int create_graph = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|OOpO:backward",
                                     PY_KEYWORDS("gradient", "retain_graph", "create_graph", "inputs"), &gradient,
                                     &retain_graph, &create_graph, &inputs))
        return NULL;
    return run_backward(self, gradient, retain_graph, create_graph, inputs);
}

static PyObject *backward(PyObject *module, PyObject *args, PyObject *keywords) {
    PyObject *tensors, *grads = Py_None, *retain_graph = Py_None, *inputs = Py_None;
    int create_graph = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|OOp$O:backward",
                                     PY_KEYWORDS("tensors", "grad_tensors", "retain_graph", "create_graph", "inputs"),
                                     &tensors, &grads, &retain_graph, &create_graph, &inputs))
        return NULL;
    return run_backward(tensors, grads, retain_graph, create_graph, inputs);
}

static PyObject *keyed_like(PyObject *model, PyObject *values) {
    PyObject *pairs = PyObject_CallFunctionObjArgs((PyObject *)&PyZip_Type, model, values, NULL);
    PyTypeObject *type = PyODict_Check(model) ? &PyODict_Type : &PyDict_Type;
    PyObject *dict = pairs ? PyObject_CallOneArg((PyObject *)type, pairs) : NULL;
    Py_XDECREF(pairs);
    return dict;
}

static PyObject *grad(PyObject *module, PyObject *args, PyObject *keywords) {
    PyObject *outputs, *inputs, *grads = Py_None, *retain_graph = Py_None, *allow_unused = Py_None;
    int create_graph = 0, only_inputs = 1, batched = 0, materialize = 0;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "OO|OOppOpp:grad",
            PY_KEYWORDS("outputs", "inputs", "grad_outputs", "retain_graph", "create_graph", "only_inputs",
                        "allow_unused", "is_grads_batched", "materialize_grads"),
            &outputs, &inputs, &grads, &retain_graph, &create_graph, &only_inputs, &allow_unused, &batched,
            &materialize))
        return NULL;
    rush_scope scope = rush_open();
    int allow = allow_unused == Py_None ? materialize : PyObject_IsTrue(allow_unused);
    request r = {.flags = (allow ? RUSH_ALLOW_UNUSED : 0) | (materialize ? RUSH_MATERIALIZE_GRADS : 0) |
                          (batched ? RUSH_BATCHED_GRADS : 0)};
    if (allow < 0 ||
        !RUSH_CHECK(allow || !materialize, RUSH_VALUE_ERROR,
                    "grad: materialize_grads=True needs allow_unused to be True or left out") ||
        !RUSH_CHECK(only_inputs, RUSH_NOT_IMPLEMENTED, "grad: only_inputs=False is not supported") ||
        !read_request(&r, outputs, grads, inputs, retain_graph, create_graph))
        return py_finish_object(scope, NULL);
    PyObject *results = py_wrap_all(perform(&rush_gradients_construct, &r), NULL);
    if (results && !rush_pending() && PyDict_Check(inputs)) Py_SETREF(results, keyed_like(inputs, results));
    return py_finish_object(scope, results);
}

int py_add_backward(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_backward", backward, PY_WITH_KEYWORDS,
                  "Add the gradients of the tensors to the .grad of each leaf that they depend on."),
        PY_METHOD("_grad", grad, PY_WITH_KEYWORDS,
                  "The gradients of the outputs with respect to the inputs. No .grad changes."),
        PY_METHOD("_after_backward", after_backward, METH_O, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
