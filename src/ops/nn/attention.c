// Scaled dot-product attention: a kernel over [batch, heads, rows, depth], and the formula for everything else.
#include "autograd/autograd.h"
#include "call/batching.h"
#include "kernels/attention/backward_by_pairs.h"
#include "kernels/attention/few_queries.h"
#include "kernels/attention/forward.h"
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

static bool require_groups(const rush_tensor *t, const rush_tensor *q) {
    const int64_t heads = rush_size(q, -3), own = rush_size(t, -3);
    return RUSH_REQUIRE(own && heads % own == 0, "%" PRId64 " key or value heads must divide the query's %" PRId64, own,
                        heads);
}

// Repeats each of t's heads for its group of the query's.
static rush_tensor *share_heads(rush_tensor *t, const rush_tensor *q) {
    if (rush_pending() || !require_groups(t, q)) return NULL;
    const int64_t group = rush_size(q, -3) / rush_size(t, -3);
    return group == 1 ? t : rush_repeat_interleave_with(t, rush_integer(group), -3, RUSH_NONE);
}

// ---- The kernel. Its k and v may have fewer heads than q, each for a group of neighbours.

enum { Q, K, V, BIAS, OUT, SCALING, GRAD_OUT };

// If t keeps a position's heads together, so does the result; merging the heads afterwards is then a view.
static rush_tensor *new_heads(const rush_tensor *t, int64_t depth) {
    int64_t heads = t->shape[1], rows = t->shape[2];
    const int64_t interleaved[] = {rows * heads * depth, depth, heads * depth, 1};
    return rush_new(RUSH_INTS(t->shape[0], heads, rows, depth), t->strides[1] < t->strides[2] ? interleaved : NULL,
                    t->dtype);
}

static bool flash_attention_shape(const rush_call *c) {
    rush_tensor *q = c->in[0];
    if (q->shape[1] && !require_groups(c->in[K], q)) return false;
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

// Each distinct row of the bias is searched once, however many heads and queries it serves.
static rush_rows visible_keys(const rush_attention_args *a, const rush_tensor *bias) {
    const int64_t samples = a->bias.batch_stride ? bias->shape[0] : 1, heads = a->bias.head_stride ? a->heads : 1;
    const int64_t rows = a->bias.stride ? a->queries : 1, count = samples * heads * rows;
    const rush_visible_keys_args search = {.heads = heads,
                                           .rows = rows,
                                           .keys = a->keys,
                                           .bias = a->bias,
                                           .visible = rush_workspace(2 * count, sizeof(int64_t))};
    rush_launch(&rush_kernel_find_visible_keys, bias->dtype, &search,
                (rush_work){.items = count, .cost = 8 + a->keys / 4});
    return (rush_rows){.data = search.visible,
                       .batch_stride = samples > 1 ? 2 * heads * rows : 0,
                       .head_stride = heads > 1 ? 2 * rows : 0,
                       .stride = rows > 1 ? 2 : 0};
}

static rush_attention_args arguments_of(rush_tensor *const *in, bool causal, double scale) {
    rush_attention_args a = {.heads = in[Q]->shape[1],
                             .queries = in[Q]->shape[2],
                             .keys = in[V]->shape[2],
                             .depth = in[Q]->shape[3],
                             .value_depth = in[V]->shape[3],
                             .group = in[Q]->shape[1] / in[K]->shape[1],
                             .scale = scale,
                             .causal = causal,
                             .half = rush_is_narrow(in[Q]) ? in[Q]->dtype : RUSH_AUTO,
                             .q = rows_of(in[Q]),
                             .k = rows_of(in[K]),
                             .v = rows_of(in[V]),
                             .bias = rows_of(in[BIAS])};
    if (a.bias.data) a.visible = visible_keys(&a, in[BIAS]);
    return a;
}

static int64_t cost_of_queries(const rush_attention_args *a, int64_t queries) {
    return queries * a->keys * (4 + (a->depth + a->value_depth) / 8);
}

static void launch_few_queries(const rush_attention_args *all, int64_t heads, rush_dtype compute) {
    rush_few_queries_args a = {
        .all = *all,
        .together = all->bias.head_stride ? 1 : rush_smaller(all->group, RUSH_MOST_SLAB_ROWS / all->queries)};
    while (all->group % a.together) a.together--;
    rush_launch(all->half ? &rush_kernel_few_half_queries : &rush_kernel_few_queries, compute, &a,
                (rush_work){.items = heads / a.together,
                            .cost = cost_of_queries(all, a.together * all->queries + 2),
                            .scratch = rush_few_queries_scratch(&a, rush_dtypes[compute].size)});
}

static void flash_attention_run(const rush_call *c) {
    const flash_attention_attrs *attrs = c->attrs;
    const rush_dtype compute = rush_dtypes[c->in[Q]->dtype].compute;
    rush_attention_args a = arguments_of(c->in, attrs->causal, attrs->scale);
    const int64_t heads = c->in[Q]->shape[0] * a.heads;
    a.out = rows_of(c->out[0]);
    a.scaling = rows_of(c->out[1]);
    if (a.queries <= RUSH_FEW_QUERIES) {
        launch_few_queries(&a, heads, compute);
        return;
    }
    a.by_pairs = a.half == RUSH_BFLOAT16 && a.depth % 2 == 0 && rush_may_use(RUSH_BFLOAT16_DOTS);
    rush_launch(a.half ? &rush_kernel_half_attention : &rush_kernel_attention, compute, &a,
                (rush_work){.items = heads * rush_ceil_div(a.queries, RUSH_QUERY_CHUNK),
                            .cost = cost_of_queries(&a, rush_smaller(a.queries, RUSH_QUERY_CHUNK)),
                            .scratch = rush_attention_scratch(&a, rush_dtypes[compute].size)});
}
static void flash_attention_vjp(const rush_pullback *p, rush_tensor **grads) {
    const flash_attention_attrs *a = p->attrs;
    rush_tensor *q = p->in[Q];
    const int64_t shared = p->in[K]->shape[1], group = q->shape[1] / shared;
    rush_list all = rush_flash_attention_backward(q, share_heads(p->in[K], q), share_heads(p->in[V], q), p->in[BIAS],
                                                  p->out[0], p->out[1], p->grad, a->causal, a->scale);
    for (int i = Q; i <= V; i++) {
        grads[i] = rush_at(all, i);
        if (i != Q && group > 1)
            grads[i] =
                rush_sum_with(rush_unflatten(grads[i], 1, RUSH_INTS(shared, group)), RUSH_INTS(2), false, RUSH_AUTO);
    }
}
static rush_tensor *wide_for_each_head(rush_tensor *t, const rush_tensor *q) { return share_heads(rush_widen(t), q); }
static rush_tensor *flash_attention_jvp(const rush_call *c, rush_tensor *const *tangents) {
    const flash_attention_attrs *a = c->attrs;
    rush_tensor *q = rush_widen(c->in[Q]), *k = wide_for_each_head(c->in[K], q),
                *p = probabilities(q, k, c->in[BIAS], a->causal, a->scale), *scores = rush_zeros_like(p);
    if (tangents[Q]) scores = rush_prim_add(scores, rush_matmul(rush_widen(tangents[Q]), rush_matrix_transpose(k)));
    if (tangents[K])
        scores = rush_prim_add(scores, rush_matmul(q, rush_matrix_transpose(wide_for_each_head(tangents[K], q))));
    rush_tensor *total =
        rush_matmul(rush_softmax_backward(rush_scale(scores, a->scale), p, false), wide_for_each_head(c->in[V], q));
    return tangents[V] ? rush_prim_add(total, rush_matmul(p, wide_for_each_head(tangents[V], q))) : total;
}
enum { EVERYTHING = RUSH_INS_FROM(0) | RUSH_OUT(0) | RUSH_OUT(1) };
RUSH_OP(
    flash_attention,
    "_scaled_dot_product_flash_attention_for_cpu(Tensor q, Tensor k, Tensor v, Tensor? bias, bool causal, float scale) -> (output, scaling) [private]",
    .node = "ScaledDotProductFlashAttentionForCpuBackward0", .shape = flash_attention_shape, .run = flash_attention_run,
    .launches = true, .vjp_all = flash_attention_vjp, .saves = {EVERYTHING, EVERYTHING, EVERYTHING},
    .fixed = RUSH_IN(3) | RUSH_OUT(1), .jvp = flash_attention_jvp, .batch = rush_batch_folding);

static bool flash_attention_backward_shape(const rush_call *c) {
    for (int i = 0; i < 3; i++) c->out[i] = new_heads(c->in[i], c->in[i]->shape[3]);
    return !rush_pending();
}
static void flash_attention_backward_run(const rush_call *c) {
    const flash_attention_backward_attrs *attrs = c->attrs;
    const rush_dtype compute = rush_dtypes[c->in[Q]->dtype].compute;
    rush_attention_args a = arguments_of(c->in, attrs->causal, attrs->scale);
    a.out = rows_of(c->in[OUT]);
    if (!a.half && a.queries > RUSH_FEW_QUERIES) a.scaling = rows_of(rush_packed(c->in[SCALING], compute));
    a.grad_out = rows_of(c->in[GRAD_OUT]);
    a.grad_q = rows_of(c->out[Q]);
    a.grad_k = rows_of(c->out[K]);
    a.grad_v = rows_of(c->out[V]);
    a.by_pairs =
        a.half == RUSH_BFLOAT16 && a.depth % 2 == 0 && a.value_depth % 2 == 0 && rush_may_use(RUSH_BFLOAT16_DOTS);
    const rush_kernel *kernel = a.by_pairs ? &rush_kernel_paired_attention_backward
                                : a.half   ? &rush_kernel_half_attention_backward
                                           : &rush_kernel_attention_backward;
    rush_launch(kernel, compute, &a,
                (rush_work){.items = c->in[Q]->shape[0] * a.heads,
                            .cost = 2 * cost_of_queries(&a, a.queries),
                            .scratch = a.by_pairs ? rush_paired_backward_scratch(&a)
                                                  : rush_attention_backward_scratch(&a, rush_dtypes[compute].size)});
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
    .compose = flash_attention_backward, .batch = rush_batch_folding);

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

// t as [batch, heads, rows, columns].
static rush_tensor *as_heads(rush_tensor *t, const rush_dims *batch, int64_t rows, int64_t columns) {
    rush_dims shape;
    rush_set_dims(&shape, rush_ints_of(batch));
    rush_push_dims(&shape, (int64_t[]){rows, columns}, 2);
    if (t && !rush_same_ints(rush_shape_of(t), rush_ints_of(&shape))) t = rush_expand(t, rush_ints_of(&shape));
    while (t && t->ndim < 4) t = rush_unsqueeze(t, 0);
    return rush_flatten_with(t, 0, -4);
}

// Whether the kernel can find each group's keys and values for itself.
static bool has_plain_groups(const rush_tensor *q, const rush_tensor *k, const rush_tensor *v) {
    return q->ndim == 4 && k->ndim == 4 && v->ndim == 4 && k->shape[1] == v->shape[1] && k->shape[0] == q->shape[0] &&
           v->shape[0] == q->shape[0];
}

static rush_tensor *by_kernel(rush_tensor *q, rush_tensor *k, rush_tensor *v, rush_tensor *bias, bool causal,
                              double scale, bool grouped) {
    int64_t queries = rush_size(q, -2), keys = rush_size(k, -2), depth = rush_size(q, -1),
            value_depth = rush_size(v, -1);
    rush_dims shape;
    rush_set_dims(&shape, (rush_ints){q->shape, q->ndim - 2});
    if (!grouped) {
        if (!rush_broadcast(&shape, (rush_ints){k->shape, k->ndim - 2}) ||
            !rush_broadcast(&shape, (rush_ints){v->shape, v->ndim - 2}))
            return NULL;
        q = as_heads(q, &shape, queries, depth);
        k = as_heads(k, &shape, keys, depth);
        v = as_heads(v, &shape, keys, value_depth);
    }
    rush_list results =
        rush_flash_attention(q, k, v, bias ? as_heads(bias, &shape, queries, keys) : NULL, causal, scale);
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
    const bool has_kernel = a->dropout_p == 0 && q->numel && k->numel && v->numel && !rush_may_differentiate(bias);
    const bool grouped = a->enable_gqa && has_kernel && has_plain_groups(q, k, v);
    if (a->enable_gqa && !grouped) {
        k = share_heads(k, q);
        v = share_heads(v, q);
    }
    if (bias && bias->dtype == RUSH_BOOL) bias = rush_prim_where(rush_integer(0), rush_number(-INFINITY), bias);
    if (bias) bias = rush_cast(bias, rush_dtypes[q->dtype].compute);
    if (rush_pending()) return NULL;
    double scale = isnan(a->scale) ? 1 / sqrt((double)rush_larger(rush_size(q, -1), 1)) : a->scale;
    if (has_kernel) return by_kernel(q, k, v, bias, a->is_causal, scale, grouped);
    rush_tensor *p =
        rush_dropout(probabilities(rush_widen(q), rush_widen(k), bias, a->is_causal, scale), a->dropout_p, true);
    return rush_cast(rush_matmul(p, rush_widen(v)), q->dtype);
}
RUSH_OP(
    scaled_dot_product_attention,
    "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float dropout_p=0.0, bool is_causal=False, *, "
    "float? scale=None, bool enable_gqa=False) [functional]",
    .compose = scaled_dot_product_attention, .autocast = rush_autocast_to_half);
