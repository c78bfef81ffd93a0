// Stable sorting, on integer keys that order as the elements do: by insertion if there are few, else by radix.
#pragma once

#include "kernels/kernels.h"
#include "kernels/vector.h"

static inline unsigned_word sort_key(elem x) {
    const unsigned_word top = (unsigned_word)1 << (ELEM_BITS - 1);
    unsigned_word pattern;
    x += 0;  // -0 becomes +0, its equal
    __builtin_memcpy(&pattern, &x, sizeof pattern);
    if (isnan((double)x)) return ~(unsigned_word)0;
    return ELEM_IS_FLOAT && pattern & top ? ~pattern : pattern ^ top;
}

static void argsort(int64_t *order, int64_t *spare, const void *data, int64_t n, bool descending) {
    typedef struct {
        uint64_t key;
        int64_t position;
    } entry;
    const elem *x = data;
    entry *from = (entry *)spare, *to = from + n;
    uint64_t varying = 0;
    for (int64_t i = 0; i < n; i++) {
        from[i] = (entry){descending ? (unsigned_word)~sort_key(x[i]) : sort_key(x[i]), i};
        varying |= from[i].key ^ from[0].key;
    }
    if (n <= 64) {
        for (int64_t i = 1, j; i < n; i++) {
            entry next = from[i];
            for (j = i; j > 0 && from[j - 1].key > next.key; j--) from[j] = from[j - 1];
            from[j] = next;
        }
    } else {
        for (int shift = 0; shift < ELEM_BITS; shift += 8) {
            if (!(varying >> shift & 255)) continue;
            int64_t starts[257] = {0};
            for (int64_t i = 0; i < n; i++) starts[(from[i].key >> shift & 255) + 1]++;
            for (int digit = 1; digit < 256; digit++) starts[digit] += starts[digit - 1];
            for (int64_t i = 0; i < n; i++) to[starts[from[i].key >> shift & 255]++] = from[i];
            entry *sorted = to;
            to = from, from = sorted;
        }
    }
    for (int64_t i = 0; i < n; i++) order[i] = from[i].position;
}
