// Gathers entries into stages.
//
// Going forward, an entry joins the latest stage that it depends on, if that is a group it fits. Going back, a stage
// sinks into the earliest one that depends on it: a group to merge with it, or a matrix product to make it its
// epilogue. Neither move passes a stage that it has a dependence with, so no graph of them is needed. Keeps: the order
// of any two uses of a slot of which one is a write; and the order of effects, and of writes to the program's memory
// after them, for which one more slot stands.
#include "compile/passes/iteration_space.h"

typedef struct {
    rush_entry *call, *first, *last;
    int count;
    rush_cuts cuts;
    int64_t kept_columns;  // by a reduction, if any; no cut may be below that
    bool follows_product;  // so it may become an epilogue, which is worth more than taking in a reduction of columns
} draft;

typedef struct {
    int write, use;  // the nearest stage that writes the slot, and that reads or writes it
} nearest;

// ---- Which groups can be one

// A result of a narrower type is rounded, and a reduction ends only after the loop, so neither result can stay in a
// register.
static bool stays_in_register(const rush_entry *e) {
    return e->form == RUSH_MAP && (e->out->dtype == e->compute || (e->op->formula && e->op->promotion == RUSH_COMPARE));
}

static bool can_precede(const rush_entry *a, const rush_entry *b) {
    for (int k = 0; k <= b->n_in; k++) {
        if (b->in[k].kind == RUSH_SLOT && b->in[k].index == a->out->index &&
            !(stays_in_register(a) && rush_in_step(a, a->n_in, b, k) && (k < b->n_in || b->form == RUSH_MAP)))
            return false;
    }
    for (int j = 0; j < a->n_in; j++) {
        if (a->in[j].kind == RUSH_SLOT && a->in[j].index == b->out->index &&
            !(b->form == RUSH_MAP && rush_in_step(a, j, b, b->n_in)))
            return false;
    }
    return true;
}

// Makes `*merged` the entries of `before` and then those of `after`, if they can share a loop.
static bool merge(draft *merged, draft before, draft after) {
    if (!before.first || !after.first || before.call || after.call || before.count + after.count > RUSH_MOST_FUSED ||
        before.first->compute != after.first->compute || before.first->walk->numel != after.first->walk->numel ||
        !rush_add_cuts(&before.cuts, &after.cuts))
        return false;
    before.kept_columns = rush_larger(before.kept_columns, after.kept_columns);
    before.follows_product |= after.follows_product;
    if (before.kept_columns && (before.follows_product || before.cuts.at[0] != before.kept_columns)) return false;
    for (const rush_entry *a = before.first; a; a = a->next) {
        for (const rush_entry *b = after.first; b; b = b->next) {
            if (!can_precede(a, b)) return false;
        }
    }
    before.last->next = after.first, before.last = after.last, before.count += after.count;
    *merged = before;
    return true;
}

// An epilogue runs on each band of the product while that is in cache. Small products are there anyway.
static bool takes_epilogue(const rush_entry *e, int64_t numel) {
    return e && e->form == RUSH_MULTIPLY && e->out->numel == numel && numel >= 8192 && e->gemm->m >= 8 &&
           e->gemm->n >= 16;
}

static bool attach_epilogue(rush_entry *product, draft *group) {
    if (!group->first || group->call || !takes_epilogue(product, group->first->walk->numel)) return false;
    const rush_gemm *g = product->gemm;
    rush_cuts cuts = group->cuts;
    if (group->first->compute != product->compute || !rush_add_cut(&cuts, g->n) || cuts.count != 2) return false;
    for (const rush_entry *e = group->first; e; e = e->next) {
        if (e->form != RUSH_MAP) return false;
        for (int j = 0; j < product->n_in; j++) {
            if (product->in[j].kind == RUSH_SLOT && product->in[j].index == e->out->index) return false;
        }
        for (int k = 0; k <= e->n_in; k++) {
            const rush_operand *o = &e->in[k];
            const rush_path *path = &e->walk->paths[k];
            if (o->kind == RUSH_SLOT && o->index == product->out->index &&
                (o->offset || o->dtype != product->compute || path->ndim != 1 || path->strides[0] != 1))
                return false;
        }
    }
    group->call = product;
    return true;
}

// ---- Dependences. `sign` is 1 going forward, where the latest stage is the nearest, and -1 going back.

typedef struct {
    rush_plan *plan;
    nearest *slots;
    int sign;
} sweep;

static int nearer(const sweep *s, int a, int b) { return s->sign * a > s->sign * b ? a : b; }

// Returns the nearest stage that the entry must not pass, or that of `bound`. With a `stage`, puts it there instead.
static int visit(sweep *s, const rush_entry *e, int bound, const int *stage) {
    bool writes_outside = false;
    for (int k = 0; k <= e->n_in + e->n_out; k++) {
        bool is_effect = k == e->n_in + e->n_out, writes = is_effect ? rush_has_effect(e) : rush_entry_writes(e, k);
        if (is_effect ? !writes && !writes_outside : e->in[k].kind != RUSH_SLOT) continue;
        writes_outside |= !is_effect && writes && !s->plan->slots[e->in[k].index].fresh;
        nearest *n = &s->slots[is_effect ? s->plan->n_slots : e->in[k].index];
        bound = nearer(s, bound, writes ? n->use : n->write);
        if (stage) n->use = nearer(s, n->use, *stage);
        if (stage && writes) n->write = nearer(s, n->write, *stage);
    }
    return bound;
}

static int visit_all(sweep *s, const rush_entry *first, int count, int bound, const int *stage) {
    for (; count--; first = first->next) bound = visit(s, first, bound, stage);
    return bound;
}

static void start_sweep(sweep *s, int sign, int far) {
    s->sign = sign;
    for (int i = 0; i <= s->plan->n_slots; i++) s->slots[i] = (nearest){far, far};
}

// ---- The two sweeps

// Failing the stage that it depends on, a later one that reads the same memory will do: they share the load.
static int join_earlier(sweep *s, draft *drafts, const rush_entry *e, draft alone) {
    int earliest = visit(s, e, -1, NULL);
    if (earliest >= 0 && merge(&drafts[earliest], drafts[earliest], alone)) return earliest;
    for (int k = 0; e->form == RUSH_MAP && k < e->n_in; k++) {
        int sharer = e->in[k].kind == RUSH_SLOT && e->in[k].numel == e->walk->numel ? s->slots[e->in[k].index].use : -1;
        if (sharer > earliest && merge(&drafts[sharer], drafts[sharer], alone)) return sharer;
    }
    return -1;
}

static bool reads_product(const sweep *s, const draft *drafts, const rush_entry *e) {
    for (int k = 0; k < e->n_in; k++) {
        int writer = e->in[k].kind == RUSH_SLOT ? s->slots[e->in[k].index].write : -1;
        if (writer >= 0 && takes_epilogue(drafts[writer].call, e->walk->numel)) return true;
    }
    return false;
}

static int gather_forward(sweep *s, draft *drafts, rush_heap *scratch) {
    int count = 0;
    start_sweep(s, 1, -1);
    for (rush_entry *e = s->plan->entries; e < s->plan->entries + s->plan->n_entries; e++) {
        if (e->dead) continue;
        draft alone = {.call = e};
        int stage = -1;
        if ((e->walk = rush_new_walk(e, scratch))) {
            bool folds_columns = e->form == RUSH_REDUCTION && rush_folds_columns(e);
            draft group = {NULL, e, e, 1, e->walk->cuts, folds_columns ? e->out->numel : 0};
            group.follows_product = e->form == RUSH_MAP && reads_product(s, drafts, e);
            stage = join_earlier(s, drafts, e, group);
            if (e->form == RUSH_MAP) alone = group;
        }
        if (stage < 0) drafts[stage = count++] = alone;
        visit(s, e, -1, &stage);
    }
    return count;
}

static void sink_backward(sweep *s, draft *drafts, int count) {
    start_sweep(s, -1, count);
    for (int i = count - 1; i >= 0; i--) {
        draft d = drafts[i];
        const rush_entry *first = d.call ? d.call : d.first;
        int entries = d.call ? 1 : d.count, latest = visit_all(s, first, entries, count, NULL);
        bool sinks = latest < count &&
                     (d.call ? attach_epilogue(d.call, &drafts[latest]) : merge(&drafts[latest], d, drafts[latest]));
        if (sinks) drafts[i] = (draft){0};
        visit_all(s, first, entries, count, sinks ? &latest : &i);
    }
}

void rush_fuse(rush_plan *plan, rush_heap *scratch) {
    draft *drafts = RUSH_TAKE(scratch, plan->n_entries, draft);
    sweep s = {plan, RUSH_TAKE(scratch, plan->n_slots + 1, nearest)};
    if (!s.slots) return;
    int count = gather_forward(&s, drafts, scratch);
    sink_backward(&s, drafts, count);
    plan->stages = RUSH_TAKE(&plan->heap, count, rush_stage);
    for (const draft *d = drafts; plan->stages && d < drafts + count; d++) {
        if (d->call || d->first) plan->stages[plan->n_stages++] = (rush_stage){d->call, d->first};
    }
}
