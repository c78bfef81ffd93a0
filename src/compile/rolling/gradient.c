// The node of a rolled loop. Its inputs are the turn's: the carry, xs, and the tensors from outside.
//
// Backward goes through the turns from the last. Each is a pass of the engine over a copy of the turn's graph, and that
// is itself a loop, which carries the carry's gradients and the sums of those of the tensors from outside. A pass that
// is being recorded needs the histories of what was saved, so for that the copies are joined into the whole graph.
#include "compile/rolling/turn.h"

typedef struct {
    atomic_int refs;
    rush_turn *turn;  // held
    rush_repetition how;
    int n_inputs;
    // Held, and NULL for an input with no history. Each leads to its input through a node of its own, where a pass over
    // the copies stops, even if one input is computed from another.
    rush_tensor *handles[];
} loop_record;

static size_t size_of_record(int inputs) { return sizeof(loop_record) + inputs * sizeof(rush_tensor *); }

static void drop_record(void *data) {
    loop_record *r = data;
    if (!rush_unref(&r->refs)) return;
    for (int i = 0; i < r->n_inputs; i++) rush_release(r->handles[i]);
    rush_drop_turn(r->turn);
    rush_free(r, size_of_record(r->n_inputs));
}

static rush_list tail_of(rush_list list, int start) {
    return rush_pending() ? (rush_list){0} : (rush_list){list.items + start, list.count - start};
}

static rush_list rows_at(rush_list stacks, int64_t turn) {
    rush_tensor **rows = rush_new_items(stacks.count);
    for (int i = 0; rows && i < stacks.count; i++) rows[i] = rush_select(stacks.items[i], 0, turn);
    return rush_list_of(rows, stacks.count);
}

// ---- A pass over copies

typedef struct {
    const loop_record *record;
    const rush_turn *turn;
    const bool *wanted;
    rush_list grads, saved;  // of the whole loop
} backward;

// The carry's gradient is needed for the earlier turns, whoever wants it.
static rush_tensor *handle_for(const backward *b, int input) {
    return input < b->turn->n_carry || b->wanted[input] ? b->record->handles[input] : NULL;
}

// A place for each buffer, given a tensor for each that is saved.
static rush_tensor **spread_homes(const rush_turn *turn, rush_list saved) {
    int count, next = 0;
    const rush_turn_buffer *buffers = rush_turn_buffers(turn, &count);
    rush_tensor **homes = rush_new_items(count);
    for (int i = 0; homes && i < count; i++) homes[i] = buffers[i].is_saved ? rush_at(saved, next++) : NULL;
    return homes;
}

// As rush_gradients, but any item of the three lists may be NULL.
static rush_list pull_back(rush_list outputs, rush_list grads, rush_list inputs, unsigned flags) {
    rush_tensor **roots = rush_new_items(outputs.count), **seeds = rush_new_items(outputs.count);
    rush_tensor **targets = rush_new_items(inputs.count), **results = rush_new_items(inputs.count);
    if (rush_pending()) return (rush_list){0};
    int n_roots = 0, n_targets = 0;
    for (int i = 0; i < outputs.count; i++) {
        roots[n_roots] = outputs.items[i];
        seeds[n_roots] = grads.items[i];
        n_roots += outputs.items[i] && grads.items[i];
    }
    for (int i = 0; i < inputs.count; i++) {
        if (inputs.items[i]) targets[n_targets++] = inputs.items[i];
    }
    rush_list found = {0};
    if (n_roots && n_targets)
        found = rush_gradients((rush_list){roots, n_roots}, (rush_list){seeds, n_roots},
                               (rush_list){targets, n_targets}, flags | RUSH_ALLOW_UNUSED);
    for (int i = 0, next = 0; i < inputs.count; i++) results[i] = inputs.items[i] ? rush_at(found, next++) : NULL;
    return rush_list_of(results, inputs.count);
}

// ---- Turn by turn

// Takes: the carry's gradients, the sums | a row of each output's gradient that there is, and of each saved buffer.
// Gives: the same two | the elements' gradients.
static rush_list pull_back_turn(rush_list arguments, void *context) {
    const backward *b = context;
    const rush_turn *turn = b->turn;
    const int n_carry = turn->n_carry, n_parameters = n_carry + turn->n_elements, n_outside = turn->graph.n_outside;
    rush_tensor **inputs = rush_new_items(n_parameters + n_outside), **grads = rush_new_items(b->grads.count);
    rush_tensor **results = rush_new_items(n_parameters + n_outside);
    if (rush_pending()) return (rush_list){0};
    int next = n_carry + n_outside;
    for (int i = 0; i < b->grads.count; i++)
        grads[i] = i < n_carry ? arguments.items[i] : b->grads.items[i] ? arguments.items[next++] : NULL;
    for (int i = 0; i < n_parameters + n_outside; i++) {
        rush_tensor *t = inputs[i] = handle_for(b, i);
        if (t && i >= n_carry && i < n_parameters)
            inputs[i] = rush_handle_on(t->grad_fn, 0, rush_shape_of(turn->parameters[i]), t->dtype);
    }
    rush_tensor **homes = spread_homes(turn, tail_of(arguments, next));
    const rush_list outputs = rush_pending() ? (rush_list){0} : rush_copy_graph(turn, inputs, homes);
    const rush_list found =
        pull_back(outputs, (rush_list){grads, b->grads.count}, (rush_list){inputs, n_parameters + n_outside}, 0);
    if (rush_pending()) return (rush_list){0};

    for (int i = 0; i < n_carry; i++) results[i] = found.items[i];
    for (int i = 0; i < n_outside; i++) {
        rush_tensor *sum = arguments.items[n_carry + i], *term = found.items[n_parameters + i];
        results[n_carry + i] = sum && term ? rush_add(sum, term) : sum ? sum : term;
    }
    for (int i = 0; i < turn->n_elements; i++) results[n_carry + n_outside + i] = found.items[n_carry + i];
    return rush_list_of(results, n_parameters + n_outside);
}

// Turns 0 to `count`, as one plan. The list is empty if that can't be; `attempts` then says whether to try again.
static rush_list roll_back(const rush_callable *f, rush_list state, rush_list stacks, int64_t count, int *attempts) {
    enum { LEAST_TURNS = 4, MOST_ATTEMPTS = 8 };
    if (count < LEAST_TURNS || *attempts >= MOST_ATTEMPTS || !rush_may_roll()) return (rush_list){0};
    rush_turn_request request = {.f = f, .carry = state, .xs = stacks, .skips_optional_checks = true};
    rush_turn *turn = rush_record_turn(&request);
    *attempts = request.is_unsettled ? *attempts + 1 : MOST_ATTEMPTS;
    const rush_list results =
        turn ? rush_repeat_turn(turn, state, stacks, (rush_repetition){.turns = count, .is_reversed = true})
             : (rush_list){0};
    rush_drop_turn(turn);
    return results;
}

// The gradient of one of xs: the stack of the first `n_rolled` turns, and then a row for each other. Any may be NULL.
static rush_tensor *join_rows(const rush_tensor *element, rush_tensor *rolled, int64_t n_rolled, rush_list rows) {
    bool has_any = rolled;
    for (int i = 0; i < rows.count; i++) has_any |= rows.items[i] != NULL;
    rush_tensor **parts = has_any ? rush_new_items(rows.count) : NULL;
    if (!parts) return NULL;
    rush_tensor *zeros = rush_zeros_with(rush_shape_of(element), element->dtype);
    for (int i = 0; i < rows.count; i++) parts[i] = rows.items[i] ? rows.items[i] : zeros;
    rush_tensor *rest = rush_stack((rush_list){parts, rows.count});
    if (!n_rolled || !rest) return rest;
    int64_t shape[RUSH_MAX_DIMS];
    memcpy(shape, rest->shape, rest->ndim * sizeof *shape);
    shape[0] = n_rolled;
    return rush_cat(RUSH_LIST(rolled ? rolled : rush_expand(zeros, (rush_ints){shape, rest->ndim}), rest));
}

static rush_list stacks_for_turns(const backward *b) {
    rush_tensor **stacks = rush_new_items(b->grads.count + b->saved.count);
    int count = 0;
    for (int i = b->turn->n_carry; stacks && i < b->grads.count; i++) {
        if (b->grads.items[i]) stacks[count++] = b->grads.items[i];
    }
    for (int i = 0; stacks && i < b->saved.count; i++) stacks[count++] = rush_detach(b->saved.items[i]);
    return rush_list_of(stacks, count);
}

static rush_list pull_back_by_turns(const backward *b) {
    const rush_turn *turn = b->turn;
    const int n_carry = turn->n_carry, n_elements = turn->n_elements, n_state = n_carry + turn->graph.n_outside;
    const int64_t turns = b->record->how.turns;
    const rush_callable f = {.f = pull_back_turn, .context = (void *)b};
    const rush_list stacks = stacks_for_turns(b);
    rush_tensor **rows = rush_new_items(n_elements * turns);  // held
    rush_tensor **results = rush_new_items(b->record->n_inputs), **first = rush_new_items(n_state);
    if (rush_pending()) return (rush_list){0};
    for (int i = 0; i < n_carry; i++) first[i] = b->grads.items[i];

    const rush_scope scope = rush_open();
    rush_list state = {first, n_state}, rolled = {0};
    int64_t left = turns;
    for (int attempts = 0; left && !rolled.count && !rush_pending();) {
        left--;
        const rush_list found = rush_call_back(&f, rush_joined(state, rows_at(stacks, left)));
        for (int i = 0; i < n_elements; i++) rows[i * turns + left] = rush_retain(rush_at(found, n_state + i));
        state = rush_leave_with_all(scope, rush_list_of((rush_tensor **)found.items, n_state));
        if (!rush_pending()) rolled = roll_back(&f, state, stacks, left, &attempts);
    }
    if (rolled.count) state = rolled;
    for (int i = 0; i < n_state; i++) results[i < n_carry ? i : i + n_elements] = rush_at(state, i);
    for (int i = 0; i < n_elements && !rush_pending(); i++)
        results[n_carry + i] = join_rows(turn->parameters[n_carry + i], rush_at(rolled, n_state + i), left,
                                         (rush_list){rows + i * turns + left, (int)(turns - left)});
    for (int64_t i = 0; i < n_elements * turns; i++) rush_release(rows[i]);
    return rush_list_of(results, b->record->n_inputs);
}

// ---- All at once

// Returns the last carry, and then the outputs of each turn.
static rush_list copy_all_turns(const backward *b, rush_list handles) {
    const rush_turn *turn = b->turn;
    const int n_carry = turn->n_carry, n_outputs = turn->n_outputs, turns = (int)b->record->how.turns;
    rush_tensor **inputs = rush_join_inputs(handles, (rush_list){0});
    rush_tensor **outputs = rush_new_items(n_carry + (int64_t)turns * n_outputs);
    rush_list *elements = rush_scratch(turn->n_elements, sizeof *elements);
    for (int i = 0; i < turn->n_elements && !rush_pending(); i++)
        elements[i] = inputs[n_carry + i] ? rush_unbind(inputs[n_carry + i]) : (rush_list){0};
    for (int t = 0; t < turns && !rush_pending(); t++) {
        for (int i = 0; i < turn->n_elements; i++) inputs[n_carry + i] = rush_at(elements[i], t);
        rush_tensor **homes = spread_homes(turn, rows_at(b->saved, t));
        const rush_list results = rush_pending() ? (rush_list){0} : rush_copy_graph(turn, inputs, homes);
        for (int i = 0; i < n_carry; i++) outputs[i] = inputs[i] = rush_at(results, i);
        for (int i = 0; i < n_outputs; i++) outputs[n_carry + t * n_outputs + i] = rush_at(results, n_carry + i);
    }
    return rush_list_of(outputs, n_carry + turns * n_outputs);
}

static rush_list pull_back_whole_graph(const backward *b) {
    const int n_carry = b->turn->n_carry, n_outputs = b->turn->n_outputs;
    const rush_list handles = {b->record->handles, b->record->n_inputs};
    // The copies belong where the loop ran, beneath any transform or mode that is around this pass.
    struct rush_level *level = rush_thread.level;
    struct rush_interceptor *interceptor = rush_thread.dispatch.interceptor;
    rush_thread.level = NULL;
    rush_thread.dispatch.interceptor = NULL;
    const rush_list outputs = copy_all_turns(b, handles);
    rush_thread.level = level;
    rush_thread.dispatch.interceptor = interceptor;

    rush_tensor **grads = rush_new_items(outputs.count), **targets = rush_new_items(handles.count);
    if (rush_pending()) return (rush_list){0};
    for (int i = 0; i < n_carry; i++) grads[i] = b->grads.items[i];
    for (int i = 0; i < n_outputs; i++) {
        const rush_list rows = b->grads.items[n_carry + i] ? rush_unbind(b->grads.items[n_carry + i]) : (rush_list){0};
        for (int t = 0; t < rows.count; t++) grads[n_carry + t * n_outputs + i] = rows.items[t];
    }
    for (int i = 0; i < handles.count; i++) targets[i] = b->wanted[i] ? handles.items[i] : NULL;
    return pull_back(outputs, (rush_list){grads, outputs.count}, (rush_list){targets, handles.count},
                     RUSH_CREATE_GRAPH | RUSH_RETAIN_GRAPH);
}

// ---- The node

static rush_list loop_backward(rush_context *context, rush_list grads) {
    const loop_record *r = context->data;
    const backward b = {
        .record = r, .turn = r->turn, .wanted = context->needs_grad, .grads = grads, .saved = context->saved};
    return rush_tracks_history() ? pull_back_whole_graph(&b) : pull_back_by_turns(&b);
}

static rush_list loop_forward(rush_context *context, rush_list inputs) {
    loop_record *r = context->data;
    const rush_turn *turn = r->turn;
    int count, n_saved = 0, n_constant = 0;
    const rush_turn_buffer *buffers = rush_turn_buffers(turn, &count);
    rush_ref(&r->refs);
    context->release = drop_record;
    context->materialize_grads = false;
    rush_tensor **homes = rush_new_items(count), **constant = rush_new_items(turn->n_carry + turn->n_outputs);
    const rush_list results = rush_pending() ? (rush_list){0} : rush_run_turns(turn, inputs, &r->how, homes);
    if (rush_pending()) return (rush_list){0};
    for (int i = 0; i < count; i++) {
        if (buffers[i].is_saved) homes[n_saved++] = homes[i];
    }
    for (int i = 0; i < results.count; i++) {
        if (!rush_needs_grad(turn->results[i])) constant[n_constant++] = results.items[i];
    }
    context->saved = (rush_list){homes, n_saved};
    context->non_differentiable = (rush_list){constant, n_constant};
    return results;
}

static rush_tensor *handle_to(rush_tensor *t) {
    rush_node *node = rush_new_node(&(rush_call){.op = &rush_op_prim_alias, .in = &t, .n_in = 1, .n_out = 1});
    if (!node) return NULL;
    rush_tensor *handle = rush_handle_on(node, 0, rush_shape_of(t), t->dtype);
    rush_drop_node(node);
    return handle;
}

rush_list rush_run_turns_with_gradient(rush_turn *turn, rush_list inputs, rush_repetition how) {
    static const rush_custom loop = {.name = "Loop", .forward = loop_forward, .backward = loop_backward};
    inputs = rush_joined(inputs, (rush_list){(rush_tensor **)turn->graph.outside.data, turn->graph.n_outside});
    loop_record *r = rush_pending() ? NULL : rush_alloc(size_of_record(inputs.count));
    if (!r) return (rush_list){0};
    *r = (loop_record){.refs = 1, .turn = turn, .how = how, .n_inputs = inputs.count};
    rush_ref(&turn->refs);
    for (int i = 0; i < inputs.count; i++) r->handles[i] = rush_retain(handle_to(inputs.items[i]));
    const rush_list results = rush_apply(&loop, inputs, r);
    drop_record(r);
    return results;
}
