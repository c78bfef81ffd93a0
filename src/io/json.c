// A strict JSON reader, and string quoting.
#include "io/json.h"

enum { DEEPEST = 64 };

static bool refuse(const rush_json *j, const char *wanted) {
    return rush_fail(RUSH_RUNTIME_ERROR, "the header is not valid JSON: expected %s at byte %td", wanted,
                     j->at - j->start);
}

static int peek(rush_json *j) {
    while (j->at < j->end && *j->at && strchr(" \t\r\n", *j->at)) j->at++;
    return j->at < j->end ? (unsigned char)*j->at : -1;
}

bool rush_json_accept(rush_json *j, const char *word) {
    size_t length = strlen(word);
    if (peek(j) < 0 || (size_t)(j->end - j->at) < length || memcmp(j->at, word, length) != 0) return false;
    j->at += length;
    return true;
}

bool rush_json_expect(rush_json *j, char wanted) {
    return !rush_pending() && (rush_json_accept(j, (char[]){wanted, 0}) || refuse(j, (char[]){'\'', wanted, '\'', 0}));
}

bool rush_json_finish(rush_json *j) { return !rush_pending() && (peek(j) < 0 || refuse(j, "the end")); }

bool rush_json_more(rush_json *j, char closer, int64_t count) {
    return !rush_pending() && !rush_json_accept(j, (char[]){closer, 0}) && (count == 0 || rush_json_expect(j, ','));
}

bool rush_json_count(rush_json *j, int64_t *value) {
    if (peek(j) < '0' || peek(j) > '9') return refuse(j, "a whole number that is not negative");
    for (*value = 0; j->at < j->end && *j->at >= '0' && *j->at <= '9'; j->at++) {
        if (__builtin_mul_overflow(*value, 10, value) || __builtin_add_overflow(*value, *j->at - '0', value))
            return refuse(j, "a smaller number");
    }
    return true;
}

// ---- Strings

// The length of the well-formed UTF-8 character at `text`, or 0.
static int character_length(const char *text, const char *end) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned char lead = *text;
    int length = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf8 ? 4 : 0;
    if (length < 2 || end - text < length) return length == 1;
    uint32_t code = lead & 0x7f >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return code >= lowest[length] && code <= 0x10ffff && (code & ~0x7ffu) != 0xd800 ? length : 0;
}

enum { NO_UNIT = 0xdc00 };  // the second half of a pair, which can't come first

// The value of \uXXXX.
static uint32_t read_unit(rush_json *j, uint32_t otherwise) {
    uint32_t unit = 0;
    if (j->end - j->at < 6 || memcmp(j->at, "\\u", 2) != 0) return otherwise;
    for (int i = 2; i < 6; i++) {
        int c = j->at[i], letter = c | 0x20;
        if (!(c >= '0' && c <= '9') && !(letter >= 'a' && letter <= 'f')) return otherwise;
        unit = unit << 4 | (uint32_t)(c <= '9' ? c - '0' : letter - 'a' + 10);
    }
    j->at += 6;
    return unit;
}

static bool read_escape(rush_json *j, rush_buffer *into) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *simple = j->end - j->at > 1 && j->at[1] ? strchr(letters, j->at[1]) : NULL;
    if (simple) {
        rush_buffer_append(into, &meanings[simple - letters], 1);
        j->at += 2;
        return true;
    }
    uint32_t code = read_unit(j, NO_UNIT);
    if (code >> 10 == 0xd800 >> 10) {
        uint32_t low = read_unit(j, 0);
        code = low >> 10 == 0xdc00 >> 10 ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)) : NO_UNIT;
    }
    if (code >> 10 == 0xdc00 >> 10) return refuse(j, "the escape of a character");
    int length = code && code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    unsigned char bytes[4];
    for (int i = length - 1; i > 0; i--, code >>= 6) bytes[i] = 0x80 | (code & 0x3f);
    bytes[0] = (unsigned char)(length == 1 ? code : 0xff00 >> length | code);
    rush_buffer_append(into, bytes, length);
    return true;
}

bool rush_json_string(rush_json *j, rush_buffer *into) {
    into->size = 0;
    if (!rush_json_expect(j, '"')) return false;
    while (!rush_pending() && (j->at == j->end || *j->at != '"')) {
        int length = j->at < j->end && (unsigned char)*j->at >= ' ' ? character_length(j->at, j->end) : 0;
        if (!length) return refuse(j, "UTF-8 text or '\"'");
        if (*j->at == '\\') {
            read_escape(j, into);
        } else {
            rush_buffer_append(into, j->at, length);
            j->at += length;
        }
    }
    rush_buffer_append(into, "", 1);
    return rush_json_expect(j, '"');
}

void rush_json_quote(rush_buffer *out, const char *text) {
    rush_buffer_append(out, "\"", 1);
    for (const char *at = text, *end = text + strlen(text); at < end;) {
        if (!strncmp(at, RUSH_JSON_NUL, 2)) {
            rush_buffer_printf(out, "\\u0000");
            at += 2;
            continue;
        }
        int length = character_length(at, end);
        if (!RUSH_CHECK(length, RUSH_VALUE_ERROR, "a name or metadata value is not UTF-8 at its byte %td", at - text))
            return;
        if ((unsigned char)*at < ' ' || *at == '"' || *at == '\\') rush_buffer_printf(out, "\\u%04x", *at);
        else rush_buffer_append(out, at, length);
        at += length;
    }
    rush_buffer_append(out, "\"", 1);
}

// ---- Values that nobody asked for

static bool skip(rush_json *j, rush_buffer *spare, int depth) {
    int first = peek(j);
    if (first == '"') return rush_json_string(j, spare);
    if (first == '[' || first == '{') {
        if (depth == DEEPEST) return refuse(j, "less nesting");
        j->at++;
        for (int64_t i = 0; rush_json_more(j, first == '[' ? ']' : '}', i); i++) {
            if (first == '[' || (rush_json_string(j, spare) && rush_json_expect(j, ':'))) skip(j, spare, depth + 1);
        }
        return !rush_pending();
    }
    if (rush_json_accept(j, "true") || rush_json_accept(j, "false") || rush_json_accept(j, "null")) return true;
    const char *before = j->at;
    while (j->at < j->end && *j->at && strchr("+-.0123456789eE", *j->at)) j->at++;
    return j->at > before || refuse(j, "a value");
}

bool rush_json_skip(rush_json *j) {
    rush_buffer spare = {0};
    bool skipped = skip(j, &spare, 0);
    rush_buffer_free(&spare);
    return skipped;
}
