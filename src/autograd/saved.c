// The tensors that a node keeps for its derivative, and the hooks that may store them some other way.
#include "autograd/forward.h"
#include "autograd/recompute.h"

// ---- Hooks

static void drop_packer(rush_packer *packer) {
    if (!rush_unref(&packer->refs)) return;
    if (packer->hooks.release) packer->hooks.release(packer->hooks.context);
    rush_free(packer, sizeof *packer);
}

// Releases the hooks if it fails.
static rush_packer *new_packer(rush_saved_hooks hooks) {
    (void)RUSH_CHECK(hooks.pack && hooks.unpack, RUSH_VALUE_ERROR, "push_saved_hooks: pack or unpack is NULL");
    rush_packer *packer = rush_pending() ? NULL : rush_alloc(sizeof *packer);
    if (packer) *packer = (rush_packer){.refs = 1, .hooks = hooks};
    else if (hooks.release) hooks.release(hooks.context);
    return packer;
}

static const char transform_refusal[] =
    "func.grad, vjp, jacrev and hessian can't be used with saved tensor hooks; use autograd.grad";

static uint64_t recording_level_id(void) {
    const rush_level *level = rush_recording_level();
    return level ? level->id : 0;
}

static bool push(rush_saved_hooks hooks, bool is_for_one_level) {
    const char *refusal = rush_thread.packing_refusal;
    (void)RUSH_REQUIRE(!refusal || (is_for_one_level && !strcmp(refusal, transform_refusal)), "%s", refusal);
    rush_packer *packer = new_packer(hooks);
    if (!packer) return false;
    packer->below = rush_thread.packer;
    packer->is_for_one_level = is_for_one_level;
    packer->level = recording_level_id();
    rush_thread.packer = packer;
    return true;
}

bool rush_push_saved_hooks(rush_saved_hooks hooks) { return push(hooks, false); }
bool rush_push_hooks_for_level(rush_saved_hooks hooks) { return push(hooks, true); }

rush_packer *rush_current_packer(void) {
    rush_packer *packer = rush_thread.packer;
    while (packer && packer->is_for_one_level && packer->level != recording_level_id()) packer = packer->below;
    return packer;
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

const char *rush_disable_hooks_for_transform(void) {
    const char *before = rush_thread.packing_refusal;
    const rush_packer *packer = rush_thread.packer;
    while (packer && packer->is_for_one_level) packer = packer->below;
    if (RUSH_REQUIRE(!packer, "%s", transform_refusal)) rush_thread.packing_refusal = transform_refusal;
    return before;
}

// The hook sees the tensor itself, by which it may tell a weight from an activation.
static void pack(rush_saved *saved, rush_packer *packer, rush_tensor *t, rush_tensor *outline) {
    rush_ref(&packer->refs);
    bool grad_mode = rush_set_grad_enabled(false);
    void *packed = packer->hooks.pack(t, packer->hooks.context);
    rush_set_grad_enabled(grad_mode);
    saved->data = rush_hold(outline);
    saved->packer = packer;
    saved->packed = packed;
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
    return t->dtype == outline->dtype ? rush_alias(t) : rush_to(rush_alias(t), outline->dtype);
}

// ---- Saving

static rush_tensor *with_tangent_of(rush_tensor *alias, rush_tensor *t) {
    if (alias && (t->dual || t->base) && rush_forward()->on) rush_set_tangent(alias, rush_tangent(t));
    return alias;
}

static void give_history(rush_tensor *t, rush_edge edge) {
    rush_node *node =
        edge.node ? rush_hold_node(edge.node)
                  : rush_new_node(&(rush_call){.op = &rush_op_prim_alias, .in = &edge.leaf, .n_in = 1, .n_out = 1});
    if (!node) return;
    rush_set_history(t, node, edge.output_index);
    rush_drop_node(node);
}

// What a node keeps of t: an alias or, for hooks, an outline. One that is no input or output keeps its history.
static rush_tensor *stand_in_for(rush_tensor *t, bool is_outline, bool has_own_history) {
    rush_tensor *kept = with_tangent_of(is_outline ? rush_new(rush_shape_of(t), NULL, t->dtype) : rush_alias(t), t);
    const rush_edge edge = kept && has_own_history ? rush_edge_to(t) : (rush_edge){0};
    if (edge.node || edge.leaf) give_history(kept, edge);
    return kept;
}

void rush_save(rush_saved *saved, rush_tensor *t, int origin) {
    if (rush_pending() ||
        !RUSH_REQUIRE(!t->is_inference, "an inference tensor can't be saved for backward; use a clone() of it"))
        return;
    *saved = (rush_saved){.version = rush_version(t), .origin = origin};
    rush_packer *packer = rush_current_packer();
    const bool has_own_history = origin < 0 && rush_needs_grad(t);
    if (t->is_number || (has_own_history && !packer)) {
        saved->data = rush_hold(t);
        return;
    }
    rush_scope scope = rush_open();
    rush_tensor *kept = stand_in_for(t, packer != NULL, has_own_history);
    if (kept && packer) pack(saved, packer, t, kept);
    else saved->data = rush_retain(kept);
    rush_leave(scope);
}

void rush_save_outputs(rush_node *node, const rush_call *c) {
    for (int i = 0; i < c->n_out && node->saved_outputs >> i; i++) {
        if (node->saved_outputs >> i & 1) rush_save(&node->saved[node->n_in + i], c->out[i], node->n_in + i);
    }
}

static void release(rush_saved *saved) {
    rush_tensor *data = saved->data;
    if (!data) return;
    saved->data = NULL;
    rush_drop(data);
    if (saved->packer && saved->packer->hooks.discard && saved->packed) saved->packer->hooks.discard(saved->packed);
    if (saved->packer) drop_packer(saved->packer);
}

void rush_release_saved(rush_node *node) {
    if (!node->n_saved || node->released) return;
    node->released = true;
    for (int i = 0; i < node->n_saved; i++) release(&node->saved[i]);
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

// ---- For a program that looks at a node

bool rush_require_saved(const rush_node *node) {
    return RUSH_REQUIRE(!node->released,
                        "backward has freed the saved tensors of %s; pass retain_graph=True to keep them",
                        rush_node_name(node).text);
}

bool rush_pack_saved(rush_node *node, int index, rush_saved_hooks hooks) {
    rush_saved *saved = index < node->n_saved ? &node->saved[index] : NULL;
    if (rush_require_saved(node) && RUSH_REQUIRE(saved && saved->data, "register_hooks: that saved tensor is None"))
        (void)RUSH_REQUIRE(!saved->packer, "register_hooks: the saved tensor's hooks have already been set");
    rush_packer *packer = new_packer(hooks);
    if (!packer) return false;
    rush_scope scope = rush_open();
    rush_tensor *t = rush_unpack(node, index, true);
    if (t && t->is_number) t = rush_to_copy(t, t->dtype, RUSH_PRESERVE_FORMAT);
    rush_tensor *outline = t ? stand_in_for(t, true, saved->origin < 0) : NULL;
    // The node changes only once the hook has succeeded, and has not itself changed the node.
    rush_saved packed = {.version = t ? rush_version(t) : 0, .origin = saved->origin};
    if (outline) pack(&packed, packer, t, outline);
    if (!rush_pending() && rush_require_saved(node)) {
        rush_saved before = *saved;
        *saved = packed;
        release(&before);
    } else {
        release(&packed);
    }
    rush_leave(scope);
    drop_packer(packer);
    return !rush_pending();
}
