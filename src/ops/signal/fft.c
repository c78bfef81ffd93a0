// Discrete Fourier transforms: the primitives along one dimension, and torch.fft in terms of them.
#include "ops/signal/fft.h"

#include "base/pool.h"
#include "call/batching.h"
#include "ops/drivers/indexed_blocks.h"

void (*rush_fft_host)(const rush_fft_request *request);

// ---- The primitives: a transform along `dim`, by our kernel or by the host. Both have the same attributes.

static prim_fft_attrs read_attrs(const void *attrs) {
    prim_fft_attrs a;
    memcpy(&a, attrs, sizeof a);
    return a;
}

static bool fft_shape(const rush_call *c) {
    prim_fft_attrs a = read_attrs(c->attrs);
    rush_tensor *t = c->in[0];
    rush_dims shape;
    rush_set_dims(&shape, rush_shape_of(t));
    shape.items[a.dim] = a.kind == RUSH_REAL_TO_HALF ? a.n / 2 + 1 : a.n;
    rush_dtype dtype = a.kind == RUSH_HALF_TO_REAL ? rush_real_dtype(t->dtype) : rush_complex_dtype(t->dtype);
    return rush_give(c, rush_new(rush_ints_of(&shape), NULL, dtype));
}

// In half a spectrum, each frequency but 0 and n / 2 stands for its mirror image too. Those are scaled.
static rush_tensor *scale_mirrored(rush_tensor *half, prim_fft_attrs a, double factor) {
    rush_tensor *doubled = rush_mul(rush_positions(a.n / 2 + 1), rush_integer(2));
    rush_tensor *mirrored = rush_ne(rush_remainder(doubled, rush_integer(a.n)), rush_integer(0));
    rush_tensor *weights = rush_prim_where(rush_number(factor), rush_number(1), mirrored);
    for (int64_t d = a.dim + 1; d < rush_dim(half); d++) weights = rush_unsqueeze(weights, -1);
    return rush_mul(half, rush_cast(weights, rush_dtype_of(half)));
}

// The adjoint goes the other way, with the same scaling.
static rush_tensor *fft_vjp(const rush_pullback *p, int input) {
    prim_fft_attrs a = read_attrs(p->attrs);
    if (a.kind == RUSH_COMPLEX_TO_COMPLEX) return rush_prim_fft(p->grad, a.dim, a.n, a.kind, !a.inverse, a.scaling);
    if (a.kind == RUSH_REAL_TO_HALF)
        return rush_prim_fft(scale_mirrored(p->grad, a, 0.5), a.dim, a.n, RUSH_HALF_TO_REAL, true, a.scaling);
    return scale_mirrored(rush_prim_fft(p->grad, a.dim, a.n, RUSH_REAL_TO_HALF, false, a.scaling), a, 2);
}

#define SHARED_RULES \
    .takes_complex = true, .node = "FftBackward0", .vjp = fft_vjp, .linear = RUSH_IN(0), .batch = rush_batch_shifting

static bool host_shape(const rush_call *c) {
    return RUSH_CHECK(rush_fft_host, RUSH_NOT_IMPLEMENTED, "a transform of this length needs NumPy, and so Python") &&
           fft_shape(c);
}
static void host_run(const rush_call *c) {
    prim_fft_attrs a = read_attrs(c->attrs);
    rush_fft_host(&(rush_fft_request){.in = c->in[0],
                                      .out = c->out[0],
                                      .dim = (int)a.dim,
                                      .n = a.n,
                                      .inverse = a.inverse,
                                      .scaling = (rush_fft_scaling)a.scaling});
}
RUSH_OP(host_fft, "host_fft(Tensor input, int dim, int n, int kind, bool inverse, int scaling) [private]", SHARED_RULES,
        .immediate = true, .shape = host_shape, .run = host_run);

// The kernel's blocks must fit in the cache. The length alone decides, so a batch never changes a line's result.
static const rush_op *select_fourier(const rush_call *c) {
    enum { LONGEST = 4096 };
    int64_t n = read_attrs(c->attrs).n, rest = n;
    for (int factor = 2; factor <= RUSH_LARGEST_RADIX && rest > 1; factor++) {
        while (rest % factor == 0) rest /= factor;
    }
    return rest == 1 && n <= LONGEST ? NULL : &rush_op_host_fft;
}

// The first quarter, where there is one, gives the others exactly.
static const void *roots_of_unity(int64_t n, rush_dtype dtype) {
    rush_tensor *table = rush_new_buffer(RUSH_INTS(2 * n), RUSH_FLOAT64);
    double *w = table ? rush_write(table) : NULL;
    for (int64_t k = 0, quarter = n / 4; w && k < n; k++) {
        double angle = -2 * M_PI * (double)k / (double)n, *root = w + 2 * k;
        if (n % 4 == 0 && k >= quarter) {
            root[0] = root[1 - 2 * quarter];
            root[1] = -root[-2 * quarter];
        } else if (2 * k > n) {
            root[0] = w[2 * (n - k)];
            root[1] = -w[2 * (n - k) + 1];
        } else {
            root[0] = cos(angle);
            root[1] = 2 * k == n ? 0 : sin(angle);
        }
    }
    return rush_packed_data(table, dtype);
}

static rush_line_set lines_of(const rush_tensor *t, void *data, int64_t dim) {
    int parts = 1 + rush_is_complex(t->dtype);
    rush_dims shape = {0}, strides = {0};
    for (int d = 0; d < t->ndim; d++) {
        if (d != dim) {
            rush_push_dim(&shape, t->shape[d]);
            rush_push_dim(&strides, t->strides[d] * parts);
        }
    }
    return (rush_line_set){.data = data,
                           .starts = rush_offsets_of(rush_ints_of(&shape), strides.items),
                           .stride = t->strides[dim] * parts,
                           .count = t->shape[dim],
                           .parts = parts};
}

enum { LINES_TOGETHER = 16 };  // a multiple of any vector's lanes

typedef struct {
    const rush_kernel_set *kernels;
    int64_t count;
    rush_fourier_lines lines;
} fourier_job;

static void transform_lines(const void *context, int64_t begin, int64_t end, void *scratch) {
    const fourier_job *j = context;
    j->kernels->fourier(&j->lines, begin * LINES_TOGETHER, rush_smaller(end * LINES_TOGETHER, j->count), scratch);
}

static void fft_run(const rush_call *c) {
    prim_fft_attrs a = read_attrs(c->attrs);
    rush_tensor *in = c->in[0], *out = c->out[0];
    rush_dtype real = rush_real_dtype(in->dtype);
    double scale = a.scaling == RUSH_UNSCALED ? 1 : 1 / (a.scaling == RUSH_OVER_N ? (double)a.n : sqrt((double)a.n));
    fourier_job job = {rush_kernels(real),
                       out->numel / out->shape[a.dim],
                       {.in = lines_of(in, (void *)rush_read(in), a.dim),
                        .out = lines_of(out, rush_write(out), a.dim),
                        .n = a.n,
                        .inverse = a.inverse,
                        .scale = scale,
                        .roots = roots_of_unity(a.n, real)}};
    rush_parallel(rush_ceil_div(job.count, LINES_TOGETHER), LINES_TOGETHER * a.n * 8, rush_fourier_scratch(a.n),
                  transform_lines, &job);
}
RUSH_OP(prim_fft, "fft(Tensor input, int dim, int n, int kind, bool inverse, int scaling) [private]", SHARED_RULES,
        .select = select_fourier, .shape = fft_shape, .run = fft_run);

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
    if (kind == RUSH_COMPLEX_TO_COMPLEX) return rush_prim_fft(t, d, n, kind, inverse, scaling);
    if (kind == RUSH_HALF_TO_REAL) return rush_prim_fft(inverse ? t : rush_conj(t), d, n, kind, true, scaling);
    t = rush_prim_fft(t, d, n, kind, false, scaling);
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
    if (!dims.count) return rush_to_copy(t, rush_complex_dtype(t->dtype), RUSH_PRESERVE_FORMAT);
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
        .takes_complex = true, .compose = fft, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_fft2, "fft_fft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = fft2, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_fftn, "fft_fftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = fftn, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_ifft, "fft_ifft(Tensor input, int? n=None, int dim=-1, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ifft, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_ifft2, "fft_ifft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ifft2, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_ifftn, "fft_ifftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ifftn, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_rfft, "fft_rfft(Tensor input, int? n=None, int dim=-1, str? norm=None) [private functional]",
        .takes_complex = true, .compose = rfft, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_rfft2, "fft_rfft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = rfft2, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_rfftn, "fft_rfftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = rfftn, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_irfft, "fft_irfft(Tensor input, int? n=None, int dim=-1, str? norm=None) [private functional]",
        .takes_complex = true, .compose = irfft, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_irfft2, "fft_irfft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = irfft2, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_irfftn, "fft_irfftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = irfftn, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_hfft, "fft_hfft(Tensor input, int? n=None, int dim=-1, str? norm=None) [private functional]",
        .takes_complex = true, .compose = hfft, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_hfft2, "fft_hfft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = hfft2, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_hfftn, "fft_hfftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = hfftn, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_ihfft, "fft_ihfft(Tensor input, int? n=None, int dim=-1, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ihfft, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_ihfft2, "fft_ihfft2(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ihfft2, .autocast = rush_autocast_to_float32);
RUSH_OP(fft_ihfftn, "fft_ihfftn(Tensor input, int[]? s=None, int[]? dim=None, str? norm=None) [private functional]",
        .takes_complex = true, .compose = ihfftn, .autocast = rush_autocast_to_float32);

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
        cycles = rush_prim_where(cycles, rush_prim_sub(cycles, rush_integer(a.n)),
                                 rush_lt(cycles, rush_integer((a.n + 1) / 2)));
    return rush_cast(rush_true_divide(rush_cast(cycles, RUSH_FLOAT64), rush_number((double)a.n * a.d)), dtype);
}

static rush_tensor *fftfreq(const rush_call *c) { return frequencies(c, false); }
RUSH_OP(fft_fftfreq, "fft_fftfreq(int n, float d=1.0, *, Dtype? dtype=None) [private functional factory]",
        .takes_complex = true, .compose = fftfreq, .autocast = rush_autocast_to_float32);

static rush_tensor *rfftfreq(const rush_call *c) { return frequencies(c, true); }
RUSH_OP(fft_rfftfreq, "fft_rfftfreq(int n, float d=1.0, *, Dtype? dtype=None) [private functional factory]",
        .takes_complex = true, .compose = rfftfreq, .autocast = rush_autocast_to_float32);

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
