// The ops' signatures and calls as Python data, and a callable for any op by its C name.
#include <math.h>

#include "call/cuts.h"
#include "python/aten/aten.h"

static PyObject *none(void) { return Py_NewRef(Py_None); }

static PyObject *list_of(rush_ints ints) {
    PyObject *tuple = py_ints(ints, NULL);
    PyObject *list = tuple ? PySequence_List(tuple) : NULL;
    Py_XDECREF(tuple);
    return list;
}

PyObject *py_attribute_value(const rush_parameter *p, const void *attrs) {
    const void *at = (const char *)attrs + p->place;
    switch (p->type) {
        case RUSH_INT_PARAMETER: {
            const int64_t value = *(const int64_t *)at;
            return p->optional && value == RUSH_NONE ? none() : PyLong_FromLongLong(value);
        }
        case RUSH_FLOAT_PARAMETER: {
            const double value = *(const double *)at;
            return p->optional && isnan(value) ? none() : PyFloat_FromDouble(value);
        }
        case RUSH_BOOL_PARAMETER: return PyBool_FromLong(*(const bool *)at);
        case RUSH_INTS_PARAMETER: return ((const rush_ints *)at)->count < 0 ? none() : list_of(*(const rush_ints *)at);
        case RUSH_DTYPE_PARAMETER: {
            const rush_dtype dtype = *(const rush_dtype *)at;
            return dtype ? Py_NewRef(py_values.dtypes[dtype]) : none();
        }
        case RUSH_FORMAT_PARAMETER: return Py_NewRef(py_values.formats[*(const rush_memory_format *)at]);
        case RUSH_GENERATOR_PARAMETER: return py_find_generator(*(rush_generator *const *)at);
        case RUSH_STR_PARAMETER: return Py_BuildValue("z", *(const char *const *)at);
        default: return none();
    }
}

PyObject *py_operand_value(rush_tensor *t) {
    if (!t || !t->is_number) return py_wrap(t);
    if (rush_is_complex(t->dtype)) return PyComplex_FromCComplex(*(const Py_complex *)rush_read(t));
    if (rush_is_float(t->dtype)) return PyFloat_FromDouble(rush_first_double(t));
    return t->dtype == RUSH_BOOL ? PyBool_FromLong(rush_first_integer(t)) : PyLong_FromLongLong(rush_first_integer(t));
}

static PyObject *operand_values(rush_tensor *const *operands, int count) {
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++) {
        PyObject *value = py_operand_value(operands[i]);
        if (value) PyList_SET_ITEM(list, i, value);
        else Py_CLEAR(list);
    }
    return list;
}

PyObject *py_call_values(const rush_call *c) {
    const rush_schema *s = c->op->schema;
    if (!s->parameters) return operand_values(c->in, c->n_in);  // a pointwise op's chain
    PyObject *list = PyList_New(s->count);
    for (int i = 0; list && i < s->count; i++) {
        const rush_parameter *p = &s->parameters[i];
        PyObject *value = rush_is_attribute(p)                ? py_attribute_value(p, c->attrs)
                          : p->type == RUSH_TENSORS_PARAMETER ? operand_values(c->in + s->inputs, c->n_in - s->inputs)
                                                              : py_operand_value(c->in[p->place]);
        if (value) PyList_SET_ITEM(list, i, value);
        else Py_CLEAR(list);
    }
    return list;
}

// [(a name that Python calls it by, its C name, whether that is its in-place form)]
static PyObject *list_entries(PyObject *module, PyObject *unused) {
    PyObject *list = PyList_New(0);
    for (const rush_op_entry *entry = rush_op_table; list && entry->name; entry++) {
        PyObject *row = Py_BuildValue("(ssN)", entry->name, entry->op->schema->c_name,
                                      PyBool_FromLong(entry->forms & RUSH_AS_INPLACE));
        if (!row || PyList_Append(list, row)) Py_CLEAR(list);
        Py_XDECREF(row);
    }
    return list;
}

static int as_entry(PyObject *c_name, void *found) {
    for (const rush_op_entry *entry = rush_op_table; PyUnicode_Check(c_name) && entry->name; entry++) {
        if (PyUnicode_CompareWithASCIIString(c_name, entry->op->schema->c_name)) continue;
        *(const rush_op_entry **)found = entry;
        return 1;
    }
    PyErr_Format(PyExc_KeyError, "Rushlight has no op called %R", c_name);
    return 0;
}

// [(name, type, whether None is allowed, whether it has a default, that default, whether it is keyword-only)]
static PyObject *describe_parameters(const rush_schema *s) {
    static const char *const types[] = {
        [RUSH_TENSOR_PARAMETER] = "Tensor",
        [RUSH_OPERAND_PARAMETER] = "Operand",
        [RUSH_SCALAR_PARAMETER] = "Scalar",
        [RUSH_TENSORS_PARAMETER] = "Tensor[]",
        [RUSH_INT_PARAMETER] = "int",
        [RUSH_FLOAT_PARAMETER] = "float",
        [RUSH_BOOL_PARAMETER] = "bool",
        [RUSH_INTS_PARAMETER] = "int[]",
        [RUSH_DTYPE_PARAMETER] = "Dtype",
        [RUSH_FORMAT_PARAMETER] = "Format",
        [RUSH_GENERATOR_PARAMETER] = "Generator",
        [RUSH_STR_PARAMETER] = "str",
    };
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < s->count; i++) {
        const rush_parameter *p = &s->parameters[i];
        PyObject *fallback = p->has_default && rush_is_attribute(p) ? py_attribute_value(p, s->defaults) : none();
        PyObject *row = Py_BuildValue("(ssiiNi)", p->name, types[p->type], p->optional, p->has_default, fallback,
                                      i >= s->positional);
        if (!row || PyList_Append(list, row)) Py_CLEAR(list);
        Py_XDECREF(row);
    }
    return list;
}

// The names of its results: [""] for the usual one, and None for a list of any length.
static PyObject *describe_results(const rush_schema *s) {
    PyObject *list = s->outputs ? PyList_New(0) : none();
    for (int i = 0; list && i < s->outputs; i++) {
        PyObject *name = PyUnicode_FromString(s->output_names ? s->output_names[i] : "");
        if (!name || PyList_Append(list, name)) Py_CLEAR(list);
        Py_XDECREF(name);
    }
    return list;
}

// The fields of rushlight._aten.ours.Op.
static PyObject *describe(PyObject *module, PyObject *c_name) {
    const rush_op_entry *entry;
    if (!as_entry(c_name, &entry)) return NULL;
    const rush_op *op = entry->op;
    const rush_schema *s = op->schema;
    return Py_BuildValue("{sO ss sN sN sI si si si si si}", "c_name", c_name, "name", s->name, "parameters",
                         describe_parameters(s), "results", describe_results(s), "writes", op->writes, "is_public",
                         s->is_public, "is_primitive", op->shape != NULL, "is_view", op->kind == RUSH_VIEW,
                         "is_pointwise", op->kind == RUSH_POINTWISE || op->cut == rush_cut_pointwise, "is_random",
                         op->random);
}

// The caller keeps each one for good, since its entry is never freed.
static PyObject *make_function(PyObject *module, PyObject *args) {
    const rush_op_entry *found;
    int in_place;
    if (!PyArg_ParseTuple(args, "O&p", as_entry, &found, &in_place)) return NULL;
    rush_op_entry *entry = PyMem_Malloc(sizeof *entry);
    if (!entry) return PyErr_NoMemory();
    const unsigned kept = found->forms & (RUSH_AS_FACTORY | RUSH_AS_VERDICT);
    *entry = (rush_op_entry){.name = found->op->schema->name,
                             .op = found->op,
                             .forms = kept | RUSH_AS_FUNCTION | (in_place ? RUSH_AS_INPLACE : 0)};
    return py_function_of(entry);
}

int py_add_signatures(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_op_entries", list_entries, METH_NOARGS, NULL),
        PY_METHOD("_op_signature", describe, METH_O, NULL),
        PY_METHOD("_op_function", make_function, METH_VARARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
