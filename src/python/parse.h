// Matching a Python call against one op's signature.
#pragma once

#include "python/binding.h"

typedef struct {
    rush_call call;
    bool requires_grad, has_layout;
    rush_layout layout;
    py_device device;
    // Why it did not match: a format with up to two %s.
    const char *problem, *subject, *found;

    rush_tensor *inputs[RUSH_MAX_INPUTS];
    rush_list input_list;
    rush_list destinations;  // out=, for an op with several results
    _Alignas(8) char attrs[RUSH_MAX_ATTRS_SIZE];
    int64_t ints[RUSH_MAX_PARAMETERS][RUSH_INLINE_DIMS];
} py_parsed;

// 1 with parsed->call ready, 0 with parsed->problem set, or -1 with an exception.
int py_parse(py_parsed *parsed, const rush_op_entry *entry, bool as_method, PyObject *const *args, Py_ssize_t count,
             PyObject *keywords);
