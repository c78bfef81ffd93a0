// The tensors that a node keeps for its derivative, and the hooks that may store them some other way.
#include "autograd/forward.h"

// ---- Hooks

static void drop_packer(rush_packer *packer) {
    if (!rush_unref(&packer->refs)) return;
    if (packer->hooks.release) packer->hooks.release(packer->hooks.context);
    rush_free(packer, sizeof *packer);
}

bool rush_push_saved_hooks(rush_saved_hooks hooks) {
    rush_packer *packer =
        !rush_pending() && RUSH_REQUIRE(!rush_thread.packing_refusal, "%s", rush_thread.packing_refusal) &&
                RUSH_CHECK(hooks.pack && hooks.unpack, RUSH_VALUE_ERROR, "push_saved_hooks: pack or unpack is NULL")
            ? rush_alloc(sizeof *packer)
            : NULL;
    if (packer) *packer = (rush_packer){1, hooks, rush_thread.packer}, rush_thread.packer = packer;
    else if (hooks.release) hooks.release(hooks.context);
    return packer != NULL;
}

void rush_pop_saved_hooks(void) {
    rush_packer *packer = rush_thread.packer;
    if (!RUSH_REQUIRE(packer, "pop_saved_hooks: none are set")) return;
    rush_thread.packer = packer->below;
    drop_packer(packer);
}

const char *rush_disable_saved_hooks(const char *message) {
    const char *before = rush_thread.packing_refusal;
    if (RUSH_REQUIRE(!message || !rush_thread.packer, "%s", message)) rush_thread.packing_refusal = message;
    return before;
}

// The hook sees the tensor itself, by which it may tell a weight from an activation.
static void pack(rush_saved *saved, rush_tensor *t, rush_tensor *outline) {
    rush_packer *packer = rush_thread.packer;
    rush_ref(&packer->refs);
    bool grad_mode = rush_set_grad_enabled(false);
    void *packed = packer->hooks.pack(t, packer->hooks.context);
    rush_set_grad_enabled(grad_mode);
    saved->data = rush_hold(outline), saved->packer = packer, saved->packed = packed;
    (void)RUSH_REQUIRE(rush_version(t) == saved->version,
                       "a pack hook has modified its tensor inplace, which the program still uses; change a clone()");
}

static rush_tensor *unpack(const rush_saved *saved) {
    const rush_tensor *outline = saved->data;
    rush_tensor *t = saved->packer->hooks.unpack(saved->packed, saved->packer->hooks.context);
    if (rush_pending() || !RUSH_REQUIRE(t && rush_same_shape(t, outline),
                                        "an unpack hook must return a tensor of the saved shape, %s, not %s",
                                        RUSH_SHAPE(outline), t ? RUSH_SHAPE(t) : "nothing"))
        return NULL;
    return rush_to(rush_alias(t), outline->dtype);
}

// ---- Saving

static rush_tensor *with_tangent_of(rush_tensor *alias, rush_tensor *t) {
    if (alias && (t->dual || t->base) && rush_forward()->on) rush_set_tangent(alias, rush_tangent(t));
    return alias;
}

static void give_history(rush_tensor *t, rush_edge edge) {
    rush_node *node = edge.node ? rush_hold_node(edge.node)
                                : rush_new_node(&(rush_call){&rush_op_prim_alias, &edge.leaf, 1, .n_out = 1});
    if (node) rush_set_history(t, node, edge.output_index), rush_drop_node(node);
}

void rush_save(rush_saved *saved, rush_tensor *t, int origin) {
    if (rush_pending() ||
        !RUSH_REQUIRE(!t->is_inference, "an inference tensor can't be saved for backward; use a clone() of it"))
        return;
    *saved = (rush_saved){.version = rush_version(t), .origin = origin};
    const bool has_own_history = origin < 0 && rush_needs_grad(t);
    if (t->is_number || (has_own_history && !rush_thread.packer)) {
        saved->data = rush_hold(t);
        return;
    }
    rush_scope scope = rush_open();
    rush_tensor *kept =
        with_tangent_of(rush_thread.packer ? rush_new(rush_shape_of(t), NULL, t->dtype) : rush_alias(t), t);
    const rush_edge edge = kept && has_own_history ? rush_edge_to(t) : (rush_edge){0};
    if (edge.node || edge.leaf) give_history(kept, edge);
    if (kept && rush_thread.packer) pack(saved, t, kept);
    else saved->data = rush_retain(kept);
    rush_leave(scope);
}

void rush_save_outputs(rush_node *node, const rush_call *c) {
    for (int i = 0; i < c->n_out && node->saved_outputs >> i; i++) {
        if (node->saved_outputs >> i & 1) rush_save(&node->saved[node->n_in + i], c->out[i], node->n_in + i);
    }
}

void rush_release_saved(rush_node *node) {
    if (!node->n_saved || node->released) return;
    node->released = true;
    for (rush_saved *saved = node->saved; saved < node->saved + node->n_saved; saved++) {
        rush_tensor *data = saved->data;
        if (!data) continue;
        saved->data = NULL;
        rush_drop(data);
        if (saved->packer && saved->packer->hooks.discard && saved->packed) saved->packer->hooks.discard(saved->packed);
        if (saved->packer) drop_packer(saved->packer);
    }
}

// ---- Getting them back

// `data` as what the edge stands for.
static rush_tensor *attach(rush_tensor *data, rush_edge edge) {
    if (edge.leaf && edge.leaf->storage == data->storage && rush_same_shape(edge.leaf, data)) return edge.leaf;
    rush_tensor *twin = edge.leaf || edge.node ? with_tangent_of(rush_alias(data), data) : NULL;
    if (!twin) return rush_pending() ? NULL : data;
    give_history(twin, edge);
    return twin;
}

static bool is_as_it_was(const rush_node *node, const rush_saved *saved) {
    const rush_tensor *data = saved->data;
    const rush_edge *edge = saved->origin >= 0 && saved->origin < node->n_in ? &node->edges[saved->origin] : NULL;
    return RUSH_REQUIRE(
               rush_version(data) == saved->version,
               "a %s tensor of shape %s, which %s saved for the gradient computation, has been modified by an inplace operation: it is at version %u, not %u",
               RUSH_DTYPE(data), RUSH_SHAPE(data), rush_node_name(node).text, rush_version(data), saved->version) &&
           RUSH_REQUIRE(!edge || !edge->node || edge->output_index >= 8 ||
                            !(edge->node->detached_outputs >> edge->output_index & 1),
                        "a tensor of shape %s, which %s saved, has since been detached in place; use detach() instead",
                        RUSH_SHAPE(data), rush_node_name(node).text);
}

rush_tensor *rush_unpack(rush_node *node, int index, bool with_history) {
    const rush_saved *saved = &node->saved[index];
    rush_tensor *data = saved->data, *const outline = data;
    if (!data || rush_pending()) return NULL;
    rush_own(rush_hold(data));  // a hook, or another thread, may run this node too and release it
    int origin = saved->origin, output = origin - node->n_in;
    if (saved->packer) data = with_tangent_of(unpack(saved), data);
    else if (!is_as_it_was(node, saved)) return NULL;
    if (!data || !with_history) return data;
    if (origin < 0) return saved->packer ? attach(data, rush_edge_to(outline)) : data;
    if (output < 0) return attach(data, node->edges[origin]);
    bool constant = !rush_is_inexact(data->dtype) || (output < RUSH_MAX_INPUTS && node->op->fixed & RUSH_OUT(output));
    return constant ? data : attach(data, (rush_edge){.node = node, .output_index = output});
}
