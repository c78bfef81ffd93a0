// What the fuzzers share. Any error is fine; a crash, a leak or a mode left changed is a finding.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tensor/tensor.h"

// The fuzzer's own work. The data is followed by a zero byte.
static void try_input(const char *data, size_t size);

// The path of a file in memory that holds the data, until the next call.
static inline const char *as_file(const char *data, size_t size) {
    static char path[32];
    static int file;
    if (!file) snprintf(path, sizeof path, "/proc/self/fd/%d", file = memfd_create("input", 0));
    if (ftruncate(file, 0) || pwrite(file, data, size, 0) != (ssize_t)size) abort();
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *copy = memcpy(calloc(size + 1, 1), data, size);
    rush_set_num_threads(1);
    rush_manual_seed(0);
    int64_t live = rush_live_blocks;
    rush_scope scope = rush_enter();
    try_input(copy, size);
    rush_leave(scope);
    rush_take_error();
    free(copy);
    assert(rush_live_blocks == live);
    assert(rush_is_grad_enabled() && !rush_is_inference_mode() && !rush_thread.op_name && !rush_thread.level);
    return 0;
}
