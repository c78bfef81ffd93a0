// One rush_layer_set. The build compiles this file for each ISA and element type.
#include "kernels/convolution.h"
#include "kernels/depthwise.h"
#include "kernels/pooling.h"
#if ELEM_IS_FLOAT
#include "kernels/channel_norm.h"
#include "kernels/resample.h"
#endif

const rush_layer_set INSTANCE(rush_layers) = {
    .lanes = LANES,
    .panel = PANEL,
    .pad = pad_planes,
    .pack_weights = pack_weights,
    .correlate = correlate,
    .correlate_weights = correlate_weights,
    .unpack_weights = unpack_weights,
    .depthwise = depthwise,
    .depthwise_input = depthwise_input,
    .depthwise_weights = depthwise_weights,
    .depthwise_unpack = depthwise_unpack,
    .max_pool = max_pool,
    .max_pool_backward = max_pool_backward,
#if ELEM_IS_FLOAT
    .channel_sums = channel_sums,
    .channel_moments = channel_moments,
    .channel_factors = channel_factors,
    .channel_affine = channel_affine,
    .resample = resample,
#endif
};
