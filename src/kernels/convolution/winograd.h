// 3x3 convolution by minimal filtering, F(2x2, 3x3) (Lavin and Gray, 2016): 16 multiplications for a tile of four
// results, where the direct way takes 36.
//
//     y = A'[sum over channels of (G w G') * (B' x B)]A        dw = G'[sum over tiles of (B' x B) * (A dy A')]G
//
// Each of the 16 points of those sums is a matrix product. The matrices hold only 0, 1/2 and 1, so the error is that
// of the direct sum.
#pragma once

#include "kernels/convolution/correlation.h"

// A correlation of one group through a 3x3 window. Its x is packed [batch, height, width, inputs].
typedef struct {
    rush_correlation c;
    int64_t inputs, height, width, padding[2];
    int64_t tiles, chunk;  // of 2x2 results: in all, and at a time, which is a multiple of RUSH_TILE_ROWS
    bool flipped;          // the window is read backwards
    _Atomic bool *made_nan;
} rush_winograd;

// The tiles in a usual chunk, and the channels in a block of the weights' gradient.
enum { RUSH_WINOGRAD_TILES = 48, RUSH_WINOGRAD_INPUTS = 66, RUSH_WINOGRAD_OUTPUTS = 128 };

static inline size_t rush_winograd_scratch(int64_t inputs, int64_t chunk, int64_t panel, size_t element_size) {
    int64_t pitch = inputs + 48, rows = 16 * (chunk + 1);
    return (rows * (pitch + panel) + 4 * chunk * panel + pitch) * element_size +
           (9 * chunk + pitch + 8) * sizeof(int64_t);
}

// One point of a panel of transformed weights. The 16 must not meet in one set of the cache.
static inline int64_t rush_winograd_plane(int64_t inputs, int64_t panel) { return (inputs | 1) * panel; }

enum { RUSH_WINOGRAD_PACKED_INPUTS = 32 };  // at a time
static inline size_t rush_winograd_packing_scratch(int64_t inputs, int64_t panel, size_t element_size) {
    return 9 * (RUSH_WINOGRAD_PACKED_INPUTS * panel * element_size + inputs * sizeof(int64_t));
}

#ifdef ELEM_BITS
#include "kernels/convolution/direct.h"

enum { POINTS = 16 };

// Each applies its matrix to elements that are `n` apart, in place.
VECTOR void times_b(val *v, const int n) {
    val first = v[0] - v[2 * n], sum = v[n] + v[2 * n], gap = v[2 * n] - v[n];
    v[3 * n] = v[n] - v[3 * n];
    v[0] = first;
    v[n] = sum;
    v[2 * n] = gap;
}
VECTOR void times_g(val *v, const int n) {
    val ends = v[0] + v[2 * n];
    v[3 * n] = v[2 * n];
    v[2 * n] = (ends - v[n]) / 2;
    v[n] = (ends + v[n]) / 2;
}
VECTOR void times_g_transposed(val *v, const int n) {
    val middle = (v[n] + v[2 * n]) / 2;
    v[0] += middle;
    v[n] = (v[n] - v[2 * n]) / 2;
    v[2 * n] = middle + v[3 * n];
}
VECTOR void times_a(val *v, const int n) {
    v[3 * n] = -v[n];
    v[2 * n] = v[0] - v[n];
    v[n] += v[0];
}
VECTOR void times_a_transposed(val *v, const int n) {
    v[0] += v[n] + v[2 * n];
    v[n] -= v[2 * n] + v[3 * n];
}

// On both sides of a 4x4 square, whose first `from` rows and columns are given and first `to` are wanted.
VECTOR void on_both_sides(void (*times)(val *, int), val *square, const int from, const int to) {
    UNROLL for (int i = 0; i < from; i++) times(square + i, 4);
    UNROLL for (int i = 0; i < to; i++) times(square + 4 * i, 1);
}

// The scratch. `points` is [POINTS, chunk, pitch], for up to `inputs` channels.
typedef struct {
    int64_t pitch, plane, product_plane, pixels;
    elem *products, *block, *points, *zeros, *rest;
    int64_t *in_y, *places, *tiles, *channels;
} winograd_room;

static winograd_room winograd_room_in(void *scratch, int64_t inputs, int64_t chunk) {
    winograd_room r = {.pitch = rush_round_up(inputs, 32) + 16,
                       .products = scratch};  // the pitches avoid powers of two
    r.plane = chunk * r.pitch + 16;
    r.product_plane = chunk * PANEL + 2 * LANES;
    r.block = r.products + POINTS * r.product_plane;
    r.points = r.block + 4 * chunk * PANEL;
    r.zeros = r.points + POINTS * r.plane;
    r.in_y = (int64_t *)(r.zeros + r.pitch);
    r.places = r.in_y + 4 * chunk;
    r.tiles = r.places + 4 * chunk;
    r.channels = r.tiles + chunk;
    r.rest = (elem *)(r.channels + r.pitch + (-(9 * chunk) & 7));  // on a cache line
    memset(r.zeros, 0, r.pitch * sizeof(elem));
    for (int64_t t = 0; t < chunk; t++) r.tiles[t] = t * r.pitch;
    for (int64_t c = 0; c < inputs; c++) r.channels[c] = c;
    return r;
}

// Transforms `count` tiles of x, for n channels from `channel` on. Also lists those of their results that exist, in
// y's own order; result (i, j) of tile t has place 4 t + 2 i + j in the block.
static void take_tiles(const rush_winograd *a, winograd_room *r, int64_t first, int64_t count, int64_t channel,
                       int64_t n) {
    const rush_lattice *y = &a->c.y.at;
    const int64_t across = rush_ceil_div(y->size[3], 2), down = rush_ceil_div(y->size[2], 2);
    r->pixels = 0;
    for (int64_t done = 0, run; done < count; done += run) {
        const int64_t column = (first + done) % across, row = (first + done) / across % down,
                      sample = (first + done) / across / down;
        run = rush_smaller(count - done, across - column);
        for (int64_t h = 2 * row; h < 2 * row + 2 && h < y->size[2]; h++) {
            for (int64_t w = 2 * column; w < 2 * (column + run) && w < y->size[3]; w++) {
                r->in_y[r->pixels] = sample * y->stride[0] + h * y->stride[2] + w * y->stride[3];
                r->places[r->pixels++] = 4 * (done + w / 2 - column) + 2 * (h % 2) + w % 2;
            }
        }
        for (int64_t t = 0; t < run; t++) {
            const elem *x[POINTS];
            UNROLL for (int k = 0; k < POINTS; k++) {
                int64_t h = 2 * row + k / 4 - a->padding[0], w = 2 * (column + t) + k % 4 - a->padding[1];
                bool inside = (uint64_t)h < (uint64_t)a->height && (uint64_t)w < (uint64_t)a->width;
                x[k] = inside ? (const elem *)a->c.x + ((sample * a->height + h) * a->width + w) * a->inputs + channel
                              : r->zeros;
            }
            elem *points = r->points + (done + t) * r->pitch;
            const int64_t plane = r->plane;
            EACH_VECTOR(n, {
                val square[POINTS];
                for (int k = 0; k < POINTS; k++) square[k] = v_load_some(x[k] + i, left);
                on_both_sides(times_b, square, 4, 4);
                for (int k = 0; k < POINTS; k++) v_store(points + k * plane + i, square[k]);
            });
        }
    }
}

static void move_tiles(bool stores, const rush_winograd *a, const winograd_room *r, panel p) {
    const rush_sheet *y = &a->c.y;
    for (int64_t j = 0; j < p.width; j += LANES) {
        lane_view v = {.block = r->block + j,
                       .pitch = PANEL,
                       .places = r->places,
                       .data = (elem *)y->data + (p.first + j) * y->channel,
                       .offsets = r->in_y,
                       .step = 0,
                       .lane_stride = y->channel,
                       .lanes = p.width - j};
        (stores ? store_lanes : load_lanes)(&v, r->pixels);
    }
}

// Transforms a panel of the weights into [POINTS, inputs, PANEL]. `room` has some of the taps, and a table of them all.
static void transform_weights(const rush_winograd *a, panel p, elem *points, elem *room, bool has_table) {
    enum { INPUTS = RUSH_WINOGRAD_PACKED_INPUTS };
    const int64_t plane = rush_winograd_plane(a->inputs, PANEL);
    int64_t *in_w = (int64_t *)(room + 9 * INPUTS * PANEL);
    if (!has_table) list_points(in_w, &a->c.w.at, 0, 9 * a->inputs);
    for (int64_t first = 0; first < a->inputs; first += INPUTS) {
        const int64_t count = rush_smaller(a->inputs - first, INPUTS);
        move_panel(false, room, &a->c.w, p, in_w + 9 * first, 9 * count);
        for (int64_t c = 0; c < count; c++) {
            for (int64_t j = 0; j < p.width; j += LANES) {
                val square[POINTS];
                UNROLL for (int t = 0; t < 9; t++) square[t / 3 * 4 + t % 3] =
                    v_load(room + (c * 9 + (a->flipped ? 8 - t : t)) * PANEL + j);
                on_both_sides(times_g, square, 3, 4);
                UNROLL for (int k = 0; k < POINTS; k++)
                    v_store(points + k * plane + (first + c) * PANEL + j, square[k]);
            }
        }
    }
}

static void winograd_pack(const rush_winograd *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t i = begin; i < end; i++)
        transform_weights(a, panel_of(&a->c, i),
                          (elem *)a->c.packed + i * POINTS * rush_winograd_plane(a->inputs, PANEL), scratch, i > begin);
}
RUSH_KERNEL(winograd_pack, FLOATS);  // an item is a panel

// Without `packed`, each panel of the weights is transformed as it is needed, after the rest of the scratch.
static void winograd(const rush_winograd *a, int64_t begin, int64_t end, void *scratch) {
    winograd_room r = winograd_room_in(scratch, a->inputs, a->chunk);
    const int64_t panels = count_panels(&a->c), plane = rush_winograd_plane(a->inputs, PANEL);
    const elem zeros[PANEL] = {0};
    mask made_nan = {0};
    for (int64_t item = begin; item < end; item++) {
        const int64_t first = item / panels * a->chunk, count = rush_smaller(a->tiles - first, a->chunk),
                      index = item % panels;
        if (item == begin || index == 0) take_tiles(a, &r, first, count, 0, a->inputs);
        const panel p = panel_of(&a->c, index);
        const elem *weights = a->c.packed ? (const elem *)a->c.packed + index * POINTS * plane : r.rest;
        if (!a->c.packed) transform_weights(a, p, r.rest, r.rest + POINTS * plane, item > begin);
        for (int k = 0; k < POINTS; k++) {
            indexed_product product = {.x = r.points + k * r.plane,
                                       .b = weights + k * plane,
                                       .start = zeros,
                                       .rows = r.tiles,
                                       .steps = r.channels,
                                       .count = count,
                                       .depth = a->inputs,
                                       .start_row = 0,
                                       .c = r.products + k * r.product_plane};
            multiply_indexed(&product, p.width);
        }
        for (int64_t j = 0; j < p.width; j += LANES) {
            const val bias = a->c.bias ? v_load_some((const elem *)a->c.bias + p.first + j, p.width - j) : v_const(0);
            for (int64_t t = 0; t < count; t++) {
                val square[POINTS];
                UNROLL for (int k = 0; k < POINTS; k++) square[k] =
                    v_load(r.products + k * r.product_plane + t * PANEL + j);
                on_both_sides(times_a_transposed, square, 4, 2);
                const val total = (square[0] + square[1]) + (square[4] + square[5]);
                made_nan |= v_ne(total, total);
                UNROLL for (int k = 0; k < 4; k++)
                    v_store(r.block + (4 * t + k) * PANEL + j, square[k / 2 * 4 + k % 2] + bias);
            }
        }
        move_tiles(true, a, &r, p);
    }
    if (v_any(made_nan)) *a->made_nan = true;
}
RUSH_KERNEL(winograd, FLOATS);  // an item is a panel of a chunk of tiles

// An item sums over its slice in the scratch, and leaves its part of a share for unpack_weights.
static void winograd_weights(const rush_winograd *a, int64_t begin, int64_t end, void *scratch) {
    enum { INPUTS = RUSH_WINOGRAD_INPUTS, OUTPUTS = RUSH_WINOGRAD_OUTPUTS, SUMS = INPUTS * PANEL + 2 * LANES };
    winograd_room r = winograd_room_in(scratch, INPUTS, a->chunk);
    const int64_t input_blocks = rush_ceil_div(a->inputs, INPUTS),
                  output_blocks = rush_ceil_div(a->c.channels, OUTPUTS);
    const int64_t chunks = rush_ceil_div(a->tiles, a->chunk), panels = count_panels(&a->c),
                  share = rush_round_up(9 * a->inputs, PANEL_ROWS) * PANEL;
    for (int64_t item = begin; item < end; item++) {
        const int64_t slice = item / output_blocks / input_blocks,
                      channel = item / output_blocks % input_blocks * INPUTS,
                      n = rush_smaller(a->inputs - channel, INPUTS);
        const int64_t first_panel = item % output_blocks * (OUTPUTS / PANEL),
                      own_panels = rush_smaller(panels - first_panel, OUTPUTS / PANEL);
        memset(r.rest, 0, own_panels * POINTS * SUMS * sizeof(elem));
        for (int64_t chunk = chunks * slice / a->c.slices; chunk < chunks * (slice + 1) / a->c.slices; chunk++) {
            const int64_t count = rush_smaller(a->tiles - chunk * a->chunk, a->chunk);
            take_tiles(a, &r, chunk * a->chunk, count, channel, n);
            if (r.pixels < 4 * count) memset(r.block, 0, 4 * count * PANEL * sizeof(elem));
            for (int64_t i = 0; i < own_panels; i++) {
                const panel p = panel_of(&a->c, first_panel + i);
                move_tiles(false, a, &r, p);
                for (int64_t t = 0; t < count; t++) {
                    for (int64_t j = 0; j < p.width; j += LANES) {
                        val square[POINTS];
                        UNROLL for (int k = 0; k < 4; k++) square[k / 2 * 4 + k % 2] =
                            v_load(r.block + (4 * t + k) * PANEL + j);
                        on_both_sides(times_a, square, 2, 4);
                        UNROLL for (int k = 0; k < POINTS; k++)
                            v_store(r.products + k * r.product_plane + t * PANEL + j, square[k]);
                    }
                }
                for (int k = 0; k < POINTS; k++) {
                    elem *sums = r.rest + (i * POINTS + k) * SUMS;
                    multiply_indexed(&(indexed_product){.x = r.points + k * r.plane,
                                                        .b = r.products + k * r.product_plane,
                                                        .start = sums,
                                                        .rows = r.channels,
                                                        .steps = r.tiles,
                                                        .count = n,
                                                        .depth = count,
                                                        .start_row = PANEL,
                                                        .c = sums},
                                     p.width);
                }
            }
        }
        for (int64_t i = 0; i < own_panels; i++) {
            elem *taps = (elem *)a->c.packed + (slice * panels + first_panel + i) * share + channel * 9 * PANEL;
            for (int64_t at = 0; at < n * PANEL; at += LANES) {
                val square[POINTS];
                UNROLL for (int k = 0; k < POINTS; k++) square[k] = v_load(r.rest + (i * POINTS + k) * SUMS + at);
                on_both_sides(times_g_transposed, square, 4, 3);
                UNROLL for (int t = 0; t < 9; t++)
                    v_store(taps + (at / PANEL * 9 + t) * PANEL + at % PANEL, square[t / 3 * 4 + t % 3]);
            }
        }
    }
}
RUSH_KERNEL(winograd_weights, FLOATS);  // an item is a block of channels of a slice
#endif
