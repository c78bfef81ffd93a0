// One rush_kernel_set. The build compiles this file for each ISA and element type.
#include "kernels/linalg/gemm.h"
#include "kernels/reduction/reduce.h"
#include "kernels/reduction/sort.h"
#if ELEM_IS_FLOAT
#include "kernels/nn/attention.h"
#include "kernels/pointwise/complex.h"
#include "kernels/linalg/factorize.h"
#include "kernels/signal/fft.h"
#include "kernels/nn/layer_norm.h"
#include "kernels/random/normal.h"
#include "kernels/nn/softmax.h"
#include "kernels/nn/optimizer_step.h"
#endif

const rush_kernel_set INSTANCE(rush_kernels) = {
    .tile_columns = TILE_COLUMNS,
    .gather = gather,
    .scatter = scatter,
    .fill = fill,
    .gemm = gemm,
    .reduce_rows = reduce_rows,
    .reduce_columns = reduce_columns,
    .find_extreme = find_extreme,
    .scan = scan,
    .argsort = argsort,
    .rank = rank,
    .search = search,
    .track_extreme = track_extreme,
    .combine_rows = combine_rows,
#if ELEM_IS_FLOAT
    .softmax = softmax,
    .softmax_backward = softmax_backward,
    .layer_norm = layer_norm,
    .layer_norm_backward = layer_norm_backward,
    .cross_entropy = cross_entropy,
    .cross_entropy_backward = cross_entropy_backward,
    .attention = attention,
    .attention_backward = attention_backward,
    .update = update,
    .box_muller = box_muller,
    .complex_loops = COMPLEX_LOOPS,
    .cholesky = cholesky,
    .lu = lu,
    .find_reflections = find_reflections,
    .multiply_reflections = multiply_reflections,
    .solve_triangular = solve_triangular,
    .fourier = fourier,
#endif
};
