// Replaces runs of large nodes with loop nests; see nests/statement.h.
// Needs: lowered nodes, of which none is unread.
// Keeps: the bits of every pointwise result, given its inputs'. A reduction or a product may add in another order. The
// other nodes keep their order, unless a nest needs one sooner.
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "compile/nests/statement.h"
#include "compile/passes/passes.h"

static const rush_schema nest_schema = {.name = "nest"};
static const rush_op nest_op = {.schema = &nest_schema};

// A node that will run: where it would like to, unless a reader wants it sooner; and its turn in the phases.
typedef struct {
    rush_ir_node *node;
    int wanted_at, turn;
} entry;

// The phases are walked backwards, so that what is needed of each is known.
typedef struct {
    rush_nesting n;
    bool *needed;
    int *wanted_at;  // for each buffer, and then for the effects
    int *earlier;    // for each node, the one before it in its phase, or -1
    int *marks;      // for each buffer, the last nest to list it
    int n_entries, n_nests;
    entry *entries;
} walk;

// ---- What runs, and when

static void schedule(walk *w, rush_ir_node *node, int at) {
    int *effects = rush_is_ordered_with_effects(w->n.buffers, node) ? &w->wanted_at[w->n.n_buffers] : NULL;
    if (effects) at = (int)rush_smaller(at, *effects);
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        if (rush_ir_writes(node, k)) at = (int)rush_smaller(at, w->wanted_at[node->in[k].index]);
    }
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        int *wanted_at = node->in[k].kind == RUSH_IN_BUFFER ? &w->wanted_at[node->in[k].index] : NULL;
        if (wanted_at && at < *wanted_at) *wanted_at = at;
    }
    if (effects) *effects = at;
    w->entries[w->n_entries] = (entry){.node = node, .wanted_at = at, .turn = -w->n_entries};
    w->n_entries++;
}

static int compare_entries(const void *a, const void *b) {
    const entry *p = a, *q = b;
    return p->wanted_at != q->wanted_at ? p->wanted_at - q->wanted_at : p->turn - q->turn;
}

// ---- A nest's node

// It names the buffers that the nest touches. Their layouts are the nest's own business.
static rush_operand whole_buffer(const walk *w, int index) {
    static const int64_t unit = 1;
    const rush_ir_buffer *buffer = &w->n.buffers[index];
    int64_t *bytes = RUSH_TAKE(&w->n.plan->heap, 1, int64_t);
    if (bytes) *bytes = buffer->fresh ? buffer->bytes : 1;
    return (rush_operand){.kind = RUSH_IN_BUFFER,
                          .dtype = RUSH_UINT8,
                          .index = index,
                          .ndim = 1,
                          .contiguous = true,
                          .numel = bytes ? *bytes : 0,
                          .shape = bytes,
                          .strides = &unit};
}

static void list_buffer(walk *w, rush_buffer *operands, int index) {
    if (w->marks[index] == w->n_nests) return;
    w->marks[index] = w->n_nests;
    const rush_operand o = whole_buffer(w, index);
    rush_buffer_append(operands, &o, sizeof o);
}

static rush_ir_node *make_node(walk *w, const rush_cluster *cluster, rush_nest *nest) {
    rush_buffer outputs = {0}, inputs = {0};
    w->n_nests++;
    for (const rush_statement *s = cluster->first; s; s = s->next) {
        if (w->needed[s->buffer]) list_buffer(w, &outputs, s->buffer);
    }
    for (int moment = 0; moment < RUSH_MOMENTS; moment++) {
        for (const rush_nest_step *step = nest->steps[moment]; step; step = step->next) {
            for (const rush_pointer *p = step->pointers; p < step->pointers + step->n_pointers; p++) {
                if (p->space == RUSH_IN_PLAN) list_buffer(w, &inputs, p->index);
            }
        }
    }
    const int n_in = (int)(inputs.size / sizeof(rush_operand));
    rush_buffer_append(&inputs, outputs.data, outputs.size);
    rush_ir_node *node = RUSH_TAKE(w->n.scratch, 1, rush_ir_node);
    if (node) {
        *node = (rush_ir_node){.op = &nest_op,
                               .n_in = n_in,
                               .n_out = (int)(outputs.size / sizeof(rush_operand)),
                               .in = (rush_operand *)inputs.data,
                               .position = w->n.nodes[cluster->last->last_node].position,
                               .kind = RUSH_IR_NEST,
                               .compute = nest->compute,
                               .nest = nest};
        rush_move_operands(node, w->n.scratch);
    }
    rush_buffer_free(&outputs);
    rush_buffer_free(&inputs);
    return rush_pending() ? NULL : node;
}

static bool has_needed_member(const walk *w, const rush_cluster *cluster) {
    const rush_statement *s = cluster->first;
    while (s && !w->needed[s->buffer]) s = s->next;
    return s != NULL;
}

// ---- The phases

static const rush_cluster *cluster_of_node(const walk *w, int i) {
    return w->n.owners[i] ? w->n.owners[i]->cluster : NULL;
}

static void walk_phase(walk *w, int phase, int last) {
    rush_nesting *n = &w->n;
    for (int i = last; i >= 0; i = w->earlier[i]) {
        if (!cluster_of_node(w, i) && rush_is_needed(&n->nodes[i], w->needed))
            rush_need_inputs(&n->nodes[i], w->needed);
    }
    for (rush_cluster *c = n->clusters[phase]; c; c = c->next) {
        rush_nest *nest = has_needed_member(w, c) ? rush_build_nest(n, c, w->needed) : NULL;
        c->node = nest ? make_node(w, c, nest) : NULL;
    }
    // The members of a cluster that did not become a nest are plain nodes too.
    for (int i = last; i >= 0; i = w->earlier[i]) {
        const rush_cluster *c = cluster_of_node(w, i);
        if ((c && c->node) || !rush_is_needed(&n->nodes[i], w->needed)) continue;
        rush_need_inputs(&n->nodes[i], w->needed);
        schedule(w, &n->nodes[i], i);
    }
    for (const rush_cluster *c = n->clusters[phase]; c; c = c->next) {
        if (!c->node) continue;
        rush_need_inputs(c->node, w->needed);
        schedule(w, c->node, c->last->last_node);
    }
}

static void walk_phases(walk *w) {
    rush_nesting *n = &w->n;
    int *lasts = RUSH_TAKE(n->scratch, n->n_phases, int);
    w->needed = RUSH_TAKE(n->scratch, n->n_buffers, bool);
    w->wanted_at = RUSH_TAKE(n->scratch, n->n_buffers + 1, int);
    w->marks = RUSH_TAKE(n->scratch, n->n_buffers, int);
    w->earlier = RUSH_TAKE(n->scratch, n->n_nodes, int);
    w->entries = RUSH_TAKE(n->scratch, n->n_nodes, entry);
    if (rush_pending()) return;
    for (int i = 0; i < n->n_buffers; i++) w->needed[i] = n->buffers[i].live_out;
    for (int i = 0; i <= n->n_buffers; i++) w->wanted_at[i] = INT_MAX;
    for (int phase = 0; phase < n->n_phases; phase++) lasts[phase] = -1;
    for (int i = 0; i < n->n_nodes; i++) {
        w->earlier[i] = lasts[n->phases[i]];
        lasts[n->phases[i]] = i;
    }
    for (int phase = n->n_phases - 1; phase >= 0 && !rush_pending(); phase--) walk_phase(w, phase, lasts[phase]);
}

// ---- The pass

static void replace_nodes(walk *w) {
    enum { LANES = 8 };  // in an instruction of a nest's work
    rush_plan *plan = w->n.plan;
    rush_ir_node *nodes = RUSH_TAKE(&plan->heap, w->n_entries, rush_ir_node);
    rush_ir_buffer *buffers = RUSH_TAKE(&plan->heap, w->n.n_buffers, rush_ir_buffer);
    if (!buffers) return;
    qsort(w->entries, w->n_entries, sizeof *w->entries, compare_entries);
    for (int i = 0; i < w->n_entries; i++) {
        nodes[i] = *w->entries[i].node;
        rush_move_operands(&nodes[i], &plan->heap);
        if (nodes[i].nest) plan->fused_work += (int64_t)fmin(nodes[i].nest->sweep_work * LANES, 0x1p48);
    }
    plan->nodes = nodes;
    plan->n_nodes = w->n_entries;
    plan->buffers = memcpy(buffers, w->n.buffers, w->n.n_buffers * sizeof *buffers);
    plan->n_added_buffers = w->n.n_buffers - plan->n_buffers;
}

static bool has_large_node(const rush_plan *plan) {
    for (const rush_ir_node *node = plan->nodes; node < plan->nodes + plan->n_nodes; node++) {
        if (!node->dead && node->kind != RUSH_IR_OPAQUE && node->out->numel >= RUSH_LARGE_STATEMENT) return true;
    }
    return false;
}

void rush_form_nests(rush_plan *plan, rush_heap *scratch) {
    if (!has_large_node(plan)) return;
    walk w = {.n = {.plan = plan, .scratch = scratch}};
    rush_find_statements(&w.n);
    if (!rush_pending()) rush_find_clusters(&w.n);
    if (!rush_pending()) walk_phases(&w);
    if (!rush_pending() && w.n_nests) replace_nodes(&w);
}
