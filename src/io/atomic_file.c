// The content goes to a new file beside the target, reaches the disk, and is then renamed over the target.
#include "io/atomic_file.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void rush_start_file(rush_atomic_file *file, const char *path) {
    static atomic_uint serial;
    *file = (rush_atomic_file){.path = path};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {  // a device or a pipe can't be replaced, only written
        if (!rush_pending() && !(file->stream = fopen(path, "wbe"))) rush_fail_os("can't write", path);
        return;
    }
    char resolved[PATH_MAX];
    rush_buffer_printf(&file->target, "%s",
                       exists && realpath(path, resolved) ? resolved : path);  // keep a link a link
    while (!file->stream && !rush_pending()) {
        const char *slash = strrchr(file->target.data, '/');
        file->temporary.size = 0;
        rush_buffer_printf(&file->temporary, "%.*s.rushlight-%ld-%u.tmp",
                           slash ? (int)(slash + 1 - file->target.data) : 0, file->target.data, (long)getpid(),
                           serial++);
        if (!rush_pending() && !(file->stream = fopen(file->temporary.data, "wbxe")) && errno != EEXIST)
            rush_fail_os("can't write", path);
    }
    if (file->stream && exists) fchmod(fileno(file->stream), old.st_mode & 0777);
}

void rush_write_file(rush_atomic_file *file, const void *data, size_t size) {
    if (!rush_pending() && size && fwrite(data, 1, size, file->stream) != size) rush_fail_os("can't write", file->path);
}

bool rush_finish_file(rush_atomic_file *file) {
    if (file->stream) {
        const char *temporary = file->temporary.data;
        if (!rush_pending() && (fflush(file->stream) || (temporary && fsync(fileno(file->stream)))))
            rush_fail_os("can't write", file->path);
        if (fclose(file->stream)) rush_fail_os("can't write", file->path);
        if (temporary && !rush_pending() && rename(temporary, file->target.data))
            rush_fail_os("can't replace", file->path);
        if (temporary && rush_pending()) unlink(temporary);
    }
    rush_buffer_free(&file->target);
    rush_buffer_free(&file->temporary);
    return !rush_pending();
}
