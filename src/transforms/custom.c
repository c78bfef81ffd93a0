// Custom functions. One is a single call that each level handles in turn: a batch level asks for its vmap rule, and
// an autograd level gives it a context, a node and tangents of its own. Only level 0 runs `forward`.
#include "autograd/custom.h"

#include <stdio.h>

#include "autograd/forward.h"
#include "call/batching.h"
#include "transforms/transforms.h"

static int position_in(rush_list list, const rush_tensor *t) {
    for (int i = 0; t && i < list.count; i++) {
        if (list.items[i] == t) return i;
    }
    return -1;
}

// ---- Backward

static void custom_vjp(const rush_pullback *p, rush_tensor **results) {
    rush_node *node = p->node;
    const rush_custom_call *call = node->custom;
    rush_tensor **saved = rush_new_items(node->n_saved), **grads = rush_new_items(p->n_out);
    for (int i = 0; saved && i < node->n_saved; i++) saved[i] = rush_unpack(node, i, true);
    for (int i = 0; grads && i < p->n_out; i++)
        grads[i] = p->grads[i] || !call->materialize_grads
                       ? p->grads[i]
                       : rush_zeros_with(rush_shape_of(call->outlines[i]), call->outlines[i]->dtype);
    if (rush_pending() ||
        !RUSH_CHECK(call->function->backward, RUSH_NOT_IMPLEMENTED, "%s is not implemented", call->name))
        return;

    rush_context context = {.data = call->data,
                            .needs_grad = p->wanted,
                            .saved = {saved, node->n_saved},
                            .materialize_grads = call->materialize_grads,
                            .name = call->name};
    const char *op_name = rush_thread.op_name;
    rush_thread.op_name = NULL;
    rush_list returned = call->function->backward(&context, (rush_list){grads, p->n_out});
    rush_thread.op_name = op_name;
    if (!RUSH_REQUIRE(returned.count == p->n_in, "%s returned an incorrect number of gradients: %d, not %d", call->name,
                      returned.count, p->n_in))
        return;
    for (int i = 0; i < p->n_in; i++) results[i] = returned.items[i];
}

static const rush_op custom_op = {.schema = &(const rush_schema){.name = "custom"}, .vjp_all = custom_vjp};

// ---- One autograd level

typedef struct {
    const rush_custom *function;
    rush_context context;
    rush_list inputs, returned;  // as `setup` saw them
    rush_tensor **outputs;       // as the caller gets them
} application;

static bool is_differentiable(const application *a, int output) {
    rush_tensor *t = a->returned.items[output];
    return rush_is_inexact(t->dtype) && position_in(a->context.non_differentiable, t) < 0;
}

// An output gets a history of its own, so one that is also something else is replaced by an alias.
static void choose_outputs(application *a, bool records) {
    for (int i = 0; i < a->context.dirty.count; i++) {
        rush_tensor *t = a->context.dirty.items[i];
        if (RUSH_REQUIRE(position_in(a->inputs, t) >= 0 && position_in(a->returned, t) >= 0,
                         "a tensor marked dirty must be an input, and must be returned") &&
            rush_may_write(t, records))
            t->counter->value += !rush_thread.level;
    }
    for (int i = 0; i < a->returned.count; i++) {
        rush_tensor *t = a->returned.items[i];
        bool taken = position_in(a->inputs, t) >= 0 || position_in(a->returned, t) < i || rush_needs_grad(t);
        rush_tensor *output = a->outputs[i] = taken && position_in(a->context.dirty, t) < 0 ? rush_alias(t) : t;
        // A write to either would change the other behind its history's back.
        if (output && output != t && records && is_differentiable(a, i)) {
            rush_link_view(output, t, RUSH_CUSTOM_VIEW);
            output->view_origin = RUSH_CUSTOM_VIEW;
        }
    }
}

static rush_node *new_custom_node(application *a) {
    rush_node *node = rush_new_node(&(rush_call){
        .op = &custom_op, .in = (rush_tensor **)a->inputs.items, .n_in = a->inputs.count, .n_out = a->returned.count});
    rush_custom_call *call = node ? node->custom = rush_alloc(rush_size_of_custom_call(node->n_out)) : NULL;
    if (!call) return node;
    *call = (rush_custom_call){.function = a->function,
                               .data = a->context.data,
                               .release = a->context.release,
                               .materialize_grads = a->context.materialize_grads};
    a->context.release = NULL;
    snprintf(call->name, sizeof call->name, "%sBackward", a->context.name);
    node->name = call->name;
    for (int i = 0; i < node->n_out; i++)
        call->outlines[i] = rush_retain(rush_new(rush_shape_of(a->outputs[i]), NULL, a->outputs[i]->dtype));
    for (int i = 0; i < node->n_out && !rush_pending(); i++) {
        if (!is_differentiable(a, i)) continue;
        if (position_in(a->context.dirty, a->outputs[i]) >= 0) rush_rewrite_history(a->outputs[i], node, i);
        else rush_set_history(a->outputs[i], node, i);
    }
    // Making the node has given the views among the inputs a history from the base's old one, after the write was
    // counted.
    for (int i = 0; a->context.dirty.count && i < a->inputs.count; i++) {
        rush_tensor *t = a->inputs.items[i];
        for (int k = 0; t->base && k < a->context.dirty.count; k++) {
            if (t->storage == a->context.dirty.items[k]->storage) t->history_version = rush_version(t) - 1;
        }
    }
    return node;
}

static void save_for_backward(const application *a, rush_node *node) {
    rush_list wanted = a->context.saved;
    if (!wanted.count || rush_pending() || !(node->saved = rush_alloc(wanted.count * sizeof *node->saved))) return;
    memset(node->saved, 0, (node->n_saved = wanted.count) * sizeof *node->saved);
    for (int i = 0; i < wanted.count; i++) {
        rush_tensor *t = wanted.items[i];
        int input = position_in(a->context.dirty, t) < 0 ? position_in(a->inputs, t) : -1,
            output = input < 0 ? position_in(a->returned, t) : -1;
        if (t)
            rush_save(&node->saved[i], output < 0 ? t : a->outputs[output],
                      output >= 0 && is_differentiable(a, output) ? node->n_in + output : input);
    }
}

static void push_tangents(application *a, rush_tensor **tangents) {
    if (!RUSH_CHECK(a->function->jvp, RUSH_NOT_IMPLEMENTED, "%s has no jvp, which forward mode needs", a->context.name))
        return;
    bool on = rush_set_forward(false);
    for (int i = 0; i < a->inputs.count; i++) {
        if (!tangents[i] && a->context.materialize_grads) tangents[i] = rush_zeros_like(a->inputs.items[i]);
    }
    rush_list pushed =
        rush_pending() ? (rush_list){0} : a->function->jvp(&a->context, (rush_list){tangents, a->inputs.count});
    rush_set_forward(on);
    if (!RUSH_REQUIRE(pushed.count == a->returned.count, "the jvp of %s returned %d tangents, not %d", a->context.name,
                      pushed.count, a->returned.count))
        return;
    for (int i = 0; i < pushed.count; i++) {
        if (pushed.items[i] && is_differentiable(a, i) && rush_give_tangent(a->outputs[i], pushed.items[i]) &&
            position_in(a->context.dirty, a->outputs[i]) >= 0)
            rush_rewrite_tangent(a->outputs[i], pushed.items[i]);
    }
}

static rush_list unwrap_all(const rush_level *level, rush_list tensors) {
    rush_tensor **inner = rush_new_items(tensors.count);
    for (int i = 0; inner && i < tensors.count; i++) inner[i] = rush_unwrap(level, tensors.items[i]);
    return rush_list_of(inner, tensors.count);
}

// An input that comes back, as a dirty one does, gets its own wrapper back.
static rush_list apply_below(const rush_level *level, const application *a) {
    rush_list inner = unwrap_all(level, a->inputs);
    rush_descent from = rush_descend();
    rush_list results = rush_apply(a->function, inner, a->context.data);
    rush_ascend(from);
    for (int i = 0; i < results.count && !level->batches; i++) {
        int input = position_in(inner, results.items[i]);
        ((rush_tensor **)results.items)[i] = input < 0 ? rush_wrap(level, results.items[i]) : a->inputs.items[input];
    }
    return results;
}

static rush_list apply_with_autograd(application *a) {
    rush_call call = {.in = (rush_tensor **)a->inputs.items, .n_in = a->inputs.count};
    bool records = rush_must_record(&call), carries = rush_forward()->on && rush_has_tangents(&call);
    bool *needs_grad = rush_scratch(call.n_in, sizeof *needs_grad);
    rush_tensor **tangents = rush_new_items(call.n_in);
    for (int i = 0; tangents && i < call.n_in; i++) {
        needs_grad[i] = rush_needs_grad(call.in[i]);
        tangents[i] = carries ? rush_tangent(call.in[i]) : NULL;
    }
    a->context.needs_grad = needs_grad;

    if (rush_thread.level) a->returned = apply_below(rush_thread.level, a);
    bool grad_mode = rush_set_grad_enabled(false), forward = rush_set_forward(false);
    if (!rush_thread.level && !rush_pending()) a->returned = rush_keep(a->function->forward(&a->context, a->inputs));
    for (int i = 0; i < a->returned.count; i++)
        (void)RUSH_CHECK(a->returned.items[i], RUSH_VALUE_ERROR, "output %d of %s is NULL", i, a->context.name);
    if (a->function->setup && !rush_pending()) a->function->setup(&a->context, a->inputs, a->returned);
    rush_set_grad_enabled(grad_mode);
    rush_set_forward(forward);

    if ((a->outputs = rush_new_items(a->returned.count))) choose_outputs(a, records);
    rush_node *node = records && !rush_pending() ? new_custom_node(a) : NULL;
    if (carries && !rush_pending()) push_tangents(a, tangents);
    if (node) {
        save_for_backward(a, node);
        rush_drop_node(node);
    }
    if (a->context.release) a->context.release(a->context.data);
    return rush_list_of(a->outputs, a->returned.count);
}

// ---- One batch level

static rush_list apply_batched(application *a, const rush_level *level) {
    rush_list inner = unwrap_all(level, a->inputs);
    bool *batched = rush_scratch(inner.count, sizeof *batched), any = false;
    for (int i = 0; batched && i < inner.count; i++) any |= batched[i] = inner.items[i] != a->inputs.items[i];
    if (!any) return apply_below(level, a);
    if (!RUSH_REQUIRE(a->function->vmap, "%s has no vmap rule", a->context.name)) return (rush_list){0};
    rush_descent from = rush_descend();
    rush_list results = rush_keep(a->function->vmap(&a->context, inner, batched, level->size, level->randomness));
    rush_ascend(from);
    for (int i = 0; i < results.count; i++) {
        rush_tensor *t = results.items[i];
        if (RUSH_REQUIRE(t && t->ndim && t->shape[0] == level->size,
                         "the vmap rule of %s must give output %d a batch of %" PRId64 " in front", a->context.name, i,
                         level->size))
            ((rush_tensor **)results.items)[i] = rush_wrap(level, t);
    }
    return results;
}

rush_list rush_apply(const rush_custom *function, rush_list inputs, void *data) {
    rush_scope scope = rush_open();
    rush_tensor **own =
        RUSH_CHECK(function && function->forward, RUSH_VALUE_ERROR, "apply: the function or its forward is NULL")
            ? rush_new_items(inputs.count)
            : NULL;
    for (int i = 0;
         own && i < inputs.count && RUSH_CHECK(inputs.items[i], RUSH_VALUE_ERROR, "apply: input %d is NULL", i); i++)
        own[i] = rush_at_this_level(inputs.items[i]);
    if (rush_pending()) return rush_leave_with_all(scope, (rush_list){0});
    application a = {
        .function = function,
        .context = {.data = data, .materialize_grads = true, .name = function->name ? function->name : "Custom"},
        .inputs = {own, inputs.count}};
    const rush_level *level = rush_thread.level;
    return rush_leave_with_all(scope, level && level->batches ? apply_batched(&a, level) : apply_with_autograd(&a));
}
