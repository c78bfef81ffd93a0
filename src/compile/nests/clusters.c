// Decides which statements are inlined, and gathers the others into clusters.
//
// A statement joins the latest clusters that it reads, which become one, if it takes from each only the row that it is
// making itself. Otherwise it starts a cluster in the next phase or, if it is small, stays plain. No cluster therefore
// needs a plain node or another cluster of its own phase.
#include "compile/nests/statement.h"

enum {
    HEAVIEST_INLINED = 48,
    MOST_MEMBERS = 4096,
    FEWEST_ROWS = 8,
    LARGEST_ROW = 1 << 20,
    SHORT_AXIS = 16,
    SKINNY_ROWS = 128,
    SKINNY_MATRIX = 8192,
};

// ---- Inlining

static bool only_copies(const rush_statement *s) {
    for (int p = 0; p < s->n_pieces; p++) {
        if (s->pieces[p].op) return false;
    }
    return true;
}

static bool is_displaced_read(const rush_statement *reader, const rush_source_read *read) {
    for (int d = 0; d < read->source->n_axes; d++) {
        const rush_coordinate c = read->position.at[d];
        if (read->source->strides[d] &&
            (c.axis < 0 || !rush_is_axis(c, c.axis) || reader->sizes[c.axis] != read->source->sizes[d]))
            return true;
    }
    return false;
}

static void pass_facts_to_sources(const rush_statement *s) {
    const int64_t times = s->is_inlined ? s->uses : 1;
    EACH_READ(s, read) {
        rush_statement *source = read->source;
        if (!source) continue;
        source->uses = rush_smaller(source->uses + times * rush_smaller(read->repeats, 2), 2);
        source->is_broadcast |= rush_is_broadcast_read(read) || (s->is_inlined && s->is_broadcast);
        source->is_displaced |= is_displaced_read(s, read) || (s->is_inlined && s->is_displaced);
        for (int d = 0; d < source->n_axes; d++) {
            const int axis = read->position.at[d].axis;
            if (axis >= 0 && s->folded_later >> axis & 1) source->folded_later |= 1u << d;
        }
    }
}

// A copy costs its readers nothing. A formula is inlined only where it could not share their loop, and would be
// computed no more often.
static void choose_inlined(const rush_nesting *n) {
    for (int i = n->n_statements - 1; i >= 0; i--) {
        rush_statement *s = &n->statements[i];
        s->is_inlined = s->kind == RUSH_IR_POINTWISE && !s->is_stored && !s->is_multiplied &&
                        (s->n_pieces == 1 || !s->is_broadcast) && (only_copies(s) || (s->uses == 1 && s->is_displaced));
        if (s->kind == RUSH_IR_REDUCTION && rush_axes_product(s, ~s->folded) > 1) s->folded_later |= s->folded;
        pass_facts_to_sources(s);
    }
    for (rush_statement *s = n->statements; s < n->statements + n->n_statements; s++) {
        s->weight = s->n_pieces;
        EACH_READ(s, read) s->weight += read->source && read->source->is_inlined ? read->source->weight : 0;
        s->is_inlined &= s->weight <= HEAVIEST_INLINED;
    }
}

static void visit_leaves_at(const rush_statement *s, const rush_position *at, rush_leaf_visitor *visit, void *context) {
    EACH_READ(s, read) {
        if (read->operand->kind != RUSH_IN_BUFFER) continue;
        const rush_position source_at = read->source ? rush_follow_read(read, at) : *at;
        if (read->source && read->source->is_inlined) visit_leaves_at(read->source, &source_at, visit, context);
        else visit(context, read, &source_at);
    }
}

void rush_visit_leaves(const rush_statement *s, rush_leaf_visitor *visit, void *context) {
    const rush_position own = rush_own_position();
    visit_leaves_at(s, &own, visit, context);
}

// ---- The axis of rows

// The lanes will most likely run along it.
static int innermost_long_axis(const rush_statement *s) {
    int axis = s->n_axes - 1;
    while (axis > 0 && s->sizes[axis] <= SHORT_AXIS) axis--;
    return axis;
}

static bool can_be_rows(const rush_statement *s, int axis) {
    const int64_t rows = s->sizes[axis];
    const bool has_bias = s->pieces->n_reads > 2;  // which a total over the rows has no place for
    if (s->kind == RUSH_IR_MATMUL)
        return (axis == RUSH_AXIS_M || (axis == RUSH_AXIS_K && !has_bias)) && rows >= SKINNY_ROWS &&
               s->numel / rows <= SKINNY_MATRIX;
    return rows >= FEWEST_ROWS && s->numel / rows <= LARGEST_ROW &&
           rush_axes_product(s, s->folded & ~(1u << axis) & ~(1u << innermost_long_axis(s))) <= RUSH_LONGEST_SUM;
}

// The longest, but rather not the one that memory runs along, nor one whose totals later statements would wait for.
static int choose_row_axis(const rush_statement *s) {
    enum { HANDICAP = 64 };
    const int along_memory = innermost_long_axis(s);
    int best = -1;
    double best_score = 0;
    for (int a = 0; a < s->n_axes; a++) {
        double score = (double)s->sizes[a];
        if (s->kind != RUSH_IR_MATMUL && a == along_memory) score /= HANDICAP;
        if (s->kind != RUSH_IR_MATMUL && a > along_memory) score /= HANDICAP * HANDICAP;
        if (s->sizes[a] < SHORT_AXIS) score /= 8;
        if (a == 0) score *= 1.5;  // its chunks are each one run of memory
        if (s->kind != RUSH_IR_MATMUL && s->folded_later >> a & 1) score /= HANDICAP;
        if (score > best_score && can_be_rows(s, a)) {
            best = a;
            best_score = score;
        }
    }
    return best;
}

// ---- Joining

typedef struct {
    rush_nesting *n;
    int *ready;  // for each buffer, the phase of its last write
    int floor;   // the last phase of the segments before
    int last_effect;
    // Of the statement at hand.
    rush_statement *s;
    int latest, axis, members;
    int64_t largest;
    bool is_blocked;
} gatherer;

static rush_cluster *cluster_of(rush_statement *s) {
    while (s->cluster && s->cluster->merged) {
        if (s->cluster->merged->merged) s->cluster->merged = s->cluster->merged->merged;
        s->cluster = s->cluster->merged;
    }
    return s->cluster;
}

static void note_phase(void *context, const rush_source_read *read, const rush_position *at) {
    gatherer *g = context;
    g->latest = (int)rush_larger(g->latest, g->ready[read->operand->index]);
}

static void check_alignment(void *context, const rush_source_read *read, const rush_position *at) {
    gatherer *g = context;
    rush_statement *source = read->source;
    if (g->ready[read->operand->index] < g->latest) return;
    const rush_cluster *cluster = source ? cluster_of(source) : NULL;
    if (!cluster || rush_folds_axis(source, source->row_axis)) {
        g->is_blocked = true;
        return;
    }
    const rush_coordinate c = at->at[source->row_axis];
    if (g->axis < 0) g->axis = c.axis;
    g->is_blocked |= c.axis < 0 || !rush_is_axis(c, g->axis) || g->s->sizes[c.axis] != source->sizes[source->row_axis];
    g->members = (int)rush_larger(g->members, cluster->n_members);
    g->largest = rush_larger(g->largest, cluster->largest);
}

static void merge_clusters(void *context, const rush_source_read *read, const rush_position *at) {
    gatherer *g = context;
    if (g->ready[read->operand->index] < g->latest) return;
    rush_cluster *other = cluster_of(read->source), *own = g->s->cluster;
    if (!own) g->s->cluster = other;
    if (!own || own == other) return;
    other->merged = own;
    own->n_members += other->n_members;
    own->largest = rush_larger(own->largest, other->largest);
}

static bool can_join(gatherer *g) {
    const rush_statement *s = g->s;
    if (g->latest == g->floor) return false;
    rush_visit_leaves(s, check_alignment, g);
    if (g->is_blocked || g->axis < 0 || g->members >= MOST_MEMBERS || !can_be_rows(s, g->axis)) return false;
    // What dwarfs the cluster so far does better to have the rows that suit it.
    return s->kind == RUSH_IR_MATMUL || s->numel <= 4 * g->largest || choose_row_axis(s) == g->axis;
}

static int place_statement(gatherer *g, rush_statement *s) {
    g->s = s;
    g->latest = g->floor;
    g->axis = -1;
    g->members = 0;
    g->largest = 0;
    g->is_blocked = false;
    rush_visit_leaves(s, note_phase, g);
    if (s->is_inlined) return g->latest;
    if (can_join(g)) {
        s->row_axis = g->axis;
        rush_visit_leaves(s, merge_clusters, g);
    } else if (s->numel >= RUSH_LARGE_STATEMENT && (s->row_axis = choose_row_axis(s)) >= 0) {
        s->cluster = RUSH_TAKE(g->n->scratch, 1, rush_cluster);
        if (s->cluster) s->cluster->phase = g->latest + 1;
    }
    if (!s->cluster) return g->latest;
    s->cluster->n_members++;
    if (s->kind != RUSH_IR_MATMUL) s->cluster->largest = rush_larger(s->cluster->largest, s->numel);
    else s->cluster->largest = rush_larger(s->cluster->largest, rush_axes_product(s, ~s->folded));
    return s->cluster->phase;
}

static int place_node(gatherer *g, int i) {
    const rush_ir_node *node = &g->n->nodes[i];
    rush_statement *s = g->n->owners[i];
    if (s && s->last_node == i) return place_statement(g, s);
    const bool is_ordered = rush_is_ordered_with_effects(g->n->buffers, node);
    int phase = (int)rush_larger(g->floor, is_ordered ? g->last_effect : 0);
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        if (node->in[k].kind == RUSH_IN_BUFFER) phase = (int)rush_larger(phase, g->ready[node->in[k].index]);
    }
    if (is_ordered) g->last_effect = phase;
    return phase;
}

static void list_clusters(rush_nesting *n) {
    n->clusters = RUSH_TAKE(n->scratch, n->n_phases, rush_cluster *);
    for (rush_statement *s = n->statements; n->clusters && s < n->statements + n->n_statements; s++) {
        rush_cluster *c = cluster_of(s);
        if (!c) continue;
        if (!c->first) {
            c->next = n->clusters[c->phase];
            n->clusters[c->phase] = c;
        }
        *(c->first ? &c->last->next : &c->first) = s;
        c->last = s;
    }
}

static void note_far_reader(void *context, const rush_source_read *read, const rush_position *at) {
    const rush_cluster *reader = context;
    if (!read->source) return;
    if (read->source->cluster == reader) read->source->is_read_at_home = true;
    else rush_note_reader(read->source, RUSH_FAR, reader);
}

// Eager code adds so few terms in order, so a second computation gives the bits of the first, whoever did that.
static bool can_recompute_far(const rush_statement *s) {
    const bool has_one_axis = !(s->folded & (s->folded - 1));
    return s->kind != RUSH_IR_MATMUL && has_one_axis && rush_axes_product(s, s->folded) <= 4;
}

static void choose_recomputed(const rush_nesting *n) {
    for (int phase = 0; phase < n->n_phases; phase++) {
        for (rush_cluster *c = n->clusters[phase]; c; c = c->next) {
            for (const rush_statement *s = c->first; s; s = s->next) rush_visit_leaves(s, note_far_reader, c);
        }
    }
    for (rush_statement *s = n->statements; s < n->statements + n->n_statements; s++)
        rush_weigh_recomputing(s, RUSH_FAR, can_recompute_far(s));
}

void rush_find_clusters(rush_nesting *n) {
    gatherer g = {.n = n, .ready = RUSH_TAKE(n->scratch, n->n_buffers, int)};
    if (!(n->phases = RUSH_TAKE(n->scratch, n->n_nodes, int))) return;
    choose_inlined(n);
    n->n_phases = 1;
    for (int i = 0; i < n->n_nodes && !rush_pending(); i++) {
        const rush_ir_node *node = &n->nodes[i];
        if (i && n->segments[i] != n->segments[i - 1]) g.floor = n->n_phases - 1;
        const int phase = n->phases[i] = place_node(&g, i);
        for (int k = 0; k < node->n_in + node->n_out; k++) {
            if (rush_ir_writes(node, k)) g.ready[node->in[k].index] = phase;
        }
        n->n_phases = (int)rush_larger(n->n_phases, phase + 1);
    }
    for (int i = 0; i < n->n_nodes; i++) {
        if (n->owners[i]) n->phases[i] = n->phases[n->owners[i]->last_node];
    }
    list_clusters(n);
    if (!rush_pending()) choose_recomputed(n);
}
