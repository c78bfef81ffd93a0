// Uniform and normal numbers. Like every kernel that draws, each gets all of its items in one call.
#pragma once

#include "kernels/kernels.h"
#include "kernels/random/twister.h"

typedef struct {
    rush_twister *twister;
    void *out;
} rush_uniform_args;

typedef struct {
    rush_twister *twister;
    void *out;
    double mean, std;
    bool skips_ragged_end;  // of blocks: no draws are made for it before it is drawn as the last sixteen
} rush_normal_args;

typedef struct {
    rush_twister *twister;
    void *out;
    const bool *leaks;
    double lower, upper;
} rush_leak_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector_math.h"

static void draw_elements(rush_twister *t, elem *out, int64_t count) {
#if ELEM_BITS == 32
    rush_draw_floats(t, out, count);
#else
    rush_draw_doubles(t, out, count);
#endif
}

static void draw_uniforms(const rush_uniform_args *a, int64_t begin, int64_t end, void *scratch) {
    draw_elements(a->twister, (elem *)a->out + begin, end - begin);
}
RUSH_KERNEL(draw_uniforms, FLOATS);

// The Box-Muller transform, pairing element i of each 16 with element i + 8 as PyTorch's stream does.
static void box_muller(elem *x, int64_t n, double mean, double std) {
    for (; n >= 16; n -= 16, x += 16) {
        EACH_VECTOR(8, {
            val radius = v_sqrt(-2 * v_log(1 - v_load_some(x + i, left)));
            val angle = (elem)6.283185307179586477 * v_load_some(x + 8 + i, left);
            v_store_some(x + i, v_fma(radius * v_cos(angle), v_const(std), v_const(mean)), left);
            v_store_some(x + 8 + i, v_fma(radius * v_sin(angle), v_const(std), v_const(mean)), left);
        });
    }
}

// Of at least sixteen elements. A ragged end is drawn again as the last sixteen.
static void draw_normals_in_blocks(const rush_normal_args *a, int64_t begin, int64_t end, void *scratch) {
    elem *x = (elem *)a->out + begin;
    const int64_t n = end - begin;
    draw_elements(a->twister, x, a->skips_ragged_end ? n / 16 * 16 : n);
    box_muller(x, n, a->mean, a->std);
    if (n % 16 == 0) return;
    draw_elements(a->twister, x + n - 16, 16);
    box_muller(x + n - 16, 16, a->mean, a->std);
}
RUSH_KERNEL(draw_normals_in_blocks, FLOATS);

static void draw_normals(const rush_normal_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t i = begin; i < end; i++) ((elem *)a->out)[i] = (elem)(rush_draw_normal(a->twister) * a->std + a->mean);
}
RUSH_KERNEL(draw_normals, FLOATS);

// rrelu's slopes. As in PyTorch, an element that does not leak takes no draw.
static void draw_leaks(const rush_leak_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t i = begin; i < end; i++) {
        const double draw = a->leaks[i] ? rush_draw_double(a->twister) : 0;
        ((elem *)a->out)[i] = (elem)(a->lower + draw * (a->upper - a->lower));
    }
}
RUSH_KERNEL(draw_leaks, FLOATS);
#endif
