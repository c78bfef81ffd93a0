// The route of one backward pass: which nodes run, in what order, and where their gradients wait.
#pragma once

#include "autograd/autograd.h"

// A node, or a leaf tensor.
typedef struct {
    rush_node *node;
    rush_tensor *leaf;
    int first_slot;    // in route.slots: a gradient per output
    int first_target;  // in route.targets: the stop that each edge leads to, or -1
    int arrivals;      // edges that have yet to deliver here
    bool runs;         // a node whose derivative is needed
    bool requested;    // one of the pass's inputs
} rush_stop;

typedef struct {
    rush_buffer stops, targets;
    rush_buffer order;  // of the nodes' stops, each before all that it has an edge to
    rush_buffer table;  // from a node or leaf to its stop: open addressing, with 0 for empty
    int slots;
} rush_route;

static inline rush_stop *rush_stop_at(const rush_route *route, int index) {
    return (rush_stop *)route->stops.data + index;
}
static inline int rush_count_ints(const rush_buffer *buffer) { return (int)(buffer->size / sizeof(int)); }
static inline const int *rush_targets_of(const rush_route *route, const rush_stop *stop) {
    return (const int *)route->targets.data + stop->first_target;
}

// With no inputs, everything below the roots runs.
bool rush_find_route(rush_route *route, const rush_edge *roots, int n_roots, const rush_edge *inputs, int n_inputs);
// The stop that an edge leads to, or -1.
int rush_find_stop(const rush_route *route, const rush_edge *edge);
void rush_free_route(rush_route *route);
