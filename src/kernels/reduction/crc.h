// The inner loop of a long CRC-32; see io/checksum.c.
//
// x^300 + x^155 + x^117 + x^89 + 1 is a multiple of the CRC's polynomial, and stays one with x^256 for x, since
// squaring is linear over GF(2). So a word can be cleared by adding it to four later ones, at distances that suit
// vectors.
#pragma once

#include "kernels/kernels.h"

enum { RUSH_CRC_UNIT = 4, RUSH_CRC_SPAN = 300 * RUSH_CRC_UNIT };  // in words of 64 bits

// sums[i] = data[i], plus what the words before it pass on, which `cleared` has from -RUSH_CRC_SPAN on.
typedef struct {
    const void *data, *cleared;
    void *sums;
} rush_crc_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

#if !ELEM_IS_FLOAT
static void clear_crc_words(const rush_crc_args *a, int64_t begin, int64_t end, void *scratch) {
    const elem *data = (const elem *)a->data + begin, *cleared = (const elem *)a->cleared + begin;
    elem *sums = (elem *)a->sums + begin;
    EACH_VECTOR(end - begin, {
        const elem *w = cleared + i;
        const val near = v_load_some(w - 145 * RUSH_CRC_UNIT, left) ^ v_load_some(w - 183 * RUSH_CRC_UNIT, left);
        const val far = v_load_some(w - 211 * RUSH_CRC_UNIT, left) ^ v_load_some(w - RUSH_CRC_SPAN, left);
        v_store_some(sums + i, v_load_some(data + i, left) ^ near ^ far, left);
    });
}
RUSH_KERNEL(clear_crc_words, UNTYPED);  // an item is a word. They depend on one another, so it is launched with no cost
#endif
#endif
