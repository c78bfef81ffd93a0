// Taking a large tensor a piece at a time, so that whatever is made from it stays small, and in the cache.
#pragma once

#include "tensor/map.h"

// In elements. Tests make it tiny.
#ifdef RUSH_CHECKED
extern int64_t rush_piece_elements;
#define RUSH_PIECE rush_piece_elements
#else
#define RUSH_PIECE ((int64_t)1 << 18)
#endif

static inline bool rush_is_large(int64_t numel) { return numel > 4 * RUSH_PIECE; }

// Up to `count` positions of `dim` from `start` on, without history. All of t if it broadcasts there, which it also
// does where `dim` is negative. NULL stays NULL.
rush_tensor *rush_piece(rush_tensor *t, int dim, int64_t start, int64_t count);

// The dimension with the largest stride, among those outside `whole` that have more than one position; or -1.
int rush_outermost_dim(const rush_tensor *t, uint64_t whole);

// Shows t's elements to `visit` in row-major order, as runs of `dtype`. Stops, with false, if that does or on an error.
typedef bool rush_run_visitor(const void *data, int64_t count, void *context);
bool rush_visit_runs(rush_tensor *t, rush_dtype dtype, rush_run_visitor *visit, void *context);
