// Matrix products against the naive loop: under, at and over each tile and block size, in every layout.
#include "call/common.h"
#include "check.h"
#include "kernels/extensions.h"

enum { PLAIN, TRANSPOSED, SPACED, LAYOUTS };

// Small integers, so that every sum is exact whatever its order.
static rush_tensor *matrix(int64_t rows, int64_t columns, int layout, rush_dtype dtype) {
    rush_ints shape = layout == PLAIN        ? RUSH_INTS(rows, columns)
                      : layout == TRANSPOSED ? RUSH_INTS(columns, rows)
                                             : RUSH_INTS(rows, 2 * columns);
    rush_tensor *t = rush_randint_between_with(-4, 5, shape, NULL, dtype);
    return layout == PLAIN ? t : layout == TRANSPOSED ? rush_t(t) : rush_slice_with(t, 1, 0, RUSH_NONE, 2);
}

static rush_tensor *naive(rush_tensor *a, rush_tensor *b) {
    int64_t m = a->shape[0], k = a->shape[1], n = b->shape[1];
    rush_tensor *result = rush_zeros_with(RUSH_INTS(m, n), RUSH_FLOAT64);
    const double *x = doubles_of(a), *y = doubles_of(b);
    double *c = rush_data(result);
    for (int64_t i = 0; i < m; i++) {
        for (int64_t p = 0; p < k; p++) {
            for (int64_t j = 0; j < n; j++) c[i * n + j] += x[i * k + p] * y[p * n + j];
        }
    }
    return result;
}

static void check_product(int64_t m, int64_t n, int64_t k, int layouts, rush_dtype dtype) {
    rush_scope scope = rush_enter();
    rush_tensor *a = matrix(m, k, layouts % LAYOUTS, dtype), *b = matrix(k, n, layouts / LAYOUTS % LAYOUTS, dtype);
    rush_tensor *bias = rush_select(matrix(1, n, PLAIN, dtype), 0, 0), *expected = naive(a, b);
    CHECK_THAT(difference(rush_matmul(a, b), rush_to(expected, dtype)) == 0 &&
                   difference(rush_linear(a, rush_t(b), bias), rush_to(rush_add(expected, bias), dtype)) == 0,
               "%s m %d n %d k %d layouts %d", rush_dtype_name(dtype), (int)m, (int)n, (int)k, layouts);
    rush_leave(scope);
}

static const rush_dtype dtypes[] = {RUSH_FLOAT32, RUSH_FLOAT64, RUSH_INT64};

TEST_ON_EACH_ISA(edges_of_a_tile) {
    static const int rows[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 13},
                     columns[] = {0, 1, 2, 4, 7, 8, 9, 16, 17, 31, 33, 48, 64, 65}, depths[] = {0, 1, 5, 16, 35};
    int turn = 0;
    for (int i = 0; i < RUSH_LENGTH(rows) * RUSH_LENGTH(columns) * RUSH_LENGTH(depths); i++) {
        int m = rows[i % RUSH_LENGTH(rows)], n = columns[i / RUSH_LENGTH(rows) % RUSH_LENGTH(columns)];
        for (int d = 0; d < 2 * RUSH_LENGTH(dtypes); d++)
            check_product(m, n, depths[i / RUSH_LENGTH(rows) / RUSH_LENGTH(columns)], turn++ % 13, dtypes[d / 2]);
    }
}

TEST_ON_EACH_ISA(edges_of_a_block) {
    static const int shapes[][3] = {{97, 270, 257}, {200, 135, 90}, {7, 1100, 70}, {33, 31, 1030}, {1, 300, 520},
                                    {300, 1, 520},  {2, 3, 20000},  {700, 5, 3},   {90, 70, 601}};
    for (int i = 0; i < RUSH_LENGTH(shapes); i++) {
        for (int layouts = 0; layouts < 6; layouts++)
            check_product(shapes[i][0], shapes[i][1], shapes[i][2], layouts, dtypes[(i + layouts) % 2]);
    }
}

TEST_ON_EACH_ISA(few_columns) {
    static const int rows[] = {11, 12, 15, 16, 17, 63, 64, 65, 128, 129}, depths[] = {15, 16, 37, 256, 257, 342};
    for (int i = 0; i < 2 * RUSH_LENGTH(rows) * RUSH_LENGTH(depths); i++)
        check_product(rows[i / 2 % RUSH_LENGTH(rows)], 1 + i % 9, depths[i / 2 / RUSH_LENGTH(rows)], i % 2,
                      i % 7 == 0 ? RUSH_BFLOAT16 : dtypes[i % 5 % 3]);
}

TEST_ON_EACH_ISA(stray_columns) {
    static const int rows[] = {2, 5, 6, 8, 37}, columns[] = {17, 20, 21, 49, 52, 65, 66, 131, 196},
                     depths[] = {127, 128, 135, 530};
    for (int i = 0; i < RUSH_LENGTH(rows) * RUSH_LENGTH(columns) * RUSH_LENGTH(depths); i++)
        check_product(rows[i % RUSH_LENGTH(rows)], columns[i / RUSH_LENGTH(rows) % RUSH_LENGTH(columns)],
                      depths[i / RUSH_LENGTH(rows) / RUSH_LENGTH(columns)], PLAIN, dtypes[i % 7 % 3]);
}

// ---- Weights that are read where they lie, and the half types

static const int weight_shapes[][3] = {{1, 263, 130},  {2, 257, 137},  {3, 195, 192},   {4, 289, 128},
                                       {7, 200, 1031}, {12, 193, 186}, {16, 211, 601},  {17, 530, 140},
                                       {32, 1601, 50}, {33, 300, 514}, {270, 2, 142},   {110, 70, 264},
                                       {13, 203, 520}, {16, 204, 176}, {15, 205, 1100}, {8, 421, 96}};

TEST_ON_EACH_ISA(few_rows_by_a_weight) {
    for (int i = 0; i < RUSH_LENGTH(weight_shapes); i++) {
        const int *shape = weight_shapes[i];
        for (int layouts = 0; layouts < 5; layouts += 1 + layouts % LAYOUTS)
            check_product(shape[0], shape[1], shape[2], layouts, dtypes[(i + layouts) % 2]);
    }
    check_product(40, 2100, 160, LAYOUTS * TRANSPOSED, RUSH_FLOAT32);
    check_product(61, 140, 1100, LAYOUTS * TRANSPOSED, RUSH_FLOAT32);
}

// Every layout of small shapes, and those with unit strides of the larger ones.
static void check_half_products(rush_dtype dtype) {
    static const int rows[] = {1, 3, 5, 6, 7, 13}, columns[] = {1, 7, 8, 9, 17, 64, 65},
                     depths[] = {0, 1, 6, 16, 34, 35};
    for (int i = 0; i < RUSH_LENGTH(rows) * RUSH_LENGTH(columns) * RUSH_LENGTH(depths); i++) {
        const int m = rows[i % RUSH_LENGTH(rows)], n = columns[i / RUSH_LENGTH(rows) % RUSH_LENGTH(columns)];
        for (int turn = 0; turn < 3; turn++)
            check_product(m, n, depths[i / RUSH_LENGTH(rows) / RUSH_LENGTH(columns)], (3 * i + turn) % 11, dtype);
    }
    for (int i = 0; i < RUSH_LENGTH(weight_shapes); i++) {
        for (int layouts = 0; layouts < 5; layouts += 1 + layouts % LAYOUTS)
            check_product(weight_shapes[i][0], weight_shapes[i][1], weight_shapes[i][2], layouts, dtype);
    }
    check_product(790, 1550, 2, PLAIN, dtype);
    check_product(1, 2, 70000, PLAIN, dtype);
}

TEST_ON_EACH_ISA(float16_products) { check_half_products(RUSH_FLOAT16); }

TEST_ON_EACH_ISA(bfloat16_products) {
    rush_isa_extensions = 0;
    check_half_products(RUSH_BFLOAT16);
}

// With the CPU's own instructions, or emulated by the ISAs that have none.
TEST_ON_EACH_ISA(bfloat16_dot_products) {
    if (strcmp(rush_isa(), "avx512") != 0 && strcmp(rush_isa(), "neon") != 0) rush_isa_extensions = RUSH_BFLOAT16_DOTS;
    if (rush_isa_extensions & RUSH_BFLOAT16_DOTS) check_half_products(RUSH_BFLOAT16);
}

// Times one, each value comes back as it went in.
TEST_ON_EACH_ISA(every_half_value_is_converted_exactly) {
    rush_isa_extensions = 0;
    rush_tensor *patterns = rush_to(rush_sub(rush_positions(1 << 16), rush_integer(1 << 15)), RUSH_INT16);
    for (rush_dtype dtype = RUSH_FLOAT16; dtype <= RUSH_BFLOAT16; dtype++) {
        rush_tensor *values = rush_from_data(rush_data(patterns), RUSH_INTS(1, 1 << 16), dtype);
        CHECK_EQUAL(rush_matmul(rush_ones_with(RUSH_INTS(1, 1), dtype), values), values);
    }
}

TEST_ON_EACH_ISA(threads_change_no_bit) {
    const int threads = rush_num_threads(), rows[] = {1, 8, 15, 40};
    for (int i = 0; i < 16; i++) {
        const rush_dtype dtype = i % 2 ? RUSH_BFLOAT16 : RUSH_FLOAT32;
        rush_tensor *x = random_normal(RUSH_INTS(rows[i / 4], 530), dtype);
        rush_tensor *w =
            i / 2 % 2 ? random_normal(RUSH_INTS(530, 322), dtype) : rush_t(random_normal(RUSH_INTS(322, 530), dtype));
        rush_tensor *bias = random_normal(RUSH_INTS(322), dtype), *shared = rush_linear(x, rush_t(w), bias);
        rush_set_num_threads(1);
        CHECK_EQUAL(rush_linear(x, rush_t(w), bias), shared);
        rush_set_num_threads(threads);
    }
}

TEST_ON_EACH_ISA(batches_broadcast) {
    rush_tensor *a = rush_view(matrix(2 * 40, 50, PLAIN, RUSH_FLOAT32), RUSH_INTS(2, 1, 40, 50));
    rush_tensor *b = rush_transpose(rush_view(matrix(3 * 70, 50, PLAIN, RUSH_FLOAT32), RUSH_INTS(3, 70, 50)), 1, 2),
                *c = rush_matmul(a, b);
    for (int i = 0; i < 6; i++)
        CHECK_EQUAL(rush_index(c, RUSH_KEY(RUSH_AT(i / 3), RUSH_AT(i % 3))),
                    naive(rush_index(a, RUSH_KEY(RUSH_AT(i / 3), RUSH_AT(0))), rush_select(b, 0, i % 3)));
}
