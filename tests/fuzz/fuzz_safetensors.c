// Loads a safetensors file and reads all of it; then loads it as a Program.
#include "fuzz.h"

static void try_input(const char *data, size_t size) {
    const char *path = as_file(data, size), *name;
    rush_archive *archive = rush_load_safetensors(path);
    if (!archive) return;
    for (int i = 0; (name = rush_archive_name(archive, i)); i++) rush_repr(rush_archive_get(archive, name));
    for (int i = 0; (name = rush_archive_metadata_key(archive, i)); i++) rush_archive_metadata(archive, name);
    rush_archive_free(archive);
    rush_program_free(rush_load_program(path));
}
