// Appending a call to the thread's trace.
#include "compile/trace.h"

#include "compile/replay.h"

enum { MOST_ENTRIES = 16384 };
#define LARGE_BYTES ((size_t)64 << 20)

// ---- Slots

int rush_find_slot(const rush_thread_trace *trace, const rush_storage *s) {
    if (rush_marks(s) < RUSH_HELD) return -1;
    int count = rush_count_slots(trace), slot = atomic_load_explicit(&s->slot, memory_order_relaxed);
    if (slot < count && rush_slots(trace)[slot].storage == s) return slot;
    while (count-- && rush_slots(trace)[count].storage != s) continue;  // another thread's trace has it too
    return count;
}

static inline void *extend(rush_buffer *buffer, size_t size) {
    if (RUSH_UNLIKELY(buffer->size + size > buffer->capacity)) return rush_buffer_extend(buffer, size);
    return buffer->data + (buffer->size += size) - size;
}

int rush_take_slot(rush_thread_trace *trace, const rush_tensor *t) {
    rush_storage *s = t->storage;
    int index = rush_find_slot(trace, s);
    if (index >= 0) return index;
    index = rush_count_slots(trace);
    rush_slot *slot = extend(&trace->slots, sizeof *slot);
    if (!slot) return -1;
    atomic_store_explicit(&s->slot, index, memory_order_relaxed);
    if (s->data) {
        *slot = (rush_slot){s, t->offset * (int64_t)rush_element_size(t)};
        trace->taken_bytes += s->bytes;
        rush_ref(&s->refs);
        s->marks += RUSH_HELD;
    } else {  // just made, so no other thread knows it
        *slot = (rush_slot){s, .fresh = true, .written = true};
        atomic_store_explicit(&s->refs, atomic_load_explicit(&s->refs, memory_order_relaxed) + 1, memory_order_relaxed);
        atomic_store_explicit(&s->marks, RUSH_HELD | RUSH_UNWRITTEN, memory_order_relaxed);
    }
    return index;
}

// ---- The key

static void put_words(rush_thread_trace *trace, int64_t count, const void *data, size_t bytes) {
    size_t words = (bytes + 7) / 8;
    int64_t *at = extend(&trace->key, (1 + words) * sizeof *at);
    if (!at) return;
    at[words] = 0, at[0] = count;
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

static void put_operand(rush_thread_trace *trace, const rush_tensor *t, bool is_model, bool writes) {
    int64_t *at = extend(&trace->key, (2 + (t ? 2 * t->ndim : 0)) * sizeof *at);
    if (!at) return;
    at[0] = at[1] = 0;
    if (!t) return;
    rush_operand_head head = {0, RUSH_MODEL, (uint8_t)t->dtype, (uint8_t)t->ndim, t->contiguous, t->is_number};
    for (int d = 0; d < t->ndim; d++) at[2 + d] = t->shape[d], at[2 + t->ndim + d] = t->strides[d];
    if (t->is_number && rush_element_size(t) <= sizeof *at) {
        // A replay never sees another value, so there a number is part of the key.
        head.kind = rush_thread.sealed ? RUSH_CONSTANT : RUSH_NUMBER;
        if (!rush_thread.sealed) head.index = (int)(trace->numbers.size / sizeof *at);
        int64_t *value = rush_thread.sealed ? &at[1] : extend(&trace->numbers, sizeof *at);
        if (value && t->dtype == RUSH_BOOL) *value = 0, memcpy(value, rush_address(t), 1);
        else if (value) memcpy(value, rush_address(t), sizeof *value);
    } else if (!is_model && (head.index = rush_take_slot(trace, t)) >= 0) {
        rush_slot *slot = &rush_slots(trace)[head.index];
        head.kind = RUSH_SLOT;
        at[1] = t->offset * (int64_t)rush_element_size(t) - slot->base;
        if (writes && !slot->written) slot->written = true, t->storage->marks |= RUSH_UNWRITTEN;
        if (writes && !slot->fresh && rush_thread.sealed) rush_note_write(t);
    }
    memcpy(at, &head, sizeof head);
}

static bool writes_input(const rush_call *c, int i) { return c->op->writes & rush_input_bit(i); }
static bool is_model(const rush_call *c, int i) { return c->op->models & rush_input_bit(i); }

static void put_entry(rush_thread_trace *trace, const rush_call *c, bool unchecked) {
    const rush_schema *s = c->op->schema;
    size_t key_size = trace->key.size, numbers_size = trace->numbers.size;
    int64_t *at = extend(&trace->key, 2 * sizeof *at);
    if (!at) return;
    at[0] = (intptr_t)c->op, at[1] = rush_entry_counts(c->n_in, c->n_out, unchecked);
    if (s->attrs_size) put_attributes(trace, s, c->attrs ? c->attrs : s->defaults);
    for (int i = 0; i < c->n_in; i++) put_operand(trace, c->in[i], is_model(c, i), writes_input(c, i));
    for (int i = 0; i < c->n_out; i++) put_operand(trace, c->out[i], false, true);
    if (rush_pending()) {
        trace->key.size = key_size, trace->numbers.size = numbers_size;
        return;
    }
    trace->entries++;
    trace->hash = (trace->hash ^ (uintptr_t)c->op ^ (uint64_t)(c->n_out ? c->out[0]->numel : 0)) * 0x9e3779b97f4a7c15u;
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
    for (int k = 0; rush_trace_count > 1 && k < c->n_in + c->n_out; k++) {
        bool writes;
        rush_tensor *t = data_operand(c, k, &writes);
        uint32_t marks = t ? rush_marks(t->storage) : 0;
        if (marks < RUSH_HELD || !(writes || marks & RUSH_UNWRITTEN) ||
            marks / RUSH_HELD == (rush_find_slot(trace, t->storage) >= 0))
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

// A result too large to exist must fail at its own line. Memory that is never touched costs nothing.
static bool can_be_allocated(const rush_call *c) {
    for (int i = 0; i < c->n_out; i++) {
        const rush_storage *s = c->out[i]->storage;
        if (s->data || s->bytes < 16 * LARGE_BYTES) continue;
        void *trial = rush_alloc(s->bytes);
        if (!trial) return false;
        rush_free(trial, s->bytes);
    }
    return true;
}

// Whether the trace alone keeps much memory alive, as it does the random numbers of a long loop.
static bool hoards(rush_thread_trace *trace) {
    if (trace->taken_bytes < LARGE_BYTES) return false;
    size_t dead = trace->taken_bytes = 0;
    for (const rush_slot *slot = rush_slots(trace); slot < rush_slots(trace) + rush_count_slots(trace); slot++)
        dead += !slot->fresh && slot->storage->refs == 1 ? slot->storage->bytes : 0;
    return dead >= 2 * LARGE_BYTES;
}

bool rush_defer(const rush_call *call, bool unchecked) {
    if (rush_thread.sealed) rush_note_call(call);
    rush_call c = *call;
    bool outside = false, lost = false;
    for (int k = 0; k < c.n_in + c.n_out; k++) {
        const rush_tensor *t = k < c.n_in ? c.in[k] : c.out[k - c.n_in];
        if (t) outside |= t->storage->exposed, lost |= rush_marks(t->storage) & RUSH_LOST;
    }
    if (lost || (!rush_thread.sealed && (c.op->immediate || c.op->random || (outside && !shield_from_outside(&c)))))
        return rush_pending();
    rush_thread_trace *trace = rush_thread.trace ? rush_thread.trace : rush_own_trace();
    if (rush_pending() || !can_be_allocated(&c) || !lock_in_turn(trace, &c)) return true;
    put_entry(trace, &c, unchecked);
    bool full = !rush_thread.sealed && (trace->entries >= MOST_ENTRIES || hoards(trace));
    rush_unlock_trace(trace);
    if (full) rush_flush("the trace is full");
    return true;
}
