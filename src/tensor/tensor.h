// Tensors and storages.
//
//   tensor ---> storage ---> data       a strided view of a block; the data may not exist yet
//     |-------> counter                 shared with views and detached aliases; counts in-place writes
//     |-------> base                    for a view: the tensor whose history it shares
//     `-------> grad_fn, grad           autograd's, see autograd/node.h
//
// Nothing at this layer records a graph or counts a write: it is what ops are made of.
#pragma once

#include "base/dtype.h"
#include "base/upcalls.h"

typedef struct rush_node rush_node;

// A storage's marks: the reasons why its data can't simply be used.
enum {
    RUSH_UNWRITTEN = 1,  // a trace has a write to it that has not run
    RUSH_META = 2,       // it has no values
    RUSH_LOST = 4,       // the flush that should have computed it failed, or it is hollow
    RUSH_HELD = 8,       // times the number of traces that hold it, each with one of `refs`
};

typedef struct rush_storage {
    atomic_int refs;
    _Atomic uint32_t marks;
    atomic_int buffer;  // in the trace that took it last
    uint32_t birth;     // rush_thread.era, when it was made
    atomic_int pins;    // of `refs`, those of recordings
    atomic_int loans;   // of `refs`, those of arrays and capsules that show its memory outside
    bool exposed;       // code outside the library knows the address
    bool read_only;     // borrowed from an owner that forbids writes
    bool is_inline;     // the data sits in this struct's own block, right after
    bool is_hollow;     // its tensors' values are kept by the binding; see tensor/overrides.h
    uint32_t block_size;
    size_t bytes;
    char *data;
    void (*release)(void *context);  // for borrowed data
    void *context;
} __attribute__((aligned(16))) rush_storage;

static inline uint32_t rush_marks(const rush_storage *s) {
    return atomic_load_explicit(&s->marks, memory_order_acquire);
}
// The references that the program has, without those of traces.
static inline int rush_storage_users(const rush_storage *s) { return s->refs - (int)(rush_marks(s) / RUSH_HELD); }
static inline bool rush_storages_meet(const rush_storage *a, const rush_storage *b) {
    return a == b || (a->exposed && b->exposed && a->data < b->data + b->bytes && b->data < a->data + a->bytes);
}
// A storage without data, unless `with_data`; the caller has its one reference.
rush_storage *rush_new_storage(size_t bytes, bool with_data);
bool rush_allocate_storage(rush_storage *s);
void rush_release_storage(rush_storage *s);
// Waits until no trace, and no kernel on another thread, has s's address. A move starts with this.
bool rush_settle_for_move(rush_storage *s);
// Moves s to the memory of `other`, which nothing else uses, and as many of its bytes as fit there. Every tensor over s
// follows. `other` is left with the old memory, which lasts as long as it does.
bool rush_move_storage(rush_storage *s, rush_storage *other);
// Gives s at least that many bytes. It refuses if the memory is another's, or is on loan.
bool rush_grow_storage(rush_storage *s, size_t bytes);

typedef struct {
    atomic_int refs;
    _Atomic uint32_t value;
} rush_counter;

// How a view came to be. Only an ordinary one may be written, or outlive a write to its base, in grad mode.
typedef enum {
    RUSH_ORDINARY_VIEW,
    RUSH_ONE_OF_MANY_VIEWS,
    RUSH_CUSTOM_VIEW,
    RUSH_NO_GRAD_VIEW,
    RUSH_INFERENCE_VIEW
} rush_view_origin;

// What a tensor's values are, if not those in its memory. Only views carry signs: a call resolves them before a kernel
// could meet one, and so does rush_copy_data.
enum { RUSH_CONJUGATED = 1, RUSH_NEGATED = 2 };
// In the same field, and alone there: its storage has no data, but indices and values. See ops/sparse/sparse.h.
enum { RUSH_SPARSE = 4 };

enum { RUSH_INLINE_DIMS = 5 };

struct rush_tensor {
    atomic_int refs;
    rush_dtype dtype;
    int ndim;
    bool contiguous;
    bool is_number;  // stands for a Python number, and promotes like one
    bool is_inference;
    bool wants_grad;  // as set on a leaf; rush_requires_grad() also looks at the history
    int64_t numel, offset;
    int64_t *shape, *strides;
    rush_storage *storage;
    rush_counter *_Atomic counter;  // NULL until the first write or alias

    rush_node *grad_fn;
    rush_tensor *grad, *base;
    uint32_t history_version;  // of a view: the counter's value when grad_fn was derived
    int output_index;
    uint8_t view_origin;
    bool retains_grad;
    bool gradient_noted;  // by the recording in progress
    atomic_flag accumulating;

    struct rush_hook *hooks;  // of a leaf
    struct rush_dual *dual;   // the tangent

    // Inside a transform, a tensor wraps one from a level below; see autograd/level.h. It shares that one's
    // storage and counter, and shows the layout that the program should see.
    rush_tensor *inner;
    uint64_t level;  // 0 if it wraps nothing
    bool batched;    // at this level or one below, so no single value can be read
    uint8_t signs;
    bool host_dispatches;  // its object answers the calls that it is in; see tensor/overrides.h

    // The binding's object for this tensor. It owns one reference, and while there are others the tensor keeps it
    // alive in turn (rush_host.keep and .drop), so its identity and attributes last as long as the tensor.
    void *host;

    int64_t inline_dims[2 * RUSH_INLINE_DIMS];
};

static inline bool rush_is_sparse(const rush_tensor *t) { return t && t->signs & RUSH_SPARSE; }
static inline rush_ints rush_shape_of(const rush_tensor *t) { return (rush_ints){t->shape, t->ndim}; }
static inline rush_ints rush_strides_of(const rush_tensor *t) { return (rush_ints){t->strides, t->ndim}; }
static inline size_t rush_element_size(const rush_tensor *t) { return rush_dtypes[t->dtype].size; }
#define RUSH_SHAPE(t) RUSH_SHOW(rush_shape_of(t))
#define RUSH_DTYPE(t) (rush_dtypes[(t)->dtype].name)

// ---- Lifetimes

void rush_destroy(rush_tensor *t);
bool rush_grow_scope(void);

static inline rush_tensor *rush_hold(rush_tensor *t) {
    if (rush_ref(&t->refs) == 1 && t->host) rush_host.keep(t->host);
    return t;
}

static inline void rush_drop(rush_tensor *t) {
    void *host = t->host;
    if (host) {  // a binding removes its object before it gives up its own reference
        if (atomic_fetch_sub_explicit(&t->refs, 1, memory_order_acq_rel) == 2) rush_host.drop(host);
    } else if (rush_unref(&t->refs)) {
        rush_destroy(t);
    }
}

// Hands one reference to the innermost scope.
static inline rush_tensor *rush_own(rush_tensor *t) {
    if (RUSH_UNLIKELY(rush_thread.owned_count == rush_thread.owned_capacity) && !rush_grow_scope()) {
        rush_drop(t);
        return NULL;
    }
    return rush_thread.owned[rush_thread.owned_count++] = t;
}

static inline rush_scope rush_open(void) { return (rush_scope){rush_thread.owned_count}; }

// Memory that belongs to the innermost scope.
void *rush_scratch(int64_t count, size_t size);
// Frees the buffer, and returns its text in such memory; or `otherwise` after a failure.
const char *rush_finish_text(rush_buffer *buffer, const char *otherwise);

// ---- Making tensors. Each result belongs to the innermost scope.

// A tensor over a new storage that has no data yet. `strides` must be dense; NULL means row-major.
rush_tensor *rush_new(rush_ints shape, const int64_t *strides, rush_dtype dtype);
// Gives data to a storage that has none. Returns t.
rush_tensor *rush_allocate(rush_tensor *t);
static inline rush_tensor *rush_new_buffer(rush_ints shape, rush_dtype dtype) {
    return rush_allocate(rush_new(shape, NULL, dtype));
}

// The list that this thread's launches go to in place of running, if any; and rush_allocate's work while there is one.
static inline struct rush_launch_list *rush_listing(void) { return rush_thread.dispatch.listing; }
rush_tensor *rush_place_in_workspace(rush_tensor *t);

// Another layout over t's storage, sharing its counter and with no history. The caller vouches for the bounds.
rush_tensor *rush_relayout(rush_tensor *t, rush_ints shape, const int64_t *strides, int64_t offset);
// The same layout, and the same tensor inside if t is a wrapper.
rush_tensor *rush_alias(rush_tensor *t);
// A layout over a storage, with a counter of its own. Takes over a reference to the storage, even on failure.
rush_tensor *rush_new_over(rush_storage *storage, rush_ints shape, const int64_t *strides, rush_dtype dtype);
// Gives t another shape from its first element on, and grows its storage if that is too small.
bool rush_resize(rush_tensor *t, rush_ints shape, const int64_t *strides);
// Makes t show what `source` shows. Its history, counter and identity stay.
bool rush_adopt_layout(rush_tensor *t, const rush_tensor *source);

// ---- Versions

static inline uint32_t rush_version(const rush_tensor *t) {
    rush_counter *counter = t->counter;
    return counter ? atomic_load_explicit(&counter->value, memory_order_relaxed) : 0;
}
rush_counter *rush_counter_of(rush_tensor *t);
void rush_unshare_counter(rush_tensor *t);
void rush_release_counter(rush_counter *counter);

// ---- Data. These two are the only way to it, so that a deferring backend can step in.

// Runs whatever must come before t is read, or written. False, after an error, if t has no values to give.
bool rush_settle(const rush_tensor *t, bool for_writing);
void *rush_settled_address(const rush_tensor *t, bool for_writing);

static inline bool rush_is_unsettled(const rush_tensor *t, bool for_writing) {
    return RUSH_UNLIKELY((rush_marks(t->storage) & (for_writing ? ~0u : RUSH_HELD - 1)) |
                         (rush_thread.dispatch.keys & RUSH_KEY_SEAL));
}
static inline void *rush_address(const rush_tensor *t) { return t->storage->data + t->offset * rush_element_size(t); }

// After a failure, each gives memory that is safe to use and means nothing.
static inline const void *rush_read(const rush_tensor *t) {
    return rush_is_unsettled(t, false) ? rush_settled_address(t, false) : rush_address(t);
}
static inline void *rush_write(rush_tensor *t) {
    return rush_is_unsettled(t, true) ? rush_settled_address(t, true) : rush_address(t);
}

// Call before showing t's values to the program. Refuses a whole batch, and a tensor with no values.
bool rush_require_unbatched(const char *op, const rush_tensor *t);
// False where reading a value would be an error or break a graph, so that an optional check can be left out.
bool rush_may_read_values(void);

// The first element, or its real part, converted.
double rush_first_double(const rush_tensor *t);
int64_t rush_first_integer(const rush_tensor *t);
