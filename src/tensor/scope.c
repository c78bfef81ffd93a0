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

static void leave_all(void) { rush_leave((rush_scope){0}); }
const struct rush_tensor_upcalls rush_tensor_upcalls = {.end_thread = leave_all};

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

rush_list rush_keep(rush_list list) {
    rush_tensor **items = rush_scratch(list.count, sizeof *items);
    for (int i = 0; items && i < list.count; i++) items[i] = list.items[i] ? rush_own(rush_hold(list.items[i])) : NULL;
    return rush_pending() ? (rush_list){0} : (rush_list){items, list.count};
}

rush_list rush_leave_with_all(rush_scope scope, rush_list results) {
    // The kept references are made on top of the stack, and then change places with those that must go.
    size_t doomed = rush_thread.owned_count > scope.height_ ? rush_thread.owned_count - scope.height_ : 0,
           bottom = rush_thread.owned_count - doomed;
    results = rush_keep(results);
    size_t kept = rush_pending() ? 0 : rush_thread.owned_count - bottom - doomed;
    for (rush_tensor **at = rush_thread.owned + bottom, **end = at + kept; kept && at < end; at++) {
        rush_tensor *held = at[0];
        at[0] = at[doomed];
        at[doomed] = held;
    }
    rush_leave((rush_scope){bottom + kept});
    return results;
}

rush_tensor *rush_retain(rush_tensor *t) { return t ? rush_hold(t) : NULL; }

void rush_release(rush_tensor *t) {
    if (t) rush_drop(t);
}

void *rush_scratch(int64_t count, size_t size) {
    rush_tensor *block = rush_new(RUSH_INTS(count, (int64_t)size), NULL, RUSH_UINT8);
    return block && rush_allocate_storage(block->storage) ? rush_address(block) : NULL;
}

const char *rush_finish_text(rush_buffer *buffer, const char *otherwise) {
    rush_buffer_append(buffer, "", 1);
    char *text = rush_scratch(buffer->size, 1);
    if (text) memcpy(text, buffer->data, buffer->size);
    rush_buffer_free(buffer);
    return text ? text : otherwise;
}

rush_tensor *rush_at(rush_list list, int index) { return index >= 0 && index < list.count ? list.items[index] : NULL; }
