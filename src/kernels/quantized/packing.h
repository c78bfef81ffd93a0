// Rounding a weight into panels, and reading it back. A weight that is not finite makes its scale NaN.
#pragma once

#include "kernels/quantized/rounding.h"

typedef struct {
    rush_quantized_weight w;  // whose data is written
    const void *source;       // [outputs, features], of any float dtype
    rush_dtype dtype;
    int64_t output_stride, feature_stride;
    const void *scales;  // for int8, or NULL to give each output the finest that fits
    int64_t scale_stride;
} rush_quantizing_args;

typedef struct {
    rush_quantized_weight w;
    const int64_t *picks;   // of outputs; NULL for all in order
    void *values;           // [picks, features]. If it is NULL, the next two are written
    void *levels, *scales;  // int8 [picks, features], and [picks, groups or 1]
} rush_unpacking_args;

#ifdef ELEM_BITS
#include "kernels/simd/convert.h"

// ---- Packing. A lane is an output.

// Up to LANES outputs of a panel, transposed.
typedef struct {
    const elem *values;
    int64_t stride, outputs, features;
} weight_lanes;

VECTOR val weights_at(const weight_lanes *l, int64_t feature) {
    if (feature >= l->features || l->outputs <= 0) return v_const(0);
    return v_load_some(l->values + feature * l->stride, l->outputs);
}

// Of some features, the weight of the largest magnitude; or NaN if any is not finite.
static val extreme_weights(const weight_lanes *l, int64_t first, int64_t count) {
    val extreme = v_const(0), poison = v_const(0);
    for (int64_t i = first; i < first + count; i++) {
        const val w = weights_at(l, i);
        extreme = v_select(v_gt(v_abs(w), v_abs(extreme)), w, extreme);
        poison += w * 0;
    }
    return extreme + poison;
}

VECTOR val nearest_levels(val scaled, elem lowest) {
    return v_at_most(v_at_least(v_round(scaled), v_const(lowest)), v_const(-lowest - 1));
}

// Writes a group's lines, and returns the sums of its levels.
static mask write_group(char *line, const weight_lanes *l, int64_t first, val scales, rush_weight_format format) {
    const int parts = format == RUSH_GROUPED4_WEIGHTS ? 2 : 1, offset = rush_level_offset(format);
    const val inverse = inverse_of_steps(scales);
    mask sums = {0};
    for (int i = 0; i < rush_group_lines(format); i++, line += RUSH_LINE_BYTES) {
        bits quads = {0};
        for (int j = 0; j < 4 * parts; j++) {
            const val levels = nearest_levels(weights_at(l, first++) * inverse, parts == 2 ? -8 : -128);
            const mask integers = v_nearest_integers(levels) & v_eq(levels, levels);
            quads |= (bits)((integers + offset) & 255) << (j % 4 * 8 + j / 4 * 4);
            sums += integers;
        }
        memcpy(line, &quads, sizeof quads);
    }
    return sums;
}

// With 16 levels it pays to search. Each try puts the extreme near the lowest level, and then fits a scale to the
// levels that come of that, by least squares in which a large weight counts for more.
static val best_4bit_scales(const weight_lanes *l, int64_t first, val extreme) {
    enum { TRIES = 9 };
    const val inverse = inverse_of_steps(extreme);
    val group[RUSH_GROUP_FEATURES], best = v_const(0), best_fit = v_const(0);
    for (int i = 0; i < RUSH_GROUP_FEATURES; i++) group[i] = weights_at(l, first + i) * inverse;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        val cross = v_const(0), square = v_const(0);
        for (int i = 0; i < RUSH_GROUP_FEATURES; i++) {
            const val level = nearest_levels(group[i] * (-7 - 0.25f * (elem)attempt), -8);
            const val weighted = level * (v_abs(group[i]) + 0.5f);
            cross += weighted * group[i];
            square += weighted * level;
        }
        const val scale = cross / square;
        const mask better = v_gt(scale * cross, best_fit);
        best = v_select(better, scale, best);
        best_fit = v_select(better, scale * cross, best_fit);
    }
    return best * extreme;
}

static void pack_grouped_lanes(char *scales, char *lines, const weight_lanes *l, rush_weight_format format) {
    for (int64_t first = 0; first < l->features; first += RUSH_GROUP_FEATURES) {
        const val extreme = extreme_weights(l, first, RUSH_GROUP_FEATURES);
        // An 8-bit scale is rounded away from zero, so that the extreme stays within the levels.
        const val exact = format == RUSH_GROUPED4_WEIGHTS ? best_4bit_scales(l, first, extreme) : extreme / -128;
        const bits rounded = ((bits)exact + (format == RUSH_GROUPED4_WEIGHTS ? 0x8000 : 0xffff)) & 0xffff0000;
        const val scale = v_select(v_eq(exact, exact), (val)rounded, v_const(NAN));
        const lane_halves narrow = __builtin_convertvector((bits)scale >> 16, lane_halves);
        memcpy(scales, &narrow, sizeof narrow);
        write_group(lines, l, first, scale, format);
        scales += RUSH_GROUP_SCALE_BYTES;
        lines += rush_group_lines(format) * RUSH_LINE_BYTES;
    }
}

static void pack_int8_lanes(char *header, char *lines, const weight_lanes *l, const elem *given, int64_t stride) {
    const val extreme = extreme_weights(l, 0, l->features);
    val scales = v_abs(extreme) / 127.5f;
    for (int i = 0; given && i < rush_smaller(LANES, l->outputs); i++) scales[i] = given[i * stride] + extreme[i] * 0;
    mask sums = {0};
    for (int64_t first = 0; first < l->features; first += RUSH_GROUP_FEATURES, lines += 8 * RUSH_LINE_BYTES)
        sums += write_group(lines, l, first, scales, RUSH_INT8_WEIGHTS);
    const mask notes = sums * RUSH_NOTE_FACTOR;
    memcpy(header, &scales, sizeof scales);
    memcpy(header + RUSH_LINE_BYTES, &notes, sizeof notes);
}

// Whether no half of a lane can leave 16 bits in any run of that many lines. An input's levels are 0 to 127, so the
// worst input picks out the weights of one sign.
static bool runs_fit(const char *lines, int64_t count, int64_t run) {
    enum { MOST = INT16_MAX / 127 };
    for (int64_t first = 0; first < count; first += run) {
        for (int part = 0; part < RUSH_LINE_BYTES; part += VECTOR_BYTES) {
            signed_halves positive = {0}, all = {0};
            for (int64_t i = first; i < rush_smaller(first + run, count); i++) {
                const mask pairs = v_load_quads(lines + i * RUSH_LINE_BYTES + part);
                const signed_halves even = (signed_halves)((unsigned_halves)pairs << 8) >> 8,
                                    odd = (signed_halves)pairs >> 8;
                positive += (even & (even > 0)) + (odd & (odd > 0));
                all += even + odd;
            }
            if (v_any((mask)((positive > MOST) | (positive - all > MOST)) != 0)) return false;
        }
    }
    return true;
}

static void note_longest_run(char *panel, int64_t lines) {
    int run = RUSH_NOTE_FACTOR - 2;
    while (run > 0 && !runs_fit(panel + 2 * RUSH_LINE_BYTES, lines, run)) run -= 2;
    for (int i = 0; i < RUSH_PANEL_OUTPUTS; i++) panel[RUSH_LINE_BYTES + 4 * i] |= (char)run;
}

// An item is a panel. Scratch holds its weights.
static void quantize_panels(const rush_quantizing_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_quantized_weight *w = &a->w;
    const int64_t size = a->dtype == RUSH_FLOAT64 ? 8 : a->dtype == RUSH_FLOAT32 ? 4 : 2;
    const int64_t header_bytes = rush_panel_header_bytes(w);
    for (int64_t item = begin; item < end; item++) {
        const int64_t first = item * RUSH_PANEL_OUTPUTS, outputs = rush_smaller(w->outputs - first, RUSH_PANEL_OUTPUTS);
        char *panel = (char *)w->data + item * rush_panel_bytes(w);
        gather(scratch, &(rush_patch){.data = (char *)a->source + first * a->output_stride * size,
                                      .dtype = a->dtype,
                                      .rows = w->features,
                                      .columns = outputs,
                                      .row_stride = a->feature_stride,
                                      .column_stride = a->output_stride});
        memset(panel, 0, header_bytes);
        for (int lane = 0; lane < RUSH_PANEL_OUTPUTS; lane += LANES) {
            const weight_lanes l = {.values = (const elem *)scratch + lane,
                                    .stride = outputs,
                                    .outputs = outputs - lane,
                                    .features = w->features};
            const elem *given =
                a->scales && lane < outputs ? (const elem *)a->scales + (first + lane) * a->scale_stride : NULL;
            char *lines = panel + header_bytes + lane * 4;
            if (w->format == RUSH_INT8_WEIGHTS) pack_int8_lanes(panel + lane * 4, lines, &l, given, a->scale_stride);
            else pack_grouped_lanes(panel + lane * 2, lines, &l, w->format);
        }
        if (w->format == RUSH_INT8_WEIGHTS) note_longest_run(panel, rush_weight_groups(w) * 8);
    }
}
RUSH_KERNEL(quantize_panels, FLOAT32);

// ---- Unpacking

static elem read_scale(const char *panel, int64_t lane, int64_t group, rush_weight_format format) {
    elem whole;
    uint16_t half;
    if (format == RUSH_INT8_WEIGHTS) {
        memcpy(&whole, panel + 4 * lane, sizeof whole);
        return whole;
    }
    memcpy(&half, panel + group * RUSH_GROUP_SCALE_BYTES + 2 * lane, sizeof half);
    return rush_from_bfloat16(half);
}

// Adding to each byte of a quad at once can't carry, since a nibble has room above it.
static void read_levels(int8_t *levels, const char *line, rush_weight_format format) {
    for (int i = 0; i < RUSH_GROUP_FEATURES / 4; i++) {
        uint32_t quad;
        memcpy(&quad, line + (format == RUSH_GROUPED4_WEIGHTS ? i / 2 : i) * RUSH_LINE_BYTES, sizeof quad);
        if (format == RUSH_GROUPED4_WEIGHTS) quad = (quad >> i % 2 * 4 & 0x0f0f0f0f) + 0x78787878;
        if (format != RUSH_INT8_WEIGHTS) quad ^= 0x80808080;
        memcpy(levels + 4 * i, &quad, sizeof quad);
    }
}

// An item is a pick.
static void unpack_outputs(const rush_unpacking_args *a, int64_t begin, int64_t end, void *scratch) {
    const rush_quantized_weight *w = &a->w;
    const int64_t groups = rush_weight_groups(w), group_bytes = rush_group_lines(w->format) * RUSH_LINE_BYTES;
    for (int64_t item = begin; item < end; item++) {
        const int64_t output = a->picks ? a->picks[item] : item, lane = output % RUSH_PANEL_OUTPUTS;
        const char *panel = (const char *)w->data + output / RUSH_PANEL_OUTPUTS * rush_panel_bytes(w);
        const char *lines = panel + rush_panel_header_bytes(w) + 4 * lane;
        for (int64_t g = 0; g < groups; g++) {
            const int64_t at = item * w->features + g * RUSH_GROUP_FEATURES;
            const int64_t count = rush_smaller(w->features - g * RUSH_GROUP_FEATURES, RUSH_GROUP_FEATURES);
            const elem scale = read_scale(panel, lane, g, w->format);
            int8_t levels[RUSH_GROUP_FEATURES];
            read_levels(levels, lines + g * group_bytes, w->format);
            if (a->values) {
                for (int64_t i = 0; i < count; i++) ((elem *)a->values)[at + i] = scale * (elem)levels[i];
            } else {
                memcpy((int8_t *)a->levels + at, levels, count);
                ((elem *)a->scales)[w->format == RUSH_INT8_WEIGHTS ? item : item * groups + g] = scale;
            }
        }
    }
}
RUSH_KERNEL(unpack_outputs, FLOAT32);
#endif
