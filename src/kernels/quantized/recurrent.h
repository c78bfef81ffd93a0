// An RNN, GRU or LSTM layer whose hidden weights are int8. An item takes a slice of the batch through all the steps, so
// threads never wait for each other.
#pragma once

#include "kernels/nn/rnn.h"
#include "kernels/quantized/product.h"

typedef struct {
    rush_rnn_args layer;  // without its weights and gates
    rush_quantized_weight w;
    int64_t item_rows;
    bool has_dots;
} rush_quantized_rnn_args;

// For each row its products, and the rounded state; and one row of gates, which nothing reads.
static inline size_t rush_quantized_rnn_scratch(const rush_quantized_rnn_args *a) {
    return a->item_rows * (4 * a->w.outputs + rush_rounded_row_bytes(&a->w)) + 4 * 4 * a->layer.width;
}

#ifdef ELEM_BITS
static void quantized_rnn_steps(const rush_quantized_rnn_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_rnn_args *layer = &a->layer;
    const int64_t n = layer->width, outputs = a->w.outputs;
    elem *gates = scratch, *products = gates + 4 * n, *rounded = products + a->item_rows * outputs;
    const rush_quantized_product_args product = {.w = a->w, .rounded = rounded, .y = products, .has_dots = a->has_dots};
    for (int64_t item = begin; item < end; item++) {
        const int64_t first = item * a->item_rows, rows = rush_smaller(a->item_rows, layer->batch - first);
        for (int64_t step = 0; step < layer->steps; step++) {
            const elem *h = state_before(layer, step, 0) + first * n;
            const elem *carried = state_before(layer, step, layer->cell == RUSH_LSTM_CELL) + first * n;
            quantize_rows(&(rush_rounding_args){.w = a->w, .x = h, .rounded = rounded}, 0, rows, NULL);
            multiply_quantized(&product, 0, rows, 0, outputs);
            for (int64_t r = 0, row = row_of_step(layer, step) + first; r < rows; r++, row++)
                apply_cell(layer, (cell_row){.width = n,
                                             .products = products + r * outputs,
                                             .product_stride = n,
                                             .bias = layer->bias,
                                             .drive = (const elem *)layer->drive + row * outputs,
                                             .before = carried + r * n,
                                             .state = (elem *)layer->states + row * n,
                                             .gates = gates});
        }
    }
}
RUSH_KERNEL(quantized_rnn_steps, FLOAT32);
#endif
