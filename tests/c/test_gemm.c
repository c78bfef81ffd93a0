// Matrix products against the naive loop: under, at and over each tile and block size, in every layout.
#include "check.h"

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
    CHECK_THAT(difference(rush_matmul(a, b), expected) == 0 &&
                   difference(rush_linear(a, rush_t(b), bias), rush_add(expected, bias)) == 0,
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

TEST_ON_EACH_ISA(batches_broadcast) {
    rush_tensor *a = rush_view(matrix(2 * 40, 50, PLAIN, RUSH_FLOAT32), RUSH_INTS(2, 1, 40, 50));
    rush_tensor *b = rush_transpose(rush_view(matrix(3 * 70, 50, PLAIN, RUSH_FLOAT32), RUSH_INTS(3, 70, 50)), 1, 2),
                *c = rush_matmul(a, b);
    for (int i = 0; i < 6; i++)
        CHECK_EQUAL(rush_index(c, RUSH_KEY(RUSH_AT(i / 3), RUSH_AT(i % 3))),
                    naive(rush_index(a, RUSH_KEY(RUSH_AT(i / 3), RUSH_AT(0))), rush_select(b, 0, i % 3)));
}
