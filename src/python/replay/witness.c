// Finding out whether a loop's Python function is steady: its turns are watched, and compiler/_steady.py judges them.
#include "python/callbacks.h"
#include "python/replay/replay.h"

static bool forgive(void) {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyErr_Clear();
    return true;
}

rush_witness *py_begin_witness(py_witness *w) {
    w->found = (rush_witness){.is_cheap = py_is_watching(), .forgive = forgive};
    return &w->found;
}

void py_end_witness(py_witness *w, bool is_needed_for_replay) {
    Py_CLEAR(w->judge);
    if (is_needed_for_replay && w->found.verdict != RUSH_STEADY && !rush_pending() && py_is_watching() &&
        !py_note_name(Py_None))
        py_callback_failed();
}

static PyObject *new_judge(void) {
    PyObject *module = PyImport_ImportModule("rushlight.compiler._steady");
    PyObject *judge = module ? PyObject_CallMethod(module, "Judge", NULL) : NULL;
    Py_XDECREF(module);
    return judge;
}

static bool judge(py_witness *w, PyObject *function, PyObject *arguments, const py_watch *watch) {
    const bool was_paused = py_pause_watching(true);
    if (!w->judge) w->judge = new_judge();
    PyObject *answer =
        w->judge ? PyObject_CallFunctionObjArgs(w->judge, function, arguments, watch->runs, watch->names, NULL) : NULL;
    py_pause_watching(was_paused);
    int may_catch = 0, sees_arrays = 0;
    const bool is_answered =
        answer && (!PyTuple_Check(answer) || PyArg_ParseTuple(answer, "pp", &may_catch, &sees_arrays));
    if (is_answered && answer != Py_None) w->found.verdict = PyTuple_Check(answer) ? RUSH_STEADY : RUSH_UNSTEADY;
    w->found.may_catch = may_catch;
    w->found.sees_arrays = sees_arrays;
    Py_XDECREF(answer);
    return is_answered;
}

PyObject *py_call_witnessed(py_witness *w, PyObject *function, PyObject *arguments) {
    if (!w->found.is_on || w->found.verdict != RUSH_UNDECIDED || !arguments || rush_pending())
        return py_call_back(function, arguments);
    if (!py_can_watch() || py_changes_overrides() || !rush_has_key(RUSH_KEY_DEFER)) {
        w->found.verdict = RUSH_UNSTEADY;
        return py_call_back(function, arguments);
    }
    py_watch watch = {0};
    PyObject *result = py_call_watched(&watch, function, arguments);
    if (!watch.runs) w->found.verdict = RUSH_UNSTEADY;
    else if (!judge(w, function, arguments, &watch)) Py_CLEAR(result);
    Py_XDECREF(watch.runs);
    Py_XDECREF(watch.names);
    Py_DECREF(arguments);
    return result ? result : py_callback_failed();
}
