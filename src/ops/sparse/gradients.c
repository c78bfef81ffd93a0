// Sparse gradients for dense tables: the lookups that give them, and an optimizer's step that takes them.
#include "kernels/nn/optimizer_rules.h"
#include "ops/sparse/sparse.h"

// ---- Lookups, as a custom function of a table, the coordinates [dimensions, n], and which of those learn or else 0

static rush_list look_up(rush_context *context, rush_list inputs) {
    return rush_keep(RUSH_LIST(rush_prim_index(inputs.items[0], rush_unbind(inputs.items[1]), 0, false)));
}

static void keep_coordinates(rush_context *context, rush_list inputs, rush_list outputs) {
    const rush_tensor *table = inputs.items[0];
    rush_tensor *shape = rush_from_data(table->shape, RUSH_INTS(table->ndim), RUSH_INT64);
    context->saved = rush_keep(RUSH_LIST(shape, inputs.items[1], inputs.items[2]));
}

static rush_list store_rows(rush_context *context, rush_list grads) {
    const rush_tensor *shape = context->saved.items[0];
    rush_tensor *coordinates = context->saved.items[1], *learning = context->saved.items[2], *rows = grads.items[0];
    if (learning->is_number) {
        coordinates = rush_clone(coordinates);
        rows = rush_clone_with(rows, RUSH_CONTIGUOUS_FORMAT);
    } else {
        coordinates = rush_index_select(coordinates, 1, learning);
        rows = rush_index_select(rows, 0, learning);
    }
    rush_tensor *grad = rush_sparse_coo_tensor(coordinates, rows, (rush_ints){rush_read(shape), (int)shape->numel});
    return rush_keep(RUSH_LIST(grad, NULL, NULL));
}

static rush_tensor *look_up_sparsely(rush_tensor *table, rush_tensor *coordinates, rush_tensor *learning) {
    static const rush_custom function = {
        .name = "SparseLookup", .forward = look_up, .setup = keep_coordinates, .backward = store_rows};
    return rush_at(rush_apply(&function, RUSH_LIST(table, coordinates, learning ? learning : rush_integer(0)), NULL),
                   0);
}

// Any other table's gradient goes on through dense ops.
static bool gets_sparse_gradient(const rush_tensor *table) {
    return table->wants_grad && rush_tracks_history() && !rush_thread.level && !rush_thread.forward.on;
}

static rush_tensor *sparse_embedding(const rush_call *c) {
    const int64_t padding = ((const sparse_embedding_attrs *)c->attrs)->padding_idx;
    rush_tensor *index = c->in[0], *table = c->in[1];
    if (!gets_sparse_gradient(table) || table->ndim != 2 || (index->dtype != RUSH_INT64 && index->dtype != RUSH_INT32))
        return rush_embedding_with(index, table, padding);
    rush_tensor *flat = rush_flatten(index), *learning = NULL;
    if (padding != RUSH_NONE && rush_require_index(padding, -table->shape[0], table->shape[0], 0, RUSH_INDEX_ERROR))
        learning =
            rush_flatten(rush_nonzero(rush_ne(flat, rush_integer(padding < 0 ? padding + table->shape[0] : padding))));
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(index));
    rush_push_dim(&shape, table->shape[1]);
    return rush_reshape(look_up_sparsely(table, rush_unsqueeze(flat, 0), learning), rush_ints_of(&shape));
}
RUSH_OP(sparse_embedding, "sparse_embedding(Tensor input, Tensor weight, int? padding_idx=None) [functional]",
        .compose = sparse_embedding, .takes_complex = true);

rush_tensor *rush_gather_sparsely(rush_tensor *t, int64_t dim, rush_tensor *index) {
    if (!gets_sparse_gradient(t) || !t->ndim || t->ndim != index->ndim) return rush_gather(t, dim, index);
    if (!rush_gather(rush_to_meta(t), dim, rush_to_meta(index))) return NULL;  // which checks the arguments
    rush_tensor *along[RUSH_MAX_DIMS];
    for (int d = 0; d < t->ndim; d++) {
        along[d] = rush_positions(index->shape[d]);
        for (int later = d + 1; later < t->ndim; later++) along[d] = rush_unsqueeze(along[d], 1);
        along[d] = rush_flatten(d == rush_wrap_dim(dim, t->ndim) ? index : rush_expand_as(along[d], index));
    }
    return rush_reshape(look_up_sparsely(t, rush_stack((rush_list){along, t->ndim}), NULL), rush_shape_of(index));
}

// ---- The step: the dense one, on the positions that it would change

// The first inputs of optimizer_step, which go element by element.
enum { PARAMETER, GRAD, ARRAYS = GRAD + 1 + RUSH_UPDATE_ARRAYS, OPTIONS = ARRAYS + 2 };

static void put_back(rush_tensor *t, rush_entries e, rush_tensor *values) {
    if (rush_is_sparse(t)) rush_assign_sparse(t, rush_with_values(e, values));
    else if (e.pattern->shape.count) rush_index_put_(t, rush_unbind(rush_coordinates_of(e.pattern)), values);
    else if (e.pattern->count) rush_copy_(t, rush_select(values, 0, 0));
}

rush_tensor *rush_sparse_optimizer_rule(const rush_call *c) {
    const int rule = (int)((const optimizer_step_attrs *)c->attrs)->rule;
    const double *options = rush_packed_data(c->in[OPTIONS], RUSH_FLOAT64);
    if (rush_pending() ||
        !RUSH_REQUIRE(rule == RUSH_SGD_RULE || rule == RUSH_ADAGRAD_RULE,
                      "it doesn't take sparse gradients; SGD, Adagrad and SparseAdam do") ||
        !RUSH_REQUIRE(rule == RUSH_SGD_RULE || !options[RUSH_WEIGHT_DECAY],
                      "weight_decay doesn't go with sparse gradients") ||
        !RUSH_REQUIRE(rush_is_sparse(c->in[GRAD]), "a sparse parameter or state needs a sparse gradient"))
        return NULL;
    rush_tensor *in[RUSH_MAX_INPUTS];
    memcpy(in, c->in, c->n_in * sizeof *in);
    rush_call dense = {.op = c->op, .in = in, .n_in = c->n_in, .attrs = c->attrs};
    if (!rush_is_sparse(in[PARAMETER]) && (options[RUSH_MOMENTUM] || options[RUSH_WEIGHT_DECAY])) {
        in[GRAD] = rush_to_dense(in[GRAD]);  // every element moves
        return rush_invoke(&dense);
    }
    const rush_entries all = rush_union_of((rush_list){c->in, ARRAYS});
    for (int i = 0; i < ARRAYS && !rush_pending(); i++) {
        if (!in[i] || !RUSH_REQUIRE(rush_same_shape(in[i], c->in[GRAD]),
                                    "the gradient has shape %s, but the parameter or its state %s",
                                    RUSH_SHAPE(c->in[GRAD]), RUSH_SHAPE(in[i])))
            continue;
        in[i] = rush_clone(rush_values_at(in[i], all.pattern));
    }
    rush_invoke(&dense);
    for (int i = 0; i < ARRAYS && !rush_pending(); i++) {
        if (in[i] && i != GRAD) put_back(c->in[i], all, in[i]);
    }
    return c->in[PARAMETER];
}
