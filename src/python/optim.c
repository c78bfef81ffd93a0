// The optimizers' steps, over torch.optim's own layout: a list of groups, and a dict of state for each parameter.
#include "optim/optim.h"

#include "python/binding.h"

typedef struct {
    bool is_adam;
    rush_sgd_options sgd;
    rush_adam_options adam;
} settings;

static PyObject *adam_keys[RUSH_STATE_SIZE], *velocity_key;

// ---- A group's options

static PyObject *option(PyObject *group, const char *name) {
    return PyErr_Occurred() ? NULL : PyMapping_GetItemString(group, name);
}

static double as_double(PyObject *owned) {
    double value = owned ? PyFloat_AsDouble(owned) : 0;
    Py_XDECREF(owned);
    return value;
}

static double number(PyObject *group, const char *name) { return as_double(option(group, name)); }

static bool flag(PyObject *group, const char *name) {
    PyObject *value = option(group, name);
    bool set = value && PyObject_IsTrue(value) > 0;
    Py_XDECREF(value);
    return set;
}

static bool read_settings(settings *s, PyObject *group) {
    if (s->is_adam) {
        PyObject *betas = option(group, "betas");
        s->adam = (rush_adam_options){.lr = number(group, "lr"),
                                      .eps = number(group, "eps"),
                                      .weight_decay = number(group, "weight_decay"),
                                      .amsgrad = flag(group, "amsgrad"),
                                      .maximize = flag(group, "maximize"),
                                      .decoupled_weight_decay = flag(group, "decoupled_weight_decay")};
        if (!PyErr_Occurred()) PyArg_Parse(betas, "(dd);betas must be two numbers", &s->adam.beta1, &s->adam.beta2);
        Py_XDECREF(betas);
    } else {
        s->sgd =
            (rush_sgd_options){number(group, "lr"),           number(group, "momentum"), number(group, "dampening"),
                               number(group, "weight_decay"), flag(group, "nesterov"),   flag(group, "maximize")};
    }
    return !PyErr_Occurred();
}

static PyObject *check_options(PyObject *module, PyObject *args) {
    PyObject *group;
    int is_adam;
    if (!PyArg_ParseTuple(args, "pO", &is_adam, &group)) return NULL;
    rush_scope scope = rush_open();
    settings s = {is_adam};
    if (read_settings(&s, group)) is_adam ? rush_check_adam_options(&s.adam) : rush_check_sgd_options(&s.sgd);
    return py_finish_none(scope);
}

// ---- Stepping

static bool step_parameter(rush_tensor *parameter, PyObject *all_state, const settings *s) {
    PyObject *const *keys = s->is_adam ? adam_keys : &velocity_key;
    int count = s->is_adam ? RUSH_STATE_SIZE : s->sgd.momentum != 0;
    PyObject *own = count ? PyObject_GetItem(all_state, parameter->host) : NULL;
    bool fine = !count || (own && py_expect(PyDict_Check(own), own, "a parameter's state must be a dict"));
    rush_scope scope = rush_open();
    rush_tensor *before[RUSH_STATE_SIZE] = {NULL}, *state[RUSH_STATE_SIZE] = {NULL};
    for (int i = 0; fine && i < count; i++) {
        PyObject *value = PyDict_GetItemWithError(own, keys[i]);
        if (value && value != Py_None &&
            (fine = py_expect(py_is_tensor(value), value, "an optimizer's state must be Tensors")))
            before[i] = state[i] = rush_own(rush_hold(py_unwrap(value)));
    }
    fine = fine && (s->is_adam ? rush_adam_step(parameter, state, &s->adam) : rush_sgd_step(parameter, state, &s->sgd));
    for (int i = 0; fine && i < count; i++) {
        if (state[i] == before[i]) continue;
        PyObject *value = py_wrap(state[i]);
        fine = value && PyDict_SetItem(own, keys[i], value) == 0;
        Py_XDECREF(value);
    }
    Py_XDECREF(own);
    return rush_leave(scope) && fine;
}

static bool parameters_of(PyObject *group, rush_list *parameters) {
    PyObject *list = option(group, "params");
    bool fine = list && py_expect(py_as_tensors(list, false, parameters), list, "params must be a list of Tensors");
    Py_XDECREF(list);
    return fine;
}

static PyObject *step(PyObject *module, PyObject *args) {
    PyObject *groups, *state;
    int is_adam;
    if (!PyArg_ParseTuple(args, "pO!O", &is_adam, &PyList_Type, &groups, &state)) return NULL;
    rush_scope scope = rush_open();
    bool fine = true;
    for (Py_ssize_t g = 0; fine && g < PyList_GET_SIZE(groups); g++) {
        PyObject *group = Py_NewRef(PyList_GET_ITEM(groups, g));
        settings s = {is_adam};
        rush_list parameters;
        fine = read_settings(&s, group) && parameters_of(group, &parameters);
        for (int i = 0; fine && i < parameters.count; i++)
            fine = !parameters.items[i]->grad || step_parameter(parameters.items[i], state, &s);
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
        if (set_to_none || rush_needs_grad(p->grad)) rush_set_grad(p, set_to_none ? NULL : rush_zeros_like(p->grad));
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

int py_add_optim(PyObject *module) {
    static const char *const names[] = {[RUSH_STEP_COUNT] = "step",
                                        [RUSH_EXP_AVG] = "exp_avg",
                                        [RUSH_EXP_AVG_SQ] = "exp_avg_sq",
                                        [RUSH_MAX_EXP_AVG_SQ] = "max_exp_avg_sq"};
    static PyMethodDef functions[] = {
        PY_METHOD("_check_optimizer_options", check_options, METH_VARARGS, NULL),
        PY_METHOD("_optimizer_step", step, METH_VARARGS, NULL),
        PY_METHOD("_zero_grad", zero_grad, METH_VARARGS, NULL),
        PY_METHOD("_clip_grad_norm", clip_grad_norm, METH_VARARGS, "With no limit, only the norm."),
        {NULL},
    };
    for (int i = 0; i < RUSH_STATE_SIZE; i++) {
        if (!(adam_keys[i] = PyUnicode_InternFromString(names[i]))) return -1;
    }
    return (velocity_key = PyUnicode_InternFromString("momentum_buffer")) ? PyModule_AddFunctions(module, functions)
                                                                          : -1;
}
