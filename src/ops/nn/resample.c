// Resampling as a banded matrix for each axis, and interpolation on top of it.
#include "ops/nn/resample.h"

#include "kernels/nn/resample.h"

// ---- One row of an axis's matrix

typedef struct {
    rush_resampling method;
    int64_t from, to, window, stride, padding;
    double step;  // how many inputs a result advances by
    bool corners;
    int64_t first_row, rows, first_column, columns;  // the part of the matrix that is wanted
} axis;

typedef struct {
    int64_t first, count;
} span;

static span even_row(const axis *a, int64_t i, double *weights) {
    int64_t first = i * a->stride - a->padding, end = rush_smaller(first + a->window, a->from + a->padding),
            padded = end - first;
    if (a->method == RUSH_ADAPTIVE_MEAN) {
        first = i * a->from / a->to;
        end = rush_ceil_div((i + 1) * a->from, a->to);
    }
    first = rush_larger(first, 0);
    int64_t count = rush_larger(rush_smaller(end, a->from) - first, 0);
    for (int64_t j = 0; j < count; j++)
        weights[j] =
            a->method == RUSH_WINDOW_SUM ? 1 : 1 / (double)(a->method == RUSH_PADDED_WINDOW_MEAN ? padded : count);
    return (span){count ? first : 0, count};
}

// The position is rounded to float32, which decides the pixel when it falls on a border.
static span nearest_row(const axis *a, int64_t i, double *weights) {
    float position = (float)(((double)i + (a->method == RUSH_NEAREST ? 0 : 0.5)) * (float)a->step);
    weights[0] = 1;
    return (span){(int64_t)fmin(position, (double)(a->from - 1)), 1};
}

static double cubic_filter(double x, double sharpness) {
    return x < 1   ? ((sharpness + 2) * x - (sharpness + 3)) * x * x + 1
           : x < 2 ? sharpness * (x - 1) * (x - 2) * (x - 2)
                   : 0;
}
static double sinc(double x) { return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x); }

// Taps beyond an end count for the pixel at that end.
static span interpolating_row(const axis *a, int64_t i, double *weights) {
    if (a->method == RUSH_LINEAR && a->from == a->to) return weights[0] = 1, (span){i, 1};
    double position = a->corners ? a->step * (double)i : a->step * ((double)i + 0.5) - 0.5;
    position = fmin(a->method == RUSH_LINEAR ? fmax(position, 0) : position, (double)a->from);
    int64_t radius = a->method == RUSH_LINEAR ? 1 : 2, lowest = (int64_t)floor(position) - radius + 1;
    span s = {rush_smaller(rush_larger(lowest, 0), a->from - 1), 0};
    for (int64_t tap = lowest; tap < lowest + 2 * radius; tap++) {
        int64_t j = rush_smaller(rush_larger(tap, 0), a->from - 1) - s.first;
        double distance = fabs(position - (double)tap);
        if (j == s.count) weights[s.count++] = 0;
        weights[j] += a->method == RUSH_LINEAR ? 1 - distance : cubic_filter(distance, -0.75);
    }
    return s;
}

static double smooth_radius(const axis *a) { return (1 + a->method - RUSH_SMOOTH_LINEAR) * fmax(a->step, 1); }

// Taps beyond an end are left out, and the rest sum to one.
static span smooth_row(const axis *a, int64_t i, double *weights) {
    double centre = a->step * ((double)i + 0.5), total = 0;
    int64_t first = (int64_t)fmin(fmax(centre - smooth_radius(a) + 0.5, 0), (double)a->from - 1);
    int64_t count = (int64_t)fmin(centre + smooth_radius(a) + 0.5, (double)a->from) - first;
    for (int64_t j = 0; j < count; j++) {
        double x = fabs((double)(first + j) + 0.5 - centre) / fmax(a->step, 1);
        total += weights[j] = a->method == RUSH_SMOOTH_LINEAR  ? fmax(1 - x, 0)
                              : a->method == RUSH_SMOOTH_CUBIC ? cubic_filter(x, -0.5)
                              : x < 3                          ? sinc(x) * sinc(x / 3)
                                                               : 0;
    }
    for (int64_t j = 0; total != 0 && j < count; j++) weights[j] /= total;
    return (span){first, count};
}

static span row_of(const axis *a, int64_t i, double *weights) {
    return (a->method <= RUSH_ADAPTIVE_MEAN   ? even_row
            : a->method <= RUSH_NEAREST_EXACT ? nearest_row
            : a->method <= RUSH_CUBIC         ? interpolating_row
                                              : smooth_row)(a, i, weights);
}

// ---- The matrix, or its transpose, which is banded too since the spans only move forward

static span row_in_part(const axis *a, int64_t i, double *weights) {
    span s = row_of(a, a->first_row + i, weights);
    return (span){s.count ? s.first - a->first_column : 0, s.count};
}

static bool continues_evenly(const rush_band *b, int64_t i, size_t size) {
    const char *weights = (const char *)b->weights + i * b->width * size;
    return b->count[i] == b->width && b->count[i - 1] == b->width && b->first[i] - b->first[i - 1] == b->step &&
           !memcmp(weights, weights - b->width * size, b->width * size);
}

// Outwards from the middle.
static void find_even_results(rush_band *b, size_t size) {
    if (b->to < 2 || !b->width) return;
    b->even_begin = b->even_end = b->to / 2;
    b->step = b->first[b->even_end] - b->first[b->even_end - 1];
    if (!continues_evenly(b, b->even_end, size)) return;
    while (b->even_begin > 0 && continues_evenly(b, b->even_begin, size)) b->even_begin--;
    while (b->even_end < b->to && continues_evenly(b, b->even_end, size)) b->even_end++;
}

static rush_band band_of(const axis *a, bool transposed, rush_dtype dtype) {
    rush_band b = {.from = transposed ? a->rows : a->columns, .to = transposed ? a->columns : a->rows};
    int64_t *first = rush_scratch(2 * b.to, sizeof *first);
    double *row = rush_scratch(a->columns + 1, sizeof *row);
    if (rush_pending()) return b;
    int64_t *count = (int64_t *)memset(first, 0, 2 * b.to * sizeof *first) + b.to;
    for (int64_t i = 0; i < a->rows; i++) {
        span s = row_in_part(a, i, row);
        if (!transposed) {
            first[i] = s.first;
            count[i] = s.count;
        }
        for (int64_t j = s.first; transposed && j < s.first + s.count; j++) {
            if (!count[j]) first[j] = i;
            count[j] = i - first[j] + 1;
        }
    }
    for (int64_t i = 0; i < b.to; i++) b.width = rush_larger(b.width, count[i]);
    const size_t size = rush_dtypes[dtype].size;
    void *weights = rush_scratch(b.to, b.width * size);
    if (!weights) return b;
    memset(weights, 0, b.to * b.width * size);
    for (int64_t i = 0; i < a->rows; i++) {
        span s = row_in_part(a, i, row);
        for (int64_t k = 0; k < s.count; k++) {
            const int64_t j = s.first + k, at = transposed ? j * b.width + i - first[j] : i * b.width + k;
            if (dtype == RUSH_FLOAT32) ((float *)weights)[at] = (float)row[k];
            else ((double *)weights)[at] = row[k];
        }
    }
    b.first = first;
    b.count = count;
    b.weights = weights;
    return b;
}

// ---- The primitive. `size` is the result's, and a scale, where it is not NaN, stands in for the ratio of the sizes.

static bool resample_shape(const rush_call *c) {
    const rush_tensor *x = c->in[0];
    rush_dims room;
    return rush_give(
        c, rush_new_image(rush_image_shape(&room, x->shape[0], x->shape[1], ((const resample_attrs *)c->attrs)->size),
                          x->dtype, rush_is_channels_last(x)));
}

static axis axis_of(const resample_attrs *a, rush_ints input, rush_ints result, int d) {
    const double scales[] = {a->depth_scale, a->height_scale, a->width_scale};
    const rush_ints from = a->transposed ? result : input, to = a->transposed ? input : result;
    axis along = {.method = d < 3 - from.count ? RUSH_WINDOW_SUM : (rush_resampling)a->method,
                  .from = rush_on_axis(from, d, 1),
                  .to = rush_on_axis(to, d, 1),
                  .window = rush_on_axis(a->window, d, 1),
                  .stride = rush_on_axis(a->stride, d, 1),
                  .padding = rush_on_axis(a->padding, d, 0),
                  .corners = a->corners};
    along.step = a->corners      ? (along.to > 1 ? (double)(along.from - 1) / (double)(along.to - 1) : 0)
                 : scales[d] > 0 ? 1 / scales[d]
                                 : (double)along.from / (double)along.to;
    along.rows = along.to;
    along.columns = along.from;
    return along;
}

// y is packed, in x's layout.
static void apply_bands(rush_tensor *y, rush_tensor *x, const rush_band *b) {
    const bool last = rush_is_channels_last(x);
    rush_band along_rows = b[2];
    if (!last) find_even_results(&along_rows, rush_element_size(y));
    const rush_resample_args a = {.inner = last ? x->shape[1] : 1,
                                  .bands = {b[0], b[1], along_rows},
                                  .x = rush_image_data(x, last),
                                  .y = rush_write(y)};
    rush_launch(
        &rush_kernel_resample, y->dtype, &a,
        (rush_work){
            .items = y->numel / (b[2].to * a.inner),
            .cost = a.inner * (b[2].from * b[0].width * b[1].width + b[2].to * b[2].width * (last ? 1 : 6)) + 20,
            .scratch = b[2].from * a.inner * rush_element_size(y) + 1});
}

// The matrix of a long signal would be larger than the signal, so it is made and applied some rows at a time. Their
// columns may overlap, and so the transpose's results add up.
static void resample_signal(rush_tensor *y, rush_tensor *x, const resample_attrs *a) {
    const rush_ints input = rush_axes_of(rush_shape_of(x)), result = rush_axes_of(rush_shape_of(y));
    const axis absent = axis_of(a, input, result, 0);
    axis part = axis_of(a, input, result, 2);
    const int64_t step = rush_larger(RUSH_PIECE / 4 / rush_larger(rush_ceil_div(part.from, part.to), part.window), 1);
    rush_band bands[3] = {band_of(&absent, false, y->dtype), band_of(&absent, false, y->dtype)};
    double *row =
        rush_scratch(rush_smaller(part.from, 2 * rush_ceil_div(part.from, part.to) + part.window + 4) + 1, sizeof *row);
    if (a->transposed) rush_zero_data(y);
    for (part.first_row = 0; part.first_row < part.to && !rush_pending(); part.first_row += step) {
        rush_scope scope = rush_open();
        part.rows = rush_smaller(step, part.to - part.first_row);
        const span first = row_of(&part, part.first_row, row),
                   last = row_of(&part, part.first_row + part.rows - 1, row);
        part.first_column = first.first;
        part.columns = last.first + last.count - first.first;
        bands[2] = band_of(&part, a->transposed, y->dtype);
        rush_tensor *rows = rush_piece(a->transposed ? x : y, 2, part.first_row, part.rows);
        rush_tensor *columns = rush_piece(a->transposed ? y : x, 2, part.first_column, part.columns);
        rush_tensor *place = a->transposed ? columns : rows,
                    *made = place ? rush_new_buffer(rush_shape_of(place), y->dtype) : NULL;
        if (!rush_pending()) apply_bands(made, a->transposed ? rows : columns, bands);
        if (a->transposed) rush_compute(&rush_op_prim_add, place, RUSH_LIST(place, made));
        else rush_copy_data(place, made);
        rush_leave(scope);
    }
}

static void resample_run(const rush_call *c) {
    const resample_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *y = c->out[0];
    rush_band bands[3];
    if (!x->numel) {
        rush_zero_data(y);
    } else if (x->ndim == 3 && rush_smaller(x->shape[2], y->shape[2]) > RUSH_PIECE / 4) {
        resample_signal(y, x, a);
    } else {
        for (int d = 0; d < 3; d++) {
            const axis along = axis_of(a, rush_axes_of(rush_shape_of(x)), rush_axes_of(rush_shape_of(y)), d);
            bands[d] = band_of(&along, a->transposed, y->dtype);
        }
        if (!rush_pending()) apply_bands(y, x, bands);
    }
}

static bool cut_channels(const rush_call *c, rush_cut *cut) {
    return (c->in[0]->contiguous || c->in[0]->shape[0] > 1) && rush_cut_across(c, cut, RUSH_IN(0), ~3ull);
}
static bool cut_bytes(const rush_call *c, rush_cut *cut) {
    return c->in[0]->dtype == RUSH_UINT8 && cut_channels(c, cut);
}

static rush_tensor *resample_vjp(const rush_pullback *p, int input) {
    resample_attrs a = *(const resample_attrs *)p->attrs;
    a.transposed = !a.transposed;
    a.size = rush_axes_of(rush_input_shape(p, 0));
    return rush_resample_by(p->grad, a);
}
RUSH_OP(
    resample,
    "resample(Tensor input, int method, int[] size, int[] window, int[] stride, int[] padding, float depth_scale, float height_scale, "
    "float width_scale, bool corners, bool transposed) [private]",
    .shape = resample_shape, .run = resample_run, .launches = true, .widens = true, .vjp = resample_vjp,
    .linear = RUSH_IN(0), .batch = rush_batch_folding, .cut = cut_channels);

// ---- Interpolation

static int method_named(const interpolate_attrs *a, int axes) {
    static const struct {
        int axes;  // 0 for any
        rush_resampling plain, smooth;
    } modes[] = {{0, RUSH_NEAREST},
                 {0, RUSH_NEAREST_EXACT},
                 {0, RUSH_ADAPTIVE_MEAN},
                 {1, RUSH_LINEAR},
                 {2, RUSH_LINEAR, RUSH_SMOOTH_LINEAR},
                 {2, RUSH_CUBIC, RUSH_SMOOTH_CUBIC},
                 {3, RUSH_LINEAR},
                 {2, 0, RUSH_SMOOTH_LANCZOS}};
    int i = RUSH_CHOICE("mode", a->mode, RUSH_NOT_IMPLEMENTED, "nearest", "nearest-exact", "area", "linear", "bilinear",
                        "bicubic", "trilinear", "lanczos");
    if (i < 0) return -1;
    rush_resampling method = a->antialias ? modes[i].smooth : modes[i].plain;
    return RUSH_CHECK(method, RUSH_VALUE_ERROR, "mode '%s' needs antialias=%s", a->mode,
                      a->antialias ? "False" : "True") &&
                   RUSH_CHECK(!modes[i].axes || modes[i].axes == axes, RUSH_NOT_IMPLEMENTED,
                              "mode '%s' needs a %dD input, not a %dD one", a->mode, modes[i].axes + 2, axes + 2) &&
                   RUSH_CHECK(!a->align_corners || (modes[i].axes && method != RUSH_SMOOTH_LANCZOS), RUSH_VALUE_ERROR,
                              "align_corners has no meaning in mode '%s'", a->mode)
               ? (int)method
               : -1;
}

// The scales belong to the last axes, so a 1D image has only width_scale.
static rush_tensor *resample_bytes(rush_tensor *x, resample_attrs how) {
    rush_tensor *raised = rush_add(rush_resample_by(rush_cast(x, RUSH_FLOAT32), how), rush_number(0.5));
    return rush_cast(rush_clamp(raised, rush_integer(0), rush_integer(255)), RUSH_UINT8);
}

static rush_tensor *interpolate(const rush_call *c) {
    const interpolate_attrs *a = c->attrs;
    rush_tensor *x = c->in[0];
    int axes = x->ndim - 2;
    if (!RUSH_CHECK(axes >= 1 && axes <= 3, RUSH_NOT_IMPLEMENTED, "the input must be 3D, 4D or 5D, but has shape %s",
                    RUSH_SHAPE(x)))
        return NULL;
    int method = method_named(a, axes);
    const double scales[] = {a->depth_scale, a->height_scale, a->width_scale};
    int64_t size[3];
    if (a->size.count >= 0) rush_per_axis(size, "size", a->size, axes, 1);
    for (int d = 0; d < axes && !rush_pending(); d++) {
        double scaled = a->size.count >= 0 ? (double)size[d] : floor((double)x->shape[2 + d] * scales[3 - axes + d]);
        if (RUSH_REQUIRE(x->shape[2 + d] > 0 && scaled >= 1 && scaled <= INT32_MAX,
                         "input and output sizes should be from 1 to 2^31, but an axis of %s would become %g",
                         RUSH_SHAPE(x), scaled))
            size[d] = (int64_t)scaled;
    }
    if (rush_pending() || (x->dtype != RUSH_UINT8 && !rush_require_float(x))) return NULL;
    resample_attrs how = {.method = method, .size = {size, axes}, .corners = a->align_corners};
    if (a->size.count < 0 && !a->recompute_scale_factor) {
        how.depth_scale = scales[0];
        how.height_scale = scales[1];
        how.width_scale = scales[2];
    }
    if (axes == 3 && method == RUSH_ADAPTIVE_MEAN && !(x = rush_contiguous(x))) return NULL;  // as adaptive_avg_pool3d
    if (x->dtype != RUSH_UINT8) return rush_resample_by(x, how);
    // As in image libraries, the rows are resized first, and are bytes again before the columns are.
    if (axes == 2 && method >= RUSH_LINEAR) {
        resample_attrs rows = how;
        rows.size = RUSH_INTS(x->shape[2], size[1]);
        rows.height_scale = 1;
        how.width_scale = 1;
        x = resample_bytes(x, rows);
    }
    return resample_bytes(x, how);
}
RUSH_OP(
    interpolate,
    "interpolate(Tensor input, int[]? size=None, str mode='nearest', |, bool align_corners=False, bool antialias=False, bool recompute_scale_factor=False, "
    "float? width_scale=None, float? height_scale=None, float? depth_scale=None) [functional]",
    .compose = interpolate, .cut = cut_bytes);
