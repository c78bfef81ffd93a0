// 3x3 convolutions with enough channels and tiles to repay the transforms of minimal filtering.
//
// The method adds terms that cancel. That would let a trace of each input through a tap that is masked with zeros, and
// it turns an infinity into NaN; so the kernels report both, which are then left to the direct way.
#include "kernels/convolution/winograd.h"
#include "ops/drivers/convolution_job.h"
#include "ops/drivers/reduce.h"

typedef rush_convolution_job job;

static int64_t count_tiles(const rush_volume *to, int64_t tile) {
    return to->size[0] * rush_ceil_div(to->size[3], tile) * rush_ceil_div(to->size[4], tile);
}

// In multiplications for each pair of channels. Transforming a point of the weights costs about as much as five.
static int64_t cost_with(const rush_volume *to, int64_t tile) {
    return (tile + 2) * (tile + 2) * (count_tiles(to, tile) + 5);
}

bool rush_suits_winograd(const job *j, rush_convolution_role result) {
    const rush_volume *to = result == RUSH_X ? &j->x : &j->y;
    bool suits = rush_is_float(j->dtype) && j->tensors[0]->ndim == 4 && j->groups == 1 &&
                 rush_smaller(j->inputs, j->outputs) >= 16;
    for (int d = 1; d < 3; d++)
        suits &= j->w.size[2 + d] == 3 && j->stride[d] == 1 && j->dilation[d] == 1 && to->size[2 + d] >= 4;
    return suits && count_tiles(to, 2) >= 16;
}

// The side of a tile. Larger tiles round more, so they must save real time.
static int64_t choose_tile(const job *j, const rush_volume *to) {
    enum { LEAST_SAVING = 4 << 20 };
    const double saving = (double)(cost_with(to, 2) - cost_with(to, 4)) * (double)(j->inputs * j->outputs);
    return j->dtype == RUSH_FLOAT32 && saving >= LEAST_SAVING ? 4 : 2;
}

// Each chunk reads all the weights, or all their gradient, so a few tiles over make the others longer and not a chunk
// of their own. A block of transformed weights must stay in L2.
static void cut_into_blocks(rush_winograd *a, bool makes_weights, rush_dtype dtype) {
    const int64_t usual = makes_weights || a->inputs * a->c.channels > 64 * 64 ? 72 : 36;
    const int64_t chunks = rush_larger((a->tiles + usual / 2) / usual, 1);
    const int64_t blocks = rush_ceil_div(a->inputs, makes_weights || rush_panel(dtype) > 32 ? 64 : 128);
    a->chunk = rush_round_up(rush_ceil_div(a->tiles, chunks), RUSH_TILE_ROWS);
    a->depth = rush_round_up(rush_ceil_div(a->inputs, blocks), RUSH_WINOGRAD_STAGED);
}

static void make_image(const job *j, rush_winograd *a) {
    const int64_t width = rush_panel(j->dtype), panels = rush_ceil_div(a->c.channels, width);
    const int64_t chunks = rush_ceil_div(a->tiles, a->chunk), blocks = rush_winograd_blocks(a);
    if (chunks > 1) {
        const int64_t size = rush_winograd_weights(a, width);
        a->c.packed = rush_workspace(panels * blocks * size, j->bytes);
        rush_launch(&rush_kernel_winograd_pack, j->dtype, a, (rush_work){.items = panels * blocks, .cost = 2 * size});
    }
    if (*a->zeros_left < 0) return;
    const rush_work work = {
        .items = chunks * panels,
        .cost = rush_winograd_points(a) * a->chunk * a->inputs * width / RUSH_PRODUCTS_PER_UNIT,
        .scratch = rush_winograd_scratch(a, rush_lay_out_winograd(a, width, blocks, chunks == 1), j->bytes)};
    rush_launch(&rush_kernel_winograd, j->dtype, a, work);
}

static void make_weights(const job *j, rush_winograd *a) {
    const int64_t width = rush_panel(j->dtype), panels = rush_ceil_div(a->c.channels, width), taps = 9 * a->inputs;
    const int64_t blocks = rush_winograd_blocks(a) * rush_ceil_div(a->c.channels, RUSH_WINOGRAD_OUTPUTS);
    a->inputs_last = a->c.w.at.stride[0] == 1;
    if (a->inputs_last) a->c.w.at = rush_first_axis_last(a->c.w.at);
    a->c.slices = rush_larger(1, rush_smaller(RUSH_ENOUGH_ITEMS / 2 / blocks, rush_ceil_div(a->tiles, a->chunk) / 4));
    a->c.packed = rush_workspace(a->c.slices * panels * rush_round_up(taps, RUSH_TILE_ROWS) * width, j->bytes);
    const int64_t products = rush_winograd_points(a) * a->tiles / a->c.slices * a->inputs * a->c.channels / blocks;
    const rush_winograd_layout layout = rush_lay_out_winograd(a, width, 1, RUSH_WINOGRAD_OUTPUTS / width);
    rush_launch(&rush_kernel_winograd_weights, j->dtype, a,
                (rush_work){.items = a->c.slices * blocks,
                            .cost = products / RUSH_PRODUCTS_PER_UNIT,
                            .scratch = rush_winograd_scratch(a, layout, j->bytes)});
    rush_launch(
        &rush_kernel_unpack_weights, j->dtype, &a->c,
        (rush_work){.items = panels, .cost = taps * width * (a->c.slices + 1), .scratch = taps * sizeof(int64_t)});
    rush_tensor *total = rush_new_buffer((rush_ints){0}, j->dtype);
    if (!rush_pending()) rush_reduce(RUSH_SUM, total, j->tensors[RUSH_W], 15);
    *a->overflowed = !rush_pending() && !isfinite(rush_first_double(total));
}

bool rush_convolve_by_winograd(const job *j, rush_convolution_role result) {
    const bool back = result == RUSH_X;
    const rush_volume *from = back ? &j->y : &j->x, *to = back ? &j->x : &j->y, *w = &j->w;
    if (!rush_suits_winograd(j, result) || !rush_can_read_operands()) return false;
    const int64_t tile = choose_tile(j, to), inputs = from->size[1];

    _Atomic int64_t zeros_left = j->tensors[RUSH_W]->numel / 1024;  // a few are chance
    _Atomic bool overflowed = false;
    rush_winograd a = {
        .c = {.groups = 1,
              .channels = to->size[1],
              .x = rush_image_data(j->tensors[back ? RUSH_Y : RUSH_X], true),
              .w = {.data = w->data,
                    .channel = w->stride[back],
                    .at = rush_lattice_of(inputs, w->stride[!back], w, w, NULL)},
              .y = {.data = to->data,
                    .channel = to->stride[1],
                    .at = rush_lattice_of(to->size[0], to->stride[0], to, to, NULL)},
              .bias = j->bias},
        .inputs = inputs,
        .height = from->size[3],
        .width = from->size[4],
        .padding = {rush_convolution_axis(j, 1, back).padding, rush_convolution_axis(j, 2, back).padding},
        .tile = tile,
        .tiles = count_tiles(to, tile),
        .flipped = back,
        .zeros_left = &zeros_left,
        .overflowed = &overflowed};
    cut_into_blocks(&a, result == RUSH_W, j->dtype);
    if (result == RUSH_W) make_weights(j, &a);
    else make_image(j, &a);
    return zeros_left >= 0 && !overflowed;
}
