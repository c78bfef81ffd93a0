// The random stream: a Mersenne Twister (MT19937), consumed the way PyTorch's CPU generator consumes it.
#pragma once

#include <math.h>

#include "base/dtype.h"

enum { RUSH_TWISTER_WORDS = 624, RUSH_TWISTER_MIDDLE = 397, RUSH_DRAWS_AT_ONCE = 512 };

typedef struct {
    uint32_t state[RUSH_TWISTER_WORDS];
    int next;  // the first unused word of `state`
    bool has_spare_normal;
    double spare_normal;  // normals drawn one at a time come in pairs
} rush_twister;

static inline void rush_seed_twister(rush_twister *t, uint64_t seed) {
    t->state[0] = (uint32_t)seed;
    for (uint32_t i = 1; i < RUSH_TWISTER_WORDS; i++)
        t->state[i] = 1812433253u * (t->state[i - 1] ^ t->state[i - 1] >> 30) + i;
    t->next = RUSH_TWISTER_WORDS;
    t->has_spare_normal = false;
}

static inline uint32_t rush_twist_word(uint32_t word, uint32_t next, uint32_t distant) {
    const uint32_t joined = (word & 0x80000000u) | (next & 0x7fffffffu);
    return distant ^ joined >> 1 ^ (-(joined & 1) & 0x9908b0dfu);
}

static inline void rush_twist(uint32_t *s) {
    enum { WORDS = RUSH_TWISTER_WORDS, MIDDLE = RUSH_TWISTER_MIDDLE };
    for (int i = 0; i < WORDS - MIDDLE; i++) s[i] = rush_twist_word(s[i], s[i + 1], s[i + MIDDLE]);
    for (int i = WORDS - MIDDLE; i < WORDS - 1; i++) s[i] = rush_twist_word(s[i], s[i + 1], s[i + MIDDLE - WORDS]);
    s[WORDS - 1] = rush_twist_word(s[WORDS - 1], s[0], s[MIDDLE - 1]);
}

static inline void rush_draw_words(rush_twister *t, uint32_t *restrict out, int64_t count) {
    for (int64_t n; count > 0; count -= n, out += n, t->next += (int)n) {
        if (t->next == RUSH_TWISTER_WORDS) {
            rush_twist(t->state);
            t->next = 0;
        }
        n = rush_smaller(count, RUSH_TWISTER_WORDS - t->next);
        const uint32_t *words = t->state + t->next;
        for (int64_t i = 0; i < n; i++) {
            uint32_t y = words[i] ^ words[i] >> 11;
            y ^= y << 7 & 0x9d2c5680u;
            y ^= y << 15 & 0xefc60000u;
            out[i] = y ^ y >> 18;
        }
    }
}

static inline uint64_t rush_join_words(const uint32_t *words) { return (uint64_t)words[0] << 32 | words[1]; }

// In [0, 1): a float takes 24 bits of one word, and a double 53 bits of two.
static inline void rush_draw_floats(rush_twister *t, float *out, int64_t count) {
    uint32_t words[RUSH_DRAWS_AT_ONCE];
    for (int64_t n; (n = rush_smaller(count, RUSH_DRAWS_AT_ONCE)) > 0; count -= n, out += n) {
        rush_draw_words(t, words, n);
        for (int64_t i = 0; i < n; i++) out[i] = (float)(int32_t)(words[i] & 0xffffff) * 0x1p-24f;
    }
}

static inline void rush_draw_doubles(rush_twister *t, double *out, int64_t count) {
    uint32_t words[2 * RUSH_DRAWS_AT_ONCE];
    for (int64_t n; (n = rush_smaller(count, RUSH_DRAWS_AT_ONCE)) > 0; count -= n, out += n) {
        rush_draw_words(t, words, 2 * n);
        for (int64_t i = 0; i < n; i++)
            out[i] = (double)(int64_t)(rush_join_words(words + 2 * i) & 0x1fffffffffffff) * 0x1p-53;
    }
}

static inline double rush_draw_double(rush_twister *t) {
    uint32_t words[2];
    rush_draw_words(t, words, 2);
    return (double)(int64_t)(rush_join_words(words) & 0x1fffffffffffff) * 0x1p-53;
}

// From 2^28 on, one word would make the low values noticeably more likely.
static inline bool rush_is_wide_range(uint64_t range) { return range == 0 || range >= 1u << 28; }

// In [0, range), from one word each, or from two if `wide`; then a range of 0 stands for 2^64.
static inline void rush_draw_integers(rush_twister *t, int64_t *out, int64_t count, uint64_t range, bool wide) {
    uint32_t words[2 * RUSH_DRAWS_AT_ONCE];
    for (int64_t n; (n = rush_smaller(count, RUSH_DRAWS_AT_ONCE)) > 0; count -= n, out += n) {
        rush_draw_words(t, words, wide ? 2 * n : n);
        for (int64_t i = 0; i < n; i++)
            out[i] = (int64_t)(!wide   ? words[i] % (uint32_t)range
                               : range ? rush_join_words(words + 2 * i) % range
                                       : rush_join_words(words + 2 * i));
    }
}

static inline double rush_draw_normal(rush_twister *t) {
    t->has_spare_normal = !t->has_spare_normal;
    if (!t->has_spare_normal) return t->spare_normal;
    const double angle = 2 * M_PI * rush_draw_double(t);
    const double radius = sqrt(-2 * log1p(-rush_draw_double(t)));
    t->spare_normal = radius * sin(angle);
    return radius * cos(angle);
}
