// The Tensor type: its lifetime and its properties.
#include "python/callbacks.h"

#include <structmember.h>

#include "export/capture.h"
#include "python/aten/aten.h"

PyTypeObject *py_tensor_type;

// ---- Lifetime

// A tensor that only this one holds has its object kept alive by this one, which the collector should know.
static PyObject *kept_object(const rush_tensor *held) { return held && held->refs == 2 ? held->host : NULL; }

static int traverse(PyObject *self, visitproc visit, void *arg) {
    const rush_tensor *t = py_unwrap(self);
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((py_tensor *)self)->dict);
    if (t) Py_VISIT(kept_object(t->grad));
    if (t) Py_VISIT(kept_object(t->base));
    return t ? py_traverse_graph(t->hooks, t->grad_fn, visit, arg) : 0;
}

// The object is garbage, so nothing that lives holds its tensor either.
static int clear(PyObject *self) {
    Py_CLEAR(((py_tensor *)self)->dict);
    if (py_unwrap(self)) rush_forget_autograd(py_unwrap(self));
    return 0;
}

static void release(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    rush_tensor *t = py_unwrap(self);
    if (t) py_detach_host(t);
    if (((py_tensor *)self)->weak_references) PyObject_ClearWeakRefs(self);
    Py_CLEAR(((py_tensor *)self)->dict);
    type->tp_free(self);
    Py_DECREF(type);
    rush_release(t);
}

static void deallocate(PyObject *self) {
    PyObject_GC_UnTrack(self);
    if (!py_unwrap(self) || !py_unwrap(self)->grad) {
        release(self);
        return;
    }
    Py_TRASHCAN_BEGIN(self, deallocate);  // gradients can chain, each the .grad of the last
    release(self);
    Py_TRASHCAN_END;
}

// Two objects exchange their tensors. Any other holder of a tensor also keeps its object alive, so there must be none.
static PyObject *swap_tensors(PyObject *module, PyObject *args) {
    py_tensor *a, *b;
    if (!PyArg_ParseTuple(args, "O!O!", py_tensor_type, &a, py_tensor_type, &b)) return NULL;
    if (a->t->refs > 1 || b->t->refs > 1)
        return PyErr_Format(PyExc_RuntimeError, "swap_tensors: a view, a gradient or a graph still refers to a tensor");
    rush_tensor *first = a->t;
    a->t = b->t;
    b->t = first;
    a->t->host = a;
    b->t->host = b;
    Py_RETURN_NONE;
}

// ---- Properties

#define GETTER(name, expression)                                \
    static PyObject *get_##name(PyObject *self, void *unused) { \
        rush_tensor *t = py_unwrap(self);                       \
        (void)t;                                                \
        return expression;                                      \
    }

GETTER(shape, RUSH_UNLIKELY(rush_thread.dispatch.capture) && py_has_free_sizes(t)
                  ? py_traced_shape(t)
                  : py_ints(rush_shape_of(t), py_values.size))
GETTER(ndim, PyLong_FromLong(t->ndim))
GETTER(dtype, Py_NewRef(py_values.dtypes[t->dtype]))
GETTER(device, Py_NewRef(rush_is_meta(t) ? py_values.meta : py_values.cpu))
GETTER(is_cpu, PyBool_FromLong(!rush_is_meta(t)))
GETTER(is_meta, PyBool_FromLong(rush_is_meta(t)))
GETTER(layout, Py_NewRef(py_values.layouts[rush_get_layout(t)]))
GETTER(is_sparse, PyBool_FromLong(rush_get_layout(t) == RUSH_SPARSE_COO))
GETTER(is_sparse_csr, PyBool_FromLong(rush_get_layout(t) == RUSH_SPARSE_CSR))
GETTER(itemsize, PyLong_FromSize_t(rush_element_size(t)))
GETTER(nbytes, PyLong_FromLongLong(t->numel *rush_element_size(t)))
GETTER(requires_grad, PyBool_FromLong(rush_needs_grad(t)))
GETTER(retains_grad, PyBool_FromLong(t->retains_grad))
GETTER(output_nr, PyLong_FromLong(t->output_index))
GETTER(base, py_wrap(t->base))

static PyObject *get_grad(PyObject *self, void *unused) {
    rush_scope scope = rush_open();
    rush_tensor *t = py_unwrap(self);
    if (!rush_thread.dispatch.capture || !t->grad) return py_wrap(t->grad);
    return py_finish(scope, rush_at(rush_perform(&rush_get_grad_construct, (rush_construct_call){RUSH_LIST(t)}), 0));
}

static PyObject *get_is_leaf(PyObject *self, void *unused) {
    rush_scope scope = rush_open();
    return py_finish_object(scope, PyBool_FromLong(rush_is_leaf(py_unwrap(self))));
}

static PyObject *get_version(PyObject *self, void *unused) {
    if (py_unwrap(self)->is_inference)
        return PyErr_Format(PyExc_RuntimeError, "_version: an inference tensor has no version counter");
    return PyLong_FromUnsignedLong(rush_version(py_unwrap(self)));
}

static PyObject *get_data(PyObject *self, void *unused) {
    rush_scope scope = rush_open();
    return py_finish(scope,
                     rush_at(rush_perform(&rush_data_construct, (rush_construct_call){RUSH_LIST(py_unwrap(self))}), 0));
}

static PyObject *get_reversed(PyObject *self, void *unused) {
    rush_scope scope = rush_open();
    rush_dims order = {0};
    for (int d = py_unwrap(self)->ndim; d > 0; d--) rush_push_dim(&order, d - 1);
    return py_finish(scope, rush_permute(py_unwrap(self), rush_ints_of(&order)));
}

static PyObject *get_matrix_transpose(PyObject *self, void *unused) {
    rush_scope scope = rush_open();
    rush_tensor *t = py_unwrap(self);
    return py_finish(
        scope,
        RUSH_REQUIRE(t->ndim != 1, "mT: the input must be a matrix or a batch of them, but has shape %s", RUSH_SHAPE(t))
            ? rush_transpose(t, -1, t->ndim ? -2 : 0)
            : NULL);
}

static int set_requires_grad(PyObject *self, PyObject *value, void *unused) {
    rush_scope scope = rush_open();
    rush_tensor *t = py_unwrap(self);
    if (RUSH_REQUIRE(value && PyBool_Check(value), "requires_grad must be a bool") &&
        RUSH_REQUIRE(!t->grad_fn, "requires_grad can be set only on a leaf tensor; use detach() for a computed one"))
        py_set_requires_grad(t, value == Py_True);
    return py_finish_status(scope);
}

static int set_grad(PyObject *self, PyObject *value, void *unused) {
    rush_scope scope = rush_open();
    bool none = !value || value == Py_None;
    if (none || py_expect(py_is_tensor(value), value, "grad must be a Tensor or None"))
        rush_perform(&rush_set_grad_construct,
                     (rush_construct_call){RUSH_LIST(py_unwrap(self), none ? NULL : py_unwrap(value))});
    return py_finish_status(scope);
}

static int set_data(PyObject *self, PyObject *value, void *unused) {
    rush_scope scope = rush_open();
    if (RUSH_REQUIRE(value, "data can't be deleted") && py_expect(py_is_tensor(value), value, "data must be a Tensor"))
        rush_perform(&rush_set_data_construct, (rush_construct_call){RUSH_LIST(py_unwrap(self), py_unwrap(value))});
    return py_finish_status(scope);
}

static PyObject *get_class(PyObject *self, void *unused) { return Py_NewRef(Py_TYPE(self)); }

// The new class brings its __torch_function__ and __torch_dispatch__, as if the object had been made with it.
static int set_class(PyObject *self, PyObject *value, void *unused) {
    PyObject *name = PyUnicode_InternFromString("__class__");
    PyObject *plain = name ? _PyType_Lookup(&PyBaseObject_Type, name) : NULL;
    Py_XDECREF(name);
    if (!plain || Py_TYPE(plain)->tp_descr_set(plain, self, value)) return -1;
    rush_tensor *t = py_unwrap(self);
    py_detach_host(t);
    t->host = self;
    if (Py_TYPE(self) == py_tensor_type) return 0;
    PyObject *noted = py_note_dispatcher(Py_NewRef(self));
    Py_XDECREF(noted);
    return noted ? 0 : -1;
}

static PyGetSetDef properties[] = {
    {"shape", get_shape, .doc = "The length of each dimension."},
    {"ndim", get_ndim, .doc = "The number of dimensions."},
    {"dtype", get_dtype, .doc = "The type of the elements."},
    {"device", get_device, .doc = "The CPU, or meta for a tensor that has no values."},
    {"is_cpu", get_is_cpu, .doc = "Whether the device is the CPU."},
    {"is_meta", get_is_meta, .doc = "Whether the tensor has a shape and a dtype, but no values."},
    {"layout", get_layout, .doc = "Strided, or one of the sparse layouts."},
    {"is_sparse", get_is_sparse, .doc = "Whether the layout is COO."},
    {"is_sparse_csr", get_is_sparse_csr, .doc = "Whether the layout is CSR."},
    {"itemsize", get_itemsize, .doc = "The bytes in one element."},
    {"nbytes", get_nbytes, .doc = "The bytes in all the elements."},
    {"requires_grad", get_requires_grad, set_requires_grad, .doc = "Whether autograd records the ops on it."},
    {"retains_grad", get_retains_grad, .doc = "Whether retain_grad has been called on it, and it is no leaf."},
    {"output_nr", get_output_nr, .doc = "Which of its grad_fn's outputs it is."},
    {"is_leaf", get_is_leaf, .doc = "Whether it has no history, so that backward stops here."},
    {"grad", get_grad, set_grad, .doc = "The sum of the gradients that backward has left here, or None."},
    {"_grad", get_grad, set_grad},
    {"grad_fn", py_tensor_grad_fn, .doc = "The autograd node of the op that made it, or None for a leaf."},
    {"data", get_data, set_data, .doc = "An alias whose writes autograd can't see. Assigning it swaps the contents."},
    {"T", get_reversed, .doc = "A view with the dimensions reversed."},
    {"mT", get_matrix_transpose, .doc = "A view with the last two dimensions swapped."},
    {"_base", get_base},
    {"_version", get_version},
    {"__class__", get_class, set_class},
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict},
    {NULL},
};

// ---- The type

static Py_hash_t hash(PyObject *self) { return (Py_hash_t)((uintptr_t)self >> 4); }

// Tensor has a metaclass, as in PyTorch. It lets the package keep the members that are missing out of dir(Tensor).
static PyTypeObject *type_with_metaclass(PyObject *module, PyType_Spec *spec) {
    PyType_Spec metaclass_spec = {
        .name = "rushlight._C._TensorMeta",
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
        .slots = (PyType_Slot[]){{0}},
    };
    PyTypeObject *metaclass = (PyTypeObject *)PyType_FromSpecWithBases(&metaclass_spec, (PyObject *)&PyType_Type);
    PyObject *type = NULL;
    if (metaclass && PyModule_AddType(module, metaclass) == 0) {
#if PY_VERSION_HEX >= 0x030c0000
        type = PyType_FromMetaclass(metaclass, NULL, spec, NULL);
#else  // the metaclass adds no fields, so an instance of `type` has its layout
        type = PyType_FromSpec(spec);
        if (type) Py_SET_TYPE(type, (PyTypeObject *)Py_NewRef(metaclass));
#endif
    }
    Py_XDECREF(metaclass);
    return (PyTypeObject *)type;
}

int py_add_tensor(PyObject *module) {
    static PyMemberDef members[] = {
        {"__dictoffset__", T_PYSSIZET, offsetof(py_tensor, dict), READONLY},
        {"__weaklistoffset__", T_PYSSIZET, offsetof(py_tensor, weak_references), READONLY},
        {NULL},
    };
    static PyGetSetDef overridable[RUSH_LENGTH(properties)];
    py_make_overridable(overridable, properties);
    const PyType_Slot own[] = {
        {Py_tp_doc, "A strided view of a storage, with its place in the autograd graph."},
        {Py_tp_new, py_tensor_new},
        {Py_tp_dealloc, deallocate},
        {Py_tp_traverse, traverse},
        {Py_tp_clear, clear},
        {Py_tp_hash, hash},
        {Py_tp_members, members},
        {Py_tp_getset, overridable},
        {Py_tp_methods, py_tensor_methods},
        {Py_mp_subscript, py_subscript},
        {Py_mp_ass_subscript, py_assign_subscript},
        {0},
    };
    const PyType_Slot *const groups[] = {own, py_operator_slots, py_value_slots};
    PyType_Slot slots[80] = {{0}}, *end = slots;
    for (int i = 0; i < RUSH_LENGTH(groups); i++) {
        for (const PyType_Slot *slot = groups[i]; slot->slot; slot++) *end++ = *slot;
    }
    PyType_Spec spec = {"rushlight.Tensor", sizeof(py_tensor), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
    py_tensor_type = type_with_metaclass(module, &spec);
    static PyMethodDef functions[] = {PY_METHOD("_swap_tensors", swap_tensors, METH_VARARGS, NULL), {NULL}};
    if (PyModule_AddFunctions(module, functions) < 0) return -1;
    return PyModule_AddObjectRef(module, "Tensor", (PyObject *)py_tensor_type);
}
