// The windows that taper a signal. Each is a function on [-1, 1], worked out in float64.
#include "call/common.h"

// A periodic window is the symmetric one that is a sample longer, without that sample.
static rush_tensor *window_places(int64_t length, bool periodic) {
    if (!RUSH_REQUIRE(length >= 0 && length < INT64_MAX, "the length must be non-negative, not %" PRId64, length))
        return NULL;
    return rush_slice(rush_linspace_with(length == 1 ? 0 : -1, 1, length + periodic, RUSH_FLOAT64), 0, 0, length);
}

static rush_tensor *as_window(rush_tensor *values, rush_dtype dtype) {
    rush_tensor *window = rush_cast(values, rush_dtype_or(dtype, rush_default_dtype()));
    return window && rush_require_float(window) ? window : NULL;
}

// a + b cos(pi x) + c cos(2 pi x)
static rush_tensor *cosine_sum(int64_t length, bool periodic, double a, double b, double c) {
    rush_tensor *angle = rush_scale(window_places(length, periodic), M_PI);
    if (length == 1) return rush_ones_like(angle);
    rush_tensor *sum = rush_prim_add_scaled(rush_number(a), rush_cos(angle), rush_number(b));
    return c ? rush_prim_add_scaled(sum, rush_cos(rush_scale(angle, 2)), rush_number(c)) : sum;
}

static rush_tensor *hann_window(const rush_call *c) {
    const hann_window_attrs *a = c->attrs;
    return as_window(cosine_sum(a->window_length, a->periodic, 0.5, 0.5, 0), a->dtype);
}
RUSH_OP(hann_window, "hann_window(int window_length, bool periodic=True, *, Dtype? dtype=None) [factory]",
        .compose = hann_window);

static rush_tensor *hamming_window(const rush_call *c) {
    const hamming_window_attrs *a = c->attrs;
    return as_window(cosine_sum(a->window_length, a->periodic, a->alpha, a->beta, 0), a->dtype);
}
RUSH_OP(
    hamming_window,
    "hamming_window(int window_length, bool periodic=True, float alpha=0.54, float beta=0.46, *, Dtype? dtype=None) [factory]",
    .compose = hamming_window);

static rush_tensor *blackman_window(const rush_call *c) {
    const blackman_window_attrs *a = c->attrs;
    return as_window(cosine_sum(a->window_length, a->periodic, 0.42, 0.5, 0.08), a->dtype);
}
RUSH_OP(blackman_window, "blackman_window(int window_length, bool periodic=True, *, Dtype? dtype=None) [factory]",
        .compose = blackman_window);

static rush_tensor *bartlett_window(const rush_call *c) {
    const bartlett_window_attrs *a = c->attrs;
    return as_window(rush_one_minus(rush_abs(window_places(a->window_length, a->periodic))), a->dtype);
}
RUSH_OP(bartlett_window, "bartlett_window(int window_length, bool periodic=True, *, Dtype? dtype=None) [factory]",
        .compose = bartlett_window);

static rush_tensor *kaiser_window(const rush_call *c) {
    const kaiser_window_attrs *a = c->attrs;
    rush_tensor *beta = rush_full_with((rush_ints){0}, rush_number(a->beta), RUSH_FLOAT64);
    rush_tensor *heights = rush_sqrt(rush_one_minus(rush_prim_square(window_places(a->window_length, a->periodic))));
    return as_window(rush_true_divide(rush_i0(rush_mul(heights, beta)), rush_i0(beta)), a->dtype);
}
RUSH_OP(kaiser_window,
        "kaiser_window(int window_length, bool periodic=True, float beta=12.0, *, Dtype? dtype=None) [factory]",
        .compose = kaiser_window);
