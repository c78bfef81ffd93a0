// A saved Program: a safetensors file of its parameters, buffers and constants, with this metadata.
//
//   rushlight.format     its version. Since 2, a complex128 tensor is stored as its view_as_real; 3 adds to the text
//   rushlight.program    its text
//   rushlight.notes      a binding's own, if any
//   rushlight.checksum   of those two and of each tensor's bytes, in the order of the placeholders; since 3, of the
//                        version too
#include <stdio.h>
#include <stdlib.h>

#include "export/program.h"
#include "io/archive.h"

static inline uint64_t add_word(uint64_t sum, const char *data, size_t size) {
    uint64_t word = 0;
    memcpy(&word, data, size);
    sum = (sum ^ word) * 0x9e3779b97f4a7c15u;
    return sum ^ sum >> 29;
}

static uint64_t add_to_sum(uint64_t sum, const char *data, size_t size) {
    const size_t rest = size % 8;
    for (size_t at = 0; at < size - rest; at += 8) sum = add_word(sum, data + at, 8);
    return (rest ? add_word(sum, data + size - rest, rest) : sum) + size;
}

static rush_short_text checksum(const rush_program *p, const char *text, int version) {
    uint64_t sum = add_to_sum(version >= 3 ? version : 0, text, strlen(text));
    sum = add_to_sum(sum, p->host_notes, p->host_notes ? strlen(p->host_notes) : 0);
    int count;
    for (const rush_placeholder *placeholder = rush_placeholders(p, &count); count-- && !rush_pending();
         placeholder++) {
        rush_scope scope = rush_open();
        const rush_tensor *t = placeholder->tensor;
        const void *data = t ? rush_packed_data(placeholder->tensor, t->dtype) : NULL;
        if (data && !rush_pending()) sum = add_to_sum(sum, data, t->numel * rush_element_size(t));
        rush_leave(scope);
    }
    rush_short_text hex;
    snprintf(hex.text, sizeof hex.text, "%016" PRIx64, sum);
    return hex;
}

// ---- Saving

static rush_tensor *pairs_of(rush_tensor *complex) {
    return rush_view_as_real(rush_resolve_conj(rush_detach(complex)));
}

static void fill(rush_archive *archive, const rush_program *p) {
    rush_buffer text = {0};
    char version[16];
    snprintf(version, sizeof version, "%d", RUSH_PROGRAM_VERSION);
    int count;
    archive->aligns_lines = true;
    rush_print_program(&text, p, true);
    const char *printed = rush_finish_text(&text, "");
    for (const rush_placeholder *placeholder = rush_placeholders(p, &count); count--; placeholder++) {
        if (!placeholder->tensor ||
            !RUSH_REQUIRE(placeholder->tensor->dtype == placeholder->dtype &&
                              rush_same_ints(rush_shape_of(placeholder->tensor),
                                             (rush_ints){placeholder->example, placeholder->ndim}),
                          "'%s' has changed its dtype or shape since the export", placeholder->name))
            continue;
        const bool as_pairs = placeholder->dtype == RUSH_COMPLEX128;
        rush_archive_put(archive, placeholder->name, as_pairs ? pairs_of(placeholder->tensor) : placeholder->tensor);
    }
    rush_archive_put_metadata(archive, "rushlight.format", version);
    rush_archive_put_metadata(archive, "rushlight.program", printed);
    if (p->host_notes) rush_archive_put_metadata(archive, "rushlight.notes", p->host_notes);
    rush_archive_put_metadata(archive, "rushlight.checksum", checksum(p, printed, RUSH_PROGRAM_VERSION).text);
}

bool rush_save_program(const rush_program *p, const char *path) {
    const char *outer = rush_begin_op("save_program");
    rush_scope scope = rush_open();
    rush_archive *archive = RUSH_CHECK(p, RUSH_VALUE_ERROR, "the Program is NULL") ? rush_archive_new() : NULL;
    if (archive) fill(archive, p);
    if (!rush_pending()) rush_save_safetensors(archive, path);
    rush_archive_free(archive);
    rush_end_op(outer);
    return rush_leave(scope);
}

// ---- Loading

static void take_tensor(rush_program *p, rush_placeholder *placeholder, const rush_archive *archive) {
    rush_scope scope = rush_open();
    rush_ints shape = {placeholder->example, placeholder->ndim};
    rush_tensor *t = rush_archive_get(archive, placeholder->name);
    if (t && placeholder->dtype == RUSH_COMPLEX128 && t->dtype == RUSH_FLOAT64)
        t = rush_detach(rush_view_as_complex(t));
    if (t &&
        RUSH_REQUIRE(t->dtype == placeholder->dtype && rush_same_ints(rush_shape_of(t), shape),
                     "the file is damaged: '%s' is not what the Program says", placeholder->name) &&
        placeholder->strides &&
        RUSH_REQUIRE(
            rush_span(shape, placeholder->strides) == t->numel && !rush_may_repeat(shape, placeholder->strides),
            "the file is damaged: the strides of '%s' leave gaps", placeholder->name))
        t = rush_copy_data(rush_allocate(rush_new(shape, placeholder->strides, t->dtype)), t);
    if (t) t->is_inference = false;
    placeholder->tensor = rush_keep_tensor(p, rush_set_requires_grad(t, placeholder->requires_grad));
    placeholder->strides = NULL;
    rush_leave(scope);
}

static rush_program *program_in(const rush_archive *archive, const char *path) {
    const char *format = rush_archive_metadata(archive, "rushlight.format"),
               *text = rush_archive_metadata(archive, "rushlight.program"),
               *sum = rush_archive_metadata(archive, "rushlight.checksum");
    if (!RUSH_REQUIRE(format, "%s holds tensors, but no Program", path) ||
        !RUSH_REQUIRE(atol(format) <= RUSH_PROGRAM_VERSION,
                      "%s has format version %.20s, from a newer Rushlight; this one reads up to %d", path, format,
                      RUSH_PROGRAM_VERSION) ||
        !RUSH_REQUIRE(atol(format) >= 1 && strlen(format) == 1 && text && sum,
                      "%s is damaged: its metadata is incomplete", path))
        return NULL;
    rush_program *p = rush_parse_program(text);
    if (!p) return NULL;
    int count;
    p->host_notes = rush_keep_text(p, rush_archive_metadata(archive, "rushlight.notes"));
    for (rush_placeholder *placeholder = rush_placeholders(p, &count); count-- && !rush_pending(); placeholder++) {
        if (placeholder->kind != RUSH_INPUT_PLACEHOLDER) take_tensor(p, placeholder, archive);
    }
    if (!rush_pending() &&
        RUSH_REQUIRE(strcmp(sum, checksum(p, text, (int)atol(format)).text) == 0,
                     "%s is damaged: its checksum is wrong", path) &&
        !rush_pending())
        return p;
    rush_program_free(p);
    return NULL;
}

rush_program *rush_load_program(const char *path) {
    const char *outer = rush_begin_op("load_program");
    rush_archive *archive = rush_load_safetensors(path);
    rush_program *p = archive ? program_in(archive, path) : NULL;
    rush_archive_free(archive);
    rush_end_op(outer);
    return p;
}
