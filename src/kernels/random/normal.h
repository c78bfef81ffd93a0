// The Box-Muller transform, pairing element i of each 16 with element i + 8 as PyTorch's stream does.
#pragma once

#include "kernels/simd/vector_math.h"

static void box_muller(void *data, int64_t n, double mean, double std) {
    for (elem *x = data; n >= 16; n -= 16, x += 16) {
        EACH_VECTOR(8, {
            val radius = v_sqrt(-2 * v_log(1 - v_load_some(x + i, left)));
            val angle = (elem)6.283185307179586477 * v_load_some(x + 8 + i, left);
            v_store_some(x + i, v_fma(radius * v_cos(angle), v_const(std), v_const(mean)), left);
            v_store_some(x + 8 + i, v_fma(radius * v_sin(angle), v_const(std), v_const(mean)), left);
        });
    }
}
