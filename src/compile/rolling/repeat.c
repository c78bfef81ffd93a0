// Repeating a recorded turn, as one call of the loop primitive.
#include "compile/rolling/loop.h"
#include "compile/rolling/turn.h"

// The call, as it is put together. Until it is made, a result's number counts down from -1.
typedef struct {
    const rush_turn *turn;
    rush_repetition how;
    rush_tensor **in;
    rush_loop_place *places;
    rush_loop_carry *carries;
    int64_t *sizes;
    int *stacks;  // for each kept buffer that the turn writes or carries: the result that has it
    int n_in, n_out, n_places;
} loop_call;

static int64_t add_input(loop_call *c, rush_tensor *t) {
    c->in[c->n_in] = t;
    return c->n_in++;
}

static int64_t add_result(loop_call *c, int64_t count, int64_t bytes) {
    if (__builtin_mul_overflow(count, bytes, &c->sizes[c->n_out]))
        rush_fail(RUSH_OUT_OF_MEMORY, "the values of %" PRId64 " turns don't fit in memory", count);
    return -++c->n_out;
}

static int64_t operand_number(const loop_call *c, int64_t operand) {
    return operand < 0 ? c->n_in - 1 - operand : operand;
}

// ---- The buffers

static void add_place(loop_call *c, int buffer, int64_t operand, int64_t start, int64_t step) {
    if (c->how.is_reversed) start += (c->how.turns - 1) * step;
    c->places[c->n_places++] = (rush_loop_place){
        .buffer = buffer, .operand = operand, .start = start, .step = c->how.is_reversed ? -step : step};
}

// Only what the turn reads, so that the call's key says nothing of where that lies in its storage.
static rush_tensor *window_on(const rush_turn_buffer *b) {
    const int64_t size = rush_dtypes[b->dtype].size;
    rush_ref(&b->storage->refs);
    rush_tensor *t = rush_new_over(b->storage, RUSH_INTS((b->high - b->low) / size), NULL, b->dtype);
    if (t) t->offset = b->low / size;
    return t;
}

static void place_buffers(loop_call *c, rush_tensor *const *xs) {
    int count;
    const rush_turn_buffer *buffers = rush_turn_buffers(c->turn, &count);
    for (int i = 0; i < count; i++) {
        const rush_turn_buffer *b = &buffers[i];
        if (b->role == RUSH_FROM_OUTSIDE) {
            add_place(c, i, add_input(c, window_on(b)), b->base - b->low, 0);
        } else if (b->role == RUSH_ELEMENT) {
            rush_tensor *x = xs[b->index];
            add_place(c, i, add_input(c, x), 0, x->strides[0] * (int64_t)rush_element_size(x));
        } else if (b->role == RUSH_CARRIED_IN) {
            c->carries[b->index].in = i;
        } else if (b->role == RUSH_CARRIED_OUT) {
            c->carries[b->index].out = i;
        } else if (rush_is_kept(b)) {
            c->stacks[i] = c->n_out;
            add_place(c, i, add_result(c, c->how.turns, b->storage->bytes), 0, b->storage->bytes);
        }
    }
}

static rush_tensor *laid_out_like(rush_tensor *t, const rush_tensor *model) {
    return rush_same_strides(t, model->strides) ? t : rush_clone_with(rush_detach(t), RUSH_CONTIGUOUS_FORMAT);
}

static void place_carry(loop_call *c, int index, rush_tensor *first) {
    int count;
    const rush_turn_buffer *buffers = rush_turn_buffers(c->turn, &count);
    rush_loop_carry *carry = &c->carries[index];
    const bool is_kept = rush_is_kept(&buffers[carry->in]) || rush_is_kept(&buffers[carry->out]);
    carry->bytes = buffers[carry->in].storage->bytes;
    carry->slots = is_kept ? c->how.turns + 1 : 2;
    carry->first = add_input(c, laid_out_like(first, c->turn->parameters[index]));
    c->stacks[carry->in] = c->stacks[carry->out] = c->n_out;
    carry->room = add_result(c, carry->slots, carry->bytes);
    carry->last = add_result(c, 1, carry->bytes);
}

// ---- The call

static rush_ints words_of(const void *items, int count, size_t size) {
    return (rush_ints){items, (int)(count * size / sizeof(int64_t))};
}

static rush_tensor **execute(loop_call *c) {
    const rush_turn *turn = c->turn;
    add_result(c, 1, sizeof(int64_t));
    for (rush_loop_place *p = c->places; p < c->places + c->n_places; p++) p->operand = operand_number(c, p->operand);
    for (rush_loop_carry *carry = c->carries; carry < c->carries + turn->n_carry; carry++) {
        carry->room = operand_number(c, carry->room);
        carry->last = operand_number(c, carry->last);
    }
    const rush_loop_attrs attrs = {.key = turn->key,
                                   .calls = turn->calls,
                                   .places = words_of(c->places, c->n_places, sizeof *c->places),
                                   .carries = words_of(c->carries, turn->n_carry, sizeof *c->carries),
                                   .sizes = {c->sizes, c->n_out},
                                   .turns = c->how.turns,
                                   .condition = c->how.has_condition ? turn->n_carry - 1 : -1};
    rush_tensor **out = rush_new_items(c->n_out);
    if (rush_has_key(RUSH_KEY_SEAL)) rush_note_generators_of(turn->recording);
    if (rush_pending()) return NULL;
    const char *outer = rush_begin_op("loop");
    rush_execute(&(rush_call){
        .op = &rush_loop_op, .in = c->in, .n_in = c->n_in, .attrs = &attrs, .out = out, .n_out = c->n_out});
    if (!rush_pending() && !rush_has_key(RUSH_KEY_SEAL) && (turn->has_effect || c->how.has_condition))
        rush_compile_upcalls.flush("it may draw numbers, refuse a value or never end, and so can't wait");
    rush_end_op(outer);
    return rush_pending() ? NULL : out;
}

// ---- Its results

// A carry's slots are in the order of the turns, so the rows of a reversed one have to be turned round.
static rush_tensor *home_of(const loop_call *c, const rush_turn_buffer *b, rush_tensor *stack, int64_t turns) {
    const int64_t bytes = b->storage->bytes;
    rush_tensor *rows = rush_relayout(stack, RUSH_INTS(turns, bytes), NULL, b->role == RUSH_CARRIED_OUT ? bytes : 0);
    return c->how.is_reversed && b->role != RUSH_MADE ? rush_flip(rows, RUSH_INTS(0)) : rows;
}

static rush_tensor *stack_output(const rush_turn *turn, rush_tensor *t, rush_tensor *const *homes, int64_t turns) {
    int count;
    const rush_turn_buffer *buffers = rush_turn_buffers(turn, &count), *b = rush_buffer_in_turn(turn, t);
    rush_tensor *home = b ? homes[b - buffers] : NULL;
    int64_t shape[RUSH_MAX_DIMS + 1] = {turns}, strides[RUSH_MAX_DIMS + 1] = {0};
    if (home) strides[0] = home->strides[0] * (int64_t)rush_element_size(home) / (int64_t)rush_element_size(t);
    memcpy(shape + 1, t->shape, t->ndim * sizeof *shape);
    memcpy(strides + 1, t->strides, t->ndim * sizeof *strides);
    rush_tensor *first = home ? rush_moved_to(home, t) : t;
    rush_tensor *all = first ? rush_relayout(first, (rush_ints){shape, t->ndim + 1}, strides, first->offset) : NULL;
    const bool is_own = home && b->role == RUSH_MADE && b->outputs == 1 && !b->is_saved && t->contiguous &&
                        t->numel * rush_element_size(t) == t->storage->bytes;
    return is_own ? all : rush_clone_with(all, RUSH_CONTIGUOUS_FORMAT);
}

rush_list rush_run_turns(const rush_turn *turn, rush_list inputs, rush_repetition *how, rush_tensor **homes) {
    int count;
    const rush_turn_buffer *buffers = rush_turn_buffers(turn, &count);
    rush_tensor *const *xs = inputs.items + turn->n_carry;
    rush_tensor **results = rush_new_items(turn->n_carry + turn->n_outputs);
    loop_call c = {.turn = turn,
                   .how = *how,
                   .in = rush_new_items(count),
                   .places = rush_scratch(count, sizeof *c.places),
                   .carries = rush_scratch(turn->n_carry, sizeof *c.carries),
                   .sizes = rush_scratch(count + 1, sizeof *c.sizes),
                   .stacks = rush_scratch(count, sizeof *c.stacks)};
    if (rush_pending()) return (rush_list){0};
    place_buffers(&c, xs);
    for (int i = 0; i < turn->n_carry; i++) place_carry(&c, i, inputs.items[i]);
    rush_tensor **out = execute(&c);
    if (!out) return (rush_list){0};

    if (how->has_condition && turn->has_gradient) memcpy(&how->turns, rush_read(out[c.n_out - 1]), sizeof how->turns);
    for (int i = 0; i < count && !rush_pending(); i++) {
        const rush_turn_buffer *b = &buffers[i];
        if (rush_is_kept(b))
            homes[i] = b->role == RUSH_ELEMENT ? xs[b->index] : home_of(&c, b, out[c.stacks[i]], how->turns);
    }
    for (int i = 0; i < turn->n_carry; i++)
        results[i] = rush_moved_to(out[c.carries[i].last - c.n_in], turn->parameters[i]);
    for (int i = turn->n_carry; i < turn->n_carry + turn->n_outputs && !rush_pending(); i++)
        results[i] = stack_output(turn, turn->results[i], homes, how->turns);
    return rush_list_of(results, turn->n_carry + turn->n_outputs);
}

rush_list rush_repeat_turn(rush_turn *turn, rush_list carry, rush_list xs, rush_repetition how) {
    int count;
    rush_turn_buffers(turn, &count);
    const rush_scope scope = rush_open();
    rush_tensor **moving = rush_new_items(turn->n_carry), **homes = rush_new_items(count);
    rush_tensor **returned = rush_new_items(turn->n_returned);
    if (rush_pending()) return rush_leave_with_all(scope, (rush_list){0});
    for (int i = 0; i < turn->n_carry; i++) moving[i] = carry.items[turn->positions[i]];
    const rush_list inputs = rush_joined((rush_list){moving, turn->n_carry}, xs);
    const rush_list results = turn->has_gradient ? rush_run_turns_with_gradient(turn, inputs, how)
                                                 : rush_run_turns(turn, inputs, &how, homes);
    for (int i = 0; i < carry.count; i++) returned[i] = carry.items[i];
    for (int i = 0; i < results.count; i++) returned[turn->positions[i]] = results.items[i];
    return rush_leave_with_all(scope, rush_list_of(returned, turn->n_returned));
}
