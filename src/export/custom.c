// Running a recorded custom function. Its blocks are forward, backward and jvp.
//
// forward takes the inputs, and returns the lists of program.h. The last, `kept`, is the values from around them that
// the other two blocks use, as a Python function would from its ctx or closure. Those two take what was saved for
// them, and then the gradients or tangents.
#include "export/program.h"

const rush_construct rush_custom_construct = {"custom_function", 0, 0, 3};

typedef struct {
    int refs;
    rush_frame *frame;  // while forward runs
    rush_program *program;
    const rush_statement *statement;
    rush_list inputs, results;  // of forward, until the last setup
    int n_kept;
    rush_tensor *kept[];
} application;

static size_t size_of_application(int kept) { return sizeof(application) + kept * sizeof(rush_tensor *); }

static int start_of(const rush_block *forward, int list) {
    int start = 0;
    while (list--) start += (int)forward->options.items[list];
    return start;
}

static rush_list list_in(const application *a, int list) {
    const rush_block *forward = a->statement->blocks;
    return (rush_list){a->results.items + start_of(forward, list), (int)forward->options.items[list]};
}

static void release(void *data) {
    application *a = data;
    if (--a->refs) return;
    for (int i = 0; i < a->n_kept; i++) rush_release(a->kept[i]);
    rush_program_free(a->program);
    rush_free(a, size_of_application(a->n_kept));
}

// ---- Forward

static rush_list forward(rush_context *context, rush_list inputs) {
    application *a = context->data;
    a->inputs = inputs, a->results = rush_run_block(a->frame, a->statement->blocks, inputs);
    if (rush_pending()) return (rush_list){0};
    // Without their histories, so that a kept output does not tie the graph into a cycle.
    for (int i = 0; i < a->n_kept; i++) {
        rush_tensor *t = list_in(a, RUSH_KEPT).items[i];
        a->kept[i] = rush_retain(t && !t->is_number ? rush_alias(t) : t);
    }
    return list_in(a, RUSH_OUTPUTS);
}

// Under transforms, each level has its own tensors for forward's inputs and outputs.
static rush_list at_this_level(const application *a, int list, rush_list inputs, rush_list outputs) {
    rush_list own = rush_keep(list_in(a, list));
    for (rush_tensor **t = (rush_tensor **)own.items; t < own.items + own.count; t++) {
        rush_tensor *found = *t;
        for (int i = 0; i < outputs.count; i++) found = a->results.items[i] == *t ? outputs.items[i] : found;
        for (int i = 0; i < inputs.count; i++) found = a->inputs.items[i] == *t ? inputs.items[i] : found;
        *t = found;
    }
    return own;
}

static void setup(rush_context *context, rush_list inputs, rush_list outputs) {
    application *a = context->data;
    context->saved = at_this_level(a, RUSH_SAVED, inputs, outputs);
    context->saved_for_jvp = at_this_level(a, RUSH_SAVED_FOR_JVP, inputs, outputs);
    context->dirty = at_this_level(a, RUSH_DIRTY, inputs, outputs);
    context->non_differentiable = at_this_level(a, RUSH_NOT_DIFFERENTIABLE, inputs, outputs);
    context->name = a->statement->text ? a->statement->text : "Custom", context->release = release;
    a->refs++;
}

// ---- The rules

static rush_list run_rule(const application *a, int block, rush_list saved, rush_list given) {
    const rush_block *forward = a->statement->blocks, *rule = forward + block;
    rush_frame frame = {a->program, rush_new_items(a->program->n_values)};
    if (!frame.values || !RUSH_CHECK(!rule->text, RUSH_NOT_IMPLEMENTED, "%s", rule->text)) return (rush_list){0};
    const rush_argument *kept = forward->results + start_of(forward, RUSH_KEPT);
    for (int i = 0; i < a->n_kept; i++) {
        if (kept[i].value >= 0) rush_set_value(&frame, kept[i].value, a->kept[i]);
    }
    rush_list results =
        rush_run_block(&frame, rule, rush_list_of(rush_join_inputs(saved, given), saved.count + given.count));
    for (int value = 0; value < a->program->n_values; value++) rush_release(frame.values[value]);
    return results;
}

static rush_list backward(rush_context *context, rush_list grads) {
    return run_rule(context->data, 1, context->saved, grads);
}
static rush_list jvp(rush_context *context, rush_list tangents) {
    return run_rule(context->data, 2, context->saved_for_jvp, tangents);
}

// ---- The call

// The scope of the level that ran forward is over by the time that the levels above it are set up.
static rush_list forward_and_hold(rush_context *context, rush_list inputs) {
    application *a = context->data;
    rush_list outputs = forward(context, inputs);
    rush_tensor **held = rush_pending() ? NULL : rush_alloc((inputs.count + a->results.count + 1) * sizeof *held);
    for (int i = 0; held && i < inputs.count + a->results.count; i++)
        held[i] = rush_retain(i < inputs.count ? inputs.items[i] : a->results.items[i - inputs.count]);
    a->inputs.items = held, a->results.items = held ? held + inputs.count : NULL;
    return held ? outputs : (rush_list){0};
}

rush_list rush_run_custom(rush_frame *frame, const rush_statement *s, rush_list inputs) {
    static const rush_custom function = {"Custom", forward_and_hold, setup, backward, jvp};
    int kept = (int)s->blocks->options.items[RUSH_KEPT];
    application *a = rush_alloc(size_of_application(kept));
    if (!a) return (rush_list){0};
    *a = (application){1, frame, frame->program, s, .n_kept = kept};
    memset(a->kept, 0, kept * sizeof *a->kept);
    rush_ref(&a->program->refs);
    rush_list outputs = rush_apply(&function, inputs, a);
    int held = a->inputs.count + a->results.count;
    for (int i = 0; a->inputs.items && i < held; i++) rush_release(a->inputs.items[i]);
    if (a->inputs.items) rush_free((void *)a->inputs.items, (held + 1) * sizeof *a->inputs.items);
    release(a);
    return outputs;
}
