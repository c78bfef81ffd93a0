// The values of a Program, which are tensors or numbers, to and from Python.
#pragma once

#include "python/callbacks.h"

// A converter for PyArg_Parse: a tuple or list of tensors, numbers, symbols and None.
int py_operand_list(PyObject *o, void *list);
// A tensor, None, or what py_traced_number makes of a number.
PyObject *py_wrap_operand(rush_tensor *t);

// For traced values: t.tolist(), and torch.tensor() of a nested sequence that holds some.
PyObject *py_traced_list(PyObject *t);
rush_tensor *py_traced_tensor(PyObject *data, rush_dtype dtype);
