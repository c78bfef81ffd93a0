// vmap: a function run at a batch level. Inputs and results may be NULL, and stay so.
#include "call/batching.h"
#include "transforms/transforms.h"

static int64_t dim_at(rush_ints dims, int i) { return dims.count > 0 ? dims.items[i] : 0; }

// With a node of its own, a gradient that is asked for inside counts only the uses of this argument.
static rush_tensor *with_own_history(rush_tensor *t) {
    const rush_tensor *whole = t;
    while (rush_is_sample(whole)) whole = whole->inner;
    if (!rush_needs_grad(whole) || rush_thread.inference) return t;
    const bool grad_mode = rush_set_grad_enabled(true);
    t = rush_view_as(t, t);
    rush_set_grad_enabled(grad_mode);
    return t;
}

// The inputs with their batch in front, and its size.
static int64_t gather_batches(rush_tensor **batches, rush_list inputs, rush_ints dims) {
    int64_t size = -1;
    if (!RUSH_CHECK(dims.count <= 0 || dims.count == inputs.count, RUSH_VALUE_ERROR, "got %d in_dims for %d inputs",
                    dims.count, inputs.count))
        return -1;
    for (int i = 0; i < inputs.count; i++) {
        rush_tensor *t = inputs.items[i];
        int64_t dim = dim_at(dims, i);
        if (!t || dim == RUSH_NONE) continue;
        if (!RUSH_CHECK(dim >= -t->ndim && dim < t->ndim, RUSH_VALUE_ERROR,
                        "in_dim %" PRId64 " is out of range for input %d, of shape %s", dim, i, RUSH_SHAPE(t)) ||
            !RUSH_CHECK(size < 0 || size == rush_size(t, dim), RUSH_VALUE_ERROR,
                        "the mapped dimensions must have the same size, but have %" PRId64 " and %" PRId64, size,
                        rush_size(t, dim)))
            return -1;
        size = rush_size(t, dim);
        batches[i] = dim ? rush_movedim(t, RUSH_INTS(dim), RUSH_INTS(0)) : with_own_history(t);
    }
    return RUSH_CHECK(size >= 0, RUSH_VALUE_ERROR, "at least one input must be a tensor with a dimension to map") ? size
                                                                                                                  : -1;
}

// f on samples [first, first + level->size). Each result has the batch in front, unless its out_dim is None.
static rush_list run_chunk(rush_callable *f, rush_level *level, rush_list inputs, rush_tensor *const *batches,
                           int64_t first) {
    rush_tensor **samples = rush_new_items(inputs.count);
    for (int i = 0; samples && i < inputs.count; i++)
        samples[i] = batches[i] && batches[i]->shape[0] > level->size
                         ? rush_slice(batches[i], 0, first, first + level->size)
                         : batches[i];
    rush_push_level(level);
    for (int i = 0; samples && i < inputs.count; i++)
        samples[i] = batches[i] ? rush_wrap(level, samples[i]) : inputs.items[i];
    rush_list returned = rush_call_back(f, (rush_list){samples, inputs.count});
    rush_tensor **results = RUSH_CHECK(f->out_dims.count <= 0 || f->out_dims.count == returned.count, RUSH_VALUE_ERROR,
                                       "got %d out_dims for %d results", f->out_dims.count, returned.count)
                                ? rush_new_items(returned.count)
                                : NULL;
    for (int i = 0; results && i < returned.count; i++) results[i] = rush_at_this_level(returned.items[i]);
    rush_pop_level(level);

    for (int i = 0; results && i < returned.count; i++) {
        rush_tensor *t = results[i], *inner = rush_unwrap(level, t);
        if (dim_at(f->out_dims, i) == RUSH_NONE)
            (void)RUSH_CHECK(inner == t, RUSH_VALUE_ERROR, "result %d is batched, so its out_dim can't be None", i);
        else if (t)
            results[i] =
                inner != t ? inner : rush_expand_batch(&(rush_batch){.size = level->size}, t, rush_shape_of(t));
    }
    return rush_list_of(results, returned.count);
}

static rush_list map_chunks(rush_callable *f, rush_list inputs, rush_tensor *const *batches, int64_t size,
                            rush_vmap_options options) {
    int64_t chunk = options.chunk_size && options.chunk_size < size ? options.chunk_size : size;
    int count = size ? rush_result_count(rush_ceil_div(size, chunk)) : 1;
    rush_list *chunks = rush_scratch(count, sizeof *chunks);
    rush_tensor **parts = rush_new_items(count),
                *stream = count > 1 && options.randomness == RUSH_RANDOMNESS_SAME ? rush_generator_state(NULL) : NULL;
    for (int k = 0; k < count && !rush_pending(); k++) {
        if (k && stream) rush_generator_set_state(NULL, stream);
        rush_scope scope = rush_open();
        chunks[k] = run_chunk(
            f,
            &(rush_level){
                .batches = true, .size = rush_smaller(chunk, size - k * chunk), .randomness = options.randomness},
            inputs, batches, k * chunk);
        if (k < count - 1) chunks[k] = rush_leave_with_all(scope, chunks[k]);  // the last one's may own f->out_dims
        (void)RUSH_REQUIRE(chunks[k].count == chunks[0].count,
                           "the function returned another number of results for chunk %d", k);
    }
    rush_tensor **results = rush_pending() ? NULL : rush_new_items(chunks[0].count);
    for (int i = 0; results && i < chunks[0].count; i++) {
        int64_t dim = dim_at(f->out_dims, i);
        for (int k = 0; k < count; k++) parts[k] = chunks[k].items[i];
        results[i] = parts[0] && count > 1 && dim != RUSH_NONE ? rush_cat((rush_list){parts, count}) : parts[0];
        if (parts[0] && dim && dim != RUSH_NONE) results[i] = rush_movedim(results[i], RUSH_INTS(0), RUSH_INTS(dim));
    }
    return results ? rush_list_of(results, chunks[0].count) : (rush_list){0};
}

rush_list rush_vmap_of(rush_callable *f, rush_list inputs, rush_vmap_options options) {
    const char *outer = rush_begin_op("vmap");
    rush_scope scope = rush_open();
    rush_tensor **batches = RUSH_CHECK(options.chunk_size >= 0, RUSH_VALUE_ERROR,
                                       "chunk_size must be positive, not %" PRId64, options.chunk_size)
                                ? rush_new_items(inputs.count)
                                : NULL;
    int64_t size = batches ? gather_batches(batches, inputs, options.in_dims) : -1;
    rush_list results = rush_pending() ? (rush_list){0} : map_chunks(f, inputs, batches, size, options);
    rush_end_op(outer);
    return rush_leave_with_all(scope, results);
}

rush_list rush_vmap(rush_function *f, void *context, rush_list inputs, rush_vmap_options options) {
    return rush_vmap_of(&(rush_callable){.f = f, .context = context, .out_dims = options.out_dims}, inputs, options);
}
