// Places the temporaries, the fresh buffers that the program no longer holds, in one arena.
// A buffer has its place from the first stage or parallel group that touches it to the last. It takes the smallest hole
// that fits and, among equals, the one freed last, which is the likeliest to be in cache.
//
// Threads share out a large buffer in order. If it takes only a hole of its own size, each gets memory that it used
// last, and no cache line has to change cores. That is preferred, unless it costs much more memory.
//
// Needs: groups and parallel groups, as they will run. Keeps: apart, any two temporaries that are alive together.
#include "compile/passes/passes.h"

enum { SHARED_BYTES = 64 << 10 };
enum { MOST_HOLES = 256 };  // past this the oldest is forgotten, which keeps the pass linear

typedef struct {
    int64_t start, bytes;
} hole;

typedef struct arena {
    rush_plan *plan;
    int *last_stage;
    bool keeps_sizes;
    void (*action)(struct arena *, int buffer);
    int stage, n_holes;
    hole holes[MOST_HOLES];  // the oldest first
} arena;

// Large arrays of a round size would all start in the same sets of the caches, and a loop over many would thrash.
static int64_t room_for(const rush_ir_buffer *buffer) {
    enum { PAGE = 4096, STAGGER = 5 * 64 };
    const int64_t bytes = rush_round_up(buffer->bytes + !buffer->bytes, 64);
    return bytes >= SHARED_BYTES && bytes % PAGE == 0 ? bytes + STAGGER : bytes;
}

static bool is_shared_out(const arena *a, int64_t bytes) { return a->keeps_sizes && bytes >= SHARED_BYTES; }

static hole take_hole(arena *a, int i) {
    hole taken = a->holes[i];
    memmove(a->holes + i, a->holes + i + 1, (--a->n_holes - i) * sizeof taken);
    return taken;
}

static void note_use(arena *a, int index) { a->last_stage[index] = a->stage; }

static void place(arena *a, int index) {
    rush_ir_buffer *buffer = &a->plan->buffers[index];
    if (buffer->arena_offset >= 0) return;
    int64_t bytes = room_for(buffer), *end = &a->plan->arena_bytes;
    int best = -1, at_end = -1;
    for (int i = 0; i < a->n_holes; i++) {
        if (a->holes[i].bytes != bytes && is_shared_out(a, rush_larger(bytes, a->holes[i].bytes))) continue;
        if (a->holes[i].bytes >= bytes && (best < 0 || a->holes[i].bytes <= a->holes[best].bytes)) best = i;
        if (a->holes[i].start + a->holes[i].bytes == *end) at_end = i;
    }
    if (best < 0) {
        buffer->arena_offset = at_end < 0 ? *end : take_hole(a, at_end).start;
        *end = buffer->arena_offset + bytes;
        return;
    }
    buffer->arena_offset = a->holes[best].start;
    a->holes[best].start += bytes;
    a->holes[best].bytes -= bytes;
    if (!a->holes[best].bytes) take_hole(a, best);
}

static void release(arena *a, int index) {
    if (a->last_stage[index] != a->stage) return;
    a->last_stage[index] = -1;
    hole freed = {a->plan->buffers[index].arena_offset, room_for(&a->plan->buffers[index])};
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
    return o->kind == RUSH_IN_BUFFER && rush_is_temporary(&a->plan->buffers[o->index]);
}

// ---- A group's result takes the place of an input that dies there, and so is written to lines that are in cache

static bool can_overwrite(const rush_fusion_group *g, int load, int store) {
    const rush_access *p = &g->tiling.accesses[load], *q = &g->tiling.accesses[store];
    const rush_operand *in = &g->memrefs[load].operand, *out = &g->memrefs[store].operand;
    bool can = q->mode <= RUSH_SCATTERED && p->size == q->size && in->offset == out->offset &&
               !memcmp(p->strides, q->strides, sizeof p->strides);
    for (int k = 0; k < g->n_scalars; k++)
        can &= g->scalars[k].kind != RUSH_IN_BUFFER || g->scalars[k].index != in->index;
    for (int k = 0; k < g->tiling.n_accesses; k++) can &= k == load || g->memrefs[k].operand.index != in->index;
    return can && rush_is_read_before_written(g, load, store);
}

static void reuse_inputs(arena *a, const rush_fusion_group *g) {
    for (int store = g->n_loads; store < g->tiling.n_accesses; store++) {
        const rush_operand *out = &g->memrefs[store].operand;
        rush_ir_buffer *result = &a->plan->buffers[out->index];
        for (int load = 0; is_temporary(a, out) && result->arena_offset < 0 && load < g->n_loads; load++) {
            const rush_operand *in = &g->memrefs[load].operand;
            const rush_ir_buffer *dying = &a->plan->buffers[in->index];
            if (is_temporary(a, in) && a->last_stage[in->index] == a->stage && dying->arena_offset >= 0 &&
                dying->bytes == result->bytes && can_overwrite(g, load, store)) {
                result->arena_offset = dying->arena_offset;
                a->last_stage[in->index] = -1;
            }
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
    for (int i = 0; i < stages; i++) rush_visit_buffers(&a->plan->stages[a->stage + i], visit, a);
}

typedef enum { BY_STAGES, BY_PARALLEL_GROUPS, BY_PARALLEL_GROUPS_AND_SIZES } manner;

static int stages_at_once(const arena *a, manner how) {
    return how == BY_STAGES ? 1 : 1 + a->plan->stages[a->stage].n_parallel;
}

static int64_t place_all(arena *a, manner how) {
    rush_plan *plan = a->plan;
    a->keeps_sizes = how == BY_PARALLEL_GROUPS_AND_SIZES;
    a->n_holes = 0;
    plan->arena_bytes = 0;
    for (int i = 0; i < rush_count_plan_buffers(plan); i++) plan->buffers[i].arena_offset = -1;
    for (a->stage = 0; a->stage < plan->n_stages; a->stage += stages_at_once(a, how))
        each_temporary(a, stages_at_once(a, how), note_use);
    for (a->stage = 0; a->stage < plan->n_stages; a->stage += stages_at_once(a, how)) {
        const int count = stages_at_once(a, how);
        if (count == 1 && !plan->stages[a->stage].call) reuse_inputs(a, plan->stages[a->stage].group);
        each_temporary(a, count, place);
        each_temporary(a, count, release);
    }
    return plan->arena_bytes;
}

void rush_place_temporaries(rush_plan *plan, rush_heap *scratch) {
    arena a;
    a.plan = plan;
    if (!(a.last_stage = RUSH_TAKE(scratch, rush_count_plan_buffers(plan), int))) return;
    const int64_t least = plan->tight_arena_bytes = place_all(&a, BY_STAGES);
    for (int i = 0; i < rush_count_plan_buffers(plan); i++)
        plan->buffers[i].tight_arena_offset = plan->buffers[i].arena_offset;
    bool has_parallel_groups = false;
    for (int i = 0; i < plan->n_stages; i++) has_parallel_groups |= plan->stages[i].n_parallel > 0;
    if ((has_parallel_groups || least >= SHARED_BYTES) &&
        place_all(&a, BY_PARALLEL_GROUPS_AND_SIZES) > least + least / 2)
        place_all(&a, BY_PARALLEL_GROUPS);
}
