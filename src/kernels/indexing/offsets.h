// Lists of offsets, in elements, for the blocks that indexing moves.
#pragma once

#include "kernels/kernels.h"

// The offset of each position, in row-major order.
typedef struct {
    rush_ints shape, strides;
    int64_t *out;
} rush_layout_offsets_args;

// out[i] = index[i] * stride, where a negative index counts back from `size`; with `adds`, on top of what is there.
typedef struct {
    const int64_t *index;
    int64_t *out;
    int64_t size, stride;
    bool adds;
} rush_index_offsets_args;

// out[i, j] = index[i, j] * stride + within[j], for j < width. With `repeats`, the index has one value for each i.
typedef struct {
    const int64_t *index, *within;
    int64_t *out;
    int64_t width, stride;
    bool repeats;
} rush_line_offsets_args;

#ifdef ELEM_BITS
static void layout_offsets(const rush_layout_offsets_args *a, int64_t begin, int64_t end, void *scratch) {
    int64_t listed = 1, *out = a->out;
    out[0] = 0;
    for (int d = a->shape.count - 1; d >= 0; d--) {
        const int64_t size = a->shape.items[d], stride = a->strides.items[d];
        for (int64_t i = 1; i < size; i++) {
            for (int64_t j = 0; j < listed; j++) out[i * listed + j] = out[j] + i * stride;
        }
        listed *= size;
    }
}
RUSH_KERNEL(layout_offsets, UNTYPED);  // an item is the whole list, which is not empty

static void index_offsets(const rush_index_offsets_args *arguments, int64_t begin, int64_t end, void *scratch) {
    const rush_index_offsets_args a = *arguments;
    for (int64_t i = begin; i < end; i++)
        a.out[i] = (a.adds ? a.out[i] : 0) + (a.index[i] < 0 ? a.index[i] + a.size : a.index[i]) * a.stride;
}
RUSH_KERNEL(index_offsets, UNTYPED);  // an item is an index

static void line_offsets(const rush_line_offsets_args *arguments, int64_t begin, int64_t end, void *scratch) {
    const rush_line_offsets_args a = *arguments;
    if (a.width == 1) {
        for (int64_t i = begin; i < end; i++) a.out[i] = a.index[i] * a.stride;
        return;
    }
    for (int64_t i = begin; i < end; i++) {
        int64_t *out = a.out + i * a.width;
        for (int64_t j = 0; a.repeats && j < a.width; j++) out[j] = a.index[i] * a.stride + a.within[j];
        for (int64_t j = 0; !a.repeats && j < a.width; j++) out[j] = a.index[i * a.width + j] * a.stride + a.within[j];
    }
}
RUSH_KERNEL(line_offsets, UNTYPED);  // an item is one i
#endif
