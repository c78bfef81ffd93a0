// Attention's gradients with the CPU's bfloat16 dot products, a head at a time and a block of queries at a time.
//
//     scores = q k'     grad_scores = grad_out v'     then, with both pulled back through the softmax and rounded:
//     grad_q = grad_scores k     grad_k += grad_scores' q     grad_v += scores' grad_out
//
// The last two sum over queries, so their pairs are of neighbouring rows. Sums are float32, and are rounded once.
#pragma once

#include "kernels/attention/backward.h"

enum { RUSH_PAIRED_QUERIES = 16 * RUSH_TILE_ROWS };

// Whole panels on any ISA, with room for a strip that runs past the end.
static inline int64_t rush_paired_pitch(int64_t columns) { return rush_round_up(columns, 64) + 16; }

static inline size_t rush_paired_backward_scratch(const rush_attention_args *h) {
    const int64_t keys = rush_paired_pitch(h->keys), depth = rush_paired_pitch(rush_larger(h->depth, h->value_depth));
    return (7 * keys * depth / 2 + (RUSH_PAIRED_QUERIES + 2 * RUSH_TILE_ROWS) * (keys + depth)) * sizeof(float);
}

#if defined(ELEM_BITS) && HAS_HALVES
// The keys and their gradients are one side, and the values and theirs the other.
typedef struct {
    rush_rows keyed, queried, grad;  // k, q and grad_k; or v, grad_out and grad_v
    int64_t depth;
    elem *packed;  // `keyed`, transposed
    elem *words;   // a strip of `queried`
    elem *scores;  // their product
    elem *pairs;   // [queries / 2, keys]: a block of what multiplies `queried` into the sums
    elem *sums;    // [keys, depth]
} paired_side;

typedef struct {
    int64_t key_pitch, depth_pitch;
    paired_side sides[2];
    elem *keys;     // packed, and not transposed
    elem *block;    // of a side's `queried`, packed
    elem *results;  // a strip of grad_q, or two rows widened
} paired_room;

static elem *take_room(elem **room, int64_t count) { return (*room += count) - count; }

static paired_room lay_out_pairs(const rush_attention_args *h, elem *room) {
    const int64_t keys = rush_paired_pitch(h->keys), depth = rush_paired_pitch(rush_larger(h->depth, h->value_depth));
    paired_room r = {.key_pitch = keys,
                     .depth_pitch = depth,
                     .sides = {{.keyed = h->k, .queried = h->q, .grad = h->grad_k, .depth = h->depth},
                               {.keyed = h->v, .queried = h->grad_out, .grad = h->grad_v, .depth = h->value_depth}}};
    for (paired_side *s = r.sides; s < r.sides + 2; s++) {
        s->packed = take_room(&room, keys * depth / 2);
        s->words = take_room(&room, TILE_ROWS * depth);
        s->scores = take_room(&room, TILE_ROWS * keys);
        s->pairs = take_room(&room, RUSH_PAIRED_QUERIES / 2 * keys);
        s->sums = take_room(&room, keys * depth);
    }
    r.keys = take_room(&room, keys * depth / 2);
    r.block = take_room(&room, RUSH_PAIRED_QUERIES / 2 * depth);
    r.results = room;
    return r;
}

static inline const char *half_row(rush_rows m, int64_t row) { return (const char *)m.data + 2 * row * m.stride; }

// As the B of a product that sums over those rows. An odd last one is paired with zeros.
static void pack_row_pairs(elem *to, rush_rows m, int64_t first, int64_t rows, int64_t columns) {
    for (int64_t j = 0; j < columns; j += TILE_COLUMNS, to += rush_ceil_div(rows, 2) * TILE_COLUMNS) {
        const int64_t width = rush_smaller(columns - j, TILE_COLUMNS);
        paired_across(to, TILE_COLUMNS, half_row(m, first) + 2 * j, 2 * m.stride, width, rows / 2);
        for (int64_t i = 0; rows % 2 && i < width; i += LANES) {
            const val last = v_load_half(RUSH_BFLOAT16, half_row(m, first + rows - 1) + 2 * (j + i), width - i);
            v_store(to + rows / 2 * TILE_COLUMNS + i, (val)((bits)last >> 16));
        }
    }
}

// Rounds two rows of scores into one of pairs. With no second row, that is zeros.
static void pair_rows(elem *pairs, const elem *first, const elem *second, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        const bits low = v_to_bfloat16(v_load(first + i));
        v_store(pairs + i, (val)(second ? low | v_to_bfloat16(v_load(second + i)) << 16 : low));
    }
}

static void multiply_paired(strip s, int64_t packed_words, int64_t columns) {
    s.b_step = TILE_COLUMNS;
    s.b_panel = TILE_COLUMNS * packed_words;
    s.addend_row = s.c_row;
    multiply_panels(multiply_six_by_pairs, &s, rush_round_up(columns, LANES));
}

// Makes a strip of grad_q, whose first query is `row` into its block, and that strip's pairs.
static void pull_back_strip(const rush_attention_args *h, const paired_room *r, int64_t query, int64_t row,
                            int64_t rows, int64_t seen) {
    const int64_t keys = r->key_pitch, depth = r->depth_pitch;
    elem *const p = r->sides[0].scores, *const grad = r->sides[1].scores;
    for (const paired_side *s = r->sides; s < r->sides + 2; s++) {
        paired_along(s->words, depth, half_row(s->queried, query), 2 * s->queried.stride, rows, s->depth / 2);
        const strip scoring = {.depth = s->depth / 2,
                               .a = s->words,
                               .a_row = depth,
                               .a_step = 1,
                               .b = s->packed,
                               .c = s->scores,
                               .c_row = keys};
        multiply_paired(scoring, s->depth / 2, seen);
    }
    for (int64_t i = 0; i < rows; i++) {
        bfloat16_along(r->results, 0, half_row(h->out, query + i), 0, 1, h->value_depth);
        bfloat16_along(r->results + depth, 0, half_row(h->grad_out, query + i), 0, 1, h->value_depth);
        pull_back_softmax(h, query + i, seen, dot_row(r->results, r->results + depth, h->value_depth), p + i * keys,
                          grad + i * keys);
    }
    for (int side = 0; side < 2; side++) {
        const elem *scores = side ? p : grad;
        for (int64_t i = 0; i < rows; i += 2)
            pair_rows(r->sides[side].pairs + (row + i) / 2 * keys, scores + i * keys,
                      i + 1 < rows ? scores + (i + 1) * keys : NULL, seen);
    }
    for (int64_t i = 0; i < rows; i++) {
        grad[i * keys + seen] = 0;  // the partner of an odd last key
        write_bfloat16(grad + i * keys, grad + i * keys, rush_round_up(seen, 2));
    }
    const strip weighing = {.depth = rush_ceil_div(seen, 2),
                            .a = grad,
                            .a_row = keys,
                            .a_step = 1,
                            .b = r->keys,
                            .c = r->results,
                            .c_row = depth};
    multiply_paired(weighing, rush_ceil_div(h->keys, 2), h->depth);
    for (int64_t i = 0; i < rows; i++)
        write_bfloat16((char *)half_row(h->grad_q, query + i), r->results + i * depth, h->depth);
}

// Adds a block's terms to the sums of the keys that it has seen. A last strip's other rows get zeros.
static void add_block_terms(const paired_room *r, const paired_side *s, int64_t first, int64_t rows, int64_t seen) {
    const int64_t words = rush_ceil_div(rows, 2);
    for (int64_t i = 0; i < words; i++) memset(s->pairs + i * r->key_pitch + seen, 0, TILE_ROWS * sizeof(elem));
    pack_row_pairs(r->block, s->queried, first, rows, s->depth);
    for (int64_t key = 0; key < seen; key += TILE_ROWS) {
        elem *sums = s->sums + key * r->depth_pitch;
        const strip terms = {.depth = words,
                             .a = s->pairs + key,
                             .a_row = 1,
                             .a_step = r->key_pitch,
                             .b = r->block,
                             .c = sums,
                             .c_row = r->depth_pitch,
                             .addend = sums};
        multiply_paired(terms, words, s->depth);
    }
}

static void attend_backward_by_pairs(const rush_attention_args *h, void *scratch) {
    const paired_room r = lay_out_pairs(h, scratch);
    pack_row_pairs(r.keys, h->k, 0, h->keys, h->depth);
    for (const paired_side *s = r.sides; s < r.sides + 2; s++) {
        const rush_matrix transposed = {.data = s->keyed.data, .row_stride = 1, .column_stride = s->keyed.stride};
        pack_half_b(&paired_routines, s->packed, transposed, s->depth / 2, h->keys);
        memset(s->sums, 0, (h->keys + TILE_ROWS) * r.depth_pitch * sizeof(elem));
    }
    for (int64_t first = 0, rows; first < h->queries; first += rows) {
        rows = rush_smaller(h->queries - first,
                            h->causal && first < RUSH_PAIRED_QUERIES ? 4 * TILE_ROWS : RUSH_PAIRED_QUERIES);
        const int64_t seen = keys_seen(h, first, rows).end;
        for (int64_t row = 0; row < rows; row += TILE_ROWS)
            pull_back_strip(h, &r, first + row, row, rush_smaller(rows - row, TILE_ROWS), seen);
        for (int side = 0; side < 2; side++) add_block_terms(&r, &r.sides[side], first, rows, seen);
    }
    for (const paired_side *s = r.sides; s < r.sides + 2; s++)
        narrow_rows(&paired_routines, s->grad, (rush_rows){.data = s->sums, .stride = r.depth_pitch}, h->keys,
                    s->depth);
}

static void paired_attention_backward(const rush_attention_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t item = begin; item < end; item++) {
        const rush_attention_args h = head_at(a, item, sizeof(uint16_t));
        attend_backward_by_pairs(&h, scratch);
    }
}
RUSH_KERNEL(paired_attention_backward, FLOAT32);  // an item is a head of a sample
#endif
