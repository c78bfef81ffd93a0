// What is built for each encoding, as a table, so that the loops around it are built only once.
#pragma once

#include "kernels/linalg/gemm.h"

// to[line * pitch + word], for lines that run along k, `stride` bytes apart. They are padded to whole vectors.
VECTOR void read_along(const encoding e, elem *to, int64_t pitch, const char *from, int64_t stride, int64_t lines,
                       int64_t words) {
    for (int64_t line = 0; line < lines; line++, to += pitch, from += stride)
        EACH_VECTOR(words, v_store(to + i, load_along(e, from + i * word_bytes(e), left)));
}

// to[word * pitch + line], for neighbouring lines, whose elements are `step` bytes apart. Padded likewise.
VECTOR void read_across(const encoding e, elem *to, int64_t pitch, const char *from, int64_t step, int64_t lines,
                        int64_t words) {
    for (int64_t word = 0; word < words; word++, to += pitch, from += step * elements_in_word(e))
        EACH_VECTOR(lines, v_store(to + i, load_across(e, from + i * encoded_bytes(e), step, left)));
}

static inline rush_matrix matrix_from(const encoding e, rush_matrix m, int64_t row, int64_t column) {
    m.data = element_at(e, m, row, column);
    return m;
}

typedef void word_reader(elem *to, int64_t pitch, const char *from, int64_t bytes, int64_t lines, int64_t words);

typedef struct word_routines {
    encoding encoding;
    word_reader *along, *across;
    // As pack_b. Only a plain b may lack a unit stride.
    void (*pack)(const struct word_routines *w, elem *to, rush_matrix b, int64_t words, int64_t columns);
    void (*write)(void *to, const elem *from, int64_t n);  // rounds to the stored type, which may be done in place
    void (*dots)(const rush_gemm *g, elem *scratch), (*slabs)(const rush_gemm *g, elem *scratch);
    strip_multiplier *const *strips;
} word_routines;

#define FOR_READING(name, e)                                                                                           \
    static void name##_along(elem *to, int64_t pitch, const char *from, int64_t bytes, int64_t lines, int64_t words) { \
        read_along(e, to, pitch, from, bytes, lines, words);                                                           \
    }                                                                                                                  \
    static void name##_across(elem *to, int64_t pitch, const char *from, int64_t bytes, int64_t lines,                 \
                              int64_t words) {                                                                         \
        read_across(e, to, pitch, from, bytes, lines, words);                                                          \
    }                                                                                                                  \
    struct name##_reading

FOR_READING(plain, PLAIN_WORDS);

static void pack_plain(const word_routines *w, elem *to, rush_matrix b, int64_t words, int64_t columns) {
    pack_b(to, b.data, b.row_stride, b.column_stride, words, columns);
}
static void write_plain(void *to, const elem *from, int64_t n) {
    EACH_VECTOR(n, v_store_some((elem *)to + i, v_load_some(from + i, left), left));
}

__attribute__((unused)) static const word_routines plain_routines = {.encoding = PLAIN_WORDS,
                                                                     .along = plain_along,
                                                                     .across = plain_across,
                                                                     .pack = pack_plain,
                                                                     .write = write_plain,
                                                                     .dots = plain_dots,
                                                                     .slabs = plain_slabs,
                                                                     .strips = multiply_strip};

#if HAS_HALVES
enum { PACKING_STEPS = 16 };

static void pack_half_b(const word_routines *h, elem *to, rush_matrix b, int64_t words, int64_t columns) {
    enum { CHUNK = 64 };
    const int64_t span = elements_in_word(h->encoding);
    if (b.column_stride == 1) {
        for (int64_t k = 0; k < words; k += PACKING_STEPS) {
            for (int64_t j = 0; j < columns; j += TILE_COLUMNS)
                h->across(to + j * words + k * TILE_COLUMNS, TILE_COLUMNS, element_at(h->encoding, b, k * span, j),
                          2 * b.row_stride, rush_smaller(columns - j, TILE_COLUMNS),
                          rush_smaller(words - k, PACKING_STEPS));
        }
        return;
    }
    _Alignas(64) elem lines[LANES * CHUNK];
    for (int64_t j = 0; j < columns; j += LANES) {
        const int64_t count = rush_smaller(columns - j, LANES);
        elem *panel = to + j / TILE_COLUMNS * TILE_COLUMNS * words + j % TILE_COLUMNS;
        if (count < LANES) memset(lines, 0, sizeof lines);
        for (int64_t k = 0; k < words; k += CHUNK) {
            h->along(lines, CHUNK, element_at(h->encoding, b, k * span, j), 2 * b.column_stride, count,
                     rush_smaller(words - k, CHUNK));
            transpose(panel + k * TILE_COLUMNS, TILE_COLUMNS, lines, CHUNK, rush_smaller(words - k, CHUNK), LANES);
        }
    }
}

static void write_float16(void *to, const elem *from, int64_t n) {
    EACH_VECTOR(n, v_store_half(RUSH_FLOAT16, (uint16_t *)to + i, v_load_some(from + i, left), left));
}
static void write_bfloat16(void *to, const elem *from, int64_t n) {
    EACH_VECTOR(n, v_store_half(RUSH_BFLOAT16, (uint16_t *)to + i, v_load_some(from + i, left), left));
}

// It always does six rows: A and the sums are in the scratch, which has room for them.
static void multiply_six_by_pairs(const strip *s, int64_t columns) {
    strip known = *s;
    known.b_step = TILE_COLUMNS;
    multiply_rows(PAIRED_WORDS, TILE_ROWS, &known, columns);
}
static void multiply_tall_by_pairs(const strip *s, int64_t columns) { multiply_tall_tile(PAIRED_WORDS, s); }
static strip_multiplier *const multiply_pairs[TILE_ROWS + 1] = {NULL,
                                                                multiply_six_by_pairs,
                                                                multiply_six_by_pairs,
                                                                multiply_six_by_pairs,
                                                                multiply_six_by_pairs,
                                                                multiply_six_by_pairs,
                                                                multiply_six_by_pairs};

#define FOR_ENCODING(name, e, writer, multipliers)                                            \
    FOR_READING(name, e);                                                                     \
    static void name##_dots(const rush_gemm *g, elem *scratch) { sum_dots(e, g); }            \
    static void name##_slabs(const rush_gemm *g, elem *scratch) { sum_slabs(e, g, scratch); } \
    static const word_routines name##_routines = {.encoding = e,                              \
                                                  .along = name##_along,                      \
                                                  .across = name##_across,                    \
                                                  .pack = pack_half_b,                        \
                                                  .write = writer,                            \
                                                  .dots = name##_dots,                        \
                                                  .slabs = name##_slabs,                      \
                                                  .strips = multipliers}
FOR_ENCODING(float16, FLOAT16_WORDS, write_float16, multiply_strip);
FOR_ENCODING(bfloat16, BFLOAT16_WORDS, write_bfloat16, multiply_strip);
FOR_ENCODING(paired, PAIRED_WORDS, write_bfloat16, multiply_pairs);

// Pairs need an even depth.
static inline const word_routines *routines_for(rush_dtype dtype, bool by_pairs) {
    return dtype == RUSH_FLOAT16 ? &float16_routines : by_pairs ? &paired_routines : &bfloat16_routines;
}
#endif
