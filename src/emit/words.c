// Pieces of C text. A name from a model reaches the output only through rush_c_quoted or rush_c_identifier.
#include <stdarg.h>
#include <stdio.h>

#include "emit/emit.h"

enum { LONGEST_NAME = 100 };

const char *rush_c_format(const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    char *text = rush_scratch(size, 1);
    if (text) vsnprintf(text, size, format, again);
    va_end(again);
    va_end(arguments);
    return text ? text : "";
}

const char *rush_c_type(rush_dtype dtype) {
    static const char *const types[RUSH_DTYPE_END] = {
        [RUSH_BOOL] = "uint8_t",  [RUSH_UINT8] = "uint8_t", [RUSH_INT8] = "int8_t",      [RUSH_INT16] = "int16_t",
        [RUSH_INT32] = "int32_t", [RUSH_INT64] = "int64_t", [RUSH_FLOAT16] = "uint16_t", [RUSH_BFLOAT16] = "uint16_t",
        [RUSH_FLOAT32] = "float", [RUSH_FLOAT64] = "double"};
    return types[dtype] ? types[dtype] : "uint8_t";
}

static bool is_alphanumeric(char c) { return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z'); }

const char *rush_c_quoted(const char *text) {
    rush_buffer quoted = {0};
    RUSH_PUT(&quoted, "\"");
    for (; *text; text++) {
        if (is_alphanumeric(*text) || strchr("_.- ,:;'()[]<>=+/%", *text)) RUSH_PUT(&quoted, "%c", *text);
        else RUSH_PUT(&quoted, "\\%03o", (unsigned char)*text);
    }
    RUSH_PUT(&quoted, "\"");
    return rush_finish_text(&quoted, "");
}

const char *rush_c_identifier(const char *text) {
    rush_buffer name = {0};
    for (int i = 0; text[i] && i < LONGEST_NAME; i++) RUSH_PUT(&name, "%c", is_alphanumeric(text[i]) ? text[i] : '_');
    return rush_finish_text(&name, "");
}

const char *rush_c_capitals(const char *identifier) {
    char *copy = (char *)rush_c_format("%s", identifier);
    for (char *c = copy; *c; c++) *c -= *c >= 'a' && *c <= 'z' ? 'a' - 'A' : 0;
    return copy;
}

const char *rush_c_unique(rush_emitter *e, const char *start, const char *text) {
    const char *plain = rush_c_format("%s_%s", start, rush_c_identifier(text)), *name = plain;
    for (int n = 2;; n++) {
        const int count = rush_count_interned(&e->taken);
        if (rush_intern(&e->taken, name, strlen(name)) == count || rush_pending()) return name;
        name = rush_c_format("%s_%d", plain, n);
    }
}

// Exact, and with no decimal point, which would follow the locale.
static void print_real(rush_buffer *text, double x, const char *suffix) {
    const char *sign = signbit(x) ? "-" : "";
    if (!isfinite(x) || x == 0) {
        RUSH_PUT(text, "%s%s", sign, isnan(x) ? "NAN" : x ? "INFINITY" : "0.0f");
        return;
    }
    int exponent;
    uint64_t digits = (uint64_t)ldexp(frexp(fabs(x), &exponent), 53);
    int zeros = __builtin_ctzll(digits);
    RUSH_PUT(text, "%s0x%" PRIx64 "p%d%s", sign, digits >> zeros, exponent - 53 + zeros, suffix);
}

void rush_c_number(rush_buffer *text, const void *value, rush_dtype dtype) {
    union {
        float f32;
        double f64;
        int64_t i64;
        int32_t i32;
        int16_t i16;
        int8_t i8;
        uint64_t bits;
    } x = {.bits = 0};
    memcpy(&x, value, rush_dtypes[dtype].size);
    switch (dtype) {
        case RUSH_FLOAT32: print_real(text, x.f32, "f"); break;
        case RUSH_FLOAT64: print_real(text, x.f64, ""); break;
        case RUSH_INT64: x.i64 == INT64_MIN ? RUSH_PUT(text, "INT64_MIN") : RUSH_PUT(text, "%" PRId64, x.i64); break;
        case RUSH_INT32: RUSH_PUT(text, "%" PRId32, x.i32); break;
        case RUSH_INT16: RUSH_PUT(text, "%d", x.i16); break;
        case RUSH_INT8: RUSH_PUT(text, "%d", x.i8); break;
        default: RUSH_PUT(text, "%" PRIu64, x.bits);
    }
}

const char *rush_c_double(double value) {
    rush_buffer text = {0};
    print_real(&text, value, "");
    return rush_finish_text(&text, "");
}
