// Attention's gradients, a head at a time and a block of queries at a time. Each head has keys and values of its own.
//
// Only a block's scores exist at once. Its probabilities are computed again, from each row's shift and sum. With no
// `scaling` those are too, for a forward kernel whose scores may have rounded differently.
#pragma once

#include "kernels/attention/heads.h"

enum { RUSH_BACKWARD_QUERIES = 48 };

static inline size_t rush_float_attention_backward_scratch(const rush_attention_args *h, size_t element_size) {
    int64_t rows = 2 * RUSH_BACKWARD_QUERIES + h->depth + h->value_depth;
    return RUSH_GEMM_SCRATCH + rows * rush_round_up(h->keys, 16) * element_size;
}

// A head of a half type is widened beside that, with room for its gradients.
static inline size_t rush_attention_backward_scratch(const rush_attention_args *h, size_t element_size) {
    const int64_t wide = 2 * (h->queries + h->keys) * (rush_round_up(h->depth, 16) + rush_round_up(h->value_depth, 16));
    return rush_float_attention_backward_scratch(h, element_size) + (h->half ? wide * element_size : 0);
}

#ifdef ELEM_BITS
typedef struct {
    int64_t stride;  // of all four: the keys, padded to whole vectors
    elem *scores, *grad_scores, *keys_across, *values_across;
} attention_space;

static attention_space lay_out(const rush_attention_args *h, void *scratch) {
    attention_space s = {.stride = rush_round_up(h->keys, 16)};
    s.scores = (elem *)((char *)scratch + RUSH_GEMM_SCRATCH);
    s.grad_scores = s.scores + RUSH_BACKWARD_QUERIES * s.stride;
    s.keys_across = s.grad_scores + RUSH_BACKWARD_QUERIES * s.stride;
    s.values_across = s.keys_across + h->depth * s.stride;
    return s;
}

static void transpose_padded(elem *to, int64_t stride, rush_rows from, int64_t keys, int64_t depth) {
    for (int64_t d = 0; d < depth && keys < stride; d++)
        memset(to + d * stride + keys, 0, (stride - keys) * sizeof(elem));
    transpose(to, stride, from.data, from.stride, depth, keys);
}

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

// Causal blocks are short while the rows are, so that little is computed above the diagonal.
static inline int64_t rows_in_block(const rush_attention_args *h, int64_t first) {
    return rush_smaller(h->queries - first,
                        h->causal && first < 2 * RUSH_BACKWARD_QUERIES ? 16 : RUSH_BACKWARD_QUERIES);
}

// Turns a query's products with the first `seen` keys into probabilities, and their gradients into the products'.
// `mean` is the dot product of its result and that result's gradient.
static void pull_back_softmax(const rush_attention_args *h, int64_t query, int64_t seen, elem mean, elem *p,
                              elem *grad) {
    const val largest = finish_scores(h, p, query, (key_range){.end = seen});
    const elem *scaling = h->scaling.data ? (const elem *)h->scaling.data + 2 * query : NULL;
    const val sum = exponentiate_scores(p, seen, scaling ? scaling[0] : shift_for(v_fold(v_at_least, largest)[0]));
    const elem scale = (elem)h->scale, share = scaling ? scaling[1] : share_for(v_sum(sum));
    for (int64_t i = 0; i < seen; i += LANES) {
        const val probability = v_load(p + i) * share;
        v_store(p + i, probability);
        v_store(grad + i, probability * (v_load(grad + i) - mean) * scale);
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
    for (int64_t first = 0, rows; first < h->queries; first += rows) {
        rows = rows_in_block(h, first);
        int64_t seen = keys_seen(h, first, rows).end, width = rush_round_up(seen, LANES);
        rush_matrix grad_out = rows_from(h->grad_out, first);
        head_gemm(s.scores, s.stride, false, rows, width, h->depth, rows_from(h->q, first),
                  (rush_matrix){s.keys_across, s.stride, 1}, scratch);
        head_gemm(s.grad_scores, s.stride, false, rows, width, h->value_depth, grad_out,
                  (rush_matrix){s.values_across, s.stride, 1}, scratch);
        for (int64_t r = 0; r < rows; r++) {
            const elem mean = dot_row(row_of(h->grad_out, first + r), row_of(h->out, first + r), h->value_depth);
            pull_back_softmax(h, first + r, seen, mean, s.scores + r * s.stride, s.grad_scores + r * s.stride);
        }
        rush_matrix p_across = {s.scores, 1, s.stride}, grad_across = {s.grad_scores, 1, s.stride};
        head_gemm(h->grad_v.data, h->grad_v.stride, true, seen, h->value_depth, rows, p_across, grad_out, scratch);
        head_gemm(h->grad_k.data, h->grad_k.stride, true, seen, h->depth, rows, grad_across, rows_from(h->q, first),
                  scratch);
        head_gemm(row_of(h->grad_q, first), h->grad_q.stride, false, rows, h->depth, seen,
                  (rush_matrix){s.grad_scores, s.stride, 1}, rows_from(h->k, 0), scratch);
    }
}

static void attention_backward(const rush_attention_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t item = begin; item < end; item++) {
        const rush_attention_args h = head_at(a, item, sizeof(elem));
        attend_one_head_backward(&h, scratch);
    }
}
RUSH_KERNEL(attention_backward, FLOATS);  // an item is a head of a sample

#if HAS_HALVES
// Takes room for a float32 matrix, and fills it from `from` if there is one.
static rush_rows wide_rows(const word_routines *w, elem **room, const rush_rows *from, int64_t rows, int64_t columns) {
    const rush_rows wide = {.data = *room, .stride = rush_round_up(columns, 16)};
    if (from) w->along(*room, wide.stride, from->data, 2 * from->stride, rows, columns);
    *room += rows * wide.stride;
    return wide;
}

static void narrow_rows(const word_routines *w, rush_rows to, rush_rows from, int64_t rows, int64_t columns) {
    for (int64_t r = 0; r < rows; r++) w->write((uint16_t *)to.data + r * to.stride, row_of(from, r), columns);
}

static void half_attention_backward(const rush_attention_args *a, int64_t begin, int64_t end, void *scratch) {
    const word_routines *w = routines_for(a->half, false);
    for (int64_t item = begin; item < end; item++) {
        const rush_attention_args h = head_at(a, item, sizeof(uint16_t));
        elem *room = (elem *)((char *)scratch + rush_float_attention_backward_scratch(a, sizeof(elem)));
        rush_attention_args wide = h;
        wide.q = wide_rows(w, &room, &h.q, h.queries, h.depth);
        wide.k = wide_rows(w, &room, &h.k, h.keys, h.depth);
        wide.v = wide_rows(w, &room, &h.v, h.keys, h.value_depth);
        wide.out = wide_rows(w, &room, &h.out, h.queries, h.value_depth);
        wide.grad_out = wide_rows(w, &room, &h.grad_out, h.queries, h.value_depth);
        wide.grad_q = wide_rows(w, &room, NULL, h.queries, h.depth);
        wide.grad_k = wide_rows(w, &room, NULL, h.keys, h.depth);
        wide.grad_v = wide_rows(w, &room, NULL, h.keys, h.value_depth);
        attend_one_head_backward(&wide, scratch);
        narrow_rows(w, h.grad_q, wide.grad_q, h.queries, h.depth);
        narrow_rows(w, h.grad_k, wide.grad_k, h.keys, h.depth);
        narrow_rows(w, h.grad_v, wide.grad_v, h.keys, h.value_depth);
    }
}
RUSH_KERNEL(half_attention_backward, FLOAT32);  // likewise
#endif
#endif
