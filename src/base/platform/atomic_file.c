// The part of an atomic save that is the same on every system.
#include "base/platform/atomic_file.h"

void rush_write_file(rush_atomic_file *file, const void *data, size_t size) {
    if (!rush_pending() && size && fwrite(data, 1, size, file->stream) != size) rush_fail_os("can't write", file->path);
}
