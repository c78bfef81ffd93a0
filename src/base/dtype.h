// Facts about dtypes. A new one needs a row in dtype.c and its conversions in kernels/simd/convert.h or, if it is
// only stored, in tensor/stored.c.
#pragma once

#include "base/base.h"

enum { RUSH_DTYPE_END = RUSH_FLOAT8_E8M0FNU + 1 };

// In order of promotion.
typedef enum { RUSH_LOGICAL, RUSH_INTEGRAL, RUSH_FLOATING, RUSH_COMPLEX } rush_category;

typedef struct {
    const char *name;
    const char *file_name;  // in safetensors
    int size;
    rush_category category;
    rush_dtype compute;  // kernels exist for float32, float64 and int64; other real types widen to one of those
    double lowest, highest;
    rush_dtype wide;  // what ops convert it to, if it is only stored
} rush_dtype_info;

extern const rush_dtype_info rush_dtypes[RUSH_DTYPE_END];

static inline bool rush_is_dtype(rush_dtype d) { return d > RUSH_AUTO && (int)d < RUSH_DTYPE_END; }
static inline bool rush_is_float(rush_dtype d) { return rush_dtypes[d].category == RUSH_FLOATING; }
static inline bool rush_is_half(rush_dtype d) { return d == RUSH_FLOAT16 || d == RUSH_BFLOAT16; }
static inline bool rush_is_complex(rush_dtype d) { return d >= RUSH_COMPLEX64 && d <= RUSH_COMPLEX32; }
// See call/stored.h.
static inline bool rush_is_stored(rush_dtype d) { return d >= RUSH_COMPLEX32; }
static inline bool rush_is_stored_real(rush_dtype d) { return d > RUSH_COMPLEX32; }
// Whether the pointwise loops, and generated C, can read and write it.
static inline bool rush_has_loops(rush_dtype d) { return d < RUSH_COMPLEX64; }
// Floating point or complex: the dtypes that have derivatives.
static inline bool rush_is_inexact(rush_dtype d) { return rush_dtypes[d].category >= RUSH_FLOATING; }
static inline rush_dtype rush_dtype_or(rush_dtype d, rush_dtype fallback) { return d ? d : fallback; }

// The dtype of a complex number's parts. A real dtype stays as it is.
static inline rush_dtype rush_real_dtype(rush_dtype d) {
    return d == RUSH_COMPLEX64    ? RUSH_FLOAT32
           : d == RUSH_COMPLEX128 ? RUSH_FLOAT64
           : d == RUSH_COMPLEX32  ? RUSH_FLOAT16
                                  : d;
}
static inline int rush_alignment_of(rush_dtype d) { return rush_dtypes[rush_real_dtype(d)].size; }
// The complex dtype of d's precision. For an integer dtype, that is the default's.
static inline rush_dtype rush_complex_dtype(rush_dtype d) {
    rush_dtype part = rush_is_inexact(d) ? rush_real_dtype(d) : rush_default_dtype();
    return part == RUSH_FLOAT64 ? RUSH_COMPLEX128 : RUSH_COMPLEX64;
}

// Whether a result may be stored as `to` without being asked to convert it.
static inline bool rush_can_cast(rush_dtype from, rush_dtype to) {
    return rush_dtypes[from].category <= rush_dtypes[to].category;
}
