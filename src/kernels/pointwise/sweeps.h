// What a loop nest's sweeps need besides formulas. Generated code calls the functions, and the interpreter the kernels.
#pragma once

#include "kernels/kernels.h"

enum { RUSH_MOST_TOTALS = 4 };

// Each lane of a total takes every LANESth item, as a register would. Many totals take whole vectors in turn, and leave
// what is over to the first. Then, if there is a cell, it takes them all.
typedef struct {
    rush_reducer how;
    bool starts, has_many_totals;
    const void *x;
    void *totals, *cell;
} rush_fold_lanes_args;

typedef struct {
    bool is_bfloat16;
    const void *x;
    void *y;
} rush_round_to_half_args;

#if defined(ELEM_BITS) && ELEM_IS_FLOAT
#include "kernels/reduction/reduce.h"
#include "kernels/pointwise/sweep_lanes.h"

VECTOR void fold_into_lanes(val (*combine)(val, val), elem identity, const rush_fold_lanes_args *a, int64_t n) {
    const elem *x = a->x;
    elem *cell = a->cell;
    val totals[RUSH_MOST_TOTALS];
    UNROLL for (int j = 0; j < RUSH_MOST_TOTALS; j++) totals[j] =
        a->starts ? v_const(identity) : v_load((elem *)a->totals + j * LANES);
    for (; a->has_many_totals && n >= RUSH_MOST_TOTALS * LANES; n -= RUSH_MOST_TOTALS * LANES) {
        UNROLL for (int j = 0; j < RUSH_MOST_TOTALS; j++, x += LANES) totals[j] = combine(totals[j], v_load(x));
    }
    EACH_VECTOR(n, totals[0] = combine(totals[0], v_load_padded(x + i, left, v_const(identity))));
    if (!cell) {
        UNROLL for (int j = 0; j < RUSH_MOST_TOTALS; j++) v_store((elem *)a->totals + j * LANES, totals[j]);
        return;
    }
    if (a->has_many_totals) totals[0] = combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]));
    *cell = combine(v_const(*cell), v_fold(combine, totals[0]))[0];
}

static void fold_lanes(const rush_fold_lanes_args *a, int64_t begin, int64_t end, void *scratch) {
    WITH_REDUCER(a->how, fold_into_lanes, a, end);
}
RUSH_KERNEL(fold_lanes, FLOATS);

#if HAS_HALVES
static void round_to_half(const rush_round_to_half_args *a, int64_t begin, int64_t end, void *scratch) {
    const elem *x = (const elem *)a->x + begin;
    elem *y = (elem *)a->y + begin;
    if (a->is_bfloat16) EACH_VECTOR(end - begin, v_store_some(y + i, v_round_bfloat16(v_load_some(x + i, left)), left));
    else EACH_VECTOR(end - begin, v_store_some(y + i, v_round_float16(v_load_some(x + i, left)), left));
}
RUSH_KERNEL(round_to_half, FLOAT32);
#endif
#endif
