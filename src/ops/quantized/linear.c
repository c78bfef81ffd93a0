// A linear layer with a quantized weight. Its derivatives are those of the weight that the levels stand for, as if the
// input were not rounded, so layers before it can be trained.
#include "call/batching.h"
#include "kernels/quantized/product.h"
#include "ops/drivers/quantized.h"
#include "tensor/launch.h"

enum { INPUT, WEIGHT, BIAS };

static rush_quantized_weight weight_of(const quantized_linear_attrs *a) {
    return rush_describe_quantized(a->format, a->out_features, a->in_features);
}

static bool quantized_linear_shape(const rush_call *c) {
    const rush_tensor *x = c->in[INPUT], *bias = c->in[BIAS];
    const rush_quantized_weight w = weight_of(c->attrs);
    if (!rush_require_quantized("the weight", c->in[WEIGHT], w) || !rush_require_float(x) ||
        !RUSH_REQUIRE(x->ndim && x->shape[x->ndim - 1] == w.features,
                      "the input must end in %" PRId64 " features, but has shape %s", w.features, RUSH_SHAPE(x)) ||
        !RUSH_REQUIRE(!bias || (rush_is_float(bias->dtype) && bias->ndim == 1 && bias->numel == w.outputs),
                      "the bias must be %" PRId64 " floats, but is %s of shape %s", w.outputs, RUSH_DTYPE(bias),
                      RUSH_SHAPE(bias)))
        return false;
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(x));
    shape.items[x->ndim - 1] = w.outputs;
    return rush_give(c, rush_new(rush_ints_of(&shape), NULL, x->dtype));
}

// Equal blocks, in whole tiles, of as many rounded rows as stay in L2 beside the weight and the results.
static int64_t rows_in_block(int64_t rows, int64_t row_bytes) {
    enum { BLOCK_BYTES = 192 << 10, MOST_ROWS = 192, TILES = 2 * RUSH_QUANTIZED_TILE_ROWS };
    const int64_t most = rush_larger(rush_smaller(BLOCK_BYTES / (row_bytes + 1), MOST_ROWS), 4 * TILES);
    return rush_round_up(rush_ceil_div(rows, rush_ceil_div(rows, most)), TILES);
}

static void quantized_linear_run(const rush_call *c) {
    enum { READING_IN_ROWS = 8, PRODUCTS_PER_UNIT = 20 };
    rush_quantized_weight w = weight_of(c->attrs);
    w.data = rush_packed_data(c->in[WEIGHT], RUSH_UINT8);
    const int64_t rows = c->out[0]->numel / w.outputs, row_bytes = rush_rounded_row_bytes(&w);
    const rush_rounding_args rounding = {
        .w = w, .x = rush_packed_data(c->in[INPUT], RUSH_FLOAT32), .rounded = rush_workspace(rows, row_bytes)};
    rush_tensor *y = rush_float32_result(c->out[0]);
    if (rush_pending()) return;
    const rush_quantized_product_args product = {.w = w,
                                                 .rounded = rounding.rounded,
                                                 .bias = rush_packed_data(c->in[BIAS], RUSH_FLOAT32),
                                                 .y = rush_write(y),
                                                 .rows = rows,
                                                 .item_rows = rows_in_block(rows, row_bytes),
                                                 .has_dots = rush_may_use(RUSH_INTEGER_DOTS)};
    const int64_t item_rows = rush_smaller(rows, product.item_rows) + READING_IN_ROWS;
    rush_launch(&rush_kernel_quantize_rows, RUSH_FLOAT32, &rounding,
                (rush_work){.items = rows, .cost = rows > 1 ? 2 * w.features : 0});
    rush_launch(
        &rush_kernel_quantized_product, RUSH_FLOAT32, &product,
        (rush_work){.items = rush_ceil_div(rows, product.item_rows) * rush_ceil_div(w.outputs, RUSH_ITEM_OUTPUTS),
                    .cost = item_rows * RUSH_ITEM_OUTPUTS * (w.features + 16) / PRODUCTS_PER_UNIT});
    rush_finish_float32_result(c->out[0], y);
}

static rush_tensor *dequantized(rush_tensor *weight, const quantized_linear_attrs *a, rush_dtype dtype) {
    return rush_quantized_embedding_with(rush_positions(a->out_features), weight, a->format, a->out_features,
                                         a->in_features, dtype);
}
static rush_tensor *quantized_linear_vjp(const rush_pullback *p, int input) {
    return input == BIAS ? p->grad : rush_matmul(p->grad, dequantized(p->in[WEIGHT], p->attrs, p->grad->dtype));
}
static rush_tensor *quantized_linear_jvp(const rush_call *c, rush_tensor *const *tangents) {
    const rush_dtype dtype = c->in[INPUT]->dtype;
    rush_tensor *x = tangents[INPUT] ? tangents[INPUT] : rush_zeros_like(c->in[INPUT]);
    return rush_linear(x, dequantized(c->in[WEIGHT], c->attrs, dtype),
                       tangents[BIAS] ? rush_cast(tangents[BIAS], dtype) : NULL);
}
static rush_tensor *quantized_linear_batch(const rush_batch *b) {
    const quantized_linear_attrs *a = b->attrs;
    if (b->batched[WEIGHT] || (b->in[BIAS] && b->batched[BIAS])) return rush_batch_one_by_one(b);
    return rush_quantized_linear(b->in[INPUT], b->in[WEIGHT], b->in[BIAS], a->format, a->out_features, a->in_features);
}
RUSH_OP(quantized_linear,
        "quantized_linear(Tensor input, Tensor weight, Tensor? bias, str format, int out_features, int in_features) "
        "[functional]",
        .shape = quantized_linear_shape, .run = quantized_linear_run, .launches = true, .vjp = quantized_linear_vjp,
        .saves = {RUSH_IN(WEIGHT)}, .fixed = RUSH_IN(WEIGHT), .jvp = quantized_linear_jvp,
        .batch = quantized_linear_batch);
