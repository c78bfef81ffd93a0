// Tensor subclasses with a __torch_dispatch__. Most are wrappers: a layout with no memory, and other tensors in
// attributes. Autograd saves aliases, so an alias of such a tensor gets a shallow copy of its object.
#include "python/aten/aten.h"
#include "python/callbacks.h"
#include "tensor/overrides.h"

static PyObject *dispatch_name, *function_name, *disabled_dispatch;

static bool dispatches(PyTypeObject *type) {
    PyObject *hook = _PyType_Lookup(type, dispatch_name);
    return hook && hook != disabled_dispatch;
}

// Tensor's own __torch_function__ would turn every result into the subclass, which is for __torch_dispatch__ to decide.
static bool switch_off_default_override(PyTypeObject *type) {
    if (_PyType_Lookup(type, function_name) != _PyType_Lookup(py_tensor_type, function_name)) return true;
    PyObject *module = PyImport_ImportModule("rushlight._C");
    PyObject *disabled = module ? PyObject_GetAttrString(module, "_disabled_torch_function_impl") : NULL;
    const bool fine = disabled && PyObject_SetAttr((PyObject *)type, function_name, disabled) == 0;
    Py_XDECREF(disabled);
    Py_XDECREF(module);
    return fine;
}

PyObject *py_note_dispatcher(PyObject *object) {
    rush_tensor *t = py_unwrap(object);
    PyTypeObject *type = Py_TYPE(object);
    bool fine = true;
    if (!t->host_dispatches && dispatches(type)) {
        t->host_dispatches = true;
        py_count_overriders(1);
        fine = switch_off_default_override(type);
    } else if (!t->host_dispatches && t->storage->is_hollow) {
        PyErr_Format(PyExc_RuntimeError, "a %s needs data, which a fake tensor or a wrapper lacks", type->tp_name);
        fine = false;
    }
    if (fine) py_admit_subclass(type);
    else Py_CLEAR(object);
    return object;
}

void py_copy_state(rush_tensor *to, const rush_tensor *from) {
    if (!to->host && py_is_dispatch_suspended()) return;
    PyTypeObject *type = Py_TYPE(from->host);
    if (!RUSH_REQUIRE(!to->host || Py_TYPE(to->host) == type,
                      "a %s can't take the place of a %s's data, since it has a __torch_dispatch__", type->tp_name,
                      Py_TYPE(to->host)->tp_name))
        return;
    PyObject *object = to->host ? Py_NewRef(to->host) : py_wrap_as(type, to);
    Py_XDECREF(py_call_dispatcher("copy_state", object ? Py_BuildValue("(NO)", object, from->host) : NULL));
}

static bool is_subclass(PyObject *type) {
    return py_expect(PyType_Check(type) && PyType_IsSubtype((PyTypeObject *)type, py_tensor_type), type,
                     "_make_wrapper_subclass: expected a class derived from Tensor") &&
           RUSH_CHECK(dispatches((PyTypeObject *)type), RUSH_TYPE_ERROR,
                      "_make_wrapper_subclass: %s must define __torch_dispatch__", ((PyTypeObject *)type)->tp_name);
}

static PyObject *make_wrapper(PyObject *module, PyObject *args) {
    PyObject *type, *sizes, *steps, *asked, *device;
    long long offset;
    rush_dtype dtype;
    py_device where;
    if (!PyArg_ParseTuple(args, "OOOLOO:_make_wrapper_subclass", &type, &sizes, &steps, &offset, &asked, &device) ||
        !py_optional_dtype(asked, &dtype) || !py_as_device(device, &where))
        return NULL;
    const rush_scope scope = rush_open();
    int64_t room[2][RUSH_INLINE_DIMS];
    rush_ints shape, strides = {0};
    const bool fine =
        is_subclass(type) && py_expect(py_as_ints(sizes, room[0], &shape), sizes, "size must be ints") &&
        (steps == Py_None || (py_expect(py_as_ints(steps, room[1], &strides), steps, "strides must be ints") &&
                              RUSH_REQUIRE(strides.count == shape.count, "size %s and strides %s differ in length",
                                           RUSH_SHOW(shape), RUSH_SHOW(strides))));
    rush_tensor *t = fine ? rush_new_hollow(shape, strides.items, offset, dtype ? dtype : rush_default_dtype()) : NULL;
    if (t && where == PY_META) t->storage->marks |= RUSH_META;
    return py_finish_object(scope, t ? py_wrap_as((PyTypeObject *)type, t) : NULL);
}

// (type, model, owner, on_meta): the model's layout with no data, over the owner's storage unless that is None. With
// Tensor for the type it is a meta tensor, and otherwise a wrapper.
static PyObject *make_outline(PyObject *module, PyObject *args) {
    PyObject *type, *model, *owner;
    int on_meta;
    if (!PyArg_ParseTuple(args, "OO!Op", &type, py_tensor_type, &model, &owner, &on_meta)) return NULL;
    const rush_scope scope = rush_open();
    const bool is_wrapper = type != (PyObject *)py_tensor_type;
    rush_tensor *like = py_unwrap(model), *t = !is_wrapper || is_subclass(type) ? rush_to_meta(like) : NULL;
    if (t && is_wrapper) {
        t->storage->is_hollow = true;
        t->storage->marks = RUSH_LOST | (on_meta ? RUSH_META : 0);
    }
    rush_tensor *other = py_is_tensor(owner) ? py_unwrap(owner) : NULL;
    if (t && other && RUSH_REQUIRE(other->storage->is_hollow || rush_is_meta(other), "the owner has data")) {
        t = rush_relayout(other, rush_shape_of(like), like->strides, like->offset);
        if (t) t->dtype = like->dtype;
        if (t) t->signs = like->signs;
    }
    return py_finish_object(scope, t ? py_wrap_as((PyTypeObject *)type, t) : NULL);
}

// Gives a wrapper the model's sizes, strides and offset, and keeps its storage.
static PyObject *copy_layout(PyObject *module, PyObject *args) {
    PyObject *wrapper, *model;
    if (!PyArg_ParseTuple(args, "O!O!", py_tensor_type, &wrapper, py_tensor_type, &model)) return NULL;
    const rush_scope scope = rush_open();
    rush_tensor *t = py_unwrap(wrapper), *like = py_unwrap(model);
    if (t->storage->is_hollow && rush_grow_storage(t->storage, like->storage->bytes)) {
        const rush_tensor *layout = rush_relayout(t, rush_shape_of(like), like->strides, like->offset);
        if (layout) rush_adopt_layout(t, layout);
    }
    return py_finish_none(scope);
}

// (the storage's identity, and the rest of what makes two tensors show the same values)
static PyObject *describe_layout(PyObject *module, PyObject *o) {
    if (!py_expect(py_is_tensor(o), o, "expected a Tensor")) return NULL;
    const rush_tensor *t = py_unwrap(o);
    return Py_BuildValue("(N(NNLii))", PyLong_FromVoidPtr(t->storage), py_ints(rush_shape_of(t), NULL),
                         py_ints(rush_strides_of(t), NULL), (long long)t->offset, t->dtype, t->signs);
}

// The same memory and layout, as a tensor with no history which nothing has seen being made.
static PyObject *make_alias(PyObject *module, PyObject *o) {
    if (!py_expect(py_is_tensor(o), o, "expected a Tensor")) return NULL;
    const rush_scope scope = rush_open();
    rush_tensor *t = py_unwrap(o);
    while (t->inner) t = t->inner;
    return py_finish(scope, rush_alias(t));
}

static PyObject *has_dispatch(PyObject *module, PyObject *o) {
    return PyBool_FromLong(py_is_tensor(o) && py_unwrap(o)->host_dispatches);
}

static PyObject *is_hollow(PyObject *module, PyObject *o) {
    return PyBool_FromLong(py_is_tensor(o) && py_unwrap(o)->storage->is_hollow);
}

static PyObject *call_undispatched(PyObject *module, PyObject *arguments) {
    PyObject *function, *types, *args = NULL, *keywords = Py_None;
    if (!PyArg_ParseTuple(arguments, "OO|OO", &function, &types, &args, &keywords)) return NULL;
    args = args ? PySequence_Tuple(args) : PyTuple_New(0);
    const bool before = py_suspend_dispatch(true);
    PyObject *result = args ? PyObject_Call(function, args, PyDict_Check(keywords) ? keywords : NULL) : NULL;
    py_suspend_dispatch(before);
    Py_XDECREF(args);
    return result;
}

int py_add_wrappers(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_make_wrapper", make_wrapper, METH_VARARGS, NULL),
        PY_METHOD("_make_outline", make_outline, METH_VARARGS, NULL),
        PY_METHOD("_copy_layout", copy_layout, METH_VARARGS, NULL),
        PY_METHOD("_describe_layout", describe_layout, METH_O, NULL),
        PY_METHOD("_unseen_alias", make_alias, METH_O, NULL),
        PY_METHOD("_is_hollow", is_hollow, METH_O, NULL),
        PY_METHOD("_has_dispatch", has_dispatch, METH_O, NULL),
        PY_METHOD("_disabled_torch_dispatch_impl", call_undispatched, METH_VARARGS,
                  "As a __torch_dispatch__, it means none."),
        {NULL},
    };
    const bool fine = !PyModule_AddFunctions(module, functions) &&
                      (dispatch_name = PyUnicode_InternFromString("__torch_dispatch__")) &&
                      (function_name = PyUnicode_InternFromString("__torch_function__")) &&
                      (disabled_dispatch = PyObject_GetAttrString(module, "_disabled_torch_dispatch_impl")) &&
                      !PyObject_SetAttr((PyObject *)py_tensor_type, dispatch_name, disabled_dispatch);
    return fine ? 0 : -1;
}
