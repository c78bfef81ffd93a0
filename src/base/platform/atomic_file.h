// Writing a file so that a failure leaves its old content whole, and its path keeps its meaning.
#pragma once

#include <stdio.h>

#include "base/base.h"

typedef struct {
    FILE *stream;  // takes the content: a draft, unless there is nothing at the path to lose
    const char *path;
    bool drafted, replaces;     // a draft is renamed over the target if it `replaces`, and else copied into it
    rush_buffer target, draft;  // their paths; the draft has none if the target's folder can't hold it
} rush_atomic_file;

// Whatever happens, rush_finish_file must follow. Writes do nothing while an error is pending.
void rush_start_file(rush_atomic_file *file, const char *path);
void rush_write_file(rush_atomic_file *file, const void *data, size_t size);
// Puts the file in place or, if an error is pending, discards it.
bool rush_finish_file(rush_atomic_file *file);
