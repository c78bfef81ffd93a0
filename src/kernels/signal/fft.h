// Short Fourier transforms, of a vector's worth of lines at a time. Each lane holds one line, so the butterflies need
// no shuffles, and no line's result depends on its neighbours. The passes are Stockham's, which sort as they go.
#pragma once

#include "kernels/kernels.h"
#include "kernels/simd/vector.h"

typedef struct {
    val re, im;
} phasor;

VECTOR phasor phasor_add(phasor a, phasor b) { return (phasor){a.re + b.re, a.im + b.im}; }
VECTOR phasor phasor_sub(phasor a, phasor b) { return (phasor){a.re - b.re, a.im - b.im}; }
VECTOR phasor phasor_conj(phasor a) { return (phasor){a.re, -a.im}; }
VECTOR phasor phasor_over_i(phasor a) { return (phasor){a.im, -a.re}; }
VECTOR phasor phasor_mul(phasor a, phasor w) {
    return (phasor){v_accumulate(a.re, w.re, -(a.im * w.im)), v_accumulate(a.re, w.im, a.im * w.re)};
}
VECTOR phasor root_at(const elem *roots, int64_t k) {
    return (phasor){v_const(roots[2 * k]), v_const(roots[2 * k + 1])};
}

// ---- Between memory and a block, where vector i has number i of each line

typedef struct {
    elem *data;
    const int64_t *starts;  // of these lines
    int64_t lines, stride, count;
    int parts;
} bundle;

VECTOR void move_square(val *block, const bundle *s, int64_t first, bool stores) {
    val rows[LANES];
    UNROLL for (int l = 0; l < LANES; l++) rows[l] = stores ? block[first + l] : v_load(s->data + s->starts[l] + first);
    v_transpose(rows);
    UNROLL for (int l = 0; l < LANES; l++) {
        if (stores) v_store(s->data + s->starts[l] + first, rows[l]);
        else block[first + l] = rows[l];
    }
}

// Complex lines that lie side by side.
VECTOR void move_across(val *block, const bundle *s, bool stores) {
    const mask lanes = v_lane_numbers(), woven = lanes / 2 + (lanes & 1) * LANES;
    elem *at = s->data + s->starts[0];
    for (int64_t i = 0; i < s->count; i++, at += s->stride, block += 2) {
        if (stores) {
            v_store(at, v_shuffle(block[0], block[1], woven));
            v_store(at + LANES, v_shuffle(block[0], block[1], woven + LANES / 2));
        } else {
            block[0] = v_shuffle(v_load(at), v_load(at + LANES), lanes * 2);
            block[1] = v_shuffle(v_load(at), v_load(at + LANES), lanes * 2 + 1);
        }
    }
}

VECTOR void move_bundle(val *block, const bundle *s, bool stores) {
    const int64_t numbers = s->count * s->parts;
    bool full = s->lines == LANES && LANES > 1, side_by_side = full && s->parts == 2;
    for (int l = 1; side_by_side && l < LANES; l++) side_by_side = s->starts[l] == s->starts[0] + 2 * l;
    if (full && s->stride == s->parts && numbers >= LANES) {
        for (int64_t i = 0; i < numbers; i += LANES) move_square(block, s, rush_smaller(i, numbers - LANES), stores);
    } else if (side_by_side) {
        move_across(block, s, stores);
    } else {
        for (int64_t i = 0; i < numbers && !stores && !full; i++) block[i] = v_const(0);
        for (int64_t l = 0; l < s->lines; l++) {
            for (int part = 0; part < s->parts; part++) {
                elem *at = s->data + s->starts[l] + part, *lane = (elem *)(block + part) + l;
                for (int64_t i = 0; i < s->count; i++, at += s->stride, lane += s->parts * LANES)
                    *(stores ? at : lane) = *(stores ? lane : at);
            }
        }
    }
}
static void load_bundle(void *block, const bundle *s) { move_bundle(block, s, false); }
static void store_bundle(void *block, const bundle *s) { move_bundle(block, s, true); }

// ---- The forward transform of a block

// Mirrored inputs are added and subtracted first, which halves the products.
VECTOR void odd_butterfly(phasor *a, const int radix, const elem *roots, int64_t step) {
    phasor sums[RUSH_LARGEST_RADIX / 2 + 1], gaps[RUSH_LARGEST_RADIX / 2 + 1], first = a[0];
    for (int j = 1; j <= radix / 2; j++) {
        sums[j] = phasor_add(a[j], a[radix - j]);
        gaps[j] = phasor_over_i(phasor_sub(a[j], a[radix - j]));
        a[0] = phasor_add(a[0], sums[j]);
    }
    for (int k = 1; k <= radix / 2; k++) {
        phasor even = first, odd = {v_const(0), v_const(0)};
        for (int j = 1, turn = k; j <= radix / 2; j++, turn += turn + k < radix ? k : k - radix) {
            phasor w = root_at(roots, turn * step);
            even = (phasor){v_accumulate(sums[j].re, w.re, even.re), v_accumulate(sums[j].im, w.re, even.im)};
            odd = (phasor){v_accumulate(gaps[j].re, w.im, odd.re), v_accumulate(gaps[j].im, w.im, odd.im)};
        }
        a[k] = phasor_sub(even, odd);
        a[radix - k] = phasor_add(even, odd);
    }
}

VECTOR void even_butterfly(phasor *a, const int radix) {
    phasor sum = phasor_add(a[0], a[radix / 2]), gap = phasor_sub(a[0], a[radix / 2]);
    a[0] = sum;
    a[radix / 2] = gap;
    if (radix == 2) return;
    phasor other_sum = phasor_add(a[1], a[3]), other_gap = phasor_over_i(phasor_sub(a[1], a[3]));
    a[0] = phasor_add(sum, other_sum);
    a[2] = phasor_sub(sum, other_sum);
    a[1] = phasor_add(gap, other_gap);
    a[3] = phasor_sub(gap, other_gap);
}

// x holds `width` interleaved transforms of this length; y gets `radix` times as many, that much shorter.
VECTOR void fourier_pass(phasor *restrict y, const phasor *restrict x, const rush_fourier_lines *f, int64_t length,
                         int64_t width, const int radix) {
    const int64_t groups = length / radix, root_step = f->n / length, radix_step = f->n / radix;
    const elem *roots = f->roots;
    for (int64_t p = 0; p < groups; p++) {
        for (int64_t q = 0; q < width; q++) {
            phasor a[RUSH_LARGEST_RADIX];
            a[0] = x[q + width * p];
            for (int j = 1; j < radix; j++) a[j] = x[q + width * (p + j * groups)];
            if (radix % 2) odd_butterfly(a, radix, roots, radix_step);
            else even_butterfly(a, radix);
            phasor *to = y + q + width * radix * p;
            to[0] = a[0];
            for (int k = 1; k < radix; k++)
                to[k * width] = p ? phasor_mul(a[k], root_at(roots, p * k * root_step)) : a[k];
        }
    }
}

// The result is in *x, and *y is the spare block.
static void fourier_block(phasor **x, phasor **y, const rush_fourier_lines *f, int64_t length) {
    for (int64_t width = 1, radix = 4; length > 1; length /= radix, width *= radix) {
        while (length % radix) radix = radix == 4 ? 2 : radix == 2 ? 3 : radix + 2;
        if (radix == 4) fourier_pass(*y, *x, f, length, width, 4);
        else if (radix == 2) fourier_pass(*y, *x, f, length, width, 2);
        else if (radix == 3) fourier_pass(*y, *x, f, length, width, 3);
        else if (radix == 5) fourier_pass(*y, *x, f, length, width, 5);
        else fourier_pass(*y, *x, f, length, width, (int)radix);
        phasor *done = *y;
        *y = *x;
        *x = done;
    }
}

// ---- Real lines. One of even length 2h goes through as h complex numbers, whose spectrum holds those of the even
//      and of the odd samples.

// Both ways: from z's spectrum to twice that of the real line, and from the conjugate of that to the conjugate of z's.
static void untangle(phasor *restrict y, const phasor *restrict x, const elem *roots, int64_t h) {
    for (int64_t k = 0; k <= h; k++) {
        phasor mirror = phasor_conj(x[h - k]);
        y[k] = phasor_add(phasor_add(x[k], mirror),
                          phasor_mul(phasor_over_i(phasor_sub(x[k], mirror)), root_at(roots, k)));
    }
}

static void scale_block(phasor *x, int64_t count, double re, double im) {
    for (int64_t i = 0; i < count && (re != 1 || im != 1); i++)
        x[i] = (phasor){x[i].re * v_const((elem)re), x[i].im * v_const((elem)im)};
}

static phasor *from_real(phasor *x, phasor *y, const rush_fourier_lines *f) {
    const int64_t n = f->n, h = n / 2;
    if (n % 2) {
        for (int64_t i = 0; i < n; i++) y[i] = (phasor){((const val *)x)[i], v_const(0)};
        fourier_block(&y, &x, f, n);
    } else {
        fourier_block(&x, &y, f, h);
        x[h] = x[0];
        untangle(y, x, f->roots, h);
    }
    double scale = n % 2 ? f->scale : f->scale / 2;
    scale_block(y, h + 1, scale, scale);
    return y;
}

static phasor *to_real(phasor *x, phasor *y, const rush_fourier_lines *f) {
    const int64_t n = f->n, h = n / 2;
    x[0].im = v_const(0);
    if (n % 2) {
        for (int64_t k = 1; k <= h; k++) {
            x[n - k] = x[k];
            x[k] = phasor_conj(x[k]);
        }
        fourier_block(&x, &y, f, n);
        for (int64_t i = 0; i < n; i++) ((val *)y)[i] = x[i].re * v_const((elem)f->scale);
        return y;
    }
    x[h].im = v_const(0);
    scale_block(x, h + 1, 1, -1);
    untangle(y, x, f->roots, h);
    fourier_block(&y, &x, f, h);
    scale_block(y, h, f->scale, -f->scale);
    return y;
}

// An inverse is the forward transform between two conjugations.
static phasor *between_complex(phasor *x, phasor *y, const rush_fourier_lines *f) {
    scale_block(x, f->n, 1, f->inverse ? -1 : 1);
    fourier_block(&x, &y, f, f->n);
    scale_block(x, f->n, f->scale, f->inverse ? -f->scale : f->scale);
    return x;
}

static bundle bundle_of(const rush_line_set *side, int64_t first, int64_t lines) {
    return (bundle){.data = side->data,
                    .starts = side->starts + first,
                    .lines = lines,
                    .stride = side->stride,
                    .count = side->count,
                    .parts = side->parts};
}

static void fourier(const rush_fourier_lines *f, int64_t begin, int64_t end, void *scratch) {
    phasor *x = scratch, *y = x + f->n + 1;
    for (int64_t first = begin; first < end; first += LANES) {
        int64_t lines = rush_smaller(LANES, end - first);
        bundle in = bundle_of(&f->in, first, lines), out = bundle_of(&f->out, first, lines);
        load_bundle(x, &in);
        store_bundle((in.parts == 1 ? from_real : out.parts == 1 ? to_real : between_complex)(x, y, f), &out);
    }
}
