// Convolution as a matrix product whose left operand is never formed.
//
// Its element (pixel, tap) is x[pixels[pixel] + taps[tap]], which the microkernel reads one at a time, so any layout,
// stride and dilation is only a pair of tables. The right operand is a panel of output channels. The two tables
// play the same part, so with them exchanged the same microkernel gives the weights' gradient.
#pragma once

#include "kernels/convolution/correlation.h"

// Copies packed [count, size[0], size[1], size[2], unit] into the middle of zeros.
typedef struct {
    const void *from;
    void *to;
    int64_t size[3], unit;
    int64_t stride[3], plane, corner;  // in `to`
} rush_padding_args;

#ifdef ELEM_BITS
#include "kernels/nn/lanes.h"
#include "kernels/simd/convert.h"

enum { PANEL = TILE_VECTORS * LANES, PANEL_ROWS = RUSH_TILE_ROWS };

// c[i, :] = start[i, :] + the sum over k of x[rows[i] + steps[k]] b[k, :], for a whole number of tiles of rows.
typedef struct {
    const elem *x, *b, *start;
    const int64_t *rows, *steps;
    int64_t count, depth, start_row;
    elem *c;
} indexed_product;

VECTOR void multiply_indexed_tiles(const int vectors, const indexed_product *p) {
    for (int64_t first = 0; first < p->count; first += PANEL_ROWS) {
        const elem *x[PANEL_ROWS], *b = p->b;
        val sums[PANEL_ROWS][TILE_VECTORS];
        UNROLL for (int i = 0; i < PANEL_ROWS; i++) {
            x[i] = p->x + p->rows[rush_smaller(first + i, p->count - 1)];
            UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = v_const(0);
        }
        _Pragma("GCC unroll 2") for (const int64_t *step = p->steps, *end = step + p->depth; step < end;
                                     step++, b += PANEL) {
            val across[TILE_VECTORS];
            UNROLL for (int j = 0; j < vectors; j++) across[j] = v_load(b + j * LANES);
            UNROLL for (int i = 0; i < PANEL_ROWS; i++) {
                val factor = v_const(x[i][*step]);
                UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = v_accumulate(factor, across[j], sums[i][j]);
            }
        }
        const int64_t start_row = p->start_row;
        const elem *start = p->start + first * start_row;
        elem *c = p->c + first * PANEL;
        UNROLL for (int i = 0; i < PANEL_ROWS; i++) {
            UNROLL for (int j = 0; j < vectors; j++)
                v_store(c + i * PANEL + j * LANES, sums[i][j] + v_load(start + i * start_row + j * LANES));
        }
    }
}

__attribute__((noinline)) static void multiply_indexed(const indexed_product *p, int64_t channels) {
    UNROLL for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        if (channels > (vectors - 1) * LANES && channels <= vectors * LANES) multiply_indexed_tiles(vectors, p);
    }
}

// The channels of one group that an item works on.
typedef struct {
    int64_t group, first, width;
} panel;

static panel panel_of(const rush_correlation *a, int64_t index) {
    int64_t panels = rush_ceil_div(a->channels, PANEL), first = index % panels * PANEL;
    return (panel){index / panels, first, rush_smaller(a->channels - first, PANEL)};
}
static int64_t count_panels(const rush_correlation *a) { return a->groups * rush_ceil_div(a->channels, PANEL); }

static void move_panel(bool stores, elem *block, const rush_sheet *s, panel p, const int64_t *offsets, int64_t count) {
    elem *data = (elem *)s->data + p.group * s->group + p.first * s->channel;
    for (int64_t j = 0; j < p.width; j += LANES) {
        lane_view v = {.block = block + j,
                       .pitch = PANEL,
                       .places = NULL,
                       .data = data + j * s->channel,
                       .offsets = offsets,
                       .step = 0,
                       .lane_stride = s->channel,
                       .lanes = p.width - j};
        (stores ? store_lanes : load_lanes)(&v, count);
    }
}

// Scratch: a table of the taps.
static void pack_weights(const rush_correlation *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t taps = rush_points(&a->w.at);
    list_points(scratch, &a->w.at, 0, taps);
    for (int64_t i = begin; i < end; i++)
        move_panel(false, (elem *)a->packed + i * taps * PANEL, &a->w, panel_of(a, i), scratch, taps);
}
RUSH_KERNEL(pack_weights, ALL);  // an item is a panel of a group

// Scratch: two blocks of panel rows, two tables of a chunk, and two of the taps.
typedef struct {
    elem block[RUSH_PIXEL_CHUNK * PANEL], weights[RUSH_PANEL_DEPTH * PANEL];
    int64_t in_x[RUSH_PIXEL_CHUNK], in_y[RUSH_PIXEL_CHUNK], taps[];
} correlation_scratch;

// Without `packed`, each piece of the weights is packed as it is needed, which is quicker if that is only once.
static void correlate(const rush_correlation *a, int64_t begin, int64_t end, void *scratch) {
    correlation_scratch *s = scratch;
    const int64_t taps = rush_points(&a->taps), pixels = rush_points(&a->pixels), panels = count_panels(a);
    const int64_t depth = taps ? rush_ceil_div(taps, rush_ceil_div(taps, RUSH_PANEL_DEPTH)) : 1;
    list_points(s->taps, &a->taps, 0, taps);
    if (!a->packed) list_points(s->taps + taps, &a->w.at, 0, taps);
    for (int64_t item = begin; item < end; item++) {
        const int64_t first = item / panels * RUSH_PIXEL_CHUNK, index = item % panels,
                      count = rush_smaller(pixels - first, RUSH_PIXEL_CHUNK);
        if (item == begin || index == 0) {
            list_points(s->in_x, &a->pixels, first, count);
            list_points(s->in_y, &a->y.at, first, count);
        }
        const panel p = panel_of(a, index);
        elem bias[PANEL] = {0};
        if (a->bias) memcpy(bias, (const elem *)a->bias + p.group * a->channels + p.first, p.width * sizeof(elem));
        for (int64_t k = 0; k == 0 || k < taps; k += depth) {
            if (!a->packed) move_panel(false, s->weights, &a->w, p, s->taps + taps + k, rush_smaller(depth, taps - k));
            indexed_product product = {
                .x = (const elem *)a->x + p.group * a->x_group,
                .b = a->packed ? (const elem *)a->packed + (index * taps + k) * PANEL : s->weights,
                .start = k ? s->block : bias,
                .rows = s->in_x,
                .steps = s->taps + k,
                .count = count,
                .depth = rush_smaller(depth, taps - k),
                .start_row = k ? PANEL : 0,
                .c = s->block};
            multiply_indexed(&product, p.width);
        }
        move_panel(true, s->block, &a->y, p, s->in_y, count);
    }
}
RUSH_KERNEL(correlate, ALL);  // an item is a panel of a group, for a chunk of pixels

// Each share of `packed` has the taps rounded up to whole tiles.
static void correlate_weights(const rush_correlation *a, int64_t begin, int64_t end, void *scratch) {
    correlation_scratch *s = scratch;
    const int64_t taps = rush_points(&a->taps), pixels = rush_points(&a->pixels), panels = count_panels(a);
    const int64_t chunks = rush_ceil_div(pixels, RUSH_PIXEL_CHUNK), share = rush_round_up(taps, PANEL_ROWS) * PANEL;
    const elem zeros[PANEL] = {0};
    list_points(s->taps, &a->taps, 0, taps);
    // The panels of a slice take each chunk of x in turn, while it is in the cache.
    for (int64_t item = begin, next; item < end; item = next) {
        const int64_t slice = item / panels, from = chunks * slice / a->slices, to = chunks * (slice + 1) / a->slices;
        next = rush_smaller((slice + 1) * panels, end);
        for (int64_t chunk = from; chunk < to; chunk++) {
            const int64_t first = chunk * RUSH_PIXEL_CHUNK, count = rush_smaller(pixels - first, RUSH_PIXEL_CHUNK);
            list_points(s->in_x, &a->pixels, first, count);
            list_points(s->in_y, &a->y.at, first, count);
            for (int64_t i = item; i < next; i++) {
                const panel p = panel_of(a, i % panels);
                elem *sums = (elem *)a->packed + i * share;
                move_panel(false, s->block, &a->y, p, s->in_y, count);
                indexed_product product = {.x = (const elem *)a->x + p.group * a->x_group,
                                           .b = s->block,
                                           .start = chunk > from ? sums : zeros,
                                           .rows = s->taps,
                                           .steps = s->in_x,
                                           .count = taps,
                                           .depth = count,
                                           .start_row = chunk > from ? PANEL : 0,
                                           .c = sums};
                multiply_indexed(&product, p.width);
            }
        }
    }
}
RUSH_KERNEL(correlate_weights, ALL);  // an item is a panel of a group, for a slice

// Scratch: a table of the taps.
static void unpack_weights(const rush_correlation *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t taps = rush_points(&a->w.at), share = rush_round_up(taps, PANEL_ROWS) * PANEL;
    list_points(scratch, &a->w.at, 0, taps);
    for (int64_t i = begin; i < end; i++) {
        const panel p = panel_of(a, i);
        elem *total = (elem *)a->packed + i * share;
        for (int64_t slice = 1; slice < a->slices; slice++) {
            const elem *part = total + slice * count_panels(a) * share;
            for (int64_t row = 0; row < taps * PANEL; row += PANEL) {
                for (int64_t j = row; j < row + p.width; j += LANES)
                    v_store(total + j, v_load(total + j) + v_load(part + j));
            }
        }
        move_panel(true, total, &a->w, p, scratch, taps);
    }
}
RUSH_KERNEL(unpack_weights, ALL);  // an item is a panel of a group

VECTOR void copy_run(elem *to, const elem *from, int64_t n) {
    if (n < LANES) v_store_first(to, v_load_first(from, n), n);
    else copy_vectors(to, from, n);
}

static void pad_planes(const rush_padding_args *arguments, int64_t begin, int64_t end, void *scratch) {
    const rush_padding_args a = *arguments;
    const int64_t row = a.size[2] * a.unit, run = a.stride[2] == a.unit ? row : a.unit;
    const elem *from = (const elem *)a.from + begin * a.size[0] * a.size[1] * row;
    for (int64_t i = begin; i < end; i++) {
        elem *plane = (elem *)a.to + i * a.plane;
        memset(plane, 0, a.plane * sizeof(elem));
        for (int64_t d = 0; d < a.size[0]; d++) {
            for (int64_t h = 0; h < a.size[1]; h++) {
                elem *to = plane + a.corner + d * a.stride[0] + h * a.stride[1];
                for (int64_t done = 0; done < row; done += run, from += run, to += a.stride[2]) copy_run(to, from, run);
            }
        }
    }
}
RUSH_KERNEL(pad_planes, ALL);  // an item is a plane
#endif
