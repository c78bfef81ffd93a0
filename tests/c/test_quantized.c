// The quantized kernels, against naive loops.
#include "emulated_vnni.h"
#include "kernels/extensions.h"
#include "quantized_reference.h"

static const char *const formats[] = {"int8", "grouped8", "grouped4"};

static rush_tensor *multiply(const product_case *c) {
    return rush_quantized_linear(c->x, c->packed, c->bias, c->format, c->outputs, c->features);
}

static void check_products_with(unsigned extensions) {
    const unsigned usual = rush_isa_extensions;
    rush_isa_extensions = extensions;
    check_products_at_the_edges(multiply);
    check_largest_sums(multiply);
    rush_isa_extensions = usual;
}

TEST_ON_EACH_ISA(products_without_a_dot_instruction) { check_products_with(0); }

TEST_ON_EACH_ISA(products_with_a_dot_instruction) {
    if (rush_isa_extensions & RUSH_INTEGER_DOTS) {
        check_products_with(RUSH_INTEGER_DOTS);
    } else if (strcmp(rush_isa(), "avx2") == 0 && emulate_vnni()) {
        rush_set_num_threads(1);  // workers take no signals
        check_products_with(RUSH_INTEGER_DOTS);
        CHECK(emulated_instructions > 0);
        rush_set_num_threads(3);
    }
}

TEST(blocks_of_rows_are_shared_among_threads) {
    for (int64_t rows = 191; rows <= 193; rows++) check_random_product(multiply, rows, 70, 40);
    check_random_product(multiply, 1, 600, 200);
}

TEST_ON_EACH_ISA(levels_are_the_nearest_and_the_same_on_each_isa) {
    const char *isa = rush_isa();
    for (int i = 0; i < 3 * 6; i++) {
        const char *format = formats[i % 3];
        const int64_t outputs = 15 + i / 3 % 3, features = 31 * (1 + i / 9) + i / 3 % 3;
        rush_tensor *weight = rush_t(random_normal(RUSH_INTS(features, outputs), i % 2 ? RUSH_BFLOAT16 : RUSH_FLOAT32));
        rush_tensor *packed = rush_quantize_weight(weight, format);
        const rush_list parts = rush_unpack_weight(packed, format, outputs, features);
        const double *w = doubles_of(weight), *levels = doubles_of(rush_at(parts, 0)),
                     *scales = doubles_of(rush_at(parts, 1));
        const int64_t groups = rush_size(rush_at(parts, 1), 1);
        const double top = i % 3 == 2 ? 7 : 127;
        for (int64_t at = 0; at < outputs * features; at++) {
            const double exact = w[at] / scales[at / features * groups + (i % 3 ? at % features / 32 : 0)];
            CHECK_THAT(fabs(fmax(fmin(exact, top), -top - 1) - levels[at]) < 0.5001 && fabs(exact) < top + 3,
                       "%s: %g has level %g", format, exact, levels[at]);
        }
        rush_use_isa("scalar");
        CHECK_EQUAL(packed, rush_quantize_weight(rush_contiguous(weight), format));
        rush_use_isa(isa);
    }
}

TEST_ON_EACH_ISA(what_is_not_finite_spoils_its_own_row_alone) {
    static const double faults[] = {NAN, INFINITY, -INFINITY};
    for (int i = 0; i < 9; i++) {
        rush_tensor *x = random_normal(RUSH_INTS(3, 37), RUSH_FLOAT32), *weight = rush_clone(x);
        rush_fill_(rush_select(rush_select(x, 0, 1), 0, 4 * i), rush_number(faults[i / 3]));
        rush_fill_(rush_select(rush_select(weight, 0, 2), 0, 36 - 4 * i), rush_number(faults[i / 3]));
        const double *y = doubles_of(
            rush_quantized_linear(x, rush_quantize_weight(weight, formats[i % 3]), NULL, formats[i % 3], 3, 37));
        for (int at = 0; at < 9; at++)
            CHECK_THAT(!isnan(y[at]) == (at / 3 != 1 && at % 3 != 2), "case %d at %d", i, at);
    }
}

// With a gradient wanted, the layer runs as its formula.
TEST_ON_EACH_ISA(recurrent_steps_follow_their_formula) {
    static const char *const modes[] = {"RNN_TANH", "RNN_RELU", "GRU", "LSTM"};
    static const int64_t gates[] = {1, 1, 3, 4}, widths[] = {1, 15, 16, 17, 33}, batches[] = {1, 7, 73};
    for (int i = 0; i < 20; i++) {
        const int64_t width = widths[i % 5], all = gates[i % 4] * width, batch = batches[i % 3];
        rush_tensor *x = random_normal(RUSH_INTS(3, batch, 5), RUSH_FLOAT32),
                    *bias = random_normal(RUSH_INTS(all), RUSH_FLOAT32);
        rush_tensor *h = random_normal(RUSH_INTS(batch, width), RUSH_FLOAT32), *c = i % 4 == 3 ? rush_cos(h) : NULL;
        rush_tensor *weight_ih = rush_quantize_weight(random_normal(RUSH_INTS(all, 5), RUSH_FLOAT32), "int8");
        rush_tensor *weight_hh = rush_quantize_weight(random_normal(RUSH_INTS(all, width), RUSH_FLOAT32), "int8");
        rush_list results[2];
        for (int way = 0; way < 2; way++)
            results[way] = rush_quantized_recurrent_layer_with(rush_set_requires_grad(x, way), h, c, weight_ih,
                                                               weight_hh, NULL, i % 2 ? bias : NULL, NULL, 5, width,
                                                               modes[i % 4], i >= 10, RUSH_NO_INTS);
        for (int k = 0; k < 3; k++) CHECK_EQUAL(rush_at(results[0], k), rush_at(results[1], k));
    }
}
