// A Program as Python data.
#pragma once

#include "export/program.h"
#include "python/binding.h"

// (statements, results)
PyObject *py_describe_body(const rush_program *p);
// (placeholders, dims, the outputs' names, notes, copies)
PyObject *py_describe_program(const rush_program *p);
