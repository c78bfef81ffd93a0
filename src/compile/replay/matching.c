// Comparing two recordings, and naming their first difference.
#include <stdio.h>

#include "compile/replay/replay.h"

static bool same_tensor(const rush_recorded_tensor *a, const rush_recorded_tensor *b) {
    return a->dtype == b->dtype && a->buffer == b->buffer && a->ndim == b->ndim && a->argument == b->argument &&
           a->base == b->base && !a->history == !b->history && a->offset == b->offset &&
           (!a->ndim || !memcmp(a->dims, b->dims, 2 * a->ndim * sizeof *a->dims));
}

static const char *first_user(const rush_plan *plan, int buffer) {
    for (const rush_ir_node *node = plan->nodes; node < plan->nodes + plan->n_nodes; node++) {
        for (int k = 0; k < node->n_in + node->n_out; k++) {
            if (node->in[k].kind == RUSH_IN_BUFFER && node->in[k].index == buffer) return node->op->schema->name;
        }
    }
    return "the result";
}

#define DIFFER(...) (snprintf(difference->text, sizeof difference->text, __VA_ARGS__), false)

static bool same_plan(const rush_plan *a, const rush_plan *b, rush_short_text *difference) {
    int word = 0, position;
    while (word < a->key.count && word < b->key.count && a->key.items[word] == b->key.items[word]) word++;
    if (word == a->key.count && word == b->key.count) return true;
    const char *before = rush_op_at_word(a, word, &position), *after = rush_op_at_word(b, word, &position);
    if (!before && !after) return DIFFER("it kept other results");
    if (before != after)
        return DIFFER("op %d was %s, and then %s", position + 1, before ? before : "absent", after ? after : "absent");
    return DIFFER("op %d, %s, had another number, shape, offset or operand", position + 1, after);
}

static bool same_buffers(const rush_recording *a, const rush_recording *b, rush_short_text *difference) {
    for (int i = 0; i < a->plan->n_buffers; i++) {
        const rush_recorded_buffer *p = &a->buffers[i], *q = &b->buffers[i];
        if (p->kind != q->kind || p->argument != q->argument || p->bytes != q->bytes ||
            p->settings.context != q->settings.context || (p->kind == RUSH_PERSISTENT && p->storage != q->storage))
            return DIFFER("%s used another tensor, which was not an argument", first_user(b->plan, i));
        if (p->base != q->base) return DIFFER("%s used another part of a tensor", first_user(b->plan, i));
        if (p->first_values && !p->settings.read && memcmp(p->first_values, q->first_values, p->bytes))
            return DIFFER("%s used a constant with other values", first_user(b->plan, i));
    }
    return true;
}

static bool same_results(const rush_recording *a, rush_recording *b, bool is_guarded, rush_short_text *difference) {
    int count;
    rush_recorded_gradient *p = rush_gradients_of(a, &count), *q = rush_gradients_of(b, &count);
    bool same = a->n_outputs == b->n_outputs && a->n_returned == b->n_returned;
    for (int i = 0; same && i < a->n_outputs; i++) same = same_tensor(&a->outputs[i], &b->outputs[i]);
    if (!same) return DIFFER("it returned other tensors");
    same = a->gradients.size == b->gradients.size;
    for (int i = 0; same && i < count; i++) {
        // Guards keep a function to the same leaves, so one that differs was made in the call, and nothing can see it.
        if (is_guarded && p[i].leaf != q[i].leaf) q[i].adds = false;
        same = (is_guarded || p[i].leaf == q[i].leaf) && p[i].argument == q[i].argument && p[i].output == q[i].output &&
               same_tensor(&p[i].grad, &q[i].grad);
    }
    return same || DIFFER("it set other gradients");
}

bool rush_recordings_match(const rush_recording *a, rush_recording *b, bool is_guarded, rush_short_text *difference) {
    if (!same_plan(a->plan, b->plan, difference) || !same_buffers(a, b, difference) ||
        !same_results(a, b, is_guarded, difference))
        return false;
    for (int i = 0; i < b->n_arguments; i++) {
        rush_recorded_argument *now = &b->arguments[i];
        now->pinned = now->storage && now->storage == a->arguments[i].storage && now->offset == a->arguments[i].offset;
        if (!now->pinned) rush_unpin(&now->storage);
    }
    return true;
}
