// The kernels of convolution, pooling, resampling, channel norms and recurrences, as the ops see them.
//
// All have one form: a struct of arguments, a range of items and scratch. That is also the pool's form of a task.
#pragma once

#include "kernels/kernels.h"

typedef void rush_layer_kernel(const void *arguments, int64_t begin, int64_t end, void *scratch);

// ---- Channel norms, over a packed [outer, channels, inner]

typedef struct {
    int64_t outer, channels, inner;
    int64_t group;       // this many neighbouring channels share their statistics
    int64_t block_rows;  // of `outer`; each block of them is summed apart
    double eps;
    bool own_statistics;        // mean and variance are those of x, so backward goes through them
    const void *x, *grad;       // grad is NULL on the way forward
    const void *weight, *bias;  // may be NULL
    void *mean, *variance;      // [channels]
    double *sums;               // [blocks, 3, channels]: a centre, and the sums of u and u (x - centre)
    void *factors;              // [3, channels]: y = (x - mean) factors[0] + factors[1] + grad factors[2]
    void *y, *grad_weight, *grad_bias;
} rush_channel_norm_args;

// ---- Convolution

// Points on a grid, numbered in row-major order. A stride may be negative.
typedef struct {
    int64_t size[4], stride[4];
} rush_lattice;

static inline int64_t rush_points(const rush_lattice *l) { return l->size[0] * l->size[1] * l->size[2] * l->size[3]; }

// An element is at data[group * g + channel * c + the offset of a point].
typedef struct {
    void *data;
    int64_t group, channel;
    rush_lattice at;
} rush_sheet;

// y[g, c, p] = bias[g, c] + the sum over t of x[g, pixels[p] + taps[t]] w[g, c, t].
// A pixel is a sample and a place in it, and a tap is an input channel and a place in the window.
typedef struct {
    int64_t groups, channels;
    void *x;
    int64_t x_group;
    rush_lattice pixels, taps;
    rush_sheet w, y;
    const void *bias;
    void *packed;    // the weights as panels, or `slices` shares of their gradient
    int64_t slices;  // of the pixels, or of the samples

    // The depthwise kernels take a sample at a time, and copy its `source` points to `inside` a zeroed buffer of
    // `padded` vectors. Their pixels and taps are places in that buffer.
    int64_t samples, x_sample, y_sample, padded, corner;
    rush_lattice source, inside;
} rush_correlation;

enum { RUSH_PIXEL_CHUNK = 240, RUSH_PANEL_DEPTH = 320 };

// A correlation of one group through a 3x3 window. Its x is packed [batch, height, width, inputs].
typedef struct {
    rush_correlation c;
    int64_t inputs, height, width, padding[2];
    int64_t tiles;  // of 2x2 results
    bool flipped;   // the window is read backwards
    _Atomic bool *made_nan;
} rush_winograd;

// The tiles in a chunk, and the channels in a block of the weights' gradient.
enum { RUSH_WINOGRAD_TILES = 48, RUSH_WINOGRAD_INPUTS = 66, RUSH_WINOGRAD_OUTPUTS = 128 };

static inline size_t rush_winograd_scratch(int64_t inputs, int64_t panel, size_t element_size) {
    int64_t pitch = inputs + 48, rows = 16 * (RUSH_WINOGRAD_TILES + 1);
    return (rows * (pitch + panel) + 4 * RUSH_WINOGRAD_TILES * panel + pitch) * element_size +
           (9 * RUSH_WINOGRAD_TILES + pitch) * sizeof(int64_t);
}

// Packed [count, rows, columns] becomes [count, columns, rows].
typedef struct {
    const void *from;
    void *to;
    int64_t rows, columns;
} rush_transpose_args;

// Copies packed [count, size[0], size[1], size[2], unit] into the middle of zeros.
typedef struct {
    const void *from;
    void *to;
    int64_t size[3], unit;
    int64_t stride[3], plane, corner;  // in `to`
} rush_padding_args;

// ---- Max pooling, over packed [outer, pixels, channels] if `interleaved`, else [channels, pixels]

typedef struct {
    int64_t size, pooled, window, stride, padding, dilation;  // a window of 0 adapts to the sizes
} rush_pooled_axis;

typedef struct {
    int64_t channels;
    bool interleaved;
    rush_pooled_axis axes[3];
    void *x, *y, *positions;  // positions are integers as wide as an element; unless interleaved, they may be NULL
    int64_t band;             // how many results of the outermost axis max_pool takes at a time; 0 for all
} rush_max_pool_args;

static inline int rush_outermost_pooled_axis(const rush_max_pool_args *a) {
    return a->axes[0].size * a->axes[0].pooled > 1 ? 0 : a->axes[1].size * a->axes[1].pooled > 1 ? 1 : 2;
}

// ---- Depthwise convolution between packed channels-last x and y, with weights [taps, channels]

typedef struct {
    rush_pooled_axis axes[3];
    int64_t channels, rows, slices;
    bool transposed;
    void *x, *y, *weights;
    const void *bias;
} rush_depthwise_args;

// ---- A stencil, from packed x [samples, inputs, pixels] and w [outputs, inputs, taps] to y [samples, outputs, pixels]

typedef struct {
    rush_pooled_axis axes[3];  // of stride 1
    int64_t inputs, outputs;
    const void *x, *w, *bias;
    void *y;
} rush_stencil_args;

// ---- Patches, between packed x [planes, pixels] and columns [planes, taps, results]

typedef struct {
    rush_pooled_axis axes[3];
    void *x, *columns;
    const void *bias;  // what the sums start from, for each of `channels` planes in turn; or NULL
    int64_t channels;
} rush_patch_args;

// ---- Borders, between packed x [planes, size..., inner] and y [planes, padded..., inner]

typedef enum { RUSH_ZERO_FILL, RUSH_REFLECT, RUSH_REPLICATE, RUSH_CIRCULAR } rush_border_mode;

typedef struct {
    rush_border_mode mode;
    int64_t inner, size[3], padded[3], before[3];
    void *x, *y;
} rush_border_args;

// ---- Sampling packed x [batch, channels, pixels] at grid [batch, points, axes]

typedef enum { RUSH_GRID_ZEROS, RUSH_GRID_BORDER, RUSH_GRID_REFLECTION } rush_grid_padding;

typedef struct {
    int axes, taps;  // along an axis: 1 for the nearest, 2 for linear and 4 for cubic
    rush_grid_padding padding;
    bool corners;
    int64_t channels, pixels, points, size[3];
    const void *x, *grid;
    void *y, *grad_x, *grad_grid;
} rush_grid_args;

// ---- Resampling, over packed [outer, depth, height, width, inner]

// A banded matrix: result i is the sum over j < count[i] of weights[i * width + j] input[first[i] + j].
typedef struct {
    int64_t from, to, width;
    const int64_t *first, *count;
    const void *weights;
} rush_band;

typedef struct {
    int64_t inner;
    rush_band bands[3];
    const void *x;
    void *y;
} rush_resample_args;

// ---- Recurrences

typedef enum { RUSH_TANH_CELL, RUSH_RELU_CELL, RUSH_GRU_CELL, RUSH_LSTM_CELL } rush_cell;

static inline int64_t rush_gates_of(rush_cell cell) {
    return cell == RUSH_LSTM_CELL ? 4 : cell == RUSH_GRU_CELL ? 3 : 1;
}

// Everything is packed. A state is h, or for an LSTM h and c along a first dimension.
typedef struct {
    rush_cell cell;
    bool reverse;
    int64_t steps, batch, width;
    int64_t step;                     // how many are done
    const void *drive;                // [steps, batch, gates * width]: the input's share of each gate
    const void *initial;              // [1 or 2, batch, width]
    rush_matrix weights;              // of the hidden state, as the right operand of this direction's product
    const void *panels, *bias;        // the same from pack_weights, and their bias; either may be NULL
    void *states;                     // [1 or 2, steps, batch, width]
    void *gates;                      // [steps, batch, 4 * width], for a GRU or an LSTM
    const void *grad;                 // like states
    void *grad_drive, *grad_product;  // the second is for the hidden state's share, which only a GRU has apart
    void *grad_initial;
} rush_recurrence;

enum { RUSH_RECURRENT_ROWS = 48 };

// ---- Connectionist temporal classification

typedef struct {
    int64_t steps, batch, classes, longest, blank;
    int64_t pitch;  // room for the states and two more, in whole vectors
    const int64_t *targets, *input_lengths, *target_lengths;
    const void *log_probs;
    void *losses, *grad;
} rush_ctc_args;

// ---- One ISA and element type. The comments say what an item is. The int64 sets have only the first group.

typedef struct {
    int lanes, panel;  // the elements in a vector, and the channels in a panel

    rush_layer_kernel *pad;                            // a plane
    rush_layer_kernel *pack_weights;                   // a panel of a group
    rush_layer_kernel *correlate;                      // the same, for a chunk of pixels
    rush_layer_kernel *correlate_weights;              // the same, for a slice
    rush_layer_kernel *unpack_weights;                 // a panel of a group
    rush_layer_kernel *depthwise;                      // a vector of groups of a sample
    rush_layer_kernel *depthwise_input;                // likewise
    rush_layer_kernel *depthwise_weights;              // a vector of groups of a slice
    rush_layer_kernel *depthwise_unpack;               // a vector of groups
    rush_layer_kernel *depthwise_interleaved;          // a row of the result
    rush_layer_kernel *depthwise_interleaved_weights;  // a slice
    rush_layer_kernel *stencil;                        // a row of the result
    rush_layer_kernel *transpose;                      // a chunk of columns
    rush_layer_kernel *max_pool;                       // a band of a vector of channels
    rush_layer_kernel *max_pool_directly;              // a result
    rush_layer_kernel *max_pool_interleaved;           // a row of the result
    rush_layer_kernel *max_pool_backward;              // one `outer` if interleaved, else a channel
    rush_layer_kernel *copy_patches, *sum_patches;     // a plane
    rush_layer_kernel *copy_borders, *sum_borders;     // a plane

    rush_layer_kernel *winograd_pack;           // a panel
    rush_layer_kernel *winograd;                // a panel of a chunk of tiles
    rush_layer_kernel *winograd_weights;        // a block of channels of a slice
    rush_layer_kernel *channel_sums;            // a block if inner is 1, else a channel of a block
    rush_layer_kernel *channel_moments;         // a group
    rush_layer_kernel *channel_factors;         // a group
    rush_layer_kernel *channel_affine;          // a row of channels if inner is 1, else a row of `inner`
    rush_layer_kernel *resample;                // a row of the result
    rush_layer_kernel *grid_sample;             // a vector of points of a sample
    rush_layer_kernel *grid_sample_backward;    // a sample
    rush_layer_kernel *recur, *recur_backward;  // a slice of the batch for a panel
    rush_layer_kernel *ctc, *ctc_backward;      // a sample
} rush_layer_set;

extern const rush_layer_set *const rush_layer_sets[RUSH_ISAS][RUSH_ELEMENT_TYPES];

static inline const rush_layer_set *rush_layers(rush_dtype dtype) {
    return rush_layer_sets[rush_isa_row][rush_element_column(dtype)];
}
