// Batching rules that many primitives share.
#include "call/batching.h"

rush_ints rush_batch_shape(rush_dims *room, const rush_batch *b, rush_ints shape) {
    room->count = 1;
    room->items[0] = b->size;
    rush_push_dims(room, shape.items, shape.count);
    return rush_ints_of(room);
}

rush_tensor *rush_expand_batch(const rush_batch *b, rush_tensor *t, rush_ints shape) {
    rush_dims room;
    return rush_expand(t, rush_batch_shape(&room, b, shape));
}

rush_tensor *rush_as_batch_of(const rush_batch *b, rush_tensor *t, const rush_tensor *sample) {
    rush_dims room;
    rush_ints shape = rush_batch_shape(&room, b, rush_shape_of(sample));
    return t && rush_same_ints(rush_shape_of(t), shape) ? t : rush_reshape(t, shape);
}

rush_tensor *rush_with_batch(const rush_batch *b, int i) {
    return b->batched[i] || !b->in[i] ? b->in[i] : rush_expand_batch(b, b->in[i], rush_shape_of(b->in[i]));
}

rush_tensor *rush_aligned(const rush_batch *b, int i, int ndim) {
    rush_tensor *t = b->in[i];
    while (b->batched[i] && t && t->ndim <= ndim) t = rush_unsqueeze(t, 1);
    return t;
}

rush_tensor *rush_batch_pointwise(const rush_batch *b) {
    if (b->op == &rush_op_copy)
        return rush_to_copy(
            rush_expand_batch(b, rush_aligned(b, 1, b->sample_out[0]->ndim), rush_shape_of(b->sample_out[0])),
            b->sample_out[0]->dtype, RUSH_PRESERVE_FORMAT);
    // A 0-d operand has less say in the dtype than a batch of them would, so it takes the common one first.
    int operands = b->n_in - (b->op->promotion == RUSH_SELECT);
    rush_dtype common = rush_result_type(b->sample_in, operands);
    bool zero_d = false;
    for (int i = 0; i < b->n_in; i++) zero_d |= b->batched[i] && b->sample_in[i]->ndim == 0;
    for (int i = 0; i < b->n_in; i++) {
        b->in[i] = rush_aligned(b, i, b->sample_out[0]->ndim);
        if (zero_d && i < operands && !b->sample_in[i]->is_number) b->in[i] = rush_cast(b->in[i], common);
    }
    return rush_invoke(&(rush_call){.op = b->op, .in = b->in, .n_in = b->n_in, .attrs = b->attrs});
}

static rush_tensor *call_whole(const rush_batch *b, const void *attrs) {
    rush_call call = {.op = b->op, .in = b->in, .n_in = b->n_in, .attrs = attrs};
    if (b->op->schema->outputs == 1) return rush_invoke(&call);
    return rush_give_all(&(rush_call){.out = b->out}, rush_invoke_many(&call));
}

// A 0-d sample becomes one of a single element, so that it has the dimension that it pretends to have.
static rush_tensor *shifted_call(const rush_batch *b, bool empty_means_all) {
    const rush_schema *s = b->op->schema;
    _Alignas(8) char attrs[RUSH_MAX_ATTRS_SIZE];
    rush_dims dims = {0};
    if (s->attrs_size) memcpy(attrs, b->attrs, s->attrs_size);
    for (int i = 0; i < b->n_in; i++) {
        b->in[i] = rush_with_batch(b, i);
        if (b->in[i] && b->in[i]->ndim == 1 && b->op != &rush_op_unsqueeze) b->in[i] = rush_unsqueeze(b->in[i], 1);
    }
    for (const rush_parameter *p = s->parameters; p < s->parameters + s->count; p++) {
        if (strncmp(p->name, "dim", 3) != 0) continue;
        if (p->type == RUSH_INT_PARAMETER) {
            int64_t *dim = (int64_t *)(attrs + p->place);
            *dim += *dim >= 0;
            continue;
        }
        rush_ints *list = (rush_ints *)(attrs + p->place);
        for (int i = 0; i < list->count; i++) rush_push_dim(&dims, list->items[i] + (list->items[i] >= 0));
        for (int d = 1; list->count < empty_means_all && d < rush_dim(b->in[0]); d++) rush_push_dim(&dims, d);
        *list = rush_ints_of(&dims);
    }
    return call_whole(b, attrs);
}

rush_tensor *rush_batch_shifting(const rush_batch *b) { return shifted_call(b, false); }
rush_tensor *rush_batch_reduction(const rush_batch *b) { return shifted_call(b, true); }

rush_tensor *rush_batch_folding(const rush_batch *b) {
    for (int i = 0; i < b->n_in; i++) b->in[i] = b->in[i] ? rush_flatten_with(rush_with_batch(b, i), 0, 1) : NULL;
    return call_whole(b, b->attrs);
}
