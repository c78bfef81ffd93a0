// The random stream: a Mersenne Twister (MT19937), consumed the way PyTorch's CPU generator consumes it.
#pragma once

#include "base/base.h"

enum { RUSH_TWISTER_WORDS = 624 };

struct rush_generator {
    atomic_flag busy;
    atomic_int refs;  // its maker's, and those of recordings
    bool seeded, has_spare_normal;
    int next;  // the first unused word of `state`
    uint64_t seed;
    double spare_normal;  // normals drawn one at a time come in pairs
    uint32_t state[RUSH_TWISTER_WORDS];
};

// Takes the generator (the default one for NULL), so that one op's numbers are consecutive. Draws go in between.
rush_generator *rush_lock_generator(rush_generator *g);
void rush_unlock_generator(rush_generator *g);

void rush_draw_words(rush_generator *g, uint32_t *out, int64_t count);
// In [0, 1): a float takes 24 bits of one word, and a double 53 bits of two.
void rush_draw_floats(rush_generator *g, float *out, int64_t count);
void rush_draw_doubles(rush_generator *g, double *out, int64_t count);
// In [0, range), from one word each, or from two if `wide`; then a range of 0 stands for 2^64.
void rush_draw_integers(rush_generator *g, int64_t *out, int64_t count, uint64_t range, bool wide);
// From 2^28 on, one word would make the low values noticeably more likely.
static inline bool rush_is_wide_range(uint64_t range) { return range == 0 || range >= 1u << 28; }
double rush_draw_normal(rush_generator *g);

// A seed that differs from call to call, and from process to process.
