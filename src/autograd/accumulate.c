// Adding a finished gradient to a tensor's .grad.

#include "autograd/autograd.h"
#include "base/platform/threads.h"

bool rush_is_sole_owner(const rush_tensor *t) {
    int holders = t->base && t->base->refs == 1 && !t->base->host && t->base->storage == t->storage ? 2 : 1;
    return t->refs == 1 && !t->host && !t->dual && rush_storage_users(t->storage) == holders && !t->storage->exposed &&
           !rush_needs_grad(t) && !t->is_number && !t->signs && t->storage->bytes == t->numel * rush_element_size(t) &&
           rush_is_dense(t);
}

// A gradient has its tensor's strides if those are dense, so that optimizers can walk both as flat arrays.
static rush_tensor *first_gradient(rush_tensor *t, rush_tensor *grad) {
    if (RUSH_UNLIKELY(t->host_dispatches || grad->host_dispatches)) return rush_clone(grad);  // which keeps its class
    if (RUSH_UNLIKELY(rush_is_sparse(t) || rush_is_sparse(grad))) return rush_clone(grad);
    bool dense = rush_is_dense(t);
    if (rush_is_sole_owner(grad) && (dense ? rush_same_strides(grad, t->strides) : grad->contiguous))
        return rush_relayout(grad, rush_shape_of(t), dense ? t->strides : NULL, grad->offset);
    if ((rush_tracks_history() || grad->host) && t->contiguous) return rush_clone_with(grad, RUSH_CONTIGUOUS_FORMAT);
    return rush_copy_(rush_empty_like_with(t, RUSH_AUTO, dense ? RUSH_PRESERVE_FORMAT : RUSH_CONTIGUOUS_FORMAT), grad);
}

// Backward passes on several threads may share a leaf. The holder may be waiting for the host's lock in turn.
static void lock(rush_tensor *t) {
    while (atomic_flag_test_and_set_explicit(&t->accumulating, memory_order_acquire)) {
        void *paused = rush_host.pause ? rush_host.pause() : NULL;
        rush_yield();
        if (paused) rush_host.resume(paused);
    }
}

void rush_accumulate(rush_tensor *t, rush_tensor *grad) {
    if (!RUSH_REQUIRE(rush_same_shape(t, grad),
                      "a gradient of shape %s is for a tensor whose shape has since become %s", RUSH_SHAPE(grad),
                      RUSH_SHAPE(t)))
        return;
    if (grad->dtype != t->dtype && !(grad = rush_to_copy(grad, t->dtype, RUSH_PRESERVE_FORMAT))) return;
    if (rush_has_key(RUSH_KEY_SEAL)) rush_compile_upcalls.note_gradient(t, true);
    lock(t);
    rush_tensor *old = rush_get_grad(t);
    rush_tensor *total = !old                                           ? first_gradient(t, grad)
                         : rush_tracks_history() || rush_is_sparse(old) ? rush_add(old, grad)
                                                                        : rush_add_(old, grad);
    if (total && total != old) rush_set_grad(t, total);
    atomic_flag_clear_explicit(&t->accumulating, memory_order_release);
}
