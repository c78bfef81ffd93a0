// Gathers nodes into stages.
//
// Going forward, a node joins the latest stage that it depends on, if that is a group it fits. Going back, a stage
// sinks into the earliest one that depends on it: a group to merge with it, or a matrix product to make it its
// epilogue. Neither move passes a stage that it has a dependence with, so no graph of them is needed. Keeps: the order
// of any two uses of a buffer of which one is a write; and the order of effects, and of writes to the program's memory
// after them, for which one more buffer stands.
#include "compile/passes/iteration_space.h"

typedef struct {
    rush_ir_node *call, *first, *last;
    int count;
    rush_splits splits;
    int64_t kept_columns;  // by a reduction, if any; no cut may be below that
    bool follows_product;  // so it may become an epilogue, which is worth more than taking in a reduction of columns
} candidate;

typedef struct {
    int write, use;  // the nearest stage that writes the buffer, and that reads or writes it
} nearest;

// ---- Which groups can be one

// A result of a narrower type is rounded, and a reduction ends only after the loop, so neither result can stay in a
// register.
static bool stays_in_register(const rush_ir_node *node) {
    return node->kind == RUSH_IR_POINTWISE &&
           (node->out->dtype == node->compute || (node->op->formula && node->op->promotion == RUSH_COMPARE));
}

static bool can_precede(const rush_ir_node *a, const rush_ir_node *b) {
    for (int k = 0; k <= b->n_in; k++) {
        if (b->in[k].kind == RUSH_IN_BUFFER && b->in[k].index == a->out->index &&
            !(stays_in_register(a) && rush_same_elements(a, a->n_in, b, k) &&
              (k < b->n_in || b->kind == RUSH_IR_POINTWISE)))
            return false;
    }
    for (int j = 0; j < a->n_in; j++) {
        if (a->in[j].kind == RUSH_IN_BUFFER && a->in[j].index == b->out->index &&
            !(b->kind == RUSH_IR_POINTWISE && rush_same_elements(a, j, b, b->n_in)))
            return false;
    }
    return true;
}

// Makes `*merged` the nodes of `before` and then those of `after`, if they can share a loop.
static bool merge(candidate *merged, candidate before, candidate after) {
    if (!before.first || !after.first || before.call || after.call || before.count + after.count > RUSH_MOST_FUSED ||
        before.first->compute != after.first->compute || before.first->space->numel != after.first->space->numel ||
        !rush_add_splits(&before.splits, &after.splits))
        return false;
    before.kept_columns = rush_larger(before.kept_columns, after.kept_columns);
    before.follows_product |= after.follows_product;
    if (before.kept_columns && (before.follows_product || before.splits.at[0] != before.kept_columns)) return false;
    for (const rush_ir_node *a = before.first; a; a = a->next) {
        for (const rush_ir_node *b = after.first; b; b = b->next) {
            if (!can_precede(a, b)) return false;
        }
    }
    before.last->next = after.first;
    before.last = after.last;
    before.count += after.count;
    *merged = before;
    return true;
}

// An epilogue runs on each band of the product while that is in cache. Small products are there anyway.
static bool takes_epilogue(const rush_ir_node *node, int64_t numel) {
    return node && node->kind == RUSH_IR_MATMUL && node->out->numel == numel && numel >= 8192 && node->gemm->m >= 8 &&
           node->gemm->n >= 16;
}

static bool attach_epilogue(rush_ir_node *product, candidate *group) {
    if (!group->first || group->call || !takes_epilogue(product, group->first->space->numel)) return false;
    const rush_gemm *g = product->gemm;
    rush_splits splits = group->splits;
    if (group->first->compute != product->compute || !rush_add_split(&splits, g->n) || splits.count != 2) return false;
    for (const rush_ir_node *node = group->first; node; node = node->next) {
        if (node->kind != RUSH_IR_POINTWISE) return false;
        for (int j = 0; j < product->n_in; j++) {
            if (product->in[j].kind == RUSH_IN_BUFFER && product->in[j].index == node->out->index) return false;
        }
        for (int k = 0; k <= node->n_in; k++) {
            const rush_operand *o = &node->in[k];
            const rush_index_map *map = &node->space->maps[k];
            if (o->kind == RUSH_IN_BUFFER && o->index == product->out->index &&
                (o->offset || o->dtype != product->compute || map->ndim != 1 || map->strides[0] != 1))
                return false;
        }
    }
    group->call = product;
    return true;
}

// ---- Dependences. `sign` is 1 going forward, where the latest stage is the nearest, and -1 going back.

typedef struct {
    rush_plan *plan;
    nearest *buffers;
    int sign;
} sweep;

static int nearer(const sweep *s, int a, int b) { return s->sign * a > s->sign * b ? a : b; }

// Returns the nearest stage that the node must not pass, or that of `bound`. With a `stage`, puts it there instead.
static int visit(sweep *s, const rush_ir_node *node, int bound, const int *stage) {
    bool writes_outside = false;
    for (int k = 0; k <= node->n_in + node->n_out; k++) {
        bool is_effect = k == node->n_in + node->n_out,
             writes = is_effect ? rush_has_effect(node) : rush_ir_writes(node, k);
        if (is_effect ? !writes && !writes_outside : node->in[k].kind != RUSH_IN_BUFFER) continue;
        writes_outside |= !is_effect && writes && !s->plan->buffers[node->in[k].index].fresh;
        nearest *n = &s->buffers[is_effect ? s->plan->n_buffers : node->in[k].index];
        bound = nearer(s, bound, writes ? n->use : n->write);
        if (stage) n->use = nearer(s, n->use, *stage);
        if (stage && writes) n->write = nearer(s, n->write, *stage);
    }
    return bound;
}

static int visit_all(sweep *s, const rush_ir_node *first, int count, int bound, const int *stage) {
    for (; count--; first = first->next) bound = visit(s, first, bound, stage);
    return bound;
}

static void start_sweep(sweep *s, int sign, int far) {
    s->sign = sign;
    for (int i = 0; i <= s->plan->n_buffers; i++) s->buffers[i] = (nearest){far, far};
}

// ---- The two sweeps

// Failing the stage that it depends on, a later one that reads the same memory will do: they share the load.
static int join_earlier(sweep *s, candidate *candidates, const rush_ir_node *node, candidate alone) {
    int earliest = visit(s, node, -1, NULL);
    if (earliest >= 0 && merge(&candidates[earliest], candidates[earliest], alone)) return earliest;
    for (int k = 0; node->kind == RUSH_IR_POINTWISE && k < node->n_in; k++) {
        int sharer = node->in[k].kind == RUSH_IN_BUFFER && node->in[k].numel == node->space->numel
                         ? s->buffers[node->in[k].index].use
                         : -1;
        if (sharer > earliest && merge(&candidates[sharer], candidates[sharer], alone)) return sharer;
    }
    return -1;
}

static bool reads_product(const sweep *s, const candidate *candidates, const rush_ir_node *node) {
    for (int k = 0; k < node->n_in; k++) {
        int writer = node->in[k].kind == RUSH_IN_BUFFER ? s->buffers[node->in[k].index].write : -1;
        if (writer >= 0 && takes_epilogue(candidates[writer].call, node->space->numel)) return true;
    }
    return false;
}

static int gather_forward(sweep *s, candidate *candidates, rush_heap *scratch) {
    int count = 0;
    start_sweep(s, 1, -1);
    for (rush_ir_node *node = s->plan->nodes; node < s->plan->nodes + s->plan->n_nodes; node++) {
        if (node->dead) continue;
        candidate alone = {.call = node};
        int stage = -1;
        if ((node->space = rush_new_iteration_space(node, scratch))) {
            bool folds_columns = node->kind == RUSH_IR_REDUCTION && rush_folds_columns(node);
            candidate group = {NULL, node, node, 1, node->space->splits, folds_columns ? node->out->numel : 0};
            group.follows_product = node->kind == RUSH_IR_POINTWISE && reads_product(s, candidates, node);
            stage = join_earlier(s, candidates, node, group);
            if (node->kind == RUSH_IR_POINTWISE) alone = group;
        }
        if (stage < 0) candidates[stage = count++] = alone;
        visit(s, node, -1, &stage);
    }
    return count;
}

static void sink_backward(sweep *s, candidate *candidates, int count) {
    start_sweep(s, -1, count);
    for (int i = count - 1; i >= 0; i--) {
        candidate d = candidates[i];
        const rush_ir_node *first = d.call ? d.call : d.first;
        int nodes = d.call ? 1 : d.count, latest = visit_all(s, first, nodes, count, NULL);
        bool sinks = latest < count && (d.call ? attach_epilogue(d.call, &candidates[latest])
                                               : merge(&candidates[latest], d, candidates[latest]));
        if (sinks) candidates[i] = (candidate){0};
        visit_all(s, first, nodes, count, sinks ? &latest : &i);
    }
}

void rush_fuse(rush_plan *plan, rush_heap *scratch) {
    candidate *candidates = RUSH_TAKE(scratch, plan->n_nodes, candidate);
    sweep s = {plan, RUSH_TAKE(scratch, plan->n_buffers + 1, nearest)};
    if (!s.buffers) return;
    int count = gather_forward(&s, candidates, scratch);
    sink_backward(&s, candidates, count);
    plan->stages = RUSH_TAKE(&plan->heap, count, rush_stage);
    for (const candidate *d = candidates; plan->stages && d < candidates + count; d++) {
        if (d->call || d->first) plan->stages[plan->n_stages++] = (rush_stage){d->call, d->first};
    }
}
