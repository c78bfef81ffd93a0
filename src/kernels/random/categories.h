// Drawing categories by their weights. An item is a row of those.
#pragma once

#include "kernels/kernels.h"
#include "kernels/random/twister.h"

typedef struct {
    const void *weights;
    int64_t length;
    _Atomic bool *alarm;
} rush_weights_check_args;

typedef struct {
    rush_twister *twister;
    int64_t *out;
    const void *weights;
    void *work;  // 48 bytes for each category
    int64_t length, samples;
    bool searches;  // for several samples with replacement
} rush_categories_args;

static inline bool rush_is_weight(double p) { return p >= 0 && p < INFINITY; }

#ifdef ELEM_BITS
#include "kernels/reduction/reduce.h"
#include "kernels/reduction/sort.h"

static void check_category_weights(const rush_weights_check_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t row = begin; row < end; row++) {
        const elem *p = (const elem *)a->weights + row * a->length;
        word faults = 0, positives = 0;
        for (int64_t i = 0; i < a->length; i++) {
            faults |= !rush_is_weight(p[i]);
            positives |= p[i] > 0;
        }
        if (faults || !positives) *a->alarm = true;
    }
}
RUSH_KERNEL(check_category_weights, FLOATS);

// Each category's weight over an exponential draw; the largest quotients win.
static void sample_by_race(const rush_categories_args *a, int64_t *out, const elem *p) {
    const int64_t n = a->length;
    elem *quotients = a->work;
    int64_t *order = (int64_t *)a->work + n;
    for (int64_t i = 0; i < n; i++) {
        const double u = rush_draw_double(a->twister);
        quotients[i] = p[i] > 0 ? (elem)(p[i] / -log1p(-u)) : 0;
    }
    if (a->samples == 1) order[0] = find_extreme(RUSH_MAXIMUM, quotients, n);
    else argsort(order, order + n, quotients, n, true);
    for (int64_t s = 0; s < a->samples; s++) out[s] = order[s];
}

static void sample_by_search(const rush_categories_args *a, int64_t *out, const elem *p) {
    double *cumulative = a->work, total = 0;
    for (int64_t i = 0; i < a->length; i++) {
        total += p[i];
        cumulative[i] = total;
    }
    for (int64_t s = 0; s < a->samples; s++) {
        const double sought = rush_draw_double(a->twister) * total;
        int64_t low = 0, high = a->length - 1;
        while (low < high) {
            const int64_t middle = low + (high - low) / 2;
            if (cumulative[middle] <= sought) low = middle + 1;
            else high = middle;
        }
        out[s] = low;
    }
}

static void draw_categories(const rush_categories_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t row = begin; row < end; row++)
        (a->searches ? sample_by_search : sample_by_race)(a, a->out + row * a->samples,
                                                          (const elem *)a->weights + row * a->length);
}
RUSH_KERNEL(draw_categories, FLOATS);
#endif
