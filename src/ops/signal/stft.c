// The short-time Fourier transform: the transforms of overlapping, windowed frames of a signal. And its inverse.
#include "ops/complex/complex.h"
#include "ops/signal/fft.h"

typedef struct {
    int64_t length, hop;  // of a frame, and from one to the next
    rush_tensor *window;  // of that length; NULL after a failure
} framing;

static framing framing_for(int64_t length, int64_t hop, int64_t width, rush_tensor *window, rush_dtype dtype) {
    if (hop == RUSH_NONE) hop = length / 4;
    if (width == RUSH_NONE) width = length;
    if (!RUSH_REQUIRE(length > 0 && hop > 0 && width > 0 && width <= length,
                      "expected 0 < win_length <= n_fft and 0 < hop_length, but they are %" PRId64 ", %" PRId64
                      " and %" PRId64,
                      width, length, hop) ||
        !RUSH_REQUIRE(!window || (window->ndim == 1 && window->numel == width),
                      "the window must be a vector of win_length = %" PRId64 " values, but has shape %s", width,
                      RUSH_SHAPE(window)))
        return (framing){0};
    int64_t before = (length - width) / 2;
    window = window ? window : rush_ones_with(RUSH_INTS(width), rush_real_dtype(dtype));
    return (framing){length, hop,
                     width < length ? rush_pad(window, RUSH_INTS(before, length - width - before)) : window};
}

// An optional flag, which is an input so that None differs from False.
static bool flag_or(rush_tensor *flag, bool otherwise) { return flag ? rush_item(flag) != 0 : otherwise; }

static rush_tensor *stft(const rush_call *c) {
    const stft_attrs *a = c->attrs;
    rush_tensor *x = c->in[0];
    if (!RUSH_REQUIRE(rush_is_inexact(x->dtype) && (x->ndim == 1 || x->ndim == 2),
                      "expected a floating point or complex signal, or a batch of them, not %s %s", RUSH_DTYPE(x),
                      RUSH_SHAPE(x)))
        return NULL;
    framing f = framing_for(a->n_fft, a->hop_length, a->win_length, c->in[1], x->dtype);
    if (!f.window) return NULL;
    bool is_complex = rush_is_complex(x->dtype) || rush_is_complex(f.window->dtype),
         half = flag_or(c->in[2], !is_complex);
    if (!RUSH_REQUIRE(c->in[3] || is_complex, "return_complex must be given for a real input; True is usual") ||
        !RUSH_REQUIRE(!half || !is_complex, "onesided can't be True for a complex input or window") ||
        !RUSH_REQUIRE(!c->in[4] || !a->center, "align_to_window can be given only with center=False"))
        return NULL;
    bool aligned = flag_or(c->in[4], false) && a->win_length != RUSH_NONE;
    int64_t margin = a->center ? f.length / 2 : aligned ? (f.length - a->win_length) / 2 : 0;
    if (margin)
        x = rush_select(
            rush_pad_with(rush_unsqueeze(x, 0), RUSH_INTS(margin, margin), a->center ? a->pad_mode : "constant", NULL),
            0, 0);
    if (!RUSH_REQUIRE(f.length <= rush_size(x, -1), "n_fft is %" PRId64 ", but the signal has only %" PRId64 " samples",
                      f.length, rush_size(x, -1)))
        return NULL;
    rush_tensor *frames = rush_mul(rush_unfold(x, -1, f.length, f.hop), f.window);
    rush_tensor *spectra =
        rush_matrix_transpose(rush_transform(frames, half ? RUSH_REAL_TO_HALF : RUSH_COMPLEX_TO_COMPLEX, -1, f.length,
                                             false, a->normalized ? RUSH_OVER_ROOT_N : RUSH_UNSCALED));
    return flag_or(c->in[3], true) ? spectra : rush_view_as_real(spectra);
}
RUSH_OP(
    stft,
    "stft(Tensor input, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool center=True, "
    "str pad_mode='reflect', bool normalized=False, Scalar? onesided=None, Scalar? return_complex=None, "
    "Scalar? align_to_window=None) [private function method]",
    .takes_complex = true, .compose = stft, .autocast = rush_autocast_to_float32);

// [..., frames, length] -> [..., samples]. Each frame is cut into hops, and hop k of all frames is added at once.
static rush_tensor *overlap_add(rush_tensor *frames, framing f) {
    int64_t count = rush_size(frames, -2), hops = rush_ceil_div(f.length, f.hop);
    rush_tensor *total = NULL;
    for (int64_t k = 0; k < hops && !rush_pending(); k++) {
        rush_tensor *part = rush_slice(frames, -1, k * f.hop, (k + 1) * f.hop);
        part = rush_pad(part, RUSH_INTS(0, f.hop - rush_size(part, -1), k, hops - 1 - k));
        total = total ? rush_prim_add(total, part) : part;
    }
    return rush_slice(rush_flatten_with(total, -2, -1), -1, 0, f.length + (count - 1) * f.hop);
}

static rush_tensor *istft(const rush_call *c) {
    const istft_attrs *a = c->attrs;
    rush_tensor *z = c->in[0];
    if (!RUSH_REQUIRE(rush_is_complex(z->dtype) && (z->ndim == 2 || z->ndim == 3) && z->numel,
                      "expected complex spectra of shape [frequencies, frames], or a batch of them, not %s %s",
                      RUSH_DTYPE(z), RUSH_SHAPE(z)))
        return NULL;
    framing f = framing_for(a->n_fft, a->hop_length, a->win_length, c->in[1], z->dtype);
    int64_t bins = rush_size(z, -2), count = rush_size(z, -1);
    bool half = flag_or(c->in[2], bins != f.length);
    if (!f.window ||
        !RUSH_REQUIRE(bins == (half ? f.length / 2 + 1 : f.length),
                      "%" PRId64 " frequencies don't match n_fft = %" PRId64, bins, f.length) ||
        !RUSH_REQUIRE(f.hop <= f.length, "hop_length must be at most win_length") ||
        !RUSH_REQUIRE(a->length == RUSH_NONE || a->length >= 0, "length must not be negative") ||
        !RUSH_REQUIRE(a->return_complex ? !half : !rush_is_complex(f.window->dtype),
                      "a one-sided input gives a real signal, and a complex window needs return_complex=True"))
        return NULL;
    rush_tensor *frames =
        rush_transform(rush_matrix_transpose(z), a->return_complex ? RUSH_COMPLEX_TO_COMPLEX : RUSH_HALF_TO_REAL, -1,
                       f.length, true, a->normalized ? RUSH_OVER_ROOT_N : RUSH_OVER_N);
    int64_t start = a->center ? f.length / 2 : 0, whole = f.length + (count - 1) * f.hop;
    int64_t end = a->length == RUSH_NONE ? whole - start : start + rush_smaller(a->length, whole);
    rush_tensor *sum = rush_slice(overlap_add(rush_mul(frames, f.window), f), -1, start, end);
    rush_tensor *envelope =
        rush_slice(overlap_add(rush_expand(rush_prim_square(f.window), RUSH_INTS(count, f.length)), f), -1, start, end);
    if (rush_may_read_values() && !rush_pending() && !envelope->batched && !rush_is_meta(envelope))
        (void)RUSH_REQUIRE(!rush_item_int(rush_any(rush_lt(rush_abs(envelope), rush_number(1e-11)))),
                           "the windows overlap and add up to zero somewhere, so the signal can't be recovered");
    rush_tensor *signal = rush_true_divide(sum, envelope);
    int64_t missing = a->length == RUSH_NONE ? 0 : a->length - rush_size(signal, -1);
    return missing > 0 ? rush_pad(signal, RUSH_INTS(0, missing)) : signal;
}
RUSH_OP(
    istft,
    "istft(Tensor input, int n_fft, int? hop_length=None, int? win_length=None, Tensor? window=None, bool center=True, "
    "bool normalized=False, Scalar? onesided=None, int? length=None, bool return_complex=False) [private function method]",
    .takes_complex = true, .compose = istft);
