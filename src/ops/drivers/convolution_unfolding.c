// A convolution as products of its weight with the unfolded image. The weight is read where it lies, which pays when it
// is large beside the image; and the half types get the kernels that their products have.
#include "kernels/convolution/unfold.h"
#include "ops/drivers/convolution_job.h"
#include "ops/drivers/gemm.h"
#include "tensor/pieces.h"

typedef rush_convolution_job job;

enum { ENOUGH_PIXELS = 192, MOST_BYTES = 16 << 20 };

static int64_t taps_of(const job *j) { return j->inputs * rush_product(j->w.size + 2, 3); }
static int64_t pixels_of(const job *j) { return rush_product(j->y.size + 2, 3); }

// A product takes small images together, so that they fill its tiles.
static int64_t samples_in_product(const job *j) {
    return rush_smaller(rush_ceil_div(ENOUGH_PIXELS, pixels_of(j)), j->x.size[0]);
}

static bool suits_unfolding(const job *j) {
    const int64_t taps = taps_of(j), pixels = pixels_of(j) * j->x.size[0];
    if (j->groups > 1 || !rush_is_float(j->dtype) || taps < 32 || taps > RUSH_LONGEST_HALF_SUM || j->outputs < 32 ||
        pixels_of(j) * samples_in_product(j) > MOST_BYTES / j->bytes / taps)
        return false;
    if (rush_is_half(j->dtype) && (pixels <= 2 * j->outputs || taps == j->inputs)) return true;
    if (j->dtype == RUSH_BFLOAT16 && rush_may_use(RUSH_BFLOAT16_DOTS)) return true;
    // Each element that is copied serves one multiplication for each result channel.
    if (rush_is_channels_last(j->tensors[RUSH_Y]) && taps > j->inputs) return j->outputs >= 128 && pixels <= 128;
    return j->outputs >= (taps == j->inputs ? 128 : 256) && pixels >= 16;
}

// w as [outputs, taps], with the taps in the order in which the image has them.
static rush_matrix weights_of(const job *j, bool channels_last) {
    rush_tensor *w = j->tensors[RUSH_W];
    if (taps_of(j) == j->inputs && j->w.stride[1] == 1) return rush_matrix_at(j->w.data, j->w.stride[0], 1);
    return rush_matrix_at(rush_image_data(w, channels_last), taps_of(j), 1);
}

static const void *unfolded(const job *j, const char *x, int64_t samples, bool channels_last) {
    rush_unfold_args a = {.samples = samples, .channels = j->inputs, .size = j->bytes, .x = x};
    bool is_itself = samples == 1 || channels_last;
    for (int d = 0; d < 3; d++) {
        a.axes[d] = rush_convolution_axis(j, d, false);
        is_itself &=
            a.axes[d].window == 1 && a.axes[d].stride == 1 && !a.axes[d].padding && a.axes[d].size == a.axes[d].pooled;
    }
    if (is_itself) return x;
    const int64_t elements = samples * pixels_of(j) * taps_of(j);
    const int64_t items = channels_last ? samples * j->y.size[2] * j->y.size[3] : j->inputs;
    a.matrix = rush_workspace(elements, j->bytes);
    rush_launch(channels_last ? &rush_kernel_unfold_pixels : &rush_kernel_unfold_planes, j->dtype, &a,
                (rush_work){.items = items, .cost = 2 * elements / items});
    return a.matrix;
}

// A tensor for the result of those samples, laid out as their product is. It is a part of y if it can be.
static rush_tensor *place_for_product(rush_tensor *part, bool channels_last) {
    if (channels_last || part->shape[0] == 1) return part;
    int64_t strides[5];
    memcpy(strides, part->strides, part->ndim * sizeof *strides);
    strides[0] = part->numel / part->shape[0] / part->shape[1];
    strides[1] = part->shape[0] * strides[0];
    return rush_allocate(rush_new(rush_shape_of(part), strides, part->dtype));
}

static void convolve_samples(const job *j, const char *x, rush_matrix w, int64_t first, int64_t samples,
                             bool channels_last) {
    const int64_t taps = taps_of(j), pixels = samples * pixels_of(j);
    rush_tensor *part = rush_piece(j->tensors[RUSH_Y], 0, first, samples);
    rush_tensor *product = part ? place_for_product(part, channels_last) : NULL;
    const void *matrix =
        unfolded(j, x + first * j->inputs * rush_product(j->x.size + 2, 3) * j->bytes, samples, channels_last);
    if (rush_pending()) return;
    rush_gemm g = {.m = j->outputs,
                   .n = pixels,
                   .k = taps,
                   .a = w,
                   .b = rush_matrix_at(matrix, pixels, 1),
                   .c = rush_write(product),
                   .c_stride = pixels};
    if (channels_last) {
        g = (rush_gemm){.m = pixels,
                        .n = j->outputs,
                        .k = taps,
                        .a = rush_matrix_at(matrix, taps, 1),
                        .b = rush_matrix_at(w.data, 1, w.row_stride),
                        .c = g.c,
                        .addend = j->bias,
                        .c_stride = j->outputs};
    } else if (j->bias) {
        rush_copy_data(product, rush_piece(j->spread_bias, 0, first, samples));
        g.addend = g.c;
        g.addend_stride = pixels;
    }
    rush_multiply(j->dtype, g, 1, NULL, NULL);
    if (product != part) rush_copy_data(part, product);
}

bool rush_convolve_by_unfolding(const job *j, rush_convolution_role result) {
    if (result != RUSH_Y || !suits_unfolding(j)) return false;
    const bool channels_last = !j->tensors[RUSH_Y]->contiguous;
    const char *x = rush_image_data(j->tensors[RUSH_X], channels_last);
    const rush_matrix w = weights_of(j, channels_last);
    const int64_t step = samples_in_product(j);
    for (int64_t first = 0; first < j->x.size[0] && !rush_pending(); first += step) {
        const rush_scope scope = rush_open();
        convolve_samples(j, x, w, first, rush_smaller(step, j->x.size[0] - first), channels_last);
        rush_leave(scope);
    }
    return true;
}
