// Finds each node's kind, and spells a few ops as pointwise ones, which can fuse.
// Needs: the nodes as they were decoded.
// Keeps: every result's bits, but for the order of a 1x1 convolution's sums. Each node is still a valid call of its op,
// so it can always run as one.
#include "compile/passes/passes.h"
#include "ops/drivers/gemm.h"
#include "ops/drivers/small_integers.h"
#include "kernels/nn/patches.h"
#include "compile/nests/statement.h"

typedef struct {
    rush_plan *plan;
    rush_ir_node *nodes;
    int count, position;
} lowering;

static bool is_kernel_type(rush_dtype dtype) {
    return dtype == RUSH_FLOAT32 || dtype == RUSH_FLOAT64 || dtype == RUSH_INT64;
}

static bool has_packed_rows(const rush_operand *o) { return o->contiguous || o->strides[o->ndim - 1] == 1; }

// The type in which a pointwise node computes; none if its operands would first have to be rounded or wrapped.
static rush_dtype map_type(const rush_ir_node *node) {
    rush_dtype common = node->out->dtype;
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        if (!rush_has_loops(node->in[k].dtype)) return RUSH_AUTO;
    }
    if (!node->op->formula) {
        // A copy converts once: on its way in, or else on its way out. Between equals, it is best left to move bytes.
        const rush_operand *from = &node->out[-1];
        return is_kernel_type(common) ? common
               : from->dtype == common && has_packed_rows(from) && has_packed_rows(node->out)
                   ? RUSH_AUTO
                   : rush_dtypes[from->dtype].compute;
    }
    bool compares = node->op->promotion == RUSH_COMPARE;
    if (compares) {
        rush_tensor a = rush_layout_of(&node->in[0]), b = rush_layout_of(&node->in[1]);
        common = rush_result_type((rush_tensor *[]){&a, &b}, 2);
    }
    if (node->out->numel >= 4096 && rush_find_narrow_loop(node->op, common)) return RUSH_AUTO;  // quicker than a group
    for (const rush_operand *in = node->in; !is_kernel_type(common) && in < node->out; in++) {
        if (in->dtype != common && in->dtype != RUSH_BOOL && !(in->ndim == 0 && rush_is_half(common) && !compares))
            return RUSH_AUTO;
    }
    return rush_dtypes[common].compute;
}

static void keep(lowering *l, rush_ir_node node) {
    // A divisor is checked only if it is an integer.
    if (node.op->formula && node.op->promotion == RUSH_NOT_BOOL && rush_is_float(node.out->dtype))
        node.unchecked = false;
    if ((node.op->formula || node.op->run == rush_copy_last_input) && !node.unchecked) node.compute = map_type(&node);
    if (node.compute && node.kind == RUSH_IR_OPAQUE) node.kind = RUSH_IR_POINTWISE;
    node.position = l->position;
    l->nodes[l->count++] = node;
}

// Its operands are NULL after an error.
static rush_ir_node new_node(lowering *l, const rush_op *op, int count, const rush_operand *in, rush_operand out) {
    rush_operand *operands = RUSH_TAKE(&l->plan->heap, count + 1, rush_operand);
    if (!operands) return (rush_ir_node){0};
    memcpy(operands, in, count * sizeof *in);
    operands[count] = out;
    return (rush_ir_node){
        .op = op, .attrs = op->schema->defaults, .n_in = count, .n_out = 1, .in = operands, .out = operands + count};
}

static void add_map(lowering *l, const rush_op *op, int count, const rush_operand *in, rush_operand out) {
    const rush_ir_node node = new_node(l, op, count, in, out);
    if (node.in) keep(l, node);
}

static void add_copy(lowering *l, rush_operand from, rush_operand to) { add_map(l, &rush_op_clone, 1, &from, to); }

static void lower_cat(lowering *l, const rush_ir_node *node) {
    rush_operand piece = *node->out;
    int d = rush_wrap_dim(((const cat_attrs *)node->attrs)->dim, piece.ndim);
    for (const rush_operand *in = node->in; in < node->out; in++) {
        if (!in->numel) continue;
        piece.shape = in->shape;
        piece.numel = in->numel;
        piece.contiguous = node->out->contiguous && rush_product(in->shape, d) == 1;
        add_copy(l, *in, piece);
        if (!rush_pending()) l->nodes[l->count - 1].is_first_write = true;
        piece.offset += in->shape[d] * piece.strides[d] * rush_dtypes[piece.dtype].size;
    }
}

// Transposed, it cuts the border off. A small image is quicker through its one kernel.
static void lower_padding(lowering *l, const rush_ir_node *node) {
    const prim_pad_attrs *a = node->attrs;
    const rush_operand *image = a->transposed ? node->out : node->in;
    if (a->mode != RUSH_ZERO_FILL || image->numel < RUSH_LARGE_STATEMENT) {
        keep(l, *node);
        return;
    }
    rush_operand inside = a->transposed ? *node->in : *node->out;
    inside.shape = image->shape;
    inside.numel = image->numel;
    inside.contiguous = false;
    for (int d = 0; d < a->before.count; d++)
        inside.offset += a->before.items[d] * inside.strides[2 + d] * rush_dtypes[inside.dtype].size;
    if (!a->transposed) add_copy(l, rush_integer_operand(0), *node->out);
    add_copy(l, a->transposed ? inside : *image, a->transposed ? *image : inside);
}

static void lower_reduction(lowering *l, rush_ir_node node, rush_reducer how) {
    rush_tensor in = rush_layout_of(node.in);
    amax_attrs attrs;  // the first fields of every reduction's
    memcpy(&attrs, node.attrs, sizeof attrs);
    rush_dim_set(attrs.dim, in.ndim, &node.reduced);
    bool divides = node.op->lowering == RUSH_LOWER_MEAN && is_kernel_type(node.out->dtype);
    if (divides) node.op = &rush_op_sum;
    if (is_kernel_type(node.out->dtype) && node.in->kind == RUSH_IN_BUFFER && in.dtype == node.out->dtype && in.numel &&
        rush_is_dense(&in)) {
        node.kind = RUSH_IR_REDUCTION;
        node.compute = in.dtype;
    }
    node.reducer = how;
    keep(l, node);
    if (!divides) return;
    int64_t count = 1;
    for (int d = 0; d < in.ndim; d++) count *= node.reduced >> d & 1 ? in.shape[d] : 1;
    add_map(l, &rush_op_true_divide, 2, (rush_operand[]){*node.out, rush_integer_operand(count)}, *node.out);
}
_Static_assert(sizeof(sum_attrs) == sizeof(mean_attrs), "a mean's attributes serve its sum");

// With one term to a sum, a product is an outer product: a fused multiply-add from zero, as in the kernel.
static void lower_outer_product(lowering *l, const rush_ir_node *node) {
    rush_operand b = node->in[1];
    if (node->op->lowering == RUSH_LOWER_LINEAR) {
        b.ndim = 1;
        b.contiguous = b.strides[0] == 1;
    }
    add_map(l, &rush_op_prim_add_scaled, 3, (rush_operand[]){rush_integer_operand(0), node->in[0], b}, *node->out);
    if (node->n_in > 2 && node->in[2].kind)
        add_map(l, &rush_op_prim_add, 2, (rush_operand[]){*node->out, node->in[2]}, *node->out);
}

static void lower_product(lowering *l, rush_ir_node node) {
    rush_tensor a = rush_layout_of(&node.in[0]), b = rush_layout_of(&node.in[1]);
    bool transposed = node.op->lowering == RUSH_LOWER_LINEAR,
         plain_bias = node.n_in < 3 || !node.in[2].kind || node.in[2].contiguous;
    int64_t k = a.shape[a.ndim - 1], n = node.out->shape[node.out->ndim - 1], m = node.out->numel / n, strides[2];
    if (is_kernel_type(a.dtype) && k == 1) {
        lower_outer_product(l, &node);
        return;
    }
    if (is_kernel_type(a.dtype) && k && plain_bias && a.numel == m * k && b.numel == k * n &&
        rush_strides_for_view(strides, &a, RUSH_INTS(m, k)) && (node.gemm = RUSH_TAKE(&l->plan->heap, 1, rush_gemm))) {
        // The rows may come from any of the leading dimensions, so only the folded strides describe them.
        if (a.contiguous) {
            strides[0] = k;
            strides[1] = 1;
        }
        const int64_t *last = b.strides + b.ndim - 2;
        *node.gemm = (rush_gemm){.m = m,
                                 .n = n,
                                 .k = k,
                                 .a = {NULL, strides[0], strides[1]},
                                 .b = {NULL, last[transposed], last[!transposed]},
                                 .c_stride = n};
        node.kind = RUSH_IR_MATMUL;
        node.compute = a.dtype;
        node.is_small = rush_prepare_small_product(node.gemm, a.dtype);
    }
    keep(l, node);
}

static void add_product(lowering *l, const rush_op *op, int count, const rush_operand *in, rush_operand out) {
    const rush_ir_node node = new_node(l, op, count, in, out);
    if (!rush_pending()) lower_product(l, node);
}

// A packed operand as a matrix.
static rush_operand as_matrix(lowering *l, rush_operand o, int64_t rows) {
    int64_t *dims = RUSH_TAKE(&l->plan->heap, 4, int64_t);
    if (!dims) return o;
    dims[0] = rows;
    dims[1] = dims[2] = o.numel / rows;
    dims[3] = 1;
    o.ndim = 2;
    o.shape = dims;
    o.strides = dims + 2;
    o.contiguous = true;
    return o;
}

static bool has_channels_last(const rush_operand *o) {
    rush_tensor layout = rush_layout_of(o);
    return o->ndim > 3 && rush_has_format(&layout, o->ndim == 4 ? RUSH_CHANNELS_LAST : RUSH_CHANNELS_LAST_3D);
}

// As a product, it can take the batch norm, the activation and the residual that follow it as an epilogue.
static void lower_convolution(lowering *l, const rush_ir_node *node) {
    const rush_operand x = node->in[0], w = node->in[1], bias = node->in[2], y = *node->out;
    const bool is_last = has_channels_last(&x) && has_channels_last(&y);
    const bool is_one_image = x.contiguous && y.contiguous && y.shape[0] == 1;
    if (!rush_mixes_only_channels(node) || !(is_last || is_one_image) || !(w.contiguous || has_channels_last(&w)) ||
        (bias.kind && !bias.contiguous)) {
        keep(l, *node);
        return;
    }
    const int64_t outputs = w.shape[0], pixels = y.numel / outputs;
    if (is_last) {
        const rush_operand in[] = {as_matrix(l, x, pixels), as_matrix(l, w, outputs), bias};
        add_product(l, &rush_op_prim_addmm, 3, in, as_matrix(l, y, pixels));
        return;
    }
    const rush_operand in[] = {as_matrix(l, w, outputs), as_matrix(l, x, w.shape[1])}, out = as_matrix(l, y, outputs);
    add_product(l, &rush_op_prim_mm, 2, in, out);
    if (bias.kind) add_map(l, &rush_op_prim_add, 2, (rush_operand[]){out, as_matrix(l, bias, outputs)}, out);
}

// Without d, the slope can join the forward op's loop, and be kept in place of its input.
static void lower_slope(lowering *l, const rush_ir_node *node) {
    const rush_operand d = node->in[0], x = node->in[1], out = *node->out;
    if (!is_kernel_type(out.dtype) || d.dtype != out.dtype || x.dtype != out.dtype || x.numel != out.numel ||
        d.kind != RUSH_IN_BUFFER || d.index == out.index) {
        keep(l, *node);
        return;
    }
    add_map(l, node->op, 2, (rush_operand[]){rush_integer_operand(1), x}, out);
    add_map(l, &rush_op_mul, 2, (rush_operand[]){d, out}, out);
}

static void lower(lowering *l, const rush_ir_node *node) {
    const rush_op *op = node->op;
    switch (op->lowering) {
        case RUSH_LOWER_ZEROS: add_copy(l, rush_integer_operand(0), *node->out); break;
        case RUSH_LOWER_CONCATENATION: lower_cat(l, node); break;
        case RUSH_LOWER_PADDING: lower_padding(l, node); break;
        case RUSH_LOWER_REDUCTION: lower_reduction(l, *node, op->reducer); break;
        case RUSH_LOWER_MEAN: lower_reduction(l, *node, RUSH_SUM); break;
        case RUSH_LOWER_PRODUCT:
        case RUSH_LOWER_LINEAR: lower_product(l, *node); break;
        case RUSH_LOWER_CONVOLUTION: lower_convolution(l, node); break;
        case RUSH_LOWER_CALL:
            if (op->paired_loops) lower_slope(l, node);
            else if (op->run != rush_leave_as_is) keep(l, *node);
    }
}

static int most_nodes_from(const rush_ir_node *node) {
    const rush_op *op = node->op;
    if (op->lowering == RUSH_LOWER_CONCATENATION) return node->n_in;
    return 1 + (op->lowering == RUSH_LOWER_MEAN || op->lowering == RUSH_LOWER_PADDING ||
                op->lowering == RUSH_LOWER_LINEAR || op->lowering == RUSH_LOWER_CONVOLUTION || op->paired_loops);
}

void rush_lower_nodes(rush_plan *plan, rush_heap *scratch) {
    int most = 0;
    for (const rush_ir_node *node = plan->nodes; node < plan->nodes + plan->n_nodes; node++)
        most += most_nodes_from(node);
    lowering l = {.plan = plan, .nodes = RUSH_TAKE(&plan->heap, most, rush_ir_node)};
    for (const rush_ir_node *node = plan->nodes; !rush_pending() && node < plan->nodes + plan->n_nodes; node++) {
        l.position = node->position;
        lower(&l, node);
    }
    plan->nodes = l.nodes;
    plan->n_nodes = l.count;
}

void rush_keep_nodes(rush_plan *plan, rush_heap *scratch) {
    rush_ir_node *nodes = RUSH_TAKE(&plan->heap, plan->n_nodes, rush_ir_node);
    if (nodes) plan->nodes = memcpy(nodes, plan->nodes, plan->n_nodes * sizeof *nodes);
}
