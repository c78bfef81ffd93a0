// Mapping a file that is being loaded, and the storages in it.
#include "tensor/mapped.h"

#include <stdlib.h>

#include "base/platform/memory.h"

typedef enum { IF_GUARDED, ALWAYS, NEVER } policy;

static policy read_policy(void) {
    const char *word = getenv("RUSHLIGHT_MAP_FILES");
    if (!word || !*word || !strcmp(word, "guarded")) return IF_GUARDED;
    if (!strcmp(word, "always")) return ALWAYS;
    (void)RUSH_CHECK(!strcmp(word, "never"), RUSH_VALUE_ERROR,
                     "RUSHLIGHT_MAP_FILES must be guarded, always or never, not '%.40s'", word);
    return NEVER;
}

rush_mapped_file *rush_map_for_loading(int descriptor, int64_t bytes) {
    const policy when = read_policy();
    if (when == NEVER || bytes < RUSH_SMALLEST_MAPPED || (uint64_t)bytes > SIZE_MAX / 2) return NULL;
    rush_mapped_file *file = rush_alloc(sizeof *file);
    if (!file) return NULL;
    *file = (rush_mapped_file){.refs = 1, .bytes = (size_t)bytes};
    file->guard = rush_map_guarded(descriptor, &file->start, &file->bytes);
    if (!file->guard && when == ALWAYS) file->start = rush_map_file(descriptor, file->bytes, RUSH_MAP_COPY_ON_WRITE);
    if (file->start) return file;
    rush_free(file, sizeof *file);
    return NULL;
}

void rush_release_mapped_file(rush_mapped_file *file) {
    if (!file || !rush_unref(&file->refs)) return;
    if (file->guard) rush_unmap_guarded(file->guard);
    else rush_unmap_file(file->start, file->bytes);
    rush_free(file, sizeof *file);
}

// ---- Storages

typedef struct {
    rush_mapped_file *file;
    char *start;
    size_t bytes;
    atomic_bool is_detached;
} piece;

static void release_piece(void *context) {
    piece *p = context;
    if (p->file->guard) rush_abandon_guarded(p->file->guard, p->start, p->bytes);
    rush_release_mapped_file(p->file);
    rush_free(p, sizeof *p);
}

bool rush_place_in_file(rush_storage *s, rush_mapped_file *file, size_t offset) {
    assert(!s->data && offset + s->bytes <= file->bytes);
    piece *p = rush_alloc(sizeof *p);
    if (!p) return false;
    *p = (piece){.file = file, .start = file->start + offset, .bytes = s->bytes};
    rush_ref(&file->refs);
    s->data = p->start;
    s->release = release_piece;
    s->context = p;
    return true;
}

bool rush_is_in_file(const rush_storage *s) { return s->release == release_piece; }

void rush_detach_from_file(rush_storage *s) {
    piece *p = rush_is_in_file(s) ? s->context : NULL;
    if (!p || !p->file->guard || p->is_detached) return;
    rush_detach_guarded(p->file->guard, p->start, p->bytes);
    p->is_detached = true;
}
