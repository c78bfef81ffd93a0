// A heap is a list of chunks, each a quarter as large as all before it.
#include "base/heap.h"

typedef struct rush_heap_chunk {
    _Alignas(16) struct rush_heap_chunk *next;
    size_t size;
} rush_heap_chunk;

void *rush_heap_take(rush_heap *heap, size_t count, size_t size) {
    size_t bytes = (size_t)rush_round_up((int64_t)(count * size) + !count, 16);
    if (rush_pending()) return NULL;
    if (bytes > heap->room) {
        size_t chunk_size = sizeof(rush_heap_chunk) + (size_t)rush_larger(bytes, 2048 + heap->bytes / 4 / 16 * 16);
        rush_heap_chunk *chunk = rush_alloc(chunk_size);
        if (!chunk) return NULL;
        *chunk = (rush_heap_chunk){heap->chunks, chunk_size};
        heap->chunks = chunk;
        heap->room = chunk_size - sizeof *chunk;
        heap->bytes += chunk_size;
    }
    char *taken = (char *)heap->chunks + heap->chunks->size - heap->room;
    heap->room -= bytes;
    return memset(taken, 0, bytes);
}

void rush_free_heap(rush_heap *heap) {
    for (rush_heap_chunk *chunk = heap->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        rush_free(chunk, chunk->size);
    }
}
