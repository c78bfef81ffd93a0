#include "base/platform/windows/system.h"

#include <errno.h>
#include <io.h>

#include "base/base.h"

rush_wide_text rush_to_utf16(const char *text) {
    rush_wide_text wide;
    const int room = RUSH_LENGTH(wide.text);
    if (MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide.text, room)) return wide;
    if (GetLastError() != ERROR_NO_UNICODE_TRANSLATION || !MultiByteToWideChar(CP_ACP, 0, text, -1, wide.text, room))
        wcscpy(wide.text, L"<>");
    return wide;
}

bool rush_to_utf8(const wchar_t *wide, char *text, size_t size) {
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, (int)size, NULL, NULL);
}

static int errno_of(DWORD code) {
    switch (code) {
        case ERROR_FILE_NOT_FOUND:
        case ERROR_PATH_NOT_FOUND:
        case ERROR_INVALID_DRIVE: return ENOENT;
        case ERROR_ACCESS_DENIED:
        case ERROR_WRITE_PROTECT: return EACCES;
        case ERROR_SHARING_VIOLATION:
        case ERROR_LOCK_VIOLATION:
        case ERROR_USER_MAPPED_FILE: return EBUSY;
        case ERROR_FILE_EXISTS:
        case ERROR_ALREADY_EXISTS: return EEXIST;
        case ERROR_DISK_FULL:
        case ERROR_HANDLE_DISK_FULL: return ENOSPC;
        case ERROR_NOT_ENOUGH_MEMORY:
        case ERROR_OUTOFMEMORY:
        case ERROR_COMMITMENT_LIMIT: return ENOMEM;
        case ERROR_INVALID_HANDLE: return EBADF;
        case ERROR_INVALID_NAME:
        case ERROR_INVALID_PARAMETER: return EINVAL;
        case ERROR_FILENAME_EXCED_RANGE: return ENAMETOOLONG;
        case ERROR_NOT_SAME_DEVICE: return EXDEV;
        default: return EIO;
    }
}

bool rush_note_errno(bool succeeded) {
    if (!succeeded) errno = errno_of(GetLastError());
    return succeeded;
}

HANDLE rush_handle_of(int descriptor) { return (HANDLE)_get_osfhandle(descriptor); }
