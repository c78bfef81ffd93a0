// Scaled dot-product attention: a kernel over [batch, heads, rows, depth], and the formula for everything else.
#include "autograd/autograd.h"
#include "call/batching.h"
#include "kernels/nn/attention.h"
#include "tensor/launch.h"

// ---- The formula

// A row with every key masked attends to nothing.
static rush_tensor *probabilities(rush_tensor *q, rush_tensor *k, rush_tensor *bias, bool causal, double scale) {
    rush_tensor *scores = rush_scale(rush_matmul(q, rush_matrix_transpose(k)), scale);
    if (causal) {
        rush_tensor *visible =
            rush_le(rush_positions(rush_size(k, -2)), rush_unsqueeze(rush_positions(rush_size(q, -2)), 1));
        scores = rush_prim_where(scores, rush_number(-INFINITY), visible);
    }
    if (!bias) return rush_prim_softmax(scores, false);
    scores = rush_prim_add(scores, bias);
    rush_tensor *attends = rush_any_with(rush_ne(scores, rush_number(-INFINITY)), RUSH_INTS(-1), true);
    return rush_zero_unless(attends, rush_prim_softmax(rush_zero_unless(attends, scores), false));
}

// ---- The kernel

enum { Q, K, V, BIAS, OUT, SCALING, GRAD_OUT };

// If t keeps a position's heads together, so does the result; merging the heads afterwards is then a view.
static rush_tensor *new_heads(const rush_tensor *t, int64_t depth) {
    int64_t heads = t->shape[1], rows = t->shape[2];
    const int64_t interleaved[] = {rows * heads * depth, depth, heads * depth, 1};
    return rush_new(RUSH_INTS(t->shape[0], heads, rows, depth), t->strides[1] < t->strides[2] ? interleaved : NULL,
                    t->dtype);
}

static bool cut_heads(const rush_call *c, rush_cut *cut) {
    return rush_cut_between_lines(c, cut, RUSH_INS_FROM(0), 3 << 2);
}

static bool flash_attention_shape(const rush_call *c) {
    rush_tensor *q = c->in[0];
    c->out[1] = rush_new(RUSH_INTS(q->shape[0], q->shape[1], q->shape[2], 2), NULL, rush_dtypes[q->dtype].compute);
    return rush_give(c, new_heads(q, c->in[2]->shape[3]));
}
static rush_rows rows_of(rush_tensor *t) {
    if (t && t->strides[3] != 1 && t->shape[3] != 1) t = rush_packed(t, t->dtype);
    if (!t) return (rush_rows){0};
    return (rush_rows){.data = (void *)rush_read(t),
                       .batch_stride = t->strides[0],
                       .head_stride = t->strides[1],
                       .stride = t->strides[2]};
}

static rush_attention_args arguments_of(rush_tensor *const *in, bool causal, double scale) {
    return (rush_attention_args){.heads = in[Q]->shape[1],
                                 .queries = in[Q]->shape[2],
                                 .keys = in[V]->shape[2],
                                 .depth = in[Q]->shape[3],
                                 .value_depth = in[V]->shape[3],
                                 .scale = scale,
                                 .causal = causal,
                                 .q = rows_of(in[Q]),
                                 .k = rows_of(in[K]),
                                 .v = rows_of(in[V]),
                                 .bias = rows_of(in[BIAS])};
}

static rush_work work_of(const rush_attention_args *a, const rush_tensor *q, int passes) {
    return (rush_work){.items = q->shape[0] * q->shape[1],
                       .cost = passes * a->queries * a->keys * (4 + (a->depth + a->value_depth) / 8),
                       .scratch = rush_attention_scratch(a, rush_element_size(q))};
}

static void flash_attention_run(const rush_call *c) {
    const flash_attention_attrs *attrs = c->attrs;
    rush_attention_args a = arguments_of(c->in, attrs->causal, attrs->scale);
    a.out = rows_of(c->out[0]);
    a.scaling = rows_of(c->out[1]);
    rush_launch(&rush_kernel_attention, c->in[Q]->dtype, &a, work_of(&a, c->in[Q], 1));
}
static void flash_attention_vjp(const rush_pullback *p, rush_tensor **grads) {
    const flash_attention_attrs *a = p->attrs;
    rush_list all = rush_flash_attention_backward(p->in[0], p->in[1], p->in[2], p->in[3], p->out[0], p->out[1], p->grad,
                                                  a->causal, a->scale);
    for (int i = 0; i < 3; i++) grads[i] = rush_at(all, i);
}
static rush_tensor *flash_attention_jvp(const rush_call *c, rush_tensor *const *tangents) {
    const flash_attention_attrs *a = c->attrs;
    rush_tensor *q = rush_widen(c->in[Q]), *k = rush_widen(c->in[K]),
                *p = probabilities(q, k, c->in[BIAS], a->causal, a->scale), *scores = rush_zeros_like(p);
    if (tangents[Q]) scores = rush_prim_add(scores, rush_matmul(rush_widen(tangents[Q]), rush_matrix_transpose(k)));
    if (tangents[K]) scores = rush_prim_add(scores, rush_matmul(q, rush_matrix_transpose(rush_widen(tangents[K]))));
    rush_tensor *total =
        rush_matmul(rush_softmax_backward(rush_scale(scores, a->scale), p, false), rush_widen(c->in[V]));
    return tangents[V] ? rush_prim_add(total, rush_matmul(p, rush_widen(tangents[V]))) : total;
}
enum { EVERYTHING = RUSH_INS_FROM(0) | RUSH_OUT(0) | RUSH_OUT(1) };
RUSH_OP(
    flash_attention,
    "_scaled_dot_product_flash_attention_for_cpu(Tensor q, Tensor k, Tensor v, Tensor? bias, bool causal, float scale) -> (output, scaling) [private]",
    .node = "ScaledDotProductFlashAttentionForCpuBackward0", .shape = flash_attention_shape, .run = flash_attention_run,
    .launches = true, .widens = true, .vjp_all = flash_attention_vjp, .saves = {EVERYTHING, EVERYTHING, EVERYTHING},
    .fixed = RUSH_IN(3) | RUSH_OUT(1), .jvp = flash_attention_jvp, .batch = rush_batch_folding, .cut = cut_heads);

static bool flash_attention_backward_shape(const rush_call *c) {
    for (int i = 0; i < 3; i++) c->out[i] = new_heads(c->in[i], c->in[i]->shape[3]);
    return !rush_pending();
}
static void flash_attention_backward_run(const rush_call *c) {
    const flash_attention_backward_attrs *attrs = c->attrs;
    const rush_dtype dtype = c->in[Q]->dtype;
    rush_attention_args a = arguments_of(c->in, attrs->causal, attrs->scale);
    a.out = rows_of(c->in[OUT]);
    a.scaling = rows_of(rush_packed(c->in[SCALING], dtype));
    a.grad_out = rows_of(c->in[GRAD_OUT]);
    a.grad_q = rows_of(c->out[Q]);
    a.grad_k = rows_of(c->out[K]);
    a.grad_v = rows_of(c->out[V]);
    rush_launch(&rush_kernel_attention_backward, dtype, &a, work_of(&a, c->in[Q], 2));
}
static rush_tensor *flash_attention_backward(const rush_call *c) {
    const flash_attention_backward_attrs *a = c->attrs;
    rush_tensor *q = rush_widen(c->in[Q]), *k = rush_widen(c->in[K]), *v = rush_widen(c->in[V]),
                *grad = rush_widen(c->in[GRAD_OUT]);
    rush_tensor *p = probabilities(q, k, c->in[BIAS], a->causal, a->scale);
    rush_tensor *grad_scores =
        rush_scale(rush_softmax_backward(rush_matmul(grad, rush_matrix_transpose(v)), p, false), a->scale);
    c->out[1] = rush_matmul(rush_matrix_transpose(grad_scores), q);
    c->out[2] = rush_matmul(rush_matrix_transpose(p), grad);
    return rush_matmul(grad_scores, k);
}
RUSH_OP(
    flash_attention_backward,
    "_scaled_dot_product_flash_attention_for_cpu_backward(Tensor q, Tensor k, Tensor v, Tensor? bias, Tensor output, Tensor scaling, Tensor grad, bool causal, float scale) -> (q, k, v) [private]",
    .shape = flash_attention_backward_shape, .run = flash_attention_backward_run, .launches = true, .writes_rows = true,
    .widens = true, .compose = flash_attention_backward, .batch = rush_batch_folding, .cut = cut_heads);

// ---- The public op

static bool require_attendable(const rush_tensor *q, const rush_tensor *k, const rush_tensor *v,
                               const rush_tensor *mask) {
    return rush_require_float(q) && rush_require_same_dtype(q, k) && rush_require_same_dtype(q, v) &&
           RUSH_REQUIRE(q->ndim >= 2 && k->ndim >= 2 && v->ndim >= 2 && rush_size(q, -1) == rush_size(k, -1) &&
                            rush_size(k, -2) == rush_size(v, -2),
                        "query %s, key %s and value %s must be [..., L, E], [..., S, E] and [..., S, Ev]",
                        RUSH_SHAPE(q), RUSH_SHAPE(k), RUSH_SHAPE(v)) &&
           RUSH_REQUIRE(!mask || mask->dtype == RUSH_BOOL || mask->dtype == RUSH_FLOAT32 || mask->dtype == q->dtype,
                        "attn_mask must be bool, float32 or the query's %s, not %s", RUSH_DTYPE(q), RUSH_DTYPE(mask));
}

// Repeats each of t's heads for its group of the query's.
static rush_tensor *share_heads(rush_tensor *t, const rush_tensor *q) {
    int64_t heads = rush_size(q, -3), own = rush_size(t, -3);
    if (!RUSH_REQUIRE(own && heads % own == 0, "%" PRId64 " key or value heads must divide the query's %" PRId64, own,
                      heads))
        return NULL;
    return own == heads ? t : rush_repeat_interleave_with(t, rush_integer(heads / own), -3, RUSH_NONE);
}

// t as [batch, heads, rows, columns].
static rush_tensor *as_heads(rush_tensor *t, const rush_dims *batch, int64_t rows, int64_t columns) {
    rush_dims shape;
    rush_set_dims(&shape, rush_ints_of(batch));
    rush_push_dims(&shape, (int64_t[]){rows, columns}, 2);
    if (t && !rush_same_ints(rush_shape_of(t), rush_ints_of(&shape))) t = rush_expand(t, rush_ints_of(&shape));
    while (t && t->ndim < 4) t = rush_unsqueeze(t, 0);
    return rush_flatten_with(t, 0, -4);
}

static rush_tensor *by_kernel(rush_tensor *q, rush_tensor *k, rush_tensor *v, rush_tensor *bias, bool causal,
                              double scale) {
    int64_t queries = rush_size(q, -2), keys = rush_size(k, -2), depth = rush_size(q, -1),
            value_depth = rush_size(v, -1);
    rush_dims shape;
    rush_set_dims(&shape, (rush_ints){q->shape, q->ndim - 2});
    if (!rush_broadcast(&shape, (rush_ints){k->shape, k->ndim - 2}) ||
        !rush_broadcast(&shape, (rush_ints){v->shape, v->ndim - 2}))
        return NULL;
    rush_list results = rush_flash_attention(as_heads(q, &shape, queries, depth), as_heads(k, &shape, keys, depth),
                                             as_heads(v, &shape, keys, value_depth),
                                             bias ? as_heads(bias, &shape, queries, keys) : NULL, causal, scale);
    rush_push_dims(&shape, (int64_t[]){queries, value_depth}, 2);
    if (shape.count == 4) return rush_at(results, 0);
    // Backward reads the kernel's output. PyTorch has a kernel only for 4 dimensions, so other results may be written.
    rush_tensor *output = rush_reshape(rush_at(results, 0), rush_ints_of(&shape));
    return rush_may_differentiate(output) ? rush_clone(output) : output;
}

static rush_tensor *scaled_dot_product_attention(const rush_call *c) {
    const scaled_dot_product_attention_attrs *a = c->attrs;
    rush_tensor *q = c->in[0], *k = c->in[1], *v = c->in[2], *bias = c->in[3];
    if (!require_attendable(q, k, v, bias)) return NULL;
    if (a->enable_gqa) {
        k = share_heads(k, q);
        v = share_heads(v, q);
    }
    if (bias && bias->dtype == RUSH_BOOL) bias = rush_prim_where(rush_integer(0), rush_number(-INFINITY), bias);
    if (bias) bias = rush_cast(bias, rush_dtypes[q->dtype].compute);
    if (rush_pending()) return NULL;
    double scale = isnan(a->scale) ? 1 / sqrt((double)rush_larger(rush_size(q, -1), 1)) : a->scale;
    if (a->dropout_p == 0 && q->numel && k->numel && v->numel && !rush_may_differentiate(bias))
        return by_kernel(q, k, v, bias, a->is_causal, scale);
    rush_tensor *p =
        rush_dropout(probabilities(rush_widen(q), rush_widen(k), bias, a->is_causal, scale), a->dropout_p, true);
    return rush_cast(rush_matmul(p, rush_widen(v)), q->dtype);
}
RUSH_OP(
    scaled_dot_product_attention,
    "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.0, bool is_causal=False, *, "
    "float? scale=None, bool enable_gqa=False) [functional]",
    .compose = scaled_dot_product_attention, .autocast = rush_autocast_to_half);
