// What the kernels need of base/dtype.h, which this stands in for in emitted code.
#pragma once

#define RUSH_UNLIKELY(x) __builtin_expect(!!(x), 0)

typedef enum {
    RUSH_AUTO,
    RUSH_BOOL,
    RUSH_UINT8,
    RUSH_INT8,
    RUSH_INT16,
    RUSH_INT32,
    RUSH_INT64,
    RUSH_FLOAT16,
    RUSH_BFLOAT16,
    RUSH_FLOAT32,
    RUSH_FLOAT64,
} rush_dtype;

typedef struct {
    const int64_t *items;
    int count;
} rush_ints;

static inline bool rush_is_float(rush_dtype d) { return d >= RUSH_FLOAT16; }

static inline int64_t rush_smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t rush_larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t rush_ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0); }
static inline int64_t rush_round_up(int64_t a, int64_t b) { return rush_ceil_div(a, b) * b; }
