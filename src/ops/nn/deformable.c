// Deformable convolution: each tap of the kernel, at each place of the output, reads the image at an offset of its own.
//
// The taps' values are interpolated into columns, which the weight then multiplies. Below, the channels of an offset
// group share their offsets, and a point is one tap at one place: [taps, rows, columns], flattened.
#include "call/common.h"

typedef struct {
    int64_t size, taps, places, stride, padding, dilation;
} axis;

static bool count_places(axis *a) {
    if (!RUSH_REQUIRE(a->stride > 0 && a->dilation > 0 && a->padding >= 0 && a->taps > 0 &&
                          rush_larger(a->padding, rush_larger(a->stride, a->dilation)) <= INT32_MAX,
                      "the kernel, stride and dilation must be positive, the padding not negative, and all below 2^31"))
        return false;
    const int64_t room = a->size + 2 * a->padding - a->dilation * (a->taps - 1) - 1;
    a->places = room / a->stride + 1;
    return RUSH_REQUIRE(room >= 0, "the dilated kernel is larger than the padded input");
}

static bool require_shape(const char *name, const rush_tensor *t, rush_ints shape) {
    bool same = t->ndim == shape.count;
    for (int d = 0; same && d < t->ndim; d++) same = t->shape[d] == shape.items[d];
    return RUSH_REQUIRE(same, "the %s has shape %s, which does not fit the input, the weight and the groups", name,
                        RUSH_SHAPE(t));
}

// [taps, places]: where an ordinary convolution would read.
static rush_tensor *regular_positions(const axis *a) {
    rush_tensor *taps = rush_unsqueeze(rush_mul(rush_positions(a->taps), rush_integer(a->dilation)), 1);
    return rush_add_with(rush_sub(taps, rush_integer(a->padding)), rush_positions(a->places), rush_integer(a->stride));
}

// The pixels on either side of each position, in an image with a border of zeros, and how far it is to the second.
typedef struct {
    rush_tensor *before, *after, *fraction;
} neighbours;

static neighbours neighbours_of(rush_tensor *positions, const axis *a) {
    rush_tensor *flat = rush_unsqueeze(rush_flatten_with(positions, 2, -1), 2);  // [batch, groups, 1, points]
    rush_tensor *whole = rush_floor(rush_detach(flat));
    rush_tensor *near = rush_clamp(rush_nan_to_num(whole), rush_integer(-2), rush_integer(a->size));
    rush_tensor *pixel = rush_cast(near, RUSH_INT64);
    return (neighbours){
        .before = rush_clamp_min(rush_add(pixel, rush_integer(1)), rush_integer(0)),
        .after = rush_clamp_max(rush_add(pixel, rush_integer(2)), rush_integer(a->size + 1)),
        .fraction = rush_sub(flat, whole),
    };
}

// `planes` is [batch, groups, channels of a group, pixels], and `width` includes the border.
static rush_tensor *read_pixels(rush_tensor *planes, int64_t width, rush_tensor *row, rush_tensor *column) {
    rush_tensor *index = rush_add_with(column, row, rush_integer(width));
    return rush_gather(planes, 3, rush_expand(index, RUSH_INTS(-1, -1, rush_size(planes, 2), -1)));
}

static rush_tensor *read_row(rush_tensor *planes, int64_t width, rush_tensor *row, neighbours columns) {
    rush_tensor *left = read_pixels(planes, width, row, columns.before);
    rush_tensor *right = read_pixels(planes, width, row, columns.after);
    return rush_lerp(left, right, columns.fraction);
}

// [batch, groups, channels of a group, points]
static rush_tensor *interpolate(rush_tensor *images, rush_tensor *offset, int64_t groups, const axis *y,
                                const axis *x) {
    rush_tensor *moves =
        rush_reshape(offset, RUSH_INTS(rush_size(images, 0), groups, y->taps, x->taps, 2, y->places, x->places));
    rush_tensor *regular_rows = rush_view(regular_positions(y), RUSH_INTS(y->taps, 1, y->places, 1));
    const neighbours rows = neighbours_of(rush_add(rush_select(moves, 4, 0), regular_rows), y);
    const neighbours columns =
        neighbours_of(rush_add(rush_select(moves, 4, 1), rush_unsqueeze(regular_positions(x), 1)), x);

    rush_tensor *bordered = rush_flatten_with(rush_constant_pad_nd(images, RUSH_INTS(1, 1, 1, 1)), 2, 3);
    rush_tensor *planes = rush_unflatten(bordered, 1, RUSH_INTS(groups, rush_size(images, 1) / groups));
    rush_tensor *above = read_row(planes, x->size + 2, rows.before, columns);
    rush_tensor *below = read_row(planes, x->size + 2, rows.after, columns);
    return rush_lerp(above, below, rows.fraction);
}

static rush_tensor *deform_conv2d(const rush_call *c) {
    const deform_conv2d_attrs *a = c->attrs;
    rush_tensor *images = c->in[0], *weight = c->in[1], *offset = c->in[2], *mask = c->in[3], *bias = c->in[4];
    if (!rush_require_float(images) || !rush_require_dims("the input", images, 4) ||
        !rush_require_dims("the weight", weight, 4) || !rush_require_same_dtype(images, weight) ||
        !rush_require_same_dtype(images, offset) || !rush_require_same_dtype(images, bias) ||
        (a->use_mask && !rush_require_same_dtype(images, mask)))
        return NULL;
    const int64_t batch = images->shape[0], channels = images->shape[1], filters = weight->shape[0];
    if (!RUSH_REQUIRE(a->groups > 0 && filters % a->groups == 0 && channels % a->groups == 0 &&
                          channels / a->groups == weight->shape[1],
                      "the input %s and the weight %s do not make %" PRId64 " groups", RUSH_SHAPE(images),
                      RUSH_SHAPE(weight), a->groups) ||
        !RUSH_REQUIRE(a->offset_groups > 0 && a->offset_groups <= channels && channels % a->offset_groups == 0,
                      "%" PRId64 " channels do not make %" PRId64 " offset groups", channels, a->offset_groups))
        return NULL;

    axis y = {.size = images->shape[2],
              .taps = weight->shape[2],
              .stride = a->stride_h,
              .padding = a->pad_h,
              .dilation = a->dilation_h};
    axis x = {.size = images->shape[3],
              .taps = weight->shape[3],
              .stride = a->stride_w,
              .padding = a->pad_w,
              .dilation = a->dilation_w};
    const int64_t taps = y.taps * x.taps, depth = weight->shape[1] * taps;
    if (!count_places(&y) || !count_places(&x) ||
        !require_shape("offset", offset, RUSH_INTS(batch, 2 * a->offset_groups * taps, y.places, x.places)) ||
        (a->use_mask && !require_shape("mask", mask, RUSH_INTS(batch, a->offset_groups * taps, y.places, x.places))) ||
        !require_shape("bias", bias, RUSH_INTS(filters)))
        return NULL;

    const int64_t places = y.places * x.places;
    rush_tensor *values = interpolate(rush_widen(images), rush_widen(offset), a->offset_groups, &y, &x);
    if (a->use_mask)
        values = rush_mul(values, rush_reshape(mask, RUSH_INTS(batch, a->offset_groups, 1, taps * places)));
    rush_tensor *kernels = rush_reshape(rush_widen(weight), RUSH_INTS(a->groups, filters / a->groups, depth));
    rush_tensor *sums = rush_matmul(kernels, rush_reshape(values, RUSH_INTS(batch, a->groups, depth, places)));
    rush_tensor *maps = rush_reshape(sums, RUSH_INTS(batch, filters, y.places, x.places));
    return rush_cast(rush_add(maps, rush_reshape(bias, RUSH_INTS(filters, 1, 1))), images->dtype);
}
RUSH_OP(
    deform_conv2d,
    "deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, int stride_h, int stride_w, int pad_h, int pad_w, int dilation_h, int dilation_w, int groups, int offset_groups, bool use_mask) [functional]",
    .compose = deform_conv2d);
