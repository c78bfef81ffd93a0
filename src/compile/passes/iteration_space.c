// Working out a node's iteration space.
#include "compile/passes/iteration_space.h"

bool rush_add_split(rush_splits *splits, int64_t at) {
    int i = 0;
    while (i < splits->count && splits->at[i] < at) i++;
    if (at == 1 || (i < splits->count && splits->at[i] == at)) return true;
    if (splits->count == RUSH_TILE_DIMS || (i && at % splits->at[i - 1]) || (i < splits->count && splits->at[i] % at))
        return false;
    memmove(splits->at + i + 1, splits->at + i, (splits->count++ - i) * sizeof at);
    splits->at[i] = at;
    return true;
}

bool rush_add_splits(rush_splits *splits, const rush_splits *more) {
    for (int i = 0; i < more->count; i++) {
        if (!rush_add_split(splits, more->at[i])) return false;
    }
    return true;
}

// `strides` has one for each of the model's dimensions.
static bool find_map(rush_iteration_space *space, int k, const rush_operand *model, const int *order,
                     const int64_t *strides) {
    rush_index_map *map = &space->maps[k];
    for (int i = 0; i < model->ndim; i++) {
        int64_t size = model->shape[order[i]], stride = strides[order[i]];
        int last = map->ndim - 1;
        if (size == 1) continue;
        if (last >= 0 && stride == map->strides[last] * map->sizes[last]) {
            map->sizes[last] *= size;
        } else if (map->ndim == RUSH_TILE_DIMS) {
            return false;
        } else {
            map->sizes[map->ndim] = size;
            map->strides[map->ndim++] = stride;
        }
    }
    for (int64_t d = 0, at = 1; d < map->ndim; d++) {
        if (!rush_add_split(&space->splits, at *= map->sizes[d])) return false;
    }
    return true;
}

// A reduction can join a group if it folds one run of the count, innermost or outermost, into a packed result.
static bool span_reduction(rush_iteration_space *space, const rush_ir_node *node, const int *order) {
    int64_t strides[RUSH_MAX_DIMS], kept = 1;
    for (int d = node->in->ndim - 1; d >= 0; d--) {
        strides[d] = node->reduced >> d & 1 ? 0 : kept;
        if (strides[d]) kept *= node->in->shape[d];
    }
    const rush_index_map *out = &space->maps[1];
    return kept < space->numel && find_map(space, 0, node->in, order, node->in->strides) &&
           find_map(space, 1, node->in, order, strides) &&
           (out->ndim == 1 || (out->ndim == 2 && out->strides[0] + out->strides[1] == 1));
}

static bool span_pointwise(rush_iteration_space *space, const rush_ir_node *node, const int *order) {
    if (!node->out->contiguous && rush_may_repeat((rush_ints){node->out->shape, node->out->ndim}, node->out->strides))
        return false;
    for (int k = 0; k <= node->n_in; k++) {
        const rush_operand *o = &node->in[k];
        int64_t strides[RUSH_MAX_DIMS];
        if (o->kind != RUSH_IN_BUFFER) continue;
        for (int d = 0, own = o->ndim - node->out->ndim; d < node->out->ndim; d++, own++)
            strides[d] = own < 0 || o->shape[own] == 1 ? 0 : o->strides[own];
        if (!find_map(space, k, node->out, order, strides)) return false;
    }
    return true;
}

rush_iteration_space *rush_new_iteration_space(const rush_ir_node *node, rush_heap *heap) {
    if (node->kind != RUSH_IR_POINTWISE && node->kind != RUSH_IR_REDUCTION) return NULL;
    const rush_operand *model = node->kind == RUSH_IR_POINTWISE ? node->out : node->in;
    rush_iteration_space *space = rush_heap_take(heap, 1, sizeof *space + (node->n_in + 1) * sizeof(rush_index_map));
    if (!space) return NULL;
    int order[RUSH_MAX_DIMS];
    rush_order_by_stride(order, (rush_ints){model->strides, model->ndim});
    space->numel = model->numel;
    return (node->kind == RUSH_IR_POINTWISE ? span_pointwise : span_reduction)(space, node, order) ? space : NULL;
}

bool rush_same_elements(const rush_ir_node *a, int j, const rush_ir_node *b, int k) {
    const rush_index_map *p = &a->space->maps[j], *q = &b->space->maps[k];
    bool same = a->in[j].dtype == b->in[k].dtype && a->in[j].offset == b->in[k].offset && p->ndim == q->ndim;
    for (int d = 0; same && d < p->ndim; d++) same = p->sizes[d] == q->sizes[d] && p->strides[d] == q->strides[d];
    return same;
}

int64_t rush_stride_at(const rush_index_map *map, int64_t step) {
    for (int d = 0; d < map->ndim; step /= map->sizes[d++]) {
        if (step < map->sizes[d]) return step * map->strides[d];
    }
    return 0;
}
