// hash_tensor: the exclusive or of the elements' bits, each widened to 64.
#include "call/common.h"

// Each round folds one half onto the other, so the work is linear.
static rush_tensor *fold(rush_tensor *t, int dim) {
    while (!rush_pending() && t->shape[dim] > 1) {
        const int64_t length = t->shape[dim], half = length / 2;
        rush_tensor *folded = rush_bitwise_xor(rush_slice(t, dim, 0, half), rush_slice(t, dim, half, 2 * half));
        t = length % 2 ? rush_cat_with(RUSH_LIST(folded, rush_slice(t, dim, length - 1, length)), dim) : folded;
    }
    return t;
}

static rush_tensor *hash_tensor(const rush_call *c) {
    const hash_tensor_attrs *a = c->attrs;
    rush_tensor *x = rush_detach(c->in[0]);
    uint64_t set;
    if (!x || !RUSH_REQUIRE(a->mode == 0, "the only mode is 0, not %" PRId64, a->mode) ||
        !rush_dim_set(a->dim, x->ndim, &set))
        return NULL;
    rush_tensor *bits =
        rush_is_float(x->dtype) ? rush_view_dtype(rush_cast(x, RUSH_FLOAT64), RUSH_INT64) : rush_cast(x, RUSH_INT64);
    for (int d = x->ndim - 1; d >= 0; d--) {
        if (a->dim.count && !(set >> d & 1)) continue;
        if (!RUSH_CHECK(x->shape[d], a->dim.count ? RUSH_INDEX_ERROR : RUSH_RUNTIME_ERROR,
                        "dimension %d has no elements to reduce", d))
            return NULL;
        bits = fold(bits, d);
        if (!a->keepdim) bits = rush_squeeze_with(bits, RUSH_INTS(d));
    }
    return rush_view_dtype(rush_clone_with(bits, RUSH_CONTIGUOUS_FORMAT), RUSH_UINT64);
}
RUSH_OP(hash_tensor, "hash_tensor(Tensor input, int[]? dim=None, *, bool keepdim=False, int mode=0)",
        .compose = hash_tensor);
