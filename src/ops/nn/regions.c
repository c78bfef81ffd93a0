// The ops of detection models: pooling regions of an image, and suppressing boxes that overlap.
#include "kernels/nn/regions.h"

#include "call/common.h"
#include "tensor/launch.h"

// ---- The primitives. They take images and give cells with the channels last, and all have these attributes.

typedef prim_roi_align_attrs region_attrs;

static rush_regions_args describe(const region_attrs *a, const rush_tensor *images, rush_tensor *boxes) {
    return (rush_regions_args){.batch = images->shape[0],
                               .height = images->shape[1],
                               .width = images->shape[2],
                               .channels = images->shape[3],
                               .regions = boxes->shape[0],
                               .rows = a->rows,
                               .columns = a->columns,
                               .samples = a->samples,
                               .scale = a->scale,
                               .aligned = a->aligned,
                               .boxes = rush_packed_data(boxes, images->dtype)};
}

static bool check_boxes_for(const rush_tensor *images, rush_tensor *boxes) {
    const double *numbers = rush_packed_data(boxes, RUSH_FLOAT64);
    for (int64_t i = 0; i < boxes->numel && !rush_pending(); i++) {
        (void)RUSH_REQUIRE(isfinite(numbers[i]), "region %" PRId64 " has a number that is not finite", i / 5);
        (void)RUSH_REQUIRE(i % 5 || (numbers[i] > -1 && numbers[i] < images->shape[0]),
                           "region %" PRId64 " is of image %g, but there are %" PRId64, i / 5, numbers[i],
                           images->shape[0]);
    }
    return !rush_pending();
}
static bool check_boxes(const rush_call *c) { return check_boxes_for(c->in[0], c->in[1]); }

static bool give_cells(const rush_call *c, rush_dtype dtype) {
    const region_attrs *a = c->attrs;
    return rush_give(c, rush_new(RUSH_INTS(c->in[1]->shape[0], a->rows, a->columns, c->in[0]->shape[3]), NULL, dtype));
}

// For an op that treats channels alike: a batch of images is more channels. Each sample has the same boxes.
static rush_tensor *batch_as_channels(const rush_batch *b) {
    if (!RUSH_CHECK(!b->batched[1], RUSH_NOT_IMPLEMENTED, "inside vmap, the regions must be the same for each sample"))
        return NULL;
    const int64_t channels = rush_size(b->in[0], -1);
    rush_tensor *in[] = {rush_flatten_with(rush_permute(b->in[0], RUSH_INTS(1, 2, 3, 0, 4)), 3, 4), b->in[1]};
    rush_tensor *y = rush_invoke(&(rush_call){.op = b->op, .in = in, .n_in = 2, .attrs = b->attrs});
    return rush_permute(rush_unflatten(y, 3, RUSH_INTS(b->size, channels)), RUSH_INTS(3, 0, 1, 2, 4));
}

static bool roi_align_shape(const rush_call *c) { return give_cells(c, c->in[0]->dtype); }
static void roi_align_run(const rush_call *c) {
    rush_regions_args a = describe(c->attrs, c->in[0], c->in[1]);
    a.images = (void *)rush_packed_data(c->in[0], c->in[0]->dtype);
    a.pooled = rush_write(c->out[0]);
    rush_launch(&rush_kernel_roi_align, c->in[0]->dtype, &a,
                (rush_work){.items = a.regions, .cost = a.rows * a.columns * (a.channels + 16) * 16});
}
static rush_tensor *roi_align_vjp(const rush_pullback *p, int input) {
    const region_attrs *a = p->attrs;
    return rush_roi_align_backward(p->grad, p->in[1], a->scale, a->rows, a->columns, a->samples, a->aligned,
                                   (rush_ints){rush_input_shape(p, 0).items, 3});
}
RUSH_OP(
    prim_roi_align,
    "roi_align(Tensor images, Tensor boxes, float scale, int rows, int columns, int samples, bool aligned) [private]",
    .shape = roi_align_shape, .check = check_boxes, .run = roi_align_run, .launches = true, .vjp = roi_align_vjp,
    .saves = {RUSH_IN(1)}, .fixed = RUSH_IN(1), .linear = RUSH_IN(0), .batch = batch_as_channels);

static bool roi_align_backward_shape(const rush_call *c) {
    const int64_t *size = ((const roi_align_backward_attrs *)c->attrs)->size.items;
    return rush_give(c, rush_new(RUSH_INTS(size[0], size[1], size[2], c->in[0]->shape[3]), NULL, c->in[0]->dtype));
}
static bool roi_align_backward_check(const rush_call *c) { return check_boxes_for(c->out[0], c->in[1]); }
static void roi_align_backward_run(const rush_call *c) {
    const roi_align_backward_attrs *own = c->attrs;
    const region_attrs attrs = {.scale = own->scale,
                                .rows = own->rows,
                                .columns = own->columns,
                                .samples = own->samples,
                                .aligned = own->aligned};
    rush_zero_data(c->out[0]);
    rush_regions_args a = describe(&attrs, c->out[0], c->in[1]);
    a.pooled = (void *)rush_packed_data(c->in[0], c->in[0]->dtype);
    a.images = rush_write(c->out[0]);
    rush_launch(&rush_kernel_roi_align_backward, c->in[0]->dtype, &a,
                (rush_work){.items = rush_ceil_div(a.channels, RUSH_REGION_CHANNELS),
                            .cost = a.regions * a.rows * a.columns * RUSH_REGION_CHANNELS * 16});
}
static rush_tensor *roi_align_backward_vjp(const rush_pullback *p, int input) {
    const roi_align_backward_attrs *a = p->attrs;
    return rush_prim_roi_align(p->grad, p->in[1], a->scale, a->rows, a->columns, a->samples, a->aligned);
}
RUSH_OP(
    roi_align_backward,
    "roi_align_backward(Tensor grad, Tensor boxes, float scale, int rows, int columns, int samples, bool aligned, int[] size) [private]",
    .shape = roi_align_backward_shape, .check = roi_align_backward_check, .run = roi_align_backward_run,
    .launches = true, .vjp = roi_align_backward_vjp, .saves = {RUSH_IN(1)}, .fixed = RUSH_IN(1), .linear = RUSH_IN(0),
    .batch = batch_as_channels);

static bool roi_pool_argmax_shape(const rush_call *c) { return give_cells(c, RUSH_INT32); }
static void roi_pool_argmax_run(const rush_call *c) {
    rush_regions_args a = describe(c->attrs, c->in[0], c->in[1]);
    a.images = (void *)rush_packed_data(c->in[0], c->in[0]->dtype);
    a.pooled = rush_write(c->out[0]);
    rush_launch(&rush_kernel_roi_pool_argmax, c->in[0]->dtype, &a,
                (rush_work){.items = a.regions * a.rows * a.columns, .cost = (a.channels + 16) * 8});
}
RUSH_OP(
    roi_pool_argmax,
    "roi_pool_argmax(Tensor images, Tensor boxes, float scale, int rows, int columns, int samples, bool aligned) [private]",
    .shape = roi_pool_argmax_shape, .check = check_boxes, .run = roi_pool_argmax_run, .launches = true,
    .batch = batch_as_channels);

static bool nms_shape(const rush_call *c) {
    return rush_give(c, rush_new(RUSH_INTS(c->in[0]->shape[1]), NULL, c->in[0]->dtype));
}
static void nms_run(const rush_call *c) {
    const rush_nms_args a = {.count = c->out[0]->numel,
                             .threshold = ((const prim_nms_attrs *)c->attrs)->threshold,
                             .boxes = rush_packed_data(c->in[0], c->in[0]->dtype),
                             .kept = rush_write(c->out[0])};
    rush_launch(&rush_kernel_nms, c->in[0]->dtype, &a, (rush_work){.items = 1, .cost = a.count * 64});
}
static rush_tensor *nms_batch(const rush_batch *b) {
    const rush_list samples = rush_keep(rush_unbind(b->in[0]));
    for (rush_tensor **t = (rush_tensor **)samples.items; t < samples.items + samples.count; t++)
        *t = rush_prim_nms(*t, ((const prim_nms_attrs *)b->attrs)->threshold);
    return rush_stack(samples);
}
RUSH_OP(prim_nms, "nms(Tensor boxes, float threshold) [private]", .shape = nms_shape, .run = nms_run, .launches = true,
        .batch = nms_batch);

// ---- The public ops

static bool require_regions(const rush_call *c, int64_t rows, int64_t columns) {
    const rush_tensor *x = c->in[0], *boxes = c->in[1];
    return rush_require_float(x) && rush_require_dims("the input", x, 4) &&
           RUSH_REQUIRE(x->shape[2] && x->shape[3] && x->shape[2] * x->shape[3] <= INT32_MAX,
                        "an image must have from 1 to 2^31 pixels, but the input has shape %s", RUSH_SHAPE(x)) &&
           RUSH_REQUIRE(boxes->ndim == 2 && boxes->shape[1] == 5 && rush_is_float(boxes->dtype),
                        "the regions must be floating point with shape [K, 5], not %s %s", RUSH_DTYPE(boxes),
                        RUSH_SHAPE(boxes)) &&
           RUSH_REQUIRE(rows > 0 && columns > 0, "the pooled size must be positive");
}

static rush_tensor *channels_last(rush_tensor *x) { return rush_permute(rush_widen(x), RUSH_INTS(0, 2, 3, 1)); }
static rush_tensor *channels_first(rush_tensor *cells) {
    return rush_contiguous(rush_permute(cells, RUSH_INTS(0, 3, 1, 2)));
}

// The kernels trust the checked number of a region's image, so it must be checked in the dtype that they see.
static rush_tensor *boxes_for(rush_tensor *x, rush_tensor *boxes) {
    return rush_cast(rush_detach(boxes), rush_dtypes[x->dtype].compute);
}

static rush_tensor *roi_align(const rush_call *c) {
    const roi_align_attrs *a = c->attrs;
    rush_tensor *x = c->in[0];
    if (!require_regions(c, a->pooled_height, a->pooled_width)) return NULL;
    rush_tensor *cells = rush_prim_roi_align(channels_last(x), boxes_for(x, c->in[1]), a->spatial_scale,
                                             a->pooled_height, a->pooled_width, a->sampling_ratio, a->aligned);
    return rush_cast(channels_first(cells), x->dtype);
}
RUSH_OP(
    roi_align,
    "roi_align(Tensor input, Tensor rois, float spatial_scale, int pooled_height, int pooled_width, int sampling_ratio, bool aligned) [functional]",
    .compose = roi_align);

static rush_tensor *roi_pool(const rush_call *c) {
    const roi_pool_attrs *a = c->attrs;
    rush_tensor *x = c->in[0];
    if (!require_regions(c, a->pooled_height, a->pooled_width)) return NULL;
    rush_tensor *boxes = boxes_for(x, c->in[1]);
    rush_tensor *argmax = c->out[1] = channels_first(rush_roi_pool_argmax(
        channels_last(rush_detach(x)), boxes, a->spatial_scale, a->pooled_height, a->pooled_width, 0, false));
    rush_tensor *images = rush_cast(rush_slice(boxes, 1, 0, 1), RUSH_INT64);
    rush_tensor *planes = rush_add_with(rush_positions(x->shape[1]), images, rush_integer(x->shape[1]));
    rush_tensor *starts =
        rush_unsqueeze(rush_unsqueeze(rush_mul(planes, rush_integer(x->shape[2] * x->shape[3])), 2), 3);
    rush_tensor *greatest = rush_take(x, rush_add(starts, rush_clamp_min(argmax, rush_integer(0))));
    return rush_zero_unless(rush_ge(argmax, rush_integer(0)), greatest);
}
RUSH_OP(
    roi_pool,
    "roi_pool(Tensor input, Tensor rois, float spatial_scale, int pooled_height, int pooled_width) -> (output, argmax) [functional]",
    .compose = roi_pool);

static rush_tensor *nms(const rush_call *c) {
    rush_tensor *boxes = c->in[0], *scores = c->in[1];
    if (!rush_require_float(boxes) ||
        !RUSH_REQUIRE(
            boxes->ndim == 2 && boxes->shape[1] == 4 && scores->ndim == 1 && scores->shape[0] == boxes->shape[0],
            "the boxes and scores must be [N, 4] and [N], but are %s and %s", RUSH_SHAPE(boxes), RUSH_SHAPE(scores)))
        return NULL;
    rush_tensor *order = rush_at(rush_sort_with(rush_detach(scores), 0, true, true), 1);
    rush_tensor *sorted = rush_t(rush_index_select(rush_widen(rush_detach(boxes)), 0, order));
    return rush_masked_select(
        order, rush_cast(rush_prim_nms(sorted, ((const nms_attrs *)c->attrs)->iou_threshold), RUSH_BOOL));
}
RUSH_OP(nms, "nms(Tensor dets, Tensor scores, float iou_threshold) [functional]", .compose = nms);
