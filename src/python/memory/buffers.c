// Sharing memory with NumPy, through the buffer protocol. NumPy is imported only when an array is asked for.
#include "python/aten/aten.h"

#include "compile/replay/replay.h"

static const char *const formats[RUSH_DTYPE_END] = {
    [RUSH_BOOL] = "?",        [RUSH_UINT8] = "B",
    [RUSH_INT8] = "b",        [RUSH_INT16] = "h",
    [RUSH_INT32] = "i",       [RUSH_INT64] = sizeof(long) == 8 ? "l" : "q",
    [RUSH_FLOAT16] = "e",     [RUSH_FLOAT32] = "f",
    [RUSH_FLOAT64] = "d",     [RUSH_COMPLEX64] = "Zf",
    [RUSH_COMPLEX128] = "Zd", [RUSH_UINT16] = "H",
    [RUSH_UINT32] = "I",      [RUSH_UINT64] = sizeof(long) == 8 ? "L" : "Q",
};

bool py_is_numpy(PyObject *o, const char *class_name) {
    for (PyTypeObject *type = Py_TYPE(o); type; type = type->tp_base) {
        if (strncmp(type->tp_name, "numpy.", 6) != 0) continue;
        const char *name = type->tp_name + 6;
        if (strcmp(name, class_name) == 0 || (strcmp(name, "bool") == 0 && strcmp(class_name, "bool_") == 0))
            return true;
    }
    return false;
}

// ---- From an array

static rush_dtype dtype_of(const Py_buffer *view) {
    if (!view->format || (view->ndim && !view->strides)) return RUSH_AUTO;  // a date or a duration shows bare bytes
    const char *format = view->format + (*view->format && strchr("@=<", *view->format));
    if (*format && strchr("lq", *format) && !format[1]) return view->itemsize == 8 ? RUSH_INT64 : RUSH_INT32;
    if (*format && strchr("LQ", *format) && !format[1]) return view->itemsize == 8 ? RUSH_UINT64 : RUSH_UINT32;
    for (rush_dtype d = RUSH_BOOL; rush_is_dtype(d); d++) {
        if (formats[d] && strcmp(format, formats[d]) == 0) return d;
    }
    return RUSH_AUTO;
}

// Gets the buffer and describes it. `regular` says whether a tensor can have these very strides. For elements that no
// tensor has, it gives no dtype, no buffer and no exception.
static rush_dtype inspect(PyObject *array, Py_buffer *view, rush_dims *shape, int64_t *strides, bool *regular) {
    if (PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)) {
        if (PyErr_ExceptionMatches(PyExc_ValueError)) PyErr_Clear();
        return RUSH_AUTO;
    }
    rush_dtype dtype = view->ndim && py_is_numpy(array, "generic") ? RUSH_AUTO : dtype_of(view);
    *regular = true;
    shape->count = 0;
    for (int d = 0; dtype && d < view->ndim; d++) {
        bool usable = view->strides[d] >= 0 && view->strides[d] % view->itemsize == 0;
        rush_push_dim(shape, view->shape[d]);
        strides[d] = usable ? view->strides[d] / view->itemsize : 1;
        *regular &= usable || view->shape[d] < 2;
    }
    if (!dtype) PyBuffer_Release(view);
    return dtype;
}

// A copy of an array whose elements no tensor has, if NumPy can make them the kind that is `wanted`.
static rush_tensor *convert_array(PyObject *array, rush_dtype wanted) {
    PyObject *module = PyErr_Occurred() ? NULL : PyImport_ImportModule("rushlight._libraries");
    const char *kind = !wanted                   ? NULL
                       : rush_is_complex(wanted) ? "complex128"
                       : rush_is_float(wanted)   ? "float64"
                                                 : "int64";
    PyObject *converted = module ? PyObject_CallMethod(module, "convert_array", "Oz", array, kind) : NULL;
    rush_tensor *t = converted ? py_copy_array(converted, RUSH_AUTO) : NULL;
    Py_XDECREF(converted);
    Py_XDECREF(module);
    return t;
}

static void release_view(void *view) {
    PyBuffer_Release(view);
    PyMem_Free(view);
}

// Takes over the view. As in PyTorch, the elements may start at any byte: no kernel asks the processor for more.
static rush_tensor *borrow(Py_buffer *view, int64_t offset, rush_ints shape, const int64_t *strides, rush_dtype dtype) {
    const bool read_only = view->readonly;
    char *data = (char *)view->buf + offset;
    const size_t askew = (uintptr_t)data % rush_alignment_of(dtype);
    rush_tensor *t = rush_from_memory(data - askew, shape, strides, dtype, release_view, view);
    if (t) {
        t->storage->read_only = read_only;
        t->storage->data += askew;
    }
    return t;
}

static rush_tensor *copy_of(rush_tensor *borrowed) {
    if (!borrowed) return NULL;
    if (rush_has_key(RUSH_KEY_SEAL)) rush_note_outside_read(borrowed, true);
    return rush_copy_data(rush_allocate(rush_new_in_format(borrowed, RUSH_AUTO, RUSH_PRESERVE_FORMAT)), borrowed);
}

// Takes over the view.
static rush_tensor *copy_irregular(Py_buffer *view, rush_ints shape, rush_dtype dtype) {
    rush_tensor *t = rush_new_buffer(shape, dtype);
    if (t && PyBuffer_ToContiguous(rush_write(t), view, view->len, 'C')) t = NULL;
    int64_t first = 0, end = view->len ? view->itemsize : 0;
    for (int d = 0; view->len && d < view->ndim; d++)
        *(view->strides[d] < 0 ? &first : &end) += (view->shape[d] - 1) * view->strides[d];
    const rush_tensor *bytes = borrow(view, first, RUSH_INTS(end - first), NULL, RUSH_UINT8);
    if (bytes && rush_has_key(RUSH_KEY_SEAL)) rush_note_outside_read(bytes, true);
    return bytes ? t : NULL;
}

static rush_tensor *take_array(PyObject *array, rush_dtype wanted, bool copies) {
    Py_buffer *view = PyMem_Malloc(sizeof *view);
    rush_dims shape;
    int64_t strides[PyBUF_MAX_NDIM];
    bool regular;
    rush_dtype dtype = view ? inspect(array, view, &shape, strides, &regular) : (PyErr_NoMemory(), RUSH_AUTO);
    if (!dtype) return PyMem_Free(view), convert_array(array, wanted);
    if (copies && !regular) return copy_irregular(view, rush_ints_of(&shape), dtype);
    (void)RUSH_CHECK(
        regular, RUSH_VALUE_ERROR,
        "from_numpy: the array has a negative stride, or one that is no whole number of elements, so its memory can't be shared; pass array.copy()");
    rush_tensor *borrowed = borrow(view, 0, rush_ints_of(&shape), strides, dtype);
    return copies ? copy_of(borrowed) : borrowed;
}

rush_tensor *py_copy_array(PyObject *array, rush_dtype wanted) { return take_array(array, wanted, true); }
rush_tensor *py_share_array(PyObject *array, rush_dtype wanted) { return take_array(array, wanted, false); }

static PyObject *from_numpy(PyObject *module, PyObject *array) {
    rush_scope scope = rush_open();
    return py_finish(scope, py_expect(py_is_numpy(array, "ndarray"), array, "from_numpy: expected an np.ndarray")
                                ? py_lift_fresh(py_share_array(array, RUSH_AUTO))
                                : NULL);
}

static PyObject *frombuffer(PyObject *module, PyObject *args, PyObject *keywords) {
    PyObject *buffer, *asked = Py_None;
    long long count = -1, offset = 0;
    int requires_grad = 0;
    rush_dtype dtype;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|$OLLp:frombuffer",
                                     PY_KEYWORDS("buffer", "dtype", "count", "offset", "requires_grad"), &buffer,
                                     &asked, &count, &offset, &requires_grad) ||
        !py_expect(py_as_dtype(asked, &dtype), asked, "frombuffer: dtype must be a torch.dtype"))
        return NULL;
    Py_buffer *view = PyMem_Malloc(sizeof *view);
    if (!view || PyObject_GetBuffer(buffer, view, PyBUF_SIMPLE))
        return PyMem_Free(view), view ? NULL : PyErr_NoMemory();
    rush_scope scope = rush_open();
    long long size = rush_dtypes[dtype].size, rest = view->len - offset;
    bool fits = RUSH_CHECK(
        offset >= 0 && rest > 0 && count != 0 && (count < 0 ? rest % size == 0 : count <= rest / size),
        RUSH_VALUE_ERROR, "frombuffer: count %lld and offset %lld don't fit %s elements to a buffer of %zd bytes",
        count, offset, rush_dtypes[dtype].name, view->len);
    return py_finish(scope, rush_set_requires_grad(borrow(view, fits ? offset : 0,
                                                          RUSH_INTS(count < 0 ? rest / size : count), NULL, dtype),
                                                   requires_grad));
}

// ---- To an array. It holds this object, which holds an alias: the tensor itself may be given other data later.

typedef struct {
    PyObject_VAR_HEAD
    rush_tensor *t;
    Py_ssize_t dims[];  // the shape, then the strides in bytes
} exported;

static int get_buffer(PyObject *self, Py_buffer *view, int flags) {
    exported *e = (exported *)self;
    rush_tensor *t = e->t;
    if ((flags & PyBUF_STRIDES) != PyBUF_STRIDES || (flags & PyBUF_WRITABLE && t->storage->read_only)) {
        PyErr_SetString(PyExc_BufferError, "a tensor's memory is strided, and may be read-only");
        return -1;
    }
    *view = (Py_buffer){.buf = rush_data(t),
                        .obj = Py_NewRef(self),
                        .len = t->numel * rush_element_size(t),
                        .itemsize = rush_element_size(t),
                        .readonly = t->storage->read_only,
                        .ndim = t->ndim,
                        .format = (char *)formats[t->dtype],
                        .shape = e->dims,
                        .strides = e->dims + t->ndim};
    return 0;
}

static void free_exported(PyObject *self) {
    ((exported *)self)->t->storage->loans--;
    rush_drop(((exported *)self)->t);
    PyObject_Free(self);
}

static PyTypeObject exported_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "rushlight._C._Memory",
    .tp_basicsize = sizeof(exported),
    .tp_itemsize = sizeof(Py_ssize_t),
    .tp_dealloc = free_exported,
    .tp_as_buffer = &(PyBufferProcs){get_buffer},
};

static PyObject *as_array(rush_tensor *t) {
    static PyObject *asarray;
    if (!asarray) {
        PyObject *numpy = PyImport_ImportModule("numpy");
        asarray = numpy ? PyObject_GetAttrString(numpy, "asarray") : NULL;
        Py_XDECREF(numpy);
    }
    exported *e = asarray ? PyObject_NewVar(exported, &exported_type, 2 * t->ndim) : NULL;
    if (!e) return NULL;
    e->t = rush_hold(t);
    t->storage->loans++;
    for (int d = 0; d < t->ndim; d++) {
        e->dims[d] = t->shape[d];
        e->dims[t->ndim + d] = t->strides[d] * rush_element_size(t);
    }
    PyObject *array = PyObject_CallOneArg(asarray, (PyObject *)e);
    Py_DECREF(e);
    return array;
}

PyObject *py_tensor_numpy(PyObject *self, PyObject *args, PyObject *keywords) {
    int force = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$p:numpy", PY_KEYWORDS("force"), &force)) return NULL;
    rush_scope scope = rush_open();
    rush_tensor *t = py_unwrap(self);
    bool allowed = rush_require_unbatched("numpy", t) &&
                   RUSH_REQUIRE(force || !rush_is_grad_enabled() || !rush_needs_grad(t),
                                "numpy: the tensor requires grad; use tensor.detach().numpy()") &&
                   RUSH_CHECK(formats[t->dtype], RUSH_TYPE_ERROR, "numpy: NumPy has no %s; convert with float() first",
                              RUSH_DTYPE(t));
    rush_tensor *shown = allowed ? rush_resolved_data(rush_detach(t)) : NULL;
    // NumPy can't show a conjugated view. It gets a copy, where a write would be lost unless a copy was asked for.
    if (shown && t->signs && !force) shown->storage->read_only = true;
    return py_finish_object(scope, shown ? as_array(shown) : NULL);
}

int py_add_buffers(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("from_numpy", from_numpy, METH_O, "A tensor over the array's memory."),
        PY_METHOD("frombuffer", frombuffer, PY_WITH_KEYWORDS,
                  "A vector over the memory of any object with the buffer protocol."),
        {NULL},
    };
    return PyType_Ready(&exported_type) ? -1 : PyModule_AddFunctions(module, functions);
}
