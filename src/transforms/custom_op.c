// Defining custom ops, and a call's way down to the kernel. To autograd and the transforms it is a custom function.
#include "transforms/custom_op.h"

#include <stdlib.h>

#include "autograd/forward.h"
#include "base/platform/threads.h"
#include "call/autocast.h"
#include "call/common.h"
#include "call/profile.h"

// ---- The custom function

typedef struct {
    const rush_call *call;
    const rush_slot **slots;  // for each input
    rush_tensor *none;        // stands for NULL, which a custom function doesn't take
    bool tracks_history;
    int n_results;  // not counting the written inputs after them
} application;

// The call, with the inputs that one level sees.
static rush_call call_with(const application *a, rush_list inputs) {
    rush_call c = *a->call;
    c.in = rush_new_items(inputs.count);
    c.n_in = c.in ? inputs.count : 0;
    for (int i = 0; i < c.n_in; i++) c.in[i] = inputs.items[i] == a->none ? NULL : inputs.items[i];
    return c;
}

static bool contains(rush_list list, const rush_tensor *t) {
    for (int i = 0; i < list.count; i++) {
        if (list.items[i] == t) return true;
    }
    return false;
}

static rush_list appended(rush_list list, rush_tensor *t) {
    return contains(list, t) ? list : rush_joined(list, RUSH_LIST(t));
}

static bool is_written(const application *a, rush_list inputs, int i) {
    return a->slots[i]->is_written && !inputs.items[i]->is_number;
}

// A custom function returns what it has written, which so gets its new history.
static rush_list with_written_inputs(application *a, rush_list inputs, rush_list results) {
    a->n_results = results.count;
    for (int i = 0; i < inputs.count; i++) {
        if (is_written(a, inputs, i)) results = appended(results, inputs.items[i]);
    }
    return results;
}

// A level wraps every result, even a number.
static rush_tensor *number_in(rush_tensor *t) {
    while (t->inner && !t->batched) t = t->inner;
    return t->is_number ? t : NULL;
}

static rush_list forward(rush_context *context, rush_list inputs) {
    application *a = context->data;
    const rush_call c = call_with(a, inputs);
    return with_written_inputs(a, inputs, rush_pending() ? (rush_list){0} : rush_execute_custom(&c, a->slots));
}

static void setup(rush_context *context, rush_list inputs, rush_list outputs) {
    const application *a = context->data;
    const rush_op_rules *rules = &a->call->op->custom->rules;
    const rush_call c = call_with(a, inputs);
    const rush_op_call call = rush_op_call_of(&c);
    bool records = false;
    for (int i = 0; i < inputs.count; i++) records |= a->tracks_history && context->needs_grad[i];

    context->data = rules->context;
    if (rush_pending()) return;
    if ((records && rules->backward) || (rules->jvp && rush_has_tangents(&c))) {
        if (rules->setup) rules->setup(context, &call, outputs);
        else context->saved = context->saved_for_jvp = call.inputs;
    }
    for (int i = 0; i < inputs.count; i++) {
        if (!is_written(a, inputs, i)) continue;
        context->dirty = appended(context->dirty, inputs.items[i]);
        if (!context->needs_grad[i])
            context->non_differentiable = appended(context->non_differentiable, inputs.items[i]);
    }
    for (int i = 0; i < outputs.count; i++) {
        if (number_in(outputs.items[i]))
            context->non_differentiable = appended(context->non_differentiable, outputs.items[i]);
    }
}

static rush_list refuse_backward(rush_context *context, rush_list grads) {
    const int length = (int)(strlen(context->name) - strlen("Backward"));
    rush_fail(RUSH_RUNTIME_ERROR, "%.*s has no derivative; give it one with register_autograd, or in C with .backward",
              length, context->name);
    return (rush_list){0};
}

static rush_list call_on_sample(const rush_call *c, const bool *batched, int64_t sample) {
    rush_call one = *c;
    one.in = rush_new_items(c->n_in);
    for (int i = 0; one.in && i < c->n_in; i++) {
        rush_tensor *t = c->in[i];
        // An empty batch still has results of some shape.
        one.in[i] = !batched[i]   ? t
                    : t->shape[0] ? rush_select(t, 0, sample)
                                  : rush_cast(rush_sum_along(t, 0, false), t->dtype);
    }
    return rush_invoke_many(&one);
}

static rush_list call_on_each_sample(const application *a, const rush_call *c, const bool *batched, int64_t size) {
    for (int i = 0; i < c->n_in; i++)
        (void)RUSH_REQUIRE(!a->slots[i]->is_written || !c->in[i] || batched[i],
                           "inside vmap, it can't write to '%s', which has no batch", a->slots[i]->name);
    const rush_list first = call_on_sample(c, batched, 0);
    const int count = first.count, samples = rush_result_count(rush_larger(size, 1));
    rush_tensor **table = rush_pending() ? NULL : rush_new_items((int64_t)count * samples);  // [count, samples]
    for (int s = 0; s < samples && !rush_pending(); s++) {
        const rush_list results = s ? call_on_sample(c, batched, s) : first;
        if (!RUSH_REQUIRE(results.count == count, "inside vmap, each sample must give as many results")) break;
        for (int k = 0; k < count; k++) table[(int64_t)k * samples + s] = results.items[k];
    }
    rush_tensor **stacked = rush_new_items(count);
    for (int k = 0; k < count && !rush_pending(); k++) {
        stacked[k] = rush_stack((rush_list){table + (int64_t)k * samples, samples});
        if (!size) stacked[k] = rush_slice(stacked[k], 0, 0, 0);
    }
    return rush_list_of(stacked, count);
}

static rush_list vmap(rush_context *context, rush_list inputs, const bool *batched, int64_t size,
                      rush_randomness randomness) {
    application *a = context->data;
    const rush_op_rules *rules = &a->call->op->custom->rules;
    const rush_call c = call_with(a, inputs);
    const rush_op_call call = rush_op_call_of(&c);
    const rush_list results = rush_pending() ? (rush_list){0}
                              : rules->vmap  ? rules->vmap(&call, batched, size, randomness)
                                             : call_on_each_sample(a, &c, batched, size);
    a->n_results = results.count;
    return results;
}

static rush_list apply(const rush_call *c, const rush_slot **slots) {
    application a = {.call = c, .slots = slots, .none = rush_boolean(false), .tracks_history = rush_tracks_history()};
    rush_tensor **inputs = rush_new_items(c->n_in);
    for (int i = 0; inputs && i < c->n_in; i++) inputs[i] = c->in[i] ? c->in[i] : a.none;
    const rush_list outputs = rush_apply(&c->op->custom->function, rush_list_of(inputs, c->n_in), &a);
    rush_tensor **results = (rush_tensor **)outputs.items;
    for (int i = 0; i < outputs.count; i++) {
        if (number_in(results[i])) results[i] = number_in(results[i]);
    }
    return rush_list_of(results, a.n_results);
}

// ---- The call

static bool is_composed(const rush_call *c) {
    const rush_op_rules *rules = &c->op->custom->rules;
    const rush_level *level = rush_thread.level;
    if (!rules->compose) return false;
    for (int i = 0; rules->vmap && level && level->batches && i < c->n_in; i++) {
        if (c->in[i] && c->in[i]->level == level->id) return false;
    }
    return !rules->kernel || rush_must_record(c) || (rush_forward()->on && rush_has_tangents(c));
}

static rush_list invoke(const rush_call *asked) {
    const rush_custom_op *op = *asked->op->custom->latest;
    const rush_call c = {.op = &op->op, .in = asked->in, .n_in = asked->n_in, .attrs = asked->attrs};
    const rush_op_call call = rush_op_call_of(&c);
    const rush_scope scope = rush_open();
    const int64_t began = rush_begin_span();
    const char *outer = rush_begin_op(op->schema.name);
    const rush_dtype half = rush_autocast_half;
    if (op->rules.autocast) rush_autocast_half = RUSH_AUTO;

    rush_list results = {0};
    const rush_slot **slots =
        RUSH_REQUIRE(op->is_defined,
                     "no such custom op is defined; import the module, or call the code, that defines it")
            ? rush_match_arguments(&op->schema, &call)
            : NULL;
    if (slots && is_composed(&c)) {
        rush_end_op(NULL);
        results = op->rules.compose(&call);
    } else if (slots) {
        results = apply(&c, slots);
    }

    rush_autocast_half = half;
    rush_end_op(outer);
    if (began)
        rush_end_span(began, (const char *[]){op->schema.name, NULL}, c.in, rush_smaller(c.n_in, RUSH_MAX_INPUTS));
    return rush_leave_with_all(scope, results);
}

rush_list rush_call_op(const rush_custom_op *op, rush_op_call call) {
    if (rush_pending() || !RUSH_CHECK(op, RUSH_VALUE_ERROR, "call_op: the op is NULL")) return (rush_list){0};
    const rush_scope scope = rush_open();
    const rush_custom_attrs attrs = {.lengths = call.lengths.count > 0 ? call.lengths : RUSH_NO_INTS,
                                     .text = call.text};
    rush_call c = {.op = &(*op->latest)->op,
                   .in = rush_join_inputs((rush_list){0}, call.inputs),
                   .n_in = call.inputs.count,
                   .attrs = &attrs};
    if (rush_autocast_half && !rush_pending()) rush_autocast(&c);
    return rush_leave_with_all(scope, rush_invoke_many(&c));
}

// ---- Definitions

static rush_mutex lock = RUSH_MUTEX_INIT;  // guards the list
static const rush_custom_op *definitions;

static rush_dtype autocast_dtype(const rush_call *c) { return c->op->custom->rules.autocast; }

// After a list, the positions vary, so a plan takes all that may be written as written.
static unsigned written_inputs(const rush_custom_schema *schema) {
    unsigned writes = 0;
    int input = 0;
    bool varies = false;
    for (const rush_slot *slot = schema->parameters; slot < schema->parameters + schema->n_parameters; slot++) {
        if (slot->type == RUSH_TEXT_SLOT) continue;
        varies |= slot->is_list;
        if (slot->is_written)
            writes |= varies ? RUSH_INS_FROM(rush_smaller(input, RUSH_MAX_INPUTS - 1)) : rush_input_bit(input);
        input += !slot->is_list;
    }
    return writes;
}

static void describe(rush_custom_op *op) {
    static const rush_parameter parameters[] = {
        {.name = "inputs", .type = RUSH_TENSORS_PARAMETER},
        {.name = "lengths",
         .type = RUSH_INTS_PARAMETER,
         .place = offsetof(rush_custom_attrs, lengths),
         .optional = true,
         .has_default = true},
        {.name = "text",
         .type = RUSH_STR_PARAMETER,
         .place = offsetof(rush_custom_attrs, text),
         .optional = true,
         .has_default = true},
    };
    static const rush_custom_attrs defaults = {.lengths = {.count = -1}};
    op->signature = (rush_schema){.name = op->schema.name,
                                  .c_name = op->schema.name,
                                  .is_public = true,
                                  .parameters = parameters,
                                  .count = RUSH_LENGTH(parameters),
                                  .positional = RUSH_LENGTH(parameters),
                                  .defaults = &defaults,
                                  .attrs_size = sizeof defaults,
                                  .has_pointers = true};
    op->op = (rush_op){.schema = &op->signature,
                       .signature = op->schema.name,
                       .autocast = autocast_dtype,
                       .custom = op,
                       .invoke = invoke,
                       .shape = rush_custom_shape,
                       .run = rush_custom_run,
                       .writes = written_inputs(&op->schema),
                       .immediate = true,
                       .random = true};  // for all that compile knows: so no call is merged, moved or dropped
    op->function = (rush_custom){.name = op->schema.name,
                                 .forward = forward,
                                 .setup = setup,
                                 .backward = op->rules.backward ? op->rules.backward : refuse_backward,
                                 .jvp = op->rules.jvp,
                                 .vmap = vmap};
}

static const rush_custom_op *find_latest(const char *name) {
    const rush_custom_op *found = definitions;
    while (found && strcmp(found->schema.name, name)) found = found->earlier;
    return found;
}

// With `room` bytes after it. It is no block of the library's, since it is never freed.
static rush_custom_op *new_definition(size_t room) {
    rush_custom_op *op = rush_pending() ? NULL : calloc(1, sizeof *op + room);
    return op ? op : rush_fail(RUSH_OUT_OF_MEMORY, "out of memory: can't allocate a custom op");
}

// Makes it the latest of its name.
static void publish(rush_custom_op *op) {
    const rush_custom_op *replaced = find_latest(op->schema.name);
    describe(op);
    op->latest = replaced ? replaced->latest : &op->newest;
    *op->latest = op;
    op->earlier = definitions;
    definitions = op;
}

static bool check_rules(const rush_custom_schema *schema, const rush_op_rules *rules) {
    return RUSH_CHECK(!rules->autocast || (rush_is_dtype(rules->autocast) && rush_is_float(rules->autocast)),
                      RUSH_VALUE_ERROR, "the dtype for autocast must be floating point") &&
           RUSH_REQUIRE(!written_inputs(schema) || !(rules->backward || rules->jvp),
                        "%s writes to an argument, so it can't have a derivative; define an op that returns the result",
                        schema->name);
}

const rush_custom_op *rush_define_op(const char *schema, rush_op_rules rules) {
    const char *outer = rush_begin_op("define_op");
    rush_custom_op *op = RUSH_CHECK(schema, RUSH_VALUE_ERROR, "the schema is NULL")
                             ? new_definition(rush_custom_schema_room(schema))
                             : NULL;
    const bool fine = op && rush_parse_custom_schema(&op->schema, schema, op + 1) && check_rules(&op->schema, &rules);
    rush_end_op(outer);
    if (!fine) {
        free(op);
        return NULL;
    }
    op->rules = rules;
    op->is_defined = true;
    rush_lock_mutex(&lock);
    publish(op);
    rush_unlock_mutex(&lock);
    return op;
}

const rush_op *rush_custom_op_named(const char *name) {
    rush_lock_mutex(&lock);
    const rush_custom_op *op = find_latest(name);
    rush_custom_op *undefined = op ? NULL : new_definition(strlen(name) + 1);
    if (undefined) {
        undefined->schema.name = strcpy((char *)(undefined + 1), name);
        publish(undefined);
        op = undefined;
    }
    rush_unlock_mutex(&lock);
    return op ? &op->op : NULL;
}
