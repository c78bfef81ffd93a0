// How a quantized weight lies in its bytes. A weight is scale * level, where the level is a small integer.
//
// Files hold these bytes, and every ISA reads them where they lie, so a format never changes: a new layout gets a new
// name. The weight [outputs, features] is cut into panels of 16 outputs, and its features are padded to groups of 32:
//
//     panel    [ header | line | line | ... ]
//     line     [ output 0: 4 features | output 1: the same 4 | ... | output 15 ]       64 bytes
//
//   format      a scale for each     header                                a byte
//   int8        output               16 float32 scales, 16 int32 notes     a signed level
//   grouped8    output and group     16 bfloat16 scales for each group     level + 128
//   grouped4    output and group     the same                              level + 8, twice: a line has 8 features, of
//                                                                          which the first 4 are in the low nibbles
//
// A note is 16 times the sum of the output's levels, plus the panel's run: an even number of lines, perhaps 0, that can
// be summed in 16 bits whatever the input. Headers are padded to 64 bytes. Padding has level 0, and numbers are
// little-endian.
#pragma once

#include "kernels/kernels.h"

typedef enum { RUSH_INT8_WEIGHTS, RUSH_GROUPED8_WEIGHTS, RUSH_GROUPED4_WEIGHTS } rush_weight_format;

typedef struct {
    const void *data;
    rush_weight_format format;
    int64_t outputs, features;
} rush_quantized_weight;

enum { RUSH_PANEL_OUTPUTS = 16, RUSH_GROUP_FEATURES = 32, RUSH_LINE_BYTES = 64, RUSH_GROUP_SCALE_BYTES = 32 };
enum { RUSH_NOTE_FACTOR = 16, RUSH_MOST_INT8_FEATURES = 1 << 17 };  // beyond which a sum could overflow 32 bits

static inline int64_t rush_weight_panels(const rush_quantized_weight *w) {
    return rush_ceil_div(w->outputs, RUSH_PANEL_OUTPUTS);
}
static inline int64_t rush_weight_groups(const rush_quantized_weight *w) {
    return rush_ceil_div(w->features, RUSH_GROUP_FEATURES);
}
static inline int rush_group_lines(rush_weight_format format) { return format == RUSH_GROUPED4_WEIGHTS ? 4 : 8; }

static inline int64_t rush_panel_header_bytes(const rush_quantized_weight *w) {
    if (w->format == RUSH_INT8_WEIGHTS) return 2 * RUSH_LINE_BYTES;
    return rush_round_up(rush_weight_groups(w) * RUSH_GROUP_SCALE_BYTES, RUSH_LINE_BYTES);
}
static inline int64_t rush_panel_bytes(const rush_quantized_weight *w) {
    return rush_panel_header_bytes(w) + rush_weight_groups(w) * rush_group_lines(w->format) * RUSH_LINE_BYTES;
}

// What a byte, or a nibble, holds beyond its level.
static inline int rush_level_offset(rush_weight_format format) {
    return format == RUSH_GROUPED8_WEIGHTS ? 128 : format == RUSH_GROUPED4_WEIGHTS ? 8 : 0;
}
