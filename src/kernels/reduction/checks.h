// Sweeps that raise an alarm at a value which an op must refuse. They have no branches, since nearly every call passes.
#pragma once

#include "kernels/kernels.h"

// The integers that are allowed: `count` of them from `lowest` on, wrapping around; and perhaps `exempt`.
typedef struct {
    int64_t lowest, count, exempt;
    bool has_exempt;
} rush_bounds;

static inline bool rush_is_within(rush_bounds b, int64_t value) {
    return ((uint64_t)value - (uint64_t)b.lowest < (uint64_t)b.count) | (b.has_exempt & (value == b.exempt));
}

typedef struct {
    const void *values;
    rush_bounds bounds;
    _Atomic bool *alarm;
} rush_check_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

static void check_bounds(const rush_check_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t *values = a->values;
    const rush_bounds bounds = a->bounds;
    uint64_t faults = 0;
    if (bounds.count > 0 && !bounds.has_exempt) {  // then the distance from one end or the other is negative
        const uint64_t lowest = (uint64_t)bounds.lowest, highest = lowest + (uint64_t)bounds.count - 1;
        for (int64_t i = begin; i < end; i++)
            faults |= ((uint64_t)values[i] - lowest) | (highest - (uint64_t)values[i]);
        faults >>= 63;
    } else {
        for (int64_t i = begin; i < end; i++) faults += !rush_is_within(bounds, values[i]);
    }
    if (faults) *a->alarm = true;
}
RUSH_KERNEL(check_bounds, UNTYPED);  // an item is an int64

static void check_probabilities(const rush_check_args *a, int64_t begin, int64_t end, void *scratch) {
    const elem *p = a->values;
    word faults = 0;
    for (int64_t i = begin; i < end; i++) faults |= !((p[i] >= 0) & (p[i] <= 1));
    if (faults) *a->alarm = true;
}
RUSH_KERNEL(check_probabilities, FLOATS);  // an item is an element
#endif
