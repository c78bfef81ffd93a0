// The process, its libraries and its compiler, from Windows.
#define _CRT_RAND_S
#include "base/platform/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>

#include "base/platform/files.h"
#include "base/platform/windows/system.h"

int64_t rush_process_id(void) { return GetCurrentProcessId(); }

uint64_t rush_entropy(void) {
    unsigned high, low;
    if (rand_s(&high) || rand_s(&low)) return (uint64_t)rush_clock() << 20 ^ GetCurrentProcessId();
    return (uint64_t)high << 32 | low;
}

// ---- Shared libraries

// A library with a path may have those that it needs beside it. A bare name is never sought in the current folder.
void *rush_open_library(const char *path) {
    rush_wide_text full;
    DWORD mode;
    HMODULE library = NULL;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);  // or a damaged file would open a window
    if (!strpbrk(path, "/\\")) {
        library = LoadLibraryExW(RUSH_WIDE(path), NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    } else {
        const DWORD length = GetFullPathNameW(RUSH_WIDE(path), RUSH_LENGTH(full.text), full.text, NULL);
        if (length && length < RUSH_LENGTH(full.text))
            library =
                LoadLibraryExW(full.text, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR);
    }
    SetThreadErrorMode(mode, NULL);
    return library;
}

void *rush_find_symbol(void *library, const char *name) { return (void *)GetProcAddress(library, name); }
void rush_close_library(void *library) { FreeLibrary(library); }

const char *const rush_system_lapacks[] = {"libopenblas.dll", "openblas.dll", "liblapack.dll", NULL};

// ---- The compiler

const char rush_usual_compiler[] = "x86_64-w64-mingw32-clang";
const char rush_library_suffix[] = ".dll";

// Only clang knows this flag, so gcc stops at it. gcc would keep AVX registers on a stack that it has not aligned.
#define ONLY_CLANG "-Qunused-arguments"

// Its first word, with the folder that PATH has it in. CreateProcess would look in the current folder first.
static bool find_program(const wchar_t *command, rush_wide_text *program) {
    rush_wide_text word;
    const bool is_quoted = *command == L'"';
    const size_t length = wcscspn(command + is_quoted, is_quoted ? L"\"" : L" ");
    const wchar_t *folders = _wgetenv(L"PATH");
    wmemcpy(word.text, command + is_quoted, length)[length] = L'\0';
    const DWORD found =
        SearchPathW(folders ? folders : L";", word.text, L".exe", RUSH_LENGTH(word.text), program->text, NULL);
    return found && found < RUSH_LENGTH(word.text);
}

// The compiler and its children are in a job, which the system ends when our handle to it closes.
static bool run_in_job(HANDLE job, const wchar_t *program, wchar_t *command, int most_seconds) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE};
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    DWORD status = 1;
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    if (!CreateProcessW(program, command, NULL, NULL, FALSE,
                        CREATE_SUSPENDED | CREATE_NO_WINDOW | BELOW_NORMAL_PRIORITY_CLASS, NULL, NULL, &startup,
                        &child))
        return false;
    AssignProcessToJobObject(job, child.hProcess);
    ResumeThread(child.hThread);
    if (WaitForSingleObject(child.hProcess, 1000 * most_seconds) == WAIT_OBJECT_0)
        GetExitCodeProcess(child.hProcess, &status);
    else TerminateProcess(child.hProcess, 1);
    CloseHandle(child.hThread);
    CloseHandle(child.hProcess);
    return status == 0;
}

// No shell reads the command, and a path can't hold a quotation mark.
void rush_run_compiler(const rush_compilation *c) {
    char text[4096];
    const int length = snprintf(text, sizeof text, "%s " ONLY_CLANG " -shared %s -o \"%s\" \"%s\"", c->compiler,
                                c->flags, c->library, c->source);
    rush_wide_text command = rush_to_utf16(text), program;
    const HANDLE job =
        length < (int)sizeof text && find_program(command.text, &program) ? CreateJobObjectW(NULL, NULL) : NULL;
    if (!job) return;
    const bool built = run_in_job(job, program.text, command.text, c->most_seconds);
    CloseHandle(job);
    if (!built) rush_remove_file(c->library);
}
