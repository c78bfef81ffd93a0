// Copying to and from the real dtypes that no kernel knows. Their bits move as signed integers of the same size, and
// their values go by way of a packed buffer of int64, float32 or float64.
#include <string.h>

#include "tensor/map.h"

// ---- The float8 formats: a sign, an exponent and a fraction, but for e8m0, which is an exponent alone

typedef struct {
    int fraction_bits, bias;
    uint8_t largest;   // the code of the greatest finite magnitude
    uint8_t overflow;  // what a greater magnitude becomes
    uint8_t nan;       // 0x80 in a format that has no negative zero
} float8_format;

static float8_format format_of(rush_dtype dtype) {
    switch (dtype) {
        case RUSH_FLOAT8_E4M3FN:
            return (float8_format){.fraction_bits = 3, .bias = 7, .largest = 0x7e, .overflow = 0x7e, .nan = 0x7f};
        case RUSH_FLOAT8_E5M2:
            return (float8_format){.fraction_bits = 2, .bias = 15, .largest = 0x7b, .overflow = 0x7c, .nan = 0x7f};
        case RUSH_FLOAT8_E4M3FNUZ:
            return (float8_format){.fraction_bits = 3, .bias = 8, .largest = 0x7f, .overflow = 0x80, .nan = 0x80};
        default: return (float8_format){.fraction_bits = 2, .bias = 16, .largest = 0x7f, .overflow = 0x80, .nan = 0x80};
    }
}

static float from_float8(rush_dtype dtype, uint8_t code) {
    if (dtype == RUSH_FLOAT8_E8M0FNU) return code == 0xff ? NAN : ldexpf(1, code - 127);
    const float8_format f = format_of(dtype);
    const int magnitude = code & 0x7f, exponent = magnitude >> f.fraction_bits, one = 1 << f.fraction_bits;
    if (code == f.nan || (magnitude > f.largest && magnitude != f.overflow)) return NAN;
    const int digits = magnitude % one + (exponent ? one : 0), scale = (exponent ? exponent : 1) - f.bias;
    const float value = magnitude > f.largest ? INFINITY : ldexpf((float)digits, scale - f.fraction_bits);
    return code & 0x80 ? -value : value;
}

// To nearest, with ties to even. e8m0 drops the sign, and rounds ties up.
static uint8_t to_float8(rush_dtype dtype, float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    const int sign = bits >> 24 & 0x80;
    bits &= 0x7fffffff;
    if (dtype == RUSH_FLOAT8_E8M0FNU)
        return bits <= 1u << 22 ? 0 : (uint8_t)rush_smaller((bits + (1u << 22)) >> 23, 0xff);
    const float8_format f = format_of(dtype);
    if (!isfinite(x)) return sign | (isnan(x) ? f.nan : f.overflow);
    const int exponent = (int)rush_larger((int)(bits >> 23) - 127, 1 - f.bias);
    // The leading 1 of the digits carries into the exponent's field, and so does rounding up.
    const int digits = (int)nearbyintf(ldexpf(fabsf(x), f.fraction_bits - exponent));
    const int code = ((exponent + f.bias - 1) << f.fraction_bits) + digits;
    if (code == 0 && f.nan == 0x80) return 0;
    return sign | (code > f.largest ? f.overflow : code);
}

// ---- Tensors

static rush_tensor *as_signed(rush_tensor *t) {
    static const rush_dtype by_size[] = {[1] = RUSH_INT8, [2] = RUSH_INT16, [4] = RUSH_INT32, [8] = RUSH_INT64};
    rush_tensor *view = t ? rush_relayout(t, rush_shape_of(t), t->strides, t->offset) : NULL;
    if (view) view->dtype = by_size[rush_element_size(t)];
    return view;
}

static uint64_t unsigned_value(rush_dtype dtype, int64_t bits) {
    return dtype == RUSH_UINT16 ? (uint16_t)bits : dtype == RUSH_UINT32 ? (uint32_t)bits : (uint64_t)bits;
}

double rush_first_stored(const rush_tensor *t, int64_t *integer) {
    uint64_t bits = 0;
    memcpy(&bits, rush_read(t), rush_element_size(t));  // the machine is little-endian
    const double value = rush_is_float(t->dtype) ? from_float8(t->dtype, (uint8_t)bits) : (double)bits;
    *integer = !rush_is_float(t->dtype) ? (int64_t)bits : fabs(value) < 0x1p63 ? (int64_t)value : INT64_MIN;
    return value;
}

static rush_tensor *widened_float8(rush_tensor *t) {
    float values[256];
    for (int code = 0; code < 256; code++) values[code] = from_float8(t->dtype, (uint8_t)code);
    const uint8_t *codes = rush_packed_data(as_signed(t), RUSH_INT8);
    rush_tensor *wide = rush_new_buffer(rush_shape_of(t), RUSH_FLOAT32);
    float *out = wide ? rush_write(wide) : NULL;
    for (int64_t i = 0; codes && out && i < t->numel; i++) out[i] = values[codes[i]];
    return wide;
}

static rush_tensor *widened_unsigned(rush_tensor *t, bool as_float) {
    const int64_t *bits = rush_packed_data(as_signed(t), RUSH_INT64);
    rush_tensor *wide = rush_new_buffer(rush_shape_of(t), as_float ? RUSH_FLOAT64 : RUSH_INT64);
    void *out = wide ? rush_write(wide) : NULL;
    for (int64_t i = 0; bits && out && i < t->numel; i++) {
        if (as_float) ((double *)out)[i] = (double)unsigned_value(t->dtype, bits[i]);
        else ((uint64_t *)out)[i] = unsigned_value(t->dtype, bits[i]);
    }
    return wide;
}

static rush_tensor *float8_codes(rush_tensor *t, rush_dtype dtype) {
    const float *values = rush_packed_data(t, RUSH_FLOAT32);
    rush_tensor *codes = rush_new_buffer(rush_shape_of(t), RUSH_INT8);
    uint8_t *out = codes ? rush_write(codes) : NULL;
    for (int64_t i = 0; values && out && i < t->numel; i++) out[i] = to_float8(dtype, values[i]);
    return codes;
}

// Integers wrap around. A float is truncated, and may be beyond the range of int64.
static rush_tensor *unsigned_bits(rush_tensor *t) {
    if (!rush_is_inexact(t->dtype)) return t;
    const double *values = rush_packed_data(t, RUSH_FLOAT64);
    rush_tensor *bits = rush_new_buffer(rush_shape_of(t), RUSH_INT64);
    uint64_t *out = bits ? rush_write(bits) : NULL;
    for (int64_t i = 0; values && out && i < t->numel; i++) {
        const double x = values[i];
        out[i] = x >= 0 && x < 0x1p64 ? (uint64_t)x : x < 0 && x > -0x1p63 ? (uint64_t)(int64_t)x : 0;
    }
    return bits;
}

rush_tensor *rush_copy_stored(rush_tensor *to, rush_tensor *from) {
    rush_scope scope = rush_open();
    if (to->dtype == from->dtype) {
        rush_copy_data(as_signed(to), as_signed(from));
    } else if (rush_is_stored_real(from->dtype)) {
        const bool as_float = rush_is_inexact(to->dtype);
        rush_copy_data(to, rush_is_float(from->dtype) ? widened_float8(from) : widened_unsigned(from, as_float));
    } else {
        rush_copy_data(as_signed(to), rush_is_float(to->dtype) ? float8_codes(from, to->dtype) : unsigned_bits(from));
    }
    return rush_leave(scope) ? to : NULL;
}
