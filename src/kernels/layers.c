// One rush_layer_set. The build compiles this file for each ISA and element type.
#include "kernels/convolution/direct.h"
#include "kernels/convolution/depthwise.h"
#include "kernels/convolution/interleaved.h"
#include "kernels/convolution/stencil.h"
#if ELEM_IS_FLOAT
#include "kernels/nn/batch_norm.h"
#include "kernels/loss/ctc.h"
#include "kernels/nn/grid_sample.h"
#include "kernels/nn/rnn.h"
#include "kernels/nn/resample.h"
#include "kernels/convolution/winograd.h"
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
    .depthwise_interleaved = depthwise_interleaved,
    .depthwise_interleaved_weights = depthwise_interleaved_weights,
    .stencil = stencil,
    .transpose = transpose_planes,
    .max_pool = max_pool,
    .max_pool_directly = max_pool_directly,
    .max_pool_interleaved = max_pool_interleaved,
    .max_pool_backward = max_pool_backward,
    .copy_patches = copy_patches,
    .sum_patches = sum_patches,
    .copy_borders = copy_borders,
    .sum_borders = sum_borders,
#if ELEM_IS_FLOAT
    .winograd_pack = winograd_pack,
    .winograd = winograd,
    .winograd_weights = winograd_weights,
    .channel_sums = channel_sums,
    .channel_moments = channel_moments,
    .channel_factors = channel_factors,
    .channel_affine = channel_affine,
    .resample = resample,
    .grid_sample = grid_sample,
    .grid_sample_backward = grid_sample_backward,
    .recur = recur,
    .recur_backward = recur_backward,
    .ctc = ctc,
    .ctc_backward = ctc_backward,
#endif
};
