// The axes of nodes, and positions in buffers.
//
// A tensor's own shape says little: a reshape changes it for nothing, and it has dimensions that no op tells apart. So
// each node starts with as few axes as its strides allow. Then axes are split, only where some neighbour needs it.
#include "compile/nests/statement.h"

// ---- One node

static void find_product_axes(rush_node_axes *axes, const rush_ir_node *node) {
    const rush_gemm *g = node->gemm;
    const bool has_bias = node->n_in > 2 && node->in[2].kind;
    *axes = (rush_node_axes){
        .count = 3,
        .n_operands = 3 + has_bias,
        .is_fixed = true,
        .operands = {&node->in[0], &node->in[1], has_bias ? &node->in[2] : NULL},
        .sizes = {g->m, g->n, g->k},
        .strides = {{g->a.row_stride, 0, g->a.column_stride}, {0, g->b.column_stride, g->b.row_stride}, {0, 1, 0}}};
    axes->operands[2 + has_bias] = node->out;
    axes->strides[2 + has_bias][RUSH_AXIS_M] = g->n;
    axes->strides[2 + has_bias][RUSH_AXIS_N] = 1;
    for (int k = 0; k < axes->n_operands; k++) {
        for (int a = 0; a < 3; a++) axes->strides[k][a] *= axes->sizes[a] > 1;
    }
}

static int64_t broadcast_stride(const rush_operand *o, const rush_operand *model, int d) {
    const int own = d + o->ndim - model->ndim;
    return o->kind != RUSH_IN_BUFFER || own < 0 || o->shape[own] == 1 ? 0 : o->strides[own];
}

// A reduction's result is packed.
static int64_t reduced_stride(const rush_ir_node *node, int d) {
    int64_t stride = node->reduced >> d & 1 ? 0 : 1;
    while (++d < node->in->ndim) stride *= node->reduced >> d & 1 ? 1 : node->in->shape[d];
    return stride;
}

static bool add_inner_axis(rush_node_axes *axes, int64_t size, const int64_t *strides) {
    bool merges = axes->count > 0;
    for (int k = 0; merges && k < axes->n_operands; k++)
        merges = axes->strides[k][axes->count - 1] == strides[k] * size;
    if (!merges && axes->count == RUSH_AXES) return false;
    if (!merges) axes->sizes[axes->count++] = 1;
    axes->sizes[axes->count - 1] *= size;
    for (int k = 0; k < axes->n_operands; k++) axes->strides[k][axes->count - 1] = strides[k];
    return true;
}

bool rush_find_axes(rush_node_axes *axes, const rush_ir_node *node) {
    if (node->kind == RUSH_IR_MATMUL) {
        find_product_axes(axes, node);
        return true;
    }
    const bool reduces = node->op->lowering == RUSH_LOWER_REDUCTION;
    const int reads = node->op->formula ? node->n_in : 1;
    const rush_operand *model = reduces ? node->in : node->out;
    *axes = (rush_node_axes){.n_operands = reads + 1};
    for (int k = 0; k < reads; k++) axes->operands[k] = reduces ? node->in : &node->out[k - reads];
    axes->operands[reads] = node->out;

    int order[RUSH_MAX_DIMS];
    rush_order_by_stride(order, (rush_ints){model->strides, model->ndim});
    for (int i = model->ndim - 1; i >= 0; i--) {
        const int d = order[i];
        int64_t strides[RUSH_MAX_OPERANDS + 1];
        if (model->shape[d] == 1) continue;
        for (int k = 0; k < reads; k++) strides[k] = broadcast_stride(axes->operands[k], model, d);
        strides[reads] = reduces ? reduced_stride(node, d) : model->strides[d];
        if (!add_inner_axis(axes, model->shape[d], strides)) return false;
    }
    return true;
}

// ---- Agreeing

// The splits of a buffer that no statement could define have no last one.
static rush_splits *splits_of(rush_splits *all, const rush_operand *o) {
    return o->kind == RUSH_IN_BUFFER && all[o->index].count ? &all[o->index] : NULL;
}

// Whether an axis takes one of a few equal parts of a dimension, such as the half of a row.
static bool takes_a_part(const rush_splits *splits, const rush_operand *o, int64_t size, int64_t stride) {
    enum { SHORTEST_PART = 32, MOST_PARTS = 8 };
    const int64_t span = size * stride;
    int i = 0;
    while (i + 1 < splits->count && splits->at[i] <= stride) i++;
    return size >= SHORTEST_PART && splits->at[i] <= MOST_PARTS * span &&
           o->offset / rush_dtypes[o->dtype].size % span == 0;
}

static bool split_buffers(rush_splits *all, const rush_node_axes *axes) {
    bool changed = false;
    for (int k = 0; k < axes->n_operands; k++) {
        rush_splits *splits = splits_of(all, axes->operands[k]);
        if (!splits) continue;
        const int before = splits->count;
        const int64_t *strides = axes->strides[k], numel = splits->at[before - 1];
        for (int a = 0; a < axes->count; a++) {
            if (strides[a] > 1 && strides[a] < numel) rush_add_split(splits, strides[a]);
        }
        for (int a = 0; a < axes->count; a++) {
            const int64_t span = axes->sizes[a] * strides[a];
            if (span > 0 && span < numel && takes_a_part(splits, axes->operands[k], axes->sizes[a], strides[a]))
                rush_add_split(splits, span);
        }
        changed |= splits->count != before;
    }
    return changed;
}

static void split_axis(rush_node_axes *axes, int a, int64_t inner) {
    const size_t bytes = (axes->count++ - a) * sizeof(int64_t);
    memmove(axes->sizes + a + 1, axes->sizes + a, bytes);
    axes->sizes[a] /= inner;
    axes->sizes[a + 1] = inner;
    for (int k = 0; k < axes->n_operands; k++) {
        memmove(axes->strides[k] + a + 1, axes->strides[k] + a, bytes);
        axes->strides[k][a] *= inner;
    }
}

static bool split_node(rush_splits *all, rush_node_axes *axes) {
    const int before = axes->count;
    for (int k = 0; !axes->is_fixed && k < axes->n_operands; k++) {
        const rush_splits *splits = splits_of(all, axes->operands[k]);
        for (int i = 0; splits && i < splits->count; i++) {
            for (int a = 0; a < axes->count && axes->count < RUSH_AXES; a++) {
                const int64_t stride = axes->strides[k][a], at = splits->at[i];
                if (stride > 0 && stride < at && at % stride == 0 && at / stride < axes->sizes[a] &&
                    axes->sizes[a] % (at / stride) == 0)
                    split_axis(axes, a, at / stride);
            }
        }
    }
    return axes->count != before;
}

rush_splits *rush_agree_on_axes(const rush_nesting *n, rush_node_axes *const *axes) {
    enum { MOST_ROUNDS = 16 };  // what has not agreed by then goes through memory
    rush_splits *all = RUSH_TAKE(n->scratch, n->n_buffers, rush_splits);
    if (!all) return NULL;
    for (int i = 0; i < n->n_nodes; i++) {
        const rush_operand *out = n->nodes[i].out;
        if (axes[i]) rush_add_split(&all[out->index], n->buffers[out->index].bytes / rush_dtypes[out->dtype].size);
    }
    for (int round = 0, quiet = 0; round < MOST_ROUNDS && !quiet; round++) {
        quiet = true;
        for (int turn = 0; turn < n->n_nodes; turn++) {
            rush_node_axes *own = axes[round % 2 ? n->n_nodes - 1 - turn : turn];
            if (own && split_node(all, own)) quiet = false;
            if (own && split_buffers(all, own)) quiet = false;
        }
    }
    return all;
}

// ---- Positions

static const rush_coordinate nowhere = {.axis = -1};

static int axis_with_stride(const rush_statement *s, int64_t stride) {
    for (int d = 0; d < s->n_axes; d++) {
        const int64_t unit = s->strides[d];
        if (unit && stride >= unit && stride % unit == 0 && stride / unit < s->sizes[d]) return d;
    }
    return -1;
}

bool rush_find_position(rush_position *position, const rush_statement *s, const rush_node_axes *axes, int k) {
    const rush_operand *o = axes->operands[k];
    const int64_t size = rush_dtypes[o->dtype].size;
    if (o->dtype != s->dtype || o->offset % size) return false;
    for (int d = 0; d < RUSH_AXES; d++) {
        position->at[d] = nowhere;
        if (d < s->n_axes && s->strides[d]) position->at[d].base = o->offset / size / s->strides[d] % s->sizes[d];
    }
    for (int a = 0; a < axes->count; a++) {
        if (!axes->strides[k][a]) continue;
        const int d = axis_with_stride(s, axes->strides[k][a]);
        if (d < 0 || position->at[d].axis >= 0) return false;
        rush_coordinate *c = &position->at[d];
        c->axis = a;
        c->step = axes->strides[k][a] / s->strides[d];
        if (c->base + c->step * (axes->sizes[a] - 1) >= s->sizes[d]) return false;
    }
    return true;
}

rush_position rush_own_position(void) {
    rush_position position;
    for (int d = 0; d < RUSH_AXES; d++) position.at[d] = (rush_coordinate){.axis = d, .step = 1};
    return position;
}

rush_position rush_follow_read(const rush_source_read *read, const rush_position *at) {
    rush_position position;
    for (int d = 0; d < RUSH_AXES; d++) {
        const rush_coordinate c = read->position.at[d], via = c.axis < 0 ? nowhere : at->at[c.axis];
        position.at[d] =
            (rush_coordinate){.axis = via.axis, .step = c.step * via.step, .base = c.base + c.step * via.base};
    }
    return position;
}
