// What the files that show the autograd graph to Python share.
#pragma once

#include "python/callbacks.h"

// ---- nodes.c

// Whether it is a GradientEdge: a tuple that starts with a node.
bool py_is_edge(PyObject *o);
// A tensor whose gradient is the one that travels along that edge. It belongs to the scope, and its values mean
// nothing. So does its shape, unless that is asked for. NULL after an error or exception.
rush_tensor *py_tensor_at_edge(PyObject *edge, bool needs_shape);

// ---- saved_values.c

// A node's _saved_NAME or _raw_saved_NAME. NULL with no exception if it has no such attribute.
PyObject *py_saved_attribute(PyObject *owner, rush_node *node, const char *name);
// Appends the names of those.
bool py_list_saved_attributes(const rush_node *node, PyObject *names);
int py_add_saved_values(PyObject *module);

// ---- hooks.c

// Takes a new reference to `pair`, a tuple of the two functions.
rush_saved_hooks py_saved_hooks(PyObject *pair);

// ---- checkpoint.c

int py_add_checkpoint(PyObject *module);
