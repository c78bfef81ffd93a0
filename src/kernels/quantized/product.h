// y = x w^T + bias, for rounded rows and a quantized weight, which is read where it lies.
//
// A lane is an output. A step spreads four features of a row across a vector, and multiplies them into a line of the
// weight, so there are no sums across lanes, and one row is done as many are. A tile is a few rows by a strip of
// outputs, through all the features. While a strip's tiles run, each fetches its share of the next strip.
//
// With no instruction for a whole quad, sums stay in 16 bits for as long as they surely fit, which saves one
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
enum { STRIP_PANELS = (STRIP_OUTPUTS + RUSH_PANEL_OUTPUTS - 1) / RUSH_PANEL_OUTPUTS };

typedef enum {
    BY_QUADS,  // with the extension's instruction
    BY_PAIRS,  // widening each step's sums at once
    BY_RUNS,   // widening them after several steps
} summing_method;

typedef struct {
    const char *x;  // rounded rows
    int64_t x_stride, groups;
    const char *header, *lines;  // at the strip's first output
    int64_t panel_stride;        // to a strip's second panel; 0 if the weight ends first
    int64_t run;
    uintptr_t ahead;  // what to fetch next, which may lie beyond the weight
    int64_t ahead_step, strip_bytes;
    const elem *bias;
    elem *y;
    int64_t y_stride, outputs;
} quantized_tile;

#define EACH_SUM UNROLL for (int r = 0; r < rows; r++) UNROLL for (int v = 0; v < STRIP_VECTORS; v++)
// With 16 registers, the inner sums need them all. Left to itself, the compiler spills some of each kind.
#if VECTOR_BYTES == 32
#define OUTER volatile
#else
#define OUTER
#endif

// From a strip's first vector to vector v, in something that has `size` bytes for each output.
VECTOR int64_t strip_offset(const quantized_tile *t, int v, int size) {
    return STRIP_PANELS > 1 ? v * t->panel_stride : v * LANES * size;
}

VECTOR void fetch_strip_line(const quantized_tile *t, uintptr_t address) {
    UNROLL for (int p = 0; p < STRIP_PANELS; p++) __builtin_prefetch((const void *)(address + p * t->panel_stride));
}

// A place in each of a tile's rows. x86 reaches three rows from one register, if the compiler doesn't know better.
typedef struct {
    const char *first, *fourth;
    int64_t stride;
} row_cursor;

VECTOR const char *in_row(const row_cursor *x, int r) { return (r < 3 ? x->first : x->fourth) + r % 3 * x->stride; }
VECTOR void advance_cursor(row_cursor *x, const int rows, int bytes) {
    x->first += bytes;
    if (rows <= 3) return;
    x->fourth += bytes;
    __asm__("" : "+r"(x->first), "+r"(x->fourth), "+r"(x->stride));
}

// Where a tile has got to.
typedef struct {
    row_cursor x;
    const char *line;
    uintptr_t ahead;
} tile_cursor;

VECTOR tile_cursor start_of_tile(const quantized_tile *t, const int rows) {
    return (tile_cursor){.x = {.first = t->x, .fourth = rows > 3 ? t->x + 3 * t->x_stride : NULL, .stride = t->x_stride},
                         .line = t->lines,
                         .ahead = t->ahead};
}

// Adds the products of a line, and moves on. The unsigned bytes are the rows' for int8 weights, and else the weights'.
VECTOR void add_line(mask (*sums)[STRIP_VECTORS], const int rows, const quantized_tile *t, tile_cursor *at,
                     const rush_weight_format format, const summing_method method, const bool starts_run) {
    const int parts = format == RUSH_GROUPED4_WEIGHTS ? 2 : 1;
    fetch_strip_line(t, at->ahead);
    UNROLL for (int part = 0; part < parts; part++) {
        mask w[STRIP_VECTORS];
        UNROLL for (int v = 0; v < STRIP_VECTORS; v++) {
            w[v] = v_load_quads(at->line + strip_offset(t, v, 4));
            if (format == RUSH_GROUPED4_WEIGHTS) w[v] = (mask)((bits)w[v] >> 4 * part & 0x0f0f0f0f);
            if (format == RUSH_GROUPED8_WEIGHTS && BOTH_BYTES_SIGNED) w[v] = (mask)((bits)w[v] ^ 0x80808080);
        }
        EACH_SUM {
            const mask quad = v_spread_quad(in_row(&at->x, r) + 4 * part);
            const mask a = format == RUSH_INT8_WEIGHTS ? quad : w[v], b = format == RUSH_INT8_WEIGHTS ? w[v] : quad;
            if (method == BY_QUADS) sums[r][v] = v_dot_quads(sums[r][v], a, b);
            else if (method == BY_PAIRS) sums[r][v] = v_dot_in_lanes(sums[r][v], a, b);
            else sums[r][v] = starts_run && !part ? v_dot_bytes(a, b) : v_dot_in_halves(sums[r][v], a, b);
        }
    }
    advance_cursor(&at->x, rows, 4 * parts);
    at->line += RUSH_LINE_BYTES;
    at->ahead += t->ahead_step;
    __asm__("" : "+r"(at->line), "+r"(at->ahead));
}

static __attribute__((noinline)) void store_narrow_tile(elem *y, int64_t stride, const elem *from, int rows,
                                                        int64_t outputs) {
    for (int r = 0; r < rows; r++) memcpy(y + r * stride, from + r * STRIP_OUTPUTS, outputs * sizeof(elem));
}

VECTOR void store_quantized_tile(const quantized_tile *t, const int rows, OUTER val (*results)[STRIP_VECTORS]) {
    elem spare[STRIP_ROWS * STRIP_OUTPUTS];
    const bool is_whole = t->outputs >= STRIP_OUTPUTS;
    elem *const y = is_whole ? t->y : spare;
    const int64_t stride = is_whole ? t->y_stride : STRIP_OUTPUTS;
    EACH_SUM v_store(y + r * stride + v * LANES, results[r][v] + v_load(t->bias + v * LANES));
    if (!is_whole) store_narrow_tile(t->y, t->y_stride, spare, rows, t->outputs);
}

// ---- The tiles

VECTOR void multiply_int8_tile(const quantized_tile *t, const int rows, const summing_method method) {
    mask sums[STRIP_ROWS][STRIP_VECTORS];
    OUTER mask totals[STRIP_ROWS][STRIP_VECTORS];
    OUTER val results[STRIP_ROWS][STRIP_VECTORS];
    tile_cursor at = start_of_tile(t, rows);
    const char *const end = at.line + t->groups * 8 * RUSH_LINE_BYTES;
    fetch_strip_line(t, (uintptr_t)t->header + t->strip_bytes);
    fetch_strip_line(t, (uintptr_t)t->header + t->strip_bytes + RUSH_LINE_BYTES);
    advance_cursor(&at.x, rows, RUSH_STEP_BYTES);
    if (method == BY_RUNS) {
        EACH_SUM totals[r][v] = (mask){0};
        while (at.line < end) {
            const char *const run_end = at.line + rush_smaller(t->run * RUSH_LINE_BYTES, end - at.line);
            add_line(sums, rows, t, &at, RUSH_INT8_WEIGHTS, method, true);
            do add_line(sums, rows, t, &at, RUSH_INT8_WEIGHTS, method, false);
            while (at.line < run_end);
            EACH_SUM totals[r][v] = v_add_halves(totals[r][v], sums[r][v]);
        }
    } else {
        EACH_SUM sums[r][v] = (mask){0};
        while (at.line < end) add_line(sums, rows, t, &at, RUSH_INT8_WEIGHTS, method, false);
        EACH_SUM totals[r][v] = sums[r][v];
    }
    EACH_SUM {
        const char *row = t->x + r * t->x_stride, *header = t->header + strip_offset(t, v, 4);
        const mask level_sums = v_load_quads(header + RUSH_LINE_BYTES) >> 4;
        const val steps = (val)v_spread_quad(row) * (val)v_load_quads(header);
        results[r][v] = v_from_integers(totals[r][v] - v_spread_quad(row + 4) * level_sums) * steps;
    }
    store_quantized_tile(t, rows, results);
}

VECTOR void multiply_grouped_tile(const quantized_tile *t, const int rows, const rush_weight_format format,
                                  const summing_method method) {
    const int lines = rush_group_lines(format);
    OUTER val results[STRIP_ROWS][STRIP_VECTORS];
    tile_cursor at = start_of_tile(t, rows);
    const char *scales = t->header, *const end = scales + t->groups * RUSH_GROUP_SCALE_BYTES;
    EACH_SUM results[r][v] = v_const(0);
    for (; scales < end; scales += RUSH_GROUP_SCALE_BYTES) {
        mask sums[STRIP_ROWS][STRIP_VECTORS];
        fetch_strip_line(t, (uintptr_t)scales + t->strip_bytes);
        EACH_SUM sums[r][v] = v_spread_quad(in_row(&at.x, r) + 4);
        advance_cursor(&at.x, rows, RUSH_STEP_BYTES);
        if (rows == 1 || method == BY_RUNS) {
            UNROLL for (int i = 0; i < lines; i++) add_line(sums, rows, t, &at, format, method, i == 0);
        } else {
            _Pragma("GCC unroll 1") for (int i = 0; i < lines; i++) add_line(sums, rows, t, &at, format, method, false);
        }
        val weight_steps[STRIP_VECTORS];
        UNROLL for (int v = 0; v < STRIP_VECTORS; v++) weight_steps[v] = v_load_upper_halves(scales + strip_offset(t, v, 2));
        EACH_SUM {
            const char *group = in_row(&at.x, r) - RUSH_ROUNDED_GROUP_BYTES;
            const mask sum = method == BY_RUNS ? v_add_halves(v_spread_quad(group + 4), sums[r][v]) : sums[r][v];
            const val steps = (val)v_spread_quad(group) * weight_steps[v];
            results[r][v] = v_accumulate(v_from_integers(sum), steps, results[r][v]);
        }
    }
    store_quantized_tile(t, rows, results);
}

VECTOR int64_t multiply_tile_of(quantized_tile *t, const int rows, const rush_weight_format format,
                                const summing_method method) {
    UNROLL for (int r = 0; r < rows; r++) __builtin_prefetch(t->y + r * t->y_stride, 1);
    if (format == RUSH_INT8_WEIGHTS) multiply_int8_tile(t, rows, method);
    else multiply_grouped_tile(t, rows, format, method);
    t->x += rows * t->x_stride;
    t->y += rows * t->y_stride;
    t->ahead += t->ahead_step * t->groups * rush_group_lines(format);
    return rows;
}

// ---- A strip

// Tiles have STRIP_ROWS, 4, 2 or 1 rows. Eight rows are better done as two fours.
VECTOR int next_tile_rows(int64_t left, const summing_method method) {
    if (STRIP_ROWS < 4 ? left >= STRIP_ROWS : left >= STRIP_ROWS && left != 8 && method != BY_PAIRS) return STRIP_ROWS;
    return left >= 4 ? 4 : left >= 2 ? 2 : 1;
}

VECTOR void multiply_strip_by(quantized_tile t, int64_t left, const rush_weight_format format,
                              const summing_method method) {
    while (left > 0) {
        const int rows = next_tile_rows(left, method);
        if (rows == STRIP_ROWS) left -= multiply_tile_of(&t, STRIP_ROWS, format, method);
        else if (STRIP_ROWS > 4 && rows == 4) left -= multiply_tile_of(&t, 4, format, method);
        else if (rows == 2) left -= multiply_tile_of(&t, 2, format, method);
        else left -= multiply_tile_of(&t, 1, format, method);
    }
}

// Functions of their own, so that each has all the registers.
static __attribute__((noinline)) void multiply_int8_strip(const quantized_tile *t, int64_t rows) {
    if (t->run) multiply_strip_by(*t, rows, RUSH_INT8_WEIGHTS, BY_RUNS);
    else multiply_strip_by(*t, rows, RUSH_INT8_WEIGHTS, BY_PAIRS);
}
static __attribute__((noinline)) void multiply_grouped8_strip(const quantized_tile *t, int64_t rows) {
    multiply_strip_by(*t, rows, RUSH_GROUPED8_WEIGHTS, BY_PAIRS);
}
static __attribute__((noinline)) void multiply_grouped4_strip(const quantized_tile *t, int64_t rows) {
    multiply_strip_by(*t, rows, RUSH_GROUPED4_WEIGHTS, BY_RUNS);
}
static __attribute__((noinline)) void multiply_strip_by_quads(const quantized_tile *t, int64_t rows,
                                                              rush_weight_format format) {
    if (format == RUSH_INT8_WEIGHTS) multiply_strip_by(*t, rows, RUSH_INT8_WEIGHTS, BY_QUADS);
    else if (format == RUSH_GROUPED8_WEIGHTS) multiply_strip_by(*t, rows, RUSH_GROUPED8_WEIGHTS, BY_QUADS);
    else multiply_strip_by(*t, rows, RUSH_GROUPED4_WEIGHTS, BY_QUADS);
}

VECTOR int64_t run_of_panel(const char *header) { return (uint8_t)header[RUSH_LINE_BYTES] & (RUSH_NOTE_FACTOR - 2); }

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

// Outputs [first, end) of `rows` rows from first_row on. `first` is a multiple of RUSH_ITEM_OUTPUTS.
static void multiply_quantized(const rush_quantized_product_args *a, int64_t first_row, int64_t rows, int64_t first,
                               int64_t end) {
    const rush_quantized_weight *w = &a->w;
    const int64_t panel_bytes = rush_panel_bytes(w), header_bytes = rush_panel_header_bytes(w);
    quantized_tile t = {.x_stride = rush_rounded_row_bytes(w),
                        .groups = rush_weight_groups(w),
                        .ahead_step = rush_ceil_div(RUSH_LINE_BYTES, rush_ceil_div(rows, STRIP_ROWS)),
                        .strip_bytes = STRIP_PANELS * panel_bytes,
                        .y_stride = w->outputs};
    t.x = (const char *)a->rounded + first_row * t.x_stride;
    for (; first < end; first += STRIP_OUTPUTS) {
        const char *panel = (const char *)w->data + first / RUSH_PANEL_OUTPUTS * panel_bytes;
        const int64_t lane = first % RUSH_PANEL_OUTPUTS;
        elem bias[STRIP_OUTPUTS] = {0};
        t.outputs = w->outputs - first;
        t.header = panel + lane * (w->format == RUSH_INT8_WEIGHTS ? 4 : 2);
        t.lines = panel + header_bytes + lane * 4;
        t.panel_stride = STRIP_PANELS > 1 && t.outputs > RUSH_PANEL_OUTPUTS ? panel_bytes : 0;
        t.ahead = (uintptr_t)t.lines + t.strip_bytes;
        t.y = (elem *)a->y + first_row * w->outputs + first;
        t.bias = a->bias && t.outputs >= STRIP_OUTPUTS ? (const elem *)a->bias + first : bias;
        if (a->bias && t.outputs < STRIP_OUTPUTS) memcpy(bias, (const elem *)a->bias + first, t.outputs * sizeof(elem));
        if (uses_quad_dots(a)) {
            multiply_strip_by_quads(&t, rows, w->format);
        } else if (w->format == RUSH_INT8_WEIGHTS) {
            t.run = rush_smaller(run_of_panel(panel), run_of_panel(panel + t.panel_stride));
            multiply_int8_strip(&t, rows);
        } else if (w->format == RUSH_GROUPED8_WEIGHTS) {
            multiply_grouped8_strip(&t, rows);
        } else {
            multiply_grouped4_strip(&t, rows);
        }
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
