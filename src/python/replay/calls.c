// A guarded call: its key, and its recording or replay. compiler/_replay.py decides when to make one.
#include "base/pool.h"
#include "call/profile.h"
#include "compile/region.h"
#include "compile/replay/replay.h"
#include "python/callbacks.h"

// ---- The key

static void put_words(rush_buffer *key, const void *tag, int64_t value) {
    const int64_t words[] = {(intptr_t)tag, value};
    rush_buffer_append(key, words, sizeof words);
}

// False for an object that is not known by its value. As bits, the two zeros differ and NaN equals itself.
static bool put_scalar(rush_buffer *key, PyObject *o) {
    int64_t value = o == Py_True;
    if (PyFloat_CheckExact(o)) {
        const double real = PyFloat_AS_DOUBLE(o);
        memcpy(&value, &real, sizeof value);
    } else if (PyLong_CheckExact(o)) {
        int overflow;
        value = PyLong_AsLongLongAndOverflow(o, &overflow);
        if (overflow) return false;
    } else if (PyUnicode_CheckExact(o)) {
        put_words(key, Py_TYPE(o), PyUnicode_GET_LENGTH(o) * 8 + PyUnicode_KIND(o));
        rush_buffer_append(key, PyUnicode_DATA(o), PyUnicode_GET_LENGTH(o) * PyUnicode_KIND(o));
        return true;
    } else if (o != Py_None && !PyBool_Check(o)) {
        return false;
    }
    put_words(key, Py_TYPE(o), value);
    return true;
}

static bool is_plain_tensor(PyObject *o) {
    PyObject *attributes = ((py_tensor *)o)->dict;
    return !py_has_override(Py_TYPE(o)) && !(attributes && PyDict_GET_SIZE(attributes));
}

// (leaves, takes_objects): gives (key, tensors), or a text that says why no replay could stand for the call. A leaf
// that is neither a tensor nor a scalar is known by its address; without `takes_objects`, it makes the result None.
static PyObject *describe_call(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2 || !PyTuple_Check(args[0])) return PyErr_Format(PyExc_TypeError, "expected a tuple and a bool");
    if (py_changes_overrides()) return PyUnicode_FromString("it is called under a function mode");
    if (rush_begin_span()) return PyUnicode_FromString("the profiler is on");
    if (PyThreadState_Get()->c_tracefunc) return PyUnicode_FromString("a debugger or another tracer is on");
    rush_scope scope = rush_open();
    rush_buffer key = {0};
    rush_tensor **found = rush_scratch(PyTuple_GET_SIZE(args[0]), sizeof *found);
    rush_list tensors = {.items = found};
    const char *obstacle = NULL;
    bool is_known = tensors.items;
    put_words(&key, NULL, PyTuple_GET_SIZE(args[0]));
    put_words(&key, NULL, 2 * rush_num_threads() + py_defaults_to_meta);
    for (Py_ssize_t i = 0; is_known && i < PyTuple_GET_SIZE(args[0]); i++) {
        PyObject *leaf = PyTuple_GET_ITEM(args[0], i);
        if (py_is_tensor(leaf)) {
            if (!is_plain_tensor(leaf)) obstacle = "an argument is a tensor with attributes or overrides";
            found[tensors.count++] = py_unwrap(leaf);
            put_words(&key, Py_TYPE(leaf), rush_is_meta(py_unwrap(leaf)));
        } else if (!put_scalar(&key, leaf)) {
            is_known = args[1] == Py_True;
            put_words(&key, NULL, (intptr_t)leaf);
        }
    }
    if (is_known && !obstacle) obstacle = rush_describe_call(&key, tensors);
    PyObject *result = NULL;
    if (!is_known) result = Py_NewRef(Py_None);
    else if (obstacle) result = PyUnicode_FromString(obstacle);
    else if (!rush_pending())
        result = Py_BuildValue("(y#N)", key.data, (Py_ssize_t)key.size, py_wrap_all(tensors, NULL));
    rush_buffer_free(&key);
    return py_finish_object(scope, result);
}

// ---- The call

typedef struct {
    PyObject *function, *arguments;
    bool has_run;
} guarded_call;

static rush_list call_python(rush_list inputs, void *context) {
    guarded_call *call = context;
    call->has_run = true;
    return py_take_tensors(py_call_back(call->function, Py_NewRef(call->arguments)), "expected the result's tensors");
}

static void free_recordings(PyObject *capsule) { rush_compiled_free(PyCapsule_GetPointer(capsule, "rush_compiled")); }

static PyObject *new_recordings(PyObject *module, PyObject *unused) {
    rush_compiled *compiled = rush_compile(call_python, NULL, RUSH_STATIC);
    return compiled ? PyCapsule_New(compiled, "rush_compiled", free_recordings) : py_raise();
}

static PyObject *as_text(const rush_short_text *text) {
    return PyUnicode_DecodeUTF8(text->text, strlen(text->text), "replace");
}

// (recordings, function, its arguments, tensors, the fields of a rush_guarded_call): gives the results; and then
// None after a replay, or else the obstacle and its place.
static PyObject *call_guarded(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    PyObject *capsule, *result = NULL;
    guarded_call call = {NULL};
    rush_list inputs;
    int skips, catches, sees;
    if (PyArg_ParseTuple(args, "O!OO!O&(ppp)", &PyCapsule_Type, &capsule, &call.function, &PyTuple_Type,
                         &call.arguments, py_tensor_list, &inputs, &skips, &catches, &sees)) {
        rush_guarded_call guarded = {.skips_optional_checks = skips, .handlers = catches, .sees_arrays = sees};
        rush_compiled *compiled = PyCapsule_GetPointer(capsule, "rush_compiled");
        const rush_list outputs =
            compiled ? rush_call_static(compiled, call_python, &call, inputs, &guarded) : (rush_list){0};
        if (compiled && !rush_pending()) {
            PyObject *report = call.has_run ? Py_BuildValue("(NN)", as_text(&guarded.obstacle), as_text(&guarded.where))
                                            : Py_NewRef(Py_None);
            result = Py_BuildValue("(NN)", py_wrap_all(outputs, NULL), report);
        }
    }
    return py_finish_object(scope, result);
}

// (recordings, tensors): gives the results of a replay, or None if there can't be one yet. The tensors are those that
// _describe_call has just given, with the key of these recordings.
static PyObject *replay(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    rush_compiled *compiled = count == 2 ? PyCapsule_GetPointer(args[0], "rush_compiled") : (PyErr_BadArgument(), NULL);
    if (!compiled) return NULL;
    rush_scope scope = rush_open();
    rush_list inputs, outputs;
    if (!py_tensor_list(args[1], &inputs)) return py_finish_object(scope, NULL);
    if (!rush_try_replay(compiled, inputs, &outputs)) return py_finish_none(scope);
    return py_finish_object(scope, rush_pending() ? NULL : py_wrap_all(outputs, NULL));
}

static PyObject *has_spent_history(PyObject *module, PyObject *tensor) {
    if (!py_expect(py_is_tensor(tensor), tensor, "expected a tensor")) return NULL;
    rush_scope scope = rush_open();
    return py_finish_object(scope, PyBool_FromLong(rush_has_spent_history(py_unwrap(tensor))));
}

int py_add_replay(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_describe_call", describe_call, METH_FASTCALL, NULL),
        PY_METHOD("_replay", replay, METH_FASTCALL, NULL),
        PY_METHOD("_new_recordings", new_recordings, METH_NOARGS, NULL),
        PY_METHOD("_call_guarded", call_guarded, METH_VARARGS, NULL),
        PY_METHOD("_has_spent_history", has_spent_history, METH_O, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
