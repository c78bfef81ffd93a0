// What rushlight.storage and checkpoints are made of. A storage appears as a vector of all its bytes.
//
// Bytes are copied in and out, never lent, so none of this marks a storage as exposed.
#include "base/platform/atomic_file.h"
#include "base/platform/files.h"
#include "export/capture.h"
#include "io/checksum.h"
#include "python/binding.h"
#include "tensor/layout.h"
#include "tensor/mapped.h"

static rush_tensor *plain_tensor(PyObject *o) {
    return py_expect(py_is_tensor(o), o, "expected a Tensor") &&
                   RUSH_REQUIRE(!py_unwrap(o)->batched, "inside vmap, a tensor has no storage of its own")
               ? py_unwrap(o)
               : NULL;
}

// A tensor over t's storage that has nothing else in common with t.
static rush_tensor *reinterpret(rush_tensor *t, rush_dtype dtype, rush_ints shape, const int64_t *strides,
                                int64_t offset) {
    rush_tensor *other = rush_relayout(t, shape, strides, offset);
    if (!other) return NULL;
    other->dtype = dtype;
    other->signs = 0;
    other->is_inference = rush_is_inference_mode();
    rush_unshare_counter(other);
    return other;
}

static PyObject *storage_id(PyObject *module, PyObject *o) {
    return py_expect(py_is_tensor(o), o, "expected a Tensor") ? PyLong_FromVoidPtr(py_unwrap(o)->storage) : NULL;
}

static PyObject *storage_of(PyObject *module, PyObject *o) {
    rush_scope scope = rush_open();
    rush_tensor *t = plain_tensor(o);
    return py_finish(scope, t ? reinterpret(t, RUSH_UINT8, RUSH_INTS((int64_t)t->storage->bytes), NULL, 0) : NULL);
}

static PyObject *new_storage(PyObject *module, PyObject *size) {
    long long bytes;
    if (!PyArg_Parse(size, "L", &bytes)) return NULL;
    rush_scope scope = rush_open();
    return py_finish(scope, rush_new_buffer(RUSH_INTS(bytes), RUSH_UINT8));
}

static PyObject *grow_storage(PyObject *module, PyObject *args) {
    PyObject *o;
    long long bytes;
    if (!PyArg_ParseTuple(args, "OL", &o, &bytes)) return NULL;
    rush_scope scope = rush_open();
    const char *outer = rush_begin_op("resize_");
    rush_tensor *t = plain_tensor(o);
    if (t && bytes > 0) rush_grow_storage(t->storage, bytes);
    rush_end_op(outer);
    return py_finish_none(scope);
}

static PyObject *is_resizable(PyObject *module, PyObject *o) {
    if (!py_expect(py_is_tensor(o), o, "expected a Tensor")) return NULL;
    const rush_storage *s = py_unwrap(o)->storage;
    return PyBool_FromLong((!s->release || rush_is_in_file(s)) && !s->loans);
}

// The first tensor takes the shape and strides of the second, or with `shares` its memory too.
static PyObject *take_layout(PyObject *module, PyObject *args) {
    PyObject *o, *model;
    int shares;
    if (!PyArg_ParseTuple(args, "O!O!p", py_tensor_type, &o, py_tensor_type, &model, &shares)) return NULL;
    rush_scope scope = rush_open();
    const char *outer = rush_begin_op(shares ? "set_" : "resize_");
    rush_tensor *t = py_unwrap(o), *source = py_unwrap(model);
    if (shares && rush_thread.dispatch.capture)
        rush_perform(&rush_set_data_construct, (rush_construct_call){RUSH_LIST(t, source)});
    else if (shares) rush_set_in_place(t, source);
    else if (!py_refuse_in_export("a change of size in place"))
        rush_resize_in_place(t, rush_shape_of(source), source->strides);
    rush_end_op(outer);
    return py_finish(scope, t);
}

static bool fits(const rush_storage *s, rush_dtype dtype, rush_ints shape, rush_ints strides, int64_t offset) {
    int64_t size = rush_dtypes[dtype].size, room = (int64_t)s->bytes / size, span;
    return RUSH_REQUIRE(shape.count == strides.count, "shape %s and strides %s differ in length", RUSH_SHOW(shape),
                        RUSH_SHOW(strides)) &&
           rush_count_elements(shape) >= 0 && (span = rush_span(shape, strides.items)) >= 0 &&
           RUSH_REQUIRE(offset >= 0 && (span == 0 || (offset <= room && span <= room - offset)),
                        "shape %s with strides %s and offset %" PRId64 " doesn't fit a storage of %" PRId64
                        " %s elements",
                        RUSH_SHOW(shape), RUSH_SHOW(strides), offset, room, rush_dtypes[dtype].name);
}

static PyObject *tensor_over(PyObject *module, PyObject *args) {
    PyObject *source, *asked, *sizes, *steps;
    long long offset;
    if (!PyArg_ParseTuple(args, "OOLOO", &source, &asked, &offset, &sizes, &steps)) return NULL;
    rush_scope scope = rush_open();
    int64_t room[2][RUSH_INLINE_DIMS];
    rush_ints shape, strides;
    rush_dtype dtype;
    rush_tensor *t = plain_tensor(source);
    bool fine = t && py_expect(py_as_dtype(asked, &dtype), asked, "dtype must be a torch.dtype") &&
                py_expect(py_as_ints(sizes, room[0], &shape), sizes, "a shape must be ints only") &&
                py_expect(py_as_ints(steps, room[1], &strides), steps, "strides must be ints only") &&
                fits(t->storage, dtype, shape, strides, offset);
    return py_finish(scope, fine ? reinterpret(t, dtype, shape, strides.items, offset) : NULL);
}

static PyObject *to_bytes(PyObject *module, PyObject *o) {
    rush_scope scope = rush_open();
    rush_tensor *t = plain_tensor(o);
    int64_t size = 0;
    bool fine = t && rush_require_unbatched("storage", t) &&
                RUSH_REQUIRE(!__builtin_mul_overflow(t->numel, (int64_t)rush_element_size(t), &size),
                             "the byte count of %s overflows", RUSH_SHAPE(t));
    PyObject *bytes = fine ? PyBytes_FromStringAndSize(NULL, size) : NULL;
    if (bytes && size) rush_to_data(t, PyBytes_AS_STRING(bytes), t->numel, t->dtype);
    return py_finish_object(scope, bytes);
}

static PyObject *write_bytes(PyObject *module, PyObject *args) {
    PyObject *o;
    Py_ssize_t start;
    Py_buffer view;
    if (!PyArg_ParseTuple(args, "Ony*", &o, &start, &view)) return NULL;
    rush_scope scope = rush_open();
    rush_tensor *t = plain_tensor(o);
    if (t && RUSH_REQUIRE(!t->storage->read_only, "the storage is read-only") &&
        fits(t->storage, RUSH_UINT8, RUSH_INTS(view.len), RUSH_INTS(1), start))
        rush_copy_data(reinterpret(t, RUSH_UINT8, RUSH_INTS(view.len), NULL, start),
                       rush_from_memory(view.buf, RUSH_INTS(view.len), NULL, RUSH_UINT8, NULL, NULL));
    PyObject *none = py_finish_none(scope);
    PyBuffer_Release(&view);
    return none;
}

// (data, the checksum so far)
static PyObject *checksum_of(PyObject *module, PyObject *args) {
    Py_buffer view;
    unsigned int checksum;
    if (!PyArg_ParseTuple(args, "y*I", &view, &checksum)) return NULL;
    checksum = rush_crc32(checksum, view.buf, view.len);
    PyBuffer_Release(&view);
    return PyLong_FromUnsignedLong(checksum);
}

// (descriptor, position, bytes): gives a new storage with them, and their CRC-32; or None if they can't be read so.
static PyObject *read_storage(PyObject *module, PyObject *args) {
    int descriptor;
    long long position, bytes;
    if (!PyArg_ParseTuple(args, "iLL", &descriptor, &position, &bytes)) return NULL;
    rush_scope scope = rush_open();
    rush_tensor *t = rush_new_buffer(RUSH_INTS(bytes), RUSH_UINT8);
    uint32_t checksum;
    if (!t || !rush_read_with_crc32(descriptor, position, rush_write(t), bytes, &checksum))
        return py_finish_none(scope);
    return py_finish_object(scope, Py_BuildValue("(NI)", py_wrap(t), checksum));
}

// Calls write(descriptor). The path then holds all that it wrote or, if it raised, what the path held before.
static PyObject *write_atomically(PyObject *module, PyObject *args) {
    PyObject *path, *write;
    if (!PyArg_ParseTuple(args, "O&O", PyUnicode_FSConverter, &path, &write)) return NULL;
    rush_scope scope = rush_open();
    rush_atomic_file file;
    rush_start_file(&file, PyBytes_AS_STRING(path));
    PyObject *result = rush_pending() ? NULL : PyObject_CallFunction(write, "i", rush_descriptor_of(file.stream));
    if (!result) rush_fail(RUSH_RUNTIME_ERROR, "writing failed");
    rush_finish_file(&file);
    Py_DECREF(path);
    return py_finish_object(scope, result);
}

static PyObject *empty_cache(PyObject *module, PyObject *unused) {
    rush_empty_cache();
    Py_RETURN_NONE;
}

int py_add_storage(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_storage_id", storage_id, METH_O, NULL),
        PY_METHOD("_storage_of", storage_of, METH_O, NULL),
        PY_METHOD("_new_storage", new_storage, METH_O, NULL),
        PY_METHOD("_grow_storage", grow_storage, METH_VARARGS, NULL),
        PY_METHOD("_empty_cache", empty_cache, METH_NOARGS, NULL),
        PY_METHOD("_is_resizable", is_resizable, METH_O, NULL),
        PY_METHOD("_take_layout", take_layout, METH_VARARGS, NULL),
        PY_METHOD("_tensor_over", tensor_over, METH_VARARGS, NULL),
        PY_METHOD("_to_bytes", to_bytes, METH_O, NULL),
        PY_METHOD("_write_bytes", write_bytes, METH_VARARGS, NULL),
        PY_METHOD("_crc32", checksum_of, METH_VARARGS, NULL),
        PY_METHOD("_read_storage", read_storage, METH_VARARGS, NULL),
        PY_METHOD("_write_atomically", write_atomically, METH_VARARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
