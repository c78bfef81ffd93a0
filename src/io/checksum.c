// A CRC is the remainder of a polynomial over GF(2). The highest bit of a word here stands for x^0.
#include "io/checksum.h"

#include "base/platform/files.h"
#include "kernels/reduction/crc.h"
#include "tensor/launch.h"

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

// ---- Long data, whose words are cleared one after another. Zeros in front count for nothing once the remainder so
// far has gone into the first word, so only the last span is left to divide.

enum { SPAN = RUSH_CRC_SPAN, BLOCK = 2 * SPAN };

typedef struct {
    _Alignas(64) uint64_t history[SPAN + BLOCK];
    const unsigned char *data;
    int64_t cleared;  // words
} long_division;

static void start_division(long_division *d, uint32_t checksum, const void *data) {
    memset(d->history, 0, SPAN * WORD);
    for (int k = 0; k < 4; k++) ((unsigned char *)d->history)[k] = (unsigned char)(~checksum >> 8 * k);
    d->data = data;
    d->cleared = 0;
}

static void clear_words(const long_division *d, uint64_t *sums, int64_t count) {
    const rush_crc_args a = {.data = d->data + d->cleared * WORD, .cleared = d->history + SPAN, .sums = sums};
    rush_launch(&rush_kernel_clear_crc_words, RUSH_INT64, &a, (rush_work){.items = count});
}

// As far as can be done, now that so many bytes of the data are there.
static void continue_division(long_division *d, size_t bytes) {
    for (int64_t count; (count = rush_smaller((int64_t)(bytes / WORD) - SPAN - d->cleared, BLOCK)) > 0;
         d->cleared += count) {
        clear_words(d, d->history + SPAN, count);
        memmove(d->history, d->history + count, SPAN * WORD);
    }
}

static bool is_long(size_t bytes) { return bytes >= 2 * SPAN * WORD; }

static uint32_t end_division(long_division *d, size_t bytes) {
    continue_division(d, bytes);
    uint64_t *last = d->history + 2 * SPAN;
    memset(d->history + SPAN, 0, SPAN * WORD);
    clear_words(d, last, SPAN);
    return ~divide(divide(0, (const unsigned char *)last, SPAN * WORD), d->data + bytes / WORD * WORD, bytes % WORD);
}

uint32_t rush_crc32(uint32_t checksum, const void *data, size_t bytes) {
    if (!is_long(bytes)) return ~divide(~checksum, data, bytes);
    long_division d;
    start_division(&d, checksum, data);
    return end_division(&d, bytes);
}

// ---- Reading. The threads share the pieces, and sum each part of one while it is still in the cache.

enum { PIECE = 1 << 20, PART = 1 << 17 };

typedef struct {
    int descriptor;
    int64_t position;
    char *to;
    size_t bytes;
    uint32_t *checksums;  // of each piece
    atomic_bool *has_failed;
} reading;

static size_t bytes_of_piece(const reading *r, int64_t piece) { return rush_smaller(r->bytes - piece * PIECE, PIECE); }

static bool read_piece(const reading *r, int64_t piece) {
    const size_t bytes = bytes_of_piece(r, piece);
    char *to = r->to + piece * PIECE;
    long_division d;
    start_division(&d, 0, to);
    for (size_t done = 0, count; done < bytes; done += count) {
        count = rush_smaller(bytes - done, PART);
        if (!rush_read_at(r->descriptor, r->position + piece * PIECE + done, to + done, count)) return false;
        if (is_long(bytes)) continue_division(&d, done + count);
    }
    r->checksums[piece] = is_long(bytes) ? end_division(&d, bytes) : rush_crc32(0, to, bytes);
    return true;
}

static void read_pieces(const void *context, int64_t begin, int64_t end, void *scratch) {
    const reading *r = context;
    for (int64_t i = begin; i < end && !*r->has_failed; i++) {
        if (!read_piece(r, i)) *r->has_failed = true;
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
