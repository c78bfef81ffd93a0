// Recording a turn. The thread is sealed, as for a replay, but its primitives go to a trace of the turn's own, and
// whatever a replay would give up on is an error, which ends the call and is then forgotten.
#include "compile/rolling/turn.h"

#include "compile/tracing/trace.h"

// ---- Buffers

rush_turn_buffer *rush_buffer_in_turn(const rush_turn *turn, const rush_tensor *t) {
    int count;
    rush_turn_buffer *buffers = rush_turn_buffers(turn, &count);
    for (int i = 0; i < count; i++) {
        if (buffers[i].storage == t->storage) return &buffers[i];
    }
    return NULL;
}

// Gives the trace's new buffers their counterparts.
static bool follow_trace(rush_turn *turn) {
    int count;
    for (rush_turn_buffers(turn, &count); count < rush_count_buffers(turn->trace); count++) {
        const rush_traced_buffer *traced = &rush_traced_buffers(turn->trace)[count];
        rush_turn_buffer *b = rush_buffer_extend(&turn->buffers, sizeof *b);
        if (!b) return false;
        *b = (rush_turn_buffer){.storage = traced->storage,
                                .role = traced->fresh ? RUSH_MADE : RUSH_FROM_OUTSIDE,
                                .base = traced->base,
                                .low = INT64_MAX};
        rush_ref(&b->storage->refs);
    }
    return !rush_pending();
}

static void note_read(rush_turn *turn, const rush_tensor *t) {
    const int index = rush_find_buffer(turn->trace, t->storage);
    if (index < 0) return;
    rush_turn_buffer *b = (rush_turn_buffer *)turn->buffers.data + index;
    const int64_t size = (int64_t)rush_element_size(t);
    b->low = rush_smaller(b->low, t->offset * size);
    b->high = rush_larger(b->high, (t->offset + rush_span(rush_shape_of(t), t->strides)) * size);
    b->dtype = !b->dtype || b->dtype == t->dtype ? t->dtype : RUSH_UINT8;
}

bool rush_keep_in_turn(rush_turn *turn, const rush_tensor *t, bool is_saved) {
    rush_turn_buffer *b = rush_buffer_in_turn(turn, t);
    if (!b || b->role == RUSH_FROM_OUTSIDE) return true;
    b->is_saved |= is_saved;
    b->outputs += !is_saved;
    const size_t unit =
        b->role == RUSH_ELEMENT ? rush_element_size(turn->parameters[turn->n_carry + b->index]) : b->storage->bytes;
    return unit % rush_element_size(t) == 0;
}

rush_tensor *rush_moved_to(rush_tensor *home, const rush_tensor *t) {
    if (!home) return NULL;
    const int64_t start = home->offset * (int64_t)rush_element_size(home) / (int64_t)rush_element_size(t);
    rush_tensor *moved = rush_relayout(home, rush_shape_of(t), t->strides, start + t->offset);
    if (!moved) return NULL;
    moved->dtype = t->dtype;
    moved->signs = t->signs;
    return moved;
}

// Lets go of the marks that the trace has set. What never gets values must not be taken for a tensor that has them.
static void close_trace(rush_turn *turn) {
    rush_thread_trace *trace = turn->trace;
    int count;
    const rush_turn_buffer *buffers = rush_turn_buffers(turn, &count);
    for (int i = 0; i < rush_count_buffers(trace); i++) {
        const rush_traced_buffer *traced = &rush_traced_buffers(trace)[i];
        if (traced->fresh || (i < count && buffers[i].role != RUSH_FROM_OUTSIDE)) traced->storage->marks = RUSH_LOST;
        else traced->storage->marks -= RUSH_HELD;
        rush_release_storage(traced->storage);
    }
    rush_buffer_free(&trace->key);
    rush_buffer_free(&trace->buffers);
    turn->trace = NULL;
}

void rush_drop_turn(rush_turn *turn) {
    if (!turn || !rush_unref(&turn->refs)) return;
    int count;
    for (rush_turn_buffer *b = rush_turn_buffers(turn, &count); count--; b++) rush_release_storage(b->storage);
    for (int i = 0; turn->parameters && i < turn->n_carry + turn->n_elements; i++) rush_release(turn->parameters[i]);
    for (int i = 0; turn->results && i < turn->n_carry + turn->n_outputs; i++) rush_release(turn->results[i]);
    rush_buffer_free(&turn->buffers);
    rush_free_graph(&turn->graph);
    rush_free_recording(turn->recording);
    rush_heap heap = turn->heap;
    rush_free_heap(&heap);
}

// ---- Calls

bool rush_refuse_turn(rush_turn *turn, const char *obstacle) {
    turn->is_refused = true;
    return rush_fail(RUSH_UNREPEATABLE, "a loop whose turns have %s can't run as one plan", obstacle);
}

static bool may_write(const rush_turn *turn, const rush_tensor *t) {
    const int index = rush_find_buffer(turn->trace, t->storage);
    return index < 0 ? !t->storage->data && !rush_marks(t->storage) : rush_traced_buffers(turn->trace)[index].fresh;
}

void rush_add_to_turn(rush_turn *turn, const rush_call *c) {
    for (int k = 0; k < c->n_in + c->n_out; k++) {
        const rush_tensor *t = k < c->n_in ? c->in[k] : c->out[k - c->n_in];
        const bool writes = k >= c->n_in || c->op->writes & rush_input_bit(k);
        if (t && writes && !may_write(turn, t)) rush_refuse_turn(turn, "a write to a tensor from outside");
        if (t && rush_marks(t->storage) & RUSH_LOST) rush_refuse_turn(turn, "a tensor with no values");
    }
    if (c->op->custom) rush_refuse_turn(turn, "a custom op");
    if (!rush_pending()) rush_note_call(c);
    if (rush_pending()) return;
    turn->has_effect |= c->op->random || c->op->check;
    rush_put_call(turn->trace, c);
    if (!follow_trace(turn)) return;
    for (int k = 0; k < c->n_in; k++) {
        if (c->in[k] && !(c->op->models & rush_input_bit(k))) note_read(turn, c->in[k]);
    }
}

// ---- Parameters

static bool is_plain(const rush_tensor *t) {
    return t->numel && !t->is_number && !t->level && !t->signs && !t->host_dispatches &&
           !(rush_marks(t->storage) & (RUSH_META | RUSH_LOST));
}

static rush_tensor *add_parameter(rush_turn *turn, rush_turn_role role, int index, const rush_tensor *model) {
    const int skipped = role == RUSH_ELEMENT;
    const rush_ints shape = {model->shape + skipped, model->ndim - skipped};
    const int64_t *strides = skipped || rush_is_dense(model) ? model->strides + skipped : NULL;
    const int64_t span = strides ? rush_span(shape, strides) : model->numel;
    rush_tensor *t =
        rush_new_over(rush_new_storage(span * rush_element_size(model), false), shape, strides, model->dtype);
    if (!t) return NULL;
    t->wants_grad = rush_tracks_history() && rush_needs_grad(model);
    t->is_inference = model->is_inference;
    t->storage->marks = RUSH_UNWRITTEN;
    if (rush_take_buffer(turn->trace, t) < 0 || !follow_trace(turn)) return NULL;
    rush_turn_buffer *b = rush_buffer_in_turn(turn, t);
    b->role = role;
    b->index = index;
    return turn->parameters[skipped * turn->n_carry + index] = rush_hold(t);
}

// What the function is given.
static rush_list make_arguments(rush_turn *turn, const rush_turn_request *request, const bool *is_handed_on) {
    const rush_list carry = request->carry, xs = request->xs;
    rush_tensor **arguments = rush_new_items(carry.count + xs.count);
    turn->parameters = RUSH_TAKE(&turn->heap, carry.count + xs.count, rush_tensor *);
    for (int i = 0; i < carry.count && !rush_pending(); i++) {
        rush_tensor *t = carry.items[i];
        arguments[i] = !t || is_handed_on[i] ? t : add_parameter(turn, RUSH_CARRIED_IN, turn->n_carry++, t);
    }
    for (int i = 0; i < xs.count && !rush_pending(); i++)
        arguments[carry.count + i] = add_parameter(turn, RUSH_ELEMENT, turn->n_elements++, xs.items[i]);
    return rush_list_of(arguments, carry.count + xs.count);
}

// ---- Results

typedef enum { REPEATABLE, HANDS_ON_MORE, UNSETTLED, REFUSED } outcome;

static outcome compare_carry(rush_list carry, rush_list arguments, rush_list returned, bool *is_handed_on) {
    outcome found = REPEATABLE;
    if (returned.count < carry.count) return REFUSED;
    for (int i = 0; i < carry.count; i++) {
        const rush_tensor *t = returned.items[i], *given = arguments.items[i], *model = carry.items[i];
        if (t == given) {
            if (t != model) found = HANDS_ON_MORE;
            is_handed_on[i] = true;
        } else if (given == model || !t || t->dtype != model->dtype || !rush_same_shape(t, model) ||
                   !(rush_same_strides(t, model->strides) || rush_same_strides(t, given->strides)) ||
                   (rush_tracks_history() && rush_needs_grad(t) != rush_needs_grad(model))) {
            return UNSETTLED;
        }
    }
    return found;
}

// The next turn reads a carried result where this one writes it, so that must be a whole buffer of its own.
static void place_carry(rush_turn *turn, int index) {
    rush_tensor *t = turn->results[index];
    rush_tensor *parameter = turn->parameters[index];
    rush_turn_buffer *b = rush_buffer_in_turn(turn, t);
    const bool is_whole = t->storage->bytes == parameter->storage->bytes && rush_same_strides(t, parameter->strides);
    bool is_shared = false;
    for (int i = 0; i < index; i++) is_shared |= turn->results[i]->storage == t->storage;
    turn->ends_in_alias |= !is_whole || is_shared || !b || (b->role != RUSH_MADE && b->role != RUSH_CARRIED_IN);
    if (!is_whole || !b || b->role != RUSH_MADE) {
        rush_tensor *copy = rush_copy_(rush_empty_like(rush_detach(parameter)), rush_detach(t));
        if (!copy) return;
        b = rush_buffer_in_turn(turn, copy);
    }
    b->role = RUSH_CARRIED_OUT;
    b->index = index;
}

static bool take_results(rush_turn *turn, rush_list carry, rush_list returned, const bool *is_handed_on) {
    turn->results = RUSH_TAKE(&turn->heap, returned.count, rush_tensor *);
    if (!(turn->positions = RUSH_TAKE(&turn->heap, returned.count, int))) return false;
    turn->n_returned = returned.count;
    for (int i = 0, count = 0; i < returned.count; i++) {
        rush_tensor *t = returned.items[i];
        if (!t || (i < carry.count && is_handed_on[i])) continue;
        if (!is_plain(t)) return false;
        turn->has_gradient |= rush_tracks_history() && rush_needs_grad(t);
        turn->n_outputs += i >= carry.count;
        turn->positions[count] = i;
        turn->results[count++] = rush_hold(t);
    }
    for (int i = 0; i < turn->n_carry && !rush_pending(); i++) place_carry(turn, i);
    for (int i = 0; i < turn->n_outputs; i++) {
        if (!rush_keep_in_turn(turn, turn->results[turn->n_carry + i], false)) return false;
    }
    return !rush_pending();
}

static bool end_key(rush_turn *turn) {
    int count;
    const rush_turn_buffer *buffers = rush_turn_buffers(turn, &count);
    const int length = (int)(turn->trace->key.size / sizeof(int64_t));
    int64_t *words = RUSH_TAKE(&turn->heap, length + count + 2, int64_t);
    if (!words) return false;
    if (length) memcpy(words, turn->trace->key.data, turn->trace->key.size);
    for (int i = 0; i < count; i++) {
        const rush_turn_buffer *b = &buffers[i];
        words[length + i] =
            rush_buffer_word(&rush_traced_buffers(turn->trace)[i], b->role != RUSH_MADE || rush_is_kept(b));
    }
    words[length + count] = count;
    words[length + count + 1] = rush_default_dtype();
    turn->key = (rush_ints){words, length + count + 2};
    turn->calls = turn->trace->nodes;
    return true;
}

// ---- The call

static outcome call_function(rush_turn *turn, const rush_turn_request *request, bool *is_handed_on) {
    const bool tracks = rush_tracks_history();
    const uint64_t since = rush_thread.next_sequence;
    const rush_list arguments = make_arguments(turn, request, is_handed_on);
    const rush_list returned = rush_call_back(request->f, arguments);
    rush_review_hazards(turn->recording, returned, true);
    if (rush_pending() || turn->is_refused || tracks != rush_tracks_history()) return REFUSED;
    const outcome found = compare_carry(request->carry, arguments, returned, is_handed_on);
    if (found != REPEATABLE) return found;
    const bool is_taken = take_results(turn, request->carry, returned, is_handed_on) &&
                          (!turn->has_gradient || rush_take_graph(turn, since)) && end_key(turn);
    return is_taken ? REPEATABLE : REFUSED;
}

static outcome call_sealed(rush_turn *turn, const rush_turn_request *request, bool *is_handed_on) {
    const rush_witness *witness = request->f->witness;
    rush_guarded_call *around = rush_has_key(RUSH_KEY_SEAL) ? rush_current_recording()->guarded : NULL;
    rush_guarded_call guarded = {
        .skips_optional_checks = request->skips_optional_checks || rush_compile_upcalls.forbids_breaks(),
        .handlers = (witness && witness->may_catch) || (around && around->handlers > 0),
        .sees_arrays = witness && witness->sees_arrays};
    rush_thread_trace trace = {.is_novel = true};
    turn->trace = &trace;
    turn->recording->turn = turn;
    turn->recording->guarded = &guarded;
    turn->recording->gathers = true;

    const bool no_grad = rush_thread.no_grad;
    const uint32_t era = rush_thread.era;
    rush_recording *outer = rush_swap_recording(turn->recording);
    const bool was_sealed = rush_set_key(RUSH_KEY_SEAL, true);
    if (!was_sealed) rush_thread.era = rush_new_era();  // else what the turn makes is also the outer recording's own
    const rush_scope scope = rush_open();
    const outcome found = call_function(turn, request, is_handed_on);
    rush_leave(scope);
    rush_set_key(RUSH_KEY_SEAL, was_sealed);
    rush_swap_recording(outer);
    rush_thread.era = era;
    rush_thread.no_grad = no_grad;

    if (around) around->has_checks |= guarded.has_checks;
    turn->recording->guarded = NULL;
    close_trace(turn);
    return found;
}

static rush_turn *new_turn(void) {
    rush_heap heap = {0};
    rush_turn *turn = rush_own_trace() ? RUSH_TAKE(&heap, 1, rush_turn) : NULL;
    if (!turn) return NULL;
    turn->refs = 1;
    turn->heap = heap;
    if ((turn->recording = rush_new_recording())) return turn;
    rush_drop_turn(turn);
    return NULL;
}

static bool are_plain(rush_list tensors) {
    for (int i = 0; i < tensors.count; i++) {
        if (tensors.items[i] && !is_plain(tensors.items[i])) return false;
    }
    return true;
}

// If the error is the program's own, a real turn will come to it.
static void forget_error(const rush_witness *witness) {
    if (rush_pending() && rush_thread.error != RUSH_OUT_OF_MEMORY && (!witness || witness->forgive()))
        rush_take_error();
}

rush_turn *rush_record_turn(rush_turn_request *request) {
    bool *is_handed_on = rush_pending() ? NULL : rush_scratch(request->carry.count, sizeof *is_handed_on);
    request->is_unsettled = false;
    if (!is_handed_on || !are_plain(request->carry) || !are_plain(request->xs)) return NULL;
    memset(is_handed_on, 0, request->carry.count * sizeof *is_handed_on);
    outcome found = HANDS_ON_MORE;
    for (rush_turn *turn; found == HANDS_ON_MORE && (turn = new_turn()); rush_drop_turn(turn)) {
        found = call_sealed(turn, request, is_handed_on);
        if (found == REPEATABLE) return turn;
    }
    request->is_unsettled = found == UNSETTLED;
    forget_error(request->f->witness);
    return NULL;
}
