// Calling Python from the library. An exception stays set while the library unwinds, and is what the user sees.
#pragma once

#include "python/binding.h"

// Takes over `arguments`, a tuple or NULL. NULL means that an error is now pending.
PyObject *py_call_back(PyObject *function, PyObject *arguments);
// The same, for a method.
PyObject *py_call_method(PyObject *object, const char *name, PyObject *arguments);
// A tuple or list of tensors and None, held by the innermost scope. Takes over `result`, which may be NULL.
rush_list py_take_tensors(PyObject *result, const char *wanted);
// Leaves an error pending for the exception that is set.
void *py_callback_failed(void);

// The `release` of every Python object that the library holds, which is also how the collector recognises one.
void py_release_object(void *object);
void *py_hold_object(PyObject *object);
// Visits the Python objects that only one holder keeps alive, through its hooks and its graph. Either may be NULL.
int py_traverse_graph(const rush_hook *hooks, rush_node *top, visitproc visit, void *arg);

// Takes over the handle, and returns an object with remove().
PyObject *py_wrap_hook(rush_hook *hook);
rush_list py_run_node_hook(rush_list grads, rush_list incoming, void *hook);
rush_list py_run_node_prehook(rush_list grads, rush_list incoming, void *hook);

// A converter for PyArg_Parse: a tuple or list of tensors and None.
int py_tensor_list(PyObject *o, void *list);
