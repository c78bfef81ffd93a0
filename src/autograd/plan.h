// The plan of one backward pass: which nodes run, in what order, and where their gradients wait.
#pragma once

#include "autograd/autograd.h"

// A node, or a leaf tensor.
typedef struct {
    rush_node *node;
    rush_tensor *leaf;
    int first_slot;    // in plan.slots: a gradient per output
    int first_target;  // in plan.targets: the stop that each edge leads to, or -1
    int arrivals;      // edges that have yet to deliver here
    bool runs;         // a node whose derivative is needed
    bool requested;    // one of the pass's inputs
} rush_stop;

typedef struct {
    rush_buffer stops, targets;
    rush_buffer order;  // of the nodes' stops, each before all that it has an edge to
    rush_buffer table;  // from a node or leaf to its stop: open addressing, with 0 for empty
    int slots;
} rush_plan;

static inline rush_stop *rush_stop_at(const rush_plan *plan, int index) {
    return (rush_stop *)plan->stops.data + index;
}
static inline int rush_count_ints(const rush_buffer *buffer) { return (int)(buffer->size / sizeof(int)); }
static inline const int *rush_targets_of(const rush_plan *plan, const rush_stop *stop) {
    return (const int *)plan->targets.data + stop->first_target;
}

// With no inputs, everything below the roots runs.
bool rush_make_plan(rush_plan *plan, const rush_edge *roots, int n_roots, const rush_edge *inputs, int n_inputs);
// The stop that an edge leads to, or -1.
int rush_find_stop(const rush_plan *plan, const rush_edge *edge);
void rush_free_plan(rush_plan *plan);
