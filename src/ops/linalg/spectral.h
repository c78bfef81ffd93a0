// What the eigenvalue and singular value decompositions share.
#pragma once

#include "ops/drivers/lapack.h"
#include "ops/linalg/common.h"

// The lengths of a routine's arrays: of elements, of real numbers, and of integers. A length of -1 for the first
// asks the routine to put the lengths that it wants in them.
typedef struct {
    int elements, reals, integers;
    const void *attrs;
} rush_workspace;

typedef struct {
    void *elements, *reals, *integers;
} rush_work_arrays;

static inline rush_work_arrays rush_work_arrays_of(const rush_problem *p) {
    const rush_workspace *w = p->context;
    char *reals = p->work + 16 * rush_larger(w->elements, 1);
    return (rush_work_arrays){p->work, reals, reals + 8 * rush_larger(w->reals, 1)};
}

// For .shape. The largest workspace, the SVD's, has 7 k² + 7 k elements, and LAPACK counts them in 32 bits.
static inline bool rush_require_decomposable(const rush_tensor *a) {
    return RUSH_REQUIRE(rush_order_of(a) <= 17000, "matrices of shape %s are too large to decompose", RUSH_SHAPE(a)) &&
           rush_require_lapack(a);
}

// Runs `decompose` on each matrix of the first operand, which it may destroy. The last operand is `info`. A matrix
// that is not finite never reaches LAPACK, which might hang on it or stop the process.
void rush_decompose_each(void (*decompose)(const rush_problem *p), rush_workspace least, rush_list operands);

// The entries of t over values[j] - values[i], and 0 on the diagonal.
rush_tensor *rush_over_gaps(rush_tensor *t, rush_tensor *values);

// Fails unless these complex numbers, a vector for each matrix, are real: they are a loss's slopes along the phases.
void rush_require_no_phase(rush_tensor *slopes);
