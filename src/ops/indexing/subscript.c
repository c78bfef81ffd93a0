// x[key] and x[key] = value, and the masks that keys may hold.
//
// Integers, slices and new axes apply first, as views. Tensors then pick from what is left. If other dimensions
// lie between the picked ones, the picked shape goes to the front.
#include "call/interceptor.h"
#include "ops/drivers/indexed_blocks.h"
#include "ops/complex/rules.h"
#include "tensor/overrides.h"

// ---- Masks

static bool nonzero_shape(const rush_call *c) {
    const uint8_t *set = rush_packed_data(c->in[0], RUSH_BOOL);
    int64_t count = 0;
    for (int64_t i = 0, n = c->in[0]->numel; set && i < n; i++) count += set[i] != 0;
    return rush_give(c, rush_new(RUSH_INTS(count, c->in[0]->ndim), (int64_t[]){1, rush_larger(count, 1)}, RUSH_INT64));
}
static void nonzero_run(const rush_call *c) {
    const rush_tensor *t = c->in[0];
    const uint8_t *set = rush_packed_data(c->in[0], RUSH_BOOL);
    const int last = t->ndim - 1;
    const int64_t count = c->out[0]->shape[0], width = t->shape[last];
    int64_t *out = rush_write(c->out[0]), *columns = out + last * count, at[RUSH_MAX_DIMS] = {0};
    for (int64_t found = 0, row = 0; set && found < count && row < t->numel; row += width) {
        int64_t before = found;
        for (int64_t j = 0; j < width && found < count; j++) {
            columns[found] = j;
            found += set[row + j] != 0;
        }
        for (int d = 0; d < last; d++) {
            for (int64_t i = before; i < found; i++) out[d * count + i] = at[d];
        }
        for (int d = last - 1; d >= 0 && ++at[d] == t->shape[d]; d--) at[d] = 0;
    }
}
RUSH_OP(nonzero, "argwhere(Tensor input)", .shape = nonzero_shape, .run = nonzero_run, .immediate = true,
        .on_complex = RUSH_COMPLEX_RULE(nonzero, rush_nonzero_rule, NULL));

static rush_tensor *masked_select(const rush_call *c) {
    if (!RUSH_REQUIRE(c->in[1]->dtype == RUSH_BOOL, "the mask must be bool, not %s", RUSH_DTYPE(c->in[1]))) return NULL;
    rush_list both = rush_broadcast_tensors(RUSH_LIST(c->in[0], c->in[1]));
    return rush_index(rush_flatten(rush_at(both, 0)), RUSH_KEY(RUSH_PICK(rush_flatten(rush_at(both, 1)))));
}
RUSH_OP(masked_select, "masked_select(Tensor input, Tensor mask)", .node = "MaskedSelectBackward0",
        .compose = masked_select, .out_rules = RUSH_OUT_APART, .takes_complex = true);

// ---- Applying a key

typedef struct {
    rush_tensor *view;
    bool gives_view;  // it is read, and eager code would make no copy
    int count;        // of index tensors, each for one dimension of the view
    int64_t dims[RUSH_MAX_DIMS];
    rush_tensor *indices[RUSH_MAX_DIMS];
} selection;

static bool is_mask(const rush_tensor *t) { return t->dtype == RUSH_BOOL || t->dtype == RUSH_UINT8; }

static int dims_used(const rush_key_item *item) {
    if (item->kind == RUSH_KEY_PICK && item->tensor) return is_mask(item->tensor) ? item->tensor->ndim : 1;
    return item->kind == RUSH_KEY_AT || item->kind == RUSH_KEY_SLICE;
}

static void add_index(selection *s, int dim, rush_tensor *index) {
    if (!index || s->count == RUSH_MAX_DIMS) return;  // either way, making the view has failed
    s->dims[s->count] = dim;
    s->indices[s->count++] = index;
}

static bool require_mask_fits(const rush_tensor *mask, const rush_tensor *t, int dim) {
    return RUSH_CHECK(rush_same_ints(rush_shape_of(mask), (rush_ints){t->shape + dim, mask->ndim}), RUSH_INDEX_ERROR,
                      "the shape of the mask %s does not match the shape of the indexed tensor %s from dimension %d",
                      RUSH_SHAPE(mask), RUSH_SHAPE(t), dim);
}

// It stands for an integer.
static bool is_position(const rush_tensor *index) { return !is_mask(index) && !index->ndim && !index->batched; }

// Where the value can't be read, it picks like any other index. Returns whether its dimension is still in the view.
static bool apply_position(selection *s, int dim, rush_tensor *index) {
    if (!rush_will_rerun_primitives()) s->view = rush_select(s->view, dim, rush_item_int(index));
    else if (!s->gives_view) return add_index(s, dim, index), true;
    else s->view = rush_select_unread(s->view, dim, index);
    return false;
}

// Returns how many of the view's dimensions the tensor now accounts for.
static int apply_tensor(selection *s, int dim, rush_tensor *index) {
    if (!RUSH_CHECK(index, RUSH_VALUE_ERROR, "an index tensor is NULL") ||
        !RUSH_CHECK(!rush_is_inexact(index->dtype), RUSH_INDEX_ERROR,
                    "tensors used as indices must be integers or bools, not %s", RUSH_DTYPE(index)))
        return 0;
    if (is_position(index)) return apply_position(s, dim, index);
    if (!is_mask(index)) {
        add_index(s, dim, index);
        return 1;
    }
    if (index->ndim == 0) s->view = rush_unsqueeze(s->view, dim);
    else if (!require_mask_fits(index, s->view, dim)) return 0;
    rush_list positions = rush_nonzero_tuple(index);
    for (int k = 0; k < positions.count; k++) add_index(s, dim + k, positions.items[k]);
    return positions.count;
}

// Makes the picked dimensions neighbours. Those of positions have no say in where, since an integer would have none.
static void gather_picked_dims(selection *s) {
    int first = 0, last = s->count - 1;
    while (first < last && is_position(s->indices[first])) first++;
    while (first < last && is_position(s->indices[last])) last--;
    const int64_t start = s->dims[first] - first == s->dims[last] - last ? s->dims[first] - first : 0;
    if (s->dims[0] == start && s->dims[s->count - 1] == start + s->count - 1) return;
    int64_t places[RUSH_MAX_DIMS];
    for (int k = 0; k < s->count; k++) places[k] = start + k;
    s->view = rush_movedim(s->view, (rush_ints){s->dims, s->count}, (rush_ints){places, s->count});
    s->dims[0] = start;
}

static bool apply_key(selection *s, rush_tensor *t, rush_key key, bool reads) {
    int64_t used = 0;
    s->gives_view = reads;
    for (const rush_key_item *item = key.items; item < key.items + key.count; item++) {
        used += dims_used(item);
        s->gives_view &= item->kind != RUSH_KEY_PICK || !item->tensor || is_position(item->tensor);
    }
    if (!RUSH_CHECK(t, RUSH_VALUE_ERROR, "the tensor is NULL") ||
        !RUSH_CHECK(used <= t->ndim, RUSH_INDEX_ERROR,
                    "too many indices for a tensor of shape %s: %" PRId64 " were given", RUSH_SHAPE(t), used))
        return false;
    s->view = t;
    s->count = 0;
    for (int i = 0, dim = 0, spare = t->ndim - (int)used; i < key.count && !rush_pending(); i++) {
        const rush_key_item *item = &key.items[i];
        switch (item->kind) {
            case RUSH_KEY_AT: s->view = rush_select(s->view, dim, item->start); break;
            case RUSH_KEY_NEW_AXIS: s->view = rush_unsqueeze(s->view, dim++); break;
            case RUSH_KEY_ELLIPSIS:
                dim += spare;
                spare = 0;
                break;
            case RUSH_KEY_PICK: dim += apply_tensor(s, dim, item->tensor); break;
            case RUSH_KEY_SLICE:
                if (item->start != RUSH_NONE || item->stop != RUSH_NONE || item->step != 1 || key.count == 1)
                    s->view = rush_slice_with(s->view, dim, item->start, item->stop, item->step);
                dim++;
                break;
        }
    }
    if (s->count) gather_picked_dims(s);
    return !rush_pending();
}

// t[:, ..., mask] as one call, for an interceptor to see: to a subclass, a mask can mean more than its positions do.
// The inputs are t, the mask, and the number of dimensions before it.
static rush_tensor *index_by_mask(const rush_call *c) {
    return rush_prim_index(c->in[0], rush_nonzero_tuple(c->in[1]), rush_first_integer(c->in[2]), true);
}
static const rush_op index_by_mask_op = {
    .schema = &(const rush_schema){.name = "index_by_mask", .inputs = 3, .outputs = 1},
    .compose = index_by_mask,
    .takes_complex = true,
};

// Whether the key is whole slices and then a mask, in a call that a mode or a subclass may answer.
static bool shows_its_mask(const rush_tensor *t, rush_key key) {
    if (!rush_overrides || rush_thread.dispatch.capture || !t || !key.count) return false;
    const rush_key_item *last = &key.items[key.count - 1];
    for (const rush_key_item *item = key.items; item < last; item++) {
        if (item->kind != RUSH_KEY_SLICE || item->start != RUSH_NONE || item->stop != RUSH_NONE || item->step != 1)
            return false;
    }
    const rush_tensor *mask = last->kind == RUSH_KEY_PICK ? last->tensor : NULL;
    return mask && is_mask(mask) && mask->ndim && key.count - 1 + mask->ndim <= t->ndim &&
           rush_same_ints(rush_shape_of(mask), (rush_ints){t->shape + key.count - 1, mask->ndim});
}

// A subclass is likelier to know slices than views of any shape.
static rush_tensor *view_of_all(rush_tensor *t) {
    return t->host_dispatches && t->ndim ? rush_slice(t, 0, RUSH_NONE, RUSH_NONE) : rush_view_as(t, t);
}

rush_tensor *rush_index(rush_tensor *t, rush_key key) {
    const char *outer = rush_begin_op("index");
    rush_scope scope = rush_open();
    selection s;
    rush_tensor *result = NULL;
    if (shows_its_mask(t, key)) {
        rush_tensor *in[] = {t, key.items[key.count - 1].tensor, rush_integer(key.count - 1)};
        result = rush_invoke(&(rush_call){.op = &index_by_mask_op, .in = in, .n_in = RUSH_LENGTH(in)});
    } else if (apply_key(&s, t, key, true)) {
        result = s.count       ? rush_prim_index(s.view, (rush_list){s.indices, s.count}, s.dims[0], true)
                 : s.view == t ? view_of_all(t)
                               : s.view;
    }
    rush_end_op(outer);
    return rush_leave_with(scope, result);
}

static void assign(rush_tensor *t, rush_key key, rush_tensor *value, bool accumulate) {
    if (!RUSH_CHECK(t && value, RUSH_VALUE_ERROR, "a tensor is NULL") || !rush_require_fits(value, t->dtype)) return;
    rush_tensor *only = key.count == 1 && key.items[0].kind == RUSH_KEY_PICK ? key.items[0].tensor : NULL;
    if (only && only->dtype == RUSH_BOOL && !value->ndim && !accumulate && rush_same_shape(only, t)) {
        rush_masked_fill_(t, only, value);
        return;
    }
    selection s;
    if (!apply_key(&s, t, key, false)) return;

    // As in NumPy, a value may have extra leading dimensions of size 1.
    int ndim = s.view->ndim - s.count, index_dims = 0, extra = 0;
    for (int k = 0; k < s.count; k++) index_dims = (int)rush_larger(index_dims, s.indices[k]->ndim);
    while (value->ndim - extra > ndim + index_dims && value->shape[extra] == 1) extra++;
    if (extra) value = rush_view(value, (rush_ints){value->shape + extra, value->ndim - extra});

    if (!s.count) accumulate ? rush_add_(s.view, value) : rush_copy_(s.view, value);
    else
        (accumulate ? rush_prim_index_add_ : rush_prim_index_put_)(s.view,
                                                                   rush_dim(value) ? value : rush_cast(value, t->dtype),
                                                                   (rush_list){s.indices, s.count}, s.dims[0], true);
}

bool rush_assign(rush_tensor *t, rush_key key, rush_tensor *value) {
    const char *outer = rush_begin_op("index assignment");
    rush_scope scope = rush_open();
    if (RUSH_CHECK(!rush_is_sparse(t), RUSH_NOT_IMPLEMENTED, "a part of a sparse tensor can't be replaced"))
        assign(t, key, value, false);
    rush_end_op(outer);
    return rush_leave(scope);
}

static rush_tensor *index_put(const rush_call *c) {
    rush_tensor *result = c->dest == c->in[0] ? c->dest : rush_clone(c->in[0]);
    rush_key_item *items = rush_scratch(c->n_in - 2, sizeof *items);
    for (int i = 2; items && i < c->n_in; i++) items[i - 2] = RUSH_PICK(c->in[i]);
    if (items)
        assign(result, (rush_key){items, c->n_in - 2}, c->in[1], ((const index_put_attrs *)c->attrs)->accumulate);
    return result;
}
RUSH_OP(index_put, "index_put(Tensor input, Tensor[] indices, Tensor values, bool accumulate=False) [inplace]",
        .compose = index_put, .works_inplace = true, .takes_complex = true);
