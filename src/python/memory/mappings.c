// Storages over mapped memory: part of a file, or an anonymous file that other processes can map too.
#include "python/binding.h"

#include "base/platform/files.h"
#include "base/platform/memory.h"
#include "tensor/mapped.h"

typedef struct part part;

typedef struct {
    char *start;
    size_t bytes;
    bool is_private;         // nothing outside this process sees it, or is seen in it
    rush_file_guard *guard;  // if it is private, and could be guarded
    part *parts;             // if it is private
    int file;                // kept open only to be sent on; else -1
    bool by_sending;         // the program has not asked for it to be shared
    PyObject *name;          // in `shared`
    rush_storage *retired;   // the memory before a move, for the arrays that still show it
} mapping;

static PyObject *shared;  // the address of each shared storage, by its file's device and inode

static void unmap(void *context) {
    mapping *m = context;
    if (m->guard) rush_unmap_guarded(m->guard);
    else rush_unmap_file(m->start, m->bytes);
    if (m->file >= 0) rush_close_descriptor(m->file);
    if (m->name) PyDict_DelItem(shared, m->name);
    Py_XDECREF(m->name);
    if (m->retired) rush_release_storage(m->retired);
    free(m);
}

static mapping *mapping_of(const rush_storage *s) { return s->release == unmap ? s->context : NULL; }

// A vector of `bytes` from the file's start.
static rush_tensor *map(int file, size_t bytes, rush_mapping_kind kind) {
    mapping *m = malloc(sizeof *m);
    if (!m) return rush_fail(RUSH_OUT_OF_MEMORY, "out of memory");
    *m = (mapping){.bytes = bytes + !bytes, .is_private = kind == RUSH_MAP_COPY_ON_WRITE, .file = -1};
    if (m->is_private) m->guard = rush_map_guarded(file, &m->start, &m->bytes);
    if (!m->guard) m->start = rush_map_file(file, m->bytes, kind);
    else if (m->bytes < RUSH_SMALLEST_MAPPED) rush_detach_guarded(m->guard, m->start, m->bytes);
    if (m->start) {
        (void)RUSH_REQUIRE(bytes <= m->bytes, "the file was cut short while it was being mapped");
        return rush_from_memory(m->start, RUSH_INTS((int64_t)bytes), NULL, RUSH_UINT8, unmap, m);
    }
    rush_fail_os("can't map", "the file");
    free(m);
    return NULL;
}

static PyObject *map_file(PyObject *module, PyObject *args) {
    int file, writes_through;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "inp", &file, &bytes, &writes_through)) return NULL;
    rush_scope scope = rush_open();
    return py_finish(scope, map(file, bytes, writes_through ? RUSH_MAP_SHARED : RUSH_MAP_COPY_ON_WRITE));
}

// ---- Parts

struct part {
    part *next, **link;  // among those of a private mapping
    rush_storage *own, *whole;
};

static void end_loan(void *context) {
    part *p = context;
    if (p->link && (*p->link = p->next)) p->next->link = p->link;
    p->whole->loans--;
    rush_release_storage(p->whole);
    free(p);
}

// A loader cuts a mapped file into weights. While no two of them overlap, compile can take each for memory of its own.
static void enlist(part *p, mapping *m) {
    const char *start = p->own->data, *end = start + p->own->bytes;
    p->own->exposed = false;
    p->link = &m->parts;
    p->next = m->parts;
    m->parts = p;
    if (p->next) p->next->link = &p->next;
    for (const part *other = p->next; other; other = other->next) {
        rush_storage *s = other->own;
        if (s->release != end_loan || s->data >= end || start >= s->data + s->bytes) continue;
        p->own->exposed = true;
        if (s->exposed) continue;
        rush_ref(&s->refs);
        rush_data(rush_new_over(s, RUSH_INTS((int64_t)s->bytes), NULL, RUSH_UINT8));
        if (rush_pending()) return;
    }
}

// A storage of its own over a vector's memory, which is on loan for as long.
static PyObject *part_of(PyObject *module, PyObject *o) {
    rush_scope scope = rush_open();
    rush_tensor *t =
        py_expect(py_is_tensor(o) && py_unwrap(o)->contiguous, o, "expected a vector") ? py_unwrap(o) : NULL;
    void *data = rush_data(t);
    part *p = data ? malloc(sizeof *p) : NULL;
    if (!p) return py_finish(scope, data ? rush_fail(RUSH_OUT_OF_MEMORY, "out of memory") : NULL);
    *p = (part){.whole = t->storage};
    rush_ref(&t->storage->refs);
    t->storage->loans++;
    rush_tensor *vector =
        rush_from_memory(data, RUSH_INTS(t->numel * (int64_t)rush_element_size(t)), NULL, RUSH_UINT8, end_loan, p);
    if (!vector) return py_finish(scope, NULL);
    p->own = vector->storage;
    p->own->read_only = t->storage->read_only;
    mapping *m = mapping_of(t->storage);
    if (m && m->is_private) enlist(p, m);
    return py_finish(scope, vector);
}

// ---- Between processes

static bool is_shared(const rush_storage *s) { return mapping_of(s) && mapping_of(s)->file >= 0; }

static PyObject *name_of(int file) {
    rush_file_identity identity;
    if (!rush_identify_file(file, &identity)) return PyErr_SetFromErrno(PyExc_OSError);
    return Py_BuildValue("KK", (unsigned long long)identity.device, (unsigned long long)identity.number);
}

static bool enrol(rush_storage *s, int file, bool by_sending) {
    mapping *m = mapping_of(s);
    PyObject *name = name_of(file), *address = name ? PyLong_FromVoidPtr(s) : NULL;
    const bool enrolled = address && !PyDict_SetItem(shared, name, address);
    m->file = file;
    m->by_sending = by_sending;
    m->name = enrolled ? Py_NewRef(name) : NULL;
    Py_XDECREF(name);
    Py_XDECREF(address);
    return enrolled;
}

// Moves a storage to the start of the file, which is large enough. Takes over the descriptor.
static void move_to_file(rush_storage *s, int file, bool by_sending) {
    rush_tensor *pages = map(file, s->bytes, RUSH_MAP_SHARED);
    // Settling may let other threads run, so it is only then known whether one of them came first.
    const bool moves =
        pages && rush_settle_for_move(s) && !is_shared(s) &&
        RUSH_REQUIRE(s->bytes == pages->storage->bytes, "the storage was resized meanwhile") &&
        RUSH_REQUIRE(by_sending || !s->loans,
                     "a NumPy array or a DLPack capsule still shows this memory, and would be cut loose; share the "
                     "tensor before making one");
    if (!moves || !rush_move_storage(s, pages->storage)) {
        rush_close_descriptor(file);
        return;
    }
    if (s->loans) rush_ref(&(mapping_of(s)->retired = pages->storage)->refs);
    enrol(s, file, by_sending);
}

// The descriptor is None if the storage is shared already.
static PyObject *share(PyObject *module, PyObject *args) {
    PyObject *o, *descriptor;
    int by_sending;
    if (!PyArg_ParseTuple(args, "O!Op", py_tensor_type, &o, &descriptor, &by_sending)) return NULL;
    const int file = descriptor == Py_None ? -1 : PyObject_AsFileDescriptor(descriptor);
    if (PyErr_Occurred()) return NULL;
    rush_scope scope = rush_open();
    const char *outer = rush_begin_op("share_memory_");
    rush_storage *s = py_unwrap(o)->storage;
    if (file >= 0) move_to_file(s, file, by_sending);
    if (!by_sending && is_shared(s)) mapping_of(s)->by_sending = false;
    rush_end_op(outer);
    return py_finish_none(scope);
}

// The storage that a descriptor from another process stands for, which this one may have already. Takes it over.
static PyObject *receive(PyObject *module, PyObject *args) {
    int file, by_sending;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "inp", &file, &bytes, &by_sending)) return NULL;
    rush_scope scope = rush_open();
    PyObject *name = name_of(file), *known = name ? PyDict_GetItemWithError(shared, name) : NULL;
    Py_XDECREF(name);
    rush_storage *s = known ? PyLong_AsVoidPtr(known) : NULL;
    rush_tensor *vector = NULL;
    if (s) {
        rush_ref(&s->refs);
        vector = rush_new_over(s, RUSH_INTS((int64_t)s->bytes), NULL, RUSH_UINT8);
    } else if (!PyErr_Occurred() && (vector = map(file, bytes, RUSH_MAP_SHARED))) {
        return py_finish(scope, enrol(vector->storage, file, by_sending) ? vector : NULL);
    }
    rush_close_descriptor(file);
    return py_finish(scope, vector);
}

static PyObject *shared_file(PyObject *module, PyObject *o) {
    if (!py_expect(py_is_tensor(o), o, "expected a Tensor")) return NULL;
    const rush_storage *s = py_unwrap(o)->storage;
    return is_shared(s) ? PyLong_FromLong(mapping_of(s)->file) : Py_NewRef(Py_None);
}

static PyObject *is_shared_by_sending(PyObject *module, PyObject *o) {
    if (!py_expect(py_is_tensor(o), o, "expected a Tensor")) return NULL;
    const rush_storage *s = py_unwrap(o)->storage;
    return PyBool_FromLong(is_shared(s) && mapping_of(s)->by_sending);
}

int py_add_mappings(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_map_file", map_file, METH_VARARGS, NULL),
        PY_METHOD("_part_of", part_of, METH_O, NULL),
        PY_METHOD("_share", share, METH_VARARGS, NULL),
        PY_METHOD("_receive", receive, METH_VARARGS, NULL),
        PY_METHOD("_shared_file", shared_file, METH_O, NULL),
        PY_METHOD("_is_shared_by_sending", is_shared_by_sending, METH_O, NULL),
        {NULL},
    };
    return (shared = PyDict_New()) ? PyModule_AddFunctions(module, functions) : -1;
}
