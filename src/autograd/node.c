// Nodes: making them, what they save, and freeing them without recursion.
#include <ctype.h>
#include <stdio.h>

#include "autograd/custom.h"
#include "autograd/hooks.h"

static bool has_derivative(const rush_call *c, int input) {
    return c->in[input] && !(c->op->fixed & rush_input_bit(input)) && rush_needs_grad(c->in[input]);
}

// Set in every result of rush_needed_saves but that of a call with nothing to differentiate.
#define ANY_DERIVATIVE (1u << 16)

unsigned rush_needed_saves(const rush_call *c) {
    unsigned saves = 0;
    for (int i = 0; i < c->n_in; i++) {
        if (has_derivative(c, i)) saves |= ANY_DERIVATIVE | c->op->saves[i < RUSH_MAX_INPUTS ? i : RUSH_MAX_INPUTS - 1];
    }
    return saves;
}

// ---- Making a node

static rush_ints *ints_in(void *attrs, const rush_parameter *p) {
    return p->type == RUSH_INTS_PARAMETER ? (rush_ints *)((char *)attrs + p->place) : NULL;
}

static const char **text_in(void *attrs, const rush_parameter *p) {
    const char **text = p->type == RUSH_STR_PARAMETER ? (const char **)((char *)attrs + p->place) : NULL;
    return text && *text ? text : NULL;
}

static size_t words_in_text(const char *text) { return strlen(text) / sizeof(int64_t) + 1; }

// Of the shapes, and of the lists and texts among the attributes, none of which need outlast the call.
static size_t count_words(const rush_call *c) {
    const rush_schema *s = c->op->schema;
    size_t count = 0;
    for (int i = 0; i < c->n_in; i++) count += c->in[i] ? c->in[i]->ndim : 0;
    for (int i = 0; s->has_pointers && i < s->count; i++) {
        const rush_ints *ints = ints_in((void *)c->attrs, &s->parameters[i]);
        const char **text = text_in((void *)c->attrs, &s->parameters[i]);
        count += ints ? rush_larger(ints->count, 0) : 0;
        count += text ? words_in_text(*text) : 0;
    }
    return count;
}

// Points `ints` at a copy in the node's own block.
static void keep_ints(rush_ints *ints, int64_t **room) {
    for (int i = 0; i < ints->count; i++) (*room)[i] = ints->items[i];
    ints->items = *room;
    *room += rush_larger(ints->count, 0);
}

static void keep_text(const char **text, int64_t **room) {
    *text = strcpy((char *)*room, *text);
    *room += words_in_text(*text);
}

rush_node *rush_new_node(const rush_call *c) {
    const rush_schema *schema = c->op->schema;
    unsigned saves = rush_is_differentiable(c->op) ? rush_needed_saves(c) : 0;
    if (!saves) return NULL;
    saves &= ~ANY_DERIVATIVE;

    size_t saved_size = saves ? ((size_t)c->n_in + c->n_out) * sizeof(rush_saved) : 0;
    size_t attrs_size = rush_round_up(schema->attrs_size, sizeof(int64_t));
    size_t size =
        sizeof(rush_node) + c->n_in * sizeof(rush_edge) + saved_size + attrs_size + count_words(c) * sizeof(int64_t);
    rush_node *node = rush_alloc(size);
    if (!node) return NULL;
    char *rest = (char *)(node->edges + c->n_in);
    *node = (rush_node){.refs = 1,
                        .n_in = c->n_in,
                        .n_out = c->n_out,
                        .n_saved = saves ? c->n_in + c->n_out : 0,
                        .deferred = rush_has_key(RUSH_KEY_DEFER),
                        .shows_edges_swapped = c->n_in == 2 && c->in[0] && c->in[0]->is_number,
                        .op = c->op,
                        .name = c->op->node,
                        .size = size,
                        .saved_outputs = saves / RUSH_OUT(0),
                        .saved = saves ? (rush_saved *)rest : NULL,
                        .attrs = rest + saved_size};
    for (size_t i = 0; i < saved_size / sizeof(rush_saved); i++) node->saved[i].data = NULL;
    int64_t *room = (int64_t *)(rest + saved_size + attrs_size);
    if (attrs_size) memcpy(node->attrs, c->attrs, schema->attrs_size);
    for (int i = 0; schema->has_pointers && i < schema->count; i++) {
        rush_ints *ints = ints_in(node->attrs, &schema->parameters[i]);
        const char **text = text_in(node->attrs, &schema->parameters[i]);
        if (ints) keep_ints(ints, &room);
        if (text) keep_text(text, &room);
    }

    uint64_t sequence = 0;
    for (int i = 0; i < c->n_in; i++) {
        rush_tensor *t = c->in[i];
        rush_edge *edge = &node->edges[i];
        *edge = has_derivative(c, i) ? rush_edge_to(t)
                : t                  ? (rush_edge){.dtype = t->dtype, .shape = rush_shape_of(t)}
                                     : (rush_edge){0};
        keep_ints(&edge->shape, &room);
        if (edge->leaf) rush_hold(edge->leaf);
        if (edge->node && rush_hold_node(edge->node)->sequence >= sequence) sequence = edge->node->sequence + 1;
        if (t && saves & rush_input_bit(i)) rush_save(&node->saved[i], t, i);
    }
    node->sequence = sequence > rush_thread.next_sequence ? sequence : rush_thread.next_sequence;
    rush_thread.next_sequence = node->sequence + 1;
    if (RUSH_UNLIKELY(rush_thread.anomaly)) rush_note_origin(node);
    if (!rush_pending()) return node;
    rush_drop_node(node);
    return NULL;
}

// ---- Freeing. Nodes that die meanwhile queue up, so the depth of a graph never reaches the stack.

static void free_custom_call(rush_node *node) {
    rush_custom_call *call = node->custom;
    if (call->release) call->release(call->data);
    for (int i = 0; i < node->n_out; i++) rush_release(call->outlines[i]);
    if (node->n_saved) rush_free(node->saved, node->n_saved * sizeof *node->saved);
    rush_free(call, rush_size_of_custom_call(node->n_out));
}

void rush_drop_node(rush_node *node) {
    if (!rush_unref(&node->refs)) return;
    node->next_dying = rush_thread.dying_nodes;
    rush_thread.dying_nodes = node;
    if (rush_thread.freeing_nodes) return;
    rush_thread.freeing_nodes = true;
    while ((node = rush_thread.dying_nodes)) {
        rush_thread.dying_nodes = node->next_dying;
        rush_release_saved(node);
        for (const rush_edge *edge = node->edges; edge < node->edges + node->n_in; edge++) {
            if (edge->node) rush_drop_node(edge->node);
            if (edge->leaf) rush_drop(edge->leaf);
        }
        if (node->hooks) rush_drop_hooks(&node->hooks);
        if (node->custom) free_custom_call(node);
        if (node->retaining) rush_free(node->retaining, node->n_out * sizeof *node->retaining);
        rush_free(node, node->size);
    }
    rush_thread.freeing_nodes = false;
}

// ---- Names

rush_short_text rush_node_name(const rush_node *node) {
    rush_short_text name;
    char *end = name.text;
    for (const char *from = node->op->schema->name, *p = from; !node->name && *p; p++) {
        if (*p != '_') *end++ = p == from || p[-1] == '_' ? (char)toupper(*p) : *p;
    }
    snprintf(end, sizeof name.text - (end - name.text), "%s", node->name ? node->name : "Backward0");
    return name;
}

void rush_rename_node(rush_tensor *t, uint64_t since, const char *name) {
    if (t->grad_fn && !t->grad_fn->custom && t->grad_fn->sequence >= since && t->grad_fn->refs == 1)
        t->grad_fn->name = name;
}
