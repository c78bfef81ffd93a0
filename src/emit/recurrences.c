// RNN, GRU and LSTM layers, as in ops/nn/rnn.c.
#include "emit/emit.h"
#include "kernels/layers.h"

enum { DRIVE, INITIAL, WEIGHT, BIAS, STATES, GATES };

static void set(rush_emitter *e, const char *field, rush_operand o) {
    const char *address = rush_c_address(e, rush_c_packed(e, o, o.dtype));
    RUSH_SAY(e, "args.%s = %s;", field, address);
}

static rush_recurrence describe(rush_emitter *e, const rush_ir_node *call, const rush_operand *in, bool backward) {
    rnn_layer_attrs attrs;  // the backward op has the same
    memcpy(&attrs, call->attrs, sizeof attrs);
    const rush_recurrence a = {attrs.cell, attrs.reverse, in[DRIVE].shape[0], in[INITIAL].shape[1],
                               in[INITIAL].shape[2]};
    RUSH_SAY(e, "rush_recurrence args = {%d, %d, %" PRId64 ", %" PRId64 ", %" PRId64 "};", a.cell, a.reverse, a.steps,
             a.batch, a.width);
    RUSH_SAY(e, "args.weights = (rush_matrix){%s, %" PRId64 ", %" PRId64 "};", rush_c_address(e, in[WEIGHT]),
             in[WEIGHT].strides[!backward], in[WEIGHT].strides[backward]);
    set(e, "initial", in[INITIAL]);
    return a;
}

static void run_steps(rush_emitter *e, rush_dtype dtype, bool backward) {
    static const char header[] = "emit/runtime/recurrence.h";
    enum { WIDEST_PANEL = 4 * RUSH_WIDEST_VECTOR };
    RUSH_SAY(e, "%s(&args, %s, %d, %s);", rush_c_kernel(e, header, "run_recurrence", dtype),
             rush_c_kernel(e, header, backward ? "recur_backward" : "recur", dtype), backward,
             rush_c_room(e, RUSH_GEMM_SCRATCH + 4 * RUSH_RECURRENT_ROWS * WIDEST_PANEL));
}

void rush_emit_recurrence(rush_emitter *e, const rush_ir_node *call) {
    describe(e, call, call->in, false);
    set(e, "drive", call->in[DRIVE]), set(e, "bias", call->in[BIAS]);
    set(e, "states", call->out[0]), set(e, "gates", call->out[1]);
    run_steps(e, call->out->dtype, false);
}

void rush_emit_recurrence_backward(rush_emitter *e, const rush_ir_node *call) {
    const rush_operand *in = call->in + 1, *out = call->out;
    const rush_dtype dtype = out->dtype;
    const rush_recurrence a = describe(e, call, in, true);
    const int64_t depth = in[WEIGHT].shape[0], rows = a.steps * a.batch, size = rush_dtypes[dtype].size,
                  step = a.batch * a.width * size;
    const rush_operand product =
        a.cell == RUSH_GRU_CELL ? rush_c_scratch(e, dtype, RUSH_INTS(rows, depth), NULL) : out[DRIVE];
    set(e, "grad", call->in[0]), set(e, "states", in[STATES]), set(e, "gates", in[GATES]);
    set(e, "grad_drive", out[DRIVE]), set(e, "grad_product", product), set(e, "grad_initial", out[INITIAL]);
    RUSH_SAY(e, "memset(args.grad_initial, 0, %" PRId64 ");", out[INITIAL].numel * size);
    run_steps(e, dtype, true);

    // The weight's gradient pairs each step's product with the state before it.
    RUSH_SAY(e, "char *earlier = %s;", rush_c_room(e, a.steps * step));
    RUSH_SAY(e, "memcpy(earlier + %" PRId64 ", args.initial, %" PRId64 ");", a.reverse ? (a.steps - 1) * step : 0,
             step);
    RUSH_SAY(e, "memcpy(earlier + %" PRId64 ", (char *)args.states + %" PRId64 ", %" PRId64 ");", a.reverse ? 0 : step,
             a.reverse ? step : 0, (a.steps - 1) * step);
    rush_c_multiply(e, dtype,
                    (rush_gemm){depth, a.width, rows, {NULL, 1, depth}, {NULL, a.width, 1}, .c_stride = a.width},
                    "args.grad_product", "earlier", rush_c_address(e, out[WEIGHT]), NULL, NULL);
    if (in[BIAS].kind) rush_c_reduce(e, RUSH_SUM, out[BIAS], product, 1, rows, depth);
}
