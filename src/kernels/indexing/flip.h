// Reversing blocks of bytes.
#pragma once

#include "kernels/kernels.h"

// Both arrays are packed as [outer, length] blocks.
typedef struct {
    const void *in;
    void *out;
    int64_t length, bytes;
} rush_flip_args;

#ifdef ELEM_BITS
#include "kernels/simd/vector.h"

// The compiler vectorises this for a known size.
VECTOR void take_reversed(char *restrict to, const char *restrict last, int64_t count, const int64_t bytes) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * bytes, last - i * bytes, bytes);
}

static void flip(const rush_flip_args *arguments, int64_t begin, int64_t end, void *scratch) {
    const rush_flip_args a = *arguments;
    for (int64_t first = begin % a.length; begin < end; first = 0) {
        const int64_t count = rush_smaller(a.length - first, end - begin);
        const char *last = (const char *)a.in + (begin - first + a.length - 1 - first) * a.bytes;
        char *to = (char *)a.out + begin * a.bytes;
        if (a.bytes == 1) take_reversed(to, last, count, 1);
        else if (a.bytes == 2) take_reversed(to, last, count, 2);
        else if (a.bytes == 4) take_reversed(to, last, count, 4);
        else if (a.bytes == 8) take_reversed(to, last, count, 8);
        else take_reversed(to, last, count, a.bytes);
        begin += count;
    }
}
RUSH_KERNEL(flip, UNTYPED);  // an item is a block
#endif
