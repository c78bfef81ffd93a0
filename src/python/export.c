// torch.export: making, running and storing Programs. rushlight.export adds the containers and the modules.
#include "export/capture.h"
#include "python/statements.h"
#include "python/symbols.h"

// ---- A Program is a capsule

static void free_program(PyObject *capsule) { rush_program_free(PyCapsule_GetPointer(capsule, "rush_program")); }

// Takes the Program over.
static PyObject *wrap_program(rush_program *p) {
    PyObject *capsule = p && !rush_pending() ? PyCapsule_New(p, "rush_program", free_program) : NULL;
    if (!capsule) rush_program_free(p);
    return capsule;
}

static int as_program(PyObject *o, void *result) {
    return (*(void **)result = PyCapsule_GetPointer(o, "rush_program")) != NULL;
}

// ---- Capture

static bool forgive(rush_short_text *why) {
    if (!PyErr_Occurred())
        return snprintf(why->text, sizeof why->text, "%s", rush_thread.message ? rush_thread.message : "");
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *text = PyUnicode_FromFormat("%S", value ? value : type),
             *plain = text ? PyUnicode_AsEncodedString(text, "ascii", "replace") : NULL;
    snprintf(why->text, sizeof why->text, "%s", plain ? PyBytes_AS_STRING(plain) : "");
    Py_XDECREF(plain);
    Py_XDECREF(text);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    PyErr_Clear();
    return true;
}

// Each is (name, least, most).
static bool add_dims(rush_program *p, PyObject *dims) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(dims); i++) {
        const char *name;
        long long least, most;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(dims, i), "sLL", &name, &least, &most)) return false;
        rush_buffer_append(&p->dims, &(rush_free_dim){rush_keep_text(p, name), least, most}, sizeof(rush_free_dim));
    }
    return !rush_pending();
}

// `item` is (kind, name, tensor or int, ((dimension, dim, scale, offset), ...)). Returns what stands in for it.
static rush_tensor *add_placeholder(rush_capture *c, PyObject *item) {
    int kind, d, dim;
    long long scale, offset;
    const char *name;
    PyObject *example, *rules;
    rush_tensor *t;
    if (!PyArg_ParseTuple(item, "isOO!", &kind, &name, &example, &PyTuple_Type, &rules) ||
        !py_expect(py_as_operand(example, &t), example, "export: an example must be a tensor or an int"))
        return py_callback_failed();
    rush_tensor *stand_in = rush_stand_in_for(t, false);
    rush_placeholder *placeholder = rush_add_placeholder(c->frame.program, kind, name, t);
    for (Py_ssize_t i = 0; placeholder && i < PyTuple_GET_SIZE(rules); i++) {
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(rules, i), "iiLL", &d, &dim, &scale, &offset))
            return py_callback_failed();
        placeholder->sizes[d] = (rush_size_rule){dim, scale, offset};
    }
    if (placeholder) rush_trace_placeholder(c, placeholder, stand_in);
    if (placeholder && kind != RUSH_INPUT_PLACEHOLDER) rush_trace_original(c, placeholder, t);
    return stand_in;
}

static void name_outputs(rush_program *p, PyObject *names) {
    for (int i = 0; !rush_pending() && i < p->body.n_results && i < PyTuple_GET_SIZE(names); i++) {
        const char *name = PyUnicode_AsUTF8(PyTuple_GET_ITEM(names, i));
        p->output_names[i] = name ? rush_keep_text(p, name) : py_callback_failed();
    }
}

static PyObject *wrap_stand_ins(const rush_program *p, rush_tensor **stand_ins) {
    int count;
    const rush_placeholder *placeholders = rush_placeholders(p, &count);
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item =
            placeholders[i].is_integer ? py_traced_number(stand_ins[i], placeholders[i].name) : py_wrap(stand_ins[i]);
        if (item) PyTuple_SET_ITEM(tuple, i, item);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

// The function takes the stand-ins, and returns its tensors, their names, and its notes.
static PyObject *capture(PyObject *module, PyObject *args) {
    PyObject *dims, *placeholders, *function, *result = NULL, *names = NULL;
    if (!PyArg_ParseTuple(args, "O!O!O", &PyTuple_Type, &dims, &PyTuple_Type, &placeholders, &function)) return NULL;
    rush_scope scope = rush_open();
    rush_program *p = rush_new_program();
    rush_capture *c = rush_scratch(1, sizeof *c);
    rush_tensor **stand_ins = rush_new_items(PyTuple_GET_SIZE(placeholders));
    rush_list outputs = {0};
    const char *notes = NULL;
    if (stand_ins && rush_begin_capture(c, p)) {
        if (!add_dims(p, dims)) py_callback_failed();
        for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(placeholders) && !rush_pending(); i++)
            stand_ins[i] = add_placeholder(c, PyTuple_GET_ITEM(placeholders, i));
        c->forgive = forgive;
        rush_thread.dispatch.capture = c;
        if (!rush_pending()) result = py_call_back(function, Py_BuildValue("(N)", wrap_stand_ins(p, stand_ins)));
        if (result && !PyArg_ParseTuple(result, "O&O!s", py_operand_list, &outputs, &PyTuple_Type, &names, &notes))
            py_callback_failed();
        if (rush_end_capture(c, outputs)) {
            p->host_notes = rush_keep_text(p, notes);
            name_outputs(p, names);
        }
    }
    Py_XDECREF(result);
    return py_finish_object(scope, wrap_program(p));
}

static PyObject *is_captured(PyObject *module, PyObject *o) {
    return PyBool_FromLong(rush_thread.dispatch.capture && py_is_tensor(o) &&
                           rush_find_value(rush_thread.dispatch.capture, py_unwrap(o)) >= 0);
}

static const rush_storage *storage_of(PyObject *o) {
    const rush_tensor *t = py_unwrap(o);
    while (t->inner) t = t->inner;
    return t->storage;
}

static PyObject *share_storage(PyObject *module, PyObject *args) {
    PyObject *a, *b;
    if (!PyArg_ParseTuple(args, "O!O!", py_tensor_type, &a, py_tensor_type, &b)) return NULL;
    return PyBool_FromLong(storage_of(a) == storage_of(b));
}

static rush_capture *require_capture(void) {
    if (!rush_thread.dispatch.capture) PyErr_SetString(PyExc_RuntimeError, "no export is under way");
    return rush_thread.dispatch.capture;
}

static PyObject *capture_number(PyObject *module, PyObject *unused) {
    return PyLong_FromUnsignedLong(rush_thread.dispatch.capture ? rush_thread.dispatch.capture->era : 0);
}

static PyObject *refused_write(PyObject *module, PyObject *unused) {
    const rush_capture *c = require_capture();
    return c ? py_wrap(c->refused_write) : NULL;
}

// The capture may be paused, as while a custom op's kernel runs a module.
static PyObject *set_origin(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_capture *c = rush_thread.dispatch.capture;
    const char *origin, *location = NULL;
    if (PyArg_ParseTuple(args, "s|z", &origin, &location) && c) {
        c->origin = *origin ? rush_keep_text(c->frame.program, origin) : NULL;
        c->location = rush_keep_text(c->frame.program, location);
    }
    return py_finish_none(scope);
}

static PyObject *begin_named(PyObject *module, PyObject *o) {
    rush_scope scope = rush_open();
    rush_list arguments;
    if (require_capture() && py_operand_list(o, &arguments)) rush_begin_named(arguments);
    return py_finish_none(scope);
}

static PyObject *end_named(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_list results;
    const char *text;
    if (require_capture() && PyArg_ParseTuple(args, "O&z", py_operand_list, &results, &text))
        rush_end_named(results, text);
    return py_finish_none(scope);
}

// ---- Programs

static PyObject *check_inputs(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_program *p;
    rush_list state, inputs;
    if (PyArg_ParseTuple(args, "O&O&O&", as_program, &p, py_tensor_list, &state, py_operand_list, &inputs))
        rush_bind_placeholders(p, state, inputs);
    return py_finish_none(scope);
}

static PyObject *run(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_program *p;
    rush_list state, inputs;
    bool parsed = PyArg_ParseTuple(args, "O&O&O&", as_program, &p, py_tensor_list, &state, py_operand_list, &inputs);
    const bool meta = rush_set_meta_mode(rush_has_key(RUSH_KEY_META) ||
                                         py_or_default(PY_UNSTATED) == PY_META);  // its constants go along
    rush_list outputs = parsed ? rush_run_with_state(p, state, inputs) : (rush_list){0};
    rush_set_meta_mode(meta);
    PyObject *tuple = parsed && !PyErr_Occurred() && !rush_pending() ? PyTuple_New(outputs.count) : NULL;
    for (int i = 0; tuple && i < outputs.count; i++) {
        PyObject *item = py_wrap_operand(outputs.items[i]);
        if (item) PyTuple_SET_ITEM(tuple, i, item);
        else Py_CLEAR(tuple);
    }
    return py_finish_object(scope, tuple);
}

static PyObject *statements(PyObject *module, PyObject *capsule) {
    rush_program *p;
    return as_program(capsule, &p) ? py_describe_body(p) : NULL;
}

static PyObject *facts(PyObject *module, PyObject *capsule) {
    rush_program *p;
    return as_program(capsule, &p) ? py_describe_program(p) : NULL;
}

static PyObject *example(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_program *p;
    int position;
    rush_tensor *t =
        PyArg_ParseTuple(args, "O&i", as_program, &p, &position) ? rush_program_example(p, position) : NULL;
    return t && t->is_number ? py_finish_object(scope, py_traced_number(t, "")) : py_finish(scope, t);
}

static PyObject *text(PyObject *module, PyObject *capsule) {
    rush_scope scope = rush_open();
    rush_program *p;
    return py_finish_object(scope, as_program(capsule, &p) ? PyUnicode_FromString(rush_program_text(p)) : NULL);
}

// A copy, with other notes and other parameters and buffers if those are given.
static PyObject *rewrite(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_program *p;
    const char *notes;
    rush_list state;
    rush_program *copy =
        PyArg_ParseTuple(args, "O&zO&", as_program, &p, &notes, py_tensor_list, &state) ? rush_copy_program(p) : NULL;
    int count = 0, next = 0;
    for (rush_placeholder *placeholder = copy ? rush_placeholders(copy, &count) : NULL; count-- && next < state.count;
         placeholder++) {
        if (placeholder->kind <= RUSH_BUFFER_PLACEHOLDER)
            placeholder->tensor = rush_keep_tensor(copy, state.items[next++]);
    }
    if (copy && notes) copy->host_notes = rush_keep_text(copy, notes);
    return py_finish_object(scope, wrap_program(copy));
}

// None if they can't be merged.
static PyObject *merge(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_program *usual, *at_one;
    if (!PyArg_ParseTuple(args, "O&O&", as_program, &usual, as_program, &at_one)) return py_finish_object(scope, NULL);
    rush_program *merged = rush_merge_programs(usual, at_one);
    return merged ? py_finish_object(scope, wrap_program(merged)) : py_finish_none(scope);
}

static PyObject *split(PyObject *module, PyObject *args) {
    rush_scope scope = rush_open();
    rush_program *p;
    rush_list inputs;
    rush_halves halves;
    int guess;
    if (!PyArg_ParseTuple(args, "O&O&p", as_program, &p, py_operand_list, &inputs, &guess))
        return py_finish_object(scope, NULL);
    bool *differentiable = rush_scratch(p->body.n_results, sizeof *differentiable);
    if (!differentiable || !rush_split_ahead(p, inputs, guess, &halves, differentiable))
        return py_finish_object(scope, NULL);
    return py_finish_object(
        scope, Py_BuildValue("(NNNy#)", wrap_program(halves.joint), wrap_program(halves.forward),
                             wrap_program(halves.backward), (char *)differentiable, (Py_ssize_t)p->body.n_results));
}

// ---- Files

static PyObject *save(PyObject *module, PyObject *args) {
    rush_program *p;
    PyObject *path;
    if (!PyArg_ParseTuple(args, "O&O&", as_program, &p, PyUnicode_FSConverter, &path)) return NULL;
    rush_save_program(p, PyBytes_AS_STRING(path));
    Py_DECREF(path);
    return py_finish_none(rush_open());
}

static PyObject *load(PyObject *module, PyObject *args) {
    PyObject *path;
    if (!PyArg_ParseTuple(args, "O&", PyUnicode_FSConverter, &path)) return NULL;
    rush_program *p = rush_load_program(PyBytes_AS_STRING(path));
    Py_DECREF(path);
    return py_finish_object(rush_open(), wrap_program(p));
}

static bool is_interrupted(void) { return PyErr_CheckSignals() < 0; }

int py_add_export(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_capture", capture, METH_VARARGS, NULL),
        PY_METHOD("_is_captured", is_captured, METH_O, "Whether the export under way has used this tensor."),
        PY_METHOD("_share_storage", share_storage, METH_VARARGS, "Whether they do, beneath any transforms."),
        PY_METHOD("_capture_number", capture_number, METH_NOARGS, "Tells the export under way from all others."),
        PY_METHOD("_refused_write", refused_write, METH_NOARGS, "The constant that the model tried to write, or None."),
        PY_METHOD("_set_origin", set_origin, METH_VARARGS, NULL),
        PY_METHOD("_begin_named", begin_named, METH_O, NULL),
        PY_METHOD("_end_named", end_named, METH_VARARGS, NULL),
        PY_METHOD("_check_program_inputs", check_inputs, METH_VARARGS, NULL),
        PY_METHOD("_run_program", run, METH_VARARGS, NULL),
        PY_METHOD("_program_statements", statements, METH_O, NULL),
        PY_METHOD("_program_facts", facts, METH_O, NULL),
        PY_METHOD("_program_example", example, METH_VARARGS, NULL),
        PY_METHOD("_program_text", text, METH_O, NULL),
        PY_METHOD("_rewrite_program", rewrite, METH_VARARGS, NULL),
        PY_METHOD("_merge_programs", merge, METH_VARARGS, NULL),
        PY_METHOD("_split_program", split, METH_VARARGS, NULL),
        PY_METHOD("_save_program", save, METH_VARARGS, NULL),
        PY_METHOD("_load_program", load, METH_VARARGS, NULL),
        {NULL}};
    rush_host.is_interrupted = is_interrupted;
    return PyModule_AddFunctions(module, functions);
}
