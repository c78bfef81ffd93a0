// Working out the walks of walk.h.
#include "compile/passes/iteration_space.h"

bool rush_add_cut(rush_cuts *cuts, int64_t at) {
    int i = 0;
    while (i < cuts->count && cuts->at[i] < at) i++;
    if (at == 1 || (i < cuts->count && cuts->at[i] == at)) return true;
    if (cuts->count == RUSH_TILE_DIMS || (i && at % cuts->at[i - 1]) || (i < cuts->count && cuts->at[i] % at))
        return false;
    memmove(cuts->at + i + 1, cuts->at + i, (cuts->count++ - i) * sizeof at);
    cuts->at[i] = at;
    return true;
}

bool rush_add_cuts(rush_cuts *cuts, const rush_cuts *more) {
    for (int i = 0; i < more->count; i++) {
        if (!rush_add_cut(cuts, more->at[i])) return false;
    }
    return true;
}

// `strides` has one for each of the model's dimensions.
static bool find_path(rush_walk *walk, int k, const rush_operand *model, const int *order, const int64_t *strides) {
    rush_path *path = &walk->paths[k];
    for (int i = 0; i < model->ndim; i++) {
        int64_t size = model->shape[order[i]], stride = strides[order[i]];
        int last = path->ndim - 1;
        if (size == 1) continue;
        if (last >= 0 && stride == path->strides[last] * path->sizes[last]) path->sizes[last] *= size;
        else if (path->ndim == RUSH_TILE_DIMS) return false;
        else path->sizes[path->ndim] = size, path->strides[path->ndim++] = stride;
    }
    for (int64_t d = 0, at = 1; d < path->ndim; d++) {
        if (!rush_add_cut(&walk->cuts, at *= path->sizes[d])) return false;
    }
    return true;
}

// A reduction can join a group if it folds one run of the count, innermost or outermost, into a packed result.
static bool walk_reduction(rush_walk *walk, const rush_entry *e, const int *order) {
    int64_t strides[RUSH_MAX_DIMS], kept = 1;
    for (int d = e->in->ndim - 1; d >= 0; d--) {
        strides[d] = e->reduced >> d & 1 ? 0 : kept;
        if (strides[d]) kept *= e->in->shape[d];
    }
    const rush_path *out = &walk->paths[1];
    return kept < walk->numel && find_path(walk, 0, e->in, order, e->in->strides) &&
           find_path(walk, 1, e->in, order, strides) &&
           (out->ndim == 1 || (out->ndim == 2 && out->strides[0] + out->strides[1] == 1));
}

static bool walk_map(rush_walk *walk, const rush_entry *e, const int *order) {
    if (!e->out->contiguous && rush_may_repeat((rush_ints){e->out->shape, e->out->ndim}, e->out->strides)) return false;
    for (int k = 0; k <= e->n_in; k++) {
        const rush_operand *o = &e->in[k];
        int64_t strides[RUSH_MAX_DIMS];
        if (o->kind != RUSH_SLOT) continue;
        for (int d = 0, own = o->ndim - e->out->ndim; d < e->out->ndim; d++, own++)
            strides[d] = own < 0 || o->shape[own] == 1 ? 0 : o->strides[own];
        if (!find_path(walk, k, e->out, order, strides)) return false;
    }
    return true;
}

rush_walk *rush_new_walk(const rush_entry *e, rush_heap *heap) {
    if (e->form != RUSH_MAP && e->form != RUSH_REDUCTION) return NULL;
    const rush_operand *model = e->form == RUSH_MAP ? e->out : e->in;
    rush_walk *walk = rush_heap_take(heap, 1, sizeof *walk + (e->n_in + 1) * sizeof(rush_path));
    if (!walk) return NULL;
    int order[RUSH_MAX_DIMS];
    rush_order_by_stride(order, (rush_ints){model->strides, model->ndim});
    walk->numel = model->numel;
    return (e->form == RUSH_MAP ? walk_map : walk_reduction)(walk, e, order) ? walk : NULL;
}

bool rush_in_step(const rush_entry *a, int j, const rush_entry *b, int k) {
    const rush_path *p = &a->walk->paths[j], *q = &b->walk->paths[k];
    bool same = a->in[j].dtype == b->in[k].dtype && a->in[j].offset == b->in[k].offset && p->ndim == q->ndim;
    for (int d = 0; same && d < p->ndim; d++) same = p->sizes[d] == q->sizes[d] && p->strides[d] == q->strides[d];
    return same;
}

int64_t rush_stride_at(const rush_path *path, int64_t step) {
    for (int d = 0; d < path->ndim; step /= path->sizes[d++]) {
        if (step < path->sizes[d]) return step * path->strides[d];
    }
    return 0;
}
