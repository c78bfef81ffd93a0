// Building C into shared libraries, and the cache of them on disk.
//
// A file is the library, then its key (the format's version, the flags and the whole source), then a checksum of
// both. It is checked before it is loaded, and replaced if it is wrong. Files arrive by rename, so processes can
// share the folder. The folder must be the user's own, and closed to others' writes, since its files get run.
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/pool.h"
#include "compile/running/jit.h"

extern char **environ;

#define FORMAT "rushlight loops 1"
#define FLAGS "-O2 -fPIC -shared -w -ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv"
#define MOST_BYTES ((int64_t)64 << 20)
enum { MOST_FILES = 1024, STALE_SECONDS = 3600, BUILD_SECONDS = 120, PATH_SIZE = 1400 };

uint64_t rush_hash_bytes(uint64_t seed, const void *data, size_t size) {
    uint64_t hash = seed ^ 0xcbf29ce484222325u;  // FNV-1a
    for (const unsigned char *p = data; size--; p++) hash = (hash ^ *p) * 0x100000001b3u;
    return hash;
}

// ---- The folder

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void rush_read_build_settings(rush_build_settings *s) {
    const char *own = variable("RUSHLIGHT_CACHE_DIR"), *caches = variable("XDG_CACHE_HOME"), *home = variable("HOME");
    const char *root = own ? own : caches ? caches : home;
    snprintf(s->compiler, sizeof s->compiler, "%s", variable("CC") ? variable("CC") : "cc");
    if (!root || snprintf(s->folder, sizeof s->folder, "%s%s%s", *root == '/' ? "" : "./", root,
                          own      ? ""
                          : caches ? "/rushlight"
                                   : "/.cache/rushlight") >= (int)sizeof s->folder)
        s->folder[0] = '\0';
}

static bool is_private(const struct stat *status) {
    return status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static bool open_folder(const char *folder) {
    char path[PATH_SIZE];
    struct stat status;
    for (size_t end = 1; end <= strlen(folder); end++) {
        if (folder[end] == '/' || !folder[end]) {
            snprintf(path, end + 1, "%s", folder);
            mkdir(path, 0700);
        }
    }
    return stat(folder, &status) == 0 && S_ISDIR(status.st_mode) && is_private(&status);
}

// Removes what a killed process left half built, and the least recently used library while there is too much.
static void trim_folder(const char *folder) {
    DIR *dir = opendir(folder);
    for (bool over = dir != NULL; over; rewinddir(dir)) {
        char oldest[256] = "";
        int64_t bytes = 0, files = 0, oldest_time = INT64_MAX;
        struct stat status;
        for (const struct dirent *d; (d = readdir(dir));) {
            bool library = strncmp(d->d_name, "loops-", 6) == 0, partial = strncmp(d->d_name, "building-", 9) == 0;
            if (!(library || partial) || fstatat(dirfd(dir), d->d_name, &status, AT_SYMLINK_NOFOLLOW)) continue;
            if (partial && status.st_mtime < time(NULL) - STALE_SECONDS) unlinkat(dirfd(dir), d->d_name, 0);
            if (library) {
                bytes += status.st_size;
                files++;
            }
            if (library && status.st_mtime < oldest_time) {
                oldest_time = status.st_mtime;
                strcpy(oldest, d->d_name);
            }
        }
        over = (bytes > MOST_BYTES || files > MOST_FILES) && unlinkat(dirfd(dir), oldest, 0) == 0;
    }
    if (dir) closedir(dir);
}

// ---- Files

static bool read_file(const char *path, rush_buffer *content) {
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0) return false;
    bool usable = fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
                  status.st_size <= MOST_BYTES;
    void *data = usable ? rush_buffer_extend(content, status.st_size) : NULL;
    usable = data && read(file, data, status.st_size) == status.st_size;
    close(file);
    return usable;
}

static bool write_file(const char *path, int mode, const void *data, size_t size) {
    int file = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | mode, 0600);
    bool written = file >= 0 && fchmod(file, 0600) == 0 && write(file, data, size) == (ssize_t)size;
    return (file < 0 || close(file) == 0) && written;
}

static void *load_if_whole(const char *path, const rush_buffer *key) {
    rush_buffer content = {0};
    uint64_t sum;
    bool whole = read_file(path, &content) && content.size > key->size + sizeof sum;
    if (whole) {
        size_t end = content.size - sizeof sum;
        memcpy(&sum, content.data + end, sizeof sum);
        whole = sum == rush_hash_bytes(0, content.data, end) &&
                !memcmp(content.data + end - key->size, key->data, key->size);
    }
    rush_buffer_free(&content);
    if (whole) utimensat(AT_FDCWD, path, NULL, 0);
    return whole ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

static bool seal(const char *path, const rush_buffer *key) {
    rush_buffer content = {0};
    bool sealed = read_file(path, &content) && content.size;
    size_t start = content.size;
    rush_buffer_append(&content, key->data, key->size);
    uint64_t sum = rush_hash_bytes(0, content.data, content.size);
    rush_buffer_append(&content, &sum, sizeof sum);
    sealed = sealed && !rush_pending() && write_file(path, O_APPEND, content.data + start, content.size - start);
    rush_buffer_free(&content);
    return sealed;
}

// ---- The compiler

static struct {
    _Atomic pid_t compiler, parent;
    char source[PATH_SIZE], library[PATH_SIZE];
} running;

__attribute__((destructor)) static void abandon_build(void) {
    pid_t compiler = running.compiler;
    if (!compiler || running.parent != getpid()) return;
    kill(-compiler, SIGTERM);
    unlink(running.source);
    unlink(running.library);
}

// If the program reaps children itself, the status is lost; so the result is judged by the file.
static void await(pid_t compiler) {
    for (int waited = 0; waitpid(compiler, NULL, WNOHANG) == 0; waited++) {
        if (waited == 500 * BUILD_SECONDS) kill(-compiler, SIGKILL);
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
}

// As make does, it lets the shell split $CC, which may have arguments. The compiler gets a process group of its own,
// out of the way of Ctrl-C, and none of the program's streams.
static void run_compiler(const char *compiler, const char *flags) {
    char command[2048];
    snprintf(command, sizeof command, "%s " FLAGS " %s -o \"$1\" \"$2\" -lm || rm -f \"$1\"", compiler, flags);
    char *arguments[] = {"sh", "-c", command, "sh", running.library, running.source, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t child;
    sigemptyset(&none);
    if (posix_spawn_file_actions_init(&actions)) return;
    for (int stream = 0; stream < 3; stream++)
        posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    if (posix_spawnattr_init(&attributes) == 0) {
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
        posix_spawnattr_setsigmask(&attributes, &none);
        if (posix_spawn(&child, "/bin/sh", &actions, &attributes, arguments, environ) == 0) {
            running.parent = getpid();
            running.compiler = child;
            setpriority(PRIO_PGRP, child, getpriority(PRIO_PROCESS, 0) + 5);
            rush_lend_cpu(true);
            await(child);
            rush_lend_cpu(false);
            running.compiler = 0;
        }
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
}

static void build(const rush_build_settings *s, const char *source, const char *flags, const rush_buffer *key,
                  const char *path) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(running.source, PATH_SIZE, "%s/building-%ld-%ld.c", s->folder, (long)getpid(), now.tv_nsec);
    snprintf(running.library, PATH_SIZE, "%s/building-%ld-%ld.so", s->folder, (long)getpid(), now.tv_nsec);
    if (write_file(running.source, O_CREAT | O_EXCL, source, strlen(source))) run_compiler(s->compiler, flags);
    if (!seal(running.library, key) || rename(running.library, path)) unlink(running.library);
    unlink(running.source);
}

void *rush_load_library(const rush_build_settings *s, const char *source, const char *flags) {
    if (!open_folder(s->folder)) return NULL;
    rush_buffer key = {0};
    char path[PATH_SIZE];
    rush_buffer_printf(&key, FORMAT "\n" FLAGS " %s\n%s", flags, source);
    snprintf(path, sizeof path, "%s/loops-%016" PRIx64 ".so", s->folder, rush_hash_bytes(0, key.data, key.size));
    void *library = rush_pending() ? NULL : load_if_whole(path, &key);
    if (!library && !rush_pending()) {
        build(s, source, flags, &key, path);
        if (!(library = load_if_whole(path, &key))) unlink(path);
        trim_folder(s->folder);
    }
    rush_buffer_free(&key);
    return library;
}
