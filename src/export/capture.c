// Recording statements, and keeping track of which tensor is which value.
#include "export/capture.h"

#include <stdio.h>

#include "call/common.h"

// ---- Addresses. The capture holds every tensor that is here, so none is reused.

typedef struct rush_seen {
    const void *address;
    int value;
} rush_seen;

static rush_seen *place_of(const rush_capture *c, const void *address) {
    size_t i = (uintptr_t)address * 0x9e3779b97f4a7c15u >> 24;
    while (c->seen[i &= c->seen_capacity - 1].address && c->seen[i].address != address) i++;
    return &c->seen[i];
}

static int find(const rush_capture *c, const void *address) {
    const rush_seen *seen = c->seen ? place_of(c, address) : NULL;
    return seen && seen->address ? seen->value : -1;
}

static void remember(rush_capture *c, const void *address, int value) {
    if (2 * c->n_seen >= c->seen_capacity) {
        rush_seen *old = c->seen;
        size_t old_capacity = c->seen_capacity, capacity = old ? 2 * old_capacity : 256;
        rush_seen *grown = rush_alloc(capacity * sizeof *old);
        if (!grown) return;
        c->seen = memset(grown, 0, capacity * sizeof *old);
        c->seen_capacity = capacity;
        for (size_t i = 0; i < old_capacity; i++) {
            if (old[i].address) *place_of(c, old[i].address) = old[i];
        }
        if (old) rush_free(old, old_capacity * sizeof *old);
    }
    rush_seen *seen = place_of(c, address);
    c->n_seen += !seen->address;
    *seen = (rush_seen){address, value};
}

int rush_find_value(const rush_capture *c, const rush_tensor *t) { return find(c, t); }
rush_value_facts *rush_facts_of(const rush_capture *c, int value) { return (rush_value_facts *)c->facts.data + value; }

bool rush_is_traced(const rush_tensor *t) {
    return !t->is_number && find(rush_thread.dispatch.capture, t->storage) >= 0;
}

rush_dependence rush_dependence_of(const rush_tensor *t) {
    int value = rush_thread.dispatch.capture ? find(rush_thread.dispatch.capture, t) : -1;
    return value < 0 ? RUSH_FIXED : rush_facts_of(rush_thread.dispatch.capture, value)->dependence;
}

// ---- Values

bool rush_grow_frame(rush_capture *c) {
    size_t missing = c->frame.program->n_values - c->facts.size / sizeof(rush_value_facts);
    void *values = rush_pending() ? NULL : rush_buffer_extend(&c->values, missing * sizeof(rush_tensor *));
    if (values) {
        memset(values, 0, missing * sizeof(rush_tensor *));
        c->frame.values = (rush_tensor **)c->values.data;
    }
    void *facts = values ? rush_buffer_extend(&c->facts, missing * sizeof(rush_value_facts)) : NULL;
    return facts && memset(facts, 0, missing * sizeof(rush_value_facts));
}

static bool is_visible(const rush_capture *c, int value) {
    for (int d = 0; d <= c->depth; d++) {
        if (c->blocks[d].serial == rush_facts_of(c, value)->block) return true;
    }
    return false;
}

static void define(rush_capture *c, int value, rush_tensor *t, rush_value_facts facts) {
    *rush_facts_of(c, value) = facts;
    // It is held to the end, since a block that runs again replaces the values in the frame.
    rush_tensor **held = t ? rush_buffer_extend(&c->held, sizeof t) : NULL;
    if (!held) return;
    rush_set_value(&c->frame, value, *held = rush_hold(t));
    remember(c, t, value);
    if (!facts.is_outside_constant && find(c, t->storage) < 0) remember(c, t->storage, value);
}

rush_list rush_define_values(rush_capture *c, int first, rush_list tensors, rush_dependence dependence) {
    rush_tensor **own = rush_grow_frame(c) ? rush_new_items(tensors.count) : NULL;
    rush_capture *capture = rush_thread.dispatch.capture;
    rush_thread.dispatch.capture = NULL;
    bool grad_mode = rush_set_grad_enabled(true),
         inference = rush_set_inference_mode(false);  // a view keeps its history
    for (int i = 0; own && i < tensors.count; i++) {
        // At another run it may be a copy, as that of contiguous() is.
        rush_tensor *t = own[i] = tensors.items[i];
        int known = t ? find(c, t) : -1;
        if (known >= 0 && is_visible(c, known) && !t->is_number && !c->below_autograd) own[i] = rush_view_as(t, t);
        define(c, first + i, own[i], (rush_value_facts){dependence, c->blocks[c->depth].serial});
    }
    rush_set_grad_enabled(grad_mode);
    rush_set_inference_mode(inference);
    rush_thread.dispatch.capture = capture;
    return rush_list_of(own, tensors.count);
}

// Below autograd, any tensor over a known storage is a window on the first one seen there.
static int window_for(rush_capture *c, rush_tensor *t, int base) {
    const rush_tensor *whole = c->frame.values[base];
    int64_t apart = t->offset * (int64_t)rush_element_size(t) - whole->offset * (int64_t)rush_element_size(whole);
    if (!apart && t->dtype == whole->dtype && rush_same_shape(t, whole) &&
        rush_same_ints(rush_strides_of(t), rush_strides_of(whole)))
        return base;
    int64_t options[2 + 2 * RUSH_MAX_DIMS] = {t->dtype, apart};
    for (int d = 0; d < t->ndim; d++) {
        options[2 + d] = t->shape[d];
        options[2 + t->ndim + d] = t->strides[d];
    }
    rush_statement *s =
        rush_new_statement(c, &rush_restride_construct,
                           &(rush_construct_call){RUSH_LIST(c->frame.values[base]), {options, 2 + 2 * t->ndim}});
    rush_complete_statement(c, s, &RUSH_LIST(rush_alias(t)));
    return s ? s->first_result : -1;
}

// One that the model made is copied afresh on each run, as it would be made afresh.
static int constant_for(rush_capture *c, rush_tensor *t) {
    rush_program *p = c->frame.program;
    rush_tensor *values = t;
    while (values->inner) values = values->inner;
    if (!RUSH_REQUIRE(!t->batched && !rush_is_meta(t),
                      "a tensor that export has not seen made has no values to keep (%s)", rush_locate().text))
        return -1;
    char name[32];
    snprintf(name, sizeof name, "constant %d", p->n_values);
    rush_tensor *copy =
        rush_copy_data(rush_allocate(rush_new_in_format(values, RUSH_AUTO, RUSH_PRESERVE_FORMAT)), values);
    if (copy) copy->is_inference = false;
    const rush_placeholder *placeholder = rush_add_placeholder(p, RUSH_CONSTANT_PLACEHOLDER, name, copy);
    if (!rush_grow_frame(c)) return -1;
    int value = placeholder->value;
    bool is_made = t->storage->birth == c->era;
    define(c, value, is_made ? copy : t, (rush_value_facts){RUSH_FIXED, c->blocks[0].serial, true});
    if (!is_made) return value;
    rush_statement *s = rush_new_statement(c, NULL, &(rush_construct_call){RUSH_LIST(copy)});
    if (!s) return -1;
    s->op = &rush_op_clone;
    s->attrs = rush_keep_attributes(p, s->op->schema, NULL);
    s->first_result = rush_new_values(p, s->n_results = 1);
    rush_append_statement(c, s);
    if (rush_grow_frame(c))
        define(c, s->first_result, t,
               (rush_value_facts){
                   .dependence = RUSH_FIXED, .block = c->blocks[c->depth].serial, .is_made_constant = true});
    return s->first_result;
}

static bool lies_within(const rush_tensor *t, const rush_tensor *whole) {
    return whole && whole->storage == t->storage && whole->contiguous && whole->dtype == t->dtype && !t->signs &&
           t->offset >= whole->offset &&
           t->offset + rush_span(rush_shape_of(t), t->strides) <= whole->offset + whole->numel;
}

// Records the ops that show, of a placeholder, what t shows of its original. -1 if no placeholder holds all of t.
static int view_of_original(rush_capture *c, rush_tensor *t) {
    for (int value = 0; value < c->frame.program->n_values && c->frame.values[value]; value++) {
        const rush_tensor *whole = rush_facts_of(c, value)->original;
        if (!lies_within(t, whole)) continue;
        rush_tensor *placeholder = rush_needs_grad(t) ? c->frame.values[value] : rush_detach(c->frame.values[value]);
        rush_tensor *rest = rush_slice(rush_view(placeholder, RUSH_INTS(-1)), 0, t->offset - whole->offset, RUSH_NONE);
        const rush_tensor *view = rush_as_strided(rest, rush_shape_of(t), rush_strides_of(t));
        return view ? find(c, view) : -1;
    }
    return -1;
}

static rush_argument argument_for(rush_capture *c, rush_tensor *t) {
    if (!t || rush_pending()) return (rush_argument){-1};
    int base = t->is_number ? -1 : find(c, t->storage),
        value = c->below_autograd && base >= 0 ? window_for(c, t, base) : find(c, t);
    if (value < 0 && t->is_number) return (rush_argument){-1, rush_keep_tensor(c->frame.program, t)};
    const rush_tensor *original = value < 0 && base >= 0 ? rush_facts_of(c, base)->original : NULL;
    if (original && original->storage == t->storage) value = view_of_original(c, t);
    bool is_constant = value < 0 ? base < 0 : !is_visible(c, value) && rush_facts_of(c, value)->is_made_constant;
    if (is_constant) return (rush_argument){constant_for(c, t)};
    (void)RUSH_REQUIRE(
        value >= 0 && is_visible(c, value),
        "export can't follow a tensor that left a transform, a branch or a custom function without being "
        "returned, or that shares memory in a way that no op made (%s)",
        rush_locate().text);
    return (rush_argument){rush_pending() ? -1 : value};
}

rush_argument *rush_capture_arguments(rush_capture *c, rush_list tensors) {
    rush_argument *arguments = RUSH_TAKE(&c->frame.program->heap, tensors.count, rush_argument);
    for (int i = 0; arguments && i < tensors.count; i++) arguments[i] = argument_for(c, tensors.items[i]);
    return rush_pending() ? NULL : arguments;
}

bool rush_symbol_of(const rush_tensor *number, int64_t *symbol) {
    int value = rush_thread.dispatch.capture ? find(rush_thread.dispatch.capture, number) : -1;
    if (value < 0 || !rush_thread.dispatch.capture->takes_symbols) return false;
    *symbol = rush_symbol_for(value);
    return true;
}

// ---- Statements

rush_statement *rush_new_statement(rush_capture *c, const rush_construct *construct, const rush_construct_call *call) {
    rush_program *p = c->frame.program;
    rush_statement *s = RUSH_TAKE(&p->heap, 1, rush_statement);
    if (!s) return NULL;
    *s = (rush_statement){.dest = -1,
                          .construct = construct,
                          .options = rush_keep_ints(p, call->options),
                          .text = rush_keep_text(p, call->text),
                          .blocks = RUSH_TAKE(&p->heap, construct ? construct->n_blocks : 0, rush_block),
                          .n_arguments = call->in.count,
                          .arguments = rush_capture_arguments(c, call->in),
                          .origin = c->origin,
                          .location = c->location};
    if (!s->location && !c->below_autograd) s->location = rush_keep_text(p, rush_locate().text);
    return rush_pending() ? NULL : s;
}

void rush_append_statement(rush_capture *c, rush_statement *s) {
    *c->blocks[c->depth].end = s;
    c->blocks[c->depth].end = &s->next;
}

typedef struct {
    rush_capture *capture;
    rush_statement *statement;
    rush_dependence by_tensors, by_numbers;
    bool has_tensors;
    int uses;
} survey;

static void survey_use(int *value, void *context) {
    survey *v = context;
    const rush_statement *s = v->statement;
    v->uses++;
    if (!RUSH_REQUIRE(*value < v->capture->frame.program->n_values && v->capture->frame.values[*value] &&
                          is_visible(v->capture, *value),
                      "export can't follow a size that left the block in which it was read (%s)", rush_locate().text))
        return;
    // A number that is only an operand says nothing about sizes.
    bool is_operand = v->capture->frame.values[*value]->is_number && (char *)value >= (char *)s->arguments &&
                      (char *)value < (char *)(s->arguments + s->n_arguments);
    rush_dependence *most = is_operand ? &v->by_numbers : &v->by_tensors;
    *most = (rush_dependence)rush_larger(*most, rush_facts_of(v->capture, *value)->dependence);
    v->has_tensors |= !v->capture->frame.values[*value]->is_number;
}

// Whether the results' sizes need the values: then the call fails on meta tensors.
static bool needs_values(rush_capture *c, const rush_statement *s) {
    if (c->below_autograd || s->dest >= 0 || (s->construct && s->construct != &rush_index_construct)) return false;
    rush_scope scope = rush_open();
    rush_level *level = rush_thread.level;
    rush_thread.level = NULL;
    bool meta = rush_set_meta_mode(true);
    rush_list arguments = rush_look_up(&c->frame, s->arguments, s->n_arguments);
    for (rush_tensor **t = (rush_tensor **)arguments.items; t < arguments.items + arguments.count; t++) {
        bool is_one_position = *t && s->construct && t > arguments.items && !(*t)->ndim &&
                               rush_dtypes[(*t)->dtype].category == RUSH_INTEGRAL;
        if (*t && !(*t)->is_number) *t = is_one_position ? rush_integer(0) : rush_to_meta(*t);
    }
    rush_run_statement(&c->frame, s, arguments, NULL);
    rush_set_meta_mode(meta);
    rush_thread.level = level;
    rush_leave(scope);
    return rush_thread.error != RUSH_OUT_OF_MEMORY && rush_take_error().kind != RUSH_OK;
}

static const char *remark_on(rush_capture *c, rush_list results, rush_dependence dependence) {
    const rush_tensor *t = rush_at(results, 0);
    rush_short_text text;
    if (!t || t->is_number) return NULL;
    snprintf(text.text, sizeof text.text, "%s%.150s%s", RUSH_DTYPE(t), RUSH_SHAPE(t),
             dependence && t->ndim ? " in the example" : "");
    return rush_keep_text(c->frame.program, text.text);
}

static uint64_t versions_of_constants(const rush_capture *c, const rush_statement *s) {
    uint64_t total = 0;
    for (int i = 0; i < s->n_arguments; i++) {
        const rush_tensor *t = s->arguments[i].value < 0 ? NULL : c->frame.values[s->arguments[i].value];
        total += t && t->storage->birth != c->era ? rush_version(t) : 0;
    }
    return total;
}

rush_list rush_complete_statement(rush_capture *c, rush_statement *s, const rush_list *given) {
    if (rush_pending()) return (rush_list){0};
    survey plain = {c, s}, all = {c, s};
    rush_visit_uses(s, survey_use, &plain);
    s->has_symbols = true;
    rush_visit_uses(s, survey_use, &all);
    s->has_symbols = all.uses > plain.uses;
    if (rush_pending()) return (rush_list){0};
    rush_dependence dependence = all.has_tensors || all.by_tensors > all.by_numbers ? all.by_tensors : all.by_numbers;
    if (s->construct && s->construct->n_blocks && c->has_free_sizes && !dependence) dependence = RUSH_BY_SIZES;

    rush_capture *capture = rush_thread.dispatch.capture;
    rush_thread.dispatch.capture = NULL;
    if (s->construct == &rush_item_construct || (dependence < RUSH_BY_DATA && !given && needs_values(c, s)))
        dependence = RUSH_BY_DATA;
    rush_tensor *dest = s->dest < 0 ? NULL : c->frame.values[s->dest];
    rush_tensor *written = s->construct == &rush_assign_construct ? c->frame.values[s->arguments->value] : dest;
    uint64_t versions = versions_of_constants(c, s);
    bool allowed = !written || written->storage->birth == c->era;
    if (!allowed) c->refused_write = written;
    rush_list results =
        given     ? *given
        : allowed ? rush_run_statement(&c->frame, s, rush_look_up(&c->frame, s->arguments, s->n_arguments), dest)
                  : (rush_list){0};
    (void)RUSH_REQUIRE(
        allowed && versions == versions_of_constants(c, s),
        "export can't record a write to a tensor that is no input, parameter or buffer; register it as a buffer (%s)",
        rush_locate().text);
    rush_thread.dispatch.capture = capture;

    s->first_result = rush_new_values(c->frame.program, s->n_results = results.count);
    s->remark = remark_on(c, results, dependence);
    rush_append_statement(c, s);
    return dest ? (rush_grow_frame(c), results) : rush_define_values(c, s->first_result, results, dependence);
}

static rush_list capture_call(const rush_call *call) {
    rush_capture *c = rush_thread.dispatch.capture;
    const rush_schema *schema = call->op->schema;
    for (const rush_parameter *q = schema->parameters; schema->attrs_size && q < schema->parameters + schema->count;
         q++) {
        if (q->type == RUSH_GENERATOR_PARAMETER && *(void *const *)((const char *)call->attrs + q->place))
            rush_fail(RUSH_NOT_IMPLEMENTED, "%s: a Program draws from the default generator only (%s)", schema->name,
                      rush_locate().text);
    }
    rush_statement *s = rush_new_statement(c, NULL, &(rush_construct_call){{call->in, call->n_in}});
    if (!s) return (rush_list){0};
    s->op = call->op;
    s->attrs = rush_keep_attributes(c->frame.program, schema, call->attrs);
    s->dest = argument_for(c, call->dest).value;
    s->resizes_dest = call->resizes_dest;
    return rush_complete_statement(c, s, NULL);
}

static bool allow_read(const rush_tensor *t) { return !rush_is_traced(t) || rush_refuse_traced_read(); }

const struct rush_export_upcalls rush_export_upcalls = {.capture = capture_call, .allow_read = allow_read};

static rush_capture *capture_of(rush_interceptor *recorder) {
    return (rush_capture *)((char *)recorder - offsetof(rush_capture, recorder));
}

static rush_tensor *select_unread(rush_interceptor *recorder, rush_tensor *t, int dim, rush_tensor *index) {
    return rush_pick_copy(&capture_of(recorder)->picks, t, dim, index);
}

static bool has_kernel(rush_interceptor *recorder, const rush_call *call) {
    return call->op->run && call->op->kind != RUSH_VIEW;
}

static void record_primitive(rush_interceptor *recorder, rush_call *call) {
    rush_capture *c = capture_of(recorder);
    if (!rush_check_picks(&c->picks, call)) return;
    rush_statement *s = rush_new_statement(c, NULL, &(rush_construct_call){{call->in, call->n_in}});
    if (s) {
        s->op = call->op;
        s->attrs = rush_keep_attributes(c->frame.program, call->op->schema, call->attrs);
        s->dest = argument_for(c, call->dest).value;
    }
    // Aliases, since autograd may go on to change a result's layout in place.
    rush_tensor **results = !rush_pending() && rush_execute(call) ? rush_new_items(call->n_out) : NULL;
    for (int i = 0; results && i < call->n_out; i++) results[i] = rush_alias(call->out[i]);
    if (results) rush_complete_statement(c, s, &(rush_list){results, call->n_out});
}

void rush_record_primitives(rush_capture *c) {
    c->below_autograd = true;
    c->recorder = (rush_interceptor){.takes = has_kernel, .run = record_primitive, .select = select_unread};
    rush_push_interceptor(&c->recorder);
}

rush_list rush_perform(const rush_construct *construct, rush_construct_call call) {
    rush_capture *c = rush_thread.dispatch.capture;
    if (rush_pending()) return (rush_list){0};
    if (!c) return construct->run(&call);
    return construct->n_blocks ? rush_perform_with_blocks(c, construct, &call)
                               : rush_complete_statement(c, rush_new_statement(c, construct, &call), NULL);
}

bool rush_refuse_traced_read(void) {
    return rush_fail(
        RUSH_RUNTIME_ERROR,
        "export can't branch on a tensor's values, or hand them to Python, since they will differ from the "
        "example's; use torch.cond or torch.while_loop (%s)",
        rush_locate().text);
}

bool rush_capture_guard(rush_tensor *truth, const char *meaning) {
    rush_dependence dependence = truth ? rush_dependence_of(truth) : RUSH_FIXED;
    if (dependence == RUSH_BY_DATA) return rush_refuse_traced_read();
    if (dependence) rush_perform(&rush_guard_construct, (rush_construct_call){.in = RUSH_LIST(truth), .text = meaning});
    return !rush_pending();
}

// ---- Starting and ending

bool rush_begin_capture(rush_capture *c, rush_program *p) {
    *c = (rush_capture){.frame = {.program = p},
                        .blocks = {{.end = p ? &p->body.first : NULL, .serial = 1}},
                        .serials = 1,
                        .outer_era = rush_thread.era};
    if (!p || !RUSH_REQUIRE(!rush_thread.dispatch.capture && !rush_thread.level && !rush_will_rerun_primitives(),
                            "export can't run inside another export, a transform or a static function"))
        return false;
    c->era = rush_thread.era = rush_new_era();
    return true;
}

void rush_trace_placeholder(rush_capture *c, const rush_placeholder *placeholder, rush_tensor *stand_in) {
    if (!rush_grow_frame(c)) return;
    bool varies = false;
    for (int d = 0; d < rush_count_sizes(placeholder); d++) varies |= placeholder->sizes[d].dim >= 0;
    c->has_free_sizes |= varies;
    define(c, placeholder->value, stand_in,
           (rush_value_facts){varies ? RUSH_BY_SIZES : RUSH_FIXED, c->blocks[0].serial});
}

void rush_trace_original(rush_capture *c, const rush_placeholder *placeholder, rush_tensor *original) {
    if (rush_pending()) return;
    rush_facts_of(c, placeholder->value)->original = original;
    remember(c, original, placeholder->value);
    remember(c, original->storage, placeholder->value);
}

static rush_tensor *new_with_strides_of(const rush_tensor *t) {
    rush_tensor *memory = rush_new_buffer(RUSH_INTS(rush_span(rush_shape_of(t), t->strides)), t->dtype);
    return memory ? rush_relayout(memory, rush_shape_of(t), t->strides, 0) : NULL;
}

rush_tensor *rush_stand_in_for(rush_tensor *t, bool dense) {
    if (t->is_number) return rush_integer(rush_item_int(t));
    rush_tensor *copy = dense || !t->numel || rush_is_dense(t)
                            ? rush_allocate(rush_new_in_format(t, RUSH_AUTO, RUSH_PRESERVE_FORMAT))
                            : new_with_strides_of(t);
    if (copy && (rush_is_meta(t) || t->storage->is_hollow)) rush_zero_data(copy);
    else rush_copy_data(copy, t);
    return rush_set_requires_grad(rush_pending() ? NULL : copy, rush_needs_grad(t));
}

void rush_stop_capture(rush_capture *c) {
    if (c->below_autograd) rush_pop_interceptor(&c->recorder);
    rush_thread.dispatch.capture = NULL;
    rush_thread.era = c->outer_era;
    for (size_t i = 0; i < c->values.size / sizeof(rush_tensor *); i++) rush_release(c->frame.values[i]);
    for (size_t at = 0; at < c->held.size; at += sizeof(rush_tensor *)) rush_drop(*(rush_tensor **)(c->held.data + at));
    rush_buffer_free(&c->values);
    rush_buffer_free(&c->facts);
    rush_buffer_free(&c->held);
    rush_free_picks(&c->picks);
    if (c->seen) rush_free(c->seen, c->seen_capacity * sizeof *c->seen);
}

bool rush_end_capture(rush_capture *c, rush_list outputs) {
    rush_program *p = c->frame.program;
    c->depth = 0;
    if ((p->body.results = rush_capture_arguments(c, outputs))) p->body.n_results = outputs.count;
    rush_stop_capture(c);
    rush_name_outputs(p);
    return !rush_pending() && rush_finish_program(p);
}
