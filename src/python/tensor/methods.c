// The methods of Tensor that are not ops: questions about layout, conversions, and autograd's flags.
#include "export/capture.h"
#include "python/aten/aten.h"

// ---- Layout

#define QUESTION(name, expression)                            \
    static PyObject *name(PyObject *self, PyObject *unused) { \
        rush_tensor *t = py_unwrap(self);                     \
        return expression;                                    \
    }

QUESTION(dim, PyLong_FromLong(t->ndim))
QUESTION(numel,
         rush_thread.dispatch.capture &&py_has_free_sizes(t) ? py_traced_size(t, -1) : PyLong_FromLongLong(t->numel))
QUESTION(element_size, PyLong_FromSize_t(rush_element_size(t)))
QUESTION(storage_offset, PyLong_FromLongLong(t->offset))
QUESTION(is_conj, PyBool_FromLong(t->signs &RUSH_CONJUGATED))
QUESTION(is_neg, PyBool_FromLong(t->signs &RUSH_NEGATED))
QUESTION(is_floating_point, PyBool_FromLong(rush_is_float(t->dtype)))
QUESTION(is_complex, PyBool_FromLong(rush_is_complex(t->dtype)))
QUESTION(sparse_dim, PyLong_FromLong(rush_sparse_dim(t)))
QUESTION(dense_dim, PyLong_FromLong(rush_dense_dim(t)))
QUESTION(is_inference, PyBool_FromLong(t->is_inference))

static PyObject *data_ptr(PyObject *self, PyObject *unused) {
    rush_scope scope = rush_open();
    rush_tensor *t = py_unwrap(self);
    const bool has_data =
        !rush_is_meta(t) && !t->storage->is_hollow && rush_require_unbatched("data_ptr", t) && t->numel;
    if (has_data && t->signs && (t = rush_alias(t))) t->signs = 0;
    return py_finish_object(scope, PyLong_FromVoidPtr(has_data ? rush_data(t) : NULL));
}

// The one optional argument of a method, given by position or by `name`; None if it was left out.
static PyObject *only_argument(const char *method, const char *name, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords) {
    Py_ssize_t named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
    if (count + named > 1 || (named && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), name) != 0))
        return PyErr_Format(PyExc_TypeError, "%s() takes one argument at most, '%s'", method, name);
    return count + named ? args[0] : Py_None;
}

static PyObject *all_or_one(const char *method, rush_ints values, PyTypeObject *type, PyObject *which) {
    int64_t d;
    if (which == Py_None) return py_ints(values, type);
    if (!which || !py_expect(py_as_int(which, &d), which, "dim must be an int")) return NULL;
    if (d >= -values.count && d < values.count) return PyLong_FromLongLong(values.items[d < 0 ? d + values.count : d]);
    return PyErr_Format(PyExc_IndexError, "%s: dimension %lld is out of range for a tensor of %d dimensions", method,
                        (long long)d, values.count);
}

static PyObject *size(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    rush_tensor *t = py_unwrap(self);
    PyObject *which = only_argument("size", "dim", args, count, keywords),
             *plain = all_or_one("size", rush_shape_of(t), py_values.size, which);
    int64_t d;
    if (!plain || !rush_thread.dispatch.capture || !py_has_free_sizes(t)) return plain;
    Py_DECREF(plain);
    return which == Py_None           ? py_traced_shape(t)
           : py_as_int(which, &d) > 0 ? py_traced_size(t, rush_wrap_dim(d, t->ndim))
                                      : NULL;
}

static PyObject *stride(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    return all_or_one("stride", rush_strides_of(py_unwrap(self)), NULL,
                      only_argument("stride", "dim", args, count, keywords));
}

static bool optional_format(PyObject *o, rush_memory_format *format) {
    return o && (o == Py_None || py_expect(py_as_format(o, format), o, "memory_format must be a torch.memory_format"));
}

static PyObject *is_contiguous(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    rush_memory_format format = RUSH_CONTIGUOUS_FORMAT;
    if (!optional_format(only_argument("is_contiguous", "memory_format", args, count, keywords), &format)) return NULL;
    return PyBool_FromLong(rush_has_format(py_unwrap(self), format));
}

// ---- Conversions

static PyObject *convert(PyObject *self, py_device device, rush_dtype dtype, bool copy, PyObject *memory_format) {
    rush_scope scope = rush_open();
    rush_memory_format format = RUSH_PRESERVE_FORMAT;
    rush_tensor *t = optional_format(memory_format, &format) ? py_move(py_unwrap(self), device) : NULL;
    return py_finish(scope, t ? rush_to_with(t, dtype, copy, format) : NULL);
}

// to(dtype, ...), to(other, ...) or to(device, dtype, ...). On one device every copy is done at once, blocking or not.
static PyObject *to(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *first = PyTuple_GET_SIZE(args) ? PyTuple_GET_ITEM(args, 0) : Py_None, *device = NULL, *asked = NULL,
             *format = Py_None;
    int non_blocking = 0, copy = 0;
    rush_dtype dtype = py_is_tensor(first) ? py_unwrap(first)->dtype : RUSH_AUTO;
    int starts_with_dtype = dtype ? 1 : py_as_dtype(first, &dtype);
    if (starts_with_dtype < 0) return NULL;
    bool parsed =
        starts_with_dtype
            ? PyArg_ParseTupleAndKeywords(args, keywords, "O|pp$OO:to",
                                          PY_KEYWORDS("", "non_blocking", "copy", "memory_format", "device"), &first,
                                          &non_blocking, &copy, &format, &device)
            : PyArg_ParseTupleAndKeywords(args, keywords, "|OOpp$O:to",
                                          PY_KEYWORDS("device", "dtype", "non_blocking", "copy", "memory_format"),
                                          &device, &asked, &non_blocking, &copy, &format) &&
                  py_optional_dtype(asked, &dtype);
    py_device where;
    if (!parsed || !py_as_device(device, &where)) return NULL;
    if (py_is_tensor(first)) where = rush_is_meta(py_unwrap(first)) ? PY_META : PY_CPU;
    return convert(self, where, dtype, copy, format);
}

#define CONVERSION(name, dtype)                                                                               \
    static PyObject *to_##name(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) { \
        return convert(self, dtype ? PY_UNSTATED : PY_CPU, dtype, false,                                      \
                       only_argument(#name, "memory_format", args, count, keywords));                         \
    }

CONVERSION(cpu, RUSH_AUTO)
CONVERSION(bool, RUSH_BOOL)
CONVERSION(byte, RUSH_UINT8)
CONVERSION(char, RUSH_INT8)
CONVERSION(short, RUSH_INT16)
CONVERSION(int, RUSH_INT32)
CONVERSION(long, RUSH_INT64)
CONVERSION(half, RUSH_FLOAT16)
CONVERSION(bfloat16, RUSH_BFLOAT16)
CONVERSION(float, RUSH_FLOAT32)
CONVERSION(double, RUSH_FLOAT64)

// ---- Autograd

rush_tensor *py_set_requires_grad(rush_tensor *t, bool requires_grad) {
    if (!rush_thread.dispatch.capture || !t) return rush_set_requires_grad(t, requires_grad);
    rush_perform(&rush_requires_grad_construct, (rush_construct_call){RUSH_LIST(t), RUSH_INTS(requires_grad)});
    return rush_pending() ? NULL : t;
}

static PyObject *requires_grad_(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    rush_scope scope = rush_open();
    PyObject *asked = only_argument("requires_grad_", "requires_grad", args, count, keywords);
    bool wanted = true;
    bool parsed =
        asked && (asked == Py_None || py_expect(py_as_bool(asked, &wanted) > 0, asked, "requires_grad must be a bool"));
    return py_finish(scope, parsed ? py_set_requires_grad(py_unwrap(self), wanted) : NULL);
}

static PyObject *retain_grad(PyObject *self, PyObject *unused) {
    rush_scope scope = rush_open();
    rush_perform(&rush_retain_grad_construct, (rush_construct_call){RUSH_LIST(py_unwrap(self))});
    return py_finish_none(scope);
}

static PyObject *detach_(PyObject *self, PyObject *unused) {
    rush_scope scope = rush_open();
    rush_perform(&rush_detach_construct, (rush_construct_call){RUSH_LIST(py_unwrap(self))});
    return py_finish(scope, py_unwrap(self));
}

static PyObject *make_subclass(PyObject *unused, PyObject *args) {
    PyTypeObject *type;
    PyObject *data;
    int requires_grad = 0;
    if (!PyArg_ParseTuple(args, "O!O!|p:_make_subclass", &PyType_Type, &type, py_tensor_type, &data, &requires_grad) ||
        !py_expect(PyType_IsSubtype(type, py_tensor_type), (PyObject *)type, "the class must derive from Tensor") ||
        !py_run_recorded_calls())
        return NULL;
    rush_scope scope = rush_open();
    const bool suspended = py_suspend_dispatch(true);  // or a mode would give the result an object first
    rush_tensor *t = py_set_requires_grad(rush_detach(py_unwrap(data)), requires_grad);
    py_suspend_dispatch(suspended);
    return py_finish_object(scope, t ? py_wrap_as(type, t) : NULL);
}

// ---- The table. Each method gets an entry that first tests for overrides.

#define EACH_METHOD(X)                                                                                        \
    X(PLAIN, dim, dim, "The number of dimensions.")                                                           \
    X(PLAIN, ndimension, dim, "The number of dimensions.")                                                    \
    X(PLAIN, numel, numel, "The number of elements.")                                                         \
    X(PLAIN, nelement, numel, "The number of elements.")                                                      \
    X(PLAIN, element_size, element_size, "The bytes in one element.")                                         \
    X(PLAIN, storage_offset, storage_offset, "How many elements of the storage precede the first.")           \
    X(PLAIN, data_ptr, data_ptr, "The address of the first element.")                                         \
    X(PLAIN, is_floating_point, is_floating_point, "Whether the dtype is real floating point.")               \
    X(PLAIN, is_complex, is_complex, "Whether the dtype is complex.")                                         \
    X(PLAIN, is_inference, is_inference, "Whether it was made in inference mode.")                            \
    X(PLAIN, is_conj, is_conj, "Whether it is a view that conjugates its memory.")                            \
    X(PLAIN, is_neg, is_neg, "Whether it is a view that negates its memory.")                                 \
    X(PLAIN, sparse_dim, sparse_dim, "How many dimensions have sparse indices.")                              \
    X(PLAIN, dense_dim, dense_dim, "How many dimensions each stored value has.")                              \
    X(PLAIN, _nnz, py_tensor_nnz, NULL)                                                                       \
    X(PLAIN, is_coalesced, py_tensor_is_coalesced, "Whether a COO tensor's indices are sorted and unique.")   \
    X(PLAIN, item, py_tensor_item, "The only element, as a Python number.")                                   \
    X(PLAIN, tolist, py_tensor_tolist, "The elements, as nested lists of Python numbers.")                    \
    X(PLAIN, retain_grad, retain_grad, "Make backward fill .grad, though this is no leaf.")                   \
    X(PLAIN, detach_, detach_, "Cut the tensor from its history, so that it becomes a leaf.")                 \
    X(FAST, size, size, "The shape, or the length of dimension `dim`.")                                       \
    X(FAST, stride, stride, "The step in elements along each dimension, or along `dim`.")                     \
    X(FAST, is_contiguous, is_contiguous, "Whether the elements are packed in the order of `memory_format`.") \
    X(FAST, requires_grad_, requires_grad_, "Set whether autograd records ops on this leaf, and return it.")  \
    X(FAST, cpu, to_cpu, "The tensor on the CPU: itself if it is there already.")                             \
    X(FAST, bool, to_bool, "The tensor as bool.")                                                             \
    X(FAST, byte, to_byte, "The tensor as uint8.")                                                            \
    X(FAST, char, to_char, "The tensor as int8.")                                                             \
    X(FAST, short, to_short, "The tensor as int16.")                                                          \
    X(FAST, int, to_int, "The tensor as int32.")                                                              \
    X(FAST, long, to_long, "The tensor as int64.")                                                            \
    X(FAST, half, to_half, "The tensor as float16.")                                                          \
    X(FAST, bfloat16, to_bfloat16, "The tensor as bfloat16.")                                                 \
    X(FAST, float, to_float, "The tensor as float32.")                                                        \
    X(FAST, double, to_double, "The tensor as float64.")                                                      \
    X(KEYWORDS, to, to,                                                                                       \
      "The tensor with a dtype, device or memory format, or with another tensor's.\n"                         \
      "It is the same tensor if nothing changes, unless `copy`.")                                             \
    X(KEYWORDS, numpy, py_tensor_numpy, "A NumPy array over the same memory.")                                \
    X(KEYWORDS, backward, py_tensor_backward,                                                                 \
      "Add this tensor's gradient to the .grad of each leaf that it depends on.")                             \
    X(ONE, register_hook, py_tensor_register_hook,                                                            \
      "Call hook(grad) when this tensor's gradient is ready; it may return another.")                         \
    X(ONE, register_post_accumulate_grad_hook, py_tensor_register_accumulated_hook,                           \
      "Call hook(self) once this leaf's .grad has been updated.")                                             \
    X(KEYWORDS, __dlpack__, py_tensor_dlpack, NULL)

#define PLAIN_ENTRY(entry, name, function)                                                             \
    static PyObject *entry(PyObject *self, PyObject *unused) {                                         \
        return py_is_overridden(&self, 1) ? py_override_member(name, &self, 1) : function(self, NULL); \
    }
#define ONE_ENTRY(entry, name, function)                                                                     \
    static PyObject *entry(PyObject *self, PyObject *o) {                                                    \
        return py_is_overridden(&self, 1) ? py_override_method(name, self, &o, 1, NULL) : function(self, o); \
    }
#define FAST_ENTRY(entry, name, function)                                                                 \
    static PyObject *entry(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) { \
        return py_is_overridden(&self, 1) ? py_override_method(name, self, args, count, keywords)         \
                                          : function(self, args, count, keywords);                        \
    }
#define KEYWORDS_ENTRY(entry, name, function)                                                                      \
    static PyObject *entry(PyObject *self, PyObject *args, PyObject *keywords) {                                   \
        const bool is_overridden = py_is_overridden(&self, 1) ||                                                   \
                                   (PyTuple_GET_SIZE(args) && py_holds_override(PySequence_Fast_ITEMS(args), 1));  \
        return is_overridden ? py_override_with_dict(name, self, args, keywords) : function(self, args, keywords); \
    }
enum {
    PLAIN_FLAGS = METH_NOARGS,
    ONE_FLAGS = METH_O,
    FAST_FLAGS = METH_FASTCALL | METH_KEYWORDS,
    KEYWORDS_FLAGS = PY_WITH_KEYWORDS
};

#define ENTRY(kind, name, function, doc) kind##_ENTRY(name##_entry, #name, function)
#define ROW(kind, name, function, doc) PY_METHOD(#name, name##_entry, kind##_FLAGS, doc),

EACH_METHOD(ENTRY)

PyMethodDef py_tensor_methods[] = {
    EACH_METHOD(ROW)  // and those that are no tensor's
    PY_METHOD("_make_subclass", make_subclass, METH_VARARGS | METH_STATIC, NULL),
    {NULL},
};
