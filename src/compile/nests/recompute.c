// Whether a value that is wanted again is kept in memory, or computed again. Costs are in vector additions.
#include "compile/nests/statement.h"

typedef struct {
    int load, store;
} prices;

// By the cache that the value would have to live in.
static prices prices_of(const rush_statement *s, rush_distance distance) {
    const int64_t bytes = rush_axes_product(s, ~s->folded) * rush_dtypes[s->compute].size;
    if (distance == RUSH_NEAR)
        return bytes / s->sizes[s->row_axis] >= 256 ? (prices){.load = 1, .store = 3} : (prices){.load = 1, .store = 1};
    return bytes < 8 << 20    ? (prices){.load = 3, .store = 6}
           : bytes < 64 << 20 ? (prices){.load = 8, .store = 16}
                              : (prices){.load = 16, .store = 64};
}

void rush_note_reader(rush_statement *s, rush_distance distance, const void *reader) {
    rush_reuse *reuse = &s->reuse[distance];
    reuse->readers += reuse->last != reader;
    reuse->last = reader;
}

static int cost_of_read(const rush_statement *s, const rush_source_read *read, rush_distance distance) {
    const rush_statement *source = read->source;
    if (read->operand->kind != RUSH_IN_BUFFER) return 0;
    if (source && source->is_inlined) return source->reuse[RUSH_FAR].cost / (distance == RUSH_NEAR ? 2 : 1);
    if (rush_is_broadcast_read(read)) return 0;
    const prices own = prices_of(s, distance);
    if (!source) return own.load;
    const rush_distance apart = distance == RUSH_NEAR && source->cluster == s->cluster ? RUSH_NEAR : RUSH_FAR;
    const rush_reuse *reuse = &source->reuse[apart];
    if (reuse->is_recomputed && read->repeats == 1) return reuse->cost;
    const bool is_kept = apart != distance || source->is_stored || source->is_multiplied || reuse->readers;
    return (own.load + (is_kept ? 0 : own.store)) / (int)read->repeats;
}

void rush_weigh_recomputing(rush_statement *s, rush_distance distance, bool is_possible) {
    enum { DEAREST = 1 << 16 };
    rush_reuse *reuse = &s->reuse[distance];
    int64_t cost = s->n_pieces - 1 + (s->folded != 0) + (rush_is_half(s->dtype) ? RUSH_ROUNDING_COST : 0);
    for (int p = 0; p < s->n_pieces; p++) cost += rush_formula_cost(s->pieces[p].op);
    EACH_READ(s, read) cost += cost_of_read(s, read, distance);
    reuse->cost = (int)rush_smaller(cost * rush_smaller(rush_axes_product(s, s->folded), DEAREST), DEAREST);

    const prices own = prices_of(s, distance);
    const int64_t readers = rush_larger(reuse->readers, 1);
    const bool is_kept = s->is_stored || s->is_multiplied;
    // What only others read is not repeated, but moved to them.
    const int64_t moved = distance == RUSH_FAR && !s->is_read_at_home ? rush_smaller(reuse->cost, own.load + 1) : 0;
    reuse->is_recomputed = is_possible && s->numel >= RUSH_LARGE_STATEMENT &&
                           reuse->cost * readers < own.load * readers + (is_kept ? 0 : own.store + moved);
}
