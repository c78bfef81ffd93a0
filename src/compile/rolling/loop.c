// Running the loop primitive.
#include "compile/rolling/loop.h"

#include "compile/running/jit.h"

// ---- The bodies' plans. A run takes its plan off the shelf and then puts it back, so there is no lock.

enum { MOST_BODIES = 64 };

static struct {
    _Atomic uint64_t hash;  // only a hint
    rush_plan *_Atomic plan;
} shelf[MOST_BODIES];

static void put_on_shelf(int place, rush_plan *plan) {
    rush_plan *displaced = atomic_exchange(&shelf[place].plan, plan);
    if (displaced) rush_drop_plan(displaced);
}

void rush_forget_loop_bodies(void) {
    for (int i = 0; i < MOST_BODIES; i++) put_on_shelf(i, NULL);
}

static rush_plan *take_body(const rush_loop_attrs *a, int *place) {
    static atomic_uint next_place;
    const uint64_t hash = rush_hash_bytes(0, a->key.items, a->key.count * sizeof(int64_t));
    for (*place = 0; *place < MOST_BODIES; ++*place) {
        rush_plan *plan = shelf[*place].hash == hash ? atomic_exchange(&shelf[*place].plan, NULL) : NULL;
        if (plan && rush_same_ints(plan->key, a->key)) return plan;
        if (plan) rush_drop_plan(plan);
    }
    *place = (int)(next_place++ % MOST_BODIES);
    shelf[*place].hash = hash;
    return rush_make_plan(a->key, (int)a->calls, RUSH_PLAN_TO_RUN);
}

// ---- The turns

// A loop may never end, so it lets the host handle signals, and lets its other threads run.
static void heed_host(int64_t turn) {
    enum { TURNS_A_PAUSE = 1 << 14 };
    void *paused = turn % TURNS_A_PAUSE || !rush_host.pause_for_kernel ? NULL : rush_host.pause_for_kernel();
    if (paused) rush_host.resume_after_kernel(paused);
    if (rush_host.is_interrupted && rush_host.is_interrupted()) rush_fail(RUSH_RUNTIME_ERROR, "it was interrupted");
}

static char *slot_of(const rush_loop_carry *carry, char *const *operands, int64_t turn) {
    return operands[carry->room] + (carry->slots == 2 ? turn & 1 : turn) * carry->bytes;
}

// Returns how many it has taken.
static int64_t take_turns(const rush_loop_attrs *a, rush_plan *body, char **bases, char *const *operands) {
    enum { TURNS_A_LOOK = 16 };
    int n_places, n_carries;
    const rush_loop_place *places = rush_loop_places(a, &n_places);
    const rush_loop_carry *carries = rush_loop_carries(a, &n_carries);
    for (const rush_loop_carry *c = carries; c < carries + n_carries; c++)
        memcpy(slot_of(c, operands, 0), operands[c->first], c->bytes);
    int64_t turn = 0;
    while (turn < a->turns && !rush_pending() &&
           (a->condition < 0 || *slot_of(&carries[a->condition], operands, turn))) {
        for (const rush_loop_place *p = places; p < places + n_places; p++)
            bases[p->buffer] = operands[p->operand] + p->start + turn * p->step;
        for (const rush_loop_carry *c = carries; c < carries + n_carries; c++) {
            bases[c->in] = slot_of(c, operands, turn);
            bases[c->out] = slot_of(c, operands, turn + 1);
        }
        rush_run_plan(body, bases, NULL);
        if (++turn % TURNS_A_LOOK == 0) heed_host(turn);
    }
    for (const rush_loop_carry *c = carries; c < carries + n_carries; c++)
        memcpy(operands[c->last], slot_of(c, operands, turn), c->bytes);
    return turn;
}

static void loop_run(const rush_call *c) {
    char **operands = rush_scratch(c->n_in + c->n_out, sizeof *operands);
    int place;
    rush_plan *body = operands ? take_body(c->attrs, &place) : NULL;
    if (!body) return;
    for (int k = 0; k < c->n_in; k++) operands[k] = (char *)rush_read(c->in[k]);
    for (int k = 0; k < c->n_out; k++) operands[c->n_in + k] = rush_write(c->out[k]);
    char **bases = rush_pending() ? NULL : rush_new_workspace(body);
    if (bases) {
        const int64_t turns = take_turns(c->attrs, body, bases, operands);
        memcpy(operands[c->n_in + c->n_out - 1], &turns, sizeof turns);
        rush_free_workspace(body, bases);
    }
    put_on_shelf(place, body);
}

// ---- The descriptor. Only repeat.c calls it, and straight on the backend, so it is in no index.

static bool loop_shape(const rush_call *c) {
    const rush_loop_attrs *a = c->attrs;
    for (int i = 0; i < c->n_out; i++) c->out[i] = rush_new(RUSH_INTS(a->sizes.items[i]), NULL, RUSH_UINT8);
    return !rush_pending();
}

#define ATTRIBUTE(field, kind) {.name = #field, .type = kind, .place = offsetof(rush_loop_attrs, field)}

static const rush_parameter parameters[] = {
    {.name = "operands", .type = RUSH_TENSORS_PARAMETER},
    ATTRIBUTE(key, RUSH_INTS_PARAMETER),
    ATTRIBUTE(calls, RUSH_INT_PARAMETER),
    ATTRIBUTE(places, RUSH_INTS_PARAMETER),
    ATTRIBUTE(carries, RUSH_INTS_PARAMETER),
    ATTRIBUTE(sizes, RUSH_INTS_PARAMETER),
    ATTRIBUTE(turns, RUSH_INT_PARAMETER),
    ATTRIBUTE(condition, RUSH_INT_PARAMETER),
};

static const rush_schema schema = {.name = "loop",
                                   .c_name = "loop",
                                   .parameters = parameters,
                                   .count = RUSH_LENGTH(parameters),
                                   .defaults = &(const rush_loop_attrs){.condition = -1},
                                   .attrs_size = sizeof(rush_loop_attrs),
                                   .has_pointers = true};

// It is `random` because its body may draw numbers, check values or never end.
const rush_op rush_loop_op = {.schema = &schema, .shape = loop_shape, .run = loop_run, .random = true};
