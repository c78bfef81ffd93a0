// Fourier transforms. Long ones, and those with a large prime factor, are left to the binding's host, so none is part
// of the C API.
#pragma once

#include "call/common.h"

typedef enum { RUSH_UNSCALED, RUSH_OVER_ROOT_N, RUSH_OVER_N } rush_fft_scaling;

// The transform of length n along one dimension. A real side has n values, and then the other has n / 2 + 1.
typedef struct {
    const rush_tensor *in;
    rush_tensor *out;
    int dim;
    int64_t n;
    bool inverse;  // always if `out` is real, and never if `in` is
    rush_fft_scaling scaling;
} rush_fft_request;

// It reads and writes the tensors' data, and may leave an error pending.
extern void (*rush_fft_host)(const rush_fft_request *request);

// The transform along `dim`, after the input has been cut or padded to suit a length of n.
typedef enum { RUSH_COMPLEX_TO_COMPLEX, RUSH_REAL_TO_HALF, RUSH_HALF_TO_REAL } rush_fft_kind;
rush_tensor *rush_transform(rush_tensor *t, rush_fft_kind kind, int64_t dim, int64_t n, bool inverse,
                            rush_fft_scaling scaling);
