// The optimizers' steps, over torch.optim's own layout: a list of groups, and a dict of state for each parameter.
#include "optim/optim.h"

#include "compile/replay/replay.h"
#include "python/callbacks.h"
#include "python/replay/replay.h"

// The names in rush_optimizer_kinds, as strings.
static struct {
    PyObject *options[RUSH_MAX_NAMED_OPTIONS], *state[RUSH_STATE_SIZE];
} keys[RUSH_OPTIMIZER_KINDS];
static PyObject *params_key;

static int as_rule(PyObject *name, int *rule) {
    for (*rule = 0; PyUnicode_Check(name) && *rule < RUSH_OPTIMIZER_KINDS; ++*rule) {
        if (PyUnicode_CompareWithASCIIString(name, rush_optimizer_kinds[*rule].name) == 0) return 1;
    }
    PyErr_Format(PyExc_ValueError, "there is no optimizer named %R", name);
    return 0;
}

// ---- A group's options

static void read_number(PyObject *o, int place, double *options, rush_tensor **tensors) {
    if (tensors && py_is_tensor(o)) {
        tensors[place] = rush_own(rush_hold(py_unwrap(o)));
        options[place] = NAN;
    } else {
        options[place] = PyFloat_AsDouble(o);
    }
}

static int read_choice(PyObject *o, const rush_option *option) {
    for (int i = 0; PyUnicode_Check(o) && i < RUSH_LENGTH(option->choices); i++) {
        if (PyUnicode_CompareWithASCIIString(o, option->choices[i]) == 0) return i;
    }
    if (o != Py_None)
        PyErr_Format(PyExc_ValueError, "%s must be '%s' or '%s', not %R", option->name, option->choices[0],
                     option->choices[1], o);
    return 0;
}

static void read_option(PyObject *o, const rush_option *option, double *options, rush_tensor **tensors) {
    if (option->range == RUSH_FLAG) {
        options[option->place] = PyObject_IsTrue(o);
    } else if (option->choices[0]) {
        options[option->place] = read_choice(o, option);
    } else if (!option->more) {
        read_number(o, option->place, options, tensors);
    } else {
        PyObject *numbers = PySequence_Tuple(o);
        if (numbers && PyTuple_GET_SIZE(numbers) != 1 + option->more)
            PyErr_Format(PyExc_ValueError, "%s must be %s numbers, not %R", option->name,
                         option->more > 1 ? "three" : "two", o);
        for (int i = 0; i <= option->more && !PyErr_Occurred(); i++) {
            PyObject *number = PyTuple_GET_ITEM(numbers, i);
            if (i == 0 && option->optional && number == Py_None) options[option->place] = NAN;
            else read_number(number, option->place + i, options, tensors);
        }
        Py_XDECREF(numbers);
    }
}

// Fills all RUSH_UPDATE_OPTIONS places of `options` from a group's dict. If there is an array of `tensors`, an option
// that is a Tensor is not read, but goes to its place there. False with an exception set.
static bool read_options(int rule, PyObject *group, double *options, rush_tensor **tensors) {
    const rush_option *named = rush_optimizer_kinds[rule].options;
    memset(options, 0, RUSH_UPDATE_OPTIONS * sizeof *options);
    for (int i = 0; named[i].name && !PyErr_Occurred(); i++) {
        PyObject *value = PyObject_GetItem(group, keys[rule].options[i]);
        if (value) read_option(value, &named[i], options, tensors);
        Py_XDECREF(value);
    }
    return !PyErr_Occurred();
}

// For a replay. An option that is a Tensor is left out, since the plan itself copies it in.
static bool read_options_again(double *options, void *group, int rule) {
    rush_tensor *tensors[RUSH_UPDATE_OPTIONS];
    return read_options(rule, group, options, tensors) || py_callback_failed();
}

static bool begin_group(rush_group_step *step, PyObject *group) {
    rush_tensor *tensors[RUSH_UPDATE_OPTIONS] = {NULL};
    if (!read_options(step->rule, group, step->options, tensors)) return false;
    step->tensor = rush_options_tensor(step->options);
    const int rereads = rush_has_key(RUSH_KEY_SEAL) ? py_rereads_options(group) : false;
    if (rereads < 0) return false;
    if (rereads)
        rush_note_settings(step->tensor, (rush_settings_source){.read = read_options_again,
                                                                .context = py_hold_object(group),
                                                                .release = py_release_object,
                                                                .variant = step->rule});
    for (int i = 0; i < RUSH_UPDATE_OPTIONS; i++) {
        if (!tensors[i]) continue;
        rush_tensor *value = step->differentiable ? tensors[i] : rush_detach(tensors[i]);
        rush_copy_(rush_select(step->tensor, 0, i), rush_reshape(value, (rush_ints){0}));
    }
    return !rush_pending();
}

static PyObject *check_options(PyObject *module, PyObject *args) {
    PyObject *group;
    int rule;
    double options[RUSH_UPDATE_OPTIONS];
    if (!PyArg_ParseTuple(args, "O&O", as_rule, &rule, &group)) return NULL;
    rush_scope scope = rush_open();
    if (read_options(rule, group, options, NULL)) rush_check_options(rule, options);
    return py_finish_none(scope);
}

// ---- Stepping

static bool load_state(PyObject *own, const rush_group_step *step, rush_tensor **state) {
    if (!py_expect(PyDict_Check(own), own, "a parameter's state must be a dict")) return false;
    for (int i = 0; i < RUSH_STATE_SIZE; i++) {
        PyObject *value = rush_uses_state(step, i) ? PyDict_GetItem(own, keys[step->rule].state[i]) : NULL;
        if (!value || value == Py_None) continue;
        if (!py_expect(py_is_tensor(value), value, "an optimizer's state must be Tensors")) return false;
        state[i] = rush_own(rush_hold(py_unwrap(value)));
    }
    return true;
}

static bool step_parameter(rush_tensor *parameter, PyObject *all_state, const rush_group_step *step) {
    rush_scope scope = rush_open();
    rush_tensor *before[RUSH_STATE_SIZE] = {NULL}, *state[RUSH_STATE_SIZE];
    PyObject *own = NULL;
    bool fine = !rush_uses_state(step, 0) ||
                ((own = PyObject_GetItem(all_state, parameter->host)) && load_state(own, step, before));
    memcpy(state, before, sizeof state);
    fine = fine && rush_step_parameter(parameter, state, step);
    for (int k = 0; fine && k < RUSH_STATE_SIZE; k++) {
        int i = (RUSH_STEP_COUNT + k) % RUSH_STATE_SIZE;  // as in PyTorch, the numbers come first
        if (state[i] == before[i]) continue;
        PyObject *value = py_wrap(state[i]);
        fine = value && PyDict_SetItem(own, keys[step->rule].state[i], value) == 0;
        Py_XDECREF(value);
    }
    Py_XDECREF(own);
    return rush_leave(scope) && fine;
}

static bool parameters_of(PyObject *group, rush_list *parameters) {
    PyObject *list = PyObject_GetItem(group, params_key);
    bool fine = list && py_expect(py_as_tensors(list, false, parameters), list, "params must be a list of Tensors");
    Py_XDECREF(list);
    return fine;
}

static PyObject *step(PyObject *module, PyObject *args) {
    PyObject *groups, *state;
    int rule, differentiable;
    if (!PyArg_ParseTuple(args, "O&O!Op", as_rule, &rule, &PyList_Type, &groups, &state, &differentiable)) return NULL;
    rush_group_step step = {.rule = rule, .differentiable = differentiable};
    rush_scope scope = rush_open();
    bool fine = true;
    for (Py_ssize_t g = 0; fine && g < PyList_GET_SIZE(groups); g++) {
        PyObject *group = Py_NewRef(PyList_GET_ITEM(groups, g));
        rush_list parameters;
        fine = begin_group(&step, group) && parameters_of(group, &parameters);
        for (int i = 0; fine && i < parameters.count; i++)
            fine = !parameters.items[i]->grad || step_parameter(parameters.items[i], state, &step);
        Py_DECREF(group);
    }
    return py_finish_none(scope);
}

// ---- Gradients

static PyObject *zero_grad(PyObject *module, PyObject *args) {
    PyObject *list;
    int set_to_none;
    rush_list parameters = {0};
    rush_scope scope = rush_open();
    if (!PyArg_ParseTuple(args, "Op", &list, &set_to_none) ||
        !py_expect(py_as_tensors(list, false, &parameters), list, "params must be a list of Tensors"))
        parameters.count = 0;
    for (int i = 0; i < parameters.count; i++) {
        rush_tensor *p = parameters.items[i];
        if (!p->grad) continue;
        if (set_to_none || rush_needs_grad(p->grad) || rush_marks(p->grad->storage) & RUSH_LOST)
            rush_set_grad(p, set_to_none ? NULL : rush_zeros_like(p->grad));
        else rush_zero_(p->grad);
    }
    return py_finish_none(scope);
}

static PyObject *clip_grad_norm(PyObject *module, PyObject *args) {
    PyObject *list, *limit;
    double norm_type;
    rush_list parameters;
    rush_scope scope = rush_open();
    if (!PyArg_ParseTuple(args, "OOd", &list, &limit, &norm_type) ||
        !py_expect(py_as_tensors(list, false, &parameters), list, "the parameters must be Tensors only"))
        return py_finish(scope, NULL);
    if (limit == Py_None) return py_finish(scope, rush_grad_norm(parameters, norm_type));
    double max_norm = PyFloat_AsDouble(limit);
    return py_finish(scope, PyErr_Occurred() ? NULL : rush_clip_grad_norm(parameters, max_norm, norm_type));
}

static bool intern(PyObject **key, const char *name) { return !name || (*key = PyUnicode_InternFromString(name)); }

int py_add_optim(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_check_optimizer_options", check_options, METH_VARARGS, NULL),
        PY_METHOD("_optimizer_step", step, METH_VARARGS, NULL),
        PY_METHOD("_zero_grad", zero_grad, METH_VARARGS, NULL),
        PY_METHOD("_clip_grad_norm", clip_grad_norm, METH_VARARGS, "With no limit, only the norm."),
        {NULL},
    };
    bool fine = intern(&params_key, "params");
    for (int rule = 0; rule < RUSH_OPTIMIZER_KINDS; rule++) {
        const rush_optimizer_kind *kind = &rush_optimizer_kinds[rule];
        for (int i = 0; i < RUSH_MAX_NAMED_OPTIONS; i++)
            fine = fine && intern(&keys[rule].options[i], kind->options[i].name);
        for (int i = 0; i < RUSH_STATE_SIZE; i++) fine = fine && intern(&keys[rule].state[i], kind->state[i].name);
    }
    return fine ? PyModule_AddFunctions(module, functions) : -1;
}
