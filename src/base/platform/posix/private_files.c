// A folder of the user's own, by its owner and its mode.
#include "base/platform/private_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#define CACHES "Library/Caches"
#else
#define CACHES ".cache"
#endif

bool rush_find_user_caches(char *folder, size_t size) {
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (caches && *caches) return snprintf(folder, size, "%s", caches) < (int)size;
    return home && *home && snprintf(folder, size, "%s/" CACHES, home) < (int)size;
}

bool rush_open_private_folder(const char *folder) {
    char path[PATH_MAX];
    struct stat status;
    for (size_t end = 1; end <= strlen(folder) && end < sizeof path; end++) {
        if (folder[end] == '/' || !folder[end]) {
            snprintf(path, end + 1, "%s", folder);
            mkdir(path, 0700);
        }
    }
    return stat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

bool rush_read_private_file(const char *path, int64_t most_bytes, rush_buffer *content) {
    struct stat status;
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0) return false;
    bool usable = fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
                  status.st_size <= most_bytes;
    void *data = usable ? rush_buffer_extend(content, status.st_size) : NULL;
    usable = data && read(file, data, status.st_size) == status.st_size;
    close(file);
    return usable;
}

bool rush_write_private_file(const char *path, rush_write_place place, const void *data, size_t size) {
    const int mode = place == RUSH_NEW_FILE ? O_CREAT | O_EXCL : O_APPEND;
    const int file = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | mode, 0600);
    const bool written = file >= 0 && fchmod(file, 0600) == 0 && write(file, data, size) == (ssize_t)size;
    return (file < 0 || close(file) == 0) && written;
}

void rush_touch_file(const char *path) { utimensat(AT_FDCWD, path, NULL, 0); }

void rush_list_folder(const char *folder, void (*visit)(void *context, const rush_folder_entry *entry), void *context) {
    DIR *entries = opendir(folder);
    if (!entries) return;
    const time_t now = time(NULL);
    for (const struct dirent *d; (d = readdir(entries));) {
        struct stat status;
        if (fstatat(dirfd(entries), d->d_name, &status, AT_SYMLINK_NOFOLLOW)) continue;
        visit(context, &(rush_folder_entry){.name = d->d_name, .bytes = status.st_size, .age = now - status.st_mtime});
    }
    closedir(entries);
}
