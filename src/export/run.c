// Running a Program: checking its inputs, and making its calls again.
#include <stdio.h>

#include "export/capture.h"

// ---- Values

void rush_set_value(rush_frame *frame, int value, rush_tensor *t) {
    rush_tensor *old = frame->values[value];
    frame->values[value] = rush_retain(t);
    rush_release(old);
}

rush_list rush_look_up(const rush_frame *frame, const rush_argument *arguments, int count) {
    rush_tensor **items = rush_scratch(count, sizeof *items);
    for (int i = 0; items && i < count; i++)
        items[i] = arguments[i].value < 0 ? arguments[i].number : frame->values[arguments[i].value];
    return rush_list_of(items, count);
}

static void store(rush_frame *frame, int first, int count, rush_list tensors, const char *name) {
    // It can differ if a size decides it, as unbind's does.
    if (rush_pending() ||
        !RUSH_REQUIRE(tensors.count == count, "%s gives %d tensors, but the Program was exported with %d", name,
                      tensors.count, count))
        return;
    for (int i = 0; i < count; i++) rush_set_value(frame, first + i, tensors.items[i]);
}

// ---- Symbols

static void resolve(const rush_frame *frame, void *place, bool is_float) {
    int64_t word;
    memcpy(&word, place, sizeof word);
    if (!rush_is_symbol(word)) return;
    const rush_tensor *t = frame->values[rush_value_of(word)];
    if (!RUSH_REQUIRE(t && t->is_number && (is_float || !rush_is_inexact(t->dtype)), "%%%d is not a size",
                      rush_value_of(word)))
        return;
    if (is_float) *(double *)place = rush_first_double(t);
    else *(int64_t *)place = rush_first_integer(t);
}

static rush_ints resolved_ints(const rush_frame *frame, rush_ints ints) {
    int64_t *items = ints.count > 0 ? rush_scratch(ints.count, sizeof *items) : NULL;
    for (int i = 0; items && i < ints.count; i++) {
        items[i] = ints.items[i];
        resolve(frame, &items[i], false);
    }
    return items ? (rush_ints){items, ints.count} : ints;
}

static const void *resolved_attributes(const rush_frame *frame, const rush_statement *s) {
    const rush_schema *schema = s->op->schema;
    char *attrs = s->has_symbols && s->attrs ? rush_scratch(schema->attrs_size, 1) : NULL;
    if (!attrs) return s->attrs;
    memcpy(attrs, s->attrs, schema->attrs_size);
    for (const rush_parameter *q = schema->parameters; q < schema->parameters + schema->count; q++) {
        void *field = attrs + q->place;
        if (q->type == RUSH_INT_PARAMETER || q->type == RUSH_FLOAT_PARAMETER)
            resolve(frame, field, q->type == RUSH_FLOAT_PARAMETER);
        if (q->type == RUSH_INTS_PARAMETER) *(rush_ints *)field = resolved_ints(frame, *(rush_ints *)field);
    }
    return attrs;
}

// ---- Statements

typedef struct {
    rush_frame *frame;
    const rush_block *block;
} body;

static rush_list run_body(rush_list parameters, void *context) {
    const body *b = context;
    return rush_run_block(b->frame, b->block, parameters);
}

static rush_list run_construct(rush_frame *frame, const rush_statement *s, rush_list arguments) {
    if (s->construct == &rush_custom_construct) return rush_run_custom(frame, s, arguments);
    body bodies[2];
    rush_callable callables[2];
    for (int i = 0; i < s->construct->n_blocks; i++) {
        rush_ints options = s->blocks[i].options;
        bodies[i] = (body){frame, &s->blocks[i]};
        callables[i] = (rush_callable){run_body, &bodies[i]};
        if (options.count) {
            callables[i].aux = (int)options.items[0];
            callables[i].out_dims = (rush_ints){options.items + 1, options.count - 1};
        }
    }
    rush_construct_call c = {.in = arguments,
                             .options = s->has_symbols ? resolved_ints(frame, s->options) : s->options,
                             .text = s->text,
                             .bodies = callables};
    return rush_pending() ? (rush_list){0} : s->construct->run(&c);
}

rush_list rush_run_statement(rush_frame *frame, const rush_statement *s, rush_list arguments, rush_tensor *dest) {
    if (rush_pending()) return (rush_list){0};
    if (s->construct) return run_construct(frame, s, arguments);
    rush_call c = {.op = s->op,
                   .in = (rush_tensor **)arguments.items,
                   .n_in = arguments.count,
                   .attrs = resolved_attributes(frame, s),
                   .dest = dest,
                   .resizes_dest = s->resizes_dest};
    if (!RUSH_REQUIRE(s->dest < 0 || dest, "%s has no destination", s->op->schema->name)) return (rush_list){0};
    return s->op->schema->outputs == 1 ? rush_keep(RUSH_LIST(rush_invoke(&c))) : rush_invoke_many(&c);
}

rush_list rush_run_block(rush_frame *frame, const rush_block *b, rush_list parameters) {
    store(frame, b->first_parameter, b->n_parameters, parameters, "a block's caller");
    for (const rush_statement *s = b->first; s && !rush_pending(); s = s->next) {
        rush_scope scope = rush_open();
        rush_list results = rush_run_statement(frame, s, rush_look_up(frame, s->arguments, s->n_arguments),
                                               s->dest < 0 ? NULL : frame->values[s->dest]);
        store(frame, s->first_result, s->n_results, results, s->op ? s->op->schema->name : s->construct->name);
        rush_leave(scope);
        for (const rush_death *death = s->deaths; death; death = death->next) rush_set_value(frame, death->value, NULL);
    }
    return rush_keep(rush_look_up(frame, b->results, b->n_results));
}

// ---- Inputs

typedef struct {
    int64_t size;
    const rush_placeholder *placeholder;  // that set it
} bound_dim;

// What an error says that the input has or is.
static rush_short_text describe(const rush_tensor *t) {
    rush_short_text said;
    if (t->is_number) snprintf(said.text, sizeof said.text, "is %" PRId64, rush_first_integer(t));
    else snprintf(said.text, sizeof said.text, "has shape %.150s", RUSH_SHAPE(t));
    return said;
}

static rush_short_text name_size(const rush_tensor *t, int d) {
    rush_short_text name = {.text = "it"};
    if (!t->is_number) snprintf(name.text, sizeof name.text, "dimension %d", d);
    return name;
}

static bool fits_dim(const rush_program *p, const rush_placeholder *placeholder, const rush_tensor *t, int d,
                     bound_dim *bound) {
    int count;
    const rush_size_rule *rule = &placeholder->sizes[d];
    const rush_free_dim *dim = &rush_program_dims(p, &count)[rule->dim];
    int64_t scaled;
    const int64_t given = placeholder->is_integer ? rush_first_integer(t) : t->shape[d];
    const bool overflows = __builtin_sub_overflow(given, rule->offset, &scaled);
    const int64_t size = scaled / rule->scale;
    bound += rule->dim;
    if (!bound->placeholder) *bound = (bound_dim){size, placeholder};
    return RUSH_REQUIRE(!overflows && size * rule->scale == scaled,
                        "input '%s' %s, but %s must be %" PRId64 " * %s + %" PRId64, placeholder->name,
                        describe(t).text, name_size(t, d).text, rule->scale, dim->name, rule->offset) &&
           RUSH_REQUIRE(size >= dim->least && size <= dim->most,
                        "input '%s' %s, which makes %s %" PRId64 ", but it must be from %" PRId64 " to %" PRId64,
                        placeholder->name, describe(t).text, dim->name, size, dim->least, dim->most) &&
           RUSH_REQUIRE(size == bound->size,
                        "input '%s' %s, which makes %s %" PRId64 ", but input '%s' makes it %" PRId64,
                        placeholder->name, describe(t).text, dim->name, size, bound->placeholder->name, bound->size);
}

// Parameters and buffers may have been converted, and an input may have gone the same way as one of them.
static bool follows_state(const rush_program *p, rush_list state, rush_dtype from, rush_dtype to) {
    int count;
    const rush_placeholder *placeholders = rush_placeholders(p, &count);
    for (int i = 0, next = 0; i < count; i++) {
        if (placeholders[i].kind > RUSH_BUFFER_PLACEHOLDER) continue;
        const rush_tensor *t = state.count ? rush_at(state, next++) : placeholders[i].tensor;
        if (t && placeholders[i].dtype == from && t->dtype == to) return true;
    }
    return false;
}

static bool fits(const rush_program *p, const rush_placeholder *placeholder, const rush_tensor *t, rush_list state,
                 bound_dim *bound) {
    const char *role = placeholder->kind == RUSH_INPUT_PLACEHOLDER    ? "input"
                       : placeholder->kind == RUSH_BUFFER_PLACEHOLDER ? "buffer"
                                                                      : "parameter";
    if (!RUSH_CHECK(t, RUSH_VALUE_ERROR, "%s '%s' is NULL", role, placeholder->name) ||
        !RUSH_REQUIRE(t->dtype == placeholder->dtype || placeholder->kind != RUSH_INPUT_PLACEHOLDER ||
                          follows_state(p, state, placeholder->dtype, t->dtype),
                      "input '%s' must be %s, not %s", placeholder->name, rush_dtypes[placeholder->dtype].name,
                      RUSH_DTYPE(t)) ||
        !RUSH_REQUIRE(t->ndim == placeholder->ndim, "%s '%s' must have %d dimensions, but has shape %s", role,
                      placeholder->name, placeholder->ndim, RUSH_SHAPE(t)))
        return false;
    for (int d = 0; d < rush_count_sizes(placeholder); d++) {
        if (placeholder->sizes[d].dim >= 0
                ? !fits_dim(p, placeholder, t, d, bound)
                : !RUSH_REQUIRE(t->shape[d] == placeholder->sizes[d].offset,
                                "%s '%s' has shape %s, but dimension %d must be %" PRId64, role, placeholder->name,
                                RUSH_SHAPE(t), d, placeholder->sizes[d].offset))
            return false;
    }
    return true;
}

// A file of inputs holds no numbers, so a tensor may stand for a free integer.
static rush_tensor *as_integer(const rush_placeholder *placeholder, rush_tensor *t) {
    if (!RUSH_REQUIRE(t && t->dtype == RUSH_INT64 && !t->ndim, "input '%s' must be an integer", placeholder->name))
        return NULL;
    return t->is_number ? t : rush_integer(rush_item_int(t));
}

rush_list rush_bind_placeholders(const rush_program *p, rush_list state, rush_list inputs) {
    int count, n_dims, next_state = 0, next_input = 0;
    const rush_placeholder *placeholders = rush_placeholders(p, &count);
    rush_program_dims(p, &n_dims);
    rush_tensor **tensors = rush_new_items(count);
    bound_dim *bound = rush_scratch(n_dims, sizeof *bound);
    if (!bound || !RUSH_CHECK(inputs.count == p->n_inputs, RUSH_TYPE_ERROR, "the Program takes %d inputs, not %d",
                              p->n_inputs, inputs.count))
        return (rush_list){0};
    memset(bound, 0, n_dims * sizeof *bound);
    for (int i = 0; i < count && !rush_pending(); i++) {
        bool is_state = placeholders[i].kind <= RUSH_BUFFER_PLACEHOLDER && state.count;
        tensors[i] = placeholders[i].kind == RUSH_INPUT_PLACEHOLDER ? inputs.items[next_input++]
                     : is_state                                     ? rush_at(state, next_state++)
                                                                    : placeholders[i].tensor;
        if (placeholders[i].is_integer) tensors[i] = as_integer(&placeholders[i], tensors[i]);
        if (!rush_pending()) fits(p, &placeholders[i], tensors[i], state, bound);
    }
    return rush_list_of(tensors, count);
}

static rush_tensor *laid_out(rush_program *p, const rush_placeholder *placeholder, rush_tensor *t) {
    if (placeholder->kind != RUSH_INPUT_PLACEHOLDER || !placeholder->strides || !t->numel ||
        rush_same_strides(t, placeholder->strides))
        return t;
    p->copies++;
    rush_ints shape = rush_shape_of(t);
    rush_tensor *room =
        rush_empty_with(RUSH_INTS(rush_span(shape, placeholder->strides)), t->dtype, RUSH_CONTIGUOUS_FORMAT);
    if (!RUSH_REQUIRE(!rush_may_repeat(shape, placeholder->strides), "input '%s' must have strides %s",
                      placeholder->name, RUSH_SHOW(((rush_ints){placeholder->strides, placeholder->ndim}))))
        return NULL;
    return rush_copy_(rush_detach(rush_as_strided(room, shape, (rush_ints){placeholder->strides, placeholder->ndim})),
                      rush_detach(t));
}

// ---- A run

static rush_list run_bound(rush_program *p, rush_list tensors) {
    int count;
    const rush_placeholder *placeholders = rush_placeholders(p, &count);
    rush_frame frame = {p, rush_new_items(p->n_values)};
    rush_tensor **copies = rush_new_items(count);
    if (!copies) return (rush_list){0};
    for (int i = 0; i < count; i++)
        rush_set_value(&frame, placeholders[i].value, copies[i] = laid_out(p, &placeholders[i], tensors.items[i]));
    rush_list outputs = rush_run_block(&frame, &p->body, (rush_list){0});
    for (int i = 0; i < count && !rush_pending(); i++) {
        if (copies[i] != tensors.items[i] && rush_version(copies[i]) > 1)
            rush_copy_(rush_detach(tensors.items[i]), copies[i]);
    }
    for (int value = 0; value < p->n_values; value++) rush_release(frame.values[value]);
    return outputs;
}

rush_list rush_run_with_state(rush_program *p, rush_list state, rush_list inputs) {
    if (rush_pending() || !RUSH_CHECK(p, RUSH_VALUE_ERROR, "run_program: the Program is NULL")) return (rush_list){0};
    rush_scope scope = rush_open();
    rush_list tensors = rush_bind_placeholders(p, state, inputs);
    return rush_leave_with_all(scope, rush_pending()                 ? (rush_list){0}
                                      : rush_thread.dispatch.capture ? rush_capture_program(p, tensors)
                                                                     : run_bound(p, tensors));
}

rush_list rush_run_program(rush_program *p, rush_list inputs) { return rush_run_with_state(p, (rush_list){0}, inputs); }
