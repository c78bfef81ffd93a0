// Makes a cluster a nest: chooses each member's loops, gathers the members into sweeps, and sizes the tiles.
#include <math.h>

#include "compile/nests/draft.h"

enum {
    MOST_UNROLLED = 16,
    MOST_UNROLLED_OUTSIDE = 4,  // of the axes outside the lanes, whose loops cost little
    // The processor overlaps the iterations of a short body, but not of a long one, whose chains of latency then show.
    MOST_MEMBERS = 40,
    TRIAL_ROWS = 64,
    PRODUCT_ROWS = 8 * RUSH_TILE_ROWS,  // whole strips of a product, and whole vectors
};

// ---- A member's loops

int rush_choose_lane_axis(const rush_statement *s, unsigned axes, int64_t short_axis) {
    int longest = -1;
    for (int a = s->n_axes - 1; a >= 0; a--) {
        if (!(axes >> a & 1)) continue;
        if (s->sizes[a] > short_axis) return a;
        if (longest < 0 || s->sizes[a] > s->sizes[longest]) longest = a;
    }
    return longest;
}

static void choose_loops(rush_member *m, int64_t short_axis) {
    const rush_statement *s = m->s;
    const int lane = s->kind == RUSH_IR_MATMUL ? RUSH_AXIS_K : rush_choose_lane_axis(s, ~0u, short_axis);
    int64_t copies = 1;
    for (int a = s->n_axes - 1; a >= 0; a--) {
        const bool is_a_batch = a < s->row_axis && s->row_axis < lane;
        const bool unrolls = s->kind != RUSH_IR_MATMUL && a != lane && a != s->row_axis && !is_a_batch &&
                             copies * s->sizes[a] <= (a > lane ? MOST_UNROLLED : MOST_UNROLLED_OUTSIDE);
        if (unrolls) copies *= s->sizes[a];
        else m->looped |= 1u << a;
    }
    for (int a = 0; a < s->n_axes; a++) {
        if (m->looped >> a & 1 && a != lane) m->axes[m->n_loops++] = a;
    }
    m->axes[m->n_loops++] = lane;
}

static rush_loops loops_of(const rush_member *m) {
    rush_loops loops = {.count = m->n_loops, .per_row = 1};
    for (int l = 0; l < m->n_loops; l++) {
        loops.sizes[l] = m->s->sizes[m->axes[l]];
        if (m->axes[l] == m->s->row_axis) loops.rows = l;
    }
    return loops;
}

// ---- Gathering

typedef struct {
    const rush_member *m;
    rush_sweep_draft *latest;  // that it reads
    bool is_aligned;           // with all that it reads there
} dependence;

static void note_dependence(void *context, const rush_source_read *read, const rush_position *at) {
    dependence *d = context;
    const rush_member *source = read->source ? read->source->member : NULL;
    if (!source || (d->latest && source->sweep->index < d->latest->index)) return;
    if (source->sweep != d->latest) d->is_aligned = true;
    d->latest = source->sweep;
    d->is_aligned &= !rush_accumulates(source) && source->n_loops == d->m->n_loops;
    for (int l = 0; d->is_aligned && l < source->n_loops; l++)
        d->is_aligned = rush_is_axis(at->at[source->axes[l]], d->m->axes[l]);
}

static bool has_room_for(const rush_sweep_draft *sweep, const rush_member *m) {
    const rush_loops own = loops_of(m);
    return m->s->kind != RUSH_IR_MATMUL && !rush_is_product(sweep) && sweep->n_members < MOST_MEMBERS &&
           own.count == sweep->loops.count && own.rows == sweep->loops.rows &&
           !memcmp(own.sizes, sweep->loops.sizes, sizeof own.sizes);
}

// A smaller statement goes ahead of the last sweep if it can, so that what reads both may still join that.
static rush_sweep_draft *add_sweep(rush_nest_draft *draft, const rush_member *m, int earliest) {
    rush_sweep_draft *sweep = RUSH_TAKE(draft->heap, 1, rush_sweep_draft);
    if (!sweep) return NULL;
    sweep->loops = loops_of(m);
    sweep->index = draft->n_sweeps++;
    rush_sweep_draft *last = sweep->index > earliest ? draft->sweeps[sweep->index - 1] : NULL;
    if (last && !rush_is_product(last) && m->s->numel < last->last->s->numel) {
        last->index = sweep->index--;
        draft->sweeps[last->index] = last;
    }
    return draft->sweeps[sweep->index] = sweep;
}

static rush_sweep_draft *find_sweep(rush_nest_draft *draft, const rush_member *m) {
    enum { LOOK_BACK = 4 };
    dependence d = {.m = m};
    rush_visit_leaves(m->s, note_dependence, &d);
    if (d.latest && d.is_aligned && has_room_for(d.latest, m)) return d.latest;
    const int earliest = d.latest ? d.latest->index + 1 : 0;
    for (int i = draft->n_sweeps - 1; i >= earliest && i >= draft->n_sweeps - LOOK_BACK; i--) {
        if (has_room_for(draft->sweeps[i], m)) return draft->sweeps[i];
    }
    return add_sweep(draft, m, earliest);
}

static bool gather_sweeps(rush_nest_draft *draft, const bool *needed) {
    if (!(draft->sweeps = RUSH_TAKE(draft->heap, draft->cluster->n_members, rush_sweep_draft *))) return false;
    for (rush_statement *s = draft->cluster->first; s; s = s->next) {
        rush_member *m = RUSH_TAKE(draft->heap, 1, rush_member);
        if (!m) return false;
        *m = (rush_member){.s = s, .is_needed = needed[s->buffer]};
        choose_loops(m, draft->short_axis);
        const unsigned around_lanes = m->looped & ~(1u << m->axes[m->n_loops - 1]) & ~(1u << s->row_axis);
        if (rush_axes_product(s, s->folded & around_lanes) > RUSH_LONGEST_SUM) return false;
        rush_sweep_draft *sweep = m->sweep = find_sweep(draft, m);
        if (!sweep) return false;
        *(sweep->first ? &sweep->last->next : &sweep->first) = m;
        sweep->last = m;
        sweep->n_members++;
        s->member = m;
        s->reuse[RUSH_NEAR] = (rush_reuse){0};
    }
    return true;
}

// ---- A draft

static void note_near_reader(void *context, const rush_source_read *read, const rush_position *at) {
    const rush_member *source = read->source ? read->source->member : NULL;
    if (source && source->sweep != context) rush_note_reader(source->s, RUSH_NEAR, context);
}

static bool make_draft(rush_nest_draft *draft, const bool *needed) {
    if (!gather_sweeps(draft, needed)) return false;
    for (int i = 0; i < draft->n_sweeps; i++) {
        for (const rush_member *m = draft->sweeps[i]->first; m; m = m->next)
            rush_visit_leaves(m->s, note_near_reader, m->sweep);
    }
    for (rush_statement *s = draft->cluster->first; s; s = s->next)
        rush_weigh_recomputing(s, RUSH_NEAR, !rush_accumulates(s->member));
    for (int i = draft->n_sweeps - 1; i >= 0; i--) {  // readers come first
        if (!rush_expand_sweep(draft, draft->sweeps[i])) return false;
    }
    return true;
}

// A fusion group is one flat loop, perhaps after a product, and its code serves every shape. So that is left to it.
static bool is_worth_a_nest(const rush_nest_draft *draft, const rush_nest *nest) {
    int sweeps = 0, products = 0;
    bool is_flat = !draft->is_beyond_groups;
    for (const rush_nest_step *step = nest->steps[RUSH_EACH_TILE]; step; step = step->next) {
        const bool is_large = rush_product(step->loops.sizes, step->loops.count) * 8 > draft->cluster->largest;
        products += step->kind == RUSH_MULTIPLY;
        sweeps += step->kind == RUSH_SWEEP && is_large;
        is_flat &= step->kind != RUSH_SWEEP || step->loops.count <= 2;
    }
    return products > 1 || sweeps > 1 || !is_flat;
}

// ---- Sizes

static int64_t clamp(double x, int64_t low, int64_t high) { return (int64_t)fmax(fmin(x, (double)high), (double)low); }

static bool has_rows_for_lanes(const rush_nest_facts *facts) { return facts->lane_work > facts->tile_work / 2; }

// As many rows as L1 holds. Lanes that run down the rows, and products, gain more from long tiles than L2 costs them.
static int64_t choose_tile_rows(const rush_nest_facts *facts, int64_t trial_rows) {
    enum { L1_BYTES = 20 << 10, L2_BYTES = 192 << 10, L3_BYTES = 4 << 20, LONGEST = 1024 };
    const double row_bytes = (double)facts->tile_bytes / (double)trial_rows + 1;
    const int64_t wanted = facts->has_products ? 96 : facts->lane_work > facts->tile_work / 4 ? 256 : 8;
    const double in_l2 = (facts->has_products ? 2 : 1) * L2_BYTES / row_bytes;
    const int64_t fewest = has_rows_for_lanes(facts) ? clamp(L3_BYTES / row_bytes, 1, 16) : 1;  // to fill a vector
    const int64_t rows = clamp(fmax(L1_BYTES / row_bytes, fmin((double)wanted, in_l2)), fewest, LONGEST);
    return facts->has_products ? rush_round_up(rows, PRODUCT_ROWS) : rows;
}

// Where that matters more than chunks of equal size do.
static int64_t to_whole_vectors(const rush_nest_facts *facts, int64_t rows) {
    if (has_rows_for_lanes(facts) && rows > 6) return rush_round_up(rows, 16);
    const bool matters = facts->lane_work > facts->tile_work / 8 || rows >= 128;
    return matters ? rush_round_up(rows, rows > 24 ? 16 : rows > 6 ? 8 : 1) : rows;
}

static rush_tile_sizes choose_sizes(const rush_nest_facts *facts, rush_tile_sizes trial) {
    enum { MOST_CHUNKS = 64, FEW_CHUNKS = 4, LEAST_WORK = 12000, OVERHEADS = 64, LONGEST_SUM = 1024 };
    const int64_t rows = trial.rows, tile_rows = choose_tile_rows(facts, trial.tile_rows);
    const double work = facts->tile_work * (double)rows / (double)trial.tile_rows;
    const bool wants_long_tiles = facts->has_products || facts->lane_work > facts->tile_work / 4;
    const int64_t fewest_rows = rush_smaller(tile_rows, wants_long_tiles ? 64 : 8);
    const int64_t most = clamp(work / fmax(LEAST_WORK, OVERHEADS * facts->chunk_work), 1 + (work > 4 * LEAST_WORK),
                               clamp((double)(rows / fewest_rows), FEW_CHUNKS, MOST_CHUNKS));
    int64_t chunks = 1;
    while (2 * chunks <= most) chunks *= 2;
    int64_t chunk_rows = rush_ceil_div(rows, chunks);
    if (facts->has_totals)
        chunk_rows = clamp(facts->most_sums ? LONGEST_SUM / facts->most_sums : LONGEST_SUM * tile_rows, 1, chunk_rows);
    chunk_rows = rush_smaller(to_whole_vectors(facts, chunk_rows), rows);
    const int64_t even_rows =
        facts->has_products ? tile_rows : rush_ceil_div(chunk_rows, rush_ceil_div(chunk_rows, tile_rows));
    return (rush_tile_sizes){.rows = rows,
                             .chunk_rows = chunk_rows,
                             .tile_rows = rush_smaller(to_whole_vectors(facts, even_rows), chunk_rows)};
}

// ---- The best of a few drafts

static bool has_axis_between(const rush_cluster *cluster, int64_t above, int64_t most) {
    for (const rush_statement *s = cluster->first; s; s = s->next) {
        for (int a = 0; a < s->n_axes; a++) {
            if (s->sizes[a] > above && s->sizes[a] <= most) return true;
        }
    }
    return false;
}

static void forget_members(const rush_cluster *cluster) {
    for (rush_statement *s = cluster->first; s; s = s->next) s->member = NULL;
}

rush_nest *rush_build_nest(const rush_nesting *n, const rush_cluster *cluster, const bool *needed) {
    static const int64_t short_axes[] = {1, 4, 16, 64};
    const int64_t rows = cluster->first->sizes[cluster->first->row_axis];
    const rush_tile_sizes trial = {.rows = rows, .chunk_rows = rows, .tile_rows = rush_smaller(rows, TRIAL_ROWS)};
    rush_heap heap = {0};
    rush_nest_draft best = {0};
    rush_nest_facts best_facts = {.tile_work = INFINITY};
    bool is_worth_it = false;
    for (int i = 0; i < RUSH_LENGTH(short_axes) && !rush_pending(); i++) {
        if (i && !has_axis_between(cluster, short_axes[i - 1], short_axes[i])) continue;
        rush_nest_draft draft = {.cluster = cluster, .heap = &heap, .short_axis = short_axes[i]};
        rush_nest_facts facts;
        const rush_nest *nest = make_draft(&draft, needed) ? rush_lay_out_nest(&draft, trial, &heap, &facts) : NULL;
        forget_members(cluster);
        if (!nest || facts.tile_work >= best_facts.tile_work) continue;
        best = draft;
        best_facts = facts;
        is_worth_it = is_worth_a_nest(&draft, nest);
    }
    for (int i = 0; is_worth_it && i < best.n_sweeps; i++) rush_spare_roundings(best.sweeps[i], &heap);
    rush_nest *nest =
        is_worth_it ? rush_lay_out_nest(&best, choose_sizes(&best_facts, trial), &n->plan->heap, &best_facts) : NULL;
    rush_free_heap(&heap);
    return nest;
}
