// A product is cut along its rows or columns, whichever makes the threads repeat less. Neither changes any sum.
// A long inner dimension, as in a weight's gradient, is cut too; this does change the sums, so the layout alone
// decides it.
#include "ops/drivers/gemm.h"

#include "base/pool.h"
#include "ops/drivers/reduce.h"

enum { SMALL_RESULT = 64 * 64, DEPTH_PIECE = 256, MOST_DEPTH_PIECES = 64, PRODUCTS_PER_UNIT = 8 };
enum { LONE_GRAINS = 12, SMALL_SCRATCH = 64 << 10, BLOCK_BYTES = 256 << 10 };

typedef struct {
    const rush_kernel_set *kernels;
    rush_gemm g;
    int64_t size;
    const int64_t *a_offsets, *b_offsets;
    int64_t rows, columns, depth;  // of a part
    int64_t down, across, deep;    // how many parts each way
} job;

static const void *advance(const void *data, int64_t elements, const job *j) {
    return data ? (const char *)data + elements * j->size : NULL;
}

static void multiply_parts(const void *context, int64_t begin, int64_t end, void *scratch) {
    const job *j = context;
    for (int64_t part = begin; part < end; part++) {
        int64_t layer = part / (j->down * j->across), item = layer / j->deep;
        int64_t row = part / j->across % j->down * j->rows, column = part % j->across * j->columns,
                k = layer % j->deep * j->depth;
        rush_gemm g = j->g;
        g.a.data = advance(g.a.data,
                           (j->a_offsets ? j->a_offsets[item] : 0) + row * g.a.row_stride + k * g.a.column_stride, j);
        g.b.data = advance(
            g.b.data, (j->b_offsets ? j->b_offsets[item] : 0) + k * g.b.row_stride + column * g.b.column_stride, j);
        g.c = (void *)advance(g.c, (layer * g.m + row) * g.c_stride + column, j);
        g.addend = k ? NULL : advance(g.addend, row * g.addend_stride + column, j);
        g.m = rush_smaller(j->rows, g.m - row), g.n = rush_smaller(j->columns, g.n - column),
        g.k = rush_smaller(j->depth, g.k - k);
        // Neighbours keep to different rows, or each one's prefetcher would take lines that the other is writing.
        g.first_row = part % j->across % 2 * g.m / 2;
        j->kernels->gemm(&g, scratch);
    }
}

// Finds the grid of about `parts` whose busiest thread does least. Each part packs its own columns of B. Other ops
// share out rows, so an element of A, B or C that is cut another way must cross between cores.
static void cut_result(job *j, int64_t parts) {
    enum { PACKING_IN_ROWS = 24, READING_IN_COLUMNS = 8, CROSSING = 28 };
    int64_t least = INT64_MAX;
    for (int64_t down = parts; down >= 1; down--) {
        int64_t rows = rush_smaller(rush_round_up(rush_ceil_div(j->g.m, down), 2), j->g.m);
        int64_t columns =
            rush_smaller(rush_round_up(rush_ceil_div(j->g.n, parts / down), j->kernels->tile_columns), j->g.n);
        int64_t cost = (rows + PACKING_IN_ROWS) * (columns + READING_IN_COLUMNS);
        if (rows < j->g.m) cost += CROSSING * columns;
        if (columns < j->g.n) cost += CROSSING * (rows + rows * columns / (j->g.k + 1));
        if (cost < least) least = cost, j->rows = rows, j->columns = columns;
    }
    // A wide part is packed a block at a time anyway. As parts of their own, the blocks can go to whichever thread
    // is ahead, which matters when one core is shared or slower. But an epilogue streams best along whole rows,
    // so its parts get no narrower than a block.
    const int64_t widest =
        j->g.epilogue.run ? rush_larger(BLOCK_BYTES / j->size / rush_smaller(j->g.k, 512), 255) : 255;
    bool lengthy = (double)j->rows * (double)j->g.k >= 4 * RUSH_GRAIN;
    for (int halvings = 0; lengthy && parts > 1 && halvings < 2 && j->columns > widest; halvings++)
        j->columns = rush_round_up(rush_ceil_div(j->columns, 2), j->kernels->tile_columns);
    j->down = rush_ceil_div(j->g.m, j->rows);
    j->across = rush_ceil_div(j->g.n, j->columns);
}

// ---- The shape's facts

static bool is_better_transposed(const rush_gemm *g) {
    return g->n == 1 && g->m > 1 && g->a.row_stride == 1 && g->a.column_stride != 1;
}

bool rush_normalise_product(rush_gemm *g, bool has_addend) {
    bool swaps = !has_addend && is_better_transposed(g);
    if (swaps)
        *g = (rush_gemm){
            1, g->m, g->k, {g->b.data, 0, g->b.row_stride}, {g->a.data, g->a.column_stride, 1}, g->c, .c_stride = g->m};
    if (g->n == 1) g->b.column_stride = 1;
    g->by_dots = rush_smaller(g->m, g->n) <= 3 && g->k >= 16 && g->a.column_stride == 1 && g->b.row_stride == 1;
    return swaps;
}

// A block of B in panels of at most 256 bytes a row, unless the kernel packs A too.
int64_t rush_product_scratch(const rush_gemm *g, rush_dtype dtype) {
    const int64_t size = rush_dtypes[dtype].size, depth = rush_smaller(g->k, g->a.column_stride == 1 ? 512 : 256);
    if (g->by_dots) return 0;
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
// back, which can take longer than the product where cores share no cache.
static bool is_worth_sharing(const rush_gemm *g, double work) {
    return work >= (g->m * rush_larger(g->n, g->k) >= 2 * RUSH_GRAIN ? 2 : LONE_GRAINS) * RUSH_GRAIN;
}

// How many pieces the inner dimension is cut into. In a weight's gradient that is the batch, whose halves are in
// different cores' caches.
static int64_t depth_pieces(const rush_gemm *g) {
    if (g->m * g->n <= SMALL_RESULT && g->k >= 4 * DEPTH_PIECE)
        return rush_smaller(rush_ceil_div(g->k, DEPTH_PIECE), MOST_DEPTH_PIECES);
    bool across_batch = g->a.row_stride == 1 && g->b.column_stride == 1 && g->a.column_stride > 1 && !g->epilogue.run;
    return across_batch && g->k >= 2 * DEPTH_PIECE && g->k * (g->m + g->n) >= 4 * g->m * g->n ? 2 : 1;
}

// ---- Running

bool rush_prepare_small_product(rush_gemm *g, rush_dtype dtype) {
    if (is_better_transposed(g)) return false;
    rush_normalise_product(g, false);
    return !is_worth_sharing(g, work_of(g, rush_dtypes[dtype].size)) && depth_pieces(g) == 1 &&
           rush_product_scratch(g, dtype) <= SMALL_SCRATCH;
}

// Not inlined, so that only a small product has this frame.
__attribute__((noinline)) void rush_multiply_small(rush_dtype dtype, const rush_gemm *g) {
    _Alignas(64) char scratch[SMALL_SCRATCH];
    rush_kernels(dtype)->gemm(g, scratch);
}

void rush_multiply(rush_dtype dtype, rush_gemm g, int64_t count, const int64_t *a_offsets, const int64_t *b_offsets) {
    if (rush_pending()) return;
    bool swaps = rush_normalise_product(&g, g.addend);
    job j = {rush_kernels(dtype),
             g,
             rush_dtypes[dtype].size,
             swaps ? b_offsets : a_offsets,
             swaps ? a_offsets : b_offsets,
             g.m,
             g.n,
             g.k,
             1,
             1,
             1};
    double work = work_of(&g, j.size);
    if (count == 1 && (j.deep = depth_pieces(&g)) > 1) {
        j.depth = rush_ceil_div(g.k, j.deep), j.deep = rush_ceil_div(g.k, j.depth);
        if (!(j.g.c = rush_scratch(j.deep * g.m * g.n, j.size))) return;
    }
    int64_t threads = rush_num_threads(), shares = j.deep == 2 && threads % 2 ? threads : threads / j.deep;
    if (shares > 1 && is_worth_sharing(&g, work) && count < 2 * threads)
        cut_result(&j, (int64_t)fmax(fmin(work / RUSH_GRAIN / (double)j.deep, (double)shares), 1));
    int64_t parts = j.down * j.across * j.deep;
    rush_parallel(count * parts, (int64_t)fmin(work / (double)parts + 100, 0x1p60), RUSH_GEMM_SCRATCH, multiply_parts,
                  &j);
    if (j.deep > 1 && !rush_pending()) rush_reduce_run(RUSH_SUM, dtype, g.c, j.g.c, 1, j.deep, g.m * g.n);
}

// ---- A few rows by narrow columns

typedef struct {
    rush_gemm g;
    rush_dtype narrow;
    int64_t columns;  // of a block
} narrow_job;

static void multiply_narrow_blocks(const void *context, int64_t begin, int64_t end, void *scratch) {
    const narrow_job *j = context;
    const rush_dtype wide = rush_dtypes[j->narrow].compute;
    const int64_t size = rush_dtypes[wide].size;
    char *block = (char *)scratch + RUSH_GEMM_SCRATCH;
    for (int64_t first = begin * j->columns; first < end * j->columns; first += j->columns) {
        rush_gemm g = j->g;
        g.n = rush_smaller(j->columns, g.n - first);
        char *columns = (char *)g.b.data + first * g.b.column_stride * rush_dtypes[j->narrow].size;
        rush_kernels(wide)->gather(block, &(rush_patch){columns, j->narrow, g.n, g.k, g.b.column_stride, 1});
        g.b = (rush_matrix){block, 1, g.k};
        g.c = (char *)g.c + first * size;
        if (g.addend) g.addend = (const char *)g.addend + first * size;
        rush_normalise_product(&g, true);
        rush_kernels(wide)->gemm(&g, scratch);
    }
}

void rush_multiply_by_narrow(rush_dtype narrow, rush_gemm g) {
    const int64_t size = rush_dtypes[rush_dtypes[narrow].compute].size;
    const narrow_job j = {g, narrow, g.m <= 3 ? 8 : 64};
    rush_parallel(rush_ceil_div(g.n, j.columns), j.columns * g.k * (1 + g.m / PRODUCTS_PER_UNIT),
                  RUSH_GEMM_SCRATCH + j.columns * g.k * size, multiply_narrow_blocks, &j);
}
