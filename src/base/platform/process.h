// The process: its identity, its entropy, the libraries that it loads, and the compiler that it runs.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int64_t rush_process_id(void);
uint64_t rush_entropy(void);

// ---- Shared libraries

// NULL if it can't be loaded. Its symbols are all bound at once, and other libraries don't see them.
void *rush_open_library(const char *path);
void *rush_find_symbol(void *library, const char *name);
void rush_close_library(void *library);

extern const char *const rush_system_lapacks[];  // the usual names of the system's own, up to a NULL

// ---- The compiler

extern const char rush_usual_compiler[];  // for when $CC names none
extern const char rush_library_suffix[];

typedef struct {
    const char *compiler;  // split into words as the system's shell does, so it may have arguments
    const char *flags, *source, *library;
    int most_seconds;
} rush_compilation;
// Builds a shared library, at a low priority and with none of the program's streams. One runs at a time. If it fails,
// there is no file at `library`. If the process ends meanwhile, the compiler is stopped.
void rush_run_compiler(const rush_compilation *compilation);
