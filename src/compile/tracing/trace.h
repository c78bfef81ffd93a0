// The pending trace: the primitives that a thread has called and not yet run.
//
// A trace holds storages and copied layouts, never tensors, so a value that the program drops before the flush is
// seen to be dead. Everything that a plan may depend on goes into one array of words, the key:
//
//   node     op | inputs and outputs, counted | attributes... | operand...
//   operand   rush_operand_head | byte offset, or a constant's bits | shape... | strides...
//   at last   a word for each buffer (its bytes and RUSH_BUFFER_ flags) | the buffers, counted | the default dtype
//
// What it may not depend on stays outside: which storage is in each buffer, the offset at which a storage from outside
// was first seen, and the values of numbers.
//
// Any thread may flush any trace, under its lock. A thread that waits for that lock lets the host's threads run.
#pragma once

#include "compile/running/overlap.h"

typedef struct {
    rush_storage *storage;
    int64_t base : 62;  // the byte from which the key's offsets count
    bool fresh : 1;     // it is the result of a node
    bool written : 1;
} rush_traced_buffer;

typedef struct rush_thread_trace {
    atomic_int waiters;  // while there are any, a newcomer waits too, or a busy owner would starve them
    atomic_flag busy;
    atomic_bool owned;  // by a thread. A trace is never freed: the next new thread takes it over
    bool abandoned;     // by a thread that a fork left behind in mid-flush
    bool is_running;    // its owner is flushing it, and may be inside a custom op's kernel; only the owner uses this
    struct rush_thread_trace *next;
    int nodes;
    uint64_t hash, flushes;
    size_t taken_bytes;  // of storages from outside, since the last look for dead ones
    rush_buffer key, buffers, numbers;
    rush_plan *plans;        // the most recently used first
    rush_plan *speculation;  // held. The key is the first
    size_t matched;          // so many bytes of this plan's, and then those in the buffer
    bool is_novel;           // the buffer has outgrown every speculation
    rush_overlap overlap;
} rush_thread_trace;

static inline rush_traced_buffer *rush_traced_buffers(const rush_thread_trace *trace) {
    return (rush_traced_buffer *)trace->buffers.data;
}
static inline int rush_count_buffers(const rush_thread_trace *trace) {
    return (int)(trace->buffers.size / sizeof(rush_traced_buffer));
}

// A buffer's word at the key's end.
static inline int64_t rush_buffer_word(const rush_traced_buffer *buffer, bool is_live_out) {
    return (is_live_out ? RUSH_BUFFER_LIVE_OUT : 0) |
           (buffer->fresh ? RUSH_BUFFER_FRESH | (int64_t)buffer->storage->bytes * RUSH_BUFFER_BYTE : 0);
}

// ---- The threads' traces (thread_traces.c)

rush_thread_trace *rush_own_trace(void);  // NULL after an error
void rush_disown_trace(void);
void rush_wait_for_trace(rush_thread_trace *trace);
static inline void rush_lock_trace(rush_thread_trace *trace) {
    if (RUSH_UNLIKELY(trace->waiters || atomic_flag_test_and_set_explicit(&trace->busy, memory_order_acquire)))
        rush_wait_for_trace(trace);
}
static inline void rush_unlock_trace(rush_thread_trace *trace) {
    atomic_flag_clear_explicit(&trace->busy, memory_order_release);
}
extern atomic_int rush_trace_count;

// ---- Appending (append.c)

bool rush_defer(const rush_call *c, uint32_t marks);  // see base/upcalls.h
// These need the lock.
int rush_find_buffer(const rush_thread_trace *trace, const rush_storage *s);  // or -1
// The buffer of t's storage, which the trace takes if it has to. -1 after an error.
int rush_take_buffer(rush_thread_trace *trace, const rush_tensor *t);
// Appends a sealed thread's call to a trace that is not the thread's own, and is never flushed.
void rush_put_call(rush_thread_trace *trace, const rush_call *c);

// ---- Its plans (plan_cache.c). These need the lock.

// Empties the key's buffer if a plan has the same words.
void rush_shorten_key(rush_thread_trace *trace);
void rush_drop_speculation(rush_thread_trace *trace);
// The plan for a key that has its end. NULL after an error.
rush_plan *rush_plan_for(rush_thread_trace *trace);
void rush_forget_plans(rush_thread_trace *trace);

// ---- Flushing (flush.c)

// Sets the address of a buffer outside the arena; a result that the program will hold gets memory. False after an
// error.
static inline bool rush_bind_buffer(const rush_traced_buffer *buffer, const rush_ir_buffer *facts, char **base) {
    if (facts->arena_offset >= 0) return true;
    if (buffer->fresh && facts->live_out && !rush_allocate_storage(buffer->storage)) return false;
    *base = buffer->storage->data ? buffer->storage->data + buffer->base : NULL;
    return true;
}
// Sees a trace and its plan just before it runs.
typedef void rush_flush_watcher(rush_thread_trace *trace, rush_plan *plan, void *context);
// Needs the lock. If no plan can be made, the trace stays as it is; else it ends up empty.
bool rush_flush_trace(rush_thread_trace *trace, rush_flush_watcher *watcher, void *context);
// For calls that are to run elsewhere; both need the lock. The first makes a plan that no cache has, of a trace that
// began with the second, which empties it and leaves its results without values.
rush_plan *rush_plan_trace(rush_thread_trace *trace);
void rush_discard_trace(rush_thread_trace *trace);
// After the plan's error: runs the calls that still can, and marks the other results as lost (fallback.c).
void rush_fall_back(rush_thread_trace *trace, const rush_plan *failed, bool has_begun);
// Flushes this thread's trace. `reason` is for explain; NULL means that the compiled code has ended.
bool rush_flush(const char *reason);
// Those of every thread, or those that hold s.
void rush_flush_every_trace(void);
void rush_flush_holders(rush_storage *s);
