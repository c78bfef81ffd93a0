// The content goes to a draft beside the target, reaches the disk, and then replaces the target.
//
// ReplaceFile gives the draft the old file's access list and attributes. It would cut a file off from its other names,
// and it refuses one that somebody has open. The finished draft is then copied into the old file.
#include "base/platform/atomic_file.h"

#include <errno.h>
#include <io.h>

#include "base/platform/files.h"
#include "base/platform/process.h"
#include "base/platform/windows/system.h"

typedef enum { NOTHING, NOTHING_TO_LOSE, ONE_NAME, SEVERAL_NAMES, CLOSED_TO_US } occupant;

// Also sets the target's path, which is where any links lead.
static occupant examine(rush_atomic_file *file) {
    const HANDLE old =
        CreateFileW(RUSH_WIDE(file->path), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                    OPEN_EXISTING, 0, NULL);
    if (!rush_note_errno(old != INVALID_HANDLE_VALUE)) {
        if (errno != ENOENT) return CLOSED_TO_US;
        rush_buffer_printf(&file->target, "%s", file->path);
        return NOTHING;
    }
    BY_HANDLE_FILE_INFORMATION facts;
    rush_wide_text wide;
    char resolved[sizeof wide];
    const bool has_content = GetFileType(old) == FILE_TYPE_DISK && GetFileInformationByHandle(old, &facts) &&
                             (facts.nFileSizeLow || facts.nFileSizeHigh);
    const DWORD length = has_content ? GetFinalPathNameByHandleW(old, wide.text, RUSH_LENGTH(wide.text), 0) : 0;
    const bool is_resolved =
        length && length < RUSH_LENGTH(wide.text) && rush_to_utf8(wide.text, resolved, sizeof resolved);
    CloseHandle(old);
    rush_buffer_printf(&file->target, "%s", is_resolved ? resolved : file->path);
    if (!has_content) return NOTHING_TO_LOSE;
    return facts.nNumberOfLinks > 1 ? SEVERAL_NAMES : ONE_NAME;
}

static void open_draft(rush_atomic_file *file) {
    const int folder = (int)(rush_file_name(file->target.data) - file->target.data);
    rush_buffer_printf(&file->draft, "%.*s.rushlight-%016" PRIx64 ".tmp", folder, file->target.data, rush_entropy());
    if (!rush_pending()) file->stream = rush_open_file(file->draft.data, "w+b");
}

void rush_start_file(rush_atomic_file *file, const char *path) {
    *file = (rush_atomic_file){.path = path};
    if (rush_pending()) return;
    const occupant found = examine(file);
    if (rush_pending()) return;
    if (found == NOTHING_TO_LOSE) {
        file->stream = rush_open_file(path, "wb");
    } else if (found != CLOSED_TO_US) {
        open_draft(file);
        file->drafted = file->stream;
        file->replaces = found != SEVERAL_NAMES;
    }
    if (!file->stream) rush_fail_os("can't write", path);
}

// Sets the size first, so that a full disk is met before any old byte is changed.
static bool copy_over(FILE *to, FILE *from) {
    const int64_t size = rush_file_size(from);
    if (size < 0 || _chsize_s(_fileno(to), size)) return false;
    char piece[1 << 16];
    for (size_t got; (got = fread(piece, 1, sizeof piece, from));) {
        if (fwrite(piece, 1, got, to) != got) return false;
    }
    return !ferror(from) && !fflush(to) && !_commit(_fileno(to));
}

// The draft is closed by now, since an open file can't be moved.
static void deliver(const rush_atomic_file *file) {
    const rush_wide_text target = rush_to_utf16(file->target.data), draft = rush_to_utf16(file->draft.data);
    if (file->replaces && (ReplaceFileW(target.text, draft.text, NULL, REPLACEFILE_IGNORE_MERGE_ERRORS, NULL, NULL) ||
                           MoveFileExW(draft.text, target.text, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)))
        return;
    FILE *from = rush_open_file(file->draft.data, "rb"), *to = from ? rush_open_file(file->path, "r+b") : NULL;
    if (!to || !copy_over(to, from)) rush_fail_os("can't write", file->path);
    if (to) fclose(to);
    if (from) fclose(from);
}

bool rush_finish_file(rush_atomic_file *file) {
    if (file->stream) {
        const int descriptor = _fileno(file->stream);
        if (fflush(file->stream) || (file->drafted && !rush_pending() && _commit(descriptor)))
            rush_fail_os("can't write", file->path);
        if (!file->drafted && rush_pending()) _chsize_s(descriptor, 0);
        if (fclose(file->stream)) rush_fail_os("can't write", file->path);
        if (file->drafted && !rush_pending()) deliver(file);
        if (file->drafted) rush_remove_file(file->draft.data);
    }
    rush_buffer_free(&file->target);
    rush_buffer_free(&file->draft);
    return !rush_pending();
}
