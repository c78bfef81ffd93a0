// The profiler's record: a span of time for each op call and each backward node, from every thread.
#pragma once

#include "tensor/tensor.h"

typedef struct {
    char name[64];
    int64_t start, end;  // nanoseconds on CLOCK_MONOTONIC
    int thread;          // numbered from 1, in order of their first span
    int inputs;
    size_t first_size;  // in `sizes`, each input has its number of dimensions and then its shape
} rush_timed_span;

typedef struct {
    rush_buffer spans;  // of rush_timed_span, in order of their ends
    rush_buffer sizes;  // of int64_t
} rush_profile;

extern atomic_bool rush_profiling;

// False if a profile is being taken already.
bool rush_start_profile(bool with_shapes);
// The caller frees both buffers.
rush_profile rush_stop_profile(void);

// 0 unless a profile is being taken. Any other result goes to rush_end_span.
static inline int64_t rush_begin_span(void) {
    return RUSH_UNLIKELY(atomic_load_explicit(&rush_profiling, memory_order_relaxed)) ? rush_clock() : 0;
}
// The name comes in parts, ending with NULL.
void rush_end_span(int64_t start, const char *const *name, rush_tensor *const *inputs, int count);
