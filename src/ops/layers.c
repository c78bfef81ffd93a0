// Small layers: the other kinds of dropout, bilinear maps, and what embeddings do beyond looking rows up.
#include "ops/moves.h"

// ---- Dropout

// What dropout would multiply by: for each element, or for each channel of each sample.
static rush_tensor *kept(const rush_call *c, bool whole_channels) {
    const feature_dropout_attrs *a = c->attrs;
    rush_tensor *x = c->in[0];
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(x));
    for (int d = 2; whole_channels && d < x->ndim; d++) shape.items[d] = 1;
    return RUSH_REQUIRE(!whole_channels || x->ndim >= 2, "the input must be [batch, channels, ...], but has shape %s",
                        RUSH_SHAPE(x))
               ? rush_dropout(rush_new_ones(x, rush_ints_of(&shape)), a->p, true)
               : NULL;
}

// Plain dropout checks p, and knows when there is nothing to do.
static bool drops_nothing(const rush_call *c) {
    const feature_dropout_attrs *a = c->attrs;
    return !rush_dropout(c->in[0], a->p, false) || !a->train || a->p == 0;
}

static rush_tensor *feature_dropout(const rush_call *c) {
    return drops_nothing(c) ? c->in[0] : rush_mul(c->in[0], kept(c, true));
}
RUSH_OP(feature_dropout, "feature_dropout(Tensor input, float p, bool train) [function inplace]",
        .compose = feature_dropout);

// Dropped units take SELU's lowest value, and an affine map then restores a mean of 0 and a variance of 1.
static rush_tensor *alpha_dropout(const rush_call *c) {
    if (drops_nothing(c)) return c->in[0];
    const double p = ((const alpha_dropout_attrs *)c->attrs)->p, lowest = -1.7580993408473766;
    double scale = p == 1 ? 0 : 1 / sqrt((1 - p) * (1 + p * lowest * lowest));
    rush_tensor *stays = rush_ne(kept(c, c->op == &rush_op_feature_alpha_dropout), rush_integer(0));
    return rush_scale(rush_minus(rush_choose(c->in[0], rush_number(lowest), stays), rush_number(p * lowest)), scale);
}
RUSH_OP(alpha_dropout, "alpha_dropout(Tensor input, float p, bool train) [function inplace]", .compose = alpha_dropout);
RUSH_OP(feature_alpha_dropout, "feature_alpha_dropout(Tensor input, float p, bool train) [function inplace]",
        .compose = alpha_dropout);

// ---- Bilinear

static rush_tensor *bilinear(const rush_call *c) {
    rush_tensor *x = c->in[0], *y = c->in[1], *weight = c->in[2], *bias = c->in[3];
    if (!rush_require_dims("the weight", weight, 3) || !rush_require_same_dtype(x, y) ||
        !rush_require_same_dtype(x, bias) ||
        !RUSH_REQUIRE(x->ndim &&
                          rush_same_ints((rush_ints){x->shape, x->ndim - 1}, (rush_ints){y->shape, y->ndim - 1}) &&
                          rush_size(x, -1) == weight->shape[1] && rush_size(y, -1) == weight->shape[2] &&
                          (!bias || rush_same_ints(rush_shape_of(bias), (rush_ints){weight->shape, 1})),
                      "inputs %s and %s, weight %s and any bias must be [..., M], [..., N], [K, M, N] and [K]",
                      RUSH_SHAPE(x), RUSH_SHAPE(y), RUSH_SHAPE(weight)))
        return NULL;
    rush_tensor *half =
        rush_unflatten(rush_linear(y, rush_flatten_with(weight, 0, 1), NULL), -1, (rush_ints){weight->shape, 2});
    rush_tensor *result = rush_squeeze_with(rush_matmul(half, rush_unsqueeze(x, -1)), RUSH_INTS(-1));
    return bias ? rush_plus(result, bias) : result;
}
RUSH_OP(bilinear, "bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None, |) [function]",
        .compose = bilinear);

// ---- Embeddings

static rush_tensor *embedding_renorm(const rush_call *c) {
    const embedding_renorm_attrs *a = c->attrs;
    rush_tensor *table = c->in[0], *index = rush_flatten(c->in[1]), *rows = rush_embedding(index, table),
                *most = rush_number(a->max_norm);
    rush_tensor *length = rush_norm_with(rows, a->norm_type, RUSH_INTS(1), true, RUSH_AUTO);
    rows = rush_choose(rush_mul(rows, rush_true_divide(most, rush_plus(length, rush_number(1e-7)))), rows,
                       rush_gt(length, most));
    return (c->dest ? rush_index_put_ : rush_index_put)(c->dest ? c->dest : table, RUSH_LIST(index), rows);
}
RUSH_OP(embedding_renorm,
        "embedding_renorm(Tensor input, Tensor indices, float max_norm, float norm_type) [function mutator]",
        .compose = embedding_renorm, .works_inplace = true);

static rush_tensor *count_each(rush_tensor *index, rush_tensor *amounts, int64_t size) {
    return rush_index_add(rush_new_zeros(amounts, RUSH_INTS(size)), 0, index, amounts);
}

// The same rows, whose gradients are divided by how often their index occurs.
static rush_tensor *scale_grad_by_freq(const rush_call *c) {
    rush_tensor *rows = c->in[0], *index = rush_cast(c->in[1], RUSH_INT64), *flat = rush_flatten(index),
                *plain = rush_detach(rows);
    rush_tensor *counts = count_each(flat, rush_ones_like(flat), ((const scale_grad_by_freq_attrs *)c->attrs)->size);
    return rush_plus(plain, rush_true_divide(rush_minus(rows, plain), rush_unsqueeze(rush_take(counts, index), -1)));
}
RUSH_OP(scale_grad_by_freq, "scale_grad_by_freq(Tensor rows, Tensor index, int size) [private functional]",
        .compose = scale_grad_by_freq);

// For each index, the number of its bag.
static rush_tensor *bag_numbers(rush_tensor *index, rush_tensor *offsets) {
    if (!offsets) return rush_flatten(rush_expand_as(rush_unsqueeze(rush_positions(index->shape[0]), 1), index));
    if (!rush_require_index_dtype(offsets, RUSH_RUNTIME_ERROR)) return NULL;
    rush_tensor *ends = rush_pad_with(rush_cast(offsets, RUSH_INT64), RUSH_INTS(0, 1), "constant",
                                      rush_integer(index->numel)),
                *lengths = rush_diff(ends);
    if (!RUSH_REQUIRE(
            rush_item_int(rush_select(ends, 0, 0)) == 0 && !rush_item(rush_any(rush_lt(lengths, rush_integer(0)))),
            "the offsets must start at 0, never fall, and stay within the %" PRId64 " indices", index->numel))
        return NULL;
    return rush_repeat_interleave_with(rush_positions(offsets->numel), lengths, 0, index->numel);
}

// Padding, and whatever follows a last offset, goes into one more bag, which is dropped.
static rush_tensor *embedding_bag(const rush_call *c) {
    enum { SUM, MEAN, MAX };
    const embedding_bag_attrs *a = c->attrs;
    rush_tensor *index = c->in[0], *table = c->in[1], *offsets = c->in[2], *factors = c->in[3];
    int mode = RUSH_CHOICE("mode", a->mode, RUSH_VALUE_ERROR, "sum", "mean", "max");
    if (!RUSH_CHECK(offsets ? index->ndim == 1 && offsets->ndim == 1 && offsets->numel >= a->include_last_offset
                            : index->ndim == 2,
                    RUSH_VALUE_ERROR, "the input must be 2D without offsets, or 1D with 1D offsets, but has shape %s",
                    RUSH_SHAPE(index)) ||
        !RUSH_CHECK(!factors || rush_same_shape(factors, index), RUSH_VALUE_ERROR,
                    "per_sample_weights must have the input's shape %s, not %s", RUSH_SHAPE(index),
                    RUSH_SHAPE(factors)) ||
        !RUSH_CHECK(!factors || mode == SUM, RUSH_NOT_IMPLEMENTED, "per_sample_weights need mode='sum'") ||
        !rush_require_same_dtype(table, factors))
        return NULL;
    int64_t count = offsets ? offsets->numel - a->include_last_offset : index->shape[0];
    rush_tensor *flat = rush_flatten(index), *rows = rush_embedding_with(flat, table, a->padding_idx),
                *bags = bag_numbers(index, offsets);
    if (rush_pending()) return NULL;
    if (a->scale_grad_by_freq) rows = rush_scale_grad_by_freq(rows, flat, table->shape[0]);
    if (factors) rows = rush_mul(rows, rush_unsqueeze(rush_flatten(factors), 1));
    if (a->padding_idx != RUSH_NONE)
        bags = rush_choose(bags, rush_integer(count),
                           rush_ne(flat, rush_integer(a->padding_idx + (a->padding_idx < 0) * table->shape[0])));
    rush_tensor *result = rush_new_zeros(table, RUSH_INTS(count + 1, table->shape[1]));
    result = mode == MAX ? rush_scatter_reduce_with(result, 0, rush_expand_as(rush_unsqueeze(bags, 1), rows), rows,
                                                    "amax", false)
                         : rush_index_add(result, 0, bags, rows);
    if (mode == MEAN)
        result = rush_true_divide(
            result,
            rush_unsqueeze(rush_clamp_min(count_each(bags, rush_ones_like(bags), count + 1), rush_integer(1)), 1));
    return rush_slice(result, 0, 0, count);
}
RUSH_OP(
    embedding_bag,
    "embedding_bag(Tensor input, Tensor weight, Tensor? offsets=None, str mode='mean', |, Tensor? per_sample_weights=None, bool include_last_offset=False, "
    "int? padding_idx=None, bool scale_grad_by_freq=False) [functional]",
    .compose = embedding_bag);
