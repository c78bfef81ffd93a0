// A folder that only this user can write to, for files that will be run.
#pragma once

#include "base/base.h"

// Where this user's programs keep their caches. False if that is unknown, or too long.
bool rush_find_user_caches(char *folder, size_t size);
// Makes it if need be, with those above it. False unless it is the user's own, and closed to others' writes.
bool rush_open_private_folder(const char *folder);

// Appends to `content` a plain file of the user's own that has at most `most_bytes`. It follows no link.
bool rush_read_private_file(const char *path, int64_t most_bytes, rush_buffer *content);
// Makes a file that does not exist yet, or adds to one that does.
typedef enum { RUSH_NEW_FILE, RUSH_END_OF_FILE } rush_write_place;
bool rush_write_private_file(const char *path, rush_write_place place, const void *data, size_t size);
// Sets the time of its last change to now.
void rush_touch_file(const char *path);

typedef struct {
    const char *name;
    int64_t bytes;
    int64_t age;  // in seconds, since its last change
} rush_folder_entry;
// `visit` may remove the entry.
void rush_list_folder(const char *folder, void (*visit)(void *context, const rush_folder_entry *entry), void *context);
