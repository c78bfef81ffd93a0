// __torch_dispatch__: the interceptor that hands calls to rushlight._aten, beneath autograd.
//
// That package keeps the stack of modes, and says how a call is shown in ATen's terms. A composition that it has no way
// to show runs as usual, so its own calls come here in turn.
#include "call/interceptor.h"
#include "call/autocast.h"
#include "call/cuts.h"
#include "python/aten/aten.h"
#include "python/callbacks.h"
#include "tensor/overrides.h"

static _Thread_local struct {
    rush_interceptor for_modes;  // on the thread's stack while it has modes
    bool has_modes, hides_values, suspended;
    bool answering;  // a mode or a subclass is running
    PyObject *plan;  // from `takes` to `run`: a function that shows the call, or None
} here;

PyObject *py_call_dispatcher(const char *name, PyObject *arguments) {
    static PyObject *module;
    if (!module && arguments) module = PyImport_ImportModule("rushlight._aten.showing");
    if (!module) Py_CLEAR(arguments);
    return py_call_method(module, name, arguments);
}

bool py_suspend_dispatch(bool suspended) {
    const bool before = here.suspended;
    here.suspended = suspended;
    return before;
}

bool py_is_dispatch_suspended(void) { return here.suspended; }

rush_tensor *py_unseen_view(rush_tensor *t) {
    const bool before = py_suspend_dispatch(here.suspended || !t->storage->is_hollow);
    rush_tensor *view = rush_view_as(t, t);
    py_suspend_dispatch(before);
    return view;
}

// ---- Running Python beneath autograd

// Everything above the interceptor has had its turn with the call, and must not have another with the answer's calls.
static PyObject *call_beneath_autograd(PyObject *function, PyObject *arguments) {
    rush_thread_state *thread = &rush_thread;
    const rush_thread_state outer = *thread;
    const rush_dtype autocast = rush_autocast_half;
    const bool answering = here.answering, to_meta = py_defaults_to_meta, meta = rush_set_key(RUSH_KEY_META, false);
    thread->no_grad = true;
    thread->forward = (rush_forward_state){0};
    thread->level = NULL;
    thread->packer = NULL;
    thread->op_name = NULL;
    thread->dispatch.capture = NULL;
    rush_autocast_half = RUSH_AUTO;
    py_defaults_to_meta = false;
    here.answering = true;

    PyObject *result = py_call_back(function, arguments);

    here.answering = answering;
    py_defaults_to_meta = to_meta;
    rush_autocast_half = autocast;
    thread->dispatch.capture = outer.dispatch.capture;
    thread->op_name = outer.op_name;
    thread->packer = outer.packer;
    thread->level = outer.level;
    thread->forward = outer.forward;
    thread->no_grad = outer.no_grad;
    rush_set_key(RUSH_KEY_META, meta);
    return result;
}

// The modes stay in force while one of them runs, since those outside it see its calls.
static void place_interceptor(bool wanted) {
    rush_interceptor **link = &rush_thread.dispatch.interceptor;
    while (*link && *link != &here.for_modes) link = &(*link)->below;
    if (*link && !wanted) *link = here.for_modes.below;
    else if (!*link && wanted) rush_push_interceptor(&here.for_modes);
}

// ---- Results

static bool is_input(const rush_call *c, const rush_tensor *t) {
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i] == t) return true;
    }
    return false;
}

static bool has_dispatcher(const rush_call *c) {
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i] && c->in[i]->host_dispatches) return true;
    }
    return c->dest && c->dest->host_dispatches;
}

// Autograd will give the result a history, so it must have none, and be nobody's input.
static rush_tensor *as_new_result(const rush_call *c, rush_tensor *t) {
    const bool has_lasting_base = t->base && t->view_origin < RUSH_NO_GRAD_VIEW;
    if (is_input(c, t) || t->wants_grad || t->grad_fn || t->dual || has_lasting_base) return rush_alias(t);
    rush_tensor *base = t->base;
    t->base = NULL;
    rush_release(base);
    return t;
}

// A wrapper's view gets the storage and the counter of the wrapper that it views, which is how autograd knows them.
static void share_storage(rush_tensor *view, const rush_tensor *expected) {
    if (!view->storage->is_hollow || !expected->storage->is_hollow || view->dtype != expected->dtype) return;
    if (!rush_adopt_layout(view, expected)) return;
    rush_unshare_counter(view);
    rush_ref(&expected->counter->refs);
    view->counter = expected->counter;
}

// The library trusts a primitive's results to be as its shape rule says, and a kernel's several results to match.
static bool is_as_expected(const rush_call *c, const rush_tensor *t, const rush_tensor *expected) {
    return RUSH_REQUIRE(rush_same_shape(t, expected) && (c->n_out == 1 || t->dtype == expected->dtype),
                        "__torch_dispatch__ returned a %s tensor of shape %s for a %s result of shape %s",
                        RUSH_DTYPE(t), RUSH_SHAPE(t), RUSH_DTYPE(expected), RUSH_SHAPE(expected));
}

// Takes over the answer, which may be NULL.
static rush_list tensors_of(rush_call *c, PyObject *answer) {
    if (!c->op->custom) return py_take_tensors(answer, "__torch_dispatch__ must return tensors for this op");
    const bool fine = answer && py_custom_op_results(c, answer);
    Py_XDECREF(answer);
    return fine ? (rush_list){c->out, c->n_out} : (rush_list){0};
}

static void take_results(rush_call *c, PyObject *answer, rush_tensor *const *expected) {
    const rush_list results = tensors_of(c, answer);
    if (rush_pending() || !RUSH_REQUIRE(results.count >= c->n_out, "__torch_dispatch__ returned %d results, not %d",
                                        results.count, c->n_out))
        return;
    for (int i = 0; i < c->n_out; i++) {
        rush_tensor *t = results.items[i];
        while (t && t->inner) t = t->inner;  // of a transform that the answer ran
        if (c->op->custom && (!t || t->is_number)) continue;
        if (!RUSH_REQUIRE(t, "__torch_dispatch__ returned None for a tensor") ||
            (expected && !is_as_expected(c, t, expected[i])) || !(t = as_new_result(c, t)))
            return;
        if (expected && c->op->kind == RUSH_VIEW) share_storage(t, expected[i]);
        c->out[i] = rush_own(rush_hold(t));
    }
}

// The results' layouts, where the shape rule can tell without values. NULL otherwise, and after an error.
static rush_tensor **expect_results(const rush_call *c) {
    if (!c->op->shape || c->op->immediate || c->op->custom || c->dest) return NULL;
    rush_call outline = *c;
    if (!(outline.out = rush_scratch(c->n_out, sizeof *outline.out))) return NULL;
    const bool outer = rush_set_key(RUSH_KEY_OUTLINE, true);
    const bool suspended = py_suspend_dispatch(true);
    c->op->shape(&outline);
    py_suspend_dispatch(suspended);
    rush_set_key(RUSH_KEY_OUTLINE, outer);
    if (!rush_pending()) return outline.out;
    if (has_dispatcher(c)) rush_take_error();  // the rule has wanted its values, or it may have rules of its own
    return NULL;
}

// ---- The interceptor

// Rules work out constants with ops, and may then read them.
static bool is_arithmetic_on_numbers(const rush_call *c) {
    const rush_op *op = c->op;
    if (!c->n_in || !c->in[0] || c->dest || op->custom) return false;
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i] && !c->in[i]->is_number) return false;
    }
    if (op->shape) return op->kind == RUSH_POINTWISE || op == &rush_op_to_copy;
    const rush_parameter_type first = op->schema->parameters[0].type;
    return first == RUSH_TENSOR_PARAMETER || first == RUSH_OPERAND_PARAMETER;  // it is no factory
}

static PyObject *make_plan(const rush_call *c, bool has_formula) {
    const rush_schema *s = c->op->schema;
    if (c->op->custom) return py_call_dispatcher("plan_custom", py_custom_op_call(c));
    return py_call_dispatcher(
        "plan", Py_BuildValue("(sNNiii)", s->c_name ? s->c_name : s->name, py_call_values(c), py_wrap(c->dest),
                              c->resizes_dest, rush_has_key(RUSH_KEY_META), has_formula));
}

static bool takes(rush_interceptor *self, const rush_call *c) {
    const bool for_modes = self == &here.for_modes;
    if (!(for_modes || has_dispatcher(c)) || here.suspended || is_arithmetic_on_numbers(c)) return false;
    const rush_op *op = c->op;
    if (op == &rush_op_prim_alias) return false;  // like the aliases that autograd saves, it is the same tensor
    if (!for_modes && here.has_modes && !op->shape) return false;  // the modes' interceptor has declined it
    const bool is_fast_path = op->shape && op->compose;
    PyObject *plan = make_plan(c, !op->shape || is_fast_path);
    if (plan == Py_None && !is_fast_path && (for_modes || !rush_has_large_input(c))) {
        Py_DECREF(plan);
        return false;
    }
    here.plan = plan ? py_hold_object(plan) : NULL;
    Py_XDECREF(plan);
    return true;
}

// Autograd counts a write once, whatever calls the answer makes for it.
static PyObject *call_uncounted(const rush_call *c, PyObject *plan) {
    uint32_t versions[RUSH_MAX_INPUTS + 1];
    rush_tensor *written[RUSH_MAX_INPUTS + 1];
    int count = 0;
    if (c->dest) written[count++] = c->dest;
    for (int i = 0; i < c->n_in && i < RUSH_MAX_INPUTS; i++) {
        if (c->in[i] && c->op->writes & RUSH_IN(i)) written[count++] = c->in[i];
    }
    for (int i = 0; i < count; i++) versions[i] = rush_version(written[i]);
    PyObject *answer = call_beneath_autograd(plan, PyTuple_New(0));
    for (int i = 0; i < count; i++) {
        if (written[i]->counter) written[i]->counter->value = versions[i];
    }
    return answer;
}

// What it makes belongs to the caller's scope, as a primitive's results do.
static void run_plan(rush_call *c, PyObject *plan) {
    if (c->dest && !c->op->shape && !rush_count_plain_write(c->dest)) return;
    rush_tensor **expected = expect_results(c);
    PyObject *answer = call_uncounted(c, plan);
    if (c->dest) {
        Py_XDECREF(answer);
        c->out[0] = c->dest;
    } else {
        take_results(c, answer, expected);
    }
}

// For a fast path that ATen lacks, or a large composition, which must stay in one piece.
static void run_formula(rush_call *c) {
    rush_thread_state *thread = &rush_thread;
    const bool no_grad = thread->no_grad, forward = thread->forward.on, is_primitive = c->op->shape;
    thread->no_grad |= is_primitive;  // autograd has had its turn with the call
    thread->forward.on &= !is_primitive;
    rush_run_composed(c, true);
    thread->no_grad = no_grad;
    thread->forward.on = forward;
    for (int i = 0; is_primitive && !c->dest && i < c->n_out && !rush_pending(); i++)
        c->out[i] = as_new_result(c, c->out[i]);
}

static void run(rush_interceptor *self, rush_call *c) {
    PyObject *plan = here.plan;
    if (!plan) return;
    rush_interceptor *const below = here.for_modes.below;
    place_interceptor(here.has_modes);
    if (!rush_has_key(RUSH_KEY_SEAL) || rush_compile_upcalls.give_up("a call that __torch_dispatch__ answers")) {
        if (plan != Py_None) run_plan(c, plan);
        else run_formula(c);
    }
    here.for_modes.below = below;
    py_release_object(plan);
}

// ---- Values

static rush_tensor *find_item(rush_tensor *t) {
    rush_tensor *inner = t;
    while (inner->inner) inner = inner->inner;
    if (here.suspended || !(here.has_modes || inner->host_dispatches) || rush_thread.dispatch.capture) return t;
    PyObject *plan = py_call_dispatcher("plan_item", Py_BuildValue("(N)", py_wrap(inner)));
    PyObject *value = plan ? call_beneath_autograd(plan, PyTuple_New(0)) : NULL;
    rush_tensor *number = NULL;
    if (value && !py_expect(py_as_number(value, &number), value, "__torch_dispatch__ must return a number for item()"))
        py_callback_failed();
    Py_XDECREF(value);
    Py_XDECREF(plan);
    return number;
}

static bool hides_values(void) { return here.hides_values && !here.suspended; }

rush_tensor *py_lift_fresh(rush_tensor *t) {
    if (!t || !here.has_modes || here.suspended || rush_thread.dispatch.capture) return t;
    PyObject *plan = py_call_dispatcher("plan_lift", Py_BuildValue("(N)", py_wrap(t)));
    PyObject *answer = plan ? call_beneath_autograd(plan, PyTuple_New(0)) : NULL;
    Py_XDECREF(plan);
    const rush_list lifted = py_take_tensors(answer, "__torch_dispatch__ must return a tensor for lift_fresh");
    return lifted.count && lifted.items[0] ? rush_own(rush_hold(lifted.items[0])) : NULL;
}

void py_count_overriders(int change) {
    static const rush_tensor_overrides overrides = {
        .copy_state = py_copy_state, .find_item = find_item, .hides_values = hides_values};
    static rush_interceptor for_subclasses = {.takes = takes, .run = run};
    static int64_t count;
    count += change;
    rush_overrides = count ? &overrides : NULL;
    rush_last_interceptor = count ? &for_subclasses : NULL;
}

// ---- For rushlight._aten.dispatch

static PyObject *set_modes(PyObject *module, PyObject *args) {
    int has_modes, hides;
    if (!PyArg_ParseTuple(args, "pp", &has_modes, &hides)) return NULL;
    py_count_overriders(has_modes - here.has_modes);
    here.has_modes = has_modes;
    here.hides_values = hides;
    here.for_modes.takes = takes;
    here.for_modes.run = run;
    place_interceptor(has_modes);
    Py_RETURN_NONE;
}

static PyObject *suspend(PyObject *module, PyObject *wanted) {
    return PyBool_FromLong(wanted == Py_None ? here.suspended : py_suspend_dispatch(wanted == Py_True));
}

static PyObject *beneath_autograd(PyObject *module, PyObject *function) {
    const rush_scope scope = rush_open();
    return py_finish_object(scope, call_beneath_autograd(function, PyTuple_New(0)));
}

typedef struct {
    bool dispatches, differentiates;
} operand_facts;

static void look_at(PyObject *o, operand_facts *facts, bool opens_lists) {
    if (py_is_tensor(o)) {
        facts->dispatches |= py_unwrap(o)->host_dispatches;
        facts->differentiates |= rush_may_differentiate(py_unwrap(o));
    } else if (opens_lists && (PyList_Check(o) || PyTuple_Check(o))) {
        for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(o); i++)
            look_at(PySequence_Fast_GET_ITEM(o, i), facts, false);
    }
}

static operand_facts look_at_all(PyObject *const *args, Py_ssize_t count) {
    operand_facts facts = {0};
    for (Py_ssize_t i = 0; i < count; i++) look_at(args[i], &facts, true);
    return facts;
}

// Whether no capture, mode or subclass would hear of a call with these arguments.
static PyObject *is_unwatched(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    return PyBool_FromLong(!here.has_modes && !rush_thread.dispatch.capture &&
                           !(rush_overrides && look_at_all(args, count).dispatches));
}

// (whether the op views or writes, its arguments...): whether the call would be intercepted, and nothing above the
// interceptor has work to do for it. Outside an answer, autograd follows every view and write.
static PyObject *goes_straight_down(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    const rush_thread_state *thread = &rush_thread;
    const operand_facts facts = look_at_all(args, count);
    const bool aliases = count && args[0] == Py_True;
    const bool is_idle = !facts.differentiates && (here.answering || !aliases) && !thread->level &&
                         !thread->forward.on && !thread->dispatch.capture && !rush_autocast_half &&
                         !py_defaults_to_meta && !rush_has_key(RUSH_KEY_SEAL);
    return PyBool_FromLong((here.has_modes || facts.dispatches) && !here.suspended && is_idle);
}

static PyObject *is_in_backward(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(rush_current_pass() != 0);
}

int py_add_interception(PyObject *module) {
    static PyMethodDef functions[] = {
        PY_METHOD("_set_dispatch_modes", set_modes, METH_VARARGS, NULL),
        PY_METHOD("_suspend_dispatch", suspend, METH_O, "Returns the setting before. None leaves it as it is."),
        PY_METHOD("_beneath_autograd", beneath_autograd, METH_O, NULL),
        PY_METHOD("_goes_straight_down", goes_straight_down, METH_FASTCALL, NULL),
        PY_METHOD("_is_unwatched", is_unwatched, METH_FASTCALL, NULL),
        PY_METHOD("_is_in_backward", is_in_backward, METH_NOARGS, NULL),
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
