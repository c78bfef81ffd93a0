// Files, from POSIX. WASI has these too.
#include "base/platform/files.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

FILE *rush_open_file(const char *path, const char *mode) {
    char not_inherited[8];
    snprintf(not_inherited, sizeof not_inherited, "%se", mode);
    return fopen(path, not_inherited);
}

int64_t rush_file_size(FILE *file) {
    struct stat status;
    return fstat(fileno(file), &status) ? -1 : status.st_size;
}

bool rush_seek_file(FILE *file, int64_t position) { return !fseeko(file, position, SEEK_SET); }
bool rush_remove_file(const char *path) { return !unlink(path); }
bool rush_rename_file(const char *from, const char *to) { return !rename(from, to); }

const char *rush_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

int rush_descriptor_of(FILE *file) { return fileno(file); }
void rush_close_descriptor(int descriptor) { close(descriptor); }

bool rush_read_at(int descriptor, int64_t position, void *to, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t count = pread(descriptor, (char *)to + done, bytes - done, (off_t)(position + (int64_t)done));
        if (count > 0) done += (size_t)count;
        else if (!count || errno != EINTR) return false;
    }
    return true;
}

bool rush_identify_file(int descriptor, rush_file_identity *identity) {
    struct stat status;
    if (fstat(descriptor, &status)) return false;
    *identity = (rush_file_identity){.device = status.st_dev, .number = status.st_ino};
    return true;
}
