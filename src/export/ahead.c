// Ahead-of-time autograd: a Program and its backward pass, recorded as primitives below autograd, and then cut in two.
//
// What the second half uses of the first is exactly what eager autograd saved. Primitives take their layouts for
// granted, so each input has strides to which a run copies it if it must. A gradient's are a guess.
#include <stdio.h>

#include "export/capture.h"
#include "call/common.h"

// ---- The joint Program

static rush_tensor *add_input(rush_capture *c, const char *name, rush_tensor *t) {
    rush_program *p = c->frame.program;
    rush_placeholder *placeholder = t ? rush_add_placeholder(p, RUSH_INPUT_PLACEHOLDER, name, t) : NULL;
    if (!placeholder) return NULL;
    placeholder->strides = (int64_t *)rush_keep_ints(p, rush_strides_of(t)).items;
    placeholder->requires_grad = false;
    rush_trace_placeholder(c, placeholder, rush_alias(t));
    return t;
}

static rush_tensor *dense_copy(rush_tensor *t, rush_memory_format format) {
    return t ? rush_copy_data(rush_allocate(rush_new_in_format(t, RUSH_AUTO, format)), t) : NULL;
}

// Stand-ins for the parameters and buffers, and then the inputs.
static rush_list add_inputs(rush_capture *c, const rush_program *p, rush_list inputs) {
    int count, n = 0, next = 0;
    const rush_placeholder *placeholders = rush_placeholders(p, &count);
    rush_tensor **all = rush_new_items(count);
    for (int is_input = 0; is_input < 2; is_input++) {
        for (int i = 0; all && i < count; i++) {
            if (is_input ? placeholders[i].kind != RUSH_INPUT_PLACEHOLDER
                         : placeholders[i].kind > RUSH_BUFFER_PLACEHOLDER)
                continue;
            rush_tensor *t = is_input ? rush_at(inputs, next++) : placeholders[i].tensor;
            if (!RUSH_CHECK(t && inputs.count == p->n_inputs, RUSH_TYPE_ERROR, "the Program takes %d inputs",
                            p->n_inputs) ||
                !RUSH_CHECK(!placeholders[i].is_integer, RUSH_NOT_IMPLEMENTED,
                            "ahead_of_time needs fixed sizes, but '%s' is a free integer", placeholders[i].name))
                return (rush_list){0};
            all[n++] = add_input(c, placeholders[i].name, rush_stand_in_for(t, true));
        }
    }
    return rush_list_of(all, n);
}

static rush_list those_requiring_grad(rush_list tensors) {
    rush_tensor **found = rush_new_items(tensors.count);
    int count = 0;
    for (int i = 0; found && i < tensors.count; i++) {
        if (rush_requires_grad(tensors.items[i])) found[count++] = tensors.items[i];
    }
    return rush_list_of(found, count);
}

// A gradient, or NULL, for each of `all`.
static rush_list record_backward(rush_capture *c, rush_list all, rush_list leaves, rush_list outputs,
                                 bool guess_strides) {
    rush_list roots = those_requiring_grad(outputs), found = {0};
    rush_tensor **tangents = rush_new_items(roots.count), **grads = rush_new_items(all.count);
    for (int i = 0; grads && i < roots.count; i++) {
        char name[32];
        snprintf(name, sizeof name, "gradient_%d", i);
        tangents[i] = add_input(
            c, name, dense_copy(roots.items[i], guess_strides ? RUSH_PRESERVE_FORMAT : RUSH_CONTIGUOUS_FORMAT));
    }
    if (roots.count && leaves.count)
        found = rush_gradients(roots, (rush_list){tangents, roots.count}, leaves, RUSH_ALLOW_UNUSED);
    for (int i = 0, next = 0; grads && i < all.count; i++)
        grads[i] = all.items[i] == rush_at(leaves, next) ? rush_at(found, next++) : NULL;
    return rush_list_of(grads, all.count);
}

// ---- The halves

typedef struct {
    const rush_program *joint;
    const rush_statement *middle;  // the first of backward
    int first_backward_value, n_primal_placeholders, n_outputs;
    rush_tensor **examples;  // of each value
    bool *saved;
} cut;

static void note_saved(int *value, void *context) {
    cut *k = context;
    if (*value < k->first_backward_value) k->saved[*value] = true;
}

static rush_program *new_half(const cut *k, int *map, bool is_forward) {
    int count;
    const rush_placeholder *placeholders = rush_placeholders(k->joint, &count);
    rush_program *half = rush_new_program();
    if (!half) return NULL;
    memset(map, -1, k->joint->n_values * sizeof *map);
    for (int value = 0; !is_forward && value < k->first_backward_value; value++) {
        char name[32];
        snprintf(name, sizeof name, "saved_%d", half->n_inputs);
        rush_placeholder *placeholder =
            k->saved[value] ? rush_add_placeholder(half, RUSH_INPUT_PLACEHOLDER, name, k->examples[value]) : NULL;
        if (placeholder) {
            map[value] = placeholder->value;
            placeholder->strides = (int64_t *)rush_keep_ints(half, rush_strides_of(k->examples[value])).items;
        }
    }
    for (int i = 0; i < count; i++) {
        if (placeholders[i].value < k->first_backward_value ? is_forward : !is_forward)
            rush_copy_placeholder(half, &placeholders[i], map);
    }
    rush_statement **end = &half->body.first;
    rush_copy_statements(half, &end, is_forward ? k->joint->body.first : k->middle, is_forward ? k->middle : NULL, map);
    return half;
}

static void finish_half(rush_program *half, const rush_argument *results, int count, const int *map) {
    if (!half || !(half->body.results = rush_copy_arguments(half, results, count, map))) return;
    half->body.n_results = count;
    rush_name_outputs(half);
    if (!rush_pending()) rush_finish_program(half);
}

static void cut_in_two(cut *k, rush_halves *split) {
    rush_program *joint = split->joint;
    int *map = rush_scratch(joint->n_values, sizeof *map), count = k->n_outputs;
    rush_argument *results = rush_scratch(k->n_outputs + (int64_t)joint->n_values, sizeof *results);
    if (!(k->saved = rush_scratch(joint->n_values, sizeof *k->saved))) return;
    memset(k->saved, 0, joint->n_values);
    rush_block backward = {
        .first = (rush_statement *)k->middle, joint->body.n_results - k->n_outputs, joint->body.results + k->n_outputs};
    rush_visit_block(&backward, note_saved, k);
    memcpy(results, joint->body.results, k->n_outputs * sizeof *results);
    for (int value = 0; value < k->first_backward_value; value++) {
        if (k->saved[value]) results[count++] = (rush_argument){value};
    }
    finish_half(split->forward = new_half(k, map, true), results, count, map);
    finish_half(split->backward = new_half(k, map, false), backward.results, backward.n_results, map);
}

bool rush_split_ahead(rush_program *p, rush_list inputs, bool guess_strides, rush_halves *split, bool *differentiable) {
    rush_scope scope = rush_open();
    rush_capture c;
    *split = (rush_halves){rush_new_program()};
    rush_tensor *stream = rush_generator_state(NULL);
    if (rush_begin_capture(&c, split->joint)) {
        bool grad_mode = rush_set_grad_enabled(true), inference = rush_set_inference_mode(false);
        rush_list all = add_inputs(&c, p, inputs), leaves = those_requiring_grad(all);
        int n_state = all.count - inputs.count;
        rush_record_primitives(&c);
        rush_list outputs = rush_pending() ? (rush_list){0}
                                           : rush_run_with_state(p, (rush_list){all.items, n_state},
                                                                 (rush_list){all.items + n_state, inputs.count});
        rush_check_last_picks(&c.picks, outputs);
        for (int i = 0; i < outputs.count; i++) differentiable[i] = rush_requires_grad(outputs.items[i]);
        const rush_argument *own = rush_capture_arguments(&c, outputs);
        rush_statement **middle = c.blocks[0].end;
        cut k = {split->joint, NULL, split->joint->n_values, .n_outputs = outputs.count,
                 rush_new_items(split->joint->n_values)};
        rush_list grads = record_backward(&c, all, leaves, outputs, guess_strides);
        const rush_argument *gradients = rush_capture_arguments(&c, grads);
        for (int value = 0; k.examples && value < k.first_backward_value; value++)
            k.examples[value] = rush_keep(RUSH_LIST(c.frame.values[value])).items[0];
        rush_set_grad_enabled(grad_mode);
        rush_set_inference_mode(inference);
        k.middle = *middle;
        rush_block *body = &split->joint->body;
        if ((body->results = RUSH_TAKE(&split->joint->heap, outputs.count + grads.count, rush_argument))) {
            memcpy(body->results, own, outputs.count * sizeof *own);
            memcpy(body->results + outputs.count, gradients, grads.count * sizeof *own);
            body->n_results = outputs.count + grads.count;
        }
        rush_stop_capture(&c);
        if (!rush_pending()) cut_in_two(&k, split);
        rush_name_outputs(split->joint);
        if (!rush_pending()) rush_finish_program(split->joint);
    }
    if (stream && !rush_pending()) rush_generator_set_state(NULL, stream);
    if (rush_leave(scope)) return true;
    rush_program_free(split->joint);
    rush_program_free(split->forward);
    rush_program_free(split->backward);
    return false;
}
