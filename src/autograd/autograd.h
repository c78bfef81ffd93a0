// Autograd's layer of the op call, and the graph that it records.
//
//   tensor --grad_fn--> node --edge per input--> node, or a leaf tensor
//
// A node is one primitive call: the op, its attributes, and the tensors that its derivative needs. Its edges never
// change, and a backward pass keeps its own state elsewhere, so any number of passes may share a graph.
#pragma once

#include "call/op.h"

typedef struct {
    // An alias with no history, so that nothing done to the original later can tie the graph into a cycle. If hooks
    // packed the values, it has the shape and dtype only.
    rush_tensor *data;
    uint32_t version;
    int origin;  // which of the node's inputs, and then outputs, it was; -1 for neither, and then it is no alias
    struct rush_packer *packer;
    void *packed;
} rush_saved;

struct rush_node {
    atomic_int refs;
    int n_in, n_out, n_saved;
    bool released;             // backward has dropped what it saved
    bool deferred;             // it was recorded in compiled code, so its backward is compiled too
    bool shows_edges_swapped;  // to the program: as in PyTorch, the tensor of `2 * x` comes first
    uint8_t saved_outputs;     // as bits
    uint8_t detached_outputs;  // likewise: their tensors have been detached in place
    const rush_op *op;
    const char *name;
    uint64_t sequence;  // above that of every node it has an edge to, whichever thread made them
    size_t size;        // of the one block that holds all this
    void *attrs;
    rush_saved *saved;        // the inputs, then the outputs; NULL if nothing is saved
    rush_tensor **retaining;  // not owned: per output, the tensor that asked for its gradient; or NULL
    void *host;               // not owned: the binding's object for this node, while there is one
    struct rush_hook *hooks;
    struct rush_custom_call *custom;  // for a custom function, which also owns `saved`
    int visits;                       // zero, except during a binding's walk for its cycle collector
    rush_node *next_dying;
    rush_edge edges[];
};

static inline bool rush_tracks_history(void) { return !rush_thread.no_grad && !rush_thread.inference; }

static inline bool rush_needs_grad(const rush_tensor *t) {
    return t->wants_grad || t->grad_fn || (t->base && (t->base->wants_grad || t->base->grad_fn));
}

static inline bool rush_must_record(const rush_call *c) {
    if (!rush_tracks_history()) return false;
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i] && rush_needs_grad(c->in[i])) return true;
    }
    return c->dest && rush_needs_grad(c->dest);
}

// Whether any kind of derivative, at any level, may be taken through t.
static inline bool rush_may_differentiate(const rush_tensor *t) {
    return t && (t->level || rush_thread.forward.on || (rush_tracks_history() && rush_needs_grad(t)));
}

// ---- The op call (record.c, composed.c, pieces.c, writes.c)

// The call at the innermost autograd level, whose inputs all belong to that level.
void rush_autograd_dispatch(rush_call *c);
// The composition of an op, with the same effect as the op. `guarded` keeps its inputs safe from its destination.
void rush_run_composed(rush_call *c, bool guarded);
// Runs one that autograd need not see a piece at a time, if it can be cut.
bool rush_compose_in_pieces(rush_call *c);
// Checks and counts a write that autograd need not record, and that the caller then makes.
bool rush_count_plain_write(rush_tensor *t);
// Runs the call at the levels below or, from level 0, on the backend.
bool rush_lower_level(rush_call *c);
static inline bool rush_lower(rush_call *c) { return rush_thread.level ? rush_lower_level(c) : rush_execute(c); }
// After a custom function has written t: makes it output `index` of the node.
void rush_rewrite_history(rush_tensor *t, rush_node *node, int index);
// Makes `view` a view of `parent`, or of its base.
void rush_link_view(rush_tensor *view, rush_tensor *parent, rush_view_origin origin);
bool rush_may_write(rush_tensor *t, bool records);

void rush_autograd_write(rush_call *c, bool records);  // with a destination, or inputs that it changes
void rush_change_layout(rush_call *c);                 // the in-place form of a view op
// resize_, and set_ for a `source`, which t then shows.
bool rush_resize_in_place(rush_tensor *t, rush_ints shape, const int64_t *strides);
bool rush_set_in_place(rush_tensor *t, rush_tensor *source);
// Replaces those of the given inputs that share the destination's memory with copies, which backward can rely on.
bool rush_protect_inputs(rush_call *c, unsigned inputs);

// ---- Nodes (node.c)

// A node for this call, with its edges and saved inputs. NULL if no input needs a gradient, or after an error.
rush_node *rush_new_node(const rush_call *c);
// Whether the derivative will need these inputs and outputs.
unsigned rush_needed_saves(const rush_call *c);
void rush_drop_node(rush_node *node);
static inline rush_node *rush_hold_node(rush_node *node) {
    rush_ref(&node->refs);
    return node;
}

// ---- Saved tensors (saved.c)

void rush_save(rush_saved *saved, rush_tensor *t, int origin);
void rush_save_outputs(rush_node *node, const rush_call *c);
// Saved tensor `index`, with its history if asked. NULL if it was not saved.
rush_tensor *rush_unpack(rush_node *node, int index, bool with_history);
void rush_release_saved(rush_node *node);

typedef struct rush_packer {
    atomic_int refs;
    rush_saved_hooks hooks;
    struct rush_packer *below;
    bool is_for_one_level;  // see recompute.h
    uint64_t level;
} rush_packer;

// ---- Names (node.c)

rush_short_text rush_node_name(const rush_node *node);
// Lets a composition put its own name on its last node, if that was made at or after `since`.
void rush_rename_node(rush_tensor *t, uint64_t since, const char *name);

// ---- A tensor's history (history.c)

// Makes t output `index` of `node`, or a tensor with no history for NULL.
void rush_set_history(rush_tensor *t, rush_node *node, int index);
// Drops t's history, hooks and tangent.
void rush_forget_autograd(rush_tensor *t);
// t's node. A view whose base has been written since gets a new one, derived from the base.
rush_node *rush_grad_fn(rush_tensor *t);
// Where t's gradient goes. The edge is borrowed, and its shape is t's own.
rush_edge rush_edge_to(rush_tensor *t);
// For a view: its base, unless one of them has been given other data.
static inline rush_tensor *rush_base_of(const rush_tensor *t) {
    return t->base && t->base->storage == t->storage ? t->base : NULL;
}
// A view as a window on its base, and a write to it as one to the base.
static inline prim_as_strided_attrs rush_window_of(const rush_tensor *view, const rush_tensor *base) {
    return (prim_as_strided_attrs){.size = rush_shape_of(view),
                                   .stride = rush_strides_of(view),
                                   .offset = view->offset,
                                   .input_stride = rush_strides_of(base),
                                   .input_offset = base->offset,
                                   .signs = view->signs,
                                   .input_signs = base->signs};
}
static inline prim_as_strided_scatter_attrs rush_written_window_of(const rush_tensor *view, const rush_tensor *base) {
    return (prim_as_strided_scatter_attrs){.stride = rush_strides_of(view),
                                           .offset = view->offset,
                                           .base_stride = rush_strides_of(base),
                                           .base_offset = base->offset,
                                           .signs = view->signs,
                                           .base_signs = base->signs};
}
bool rush_refuse_view(const rush_tensor *t, const char *event);

// t without its history. `.data` also gets a counter of its own.
rush_tensor *rush_get_data(rush_tensor *t);
bool rush_set_data(rush_tensor *t, rush_tensor *data);
bool rush_detach_in_place(rush_tensor *t);

// ---- Backward (engine.c, accumulate.c)

// For hooks: a number for the innermost pass on this thread, or 0; and whether that pass delivers along an edge.
uint64_t rush_current_pass(void);
bool rush_pass_reaches(const rush_edge *edge);
bool rush_pass_fills_every_leaf(void);

// Whether nobody but the holder of this one reference can see t's memory.
bool rush_is_sole_owner(const rush_tensor *t);
// t.grad += grad. The caller holds one reference to `grad`; if it is the only one, t may keep the memory.
void rush_accumulate(rush_tensor *t, rush_tensor *grad);
