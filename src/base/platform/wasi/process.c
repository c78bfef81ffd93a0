// WASI loads no libraries and runs no programs. So there is no LAPACK, and plans keep to the eager loops.
#include "base/platform/process.h"

#include <unistd.h>

#include "base/base.h"

int64_t rush_process_id(void) { return 1; }

uint64_t rush_entropy(void) {
    uint64_t value;
    return getentropy(&value, sizeof value) == 0 ? value : (uint64_t)rush_clock();
}

void *rush_open_library(const char *path) { return NULL; }
void *rush_find_symbol(void *library, const char *name) { return NULL; }
void rush_close_library(void *library) {}

const char *const rush_system_lapacks[] = {NULL};
const char rush_usual_compiler[] = "";
const char rush_library_suffix[] = "";

void rush_run_compiler(const rush_compilation *compilation) {}
