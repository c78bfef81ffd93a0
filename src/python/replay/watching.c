// Watching a call: which lines of Python it runs, and which names it gives to getattr and its kin.
//
// One thread watches at a time, and a call that it watches may have the turns of a loop watched inside it. What runs
// while the thread does not defer, as a custom op's kernel does, is left out, since a replay runs that too.
#include "compile/replay/replay.h"
#include "compile/tracing/trace.h"
#include "python/replay/replay.h"
// After Python.h.
#include <frameobject.h>

static py_watch *innermost;  // NULL while nothing is watched
static bool is_paused;
static PyObject *catchers;      // a set of the addresses of code that may catch a check's error; or NULL
static PyObject *cleanups;      // with that, a dict: by their code's address, the lines that run after an error too
static PyObject *loose_groups;  // with those, a set of the addresses of optimizers' groups whose options may change
static const PyFrameObject *cleaner;  // the outermost that is on such a line

static PyThreadState *watcher;
static PyObject *builtins;  // borrowed
static bool was_collecting;

static PyObject *lines_of(PyObject *runs, PyFrameObject *frame, bool is_entered) {
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    PyObject *address = PyLong_FromVoidPtr(code);
    PyObject *run = address ? PyDict_GetItemWithError(runs, address) : NULL;
    PyObject *globals = address && (!run || is_entered) ? PyObject_GetAttrString((PyObject *)frame, "f_globals") : NULL;
    if (globals && !run && (run = Py_BuildValue("(OON)", code, globals, PySet_New(NULL)))) {
        const int failed = PyDict_SetItem(runs, address, run);
        Py_DECREF(run);
        if (failed) run = NULL;
    }
    // None among the lines says that the code ran with several sets of globals.
    if (run && globals && globals != PyTuple_GET_ITEM(run, 1) && PySet_Add(PyTuple_GET_ITEM(run, 2), Py_None))
        run = NULL;
    Py_XDECREF(globals);
    Py_XDECREF(address);
    Py_DECREF(code);
    return run && !PyErr_Occurred() ? PyTuple_GET_ITEM(run, 2) : NULL;
}

static bool count_handler(PyFrameObject *frame, int change) {
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    PyObject *address = PyLong_FromVoidPtr(code);
    const int found = address ? PySet_Contains(catchers, address) : -1;
    if (found > 0) rush_current_recording()->guarded->handlers += change;
    Py_XDECREF(address);
    Py_DECREF(code);
    return found >= 0;
}

static bool note_cleanup(PyFrameObject *frame, int event) {
    if (cleaner && cleaner != frame) return true;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    PyObject *address = PyLong_FromVoidPtr(code);
    PyObject *lines = address && event != PyTrace_RETURN ? PyDict_GetItemWithError(cleanups, address) : NULL;
    PyObject *line = lines ? PyLong_FromLong(PyFrame_GetLineNumber(frame)) : NULL;
    cleaner = line && PySet_Contains(lines, line) > 0 ? frame : NULL;
    rush_current_recording()->guarded->is_cleaning_up = cleaner;
    Py_XDECREF(line);
    Py_XDECREF(address);
    Py_DECREF(code);
    return !PyErr_Occurred();
}

// A question of compiler/_last_call.py. The answer is -1 with an exception set.
static int ask_about_frame(const char *question, PyFrameObject *frame, const py_watch *w) {
    is_paused = true;
    PyObject *module = PyImport_ImportModule("rushlight.compiler._last_call");
    PyObject *answer = module ? PyObject_CallMethod(module, question, "OO", frame, w->frame) : NULL;
    is_paused = false;
    const int truth = answer ? answer == Py_True : -1;
    Py_XDECREF(module);
    Py_XDECREF(answer);
    return truth;
}

static bool note_later_call(py_watch *w, PyFrameObject *frame) {
    if (!w || !w->last_calls || !PyList_GET_SIZE(w->last_calls) || w->has_gone_on) return true;
    const int may_follow = ask_about_frame("may_follow", frame, w);
    w->has_gone_on = may_follow <= 0;
    return may_follow >= 0;
}

static int trace(PyObject *unused, PyFrameObject *frame, int event, PyObject *argument) {
    const int change = (event == PyTrace_CALL) - (event == PyTrace_RETURN);
    if (catchers && change && rush_has_key(RUSH_KEY_SEAL) && !count_handler(frame, change)) return -1;
    if (catchers && rush_has_key(RUSH_KEY_SEAL) && !note_cleanup(frame, event)) return -1;
    if ((event != PyTrace_CALL && event != PyTrace_LINE) || is_paused || !rush_has_key(RUSH_KEY_DEFER)) return 0;
    if (event == PyTrace_CALL && !note_later_call(innermost, frame)) return -1;
    PyObject *line = PyLong_FromLong(PyFrame_GetLineNumber(frame));
    bool failed = !line;
    for (const py_watch *w = innermost; w && !failed; w = w->outer) {
        PyObject *lines = lines_of(w->runs, frame, event == PyTrace_CALL);
        failed = !lines || PySet_Add(lines, line);
    }
    Py_XDECREF(line);
    return -failed;
}

// ---- The builtins that take an attribute's name, and id. Each is replaced, meanwhile, by one that takes notes.

static const char *const spied_on[] = {"getattr", "hasattr", "setattr", "delattr", "id"};

static PyObject *spy(PyObject *function, PyObject *const *args, Py_ssize_t count) {
    if (count > 1 && PyUnicode_Check(args[1]) && !py_note_name(args[1])) return NULL;
    PyObject *result = PyObject_Vectorcall(function, args, count, NULL);
    if (result && count == 1 && !py_note_name(result)) Py_CLEAR(result);
    return result;
}

static PyMethodDef spies[RUSH_LENGTH(spied_on)];

static bool place_spies(void) {
    for (int i = 0; i < RUSH_LENGTH(spied_on); i++) {
        PyObject *function = PyDict_GetItemString(builtins, spied_on[i]);
        PyObject *stand_in = function ? PyCFunction_New(&spies[i], function) : NULL;
        const bool is_placed = stand_in && !PyDict_SetItemString(builtins, spied_on[i], stand_in);
        Py_XDECREF(stand_in);
        if (function && !is_placed) return false;
    }
    return true;
}

// ---- A SimpleNamespace's == and repr, which read every attribute and name none. They note the class's name.

static struct {
    PyTypeObject *type;
    richcmpfunc compare;
    reprfunc repr;
} namespaces;

static bool note_whole_namespace(void) {
    PyObject *name = PyUnicode_FromString(namespaces.type->tp_name);
    const bool is_noted = name && py_note_name(name);
    Py_XDECREF(name);
    return is_noted;
}

static PyObject *compare_namespaces(PyObject *a, PyObject *b, int how) {
    return note_whole_namespace() ? namespaces.compare(a, b, how) : NULL;
}
static PyObject *show_namespace(PyObject *self) { return note_whole_namespace() ? namespaces.repr(self) : NULL; }

static void spy_on_namespaces(bool is_on) {
    if (!namespaces.type) {
        namespaces.type = Py_TYPE(PySys_GetObject("implementation"));
        namespaces.compare = namespaces.type->tp_richcompare;
        namespaces.repr = namespaces.type->tp_repr;
    }
    namespaces.type->tp_richcompare = is_on ? compare_namespaces : namespaces.compare;
    namespaces.type->tp_repr = is_on ? show_namespace : namespaces.repr;
}

// ---- Watching

static bool start_watching(void) {
    watcher = PyThreadState_Get();
    builtins = PyEval_GetBuiltins();
    was_collecting = PyGC_Disable();  // a finalizer is no part of the call
    if (!place_spies()) return false;
    spy_on_namespaces(true);
    PyEval_SetTrace(trace, NULL);
    return true;
}

static void stop_watching(void) {
    spy_on_namespaces(false);
    for (int i = 0; i < RUSH_LENGTH(spied_on); i++) {
        PyObject *found = PyDict_GetItemString(builtins, spied_on[i]);
        if (found && PyCFunction_Check(found) && ((PyCFunctionObject *)found)->m_ml == &spies[i])
            PyDict_SetItemString(builtins, spied_on[i], PyCFunction_GET_SELF(found));
    }
    if (was_collecting) PyGC_Enable();
    catchers = NULL;
    cleaner = NULL;
    innermost = NULL;
    is_paused = false;
}

bool py_is_watching(void) { return innermost && watcher == PyThreadState_Get(); }

bool py_can_watch(void) { return innermost ? py_is_watching() && !is_paused : !PyThreadState_Get()->c_tracefunc; }

bool py_pause_watching(bool pauses) {
    const bool before = is_paused;
    if (py_is_watching()) is_paused = pauses;
    return before;
}

int py_rereads_options(PyObject *group) {
    if (!catchers || !py_is_watching()) return true;
    PyObject *address = PyLong_FromVoidPtr(group);
    const int found = address ? PySet_Contains(loose_groups, address) : -1;
    Py_XDECREF(address);
    return found;
}

bool py_note_name(PyObject *name) {
    for (const py_watch *w = innermost; w && !is_paused; w = w->outer) {
        if (PySet_Add(w->names, name)) return false;
    }
    return true;
}

PyObject *py_call_watched(py_watch *w, PyObject *function, PyObject *arguments) {
    w->runs = PyDict_New();
    w->names = PySet_New(NULL);
    w->outer = innermost;
    innermost = w;
    const bool is_ready = (w->outer || start_watching()) && w->runs && w->names;
    PyObject *result = is_ready ? PyObject_Call(function, arguments, NULL) : NULL;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    const bool is_whole = PyThreadState_Get()->c_tracefunc == trace;
    innermost = w->outer;
    if (!w->outer && is_whole) PyEval_SetTrace(NULL, NULL);
    if (!w->outer) stop_watching();
    if (!is_whole || !result) {
        Py_CLEAR(w->runs);
        Py_CLEAR(w->names);
    }
    if (type) PyErr_Restore(type, value, traceback);
    return result;
}

static PyObject *owned_or_none(PyObject *o) { return o ? o : Py_NewRef(Py_None); }

// (function, arguments, and while recording the catchers, the cleanups and the loose groups): gives (result, runs,
// names, last calls). The middle two are None if another call is being watched. The last is what _call_last has noted,
// or None if that can't follow a replay.
static PyObject *watch(PyObject *module, PyObject *args) {
    PyObject *function, *arguments, *catching = NULL, *cleaning = NULL, *groups = NULL;
    if (!PyArg_ParseTuple(args, "OO!|(O!O!O!)", &function, &PyTuple_Type, &arguments, &PySet_Type, &catching,
                          &PyDict_Type, &cleaning, &PySet_Type, &groups))
        return NULL;
    if (innermost || !py_can_watch()) {
        if (rush_has_key(RUSH_KEY_SEAL) && !rush_give_up_recording("to be watched while another call is"))
            return py_raise();
        return Py_BuildValue("(NOO[])", PyObject_Call(function, arguments, NULL), Py_None, Py_None);
    }
    py_watch w = {.frame = (PyObject *)PyEval_GetFrame(), .last_calls = PyList_New(0)};
    if (!w.last_calls) return NULL;
    catchers = rush_has_key(RUSH_KEY_SEAL) && rush_current_recording()->guarded ? catching : NULL;
    cleanups = cleaning;
    loose_groups = groups;
    PyObject *result = py_call_watched(&w, function, arguments);
    if (w.has_gone_on) Py_CLEAR(w.last_calls);
    return Py_BuildValue("(NNNN)", result, owned_or_none(w.runs), owned_or_none(w.names), owned_or_none(w.last_calls));
}

static PyObject *call_unseen(py_watch *w, PyObject *function, PyObject *argument) {
    PyObject *call = PyTuple_Pack(2, function, argument);
    const bool is_noted = call && !PyList_Append(w->last_calls, call);
    Py_XDECREF(call);
    if (!is_noted) return NULL;
    const int calls = rush_has_key(RUSH_KEY_SEAL) ? rush_thread.trace->nodes : 0;
    is_paused = true;
    PyObject *result = PyObject_CallOneArg(function, argument);
    is_paused = false;
    // The recording would have its ops, and a replay would do them twice.
    w->has_gone_on |= rush_has_key(RUSH_KEY_SEAL) && rush_thread.trace->nodes != calls;
    return result;
}

// (function, argument): calls it. If that is among the last things that a watched call does, it is noted and not
// watched, so that it can follow each replay.
static PyObject *call_last(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2) return PyErr_Format(PyExc_TypeError, "expected a function and its argument");
    py_watch *w = py_is_watching() && !is_paused && rush_has_key(RUSH_KEY_DEFER) ? innermost : NULL;
    if (!w || !w->last_calls || w->has_gone_on) return PyObject_CallOneArg(args[0], args[1]);
    const int is_last = ask_about_frame("is_last", PyEval_GetFrame(), w);
    if (is_last) return is_last < 0 ? NULL : call_unseen(w, args[0], args[1]);
    w->has_gone_on = PyList_GET_SIZE(w->last_calls) > 0;
    return PyObject_CallOneArg(args[0], args[1]);
}

// After a fork, the thread that was watching may be gone.
static PyObject *forget_other_watchers(PyObject *module, PyObject *unused) {
    if (innermost && watcher != PyThreadState_Get()) stop_watching();
    Py_RETURN_NONE;
}

int py_add_watching(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_watch", watch, METH_VARARGS, NULL),
                                      PY_METHOD("_call_last", call_last, METH_FASTCALL, NULL),
                                      PY_METHOD("_forget_other_watchers", forget_other_watchers, METH_NOARGS, NULL),
                                      {NULL}};
    for (int i = 0; i < RUSH_LENGTH(spied_on); i++)
        spies[i] = (PyMethodDef)PY_METHOD(spied_on[i], spy, METH_FASTCALL, NULL);
    return PyModule_AddFunctions(module, functions);
}
