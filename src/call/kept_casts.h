// The copies of weights that autocast has made in its region, so that a weight used again is not converted again.
//
// Only the values are shared. Each use gets a node of its own, so results and gradients are what they would be with no
// copy kept. A version counter misses writes through `.data`, so writes are counted by storage instead, for every
// thread; and memory that code outside the library can reach is never kept.
#pragma once

#include "call/op.h"

extern RUSH_THREAD_LOCAL bool rush_keeps_no_casts;

// rush_to, for a half dtype.
rush_tensor *rush_cast_weight(rush_tensor *t, rush_dtype dtype);
// This thread's, as its region ends.
void rush_forget_casts(void);

// Storages share these counts by their addresses, which at worst costs a conversion.
enum { RUSH_WRITE_COUNTS = 4093 };
extern atomic_uint rush_write_counts[RUSH_WRITE_COUNTS];
extern atomic_int rush_threads_with_casts;

static inline atomic_uint *rush_write_count(const rush_storage *s) {
    return &rush_write_counts[(uintptr_t)s / 16 % RUSH_WRITE_COUNTS];
}
static inline void rush_spoil_casts(const rush_storage *s) {
    if (RUSH_UNLIKELY(atomic_load_explicit(&rush_threads_with_casts, memory_order_relaxed))) ++*rush_write_count(s);
}
