// Scaled dot-product attention: the arguments that its kernels share, and which keys a query can see.
//
// No kernel forms all the scores, and none visits the keys that a mask hides at either end of a row. A row whose keys
// are all masked attends to nothing and gives zeros.
#pragma once

#include "kernels/kernels.h"

// [batch, heads, rows, columns], with unit column stride.
typedef struct {
    void *data;
    int64_t batch_stride, head_stride, stride;
} rush_rows;

typedef struct {
    int64_t heads, queries, keys, depth, value_depth;
    int64_t group;  // of the query's heads that share one of k and v
    double scale;
    bool causal;
    rush_dtype half;  // for the kernels of half types: that of all but the bias and the scaling
    bool by_pairs;    // with the CPU's bfloat16 dot products, which need even depths
    rush_rows q, k, v, out;
    rush_rows bias, visible;  // added to the scores, if any; and in int64, each row's first visible key and its end
    rush_rows scaling;  // packed. For each query: the shift of its scores, and one over the sum of their exponentials
    rush_rows grad_out, grad_q, grad_k, grad_v;
} rush_attention_args;

// The distinct rows of a bias.
typedef struct {
    int64_t heads, rows, keys;
    rush_rows bias;
    int64_t *visible;  // [samples, heads, rows, 2]
} rush_visible_keys_args;

#ifdef ELEM_BITS
#include "kernels/linalg/word_routines.h"
#include "kernels/nn/softmax.h"

static inline rush_rows head_of(rush_rows t, int64_t sample, int64_t head, int64_t size) {
    if (t.data) t.data = (char *)t.data + (sample * t.batch_stride + head * t.head_stride) * size;
    return t;
}

// The same arguments, with every operand moved to that head. Those that may be of a half type have elements of `size`.
static rush_attention_args head_at(const rush_attention_args *all, int64_t index, int64_t size) {
    rush_attention_args h = *all;
    const int64_t sample = index / h.heads, head = index % h.heads;
    rush_rows *const own[] = {&h.q, &h.out, &h.grad_out, &h.grad_q, &h.grad_k, &h.grad_v};
    for (size_t k = 0; k < sizeof own / sizeof *own; k++) *own[k] = head_of(*own[k], sample, head, size);
    h.k = head_of(h.k, sample, head / h.group, size);
    h.v = head_of(h.v, sample, head / h.group, size);
    h.bias = head_of(h.bias, sample, head, sizeof(elem));
    h.scaling = head_of(h.scaling, sample, head, sizeof(elem));
    h.visible = head_of(h.visible, sample, head, sizeof(int64_t));
    return h;
}

static inline elem *row_of(rush_rows m, int64_t row) { return (elem *)m.data + row * m.stride; }

static void find_visible_keys(const rush_visible_keys_args *a, int64_t begin, int64_t end, void *scratch) {
    const val hidden = v_const(-INFINITY);
    for (int64_t item = begin; item < end; item++) {
        const int64_t head = item / a->rows;
        const elem *bias = row_of(head_of(a->bias, head / a->heads, head % a->heads, sizeof(elem)), item % a->rows);
        int64_t first = 0, last = a->keys;
        while (last >= LANES && !v_any(v_ne(v_load(bias + last - LANES), hidden))) last -= LANES;
        while (last > 0 && bias[last - 1] == -INFINITY) last--;
        while (first + LANES <= last && !v_any(v_ne(v_load(bias + first), hidden))) first += LANES;
        while (first < last && bias[first] == -INFINITY) first++;
        a->visible[2 * item] = last ? first : a->keys;
        a->visible[2 * item + 1] = last;
    }
}
RUSH_KERNEL(find_visible_keys, FLOATS);  // an item is a row

typedef struct {
    int64_t first, end;
} key_range;

// It holds every key that some of these queries can see, and is empty if there is none.
static inline key_range keys_seen(const rush_attention_args *h, int64_t first, int64_t rows) {
    key_range seen = {.first = h->bias.data ? h->keys : 0, .end = h->bias.data ? 0 : h->keys};
    for (int64_t r = first; h->bias.data && r < first + rows; r++) {
        const int64_t *visible = (const int64_t *)h->visible.data + r * h->visible.stride;
        seen.first = rush_smaller(seen.first, visible[0]);
        seen.end = rush_larger(seen.end, visible[1]);
    }
    if (h->causal) seen.end = rush_smaller(seen.end, first + rows);
    return seen.first < seen.end ? seen : (key_range){0};
}

// Scales a query's products with those keys, and adds its bias. What it can't see becomes -inf, and so does the padding
// up to a whole vector. Returns each lane's largest score; it may overlook a NaN, which then shows in the sum.
VECTOR val finish_scores(const rush_attention_args *h, elem *row, int64_t query, key_range keys) {
    const elem scale = (elem)h->scale, *bias = h->bias.data ? row_of(h->bias, query) + keys.first : NULL;
    const int64_t seen = rush_larger((h->causal ? rush_smaller(keys.end, query + 1) : keys.end) - keys.first, 0);
    val largest = v_const(-INFINITY);
    EACH_VECTOR(seen, {
        val score = v_load_some(row + i, left) * scale;
        if (bias) score += v_load_some(bias + i, left);
        if (left < LANES) score = v_select(v_first_lanes(left), score, v_const(-INFINITY));
        v_store(row + i, score);
        largest = v_at_least(largest, score);
    });
    for (int64_t i = rush_round_up(seen, LANES); i < keys.end - keys.first; i += LANES)
        v_store(row + i, v_const(-INFINITY));
    return largest;
}

static inline elem shift_for(elem largest) { return largest == -INFINITY ? 0 : largest; }
static inline elem share_for(elem sum) { return sum == 0 ? 1 : 1 / sum; }

// Replaces finished scores by exp(score - shift), and returns each lane's sum.
VECTOR val exponentiate_scores(elem *row, int64_t count, elem shift) {
    val sum = v_const(0);
    _Pragma("GCC unroll 2") for (int64_t i = 0; i < count; i += LANES) {
        const val power = v_exp_down(v_load(row + i) - shift);
        v_store(row + i, power);
        sum += power;
    }
    return sum;
}

// A query's result, from its sum of weighted values, which is overwritten.
static inline void finish_query(const rush_attention_args *h, const word_routines *w, int64_t query, elem *values,
                                elem shift, elem sum) {
    elem *scaling = (elem *)h->scaling.data + 2 * query;
    scaling[0] = shift;
    scaling[1] = share_for(sum);
    scale_row(values, scaling[1], h->value_depth);
    w->write((char *)h->out.data + query * h->out.stride * encoded_bytes(w->encoding), values, h->value_depth);
}
#endif
