// Graham's fractional max pooling: windows whose starts advance by a step that is not whole, from a random phase.
#include "call/common.h"

// Where each element of each window lies along one axis: (planes, windows, kernel). `phase` is (planes, 1).
static rush_tensor *places_along(rush_tensor *phase, int64_t size, int64_t windows, int64_t kernel) {
    rush_tensor *step =
        rush_true_divide(rush_full_like(phase, rush_integer(size - kernel)), rush_integer(rush_larger(windows - 1, 1)));
    rush_tensor *window = rush_positions(windows);
    rush_tensor *start = rush_prim_sub(rush_cast(rush_mul(rush_add(window, phase), step), RUSH_INT64),
                                       rush_cast(rush_mul(phase, step), RUSH_INT64));
    start = rush_prim_where(start, rush_integer(size - kernel), rush_lt(window, rush_integer(windows - 1)));
    return rush_prim_add(rush_unsqueeze(start, -1), rush_positions(kernel));
}

static bool require_windows(const rush_tensor *t, const rush_tensor *samples, rush_ints kernel, rush_ints size) {
    const int axes = kernel.count;
    if (!RUSH_REQUIRE((axes == 2 || axes == 3) && size.count == axes && (t->ndim == axes + 1 || t->ndim == axes + 2),
                      "kernel_size %s and output_size %s don't suit an input of shape %s", RUSH_SHOW(kernel),
                      RUSH_SHOW(size), RUSH_SHAPE(t)))
        return false;
    for (int i = 0; i < axes; i++) {
        if (!RUSH_REQUIRE(kernel.items[i] > 0 && size.items[i] > 0 &&
                              size.items[i] - 1 <= rush_size(t, i - axes) - kernel.items[i],
                          "%s windows of size %s don't fit an input of shape %s", RUSH_SHOW(size), RUSH_SHOW(kernel),
                          RUSH_SHAPE(t)))
            return false;
    }
    const int64_t batch = t->ndim == axes + 2 ? t->shape[0] : 1;
    return rush_require_float(t) && rush_require_same_dtype(t, samples) &&
           RUSH_REQUIRE(samples->ndim == 3 && samples->shape[0] >= batch &&
                            samples->shape[1] == rush_size(t, -axes - 1) && samples->shape[2] == axes,
                        "random samples of shape %s don't suit an input of shape %s", RUSH_SHAPE(samples),
                        RUSH_SHAPE(t));
}

static rush_tensor *fractional_max_pool(const rush_call *c) {
    const fractional_max_pool_attrs *a = c->attrs;
    rush_tensor *t = c->in[0];
    if (!require_windows(t, c->in[1], a->kernel_size, a->output_size)) return NULL;
    const int axes = a->kernel_size.count, outer = t->ndim - axes;
    const int64_t planes = rush_product(t->shape, outer);
    rush_tensor *phases = rush_slice(rush_widen(rush_detach(c->in[1])), 0, 0, outer == 2 ? t->shape[0] : 1);
    phases = rush_reshape(phases, RUSH_INTS(planes, axes));

    // Offsets within a plane, as (planes, windows, elements of a window). Each axis multiplies the last two.
    rush_tensor *places = rush_zeros_with(RUSH_INTS(1, 1, 1), RUSH_INT64);
    for (int i = 0; i < axes && places; i++) {
        const int64_t size = t->shape[outer + i], windows = a->output_size.items[i], kernel = a->kernel_size.items[i];
        const int phase = axes == 2 ? 1 - i : i;  // as in PyTorch
        rush_tensor *own = places_along(rush_narrow(phases, 1, phase, 1), size, windows, kernel);
        rush_tensor *earlier = rush_unsqueeze(rush_unsqueeze(rush_mul(places, rush_integer(size)), 2), 4);
        places = rush_reshape(rush_prim_add(earlier, rush_unsqueeze(rush_unsqueeze(own, 1), 3)),
                              RUSH_INTS(planes, places->shape[1] * windows, places->shape[2] * kernel));
    }
    rush_tensor *flat = rush_reshape(t, RUSH_INTS(planes, rush_product(t->shape + outer, axes)));
    rush_list best =
        rush_max_dim_with(rush_view_as(rush_gather(flat, 1, rush_flatten_with(places, 1, 2)), places), 2, true);

    rush_dims shape;
    rush_set_dims(&shape, (rush_ints){t->shape, outer});
    rush_push_dims(&shape, a->output_size.items, axes);
    c->out[1] = rush_reshape(rush_gather(places, 2, rush_at(best, 1)), rush_ints_of(&shape));
    return rush_reshape(rush_at(best, 0), rush_ints_of(&shape));
}
RUSH_OP(
    fractional_max_pool,
    "fractional_max_pool(Tensor input, Tensor random_samples, int[] kernel_size, int[] output_size) -> (output, indices) [functional]",
    .compose = fractional_max_pool, .autocast = rush_autocast_to_float32);
