// The quantized product with AVX-512's tiles, which span two panels, on any CPU: its kernels are built here in plain C.
#include "ops/drivers/quantized.h"
#include "quantized_reference.h"

#ifdef __clang__
#pragma clang optimize off
#else
#pragma GCC optimize("O0")
#endif
#pragma GCC diagnostic ignored "-Wpsabi"
#pragma GCC diagnostic ignored "-Wunused-function"

#define ELEM_BITS 32
#define ELEM_IS_FLOAT 1
#define RUSH_ISA wide
#define RUSH_ISA_HEADER "../tests/c/emulated_wide_isa.h"
#include "kernels/quantized/product.h"

static bool has_dots;

static rush_tensor *multiply(const product_case *c) {
    rush_quantized_weight w = rush_describe_quantized(c->format, c->outputs, c->features);
    rush_tensor *y = rush_new_buffer(RUSH_INTS(c->rows, c->outputs), RUSH_FLOAT32);
    void *rounded = rush_scratch(c->rows, rush_rounded_row_bytes(&w));
    w.data = rush_read(c->packed);
    quantize_rows(&(rush_rounding_args){.w = w, .x = rush_read(c->x), .rounded = rounded}, 0, c->rows, NULL);
    const rush_quantized_product_args a = {.w = w,
                                           .rounded = rounded,
                                           .bias = rush_packed_data(c->bias, RUSH_FLOAT32),
                                           .y = rush_write(y),
                                           .rows = c->rows,
                                           .item_rows = c->rows,
                                           .has_dots = has_dots};
    quantized_product(&a, 0, rush_ceil_div(c->outputs, RUSH_ITEM_OUTPUTS), NULL);
    return y;
}

TEST(wide_products) {
    for (int way = 0; way < 2; way++) {
        has_dots = way;
        check_products_at_the_edges(multiply);
        check_largest_sums(multiply);
    }
}
