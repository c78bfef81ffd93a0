// The function that emitted code stands for, run with the thread sealed, once for each case and path.
//
// Its tensors are stand-ins: they have layouts and places, but no values. Results are copied into arguments, so that
// the plan writes straight to the caller's memory.
#include "compile/region.h"
#include "compile/rolling/rolling.h"
#include "emit/emit.h"
#include "optim/optim.h"

// What a run is given for one placeholder.
typedef struct {
    rush_tensor *original;  // of state
    rush_tensor *whole;     // that stands for its storage. None for a number, which stands for itself
    int first;              // the first placeholder with the same tensor
    int argument;           // of an input, or -1
    int gradient;           // the argument that its gradient goes to, or -1
    bool is_leaf;           // so it is differentiated
    rush_tensor *moments[RUSH_STATE_SIZE];
    rush_tensor *tensor;  // in the current run
} binding;

typedef struct {
    rush_emitter *e;
    rush_placeholder *placeholders;
    binding *bindings;
    int count, n_outputs;
    int first_seed, first_output;  // among the arguments
    rush_group_step optimizer;
} step;

static bool require_loops(const char *name, rush_dtype dtype) {
    return RUSH_CHECK(rush_has_loops(dtype), RUSH_NOT_IMPLEMENTED,
                      "can't emit C for '%s': its dtype, %s, is complex or only stored", name, rush_dtypes[dtype].name);
}

// ---- What lasts from run to run

static int add_argument(rush_emitter *e, const char *role, const char *name, bool is_result) {
    rush_emitted_argument *a = &e->arguments[e->n_arguments];
    *a =
        (rush_emitted_argument){.role = role, .name = name, .is_result = is_result, .is_written = is_result, .like = a};
    return e->n_arguments++;
}

static void bind_placeholder(step *s, int i) {
    const rush_placeholder *p = &s->placeholders[i];
    binding *b = &s->bindings[i];
    *b = (binding){.original = p->tensor, .first = i, .argument = -1, .gradient = -1};
    for (int k = i - 1; b->original && k >= 0; k--) {
        if (s->bindings[k].original == b->original) b->first = k;
    }
    if (p->kind == RUSH_INPUT_PLACEHOLDER && !p->is_integer) {
        b->argument = add_argument(s->e, "in", p->name, false);
        b->is_leaf = s->e->options.kind == RUSH_EMIT_VJP && rush_is_float(p->dtype);
    }
    if (p->kind == RUSH_PARAMETER_PLACEHOLDER) b->is_leaf = b->first == i && rush_requires_grad(b->original);
    require_loops(p->name, p->dtype);
}

static void list_arguments(step *s) {
    rush_emitter *e = s->e;
    for (int i = 0; i < s->count; i++) bind_placeholder(s, i);
    s->first_seed = e->n_arguments;
    for (int i = 0; i < s->n_outputs; i++) add_argument(e, "seed", e->program->output_names[i], false);
    s->first_output = e->n_arguments;
    for (int i = 0; i < s->n_outputs; i++)
        e->arguments[s->first_seed + i].like = &e->arguments[add_argument(e, "out", e->program->output_names[i], true)];
    for (int of_state = 0; of_state < 2 && e->options.kind == RUSH_EMIT_VJP; of_state++) {
        for (int i = 0; i < s->count; i++) {
            if (s->bindings[i].is_leaf && (s->bindings[i].argument < 0) == of_state)
                s->bindings[i].gradient = add_argument(e, "grad", s->placeholders[i].name, true);
        }
    }
}

// `stand_in` has all of the array's bytes.
static rush_tensor *add_array(rush_emitter *e, rush_emitted_array array, rush_tensor *stand_in) {
    if (!stand_in) return NULL;
    array.bytes = stand_in->storage->bytes;
    e->arrays[e->n_arrays] = array;
    return rush_c_place(e, stand_in, (rush_place){.slot = rush_slot_of_array(e, e->n_arrays++)});
}

// Tensors that share a storage still do.
static void add_state(step *s, int i) {
    binding *b = &s->bindings[i];
    const rush_tensor *t = b->original;
    if (!t || t->is_number) return;
    for (int k = 0; k < i; k++) {
        if (s->bindings[k].whole && s->bindings[k].original->storage == t->storage) b->whole = s->bindings[k].whole;
    }
    if (b->whole) return;
    rush_read(t);
    const rush_emitted_array array = {
        .label = s->placeholders[i].name, .shown = t, .dtype = t->dtype, .values = t->storage->data};
    b->whole = add_array(s->e, array, rush_new(RUSH_INTS((int64_t)t->storage->bytes), NULL, RUSH_UINT8));
}

static void add_optimizer(step *s) {
    rush_emitter *e = s->e;
    const rush_emit_options o = e->options;
    const rush_adam_options adam = rush_adam_defaults();
    s->optimizer = o.kind == RUSH_EMIT_SGD
                       ? (rush_group_step){RUSH_SGD_RULE, {[RUSH_LR] = o.lr ? o.lr : rush_sgd_defaults().lr}}
                       : (rush_group_step){RUSH_ADAM_RULE,
                                           {[RUSH_LR] = o.lr ? o.lr : adam.lr,
                                            [RUSH_EPS] = adam.eps,
                                            [RUSH_BETA1] = adam.beta1,
                                            [RUSH_BETA2] = adam.beta2}};
    e->options.lr = s->optimizer.options[RUSH_LR];
    char *values = rush_heap_take(&e->heap, 1, sizeof s->optimizer.options);
    if (!values) return;
    memcpy(values, s->optimizer.options, sizeof s->optimizer.options);
    const rush_emitted_array settings = {
        .name = "optimizer_settings", .dtype = RUSH_FLOAT64, .values = values, .is_used = true, .is_written = true};
    e->settings = e->n_arrays;
    s->optimizer.tensor = add_array(e, settings, rush_options_tensor(s->optimizer.options));
    for (binding *b = s->bindings; b < s->bindings + s->count; b++) {
        for (int k = 0; b->is_leaf && k < RUSH_STATE_SIZE && !rush_pending(); k++) {
            if (!rush_uses_state(&s->optimizer, k)) continue;
            rush_tensor *t = k < RUSH_UPDATE_ARRAYS ? rush_new_in_format(b->original, RUSH_AUTO, RUSH_PRESERVE_FORMAT)
                                                    : rush_new((rush_ints){0}, NULL, RUSH_FLOAT32);
            b->moments[k] = add_array(e, (rush_emitted_array){.dtype = t ? t->dtype : RUSH_AUTO}, t);
        }
    }
}

static bool set_up(step *s) {
    rush_emitter *e = s->e;
    s->placeholders = rush_placeholders(e->program, &s->count);
    s->n_outputs = e->program->body.n_results;
    s->bindings = RUSH_TAKE(&e->heap, s->count + 1, binding);
    e->arguments = RUSH_TAKE(&e->heap, 2 * (s->count + s->n_outputs) + 1, rush_emitted_argument);
    e->arrays = RUSH_TAKE(&e->heap, RUSH_TABLES + 1 + s->count * (1 + RUSH_STATE_SIZE), rush_emitted_array);
    if (rush_pending()) return false;
    e->n_arrays = RUSH_TABLES;
    e->settings = -1;
    list_arguments(s);
    for (int i = 0; i < s->count && !rush_pending(); i++) add_state(s, i);
    if (rush_emits_training(e->options) && !rush_pending()) add_optimizer(s);
    return !rush_pending();
}

// ---- A run's tensors

static bool note_layout(rush_emitter *e, rush_emitted_argument *a, rush_ints shape, rush_dtype dtype) {
    if (!a->dtype) {
        if (!require_loops(a->name, dtype) || !(a->shape = RUSH_TAKE(&e->heap, shape.count + 1, int64_t))) return false;
        a->dtype = dtype;
        a->ndim = shape.count;
    }
    bool is_alike = a->dtype == dtype && a->ndim == shape.count;
    for (int d = 0; is_alike && d < a->ndim; d++) {
        is_alike = !a->has_shape || a->shape[d] == shape.items[d];
        if (is_alike) a->shape[d] = shape.items[d];
    }
    a->has_shape = true;
    return RUSH_CHECK(is_alike, RUSH_NOT_IMPLEMENTED,
                      "can't emit C for '%s': it is %s %s on one path or for some sizes, and %s %s on another", a->name,
                      rush_dtypes[a->dtype].name, RUSH_SHOW(((rush_ints){a->shape, a->ndim})), rush_dtypes[dtype].name,
                      RUSH_SHOW(shape));
}

static rush_tensor *new_argument(rush_emitter *e, int i, rush_ints shape, rush_dtype dtype) {
    rush_emitted_argument *a = &e->arguments[i];
    rush_tensor *t = rush_pending() ? NULL : rush_new(shape, NULL, dtype);
    if (!t || !note_layout(e, a, shape, dtype)) return NULL;
    a->is_present = true;
    a->most_elements = rush_larger(a->most_elements, t->numel);
    return rush_c_place(e, t, (rush_place){.slot = RUSH_FIRST_ARGUMENT_SLOT + i});
}

static rush_tensor *new_input(rush_emitter *e, const rush_placeholder *p, const binding *b) {
    int64_t shape[RUSH_MAX_DIMS] = {0};
    for (int d = 0; d < rush_count_sizes(p); d++) {
        const rush_size_rule rule = p->sizes[d];
        if (rule.dim >= 0 && __builtin_mul_overflow(rule.scale, e->sizes[rule.dim].value, &shape[d])) shape[d] = -1;
        else if (__builtin_add_overflow(shape[d], rule.offset, &shape[d])) shape[d] = -1;
    }
    if (p->is_integer) return rush_integer(shape[0]);
    return rush_set_requires_grad(new_argument(e, b->argument, (rush_ints){shape, p->ndim}, p->dtype),
                                  p->requires_grad || b->is_leaf);
}

// It has no history from an earlier run.
static rush_tensor *new_state(const binding *b) {
    rush_tensor *t = b->original;
    if (!b->whole) return t;
    rush_ref(&b->whole->storage->refs);
    rush_tensor *copy = rush_new_over(b->whole->storage, rush_shape_of(t), t->strides, t->dtype);
    if (copy) copy->offset = t->offset;
    return rush_set_requires_grad(copy, rush_requires_grad(t));
}

// ---- The function

// A vjp also differentiates inputs that were exported as plain data. The model may write those, so it gets copies.
static rush_list run_model(const step *s) {
    rush_program *p = s->e->program;
    rush_tensor **inputs = rush_new_items(p->n_inputs);
    for (int i = 0, n = 0; i < s->count && !rush_pending(); i++) {
        rush_placeholder *placeholder = &s->placeholders[i];
        binding *b = &s->bindings[i];
        if (placeholder->kind != RUSH_INPUT_PLACEHOLDER) {
            b->tensor = b->first < i ? s->bindings[b->first].tensor : new_state(b);
            placeholder->tensor = b->tensor;
            continue;
        }
        b->tensor = new_input(s->e, placeholder, b);
        inputs[n++] = b->is_leaf && !placeholder->requires_grad ? rush_clone(b->tensor) : b->tensor;
    }
    return rush_run_program(p, rush_list_of(inputs, p->n_inputs));
}

static void deliver(rush_emitter *e, int argument, const rush_tensor *model, rush_tensor *t) {
    if (model)
        rush_copy_(new_argument(e, argument, rush_shape_of(model), model->dtype), t ? rush_detach(t) : rush_integer(0));
}

static rush_list leaves_of(const step *s) {
    rush_tensor **leaves = rush_new_items(s->count);
    int count = 0;
    for (int i = 0; leaves && i < s->count; i++) {
        if (s->bindings[i].is_leaf) leaves[count++] = s->bindings[i].tensor;
    }
    return rush_list_of(leaves, count);
}

static void pull_back(const step *s, rush_list outputs) {
    rush_emitter *e = s->e;
    rush_tensor **ends = rush_new_items(outputs.count);
    rush_tensor **seeds = rush_new_items(outputs.count);
    int n = 0;
    for (int i = 0; i < outputs.count && !rush_pending(); i++) {
        rush_tensor *t = outputs.items[i];
        if (!rush_requires_grad(t)) continue;
        ends[n] = t;
        seeds[n++] = new_argument(e, s->first_seed + i, rush_shape_of(t), t->dtype);
    }
    const rush_list leaves = leaves_of(s);
    rush_list grads = {0};
    if (n && leaves.count)
        grads = rush_gradients((rush_list){ends, n}, (rush_list){seeds, n}, leaves, RUSH_ALLOW_UNUSED);
    for (int i = 0, leaf = 0; i < s->count && !rush_pending(); i++) {
        const binding *b = &s->bindings[i];
        if (b->is_leaf) deliver(e, b->gradient, b->tensor, rush_at(grads, leaf++));
    }
}

static void train(const step *s, rush_list outputs) {
    rush_tensor *loss = rush_at(outputs, 0);
    const rush_list leaves = leaves_of(s);
    if (!RUSH_CHECK(outputs.count == 1 && loss, RUSH_VALUE_ERROR,
                    "to be trained, a Program must have one output, the loss, but this has %d", outputs.count) ||
        !RUSH_CHECK(loss->numel == 1, RUSH_VALUE_ERROR,
                    "to be trained, a Program's output must be the loss, a scalar, but it has shape %s",
                    RUSH_SHAPE(loss)) ||
        !RUSH_CHECK(leaves.count && rush_requires_grad(loss), RUSH_VALUE_ERROR,
                    "there is nothing to train: the loss depends on no parameter that requires grad"))
        return;
    rush_backward_with(RUSH_LIST(loss), (rush_list){0}, leaves, 0);
    for (binding *b = s->bindings; b < s->bindings + s->count && !rush_pending(); b++) {
        if (!b->is_leaf) continue;
        if (b->tensor->grad) rush_step_parameter(b->tensor, b->moments, &s->optimizer);
        rush_set_grad(b->tensor, NULL);
    }
}

static void require_state_in_place(const step *s) {
    for (int i = 0; i < s->count && !rush_pending(); i++) {
        const binding *b = &s->bindings[i];
        (void)RUSH_CHECK(!b->whole || b->tensor->storage == b->whole->storage, RUSH_NOT_IMPLEMENTED,
                         "can't emit C for '%s': the model gives it other memory; write to it with copy_",
                         s->placeholders[i].name);
    }
}

static rush_list run_step(rush_list unused, void *context) {
    const step *s = context;
    rush_emitter *e = s->e;
    rush_print_trace(e);
    rush_scope scope = rush_open();
    const rush_list outputs = run_model(s);
    for (int i = 0; i < outputs.count; i++) deliver(e, s->first_output + i, outputs.items[i], outputs.items[i]);
    if (!rush_pending() && e->options.kind == RUSH_EMIT_VJP) pull_back(s, outputs);
    if (!rush_pending() && rush_emits_training(e->options)) train(s, outputs);
    require_state_in_place(s);
    rush_leave(scope);
    rush_print_trace(e);
    return (rush_list){0};
}

// ---- Recording

static bool reads_an_item(const rush_block *b) {
    bool reads = false;
    for (const rush_statement *s = b->first; s; s = s->next) {
        reads |= s->construct == &rush_item_construct;
        for (int i = 0; s->construct && i < s->construct->n_blocks; i++) reads |= reads_an_item(&s->blocks[i]);
    }
    return reads;
}

// A sealed thread refuses in the words of a static function, after the name of the op if it was in one.
static void reword_refusal(const rush_program *p) {
    if (!rush_is_seal_refusal()) return;
    const char *message = rush_take_error().message;
    const int length = (int)strcspn(message, ": ");
    const char *name = message[length] == ':'    ? rush_c_format("%.*s", length, message)
                       : reads_an_item(&p->body) ? rush_item_construct.name
                                                 : "that indexes";
    rush_fail(RUSH_NOT_IMPLEMENTED, "can't emit C for the op %s: what it does depends on a tensor's values", name);
}

// The seal is wanted for its own sake: run_step leaves nothing in the trace to be recorded.
static void run_sealed(void *context) {
    rush_recording *recording;
    const bool rolls = rush_allow_rolling(false);
    rush_record(run_step, context, (rush_list){0}, (rush_list){0}, &(rush_picking){RUSH_PICKS_GATHER}, NULL,
                &recording);
    rush_allow_rolling(rolls);
    rush_free_recording(recording);
}

// The largest come first, so that the others can share the starts of their constants.
static void trace_cases(step *s) {
    rush_emitter *e = s->e;
    for (int64_t number = rush_count_cases(e) - 1; number >= 0 && !rush_pending(); number--) {
        rush_choose_case(e, number);
        for (int i = 0; i < e->n_arguments; i++) e->arguments[i].has_shape = false;
        rush_end_case(e, rush_explore(e, run_sealed, s));
    }
    reword_refusal(e->program);
    if (e->script.n_refused == rush_count_cases(e)) rush_raise_kept(&e->refusal);
}

static void require_a_vjp(const step *s) {
    const rush_emitter *e = s->e;
    bool has_seed = false;
    for (int i = s->first_seed; i < s->first_output; i++) has_seed |= e->arguments[i].is_present;
    (void)RUSH_CHECK(has_seed && e->n_arguments > s->first_output + s->n_outputs, RUSH_VALUE_ERROR,
                     "there is no vjp to emit: no output depends on a parameter or a floating-point input");
}

void rush_trace_step(rush_emitter *e, const rush_program *program) {
    step s = {.e = e};
    if (!(e->program = rush_copy_program(program)) || !rush_find_sizes(e)) return;
    rush_take_over_control(e);
    const bool inference = rush_set_inference_mode(false);
    const bool grad_mode = rush_set_grad_enabled(e->differentiates);
    if (set_up(&s) && rush_own_trace() && rush_flush(NULL) && rush_enter_region(0, NULL)) {
        e->flushes = rush_thread.trace->flushes;
        trace_cases(&s);
        rush_leave_region();
    }
    if (e->options.kind == RUSH_EMIT_VJP && !rush_pending()) require_a_vjp(&s);
    rush_set_grad_enabled(grad_mode);
    rush_set_inference_mode(inference);
}
