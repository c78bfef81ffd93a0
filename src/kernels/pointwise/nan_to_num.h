// nan_to_num in one pass. It has four operands, which is one too many for a formula.
#pragma once

#include "kernels/kernels.h"

typedef struct {
    const void *x;
    void *y;
    double for_nan, highest, lowest;
} rush_nan_to_num_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

static void replace_non_finite(const rush_nan_to_num_args *a, int64_t begin, int64_t end, void *scratch) {
    const elem *in = (const elem *)a->x + begin;
    elem *out = (elem *)a->y + begin;
    const val for_nan = v_const((elem)a->for_nan), highest = v_const((elem)a->highest),
              lowest = v_const((elem)a->lowest);
    EACH_VECTOR(end - begin, {
        const val x = v_load_some(in + i, left);
        const val y = v_select(v_eq(x, v_const(INFINITY)), highest, v_select(v_eq(x, v_const(-INFINITY)), lowest, x));
        v_store_some(out + i, v_select(v_eq(x, x), y, for_nan), left);
    });
}
RUSH_KERNEL(replace_non_finite, FLOATS);  // an item is an element
#endif
