// A nest's local arrays, and its steps' pointers to memory. Arrays that are not alive together share their memory.
#include "compile/nests/layout.h"

typedef struct {
    int64_t bytes, offset;
    bool is_lasting;  // beyond a tile
    const rush_nest_step *last_user;
} local_array;

// ---- Steps and arrays

static local_array *local_at(const rush_layouter *l, int index) { return (local_array *)l->locals.data + index; }

rush_place rush_new_local(rush_layouter *l, int64_t numel, bool is_lasting) {
    const int64_t lines =
        rush_ceil_div(numel * l->size, 64) | 1;  // so that neighbours start in other sets of the cache
    const local_array array = {.bytes = 64 * lines, .offset = -1, .is_lasting = is_lasting};
    const int index = (int)(l->locals.size / sizeof array);
    rush_buffer_append(&l->locals, &array, sizeof array);
    return (rush_place){.space = RUSH_IN_THREAD, .index = index, .dtype = l->nest->compute};
}

rush_nest_step *rush_new_step(rush_layouter *l, rush_moment moment, rush_step_kind kind, rush_loops loops,
                              int pointers) {
    rush_nest_step *step = RUSH_TAKE(l->heap, 1, rush_nest_step);
    rush_pointer *room = RUSH_TAKE(l->heap, pointers, rush_pointer);
    if (!room) return NULL;
    step->kind = kind;
    step->loops = loops;
    step->pointers = room;
    *l->ends[moment] = step;
    l->ends[moment] = &step->next;
    return step;
}

static rush_pointer pointer_to(const rush_nest_step *step, const rush_place *p) {
    const bool moves = p->space == RUSH_IN_PLAN && step->loops.rows >= 0;
    return (rush_pointer){.space = p->space,
                          .index = p->index,
                          .dtype = p->dtype,
                          .offset = p->offset,
                          .per_row = moves ? p->strides[step->loops.rows] * rush_dtypes[p->dtype].size : 0};
}

rush_strided rush_own_pointer(rush_layouter *l, rush_nest_step *step, const rush_place *p) {
    rush_strided address = {.pointer = step->n_pointers++};
    memcpy(address.strides, p->strides, sizeof address.strides);
    step->pointers[address.pointer] = pointer_to(step, p);
    if (p->space == RUSH_IN_THREAD) local_at(l, p->index)->last_user = step;
    return address;
}

// Offsets count from a sweep's first use of an array, so the repeats of an unrolled loop get the same code.
rush_strided rush_shared_pointer(rush_layouter *l, rush_nest_step *step, const rush_place *p) {
    const rush_pointer wanted = pointer_to(step, p);
    const int64_t size = rush_dtypes[p->dtype].size;
    for (int k = 0; k < step->n_pointers; k++) {
        const rush_pointer *known = &step->pointers[k];
        if (known->space != wanted.space || known->index != wanted.index || known->dtype != wanted.dtype ||
            known->per_row != wanted.per_row || (wanted.offset - known->offset) % size)
            continue;
        rush_strided address = {.pointer = k, .offset = (wanted.offset - known->offset) / size};
        memcpy(address.strides, p->strides, sizeof address.strides);
        return address;
    }
    return rush_own_pointer(l, step, p);
}

rush_nest_step *rush_add_transfer(rush_layouter *l, rush_moment moment, rush_step_kind kind, rush_loops loops,
                                  const rush_place *near, const rush_place *far) {
    if (!loops.count) loops.sizes[loops.count++] = 1;
    rush_nest_step *step = rush_new_step(l, moment, kind, loops, 2);
    if (!step) return NULL;
    step->near = rush_own_pointer(l, step, near);
    step->far = rush_own_pointer(l, step, far);
    return step;
}

// ---- Sharing memory

// The last array to be freed is the first to be taken again, since it is still in cache.
static void place_local(rush_layouter *l, local_array *array, int *freed, int *n_freed) {
    for (int i = *n_freed - 1; i >= 0 && !array->is_lasting; i--) {
        if (local_at(l, freed[i])->bytes != array->bytes) continue;
        array->offset = local_at(l, freed[i])->offset;
        memmove(freed + i, freed + i + 1, (--*n_freed - i) * sizeof *freed);
        return;
    }
    array->offset = l->nest->local_bytes;
    l->nest->local_bytes += array->bytes;
    if (array->is_lasting) l->lasting_bytes += array->bytes;
}

void rush_place_locals(rush_layouter *l) {
    int *freed = RUSH_TAKE(l->draft->heap, l->locals.size / sizeof(local_array), int);
    int n_freed = 0;
    for (int moment = 0; freed && moment < RUSH_MOMENTS; moment++) {
        for (rush_nest_step *step = l->nest->steps[moment]; step; step = step->next) {
            rush_pointer *const end = step->pointers + step->n_pointers;
            for (rush_pointer *p = step->pointers; p < end; p++) {
                local_array *array = p->space == RUSH_IN_THREAD ? local_at(l, p->index) : NULL;
                if (array && array->offset < 0) place_local(l, array, freed, &n_freed);
                if (array) p->offset += array->offset;
            }
            for (const rush_pointer *p = step->pointers; p < end; p++) {
                local_array *array = p->space == RUSH_IN_THREAD ? local_at(l, p->index) : NULL;
                if (!array || array->is_lasting || array->last_user != step) continue;
                array->last_user = NULL;
                freed[n_freed++] = p->index;
            }
        }
    }
}
