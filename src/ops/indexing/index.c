// Reading and writing at positions that tensors list.
//
// The primitives take index tensors for consecutive dimensions, from `dim` on. The indices broadcast together, and
// their shape replaces those dimensions. With `wraps`, a negative index counts from the end.
#include "autograd/autograd.h"
#include "call/batching.h"
#include "ops/complex/rules.h"
#include "ops/drivers/indexed_blocks.h"
#include "ops/sparse/rules.h"

typedef struct {
    rush_tensor *t;
    rush_list indices;
    int dim;
    bool wraps;
} picking;

static picking picking_of(const rush_call *c) {
    prim_index_attrs a;  // all three have these attributes
    memcpy(&a, c->attrs, sizeof a);
    int fixed = c->op->schema->inputs;
    return (picking){.t = c->in[0], .indices = {c->in + fixed, c->n_in - fixed}, .dim = (int)a.dim, .wraps = a.wraps};
}

static bool index_shape(rush_dims *shape, picking p) {
    shape->count = 0;
    for (int k = 0; k < p.indices.count; k++) {
        if (!rush_require_index_dtype(p.indices.items[k], RUSH_INDEX_ERROR)) return false;
        if (rush_broadcast(shape, rush_shape_of(p.indices.items[k]))) continue;
        rush_thread.error = RUSH_INDEX_ERROR;
        return false;
    }
    return true;
}

static bool picked_shape(rush_dims *shape, picking p) {
    rush_dims middle;
    int after = p.dim + p.indices.count;
    if (!index_shape(&middle, p)) return false;
    rush_set_dims(shape, (rush_ints){p.t->shape, p.dim});
    rush_push_dims(shape, middle.items, middle.count);
    rush_push_dims(shape, p.t->shape + after, p.t->ndim - after);
    return rush_count_elements(rush_ints_of(shape)) >= 0;
}

static bool check_indices(const rush_call *c) {
    picking p = picking_of(c);
    for (int k = 0; k < p.indices.count; k++) {
        int64_t size = p.t->shape[p.dim + k];
        if (!rush_require_indices(p.indices.items[k], p.wraps ? -size : 0, size, p.dim + k, RUSH_INDEX_ERROR))
            return false;
    }
    return true;
}

// t's dimensions after the indexed ones make one block as far as they are contiguous, and more rows from there.
static bool find_places(rush_places *places, picking p, const rush_tensor *t) {
    rush_dims shape;
    index_shape(&shape, p);
    int after = p.dim + p.indices.count, end = t->ndim;
    int64_t count = rush_product(shape.items, shape.count), block = 1;
    for (; end > after && (t->shape[end - 1] == 1 || t->strides[end - 1] == block); end--) block *= t->shape[end - 1];
    int64_t spread = rush_product(t->shape + after, end - after);
    const int64_t *groups = rush_offsets_of((rush_ints){t->shape, p.dim}, t->strides);
    *places = (rush_places){
        .groups = groups, .n_groups = rush_product(t->shape, p.dim), .n_rows = count * spread, .block = block};
    if (p.indices.count == 1 && !p.wraps && spread == 1 && t->strides[p.dim] == 1) {  // the indices are the offsets
        places->rows = rush_packed_data(p.indices.items[0], RUSH_INT64);
        return !rush_pending();
    }

    int64_t *rows = rush_workspace(count, sizeof *rows);
    for (int k = 0; k < p.indices.count; k++) {
        rush_tensor *index = p.indices.items[k];
        if (index->numel != count) index = rush_copy_data(rush_new_buffer(rush_ints_of(&shape), RUSH_INT64), index);
        const rush_index_offsets_args a = {.index = rush_packed_data(index, RUSH_INT64),
                                           .out = rows,
                                           .size = t->shape[p.dim + k],
                                           .stride = t->strides[p.dim + k],
                                           .adds = k > 0};
        rush_launch(&rush_kernel_index_offsets, RUSH_INT64, &a, (rush_work){.items = count});
    }
    if (spread > 1) {
        const rush_line_offsets_args a = {
            .index = rows,
            .within = rush_offsets_of((rush_ints){t->shape + after, end - after}, t->strides + after),
            .out = rush_workspace(count * spread, sizeof *rows),
            .width = spread,
            .stride = 1,
            .repeats = true};
        rush_launch(&rush_kernel_line_offsets, RUSH_INT64, &a, (rush_work){.items = count});
        rows = a.out;
    }
    places->rows = rows;
    return !rush_pending();
}

static rush_list saved_indices(const rush_pullback *p) {
    int fixed = p->op->schema->inputs;
    return (rush_list){p->in + fixed, p->n_in - fixed};
}

// If the indices differ from sample to sample, the batch becomes one more indexed dimension, in front of the others.
static rush_tensor *picking_batch(const rush_batch *b) {
    picking p =
        picking_of(&(rush_call){.op = b->op, .in = (rush_tensor **)b->sample_in, .n_in = b->n_in, .attrs = b->attrs});
    int fixed = b->op->schema->inputs;
    bool varies = false;
    for (int i = fixed; i < b->n_in; i++) varies |= b->batched[i];
    rush_dims positions, picked;
    rush_tensor **in = rush_scratch(b->n_in + 1, sizeof *in);
    if (!in || !index_shape(&positions, p) || !picked_shape(&picked, p)) return NULL;

    rush_ints front = RUSH_INTS(0), place = RUSH_INTS(varies ? p.dim : 0);
    in[0] = rush_movedim(rush_with_batch(b, 0), front, place);
    if (fixed > 1)
        in[1] = b->batched[1] || varies
                    ? rush_movedim(rush_expand_batch(b, rush_aligned(b, 1, picked.count), rush_ints_of(&picked)), front,
                                   place)
                    : b->in[1];
    if (varies) in[fixed] = rush_positions(b->size);
    while (varies && in[fixed] && in[fixed]->ndim <= positions.count) in[fixed] = rush_unsqueeze(in[fixed], -1);
    for (int i = fixed; i < b->n_in; i++) in[i + varies] = rush_aligned(b, i, positions.count);
    return rush_movedim(
        rush_invoke(&(rush_call){
            .op = b->op, .in = in, .n_in = b->n_in + varies, .attrs = &(prim_index_attrs){p.dim + !varies, p.wraps}}),
        place, front);
}

// Takes blocks of `indexed` into `picked`, or puts or adds those of `picked`, which may broadcast. The lists of places
// and any copies are made for a piece of the positions at a time, and in their order.
static void move_picked(const rush_op *op, picking p, rush_tensor *indexed, rush_tensor *picked) {
    rush_dims positions, shape;
    index_shape(&positions, p);
    const int64_t count = rush_product(positions.items, positions.count);
    const bool takes = op == &rush_op_prim_index;
    if (!rush_is_large(count) || rush_product(indexed->shape, p.dim) > 1 ||
        (op == &rush_op_prim_index_add && rush_is_narrow(indexed))) {
        rush_places places;
        picked_shape(&shape, p);
        if (!rush_product(shape.items, shape.count) || !find_places(&places, p, indexed)) return;
        if (!takes && (picked->numel != rush_product(shape.items, shape.count) || !picked->contiguous))
            picked = rush_copy_data(rush_new_buffer(rush_ints_of(&shape), indexed->dtype), picked);
        if (takes) rush_take_blocks(picked, indexed, &places);
        else rush_put_blocks(indexed, picked, &places, op == &rush_op_prim_index_add);
        return;
    }
    int d = 0;
    while (positions.items[d] == 1) d++;
    const int back = positions.count - d, trailing = indexed->ndim - p.dim - p.indices.count;
    const int64_t step = rush_larger(RUSH_PIECE / (count / positions.items[d]), 1);
    for (int64_t start = 0; start < positions.items[d] && !rush_pending(); start += step) {
        rush_scope scope = rush_open();
        rush_tensor *indices[RUSH_MAX_DIMS], *part = rush_piece(picked, picked->ndim - trailing - back, start, step);
        for (int k = 0; k < p.indices.count; k++)
            indices[k] = rush_piece(p.indices.items[k], p.indices.items[k]->ndim - back, start, step);
        if (!rush_pending())
            move_picked(op, (picking){.t = p.t, .indices = {indices, p.indices.count}, .dim = p.dim, .wraps = p.wraps},
                        indexed, part);
        rush_leave(scope);
    }
}

// ---- Reading

// As a pointwise op would order them, if it were given t with no stride along the picked positions, and the indices.
static bool order_like_operands(int64_t *strides, rush_ints shape, picking p) {
    const int trailing = p.t->ndim - p.dim - p.indices.count;
    rush_tensor **operands = rush_scratch(1 + p.indices.count, sizeof *operands);
    for (int k = 0; operands && k <= p.indices.count; k++) {
        rush_tensor *t = k ? p.indices.items[k - 1] : p.t;
        int64_t own[RUSH_MAX_DIMS] = {0};
        for (int d = 0; !k && d < p.dim; d++) own[d] = t->strides[d];
        for (int d = 1; !k && d <= trailing; d++) own[shape.count - d] = t->strides[t->ndim - d];
        for (int d = 1; k && d <= t->ndim; d++)
            own[shape.count - trailing - d] = t->shape[t->ndim - d] > 1 ? t->strides[t->ndim - d] : 0;
        operands[k] = rush_new_over(rush_new_storage(0, false), shape, own, t->dtype);
    }
    if (!rush_pending()) rush_strides_like(strides, shape, operands, 1 + p.indices.count);
    return !rush_pending();
}

// Indexing, which wraps, follows its operands' order of dimensions. The other ops give a contiguous result.
static bool prim_index_shape(const rush_call *c) {
    const picking p = picking_of(c);
    rush_dims shape;
    int64_t strides[RUSH_MAX_DIMS];
    bool follows = false;
    if (!picked_shape(&shape, p)) return false;
    for (int i = 0; p.wraps && shape.count > 1 && i < c->n_in; i++) follows |= !c->in[i]->contiguous;
    if (follows && !order_like_operands(strides, rush_ints_of(&shape), p)) return false;
    return rush_give(c, rush_new(rush_ints_of(&shape), follows ? strides : NULL, p.t->dtype));
}

// t with its dimensions from `first` on in the order that the last ones of `model` have in memory.
static rush_tensor *with_tail_like(rush_tensor *t, int first, const rush_tensor *model) {
    int order[RUSH_MAX_DIMS];
    int64_t shape[RUSH_MAX_DIMS], strides[RUSH_MAX_DIMS];
    const int count = t->ndim - first;
    rush_order_by_stride(order, (rush_ints){model->strides + model->ndim - count, count});
    for (int d = 0; d < t->ndim; d++) {
        const int from = d < first ? d : first + order[t->ndim - 1 - d];
        shape[d] = t->shape[from];
        strides[d] = t->strides[from];
    }
    return rush_relayout(t, (rush_ints){shape, t->ndim}, strides, t->offset);
}

static void index_run(const rush_call *c) {
    picking p = picking_of(c);
    rush_tensor *out = c->out[0];
    if (!out->contiguous) {  // as for channels-last images, whose blocks are whole once their dimensions are in order
        const int trailing = p.t->ndim - p.dim - p.indices.count;
        p.t = with_tail_like(p.t, p.t->ndim - trailing, out);
        out = with_tail_like(out, out->ndim - trailing, out);
    }
    rush_tensor *packed = !out || out->contiguous ? out : rush_new_buffer(rush_shape_of(out), out->dtype);
    if (!rush_pending()) move_picked(c->op, p, p.t, packed);
    if (packed != out) rush_copy_data(out, packed);
}
static rush_tensor *index_vjp(const rush_pullback *p, int input) {
    const prim_index_attrs *a = p->attrs;
    // Under vmap the indices may have a batch that the zeros lack, so the result can't be made in place.
    return (rush_thread.level ? rush_prim_index_add : rush_prim_index_add_)(rush_input_zeros(p, input), p->grad,
                                                                            saved_indices(p), a->dim, a->wraps);
}
RUSH_OP(prim_index, "index(Tensor input, Tensor[] indices, int dim, bool wraps) [private]", .node = "IndexBackward0",
        .shape = prim_index_shape, .check = check_indices, .run = index_run, .launches = true, .vjp = index_vjp,
        .saves = {RUSH_INS_FROM(1)}, .linear = RUSH_IN(0), .batch = picking_batch, .takes_complex = true);

// ---- Writing

static bool write_shape(const rush_call *c) {
    rush_dims shape;
    return picked_shape(&shape, picking_of(c)) && rush_require_same_dtype(c->in[0], c->in[1]) &&
           RUSH_REQUIRE(rush_broadcasts_to(rush_shape_of(c->in[1]), rush_ints_of(&shape)),
                        "shape mismatch: values of shape %s can't be broadcast to the indexed shape %s",
                        RUSH_SHAPE(c->in[1]), RUSH_SHOW(rush_ints_of(&shape))) &&
           rush_give(c, rush_new_in_format(c->in[0], RUSH_AUTO, RUSH_PRESERVE_FORMAT));
}

static void write_run(const rush_call *c) {
    rush_dims shape;
    picked_shape(&shape, picking_of(c));
    if (c->op == &rush_op_prim_index_add && rush_should_widen(c->out[0], rush_product(shape.items, shape.count)))
        rush_run_widened(c);
    else if (rush_copy_data(c->out[0], c->in[0])) move_picked(c->op, picking_of(c), c->out[0], c->in[1]);
}

static rush_tensor *index_put_vjp(const rush_pullback *p, int input) {
    const prim_index_put_attrs *a = p->attrs;
    if (input == 1) return rush_prim_index(p->grad, saved_indices(p), a->dim, a->wraps);
    return rush_prim_index_put(p->grad, rush_new_zeros(p->grad, (rush_ints){0}), saved_indices(p), a->dim, a->wraps);
}
RUSH_OP(prim_index_put,
        "index_put(Tensor input, Tensor values, Tensor[] indices, int dim, bool wraps) [private inplace]",
        .node = "IndexPutBackward0", .shape = write_shape, .check = check_indices, .run = write_run, .launches = true,
        .works_inplace = true, .vjp = index_put_vjp, .saves = {RUSH_INS_FROM(2), RUSH_INS_FROM(2)},
        .linear = RUSH_IN(0) | RUSH_IN(1), .batch = picking_batch, .takes_complex = true);

static rush_tensor *index_add_vjp(const rush_pullback *p, int input) {
    const prim_index_add_attrs *a = p->attrs;
    return input == 1 ? rush_prim_index(p->grad, saved_indices(p), a->dim, a->wraps) : p->grad;
}
RUSH_OP(prim_index_add,
        "index_add(Tensor input, Tensor values, Tensor[] indices, int dim, bool wraps) [private inplace]",
        .node = "IndexPutBackward0", .shape = write_shape, .check = check_indices, .run = write_run, .launches = true,
        .widens = true, .works_inplace = true, .vjp = index_add_vjp, .saves = {0, RUSH_INS_FROM(2)},
        .linear = RUSH_IN(0) | RUSH_IN(1), .batch = picking_batch, .widens_itself = true,
        .on_complex = RUSH_COMPLEX_RULE(prim_index_add, rush_linear_rule, "IndexPutBackward0"));

// ---- Along one dimension

// The dimension, once `index` is known to be a list of positions; or -1.
static int listed_dim(const rush_tensor *t, int64_t dim, const rush_tensor *index) {
    bool fine = rush_require_index_dtype(index, RUSH_RUNTIME_ERROR) &&
                RUSH_CHECK(index->ndim <= 1, RUSH_INDEX_ERROR, "the index must be a vector, but has shape %s",
                           RUSH_SHAPE(index));
    return fine ? rush_wrap_dim(dim, t->ndim) : -1;
}

static rush_tensor *index_select(const rush_call *c) {
    rush_tensor *t = c->in[0], *index = c->in[1];
    int d = listed_dim(t, ((const index_select_attrs *)c->attrs)->dim, index);
    if (d < 0) return NULL;
    rush_tensor *result = rush_prim_index(t->ndim ? t : rush_flatten(t), RUSH_LIST(rush_flatten(index)), d, false);
    return t->ndim ? result : rush_view_as(result, t);
}
RUSH_OP(index_select, "index_select(Tensor input, int dim, Tensor index)", .node = "IndexSelectBackward0",
        .compose = index_select, .out_rules = RUSH_OUT_APART | RUSH_OUT_SAME_DTYPE, .takes_complex = true,
        .on_sparse = rush_sparse_index_select_rule);

// `source` is one value for all positions if `fills`, and otherwise has a slice for each.
static rush_tensor *write_along(const rush_call *c, const rush_op *op, int64_t dim, rush_tensor *source, bool fills) {
    rush_tensor *t = c->in[0], *index = c->in[1];
    int d = listed_dim(t, dim, index);
    if (d < 0 || !source) return NULL;
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(t));
    shape.items[d] = index->numel;
    if (!fills && op == &rush_op_prim_index_put && !source->ndim && index->numel == 1 && t->ndim == 1)
        source = rush_flatten(source);
    if (!source) return NULL;
    if (!fills && t->ndim &&
        !RUSH_REQUIRE(rush_same_ints(rush_ints_of(&shape), rush_shape_of(source)),
                      "the source must have shape %s, not %s", RUSH_SHOW(rush_ints_of(&shape)), RUSH_SHAPE(source)))
        return NULL;
    prim_index_put_attrs attrs = {d, fills};
    if (t->ndim)
        return rush_finish(c, op, RUSH_LIST(fills ? t : rush_contiguous_start(c), source, rush_flatten(index)), &attrs);
    return rush_view_as(rush_invoke(&(rush_call){.op = op,
                                                 .in = (rush_tensor *[]){rush_flatten(t), source, rush_flatten(index)},
                                                 .n_in = 3,
                                                 .attrs = &attrs}),
                        t);
}

static rush_tensor *index_add(const rush_call *c) {
    return write_along(c, &rush_op_prim_index_add, ((const index_add_attrs *)c->attrs)->dim,
                       c->in[3] ? rush_mul(c->in[2], rush_cast(c->in[3], c->in[2]->dtype)) : c->in[2], false);
}
RUSH_OP(index_add, "index_add(Tensor input, int dim, Tensor index, Tensor source, *, Scalar? alpha=None) [inplace]",
        .node = "IndexAddBackward0", .compose = index_add, .works_inplace = true, .takes_complex = true);

static rush_tensor *index_copy(const rush_call *c) {
    return write_along(c, &rush_op_prim_index_put, ((const index_copy_attrs *)c->attrs)->dim, c->in[2], false);
}
RUSH_OP(index_copy, "index_copy(Tensor input, int dim, Tensor index, Tensor source) [inplace]",
        .node = "IndexCopyBackward0", .compose = index_copy, .works_inplace = true, .takes_complex = true);

static rush_tensor *index_fill(const rush_call *c) {
    if (!rush_require_dims("the value", c->in[2], 0) || !rush_require_fits(c->in[2], c->in[0]->dtype)) return NULL;
    int64_t dim = ((const index_fill_attrs *)c->attrs)->dim;
    rush_tensor *t = c->in[0], *value = rush_cast(c->in[2], t->dtype);
    if (!rush_may_differentiate(value)) return write_along(c, &rush_op_prim_index_put, dim, value, true);
    // A mask counts each position once in the value's gradient, however often it is listed.
    rush_tensor *mask =
        rush_index_fill(rush_zeros_like_with(t, RUSH_BOOL, RUSH_PRESERVE_FORMAT), dim, c->in[1], rush_boolean(true));
    return rush_masked_fill(t, mask, value);
}
RUSH_OP(index_fill, "index_fill(Tensor input, int dim, Tensor index, Operand value) [inplace]",
        .node = "IndexFillBackward0", .compose = index_fill, .works_inplace = true, .takes_complex = true);

static rush_tensor *take(const rush_call *c) {
    return rush_prim_index(rush_flatten(c->in[0]), RUSH_LIST(rush_contiguous(c->in[1])), 0, true);
}
RUSH_OP(take, "take(Tensor input, Tensor index)", .node = "TakeBackward0", .compose = take,
        .out_rules = RUSH_OUT_APART | RUSH_OUT_SAME_DTYPE, .takes_complex = true);

static rush_tensor *embedding(const rush_call *c) {
    int64_t padding = ((const embedding_attrs *)c->attrs)->padding_idx;
    rush_tensor *index = c->in[0], *table = c->in[1];
    if (!rush_require_dims("the weight", table, 2) || !rush_require_index_dtype(index, RUSH_RUNTIME_ERROR)) return NULL;
    rush_tensor *rows = rush_prim_index(table, RUSH_LIST(index), 0, false);
    if (padding == RUSH_NONE || !rush_require_index(padding, -table->shape[0], table->shape[0], 0, RUSH_INDEX_ERROR) ||
        !rush_may_differentiate(rows))
        return rows;
    rush_tensor *learns = rush_ne(index, rush_integer(padding < 0 ? padding + table->shape[0] : padding));
    return rush_prim_where(rows, rush_detach(rows), rush_unsqueeze(learns, -1));
}
RUSH_OP(embedding, "embedding(Tensor input, Tensor weight, int? padding_idx=None) [functional]",
        .node = "EmbeddingBackward0", .compose = embedding, .takes_complex = true);
