// Puts the channels last in the temporaries between convolutions, where that makes enough of them plain products. A
// batch of images with its channels first is a product for each, and so can have no epilogue.
//
// Images that meet in a node change together. Those that the program sees stay as they are, and so do any that some
// node sees as another shape, or needs as it is; each of those costs a transposition.
//
// Needs: the nodes as they were decoded.
// Keeps: every live-out buffer's layout, and its values within the rounding of sums.
#include "call/common.h"
#include "compile/passes/passes.h"

typedef struct {
    const rush_operand *first;  // to name the buffer
    bool is_fixed;
    int parent;    // in its set, or itself
    int64_t gain;  // of the set, if it is its own parent: the passes over an element that the change would save
    int64_t *strides;
} image;

bool rush_mixes_only_channels(const rush_ir_node *node) {
    if (node->op->lowering != RUSH_LOWER_CONVOLUTION) return false;
    const prim_convolution_attrs *a = node->attrs;
    const rush_operand *w = &node->in[1], *y = node->out;
    bool mixes = (y->dtype == RUSH_FLOAT32 || y->dtype == RUSH_FLOAT64) && a->groups == 1 &&
                 rush_smaller(w->shape[0], w->shape[1]) >= 16 && y->numel >= 32 * w->shape[0];
    for (int d = 2; d < y->ndim; d++)
        mixes &= w->shape[d] == 1 && y->shape[d] == node->in->shape[d] && a->stride.items[d - 2] == 1 &&
                 !a->padding.items[d - 2];
    return mixes;
}

static bool is_batch_of_images(const rush_operand *o) {
    return o->kind == RUSH_IN_BUFFER && o->ndim == 4 && o->shape[0] > 1 && o->shape[1] > 1 &&
           o->shape[2] * o->shape[3] > 1;
}

// Its results must be laid out as its input is.
static bool is_pool(const rush_op *op) { return op == &rush_op_prim_max_pool_with_indices || op == &rush_op_resample; }

static bool takes_any_layout(const rush_ir_node *node, int k) {
    const rush_op *op = node->op;
    if (op->lowering == RUSH_LOWER_CONVOLUTION) return k != 1;
    if (op->lowering == RUSH_LOWER_REDUCTION || op->lowering == RUSH_LOWER_MEAN) return k == 0;
    if (is_pool(op)) return is_batch_of_images(node->in);
    return op->formula || op->run == rush_copy_last_input || op->lowering == RUSH_LOWER_CONCATENATION;
}

static void find_fixed_buffers(const rush_plan *plan, image *images) {
    for (const rush_ir_node *node = plan->nodes; node < plan->nodes + plan->n_nodes; node++) {
        for (int k = 0; k < node->n_in + node->n_out; k++) {
            const rush_operand *o = &node->in[k];
            if (o->kind != RUSH_IN_BUFFER) continue;
            image *i = &images[o->index];
            if (!i->first) i->first = o;
            i->is_fixed |=
                !rush_is_temporary(&plan->buffers[o->index]) || !is_batch_of_images(o) || !o->contiguous ||
                !rush_covers_buffer(plan, o) || !takes_any_layout(node, k) || o->dtype != i->first->dtype ||
                !rush_same_ints((rush_ints){o->shape, o->ndim}, (rush_ints){i->first->shape, i->first->ndim});
        }
    }
}

static image *set_of(image *images, int index) {
    while (images[index].parent != index) index = images[index].parent = images[images[index].parent].parent;
    return &images[index];
}

static void join_images(image *images, const rush_ir_node *node) {
    enum { TRANSPOSITION = 2 };
    image *set = NULL;
    int64_t gain = 0;
    bool is_free = true;
    for (int k = 0; k < node->n_in + node->n_out; k++) {
        const rush_operand *o = &node->in[k];
        if (!is_batch_of_images(o) || (node->op->lowering == RUSH_LOWER_CONVOLUTION && k == 1)) continue;
        if (images[o->index].is_fixed) {
            is_free = false;
            gain -= is_pool(node->op) ? INT64_C(1) << 48 : TRANSPOSITION * o->numel;
            continue;
        }
        image *other = set_of(images, o->index);
        if (set && other != set) {
            other->parent = set->parent;
            gain += other->gain;
        }
        if (!set) set = other;
    }
    if (is_free && rush_mixes_only_channels(node)) gain += node->out->numel;
    if (set) set->gain = rush_larger(set->gain + gain, -(INT64_C(1) << 56));
}

static void put_channels_last(rush_operand *o, image *i, rush_heap *heap) {
    if (!i->strides && (i->strides = RUSH_TAKE(heap, 4, int64_t)))
        rush_format_strides(i->strides, (rush_ints){o->shape, o->ndim}, RUSH_CHANNELS_LAST);
    if (!i->strides) return;
    o->strides = i->strides;
    o->contiguous = false;
}

void rush_choose_layouts(rush_plan *plan, rush_heap *scratch) {
    rush_ir_node *const end = plan->nodes + plan->n_nodes;
    bool has_products = false;
    for (const rush_ir_node *node = plan->nodes; node < end; node++) has_products |= rush_mixes_only_channels(node);
    image *images = has_products ? RUSH_TAKE(scratch, plan->n_buffers, image) : NULL;
    if (!images) return;
    for (int i = 0; i < plan->n_buffers; i++) images[i].parent = i;
    find_fixed_buffers(plan, images);
    for (const rush_ir_node *node = plan->nodes; node < end; node++) join_images(images, node);
    for (rush_ir_node *node = plan->nodes; node < end; node++) {
        for (rush_operand *o = node->in; o < node->out + node->n_out; o++) {
            if (o->kind == RUSH_IN_BUFFER && !images[o->index].is_fixed && set_of(images, o->index)->gain > 0)
                put_channels_last(o, &images[o->index], &plan->heap);
        }
    }
}
