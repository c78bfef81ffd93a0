// Building C into shared libraries, and the cache of them on disk.
//
// A file is the library, then its key (the format's version, the flags and the whole source), then a checksum of
// both. It is checked before it is loaded, and replaced if it is wrong. Files arrive by rename, so processes can
// share the folder. The folder must be the user's own, and closed to others' writes, since its files get run.
#include <stdio.h>
#include <stdlib.h>

#include "base/platform/files.h"
#include "base/platform/private_files.h"
#include "base/platform/process.h"
#include "base/pool.h"
#include "compile/running/jit.h"

#define FORMAT "rushlight loops 1"
#define FLAGS "-O2 -w -ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv"
#define MOST_BYTES ((int64_t)64 << 20)
enum { MOST_FILES = 1024, STALE_SECONDS = 3600, BUILD_SECONDS = 120, PATH_SIZE = 1400 };

uint64_t rush_hash_bytes(uint64_t seed, const void *data, size_t size) {
    uint64_t hash = seed ^ 0xcbf29ce484222325u;  // FNV-1a
    for (const unsigned char *p = data; size--; p++) hash = (hash ^ *p) * 0x100000001b3u;
    return hash;
}

// ---- The folder

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void rush_read_build_settings(rush_build_settings *s) {
    const char *own = variable("RUSHLIGHT_CACHE_DIR");
    char caches[sizeof s->folder];
    int length = 0;
    snprintf(s->compiler, sizeof s->compiler, "%s", variable("CC") ? variable("CC") : rush_usual_compiler);
    if (own) length = snprintf(s->folder, sizeof s->folder, "%s", own);
    else if (rush_find_user_caches(caches, sizeof caches))
        length = snprintf(s->folder, sizeof s->folder, "%s/rushlight", caches);
    if (!length || length >= (int)sizeof s->folder) s->folder[0] = '\0';
}

typedef struct {
    const char *folder;
    int64_t bytes, files, greatest_age;
    char oldest[PATH_SIZE];
} census;

static void count_file(void *context, const rush_folder_entry *file) {
    census *c = context;
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/%s", c->folder, file->name);
    if (strncmp(file->name, "building-", 9) == 0 && file->age > STALE_SECONDS) rush_remove_file(path);
    if (strncmp(file->name, "loops-", 6) != 0) return;
    c->bytes += file->bytes;
    if (!c->files++ || file->age > c->greatest_age) {
        c->greatest_age = file->age;
        strcpy(c->oldest, path);
    }
}

// Removes what a killed process left half built, and the least recently used library while there is too much.
static void trim_folder(const char *folder) {
    for (bool over = true; over;) {
        census c = {.folder = folder};
        rush_list_folder(folder, count_file, &c);
        over = (c.bytes > MOST_BYTES || c.files > MOST_FILES) && rush_remove_file(c.oldest);
    }
}

// ---- Files

static void *load_if_whole(const char *path, const rush_buffer *key) {
    rush_buffer content = {0};
    uint64_t sum;
    bool whole = rush_read_private_file(path, MOST_BYTES, &content) && content.size > key->size + sizeof sum;
    if (whole) {
        size_t end = content.size - sizeof sum;
        memcpy(&sum, content.data + end, sizeof sum);
        whole = sum == rush_hash_bytes(0, content.data, end) &&
                !memcmp(content.data + end - key->size, key->data, key->size);
    }
    rush_buffer_free(&content);
    if (whole) rush_touch_file(path);
    return whole ? rush_open_library(path) : NULL;
}

static bool seal(const char *path, const rush_buffer *key) {
    rush_buffer content = {0};
    bool sealed = rush_read_private_file(path, MOST_BYTES, &content) && content.size;
    size_t start = content.size;
    rush_buffer_append(&content, key->data, key->size);
    uint64_t sum = rush_hash_bytes(0, content.data, content.size);
    rush_buffer_append(&content, &sum, sizeof sum);
    sealed = sealed && !rush_pending() &&
             rush_write_private_file(path, RUSH_END_OF_FILE, content.data + start, content.size - start);
    rush_buffer_free(&content);
    return sealed;
}

// ---- Building

static void build(const rush_build_settings *s, const char *text, const char *flags, const rush_buffer *key,
                  const char *path) {
    char source[PATH_SIZE], library[PATH_SIZE], all_flags[512];
    const uint64_t tag = rush_entropy();
    snprintf(source, sizeof source, "%s/building-%016" PRIx64 ".c", s->folder, tag);
    snprintf(library, sizeof library, "%s/building-%016" PRIx64 "%s", s->folder, tag, rush_library_suffix);
    snprintf(all_flags, sizeof all_flags, FLAGS " %s", flags);
    if (rush_write_private_file(source, RUSH_NEW_FILE, text, strlen(text))) {
        rush_lend_cpu(true);
        rush_run_compiler(&(rush_compilation){.compiler = s->compiler,
                                              .flags = all_flags,
                                              .source = source,
                                              .library = library,
                                              .most_seconds = BUILD_SECONDS});
        rush_lend_cpu(false);
    }
    if (!seal(library, key) || !rush_rename_file(library, path)) rush_remove_file(library);
    rush_remove_file(source);
}

void *rush_load_library(const rush_build_settings *s, const char *source, const char *flags) {
    if (!rush_open_private_folder(s->folder)) return NULL;
    rush_buffer key = {0};
    char path[PATH_SIZE];
    rush_buffer_printf(&key, FORMAT "\n" FLAGS " %s\n%s", flags, source);
    snprintf(path, sizeof path, "%s/loops-%016" PRIx64 "%s", s->folder, rush_hash_bytes(0, key.data, key.size),
             rush_library_suffix);
    void *library = rush_pending() ? NULL : load_if_whole(path, &key);
    if (!library && !rush_pending()) {
        build(s, source, flags, &key, path);
        if (!(library = load_if_whole(path, &key))) rush_remove_file(path);
        trim_folder(s->folder);
    }
    rush_buffer_free(&key);
    return library;
}
