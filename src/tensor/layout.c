// Arithmetic on shapes, strides and dimension numbers.
#include "tensor/layout.h"

int64_t rush_refuse_shape(rush_ints shape) {
    if (!RUSH_REQUIRE((unsigned)shape.count <= RUSH_MAX_DIMS, "a tensor has at most %d dimensions", RUSH_MAX_DIMS))
        return -1;
    for (int d = 0; d < shape.count; d++) {
        if (!RUSH_REQUIRE(shape.items[d] >= 0, "shape %s has a negative dimension", RUSH_SHOW(shape))) return -1;
    }
    rush_fail(RUSH_RUNTIME_ERROR, "the element count of shape %s overflows", RUSH_SHOW(shape));
    return -1;
}

int64_t rush_span(rush_ints shape, const int64_t *strides) {
    int64_t span = 1, reach;
    bool empty = false;
    for (int d = 0; d < shape.count; d++) {
        empty |= shape.items[d] == 0;
        if (strides[d] < 0 || __builtin_mul_overflow(rush_larger(shape.items[d] - 1, 0), strides[d], &reach) ||
            __builtin_add_overflow(span, reach, &span)) {
            rush_fail(RUSH_RUNTIME_ERROR, "strides %s for shape %s are negative, or overflow",
                      RUSH_SHOW(((rush_ints){strides, shape.count})), RUSH_SHOW(shape));
            return -1;
        }
    }
    return empty ? 0 : span;
}

int rush_refuse_dim(int64_t dim, int ndim) {
    int range = ndim ? ndim : 1;
    rush_fail(RUSH_INDEX_ERROR, "dimension %" PRId64 " is out of range [%d, %d]", dim, -range, range - 1);
    return -1;
}

bool rush_dim_set(rush_ints dims, int ndim, uint64_t *set) {
    *set = dims.count > 0 || ndim == 0 ? 0 : UINT64_MAX >> (64 - ndim);
    for (int i = 0; i < dims.count; i++) {
        int d = rush_wrap_dim(dims.items[i], ndim);
        if (d < 0 || !RUSH_REQUIRE(!(*set >> d & 1), "dimension %d appears more than once in %s", d, RUSH_SHOW(dims)))
            return false;
        *set |= (uint64_t)1 << d;
    }
    return true;
}

// ---- Broadcasting

bool rush_broadcast(rush_dims *shape, rush_ints other) {
    for (int back = 1; back <= shape->count && back <= other.count; back++) {
        int64_t a = shape->items[shape->count - back], b = other.items[other.count - back];
        if (!RUSH_REQUIRE(a == b || a == 1 || b == 1,
                          "shapes %s and %s don't broadcast: size %" PRId64 " must match size %" PRId64
                          " at dimension %d",
                          RUSH_SHOW(rush_ints_of(shape)), RUSH_SHOW(other), a, b,
                          (int)rush_larger(shape->count, other.count) - back))
            return false;
    }
    int count = (int)rush_larger(shape->count, other.count);
    for (int back = 1; back <= count; back++) {
        int64_t a = back <= shape->count ? shape->items[shape->count - back] : 1;
        shape->items[count - back] = a == 1 && back <= other.count ? other.items[other.count - back] : a;
    }
    shape->count = count;
    return true;
}

bool rush_broadcasts_to(rush_ints shape, rush_ints target) {
    if (shape.count > target.count) return false;
    for (int back = 1; back <= shape.count; back++) {
        int64_t size = shape.items[shape.count - back];
        if (size != 1 && size != target.items[target.count - back]) return false;
    }
    return true;
}

// ---- Choosing strides

static void fill_strides(int64_t *strides, rush_ints shape, const int *order) {
    int64_t stride = 1;
    for (int i = 0; i < shape.count; i++) {
        strides[order[i]] = stride;
        stride *= rush_larger(shape.items[order[i]], 1);
    }
}

static int64_t stride_in(const rush_tensor *t, int d, rush_ints shape) {
    int own = d - (shape.count - t->ndim);
    return own < 0 || t->shape[own] != shape.items[d] ? 0 : t->strides[own];
}

// Positive if dimension a belongs outside b, negative if inside, 0 if no operand can tell.
static int compare_dims(int a, int b, rush_ints shape, rush_tensor *const *operands, int count) {
    for (int k = 0; k < count; k++) {
        int64_t along_a = stride_in(operands[k], a, shape), along_b = stride_in(operands[k], b, shape);
        if (!along_a || !along_b) continue;
        if (along_a != along_b) return along_a > along_b ? 1 : -1;
        if (shape.items[a] > shape.items[b]) return 1;
    }
    return 0;
}

void rush_strides_like(int64_t *strides, rush_ints shape, rush_tensor *const *operands, int count) {
    int order[RUSH_MAX_DIMS];
    for (int i = 0; i < shape.count; i++) order[i] = shape.count - 1 - i;
    // An insertion sort that steps over dimensions with no opinion.
    for (int i = 1; i < shape.count; i++) {
        for (int moving = i, other = i - 1; other >= 0; other--) {
            int verdict = compare_dims(order[other], order[moving], shape, operands, count);
            if (verdict < 0) break;
            if (verdict == 0) continue;
            int d = order[other];
            order[other] = order[moving];
            order[moving] = d;
            moving = other;
        }
    }
    fill_strides(strides, shape, order);
}

static int rank_of_format(rush_memory_format format) {
    return format == RUSH_CHANNELS_LAST ? 4 : format == RUSH_CHANNELS_LAST_3D ? 5 : 0;
}

bool rush_format_strides(int64_t *strides, rush_ints shape, rush_memory_format format) {
    int rank = rank_of_format(format), order[RUSH_MAX_DIMS];
    if (rush_count_elements(shape) < 0 ||
        !RUSH_REQUIRE(!rank || shape.count == rank,
                      "this channels-last format needs %d dimensions, but the shape is %s", rank, RUSH_SHOW(shape)))
        return false;
    for (int i = 0; i < shape.count; i++)
        order[i] = !rank ? shape.count - 1 - i : i == 0 ? 1 : i == rank - 1 ? 0 : rank - i;
    fill_strides(strides, shape, order);
    return true;
}

rush_tensor *rush_new_in_format(rush_tensor *t, rush_dtype dtype, rush_memory_format format) {
    int64_t chosen[RUSH_MAX_DIMS], *strides = chosen;
    if (format != RUSH_PRESERVE_FORMAT) rush_format_strides(chosen, rush_shape_of(t), format);
    else if (rush_is_dense(t)) strides = t->strides;
    else rush_strides_like(chosen, rush_shape_of(t), &t, 1);
    return rush_new(rush_shape_of(t), strides, rush_dtype_or(dtype, t->dtype));
}

bool rush_has_format(rush_tensor *t, rush_memory_format format) {
    int64_t strides[RUSH_MAX_DIMS];
    int rank = rank_of_format(format);
    return rank ? t->ndim == rank && rush_format_strides(strides, rush_shape_of(t), format) &&
                      rush_same_strides(t, strides)
                : t->contiguous;
}

bool rush_strides_for_view(int64_t *strides, const rush_tensor *t, rush_ints shape) {
    if (t->numel == 0 || t->ndim == 0) {
        bool unchanged = rush_same_ints(shape, rush_shape_of(t));
        int64_t stride = 1;
        for (int d = shape.count - 1; d >= 0; stride *= rush_larger(shape.items[d--], 1))
            strides[d] = unchanged ? t->strides[d] : stride;
        return true;
    }
    // From the back, each run of t's dimensions that is evenly spaced in memory must be cut into whole new ones.
    int next = shape.count - 1;
    int64_t run = 1, spacing = t->strides[t->ndim - 1];
    for (int d = t->ndim - 1; d >= 0; d--) {
        run *= t->shape[d];
        if (d > 0 && (t->shape[d - 1] == 1 || t->strides[d - 1] == run * spacing)) continue;
        int64_t covered = 1;
        for (; next >= 0 && (covered < run || shape.items[next] == 1); covered *= shape.items[next--])
            strides[next] = covered * spacing;
        if (covered != run) return false;
        if (d > 0) {
            run = 1;
            spacing = t->strides[d - 1];
        }
    }
    return next < 0;
}

// ---- Overlap

void rush_order_by_stride(int *order, rush_ints strides) {
    for (int i = 0, j; i < strides.count; i++) {
        int d = strides.count - 1 - i;
        for (j = i; j > 0 && strides.items[order[j - 1]] > strides.items[d]; j--) order[j] = order[j - 1];
        order[j] = d;
    }
}

bool rush_may_repeat(rush_ints shape, const int64_t *strides) {
    int order[RUSH_MAX_DIMS];
    rush_order_by_stride(order, (rush_ints){strides, shape.count});
    int64_t reach = 0;
    for (int i = 0; i < shape.count; i++) {
        int64_t size = shape.items[order[i]], stride = strides[order[i]];
        if (size < 2) continue;
        if (stride <= reach) return true;
        reach += stride * (size - 1);
    }
    return false;
}

bool rush_is_dense(const rush_tensor *t) {
    return t->contiguous ||
           (rush_span(rush_shape_of(t), t->strides) == t->numel && !rush_may_repeat(rush_shape_of(t), t->strides));
}

bool rush_ranges_meet(const rush_tensor *a, const rush_tensor *b) {
    if (a->storage != b->storage && !(a->storage->exposed && b->storage->exposed)) return false;
    if (!a->numel || !b->numel) return false;
    uintptr_t a_start = (uintptr_t)a->storage->data + a->offset * rush_element_size(a);
    uintptr_t b_start = (uintptr_t)b->storage->data + b->offset * rush_element_size(b);
    return a_start < b_start + rush_span(rush_shape_of(b), b->strides) * rush_element_size(b) &&
           b_start < a_start + rush_span(rush_shape_of(a), a->strides) * rush_element_size(a);
}

bool rush_same_strides(const rush_tensor *t, const int64_t *strides) {
    for (int d = 0; d < t->ndim; d++) {
        if (t->shape[d] > 1 && t->strides[d] != strides[d]) return false;
    }
    return true;
}

int64_t rush_reduced_count(rush_ints shape, uint64_t set) {
    int64_t count = 1;
    for (int d = 0; d < shape.count; d++) count *= set >> d & 1 ? shape.items[d] : 1;
    return count;
}
