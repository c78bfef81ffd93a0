// safetensors from C: round trips, and files that are damaged in every way.
#include "check.h"

static const char *path(void) { return own_file_name(".safetensors"); }

static rush_archive *load_bytes(const void *bytes, size_t size) {
    FILE *file = fopen(path(), "wb");
    fwrite(bytes, 1, size, file);
    fclose(file);
    rush_archive *archive = rush_load_safetensors(path());
    rush_remove_file(path());
    return archive;
}

// A file with this header and `data_size` zero bytes. Returns its size.
static size_t compose(char *bytes, const char *header, size_t data_size) {
    uint64_t size = strlen(header);
    memcpy(bytes, &size, 8);
    memcpy(bytes + 8, header, size);
    memset(bytes + 8 + size, 0, data_size);
    return 8 + size + data_size;
}

static rush_archive *load_header(const char *header, size_t data_size) {
    char bytes[1024];
    return load_bytes(bytes, compose(bytes, header, data_size));
}

TEST(every_dtype_and_layout_comes_back) {
    const char *odd = "a \"b\"\\\n\xc3\xa9\xf0\x9f\x95\xaf";
    rush_archive *saved = rush_archive_new();
    for (rush_dtype d = RUSH_BOOL; d != RUSH_COMPLEX128; d++)
        rush_archive_put(saved, rush_dtype_name(d), rush_t(rush_to(rush_randint(2, RUSH_INTS(3, 5)), d)));
    rush_archive_put(saved, odd, rush_ones((rush_ints){0}));
    rush_archive_put(saved, "", rush_ones(RUSH_INTS(0, 4)));
    rush_archive_put_metadata(saved, "key", odd);
    rush_save_safetensors(saved, path());
    rush_archive *loaded = rush_load_safetensors(path());
    const char *name;
    for (int i = 0; (name = rush_archive_name(saved, i)); i++) {
        CHECK_EQUAL(rush_archive_get(loaded, name), rush_archive_get(saved, name));
        CHECK(rush_dtype_of(rush_archive_get(loaded, name)) == rush_dtype_of(rush_archive_get(saved, name)));
    }
    CHECK_TEXT(rush_archive_metadata(loaded, "key"), odd);
    CHECK_ERROR(rush_archive_get(loaded, "absent"), RUSH_VALUE_ERROR, "'absent'");
    rush_archive_free(saved), rush_archive_free(loaded);
    rush_remove_file(path());
}

#define ENTRY(name, dtype, shape, offsets) \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"
static const char *const GOOD = "{\"__metadata__\": {\"k\": \"\\u00e9\\ud83d\\udd6f\\n\"},\n" ENTRY(
    "b", "I16", "2", "8,12") ", \"a\": {\"extra\": [1.5, {\"x\": null}], "
                             "\"shape\": [], \"dtype\": \"F64\", \"data_offsets\": [0, 8]}}  ";

TEST(other_writers_styles_are_read) {
    rush_archive *archive = load_header(GOOD, 12);
    CHECK(rush_dim(rush_archive_get(archive, "a")) == 0 && rush_numel(rush_archive_get(archive, "b")) == 2);
    CHECK_TEXT(rush_archive_metadata(archive, "k"), "\xc3\xa9\xf0\x9f\x95\xaf\n");
    rush_archive_free(archive);
}

TEST(a_damaged_header_is_refused_with_its_cause) {
    static const struct {
        const char *header, *cause;
    } cases[] = {
        {"[]", "expected '{'"},
        {"{" ENTRY("a", "F32", "2", "0,8") "} x", "expected the end"},
        {"{" ENTRY("a", "F8", "8", "0,8") "}", "dtype 'F8'"},
        {"{" ENTRY("a", "F32", "3", "0,8") "}", "doesn't fit"},
        {"{" ENTRY("a", "F32", "-2", "0,8") "}", "not negative"},
        {"{" ENTRY("a", "F32", "4611686018427387904,4", "0,8") "}", "overflows"},
        {"{" ENTRY("a", "F32", "99999999999999999999", "0,8") "}", "a smaller number"},
        {"{" ENTRY("a", "U8", "2000000000", "0,2000000000") "}", "truncated"},
        {"{" ENTRY("a", "F32", "1", "4,8") "}", "gap"},
        {"{" ENTRY("a", "F32", "1", "0,4") "}", "damaged"},
        {"{" ENTRY("a", "F32", "2", "0,8") "," ENTRY("b", "F32", "1", "4,8") "}", "overlap"},
        {"{" ENTRY("a", "F32", "1", "0,4") "," ENTRY("a", "F32", "1", "4,8") "}", "twice"},
        {"{" ENTRY("\xff", "F32", "2", "0,8") "}", "UTF-8"},
        {"{\"a\":{\"dtype\":\"F32\"}}", "needs a dtype, a shape"},
    };
    for (int i = 0; i < RUSH_LENGTH(cases); i++)
        CHECK_ERROR(load_header(cases[i].header, 8), RUSH_RUNTIME_ERROR, cases[i].cause);
    CHECK_ERROR(rush_load_safetensors("no/such/file"), RUSH_OS_ERROR, "no/such/file");
}

TEST(no_cut_or_changed_byte_does_harm) {
    char bytes[1024];
    size_t size = compose(bytes, GOOD, 12);
    for (size_t i = 0; i < size; i++) {
        CHECK_ERROR(load_bytes(bytes, i), RUSH_RUNTIME_ERROR, "truncated");
        for (const char *other = "\"\\{[,9\x80"; *other; other++) {
            char before = bytes[i];
            bytes[i] = *other;
            rush_archive *archive = load_bytes(bytes, size);
            CHECK(rush_take_error().kind == (archive ? RUSH_OK : RUSH_RUNTIME_ERROR));
            rush_archive_free(archive);
            bytes[i] = before;
        }
    }
}
