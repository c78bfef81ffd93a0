// Convolution, pooling, resampling and the channel norms. Their kernels see row-major images, so a channels-last one
// is copied. A convolution is a matrix product with its image's patches, one sample and group at a time.
#include "emit/emit.h"
#include "ops/nn/resample.h"

static const char *input(rush_emitter *e, const rush_operand *o) {
    return rush_c_address(e, rush_c_packed(e, *o, o->dtype));
}

// Where a kernel writes a result, which rush_c_copy must then take it from.
static rush_operand room_for(rush_emitter *e, const rush_operand *out) {
    return out->contiguous ? *out : rush_c_scratch(e, out->dtype, rush_operand_shape(out), NULL);
}

static rush_ints axes_of(const rush_operand *o) { return rush_axes_of(rush_operand_shape(o)); }
static int64_t pixels_of(const rush_operand *o) { return rush_product(o->shape + 2, o->ndim - 2); }

static const char *on_axes(rush_ints values, int64_t absent) {
    return rush_c_ints(
        (int64_t[]){rush_on_axis(values, 0, absent), rush_on_axis(values, 1, absent), rush_on_axis(values, 2, absent)},
        3);
}

typedef struct {
    rush_ints window, stride, padding, dilation;
    bool adapts;  // if there is no window
} windows;

// Three rush_pooled_axis.
static const char *pooled_axes(const rush_operand *x, const rush_operand *y, windows w) {
    const char *axes[3];
    for (int d = 0; d < 3; d++)
        axes[d] = rush_c_ints((int64_t[]){rush_on_axis(axes_of(x), d, 1), rush_on_axis(axes_of(y), d, 1),
                                          rush_on_axis(w.window, d, !w.adapts), rush_on_axis(w.stride, d, 1),
                                          rush_on_axis(w.padding, d, 0), rush_on_axis(w.dilation, d, 1)},
                              6);
    return rush_c_format("{%s, %s, %s}", axes[0], axes[1], axes[2]);
}

// Runs a rush_layer_kernel on `args`.
static void run(rush_emitter *e, const char *header, const char *function, rush_dtype dtype, int64_t items,
                int64_t scratch) {
    RUSH_SAY(e, "%s(&args, 0, %" PRId64 ", %s);", rush_c_kernel(e, header, function, dtype), items,
             rush_c_room(e, scratch));
}

static void zero(rush_emitter *e, rush_operand o) {
    RUSH_SAY(e, "memset(%s, 0, %" PRId64 ");", rush_c_address(e, o), o.numel * rush_dtypes[o.dtype].size);
}

// ---- Convolution

void rush_emit_convolution(rush_emitter *e, const rush_ir_node *call) {
    prim_convolution_attrs a;  // all three have these attributes
    memcpy(&a, call->attrs, sizeof a);
    const bool makes_x = call->op == &rush_op_convolution_backward_input,
               makes_w = call->op == &rush_op_convolution_backward_weight;
    const rush_dtype dtype = call->out->dtype;
    const rush_operand first = rush_c_packed(e, call->in[0], dtype), second = rush_c_packed(e, call->in[1], dtype),
                       out = room_for(e, call->out);
    const rush_operand x = makes_x ? out : first, w = makes_w ? out : second,
                       y = makes_x   ? first
                           : makes_w ? second
                                     : out;
    if (rush_pending()) return;
    const int64_t inputs = w.shape[1], outputs = w.shape[0] / a.groups, taps = inputs * pixels_of(&w),
                  results = pixels_of(&y);
    const rush_operand columns = rush_c_scratch(e, dtype, RUSH_INTS(taps, results), NULL);
    const char *type = rush_c_type(dtype);
    if (makes_w) zero(e, out);
    if (!makes_x) zero(e, columns);  // for padding at the far end
    RUSH_SAY(e, "rush_patch_args args = {%s, NULL, %s};",
             pooled_axes(&x, &y, (windows){axes_of(&w), a.stride, a.padding, a.dilation}), rush_c_address(e, columns));
    RUSH_SAY(e, "for (int64_t i = 0; i < %" PRId64 "; i++) {", x.shape[0] * a.groups);
    RUSH_SAY(e, "%s *y = (%s *)%s + i * %" PRId64 ", *weights = (%s *)%s + i %% %" PRId64 " * %" PRId64 ";", type, type,
             rush_c_address(e, y), outputs * results, type, rush_c_address(e, w), a.groups, outputs * taps);
    RUSH_SAY(e, "args.x = (%s *)%s + i * %" PRId64 ";", type, rush_c_address(e, x), inputs * pixels_of(&x));
    if (!makes_x) run(e, "kernels/nn/patches.h", "copy_patches", dtype, inputs, 0);
    if (makes_x)
        rush_c_multiply(e, dtype,
                        (rush_gemm){taps, results, outputs, {NULL, 1, taps}, {NULL, results, 1}, .c_stride = results},
                        "weights", "y", "args.columns", NULL, NULL);
    else if (makes_w)
        rush_c_multiply(e, dtype,
                        (rush_gemm){outputs,
                                    taps,
                                    results,
                                    {NULL, results, 1},
                                    {NULL, 1, results},
                                    .c_stride = taps,
                                    .addend_stride = taps},
                        "y", "args.columns", "weights", "weights", NULL);
    else
        rush_c_multiply(e, dtype,
                        (rush_gemm){outputs, results, taps, {NULL, taps, 1}, {NULL, results, 1}, .c_stride = results},
                        "weights", "args.columns", "y", NULL, NULL);
    if (makes_x) run(e, "kernels/nn/patches.h", "sum_patches", dtype, inputs, 0);
    RUSH_SAY(e, "}");
    if (makes_w || !call->in[2].kind) {
        rush_c_copy(e, *call->out, out);
        return;
    }
    const int64_t shape[] = {out.shape[1], 1, 1, 1}, strides[] = {call->in[2].strides[0], 0, 0, 0};
    rush_c_map(e, &rush_op_prim_add, dtype, *call->out,
               (rush_operand[]){out, rush_c_relayout(call->in[2], (rush_ints){shape, out.ndim - 1}, strides)}, 2);
}

// ---- Moving pixels

void rush_emit_patches(rush_emitter *e, const rush_ir_node *call) {
    const prim_im2col_attrs *a = call->attrs;
    const rush_operand *x = a->transposed ? call->out : call->in, *columns = a->transposed ? call->in : call->out;
    const char *from = input(e, call->in), *to = rush_c_address(e, *call->out);
    RUSH_SAY(e, "rush_patch_args args = {%s, %s, %s};",
             pooled_axes(x, columns, (windows){a->window, a->stride, a->padding, a->dilation}),
             a->transposed ? to : from, a->transposed ? from : to);
    run(e, "kernels/nn/patches.h", a->transposed ? "sum_patches" : "copy_patches", x->dtype, x->shape[0] * x->shape[1],
        0);
}

void rush_emit_borders(rush_emitter *e, const rush_ir_node *call) {
    const prim_pad_attrs *a = call->attrs;
    const rush_operand *x = a->transposed ? call->out : call->in, *y = a->transposed ? call->in : call->out,
                       out = room_for(e, call->out);
    const char *from = input(e, call->in), *to = rush_c_address(e, out);
    RUSH_SAY(e, "rush_border_args args = {%d, 1, %s, %s, %s, %s, %s};", (int)a->mode, on_axes(axes_of(x), 1),
             on_axes(axes_of(y), 1), on_axes(a->before, 0), a->transposed ? to : from, a->transposed ? from : to);
    run(e, "kernels/nn/patches.h", a->transposed ? "sum_borders" : "copy_borders", x->dtype, x->shape[0] * x->shape[1],
        0);
    rush_c_copy(e, *call->out, out);
}

// ---- Pooling

void rush_emit_maxima(rush_emitter *e, const rush_ir_node *call) {
    const prim_max_pool_with_indices_attrs *a = call->attrs;
    const rush_operand *x = call->in, y = room_for(e, call->out), positions = room_for(e, call->out + 1);
    const char *from = input(e, x);
    if (rush_pending()) return;
    const int64_t channels = x->shape[0] * x->shape[1], pixels = pixels_of(&y), vectors = pixels_of(x) + 2 * pixels + 1;
    RUSH_SAY(e, "rush_max_pool_args args = {%" PRId64 ", false, %s, %s, %s, %s};", channels,
             pooled_axes(x, &y, (windows){a->window, a->stride, a->padding, a->dilation, true}), from,
             rush_c_address(e, y), rush_c_address(e, positions));
    RUSH_SAY(e, "%s(&args, 0, rush_ceil_div(args.channels, LANES_%s), %s);",
             rush_c_kernel(e, "kernels/nn/pooling.h", "max_pool", x->dtype), rush_c_suffix(x->dtype),
             rush_c_room(e, vectors * RUSH_WIDEST_VECTOR + 2 * (pixels + 2) * sizeof(int64_t)));
    rush_c_copy(e, call->out[0], y), rush_c_copy(e, call->out[1], positions);
}

void rush_emit_spread_maxima(rush_emitter *e, const rush_ir_node *call) {
    const rush_operand *out = call->out, x = room_for(e, out);
    const char *grad = input(e, &call->in[0]), *positions = input(e, &call->in[1]);
    RUSH_SAY(e, "rush_max_pool_args args = {%" PRId64 ", false, %s, %s, %s, %s};", out->shape[0] * out->shape[1],
             pooled_axes(out, call->in, (windows){.adapts = true}), rush_c_address(e, x), grad, positions);
    run(e, "kernels/nn/pooling.h", "max_pool_backward", out->dtype, out->shape[0] * out->shape[1], 0);
    rush_c_copy(e, *out, x);
}

static const char *table(rush_emitter *e, const void *values, int64_t count, rush_dtype dtype) {
    rush_tensor *t = rush_pending() ? NULL : rush_from_data(values, RUSH_INTS(count), dtype);
    return t ? rush_c_address(e, rush_c_constant(e, t)) : "";
}

void rush_emit_resampling(rush_emitter *e, const rush_ir_node *call) {
    const rush_dtype dtype = call->out->dtype;
    const rush_operand y = room_for(e, call->out);
    const char *x = input(e, call->in);
    if (!call->in->numel) {
        zero(e, *call->out);
        return;
    }
    rush_band bands[3];
    rush_find_bands(bands, call->attrs, axes_of(call->in), axes_of(call->out), dtype);
    RUSH_SAY(e, "rush_resample_args args = {1, {");
    for (const rush_band *b = bands; b < bands + 3; b++) {
        const char *first = table(e, b->first, b->to, RUSH_INT64), *count = table(e, b->count, b->to, RUSH_INT64);
        RUSH_SAY(e, "    {%" PRId64 ", %" PRId64 ", %" PRId64 ", %s, %s, %s},", b->from, b->to, b->width, first, count,
                 table(e, b->weights, b->to * b->width, dtype));
    }
    RUSH_SAY(e, "}, %s, %s};", x, rush_c_address(e, y));
    run(e, "kernels/nn/resample.h", "resample", dtype, y.numel / bands[2].to,
        bands[2].from * rush_dtypes[dtype].size + 1);
    rush_c_copy(e, *call->out, y);
}

// ---- Channel norms, in the stages of ops/nn/batch_norm.c

static const char norms[] = "kernels/nn/batch_norm.h";

static rush_channel_norm_args describe(rush_emitter *e, const rush_operand *x, int64_t group) {
    rush_channel_norm_args a = {x->shape[0], x->shape[1], pixels_of(x), group};
    a.block_rows = a.inner == 1 ? 256 : rush_ceil_div(4096, rush_larger(a.inner, 1));
    const char *data = input(e, x);
    RUSH_SAY(
        e, "rush_channel_norm_args args = {%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 ", .x = %s};",
        a.outer, a.channels, a.inner, group, a.block_rows, data);
    return a;
}

static void set_input(rush_emitter *e, const char *field, const rush_operand *o, rush_dtype dtype) {
    const char *address = rush_c_address(e, rush_c_packed(e, *o, dtype));
    RUSH_SAY(e, "args.%s = %s;", field, address);
}

static void sum_blocks(rush_emitter *e, const rush_channel_norm_args *a, rush_dtype dtype) {
    const int64_t blocks = rush_ceil_div(a->outer, a->block_rows);
    RUSH_SAY(e, "args.sums = (void *)(%s);", rush_c_room(e, 3 * blocks * a->channels * sizeof(double)));
    run(e, norms, "channel_sums", dtype, a->inner == 1 ? blocks : blocks * a->channels,
        3 * (a->channels + RUSH_WIDEST_VECTOR) * sizeof(double));
}

void rush_emit_moments(rush_emitter *e, const rush_ir_node *call) {
    const rush_channel_norm_args a = describe(e, call->in, ((const batch_norm_stats_attrs *)call->attrs)->group);
    RUSH_SAY(e, "args.mean = %s, args.variance = %s;", rush_c_address(e, call->out[0]),
             rush_c_address(e, call->out[1]));
    sum_blocks(e, &a, call->in->dtype);
    run(e, norms, "channel_moments", call->in->dtype, a.channels / a.group, 0);
}

void rush_emit_channel_norm(rush_emitter *e, const rush_ir_node *call) {
    prim_batch_norm_attrs attrs;  // the backward op has the same
    memcpy(&attrs, call->attrs, sizeof attrs);
    const bool backward = call->op == &rush_op_batch_norm_backward;
    const rush_dtype dtype = call->out->dtype;
    if (!call->out->numel) {
        for (int k = 1; k < call->n_out; k++) zero(e, call->out[k]);
        return;
    }
    const rush_channel_norm_args a = describe(e, &call->in[backward], attrs.group);
    const rush_operand y = room_for(e, call->out);
    set_input(e, backward ? "grad" : "bias", &call->in[backward ? 0 : 2], dtype),
        set_input(e, "weight", &call->in[1 + backward], dtype);
    set_input(e, "mean", &call->in[3], dtype), set_input(e, "variance", &call->in[4], dtype);
    RUSH_SAY(e, "args.eps = %s, args.y = %s, args.factors = %s;", rush_c_double(attrs.eps), rush_c_address(e, y),
             rush_c_room(e, 3 * a.channels * rush_dtypes[dtype].size));
    if (backward) {
        RUSH_SAY(e, "args.own_statistics = %d, args.grad_weight = %s, args.grad_bias = %s;", attrs.own,
                 rush_c_address(e, call->out[1]), rush_c_address(e, call->out[2]));
        sum_blocks(e, &a, dtype);
    }
    run(e, norms, "channel_factors", dtype, a.channels / a.group, 0);
    run(e, norms, "channel_affine", dtype, y.numel / (a.inner == 1 ? a.channels : a.inner), 0);
    rush_c_copy(e, *call->out, y);
}
