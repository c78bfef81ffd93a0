// How windows lie along one axis of an image. The kernels of pooling, patches and some convolutions take three.
#pragma once

#include "kernels/kernels.h"

typedef struct {
    int64_t size, pooled, window, stride, padding, dilation;  // a window of 0 adapts to the sizes
} rush_window_axis;
