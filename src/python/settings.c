// Process-wide settings, and questions about dtypes.
#include "call/common.h"
#include "python/binding.h"

static PyObject *none_or_raise(void) { return rush_pending() ? py_raise() : Py_NewRef(Py_None); }

static PyObject *get_default_dtype(PyObject *module, PyObject *unused) {
    return Py_NewRef(py_values.dtypes[rush_default_dtype()]);
}
static PyObject *get_num_threads(PyObject *module, PyObject *unused) { return PyLong_FromLong(rush_num_threads()); }
static PyObject *isa(PyObject *module, PyObject *unused) { return PyUnicode_FromString(rush_isa()); }

static int dtype_converter(PyObject *o, void *dtype) {
    return py_expect(py_as_dtype(o, dtype), o, "expected a torch.dtype");
}

static PyObject *set_default_dtype(PyObject *module, PyObject *asked) {
    rush_dtype dtype;
    if (!dtype_converter(asked, &dtype)) return NULL;
    rush_set_default_dtype(dtype);
    return none_or_raise();
}

static PyObject *set_num_threads(PyObject *module, PyObject *asked) {
    int count;
    if (!PyArg_Parse(asked, "i:set_num_threads", &count)) return NULL;
    rush_set_num_threads(count);
    return none_or_raise();
}

static PyObject *get_print_options(PyObject *module, PyObject *unused) {
    rush_print_options o = rush_get_print_options();
    return Py_BuildValue("iLiii", o.precision, (long long)o.threshold, o.edge_items, o.line_width, o.scientific);
}

static PyObject *set_print_options(PyObject *module, PyObject *args) {
    rush_print_options o;
    long long threshold;
    if (!PyArg_ParseTuple(args, "iLiii:set_printoptions", &o.precision, &threshold, &o.edge_items, &o.line_width,
                          &o.scientific))
        return NULL;
    o.threshold = threshold;
    rush_set_print_options(o);
    return none_or_raise();
}

static PyObject *promote_types(PyObject *module, PyObject *args) {
    rush_dtype a, b;
    return PyArg_ParseTuple(args, "O&O&:promote_types", dtype_converter, &a, dtype_converter, &b)
               ? Py_NewRef(py_values.dtypes[rush_promote_types(a, b)])
               : NULL;
}

static PyObject *can_cast(PyObject *module, PyObject *args) {
    rush_dtype from, to;
    return PyArg_ParseTuple(args, "O&O&:can_cast", dtype_converter, &from, dtype_converter, &to)
               ? PyBool_FromLong(rush_can_cast(from, to))
               : NULL;
}

static int operand_converter(PyObject *o, void *t) {
    return py_expect(py_as_operand(o, t), o, "expected a Tensor or a number");
}

static PyObject *result_type(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_tensor *operands[2];
    bool parsed =
        PyArg_ParseTuple(args, "O&O&:result_type", operand_converter, &operands[0], operand_converter, &operands[1]);
    return py_finish_object(scope, parsed ? Py_NewRef(py_values.dtypes[rush_result_type(operands, 2)]) : NULL);
}

static PyObject *broadcast_shapes(PyObject *module, PyObject *shapes) {
    rush_scope scope = rush_open();
    const char *outer = rush_begin_op("broadcast_shapes");
    rush_dims shape = {0};
    bool fine = true;
    for (Py_ssize_t i = 0; fine && i < PyTuple_GET_SIZE(shapes); i++) {
        PyObject *item = PyTuple_GET_ITEM(shapes, i);
        int64_t room[RUSH_INLINE_DIMS];
        rush_ints next;
        fine = py_expect(py_as_ints(item, room, &next), item, "a shape must be ints only") &&
               rush_count_elements(next) >= 0 && rush_broadcast(&shape, next);
    }
    rush_end_op(outer);
    return py_finish_object(scope, fine ? py_ints(rush_ints_of(&shape), py_values.size) : NULL);
}

int py_add_settings(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("get_default_dtype", get_default_dtype, METH_NOARGS, "The dtype of new floating point tensors."),
        PY_METHOD("set_default_dtype", set_default_dtype, METH_O, "Sets the dtype of new floating point tensors."),
        PY_METHOD("get_num_threads", get_num_threads, METH_NOARGS, "How many threads an op can use."),
        PY_METHOD("set_num_threads", set_num_threads, METH_O, "Sets how many threads an op can use."),
        PY_METHOD("promote_types", promote_types, METH_VARARGS, NULL),
        PY_METHOD("can_cast", can_cast, METH_VARARGS, NULL),
        PY_METHOD("result_type", result_type, METH_VARARGS, NULL),
        PY_METHOD("broadcast_shapes", broadcast_shapes, METH_VARARGS, NULL),
        PY_METHOD("_get_print_options", get_print_options, METH_NOARGS, NULL),
        PY_METHOD("_set_print_options", set_print_options, METH_VARARGS, NULL),
        PY_METHOD("_isa", isa, METH_NOARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
