#include "ops/drivers/images.h"

#include "kernels/nn/transpose.h"

// Each dimension, in the layout's order, must step over all of the last one. Images of a single pixel are both
// layouts at once, and count as channels-last only if their strides go out of their way to say so.
bool rush_is_channels_last(const rush_tensor *t) {
    if ((t->ndim != 4 && t->ndim != 5) || !t->numel || t->strides[1] == 0) return false;
    int64_t extent = t->strides[1] * t->shape[1];
    for (int d = t->ndim - 1; d > 1; d--) {
        if (t->strides[d] < extent) return false;
        extent = t->strides[d] * t->shape[d];
    }
    return t->strides[0] >= extent && extent != t->strides[1];
}

rush_tensor *rush_new_image(rush_ints shape, rush_dtype dtype, bool channels_last) {
    int64_t strides[RUSH_MAX_DIMS];
    if (!channels_last) return rush_new(shape, NULL, dtype);
    return rush_format_strides(strides, shape, shape.count == 4 ? RUSH_CHANNELS_LAST : RUSH_CHANNELS_LAST_3D)
               ? rush_new(shape, strides, dtype)
               : NULL;
}

rush_ints rush_image_shape(rush_dims *room, int64_t batch, int64_t channels, rush_ints size) {
    rush_set_dims(room, RUSH_INTS(batch, channels));
    rush_push_dims(room, size.items, size.count);
    return rush_ints_of(room);
}

static rush_memory_format format_for(const rush_tensor *t, bool channels_last) {
    return !channels_last ? RUSH_CONTIGUOUS_FORMAT : t->ndim == 4 ? RUSH_CHANNELS_LAST : RUSH_CHANNELS_LAST_3D;
}

void *rush_image_data(rush_tensor *t, bool channels_last) {
    if (rush_has_format(t, format_for(t, channels_last))) return (void *)rush_read(t);
    rush_tensor *copy = rush_allocate(rush_new_image(rush_shape_of(t), t->dtype, channels_last));
    if (!copy) return NULL;
    if (!t->numel || rush_element_size(t) < 4 || !rush_has_format(t, format_for(t, !channels_last))) {
        rush_copy_data(copy, t);
        return rush_write(copy);
    }
    const int64_t channels = t->shape[1], pixels = rush_product(t->shape + 2, t->ndim - 2);
    const rush_transpose_args a = {.from = rush_read(t),
                                   .to = rush_write(copy),
                                   .rows = channels_last ? channels : pixels,
                                   .columns = channels_last ? pixels : channels};
    rush_launch(&rush_kernel_transpose_planes, rush_element_size(t) == 4 ? RUSH_FLOAT32 : RUSH_FLOAT64, &a,
                (rush_work){.items = t->shape[0] * rush_ceil_div(a.columns, RUSH_PIXEL_CHUNK),
                            .cost = 2 * a.rows * rush_smaller(a.columns, RUSH_PIXEL_CHUNK)});
    return a.to;
}

rush_tensor *rush_in_layout_of(rush_tensor *t, const rush_tensor *model) {
    return rush_contiguous_with(t, format_for(model, rush_is_channels_last(model)));
}

rush_ints rush_per_axis(int64_t *room, const char *name, rush_ints given, int axes, int64_t least) {
    bool fits = RUSH_REQUIRE(given.count == 1 || given.count == axes, "%s must be one number or a list of %d, not %s",
                             name, axes, RUSH_SHOW(given));
    for (int i = 0; fits && i < axes; i++) {
        room[i] = given.items[given.count > 1 ? i : 0];
        fits = RUSH_REQUIRE(room[i] >= least && room[i] <= INT32_MAX,
                            "%s must be at least %" PRId64 " and below 2^31, but is %s", name, least, RUSH_SHOW(given));
    }
    return (rush_ints){room, fits ? axes : 0};
}

rush_tensor *rush_as_images(rush_tensor *input, int axes) {
    if (!input || !RUSH_REQUIRE(input->ndim == axes + 1 || input->ndim == axes + 2,
                                "expected a %dD (unbatched) or %dD (batched) input, but its shape is %s", axes + 1,
                                axes + 2, RUSH_SHAPE(input)))
        return NULL;
    return input->ndim == axes + 1 ? rush_unsqueeze(input, 0) : input;
}

rush_tensor *rush_batch_into_channels(const rush_batch *b, int i) {
    if (!b->in[i]) return NULL;
    if (b->sample_in[i]->ndim == 1) return rush_flatten(rush_with_batch(b, i));
    return rush_flatten_with(rush_transpose(rush_with_batch(b, i), 0, 1), 1, 2);
}

rush_tensor *rush_batch_from_channels(const rush_batch *b, rush_tensor *result, const rush_tensor *sample) {
    if (sample->ndim == 1) return result;
    return rush_transpose(rush_unflatten(result, 1, RUSH_INTS(b->size, sample->shape[1])), 0, 1);
}
