// Tensors from Python data: numbers, arrays, tensors and nested sequences of them.
//
// One pass finds the shape and dtype. A second writes the values as int64, float64 or complex128, to be converted.
#include "call/common.h"
#include "export/capture.h"
#include "python/symbols.h"
#include "python/aten/aten.h"
#include "autograd/level.h"

typedef struct {
    rush_dims shape;
    bool shape_known;  // the first leaf has been reached
    rush_dtype dtype;
    rush_dtype wanted;  // for numbers that have no dtype of ours
    rush_tensor *staging;
    int64_t written;
    bool is_traced;  // some item is a value of the export that is under way
} builder;

static bool is_sequence(PyObject *o) {
    return PyList_Check(o) || PyTuple_Check(o) || (PySequence_Check(o) && !PyUnicode_Check(o) && !PyBytes_Check(o));
}

// 1 for a tensor or anything NumPy's, which brings its own shape and dtype.
static int as_block(PyObject *o, rush_dtype wanted, rush_tensor **t) {
    if (py_is_tensor(o)) return *t = py_unwrap(o), 1;
    if (!PyObject_CheckBuffer(o) || !(py_is_numpy(o, "ndarray") || py_is_numpy(o, "generic"))) return 0;
    return (*t = py_copy_array(o, wanted)) ? 1 : -1;
}

static bool expect_size(builder *b, int dim, int64_t size) {
    if (!b->shape_known && !RUSH_CHECK(dim < RUSH_MAX_DIMS, RUSH_VALUE_ERROR,
                                       "the data has too many dimensions: more than %d", RUSH_MAX_DIMS))
        return false;
    if (!b->shape_known) rush_push_dim(&b->shape, size);
    return RUSH_CHECK(dim < b->shape.count, RUSH_TYPE_ERROR, "expected a number at dimension %d, but got a sequence",
                      dim) &&
           RUSH_CHECK(b->shape.items[dim] == size, RUSH_VALUE_ERROR,
                      "expected a sequence of length %" PRId64 " at dimension %d, but got one of %" PRId64,
                      b->shape.items[dim], dim, size);
}

static bool expect_leaf(builder *b, int dim) {
    b->shape_known = true;
    return RUSH_CHECK(dim == b->shape.count, RUSH_TYPE_ERROR, "expected a sequence at dimension %d, but got a number",
                      dim);
}

static bool take_number(builder *b, PyObject *o, int dim) {
    if (!expect_leaf(b, dim)) return false;
    if (!b->staging) {
        b->dtype = rush_promote_types(b->dtype, PyFloat_Check(o)     ? rush_default_dtype()
                                                : PyBool_Check(o)    ? RUSH_BOOL
                                                : PyComplex_Check(o) ? rush_complex_dtype(rush_default_dtype())
                                                                     : RUSH_INT64);
        return true;
    }
    if (b->staging->dtype == RUSH_COMPLEX128) {
        Py_complex value = ((Py_complex *)rush_write(b->staging))[b->written++] = PyComplex_AsCComplex(o);
        return value.real != -1 || !PyErr_Occurred();
    }
    if (b->staging->dtype == RUSH_FLOAT64) {
        double value = ((double *)rush_write(b->staging))[b->written++] = PyFloat_AsDouble(o);
        return value != -1 || !PyErr_Occurred();
    }
    if (b->dtype == RUSH_UINT64 && PyLong_Check(o)) {
        ((uint64_t *)rush_write(b->staging))[b->written++] = PyLong_AsUnsignedLongLong(o);
        return !PyErr_Occurred();
    }
    rush_scope scope = rush_open();
    rush_tensor *number;
    int64_t *slot = (int64_t *)rush_write(b->staging) + b->written++;
    bool taken = b->dtype == RUSH_INT64 && PyLong_CheckExact(o)
                     ? py_as_int(o, slot) > 0
                     : py_as_number(o, &number) > 0 && rush_require_fits(number, b->dtype) &&
                           (*slot = rush_first_integer(number), true);
    return rush_leave(scope) && taken;
}

static bool take_block(builder *b, rush_tensor *t, int dim) {
    // Inside a sequence, a tensor of one element counts as a number, whatever its shape.
    for (int d = 0; d < t->ndim && !(t->numel == 1 && t->host); d++) {
        if (!expect_size(b, dim++, t->shape[d])) return false;
    }
    const bool is_traced = rush_thread.dispatch.capture && rush_is_traced(t);
    if (!expect_leaf(b, dim) || !(is_traced || rush_require_unbatched("a list of tensors", t))) return false;
    b->is_traced |= is_traced;
    if (!b->staging) b->dtype = rush_promote_types(b->dtype, t->dtype);
    else if (rush_copy_data(rush_relayout(b->staging, rush_shape_of(t), NULL, b->written), t)) b->written += t->numel;
    return !rush_pending();
}

static bool take(builder *b, PyObject *o, int dim) {
    if (PyFloat_CheckExact(o) || PyLong_Check(o)) return take_number(b, o, dim);
    rush_scope scope = rush_open();
    rush_tensor *block;
    int is_block = as_block(o, b->wanted, &block);
    bool taken = is_block > 0 && take_block(b, block, dim);
    rush_leave(scope);
    if (is_block) return taken;
    if (PyFloat_Check(o) || PyComplex_Check(o)) return take_number(b, o, dim);
    if (py_number_in_symbol(o)) {
        PyObject *example = PyObject_GetAttrString(o, "_value");
        b->is_traced |= rush_thread.dispatch.capture != NULL;
        taken = example && take_number(b, example, dim);
        Py_XDECREF(example);
        return taken;
    }
    const PyNumberMethods *number = Py_TYPE(o)->tp_as_number;  // such as a Decimal or a Fraction
    if (!is_sequence(o) && number && number->nb_float && rush_is_inexact(b->wanted)) return take_number(b, o, dim);
    if (!is_sequence(o))
        return rush_fail(!PyUnicode_Check(o) ? RUSH_RUNTIME_ERROR
                         : dim               ? RUSH_VALUE_ERROR
                                             : RUSH_TYPE_ERROR,
                         "could not infer a dtype for %s, which is not a number or a sequence", Py_TYPE(o)->tp_name);

    PyObject *items = PySequence_Tuple(o);  // a snapshot: converting an item may run code that changes a list
    taken = items && expect_size(b, dim, PyTuple_GET_SIZE(items));
    if (taken && !PyTuple_GET_SIZE(items)) b->shape_known = true;
    for (Py_ssize_t i = 0; taken && i < PyTuple_GET_SIZE(items); i++)
        taken = take(b, PyTuple_GET_ITEM(items, i), dim + 1);
    Py_XDECREF(items);
    return taken;
}

// 1, with a tensor over its memory, for a storage or an object of another library that speaks DLPack.
static int as_foreign(PyObject *o, rush_dtype dtype, rush_tensor **t) {
    if (PyList_Check(o) || PyTuple_Check(o) || PyFloat_Check(o) || PyLong_Check(o) || py_is_tensor(o) ||
        py_is_numpy(o, "ndarray") || py_is_numpy(o, "generic") || py_number_in_symbol(o))
        return 0;
    PyObject *module = PyImport_ImportModule("rushlight._general");
    PyObject *found =
        module ? PyObject_CallMethod(module, "_foreign", "OO", o, dtype ? py_values.dtypes[dtype] : Py_None) : NULL;
    const int converted = !found ? -1 : py_is_tensor(found);
    if (converted > 0) *t = rush_own(rush_hold(py_unwrap(found)));
    Py_XDECREF(found);
    Py_XDECREF(module);
    return converted;
}

static rush_tensor *build(PyObject *data, rush_dtype dtype, rush_dtype wanted) {
    rush_tensor *block;
    const int is_foreign = as_foreign(data, dtype, &block),
              is_block = is_foreign ? is_foreign : as_block(data, wanted, &block);
    const bool is_shared = is_foreign || py_is_tensor(data);
    if (is_block)
        return is_block < 0 ? NULL
                            : rush_to_with(is_shared ? rush_detach(block) : py_lift_fresh(block), dtype, is_shared,
                                           RUSH_PRESERVE_FORMAT);
    if ((block = py_number_in_symbol(data))) return rush_full_with((rush_ints){0}, block, dtype);
    builder b = {.wanted = wanted};
    if (!take(&b, data, 0)) return NULL;
    b.dtype = rush_dtype_or(dtype, rush_dtype_or(b.dtype, rush_default_dtype()));
    if (b.is_traced) return py_traced_tensor(data, b.dtype);
    b.staging = rush_new_buffer(rush_ints_of(&b.shape), rush_dtypes[b.dtype].category == RUSH_INTEGRAL ? RUSH_INT64
                                                        : rush_is_complex(b.dtype)                     ? RUSH_COMPLEX128
                                                                                                       : RUSH_FLOAT64);
    return b.staging && take(&b, data, 0) ? py_lift_fresh(rush_packed(b.staging, b.dtype)) : NULL;
}

static rush_tensor *copy_data(PyObject *data, rush_dtype dtype, rush_dtype wanted) {
    const char *outer = rush_begin_op("tensor");
    rush_tensor *t = rush_at_this_level(build(data, dtype, wanted));
    rush_end_op(outer);
    return t;
}

rush_tensor *py_copy_data(PyObject *data, rush_dtype dtype) { return copy_data(data, dtype, dtype); }
rush_tensor *py_copy_index(PyObject *data) {
    rush_tensor *t = copy_data(data, RUSH_AUTO, RUSH_INT64);
    return t && rush_is_stored_real(t->dtype) && !rush_is_float(t->dtype) ? rush_to(t, RUSH_INT64) : t;
}

// ---- The constructors

static PyObject *tensor(PyObject *module, PyObject *args, PyObject *keywords) {
    PyObject *data, *asked = NULL, *device = NULL;
    int requires_grad = 0, pinned = 0;
    rush_dtype dtype;
    py_device where;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|$OOpp:tensor",
                                     PY_KEYWORDS("data", "dtype", "device", "requires_grad", "pin_memory"), &data,
                                     &asked, &device, &requires_grad, &pinned) ||
        !py_optional_dtype(asked, &dtype) || !py_as_device(device, &where))
        return NULL;
    rush_scope scope = rush_open();
    rush_tensor *t = RUSH_REQUIRE(!pinned, "tensor: pin_memory needs an accelerator, and there is none")
                         ? py_move(py_copy_data(data, dtype), py_or_default(where))
                         : NULL;
    return py_finish(scope, t && requires_grad ? py_set_requires_grad(t, true) : t);
}

static PyObject *as_tensor(PyObject *module, PyObject *args, PyObject *keywords) {
    PyObject *data, *asked = NULL, *device = NULL;
    rush_dtype dtype;
    py_device where;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|OO:as_tensor", PY_KEYWORDS("data", "dtype", "device"), &data,
                                     &asked, &device) ||
        !py_optional_dtype(asked, &dtype) || !py_as_device(device, &where))
        return NULL;
    rush_scope scope = rush_open();
    rush_tensor *t = NULL;
    if (py_is_tensor(data)) t = py_unwrap(data);
    else if (py_is_numpy(data, "ndarray")) t = py_lift_fresh(py_share_array(data, dtype));
    else if (!as_foreign(data, dtype, &t)) t = py_copy_data(data, dtype);
    return py_finish(scope, t ? py_move(rush_to(t, dtype), py_or_default(where)) : NULL);
}

// Tensor(2, 3) and Tensor(x.shape) are uninitialised; Tensor(data) has the default dtype; Tensor(t) is an alias.
static rush_tensor *construct(PyObject *args, rush_dtype dtype) {
    PyObject *only = PyTuple_GET_SIZE(args) == 1 ? PyTuple_GET_ITEM(args, 0) : NULL;
    if (only && py_is_tensor(only)) return py_unseen_view(py_unwrap(only));
    rush_tensor *shared = NULL;
    if (only && as_foreign(only, dtype, &shared)) return shared ? rush_detach(rush_to(shared, dtype)) : NULL;
    if (only && is_sequence(only) && Py_TYPE(only) != py_values.size) return py_copy_data(only, dtype);
    int64_t room[RUSH_INLINE_DIMS] = {0};
    rush_ints shape = {room, 1};
    if (RUSH_UNLIKELY(rush_thread.dispatch.capture)) py_take_symbols(true);
    int read = PyTuple_GET_SIZE(args) ? py_as_ints(only ? only : args, room, &shape) : 1;
    if (RUSH_UNLIKELY(rush_thread.dispatch.capture)) py_take_symbols(false);
    if (!py_expect(read, only ? only : args, "Tensor() takes sizes or a sequence of data")) return NULL;
    return rush_empty_with(shape, dtype, RUSH_CONTIGUOUS_FORMAT);
}

PyObject *py_tensor_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    if (!py_run_recorded_calls()) return NULL;
    PyObject *device = keywords ? PyDict_GetItemString(keywords, "device") : NULL;
    if (keywords && PyDict_GET_SIZE(keywords) > (device != NULL))
        return PyErr_Format(PyExc_TypeError, "Tensor() takes no keyword but device; use torch.tensor()");
    rush_scope scope = rush_open();
    py_device where;
    rush_tensor *t = py_as_device(device, &where) ? py_move(construct(args, rush_default_dtype()), where) : NULL;
    return py_finish_object(scope, t ? py_wrap_as(type, t) : NULL);
}

static PyObject *typed_tensor(PyObject *module, PyObject *args) {
    PyObject *asked, *arguments;
    rush_dtype dtype;
    if (!PyArg_ParseTuple(args, "OO!", &asked, &PyTuple_Type, &arguments) || !py_optional_dtype(asked, &dtype))
        return NULL;
    rush_scope scope = rush_open();
    rush_tensor *t = construct(arguments, dtype);
    return py_finish(scope, t && RUSH_CHECK(t->dtype == dtype, RUSH_TYPE_ERROR, "expected a tensor of %s, not %s",
                                            rush_dtype_name(dtype), RUSH_DTYPE(t))
                                ? t
                                : NULL);
}

int py_add_construction(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("tensor", tensor, PY_WITH_KEYWORDS, "A new tensor with a copy of the data."),
        PY_METHOD("as_tensor", as_tensor, PY_WITH_KEYWORDS,
                  "The data as a tensor, sharing its memory and history where that is possible."),
        PY_METHOD("_typed_tensor", typed_tensor, METH_VARARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
