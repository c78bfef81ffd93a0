// A result whose graph a backward pass has used up, as that of a step's loss is.
//
// Such a graph has no values left, and any pass through it fails before it comes to a leaf. So every call would leave
// the same one, and the results of all replays can share that of the recording.
#include "autograd/autograd.h"
#include "compile/replay/replay.h"

static int count_nodes(const rush_buffer *found) { return (int)(found->size / sizeof(rush_node *)); }
static rush_node *node_at(const rush_buffer *found, int i) { return ((rush_node **)found->data)[i]; }

static void find_node(rush_buffer *found, rush_node *node) {
    if (!node || node->visits) return;
    rush_buffer_append(found, &node, sizeof node);
    node->visits = !rush_pending();
}

// Returns whether any of its edges ends at a leaf.
static bool find_inputs(rush_buffer *found, const rush_node *node) {
    bool has_leaf = false;
    for (int k = 0; k < node->n_in; k++) {
        find_node(found, node->edges[k].node);
        has_leaf |= node->edges[k].leaf != NULL;
    }
    return has_leaf;
}

// Hooks and custom functions can hold any of the program's objects.
static bool holds_nothing(const rush_node *node) {
    return (node->released || !node->n_saved) && !node->custom && !node->hooks && !node->retaining;
}

bool rush_has_spent_history(rush_tensor *t) {
    rush_buffer found = {0};
    find_node(&found, rush_grad_fn(t));
    bool is_spent = count_nodes(&found) > 0;
    for (int i = 0; is_spent && i < count_nodes(&found); i++) {  // as far as a pass would get
        const rush_node *node = node_at(&found, i);
        is_spent = node->released || (holds_nothing(node) && !find_inputs(&found, node));
    }
    for (int i = 0; is_spent && i < count_nodes(&found); i++) {  // and then all of it
        is_spent = holds_nothing(node_at(&found, i));
        find_inputs(&found, node_at(&found, i));
    }
    for (int i = 0; i < count_nodes(&found); i++) node_at(&found, i)->visits = 0;
    rush_buffer_free(&found);
    return is_spent && !rush_pending();
}
