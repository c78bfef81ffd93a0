// `val`, one SIMD register, and the operations on it that kernels are written in.
//
// The kernels are compiled once for each ISA and element type (float32, float64, int64). The ISA's header gives
// what the compiler's vector extensions can't say:
//
//   v_any(m)                       whether any lane of the mask is set
//   v_load_first, v_store_first    the first n <= LANES lanes; a load zeroes the rest and touches no other memory
//   v_fma(a, b, c)                 a * b + c, rounded once
//   v_accumulate(a, b, c)          a * b + c for long sums, rounded once or twice, whichever is faster
//   v_at_least, v_at_most          clamp to a bound, keeping a NaN in the first argument
//   v_sqrt, v_round, v_floor, v_ceil, v_trunc
//   TILE_VECTORS                   the width of the GEMM tile that fills the register file
//
// Nothing but v_accumulate depends on the ISA, so pointwise results are the same bits on all of them.
#pragma once

#include RUSH_ISA_HEADER

#define RUSH_JOIN_(name, isa, type) name##_##isa##_##type
#define RUSH_JOIN(name, isa, type) RUSH_JOIN_(name, isa, type)
#define INSTANCE(name) RUSH_JOIN(name, RUSH_ISA, RUSH_ELEM)

typedef elem unaligned_val __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(elem)), may_alias));

VECTOR val v_load(const elem *p) { return *(const unaligned_val *)p; }
VECTOR void v_store(elem *p, val a) { *(unaligned_val *)p = a; }
VECTOR val v_const(elem c) { return c - (val){0}; }  // x - 0 keeps the sign of a zero

// For the end of a row: `n` elements are left, and may be more than a vector.
VECTOR val v_load_some(const elem *p, int64_t n) { return n >= LANES ? v_load(p) : v_load_first(p, n); }
VECTOR void v_store_some(elem *p, val a, int64_t n) {
    if (n >= LANES) v_store(p, a);
    else v_store_first(p, a, n);
}
VECTOR val v_load_padded(const elem *p, int64_t n, val padding) {
    return n >= LANES ? v_load(p) : v_select(v_first_lanes(n), v_load_first(p, n), padding);
}

// Runs the statements for each vector of a row of `count` elements, with `i` at its start and `left` elements
// to handle. The whole vectors get their own copy, in which the tests of the functions above fold away.
#define EACH_VECTOR(count, ...)                                            \
    do {                                                                   \
        int64_t i = 0;                                                     \
        for (const int64_t left = LANES; i + left <= (count); i += left) { \
            __VA_ARGS__;                                                   \
        }                                                                  \
        const int64_t left = (count) - i;                                  \
        if (LANES > 1 && left > 0 && left < LANES) {                       \
            __VA_ARGS__;                                                   \
        }                                                                  \
    } while (0)

VECTOR val v_add(val a, val b) { return a + b; }
VECTOR val v_sub(val a, val b) { return a - b; }
VECTOR val v_mul(val a, val b) { return a * b; }
VECTOR val v_div(val a, val b) { return a / b; }
VECTOR val v_neg(val a) { return -a; }

VECTOR mask v_eq(val a, val b) { return (mask)(a == b); }
VECTOR mask v_ne(val a, val b) { return (mask)(a != b); }
VECTOR mask v_lt(val a, val b) { return (mask)(a < b); }
VECTOR mask v_le(val a, val b) { return (mask)(a <= b); }
VECTOR mask v_gt(val a, val b) { return (mask)(a > b); }
VECTOR mask v_ge(val a, val b) { return (mask)(a >= b); }
VECTOR mask v_both(mask a, mask b) { return a & b; }
VECTOR mask v_either(mask a, mask b) { return a | b; }
VECTOR val v_one_if(mask m) { return (val)(m & (mask)v_const(1)); }

#if ELEM_IS_FLOAT
VECTOR mask v_sign_bit(val a) { return (mask)a & (mask)v_const(-0.0); }
VECTOR val v_abs(val a) { return (val)((mask)a ^ v_sign_bit(a)); }
VECTOR val v_copysign(val a, val sign) { return (val)((mask)v_abs(a) | v_sign_bit(sign)); }
#else
VECTOR val v_abs(val a) { return v_select(v_lt(a, v_const(0)), -a, a); }
VECTOR val v_fma(val a, val b, val c) { return a * b + c; }
VECTOR val v_accumulate(val a, val b, val c) { return a * b + c; }
VECTOR val v_and(val a, val b) { return a & b; }
VECTOR val v_or(val a, val b) { return a | b; }
VECTOR val v_xor(val a, val b) { return a ^ b; }
// A count that is negative or past the width shifts everything out.
VECTOR val v_shift_left(val a, val n) { return (val)((bits)a << (bits)(n & 63)) & (val)((bits)n < 64); }
VECTOR val v_shift_right(val a, val n) { return a >> v_select((mask)((bits)n < 64), n, v_const(63)); }
VECTOR val v_round(val a) { return a; }
VECTOR val v_floor(val a) { return a; }
VECTOR val v_ceil(val a) { return a; }
VECTOR val v_trunc(val a) { return a; }
VECTOR val v_at_least(val a, val bound) { return v_select(v_gt(bound, a), bound, a); }
VECTOR val v_at_most(val a, val bound) { return v_select(v_lt(bound, a), bound, a); }
#endif

// A NaN in either argument gives NaN.
VECTOR val v_maximum(val a, val b) { return v_select(v_ne(b, b), b, v_at_least(a, b)); }
VECTOR val v_minimum(val a, val b) { return v_select(v_ne(b, b), b, v_at_most(a, b)); }
VECTOR val v_sign(val a) { return v_one_if(v_gt(a, v_const(0))) - v_one_if(v_lt(a, v_const(0))); }

// For what has no vector form: a C function applied lane by lane.
VECTOR val v_each(elem (*function)(elem), val a) {
    for (int i = 0; i < LANES; i++) a[i] = function(a[i]);
    return a;
}
VECTOR val v_each2(elem (*function)(elem, elem), val a, val b) {
    for (int i = 0; i < LANES; i++) a[i] = function(a[i], b[i]);
    return a;
}

// Lane i of the result is lane from[i] of a followed by b. `from` must fold to a constant.
VECTOR val v_shuffle(val a, val b, mask from) {
#ifdef __clang__
    val result = a;
    UNROLL for (int i = 0; i < LANES; i++) result[i] = from[i] < LANES ? a[from[i]] : b[from[i] - LANES];
    return result;
#else
    return __builtin_shuffle(a, b, from);
#endif
}

// Combines all lanes pairwise; every lane of the result holds the answer.
VECTOR val v_fold(val (*combine)(val, val), val a) {
    UNROLL for (int level = 3; level >= 0; level--) {
        if (1 << level < LANES) a = combine(a, v_shuffle(a, a, v_lane_numbers() ^ (1 << level)));
    }
    return a;
}
VECTOR elem v_sum(val a) { return v_fold(v_add, a)[0]; }

// Transposes a square of LANES rows. Every ISA has one instruction to interleave two vectors within each 16 bytes,
// which transposes the small squares. The off-diagonal blocks of each larger size then change places.
VECTOR void v_transpose(val *rows) {
    enum { SMALL = LANES * sizeof(elem) < 16 ? LANES : 16 / sizeof(elem) };
    const mask lanes = v_lane_numbers(), woven = (lanes & -SMALL) + ((lanes & (SMALL - 1)) >> 1) + (lanes & 1) * LANES;
    UNROLL for (int first = 0; SMALL > 1 && first < LANES; first += SMALL) {
        UNROLL for (int round = 0; round < SMALL / 2; round++) {
            val old[SMALL];
            UNROLL for (int i = 0; i < SMALL; i++) old[i] = rows[first + i];
            UNROLL for (int i = 0; i < SMALL; i++) rows[first + i] =
                v_shuffle(old[i / 2], old[i / 2 + SMALL / 2], woven + i % 2 * SMALL / 2);
        }
    }
    UNROLL for (int level = 0; level < 4; level++) {
        const int size = 1 << level;
        const mask low = lanes + (((lanes & size) != 0) & (LANES - size));
        UNROLL for (int i = 0; i < LANES; i++) {
            if (size < SMALL || size >= LANES || i & size) continue;
            val a = rows[i], b = rows[i + size];
            rows[i] = v_shuffle(a, b, low);
            rows[i + size] = v_shuffle(a, b, low + size);
        }
    }
}
