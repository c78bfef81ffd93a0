// Taking a sparse tensor apart and putting one together, each the other's derivative; and working on the parts.
#include "ops/sparse/sparse.h"

rush_ints rush_rows_like(rush_dims *room, int64_t count, const rush_tensor *t, int from) {
    rush_set_dims(room, RUSH_INTS(count));
    if (t) rush_push_dims(room, t->shape + from, t->ndim - from);
    return rush_ints_of(room);
}

// ---- The two custom functions. Their data is entries, whose values they don't use.

static void release_entries(void *entries) {
    rush_drop(((rush_entries *)entries)->pattern->handle);
    rush_free(entries, sizeof(rush_entries));
}

static void keep_entries(rush_context *context, rush_list inputs, rush_list outputs) {
    rush_entries *kept = rush_alloc(sizeof *kept);
    if (!kept) return;
    *kept = *(rush_entries *)context->data;
    rush_hold(kept->pattern->handle);
    context->data = kept;
    context->release = release_entries;
    context->materialize_grads = false;
}

static rush_list assemble_rule(rush_context *context, rush_list values) {
    return rush_keep(
        RUSH_LIST(values.items[0] ? rush_with_values(*(rush_entries *)context->data, values.items[0]) : NULL));
}

static rush_list gather_rule(rush_context *context, rush_list tensors) {
    const rush_entries *e = context->data;
    return rush_keep(RUSH_LIST(tensors.items[0] ? rush_values_at(tensors.items[0], e->pattern) : NULL));
}

static rush_tensor *summed_values(const rush_tensor *t) {
    const rush_contents s = rush_contents_with_pattern(t);
    if (!s.values) return NULL;
    rush_tensor *values = rush_alias(s.values);
    const int last = s.values->ndim - 1 - s.dense_dims;
    if (last) values = rush_flatten_with(values, 0, last);
    values = rush_sum_groups((rush_grouping){.pattern = rush_pattern_in(s.pattern), .places = s.places}, values);
    return values && values->base ? rush_alias(values) : values;
}

static rush_list take_apart(rush_context *context, rush_list inputs) {
    return rush_keep(RUSH_LIST(summed_values(inputs.items[0])));
}

rush_entries rush_entries_of(rush_tensor *t) {
    static const rush_custom function = {.name = "SparseValues",
                                         .forward = take_apart,
                                         .setup = keep_entries,
                                         .backward = assemble_rule,
                                         .jvp = gather_rule};
    const rush_contents s = rush_pending() ? (rush_contents){0} : rush_contents_with_pattern(t);
    rush_entries e = {.layout = s.layout, .index_dtype = s.index_dtype, .pattern = rush_pattern_in(s.pattern)};
    if (e.pattern)
        e.values = rush_may_differentiate(t) ? rush_at(rush_apply(&function, RUSH_LIST(t), &e), 0) : summed_values(t);
    return rush_pending() ? (rush_entries){0} : e;
}

// How many entries each matrix of the batch has, or -1 if they differ.
static int64_t entries_per_matrix(const rush_pattern *p) {
    const int batch_dims = p->shape.count - 2;
    const int64_t batch = rush_product(p->shape.items, batch_dims), area = rush_product(p->shape.items + batch_dims, 2);
    const int64_t each = batch ? p->count / batch : 0, *keys = rush_read(p->keys);
    bool is_even = each * batch == p->count;
    for (int64_t matrix = 0; each && is_even && matrix < batch; matrix++)
        is_even = keys[matrix * each] / area == matrix && keys[(matrix + 1) * each - 1] / area == matrix;
    return RUSH_REQUIRE(is_even, "in a compressed layout, each matrix of a batch must have as many entries") ? each
                                                                                                             : -1;
}

static rush_tensor *new_from_entries(const rush_entries *e, rush_tensor *values) {
    rush_pattern *p = e->pattern;
    rush_dims shape = p->shape;
    rush_push_dims(&shape, values->shape + 1, values->ndim - 1);
    rush_contents s = {.layout = e->layout,
                       .index_dtype = e->layout == RUSH_SPARSE_COO ? RUSH_INT64 : e->index_dtype,
                       .dense_dims = values->ndim - 1,
                       .is_coalesced = true,
                       .pattern = p->handle};
    if (e->layout == RUSH_SPARSE_CSC) {
        s.places = rush_columns_of(p).order;
        values = rush_index_select(values, 0, s.places);
    }
    if (e->layout != RUSH_SPARSE_COO && p->shape.count > 2) {
        rush_dims stored = shape;
        stored.count = p->shape.count - 2;
        rush_push_dim(&stored, entries_per_matrix(p));
        rush_push_dims(&stored, shape.items + p->shape.count, s.dense_dims);
        values = rush_reshape(values, rush_ints_of(&stored));
    }
    s.values = rush_bare_alias(values && values->signs ? rush_clone(values) : values);
    return rush_new_sparse(rush_ints_of(&shape), &s);
}

static rush_list put_together(rush_context *context, rush_list inputs) {
    return rush_keep(RUSH_LIST(new_from_entries(context->data, inputs.items[0])));
}

rush_tensor *rush_assemble(rush_entries e) {
    static const rush_custom function = {.name = "SparseTensor",
                                         .forward = put_together,
                                         .setup = keep_entries,
                                         .backward = gather_rule,
                                         .jvp = assemble_rule};
    if (rush_pending() || !RUSH_REQUIRE(e.layout == RUSH_SPARSE_COO || e.pattern->shape.count >= 2,
                                        "a compressed layout needs two sparse dimensions"))
        return NULL;
    assert(e.values->ndim && e.values->shape[0] == e.pattern->count);
    return rush_may_differentiate(e.values) ? rush_at(rush_apply(&function, RUSH_LIST(e.values), &e), 0)
                                            : new_from_entries(&e, e.values);
}

rush_tensor *rush_assemble_groups(rush_entries like, rush_grouping g, rush_tensor *values) {
    like.pattern = g.pattern;
    return rush_with_values(like, rush_sum_groups(g, values));
}

// ---- Working on entries

rush_entries rush_with_sparse_dims(rush_entries e, int count) {
    if (rush_pending() || count == e.pattern->shape.count) return rush_pending() ? (rush_entries){0} : e;
    const rush_pattern *p = e.pattern;
    rush_dims shape = p->shape, room;
    rush_push_dims(&shape, e.values->shape + 1, e.values->ndim - 1);
    const int fewer = (int)rush_smaller(count, p->shape.count), more = (int)rush_larger(count, p->shape.count);
    const int64_t block = rush_product(shape.items + fewer, more - fewer);
    rush_tensor *size = rush_integer(rush_larger(block, 1));
    if (count == more) {
        rush_tensor *keys = rush_add(rush_unsqueeze(rush_mul(p->keys, size), 1), rush_positions(block));
        e.pattern = rush_group_keys(rush_flatten(keys), (rush_ints){shape.items, count}).pattern;
        e.values = rush_flatten_with(e.values, 0, more - fewer);
        return rush_pending() ? (rush_entries){0} : e;
    }
    const rush_grouping g = rush_group_keys(rush_floor_divide(p->keys, size), (rush_ints){shape.items, count});
    if (rush_pending()) return (rush_entries){0};
    rush_tensor *places =
        rush_add(rush_mul(g.places ? g.places : rush_positions(p->count), size), rush_remainder(p->keys, size));
    rush_tensor *zeros = rush_new_zeros(e.values, rush_rows_like(&room, g.pattern->count * block, e.values, 1));
    rush_set_dims(&room, RUSH_INTS(g.pattern->count));
    rush_push_dims(&room, shape.items + count, shape.count - count);
    e.values = rush_reshape(rush_index_copy(zeros, 0, places, e.values), rush_ints_of(&room));
    e.pattern = g.pattern;
    return rush_pending() ? (rush_entries){0} : e;
}

static rush_tensor *dense_values_at(rush_tensor *t, rush_pattern *p) {
    rush_dims room;
    if (!p->shape.count) return rush_expand(t, rush_rows_like(&room, p->count, t, 0));
    if (t->contiguous) return rush_index_select(rush_flatten_with(t, 0, p->shape.count - 1), 0, p->keys);
    return rush_prim_index(t, rush_unbind(rush_coordinates_of(p)), 0, false);
}

rush_tensor *rush_values_at(rush_tensor *t, rush_pattern *p) {
    if (rush_pending()) return NULL;
    if (!rush_is_sparse(t)) return dense_values_at(t, p);
    const rush_entries e = rush_with_sparse_dims(rush_entries_of(t), p->shape.count);
    if (!e.pattern || rush_same_pattern(e.pattern, p)) return e.values;
    // A position that t lacks takes a row of zeros, which comes last.
    rush_tensor *places = rush_new_buffer(RUSH_INTS(p->count), RUSH_INT64);
    const int64_t *wanted = rush_read(p->keys), *stored = rush_read(e.pattern->keys), count = e.pattern->count;
    if (rush_pending()) return NULL;
    int64_t *place = rush_write(places);
    for (int64_t i = 0, at = 0; i < p->count; i++) {
        while (at < count && stored[at] < wanted[i]) at++;
        place[i] = at < count && stored[at] == wanted[i] ? at : count;
    }
    rush_dims room;
    rush_tensor *zeros = rush_new_zeros(e.values, rush_rows_like(&room, 1, e.values, 1));
    return rush_index_select(rush_cat(RUSH_LIST(e.values, zeros)), 0, places);
}

static rush_entries outline_of(const rush_tensor *t) {
    const rush_contents s = rush_contents_with_pattern(t);
    return (rush_entries){.layout = s.layout, .index_dtype = s.index_dtype, .pattern = rush_pattern_in(s.pattern)};
}

rush_entries rush_union_of(rush_list tensors) {
    rush_entries all = {0};
    const rush_tensor *first = NULL;
    for (int i = 0; i < tensors.count && !rush_pending(); i++) {
        rush_tensor *t = tensors.items[i];
        if (!rush_is_sparse(t)) continue;
        if (!first) {
            first = t;
            all = outline_of(t);
            continue;
        }
        if (!RUSH_REQUIRE(rush_same_shape(t, first), "sparse operands must have one shape, but have %s and %s",
                          RUSH_SHAPE(first), RUSH_SHAPE(t)))
            break;
        const rush_pattern *p = outline_of(t).pattern;
        if (p && p->shape.count != all.pattern->shape.count)
            p = rush_with_sparse_dims(rush_entries_of(t), all.pattern->shape.count).pattern;
        if (p && !rush_same_pattern(p, all.pattern))
            all.pattern =
                rush_group_keys(rush_cat(RUSH_LIST(all.pattern->keys, p->keys)), rush_ints_of(&p->shape)).pattern;
    }
    return rush_pending() ? (rush_entries){0} : all;
}

rush_entries rush_chosen_entries(rush_entries e, rush_tensor *chosen) {
    rush_tensor *places = rush_flatten(rush_nonzero(chosen));
    if (!places || places->numel == e.pattern->count) return places ? e : (rush_entries){0};
    e.values = rush_index_select(e.values, 0, places);
    e.pattern = rush_group_keys(rush_index_select(e.pattern->keys, 0, places), rush_ints_of(&e.pattern->shape)).pattern;
    return rush_pending() ? (rush_entries){0} : e;
}
