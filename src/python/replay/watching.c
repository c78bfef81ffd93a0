// Watching a call: which lines of Python it runs, and which names it gives to getattr and its kin.
//
// One thread watches at a time, and a call that it watches may have the turns of a loop watched inside it. What runs
// while the thread does not defer, as a custom op's kernel does, is left out, since a replay runs that too.
#include "compile/replay/replay.h"
#include "python/replay/replay.h"
// After Python.h.
#include <frameobject.h>

static py_watch *innermost;  // NULL while nothing is watched
static bool is_paused;
static PyObject *catchers;  // a set of the addresses of code that may catch a check's error; or NULL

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

static int trace(PyObject *unused, PyFrameObject *frame, int event, PyObject *argument) {
    const int change = (event == PyTrace_CALL) - (event == PyTrace_RETURN);
    if (catchers && change && rush_has_key(RUSH_KEY_SEAL) && !count_handler(frame, change)) return -1;
    if ((event != PyTrace_CALL && event != PyTrace_LINE) || is_paused || !rush_has_key(RUSH_KEY_DEFER)) return 0;
    PyObject *line = PyLong_FromLong(PyFrame_GetLineNumber(frame));
    bool failed = !line;
    for (const py_watch *w = innermost; w && !failed; w = w->outer) {
        PyObject *lines = lines_of(w->runs, frame, event == PyTrace_CALL);
        failed = !lines || PySet_Add(lines, line);
    }
    Py_XDECREF(line);
    return -failed;
}

// ---- The builtins that take an attribute's name. Each is replaced, meanwhile, by one that notes it.

static const char *const spied_on[] = {"getattr", "hasattr", "setattr", "delattr"};

static PyObject *spy(PyObject *function, PyObject *const *args, Py_ssize_t count) {
    if (count > 1 && PyUnicode_Check(args[1]) && !py_note_name(args[1])) return NULL;
    return PyObject_Vectorcall(function, args, count, NULL);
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

// ---- Watching

static bool start_watching(void) {
    watcher = PyThreadState_Get();
    builtins = PyEval_GetBuiltins();
    was_collecting = PyGC_Disable();  // a finalizer is no part of the call
    if (!place_spies()) return false;
    PyEval_SetTrace(trace, NULL);
    return true;
}

static void stop_watching(void) {
    for (int i = 0; i < RUSH_LENGTH(spied_on); i++) {
        PyObject *found = PyDict_GetItemString(builtins, spied_on[i]);
        if (found && PyCFunction_Check(found) && ((PyCFunctionObject *)found)->m_ml == &spies[i])
            PyDict_SetItemString(builtins, spied_on[i], PyCFunction_GET_SELF(found));
    }
    if (was_collecting) PyGC_Enable();
    catchers = NULL;
    innermost = NULL;
    is_paused = false;
}

bool py_is_watching(void) { return innermost && watcher == PyThreadState_Get(); }

bool py_can_watch(void) { return innermost ? py_is_watching() : !PyThreadState_Get()->c_tracefunc; }

bool py_pause_watching(bool pauses) {
    const bool before = is_paused;
    if (py_is_watching()) is_paused = pauses;
    return before;
}

bool py_note_name(PyObject *name) {
    for (const py_watch *w = innermost; w && !is_paused; w = w->outer) {
        if (PySet_Add(w->names, name)) return false;
    }
    return true;
}

PyObject *py_call_watched(py_watch *w, PyObject *function, PyObject *arguments) {
    *w = (py_watch){.runs = PyDict_New(), .names = PySet_New(NULL), .outer = innermost};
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

// (function, arguments, catchers while recording): gives (result, runs, names). The last two are None if another call
// is being watched.
static PyObject *watch(PyObject *module, PyObject *args) {
    PyObject *function, *arguments, *catching = NULL;
    if (!PyArg_ParseTuple(args, "OO!|O!", &function, &PyTuple_Type, &arguments, &PySet_Type, &catching)) return NULL;
    if (innermost || !py_can_watch()) {
        if (rush_has_key(RUSH_KEY_SEAL) && !rush_give_up_recording("to be watched while another call is"))
            return py_raise();
        return Py_BuildValue("(NOO)", PyObject_Call(function, arguments, NULL), Py_None, Py_None);
    }
    catchers = rush_has_key(RUSH_KEY_SEAL) && rush_current_recording()->guarded ? catching : NULL;
    py_watch w;
    PyObject *result = py_call_watched(&w, function, arguments);
    return w.runs ? Py_BuildValue("(NNN)", result, w.runs, w.names) : Py_BuildValue("(NOO)", result, Py_None, Py_None);
}

// After a fork, the thread that was watching may be gone.
static PyObject *forget_other_watchers(PyObject *module, PyObject *unused) {
    if (innermost && watcher != PyThreadState_Get()) stop_watching();
    Py_RETURN_NONE;
}

int py_add_watching(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_watch", watch, METH_VARARGS, NULL),
                                      PY_METHOD("_forget_other_watchers", forget_other_watchers, METH_NOARGS, NULL),
                                      {NULL}};
    for (int i = 0; i < RUSH_LENGTH(spied_on); i++)
        spies[i] = (PyMethodDef)PY_METHOD(spied_on[i], spy, METH_FASTCALL, NULL);
    return PyModule_AddFunctions(module, functions);
}
