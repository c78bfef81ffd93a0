// Jacobians and Hessians: vmap over a basis of cotangents, or of tangents.
#include "call/common.h"
#include "transforms/transforms.h"

static int64_t total_size(rush_list tensors) {
    int64_t total = 0;
    for (int i = 0; i < tensors.count; i++) total += rush_numel(tensors.items[i]);
    return total;
}

static rush_tensor *shaped(rush_tensor *t, rush_ints first, rush_ints second) {
    rush_dims shape;
    rush_set_dims(&shape, first);
    rush_push_dims(&shape, second.items, second.count);
    return rush_reshape(t, rush_ints_of(&shape));
}

// Rows [first, first + count) of the identity over all the tensors' elements, as a batch shaped like each tensor.
static rush_list basis(rush_list tensors, int64_t first, int64_t count) {
    rush_tensor **parts = rush_new_items(tensors.count);
    for (int64_t i = 0, start = 0; parts && i < tensors.count && !rush_pending();
         start += rush_numel(tensors.items[i++])) {
        rush_tensor *t = tensors.items[i], *part = rush_zeros_with(RUSH_INTS(count, rush_numel(t)), rush_dtype_of(t));
        rush_fill_(rush_diagonal_with(part, first - start, 0, 1), rush_integer(1));
        parts[i] = shaped(part, RUSH_INTS(count), rush_shape(t));
    }
    return rush_list_of(parts, tensors.count);
}

// ---- Reverse mode

// For each input, rows [first, first + count) of one output's Jacobian.
static rush_list some_rows(rush_tensor *output, rush_list inputs, int64_t first, int64_t count, bool batched,
                           unsigned flags) {
    rush_scope scope = rush_open();
    rush_tensor *cotangents = rush_at(basis(RUSH_LIST(output), first, count), 0);
    if (!batched) cotangents = rush_select(cotangents, 0, 0);
    return rush_leave_with_all(scope, rush_gradients(RUSH_LIST(output), RUSH_LIST(cotangents), inputs,
                                                     flags | RUSH_RETAIN_GRAPH | (batched ? RUSH_BATCHED_GRADS : 0)));
}

static void fill_blocks(rush_tensor **blocks, rush_tensor *output, rush_list inputs, int64_t chunk_size,
                        unsigned flags) {
    int64_t chunk = chunk_size ? chunk_size : output->numel;
    int count = output->numel && rush_needs_grad(output) ? rush_result_count(rush_ceil_div(output->numel, chunk)) : 0;
    rush_list *chunks = rush_scratch(count, sizeof *chunks);
    rush_tensor **parts = rush_new_items(count);
    for (int k = 0; k < count && !rush_pending(); k++)
        chunks[k] = some_rows(output, inputs, k * chunk, rush_smaller(chunk, output->numel - k * chunk),
                              chunk_size != 1, flags);
    for (int i = 0; i < inputs.count && !rush_pending(); i++) {
        rush_tensor *input = inputs.items[i], *rows = NULL;
        for (int k = 0; k < count; k++) rows = parts[k] = rush_at(chunks[k], i);
        if (rows && count > 1) rows = (chunk_size == 1 ? rush_stack : rush_cat)((rush_list){parts, count});
        if (!rows && flags & RUSH_MATERIALIZE_GRADS)
            rows = rush_zeros_with(RUSH_INTS(output->numel, input->numel), input->dtype);
        blocks[i] = rows ? shaped(rows, rush_shape_of(output), rush_shape_of(input)) : NULL;
    }
}

rush_list rush_jacobian_blocks(rush_list outputs, rush_list inputs, int64_t chunk_size, unsigned flags) {
    rush_scope scope = rush_open();
    int count = rush_result_count((int64_t)outputs.count * inputs.count);
    rush_tensor **blocks = rush_new_items(count);
    for (int o = 0; blocks && o < outputs.count; o++)
        fill_blocks(blocks + o * inputs.count, outputs.items[o], inputs, chunk_size, flags);
    return rush_leave_with_all(scope, rush_list_of(blocks, count));
}

// ---- Forward mode

typedef struct {
    rush_callable *f, mapped;
    rush_list inputs;
} columns_job;

// The tangents, and then the function's own results. Those are the same in every column unless f draws at random.
static rush_list one_column(rush_list tangents, void *context) {
    columns_job *job = context;
    rush_list results = {0}, pushed = rush_jvp_of(job->f, job->inputs, tangents, &results, false);
    return rush_list_of(rush_join_inputs(pushed, results), pushed.count + results.count);
}

static rush_list forward_blocks(rush_callable *f, rush_list inputs, rush_vmap_options options, rush_list *results) {
    columns_job job = {f, {one_column, &job}, inputs};
    int64_t columns = total_size(inputs);
    rush_list all = rush_vmap_of(&job.mapped, basis(inputs, 0, rush_larger(columns, 1)), options);
    int outputs = (all.count - f->aux) / 2;
    rush_tensor **blocks = rush_new_items((int64_t)outputs * inputs.count),
                **values = rush_new_items(all.count - outputs);
    for (int i = outputs; values && i < all.count; i++) values[i - outputs] = rush_select(all.items[i], 0, 0);
    for (int o = 0; o < outputs && !rush_pending(); o++) {
        rush_tensor *last = rush_movedim(all.items[o], RUSH_INTS(0), RUSH_INTS(-1));
        for (int64_t i = 0, start = 0; i < inputs.count; start += inputs.items[i++]->numel)
            blocks[o * inputs.count + i] = shaped(rush_narrow(last, -1, start, inputs.items[i]->numel),
                                                  rush_shape_of(values[o]), rush_shape_of(inputs.items[i]));
    }
    *results = rush_list_of(values, all.count - outputs);
    return rush_list_of(blocks, outputs * inputs.count);
}

// ---- Either

// A function of complex numbers has no single Jacobian unless it is holomorphic.
static bool require_real(rush_list tensors, int count) {
    for (int i = 0; i < count; i++)
        (void)RUSH_REQUIRE(!rush_is_complex(rush_dtype_of(tensors.items[i])),
                           "the inputs and outputs must be real, not complex; use view_as_real and view_as_complex");
    return !rush_pending();
}

rush_list rush_jacobian_of(rush_callable *f, rush_list inputs, rush_strategy strategy, rush_vmap_options options,
                           rush_list *results) {
    const char *outer = rush_begin_op("jacobian");
    rush_tape tape;
    rush_list blocks = {0};
    if (strategy == RUSH_FORWARD_MODE) blocks = forward_blocks(f, inputs, options, results);
    else if (rush_record_tape(f, inputs, &tape, results))
        blocks = rush_jacobian_blocks(tape.outputs, tape.inputs, options.chunk_size,
                                      RUSH_MATERIALIZE_GRADS | (rush_is_grad_enabled() ? RUSH_CREATE_GRAPH : 0));
    bool real =
        !rush_pending() && require_real(inputs, inputs.count) && require_real(*results, results->count - f->aux);
    rush_end_op(outer);
    return real ? blocks : (rush_list){0};
}

rush_list rush_jacobian(rush_function *f, void *context, rush_list inputs, rush_strategy strategy) {
    rush_scope scope = rush_open();
    return rush_leave_with_all(scope, rush_jacobian_of(&(rush_callable){.f = f, .context = context}, inputs, strategy,
                                                       (rush_vmap_options){0}, &(rush_list){0}));
}

static rush_list gradient_of(rush_list inputs, void *f) { return rush_grad_of(f, inputs, &(rush_list){0}); }

rush_list rush_hessian(rush_function *f, void *context, rush_list inputs) {
    return rush_jacobian(gradient_of, &(rush_callable){.f = f, .context = context}, inputs, RUSH_FORWARD_MODE);
}
