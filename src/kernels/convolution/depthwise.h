// Convolution whose groups have too few channels to fill a vector: each lane takes a group of its own.
#pragma once

#include "kernels/convolution/correlation.h"

#ifdef ELEM_BITS
#include "kernels/nn/lanes.h"

// The scratch, cut up: vectors, then tables. Those of pixels and taps count elements of `image`.
typedef struct {
    int64_t sources, outputs, depth, blocks;
    elem *image, *chunk, *weights;
    int64_t *source, *inside, *pixels, *in_y, *taps, *in_w;
} depthwise_room;

static depthwise_room depthwise_room_in(void *scratch, const rush_correlation *a) {
    depthwise_room r = {.sources = rush_points(&a->source),
                        .outputs = rush_points(&a->pixels),
                        .depth = rush_points(&a->taps),
                        .blocks = rush_ceil_div(a->groups, LANES),
                        .image = scratch};
    r.chunk = r.image + a->padded * LANES;
    r.weights = r.chunk + RUSH_PIXEL_CHUNK * LANES;
    r.source = (int64_t *)(r.image + rush_round_up((a->padded + RUSH_PIXEL_CHUNK + r.depth) * LANES, 2));
    r.inside = r.source + r.sources;
    r.pixels = r.inside + r.sources;
    r.in_y = r.pixels + r.outputs;
    r.taps = r.in_y + r.outputs;
    r.in_w = r.taps + r.depth;
    list_points(r.source, &a->source, 0, r.sources);
    list_points(r.inside, &a->inside, 0, r.sources);
    list_points(r.pixels, &a->pixels, 0, r.outputs);
    list_points(r.in_y, &a->y.at, 0, r.outputs);
    list_points(r.taps, &a->taps, 0, r.depth);
    list_points(r.in_w, &a->w.at, 0, r.depth);
    for (int64_t i = 0; i < r.outputs; i++) r.pixels[i] *= LANES;
    for (int64_t i = 0; i < r.depth; i++) r.taps[i] *= LANES;
    memset(r.image, 0, a->padded * sizeof(val));
    return r;
}

static lane_view image_view(const rush_correlation *a, const depthwise_room *r, int64_t sample, int64_t group) {
    return (lane_view){.block = r->image + a->corner * LANES,
                       .pitch = LANES,
                       .places = r->inside,
                       .data = (elem *)a->x + sample * a->x_sample + group * a->x_group,
                       .offsets = r->source,
                       .step = 0,
                       .lane_stride = a->x_group,
                       .lanes = a->groups - group};
}
static lane_view chunk_view(const rush_correlation *a, const depthwise_room *r, int64_t sample, int64_t group,
                            int64_t c, int64_t first) {
    elem *y = (elem *)a->y.data + sample * a->y_sample + group * a->y.group + c * a->y.channel;
    return (lane_view){.block = r->chunk,
                       .pitch = LANES,
                       .places = NULL,
                       .data = y,
                       .offsets = r->in_y + first,
                       .step = 0,
                       .lane_stride = a->y.group,
                       .lanes = a->groups - group};
}
static lane_view weights_view(const rush_correlation *a, elem *block, const int64_t *in_w, int64_t group, int64_t c) {
    return (lane_view){.block = block,
                       .pitch = LANES,
                       .places = NULL,
                       .data = (elem *)a->w.data + group * a->w.group + c * a->w.channel,
                       .offsets = in_w,
                       .step = 0,
                       .lane_stride = a->w.group,
                       .lanes = a->groups - group};
}

static val depthwise_bias(const rush_correlation *a, int64_t first, int64_t stride, int64_t lanes) {
    val bias = v_const(0);
    for (int j = 0; a->bias && j < lanes && j < LANES; j++) bias[j] = ((const elem *)a->bias)[first + j * stride];
    return bias;
}

static void filter_chunk(const depthwise_room *r, const int64_t *pixels, int64_t count, val bias) {
    enum { AT_ONCE = 8 };
    const elem *image = r->image, *weights = r->weights;
    const int64_t *taps = r->taps, depth = r->depth;
    elem *out = r->chunk;
    for (int64_t p = 0; p < count; p += AT_ONCE) {
        const elem *x[AT_ONCE];
        val sums[AT_ONCE];
        UNROLL for (int i = 0; i < AT_ONCE; i++) x[i] = image + pixels[rush_smaller(p + i, count - 1)], sums[i] = bias;
        for (int64_t t = 0; t < depth; t++) {
            val weight = v_load(weights + t * LANES);
            UNROLL for (int i = 0; i < AT_ONCE; i++) sums[i] = v_accumulate(v_load(x[i] + taps[t]), weight, sums[i]);
        }
        UNROLL for (int i = 0; i < AT_ONCE; i++) v_store(out + (p + i) * LANES, sums[i]);
    }
}

static void depthwise(const rush_correlation *a, int64_t begin, int64_t end, void *scratch) {
    const depthwise_room r = depthwise_room_in(scratch, a);
    for (int64_t item = begin; item < end; item++) {
        const int64_t sample = item / r.blocks, group = item % r.blocks * LANES;
        lane_view v = image_view(a, &r, sample, group);
        load_lanes(&v, r.sources);
        for (int64_t c = 0; c < a->channels; c++) {
            v = weights_view(a, r.weights, r.in_w, group, c);
            load_lanes(&v, r.depth);
            const val bias = depthwise_bias(a, group * a->channels + c, a->channels, a->groups - group);
            for (int64_t first = 0; first < r.outputs; first += RUSH_PIXEL_CHUNK) {
                int64_t count = rush_smaller(r.outputs - first, RUSH_PIXEL_CHUNK);
                filter_chunk(&r, r.pixels + first, count, bias);
                v = chunk_view(a, &r, sample, group, c, first);
                store_lanes(&v, count);
            }
        }
    }
}
RUSH_KERNEL(depthwise, ALL);  // an item is a vector of groups of a sample

// The transpose: reads y and writes x, to whose channels any bias belongs.
static void depthwise_input(const rush_correlation *a, int64_t begin, int64_t end, void *scratch) {
    const depthwise_room r = depthwise_room_in(scratch, a);
    const int64_t inputs = a->source.size[0], plane = a->padded / inputs;
    for (int64_t item = begin; item < end; item++) {
        const int64_t sample = item / r.blocks, group = item % r.blocks * LANES;
        for (int64_t c = 0; c < inputs; c++) {
            const val bias = depthwise_bias(a, group * inputs + c, inputs, a->groups - group);
            for (int64_t i = c * plane; i < (c + 1) * plane; i++) v_store(r.image + i * LANES, bias);
        }
        for (int64_t c = 0; c < a->channels; c++) {
            lane_view v = weights_view(a, r.weights, r.in_w, group, c);
            load_lanes(&v, r.depth);
            for (int64_t first = 0; first < r.outputs; first += RUSH_PIXEL_CHUNK) {
                const int64_t count = rush_smaller(r.outputs - first, RUSH_PIXEL_CHUNK), *pixels = r.pixels + first;
                v = chunk_view(a, &r, sample, group, c, first);
                load_lanes(&v, count);
                for (int64_t t = 0; t < r.depth; t++) {
                    const val weight = v_load(r.weights + t * LANES);
                    elem *x = r.image + r.taps[t];
                    _Pragma("GCC unroll 4") for (int64_t p = 0; p < count; p++) {
                        elem *at = x + pixels[p];
                        v_store(at, v_accumulate(v_load(r.chunk + p * LANES), weight, v_load(at)));
                    }
                }
            }
        }
        lane_view v = image_view(a, &r, sample, group);
        store_lanes(&v, r.sources);
    }
}
RUSH_KERNEL(depthwise_input, ALL);  // an item is a vector of groups of a sample

static void add_chunk_to_weights(const depthwise_room *r, const int64_t *pixels, int64_t count, elem *totals) {
    enum { AT_ONCE = 9 };
    for (int64_t t = 0; t < r->depth; t += AT_ONCE) {
        const elem *x[AT_ONCE];
        val sums[AT_ONCE];
        UNROLL for (int i = 0; i < AT_ONCE; i++) x[i] = r->image + r->taps[rush_smaller(t + i, r->depth - 1)],
                                                 sums[i] = v_const(0);
        for (int64_t p = 0; p < count; p++) {
            val y = v_load(r->chunk + p * LANES);
            UNROLL for (int i = 0; i < AT_ONCE; i++) sums[i] = v_accumulate(v_load(x[i] + pixels[p]), y, sums[i]);
        }
        UNROLL for (int i = 0; i < AT_ONCE; i++) {
            if (t + i < r->depth) v_store(totals + (t + i) * LANES, v_load(totals + (t + i) * LANES) + sums[i]);
        }
    }
}

// `packed` is [slices, vectors of groups, channels, taps] vectors.
static void depthwise_weights(const rush_correlation *a, int64_t begin, int64_t end, void *scratch) {
    const depthwise_room r = depthwise_room_in(scratch, a);
    for (int64_t item = begin; item < end; item++) {
        const int64_t slice = item / r.blocks, group = item % r.blocks * LANES;
        elem *totals = (elem *)a->packed + item * a->channels * r.depth * LANES;
        memset(totals, 0, a->channels * r.depth * sizeof(val));
        for (int64_t sample = a->samples * slice / a->slices; sample < a->samples * (slice + 1) / a->slices; sample++) {
            lane_view v = image_view(a, &r, sample, group);
            load_lanes(&v, r.sources);
            for (int64_t c = 0; c < a->channels; c++) {
                for (int64_t first = 0; first < r.outputs; first += RUSH_PIXEL_CHUNK) {
                    int64_t count = rush_smaller(r.outputs - first, RUSH_PIXEL_CHUNK);
                    v = chunk_view(a, &r, sample, group, c, first);
                    load_lanes(&v, count);
                    add_chunk_to_weights(&r, r.pixels + first, count, totals + c * r.depth * LANES);
                }
            }
        }
    }
}
RUSH_KERNEL(depthwise_weights, ALL);  // an item is a vector of groups of a slice

// Scratch: a table of the taps.
static void depthwise_unpack(const rush_correlation *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t depth = rush_points(&a->taps), share = a->channels * depth * LANES,
                  blocks = rush_ceil_div(a->groups, LANES);
    list_points(scratch, &a->w.at, 0, depth);
    for (int64_t block = begin; block < end; block++) {
        elem *total = (elem *)a->packed + block * share;
        for (int64_t slice = 1; slice < a->slices; slice++) {
            for (int64_t i = 0; i < share; i += LANES)
                v_store(total + i, v_load(total + i) + v_load(total + slice * blocks * share + i));
        }
        for (int64_t c = 0; c < a->channels; c++) {
            lane_view v = weights_view(a, total + c * depth * LANES, scratch, block * LANES, c);
            store_lanes(&v, depth);
        }
    }
}
RUSH_KERNEL(depthwise_unpack, ALL);  // an item is a vector of groups
#endif
