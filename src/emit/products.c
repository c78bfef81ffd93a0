// Matrix products, as calls of the GEMM kernel.
#include "emit/emit.h"
#include "ops/drivers/gemm.h"

void rush_c_multiply(rush_emitter *e, rush_dtype dtype, rush_gemm g, const char *a, const char *b, const char *c,
                     const char *addend, const char *epilogue) {
    if (rush_normalise_product(&g, addend)) {
        const char *held = a;
        a = b, b = held;
    }
    RUSH_SAY(e,
             "%s(&(rush_gemm){%" PRId64 ", %" PRId64 ", %" PRId64 ", {%s, %" PRId64 ", %" PRId64 "}, {%s, %" PRId64
             ", %" PRId64 "},",
             rush_c_kernel(e, "kernels/linalg/gemm.h", "gemm", dtype), g.m, g.n, g.k, a, g.a.row_stride,
             g.a.column_stride, b, g.b.row_stride, g.b.column_stride);
    RUSH_SAY(e, "    %s, %s, %" PRId64 ", %" PRId64 ", %d, {%s}}, %s);", c, addend ? addend : "NULL", g.c_stride,
             g.addend_stride, g.by_dots, epilogue ? epilogue : "0", rush_c_room(e, rush_product_scratch(&g, dtype)));
}

static const char *address_if_any(rush_emitter *e, rush_operand o) { return o.kind ? rush_c_address(e, o) : NULL; }

void rush_print_product(rush_emitter *e, const rush_ir_node *call, const rush_fusion_group *epilogue) {
    const char *c = rush_c_address(e, *call->out);
    if (epilogue && !epilogue->tiling.n_accesses) epilogue = NULL;
    if (epilogue) {
        rush_c_tile_job(e, epilogue, NULL);
        RUSH_SAY(e, "const epilogue_job epilogue = {&job, %s, %s};", c, rush_c_tile_scratch(e, &epilogue->tiling));
    }
    rush_c_multiply(e, call->compute, *call->gemm, rush_c_address(e, call->in[0]), rush_c_address(e, call->in[1]), c,
                    call->n_in > 2 ? address_if_any(e, call->in[2]) : NULL,
                    epilogue ? "run_epilogue, &epilogue" : NULL);
}

void rush_emit_affine(rush_emitter *e, const rush_ir_node *call) {
    const rush_dtype dtype = call->out->dtype;
    const rush_operand x = rush_c_packed(e, call->in[0], dtype), weight = call->in[1],
                       bias = rush_c_packed(e, call->in[2], dtype);
    const int64_t n = weight.shape[0], k = weight.shape[1];
    rush_c_multiply(
        e, dtype,
        (rush_gemm){
            call->out->numel / n, n, k, {NULL, k, 1}, {NULL, weight.strides[1], weight.strides[0]}, .c_stride = n},
        rush_c_address(e, x), rush_c_address(e, weight), rush_c_address(e, *call->out), address_if_any(e, bias), NULL);
}

// Where matrix i of the batch starts.
static const char *batch_address(rush_emitter *e, rush_operand o, const rush_operand *out) {
    const rush_tensor layout = rush_layout_of(&o);
    const int ndim = out->ndim - 2;
    int64_t strides[RUSH_MAX_DIMS];
    for (int d = 0; d < ndim; d++) strides[d] = rush_broadcast_stride(&layout, d, out->ndim);
    return rush_c_format("(%s *)%s + offset_at(i, %d, batch, (const int64_t[])%s)", rush_c_type(o.dtype),
                         rush_c_address(e, o), ndim, rush_c_ints(strides, ndim));
}

static rush_matrix last_two_strides(const rush_operand *o) {
    return (rush_matrix){NULL, o->strides[o->ndim - 2], o->strides[o->ndim - 1]};
}

void rush_emit_matrix_product(rush_emitter *e, const rush_ir_node *call) {
    const rush_operand *a = &call->in[0], *b = &call->in[1], *out = call->out;
    const int64_t m = out->shape[out->ndim - 2], n = out->shape[out->ndim - 1];
    RUSH_SAY(e, "static const int64_t batch[] = %s;", rush_c_ints(out->shape, out->ndim - 2));
    RUSH_SAY(e, "for (int64_t i = 0; i < %" PRId64 "; i++)", rush_product(out->shape, out->ndim - 2));
    rush_c_multiply(e, out->dtype,
                    (rush_gemm){m, n, a->shape[a->ndim - 1], last_two_strides(a), last_two_strides(b), .c_stride = n},
                    batch_address(e, *a, out), batch_address(e, *b, out), batch_address(e, *out, out), NULL, NULL);
}
