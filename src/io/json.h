// Just enough JSON for a safetensors header: a strict reader that is driven by its caller, and string quoting.
#pragma once

#include "base/base.h"

// How a C string holds the character NUL: in two bytes, which no other text has.
#define RUSH_JSON_NUL "\xc0\x80"

typedef struct {
    const char *start, *at, *end;
} rush_json;

// Each reading function skips white space first, and on a mismatch leaves an error that gives the byte.
bool rush_json_expect(rush_json *j, char wanted);
bool rush_json_finish(rush_json *j);
// Takes `word` if it is next. Never an error.
bool rush_json_accept(rush_json *j, const char *word);
// For a loop over an object or array that has been opened: whether another item follows, after `count` of them.
bool rush_json_more(rush_json *j, char closer, int64_t count);
// Replaces the buffer's content with the string and its terminator.
bool rush_json_string(rush_json *j, rush_buffer *into);
bool rush_json_count(rush_json *j, int64_t *value);
bool rush_json_skip(rush_json *j);

// Appends `text`, which must be UTF-8, as a JSON string.
void rush_json_quote(rush_buffer *out, const char *text);
