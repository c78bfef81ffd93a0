// Scopes: a stack per thread of the references that are waiting to be released.
#include <stdlib.h>

#include "tensor/tensor.h"

bool rush_grow_scope(void) {
    size_t capacity = rush_thread.owned_capacity ? 2 * rush_thread.owned_capacity : 256;
    rush_tensor **owned = realloc(rush_thread.owned, capacity * sizeof *owned);
    if (!owned) return rush_fail(RUSH_OUT_OF_MEMORY, "out of memory: a scope owns %zu tensors", capacity / 2);
    rush_register_thread();
    rush_thread.owned = owned;
    rush_thread.owned_capacity = capacity;
    return true;
}

rush_scope rush_enter(void) { return rush_open(); }

bool rush_leave(rush_scope scope) {
    while (rush_thread.owned_count > scope.height_) rush_drop(rush_thread.owned[--rush_thread.owned_count]);
    return !rush_pending();
}

rush_tensor *rush_leave_with(rush_scope scope, rush_tensor *result) {
    if (!result || rush_pending()) {
        rush_leave(scope);
        return NULL;
    }
    // Usually the result was made last, and the scope's reference to it can simply move down.
    bool is_last = rush_thread.owned_count > scope.height_ && rush_thread.owned[rush_thread.owned_count - 1] == result;
    if (is_last) rush_thread.owned_count--;
    else rush_hold(result);
    rush_leave(scope);
    return rush_own(result);
}

rush_tensor *rush_retain(rush_tensor *t) { return t ? rush_hold(t) : NULL; }

void rush_release(rush_tensor *t) {
    if (t) rush_drop(t);
}

void *rush_scratch(int64_t count, size_t size) {
    rush_tensor *block = rush_new_buffer(RUSH_INTS(count, (int64_t)size), RUSH_UINT8);
    return block ? rush_write(block) : NULL;
}

rush_tensor *rush_at(rush_list list, int index) { return index >= 0 && index < list.count ? list.items[index] : NULL; }
