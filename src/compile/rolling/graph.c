// The autograd graph of a recorded turn. What its nodes have saved has no values, so it never runs. Copies of it do,
// which have saved those of one turn, and which are then the very nodes that eager code would have made.
#include <stdlib.h>

#include "compile/rolling/turn.h"

static const rush_turn_link nowhere = {.node = -1, .input = -1};

rush_tensor *rush_handle_on(rush_node *node, int output_index, rush_ints shape, rush_dtype dtype) {
    rush_tensor *t = rush_new(shape, NULL, dtype);
    if (t) rush_set_history(t, node, output_index);
    return t;
}

// ---- Taking it. Meanwhile a node's `visits` is 0 until it has been found, and in the end its position plus 1.

static void find_node(rush_buffer *found, rush_node *node, uint64_t since) {
    if (!node || node->sequence < since || node->visits) return;
    rush_buffer_append(found, &node, sizeof node);
    node->visits = !rush_pending();
}

static int by_age(const void *a, const void *b) {
    const uint64_t first = (*(rush_node *const *)a)->sequence, second = (*(rush_node *const *)b)->sequence;
    return (first > second) - (first < second);
}

static int outside_input(rush_turn *turn, const rush_edge *edge) {
    rush_turn_graph *g = &turn->graph;
    rush_tensor **known = (rush_tensor **)g->outside.data;
    for (int i = 0; i < g->n_outside; i++) {
        if (edge->leaf ? known[i] == edge->leaf
                       : known[i]->grad_fn == edge->node && known[i]->output_index == edge->output_index)
            return i;
    }
    rush_tensor *t = edge->leaf ? edge->leaf : rush_handle_on(edge->node, edge->output_index, edge->shape, edge->dtype);
    rush_tensor **place = t ? rush_buffer_extend(&g->outside, sizeof *place) : NULL;
    if (!place) return 0;
    *place = rush_hold(t);
    return g->n_outside++;
}

static rush_turn_link link_for(rush_turn *turn, const rush_edge *edge, uint64_t since) {
    const int n_parameters = turn->n_carry + turn->n_elements;
    if (edge->node && edge->node->sequence >= since)
        return (rush_turn_link){.node = edge->node->visits - 1, .input = -1, .output_index = edge->output_index};
    if (!edge->node && !edge->leaf) return nowhere;
    for (int i = 0; edge->leaf && i < n_parameters; i++) {
        if (turn->parameters[i] == edge->leaf) return (rush_turn_link){.node = -1, .input = i};
    }
    const rush_turn_buffer *b = edge->leaf ? rush_buffer_in_turn(turn, edge->leaf) : NULL;
    if (b && b->role != RUSH_FROM_OUTSIDE)
        return nowhere;  // the turn made that leaf, and nobody can ask for its gradient
    return (rush_turn_link){.node = -1, .input = n_parameters + outside_input(turn, edge)};
}

static bool take_node(rush_turn *turn, rush_node *node, uint64_t since) {
    rush_turn_graph *g = &turn->graph;
    rush_turn_link *links = RUSH_TAKE(&turn->heap, node->n_in, rush_turn_link);
    if (!links || node->custom || node->hooks || node->retaining || node->released) return false;
    g->links[g->n_nodes] = links;
    g->nodes[g->n_nodes++] = rush_hold_node(node);
    for (int k = 0; k < node->n_in; k++) {
        const rush_tensor *leaf = node->edges[k].leaf;
        links[k] = link_for(turn, &node->edges[k], since);
        if (leaf && leaf->hooks && links[k].input < turn->n_carry + turn->n_elements) return false;
    }
    for (int k = 0; k < node->n_saved; k++) {
        const rush_saved *saved = &node->saved[k];
        if (saved->data && (saved->packer || saved->version != rush_version(saved->data) ||
                            !rush_keep_in_turn(turn, saved->data, true)))
            return false;
    }
    return true;
}

bool rush_take_graph(rush_turn *turn, uint64_t since) {
    rush_turn_graph *g = &turn->graph;
    const int n_results = turn->n_carry + turn->n_outputs;
    rush_buffer found = {0};
    for (int i = 0; i < n_results; i++) find_node(&found, rush_grad_fn(turn->results[i]), since);
    int count = 0;
    for (; count < (int)(found.size / sizeof(rush_node *)); count++) {
        const rush_node *node = ((rush_node **)found.data)[count];
        for (int k = 0; k < node->n_in; k++) find_node(&found, node->edges[k].node, since);
    }
    rush_node **nodes = (rush_node **)found.data;
    if (count) qsort(nodes, count, sizeof *nodes, by_age);
    for (int i = 0; i < count; i++) nodes[i]->visits = i + 1;

    g->nodes = RUSH_TAKE(&turn->heap, count, rush_node *);
    g->links = RUSH_TAKE(&turn->heap, count, rush_turn_link *);
    g->result_links = RUSH_TAKE(&turn->heap, n_results, rush_turn_link);
    bool is_taken = !rush_pending();
    for (int i = 0; is_taken && i < count; i++) is_taken = take_node(turn, nodes[i], since);
    for (int i = 0; is_taken && i < n_results; i++) {
        const rush_edge edge = rush_edge_to(turn->results[i]);
        g->result_links[i] = link_for(turn, &edge, since);
    }
    for (int i = 0; i < count; i++) nodes[i]->visits = 0;
    rush_buffer_free(&found);
    return is_taken && !rush_pending();
}

void rush_free_graph(rush_turn_graph *graph) {
    for (int i = 0; i < graph->n_nodes; i++) rush_drop_node(graph->nodes[i]);
    for (int i = 0; i < graph->n_outside; i++) rush_drop(((rush_tensor **)graph->outside.data)[i]);
    rush_buffer_free(&graph->outside);
}

// ---- Copying it

typedef struct {
    const rush_turn *turn;
    rush_tensor *const *inputs, *const *homes;
    rush_node **nodes;  // held; NULL for one that leads to none of the inputs
} copy;

static rush_edge edge_for(const copy *c, rush_turn_link link) {
    if (link.node >= 0) return (rush_edge){.node = c->nodes[link.node], .output_index = link.output_index};
    return link.input >= 0 && c->inputs[link.input] ? rush_edge_to(c->inputs[link.input]) : (rush_edge){0};
}

// Unpacking also sees to it that a tensor from outside has not been written since.
static rush_tensor *saved_value(const copy *c, rush_node *node, int index) {
    rush_tensor *t = node->saved ? rush_unpack(node, index, false) : NULL;
    if (!t || t->is_number) return t;
    int count;
    const rush_turn_buffer *buffers = rush_turn_buffers(c->turn, &count), *b = rush_buffer_in_turn(c->turn, t);
    return b && b->role != RUSH_FROM_OUTSIDE ? rush_moved_to(c->homes[b - buffers], t) : rush_alias(t);
}

static rush_node *copy_node(const copy *c, rush_node *node, const rush_turn_link *links) {
    rush_tensor **operands = rush_new_items(node->n_in + node->n_out);
    for (int k = 0; k < node->n_in + node->n_out && !rush_pending(); k++) {
        operands[k] = saved_value(c, node, k);
        if (k >= node->n_in || !node->edges[k].dtype) continue;
        if (!operands[k]) operands[k] = rush_new(node->edges[k].shape, NULL, node->edges[k].dtype);
        const rush_edge edge = edge_for(c, links[k]);
        if (operands[k] && edge.node) rush_set_history(operands[k], edge.node, edge.output_index);
    }
    if (rush_pending()) return NULL;
    const rush_call call = {.op = node->op,
                            .in = operands,
                            .n_in = node->n_in,
                            .attrs = node->attrs,
                            .out = operands + node->n_in,
                            .n_out = node->n_out};
    rush_node *twin = rush_new_node(&call);
    if (!twin) return NULL;
    twin->name = node->name;
    rush_save_outputs(twin, &call);
    return twin;
}

rush_list rush_copy_graph(const rush_turn *turn, rush_tensor *const *inputs, rush_tensor *const *homes) {
    const rush_turn_graph *g = &turn->graph;
    const int n_results = turn->n_carry + turn->n_outputs;
    const rush_scope scope = rush_open();
    rush_tensor **results = rush_new_items(n_results);
    const copy c = {.turn = turn, .inputs = inputs, .homes = homes, .nodes = rush_scratch(g->n_nodes, sizeof *c.nodes)};
    rush_packer *packer = rush_thread.packer;  // hooks that are set now were not when the loop ran
    rush_thread.packer = NULL;
    int count = 0;
    for (; count < g->n_nodes && !rush_pending(); count++)
        c.nodes[count] = copy_node(&c, g->nodes[count], g->links[count]);
    rush_thread.packer = packer;
    for (int i = 0; i < n_results && !rush_pending(); i++) {
        const rush_edge edge = edge_for(&c, g->result_links[i]);
        const rush_tensor *t = turn->results[i];
        if (edge.node) results[i] = rush_handle_on(edge.node, edge.output_index, rush_shape_of(t), t->dtype);
    }
    for (int i = 0; i < count; i++) {
        if (c.nodes[i]) rush_drop_node(c.nodes[i]);
    }
    return rush_leave_with_all(scope, rush_list_of(results, n_results));
}
