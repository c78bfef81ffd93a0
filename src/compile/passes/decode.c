// From a key's words back to nodes, which point into them.
// Needs: only the key. Leaves: an opaque node for each call, in scratch memory, from which lowering moves them.
#include <limits.h>

#include "compile/passes/passes.h"

// Each reader returns the word after what it has read. `attrs` may be NULL.
static const int64_t *read_attributes(const int64_t *at, const rush_schema *s, char *attrs) {
    for (const rush_parameter *p = s->parameters; s->attrs_size && p < s->parameters + s->count; p++) {
        if (!rush_is_attribute(p)) continue;
        int64_t word = *at++;
        if (p->type == RUSH_INTS_PARAMETER) {
            if (attrs) *(rush_ints *)(attrs + p->place) = (rush_ints){word < 0 ? NULL : at, (int)word};
            at += rush_larger(word, 0);
        } else if (p->type == RUSH_STR_PARAMETER) {
            if (attrs) *(const char **)(attrs + p->place) = word ? (const char *)at : NULL;
            at += (word + 7) / 8;
        } else if (attrs) {
            memcpy(attrs + p->place, &word, rush_attribute_size(p));
        }
    }
    return at;
}

static const int64_t *read_operand(const int64_t *at, rush_operand *o) {
    const int64_t head = at[0], *shape = at + 2;
    const int ndim = head >> 16 & 255;
    *o = (rush_operand){.kind = head & 255,
                        .dtype = head >> 8 & 255,
                        .index = (int)(head >> 32),
                        .ndim = ndim,
                        .contiguous = head >> 24 & 1,
                        .is_number = head >> 25 & 1,
                        .offset = at[1],
                        .numel = rush_product(shape, ndim),
                        .shape = shape,
                        .strides = shape + ndim};
    return shape + 2 * ndim;
}

static const int64_t *read_head(const int64_t *at, rush_ir_node *node) {
    *node = (rush_ir_node){.op = (const rush_op *)(intptr_t)at[0],
                           .n_in = (int)(at[1] >> 32),
                           .n_out = (int)((uint32_t)at[1] >> 1),
                           .unchecked = at[1] & 1};
    return at + 2;
}

static void note_operand(rush_plan *plan, const rush_ir_node *node, const rush_operand *o) {
    if (o->kind == RUSH_NUMBER) plan->n_numbers = o->index + 1;
    if (o->kind == RUSH_IN_BUFFER && plan->buffers[o->index].first_call == INT_MAX)
        plan->buffers[o->index].first_call = node->position;
}

void rush_decode(rush_plan *plan, rush_heap *scratch) {
    const int64_t *at = plan->key.items, *end = at + plan->key.count;
    plan->default_dtype = (rush_dtype)end[-1];
    plan->n_buffers = (int)end[-2];
    plan->n_nodes = plan->n_calls;
    plan->buffers = RUSH_TAKE(&plan->heap, plan->n_buffers, rush_ir_buffer);
    plan->nodes = RUSH_TAKE(scratch, plan->n_nodes, rush_ir_node);
    if (!plan->nodes) return;
    for (int i = 0; i < plan->n_buffers; i++) {
        int64_t word = end[i - plan->n_buffers - 2];
        plan->buffers[i] = (rush_ir_buffer){.fresh = word & RUSH_BUFFER_FRESH,
                                            .live_out = word & RUSH_BUFFER_LIVE_OUT,
                                            .bytes = word / RUSH_BUFFER_BYTE,
                                            .first_call = INT_MAX,
                                            .arena_offset = -1};
    }
    for (rush_ir_node *node = plan->nodes; node < plan->nodes + plan->n_nodes; node++) {
        at = read_head(at, node);
        char *attrs = node->op->schema->attrs_size ? RUSH_TAKE(&plan->heap, node->op->schema->attrs_size, char) : NULL;
        if (!(node->in = RUSH_TAKE(&plan->heap, node->n_in + node->n_out, rush_operand))) return;
        node->attrs = attrs;
        node->out = node->in + node->n_in;
        node->position = (int)(node - plan->nodes);
        at = read_attributes(at, node->op->schema, attrs);
        for (int k = 0; k < node->n_in + node->n_out; k++) {
            at = read_operand(at, &node->in[k]);
            note_operand(plan, node, &node->in[k]);
        }
    }
}

const char *rush_op_at_word(const rush_plan *plan, int word, int *position) {
    const int64_t *at = plan->key.items;
    for (*position = 0; *position < plan->n_calls; ++*position) {
        rush_ir_node node;
        at = read_head(at, &node);
        at = read_attributes(at, node.op->schema, NULL);
        for (int k = 0; k < node.n_in + node.n_out; k++) at = read_operand(at, &(rush_operand){0});
        if (at - plan->key.items > word) return node.op->schema->name;
    }
    return NULL;
}
