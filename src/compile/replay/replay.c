// Running a recording again, in place of its function.
#include "compile/replay/replay.h"

#include "autograd/autograd.h"
#include "call/kept_casts.h"
#include "compile/tracing/trace.h"
#include "tensor/mapped.h"

// ---- Whether it still holds

static rush_storage *storage_of(const rush_recorded_buffer *s, rush_list arguments) {
    return s->kind == RUSH_ARGUMENT ? arguments.items[s->argument]->storage : s->storage;
}

// The plan takes its buffers to be apart, which an argument, or memory from outside, need not be.
static bool is_apart(const rush_recording *r, int i, rush_list arguments) {
    const rush_storage *storage = storage_of(&r->buffers[i], arguments);
    if (!storage->exposed && (r->buffers[i].kind != RUSH_ARGUMENT || !storage->pins)) return true;
    for (int k = 0; k < r->plan->n_buffers; k++) {
        const rush_storage *other = storage_of(&r->buffers[k], arguments);
        if (k != i && other && (r->buffers[i].written || r->buffers[k].written) && rush_storages_meet(storage, other))
            return false;
    }
    return true;
}

static bool buffer_holds(const rush_recording *r, int i, rush_list arguments) {
    const rush_recorded_buffer *s = &r->buffers[i];
    const rush_storage *storage = storage_of(s, arguments);
    if (!storage) return true;
    // A persistent tensor that only recordings still hold has been replaced, and the function would use the new one.
    return !(s->kind == RUSH_PERSISTENT && storage->refs == storage->pins) &&
           !(rush_marks(storage) & (RUSH_META | RUSH_LOST)) && !(s->written && storage->read_only) &&
           is_apart(r, i, arguments);
}

static rush_tensor *leaf_of(const rush_recorded_gradient *note, rush_list arguments) {
    return note->leaf ? note->leaf : arguments.items[note->argument];
}

static bool has_gradient_as_found(const rush_recorded_gradient *note, rush_list arguments) {
    const rush_tensor *grad = note->leaf->grad;
    if (note->found_argument >= 0) return grad == arguments.items[note->found_argument];
    return note->found == (grad ? grad->storage : NULL);
}

bool rush_guards_hold(const rush_recording *r, rush_list arguments) {
    bool holds = r->plan->default_dtype == rush_default_dtype() && rush_copied_memory_is_unchanged(r);
    for (int i = 0; holds && i < r->n_arguments; i++) {
        const rush_recorded_argument *a = &r->arguments[i];
        holds = !a->pinned || (a->storage == arguments.items[i]->storage && a->offset == arguments.items[i]->offset);
    }
    for (int i = 0; holds && i < r->plan->n_buffers; i++) holds = buffer_holds(r, i, arguments);
    int count;
    for (const rush_recorded_gradient *note = rush_gradients_of(r, &count); holds && count--; note++) {
        const rush_tensor *leaf = note->leaf;
        holds = !leaf || !note->adds || (leaf->wants_grad && has_gradient_as_found(note, arguments));
    }
    return holds;
}

// ---- The replay

// Returns the buffer's storage, to which a result's holder then has a reference.
static rush_storage *bind(const rush_recorded_buffer *s, rush_list arguments, int64_t *base) {
    rush_storage *storage = s->kind == RUSH_RESULT ? rush_new_storage(s->bytes, true) : storage_of(s, arguments);
    if (!storage) return NULL;
    if (rush_marks(storage)) rush_flush_holders(storage);
    if (s->written && storage->release) rush_detach_from_file(storage);
    if (s->written) rush_spoil_casts(storage);
    const rush_tensor *t = s->kind == RUSH_ARGUMENT ? arguments.items[s->argument] : NULL;
    *base = s->base + (t ? t->offset * (int64_t)rush_element_size(t) : 0);
    if (s->settings.read) s->settings.read((double *)storage->data, s->settings.context, s->settings.variant);
    else if (s->first_values && (s->written || s->kind == RUSH_RESULT))
        memcpy(storage->data, s->first_values, s->bytes);
    return storage;
}

typedef struct {
    rush_storage *storage;
    int64_t base;
    rush_tensor *shown;  // a tensor over it, whose counter the others share
} bound_buffer;

static rush_tensor *show(const rush_recorded_tensor *recorded, bound_buffer *buffers, rush_list arguments) {
    if (!recorded->dtype || rush_pending()) return NULL;
    if (recorded->argument >= 0) return arguments.items[recorded->argument];
    bound_buffer *buffer = &buffers[recorded->buffer];
    rush_ints shape = {recorded->dims, recorded->ndim};
    const bool is_new = !buffer->shown;
    if (is_new) rush_ref(&buffer->storage->refs);
    rush_tensor *t =
        buffer->shown
            ? rush_relayout(buffer->shown, shape, shape.items + shape.count, 0)
            : (buffer->shown = rush_new_over(buffer->storage, shape, shape.items + shape.count, recorded->dtype));
    if (!t) return NULL;
    t->dtype = recorded->dtype;
    t->is_inference = recorded->is_inference;
    t->signs = recorded->signs;
    if (is_new && recorded->counter) {
        rush_ref(&recorded->counter->refs);
        t->counter = recorded->counter;
    } else if (is_new && recorded->version && rush_counter_of(t)) {
        t->counter->value = recorded->version;
    }
    if (recorded->history) rush_set_history(t, recorded->history, recorded->output_index);
    t->offset = (buffer->base + recorded->offset) / (int64_t)rush_element_size(t);
    return t;
}

// What the call did to them besides writing their data.
static void mark_operands(const rush_recording *r, rush_list arguments) {
    for (const rush_recorded_buffer *s = r->buffers; s < r->buffers + r->plan->n_buffers; s++) {
        if (s->counter) s->counter->value += rush_larger(s->writes, 1);
    }
    for (int i = 0; i < r->n_arguments; i++) {
        rush_tensor *t = arguments.items[i];
        rush_counter *counter = r->arguments[i].writes ? rush_counter_of(t) : NULL;
        for (int k = 0; counter && k < i; k++) {
            if (r->arguments[k].writes && arguments.items[k]->counter == counter) counter = NULL;
        }
        if (counter) counter->value += r->arguments[i].writes;
        if (t) t->wants_grad = r->arguments[i].wants_grad;
    }
}

static void set_gradients(const rush_recording *r, bound_buffer *buffers, rush_list arguments, rush_tensor **outputs) {
    int count;
    for (const rush_recorded_gradient *note = rush_gradients_of(r, &count); count-- && !rush_pending(); note++) {
        rush_tensor *leaf = leaf_of(note, arguments), *old = leaf->grad;
        const bool stays =
            old && note->grad.dtype && note->grad.argument < 0 && old->storage == buffers[note->grad.buffer].storage;
        if (stays && note->output >= 0) outputs[note->output] = rush_own(rush_hold(old));
        if (stays) continue;
        leaf->grad = rush_retain(note->output >= 0 ? outputs[note->output] : show(&note->grad, buffers, arguments));
        rush_release(old);
    }
}

rush_list rush_replay(rush_recording *r, rush_list arguments) {
    const int count = r->plan->n_buffers;
    bound_buffer *buffers = rush_scratch(count, sizeof *buffers);
    rush_tensor **outputs = rush_scratch(r->n_outputs, sizeof *outputs);
    char **bases = outputs ? rush_new_workspace(r->plan) : NULL;
    if (!bases) return (rush_list){0};
    for (int i = 0; i < count; i++) {
        const rush_recorded_buffer *s = &r->buffers[i];
        buffers[i].storage = s->kind == RUSH_TEMPORARY || rush_pending() ? NULL : bind(s, arguments, &buffers[i].base);
        buffers[i].shown = s->kind == RUSH_ARGUMENT ? arguments.items[s->argument] : NULL;
        if (buffers[i].storage) bases[i] = buffers[i].storage->data + buffers[i].base;
    }
    if (!rush_pending()) mark_operands(r, arguments);
    if (!rush_pending()) rush_run_plan(r->plan, bases, NULL);
    rush_name_caller_in_error(r);
    rush_free_workspace(r->plan, bases);
    for (int i = 0; i < r->n_outputs; i++) outputs[i] = show(&r->outputs[i], buffers, arguments);
    for (int i = 0; i < r->n_returned && !rush_pending(); i++) {
        const rush_recorded_tensor *view = &r->outputs[i];
        if (view->dtype && view->base >= 0) rush_link_view(outputs[i], outputs[view->base], view->view_origin);
    }
    set_gradients(r, buffers, arguments, outputs);
    for (int i = 0; i < count; i++) {
        if (r->buffers[i].kind == RUSH_RESULT && buffers[i].storage) rush_release_storage(buffers[i].storage);
    }
    return rush_pending() ? (rush_list){0} : (rush_list){outputs, r->n_returned};
}
