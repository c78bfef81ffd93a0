// A tensor's place in the graph, and the public functions that read and change it.
#include "autograd/forward.h"
#include "autograd/hooks.h"

static void watch(rush_tensor *t) {
    rush_node *node = t->grad_fn;
    size_t size = node->n_out * sizeof *node->retaining;
    if (!node->retaining && (node->retaining = rush_alloc(size))) memset(node->retaining, 0, size);
    if (node->retaining) node->retaining[t->output_index] = t;
}

static void forget_history(rush_tensor *t) {
    rush_node *node = t->grad_fn;
    if (node->retaining && node->retaining[t->output_index] == t) node->retaining[t->output_index] = NULL;
    t->grad_fn = NULL;
    rush_drop_node(node);
}

void rush_forget_autograd(rush_tensor *t) {
    if (t->dual) rush_drop_tangent(t);
    if (t->hooks) rush_drop_hooks(&t->hooks);
    if (t->grad_fn) forget_history(t);
}

void rush_set_history(rush_tensor *t, rush_node *node, int index) {
    if (node) rush_hold_node(node);
    if (t->grad_fn) forget_history(t);
    t->grad_fn = node;
    t->output_index = index;
    if (t->base) t->history_version = rush_version(t);
    if (node && t->retains_grad) watch(t);
}

bool rush_refuse_view(const rush_tensor *t, const char *event) {
    static const char *const origins[] = {
        [RUSH_ONE_OF_MANY_VIEWS] = "by an op that returns multiple views, such as unbind or split,",
        [RUSH_CUSTOM_VIEW] = "by a custom Function or a backward hook, which returned its input or a view of it,",
        [RUSH_NO_GRAD_VIEW] = "in no_grad mode",
        [RUSH_INFERENCE_VIEW] = "in inference mode",
    };
    return rush_fail(RUSH_RUNTIME_ERROR,
                     "a view of shape %s was created %s and %s; its gradient would be ambiguous, so clone() it first",
                     RUSH_SHAPE(t), origins[t->view_origin], event);
}

static void derive_from_base(rush_tensor *view, rush_tensor *base) {
    if (view->view_origin != RUSH_ORDINARY_VIEW) {
        rush_refuse_view(view, "its base, or another view of it, has since been modified inplace");
        return;
    }
    prim_as_strided_attrs attrs = rush_window_of(view, base);
    rush_node *node = rush_new_node(
        &(rush_call){.op = &rush_op_prim_as_strided, .in = &base, .n_in = 1, .attrs = &attrs, .n_out = 1});
    if (!node) return;
    rush_set_history(view, node, 0);
    rush_drop_node(node);
}

rush_node *rush_grad_fn(rush_tensor *t) {
    rush_tensor *base = rush_base_of(t);
    if (base && !t->wants_grad && t->history_version != rush_version(t) && rush_needs_grad(base))
        derive_from_base(t, base);
    return t->grad_fn;
}

rush_edge rush_edge_to(rush_tensor *t) {
    rush_node *node = rush_grad_fn(t);
    return (rush_edge){.node = node,
                       .leaf = !node && t->wants_grad ? t : NULL,
                       .output_index = t->output_index,
                       .dtype = t->dtype,
                       .shape = rush_shape_of(t)};
}

// ---- Flags

bool rush_requires_grad(const rush_tensor *t) { return t && rush_needs_grad(t); }
bool rush_is_inference(const rush_tensor *t) { return t && t->is_inference; }
bool rush_is_leaf(rush_tensor *t) { return t && !rush_grad_fn(t); }

static bool usable(const rush_tensor *t, const char *op) {
    return !rush_pending() && RUSH_CHECK(t, RUSH_VALUE_ERROR, "%s: the tensor is NULL", op);
}

rush_tensor *rush_set_requires_grad(rush_tensor *t, bool requires_grad) {
    if (!usable(t, "requires_grad_")) return NULL;
    if (!RUSH_REQUIRE(!requires_grad || !t->batched || (t->inner && t->inner->ndim == t->ndim),
                      "requires_grad_: inside vmap, use func.grad or func.vjp instead"))
        return NULL;
    if (t->grad_fn)
        return RUSH_REQUIRE(requires_grad,
                            "requires_grad_: only a leaf tensor can be switched off; use detach() for a computed one")
                   ? t
                   : NULL;
    if (requires_grad &&
        (!RUSH_REQUIRE(rush_is_inexact(t->dtype) && !t->is_number,
                       "requires_grad_: only a floating point or complex tensor can require gradients, and this is %s",
                       t->is_number ? "a number" : RUSH_DTYPE(t)) ||
         !RUSH_REQUIRE(!t->is_inference || rush_thread.inference,
                       "requires_grad_: an inference tensor can't require gradients outside inference mode")))
        return NULL;
    t->wants_grad = requires_grad;
    return t;
}

bool rush_retain_grad(rush_tensor *t) {
    if (!usable(t, "retain_grad") ||
        !RUSH_REQUIRE(rush_needs_grad(t), "retain_grad: the tensor has requires_grad=False"))
        return false;
    if (rush_grad_fn(t)) {
        t->retains_grad = true;
        watch(t);
    }
    return !rush_pending();
}

// ---- Gradients and data

rush_tensor *rush_get_grad(rush_tensor *t) {
    return usable(t, "grad") && t->grad ? rush_own(rush_hold(t->grad)) : NULL;
}

bool rush_set_grad(rush_tensor *t, rush_tensor *grad) {
    if (!usable(t, "grad")) return false;
    if (grad && (!RUSH_REQUIRE(grad != t, "grad: a tensor can't be its own gradient") ||
                 !RUSH_REQUIRE(rush_is_meta(grad) == rush_is_meta(t), "grad: it must be on its tensor's device") ||
                 !RUSH_REQUIRE(grad->dtype == t->dtype && rush_same_shape(grad, t),
                               "grad: a %s gradient of size %s doesn't fit a %s tensor of size %s", RUSH_DTYPE(grad),
                               RUSH_SHAPE(grad), RUSH_DTYPE(t), RUSH_SHAPE(t))))
        return false;
    if (rush_has_key(RUSH_KEY_SEAL)) rush_compile_upcalls.note_gradient(t, false);
    if (rush_pending()) return false;
    rush_tensor *old = t->grad;
    t->grad = rush_retain(grad);
    rush_release(old);
    return true;
}

rush_tensor *rush_get_data(rush_tensor *t) {
    rush_tensor *data = rush_detach(t);
    if (data) rush_unshare_counter(data);
    return data;
}

bool rush_set_data(rush_tensor *t, rush_tensor *data) {
    return RUSH_REQUIRE(!t->level && !data->level, "data: it can't be replaced inside a transform") &&
           RUSH_REQUIRE(rush_is_meta(t) == rush_is_meta(data),
                        "data: it can't move a tensor between meta and the cpu") &&
           RUSH_REQUIRE(!rush_needs_grad(t) || rush_is_inexact(data->dtype),
                        "data: a tensor that requires grad must stay floating point, not %s", RUSH_DTYPE(data)) &&
           rush_adopt_layout(t, data);
}

bool rush_detach_in_place(rush_tensor *t) {
    if (!RUSH_REQUIRE(!t->base, "detach_: a view can't be detached in place; use detach()")) return false;
    t->wants_grad = t->retains_grad = false;
    if (t->grad_fn && t->output_index < 8) t->grad_fn->detached_outputs |= 1 << t->output_index;
    rush_set_history(t, NULL, 0);
    if (t->dual) rush_drop_tangent(t);
    rush_tensor *twin = t->level ? rush_detach(t) : t;  // the levels below have histories too
    return twin && rush_adopt_layout(t, twin);
}
