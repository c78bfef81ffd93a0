// Running a recorded custom function. Its blocks are forward, backward and jvp.
//
// forward takes the inputs, and returns the lists of program.h. The last, `kept`, is the values from around them that
// the other two blocks use, as a Python function would from its ctx or closure. Those two take what was saved for
// them, and then the gradients or tangents. Under vmap, the function becomes one whose blocks each run under vmap.
#include "export/program.h"
#include "call/batching.h"

const rush_construct rush_custom_construct = {
    .name = "custom_function", .least_arguments = 0, .least_options = 0, .n_blocks = 3};

typedef struct {
    int refs;
    rush_frame *frame;  // while forward runs
    rush_program *program;
    const rush_statement *statement;
    rush_list inputs, results;  // of forward, until the last setup
    int batches;                // how many leading dimensions the blocks are mapped over
    rush_randomness randomness;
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

// ---- The blocks

// A rule's arguments start with the kept values.
static rush_list run_rule(const application *a, const rush_block *rule, rush_list arguments) {
    const rush_block *forward = a->statement->blocks;
    rush_frame frame = {a->program, rush_new_items(a->program->n_values)};
    if (!frame.values || !RUSH_CHECK(!rule->text, RUSH_NOT_IMPLEMENTED, "%s", rule->text)) return (rush_list){0};
    const rush_argument *kept = forward->results + start_of(forward, RUSH_KEPT);
    for (int i = 0; i < a->n_kept; i++) {
        if (kept[i].value >= 0) rush_set_value(&frame, kept[i].value, arguments.items[i]);
    }
    rush_list results =
        rush_run_block(&frame, rule, (rush_list){arguments.items + a->n_kept, arguments.count - a->n_kept});
    for (int value = 0; value < a->program->n_values; value++) rush_release(frame.values[value]);
    return results;
}

// Every tensor has the batch in front, and a number has none.
static rush_ints batch_dims(rush_list tensors) {
    int64_t *dims = rush_scratch(tensors.count, sizeof *dims);
    for (int i = 0; dims && i < tensors.count; i++)
        dims[i] = tensors.items[i] && !tensors.items[i]->is_number ? 0 : RUSH_NONE;
    return (rush_ints){dims, dims ? tensors.count : 0};
}

typedef struct {
    rush_callable callable;
    const application *a;
    int block, batches;
} mapping;

static rush_list run_mapped(rush_list arguments, void *context) {
    mapping *m = context,
            inner = {.callable = {run_mapped, &inner}, .a = m->a, .block = m->block, .batches = m->batches - 1};
    const rush_block *block = &m->a->statement->blocks[m->block];
    rush_list results =
        m->batches ? rush_vmap_of(&inner.callable, arguments,
                                  (rush_vmap_options){.in_dims = batch_dims(arguments), .randomness = m->a->randomness})
        : m->block ? run_rule(m->a, block, arguments)
                   : rush_run_block(m->a->frame, block, arguments);
    m->callable.out_dims = batch_dims(results);
    return results;
}

static rush_list run_block(const application *a, int block, rush_list arguments) {
    return rush_pending() ? (rush_list){0} : run_mapped(arguments, &(mapping){.a = a, block, a->batches});
}

// ---- The callbacks

// The scope of the level that runs this is over by the time that those above it are set up, so it holds its lists.
static rush_list forward(rush_context *context, rush_list inputs) {
    application *a = context->data;
    rush_list results = run_block(a, 0, inputs);
    rush_tensor **held = rush_pending() ? NULL : rush_alloc((inputs.count + results.count + 1) * sizeof *held);
    if (!held) return (rush_list){0};
    for (int i = 0; i < inputs.count + results.count; i++)
        held[i] = rush_retain(i < inputs.count ? inputs.items[i] : results.items[i - inputs.count]);
    a->inputs = (rush_list){held, inputs.count};
    a->results = (rush_list){held + inputs.count, results.count};
    // An output is kept as an alias, or its history would tie the graph into a cycle.
    for (int i = 0; i < a->n_kept; i++) {
        rush_tensor *t = list_in(a, RUSH_KEPT).items[i];
        bool is_output = false;
        for (int k = 0; t && k < list_in(a, RUSH_OUTPUTS).count; k++)
            is_output |= results.items[k] && (t == results.items[k] || t->base == results.items[k]);
        a->kept[i] = rush_retain(is_output && !t->is_number ? rush_alias(t) : t);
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
    context->name = a->statement->text ? a->statement->text : "Custom";
    context->release = release;
    a->refs++;
}

static rush_list apply_rule(const application *a, int block, rush_list saved, rush_list given) {
    return run_block(a, block, rush_joined(rush_joined((rush_list){a->kept, a->n_kept}, saved), given));
}
static rush_list backward(rush_context *context, rush_list grads) {
    return apply_rule(context->data, 1, context->saved, grads);
}
static rush_list jvp(rush_context *context, rush_list tangents) {
    return apply_rule(context->data, 2, context->saved_for_jvp, tangents);
}

static rush_list apply(rush_frame *frame, const rush_statement *s, rush_list inputs, int batches,
                       rush_randomness randomness);

static rush_list vmap(rush_context *context, rush_list inputs, const bool *batched, int64_t size,
                      rush_randomness randomness) {
    const application *a = context->data;
    rush_tensor **all = rush_new_items(inputs.count);
    for (int i = 0; all && i < inputs.count; i++)
        all[i] = batched[i]
                     ? inputs.items[i]
                     : rush_expand_batch(&(rush_batch){.size = size}, inputs.items[i], rush_shape_of(inputs.items[i]));
    return apply(a->frame, a->statement, rush_list_of(all, inputs.count), a->batches + 1, randomness);
}

// ---- The call

static rush_list apply(rush_frame *frame, const rush_statement *s, rush_list inputs, int batches,
                       rush_randomness randomness) {
    static const rush_custom function = {
        .name = "Custom", .forward = forward, .setup = setup, .backward = backward, .jvp = jvp, .vmap = vmap};
    int kept = (int)s->blocks->options.items[RUSH_KEPT];
    application *a = rush_pending() ? NULL : rush_alloc(size_of_application(kept));
    if (!a) return (rush_list){0};
    *a = (application){1, frame, frame->program, s, .batches = batches, randomness, kept};
    memset(a->kept, 0, kept * sizeof *a->kept);
    rush_ref(&a->program->refs);
    rush_list outputs = rush_apply(&function, inputs, a);
    int held = a->inputs.count + a->results.count;
    for (int i = 0; i < held; i++) rush_release(a->inputs.items[i]);
    if (a->inputs.items) rush_free((void *)a->inputs.items, (held + 1) * sizeof *a->inputs.items);
    release(a);
    return outputs;
}

rush_list rush_run_custom(rush_frame *frame, const rush_statement *s, rush_list inputs) {
    return apply(frame, s, inputs, 0, RUSH_RANDOMNESS_ERROR);
}
