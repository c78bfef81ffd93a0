// Making and destroying tensors and their storages.
#include "tensor/layout.h"
#include "tensor/overrides.h"

enum { INLINE_BYTES = RUSH_SMALL_STEP * RUSH_SMALL_CLASSES - 128 };

// ---- Storages

static rush_storage *new_storage(size_t bytes, bool inline_data) {
    size_t alignment = bytes > 16 ? 64 : 16;
    size_t block_size = sizeof(rush_storage) + (inline_data ? bytes + alignment - 16 + !bytes : 0);
    rush_storage *s = rush_alloc(block_size);
    if (!s) return NULL;
    *s = (rush_storage){
        .refs = 1, .birth = rush_thread.era, .is_inline = inline_data, .block_size = block_size, .bytes = bytes};
    if (inline_data) s->data = (char *)(s + 1) + (-(uintptr_t)(s + 1) & (alignment - 1));
    return s;
}
_Static_assert(sizeof(rush_storage) % 16 == 0, "inline data relies on the allocator's 16-byte alignment");

// Separate data always comes from the aligned cache, which starts above the small sizes.
static size_t data_block_size(const rush_storage *s) {
    return (size_t)rush_larger(s->bytes, RUSH_SMALL_STEP * RUSH_SMALL_CLASSES + 1);
}

// Borrowed memory may be an array over another storage, whose memory is an array in turn, to any depth. So those that
// die meanwhile queue up, linked through their data.
static void give_back(rush_storage *s) {
    static _Thread_local rush_storage *waiting;
    static _Thread_local bool is_busy;
    s->data = (char *)waiting;
    waiting = s;
    if (is_busy) return;
    is_busy = true;
    while ((s = waiting)) {
        waiting = (rush_storage *)s->data;
        s->release(s->context);
        rush_free(s, s->block_size);
    }
    is_busy = false;
}

void rush_release_storage(rush_storage *s) {
    if (!rush_unref(&s->refs)) return;
    if (s->release) {
        give_back(s);
        return;
    }
    if (s->data && !s->is_inline) rush_free(s->data, data_block_size(s));
    rush_free(s, s->block_size);
}

bool rush_allocate_storage(rush_storage *s) { return s->data || (s->data = rush_alloc(data_block_size(s))); }

rush_storage *rush_new_storage(size_t bytes, bool with_data) {
    rush_storage *s = new_storage(bytes, with_data && bytes <= INLINE_BYTES);
    if (!s || !with_data || rush_allocate_storage(s)) return s;
    rush_release_storage(s);
    return NULL;
}

// A marked storage gets its data from whoever marked it.
rush_tensor *rush_allocate(rush_tensor *t) {
    if (RUSH_UNLIKELY(rush_listing()) && t) return rush_place_in_workspace(t);
    return !t || rush_marks(t->storage) || rush_allocate_storage(t->storage) ? t : NULL;
}

// ---- Layouts

static void free_dims(rush_tensor *t) {
    if (t->ndim > RUSH_INLINE_DIMS) rush_free(t->shape, 2 * t->ndim * sizeof(int64_t));
}

static bool set_dims(rush_tensor *t, rush_ints shape, const int64_t *strides) {
    int n = shape.count;
    int64_t *dims = n <= RUSH_INLINE_DIMS ? t->inline_dims : rush_alloc(2 * n * sizeof(int64_t));
    if (!dims) return false;
    free_dims(t);
    t->ndim = n;
    t->shape = dims;
    t->strides = dims + n;
    int64_t numel = 1, expected = 1;
    bool contiguous = true;
    for (int d = n - 1; d >= 0; d--) {
        int64_t size = dims[d] = shape.items[d], stride = dims[n + d] = strides ? strides[d] : expected;
        contiguous &= size == 1 || stride == expected;
        expected *= size ? size : 1;
        numel *= size;
    }
    t->numel = numel;
    t->contiguous = contiguous || numel == 0;
    return true;
}

rush_tensor *rush_new_over(rush_storage *storage, rush_ints shape, const int64_t *strides, rush_dtype dtype) {
    if (!storage) return NULL;
    rush_tensor *t = rush_alloc(sizeof *t);
    if (!t) {
        rush_release_storage(storage);
        return NULL;
    }
    memset(t, 0, offsetof(rush_tensor, inline_dims));
    atomic_init(&t->refs, 1);
    t->dtype = dtype;
    t->storage = storage;
    t->is_inference = rush_thread.inference;
    if (set_dims(t, shape, strides)) return rush_own(t);
    rush_destroy(t);
    return NULL;
}

static bool check_dtype(rush_dtype dtype) {
    return RUSH_CHECK(rush_is_dtype(dtype), RUSH_TYPE_ERROR, "%d is not a dtype", (int)dtype);
}

rush_tensor *rush_new(rush_ints shape, const int64_t *strides, rush_dtype dtype) {
    if (rush_pending() || !check_dtype(dtype)) return NULL;
    const int64_t numel = rush_count_elements(shape);
    ptrdiff_t bytes;
    if (numel < 0) return NULL;
    if (__builtin_mul_overflow(numel, (int64_t)rush_dtypes[dtype].size, &bytes))
        return rush_fail(RUSH_RUNTIME_ERROR, "the byte count of %s %s overflows", rush_dtypes[dtype].name,
                         RUSH_SHOW(shape));
    return rush_new_over(new_storage(bytes, bytes <= INLINE_BYTES && !rush_has_key(RUSH_KEY_OUTLINE)), shape, strides,
                         dtype);
}

rush_tensor *rush_relayout(rush_tensor *t, rush_ints shape, const int64_t *strides, int64_t offset) {
    if (rush_pending() || rush_count_elements(shape) < 0 || !rush_counter_of(t)) return NULL;
    rush_ref(&t->storage->refs);
    rush_tensor *view = rush_new_over(t->storage, shape, strides, t->dtype);
    if (!view) return NULL;
    view->offset = offset;
    view->is_inference = t->is_inference;
    view->signs = t->signs;
    rush_ref(&t->counter->refs);
    atomic_init(&view->counter, t->counter);
    return view;
}

rush_tensor *rush_alias(rush_tensor *t) {
    rush_tensor *alias = rush_relayout(t, rush_shape_of(t), t->strides, t->offset);
    if (alias && t->inner) {
        alias->inner = rush_hold(t->inner);
        alias->level = t->level;
        alias->batched = t->batched;
    }
    if (alias && RUSH_UNLIKELY(t->host_dispatches)) {
        rush_overrides->copy_state(alias, t);
        if (rush_pending()) return NULL;
    }
    return alias;
}

bool rush_adopt_layout(rush_tensor *t, const rush_tensor *source) {
    if (t == source) return true;
    if (!RUSH_REQUIRE(!t->storage->is_hollow || source->storage->is_hollow,
                      "a plain tensor can't take the place of a fake tensor's data, or a wrapper's"))
        return false;
    if (RUSH_UNLIKELY(source->host_dispatches)) {
        rush_overrides->copy_state(t, source);
        if (rush_pending()) return false;
    }
    if (!set_dims(t, rush_shape_of(source), source->strides)) return false;
    rush_storage *old = t->storage;
    rush_ref(&source->storage->refs);
    t->storage = source->storage;
    t->offset = source->offset;
    t->dtype = source->dtype;
    t->signs = source->signs;
    rush_tensor *old_inner = t->inner;
    t->inner = rush_retain(source->inner);
    t->level = source->level;
    t->batched = source->batched;
    rush_release_storage(old);
    rush_release(old_inner);
    return true;
}

static void keep_memory(void *unused) { (void)unused; }

// The bytes that a borrowed layout reaches, or -1 after an error.
static int64_t borrowed_bytes(const void *data, rush_ints shape, const int64_t *strides, rush_dtype dtype) {
    if (rush_pending() || !check_dtype(dtype)) return -1;
    int64_t span = rush_count_elements(shape), size = rush_dtypes[dtype].size;
    ptrdiff_t bytes;
    if (span >= 0 && strides) span = rush_span(shape, strides);
    bool fine =
        span >= 0 &&
        RUSH_REQUIRE(!__builtin_mul_overflow(span, size, &bytes), "the byte count of %s overflows", RUSH_SHOW(shape)) &&
        RUSH_CHECK(data || !bytes, RUSH_VALUE_ERROR, "the data is NULL") &&
        RUSH_CHECK((uintptr_t)data % rush_alignment_of(dtype) == 0, RUSH_VALUE_ERROR,
                   "%s data must be aligned to %d bytes", rush_dtypes[dtype].name, rush_alignment_of(dtype));
    return fine ? bytes : -1;
}

rush_tensor *rush_from_memory(void *data, rush_ints shape, const int64_t *strides, rush_dtype dtype,
                              void (*release)(void *), void *context) {
    const char *outer = rush_begin_op("from_memory");
    int64_t bytes = borrowed_bytes(data, shape, strides, dtype);
    rush_storage *s = bytes < 0 ? NULL : new_storage(bytes, !data);
    if (s) {
        if (data) s->data = data;
        s->exposed = true;
        s->release = release ? release : keep_memory;
        s->context = context;
    } else if (release) {
        release(context);
    }
    rush_tensor *t = rush_new_over(s, shape, strides, dtype);
    rush_end_op(outer);
    return t;
}

// ---- Counters

rush_counter *rush_counter_of(rush_tensor *t) {
    rush_counter *existing = atomic_load_explicit(&t->counter, memory_order_acquire);
    if (existing) return existing;
    rush_counter *fresh = rush_alloc(sizeof *fresh);
    if (!fresh) return NULL;
    *fresh = (rush_counter){1, 0};
    if (atomic_compare_exchange_strong(&t->counter, &existing, fresh)) return fresh;
    rush_free(fresh, sizeof *fresh);
    return existing;
}

void rush_unshare_counter(rush_tensor *t) {
    rush_counter *counter = atomic_load_explicit(&t->counter, memory_order_relaxed);
    if (!counter) return;
    atomic_store_explicit(&t->counter, NULL, memory_order_relaxed);
    rush_release_counter(counter);
}

void rush_release_counter(rush_counter *counter) {
    if (rush_unref(&counter->refs)) rush_free(counter, sizeof *counter);
}

void rush_destroy(rush_tensor *t) {
    // A gradient may have a gradient, and a base a base, so this follows one link in a loop.
    while (t) {
        if (t->grad_fn || t->hooks || t->dual) rush_autograd_upcalls.forget(t);
        if (t->inner) rush_drop(t->inner);
        rush_tensor *next = t->grad ? t->grad : t->base;
        if (t->grad && t->base) rush_drop(t->base);
        rush_unshare_counter(t);
        rush_release_storage(t->storage);
        free_dims(t);
        rush_free(t, sizeof *t);
        t = NULL;
        if (next && next->host) rush_drop(next);
        else if (next && rush_unref(&next->refs)) t = next;
    }
}
