// cond and while_loop in emitted code. The trace is cut where they test, and the script jumps. That takes one of two
// forms.
//
// Branches that *join* copy their results to common memory, and what follows is traced once. A loop is then a real one.
// That needs results which are alike and have no history, and a rehearsal in silence finds out if they are.
//
// Otherwise the path *forks*: the stretch around the test is run again for each answer, so each path has its own
// backward pass, and means what eager code means whatever the branches do. A loop forks at each turn, up to a limit.
//
// An error that the model raises ends only its path, which returns a status.
#include "emit/emit.h"
#include "tensor/overrides.h"

enum { MOST_PATHS = 4096, MOST_KNOWN_TURNS = 1 << 16 };

typedef struct {
    bool answer, is_second;
    int jump;  // the call that leads to the second answer
} fork_point;

// The paths through one stretch, taken depth first.
typedef struct rush_paths {
    rush_buffer forks;  // those on the current path
    int n_passed;       // of them, in this run. Until it is all, the run repeats an earlier one, in silence
    int status;         // that the path returns if an error ends it
} rush_paths;

static _Thread_local rush_emitter *emitter;  // for the constructs

// ---- Cutting the trace

static void print_plan(rush_emitter *e, const rush_plan *plan) {
    const rush_dispatch_state outer = rush_thread.dispatch;
    const char *op_name = rush_thread.op_name;
    rush_thread.dispatch = (rush_dispatch_state){0};
    rush_thread.op_name = NULL;
    rush_print_stages(e, plan);
    rush_thread.op_name = op_name;
    rush_thread.dispatch = outer;
}

void rush_print_trace(rush_emitter *e) {
    rush_thread_trace *trace = rush_thread.trace;
    const int first_call = rush_c_next_call(e);
    const size_t first_number = e->script.called_numbers;
    rush_scope scope = rush_open();
    rush_lock_trace(trace);
    (void)RUSH_CHECK(trace->flushes == e->flushes, RUSH_OUT_OF_MEMORY,
                     "the Program could not be planned: memory ran out, or another thread ran its calls");
    rush_plan *plan = trace->nodes && !e->script.silence && !rush_pending() ? rush_plan_trace(trace) : NULL;
    if (!rush_pending()) rush_place_buffers(e, trace, plan);
    rush_discard_trace(trace);
    e->flushes = trace->flushes;
    rush_unlock_trace(trace);
    rush_hide_placed_values(e);
    if (plan) {
        print_plan(e, plan);
        rush_drop_plan(plan);
    }
    if (!rush_leave(scope)) rush_c_take_back(e, first_call, first_number);
}

// ---- Paths

bool rush_is_seal_refusal(void) { return rush_thread.error == RUSH_UNREPEATABLE; }

// Or else the error is emit's own.
static bool is_the_models_error(void) {
    return rush_thread.error != RUSH_NOT_IMPLEMENTED && rush_thread.error != RUSH_OUT_OF_MEMORY &&
           !rush_is_seal_refusal();
}

static int print_return(rush_emitter *e, int status) {
    rush_c_say(e, "    return %d;\n", status);
    return rush_c_call(e);
}

static int print_jump(rush_emitter *e) { return print_return(e, 1); }

// Returns whether the path reached the stretch's end.
static bool take_path(rush_emitter *e, void (*stretch)(void *context), void *context) {
    const size_t placed = e->placed.size;
    const int64_t top = e->top;
    const int silence = e->script.silence;
    e->paths->n_passed = 0;
    e->paths->status = RUSH_STATUS_REFUSED;
    e->script.silence += e->paths->forks.size > 0;
    rush_scope scope = rush_open();
    stretch(context);
    rush_leave(scope);
    if (rush_has_key(RUSH_KEY_SEAL)) rush_print_trace(e);
    rush_expire_places(e, placed);
    e->top = top;
    e->script.silence = silence;
    if (!rush_pending() || !is_the_models_error()) return !rush_pending();
    if (e->paths->status == RUSH_STATUS_REFUSED) rush_keep_error(&e->refusal);
    else rush_take_error();
    print_return(e, e->paths->status);
    return false;
}

// Makes the last fork that has another answer give that. False if there is none.
static bool find_next_path(rush_paths *paths) {
    for (; paths->forks.size; paths->forks.size -= sizeof(fork_point)) {
        fork_point *last = &RUSH_ITEMS(paths->forks, fork_point)[RUSH_COUNT(paths->forks, fork_point) - 1];
        if (last->is_second) continue;
        last->is_second = true;
        last->answer = !last->answer;
        return true;
    }
    return false;
}

// In silence, only the first path is taken.
bool rush_explore(rush_emitter *e, void (*stretch)(void *context), void *context) {
    rush_emitter *outer_emitter = emitter;
    rush_paths *outer = e->paths;
    rush_paths paths = {0};
    rush_buffer exits = {0};
    bool any_ends = false;
    emitter = e;
    e->paths = &paths;
    for (int count = 1; !rush_pending(); count++) {
        const bool ends = take_path(e, stretch, context);
        any_ends |= ends;
        if (e->script.silence || !find_next_path(&paths)) break;
        if (ends) rush_buffer_append(&exits, &(int){print_jump(e)}, sizeof(int));
        (void)RUSH_CHECK(count < MOST_PATHS, RUSH_NOT_IMPLEMENTED,
                         "can't emit C for the op cond or while_loop: there are more than %d paths through those that "
                         "are differentiated, or whose results differ in layout; torch.where has no paths",
                         MOST_PATHS);
    }
    for (int i = 0; i < RUSH_COUNT(exits, int); i++) rush_c_aim(e, RUSH_ITEMS(exits, int)[i], rush_c_next_call(e));
    rush_buffer_free(&exits);
    rush_buffer_free(&paths.forks);
    e->paths = outer;
    emitter = outer_emitter;
    return any_ends && !rush_pending();
}

// ---- Tests

// One bool, which the trace computes. A number is known now, and stays as it is.
static rush_tensor *flag_of(const char *name, rush_tensor *predicate) {
    const char *outer = rush_begin_op(name);
    const bool fits = RUSH_REQUIRE(rush_numel(predicate) == 1, "the predicate must have one element, not shape %s",
                                   RUSH_SHOW(rush_shape(predicate))) &&
                      RUSH_CHECK(!predicate->batched, RUSH_NOT_IMPLEMENTED,
                                 "can't emit C for a predicate that differs from sample to sample of vmap");
    rush_end_op(outer);
    return !fits ? NULL : predicate->is_number ? predicate : rush_ne(rush_detach(predicate), rush_integer(0));
}

static int print_jump_if(rush_emitter *e, const rush_tensor *flag, bool value) {
    rush_print_trace(e);
    if (rush_pending()) return -1;
    rush_c_say(e, "    return %s*(const bool *)%a;\n", value ? "" : "!", rush_c_operand(e, flag));
    return rush_c_call(e);
}

// The answer on the current path. That is false at first, so that a loop's first path is its shortest.
static bool fork_at(rush_emitter *e, const rush_tensor *flag) {
    rush_paths *paths = e->paths;
    if (rush_pending()) return false;
    if (flag->is_number) return rush_first_double(flag) != 0;
    const int count = RUSH_COUNT(paths->forks, fork_point);
    const int jump = print_jump_if(e, flag, true);
    if (paths->n_passed++ == count) {
        rush_buffer_append(&paths->forks, &(fork_point){.jump = jump}, sizeof(fork_point));
        return false;
    }
    const fork_point *fork = &RUSH_ITEMS(paths->forks, fork_point)[paths->n_passed - 1];
    if (paths->n_passed == count) {
        e->script.silence--;
        rush_c_aim(e, fork->jump, rush_c_next_call(e));
    }
    return fork->answer && !rush_pending();
}

// ---- Joining

// A block, and what it is given.
typedef struct {
    const rush_callable *f;
    rush_list inputs;
    rush_list rooms;  // where its results go
    size_t placed;    // the size of e->placed before it

    // What a rehearsal finds:
    bool can_join;
    rush_buffer results;  // a held tensor with the layout of each, or NULL
} block_run;

static bool has_same_layout(const rush_tensor *a, const rush_tensor *b) {
    if (!a || !b) return a == b;
    bool same = a->dtype == b->dtype && rush_same_shape(a, b);
    for (int d = 0; same && d < a->ndim; d++) same = a->shape[d] < 2 || a->strides[d] == b->strides[d];
    return same;
}

// Whether a copy of its elements is all there is to it.
static bool is_plain(const rush_emitter *e, const rush_tensor *t) {
    return !t || !(t->is_number || t->signs || t->inner || t->dual || (e->differentiates && rush_requires_grad(t)));
}

static bool shares_storage(const rush_tensor *t, rush_list others) {
    for (int i = 0; t && i < others.count; i++) {
        if (others.items[i] && others.items[i]->storage == t->storage) return true;
    }
    return false;
}

// Whether a later write could tell results that are copies from those that eager code gives.
static bool shows_aliases(rush_emitter *e, const block_run *b, rush_list results) {
    for (int i = 0; e->writes_in_place && i < results.count; i++) {
        const rush_tensor *t = results.items[i];
        if (t && (rush_was_placed_before(e, t->storage, b->placed) || shares_storage(t, (rush_list){results.items, i})))
            return true;
    }
    return false;
}

static uint32_t *versions_of(rush_list tensors) {
    uint32_t *versions = rush_scratch(tensors.count, sizeof *versions);
    for (int i = 0; versions && i < tensors.count; i++) {
        if (tensors.items[i]) rush_counter_of(tensors.items[i]);
        versions[i] = tensors.items[i] ? rush_version(tensors.items[i]) : 0;
    }
    return versions;
}

static bool was_written(rush_list tensors, const uint32_t *versions, int i) {
    return tensors.items[i] && rush_version(tensors.items[i]) != versions[i];
}

static void keep_layouts(block_run *b, rush_list results) {
    b->can_join = true;
    for (int i = 0; i < results.count && !rush_pending(); i++) {
        rush_tensor *t = results.items[i];
        rush_tensor *layout = t ? rush_new_hollow(rush_shape_of(t), t->strides, 0, t->dtype) : NULL;
        rush_tensor **kept = rush_buffer_extend(&b->results, sizeof *kept);
        if (kept) *kept = rush_retain(layout);
        b->can_join &= is_plain(emitter, t);
    }
}

static rush_list layouts_of(const block_run *b) {
    return (rush_list){RUSH_ITEMS(b->results, rush_tensor *), RUSH_COUNT(b->results, rush_tensor *)};
}

static void forget_layouts(block_run *b) {
    for (int i = 0; i < layouts_of(b).count; i++) rush_release(layouts_of(b).items[i]);
    rush_buffer_free(&b->results);
}

// A block that changes tensors, or the graph, can't be run twice where autograd is watching. The option says if it
// does.
static bool may_rehearse(const rush_emitter *e, const rush_construct_call *c) {
    return !rush_thread.level && !(c->options.items[0] && e->differentiates && !rush_thread.no_grad);
}

static bool rehearse(rush_emitter *e, void (*stretch)(void *context), block_run *b) {
    rush_print_trace(e);
    b->placed = e->placed.size;
    e->script.silence++;
    const bool ends = rush_explore(e, stretch, b);
    e->script.silence--;
    return ends && b->can_join;
}

// Without the dimensions along which the room repeats one element.
static rush_tensor *unrepeated(rush_tensor *t, const rush_tensor *room) {
    t = rush_detach(t);
    for (int d = 0; d < room->ndim; d++) {
        if (!room->strides[d] && room->shape[d] > 1) t = rush_slice(t, d, 0, 1);
    }
    return t;
}

// A result may be in another's room, as when a loop swaps two tensors. Those are copied out first.
static void fill_rooms(rush_list rooms, rush_list results) {
    rush_tensor **sources = rush_new_items(results.count);
    bool fits = results.count == rooms.count;
    for (int i = 0; fits && i < rooms.count; i++)
        fits = has_same_layout(rooms.items[i], results.items[i]) && is_plain(emitter, results.items[i]);
    if (rush_pending() || !RUSH_CHECK(fits, RUSH_NOT_IMPLEMENTED,
                                      "can't emit C for the op cond or while_loop: its results differ in layout, or in "
                                      "being differentiable, with the path through a cond inside it"))
        return;
    for (int i = 0; i < rooms.count; i++) {
        rush_tensor *t = results.items[i];
        if (t == rooms.items[i]) continue;
        sources[i] = unrepeated(t, rooms.items[i]);
        if (shares_storage(t, rooms)) sources[i] = rush_clone(sources[i]);
    }
    for (int i = 0; i < rooms.count; i++) {
        if (sources[i]) rush_copy_(unrepeated(rooms.items[i], rooms.items[i]), sources[i]);
    }
}

static rush_tensor **new_rooms(rush_emitter *e, rush_list layouts) {
    rush_tensor **rooms = rush_new_items(layouts.count);
    for (int i = 0; rooms && i < layouts.count; i++) rooms[i] = rush_c_room_like(e, layouts.items[i]);
    return rooms;
}

// ---- cond. Its arguments are the predicate, and then the branches' operands.

static void rehearse_branch(void *context) {
    block_run *b = context;
    const rush_list results = rush_call_back(b->f, b->inputs);
    keep_layouts(b, results);
    b->can_join &= !shows_aliases(emitter, b, results);
}

static void run_branch(void *context) {
    const block_run *b = context;
    fill_rooms(b->rooms, rush_call_back(b->f, b->inputs));
}

static bool branches_join(rush_emitter *e, block_run *branches) {
    if (!rehearse(e, rehearse_branch, &branches[0]) || !rehearse(e, rehearse_branch, &branches[1])) return false;
    const rush_list a = layouts_of(&branches[0]), b = layouts_of(&branches[1]);
    bool alike = a.count == b.count;
    for (int i = 0; alike && i < a.count; i++) alike = has_same_layout(a.items[i], b.items[i]);
    return alike;
}

static rush_list join_branches(rush_emitter *e, const rush_tensor *flag, block_run *branches) {
    const rush_list rooms = rush_list_of(new_rooms(e, layouts_of(branches)), layouts_of(branches).count);
    branches[0].rooms = branches[1].rooms = rooms;
    if (e->script.silence) return rooms;
    const int to_second = print_jump_if(e, flag, false);
    rush_explore(e, run_branch, &branches[0]);
    const int to_end = print_jump(e);
    rush_c_aim(e, to_second, rush_c_next_call(e));
    rush_explore(e, run_branch, &branches[1]);
    rush_c_aim(e, to_end, rush_c_next_call(e));
    return rush_pending() ? (rush_list){0} : rooms;
}

static rush_list cond(const rush_construct_call *c) {
    rush_emitter *e = emitter;
    const rush_list operands = {c->in.items + 1, c->in.count - 1};
    block_run branches[] = {{.f = &c->bodies[0], .inputs = operands}, {.f = &c->bodies[1], .inputs = operands}};
    const rush_tensor *flag = flag_of("cond", c->in.items[0]);
    const bool joins = flag && !flag->is_number && may_rehearse(e, c) && branches_join(e, branches);
    const rush_list results =
        joins ? join_branches(e, flag, branches) : rush_call_back(&c->bodies[!fork_at(e, flag)], operands);
    forget_layouts(&branches[0]);
    forget_layouts(&branches[1]);
    return results;
}

// ---- while_loop. Its blocks are the test and the body.

typedef struct {
    block_run body;
    const rush_callable *test;
    rush_tensor *flag;
    bool changes;  // its blocks write tensors
    bool *stays;   // for each carried tensor: the body writes it in place and returns it, so it is its own room
} loop;

static rush_tensor *test_of(const rush_callable *test, rush_list carried) {
    return flag_of("while_loop", rush_at(rush_call_back(test, carried), 0));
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
    const uint32_t *versions = versions_of(carried);
    const rush_tensor *flag = test_of(l->test, carried);
    const rush_list next = turn_of(l->body.f, carried);
    if (rush_pending()) return;
    keep_layouts(&l->body, next);
    l->body.can_join &= !flag->is_number;
    for (int i = 0; i < next.count; i++) {
        l->stays[i] = was_written(carried, versions, i);
        l->body.can_join &= is_plain(emitter, carried.items[i]) && has_same_layout(carried.items[i], next.items[i]) &&
                            (!l->stays[i] || next.items[i] == carried.items[i]);
        // A later turn might write the tensor that this one has passed on.
        if (l->changes && next.items[i] && !shares_storage(next.items[i], carried))
            l->body.can_join &= !rush_was_placed_before(emitter, next.items[i]->storage, l->body.placed);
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
    const uint32_t *versions = versions_of(rooms);
    const rush_list next = turn_of(l->body.f, rooms);
    for (int i = 0; i < next.count && !rush_pending(); i++)
        (void)RUSH_CHECK(l->stays[i] ? next.items[i] == rooms.items[i] : !was_written(rooms, versions, i),
                         RUSH_NOT_IMPLEMENTED,
                         "can't emit C for the op while_loop: only some paths write to carried tensor %d in place", i);
    fill_rooms(rooms, next);
}

static rush_list join_turns(rush_emitter *e, loop *l) {
    const rush_list carried = l->body.inputs;
    rush_tensor **rooms = rush_new_items(carried.count);
    for (int i = 0; rooms && i < carried.count; i++)
        rooms[i] = l->stays[i] ? carried.items[i] : rush_c_room_like(e, carried.items[i]);
    l->flag = rush_c_room_like(e, rush_new((rush_ints){0}, NULL, RUSH_BOOL));
    l->body.rooms = rush_list_of(rooms, carried.count);
    fill_rooms(l->body.rooms, carried);
    rush_print_trace(e);
    if (rush_pending()) return (rush_list){0};
    if (e->script.silence) return l->body.rooms;
    const int start = rush_c_next_call(e);
    rush_explore(e, run_test, l);
    const int to_end = print_jump_if(e, l->flag, false);
    rush_explore(e, run_turn, l);
    rush_c_aim(e, print_jump(e), start);
    rush_c_aim(e, to_end, rush_c_next_call(e));
    return rush_pending() ? (rush_list){0} : l->body.rooms;
}

static void require_a_turn_left(rush_emitter *e, int forked_turns, int turns) {
    (void)RUSH_CHECK(turns < MOST_KNOWN_TURNS, RUSH_NOT_IMPLEMENTED,
                     "can't emit C for the op while_loop: sizes alone make it take more than %d turns",
                     MOST_KNOWN_TURNS);
    if (rush_pending() || forked_turns <= e->options.most_turns) return;
    e->paths->status = RUSH_STATUS_TOO_MANY_TURNS;
    rush_fail(RUSH_RUNTIME_ERROR, "while_loop: it takes too many turns");
}

static rush_list while_loop(const rush_construct_call *c) {
    enum { TURNS_TO_SETTLE = 3 };  // layouts that still change after that many are taken never to stop
    rush_emitter *e = emitter;
    rush_scope scope = rush_open();
    rush_list carried = rush_keep(c->in);
    for (int turns = 0, forked_turns = 0; !rush_pending(); turns++) {
        loop l = {.body = {.f = &c->bodies[1], .inputs = carried},
                  .test = &c->bodies[0],
                  .changes = c->options.items[0],
                  .stays = rush_scratch(carried.count, sizeof(bool))};
        const bool joins = turns < TURNS_TO_SETTLE && may_rehearse(e, c) && rehearse(e, rehearse_turn, &l.body);
        forget_layouts(&l.body);
        if (joins) return rush_leave_with_all(scope, join_turns(e, &l));
        const rush_tensor *flag = test_of(l.test, carried);
        if (!fork_at(e, flag)) break;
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

// Returns whether the block changes tensors or the graph.
static bool take_over(rush_emitter *e, rush_block *b) {
    static const int64_t options[] = {false, true};
    bool changes = false;
    for (rush_statement *s = b->first; s; s = s->next) {
        bool inside = false;
        for (int i = 0; s->construct && i < s->construct->n_blocks; i++) inside |= take_over(e, &s->blocks[i]);
        changes |= inside || writes_in_place(s) || changes_history(s->construct);
        e->writes_in_place |= writes_in_place(s);
        e->differentiates |= differentiates(s->construct);
        if (s->construct != &rush_cond_construct && s->construct != &rush_while_loop_construct) continue;
        s->construct = s->construct == &rush_cond_construct ? &cond_construct : &while_loop_construct;
        s->options = (rush_ints){&options[inside], 1};
    }
    return changes;
}

void rush_take_over_control(rush_emitter *e) {
    e->differentiates = e->options.kind != RUSH_EMIT_FORWARD;
    take_over(e, &e->program->body);
}
