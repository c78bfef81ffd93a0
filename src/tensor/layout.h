// Arithmetic on shapes, strides and dimension numbers. A function that can fail leaves an error pending.
#pragma once

#include "tensor/tensor.h"

// A shape or strides under construction.
typedef struct {
    int count;
    int64_t items[RUSH_MAX_DIMS + 2];  // room to overshoot; making a tensor checks the limit
} rush_dims;

static inline rush_ints rush_ints_of(const rush_dims *dims) { return (rush_ints){dims->items, dims->count}; }
static inline void rush_push_dim(rush_dims *dims, int64_t item) {
    if (dims->count < RUSH_LENGTH(dims->items)) dims->items[dims->count++] = item;
}
static inline void rush_push_dims(rush_dims *dims, const int64_t *items, int count) {
    for (int i = 0; i < count; i++) rush_push_dim(dims, items[i]);
}
static inline void rush_set_dims(rush_dims *dims, rush_ints from) {
    dims->count = 0;
    rush_push_dims(dims, from.items, from.count);
}

static inline bool rush_same_ints(rush_ints a, rush_ints b) {
    if (a.count != b.count) return false;
    for (int i = 0; i < a.count; i++) {
        if (a.items[i] != b.items[i]) return false;
    }
    return true;
}
static inline bool rush_same_shape(const rush_tensor *a, const rush_tensor *b) {
    return rush_same_ints(rush_shape_of(a), rush_shape_of(b));
}
static inline int64_t rush_product(const int64_t *items, int count) {
    int64_t product = 1;
    for (int i = 0; i < count; i++) product *= items[i];
    return product;
}

// The number of elements, or -1 for a negative size, too many dimensions, or an overflow. Sizes of 0 are left out
// of the overflow test, so any product of a valid shape's sizes is safe.
int64_t rush_refuse_shape(rush_ints shape);
static inline int64_t rush_count_elements(rush_ints shape) {
    int64_t numel = 1, bound = 1;
    bool bad = (unsigned)shape.count > RUSH_MAX_DIMS;
    for (int d = 0; d < shape.count && !bad; d++) {
        int64_t size = shape.items[d];
        bad = size < 0 || __builtin_mul_overflow(bound, size + !size, &bound);
        numel *= size;
    }
    return RUSH_UNLIKELY(bad) ? rush_refuse_shape(shape) : numel;
}

// The elements from a layout's first to its last, or -1 for a negative stride or an overflow.
int64_t rush_span(rush_ints shape, const int64_t *strides);

// `dim` counted from the front, or -1. A 0-d tensor accepts 0 and -1.
int rush_refuse_dim(int64_t dim, int ndim);
static inline int rush_wrap_dim(int64_t dim, int ndim) {
    int range = ndim ? ndim : 1;
    return RUSH_UNLIKELY(dim < -range || dim >= range) ? rush_refuse_dim(dim, ndim)
                                                       : (int)(dim < 0 ? dim + range : dim);
}
// The size along a wrapped dimension, which for a 0-d tensor is 1.
static inline int64_t rush_length(const rush_tensor *t, int dim) { return t->ndim ? t->shape[dim] : 1; }

// A set of distinct dimensions as bits. No list, or an empty one, means all of them.
bool rush_dim_set(rush_ints dims, int ndim, uint64_t *set);

// How many elements of `shape` go into each result of a reduction over that set.
int64_t rush_reduced_count(rush_ints shape, uint64_t set);

// Widens `shape` so that `other` broadcasts to it too.
bool rush_broadcast(rush_dims *shape, rush_ints other);
bool rush_broadcasts_to(rush_ints shape, rush_ints target);

// t's stride along dimension d of a result with `ndim` dimensions that t broadcasts to.
static inline int64_t rush_broadcast_stride(const rush_tensor *t, int d, int ndim) {
    int own = d - (ndim - t->ndim);
    return own < 0 || t->shape[own] == 1 ? 0 : t->strides[own];
}

// Dense strides for `shape`, ordered as the operands' are, the first having the most say.
void rush_strides_like(int64_t *strides, rush_ints shape, rush_tensor *const *operands, int count);
bool rush_format_strides(int64_t *strides, rush_ints shape, rush_memory_format format);
// A tensor of t's shape with no data yet. To preserve the format is to order the dimensions as t does.
rush_tensor *rush_new_in_format(rush_tensor *t, rush_dtype dtype, rush_memory_format format);
bool rush_has_format(rush_tensor *t, rush_memory_format format);
// Strides that show t's elements in row-major order under `shape`, if there are any. Never an error.
bool rush_strides_for_view(int64_t *strides, const rush_tensor *t, rush_ints shape);

// The dimensions from the smallest stride to the largest.
void rush_order_by_stride(int *order, rush_ints strides);
// Whether the elements fill a block exactly once, in any order of dimensions.
bool rush_is_dense(const rush_tensor *t);
// False only if no two positions share an element.
bool rush_may_repeat(rush_ints shape, const int64_t *strides);
// Whether the two tensors' address ranges meet.
bool rush_ranges_meet(const rush_tensor *a, const rush_tensor *b);
// Whether the strides agree wherever they matter: along dimensions longer than 1.
bool rush_same_strides(const rush_tensor *t, const int64_t *strides);
