// grad_fn: a handle on a node of the graph, or on the leaf at the end of an edge.
#include "autograd/hooks.h"
#include "python/callbacks.h"

typedef struct {
    PyObject_HEAD
    rush_node *node;
    rush_tensor *leaf;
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

static PyObject *wrap_edge(const rush_edge *edge) {
    if (!edge->node && !edge->leaf) Py_RETURN_NONE;
    if (edge->node && edge->node->host) return Py_NewRef(edge->node->host);
    PyTypeObject *type = (PyTypeObject *)class_named(edge->node ? rush_node_name(edge->node).text : "AccumulateGrad");
    py_node *object = type ? (py_node *)type->tp_alloc(type, 0) : NULL;
    if (object && edge->node) (object->node = rush_hold_node(edge->node))->host = object;
    if (object) object->leaf = rush_retain(edge->leaf);
    return (PyObject *)object;
}

PyObject *py_tensor_grad_fn(PyObject *self, void *unused) {
    rush_scope scope = rush_open();
    return py_finish_object(scope, wrap_edge(&(rush_edge){rush_grad_fn(py_unwrap(self))}));
}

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
    if (node) node->host = NULL, rush_drop_node(node);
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
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "rushlight._C._Node",
    .tp_basicsize = sizeof(py_node),
    .tp_dealloc = deallocate,
    .tp_traverse = traverse,
    .tp_clear = clear,
    .tp_hash = hash,
    .tp_richcompare = compare,
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_methods =
        (PyMethodDef[]){PY_METHOD("name", name, METH_NOARGS, NULL),
                        PY_METHOD("register_hook", register_hook, METH_O, NULL),
                        PY_METHOD("register_prehook", register_prehook, METH_O, NULL),
                        PY_METHOD("_is_reached", is_reached, METH_NOARGS, NULL),
                        PY_METHOD("_current_pass", current_pass, METH_NOARGS | METH_STATIC, NULL),
                        PY_METHOD("_pass_fills_every_leaf", pass_fills_every_leaf, METH_NOARGS | METH_STATIC, NULL),
                        {NULL}},
    .tp_getset = (PyGetSetDef[]){{"next_functions", next_functions}, {"variable", variable}, {NULL}},
};

int py_add_nodes(PyObject *module) { return (subclasses = PyDict_New()) ? PyModule_AddType(module, &node_type) : -1; }
