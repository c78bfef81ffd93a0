// Finding out whether a block's results can be copied to common memory, its *rooms*, and copying them there.
#include "emit/control.h"
#include "tensor/overrides.h"

bool rush_have_one_layout(const rush_tensor *a, const rush_tensor *b) {
    if (!a || !b) return a == b;
    bool same = a->dtype == b->dtype && rush_same_shape(a, b);
    for (int d = 0; same && d < a->ndim; d++) same = a->shape[d] < 2 || a->strides[d] == b->strides[d];
    return same;
}

bool rush_is_plain_value(const rush_emitter *e, const rush_tensor *t) {
    return !t || !(t->is_number || t->signs || t->inner || t->dual || (e->differentiates && rush_requires_grad(t)));
}

bool rush_shares_storage_with(const rush_tensor *t, rush_list others) {
    for (int i = 0; t && i < others.count; i++) {
        if (others.items[i] && others.items[i]->storage == t->storage) return true;
    }
    return false;
}

bool rush_shows_aliases(rush_emitter *e, const rush_block_run *b, rush_list results) {
    for (int i = 0; e->writes_in_place && i < results.count; i++) {
        const rush_tensor *t = results.items[i];
        if (t && (rush_was_placed_before(e, t->storage, b->placed) ||
                  rush_shares_storage_with(t, (rush_list){results.items, i})))
            return true;
    }
    return false;
}

uint32_t *rush_versions_of(rush_list tensors) {
    uint32_t *versions = rush_scratch(tensors.count, sizeof *versions);
    for (int i = 0; versions && i < tensors.count; i++) {
        if (tensors.items[i]) rush_counter_of(tensors.items[i]);
        versions[i] = tensors.items[i] ? rush_version(tensors.items[i]) : 0;
    }
    return versions;
}

bool rush_was_written(rush_list tensors, const uint32_t *versions, int i) {
    return tensors.items[i] && rush_version(tensors.items[i]) != versions[i];
}

void rush_keep_layouts(rush_block_run *b, rush_list results) {
    b->can_join = true;
    for (int i = 0; i < results.count && !rush_pending(); i++) {
        rush_tensor *t = results.items[i];
        rush_tensor *layout = t ? rush_new_hollow(rush_shape_of(t), t->strides, 0, t->dtype) : NULL;
        rush_tensor **kept = rush_buffer_extend(&b->results, sizeof *kept);
        if (kept) *kept = rush_retain(layout);
        b->can_join &= rush_is_plain_value(rush_current_emitter(), t);
    }
}

rush_list rush_layouts_of(const rush_block_run *b) {
    return (rush_list){RUSH_ITEMS(b->results, rush_tensor *), RUSH_COUNT(b->results, rush_tensor *)};
}

void rush_forget_layouts(rush_block_run *b) {
    for (int i = 0; i < rush_layouts_of(b).count; i++) rush_release(rush_layouts_of(b).items[i]);
    rush_buffer_free(&b->results);
}

// A block that changes tensors, or the graph, can't be run twice where autograd is watching.
bool rush_may_rehearse(const rush_emitter *e, const rush_construct_call *c) {
    return !rush_thread.level && !(rush_blocks_change(c) && e->differentiates && !rush_thread.no_grad);
}

bool rush_rehearse(rush_emitter *e, void (*stretch)(void *context), rush_block_run *b) {
    rush_print_trace(e);
    b->placed = e->placed.size;
    e->script.silence++;
    const bool ends = rush_explore(e, stretch, b);
    e->script.silence--;
    return ends && b->can_join;
}

// Without the dimensions along which the room repeats one element.
static rush_tensor *unrepeated(rush_tensor *t, const rush_tensor *room) {
    t = rush_detach(t);
    for (int d = 0; d < room->ndim; d++) {
        if (!room->strides[d] && room->shape[d] > 1) t = rush_slice(t, d, 0, 1);
    }
    return t;
}

void rush_copy_to_room(rush_tensor *room, rush_tensor *t) {
    if (room && t) rush_copy_(unrepeated(room, room), unrepeated(t, room));
}

// A result may be in another's room, as when a loop swaps two tensors. Those are copied out first.
void rush_fill_rooms(rush_list rooms, rush_list results) {
    rush_tensor **sources = rush_new_items(results.count);
    bool fits = results.count == rooms.count;
    for (int i = 0; fits && i < rooms.count; i++)
        fits = rush_have_one_layout(rooms.items[i], results.items[i]) &&
               rush_is_plain_value(rush_current_emitter(), results.items[i]);
    if (rush_pending() ||
        !RUSH_CHECK(fits, RUSH_NOT_IMPLEMENTED,
                    "can't emit C for the op cond, while_loop or scan: its results differ in layout, or in "
                    "being differentiable, with the path through a cond inside it"))
        return;
    for (int i = 0; i < rooms.count; i++) {
        rush_tensor *t = results.items[i];
        if (t == rooms.items[i]) continue;
        sources[i] = unrepeated(t, rooms.items[i]);
        if (rush_shares_storage_with(t, rooms)) sources[i] = rush_clone(sources[i]);
    }
    for (int i = 0; i < rooms.count; i++) {
        rush_copy_to_room(rooms.items[i], sources[i]);
    }
}

rush_tensor **rush_new_rooms(rush_emitter *e, rush_list layouts) {
    rush_tensor **rooms = rush_new_items(layouts.count);
    for (int i = 0; rooms && i < layouts.count; i++) rooms[i] = rush_c_room_like(e, layouts.items[i]);
    return rooms;
}
