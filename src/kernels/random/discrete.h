// Random integers and permutations.
#pragma once

#include "kernels/kernels.h"
#include "kernels/random/twister.h"

typedef struct {
    rush_twister *twister;
    int64_t *out;
    int64_t from, range;  // the range has no sign
    bool is_wide;
} rush_integers_args;

#ifdef ELEM_BITS
static void draw_integers(const rush_integers_args *a, int64_t begin, int64_t end, void *scratch) {
    rush_draw_integers(a->twister, a->out + begin, end - begin, (uint64_t)a->range, a->is_wide);
    for (int64_t i = begin, from = a->from; from && i < end; i++) a->out[i] += from;
}
RUSH_KERNEL(draw_integers, UNTYPED);

// By Fisher and Yates.
static void draw_permutation(const rush_integers_args *a, int64_t begin, int64_t end, void *scratch) {
    int64_t *order = a->out + begin;
    const int64_t n = end - begin;
    const bool wide = rush_is_wide_range(n);
    uint32_t words[256];
    for (int64_t i = 0; i < n; i++) order[i] = i;
    for (int64_t i = 0, ahead; i < n - 1; i++) {
        if (!wide && i % 256 == 0) rush_draw_words(a->twister, words, rush_smaller(256, n - 1 - i));
        if (wide) rush_draw_integers(a->twister, &ahead, 1, n - i, true);
        else ahead = words[i % 256] % (uint32_t)(n - i);
        const int64_t held = order[i];
        order[i] = order[i + ahead];
        order[i + ahead] = held;
    }
}
RUSH_KERNEL(draw_permutation, UNTYPED);
#endif
