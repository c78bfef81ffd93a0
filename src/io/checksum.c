// A CRC is the remainder of a polynomial over GF(2). The highest bit of a word here stands for x^0.
#include "io/checksum.h"

#include "base/platform/files.h"
#include "base/pool.h"

#define POLYNOMIAL 0xedb88320u
#define ONE 0x80000000u

static uint32_t times_x(uint32_t p) { return p >> 1 ^ (p & 1 ? POLYNOMIAL : 0); }

static uint32_t multiply(uint32_t p, uint32_t q) {
    uint32_t product = 0;
    for (; p; p <<= 1, q = times_x(q)) product ^= p & ONE ? q : 0;
    return product;
}

// What appending so many zero bytes multiplies a remainder by.
static uint32_t shift_of(size_t bytes) {
    uint32_t power = ONE;
    for (uint32_t square = ONE >> 8; bytes; bytes >>= 1, square = multiply(square, square)) {
        if (bytes & 1) power = multiply(power, square);
    }
    return power;
}

// ---- Short data, by tables

enum { WORD = sizeof(uint64_t) };

static uint32_t tables[WORD][256];  // a byte's remainder, with 0 to 7 zero bytes after it

__attribute__((constructor)) static void fill_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t p = byte;
        for (int bit = 0; bit < 8; bit++) p = times_x(p);
        tables[0][byte] = p;
    }
    for (int k = 1; k < WORD; k++) {
        for (int byte = 0; byte < 256; byte++)
            tables[k][byte] = tables[k - 1][byte] >> 8 ^ tables[0][tables[k - 1][byte] & 255];
    }
}

static uint32_t divide(uint32_t remainder, const unsigned char *data, size_t bytes) {
    for (; bytes >= WORD; bytes -= WORD, data += WORD) {
        uint32_t next = 0;
        for (int k = 0; k < WORD; k++) next ^= tables[WORD - 1 - k][data[k] ^ (k < 4 ? remainder >> 8 * k & 255 : 0)];
        remainder = next;
    }
    while (bytes--) remainder = remainder >> 8 ^ tables[0][(remainder ^ *data++) & 255];
    return remainder;
}

// ---- Long data
//
// x^300 + x^155 + x^117 + x^89 + 1 is a multiple of the CRC's polynomial, and stays one with x^128 for x, since
// squaring is linear over GF(2). So a word can be cleared by adding it to four later ones. Zeros in front count for
// nothing once the remainder so far has gone into the first word, so only the last 600 words are left to divide.
// Distances in pairs of words keep the loads of vectors aligned.

enum { SPAN = 2 * 300, BLOCK = 2048 };

static inline uint64_t word_at(const unsigned char *data, int i) {
    uint64_t word;
    memcpy(&word, data + i * WORD, WORD);
    return word;
}

static inline uint64_t added_to(const uint64_t *w, int i) {
    return w[i - 2 * 145] ^ w[i - 2 * 183] ^ w[i - 2 * 211] ^ w[i - SPAN];
}

uint32_t rush_crc32(uint32_t checksum, const void *data, size_t bytes) {
    if (bytes < 2 * SPAN * WORD) return ~divide(~checksum, data, bytes);
    const unsigned char *at = data;
    _Alignas(16) uint64_t history[SPAN + BLOCK], *w = history + SPAN, last[SPAN];
    memset(history, 0, SPAN * WORD);
    for (int k = 0; k < 4; k++) ((unsigned char *)history)[k] = (unsigned char)(~checksum >> 8 * k);
    for (size_t left = bytes / WORD - SPAN, count; left; left -= count, at += count * WORD) {
        count = (size_t)rush_smaller((int64_t)left, BLOCK);
        for (int i = 0; i < (int)count; i++) w[i] = word_at(at, i) ^ added_to(w, i);
        memmove(history, history + count, SPAN * WORD);
    }
    memset(w, 0, SPAN * WORD);
    for (int i = 0; i < SPAN; i++) last[i] = word_at(at, i) ^ added_to(w, i);
    return ~divide(divide(0, (const unsigned char *)last, sizeof last), at + sizeof last, bytes % WORD);
}

// ---- Reading. Each piece is summed while it is still in the cache.

enum { PIECE = 1 << 18 };

typedef struct {
    int descriptor;
    int64_t position;
    char *to;
    size_t bytes;
    uint32_t *checksums;  // of each piece
    atomic_bool *has_failed;
} reading;

static size_t bytes_of_piece(const reading *r, int64_t piece) { return rush_smaller(r->bytes - piece * PIECE, PIECE); }

static void read_pieces(const void *context, int64_t begin, int64_t end, void *scratch) {
    const reading *r = context;
    for (int64_t i = begin; i < end && !*r->has_failed; i++) {
        char *to = r->to + i * PIECE;
        if (rush_read_at(r->descriptor, r->position + i * PIECE, to, bytes_of_piece(r, i)))
            r->checksums[i] = rush_crc32(0, to, bytes_of_piece(r, i));
        else *r->has_failed = true;
    }
}

bool rush_read_with_crc32(int descriptor, int64_t position, void *to, size_t bytes, uint32_t *checksum) {
    const int64_t pieces = rush_ceil_div(bytes, PIECE);
    const size_t room = (pieces + 1) * sizeof(uint32_t);
    atomic_bool has_failed = false;
    const reading r = {.descriptor = descriptor,
                       .position = position,
                       .to = to,
                       .bytes = bytes,
                       .checksums = rush_alloc(room),
                       .has_failed = &has_failed};
    if (!r.checksums) return false;
    rush_parallel(pieces, PIECE / 2, 0, read_pieces, &r);
    const uint32_t shift = pieces > 2 ? shift_of(PIECE) : 0;
    *checksum = pieces && !has_failed ? r.checksums[0] : 0;
    for (int64_t i = 1; i < pieces && !has_failed; i++)
        *checksum = multiply(*checksum, i + 1 < pieces ? shift : shift_of(bytes_of_piece(&r, i))) ^ r.checksums[i];
    rush_free(r.checksums, room);
    return !has_failed;
}
