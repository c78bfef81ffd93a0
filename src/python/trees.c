// Nested containers, as a flat list of leaves and a structure to put leaves back into; see rushlight/_tree.py.
#include "python/binding.h"

static PyObject *nodes;  // the registered classes
static PyObject *ordered_dict, *default_dict;

#define TOO_DEEP " in a nested container"

// Borrowed; NULL for a class that is not registered.
static PyObject *node_of(PyObject *kind) { return PyDict_GET_SIZE(nodes) ? PyDict_GetItem(nodes, kind) : NULL; }

static bool is_record(PyObject *o) {
    PyObject *kind = (PyObject *)Py_TYPE(o);
    return PyTuple_Check(o) && (PyObject_HasAttrString(kind, "_fields") || PyObject_HasAttrString(kind, "n_fields"));
}

// Returns the children as a tuple, and sets `*keys` to a mapping's keys, a node's context or None. For a leaf, it
// returns NULL with no exception.
static PyObject *open_container(PyObject *o, PyObject **keys) {
    PyObject *kind = (PyObject *)Py_TYPE(o), *node = node_of(kind), *found = NULL, *children = NULL, *context = NULL;
    *keys = NULL;
    if (node) {
        PyObject *returned = PyObject_CallMethod(node, "flatten", "(O)", o);
        found = returned ? PySequence_Tuple(returned) : NULL;
        Py_XDECREF(returned);
        if (found &&
            PyArg_ParseTuple(found, "OO;a flatten function returns children and a context", &children, &context))
            *keys = Py_NewRef(context);
    } else if (PyDict_CheckExact(o) || kind == ordered_dict || kind == default_dict) {
        children = found = PyMapping_Values(o);
        if (found) *keys = PySequence_Tuple(o);
    } else if (PyTuple_CheckExact(o) || PyList_CheckExact(o) || is_record(o)) {
        children = o;
        *keys = Py_NewRef(Py_None);
    }
    children = *keys ? PySequence_Tuple(children) : NULL;
    Py_XDECREF(found);
    if (!children) Py_CLEAR(*keys);
    return children;
}

// ---- Taking apart

static PyObject *flatten(PyObject *tree, PyObject *leaves, PyObject *is_leaf) {
    PyObject *verdict = is_leaf ? PyObject_CallOneArg(is_leaf, tree) : Py_NewRef(Py_False), *keys;
    int stops = verdict ? PyObject_IsTrue(verdict) : -1;
    Py_XDECREF(verdict);
    PyObject *children = stops ? NULL : open_container(tree, &keys);
    if (!children) return PyErr_Occurred() || PyList_Append(leaves, tree) ? NULL : Py_NewRef(Py_None);

    PyObject *parts = NULL;
    if (!Py_EnterRecursiveCall(TOO_DEEP)) {
        parts = PyList_New(0);
        for (Py_ssize_t i = 0; parts && i < PyTuple_GET_SIZE(children); i++) {
            PyObject *part = flatten(PyTuple_GET_ITEM(children, i), leaves, is_leaf);
            if (!part || PyList_Append(parts, part)) Py_CLEAR(parts);
            Py_XDECREF(part);
        }
        Py_LeaveRecursiveCall();
    }
    PyObject *structure = parts ? PyTuple_Pack(3, Py_TYPE(tree), keys, parts) : NULL;
    Py_XDECREF(parts);
    Py_DECREF(keys);
    Py_DECREF(children);
    return structure;
}

static PyObject *flatten_tree(PyObject *module, PyObject *args) {
    PyObject *tree, *leaves, *is_leaf = Py_None;
    if (!PyArg_ParseTuple(args, "OO!|O", &tree, &PyList_Type, &leaves, &is_leaf)) return NULL;
    return flatten(tree, leaves, is_leaf == Py_None ? NULL : is_leaf);
}

// ---- Putting together

typedef struct {
    PyObject *kind, *keys;  // borrowed
    PyObject *parts;        // a tuple, owned
    Py_ssize_t count;
} branch;

static bool read_branch(PyObject *structure, branch *b) {
    if (!PyTuple_Check(structure) || PyTuple_GET_SIZE(structure) != 3)
        return PyErr_SetString(PyExc_TypeError, "this is not the structure of a nested container"), false;
    *b = (branch){PyTuple_GET_ITEM(structure, 0), PyTuple_GET_ITEM(structure, 1),
                  PySequence_Tuple(PyTuple_GET_ITEM(structure, 2))};
    if (b->parts) b->count = PyTuple_GET_SIZE(b->parts);
    return b->parts != NULL;
}

static PyObject *make_mapping(const branch *b, PyObject *children) {
    PyObject *mapping = b->kind == ordered_dict ? PyObject_CallNoArgs(ordered_dict) : PyDict_New();
    for (Py_ssize_t i = 0; mapping && i < b->count; i++) {
        PyObject *key = PySequence_GetItem(b->keys, i);
        if (!key || PyObject_SetItem(mapping, key, PyList_GET_ITEM(children, i))) Py_CLEAR(mapping);
        Py_XDECREF(key);
    }
    return mapping;
}

static PyObject *make_container(const branch *b, PyObject *children) {
    PyObject *node = node_of(b->kind);
    if (node) return PyObject_CallMethod(node, "unflatten", "OO", children, b->keys);
    if (b->keys != Py_None) return make_mapping(b, children);
    if (b->kind == (PyObject *)&PyList_Type) return Py_NewRef(children);
    if (b->kind == (PyObject *)&PyTuple_Type) return PyList_AsTuple(children);
    if (!PyObject_HasAttrString(b->kind, "_fields")) return PyObject_CallOneArg(b->kind, children);
    PyObject *fields = PyList_AsTuple(children), *record = fields ? PyObject_Call(b->kind, fields, NULL) : NULL;
    Py_XDECREF(fields);
    return record;
}

static PyObject *build(PyObject *structure, PyObject *leaves) {
    if (structure == Py_None) {
        PyObject *leaf = PyIter_Next(leaves);
        return leaf || PyErr_Occurred() ? leaf : PyErr_Format(PyExc_ValueError, "too few leaves for the structure");
    }
    branch b;
    if (!read_branch(structure, &b)) return NULL;
    PyObject *children = NULL;
    if (!Py_EnterRecursiveCall(TOO_DEEP)) {
        children = PyList_New(0);
        for (Py_ssize_t i = 0; children && i < b.count; i++) {
            PyObject *child = build(PyTuple_GET_ITEM(b.parts, i), leaves);
            if (!child || PyList_Append(children, child)) Py_CLEAR(children);
            Py_XDECREF(child);
        }
        Py_LeaveRecursiveCall();
    }
    PyObject *container = children ? make_container(&b, children) : NULL;
    Py_XDECREF(children);
    Py_DECREF(b.parts);
    return container;
}

static PyObject *unflatten_tree(PyObject *module, PyObject *args) {
    PyObject *structure, *leaves;
    if (!PyArg_ParseTuple(args, "OO", &structure, &leaves) || !(leaves = PyObject_GetIter(leaves))) return NULL;
    PyObject *tree = build(structure, leaves);
    Py_DECREF(leaves);
    return tree;
}

// ---- Spreading a prefix over a structure

static bool is_container(PyObject *o) {
    return PyTuple_Check(o) || PyList_Check(o) || PyDict_Check(o) || node_of((PyObject *)Py_TYPE(o));
}

static PyObject *values_at(PyObject *mapping, const branch *b) {
    PyObject *values = PyDict_GET_SIZE(mapping) == b->count ? PyTuple_New(b->count) : NULL;
    for (Py_ssize_t i = 0; values && i < b->count; i++) {
        PyObject *key = PySequence_GetItem(b->keys, i), *value = key ? PyDict_GetItemWithError(mapping, key) : NULL;
        if (value) PyTuple_SET_ITEM(values, i, Py_NewRef(value));
        else Py_CLEAR(values);
        Py_XDECREF(key);
    }
    return values;
}

// A container's children as a tuple, in the branch's order. NULL with no exception if it is of another sort.
static PyObject *children_like(PyObject *container, const branch *b) {
    PyObject *kind = (PyObject *)Py_TYPE(container), *context;
    if (!node_of(kind) && !node_of(b->kind)) {
        if (PyDict_Check(container) != (b->keys != Py_None)) return NULL;
        return PyDict_Check(container) ? values_at(container, b) : PySequence_Tuple(container);
    }
    PyObject *children = kind == b->kind ? open_container(container, &context) : NULL;
    if (!children) return NULL;
    if (PyObject_RichCompareBool(context, b->keys, Py_EQ) != 1) Py_CLEAR(children);
    Py_DECREF(context);
    return children;
}

// False if the prefix does not fit, or with an exception.
static bool spread(PyObject *prefix, PyObject *structure, PyObject *result, bool whole) {
    const bool repeats = !is_container(prefix);
    if (structure == Py_None) return repeats && !PyList_Append(result, prefix);
    branch b;
    if ((repeats && whole) || !read_branch(structure, &b)) return false;
    PyObject *items = repeats ? NULL : children_like(prefix, &b);
    bool fits = (repeats || (items && PyTuple_GET_SIZE(items) == b.count)) && !Py_EnterRecursiveCall(TOO_DEEP);
    if (fits) {
        for (Py_ssize_t i = 0; fits && i < b.count; i++)
            fits = spread(repeats ? prefix : PyTuple_GET_ITEM(items, i), PyTuple_GET_ITEM(b.parts, i), result, whole);
        Py_LeaveRecursiveCall();
    }
    Py_XDECREF(items);
    Py_DECREF(b.parts);
    return fits;
}

static PyObject *spread_tree(PyObject *module, PyObject *args, PyObject *keywords) {
    PyObject *prefix, *structure, *result;
    int whole = false;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOO!|p", PY_KEYWORDS("", "", "", "whole"), &prefix, &structure,
                                     &PyList_Type, &result, &whole))
        return NULL;
    bool fits = spread(prefix, structure, result, whole);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(fits);
}

int py_add_trees(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_flatten_tree", flatten_tree, METH_VARARGS, NULL),
                                      PY_METHOD("_unflatten_tree", unflatten_tree, METH_VARARGS, NULL),
                                      PY_METHOD("_spread_tree", spread_tree, PY_WITH_KEYWORDS, NULL),
                                      {NULL}};
    PyObject *collections = PyImport_ImportModule("_collections");  // built in, unlike its wrapper
    bool found = collections && (ordered_dict = PyObject_GetAttrString(collections, "OrderedDict")) &&
                 (default_dict = PyObject_GetAttrString(collections, "defaultdict")) && (nodes = PyDict_New());
    Py_XDECREF(collections);
    return !found || PyModule_AddObjectRef(module, "_tree_nodes", nodes) ? -1
                                                                         : PyModule_AddFunctions(module, functions);
}
