// Recording the statements that have blocks: mode blocks, transforms, control flow, custom functions and whole
// Programs.
//
// A transform's function is recorded as the transform calls it. The bodies of the others are each recorded once, on
// copies of their arguments, and the results then come from running the statement.
#include <stdio.h>

#include "autograd/forward.h"
#include "export/capture.h"
#include "call/common.h"

enum { MOST_RULES_IN_RULES = 3 };  // a backward may apply its own function, and so on for ever

// ---- Blocks

bool rush_open_block_in(rush_capture *c, rush_block *b, bool is_mode_block) {
    if (rush_pending() || !RUSH_REQUIRE(c->depth < RUSH_MOST_NESTING, "a Program's blocks can't nest more than %d deep",
                                        RUSH_MOST_NESTING))
        return false;
    int serial = is_mode_block ? c->blocks[c->depth].serial : ++c->serials;
    c->blocks[++c->depth] = (rush_open_block){.end = &b->first, .serial = serial, .is_mode_block = is_mode_block};
    return true;
}

static rush_dependence inner_dependence(const rush_capture *c, rush_list arguments) {
    rush_dependence most = c->has_free_sizes ? RUSH_BY_SIZES : RUSH_FIXED;
    for (int i = 0; i < arguments.count; i++) {
        if (arguments.items[i] && arguments.items[i]->ndim)
            most = (rush_dependence)rush_larger(most, rush_dependence_of(arguments.items[i]));
    }
    return most;
}

// Opens the block, and returns the tensors that are its parameters.
static rush_list enter(rush_capture *c, rush_block *b, rush_list parameters, rush_dependence dependence) {
    if (!rush_open_block_in(c, b, false)) return (rush_list){0};
    b->first_parameter = rush_new_values(c->frame.program, b->n_parameters = parameters.count);
    return rush_define_values(c, b->first_parameter, parameters, dependence);
}

static void set_results(rush_capture *c, rush_block *b, rush_list results) {
    if ((b->results = rush_capture_arguments(c, results))) b->n_results = results.count;
}

// Copies that look the same to autograd.
static rush_list stand_ins(rush_list tensors) {
    rush_capture *c = rush_thread.dispatch.capture;
    rush_tensor **copies = rush_new_items(tensors.count);
    rush_thread.dispatch.capture = NULL;
    for (int i = 0; copies && i < tensors.count; i++)
        copies[i] = tensors.items[i] && !tensors.items[i]->is_number ? rush_clone(tensors.items[i]) : tensors.items[i];
    rush_thread.dispatch.capture = c;
    return rush_list_of(copies, tensors.count);
}

// ---- Modes

static void open_mode_block(const rush_construct *mode, bool setting, bool is_bare) {
    rush_capture *c = rush_thread.dispatch.capture;
    rush_statement *s = rush_new_statement(c, mode, &(rush_construct_call){.options = RUSH_INTS(setting)});
    if (s) rush_append_statement(c, s);
    if (s && rush_open_block_in(c, s->blocks, true)) {
        c->blocks[c->depth].is_bare = is_bare;
        c->blocks[c->depth].setting = setting;
    }
}

void rush_capture_mode_block(const rush_construct *mode, bool setting) { open_mode_block(mode, setting, false); }

int rush_capture_bare_mode(int setting) {
    rush_capture *c = rush_thread.dispatch.capture;
    int before = c->blocks[c->depth].is_bare ? c->blocks[c->depth--].setting : -1;
    if (setting >= 0) open_mode_block(&rush_grad_mode_construct, setting, true);
    return before;
}

void rush_capture_end_of_mode_block(void) {
    rush_capture *c = rush_thread.dispatch.capture;
    rush_capture_bare_mode(-1);
    if (RUSH_REQUIRE(c->blocks[c->depth].is_mode_block,
                     "export can't record the end of a grad mode that began outside (%s)", rush_locate().text))
        c->depth--;
}

// ---- Names

bool rush_begin_named(rush_list arguments) {
    rush_capture *c = rush_thread.dispatch.capture;
    rush_statement *s = rush_new_statement(c, &rush_named_construct, &(rush_construct_call){.in = arguments});
    if (!s) return false;
    rush_append_statement(c, s);
    if (!rush_open_block_in(c, s->blocks, true)) return false;
    c->blocks[c->depth].named = s;
    return true;
}

void rush_end_named(rush_list results, const char *text) {
    rush_capture *c = rush_thread.dispatch.capture;
    rush_statement *s = c->blocks[c->depth].named;
    if (!RUSH_REQUIRE(s, "export can't record an operator that leaves a grad mode open (%s)", rush_locate().text))
        return;
    s->text = rush_keep_text(c->frame.program, text);
    set_results(c, s->blocks, results);
    c->depth--;
}

// ---- Transforms

typedef struct {
    rush_callable callable, *own;
    rush_capture *capture;
    rush_block *block;
    rush_dependence dependence;
    bool recorded;
} traced_body;

// vmap calls its function for each chunk, and the first is enough.
static rush_list call_and_record(rush_list parameters, void *context) {
    traced_body *b = context;
    rush_capture *c = b->capture, *outer = rush_thread.dispatch.capture;
    if (b->recorded) return rush_run_block(&c->frame, b->block, parameters);
    int depth = c->depth;
    rush_thread.dispatch.capture = c;
    b->recorded = true;
    rush_list results = rush_call_back(b->own, enter(c, b->block, parameters, b->dependence));
    set_results(c, b->block, results);
    rush_thread.dispatch.capture = outer;
    c->depth = depth;
    rush_ints out_dims = b->callable.out_dims = b->own->out_dims;
    int64_t *options = RUSH_TAKE(&c->frame.program->heap, 1 + rush_larger(out_dims.count, 0), int64_t);
    if (!options) return (rush_list){0};
    options[0] = b->callable.aux = b->own->aux;
    for (int i = 0; i < out_dims.count; i++) options[1 + i] = out_dims.items[i];
    b->block->options = (rush_ints){options, 1 + (int)rush_larger(out_dims.count, 0)};
    b->callable.out_dims.items = options + 1;
    return results;
}

static rush_list record_transform(rush_capture *c, rush_statement *s, rush_construct_call call) {
    traced_body body = {.callable = {call_and_record, &body},
                        .own = call.bodies,
                        .capture = c,
                        .block = s->blocks,
                        .dependence = inner_dependence(c, call.in)};
    call.bodies = &body.callable;
    rush_thread.dispatch.capture = NULL;
    rush_list results = s->construct->run(&call);
    rush_thread.dispatch.capture = c;
    return rush_complete_statement(c, s, &results);
}

// ---- Control flow

static bool require_alike(const char *what, rush_list a, rush_list b) {
    bool alike = a.count == b.count;
    for (int i = 0; alike && i < a.count; i++)
        alike = rush_dtype_of(a.items[i]) == rush_dtype_of(b.items[i]) &&
                rush_same_ints(rush_shape(a.items[i]), rush_shape(b.items[i]));
    return RUSH_REQUIRE(alike, "%s must be as many tensors, of the same shapes and dtypes (%s)", what,
                        rush_locate().text);
}

static rush_list record_control(rush_capture *c, rush_statement *s, const rush_construct_call *call) {
    bool is_cond = s->construct == &rush_cond_construct;
    rush_list operands = {call->in.items + is_cond, call->in.count - is_cond}, results[2];
    for (int i = 0; i < 2; i++) {
        traced_body body = {.own = &call->bodies[i], c, &s->blocks[i], inner_dependence(c, operands)};
        results[i] = call_and_record(stand_ins(operands), &body);
    }
    if (is_cond) require_alike("cond: the results of the two branches", results[0], results[1]);
    else require_alike("while_loop: what the body takes and what it returns", operands, results[1]);
    return rush_complete_statement(c, s, NULL);
}

static rush_list record_loop(rush_capture *c, rush_statement *s, const rush_construct_call *call) {
    rush_thread.dispatch.capture = NULL;
    const rush_list parameters = s->construct->first_turn(call);
    rush_thread.dispatch.capture = c;
    traced_body body = {
        .own = call->bodies, .capture = c, .block = s->blocks, .dependence = inner_dependence(c, call->in)};
    call_and_record(stand_ins(parameters), &body);
    return rush_complete_statement(c, s, NULL);
}

rush_list rush_perform_with_blocks(rush_capture *c, const rush_construct *construct, const rush_construct_call *call) {
    rush_statement *s = rush_new_statement(c, construct, call);
    if (!s) return (rush_list){0};
    if (construct->first_turn) return record_loop(c, s, call);
    return construct->n_blocks == 2 ? record_control(c, s, call) : record_transform(c, s, *call);
}

// ---- Custom functions

// A rule that fails, say because the function has none, is an error only if it is ever needed.
static void record_rule(rush_capture *c, rush_block *b, const char *name, rush_list (*rule)(rush_context *, rush_list),
                        rush_context context, rush_list *saved, rush_list models) {
    rush_short_text why = {"it is more than three rules deep"};
    rush_list parameters = rush_joined(*saved, models);
    int depth = c->depth;
    bool grad_mode = rush_set_grad_enabled(true), recorded = false;
    if (rule && c->custom_depth < MOST_RULES_IN_RULES && !rush_pending()) {
        rush_dependence dependence = inner_dependence(c, parameters);
        parameters = stand_ins(parameters);
        for (int i = saved->count; i < parameters.count; i++)
            parameters.items[i]->wants_grad =
                !rush_thread.level && rush_is_inexact(parameters.items[i]->dtype) && !parameters.items[i]->grad_fn;
        parameters = enter(c, b, parameters, dependence);
        context.saved = context.saved_for_jvp = (rush_list){parameters.items, saved->count};
        c->custom_depth++;
        if (!rush_pending())
            set_results(c, b, rule(&context, (rush_list){parameters.items + saved->count, models.count}));
        c->custom_depth--;
        c->depth = depth;
        recorded = !rush_pending();
        if (!recorded && rush_thread.error != RUSH_OUT_OF_MEMORY && c->forgive && c->forgive(&why)) rush_take_error();
    }
    rush_set_grad_enabled(grad_mode);
    char text[400];
    snprintf(text, sizeof text, "the %s of %s could not be exported: %s", name, context.name, why.text);
    if (!recorded) *b = (rush_block){.text = rush_keep_text(c->frame.program, text)};
}

typedef struct {
    int first_own;  // values from here on are the rules' own, or constants that they met first
    rush_capture *capture;
    rush_buffer kept;
} outer_values;

static void note_outer_value(int *value, void *context) {
    outer_values *o = context;
    if (*value < o->first_own || rush_facts_of(o->capture, *value)->block == o->capture->blocks[0].serial)
        rush_buffer_append(&o->kept, &(rush_argument){*value}, sizeof(rush_argument));
}

static void finish_forward(rush_capture *c, rush_statement *s, const rush_argument *results, int64_t *lengths,
                           int first_own) {
    outer_values o = {first_own, c};
    int count = 0;
    for (int i = 0; i < RUSH_KEPT; i++) count += (int)lengths[i];
    rush_buffer_append(&o.kept, results, count * sizeof *results);
    for (int i = 1; i < 3; i++) rush_visit_block(&s->blocks[i], note_outer_value, &o);
    s->blocks->n_results = (int)(o.kept.size / sizeof *results);
    lengths[RUSH_KEPT] = s->blocks->n_results - count;
    s->blocks->options = rush_keep_ints(c->frame.program, (rush_ints){lengths, RUSH_CUSTOM_LISTS});
    if ((s->blocks->results = RUSH_TAKE(&c->frame.program->heap, s->blocks->n_results, rush_argument)))
        memcpy(s->blocks->results, o.kept.data, o.kept.size);
    rush_buffer_free(&o.kept);
}

rush_list rush_capture_custom(const rush_custom *function, rush_list inputs, void *data) {
    rush_capture *c = rush_thread.dispatch.capture;
    rush_statement *s = rush_new_statement(c, &rush_custom_construct, &(rush_construct_call){inputs});
    bool *needs_grad = rush_scratch(inputs.count, sizeof *needs_grad);
    if (!needs_grad) return (rush_list){0};
    for (int i = 0; i < inputs.count; i++)
        needs_grad[i] = rush_is_inexact(rush_dtype_of(inputs.items[i]));  // some run may

    int depth = c->depth;
    rush_context context = {.data = data, .needs_grad = needs_grad, .materialize_grads = true, .name = function->name};
    bool grad_mode = rush_set_grad_enabled(false), forward = rush_set_forward(false);
    rush_list own = enter(c, s->blocks, stand_ins(inputs), inner_dependence(c, inputs));
    rush_list outputs = rush_pending() ? (rush_list){0} : rush_keep(function->forward(&context, own)), all = {0};
    if (function->setup && !rush_pending()) function->setup(&context, own, outputs);
    rush_set_grad_enabled(grad_mode);
    const rush_list lists[RUSH_KEPT] = {outputs, context.saved, context.saved_for_jvp, context.dirty,
                                        context.non_differentiable};
    int64_t lengths[RUSH_CUSTOM_LISTS];
    for (int i = 0; i < RUSH_KEPT; i++) {
        all = rush_joined(all, lists[i]);
        lengths[i] = lists[i].count;
    }
    const rush_argument *results = rush_capture_arguments(c, all);

    int first_own = c->frame.program->n_values;
    s->text = rush_keep_text(c->frame.program, context.name);
    record_rule(c, &s->blocks[1], "backward", function->backward, context, &context.saved, outputs);
    record_rule(c, &s->blocks[2], "jvp", function->jvp, context, &context.saved_for_jvp, own);
    rush_set_forward(forward);
    c->depth = depth;
    if (context.release) context.release(context.data);
    if (!rush_pending()) finish_forward(c, s, results, lengths, first_own);
    return rush_complete_statement(c, s, NULL);
}

// ---- A Program inside another

static void guard_size(rush_tensor *size, const char *how, rush_tensor *bound, const char *name) {
    char meaning[300];
    snprintf(meaning, sizeof meaning, "input '%.200s' of an inner Program has the sizes that it was exported for",
             name);
    rush_list truth =
        rush_perform(&rush_scalar_construct, (rush_construct_call){.in = RUSH_LIST(size, bound), .text = how});
    if (truth.count && rush_dependence_of(truth.items[0]))
        rush_perform(&rush_guard_construct, (rush_construct_call){.in = truth, .text = meaning});
}

static rush_tensor *arithmetic(const char *how, rush_tensor *a, int64_t b) {
    return rush_at(
        rush_perform(&rush_scalar_construct, (rush_construct_call){.in = RUSH_LIST(a, rush_integer(b)), .text = how}),
        0);
}

// What the inner Program would check of an input whose sizes are free in the outer one.
static void guard_placeholder(const rush_program *p, const rush_placeholder *placeholder, rush_tensor *t,
                              rush_tensor **bound) {
    int count;
    for (int d = 0; d < rush_count_sizes(placeholder) && rush_dependence_of(t); d++) {
        const rush_size_rule *rule = &placeholder->sizes[d];
        rush_tensor *size =
            placeholder->is_integer
                ? t
                : rush_at(rush_perform(&rush_size_construct, (rush_construct_call){RUSH_LIST(t), RUSH_INTS(d)}), 0);
        if (rule->dim < 0) {
            guard_size(size, "eq", rush_integer(rule->offset), placeholder->name);
            continue;
        }
        const rush_free_dim *dim = &rush_program_dims(p, &count)[rule->dim];
        if (!bound[rule->dim])
            bound[rule->dim] = arithmetic("floordiv", arithmetic("sub", size, rule->offset), rule->scale);
        guard_size(size, "eq", arithmetic("add", arithmetic("mul", bound[rule->dim], rule->scale), rule->offset),
                   placeholder->name);
        guard_size(bound[rule->dim], "ge", rush_integer(dim->least), placeholder->name);
        guard_size(bound[rule->dim], "le", rush_integer(dim->most), placeholder->name);
    }
}

// Each statement's origin becomes a part of the one in force.
static void adopt(rush_capture *c, rush_statement *s) {
    for (; s && c->origin; s = s->next) {
        const size_t size = strlen(c->origin) + (s->origin ? strlen(s->origin) : 0) + 1;
        char *joined = RUSH_TAKE(&c->frame.program->heap, size, char);
        if (!joined) return;
        snprintf(joined, size, "%s%s", c->origin, s->origin ? s->origin : "");
        s->origin = joined;
        for (int i = 0; s->construct && i < s->construct->n_blocks; i++) adopt(c, s->blocks[i].first);
    }
}

// A placeholder needs a value, which a plain integer is not.
static rush_list as_values(rush_list tensors) {
    rush_tensor **values = rush_new_items(tensors.count);
    for (int i = 0; values && i < tensors.count; i++)
        values[i] = tensors.items[i]->is_number ? arithmetic("add", tensors.items[i], 0) : tensors.items[i];
    return rush_list_of(values, tensors.count);
}

rush_list rush_capture_program(rush_program *p, rush_list tensors) {
    rush_capture *c = rush_thread.dispatch.capture;
    rush_program *outer = c->frame.program;
    int count, n_dims;
    const rush_placeholder *placeholders = rush_placeholders(p, &count);
    rush_program_dims(p, &n_dims);
    rush_tensor **bound = rush_new_items(n_dims);
    int *map = rush_scratch(p->n_values, sizeof *map);
    const rush_argument *arguments = rush_capture_arguments(c, as_values(tensors));
    if (!arguments) return (rush_list){0};
    memset(map, -1, p->n_values * sizeof *map);
    for (int i = 0; i < count; i++) {
        map[placeholders[i].value] = arguments[i].value;
        guard_placeholder(p, &placeholders[i], tensors.items[i], bound);
    }

    rush_block copy = {.n_results = p->body.n_results};
    rush_statement **start = c->blocks[c->depth].end;
    rush_copy_statements(outer, &c->blocks[c->depth].end, p->body.first, NULL, map);
    copy.first = *start;
    copy.results = rush_copy_arguments(outer, p->body.results, copy.n_results, map);
    adopt(c, copy.first);
    if (!rush_grow_frame(c)) return (rush_list){0};
    rush_thread.dispatch.capture = NULL;
    rush_list outputs = rush_run_block(&c->frame, &copy, (rush_list){0});
    rush_thread.dispatch.capture = c;
    // Each output becomes a tensor of the outer capture, as the value that it already is.
    rush_tensor **own = rush_new_items(outputs.count);
    rush_dependence dependence = inner_dependence(c, tensors);
    for (int i = 0; own && i < outputs.count; i++) {
        int value = copy.results[i].value;
        bool is_known = value < 0 || !outputs.items[i] || rush_find_value(c, outputs.items[i]) == value;
        own[i] = is_known ? outputs.items[i]
                          : rush_at(rush_define_values(c, value, RUSH_LIST(outputs.items[i]),
                                                       dependence ? dependence : RUSH_BY_SIZES),
                                    0);
    }
    return rush_list_of(own, outputs.count);
}
