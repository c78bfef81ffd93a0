// Batch, instance and group normalisation, in stages: sums over blocks, a few numbers for each channel, and one
// affine pass. A block is summed about its own mean, so a large mean does the variance no harm.
#pragma once

#include "kernels/kernels.h"

// x is packed [outer, channels, inner].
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
} rush_batch_norm_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

// The sums of u and of u (x - centre), where u is the gradient or, without one, x - centre.
typedef struct {
    val plain, product;
} channel_terms;

VECTOR void add_channel_term(channel_terms *t, const elem *x, const elem *grad, int64_t at, val centre, int64_t lanes) {
    val centred = v_load_padded(x + at, lanes, centre) - centre, u = grad ? v_load_some(grad + at, lanes) : centred;
    t->plain += u;
    t->product = v_accumulate(u, centred, t->product);
}

// Over `count` vectors that are `step` apart.
VECTOR channel_terms sum_channel_terms(const elem *x, const elem *grad, int64_t at, int64_t count, int64_t step,
                                       val centre, int64_t lanes) {
    channel_terms t[4] = {{v_const(0), v_const(0)}};
    for (; count >= 4; count -= 4) {
        UNROLL for (int j = 0; j < 4; j++, at += step) add_channel_term(&t[j], x, grad, at, centre, lanes);
    }
    for (; count > 0; count--, at += step) add_channel_term(&t[0], x, grad, at, centre, lanes);
    return (channel_terms){(t[0].plain + t[1].plain) + (t[2].plain + t[3].plain),
                           (t[0].product + t[1].product) + (t[2].product + t[3].product)};
}

VECTOR void sum_one_channel(const rush_batch_norm_args *a, const elem *grad, int64_t at, int64_t rows, elem centre,
                            double *sums) {
    enum { RUN = 256 * LANES };  // what is summed in an element's own precision
    double plain = 0, product = 0;
    channel_terms held = {v_const(0), v_const(0)};
    for (int64_t r = 0, pending = 0; r < rows; r++, at += a->channels * a->inner) {
        for (int64_t i = 0; i < a->inner; i += RUN) {
            int64_t n = rush_smaller(a->inner - i, RUN);
            channel_terms t = sum_channel_terms(a->x, grad, at + i, n / LANES, LANES, v_const(centre), LANES);
            if (n % LANES) add_channel_term(&t, a->x, grad, at + i + n / LANES * LANES, v_const(centre), n % LANES);
            held.plain += t.plain;
            held.product += t.product;
            if ((pending += n + LANES) < RUN) continue;
            plain += v_sum(held.plain);
            product += v_sum(held.product);
            held = (channel_terms){v_const(0), v_const(0)};
            pending = 0;
        }
    }
    sums[0] = centre;
    sums[a->channels] = plain + v_sum(held.plain);
    sums[2 * a->channels] = product + v_sum(held.product);
}

// Takes a few rows at a time in memory order. `held` has the centres, and gets the two sums, each of `pitch`.
VECTOR void sum_side_by_side(const rush_batch_norm_args *a, const elem *grad, int64_t first, int64_t rows, elem *held,
                             int64_t pitch) {
    const int64_t n = a->channels;
    memset(held + pitch, 0, 2 * pitch * sizeof(elem));
    for (int64_t row = first; row < first + rows; row += 8) {
        EACH_VECTOR(n, {
            channel_terms t = sum_channel_terms(a->x, grad, row * n + i, rush_smaller(first + rows - row, 8), n,
                                                v_load(held + i), left);
            v_store(held + pitch + i, v_load(held + pitch + i) + t.plain);
            v_store(held + 2 * pitch + i, v_load(held + 2 * pitch + i) + t.product);
        });
    }
}

static void sum_all_channels(const rush_batch_norm_args *a, int64_t first, int64_t rows, double *sums, elem *held) {
    const int64_t n = a->channels, pitch = rush_round_up(n, LANES);
    memset(held, 0, pitch * sizeof(elem));
    if (a->grad) {
        memcpy(held, a->mean, n * sizeof(elem));
        sum_side_by_side(a, a->grad, first, rows, held, pitch);
    } else {
        sum_side_by_side(a, NULL, first, rows, held, pitch);
        for (int64_t i = 0; i < pitch; i += LANES) v_store(held + i, v_load(held + pitch + i) / (elem)rows);
        sum_side_by_side(a, NULL, first, rows, held, pitch);
    }
    for (int k = 0; k < 3; k++) {
        for (int64_t c = 0; c < n; c++) sums[k * n + c] = held[k * pitch + c];
    }
}

// Scratch: three rows of channels, in whole vectors.
static void batch_norm_sums(const rush_batch_norm_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t item = begin; item < end; item++) {
        int64_t block = a->inner == 1 ? item : item / a->channels, c = item - block * a->channels;
        int64_t first = block * a->block_rows, rows = rush_smaller(a->block_rows, a->outer - first);
        double *sums = a->sums + block * 3 * a->channels;
        if (a->inner == 1) {
            sum_all_channels(a, first, rows, sums, scratch);
            continue;
        }
        int64_t at = (first * a->channels + c) * a->inner;
        if (a->grad) {
            sum_one_channel(a, a->grad, at, rows, ((const elem *)a->mean)[c], sums + c);
        } else {
            sum_one_channel(a, NULL, at, rows, 0, sums + c);
            sum_one_channel(a, NULL, at, rows, (elem)(sums[a->channels + c] / (double)(rows * a->inner)), sums + c);
        }
    }
}
RUSH_KERNEL(batch_norm_sums, FLOATS);  // an item is a block if inner is 1, else a channel of a block

static void batch_norm_stats(const rush_batch_norm_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t n = a->channels;
    const double count = (double)(a->outer * a->inner * a->group);
    for (int64_t first = begin * a->group; first < end * a->group; first += a->group) {
        double mean = 0, squares = 0;
        for (int pass = 0; pass < 2; pass++) {
            const double *sums = a->sums;
            for (int64_t row = 0; row < a->outer; row += a->block_rows, sums += 3 * n) {
                double size = (double)(rush_smaller(a->block_rows, a->outer - row) * a->inner);
                for (int64_t c = first; c < first + a->group; c++) {
                    double gap = sums[c] - mean;
                    if (pass == 0) mean += sums[c] * size + sums[n + c];
                    else squares += sums[2 * n + c] + gap * (2 * sums[n + c] + gap * size);
                }
            }
            if (pass == 0) mean /= count;
        }
        for (int64_t c = first; c < first + a->group; c++) {
            ((elem *)a->mean)[c] = (elem)mean;
            ((elem *)a->variance)[c] = (elem)(squares < 0 ? 0 : squares / count);
        }
    }
}
RUSH_KERNEL(batch_norm_stats, FLOATS);  // an item is a group

static inline double channel_rstd(const rush_batch_norm_args *a, int64_t c) {
    return 1 / sqrt(((const elem *)a->variance)[c] + a->eps);
}
static inline double channel_slope(const rush_batch_norm_args *a, int64_t c, double rstd) {
    return a->weight ? ((const elem *)a->weight)[c] * rstd : rstd;
}

static void batch_norm_factors(const rush_batch_norm_args *a, int64_t begin, int64_t end, void *scratch) {
    const int64_t n = a->channels, blocks = rush_ceil_div(a->outer, a->block_rows);
    const elem *bias = a->bias;
    elem *slope = a->factors, *shift = slope + n, *scale = shift + n;
    for (int64_t first = begin * a->group; first < end * a->group; first += a->group) {
        const double rstd = channel_rstd(a, first);
        double total = 0, along_x = 0;
        for (int64_t c = first; c < first + a->group; c++) {
            double factor = channel_slope(a, c, rstd), plain = 0, product = 0;
            slope[c] = scale[c] = (elem)factor;
            shift[c] = bias ? bias[c] : 0;
            if (!a->grad) continue;
            for (int64_t b = 0; b < blocks; b++) {
                plain += a->sums[(3 * b + 1) * n + c];
                product += a->sums[(3 * b + 2) * n + c];
            }
            ((elem *)a->grad_weight)[c] = (elem)(product * rstd);
            ((elem *)a->grad_bias)[c] = (elem)plain;
            total += factor * plain;
            along_x += factor * product * rstd * rstd;
        }
        const double count = (double)(a->outer * a->inner * a->group);
        for (int64_t c = first; a->grad && c < first + a->group; c++) {
            slope[c] = a->own_statistics ? (elem)(-along_x / count) : 0;
            shift[c] = a->own_statistics ? (elem)(-total / count) : 0;
        }
    }
}
RUSH_KERNEL(batch_norm_factors, FLOATS);  // an item is a group

// Only factors[0], on the way forward, for groups of one.
static void batch_norm_slopes(const rush_batch_norm_args *a, int64_t begin, int64_t end, void *scratch) {
    for (int64_t c = begin; c < end; c++) ((elem *)a->factors)[c] = (elem)channel_slope(a, c, channel_rstd(a, c));
}
RUSH_KERNEL(batch_norm_slopes, FLOATS);  // an item is a channel

// With `side_by_side`, the factors run along the row; otherwise the row has one channel, c.
VECTOR void affine_row(const rush_batch_norm_args *a, const bool side_by_side, int64_t at, int64_t n, int64_t c) {
    const elem *x = (const elem *)a->x + at, *grad = a->grad ? (const elem *)a->grad + at : NULL, *mean = a->mean;
    const elem *slope = a->factors, *shift = slope + a->channels, *scale = shift + a->channels;
    const elem one[] = {mean[c], slope[c], shift[c], scale[c]};
    elem *y = (elem *)a->y + at;
#define FACTOR(k, all) (side_by_side ? v_load_some(all + i, left) : v_const(one[k]))
#define OF_X v_fma(v_load_some(x + i, left) - FACTOR(0, mean), FACTOR(1, slope), FACTOR(2, shift))
    if (!grad) EACH_VECTOR(n, v_store_some(y + i, OF_X, left));
    else if (!a->own_statistics)
        EACH_VECTOR(n, v_store_some(y + i, v_load_some(grad + i, left) * FACTOR(3, scale), left));
    else EACH_VECTOR(n, v_store_some(y + i, v_accumulate(v_load_some(grad + i, left), FACTOR(3, scale), OF_X), left));
#undef OF_X
#undef FACTOR
}

static void batch_norm_affine(const rush_batch_norm_args *arguments, int64_t begin, int64_t end, void *scratch) {
    const rush_batch_norm_args a = *arguments;
    for (int64_t row = begin, c = begin % a.channels; row < end; row++, c = c + 1 < a.channels ? c + 1 : 0) {
        if (a.inner == 1) affine_row(&a, true, row * a.channels, a.channels, 0);
        else affine_row(&a, false, row * a.inner, a.inner, c);
    }
}
RUSH_KERNEL(batch_norm_affine, FLOATS);  // an item is a row of channels if inner is 1, else a row of `inner`
#endif
