// What the files for Windows share: paths as the system takes them, and its errors as errno.
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <stdbool.h>

// Text too long for this becomes a name that no file may have, so that the call it was meant for fails.
typedef struct {
    wchar_t text[4096];
} rush_wide_text;

// From UTF-8; or else from the user's code page, in which argv and getenv give their text.
rush_wide_text rush_to_utf16(const char *text);
#define RUSH_WIDE(narrow) (rush_to_utf16(narrow).text)  // for use within one expression
// To UTF-8. False if it does not fit.
bool rush_to_utf8(const wchar_t *wide, char *text, size_t size);

// Returns `succeeded`. If that is false, errno gets the nearest meaning to GetLastError's.
bool rush_note_errno(bool succeeded);

HANDLE rush_handle_of(int descriptor);
