// Writing a file so that its path holds either all of the old content or all of the new.
#pragma once

#include <stdio.h>

#include "base/base.h"

typedef struct {
    FILE *stream;
    const char *path;
    rush_buffer target, temporary;
} rush_atomic_file;

// Whatever happens, rush_finish_file must follow. Writes do nothing while an error is pending.
void rush_start_file(rush_atomic_file *file, const char *path);
void rush_write_file(rush_atomic_file *file, const void *data, size_t size);
// Puts the file in place or, if an error is pending, discards it.
bool rush_finish_file(rush_atomic_file *file);
