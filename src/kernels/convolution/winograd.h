// 3x3 convolution by minimal filtering (Lavin and Gray, 2016). A tile of 2x2 results takes 16 multiplications, and one
// of 4x4 takes 36, where the direct way takes 36 and 144.
//
//     y = A'[sum over channels of (G w G') * (B' x B)]A        dw = G'[sum over tiles of (B' x B) * (A dy A')]G
//
// Each point of those sums is a matrix product, and each operand has a plane for each point. The products take a block
// of input channels at a time, whose planes lie together, so every operand is read as one stream.
#pragma once

#include "kernels/convolution/correlation.h"

// A correlation of one group through a 3x3 window. Its x is packed [batch, height, width, inputs].
typedef struct {
    rush_correlation c;
    int64_t inputs, height, width, padding[2];
    int64_t tile;                 // its side: 2, or 4 for float32
    int64_t tiles, chunk;         // in all, and at a time
    int64_t depth;                // the inputs in a block, a multiple of RUSH_WINOGRAD_STAGED
    bool flipped;                 // the window is read backwards
    bool inputs_last;             // in the order of the points of the weights' gradient
    _Atomic int64_t *zeros_left;  // how many more weights may be zero. Below none, the kernels give up
    _Atomic bool *overflowed;     // a result is not finite
} rush_winograd;

// The inputs whose taps are copied into lanes at once; and the outputs in a block of the weights' gradient.
enum { RUSH_WINOGRAD_STAGED = 16, RUSH_WINOGRAD_OUTPUTS = 64 };

static inline int64_t rush_winograd_points(const rush_winograd *a) { return (a->tile + 2) * (a->tile + 2); }
static inline int64_t rush_winograd_blocks(const rush_winograd *a) { return rush_ceil_div(a->inputs, a->depth); }

// An odd number of cache lines, so that the planes don't meet in one set.
static inline int64_t rush_winograd_plane(int64_t rows, int64_t columns) {
    return rush_round_up(rows * columns, 32) + 16;
}

// The elements in a block of a panel of transformed weights.
static inline int64_t rush_winograd_weights(const rush_winograd *a, int64_t panel) {
    return rush_winograd_points(a) * rush_winograd_plane(a->depth, panel);
}

// Where the scratch has its parts, in elements. Two tables of a chunk's pixels come last.
typedef struct {
    int64_t results, points, zeros, weights, tables;
} rush_winograd_layout;

// With room for so many blocks of transformed inputs, and of weights. The products come first.
static inline rush_winograd_layout rush_lay_out_winograd(const rush_winograd *a, int64_t panel, int64_t input_blocks,
                                                         int64_t weight_blocks) {
    rush_winograd_layout l = {.results = rush_winograd_points(a) * rush_winograd_plane(a->chunk, panel)};
    l.points = l.results + rush_round_up(a->tile * a->tile * a->chunk * panel, 16);
    l.zeros = l.points + input_blocks * rush_winograd_points(a) * rush_winograd_plane(a->chunk, a->depth);
    l.weights = l.zeros + input_blocks * a->depth;
    l.tables = l.weights + weight_blocks * rush_winograd_weights(a, panel);
    return l;
}

static inline size_t rush_winograd_scratch(const rush_winograd *a, rush_winograd_layout l, size_t element_size) {
    return l.tables * element_size + 2 * a->tile * a->tile * a->chunk * sizeof(int64_t);
}

#ifdef ELEM_BITS
#include "kernels/convolution/direct.h"
#include "kernels/convolution/winograd_matrices.h"
#include "kernels/linalg/microkernel.h"

enum { MOST_POINTS = 36 };

// Calls a VECTOR function with the tile's side as a constant.
#define WITH_TILE(a, function, ...) \
    (ELEM_BITS == 32 && (a)->tile == 4 ? function(4, __VA_ARGS__) : function(2, __VA_ARGS__))

typedef struct {
    elem *products;  // [points, chunk, PANEL]
    elem *results;   // [chunk, tile, tile, PANEL]
    elem *points;    // [blocks, points, chunk, depth]
    elem *zeros, *weights;
    int64_t product_plane, point_plane, weight_plane;
    int64_t pixels, *in_y, *places;  // the chunk's results that exist, in y's own order, and their rows of `results`
} winograd_room;

static winograd_room winograd_room_in(elem *scratch, const rush_winograd *a, int64_t input_blocks,
                                      int64_t weight_blocks) {
    const rush_winograd_layout l = rush_lay_out_winograd(a, PANEL, input_blocks, weight_blocks);
    memset(scratch + l.zeros, 0, input_blocks * a->depth * sizeof(elem));
    return (winograd_room){.products = scratch,
                           .results = scratch + l.results,
                           .points = scratch + l.points,
                           .zeros = scratch + l.zeros,
                           .weights = scratch + l.weights,
                           .product_plane = rush_winograd_plane(a->chunk, PANEL),
                           .point_plane = rush_winograd_plane(a->chunk, a->depth),
                           .weight_plane = rush_winograd_plane(a->depth, PANEL),
                           .in_y = (int64_t *)(scratch + l.tables),
                           .places = (int64_t *)(scratch + l.tables) + a->tile * a->tile * a->chunk};
}

// ---- Transforms. Each takes a square one way as it loads it, and the other way as it stores it.

typedef void tile_matrix(int tile, val *v, int n);

// For a square whose columns have been transformed.
VECTOR void store_points(const int tile, tile_matrix *times, val *square, elem *points, int64_t plane) {
    UNROLL for (int i = 0; i < tile + 2; i++) {
        times(tile, square + i * (tile + 2), 1);
        UNROLL for (int j = 0; j < tile + 2; j++, points += plane) v_store(points, square[i * (tile + 2) + j]);
    }
}

// From `given` x `given` vectors that are `step` apart.
VECTOR void make_points(const int tile, tile_matrix *times, const int given, const elem *from, int64_t step,
                        elem *points, int64_t plane) {
    val square[MOST_POINTS];
    UNROLL for (int j = 0; j < given; j++) {
        UNROLL for (int i = 0; i < given; i++) square[i * (tile + 2) + j] = v_load(from + (i * given + j) * step);
        times(tile, square + j, tile + 2);
    }
    store_points(tile, times, square, points, plane);
}

// To `wanted` x `wanted` vectors that are `step` apart. Returns their sum without the bias.
VECTOR val reduce_points(const int tile, tile_matrix *times, const int wanted, const elem *points, int64_t plane,
                         val bias, elem *to, int64_t step) {
    val square[MOST_POINTS], total = v_const(0);
    UNROLL for (int i = 0; i < tile + 2; i++) {
        UNROLL for (int j = 0; j < tile + 2; j++, points += plane) square[i * (tile + 2) + j] = v_load(points);
        times(tile, square + i * (tile + 2), 1);
    }
    UNROLL for (int j = 0; j < wanted; j++) {
        times(tile, square + j, tile + 2);
        val column = square[j];
        UNROLL for (int i = 0; i < wanted; i++) {
            if (i) column += square[i * (tile + 2) + j];
            v_store(to + (i * wanted + j) * step, square[i * (tile + 2) + j] + bias);
        }
        total += column;
    }
    return total;
}

VECTOR void spread_tile(const int tile, const elem *results, elem *points, int64_t plane) {
    make_points(tile, times_a, tile, results, PANEL, points, plane);
}
VECTOR val reduce_tile(const int tile, const elem *points, int64_t plane, val bias, elem *results) {
    return reduce_points(tile, times_a_transposed, tile, points, plane, bias, results, PANEL);
}

// Makes the points of the tile whose corner is at that row and column of `image`, for n channels.
VECTOR void transform_tile(const int tile, const rush_winograd *a, const winograd_room *r, const elem *image,
                           int64_t top, int64_t first_column, int64_t n, elem *points) {
    const int64_t plane = r->point_plane, depth = a->depth;
    const elem *x[MOST_POINTS];
    for (int i = 0; i < tile + 2; i++) {
        const int64_t h = top + i, width = (uint64_t)h < (uint64_t)a->height ? a->width : 0;
        UNROLL for (int j = 0; j < tile + 2; j++) {
            const int64_t w = first_column + j;
            x[i * (tile + 2) + j] = (uint64_t)w < (uint64_t)width ? image + (h * width + w) * a->inputs : r->zeros;
        }
    }
    for (int64_t first = 0; first < n; first += depth, points += (tile + 2) * (tile + 2) * plane) {
        EACH_VECTOR(rush_smaller(depth, n - first), {
            val square[MOST_POINTS];
            UNROLL for (int w = 0; w < tile + 2; w++) {
                UNROLL for (int k = w; k < (tile + 2) * (tile + 2); k += tile + 2) square[k] =
                    v_load_some(x[k] + first + i, left);
                times_b(tile, square + w, tile + 2);
            }
            store_points(tile, times_b, square, points + i, plane);
        });
    }
}

// Transforms `count` tiles of x, for n channels from `channel` on, and lists their results.
static void take_tiles(const rush_winograd *a, winograd_room *r, int64_t first, int64_t count, int64_t channel,
                       int64_t n) {
    const rush_lattice y = a->c.y.at;
    const int64_t tile = a->tile, across = rush_ceil_div(y.size[3], tile), down = rush_ceil_div(y.size[2], tile);
    int64_t *in_y = r->in_y, *places = r->places;
    for (int64_t done = 0, run; done < count; done += run) {
        const int64_t column = (first + done) % across, row = (first + done) / across % down,
                      sample = (first + done) / across / down;
        run = rush_smaller(count - done, across - column);
        const int64_t width = rush_smaller(run * tile, y.size[3] - column * tile);
        for (int64_t i = 0; i < rush_smaller(tile, y.size[2] - row * tile); i++) {
            const int64_t start = sample * y.stride[0] + (row * tile + i) * y.stride[2] + column * tile * y.stride[3];
            for (int64_t w = 0; w < width; w++) {
                *in_y++ = start + w * y.stride[3];
                *places++ = (done * tile + i + (w & -tile)) * tile + (w & (tile - 1));
            }
        }
        const elem *image = (const elem *)a->c.x + sample * a->height * a->width * a->inputs + channel;
        for (int64_t t = 0; t < run; t++)
            WITH_TILE(a, transform_tile, a, r, image, row * tile - a->padding[0], (column + t) * tile - a->padding[1],
                      n, r->points + (done + t) * a->depth);
    }
    r->pixels = in_y - r->in_y;
}

static void move_results(bool stores, const rush_winograd *a, const winograd_room *r, panel p) {
    const rush_sheet *y = &a->c.y;
    for (int64_t j = 0; j < p.width; j += LANES) {
        const lane_view v = {.block = r->results + j,
                             .pitch = PANEL,
                             .places = r->places,
                             .data = (elem *)y->data + (p.first + j) * y->channel,
                             .offsets = r->in_y,
                             .lane_stride = y->channel,
                             .lanes = p.width - j};
        (stores ? store_lanes : load_lanes)(&v, r->pixels);
    }
}

enum { STAGED_TAPS = 9 * RUSH_WINOGRAD_STAGED };

// Copies the taps of `count` inputs into lanes, by runs of neighbours in memory. `v` says all but where those are.
static void stage_taps(lane_view v, const rush_lattice *at, const int64_t *offsets, int64_t count) {
    if (at->stride[0] != 1) {
        const bool is_packed = at->stride[0] == 9 && at->stride[2] == 3 && at->stride[3] == 1;
        v.offsets = is_packed ? NULL : offsets;
        load_lanes(&v, 9 * count);
        return;
    }
    elem *const first = v.data;
    v.pitch *= 9;
    for (int t = 0; t < 9; t++, v.block += LANES) {
        v.data = first + offsets[t];
        load_lanes(&v, count);
    }
}

// Transforms a block of a panel of the weights into [points, depth, PANEL]. False if too many have been zero.
static bool transform_weights(const rush_winograd *a, panel p, int64_t block, elem *points) {
    const rush_sheet *w = &a->c.w;
    const int64_t plane = rush_winograd_plane(a->depth, PANEL), first = block * a->depth;
    const int64_t count = rush_smaller(a->depth, a->inputs - first), step = a->flipped ? -LANES : LANES;
    int64_t offsets[STAGED_TAPS], zeros = 0;
    val taps[STAGED_TAPS];
    list_points(offsets, &w->at, 0, rush_smaller(9 * count, STAGED_TAPS));
    for (int64_t c = 0; c < count; c += RUSH_WINOGRAD_STAGED) {
        const int64_t staged = rush_smaller(count - c, RUSH_WINOGRAD_STAGED);
        for (int64_t j = 0; j < p.width; j += LANES) {
            const lane_view view = {
                .block = (elem *)taps,
                .pitch = LANES,
                .data = (elem *)w->data + (p.first + j) * w->channel + (first + c) * w->at.stride[0],
                .step = 1,
                .lane_stride = w->channel,
                .lanes = p.width - j};
            stage_taps(view, &w->at, offsets, staged);
            mask found = {0};
            for (int64_t i = 0; i < staged; i++) {
                UNROLL for (int t = 0; t < 9; t++) found -= v_eq(taps[9 * i + t], v_const(0));
                WITH_TILE(a, make_points, times_g, 3, (const elem *)(taps + 9 * i + 8 * a->flipped), step,
                          points + (c + i) * PANEL + j, plane);
            }
            for (int lane = 0; lane < rush_smaller(LANES, p.width - j); lane++) zeros += found[lane];
        }
    }
    if (zeros) *a->zeros_left -= zeros;
    return *a->zeros_left >= 0;
}

// ---- Products

// Whole strips, one below another, with no call between them.
VECTOR void multiply_tiles_down(const int vectors, const strip *first, int64_t count, int64_t last) {
    strip s = {.depth = first->depth,
               .a_row = first->a_row,
               .a_step = first->a_step,
               .b_step = first->b_step,
               .c_row = first->c_row,
               .addend_row = first->addend_row};
    for (int64_t i = 0; i < count; i += TILE_ROWS) {
        s.a = first->a + i * s.a_row;
        s.c = first->c + i * s.c_row;
        s.addend = first->addend ? first->addend + i * s.addend_row : NULL;
        multiply_tile(PLAIN_WORDS, TILE_ROWS, vectors, &s, first->b, 0, last);
    }
}

// `count` rows of a product whose B is one panel.
__attribute__((noinline)) static void multiply_down(strip *s, int64_t count, int64_t columns) {
    const bool prefetches = s->ahead && s->ahead->lines_left > 0;
    const int64_t spare = count % TILE_ROWS, is_split = spare == 1 || spare == 2;
    int64_t done = prefetches || count < TILE_ROWS ? 0 : count - spare - is_split * TILE_ROWS;
    UNROLL for (int vectors = 1; vectors <= TILE_VECTORS; vectors++) {
        const int64_t last = columns - (vectors - 1) * LANES;
        if (last > 0 && last <= LANES) multiply_tiles_down(vectors, s, done, last);
    }
    const elem *const a = s->a, *const addend = s->addend;
    elem *const c = s->c;
    for (int64_t rows; done < count; done += rows) {
        rows = rows_of_strip(count - done);
        s->a = a + done * s->a_row;
        s->c = c + done * s->c_row;
        s->addend = addend ? addend + done * s->addend_row : NULL;
        multiply_strip[rows](s, columns);
    }
    s->a = a;
    s->c = c;
    s->addend = addend;
}

// The same product at every point, whose operands are `planes` apart: those of a, of b and of c. It moves `s` on.
static void multiply_at_points(const rush_winograd *a, strip *s, const int64_t *planes, int64_t rows, int64_t columns) {
    s->b_step = s->c_row = s->addend_row = PANEL;
    for (int64_t k = 0; k < rush_winograd_points(a); k++, s->a += planes[0], s->b += planes[1], s->c += planes[2]) {
        if (s->addend) s->addend = s->c;
        multiply_down(s, rows, rush_round_up(columns, LANES));
    }
}

// Of the weights as they lie, what the next call of transform_weights reads, if that is a few long rows.
static lookahead next_weights(const rush_winograd *a, panel p, int64_t block, int64_t tiles) {
    const rush_sheet *w = &a->c.w;
    if (w->at.stride[0] != 9) return (lookahead){0};
    const bool is_last = block + 1 == rush_winograd_blocks(a);
    const int64_t start = is_last ? (p.first + PANEL) * w->channel : p.first * w->channel + 9 * (block + 1) * a->depth;
    return look_ahead_at((uintptr_t)w->data + start * sizeof(elem), PANEL, 9 * a->depth * sizeof(elem),
                         w->channel * sizeof(elem), tiles / TILE_ROWS * rush_winograd_points(a) * a->depth);
}

// Makes the products of a chunk with a panel. Without `packed`, each block of weights is transformed as it is needed.
static bool multiply_chunk(const rush_winograd *a, const winograd_room *r, int64_t index, int64_t tiles) {
    const int64_t blocks = rush_winograd_blocks(a), planes[] = {r->point_plane, r->weight_plane, r->product_plane};
    const panel p = panel_of(&a->c, index);
    for (int64_t block = 0; block < blocks; block++) {
        lookahead ahead = {0};
        const elem *weights = r->weights;
        if (a->c.packed) weights = (elem *)a->c.packed + (index * blocks + block) * rush_winograd_weights(a, PANEL);
        else if (transform_weights(a, p, block, r->weights)) ahead = next_weights(a, p, block, tiles);
        else return false;
        strip s = {.depth = rush_smaller(a->depth, a->inputs - block * a->depth),
                   .a = r->points + block * rush_winograd_points(a) * r->point_plane,
                   .a_row = a->depth,
                   .a_step = 1,
                   .b = weights,
                   .c = r->products,
                   .addend = block ? r->products : NULL,
                   .ahead = &ahead};
        multiply_at_points(a, &s, planes, tiles, p.width);
    }
    return true;
}

// ---- Kernels

static void winograd_pack(const rush_winograd *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t blocks = rush_winograd_blocks(a);
    for (int64_t item = begin; item < end; item++) {
        elem *points = (elem *)a->c.packed + item * rush_winograd_weights(a, PANEL);
        if (!transform_weights(a, panel_of(&a->c, item / blocks), item % blocks, points)) return;
    }
}
RUSH_KERNEL(winograd_pack, FLOATS);  // an item is a block of a panel

static void winograd(const rush_winograd *a, int64_t begin, int64_t end, void *scratch) {
    winograd_room r = winograd_room_in(scratch, a, rush_winograd_blocks(a), !a->c.packed);
    const int64_t panels = count_panels(&a->c), area = a->tile * a->tile;
    for (int64_t item = begin; item < end; item++) {
        const int64_t first = item / panels * a->chunk, count = rush_smaller(a->tiles - first, a->chunk),
                      index = item % panels;
        if (item == begin || index == 0) take_tiles(a, &r, first, count, 0, a->inputs);
        if (!multiply_chunk(a, &r, index, count)) return;
        const panel p = panel_of(&a->c, index);
        val total = v_const(0);
        for (int64_t j = 0; j < p.width; j += LANES) {
            const val bias = a->c.bias ? v_load_some((const elem *)a->c.bias + p.first + j, p.width - j) : v_const(0);
            for (int64_t t = 0; t < count; t++)
                total += 0 * WITH_TILE(a, reduce_tile, r.products + t * PANEL + j, r.product_plane, bias,
                                       r.results + t * area * PANEL + j);
        }
        if (v_any(v_ne(total, total))) *a->overflowed = true;
        move_results(true, a, &r, p);
    }
}
RUSH_KERNEL(winograd, FLOATS);  // an item is a panel of a chunk of tiles

// Adds a chunk's terms to the sums of a panel, which are [points, inputs, PANEL].
static void add_chunk_terms(const rush_winograd *a, const winograd_room *r, panel p, int64_t tiles, int64_t inputs,
                            elem *sums, bool is_first) {
    move_results(false, a, r, p);
    for (int64_t t = 0; t < tiles; t++) {
        for (int64_t j = 0; j < p.width; j += LANES)
            WITH_TILE(a, spread_tile, r->results + t * a->tile * a->tile * PANEL + j, r->products + t * PANEL + j,
                      r->product_plane);
    }
    strip s = {.depth = tiles,
               .a = r->points,
               .a_row = 1,
               .a_step = a->depth,
               .b = r->products,
               .c = sums,
               .addend = is_first ? NULL : sums};
    multiply_at_points(a, &s, (int64_t[]){r->point_plane, r->product_plane, r->weight_plane}, inputs, p.width);
}

// An item sums over its slice in the scratch, and leaves its part of a share for unpack_weights.
static void winograd_weights(const rush_winograd *a, int64_t begin, int64_t end, void *scratch) {
    enum { PANELS = RUSH_WINOGRAD_OUTPUTS / PANEL };
    winograd_room r = winograd_room_in(scratch, a, 1, PANELS);
    const int64_t input_blocks = rush_winograd_blocks(a), panels = count_panels(&a->c),
                  output_blocks = rush_ceil_div(panels, PANELS), chunks = rush_ceil_div(a->tiles, a->chunk);
    const int64_t share = rush_round_up(9 * a->inputs, PANEL_ROWS) * PANEL, sums = rush_winograd_weights(a, PANEL);
    const int64_t per_input = a->inputs_last ? PANEL : 9 * PANEL, per_tap = a->inputs_last ? a->inputs * PANEL : PANEL;
    for (int64_t item = begin; item < end; item++) {
        const int64_t slice = item / output_blocks / input_blocks,
                      channel = item / output_blocks % input_blocks * a->depth,
                      n = rush_smaller(a->inputs - channel, a->depth);
        const int64_t first_panel = item % output_blocks * PANELS, own = rush_smaller(panels - first_panel, PANELS);
        const int64_t first_chunk = chunks * slice / a->c.slices;
        for (int64_t chunk = first_chunk; chunk < chunks * (slice + 1) / a->c.slices; chunk++) {
            const int64_t count = rush_smaller(a->tiles - chunk * a->chunk, a->chunk);
            take_tiles(a, &r, chunk * a->chunk, count, channel, n);
            const int64_t area = count * a->tile * a->tile;
            if (r.pixels < area) memset(r.results, 0, area * PANEL * sizeof(elem));
            for (int64_t i = 0; i < own; i++)
                add_chunk_terms(a, &r, panel_of(&a->c, first_panel + i), count, n, r.weights + i * sums,
                                chunk == first_chunk);
        }
        for (int64_t i = 0; i < own; i++) {
            elem *taps = (elem *)a->c.packed + (slice * panels + first_panel + i) * share + channel * per_input;
            const int64_t width = panel_of(&a->c, first_panel + i).width;
            for (int64_t c = 0; c < n; c++) {
                for (int64_t j = 0; j < width; j += LANES)
                    WITH_TILE(a, reduce_points, times_g_transposed, 3, r.weights + i * sums + c * PANEL + j,
                              r.weight_plane, v_const(0), taps + c * per_input + j, per_tap);
            }
        }
    }
}
RUSH_KERNEL(winograd_weights, FLOATS);  // an item is a block of channels of a slice

#undef WITH_TILE
#endif
