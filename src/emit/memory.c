// Where emitted code keeps things. An argument or an array has a slot of its own. The rest is in the workspace:
//
//     [ results that outlast their plan | the plan's arena | one stage's scratch ]   ...   [ the case's row ]
//
// The first part grows along a path, except where a dead result's room can be used again, and shrinks when a stretch
// ends. A storage with a place is marked as unwritten for good, so that a sealed thread refuses to read the memory that
// it has here.
#include "emit/emit.h"

typedef struct {
    rush_storage *storage;  // held
    rush_place place;
    size_t room;  // its bytes in the workspace, until another storage takes them over
    bool has_expired;
} placed_storage;

// ---- Places

static int64_t take_from(rush_emitter *e, int64_t *end, int64_t bytes) {
    const int64_t start = *end;
    *end += rush_round_up(bytes, 64);
    e->workspace_bytes = rush_larger(e->workspace_bytes, *end);
    return start;
}

static rush_place add_place(rush_emitter *e, rush_storage *s, rush_place place, size_t room) {
    placed_storage *added = rush_allocate_storage(s) ? rush_buffer_extend(&e->placed, sizeof *added) : NULL;
    if (!added) return place;
    *added = (placed_storage){.storage = s, .place = place, .room = room};
    rush_ref(&s->refs);
    return place;
}

// The smallest that will do, or the one that an earlier run chose. Those of an outer stretch are left alone.
static placed_storage *choose_dead_room(rush_emitter *e, size_t bytes) {
    rush_stretch_places *stretch = e->stretch;
    const int choice = stretch->n_chosen++;
    const bool repeats = choice < RUSH_COUNT(stretch->choices, int64_t);
    placed_storage *best = NULL;
    for (int i = (int)(stretch->start / sizeof *best); bytes && i < RUSH_COUNT(e->placed, placed_storage); i++) {
        placed_storage *p = &RUSH_ITEMS(e->placed, placed_storage)[i];
        if (p->has_expired || p->room < bytes || (best && best->room <= p->room)) continue;
        if (repeats ? p->place.offset == RUSH_ITEMS(stretch->choices, int64_t)[choice] : p->storage->refs == 1)
            best = p;
    }
    if (!repeats) rush_buffer_append(&stretch->choices, &(int64_t){best ? best->place.offset : -1}, sizeof(int64_t));
    return best;
}

static rush_place place_in_workspace(rush_emitter *e, rush_storage *s) {
    placed_storage *dead = choose_dead_room(e, s->bytes);
    if (!dead)
        return add_place(e, s, (rush_place){.slot = RUSH_WORKSPACE_SLOT, .offset = take_from(e, &e->top, s->bytes)},
                         s->bytes);
    const size_t room = dead->room;
    dead->room = 0;
    return add_place(e, s, dead->place, room);
}

static const placed_storage *find_place(const rush_emitter *e, const rush_storage *s) {
    for (int i = RUSH_COUNT(e->placed, placed_storage) - 1; i >= 0; i--) {
        if (RUSH_ITEMS(e->placed, placed_storage)[i].storage == s) return &RUSH_ITEMS(e->placed, placed_storage)[i];
    }
    return NULL;
}

static rush_tensor *hide_values(rush_tensor *t) {
    if (rush_pending()) return NULL;
    t->storage->marks |= RUSH_UNWRITTEN;
    return t;
}

rush_tensor *rush_c_place(rush_emitter *e, rush_tensor *t, rush_place place) {
    if (!t || rush_pending()) return NULL;
    add_place(e, t->storage, place, 0);
    return hide_values(t);
}

rush_tensor *rush_c_room_like(rush_emitter *e, const rush_tensor *t) {
    if (!t || rush_pending()) return NULL;
    const size_t bytes = rush_span(rush_shape_of(t), t->strides) * rush_element_size(t);
    rush_tensor *room = rush_new_over(rush_new_storage(bytes, false), rush_shape_of(t), t->strides, t->dtype);
    if (room) place_in_workspace(e, room->storage);
    return hide_values(room);
}

rush_operand rush_c_operand(rush_emitter *e, const rush_tensor *placed) {
    rush_place place = find_place(e, placed->storage)->place;
    place.offset += placed->offset * (int64_t)rush_element_size(placed);
    return rush_c_operand_at(place, placed->dtype);
}

void rush_hide_placed_values(const rush_emitter *e) {
    for (int i = 0; i < RUSH_COUNT(e->placed, placed_storage); i++) {
        rush_storage *s = RUSH_ITEMS(e->placed, placed_storage)[i].storage;
        if (!(rush_marks(s) & RUSH_UNWRITTEN)) s->marks |= RUSH_UNWRITTEN;
    }
}

bool rush_was_placed_before(const rush_emitter *e, const rush_storage *s, size_t size) {
    const placed_storage *found = find_place(e, s);
    return found && (const char *)found < e->placed.data + size;
}

// One that something still holds is remembered, so that a use of it can be refused.
void rush_expire_places(rush_emitter *e, size_t since) {
    placed_storage *all = RUSH_ITEMS(e->placed, placed_storage);
    int kept = (int)(since / sizeof *all);
    for (int i = kept; i < RUSH_COUNT(e->placed, placed_storage); i++) {
        all[i].has_expired = true;
        if (all[i].storage->refs > 1) all[kept++] = all[i];
        else rush_release_storage(all[i].storage);
    }
    e->placed.size = kept * sizeof *all;
}

void rush_free_places(rush_emitter *e) {
    for (int i = 0; i < RUSH_COUNT(e->placed, placed_storage); i++)
        rush_release_storage(RUSH_ITEMS(e->placed, placed_storage)[i].storage);
    rush_buffer_free(&e->placed);
}

// ---- A trace's buffers

static void note_use(rush_emitter *e, int slot, bool writes) {
    if (slot >= rush_slot_of_array(e, 0)) {
        rush_emitted_array *array = &e->arrays[slot - rush_slot_of_array(e, 0)];
        array->is_used = true;
        array->is_written |= writes;
    } else if (slot >= RUSH_FIRST_ARGUMENT_SLOT) {
        e->arguments[slot - RUSH_FIRST_ARGUMENT_SLOT].is_written |= writes;
    }
}

// A tensor that an op has filled from its attributes. If the step goes on to write it, each call starts with a copy.
static rush_place place_constant(rush_emitter *e, const rush_traced_buffer *buffer) {
    rush_storage *s = buffer->storage;
    const rush_operand values = rush_c_constant(e, RUSH_UINT8, s->data, s->bytes);
    if (!buffer->written || !RUSH_CHECK(s->birth == rush_thread.era, RUSH_NOT_IMPLEMENTED,
                                        "can't emit C for a write to a tensor that the Program does not hold"))
        return rush_c_place_of(e, values);
    const rush_place place = place_in_workspace(e, s);
    rush_c_say(e, "    memcpy(%a, %a, %n);\n    return 0;\n", rush_c_operand_at(place, RUSH_UINT8), values,
               (int64_t)s->bytes);
    rush_c_call(e);
    return place;
}

static rush_place place_buffer(rush_emitter *e, const rush_traced_buffer *buffer) {
    rush_storage *s = buffer->storage;
    if (buffer->fresh) return s->refs > 1 ? place_in_workspace(e, s) : (rush_place){0};
    const placed_storage *found = find_place(e, s);
    if (!found) return place_constant(e, buffer);
    (void)RUSH_CHECK(
        !found->has_expired, RUSH_NOT_IMPLEMENTED,
        "can't emit C for the op cond, while_loop or scan: a tensor gets out of it other than as a result");
    note_use(e, found->place.slot, buffer->written);
    return found->place;
}

void rush_place_buffers(rush_emitter *e, const rush_thread_trace *trace, const rush_plan *plan) {
    const int count = rush_count_buffers(trace);
    if (!(e->bases = rush_scratch(count, sizeof *e->bases))) return;
    for (int i = 0; i < count && !rush_pending(); i++) {
        e->bases[i] = place_buffer(e, &rush_traced_buffers(trace)[i]);
        e->bases[i].offset += rush_traced_buffers(trace)[i].base;
    }
    if (!plan) return;
    e->scratch_end = e->top;
    take_from(e, &e->scratch_end, plan->tight_arena_bytes);
    for (int i = 0; i < count; i++) {
        if (plan->buffers[i].tight_arena_offset >= 0)
            e->bases[i] =
                (rush_place){.slot = RUSH_WORKSPACE_SLOT, .offset = e->top + plan->buffers[i].tight_arena_offset};
    }
}

// ---- Operands. One that is in none of the plan's buffers has ~its slot for an index.

rush_operand rush_c_operand_at(rush_place place, rush_dtype dtype) {
    return (rush_operand){.kind = RUSH_IN_BUFFER, .dtype = dtype, .index = ~place.slot, .offset = place.offset};
}

rush_place rush_c_place_of(rush_emitter *e, rush_operand o) {
    assert(o.kind == RUSH_CONSTANT || o.kind == RUSH_IN_BUFFER);  // a sealed trace has its numbers in the key
    if (o.kind == RUSH_CONSTANT) o = rush_c_constant(e, o.dtype, &o.offset, rush_dtypes[o.dtype].size);
    if (o.index < 0) return (rush_place){.slot = ~o.index, .offset = o.offset};
    return (rush_place){.slot = e->bases[o.index].slot, .offset = e->bases[o.index].offset + o.offset};
}

// A table for a smaller size, such as an arange, is often the start of one for a larger. -1 after an error.
static int find_constant(rush_emitter *e, const void *values, size_t bytes) {
    enum { HEAD_BYTES = 64 };
    if (bytes < HEAD_BYTES) return rush_intern(&e->constants, values, bytes);
    const int head = rush_intern(&e->constant_heads, values, HEAD_BYTES);
    if (head == RUSH_COUNT(e->latest_constants, int)) rush_buffer_append(&e->latest_constants, &(int){-1}, sizeof(int));
    if (rush_pending()) return -1;
    int *latest = &RUSH_ITEMS(e->latest_constants, int)[head];
    if (*latest < 0 || rush_entry(&e->constants, *latest).size < bytes ||
        memcmp(rush_interned_at(&e->constants, *latest), values, bytes))
        *latest = rush_intern(&e->constants, values, bytes);
    return *latest;
}

rush_operand rush_c_constant(rush_emitter *e, rush_dtype dtype, const void *values, size_t bytes) {
    const int found = find_constant(e, values, bytes);
    const rush_place place = {.slot = rush_slot_of_array(e, RUSH_CONSTANTS),
                              .offset = found < 0 ? 0 : (int64_t)rush_entry(&e->constants, found).start};
    return rush_c_operand_at(place, dtype);
}

rush_operand rush_c_relayout(rush_operand o, rush_ints shape, const int64_t *strides) {
    int64_t *dims = rush_scratch(2 * shape.count, sizeof *dims);
    o.ndim = dims ? shape.count : 0;
    o.shape = dims;
    o.strides = dims ? dims + o.ndim : NULL;
    o.contiguous = true;
    o.numel = 1;
    for (int d = o.ndim - 1; d >= 0; d--) {
        dims[d] = shape.items[d];
        dims[o.ndim + d] = strides ? strides[d] : o.numel;
        o.contiguous &= dims[d] == 1 || dims[o.ndim + d] == o.numel;
        o.numel *= dims[d];
    }
    return o;
}

rush_operand rush_c_room(rush_emitter *e, int64_t bytes) {
    const rush_place place = {.slot = RUSH_WORKSPACE_SLOT, .offset = take_from(e, &e->scratch_end, bytes)};
    return rush_c_operand_at(place, RUSH_UINT8);
}

rush_operand rush_c_scratch(rush_emitter *e, rush_dtype dtype, rush_ints shape) {
    rush_operand o = rush_c_room(e, rush_product(shape.items, shape.count) * rush_dtypes[dtype].size);
    o.dtype = dtype;
    return rush_c_relayout(o, shape, NULL);
}
