// What the kernels share, and what they ask of the layers above.
//
// A kernel is a pure function of a struct of arguments, a range of items, and scratch from its caller. It never
// allocates, starts threads or sees a tensor, and shapes and strides alone fix the order of its sums. Strides count
// elements, and `void *` data is of the element type that the kernel was built for. One header holds all of it:
//
//     typedef struct { ... } rush_NAME_args;     what the op sees
//
//     #ifdef ELEM_BITS                           the rest is built for each ISA and element type
//     static void NAME(const rush_NAME_args *a, int64_t begin, int64_t end, void *scratch) { ... }
//     RUSH_KERNEL(NAME, FLOATS);                 or FLOAT32; ALL, with int64; UNTYPED, if `elem` means nothing to it
//     #endif
//
// tools/index_kernels.py makes rush_kernel_NAME from that, and tensor/launch.h runs it.
#pragma once

#include "base/dtype.h"

#define RUSH_KERNEL(name, builds) struct name##_kernel

// ---- Pointwise loops

enum { RUSH_MAX_OPERANDS = 4 };

// out[i] = f(in[0][i], in[1][i], ...). Where bit k of `single` is set, in[k] is one value for every i.
typedef void rush_loop(int64_t n, void *out, const void *const *in, unsigned single);

// A binary op on bools, or on integers of under 64 bits, at their own width.
enum { RUSH_NARROW_DTYPES = RUSH_INT32 - RUSH_BOOL + 1 };
typedef void rush_narrow_loop(int64_t n, void *out, const void *a, const void *b);

// A rectangle of elements of any dtype, on its way to or from a packed block of the kernel's own type.
typedef struct {
    void *data;
    rush_dtype dtype;
    int64_t rows, columns, row_stride, column_stride;
} rush_patch;

// ---- Matrix products

typedef struct {
    const void *data;
    int64_t row_stride, column_stride;
} rush_matrix;

// Work to do on each rectangle of a product as soon as it is complete. `cost` is an element's, as for the pool.
typedef struct {
    void (*run)(const void *context, const void *corner, int64_t rows, int64_t columns);
    const void *context;
    int cost;
    intptr_t beside[2];  // from an element of the product to others that the work uses, in bytes; those are prefetched
} rush_epilogue;

// c[m, n] = a[m, k] b[k, n] + addend. The addend may be c itself, a bias (row stride 0) or NULL.
typedef struct {
    int64_t m, n, k;
    rush_matrix a, b;
    void *c;
    const void *addend;
    int64_t c_stride, addend_stride;
    bool by_dots;            // for very few rows or columns; see rush_suits_dots
    rush_epilogue epilogue;  // only for a product of at least 8 rows, 16 columns and 8192 elements
    int64_t first_row;       // below m: the rows are done from about there on, and then those before
    bool by_slabs;           // for few rows and a large b, which must have unit column stride
    bool strays_by_dots;     // for a long k, along which a runs, and a b with unit column stride
    bool keeps_sums;         // for a half type: c and the addend are float32
} rush_gemm;

enum { RUSH_TILE_ROWS = 6, RUSH_GEMM_SCRATCH = 512 << 10 };
enum { RUSH_MOST_PACKED_FOR_DOTS = 1024, RUSH_MOST_SLAB_ROWS = 32, RUSH_SLAB_BYTES = 96 << 10 };
// From one row of a slab's sums to the next. x86 makes a load wait for a recent store that is a multiple of 4 KB away,
// so long rows keep well clear of that.
static inline int64_t rush_slab_pitch(int64_t columns, int64_t size) {
    return (columns * size <= 512 ? rush_round_up(columns * size, 64) + 64
                                  : rush_round_up(columns * size, 1024) + 448) /
           size;
}
// A product of a half type also has a block of float32 sums, and with few rows a copy of them.
enum { RUSH_HALF_SUMS_BYTES = 512 << 10 };
static inline int64_t rush_half_row_pitch(int64_t k) { return rush_round_up(k, 32) + 16; }

static inline bool rush_suits_dots(const rush_gemm *g) {
    const bool is_thin = rush_smaller(g->m, g->n) <= 3 && g->k >= 16;
    const bool has_few_rows = g->m <= 16 && g->n >= 64 && g->k >= 128;
    const bool can_pack_b = is_thin && g->m >= 4 * g->n && g->n * g->k <= RUSH_MOST_PACKED_FOR_DOTS;
    return (is_thin || has_few_rows) && g->a.column_stride == 1 && (g->b.row_stride == 1 || can_pack_b);
}

// ---- Reductions

typedef enum { RUSH_SUM, RUSH_PRODUCT, RUSH_MAXIMUM, RUSH_MINIMUM } rush_reducer;

// ---- Complex numbers, small matrices and short Fourier transforms

// out[i] = f(a[i * a_step], b[i * b_step]), for complex a and b. A function of one operand leaves b alone.
typedef void rush_complex_loop(int64_t n, void *out, const void *a, int64_t a_step, const void *b, int64_t b_step);

typedef enum {
    RUSH_TIMES,
    RUSH_TIMES_CONJUGATE,
    RUSH_OVER,
    RUSH_CONJUGATE,
    RUSH_TIMES_I,
    RUSH_MAGNITUDE,   // the only one whose result is real
    RUSH_FROM_PARTS,  // the only one whose operands are
    RUSH_COMPLEX_LOOPS,
} rush_complex_formula;

enum { RUSH_SMALL_ORDER = 32 };

// t x = b, for a triangular t of order n <= RUSH_SMALL_ORDER. b is packed in column-major order, and becomes x.
typedef struct {
    int64_t n, columns;
    rush_matrix t;
    bool upper, unit_diagonal;
    void *b;
} rush_triangular_system;

// Lines of `count` real or complex elements, which have 1 or 2 parts. The starts and the stride count parts.
typedef struct {
    void *data;
    const int64_t *starts;
    int64_t stride, count;
    int parts;
} rush_line_set;

enum { RUSH_LARGEST_RADIX = 31 };

// Transforms of length n, which has no larger prime factor. Opposite a real side, a line has n / 2 + 1 elements.
typedef struct {
    rush_line_set in, out;
    int64_t n;
    bool inverse;
    double scale;
    const void *roots;  // exp(-2 pi i k / n), for k < n
} rush_fourier_lines;

static inline size_t rush_fourier_scratch(int64_t n) { return 4 * (n + 1) * 64; }

// ---- The routines that tiles, and ops that launch nothing, call directly. The int64 sets have only the first group.

typedef struct {
    void (*gather)(void *block, const rush_patch *from);
    void (*scatter)(const rush_patch *to, const void *block);
    void (*fill)(void *out, const void *value, int64_t n);
    void (*gemm)(const rush_gemm *g, void *scratch);
    // out[r] = reduce(x[r * stride + (0 .. n)]), and out[j] = reduce(x[(0 .. rows) * stride + j]) for j < n.
    void (*reduce_rows)(rush_reducer how, void *out, const void *x, int64_t rows, int64_t n, int64_t stride);
    void (*reduce_columns)(rush_reducer how, void *out, const void *x, int64_t rows, int64_t n, int64_t stride);
    // The position of the first largest or smallest of n elements, or of the first NaN.
    int64_t (*find_extreme)(rush_reducer how, const void *x, int64_t n);
    // Stable order of n elements, NaN last when ascending. `spare` has room for 4 n integers.
    void (*argsort)(int64_t *order, int64_t *spare, const void *x, int64_t n, bool descending);
    // Combines from[i * n + (0 .. n)] into to[offsets[i] + (0 .. n)], for i < count.
    void (*combine_rows)(rush_reducer how, void *to, const int64_t *offsets, const void *from, int64_t count,
                         int64_t n);

    rush_complex_loop *complex_loops[RUSH_COMPLEX_LOOPS];
    // In place, on packed column-major matrices. As LAPACK's potrf, but zeroing the rest, and getrf. Each returns
    // `info`.
    int (*cholesky)(void *a, int64_t n);
    int (*lu)(void *a, int32_t *pivots, int64_t m, int64_t n);
    // Likewise, as geqrf and orgqr.
    void (*find_reflections)(void *a, void *tau, int64_t m, int64_t n);
    void (*multiply_reflections)(void *a, const void *tau, int64_t m, int64_t n, int64_t count);
    void (*solve_triangular)(const rush_triangular_system *s);
    void (*fourier)(const rush_fourier_lines *f, int64_t begin, int64_t end, void *scratch);
} rush_kernel_set;

// ---- Choosing the ISA

#ifndef RUSH_MOST_ISAS  // a build may leave out the later ones
#define RUSH_MOST_ISAS 3
#endif

#if defined(__x86_64__) && RUSH_MOST_ISAS > 2
#define RUSH_EACH_ISA(X, argument) X(scalar, argument) X(avx2, argument) X(avx512, argument)
enum { RUSH_ISAS = 3 };
#elif defined(__x86_64__) && RUSH_MOST_ISAS > 1
#define RUSH_EACH_ISA(X, argument) X(scalar, argument) X(avx2, argument)
enum { RUSH_ISAS = 2 };
#elif defined(__aarch64__) && RUSH_MOST_ISAS > 1
#define RUSH_EACH_ISA(X, argument) X(scalar, argument) X(neon, argument)
enum { RUSH_ISAS = 2 };
#elif defined(__wasm_simd128__) && RUSH_MOST_ISAS > 1
#define RUSH_EACH_ISA(X, argument) X(scalar, argument) X(simd128, argument)
enum { RUSH_ISAS = 2 };
#else
#define RUSH_EACH_ISA(X, argument) X(scalar, argument)
enum { RUSH_ISAS = 1 };
#endif

// Tables have a row per ISA, in the order above, and columns for float32, float64 and int64.
enum { RUSH_ELEMENT_TYPES = 3 };
static inline int rush_element_column(rush_dtype dtype) {
    return dtype == RUSH_FLOAT64 ? 1 : rush_is_float(dtype) ? 0 : 2;
}

// Each ISA of any machine: the bytes in a vector, or 0 for one element; and the vectors across a tile of a product.
#define RUSH_VECTOR_SHAPES(X) X(scalar, 0, 2) X(avx2, 32, 2) X(avx512, 64, 4) X(neon, 16, 4) X(simd128, 16, 2)
#define RUSH_NAME_SHAPE(isa, bytes, vectors) RUSH_VECTOR_BYTES_##isa = bytes, RUSH_TILE_VECTORS_##isa = vectors,
enum { RUSH_VECTOR_SHAPES(RUSH_NAME_SHAPE) };

typedef struct {
    int bytes, across_tile;
} rush_vector_shape;
#define RUSH_VECTOR_SHAPE(isa) {.bytes = RUSH_VECTOR_BYTES_##isa, .across_tile = RUSH_TILE_VECTORS_##isa}

typedef struct {
    const char *name, *flags;  // for a C compiler
    rush_vector_shape vectors;
} rush_isa_facts;

extern int rush_isa_row;
extern const rush_isa_facts rush_isas[RUSH_ISAS];
extern const rush_kernel_set *const rush_kernel_sets[RUSH_ISAS][RUSH_ELEMENT_TYPES];

// The kernels that compute for `dtype`, whose elements are of rush_dtypes[dtype].compute.
static inline const rush_kernel_set *rush_kernels(rush_dtype dtype) {
    return rush_kernel_sets[rush_isa_row][rush_element_column(dtype)];
}

// Switches to the named ISA; false if this CPU or build lacks it. No kernel may be running.
bool rush_use_isa(const char *name);
