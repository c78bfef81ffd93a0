// Attention for a token or a few, as a decoder asks for. The keys and values are read where they lie, once for all the
// heads that share them, and converted in registers.
#pragma once

#include "kernels/attention/heads.h"

enum { RUSH_FEW_QUERIES = 4 };

typedef struct {
    rush_attention_args all;
    int64_t together;  // heads in an item. It divides the group, and with more than one they have the same bias
} rush_few_queries_args;

static inline int64_t rush_few_queries_pitch(int64_t columns) { return rush_round_up(columns, 16); }

static inline size_t rush_few_queries_scratch(const rush_few_queries_args *a, size_t element_size) {
    const rush_attention_args *h = &a->all;
    const int64_t slabs = rush_slab_pitch(h->value_depth, (int64_t)element_size);
    const int64_t columns = rush_few_queries_pitch(h->depth) + rush_few_queries_pitch(h->keys) +
                            rush_few_queries_pitch(h->value_depth) + slabs;
    return a->together * h->queries * columns * element_size;
}

#ifdef ELEM_BITS
static void attend_with_few(const rush_few_queries_args *a, const word_routines *w, int64_t first_head, void *scratch) {
    const int64_t size = encoded_bytes(w->encoding), queries = a->all.queries, rows = a->together * queries;
    const int64_t query_pitch = rush_few_queries_pitch(a->all.depth), score_pitch = rush_few_queries_pitch(a->all.keys);
    const int64_t result_pitch = rush_few_queries_pitch(a->all.value_depth);
    elem *words = scratch, *scores = words + rows * query_pitch, *results = scores + rows * score_pitch,
         *rest = results + rows * result_pitch;
    rush_attention_args h = head_at(&a->all, first_head, size);
    const key_range keys = keys_seen(&h, 0, queries);
    const int64_t count = keys.end - keys.first;

    for (int64_t head = 0; head < a->together; head++)
        w->along(words + head * queries * query_pitch, query_pitch, head_of(h.q, 0, head, size).data, h.q.stride * size,
                 queries, h.depth);
    const rush_gemm scoring = {.m = rows,
                               .n = count,
                               .k = h.depth,
                               .a = {.data = words, .row_stride = query_pitch, .column_stride = 1},
                               .b = {.data = (const char *)h.k.data + keys.first * h.k.stride * size,
                                     .row_stride = 1,
                                     .column_stride = h.k.stride},
                               .c = scores,
                               .c_stride = score_pitch};
    if (count) w->dots(&scoring, rest);

    elem shifts[RUSH_MOST_SLAB_ROWS], sums[RUSH_MOST_SLAB_ROWS];
    for (int64_t r = 0; r < rows; r++) {
        shifts[r] = shift_for(v_fold(v_at_least, finish_scores(&h, scores + r * score_pitch, r % queries, keys))[0]);
        sums[r] = v_sum(exponentiate_scores(scores + r * score_pitch, count, shifts[r]));
    }
    const rush_gemm weighing = {.m = rows,
                                .n = h.value_depth,
                                .k = count,
                                .a = {.data = scores, .row_stride = score_pitch, .column_stride = 1},
                                .b = {.data = (const char *)h.v.data + keys.first * h.v.stride * size,
                                      .row_stride = h.v.stride,
                                      .column_stride = 1},
                                .c = results,
                                .c_stride = result_pitch};
    if (count) w->slabs(&weighing, rest);
    else memset(results, 0, rows * result_pitch * sizeof(elem));

    for (int64_t r = 0; r < rows; r++) {
        if (r && r % queries == 0) {
            h.out = head_of(h.out, 0, 1, size);
            h.scaling = head_of(h.scaling, 0, 1, sizeof(elem));
        }
        finish_query(&h, w, r % queries, results + r * result_pitch, shifts[r], sums[r]);
    }
}

static void few_queries(const rush_few_queries_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t item = begin; item < end; item++) attend_with_few(a, &plain_routines, item * a->together, scratch);
}
RUSH_KERNEL(few_queries, FLOATS);

#if HAS_HALVES
static void few_half_queries(const rush_few_queries_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t item = begin; item < end; item++)
        attend_with_few(a, routines_for(a->all.half, false), item * a->together, scratch);
}
RUSH_KERNEL(few_half_queries, FLOAT32);
#endif
#endif
