// Files, from Windows and its C library.
#include "base/platform/files.h"

#include <io.h>
#include <sys/stat.h>

#include "base/platform/windows/system.h"

FILE *rush_open_file(const char *path, const char *mode) {
    char not_inherited[8];
    snprintf(not_inherited, sizeof not_inherited, "%sN", mode);
    return _wfopen(RUSH_WIDE(path), RUSH_WIDE(not_inherited));
}

int64_t rush_file_size(FILE *file) {
    struct _stat64 status;
    return _fstat64(_fileno(file), &status) ? -1 : status.st_size;
}

bool rush_seek_file(FILE *file, int64_t position) { return !_fseeki64(file, position, SEEK_SET); }
bool rush_remove_file(const char *path) { return rush_note_errno(DeleteFileW(RUSH_WIDE(path))); }

bool rush_rename_file(const char *from, const char *to) {
    return rush_note_errno(MoveFileExW(RUSH_WIDE(from), RUSH_WIDE(to), MOVEFILE_REPLACE_EXISTING));
}

const char *rush_file_name(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !strchr("/\\:", name[-1])) name--;
    return name;
}

int rush_descriptor_of(FILE *file) { return _fileno(file); }
void rush_close_descriptor(int descriptor) { _close(descriptor); }

// A read at an offset moves the position here.
bool rush_read_at(int descriptor, int64_t position, void *to, size_t bytes) { return false; }

bool rush_identify_file(int descriptor, rush_file_identity *identity) {
    BY_HANDLE_FILE_INFORMATION facts;
    if (!rush_note_errno(GetFileInformationByHandle(rush_handle_of(descriptor), &facts))) return false;
    *identity = (rush_file_identity){.device = facts.dwVolumeSerialNumber,
                                     .number = (uint64_t)facts.nFileIndexHigh << 32 | facts.nFileIndexLow};
    return true;
}
