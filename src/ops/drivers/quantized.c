#include "ops/drivers/quantized.h"

#include "call/batching.h"

rush_quantized_weight rush_describe_quantized(const char *format, int64_t outputs, int64_t features) {
    const int found = RUSH_CHOICE("format", format, RUSH_VALUE_ERROR, "int8", "grouped8", "grouped4");
    const int64_t most = found == RUSH_INT8_WEIGHTS ? RUSH_MOST_INT8_FEATURES : INT32_MAX;
    if (found < 0 ||
        !RUSH_CHECK(outputs >= 0 && outputs <= INT32_MAX && features >= 0 && features <= most, RUSH_VALUE_ERROR,
                    "a weight in the format '%s' can't have shape [%" PRId64 ", %" PRId64
                    "]: its rows have 0 to %" PRId64 " features",
                    format, outputs, features, most))
        return (rush_quantized_weight){0};
    return (rush_quantized_weight){.format = found, .outputs = outputs, .features = features};
}

bool rush_require_quantized(const char *name, const rush_tensor *packed, rush_quantized_weight w) {
    const rush_ints shape = RUSH_INTS(rush_weight_panels(&w), rush_panel_bytes(&w));
    return !rush_pending() &&
           RUSH_REQUIRE(packed->dtype == RUSH_UINT8 && rush_same_ints(rush_shape_of(packed), shape),
                        "%s must be uint8 of shape %s, as quantize_weight makes it in this format from [%" PRId64
                        ", %" PRId64 "], but is %s of shape %s",
                        name, RUSH_SHOW(shape), w.outputs, w.features, RUSH_DTYPE(packed), RUSH_SHAPE(packed));
}

rush_tensor *rush_float32_result(rush_tensor *result) {
    return result->dtype == RUSH_FLOAT32 ? result : rush_new_buffer(rush_shape_of(result), RUSH_FLOAT32);
}

void rush_finish_float32_result(rush_tensor *result, rush_tensor *written) {
    if (written != result && !rush_pending()) rush_copy_data(result, written);
}

rush_tensor *rush_batch_one_by_one(const rush_batch *b) {
    rush_tensor **results = rush_scratch(b->n_out * b->size, sizeof *results);
    for (int64_t sample = 0; sample < b->size && !rush_pending(); sample++) {
        rush_tensor *in[RUSH_MAX_INPUTS];
        for (int i = 0; i < b->n_in; i++)
            in[i] = b->in[i] && b->batched[i] ? rush_select(b->in[i], 0, sample) : b->in[i];
        rush_call call = {.op = b->op, .in = in, .n_in = b->n_in, .attrs = b->attrs};
        const rush_list own = b->n_out == 1 ? RUSH_LIST(rush_invoke(&call)) : rush_invoke_many(&call);
        for (int i = 0; i < own.count; i++) results[i * b->size + sample] = own.items[i];
    }
    for (int i = 0; i < b->n_out && !rush_pending(); i++) {
        rush_dims room;
        const rush_tensor *sample = b->sample_out[i];
        b->out[i] = b->size ? rush_stack((rush_list){results + i * b->size, (int)b->size})
                            : rush_empty_with(rush_batch_shape(&room, b, rush_shape_of(sample)), sample->dtype,
                                              RUSH_CONTIGUOUS_FORMAT);
    }
    return rush_pending() ? NULL : b->out[0];
}
