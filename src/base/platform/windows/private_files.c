// A folder of the user's own, by its owner and its access list.
#include "base/platform/private_files.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/platform/windows/system.h"

#include <aclapi.h>

#define WRITING \
    (FILE_WRITE_DATA | FILE_APPEND_DATA | FILE_DELETE_CHILD | WRITE_DAC | WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL)
enum { TICKS_A_SECOND = 10000000 };

bool rush_find_user_caches(char *folder, size_t size) {
    const wchar_t *caches = _wgetenv(L"LOCALAPPDATA");
    return caches && *caches && rush_to_utf8(caches, folder, size);
}

// ---- Who may write

// The user, or those who can do as they like anyway. The last two stand for a file's owner.
static bool is_trusted(PSID who) {
    static const WELL_KNOWN_SID_TYPE others[] = {WinLocalSystemSid, WinBuiltinAdministratorsSid, WinCreatorOwnerSid,
                                                 WinCreatorOwnerRightsSid};
    for (int i = 0; i < RUSH_LENGTH(others); i++) {
        if (IsWellKnownSid(who, others[i])) return true;
    }
    struct {
        TOKEN_USER token;
        char room[SECURITY_MAX_SID_SIZE];
    } user;
    HANDLE token;
    DWORD size;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return false;
    const bool is_user =
        GetTokenInformation(token, TokenUser, &user, sizeof user, &size) && EqualSid(who, user.token.User.Sid);
    CloseHandle(token);
    return is_user;
}

// With no list at all, as on FAT, everybody may.
static bool is_private(HANDLE file) {
    PSID owner;
    ACL *list;
    PSECURITY_DESCRIPTOR description;
    if (GetSecurityInfo(file, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION, &owner, NULL,
                        &list, NULL, &description))
        return false;
    bool is_closed = owner && list && is_trusted(owner);
    for (int i = 0; is_closed && i < list->AceCount; i++) {
        ACCESS_ALLOWED_ACE *entry;
        is_closed = GetAce(list, i, (void **)&entry) && (entry->Header.AceType != ACCESS_ALLOWED_ACE_TYPE ||
                                                         !(entry->Mask & WRITING) || is_trusted(&entry->SidStart));
    }
    LocalFree(description);
    return is_closed;
}

// ---- Files

// NULL if it can't be opened.
static HANDLE open_handle(const char *path, DWORD access, DWORD creation, DWORD flags) {
    const HANDLE file = CreateFileW(RUSH_WIDE(path), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                                    NULL, creation, flags, NULL);
    return rush_note_errno(file != INVALID_HANDLE_VALUE) ? file : NULL;
}

bool rush_open_private_folder(const char *folder) {
    rush_wide_text path = rush_to_utf16(folder);
    for (size_t end = 1, length = wcslen(path.text); end <= length; end++) {
        const wchar_t next = path.text[end];
        if (next && next != L'/' && next != L'\\') continue;
        path.text[end] = L'\0';
        CreateDirectoryW(path.text, NULL);
        path.text[end] = next;
    }
    const HANDLE opened =
        open_handle(folder, READ_CONTROL | FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    if (!opened) return false;
    BY_HANDLE_FILE_INFORMATION facts;
    const bool usable = GetFileInformationByHandle(opened, &facts) &&
                        facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY && is_private(opened);
    CloseHandle(opened);
    return usable;
}

bool rush_read_private_file(const char *path, int64_t most_bytes, rush_buffer *content) {
    const HANDLE file = open_handle(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
    if (!file) return false;
    BY_HANDLE_FILE_INFORMATION facts;
    bool usable = GetFileInformationByHandle(file, &facts) &&
                  !(facts.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) && !facts.nFileSizeHigh &&
                  facts.nFileSizeLow <= most_bytes && is_private(file);
    void *data = usable ? rush_buffer_extend(content, facts.nFileSizeLow) : NULL;
    DWORD got;
    usable = data && ReadFile(file, data, facts.nFileSizeLow, &got, NULL) && got == facts.nFileSizeLow;
    CloseHandle(file);
    return usable;
}

bool rush_write_private_file(const char *path, rush_write_place place, const void *data, size_t size) {
    const HANDLE file = open_handle(path, FILE_APPEND_DATA | SYNCHRONIZE,
                                    place == RUSH_NEW_FILE ? CREATE_NEW : OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
    if (!file) return false;
    DWORD put;
    const bool written = rush_note_errno(WriteFile(file, data, (DWORD)size, &put, NULL)) && put == size;
    return CloseHandle(file) && written;
}

void rush_touch_file(const char *path) {
    const HANDLE file = open_handle(path, FILE_WRITE_ATTRIBUTES, OPEN_EXISTING, 0);
    if (!file) return;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    SetFileTime(file, NULL, NULL, &now);
    CloseHandle(file);
}

static int64_t joined(DWORD high, DWORD low) { return (int64_t)((uint64_t)high << 32 | low); }
static int64_t seconds_of(FILETIME time) { return joined(time.dwHighDateTime, time.dwLowDateTime) / TICKS_A_SECOND; }

void rush_list_folder(const char *folder, void (*visit)(void *context, const rush_folder_entry *entry), void *context) {
    char pattern[4096], name[3 * MAX_PATH];
    WIN32_FIND_DATAW found;
    FILETIME now;
    snprintf(pattern, sizeof pattern, "%s\\*", folder);
    GetSystemTimeAsFileTime(&now);
    const HANDLE search = FindFirstFileW(RUSH_WIDE(pattern), &found);
    if (search == INVALID_HANDLE_VALUE) return;
    do {
        if (!rush_to_utf8(found.cFileName, name, sizeof name)) continue;
        visit(context, &(rush_folder_entry){.name = name,
                                            .bytes = joined(found.nFileSizeHigh, found.nFileSizeLow),
                                            .age = seconds_of(now) - seconds_of(found.ftLastWriteTime)});
    } while (FindNextFileW(search, &found));
    FindClose(search);
}
