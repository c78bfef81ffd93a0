// Files. A path is UTF-8 on Windows, and bytes elsewhere.
#pragma once

#include <stdio.h>

#include "base/base.h"

// As fopen. No child process inherits it.
FILE *rush_open_file(const char *path, const char *mode);
int64_t rush_file_size(FILE *file);  // or -1
bool rush_seek_file(FILE *file, int64_t position);
bool rush_remove_file(const char *path);
bool rush_rename_file(const char *from, const char *to);  // over whatever is there
const char *rush_file_name(const char *path);             // what follows its last folder

// ---- Descriptors

int rush_descriptor_of(FILE *file);
void rush_close_descriptor(int descriptor);
// All of them, on any thread, and leaving the descriptor's position alone. A system that can't do that gives false.
bool rush_read_at(int descriptor, int64_t position, void *to, size_t bytes);

// The same for two descriptors only if they are of one file.
typedef struct {
    uint64_t device, number;
} rush_file_identity;
bool rush_identify_file(int descriptor, rush_file_identity *identity);
