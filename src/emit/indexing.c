// The ops that read or write at positions that tensors list, through the runtime's move_blocks.
#include "emit/emit.h"

void rush_c_check_indices(rush_emitter *e, rush_operand indices, int64_t lowest, int64_t size, int64_t ignored) {
    RUSH_SAY(e, "if (!indices_fit(%s, %" PRId64 ", (const int64_t[])%s)) return 1;", rush_c_address(e, indices),
             indices.numel, rush_c_ints((int64_t[]){lowest, size, ignored}, 3));
}

// Each position of `listed` meets the element of `indexed` that `strides` and the indices lead to.
typedef struct {
    rush_operand indexed, listed;
    int64_t strides[RUSH_MAX_DIMS];
    const rush_operand *indices;  // laid out to broadcast with `listed`, for the dimensions from `dim` on
    int n_indices, dim;
    const char *action;
    rush_reducer how;
} move;

static int64_t stride_within(const rush_operand *o, int d, int ndim) {
    const rush_tensor layout = rush_layout_of(o);
    return rush_broadcast_stride(&layout, d, ndim);
}

static void print_move(rush_emitter *e, const move *m) {
    const rush_operand *listed = &m->listed;
    if (rush_pending() || !listed->numel) return;
    int end = listed->ndim;
    int64_t block = 1, strides[RUSH_MAX_DIMS];
    for (; end > 0; block *= listed->shape[--end]) {
        bool joins = m->strides[end - 1] == block && listed->strides[end - 1] == block;
        for (int k = 0; k < m->n_indices; k++) joins &= !stride_within(&m->indices[k], end - 1, listed->ndim);
        if (!joins && listed->shape[end - 1] != 1) break;
    }
    RUSH_SAY(e, "const index_list indices[] = {");
    for (int k = 0; k < m->n_indices; k++) {
        for (int d = 0; d < end; d++) strides[d] = stride_within(&m->indices[k], d, listed->ndim);
        const bool has_dim = m->indexed.ndim > 0;
        RUSH_SAY(e, "    {%s, (const int64_t[])%s, %" PRId64 ", %" PRId64 "},", rush_c_address(e, m->indices[k]),
                 rush_c_ints(strides, end), has_dim ? m->indexed.shape[m->dim + k] : 1,
                 has_dim ? m->indexed.strides[m->dim + k] : 0);
    }
    RUSH_SAY(e, "};");
    const bool combines = strcmp(m->action, "COMBINES") == 0;
    RUSH_SAY(e, "move_blocks(&(block_move){%s, %s, %d, %s, %s, %d, %" PRId64 ", %d, %d, indices,", m->action,
             combines ? rush_c_kernel(e, "kernels/reduction/reduce.h", "combine_rows", listed->dtype) : "NULL", m->how,
             rush_c_address(e, m->indexed), rush_c_address(e, *listed), rush_dtypes[listed->dtype].size, block, end,
             m->n_indices);
    RUSH_SAY(e, "    (const int64_t[])%s, (const int64_t[])%s, (const int64_t[])%s});", rush_c_ints(listed->shape, end),
             rush_c_ints(m->strides, end), rush_c_ints(listed->strides, end));
}

static rush_operand expanded(rush_operand o, rush_ints shape) {
    int64_t strides[RUSH_MAX_DIMS];
    for (int d = 0; d < shape.count; d++) strides[d] = stride_within(&o, d, shape.count);
    return rush_c_relayout(o, shape, strides);
}

// As checked int64. What is only broadcast is neither copied nor checked again.
static rush_operand usable_index(rush_emitter *e, rush_operand index, int64_t lowest, int64_t size) {
    int64_t shape[RUSH_MAX_DIMS];
    for (int d = 0; d < index.ndim; d++) shape[d] = index.strides[d] ? index.shape[d] : index.shape[d] > 0;
    rush_operand packed =
        rush_c_packed(e, rush_c_relayout(index, (rush_ints){shape, index.ndim}, index.strides), RUSH_INT64);
    rush_c_check_indices(e, packed, lowest, size, lowest);
    return expanded(packed, rush_operand_shape(&index));
}

// prim_index, prim_index_put and prim_index_add.
void rush_emit_picking(rush_emitter *e, const rush_ir_node *call) {
    prim_index_attrs a;  // all three have these attributes
    memcpy(&a, call->attrs, sizeof a);
    const bool takes = call->op == &rush_op_prim_index;
    const int fixed = call->op->schema->inputs, count = call->n_in - fixed, dim = (int)a.dim;
    const rush_operand t = takes ? call->in[0] : *call->out;
    const int trailing = t.ndim - dim - count;
    rush_operand *indices = rush_scratch(count, sizeof *indices);
    if (!indices) return;
    rush_dims middle = {0}, shape, padded;
    int64_t strides[RUSH_MAX_DIMS] = {0};
    for (int k = 0; k < count; k++) {
        const rush_operand index =
            usable_index(e, call->in[fixed + k], a.wraps ? -t.shape[dim + k] : 0, t.shape[dim + k]);
        rush_broadcast(&middle, rush_operand_shape(&index));
        rush_set_dims(&padded, rush_operand_shape(&index));
        for (int d = 0; d < index.ndim; d++) strides[d] = index.strides[d];
        for (int d = 0; d < trailing; d++) rush_push_dim(&padded, 1);
        indices[k] = rush_c_relayout(index, rush_ints_of(&padded), strides);
    }
    rush_set_dims(&shape, (rush_ints){t.shape, dim});
    rush_push_dims(&shape, middle.items, middle.count);
    rush_push_dims(&shape, t.shape + dim + count, trailing);
    move m = {t,
              takes ? *call->out : expanded(call->in[1], rush_ints_of(&shape)),
              {0},
              indices,
              count,
              dim,
              takes                                 ? "TAKES"
              : call->op == &rush_op_prim_index_put ? "PUTS"
                                                    : "COMBINES",
              RUSH_SUM};
    for (int d = 0; d < dim; d++) m.strides[d] = t.strides[d];
    for (int d = 1; d <= trailing; d++) m.strides[shape.count - d] = t.strides[t.ndim - d];
    if (!takes) rush_c_copy(e, t, call->in[0]);
    print_move(e, &m);
}

// gather and the three scatters.
void rush_emit_gathering(rush_emitter *e, const rush_ir_node *call) {
    int64_t asked;  // the first attribute of all four
    memcpy(&asked, call->attrs, sizeof asked);
    const bool takes = call->op == &rush_op_gather;
    const rush_operand t = takes ? call->in[0] : *call->out;
    const int dim = rush_wrap_dim(asked, t.ndim);
    const rush_operand index = usable_index(e, call->in[1], 0, t.ndim ? t.shape[dim] : 1);
    if (!takes) rush_c_copy(e, t, call->in[0]);
    if (!index.numel) return;
    move m = {t,
              takes ? *call->out : expanded(call->in[2], rush_operand_shape(&index)),
              {0},
              &index,
              1,
              dim,
              takes                               ? "TAKES"
              : call->op == &rush_op_prim_scatter ? "PUTS"
                                                  : "COMBINES",
              call->op == &rush_op_prim_scatter_reduce ? ((const prim_scatter_reduce_attrs *)call->attrs)->reducer
                                                       : RUSH_SUM};
    for (int d = 0; d < t.ndim; d++) m.strides[d] = d == dim ? 0 : t.strides[d];
    print_move(e, &m);
}

void rush_emit_labels(rush_emitter *e, const rush_ir_node *call) {
    const checked_labels_attrs *a = call->attrs;
    const rush_operand labels = rush_c_packed(e, call->in[0], RUSH_INT64);
    rush_c_check_indices(e, labels, 0, a->classes, a->ignore_index);
    RUSH_SAY(e, "const int64_t *labels = %s, ignored = %s;", rush_c_address(e, labels),
             rush_c_ints(&a->ignore_index, 1));
    RUSH_SAY(e, "int64_t *out = %s;", rush_c_address(e, *call->out));
    RUSH_SAY(e, "for (int64_t i = 0; i < %" PRId64 "; i++) out[i] = labels[i] == ignored ? 0 : labels[i];",
             labels.numel);
}
