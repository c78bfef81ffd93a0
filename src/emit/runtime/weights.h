// Loading the weights file. Before this come weights_file_name, weights_fingerprint, weights_file_bytes, and
// point_at_weights. A load that fails leaves the earlier weights in use.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "emit/runtime/weights_format.h"

#define HAS_WEIGHTS_FILE

static _Atomic bool has_weights;
static void *owned_weights;

static void use_weights(char *data, void *owned) {
    point_at_weights(data);
    free(owned_weights);
    owned_weights = owned;
    has_weights = data != NULL;
}

// `bytes` may be fewer than a header's.
static int check_weights_header(const void *start, size_t bytes) {
    rush_weights_header header = {{0}};
    if (bytes) memcpy(&header, start, bytes < sizeof header ? bytes : sizeof header);
    if (memcmp(header.magic, RUSH_WEIGHTS_MAGIC, bytes < sizeof header.magic ? bytes : sizeof header.magic))
        return RUSH_STATUS_NOT_WEIGHTS;
    if (bytes < sizeof header) return RUSH_STATUS_CUT_SHORT;
    if (header.header_checksum != rush_checksum_of_header(header)) return RUSH_STATUS_DAMAGED;
    if (header.version > RUSH_WEIGHTS_VERSION) return RUSH_STATUS_NEWER_VERSION;
    const bool is_ours =
        header.fingerprint == weights_fingerprint && header.bytes == weights_file_bytes - sizeof header;
    return is_ours ? 0 : RUSH_STATUS_OTHER_MODEL;
}

static int adopt_weights(char *start, size_t bytes, void *owned) {
    const rush_weights_header *header = (const rush_weights_header *)start;
    const int status = start ? check_weights_header(start, bytes) : RUSH_STATUS_NOT_WEIGHTS;
    if (status) return status;
    if ((uintptr_t)start % 16) return RUSH_STATUS_MISALIGNED;
    if (bytes != weights_file_bytes) return bytes < weights_file_bytes ? RUSH_STATUS_CUT_SHORT : RUSH_STATUS_TOO_LONG;
    if (header->checksum != rush_checksum_of(header + 1, bytes - sizeof *header)) return RUSH_STATUS_DAMAGED;
    use_weights(start + sizeof *header, owned);
    return 0;
}

static int read_open_weights(FILE *file) {
    char header[sizeof(rush_weights_header)];
    size_t bytes = fread(header, 1, sizeof header, file);
    int status = ferror(file) ? RUSH_STATUS_NO_FILE : check_weights_header(header, bytes);
    if (status) return status;
    // It asks for one byte more, to see if the file goes on.
    char *block = weights_file_bytes < SIZE_MAX - 64 ? malloc((size_t)weights_file_bytes + 64) : NULL;
    if (!block) return RUSH_STATUS_NO_MEMORY;
    char *start = memcpy(block + -(uintptr_t)block % 64, header, bytes);
    bytes += fread(start + bytes, 1, (size_t)weights_file_bytes + 1 - bytes, file);
    status = ferror(file) ? RUSH_STATUS_NO_FILE : adopt_weights(start, bytes, block);
    if (status) free(block);
    return status;
}

static int read_weights(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) return RUSH_STATUS_NO_FILE;
    const int status = read_open_weights(file);
    fclose(file);
    return status;
}

// From the folder of another file.
static int read_weights_beside(const char *neighbour) {
    size_t length = strlen(neighbour);
    while (length && neighbour[length - 1] != '/' && neighbour[length - 1] != '\\') length--;
    char *path = malloc(length + sizeof weights_file_name);
    if (!path) return RUSH_STATUS_NO_MEMORY;
    memcpy(path, neighbour, length);
    memcpy(path + length, weights_file_name, sizeof weights_file_name);
    const int status = read_weights(path);
    free(path);
    return status;
}

// Beside the program, if that is known; in the working directory; or beside this source, as the compiler was given it.
static int find_weights(const char *program) {
    int status = program ? read_weights_beside(program) : RUSH_STATUS_NO_FILE;
    if (status == RUSH_STATUS_NO_FILE) status = read_weights(weights_file_name);
    return status == RUSH_STATUS_NO_FILE ? read_weights_beside(__FILE__) : status;
}

// The first calls may come from several threads at once.
static int require_weights(void) {
    static bool is_loading;
    if (has_weights) return 0;
    while (__atomic_test_and_set(&is_loading, __ATOMIC_ACQUIRE)) continue;
    const int status = has_weights ? 0 : find_weights(NULL);
    __atomic_clear(&is_loading, __ATOMIC_RELEASE);
    return status;
}
