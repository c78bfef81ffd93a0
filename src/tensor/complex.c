// Copying to and from complex tensors, as copies of the real numbers that they are made of; and from those with signs.
#include "tensor/map.h"

static rush_tensor *retyped(rush_tensor *t, rush_dtype dtype) {
    if (t) t->dtype = dtype;
    return t;
}

// `count` parts of each element, from part `first`. Only a count of 2 adds a dimension.
static rush_tensor *parts_of(rush_tensor *t, int first, int count) {
    rush_dims shape, strides = {0};
    rush_set_dims(&shape, rush_shape_of(t));
    for (int d = 0; d < t->ndim; d++) rush_push_dim(&strides, 2 * t->strides[d]);
    if (count == 2) {
        rush_push_dim(&shape, 2);
        rush_push_dim(&strides, 1);
    }
    return retyped(rush_relayout(t, rush_ints_of(&shape), strides.items, 2 * t->offset + first),
                   rush_real_dtype(t->dtype));
}

rush_tensor *rush_data_as_pairs(rush_tensor *t) { return parts_of(t, 0, 2); }

// A complex64 moves faster as one word than as a row of two floats.
static rush_tensor *as_words(rush_tensor *t) {
    return retyped(rush_relayout(t, rush_shape_of(t), t->strides, t->offset), RUSH_INT64);
}
static bool is_made_of_words(const rush_tensor *t) {
    return t->dtype == RUSH_COMPLEX64 && (uintptr_t)t->storage->data % sizeof(int64_t) == 0;
}

static rush_tensor *truth_values(rush_tensor *t) {
    const double *parts = rush_packed_data(t, RUSH_COMPLEX128);
    rush_tensor *result = rush_new_buffer(rush_shape_of(t), RUSH_BOOL);
    bool *truths = result ? rush_write(result) : NULL;
    for (int64_t i = 0; truths && i < t->numel; i++) truths[i] = parts[2 * i] != 0 || parts[2 * i + 1] != 0;
    return result;
}

rush_tensor *rush_copy_complex(rush_tensor *to, rush_tensor *from) {
    rush_scope scope = rush_open();
    if (is_made_of_words(to) && is_made_of_words(from)) {
        rush_copy_data(as_words(to), as_words(from));
    } else if (!rush_is_complex(to->dtype)) {
        rush_copy_data(to, to->dtype == RUSH_BOOL ? truth_values(from) : parts_of(from, 0, 1));
    } else if (rush_is_complex(from->dtype)) {
        rush_copy_data(rush_data_as_pairs(to), rush_data_as_pairs(from));
    } else if (to->contiguous && from->contiguous && to->numel == from->numel &&
               from->dtype == rush_real_dtype(to->dtype) && from->dtype != RUSH_FLOAT16) {
        rush_kernels(from->dtype)
            ->complex_loops[RUSH_FROM_PARTS](to->numel, rush_write(to), rush_read(from), 1, &(double){0}, 0);
    } else {
        rush_copy_data(parts_of(to, 0, 1), from);
        rush_copy_data(parts_of(to, 1, 1), rush_integer(0));
    }
    return rush_leave(scope) ? to : NULL;
}

rush_tensor *rush_resolved_data(rush_tensor *t) {
    if (!t || !t->signs) return t;
    rush_tensor *raw = rush_relayout(t, rush_shape_of(t), t->strides, t->offset);
    if (raw) raw->signs = 0;
    rush_tensor *copy = rush_copy_data(rush_new_buffer(rush_shape_of(t), t->dtype), raw);
    if (!copy) return NULL;
    // Only float16, float32 and float64, alone or in pairs, get signs.
    const bool negated = t->signs & RUSH_NEGATED, flips[] = {negated, negated != (t->signs & RUSH_CONJUGATED)};
    const int64_t count = t->numel * (1 + rush_is_complex(t->dtype));
    uint16_t *halves = rush_write(copy);
    float *singles = rush_write(copy);
    double *doubles = rush_write(copy);
    for (int64_t i = 0; i < count; i++) {
        if (!flips[i % 2]) continue;
        if (rush_real_dtype(t->dtype) == RUSH_FLOAT16) halves[i] ^= 0x8000;
        else if (rush_real_dtype(t->dtype) == RUSH_FLOAT32) singles[i] = -singles[i];
        else doubles[i] = -doubles[i];
    }
    return copy;
}
