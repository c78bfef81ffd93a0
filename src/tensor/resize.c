// Giving a storage other memory. Tensors hold a storage and an offset, so all of them follow.
#include "tensor/layout.h"
#include "tensor/mapped.h"

#define SWAP(type, field)        \
    do {                         \
        type held = s->field;    \
        s->field = other->field; \
        other->field = held;     \
    } while (0)

typedef void releaser(void *context);

bool rush_settle_for_move(rush_storage *s) {
    const rush_tensor whole = {.storage = s};
    do {
        if (!rush_settle(&whole, true)) return false;
    } while (rush_host.await_kernels && rush_host.await_kernels());  // whose threads may trace some more meanwhile
    return true;
}

bool rush_move_storage(rush_storage *s, rush_storage *other) {
    assert(other->data && !other->is_inline);
    if (!rush_settle_for_move(s)) return false;
    memcpy(other->data, s->data, s->bytes < other->bytes ? s->bytes : other->bytes);
    SWAP(char *, data);
    SWAP(size_t, bytes);
    SWAP(bool, is_inline);
    SWAP(bool, exposed);
    SWAP(bool, read_only);
    SWAP(releaser *, release);
    SWAP(void *, context);
    return true;
}

bool rush_grow_storage(rush_storage *s, size_t bytes) {
    if (bytes <= s->bytes) return true;
    if (rush_marks(s) & RUSH_META || s->is_hollow) {
        s->bytes = bytes;
        return true;
    }
    if (!RUSH_REQUIRE((!s->release || rush_is_in_file(s)) && !s->loans,
                      "a storage of %zu bytes can't grow to %zu: it is not resizable, since NumPy, a file or another "
                      "process shares its memory; use a clone()",
                      s->bytes, bytes))
        return false;
    rush_storage *larger = rush_new_storage(bytes, false);
    if (!larger) return false;
    const bool moved = rush_allocate_storage(larger) && rush_move_storage(s, larger);
    rush_release_storage(larger);
    return moved;
}

bool rush_resize(rush_tensor *t, rush_ints shape, const int64_t *strides) {
    if (!RUSH_REQUIRE(!rush_is_sparse(t), "a sparse tensor is resized with sparse_resize_")) return false;
    rush_scope scope = rush_open();
    const rush_tensor *resized = rush_relayout(t, shape, strides, t->offset);
    const int64_t span = resized ? rush_span(shape, resized->strides) : -1;
    ptrdiff_t bytes = 0;
    if (span > 0)
        (void)RUSH_REQUIRE(!__builtin_add_overflow(span, t->offset, &bytes) &&
                               !__builtin_mul_overflow(bytes, (int64_t)rush_element_size(t), &bytes),
                           "the byte count of %s %s overflows", RUSH_DTYPE(t), RUSH_SHOW(shape));
    if (!rush_pending() && rush_grow_storage(t->storage, bytes)) rush_adopt_layout(t, resized);
    return rush_leave(scope);
}
