// Sampling an image at the points of a grid, and the grid of an affine map.
#include "kernels/nn/grid_sample.h"
#include "ops/drivers/by_formula.h"
#include "ops/drivers/images.h"

// ---- The formula

static rush_tensor *offset_by(rush_tensor *t, double amount) { return rush_prim_add(t, rush_number(amount)); }

static rush_tensor *pad_position(const prim_grid_sampler_attrs *a, rush_tensor *x, double size) {
    if (a->padding == RUSH_GRID_ZEROS) return x;
    double low = a->corners ? 0 : -0.5, span = a->corners ? size - 1 : size;
    if (a->padding == RUSH_GRID_REFLECTION && span > 0) {
        rush_tensor *phase = rush_remainder(offset_by(x, -low), rush_number(2 * span));
        x = rush_prim_sub(rush_number(span + low), rush_abs(offset_by(phase, -span)));
    }
    return rush_prim_hardtanh(x, rush_number(0), rush_number(size - 1));
}

static rush_tensor *cubic_weight(rush_tensor *u) {
    rush_tensor *near = offset_by(rush_mul(offset_by(rush_scale(u, 1.25), -2.25), rush_prim_square(u)), 1);
    return rush_prim_where(near, rush_scale(rush_mul(offset_by(u, -1), rush_prim_square(offset_by(u, -2))), -0.75),
                           rush_le(u, rush_number(1)));
}

// The offsets and weights are [batch, points, taps], where the taps multiply with each axis.
static rush_tensor *prim_grid_sampler(const rush_call *c) {
    const prim_grid_sampler_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *grid = rush_flatten_with(rush_widen(c->in[1]), 1, -2);
    rush_tensor *offsets = rush_zeros_with(RUSH_INTS(1), RUSH_INT64), *weights = rush_new_ones(grid, RUSH_INTS(1));
    for (int d = 2; d < x->ndim; d++) {
        double size = (double)x->shape[d];
        rush_tensor *g = offset_by(rush_narrow(grid, 2, x->ndim - 1 - d, 1), 1);
        rush_tensor *position =
            a->corners ? rush_scale(g, (size - 1) / 2) : rush_scale(offset_by(rush_scale(g, size), -1), 0.5);
        if (a->taps < 4) position = pad_position(a, position, size);
        rush_tensor *steps = rush_prim_sub(rush_positions(a->taps), rush_integer(a->taps == 4));
        rush_tensor *at = rush_prim_add(rush_detach(a->taps == 1 ? rush_round(position) : rush_floor(position)), steps),
                    *gap = rush_prim_sub(position, at);
        rush_tensor *weight = a->taps == 1 ? rush_ones_like(at)
                              : a->taps == 4
                                  ? cubic_weight(rush_abs(gap))
                                  : rush_prim_add_scaled(rush_integer(1), gap,
                                                         rush_prim_sub(rush_prim_add(steps, steps), rush_integer(1)));
        if (a->taps == 4) at = pad_position(a, at, size);
        rush_tensor *inside = rush_logical_and(rush_ge(at, rush_integer(0)), rush_lt(at, rush_number(size)));
        rush_tensor *earlier = rush_mul(rush_unsqueeze(offsets, -1), rush_integer(x->shape[d]));
        offsets = rush_flatten_with(
            rush_prim_add(earlier, rush_unsqueeze(rush_cast(rush_zero_unless(inside, at), RUSH_INT64), 2)), 2, 3);
        weights = rush_flatten_with(
            rush_mul(rush_unsqueeze(weights, -1), rush_unsqueeze(rush_zero_unless(inside, weight), 2)), 2, 3);
    }
    rush_tensor *index =
        rush_expand(rush_unsqueeze(rush_flatten_with(offsets, 1, 2), 1), RUSH_INTS(-1, x->shape[1], -1));
    rush_tensor *pixels = rush_unflatten(rush_gather(rush_flatten_with(x, 2, -1), 2, index), 2,
                                         RUSH_INTS(rush_size(weights, 1), rush_size(weights, 2)));
    rush_tensor *sums = rush_sum_along(rush_mul(pixels, rush_unsqueeze(weights, 1)), 3, false);
    return rush_cast(rush_unflatten(sums, 2, (rush_ints){c->in[1]->shape + 1, x->ndim - 2}), x->dtype);
}

// ---- The kernels

static rush_grid_args describe(const prim_grid_sampler_attrs *attrs, rush_tensor *x, rush_tensor *grid) {
    rush_grid_args a = {.axes = x->ndim - 2,
                        .taps = (int)attrs->taps,
                        .padding = attrs->padding,
                        .corners = attrs->corners,
                        .channels = x->shape[1],
                        .pixels = rush_product(x->shape + 2, x->ndim - 2),
                        .points = rush_product(grid->shape + 1, x->ndim - 2),
                        .x = rush_packed_data(x, x->dtype),
                        .grid = rush_packed_data(grid, x->dtype)};
    memcpy(a.size, x->shape + 2, a.axes * sizeof *a.size);
    return a;
}

static bool grid_sampler_shape(const rush_call *c) {
    const rush_tensor *x = c->in[0];
    rush_dims room;
    return rush_give(
        c, rush_new(rush_image_shape(&room, x->shape[0], x->shape[1], (rush_ints){c->in[1]->shape + 1, x->ndim - 2}),
                    NULL, x->dtype));
}
static void grid_sampler_run(const rush_call *c) {
    const int64_t lanes = rush_lanes(c->out[0]->dtype);
    rush_grid_args a = describe(c->attrs, c->in[0], c->in[1]);
    a.y = rush_write(c->out[0]);
    rush_launch(&rush_kernel_grid_sample, c->out[0]->dtype, &a,
                (rush_work){.items = c->in[0]->shape[0] * rush_ceil_div(a.points, lanes),
                            .cost = lanes * (a.channels + 4) * a.taps * 8});
}
static void grid_sampler_vjp(const rush_pullback *p, rush_tensor **grads) {
    const prim_grid_sampler_attrs *a = p->attrs;
    rush_list both = rush_grid_sampler_backward(p->grad, p->in[0], p->in[1], a->taps, a->padding, a->corners);
    for (int i = 0; i < 2; i++) grads[i] = rush_at(both, i);
}
RUSH_OP(prim_grid_sampler, "grid_sampler(Tensor input, Tensor grid, int taps, int padding, bool corners) [private]",
        .node = "GridSampler2DBackward0", .compose = prim_grid_sampler, .shape = grid_sampler_shape,
        .run = grid_sampler_run, .launches = true, .widens = true, .vjp_all = grid_sampler_vjp,
        .saves = {RUSH_INS_FROM(0), RUSH_INS_FROM(0)}, .jvp = rush_jvp_by_formula, .batch = rush_batch_folding);

static bool grid_sampler_backward_shape(const rush_call *c) {
    c->out[1] = rush_new_like(c->in[2]);
    return rush_give(c, rush_new_like(c->in[1]));
}
static void grid_sampler_backward_run(const rush_call *c) {
    rush_grid_args a = describe(c->attrs, c->in[1], c->in[2]);
    a.y = (void *)rush_packed_data(c->in[0], c->out[0]->dtype);
    a.grad_x = rush_write(c->out[0]);
    a.grad_grid = rush_write(c->out[1]);
    rush_launch(&rush_kernel_grid_sample_backward, c->out[0]->dtype, &a,
                (rush_work){.items = c->in[1]->shape[0], .cost = a.points * (a.channels + 4) * a.taps * 16});
}
static rush_tensor *grid_sampler_backward(const rush_call *c) {
    return rush_vjp_by_formula(c, &rush_op_prim_grid_sampler);
}
RUSH_OP(
    grid_sampler_backward,
    "grid_sampler_backward(Tensor grad, Tensor input, Tensor grid, int taps, int padding, bool corners) -> (input, grid) [private]",
    .compose = grid_sampler_backward, .shape = grid_sampler_backward_shape, .run = grid_sampler_backward_run,
    .launches = true, .widens = true, .batch = rush_batch_folding);

// ---- The public ops

// The modes are numbered bilinear, nearest, bicubic. `axes` is 0 for either 2 or 3.
static rush_tensor *sample(const rush_call *c, int axes) {
    const grid_sampler_attrs *a = c->attrs;
    rush_tensor *x = c->in[0], *grid = c->in[1];
    if (!rush_require_float(x) || !rush_require_same_dtype(x, grid) ||
        (axes && !rush_require_dims("the input", x, axes + 2)) ||
        !RUSH_REQUIRE(
            (x->ndim == 4 || x->ndim == 5) && grid->ndim == x->ndim && grid->shape[0] == x->shape[0] &&
                rush_size(grid, -1) == x->ndim - 2,
            "input %s and grid %s must be [N, C, H, W] and [N, h, w, 2], or [N, C, D, H, W] and [N, d, h, w, 3]",
            RUSH_SHAPE(x), RUSH_SHAPE(grid)) ||
        !RUSH_REQUIRE(a->interpolation_mode >= 0 && a->interpolation_mode <= (x->ndim == 4 ? 2 : 1) &&
                          a->padding_mode >= 0 && a->padding_mode <= 2,
                      "a mode is out of range; bicubic interpolation needs a 4D input"))
        return NULL;
    int64_t pixels = rush_product(x->shape + 2, x->ndim - 2);
    return RUSH_REQUIRE(pixels > 0 && pixels <= INT32_MAX / 2,
                        "a channel must have from 1 to 2^30 pixels, but the input has shape %s", RUSH_SHAPE(x))
               ? rush_prim_grid_sampler(x, grid, (int[]){2, 1, 4}[a->interpolation_mode], a->padding_mode,
                                        a->align_corners)
               : NULL;
}
static rush_tensor *grid_sampler(const rush_call *c) { return sample(c, 0); }
static rush_tensor *grid_sampler_of_rank(const rush_call *c) { return sample(c, rush_axes_named(c)); }
RUSH_OP(
    grid_sampler,
    "grid_sampler(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) [function]",
    .compose = grid_sampler, .autocast = rush_autocast_to_float32);
RUSH_OP(
    grid_sampler_2d,
    "grid_sampler_2d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) [function]",
    .compose = grid_sampler_of_rank, .autocast = rush_autocast_to_float32);
RUSH_OP(
    grid_sampler_3d,
    "grid_sampler_3d(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners) [function]",
    .compose = grid_sampler_of_rank, .autocast = rush_autocast_to_float32);

static rush_tensor *affine_grid_generator(const rush_call *c) {
    const affine_grid_generator_attrs *a = c->attrs;
    rush_tensor *theta = c->in[0], *coordinates[4];
    int axes = a->size.count - 2;
    if (!RUSH_CHECK(axes == 2 || axes == 3, RUSH_NOT_IMPLEMENTED, "the size must be of a 4D or 5D image, not %s",
                    RUSH_SHOW(a->size)) ||
        !RUSH_CHECK(rush_is_float(theta->dtype) &&
                        rush_same_ints(rush_shape_of(theta), RUSH_INTS(a->size.items[0], axes, axes + 1)) &&
                        rush_count_elements(a->size) > 0,
                    RUSH_VALUE_ERROR,
                    "theta must be floating point matrices [N, %d, %d] for a positive size %s, but is %s of shape %s",
                    axes, axes + 1, RUSH_SHOW(a->size), RUSH_DTYPE(theta), RUSH_SHAPE(theta)))
        return NULL;
    rush_ints size = rush_axes_of(a->size);
    for (int d = 0; d < axes; d++) {
        double n = (double)size.items[d], end = n == 1 ? 0 : a->align_corners ? 1 : (n - 1) / n;
        rush_tensor *line = rush_linspace_with(-end, end, size.items[d], theta->dtype);
        for (int later = d + 1; later < axes; later++) line = rush_unsqueeze(line, 1);
        coordinates[axes - 1 - d] = rush_expand(line, size);
    }
    coordinates[axes] = rush_new_ones(theta, size);
    rush_tensor *points = rush_flatten_with(rush_stack_with((rush_list){coordinates, axes + 1}, -1), 0, -2);
    return rush_unflatten(rush_matmul(points, rush_matrix_transpose(theta)), 1, size);
}
RUSH_OP(affine_grid_generator, "affine_grid_generator(Tensor theta, int[] size, bool align_corners) [function]",
        .compose = affine_grid_generator);
