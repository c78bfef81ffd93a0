// LAPACK, loaded on first use, and the driver that takes a batch of matrices through it or through our own kernels.
#pragma once

#include "call/common.h"

// For complex dtypes, a name stands for its counterpart: ungqr for orgqr, and heevd for syevd.
typedef enum {
    RUSH_POTRF,
    RUSH_GETRF,
    RUSH_TRSM,
    RUSH_GEQRF,
    RUSH_ORGQR,
    RUSH_SYEVD,
    RUSH_GEEV,
    RUSH_GESDD,
    RUSH_SYTRF,
    RUSH_SYTRS,
    RUSH_HETRF,  // for real dtypes, sytrf
    RUSH_HETRS,
    RUSH_ROUTINES,
} rush_routine;

// Where a binding's package manager has put a LAPACK. It is tried before the system's.
extern bool (*rush_locate_lapack)(char *path, size_t size);

// For .shape: loads the library, and checks that t's matrices suit its 32-bit sizes.
bool rush_require_lapack(const rush_tensor *t);

// Every argument is a pointer, as Fortran has it. The lengths of the one-letter strings are added.
enum { RUSH_LAPACK_ARGUMENTS = 20 };
void rush_call_lapack(rush_routine routine, rush_dtype dtype, const void **arguments);
#define RUSH_LAPACK(routine, dtype, ...) \
    rush_call_lapack(routine, dtype, (const void *[RUSH_LAPACK_ARGUMENTS]){__VA_ARGS__})

// ---- One matrix of a batch

enum { RUSH_PROBLEM_OPERANDS = 5 };

typedef struct {
    rush_dtype dtype;
    int m, n;  // of the first operand
    const void *context;
    void *data[RUSH_PROBLEM_OPERANDS];  // this problem's part of each operand
    char *work;
} rush_problem;

// Calls `solve`, on any thread, for each matrix of the first operand. All the operands have its batch dimensions in
// front. Bit i of `written` is set if operand i is written.
void rush_solve_each(void (*solve)(const rush_problem *p), const void *context, rush_list operands, unsigned written,
                     size_t work_bytes);

// Whether our own kernels take matrices of this order.
static inline bool rush_is_small(rush_dtype dtype, int64_t order) {
    return order <= RUSH_SMALL_ORDER && !rush_is_complex(dtype);
}

// As rush_kernel_set.solve_triangular, for any order. A large t must have a stride of 1, and if it is to be
// `conjugated`, that must be its column stride.
void rush_solve_triangular_system(rush_dtype dtype, const rush_triangular_system *s, bool conjugated);
