// Recording one call of a static function.
#include <stdio.h>

#include "autograd/autograd.h"
#include "compile/rolling/turn.h"
#include "compile/tracing/trace.h"

typedef struct {
    rush_storage *storage;  // not held: the trace has it
    rush_counter *counter;
    uint32_t before;  // its value
} noted_write;

typedef struct {
    rush_storage *storage;  // only compared
    rush_settings_source source;
} noted_settings;

typedef struct {
    const rush_op *op;
    rush_dtype result;
    const char *caller;
} noted_call;

#define EACH(type, item, buffer) \
    for (type *item = (type *)(buffer).data; (buffer).size && (char *)item < (buffer).data + (buffer).size; item++)

static _Thread_local rush_recording *current;

rush_recording *rush_current_recording(void) { return current; }

rush_recording *rush_swap_recording(rush_recording *r) {
    rush_recording *before = current;
    current = r;
    return before;
}

rush_recording *rush_new_recording(void) {
    rush_heap heap = {0};
    rush_recording *r = RUSH_TAKE(&heap, 1, rush_recording);
    if (r) r->heap = heap;
    return r;
}

bool rush_give_up_recording(const char *obstacle) {
    if (current->turn) return rush_refuse_turn(current->turn, obstacle);
    rush_guarded_call *guarded = current->guarded;
    if (!guarded)
        return rush_fail(RUSH_UNREPEATABLE,
                         "a static function can't have %s, since a replay runs none of its code (%s)", obstacle,
                         rush_locate().text);
    snprintf(guarded->obstacle.text, sizeof guarded->obstacle.text, "it has %s", obstacle);
    guarded->where = rush_locate();
    rush_set_key(RUSH_KEY_SEAL, false);
    const bool is_flushed = rush_flush(obstacle);
    rush_name_caller_in_error(current);
    return is_flushed;
}

// ---- Notes

// A guarded function can change outside memory only through an array that it sees, or has made.
static const char *obstacle_in(const rush_call *c, const rush_guarded_call *guarded) {
    enum { MOST_CALLS = 1 << 18 };
    if (rush_thread.trace->nodes >= MOST_CALLS) return "more than 262,144 ops";
    if (guarded->handlers > 0 && c->op->check) return "a check of values, whose error it may catch";
    for (int k = 0; k < c->n_in + c->n_out; k++) {
        const rush_tensor *t = k < c->n_in ? c->in[k] : c->out[k - c->n_in];
        if (t && t->storage->exposed && (guarded->sees_arrays || t->storage->birth == rush_thread.era))
            return "an op on memory that it could also change as an array";
    }
    return NULL;
}

void rush_note_call(const rush_call *c) {
    const char *obstacle = current->guarded ? obstacle_in(c, current->guarded) : NULL;
    if (obstacle) {
        rush_give_up_recording(obstacle);
        return;
    }
    if (current->guarded && c->op->check) current->guarded->has_checks = true;
    rush_note_picked_writes(current, c);
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = c->in[i];
        if (t && t->storage->exposed && !(c->op->models & rush_input_bit(i))) rush_note_outside_read(t, false);
    }
    noted_call *note = c->n_out && rush_thread.op_name ? rush_buffer_extend(&current->calls, sizeof *note) : NULL;
    if (note) *note = (noted_call){.op = c->op, .result = c->out[0]->dtype, .caller = rush_thread.op_name};
}

const char *rush_caller_of(const rush_recording *r, const rush_ir_node *node) {
    EACH(noted_call, note, r->calls) {
        if (note->op == node->op && note->result == node->out->dtype) return note->caller;
    }
    return node->op->schema->name;
}

void rush_name_caller_in_error(const rush_recording *r) {
    if (!rush_pending() || rush_thread.error == RUSH_OUT_OF_MEMORY) return;
    rush_kept_error error = {0};
    rush_keep_error(&error);
    const char *caller = NULL, *cause = NULL;
    bool is_unique = true;
    EACH(noted_call, note, r->calls) {
        const char *name = note->op->schema->name;
        const size_t length = strlen(name);
        if (strncmp(error.message, name, length) || error.message[length] != ':') continue;
        is_unique &= !caller || !strcmp(caller, note->caller);
        caller = note->caller;
        cause = error.message + length;
    }
    rush_kept_error renamed = error;
    if (caller && is_unique) snprintf(renamed.message, sizeof renamed.message, "%s%s", caller, cause);
    rush_raise_kept(&renamed);
}

void rush_note_write(const rush_tensor *t) {
    rush_guarded_call *guarded = current->guarded;
    if (guarded && guarded->is_cleaning_up && guarded->has_checks) {
        guarded->obstacle = (rush_short_text){"it writes to a tensor in a cleanup that must follow a failed check too"};
        guarded->where = rush_locate();
    }
    noted_write *note = t->counter ? rush_buffer_extend(&current->writes, sizeof *note) : NULL;
    if (note) {
        *note = (noted_write){.storage = t->storage, .counter = t->counter, .before = rush_version(t)};
        rush_ref(&t->counter->refs);
    }
}

void rush_note_generator(rush_generator *g) {
    rush_generator **note = rush_buffer_extend(&current->generators, sizeof *note);
    if (note) {
        *note = g;
        rush_ref(&g->refs);
    }
}

void rush_note_generators_of(const rush_recording *inner) {
    EACH(rush_generator *, note, inner->generators) rush_note_generator(*note);
}

void rush_note_gradient(rush_tensor *t, bool adds) {
    if (current->turn) rush_refuse_turn(current->turn, "a change of a gradient");
    if (t->gradient_noted || current->turn) return;
    rush_recorded_gradient *note = rush_buffer_extend(&current->gradients, sizeof *note);
    if (note) {
        *note = (rush_recorded_gradient){.leaf = rush_hold(t),
                                         .argument = -1,
                                         .adds = adds,
                                         .found = t->grad ? t->grad->storage : NULL,
                                         .found_tensor = t->grad};
        t->gradient_noted = true;
    }
}

void rush_note_settings(rush_tensor *values, rush_settings_source source) {
    noted_settings *note = values ? rush_buffer_extend(&current->settings, sizeof *note) : NULL;
    if (note) {
        *note = (noted_settings){values->storage, source};
        rush_ref(&values->storage->refs);
    } else if (source.release) {
        source.release(source.context);
    }
}

// ---- Recording

static int position_in(rush_list list, const rush_tensor *t) {
    for (int i = 0; i < list.count; i++) {
        if (list.items[i] == t) return i;
    }
    return -1;
}

static void record_tensor(rush_recording *r, rush_recorded_tensor *out, rush_tensor *t, rush_list arguments) {
    if (!t || rush_pending()) return;
    rush_thread_trace *trace = rush_thread.trace;
    *out = (rush_recorded_tensor){.dtype = t->dtype,
                                  .buffer = rush_take_buffer(trace, t),
                                  .ndim = t->ndim,
                                  .argument = position_in(arguments, t),
                                  .base = -1,
                                  .is_inference = t->is_inference,
                                  .signs = t->signs,
                                  .view_origin = t->view_origin,
                                  .version = rush_version(t),
                                  .counter = t->storage->birth == rush_thread.era ? NULL : rush_counter_of(t),
                                  .history = rush_grad_fn(t),
                                  .output_index = t->output_index};
    if (out->counter) rush_ref(&out->counter->refs);
    if (out->history) rush_hold_node(out->history);
    if (!(out->dims = RUSH_TAKE(&r->heap, 2 * t->ndim, int64_t))) return;
    out->offset = t->offset * (int64_t)rush_element_size(t) - rush_traced_buffers(trace)[out->buffer].base;
    for (int d = 0; d < t->ndim; d++) {
        out->dims[d] = t->shape[d];
        out->dims[t->ndim + d] = t->strides[d];
    }
}

static void forget_tensor(const rush_recorded_tensor *recorded) {
    if (recorded->counter) rush_release_counter(recorded->counter);
    if (recorded->history) rush_drop_node(recorded->history);
}

static void record_outputs(rush_recording *r, rush_list returned, rush_list arguments) {
    rush_tensor **items = RUSH_TAKE(&r->heap, 2 * (int64_t)returned.count, rush_tensor *);
    r->outputs = RUSH_TAKE(&r->heap, 2 * (int64_t)returned.count, rush_recorded_tensor);
    if (!items || !r->outputs) return;
    for (int i = 0; i < returned.count; i++) items[i] = returned.items[i];
    r->n_outputs = r->n_returned = returned.count;
    for (int i = 0; i < returned.count; i++) {
        rush_tensor *t = items[i], *base = t && t->storage->birth == rush_thread.era ? rush_base_of(t) : NULL;
        record_tensor(r, &r->outputs[i], t, arguments);
        if (!base) continue;
        r->outputs[i].base = position_in((rush_list){items, r->n_outputs}, base);
        if (r->outputs[i].base >= 0) continue;
        r->outputs[i].base = r->n_outputs++;
        items[r->outputs[i].base] = base;
        record_tensor(r, &r->outputs[r->outputs[i].base], base, arguments);
    }
}

// Leaves that the function made and dropped don't matter, and their gradients are dead.
static void forget_dead_leaves(rush_recording *r, rush_list arguments) {
    int count, kept = 0;
    rush_recorded_gradient *notes = rush_gradients_of(r, &count);
    for (int i = 0; i < count; i++) {
        rush_recorded_gradient note = notes[i];
        note.leaf->gradient_noted = false;
        note.argument = position_in(arguments, note.leaf);
        note.found_argument = note.found_tensor ? position_in(arguments, note.found_tensor) : -1;
        bool dead = note.argument < 0 && note.leaf->storage->birth == rush_thread.era;
        if (dead || note.argument >= 0) {
            rush_drop(note.leaf);
            note.leaf = NULL;
        }
        if (!dead) notes[kept++] = note;
    }
    r->gradients.size = kept * sizeof *notes;
}

typedef struct {
    rush_recording *recording;
    rush_list arguments;
    uint32_t call;
} capture;

static void bind_buffer(const capture *c, const rush_traced_buffer *buffer, bool live, rush_recorded_buffer *source) {
    rush_recording *r = c->recording;
    rush_storage *s = buffer->storage;
    bool made_here = buffer->fresh || s->birth == c->call;
    source->base = buffer->base;
    source->bytes = s->bytes;
    source->written = buffer->written;
    if (made_here && !buffer->fresh && (source->first_values = RUSH_TAKE(&r->heap, s->bytes, char)))
        memcpy(source->first_values, s->data, s->bytes);
    if (source->kind == RUSH_ARGUMENT) {
        const rush_tensor *t = c->arguments.items[source->argument];
        source->base -= t->offset * (int64_t)rush_element_size(t);
        source->bytes = 0;
    } else if (!made_here || (source->kind != RUSH_RESULT && (live || !buffer->fresh))) {
        source->kind = made_here ? RUSH_OWN : RUSH_PERSISTENT;
        source->storage = s;
        rush_ref(&s->refs);
        s->pins++;
    }
}

// Runs when the flush has its plan, which is when it is known what the program still holds.
static void capture_trace(rush_thread_trace *trace, rush_plan *plan, void *context) {
    const capture *c = context;
    rush_recording *r = c->recording;
    if (!(r->buffers = RUSH_TAKE(&r->heap, plan->n_buffers, rush_recorded_buffer))) return;
    r->plan = plan;
    rush_ref(&plan->refs);
    for (int i = 0; i < r->n_outputs; i++) {
        if (r->outputs[i].dtype) r->buffers[r->outputs[i].buffer].kind = RUSH_RESULT;
    }
    EACH(rush_recorded_gradient, note, r->gradients) {
        if (note->grad.dtype) r->buffers[note->grad.buffer].kind = RUSH_RESULT;
    }
    for (int i = c->arguments.count - 1; i >= 0; i--) {
        int buffer = c->arguments.items[i] ? rush_find_buffer(trace, c->arguments.items[i]->storage) : -1;
        if (buffer >= 0) {
            r->buffers[buffer].kind = RUSH_ARGUMENT;
            r->buffers[buffer].argument = i;
        }
    }
    for (int i = 0; i < plan->n_buffers; i++)
        bind_buffer(c, &rush_traced_buffers(trace)[i], plan->buffers[i].live_out, &r->buffers[i]);
    EACH(noted_write, note, r->writes) {
        int buffer = rush_find_buffer(trace, note->storage);
        if (buffer < 0 || r->buffers[buffer].kind != RUSH_PERSISTENT || r->buffers[buffer].counter == note->counter)
            continue;
        r->buffers[buffer].counter = note->counter;
        r->buffers[buffer].writes = note->counter->value - note->before;
    }
    EACH(noted_settings, note, r->settings) {
        int buffer = rush_find_buffer(trace, note->storage);
        if (buffer >= 0) r->buffers[buffer].settings = note->source;
    }
}

// A scheduler inside the function would stop with the replays.
static void require_steady_settings(const rush_recording *r) {
    for (int i = 0; i < r->plan->n_buffers && !rush_pending(); i++) {
        const rush_recorded_buffer *s = &r->buffers[i];
        double *now = s->settings.read ? rush_scratch(s->bytes, 1) : NULL;
        if (now && s->settings.read(now, s->settings.context, s->settings.variant))
            (void)RUSH_CHECK(
                !memcmp(now, s->first_values, s->bytes), RUSH_UNREPEATABLE,
                "a static function changes an optimizer's options, which a replay would not do; change them outside it");
    }
}

static void finish(rush_recording *r, rush_list outputs, rush_list arguments, uint64_t flushes) {
    rush_thread_trace *trace = rush_thread.trace;
    capture c = {.recording = r, .arguments = arguments, .call = rush_thread.era};
    const bool has_given_up = !rush_has_key(RUSH_KEY_SEAL);
    for (int i = 0; i < r->n_arguments; i++) {
        const rush_tensor *t = arguments.items[i];
        r->arguments[i].writes = t ? rush_version(t) - r->arguments[i].writes : 0;
        r->arguments[i].wants_grad = t && t->wants_grad;
    }
    forget_dead_leaves(r, arguments);
    rush_review_hazards(r, outputs, trace->flushes != flushes);
    rush_set_key(RUSH_KEY_SEAL, false);
    rush_lock_trace(trace);
    record_outputs(r, outputs, arguments);
    EACH(rush_recorded_gradient, note, r->gradients) {
        rush_tensor *grad = (note->leaf ? note->leaf : arguments.items[note->argument])->grad;
        record_tensor(r, &note->grad, grad, arguments);
        note->output = grad ? position_in(outputs, grad) : -1;
    }
    const bool has_failed = rush_pending();
    bool whole = !has_failed && !has_given_up && trace->flushes == flushes && !r->has_read_index && !r->needs_views;
    if (whole && !trace->buffers.size) rush_take_buffer(trace, rush_integer(0));  // so that there is a plan, of nothing
    rush_flush_trace(trace, whole ? capture_trace : NULL, &c);
    rush_unlock_trace(trace);
    if (!has_failed) rush_name_caller_in_error(r);
    if (r->plan && !r->guarded) require_steady_settings(r);
}

rush_list rush_record(rush_function *f, void *context, rush_list inputs, rush_list arguments, rush_picking *picking,
                      rush_guarded_call *guarded, rush_recording **recording) {
    rush_recording *r = rush_own_trace() && rush_flush(NULL) ? rush_new_recording() : NULL;
    *recording = NULL;
    if (!r) return (rush_list){0};
    r->guarded = guarded;
    r->gathers = *picking == RUSH_PICKS_GATHER;
    r->arguments = RUSH_TAKE(&r->heap, arguments.count, rush_recorded_argument);
    for (; r->arguments && r->n_arguments < arguments.count; r->n_arguments++) {
        rush_tensor *t = arguments.items[r->n_arguments];
        if (t) {
            r->arguments[r->n_arguments] =
                (rush_recorded_argument){.storage = t->storage, .offset = t->offset, .writes = rush_version(t)};
            rush_ref(&t->storage->refs);
            t->storage->pins++;
        }
    }
    uint64_t flushes = rush_thread.trace->flushes;
    rush_recording *outer = rush_swap_recording(r);  // one that has given up
    uint32_t era = rush_thread.era;
    rush_thread.era = rush_new_era();
    rush_set_key(RUSH_KEY_SEAL, true);
    rush_scope scope = rush_open();
    rush_list outputs = rush_leave_with_all(scope, rush_pending() ? (rush_list){0} : f(inputs, context));
    finish(r, outputs, arguments, flushes);
    r->guarded = NULL;
    current = outer;
    rush_thread.era = era;
    if (r->needs_views) *picking = RUSH_PICKS_NEED_VIEWS;
    else if (r->has_read_index && *picking == RUSH_PICKS_UNTRIED && !rush_pending()) *picking = RUSH_PICKS_GATHER;
    if (r->plan && !rush_pending()) *recording = r;
    else rush_free_recording(r);
    return rush_pending() ? (rush_list){0} : outputs;
}

void rush_unpin(rush_storage **s) {
    if (!*s) return;
    (*s)->pins--;
    rush_release_storage(*s);
    *s = NULL;
}

void rush_free_recording(rush_recording *r) {
    if (!r) return;
    for (int i = 0; r->plan && i < r->plan->n_buffers; i++) rush_unpin(&r->buffers[i].storage);
    for (int i = 0; i < r->n_arguments; i++) rush_unpin(&r->arguments[i].storage);
    for (int i = 0; i < r->n_outputs; i++) forget_tensor(&r->outputs[i]);
    EACH(rush_recorded_gradient, note, r->gradients) {
        forget_tensor(&note->grad);
        rush_release(note->leaf);
    }
    EACH(rush_generator *, note, r->generators) rush_generator_free(*note);
    EACH(noted_write, note, r->writes) rush_release_counter(note->counter);
    EACH(noted_settings, note, r->settings) {
        rush_release_storage(note->storage);
        if (note->source.release) note->source.release(note->source.context);
    }
    rush_buffer_free(&r->gradients);
    rush_buffer_free(&r->generators);
    rush_buffer_free(&r->writes);
    rush_buffer_free(&r->settings);
    rush_buffer_free(&r->calls);
    rush_free_hazards(r);
    if (r->plan) rush_drop_plan(r->plan);
    rush_heap heap = r->heap;
    rush_free_heap(&heap);
}
