// WASI's files have no owners, so no folder is known to be private.
#include "base/platform/private_files.h"

bool rush_find_user_caches(char *folder, size_t size) { return false; }
bool rush_open_private_folder(const char *folder) { return false; }
bool rush_read_private_file(const char *path, int64_t most_bytes, rush_buffer *content) { return false; }
bool rush_write_private_file(const char *path, rush_write_place place, const void *data, size_t size) { return false; }
void rush_touch_file(const char *path) {}
void rush_list_folder(const char *folder, void (*visit)(void *context, const rush_folder_entry *entry), void *context) {
}
