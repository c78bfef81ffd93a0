// The layers' kernels on each ISA, at sizes that cross their vectors, panels and chunks. A convolution must match
// plain loops; the others must match their own formula, or themselves in the other layout.
#include "check.h"
#include "call/common.h"
#include "kernels/extensions.h"

#define I RUSH_INTS

static rush_tensor *leaf(rush_ints shape, rush_dtype dtype, bool channels_last) {
    rush_tensor *t = random_normal(shape, dtype);
    return rush_set_requires_grad(channels_last ? rush_clone_with(t, RUSH_CHANNELS_LAST) : t, true);
}

static rush_list pull_back(rush_tensor *y, rush_tensor *grad, rush_list inputs) {
    return rush_gradients(RUSH_LIST(y), RUSH_LIST(grad), inputs, RUSH_MATERIALIZE_GRADS);
}

typedef struct {
    int64_t batch, groups, inputs, outputs, height, width, window, stride, padding, dilation;
} geometry;

// Adds every product to y, and to the gradients of x and w, in that order.
static void convolve_by_loops(geometry g, rush_tensor *x, rush_tensor *w, rush_tensor *grad, rush_tensor **sums) {
    const double *xs = doubles_of(x), *ws = doubles_of(w), *grads = doubles_of(grad);
    double *y = rush_data(sums[0]), *dx = rush_data(sums[1]), *dw = rush_data(sums[2]);
    const int64_t rows = grad->shape[2], columns = grad->shape[3], taps = g.inputs * g.window * g.window;
    for (int64_t i = 0; i < grad->numel; i++) {
        const int64_t plane = i / columns / rows, channel = plane % (g.groups * g.outputs);
        for (int64_t t = 0; t < taps; t++) {
            int64_t row = i / columns % rows * g.stride - g.padding + t / g.window % g.window * g.dilation;
            int64_t column = i % columns * g.stride - g.padding + t % g.window * g.dilation;
            if (row < 0 || row >= g.height || column < 0 || column >= g.width) continue;
            int64_t at = ((plane / g.outputs * g.inputs + t / g.window / g.window) * g.height + row) * g.width + column;
            y[i] += xs[at] * ws[channel * taps + t];
            dx[at] += grads[i] * ws[channel * taps + t];
            dw[channel * taps + t] += grads[i] * xs[at];
        }
    }
}

static void check_convolution(geometry g, rush_dtype dtype, bool channels_last) {
    rush_tensor *x = leaf(I(g.batch, g.groups * g.inputs, g.height, g.width), dtype, channels_last),
                *w = leaf(I(g.groups * g.outputs, g.inputs, g.window, g.window), dtype, channels_last),
                *bias = random_normal(I(g.groups * g.outputs), dtype);
    rush_tensor *y = rush_conv2d_with(x, w, bias, I(g.stride), I(g.padding), I(g.dilation), g.groups),
                *grad = rush_randn_like(y);
    rush_list grads = pull_back(y, grad, RUSH_LIST(x, w));
    rush_tensor *found[] = {rush_sub(y, rush_view(bias, I(-1, 1, 1))), rush_at(grads, 0), rush_at(grads, 1)}, *sums[3];
    for (int i = 0; i < 3; i++) sums[i] = rush_zeros_with(rush_shape(found[i]), RUSH_FLOAT64);
    if (!CHECK(!rush_failed())) return;
    convolve_by_loops(g, x, w, grad, sums);
    for (int i = 0; i < 3; i++)
        CHECK_THAT(difference(found[i], sums[i]) < (dtype == RUSH_FLOAT32 ? 1e-4 : 1e-12),
                   "result %d differs for input %s and weight %s", i, RUSH_SHAPE(x), RUSH_SHAPE(w));
}

// With small integers every sum is exact, so a half type's results are float32's, rounded once.
static void check_half_convolution(geometry g, rush_dtype dtype, bool channels_last) {
    const int64_t shapes[2][4] = {{g.batch, g.inputs, g.height, g.width}, {g.outputs, g.inputs, g.window, g.window}};
    rush_tensor *in[2], *found[2][3], *bias = rush_randint_between_with(-9, 9, I(g.outputs), NULL, dtype), *grad = NULL;
    for (int i = 0; i < 2; i++) in[i] = rush_randint_between_with(-9, 9, (rush_ints){shapes[i], 4}, NULL, dtype);
    for (int wide = 0; wide < 2; wide++) {
        const rush_dtype type = wide ? RUSH_FLOAT32 : dtype;
        rush_tensor *t[2];
        for (int i = 0; i < 2; i++)
            t[i] = rush_set_requires_grad(
                rush_clone_with(rush_to(in[i], type), channels_last ? RUSH_CHANNELS_LAST : RUSH_CONTIGUOUS_FORMAT),
                true);
        rush_tensor *y = rush_conv2d_with(t[0], t[1], rush_to(bias, type), I(g.stride), I(g.padding), I(g.dilation), 1);
        if (!grad) grad = rush_randint_between_with(-9, 9, rush_shape(y), NULL, dtype);
        const rush_list grads = pull_back(y, rush_to(grad, type), (rush_list){t, 2});
        for (int i = 0; i < 3; i++) found[wide][i] = rush_to(i ? rush_at(grads, i - 1) : y, dtype);
    }
    for (int i = 0; i < 3; i++) CHECK_EQUAL(found[0][i], found[1][i]);
}

TEST_ON_EACH_ISA(half_convolutions_round_once) {
    static const geometry cases[] = {
        {2, 1, 34, 33, 12, 11, 1, 1, 0, 1}, {3, 1, 33, 40, 7, 7, 1, 2, 0, 1},
        {2, 1, 6, 65, 9, 10, 3, 1, 2, 2},   {1, 1, 4, 33, 3, 37, 3, 2, 1, 1},
        {1, 1, 3, 5, 8, 8, 3, 2, 1, 1},     {5, 1, 17, 34, 9, 8, 3, 2, 1, 1},  // gradients by products
        {3, 1, 16, 33, 3, 4, 3, 1, 2, 2},                                      // of a large weight
        {5, 1, 18, 32, 57, 56, 5, 2, 2, 1}};                                   // in several

    const bool can_emulate = strcmp(rush_isa(), "avx512") != 0 && strcmp(rush_isa(), "neon") != 0;
    const unsigned dots = can_emulate ? RUSH_BFLOAT16_DOTS : rush_isa_extensions;
    for (int i = 0; i < 6 * RUSH_LENGTH(cases); i++) {
        rush_isa_extensions = i % 3 == 2 ? dots : 0;
        check_half_convolution(cases[i / 6], i % 3 ? RUSH_BFLOAT16 : RUSH_FLOAT16, i % 2);
    }
}

TEST_ON_EACH_ISA(convolution_matches_plain_loops) {
    static const geometry cases[] = {
        {3, 1, 5, 67, 19, 18, 3, 1, 1, 1},                                     // several chunks, panels and slices
        {1, 2, 41, 9, 7, 9, 3, 2, 2, 1},                                       // several blocks of depth, and phases
        {2, 1, 6, 7, 11, 10, 2, 3, 1, 2},                                      // phases that no tap reaches
        {2, 1, 8, 5, 16, 16, 1, 2, 0, 1},                                      // planes that collide in the cache
        {2, 1, 5, 6, 4, 4, 4, 1, 0, 1},                                        // a single result
        {2, 1, 17, 19, 12, 11, 1, 1, 0, 1},                                    // a matrix product
        {9, 1, 17, 18, 13, 13, 3, 1, 1, 1},                                    // Winograd, in slices
        {2, 1, 67, 131, 7, 7, 3, 1, 1, 1},                                     // and in blocks of channels
        {1, 1, 35, 21, 14, 14, 3, 1, 1, 1},                                    // and in one long chunk
        {5, 1, 37, 130, 13, 14, 1, 2, 0, 1},                                   // unfolded, a few samples at a time
        {2, 1, 5, 257, 9, 10, 3, 2, 3, 2},                                     // and through a window
        {2, 1, 4, 256, 5, 19, 3, 2, 1, 1},                                     // in long rows
        {3, 1, 4, 256, 6, 5, 5, 1, 2, 1},                                      // and in rows that join
        {2, 1, 3, 10, 13, 12, 5, 2, 2, 1},                                     // an image's gradient
        {2, 1, 10, 2, 9, 8, 3, 1, 3, 2},                                       // an image
        {2, 1, 1, 1, 5, 37, 3, 1, 1, 1},                                       // a stencil
        {2, 1, 3, 2, 4, 77, 4, 1, 7, 2},                                       // and one that reaches past its padding
        {2, 75, 1, 1, 17, 18, 3, 1, 1, 1},                                     // depthwise
        {3, 19, 1, 1, 9, 11, 4, 2, 1, 2},    {2, 11, 2, 3, 8, 9, 3, 2, 1, 1},  // narrow groups
    };
    for (int i = 0; i < 2 * RUSH_LENGTH(cases); i++) {
        rush_scope scope = rush_enter();
        check_convolution(cases[i / 2], i % 3 ? RUSH_FLOAT32 : RUSH_FLOAT64, i % 2);
        rush_leave(scope);
    }
}

// The results of a 3x3 convolution, and its two gradients.
static void convolve_all_ways(rush_tensor *x, rush_tensor *w, rush_tensor *grad, int64_t padding, rush_tensor **found) {
    rush_tensor *leaves[] = {rush_set_requires_grad(rush_detach(x), true),
                             rush_set_requires_grad(rush_detach(w), true)};
    found[0] = rush_conv2d_with(leaves[0], leaves[1], NULL, I(1), I(padding), I(1), 1);
    const rush_list grads = pull_back(found[0], grad, (rush_list){leaves, 2});
    for (int i = 0; i < 2; i++) found[1 + i] = rush_at(grads, i);
}

// float64 takes the small tiles, which plain loops have checked.
TEST_ON_EACH_ISA(large_winograd_tiles_match_small_ones) {
    static const geometry cases[] = {{3, 1, 130, 70, 14, 15, 3, 1, 1, 1}, {9, 1, 17, 19, 31, 30, 3, 1, 2, 1}};
    for (int i = 0; i < 2 * RUSH_LENGTH(cases); i++) {
        const geometry g = cases[i / 2];
        const int64_t margin = 2 * g.padding - 2;
        rush_tensor *x = leaf(I(g.batch, g.inputs, g.height, g.width), RUSH_FLOAT32, i % 2),
                    *w = leaf(I(g.outputs, g.inputs, 3, 3), RUSH_FLOAT32, i % 2),
                    *grad = random_normal(I(g.batch, g.outputs, g.height + margin, g.width + margin), RUSH_FLOAT32);
        rush_tensor *found[3], *wanted[3];
        convolve_all_ways(x, w, grad, g.padding, found);
        convolve_all_ways(rush_to(x, RUSH_FLOAT64), rush_to(w, RUSH_FLOAT64), rush_to(grad, RUSH_FLOAT64), g.padding,
                          wanted);
        for (int k = 0; k < 3; k++) {
            const double error = rush_item(rush_max(rush_abs(rush_sub(found[k], wanted[k]))));
            CHECK_THAT(error < 1.5e-5 * rush_item(rush_std(wanted[k])), "result %d of case %d is off by %g", k, i,
                       error);
        }
    }
}

TEST_ON_EACH_ISA(winograd_lets_nothing_past_a_mask_or_an_infinity) {
    for (int64_t batch = 1; batch < 8; batch += 6) {  // one chunk, and several
        rush_tensor *x = random_normal(I(batch, 17, 9, 9), RUSH_FLOAT32),
                    *w = random_normal(I(19, 17, 3, 3), RUSH_FLOAT32);
        rush_tensor *masked = rush_clone(w), *changed = rush_clone(x);
        rush_zero_(rush_select(masked, 2, 2));
        rush_fill_(rush_select(changed, 2, 5), rush_number(1e6));
        CHECK_EQUAL(rush_narrow(rush_conv2d(x, masked, NULL), 2, 0, 4),
                    rush_narrow(rush_conv2d(changed, masked, NULL), 2, 0, 4));
        rush_fill_(rush_select(changed, 2, 5), rush_number(INFINITY));
        CHECK(rush_item(rush_any(rush_isnan(rush_conv2d(changed, rush_abs(w), NULL)))) == 0);
    }
}

// Channels-last images go through another kernel.
TEST_ON_EACH_ISA(square_pools_keep_ties_and_nans) {
    for (int64_t width = 2; width < 70; width += width < 20 ? 1 : 7) {
        rush_tensor *x = rush_sqrt(
            rush_randint_between_with(-1, 9, I(2, 3, 5, width), NULL, width % 3 ? RUSH_FLOAT32 : RUSH_FLOAT64));
        x = rush_set_requires_grad(rush_log(x), true);
        rush_tensor *y = rush_max_pool2d(x, I(2)),
                    *other = rush_max_pool2d(rush_contiguous_with(x, RUSH_CHANNELS_LAST), I(2));
        rush_tensor *grad = rush_randn_like(y);
        CHECK_EQUAL(y, other);
        CHECK_EQUAL(rush_max_pool2d(rush_detach(x), I(2)), other);
        CHECK_EQUAL(rush_at(pull_back(y, grad, RUSH_LIST(x)), 0), rush_at(pull_back(other, grad, RUSH_LIST(x)), 0));
    }
}

static rush_tensor *image_layer(int which, rush_tensor *x) {
    switch (which) {
        case 0: return rush_max_pool2d_with(x, I(3, 2), I(2), I(1), I(1, 2), true);
        case 1: return rush_avg_pool2d_with(x, I(3), I(2, 1), I(1), false, false, RUSH_NONE);
        case 2: return rush_interpolate(x, I(20, 7), "bicubic");
        case 3: return rush_prim_pad(x, I(14, 20), I(2, 1), 1, false);
        case 4: return rush_batch_norm(x, NULL, NULL, NULL, NULL, true, 0.1, 1e-5);
        case 5: return rush_group_norm(x, 5, NULL, NULL);
        default: return NULL;
    }
}

TEST_ON_EACH_ISA(both_layouts_agree) {
    rush_tensor *x = leaf(I(2, 75, 11, 17), RUSH_FLOAT32, false), *y;
    for (int which = 0; (y = image_layer(which, x)); which++) {
        rush_tensor *other = image_layer(which, rush_contiguous_with(x, RUSH_CHANNELS_LAST)),
                    *grad = rush_randn_like(y);
        CHECK(rush_has_format(other, RUSH_CHANNELS_LAST));
        CHECK_CLOSE(other, y, 1e-5);
        CHECK_CLOSE(rush_at(pull_back(other, grad, RUSH_LIST(x)), 0), rush_at(pull_back(y, grad, RUSH_LIST(x)), 0),
                    1e-5);
    }
}

// The first `smooth` inputs are leaves.
static void check_formula(const rush_op *op, rush_list in, int smooth, const void *attrs) {
    rush_call call = {op, (rush_tensor **)in.items, in.count, attrs}, formula = call;
    rush_tensor *y = op->schema->outputs == 1 ? rush_invoke(&call) : rush_at(rush_invoke_many(&call), 0);
    rush_tensor *expected = op->compose(&formula), *grad = rush_randn_like(y);
    CHECK_THAT(difference(y, expected) < 1e-5, "%s differs from its formula", op->schema->name);
    rush_list leaves = {in.items, smooth}, found = pull_back(y, grad, leaves),
              wanted = pull_back(expected, grad, leaves);
    for (int i = 0; i < smooth; i++)
        CHECK_THAT(difference(rush_at(found, i), rush_at(wanted, i)) < 2e-4, "gradient %d of %s differs", i,
                   op->schema->name);
}

TEST_ON_EACH_ISA(kernels_match_their_formulas) {
    const rush_dtype dtype = RUSH_FLOAT32;
    for (int i = 0; i < 8; i++) {
        int64_t cell = i / 2, gates = (int[]){1, 1, 3, 4}[cell], steps = i % 2 ? 3 : 1, batch = i % 3 ? 50 : 2, n = 67;
        rush_tensor *weight = rush_set_requires_grad(rush_scale(random_normal(I(gates * n, n), dtype), 0.1), true);
        check_formula(
            &rush_op_rnn_layer,
            RUSH_LIST(leaf(I(steps, batch, gates * n), dtype, false), leaf(I(1 + cell / 3, batch, n), dtype, false),
                      weight, leaf(I(gates * n), dtype, false)),
            4, &(rnn_layer_attrs){cell, i % 4 == 1});
    }
    for (int i = 0; i < 18; i++)
        check_formula(&rush_op_prim_grid_sampler,
                      RUSH_LIST(leaf(I(2, 3, 4, 5), dtype, false), leaf(I(2, 3, 7, 2), dtype, false)), 2,
                      &(prim_grid_sampler_attrs){1 << i % 3, i / 3 % 3, i / 9});
    rush_tensor *log_probs = rush_set_requires_grad(rush_log_softmax(random_normal(I(25, 3, 5), dtype), 2), true);
    check_formula(&rush_op_prim_ctc_loss,
                  RUSH_LIST(log_probs, rush_randint_between(1, 5, I(3, 11)), LONGS(25, 20, 4), LONGS(11, 6, 0)), 1,
                  &(prim_ctc_loss_attrs){0});
}
