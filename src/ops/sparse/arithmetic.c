// Pointwise ops on sparse tensors.
#include "ops/sparse/sparse.h"

// ---- Any op that makes 0 of 0 works on the stored values alone

static rush_tensor *call_on(const rush_call *c, rush_tensor **in) {
    return rush_invoke(&(rush_call){.op = c->op, .in = in, .n_in = c->n_in, .attrs = c->attrs});
}

static bool keeps_zeros(const rush_call *c, rush_tensor **room) {
    const bool grad_mode = rush_set_grad_enabled(false);
    for (int i = 0; i < c->n_in; i++)
        room[i] = rush_is_sparse(c->in[i]) ? rush_zeros_with(RUSH_INTS(1), c->in[i]->dtype) : c->in[i];
    const bool keeps = !rush_item(rush_ne(call_on(c, room), rush_integer(0)));
    rush_set_grad_enabled(grad_mode);
    return RUSH_CHECK(
        keeps, RUSH_NOT_IMPLEMENTED,
        "it would change the zeros that a sparse tensor doesn't store; use to_dense(), or work on values()");
}

static rush_tensor *on_union(const rush_call *c) {
    rush_tensor *in[RUSH_MAX_INPUTS];
    const rush_entries all = rush_union_of((rush_list){c->in, c->n_in});
    for (int i = 0; i < c->n_in; i++)
        in[i] = rush_is_sparse(c->in[i]) ? rush_values_at(c->in[i], all.pattern) : c->in[i];
    return rush_with_values(all, call_on(c, in));
}

rush_tensor *rush_sparse_pointwise_rule(const rush_call *c) {
    rush_tensor *room[RUSH_MAX_INPUTS];
    bool any_sparse = false;
    for (int i = 0; i < c->n_in; i++) {
        const rush_tensor *t = c->in[i];
        any_sparse |= rush_is_sparse(t);
        if (!RUSH_CHECK(!t || rush_is_sparse(t) || !t->ndim, RUSH_NOT_IMPLEMENTED,
                        "a sparse tensor goes only with sparse tensors and numbers here; use to_dense()"))
            return NULL;
    }
    if (!any_sparse) return call_on(c, c->in);
    return keeps_zeros(c, room) ? on_union(c) : NULL;
}

// ---- Sums

// dest += sign * alpha * t, touching only the stored positions.
static rush_tensor *add_into(rush_tensor *dest, rush_tensor *t, rush_tensor *alpha, bool subtracts) {
    if (rush_pending() ||
        !RUSH_REQUIRE(rush_same_shape(dest, t), "a dense and a sparse operand must have one shape, but have %s and %s",
                      RUSH_SHAPE(dest), RUSH_SHAPE(t)))
        return NULL;
    const rush_entries e = rush_entries_of(t);
    if (!e.pattern) return NULL;
    rush_tensor *values = rush_cast(e.values, dest->dtype);
    if (alpha) values = rush_mul(values, alpha);
    if (subtracts) values = rush_neg(values);
    if (!RUSH_REQUIRE(rush_can_cast(t->dtype, dest->dtype) && (!values || values->dtype == dest->dtype),
                      "the result can't be cast to the destination's %s", RUSH_DTYPE(dest)))
        return NULL;
    if (!e.pattern->shape.count) return e.pattern->count ? rush_add_(dest, rush_select(values, 0, 0)) : dest;
    return rush_index_put_with_(dest, rush_unbind(rush_coordinates_of(e.pattern)), values, true);
}

static rush_tensor *add_or_subtract(const rush_call *c, bool subtracts) {
    rush_tensor *a = c->in[0], *b = c->in[1], *alpha = c->in[2];
    if (rush_is_sparse(a) == rush_is_sparse(b)) return rush_is_sparse(a) ? on_union(c) : call_on(c, c->in);
    rush_tensor *dense = rush_is_sparse(a) ? b : a, *sparse = dense == a ? b : a;
    if (!dense->ndim && sparse->ndim) return rush_sparse_pointwise_rule(c);
    if (c->dest == a && dense == a) return add_into(a, b, alpha, subtracts);
    rush_tensor *start = rush_to_copy(dense, rush_result_type(c->in, 2), RUSH_CONTIGUOUS_FORMAT);
    if (dense == a) return add_into(start, b, alpha, subtracts);
    if (alpha) start = rush_mul(start, alpha);
    return add_into(subtracts ? rush_neg(start) : start, a, NULL, false);
}

rush_tensor *rush_sparse_add_rule(const rush_call *c) { return add_or_subtract(c, false); }
rush_tensor *rush_sparse_sub_rule(const rush_call *c) { return add_or_subtract(c, true); }

// ---- Products. What either factor doesn't store stays 0, even beside an infinity.

// The positions of e that another tensor stores too.
static rush_entries shared_with(rush_entries e, rush_tensor *t) {
    const rush_entries other = rush_pending() ? e : rush_with_sparse_dims(rush_entries_of(t), e.pattern->shape.count);
    if (rush_pending() || rush_same_pattern(e.pattern, other.pattern)) return rush_pending() ? (rush_entries){0} : e;
    const rush_entries marks = {.layout = RUSH_SPARSE_COO,
                                .pattern = other.pattern,
                                .values = rush_ones_with(RUSH_INTS(other.pattern->count), RUSH_BOOL)};
    return rush_chosen_entries(e, rush_values_at(rush_assemble(marks), e.pattern));
}

rush_tensor *rush_sparse_mul_rule(const rush_call *c) {
    rush_tensor *sparse = c->in[!rush_is_sparse(c->in[0])], *other = c->in[rush_is_sparse(c->in[0])];
    if (!rush_is_sparse(sparse)) return call_on(c, c->in);
    if (rush_is_sparse(other) && !sparse->ndim) {
        other = sparse;
        sparse = c->in[1];
    }
    if (!other->ndim) other = rush_to_dense(other);
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(sparse));
    if (rush_pending() || !rush_broadcast(&shape, rush_shape_of(other))) return NULL;
    const rush_dtype dtype = rush_result_type(c->in, 2);
    rush_entries e = rush_entries_of(rush_sparse_broadcast_to(sparse, rush_ints_of(&shape)));
    if (rush_is_sparse(other)) {
        other = rush_sparse_broadcast_to(other, rush_ints_of(&shape));
        e = shared_with(e, other);
    } else if (other->ndim) {
        other = rush_expand(other, rush_ints_of(&shape));
    }
    if (rush_pending()) return NULL;
    rush_tensor *factors = other->ndim ? rush_values_at(other, e.pattern) : other;
    return rush_with_values(e, rush_mul(rush_cast(e.values, dtype), factors));
}
