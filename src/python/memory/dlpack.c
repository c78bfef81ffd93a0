// Sharing memory through DLPack capsules, both the versioned kind (1.x) and the older one.
#include "python/binding.h"

// The protocol's binary layout.
typedef struct {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_legacy {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_legacy *);
} dl_legacy;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

enum { DL_CPU = 1, DL_READ_ONLY = 1, DL_COPIED = 2 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_COMPLEX = 5, DL_BOOL = 6 };
#define LEGACY "dltensor"
#define VERSIONED "dltensor_versioned"

static int code_of(rush_dtype d) {
    static const int float8_codes[RUSH_DTYPE_END] = {
        [RUSH_FLOAT8_E4M3FN] = 10,   [RUSH_FLOAT8_E4M3FNUZ] = 11, [RUSH_FLOAT8_E5M2] = 12,
        [RUSH_FLOAT8_E5M2FNUZ] = 13, [RUSH_FLOAT8_E8M0FNU] = 14,
    };
    if (rush_is_stored_real(d)) return rush_is_float(d) ? float8_codes[d] : DL_UINT;
    return d == RUSH_BOOL       ? DL_BOOL
           : d == RUSH_UINT8    ? DL_UINT
           : d == RUSH_BFLOAT16 ? DL_BFLOAT
           : rush_is_complex(d) ? DL_COMPLEX
           : rush_is_float(d)   ? DL_FLOAT
                                : DL_INT;
}

// ---- Out. The context is a private alias, whose shape and strides never change.

// A consumer may call this on any thread, and the storage may be a Python object's.
static void release_export(void *block, rush_tensor *alias) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        alias->storage->loans--;
        rush_drop(alias);
        PyGILState_Release(state);
    }
    free(block);
}
static void delete_legacy(dl_legacy *m) { release_export(m, m->context); }
static void delete_versioned(dl_versioned *m) { release_export(m, m->context); }

static void release_legacy(void *m) {
    if (((dl_legacy *)m)->deleter) ((dl_legacy *)m)->deleter(m);
}
static void release_versioned(void *m) {
    if (((dl_versioned *)m)->deleter) ((dl_versioned *)m)->deleter(m);
}

// A consumer renames the capsule, and with that takes over the duty to release it.
static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, LEGACY)) release_legacy(PyCapsule_GetPointer(capsule, LEGACY));
    if (PyCapsule_IsValid(capsule, VERSIONED)) release_versioned(PyCapsule_GetPointer(capsule, VERSIONED));
}

static PyObject *export(rush_tensor *alias, bool versioned, bool copied) {
    dl_tensor tensor = {.data = rush_data(alias),
                        .device_type = DL_CPU,
                        .device_id = 0,
                        .ndim = alias->ndim,
                        .code = code_of(alias->dtype),
                        .bits = 8 * rush_element_size(alias),
                        .lanes = 1,
                        .shape = alias->shape,
                        .strides = alias->strides,
                        .byte_offset = 0};
    void *block = malloc(sizeof(dl_versioned));
    if (!block) return PyErr_NoMemory();
    alias->storage->loans++;
    uint64_t flags = (alias->storage->read_only ? DL_READ_ONLY : 0) | (copied ? DL_COPIED : 0);
    if (versioned)
        *(dl_versioned *)block = (dl_versioned){.major = 1,
                                                .minor = 0,
                                                .context = rush_hold(alias),
                                                .deleter = delete_versioned,
                                                .flags = flags,
                                                .tensor = tensor};
    else *(dl_legacy *)block = (dl_legacy){tensor, rush_hold(alias), delete_legacy};
    PyObject *capsule = PyCapsule_New(block, versioned ? VERSIONED : LEGACY, destroy_capsule);
    if (!capsule) release_export(block, alias);
    return capsule;
}

PyObject *py_tensor_dlpack(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *stream = Py_None, *version = Py_None, *device = Py_None;
    int copy = 0, major = 0, minor, device_type = DL_CPU, device_id;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$OOOp:__dlpack__",
                                     PY_KEYWORDS("stream", "max_version", "dl_device", "copy"), &stream, &version,
                                     &device, &copy) ||
        (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor)) ||
        (device != Py_None && !PyArg_Parse(device, "(ii)", &device_type, &device_id)))
        return NULL;
    rush_tensor *t = py_unwrap(self);
    const char *refusal = rush_needs_grad(t)      ? "the tensor requires grad; use detach()"
                          : rush_is_meta(t)       ? "a meta tensor has no data"
                          : rush_is_sparse(t)     ? "DLPack can't show a sparse tensor; use to_dense()"
                          : t->signs && !copy     ? "DLPack can't show a conjugated or negated view; use resolve_conj()"
                          : device_type != DL_CPU ? "the only device is the CPU"
                          : stream != Py_None && PyLong_AsLong(stream) != -1 ? "a CPU has no streams"
                          : t->storage->read_only && major < 1 && !copy      ? "read-only memory needs DLPack 1.0"
                                                                             : NULL;
    if (refusal || PyErr_Occurred()) return refusal ? PyErr_Format(PyExc_BufferError, "__dlpack__: %s", refusal) : NULL;
    rush_scope scope = rush_open();
    rush_tensor *alias = copy ? rush_clone(t) : rush_detach(t);
    return py_finish_object(
        scope, alias && rush_require_unbatched("__dlpack__", alias) ? export(alias, major >= 1, copy) : NULL);
}

// ---- In

static PyObject *from_capsule(PyObject *module, PyObject *capsule) {
    bool versioned = PyCapsule_IsValid(capsule, VERSIONED);
    if (!versioned && !PyCapsule_IsValid(capsule, LEGACY))
        return PyErr_Format(PyExc_RuntimeError, "from_dlpack: %R is an invalid capsule; each can be consumed only once",
                            capsule);
    void *managed = PyCapsule_GetPointer(capsule, versioned ? VERSIONED : LEGACY);
    if (versioned && ((dl_versioned *)managed)->major != 1)
        return PyErr_Format(PyExc_BufferError, "from_dlpack: version %u is not supported",
                            ((dl_versioned *)managed)->major);
    const dl_tensor *in = versioned ? &((dl_versioned *)managed)->tensor : &((dl_legacy *)managed)->tensor;
    rush_dtype dtype = RUSH_DTYPE_END - 1;
    while (dtype && (code_of(dtype) != in->code || 8 * rush_dtypes[dtype].size != in->bits)) dtype--;
    if (in->device_type != DL_CPU || !dtype || in->lanes != 1)
        return PyErr_Format(PyExc_BufferError,
                            "from_dlpack: device type %d with dtype code %d of %d bits is not supported",
                            in->device_type, in->code, in->bits);

    PyCapsule_SetName(capsule, versioned ? "used_" VERSIONED : "used_" LEGACY);
    bool read_only = versioned && ((dl_versioned *)managed)->flags & DL_READ_ONLY;
    rush_scope scope = rush_open();
    const char *outer = rush_begin_op("from_dlpack");
    int64_t strides[RUSH_MAX_DIMS];  // along a dimension of size 1 they mean nothing, and may be anything
    for (int d = 0; in->strides && d < in->ndim && d < RUSH_MAX_DIMS; d++)
        strides[d] = in->shape[d] < 2 && in->strides[d] < 0 ? 1 : in->strides[d];
    rush_tensor *t =
        rush_from_memory(in->data ? (char *)in->data + in->byte_offset : NULL, (rush_ints){in->shape, in->ndim},
                         in->strides ? strides : NULL, dtype, versioned ? release_versioned : release_legacy, managed);
    rush_end_op(outer);
    if (t) t->storage->read_only = read_only;
    return py_finish(scope, t);
}

int py_add_dlpack(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_from_capsule", from_capsule, METH_O, NULL), {NULL}};
    return PyModule_AddFunctions(module, functions);
}
