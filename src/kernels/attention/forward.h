// Attention for many queries: a block of queries meets a block of keys at a time (Dao and others, 2022).
//
// The keys and values are packed once. A strip of six queries gets its scores in L1, turns them into weights there, and
// adds the weighted values to its results. When a later block has a larger score, the sums so far are scaled down.
#pragma once

#include "kernels/attention/heads.h"

enum { RUSH_KEY_BLOCK = 256, RUSH_QUERY_BLOCK = 96, RUSH_QUERY_CHUNK = 4 * RUSH_QUERY_BLOCK };

// Whole panels on any ISA, and no power of two.
static inline int64_t rush_attention_pitch(int64_t columns) { return rush_round_up(columns, 64) + 16; }

static inline size_t rush_attention_scratch(const rush_attention_args *a, size_t element_size) {
    const int64_t rows = rush_round_up(a->keys, 64) + rush_smaller(a->queries + RUSH_TILE_ROWS, RUSH_QUERY_BLOCK);
    const int64_t columns = rush_attention_pitch(a->depth) + rush_attention_pitch(a->value_depth);
    return (rows * columns + RUSH_TILE_ROWS * rush_attention_pitch(RUSH_KEY_BLOCK)) * element_size +
           rush_ceil_div(a->keys, RUSH_KEY_BLOCK);
}

#ifdef ELEM_BITS
enum { SCORE_PITCH = RUSH_KEY_BLOCK + 16 };

typedef struct {
    const word_routines *scoring, *weighing;  // for the products with the keys, and with the values
    int64_t words, query_pitch, result_pitch;
    elem *scores, *queries, *results, *keys, *values;
    bool *is_packed;  // for each block of keys
    elem largest[RUSH_QUERY_BLOCK];
    val sums[RUSH_QUERY_BLOCK];
} attention_room;

static void lay_out_attention(attention_room *r, const rush_attention_args *a, void *scratch) {
    const int64_t keys = rush_round_up(a->keys, 64), queries = rush_smaller(a->queries + TILE_ROWS, RUSH_QUERY_BLOCK);
    r->words = a->depth / elements_in_word(r->scoring->encoding);
    r->query_pitch = rush_attention_pitch(a->depth);
    r->result_pitch = rush_attention_pitch(a->value_depth);
    r->scores = scratch;
    r->queries = r->scores + TILE_ROWS * SCORE_PITCH;
    r->results = r->queries + queries * r->query_pitch;
    r->keys = r->results + queries * r->result_pitch;
    r->values = r->keys + keys * r->query_pitch;
    r->is_packed = (bool *)(r->values + keys * r->result_pitch);
}

static void pack_key_block(const rush_attention_args *h, const attention_room *r, int64_t first, int64_t count) {
    const encoding e = r->weighing->encoding;
    const rush_matrix keys = {.data = h->k.data, .row_stride = 1, .column_stride = h->k.stride};
    const rush_matrix values = {.data = h->v.data, .row_stride = h->v.stride, .column_stride = 1};
    r->scoring->pack(r->scoring, r->keys + first * r->words, matrix_from(e, keys, 0, first), r->words, count);
    r->weighing->pack(r->weighing, r->values + first * r->result_pitch, matrix_from(e, values, first, 0),
                      count / elements_in_word(e), h->value_depth);
}

// Makes weights of a strip's scores, whose first query is `row` into its block. If it `continues`, it has sums already.
static void weigh_scores(const rush_attention_args *h, attention_room *r, int64_t query, int64_t row, int64_t rows,
                         key_range keys, bool continues) {
    elem largest[TILE_ROWS];
    for (int64_t i = 0; i < rows; i++)
        largest[i] = v_fold(v_at_least, finish_scores(h, r->scores + i * SCORE_PITCH, query + i, keys))[0];
    for (int64_t i = 0; i < rows; i++, row++) {
        elem *scores = r->scores + i * SCORE_PITCH, *results = r->results + row * r->result_pitch;
        if (continues && r->largest[row] > largest[i]) largest[i] = r->largest[row];
        const elem shift = shift_for(largest[i]);
        val sum = exponentiate_scores(scores, keys.end - keys.first, shift);
        if (continues) {
            const val factor = v_exp_down(v_const(r->largest[row] - shift));
            sum += r->sums[row] * factor;
            for (int64_t j = 0; j < h->value_depth; j += LANES) v_store(results + j, v_load(results + j) * factor);
        }
        r->largest[row] = largest[i];
        r->sums[row] = sum;
        if (r->weighing->encoding == PAIRED_WORDS)
            r->weighing->write(scores, scores, rush_round_up(keys.end - keys.first, 2));
    }
}

// The strip of queries that is `row` into the block, with what it sees of the `count` keys from `first` on.
static void attend_strip(const rush_attention_args *h, attention_room *r, int64_t query, int64_t row, int64_t rows,
                         int64_t first, int64_t count) {
    const key_range seen = keys_seen(h, query, rows);
    if (seen.first >= first + count || seen.end <= first) return;
    const int64_t span = elements_in_word(r->weighing->encoding);
    const key_range keys = {.first = rush_larger(seen.first, first) / TILE_COLUMNS * TILE_COLUMNS,
                            .end = rush_round_up(rush_smaller(seen.end, first + count), span)};
    if (!r->is_packed[first / RUSH_KEY_BLOCK]) pack_key_block(h, r, first, count);
    r->is_packed[first / RUSH_KEY_BLOCK] = true;

    strip scoring = {.depth = r->words,
                     .a = r->queries + row * r->query_pitch,
                     .a_row = r->query_pitch,
                     .a_step = 1,
                     .b = r->keys + keys.first * r->words,
                     .b_step = TILE_COLUMNS,
                     .b_panel = TILE_COLUMNS * r->words,
                     .c = r->scores,
                     .c_row = SCORE_PITCH};
    multiply_panels(r->scoring->strips[rows], &scoring, rush_round_up(keys.end - keys.first, LANES));
    const bool continues = seen.first < first;
    weigh_scores(h, r, query, row, rows, keys, continues);
    elem *results = r->results + row * r->result_pitch;
    strip weighing = {.depth = (keys.end - keys.first) / span,
                      .a = r->scores,
                      .a_row = SCORE_PITCH,
                      .a_step = 1,
                      .b = r->values + first * r->result_pitch + (keys.first - first) / span * TILE_COLUMNS,
                      .b_step = TILE_COLUMNS,
                      .b_panel = TILE_COLUMNS * (count / span),
                      .c = results,
                      .c_row = r->result_pitch,
                      .addend = continues ? results : NULL,
                      .addend_row = r->result_pitch};
    multiply_panels(r->weighing->strips[rows], &weighing, rush_round_up(h->value_depth, LANES));
}

static void attend_block(const rush_attention_args *h, attention_room *r, int64_t first, int64_t count) {
    const int64_t q_bytes = h->q.stride * encoded_bytes(r->scoring->encoding);
    const key_range seen = keys_seen(h, first, count);
    r->scoring->along(r->queries, r->query_pitch, (const char *)h->q.data + first * q_bytes, q_bytes, count, r->words);
    for (int64_t row = 0; row < count; row++) {
        r->largest[row] = -INFINITY;
        r->sums[row] = v_const(0);
        if (h->bias.data) memset(r->results + row * r->result_pitch, 0, h->value_depth * sizeof(elem));
    }
    for (int64_t key = seen.first / RUSH_KEY_BLOCK * RUSH_KEY_BLOCK; key < seen.end; key += RUSH_KEY_BLOCK) {
        for (int64_t row = 0, rows; row < count; row += rows) {
            rows = r->scoring->encoding == PAIRED_WORDS ? rush_smaller(count - row, TILE_ROWS)
                                                        : rows_of_strip(count - row);
            attend_strip(h, r, first + row, row, rows, key, rush_smaller(h->keys - key, RUSH_KEY_BLOCK));
        }
    }
    for (int64_t row = 0; row < count; row++)
        finish_query(h, r->weighing, first + row, r->results + row * r->result_pitch, shift_for(r->largest[row]),
                     v_sum(r->sums[row]));
}

// An item is a chunk of the queries of a head of a sample. Those that follow one another share the packed keys.
static void attend(const rush_attention_args *a, const word_routines *scoring, const word_routines *weighing,
                   int64_t begin, int64_t end, void *scratch) {
    const int64_t chunks = rush_ceil_div(a->queries, RUSH_QUERY_CHUNK);
    attention_room r;
    r.scoring = scoring;
    r.weighing = weighing;
    lay_out_attention(&r, a, scratch);
    for (int64_t item = begin; item < end; item++) {
        const rush_attention_args h = head_at(a, item / chunks, encoded_bytes(scoring->encoding));
        const int64_t first = item % chunks * RUSH_QUERY_CHUNK,
                      last = rush_smaller(first + RUSH_QUERY_CHUNK, a->queries);
        if (item == begin || item % (chunks * a->group) == 0)
            memset(r.is_packed, 0, rush_ceil_div(a->keys, RUSH_KEY_BLOCK));
        for (int64_t query = first; query < last; query += RUSH_QUERY_BLOCK)
            attend_block(&h, &r, query, rush_smaller(last - query, RUSH_QUERY_BLOCK));
    }
}

static void attention(const rush_attention_args *a, int64_t begin, int64_t end, void *scratch) {
    attend(a, &plain_routines, &plain_routines, begin, end, scratch);
}
RUSH_KERNEL(attention, FLOATS);

#if HAS_HALVES
// By pairs the weights are rounded to bfloat16, as a product's operands are.
static void half_attention(const rush_attention_args *a, int64_t begin, int64_t end, void *scratch) {
    attend(a, routines_for(a->half, a->by_pairs), routines_for(a->half, a->by_pairs && a->keys % 2 == 0), begin, end,
           scratch);
}
RUSH_KERNEL(half_attention, FLOAT32);
#endif
#endif
