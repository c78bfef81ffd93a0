// The two hot paths of nn.Module: finding self.weight, and calling forward.
#include "python/binding.h"

static PyObject *registries[3], *forward_name, *hook_tables[4], *hooked_call_name, *compiled_call_name;
static PyObject *global_hooks;       // a tuple of dicts
static PyObject *plain_hooked_call;  // Module's own _call_impl, which with no hooks only calls forward

// A parameter, buffer or submodule. NULL without an exception means that there is none of that name.
static PyObject *find_member(PyObject *attributes, PyObject *name) {
    for (int i = 0; i < RUSH_LENGTH(registries); i++) {
        PyObject *registry = PyDict_GetItemWithError(attributes, registries[i]);
        PyObject *member = registry && PyDict_Check(registry) ? PyDict_GetItemWithError(registry, name) : NULL;
        if (member) return Py_NewRef(member);
    }
    return NULL;
}

static PyObject *get_member(PyObject *self, PyObject *name) {
    PyObject *attributes = PyObject_GenericGetDict(self, NULL),
             *member = attributes ? find_member(attributes, name) : NULL;
    Py_XDECREF(attributes);
    return member || PyErr_Occurred()
               ? member
               : PyErr_Format(PyExc_AttributeError, "'%s' object has no attribute '%S'", Py_TYPE(self)->tp_name, name);
}

// The usual search comes first, as with __getattr__, but its failure builds no exception.
static PyObject *get_attribute(PyObject *self, PyObject *name) {
    PyObject *found = _PyObject_GenericGetAttrWithDict(self, name, NULL, 1);
    return found || PyErr_Occurred() ? found : get_member(self, name);
}

static PyObject *call(PyObject *self, PyObject *args, PyObject *keywords) {
    PyObject *attributes = PyObject_GenericGetDict(self, NULL), *name = forward_name;
    if (!attributes) return NULL;
    for (int i = 0; i < RUSH_LENGTH(hook_tables); i++) {
        PyObject *hooks = PyDict_GetItemWithError(attributes, hook_tables[i]);
        if (hooks && (!PyDict_Check(hooks) || PyDict_GET_SIZE(hooks))) name = hooked_call_name;
    }
    for (int i = 0; global_hooks && i < PyTuple_GET_SIZE(global_hooks); i++) {
        if (PyDict_Size(PyTuple_GET_ITEM(global_hooks, i))) name = hooked_call_name;
    }
    if (_PyType_Lookup(Py_TYPE(self), hooked_call_name) != plain_hooked_call ||
        PyDict_GetItemWithError(attributes, hooked_call_name))
        name = hooked_call_name;
    PyObject *compiled = PyDict_GetItemWithError(attributes, compiled_call_name);
    if (compiled && compiled != Py_None) name = compiled_call_name;
    Py_DECREF(attributes);
    PyObject *method = PyObject_GetAttr(self, name), *result = method ? PyObject_Call(method, args, keywords) : NULL;
    Py_XDECREF(method);
    return result;
}

static PyObject *skip_when_unhooked(PyObject *unused, PyObject *args) {
    PyObject *function, *tables;
    if (!PyArg_ParseTuple(args, "OO!", &function, &PyTuple_Type, &tables)) return NULL;
    Py_XSETREF(plain_hooked_call, Py_NewRef(function));
    Py_XSETREF(global_hooks, Py_NewRef(tables));
    Py_RETURN_NONE;
}

// Having a __getattr__ gives every subclass Python's slow two-step slot. Unless it has its own, it can have ours.
// Python puts the slow one back if the class is given either method later.
static PyObject *use_fast_lookup(PyObject *subclass, PyObject *unused);

static PyTypeObject base_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "rushlight._C._ModuleBase",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_call = call,
    .tp_methods =
        (PyMethodDef[]){PY_METHOD("__getattr__", get_member, METH_O, NULL),
                        PY_METHOD("_use_fast_lookup", use_fast_lookup, METH_NOARGS | METH_CLASS, NULL),
                        PY_METHOD("_skip_when_unhooked", skip_when_unhooked, METH_VARARGS | METH_STATIC, NULL),
                        {NULL}},
};

static bool inherits(PyObject *subclass, const char *name) {
    PyObject *found = PyObject_GetAttrString(subclass, name);
    PyObject *plain = found ? PyObject_GetAttrString((PyObject *)&base_type, name) : NULL;
    Py_XDECREF(found);
    Py_XDECREF(plain);
    return found && found == plain;
}

static PyObject *use_fast_lookup(PyObject *subclass, PyObject *unused) {
    if (inherits(subclass, "__getattr__") && inherits(subclass, "__getattribute__"))
        ((PyTypeObject *)subclass)->tp_getattro = get_attribute;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

int py_add_module_base(PyObject *module) {
    struct {
        PyObject **slot;
        const char *text;
    } names[] = {{&registries[0], "_parameters"},      {&registries[1], "_modules"},
                 {&registries[2], "_buffers"},         {&forward_name, "forward"},
                 {&hook_tables[0], "_forward_hooks"},  {&hook_tables[1], "_forward_pre_hooks"},
                 {&hook_tables[2], "_backward_hooks"}, {&hook_tables[3], "_backward_pre_hooks"},
                 {&hooked_call_name, "_call_impl"},    {&compiled_call_name, "_compiled_call_impl"}};
    for (int i = 0; i < RUSH_LENGTH(names); i++) {
        if (!(*names[i].slot = PyUnicode_InternFromString(names[i].text))) return -1;
    }
    base_type.tp_new = PyBaseObject_Type.tp_new;
    // With no __new__ of its own, it doesn't hide that of a mixin which follows Module among a class's bases.
    if (PyModule_AddType(module, &base_type) < 0 || PyDict_DelItemString(base_type.tp_dict, "__new__") < 0) return -1;
    PyType_Modified(&base_type);
    return 0;
}
