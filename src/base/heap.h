// Memory that is freed all at once. Zero a heap to start. Its memory comes zeroed; NULL means that an error is pending.
#pragma once

#include "base/base.h"

typedef struct {
    struct rush_heap_chunk *chunks;
    size_t room, bytes;
} rush_heap;

void *rush_heap_take(rush_heap *heap, size_t count, size_t size);
void rush_free_heap(rush_heap *heap);
#define RUSH_TAKE(heap, count, type) ((type *)rush_heap_take(heap, count, sizeof(type)))
