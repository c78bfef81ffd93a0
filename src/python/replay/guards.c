// _Guards: a flat list of facts about Python objects, each noted as it is now and checked before a replay.
//
// compiler/_reach.py says which facts. Every object that a guard names is kept alive, so an address means one object.
#include "autograd/hooks.h"
#include "python/binding.h"

typedef enum {
    ATTRIBUTES,  // an instance's class, the keys of its dict, and the values of those in `detail`, or with None of all
    ENTRIES,     // a dict's keys and values
    OPTIONS,     // the same, but floats only as zero or not: an optimizer's group, which a replay reads again
    ITEM,        // a dict's value for the key `detail`, or that it has none
    SIZE,        // a dict's
    LIST,
    CELL,
    FUNCTION,  // its code and defaults
    TYPE,      // that nothing has been set on it or on a base
    RESULT,    // of calling it; or that this raises
    TENSOR,    // its class, storage, layout and part in autograd; and what it has as a gradient when a call starts
    KINDS,
} guard_kind;

static const char *const kind_names[KINDS] = {"attributes", "entries",  "options", "item",   "size",  "list",
                                              "cell",       "function", "type",    "result", "tensor"};

typedef struct {
    const rush_storage *storage;
    const void *grad_fn, *hooks, *dual;
    int64_t offset;
    uint64_t layout, flags;
} tensor_facts;

typedef struct {
    guard_kind kind;
    PyObject *subject, *detail;
    PyObject *expected;  // may be NULL. For a dict it is a tuple of keys and values in turn
    uint64_t passed;     // the version at which its dict last passed, or 0
    union {
        const PyTypeObject *type;
        unsigned version;
        Py_ssize_t size;
        struct tensor_guard *tensor;
    };
} guard;

typedef struct tensor_guard {
    const PyTypeObject *type;
    tensor_facts facts;
    bool has_attributes;
    uint64_t among_arguments;  // a digest of the positions at which it was passed
    uint64_t grad_layout;      // 0 for no gradient
    rush_storage *grad;        // held, if a recording may have this very gradient
} tensor_guard;

typedef struct {
    PyObject_HEAD
    PyObject *kept;  // a list
    rush_buffer guards;
    bool passes_gradients;  // as arguments of the recordings, so that any of the same layouts will do
} guard_list;

static PyObject *anything;  // among the expected values
static PyObject *grad_name;

#define EACH_GUARD(g, self) \
    for (guard *g = (guard *)(self)->guards.data; g && (char *)g < (self)->guards.data + (self)->guards.size; g++)

// ---- Comparing

// Whether a program could tell them apart, other than by `is`.
static bool same(PyObject *a, PyObject *b, bool as_options) {
    if (a == b) return true;
    if (!a || !b) return false;
    if (as_options && PyFloat_Check(a) && PyFloat_Check(b)) return !PyFloat_AS_DOUBLE(a) == !PyFloat_AS_DOUBLE(b);
    if (Py_TYPE(a) != Py_TYPE(b)) return false;
    if (PyFloat_CheckExact(a))
        return !memcmp(&((PyFloatObject *)a)->ob_fval, &((PyFloatObject *)b)->ob_fval, sizeof(double));
    if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a) || PyBytes_CheckExact(a))
        return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
    if ((!PyTuple_CheckExact(a) && Py_TYPE(a) != py_values.size) || PyTuple_GET_SIZE(a) != PyTuple_GET_SIZE(b))
        return false;
    if (Py_EnterRecursiveCall("")) {
        PyErr_Clear();
        return false;
    }
    bool all = true;
    for (Py_ssize_t i = 0; all && i < PyTuple_GET_SIZE(a); i++)
        all = same(PyTuple_GET_ITEM(a, i), PyTuple_GET_ITEM(b, i), as_options);
    Py_LeaveRecursiveCall();
    return all;
}

// What a guard that fails has to say. Both are borrowed, and may be NULL.
typedef struct {
    PyObject *key, *expected;
} difference;

static bool same_entries(PyObject *dict, PyObject *expected, bool as_options, difference *d) {
    if (2 * PyDict_GET_SIZE(dict) != PyTuple_GET_SIZE(expected)) return false;
    PyObject *key, *value, **next = PySequence_Fast_ITEMS(expected);
    for (Py_ssize_t left = PyDict_GET_SIZE(dict), position = 0; left-- && PyDict_Next(dict, &position, &key, &value);
         next += 2) {
        if (key != next[0] && !same(key, next[0], false)) return false;
        if (value == next[1] || next[1] == anything || same(value, next[1], as_options)) continue;
        *d = (difference){.key = next[0], .expected = next[1]};
        return false;
    }
    return true;
}

static bool same_list(PyObject *list, PyObject *expected, difference *d) {
    if (PyList_GET_SIZE(list) != PyTuple_GET_SIZE(expected)) return false;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); i++) {
        d->expected = PyTuple_GET_ITEM(expected, i);
        if (!same(PyList_GET_ITEM(list, i), d->expected, false)) return false;
    }
    return true;
}

static bool has_dict(PyObject *o) {
#ifdef Py_TPFLAGS_MANAGED_DICT
    if (Py_TYPE(o)->tp_flags & Py_TPFLAGS_MANAGED_DICT) return true;
#endif
    return Py_TYPE(o)->tp_dictoffset;
}

// NULL if it raises.
static PyObject *result_of(PyObject *function) {
    PyObject *result = PyObject_CallNoArgs(function);
    if (!result && PyErr_ExceptionMatches(PyExc_Exception)) PyErr_Clear();
    return result;
}

static PyObject *or_none(PyObject *o) { return o ? o : Py_None; }

// ---- Tensors

static uint64_t digest_layout(const rush_tensor *t) {
    if (!t) return 0;
    uint64_t digest = (uint64_t)t->dtype << 8 | (uint64_t)t->ndim << 1 | rush_needs_grad(t);
    for (int d = 0; d < t->ndim; d++) {
        digest = (digest ^ digest >> 29 ^ (uint64_t)t->shape[d]) * 0x9e3779b97f4a7c15;
        digest = (digest ^ digest >> 29 ^ (uint64_t)t->strides[d]) * 0x9e3779b97f4a7c15;
    }
    return digest;
}

// One that has been removed stays in the list until the next is added.
static const rush_hook *first_hook(const rush_tensor *t) {
    const rush_hook *hook = t->hooks;
    while (hook && hook->removed) hook = hook->next;
    return hook;
}

static tensor_facts facts_of(const rush_tensor *t) {
    return (tensor_facts){.storage = t->storage,
                          .grad_fn = t->grad_fn,
                          .hooks = first_hook(t),
                          .dual = t->dual,
                          .offset = t->offset,
                          .layout = digest_layout(t),
                          .flags = t->wants_grad | t->is_inference << 1 | rush_is_meta(t) << 2 | t->signs << 3};
}

static bool has_attributes(PyObject *tensor) {
    PyObject *dict = ((py_tensor *)tensor)->dict;
    return dict && PyDict_GET_SIZE(dict);
}

static uint64_t digest_positions(PyObject *tensor, PyObject *arguments) {
    uint64_t digest = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(arguments); i++) {
        if (PyTuple_GET_ITEM(arguments, i) == tensor) digest = digest * 0x10001 + i + 1;
    }
    return digest;
}

// Without arguments a call has ended, and may have changed the gradients.
static bool same_tensor(const guard *g, PyObject *arguments, difference *d) {
    const tensor_guard *was = g->tensor;
    const rush_tensor *t = py_unwrap(g->subject);
    const tensor_facts facts = facts_of(t);
    if (Py_TYPE(g->subject) != was->type || has_attributes(g->subject) != was->has_attributes ||
        memcmp(&facts, &was->facts, sizeof facts))
        return false;
    if (!arguments) return true;
    if (digest_positions(g->subject, arguments) != was->among_arguments) return false;
    d->key = grad_name;
    if (digest_layout(t->grad) != was->grad_layout) return false;
    d->expected = Py_Ellipsis;
    return !was->grad || was->grad == t->grad->storage;
}

static void forget_gradient(tensor_guard *g) {
    if (g->grad) rush_release_storage(g->grad);
    g->grad = NULL;
}

// ---- Checking

// A number that no other dict has had, and that any change replaces; or 0. From Python 3.13 on, some stores to an
// instance's attributes go round its dict, and then the number goes altogether.
static inline uint64_t version_of(PyObject *dict) {
#if PY_VERSION_HEX < 0x030d0000
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    return ((PyDictObject *)dict)->ma_version_tag;
#pragma GCC diagnostic pop
#else
    return 0;
#endif
}

static inline bool dict_holds(guard *g, PyObject *dict, difference *d) {
    const uint64_t version = version_of(dict);
    if (version && version == g->passed) return true;
    if (g->kind == ITEM) *d = (difference){.key = g->detail, .expected = g->expected};
    const bool fine = g->kind == ITEM ? same(PyDict_GetItemWithError(dict, g->detail), g->expected, false)
                                      : same_entries(dict, g->expected, g->kind == OPTIONS, d);
    if (fine) g->passed = version;
    return fine;
}

static inline bool holds(guard *g, PyObject *arguments, difference *d) {
    switch (g->kind) {
        case ATTRIBUTES: {
            if (Py_TYPE(g->subject) != g->type) return false;
            PyObject *dict = g->expected ? PyObject_GenericGetDict(g->subject, NULL) : NULL;
            const bool fine = !g->expected || (dict && dict_holds(g, dict, d));
            Py_XDECREF(dict);
            return fine;
        }
        case ENTRIES:
        case OPTIONS:
        case ITEM: return dict_holds(g, g->subject, d);
        case SIZE: return PyDict_GET_SIZE(g->subject) == g->size;
        case LIST: return same_list(g->subject, g->expected, d);
        case CELL: d->expected = g->expected; return same(PyCell_GET(g->subject), g->expected, false);
        case FUNCTION:
            return PyFunction_GET_CODE(g->subject) == PyTuple_GET_ITEM(g->expected, 0) &&
                   or_none(PyFunction_GET_DEFAULTS(g->subject)) == PyTuple_GET_ITEM(g->expected, 1) &&
                   or_none(PyFunction_GET_KW_DEFAULTS(g->subject)) == PyTuple_GET_ITEM(g->expected, 2);
        case TYPE: return g->version && ((PyTypeObject *)g->subject)->tp_version_tag == g->version;
        case RESULT: {
            PyObject *result = result_of(g->subject);
            const bool fine = same(result, g->expected, false);
            Py_XDECREF(result);
            return fine;
        }
        default: return same_tensor(g, arguments, d);
    }
}

// (arguments or None): None if every guard holds. Otherwise the first that fails, as (index, key, expected value).
// For a gradient that has only been replaced by one of its layout, the last two are "grad" and Ellipsis.
static PyObject *find_change(guard_list *self, PyObject *arguments) {
    if (arguments != Py_None && !py_expect(PyTuple_Check(arguments), arguments, "expected a tuple")) return NULL;
    EACH_GUARD(g, self) {
        difference d = {NULL};
        if (holds(g, arguments == Py_None ? NULL : arguments, &d)) continue;
        if (PyErr_Occurred()) return NULL;
        return Py_BuildValue("(nOO)", g - (guard *)self->guards.data, or_none(d.key), or_none(d.expected));
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

// ---- Noting

static PyObject *entries_of(PyObject *dict, PyObject *names) {
    PyObject *entries = PyTuple_New(2 * PyDict_GET_SIZE(dict)), *key, *value;
    for (Py_ssize_t i = 0, position = 0;
         entries && i < PyTuple_GET_SIZE(entries) && PyDict_Next(dict, &position, &key, &value); i += 2) {
        const bool matters = names == Py_None || !PyUnicode_CheckExact(key) || PySet_Contains(names, key);
        PyTuple_SET_ITEM(entries, i, Py_NewRef(key));
        PyTuple_SET_ITEM(entries, i + 1, Py_NewRef(matters ? value : anything));
    }
    return entries;
}

static bool suits(guard_kind kind, PyObject *subject, PyObject *detail) {
    switch (kind) {
        case ATTRIBUTES: return detail == Py_None || PyAnySet_Check(detail);
        case LIST: return PyList_Check(subject);
        case CELL: return PyCell_Check(subject);
        case FUNCTION: return PyFunction_Check(subject);
        case TYPE: return PyType_Check(subject);
        case RESULT: return true;
        case TENSOR: return py_is_tensor(subject);
        case KINDS: return false;
        default: return PyDict_Check(subject);
    }
}

// Leaves a new reference, or NULL, in g->expected.
static void note(guard *g) {
    PyObject *subject = g->subject;
    switch (g->kind) {
        case ATTRIBUTES: {
            PyObject *dict = has_dict(subject) ? PyObject_GenericGetDict(subject, NULL) : NULL;
            g->type = Py_TYPE(subject);
            g->expected = dict ? entries_of(dict, g->detail) : NULL;
            Py_XDECREF(dict);
            break;
        }
        case ENTRIES:
        case OPTIONS: g->expected = entries_of(subject, Py_None); break;
        case ITEM: g->expected = Py_XNewRef(PyDict_GetItemWithError(subject, g->detail)); break;
        case SIZE: g->size = PyDict_GET_SIZE(subject); break;
        case LIST: g->expected = PyList_AsTuple(subject); break;
        case CELL: g->expected = Py_XNewRef(PyCell_GET(subject)); break;
        case FUNCTION:
            g->expected = PyTuple_Pack(3, PyFunction_GET_CODE(subject), or_none(PyFunction_GET_DEFAULTS(subject)),
                                       or_none(PyFunction_GET_KW_DEFAULTS(subject)));
            break;
        case TYPE:
            _PyType_Lookup((PyTypeObject *)subject, anything);  // which gives it a version, if it has none
            g->version = ((PyTypeObject *)subject)->tp_version_tag;
            break;
        case RESULT: g->expected = result_of(subject); break;
        default:
            if (!(g->tensor = PyMem_Malloc(sizeof *g->tensor))) PyErr_NoMemory();
            else
                *g->tensor = (tensor_guard){.type = Py_TYPE(subject),
                                            .facts = facts_of(py_unwrap(subject)),
                                            .has_attributes = has_attributes(subject)};
    }
}

// (kind, subject, detail=None): False for a tensor that autograd follows in ways that a replay would not. With
// True as its detail, it may have a history.
static PyObject *add(guard_list *self, PyObject *args) {
    const char *kind;
    guard g = {.detail = Py_None};
    if (!PyArg_ParseTuple(args, "sO|O", &kind, &g.subject, &g.detail)) return NULL;
    while (g.kind < KINDS && strcmp(kind, kind_names[g.kind])) g.kind++;
    if (!py_expect(suits(g.kind, g.subject, g.detail), g.subject, "a guard of that kind needs another subject"))
        return NULL;
    const rush_tensor *t = g.kind == TENSOR ? py_unwrap(g.subject) : NULL;
    const bool has_history = t && rush_needs_grad(t) && !t->wants_grad && rush_tracks_history();
    if (t && (first_hook(t) || t->dual || t->level || (has_history && g.detail != Py_True))) Py_RETURN_FALSE;
    rush_scope scope = rush_open();
    note(&g);
    PyObject *named =
        PyErr_Occurred() ? NULL : PyTuple_Pack(4, g.subject, Py_TYPE(g.subject), g.detail, or_none(g.expected));
    if (named && !PyList_Append(self->kept, named)) rush_buffer_append(&self->guards, &g, sizeof g);
    Py_XDECREF(named);
    Py_XDECREF(g.expected);
    if (t && (PyErr_Occurred() || rush_pending())) PyMem_Free(g.tensor);
    return py_finish_object(scope, PyErr_Occurred() ? NULL : Py_NewRef(Py_True));
}

// (arguments): a call starts. Later ones must start with the same tensors among their arguments, and the same
// gradients.
static PyObject *note_start(guard_list *self, PyObject *arguments) {
    if (!py_expect(PyTuple_Check(arguments), arguments, "expected a tuple")) return NULL;
    EACH_GUARD(g, self) {
        if (g->kind != TENSOR) continue;
        const rush_tensor *grad = py_unwrap(g->subject)->grad;
        forget_gradient(g->tensor);
        g->tensor->among_arguments = digest_positions(g->subject, arguments);
        g->tensor->grad_layout = digest_layout(grad);
        if (grad && !self->passes_gradients) {
            g->tensor->grad = grad->storage;
            rush_ref(&grad->storage->refs);
        }
    }
    Py_RETURN_NONE;
}

// That call has ended. Where no recording has taken the gradient that it started with, any of that layout will do.
static PyObject *note_end(guard_list *self, PyObject *unused) {
    EACH_GUARD(g, self) {
        if (g->kind == TENSOR && g->tensor->grad && !g->tensor->grad->pins) forget_gradient(g->tensor);
    }
    Py_RETURN_NONE;
}

// From now on, what `gradients` gives follows each call's arguments.
static PyObject *pass_gradients(guard_list *self, PyObject *unused) {
    self->passes_gradients = true;
    EACH_GUARD(g, self) {
        if (g->kind == TENSOR) forget_gradient(g->tensor);
    }
    Py_RETURN_NONE;
}

// A tuple of those that the guarded tensors have.
static PyObject *gradients(guard_list *self, PyObject *unused) {
    rush_scope scope = rush_open();
    rush_tensor **found = rush_scratch(self->guards.size / sizeof(guard), sizeof *found);
    int count = 0;
    EACH_GUARD(g, self) {
        rush_tensor *grad = found && g->kind == TENSOR ? py_unwrap(g->subject)->grad : NULL;
        if (grad) found[count++] = rush_own(rush_hold(grad));
    }
    return py_finish_object(scope, rush_pending() ? NULL : py_wrap_all((rush_list){found, count}, NULL));
}

// ---- The type

static PyObject *new_guards(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    guard_list *self = (guard_list *)type->tp_alloc(type, 0);
    if (self && !(self->kept = PyList_New(0))) Py_CLEAR(self);
    return (PyObject *)self;
}

static int traverse(guard_list *self, visitproc visit, void *arg) {
    Py_VISIT(self->kept);
    return 0;
}

static void deallocate(guard_list *self) {
    PyObject_GC_UnTrack(self);
    EACH_GUARD(g, self) {
        if (g->kind != TENSOR) continue;
        forget_gradient(g->tensor);
        PyMem_Free(g->tensor);
    }
    rush_buffer_free(&self->guards);
    Py_XDECREF(self->kept);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject guards_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "rushlight._C._Guards",
    .tp_basicsize = sizeof(guard_list),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .tp_new = new_guards,
    .tp_traverse = (traverseproc)traverse,
    .tp_dealloc = (destructor)deallocate,
    .tp_methods = (PyMethodDef[]){PY_METHOD("add", add, METH_VARARGS, NULL),
                                  PY_METHOD("find_change", find_change, METH_O, NULL),
                                  PY_METHOD("note_start", note_start, METH_O, NULL),
                                  PY_METHOD("note_end", note_end, METH_NOARGS, NULL),
                                  PY_METHOD("pass_gradients", pass_gradients, METH_NOARGS, NULL),
                                  PY_METHOD("gradients", gradients, METH_NOARGS, NULL),
                                  {NULL}},
};

int py_add_guards(PyObject *module) {
    anything = PyUnicode_InternFromString("<any value>");
    grad_name = anything ? PyUnicode_InternFromString("grad") : NULL;
    return grad_name ? PyModule_AddType(module, &guards_type) : -1;
}
