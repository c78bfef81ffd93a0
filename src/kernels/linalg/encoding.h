// How the elements of a product's operand become vectors.
//
// A lane holds a word: one element, widened if it is of a half type; or, for the CPU's dot instructions, two bfloat16
// that are neighbours along k. A kernel counts its depth in words, and takes the encoding as a constant.
#pragma once

#include "kernels/kernels.h"
#include "kernels/simd/halves.h"

typedef enum { PLAIN_WORDS, FLOAT16_WORDS, BFLOAT16_WORDS, PAIRED_WORDS } encoding;

VECTOR int64_t encoded_bytes(const encoding e) { return e == PLAIN_WORDS ? sizeof(elem) : 2; }
VECTOR int64_t elements_in_word(const encoding e) { return e == PAIRED_WORDS ? 2 : 1; }
VECTOR int64_t word_bytes(const encoding e) { return encoded_bytes(e) * elements_in_word(e); }

VECTOR const char *element_at(const encoding e, rush_matrix m, int64_t row, int64_t column) {
    return (const char *)m.data + (row * m.row_stride + column * m.column_stride) * encoded_bytes(e);
}

// Words that follow one another along k.
VECTOR val load_along(const encoding e, const char *p, int64_t left) {
#if HAS_HALVES
    if (e == FLOAT16_WORDS || e == BFLOAT16_WORDS)
        return v_load_half(e == FLOAT16_WORDS ? RUSH_FLOAT16 : RUSH_BFLOAT16, p, left);
    if (e == PAIRED_WORDS) {  // which may start half way through a word
        val pairs, some = {0};
        memcpy(&pairs, left < LANES ? copy_halves(&some, p, 2 * left) : p, sizeof pairs);
        return pairs;
    }
#endif
    return v_load_some((const elem *)p, left);
}

// A word of each of some neighbouring lines. The next element along k is `step` bytes on.
VECTOR val load_across(const encoding e, const char *p, int64_t step, int64_t left) {
#if HAS_HALVES
    if (e == PAIRED_WORDS && left >= LANES) return (val)(v_load_halves(p) | v_load_halves(p + step) << 16);
    if (e == PAIRED_WORDS)
        return (val)((bits)v_load_half(RUSH_BFLOAT16, p, left) >> 16 |
                     (bits)v_load_half(RUSH_BFLOAT16, p + step, left));
#endif
    return load_along(e, p, left);
}

VECTOR val accumulate_words(const encoding e, val a, val b, val sum) {
#if HAS_HALVES
    if (e == PAIRED_WORDS) return v_dot_pairs(a, b, sum);
#endif
    return v_accumulate(a, b, sum);
}

// In every lane. A pair must keep its bits, which arithmetic would not if they spelled a NaN.
VECTOR val spread_word(const encoding e, const elem *p) {
    unsigned_word pattern;
    if (e != PAIRED_WORDS) return v_const(*p);
    memcpy(&pattern, p, sizeof pattern);
    return (val)((bits){0} + pattern);
}
