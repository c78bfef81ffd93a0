// Writes a sweep's members out as straight-line code.
//
// A statement at a position, in terms of the sweep's loops, is one value. Its sources are computed in the same way if
// they are inlined, in this sweep, or cheap, and are otherwise loaded. An unrolled axis is a constant in the position.
#include "compile/nests/draft.h"

enum { MOST_INSTRUCTIONS = 1536, NO_VALUE = -1 };

typedef struct rush_known_value {
    struct rush_known_value *next, *next_made;
    rush_statement *s;
    rush_position position;
    int value;
} known_value;

typedef struct {
    rush_nest_draft *draft;
    rush_sweep_draft *sweep;
    rush_buffer code;
    int count;
    known_value *made;
    bool has_failed;
} expander;

const rush_op *rush_combining_op(rush_reducer reducer) {
    static const rush_op *const ops[] = {[RUSH_SUM] = &rush_op_prim_add,
                                         [RUSH_PRODUCT] = &rush_op_mul,
                                         [RUSH_MAXIMUM] = &rush_op_maximum,
                                         [RUSH_MINIMUM] = &rush_op_minimum};
    return ops[reducer];
}

// ---- Instructions

static rush_draft_instruction *instruction_at(const expander *e, int value) {
    return (rush_draft_instruction *)e->code.data + value;
}

// After a failure, values mean nothing and none is looked at.
static int add(expander *e, rush_draft_instruction d) {
    rush_sweep_instruction *i = &d.instruction;
    e->has_failed |= e->count == MOST_INSTRUCTIONS;
    if (e->has_failed) return 0;
    for (int k = 0; k < i->count; k++) i->varies |= instruction_at(e, i->in[k])->instruction.varies;
    i->varies |= i->box.limits >> rush_lane_loop(&e->sweep->loops) & 1;
    rush_buffer_append(&e->code, &d, sizeof d);
    e->has_failed = rush_pending();
    return e->count++;
}

static int apply(expander *e, const rush_op *op, int count, const int *in) {
    rush_draft_instruction d = {.instruction = {.code = RUSH_APPLY, .op = op, .count = count}};
    memcpy(d.instruction.in, in, count * sizeof *in);
    return add(e, d);
}

static int rounded(expander *e, int value, rush_dtype dtype) {
    if (!rush_is_half(dtype)) return value;
    return add(
        e, (rush_draft_instruction){.instruction = {.code = RUSH_ROUND, .dtype = dtype, .count = 1, .in = {value}}});
}

// ---- Boxes

// The indices at which a position is inside a piece's box. False if there are none.
static bool find_box(const expander *e, rush_box *box, const rush_statement *s, const rush_box *piece,
                     const rush_position *at) {
    const rush_loops *loops = &e->sweep->loops;
    *box = (rush_box){0};
    memcpy(box->high, loops->sizes, sizeof box->high);
    for (int d = 0; d < s->n_axes; d++) {
        const rush_coordinate c = at->at[d];
        const int64_t low = piece ? piece->low[d] : 0, high = piece ? piece->high[d] : s->sizes[d];
        if (c.axis < 0 && (c.base < low || c.base >= high)) return false;
        if (c.axis < 0) continue;
        box->low[c.axis] = rush_ceil_div(rush_larger(low - c.base, 0), c.step);
        box->high[c.axis] = rush_smaller(rush_ceil_div(rush_larger(high - c.base, 0), c.step), loops->sizes[c.axis]);
        if (box->low[c.axis] >= box->high[c.axis]) return false;
        if (box->high[c.axis] - box->low[c.axis] < loops->sizes[c.axis]) box->limits |= 1u << c.axis;
    }
    return true;
}

static bool is_within(const rush_box *inner, const rush_box *outer) {
    for (int l = 0; l < RUSH_AXES; l++) {
        if (outer->limits >> l & 1 && (inner->low[l] < outer->low[l] || inner->high[l] > outer->high[l])) return false;
    }
    return true;
}

static bool same_position(const rush_position *a, const rush_position *b, int count) {
    for (int d = 0; d < count; d++) {
        const rush_coordinate p = a->at[d], q = b->at[d];
        if (p.axis != q.axis || p.base != q.base || (p.axis >= 0 && p.step != q.step)) return false;
    }
    return true;
}

// ---- Loads

static bool same_load(const rush_draft_instruction *a, const rush_draft_instruction *b) {
    const rush_sweep_instruction *p = &a->instruction, *q = &b->instruction;
    if (p->code != RUSH_LOAD || a->member != b->member || !is_within(&p->box, &q->box) || !is_within(&q->box, &p->box))
        return false;
    if (a->member) return same_position(&a->position, &b->position, a->member->s->n_axes);
    const int64_t size = rush_dtypes[a->operand->dtype].size;
    return a->operand->kind == b->operand->kind && a->operand->dtype == b->operand->dtype &&
           (a->operand->kind == RUSH_CONSTANT || a->operand->index == b->operand->index) &&
           a->operand->offset + p->address.offset * size == b->operand->offset + q->address.offset * size &&
           !memcmp(p->address.strides, q->address.strides, sizeof p->address.strides);
}

// `moves` has the loops that the address depends on, which alone need a guard.
static int add_load(expander *e, rush_draft_instruction d, unsigned moves) {
    rush_sweep_instruction *i = &d.instruction;
    i->code = RUSH_LOAD;
    i->varies = moves >> rush_lane_loop(&e->sweep->loops) & 1;
    i->box.limits &= moves;
    for (int l = 0; l < RUSH_AXES; l++) {
        if (i->box.limits >> l & 1) continue;
        i->box.low[l] = 0;
        i->box.high[l] = e->sweep->loops.sizes[l];
    }
    for (int value = 0; !e->has_failed && value < e->count; value++) {
        if (same_load(instruction_at(e, value), &d)) return value;
    }
    return add(e, d);
}

static int zero(expander *e) {
    static const rush_operand constant = {.kind = RUSH_CONSTANT, .dtype = RUSH_INT64, .is_number = true, .numel = 1};
    return add_load(e, (rush_draft_instruction){.operand = &constant}, 0);
}

static int load_operand(expander *e, const rush_statement *s, const rush_source_read *read, const rush_position *at,
                        const rush_box *box) {
    rush_draft_instruction d = {.operand = read->operand, .instruction = {.box = *box, .address.offset = read->offset}};
    unsigned moves = 0;
    for (int a = 0; a < s->n_axes; a++) {
        const rush_coordinate c = at->at[a];
        d.instruction.address.offset += c.base * read->strides[a];
        if (c.axis < 0 || !read->strides[a]) continue;
        d.instruction.address.strides[c.axis] = c.step * read->strides[a];
        moves |= 1u << c.axis;
    }
    return add_load(e, d, moves);
}

static int load_member(expander *e, rush_member *m, const rush_position *at) {
    rush_draft_instruction d = {.member = m, .position = *at};
    if (!find_box(e, &d.instruction.box, m->s, NULL, at)) return zero(e);
    unsigned moves = 0;
    for (int a = 0; a < m->s->n_axes; a++) moves |= at->at[a].axis < 0 ? 0 : 1u << at->at[a].axis;
    m->is_loaded = true;
    const int value = add_load(e, d, moves);
    return rush_accumulates(m) ? rounded(e, value, m->s->dtype) : value;
}

// ---- Values

static int value_of(expander *e, rush_statement *s, const rush_position *at);

static bool is_computed_here(const expander *e, const rush_source_read *read) {
    const rush_statement *source = read->source;
    if (source->is_inlined || (source->member && source->member->sweep == e->sweep)) return true;
    return read->repeats == 1 && source->reuse[source->member ? RUSH_NEAR : RUSH_FAR].is_recomputed;
}

static int read_value(expander *e, const rush_statement *s, const rush_source_read *read, const rush_position *at,
                      const rush_box *box) {
    rush_statement *source = read->source;
    if (!source) return load_operand(e, s, read, at, box);
    const rush_position source_at = rush_follow_read(read, at);
    if (!is_computed_here(e, read))
        return source->member ? load_member(e, source->member, &source_at) : load_operand(e, s, read, at, box);
    // A group would have had it in memory.
    const bool is_foreign = !source->member && !source->is_stored && (!source->is_inlined || source->is_displaced);
    e->draft->is_beyond_groups |= is_foreign || source->n_pieces > 1 || source->folded || rush_is_half(source->dtype);
    return value_of(e, source, &source_at);
}

static int piece_value(expander *e, const rush_statement *s, const rush_statement_piece *piece, const rush_position *at,
                       const rush_box *box) {
    int in[RUSH_MAX_OPERANDS] = {0};
    for (int k = 0; k < piece->n_reads; k++) in[k] = read_value(e, s, &piece->reads[k], at, box);
    const int value = piece->op ? apply(e, piece->op, piece->n_reads, in) : in[0];
    return !piece->op && piece->reads->operand->dtype == s->dtype ? value : rounded(e, value, s->dtype);
}

static int choose(expander *e, const rush_box *box, int inside, int outside) {
    if (e->has_failed) return 0;
    const rush_sweep_instruction *first = &instruction_at(e, inside)->instruction;
    const rush_operand *second = instruction_at(e, outside)->operand;
    if (first->code == RUSH_LOAD && is_within(&first->box, box) && second && second->kind == RUSH_CONSTANT &&
        !second->offset)
        return inside;
    return add(e, (rush_draft_instruction){
                      .instruction = {.code = RUSH_CHOOSE, .box = *box, .count = 2, .in = {inside, outside}}});
}

// A position outside all of a statement is one that some reader's box leaves out, so any value will do there.
static int element_value(expander *e, const rush_statement *s, const rush_position *at) {
    rush_box whole, box;
    if (!find_box(e, &whole, s, NULL, at)) return zero(e);
    int first = s->n_pieces - 1, value = NO_VALUE;
    while (first > 0 && !(find_box(e, &box, s, &s->pieces[first].box, at) && is_within(&whole, &box))) first--;
    for (const rush_statement_piece *piece = s->pieces + first; piece < s->pieces + s->n_pieces; piece++) {
        if (!find_box(e, &box, s, &piece->box, at)) continue;
        const int inside = piece_value(e, s, piece, at, &box);
        value = value == NO_VALUE ? inside : choose(e, &box, inside, value);
    }
    return value;
}

// Sets the coordinates on these axes to those of the nth element among them.
static void set_constants(rush_position *at, const rush_statement *s, unsigned axes, int64_t nth) {
    for (int a = s->n_axes - 1; a >= 0; a--) {
        if (!(axes >> a & 1)) continue;
        at->at[a] = (rush_coordinate){.axis = -1, .base = nth % s->sizes[a]};
        nth /= s->sizes[a];
    }
}

static int fold_unrolled(expander *e, const rush_statement *s, rush_position at, unsigned axes, int total) {
    for (int64_t nth = 0; nth < rush_axes_product(s, axes) && !e->has_failed; nth++) {
        set_constants(&at, s, axes, nth);
        const int term = element_value(e, s, &at);
        total = total == NO_VALUE ? term : apply(e, rush_combining_op(s->reducer), 2, (int[]){total, term});
    }
    return total == NO_VALUE ? 0 : total;
}

static int value_of(expander *e, rush_statement *s, const rush_position *at) {
    for (const known_value *known = s->known; known; known = known->next) {
        if (same_position(&known->position, at, s->n_axes)) return known->value;
    }
    if (e->has_failed) return 0;
    const bool sums = s->kind == RUSH_IR_REDUCTION && s->reducer == RUSH_SUM;  // from zero, which makes -0 positive
    int value = fold_unrolled(e, s, *at, s->folded, sums ? zero(e) : NO_VALUE);
    if (s->folded) value = rounded(e, value, s->dtype);
    known_value *known = RUSH_TAKE(e->draft->heap, 1, known_value);
    e->has_failed |= !known;
    if (!known) return 0;
    *known = (known_value){.next = s->known, .next_made = e->made, .s = s, .position = *at, .value = value};
    e->made = s->known = known;
    return value;
}

// ---- A sweep

static rush_position position_in_loops(const rush_member *m) {
    rush_position at;
    for (int a = 0; a < RUSH_AXES; a++) at.at[a] = (rush_coordinate){.axis = -1};
    for (int l = 0; l < m->n_loops; l++) at.at[m->axes[l]] = (rush_coordinate){.axis = l, .step = 1};
    return at;
}

static void write_member(expander *e, rush_member *m, int64_t nth) {
    rush_statement *s = m->s;
    rush_position at = position_in_loops(m);
    set_constants(&at, s, ~m->looped & ~s->folded, nth);
    const int value =
        rush_accumulates(m) ? fold_unrolled(e, s, at, s->folded & ~m->looped, NO_VALUE) : value_of(e, s, &at);
    add(e, (rush_draft_instruction){.member = m,
                                    .position = at,
                                    .instruction = {.code = rush_accumulates(m) ? RUSH_FOLD : RUSH_STORE,
                                                    .reducer = s->reducer,
                                                    .count = 1,
                                                    .in = {value},
                                                    .varies = true}});
}

// One unrolled copy of all the members at a time, which keeps few values alive.
static void write_members(expander *e) {
    for (int64_t nth = 0, wrote = true; wrote; nth++) {
        wrote = false;
        for (rush_member *m = e->sweep->first; m; m = m->next) {
            if (!rush_is_written(m) || nth >= rush_axes_product(m->s, ~m->looped & ~m->s->folded)) continue;
            e->draft->is_beyond_groups |= m->n_loops < m->s->n_axes && m->s->numel >= RUSH_LARGE_STATEMENT;
            write_member(e, m, nth);
            wrote = true;
        }
    }
}

// A product's code is a load of each operand, though none may be shared.
static void name_factors(expander *e, const rush_member *m) {
    const rush_position at = position_in_loops(m);
    EACH_READ(m->s, read) {
        rush_draft_instruction d = {.member = read->source ? read->source->member : NULL, .operand = read->operand};
        memcpy(d.instruction.address.strides, read->strides, sizeof read->strides);
        if (d.member) {
            d.position = rush_follow_read(read, &at);
            d.member->is_loaded = true;
        }
        add(e, d);
    }
}

bool rush_expand_sweep(rush_nest_draft *draft, rush_sweep_draft *sweep) {
    expander e = {.draft = draft, .sweep = sweep};
    if (!rush_is_product(sweep)) write_members(&e);
    else if (rush_is_written(sweep->first)) name_factors(&e, sweep->first);
    for (const known_value *known = e.made; known; known = known->next_made) known->s->known = NULL;
    sweep->instructions = e.has_failed ? NULL : RUSH_TAKE(draft->heap, e.count, rush_draft_instruction);
    if (sweep->instructions && e.count) memcpy(sweep->instructions, e.code.data, e.code.size);
    sweep->n_instructions = e.count;
    rush_buffer_free(&e.code);
    return sweep->instructions != NULL;
}
