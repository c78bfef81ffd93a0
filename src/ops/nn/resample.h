// The linear maps that act on each axis of an image apart: average pooling and interpolation.
#pragma once

#include "ops/drivers/images.h"

typedef enum {
    RUSH_WINDOW_SUM,
    RUSH_WINDOW_MEAN,         // over the part of a window that is inside the input
    RUSH_PADDED_WINDOW_MEAN,  // or inside its padding
    RUSH_ADAPTIVE_MEAN,
    RUSH_NEAREST,
    RUSH_NEAREST_EXACT,
    RUSH_LINEAR,
    RUSH_CUBIC,
    RUSH_SMOOTH_LINEAR,  // these widen their filter when they shrink
    RUSH_SMOOTH_CUBIC,
    RUSH_SMOOTH_LANCZOS,
} rush_resampling;

static inline rush_tensor *rush_resample_by(rush_tensor *images, resample_attrs attrs) {
    return rush_invoke(&(rush_call){.op = &rush_op_resample, .in = &images, .n_in = 1, .attrs = &attrs});
}
