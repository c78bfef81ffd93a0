// The function that emitted code stands for, and its recording.
//
// The Program runs twice, each time as a copy with state of its own: eagerly, to learn the layouts of its results, and
// then sealed. Results are copied into arguments, so that the plan writes straight to the caller's memory.
#include "compile/region.h"
#include "emit/emit.h"
#include "optim/optim.h"

typedef struct {
    rush_emitted_step *step;
    rush_tensor **inputs, **cotangents, **outputs;  // the last two have an item, or NULL, for each of the Program's
    rush_tensor **leaves, **gradients;              // what is differentiated, and for a vjp where that goes
    const char **leaf_names;
    int n_leaves;
    rush_group_step optimizer;
    rush_tensor *(*moments)[RUSH_STATE_SIZE];
} job;

static void *zeroed(int64_t count, size_t size) {
    void *items = rush_scratch(count, size);
    return items ? memset(items, 0, count * size) : NULL;
}

// ---- The copy

// Tensors that are one, or share a storage, still do.
static rush_tensor *copy_state(const rush_emitted_step *s, rush_tensor *t) {
    rush_tensor *whole = NULL;
    for (const rush_step_state *earlier = s->states; earlier < s->states + s->n_states; earlier++) {
        if (earlier->original == t) return earlier->copy;
        if (earlier->original->storage == t->storage) whole = earlier->copy;
    }
    rush_read(t);
    if (!whole) whole = rush_from_data(t->storage->data, RUSH_INTS((int64_t)t->storage->bytes), RUSH_UINT8);
    rush_tensor *copy = whole ? rush_relayout(whole, rush_shape_of(t), t->strides, t->offset) : NULL;
    if (!copy) return NULL;
    copy->dtype = t->dtype;
    copy->is_number = t->is_number;
    return rush_set_requires_grad(copy, rush_requires_grad(t));
}

static bool copy_program(rush_emitted_step *s, const rush_program *program) {
    rush_program_free(s->program);
    if (!(s->program = rush_copy_program(program))) return false;
    int count;
    rush_placeholder *placeholders = rush_placeholders(s->program, &count);
    s->states = rush_scratch(count, sizeof *s->states);
    s->n_states = 0;
    for (rush_placeholder *placeholder = placeholders; placeholder < placeholders + count && !rush_pending();
         placeholder++) {
        if (!RUSH_CHECK(rush_has_loops(placeholder->dtype), RUSH_NOT_IMPLEMENTED,
                        "can't emit C for '%s': its dtype, %s, is complex or only stored", placeholder->name,
                        rush_dtypes[placeholder->dtype].name) ||
            !RUSH_CHECK(!placeholder->is_integer, RUSH_NOT_IMPLEMENTED, "can't emit C for '%s': it is a free integer",
                        placeholder->name) ||
            !placeholder->tensor)
            continue;
        rush_step_state state = {placeholder->name, placeholder->tensor, copy_state(s, placeholder->tensor)};
        s->states[s->n_states++] = state;
        placeholder->tensor = rush_keep_tensor(s->program, state.copy);
    }
    return !rush_pending();
}

static void add_leaf(job *j, rush_tensor *t, const char *name) {
    for (int i = 0; i < j->n_leaves; i++) {
        if (j->leaves[i] == t) return;
    }
    j->leaf_names[j->n_leaves] = name;
    j->leaves[j->n_leaves++] = t;
}

// Fresh state, and inputs filled with `value`.
static bool prepare(job *j, const rush_program *program, int value) {
    rush_emitted_step *s = j->step;
    if (!copy_program(s, program)) return false;
    int count;
    const rush_placeholder *placeholders = rush_placeholders(s->program, &count);
    j->inputs = zeroed(count, sizeof *j->inputs);
    j->leaves = zeroed(count, sizeof *j->leaves);
    j->leaf_names = zeroed(count, sizeof *j->leaf_names);
    j->n_leaves = 0;
    for (int i = 0; i < program->n_inputs && !rush_pending(); i++) {
        rush_tensor *t = j->inputs[i] = rush_program_example(program, i);
        rush_copy_(rush_detach(t), rush_integer(value));
        if (t && s->options.kind == RUSH_EMIT_VJP && rush_is_float(t->dtype))
            add_leaf(j, rush_set_requires_grad(t, true), rush_program_input_name(program, i));
    }
    for (int i = 0; i < count && !rush_pending(); i++) {
        if (placeholders[i].kind == RUSH_PARAMETER_PLACEHOLDER && rush_requires_grad(placeholders[i].tensor))
            add_leaf(j, placeholders[i].tensor, placeholders[i].name);
    }
    return !rush_pending();
}

// ---- The function

// A vjp also differentiates inputs that were exported as plain data. The model may write those, so it gets copies.
static rush_list run_model(const job *j) {
    rush_program *p = j->step->program;
    int count, n = 0;
    const rush_placeholder *placeholders = rush_placeholders(p, &count);
    rush_tensor **inputs = rush_scratch(p->n_inputs, sizeof *inputs);
    for (int i = 0; inputs && i < count; i++) {
        if (placeholders[i].kind != RUSH_INPUT_PLACEHOLDER) continue;
        rush_tensor *t = j->inputs[n];
        inputs[n++] = rush_requires_grad(t) && !placeholders[i].requires_grad ? rush_clone(t) : t;
    }
    return rush_run_program(p, (rush_list){inputs, p->n_inputs});
}

static void deliver(rush_tensor *to, rush_tensor *t) {
    if (to) rush_copy_(to, t ? rush_detach(t) : rush_integer(0));
}

static void pull_back(const job *j, rush_list outputs) {
    rush_tensor **ends = rush_scratch(2 * outputs.count, sizeof *ends);
    int n = 0;
    for (int i = 0; ends && i < outputs.count; i++) {
        if (j->cotangents[i]) {
            ends[n] = outputs.items[i];
            ends[outputs.count + n++] = j->cotangents[i];
        }
    }
    if (!n) return;
    rush_list grads = rush_gradients((rush_list){ends, n}, (rush_list){ends + outputs.count, n},
                                     (rush_list){j->leaves, j->n_leaves}, RUSH_ALLOW_UNUSED);
    for (int i = 0; i < grads.count; i++) deliver(j->gradients[i], grads.items[i]);
}

static void train(const job *j, rush_tensor *loss) {
    rush_backward_with(RUSH_LIST(loss), (rush_list){0}, (rush_list){j->leaves, j->n_leaves}, 0);
    for (int i = 0; i < j->n_leaves && !rush_pending(); i++) {
        if (j->leaves[i]->grad) rush_step_parameter(j->leaves[i], j->moments[i], &j->optimizer);
        rush_set_grad(j->leaves[i], NULL);
    }
}

static rush_list run_step(rush_list unused, void *context) {
    const job *j = context;
    rush_list outputs = run_model(j);
    for (int i = 0; i < outputs.count; i++) deliver(j->outputs[i], outputs.items[i]);
    if (j->step->options.kind == RUSH_EMIT_VJP) pull_back(j, outputs);
    else if (rush_emits_training(j->step->options)) train(j, rush_at(outputs, 0));
    return (rush_list){0};
}

// ---- Its arguments

static rush_tensor *add_argument(rush_emitted_step *s, const char *role, const char *name, rush_tensor *t,
                                 bool is_result) {
    if (t &&
        RUSH_CHECK(rush_has_loops(t->dtype), RUSH_NOT_IMPLEMENTED,
                   "can't emit C for '%s': its dtype, %s, is complex or only stored", name, rush_dtypes[t->dtype].name))
        s->arguments[s->n_arguments++] =
            (rush_step_argument){.role = role, .name = name, .tensor = t, .is_result = is_result};
    return t;
}

static rush_tensor *room_like(const rush_tensor *t) { return t ? rush_zeros_with(rush_shape_of(t), t->dtype) : NULL; }

static bool list_arguments(job *j, rush_list outputs) {
    rush_emitted_step *s = j->step;
    const rush_program *p = s->program;
    const bool vjp = s->options.kind == RUSH_EMIT_VJP;
    s->arguments = rush_scratch(p->n_inputs + 2 * outputs.count + j->n_leaves, sizeof *s->arguments);
    j->cotangents = zeroed(outputs.count, sizeof *j->cotangents);
    j->outputs = zeroed(outputs.count, sizeof *j->outputs);
    if (!(j->gradients = zeroed(j->n_leaves, sizeof *j->gradients))) return false;
    for (int i = 0; i < p->n_inputs; i++) add_argument(s, "in", rush_program_input_name(p, i), j->inputs[i], false);
    for (int i = 0; vjp && i < outputs.count; i++) {
        if (rush_requires_grad(outputs.items[i]))
            j->cotangents[i] =
                add_argument(s, "seed", rush_program_output_name(p, i), room_like(outputs.items[i]), false);
    }
    if (vjp && !RUSH_CHECK(s->n_arguments > p->n_inputs && j->n_leaves, RUSH_VALUE_ERROR,
                           "there is no vjp to emit: no output depends on a parameter or a floating-point input"))
        return false;
    for (int i = 0; i < outputs.count; i++)
        j->outputs[i] = add_argument(s, "out", rush_program_output_name(p, i), room_like(outputs.items[i]), true);
    for (int i = 0; vjp && i < j->n_leaves; i++)
        j->gradients[i] = add_argument(s, "grad", j->leaf_names[i], room_like(j->leaves[i]), true);
    return !rush_pending();
}

static bool set_up_training(job *j, rush_list outputs) {
    rush_emit_options o = j->step->options;
    const rush_tensor *loss = rush_at(outputs, 0);
    if (!RUSH_CHECK(outputs.count == 1 && loss, RUSH_VALUE_ERROR,
                    "to be trained, a Program must have one output, the loss, but this has %d", outputs.count) ||
        !RUSH_CHECK(loss->numel == 1, RUSH_VALUE_ERROR,
                    "to be trained, a Program's output must be the loss, a scalar, but it has shape %s",
                    RUSH_SHAPE(loss)) ||
        !RUSH_CHECK(j->n_leaves && rush_requires_grad(loss), RUSH_VALUE_ERROR,
                    "there is nothing to train: the loss depends on no parameter that requires grad"))
        return false;
    rush_adam_options adam = rush_adam_defaults();
    j->optimizer = o.kind == RUSH_EMIT_SGD
                       ? (rush_group_step){RUSH_SGD_RULE, {[RUSH_LR] = o.lr ? o.lr : rush_sgd_defaults().lr}}
                       : (rush_group_step){RUSH_ADAM_RULE,
                                           {[RUSH_LR] = o.lr ? o.lr : adam.lr,
                                            [RUSH_EPS] = adam.eps,
                                            [RUSH_BETA1] = adam.beta1,
                                            [RUSH_BETA2] = adam.beta2}};
    j->step->options.lr = j->optimizer.options[RUSH_LR];
    j->step->settings = j->optimizer.tensor = rush_options_tensor(j->optimizer.options);
    j->moments = zeroed(j->n_leaves, sizeof *j->moments);
    for (int i = 0; i < j->n_leaves && !rush_pending(); i++) {
        for (int k = 0; k < RUSH_STATE_SIZE; k++) {
            if (rush_uses_state(&j->optimizer, k))
                j->moments[i][k] = k < RUSH_UPDATE_ARRAYS ? rush_zeros_like(j->leaves[i])
                                                          : rush_zeros_with((rush_ints){0}, RUSH_FLOAT32);
        }
    }
    return !rush_pending();
}

// ---- Recording

// Zeros are valid as indices, and ones as divisors.
static rush_list rehearse(job *j, const rush_program *program, int *value) {
    if (!prepare(j, program, *value = 0)) return (rush_list){0};
    rush_list outputs = run_model(j);
    if (!rush_pending() || rush_thread.error == RUSH_OUT_OF_MEMORY) return outputs;
    rush_take_error();
    return prepare(j, program, *value = 1) ? run_model(j) : (rush_list){0};
}

static const char *first_reader(const rush_block *b) {
    for (const rush_statement *s = b->first; s; s = s->next) {
        const rush_construct *c = s->construct;
        if (c == &rush_cond_construct || c == &rush_while_loop_construct || c == &rush_item_construct) return c->name;
        for (int i = 0; c && i < c->n_blocks; i++) {
            const char *name = first_reader(&s->blocks[i]);
            if (name) return name;
        }
    }
    return NULL;
}

// A sealed thread refuses in the words of a static function, after the name of the op if it was in one.
static void reword_refusal(const rush_program *p) {
    if (rush_thread.error != RUSH_RUNTIME_ERROR || !strstr(rush_thread.message, "a static function")) return;
    const char *message = rush_take_error().message, *reader = first_reader(&p->body);
    const int length = (int)strcspn(message, ": ");
    const char *name = message[length] == ':' ? rush_c_format("%.*s", length, message)
                       : reader               ? reader
                                              : "that indexes";
    rush_fail(RUSH_NOT_IMPLEMENTED, "can't emit C for the op %s: what it does depends on a tensor's values", name);
}

static void record(job *j) {
    rush_emitted_step *s = j->step;
    rush_tensor **arguments = rush_scratch(s->n_arguments, sizeof *arguments);
    for (int i = 0; arguments && i < s->n_arguments; i++) arguments[i] = s->arguments[i].tensor;
    if (rush_pending() || !rush_enter_region(0, NULL)) return;
    rush_record(run_step, j, (rush_list){0}, (rush_list){arguments, s->n_arguments}, &(rush_picking){RUSH_PICKS_GATHER},
                NULL, &s->recording);
    rush_leave_region();
    reword_refusal(s->program);
    if (!rush_pending())
        (void)RUSH_CHECK(s->recording, RUSH_OUT_OF_MEMORY,
                         "the Program could not run as one plan: memory ran out, or another thread used its tensors");
}

bool rush_record_step(rush_emitted_step *step, const rush_program *program, rush_emit_options options) {
    *step = (rush_emitted_step){options};
    job j = {step};
    const bool inference = rush_set_inference_mode(false), grad_mode = rush_set_grad_enabled(true);
    int value;
    rush_list outputs = rehearse(&j, program, &value);
    if (!rush_pending() && prepare(&j, program, value) &&
        (!rush_emits_training(options) || set_up_training(&j, outputs)) && list_arguments(&j, outputs))
        record(&j);
    rush_set_grad_enabled(grad_mode);
    rush_set_inference_mode(inference);
    return !rush_pending();
}

void rush_free_step(rush_emitted_step *step) {
    rush_free_recording(step->recording);
    rush_program_free(step->program);
}
