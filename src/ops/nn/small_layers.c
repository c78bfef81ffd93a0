// Small layers: the other kinds of dropout, bilinear maps, and the renormalising of embeddings.
#include "ops/drivers/indexed_blocks.h"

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
RUSH_OP(feature_dropout, "feature_dropout(Tensor input, float p, bool train) [function inplace]", .takes_complex = true,
        .compose = feature_dropout);

// Dropped units take SELU's lowest value, and an affine map then restores a mean of 0 and a variance of 1.
static rush_tensor *alpha_dropout(const rush_call *c) {
    if (drops_nothing(c)) return c->in[0];
    const double p = ((const alpha_dropout_attrs *)c->attrs)->p, lowest = -1.7580993408473766;
    double scale = p == 1 ? 0 : 1 / sqrt((1 - p) * (1 + p * lowest * lowest));
    rush_tensor *stays = rush_ne(kept(c, c->op == &rush_op_feature_alpha_dropout), rush_integer(0));
    return rush_scale(rush_prim_sub(rush_prim_where(c->in[0], rush_number(lowest), stays), rush_number(p * lowest)),
                      scale);
}
RUSH_OP(alpha_dropout, "alpha_dropout(Tensor input, float p, bool train) [function inplace]", .takes_complex = true,
        .compose = alpha_dropout);
RUSH_OP(feature_alpha_dropout, "feature_alpha_dropout(Tensor input, float p, bool train) [function inplace]",
        .takes_complex = true, .compose = alpha_dropout);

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
    return bias ? rush_prim_add(result, bias) : result;
}
static bool bilinear_cut(const rush_call *c, rush_cut *cut) {
    if (!rush_cut_across(c, cut, RUSH_IN(0) | RUSH_IN(1), 1ull << (c->in[0]->ndim - 1))) return false;
    const int64_t rows = c->in[0]->numel / c->in[2]->shape[1] / cut->length;  // at each position
    rush_shrink_cut(cut, c->in[2]->shape[0]);
    cut->step = rush_larger(cut->step, 256 / rows);  // enough to repay a pass over the weight
    return true;
}
RUSH_OP(bilinear, "bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None, |) [function]",
        .compose = bilinear, .cut = bilinear_cut);

// ---- Embeddings

static rush_tensor *embedding_renorm(const rush_call *c) {
    const embedding_renorm_attrs *a = c->attrs;
    rush_tensor *table = c->in[0], *index = rush_flatten(c->in[1]), *rows = rush_embedding(index, table),
                *most = rush_number(a->max_norm);
    rush_tensor *length = rush_norm_with(rows, a->norm_type, RUSH_INTS(1), true, RUSH_AUTO);
    rows = rush_prim_where(rush_mul(rows, rush_true_divide(most, rush_prim_add(length, rush_number(1e-7)))), rows,
                           rush_gt(length, most));
    return (c->dest ? rush_index_put_ : rush_index_put)(c->dest ? c->dest : table, RUSH_LIST(index), rows);
}
RUSH_OP(embedding_renorm,
        "embedding_renorm(Tensor input, Tensor indices, float max_norm, float norm_type) [function mutator]",
        .compose = embedding_renorm, .works_inplace = true);

// A convolution of (time, batch, channels) with a weight of (taps, inputs, outputs).
static rush_tensor *conv_tbc(const rush_call *c) {
    if (!rush_require_dims("the input", c->in[0], 3) || !rush_require_dims("the weight", c->in[1], 3)) return NULL;
    rush_tensor *result =
        rush_conv1d_with(rush_permute(c->in[0], RUSH_INTS(1, 2, 0)), rush_permute(c->in[1], RUSH_INTS(2, 1, 0)),
                         c->in[2], RUSH_INTS(1), RUSH_INTS(((const conv_tbc_attrs *)c->attrs)->pad), RUSH_INTS(1), 1);
    return rush_contiguous(rush_permute(result, RUSH_INTS(2, 0, 1)));
}
RUSH_OP(conv_tbc, "conv_tbc(Tensor input, Tensor weight, Tensor bias, int pad=0) [function]", .compose = conv_tbc);
