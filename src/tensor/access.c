// The public functions that read a tensor's layout, or move values in and out.
#include "tensor/map.h"
#include "tensor/overrides.h"

int rush_dim(const rush_tensor *t) { return t ? t->ndim : 0; }
int64_t rush_numel(const rush_tensor *t) { return t ? t->numel : 0; }
rush_ints rush_shape(const rush_tensor *t) { return t ? rush_shape_of(t) : (rush_ints){0}; }
rush_ints rush_strides(const rush_tensor *t) { return t ? rush_strides_of(t) : (rush_ints){0}; }
int64_t rush_storage_offset(const rush_tensor *t) { return t ? t->offset : 0; }
rush_dtype rush_dtype_of(const rush_tensor *t) { return t ? t->dtype : RUSH_AUTO; }
bool rush_is_contiguous(const rush_tensor *t) { return t && t->contiguous; }

int64_t rush_size(const rush_tensor *t, int64_t dim) {
    if (!t || !RUSH_CHECK(dim >= -t->ndim && dim < t->ndim, RUSH_INDEX_ERROR,
                          "size: dimension %" PRId64 " is out of range for shape %s", dim, RUSH_SHAPE(t)))
        return 0;
    return t->shape[dim < 0 ? dim + t->ndim : dim];
}

static rush_tensor *number(const void *value, size_t size, rush_dtype dtype) {
    rush_tensor *t = rush_pending() ? NULL : rush_new_over(rush_new_storage(size, true), (rush_ints){0}, NULL, dtype);
    if (!t) return NULL;
    memcpy(rush_address(t), value, size);
    t->is_number = true;
    t->is_inference = false;
    return t;
}

rush_tensor *rush_number(double value) { return number(&value, sizeof value, RUSH_FLOAT64); }
rush_tensor *rush_integer(int64_t value) { return number(&value, sizeof value, RUSH_INT64); }
rush_tensor *rush_boolean(bool value) { return number(&value, sizeof value, RUSH_BOOL); }
rush_tensor *rush_complex_number(double real, double imaginary) {
    return number((double[]){real, imaginary}, 2 * sizeof real, RUSH_COMPLEX128);
}

double rush_first_double(const rush_tensor *t) {
    if (RUSH_UNLIKELY(rush_is_stored_real(t->dtype))) return rush_first_stored(t, &(int64_t){0});
    double value;
    rush_kernels(RUSH_FLOAT64)
        ->gather(&value, &(rush_patch){.data = (void *)rush_read(t),
                                       .dtype = rush_real_dtype(t->dtype),
                                       .rows = 1,
                                       .columns = 1,
                                       .row_stride = 0,
                                       .column_stride = 0});
    return t->signs & RUSH_NEGATED ? -value : value;
}

int64_t rush_first_integer(const rush_tensor *t) {
    int64_t value;
    if (RUSH_UNLIKELY(rush_is_stored_real(t->dtype))) {
        rush_first_stored(t, &value);
        return value;
    }
    rush_kernels(RUSH_INT64)
        ->gather(&value, &(rush_patch){.data = (void *)rush_read(t),
                                       .dtype = rush_real_dtype(t->dtype),
                                       .rows = 1,
                                       .columns = 1,
                                       .row_stride = 0,
                                       .column_stride = 0});
    return t->signs & RUSH_NEGATED ? -value : value;
}

static bool holds_one_value(const rush_tensor *t) {
    return !rush_pending() && RUSH_CHECK(t, RUSH_VALUE_ERROR, "item: the tensor is NULL") &&
           rush_require_unbatched("item", t) &&
           RUSH_REQUIRE(!rush_is_complex(t->dtype), "a real number is needed here, not a complex one") &&
           RUSH_REQUIRE(t->numel == 1,
                        "item: a tensor of shape %s has %" PRId64 " elements and can't be converted to a scalar",
                        RUSH_SHAPE(t), t->numel);
}

// NULL after an error.
static const rush_tensor *find_item(rush_tensor *t) {
    if (RUSH_UNLIKELY(rush_overrides) && t && t->numel == 1 && !t->is_number && !t->batched && !rush_pending())
        t = rush_overrides->find_item(t);
    return holds_one_value(t) ? t : NULL;
}

double rush_item(rush_tensor *t) {
    const rush_scope scope = rush_open();
    const rush_tensor *found = find_item(t);
    const double value = found ? rush_first_double(found) : NAN;
    if (found != t) rush_leave(scope);
    return value;
}

int64_t rush_item_int(rush_tensor *t) {
    const rush_scope scope = rush_open();
    const rush_tensor *found = find_item(t);
    const int64_t value = found ? rush_first_integer(found) : 0;
    if (found != t) rush_leave(scope);
    return value;
}

rush_tensor *rush_from_data(const void *data, rush_ints shape, rush_dtype dtype) {
    const char *outer = rush_begin_op("from_data");
    rush_tensor *t = rush_new_buffer(shape, dtype);
    if (t && t->numel && RUSH_CHECK(data, RUSH_VALUE_ERROR, "the data is NULL"))
        memcpy(rush_write(t), data, t->numel * rush_element_size(t));
    rush_end_op(outer);
    return rush_pending() ? NULL : t;
}

bool rush_to_data(rush_tensor *t, void *data, int64_t count, rush_dtype dtype) {
    const char *outer = rush_begin_op("to_data");
    rush_scope scope = rush_open();
    if (RUSH_CHECK(t, RUSH_VALUE_ERROR, "the tensor is NULL") && rush_require_unbatched("to_data", t) &&
        RUSH_CHECK(count == t->numel, RUSH_VALUE_ERROR, "there is room for %" PRId64 " elements, but the shape is %s",
                   count, RUSH_SHAPE(t)))
        rush_copy_data(rush_from_memory(data, rush_shape_of(t), NULL, dtype, NULL, NULL), t);
    rush_end_op(outer);
    return rush_leave(scope);
}

void *rush_data(rush_tensor *t) {
    if (!t || !rush_require_unbatched("data", t) ||
        !RUSH_REQUIRE(!t->signs, "data: the tensor is a conjugated or negated view; use rush_to_data or a clone"))
        return NULL;
    void *data = rush_write(t);
    if (rush_is_unsettled(t, true) && rush_pending()) return NULL;
    t->storage->exposed = true;
    return data;
}
