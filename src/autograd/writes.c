// In-place writes: who may be written, counting the write, and rewriting history.
//
// After a recorded write, the destination's history is the op's node. If the destination is a view, it is the
// base's history that changes, to "the old base with this window replaced"; every view of that base then derives
// its own from there when it is next used (history.c).
#include "autograd/forward.h"
#include "tensor/mapped.h"
#include "call/kept_casts.h"

static bool is_leaf_that_learns(const rush_tensor *t) { return t->wants_grad && !t->grad_fn; }

static bool may_change(rush_tensor *t, bool records) {
    if (!RUSH_REQUIRE(!t->is_inference || rush_thread.inference,
                      "an inference tensor can't be updated inplace outside inference mode; use a clone() of it") ||
        !RUSH_REQUIRE(!t->is_number, "a number can't be written to") || !rush_counter_of(t))
        return false;
    if (!records) return true;
    const rush_tensor *base = rush_base_of(t);
    if (base && t->view_origin != RUSH_ORDINARY_VIEW)
        return rush_refuse_view(t, "is being modified inplace while grad mode is on");
    return RUSH_REQUIRE(
        !is_leaf_that_learns(t) && !(base && is_leaf_that_learns(base)),
        "%s leaf tensor that requires grad is being used in an in-place operation; do that under no_grad()",
        is_leaf_that_learns(t) ? "a" : "a view of a");
}

bool rush_may_write(rush_tensor *t, bool records) {
    if (RUSH_UNLIKELY(t->storage->release)) rush_detach_from_file(t->storage);
    return RUSH_REQUIRE(!t->storage->read_only,
                        "the tensor shares the memory of a read-only array; write to a clone() of it") &&
           may_change(t, records);
}

// All levels share one counter, so only level 0 counts.
static void count_write(rush_tensor *t) {
    rush_spoil_casts(t->storage);
    if (!rush_thread.level) atomic_fetch_add_explicit(&t->counter->value, 1, memory_order_relaxed);
}

bool rush_count_plain_write(rush_tensor *t) {
    if (!rush_may_write(t, false)) return false;
    count_write(t);
    return true;
}

bool rush_protect_inputs(rush_call *c, unsigned inputs) {
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i] && inputs & rush_input_bit(i) && c->in[i]->storage == c->dest->storage)
            c->in[i] = rush_clone(c->in[i]);
    }
    return !rush_pending();
}

// The node for the base of `view`, once `node` has written that view. Made first: a failure must change nothing.
static rush_node *node_for_base(rush_tensor *view, rush_tensor *base, rush_node *node, int index) {
    rush_tensor *written = rush_alias(view);
    if (!written) return NULL;
    rush_set_history(written, node, index);
    prim_as_strided_scatter_attrs attrs = rush_written_window_of(view, base);
    return rush_new_node(&(rush_call){.op = &rush_op_prim_as_strided_scatter,
                                      .in = (rush_tensor *[]){base, written},
                                      .n_in = 2,
                                      .attrs = &attrs,
                                      .n_out = 1});
}

void rush_rewrite_history(rush_tensor *t, rush_node *node, int index) {
    rush_tensor *base = rush_base_of(t);
    rush_node *base_node = base ? node_for_base(t, base, node, index) : NULL;
    if (!base) rush_set_history(t, node, index);
    if (base_node) {
        rush_set_history(base, base_node, 0);
        rush_drop_node(base_node);
    }
}

static void write_recorded(rush_call *c) {
    rush_tensor *dest = c->dest, *base = rush_base_of(dest);
    if (!rush_protect_inputs(c, rush_needed_saves(c))) return;
    // An op that ignores the old values, such as normal_, still leaves their history a gradient of zero.
    rush_call overwrite = {.op = &rush_op_copy,
                           .in = (rush_tensor *[]){dest, NULL},
                           .n_in = 2,
                           .attrs = rush_schema_copy.defaults,
                           .n_out = 1};
    rush_node *node = rush_new_node(rush_is_differentiable(c->op) && rush_needed_saves(c) ? c : &overwrite);
    rush_node *base_node = node && base ? node_for_base(dest, base, node, 0) : NULL;
    if (!rush_pending() && rush_lower(c)) {
        count_write(dest);
        if (node) rush_save_outputs(node, c);
        if (node) rush_set_history(base ? base : dest, base ? base_node : node, 0);
    }
    if (base_node) rush_drop_node(base_node);
    if (node) rush_drop_node(node);
}

static void write_inputs(rush_call *c, bool records) {
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i] && c->op->writes & RUSH_IN(i) && !rush_may_write(c->in[i], records)) return;
    }
    if (!rush_lower(c)) return;
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i] && c->op->writes & RUSH_IN(i)) count_write(c->in[i]);
    }
}

void rush_autograd_write(rush_call *c, bool records) {
    if (!c->dest) {
        write_inputs(c, records);
        return;
    }
    records &= rush_is_inexact(c->dest->dtype);
    if (!rush_may_write(c->dest, records)) return;
    if (records) write_recorded(c);
    else if (rush_lower(c)) count_write(c->dest);
}

void rush_change_layout(rush_call *c) {
    rush_tensor *t = c->dest;
    bool records = rush_must_record(c);
    if (!RUSH_REQUIRE(!c->resizes_dest, "a view can't be stored in out=")) return;
    rush_tensor *view = may_change(t, records)
                            ? rush_invoke(&(rush_call){.op = c->op, .in = c->in, .n_in = c->n_in, .attrs = c->attrs})
                            : NULL;
    if (!view ||
        !RUSH_REQUIRE(view->level == t->level, "a tensor from outside a transform can't change its shape inside it") ||
        !rush_adopt_layout(t, view))
        return;
    if (view->dual) rush_set_tangent(t, rush_tangent(view));
    count_write(t);
    if (records && view != t) rush_set_history(t, view->grad_fn, view->output_index);
}

bool rush_resize_in_place(rush_tensor *t, rush_ints shape, const int64_t *strides) {
    if (!RUSH_REQUIRE(!rush_needs_grad(t) && !t->dual,
                      "a tensor that requires grad, or has a tangent, can't be resized") ||
        !RUSH_REQUIRE(!t->level, "a tensor can't be resized inside a transform") || !may_change(t, false))
        return false;
    const bool changes = !rush_same_ints(shape, rush_shape_of(t));
    if (!rush_resize(t, shape, strides)) return false;
    if (changes) count_write(t);
    return true;
}

bool rush_set_in_place(rush_tensor *t, rush_tensor *source) {
    if (!RUSH_REQUIRE(!rush_needs_grad(t) || !rush_tracks_history(),
                      "the tensor requires grad; call it under no_grad") ||
        !may_change(t, false) || !rush_set_data(t, source))
        return false;
    count_write(t);
    return true;
}
