// Gathers nodes into stages.
//
// Going forward, a node joins the latest stage that it depends on, if that is a group it fits. Going back, a stage
// sinks into the earliest one that depends on it: a group to merge with it, or a matrix product to make it its
// epilogue. Neither move passes a stage that it has a dependence with, so no graph of them is needed.
//
// Needs: nodes in the order in which they run, with their kinds.
// Keeps: the order of any two uses of a buffer of which one is a write; and the order of effects, and of writes to
// inputs after them.
#include "compile/passes/iteration_space.h"

typedef struct {
    rush_ir_node *call, *first, *last;
    int count;
    rush_splits splits;
    int64_t kept_columns;  // by a reduction, if any; no split may be below that
    bool follows_product;  // so it may become an epilogue, which is worth more than taking in a reduction of columns
} candidate;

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

// ---- Dependences
//
// A sweep numbers the stages in the order in which it meets them, so in both the nearest has the highest number.

enum { NO_STAGE = -1 };

typedef struct {
    int write, use;  // the nearest stage that writes it, and that reads or writes it
} nearest;

typedef struct {
    rush_plan *plan;
    nearest *buffers;
    nearest effects;  // as if they wrote one more buffer, which each write to an input reads
} sweep;

static void start_sweep(sweep *s) {
    s->effects = (nearest){.write = NO_STAGE, .use = NO_STAGE};
    for (int i = 0; i < rush_count_plan_buffers(s->plan); i++) s->buffers[i] = s->effects;
}

static int nearer(int a, int b) { return a > b ? a : b; }
static int conflict_with(const nearest *n, bool writes) { return writes ? n->use : n->write; }

static void note_use(nearest *n, bool writes, int stage) {
    n->use = nearer(n->use, stage);
    if (writes) n->write = nearer(n->write, stage);
}

// The nearest stage that the node must not pass.
static int find_dependence(const sweep *s, const rush_ir_node *node) {
    int stage = rush_is_ordered_with_effects(s->plan->buffers, node) ? conflict_with(&s->effects, rush_has_effect(node))
                                                                     : NO_STAGE;
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        if (node->in[k].kind == RUSH_IN_BUFFER)
            stage = nearer(stage, conflict_with(&s->buffers[node->in[k].index], rush_ir_writes(node, k)));
    }
    return stage;
}

static void note_placement(sweep *s, const rush_ir_node *node, int stage) {
    if (rush_is_ordered_with_effects(s->plan->buffers, node)) note_use(&s->effects, rush_has_effect(node), stage);
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        if (node->in[k].kind == RUSH_IN_BUFFER)
            note_use(&s->buffers[node->in[k].index], rush_ir_writes(node, k), stage);
    }
}

// ---- Going forward

static bool reads_product(const sweep *s, const candidate *candidates, const rush_ir_node *node) {
    for (int k = 0; k < node->n_in; k++) {
        const int writer = node->in[k].kind == RUSH_IN_BUFFER ? s->buffers[node->in[k].index].write : NO_STAGE;
        if (writer != NO_STAGE && takes_epilogue(candidates[writer].call, node->space->numel)) return true;
    }
    return false;
}

static candidate group_of_one(const sweep *s, const candidate *candidates, rush_ir_node *node) {
    const bool folds_columns = node->kind == RUSH_IR_REDUCTION && rush_folds_columns(node);
    return (candidate){.first = node,
                       .last = node,
                       .count = 1,
                       .splits = node->space->splits,
                       .kept_columns = folds_columns ? node->out->numel : 0,
                       .follows_product = node->kind == RUSH_IR_POINTWISE && reads_product(s, candidates, node)};
}

// Failing the stage that it depends on, a later one that reads the same memory will do: they share the load.
static int join_earlier(const sweep *s, candidate *candidates, const rush_ir_node *node, candidate alone) {
    const int earliest = find_dependence(s, node);
    if (earliest != NO_STAGE && merge(&candidates[earliest], candidates[earliest], alone)) return earliest;
    for (int k = 0; node->kind == RUSH_IR_POINTWISE && k < node->n_in; k++) {
        if (node->in[k].kind != RUSH_IN_BUFFER || node->in[k].numel != node->space->numel) continue;
        const int sharer = s->buffers[node->in[k].index].use;
        if (sharer > earliest && merge(&candidates[sharer], candidates[sharer], alone)) return sharer;
    }
    return NO_STAGE;
}

static int gather_forward(sweep *s, candidate *candidates, rush_heap *scratch) {
    int count = 0;
    start_sweep(s);
    for (rush_ir_node *node = s->plan->nodes; node < s->plan->nodes + s->plan->n_nodes; node++) {
        if (node->dead) continue;
        candidate alone = {.call = node};
        int stage = NO_STAGE;
        node->space = rush_new_iteration_space(node, scratch);
        if (node->space) {
            const candidate group = group_of_one(s, candidates, node);
            stage = join_earlier(s, candidates, node, group);
            if (node->kind == RUSH_IR_POINTWISE) alone = group;
        }
        if (stage == NO_STAGE) {
            stage = count++;
            candidates[stage] = alone;
        }
        note_placement(s, node, stage);
    }
    return count;
}

// ---- Going back

static bool sink_into(candidate *later, candidate moving) {
    return moving.call ? attach_epilogue(moving.call, later) : merge(later, moving, *later);
}

static void sink_backward(sweep *s, candidate *candidates, int count) {
    candidate *const last = candidates + count - 1;
    start_sweep(s);
    for (int stage = 0; stage < count; stage++) {  // from the last
        const candidate moving = last[-stage];
        const rush_ir_node *first = moving.call ? moving.call : moving.first;
        const rush_ir_node *final = moving.call ? moving.call : moving.last;
        int target = NO_STAGE;
        for (const rush_ir_node *node = first; node != final->next; node = node->next)
            target = nearer(target, find_dependence(s, node));
        if (target != NO_STAGE && sink_into(&last[-target], moving)) last[-stage] = (candidate){0};
        else target = stage;
        for (const rush_ir_node *node = first; node != final->next; node = node->next) note_placement(s, node, target);
    }
}

void rush_fuse(rush_plan *plan, rush_heap *scratch) {
    candidate *candidates = RUSH_TAKE(scratch, plan->n_nodes, candidate);
    sweep s = {.plan = plan, .buffers = RUSH_TAKE(scratch, rush_count_plan_buffers(plan), nearest)};
    if (!s.buffers) return;
    const int count = gather_forward(&s, candidates, scratch);
    if (count) sink_backward(&s, candidates, count);
    plan->stages = RUSH_TAKE(&plan->heap, count, rush_stage);
    for (const candidate *c = candidates; plan->stages && c < candidates + count; c++) {
        if (c->call || c->first) plan->stages[plan->n_stages++] = (rush_stage){.call = c->call, .first = c->first};
    }
}

void rush_give_each_node_a_stage(rush_plan *plan, rush_heap *scratch) {
    plan->stages = RUSH_TAKE(&plan->heap, plan->n_nodes, rush_stage);
    for (rush_ir_node *node = plan->nodes; plan->stages && node < plan->nodes + plan->n_nodes; node++) {
        if (!node->dead) plan->stages[plan->n_stages++].call = node;
    }
}
