// What a node has saved, as attributes: _saved_NAME for each tensor that its derivative may need and for each of its
// op's other arguments, and _raw_saved_NAME for a handle on such a tensor.
#include "autograd/recompute.h"
#include "python/autograd/nodes.h"

// ---- Names

static bool put(PyObject *dict, const char *name, PyObject *value) {
    const bool done = value && !PyDict_SetItemString(dict, name, value);
    Py_XDECREF(value);
    return done;
}

static unsigned possible_saves(const rush_op *op) {
    unsigned saves = 0;
    for (int i = 0; i < RUSH_MAX_INPUTS; i++) saves |= op->saves[i];
    return saves;
}

// ATen calls an op's first tensor `self`, and a product's second `mat2`.
static bool name_inputs(PyObject *places, const rush_node *node) {
    const rush_schema *s = node->op->schema;
    for (const rush_parameter *p = s->parameters; p < s->parameters + s->count; p++) {
        if (rush_is_attribute(p) || p->type == RUSH_TENSORS_PARAMETER || p->place >= node->n_in) continue;
        const int place = node->shows_edges_swapped ? 1 - p->place : p->place;
        if (!(possible_saves(node->op) & rush_input_bit(place))) continue;
        const bool is_mat2 = p->place == 1 && node->op->lowering == RUSH_LOWER_PRODUCT;
        const bool has_weight = s->inputs > 1 && !strcmp(s->parameters[1].name, "weight");
        const bool is_self = !strcmp(p->name, "input") && !has_weight;
        if (!put(places, is_mat2 ? "mat2" : is_self ? "self" : p->name, PyLong_FromLong(place))) return false;
    }
    return true;
}

static bool name_outputs(PyObject *places, const rush_node *node) {
    const rush_schema *s = node->op->schema;
    for (int i = 0; i < node->n_out && i < RUSH_MAX_INPUTS; i++) {
        if (!(possible_saves(node->op) & RUSH_OUT(i))) continue;
        char numbered[24] = "result";
        if (node->n_out > 1) snprintf(numbered, sizeof numbered, "result%d", i);
        const char *name = s->is_public && s->output_names && i < s->outputs ? s->output_names[i] : numbered;
        if (!put(places, name, PyLong_FromLong(node->n_in + i))) return false;
    }
    return true;
}

// From each tensor's name to its place among those that the node saves. A custom function's are all "tensors".
static PyObject *tensor_places(const rush_node *node) {
    PyObject *places = PyDict_New();
    if (places && !(node->custom ? put(places, "tensors", Py_NewRef(Py_None))
                                 : name_inputs(places, node) && name_outputs(places, node)))
        Py_CLEAR(places);
    return places;
}

static PyObject *value_of(const rush_parameter *p, const void *field) {
    switch (p->type) {
        case RUSH_INT_PARAMETER:
            if (*(const int64_t *)field == RUSH_NONE) Py_RETURN_NONE;
            return PyLong_FromLongLong(*(const int64_t *)field);
        case RUSH_FLOAT_PARAMETER: return PyFloat_FromDouble(*(const double *)field);
        case RUSH_BOOL_PARAMETER: return PyBool_FromLong(*(const bool *)field);
        default:
            if (((const rush_ints *)field)->count < 0) Py_RETURN_NONE;
            return py_ints(*(const rush_ints *)field, NULL);
    }
}

// The numbers among the op's arguments, and the first input's shape.
static PyObject *other_values(const rush_node *node) {
    const rush_schema *s = node->op->schema;
    PyObject *values = PyDict_New();
    if (!values || node->custom) return values;
    bool done = put(values, "self_sym_sizes", py_ints(node->edges[node->shows_edges_swapped].shape, NULL));
    for (const rush_parameter *p = s->parameters; done && p < s->parameters + s->count; p++) {
        if (p->type >= RUSH_INT_PARAMETER && p->type <= RUSH_INTS_PARAMETER)
            done = put(values, p->name, value_of(p, (const char *)node->attrs + p->place));
    }
    if (!done) Py_CLEAR(values);
    return values;
}

static bool append_names(PyObject *names, const char *prefix, PyObject *dict) {
    PyObject *key;
    bool done = dict != NULL;
    for (Py_ssize_t at = 0; done && PyDict_Next(dict, &at, &key, NULL);) {
        PyObject *name = PyUnicode_FromFormat("%s%U", prefix, key);
        done = name && !PyList_Append(names, name);
        Py_XDECREF(name);
    }
    Py_XDECREF(dict);
    return done;
}

bool py_list_saved_attributes(const rush_node *node, PyObject *names) {
    return append_names(names, "_saved_", tensor_places(node)) &&
           append_names(names, "_raw_saved_", tensor_places(node)) &&
           append_names(names, "_saved_", other_values(node));
}

// ---- One saved tensor

typedef struct {
    PyObject_HEAD
    PyObject *owner;  // which holds the node
    rush_node *node;
    int place;
} handle;

static PyObject *unpack_place(rush_node *node, int place) {
    rush_scope scope = rush_open();
    rush_tensor *t = rush_require_saved(node) && place < node->n_saved ? rush_unpack(node, place, true) : NULL;
    if (t && t->is_number) t = rush_to_copy(t, t->dtype, RUSH_PRESERVE_FORMAT);
    return py_finish_object(scope, rush_pending() ? NULL : py_wrap(t));
}

static PyObject *unpack(PyObject *self, PyObject *unused) {
    return unpack_place(((handle *)self)->node, ((handle *)self)->place);
}

static PyObject *register_hooks(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *pack_hook, *unpack_hook;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO:register_hooks", PY_KEYWORDS("pack_hook", "unpack_hook"),
                                     &pack_hook, &unpack_hook))
        return NULL;
    if (!PyCallable_Check(pack_hook) || !PyCallable_Check(unpack_hook))
        return PyErr_Format(PyExc_TypeError, "register_hooks: it takes two functions");
    rush_scope scope = rush_open();
    PyObject *pair = py_refuse_in_export("hooks on a saved tensor") ? NULL : PyTuple_Pack(2, pack_hook, unpack_hook);
    if (pair) rush_pack_saved(((handle *)self)->node, ((handle *)self)->place, py_saved_hooks(pair));
    Py_XDECREF(pair);
    return py_finish_none(scope);
}

static void free_handle(PyObject *self) {
    Py_DECREF(((handle *)self)->owner);
    PyObject_Free(self);
}

static PyTypeObject handle_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "rushlight._C._SavedTensor",
    .tp_basicsize = sizeof(handle),
    .tp_dealloc = free_handle,
    .tp_methods = (PyMethodDef[]){PY_METHOD("unpack", unpack, METH_NOARGS, "The tensor, as backward would get it."),
                                  PY_METHOD("register_hooks", register_hooks, PY_WITH_KEYWORDS,
                                            "Keep what pack_hook makes of the tensor, for unpack_hook to restore."),
                                  {NULL}},
};

// ---- Attributes

static PyObject *tensor_or_handle(PyObject *owner, rush_node *node, int place, bool is_raw) {
    if (!is_raw) return unpack_place(node, place);
    handle *h = PyObject_New(handle, &handle_type);
    if (!h) return NULL;
    h->owner = Py_NewRef(owner);
    h->node = node;
    h->place = place;
    return (PyObject *)h;
}

static PyObject *all_of_them(PyObject *owner, rush_node *node, bool is_raw) {
    PyObject *all = PyTuple_New(node->n_saved);
    for (int i = 0; all && i < node->n_saved; i++) {
        PyObject *item = tensor_or_handle(owner, node, i, is_raw);
        if (item) PyTuple_SET_ITEM(all, i, item);
        else Py_CLEAR(all);
    }
    return all;
}

// A new reference to the dict's item, or NULL. Takes over the dict.
static PyObject *take_item(PyObject *dict, const char *key) {
    PyObject *item = dict ? Py_XNewRef(PyDict_GetItemString(dict, key)) : NULL;
    Py_XDECREF(dict);
    return item;
}

PyObject *py_saved_attribute(PyObject *owner, rush_node *node, const char *name) {
    if (node->custom && !strcmp(name, "saved_tensors")) return all_of_them(owner, node, false);
    const bool is_raw = !strncmp(name, "_raw_", strlen("_raw_"));
    if (is_raw) name += strlen("_raw");
    if (strncmp(name, "_saved_", strlen("_saved_")) != 0) return NULL;
    name += strlen("_saved_");
    PyObject *place = take_item(tensor_places(node), name);
    if (!place) return is_raw || PyErr_Occurred() ? NULL : take_item(other_values(node), name);
    PyObject *result = place == Py_None ? all_of_them(owner, node, is_raw)
                                        : tensor_or_handle(owner, node, (int)PyLong_AsLong(place), is_raw);
    Py_DECREF(place);
    return result;
}

int py_add_saved_values(PyObject *module) { return PyModule_AddType(module, &handle_type); }
