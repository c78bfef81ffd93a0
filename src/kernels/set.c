// Every kernel, and one rush_kernel_set. The build compiles this file for each ISA and element type.
#include "kernels/linalg/gemm.h"
#include "kernels/reduction/reduce.h"
#include "kernels/reduction/sort.h"
#if ELEM_IS_FLOAT
#include "kernels/linalg/factorize.h"
#include "kernels/pointwise/complex.h"
#include "kernels/signal/fft.h"
#endif

#include "kernel_entry_points.h"

#define OF_ISA_(name, isa) name##isa
#define OF_ISA(name, isa) OF_ISA_(name, isa)
_Static_assert(TILE_VECTORS == OF_ISA(RUSH_TILE_VECTORS_, RUSH_ISA) &&
                   (LANES == 1 ? 0 : VECTOR_BYTES) == OF_ISA(RUSH_VECTOR_BYTES_, RUSH_ISA),
               "RUSH_VECTOR_SHAPES must match the ISA's header");

const rush_kernel_set INSTANCE(rush_kernels) = {
    .gather = gather,
    .scatter = scatter,
    .fill = fill,
    .gemm = gemm,
    .reduce_rows = reduce_rows,
    .reduce_columns = reduce_columns,
    .find_extreme = find_extreme,
    .argsort = argsort,
    .combine_rows = combine_rows,
#if ELEM_IS_FLOAT
    .complex_loops = COMPLEX_LOOPS,
    .cholesky = cholesky,
    .lu = lu,
    .find_reflections = find_reflections,
    .multiply_reflections = multiply_reflections,
    .solve_triangular = solve_triangular,
    .fourier = fourier,
#endif
};
