// A product is cut along its rows or columns, whichever makes the threads repeat less. Neither changes any sum.
// A long inner dimension, as in a weight's gradient, is cut too; this does change the sums, so the layout alone
// decides it.
#include "ops/drivers/gemm.h"

#include "kernels/linalg/half_matmul.h"
#include "ops/drivers/reduce.h"
#include "tensor/launch.h"

enum { SMALL_RESULT = 64 * 64, DEPTH_PIECE = 256, MOST_DEPTH_PIECES = 64, PRODUCTS_PER_UNIT = 8 };
enum { LONE_GRAINS = 12, SMALL_SCRATCH = 64 << 10, BLOCK_BYTES = 256 << 10, WEIGHT_ELEMENTS = 32 << 10 };

// With so few rows and a weight that runs along k, a part packs its rows, and reads the weight where it lies.
static bool packs_rows(const rush_gemm *g, int64_t rows) {
    return rows <= 128 && g->a.column_stride == 1 && g->b.row_stride == 1 && !g->by_dots;
}

// Finds the grid of about `parts` whose busiest thread does least. Each part packs its own columns of B. Other ops
// share out rows, so an element of A, B or C that is cut another way must cross between cores.
static void cut_result(rush_matmul_args *j, rush_dtype dtype, int64_t parts) {
    enum { PACKING_IN_ROWS = 24, READING_IN_COLUMNS = 8, CROSSING = 28 };
    const int64_t panel = rush_panel(dtype), size = rush_dtypes[dtype].size;
    int64_t least = INT64_MAX;
    const bool reads_weight_once = (j->g.by_dots || j->g.by_slabs) && j->g.m < j->g.n;
    for (int64_t down = reads_weight_once ? 1 : parts; down >= 1; down--) {
        int64_t rows = rush_smaller(rush_round_up(rush_ceil_div(j->g.m, down), 2), j->g.m);
        int64_t columns = rush_smaller(rush_round_up(rush_ceil_div(j->g.n, parts / down), panel), j->g.n);
        int64_t cost = (rows + PACKING_IN_ROWS) * (columns + READING_IN_COLUMNS);
        if (rows < j->g.m) cost += CROSSING * columns;
        // Enough rows hide the reading of a weight that is too large to be in any one core's cache.
        if (rows >= 48 && packs_rows(&j->g, rows) && 4 * rows <= rush_smaller(columns, j->g.k) &&
            columns * j->g.k >= 4 * WEIGHT_ELEMENTS)
            cost = rush_round_up(rows, rush_lanes(dtype)) * (columns + READING_IN_COLUMNS);
        if (columns < j->g.n) cost += CROSSING * (rows + rows * columns / (j->g.k + 1));
        if (cost >= least) continue;
        least = cost;
        j->rows = rows;
        j->columns = columns;
    }
    // A wide part is packed a block at a time anyway. As parts of their own, the blocks can go to whichever thread
    // is ahead, which matters when one core is shared or slower. But an epilogue streams best along whole rows,
    // so its parts get no narrower than a block.
    // Those that would each pack the rows again stay wide.
    const int64_t usual = packs_rows(&j->g, j->rows) ? 2047 : 255;
    const int64_t widest = rush_larger(j->g.epilogue.run ? BLOCK_BYTES / size / rush_smaller(j->g.k, 512) : 0, usual);
    bool lengthy = !j->g.by_slabs && (double)j->rows * (double)j->g.k >= 4 * RUSH_GRAIN;
    for (int halvings = 0; lengthy && parts > 1 && halvings < 2 && j->columns > widest; halvings++)
        j->columns = rush_round_up(rush_ceil_div(j->columns, 2), panel);
    j->down = rush_ceil_div(j->g.m, j->rows);
    j->across = rush_ceil_div(j->g.n, j->columns);
}

// ---- The shape's facts

static bool is_half(rush_dtype dtype) { return dtype == RUSH_FLOAT16 || dtype == RUSH_BFLOAT16; }

static bool is_transposed_times_vector(const rush_gemm *g) {
    return g->n == 1 && g->m > 1 && g->a.row_stride == 1 && g->a.column_stride != 1;
}

// Strides along a dimension of size 1 are free, and a transposed matrix times a vector is best done transposed. Makes
// `g` ready for the kernel, and returns whether its operands have changed places.
static bool normalise(rush_gemm *g, bool has_addend) {
    const bool swaps = !has_addend && is_transposed_times_vector(g);
    if (swaps)
        *g = (rush_gemm){.m = 1,
                         .n = g->m,
                         .k = g->k,
                         .a = {.data = g->b.data, .column_stride = g->b.row_stride},
                         .b = {.data = g->a.data, .row_stride = g->a.column_stride, .column_stride = 1},
                         .c = g->c,
                         .c_stride = g->m};
    if (g->n == 1) g->b.column_stride = 1;
    const bool fills_lanes = g->m > 12 && g->n > 3 && g->n * g->k > WEIGHT_ELEMENTS;  // of the transposed product
    g->by_dots = rush_suits_dots(g) && !fills_lanes;
    g->by_slabs = !g->by_dots && g->m <= RUSH_MOST_SLAB_ROWS && g->b.column_stride == 1 && g->n >= 192 &&
                  g->n * g->k > WEIGHT_ELEMENTS;
    const bool is_row_major =
        g->a.column_stride == 1 && g->a.row_stride > 1 && g->b.column_stride == 1 && g->b.row_stride > 1;
    g->strays_by_dots = is_row_major && g->m > 1 && g->n > 16 && g->k >= 128;
    return swaps;
}

// The most that the kernel uses on any ISA: a block of B in panels of at most 256 bytes a row, unless it packs A too
// or B is a large weight.
static int64_t scratch_of(const rush_gemm *g, rush_dtype dtype) {
    const int64_t size = rush_dtypes[dtype].size, depth = rush_smaller(g->k, g->a.column_stride == 1 ? 512 : 256);
    if (is_half(dtype)) {
        const int64_t few = g->by_dots ? rush_smaller(g->m, g->n) : g->by_slabs ? g->m : 0;
        return RUSH_GEMM_SCRATCH + RUSH_HALF_SUMS_BYTES + few * rush_half_row_pitch(g->k) * sizeof(float);
    }
    if (g->by_dots) return 0;
    if (g->by_slabs || g->n * g->k * size > BLOCK_BYTES / 2) return RUSH_GEMM_SCRATCH;
    if (g->a.row_stride == 1 && depth * g->a.column_stride * size > 32 << 10) return RUSH_GEMM_SCRATCH;
    return rush_smaller(rush_round_up(g->n * size, 256) * depth, BLOCK_BYTES);
}

// In the pool's units.
static double work_of(const rush_gemm *g, int64_t size) {
    double products =
        (double)rush_larger(g->m, 4) * (double)rush_larger(g->n, 8) * (double)(g->k + 4) * (double)size / 4;
    return products / PRODUCTS_PER_UNIT + (double)g->m * (double)g->n * g->epilogue.cost;
}

// The ops around a small product run on one thread. Its operands would have to cross to another core, and its result
// back, which can take longer than the product where cores share no cache. A weight that comes from memory is no
// nearer to one core than to another.
static bool is_worth_sharing(const rush_gemm *g, double work) {
    const bool is_large = g->m * rush_larger(g->n, g->k) >= 2 * RUSH_GRAIN || g->n * g->k >= 3 * WEIGHT_ELEMENTS;
    return work >= (is_large ? 2 : LONE_GRAINS) * RUSH_GRAIN;
}

// How many pieces the inner dimension is cut into. In a weight's gradient that is the batch, whose halves are in
// different cores' caches.
static int64_t depth_pieces(const rush_gemm *g) {
    if (g->m <= RUSH_MOST_SLAB_ROWS && g->n >= 192 && g->a.column_stride == 1) return 1;  // few rows by a weight
    if (g->m * g->n <= SMALL_RESULT && g->k >= 4 * DEPTH_PIECE)
        return rush_smaller(rush_ceil_div(g->k, DEPTH_PIECE), MOST_DEPTH_PIECES);
    bool across_batch = g->a.row_stride == 1 && g->b.column_stride == 1 && g->a.column_stride > 1 && !g->epilogue.run;
    return across_batch && g->k >= 2 * DEPTH_PIECE && g->k * (g->m + g->n) >= 4 * g->m * g->n ? 2 : 1;
}

// ---- Running

static bool has_unit_stride(rush_matrix m) { return m.row_stride == 1 || m.column_stride == 1; }

bool rush_can_multiply_halves(const rush_gemm *g) {
    return g->k && g->k <= RUSH_LONGEST_HALF_SUM && has_unit_stride(g->a) && has_unit_stride(g->b);
}

static void launch_parts(rush_dtype dtype, const rush_matmul_args *a, rush_work work) {
    if (!is_half(dtype)) {
        rush_launch(&rush_kernel_matmul_parts, dtype, a, work);
        return;
    }
    const bool by_pairs = dtype == RUSH_BFLOAT16 && a->g.k % 2 == 0 && rush_may_use(RUSH_BFLOAT16_DOTS);
    rush_launch(&rush_kernel_half_matmul_parts, RUSH_FLOAT32,
                &(rush_half_matmul_args){.parts = *a, .dtype = dtype, .by_pairs = by_pairs}, work);
}

bool rush_prepare_small_product(rush_gemm *g, rush_dtype dtype) {
    if (is_transposed_times_vector(g)) return false;
    normalise(g, false);
    return !is_worth_sharing(g, work_of(g, rush_dtypes[dtype].size)) && depth_pieces(g) == 1 &&
           scratch_of(g, dtype) <= SMALL_SCRATCH;
}

// Not inlined, so that only a small product has this frame.
__attribute__((noinline)) void rush_multiply_small(rush_dtype dtype, const rush_gemm *g) {
    _Alignas(64) char scratch[SMALL_SCRATCH];
    rush_kernels(dtype)->gemm(g, scratch);
}

void rush_multiply(rush_dtype dtype, rush_gemm g, int64_t count, const int64_t *a_offsets, const int64_t *b_offsets) {
    if (rush_pending()) return;
    const bool swaps = normalise(&g, g.addend);
    const int64_t size = rush_dtypes[rush_dtypes[dtype].compute].size;
    if (is_half(dtype) && g.a.column_stride != 1) g.by_slabs = false;
    if (is_half(dtype) && g.b.row_stride != 1) g.by_dots = false;
    rush_matmul_args a = {.g = g,
                          .a_offsets = swaps ? b_offsets : a_offsets,
                          .b_offsets = swaps ? a_offsets : b_offsets,
                          .rows = g.m,
                          .columns = g.n,
                          .depth = g.k,
                          .down = 1,
                          .across = 1,
                          .deep = count == 1 && !is_half(dtype) ? depth_pieces(&g) : 1};
    if (a.deep > 1) {
        a.depth = rush_ceil_div(g.k, a.deep);
        a.deep = rush_ceil_div(g.k, a.depth);
        a.g.c = rush_workspace(a.deep * g.m * g.n, size);
    }
    const double work = work_of(&g, size);
    const int64_t threads = rush_launch_threads(), shares = a.deep == 2 && threads % 2 ? threads : threads / a.deep;
    if (shares > 1 && is_worth_sharing(&g, work) && count < 2 * threads)
        cut_result(&a, dtype, (int64_t)fmax(fmin(work / RUSH_GRAIN / (double)a.deep, (double)shares), 1));
    const int64_t parts = a.down * a.across * a.deep;
    launch_parts(dtype, &a,
                 (rush_work){.items = count * parts,
                             .cost = (int64_t)fmin(work / (double)parts + 100, 0x1p60),
                             .scratch = scratch_of(&g, dtype)});
    if (a.deep > 1 && !rush_pending()) rush_reduce_run(RUSH_SUM, dtype, g.c, a.g.c, 1, a.deep, g.m * g.n);
}
