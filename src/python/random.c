// The Generator type.
#include "base/platform/process.h"
#include "python/aten/aten.h"
#include "random/generator.h"
#include "tensor/overrides.h"

typedef struct py_generator {
    PyObject_HEAD
    rush_generator *g;  // NULL for the default one
    PyObject *weak_references;
    struct py_generator *next, **link;  // in the list of those that own a generator
} py_generator;

static py_generator *newest;

static PyTypeObject generator_type;

static rush_generator *generator_of(PyObject *self) { return ((py_generator *)self)->g; }

int py_as_generator(PyObject *o, rush_generator **g) {
    return PyObject_TypeCheck(o, &generator_type) && (*g = generator_of(o), true);
}

PyObject *py_find_generator(const rush_generator *g) {
    py_generator *found = g ? newest : NULL;
    while (found && found->g != g) found = found->next;
    return Py_NewRef(found ? (PyObject *)found : Py_None);
}

static void enlist(py_generator *self) {
    self->next = newest;
    self->link = &newest;
    if (newest) newest->link = &self->next;
    newest = self;
}

static void delist(py_generator *self) {
    if (self->link) *self->link = self->next;
    if (self->next) self->next->link = self->link;
}

static PyObject *construct(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *device = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|O:Generator", PY_KEYWORDS("device"), &device) ||
        !py_require_cpu(device))
        return NULL;
    rush_scope scope = rush_open();
    py_generator *self = (py_generator *)type->tp_alloc(type, 0);
    if (self) self->g = rush_generator_new();
    if (self) enlist(self);
    return py_finish_object(scope, (PyObject *)self);
}

static void deallocate(PyObject *self) {
    delist((py_generator *)self);
    PyObject_ClearWeakRefs(self);
    rush_generator_free(generator_of(self));
    Py_TYPE(self)->tp_free(self);
}

// A negative seed counts down from 2^64.
static PyObject *manual_seed(PyObject *self, PyObject *seed) {
    PyObject *integer = py_run_recorded_calls() ? PyNumber_Index(seed) : NULL;
    if (!integer) return NULL;
    int overflow;
    uint64_t value = (uint64_t)PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (overflow) value = PyLong_AsUnsignedLongLong(integer);
    Py_DECREF(integer);
    if (PyErr_Occurred())
        return PyErr_Clear(), PyErr_Format(PyExc_ValueError, "manual_seed: the seed %R overflows 64 bits", seed);
    rush_generator_seed(generator_of(self), value);
    return Py_NewRef(self);
}

static PyObject *initial_seed(PyObject *self, PyObject *unused) {
    return PyLong_FromUnsignedLongLong(rush_generator_initial_seed(generator_of(self)));
}

static PyObject *seed(PyObject *self, PyObject *unused) {
    if (!py_run_recorded_calls()) return NULL;
    rush_generator_seed(generator_of(self), rush_entropy());
    return initial_seed(self, NULL);
}

static PyObject *get_state(PyObject *self, PyObject *unused) {
    if (!py_run_recorded_calls()) return NULL;
    rush_scope scope = rush_open();
    return py_finish(scope, rush_generator_state(generator_of(self)));
}

static PyObject *set_state(PyObject *self, PyObject *state) {
    if (!py_run_recorded_calls()) return NULL;
    rush_scope scope = rush_open();
    bool set = py_expect(py_is_tensor(state), state, "set_state: the state must be a uint8 Tensor") &&
               rush_generator_set_state(generator_of(self), py_unwrap(state));
    return py_finish_object(scope, set ? Py_NewRef(self) : NULL);
}

static PyObject *clone_state(PyObject *self, PyObject *unused) {
    PyObject *state = get_state(self, NULL);
    PyObject *fresh = state ? PyObject_CallNoArgs((PyObject *)Py_TYPE(self)) : NULL;
    PyObject *twin = fresh ? set_state(fresh, state) : NULL;
    Py_XDECREF(fresh);
    Py_XDECREF(state);
    return twin;
}

// PyTorch's form is (seed, offset, state). A CPU generator has no offset, and its state holds the seed.
static PyObject *reduce(PyObject *self, PyObject *unused) {
    return Py_BuildValue("O(O)(NON)", Py_TYPE(self), py_values.cpu, initial_seed(self, NULL), Py_None,
                         get_state(self, NULL));
}

// Pickles that hold the bare state exist too.
static PyObject *restore(PyObject *self, PyObject *saved) {
    return set_state(self, PyTuple_Check(saved) && PyTuple_GET_SIZE(saved) == 3 ? PyTuple_GET_ITEM(saved, 2) : saved);
}

static PyObject *get_device(PyObject *self, void *unused) { return Py_NewRef(py_values.cpu); }

static PyTypeObject generator_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "rushlight.Generator",
    .tp_doc = "A random stream of its own, with PyTorch's numbers.",
    .tp_basicsize = sizeof(py_generator),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_weaklistoffset = offsetof(py_generator, weak_references),
    .tp_new = construct,
    .tp_dealloc = deallocate,
    .tp_getset = (PyGetSetDef[]){{"device", get_device, .doc = "The CPU."}, {NULL}},
    .tp_methods =
        (PyMethodDef[]){
            PY_METHOD("manual_seed", manual_seed, METH_O, "Start again from a seed, and return the generator."),
            PY_METHOD("initial_seed", initial_seed, METH_NOARGS, "The seed that it last started from."),
            PY_METHOD("seed", seed, METH_NOARGS, "Start again from an unpredictable seed, and return that."),
            PY_METHOD("get_state", get_state, METH_NOARGS, "The state, as a tensor of bytes."),
            PY_METHOD("set_state", set_state, METH_O, "Resume from what get_state gave, and return the generator."),
            PY_METHOD("clone_state", clone_state, METH_NOARGS, "Another generator in the same state."),
            PY_METHOD("__setstate__", restore, METH_O, NULL),
            PY_METHOD("__reduce__", reduce, METH_NOARGS, NULL),
            {NULL}},
};

// Unlike bool(t.all()), this may be asked inside vmap, where it covers every sample. With no values, it is true.
static PyObject *is_all_true(PyObject *module, PyObject *tensor) {
    if (!py_expect(py_is_tensor(tensor), tensor, "_is_all_true takes a Tensor")) return NULL;
    rush_tensor *t = py_unwrap(tensor);
    while (t->inner) t = t->inner;
    if (!t->numel || rush_is_meta(t)) Py_RETURN_TRUE;
    if (rush_overrides && rush_overrides->hides_values()) Py_RETURN_TRUE;
    rush_scope scope = rush_open();
    if (t->storage->is_hollow) return py_finish_object(scope, PyBool_FromLong(rush_item_int(rush_all(t))));
    const bool *values = rush_packed_data(t, RUSH_BOOL);
    return py_finish_object(scope, rush_pending() ? NULL : PyBool_FromLong(!memchr(values, false, t->numel)));
}

int py_add_random(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_is_all_true", is_all_true, METH_O, NULL), {NULL}};
    if (PyModule_AddFunctions(module, functions)) return -1;
    PyObject *standard = PyModule_AddType(module, &generator_type) ? NULL : generator_type.tp_alloc(&generator_type, 0);
    int status = PyModule_AddObjectRef(module, "default_generator", standard);
    Py_XDECREF(standard);
    return status;
}
