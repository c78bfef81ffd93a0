// The weights file, which the library writes and emitted code reads. It is little-endian:
//
//     [ header: 64 bytes | each array's bytes, padded with zeros to a multiple of 64 ]
//
// The code knows where each array starts. A later version keeps the header's first two fields and its last.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define RUSH_WEIGHTS_MAGIC "RUSHWGHT"
enum { RUSH_WEIGHTS_VERSION = 1, RUSH_WEIGHTS_BLOCK = 64 };

typedef struct {
    char magic[8];
    uint64_t version;
    uint64_t fingerprint;  // of the arrays' names and layouts, and of any tables; not of the weights' values
    uint64_t bytes;        // that follow the header, and
    uint64_t checksum;
    uint64_t unused[2];
    uint64_t header_checksum;  // with this field as 0
} rush_weights_header;

// Each step is one to one, so a change within any one word always shows. Zero it to start.
typedef struct {
    uint64_t lanes[RUSH_WEIGHTS_BLOCK / 8];
} rush_checksum;

static inline uint64_t rush_stir_in(uint64_t state, uint64_t word) {
    state = (state + word + 1) * 0x9e3779b97f4a7c15u;
    return state ^ state >> 29;
}

// `bytes` is a multiple of RUSH_WEIGHTS_BLOCK.
static inline void rush_add_to_checksum(rush_checksum *sum, const char *data, size_t bytes) {
    for (size_t at = 0; at < bytes; at += RUSH_WEIGHTS_BLOCK) {
        uint64_t words[RUSH_WEIGHTS_BLOCK / 8];
        memcpy(words, data + at, sizeof words);
        for (int i = 0; i < RUSH_WEIGHTS_BLOCK / 8; i++) sum->lanes[i] = rush_stir_in(sum->lanes[i], words[i]);
    }
}

static inline uint64_t rush_end_checksum(const rush_checksum *sum) {
    uint64_t all = 0;
    for (int i = 0; i < RUSH_WEIGHTS_BLOCK / 8; i++) all = rush_stir_in(all, sum->lanes[i]);
    return all;
}

static inline uint64_t rush_checksum_of(const void *data, size_t bytes) {
    rush_checksum sum = {{0}};
    rush_add_to_checksum(&sum, data, bytes);
    return rush_end_checksum(&sum);
}

static inline uint64_t rush_checksum_of_header(rush_weights_header header) {
    header.header_checksum = 0;
    return rush_checksum_of(&header, sizeof header);
}
