// The content goes to a draft beside the target, reaches the disk, and is then renamed over the target.
//
// A rename gives the path another file. That is wrong if the old one is also known by another name or by a descriptor,
// or if the new one can't be given its owner and attributes. The finished draft is then copied into the old file.
#include "base/platform/atomic_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#elif defined(__APPLE__)
#include <copyfile.h>
#endif

#include "base/platform/guarded_file.h"
#include "base/platform/process.h"

#ifdef __wasi__
// Its files have no owners or attributes, and it has no folder for temporary ones.
static bool can_stand_in(int draft, const char *target, const struct stat *old) { return old->st_nlink <= 1; }
#define tmpfile() NULL
#else
static bool is_open_here(const struct stat *file) {
    DIR *descriptors = opendir("/dev/fd");
    bool found = false;
    for (struct dirent *entry; descriptors && !found && (entry = readdir(descriptors));) {
        struct stat held;
        found = *entry->d_name != '.' && !fstat(atoi(entry->d_name), &held) && held.st_ino == file->st_ino &&
                held.st_dev == file->st_dev && !rush_is_guard_descriptor(atoi(entry->d_name));
    }
    if (descriptors) closedir(descriptors);
    return found;
}

// Access lists are among these. A list that the draft got from its folder is not the old file's, and must go.
static bool copy_extended_attributes(const char *from, int to) {
#ifdef __linux__
    enum { ROOM = 1 << 16 };  // the kernel's limit for the list, and for a value
    fremovexattr(to, "system.posix_acl_access");
    const ssize_t needed = listxattr(from, NULL, 0);
    if (needed <= 0) return !needed || errno == ENOTSUP;
    char *names = malloc(2 * ROOM), *value = names ? names + ROOM : NULL;
    const ssize_t length = names ? listxattr(from, names, ROOM) : -1;
    bool copied = length >= 0;
    for (const char *name = names; copied && name < names + length; name += strlen(name) + 1) {
        const ssize_t size = getxattr(from, name, value, ROOM);
        copied = size >= 0 && !fsetxattr(to, name, value, size, 0);
    }
    free(names);
    return copied;
#elif defined(__APPLE__)
    const int old = open(from, O_RDONLY | O_CLOEXEC);
    const bool copied = old >= 0 && !fcopyfile(old, to, NULL, COPYFILE_ACL | COPYFILE_XATTR);
    if (old >= 0) close(old);
    return copied;
#else
    return true;
#endif
}

static bool can_stand_in(int draft, const char *target, const struct stat *old) {
    return old->st_nlink == 1 && !is_open_here(old) && !fchown(draft, old->st_uid, old->st_gid) &&
           copy_extended_attributes(target, draft) && !fchmod(draft, old->st_mode & 07777);
}
#endif

static void open_draft(rush_atomic_file *file, mode_t mode) {
    static atomic_uint serial;
    const char *slash = strrchr(file->target.data, '/');
    int descriptor = -1;
    do {
        file->draft.size = 0;
        rush_buffer_printf(&file->draft, "%.*s.rushlight-%" PRId64 "-%u.tmp",
                           slash ? (int)(slash + 1 - file->target.data) : 0, file->target.data, rush_process_id(),
                           serial++);
        if (!rush_pending()) descriptor = open(file->draft.data, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (descriptor < 0 && errno == EEXIST && !rush_pending());
    const int cause = errno;
    if (descriptor >= 0 && (file->stream = fdopen(descriptor, "w+b"))) return;
    if (descriptor >= 0) {
        close(descriptor);
        unlink(file->draft.data);
    }
    rush_buffer_free(&file->draft);
    errno = cause;
}

void rush_start_file(rush_atomic_file *file, const char *path) {
    *file = (rush_atomic_file){.path = path};
    if (rush_pending()) return;
    struct stat old, link;
    const bool exists = stat(path, &old) == 0;
    // Nothing is lost in a device, a pipe or the end of a dangling link. An empty file is often one that another
    // process has made, and holds open, to receive the content.
    if (exists ? !S_ISREG(old.st_mode) || !old.st_size : lstat(path, &link) == 0) {
        if (!(file->stream = fopen(path, "wbe"))) rush_fail_os("can't write", path);
        return;
    }
    if (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS)) {
        rush_fail_os("can't write", path);
        return;
    }
    char resolved[PATH_MAX];
    rush_buffer_printf(&file->target, "%s", exists && realpath(path, resolved) ? resolved : path);  // a link stays one
    if (rush_pending()) return;
    open_draft(file, exists ? 0600 : 0666);
    file->replaces = file->stream && (!exists || can_stand_in(fileno(file->stream), file->target.data, &old));
    if (!file->stream && exists && errno != ENOSPC && !rush_pending()) file->stream = tmpfile();
    if (!(file->drafted = file->stream)) rush_fail_os("can't write", path);
}

// Returns errno's value, or 0.
static int claim_room(int file, off_t bytes) {
#ifdef __APPLE__
    return fcntl(file, F_PREALLOCATE,
                 &(fstore_t){.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = bytes}) < 0
               ? errno
               : 0;
#else
    return posix_fallocate(file, 0, bytes);
#endif
}

// Claims the room first, so that a full disk is met before any old byte is changed.
static bool copy_over(int to, int from) {
    struct stat old, draft;
    if (fstat(to, &old) || fstat(from, &draft)) return false;
    const int refusal = draft.st_size > old.st_size ? claim_room(to, draft.st_size) : 0;
    if (refusal == ENOSPC || refusal == EDQUOT || refusal == EFBIG) {
        if (!ftruncate(to, old.st_size)) errno = refusal;
        return false;
    }
    char piece[1 << 16];
    for (off_t at = 0; at < draft.st_size;) {
        const ssize_t got = pread(from, piece, sizeof piece, at), put = got > 0 ? pwrite(to, piece, got, at) : -1;
        if (put < 0 && errno != EINTR) return false;
        if (put > 0) at += put;
    }
    return !ftruncate(to, draft.st_size) && !fsync(to);
}

// Whether the draft has become the target.
static bool deliver(rush_atomic_file *file) {
    const int draft = fileno(file->stream);
    if (file->replaces) {
        if (!fsync(draft) && !rename(file->draft.data, file->target.data)) return true;
        // These mean a target that is mounted by itself, or that is someone else's in a folder like /tmp.
        if (errno != EBUSY && errno != EXDEV && errno != EPERM) return rush_fail_os("can't replace", file->path);
    }
    const int target = open(file->path, O_WRONLY | O_CLOEXEC);
    if (target < 0 || !copy_over(target, draft)) rush_fail_os("can't write", file->path);
    if (target >= 0) close(target);
    return false;
}

bool rush_finish_file(rush_atomic_file *file) {
    if (file->stream) {
        if (fflush(file->stream)) rush_fail_os("can't write", file->path);
        const bool renamed = file->drafted && !rush_pending() && deliver(file);
        if (file->draft.data && !renamed) unlink(file->draft.data);
        if (!file->drafted && rush_pending()) (void)!ftruncate(fileno(file->stream), 0);
        if (fclose(file->stream)) rush_fail_os("can't write", file->path);
    }
    rush_buffer_free(&file->target);
    rush_buffer_free(&file->draft);
    return !rush_pending();
}
