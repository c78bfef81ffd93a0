// The drivers and fused kernels against plain loops or composed formulas, on sizes around each vector width.
#include "check.h"
#include "call/common.h"

static const int widths[] = {1, 2, 7, 8, 9, 16, 17, 33, 64, 130, 1100};

// Element `flat` of t, broadcast to `shape`, by nothing but its strides.
static double element(rush_tensor *t, rush_ints shape, int64_t flat) {
    rush_tensor cursor = {.dtype = t->dtype, .offset = t->offset, .storage = t->storage};
    for (int d = shape.count - 1; d >= 0; flat /= shape.items[d--])
        cursor.offset += flat % shape.items[d] * rush_broadcast_stride(t, d, shape.count);
    return rush_first_double(&cursor);
}

static int64_t pick(int64_t below) { return rush_item_int(rush_randint(below, (rush_ints){0})); }

// Small integers of a random dtype, with dimensions in a random memory order, some of them stepped or broadcast.
static rush_tensor *scrambled(rush_ints shape, bool may_broadcast) {
    const int64_t *order = rush_read(rush_randperm(shape.count));
    int64_t sizes[4], back[4], steps[4];
    for (int i = 0; i < shape.count; i++) {
        steps[i] = 1 + (pick(5) == 0);
        sizes[i] = (may_broadcast && pick(4) == 0 ? 1 : shape.items[order[i]]) * steps[i];
        back[order[i]] = i;
    }
    rush_tensor *t =
        rush_randint_with(4, (rush_ints){sizes, shape.count}, NULL, pick(2) ? RUSH_FLOAT32 : RUSH_UINT8 + pick(9));
    for (int i = 0; i < shape.count; i++) t = rush_slice_with(t, i, 0, RUSH_NONE, steps[i]);
    return rush_permute(t, (rush_ints){back, shape.count});
}

static rush_ints random_shape(int64_t *sizes) {
    int ndim = 1 + (int)pick(4);
    do {
        for (int d = 0; d < ndim; d++) sizes[d] = pick(3) ? widths[pick(RUSH_LENGTH(widths))] : 3;
    } while (rush_product(sizes, ndim) > 40000);
    return (rush_ints){sizes, ndim};
}

TEST_ON_EACH_ISA(pointwise_ops_follow_any_strides) {
    for (int round = 0; round < 150; round++) {
        rush_scope scope = rush_enter();
        int64_t sizes[4];
        rush_ints shape = random_shape(sizes);
        rush_tensor *a = scrambled(shape, false), *b = scrambled(shape, true), *copy = scrambled(shape, false),
                    *product = rush_mul(a, b);
        rush_copy_(copy, b);
        for (int64_t i = 0; i < a->numel; i++) {
            if (!CHECK(element(product, shape, i) == element(a, shape, i) * element(b, shape, i) &&
                       element(copy, shape, i) == element(b, shape, i)))
                break;
        }
        rush_leave(scope);
    }
}

TEST_ON_EACH_ISA(reductions_follow_any_strides) {
    for (int round = 0; round < 150; round++) {
        rush_scope scope = rush_enter();
        int64_t sizes[4];
        rush_ints shape = random_shape(sizes);
        rush_dims dims = {0};
        for (int d = 0; d < shape.count; d++) {
            if (pick(2)) rush_push_dim(&dims, d);
        }
        rush_tensor *t = scrambled(shape, false), *sum = rush_sum_with(t, rush_ints_of(&dims), true, RUSH_FLOAT32);
        rush_tensor *places = rush_view_as(rush_positions(sum->numel), sum),
                    *sums = rush_zeros_like(rush_to(sum, RUSH_FLOAT64)), *maxima = rush_clone(sums);
        double *total = rush_data(sums), *most = rush_data(maxima);
        for (int64_t i = 0; i < t->numel; i++) {
            int64_t at = (int64_t)element(places, shape, i);
            total[at] += element(t, shape, i), most[at] = fmax(most[at], element(t, shape, i));
        }
        CHECK_EQUAL(sum, sums);
        CHECK_EQUAL(rush_amax_with(t, rush_ints_of(&dims), true), maxima);
        rush_leave(scope);
    }
}

TEST_ON_EACH_ISA(long_sums_do_not_drift) {
    rush_tensor *tenths = rush_full(RUSH_INTS(1000000, 2), rush_number(0.1));
    CHECK_CLOSE(rush_mean(tenths), rush_number(0.1f), 1e-6);
    CHECK_CLOSE(rush_mean_along(tenths, 0, false), DOUBLES(0.1f, 0.1f), 1e-7);
}

TEST_ON_EACH_ISA(extremes_and_sorting_see_every_position) {
    for (int w = 0; w < RUSH_LENGTH(widths); w++) {
        int64_t n = widths[w];
        rush_tensor *order = rush_randperm(n), *x = rush_sub(order, rush_number(n / 2));
        CHECK_EQUAL(rush_take(order, rush_argsort(x)), rush_positions(n));
        CHECK_EQUAL(rush_argsort_with(rush_zeros_like(x), 0, true, true), rush_positions(n));
        CHECK(rush_item(rush_take(order, rush_argmax(x))) == n - 1 && rush_item(rush_take(order, rush_argmin(x))) == 0);
        rush_assign(x, RUSH_KEY(RUSH_AT(n * 2 / 3)), rush_number(NAN));
        CHECK(isnan(rush_item(rush_max(x))) && isnan(rush_item(rush_min(x))) && rush_item(rush_argmin(x)) == n * 2 / 3);
        CHECK(rush_item(rush_select(rush_argsort(x), 0, -1)) == n * 2 / 3);
    }
}

// ---- Fused layers, in float32, against their formulas in float64

typedef rush_tensor *layer(rush_tensor *const *in, bool fused);

static void check_layer(layer *run, rush_list inputs) {
    rush_tensor *in[2][3], *results[2], *weights = NULL;
    rush_list grads[2];
    for (int fused = 0; fused < 2; fused++) {
        for (int i = 0; i < inputs.count; i++)
            in[fused][i] = rush_set_requires_grad(
                rush_to(rush_detach(inputs.items[i]), fused ? RUSH_FLOAT32 : RUSH_FLOAT64), true);
        results[fused] = run(in[fused], fused);
        if (!weights) weights = random_normal(rush_shape(results[fused]), RUSH_FLOAT32);
        grads[fused] =
            rush_gradients(RUSH_LIST(results[fused]), RUSH_LIST(weights), (rush_list){in[fused], inputs.count}, 0);
    }
    CHECK_CLOSE(results[1], results[0], 2e-5);
    for (int i = 0; i < inputs.count; i++) CHECK_CLOSE(rush_at(grads[1], i), rush_at(grads[0], i), 1e-4);
}

static rush_tensor *log_probabilities(rush_tensor *x) {
    return rush_sub(x, rush_logsumexp_with(x, RUSH_INTS(-1), true));
}
static rush_tensor *softmax(rush_tensor *const *in, bool fused) {
    return fused ? rush_softmax(in[0], -1) : rush_exp(log_probabilities(in[0]));
}
static rush_tensor *log_softmax(rush_tensor *const *in, bool fused) {
    return fused ? rush_log_softmax(in[0], -1) : log_probabilities(in[0]);
}

static rush_tensor *cross_entropy(rush_tensor *const *in, bool fused) {
    rush_tensor *labels = rush_remainder(rush_positions(in[0]->shape[0]), rush_integer(in[0]->shape[1]));
    return fused ? rush_cross_entropy(in[0], labels) : rush_nll_loss(log_probabilities(in[0]), labels);
}

static rush_tensor *layer_norm(rush_tensor *const *in, bool fused) {
    if (fused) return rush_layer_norm_with(in[0], rush_shape(in[1]), in[1], in[2], 0.1);
    rush_tensor *spread = rush_sqrt(rush_add(rush_var_with(in[0], RUSH_INTS(-1), false, true, NAN), rush_number(0.1)));
    return rush_addcmul(in[2], rush_div(rush_sub(in[0], rush_mean_along(in[0], -1, true)), spread), in[1]);
}

TEST_ON_EACH_ISA(row_kernels_match_their_formulas) {
    for (int w = 0; w < RUSH_LENGTH(widths); w++) {
        rush_tensor *x = rush_scale(rush_randn(RUSH_INTS(70, widths[w])), 3);
        check_layer(softmax, RUSH_LIST(x));
        check_layer(log_softmax, RUSH_LIST(x));
        check_layer(cross_entropy, RUSH_LIST(x));
        check_layer(layer_norm, RUSH_LIST(x, rush_randn(RUSH_INTS(widths[w])), rush_randn(RUSH_INTS(widths[w]))));
    }
}

static rush_tensor *down_columns(rush_tensor *softmax_of(rush_tensor *, int64_t), rush_tensor *x, bool fused) {
    return fused ? softmax_of(x, 1) : rush_transpose(softmax_of(rush_transpose(x, 1, 2), 2), 1, 2);
}
static rush_tensor *softmax_of_columns(rush_tensor *const *in, bool fused) {
    return down_columns(rush_softmax, in[0], fused);
}
static rush_tensor *log_softmax_of_columns(rush_tensor *const *in, bool fused) {
    return down_columns(rush_log_softmax, in[0], fused);
}

TEST_ON_EACH_ISA(softmax_down_columns_matches_that_along_rows) {
    static const int64_t sizes[][2] = {{5, 15},   {1, 16},  {2, 17},   {5, 127}, {3, 128},
                                       {21, 129}, {2, 300}, {512, 16}, {513, 16}};
    for (int i = 0; i < RUSH_LENGTH(sizes); i++) {
        rush_tensor *x = rush_scale(rush_randn(RUSH_INTS(3, sizes[i][0], sizes[i][1])), 3);
        check_layer(softmax_of_columns, RUSH_LIST(x));
        check_layer(log_softmax_of_columns, RUSH_LIST(x));
    }
    rush_tensor *columns = DOUBLES(-INFINITY, -INFINITY, 1, INFINITY, 1e300, -INFINITY, NAN, 0);
    rush_tensor *x = rush_repeat(rush_view(columns, RUSH_INTS(1, 2, 4)), RUSH_INTS(1, 1, 5));
    CHECK_EQUAL(softmax_of_columns(&x, true), softmax_of_columns(&x, false));
    CHECK_EQUAL(log_softmax_of_columns(&x, true), log_softmax_of_columns(&x, false));
}

// With the channels last, another loop does the sums, in the same order.
TEST_ON_EACH_ISA(a_pool_s_even_stretch_matches_its_other_layout) {
    for (int64_t width = 3; width < 75; width += 1 + width / 40) {
        for (int64_t stride = 1; stride <= 3; stride++) {
            rush_tensor *x = rush_set_requires_grad(rush_randn(RUSH_INTS(1, 2, 4, width)), true), *y[2], *grad[2];
            rush_tensor *last =
                rush_permute(rush_contiguous(rush_permute(x, RUSH_INTS(0, 2, 3, 1))), RUSH_INTS(0, 3, 1, 2));
            for (int i = 0; i < 2; i++) {
                y[i] = rush_avg_pool2d_with(i ? last : x, RUSH_INTS(2 + width % 2), RUSH_INTS(stride),
                                            RUSH_INTS(width % 3 == 0), false, false, RUSH_NONE);
                grad[i] = rush_at(rush_gradients(RUSH_LIST(y[i]), RUSH_LIST(rush_detach(y[i])), RUSH_LIST(x), 0), 0);
            }
            CHECK_EQUAL(y[0], y[1]);
            CHECK_EQUAL(grad[0], grad[1]);
        }
    }
}

TEST_ON_EACH_ISA(softmax_handles_infinities) {
    CHECK_EQUAL(rush_softmax(DOUBLES(-INFINITY, 1e300, 1e300), 0), DOUBLES(0, 0.5, 0.5));
    CHECK_EQUAL(rush_softmax(DOUBLES(-INFINITY, -INFINITY), 0), DOUBLES(NAN, NAN));
    CHECK_EQUAL(rush_softmax(DOUBLES(1, NAN, 2), 0), DOUBLES(NAN, NAN, NAN));
}

static rush_tensor *attention(rush_tensor *const *in, bool fused, bool causal) {
    rush_tensor *visible = rush_tril(rush_ones_with(RUSH_INTS(in[0]->shape[2], in[1]->shape[2]), RUSH_BOOL));
    if (!causal) visible = rush_flip(visible, RUSH_INTS(1));
    if (fused)
        return rush_scaled_dot_product_attention_with(in[0], in[1], in[2], causal ? NULL : visible, 0, causal, 0.3,
                                                      false);
    rush_tensor *scores =
        rush_where(visible, rush_scale(rush_matmul(in[0], rush_matrix_transpose(in[1])), 0.3), rush_number(-INFINITY));
    return rush_matmul(rush_exp(log_probabilities(scores)), in[2]);
}
static rush_tensor *causal_attention(rush_tensor *const *in, bool fused) { return attention(in, fused, true); }
static rush_tensor *masked_attention(rush_tensor *const *in, bool fused) { return attention(in, fused, false); }

TEST_ON_EACH_ISA(attention_matches_its_formula) {
    static const int shapes[][4] = {{1, 1, 1, 1},     {1, 40, 16, 16},   {17, 9, 5, 7},
                                    {64, 64, 32, 32}, {150, 131, 9, 18}, {20, 300, 8, 3}};
    for (int i = 0; i < RUSH_LENGTH(shapes); i++) {
        const int *s = shapes[i];
        rush_tensor *q = rush_transpose(rush_randn(RUSH_INTS(2, s[0], 2, s[2])), 1, 2);
        rush_tensor *k = rush_randn(RUSH_INTS(2, 2, s[1], s[2])), *v = rush_randn(RUSH_INTS(2, 1, s[1], s[3]));
        check_layer(causal_attention, RUSH_LIST(q, k, v));
        check_layer(masked_attention, RUSH_LIST(q, k, v));
    }
}

// ---- Optimizers, over three steps with the gradient sin(p)

static rush_tensor *after_three_steps(rush_optim *optim, rush_tensor *p) {
    for (int step = 0; step < 3; step++) {
        rush_set_grad(p, rush_sin(p));
        rush_step(optim);
    }
    rush_optim_free(optim);
    return p;
}

TEST_ON_EACH_ISA(updates_match_their_formulas) {
    for (int w = 0; w < RUSH_LENGTH(widths); w++) {
        rush_tensor *start = random_normal(RUSH_INTS(widths[w], 21), RUSH_FLOAT64);
        rush_tensor *sgd = rush_clone(start), *adam = rush_clone(start), *expected_sgd = rush_clone(start),
                    *expected_adam = rush_clone(start);
        for (double *p = rush_data(expected_sgd), *q = rush_data(expected_adam), *end = p + start->numel; p < end;
             p++, q++) {
            double velocity = 0, mean = 0, square = 0;
            for (int t = 1; t <= 3; t++) {
                double g = sin(*p) + 0.01 * *p, h = sin(*q);
                velocity = 0.9 * velocity + g;
                *p -= 0.1 * (g + 0.9 * velocity);
                mean = 0.9 * mean + 0.1 * h, square = 0.999 * square + 0.001 * h * h;
                *q = *q * (1 - 1e-5) - 1e-3 * mean / (1 - pow(0.9, t)) / (sqrt(square / (1 - pow(0.999, t))) + 1e-8);
            }
        }
        rush_sgd_options options = {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01, .nesterov = true};
        CHECK_CLOSE(after_three_steps(rush_sgd(RUSH_LIST(sgd), options), sgd), expected_sgd, 1e-14);
        CHECK_CLOSE(after_three_steps(rush_adam(RUSH_LIST(adam), rush_adamw_defaults()), adam), expected_adam, 1e-12);
    }
}
