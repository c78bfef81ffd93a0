// __torch_function__: who takes a call in its function's place. They are asked in this order:
//
//   the innermost function mode    which is off the stack meanwhile, so that its own calls go to the next
//   the arguments' classes         from left to right, but a subclass before its base
//   the recorder                   if there was nobody else to ask; see recorder.c
#include "python/binding.h"

int py_possible_overrides;

typedef enum { ALL_ON, CLASSES_OFF, ALL_OFF } override_state;

static RUSH_THREAD_LOCAL override_state state;
static RUSH_THREAD_LOCAL bool skips_next;  // the next call goes straight to its function
static RUSH_THREAD_LOCAL PyObject *modes;  // a list, innermost last; NULL if there are none
static PyObject *hook_name, *disabled_hook;

// ---- Modes

static bool has_mode(void) { return modes && state != ALL_OFF; }

static bool push_mode(PyObject *mode) {
    PyObject *list = modes ? modes : PyList_New(0);
    if (!list || PyList_Append(list, mode)) {
        if (!modes) Py_XDECREF(list);
        return false;
    }
    modes = list;
    py_possible_overrides++;
    return true;
}

static PyObject *pop_mode(void) {
    if (!modes) return PyErr_Format(PyExc_RuntimeError, "there is no function mode to leave");
    PyObject *mode = PyObject_CallMethod(modes, "pop", NULL);
    if (mode) py_possible_overrides--;
    if (!PyList_GET_SIZE(modes)) Py_CLEAR(modes);
    return mode;
}

// ---- Whether a call is overridden

bool py_changes_overrides(void) { return modes || py_recorder || state != ALL_ON; }

bool py_has_override(PyTypeObject *type) {
    if (type == py_tensor_type || !(type->tp_flags & Py_TPFLAGS_HEAPTYPE)) return false;
    PyObject *hook = _PyType_Lookup(type, hook_name);
    return hook && hook != disabled_hook;
}

typedef bool visitor(PyObject *value, PyObject *askers);

static bool any_in_item(PyObject *o, visitor *visit, PyObject *askers) {
    if (!PySlice_Check(o)) return visit(o, askers);
    const PySliceObject *slice = (PySliceObject *)o;
    return visit(slice->start, askers) || visit(slice->stop, askers) || visit(slice->step, askers);
}

// Visits each value, the items of tuples and lists, and the parts of slices, until the visitor returns true.
static inline bool any_in(PyObject *const *values, Py_ssize_t count, visitor *visit, PyObject *askers) {
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *o = values[i];
        if (any_in_item(o, visit, askers)) return true;
        for (Py_ssize_t j = 0; (PyTuple_Check(o) || PyList_Check(o)) && j < PySequence_Fast_GET_SIZE(o); j++) {
            if (any_in_item(PySequence_Fast_GET_ITEM(o, j), visit, askers)) return true;
        }
    }
    return false;
}

static bool has_override(PyObject *value, PyObject *unused) { return py_has_override(Py_TYPE(value)); }

bool py_holds_override(PyObject *const *values, Py_ssize_t count) {
    return any_in(values, count, has_override, NULL) && state == ALL_ON;
}

static bool takes_skip(void) {
    const bool skips = skips_next;
    skips_next = false;
    return skips;
}

bool py_any_override(PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    if (py_possible_overrides && takes_skip()) return false;
    if (py_possible_overrides && (has_mode() || py_recorder)) return true;
    return py_holds_override(args, count + (keywords ? PyTuple_GET_SIZE(keywords) : 0));
}

// ---- Asking

// Keeps one value of each class that has an override, in the order in which they are asked. True after an exception.
static bool add_asker(PyObject *value, PyObject *askers) {
    if (!py_has_override(Py_TYPE(value))) return false;
    Py_ssize_t place = PyList_GET_SIZE(askers);
    for (Py_ssize_t i = place - 1; i >= 0; i--) {
        PyTypeObject *other = Py_TYPE(PyList_GET_ITEM(askers, i));
        if (other == Py_TYPE(value)) return false;
        if (PyType_IsSubtype(Py_TYPE(value), other)) place = i;
    }
    return PyList_Insert(askers, place, value) != 0;
}

static PyObject *find_askers(PyObject *const *values, Py_ssize_t count) {
    PyObject *askers = PyList_New(0);
    if (askers && state == ALL_ON && any_in(values, count, add_asker, askers)) Py_CLEAR(askers);
    return askers;
}

static PyObject *types_of(PyObject *askers) {
    PyObject *types = PyTuple_New(PyList_GET_SIZE(askers));
    for (Py_ssize_t i = 0; types && i < PyList_GET_SIZE(askers); i++)
        PyTuple_SET_ITEM(types, i, Py_NewRef(Py_TYPE(PyList_GET_ITEM(askers, i))));
    return types;
}

static PyObject *ask(PyObject *who, const py_call *call, PyObject *types) {
    return PyObject_CallMethodObjArgs(who, hook_name, call->function, types, call->args, call->kwargs, NULL);
}

static PyObject *ask_mode(const py_call *call, PyObject *types) {
    PyObject *mode = pop_mode();
    if (!mode) return NULL;
    PyObject *result = ask(mode, call, types);
    if (!push_mode(mode)) Py_CLEAR(result);
    Py_DECREF(mode);
    return result;
}

static PyObject *ask_all(const py_call *call, PyObject *askers) {
    PyObject *types = types_of(askers);
    if (!types) return NULL;
    PyObject *result = has_mode() ? ask_mode(call, types) : Py_NewRef(Py_NotImplemented);
    for (Py_ssize_t i = 0; result == Py_NotImplemented && i < PyList_GET_SIZE(askers); i++)
        Py_SETREF(result, ask(PyList_GET_ITEM(askers, i), call, types));
    if (result == Py_NotImplemented)
        Py_SETREF(result, PyErr_Format(PyExc_TypeError,
                                       "no implementation found for %R: %sno __torch_function__ of %R takes it",
                                       call->function, has_mode() ? "the function mode declined, and " : "", types));
    Py_DECREF(types);
    return result;
}

static PyObject *ask_about(const py_call *call, PyObject *const *values, Py_ssize_t count) {
    PyObject *askers = find_askers(values, count);
    PyObject *result = askers ? ask_all(call, askers) : NULL;
    Py_XDECREF(askers);
    return result;
}

bool py_only_records(PyObject *const *values, Py_ssize_t count) {
    return py_recorder && !has_mode() && !py_holds_override(values, count);
}

PyObject *py_dispatch_override(const py_call *call, PyObject *const *values, Py_ssize_t count) {
    return py_only_records(values, count) ? py_ask_recorder("record", call) : ask_about(call, values, count);
}

bool py_pack_call(py_call *call, PyObject *function, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    *call = (py_call){.function = function, .args = PyTuple_New(count), .kwargs = PyDict_New()};
    bool packed = call->args && call->kwargs;
    for (Py_ssize_t i = 0; packed && i < count; i++) PyTuple_SET_ITEM(call->args, i, Py_NewRef(args[i]));
    for (Py_ssize_t i = 0; packed && keywords && i < PyTuple_GET_SIZE(keywords); i++)
        packed = PyDict_SetItem(call->kwargs, PyTuple_GET_ITEM(keywords, i), args[count + i]) == 0;
    if (!packed) py_release_call(call);
    return packed;
}

void py_release_call(py_call *call) {
    Py_CLEAR(call->args);
    Py_CLEAR(call->kwargs);
}

PyObject *py_call_override(PyObject *function, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    py_call call;
    if (!py_pack_call(&call, function, args, count, keywords)) return NULL;
    PyObject *result = py_dispatch_override(&call, args, count + PyDict_GET_SIZE(call.kwargs));
    py_release_call(&call);
    return result;
}

static PyObject *call_in_state(override_state wanted, const py_call *call) {
    const override_state before = state;
    if (wanted > state) state = wanted;
    PyObject *result = PyObject_Call(call->function, call->args, call->kwargs);
    state = before;
    return result;
}

PyObject *py_call_without_classes(const py_call *call) { return call_in_state(CLASSES_OFF, call); }
PyObject *py_call_without_overrides(const py_call *call) { return call_in_state(ALL_OFF, call); }

// ---- For rushlight.overrides

static PyObject *disabled(PyObject *module, PyObject *arguments) {
    py_call call = {0};
    PyObject *types, *args = NULL, *keywords = Py_None;
    if (!PyArg_ParseTuple(arguments, "OO|OO", &call.function, &types, &args, &keywords)) return NULL;
    call.args = args ? PySequence_Tuple(args) : PyTuple_New(0);
    call.kwargs = PyDict_Check(keywords) ? keywords : NULL;
    PyObject *result = call.args ? py_call_without_classes(&call) : NULL;
    Py_XDECREF(call.args);
    return result;
}

static PyObject *switch_off(PyObject *module, PyObject *wanted) {
    const override_state before = state;
    const long asked = wanted == Py_None ? (long)state : PyLong_AsLong(wanted);
    if (asked < ALL_ON || asked > ALL_OFF) return PyErr_Format(PyExc_ValueError, "expected 0, 1, 2 or None");
    state = (override_state)asked;
    return PyLong_FromLong(before);
}

static PyObject *overrides(PyObject *module, PyObject *o) {
    return PyBool_FromLong(state == ALL_ON && py_has_override(Py_TYPE(o)));
}

static PyObject *has_torch_function(PyObject *module, PyObject *const *values, Py_ssize_t count) {
    bool found = has_mode();
    for (Py_ssize_t i = 0; !found && state == ALL_ON && i < count; i++) found = py_has_override(Py_TYPE(values[i]));
    return PyBool_FromLong(!takes_skip() && found);
}

static PyObject *is_overridden(PyObject *module, PyObject *const *values, Py_ssize_t count) {
    return PyBool_FromLong(py_any_override(values, count, NULL));
}

static PyObject *handle_torch_function(PyObject *module, PyObject *arguments) {
    py_call call;
    PyObject *values;
    if (!PyArg_ParseTuple(arguments, "OO!O!O!", &call.function, &PyTuple_Type, &values, &PyTuple_Type, &call.args,
                          &PyDict_Type, &call.kwargs))
        return NULL;
    return py_dispatch_override(&call, PySequence_Fast_ITEMS(values), PyTuple_GET_SIZE(values));
}

static PyObject *redispatch(PyObject *module, PyObject *arguments) {
    py_call call;
    if (!PyArg_ParseTuple(arguments, "OO!O!", &call.function, &PyTuple_Type, &call.args, &PyDict_Type, &call.kwargs))
        return NULL;
    py_possible_overrides++;  // so that the function looks, and finds the flag
    skips_next = true;
    PyObject *result = PyObject_Call(call.function, call.args, call.kwargs);
    skips_next = false;
    py_possible_overrides--;
    return result;
}

static void stop_expecting(PyObject *notice) { py_possible_overrides--; }

static PyObject *expect_overrides(PyObject *module, PyObject *unused) {
    PyObject *notice = PyCapsule_New(&py_possible_overrides, NULL, stop_expecting);
    if (notice) py_possible_overrides++;
    return notice;
}

static PyObject *push(PyObject *module, PyObject *mode) { return push_mode(mode) ? Py_NewRef(Py_None) : NULL; }
static PyObject *pop(PyObject *module, PyObject *unused) { return pop_mode(); }
static PyObject *list_modes(PyObject *module, PyObject *unused) {
    return modes ? PySequence_List(modes) : PyList_New(0);
}

int py_add_overrides(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_disabled_torch_function_impl", disabled, METH_VARARGS, "As a __torch_function__, it means none."),
        PY_METHOD("_switch_off_overrides", switch_off, METH_O,
                  "0 is none, 1 the classes', 2 the modes too, and None no change. Returns the setting before."),
        PY_METHOD("_overrides", overrides, METH_O, NULL),
        PY_METHOD("_has_torch_function_variadic", has_torch_function, METH_FASTCALL,
                  "Whether a mode is active, or an argument overrides __torch_function__."),
        PY_METHOD("_is_overridden", is_overridden, METH_FASTCALL, "Also looks inside lists, and for a recorder."),
        PY_METHOD("_handle_torch_function", handle_torch_function, METH_VARARGS, NULL),
        PY_METHOD("_redispatch", redispatch, METH_VARARGS, NULL),
        PY_METHOD("_push_on_torch_function_stack", push, METH_O, NULL),
        PY_METHOD("_pop_torch_function_stack", pop, METH_NOARGS, NULL),
        PY_METHOD("_expect_overrides", expect_overrides, METH_NOARGS,
                  "While its result lives, every call looks for one."),
        PY_METHOD("_function_modes", list_modes, METH_NOARGS, "Innermost last."),
        {NULL},
    };
    bool fine = !PyModule_AddFunctions(module, functions) &&
                (hook_name = PyUnicode_InternFromString("__torch_function__")) &&
                (disabled_hook = PyObject_GetAttrString(module, "_disabled_torch_function_impl"));
    return fine ? 0 : -1;
}
