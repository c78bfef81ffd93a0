// float16 and bfloat16, to and from float32. Rounding is to nearest, ties to even.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t rush_float_bits(float x) {
    uint32_t pattern;
    memcpy(&pattern, &x, sizeof pattern);
    return pattern;
}

static inline float rush_bits_float(uint32_t pattern) {
    float x;
    memcpy(&x, &pattern, sizeof x);
    return x;
}

static inline float rush_from_bfloat16(uint16_t h) { return rush_bits_float((uint32_t)h << 16); }

static inline uint16_t rush_to_bfloat16(float x) {
    uint32_t pattern = rush_float_bits(x);
    return x != x ? 0x7fc0 : (uint16_t)((pattern + 0x7fff + (pattern >> 16 & 1)) >> 16);
}

static inline float rush_from_float16(uint16_t h) {
    uint32_t sign = (uint32_t)(h & 0x8000) << 16, size = h & 0x7fff;
    uint32_t normal = (size << 13) + ((size >= 0x7c00 ? 255u - 31 : 127u - 15) << 23);
    uint32_t subnormal = rush_float_bits((float)(int32_t)size * 0x1p-24f);
    return rush_bits_float(sign | (size < 0x400 ? subnormal : normal));
}

static inline uint16_t rush_to_float16(float x) {
    uint32_t sign = rush_float_bits(x) >> 16 & 0x8000, size = rush_float_bits(x) & 0x7fffffff;
    uint32_t normal = (size - ((127u - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    // Beside 0.5 an ulp is 2^-24, the spacing of the subnormals, so the addition does the rounding.
    uint32_t subnormal = rush_float_bits(fabsf(x) + 0.5f) - rush_float_bits(0.5f);
    uint32_t finite = size < rush_float_bits(0x1p-14f) ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return (uint16_t)(sign | (size > 0x7f800000 ? 0x7e00 : finite));
}
