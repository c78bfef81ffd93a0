// A custom op beneath autograd: its kernel and its fake, at once or as a primitive's .run and .shape.
#include "call/interceptor.h"
#include "transforms/custom_op.h"

static bool shares_storage(const rush_tensor *t, rush_list tensors) {
    for (int i = 0; !t->is_number && i < tensors.count; i++) {
        if (tensors.items[i] && tensors.items[i]->storage == t->storage) return true;
    }
    return false;
}

static bool declares_alias(const rush_custom_op *op) {
    bool declares = op->rules.may_alias;
    for (int i = 0; i < op->schema.n_results; i++) declares |= op->schema.results[i].is_aliased;
    return declares;
}

static bool check_results(const rush_custom_op *op, rush_list inputs, rush_list results) {
    const int count = rush_fixed_result_count(&op->schema);
    (void)RUSH_REQUIRE(count < 0 || results.count == count, "it returned %d results, but its schema has %d",
                       results.count, count);
    for (int i = 0; i < results.count && RUSH_REQUIRE(results.items[i], "result %d is NULL", i); i++) {
        const bool is_shared =
            shares_storage(results.items[i], inputs) || shares_storage(results.items[i], (rush_list){results.items, i});
        (void)RUSH_REQUIRE(!is_shared || declares_alias(op),
                           "result %d is an alias of an input or of another result, which a custom op's may not be; "
                           "return a clone() of it",
                           i);
    }
    return !rush_pending();
}

// A rule is the user's own eager code: whatever is compiling or intercepting sees nothing of it.
static rush_list run_rule(const rush_call *c, rush_list (*rule)(const rush_op_call *), unsigned keys) {
    const rush_dispatch_state dispatch = rush_thread.dispatch;
    struct rush_region *region = rush_thread.region;
    const char *op_name = rush_thread.op_name;
    const bool grad_mode = rush_set_grad_enabled(false);
    rush_thread.dispatch = (rush_dispatch_state){.keys = keys};
    rush_thread.region = NULL;
    rush_thread.op_name = NULL;

    const rush_op_call call = rush_op_call_of(c);
    const rush_list results = rush_pending() ? (rush_list){0} : rush_keep(rule(&call));

    rush_thread.dispatch = dispatch;
    rush_thread.region = region;
    rush_thread.op_name = op_name;
    rush_set_grad_enabled(grad_mode);
    return check_results(c->op->custom, call.inputs, results) ? results : (rush_list){0};
}

static rush_list run_kernel(const rush_call *c) {
    const rush_op_rules *rules = &c->op->custom->rules;
    (void)RUSH_CHECK(rules->kernel, RUSH_NOT_IMPLEMENTED, "it has no kernel for the CPU");
    return run_rule(c, rules->kernel, 0);
}

// An op with no results needs no fake.
static rush_list run_fake(const rush_call *c) {
    const rush_custom_op *op = c->op->custom;
    if (!op->rules.fake) {
        (void)RUSH_CHECK(!op->schema.n_results, RUSH_NOT_IMPLEMENTED,
                         "its results' shapes are needed without values, and it has no fake; see register_fake");
        return (rush_list){0};
    }
    return run_rule(c, op->rules.fake, RUSH_KEY_META);
}

// ---- As a primitive

// The fake's results, as tensors without data.
static rush_list outline(const rush_call *c) {
    rush_call on_meta = *c;
    on_meta.in = rush_new_items(c->n_in);
    for (int i = 0; on_meta.in && i < c->n_in; i++)
        on_meta.in[i] = c->in[i] && !c->in[i]->is_number ? rush_to_meta(c->in[i]) : c->in[i];
    const rush_list fakes = rush_pending() ? (rush_list){0} : run_fake(&on_meta);
    rush_tensor **results = rush_new_items(fakes.count);
    for (int i = 0; i < fakes.count && !rush_pending(); i++) {
        rush_tensor *fake = fakes.items[i];
        if (RUSH_CHECK(!fake->is_number && !shares_storage(fake, (rush_list){on_meta.in, c->n_in}),
                       RUSH_NOT_IMPLEMENTED, "a call that is kept to run again can return only new tensors"))
            results[i] = rush_new_in_format(fake, RUSH_AUTO, RUSH_PRESERVE_FORMAT);
    }
    return rush_list_of(results, fakes.count);
}

bool rush_custom_shape(const rush_call *c) {
    const rush_list results = outline(c);
    if (!RUSH_REQUIRE(results.count == c->n_out, "its fake gave %d results, not %d", results.count, c->n_out))
        return false;
    for (int i = 0; i < c->n_out; i++) c->out[i] = results.items[i];
    return !rush_pending();
}

// A plan's operands are bare, and a kernel may keep what it is given.
static rush_tensor *real_copy(rush_tensor *t) {
    rush_tensor *copy =
        t ? rush_copy_data(rush_allocate(rush_new_in_format(t, RUSH_AUTO, RUSH_PRESERVE_FORMAT)), t) : t;
    if (copy) copy->is_number = t->is_number;
    return copy;
}

void rush_custom_run(const rush_call *c) {
    const rush_op_call call = rush_op_call_of(c);
    const rush_slot **slots = rush_match_arguments(&c->op->custom->schema, &call);
    rush_call on_copies = *c;
    on_copies.in = rush_new_items(c->n_in);
    for (int i = 0; i < c->n_in && !rush_pending(); i++) on_copies.in[i] = real_copy(c->in[i]);
    const rush_list results = rush_pending() ? (rush_list){0} : run_kernel(&on_copies);
    if (!RUSH_REQUIRE(results.count == c->n_out, "it returned %d results, but its fake gave %d", results.count,
                      c->n_out))
        return;
    for (int i = 0; i < c->n_out; i++) {
        rush_tensor *result = results.items[i], *out = c->out[i];
        if (RUSH_REQUIRE(result->dtype == out->dtype && rush_same_shape(result, out),
                         "result %d is %s%s, but its fake gave %s%s", i, RUSH_DTYPE(result), RUSH_SHAPE(result),
                         RUSH_DTYPE(out), RUSH_SHAPE(out)))
            rush_copy_data(out, result);
    }
    for (int i = 0; i < c->n_in && !rush_pending(); i++) {
        if (slots[i]->is_written && c->in[i]) rush_copy_data(c->in[i], on_copies.in[i]);
    }
}

static rush_list execute_as_primitive(const rush_call *c) {
    rush_call call = *c;
    call.n_out = rush_fixed_result_count(&c->op->custom->schema);
    if (call.n_out < 0) call.n_out = outline(c).count;
    call.out = rush_new_items(call.n_out);
    if (!rush_pending()) rush_execute(&call);
    return rush_list_of(call.out, call.n_out);
}

// ---- The call

rush_list rush_execute_custom(const rush_call *c, const rush_slot **slots) {
    if (rush_will_rerun_primitives()) return execute_as_primitive(c);
    rush_call offered = *c;
    offered.n_out = 0;  // an interceptor that takes the call makes room for its results
    if (rush_intercept(&offered)) return rush_list_of(offered.out, offered.n_out);
    if (rush_has_meta_input(c) || rush_has_key(RUSH_KEY_META)) return run_fake(c);
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i] && rush_is_unsettled(c->in[i], slots[i]->is_written)) rush_settle(c->in[i], slots[i]->is_written);
    }
    return run_kernel(c);
}
