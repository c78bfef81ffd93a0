// Rounding a product's input to bytes, a row at a time, so that no row's result depends on another.
//
// x86 adds two products of bytes in 16 bits, and saturates. Each scheme keeps that sum in range, on every ISA, so the
// integer sums are exact, and the same everywhere:
//
//   for int8 weights       [ step, zero | levels ... ]              x = step * (level - zero), with levels of 0 to 127
//   for grouped weights    [ step, offset | 32 levels ] ...         x = step * level. A level is within 127, and a
//                                                                   pair's sum within 128, which costs some precision
//
// `offset` takes the weights' own offset back out of a group's sum. A value that is not finite makes its step NaN.
#pragma once

#include "kernels/quantized/layout.h"

enum { RUSH_STEP_BYTES = 8, RUSH_ROUNDED_GROUP_BYTES = RUSH_STEP_BYTES + RUSH_GROUP_FEATURES };

static inline int64_t rush_rounded_row_bytes(const rush_quantized_weight *w) {
    if (w->format == RUSH_INT8_WEIGHTS) return RUSH_STEP_BYTES + rush_weight_groups(w) * RUSH_GROUP_FEATURES;
    return rush_weight_groups(w) * RUSH_ROUNDED_GROUP_BYTES;
}

typedef struct {
    rush_quantized_weight w;
    const void *x;  // [rows, features]
    void *rounded;
} rush_rounding_args;

#ifdef ELEM_BITS
#include "kernels/simd/bytes.h"

enum { GROUP_VECTORS = RUSH_GROUP_FEATURES / LANES };

// A group with `left` features to go, padded with zeros.
VECTOR void load_feature_group(val *group, const elem *x, int64_t left) {
    if (left >= RUSH_GROUP_FEATURES) {
        UNROLL for (int j = 0; j < GROUP_VECTORS; j++) group[j] = v_load(x + j * LANES);
        return;
    }
    UNROLL for (int j = 0; j < GROUP_VECTORS; j++) group[j] =
        j * LANES < left ? v_load_some(x + j * LANES, left - j * LANES) : v_const(0);
}

// Steps too small to have an inverse round everything to zero.
VECTOR val inverse_of_steps(val steps) {
    return v_select(v_ge(v_abs(steps), v_const(0x1p-126f)), 1 / steps, v_const(0));
}

VECTOR void store_step(char *to, elem step, word zero_or_offset) {
    memcpy(to, &step, 4);
    memcpy(to + 4, &zero_or_offset, 4);
}

static void round_whole_row(char *to, const elem *x, int64_t features) {
    val lowest = v_const(0), highest = v_const(0);
    mask not_finite = {0};
    EACH_VECTOR(features, {
        const val values = v_load_some(x + i, left);
        lowest = v_at_most(values, lowest);
        highest = v_at_least(values, highest);
        not_finite |= v_ne(values * 0, v_const(0));
    });
    lowest = v_fold(v_at_most, lowest);
    const val step = v_fold(v_at_least, highest) / 127 - lowest / 127, inverse = inverse_of_steps(step);
    const mask zero = -v_nearest_integers(lowest * inverse);
    const val top = v_from_integers(127 - zero);
    store_step(to, v_any(not_finite) ? NAN : step[0], zero[0]);
    for (int64_t first = 0; first < features; first += RUSH_GROUP_FEATURES) {
        val group[GROUP_VECTORS];
        mask levels[GROUP_VECTORS];
        load_feature_group(group, x + first, features - first);
        UNROLL for (int j = 0; j < GROUP_VECTORS; j++) levels[j] =
            v_nearest_integers(v_at_most(group[j] * inverse, top)) + zero;
        v_store_bytes(to + RUSH_STEP_BYTES + first, levels);
    }
}

// Lane i of the result combines the lanes of square[i].
VECTOR val fold_each(val (*combine)(val, val), val *square) {
    v_transpose(square);
    UNROLL for (int i = 1; i < LANES; i++) square[0] = combine(square[i], square[0]);
    return square[0];
}

// Up to LANES groups, so that one division serves them all.
VECTOR void round_groups(char *to, const elem *x, int64_t features, int weight_offset) {
    const int64_t count = rush_ceil_div(features, RUSH_GROUP_FEATURES);
    val group[GROUP_VECTORS], reaches[LANES], sums[LANES];
    for (int64_t i = count; i < LANES; i++) reaches[i] = sums[i] = v_const(0);
    for (int64_t i = 0; i < count; i++) {
        val reach = v_const(0);
        load_feature_group(group, x + i * RUSH_GROUP_FEATURES, features - i * RUSH_GROUP_FEATURES);
        UNROLL for (int j = 0; j < GROUP_VECTORS; j++) {
            const val partners = LANES > 1 ? v_shuffle(group[j], group[j], v_lane_numbers() ^ 1) : group[j ^ 1];
            reach = v_at_least(v_at_least(v_abs(group[j]), v_abs(group[j] + partners)), reach);
        }
        reaches[i] = reach;
    }
    const val steps = fold_each(v_at_least, reaches) / 127;
    elem inverses[LANES], finished[LANES];
    v_store(inverses, inverse_of_steps(steps));
    for (int64_t i = 0; i < count; i++) {
        val sum = v_const(0);
        mask levels[GROUP_VECTORS];
        load_feature_group(group, x + i * RUSH_GROUP_FEATURES, features - i * RUSH_GROUP_FEATURES);
        UNROLL for (int j = 0; j < GROUP_VECTORS; j++) {
            const val rounded = v_round(group[j] * inverses[i]);
            levels[j] = v_nearest_integers(rounded);
            sum += rounded;
        }
        sums[i] = sum;
        v_store_bytes(to + i * RUSH_ROUNDED_GROUP_BYTES + RUSH_STEP_BYTES, levels);
    }
    const val totals = fold_each(v_add, sums);  // which are NaN if any value is not finite
    const mask offsets = v_nearest_integers(totals) * -weight_offset;
    v_store(finished, steps + totals * 0);
    for (int64_t i = 0; i < count; i++) store_step(to + i * RUSH_ROUNDED_GROUP_BYTES, finished[i], offsets[i]);
}

static void round_row_in_groups(char *to, const elem *x, int64_t features, int weight_offset) {
    enum { AT_ONCE = LANES * RUSH_GROUP_FEATURES };
    for (int64_t first = 0; first < features; first += AT_ONCE, to += LANES * RUSH_ROUNDED_GROUP_BYTES)
        round_groups(to, x + first, rush_smaller(features - first, AT_ONCE), weight_offset);
}

static void quantize_rows(const rush_rounding_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t features = a->w.features, stride = rush_rounded_row_bytes(&a->w);
    // Where both bytes are signed, the product takes the offset out of each 8-bit weight instead.
    const int offset = BOTH_BYTES_SIGNED && a->w.format == RUSH_GROUPED8_WEIGHTS ? 0 : rush_level_offset(a->w.format);
    for (int64_t row = begin; row < end; row++) {
        const elem *x = (const elem *)a->x + row * features;
        char *to = (char *)a->rounded + row * stride;
        if (a->w.format == RUSH_INT8_WEIGHTS) round_whole_row(to, x, features);
        else round_row_in_groups(to, x, features, offset);
    }
}
RUSH_KERNEL(quantize_rows, FLOAT32);  // an item is a row
#endif
