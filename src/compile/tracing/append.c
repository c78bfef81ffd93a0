// Appending a call to the thread's trace.
#include "compile/tracing/trace.h"

#include "compile/rolling/loop.h"
#include "compile/rolling/turn.h"

enum { MOST_NODES = 16384, FIRST_PIECE = 256, LARGEST_PIECE = 2048 /* bytes of a key */ };
#define LARGE_BYTES ((size_t)64 << 20)
#define INLINE static inline __attribute__((always_inline))

// ---- Buffers

INLINE int find_buffer(const rush_thread_trace *trace, const rush_storage *s) {
    if (rush_marks(s) < RUSH_HELD) return -1;
    int count = rush_count_buffers(trace), buffer = atomic_load_explicit(&s->buffer, memory_order_relaxed);
    if (buffer < count && rush_traced_buffers(trace)[buffer].storage == s) return buffer;
    while (count-- && rush_traced_buffers(trace)[count].storage != s) continue;  // another thread's trace has it too
    return count;
}

int rush_find_buffer(const rush_thread_trace *trace, const rush_storage *s) { return find_buffer(trace, s); }

static inline void *extend(rush_buffer *buffer, size_t size) {
    if (RUSH_UNLIKELY(buffer->size + size > buffer->capacity)) return rush_buffer_extend(buffer, size);
    return buffer->data + (buffer->size += size) - size;
}

// A result too large to exist must fail at its own line. Memory that is never touched costs nothing.
static bool can_be_allocated(size_t bytes) {
    void *trial = rush_alloc(bytes);
    if (trial) rush_free(trial, bytes);
    return trial != NULL;
}

INLINE int take_buffer(rush_thread_trace *trace, const rush_tensor *t) {
    rush_storage *s = t->storage;
    int index = find_buffer(trace, s);
    if (index >= 0) return index;
    if (RUSH_UNLIKELY(s->bytes >= 16 * LARGE_BYTES) && !s->data && !can_be_allocated(s->bytes)) return -1;
    index = rush_count_buffers(trace);
    rush_traced_buffer *buffer = extend(&trace->buffers, sizeof *buffer);
    if (!buffer) return -1;
    atomic_store_explicit(&s->buffer, index, memory_order_relaxed);
    if (s->data || rush_marks(s)) {  // a loop's turn reads what has no values yet
        *buffer = (rush_traced_buffer){.storage = s, .base = t->offset * rush_dtypes[t->dtype].size};
        trace->taken_bytes += s->bytes;
        rush_ref(&s->refs);
        s->marks += RUSH_HELD;
    } else {  // just made, so no other thread knows it
        *buffer = (rush_traced_buffer){.storage = s, .fresh = true, .written = true};
        atomic_store_explicit(&s->refs, atomic_load_explicit(&s->refs, memory_order_relaxed) + 1, memory_order_relaxed);
        atomic_store_explicit(&s->marks, RUSH_HELD | RUSH_UNWRITTEN, memory_order_relaxed);
    }
    return index;
}

int rush_take_buffer(rush_thread_trace *trace, const rush_tensor *t) { return take_buffer(trace, t); }

// ---- The key

static void put_words(rush_thread_trace *trace, int64_t count, const void *data, size_t bytes) {
    size_t words = (bytes + 7) / 8;
    int64_t *at = extend(&trace->key, (1 + words) * sizeof *at);
    if (!at) return;
    at[words] = 0;
    at[0] = count;
    if (bytes) memcpy(at + 1, data, bytes);
}

static void put_attributes(rush_thread_trace *trace, const rush_schema *s, const char *attrs) {
    for (const rush_parameter *p = s->parameters; p < s->parameters + s->count; p++) {
        const void *field = attrs + p->place;
        if (p->type == RUSH_INTS_PARAMETER) {
            const rush_ints *ints = field;
            put_words(trace, ints->count, ints->items, rush_larger(ints->count, 0) * sizeof(int64_t));
        } else if (p->type == RUSH_STR_PARAMETER) {
            const char *text = *(const char *const *)field;
            size_t bytes = text ? strlen(text) + 1 : 0;
            put_words(trace, (int64_t)bytes, text, bytes);
        } else if (rush_is_attribute(p)) {
            int64_t word = 0;
            memcpy(&word, field, rush_attribute_size(p));
            put_words(trace, word, NULL, 0);
            if (p->type == RUSH_GENERATOR_PARAMETER && word) rush_note_generator(*(rush_generator *const *)field);
        }
    }
}

// A replay never sees another value, so there a number is part of the key. Returns the word of its head.
static int64_t put_number(rush_thread_trace *trace, const rush_tensor *t, int64_t *bits) {
    bool constant = rush_has_key(RUSH_KEY_SEAL);
    size_t index = constant ? 0 : trace->numbers.size / sizeof *bits;
    int64_t *value = constant ? bits : extend(&trace->numbers, sizeof *bits);
    if (value && t->dtype == RUSH_BOOL) {
        *value = 0;
        memcpy(value, rush_address(t), 1);
    } else if (value) {
        memcpy(value, rush_address(t), sizeof *value);
    }
    return rush_operand_head(constant ? RUSH_CONSTANT : RUSH_NUMBER, (int)index, t);
}

// Writes at `at`, and returns the next place. Most tensors have few dimensions; their words are copied without a
// loop, and any that are too many get overwritten.
INLINE int64_t *put_operand(rush_thread_trace *trace, int64_t *at, const rush_tensor *t, bool is_model, bool writes) {
    const int ndim = t->ndim;
    const int64_t *dims = t->shape;  // the strides follow
    at[1] = 0;
    at[2] = dims[0];
    at[3] = dims[1];
    at[4] = dims[2];
    at[5] = dims[3];
    for (int i = 4; i < 2 * ndim; i++) at[2 + i] = dims[i];
    if (t->is_number && rush_element_size(t) <= sizeof *at) {
        at[0] = put_number(trace, t, &at[1]);
    } else if (RUSH_UNLIKELY(is_model)) {
        at[0] = rush_operand_head(RUSH_MODEL, 0, t);
    } else {
        int index = take_buffer(trace, t);
        if (index < 0) return at;
        rush_traced_buffer *buffer = &rush_traced_buffers(trace)[index];
        at[0] = rush_operand_head(RUSH_IN_BUFFER, index, t);
        at[1] = t->offset * rush_dtypes[t->dtype].size - buffer->base;
        if (writes && !buffer->written) {
            buffer->written = true;
            t->storage->marks |= RUSH_UNWRITTEN;
        }
        if (writes && !buffer->fresh && rush_has_key(RUSH_KEY_SEAL)) rush_note_write(t);
    }
    return at + 2 + 2 * ndim;
}

static bool writes_input(const rush_call *c, int i) { return c->op->writes & rush_input_bit(i); }
static bool is_model(const rush_call *c, int i) { return c->op->models & rush_input_bit(i); }

// `dims` counts those of all the operands.
static void put_operands(rush_thread_trace *trace, const rush_call *c, int64_t dims) {
    int64_t *at = extend(&trace->key, (2 * (c->n_in + c->n_out + dims) + 4) * sizeof *at);
    if (!at) return;
    const bool plain = !c->op->models && !c->op->writes;
    for (int i = 0; i < c->n_in; i++) {
        if (!c->in[i]) {
            *at++ = 0;
            *at++ = 0;
        } else if (plain) {
            at = put_operand(trace, at, c->in[i], false, false);
        } else {
            at = put_operand(trace, at, c->in[i], is_model(c, i), writes_input(c, i));
        }
    }
    for (int i = 0; i < c->n_out; i++) at = put_operand(trace, at, c->out[i], false, true);
    trace->key.size = (char *)at - trace->key.data;
}

static void put_node(rush_thread_trace *trace, const rush_call *c, bool unchecked, int64_t dims) {
    const rush_schema *s = c->op->schema;
    size_t key_size = trace->key.size, numbers_size = trace->numbers.size;
    int64_t *at = extend(&trace->key, 2 * sizeof *at);
    if (!at) return;
    at[0] = (intptr_t)c->op;
    at[1] = rush_call_counts(c->n_in, c->n_out, unchecked);
    if (s->attrs_size) put_attributes(trace, s, c->attrs ? c->attrs : s->defaults);
    put_operands(trace, c, dims);
    if (rush_pending()) {
        trace->key.size = key_size;
        trace->numbers.size = numbers_size;
        return;
    }
    trace->nodes++;
    // Pieces start small, so that a worker can begin soon.
    if ((int64_t)trace->key.size >= rush_smaller(FIRST_PIECE + trace->matched / 2, LARGEST_PIECE) && !trace->is_novel)
        rush_shorten_key(trace);
    trace->hash = (trace->hash ^ (uintptr_t)c->op ^ (uint64_t)(c->n_out ? c->out[0]->numel : 0)) * 0x9e3779b97f4a7c15u;
}

void rush_put_call(rush_thread_trace *trace, const rush_call *c) {
    int64_t dims = 0;
    for (int i = 0; i < c->n_in; i++) dims += rush_dim(c->in[i]);
    for (int i = 0; i < c->n_out; i++) dims += c->out[i]->ndim;
    put_node(trace, c, c->op->check, dims);
}

// ---- What may wait

// Operand k of the inputs and then the outputs, if its data matters.
static rush_tensor *data_operand(const rush_call *c, int k, bool *writes) {
    *writes = k >= c->n_in || writes_input(c, k);
    rush_tensor *t = k >= c->n_in ? c->out[k - c->n_in] : is_model(c, k) ? NULL : c->in[k];
    return t && !t->is_number ? t : NULL;
}

// Takes the lock, once no other thread's trace has to run before this call.
static bool lock_in_turn(rush_thread_trace *trace, const rush_call *c) {
    rush_lock_trace(trace);
    if (rush_trace_count == 1) return true;
    for (int k = 0; k < c->n_in + c->n_out; k++) {
        bool writes;
        rush_tensor *t = data_operand(c, k, &writes);
        uint32_t marks = t ? rush_marks(t->storage) : 0;
        if (marks < RUSH_HELD || !(writes || marks & RUSH_UNWRITTEN) ||
            marks / RUSH_HELD == (rush_find_buffer(trace, t->storage) >= 0))
            continue;
        rush_unlock_trace(trace);
        rush_flush_holders(t->storage);
        if (rush_pending()) return false;
        rush_lock_trace(trace);
    }
    return true;
}

// A copy of what t shows now, with the same strides.
static rush_tensor *snapshot(const rush_tensor *t) {
    size_t bytes = rush_span(rush_shape_of(t), t->strides) * rush_element_size(t);
    rush_tensor *copy = rush_new_over(rush_new_storage(bytes, true), rush_shape_of(t), t->strides, t->dtype);
    if (copy) memcpy(rush_write(copy), rush_read(t), bytes);
    return copy;
}

// Memory that is visible outside is never read or written late. A call that reads some runs now, unless that would
// take a flush; then it gets copies. False if it must run now.
static bool shield_from_outside(rush_call *c) {
    bool reads_outside = false, waits = false;
    for (int k = 0; k < c->n_in + c->n_out; k++) {
        bool writes;
        rush_tensor *t = data_operand(c, k, &writes);
        if (t && t->storage->exposed && writes) return false;
        reads_outside |= t && t->storage->exposed;
        waits |= t && rush_is_unsettled(t, writes);
    }
    if (!reads_outside) return true;
    if (!waits || !(c->in = rush_join_inputs((rush_list){c->in, c->n_in}, (rush_list){0}))) return false;
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i] && c->in[i]->storage->exposed && !is_model(c, i)) c->in[i] = snapshot(c->in[i]);
    }
    return true;
}

// A plan takes its buffers to be apart. Two storages over one array are not, which matters once either is written.
static bool meets_another_buffer(rush_thread_trace *trace, const rush_call *c) {
    bool meets = false;
    rush_lock_trace(trace);
    for (int k = 0; k < c->n_in + c->n_out; k++) {
        bool writes;
        const rush_tensor *t = data_operand(c, k, &writes);
        for (int i = 0; t && t->storage->exposed && i < rush_count_buffers(trace); i++) {
            const rush_traced_buffer *buffer = &rush_traced_buffers(trace)[i];
            meets |= buffer->storage != t->storage && (writes || buffer->written) &&
                     rush_storages_meet(buffer->storage, t->storage);
        }
    }
    rush_unlock_trace(trace);
    return meets;
}

// A loop that draws numbers sees to that itself.
static bool draws_at_once(const rush_op *op) { return op->random && op != &rush_loop_op; }

// A few integers that can be computed now are likely to be indices or labels. Those are checked at their op's call,
// which would flush all that is waiting if they were too.
static bool makes_indices(const rush_call *c) {
    enum { MOST_INDICES = 1 << 16 };
    if (c->n_out != 1 || (c->out[0]->dtype != RUSH_INT64 && c->out[0]->dtype != RUSH_INT32) ||
        c->out[0]->numel > MOST_INDICES)
        return false;
    for (int k = 0; k <= c->n_in; k++) {
        bool writes;
        const rush_tensor *t = data_operand(c, k, &writes);
        if (t && rush_is_unsettled(t, writes)) return false;
    }
    return true;
}

// Whether the trace alone keeps much memory alive, as it does the random numbers of a long loop.
static bool hoards(rush_thread_trace *trace) {
    if (trace->taken_bytes < LARGE_BYTES) return false;
    size_t dead = trace->taken_bytes = 0;
    for (const rush_traced_buffer *buffer = rush_traced_buffers(trace);
         buffer < rush_traced_buffers(trace) + rush_count_buffers(trace); buffer++)
        dead += !buffer->fresh && buffer->storage->refs == 1 ? buffer->storage->bytes : 0;
    return dead >= 2 * LARGE_BYTES;
}

static void append(const rush_call *c, bool unchecked, int64_t dims) {
    rush_thread_trace *trace = rush_thread.trace ? rush_thread.trace : rush_own_trace();
    if (rush_pending() || !lock_in_turn(trace, c)) return;
    put_node(trace, c, unchecked, dims);
    bool full = (trace->nodes >= MOST_NODES || hoards(trace)) && !rush_has_key(RUSH_KEY_SEAL);
    rush_unlock_trace(trace);
    if (full) rush_flush("the trace is full");
}

bool rush_defer(const rush_call *c, uint32_t marks) {
    if (rush_has_key(RUSH_KEY_SEAL)) {
        rush_turn *turn = rush_current_recording()->turn;
        if (turn) {
            rush_add_to_turn(turn, c);
            return true;
        }
        rush_note_call(c);
        // The backend has left the check to the plan, which will not come now.
        if (!rush_has_key(RUSH_KEY_SEAL) && (rush_pending() || (c->op->check && !c->op->check(c)))) return true;
    }
    const bool sealed = rush_has_key(RUSH_KEY_SEAL);
    if (marks & RUSH_LOST || (!sealed && (c->op->immediate || draws_at_once(c->op) || makes_indices(c))))
        return rush_pending();
    bool outside = false;
    int64_t dims = 0;
    for (int i = 0; i < c->n_in; i++) {
        if (c->in[i]) {
            outside |= c->in[i]->storage->exposed;
            dims += c->in[i]->ndim;
        }
    }
    for (int i = 0; i < c->n_out; i++) {
        outside |= c->out[i]->storage->exposed;
        dims += c->out[i]->ndim;
    }
    rush_call shielded;
    if (RUSH_UNLIKELY(outside && !sealed)) {
        shielded = *c;
        c = &shielded;
        if (!shield_from_outside(&shielded)) return rush_pending();
    }
    if (RUSH_UNLIKELY(outside && sealed) && meets_another_buffer(rush_thread.trace, c) &&
        !rush_flush("two tensors share an array"))
        return true;
    append(c, sealed && c->op->check, dims);
    return true;
}
