// What every layer uses: the thread's state, errors, memory and a few integer helpers.
#pragma once

#include <assert.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/platform/thread_local.h"
#include "rushlight.h"

#define RUSH_MAX_DIMS 64  // so a set of dimensions fits a uint64_t
#define RUSH_UNLIKELY(x) __builtin_expect(!!(x), 0)
#define RUSH_LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t rush_smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t rush_larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t rush_ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0); }
static inline int64_t rush_round_up(int64_t a, int64_t b) { return rush_ceil_div(a, b) * b; }

// ---- The thread

enum { RUSH_SMALL_STEP = 64, RUSH_SMALL_CLASSES = 16 };

// Forward mode at one autograd level.
typedef struct {
    bool on;
    struct rush_dual *duals;  // a ring of all the tangents, while the level lasts; else NULL
} rush_forward_state;

// What the backend does with a primitive, other than run it at once.
typedef enum {
    RUSH_KEY_META = 1,     // factories make tensors without data
    RUSH_KEY_OUTLINE = 2,  // a new storage gets no data, however small
    RUSH_KEY_DEFER = 4,    // primitives wait in the trace
    RUSH_KEY_SEAL = 8,     // they are recorded for replay, and only what was made in this era may be read
} rush_dispatch_key;

// Where a thread's calls go, from the top of their path down; call/dispatch.c draws it. All zero is eager execution.
// It is a plain value, so code that must step aside from it keeps a copy and puts that back.
typedef struct {
    struct rush_capture *capture;          // takes each outermost call, above transforms and autograd
    struct rush_interceptor *interceptor;  // the innermost of those that take calls beneath autograd
    unsigned keys;                         // for the backend
    struct rush_launch_list *listing;      // takes what a primitive launches, in place of the pool
} rush_dispatch_state;

// Kept to a few hundred bytes: it lives in the static TLS area, which libraries loaded by dlopen share.
typedef struct {
    rush_error_kind error;
    int os_code;
    char *message;
    const char *op_name;  // the outermost op in progress, which is the one the user called

    bool no_grad, inference, anomaly;
    struct rush_level *level;    // the innermost transform; NULL for level 0
    rush_forward_state forward;  // of level 0
    struct rush_packer *packer;  // the innermost saved-tensor hooks
    const char *packing_refusal;

    rush_dispatch_state dispatch;
    struct rush_thread_trace *trace;
    struct rush_region *region;  // the innermost compiled region
    uint32_t era;                // what new storages are stamped with, so that a recording or a capture knows its own

    int worker;                        // its number in the pool, or 0
    struct rush_gathering *gathering;  // while steps run together; see base/pool.h

    bool registered;  // for cleanup when the thread exits
    uint64_t next_sequence;
    struct rush_node *dying_nodes;
    bool freeing_nodes;

    rush_tensor **owned;  // what the open scopes own, innermost last
    size_t owned_count, owned_capacity;

    void *free_blocks[RUSH_SMALL_CLASSES];
    size_t free_bytes;
} rush_thread_state;

extern RUSH_THREAD_LOCAL rush_thread_state rush_thread;

// Whether any of these is set.
static inline bool rush_has_key(unsigned keys) { return RUSH_UNLIKELY(rush_thread.dispatch.keys & keys); }
// Returns the earlier setting.
static inline bool rush_set_key(rush_dispatch_key key, bool on) {
    const unsigned before = rush_thread.dispatch.keys;
    rush_thread.dispatch.keys = on ? before | key : before & ~(unsigned)key;
    return before & key;
}

uint32_t rush_new_era(void);  // never 0

// Call before giving the thread's state anything that must be freed.
void rush_register_thread(void);

// Callbacks into a language binding. All are NULL in a plain C program.
typedef struct {
    void (*keep)(void *object), (*drop)(void *object);  // see rush_tensor.host
    void *(*pause)(void);                               // around a wait: let other threads run
    void (*resume)(void *paused);
    void (*locate)(char *text, size_t size);  // the line of the user's program that is running
    bool (*is_interrupted)(void);
    void *(*pause_for_kernel)(void);  // likewise, unless a thread awaits the kernels
    void (*resume_after_kernel)(void *paused);
    bool (*await_kernels)(void);  // until no other thread is in one; true if it let them run for that
} rush_host_hooks;
extern rush_host_hooks rush_host;

// ---- Errors

static inline bool rush_pending(void) { return RUSH_UNLIKELY(rush_thread.error != RUSH_OK); }

// Leaves an error pending unless one already is, and returns NULL. The message gets the op's name in front.
__attribute__((format(printf, 2, 3), cold)) void *rush_fail(rush_error_kind kind, const char *format, ...);
// The same for a failed system call: "<what> <path>: <errno's text>".
__attribute__((cold)) void *rush_fail_os(const char *what, const char *path);

// An error that is put aside, to be raised later or on another thread.
typedef struct {
    rush_error_kind kind;
    char message[400];
} rush_kept_error;
// Clears the pending error, if any. Only the first is kept.
void rush_keep_error(rush_kept_error *kept);
void rush_raise_kept(const rush_kept_error *kept);

// True if the condition holds; otherwise fails with the message, whose arguments are evaluated only then.
#define RUSH_CHECK(condition, kind, ...) (!RUSH_UNLIKELY(!(condition)) || (rush_fail(kind, __VA_ARGS__), false))
#define RUSH_REQUIRE(condition, ...) RUSH_CHECK(condition, RUSH_RUNTIME_ERROR, __VA_ARGS__)

// Names the work in progress for error messages, unless a caller already has. Restore the result afterwards.
static inline const char *rush_begin_op(const char *name) {
    const char *outer = rush_thread.op_name;
    if (!outer) rush_thread.op_name = name;
    return outer;
}
static inline void rush_end_op(const char *outer) { rush_thread.op_name = outer; }

int64_t rush_clock(void);  // nanoseconds on a clock that never goes back

// "[2, 3]", for use within one expression.
typedef struct {
    char text[200];
} rush_short_text;
rush_short_text rush_show_ints(rush_ints ints);
#define RUSH_SHOW(ints) (rush_show_ints(ints).text)
// The line of the user's program that is running.
rush_short_text rush_locate(void);

// ---- Memory. A failed allocation leaves an error pending and returns NULL.

void *rush_alloc_uncached(size_t size);
void rush_free_uncached(void *block, size_t size);
void rush_drop_free_blocks(void);

// Sanitizer and fault-injection builds must see every allocation, so they keep nothing for reuse.
#ifdef RUSH_CHECKED
#define RUSH_SMALL_LIMIT 0
#else
#define RUSH_SMALL_LIMIT (RUSH_SMALL_STEP * RUSH_SMALL_CLASSES)
#endif
#define RUSH_FREE_BYTES_LIMIT (8u << 20)

// `size` is never 0. Blocks over 1 KB are 64-byte aligned.
static inline void *rush_alloc(size_t size) {
    if (size <= RUSH_SMALL_LIMIT) {
        size_t class = (size - 1) / RUSH_SMALL_STEP;
        void **block = rush_thread.free_blocks[class];
        if (block) {
            rush_thread.free_blocks[class] = *block;
            rush_thread.free_bytes -= (class + 1) * RUSH_SMALL_STEP;
            return block;
        }
    }
    return rush_alloc_uncached(size);
}

// `size` is the one that was asked for. Any thread may free any block.
static inline void rush_free(void *block, size_t size) {
    if (size <= RUSH_SMALL_LIMIT && rush_thread.free_bytes < RUSH_FREE_BYTES_LIMIT && rush_thread.registered) {
        size_t class = (size - 1) / RUSH_SMALL_STEP;
        *(void **)block = rush_thread.free_blocks[class];
        rush_thread.free_blocks[class] = block;
        rush_thread.free_bytes += (class + 1) * RUSH_SMALL_STEP;
    } else {
        rush_free_uncached(block, size);
    }
}

// A growing array of bytes. Zero it to start. Once an append has failed, an error is pending.
typedef struct {
    char *data;
    size_t size, capacity;
} rush_buffer;

void *rush_buffer_extend(rush_buffer *buffer, size_t size);  // the address of `size` new bytes
void rush_buffer_append(rush_buffer *buffer, const void *data, size_t size);
__attribute__((format(printf, 2, 3))) void rush_buffer_printf(rush_buffer *buffer, const char *format, ...);
void rush_buffer_free(rush_buffer *buffer);

#ifdef RUSH_CHECKED
extern _Atomic int64_t rush_live_blocks;
extern _Atomic int64_t rush_allocations_until_fault;  // counts down; the allocation that reaches 0 fails
#endif

// ---- Reference counts

// True if that was the last reference. A sole owner skips the atomic write: nobody else can reach the count.
static inline bool rush_unref(atomic_int *refs) {
    return atomic_load_explicit(refs, memory_order_acquire) == 1 ||
           atomic_fetch_sub_explicit(refs, 1, memory_order_acq_rel) == 1;
}
static inline int rush_ref(atomic_int *refs) { return atomic_fetch_add_explicit(refs, 1, memory_order_relaxed); }
