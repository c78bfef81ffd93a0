// The backward pass. It runs on the calling thread, makes ordinary op calls, and keeps all its state here, so it
// is re-entrant, and recording it (create_graph) is only a matter of the grad mode.
#include "call/profile.h"
#include "autograd/hooks.h"
#include "autograd/route.h"
#include "autograd/per_sample.h"

typedef struct {
    rush_route route;
    rush_tensor **slots;  // the gradients that have arrived so far; each is a held reference
    unsigned flags;
    bool defers;        // it has met a node of compiled code, and has begun to defer
    bool fills_leaves;  // no inputs were named, so every leaf is wanted
    bool accumulates;   // into .grad, as backward does and grad does not
    uint64_t id;
} pass;

static RUSH_THREAD_LOCAL const pass *innermost;

uint64_t rush_current_pass(void) { return innermost ? innermost->id : 0; }

bool rush_pass_fills_every_leaf(void) { return !innermost || innermost->fills_leaves; }

bool rush_pass_reaches(const rush_edge *edge) {
    int index = innermost ? rush_find_stop(&innermost->route, edge) : -1;
    const rush_stop *stop = index < 0 ? NULL : rush_stop_at(&innermost->route, index);
    return stop && (stop->requested || (stop->node ? stop->runs : innermost->fills_leaves));
}

// ---- Delivering a gradient

// Undoes the broadcasting and promotion of the forward call.
static rush_tensor *fit(rush_tensor *grad, const rush_edge *edge, const rush_node *from, int input) {
    if (!rush_same_ints(rush_shape_of(grad), edge->shape)) {
        if (!RUSH_REQUIRE(rush_broadcasts_to(edge->shape, rush_shape_of(grad)),
                          "%s returned an invalid gradient for input %d: shape %s, not %s", rush_node_name(from).text,
                          input, RUSH_SHAPE(grad), RUSH_SHOW(edge->shape)))
            return NULL;
        grad = rush_sum_to_size(grad, edge->shape);
    }
    return grad && grad->dtype != edge->dtype ? rush_to_copy(grad, edge->dtype, RUSH_PRESERVE_FORMAT) : grad;
}

// Takes over the reference to `grad`.
static void deliver(pass *p, const rush_stop *stop, int output_index, rush_tensor *grad) {
    rush_tensor **slot = &p->slots[stop->first_slot + (stop->node ? output_index : 0)], *old = *slot;
    if (!old) {
        *slot = grad;
        return;
    }
    rush_scope scope = rush_open();
    bool plain = !rush_tracks_history() && !rush_thread.level;
    *slot = rush_retain(plain && rush_is_sole_owner(old)    ? rush_add_(old, grad)
                        : plain && rush_is_sole_owner(grad) ? rush_add_(grad, old)
                                                            : rush_add(old, grad));
    rush_leave(scope);
    rush_drop(old);
    rush_drop(grad);
}

static void clear_slots(pass *p, const rush_stop *stop) {
    for (int i = 0; i < (stop->node ? stop->node->n_out : 1); i++) {
        rush_release(p->slots[stop->first_slot + i]);
        p->slots[stop->first_slot + i] = NULL;
    }
}

static void fill(rush_tensor *t, rush_tensor *grad) {
    rush_scope scope = rush_open();
    if (grad && !rush_pending()) rush_accumulate(t, grad);
    if (grad && t->hooks) rush_run_accumulated_hooks(t, grad);
    rush_leave(scope);
}

static void finish_leaf(pass *p, rush_stop *stop) {
    if (stop->arrivals || !(p->fills_leaves || stop->requested)) return;
    stop->arrivals = -1;  // a leaf may be a root twice
    rush_tensor **slot = &p->slots[stop->first_slot];
    if (stop->leaf->hooks) rush_run_tensor_hooks(stop->leaf->hooks, slot, 1);
    if (!p->accumulates) return;
    if (stop->leaf->hooks) rush_run_node_hooks(stop->leaf->hooks, RUSH_BEFORE_NODE, slot, 1, (rush_list){0});
    if (stop->leaf->wants_grad && !stop->leaf->grad_fn) fill(stop->leaf, *slot);
    clear_slots(p, stop);
}

// ---- Running a node

// Leaves in `results` a held reference to each wanted input's gradient, or NULL.
static void differentiate(pass *p, const rush_stop *stop, rush_tensor **grads, rush_tensor **saved, bool *wanted,
                          rush_tensor **results) {
    rush_node *node = stop->node;
    rush_tensor *first = NULL;
    for (int i = node->n_out - 1; i >= 0; i--) first = grads[i] ? grads[i] : first;
    if ((!first && !node->custom) ||  // a custom function runs even without a gradient, for what else it may do
        !RUSH_REQUIRE(
            !node->released,
            "trying to backward through the graph a second time, but %s has freed its saved tensors; pass retain_graph=True "
            "to the first pass",
            rush_node_name(node).text))
        return;

    rush_scope scope = rush_open();
    const int *targets = rush_targets_of(&p->route, stop);
    for (int i = 0; i < node->n_in + node->n_out; i++)
        saved[i] = node->saved && !node->custom ? rush_unpack(node, i, rush_tracks_history()) : NULL;
    for (int i = 0; i < node->n_in; i++) wanted[i] = targets[i] >= 0;
    rush_pullback pullback = {.op = node->op,
                              .attrs = node->attrs,
                              .in = saved,
                              .out = saved + node->n_in,
                              .grads = grads,
                              .grad = first,
                              .edges = node->edges,
                              .wanted = wanted,
                              .n_in = node->n_in,
                              .n_out = node->n_out,
                              .node = node};
    if (node->op->vjp_all && !rush_pending()) node->op->vjp_all(&pullback, results);
    for (int i = 0; i < node->n_in; i++) {
        if (wanted[i] && node->op->vjp && !rush_pending()) results[i] = node->op->vjp(&pullback, i);
        results[i] = wanted[i] && results[i] ? rush_retain(fit(results[i], &node->edges[i], node, i)) : NULL;
    }
    rush_leave(scope);
}

static void run_after_hooks(const rush_node *node, rush_tensor **results, rush_tensor **grads) {
    rush_tensor *swapped[2] = {node->shows_edges_swapped ? results[1] : NULL,
                               node->shows_edges_swapped ? results[0] : NULL};
    rush_run_node_hooks(node->hooks, RUSH_AFTER_NODE, node->shows_edges_swapped ? swapped : results, node->n_in,
                        (rush_list){grads, node->n_out});
    for (int i = 0; node->shows_edges_swapped && i < 2; i++) results[i] = swapped[1 - i];
}

static void run_node(pass *p, const rush_stop *stop) {
    enum { USUAL = 12 };
    rush_node *node = stop->node;
    rush_scope scope = rush_open();
    rush_tensor *room[3 * USUAL], **saved = room;
    int count = node->n_in + node->n_out;
    if (count > USUAL && !(saved = rush_scratch(3 * (int64_t)count, sizeof *saved))) return;
    rush_tensor **results = saved + count;
    for (int i = 0; i < node->n_in; i++) results[i] = NULL;

    rush_tensor **grads = p->slots + stop->first_slot;
    // What the pass hands over is the gradient from before the node's own hooks.
    const bool has_copies = stop->requested && node->hooks;
    if (has_copies && !(grads = rush_join_inputs((rush_list){grads, node->n_out}, (rush_list){0}))) return;
    for (int i = 0; has_copies && i < node->n_out; i++) rush_retain(grads[i]);
    if (node->hooks) rush_run_node_hooks(node->hooks, RUSH_BEFORE_NODE, grads, node->n_out, (rush_list){0});
    int64_t began = rush_begin_span();
    if (stop->runs) differentiate(p, stop, grads, saved, (bool *)(results + count), results);
    if (began) rush_end_span(began, (const char *[]){rush_node_name(node).text, NULL}, grads, node->n_out);
    if (RUSH_UNLIKELY(rush_thread.anomaly)) rush_check_for_nan(node, results);
    if (node->hooks) run_after_hooks(node, results, grads);
    for (int i = 0; has_copies && i < node->n_out; i++) rush_release(grads[i]);
    if (!stop->requested) clear_slots(p, stop);
    if (stop->runs && !(p->flags & RUSH_RETAIN_GRAPH) && !rush_pending()) rush_release_saved(node);

    const int *targets = rush_targets_of(&p->route, stop);
    for (int i = 0; i < node->n_in; i++) {
        if (targets[i] < 0) {
            rush_release(results[i]);
            continue;
        }
        rush_stop *target = rush_stop_at(&p->route, targets[i]);
        if (results[i]) deliver(p, target, node->edges[i].output_index, results[i]);
        target->arrivals--;
        if (target->leaf) finish_leaf(p, target);
    }
    rush_leave(scope);
}

static void fill_retained(pass *p, const rush_stop *stop) {
    for (int i = 0; i < stop->node->n_out; i++) {
        rush_tensor *t = stop->node->retaining[i], *grad = p->slots[stop->first_slot + i];
        if (!t || !grad) continue;
        fill(t, rush_hold(grad));  // the extra reference keeps the memory from being taken: the pass still needs it
        rush_drop(grad);
    }
}

// ---- A whole pass

// Held edges, in memory that belongs to the scope. `role` names the tensors in errors.
static rush_edge *hold_edges(rush_list tensors, const char *role) {
    rush_edge *edges = rush_scratch(tensors.count, sizeof *edges);
    for (int i = 0; edges && i < tensors.count; i++) {
        rush_tensor *t = tensors.items[i];
        edges[i] = (rush_edge){0};
        if (!RUSH_CHECK(t, RUSH_VALUE_ERROR, "%s %d is NULL", role, i) ||
            !RUSH_REQUIRE(rush_needs_grad(t), "%s %d does not require grad and does not have a grad_fn", role, i))
            continue;
        edges[i] = rush_edge_to(t);
        if (edges[i].node) rush_hold_node(edges[i].node);
    }
    return edges;
}

static void drop_edges(rush_edge *edges, int count) {
    for (int i = 0; edges && i < count; i++) {
        if (edges[i].node) rush_drop_node(edges[i].node);
    }
}

static rush_tensor *starting_gradient(rush_tensor *output, rush_tensor *given, int position) {
    if (!given)
        return RUSH_REQUIRE(output->numel == 1,
                            "a gradient can be left out only for scalar outputs, but output %d has shape %s", position,
                            RUSH_SHAPE(output)) &&
                       RUSH_REQUIRE(!rush_is_complex(output->dtype),
                                    "a gradient can be left out only for real scalar outputs, but output %d is %s",
                                    position, RUSH_DTYPE(output))
                   ? rush_ones_like(output)
                   : NULL;
    if (!RUSH_REQUIRE(rush_same_shape(given, output), "mismatch in shape: gradient %d is %s, but its output is %s",
                      position, RUSH_SHAPE(given), RUSH_SHAPE(output)))
        return NULL;
    return given->dtype == output->dtype && !given->is_number
               ? given
               : rush_to_copy(given, output->dtype, RUSH_PRESERVE_FORMAT);
}

static void follow_route(pass *p, rush_list outputs, rush_list grads, const rush_edge *roots) {
    for (int i = 0; i < outputs.count && !rush_pending(); i++) {
        rush_scope scope = rush_open();
        int index = rush_find_stop(&p->route, &roots[i]);
        rush_tensor *grad = starting_gradient(outputs.items[i], rush_at(grads, i), i);
        if (grad && index >= 0) deliver(p, rush_stop_at(&p->route, index), roots[i].output_index, rush_hold(grad));
        rush_leave(scope);
    }
    for (int i = 0; i < outputs.count; i++) {
        int index = rush_find_stop(&p->route, &roots[i]);
        if (roots[i].leaf && index >= 0) finish_leaf(p, rush_stop_at(&p->route, index));
    }
    for (int i = 0; i < rush_count_ints(&p->route.order) && !rush_pending(); i++) {
        const rush_stop *stop = rush_stop_at(&p->route, ((const int *)p->route.order.data)[i]);
        if (!stop->runs && !stop->requested) continue;
        if (stop->node->deferred) p->defers |= !rush_set_key(RUSH_KEY_DEFER, true);
        if (stop->node->hooks) rush_run_tensor_hooks(stop->node->hooks, p->slots + stop->first_slot, stop->node->n_out);
        if (stop->node->retaining) fill_retained(p, stop);
        if (stop->runs || (p->accumulates && stop->node->hooks)) run_node(p, stop);
    }
}

static rush_tensor **slot_of(pass *p, const rush_edge *edge) {
    int index = rush_find_stop(&p->route, edge);
    return index < 0 ? NULL
                     : &p->slots[rush_stop_at(&p->route, index)->first_slot + (edge->node ? edge->output_index : 0)];
}

// Gives the inputs' gradients to `results` as held references or, without that, to their .grad.
static void hand_over(pass *p, rush_list inputs, const rush_edge *edges, rush_tensor **results) {
    for (int i = 0; i < inputs.count && !rush_pending(); i++) {
        rush_tensor **slot = slot_of(p, &edges[i]), *grad = slot ? *slot : NULL;
        if (results) {
            if (!grad && p->flags & RUSH_MATERIALIZE_GRADS)
                grad = rush_set_requires_grad(
                    rush_zeros_with(rush_shape_of(inputs.items[i]), inputs.items[i]->dtype),
                    p->flags & RUSH_CREATE_GRAPH && !rush_thread.level && !inputs.items[i]->level);
            results[i] = rush_retain(grad);
            (void)RUSH_REQUIRE(
                grad || p->flags & RUSH_ALLOW_UNUSED,
                "input %d appears to not have been used in the graph; set allow_unused=True if that is intended", i);
        } else if (grad) {
            if (!inputs.items[i]->retains_grad) fill(inputs.items[i], grad);
            *slot = NULL;  // an input may be named twice
            rush_drop(grad);
        }
    }
}

static bool has_gradient_for_each(rush_list outputs, rush_list grads) {
    return RUSH_REQUIRE(!grads.count || grads.count == outputs.count, "got %d tensors and %d gradients", outputs.count,
                        grads.count);
}

static void run_pass(const char *name, rush_list outputs, rush_list grads, rush_list inputs, unsigned flags,
                     rush_tensor **results) {
    if (rush_pending()) return;
    const char *outer = rush_begin_op(name);
    rush_scope scope = rush_open();
    bool grad_mode = rush_set_grad_enabled(flags & RUSH_CREATE_GRAPH);
    has_gradient_for_each(outputs, grads);
    bool meta = rush_set_meta_mode(rush_is_meta(rush_at(outputs, 0)));
    rush_edge *roots = hold_edges(outputs, "output"), *targets = hold_edges(inputs, "input");

    static _Atomic uint64_t passes;
    pass p = {.flags = flags, .fills_leaves = !inputs.count, .accumulates = !results, .id = ++passes};
    if (!rush_pending() && rush_find_route(&p.route, roots, outputs.count, targets, inputs.count) &&
        (p.slots = rush_scratch(p.route.slots, sizeof *p.slots))) {
        memset(p.slots, 0, p.route.slots * sizeof *p.slots);
        const pass *around = innermost;
        innermost = &p;
        follow_route(&p, outputs, grads, roots);
        innermost = around;
        hand_over(&p, inputs, targets, results);
        for (int i = 0; i < p.route.slots; i++) rush_release(p.slots[i]);
    }
    rush_free_route(&p.route);
    drop_edges(roots, outputs.count);
    drop_edges(targets, inputs.count);
    rush_set_grad_enabled(grad_mode);
    rush_set_meta_mode(meta);
    rush_leave(scope);
    if (p.defers) {
        rush_set_key(RUSH_KEY_DEFER, false);
        rush_compile_upcalls.flush(NULL);
    }
    rush_end_op(outer);
}

bool rush_backward_with(rush_list outputs, rush_list grads, rush_list inputs, unsigned flags) {
    (void)RUSH_REQUIRE(!rush_thread.level && !(flags & RUSH_BATCHED_GRADS),
                       "backward: .grad can't be filled inside a transform, or from batched gradients; use grad");
    run_pass("backward", outputs, grads, inputs, flags, NULL);
    return !rush_pending();
}

bool rush_backward(rush_tensor *loss) { return rush_backward_with(RUSH_LIST(loss), (rush_list){0}, (rush_list){0}, 0); }

typedef struct {
    rush_list outputs, inputs;
    unsigned flags;
} request;

static rush_list gradients_of_one_sample(rush_list grads, void *context) {
    const request *r = context;
    return rush_gradients(r->outputs, grads, r->inputs, r->flags);
}

static rush_list gradients_inside_vmap(rush_list outputs, rush_list grads, rush_list inputs, unsigned flags) {
    const char *outer = rush_begin_op("grad");
    rush_tensor **starts = has_gradient_for_each(outputs, grads) ? rush_scratch(outputs.count, sizeof *starts) : NULL;
    for (int i = 0; i < inputs.count; i++) (void)RUSH_CHECK(inputs.items[i], RUSH_VALUE_ERROR, "input %d is NULL", i);
    for (int i = 0; !rush_pending() && i < outputs.count; i++) {
        if (RUSH_CHECK(outputs.items[i], RUSH_VALUE_ERROR, "output %d is NULL", i))
            starts[i] = starting_gradient(outputs.items[i], rush_at_this_level(rush_at(grads, i)), i);
    }
    rush_list results = {0};
    if (!rush_pending())
        results = rush_gradients_per_sample(outputs, (rush_list){starts, outputs.count}, inputs, flags);
    rush_end_op(outer);
    return results;
}

rush_list rush_gradients(rush_list outputs, rush_list grads, rush_list inputs, unsigned flags) {
    if (flags & RUSH_BATCHED_GRADS)
        return rush_transform_upcalls.vmap(
            gradients_of_one_sample,
            &(request){.outputs = outputs, .inputs = inputs, .flags = flags & ~RUSH_BATCHED_GRADS}, grads,
            (rush_vmap_options){0});
    if (!RUSH_REQUIRE(inputs.count > 0, "grad: the list of inputs is empty")) return (rush_list){0};
    if (rush_has_samples(outputs) || rush_has_samples(inputs))
        return gradients_inside_vmap(outputs, grads, inputs, flags);
    rush_tensor **results = rush_scratch(inputs.count, sizeof *results);
    if (!results) return (rush_list){0};
    memset(results, 0, inputs.count * sizeof *results);
    run_pass("grad", outputs, grads, inputs, flags, results);
    for (int i = 0; i < inputs.count; i++) {
        if (results[i]) rush_own(results[i]);
    }
    return rush_pending() ? (rush_list){0} : (rush_list){results, inputs.count};
}
