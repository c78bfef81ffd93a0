// grad_fn: a handle on a node of the graph, or on the leaf at the end of an edge.
#include "autograd/hooks.h"
#include "python/autograd/nodes.h"

typedef struct {
    PyObject_HEAD
    rush_node *node;
    rush_tensor *leaf;
    // A node does not know its outputs' shapes, but each edge that has led to this object did. From the output's number
    // to its dtype and shape.
    PyObject *outputs;
} py_node;

static PyTypeObject node_type;
static PyObject *subclasses;  // by name: programs and graph viewers read type(t.grad_fn).__name__

static PyObject *class_named(const char *name) {
    PyObject *type = PyDict_GetItemString(subclasses, name);
    if (type) return type;
    type = PyObject_CallFunction((PyObject *)&PyType_Type, "s(O){s:(),s:s}", name, &node_type, "__slots__",
                                 "__module__", "builtins");
    int failed = !type || PyDict_SetItemString(subclasses, name, type);
    Py_XDECREF(type);
    return failed ? NULL : type;
}

static PyObject *new_node_object(const rush_edge *edge) {
    PyTypeObject *type = (PyTypeObject *)class_named(edge->node ? rush_node_name(edge->node).text : "AccumulateGrad");
    py_node *object = type ? (py_node *)type->tp_alloc(type, 0) : NULL;
    if (!object) return NULL;
    object->leaf = rush_retain(edge->leaf);
    if (edge->node) {
        object->node = rush_hold_node(edge->node);
        object->node->host = object;
    }
    return (PyObject *)object;
}

static bool note_output(py_node *object, const rush_edge *edge) {
    if (!object->outputs && !(object->outputs = PyDict_New())) return false;
    PyObject *number = PyLong_FromLong(edge->output_index);
    PyObject *facts = number ? Py_BuildValue("(iN)", edge->dtype, py_ints(edge->shape, NULL)) : NULL;
    const bool done = facts && PyDict_SetDefault(object->outputs, number, facts);
    Py_XDECREF(number);
    Py_XDECREF(facts);
    return done;
}

static PyObject *wrap_edge(const rush_edge *edge) {
    if (!edge->node && !edge->leaf) Py_RETURN_NONE;
    PyObject *object = edge->node && edge->node->host ? Py_NewRef(edge->node->host) : new_node_object(edge);
    if (object && edge->node && !note_output((py_node *)object, edge)) Py_CLEAR(object);
    return object;
}

PyObject *py_tensor_grad_fn(PyObject *self, void *unused) {
    rush_scope scope = rush_open();
    const rush_edge edge = rush_edge_to(py_unwrap(self));
    return py_finish_object(scope, edge.node ? wrap_edge(&edge) : Py_NewRef(Py_None));
}

// ---- Gradient edges

static PyObject *edge_of(PyObject *module, PyObject *t) {
    rush_scope scope = rush_open();
    if (!py_expect(py_is_tensor(t), t, "get_gradient_edge: expected a Tensor") ||
        !RUSH_REQUIRE(rush_needs_grad(py_unwrap(t)), "get_gradient_edge: the tensor does not require gradients"))
        return py_finish_object(scope, NULL);
    const rush_edge edge = rush_edge_to(py_unwrap(t));
    (void)RUSH_REQUIRE(edge.node || edge.leaf, "get_gradient_edge: a view that was made in no_grad mode has no edge");
    return py_finish_object(
        scope, rush_pending() ? NULL : Py_BuildValue("(Ni)", wrap_edge(&edge), edge.node ? edge.output_index : 0));
}

bool py_is_edge(PyObject *o) {
    return PyTuple_Check(o) && PyTuple_GET_SIZE(o) >= 2 && PyObject_TypeCheck(PyTuple_GET_ITEM(o, 0), &node_type);
}

// Zeros that take no room.
static rush_tensor *outline_of(PyObject *facts) {
    static const int64_t no_strides[RUSH_MAX_DIMS];
    int64_t room[RUSH_INLINE_DIMS];
    rush_ints shape = {0};
    const rush_dtype dtype = facts ? (rush_dtype)PyLong_AsLong(PyTuple_GET_ITEM(facts, 0)) : RUSH_FLOAT32;
    if (facts && py_as_ints(PyTuple_GET_ITEM(facts, 1), room, &shape) != 1) return NULL;
    rush_tensor *zero = rush_new_buffer(RUSH_INTS(1), dtype);
    if (zero) rush_zero_data(zero);
    return zero ? rush_relayout(zero, shape, no_strides, 0) : NULL;
}

rush_tensor *py_tensor_at_edge(PyObject *edge, bool needs_shape) {
    const py_node *object = (py_node *)PyTuple_GET_ITEM(edge, 0);
    PyObject *number = PyTuple_GET_ITEM(edge, 1);
    const char *name = Py_TYPE(object)->tp_name;
    const int count = object->node ? object->node->n_out : object->leaf != NULL;
    int64_t index;
    if (py_refuse_in_export("a GradientEdge; pass the tensor") ||
        !py_expect(py_as_int(number, &index), number, "a GradientEdge's output_nr must be an int") ||
        !RUSH_REQUIRE(index >= 0 && index < count, "a GradientEdge names output %" PRId64 " of %s, which has %d", index,
                      name, count))
        return NULL;
    if (object->leaf) return rush_own(rush_hold(object->leaf));
    PyObject *facts = object->outputs ? PyDict_GetItem(object->outputs, number) : NULL;
    if (!RUSH_REQUIRE(facts || !needs_shape,
                      "the shape of output %" PRId64
                      " of %s is not known; take its edge from get_gradient_edge or next_functions",
                      index, name))
        return NULL;
    rush_tensor *t = outline_of(facts);
    if (t) rush_set_history(t, object->node, (int)index);
    return t;
}

// ---- The type

static int traverse(PyObject *self, visitproc visit, void *arg) {
    const py_node *object = (py_node *)self;
    if (object->leaf && object->leaf->refs == 2) Py_VISIT(object->leaf->host);
    return py_traverse_graph(NULL, object->node, visit, arg);
}

static int clear(PyObject *self) {
    py_node *object = (py_node *)self;
    rush_node *node = object->node;
    rush_tensor *leaf = object->leaf;
    object->node = NULL;
    object->leaf = NULL;
    Py_CLEAR(object->outputs);
    if (node) {
        node->host = NULL;
        rush_drop_node(node);
    }
    rush_release(leaf);
    return 0;
}

static void deallocate(PyObject *self) {
    PyObject_GC_UnTrack(self);
    clear(self);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *name(PyObject *self, PyObject *unused) { return PyUnicode_FromString(Py_TYPE(self)->tp_name); }

static PyObject *next_functions(PyObject *self, void *unused) {
    const rush_node *node = ((py_node *)self)->node;
    PyObject *pairs = PyTuple_New(node ? node->n_in : 0);
    for (int i = 0; pairs && node && i < node->n_in; i++) {
        const rush_edge *edge = &node->edges[node->shows_edges_swapped ? 1 - i : i];
        PyObject *pair = Py_BuildValue("Ni", wrap_edge(edge), edge->output_index);
        if (pair) PyTuple_SET_ITEM(pairs, i, pair);
        else Py_CLEAR(pairs);
    }
    return pairs;
}

static PyObject *variable(PyObject *self, void *unused) {
    rush_tensor *leaf = ((py_node *)self)->leaf;
    return leaf ? py_wrap(leaf)
                : PyErr_Format(PyExc_AttributeError, "only AccumulateGrad has a variable, not %s",
                               Py_TYPE(self)->tp_name);
}

// It lasts as long as the node, though this object may not.
static PyObject *metadata(PyObject *self, void *unused) {
    const py_node *object = (py_node *)self;
    if (!object->node && !object->leaf) return PyErr_Format(PyExc_RuntimeError, "this node is gone");
    rush_hook **list = object->node ? &object->node->hooks : &object->leaf->hooks;
    if (rush_host_note(*list)) return Py_NewRef(rush_host_note(*list));
    rush_scope scope = rush_open();
    PyObject *dict = PyDict_New();
    if (dict) rush_add_host_note(list, py_hold_object(dict), py_release_object);
    return py_finish_object(scope, dict);
}

static PyObject *get_attribute(PyObject *self, PyObject *name) {
    rush_node *node = ((py_node *)self)->node;
    const char *text = PyUnicode_AsUTF8(name);
    PyObject *saved = text && node ? py_saved_attribute(self, node, text) : NULL;
    return saved || PyErr_Occurred() ? saved : PyObject_GenericGetAttr(self, name);
}

static PyObject *list_attributes(PyObject *self, PyObject *unused) {
    const rush_node *node = ((py_node *)self)->node;
    PyObject *names = PyObject_Dir((PyObject *)Py_TYPE(self));
    if (names && node && !py_list_saved_attributes(node, names)) Py_CLEAR(names);
    return names;
}

static PyObject *sequence_number(PyObject *self, PyObject *unused) {
    const rush_node *node = ((py_node *)self)->node;
    return PyLong_FromUnsignedLongLong(node ? node->sequence : UINT64_MAX);
}

static PyObject *add_hook(PyObject *self, bool before, rush_node_hook *run, PyObject *hook) {
    if (!((py_node *)self)->node && !((py_node *)self)->leaf)
        return PyErr_Format(PyExc_RuntimeError, "this node is gone");
    return py_wrap_hook(rush_register_node_hook(((py_node *)self)->node, ((py_node *)self)->leaf, before, run,
                                                py_hold_object(hook), py_release_object));
}
static PyObject *register_hook(PyObject *self, PyObject *hook) { return add_hook(self, false, py_run_node_hook, hook); }
static PyObject *register_prehook(PyObject *self, PyObject *hook) {
    return add_hook(self, true, py_run_node_prehook, hook);
}

static PyObject *is_reached(PyObject *self, PyObject *unused) {
    return PyBool_FromLong(
        rush_pass_reaches(&(rush_edge){.node = ((py_node *)self)->node, .leaf = ((py_node *)self)->leaf}));
}
static PyObject *current_pass(PyObject *unused, PyObject *nothing) {
    return PyLong_FromUnsignedLongLong(rush_current_pass());
}

static PyObject *pass_fills_every_leaf(PyObject *unused, PyObject *nothing) {
    return PyBool_FromLong(rush_pass_fills_every_leaf());
}

static const void *identity(PyObject *self) {
    return ((py_node *)self)->node ? (void *)((py_node *)self)->node : ((py_node *)self)->leaf;
}
static Py_hash_t hash(PyObject *self) { return (Py_hash_t)((uintptr_t)identity(self) >> 4); }

static PyObject *compare(PyObject *self, PyObject *other, int how) {
    if ((how != Py_EQ && how != Py_NE) || !PyObject_TypeCheck(other, &node_type)) Py_RETURN_NOTIMPLEMENTED;
    return PyBool_FromLong((identity(self) == identity(other)) == (how == Py_EQ));
}

static PyTypeObject node_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "rushlight._C._Node",
    .tp_doc = "One recorded op in the autograd graph, as a tensor's grad_fn gives it.",
    .tp_basicsize = sizeof(py_node),
    .tp_dealloc = deallocate,
    .tp_traverse = traverse,
    .tp_clear = clear,
    .tp_getattro = get_attribute,
    .tp_hash = hash,
    .tp_richcompare = compare,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_methods =
        (PyMethodDef[]){
            PY_METHOD("name", name, METH_NOARGS, "Such as \"MulBackward0\"."),
            PY_METHOD("register_hook", register_hook, METH_O,
                      "Call hook(grad_inputs, grad_outputs) after the node runs; it may return other grad_inputs."),
            PY_METHOD("register_prehook", register_prehook, METH_O,
                      "Call hook(grad_outputs) before the node runs; it may return others."),
            PY_METHOD("__dir__", list_attributes, METH_NOARGS, NULL),
            PY_METHOD("_sequence_nr", sequence_number, METH_NOARGS, NULL),
            PY_METHOD("_is_reached", is_reached, METH_NOARGS, NULL),
            PY_METHOD("_current_pass", current_pass, METH_NOARGS | METH_STATIC, NULL),
            PY_METHOD("_pass_fills_every_leaf", pass_fills_every_leaf, METH_NOARGS | METH_STATIC, NULL),
            {NULL}},
    .tp_getset = (PyGetSetDef[]){{"next_functions", next_functions,
                                  .doc = "For each input: its node or None, and which output of that it is."},
                                 {"variable", variable, .doc = "The leaf whose .grad an AccumulateGrad node fills."},
                                 {"metadata", metadata, .doc = "A dict for the user's notes on the node."},
                                 {NULL}},
};

int py_add_nodes(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_edge_of", edge_of, METH_O, NULL), {NULL}};
    subclasses = PyDict_New();
    const bool failed =
        !subclasses || PyModule_AddType(module, &node_type) || py_add_saved_values(module) || py_add_checkpoint(module);
    return failed ? -1 : PyModule_AddFunctions(module, functions);
}
