// The rules that a plan obeys between passes. They are checked here from scratch, by other means than the passes use.
#include <limits.h>

#include "call/common.h"
#include "compile/passes/passes.h"
#include "compile/nests/nest.h"

typedef struct {
    const rush_verifier *verifier;
    const rush_plan *plan;
    rush_heap *scratch;
} check;

#define HOLDS(c, condition, format, ...) \
    RUSH_REQUIRE(condition, "internal error: after the compiler's pass %s, " format, (c)->verifier->pass, __VA_ARGS__)

static const char *name_of(const rush_ir_node *node) { return node->op->schema->name; }
static int count_operands(const rush_ir_node *node) { return node->n_in + node->n_out; }

// ---- Nodes: each operand is a true layout inside its buffer

static bool is_packed(const rush_operand *o) {
    int64_t expected = 1;
    for (int d = o->ndim - 1; d >= 0; d--) {
        if (o->shape[d] != 1 && o->strides[d] != expected) return false;
        expected *= o->shape[d];
    }
    return true;
}

static bool fits_buffer(const rush_operand *o, const rush_ir_buffer *buffer) {
    if (!buffer->fresh || !o->numel) return true;  // the key does not say how large an input is
    const int64_t bytes = rush_span((rush_ints){o->shape, o->ndim}, o->strides) * rush_dtypes[o->dtype].size;
    return o->offset >= 0 && o->offset + bytes <= buffer->bytes;
}

static bool check_operand(const check *c, const rush_ir_node *node, int k) {
    const rush_plan *plan = c->plan;
    const rush_operand *o = &node->in[k];
    if (o->kind == RUSH_NUMBER)
        return HOLDS(c, o->index >= 0 && o->index < plan->n_numbers, "%s uses a number that is not there",
                     name_of(node));
    if (o->kind != RUSH_IN_BUFFER) return HOLDS(c, k < node->n_in, "a result of %s has no buffer", name_of(node));
    return HOLDS(c, o->index >= 0 && o->index < rush_count_plan_buffers(plan), "%s uses a buffer that is not there",
                 name_of(node)) &&
           HOLDS(c, o->numel == rush_product(o->shape, o->ndim) && (!o->contiguous || !o->numel || is_packed(o)),
                 "operand %d of %s misstates its layout", k, name_of(node)) &&
           HOLDS(c, fits_buffer(o, &plan->buffers[o->index]), "%s reaches outside %%%d", name_of(node), o->index);
}

static bool check_nodes(const check *c) {
    for (const rush_ir_node *node = c->plan->nodes; node < c->plan->nodes + c->plan->n_nodes; node++) {
        if (node->dead) continue;
        const bool is_lowered = node->kind != RUSH_IR_OPAQUE;
        if (!HOLDS(c, node->out == node->in + node->n_in, "the operands of %s are not one array", name_of(node)) ||
            !HOLDS(c,
                   !is_lowered ||
                       ((node->n_out == 1 || node->nest) && node->compute != RUSH_AUTO && !rush_has_effect(node)),
                   "%s can't be of its kind", name_of(node)) ||
            !HOLDS(c, node->kind != RUSH_IR_MATMUL || node->gemm, "%s has no product", name_of(node)))
            return false;
        const char *fault = node->nest ? rush_find_nest_fault(c->plan, node) : NULL;
        if (!HOLDS(c, !fault, "a nest %s", fault)) return false;
        for (int k = 0; k < count_operands(node); k++) {
            if (!check_operand(c, node, k)) return false;
        }
    }
    return true;
}

// ---- Values: whatever is read, or is a result, has been written

// An input needs no write. Neither does what `empty` made, nor what comes from that.
static bool *find_unwritten(const rush_plan *plan, rush_heap *scratch) {
    bool *unwritten = RUSH_TAKE(scratch, rush_count_plan_buffers(plan), bool);
    if (!unwritten) return NULL;
    for (int i = 0; i < rush_count_plan_buffers(plan); i++) {
        const rush_ir_buffer *buffer = &plan->buffers[i];
        unwritten[i] = !buffer->fresh || !buffer->bytes || buffer->first_call == INT_MAX;
    }
    for (const rush_ir_node *node = plan->nodes; node < plan->nodes + plan->n_nodes; node++) {
        bool is_blank = node->op->run == rush_leave_as_is;
        for (int k = 0; k < node->n_in; k++) {
            const int index = node->in[k].index;
            is_blank |= rush_ir_reads(node, k) && plan->buffers[index].fresh && unwritten[index];
        }
        for (int k = 0; k < node->n_out; k++) unwritten[node->out[k].index] |= is_blank;
    }
    return unwritten;
}

typedef struct {
    const check *check;
    bool *written;
} flow;

static void check_read(void *context, const rush_operand *o, bool writes) {
    const flow *f = context;
    (void)HOLDS(f->check, writes || !o->numel || f->written[o->index], "%%%d is read before it is written", o->index);
}

static void note_write(void *context, const rush_operand *o, bool writes) {
    const flow *f = context;
    f->written[o->index] |= writes;
}

static void follow(flow *f, rush_stage stage) {
    rush_visit_buffers(&stage, check_read, f);
    rush_visit_buffers(&stage, note_write, f);
}

static bool check_values(const check *c, rush_plan_form form) {
    const rush_plan *plan = c->plan;
    flow f = {.check = c, .written = RUSH_TAKE(c->scratch, rush_count_plan_buffers(plan), bool)};
    if (!f.written) return false;
    memcpy(f.written, c->verifier->may_be_unwritten, plan->n_buffers * sizeof *f.written);
    for (int i = 0; form < RUSH_HAS_GROUPS && i < plan->n_nodes; i++) {
        if (!plan->nodes[i].dead) follow(&f, (rush_stage){.call = &plan->nodes[i]});
    }
    for (int i = 0; form >= RUSH_HAS_GROUPS && i < plan->n_stages; i++) {
        follow(&f, (rush_stage){.call = plan->stages[i].call});
        follow(&f, (rush_stage){.group = plan->stages[i].group});
    }
    for (int i = 0; i < rush_count_plan_buffers(plan); i++)
        (void)HOLDS(c, f.written[i] || !plan->buffers[i].live_out, "the result %%%d is never written", i);
    return !rush_pending();
}

// ---- Stages: each live node runs once, and after all that it depends on

static bool give_turn(const check *c, int *turns, const rush_ir_node *node, int turn) {
    int *own = &turns[node - c->plan->nodes];
    if (!HOLDS(c, !node->dead && !*own, "%s is dead, or in two stages", name_of(node))) return false;
    *own = turn;
    return true;
}

// When each node runs, counted from 1.
static int *find_turns(const check *c) {
    int *turns = RUSH_TAKE(c->scratch, c->plan->n_nodes, int);
    int turn = 0;
    for (int i = 0; turns && i < c->plan->n_stages; i++) {
        const rush_stage *s = &c->plan->stages[i];
        if (!HOLDS(c, s->call || s->first, "stage %d is empty", i) ||
            !HOLDS(c, !s->call || !s->first || s->call->kind == RUSH_IR_MATMUL, "%s has an epilogue",
                   name_of(s->call)) ||
            (s->call && !give_turn(c, turns, s->call, ++turn)))
            return NULL;
        for (const rush_ir_node *node = s->first; node; node = node->next) {
            const bool fuses = node->kind == RUSH_IR_POINTWISE || node->kind == RUSH_IR_REDUCTION;
            if (!HOLDS(c, fuses && node->compute == s->first->compute, "%s can't be in its group", name_of(node)) ||
                !give_turn(c, turns, node, ++turn))
                return NULL;
        }
    }
    return turns;
}

typedef struct {
    int write, use;
} last_uses;

static bool check_order(const check *c) {
    const rush_plan *plan = c->plan;
    const int *turns = find_turns(c);
    last_uses *buffers = turns ? RUSH_TAKE(c->scratch, rush_count_plan_buffers(plan), last_uses) : NULL;
    int last_effect = 0;
    for (int i = 0; buffers && i < plan->n_nodes; i++) {
        const rush_ir_node *node = &plan->nodes[i];
        const int turn = turns[i];
        if (node->dead) continue;
        if (!HOLDS(c, turn, "%s is in no stage", name_of(node))) return false;
        bool waits_for_effects = rush_has_effect(node);
        for (int k = 0; k < count_operands(node); k++) {
            if (node->in[k].kind != RUSH_IN_BUFFER) continue;
            const int index = node->in[k].index;
            const bool writes = rush_ir_writes(node, k);
            last_uses *last = &buffers[index];
            if (!HOLDS(c, turn >= (writes ? last->use : last->write), "%s uses %%%d out of turn", name_of(node), index))
                return false;
            last->use = (int)rush_larger(last->use, turn);
            if (writes) last->write = turn;
            waits_for_effects |= writes && !plan->buffers[index].fresh;
        }
        if (!HOLDS(c, !waits_for_effects || turn > last_effect, "%s has passed an effect", name_of(node))) return false;
        if (rush_has_effect(node)) last_effect = turn;
    }
    return !rush_pending();
}

// ---- Groups: a value is made before it is used, and stages that run together are independent

static bool check_group(const check *c, int index) {
    const rush_stage *stage = &c->plan->stages[index];
    const rush_fusion_group *g = stage->group;
    if (!HOLDS(c, !g == !stage->first, "the nodes and the group of stage %d disagree", index)) return false;
    if (!g) return true;
    const int inputs = g->n_scalars + g->n_loads;
    bool defined = true;
    for (int i = 0; i < g->n_instructions; i++) {
        for (int k = 0; k < g->instructions[i].count; k++) defined &= g->instructions[i].in[k] < inputs + i;
    }
    for (int k = g->n_loads; k < g->tiling.n_accesses; k++) defined &= g->memrefs[k].value < inputs + g->n_instructions;
    return HOLDS(c, defined, "stage %d uses a value before it is made", index);
}

typedef struct {
    const check *check;
    last_uses *buffers;  // in stages, counted from 1
    int stage, first;    // the same; `first` began the parallel group
} schedule;

static void check_access(void *context, const rush_operand *o, bool writes) {
    const schedule *s = context;
    const last_uses *last = &s->buffers[o->index];
    const int calls_needed = s->check->plan->stages[s->stage - 1].calls_needed;
    (void)HOLDS(s->check, (writes ? last->use : last->write) < s->first, "stages that run together both use %%%d",
                o->index);
    if (s->check->plan->timing.policy == RUSH_OVERLAP_NEVER) return;
    const rush_ir_buffer *buffer = &s->check->plan->buffers[o->index];
    (void)HOLDS(s->check, writes && !buffer->fresh ? calls_needed == INT_MAX : calls_needed > buffer->first_call,
                "stage %d may use %%%d too early", s->stage - 1, o->index);
}

static void note_access(void *context, const rush_operand *o, bool writes) {
    const schedule *s = context;
    s->buffers[o->index].use = s->stage;
    if (writes) s->buffers[o->index].write = s->stage;
}

static bool check_groups(const check *c) {
    const rush_plan *plan = c->plan;
    schedule s = {.check = c, .buffers = RUSH_TAKE(c->scratch, rush_count_plan_buffers(plan), last_uses)};
    for (int i = 0, end = 0; !rush_pending() && i < plan->n_stages && check_group(c, i); i++) {
        const rush_stage *stage = &plan->stages[i];
        const bool joins = i < end;
        s.stage = i + 1;
        if (!joins) {
            s.first = s.stage;
            end = s.stage + stage->n_parallel;
        }
        (void)HOLDS(c, end <= plan->n_stages && !(joins && stage->n_parallel), "stage %d has a bad parallel group", i);
        (void)HOLDS(c, !(joins || stage->n_parallel) || !stage->call || !rush_has_effect(stage->call),
                    "%s has an effect, and does not run alone", name_of(stage->call));
        rush_visit_buffers(stage, check_access, &s);
        rush_visit_buffers(stage, note_access, &s);
    }
    return !rush_pending();
}

// ---- The arena: temporaries that are alive together are apart

typedef struct {
    int buffer;
    int begin, end;  // the first stages of the first and last parallel groups that use it
} lifetime;

typedef struct {
    const rush_plan *plan;
    lifetime *lifetimes;  // in the order of their beginnings
    int *place_of;        // a buffer's among those, counted from 1
    int count, stage;
} census;

static void note_lifetime(void *context, const rush_operand *o, bool writes) {
    census *c = context;
    if (!rush_is_temporary(&c->plan->buffers[o->index])) return;
    if (!c->place_of[o->index]) {
        c->lifetimes[c->count++] = (lifetime){.buffer = o->index, .begin = c->stage};
        c->place_of[o->index] = c->count;
    }
    c->lifetimes[c->place_of[o->index] - 1].end = c->stage;
}

// A group that runs alone may write a result exactly over an input that dies there.
static bool are_apart(const rush_plan *plan, const lifetime *earlier, const lifetime *later) {
    const rush_ir_buffer *a = &plan->buffers[earlier->buffer];
    const rush_ir_buffer *b = &plan->buffers[later->buffer];
    const rush_stage *stage = &plan->stages[later->begin];
    if (a->arena_offset + a->bytes <= b->arena_offset || b->arena_offset + b->bytes <= a->arena_offset) return true;
    return earlier->end == later->begin && !stage->call && !stage->n_parallel && a->arena_offset == b->arena_offset &&
           a->bytes == b->bytes;
}

static bool check_arena(const check *c) {
    const rush_plan *plan = c->plan;
    census all = {.plan = plan,
                  .lifetimes = RUSH_TAKE(c->scratch, rush_count_plan_buffers(plan), lifetime),
                  .place_of = RUSH_TAKE(c->scratch, rush_count_plan_buffers(plan), int)};
    if (rush_pending()) return false;
    for (int i = 0; i < plan->n_stages; i++) {
        if (i > all.stage + plan->stages[all.stage].n_parallel) all.stage = i;
        rush_visit_buffers(&plan->stages[i], note_lifetime, &all);
    }
    for (int i = 0; i < rush_count_plan_buffers(plan); i++) {
        const rush_ir_buffer *buffer = &plan->buffers[i];
        const bool is_inside = buffer->arena_offset >= 0 && buffer->arena_offset + buffer->bytes <= plan->arena_bytes;
        if (!HOLDS(c, all.place_of[i] ? is_inside : buffer->arena_offset < 0, "%%%d is misplaced", i)) return false;
    }
    for (const lifetime *a = all.lifetimes; a < all.lifetimes + all.count; a++) {
        for (const lifetime *b = a + 1; b < all.lifetimes + all.count && b->begin <= a->end; b++) {
            if (!HOLDS(c, are_apart(plan, a, b), "%%%d and %%%d overlap in the arena", a->buffer, b->buffer))
                return false;
        }
    }
    return true;
}

bool rush_verify_plan(rush_verifier *v, const rush_plan *plan, rush_plan_form form, rush_heap *scratch) {
    const check c = {.verifier = v, .plan = plan, .scratch = scratch};
    if (form < RUSH_HAS_GROUPS && !check_nodes(&c)) return false;
    if (!v->may_be_unwritten && !(v->may_be_unwritten = find_unwritten(plan, scratch))) return false;
    return check_values(&c, form) && (form != RUSH_HAS_STAGES || check_order(&c)) &&
           (form < RUSH_HAS_GROUPS || check_groups(&c)) && (form < RUSH_HAS_ARENA || check_arena(&c));
}
