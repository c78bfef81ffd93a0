// The slow way to a tensor's data, taken when its storage is marked: it is pending in a trace, or has no values.

#include "base/platform/memory.h"
#include "tensor/layout.h"
#include "tensor/overrides.h"

const rush_tensor_overrides *rush_overrides;

static bool has_values(const rush_tensor *t) {
    uint32_t marks = rush_marks(t->storage);
    return RUSH_CHECK(!(marks & RUSH_META), RUSH_NOT_IMPLEMENTED, "a meta tensor has no data to read") &&
           RUSH_REQUIRE(!t->storage->is_hollow,
                        "a fake tensor, or a wrapper of other tensors, has no data of its own") &&
           RUSH_CHECK(!(marks & RUSH_LOST && t->storage->release), RUSH_TYPE_ERROR,
                      "a sparse tensor has no strided data; use to_dense()") &&
           RUSH_REQUIRE(!(marks & RUSH_LOST), "the compiled code that should have computed this tensor failed");
}

static bool is_pending(const rush_storage *s, bool for_writing) {
    return rush_marks(s) & (for_writing ? ~(uint32_t)(RUSH_META | RUSH_LOST) : RUSH_UNWRITTEN);
}

bool rush_settle(const rush_tensor *t, bool for_writing) {
    rush_storage *s = t->storage;
    if (t->is_number && !for_writing) return true;
    if (rush_has_key(RUSH_KEY_SEAL) && (s->birth != rush_thread.era || is_pending(s, for_writing)) &&
        !rush_compile_upcalls.give_up("a read of a tensor's value"))
        return false;
    if (is_pending(s, for_writing)) rush_compile_upcalls.flush_holders(s);
    return has_values(t) && RUSH_REQUIRE(!(rush_marks(s) & RUSH_UNWRITTEN), "this tensor's values are still pending");
}

// Address space that no one else uses, and that costs nothing until it is touched. It only ever grows.
static void *nowhere(size_t bytes) {
    static _Thread_local struct {
        void *start;
        size_t bytes;
    } room;
    if (bytes >= room.bytes) {
        size_t size = 2 * bytes + 4096;
        void *start = rush_reserve_zeros(size);
        if (start) {
            room.start = start;
            room.bytes = size;
        }
    }
    return room.start;
}

void *rush_settled_address(const rush_tensor *t, bool for_writing) {
    return rush_settle(t, for_writing) ? rush_address(t) : nowhere(t->storage->bytes);
}

bool rush_require_unbatched(const char *op, const rush_tensor *t) {
    const char *outer = rush_begin_op(op);
    bool fine =
        RUSH_REQUIRE(!t->batched,
                     "inside vmap, a tensor has no single value to read; it may also have escaped from there") &&
        (!rush_thread.dispatch.capture || rush_export_upcalls.allow_read(t)) &&
        (!rush_is_unsettled(t, false) || rush_settle(t, false));
    rush_end_op(outer);
    return fine;
}

bool rush_may_read_values(void) {
    return !rush_has_key(RUSH_KEY_META) && !rush_thread.dispatch.capture && !rush_compile_upcalls.forbids_breaks() &&
           !(rush_overrides && rush_overrides->hides_values());
}

// ---- Meta tensors

bool rush_is_meta(const rush_tensor *t) { return t && rush_marks(t->storage) & RUSH_META; }

rush_tensor *rush_to_meta(rush_tensor *t) {
    if (rush_pending() || !RUSH_CHECK(t, RUSH_VALUE_ERROR, "to_meta: the tensor is NULL")) return NULL;
    rush_tensor *twin =
        rush_new_over(rush_new_storage(t->storage->bytes, false), rush_shape_of(t), t->strides, t->dtype);
    if (twin) {
        twin->offset = t->offset;
        twin->signs = t->signs & ~RUSH_SPARSE;
        twin->storage->marks = RUSH_META;
    }
    return twin;
}

bool rush_set_meta_mode(bool enabled) { return rush_set_key(RUSH_KEY_META, enabled); }

// ---- Hollow tensors

rush_tensor *rush_new_hollow(rush_ints shape, const int64_t *strides, int64_t offset, rush_dtype dtype) {
    int64_t span = rush_count_elements(shape);
    ptrdiff_t bytes;
    if (span >= 0 && strides) span = rush_span(shape, strides);
    if (span < 0 || !RUSH_REQUIRE(offset >= 0 && !__builtin_add_overflow(span, offset, &bytes) &&
                                      !__builtin_mul_overflow(bytes, (int64_t)rush_dtypes[dtype].size, &bytes),
                                  "the storage offset %" PRId64 " is out of range", offset))
        return NULL;
    rush_tensor *t = rush_new_over(rush_new_storage(bytes, false), shape, strides, dtype);
    if (!t) return NULL;
    t->offset = offset;
    t->storage->is_hollow = true;
    t->storage->marks = RUSH_LOST;
    return t;
}
