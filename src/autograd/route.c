// Walks the graph once, newest node first. Sequence numbers make that a topological order, and the one in which
// the forward pass's memory is released soonest. Nothing older than the oldest input is visited.
#include "autograd/route.h"

static const void *key_of_edge(const rush_edge *edge) { return edge->node ? (const void *)edge->node : edge->leaf; }
static const void *key_of_stop(const rush_stop *stop) { return stop->node ? (const void *)stop->node : stop->leaf; }
static int count_stops(const rush_route *route) { return (int)(route->stops.size / sizeof(rush_stop)); }

static int *table_entry(const rush_route *route, const void *key) {
    int *table = (int *)route->table.data;
    size_t mask = rush_count_ints(&route->table) - 1, at = (uintptr_t)key * 0x9e3779b97f4a7c15u >> 32 & mask;
    while (table[at] && key_of_stop(rush_stop_at(route, table[at] - 1)) != key) at = (at + 1) & mask;
    return &table[at];
}

static bool grow_table(rush_route *route) {
    size_t size = route->table.size ? 4 * route->table.size : 128 * sizeof(int);
    rush_buffer_free(&route->table);
    if (!rush_buffer_extend(&route->table, size)) return false;
    memset(route->table.data, 0, size);
    for (int i = 0; i < count_stops(route); i++) *table_entry(route, key_of_stop(rush_stop_at(route, i))) = i + 1;
    return true;
}

int rush_find_stop(const rush_route *route, const rush_edge *edge) {
    return key_of_edge(edge) && route->table.size ? *table_entry(route, key_of_edge(edge)) - 1 : -1;
}

// ---- The nodes that have been reached but not expanded, as a heap

typedef struct {
    uint64_t sequence;
    int stop;
} reached;

static void push(rush_buffer *heap, reached entry) {
    if (!rush_buffer_extend(heap, sizeof entry)) return;
    reached *items = (reached *)heap->data;
    size_t at = heap->size / sizeof entry - 1;
    for (; at && items[(at - 1) / 2].sequence < entry.sequence; at = (at - 1) / 2) items[at] = items[(at - 1) / 2];
    items[at] = entry;
}

static int pop(rush_buffer *heap) {
    reached *items = (reached *)heap->data;
    size_t count = (heap->size -= sizeof *items) / sizeof *items, at = 0;
    int newest = items[0].stop;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && items[child + 1].sequence > items[child].sequence;
        if (items[child].sequence <= items[count].sequence) break;
        items[at] = items[child];
    }
    items[at] = items[count];
    return newest;
}

// ---- The walk

static int reach(rush_route *route, rush_buffer *heap, const rush_edge *edge, uint64_t oldest) {
    if (!key_of_edge(edge) || (edge->node ? edge->node->sequence + 1 : 0) < oldest || rush_pending()) return -1;
    int index = count_stops(route);
    if (2 * index >= rush_count_ints(&route->table) && !grow_table(route)) return -1;
    int *entry = table_entry(route, key_of_edge(edge));
    if (*entry) return *entry - 1;
    rush_stop *stop = rush_buffer_extend(&route->stops, sizeof *stop);
    if (!stop) return -1;
    *stop = (rush_stop){.node = edge->node, .leaf = edge->leaf, .first_slot = route->slots};
    route->slots += edge->node ? edge->node->n_out : 1;
    *entry = index + 1;
    if (edge->node) push(heap, (reached){edge->node->sequence, index});
    return index;
}

static void walk(rush_route *route, const rush_edge *roots, int n_roots, uint64_t oldest) {
    rush_buffer heap = {0};
    for (int i = 0; i < n_roots; i++) reach(route, &heap, &roots[i], oldest);
    while (heap.size && !rush_pending()) {
        int index = pop(&heap), *place = rush_buffer_extend(&route->order, sizeof index);
        const rush_node *node = rush_stop_at(route, index)->node;
        rush_stop_at(route, index)->first_target = rush_count_ints(&route->targets);
        int *targets = rush_buffer_extend(&route->targets, node->n_in * sizeof *targets);
        if (!place || !targets) break;
        *place = index;
        for (int i = 0; i < node->n_in; i++) targets[i] = reach(route, &heap, &node->edges[i], oldest);
    }
    rush_buffer_free(&heap);
}

// From the leaves up: a node runs if one of its edges leads to something wanted. The other edges are cut.
static void prune(rush_route *route, bool everything) {
    for (int i = rush_count_ints(&route->order) - 1; i >= 0; i--) {
        rush_stop *stop = rush_stop_at(route, ((int *)route->order.data)[i]);
        int *targets = (int *)route->targets.data + stop->first_target;
        stop->runs = everything;
        for (int k = 0; k < stop->node->n_in; k++) {
            rush_stop *target = targets[k] < 0 ? NULL : rush_stop_at(route, targets[k]);
            if (target && (everything || target->runs || target->requested)) {
                stop->runs = true;
                target->arrivals++;
            } else {
                targets[k] = -1;
            }
        }
    }
}

bool rush_find_route(rush_route *route, const rush_edge *roots, int n_roots, const rush_edge *inputs, int n_inputs) {
    *route = (rush_route){0};
    uint64_t oldest = n_inputs ? UINT64_MAX : 0;  // a leaf counts as 0, and a node as one more than its number
    for (int i = 0; i < n_inputs; i++) {
        uint64_t age = inputs[i].node ? inputs[i].node->sequence + 1 : 0;
        if (age < oldest) oldest = age;
    }
    walk(route, roots, n_roots, oldest);
    if (rush_pending()) return false;
    for (int i = 0; i < n_inputs; i++) {
        int index = rush_find_stop(route, &inputs[i]);
        if (index >= 0) rush_stop_at(route, index)->requested = true;
    }
    prune(route, n_inputs == 0);
    return true;
}

void rush_free_route(rush_route *route) {
    rush_buffer_free(&route->stops);
    rush_buffer_free(&route->targets);
    rush_buffer_free(&route->order);
    rush_buffer_free(&route->table);
}
