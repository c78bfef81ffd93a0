// Pooling the regions of an image that boxes mark, and choosing among boxes that overlap.
#pragma once

#include "kernels/kernels.h"

// The images are packed [batch, height, width, channels], and the pooled ones [regions, rows, columns, channels]. A
// region is the number of its image and then x1, y1, x2, y2, all finite.
typedef struct {
    int64_t batch, height, width, channels, regions, rows, columns;
    int64_t samples;  // along each side of a cell; with 0 or less, about one for each pixel
    double scale;
    bool aligned;
    const void *boxes;
    void *images, *pooled;
} rush_regions_args;

enum { RUSH_REGION_CHANNELS = 32 };

// The boxes are packed [4, count], the best first. `kept` gets a 1 or a 0 for each.
typedef struct {
    int64_t count;
    double threshold;
    const void *boxes;
    void *kept;
} rush_nms_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

// ---- roi_align: a cell is the mean of bilinear samples

// A region along one axis.
typedef struct {
    elem start, cell;
    int64_t samples, size;
} region_side;

static inline region_side side_of_region(const rush_regions_args *a, const elem *box, bool vertical) {
    const elem shift = a->aligned ? (elem)0.5 : 0, start = box[1 + vertical] * (elem)a->scale - shift;
    const elem length = box[3 + vertical] * (elem)a->scale - shift - start;
    const elem cell = (a->aligned || length > 1 ? length : 1) / (vertical ? a->rows : a->columns);
    return (region_side){.start = start,
                         .cell = cell,
                         .samples = a->samples > 0 ? a->samples : (int64_t)fmax(fmin(ceil(cell), 1e9), 0),
                         .size = vertical ? a->height : a->width};
}

// The samples of a cell that may be on the image, so that a huge box costs no more than the image does.
static inline void samples_in_reach(const region_side *s, int64_t cell, int64_t *first, int64_t *end) {
    const double step = (double)s->cell / s->samples, start = s->start + cell * s->cell;
    *first = step > 0 ? (int64_t)fmin(fmax((-1 - start) / step - 2, 0), s->samples) : 0;
    *end = step > 0 ? (int64_t)fmin(fmax((s->size - start) / step + 2, 0), s->samples) : s->samples;
}

typedef struct {
    int64_t low, high;
    elem weight;  // of the high pixel
} region_tap;

static inline bool find_region_tap(const region_side *s, int64_t cell, int64_t sample, region_tap *tap) {
    const elem at = s->start + cell * s->cell + (sample + (elem)0.5) * s->cell / s->samples;
    if (!(at >= -1 && at <= s->size)) return false;
    tap->low = at > 0 ? rush_smaller((int64_t)at, s->size - 1) : 0;
    tap->high = rush_smaller(tap->low + 1, s->size - 1);
    tap->weight = at > 0 && tap->high > tap->low ? at - tap->low : 0;
    return true;
}

// Adds one sample of the image to a cell or, going backward, the cell to the sample's four pixels.
VECTOR void blend_sample(const bool backward, const rush_regions_args *a, elem *image, elem *cell, int64_t channels,
                         region_tap y, region_tap x, elem share) {
    const int64_t rows[] = {y.low, y.low, y.high, y.high}, columns[] = {x.low, x.high, x.low, x.high};
    const elem weights[] = {(1 - y.weight) * (1 - x.weight), (1 - y.weight) * x.weight, y.weight * (1 - x.weight),
                            y.weight * x.weight};
    UNROLL for (int k = 0; k < 4; k++) {
        elem *pixel = image + (rows[k] * a->width + columns[k]) * a->channels;
        elem *to = backward ? pixel : cell, *from = backward ? cell : pixel;
        const val weight = v_const(weights[k] * share);
        EACH_VECTOR(channels,
                    v_store_some(to + i, v_load_some(to + i, left) + weight * v_load_some(from + i, left), left));
    }
}

VECTOR void align_region(const bool backward, const rush_regions_args *a, int64_t region, int64_t first,
                         int64_t channels) {
    const elem *box = (const elem *)a->boxes + 5 * region;
    const region_side down = side_of_region(a, box, true), across = side_of_region(a, box, false);
    if (!down.samples || !across.samples) return;
    const elem share = (elem)(1 / ((double)down.samples * across.samples));
    elem *image = (elem *)a->images + (int64_t)box[0] * a->height * a->width * a->channels + first;
    for (int64_t place = 0; place < a->rows * a->columns; place++) {
        elem *cell = (elem *)a->pooled + (region * a->rows * a->columns + place) * a->channels + first;
        int64_t top, bottom, start, end;
        samples_in_reach(&down, place / a->columns, &top, &bottom);
        samples_in_reach(&across, place % a->columns, &start, &end);
        for (region_tap y, x; top < bottom; top++) {
            if (!find_region_tap(&down, place / a->columns, top, &y)) continue;
            for (int64_t j = start; j < end; j++) {
                if (find_region_tap(&across, place % a->columns, j, &x))
                    blend_sample(backward, a, image, cell, channels, y, x, share);
            }
        }
    }
}

static void roi_align(const rush_regions_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t size = a->rows * a->columns * a->channels;
    for (int64_t region = begin; region < end; region++) {
        memset((elem *)a->pooled + region * size, 0, size * sizeof(elem));
        align_region(false, a, region, 0, a->channels);
    }
}
RUSH_KERNEL(roi_align, FLOATS);  // an item is a region

// Adds to the images, which start as zeros.
static void roi_align_backward(const rush_regions_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t first = begin * RUSH_REGION_CHANNELS, last = rush_smaller(end * RUSH_REGION_CHANNELS, a->channels);
    for (int64_t region = 0; region < a->regions; region++) align_region(true, a, region, first, last - first);
}
RUSH_KERNEL(roi_align_backward, FLOATS);  // an item is RUSH_REGION_CHANNELS channels

// ---- roi_pool: a cell is the greatest of its pixels

static inline void pixels_of_cell(const rush_regions_args *a, const elem *box, bool vertical, int64_t cell,
                                  int64_t *range) {
    const double start = round(box[1 + vertical] * (elem)a->scale), end = round(box[3 + vertical] * (elem)a->scale);
    const elem length = (elem)fmax(end - start + 1, 1) / (vertical ? a->rows : a->columns);
    const double size = vertical ? a->height : a->width;
    range[0] = (int64_t)fmin(fmax(start + floor(cell * length), 0), size);
    range[1] = (int64_t)fmin(fmax(start + ceil((cell + 1) * length), 0), size);
}

// `pooled` is int32: the first greatest pixel's place in its image, or -1 for a cell with none.
static void roi_pool_argmax(const rush_regions_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t item = begin; item < end; item++) {
        const elem *box = (const elem *)a->boxes + 5 * (item / (a->rows * a->columns));
        const elem *image = (const elem *)a->images + (int64_t)box[0] * a->height * a->width * a->channels;
        int64_t ys[2], xs[2];
        pixels_of_cell(a, box, true, item / a->columns % a->rows, ys);
        pixels_of_cell(a, box, false, item % a->columns, xs);
        for (int64_t first = 0; first < a->channels; first += LANES) {
            const int64_t left = rush_smaller(a->channels - first, LANES);
            val best = v_const(-INFINITY);
            mask winner = (mask){0} + (word)(ys[0] < ys[1] && xs[0] < xs[1] ? ys[0] * a->width + xs[0] : -1);
            for (int64_t row = ys[0] * a->width; row < ys[1] * a->width; row += a->width) {
                for (int64_t pixel = row + xs[0]; pixel < row + xs[1]; pixel++) {
                    const val value = v_load_some(image + pixel * a->channels + first, left);
                    const mask wins = v_gt(value, best);
                    best = v_select(wins, value, best);
                    winner = (winner & ~wins) | (wins & (word)pixel);
                }
            }
            for (int64_t j = 0; j < left; j++)
                ((int32_t *)a->pooled)[item * a->channels + first + j] = (int32_t)winner[j];
        }
    }
}
RUSH_KERNEL(roi_pool_argmax, FLOATS);  // an item is a cell

// ---- nms: each box that is kept suppresses the later ones that it overlaps by more than the threshold

static void nms(const rush_nms_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t count = a->count;
    const elem *x1 = a->boxes, *y1 = x1 + count, *x2 = y1 + count, *y2 = x2 + count;
    elem *kept = a->kept, threshold = (elem)a->threshold;
    if (threshold > a->threshold) threshold = nextafterf(threshold, -INFINITY);  // so it compares as the double does
    for (int64_t box = 0; box < count; box++) kept[box] = 1;
    for (int64_t box = 0; box < count; box++) {
        if (!kept[box]) continue;
        const elem area = (x2[box] - x1[box]) * (y2[box] - y1[box]);
        for (int64_t at = box + 1; at < count; at += LANES) {
            const int64_t left = count - at;
            const val u1 = v_load_some(x1 + at, left), u2 = v_load_some(x2 + at, left);
            const val v1 = v_load_some(y1 + at, left), v2 = v_load_some(y2 + at, left);
            const val width = v_at_most(u2, v_const(x2[box])) - v_at_least(u1, v_const(x1[box]));
            const val height = v_at_most(v2, v_const(y2[box])) - v_at_least(v1, v_const(y1[box]));
            const val shared = v_at_least(width, v_const(0)) * v_at_least(height, v_const(0));
            const mask overlaps = v_gt(shared / (area + (u2 - u1) * (v2 - v1) - shared), v_const(threshold));
            v_store_some(kept + at, v_select(overlaps, v_const(0), v_load_some(kept + at, left)), left);
        }
    }
}
RUSH_KERNEL(nms, FLOATS);  // there is one item
#endif
