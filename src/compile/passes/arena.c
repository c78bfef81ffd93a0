// Places the temporaries, the fresh slots that the program no longer holds, in one arena.
// A slot has its place from the first stage or wave that touches it to the last. It takes the smallest hole that fits
// and, among equals, the one freed last, which is the likeliest to be in cache.
//
// Threads share out a large slot in order. If it takes only a hole of its own size, each gets memory that it used last,
// and no cache line has to change cores. That is preferred, unless it costs much more memory.
#include "compile/plan.h"

enum { SHARED_BYTES = 64 << 10 };
enum { MOST_HOLES = 256 };  // past this the oldest is forgotten, which keeps the pass linear

typedef struct {
    int64_t start, bytes;
} hole;

typedef struct arena {
    rush_plan *plan;
    int *last_stage;
    bool keeps_sizes;
    void (*action)(struct arena *, int slot);
    int stage, n_holes;
    hole holes[MOST_HOLES];  // the oldest first
} arena;

static int64_t room_for(const rush_slot_facts *slot) { return rush_round_up(slot->bytes + !slot->bytes, 64); }

static bool is_shared_out(const arena *a, int64_t bytes) { return a->keeps_sizes && bytes >= SHARED_BYTES; }

static hole take_hole(arena *a, int i) {
    hole taken = a->holes[i];
    memmove(a->holes + i, a->holes + i + 1, (--a->n_holes - i) * sizeof taken);
    return taken;
}

static void note_use(arena *a, int index) { a->last_stage[index] = a->stage; }

static void place(arena *a, int index) {
    rush_slot_facts *slot = &a->plan->slots[index];
    if (slot->place >= 0) return;
    int64_t bytes = room_for(slot), *end = &a->plan->arena_bytes;
    int best = -1, at_end = -1;
    for (int i = 0; i < a->n_holes; i++) {
        if (a->holes[i].bytes != bytes && is_shared_out(a, rush_larger(bytes, a->holes[i].bytes))) continue;
        if (a->holes[i].bytes >= bytes && (best < 0 || a->holes[i].bytes <= a->holes[best].bytes)) best = i;
        if (a->holes[i].start + a->holes[i].bytes == *end) at_end = i;
    }
    if (best < 0) {
        slot->place = at_end < 0 ? *end : take_hole(a, at_end).start;
        *end = slot->place + bytes;
        return;
    }
    slot->place = a->holes[best].start;
    a->holes[best].start += bytes;
    if (!(a->holes[best].bytes -= bytes)) take_hole(a, best);
}

static void release(arena *a, int index) {
    if (a->last_stage[index] != a->stage) return;
    a->last_stage[index] = -1;
    hole freed = {a->plan->slots[index].place, room_for(&a->plan->slots[index])};
    for (int i = a->n_holes - 1; i >= 0; i--) {
        hole h = a->holes[i];
        if (is_shared_out(a, h.bytes + freed.bytes)) continue;
        if (h.start + h.bytes != freed.start && freed.start + freed.bytes != h.start) continue;
        freed = (hole){rush_smaller(h.start, freed.start), freed.bytes + take_hole(a, i).bytes};
    }
    if (a->n_holes == MOST_HOLES) take_hole(a, 0);
    a->holes[a->n_holes++] = freed;
}

static bool is_temporary(const arena *a, const rush_operand *o) {
    return o->kind == RUSH_SLOT && a->plan->slots[o->index].fresh && !a->plan->slots[o->index].live;
}

// ---- A group's result takes the place of an input that dies there, and so is written to lines that are in cache

static bool can_overwrite(const rush_group *g, int load, int store) {
    const rush_port *p = &g->tiling.ports[load], *q = &g->tiling.ports[store];
    const rush_operand *in = &g->bindings[load].operand, *out = &g->bindings[store].operand;
    bool can = q->mode <= RUSH_SCATTERED && p->size == q->size && in->offset == out->offset &&
               !memcmp(p->strides, q->strides, sizeof p->strides);
    for (int k = 0; k < g->n_scalars; k++) can &= g->scalars[k].kind != RUSH_SLOT || g->scalars[k].index != in->index;
    for (int k = 0; k < g->tiling.n_ports; k++) can &= k == load || g->bindings[k].operand.index != in->index;
    return can && rush_is_read_before_written(g, load, store);
}

static void reuse_inputs(arena *a, const rush_group *g) {
    for (int store = g->n_loads; store < g->tiling.n_ports; store++) {
        const rush_operand *out = &g->bindings[store].operand;
        rush_slot_facts *result = &a->plan->slots[out->index];
        for (int load = 0; is_temporary(a, out) && result->place < 0 && load < g->n_loads; load++) {
            const rush_operand *in = &g->bindings[load].operand;
            const rush_slot_facts *dying = &a->plan->slots[in->index];
            if (is_temporary(a, in) && a->last_stage[in->index] == a->stage && dying->place >= 0 &&
                dying->bytes == result->bytes && can_overwrite(g, load, store))
                result->place = dying->place, a->last_stage[in->index] = -1;
        }
    }
}

// ---- The pass

static void visit(void *context, const rush_operand *o, bool writes) {
    arena *a = context;
    if (is_temporary(a, o)) a->action(a, o->index);
}

static void each_temporary(arena *a, int stages, void (*action)(arena *, int)) {
    a->action = action;
    for (int i = 0; i < stages; i++) rush_visit_slots(&a->plan->stages[a->stage + i], visit, a);
}

typedef enum { BY_STAGES, BY_WAVES, BY_WAVES_AND_SIZES } manner;

static int stages_at_once(const arena *a, manner how) {
    return how == BY_STAGES ? 1 : 1 + a->plan->stages[a->stage].companions;
}

static int64_t place_all(arena *a, manner how) {
    rush_plan *plan = a->plan;
    a->keeps_sizes = how == BY_WAVES_AND_SIZES, a->n_holes = 0, plan->arena_bytes = 0;
    for (int i = 0; i < plan->n_slots; i++) plan->slots[i].place = -1;
    for (a->stage = 0; a->stage < plan->n_stages; a->stage += stages_at_once(a, how))
        each_temporary(a, stages_at_once(a, how), note_use);
    for (a->stage = 0; a->stage < plan->n_stages; a->stage += stages_at_once(a, how)) {
        const int count = stages_at_once(a, how);
        if (count == 1 && !plan->stages[a->stage].call) reuse_inputs(a, plan->stages[a->stage].group);
        each_temporary(a, count, place), each_temporary(a, count, release);
    }
    return plan->arena_bytes;
}

void rush_place_temporaries(rush_plan *plan, rush_heap *scratch) {
    arena a;
    a.plan = plan;
    if (!(a.last_stage = RUSH_TAKE(scratch, plan->n_slots, int))) return;
    const int64_t least = plan->tight_arena_bytes = place_all(&a, BY_STAGES);
    for (int i = 0; i < plan->n_slots; i++) plan->slots[i].tight_place = plan->slots[i].place;
    bool has_waves = false;
    for (int i = 0; i < plan->n_stages; i++) has_waves |= plan->stages[i].companions > 0;
    if ((has_waves || least >= SHARED_BYTES) && place_all(&a, BY_WAVES_AND_SIZES) > least + least / 2)
        place_all(&a, BY_WAVES);
}
