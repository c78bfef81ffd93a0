// y = x w^T + bias, for rounded rows and a quantized weight, which is read where it lies.
//
// A lane is an output. A step spreads four features of a row across a vector, and multiplies them into a line of the
// weight, so there are no sums across lanes. A tile goes through all the features, and is of one of two kinds:
//
//   rows       A few rows by a strip of outputs. While a strip's tiles run, each fetches its share of the next strip.
//   streams    A lone row takes as long as reading the weight does, and one core reads faster from several places at
//              once. So the row meets a panel from each quarter of the weight.
//
// With no instruction for a whole quad, sums stay in 16 bits for as long as they surely fit, which saves nearly one
// multiplication of every two: for a group of 4-bit weights, and for a run of int8 ones (see layout.h).
#pragma once

#include "kernels/quantized/rounding.h"

typedef struct {
    rush_quantized_weight w;
    const void *rounded, *bias;  // the bias may be NULL
    void *y;                     // [rows, outputs]
    int64_t rows, item_rows;
    bool has_dots;  // the CPU has VNNI, or Arm's dot product
} rush_quantized_product_args;

enum { RUSH_ITEM_OUTPUTS = 32, RUSH_QUANTIZED_TILE_ROWS = 6 };

#ifdef ELEM_BITS

enum { STRIP_VECTORS = LANES == 4 ? 4 : 2, STRIP_OUTPUTS = STRIP_VECTORS * LANES, STRIP_ROWS = 12 / STRIP_VECTORS };
enum { STRIP_PANELS = LANES == 16 ? 2 : 1, STREAM_VECTORS = STRIP_VECTORS / STRIP_PANELS };
enum { WEIGHT_STREAMS = LANES == 4 ? 3 : 4, STREAM_LEAD_BYTES = LANES == 16 ? 1024 : 512 };

typedef enum {
    BY_QUADS,  // with the extension's instruction
    BY_PAIRS,  // widening each step's sums at once
    BY_RUNS,   // widening them after several steps
} summing_method;

// What a tile's code is made for: all are constants.
typedef struct {
    rush_weight_format format;
    summing_method method;
    int height, vectors;  // the first in rows, or in streams
    bool is_streams;
} tile_kind;

typedef struct {
    const char *x;               // rounded rows
    const char *header, *lines;  // at the tile's first output
    int64_t stride;              // from row to row of x, or from stream to stream of the weight
    int64_t panel_stride;        // to a strip's second panel; 0 if the weight ends first
    int64_t groups, run;
    uintptr_t ahead;  // what to fetch next, which may lie beyond the weight
    int64_t ahead_step;
    const elem *bias;
    elem *y;
    int64_t y_stride, bias_stride, outputs;
} quantized_tile;

// Where a tile has got to.
typedef struct {
    const char *x, *lower_x;  // x86 reaches three rows from one register
    const char *line;
    uintptr_t ahead;
    int64_t stride;
} tile_cursor;

#define EACH_SUM UNROLL for (int r = 0; r < kind.height; r++) UNROLL for (int v = 0; v < kind.vectors; v++)
// With 16 registers, the inner sums need them all. Left to itself, the compiler spills some of each kind.
#if VECTOR_BYTES == 32
#define OUTER volatile
#else
#define OUTER
#endif

// ---- Steps

VECTOR tile_cursor start_of_tile(const quantized_tile *t, const tile_kind kind) {
    return (tile_cursor){.x = t->x,
                         .lower_x = kind.height > 3 && !kind.is_streams ? t->x + 3 * t->stride : t->x,
                         .line = t->lines,
                         .ahead = t->ahead,
                         .stride = t->stride};
}

VECTOR const char *in_tile_row(const tile_cursor *at, const tile_kind kind, int r) {
    return kind.is_streams ? at->x : (r < 3 ? at->x : at->lower_x) + r % 3 * at->stride;
}

// From the tile's first weights to those of sum [r][v], in something that has `size` bytes for each output.
VECTOR int64_t weight_offset(const quantized_tile *t, const tile_kind kind, int r, int v, int size) {
    return (kind.is_streams ? r * t->stride : 0) + (STRIP_PANELS > 1 ? v * t->panel_stride : v * LANES * size);
}

// The empty statements hide how the cursor moves, or the compiler would derive more pointers than there are registers.
VECTOR void pass_row_bytes(tile_cursor *at, const tile_kind kind, int bytes) {
    at->x += bytes;
    if (kind.height <= 3 || kind.is_streams) return;
    at->lower_x += bytes;
    __asm__("" : "+r"(at->x), "+r"(at->lower_x), "+r"(at->stride));
}

VECTOR void fetch_ahead(const quantized_tile *t, tile_cursor *at, const tile_kind kind, int64_t step) {
    const int places = kind.is_streams ? kind.height : STRIP_PANELS;
    UNROLL for (int i = 0; i < places; i++)
        __builtin_prefetch((const void *)(uintptr_t)(at->ahead + i * (kind.is_streams ? t->stride : t->panel_stride)));
    at->ahead += step;
    __asm__("" : "+r"(at->line), "+r"(at->ahead));
}

VECTOR mask load_weight_quads(const char *line, rush_weight_format format, int part) {
    const bits quads = (bits)v_load_quads(line);
    if (format == RUSH_GROUPED4_WEIGHTS) return (mask)(quads >> 4 * part & 0x0f0f0f0f);
    return (mask)(format == RUSH_GROUPED8_WEIGHTS && BOTH_BYTES_SIGNED ? quads ^ 0x80808080 : quads);
}

// Adds the products of a line, and moves on. The unsigned bytes are the rows' for int8 weights, and else the weights'.
VECTOR void add_line(mask (*sums)[STRIP_VECTORS], const quantized_tile *t, tile_cursor *at, const tile_kind kind,
                     const bool starts_run) {
    const int parts = kind.format == RUSH_GROUPED4_WEIGHTS ? 2 : 1;
    UNROLL for (int part = 0; part < parts; part++) {
        mask w[STRIP_VECTORS], quad = {0};
        EACH_SUM {
            if (kind.is_streams || !r)
                w[v] = load_weight_quads(at->line + weight_offset(t, kind, r, v, 4), kind.format, part);
            if (!v && !(kind.is_streams && r)) quad = v_spread_quad(in_tile_row(at, kind, r) + 4 * part);
            const mask a = kind.format == RUSH_INT8_WEIGHTS ? quad : w[v];
            const mask b = kind.format == RUSH_INT8_WEIGHTS ? w[v] : quad;
            if (kind.method == BY_QUADS) sums[r][v] = v_dot_quads(sums[r][v], a, b);
            else if (kind.method == BY_PAIRS) sums[r][v] = v_dot_in_lanes(sums[r][v], a, b);
            else sums[r][v] = starts_run && !part ? v_dot_bytes(a, b) : v_dot_in_halves(sums[r][v], a, b);
        }
    }
    pass_row_bytes(at, kind, 4 * parts);
    at->line += RUSH_LINE_BYTES;
    fetch_ahead(t, at, kind, kind.is_streams ? RUSH_LINE_BYTES : t->ahead_step);
}

static __attribute__((noinline)) void store_narrow_tile(elem *y, int64_t stride, const elem *from, int rows,
                                                        int64_t outputs) {
    for (int r = 0; r < rows; r++) memcpy(y + r * stride, from + r * STRIP_OUTPUTS, outputs * sizeof(elem));
}

VECTOR void store_quantized_tile(const quantized_tile *t, const tile_kind kind, OUTER val (*results)[STRIP_VECTORS]) {
    elem spare[STRIP_ROWS * STRIP_OUTPUTS];
    const bool is_whole = kind.is_streams || t->outputs >= STRIP_OUTPUTS;
    elem *const y = is_whole ? t->y : spare;
    const int64_t stride = is_whole ? t->y_stride : STRIP_OUTPUTS, bias_stride = kind.is_streams ? t->bias_stride : 0;
    EACH_SUM v_store(y + r * stride + v * LANES, results[r][v] + v_load(t->bias + r * bias_stride + v * LANES));
    if (!is_whole) store_narrow_tile(t->y, t->y_stride, spare, kind.height, t->outputs);
}

// ---- Tiles. Each returns how far it has fetched.

VECTOR uintptr_t multiply_int8_tile(const quantized_tile *t, const tile_kind kind) {
    mask sums[STRIP_ROWS][STRIP_VECTORS];
    OUTER mask totals[STRIP_ROWS][STRIP_VECTORS];
    OUTER val results[STRIP_ROWS][STRIP_VECTORS];
    tile_cursor at = start_of_tile(t, kind);
    const char *const end = at.line + t->groups * 8 * RUSH_LINE_BYTES;
    UNROLL for (int i = 0; i < 2; i++) fetch_ahead(t, &at, kind, t->ahead_step);  // the header's share
    pass_row_bytes(&at, kind, RUSH_STEP_BYTES);
    if (kind.method == BY_RUNS) {
        EACH_SUM totals[r][v] = (mask){0};
        while (at.line < end) {
            const char *const run_end = at.line + rush_smaller(t->run * RUSH_LINE_BYTES, end - at.line);
            add_line(sums, t, &at, kind, true);
            do add_line(sums, t, &at, kind, false);
            while (at.line < run_end);
            EACH_SUM totals[r][v] = v_add_halves(totals[r][v], sums[r][v]);
        }
    } else {
        EACH_SUM sums[r][v] = (mask){0};
        while (at.line < end) add_line(sums, t, &at, kind, false);
        EACH_SUM totals[r][v] = sums[r][v];
    }
    EACH_SUM {
        const char *row = t->x + (kind.is_streams ? 0 : r * t->stride);
        const char *header = t->header + weight_offset(t, kind, r, v, 4);
        const mask level_sums = v_load_quads(header + RUSH_LINE_BYTES) >> 4;
        const val steps = (val)v_spread_quad(row) * (val)v_load_quads(header);
        results[r][v] = v_from_integers(totals[r][v] - v_spread_quad(row + 4) * level_sums) * steps;
    }
    store_quantized_tile(t, kind, results);
    return at.ahead;
}

VECTOR uintptr_t multiply_grouped_tile(const quantized_tile *t, const tile_kind kind) {
    const int lines = rush_group_lines(kind.format);
    OUTER val results[STRIP_ROWS][STRIP_VECTORS];
    tile_cursor at = start_of_tile(t, kind);
    const char *scales = t->header, *const end = scales + t->groups * RUSH_GROUP_SCALE_BYTES;
    EACH_SUM results[r][v] = v_const(0);
    for (; scales < end; scales += RUSH_GROUP_SCALE_BYTES) {
        mask sums[STRIP_ROWS][STRIP_VECTORS];
        val weight_steps[STRIP_VECTORS];
        fetch_ahead(t, &at, kind, (t->ahead_step + 1) / 2);  // the scales' share
        EACH_SUM sums[r][v] = v_spread_quad(in_tile_row(&at, kind, r) + 4);
        pass_row_bytes(&at, kind, RUSH_STEP_BYTES);
        if (kind.method == BY_RUNS) add_line(sums, t, &at, kind, true);
        const char *const group_end = at.line + (lines - (kind.method == BY_RUNS)) * RUSH_LINE_BYTES;
        do add_line(sums, t, &at, kind, false);
        while (at.line < group_end);
        EACH_SUM {
            const char *group = in_tile_row(&at, kind, r) - RUSH_ROUNDED_GROUP_BYTES;
            if (kind.is_streams || !r) weight_steps[v] = v_load_upper_halves(scales + weight_offset(t, kind, r, v, 2));
            const mask sum = kind.method == BY_RUNS ? v_add_halves(v_spread_quad(group + 4), sums[r][v]) : sums[r][v];
            const val steps = (val)v_spread_quad(group) * weight_steps[v];
            results[r][v] = v_accumulate(v_from_integers(sum), steps, results[r][v]);
        }
    }
    store_quantized_tile(t, kind, results);
    return at.ahead;
}

// Moves t on to the next rows, and returns how many it did.
VECTOR int multiply_tile_of(quantized_tile *t, tile_kind kind, const int height) {
    kind.height = height;
    kind.vectors = kind.is_streams ? STREAM_VECTORS : STRIP_VECTORS;
    UNROLL for (int r = 0; r < height; r++) __builtin_prefetch(t->y + r * t->y_stride, 1);
    t->ahead = kind.format == RUSH_INT8_WEIGHTS ? multiply_int8_tile(t, kind) : multiply_grouped_tile(t, kind);
    if (!kind.is_streams) {
        t->x += height * t->stride;
        t->y += height * t->y_stride;
    }
    return height;
}

// ---- Strips. With 0 rows, the tile is one of streams.

// Sums by pairs need a register for their ones, and eight rows are best done as two fours.
VECTOR void multiply_strip_by(quantized_tile t, int64_t rows, rush_weight_format format, summing_method method) {
    const tile_kind kind = {.format = format, .method = method};
    const int tallest = STRIP_ROWS > 4 && method == BY_PAIRS ? 4 : STRIP_ROWS;
    if (!rows && !(format == RUSH_INT8_WEIGHTS && method == BY_RUNS))
        multiply_tile_of(&t, (tile_kind){.format = format, .method = method, .is_streams = true}, WEIGHT_STREAMS);
    while (rows > 0) {
        if (rows >= tallest && !(tallest > 4 && rows == 8)) rows -= multiply_tile_of(&t, kind, tallest);
        else if (tallest > 4 && rows >= 4) rows -= multiply_tile_of(&t, kind, 4);
        else if (rows >= 2) rows -= multiply_tile_of(&t, kind, 2);
        else rows -= multiply_tile_of(&t, kind, 1);
    }
}

// Functions of their own, so that each has all the registers.
static __attribute__((noinline)) void multiply_strip_by_pairs(const quantized_tile *t, int64_t rows,
                                                              rush_weight_format format) {
    if (format == RUSH_INT8_WEIGHTS) multiply_strip_by(*t, rows, RUSH_INT8_WEIGHTS, BY_PAIRS);
    else multiply_strip_by(*t, rows, RUSH_GROUPED8_WEIGHTS, BY_PAIRS);
}
static __attribute__((noinline)) void multiply_strip_by_runs(const quantized_tile *t, int64_t rows,
                                                             rush_weight_format format) {
    if (format == RUSH_INT8_WEIGHTS) multiply_strip_by(*t, rows, RUSH_INT8_WEIGHTS, BY_RUNS);
    else multiply_strip_by(*t, rows, RUSH_GROUPED4_WEIGHTS, BY_RUNS);
}
static __attribute__((noinline)) void multiply_strip_by_quads(const quantized_tile *t, int64_t rows,
                                                              rush_weight_format format) {
    if (format == RUSH_INT8_WEIGHTS) multiply_strip_by(*t, rows, RUSH_INT8_WEIGHTS, BY_QUADS);
    else if (format == RUSH_GROUPED8_WEIGHTS) multiply_strip_by(*t, rows, RUSH_GROUPED8_WEIGHTS, BY_QUADS);
    else multiply_strip_by(*t, rows, RUSH_GROUPED4_WEIGHTS, BY_QUADS);
}

// The library asks the CPU. Emitted code, which has no RUSH_ISA, goes by what it is compiled for.
VECTOR bool uses_quad_dots(const rush_quantized_product_args *a) {
#if defined(RUSH_ISA)
    return HAS_QUAD_DOTS && a->has_dots;
#elif (VECTOR_BYTES == 64 && defined(__AVX512VNNI__)) || (VECTOR_BYTES == 32 && defined(__AVXVNNI__))
    return true;
#elif defined(__ARM_FEATURE_DOTPROD)
    return HAS_QUAD_DOTS;
#else
    return false;
#endif
}

VECTOR void multiply_byte_strip(const rush_quantized_product_args *a, const quantized_tile *t, int64_t rows) {
    if (uses_quad_dots(a)) multiply_strip_by_quads(t, rows, a->w.format);
    else if (t->run || a->w.format == RUSH_GROUPED4_WEIGHTS) multiply_strip_by_runs(t, rows, a->w.format);
    else multiply_strip_by_pairs(t, rows, a->w.format);
}

// ---- Ranges of outputs

// A tile at that output and row. Its bias is `zeros` if there is none. What it fetches starts at its panel.
VECTOR quantized_tile tile_at(const rush_quantized_product_args *a, int64_t row, int64_t output, const elem *zeros) {
    const rush_quantized_weight *w = &a->w;
    const int64_t lane = output % RUSH_PANEL_OUTPUTS;
    const char *panel = (const char *)w->data + output / RUSH_PANEL_OUTPUTS * rush_panel_bytes(w);
    return (quantized_tile){.x = (const char *)a->rounded + row * rush_rounded_row_bytes(w),
                            .header = panel + lane * (w->format == RUSH_INT8_WEIGHTS ? 4 : 2),
                            .lines = panel + rush_panel_header_bytes(w) + lane * 4,
                            .groups = rush_weight_groups(w),
                            .ahead = (uintptr_t)panel,
                            .bias = a->bias ? (const elem *)a->bias + output : zeros,
                            .y = (elem *)a->y + row * w->outputs + output,
                            .outputs = w->outputs - output};
}

// As many whole panels as make streams of one length. Returns the first output that is left.
static int64_t multiply_in_streams(const rush_quantized_product_args *a, int64_t row, int64_t first, int64_t end) {
    const int64_t panels = (end - first) / RUSH_PANEL_OUTPUTS / WEIGHT_STREAMS, length = panels * RUSH_PANEL_OUTPUTS;
    const elem zeros[STRIP_OUTPUTS] = {0};
    for (int64_t output = first; output < first + length; output += STREAM_VECTORS * LANES) {
        quantized_tile t = tile_at(a, row, output, zeros);
        t.stride = panels * rush_panel_bytes(&a->w);
        t.ahead += rush_panel_header_bytes(&a->w) + STREAM_LEAD_BYTES;
        t.ahead_step = RUSH_LINE_BYTES;
        t.y_stride = length;
        t.bias_stride = a->bias ? length : 0;
        multiply_byte_strip(a, &t, 0);
    }
    return first + WEIGHT_STREAMS * length;
}

VECTOR int64_t run_of_panel(const char *header) { return (uint8_t)header[RUSH_LINE_BYTES] & (RUSH_NOTE_FACTOR - 2); }

// Outputs [first, end) of `rows` rows from `row` on. `first` is a multiple of RUSH_ITEM_OUTPUTS.
static void multiply_quantized(const rush_quantized_product_args *a, int64_t row, int64_t rows, int64_t first,
                               int64_t end) {
    const int64_t panel_bytes = rush_panel_bytes(&a->w);
    const int64_t ahead_step = rush_ceil_div(RUSH_LINE_BYTES, rush_ceil_div(rows, STRIP_ROWS));
    if (rows == 1) first = multiply_in_streams(a, row, first, end);
    for (; first < end; first += STRIP_OUTPUTS) {
        elem bias[STRIP_OUTPUTS] = {0};
        quantized_tile t = tile_at(a, row, first, bias);
        if (a->bias && t.outputs < STRIP_OUTPUTS) t.bias = memcpy(bias, t.bias, t.outputs * sizeof(elem));
        t.stride = rush_rounded_row_bytes(&a->w);
        t.panel_stride = STRIP_PANELS > 1 && t.outputs > RUSH_PANEL_OUTPUTS ? panel_bytes : 0;
        t.ahead += STRIP_PANELS * panel_bytes;
        t.ahead_step = ahead_step;
        t.y_stride = a->w.outputs;
        if (a->w.format == RUSH_INT8_WEIGHTS)
            t.run = rush_smaller(run_of_panel(t.header), run_of_panel(t.header + t.panel_stride));
        multiply_byte_strip(a, &t, rows);
    }
}

// An item is RUSH_ITEM_OUTPUTS outputs of a block of rows, which stays in L2 while the weight goes by.
static void quantized_product(const rush_quantized_product_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t across = rush_ceil_div(a->w.outputs, RUSH_ITEM_OUTPUTS);
    for (int64_t item = begin, count; item < end; item += count) {
        const int64_t row = item / across * a->item_rows, first = item % across * RUSH_ITEM_OUTPUTS;
        count = rush_smaller(end - item, across - item % across);
        multiply_quantized(a, row, rush_smaller(a->item_rows, a->rows - row), first,
                           rush_smaller(first + count * RUSH_ITEM_OUTPUTS, a->w.outputs));
    }
}
RUSH_KERNEL(quantized_product, FLOAT32);

#undef OUTER
#undef EACH_SUM
#endif
