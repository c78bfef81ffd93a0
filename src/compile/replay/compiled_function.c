// Compiled functions. A static one keeps a recording for each signature that it has been called with.
#include <stdio.h>

#include "autograd/autograd.h"
#include "call/autocast.h"
#include "call/kept_casts.h"
#include "compile/running/jit.h"
#include "compile/region.h"
#include "compile/replay/replay.h"

enum { MOST_SIGNATURES = 16, MOST_ATTEMPTS = 4, MOST_GUARDED_ATTEMPTS = 5 };

typedef struct specialization {
    struct specialization *next;
    rush_buffer signature;
    rush_recording *recording;  // the last one
    bool matched;               // it matched the one before it
    bool has_matched;           // ever; from then on, a difference only means more recording
    int attempts;               // if its calls are guarded, since the last replay
    rush_picking picking;
} specialization;

struct rush_compiled {
    rush_function *f;
    void *context;
    unsigned flags;
    atomic_flag busy;
    uint64_t epoch;
    rush_buffer signature;
    specialization *specializations;  // the most recently used first
};

static void free_specializations(specialization **link) {
    for (specialization *v; (v = *link); rush_free(v, sizeof *v)) {
        *link = v->next;
        rush_buffer_free(&v->signature);
        rush_free_recording(v->recording);
    }
}

rush_compiled *rush_compile(rush_function *f, void *context, unsigned flags) {
    bool fine = !rush_pending() && RUSH_CHECK(f, RUSH_VALUE_ERROR, "compile: the function is NULL") &&
                RUSH_CHECK(!(flags & ~RUSH_STATIC), RUSH_VALUE_ERROR, "compile: unknown flags %#x", flags);
    rush_compiled *compiled = fine ? rush_alloc(sizeof *compiled) : NULL;
    if (compiled)
        *compiled = (rush_compiled){
            .f = f, .context = context, .flags = flags, .busy = ATOMIC_FLAG_INIT, .epoch = rush_compiler_epoch};
    return compiled;
}

void rush_compiled_free(rush_compiled *compiled) {
    if (!compiled) return;
    free_specializations(&compiled->specializations);
    rush_buffer_free(&compiled->signature);
    rush_free(compiled, sizeof *compiled);
}

// ---- Signatures

// The inputs, and then their gradients, which a backward pass inside would add to.
static rush_list arguments_of(rush_list inputs) {
    rush_tensor **all = rush_scratch(2 * (int64_t)inputs.count, sizeof *all);
    for (int i = 0; all && i < inputs.count; i++) {
        rush_tensor *t = all[i] = inputs.items[i];
        all[inputs.count + i] = t && t->grad ? rush_own(rush_hold(t->grad)) : NULL;
    }
    return all ? (rush_list){all, 2 * inputs.count} : (rush_list){0};
}

// Autograd, or whatever else watches the calls, must see them.
static const char *obstacle_in_modes(void) {
    const rush_thread_state *thread = &rush_thread;
    if (thread->level || thread->forward.duals) return "it is called under a transform";
    if (thread->anomaly) return "anomaly detection is on";
    if (thread->packer) return "saved-tensor hooks are on";
    if (thread->dispatch.capture || thread->dispatch.interceptor || thread->dispatch.keys)
        return "it is called under export, a mode or another compiled function";
    return NULL;
}

static const char *obstacle_in_argument(const rush_tensor *t) {
    if (t->level || t->is_number) return "an argument belongs to a transform";
    if (t->hooks) return "an argument has hooks";
    if (rush_needs_grad(t) && !t->wants_grad) return "an argument has a history";
    return NULL;
}

// What the function may have looked at: modes, layouts, flags, and which arguments share memory.
static const char *describe(rush_buffer *signature, rush_list arguments) {
    const rush_thread_state *thread = &rush_thread;
    const char *obstacle = obstacle_in_modes();
    int64_t modes[] = {thread->no_grad,    thread->inference,   rush_default_dtype(),
                       rush_autocast_half, rush_keeps_no_casts, !!thread->packing_refusal};
    rush_buffer_append(signature, modes, sizeof modes);
    for (int i = 0; i < arguments.count; i++) {
        const rush_tensor *t = arguments.items[i];
        int first = 0;
        while (t && (!arguments.items[first] || arguments.items[first]->storage != t->storage)) first++;
        const rush_tensor *twin = arguments.items[first];
        int64_t facts[6] = {0};
        if (t) {
            if (!obstacle) obstacle = obstacle_in_argument(t);
            int64_t apart = t->offset * (int64_t)rush_element_size(t) - twin->offset * (int64_t)rush_element_size(twin);
            memcpy(facts,
                   (int64_t[]){t->dtype, t->ndim, t->wants_grad + 2 * t->is_inference + 4 * t->signs, first, apart,
                               twin == t},
                   sizeof facts);
        }
        rush_buffer_append(signature, facts, sizeof facts);
        if (t) rush_buffer_append(signature, t->shape, t->ndim * sizeof *t->shape);
        if (t) rush_buffer_append(signature, t->strides, t->ndim * sizeof *t->strides);
    }
    return obstacle;
}

const char *rush_describe_call(rush_buffer *signature, rush_list inputs) {
    return describe(signature, arguments_of(inputs));
}

static specialization *specialization_for(rush_compiled *compiled) {
    const rush_buffer *signature = &compiled->signature;
    if (compiled->epoch != rush_compiler_epoch) {
        compiled->epoch = rush_compiler_epoch;
        free_specializations(&compiled->specializations);
    }
    specialization **link = &compiled->specializations, *v;
    for (int count = 1; (v = *link); link = &v->next) {
        if (v->signature.size == signature->size && !memcmp(v->signature.data, signature->data, signature->size)) break;
        if (count++ < MOST_SIGNATURES) continue;
        free_specializations(link);
        v = NULL;
        break;
    }
    if (v) {
        *link = v->next;
    } else if (!(v = rush_alloc(sizeof *v))) {
        return NULL;
    } else {
        *v = (specialization){0};
        rush_buffer_append(&v->signature, signature->data, signature->size);
    }
    v->next = compiled->specializations;
    return compiled->specializations = v;
}

// ---- Calls

static rush_list call_deferred(rush_function *f, void *context, rush_list inputs) {
    if (!rush_enter_region(0, NULL)) return (rush_list){0};
    rush_scope scope = rush_open();
    rush_list outputs = rush_leave_with_all(scope, f(inputs, context));  // first, so that its temporaries are dead
    return rush_leave_region() ? outputs : (rush_list){0};
}

static void compare(specialization *v, rush_recording *latest, bool is_guarded, rush_short_text *difference) {
    v->matched = v->recording && rush_recordings_match(v->recording, latest, is_guarded, difference);
    v->has_matched |= v->matched;
    rush_free_recording(v->recording);
    v->recording = latest;
}

// Where the inputs' elements are, in a number. A replay writes data, and would never move them.
static uint64_t digest_layouts(rush_list inputs) {
    uint64_t sum = 0;
    for (int i = 0; i < inputs.count; i++) {
        const rush_tensor *t = inputs.items[i];
        if (!t) continue;
        sum = rush_hash_bytes(sum, (int64_t[]){(intptr_t)t->storage, t->offset}, 2 * sizeof(int64_t));
        sum = rush_hash_bytes(sum, t->shape, t->ndim * sizeof *t->shape);
        sum = rush_hash_bytes(sum, t->strides, t->ndim * sizeof *t->strides);
    }
    return sum;
}

static const char *obstacle_in_effects(const rush_recording *r, rush_list inputs, uint64_t layouts, rush_list outputs) {
    if (layouts != digest_layouts(inputs)) return "it changes an argument's shape, strides or storage in place";
    for (int i = 0; i < outputs.count; i++) {
        rush_tensor *t = outputs.items[i];
        if (t && rush_needs_grad(t) && !rush_has_spent_history(t))
            return "it returns a tensor that requires grad, and can still be differentiated";
    }
    int count = 0;
    for (const rush_recorded_gradient *note = r ? rush_gradients_of(r, &count) : NULL; count--; note++) {
        if (note->grad.history) return "it leaves a gradient that has a graph";
    }
    for (int i = 0; i < inputs.count; i++) {
        if (inputs.items[i] && rush_grad_fn(inputs.items[i]))
            return "it writes values that require grad into an argument";
    }
    return NULL;
}

static rush_list call_and_record(specialization *v, rush_function *f, void *context, rush_list inputs,
                                 rush_list arguments, rush_guarded_call *guarded) {
    if (!rush_enter_region(0, NULL)) return (rush_list){0};
    rush_recording *latest;
    const uint64_t layouts = digest_layouts(inputs);
    const rush_list outputs = rush_record(f, context, inputs, arguments, &v->picking, guarded, &latest);
    rush_leave_region();
    const char *obstacle = rush_pending() ? NULL : obstacle_in_effects(latest, inputs, layouts, outputs);
    if (obstacle || rush_pending()) {
        rush_free_recording(latest);
        latest = NULL;
    }
    rush_short_text difference = {"its ops can't be kept as one plan"};
    if (latest) compare(v, latest, guarded, &difference);
    if (!guarded) {
        if (latest && !v->has_matched && ++v->attempts >= MOST_ATTEMPTS)
            rush_fail(
                RUSH_UNREPEATABLE,
                "a static function must do the same on every call, but after %d calls no two in a row have matched: %s. Pass what changes as a tensor argument",
                v->attempts, difference.text);
        if (obstacle) rush_fail(RUSH_UNREPEATABLE, "a static function can't be replayed, since %s", obstacle);
    } else if (!guarded->obstacle.text[0] && !rush_pending()) {
        if (!obstacle && v->picking == RUSH_PICKS_NEED_VIEWS)
            obstacle = "it returns a view that a 0-d index gave, or writes to its base";
        if (!obstacle && ++v->attempts >= MOST_GUARDED_ATTEMPTS) obstacle = difference.text;
        if (obstacle) snprintf(guarded->obstacle.text, sizeof guarded->obstacle.text, "%s", obstacle);
    }
    return outputs;
}

bool rush_try_replay(rush_compiled *compiled, rush_list inputs, rush_list *outputs) {
    if (atomic_flag_test_and_set(&compiled->busy)) return false;
    specialization *v = compiled->epoch == rush_compiler_epoch ? compiled->specializations : NULL;
    const rush_list arguments = arguments_of(inputs);
    const bool replays = v && !v->next && v->matched && !rush_pending() &&
                         v->recording->n_arguments == arguments.count && rush_guards_hold(v->recording, arguments);
    if (replays) {
        *outputs = rush_replay(v->recording, arguments);
        v->attempts = 0;
    }
    atomic_flag_clear(&compiled->busy);
    return replays;
}

rush_list rush_call_static(rush_compiled *compiled, rush_function *f, void *context, rush_list inputs,
                           rush_guarded_call *guarded) {
    if (rush_pending()) return (rush_list){0};
    // A second thread, or a call from inside the first, runs the function itself.
    if (atomic_flag_test_and_set(&compiled->busy)) return call_deferred(f, context, inputs);
    rush_scope scope = rush_open();
    rush_list arguments = arguments_of(inputs), outputs;
    compiled->signature.size = 0;
    specialization *v =
        describe(&compiled->signature, arguments) || rush_pending() ? NULL : specialization_for(compiled);
    if (!v) {
        outputs = call_deferred(f, context, inputs);
    } else if (v->matched && rush_guards_hold(v->recording, arguments)) {
        outputs = rush_replay(v->recording, arguments);
        v->attempts = 0;
    } else {
        outputs = call_and_record(v, f, context, inputs, arguments, guarded);
    }
    atomic_flag_clear(&compiled->busy);
    return rush_leave_with_all(scope, outputs);
}

rush_list rush_call_compiled(rush_compiled *compiled, rush_list inputs) {
    if (rush_pending() || !RUSH_CHECK(compiled, RUSH_VALUE_ERROR, "call_compiled: the function is NULL"))
        return (rush_list){0};
    return compiled->flags & RUSH_STATIC ? rush_call_static(compiled, compiled->f, compiled->context, inputs, NULL)
                                         : call_deferred(compiled->f, compiled->context, inputs);
}
