// Image kernels keep neighbouring channels in the lanes of a vector. These move an image of any layout to and from
// that form: by whole vectors if it is channels-last, and by transposing squares where its pixels are neighbours.
#pragma once

#include "kernels/convolution/correlation.h"
#include "kernels/simd/vector.h"

// The offsets of `count` points of a lattice, from number `first` on.
static void list_points(int64_t *offsets, const rush_lattice *lattice, int64_t first, int64_t count) {
    if (count <= 0) return;
    const rush_lattice l = *lattice;
    int64_t at[4];
    for (int d = 3; d >= 0; first /= l.size[d--]) at[d] = first % l.size[d];
    while (count > 0) {
        int64_t offset = 0, run = rush_smaller(count, l.size[3] - at[3]);
        for (int d = 0; d < 4; d++) offset += at[d] * l.stride[d];
        for (int64_t i = 0; i < run; i++, offset += l.stride[3]) *offsets++ = offset;
        count -= run;
        at[3] = 0;
        for (int d = 2; d >= 0 && ++at[d] == l.size[d]; d--) at[d] = 0;
    }
}

// Vector i is at block + pitch * places[i], and its lane j is data[offsets[i] + j * lane_stride], for j < lanes.
// Without `places` that is pitch * i, and without `offsets` it is step * i.
typedef struct {
    elem *block;
    int64_t pitch;
    const int64_t *places;
    elem *data;
    const int64_t *offsets;
    int64_t step, lane_stride, lanes;
} lane_view;

VECTOR bool are_neighbours(const int64_t *offsets) {
    int64_t gaps = 0;
    for (int j = 0; j < LANES; j++) gaps |= offsets[j] - offsets[0] - j;
    return gaps == 0;
}

// Where a square of neighbours that includes vector i starts, or -1. At the end of a run it overlaps the one before.
VECTOR int64_t square_for(const lane_view *v, int64_t i, int64_t count) {
    if (!v->offsets) return v->step == 1 && count >= LANES ? rush_smaller(i, count - LANES) : -1;
    if (i + LANES <= count && are_neighbours(v->offsets + i)) return i;
    int64_t end = i + 1;
    while (end < count && v->offsets[end] == v->offsets[end - 1] + 1) end++;
    return end - i > 2 && end >= LANES && are_neighbours(v->offsets + end - LANES) ? end - LANES : -1;
}

VECTOR void move_lanes(const bool stores, const lane_view v, int64_t count) {
#define IN_BLOCK(i) (v.block + v.pitch * (v.places ? v.places[i] : (i)))
    for (int64_t i = 0, start; i < count;) {
        elem *data = v.data + (v.offsets ? v.offsets[i] : i * v.step);
        if (v.lane_stride == 1 || v.lanes == 1) {
            if (stores) v_store_some(data, v_load(IN_BLOCK(i)), v.lanes);
            else v_store(IN_BLOCK(i), v_load_some(data, v.lanes));
            i++;
        } else if ((start = square_for(&v, i, count)) >= 0) {
            data -= i - start;
            i = start;
            val square[LANES];
            UNROLL for (int j = 0; j < LANES; j++) {
                if (stores) square[j] = v_load(IN_BLOCK(i + j));
                else square[j] = j < v.lanes ? v_load(data + j * v.lane_stride) : v_const(0);
            }
            v_transpose(square);
            UNROLL for (int j = 0; j < LANES; j++) {
                if (!stores) v_store(IN_BLOCK(i + j), square[j]);
                else if (j < v.lanes) v_store(data + j * v.lane_stride, square[j]);
            }
            i += LANES;
        } else {
            elem *vector = IN_BLOCK(i);
            if (!stores) v_store(vector, v_const(0));
            UNROLL for (int j = 0; j < LANES; j++) {
                elem *element = data + j * v.lane_stride;  // as bytes, since positions travel this way too
                if (j < v.lanes)
                    __builtin_memcpy(stores ? element : vector + j, stores ? vector + j : element, sizeof(elem));
            }
            i++;
        }
    }
#undef IN_BLOCK
}

// Whole vectors get their own copy of the loop. A load zeroes the lanes that it lacks.
VECTOR void move_any_lanes(const bool stores, lane_view v, int64_t count) {
    if (v.lanes < LANES) {
        move_lanes(stores, v, count);
    } else {
        v.lanes = LANES;
        move_lanes(stores, v, count);
    }
}
static void load_lanes(const lane_view *v, int64_t count) { move_any_lanes(false, *v, count); }
static void store_lanes(const lane_view *v, int64_t count) { move_any_lanes(true, *v, count); }
