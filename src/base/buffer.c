// A growing array of bytes, for text and for tables of unknown length.
#include <stdarg.h>
#include <stdio.h>

#include "base/base.h"

void *rush_buffer_extend(rush_buffer *buffer, size_t size) {
    size_t needed = buffer->size + size;
    if (needed > buffer->capacity || !buffer->data) {
        size_t capacity = 2 * buffer->capacity > needed ? 2 * buffer->capacity : needed + 256;
        char *data = rush_alloc(capacity);
        if (!data) return NULL;
        if (buffer->data) {
            memcpy(data, buffer->data, buffer->size);
            rush_free(buffer->data, buffer->capacity);
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    buffer->size = needed;
    return buffer->data + needed - size;
}

void rush_buffer_append(rush_buffer *buffer, const void *data, size_t size) {
    void *end = rush_buffer_extend(buffer, size);
    if (end && size) memcpy(end, data, size);  // an empty buffer has no address
}

void rush_buffer_printf(rush_buffer *buffer, const char *format, ...) {
    va_list measuring, writing;
    va_start(measuring, format);
    va_copy(writing, measuring);
    size_t size = (size_t)vsnprintf(NULL, 0, format, measuring) + 1;
    char *end = rush_buffer_extend(buffer, size);
    if (end) {
        vsnprintf(end, size, format, writing);
        buffer->size--;  // the terminator stays, just past the end
    }
    va_end(writing);
    va_end(measuring);
}

void rush_buffer_free(rush_buffer *buffer) {
    if (buffer->data) rush_free(buffer->data, buffer->capacity);
    *buffer = (rush_buffer){0};
}
