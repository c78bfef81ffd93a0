// The fast primitives of layers, losses and optimizers, as calls of their kernels.
#include "emit/emit.h"

static int64_t last_size(const rush_operand *o) { return o->ndim ? o->shape[o->ndim - 1] : 1; }

// The address of input k, packed in the result's dtype.
static const char *input(rush_emitter *e, const rush_ir_node *call, int k) {
    return rush_c_address(e, rush_c_packed(e, call->in[k], call->out->dtype));
}
static const char *output(rush_emitter *e, const rush_ir_node *call, int k) { return rush_c_address(e, call->out[k]); }
static const char *kernel(rush_emitter *e, const rush_ir_node *call, const char *header, const char *function) {
    return rush_c_kernel(e, header, function, call->out->dtype);
}

// ---- Rows. Packing an input prints lines of its own, so that comes before the line that uses it.

void rush_emit_softmax(rush_emitter *e, const rush_ir_node *call) {
    const bool backward = call->op == &rush_op_softmax_backward;
    const bool log =
        backward ? ((const softmax_backward_attrs *)call->attrs)->log : ((const prim_softmax_attrs *)call->attrs)->log;
    const char *first = input(e, call, 0),
               *inputs = backward ? rush_c_format("%s, %s", first, input(e, call, 1)) : first;
    const int64_t width = last_size(call->out);
    RUSH_SAY(e, "%s(%s, %s, %" PRId64 ", %" PRId64 ", %d);",
             kernel(e, call, "kernels/nn/softmax.h", backward ? "softmax_backward" : "softmax"), output(e, call, 0),
             inputs, call->out->numel / width, width, log);
}

void rush_emit_norm(rush_emitter *e, const rush_ir_node *call) {
    const char *x = input(e, call, 0), *weight = input(e, call, 1), *bias = input(e, call, 2);
    RUSH_SAY(e, "%s(&(rush_norm_rows){%" PRId64 ", %s, %s, %s, %s,",
             kernel(e, call, "kernels/nn/layer_norm.h", "layer_norm"), last_size(call->in),
             rush_c_double(((const prim_layer_norm_attrs *)call->attrs)->eps), x, weight, bias);
    RUSH_SAY(e, "    %s, %s, %s}, 0, %" PRId64 ");", output(e, call, 0), output(e, call, 1), output(e, call, 2),
             call->out[1].numel);
}

void rush_emit_norm_backward(rush_emitter *e, const rush_ir_node *call) {
    enum { GROUP_ROWS = 64 };
    const char *in[5];
    for (int k = 0; k < 5; k++) in[k] = input(e, call, k);
    const rush_dtype dtype = call->out->dtype;
    const int64_t width = call->out[1].numel, count = call->in[3].numel, groups = rush_ceil_div(count, GROUP_ROWS);
    const rush_operand sums = rush_c_scratch(e, dtype, RUSH_INTS(groups, 2, width), NULL),
                       totals = rush_c_scratch(e, dtype, RUSH_INTS(2, width), NULL);
    RUSH_SAY(e, "const rush_norm_backward_rows rows = {%" PRId64 ", %s, %s, %s, %s, %s, %s};", width, in[0], in[1],
             in[3], in[4], in[2], output(e, call, 0));
    RUSH_SAY(e, "for (int64_t i = 0; i < %" PRId64 "; i++)", groups);
    RUSH_SAY(e, "    %s(&rows, i * %d, rush_smaller((i + 1) * %d, %" PRId64 "), (%s *)%s + i * %" PRId64 ");",
             kernel(e, call, "kernels/nn/layer_norm.h", "layer_norm_backward"), GROUP_ROWS, GROUP_ROWS, count,
             rush_c_type(dtype), rush_c_address(e, sums), 2 * width);
    rush_c_reduce(e, RUSH_SUM, totals, sums, 1, groups, 2 * width);
    const int64_t bytes = width * rush_dtypes[dtype].size;
    for (int k = 0; k < 2; k++)
        RUSH_SAY(e, "memcpy(%s, (char *)%s + %" PRId64 ", %" PRId64 ");", output(e, call, 1 + k),
                 rush_c_address(e, totals), k * bytes, bytes);
}

void rush_emit_losses(rush_emitter *e, const rush_ir_node *call) {
    const bool backward = call->op == &rush_op_cross_entropy_backward;
    int64_t ignored;  // the only attribute of both
    memcpy(&ignored, call->attrs, sizeof ignored);
    const int64_t rows = call->in[backward].shape[0], classes = call->in[backward].shape[1];
    const rush_operand target = rush_c_packed(e, call->in[backward + 1], RUSH_INT64);
    rush_c_check_indices(e, target, 0, classes, ignored);
    const char *logits = input(e, call, backward), *loss = backward ? input(e, call, 0) : output(e, call, 0),
               *lse = backward ? input(e, call, 3) : output(e, call, 1);
    RUSH_SAY(e, "const int64_t ignored = %s;", rush_c_ints(&ignored, 1));
    RUSH_SAY(e, "%s(&(rush_cross_entropy_rows){%" PRId64 ", ignored, %s, %s, %s, %s, %s}, 0, %" PRId64 ");",
             kernel(e, call, "kernels/nn/softmax.h", backward ? "cross_entropy_backward" : "cross_entropy"), classes,
             logits, rush_c_address(e, target), loss, lse, backward ? output(e, call, 0) : "NULL", rows);
}

// ---- Attention

void rush_emit_attention(rush_emitter *e, const rush_ir_node *call) {
    // The operands of flash_attention_backward, of which attend's are the first six.
    static const char *const fields[] = {"q",       "k",        "v",      "bias",   "out",
                                         "scaling", "grad_out", "grad_q", "grad_k", "grad_v"};
    enum { SCALING = 5 };
    flash_attention_attrs a;  // both have these attributes
    memcpy(&a, call->attrs, sizeof a);
    const int count = call->n_in + call->n_out;
    rush_operand operands[RUSH_LENGTH(fields)];
    for (int k = 0; k < count; k++) {
        const rush_operand o = call->in[k];
        const bool packs = o.kind && k < call->n_in && (k == SCALING || (o.strides[3] != 1 && o.shape[3] != 1));
        operands[k] = packs ? rush_c_packed(e, o, o.dtype) : o;
    }
    if (rush_pending()) return;
    const rush_operand *q = &call->in[0], *v = &call->in[2];
    const rush_head h = {q->shape[2], v->shape[2], q->shape[3], v->shape[3]};
    RUSH_SAY(e, "rush_head h = {%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %s, %d};", h.queries, h.keys,
             h.depth, h.value_depth, rush_c_double(a.scale), a.causal);
    RUSH_SAY(e, "for (int64_t i = 0; i < %" PRId64 "; i++) {", q->shape[0] * q->shape[1]);
    RUSH_SAY(e, "    const int64_t sample = i / %" PRId64 ", head = i %% %" PRId64 ";", q->shape[1], q->shape[1]);
    for (int k = 0; k < count; k++) {
        const rush_operand o = operands[k];
        if (!o.kind) continue;
        const char *start = rush_c_format("(%s *)%s + sample * %" PRId64 " + head * %" PRId64, rush_c_type(o.dtype),
                                          rush_c_address(e, o), o.strides[0], o.strides[1]);
        if (k == SCALING) RUSH_SAY(e, "    h.scaling = %s;", start);
        else RUSH_SAY(e, "    h.%s = (rush_rows){%s, %" PRId64 "};", fields[k], start, o.strides[2]);
    }
    RUSH_SAY(e, "    %s(&h, %s);",
             kernel(e, call, "kernels/nn/attention.h",
                    call->op == &rush_op_flash_attention ? "attention" : "attention_backward"),
             rush_c_room(e, rush_attention_scratch(&h, rush_dtypes[q->dtype].size)));
    RUSH_SAY(e, "}");
}

// ---- The optimizer's update, for the state that step.c makes

void rush_emit_update(rush_emitter *e, const rush_ir_node *call) {
    enum { PARAMETER, GRAD, STATE, STEP = STATE + RUSH_UPDATE_ARRAYS, PRODUCT, OPTIONS };
    const optimizer_step_attrs *a = call->attrs;
    const rush_operand *p = &call->in[PARAMETER];
    const rush_tensor parameter = rush_layout_of(p);
    const bool dense = rush_is_dense(&parameter), counts = call->in[STEP].kind;
    if (!RUSH_CHECK(a->rule <= RUSH_ADAM_RULE && (!counts || call->in[STEP].dtype == RUSH_FLOAT32),
                    RUSH_NOT_IMPLEMENTED, "can't emit C for an optimizer inside the Program"))
        return;
    rush_operand flat[STEP];
    for (int k = 0; k < STEP; k++) {
        const rush_tensor layout = rush_layout_of(&call->in[k]);
        flat[k] = call->in[k];
        if (!flat[k].kind || (dense && rush_same_strides(&layout, p->strides))) continue;
        flat[k] = rush_c_scratch(e, p->dtype, rush_operand_shape(p), dense ? p->strides : NULL);
        rush_c_copy(e, flat[k], call->in[k]);
    }
    RUSH_SAY(e, "rush_update_args args = {%d, %d, %s, 0, 1, %s, %s, {%s, %s, %s}};", (int)a->rule, a->first,
             rush_c_address(e, call->in[OPTIONS]), rush_c_address(e, flat[PARAMETER]), rush_c_address(e, flat[GRAD]),
             rush_c_address(e, flat[STATE]), rush_c_address(e, flat[STATE + 1]), rush_c_address(e, flat[STATE + 2]));
    if (counts) RUSH_SAY(e, "args.step = ++*(float *)%s;", rush_c_address(e, call->in[STEP]));
    RUSH_SAY(e, "%s(&args, args.options, 0, %" PRId64 ");",
             rush_c_kernel(e, "kernels/nn/optimizer_step.h", a->rule == RUSH_SGD_RULE ? "sgd" : "adam", p->dtype),
             p->numel);
    for (int k = 0; k < STEP; k++) {
        if (k != GRAD && flat[k].kind) rush_c_copy(e, call->in[k], flat[k]);
    }
}
