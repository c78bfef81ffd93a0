// The general ways of making a convolution.
#include "kernels/convolution/direct.h"
#include "ops/drivers/convolution_job.h"

typedef rush_volume volume;
typedef rush_convolution_job job;

enum { CACHE_LINE = 64 };

static volume volume_of(rush_tensor *t, bool writes) {
    volume v = {.data = writes ? rush_write(t) : (char *)rush_read(t),
                .size = {t->shape[0], t->shape[1]},
                .stride = {t->strides[0], t->strides[1]}};
    for (int d = 0; d < 3; d++) {
        v.size[2 + d] = rush_on_axis(rush_axes_of(rush_shape_of(t)), d, 1);
        v.stride[2 + d] = rush_on_axis(rush_axes_of(rush_strides_of(t)), d, 0);
    }
    return v;
}

rush_lattice rush_lattice_of(int64_t count, int64_t stride, const volume *v, const volume *extent,
                             const int64_t *steps) {
    rush_lattice l = {.size = {count}, .stride = {stride}};
    for (int d = 0; d < 3; d++) {
        l.size[1 + d] = extent->size[2 + d];
        l.stride[1 + d] = v->stride[2 + d] * (steps ? steps[d] : 1);
    }
    return l;
}

// How far past x's start, padding included, the last window reaches.
static int64_t reach(const job *j, int d) {
    return rush_larger((j->y.size[2 + d] - 1) * j->stride[d] + (j->w.size[2 + d] - 1) * j->dilation[d] + 1,
                       j->padding[d] + j->x.size[2 + d]);
}

// Lines that are a multiple of this many bytes apart compete for a few sets of the cache.
static bool collides(int64_t stride, const job *j) { return stride > 1 && stride * j->bytes % 1024 == 0; }

// The image inside zeros, `before` from the start of axes that are `extent` long. With no need, it is not copied.
static volume padded(const job *j, rush_tensor *t, const int64_t *before, const int64_t *extent) {
    volume v = volume_of(t, false), to = v;
    bool last = rush_is_channels_last(t), copies = collides(v.stride[last ? 4 : 1], j);
    for (int d = 0; d < 3; d++) copies |= extent[d] != v.size[2 + d];
    if (!copies) return v;
    int64_t unit = last ? v.size[1] : 1, skew = CACHE_LINE / j->bytes,
            planes = last ? v.size[0] : v.size[0] * v.size[1];
    int64_t step = unit + (collides(unit, j) ? skew : 0);
    if (rush_count_elements(RUSH_INTS(extent[0], extent[1], extent[2] + skew, step, planes, 8)) < 0) return v;
    rush_padding_args a = {.from = rush_image_data(t, last), .unit = unit};
    for (int d = 2; d >= 0; step *= extent[d--]) {
        a.size[d] = v.size[2 + d];
        a.stride[d] = to.stride[2 + d] = step;
        a.corner += before[d] * step;
    }
    a.plane = step + (collides(step, j) ? skew : 0);
    to.stride[0] = last ? a.plane : a.plane * v.size[1];
    to.stride[1] = last ? 1 : a.plane;
    a.to = to.data = rush_workspace(planes * a.plane, j->bytes);
    rush_launch(&rush_kernel_pad_planes, j->dtype, &a, (rush_work){.items = planes, .cost = a.plane + 20});
    return to;
}

// ---- Groups with many channels

rush_lattice rush_first_axis_last(rush_lattice l) {
    rush_lattice turned;
    for (int d = 0; d < 4; d++) {
        turned.size[d] = l.size[(d + 1) % 4];
        turned.stride[d] = l.stride[(d + 1) % 4];
    }
    return turned;
}

// Taps are taken in the order in which the image has them.
static void order_taps(rush_correlation *a) {
    if (a->taps.stride[0] != 1) return;
    a->taps = rush_first_axis_last(a->taps);
    a->w.at = rush_first_axis_last(a->w.at);
}

static size_t scratch_for(const job *j, int64_t taps) {
    return (RUSH_PIXEL_CHUNK + RUSH_PANEL_DEPTH) * rush_panel(j->dtype) * j->bytes +
           2 * (RUSH_PIXEL_CHUNK + taps) * sizeof(int64_t);
}

void rush_run_correlation(const job *j, rush_correlation *a) {
    order_taps(a);
    int64_t width = rush_panel(j->dtype), panels = a->groups * rush_ceil_div(a->channels, width);
    int64_t taps = rush_points(&a->taps), pixels = rush_points(&a->pixels);
    rush_scope scope = rush_open();
    if (pixels > RUSH_PIXEL_CHUNK) {
        a->packed = rush_workspace(panels * (taps + 1), width * j->bytes);
        rush_launch(&rush_kernel_pack_weights, j->dtype, a,
                    (rush_work){.items = panels, .cost = taps * width * 2, .scratch = scratch_for(j, taps)});
    }
    rush_launch(
        &rush_kernel_correlate, j->dtype, a,
        (rush_work){.items = rush_ceil_div(pixels, RUSH_PIXEL_CHUNK) * panels,
                    .cost = rush_smaller(pixels, RUSH_PIXEL_CHUNK) * width * (taps + 8) / RUSH_PRODUCTS_PER_UNIT,
                    .scratch = scratch_for(j, taps)});
    rush_leave(scope);
}

// w for each group and result channel, with its input channels and window as the points.
static rush_sheet weights_by_output(const job *j) {
    const volume *w = &j->w;
    return (rush_sheet){.data = w->data,
                        .group = j->outputs * w->stride[0],
                        .channel = w->stride[0],
                        .at = rush_lattice_of(j->inputs, w->stride[1], w, w, NULL)};
}

// An image whose groups have that many channels.
static rush_sheet image_sheet(const volume *v, int64_t channels, rush_lattice at) {
    return (rush_sheet){.data = v->data, .group = channels * v->stride[1], .channel = v->stride[1], .at = at};
}

// The correlation that reads x.
static rush_correlation over_x(const job *j) {
    const volume x = padded(j, j->tensors[RUSH_X], j->padding, (int64_t[]){reach(j, 0), reach(j, 1), reach(j, 2)}),
                 *w = &j->w, *y = &j->y;
    return (rush_correlation){.groups = j->groups,
                              .channels = j->outputs,
                              .x = x.data,
                              .x_group = j->inputs * x.stride[1],
                              .pixels = rush_lattice_of(x.size[0], x.stride[0], &x, y, j->stride),
                              .taps = rush_lattice_of(j->inputs, x.stride[1], &x, w, j->dilation),
                              .w = weights_by_output(j),
                              .y = image_sheet(y, j->outputs, rush_lattice_of(y->size[0], y->stride[0], y, y, NULL)),
                              .bias = j->bias};
}

// Few panels would leave threads idle, so the pixels are sliced as well. The shape alone decides how.
static void make_w(const job *j) {
    rush_correlation a = over_x(j);
    order_taps(&a);
    int64_t width = rush_panel(j->dtype), panels = a.groups * rush_ceil_div(a.channels, width);
    int64_t taps = rush_points(&a.taps), pixels = rush_points(&a.pixels);
    a.slices = rush_larger(1, rush_smaller(RUSH_ENOUGH_ITEMS / panels, pixels / (2 * RUSH_PIXEL_CHUNK)));
    a.packed = rush_workspace(a.slices * panels * rush_round_up(taps, RUSH_TILE_ROWS), width * j->bytes);
    rush_launch(&rush_kernel_correlate_weights, j->dtype, &a,
                (rush_work){.items = a.slices * panels,
                            .cost = pixels / a.slices * width * (taps + 8) / RUSH_PRODUCTS_PER_UNIT,
                            .scratch = scratch_for(j, taps)});
    rush_launch(&rush_kernel_unpack_weights, j->dtype, &a,
                (rush_work){.items = panels, .cost = taps * width * (a.slices + 1), .scratch = scratch_for(j, taps)});
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

// The positions of x that are a stride apart meet the same evenly spaced taps. So each such phase is a correlation
// of its own, which walks backwards over y, and no zero between y's elements is ever multiplied.
static void make_x(job *j) {
    int64_t before[3], extent[3], phases[3];
    const volume *x = &j->x, *w = &j->w;
    for (int d = 0; d < 3; d++) {
        int64_t span = (w->size[2 + d] - 1) * j->dilation[d], end = x->size[2 + d] + j->padding[d];
        if (j->y.size[2 + d] == 1 && end <= 16)
            j->stride[d] = rush_larger(end, span + 1);  // any will do, and this one pads nothing
        before[d] = rush_larger(span - j->padding[d], 0) / j->stride[d];
        extent[d] = before[d] + rush_larger(j->y.size[2 + d], (end - 1) / j->stride[d] + 1);
        phases[d] = rush_smaller(j->stride[d], x->size[2 + d]);
    }
    const volume y = padded(j, j->tensors[RUSH_Y], before, extent);
    for (int64_t phase = 0; phase < phases[0] * phases[1] * phases[2] && !rush_pending(); phase++) {
        rush_correlation a = {
            .groups = j->groups,
            .channels = j->inputs,
            .x = y.data,
            .x_group = j->outputs * y.stride[1],
            .pixels = rush_lattice_of(y.size[0], y.stride[0], &y, x, NULL),
            .taps = {.size = {j->outputs}, .stride = {y.stride[1]}},
            .w = {.data = w->data,
                  .group = j->outputs * w->stride[0],
                  .channel = w->stride[1],
                  .at = {.size = {j->outputs}, .stride = {w->stride[0]}}},
            .y = image_sheet(x, j->inputs, rush_lattice_of(x->size[0], x->stride[0], x, x, j->stride)),
            .bias = j->bias};
        for (int64_t d = 2, rest = phase; d >= 0; rest /= phases[d--]) {
            int64_t stride = j->stride[d], dilation = j->dilation[d], window = w->size[2 + d], first = rest % phases[d];
            int64_t shared = common_divisor(stride, dilation), tap = 0;
            while (tap < window && (first + j->padding[d] - tap * dilation) % stride) tap++;
            a.pixels.size[1 + d] = a.y.at.size[1 + d] = rush_ceil_div(x->size[2 + d] - first, stride);
            a.taps.size[1 + d] = a.w.at.size[1 + d] = rush_ceil_div(window - tap, stride / shared);
            a.taps.stride[1 + d] = -y.stride[2 + d] * (dilation / shared);
            a.w.at.stride[1 + d] = w->stride[2 + d] * (stride / shared);
            a.y.data = (char *)a.y.data + first * x->stride[2 + d] * j->bytes;
            if (tap == window) continue;
            a.x = (char *)a.x +
                  (before[d] + (first + j->padding[d] - tap * dilation) / stride) * y.stride[2 + d] * j->bytes;
            a.w.data = (char *)a.w.data + tap * w->stride[2 + d] * j->bytes;
        }
        rush_run_correlation(j, &a);
    }
}

// ---- Groups with few

static void by_groups(const job *j, rush_convolution_role result) {
    const volume *x = &j->x, *w = &j->w, *y = &j->y;
    volume room = {0};
    int64_t plane = 1, corner = 0;
    if (rush_count_elements(RUSH_INTS(reach(j, 0), reach(j, 1), reach(j, 2), j->inputs, 1024)) < 0) return;
    for (int d = 2; d >= 0; plane *= reach(j, d--)) {
        room.stride[2 + d] = plane;
        corner += j->padding[d] * plane;
    }
    rush_correlation a = {.groups = j->groups,
                          .channels = j->outputs,
                          .x = x->data,
                          .x_group = j->inputs * x->stride[1],
                          .pixels = rush_lattice_of(1, 0, &room, y, j->stride),
                          .taps = rush_lattice_of(j->inputs, plane, &room, w, j->dilation),
                          .w = weights_by_output(j),
                          .y = image_sheet(y, j->outputs, rush_lattice_of(1, 0, y, y, NULL)),
                          .bias = j->bias,
                          .samples = x->size[0],
                          .x_sample = x->stride[0],
                          .y_sample = y->stride[0],
                          .padded = j->inputs * plane,
                          .corner = corner,
                          .source = rush_lattice_of(j->inputs, x->stride[1], x, x, NULL),
                          .inside = rush_lattice_of(j->inputs, plane, &room, x, NULL)};
    int64_t lanes = rush_lanes(j->dtype), blocks = rush_ceil_div(j->groups, lanes), taps = rush_points(&a.taps),
            pixels = rush_points(&a.pixels);
    size_t scratch = (a.padded + RUSH_PIXEL_CHUNK + taps + 1) * lanes * j->bytes +
                     2 * (rush_points(&a.source) + pixels + taps) * sizeof(int64_t);
    int64_t cost = lanes * (a.padded + pixels * j->outputs * (4 + taps) / 4);
    if (result != RUSH_W) {
        rush_launch(result == RUSH_Y ? &rush_kernel_depthwise : &rush_kernel_depthwise_input, j->dtype, &a,
                    (rush_work){.items = a.samples * blocks, .cost = cost, .scratch = scratch});
        return;
    }
    a.slices = rush_larger(1, rush_smaller(RUSH_ENOUGH_ITEMS / blocks, a.samples));
    a.packed = rush_workspace(a.slices * blocks * j->outputs * taps * lanes, j->bytes);
    rush_launch(&rush_kernel_depthwise_weights, j->dtype, &a,
                (rush_work){.items = a.slices * blocks, .cost = cost * (a.samples / a.slices), .scratch = scratch});
    rush_launch(
        &rush_kernel_depthwise_unpack, j->dtype, &a,
        (rush_work){.items = blocks, .cost = a.slices * j->outputs * taps * lanes, .scratch = taps * sizeof(int64_t)});
}

bool rush_correlate(rush_convolution_role result, rush_tensor *const *tensors, rush_tensor *bias,
                    rush_convolution_geometry g) {
    rush_tensor *out = tensors[result], *w = tensors[RUSH_W];
    rush_tensor *spread =
        bias ? rush_relayout(bias, rush_shape_of(out), (int64_t[5]){0, bias->strides[0]}, bias->offset) : NULL;
    if (!tensors[RUSH_X]->numel || !w->numel || !tensors[RUSH_Y]->numel) {
        if (bias) rush_copy_data(out, spread);
        else rush_zero_data(out);
        return true;
    }
    job j = {.dtype = out->dtype,
             .tensors = tensors,
             .bytes = rush_element_size(out),
             .x = volume_of(tensors[RUSH_X], result == RUSH_X),
             .w = volume_of(w, result == RUSH_W),
             .y = volume_of(tensors[RUSH_Y], result == RUSH_Y),
             .bias = rush_packed_data(bias, out->dtype),
             .spread_bias = spread,
             .groups = g.groups,
             .inputs = w->shape[1],
             .outputs = w->shape[0] / g.groups};
    for (int d = 0; d < 3; d++) {
        j.stride[d] = rush_on_axis(g.stride, d, 1);
        j.padding[d] = rush_on_axis(g.padding, d, 0);
        j.dilation[d] = rush_on_axis(g.dilation, d, 1);
    }
    if (rush_is_narrow(out)) return rush_is_half(j.dtype) && rush_convolve_by_shortcut(&j, result);
    if (rush_convolve_by_shortcut(&j, result)) return true;
    int64_t across = result == RUSH_X ? j.inputs : j.outputs;  // what would fill the lanes otherwise
    if (across <= 4 && j.inputs * j.outputs <= 16 && j.groups >= 2 * across) {
        by_groups(&j, result);
    } else if (result == RUSH_Y) {
        rush_correlation a = over_x(&j);
        rush_run_correlation(&j, &a);
    } else if (result == RUSH_X) {
        make_x(&j);
    } else {
        make_w(&j);
    }
    return true;
}
