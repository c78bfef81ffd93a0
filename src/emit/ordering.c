// The ops that give positions along the last dimension: of extremes, of a sorted order, and within one.
#include "emit/emit.h"

static const char sorting[] = "kernels/reduction/sort.h";

// Starts a loop, which the caller ends, in which `row` is each row of the first input and `out` is its results.
static rush_operand start_rows(rush_emitter *e, const rush_ir_node *call, int64_t *length) {
    const rush_operand *first = call->in, in = rush_c_packed(e, *first, rush_dtypes[first->dtype].compute);
    const int64_t rows = rush_product(first->shape, first->ndim - 1);
    *length = first->ndim ? first->shape[first->ndim - 1] : 1;
    RUSH_SAY(e, "for (int64_t i = 0; i < %" PRId64 "; i++) {", rows);
    RUSH_SAY(e, "    const void *row = (%s *)%s + i * %" PRId64 ";", rush_c_type(in.dtype), rush_c_address(e, in),
             *length);
    RUSH_SAY(e, "    int64_t *out = (int64_t *)%s + i * %" PRId64 ";", rush_c_address(e, *call->out),
             call->out->numel / rows);
    return in;
}

static const char *spare(rush_emitter *e, int64_t length) { return rush_c_room(e, 4 * length * sizeof(int64_t)); }

void rush_emit_extreme_position(rush_emitter *e, const rush_ir_node *call) {
    int64_t length;
    const rush_dtype dtype = start_rows(e, call, &length).dtype;
    RUSH_SAY(e, "    *out = %s(%d, row, %" PRId64 ");\n    }",
             rush_c_kernel(e, "kernels/reduction/reduce.h", "find_extreme", dtype),
             ((const argminmax_attrs *)call->attrs)->largest ? RUSH_MAXIMUM : RUSH_MINIMUM, length);
}

void rush_emit_order(rush_emitter *e, const rush_ir_node *call) {
    int64_t length;
    const rush_dtype dtype = start_rows(e, call, &length).dtype;
    RUSH_SAY(e, "    %s(out, (void *)(%s), row, %" PRId64 ", %d);\n    }", rush_c_kernel(e, sorting, "argsort", dtype),
             spare(e, length), length, ((const prim_argsort_attrs *)call->attrs)->descending);
}

void rush_emit_ranks(rush_emitter *e, const rush_ir_node *call) {
    const prim_topk_attrs *a = call->attrs;
    int64_t length;
    const rush_dtype dtype = start_rows(e, call, &length).dtype;
    RUSH_SAY(e, "    %s(%d, out, (void *)(%s), row, %" PRId64 ", %" PRId64 ", %d);\n    }",
             rush_c_kernel(e, sorting, "rank", dtype), (int)a->ranking, spare(e, length), length, rush_larger(a->k, 1),
             a->descending);
}

void rush_emit_search(rush_emitter *e, const rush_ir_node *call) {
    const rush_operand values = rush_c_packed(e, call->in[1], rush_dtypes[call->in->dtype].compute);
    const int64_t count = values.numel / rush_product(call->in->shape, call->in->ndim - 1);
    int64_t length;
    start_rows(e, call, &length);
    RUSH_SAY(e, "    %s(out, row, %" PRId64 ", (%s *)%s + i * %" PRId64 ", %" PRId64 ", %d);\n    }",
             rush_c_kernel(e, sorting, "search", values.dtype), length, rush_c_type(values.dtype),
             rush_c_address(e, values), count, count, ((const prim_searchsorted_attrs *)call->attrs)->right);
}
