// Scaled dot-product attention a head at a time, and a block of queries at a time.
//
// Only a block's scores exist at once, and a causal block stops at its last visible key. Backward recomputes the
// probabilities from each row's shift and sum. A row whose keys are all masked attends to nothing and gives zeros.
#pragma once

#include "kernels/kernels.h"

// [batch, heads, rows, columns], with unit column stride.
typedef struct {
    void *data;
    int64_t batch_stride, head_stride, stride;
} rush_rows;

typedef struct {
    int64_t heads, queries, keys, depth, value_depth;
    double scale;
    bool causal;
    rush_rows q, k, v, out, bias;  // bias is added to the scores; its data may be NULL
    rush_rows scaling;  // packed. For each query: the shift of its scores, and one over the sum of their exponentials
    rush_rows grad_out, grad_q, grad_k, grad_v;
} rush_attention_args;

enum { RUSH_QUERY_BLOCK = 48 };

static inline size_t rush_attention_scratch(const rush_attention_args *h, size_t element_size) {
    int64_t rows = 2 * RUSH_QUERY_BLOCK + h->depth + h->value_depth;
    return RUSH_GEMM_SCRATCH + rows * rush_round_up(h->keys, 16) * element_size;
}

#ifdef ELEM_BITS
#include "kernels/linalg/gemm.h"
#include "kernels/nn/softmax.h"

typedef struct {
    int64_t stride;  // of all four: the keys, padded to whole vectors
    elem *scores, *grad_scores, *keys_across, *values_across;
} attention_space;

static attention_space lay_out(const rush_attention_args *h, void *scratch) {
    attention_space s = {.stride = rush_round_up(h->keys, 16)};
    s.scores = (elem *)((char *)scratch + RUSH_GEMM_SCRATCH);
    s.grad_scores = s.scores + RUSH_QUERY_BLOCK * s.stride;
    s.keys_across = s.grad_scores + RUSH_QUERY_BLOCK * s.stride;
    s.values_across = s.keys_across + h->depth * s.stride;
    return s;
}

static void transpose_padded(elem *to, int64_t stride, rush_rows from, int64_t keys, int64_t depth) {
    for (int64_t d = 0; d < depth && keys < stride; d++)
        memset(to + d * stride + keys, 0, (stride - keys) * sizeof(elem));
    transpose(to, stride, from.data, from.stride, depth, keys);
}

static inline elem *row_of(rush_rows m, int64_t row) { return (elem *)m.data + row * m.stride; }
static inline rush_matrix rows_from(rush_rows m, int64_t row) { return (rush_matrix){row_of(m, row), m.stride, 1}; }

static void head_gemm(elem *c, int64_t stride, bool add, int64_t m, int64_t n, int64_t k, rush_matrix a, rush_matrix b,
                      void *scratch) {
    gemm(&(rush_gemm){.m = m,
                      .n = n,
                      .k = k,
                      .a = a,
                      .b = b,
                      .c = c,
                      .addend = add ? c : NULL,
                      .c_stride = stride,
                      .addend_stride = stride,
                      .by_dots = false},
         scratch);
}

// How many keys the queries before `end` can see.
static inline int64_t keys_seen(const rush_attention_args *h, int64_t end) {
    return h->causal ? rush_smaller(end, h->keys) : h->keys;
}

// Causal blocks are short while the rows are, so that little is computed above the diagonal.
static inline int64_t block_rows(const rush_attention_args *h, int64_t first) {
    return rush_smaller(h->queries - first, h->causal && first < 2 * RUSH_QUERY_BLOCK ? 16 : RUSH_QUERY_BLOCK);
}

// The final scores of queries [first, first + rows), for `width` keys; -inf where a key is hidden or padding.
static void score_block(const rush_attention_args *h, const attention_space *s, int64_t first, int64_t rows,
                        int64_t width, void *scratch) {
    head_gemm(s->scores, s->stride, false, rows, width, h->depth, rows_from(h->q, first),
              (rush_matrix){s->keys_across, s->stride, 1}, scratch);
    const elem scale = (elem)h->scale;
    for (int64_t r = 0; r < rows; r++) {
        elem *row = s->scores + r * s->stride;
        const elem *bias = h->bias.data ? row_of(h->bias, first + r) : NULL;
        int64_t seen = keys_seen(h, first + r + 1);
        EACH_VECTOR(seen, {
            val score = v_load(row + i) * scale;
            if (bias) score += v_load_some(bias + i, left);
            v_store(row + i, left < LANES ? v_select(v_first_lanes(left), score, v_const(-INFINITY)) : score);
        });
        for (int64_t i = rush_round_up(seen, LANES); i < width; i += LANES) v_store(row + i, v_const(-INFINITY));
    }
}

static void attend_one_head(const rush_attention_args *h, void *scratch) {
    attention_space s = lay_out(h, scratch);
    transpose_padded(s.keys_across, s.stride, h->k, h->keys, h->depth);
    for (int64_t first = 0, rows; first < h->queries; first += rows) {
        rows = block_rows(h, first);
        int64_t seen = keys_seen(h, first + rows), width = rush_round_up(seen, LANES);
        elem shifts[RUSH_QUERY_BLOCK], sums[RUSH_QUERY_BLOCK];
        score_block(h, &s, first, rows, width, scratch);
        for (int64_t r = 0; r < rows; r++) {
            elem largest = row_maximum(s.scores + r * s.stride, width)[0];
            shifts[r] = largest == -INFINITY ? 0 : largest;
        }
        for (int64_t r = 0; r < rows; r++) {
            elem *row = s.scores + r * s.stride, sum = sum_exponentials(row, row, v_const(shifts[r]), width);
            sums[r] = sum == 0 ? 1 : sum;
        }
        head_gemm(row_of(h->out, first), h->out.stride, false, rows, h->value_depth, seen,
                  (rush_matrix){s.scores, s.stride, 1}, rows_from(h->v, 0), scratch);
        for (int64_t r = 0; r < rows; r++) scale_row(row_of(h->out, first + r), 1 / sums[r], h->value_depth);
        for (int64_t r = 0; r < rows; r++) {
            ((elem *)h->scaling.data)[2 * (first + r)] = shifts[r];
            ((elem *)h->scaling.data)[2 * (first + r) + 1] = 1 / sums[r];
        }
    }
}

static void attend_one_head_backward(const rush_attention_args *h, void *scratch) {
    attention_space s = lay_out(h, scratch);
    transpose_padded(s.keys_across, s.stride, h->k, h->keys, h->depth);
    transpose_padded(s.values_across, s.stride, h->v, h->keys, h->value_depth);
    for (int64_t key = 0; key < h->keys; key++) {
        memset(row_of(h->grad_k, key), 0, h->depth * sizeof(elem));
        memset(row_of(h->grad_v, key), 0, h->value_depth * sizeof(elem));
    }
    const elem scale = (elem)h->scale, *scaling = h->scaling.data;
    for (int64_t first = 0, rows; first < h->queries; first += rows) {
        rows = block_rows(h, first);
        int64_t seen = keys_seen(h, first + rows), width = rush_round_up(seen, LANES);
        rush_matrix grad_out = rows_from(h->grad_out, first);
        score_block(h, &s, first, rows, width, scratch);
        head_gemm(s.grad_scores, s.stride, false, rows, width, h->value_depth, grad_out,
                  (rush_matrix){s.values_across, s.stride, 1}, scratch);
        for (int64_t r = 0; r < rows; r++) {
            elem *p = s.scores + r * s.stride, *grad = s.grad_scores + r * s.stride;
            elem mean = dot_row(row_of(h->grad_out, first + r), row_of(h->out, first + r), h->value_depth);
            elem shift = scaling[2 * (first + r)], share = scaling[2 * (first + r) + 1];
            for (int64_t i = 0; i < width; i += LANES) {
                val probability = v_exp_down(v_load(p + i) - shift) * share;
                v_store(p + i, probability);
                v_store(grad + i, probability * (v_load(grad + i) - mean) * scale);
            }
        }
        rush_matrix p_across = {s.scores, 1, s.stride}, grad_across = {s.grad_scores, 1, s.stride};
        head_gemm(h->grad_v.data, h->grad_v.stride, true, seen, h->value_depth, rows, p_across, grad_out, scratch);
        head_gemm(h->grad_k.data, h->grad_k.stride, true, seen, h->depth, rows, grad_across, rows_from(h->q, first),
                  scratch);
        head_gemm(row_of(h->grad_q, first), h->grad_q.stride, false, rows, h->depth, seen,
                  (rush_matrix){s.grad_scores, s.stride, 1}, rows_from(h->k, 0), scratch);
    }
}

// The same arguments, with every operand moved to that item.
static rush_attention_args head_at(const rush_attention_args *all, int64_t item) {
    rush_attention_args h = *all;
    const int64_t sample = item / h.heads, head = item % h.heads;
    rush_rows *const operands[] = {&h.q,       &h.k,        &h.v,      &h.out,    &h.bias,
                                   &h.scaling, &h.grad_out, &h.grad_q, &h.grad_k, &h.grad_v};
    for (size_t k = 0; k < sizeof operands / sizeof *operands; k++) {
        rush_rows *t = operands[k];
        if (t->data) t->data = (elem *)t->data + sample * t->batch_stride + head * t->head_stride;
    }
    return h;
}

static void attention(const rush_attention_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t item = begin; item < end; item++) {
        const rush_attention_args h = head_at(a, item);
        attend_one_head(&h, scratch);
    }
}
RUSH_KERNEL(attention, FLOATS);  // an item is a head of a sample

static void attention_backward(const rush_attention_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t item = begin; item < end; item++) {
        const rush_attention_args h = head_at(a, item);
        attend_one_head_backward(&h, scratch);
    }
}
RUSH_KERNEL(attention_backward, FLOATS);  // an item is a head of a sample
#endif
