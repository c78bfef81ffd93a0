// RNN, GRU and LSTM layers. The input's share of every gate, the drive, is one large product; only what depends on
// the hidden state is left for the loop over time.
#include "autograd/autograd.h"
#include "kernels/convolution/correlation.h"
#include "kernels/quantized/recurrent.h"
#include "ops/drivers/by_formula.h"
#include "ops/drivers/direct.h"
#include "ops/drivers/gemm.h"
#include "ops/drivers/quantized.h"
#include "ops/drivers/reduce.h"
#include "tensor/launch.h"

enum { DRIVE, INITIAL, WEIGHT, BIAS };

// ---- The formula

typedef struct {
    rush_tensor *h, *c;
} state;

static rush_tensor *gate(rush_tensor *all, int64_t index, int64_t width) {
    return rush_narrow(all, -1, index * width, width);
}

// A weight of bytes is in the format "int8".
static bool is_quantized(const rush_tensor *weight) { return weight->dtype == RUSH_UINT8; }

static rush_tensor *project(rush_tensor *x, rush_tensor *weight, rush_tensor *bias, int64_t outputs) {
    if (!is_quantized(weight)) return rush_linear(x, weight, bias);
    return rush_quantized_linear(x, weight, bias, "int8", outputs, rush_size(x, -1));
}

// `gates` gets the four blocks that the kernel keeps for backward.
static state advance(rush_cell cell, state before, rush_tensor *drive, rush_tensor *product, rush_tensor **gates) {
    rush_tensor *sum = rush_prim_add(drive, product);
    int64_t n = rush_size(drive, -1) / rush_gates_of(cell);
    if (cell == RUSH_TANH_CELL || cell == RUSH_RELU_CELL)
        return (state){cell == RUSH_TANH_CELL ? rush_tanh(sum) : rush_relu(sum)};
    for (int i = 0; i < 2; i++) gates[i] = rush_sigmoid(gate(sum, i, n));
    if (cell == RUSH_GRU_CELL) {
        gates[3] = gate(product, 2, n);
        gates[2] = rush_tanh(rush_prim_add(gate(drive, 2, n), rush_mul(gates[0], gates[3])));
        return (state){rush_prim_add(rush_mul(rush_prim_sub(before.h, gates[2]), gates[1]), gates[2])};
    }
    gates[2] = rush_tanh(gate(sum, 2, n));
    gates[3] = rush_sigmoid(gate(sum, 3, n));
    rush_tensor *c = rush_prim_add(rush_mul(gates[1], before.c), rush_mul(gates[0], gates[2]));
    return (state){rush_mul(gates[3], rush_tanh(c)), c};
}

// The states after each step. If `kept` is given, it gets the gates.
static state unroll(rnn_layer_attrs a, rush_tensor *drive, state s, rush_tensor *weight, rush_tensor *bias,
                    rush_tensor *projection, rush_tensor **kept) {
    rush_list drives = rush_unbind(drive);
    int steps = drives.count;
    rush_tensor **h = rush_scratch(3 * (int64_t)steps, sizeof *h), *gates[4];
    if (rush_pending()) return (state){0};
    rush_tensor **c = h + steps, **all_gates = c + steps;
    const int64_t shown = rush_size(s.h, -1);
    for (int i = 0; i < steps; i++) {
        int t = a.reverse ? steps - 1 - i : i;
        s = advance(a.cell, s, drives.items[t], project(s.h, weight, bias, rush_size(drive, -1)), gates);
        h[t] = s.h = projection ? project(s.h, projection, NULL, shown) : s.h;
        c[t] = s.c;
        if (kept) all_gates[t] = a.cell >= RUSH_GRU_CELL ? rush_cat_with((rush_list){gates, 4}, 1) : gate(s.h, 0, 0);
    }
    if (kept) *kept = rush_detach(rush_stack((rush_list){all_gates, steps}));
    return (state){rush_stack((rush_list){h, steps}), s.c ? rush_stack((rush_list){c, steps}) : NULL};
}

static rush_tensor *joined(state s) { return s.c ? rush_stack(RUSH_LIST(s.h, s.c)) : rush_unsqueeze(s.h, 0); }
static state parted(rush_tensor *t) {
    rush_list parts = rush_unbind(t);
    return (state){rush_at(parts, 0), parts.count > 1 ? parts.items[1] : NULL};
}

static rush_tensor *rnn_layer(const rush_call *c) {
    return joined(unroll(*(const rnn_layer_attrs *)c->attrs, c->in[DRIVE], parted(c->in[INITIAL]), c->in[WEIGHT],
                         c->in[BIAS], NULL, c->n_out > 1 ? &c->out[1] : NULL));
}

// ---- The kernels. The shapes are those of rush_rnn_args.

static rush_rnn_args describe(const rnn_layer_attrs *attrs, rush_tensor *const *in) {
    rush_tensor *initial = in[INITIAL];
    return (rush_rnn_args){.cell = attrs->cell,
                           .reverse = attrs->reverse,
                           .steps = in[DRIVE]->shape[0],
                           .batch = initial->shape[1],
                           .width = initial->shape[2],
                           .initial = rush_packed_data(initial, initial->dtype)};
}

// The weights are [depth, groups * width]. More than one step repays packing them, unless dot products do better.
static void run_steps(rush_rnn_args *a, rush_dtype dtype, int64_t depth, int64_t groups, bool backward) {
    const int64_t size = rush_dtypes[dtype].size, panel = rush_panel(dtype), panels = rush_ceil_div(a->width, panel);
    if (a->steps > 1 && (backward || a->batch > 2)) {
        const rush_matrix w = a->weights;
        const rush_correlation packing = {.groups = groups,
                                          .channels = a->width,
                                          .w = {.data = (void *)w.data,
                                                .group = a->width * w.column_stride,
                                                .channel = w.column_stride,
                                                .at = {.size = {1, 1, 1, depth}, .stride = {0, 0, 0, w.row_stride}}},
                                          .packed = rush_workspace(groups * panels * depth * panel, size)};
        rush_launch(&rush_kernel_pack_weights, dtype, &packing,
                    (rush_work){.items = groups * panels, .cost = depth * panel, .scratch = depth * sizeof(int64_t)});
        a->panels = packing.packed;
    }
    const rush_work steps = {
        .items = panels * rush_ceil_div(a->batch, RUSH_RECURRENT_ROWS),
        .cost = (rush_smaller(a->batch, RUSH_RECURRENT_ROWS) + 2) * panel * groups * (depth / 8 + 8),
        .scratch = RUSH_GEMM_SCRATCH + 4 * RUSH_RECURRENT_ROWS * panel * size,
        .rounds = a->steps + backward};
    if (steps.rounds) rush_launch(backward ? &rush_kernel_rnn_steps_backward : &rush_kernel_rnn_steps, dtype, a, steps);
}

static bool rnn_layer_shape(const rush_call *c) {
    const int64_t steps = c->in[DRIVE]->shape[0], *initial = c->in[INITIAL]->shape;
    rush_dtype dtype = c->in[DRIVE]->dtype;
    c->out[1] = rush_new(
        RUSH_INTS(steps, initial[1], ((const rnn_layer_attrs *)c->attrs)->cell >= RUSH_GRU_CELL ? 4 * initial[2] : 0),
        NULL, dtype);
    return rush_give(c, rush_new(RUSH_INTS(initial[0], steps, initial[1], initial[2]), NULL, dtype));
}
static void rnn_layer_run(const rush_call *c) {
    rush_tensor *weight = c->in[WEIGHT];
    rush_rnn_args a = describe(c->attrs, c->in);
    a.drive = rush_packed_data(c->in[DRIVE], weight->dtype);
    a.bias = rush_packed_data(c->in[BIAS], weight->dtype);
    a.weights = rush_matrix_at(rush_read(weight), weight->strides[1], weight->strides[0]);
    a.states = rush_write(c->out[0]);
    a.gates = rush_write(c->out[1]);
    run_steps(&a, weight->dtype, a.width, rush_gates_of(a.cell), false);
}
static void rnn_layer_vjp(const rush_pullback *p, rush_tensor **grads) {
    const rnn_layer_attrs *a = p->attrs;
    rush_list all = rush_rnn_layer_backward(p->grad, p->in[DRIVE], p->in[INITIAL], p->in[WEIGHT], p->in[BIAS],
                                            p->out[0], p->out[1], a->cell, a->reverse);
    for (int i = 0; i < 4; i++) grads[i] = rush_at(all, i);
}
enum { EVERYTHING = RUSH_INS_FROM(0) | RUSH_OUT(0) | RUSH_OUT(1) };
RUSH_OP(
    rnn_layer,
    "rnn_layer(Tensor drive, Tensor initial, Tensor weight, Tensor? bias, int cell, bool reverse) -> (states, gates) [private]",
    .compose = rnn_layer, .shape = rnn_layer_shape, .run = rnn_layer_run, .launches = true, .widens = true,
    .vjp_all = rnn_layer_vjp, .saves = {EVERYTHING, EVERYTHING, EVERYTHING, EVERYTHING}, .fixed = RUSH_OUT(1),
    .jvp = rush_jvp_by_formula);

static bool rnn_layer_backward_shape(const rush_call *c) {
    for (int i = 0; i < 4; i++)
        c->out[i] = c->in[1 + i] ? rush_new_like(c->in[1 + i]) : rush_new(RUSH_INTS(0), NULL, c->in[0]->dtype);
    return !rush_pending();
}
// The hidden state before each step, as [steps, batch * width].
static rush_tensor *states_before(rush_tensor *initial, rush_tensor *states, const rush_rnn_args *a) {
    const int64_t row = a->batch * a->width;
    const rush_ints one = RUSH_INTS(row), rest = RUSH_INTS(a->steps - 1, row);
    rush_tensor *earlier = rush_new_buffer(RUSH_INTS(a->steps, row), states->dtype);
    if (!earlier) return NULL;
    rush_copy_data(rush_relayout(earlier, one, NULL, a->reverse ? (a->steps - 1) * row : 0),
                   rush_relayout(initial, one, NULL, initial->offset));
    rush_copy_data(rush_relayout(earlier, rest, NULL, a->reverse ? 0 : row),
                   rush_relayout(states, rest, NULL, states->offset + (a->reverse ? row : 0)));
    return earlier;
}

static void rnn_layer_backward_run(const rush_call *c) {
    rush_tensor *const *in = c->in + 1, *weight = in[WEIGHT];
    const rush_dtype dtype = weight->dtype;
    rush_rnn_args a = describe(c->attrs, in);
    rush_tensor *product = a.cell == RUSH_GRU_CELL ? rush_new_buffer(rush_shape_of(in[DRIVE]), dtype) : c->out[DRIVE];
    rush_tensor *initial = rush_packed(in[INITIAL], dtype), *states = rush_packed(in[4], dtype);
    if (rush_pending()) return;
    a.grad = rush_packed_data(c->in[0], dtype);
    a.states = (void *)rush_read(states);
    a.gates = (void *)rush_packed_data(in[5], dtype);
    a.weights = rush_matrix_at(rush_read(weight), weight->strides[0], weight->strides[1]);
    a.grad_drive = rush_write(c->out[DRIVE]);
    a.grad_product = rush_write(product);
    a.grad_initial = rush_write(c->out[INITIAL]);
    rush_zero_data(c->out[INITIAL]);
    const int64_t depth = weight->shape[0];
    run_steps(&a, dtype, depth, 1, true);

    const rush_tensor *earlier = states_before(initial, states, &a);
    if (rush_pending()) return;
    const rush_gemm g = {.m = depth,
                         .n = a.width,
                         .k = a.steps * a.batch,
                         .a = rush_matrix_at(a.grad_product, 1, depth),
                         .b = rush_matrix_at(rush_read(earlier), a.width, 1),
                         .c = rush_write(c->out[WEIGHT]),
                         .c_stride = a.width};
    rush_multiply(dtype, g, 1, NULL, NULL);
    if (in[BIAS] && !rush_pending()) rush_reduce(RUSH_SUM, c->out[BIAS], product, 3);
}
static rush_tensor *rnn_layer_backward(const rush_call *c) { return rush_vjp_by_formula(c, &rush_op_rnn_layer); }
RUSH_OP(
    rnn_layer_backward,
    "rnn_layer_backward(Tensor grad, Tensor drive, Tensor initial, Tensor weight, Tensor? bias, Tensor states, Tensor gates, int cell, bool reverse) -> (drive, initial, weight, bias) [private]",
    .compose = rnn_layer_backward, .shape = rnn_layer_backward_shape, .run = rnn_layer_backward_run, .launches = true,
    .widens = true);

// ---- With quantized weights: a fast path, which gives way to the formula

static rush_tensor *quantized_rnn_layer(const rush_call *c) {
    const quantized_rnn_layer_attrs *a = c->attrs;
    return joined(unroll((rnn_layer_attrs){.cell = a->cell, .reverse = a->reverse}, c->in[DRIVE],
                         parted(c->in[INITIAL]), c->in[WEIGHT], c->in[BIAS], NULL, NULL));
}
static bool quantized_rnn_layer_shape(const rush_call *c) {
    const int64_t steps = c->in[DRIVE]->shape[0], *initial = c->in[INITIAL]->shape;
    return rush_give(c, rush_new(RUSH_INTS(initial[0], steps, initial[1], initial[2]), NULL, RUSH_FLOAT32));
}
static void quantized_rnn_layer_run(const rush_call *c) {
    const quantized_rnn_layer_attrs *attrs = c->attrs;
    const int64_t steps = c->out[0]->shape[1], batch = c->out[0]->shape[2], width = c->out[0]->shape[3];
    const rush_quantized_rnn_args a = {
        .layer = {.cell = attrs->cell,
                  .reverse = attrs->reverse,
                  .steps = steps,
                  .batch = batch,
                  .width = width,
                  .drive = rush_packed_data(c->in[DRIVE], RUSH_FLOAT32),
                  .initial = rush_packed_data(c->in[INITIAL], RUSH_FLOAT32),
                  .bias = rush_packed_data(c->in[BIAS], RUSH_FLOAT32),
                  .states = rush_write(c->out[0])},
        .w = {.data = rush_packed_data(c->in[WEIGHT], RUSH_UINT8),
              .format = RUSH_INT8_WEIGHTS,
              .outputs = rush_gates_of(attrs->cell) * width,
              .features = width},
        .item_rows = rush_smaller(rush_ceil_div(batch, rush_launch_threads()), RUSH_RECURRENT_ROWS / 2),
        .has_dots = rush_may_use(RUSH_INTEGER_DOTS)};
    rush_launch(&rush_kernel_quantized_rnn_steps, RUSH_FLOAT32, &a,
                (rush_work){.items = rush_ceil_div(batch, a.item_rows),
                            .cost = steps * a.item_rows * a.w.outputs * (width / 16 + 8),
                            .scratch = rush_quantized_rnn_scratch(&a)});
}
RUSH_OP(
    quantized_rnn_layer,
    "quantized_rnn_layer(Tensor drive, Tensor initial, Tensor weight, Tensor? bias, int cell, bool reverse) [private]",
    .compose = quantized_rnn_layer, .shape = quantized_rnn_layer_shape, .run = quantized_rnn_layer_run,
    .launches = true);

// ---- One layer in one direction

enum { X, H, C, WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, WEIGHT_HR };

static bool require_shape(const char *name, const rush_tensor *t, const rush_tensor *x, rush_ints shape) {
    return !t || (rush_require_same_dtype(x, t) &&
                  RUSH_REQUIRE(rush_same_ints(rush_shape_of(t), shape), "Expected %s of size %s, got %s", name,
                               RUSH_SHOW(shape), RUSH_SHAPE(t)));
}

typedef struct {
    int64_t features, width, shown;  // of the input, the hidden units, and h
    bool is_quantized;
} layer_sizes;

static bool require_weight(const char *name, const rush_tensor *t, const rush_tensor *x, layer_sizes sizes,
                           int64_t outputs, int64_t features) {
    if (!t || !sizes.is_quantized) return require_shape(name, t, x, RUSH_INTS(outputs, features));
    return rush_require_quantized(name, t, rush_describe_quantized("int8", outputs, features));
}

static bool require_layer(rush_tensor *const *in, rush_cell cell, int64_t batch, layer_sizes sizes) {
    rush_tensor *x = in[X];
    const int64_t features = sizes.features, width = sizes.width, shown = sizes.shown,
                  all = width * rush_gates_of(cell);
    return RUSH_REQUIRE(width > 0 && !in[C] == (cell != RUSH_LSTM_CELL) && (in[C] || !in[WEIGHT_HR]),
                        "a layer needs hidden units, and an LSTM alone has a cell state and may have a projection") &&
           RUSH_REQUIRE(rush_size(x, -1) == features,
                        "input.size(-1) must be equal to input_size. Expected %" PRId64 ", got %" PRId64, features,
                        rush_size(x, -1)) &&
           require_shape("hidden", in[H], x, RUSH_INTS(batch, shown)) &&
           require_shape("cell state", in[C], x, RUSH_INTS(batch, width)) &&
           require_weight("weight_ih", in[WEIGHT_IH], x, sizes, all, features) &&
           require_weight("weight_hh", in[WEIGHT_HH], x, sizes, all, shown) &&
           require_shape("bias_ih", in[BIAS_IH], x, RUSH_INTS(all)) &&
           require_shape("bias_hh", in[BIAS_HH], x, RUSH_INTS(all)) &&
           require_weight("weight_hr", in[WEIGHT_HR], x, sizes, shown, width);
}

// Only backward reads the gates and the earlier cell states. Half types would be rounded between the pieces.
static bool may_run_in_pieces(rush_cell cell, rush_tensor *drive, state s, rush_tensor *weight, rush_tensor *bias) {
    bool may = cell >= RUSH_GRU_CELL && !rush_pending() && rush_is_large(drive->numel) && rush_is_kernel_float(drive);
    rush_tensor *const operands[] = {drive, s.h, s.c, weight, bias};
    for (int i = 0; may && i < RUSH_LENGTH(operands); i++) may = !operands[i] || rush_may_compute_directly(operands[i]);
    return may;
}

// Some steps at a time: enough to repay packing the weight, and never just one, for which it would not be packed. The
// last piece takes the ragged end with it.
static rush_tensor *run_in_pieces(rnn_layer_attrs a, rush_tensor *drive, state *s, rush_tensor *weight,
                                  rush_tensor *bias) {
    const int64_t steps = drive->shape[0],
                  least = rush_larger(rush_larger(RUSH_PIECE, 4 * weight->numel) / (drive->numel / steps), 2);
    rush_tensor *output = rush_new_buffer(RUSH_INTS(steps, s->h->shape[0], s->h->shape[1]), drive->dtype);
    rush_tensor *carried = rush_clone(joined(*s));
    for (int64_t done = 0, count; done < steps && !rush_pending(); done += count) {
        count = steps - done < 2 * least ? steps - done : least;
        const int64_t start = a.reverse ? steps - done - count : done;
        rush_scope scope = rush_open();
        rush_tensor *states =
            rush_at(rush_rnn_layer(rush_piece(drive, 0, start, count), carried, weight, bias, a.cell, a.reverse), 0);
        rush_copy_data(rush_piece(output, 0, start, count), rush_select(states, 0, 0));
        rush_copy_data(carried, rush_select(states, 1, a.reverse ? 0 : -1));
        rush_leave(scope);
    }
    *s = parted(carried);
    return output;
}

// Returns h at each step, and replaces `s` by the last state.
static rush_tensor *run_through(rush_tensor *const *in, rnn_layer_attrs a, rush_tensor *drive, state *s) {
    rush_tensor *weight = in[WEIGHT_HH], *bias = in[BIAS_HH];
    state all;
    if (in[WEIGHT_HR]) all = unroll(a, drive, *s, weight, bias, in[WEIGHT_HR], NULL);
    else if (is_quantized(weight))
        all = parted(rush_quantized_rnn_layer(drive, joined(*s), weight, bias, a.cell, a.reverse));
    else if (may_run_in_pieces(a.cell, drive, *s, weight, bias)) return run_in_pieces(a, drive, s, weight, bias);
    else all = parted(rush_at(rush_rnn_layer(drive, joined(*s), weight, bias, a.cell, a.reverse), 0));
    int64_t last = a.reverse ? 0 : -1;
    *s = (state){rush_select(all.h, 0, last), all.c ? rush_select(all.c, 0, last) : NULL};
    return all.h;
}

static rush_tensor *with_first_rows(rush_tensor *t, rush_tensor *rows) {
    return t ? rush_cat(RUSH_LIST(rows, rush_slice(t, 0, rush_size(rows, 0), t->shape[0]))) : NULL;
}

// The steps with one batch size make a plain sequence for the first rows of the state.
static rush_tensor *run_packed(rush_tensor *const *in, rnn_layer_attrs a, rush_tensor *drive, rush_ints sizes,
                               state *s) {
    int64_t *rows = rush_scratch(2 * (int64_t)sizes.count, sizeof *rows);
    rush_tensor **outputs = rush_scratch(sizes.count, sizeof *outputs);
    if (rush_pending()) return NULL;
    int64_t *batches = rows + sizes.count;
    int runs = 0;
    for (int t = 0; t < sizes.count; t++) {
        if (!RUSH_REQUIRE(sizes.items[t] > 0 && (!t || sizes.items[t] <= sizes.items[t - 1]),
                          "batch_sizes must be positive and never grow, but are %s", RUSH_SHOW(sizes)))
            return NULL;
        if (!t || sizes.items[t] < sizes.items[t - 1]) {
            batches[runs] = sizes.items[t];
            rows[runs++] = 0;
        }
        rows[runs - 1] += sizes.items[t];
    }
    rush_list drives = rush_split_with_sizes(drive, (rush_ints){rows, runs});
    for (int k = 0; k < drives.count; k++) {
        int i = a.reverse ? runs - 1 - k : k;
        state active = {rush_slice(s->h, 0, 0, batches[i]), s->c ? rush_slice(s->c, 0, 0, batches[i]) : NULL};
        outputs[i] = rush_flatten_with(
            run_through(in, a, rush_unflatten(drives.items[i], 0, RUSH_INTS(-1, batches[i])), &active), 0, 1);
        *s = (state){with_first_rows(s->h, active.h), with_first_rows(s->c, active.c)};
    }
    return rush_cat((rush_list){outputs, drives.count});
}

// The input is [steps, batch, features]; or [rows, features], which is packed if there are batch_sizes, and otherwise
// one step. The results are copies where backward needs the originals, so a program may write to them.
static rush_tensor *run_layer(const rush_call *c, rnn_layer_attrs a, rush_ints batch_sizes, layer_sizes sizes) {
    rush_tensor *x = c->in[X], *output;
    bool packed = batch_sizes.count >= 0;
    if (!rush_require_float(x) ||
        !RUSH_REQUIRE(x->ndim == 2 || (x->ndim == 3 && !packed), "the input has the wrong number of dimensions: %s",
                      RUSH_SHAPE(x)) ||
        !RUSH_REQUIRE(packed ? batch_sizes.count > 0 : x->ndim == 2 || x->shape[0] > 0,
                      "the sequence length must be larger than 0") ||
        !require_layer(c->in, a.cell, packed ? batch_sizes.items[0] : rush_size(x, -2), sizes))
        return NULL;
    rush_tensor *drive = project(x, c->in[WEIGHT_IH], c->in[BIAS_IH], sizes.width * rush_gates_of(a.cell));
    state s = {c->in[H], c->in[C]};
    if (packed) output = run_packed(c->in, a, drive, batch_sizes, &s);
    else output = run_through(c->in, a, x->ndim == 2 ? rush_unsqueeze(drive, 0) : drive, &s);
    c->out[1] = rush_clone(s.h);
    c->out[2] = s.c ? rush_clone(s.c) : c->out[1];
    return x->ndim == 3 && rush_may_differentiate(output) ? rush_clone(output) : output;
}

static int cell_named(const char *mode) {
    return RUSH_CHOICE("mode", mode, RUSH_VALUE_ERROR, "RNN_TANH", "RNN_RELU", "GRU", "LSTM");
}

static rush_tensor *recurrent_layer(const rush_call *c) {
    const recurrent_layer_attrs *attrs = c->attrs;
    const rush_tensor *weight_ih = c->in[WEIGHT_IH], *weight_hh = c->in[WEIGHT_HH];
    const rnn_layer_attrs a = {.cell = cell_named(attrs->mode), .reverse = attrs->reverse};
    if (a.cell < 0 || !rush_require_dims("weight_ih", weight_ih, 2) || !rush_require_dims("weight_hh", weight_hh, 2))
        return NULL;
    const int64_t width = weight_hh->shape[0] / rush_gates_of(a.cell);
    return run_layer(
        c, a, attrs->batch_sizes,
        (layer_sizes){
            .features = weight_ih->shape[1], .width = width, .shown = c->in[WEIGHT_HR] ? weight_hh->shape[1] : width});
}
static rush_dtype recurrent_layer_autocast(const rush_call *c) {
    return strcmp(((const recurrent_layer_attrs *)c->attrs)->mode, "GRU") ? rush_autocast_to_half(c) : RUSH_FLOAT32;
}
RUSH_OP(
    recurrent_layer,
    "recurrent_layer(Tensor input, Tensor h, Tensor? c, Tensor weight_ih, Tensor weight_hh, Tensor? bias_ih, Tensor? bias_hh, Tensor? weight_hr, "
    "str mode, bool reverse=False, int[]? batch_sizes=None) -> (output, h, c) [functional]",
    .compose = recurrent_layer, .autocast = recurrent_layer_autocast);

// It runs in float32, as its kernel does, so that the formula gives the same values.
static rush_tensor *quantized_recurrent_layer(const rush_call *c) {
    const quantized_recurrent_layer_attrs *attrs = c->attrs;
    const rnn_layer_attrs a = {.cell = cell_named(attrs->mode), .reverse = attrs->reverse};
    if (a.cell < 0) return NULL;
    const rush_dtype dtype = c->in[X]->dtype;
    rush_tensor *in[WEIGHT_HR + 1];
    for (int i = 0; i < RUSH_LENGTH(in); i++)
        in[i] = c->in[i] && rush_is_float(c->in[i]->dtype) ? rush_cast(c->in[i], RUSH_FLOAT32) : c->in[i];
    if (rush_pending()) return NULL;
    rush_tensor *output =
        run_layer(&(rush_call){.in = in, .out = c->out}, a, attrs->batch_sizes,
                  (layer_sizes){.features = attrs->input_size,
                                .width = attrs->hidden_size,
                                .shown = c->in[WEIGHT_HR] ? rush_size(c->in[H], -1) : attrs->hidden_size,
                                .is_quantized = true});
    if (!output) return NULL;
    for (int i = 1; i < 3; i++) c->out[i] = rush_cast(c->out[i], dtype);
    return rush_cast(output, dtype);
}
RUSH_OP(
    quantized_recurrent_layer,
    "quantized_recurrent_layer(Tensor input, Tensor h, Tensor? c, Tensor weight_ih, Tensor weight_hh, Tensor? bias_ih, Tensor? bias_hh, "
    "Tensor? weight_hr, int input_size, int hidden_size, str mode, bool reverse=False, int[]? batch_sizes=None) -> (output, h, c) [functional]",
    .compose = quantized_recurrent_layer, .autocast = rush_autocast_to_float32);
