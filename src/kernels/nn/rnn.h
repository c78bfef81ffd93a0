// One step of an RNN, GRU or LSTM, forward or backward. An item is a panel of hidden units for a slice of the batch,
// and each step is a round of them. An item multiplies, and applies the cell while the products are in L1.
#pragma once

#include "kernels/kernels.h"

typedef enum { RUSH_TANH_CELL, RUSH_RELU_CELL, RUSH_GRU_CELL, RUSH_LSTM_CELL } rush_cell;

static inline int64_t rush_gates_of(rush_cell cell) {
    return cell == RUSH_LSTM_CELL ? 4 : cell == RUSH_GRU_CELL ? 3 : 1;
}

// Everything is packed. A state is h, or for an LSTM h and c along a first dimension.
typedef struct {
    rush_cell cell;
    bool reverse;
    int64_t steps, batch, width;
    const void *drive;                // [steps, batch, gates * width]: the input's share of each gate
    const void *initial;              // [1 or 2, batch, width]
    rush_matrix weights;              // of the hidden state, as the right operand of this direction's product
    const void *panels, *bias;        // the same from pack_weights, and their bias; either may be NULL
    void *states;                     // [1 or 2, steps, batch, width]
    void *gates;                      // [steps, batch, 4 * width], for a GRU or an LSTM
    const void *grad;                 // like states
    void *grad_drive, *grad_product;  // the second is for the hidden state's share, which only a GRU has apart
    void *grad_initial;
} rush_rnn_args;

enum { RUSH_RECURRENT_ROWS = 48 };

#ifdef ELEM_BITS
#include "kernels/convolution/direct.h"
#include "kernels/linalg/gemm.h"
#include "kernels/simd/vector_math.h"

typedef struct {
    int64_t step;  // how many are done
    int64_t first_row, rows, panel, first, width;
} recurrent_item;

static recurrent_item recurrent_item_of(const rush_rnn_args *a, int64_t item) {
    const int64_t slices = rush_ceil_div(a->batch, RUSH_RECURRENT_ROWS), panels = rush_ceil_div(a->width, PANEL);
    const int64_t row = item % slices * RUSH_RECURRENT_ROWS, panel = item / slices % panels;
    return (recurrent_item){.step = item / slices / panels,
                            .first_row = row,
                            .rows = rush_smaller(a->batch - row, RUSH_RECURRENT_ROWS),
                            .panel = panel,
                            .first = panel * PANEL,
                            .width = rush_smaller(a->width - panel * PANEL, PANEL)};
}

// block[rows, PANEL] = x[rows, depth] times the item's panel of one gate's weights. GEMM packs nothing for a
// product of one strip of rows, so weights that are already panels are given to it that way.
static void multiply_by_panel(elem *block, const elem *x, int64_t depth, const rush_rnn_args *a, recurrent_item it,
                              int64_t gate, void *scratch) {
    rush_gemm g = {.m = it.rows,
                   .n = it.width,
                   .k = depth,
                   .a = {x + it.first_row * depth, depth, 1},
                   .b = a->weights,
                   .c = block,
                   .c_stride = PANEL};
    if (!a->panels) {
        g.b.data = (const elem *)g.b.data + (gate * a->width + it.first) * g.b.column_stride;
        g.by_dots = it.rows <= 3 && g.b.row_stride == 1;
        gemm(&g, scratch);
        return;
    }
    g.b = (rush_matrix){(const elem *)a->panels + (gate * rush_ceil_div(a->width, PANEL) + it.panel) * depth * PANEL,
                        PANEL, 1};
    g.n = rush_round_up(it.width, LANES);
    for (int64_t left = it.rows, strips = rush_ceil_div(left, PANEL_ROWS); left > 0; left -= g.m, strips--) {
        g.m = rush_ceil_div(left, strips);
        gemm(&g, scratch);
        g.a.data = (const elem *)g.a.data + g.m * depth;
        g.c = (elem *)g.c + g.m * PANEL;
    }
}

// The row of `states` at which the step that is made after `done` others begins.
static int64_t row_of_step(const rush_rnn_args *a, int64_t done) {
    return (a->reverse ? a->steps - 1 - done : done) * a->batch;
}

// h, or with `part` 1 an LSTM's c, as that step finds it.
static const elem *state_before(const rush_rnn_args *a, int64_t step, int64_t part) {
    return step ? (const elem *)a->states + (part * a->steps * a->batch + row_of_step(a, step - 1)) * a->width
                : (const elem *)a->initial + part * a->batch * a->width;
}

#define LOAD(row, k) v_load_some((row) + (k) * n + i, left)
#define STORE(row, k, value) v_store_some((row) + (k) * n + i, value, left)

// Some hidden units of one row of the batch. `before` is the state that is carried: an LSTM's c, and otherwise h.
typedef struct {
    int64_t width;
    const elem *products;    // of the hidden state and its weights
    int64_t product_stride;  // from gate to gate
    const elem *bias, *drive, *before;
    elem *state, *gates;
} cell_row;

VECTOR void apply_cell(const rush_rnn_args *a, const cell_row row) {
    const int64_t n = a->width, all = a->steps * a->batch;
#define PRODUCT(g) \
    (v_load_some(row.products + (g) * row.product_stride + i, left) + (row.bias ? LOAD(row.bias, g) : v_const(0)))
#define SUM(g) (PRODUCT(g) + LOAD(row.drive, g))
    for (int64_t i = 0, left = row.width; left > 0; i += LANES, left -= LANES) {
        if (a->cell == RUSH_LSTM_CELL) {
            val in = v_sigmoid(SUM(0)), keep = v_sigmoid(SUM(1)), news = v_tanh(SUM(2)), out = v_sigmoid(SUM(3));
            val c = keep * LOAD(row.before, 0) + in * news;
            STORE(row.gates, 0, in);
            STORE(row.gates, 1, keep);
            STORE(row.gates, 2, news);
            STORE(row.gates, 3, out);
            STORE(row.state, 0, out * v_tanh(c));
            STORE(row.state, all, c);
        } else if (a->cell == RUSH_GRU_CELL) {
            val reset = v_sigmoid(SUM(0)), keep = v_sigmoid(SUM(1)), product = PRODUCT(2),
                news = v_tanh(LOAD(row.drive, 2) + reset * product);
            STORE(row.gates, 0, reset);
            STORE(row.gates, 1, keep);
            STORE(row.gates, 2, news);
            STORE(row.gates, 3, product);
            STORE(row.state, 0, (LOAD(row.before, 0) - news) * keep + news);
        } else {
            STORE(row.state, 0, a->cell == RUSH_TANH_CELL ? v_tanh(SUM(0)) : v_at_least(SUM(0), v_const(0)));
        }
    }
#undef SUM
#undef PRODUCT
}

// Scratch: GEMM's, then a block for each gate.
static void rnn_steps(const rush_rnn_args *a, int64_t begin, int64_t end, void *scratch) {
    enum { BLOCK = RUSH_RECURRENT_ROWS * PANEL };
    const int64_t n = a->width, count = rush_gates_of(a->cell);
    elem *blocks = (elem *)((char *)scratch + RUSH_GEMM_SCRATCH);
    for (int64_t item = begin; item < end; item++) {
        const recurrent_item it = recurrent_item_of(a, item);
        for (int64_t g = 0; g < count; g++)
            multiply_by_panel(blocks + g * BLOCK, state_before(a, it.step, 0), n, a, it, g, scratch);
        const elem *bias = a->bias ? (const elem *)a->bias + it.first : NULL,
                   *carried = state_before(a, it.step, a->cell == RUSH_LSTM_CELL);
        for (int64_t r = 0, row = row_of_step(a, it.step) + it.first_row; r < it.rows; r++, row++) {
            apply_cell(a, (cell_row){.width = it.width,
                                     .products = blocks + r * PANEL,
                                     .product_stride = BLOCK,
                                     .bias = bias,
                                     .drive = (const elem *)a->drive + row * count * n + it.first,
                                     .before = carried + (it.first_row + r) * n + it.first,
                                     .state = (elem *)a->states + row * n + it.first,
                                     .gates = count > 1 ? (elem *)a->gates + row * 4 * n + it.first : NULL});
        }
    }
}
RUSH_KERNEL(rnn_steps, FLOATS);

// Steps run from the last down to -1, which only finishes the initial state's gradient. Until then grad_initial, which
// starts as zeros, carries what reaches the state before without passing through the weights.
static void rnn_steps_backward(const rush_rnn_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t n = a->width, count = rush_gates_of(a->cell), all = a->steps * a->batch;
    elem *block = (elem *)((char *)scratch + RUSH_GEMM_SCRATCH);
    for (int64_t item = begin; item < end; item++) {
        recurrent_item it = recurrent_item_of(a, item);
        it.step = a->steps - 1 - it.step;
        if (it.step + 1 == a->steps) memset(block, 0, it.rows * PANEL * sizeof(elem));
        else
            multiply_by_panel(block, (const elem *)a->grad_product + row_of_step(a, it.step + 1) * count * n, count * n,
                              a, it, 0, scratch);
        for (int64_t r = 0; r < it.rows; r++) {
            const int64_t own = (it.first_row + r) * n + it.first;
            elem *carry = (elem *)a->grad_initial + own;
            if (it.step < 0) {
                EACH_VECTOR(it.width, STORE(carry, 0, LOAD(carry, 0) + LOAD(block + r * PANEL, 0)));
                continue;
            }
            const int64_t row = row_of_step(a, it.step) + it.first_row + r;
            const elem *grad = (const elem *)a->grad + row * n + it.first,
                       *state = (const elem *)a->states + row * n + it.first,
                       *gates = count > 1 ? (const elem *)a->gates + row * 4 * n + it.first : NULL,
                       *before = state_before(a, it.step, a->cell == RUSH_LSTM_CELL) + own;
            elem *drive = (elem *)a->grad_drive + row * count * n + it.first,
                 *product = (elem *)a->grad_product + row * count * n + it.first;
            for (int64_t i = 0, left = it.width; left > 0; i += LANES, left -= LANES) {
                val dh = LOAD(grad, 0) + LOAD(block + r * PANEL, 0);
                if (a->cell == RUSH_LSTM_CELL) {
                    val in = LOAD(gates, 0), keep = LOAD(gates, 1), news = LOAD(gates, 2), out = LOAD(gates, 3),
                        squashed = v_tanh(LOAD(state, all));
                    val dc = LOAD(grad, all) + LOAD(carry, a->batch) + v_tanh_derivative(dh * out, squashed);
                    STORE(drive, 0, dc * news * in * (1 - in));
                    STORE(drive, 1, dc * LOAD(before, 0) * keep * (1 - keep));
                    STORE(drive, 2, v_tanh_derivative(dc * in, news));
                    STORE(drive, 3, dh * squashed * out * (1 - out));
                    STORE(carry, a->batch, dc * keep);
                } else if (a->cell == RUSH_GRU_CELL) {
                    dh += LOAD(carry, 0);
                    val reset = LOAD(gates, 0), keep = LOAD(gates, 1), news = LOAD(gates, 2),
                        dnews = v_tanh_derivative(dh * (1 - keep), news);
                    val dreset = dnews * LOAD(gates, 3) * reset * (1 - reset),
                        dkeep = dh * (LOAD(before, 0) - news) * keep * (1 - keep);
                    STORE(drive, 0, dreset);
                    STORE(drive, 1, dkeep);
                    STORE(drive, 2, dnews);
                    STORE(product, 0, dreset);
                    STORE(product, 1, dkeep);
                    STORE(product, 2, dnews * reset);
                    STORE(carry, 0, dh * keep);
                } else {
                    val h = LOAD(state, 0);
                    STORE(drive, 0,
                          a->cell == RUSH_TANH_CELL ? v_tanh_derivative(dh, h)
                                                    : v_select(v_le(h, v_const(0)), v_const(0), dh));
                }
            }
        }
    }
}
RUSH_KERNEL(rnn_steps_backward, FLOATS);

#undef STORE
#undef LOAD
#endif
