// Making quantized weights, and reading them back.
#include "call/batching.h"
#include "kernels/quantized/packing.h"
#include "ops/drivers/indexed_blocks.h"
#include "ops/drivers/quantized.h"
#include "tensor/launch.h"

// ---- quantize_weight

static rush_quantized_weight weight_to_make(const rush_call *c) {
    const quantize_weight_attrs *a = c->attrs;
    return rush_describe_quantized(a->format, c->in[0]->shape[0], c->in[0]->shape[1]);
}

static bool require_scale(const rush_tensor *scale, rush_quantized_weight w) {
    return RUSH_REQUIRE(w.format == RUSH_INT8_WEIGHTS, "only the format 'int8' takes a scale") &&
           RUSH_REQUIRE(rush_is_float(scale->dtype) && rush_broadcasts_to(rush_shape_of(scale), RUSH_INTS(w.outputs)),
                        "the scale must be one float, or one for each of %" PRId64 " rows, but is %s of shape %s",
                        w.outputs, RUSH_DTYPE(scale), RUSH_SHAPE(scale));
}

static bool quantize_weight_shape(const rush_call *c) {
    if (!rush_require_float(c->in[0]) || !rush_require_dims("the weight", c->in[0], 2)) return false;
    const rush_quantized_weight w = weight_to_make(c);
    return !rush_pending() && (!c->in[1] || require_scale(c->in[1], w)) &&
           rush_give(c, rush_new(RUSH_INTS(rush_weight_panels(&w), rush_panel_bytes(&w)), NULL, RUSH_UINT8));
}
static void quantize_weight_run(const rush_call *c) {
    rush_tensor *source = c->in[0], *scale = c->in[1];
    rush_quantizing_args a = {.w = weight_to_make(c),
                              .source = rush_read(source),
                              .dtype = source->dtype,
                              .output_stride = source->strides[0],
                              .feature_stride = source->strides[1],
                              .scales = rush_packed_data(scale, RUSH_FLOAT32),
                              .scale_stride = scale && scale->numel > 1};
    a.w.data = rush_write(c->out[0]);
    const int64_t weights = RUSH_PANEL_OUTPUTS * a.w.features;
    rush_launch(&rush_kernel_quantize_panels, RUSH_FLOAT32, &a,
                (rush_work){.items = rush_weight_panels(&a.w), .cost = 4 * weights, .scratch = 4 * weights + 64});
}
RUSH_OP(quantize_weight, "quantize_weight(Tensor weight, str format, Tensor? scale=None) [functional]",
        .shape = quantize_weight_shape, .run = quantize_weight_run, .launches = true, .batch = rush_batch_one_by_one);

// ---- unpack_weight

static rush_quantized_weight weight_to_unpack(const rush_call *c) {
    const unpack_weight_attrs *a = c->attrs;
    return rush_describe_quantized(a->format, a->out_features, a->in_features);
}

static bool unpack_weight_shape(const rush_call *c) {
    const rush_quantized_weight w = weight_to_unpack(c);
    if (!rush_require_quantized("the weight", c->in[0], w)) return false;
    const int64_t scales = w.format == RUSH_INT8_WEIGHTS ? w.features > 0 : rush_weight_groups(&w);
    c->out[1] = rush_new(RUSH_INTS(w.outputs, scales), NULL, RUSH_FLOAT32);
    return rush_give(c, rush_new(RUSH_INTS(w.outputs, w.features), NULL, RUSH_INT8));
}
static void unpack_weight_run(const rush_call *c) {
    rush_unpacking_args a = {
        .w = weight_to_unpack(c), .levels = rush_write(c->out[0]), .scales = rush_write(c->out[1])};
    a.w.data = rush_packed_data(c->in[0], RUSH_UINT8);
    rush_launch(&rush_kernel_unpack_outputs, RUSH_FLOAT32, &a, (rush_work){.items = a.w.outputs, .cost = a.w.features});
}
RUSH_OP(unpack_weight,
        "unpack_weight(Tensor weight, str format, int out_features, int in_features) -> (levels, scales) [functional]",
        .shape = unpack_weight_shape, .run = unpack_weight_run, .launches = true, .batch = rush_batch_one_by_one);

// ---- quantized_embedding

static rush_quantized_weight table_of(const rush_call *c) {
    const quantized_embedding_attrs *a = c->attrs;
    return rush_describe_quantized(a->format, a->num_embeddings, a->embedding_dim);
}

static bool quantized_embedding_shape(const rush_call *c) {
    const rush_quantized_weight w = table_of(c);
    const rush_dtype asked = rush_asked_dtype(c), dtype = asked == RUSH_AUTO ? RUSH_FLOAT32 : asked;
    if (!rush_require_quantized("the weight", c->in[1], w) || !rush_require_index_dtype(c->in[0], RUSH_RUNTIME_ERROR) ||
        !RUSH_REQUIRE(rush_is_float(dtype), "the dtype must be floating point, not %s", rush_dtypes[dtype].name))
        return false;
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(c->in[0]));
    rush_push_dim(&shape, w.features);
    return rush_give(c, rush_new(rush_ints_of(&shape), NULL, dtype));
}
static bool quantized_embedding_check(const rush_call *c) {
    return rush_require_indices(c->in[0], 0, table_of(c).outputs, 0, RUSH_INDEX_ERROR);
}
static void quantized_embedding_run(const rush_call *c) {
    rush_tensor *rows = rush_float32_result(c->out[0]);
    if (!rows) return;
    rush_unpacking_args a = {
        .w = table_of(c), .picks = rush_packed_data(c->in[0], RUSH_INT64), .values = rush_write(rows)};
    a.w.data = rush_packed_data(c->in[1], RUSH_UINT8);
    rush_launch(&rush_kernel_unpack_outputs, RUSH_FLOAT32, &a,
                (rush_work){.items = c->in[0]->numel, .cost = 2 * a.w.features});
    rush_finish_float32_result(c->out[0], rows);
}
static rush_tensor *quantized_embedding_batch(const rush_batch *b) {
    const quantized_embedding_attrs *a = b->attrs;
    if (b->batched[1]) return rush_batch_one_by_one(b);
    return rush_quantized_embedding_with(b->in[0], b->in[1], a->format, a->num_embeddings, a->embedding_dim, a->dtype);
}
RUSH_OP(quantized_embedding,
        "quantized_embedding(Tensor input, Tensor weight, str format, int num_embeddings, int embedding_dim, "
        "Dtype? dtype=None) [functional]",
        .shape = quantized_embedding_shape, .check = quantized_embedding_check, .run = quantized_embedding_run,
        .launches = true, .batch = quantized_embedding_batch);
