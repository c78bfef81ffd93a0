// Places the temporaries, the fresh slots that the program no longer holds, in one arena.
// A slot has its place from the first stage that touches it to the last. It takes the smallest hole that fits and,
// among equals, the one freed last, which is the likeliest to be in cache.
#include "compile/plan.h"

enum { MOST_HOLES = 256 };  // past this the oldest is forgotten, which keeps the pass linear

typedef struct {
    int64_t start, bytes;
} hole;

typedef struct {
    rush_plan *plan;
    int *last_stage;
    int stage, n_holes;
    hole holes[MOST_HOLES];  // the oldest first
} arena;

static int64_t room_for(const rush_slot_facts *slot) { return rush_round_up(slot->bytes + !slot->bytes, 64); }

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
        if (h.start + h.bytes != freed.start && freed.start + freed.bytes != h.start) continue;
        freed = (hole){rush_smaller(h.start, freed.start), freed.bytes + take_hole(a, i).bytes};
    }
    if (a->n_holes == MOST_HOLES) take_hole(a, 0);
    a->holes[a->n_holes++] = freed;
}

static void visit(arena *a, const rush_operand *o, void (*action)(arena *, int)) {
    if (o->kind == RUSH_SLOT && a->plan->slots[o->index].fresh && !a->plan->slots[o->index].live) action(a, o->index);
}

static void each_temporary(arena *a, void (*action)(arena *, int)) {
    const rush_entry *e = a->plan->stages[a->stage].call;
    const rush_group *g = a->plan->stages[a->stage].group;
    for (int k = 0; e && k < e->n_in + e->n_out; k++) visit(a, &e->in[k], action);
    for (int k = 0; g && k < g->n_scalars; k++) visit(a, &g->scalars[k], action);
    for (int k = 0; g && k < g->tiling.n_ports; k++) visit(a, &g->bindings[k].operand, action);
}

void rush_place_temporaries(rush_plan *plan, rush_heap *scratch) {
    arena a;
    a.plan = plan, a.n_holes = 0;
    if (!(a.last_stage = RUSH_TAKE(scratch, plan->n_slots, int))) return;
    for (a.stage = 0; a.stage < plan->n_stages; a.stage++) each_temporary(&a, note_use);
    for (a.stage = 0; a.stage < plan->n_stages; a.stage++) each_temporary(&a, place), each_temporary(&a, release);
}
