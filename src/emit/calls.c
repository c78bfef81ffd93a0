// The nodes that a plan leaves to their op's own kernel: which of them can be emitted, and the general ones.
#include "emit/emit.h"
#include "call/common.h"
#include "ops/drivers/reduce.h"

// ---- Pointwise ops

static void check_values(rush_emitter *e, const rush_ir_node *call, rush_dtype dtype) {
    if (call->op == &rush_op_prim_binary_cross_entropy) {
        for (int k = 0; k < 2; k++) {
            const rush_operand o = rush_c_packed(e, call->in[k], rush_dtypes[dtype].compute);
            const char *x = rush_c_format("((const %s *)%s)[i]", rush_c_type(o.dtype), rush_c_address(e, o));
            RUSH_SAY(e, "for (int64_t i = 0; i < %" PRId64 "; i++) if (!(%s >= 0 && %s <= 1)) return 1;", o.numel, x,
                     x);
        }
    } else if (!rush_is_float(dtype)) {
        const rush_operand divisor = rush_c_packed(e, call->in[1], dtype);
        RUSH_SAY(e, "for (int64_t i = 0; i < %" PRId64 "; i++) if (!((const %s *)%s)[i]) return 1;", divisor.numel,
                 rush_c_type(dtype), rush_c_address(e, divisor));
    }
}

// Operands are converted as in ops/pointwise/primitives.c.
static void emit_pointwise(rush_emitter *e, const rush_ir_node *call) {
    const rush_op *op = call->op;
    rush_dtype dtype = call->out->dtype;
    if (op->promotion == RUSH_COMPARE) {
        rush_tensor a = rush_layout_of(&call->in[0]), b = rush_layout_of(&call->in[1]);
        dtype = rush_result_type((rush_tensor *[]){&a, &b}, 2);
    }
    const rush_dtype compute = rush_dtypes[dtype].compute;
    if (call->unchecked) check_values(e, call, dtype);
    rush_operand in[RUSH_MAX_OPERANDS];
    for (int k = 0; k < call->n_in; k++) {
        const rush_operand o = call->in[k];
        const bool exact = o.dtype == dtype || o.dtype == RUSH_BOOL || dtype == compute;
        const bool keeps_digits = o.ndim == 0 && rush_is_half(dtype) && op->promotion != RUSH_COMPARE;
        in[k] = exact || keeps_digits ? o : rush_c_packed(e, o, dtype);
    }
    rush_c_map(e, op, compute, *call->out, in, call->n_in);
}

static void emit_copy(rush_emitter *e, const rush_ir_node *call) { rush_c_copy(e, *call->out, call->out[-1]); }

// ---- Reductions and scans

// Each run of reduced dimensions, from the innermost, is one step over [outer, length, inner].
static void emit_reduction(rush_emitter *e, const rush_ir_node *call) {
    const rush_operand *out = call->out;
    const rush_dtype compute = rush_dtypes[out->dtype].compute;
    rush_operand in = call->in[0];
    if (in.dtype != out->dtype && compute != out->dtype) in = rush_c_packed(e, in, out->dtype);
    in = rush_c_packed(e, in, compute);
    const int64_t *shape = call->in->shape;
    for (int64_t d = call->in->ndim - 1, inner = 1; d >= 0;) {
        int64_t length = 1;
        for (; d >= 0 && !(call->reduced >> d & 1); d--) inner *= shape[d];
        for (; d >= 0 && (call->reduced >> d & 1 || shape[d] == 1); d--) length *= shape[d];
        if (length == 1) continue;
        const int64_t outer = rush_product(shape, (int)d + 1);
        const bool finishes =
            out->dtype == compute && outer * inner == out->numel && !(call->reduced & ((uint64_t)-1 >> 1 >> (62 - d)));
        const rush_operand next = finishes ? *out : rush_c_scratch(e, compute, RUSH_INTS(outer, inner), NULL);
        rush_c_reduce(e, call->reducer, next, in, outer, length, inner);
        in = next;
    }
    const rush_operand count = {RUSH_CONSTANT, RUSH_INT64, .numel = 1,
                                .offset = rush_reduced_count(rush_operand_shape(call->in), call->reduced)};
    in = rush_c_relayout(in, rush_operand_shape(out), out->strides);
    if (call->op == &rush_op_mean) rush_c_map(e, &rush_op_true_divide, compute, *out, (rush_operand[]){in, count}, 2);
    else rush_c_copy(e, *out, in);
}

// prim_cumsum, prim_cumprod and leaders.
static void emit_scan(rush_emitter *e, const rush_ir_node *call) {
    const rush_operand *out = call->out;
    const bool tracks = call->op == &rush_op_cumulative_argminmax;
    const rush_operand in = rush_c_packed(e, call->in[0], tracks ? rush_dtypes[call->in->dtype].compute : out->dtype);
    const int how = tracks                             ? (int)((const cumulative_argminmax_attrs *)call->attrs)->reducer
                    : call->op == &rush_op_prim_cumsum ? RUSH_SUM
                                                       : RUSH_PRODUCT;
    int64_t dim;  // the first attribute of all three
    memcpy(&dim, call->attrs, sizeof dim);
    const int d = rush_wrap_dim(dim, out->ndim);
    const int64_t block = out->numel / rush_product(out->shape, d), length = out->ndim ? out->shape[d] : 1;
    RUSH_SAY(e, "for (int64_t i = 0; i < %" PRId64 "; i += %" PRId64 ")", out->numel, block);
    RUSH_SAY(e, "    %s(%d, (%s *)%s + i, (%s *)%s + i, %" PRId64 ", %" PRId64 ");",
             rush_c_kernel(e, "kernels/reduction/reduce.h", tracks ? "track_extreme" : "scan", in.dtype), how,
             rush_c_type(out->dtype), rush_c_address(e, *out), rush_c_type(in.dtype), rush_c_address(e, in), length,
             block / length);
}

static void emit_reversal(rush_emitter *e, const rush_ir_node *call) {
    const rush_operand *out = call->out, in = rush_c_packed(e, call->in[0], out->dtype);
    const int d = rush_wrap_dim(((const prim_flip_attrs *)call->attrs)->dim, out->ndim);
    const int64_t length = out->shape[d], blocks = rush_product(out->shape, d) * length;
    const int64_t bytes = out->numel / blocks * rush_dtypes[out->dtype].size;
    RUSH_SAY(e, "const int64_t length = %" PRId64 ", bytes = %" PRId64 ";", length, bytes);
    RUSH_SAY(e, "for (int64_t i = 0; i < %" PRId64 "; i++)", blocks);
    RUSH_SAY(
        e, "    memcpy((char *)%s + i * bytes, (const char *)%s + (i + length - 1 - i %% length * 2) * bytes, bytes);",
        rush_c_address(e, *out), rush_c_address(e, in));
}

// ---- Any op of numbers alone, such as arange: its result is known now

static bool has_only_numbers(const rush_ir_node *call) {
    for (int k = 0; k < call->n_in; k++) {
        if (call->in[k].kind != RUSH_CONSTANT && call->in[k].kind != RUSH_ABSENT) return false;
    }
    return !call->op->random && call->n_out == 1;
}

static void emit_known(rush_emitter *e, const rush_ir_node *call) {
    rush_tensor **in = rush_scratch(call->n_in, sizeof *in),
                *out = rush_new_buffer(rush_operand_shape(call->out), call->out->dtype);
    for (int k = 0; k < call->n_in && !rush_pending(); k++) {
        const rush_operand *o = &call->in[k];
        in[k] = o->kind ? rush_from_data(&o->offset, rush_operand_shape(o), o->dtype) : NULL;
        if (in[k]) in[k]->is_number = o->is_number;
    }
    if (!rush_pending()) rush_run_kernel(&(rush_call){call->op, in, call->n_in, call->attrs, .out = &out, .n_out = 1});
    if (!rush_pending()) rush_c_copy(e, *call->out, rush_c_constant(e, out));
}

// ---- Choosing

static const struct {
    const rush_op *op;
    rush_call_emitter *emit;
} emitters[] = {
    {&rush_op_sum, emit_reduction},
    {&rush_op_mean, emit_reduction},
    {&rush_op_prod, emit_reduction},
    {&rush_op_amax, emit_reduction},
    {&rush_op_amin, emit_reduction},
    {&rush_op_prim_cumsum, emit_scan},
    {&rush_op_prim_cumprod, emit_scan},
    {&rush_op_cumulative_argminmax, emit_scan},
    {&rush_op_prim_flip, emit_reversal},
    {&rush_op_argminmax, rush_emit_extreme_position},
    {&rush_op_prim_argsort, rush_emit_order},
    {&rush_op_prim_topk, rush_emit_ranks},
    {&rush_op_prim_searchsorted, rush_emit_search},
    {&rush_op_rnn_layer, rush_emit_recurrence},
    {&rush_op_rnn_layer_backward, rush_emit_recurrence_backward},
    {&rush_op_prim_mm, rush_emit_matrix_product},
    {&rush_op_prim_addmm, rush_emit_affine},
    {&rush_op_prim_index, rush_emit_picking},
    {&rush_op_prim_index_put, rush_emit_picking},
    {&rush_op_prim_index_add, rush_emit_picking},
    {&rush_op_gather, rush_emit_gathering},
    {&rush_op_prim_scatter, rush_emit_gathering},
    {&rush_op_prim_scatter_add, rush_emit_gathering},
    {&rush_op_prim_scatter_reduce, rush_emit_gathering},
    {&rush_op_checked_labels, rush_emit_labels},
    {&rush_op_prim_softmax, rush_emit_softmax},
    {&rush_op_softmax_backward, rush_emit_softmax},
    {&rush_op_prim_layer_norm, rush_emit_norm},
    {&rush_op_layer_norm_backward, rush_emit_norm_backward},
    {&rush_op_prim_cross_entropy, rush_emit_losses},
    {&rush_op_cross_entropy_backward, rush_emit_losses},
    {&rush_op_flash_attention, rush_emit_attention},
    {&rush_op_flash_attention_backward, rush_emit_attention},
    {&rush_op_optimizer_step, rush_emit_update},
    {&rush_op_prim_convolution, rush_emit_convolution},
    {&rush_op_convolution_backward_input, rush_emit_convolution},
    {&rush_op_convolution_backward_weight, rush_emit_convolution},
    {&rush_op_prim_im2col, rush_emit_patches},
    {&rush_op_prim_pad, rush_emit_borders},
    {&rush_op_prim_max_pool_with_indices, rush_emit_maxima},
    {&rush_op_max_pool_backward, rush_emit_spread_maxima},
    {&rush_op_resample, rush_emit_resampling},
    {&rush_op_batch_norm_stats, rush_emit_moments},
    {&rush_op_prim_batch_norm, rush_emit_channel_norm},
    {&rush_op_batch_norm_backward, rush_emit_channel_norm},
};

static bool is_complex(const rush_ir_node *call) {
    for (int k = 0; k < call->n_in + call->n_out; k++) {
        if (call->in[k].kind && rush_is_complex(call->in[k].dtype)) return true;
    }
    return false;
}

static void refuse(const rush_emitter *e, const rush_ir_node *call) {
    const char *reason = is_complex(call) ? "it uses complex numbers"
                         : call->op->random
                             ? "it draws random numbers"
                             : rush_c_format("emitted code has no kernel for %s", call->op->schema->name);
    rush_fail(RUSH_NOT_IMPLEMENTED, "can't emit C for the op %s: %s", rush_caller_of(e->step->recording, call), reason);
}

static rush_call_emitter *emitter_for(const rush_ir_node *call) {
    if (is_complex(call)) return NULL;
    if (call->op->formula) return emit_pointwise;
    if (call->op->run == rush_copy_last_input) return emit_copy;
    for (int i = 0; i < RUSH_LENGTH(emitters); i++) {
        if (emitters[i].op == call->op) return emitters[i].emit;
    }
    return has_only_numbers(call) ? emit_known : NULL;
}

// As the backend does, this gives the kernel copies of a kernel type, and rounds what it wrote.
static void emit_widened(rush_emitter *e, const rush_ir_node *call, rush_call_emitter *emit) {
    const int count = call->n_in + call->n_out;
    rush_ir_node wide = *call;
    if (!(wide.in = rush_scratch(count, sizeof *wide.in))) return;
    wide.out = wide.in + call->n_in;
    for (int k = 0; k < count; k++) {
        const rush_operand *o = &call->in[k];
        const rush_tensor layout = rush_layout_of(o);
        wide.in[k] = *o;
        if (!o->kind || rush_dtypes[o->dtype].compute == o->dtype) continue;
        wide.in[k] = rush_c_scratch(e, rush_dtypes[o->dtype].compute, rush_operand_shape(o),
                                    rush_is_dense(&layout) ? o->strides : NULL);
        if (k < call->n_in) rush_c_copy(e, wide.in[k], *o);
    }
    if (!rush_pending()) emit(e, &wide);
    // An op that writes its inputs returns one of them.
    for (int k = 0; k < (call->op->writes ? call->n_in : count); k++) {
        if (rush_ir_writes(call, k)) rush_c_copy(e, call->in[k], wide.in[k]);
    }
}

void rush_print_call(rush_emitter *e, const rush_ir_node *call) {
    rush_call_emitter *emit = emitter_for(call);
    if (!emit) refuse(e, call);
    else if (call->op->widens) emit_widened(e, call, emit);
    else emit(e, call);
}
