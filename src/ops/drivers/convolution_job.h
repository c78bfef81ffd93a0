// What the ways of making a convolution share. convolution.c has the general ones, and convolution_shortcuts.c those
// for shapes that allow better.
#pragma once

#include "kernels/convolution/correlation.h"
#include "ops/drivers/convolution.h"

enum { RUSH_PRODUCTS_PER_UNIT = 8, RUSH_ENOUGH_ITEMS = 32 };

// A tensor's sizes and strides, always with three axes.
typedef struct {
    char *data;
    int64_t size[5], stride[5];
} rush_volume;

typedef struct {
    rush_dtype dtype;
    rush_tensor *const *tensors;
    int64_t bytes;  // of an element
    rush_volume x, w, y;
    const void *bias;
    rush_tensor *spread_bias;  // the same, with the result's shape
    int64_t groups, inputs, outputs, stride[3], padding[3], dilation[3];
} rush_convolution_job;

// v's axes after a first dimension of the caller's choosing. They have the sizes of `extent`, and `steps` times their
// strides.
rush_lattice rush_lattice_of(int64_t count, int64_t stride, const rush_volume *v, const rush_volume *extent,
                             const int64_t *steps);
rush_lattice rush_first_axis_last(rush_lattice l);

// Packs the weights, and makes a->y.
void rush_run_correlation(const rush_convolution_job *j, rush_correlation *a);

// From x to y; or, with `flipped`, the axis of the transposed convolution that does the same at stride 1.
rush_window_axis rush_convolution_axis(const rush_convolution_job *j, int d, bool flipped);

// Whether minimal filtering would, in float32.
bool rush_suits_winograd(const rush_convolution_job *j, rush_convolution_role result);

// Each is false if it does not apply. Of the half types, they take only what is a product.
bool rush_convolve_by_unfolding(const rush_convolution_job *j, rush_convolution_role result);
bool rush_convolve_by_winograd(const rush_convolution_job *j, rush_convolution_role result);
bool rush_convolve_by_shortcut(const rush_convolution_job *j, rush_convolution_role result);
