// Quantiles, interpolated between sorted values.
#include "call/common.h"

enum { LINEAR, LOWER, HIGHER, MIDPOINT, NEAREST };

static bool require_quantiles(const rush_tensor *t, rush_tensor *q) {
    return RUSH_REQUIRE(t->numel && rush_is_float(t->dtype),
                        "the input must be floating point and non-empty, but is %s of shape %s", RUSH_DTYPE(t),
                        RUSH_SHAPE(t)) &&
           RUSH_REQUIRE(q->ndim <= 1, "q must be a number or a vector, but has shape %s", RUSH_SHAPE(q)) &&
           (q->is_number || rush_require_same_dtype(t, q)) &&
           (q->batched || !(q->is_number || rush_may_read_values()) || rush_require_probabilities("q", q));
}

// The ranks are worked out in the input's dtype, as in PyTorch, unless that can't count the elements.
static rush_tensor *interpolate_ranks(const rush_call *c, bool skips_nan) {
    const quantile_attrs *a = c->attrs;
    rush_tensor *t = c->in[0], *q = c->in[1];
    int how = RUSH_CHOICE("interpolation", a->interpolation, RUSH_RUNTIME_ERROR, "linear", "lower", "higher",
                          "midpoint", "nearest");
    if (how < 0 || !require_quantiles(t, q)) return NULL;
    bool whole = (a->dim == RUSH_NONE || rush_wrap_dim(a->dim, t->ndim) < 0 || !t->ndim);
    rush_tensor *rows = whole ? rush_flatten(t) : rush_movedim(t, RUSH_INTS(a->dim), RUSH_INTS(-1));
    int64_t last = rush_size(rows, -1) - 1;
    rush_tensor *nans = rush_sum_along(rush_isnan(rows), -1, true), *order = rush_prim_argsort(rows, false);
    rush_tensor *fractions = rush_cast(q, last > 1 << 24 ? RUSH_FLOAT64 : rush_dtypes[t->dtype].compute);
    rush_tensor *ranks =
        rush_mul(rush_flatten(fractions), rush_clamp_min(rush_prim_sub(rush_integer(last), nans), rush_integer(0)));
    if (!skips_nan) ranks = rush_prim_where(rush_integer(last), ranks, rush_gt(nans, rush_integer(0)));

    rush_tensor *below = rush_cast((how == HIGHER    ? rush_ceil
                                    : how == NEAREST ? rush_round
                                                     : rush_floor)(ranks),
                                   RUSH_INT64);
    rush_tensor *result = rush_gather(rows, -1, rush_gather(order, -1, below));
    if (how == LINEAR || how == MIDPOINT) {
        rush_tensor *above = rush_gather(rows, -1, rush_gather(order, -1, rush_cast(rush_ceil(ranks), RUSH_INT64)));
        result = rush_lerp(result, above,
                           how == LINEAR ? rush_cast(rush_prim_sub(ranks, below), t->dtype) : rush_number(0.5));
    }
    result = rush_movedim(result, RUSH_INTS(-1), RUSH_INTS(0));
    while (a->keepdim && result && result->ndim <= t->ndim)
        result = rush_unsqueeze(result, whole ? -1 : a->dim + (a->dim >= 0));
    return q->ndim ? result : rush_squeeze_with(result, RUSH_INTS(0));
}

static rush_tensor *quantile(const rush_call *c) { return interpolate_ranks(c, false); }
RUSH_OP(quantile, "quantile(Tensor input, Operand q, int? dim=None, bool keepdim=False, *, str interpolation='linear')",
        .compose = quantile, .autocast = rush_autocast_to_float32);

static rush_tensor *nanquantile(const rush_call *c) { return interpolate_ranks(c, true); }
RUSH_OP(nanquantile,
        "nanquantile(Tensor input, Operand q, int? dim=None, bool keepdim=False, *, str interpolation='linear')",
        .compose = nanquantile, .autocast = rush_autocast_to_float32);
