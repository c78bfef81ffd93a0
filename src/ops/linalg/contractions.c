// Products of tensors that come down to a matrix product or to broadcasting.
#include "call/common.h"

// t as [the other dimensions, `dims`]. The sizes of the others are added to `shape`.
static rush_tensor *contracted_last(rush_tensor *t, const rush_dims *dims, rush_dims *shape) {
    uint64_t set = 0;
    if (!t || (dims->count && !rush_dim_set(rush_ints_of(dims), t->ndim, &set))) return NULL;
    rush_dims order = {0};
    int64_t sizes[2] = {1, 1};
    for (int d = 0; d < t->ndim; d++) {
        sizes[set >> d & 1] *= t->shape[d];
        if (!(set >> d & 1)) {
            rush_push_dim(&order, d);
            rush_push_dim(shape, t->shape[d]);
        }
    }
    rush_push_dims(&order, dims->items, dims->count);
    return rush_reshape(rush_permute(t, rush_ints_of(&order)), (rush_ints){sizes, 2});
}

static rush_tensor *tensordot(const rush_call *c) {
    const tensordot_attrs *attrs = c->attrs;
    rush_tensor *a = c->in[0], *b = c->in[1];
    rush_dims first, second, shape = {0};
    rush_set_dims(&first, attrs->dims_a);
    rush_set_dims(&second, attrs->dims_b);
    if (!rush_require_same_dtype(a, b) ||
        !RUSH_REQUIRE(first.count == second.count, "the lists of dimensions %s and %s must have the same length",
                      RUSH_SHOW(attrs->dims_a), RUSH_SHOW(attrs->dims_b)))
        return NULL;
    for (int i = 0; i < first.count && !rush_pending(); i++) {
        int64_t m = rush_size(a, first.items[i]), n = rush_size(b, second.items[i]);
        if (m == n) continue;
        if (n == 1) a = rush_sum_with(a, RUSH_INTS(first.items[i]), true, c->in[0]->dtype);
        else if (m == 1) b = rush_sum_with(b, RUSH_INTS(second.items[i]), true, c->in[1]->dtype);
        else
            rush_fail(RUSH_RUNTIME_ERROR, "the contracted dimensions %s of %s and %s of %s must match in size",
                      RUSH_SHOW(attrs->dims_a), RUSH_SHAPE(c->in[0]), RUSH_SHOW(attrs->dims_b), RUSH_SHAPE(c->in[1]));
    }
    rush_tensor *rows = contracted_last(a, &first, &shape), *columns = contracted_last(b, &second, &shape);
    return rush_view(rush_matmul(rows, rush_t(columns)), rush_ints_of(&shape));
}
RUSH_OP(tensordot, "tensordot(Tensor a, Tensor b, int[] dims_a, int[] dims_b) [functional]", .takes_complex = true,
        .compose = tensordot, .autocast = rush_autocast_to_half);

static rush_tensor *vdot(const rush_call *c) { return rush_dot(rush_conj(c->in[0]), c->in[1]); }
RUSH_OP(vdot, "vdot(Tensor input, Tensor other)", .node = "VdotBackward0", .takes_complex = true, .compose = vdot);

static rush_tensor *inner(const rush_call *c) {
    rush_tensor *a = c->in[0], *b = c->in[1];
    if (!a->ndim || !b->ndim) return rush_mul(a, b);
    return RUSH_REQUIRE(rush_size(a, -1) == rush_size(b, -1), "the last dimensions of %s and %s must match",
                        RUSH_SHAPE(a), RUSH_SHAPE(b))
               ? rush_tensordot(a, b, RUSH_INTS(-1), RUSH_INTS(-1))
               : NULL;
}
RUSH_OP(inner, "inner(Tensor input, Tensor other)", .takes_complex = true, .compose = inner,
        .autocast = rush_autocast_to_half);

// Gives t's last two dimensions the given sizes, and makes them one.
static rush_tensor *as_whole_rows(rush_tensor *t, int64_t blocks, int64_t width) {
    if (!t) return NULL;
    rush_dims shape;
    rush_set_dims(&shape, (rush_ints){t->shape, t->ndim - 2});
    rush_push_dims(&shape, (int64_t[]){blocks, width}, 2);
    return rush_flatten_with(rush_expand(t, rush_ints_of(&shape)), -2, -1);
}

// The two shapes interleave, and broadcasting does the rest.
static rush_tensor *kron(const rush_call *c) {
    rush_tensor *a = c->in[0], *b = c->in[1];
    rush_dims first = {0}, second = {0}, shape = {0};
    for (int back = (int)rush_larger(a->ndim, b->ndim); back > 0; back--) {
        int64_t m = back <= a->ndim ? a->shape[a->ndim - back] : 1, n = back <= b->ndim ? b->shape[b->ndim - back] : 1;
        rush_push_dims(&first, (int64_t[]){m, 1}, 2);
        rush_push_dims(&second, (int64_t[]){1, n}, 2);
        rush_push_dim(&shape, m * n);
    }
    rush_tensor *left = rush_view(a, rush_ints_of(&first)), *right = rush_view(b, rush_ints_of(&second));
    // Where both have many rows, widening each to the result's costs little, and spares the product its short runs.
    if (a->ndim >= 2 && b->ndim >= 2 && rush_size(a, -2) >= 8 && rush_size(b, -2) >= 8 && rush_size(b, -1) < 128) {
        left = as_whole_rows(left, rush_size(a, -1), rush_size(b, -1));
        right = as_whole_rows(right, rush_size(a, -1), rush_size(b, -1));
    }
    return rush_reshape(rush_mul(left, right), rush_ints_of(&shape));
}
RUSH_OP(kron, "kron(Tensor input, Tensor other)", .takes_complex = true, .compose = kron);

static rush_tensor *cross(const rush_call *c) {
    int64_t dim = ((const cross_attrs *)c->attrs)->dim;
    rush_tensor *a = c->in[0], *b = c->in[1], *parts[3];
    for (int d = 0; dim == RUSH_NONE && d < a->ndim; d++) dim = a->shape[d] == 3 ? d : dim;
    if (!rush_require_same_dtype(a, b) ||
        !RUSH_REQUIRE(dim != RUSH_NONE && a->ndim == b->ndim && rush_size(a, dim) == 3 && rush_size(b, dim) == 3,
                      "shapes %s and %s must have as many dimensions, and size 3 along the one that is crossed",
                      RUSH_SHAPE(a), RUSH_SHAPE(b)))
        return NULL;
    rush_list x = rush_unbind_with(a, dim), y = rush_unbind_with(b, dim);
    for (int i = 0; i < 3; i++) {
        int j = (i + 1) % 3, k = (i + 2) % 3;
        parts[i] = rush_prim_sub(rush_mul(rush_at(x, j), rush_at(y, k)), rush_mul(rush_at(x, k), rush_at(y, j)));
    }
    return rush_stack_with((rush_list){parts, 3}, dim);
}
static bool cross_cut(const rush_call *c, rush_cut *cut) {
    return ((const cross_attrs *)c->attrs)->dim != RUSH_NONE && rush_cut_slices(c, cut);
}
RUSH_OP(cross, "cross(Tensor input, Tensor other, int? dim=None)", .node = "LinalgCrossBackward0",
        .takes_complex = true, .compose = cross, .cut = cross_cut);

// ---- beta input + alpha product, as addmm does it

static rush_tensor *addmv(const rush_call *c) {
    if (!rush_require_dims("the vector", c->in[2], 1) ||
        !RUSH_REQUIRE(c->in[0]->ndim <= 1, "the input must be a vector, but has shape %s", RUSH_SHAPE(c->in[0])))
        return NULL;
    rush_tensor *column =
        rush_addmm_with(rush_unsqueeze(c->in[0], -1), c->in[1], rush_unsqueeze(c->in[2], 1), c->in[3], c->in[4]);
    return rush_squeeze_with(column, RUSH_INTS(1));
}
RUSH_OP(addmv, "addmv(Tensor input, Tensor mat, Tensor vec, *, Scalar? beta=None, Scalar? alpha=None) [inplace]",
        .node = "AddmvBackward0", .takes_complex = true, .compose = addmv);

// The batch joins the inner dimension, so the sum of the products is one product.
static rush_tensor *addbmm(const rush_call *c) {
    rush_tensor *a = c->in[1], *b = c->in[2];
    if (!rush_require_dims("batch1", a, 3) || !rush_require_dims("batch2", b, 3) ||
        !RUSH_REQUIRE(a->shape[0] == b->shape[0] && a->shape[2] == b->shape[1],
                      "batches of shapes %s and %s cannot be multiplied", RUSH_SHAPE(a), RUSH_SHAPE(b)))
        return NULL;
    return rush_addmm_with(c->in[0], rush_flatten_with(rush_transpose(a, 0, 1), 1, 2), rush_flatten_with(b, 0, 1),
                           c->in[3], c->in[4]);
}
RUSH_OP(addbmm,
        "addbmm(Tensor input, Tensor batch1, Tensor batch2, *, Scalar? beta=None, Scalar? alpha=None) [inplace]",
        .node = "AddbmmBackward0", .takes_complex = true, .compose = addbmm, .autocast = rush_autocast_to_half);

static rush_tensor *addr(const rush_call *c) {
    rush_dtype dtype = rush_result_type(c->in, 3);
    rush_tensor *product = rush_outer(rush_widen(rush_cast(c->in[1], dtype)), rush_cast(c->in[2], dtype)),
                *start = rush_expand_as(c->in[0], product), *beta = c->in[3];
    if (beta && !RUSH_REQUIRE(rush_is_inexact(dtype) || !rush_is_inexact(beta->dtype),
                              "beta must not be %s for %s tensors", RUSH_DTYPE(beta), rush_dtypes[dtype].name))
        return NULL;
    if (beta) start = rush_mul(rush_zero_unless(rush_ne(beta, rush_integer(0)), rush_widen(start)), beta);
    return rush_cast(rush_add_with(start, product, c->in[4]), dtype);
}
static bool addr_cut(const rush_call *c, rush_cut *cut) {
    return rush_same_shape(c->in[0], c->out[0]) && rush_cut_first_dim(c, cut, RUSH_IN(0) | RUSH_IN(1));
}
RUSH_OP(addr, "addr(Tensor input, Tensor vec1, Tensor vec2, *, Scalar? beta=None, Scalar? alpha=None) [inplace]",
        .node = "AddrBackward0", .takes_complex = true, .compose = addr, .cut = addr_cut);
