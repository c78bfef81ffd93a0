// What a loop nest's sweeps need besides formulas. Generated code calls the functions, and the interpreter the kernels.
#pragma once

#include "kernels/kernels.h"

// Each lane of `totals` takes every LANESth item, as a register would. Then, if there is a cell, it takes them all.
typedef struct {
    rush_reducer how;
    bool starts;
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
    val total = a->starts ? v_const(identity) : v_load(a->totals);
    EACH_VECTOR(n, total = combine(total, v_load_padded(x + i, left, v_const(identity))));
    if (cell) *cell = combine(v_const(*cell), v_fold(combine, total))[0];
    else v_store(a->totals, total);
}

static void fold_lanes(const rush_fold_lanes_args *a, int64_t begin, int64_t end, void *scratch) {
    WITH_REDUCER(a->how, fold_into_lanes, a, end);
}
RUSH_KERNEL(fold_lanes, FLOATS);

static void round_to_half(const rush_round_to_half_args *a, int64_t begin, int64_t end, void *scratch) {
    const elem *x = (const elem *)a->x + begin;
    elem *y = (elem *)a->y + begin;
    if (a->is_bfloat16)
        EACH_VECTOR(end - begin, v_store_some(y + i, v_to_bfloat16_values(v_load_some(x + i, left)), left));
    else EACH_VECTOR(end - begin, v_store_some(y + i, v_to_float16_values(v_load_some(x + i, left)), left));
}
RUSH_KERNEL(round_to_half, FLOATS);
#endif
