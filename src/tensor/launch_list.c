#include "tensor/launch_list.h"

// ---- The workspace, which is a stack, as the scopes that own its tensors are

typedef struct rush_workspace_block {
    struct rush_workspace_block *below;
    int64_t end;
    bool is_free;
} block;

static void free_block(void *context) { ((block *)context)->is_free = true; }

rush_tensor *rush_place_in_workspace(rush_tensor *t) {
    rush_launch_list *list = rush_listing();
    rush_storage *s = t->storage;
    if (rush_is_relative(s->data)) return t;
    while (list->top && list->top->is_free) list->top = list->top->below;
    const int64_t start = list->top ? list->top->end : 0;
    block *b = RUSH_TAKE(list->heap, 1, block);
    if (!b || !RUSH_REQUIRE(s->bytes < (size_t)(RUSH_RELATIVE_REACH - 64 - start), "the workspace would pass 512 GiB"))
        return NULL;
    *b = (block){.below = list->top, .end = start + rush_round_up(s->bytes, 64)};
    list->top = b;
    list->workspace_bytes = rush_larger(list->workspace_bytes, b->end);
    s->data = rush_relative(RUSH_WORKSPACE, start);
    s->release = free_block;
    s->context = b;
    return t;
}

// ---- Addresses

static const char *kept_table(rush_launch_list *list, const void *data, size_t bytes) {
    for (const rush_table *table = list->tables; table; table = table->next) {
        if (table->bytes == bytes && memcmp(table->data, data, bytes) == 0) return table->data;
    }
    rush_table *table = rush_heap_take(list->heap, 1, sizeof *table + bytes + 1);
    if (!table) return NULL;
    table->next = list->tables;
    table->bytes = bytes;
    list->tables = table;
    return memcpy(table->data, data, bytes);
}

// The same place, as it will be found once the driver's scope has ended.
static const void *kept_address(rush_launch_list *list, const char *address) {
    if (!address || rush_is_relative(address)) return address;
    for (size_t i = rush_thread.owned_count; i-- > 0;) {
        const rush_storage *s = rush_thread.owned[i]->storage;
        if (!s->data || (uintptr_t)address - (uintptr_t)s->data > s->bytes) continue;
        const char *copy = kept_table(list, s->data, s->bytes);
        return copy ? copy + (address - s->data) : NULL;
    }
    return rush_fail(RUSH_NOT_IMPLEMENTED, "a kernel is given memory that belongs to no tensor");
}

static const int64_t *kept_ints(rush_launch_list *list, const int64_t *items, int count) {
    int64_t *copy = RUSH_TAKE(list->heap, count + 1, int64_t);
    return copy && count ? memcpy(copy, items, count * sizeof *items) : copy;
}

// ---- Listing

static void append(rush_launch_list *list, rush_listed_launch launch) {
    rush_listed_launch *kept = rush_pending() ? NULL : RUSH_TAKE(list->heap, 1, rush_listed_launch);
    if (!kept) return;
    *kept = launch;
    *list->end = kept;
    list->end = &kept->next;
}

void rush_list_launch(const rush_kernel *kernel, rush_dtype dtype, const void *arguments, rush_work work) {
    rush_launch_list *list = rush_listing();
    char *copy = rush_heap_take(list->heap, 1, kernel->argument_bytes);
    if (!copy) return;
    memcpy(copy, arguments, kernel->argument_bytes);
    for (const rush_field *field = kernel->fields; field < kernel->fields + kernel->n_fields; field++) {
        if (field->kind == RUSH_POINTER_FIELD) {
            const void *address = kept_address(list, rush_field_address(copy, field));
            memcpy(copy + field->offset, &address, sizeof address);
        } else if (field->kind == RUSH_INTS_FIELD) {
            rush_ints *ints = (rush_ints *)(copy + field->offset);
            ints->items = kept_ints(list, ints->items, ints->count);
        }
    }
    append(list, (rush_listed_launch){.dtype = dtype, .kernel = kernel, .arguments = copy, .work = work});
}

void rush_list_map(const struct rush_op *op, rush_dtype compute, rush_tensor *out, rush_tensor *const *in, int count) {
    rush_launch_list *list = rush_listing();
    rush_map_side *sides = out->numel ? RUSH_TAKE(list->heap, count + 1, rush_map_side) : NULL;
    if (!sides) return;
    for (int k = 0; k <= count; k++) {
        const rush_tensor *t = k < count ? in[k] : out;
        sides[k] = (rush_map_side){.data = kept_address(list, rush_address(t)),
                                   .dtype = t->dtype,
                                   .shape = {kept_ints(list, t->shape, t->ndim), t->ndim},
                                   .strides = kept_ints(list, t->strides, t->ndim)};
    }
    list->has_maps = true;
    append(list, (rush_listed_launch){.dtype = compute, .op = op, .n_sides = count + 1, .sides = sides});
}

rush_launch_list *rush_list_launches(rush_heap *heap, rush_target target, rush_driver *driver, const void *context) {
    if (!RUSH_HAS_RELATIVE_ADDRESSES)
        return rush_fail(RUSH_NOT_IMPLEMENTED, "only a 64-bit build of Rushlight can list what an op launches");
    rush_launch_list *list = rush_pending() ? NULL : RUSH_TAKE(heap, 1, rush_launch_list);
    if (!list) return NULL;
    *list = (rush_launch_list){.target = target, .heap = heap, .end = &list->first};
    rush_scope scope = rush_open();
    const rush_dispatch_state outer = rush_thread.dispatch;
    rush_thread.dispatch = (rush_dispatch_state){.listing = list};
    driver(context);
    rush_thread.dispatch = outer;
    return rush_leave(scope) ? list : NULL;
}

// ---- Running

bool rush_run_launches(const rush_launch_list *list, char *const *operands) {
    assert(!list->has_maps);
    // The allocator aligns only what is larger than its small sizes.
    const size_t bytes = list->workspace_bytes ? rush_larger(list->workspace_bytes, 2048) : 0;
    char *workspace = bytes ? rush_alloc(bytes) : NULL;
    _Atomic bool alarm = false;
    for (const rush_listed_launch *l = list->first; l && !alarm && !rush_pending(); l = l->next) {
        _Alignas(8) char arguments[RUSH_MAX_ARGUMENT_BYTES];
        memcpy(arguments, l->arguments, l->kernel->argument_bytes);
        for (const rush_field *field = l->kernel->fields; field < l->kernel->fields + l->kernel->n_addresses; field++) {
            const void *address = rush_field_address(arguments, field);
            if (field->kind == RUSH_ALARM_FIELD) {
                address = (void *)&alarm;
            } else if (rush_is_relative(address)) {
                const int operand = rush_relative_operand(address);
                address = (void *)((uintptr_t)(operand == RUSH_WORKSPACE ? workspace : operands[operand]) +
                                   rush_relative_offset(address));
            }
            memcpy(arguments + field->offset, &address, sizeof address);
        }
        rush_launch(l->kernel, l->dtype, arguments, l->work);
    }
    if (workspace) rush_free(workspace, bytes);
    return !alarm;
}
