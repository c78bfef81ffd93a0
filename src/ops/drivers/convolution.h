// The driver under every convolution: turns its geometry into lattices for the kernels.
#pragma once

#include "ops/drivers/images.h"

// A convolution ties three tensors together, and any one can be made from the other two:
//
//   x [batch, groups * inputs, ...]    w [groups * outputs, inputs, ...]    y [batch, groups * outputs, ...]
//
// Along each axis, y's position i meets x's position i * stride - padding + t * dilation through w's position t.
typedef enum { RUSH_X, RUSH_W, RUSH_Y } rush_convolution_role;

typedef struct {
    rush_ints stride, padding, dilation;
    int64_t groups;
} rush_convolution_geometry;

// Fills tensors[result], and adds `bias`, if any, along its channels. False if they are of a narrow type, and are
// better widened.
bool rush_correlate(rush_convolution_role result, rush_tensor *const *tensors, rush_tensor *bias,
                    rush_convolution_geometry g);
