// The constructs that emit runs in the place of cond and while_loop.
#include "emit/control.h"

enum { MOST_KNOWN_TURNS = 1 << 16 };

// ---- cond. Its arguments are the predicate, and then the branches' operands.

static void rehearse_branch(void *context) {
    rush_block_run *b = context;
    const rush_list results = rush_call_back(b->f, b->inputs);
    rush_keep_layouts(b, results);
    b->can_join &= !rush_shows_aliases(rush_current_emitter(), b, results);
}

static void run_branch(void *context) {
    const rush_block_run *b = context;
    rush_fill_rooms(b->rooms, rush_call_back(b->f, b->inputs));
}

static bool branches_join(rush_emitter *e, rush_block_run *branches) {
    if (!rush_rehearse(e, rehearse_branch, &branches[0]) || !rush_rehearse(e, rehearse_branch, &branches[1]))
        return false;
    const rush_list a = rush_layouts_of(&branches[0]), b = rush_layouts_of(&branches[1]);
    bool alike = a.count == b.count;
    for (int i = 0; alike && i < a.count; i++) alike = rush_have_one_layout(a.items[i], b.items[i]);
    return alike;
}

static rush_list join_branches(rush_emitter *e, const rush_tensor *flag, rush_block_run *branches) {
    const rush_list rooms = rush_list_of(rush_new_rooms(e, rush_layouts_of(branches)), rush_layouts_of(branches).count);
    branches[0].rooms = branches[1].rooms = rooms;
    if (e->script.silence) return rooms;
    const int to_second = rush_c_jump_if(e, flag, false);
    rush_explore(e, run_branch, &branches[0]);
    const int to_end = rush_c_jump(e);
    rush_c_aim(e, to_second, rush_c_next_call(e));
    rush_explore(e, run_branch, &branches[1]);
    rush_c_aim(e, to_end, rush_c_next_call(e));
    return rush_pending() ? (rush_list){0} : rooms;
}

static rush_list cond(const rush_construct_call *c) {
    rush_emitter *e = rush_current_emitter();
    const rush_list operands = {c->in.items + 1, c->in.count - 1};
    rush_block_run branches[] = {{.f = &c->bodies[0], .inputs = operands}, {.f = &c->bodies[1], .inputs = operands}};
    const rush_tensor *flag = rush_flag_of("cond", c->in.items[0]);
    const bool joins = flag && !flag->is_number && rush_may_rehearse(e, c) && branches_join(e, branches);
    const rush_list results =
        joins ? join_branches(e, flag, branches) : rush_call_back(&c->bodies[!rush_fork_at(e, flag)], operands);
    rush_forget_layouts(&branches[0]);
    rush_forget_layouts(&branches[1]);
    return results;
}

// ---- while_loop. Its blocks are the test and the body.

typedef struct {
    rush_block_run body;
    const rush_callable *test;
    rush_tensor *flag;
    bool changes;  // its blocks write tensors
    bool *stays;   // for each carried tensor: the body writes it in place and returns it, so it is its own room
} loop;

static rush_tensor *test_of(const rush_callable *test, rush_list carried) {
    return rush_flag_of("while_loop", rush_at(rush_call_back(test, carried), 0));
}

static rush_list turn_of(const rush_callable *body, rush_list carried) {
    const rush_list next = rush_call_back(body, carried);
    (void)RUSH_REQUIRE(next.count == carried.count, "while_loop: the body takes %d tensors but returns %d",
                       carried.count, next.count);
    return rush_pending() ? (rush_list){0} : next;
}

// Turns can join once each leaves the carried tensors laid out as it found them.
static void rehearse_turn(void *context) {
    loop *l = context;
    const rush_list carried = l->body.inputs;
    const uint32_t *versions = rush_versions_of(carried);
    const rush_tensor *flag = test_of(l->test, carried);
    const rush_list next = turn_of(l->body.f, carried);
    if (rush_pending()) return;
    rush_keep_layouts(&l->body, next);
    l->body.can_join &= !flag->is_number;
    for (int i = 0; i < next.count; i++) {
        l->stays[i] = rush_was_written(carried, versions, i);
        l->body.can_join &= rush_is_plain_value(rush_current_emitter(), carried.items[i]) &&
                            rush_have_one_layout(carried.items[i], next.items[i]) &&
                            (!l->stays[i] || next.items[i] == carried.items[i]);
        // A later turn might write the tensor that this one has passed on.
        if (l->changes && next.items[i] && !rush_shares_storage_with(next.items[i], carried))
            l->body.can_join &= !rush_was_placed_before(rush_current_emitter(), next.items[i]->storage, l->body.placed);
    }
}

static void run_test(void *context) {
    const loop *l = context;
    rush_tensor *flag = test_of(l->test, l->body.rooms);
    if (flag) rush_copy_(l->flag, rush_reshape(flag, (rush_ints){0}));
}

static void run_turn(void *context) {
    const loop *l = context;
    const rush_list rooms = l->body.rooms;
    const uint32_t *versions = rush_versions_of(rooms);
    const rush_list next = turn_of(l->body.f, rooms);
    for (int i = 0; i < next.count && !rush_pending(); i++)
        (void)RUSH_CHECK(l->stays[i] ? next.items[i] == rooms.items[i] : !rush_was_written(rooms, versions, i),
                         RUSH_NOT_IMPLEMENTED,
                         "can't emit C for the op while_loop: only some paths write to carried tensor %d in place", i);
    rush_fill_rooms(rooms, next);
}

static rush_list join_turns(rush_emitter *e, loop *l) {
    const rush_list carried = l->body.inputs;
    rush_tensor **rooms = rush_new_items(carried.count);
    for (int i = 0; rooms && i < carried.count; i++)
        rooms[i] = l->stays[i] ? carried.items[i] : rush_c_room_like(e, carried.items[i]);
    l->flag = rush_c_room_like(e, rush_new((rush_ints){0}, NULL, RUSH_BOOL));
    l->body.rooms = rush_list_of(rooms, carried.count);
    rush_fill_rooms(l->body.rooms, carried);
    rush_print_trace(e);
    if (rush_pending()) return (rush_list){0};
    if (e->script.silence) return l->body.rooms;
    const int start = rush_c_next_call(e);
    rush_explore(e, run_test, l);
    const int to_end = rush_c_jump_if(e, l->flag, false);
    rush_explore(e, run_turn, l);
    rush_c_aim(e, rush_c_jump(e), start);
    rush_c_aim(e, to_end, rush_c_next_call(e));
    return rush_pending() ? (rush_list){0} : l->body.rooms;
}

static void require_a_turn_left(rush_emitter *e, int forked_turns, int turns) {
    (void)RUSH_CHECK(turns < MOST_KNOWN_TURNS, RUSH_NOT_IMPLEMENTED,
                     "can't emit C for the op while_loop: sizes alone make it take more than %d turns",
                     MOST_KNOWN_TURNS);
    if (rush_pending() || forked_turns <= e->options.most_turns) return;
    rush_set_path_status(e, RUSH_STATUS_TOO_MANY_TURNS);
    rush_fail(RUSH_RUNTIME_ERROR, "while_loop: it takes too many turns");
}

static rush_list while_loop(const rush_construct_call *c) {
    enum { TURNS_TO_SETTLE = 3 };  // layouts that still change after that many are taken never to stop
    rush_emitter *e = rush_current_emitter();
    rush_scope scope = rush_open();
    rush_list carried = rush_keep(c->in);
    for (int turns = 0, forked_turns = 0; !rush_pending(); turns++) {
        loop l = {.body = {.f = &c->bodies[1], .inputs = carried},
                  .test = &c->bodies[0],
                  .changes = rush_blocks_change(c),
                  .stays = rush_scratch(carried.count, sizeof(bool))};
        const bool joins =
            turns < TURNS_TO_SETTLE && rush_may_rehearse(e, c) && rush_rehearse(e, rehearse_turn, &l.body);
        rush_forget_layouts(&l.body);
        if (joins) return rush_leave_with_all(scope, join_turns(e, &l));
        const rush_tensor *flag = test_of(l.test, carried);
        if (!rush_fork_at(e, flag)) break;
        forked_turns += !flag->is_number;
        require_a_turn_left(e, forked_turns, turns);
        carried = rush_leave_with_all(scope, turn_of(l.body.f, carried));
    }
    return rush_leave_with_all(scope, carried);
}

// ---- Taking over

static const rush_construct cond_construct = {.name = "cond", .n_blocks = 2, .run = cond};
static const rush_construct while_loop_construct = {.name = "while_loop", .n_blocks = 2, .run = while_loop};

static bool differentiates(const rush_construct *c) { return c && c->needs_history; }

static bool writes_in_place(const rush_statement *s) {
    return s->op ? s->dest >= 0 || s->op->writes : s->construct == &rush_assign_construct;
}

static bool changes_history(const rush_construct *c) {
    return differentiates(c) || c == &rush_set_data_construct || c == &rush_detach_construct ||
           c == &rush_requires_grad_construct || c == &rush_set_grad_construct;
}

static const rush_construct *replacement_for(const rush_construct *c) {
    if (c == &rush_cond_construct) return &cond_construct;
    if (c == &rush_while_loop_construct) return &while_loop_construct;
    if (c == &rush_scan_construct) return &rush_emitted_scan_construct;
    return c == &rush_map_construct ? &rush_emitted_map_construct : NULL;
}

// Returns whether the block changes tensors or the graph.
static bool take_over(rush_emitter *e, rush_block *b) {
    bool changes = false;
    for (rush_statement *s = b->first; s; s = s->next) {
        bool inside = false;
        for (int i = 0; s->construct && i < s->construct->n_blocks; i++) inside |= take_over(e, &s->blocks[i]);
        changes |= inside || writes_in_place(s) || changes_history(s->construct);
        e->writes_in_place |= writes_in_place(s);
        e->differentiates |= differentiates(s->construct);
        if (!replacement_for(s->construct)) continue;
        const int64_t n_carry = s->construct == &rush_scan_construct ? s->options.items[0] : 0;
        s->options = rush_keep_ints(e->program, RUSH_INTS(inside, n_carry));
        s->construct = replacement_for(s->construct);
    }
    return changes;
}

void rush_take_over_control(rush_emitter *e) {
    e->differentiates = e->options.kind != RUSH_EMIT_FORWARD;
    take_over(e, &e->program->body);
}
