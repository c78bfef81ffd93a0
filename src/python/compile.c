// What torch.compile and torch.compiler are made of.
#include "compile/running/jit.h"
#include "compile/region.h"
#include "python/callbacks.h"

// ---- Calls in a region

// An exception on its way out is set aside, since the writes before it have yet to run.
static PyObject *leave_region(PyObject *result) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    bool flushed = rush_leave_region();
    if (type) PyErr_Restore(type, value, traceback);
    if (flushed) return result;
    py_raise();
    Py_XDECREF(result);
    return NULL;
}

static PyObject *call_in_region(PyObject *const *args, unsigned flags, rush_graph_report **reports) {
    if (!PyTuple_Check(args[1]) || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "expected a tuple and a dict");
    return rush_enter_region(flags, reports) ? leave_region(PyObject_Call(args[0], args[1], args[2])) : py_raise();
}

static PyObject *call_compiled(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return count == 4 ? call_in_region(args, args[3] == Py_True ? RUSH_UNBROKEN : 0, NULL)
                      : (PyErr_BadArgument(), NULL);
}

static PyObject *call_disabled(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return count == 3 ? call_in_region(args, RUSH_DISABLED, NULL) : (PyErr_BadArgument(), NULL);
}

// ---- explain

// Takes over the buffer's text, and leaves it empty.
static PyObject *take_text(rush_buffer *text) {
    PyObject *result = PyUnicode_DecodeUTF8(text->data ? text->data : "", text->size, "replace");
    rush_buffer_free(text);
    return result;
}

// (ops, [(stage, whether it is fused)], generated C), or None.
static PyObject *describe_plan(const rush_plan *plan) {
    if (!plan) Py_RETURN_NONE;
    rush_buffer text = {0};
    PyObject *stages = PyList_New(plan->n_stages);
    for (int i = 0; stages && i < plan->n_stages; i++) {
        const rush_stage *s = &plan->stages[i];
        rush_print_stage(&text, plan, s);
        PyObject *item =
            Py_BuildValue("(NN)", take_text(&text), PyBool_FromLong(s->first && (s->call || s->first->next)));
        if (item) PyList_SET_ITEM(stages, i, item);
        else Py_CLEAR(stages);
    }
    rush_print_loops(&text, plan);
    return Py_BuildValue("(iNN)", plan->n_calls, stages, take_text(&text));
}

static PyObject *explain(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    rush_graph_report *reports = NULL;
    rush_buffer text = {0};
    PyObject *result = count == 3 ? call_in_region(args, 0, &reports) : (PyErr_BadArgument(), NULL);
    PyObject *events = result ? PyList_New(0) : NULL;
    for (const rush_graph_report *r = reports; events && r; r = r->next) {
        if (r->reason) rush_print_break(&text, r);
        PyObject *event = Py_BuildValue("(NNN)", describe_plan(r->plan), take_text(&text),
                                        PyUnicode_DecodeUTF8(r->where.text, strlen(r->where.text), "replace"));
        if (!event || PyList_Append(events, event)) Py_CLEAR(events);
        Py_XDECREF(event);
    }
    if (events) rush_print_reports(&text, reports);
    rush_free_reports(reports);
    Py_XDECREF(result);
    return py_finish_object(rush_open(), events ? Py_BuildValue("(NN)", take_text(&text), events) : NULL);
}

// ---- Which calls count as new, for set_stance

static uint64_t mix(uint64_t hash, uint64_t word) { return (hash ^ word) * 0x100000001b3; }

static uint64_t mix_argument(uint64_t hash, PyObject *o) {
    if (!py_is_tensor(o)) return mix(hash, (uintptr_t)Py_TYPE(o));
    const rush_tensor *t = py_unwrap(o);
    hash = mix(mix(hash, t->dtype), t->ndim);
    for (int d = 0; d < t->ndim; d++) hash = mix(hash, t->shape[d]);
    return hash;
}

// (seen, args, kwargs): adds a hash of the arguments' types and shapes to the set, and says whether it was there.
static PyObject *note_arguments(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    enum { MOST_NOTES = 4096 };
    if (count != 3 || !PySet_Check(args[0]) || !PyTuple_Check(args[1]) || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "expected a set, a tuple and a dict");
    uint64_t hash = 1;
    PyObject *name, *value;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(args[1]); i++) hash = mix_argument(hash, PyTuple_GET_ITEM(args[1], i));
    for (Py_ssize_t position = 0; PyDict_Next(args[2], &position, &name, &value);) hash = mix_argument(hash, value);
    PyObject *note = PyLong_FromUnsignedLongLong(hash >> 4);
    int found = note ? PySet_Contains(args[0], note) : -1;
    if (!found && PySet_GET_SIZE(args[0]) < MOST_NOTES) found = PySet_Add(args[0], note);
    Py_XDECREF(note);
    return found < 0 ? NULL : PyBool_FromLong(found);
}

// ---- The rest

static PyObject *may_read_values(PyObject *module, PyObject *unused) { return PyBool_FromLong(rush_may_read_values()); }
static PyObject *is_compiling(PyObject *module, PyObject *unused) { return PyBool_FromLong(rush_is_compiling()); }
static PyObject *is_exporting(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(rush_thread.dispatch.capture != NULL);
}
static PyObject *graph_break(PyObject *module, PyObject *unused) {
    rush_graph_break();
    return py_finish_none(rush_open());
}
static PyObject *reset(PyObject *module, PyObject *unused) {
    rush_reset_compiler();
    return py_finish_none(rush_open());
}
static PyObject *flush_all(PyObject *module, PyObject *unused) {
    rush_compile_upcalls.flush_all();
    return py_finish_none(rush_open());
}
static PyObject *allow_branch(PyObject *module, PyObject *unused) {
    py_allow_branch();
    return py_finish_none(rush_open());
}

bool py_allow_branch(void) { return !rush_thread.region || rush_allow_break("a branch on a tensor's value"); }

PyObject *py_mark_read(PyObject *number) {
    if (!number || !rush_thread.region || !(rush_thread.region->flags & RUSH_UNBROKEN)) return number;
    PyObject *module = PyImport_ImportModule("rushlight.compiler._read_numbers");
    PyObject *marked = module ? PyObject_CallMethod(module, "mark", "O", number) : NULL;
    Py_XDECREF(module);
    Py_DECREF(number);
    return marked;
}

int py_add_compile(PyObject *module) {
    static PyMethodDef functions[] = {PY_METHOD("_may_read_values", may_read_values, METH_NOARGS, NULL),
                                      PY_METHOD("_call_compiled", call_compiled, METH_FASTCALL, NULL),
                                      PY_METHOD("_call_disabled", call_disabled, METH_FASTCALL, NULL),
                                      PY_METHOD("_note_arguments", note_arguments, METH_FASTCALL, NULL),
                                      PY_METHOD("_explain", explain, METH_FASTCALL, NULL),
                                      PY_METHOD("_is_compiling", is_compiling, METH_NOARGS, NULL),
                                      PY_METHOD("_is_exporting", is_exporting, METH_NOARGS, NULL),
                                      PY_METHOD("_graph_break", graph_break, METH_NOARGS, NULL),
                                      PY_METHOD("_allow_branch", allow_branch, METH_NOARGS, NULL),
                                      PY_METHOD("_reset_compiler", reset, METH_NOARGS, NULL),
                                      PY_METHOD("_flush_every_trace", flush_all, METH_NOARGS, NULL),
                                      {NULL}};
    return PyModule_AddFunctions(module, functions);
}
