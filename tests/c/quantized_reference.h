// The quantized product as a naive loop, and the sizes and values to compare a kernel with it at.
#pragma once

#include "check.h"

typedef struct {
    rush_tensor *x, *packed, *bias;
    const char *format;
    int64_t rows, outputs, features;
} product_case;

typedef rush_tensor *product_runner(const product_case *c);

// The rules of kernels/quantized/rounding.h: x becomes the values that its levels stand for.
static void round_naively(double *to, const float *x, int64_t n, bool is_grouped) {
    float lowest = 0, highest = 0, reach = 0;
    for (int64_t i = 0; i < n; i++) {
        lowest = fminf(lowest, x[i]);
        highest = fmaxf(highest, x[i]);
        reach = fmaxf(reach, fmaxf(fabsf(x[i]), (i ^ 1) < n ? fabsf(x[i] + x[i ^ 1]) : 0));
    }
    const float step = is_grouped ? reach / 127 : highest / 127 - lowest / 127, inverse = step ? 1 / step : 0;
    const float top = is_grouped ? 127 : 127 + rintf(lowest * inverse);
    for (int64_t i = 0; i < n; i++) to[i] = (double)step * fminf(rintf(x[i] * inverse), top);
}

static rush_tensor *multiply_naively(const product_case *c) {
    const int64_t k = c->features, span = strcmp(c->format, "int8") ? 32 : k;
    const float *x = rush_packed_data(c->x, RUSH_FLOAT32);
    const double *bias = doubles_of(c->bias);
    const double *w = doubles_of(
        rush_quantized_embedding(rush_arange(rush_integer(c->outputs)), c->packed, c->format, c->outputs, k));
    double *rounded = rush_scratch(k, sizeof *rounded), *y = rush_scratch(c->rows * c->outputs, sizeof *y);
    for (int64_t r = 0; r < c->rows; r++) {
        for (int64_t i = 0; i < k; i += span)
            round_naively(rounded + i, x + r * k + i, rush_smaller(span, k - i), strcmp(c->format, "int8"));
        for (int64_t j = 0; j < c->outputs; j++) {
            double sum = bias ? bias[j] : 0;
            for (int64_t i = 0; i < k; i++) sum += rounded[i] * w[j * k + i];
            y[r * c->outputs + j] = sum;
        }
    }
    return rush_from_data(y, RUSH_INTS(c->rows, c->outputs), RUSH_FLOAT64);
}

static void check_product(product_runner *run, rush_tensor *x, rush_tensor *weight, const char *format, double scale) {
    const product_case c = {
        .x = x,
        .packed = rush_quantize_weight_with(weight, format, scale ? rush_number(scale) : NULL),
        .bias = (x->shape[0] + weight->shape[0]) % 3 ? random_normal(RUSH_INTS(weight->shape[0]), RUSH_FLOAT32) : NULL,
        .format = format,
        .rows = x->shape[0],
        .outputs = weight->shape[0],
        .features = weight->shape[1]};
    const double gap = difference(run(&c), multiply_naively(&c));
    CHECK_THAT(gap < 2e-5, "%s with scale %g: %s by %s is off by %g", format, scale, RUSH_SHAPE(x), RUSH_SHAPE(weight),
               gap);
}

// The smaller a scale leaves int8 levels, the longer their runs.
static const struct {
    const char *format;
    double scale;
} weight_kinds[] = {{"int8", 0}, {"int8", 0.05}, {"int8", 0.3}, {"grouped8", 0}, {"grouped4", 0}};

static void check_random_product(product_runner *run, int64_t rows, int64_t outputs, int64_t features) {
    for (int i = 0; i < RUSH_LENGTH(weight_kinds); i++) {
        rush_scope scope = rush_enter();
        check_product(run, random_normal(RUSH_INTS(rows, features), RUSH_FLOAT32),
                      random_normal(RUSH_INTS(outputs, features), RUSH_FLOAT32), weight_kinds[i].format,
                      weight_kinds[i].scale);
        rush_leave(scope);
    }
}

// Under, at and over each size of tile, strip, stream, panel, quad, group and run.
static void check_products_at_the_edges(product_runner *run) {
    static const int64_t outputs[] = {1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 49};
    static const int64_t streamed[] = {47, 48, 49, 63, 64, 65, 96, 127, 128, 150};
    static const int64_t features[] = {1, 3, 4, 5, 7, 8, 9, 31, 32, 33, 55, 56, 57, 64, 65, 129};
    for (int64_t rows = 1; rows <= 14; rows++) check_random_product(run, rows, 17, 33);
    for (int i = 0; i < RUSH_LENGTH(streamed); i++) check_random_product(run, 1, streamed[i], 1 + i % 3 * 32);
    for (int i = 0; i < RUSH_LENGTH(outputs); i++) check_random_product(run, 1 + i % 2 * 6, outputs[i], 5);
    for (int i = 0; i < RUSH_LENGTH(features); i++) check_random_product(run, 1 + i % 2 * 6, 3, features[i]);
}

// Every level is at its extreme, or at the largest that a run allows, so any sum that could leave 16 bits does.
static void check_largest_sums(product_runner *run) {
    static const double levels[] = {127, 65, 64, 33, 32, 22, 21, 10, 9};
    rush_tensor *signs = rush_view(VECTOR_OF(float, RUSH_FLOAT32, 1, -1), RUSH_INTS(2, 1));
    rush_tensor *ones = rush_mul(signs, rush_ones_with(RUSH_INTS(64), RUSH_FLOAT32));
    rush_tensor *lone = rush_mul(ones, rush_remainder(rush_arange(rush_integer(64)), rush_integer(2)));
    rush_tensor *x = rush_cat(RUSH_LIST(ones, lone));
    for (int i = 0; i < RUSH_LENGTH(levels); i++) {
        for (int sign = 0; sign < 2; sign++)
            check_product(run, x, rush_narrow(ones, 0, sign, 1), "int8", 1 / levels[i]);
    }
    // A group's extreme gets the lowest level, so these have the highest nearly everywhere.
    rush_tensor *opposed = rush_clone(ones);
    rush_mul_(rush_select(opposed, 1, 0), rush_number(-1.001));
    for (int i = 0; i < RUSH_LENGTH(weight_kinds); i++)
        check_product(run, x, rush_cat(RUSH_LIST(ones, opposed)), weight_kinds[i].format, weight_kinds[i].scale);
}
