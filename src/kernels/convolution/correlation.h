// The arguments that the convolution kernels share.
#pragma once

#include "kernels/kernels.h"

// Points on a grid, numbered in row-major order. A stride may be negative.
typedef struct {
    int64_t size[4], stride[4];
} rush_lattice;

static inline int64_t rush_points(const rush_lattice *l) { return l->size[0] * l->size[1] * l->size[2] * l->size[3]; }

// An element is at data[group * g + channel * c + the offset of a point].
typedef struct {
    void *data;
    int64_t group, channel;
    rush_lattice at;
} rush_sheet;

// y[g, c, p] = bias[g, c] + the sum over t of x[g, pixels[p] + taps[t]] w[g, c, t].
// A pixel is a sample and a place in it, and a tap is an input channel and a place in the window.
typedef struct {
    int64_t groups, channels;
    void *x;
    int64_t x_group;
    rush_lattice pixels, taps;
    rush_sheet w, y;
    const void *bias;
    void *packed;    // the weights as panels, or `slices` shares of their gradient
    int64_t slices;  // of the pixels, or of the samples

    // The depthwise kernels take a sample at a time, and copy its `source` points to `inside` a zeroed buffer of
    // `padded` vectors. Their pixels and taps are places in that buffer.
    int64_t samples, x_sample, y_sample, padded, corner;
    rush_lattice source, inside;
} rush_correlation;

enum { RUSH_PIXEL_CHUNK = 240, RUSH_PANEL_DEPTH = 320 };
