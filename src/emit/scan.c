// scan and map in emitted code. A long one whose turns can join is a real loop, so its length is one number in the
// script. Any other is unrolled.
//
// The first turns, the *head*, are always unrolled. They make the checks that eager code makes, let the carry's layout
// settle, and show that of the stacked outputs. Each later turn takes its rows, and puts its outputs, by a counter.
#include "emit/control.h"
#include "tensor/overrides.h"
#include "transforms/loops.h"

enum { HEAD = 2, MOST_UNROLLED = 16 };

typedef struct {
    rush_block_run body;  // its inputs are the first carry, and its rooms the carry of the later turns
    const char *name;
    rush_list xs, stacks;
    rush_tensor *counter;
    bool changes;
} scan_loop;

static rush_list carry_in(const scan_loop *l, rush_list results) {
    return (rush_list){results.items, rush_pending() ? 0 : l->body.inputs.count};
}

static rush_list outputs_in(const scan_loop *l, rush_list results) {
    const int n_carry = l->body.inputs.count;
    return rush_pending() ? (rush_list){0} : (rush_list){results.items + n_carry, results.count - n_carry};
}

static rush_list run_head(const scan_loop *l) {
    rush_tensor **starts = rush_new_items(l->xs.count);
    for (int i = 0; starts && i < l->xs.count; i++) starts[i] = rush_slice(l->xs.items[i], 0, 0, HEAD);
    if (rush_pending()) return (rush_list){0};
    return rush_scan_of(l->name, l->body.f, l->body.inputs, rush_list_of(starts, l->xs.count));
}

static bool any_was_written(rush_list tensors, const uint32_t *versions) {
    bool any = false;
    for (int i = 0; i < tensors.count; i++) any |= rush_was_written(tensors, versions, i);
    return any;
}

static bool are_plain(const rush_emitter *e, rush_list tensors) {
    bool all = true;
    for (int i = 0; i < tensors.count; i++) all &= rush_is_plain_value(e, tensors.items[i]);
    return all;
}

// ---- The rehearsal

// Eager code stacks the outputs at the end, and by then a later turn may have written one that is older than the loop.
static bool outputs_may_change(const rush_emitter *e, const scan_loop *l, rush_list outputs) {
    for (int i = 0; l->changes && i < outputs.count; i++) {
        const rush_tensor *t = outputs.items[i];
        if (t && !rush_shares_storage_with(t, l->xs) && rush_was_placed_before(e, t->storage, l->body.placed))
            return true;
    }
    return false;
}

static void rehearse_turn(void *context) {
    rush_emitter *e = rush_current_emitter();
    scan_loop *l = context;
    const rush_list head = run_head(l), carry = carry_in(l, head);
    rush_tensor **rows = rush_new_items(l->xs.count);
    for (int i = 0; rows && i < l->xs.count; i++) rows[i] = rush_select(l->xs.items[i], 0, HEAD);
    const rush_list inputs = rush_joined(carry, rush_list_of(rows, l->xs.count));
    const uint32_t *versions = rush_versions_of(inputs);
    const rush_list results = rush_call_back(l->body.f, inputs);
    if (rush_pending()) return;
    l->body.can_join = are_plain(e, head) && are_plain(e, results) && !any_was_written(inputs, versions) &&
                       !rush_shows_aliases(e, &l->body, carry_in(l, results)) &&
                       !outputs_may_change(e, l, outputs_in(l, results));
    for (int i = 0; i < carry.count; i++) l->body.can_join &= rush_have_one_layout(carry.items[i], results.items[i]);
}

// ---- The loop

// A copy, with the layout that eager code's view has, since a random op fills its result in the order of that.
static rush_tensor *current_row(const scan_loop *l, rush_tensor *x) {
    rush_tensor *view = rush_select(x, 0, 0);
    rush_tensor *row = rush_select(rush_index_select(x, 0, l->counter), 0, 0);
    if (rush_pending() || rush_have_one_layout(row, view)) return row;
    rush_tensor *room = rush_c_room_like(rush_current_emitter(), view);
    rush_copy_to_room(room, row);
    return room;
}

static void run_turn(void *context) {
    const scan_loop *l = context;
    rush_tensor **rows = rush_new_items(l->xs.count);
    for (int i = 0; rows && i < l->xs.count; i++) rows[i] = current_row(l, l->xs.items[i]);
    const rush_list inputs = rush_joined(l->body.rooms, rush_list_of(rows, l->xs.count));
    const uint32_t *versions = rush_versions_of(inputs);
    const rush_list results = rush_call_back(l->body.f, inputs), outputs = outputs_in(l, results);
    if (rush_pending() ||
        !RUSH_CHECK(
            !any_was_written(inputs, versions) && are_plain(rush_current_emitter(), outputs), RUSH_NOT_IMPLEMENTED,
            "can't emit C for the op %s: only some paths through a turn write its inputs, or are differentiable",
            l->name))
        return;
    for (int i = 0; i < outputs.count; i++) {
        if (l->stacks.items[i])
            rush_index_copy_(l->stacks.items[i], 0, l->counter, rush_unsqueeze(outputs.items[i], 0));
    }
    rush_fill_rooms(l->body.rooms, carry_in(l, results));
}

// Room for every turn's output, which starts with the head's.
static rush_tensor *new_stack(rush_emitter *e, rush_tensor *head, int64_t length) {
    if (!head) return NULL;
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(head));
    shape.items[0] = length;
    rush_tensor *stack = rush_c_room_like(e, rush_new_hollow(rush_ints_of(&shape), head->strides, 0, head->dtype));
    rush_copy_(rush_slice(stack, 0, 0, HEAD), head);
    return stack;
}

static rush_list join_turns(rush_emitter *e, scan_loop *l, int64_t length) {
    const rush_list head = run_head(l), carry = carry_in(l, head), outputs = outputs_in(l, head);
    rush_tensor **stacks = rush_new_items(outputs.count);
    for (int i = 0; stacks && i < outputs.count; i++) stacks[i] = new_stack(e, outputs.items[i], length);
    l->stacks = rush_list_of(stacks, outputs.count);
    l->body.rooms = rush_list_of(rush_new_rooms(e, carry), carry.count);
    l->counter = rush_c_room_like(e, rush_new(RUSH_INTS(1), NULL, RUSH_INT64));
    rush_fill_rooms(l->body.rooms, carry);
    rush_print_trace(e);
    if (!rush_pending() && !e->script.silence) {
        const rush_operand counter = rush_c_operand(e, l->counter);
        rush_c_say(e, "    *(int64_t *)%a = %d;\n    return 0;\n", counter, HEAD);
        rush_c_call(e);
        const int start = rush_c_next_call(e);
        rush_explore(e, run_turn, l);
        rush_c_say(e, "    return ++*(int64_t *)%a < %n;\n", counter, length);
        rush_c_aim(e, rush_c_call(e), start);
    }
    return rush_joined(l->body.rooms, l->stacks);
}

static rush_list run_loop(const char *name, const rush_construct_call *c) {
    rush_emitter *e = rush_current_emitter();
    const int64_t n_carry = c->options.items[1];
    if (!RUSH_REQUIRE(n_carry >= 0 && n_carry <= c->in.count, "%s: a statement has too few arguments", name))
        return (rush_list){0};
    scan_loop l = {.body = {.f = c->bodies, .inputs = {c->in.items, (int)n_carry}},
                   .name = name,
                   .xs = {c->in.items + n_carry, c->in.count - (int)n_carry},
                   .changes = rush_blocks_change(c)};
    const int64_t length = rush_loop_length(name, l.xs);
    const bool joins = length > MOST_UNROLLED && are_plain(e, c->in) && rush_may_rehearse(e, c) &&
                       rush_rehearse(e, rehearse_turn, &l.body);
    if (rush_pending()) return (rush_list){0};
    return joins ? join_turns(e, &l, length) : rush_scan_of(name, l.body.f, l.body.inputs, l.xs);
}

static rush_list scan(const rush_construct_call *c) { return run_loop("scan", c); }
const rush_construct rush_emitted_scan_construct = {.name = "scan", .n_blocks = 1, .run = scan};

static rush_list map(const rush_construct_call *c) { return run_loop("map", c); }
const rush_construct rush_emitted_map_construct = {.name = "map", .n_blocks = 1, .run = map};
