// Hooks on tensors and nodes, and anomaly mode, which hangs its notes on nodes in the same way.
#pragma once

#include "autograd/autograd.h"

typedef enum {
    RUSH_ON_GRADIENT,
    RUSH_ON_ACCUMULATED,
    RUSH_BEFORE_NODE,
    RUSH_AFTER_NODE,
    RUSH_ORIGIN_NOTE,
    RUSH_HOST_NOTE,  // whatever a binding keeps on a node
} rush_hook_kind;

// Returns replacements for `grads`, or an empty list. After a node, `grads` are its results and `incoming` its inputs.
typedef rush_list rush_node_hook(rush_list grads, rush_list incoming, void *context);

// A list holds one reference and the handle another. Removing only empties it, so a hook may remove itself.
struct rush_hook {
    atomic_int refs;
    rush_hook_kind kind;
    int output_index;
    bool removed;
    int running;
    rush_tensor *(*on_tensor)(rush_tensor *, void *);
    rush_node_hook *on_node;
    void *context;
    void (*release)(void *);
    rush_hook *next;
};

// On a node or, for the accumulator that Python shows at the end of an edge, on a leaf.
rush_hook *rush_register_node_hook(rush_node *node, rush_tensor *leaf, bool before, rush_node_hook *hook, void *context,
                                   void (*release)(void *));
void rush_drop_hooks(rush_hook **list);

// `grads` are held references, which a hook may replace.
void rush_run_tensor_hooks(rush_hook *list, rush_tensor **grads, int count);
void rush_run_node_hooks(rush_hook *list, rush_hook_kind kind, rush_tensor **grads, int count, rush_list incoming);
void rush_run_accumulated_hooks(rush_tensor *leaf, rush_tensor *grad);

// What a list holds under RUSH_HOST_NOTE, or NULL; and giving it that.
void *rush_host_note(const rush_hook *list);
void rush_add_host_note(rush_hook **list, void *note, void (*release)(void *));

void rush_note_origin(rush_node *node);
void rush_check_for_nan(const rush_node *node, rush_tensor *const *results);
