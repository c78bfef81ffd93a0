// Discrete Fourier transforms: three primitives along one dimension, and torch.fft in terms of them.
#include "ops/fft.h"

#include "ops/batching.h"

void (*rush_fft_host)(const rush_fft_request *request);

// ---- The primitives. All three have the attributes of the first.

typedef fft_c2c_attrs transform_attrs;

static transform_attrs read_attrs(const void *attrs) {
    transform_attrs a;
    memcpy(&a, attrs, sizeof a);
    return a;
}

static bool give_resized(const rush_call *c, int64_t length, rush_dtype dtype) {
    rush_dims shape;
    int64_t strides[RUSH_MAX_DIMS];
    rush_set_dims(&shape, rush_shape_of(c->in[0]));
    shape.items[read_attrs(c->attrs).dim] = length;
    rush_format_strides(strides, rush_ints_of(&shape), RUSH_CONTIGUOUS_FORMAT);
    return RUSH_CHECK(rush_fft_host, RUSH_NOT_IMPLEMENTED, "Fourier transforms need NumPy, and so Python") &&
           rush_give(c, rush_new(rush_ints_of(&shape), strides, dtype));
}

static void transform_run(const rush_call *c) {
    transform_attrs a = read_attrs(c->attrs);
    rush_fft_host(&(rush_fft_request){c->in[0], c->out[0], (int)a.dim, a.n, a.inverse, (rush_fft_scaling)a.scaling});
}

#define SHARED_RULES \
    .takes_complex = true, .immediate = true, .run = transform_run, .linear = RUSH_IN(0), .batch = rush_batch_shifting

static bool c2c_shape(const rush_call *c) { return give_resized(c, read_attrs(c->attrs).n, c->in[0]->dtype); }
static rush_tensor *c2c_vjp(const rush_pullback *p, int input) {
    transform_attrs a = read_attrs(p->attrs);
    return rush_fft_c2c(p->grad, a.dim, a.n, !a.inverse, a.scaling);
}
RUSH_OP(fft_c2c, "fft_c2c(Tensor input, int dim, int n, bool inverse, int scaling) [private]", SHARED_RULES,
        .node = "FftC2CBackward0", .shape = c2c_shape, .vjp = c2c_vjp);

// In half a spectrum, each frequency but 0 and n / 2 stands for its mirror image too. Those are scaled.
static rush_tensor *scale_mirrored(rush_tensor *half, transform_attrs a, double factor) {
    rush_tensor *doubled = rush_mul(rush_positions(a.n / 2 + 1), rush_integer(2));
    rush_tensor *mirrored = rush_ne(rush_remainder(doubled, rush_integer(a.n)), rush_integer(0));
    rush_tensor *weights = rush_choose(rush_number(factor), rush_number(1), mirrored);
    for (int64_t d = a.dim + 1; d < rush_dim(half); d++) weights = rush_unsqueeze(weights, -1);
    return rush_mul(half, rush_cast(weights, rush_dtype_of(half)));
}

static bool r2c_shape(const rush_call *c) {
    return give_resized(c, read_attrs(c->attrs).n / 2 + 1, rush_complex_dtype(c->in[0]->dtype));
}
static rush_tensor *r2c_vjp(const rush_pullback *p, int input) {
    transform_attrs a = read_attrs(p->attrs);
    return rush_fft_c2r(scale_mirrored(p->grad, a, 0.5), a.dim, a.n, true, a.scaling);
}
RUSH_OP(fft_r2c, "fft_r2c(Tensor input, int dim, int n, bool inverse, int scaling) [private]", SHARED_RULES,
        .node = "FftR2CBackward0", .shape = r2c_shape, .vjp = r2c_vjp);

static bool c2r_shape(const rush_call *c) {
    return give_resized(c, read_attrs(c->attrs).n, rush_real_dtype(c->in[0]->dtype));
}
static rush_tensor *c2r_vjp(const rush_pullback *p, int input) {
    transform_attrs a = read_attrs(p->attrs);
    return scale_mirrored(rush_fft_r2c(p->grad, a.dim, a.n, false, a.scaling), a, 2);
}
RUSH_OP(fft_c2r, "fft_c2r(Tensor input, int dim, int n, bool inverse, int scaling) [private]", SHARED_RULES,
        .node = "FftC2RBackward0", .shape = c2r_shape, .vjp = c2r_vjp);

static rush_tensor *resized(rush_tensor *t, int dim, int64_t length) {
    int64_t size = rush_size(t, dim);
    if (!t || size >= length) return size > length ? rush_slice(t, dim, 0, length) : t;
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(t));
    shape.items[dim] = length - size;
    return rush_cat_with(RUSH_LIST(t, rush_zeros_with(rush_ints_of(&shape), t->dtype)), dim);
}

// The other direction between real and complex is the same transform with a conjugate on the complex side.
rush_tensor *rush_transform(rush_tensor *t, rush_fft_kind kind, int64_t dim, int64_t n, bool inverse,
                            rush_fft_scaling scaling) {
    int d = t ? rush_wrap_dim(dim, t->ndim) : -1;
    if (d < 0 || !RUSH_REQUIRE(n >= 1, "invalid number of data points (%" PRId64 ")", n) ||
        !RUSH_REQUIRE(!rush_is_float(t->dtype) || rush_element_size(t) >= sizeof(float),
                      "unsupported dtype %s; convert with float() first", RUSH_DTYPE(t)) ||
        !RUSH_REQUIRE(kind != RUSH_REAL_TO_HALF || !rush_is_complex(t->dtype), "expected a real input, not %s",
                      RUSH_DTYPE(t)))
        return NULL;
    t = rush_cast(t, kind == RUSH_REAL_TO_HALF ? rush_as_float(t->dtype) : rush_complex_dtype(t->dtype));
    t = resized(t, d, kind == RUSH_HALF_TO_REAL ? n / 2 + 1 : n);
    if (kind == RUSH_COMPLEX_TO_COMPLEX) return rush_fft_c2c(t, d, n, inverse, scaling);
    if (kind == RUSH_HALF_TO_REAL) return rush_fft_c2r(inverse ? t : rush_conj(t), d, n, true, scaling);
    t = rush_fft_r2c(t, d, n, false, scaling);
    return inverse ? rush_conj(t) : t;
}

// ---- Several dimensions. Only the last of them can have a real side.

static rush_fft_scaling scaling_for(const char *norm, bool inverse) {
    int which = norm ? RUSH_CHOICE("norm", norm, RUSH_RUNTIME_ERROR, "backward", "ortho", "forward") : 0;
    return (rush_fft_scaling)(inverse ? 2 - which : which);
}

static rush_tensor *transform_along(rush_tensor *t, rush_fft_kind kind, bool inverse, rush_ints sizes, rush_ints dims,
                                    const char *norm) {
    rush_fft_scaling scaling = scaling_for(norm, inverse);
    rush_dims last = {0};
    uint64_t set;
    if (dims.count < 0) {
        if (!RUSH_REQUIRE(sizes.count <= t->ndim, "s is %s, but the input has only %d dimensions", RUSH_SHOW(sizes),
                          t->ndim))
            return NULL;
        for (int d = sizes.count < 0 ? 0 : t->ndim - sizes.count; d < t->ndim; d++) rush_push_dim(&last, d);
        dims = rush_ints_of(&last);
    }
    if (!RUSH_REQUIRE(sizes.count < 0 || sizes.count == dims.count,
                      "s and dim must have the same length, but are %s and %s", RUSH_SHOW(sizes), RUSH_SHOW(dims)) ||
        !RUSH_REQUIRE(dims.count || kind == RUSH_COMPLEX_TO_COMPLEX, "at least one dimension must be transformed") ||
        !rush_dim_set(dims, t->ndim, &set))
        return NULL;
    if (!dims.count) return rush_convert(t, rush_complex_dtype(t->dtype), RUSH_PRESERVE_FORMAT);
    for (int step = 0; step < dims.count; step++) {
        int i = kind == RUSH_HALF_TO_REAL ? step : dims.count - 1 - step;
        rush_fft_kind here = i == dims.count - 1 ? kind : RUSH_COMPLEX_TO_COMPLEX;
        int64_t size = rush_size(t, dims.items[i]), whole = here == RUSH_HALF_TO_REAL ? 2 * (size - 1) : size;
        t = rush_transform(t, here, dims.items[i], sizes.count < 0 || sizes.items[i] == -1 ? whole : sizes.items[i],
                           inverse, scaling);
    }
    return t;
}

// ---- torch.fft's transforms. Those over the same number of dimensions have the same attributes.

static rush_tensor *along_one(const rush_call *c, rush_fft_kind kind, bool inverse) {
    fft_fft_attrs a;
    memcpy(&a, c->attrs, sizeof a);
    if (!RUSH_REQUIRE(a.n != -1, "invalid number of data points (-1)")) return NULL;
    return transform_along(c->in[0], kind, inverse, a.n == RUSH_NONE ? RUSH_NO_INTS : RUSH_INTS(a.n), RUSH_INTS(a.dim),
                           a.norm);
}

static rush_tensor *along_many(const rush_call *c, rush_fft_kind kind, bool inverse, rush_ints usual_dims) {
    fft_fftn_attrs a;
    memcpy(&a, c->attrs, sizeof a);
    return transform_along(c->in[0], kind, inverse, a.s, a.dim.count < 0 ? usual_dims : a.dim, a.norm);
}

#define COMPOSITIONS(name, kind, inverse)                                                                       \
    static rush_tensor *name(const rush_call *c) { return along_one(c, kind, inverse); }                        \
    static rush_tensor *name##2(const rush_call *c) { return along_many(c, kind, inverse, RUSH_INTS(-2, -1)); } \
    static rush_tensor *name##n(const rush_call *c) { return along_many(c, kind, inverse, RUSH_NO_INTS); }

COMPOSITIONS(fft, RUSH_COMPLEX_TO_COMPLEX, false)
COMPOSITIONS(ifft, RUSH_COMPLEX_TO_COMPLEX, true)
COMPOSITIONS(rfft, RUSH_REAL_TO_HALF, false)
COMPOSITIONS(ihfft, RUSH_REAL_TO_HALF, true)
COMPOSITIONS(hfft, RUSH_HALF_TO_REAL, false)
COMPOSITIONS(irfft, RUSH_HALF_TO_REAL, true)

RUSH_OP(fft_fft, "fft_fft(Tensor input, int? n=None, int dim=-1, str? norm=None) [private functional]",
        .takes_complex = true, .compose = fft);
RUSH_OP(fft_fft2, "fft_fft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = fft2);
RUSH_OP(fft_fftn, "fft_fftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = fftn);
RUSH_OP(fft_ifft, "fft_ifft(Tensor input, int? n=None, int dim=-1, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ifft);
RUSH_OP(fft_ifft2, "fft_ifft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ifft2);
RUSH_OP(fft_ifftn, "fft_ifftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ifftn);
RUSH_OP(fft_rfft, "fft_rfft(Tensor input, int? n=None, int dim=-1, str? norm=None) [private functional]",
        .takes_complex = true, .compose = rfft);
RUSH_OP(fft_rfft2, "fft_rfft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = rfft2);
RUSH_OP(fft_rfftn, "fft_rfftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = rfftn);
RUSH_OP(fft_irfft, "fft_irfft(Tensor input, int? n=None, int dim=-1, str? norm=None) [private functional]",
        .takes_complex = true, .compose = irfft);
RUSH_OP(fft_irfft2, "fft_irfft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = irfft2);
RUSH_OP(fft_irfftn, "fft_irfftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = irfftn);
RUSH_OP(fft_hfft, "fft_hfft(Tensor input, int? n=None, int dim=-1, str? norm=None) [private functional]",
        .takes_complex = true, .compose = hfft);
RUSH_OP(fft_hfft2, "fft_hfft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = hfft2);
RUSH_OP(fft_hfftn, "fft_hfftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = hfftn);
RUSH_OP(fft_ihfft, "fft_ihfft(Tensor input, int? n=None, int dim=-1, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ihfft);
RUSH_OP(fft_ihfft2, "fft_ihfft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ihfft2);
RUSH_OP(fft_ihfftn, "fft_ihfftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ihfftn);

// ---- Frequencies

static rush_tensor *frequencies(const rush_call *c, bool half) {
    fft_fftfreq_attrs a;  // both have these attributes
    memcpy(&a, c->attrs, sizeof a);
    rush_dtype dtype = rush_dtype_or(a.dtype, rush_default_dtype());
    if (!RUSH_REQUIRE(a.n >= 0, "n must not be negative, but is %" PRId64, a.n) ||
        !RUSH_REQUIRE(rush_is_inexact(dtype), "the dtype must be floating point or complex, not %s",
                      rush_dtypes[dtype].name))
        return NULL;
    rush_tensor *cycles = rush_positions(half ? a.n / 2 + 1 : a.n);
    if (!half)
        cycles =
            rush_choose(cycles, rush_minus(cycles, rush_integer(a.n)), rush_lt(cycles, rush_integer((a.n + 1) / 2)));
    return rush_cast(rush_true_divide(rush_cast(cycles, RUSH_FLOAT64), rush_number((double)a.n * a.d)), dtype);
}

static rush_tensor *fftfreq(const rush_call *c) { return frequencies(c, false); }
RUSH_OP(fft_fftfreq, "fft_fftfreq(int n, float d=1.0, *, Dtype? dtype=None) [private functional factory]",
        .takes_complex = true, .compose = fftfreq);

static rush_tensor *rfftfreq(const rush_call *c) { return frequencies(c, true); }
RUSH_OP(fft_rfftfreq, "fft_rfftfreq(int n, float d=1.0, *, Dtype? dtype=None) [private functional factory]",
        .takes_complex = true, .compose = rfftfreq);

static rush_tensor *shifted(const rush_call *c, int direction) {
    rush_ints dims;  // the only attribute of both
    memcpy(&dims, c->attrs, sizeof dims);
    rush_tensor *t = c->in[0];
    for (int i = 0; i < (dims.count < 0 ? c->in[0]->ndim : dims.count); i++) {
        int64_t dim = dims.count < 0 ? i : dims.items[i];
        t = rush_roll_with(t, RUSH_INTS(direction * (rush_size(t, dim) / 2)), RUSH_INTS(dim));
    }
    return t == c->in[0] ? rush_clone(t) : t;
}

static rush_tensor *fftshift(const rush_call *c) { return shifted(c, 1); }
RUSH_OP(fft_fftshift, "fft_fftshift(Tensor input, int[]? dim=None) [private functional]", .takes_complex = true,
        .compose = fftshift);

static rush_tensor *ifftshift(const rush_call *c) { return shifted(c, -1); }
RUSH_OP(fft_ifftshift, "fft_ifftshift(Tensor input, int[]? dim=None) [private functional]", .takes_complex = true,
        .compose = ifftshift);
