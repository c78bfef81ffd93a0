// Samples never meet, so one pass over the batch's graph gives each the gradient of its own part of a batched input.
// An input that they share would get the sum, so that takes a pass for each sample.
#include "autograd/per_sample.h"

#include "call/batching.h"

bool rush_has_samples(rush_list tensors) {
    for (int i = 0; rush_thread.level && rush_thread.level->batches && i < tensors.count; i++) {
        if (tensors.items[i] && rush_is_sample(tensors.items[i])) return true;
    }
    return false;
}

// Its tensors are the level's, and the functions that take it run below that.
typedef struct {
    const rush_level *level;
    rush_list outputs, grads, inputs;
    unsigned flags;
} request;

static bool is_batched(const request *r, const rush_tensor *t) { return t->level == r->level->id; }

static int count_batched(const request *r, rush_list tensors) {
    int count = 0;
    for (int i = 0; i < tensors.count; i++) count += is_batched(r, tensors.items[i]);
    return count;
}

static rush_list unwrapped(const request *r, rush_list tensors) {
    rush_tensor **inner = rush_scratch(tensors.count, sizeof *inner);
    for (int i = 0; inner && i < tensors.count; i++) inner[i] = rush_unwrap(r->level, tensors.items[i]);
    return (rush_list){inner, inner ? tensors.count : 0};
}

static rush_tensor *as_batch(const request *r, rush_tensor *t) {
    return rush_expand_batch(&(rush_batch){.size = r->level->size}, t, rush_shape_of(t));
}

// An output that has no batch can't depend on these inputs, so it is left out.
static rush_list in_one_pass(const request *r) {
    rush_tensor **outputs = rush_scratch(r->outputs.count, sizeof *outputs);
    rush_tensor **grads = rush_scratch(r->outputs.count, sizeof *grads);
    int count = 0;
    for (int i = 0; !rush_pending() && i < r->outputs.count; i++) {
        rush_tensor *grad = r->grads.items[i];
        if (!is_batched(r, r->outputs.items[i])) continue;
        outputs[count] = r->outputs.items[i]->inner;
        grads[count++] = is_batched(r, grad) ? grad->inner : as_batch(r, grad);
    }
    const rush_list results =
        rush_gradients((rush_list){outputs, count}, (rush_list){grads, count}, unwrapped(r, r->inputs), r->flags);
    for (int i = 0; i < results.count; i++) {  // only an empty batch comes here with a shared input
        if (results.items[i] && !is_batched(r, r->inputs.items[i]))
            ((rush_tensor **)results.items)[i] = as_batch(r, results.items[i]);
    }
    return results;
}

static rush_list one_sample_of(const request *r, rush_list tensors, int64_t sample) {
    const rush_list own = unwrapped(r, tensors);
    const bool grad_mode = rush_set_grad_enabled(true);
    for (int i = 0; i < own.count; i++) {
        if (is_batched(r, tensors.items[i])) ((rush_tensor **)own.items)[i] = rush_select(own.items[i], 0, sample);
    }
    rush_set_grad_enabled(grad_mode);
    return own;
}

static rush_list gradients_of_sample(const request *r, int64_t sample) {
    rush_scope scope = rush_open();
    const unsigned flags = r->flags | (sample + 1 < r->level->size ? RUSH_RETAIN_GRAPH : 0);
    const rush_list results = rush_gradients(one_sample_of(r, r->outputs, sample), one_sample_of(r, r->grads, sample),
                                             unwrapped(r, r->inputs), flags);
    for (int i = 0; i < results.count; i++) {
        if (results.items[i] && is_batched(r, r->inputs.items[i]))  // a copy, so that the other samples' zeros can go
            ((rush_tensor **)results.items)[i] = rush_clone(rush_select(results.items[i], 0, sample));
    }
    return rush_leave_with_all(scope, rush_pending() ? (rush_list){0} : results);
}

static rush_list in_a_pass_each(const request *r) {
    const int size = rush_result_count(r->level->size);
    rush_list *samples = rush_scratch(size, sizeof *samples);
    rush_tensor **parts = rush_scratch(size, sizeof *parts);
    rush_tensor **results = rush_scratch(r->inputs.count, sizeof *results);
    for (int k = 0; k < size && !rush_pending(); k++) samples[k] = gradients_of_sample(r, k);
    for (int i = 0; i < r->inputs.count && !rush_pending(); i++) {
        for (int k = 0; k < size; k++) parts[k] = samples[k].items[i];
        results[i] = parts[0] ? rush_stack((rush_list){parts, size}) : NULL;
    }
    return rush_pending() ? (rush_list){0} : (rush_list){results, r->inputs.count};
}

rush_list rush_gradients_per_sample(rush_list outputs, rush_list grads, rush_list inputs, unsigned flags) {
    const request r = {
        .level = rush_thread.level, .outputs = outputs, .grads = grads, .inputs = inputs, .flags = flags};
    const bool concerned = count_batched(&r, outputs) || count_batched(&r, grads) || count_batched(&r, inputs);
    const rush_descent from = rush_descend();
    rush_set_grad_enabled(flags & RUSH_CREATE_GRAPH);
    rush_list results;
    if (!concerned) results = rush_gradients(outputs, grads, inputs, flags);
    else if (count_batched(&r, inputs) == inputs.count || !r.level->size) results = in_one_pass(&r);
    else results = in_a_pass_each(&r);
    rush_ascend(from);
    for (int i = 0; concerned && i < results.count; i++)
        ((rush_tensor **)results.items)[i] = rush_wrap(r.level, results.items[i]);
    return rush_pending() ? (rush_list){0} : results;
}
